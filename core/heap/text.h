/* Immutable text and bytes, symbols, and a builder for them. */
#ifndef CORE_HEAP_TEXT_H
#define CORE_HEAP_TEXT_H

#include <stdarg.h>

#include "core/base/bytes.h"
#include "core/heap/value.h"

static inline Bytes text_bytes(const Text *text) {
    return (Bytes){text->bytes, text->size};
}

bool bytes_are_utf8(Bytes bytes);
size_t utf8_length(Bytes text);

/* `text` must be valid UTF-8. Past the memory budget these fault and give empty text. */
Value text_new(Vm *vm, Bytes text);
Value text_new_binary(Vm *vm, Bytes bytes);
PRINTF_LIKE(2) Value text_format(Vm *vm, const char *format, ...);
Value text_format_list(Vm *vm, const char *format, va_list arguments);

Symbol *symbol_intern(Vm *vm, Bytes name);

/* Gathers bytes in the heap, so it needs no freeing; valid until the primitive returns. Start from
 * `TextBuilder builder = {.vm = vm}`. Past the memory budget it faults and takes no more. */
typedef struct {
    Vm *vm;
    Blob *blob;
    size_t size;
} TextBuilder;

void builder_add(TextBuilder *builder, Bytes bytes);
PRINTF_LIKE(2) void builder_format(TextBuilder *builder, const char *format, ...);
void builder_format_list(TextBuilder *builder, const char *format, va_list arguments);
Bytes builder_bytes(const TextBuilder *builder);

#endif
