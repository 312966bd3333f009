#include "core/eval/untrusted.h"

#include "core/eval/evaluator.h"
#include "core/types/sequence.h"

#include <ctype.h>

void vm_set_untrusted(Vm *vm, bool is_untrusted) {
    vm->evaluator->checked_receivers = is_untrusted ? CELL_FROZEN | CELL_STORED : CELL_FROZEN;
}

bool vm_is_untrusted(const Vm *vm) {
    return vm->evaluator->checked_receivers & CELL_STORED;
}

/* ---- Errors ---- */

static bool may_be_data(const char *text) {
    bool is_in_name = false;
    for (; *text; text++) {
        unsigned char byte = (unsigned char)*text;
        if (byte == '"' || byte == '\'' || (isdigit(byte) && !is_in_name)) return true;
        is_in_name = isalnum(byte) || byte == '_';
    }
    return false;
}

/* Takes the arguments of one conversion, such as `.*s`, which ends with `kind`. Gives what stands for them.
 */
static const char *take_arguments(Bytes conversion, char kind, va_list *arguments) {
    bool is_long = false;
    for (size_t i = 0; i < conversion.size; i++) {
        if (conversion.data[i] == '*') (void)va_arg(*arguments, int);
        is_long |= strchr("lzjt", conversion.data[i]) != NULL;
    }
    if (kind == '%') return "%";
    if (kind == 's') {
        const char *text = va_arg(*arguments, const char *);
        return conversion.size > 0 || may_be_data(text) ? "?" : text;
    }
    if (strchr("efg", kind))
        (void)va_arg(*arguments, double); // NOLINT(bugprone-branch-clone): the types differ
    else if (is_long)
        (void)va_arg(*arguments, long long);
    else
        (void)va_arg(*arguments, int);
    return "?";
}

Value untrusted_format(Vm *vm, const char *format, va_list arguments) {
    TextBuilder text = {.vm = vm};
    va_list rest;
    va_copy(rest, arguments);
    for (const char *mark; (mark = strchr(format, '%')) != NULL;) {
        builder_add(&text, (Bytes){format, (size_t)(mark - format)});
        Bytes conversion = {mark + 1, strcspn(mark + 1, "%sdiuxXocefg")};
        builder_add(&text, bytes_of(take_arguments(conversion, conversion.data[conversion.size], &rest)));
        format = conversion.data + conversion.size + 1;
    }
    va_end(rest);
    builder_add(&text, bytes_of(format));
    Bytes made = builder_bytes(&text);
    return text_format(vm, "%.*s", (int)made.size, made.data); /* which mends a name that is not UTF-8 */
}

/* ---- Echoes ---- */

/* Whether the instruction fills its register without looking at what is there. */
static bool starts_afresh(const Instruction *instruction) {
    switch (instruction->op) {
    case OP_CONSTANT:
    case OP_TARGET:
    case OP_CONTEXT:
    case OP_SELF:
    case OP_LOCAL:
    case OP_SEND_SELF:
    case OP_PREPARE_SELF:
    case OP_BOOLEAN:
    case OP_LOCAL_SEND:
    case OP_LOCAL_PREPARE:
    case OP_LOCAL_OPERATOR: return true;
    default: break;
    }
    Form form = instruction->op >= OP_ARITHMETIC ? (instruction->op - OP_ARITHMETIC) % FORM_COUNT : FORM_CALL;
    return form == FORM_LOCAL_CONSTANT || form == FORM_LOCAL_LOCAL;
}

typedef enum { FATE_DROPPED, FATE_RETURNED, FATE_UNKNOWN } Fate;

static bool leaves_early(const Vm *vm, const Instruction *call) {
    Symbol *const *names = vm->evaluator->inlined_names;
    return call->site->name == names[INLINE_RETURN] || call->site->name == names[INLINE_BREAK];
}

/* Follows the result that the frame waits for through the rest of its code. A send that gets the result as
 * its receiver may give it back, and one that gets it as an argument may keep it. */
static Fate fate_in(const Vm *vm, const Frame *frame) {
    size_t place = frame->pc[-1].site->result;
    for (const Instruction *at = frame->pc;; at += at->op == OP_JUMP && at->jump > 0 ? at->jump : 1) {
        if (at->op == OP_JUMP || at->a > place) continue;
        if (at->op == OP_RETURN || at->op == OP_END) return FATE_RETURNED;
        if (at->op == OP_DEFINE_LOCAL || at->op == OP_UPDATE_LOCAL) return FATE_UNKNOWN;
        if (at->op == OP_CALL && (at->a < place || leaves_early(vm, at))) return FATE_UNKNOWN;
        if (starts_afresh(at)) return FATE_DROPPED;
        place = at->a;
    }
}

void untrusted_note_mutator(Vm *vm, Value receiver) {
    if (untrusted_is_echo(vm, receiver)) return;
    for (const Frame *frame = vm->frame; frame > vm->evaluator->frames && vm_spend(vm, 4); frame--) {
        if (!frame->code) continue;
        Fate fate = frame->pc[-1].has_site ? fate_in(vm, frame) : FATE_UNKNOWN;
        if (fate == FATE_DROPPED) return;
        if (fate == FATE_UNKNOWN) break;
    }
    untrusted_add_echo(vm, entity_id(vm, value_cell(receiver)));
}

void untrusted_add_echo(Vm *vm, Oid collection) {
    while (!hash_table_put(&vm->evaluator->echoes, collection, vm)) vm_out_of_memory(sizeof(HashSlot));
}

Oid untrusted_next_echo(const Vm *vm, size_t *cursor) {
    const HashTable *echoes = &vm->evaluator->echoes;
    while (*cursor < echoes->capacity)
        if (echoes->slots[(*cursor)++].value) return echoes->slots[*cursor - 1].key;
    return 0;
}

bool untrusted_is_echo(const Vm *vm, Value value) {
    const HashTable *echoes = &vm->evaluator->echoes;
    return echoes->count > 0 && value_is_object(value) &&
           hash_table_get(echoes, ((const Entity *)value_cell(value))->oid);
}
