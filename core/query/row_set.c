/* The rows that a long `foreach`, `map`, `select` or `detect` has yet to visit, at about two bits each.
 *
 * A row set is a tuple of one List, of pairs. A pair is an id and a bitmap of the ids from that one on, or
 * else an instance that is not yet stored and nil. A task that waits in such a loop stores the set, which
 * keeps no instance alive, so a row that has been deleted and freed meanwhile is left out. */
#include "core/heap/tables.h"
#include "core/lib/collections/each.h"
#include "core/query/parts.h"

enum { LEAST_PACKED_ROWS = 20000, BITMAP_IDS = 62, PREFETCHED_IDS = 4 };

static void add_pair(Vm *vm, List *pairs, Value first, Value second) {
    list_append(vm, pairs, first);
    list_append(vm, pairs, second);
}

static void pack(Vm *vm, List *pairs, const Tuple *rows) {
    for (size_t at = 0; at < rows->count && vm_spend(vm, BITMAP_IDS);) {
        Value held = tuple_held(rows, at);
        if (!value_is_id(held)) {
            add_pair(vm, pairs, held, VALUE_NIL);
            at++;
            continue;
        }
        Oid first = value_id(held);
        int64_t bitmap = 0;
        for (; value_is_id(held) && value_id(held) - first < BITMAP_IDS; held = tuple_held(rows, ++at))
            bitmap |= INT64_C(1) << (value_id(held) - first);
        add_pair(vm, pairs, value_fixnum((int64_t)first), value_fixnum(bitmap));
    }
}

void row_set_absorb(Vm *vm, Tuple *run) {
    Tuple *rows = tuple_part(vm, run, RUN_ROWS);
    if (!tuple_has(run, RUN_RESULT)) {
        if (rows->count < LEAST_PACKED_ROWS || tuple_has(run, RUN_ORDER)) return;
        Tuple *set = tuple_new(vm, 1);
        tuple_set_part(vm, set, 0, list_new(vm));
        tuple_set_part(vm, run, RUN_RESULT, set);
    }
    pack(vm, value_cell(tuple_held(tuple_part(vm, run, RUN_RESULT), 0)), rows);
    tuple_truncate(vm, rows, 0);
}

enum { AT_PAIR, AT_BIT, AT_INDEX };

/* The next row of the pair, from AT_BIT on; VALUE_ABSENT after its last. */
static Value next_of_pair(Vm *vm, Value *position, Value first, Value second) {
    uint64_t bit = (uint64_t)fixnum_of(position[AT_BIT]);
    if (!value_is_fixnum(first) || !value_is_fixnum(second)) {
        position[AT_BIT] = value_fixnum(1);
        return bit == 0 ? first : VALUE_ABSENT;
    }
    for (; bit < BITMAP_IDS; bit++) {
        if (!((uint64_t)fixnum_of(second) >> bit & 1)) continue;
        Oid oid = (Oid)fixnum_of(first) + bit;
        position[AT_BIT] = value_fixnum((int64_t)bit + 1);
        /* Looking for a row in memory is two cache misses, which this lets overlap with the loop's body. */
        __builtin_prefetch(residents_first_place(&vm->tables->residents, oid + PREFETCHED_IDS));
        resident_prefetch(vm->tables, oid + PREFETCHED_IDS / 2);
        Value row = vm_find(vm, oid);
        if (value_is_object(row) || vm_faulted(vm)) return row;
    }
    return VALUE_ABSENT;
}

static Value next_row(Vm *vm, EachCursor *cursor) {
    Value *position = cursor->position;
    List *pairs = value_as(tuple_at(vm, as_tuple(cursor->self), 0), TAG_LIST);
    if (!pairs || !value_is_fixnum(position[AT_PAIR] & position[AT_BIT] & position[AT_INDEX]))
        return each_damaged(vm);
    for (size_t at; (at = (size_t)fixnum_of(position[AT_PAIR])) < list_size(pairs) / 2 && vm_spend(vm, 1);) {
        Value row = next_of_pair(vm, position, list_at(vm, pairs, 2 * at), list_at(vm, pairs, 2 * at + 1));
        if (row != VALUE_ABSENT && !vm_faulted(vm)) {
            cursor->key = position[AT_INDEX];
            position[AT_INDEX] = value_fixnum(fixnum_of(cursor->key) + 1);
            return row;
        }
        position[AT_PAIR] = value_fixnum((int64_t)at + 1);
        position[AT_BIT] = value_fixnum(0);
    }
    return vm_faulted(vm) ? VALUE_RAISED : VALUE_ABSENT;
}

EACH_NATIVE(row_set_native, "eachRow", next_row);

Value row_set_visit(Vm *vm, Value self, const Value *args, size_t count) {
    static const char *const loops[] = {
        [EACH_FOREACH] = "foreach", [EACH_MAP] = "map", [EACH_SELECT] = "select", [EACH_DETECT] = "detect"};
    Value zero = value_fixnum(0);
    bool is_set = value_tag(tuple_at(vm, as_tuple(self), 0)) == TAG_LIST;
    for (size_t mode = 0; is_set && mode < COUNT_OF(loops); mode++)
        if (message_is(vm_message(vm), loops[mode], vm_argument_count(vm)))
            return each_start(vm, &row_set_native, (EachMode)mode, (Value[]){zero, zero, zero},
                              EACH_POSITION_VALUES);
    return vm_raise(vm, "there are no rows here to visit; send foreach, map, select or detect to a Query");
}

Value rows_send(Vm *vm, Message *message, Value rows, Object *sender) {
    if (!as_tuple(rows)) return vm_perform(vm, message, rows, sender);
    Object *query = vm->builtins[BUILTIN_QUERY];
    Value visit = object_get(vm, query, symbol_named(vm, "visitRows"));
    return vm_activate(vm, visit == VALUE_ABSENT ? VALUE_NIL : visit, query, message, rows, sender);
}
