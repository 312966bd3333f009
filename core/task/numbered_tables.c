/* SortedMaps keyed by a time or an id: the agenda, waiters, and the items and leases of queues. */
#include "core/heap/tables.h"
#include "core/task/scheduler.h"

static Bytes encode_key(Vm *vm, KeyBuilder *builder, int64_t key) {
    key_init(builder, vm);
    return key_add(builder, value_fixnum(key)) ? key_bytes(builder) : bytes_of("");
}

Value table_at(Vm *vm, Map *table, int64_t key) {
    KeyBuilder builder;
    return table ? vm_resolve(vm, map_at_encoded(vm, table, encode_key(vm, &builder, key))) : VALUE_ABSENT;
}

void table_put(Vm *vm, Map *table, int64_t key, Value value) {
    KeyBuilder builder;
    map_put_encoded(vm, table, encode_key(vm, &builder, key), value);
}

void table_remove(Vm *vm, Map *table, int64_t key) {
    KeyBuilder builder;
    if (table) map_remove_encoded(vm, table, encode_key(vm, &builder, key));
}

/* Many timers can ask for one moment. Steps that double keep the search short however many there are, and
 * leave a million of them within milliseconds of it. */
int64_t table_insert(Vm *vm, Map *table, int64_t key, Value value) {
    enum { SINGLE_STEPS = 4, MOST_STEP_BITS = 24 };
    KeyBuilder builder;
    for (unsigned tries = 0;; tries++) {
        Value old = map_put_encoded(vm, table, encode_key(vm, &builder, key), value);
        if (old == VALUE_ABSENT) return key;
        table_put(vm, table, key, old);
        if (!vm_spend(vm, 16)) return key;
        unsigned bits = tries < SINGLE_STEPS ? 0 : tries < MOST_STEP_BITS ? tries : MOST_STEP_BITS;
        key += 1 + (int64_t)(hash_word((uint64_t)scheduler_now_ns(vm)) & ((1U << bits) - 1));
    }
}

bool table_first_after(Vm *vm, Map *table, const int64_t *after, int64_t *key, Value *held) {
    MapCursor cursor;
    KeyBuilder builder;
    Bytes passed = after ? encode_key(vm, &builder, *after) : (Bytes){0};
    if (!table || !map_seek(vm, table, (MapRange){0}, after ? &passed : NULL, &cursor)) return false;
    *held = cursor.held;
    Value decoded = key_take(vm, &cursor.key);
    if (!value_is_fixnum(decoded)) vm_fault(vm, ERR_EXCEPTION, "a table of tasks has a key that is no time");
    *key = fixnum_of(decoded);
    return !vm_faulted(vm);
}

bool table_first(Vm *vm, Map *table, int64_t *key, Value *held) {
    return table_first_after(vm, table, NULL, key, held);
}

int64_t table_front(Vm *vm, Map *table) {
    int64_t now_ns = scheduler_now_ns(vm);
    int64_t first;
    Value held;
    return table_first(vm, table, &first, &held) && first <= now_ns ? first - 1 : now_ns;
}
