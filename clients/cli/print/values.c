/* Values as Io literals and as JSON. The recursion is bounded by the 32 levels of a message. */
#include "clients/cli/print/print.h"

#include "clients/cli/json_value.h"

#include <inttypes.h>
#include <math.h>
#include <sodium.h>
#include <string.h>

static void print_reference(FILE *out, uint64_t id, const SlotdbValue *types) {
    char key[24];
    snprintf(key, sizeof key, "%" PRIu64, id);
    const char *type;
    size_t size;
    if (slotdb_read_text(slotdb_field(types, key), &type, &size)) {
        print_text(out, type, size, TEXT_ONE_LINE);
        fputc(' ', out);
    }
    fprintf(out, "@%s", key);
}

/* Prints the values that Io and JSON write in the same way. */
static bool print_common(FILE *out, const SlotdbValue *value) {
    switch (value->type) {
    case MSGPACK_OBJECT_BOOLEAN: fputs(value->via.boolean ? "true" : "false", out); return true;
    case MSGPACK_OBJECT_POSITIVE_INTEGER: fprintf(out, "%" PRIu64, value->via.u64); return true;
    case MSGPACK_OBJECT_NEGATIVE_INTEGER: fprintf(out, "%" PRId64, value->via.i64); return true;
    case MSGPACK_OBJECT_STR:
        print_text(out, value->via.str.ptr, value->via.str.size, TEXT_QUOTED);
        return true;
    default: return false;
    }
}

void write_literal(FILE *out, const SlotdbValue *value, const SlotdbValue *types) {
    uint64_t id;
    char signed_text[SLOTDB_REF_TEXT_SIZE];
    RichDate date;
    double number;
    SlotdbDecimal decimal;
    if (slotdb_is_nil(value)) {
        fputs("nil", out);
    } else if (print_common(out, value)) {
        return;
    } else if (slotdb_read_number(value, &number)) {
        fputs(format_float(number).text, out);
    } else if (slotdb_ref_to_text(value, signed_text)) {
        fprintf(out, "@%s", signed_text);
    } else if (slotdb_read_decimal(value, &decimal)) {
        fputs(decimal.digits, out);
    } else if (slotdb_read_ref(value, &id)) {
        print_reference(out, id, types);
    } else if (rich_read_date(value, &date)) {
        fputs(format_date(date).text, out);
    } else if (value->type == MSGPACK_OBJECT_BIN) {
        fputs("bytes(", out);
        for (uint32_t i = 0; i < value->via.bin.size; i++)
            fprintf(out, "%02x", (uint8_t)value->via.bin.ptr[i]);
        fputc(')', out);
    } else if (value->type == MSGPACK_OBJECT_ARRAY) {
        fputs("list(", out);
        for (uint32_t i = 0; i < slotdb_count(value); i++) {
            if (i) fputs(", ", out);
            write_literal(out, slotdb_item(value, i), types);
        }
        fputc(')', out);
    } else if (value->type == MSGPACK_OBJECT_MAP) {
        fputc('{', out);
        for (uint32_t i = 0; i < slotdb_count(value); i++) {
            if (i) fputs(", ", out);
            write_literal(out, &value->via.map.ptr[i].key, types);
            fputs(": ", out);
            write_literal(out, &value->via.map.ptr[i].val, types);
        }
        fputc('}', out);
    } else {
        fprintf(out, "(a value of extension type %d)", value->via.ext.type);
    }
}

char *cell_new(const SlotdbValue *value, const SlotdbValue *types) {
    char *text;
    size_t size;
    FILE *out = allocated(open_memstream(&text, &size));
    if (value && value->type == MSGPACK_OBJECT_STR)
        print_text(out, value->via.str.ptr, value->via.str.size, TEXT_ONE_LINE);
    else if (value)
        write_literal(out, value, types);
    return allocated(fclose(out) == 0 ? text : NULL);
}

static void write_json_float(FILE *out, double number) {
    ShortText digits = format_float(number);
    if (!isfinite(number))
        fprintf(out, "{\"@float\": \"%s\"}", digits.text);
    else
        fprintf(out, "%s%s", digits.text, strpbrk(digits.text, ".e") ? "" : ".0");
}

static void write_json_bytes(FILE *out, msgpack_object_bin bytes) {
    size_t capacity = sodium_base64_encoded_len(bytes.size, sodium_base64_VARIANT_ORIGINAL);
    AUTO_TEXT char *text = allocated(malloc(capacity));
    sodium_bin2base64(text, capacity, (const uint8_t *)bytes.ptr, bytes.size, sodium_base64_VARIANT_ORIGINAL);
    fprintf(out, "{\"@bytes\": \"%s\"}", text);
}

void write_json_object(FILE *out, const SlotdbValue *map) {
    fputc('{', out);
    for (uint32_t i = 0; i < slotdb_count(map); i++) {
        if (i) fputs(", ", out);
        write_json(out, &map->via.map.ptr[i].key);
        fputs(": ", out);
        write_json(out, &map->via.map.ptr[i].val);
    }
    fputc('}', out);
}

static void write_json_pairs(FILE *out, const char *tag, msgpack_object_map map) {
    fprintf(out, "{\"%s\": [", tag);
    for (uint32_t i = 0; i < map.size; i++) {
        if (i) fputs(", ", out);
        SlotdbValue pair = SLOTDB_LIST(map.ptr[i].key, map.ptr[i].val);
        write_json(out, &pair);
    }
    fputs("]}", out);
}

/* Many JSON parsers, jansson included, refuse a NUL in a key. */
static bool reads_back_as_object(msgpack_object_map map) {
    for (const SlotdbEntry *entry = map.ptr; entry < map.ptr + map.size; entry++)
        if (entry->key.type != MSGPACK_OBJECT_STR ||
            memchr(entry->key.via.str.ptr, 0, entry->key.via.str.size))
            return false;
    return map.size != 1 || !passes_for_json_tag(map.ptr);
}

void write_json(FILE *out, const SlotdbValue *value) {
    uint64_t id;
    char signed_text[SLOTDB_REF_TEXT_SIZE];
    RichDate date;
    SlotdbValue sorted;
    double number;
    SlotdbDecimal decimal;
    if (value && print_common(out, value)) return;
    if (slotdb_read_number(value, &number)) {
        write_json_float(out, number);
    } else if (slotdb_ref_to_text(value, signed_text)) {
        fprintf(out, "{\"@ref\": \"%s\"}", signed_text);
    } else if (slotdb_read_decimal(value, &decimal)) {
        fprintf(out, "{\"@decimal\": \"%s\"}", decimal.digits);
    } else if (slotdb_read_ref(value, &id)) {
        fprintf(out, "{\"@ref\": %" PRIu64 "}", id);
    } else if (rich_read_date(value, &date)) {
        fprintf(out, "{\"@date\": \"%s\"}", format_date(date).text);
    } else if (rich_read_sorted_map(value, &sorted)) {
        write_json_pairs(out, "@sortedMap", sorted.via.map);
    } else if (value && value->type == MSGPACK_OBJECT_BIN) {
        write_json_bytes(out, value->via.bin);
    } else if (value && value->type == MSGPACK_OBJECT_ARRAY) {
        fputc('[', out);
        for (uint32_t i = 0; i < slotdb_count(value); i++) {
            if (i) fputs(", ", out);
            write_json(out, slotdb_item(value, i));
        }
        fputc(']', out);
    } else if (!value || value->type != MSGPACK_OBJECT_MAP) {
        fputs("null", out);
    } else if (reads_back_as_object(value->via.map)) {
        write_json_object(out, value);
    } else {
        write_json_pairs(out, "@map", value->via.map);
    }
}

char *json_new(const SlotdbValue *value) {
    char *text;
    size_t size;
    FILE *out = allocated(open_memstream(&text, &size));
    write_json(out, value);
    return allocated(fclose(out) == 0 ? text : NULL);
}

void print_json(const SlotdbValue *value) {
    write_json(stdout, value);
    putchar('\n');
}
