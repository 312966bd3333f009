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
    Invocation *invocation = &vm->evaluator->invocation;
    if (value_tag(invocation->message) != TAG_MESSAGE) {
        size_t count = invocation->count > 0 ? (size_t)invocation->count : 0;
        invocation->message =
            cell_value(message_with_values(vm, invocation->message, invocation->place + 2, count));
    }
    return value_cell(invocation->message);
}

size_t vm_argument_count(Vm *vm) {
    const Invocation *invocation = &vm->evaluator->invocation;
    const Message *message = value_as(invocation->message, TAG_MESSAGE);
    return message ? message_argument_count(message) : (size_t)invocation->count;
}

Message *vm_argument(Vm *vm, size_t index) {
    return message_argument(vm, vm_message(vm), index);
}

Object *vm_sender(Vm *vm) {
    Object *sender = vm->evaluator->invocation.sender;
    return sender ? sender : frame_context(vm, vm->frame);
}

static Frame *push(Vm *vm, size_t registers) {
    const Invocation *invocation = &vm->evaluator->invocation;
    if (!stack_reserve(vm, invocation->place + registers)) return NULL;
    Frame *frame = ++vm->frame;
    *frame = (Frame){.base = invocation->place + 2,
                     .message = invocation->message,
                     .sender = invocation->sender,
                     .holder = invocation->holder};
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
    Invocation *invocation = &vm->evaluator->invocation;
    const CFunction *function = value_as(invocation->place[1], TAG_CFUNCTION);
    /* A lazy primitive's message is made from the arguments, so make it before the operands overwrite them.
     */
    if (function && function->lazy && invocation->count > 0) vm_message(vm);
    Frame *frame = push(vm, native->operands);
    if (!frame) return VALUE_RAISED;
    frame->native = native;
    if (count > 0) memmove(frame->base, operands, count * sizeof(Value));
    for (size_t i = count; i < native->operands; i++) frame->base[i] = VALUE_NIL;
    return deliver(vm, VALUE_ABSENT);
}

void frame_leave(Vm *vm) {
    const Frame *frame = vm->frame--;
    vm->evaluator->invocation =
        (Invocation){frame->base - 2, frame->message, 0, frame->sender, frame->holder};
}

Value frame_again(Vm *vm) {
    return deliver(vm, VALUE_NIL);
}

static size_t wanted_by(Value callee) {
    const CFunction *function = value_as(callee, TAG_CFUNCTION);
    const Block *block = value_as(callee, TAG_BLOCK);
    return function ? function->wanted : block ? block_parameter_count(block) : 0;
}

/* The value of a message that is one literal and nothing more. */
static Value lone_literal(Vm *vm, const Message *message) {
    return message->cached != VALUE_ABSENT && !message_next(vm, message) ? message_constant(vm, message)
                                                                         : VALUE_ABSENT;
}

/* The frame's operands are the arguments evaluated so far, and its state is their number. */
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
        vm->evaluator->invocation.place = place;
        return vm_eval(vm, argument, vm_sender(vm));
    }
    frame_leave(vm);
    vm->evaluator->invocation.count = frame->state;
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
    Invocation *invocation = &vm->evaluator->invocation;
    Frame *frame = push(vm, (size_t)invocation->count + ROOM);
    if (!frame) return false;
    memmove(invocation->place + ROOM, invocation->place, ((size_t)invocation->count + 2) * sizeof(Value));
    invocation->place += ROOM;
    frame->native = &profile_native;
    frame->base[0] = value_fixnum(vm_monotonic_ns(vm));
    return true;
}

static Value run_profiled(Vm *vm, Value self, const Value *args, size_t count) {
    CFunction *function = value_cell(vm->evaluator->invocation.place[1]);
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
    Invocation *invocation = &vm->evaluator->invocation;
    Code *code = block_code(vm, block);
    if (!code) return VALUE_RAISED;
    size_t count = (size_t)invocation->count;
    /* `call message` can later be made from the parameters only if they hold every argument. */
    if (count > code->parameter_count) {
        vm_message(vm);
        invocation->count = (int64_t)(count = code->parameter_count);
    }
    if (block->scope != VALUE_NIL) invocation->place[0] = vm_resolve(vm, block->scope);
    Frame *frame = !block->profiled || push_profile(vm) ? frame_push(vm, code, NULL) : NULL;
    if (!frame) return VALUE_RAISED;
    frame->state = (uint32_t)count;
    for (size_t i = count; i < code->local_count; i++)
        frame->base[i] = i < code->parameter_count ? VALUE_NIL : VALUE_ABSENT;
    /* Only a frame that has Locals checks `passes_stops` when it returns. */
    if (block->passes_stops) frame_context(vm, frame);
    return deliver(vm, VALUE_ABSENT);
}

static const Primitive *row_of(const Vm *vm, Value callee) {
    const CFunction *function = value_as(callee, TAG_CFUNCTION);
    LibraryEntry entry;
    return function ? function->row : library_entry_of(vm, callee, &entry) ? entry.row : NULL;
}

/* A nil of a query's row lacks a Date's `asString(format)`, though it has a method of that name. */
static Value refuse_arguments(Vm *vm, const Primitive *row, size_t most, size_t given) {
    if (*vm->evaluator->invocation.place == VALUE_NIL && query_stops_at_nil_receiver(vm)) return VALUE_RAISED;
    return refuse_extra_arguments(vm, row, most, given);
}

Value dispatch_invoke(Vm *vm) {
    Invocation *invocation = &vm->evaluator->invocation;
    Value *place = invocation->place;
    size_t given = invocation->count == NOT_EVALUATED ? vm_argument_count(vm) : (size_t)invocation->count;
    size_t most = given > 0 ? callee_most_arguments(vm, place[1]) : 0;
    if (UNLIKELY(given > most)) return refuse_arguments(vm, row_of(vm, place[1]), most, given);
    if (invocation->count == NOT_EVALUATED) {
        invocation->count = 0;
        if (wanted_by(place[1]) > 0 && vm_argument_count(vm) > 0)
            return vm_start(vm, &arguments_native, NULL, 0);
    }
    if (UNLIKELY(vm->restriction.has_caller) && value_tag(*place) == TAG_INSTANCE &&
        !instance_admit_call(vm, value_cell(*place), place[1]))
        return VALUE_RAISED;
    Block *block = value_as(place[1], TAG_BLOCK);
    if (block) return enter_block(vm, block);
    const CFunction *function = value_as(place[1], TAG_CFUNCTION);
    if (!function) return vm_raise(vm, "%s cannot be called", value_type_name(vm, place[1]));
    size_t count = (size_t)invocation->count;
    if (count > function->wanted) {
        if (function->lazy) vm_message(vm);
        invocation->count = (int64_t)(count = function->wanted);
    }
    return cfunction_check(vm, function, place, count) ? function->run(vm, *place, place + 2, count)
                                                       : VALUE_RAISED;
}

Value dispatch_slot(Vm *vm, Value slot) {
    Invocation *invocation = &vm->evaluator->invocation;
    while (value_is_object(slot) && (((Cell *)value_cell(slot))->flags & CELL_ACTIVE)) {
        Tag tag = value_tag(slot);
        if (tag == TAG_BLOCK || tag == TAG_CFUNCTION) {
            invocation->place[1] = slot;
            return dispatch_invoke(vm);
        }
        if (tag == TAG_MESSAGE) {
            Object *context = object_of(vm, *invocation->place);
            return vm_eval(vm, value_cell(slot),
                           context ? context : &locals_new(vm, *invocation->place)->object);
        }
        Value activate = vm_resolve(vm, lookup_held(vm, slot, SYMBOL(vm, activate), &invocation->holder));
        if (activate == VALUE_ABSENT || !vm_spend(vm, 1)) break;
        slot = activate;
    }
    return slot;
}

/* The frame's operands are the instance and the message. */
static Value update_and_send_step(Vm *vm, Frame *frame, Value result) {
    Object *instance = value_as(frame->base[0], TAG_INSTANCE);
    Message *message = value_as(frame->base[1], TAG_MESSAGE);
    if (!instance || !message) return frame_damaged(vm, frame);
    frame->state = 1;
    if (!instance_is_current(vm, instance)) return instance_update(vm, instance);
    frame_leave(vm);
    return vm_perform(vm, message, cell_value(instance), vm->evaluator->invocation.sender);
}

const Native update_and_send_native = {
    .name = "updateAndSend", .states = {"start", "update"}, .operands = 2, .step = update_and_send_step};

static Value update_and_send(Vm *vm, Symbol *name) {
    const Invocation *invocation = &vm->evaluator->invocation;
    Message *message = value_as(invocation->message, TAG_MESSAGE);
    if (invocation->count != NOT_EVALUATED || !message)
        message = message_with_values(vm, cell_value(name), invocation->place + 2,
                                      invocation->count > 0 ? (size_t)invocation->count : 0);
    return vm_start(vm, &update_and_send_native, (Value[]){*invocation->place, cell_value(message)}, 2);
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
    Invocation *invocation = &vm->evaluator->invocation;
    Value slot = vm_lookup(vm, invocation->place, name, &invocation->holder);
    if (slot != VALUE_ABSENT && is_library_constant(vm, invocation->holder, name, slot) &&
        vm_argument_count(vm) > 0)
        return refuse_arguments(vm, NULL, 0, vm_argument_count(vm));
    if (LIKELY(slot != VALUE_ABSENT)) {
        bool is_own = cell_value(invocation->holder) == *invocation->place;
        Object *owner = is_own && vm_argument_count(vm) > 0 ? slot_owner(vm, *invocation->place, name) : NULL;
        return owner ? instance_refuse_arguments(vm, owner, name) : dispatch_slot(vm, slot);
    }
    Object *instance = value_as(*invocation->place, TAG_INSTANCE);
    InstanceAccess access = instance ? instance_access(vm, instance, name) : INSTANCE_LOOK_UP;
    invocation->place[1] = VALUE_NIL;
    if (access == INSTANCE_ADMIT)
        return instance_admit(vm, instance) ? dispatch_send(vm, name) : VALUE_RAISED;
    if (access == INSTANCE_UPDATE) return update_and_send(vm, name);
    if (access == INSTANCE_READ) return read_slot(vm, instance, name);
    slot = vm_lookup(vm, invocation->place, SYMBOL(vm, forward), &invocation->holder);
    if (slot != VALUE_ABSENT) return dispatch_slot(vm, slot);
    if (instance && vm_argument_count(vm) == 0 && instance_answers_missing(vm, instance))
        return instance_read(vm, instance, name);
    if (*invocation->place == VALUE_NIL && query_stops_at_nil_receiver(vm)) return VALUE_RAISED;
    const char *type = value_type_name(vm, *invocation->place);
    if (value_tag(*invocation->place) == TAG_CLASS &&
        object_get(vm, vm->builtins[BUILTIN_QUERY], name) != VALUE_ABSENT)
        return vm_raise(vm, "%s does not respond to '%s'; a Query does, as in %s instances %s", type,
                        name->bytes, type, name->bytes);
    return vm_raise(vm, "%s does not respond to '%s'", type, name->bytes);
}

static Value request_call(Vm *vm, Pending pending, Value receiver, Value callee, const Value *args,
                          size_t count) {
    Invocation *invocation = &vm->evaluator->invocation;
    if (!stack_reserve(vm, invocation->place + count)) return VALUE_RAISED;
    if (count > 0) memmove(invocation->place + 2, args, count * sizeof(Value));
    invocation->place[0] = receiver;
    invocation->place[1] = callee;
    invocation->count = (int64_t)count;
    invocation->holder = NULL;
    vm->evaluator->pending = pending;
    return VALUE_PENDING;
}

Value vm_send(Vm *vm, Value receiver, Symbol *name, const Value *args, size_t count) {
    vm->evaluator->invocation.message = cell_value(name);
    vm->evaluator->pending_name = name;
    return request_call(vm, PENDING_SEND, receiver, VALUE_NIL, args, count);
}

Value vm_call(Vm *vm, Value callee, Value receiver, const Value *args, size_t count) {
    vm->evaluator->invocation.message = cell_value(SYMBOL(vm, call));
    return request_call(vm, PENDING_INVOKE, receiver, callee, args, count);
}

static Value request_message(Vm *vm, Pending pending, Message *message, Value receiver, Value callee,
                             Object *sender) {
    Invocation *invocation = &vm->evaluator->invocation;
    Value outcome = request_call(vm, pending, receiver, callee, NULL, 0);
    invocation->message = cell_value(message);
    invocation->count = NOT_EVALUATED;
    invocation->sender = sender;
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
    vm->evaluator->invocation.holder = holder;
    return outcome;
}

static Value evaluate(Vm *vm, Message *message, CodeKind kind, Inlined control, Value receiver,
                      Object *context) {
    Invocation *invocation = &vm->evaluator->invocation;
    if (!message) return deliver(vm, VALUE_NIL);
    Code *code = message->code;
    bool plain = vm->evaluator->plain;
    bool fits = code && code->epoch == vm->evaluator->epoch && code->key.kind == kind &&
                code->key.control == control && code->key.plain == plain;
    if (LIKELY(fits)) {
        Value read = interpret_lone_read(vm, code, receiver, context);
        if (read != VALUE_ABSENT) return deliver(vm, read);
    } else {
        Value literal = kind == CODE_CONTROL ? VALUE_ABSENT : lone_literal(vm, message);
        if (literal != VALUE_ABSENT) return deliver(vm, literal);
        code = code_for(vm, message, (CodeKey){.kind = kind, .control = control, .plain = plain});
    }
    invocation->place[0] = receiver;
    if (kind != CODE_CONTROL) invocation->place[1] = VALUE_NIL;
    Frame *frame = frame_push(vm, code, context);
    if (!frame) return VALUE_RAISED;
    frame->message = VALUE_NIL;
    return deliver(vm, VALUE_ABSENT);
}

Value vm_eval(Vm *vm, Message *message, Object *context) {
    return evaluate(vm, message, CODE_EXPRESSION, INLINE_NONE, VALUE_NIL, context);
}

Value vm_eval_on(Vm *vm, Message *message, Value target, Object *context) {
    return evaluate(vm, message, CODE_TARGETED, INLINE_NONE, target, context);
}

Value vm_eval_control(Vm *vm, Inlined control) {
    Message *message = vm_message(vm);
    return evaluate(vm, message, CODE_CONTROL, control, VALUE_NIL, vm_sender(vm));
}
