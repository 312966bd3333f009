/* Immutable text and bytes, symbols, and a builder for them. */
#ifndef CORE_HEAP_TEXT_H
#define CORE_HEAP_TEXT_H

#include <stdarg.h>

#include "core/base/bytes.h"
#include "core/heap/value.h"

bool bytes_are_utf8(Bytes bytes);
size_t utf8_length(Bytes text);

__attribute__((pure)) TextSizes long_text_sizes(const Text *text);

/* In bytes. */
static inline uint32_t text_size(const Text *text) {
    return LIKELY(text->size_code != TEXT_IS_LONG) ? text->size_code / 2U : long_text_sizes(text).size;
}

static inline Bytes text_bytes(const Text *text) {
    return (Bytes){text->bytes, text_size(text)};
}

/* In characters; equal to the size for ASCII and for bytes. */
static inline size_t text_length(const Text *text) {
    if (LIKELY(!(text->cell.flags & TEXT_MULTIBYTE))) return text_size(text);
    return text->size_code == TEXT_IS_LONG ? long_text_sizes(text).length : utf8_length(text_bytes(text));
}

/* What a cell needs to hold so many bytes. */
#define TEXT_CELL_BYTES(size)                                                                                \
    (offsetof(Text, bytes) + (size) + 1 + ((size) > LONGEST_SHORT_TEXT ? sizeof(TextSizes) : 0))

void long_text_set_sizes(Text *text, TextSizes sizes);

/* For a new cell of at least TEXT_CELL_BYTES. */
static inline void text_set_sizes(Text *text, size_t size, size_t length) {
    if (length != size) text->cell.flags |= TEXT_MULTIBYTE;
    if (LIKELY(size <= LONGEST_SHORT_TEXT))
        text->size_code = (uint8_t)(2 * size + 1);
    else
        long_text_set_sizes(text, (TextSizes){(uint32_t)size, (uint32_t)length});
}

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
