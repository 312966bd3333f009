/* The Message cell type: making, copying, storing and loading messages. */
#include "core/syntax/message.h"

#include <ctype.h>
#include <stdlib.h>

#include "core/heap/hooks.h"
#include "core/record/record.h"
#include "core/syntax/hooks.h"
#include "core/syntax/printer.h"
#include "core/syntax/walk.h"
#include "core/types/sequence.h"

Message *message_new(Vm *vm, Symbol *name) {
    Message *message = object_new_tagged(vm, TAG_MESSAGE, BUILTIN(vm, MESSAGE));
    message->name = name;
    message->next = message->previous = VALUE_NIL;
    message->cached = VALUE_ABSENT;
    return message;
}

Message *message_new_literal(Vm *vm, Value value) {
    TextBuilder name = {.vm = vm};
    if (!print_literal(&name, value)) builder_add(&name, bytes_of(value_type_name(vm, value)));
    Message *message = message_new(vm, symbol_intern(vm, builder_bytes(&name)));
    message->cached = value;
    return message;
}

Message *message_argument(Vm *vm, const Message *message, size_t index) {
    if (index >= message_argument_count(message)) return NULL;
    return value_as(vm_resolve(vm, message->arguments->items[index]), TAG_MESSAGE);
}

Message *message_next(Vm *vm, const Message *message) {
    return message->next ? value_as(vm_resolve(vm, message->next), TAG_MESSAGE) : NULL;
}

Value message_cached(Vm *vm, const Message *message) {
    return message->cached ? vm_resolve(vm, message->cached) : VALUE_ABSENT;
}

bool message_spells_literal(const Message *message) {
    const char *name = message_name(message).data;
    return name[0] == '"' || isdigit((unsigned char)name[name[0] == '.']);
}

Value message_constant(Vm *vm, const Message *message) {
    if (LIKELY(!message->arguments)) return message_cached(vm, message);
    const char *name = message_name(message).data;
    bool is_word = strcmp(name, "nil") == 0 || strcmp(name, "true") == 0 || strcmp(name, "false") == 0;
    return is_word || message_spells_literal(message) ? VALUE_ABSENT : message_cached(vm, message);
}

bool message_is_variable(Vm *vm, const Message *message) {
    return message && message->name && !message->arguments && !message_next(vm, message) &&
           message_cached(vm, message) == VALUE_ABSENT;
}

bool message_is(const Message *message, const char *name, size_t argument_count) {
    return message && message->name && message_argument_count(message) == argument_count &&
           bytes_compare(text_bytes(message->name), bytes_of(name)) == 0;
}

bool message_is_end_of_line(const Message *message) {
    return message->name && text_size(message->name) == 1 && message->name->bytes[0] == ';';
}

Bytes message_name(const Message *message) {
    return message->name ? text_bytes(message->name) : bytes_of("[unnamed]");
}

Bytes message_label(const Message *message) {
    return message->label ? text_bytes(message->label) : bytes_of("[unlabeled]");
}

void message_link(Message *message, Message *next) {
    message->next = next ? cell_value(next) : VALUE_NIL;
    if (next) next->previous = cell_value(message);
}

void message_append_argument(Vm *vm, Message *message, Message *argument) {
    size_t count = message_argument_count(message);
    Values *arguments = values_new(vm, count + 1);
    if (count) memcpy(arguments->items, message->arguments->items, count * sizeof(Value));
    arguments->items[count] = cell_value(argument);
    message->arguments = arguments;
}

static void message_clone(Vm *vm, void *cell, const void *source) {
    Message *copy = cell;
    const Message *original = source;
    copy->name = original->name;
    copy->arguments = original->arguments ? heap_copy(vm, original->arguments) : NULL;
    copy->next = original->next;
    copy->cached = original->cached;
    copy->label = original->label;
    copy->line = original->line;
    copy->column = original->column;
}

Message *message_copy_alone(Vm *vm, const Message *message) {
    Message *copy = message_new(vm, NULL);
    message_clone(vm, copy, message);
    copy->next = VALUE_NIL;
    return copy;
}

Message *message_copy_tree(Vm *vm, const Message *message, unsigned flags) {
    MessageWalk walk = {.vm = vm, .upcoming = message};
    ValueStack unfinished = {0};
    Value root = VALUE_NIL, *place = &root; /* where the next copy goes, unless it follows `finished` */
    Message *finished = NULL;
    while (walk_next(&walk)) {
        if (walk.event == WALK_MESSAGE) {
            Message *copy = message_copy_alone(vm, walk.message);
            copy->object.cell.flags |= flags;
            if (finished)
                message_link(finished, copy);
            else
                *place = cell_value(copy);
            value_stack_push(&unfinished, cell_value(copy));
        } else if (walk.event == WALK_ARGUMENT) {
            Message *owner = value_cell(unfinished.items[unfinished.count - 1]);
            place = &owner->arguments->items[walk.argument];
            finished = NULL;
        } else {
            finished = value_cell(unfinished.items[--unfinished.count]);
        }
    }
    free(unfinished.items);
    return walk_end(&walk) ? value_cell(root) : NULL;
}

static void message_trace(void *cell, Tracer *tracer) {
    Message *message = cell;
    tracer->owned(tracer, message->name);
    tracer->owned(tracer, message->arguments);
    tracer->owned(tracer, message->label);
    if (message->next) tracer->value(tracer, &message->next);
    if (message->previous) tracer->value(tracer, &message->previous);
    if (message->cached) tracer->value(tracer, &message->cached);
    tracer->cache(tracer, message->code);
}

/* The stored payload is an array of these; the last is there only for a literal. */
enum { AT_NAME, AT_ARGUMENTS, AT_NEXT, AT_PREVIOUS, AT_LABEL, AT_LINE, AT_COLUMN, AT_CACHED };

static void pack_symbol(const Symbol *symbol, msgpack_packer *packer) {
    if (symbol)
        msgpack_pack_str_with_body(packer, symbol->bytes, text_size(symbol));
    else
        msgpack_pack_nil(packer);
}

static void message_encode(Vm *vm, const void *cell, msgpack_packer *packer) {
    const Message *message = cell;
    bool is_literal = message->cached && message->cached != VALUE_ABSENT;
    msgpack_pack_array(packer, AT_CACHED + is_literal);
    pack_symbol(message->name, packer);
    record_pack_values(vm, message->arguments ? message->arguments->items : NULL,
                       message_argument_count(message), packer);
    record_pack_value(vm, message->next ? message->next : VALUE_NIL, packer);
    record_pack_value(vm, message->previous ? message->previous : VALUE_NIL, packer);
    pack_symbol(message->label, packer);
    msgpack_pack_uint32(packer, message->line);
    msgpack_pack_uint32(packer, message->column);
    if (is_literal) record_pack_value(vm, message->cached, packer);
}

static bool unpack_symbol(Vm *vm, const msgpack_object *packed, Symbol **symbol) {
    *symbol = NULL;
    if (packed->type != MSGPACK_OBJECT_STR) return packed->type == MSGPACK_OBJECT_NIL;
    Bytes text = {packed->via.str.ptr, packed->via.str.size};
    if (bytes_are_utf8(text)) *symbol = symbol_intern(vm, text);
    return *symbol != NULL;
}

static bool unpack_position(const msgpack_object *packed, uint32_t *position) {
    if (packed->type != MSGPACK_OBJECT_POSITIVE_INTEGER || packed->via.u64 > UINT32_MAX) return false;
    *position = (uint32_t)packed->via.u64;
    return true;
}

static bool message_decode(Vm *vm, void *cell, const msgpack_object *payload) {
    Message *message = cell;
    if (payload->type != MSGPACK_OBJECT_ARRAY || payload->via.array.size < AT_CACHED) return false;
    const msgpack_object *fields = payload->via.array.ptr;
    message->cached = VALUE_ABSENT;
    if (!unpack_symbol(vm, &fields[AT_NAME], &message->name) ||
        !record_unpack_values(vm, &fields[AT_ARGUMENTS], &message->arguments) ||
        !record_unpack_value(vm, &fields[AT_NEXT], &message->next) ||
        !record_unpack_value(vm, &fields[AT_PREVIOUS], &message->previous) ||
        !unpack_symbol(vm, &fields[AT_LABEL], &message->label) ||
        !unpack_position(&fields[AT_LINE], &message->line) ||
        !unpack_position(&fields[AT_COLUMN], &message->column) ||
        (payload->via.array.size > AT_CACHED &&
         !record_unpack_value(vm, &fields[AT_CACHED], &message->cached)))
        return false;
    if (!message_argument_count(message)) message->arguments = NULL;
    /* Text becomes a Symbol again, as the parser made it, so that the compiler recognises slot
     * names. */
    Symbol *symbol = value_tag(message->cached) == TAG_TEXT ? symbol_of(vm, message->cached) : NULL;
    if (symbol) message->cached = cell_value(symbol);
    return true;
}

static void message_restored(Vm *vm, void *cell) {
    code_message_edited(vm, cell);
}

const CellType message_type = {
    .tag = TAG_MESSAGE,
    .name = "Message",
    .size = sizeof(Message),
    .trace = message_trace,
    .clone = message_clone,
    .encode = message_encode,
    .decode = message_decode,
    .restored = message_restored,
};

Entity *library_message_copy(Vm *vm, Entity *message) {
    Message *copy = message_copy_tree(vm, (Message *)message, 0);
    return (Entity *)(copy ? copy : message_new(vm, NULL));
}
