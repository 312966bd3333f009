/* The slots of Map and SortedMap. */
#include "core/lib/collections/each.h"
#include "core/lib/collections/sliced.h"
#include "core/lib/objects/claims.h"
#include "core/lib/rows.h"
#include "core/types/list.h"
#include "core/types/map.h"
#include "core/types/order.h"
#include "core/types/sequence.h"
#include "core/types/tree/codec.h"

SHORT_PRIMITIVE(map_count, value_fixnum(map_size(vm, value_cell(self))))
SHORT_PRIMITIVE(map_is_empty, value_bool(map_size(vm, value_cell(self)) == 0))
SHORT_PRIMITIVE(map_is_not_empty, value_bool(map_size(vm, value_cell(self)) > 0))
SHORT_PRIMITIVE(map_at_put, map_put(vm, value_cell(self), args[0], args[1]) ? self : VALUE_RAISED)
SHORT_PRIMITIVE(map_remove_at, map_remove(vm, value_cell(self), args[0]) ? self : VALUE_RAISED)

static Value map_with(Vm *vm, Value self, const Value *args, size_t count) {
    Map *map = map_is_sorted(value_cell(self)) ? sorted_map_new(vm) : map_new(vm);
    for (size_t i = 0; i < count; i += 2)
        if (!map_put(vm, map, args[i], i + 1 < count ? args[i + 1] : VALUE_NIL)) return VALUE_RAISED;
    return cell_value(map);
}

static Value map_empty(Vm *vm, Value self, const Value *args, size_t count) {
    map_clear(vm, value_cell(self));
    return self;
}

static Value map_as_object(Vm *vm, Value self, const Value *args, size_t count) {
    Object *object = object_new(vm, BUILTIN(vm, OBJECT));
    for (Value key = VALUE_ABSENT, value; map_next(vm, value_cell(self), &key, &value);) {
        Symbol *name = symbol_of(vm, key);
        if (!name) return vm_raise(vm, "a slot's name must be text, not %s", value_type_name(vm, key));
        object_set(vm, object, name, value);
    }
    return unless_faulted(vm, cell_value(object));
}

static Value map_has_key(Vm *vm, Value self, const Value *args, size_t count) {
    Value value = map_at(vm, value_cell(self), args[0]);
    return value == VALUE_RAISED ? value : value_bool(value != VALUE_ABSENT);
}

/* Evaluates the second argument, or gives nil. A literal needs no frame, and no Locals for the caller. */
static Value evaluate_default(Vm *vm) {
    Message *fallback = vm_argument_count(vm) > 1 ? vm_argument(vm, 1) : NULL;
    if (!fallback) return VALUE_NIL;
    Value literal = message_next(vm, fallback) ? VALUE_ABSENT : message_cached(vm, fallback);
    return literal != VALUE_ABSENT ? literal : vm_eval(vm, fallback, vm_sender(vm));
}

static Value map_value(Vm *vm, Value self, const Value *args, size_t count) {
    Value value = map_at(vm, value_cell(self), args[0]);
    if (UNLIKELY(vm->restriction.is_in_rule) && claims_are_demanded(vm, self) &&
        !claim_is_usable(vm, args[0], value))
        return VALUE_RAISED;
    return LIKELY(value != VALUE_ABSENT) ? value : evaluate_default(vm);
}

enum { PUT_STATE_START, PUT_STATE_VALUE };

/* The operand is the key. */
static Value put_step(Vm *vm, Frame *frame, Value result) {
    Map *map = value_as(frame_self(frame), TAG_MAP);
    if (!map) return frame_damaged(vm, frame);
    if (frame->state == PUT_STATE_START) {
        frame->state = PUT_STATE_VALUE;
        result = evaluate_default(vm);
        if (result == VALUE_PENDING || result == VALUE_RAISED) return result;
    }
    return map_put(vm, map, frame->base[0], result) ? result : VALUE_RAISED;
}

static const Native put_native = {
    .name = "atIfAbsentPut", .states = {"start", "value"}, .operands = 1, .step = put_step};

static Value map_at_if_absent_put(Vm *vm, Value self, const Value *args, size_t count) {
    Value value = map_at(vm, value_cell(self), args[0]);
    return value == VALUE_ABSENT ? vm_start(vm, &put_native, args, 1) : value;
}

/* A frame keeps an encoded key as a Text, or nil for none. */
static Bytes bytes_or_none(Value operand) {
    const Text *text = value_as(operand, TAG_TEXT);
    return text ? text_bytes(text) : (Bytes){0};
}

static bool seek_after(Vm *vm, Map *map, MapRange range, Value last, MapCursor *cursor) {
    Bytes after = bytes_or_none(last);
    return map_seek(vm, map, range, after.data ? &after : NULL, cursor);
}

/* The position holds the last key and the direction. Resuming by key lets the body change the Map. */
static Value next_entry(Vm *vm, EachCursor *each) {
    Map *map = value_as(each->self, TAG_MAP);
    if (!map) return each_damaged(vm);
    MapCursor cursor;
    if (!seek_after(vm, map, (MapRange){.backward = value_is_true(each->position[1])}, each->position[0],
                    &cursor))
        return unless_faulted(vm, VALUE_ABSENT);
    if (each->wants_key) each->key = map_decode_key(vm, map, cursor.key);
    each->position[0] = each->wants_key && !map_is_sorted(map) ? each->key : text_new_binary(vm, cursor.key);
    return vm_resolve(vm, cursor.held);
}

EACH_NATIVE(map_entries_native, "eachEntry", next_entry);

SHORT_PRIMITIVE(map_foreach, each_start(vm, &map_entries_native, EACH_FOREACH, NULL, 0))
SHORT_PRIMITIVE(map_reverse_foreach,
                each_start(vm, &map_entries_native, EACH_FOREACH, (Value[]){VALUE_NIL, VALUE_TRUE}, 2))
SHORT_PRIMITIVE(map_map, each_start(vm, &map_entries_native, EACH_MAP, NULL, 0))
SHORT_PRIMITIVE(map_select, each_start(vm, &map_entries_native, EACH_SELECT_ENTRIES, NULL, 0))
SHORT_PRIMITIVE(map_detect, each_start(vm, &map_entries_native, EACH_DETECT_ENTRY, NULL, 0))

/* What a scan does with each entry and its target. Suspended frames store these numbers. */
typedef enum { SCAN_KEYS, SCAN_VALUES, SCAN_PAIRS, SCAN_FIND, SCAN_COPY } Scan;
/* SCAN_LEFT is how many entries are still wanted; negative, they are taken from the end. */
enum { SCAN_KIND, SCAN_SOURCE, SCAN_TARGET, SCAN_LEFT, SCAN_FROM, SCAN_TO, SCAN_LAST, SCAN_OPERANDS };

static bool copy_entry(Vm *vm, Map *target, const MapCursor *cursor) {
    bool is_noted = ((Cell *)target)->flags & CELL_STORED;
    if (is_noted || map_is_sorted(target) != map_is_sorted(cursor->map))
        return map_put(vm, target, map_decode_key(vm, cursor->map, cursor->key),
                       vm_resolve(vm, cursor->held));
    map_put_encoded(vm, target, cursor->key, cursor->held);
    return true;
}

/* VALUE_ABSENT to go on; else the scan's result. */
static Value scan_entry(Vm *vm, Scan kind, Value target, const MapCursor *cursor) {
    if (kind == SCAN_FIND)
        return value_equal(vm, vm_resolve(vm, cursor->held), target) ? VALUE_TRUE : VALUE_ABSENT;
    if (kind == SCAN_COPY) return copy_entry(vm, value_cell(target), cursor) ? VALUE_ABSENT : VALUE_RAISED;
    Value item = kind == SCAN_VALUES ? cursor->held : map_decode_key(vm, cursor->map, cursor->key);
    if (kind == SCAN_PAIRS) item = cell_value(list_from(vm, (Value[]){item, cursor->held}, 2));
    list_append(vm, value_cell(target), item);
    return VALUE_ABSENT;
}

static Value scan_slice(Vm *vm, Value self, Value *operands) {
    Map *source = value_as(operands[SCAN_SOURCE], TAG_MAP);
    Value target = operands[SCAN_TARGET];
    size_t kind;
    if (!source || !operand_as_size(operands[SCAN_KIND], &kind) || kind > SCAN_COPY ||
        !value_is_fixnum(operands[SCAN_LEFT]) ||
        (kind != SCAN_FIND && value_tag(target) != (kind == SCAN_COPY ? TAG_MAP : TAG_LIST)))
        return each_damaged(vm);
    if (kind == SCAN_COPY && target == cell_value(source)) return target;
    int64_t left = fixnum_of(operands[SCAN_LEFT]);
    MapRange range = {bytes_or_none(operands[SCAN_FROM]), bytes_or_none(operands[SCAN_TO]), left < 0};
    MapCursor cursor;
    bool more = left != 0 && seek_after(vm, source, range, operands[SCAN_LAST], &cursor);
    for (size_t done = 1; more; more = map_advance(&cursor), done++) {
        Value outcome = scan_entry(vm, kind, target, &cursor);
        if (outcome != VALUE_ABSENT) return outcome;
        left += range.backward ? 1 : -1;
        if (left == 0) break;
        if (done < SLICE_ITEMS) continue;
        operands[SCAN_LEFT] = value_fixnum(left);
        operands[SCAN_LAST] = text_new_binary(vm, cursor.key);
        return VALUE_ABSENT;
    }
    return unless_faulted(vm, kind == SCAN_FIND ? VALUE_FALSE : target);
}

SLICED_NATIVE(scan_native, "scanMap", SCAN_OPERANDS, scan_slice);

static Value scan(Vm *vm, Scan kind, Value source, Value target) {
    Value operands[SCAN_OPERANDS] = {value_fixnum(kind), source,    target,   value_fixnum(FIXNUM_MAX),
                                     VALUE_NIL,          VALUE_NIL, VALUE_NIL};
    return sliced_start(vm, &scan_native, scan_slice, source, operands);
}

SHORT_PRIMITIVE(map_keys, scan(vm, SCAN_KEYS, self, cell_value(list_new(vm))))
SHORT_PRIMITIVE(map_values, scan(vm, SCAN_VALUES, self, cell_value(list_new(vm))))
SHORT_PRIMITIVE(map_as_list, scan(vm, SCAN_PAIRS, self, cell_value(list_new(vm))))
SHORT_PRIMITIVE(map_has_value, scan(vm, SCAN_FIND, self, args[0]))
SHORT_PRIMITIVE(map_merge_in_place, scan(vm, SCAN_COPY, args[0], self))

static Value copy_range(Vm *vm, Value self, const KeyBuilder *from, const KeyBuilder *to, Value limit) {
    Value operands[SCAN_OPERANDS] = {value_fixnum(SCAN_COPY),
                                     self,
                                     cell_value(map_new_like(vm, value_cell(self))),
                                     limit == VALUE_NIL ? value_fixnum(FIXNUM_MAX) : limit,
                                     text_new_binary(vm, key_bytes(from)),
                                     text_new_binary(vm, key_bytes(to)),
                                     VALUE_NIL};
    return sliced_start(vm, &scan_native, scan_slice, self, operands);
}

static Value map_range(Vm *vm, Value self, const Value *args, size_t count) {
    KeyBuilder bounds[2];
    for (size_t i = 0; i < COUNT_OF(bounds); i++) {
        key_init(&bounds[i], vm);
        if (args[i] != VALUE_NIL && !map_encode_key(value_cell(self), args[i], &bounds[i]))
            return VALUE_RAISED;
    }
    /* An empty upper bound selects nothing, but copy_range would take it for no bound. */
    bool empty = args[1] != VALUE_NIL && bounds[1].size == 0;
    return copy_range(vm, self, &bounds[0], &bounds[1], empty ? value_fixnum(0) : args[2]);
}

static Value map_prefixed(Vm *vm, Value self, const Value *args, size_t count) {
    KeyBuilder from, to;
    key_init(&from, vm);
    key_init(&to, vm);
    const Map *map = value_cell(self);
    if (!(map_is_sorted(map) ? key_add_prefix(&from, args[0]) : map_encode_key(map, args[0], &from)))
        return VALUE_RAISED;
    key_add_raw(&to, key_bytes(&from));
    key_pass_prefix(&to);
    return copy_range(vm, self, &from, &to, args[1]);
}

/* The nearest key on one side of `key`, or from that end if it is VALUE_ABSENT; or nil. */
static Value neighbour(Vm *vm, Value self, Value key, bool backward, bool or_equal) {
    Map *map = value_cell(self);
    KeyBuilder builder;
    key_init(&builder, vm);
    if (key != VALUE_ABSENT && !map_encode_key(map, key, &builder)) return VALUE_RAISED;
    Bytes encoded = key_bytes(&builder);
    if (or_equal && map_at_encoded(vm, map, encoded) != VALUE_ABSENT) return map_decode_key(vm, map, encoded);
    MapCursor cursor;
    if (!map_seek(vm, map, (MapRange){.backward = backward}, key == VALUE_ABSENT ? NULL : &encoded, &cursor))
        return VALUE_NIL;
    return map_decode_key(vm, map, cursor.key);
}

SHORT_PRIMITIVE(map_first_key, neighbour(vm, self, VALUE_ABSENT, false, false))
SHORT_PRIMITIVE(map_last_key, neighbour(vm, self, VALUE_ABSENT, true, false))
SHORT_PRIMITIVE(map_key_after, neighbour(vm, self, args[0], false, false))
SHORT_PRIMITIVE(map_key_before, neighbour(vm, self, args[0], true, false))
SHORT_PRIMITIVE(map_ceiling_key, neighbour(vm, self, args[0], false, true))
SHORT_PRIMITIVE(map_floor_key, neighbour(vm, self, args[0], true, true))

#define AB "Map with(\"a\", 1, \"b\", 2) "
#define TENS "SortedMap with(10, \"x\", 20, \"y\", 30, \"z\") "
#define SERIALIZED(proto)                                                                                    \
    "method(stream,\n"                                                                                       \
    "    stream write(\"" proto " clone do(\")\n"                                                            \
    "    self foreach(key, value,\n"                                                                         \
    "        stream write(\"atPut(\", key serialized, \", \", getSlot(\"value\") serialized, \");\"))\n"     \
    "    stream write(\");\"))"

static const Primitive map_rows[] = {
    ROW("with", map_with, "keysAndValues...", "A new Map, or SortedMap, of each key with the value after it.",
        AB "size", "2"),
    ROW("size", map_count, "", "The number of keys.", AB "size", "2"),
    ROW("isEmpty", map_is_empty, "", "Whether it has no keys.", "Map clone isEmpty", "true"),
    ROW("isNotEmpty", map_is_not_empty, "", "Whether it has any key.", AB "isNotEmpty", "true"),
    ROW("at", map_value, "key, ~default?",
        "The value for a key. If there is none: the default, which only then is evaluated, or nil.",
        AB "at(\"c\", 9)", "9"),
    ROW("hasKey", map_has_key, "key", "Whether it has the key, even with the value nil.", AB "hasKey(\"b\")",
        "true"),
    ROW("hasValue", map_has_value, "value", "Whether one of its values equals this one.", AB "hasValue(3)",
        "false"),
    ROW("keys", map_keys, "", "A List of the keys, in order.", AB "keys", "list(\"a\", \"b\")"),
    ROW("values", map_values, "", "A List of the values, in the order of their keys.", AB "values",
        "list(1, 2)"),
    ROW("asList", map_as_list, "", "For each key, a List of it and its value.", AB "asList last",
        "list(\"b\", 2)"),
    ROW("foreach", map_foreach, EACH_PARAMS,
        "Runs the body for each value, in the order of the keys. The body may change the Map.",
        AB "foreach(k, v, k .. v)", "\"b2\""),
    ROW("map", map_map, EACH_PARAMS, "A List of the body's value for each entry.", AB "map(k, v, v * 2)",
        "list(2, 4)"),
    ROW("select", map_select, EACH_PARAMS,
        "A new Map of the entries for which the body is true. A lone variable is the key.",
        AB "select(k, v, v > 1) keys", "list(\"b\")"),
    ROW("detect", map_detect, EACH_PARAMS,
        "A List of the first key and value for which the body is true, or nil. A lone variable is the key.",
        AB "detect(k, v, v > 1)", "list(\"b\", 2)"),
    MUTATING_ROW("atPut", map_at_put, "key, value", "Sets the value for a key.", "Map clone atPut(\"a\", 1)",
                 "Map with(\"a\", 1)"),
    MUTATING_ROW("atIfAbsentPut", map_at_if_absent_put, "key, ~value",
                 "The value for a key. If there is none, evaluates this one and puts it there first.",
                 AB "atIfAbsentPut(\"c\", 3)", "3"),
    MUTATING_ROW("removeAt", map_remove_at, "key", "Removes a key, if it is there.", AB "removeAt(\"a\")",
                 "Map with(\"b\", 2)"),
    MUTATING_ROW("empty", map_empty, "", "Removes every key.", AB "empty", "Map clone"),
    MUTATING_ROW("mergeInPlace", map_merge_in_place, "other: map", "Puts in every entry of another Map.",
                 AB "mergeInPlace(Map with(\"b\", 5))", "Map with(\"a\", 1, \"b\", 5)"),
    /* It ends in a mutator, not in `self`, so that its result is an echo (core/eval/untrusted.h). */
    MUTATING_SOURCE_ROW("addKeysAndValues",
                        "method(keys, values,\n"
                        "    if(keys size != values size,\n"
                        "        Exception raise(\"there are \" .. keys size .. \" keys but \" .. values "
                        "size .. \" values\"))\n"
                        "    keys foreach(index, key, self atPut(key, values at(index)))\n"
                        "    self mergeInPlace(Core Map clone))",
                        "keys: list, values: list", "Puts in each key with the value at the same index.",
                        "Map clone addKeysAndValues(list(\"a\"), list(1))", "Map with(\"a\", 1)"),
    SOURCE_ROW("merge", "method(other, self clone mergeInPlace(other))", "other: map",
               "A clone with every entry of another Map put in.", AB "merge(Map with(\"b\", 5)) values",
               "list(1, 5)"),
    SOURCE_ROW("reverseMap", "method(self with addKeysAndValues(self values, self keys))", "",
               "A new Map from each value to its key; of keys with one value, the last.",
               "Map with(\"a\", \"x\") reverseMap at(\"x\")", "\"a\""),
    ROW("asObject", map_as_object, "", "A new object with a slot for each entry.", AB "asObject b", "2"),
    SOURCE_ROW("justSerialized", SERIALIZED("Map"), "stream",
               "Writes source that makes a Map of the same entries.", "doString(" AB "serialized) values",
               "list(1, 2)"),
};

static const Primitive sorted_rows[] = {
    ROW("range", map_range, "from?, to?, limit?: int",
        "A new SortedMap of the keys from one up to but not including another; nil is no bound. At most "
        "limit of them: the first or, if it is negative, the last.",
        TENS "range(15, nil, 1) keys", "list(20)"),
    ROW("withPrefix", map_prefixed, "prefix, limit?: int",
        "As range, for the Sequences or Lists among the keys that begin with this one.",
        "SortedMap with(list(1, 2), 0, list(2, 1), 0) withPrefix(list(2)) keys", "list(list(2, 1))"),
    ROW("firstKey", map_first_key, "", "The least key, or nil.", TENS "firstKey", "10"),
    ROW("lastKey", map_last_key, "", "The greatest key, or nil.", TENS "lastKey", "30"),
    ROW("keyAfter", map_key_after, "key", "The least key above this one, or nil.", TENS "keyAfter(20)", "30"),
    ROW("keyBefore", map_key_before, "key", "The greatest key below this one, or nil.", TENS "keyBefore(20)",
        "10"),
    ROW("ceilingKey", map_ceiling_key, "key", "The least key that is not below this one, or nil.",
        TENS "ceilingKey(11)", "20"),
    ROW("floorKey", map_floor_key, "key", "The greatest key that is not above this one, or nil.",
        TENS "floorKey(20)", "20"),
    ROW("reverseForeach", map_reverse_foreach, EACH_PARAMS, "As foreach, from the greatest key to the least.",
        TENS "reverseForeach(k, v, v)", "\"x\""),
    SOURCE_ROW("justSerialized", SERIALIZED("SortedMap"), "stream",
               "Writes source that makes a SortedMap of the same entries.",
               "doString(" TENS "serialized) lastKey", "30"),
};

static void start_maps(Vm *vm) {
    map_make_sorted((Map *)vm->builtins[BUILTIN_SORTED_MAP]);
}

const Library map_library = {
    .tables = (const PrimitiveTable[]){PRIMITIVE_TABLE(MAP, "map", map_rows),
                                       PRIMITIVE_TABLE(SORTED_MAP, "map", sorted_rows),
                                       {0}},
    .types = (const CellType *const[]){&map_type, &map_part_type, NULL},
    .natives = (const Native *const[]){&map_entries_native, &put_native, &scan_native, NULL},
    .start = start_maps,
};
