/* Allocation that ends the program when memory runs out, and small helpers for values. */
#include "clients/cli/cli.h"

#include "protocol/wire.h"

#include <stdarg.h>
#include <string.h>

void *allocated(void *memory) {
    if (memory) return memory;
    fputs("slotdb: out of memory\n", stderr);
    exit(EXIT_FAILURE);
}

char *format_new(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text;
    int size = vasprintf(&text, format, arguments);
    va_end(arguments);
    return allocated(size < 0 ? NULL : text);
}

void release_result(SlotdbValue **result) {
    slotdb_value_free(*result);
}

void release_text(char **text) {
    free(*text);
}

void release_zone(msgpack_zone **zone) {
    msgpack_zone_free(*zone);
}

msgpack_zone *zone_new(void) {
    return allocated(msgpack_zone_new(64 << 10));
}

void *zone_array(msgpack_zone *zone, size_t count, size_t item_size) {
    /* The zone itself aligns only to an int. */
    const size_t alignment = _Alignof(SlotdbValue);
    char *memory = allocated(msgpack_zone_malloc_no_align(zone, count * item_size + alignment));
    return memory + (-(uintptr_t)memory & (alignment - 1));
}

SlotdbValue zone_text(msgpack_zone *zone, const char *text, size_t size) {
    char *copy = allocated(msgpack_zone_malloc_no_align(zone, size + 1));
    if (size) memcpy(copy, text, size);
    copy[size] = '\0';
    return slotdb_text_sized(copy, (uint32_t)size);
}

SlotdbValue *member_at(const SlotdbValue *collection, uint32_t index) {
    return collection->type == MSGPACK_OBJECT_MAP ? &collection->via.map.ptr[index].val
                                                  : &collection->via.array.ptr[index];
}

bool is_number(const SlotdbValue *value) {
    return slotdb_read_int(value, &(int64_t){0}) || slotdb_read_number(value, &(double){0});
}

bool is_decimal(const SlotdbValue *value) {
    return value && wire_read_decimal(value, &(Decimal){0});
}

const char *zone_decimal(msgpack_zone *zone, const char *digits, SlotdbValue *value) {
    Decimal decimal;
    DecimalFault fault = decimal_parse(bytes_of(digits), &decimal);
    if (fault) return decimal_fault_text(fault);
    char buffer[DECIMAL_TEXT_SIZE];
    Bytes plain = decimal_format(decimal, buffer);
    *value = slotdb_decimal(zone_text(zone, plain.data, plain.size).via.str.ptr);
    return NULL;
}

double number_field(const SlotdbValue *map, const char *key) {
    double number = 0;
    slotdb_read_number(slotdb_field(map, key), &number);
    return number;
}
