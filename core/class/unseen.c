/* Recursion here is bounded by MOST_DEPTH. */
#include "core/class/unseen.h"

#include "core/class/defaults.h"
#include "core/class/definition.h"
#include "core/class/rules.h"

enum { MOST_DEPTH = 256 };

bool row_is_unseen(Vm *vm, Value value) {
    return value_tag(value) == TAG_INSTANCE &&
           instance_place(vm, value_cell(value)).state != INSTANCE_DELETED && !rules_show(vm, value);
}

static void note_if_unseen(Vm *vm, Map *rows, Value value) {
    if (row_is_unseen(vm, value))
        map_put_encoded(vm, rows, (Bytes){(const char *)&value, sizeof value}, value);
}

/* The unseen rows that the value is or holds, by address. */
static Map *unseen_in(Vm *vm, Value value) {
    Map *rows = sorted_map_new(vm);
    note_if_unseen(vm, rows, value);
    const Tuple *parts = value_is_collection(value) ? collection_parts(vm, value) : NULL;
    for (size_t at = 0; at < tuple_count(parts); at++) {
        List *list = value_as(tuple_at(vm, parts, at), TAG_LIST);
        for (size_t i = 0; list && i < list_size(list) && vm_spend(vm, 1); i++)
            note_if_unseen(vm, rows, list_at(vm, list, i));
        Map *map = value_as(tuple_at(vm, parts, at), TAG_MAP);
        for (Value key = VALUE_ABSENT, item; map && vm_spend(vm, 4) && map_next(vm, map, &key, &item);)
            note_if_unseen(vm, rows, item);
    }
    return rows;
}

static bool holds_unseen(Vm *vm, Value value) {
    return value_is_collection(value) ? map_size(vm, unseen_in(vm, value)) > 0 : row_is_unseen(vm, value);
}

/* A method can pass on the rows themselves. */
static bool drops_unseen(Vm *vm, Value stored, Value given) {
    Map *before = unseen_in(vm, stored), *after = map_size(vm, before) > 0 ? unseen_in(vm, given) : NULL;
    MapCursor row;
    for (bool more = after && map_seek(vm, before, (MapRange){0}, NULL, &row); more; more = map_advance(&row))
        if (map_at_encoded(vm, after, row.key) == VALUE_ABSENT) return true;
    return false;
}

/* Whether a reply would show the two alike. */
static bool look_alike(Vm *vm, Value stored, Value given, size_t depth) {
    if (value_identical(stored, given) || (given == VALUE_NIL && !rules_show(vm, stored))) return true;
    if (given == VALUE_ABSENT || value_tag(stored) != value_tag(given) || depth == MOST_DEPTH ||
        !vm_spend(vm, 4) || collection_size(vm, stored) != collection_size(vm, given))
        return false;
    if (!value_is_collection(stored))
        return (value_is_object(stored) ? value_tag(stored) == TAG_DATE : value_is_cell(stored)) &&
               value_identical(signature_of(vm, stored, SIGN_DEFAULT), signature_of(vm, given, SIGN_DEFAULT));
    List *list = value_as(stored, TAG_LIST);
    for (size_t i = 0; list && i < list_size(list); i++)
        if (!look_alike(vm, list_at(vm, list, i), list_at(vm, value_cell(given), i), depth + 1)) return false;
    Map *map = value_as(stored, TAG_MAP);
    for (Value key = VALUE_ABSENT, item; map && map_next(vm, map, &key, &item);)
        if (!look_alike(vm, item, map_at(vm, value_cell(given), key), depth + 1)) return false;
    return true;
}

static Value put_back(Vm *vm, Value stored, Value given, size_t depth);

static bool put_back_item(Vm *vm, Value stored, List *given, size_t at, size_t depth) {
    Value item = put_back(vm, stored, list_at(vm, given, at), depth + 1);
    if (item != VALUE_ABSENT) list_put(vm, given, at, item);
    return item != VALUE_ABSENT;
}

static bool is_edit_of_one_item(Vm *vm, List *stored, List *given) {
    size_t edits = list_size(stored) == list_size(given) ? 0 : 2;
    for (size_t i = 0; edits < 2 && i < list_size(stored) && vm_spend(vm, 1); i++)
        edits += !look_alike(vm, list_at(vm, stored, i), list_at(vm, given, i), 0);
    return edits < 2;
}

/* Where items may have moved, one that holds an unseen row is known only by its looks and its order. A guess
 * could give the row to the wrong item. */
static bool put_back_in_list(Vm *vm, List *stored, List *given, size_t depth) {
    bool is_in_place = is_edit_of_one_item(vm, stored, given);
    for (size_t i = 0, at = 0; i < list_size(stored) && vm_spend(vm, 1); i++) {
        Value item = list_at(vm, stored, i);
        if (item != VALUE_NIL && rules_show(vm, item) && !holds_unseen(vm, item)) continue;
        if (is_in_place) at = i;
        while (!is_in_place && at < list_size(given) && !look_alike(vm, item, list_at(vm, given, at), 0))
            at++;
        if (at == list_size(given) || !put_back_item(vm, item, given, at++, depth)) return false;
    }
    return true;
}

static bool put_back_in_map(Vm *vm, Map *stored, Map *given, size_t depth) {
    for (Value key = VALUE_ABSENT, item; vm_spend(vm, 4) && map_next(vm, stored, &key, &item);) {
        if (!holds_unseen(vm, item)) continue;
        Value kept = put_back(vm, item, map_at(vm, given, key), depth + 1);
        if (kept == VALUE_ABSENT || !map_put(vm, given, key, kept)) return false;
    }
    return true;
}

/* VALUE_ABSENT if an unseen row has no place. A value of another kind is no copy of the stored one. */
static Value put_back(Vm *vm, Value stored, Value given, size_t depth) {
    if (given == VALUE_NIL && row_is_unseen(vm, stored)) return stored;
    if (given == stored || given == VALUE_ABSENT || !value_is_collection(stored) ||
        value_tag(given) != value_tag(stored) || !drops_unseen(vm, stored, given))
        return given;
    /* Something else holds a stored collection, and must not see it change. */
    if (depth == MOST_DEPTH ||
        (((const Cell *)value_cell(given))->flags & (CELL_STORED | CELL_FROZEN | CELL_BUILTIN)))
        return VALUE_ABSENT;
    bool has_places = value_tag(stored) == TAG_LIST
                          ? put_back_in_list(vm, value_cell(stored), value_cell(given), depth)
                          : put_back_in_map(vm, value_cell(stored), value_cell(given), depth);
    return has_places ? given : VALUE_ABSENT;
}

/* Whether the running code is `slot = nil`, in those words. */
static bool is_written_nil(Vm *vm) {
    const Message *send = vm->frame && vm->frame->code ? vm_message(vm) : NULL;
    bool assigns = message_is(send, "updateSlot", 2) || message_is(send, "setSlot", 2);
    const Message *value = assigns ? message_argument(vm, send, 1) : NULL;
    return message_is(value, "nil", 0) && !message_next(vm, value);
}

Value unseen_put_back(Vm *vm, Row slot, Value stored, Value given) {
    if (given == VALUE_ABSENT || !value_is_object(stored) || !rules_bind(vm)) return given;
    /* Such code means to clear the slot, and must not go on as if it had. */
    if (given == VALUE_NIL && row_is_unseen(vm, stored) && is_written_nil(vm))
        return vm_fault(
            vm, ERR_DENIED,
            "nil does not replace a row that this user cannot see, in a slot of %s; clear the slot "
            "with removeSlot, or in System unrestricted",
            class_name(vm, layout_class(vm, slot.layout)));
    Value kept = put_back(vm, stored, given, 0);
    if (vm_faulted(vm)) return VALUE_RAISED;
    return kept != VALUE_ABSENT
               ? kept
               : vm_fault(vm, ERR_DENIED,
                          "this would drop rows that this user cannot see from a List or Map of %s; leave "
                          "the nils that stand for them in place, or remove the slot first",
                          class_name(vm, layout_class(vm, slot.layout)));
}
