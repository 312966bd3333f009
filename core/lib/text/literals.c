/* Searches the running code's message trees for a literal text. */
#include "core/lib/text/literals.h"

#include "core/eval/evaluator.h"
#include "core/syntax/walk.h"

/* NULL unless the parser made the message from quoted text. One that was made to carry a value, such as an
 * argument of `perform`, has no line. */
static const Text *literal_of(Vm *vm, const Message *message) {
    return message && message->line > 0 ? value_as(message_cached(vm, message), TAG_TEXT) : NULL;
}

typedef bool (*MessageTest)(Vm *vm, const Message *message, Bytes text);

static bool is_literal(Vm *vm, const Message *message, Bytes text) {
    const Text *literal = literal_of(vm, message);
    return literal && text_size(literal) == text.size && bytes_compare(text_bytes(literal), text) == 0;
}

static bool tree_has(Vm *vm, const Message *root, MessageTest test, Bytes text) {
    MessageWalk walk = {.vm = vm, .upcoming = root};
    bool found = false;
    while (!found && walk_next(&walk)) found = walk.event == WALK_MESSAGE && test(vm, walk.message, text);
    /* A tree that contains itself can still run. It is searched as far as the walk gets. */
    if (!walk_end(&walk) && !vm_faulted(vm)) vm->stop = STOP_NONE;
    return found;
}

static bool code_has(Vm *vm, const Message *root, Bytes text) {
    return tree_has(vm, root, is_literal, text);
}

/* Searches the methods and blocks around a context, and beyond the outermost block the running file. */
static bool scope_has(Vm *vm, Value context, Bytes text) {
    for (Locals *locals; (locals = context_activation(vm, context)) && vm_spend(vm, 1);) {
        const Frame *frame = locals_frame(vm, locals);
        const Call *call = value_as(vm_resolve(vm, locals->call), TAG_CALL);
        Value activated = frame ? frame->base[-1] : call ? vm_resolve(vm, call->activated) : VALUE_NIL;
        const Block *block = value_as(activated, TAG_BLOCK);
        const Message *body = frame                  ? frame->code->root
                              : block && block->body ? value_as(vm_resolve(vm, block->body), TAG_MESSAGE)
                                                     : NULL;
        if (code_has(vm, body, text)) return true;
        context = vm_resolve(vm, locals->outer);
        if (block ? block->scope == VALUE_NIL : value_tag(context) != TAG_LOCALS) return false;
    }
    for (Frame *frame = vm->evaluator->frames + 1; frame <= vm->frame && vm_spend(vm, 1); frame++) {
        if (!frame->code || frame->code->key.kind == CODE_METHOD) continue;
        if (!context_activation(vm, cell_value(frame->context)) && code_has(vm, frame->code->root, text))
            return true;
    }
    return false;
}

bool sender_has_literal(Vm *vm, Bytes text) {
    const Message *sent = value_as(vm->evaluator->invocation.message, TAG_MESSAGE);
    if (sent && sent->previous && is_literal(vm, value_as(vm_resolve(vm, sent->previous), TAG_MESSAGE), text))
        return true;
    /* The expressions that are running need not be in any method's tree: `doString` parses its own. */
    Frame *frame = vm->frame;
    for (; frame > vm->evaluator->frames && vm_spend(vm, 1); frame--) {
        if (frame->code && frame->code->key.kind == CODE_METHOD) break;
        if (frame->code && code_has(vm, frame->code->root, text)) return true;
    }
    Value sender = cell_value(vm_sender(vm));
    if (scope_has(vm, sender, text)) return true;
    /* Within `do`, the context is a plain object, which does not lead to the method. */
    return frame->code && !context_activation(vm, sender) &&
           scope_has(vm, cell_value(frame_context(vm, frame)), text);
}

/* Whether the message is a literal that contains `opening`, and is not directly followed by `interpolate`. */
static bool is_loose_template(Vm *vm, const Message *message, Bytes opening) {
    const Text *literal = literal_of(vm, message);
    if (!literal || !memmem(literal->bytes, text_size(literal), opening.data, opening.size)) return false;
    const Message *next = message_next(vm, message);
    return !next || bytes_compare(message_name(next), bytes_of("interpolate")) != 0;
}

void literals_keep_for_block(Vm *vm, Value scope) {
    const Locals *locals = context_activation(vm, scope);
    const Frame *frame = locals ? locals_frame(vm, locals) : NULL;
    if (!frame) return;
    Code *code = frame->code;
    if (UNLIKELY(!code->knows_templates)) {
        code->has_templates = tree_has(vm, code->root, is_loose_template, bytes_of(TEMPLATE_OPENING));
        code->knows_templates = !vm_faulted(vm);
    }
    /* Making the Call stores it in the Locals, and the Call leads to the method. */
    if (code->has_templates) context_call(vm, scope);
}
