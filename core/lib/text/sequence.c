/* Reading a sequence: its items, its slices and searches in it. */
#include <sodium.h>

#include "core/lib/collections/each.h"
#include "core/lib/rows.h"
#include "core/types/list.h"
#include "core/types/sequence_items.h"

Value sequence_item_at(Vm *vm, Value sequence, size_t index) {
    Items items = sequence_items(sequence);
    size_t offset = sequence_offset(vm, sequence, index);
    if (offset < items.size && !form_is_vector(items.form) && (uint8_t)items.data[offset] < 0x80)
        return value_fixnum(items.data[offset]);
    Item item;
    return items_next(vm, items, &offset, &item) ? item_value_exactly(vm, item, items.form) : VALUE_NIL;
}

SHORT_PRIMITIVE(sequence_at,
                fixnum_of(args[0]) < 0 ? VALUE_NIL : sequence_item_at(vm, self, fixnum_of(args[0])))
SHORT_PRIMITIVE(sequence_foreach, sequence_each(vm))
SHORT_PRIMITIVE(sequence_size, value_fixnum(sequence_length(self)))
SHORT_PRIMITIVE(sequence_is_empty, value_bool(sequence_length(self) == 0))
SHORT_PRIMITIVE(sequence_can_change, value_bool(sequence_is_mutable(self)))
SHORT_PRIMITIVE(sequence_is_symbol, value_bool(!sequence_is_mutable(self)))
SHORT_PRIMITIVE(sequence_as_mutable, buffer_from(vm, sequence_items(self)))
SHORT_PRIMITIVE(sequence_as_symbol, sequence_immutable(vm, self))
SHORT_PRIMITIVE(sequence_as_number, number_parse(vm, sequence_as_utf8(vm, self), &(size_t){0}))

static Value sequence_as_list(Vm *vm, Value self, const Value *args, size_t count) {
    Items items = sequence_items(self);
    List *list = list_new(vm);
    Item item;
    for (size_t start = 0, end = 0; items_next(vm, items, &end, &item); start = end) {
        Value value = form_is_text(items.form) ? immutable_from(vm, items_between(items, start, end))
                                               : item_value_exactly(vm, item, items.form);
        if (value == VALUE_RAISED) return value;
        list_append(vm, list, value);
    }
    return cell_value(list);
}

static Value sequence_contains(Vm *vm, Value self, const Value *args, size_t count) {
    Items items = sequence_items(self);
    Item item, wanted = item_of(args[0]);
    if (items.form == FORM_FLOAT32) wanted = (float)wanted;
    for (size_t offset = 0; items_next(vm, items, &offset, &item);)
        if (item == wanted) return VALUE_TRUE;
    return VALUE_FALSE;
}

/* Programs store hashes, so the key is fixed; 53 bits survive any client's numbers. */
static Value sequence_hash(Vm *vm, Value self, const Value *args, size_t count) {
    static const unsigned char key[crypto_shorthash_KEYBYTES];
    Items items = sequence_read(vm, self);
    uint64_t hash;
    crypto_shorthash((unsigned char *)&hash, (const unsigned char *)items.data, items.size, key);
    return value_fixnum((int64_t)(hash >> 11));
}

static Value slice(Vm *vm, Value self, size_t first, size_t end) {
    Items items = sequence_items(self);
    size_t start = sequence_offset(vm, self, first);
    size_t stop = end > first ? sequence_offset(vm, self, end) : start;
    return sequence_like(vm, self, items_between(items, start, stop));
}

SHORT_PRIMITIVE(sequence_exclusive_slice, slice(vm, self, sequence_wrap(self, number_as_index(args[0])),
                                                sequence_wrap(self, optional_index(args[1], INT32_MAX))))
SHORT_PRIMITIVE(sequence_inclusive_slice, slice(vm, self, sequence_wrap(self, number_as_index(args[0])),
                                                sequence_wrap_past(self, optional_index(args[1], -1))))

static Value sequence_split_at(Vm *vm, Value self, const Value *args, size_t count) {
    size_t index = sequence_wrap(self, number_as_index(args[0]));
    Value halves[] = {slice(vm, self, 0, index), slice(vm, self, index, sequence_length(self))};
    return cell_value(list_from(vm, halves, COUNT_OF(halves)));
}

/* A search for one sequence in another. */
typedef struct {
    Items items, part;
    size_t start, end; /* of the match; `start` is NO_MATCH if there is none */
} Search;

static Search search_new(Vm *vm, Value sequence, Value part) {
    Search search = {.items = sequence_items(sequence)};
    search.part = items_unified(vm, &search.items, sequence_read(vm, part));
    return search;
}

static bool search_from(Vm *vm, Search *search, size_t offset) {
    search->start = items_find(vm, search->items, search->part, offset);
    if (search->start == NO_MATCH) return false;
    search->end = search->start + search->part.size;
    return true;
}

static Value match_index(Vm *vm, Value self, size_t offset) {
    return offset == NO_MATCH ? VALUE_NIL : value_fixnum(sequence_index(vm, self, offset));
}

/* The offset at which a search from an optional index starts. An index past the end gives an offset past the
 * end. */
static size_t search_start(Vm *vm, Value self, Value index) {
    int64_t from = optional_index(index, 0);
    if (from > (int64_t)sequence_length(self)) return NO_MATCH;
    return sequence_offset(vm, self, sequence_wrap(self, from));
}

static Value sequence_find(Vm *vm, Value self, const Value *args, size_t count) {
    Search search = search_new(vm, self, args[0]);
    search_from(vm, &search, search_start(vm, self, args[1]));
    return match_index(vm, self, search.start);
}

static Value sequence_find_nth(Vm *vm, Value self, const Value *args, size_t count) {
    Search search = search_new(vm, self, args[0]);
    int64_t left = number_as_index(args[1]);
    for (size_t offset = 0; left > 0 && search_from(vm, &search, offset); left--) {
        if (left == 1) return match_index(vm, self, search.start);
        if (search.start == search.items.size) break;
        offset = items_skip(search.items, search.start, 1);
    }
    return VALUE_NIL;
}

static Value sequence_reverse_find(Vm *vm, Value self, const Value *args, size_t count) {
    Search search = search_new(vm, self, args[0]);
    size_t offset = sequence_offset(vm, self, sequence_wrap(self, optional_index(args[1], INT32_MAX)));
    for (; vm_spend(vm, 1 + search.part.size / 64); offset = items_back(search.items, offset)) {
        if (items_start_with(items_between(search.items, offset, search.items.size), search.part))
            return match_index(vm, self, offset);
        if (offset == 0) break;
    }
    return VALUE_NIL;
}

static Value sequence_find_any(Vm *vm, Value self, const Value *args, size_t count) {
    List *parts = value_cell(args[0]);
    size_t from = search_start(vm, self, args[1]), first = NO_MATCH;
    Value match = VALUE_NIL;
    for (size_t i = 0; i < list_size(parts) && vm_spend(vm, 1); i++) {
        Value part = list_at(vm, parts, i);
        if (!value_is_sequence(part))
            return vm_raise(vm, "findSeqs needs a list of sequences, not of %s", value_type_name(vm, part));
        Search search = search_new(vm, self, part);
        if (!search_from(vm, &search, from) || search.start >= first) continue;
        first = search.start;
        match = part;
    }
    if (first == NO_MATCH) return VALUE_NIL;
    Object *found = object_new(vm, BUILTIN(vm, OBJECT));
    object_set(vm, found, symbol_intern(vm, bytes_of("index")), match_index(vm, self, first));
    object_set(vm, found, symbol_intern(vm, bytes_of("match")), match);
    return cell_value(found);
}

static Value sequence_contains_part(Vm *vm, Value self, const Value *args, size_t count) {
    Search search = search_new(vm, self, args[0]);
    return value_bool(search_from(vm, &search, 0));
}

static Value sequence_begins_with(Vm *vm, Value self, const Value *args, size_t count) {
    Search search = search_new(vm, self, args[0]);
    return value_bool(items_start_with(search.items, search.part));
}

static Value sequence_ends_with(Vm *vm, Value self, const Value *args, size_t count) {
    Search search = search_new(vm, self, args[0]);
    return value_bool(items_end_with(search.items, search.part));
}

static Value sequence_occurrences(Vm *vm, Value self, const Value *args, size_t count) {
    Search search = search_new(vm, self, args[0]);
    int64_t found = 0;
    while (search.part.size > 0 && search_from(vm, &search, search.end)) found++;
    return value_fixnum(found);
}

static Value sequence_before(Vm *vm, Value self, const Value *args, size_t count) {
    Search search = search_new(vm, self, args[0]);
    size_t end = search_from(vm, &search, 0) ? search.start : search.items.size;
    return sequence_like(vm, self, items_between(search.items, 0, end));
}

static Value sequence_after(Vm *vm, Value self, const Value *args, size_t count) {
    Search search = search_new(vm, self, args[0]);
    if (!search_from(vm, &search, 0)) return VALUE_NIL;
    return sequence_like(vm, self, items_between(search.items, search.end, search.items.size));
}

/* The next stretch between `opening` and `closing`, from where `closing` last matched; nil if there is none.
 */
static Value next_between(Vm *vm, Value self, Search *opening, Search *closing) {
    if (!search_from(vm, opening, closing->end) || !search_from(vm, closing, opening->end)) return VALUE_NIL;
    Items items = form_is_text(opening->items.form) ? closing->items : opening->items;
    return sequence_like(vm, self, items_between(items, opening->end, closing->start));
}

static Value sequence_between(Vm *vm, Value self, const Value *args, size_t count) {
    if (count == 0) return vm_raise(vm, "betweenSeq needs the sequences that open and close the part");
    if (args[1] == VALUE_NIL) return args[0] == VALUE_NIL ? VALUE_NIL : sequence_after(vm, self, args, 1);
    Search opening = search_new(vm, self, args[0] == VALUE_NIL ? text_new(vm, bytes_of("")) : args[0]);
    Search closing = search_new(vm, self, args[1]);
    return next_between(vm, self, &opening, &closing);
}

static Value sequence_slices_between(Vm *vm, Value self, const Value *args, size_t count) {
    Search opening = search_new(vm, self, args[0]), closing = search_new(vm, self, args[1]);
    if (opening.part.size + closing.part.size == 0) return vm_raise(vm, "both delimiters are empty");
    List *slices = list_new(vm);
    for (Value part; (part = next_between(vm, self, &opening, &closing)) != VALUE_NIL;)
        list_append(vm, slices, part);
    return cell_value(slices);
}

static const char white_space[] = WHITE_SPACE;

static Value sequence_white_space(Vm *vm, Value self, const Value *args, size_t count) {
    return sequence_as_list(vm, text_new(vm, bytes_of(white_space)), NULL, 0);
}

/* Fills `searches` with one for each separator. All then see the receiver in one form. */
static bool separators_of(Vm *vm, Value self, const Value *args, size_t count, Search *searches) {
    Items items = sequence_items(self);
    for (size_t i = 0; i < count; i++) {
        if (!value_is_sequence(args[i])) {
            vm_raise(vm, "a separator must be a Sequence, not %s", value_type_name(vm, args[i]));
            return false;
        }
        searches[i] = (Search){.part = items_unified(vm, &items, sequence_read(vm, args[i]))};
    }
    for (size_t i = 0; i < count; i++) searches[i].items = items;
    return true;
}

static Value split(Vm *vm, Value self, const Value *separators, size_t count, bool keep_empty) {
    Value spaces[sizeof white_space - 1];
    if (count == 0) {
        for (; count < COUNT_OF(spaces); count++)
            spaces[count] = text_new(vm, (Bytes){white_space + count, 1});
        separators = spaces;
    }
    Search *searches = (Search *)blob_new(vm, count * sizeof(Search))->bytes;
    if (!separators_of(vm, self, separators, count, searches)) return VALUE_RAISED;
    for (size_t i = 0; i < count; i++) {
        if (searches[i].part.size == 0) return vm_raise(vm, "cannot split at an empty separator; use asList");
        search_from(vm, &searches[i], 0);
    }
    Items items = searches[0].items;
    List *parts = list_new(vm);
    for (size_t offset = 0; offset < items.size && vm_spend(vm, count);) {
        Search nearest = {.start = items.size, .end = items.size};
        for (Search *search = searches; search < searches + count; search++) {
            if (search->start < offset) search_from(vm, search, offset);
            if (search->start < nearest.start) nearest = *search;
        }
        if (keep_empty || nearest.start > offset)
            list_append(vm, parts, buffer_from(vm, items_between(items, offset, nearest.start)));
        offset = nearest.end;
    }
    return cell_value(parts);
}

SHORT_PRIMITIVE(sequence_split, split(vm, self, args, count, true))
SHORT_PRIMITIVE(sequence_split_no_empties, split(vm, self, args, count, false))

static Value sequence_ordered_split(Vm *vm, Value self, const Value *args, size_t count) {
    if (count == 0) return cell_value(list_from(vm, &self, 1));
    Search *searches = (Search *)blob_new(vm, count * sizeof(Search))->bytes;
    if (!separators_of(vm, self, args, count, searches)) return VALUE_RAISED;
    Items items = searches[0].items;
    /* The part after separator i is item i + 1, and stays nil if that separator is missing. */
    Values *parts = values_new(vm, count + 1);
    size_t offset = 0, open = 0;
    for (size_t i = 0; i < count; i++) {
        if (!search_from(vm, &searches[i], offset)) continue;
        parts->items[open] = sequence_like(vm, self, items_between(items, offset, searches[i].start));
        offset = searches[i].end;
        open = i + 1;
    }
    if (items.size > 0)
        parts->items[open] = sequence_like(vm, self, items_between(items, offset, items.size));
    return cell_value(list_from(vm, parts->items, parts->count));
}

#define PART "part: text"
#define RANGE "start: position, end?: position"

// clang-format off
static const Primitive reading[] = {
    ROW("size", sequence_size, "", "The number of items: for text, of characters.", "\"año\" size", "3"),
    ROW("isEmpty", sequence_is_empty, "", "Whether it has no items.", "\"\" isEmpty", "true"),
    ROW("isMutable", sequence_can_change, "", "Whether it can be changed.", "\"a\" isMutable", "false"),
    ROW("isSymbol", sequence_is_symbol, "", "Whether it is immutable.", "\"a\" isSymbol", "true"),
    ROW("asMutable", sequence_as_mutable, "", "A copy that can be changed.", "\"a\" asMutable isMutable", "true"),
    ROW("asBuffer", sequence_as_mutable, "", "The same as `asMutable`.", "\"a\" asBuffer isMutable", "true"),
    ROW("itemCopy", sequence_as_mutable, "", "The same as `asMutable`.", "\"a\" itemCopy isMutable", "true"),
    ROW("asSymbol", sequence_as_symbol, "", "The same items, immutable.", "\"a\" asMutable asSymbol isSymbol", "true"),
    ROW("asNumber", sequence_as_number, "", "The number that the text starts with, or NaN.",
        "\" 12 eggs\" asNumber", "12"),
    ROW("asList", sequence_as_list, "", "A List of its numbers, or of its characters as text.", "\"hi\" asList",
        "list(\"h\", \"i\")"),
    ROW("hash", sequence_hash, "", "An integer that depends only on the contents.", "\"a\" hash",
        "\"a\" asMutable hash"),
    ROW("at", sequence_at, "index: position", "The item at an index from 0, as a number; nil outside.",
        "\"abc\" at(1)", "98"),
    ROW("contains", sequence_contains, "item: number", "Whether any item equals the number.",
        "\"abc\" contains(98)", "true"),
    ROW("foreach", sequence_foreach, EACH_PARAMS, "Evaluates the body for each item, as a number.",
        "\"ab\" foreach(i, code, i + code)", "99"),
    ROW("exSlice", sequence_exclusive_slice, RANGE,
        "The items from `start` up to, but without, `end`. Negative indexes count from the end.",
        "\"stone\" exSlice(1, -1)", "\"ton\""),
    ROW("exclusiveSlice", sequence_exclusive_slice, RANGE, "The same as `exSlice`.", "\"stone\" exclusiveSlice(2)",
        "\"one\""),
    ROW("slice", sequence_exclusive_slice, RANGE, "The same as `exSlice`.", "\"stone\" slice(1, 3)", "\"to\""),
    ROW("inSlice", sequence_inclusive_slice, RANGE, "The items from `start` to `end`, both included.",
        "\"stone\" inSlice(1, 3)", "\"ton\""),
    ROW("inclusiveSlice", sequence_inclusive_slice, RANGE, "The same as `inSlice`.",
        "\"stone\" inclusiveSlice(1, -1)", "\"tone\""),
    ROW("findSeq", sequence_find, PART ", start?: position", "The index of the first match from `start` on, or nil.",
        "\"banana\" findSeq(\"an\", 2)", "3"),
    ROW("findNthSeq", sequence_find_nth, PART ", n: int", "The index of the nth match, counting from 1, or nil.",
        "\"banana\" findNthSeq(\"a\", 3)", "5"),
    ROW("reverseFindSeq", sequence_reverse_find, PART ", start?: position",
        "The index of the last match that begins at or before `start`, or nil.",
        "\"banana\" reverseFindSeq(\"an\")", "3"),
    ROW("findSeqs", sequence_find_any, "parts: list, start?: position",
        "An object with the `index` and `match` of whichever part comes first, or nil.",
        "\"banana\" findSeqs(list(\"n\", \"a\")) match", "\"a\""),
    ROW("containsSeq", sequence_contains_part, PART, "Whether the part occurs in it.",
        "\"banana\" containsSeq(\"nan\")", "true"),
    ROW("beginsWithSeq", sequence_begins_with, PART, "Whether it starts with the part.",
        "\"banana\" beginsWithSeq(\"ban\")", "true"),
    ROW("endsWithSeq", sequence_ends_with, PART, "Whether it ends with the part.", "\"banana\" endsWithSeq(\"ban\")",
        "false"),
    ROW("occurrencesOfSeq", sequence_occurrences, PART, "How often the part occurs, without overlapping.",
        "\"banana\" occurrencesOfSeq(\"ana\")", "1"),
    ROW("beforeSeq", sequence_before, PART, "What precedes the first match; everything if there is none.",
        "\"a=b\" beforeSeq(\"=\")", "\"a\""),
    ROW("afterSeq", sequence_after, PART, "What follows the first match; nil if there is none.",
        "\"a=b\" afterSeq(\"=\")", "\"b\""),
    ROW("betweenSeq", sequence_between, "opening?: text, closing?: text",
        "What lies between two parts, or nil. A nil part stands for that end.", "\"f(x)\" betweenSeq(\"(\", \")\")",
        "\"x\""),
    ROW("between", sequence_between, "opening?: text, closing?: text", "The same as `betweenSeq`.",
        "\"f(x)\" between(\"(\", \")\")", "\"x\""),
    ROW("slicesBetween", sequence_slices_between, "opening: text, closing: text",
        "A List of all that lies between such pairs.", "\"[a] [b]\" slicesBetween(\"[\", \"]\")", "list(\"a\", \"b\")"),
    ROW("split", sequence_split, "separators...",
        "The mutable parts between separators, by default white space. An empty last part is left out.",
        "\"a,,b,\" split(\",\")", "list(\"a\", \"\", \"b\")"),
    ROW("splitNoEmpties", sequence_split_no_empties, "separators...", "As `split`, without any empty part.",
        "\" a  b\" splitNoEmpties", "list(\"a\", \"b\")"),
    ROW("splitAt", sequence_split_at, "index: position", "The parts before an index and from it on.",
        "\"stone\" splitAt(2)", "list(\"st\", \"one\")"),
    ROW("orderedSplit", sequence_ordered_split, "separators...",
        "Splits once at each separator in turn, with nil for those that are missing.",
        "\"k=v\" orderedSplit(\":\", \"=\")", "list(\"k\", nil, \"v\")"),
    ROW("whiteSpaceStrings", sequence_white_space, "", "The characters that `split` and `strip` take as white space.",
        "Sequence whiteSpaceStrings size", "6"),
};

static const Primitive globals[] = {
    SOURCE_ROW("String", "\"\"", "", "Empty, immutable text.", "String size", "0"),
    SOURCE_ROW("ImmutableSequence", "\"\"", "", "The same as `String`.", "ImmutableSequence isMutable", "false"),
};
// clang-format on

const Library sequence_library = {
    .tables = (const PrimitiveTable[]){PRIMITIVE_TABLE(SEQUENCE, "text", reading),
                                       PRIMITIVE_TABLE(CORE, NULL, globals),
                                       {0}},
    .types = (const CellType *const[]){&buffer_type, NULL},
};
