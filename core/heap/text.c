#include "core/heap/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <utf8proc.h>

#include "core/base/byte_order.h"
#include "core/base/short_copy.h"
#include "core/heap/bulk.h"
#include "core/heap/tables.h"

#define HIGH_BITS UINT64_C(0x8080808080808080)

bool bytes_are_utf8(Bytes bytes) {
    const utf8proc_uint8_t *data = (const utf8proc_uint8_t *)bytes.data;
    size_t ascii = 0;
    while (ascii + sizeof(uint64_t) <= bytes.size && !(load_le64(bytes.data + ascii) & HIGH_BITS))
        ascii += sizeof(uint64_t);
    while (ascii < bytes.size && data[ascii] < 0x80) ascii++;
    for (size_t at = ascii; at < bytes.size;) {
        utf8proc_int32_t character;
        utf8proc_ssize_t size =
            data[at] < 0x80 ? 1
                            : utf8proc_iterate(data + at, (utf8proc_ssize_t)(bytes.size - at), &character);
        if (size <= 0) return false;
        at += (size_t)size;
    }
    return true;
}

/* Each byte that begins with the bits 10 becomes a 1, and the product adds those up. */
static inline size_t continuations_in(uint64_t word) {
    const uint64_t low_bits = HIGH_BITS >> 7;
    return (word >> 7 & ~(word >> 6) & low_bits) * low_bits >> 56;
}

/* A word with the last `count` bytes, which are fewer than eight, in any order, and with zeros. */
static inline uint64_t last_bytes(Bytes text, size_t count) {
    if (text.size >= sizeof(uint64_t))
        return load_le64(text.data + text.size - sizeof(uint64_t)) >> 8 >> 8 * (7 - count);
    uint64_t word = 0;
    for (size_t i = 0; i < count; i++) word = word << 8 | (uint8_t)text.data[i];
    return word;
}

size_t utf8_length(Bytes text) {
    size_t continuations = 0, i = 0;
    for (; i + sizeof(uint64_t) <= text.size; i += sizeof(uint64_t))
        continuations += continuations_in(load_le64(text.data + i));
    return text.size - continuations - continuations_in(last_bytes(text, text.size - i));
}

static TextSizes *sizes_at_end(const Text *text) {
    return (TextSizes *)((char *)text + cell_size(text)) - 1;
}

TextSizes long_text_sizes(const Text *text) {
    return *sizes_at_end(text);
}

void long_text_set_sizes(Text *text, TextSizes sizes) {
    text->size_code = TEXT_IS_LONG;
    *sizes_at_end(text) = sizes;
}

static inline Value text_copy_of(Vm *vm, Bytes bytes, bool is_binary) {
    if (UNLIKELY(bytes.size > LARGEST_PAGED_CELL)) {
        if (bytes.size > UINT32_MAX) vm_fault(vm, ERR_LIMIT, "a Sequence holds at most 4 GiB");
        /* What is being loaded must be whole, whatever becomes of the transaction. */
        if (bytes.size > UINT32_MAX || (vm->stamp != LOADING_STAMP && !heap_can_allocate(vm, bytes.size, 1)))
            bytes.size = 0;
    }
    Text *text = heap_allocate(vm, TAG_TEXT, TEXT_CELL_BYTES(bytes.size));
    if (UNLIKELY(bytes.size > LARGEST_PAGED_CELL)) {
        bulk_copy(vm, text->bytes, bytes.data, bytes.size);
        bytes.data = text->bytes;
    } else if (bytes.size > 0) {
        short_copy(text->bytes, bytes.data, bytes.size);
    }
    if (is_binary) text->cell.flags |= TEXT_BINARY;
    text_set_sizes(text, bytes.size, is_binary ? bytes.size : bulk_utf8_length(vm, bytes));
    return cell_value(text);
}

Value text_new(Vm *vm, Bytes text) {
    return text_copy_of(vm, text, false);
}

Value text_new_binary(Vm *vm, Bytes bytes) {
    return text_copy_of(vm, bytes, true);
}

/* A symbol refers to nothing that the sweep could have freed, so it can come back in any phase. */
static Symbol *revive(Vm *vm, Symbol *symbol) {
    if (cell_is_white(vm->heap, &symbol->cell)) symbol->cell.colour = vm->heap->black;
    return symbol;
}

Symbol *symbol_intern(Vm *vm, Bytes name) {
    Tables *tables = vm->tables;
    Symbol **recent = recent_symbol(tables, name), *symbol = *recent;
    if (symbol && text_size(symbol) == name.size &&
        (name.size == 0 || memcmp(symbol->bytes, name.data, name.size) == 0))
        return revive(vm, symbol);
    uint64_t hash = symbol_hash(tables, name);
    for (size_t probe = 0; (symbol = (Symbol *)weak_table_next(&tables->symbols, hash, &probe));)
        if (bytes_compare(text_bytes(symbol), name) == 0) return *recent = revive(vm, symbol);
    symbol = value_cell(text_new(vm, name));
    if (text_size(symbol) != name.size) return symbol;
    symbol->cell.flags |= CELL_SYMBOL;
    weak_table_add(&tables->symbols, hash, &symbol->cell);
    return *recent = symbol;
}

/* Where `size` more bytes go, with room for a NUL after them; NULL past the budget. */
static char *builder_reserve(TextBuilder *builder, size_t size) {
    size_t needed = builder->size + size + 1;
    if (!builder->blob || needed > builder->blob->size) {
        if (needed > LARGEST_PAGED_CELL && !heap_can_allocate(builder->vm, needed, 1)) return NULL;
        Blob *grown = blob_new(builder->vm, needed + needed / 2 + 48);
        if (builder->blob) bulk_copy(builder->vm, grown->bytes, builder->blob->bytes, builder->size);
        builder->blob = grown;
    }
    return builder->blob->bytes + builder->size;
}

static __attribute__((noinline)) void add_slowly(TextBuilder *builder, Bytes bytes) {
    char *end = builder_reserve(builder, bytes.size);
    if (!end) return;
    bulk_copy(builder->vm, end, bytes.data, bytes.size);
    builder->size += bytes.size;
}

void builder_add(TextBuilder *builder, Bytes bytes) {
    size_t size = builder->size;
    if (bytes.size == 0) return;
    if (UNLIKELY(bytes.size > BULK_PIECE_BYTES || !builder->blob ||
                 size + bytes.size >= builder->blob->size)) {
        add_slowly(builder, bytes);
        return;
    }
    builder->size += bytes.size;
    short_copy(builder->blob->bytes + size, bytes.data, bytes.size);
}

void builder_format_list(TextBuilder *builder, const char *format, va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    int size = vsnprintf(NULL, 0, format, again);
    va_end(again);
    char *end = size > 0 ? builder_reserve(builder, (size_t)size) : NULL;
    if (end) builder->size += (size_t)vsnprintf(end, (size_t)size + 1, format, arguments);
}

void builder_format(TextBuilder *builder, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    builder_format_list(builder, format, arguments);
    va_end(arguments);
}

Bytes builder_bytes(const TextBuilder *builder) {
    return (Bytes){builder->blob ? builder->blob->bytes : "", builder->size};
}

Value text_format_list(Vm *vm, const char *format, va_list arguments) {
    TextBuilder builder = {.vm = vm};
    builder_format_list(&builder, format, arguments);
    /* A precision can cut a character in two, and `%s` can be given bytes. */
    for (size_t at = 0; at < builder.size;) {
        utf8proc_int32_t character;
        utf8proc_ssize_t size = utf8proc_iterate((const utf8proc_uint8_t *)builder.blob->bytes + at,
                                                 (utf8proc_ssize_t)(builder.size - at), &character);
        if (size <= 0) builder.blob->bytes[at] = '?';
        at += size <= 0 ? 1 : (size_t)size;
    }
    return text_new(vm, builder_bytes(&builder));
}

Value text_format(Vm *vm, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    Value text = text_format_list(vm, format, arguments);
    va_end(arguments);
    return text;
}
