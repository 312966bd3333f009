/* Changing a sequence in place, and the copies that are made the same way. */
#include "core/lib/rows.h"
#include "core/types/map.h"
#include "core/types/sequence_items.h"

static Value cut(Vm *vm, Value buffer, size_t start, size_t end) {
    if (start >= end) return buffer;
    return buffer_splice(vm, buffer, start, end, items_between(sequence_items(buffer), 0, 0));
}

static Value cut_items(Vm *vm, Value buffer, size_t first, size_t end) {
    size_t start = sequence_offset(vm, buffer, first);
    return cut(vm, buffer, start, sequence_offset(vm, buffer, end));
}

static Value negative(Vm *vm, const char *what) {
    return vm_raise(vm, "the %s must not be negative", what);
}

static Value sequence_append(Vm *vm, Value self, const Value *args, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (!value_is_number(args[i]))
            return vm_raise(vm, "append takes numbers, not %s; appendSeq takes text",
                            value_type_name(vm, args[i]));
        if (!item_check(vm, item_of(args[i]), sequence_items(self).form)) return VALUE_RAISED;
    }
    for (size_t i = 0; i < count; i++)
        if (buffer_put(vm, self, sequence_length(self), item_of(args[i])) == VALUE_RAISED)
            return VALUE_RAISED;
    return self;
}

static Value sequence_at_put(Vm *vm, Value self, const Value *args, size_t count) {
    int64_t index = number_as_index(args[0]);
    return index < 0 ? negative(vm, "index") : buffer_put(vm, self, index, item_of(args[1]));
}

static Value sequence_set_size(Vm *vm, Value self, const Value *args, size_t count) {
    int64_t length = number_as_index(args[0]);
    return length < 0 ? negative(vm, "size") : buffer_resize(vm, self, length);
}

static Value sequence_preallocate(Vm *vm, Value self, const Value *args, size_t count) {
    int64_t size = number_as_index(args[0]);
    if (size < 0) return negative(vm, "size");
    if (!sequence_is_mutable(self)) return vm_raise(vm, "an immutable Sequence cannot grow; use asMutable");
    /* Capacity is not stored, so reserving it is not worth logging a write to a buffer from an earlier
     * transaction. */
    if (((Cell *)value_cell(self))->stamp != vm->stamp) return self;
    return buffer_reserve(vm, self, size) ? self : VALUE_RAISED;
}

static Value sequence_remove_at(Vm *vm, Value self, const Value *args, size_t count) {
    int64_t given = number_as_index(args[0]), length = (int64_t)sequence_length(self);
    if (given < -length || given >= length)
        return vm_raise(vm, "index %lld is outside a sequence of %lld", (long long)given, (long long)length);
    size_t index = sequence_wrap(self, given);
    return cut_items(vm, self, index, index + 1);
}

SHORT_PRIMITIVE(sequence_remove_slice, cut_items(vm, self, sequence_wrap(self, number_as_index(args[0])),
                                                 sequence_wrap_past(self, number_as_index(args[1]))))
SHORT_PRIMITIVE(sequence_remove_last, buffer_resize(vm, self, sequence_wrap(self, -1)))
SHORT_PRIMITIVE(sequence_empty, buffer_assign(vm, self, items_between(sequence_items(self), 0, 0)))
SHORT_PRIMITIVE(sequence_copy, buffer_assign(vm, self, sequence_items(args[0])))

/* Keeps the bytes from `start` to `end` of `items`, which is the buffer's view as items_unified left it. */
static Value keep(Vm *vm, Value buffer, Items items, size_t start, size_t end) {
    return end - start == items.size ? buffer : buffer_assign(vm, buffer, items_between(items, start, end));
}

static Value sequence_remove_prefix(Vm *vm, Value self, const Value *args, size_t count) {
    Items items = sequence_items(self), prefix = items_unified(vm, &items, sequence_read(vm, args[0]));
    return items_start_with(items, prefix) ? keep(vm, self, items, prefix.size, items.size) : self;
}

static Value sequence_remove_suffix(Vm *vm, Value self, const Value *args, size_t count) {
    Items items = sequence_items(self), suffix = items_unified(vm, &items, sequence_read(vm, args[0]));
    return items_end_with(items, suffix) ? keep(vm, self, items, 0, items.size - suffix.size) : self;
}

typedef enum { BEFORE_START, BEFORE_END, AFTER_START, AFTER_END } Clip;

static Value clip(Vm *vm, Value self, Value mark, Clip removed) {
    Items items = sequence_items(self), part = items_unified(vm, &items, sequence_items(mark));
    size_t place = items_find(vm, items, part, 0);
    if (place == NO_MATCH) return self;
    if (removed == BEFORE_END || removed == AFTER_END) place += part.size;
    return removed >= AFTER_START ? keep(vm, self, items, 0, place)
                                  : keep(vm, self, items, place, items.size);
}

SHORT_PRIMITIVE(sequence_clip_before, clip(vm, self, args[0], BEFORE_START))
SHORT_PRIMITIVE(sequence_clip_before_end, clip(vm, self, args[0], BEFORE_END))
SHORT_PRIMITIVE(sequence_clip_after_start, clip(vm, self, args[0], AFTER_START))
SHORT_PRIMITIVE(sequence_clip_after, clip(vm, self, args[0], AFTER_END))

static Value strip(Vm *vm, Value self, Value unwanted, bool left, bool right) {
    Items items = sequence_items(self);
    Items set =
        unwanted == VALUE_NIL ? items_from(bytes_of(WHITE_SPACE), FORM_UTF8) : sequence_items(unwanted);
    set = items_unified(vm, &items, set);
    size_t start = 0, end = items.size;
    for (size_t next; left && start < end; start = next) {
        next = items_skip(items, start, 1);
        if (items_find(vm, set, items_between(items, start, next), 0) == NO_MATCH) break;
    }
    for (size_t last; right && start < end; end = last) {
        last = items_back(items, end);
        if (items_find(vm, set, items_between(items, last, end), 0) == NO_MATCH) break;
    }
    return keep(vm, self, items, start, end);
}

SHORT_PRIMITIVE(sequence_strip, strip(vm, self, args[0], true, true))
SHORT_PRIMITIVE(sequence_strip_left, strip(vm, self, args[0], true, false))
SHORT_PRIMITIVE(sequence_strip_right, strip(vm, self, args[0], false, true))

/* Brings a sequence and two others to one form. */
static Items unify_three(Vm *vm, Value sequence, Items *first, Items *second) {
    Items items = sequence_items(sequence);
    *first = items_unified(vm, &items, *first);
    *second = items_unified(vm, &items, *second);
    first->form = items.form;
    return items;
}

static Value replace(Vm *vm, Value self, Items old, Items new, size_t from, size_t most) {
    Items items = unify_three(vm, self, &old, &new);
    TextBuilder replaced = {.vm = vm};
    size_t copied = 0;
    for (; old.size > 0 && most > 0 && vm_spend(vm, new.size / 16); most--) {
        size_t match = items_find(vm, items, old, from);
        if (match == NO_MATCH) break;
        builder_add(&replaced, items_bytes(items_between(items, copied, match)));
        builder_add(&replaced, items_bytes(new));
        copied = from = match + old.size;
    }
    if (copied == 0) return self;
    builder_add(&replaced, items_bytes(items_between(items, copied, items.size)));
    return buffer_assign(vm, self, builder_items(&replaced, items.form));
}

SHORT_PRIMITIVE(sequence_replace,
                replace(vm, self, sequence_items(args[0]), sequence_items(args[1]), 0, SIZE_MAX))
SHORT_PRIMITIVE(sequence_remove,
                replace(vm, self, sequence_items(args[0]), (Items){"", 0, FORM_UTF8}, 0, SIZE_MAX))
SHORT_PRIMITIVE(sequence_replace_first,
                replace(vm, self, sequence_items(args[0]), sequence_items(args[1]),
                        sequence_offset(vm, self, sequence_wrap(self, optional_index(args[2], 0))), 1))

static Value sequence_replace_map(Vm *vm, Value self, const Value *args, size_t count) {
    Value edited = buffer_from(vm, sequence_items(self));
    for (Value old = VALUE_ABSENT, new; vm_spend(vm, 1) && map_next(vm, value_cell(args[0]), &old, &new);) {
        if (!value_is_sequence(old) || !value_is_sequence(new))
            return vm_raise(vm, "replaceMap needs a Map of sequences to sequences");
        replace(vm, edited, sequence_items(old), sequence_items(new), 0, SIZE_MAX);
    }
    return buffer_assign(vm, self, sequence_items(edited));
}

static Value sequence_translate(Vm *vm, Value self, const Value *args, size_t count) {
    Items old = sequence_items(args[0]), new = sequence_items(args[1]);
    Items items = unify_three(vm, self, &old, &new);
    if (items_count(vm, old) != items_count(vm, new))
        return vm_raise(vm, "translate needs two sequences of one size");
    TextBuilder translated = {.vm = vm};
    for (size_t start = 0, end; start < items.size && !vm_faulted(vm); start = end) {
        end = items_skip(items, start, 1);
        Items item = items_between(items, start, end);
        size_t match = items_find(vm, old, item, 0);
        if (match != NO_MATCH) {
            size_t counterpart = items_skip(new, 0, items_count(vm, items_between(old, 0, match)));
            item = items_between(new, counterpart, items_skip(new, counterpart, 1));
        }
        builder_add(&translated, items_bytes(item));
    }
    return buffer_assign(vm, self, builder_items(&translated, items.form));
}

/* Goes through the sequence in rounds: some items are kept, some dropped, and a filler is added. */
typedef struct {
    size_t skipped; /* dropped before the first round */
    size_t kept, copies, dropped;
    Items filler; /* follows each full set of kept items */
} Rhythm;

static Value rework(Vm *vm, Value self, Rhythm rhythm) {
    Items items = sequence_read(vm, self);
    Items filler = rhythm.filler.size ? items_unified(vm, &items, rhythm.filler) : rhythm.filler;
    TextBuilder result = {.vm = vm};
    for (size_t start = items_skip(items, 0, rhythm.skipped); start < items.size && vm_spend(vm, 1);) {
        Items kept = items_between(items, start, items_skip(items, start, rhythm.kept));
        for (size_t i = 0; i < rhythm.copies; i++) builder_add(&result, items_bytes(kept));
        if (filler.size && items_count(vm, kept) == rhythm.kept) builder_add(&result, items_bytes(filler));
        start = items_skip(items, start + kept.size, rhythm.dropped);
    }
    return buffer_assign(vm, self, builder_items(&result, items.form));
}

SHORT_PRIMITIVE(sequence_duplicate, rework(vm, self, (Rhythm){.kept = 1, .copies = 2}))
SHORT_PRIMITIVE(sequence_remove_odd, rework(vm, self, (Rhythm){.kept = 1, .copies = 1, .dropped = 1}))
SHORT_PRIMITIVE(sequence_remove_even,
                rework(vm, self, (Rhythm){.skipped = 1, .kept = 1, .copies = 1, .dropped = 1}))

static Value sequence_leave_then_remove(Vm *vm, Value self, const Value *args, size_t count) {
    int64_t kept = number_as_index(args[0]), dropped = number_as_index(args[1]);
    if (kept < 0 || dropped < 0) return negative(vm, "counts");
    if (kept + dropped == 0) return vm_raise(vm, "one of the counts must be above 0");
    return rework(vm, self, (Rhythm){.kept = kept, .copies = 1, .dropped = dropped});
}

static Value sequence_insert_every(Vm *vm, Value self, const Value *args, size_t count) {
    int64_t every = number_as_index(args[1]);
    if (every < 1 || every > (int64_t)sequence_length(self))
        return vm_raise(vm, "the count must be from 1 to the size, %zu", sequence_length(self));
    return rework(vm, self, (Rhythm){.kept = every, .copies = 1, .filler = sequence_items(args[0])});
}

static Items reversed(Vm *vm, Items items) {
    TextBuilder result = {.vm = vm};
    for (size_t end = items.size, start; end > 0 && vm_spend(vm, 1); end = start) {
        start = items_back(items, end);
        builder_add(&result, items_bytes(items_between(items, start, end)));
    }
    return builder_items(&result, items.form);
}

SHORT_PRIMITIVE(sequence_reverse, buffer_from(vm, reversed(vm, sequence_items(self))))
SHORT_PRIMITIVE(sequence_reverse_in_place, buffer_assign(vm, self, reversed(vm, sequence_items(self))))

static void add_copies(TextBuilder *builder, Items items, size_t copies) {
    if (items.size == 0 || !heap_can_allocate(builder->vm, copies, items.size)) return;
    /* Short items are added many at a time. */
    char run[256];
    size_t per_run = sizeof run / items.size;
    if (per_run > 1 && copies > per_run) {
        for (size_t i = 0; i < per_run; i++)
            memcpy(run + i * items.size, items_bytes(items).data, items.size);
        for (; copies >= per_run && vm_spend(builder->vm, sizeof run / 16); copies -= per_run)
            builder_add(builder, (Bytes){run, per_run * items.size});
    }
    for (; copies > 0 && vm_spend(builder->vm, 1 + items.size / 16); copies--)
        builder_add(builder, items_bytes(items));
}

static Value sequence_repeated(Vm *vm, Value self, const Value *args, size_t count) {
    Items items = sequence_items(self);
    TextBuilder result = {.vm = vm};
    if (number_as_index(args[0]) > 0) add_copies(&result, items, number_as_index(args[0]));
    return buffer_from(vm, builder_items(&result, items.form));
}

static void add_padding(TextBuilder *builder, Items padding, size_t width) {
    size_t length = items_count(builder->vm, padding);
    if (length == 0) return;
    add_copies(builder, padding, width / length);
    builder_add(builder, items_bytes(items_between(padding, 0, items_skip(padding, 0, width % length))));
}

/* How many halves of the padding go before the items. */
typedef enum { ALIGN_LEFT, ALIGN_CENTER, ALIGN_RIGHT } Alignment;

static Items aligned(Vm *vm, Value self, const Value *args, Alignment alignment) {
    Items items = sequence_read(vm, self), padding = {" ", 1, FORM_UTF8};
    if (args[1] != VALUE_NIL && sequence_length(args[1]) > 0) padding = sequence_read(vm, args[1]);
    padding = items_unified(vm, &items, padding);
    int64_t missing = number_as_index(args[0]) - (int64_t)sequence_length(self);
    if (missing <= 0) return items;
    size_t before = missing * alignment / 2;
    TextBuilder result = {.vm = vm};
    add_padding(&result, padding, before);
    builder_add(&result, items_bytes(items));
    add_padding(&result, padding, missing - before);
    return builder_items(&result, items.form);
}

SHORT_PRIMITIVE(sequence_align_left, buffer_from(vm, aligned(vm, self, args, ALIGN_LEFT)))
SHORT_PRIMITIVE(sequence_align_center, buffer_from(vm, aligned(vm, self, args, ALIGN_CENTER)))
SHORT_PRIMITIVE(sequence_align_right, buffer_from(vm, aligned(vm, self, args, ALIGN_RIGHT)))
SHORT_PRIMITIVE(sequence_align_in_place, buffer_assign(vm, self, aligned(vm, self, args, ALIGN_LEFT)))

#define PART "part: text"
#define PADDED "width: int, padding?: text"
#define STONE "\"stone\" asMutable "

// clang-format off
static const Primitive editing[] = {
    MUTATING_ROW("append", sequence_append, "item: number, more...", "Adds items: for text, character codes.",
                 STONE "append(115)", "\"stones\""),
    MUTATING_ROW("atPut", sequence_at_put, "index: position, item: number",
                 "Sets one item, filling any gap before it with zeros.", STONE "atPut(1, 104)", "\"shone\""),
    MUTATING_ROW("setSize", sequence_set_size, "size: int", "Cuts it, or fills it up with zeros.",
                 STONE "setSize(2)", "\"st\""),
    ROW("preallocateToSize", sequence_preallocate, "bytes: int", "Makes room to grow; the items stay.",
        STONE "preallocateToSize(100)", "\"stone\""),
    MUTATING_ROW("empty", sequence_empty, "", "Removes every item.", STONE "empty", "\"\""),
    MUTATING_ROW("copy", sequence_copy, "other: text", "Takes the other's items and their type.", STONE "copy(\"a\")",
                 "\"a\""),
    MUTATING_ROW("removeAt", sequence_remove_at, "index: position", "Removes one item.", STONE "removeAt(0)", "\"tone\""),
    MUTATING_ROW("removeLast", sequence_remove_last, "", "Removes the last item.", STONE "removeLast", "\"ston\""),
    MUTATING_ROW("removeSlice", sequence_remove_slice, "start: position, end: position",
                 "Removes the items from `start` to `end`, both included.", STONE "removeSlice(1, 3)", "\"se\""),
    MUTATING_ROW("removePrefix", sequence_remove_prefix, PART, "Removes the part if it starts with it.",
                 STONE "removePrefix(\"st\")", "\"one\""),
    MUTATING_ROW("removeSuffix", sequence_remove_suffix, PART, "Removes the part if it ends with it.",
                 STONE "removeSuffix(\"one\")", "\"st\""),
    MUTATING_ROW("removeSeq", sequence_remove, PART, "Removes every match.", STONE "removeSeq(\"to\")", "\"sne\""),
    MUTATING_ROW("clipBeforeSeq", sequence_clip_before, PART, "Removes what precedes the first match.",
                 STONE "clipBeforeSeq(\"on\")", "\"one\""),
    MUTATING_ROW("clipBeforeEndOfSeq", sequence_clip_before_end, PART, "Removes the first match and what precedes it.",
                 STONE "clipBeforeEndOfSeq(\"on\")", "\"e\""),
    MUTATING_ROW("clipAfterSeq", sequence_clip_after, PART, "Removes what follows the first match.",
                 STONE "clipAfterSeq(\"on\")", "\"ston\""),
    MUTATING_ROW("clipAfterStartOfSeq", sequence_clip_after_start, PART, "Removes the first match and what follows it.",
                 STONE "clipAfterStartOfSeq(\"on\")", "\"st\""),
    MUTATING_ROW("strip", sequence_strip, "unwanted?: text",
                 "Removes these characters, by default white space, from both ends.", STONE "strip(\"es\")", "\"ton\""),
    MUTATING_ROW("lstrip", sequence_strip_left, "unwanted?: text", "As `strip`, at the start only.",
                 STONE "lstrip(\"es\")", "\"tone\""),
    MUTATING_ROW("rstrip", sequence_strip_right, "unwanted?: text", "As `strip`, at the end only.",
                 STONE "rstrip(\"es\")", "\"ston\""),
    MUTATING_ROW("replaceSeq", sequence_replace, "old: text, new: text", "Replaces every match.",
                 STONE "replaceSeq(\"on\", \"ag\")", "\"stage\""),
    MUTATING_ROW("replaceFirstSeq", sequence_replace_first, "old: text, new: text, start?: position",
                 "Replaces the first match from `start` on.", "\"aaa\" asMutable replaceFirstSeq(\"a\", \"b\", 1)",
                 "\"aba\""),
    MUTATING_ROW("replaceMap", sequence_replace_map, "changes: map",
                 "Replaces each key by its value, one key after another.",
                 STONE "replaceMap(Map clone atPut(\"t\", \"h\"))", "\"shone\""),
    MUTATING_ROW("translate", sequence_translate, "old: text, new: text",
                 "Replaces each character of `old` by the one at its place in `new`.", STONE "translate(\"on\", \"ar\")",
                 "\"stare\""),
    MUTATING_ROW("duplicateIndexes", sequence_duplicate, "", "Doubles every item.", "vector(1, 2) duplicateIndexes",
                 "vector(1, 1, 2, 2)"),
    MUTATING_ROW("removeOddIndexes", sequence_remove_odd, "", "Removes the items at 1, 3, 5 and so on.",
                 STONE "removeOddIndexes", "\"soe\""),
    MUTATING_ROW("removeEvenIndexes", sequence_remove_even, "", "Removes the items at 0, 2, 4 and so on.",
                 STONE "removeEvenIndexes", "\"tn\""),
    MUTATING_ROW("leaveThenRemove", sequence_leave_then_remove, "kept: int, removed: int",
                 "Keeps and removes so many items by turns.", STONE "leaveThenRemove(2, 1)", "\"stne\""),
    MUTATING_ROW("insertSeqEvery", sequence_insert_every, PART ", count: int",
                 "Inserts the part after every `count` items.", STONE "insertSeqEvery(\"-\", 2)", "\"st-on-e\""),
    MUTATING_ROW("reverseInPlace", sequence_reverse_in_place, "", "Reverses the items.", STONE "reverseInPlace",
                 "\"enots\""),
    ROW("reverse", sequence_reverse, "", "A mutable copy in reverse order.", "\"año\" reverse", "\"oña\""),
    ROW("repeated", sequence_repeated, "times: int", "A mutable sequence of so many copies.", "\"ab\" repeated(2)",
        "\"abab\""),
    ROW("alignLeft", sequence_align_left, PADDED, "A copy padded at the end, by default with spaces.",
        "\"a\" alignLeft(3)", "\"a  \""),
    ROW("alignRight", sequence_align_right, PADDED, "A copy padded at the start.", "\"7\" alignRight(3, \"0\")",
        "\"007\""),
    ROW("alignCenter", sequence_align_center, PADDED, "A copy padded at both ends.", "\"a\" alignCenter(4, \"*\")",
        "\"*a**\""),
    MUTATING_ROW("alignLeftInPlace", sequence_align_in_place, PADDED, "As `alignLeft`, in place.",
                 STONE "alignLeftInPlace(7, \".\")", "\"stone..\""),
};
// clang-format on

const Library sequence_edit_library = {
    .tables = (const PrimitiveTable[]){PRIMITIVE_TABLE(SEQUENCE, "text", editing), {0}},
};
