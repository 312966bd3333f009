#include "core/class/index_each.h"

#include "core/class/index.h"
#include "core/types/hooks.h"

enum { HOLDER_KEY = 1, REPEAT_KEY = 2 };

static bool has_fixed_value(Value value) {
    return !value_is_object(value) || value_tag(value) == TAG_INSTANCE || value_tag(value) == TAG_CLASS;
}

bool item_is_keyed(Value value) {
    return has_fixed_value(value) || (value_tag(value) == TAG_BUFFER && !value_is_vector(value));
}

/* NULL if the slot holds anything but a List that can be followed. */
static List *list_in(Vm *vm, Value held) {
    List *list = value_as(value_unless_become(vm, held), TAG_LIST);
    return list && !(list->object.cell.flags & CELL_BUILTIN) ? list : NULL;
}

static void start_key(KeyBuilder *key, Vm *vm, char kind) {
    key_init(key, vm);
    key_add_raw(key, (Bytes){&kind, 1});
}

static Bytes holder_key(KeyBuilder *key, Vm *vm, List *list, Oid row) {
    start_key(key, vm, HOLDER_KEY);
    key_add_id(key, entity_id(vm, list));
    key_add_id(key, row);
    return key_bytes(key);
}

/* Builds the key of the item's repeats, and gives that of its entry, which is all but the first byte. */
static Bytes item_key(KeyBuilder *key, Vm *vm, Value held, Oid row) {
    Value item = value_unless_become(vm, held);
    start_key(key, vm, REPEAT_KEY);
    column_add_as_text(key, has_fixed_value(item) ? item : VALUE_NIL);
    key_add_id(key, row);
    return bytes_after(key_bytes(key), 1);
}

static int64_t repeats_at(Vm *vm, Map *entries, Bytes key) {
    Value count = map_at_encoded(vm, entries, key);
    return value_is_fixnum(count) ? fixnum_of(count) : 0;
}

static void add_item(Vm *vm, Map *entries, Value row, Value item) {
    KeyBuilder key;
    if (map_put_encoded(vm, entries, item_key(&key, vm, item, held_id(row)), row) != VALUE_ABSENT)
        map_put_encoded(vm, entries, key_bytes(&key),
                        value_fixnum(repeats_at(vm, entries, key_bytes(&key)) + 1));
}

static void remove_item(Vm *vm, Map *entries, Value row, Value item) {
    KeyBuilder key;
    Bytes entry = item_key(&key, vm, item, held_id(row));
    int64_t repeats = repeats_at(vm, entries, key_bytes(&key));
    if (repeats > 1)
        map_put_encoded(vm, entries, key_bytes(&key), value_fixnum(repeats - 1));
    else
        map_remove_encoded(vm, entries, repeats ? key_bytes(&key) : entry);
}

/* A List that is not stored needs no barrier, as a needless flag does no harm. With one, a migrate step
 * could no longer change a List that it has made. */
static void set_indexed(Vm *vm, List *list, bool is_indexed) {
    Cell *cell = &list->object.cell;
    if ((cell->flags & CELL_FROZEN) || list_is_indexed(list) == is_indexed) return;
    if ((cell->flags & CELL_STORED) || !is_indexed) vm_write(vm, list);
    cell->flags ^= LIST_IS_INDEXED;
}

static bool is_empty_slot(Value held) {
    return held == VALUE_ABSENT || held == VALUE_NIL;
}

size_t each_index_enter(Vm *vm, Map *entries, Object *row, Value held) {
    if (is_empty_slot(held)) return 0;
    List *list = list_in(vm, held);
    KeyBuilder key;
    Oid id = entity_id(vm, row);
    Bytes own = list ? holder_key(&key, vm, list, id) : item_key(&key, vm, VALUE_NIL, id);
    if (map_put_encoded(vm, entries, own, cell_value(row)) != VALUE_ABSENT || !list) return 1;
    set_indexed(vm, list, true);
    for (size_t i = 0; i < list_size(list) && vm_spend(vm, 16); i++)
        add_item(vm, entries, cell_value(row), list_held(vm, list, i));
    return 1 + list_size(list);
}

void each_index_leave(Vm *vm, Map *entries, Object *row, Value held) {
    if (is_empty_slot(held)) return;
    List *list = list_in(vm, held);
    KeyBuilder key;
    Bytes own = list ? holder_key(&key, vm, list, row->oid) : item_key(&key, vm, VALUE_NIL, row->oid);
    if (map_remove_encoded(vm, entries, own) == VALUE_ABSENT || !list) return;
    for (size_t i = 0; i < list_size(list) && vm_spend(vm, 16); i++)
        remove_item(vm, entries, cell_value(row), list_held(vm, list, i));
}

/* Whether any row of this index holds the List. */
static bool update_holders(Vm *vm, Map *entries, List *list, Value removed, Value added) {
    KeyBuilder from, to;
    MapRange holders = {.to = holder_key(&to, vm, list, UINT64_MAX)};
    bool is_held = false;
    MapCursor holder;
    for (Oid next = 0; holders.from = holder_key(&from, vm, list, next),
             map_seek(vm, entries, holders, NULL, &holder) && vm_spend(vm, 16);
         next = held_id(holder.held) + 1) {
        is_held = true;
        bool opened = bookkeeping_open(vm);
        if (removed != VALUE_ABSENT) remove_item(vm, entries, holder.held, removed);
        if (added != VALUE_ABSENT) add_item(vm, entries, holder.held, added);
        bookkeeping_close(vm, opened);
    }
    return is_held;
}

void indexes_note_item(Vm *vm, List *list, Value removed, Value added) {
    if (removed == added) return;
    bool is_held = false;
    Map *classes = class_registry(vm, REGISTRY_LIST_INDEXES, false);
    MapCursor class;
    for (bool more = classes && map_seek(vm, classes, (MapRange){0}, NULL, &class); more;
         more = map_advance(&class))
        FOR_EACH_PART(vm, index, tuple_part(vm, as_tuple(vm_resolve(vm, class.held)), CLASS_INDEXES))
            if (index_form(vm, index) == COLUMN_EACH && !index_is_stale(vm, index))
                is_held |= update_holders(vm, tuple_map(vm, index, INDEX_ENTRIES), list, removed, added);
    if (!is_held && !vm_faulted(vm)) set_indexed(vm, list, false);
}

bool each_index_has(Vm *vm, Map *entries, Object *row, Value held, uint64_t *weight) {
    if (is_empty_slot(held)) return true;
    List *list = list_in(vm, held);
    KeyBuilder key;
    *weight += 1 + (list ? list_size(list) : 0);
    Bytes own = list ? holder_key(&key, vm, list, row->oid) : item_key(&key, vm, VALUE_NIL, row->oid);
    if (map_at_encoded(vm, entries, own) != cell_value(row)) return false;
    if (!list) return true;
    Map *counts = sorted_map_new(vm);
    for (size_t i = 0; i < list_size(list) && vm_spend(vm, 16); i++)
        add_item(vm, counts, cell_value(row), list_held(vm, list, i));
    MapCursor wanted;
    for (bool more = map_seek(vm, counts, (MapRange){0}, NULL, &wanted); more; more = map_advance(&wanted))
        if (map_at_encoded(vm, entries, wanted.key) != vm_resolve(vm, wanted.held)) return false;
    return list_is_indexed(list) || (list->object.cell.flags & CELL_FROZEN);
}

uint64_t each_entry_weight(Bytes key, Value held) {
    return key.data[0] == REPEAT_KEY && value_is_fixnum(held) ? (uint64_t)fixnum_of(held) : 1;
}
