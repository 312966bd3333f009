/* The Query that an inverse slot gives: `Line where(Map with("invoice", self))`. And the same rows without
 * a Query, for a nested select. */
#include "core/class/inverse_hooks.h"
#include "core/class/references.h"
#include "core/class/rules.h"
#include "core/heap/tables.h"
#include "core/query/parts.h"
#include "core/types/sequence.h"
#include "core/types/tree/prefetch.h"

enum { INVERSE_CLASS, INVERSE_SLOT, INVERSE_TARGET, INVERSE_OPERANDS };

static Value inverse_step(Vm *vm, Frame *frame, Value result) {
    Symbol *slot = symbol_of(vm, frame->base[INVERSE_SLOT]);
    if (!slot || value_tag(frame->base[INVERSE_CLASS]) != TAG_CLASS) return frame_damaged(vm, frame);
    Map *condition = map_new(vm);
    map_put_text(vm, condition, text_bytes(slot), frame->base[INVERSE_TARGET]);
    Tuple *expression = tuple_new(vm, EXPRESSION_FIELDS), *filters = tuple_new(vm, 1);
    tuple_set_part(vm, expression, EXPRESSION_MESSAGE, message_new_literal(vm, cell_value(condition)));
    tuple_set(vm, expression, EXPRESSION_CONTEXT, BUILTIN(vm, LOBBY));
    tuple_set_part(vm, filters, 0, expression);
    Tuple *query = tuple_new_tagged(vm, TAG_TUPLE, BUILTIN(vm, QUERY), QUERY_FIELDS);
    tuple_set(vm, query, QUERY_CLASS, frame->base[INVERSE_CLASS]);
    tuple_set_part(vm, query, QUERY_FILTERS, filters);
    return cell_value(query);
}

const Native inverse_native = {
    .name = "inverse", .states = {"start"}, .operands = INVERSE_OPERANDS, .step = inverse_step};

Value inverse_read(Vm *vm, Object *instance, Row row) {
    Inverse inverse;
    if (!inverse_resolve(vm, row, &inverse)) return VALUE_RAISED;
    Value operands[] = {cell_value(inverse.class), cell_value(inverse.slot), cell_value(instance)};
    return vm_start(vm, &inverse_native, operands, COUNT_OF(operands));
}

Class *query_class(Vm *vm, const Tuple *query) {
    return class_field(vm, query, QUERY_CLASS);
}

const Tuple *inverse_index(Vm *vm, const Class *class, const Symbol *slot) {
    if (rules_bind(vm) || class_state(vm)->ignores_indexes ||
        tuple_count(tuple_part(vm, class, CLASS_FAMILY)) != 1 ||
        tuple_count(tuple_part(vm, class, CLASS_PENDING)) > 0)
        return NULL;
    FOR_EACH_PART(vm, index, tuple_part(vm, class, CLASS_INDEXES)) {
        const Tuple *columns = tuple_part(vm, index, INDEX_COLUMNS);
        if (tuple_count(columns) == 1 && tuple_name(vm, columns, 0) == slot)
            return index_is_built(vm, index) ? index : NULL;
    }
    return NULL;
}

static void note_rows_read(Vm *vm, const FewRows *rows) {
    Oid ids[MOST_IN_BATCH];
    size_t count = 0;
    for (size_t i = 0; i < rows->count; i++)
        if (value_is_id(rows->held[i])) ids[count++] = value_id(rows->held[i]);
    class_state(vm)->tally.rows += rows->count;
    if (count == 0) return;
    residents_prefetch(vm, ids, count, true);
    if (UNLIKELY(vm->scans && vm->scans->reach)) vm->scans->reach(vm->scans, ids, count);
}

bool inverse_find_few(Vm *vm, const Tuple *index, Value owner, size_t limit, FewRows *rows) {
    KeyBuilder from, to;
    key_init(&from, vm);
    column_add(&from, owner);
    key_from(&to, vm, key_bytes(&from));
    key_pass_prefix(&to);
    MapRange range = {key_bytes(&from), key_bytes(&to), false};
    MapCursor cursor;
    rows->count = 0;
    bool more = limit > 0 && map_seek(vm, tuple_map(vm, index, INDEX_ENTRIES), range, NULL, &cursor);
    for (; more; more = rows->count < limit && map_advance(&cursor)) {
        if (rows->count == COUNT_OF(rows->held)) return false;
        rows->held[rows->count++] = value_id_if_stored(cursor.held);
    }
    note_rows_read(vm, rows);
    return true;
}

void inverse_prefetch(Vm *vm, const Tuple *index, const Oid *owners, size_t count) {
    Value entries = value_id_if_stored(tuple_held(index, INDEX_ENTRIES));
    if (count < 2 || !value_is_id(entries)) return;
    char keys[MOST_PREFETCHED_OWNERS][ID_KEY_BYTES];
    Prefetch wanted[MOST_PREFETCHED_OWNERS];
    for (size_t i = 0; i < count; i++) {
        KeyBuilder key;
        key_init(&key, vm);
        key_add_id(&key, owners[i]);
        memcpy(keys[i], key.data, ID_KEY_BYTES);
        wanted[i] = (Prefetch){.oid = value_id(entries), .key = {keys[i], ID_KEY_BYTES}};
    }
    prefetch_together(vm, wanted, count);
}
