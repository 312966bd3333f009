/* Raising, and what travels up the stack: exceptions, `return`, `break` and `continue`. */
#include "core/eval/block_source.h"
#include "core/eval/evaluator.h"
#include "core/eval/untrusted.h"
#include "core/syntax/printer.h"
#include "core/types/list.h"
#include "core/types/sequence.h"

/* An exception's `stack` is a List of Lists of these. Its slot `methods` may list the method of each. */
enum { ENTRY_LABEL, ENTRY_LINE, ENTRY_COLUMN, ENTRY_METHOD, ENTRY_FIELDS };

/* The frame of the method or block whose code the frame runs a part of, or NULL. */
static const Frame *activation_frame(Vm *vm, const Frame *frame) {
    if (frame->code->key.kind == CODE_METHOD) return frame;
    const Locals *locals = context_activation(vm, cell_value(frame->context));
    return locals ? locals_frame(vm, locals) : NULL;
}

/* A method that the open transaction made may be undone while its exception lives on. */
static Value stored_method(const Frame *frame) {
    const Cell *block = frame ? value_as(frame->base[-1], TAG_BLOCK) : NULL;
    return block && (block->flags & CELL_STORED) ? frame->base[-1] : VALUE_NIL;
}

static Bytes method_name(const Frame *frame) {
    if (frame && value_tag(frame->message) == TAG_MESSAGE) return message_name(value_cell(frame->message));
    return frame && value_tag(frame->message) == TAG_TEXT ? text_bytes(value_cell(frame->message))
                                                          : bytes_of("");
}

/* The library's own frames would say nothing to a user, and are left out. */
static size_t describe_stack(Vm *vm, StackEntry *entries) {
    size_t depth = 0;
    for (const Frame *frame = vm->frame; frame > vm->evaluator->frames && depth < FAILURE_MAX_FRAMES;
         frame--) {
        if (!frame->code || (frame->code->root->object.cell.flags & CELL_BUILTIN)) continue;
        const Instruction *at = frame->pc - 1;
        while (!at->has_site) at--;
        const Message *message = at->site->message;
        const Frame *activation = activation_frame(vm, frame);
        entries[depth++] = (StackEntry){.label = message_label(message),
                                        .method = method_name(activation),
                                        .line = message->line,
                                        .column = message->column,
                                        .code = stored_method(activation)};
    }
    return depth;
}

Value vm_stack_trace(Vm *vm) {
    StackEntry entries[FAILURE_MAX_FRAMES];
    size_t depth = describe_stack(vm, entries);
    List *stack = list_new(vm);
    Value methods[FAILURE_MAX_FRAMES];
    bool has_methods = false;
    for (size_t i = 0; i < depth; i++) {
        Value fields[ENTRY_FIELDS] = {text_new(vm, entries[i].label), value_fixnum(entries[i].line),
                                      value_fixnum(entries[i].column), text_new(vm, entries[i].method)};
        list_append(vm, stack, cell_value(list_from(vm, fields, ENTRY_FIELDS)));
        methods[i] = entries[i].code;
        has_methods |= methods[i] != VALUE_NIL;
    }
    if (has_methods)
        object_set(vm, &stack->object, symbol_intern(vm, bytes_of("methods")),
                   cell_value(list_from(vm, methods, depth)));
    return cell_value(stack);
}

Value vm_stop(Vm *vm, Stop stop, Value value) {
    vm->stop = stop;
    vm->stop_value = value;
    return VALUE_RAISED;
}

Value vm_throw(Vm *vm, Object *exception) {
    /* A stored exception is thrown as it is: doing so is no write. */
    bool is_shared = exception->cell.flags & (CELL_STORED | CELL_FROZEN);
    if (!is_shared && object_get(vm, exception, SYMBOL(vm, stack)) == VALUE_ABSENT)
        object_set(vm, exception, SYMBOL(vm, stack), vm_stack_trace(vm));
    return vm_stop(vm, STOP_RAISE, cell_value(exception));
}

static Value raise_text(Vm *vm, Builtin kind, const char *format, va_list arguments) {
    Object *exception = object_new(vm, cell_value(vm->builtins[kind]));
    Value error = (vm_is_untrusted(vm) ? untrusted_format : text_format_list)(vm, format, arguments);
    object_set(vm, exception, SYMBOL(vm, error), error);
    Value message = vm->evaluator->invocation.message;
    /* Having this slot tells the library's errors from those of `raise`. */
    object_set(vm, exception, SYMBOL(vm, caughtMessage),
               value_tag(message) == TAG_MESSAGE ? message : VALUE_NIL);
    return vm_throw(vm, exception);
}

Value vm_raise(Vm *vm, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    Value outcome = raise_text(vm, BUILTIN_EXCEPTION, format, arguments);
    va_end(arguments);
    return outcome;
}

Value vm_raise_as(Vm *vm, Builtin exception, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    Value outcome = raise_text(vm, exception, format, arguments);
    va_end(arguments);
    return outcome;
}

Value frame_damaged(Vm *vm, const Frame *frame) {
    return vm_raise(vm, "the resumed frame '%s' has operands that do not fit its state",
                    frame->native ? frame->native->name : "");
}

Builtin stop_status_of(Stop stop) {
    if (stop == STOP_RETURN) return BUILTIN_RETURN;
    return stop == STOP_BREAK ? BUILTIN_BREAK : stop == STOP_CONTINUE ? BUILTIN_CONTINUE : BUILTIN_NORMAL;
}

static bool passes_stops(const Frame *frame) {
    const Block *block = value_as(frame->base[-1], TAG_BLOCK);
    return block && block->passes_stops;
}

Value frame_finish_method(Vm *vm, Value result, bool returned) {
    const Frame *frame = vm->frame--;
    if (returned && passes_stops(frame)) return vm_stop(vm, STOP_RETURN, result);
    const Locals *locals = frame->context ? value_as(cell_value(frame->context), TAG_LOCALS) : NULL;
    const Call *call = locals ? value_as(vm_resolve(vm, locals->call), TAG_CALL) : NULL;
    for (Stop stop = STOP_RETURN; call && stop <= STOP_CONTINUE; stop *= 2)
        if (call->stop_status == cell_value(vm->builtins[stop_status_of(stop)]))
            return vm_stop(vm, stop, result);
    return result;
}

/* Sends a `break` or `continue` to the inlined loop that the frame is waiting in, if it is in one. */
static bool jump_in_loop(Vm *vm, Frame *frame) {
    const Site *site = frame->pc[-1].site;
    if (!(vm->stop & (STOP_BREAK | STOP_CONTINUE)) || site->loop == 0) return false;
    const Loop *loop = (const Loop *)frame->code->loops->bytes + site->loop - 1;
    bool breaks = vm->stop == STOP_BREAK;
    Value *place = frame->base + (breaks ? loop->result : loop->body);
    *place = breaks ? vm->stop_value : VALUE_NIL;
    vm->evaluator->top = place + 1;
    frame->pc = frame->code->entry - 1 + (breaks ? loop->break_at : loop->continue_at);
    return true;
}

Value unwind(Vm *vm) {
    while (vm->frame > vm->evaluator->frames) {
        Frame *frame = vm->frame;
        if (!frame->code && (frame->native->catches & vm->stop)) return VALUE_RAISED;
        if (frame->code && jump_in_loop(vm, frame)) return VALUE_ABSENT;
        if (frame->code && frame->code->key.kind == CODE_METHOD && vm->stop != STOP_RAISE &&
            !passes_stops(frame)) {
            Value outcome = frame_finish_method(vm, vm->stop_value, false);
            if (outcome != VALUE_RAISED) return outcome;
        } else {
            vm->frame--;
        }
    }
    return vm->stop == STOP_RAISE ? VALUE_RAISED : vm->stop_value;
}

static Bytes text_or_empty(Value value) {
    return value_is_sequence(value) && sequence_is_text(value) ? sequence_bytes(value) : bytes_of("");
}

static void read_stack(Vm *vm, Value held, Failure *failure) {
    List *stack = value_as(held, TAG_LIST);
    List *methods =
        stack ? value_as(object_get(vm, &stack->object, symbol_intern(vm, bytes_of("methods"))), TAG_LIST)
              : NULL;
    for (size_t i = 0; stack && i < list_size(stack) && failure->depth < FAILURE_MAX_FRAMES; i++) {
        List *entry = value_as(list_at(vm, stack, i), TAG_LIST);
        if (!entry || list_size(entry) != ENTRY_FIELDS) return;
        Value line = list_at(vm, entry, ENTRY_LINE);
        Value column = list_at(vm, entry, ENTRY_COLUMN);
        if (!value_is_fixnum(line & column)) return;
        failure->stack[failure->depth++] = (StackEntry){
            .label = text_or_empty(list_at(vm, entry, ENTRY_LABEL)),
            .method = text_or_empty(list_at(vm, entry, ENTRY_METHOD)),
            .line = fixnum_of(line),
            .column = fixnum_of(column),
            .code = methods && i < list_size(methods) ? *list_run(vm, methods, i, &(size_t){0}) : VALUE_NIL};
    }
}

static Bytes error_text(Vm *vm, Value exception) {
    Value error = object_lookup(vm, exception, SYMBOL(vm, error), LOOKUP_NO_GLOBALS, NULL);
    if (text_or_empty(error).size > 0) return sequence_bytes(error);
    bool has_none = error == VALUE_ABSENT || error == VALUE_NIL || value_is_sequence(error);
    TextBuilder text = {.vm = vm};
    if (has_none || !print_literal(&text, error))
        builder_add(&text, bytes_of(value_type_name(vm, has_none ? exception : error)));
    return builder_bytes(&text);
}

void vm_describe_exception(Vm *vm, Value exception, Failure *failure) {
    static const struct {
        Builtin kind;
        Status status;
    } statuses[] = {{BUILTIN_CONSTRAINT, ERR_CONSTRAINT},
                    {BUILTIN_CONFLICT, ERR_CONFLICT},
                    {BUILTIN_NOT_FOUND, ERR_NOT_FOUND}};
    failure->depth = 0;
    failure->status = ERR_EXCEPTION;
    for (size_t i = 0; i < COUNT_OF(statuses); i++)
        if (value_is_kind_of(vm, exception, cell_value(vm->builtins[statuses[i].kind])))
            failure->status = statuses[i].status;
    failure->message = error_text(vm, exception);
    failure->type = bytes_of(value_type_name(vm, exception));
    read_stack(vm, object_lookup(vm, exception, SYMBOL(vm, stack), LOOKUP_NO_GLOBALS, NULL), failure);
}

void vm_failure(Vm *vm, Failure *failure) {
    if (vm_faulted(vm)) {
        failure->status = vm->fault.status;
        failure->message = bytes_of(vm->fault.message);
        failure->type = bytes_of("");
        failure->depth = describe_stack(vm, failure->stack);
        if (vm->evaluator->syntax_place.line > 0) failure->stack[0] = vm->evaluator->syntax_place;
        if (vm->evaluator->syntax_place.line > 0) failure->depth = 1;
        return;
    }
    vm_describe_exception(vm, vm->stop_value, failure);
}
