/* The Query that an inverse slot gives: `Line where(Map with("invoice", self))`. */
#include "core/class/inverse_hooks.h"
#include "core/class/references.h"
#include "core/query/parts.h"
#include "core/types/sequence.h"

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
