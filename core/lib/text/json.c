/* JSON, both ways. jansson reads it. It is written here, as jansson prints doubles with 17 digits and could
 * not wait for a user's `asJson`. */
#include <jansson.h>
#include <math.h>

#include "core/lib/rows.h"
#include "core/lib/text/sequence_join.h"
#include "core/types/map.h"

enum {
    JSON_MAX_DEPTH = 512,
    JANSSON_BYTES_PER_VALUE = 128, /* roughly what jansson allocates for a value, outside the heap's budget */
};

static Value too_deep(Vm *vm) {
    return vm_raise(vm, "JSON may nest at most %d levels; a collection inside itself has none",
                    JSON_MAX_DEPTH);
}

typedef struct {
    Vm *vm;
    TextBuilder text; /* since the last piece */
    /* Texts, and the values between them that must be sent `asJson`; NULL if there are no such values. */
    List *pieces;
} Writer;

static inline void write_text(Writer *writer, const char *text) {
    builder_add(&writer->text, bytes_of(text));
}

static void write_string(Writer *writer, Bytes string) {
    static const char special[] = "\"\\/\b\f\n\r\t", letters[] = "\"\\/bfnrt";
    write_text(writer, "\"");
    size_t plain = 0;
    for (size_t i = 0; i < string.size; i++) {
        unsigned char byte = string.data[i];
        if ((i + 1) % BULK_PIECE_BYTES == 0) bulk_give_way(writer->vm);
        if (byte >= ' ' && byte != '"' && byte != '\\' && byte != '/') continue;
        if (!vm_spend(writer->vm, 1)) return;
        builder_add(&writer->text, (Bytes){string.data + plain, i - plain});
        plain = i + 1;
        const char *found = memchr(special, byte, sizeof special - 1);
        if (found)
            builder_add(&writer->text, (Bytes){(char[]){'\\', letters[found - special]}, 2});
        else
            builder_format(&writer->text, "\\u%04x", byte);
    }
    builder_add(&writer->text, (Bytes){string.data + plain, string.size - plain});
    write_text(writer, "\"");
}

static bool refuse(Writer *writer, const char *what, const char *remedy) {
    vm_raise(writer->vm, "JSON has no form for %s%s", what, remedy);
    return false;
}

static bool write_number(Writer *writer, Value number) {
    char digits[NUMBER_TEXT_SIZE];
    builder_add(&writer->text, number_format(number, digits));
    return isfinite(double_of(number)) || refuse(writer, digits, "");
}

static bool write_sequence(Writer *writer, Value sequence) {
    Items items = sequence_read(writer->vm, sequence);
    if (!form_is_vector(items.form)) {
        if (items.form == FORM_UINT8 && !bulk_is_utf8(writer->vm, items_bytes(items)))
            return refuse(writer, "bytes", "; use asBase64");
        write_string(writer, items_bytes(items));
        return true;
    }
    write_text(writer, "[");
    Item item;
    for (size_t offset = 0; items_next(writer->vm, items, &offset, &item);) {
        char digits[NUMBER_TEXT_SIZE];
        if (!form_is_float(items.form))
            write_text(writer, item_format(writer->vm, item, items.form, digits).data);
        else if (!write_number(writer, item_value(writer->vm, item, items.form)))
            return false;
        if (offset < items.size) write_text(writer, ",");
    }
    write_text(writer, "]");
    return true;
}

static Value value_as_json(Vm *vm, Value self, const Value *args, size_t count);
static bool write_value(Writer *writer, Value value, int depth);

static bool write_member(Writer *writer, Value value, int depth) {
    Vm *vm = writer->vm;
    if (!vm_spend(vm, 4)) return false;
    if (answers_with(vm, value, SYMBOL(vm, asJson), value_as_json))
        return write_value(writer, value, depth + 1);
    if (!writer->pieces) writer->pieces = list_new(vm);
    list_append(vm, writer->pieces, text_new(vm, builder_bytes(&writer->text)));
    list_append(vm, writer->pieces, value);
    writer->text.size = 0;
    return true;
}

static bool write_list(Writer *writer, List *list, int depth) {
    write_text(writer, "[");
    for (size_t i = 0; i < list_size(list); i++) {
        if (i > 0) write_text(writer, ",");
        if (!write_member(writer, list_at(writer->vm, list, i), depth)) return false;
    }
    write_text(writer, "]");
    return true;
}

static bool write_map(Writer *writer, Map *map, int depth) {
    write_text(writer, "{");
    const char *separator = "";
    for (Value key = VALUE_ABSENT, value; map_next(writer->vm, map, &key, &value); separator = ",") {
        char digits[DECIMAL_TEXT_SIZE];
        write_text(writer, separator);
        if (value_is_numeric(key)) {
            Bytes name = numeric_format(key, digits);
            if (map_at(writer->vm, map, text_new(writer->vm, name)) != VALUE_ABSENT)
                return refuse(writer, "two keys that are the number and the text ", digits);
            write_string(writer, name);
        } else if (value_is_sequence(key) && sequence_is_text(key)) {
            write_string(writer, sequence_bytes(key));
        } else {
            return refuse(writer, "a key that is neither text nor a number", "");
        }
        write_text(writer, ":");
        if (!write_member(writer, value, depth)) return false;
    }
    write_text(writer, "}");
    return true;
}

static bool write_value(Writer *writer, Value value, int depth) {
    if (value_is_number(value)) return write_number(writer, value);
    if (value_is_sequence(value)) return write_sequence(writer, value);
    if (value_is_decimal(value)) {
        /* As a string, since most readers of JSON would round a number to a double. */
        char digits[DECIMAL_TEXT_SIZE];
        write_string(writer, numeric_format(value, digits));
        return true;
    }
    if (value == VALUE_NIL || value == VALUE_TRUE || value == VALUE_FALSE) {
        write_text(writer, value == VALUE_NIL ? "null" : value == VALUE_TRUE ? "true" : "false");
        return true;
    }
    if (depth >= JSON_MAX_DEPTH) {
        too_deep(writer->vm);
        return false;
    }
    if (value_tag(value) == TAG_LIST) return write_list(writer, value_cell(value), depth);
    if (value_tag(value) == TAG_MAP) return write_map(writer, value_cell(value), depth);
    return refuse(writer, value_type_name(writer->vm, value), "; give it an asJson");
}

static Value json_step(Vm *vm, Frame *frame, Value result) {
    Value joined = join_step(vm, frame, result, SYMBOL(vm, asJson));
    return value_is_cell(joined) ? sequence_immutable(vm, joined) : joined;
}
static const Native json_native = JOIN_NATIVE("asJson", json_step);

static Value value_as_json(Vm *vm, Value self, const Value *args, size_t count) {
    Writer writer = {.vm = vm, .text = {.vm = vm}};
    if (!write_value(&writer, self, 0)) return VALUE_RAISED;
    Value text = text_new(vm, builder_bytes(&writer.text));
    if (!writer.pieces) return text;
    list_append(vm, writer.pieces, text);
    return join_start(vm, &json_native, writer.pieces, VALUE_NIL);
}

/* Frees each member once it is converted, since freeing them all at the end would hold up the loop. */
static Value from_json(Vm *vm, json_t *json, int depth) {
    if (!vm_spend(vm, 4)) return VALUE_RAISED;
    if (json_is_string(json)) return text_new(vm, (Bytes){json_string_value(json), json_string_length(json)});
    if (json_is_integer(json)) return value_integer(vm, json_integer_value(json));
    if (json_is_real(json)) return value_float(vm, json_real_value(json));
    if (json_is_boolean(json)) return value_bool(json_is_true(json));
    if (json_is_null(json)) return VALUE_NIL;
    if (depth >= JSON_MAX_DEPTH) return too_deep(vm);
    if (json_is_array(json)) {
        List *list = list_new(vm);
        for (size_t i = 0; i < json_array_size(json); i++) {
            Value item = from_json(vm, json_array_get(json, i), depth + 1);
            if (item == VALUE_RAISED) return item;
            list_append(vm, list, item);
            json_array_set_new(json, i, json_null());
        }
        return cell_value(list);
    }
    Map *map = map_new(vm);
    for (void *entry = json_object_iter(json); entry; entry = json_object_iter_next(json, entry)) {
        Value value = from_json(vm, json_object_iter_value(entry), depth + 1);
        if (value == VALUE_RAISED) return value;
        map_put_text(vm, map, bytes_of(json_object_iter_key(entry)), value);
        json_object_iter_set_new(json, entry, json_null());
    }
    return cell_value(map);
}

typedef struct {
    Vm *vm;
    Bytes rest;
    size_t estimated_bytes;
    bool in_string, escaped;
} Reader;

/* Feeds jansson a little at a time, so that the budgets can stop it. */
static size_t read_some(void *buffer, size_t room, void *data) {
    Reader *reader = data;
    size_t size = room < reader->rest.size ? room : reader->rest.size;
    for (size_t i = 0; i < size; i++) {
        char byte = reader->rest.data[i];
        if (!reader->in_string && (byte == ',' || byte == '[' || byte == '{'))
            reader->estimated_bytes += JANSSON_BYTES_PER_VALUE;
        reader->in_string ^= byte == '"' && !reader->escaped;
        reader->escaped = byte == '\\' && !reader->escaped;
    }
    reader->estimated_bytes += size;
    if (!vm_spend(reader->vm, size) || !heap_can_allocate(reader->vm, reader->estimated_bytes, 1))
        return (size_t)-1;
    memcpy(buffer, reader->rest.data, size);
    reader->rest = (Bytes){reader->rest.data + size, reader->rest.size - size};
    return size;
}

static Value sequence_parse_json(Vm *vm, Value self, const Value *args, size_t count) {
    const Items byte_order_mark = {"\xef\xbb\xbf", 3, FORM_UTF8};
    Items items = sequence_items(self);
    if (items_start_with(items, byte_order_mark))
        items = items_between(items, byte_order_mark.size, items.size);
    json_error_t error;
    json_t *json = json_load_callback(read_some, &(Reader){.vm = vm, .rest = items_bytes(items)},
                                      JSON_DECODE_ANY | JSON_ALLOW_NUL, &error);
    if (!json && json_error_code(&error) == json_error_stack_overflow) return too_deep(vm);
    if (!json) {
        /* The message may quote half a character. */
        Bytes cause = sequence_as_utf8(vm, text_new_binary(vm, bytes_of(error.text)));
        return vm_raise(vm, "bad JSON at line %d, column %d: %.*s", error.line, error.column, (int)cause.size,
                        cause.data);
    }
    Value value = from_json(vm, json, 0);
    json_decref(json);
    return value;
}

#define AS_JSON(help, example, answer) ROW("asJson", value_as_json, "", help, example " asJson", answer)

// clang-format off
static const Primitive of_nil[] = {AS_JSON("JSON's null.", "nil", "\"null\"")};
static const Primitive of_true[] = {AS_JSON("JSON's true.", "true", "\"true\"")};
static const Primitive of_false[] = {AS_JSON("JSON's false.", "false", "\"false\"")};
static const Primitive of_number[] = {AS_JSON("The number in JSON. NaN and infinities raise.", "0.1", "\"0.1\"")};
static const Primitive of_decimal[] = {
    AS_JSON("Its digits as a JSON string, which no reader rounds.", "\"1.50\" asDecimal", "\"\\\"1.50\\\"\""),
};
static const Primitive of_list[] = {AS_JSON("A JSON array of each item's `asJson`.", "list(1, nil)", "\"[1,null]\"")};
static const Primitive of_map[] = {
    AS_JSON("A JSON object of each value's `asJson`.", "Map clone atPut(\"a\", 1)", "\"{\\\"a\\\":1}\""),
};
static const Primitive of_sequence[] = {
    AS_JSON("A JSON string; for a vector, an array.", "\"a\\n\"", "\"\\\"a\\\\n\\\"\""),
    ROW("parseJson", sequence_parse_json, "", "The value that the JSON text stands for.",
        "\"[1, true, null]\" parseJson", "list(1, true, nil)"),
};
// clang-format on

const Library json_library = {
    .tables = (const PrimitiveTable[]){PRIMITIVE_TABLE(NIL, NULL, of_nil),
                                       PRIMITIVE_TABLE(TRUE, NULL, of_true),
                                       PRIMITIVE_TABLE(FALSE, NULL, of_false),
                                       PRIMITIVE_TABLE(NUMBER, "number", of_number),
                                       PRIMITIVE_TABLE(DECIMAL, "decimal", of_decimal),
                                       PRIMITIVE_TABLE(LIST, "list", of_list),
                                       PRIMITIVE_TABLE(MAP, "map", of_map),
                                       PRIMITIVE_TABLE(SEQUENCE, "text", of_sequence),
                                       {0}},
    .natives = (const Native *const[]){&json_native, NULL},
};
