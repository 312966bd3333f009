/* The walk of code_walk.h, and tests of a message's form. */
#include "core/class/code_walk.h"

#include "core/types/sequence.h"

CodeWalk code_walk_start(Vm *vm, Message *first, Message *end) {
    return (CodeWalk){.vm = vm, .next = first, .end = end};
}

bool code_walk_next(CodeWalk *walk) {
    Vm *vm = walk->vm;
    walk->is_first = !walk->message || message_is_end_of_line(walk->message);
    if (!walk->next || walk->next == walk->end) {
        size_t waiting = tuple_count(walk->arguments);
        if (waiting == 0) return false;
        walk->next = value_cell(tuple_held(walk->arguments, waiting - 1));
        tuple_truncate(vm, walk->arguments, waiting - 1);
        walk->is_first = true;
    }
    walk->message = walk->next;
    walk->next = message_next(vm, walk->message);
    for (size_t i = message_argument_count(walk->message); i > 0; i--) {
        Message *argument = message_argument(vm, walk->message, i - 1);
        if (!walk->arguments) walk->arguments = tuple_new(vm, 0);
        if (argument) tuple_append(vm, walk->arguments, cell_value(argument));
    }
    return vm_spend(vm, 4);
}

void code_walk_skip_arguments(CodeWalk *walk) {
    tuple_truncate(walk->vm, walk->arguments,
                   tuple_count(walk->arguments) - message_argument_count(walk->message));
}

Message *block_body(Vm *vm, const Block *block) {
    return value_as(vm_resolve(vm, block->body), TAG_MESSAGE);
}

Message *message_following(Vm *vm, const Message *message) {
    Message *next = message_next(vm, message), *rest = next;
    while (rest && message_is_end_of_line(rest) && vm_spend(vm, 1)) rest = message_next(vm, rest);
    return rest ? next : NULL;
}

Symbol *message_bare_name(Vm *vm, const Message *message) {
    if (!message || message_argument_count(message) || message_following(vm, message)) return NULL;
    return message_cached(vm, message) == VALUE_ABSENT ? message->name : NULL;
}

Symbol *message_literal_name(Vm *vm, const Message *message) {
    if (!message || message_following(vm, message)) return NULL;
    Value literal = message_cached(vm, message);
    return literal == VALUE_ABSENT ? NULL : symbol_of(vm, literal);
}

bool message_is_one_of(const Message *message, const char *const *names) {
    while (*names && !(message->name && strcmp(message->name->bytes, *names) == 0)) names++;
    return *names != NULL;
}
