/* Locals and Call: made only when something asks for them. */
#include "core/eval/evaluator.h"
#include "core/record/record.h"

static Locals *locals_with_shape(Vm *vm, Shape *shape, size_t capacity, Value outer) {
    Locals *locals = (Locals *)object_with_shape(vm, TAG_LOCALS, shape, capacity);
    locals->outer = outer;
    locals->call = VALUE_NIL;
    return locals;
}

Locals *locals_new(Vm *vm, Value outer) {
    Locals *locals = locals_with_shape(vm, vm->tables->clone_shapes[BUILTIN_LOCALS], 2, outer);
    locals->object.cell.flags |= LOCALS_SCOPE_ONLY;
    return locals;
}

static Shape *shape_of_locals(Vm *vm, Code *code) {
    if (code->locals_shape) return code->locals_shape;
    Shape *shape = vm->tables->clone_shapes[BUILTIN_LOCALS];
    for (size_t i = 0; i < code->local_count; i++) {
        Symbol *name = value_cell(code->locals->items[i]);
        if (shape_find(shape, name) == NO_SLOT) shape = shape_with_slot(vm, shape, name);
    }
    return code->locals_shape = shape;
}

static Object *move_locals_out(Vm *vm, Frame *frame) {
    Code *code = frame->code;
    Shape *shape = shape_of_locals(vm, code);
    /* The spare room is for the variables that `foreach` and the like will add. */
    Locals *locals = locals_with_shape(vm, shape, shape->count + 2, frame_self(frame));
    Object *object = &locals->object;
    object_reshape(vm, object, shape, frame->base);
    for (size_t i = 0; i < code->local_count; i++) {
        /* Of two parameters with one name, the later counts. */
        if (shape->count < code->local_count)
            object_slots(object)[shape_find(shape, value_cell(code->locals->items[i]))] = frame->base[i];
        frame->base[i] = VALUE_ABSENT;
    }
    locals->frame = (size_t)(frame - vm->evaluator->frames);
    /* The Locals count as being as old as their frame, so that an `atomic` that began since can undo changes
     * to them. */
    object->cell.stamp = transaction_stamp_at(vm, frame);
    if (object->has_slot_array) object_slot_array(object)->cell.stamp = object->cell.stamp;
    return frame->context = object;
}

Object *frame_context(Vm *vm, Frame *frame) {
    for (; !frame->code; frame--) {
        if (frame == vm->evaluator->frames) return vm->builtins[BUILTIN_LOBBY];
        if (frame->sender) return frame->sender;
    }
    return frame->context ? frame->context : move_locals_out(vm, frame);
}

Value context_self(Vm *vm, Value context) {
    context = vm_resolve(vm, context);
    while (value_tag(context) == TAG_LOCALS && vm_spend(vm, 1))
        context = vm_resolve(vm, ((Locals *)value_cell(context))->outer);
    return context;
}

Locals *context_activation(Vm *vm, Value context) {
    Locals *locals = value_as(context, TAG_LOCALS);
    while (locals && (locals->object.cell.flags & LOCALS_SCOPE_ONLY) && vm_spend(vm, 1))
        locals = value_as(vm_resolve(vm, locals->outer), TAG_LOCALS);
    return locals;
}

Frame *locals_frame(Vm *vm, const Locals *locals) {
    Frame *floor = vm->evaluator->frames;
    if (locals->frame == 0 || locals->frame > (size_t)(vm->frame - floor)) return NULL;
    Frame *frame = floor + locals->frame;
    return frame->code && frame->code->key.kind == CODE_METHOD && frame->context == &locals->object ? frame
                                                                                                    : NULL;
}

typedef struct {
    Symbol *name;
    Value activated;
    Object *holder;
} HolderSearch;

static bool lacks_method(Object *object, void *data) {
    HolderSearch *search = data;
    int32_t index = shape_find(object->shape, search->name);
    if (index == NO_SLOT || value_id_if_stored(object_slots(object)[index]) != search->activated) return true;
    search->holder = object;
    return false;
}

/* Calls do not note where they found their method, as few ever ask. */
static Value slot_context_of(Vm *vm, const Frame *frame, const Message *message) {
    HolderSearch search = {message->name, value_id_if_stored(frame->base[-1]), frame->holder};
    if (!search.holder && search.name) object_walk(vm, frame_self(frame), LOOKUP_ALL, lacks_method, &search);
    return search.holder ? cell_value(search.holder) : frame_self(frame);
}

static Message *message_of(Vm *vm, const Frame *frame, Locals *locals) {
    if (value_tag(frame->message) == TAG_MESSAGE) return value_cell(frame->message);
    size_t count = frame->state < frame->code->parameter_count ? frame->state : frame->code->parameter_count;
    Values *arguments = values_new(vm, count);
    for (size_t i = 0; i < count; i++) {
        Value argument = object_get(vm, &locals->object, value_cell(frame->code->locals->items[i]));
        if (argument != VALUE_ABSENT) arguments->items[i] = argument;
    }
    return message_with_values(vm, frame->message, arguments->items, count);
}

Call *context_call(Vm *vm, Value context) {
    Locals *locals = context_activation(vm, context);
    if (!locals) return NULL;
    Call *call = value_as(vm_resolve(vm, locals->call), TAG_CALL);
    if (call) return call;
    call = object_new_tagged(vm, TAG_CALL, BUILTIN(vm, CALL));
    call->sender = call->message = call->activated = call->slot_context = VALUE_NIL;
    call->target = locals->outer;
    call->stop_status = BUILTIN(vm, NORMAL);
    Frame *frame = locals_frame(vm, locals);
    if (!frame) return call;
    Message *message = message_of(vm, frame, locals);
    call->sender = cell_value(frame->sender ? frame->sender : frame_context(vm, frame - 1));
    call->message = cell_value(message);
    call->activated = frame->base[-1];
    call->slot_context = slot_context_of(vm, frame, message);
    /* Asking for `call` is no write, unless there is a record to keep true. */
    if (locals->object.cell.flags & CELL_STORED) vm_write(vm, locals);
    locals->call = cell_value(call);
    return call;
}

static bool unpack_fields(Vm *vm, const msgpack_object *payload, Value *fields, size_t count) {
    Values *values;
    if (!record_unpack_values(vm, payload, &values) || values->count != count) return false;
    for (size_t i = 0; i < count; i++)
        fields[i] = values->items[i] == VALUE_ABSENT ? VALUE_NIL : values->items[i];
    return true;
}

enum { LOCALS_FIELDS = 2, CALL_FIELDS = 6 };

static void locals_trace(void *cell, Tracer *tracer) {
    for (size_t i = 0; i < LOCALS_FIELDS; i++) tracer->value(tracer, &((Locals *)cell)->outer + i);
}

static void locals_encode(Vm *vm, const void *cell, msgpack_packer *packer) {
    record_pack_values(vm, &((const Locals *)cell)->outer, LOCALS_FIELDS, packer);
}

static bool locals_decode(Vm *vm, void *cell, const msgpack_object *payload) {
    return unpack_fields(vm, payload, &((Locals *)cell)->outer, LOCALS_FIELDS);
}

const CellType locals_type = {.tag = TAG_LOCALS,
                              .name = "Locals",
                              .size = sizeof(Locals),
                              .trace = locals_trace,
                              .encode = locals_encode,
                              .decode = locals_decode};

static void call_trace(void *cell, Tracer *tracer) {
    for (size_t i = 0; i < CALL_FIELDS; i++) tracer->value(tracer, &((Call *)cell)->sender + i);
}

static void call_encode(Vm *vm, const void *cell, msgpack_packer *packer) {
    record_pack_values(vm, &((const Call *)cell)->sender, CALL_FIELDS, packer);
}

static bool call_decode(Vm *vm, void *cell, const msgpack_object *payload) {
    return unpack_fields(vm, payload, &((Call *)cell)->sender, CALL_FIELDS);
}

const CellType call_type = {.tag = TAG_CALL,
                            .name = "Call",
                            .size = sizeof(Call),
                            .trace = call_trace,
                            .encode = call_encode,
                            .decode = call_decode};
