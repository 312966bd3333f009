/* Sends and calls in general, and what primitives can ask to have run. */
#include "core/eval/class_hooks.h"
#include "core/eval/evaluator.h"
#include "core/eval/query_hooks.h"
#include "core/eval/registry.h"
#include "core/types/sequence.h"

enum { OPERANDS_BY_STATE = 0 };

Message *message_with_values(Vm *vm, Value name, const Value *values, size_t count) {
    Symbol *symbol = symbol_of(vm, name);
    Message *message = message_new(vm, symbol ? symbol : SYMBOL(vm, call));
    if (count > 0) message->arguments = values_new(vm, count);
    for (size_t i = 0; i < count; i++)
        message->arguments->items[i] = cell_value(message_new_literal(vm, values[i]));
    return message;
}

Message *vm_message(Vm *vm) {
    Request *request = &vm->evaluator->request;
    if (value_tag(request->message) != TAG_MESSAGE) {
        size_t count = request->count > 0 ? (size_t)request->count : 0;
        request->message = cell_value(message_with_values(vm, request->message, request->place + 2, count));
    }
    return value_cell(request->message);
}

size_t vm_argument_count(Vm *vm) {
    const Request *request = &vm->evaluator->request;
    const Message *message = value_as(request->message, TAG_MESSAGE);
    return message ? message_argument_count(message) : (size_t)request->count;
}

Message *vm_argument(Vm *vm, size_t index) {
    return message_argument(vm, vm_message(vm), index);
}

Object *vm_sender(Vm *vm) {
    Object *sender = vm->evaluator->request.sender;
    return sender ? sender : frame_context(vm, vm->frame);
}

static Frame *push(Vm *vm, size_t registers) {
    const Request *request = &vm->evaluator->request;
    if (!stack_reserve(vm, request->place + registers)) return NULL;
    Frame *frame = ++vm->frame;
    *frame = (Frame){.base = request->place + 2,
                     .message = request->message,
                     .sender = request->sender,
                     .holder = request->holder};
    return frame;
}

Frame *frame_push(Vm *vm, Code *code, Object *context) {
    Frame *frame = code ? push(vm, code->register_count) : NULL;
    if (!frame) return NULL;
    frame->code = code;
    frame->pc = code->entry;
    frame->context = context;
    vm->evaluator->top = frame->base + code->local_count;
    return frame;
}

Value vm_start(Vm *vm, const Native *native, const Value *operands, size_t count) {
    Request *request = &vm->evaluator->request;
    const CFunction *function = value_as(request->place[1], TAG_CFUNCTION);
    /* The operands are about to take the place of the arguments that such a message would be made of. */
    if (function && function->lazy && request->count > 0) vm_message(vm);
    Frame *frame = push(vm, native->operands);
    if (!frame) return VALUE_RAISED;
    frame->native = native;
    if (count > 0) memmove(frame->base, operands, count * sizeof(Value));
    for (size_t i = count; i < native->operands; i++) frame->base[i] = VALUE_NIL;
    return deliver(vm, VALUE_ABSENT);
}

void frame_leave(Vm *vm) {
    const Frame *frame = vm->frame--;
    vm->evaluator->request = (Request){frame->base - 2, frame->message, 0, frame->sender, frame->holder};
}

Value frame_again(Vm *vm) {
    return deliver(vm, VALUE_NIL);
}

static size_t wanted_by(Value callee) {
    const CFunction *function = value_as(callee, TAG_CFUNCTION);
    const Block *block = value_as(callee, TAG_BLOCK);
    return function ? function->wanted : block ? block_parameter_count(block) : 0;
}

/* The literal that a message is, if it is nothing more. */
static Value lone_literal(Vm *vm, const Message *message) {
    return message->cached != VALUE_ABSENT && !message_next(vm, message) ? message_constant(vm, message)
                                                                         : VALUE_ABSENT;
}

/* Its operands are the arguments so far, and its state is their number. */
static Value arguments_step(Vm *vm, Frame *frame, Value result) {
    const Message *message = value_as(frame->message, TAG_MESSAGE);
    if (!message) return frame_damaged(vm, frame);
    if (result != VALUE_ABSENT) frame->base[frame->state++] = result;
    size_t wanted = wanted_by(frame->base[-1]);
    for (; frame->state < wanted && frame->state < message_argument_count(message); frame->state++) {
        Message *argument = message_argument(vm, message, frame->state);
        Value *place = frame->base + frame->state;
        if (!stack_reserve(vm, place) || !vm_spend(vm, 1)) return VALUE_RAISED;
        *place = argument ? lone_literal(vm, argument) : VALUE_NIL;
        if (*place != VALUE_ABSENT) continue;
        vm->evaluator->request.place = place;
        return vm_eval(vm, argument, vm_sender(vm));
    }
    frame_leave(vm);
    vm->evaluator->request.count = frame->state;
    vm->evaluator->pending = PENDING_INVOKE;
    return VALUE_PENDING;
}

const Native arguments_native = {
    .name = "send", .states = {"evalArg"}, .operands = OPERANDS_BY_STATE, .step = arguments_step};

/* Stands below a profiled block's frame. */
static Value profile_step(Vm *vm, Frame *frame, Value result) {
    Block *block = value_as(frame->base[-1], TAG_BLOCK);
    if (!block || !value_is_fixnum(frame->base[0]) || result == VALUE_ABSENT) return frame_damaged(vm, frame);
    int64_t elapsed_ns = vm_monotonic_ns(vm) - fixnum_of(frame->base[0]);
    if (elapsed_ns > 0 && elapsed_ns < INT64_MAX - block->profile_ns) block->profile_ns += elapsed_ns;
    return result;
}

const Native profile_native = {.name = "profile",
                               .states = {"call"},
                               .operands = 1,
                               .catches = STOP_RAISE | STOP_RETURN | STOP_BREAK | STOP_CONTINUE,
                               .step = profile_step};

static bool push_profile(Vm *vm) {
    enum { ROOM = 3 };
    Request *request = &vm->evaluator->request;
    Frame *frame = push(vm, (size_t)request->count + ROOM);
    if (!frame) return false;
    memmove(request->place + ROOM, request->place, ((size_t)request->count + 2) * sizeof(Value));
    request->place += ROOM;
    frame->native = &profile_native;
    frame->base[0] = value_fixnum(vm_monotonic_ns(vm));
    return true;
}

static Value run_profiled(Vm *vm, Value self, const Value *args, size_t count) {
    CFunction *function = value_cell(vm->evaluator->request.place[1]);
    int64_t started_ns = vm_monotonic_ns(vm);
    Value outcome = function->row->run(vm, self, args, count);
    function->profile_ns += vm_monotonic_ns(vm) - started_ns;
    return outcome;
}

void vm_set_profiled(Vm *vm, Value callee, bool on) {
    Block *block = value_as(callee, TAG_BLOCK);
    CFunction *function = value_as(callee, TAG_CFUNCTION);
    if (block) {
        collector_scan(vm, &block->object.cell);
        block->profiled = on;
        block->code = NULL;
    } else if (function) {
        function->profiled = on;
        function->run = on ? run_profiled : function->row->run;
        caches_clear(vm);
    }
}

static Value enter_block(Vm *vm, Block *block) {
    Request *request = &vm->evaluator->request;
    Code *code = block_code(vm, block);
    if (!code) return VALUE_RAISED;
    size_t count = (size_t)request->count;
    /* `call message` can later be made from the parameters only if they hold every argument. */
    if (count > code->parameter_count) {
        vm_message(vm);
        request->count = (int64_t)(count = code->parameter_count);
    }
    if (block->scope != VALUE_NIL) request->place[0] = vm_resolve(vm, block->scope);
    Frame *frame = !block->profiled || push_profile(vm) ? frame_push(vm, code, NULL) : NULL;
    if (!frame) return VALUE_RAISED;
    frame->state = (uint32_t)count;
    for (size_t i = count; i < code->local_count; i++)
        frame->base[i] = i < code->parameter_count ? VALUE_NIL : VALUE_ABSENT;
    /* Having Locals sends its `return` down the path that looks at the block. */
    if (block->passes_stops) frame_context(vm, frame);
    return deliver(vm, VALUE_ABSENT);
}

static const Primitive *row_of(const Vm *vm, Value callee) {
    const CFunction *function = value_as(callee, TAG_CFUNCTION);
    LibraryEntry entry;
    return function ? function->row : library_entry_of(vm, callee, &entry) ? entry.row : NULL;
}

Value dispatch_invoke(Vm *vm) {
    Request *request = &vm->evaluator->request;
    Value *place = request->place;
    size_t given = request->count == NOT_EVALUATED ? vm_argument_count(vm) : (size_t)request->count;
    size_t most = given > 0 ? callee_most_arguments(vm, place[1]) : 0;
    if (UNLIKELY(given > most)) return refuse_extra_arguments(vm, row_of(vm, place[1]), most, given);
    if (request->count == NOT_EVALUATED) {
        request->count = 0;
        if (wanted_by(place[1]) > 0 && vm_argument_count(vm) > 0)
            return vm_start(vm, &arguments_native, NULL, 0);
    }
    Block *block = value_as(place[1], TAG_BLOCK);
    if (block) return enter_block(vm, block);
    const CFunction *function = value_as(place[1], TAG_CFUNCTION);
    if (!function) return vm_raise(vm, "%s cannot be called", value_type_name(vm, place[1]));
    size_t count = (size_t)request->count;
    if (count > function->wanted) {
        if (function->lazy) vm_message(vm);
        request->count = (int64_t)(count = function->wanted);
    }
    return cfunction_check(vm, function, place, count) ? function->run(vm, *place, place + 2, count)
                                                       : VALUE_RAISED;
}

Value dispatch_slot(Vm *vm, Value slot) {
    Request *request = &vm->evaluator->request;
    while (value_is_object(slot) && (((Cell *)value_cell(slot))->flags & CELL_ACTIVE)) {
        Tag tag = value_tag(slot);
        if (tag == TAG_BLOCK || tag == TAG_CFUNCTION) {
            request->place[1] = slot;
            return dispatch_invoke(vm);
        }
        if (tag == TAG_MESSAGE) {
            Object *context = object_of(vm, *request->place);
            return vm_eval(vm, value_cell(slot),
                           context ? context : &locals_new(vm, *request->place)->object);
        }
        Value activate = vm_resolve(vm, lookup_held(vm, slot, SYMBOL(vm, activate), &request->holder));
        if (activate == VALUE_ABSENT || !vm_spend(vm, 1)) break;
        slot = activate;
    }
    return slot;
}

/* Its operands are the instance and the message. */
static Value update_and_send_step(Vm *vm, Frame *frame, Value result) {
    Object *instance = value_as(frame->base[0], TAG_INSTANCE);
    Message *message = value_as(frame->base[1], TAG_MESSAGE);
    if (!instance || !message) return frame_damaged(vm, frame);
    frame->state = 1;
    if (!instance_is_current(vm, instance)) return instance_update(vm, instance);
    frame_leave(vm);
    return vm_perform(vm, message, cell_value(instance), vm->evaluator->request.sender);
}

const Native update_and_send_native = {
    .name = "updateAndSend", .states = {"start", "update"}, .operands = 2, .step = update_and_send_step};

static Value update_and_send(Vm *vm, Symbol *name) {
    const Request *request = &vm->evaluator->request;
    Message *message = value_as(request->message, TAG_MESSAGE);
    if (request->count != NOT_EVALUATED || !message)
        message = message_with_values(vm, cell_value(name), request->place + 2,
                                      request->count > 0 ? (size_t)request->count : 0);
    return vm_start(vm, &update_and_send_native, (Value[]){*request->place, cell_value(message)}, 2);
}

/* Whether the slot is data that the library put there, such as `List` or `isError`. */
static bool is_library_constant(Vm *vm, const Object *holder, const Symbol *name, Value slot) {
    if (value_is_object(slot) && (((Cell *)value_cell(slot))->flags & CELL_ACTIVE)) return false;
    return value_identical(builtin_original_slot(vm, holder, name), slot);
}

static Value read_slot(Vm *vm, Object *instance, Symbol *name) {
    return vm_argument_count(vm) > 0 ? instance_refuse_arguments(vm, instance, name)
                                     : instance_read(vm, instance, name);
}

Value dispatch_send(Vm *vm, Symbol *name) {
    Request *request = &vm->evaluator->request;
    Value slot = vm_lookup(vm, request->place, name, &request->holder);
    if (slot != VALUE_ABSENT && is_library_constant(vm, request->holder, name, slot) &&
        vm_argument_count(vm) > 0)
        return refuse_extra_arguments(vm, NULL, 0, vm_argument_count(vm));
    if (LIKELY(slot != VALUE_ABSENT)) {
        bool is_own = cell_value(request->holder) == *request->place;
        Object *owner = is_own && vm_argument_count(vm) > 0 ? slot_owner(vm, *request->place, name) : NULL;
        return owner ? instance_refuse_arguments(vm, owner, name) : dispatch_slot(vm, slot);
    }
    Object *instance = value_as(*request->place, TAG_INSTANCE);
    InstanceAccess access = instance ? instance_access(vm, instance, name) : INSTANCE_LOOK_UP;
    request->place[1] = VALUE_NIL;
    if (access == INSTANCE_UPDATE) return update_and_send(vm, name);
    if (access == INSTANCE_READ) return read_slot(vm, instance, name);
    slot = vm_lookup(vm, request->place, SYMBOL(vm, forward), &request->holder);
    if (slot != VALUE_ABSENT) return dispatch_slot(vm, slot);
    if (instance && vm_argument_count(vm) == 0 && instance_answers_missing(vm, instance))
        return instance_read(vm, instance, name);
    if (*request->place == VALUE_NIL && query_stops_at_nil_receiver(vm)) return VALUE_RAISED;
    return vm_raise(vm, "%s does not respond to '%s'", value_type_name(vm, *request->place), name->bytes);
}

static Value request_call(Vm *vm, Pending pending, Value receiver, Value callee, const Value *args,
                          size_t count) {
    Request *request = &vm->evaluator->request;
    if (!stack_reserve(vm, request->place + count)) return VALUE_RAISED;
    if (count > 0) memmove(request->place + 2, args, count * sizeof(Value));
    request->place[0] = receiver;
    request->place[1] = callee;
    request->count = (int64_t)count;
    request->holder = NULL;
    vm->evaluator->pending = pending;
    return VALUE_PENDING;
}

Value vm_send(Vm *vm, Value receiver, Symbol *name, const Value *args, size_t count) {
    vm->evaluator->request.message = cell_value(name);
    vm->evaluator->pending_name = name;
    return request_call(vm, PENDING_SEND, receiver, VALUE_NIL, args, count);
}

Value vm_call(Vm *vm, Value callee, Value receiver, const Value *args, size_t count) {
    vm->evaluator->request.message = cell_value(SYMBOL(vm, call));
    return request_call(vm, PENDING_INVOKE, receiver, callee, args, count);
}

static Value request_message(Vm *vm, Pending pending, Message *message, Value receiver, Value callee,
                             Object *sender) {
    Request *request = &vm->evaluator->request;
    Value outcome = request_call(vm, pending, receiver, callee, NULL, 0);
    request->message = cell_value(message);
    request->count = NOT_EVALUATED;
    request->sender = sender;
    return outcome;
}

Value vm_perform(Vm *vm, Message *message, Value receiver, Object *sender) {
    vm->evaluator->pending_name = message->name ? message->name : symbol_intern(vm, message_name(message));
    return request_message(vm, PENDING_SEND, message, receiver, VALUE_NIL, sender);
}

Value vm_activate(Vm *vm, Value slot, Object *holder, Message *message, Value receiver, Object *sender) {
    bool is_callable = value_tag(slot) == TAG_BLOCK || value_tag(slot) == TAG_CFUNCTION;
    if (!is_callable) return deliver(vm, slot);
    Value outcome = request_message(vm, PENDING_INVOKE, message, receiver, slot, sender);
    vm->evaluator->request.holder = holder;
    return outcome;
}

static Value evaluate(Vm *vm, Message *message, CodeKey key, Value receiver, Object *context) {
    Request *request = &vm->evaluator->request;
    if (!message) return deliver(vm, VALUE_NIL);
    Code *code = message->code;
    key.plain = vm->evaluator->plain;
    bool fits = code && code->epoch == vm->evaluator->epoch && code->key.kind == key.kind &&
                code->key.control == key.control && code->key.plain == key.plain;
    if (!fits) {
        Value literal = key.kind == CODE_CONTROL ? VALUE_ABSENT : lone_literal(vm, message);
        if (literal != VALUE_ABSENT) return deliver(vm, literal);
        code = code_for(vm, message, key);
    }
    request->place[0] = receiver;
    if (key.kind != CODE_CONTROL) request->place[1] = VALUE_NIL;
    Frame *frame = frame_push(vm, code, context);
    if (!frame) return VALUE_RAISED;
    frame->message = VALUE_NIL;
    return deliver(vm, VALUE_ABSENT);
}

Value vm_eval(Vm *vm, Message *message, Object *context) {
    return evaluate(vm, message, (CodeKey){.kind = CODE_EXPRESSION}, VALUE_NIL, context);
}

Value vm_eval_on(Vm *vm, Message *message, Value target, Object *context) {
    return evaluate(vm, message, (CodeKey){.kind = CODE_TARGETED}, target, context);
}

Value vm_eval_control(Vm *vm, Inlined control) {
    Message *message = vm_message(vm);
    return evaluate(vm, message, (CodeKey){.kind = CODE_CONTROL, .control = control}, VALUE_NIL,
                    vm_sender(vm));
}
