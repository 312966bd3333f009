#include "core/syntax/source_text.h"

#include "core/heap/decimal_value.h"
#include "core/heap/text.h"
#include "core/types/number.h"

#include <stdlib.h>

enum { SHOWN_LINE_BYTES = 200 };

/* The names of the slots. They are stored. */
static const char text_slot[] = "sourceText", line_slot[] = "sourceLine", digest_slot[] = "sourceDigest";

/* ---- The digest: FNV-1a. It is stored, so its input must stay the same. ---- */

static const uint64_t fnv_start = 0xcbf29ce484222325U, fnv_prime = 0x100000001b3U;

static void mix_number(uint64_t *digest, uint64_t number) {
    for (; number >= 0x80; number >>= 7) *digest = (*digest ^ (uint8_t)(number | 0x80)) * fnv_prime;
    *digest = (*digest ^ number) * fnv_prime;
}

static void mix_bytes(uint64_t *digest, Bytes bytes) {
    mix_number(digest, bytes.size);
    for (size_t i = 0; i < bytes.size; i++) *digest = (*digest ^ (uint8_t)bytes.data[i]) * fnv_prime;
}

static void mix_cached(uint64_t *digest, Value cached) {
    const Value constants[] = {VALUE_ABSENT, VALUE_NIL, VALUE_TRUE, VALUE_FALSE};
    size_t kind = 0;
    while (kind < COUNT_OF(constants) && constants[kind] != cached) kind++;
    mix_number(digest, kind);
    if (value_tag(cached) == TAG_TEXT) mix_bytes(digest, text_bytes(value_cell(cached)));
    char digits[DECIMAL_TEXT_SIZE];
    if (value_is_decimal(cached)) mix_bytes(digest, decimal_format(decimal_of(cached), digits));
    if (!value_is_number(cached)) return;
    double number = double_of(cached);
    uint64_t bits;
    memcpy(&bits, &number, sizeof bits);
    mix_number(digest, value_is_fixnum(cached) ? (uint64_t)fixnum_of(cached) : bits);
}

/* Each byte of source gives two messages at most, so the limit also ends a tree that contains itself. */
static Value digest_of(Vm *vm, uint64_t digest, const Message *body, Bytes text, int64_t line) {
    mix_bytes(&digest, text);
    mix_number(&digest, (uint64_t)line);
    size_t room = 2 * text.size;
    ARRAY_OF(const Message *) waiting = {0};
    vm_array_append(&waiting, body);
    while (waiting.count > 0 && room > 0) {
        const Message *message = waiting.items[--waiting.count], *next = message_next(vm, message);
        size_t count = message_argument_count(message);
        room -= room > count ? 1 : room;
        mix_bytes(&digest, message_name(message));
        mix_number(&digest, message->line);
        mix_number(&digest, count << 1 | (next != NULL));
        mix_cached(&digest, message_cached(vm, message));
        if (next) vm_array_append(&waiting, next);
        for (size_t i = 0; i < count && waiting.count <= room; i++) {
            const Message *argument = message_argument(vm, message, i);
            if (argument) vm_array_append(&waiting, argument);
        }
    }
    array_deinit(&waiting);
    return value_fixnum((int64_t)(digest >> 3));
}

/* ---- Keeping and finding ---- */

void source_text_keep(Vm *vm, const Message *definition, Bytes text) {
    size_t count = message_argument_count(definition);
    Message *body = count ? message_argument(vm, definition, count - 1) : NULL;
    if (!body) return;
    uint64_t digest = fnv_start;
    mix_number(&digest, message_is(definition, "method", count));
    for (size_t i = 0; i + 1 < count; i++)
        mix_bytes(&digest, message_name(message_argument(vm, definition, i)));
    object_set(vm, &body->object, symbol_intern(vm, bytes_of(text_slot)), text_new(vm, text));
    object_set(vm, &body->object, symbol_intern(vm, bytes_of(line_slot)), value_fixnum(definition->line));
    object_set(vm, &body->object, symbol_intern(vm, bytes_of(digest_slot)),
               digest_of(vm, digest, body, text, definition->line));
}

static Value slot_of(Vm *vm, Message *body, const char *name) {
    return object_get(vm, &body->object, symbol_intern(vm, bytes_of(name)));
}

SourceText source_text_of(Vm *vm, Message *body, const Values *parameters, bool is_method) {
    const Text *text = body ? value_as(slot_of(vm, body, text_slot), TAG_TEXT) : NULL;
    Value line = text ? slot_of(vm, body, line_slot) : VALUE_NIL;
    if (!text || !value_is_fixnum(line)) return (SourceText){0};
    uint64_t digest = fnv_start;
    mix_number(&digest, is_method);
    for (size_t i = 0; parameters && i < parameters->count; i++)
        mix_bytes(&digest, text_bytes(value_cell(parameters->items[i])));
    if (digest_of(vm, digest, body, text_bytes(text), fixnum_of(line)) != slot_of(vm, body, digest_slot))
        return (SourceText){0};
    return (SourceText){text_bytes(text), message_label(body), fixnum_of(line)};
}

Bytes source_text_line(SourceText source, Bytes label, int64_t line) {
    if (source.text.size == 0 || line < source.line || bytes_compare(label, source.label) != 0)
        return bytes_of("");
    const char *start = source.text.data, *end = start + source.text.size;
    for (int64_t number = source.line; number < line; number++) {
        start = memchr(start, '\n', (size_t)(end - start));
        if (!start++) return bytes_of("");
    }
    const char *line_end = memchr(start, '\n', (size_t)(end - start));
    if (line_end) end = line_end;
    while (start < end && (*start == ' ' || *start == '\t')) start++;
    if (end - start > SHOWN_LINE_BYTES)
        for (end = start + SHOWN_LINE_BYTES; end > start && (*end & 0xc0) == 0x80;) end--;
    return (Bytes){start, (size_t)(end - start)};
}
