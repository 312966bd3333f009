/* A JSON array of objects, or objects one after another, read one at a time. */
#include "clients/cli/import/import.h"

#include "clients/cli/json_value.h"
#include "core/base/byte_buffer.h"

#include <math.h>
#include <string.h>

typedef struct {
    Import *import;
    FILE *file;
    int64_t line;
    size_t record_bytes;
    ByteBuffer source;      /* of the object at hand */
    json_t *spellings;      /* NULL, or that object with its numbers as strings */
    json_t *column_numbers; /* maps each key, as the file spells it, to its column */
    int64_t *last_rows;     /* for each column, the last row that had it */
    char *wrapped_key;      /* a key of the first object that holds a list of objects */
} Reader;

static int next_token(Reader *reader) {
    int c;
    while ((c = getc_unlocked(reader->file)) == ' ' || c == '\t' || c == '\r' || c == '\n')
        reader->line += c == '\n';
    return c;
}

/* Feeds jansson, stopping after each closing brace, so that jansson never reads into the next object. */
static size_t supply(void *buffer, size_t capacity, void *context) {
    Reader *reader = context;
    size_t size = 0;
    for (int c = 0; size < capacity && c != '}' && (c = getc_unlocked(reader->file)) != EOF;) {
        reader->line += c == '\n';
        ((char *)buffer)[size++] = (char)c;
    }
    reader->record_bytes += size;
    byte_buffer_append(&reader->source, buffer, size);
    return reader->record_bytes > MAX_ROW_BYTES ? (size_t)-1 : size;
}

static Column *column_of(Reader *reader, const char *key) {
    Import *import = reader->import;
    json_t *known = json_object_get(reader->column_numbers, key);
    if (known) return &import->columns.items[json_integer_value(known)];
    const char *name = tidy_name(import->zone, key);
    if (import->pass == PASS_ANALYZE && *name && strcmp(name, key) != 0)
        cli_note("Taking the key '%s' for '%s'.", key, name);
    size_t number = 0;
    while (number < import->columns.count && strcmp(import->columns.items[number].name, name) != 0) number++;
    if (!*name) {
        import_fail(import, import->row, import->line, "a key is empty, and a slot needs a name");
        return NULL;
    }
    if (number == import->columns.count && !column_add(import, name)) return NULL;
    json_object_set_new(reader->column_numbers, key, json_integer((json_int_t)number));
    return &import->columns.items[number];
}

/* A member's number as the file spells it. jansson keeps only the nearest double, so the object is read again
 * with its numbers in quotes. */
static const char *spelling_of(Reader *reader, const char *key) {
    if (!reader->spellings) {
        ByteBuffer quoted = {0};
        bool in_string = false, is_escaped = false, in_number = false;
        for (size_t i = 0; i < reader->source.size; i++) {
            char byte = reader->source.data[i];
            bool is_number = !in_string && strchr(in_number ? "0123456789+-.eE" : "0123456789-", byte);
            if (is_number != in_number) byte_buffer_append(&quoted, "\"", 1);
            byte_buffer_append(&quoted, &byte, 1);
            in_number = is_number;
            in_string ^= byte == '"' && !is_escaped;
            is_escaped = byte == '\\' && !is_escaped;
        }
        reader->spellings = allocated(json_loadb(quoted.data, quoted.size, JSON_ALLOW_NUL, NULL));
        byte_buffer_deinit(&quoted);
    }
    return json_string_value(json_object_get(reader->spellings, key));
}

/* Converts a JSON value to the column's type. JSON values have types of their own, so this applies only to a
 * type that the user chose or that the stored keys have, and to dates and decimals, which JSON lacks. Gives
 * NULL, or what is wrong. */
static const char *retype(Import *import, Column *column, msgpack_zone *zone, SlotdbValue *value) {
    bool is_fixed = column->is_chosen || (column->is_key && column->type && column->type != TYPE_JSON);
    bool takes_only_numbers = column->type == TYPE_NUMBER && column->held.declared && *column->held.declared;
    if (value->type == MSGPACK_OBJECT_FLOAT64 && column->type == TYPE_NUMBER &&
        (column->is_key || column->is_whole) && column_expects_integers(column) &&
        fabs(value->via.f64) < 0x1p53 && value->via.f64 == trunc(value->via.f64))
        *value = slotdb_int((int64_t)value->via.f64);
    if (slotdb_is_nil(value) ||
        (!is_fixed && !takes_only_numbers && column->type != TYPE_DATE && column->type != TYPE_DECIMAL))
        return NULL;
    if (value->type == MSGPACK_OBJECT_STR) {
        if (column->type == TYPE_TEXT) return NULL;
        InputCell cell = {value->via.str.ptr, value->via.str.ptr, false};
        if (strlen(cell.text) != value->via.str.size)
            return "the string has a NUL in it, so it can only be text";
        import->has_read_strings = true;
        if (import->pass == PASS_ANALYZE) column_observe(import, column, cell);
        bool is_read = import->pass == PASS_ANALYZE || column_convert(import, column, cell, zone, value);
        return is_read ? NULL : FILE_HAS_CHANGED;
    }
    ColumnType own = column_type_of(value);
    if (!is_fixed || column->type == own || column->type == TYPE_JSON) return NULL;
    /* A fraction cannot become text: jansson has lost its spelling, and 1.10 must not become "1.1". */
    if (column->type != TYPE_TEXT || (own != TYPE_BOOL && !slotdb_read_int(value, &(int64_t){0})))
        return column->is_chosen && !column->reference ? "the value is not of the type that --type gives; "
                                                         "put it in quotes to have it read as that"
                                                       : "the value is not of the type that the stored keys "
                                                         "have; put it in quotes to have it read as that";
    AUTO_TEXT char *text = cell_new(value, NULL);
    *value = zone_text(zone, text, strlen(text));
    return NULL;
}

static bool take_record(Reader *reader, json_t *record) {
    Import *import = reader->import;
    msgpack_zone *zone = import->batch ? batch_zone(import->batch) : import->scratch;
    SlotdbEntry *entries = zone_array(zone, json_object_size(record), sizeof *entries), *entry = entries;
    const char *key;
    json_t *member;
    json_object_foreach(record, key, member) {
        Column *column = column_of(reader, key);
        if (!column) return false;
        const char *fault = value_from_json(member, JSON_OF_FILE, zone, &entry->val);
        int64_t *last_row = &reader->last_rows[column - import->columns.items];
        if (*last_row == import->row) fault = "the key is there twice, but for spaces";
        *last_row = import->row;
        if (!fault && column->type == TYPE_DECIMAL && json_is_number(member) &&
            zone_decimal(zone, spelling_of(reader, key), &entry->val))
            fault = "the number has more than the 34 digits or the 100 places that a decimal holds";
        if (!fault) fault = retype(import, column, zone, &entry->val);
        if (fault) return import_fail(import, import->row, import->line, "in '%s', %s", column->name, fault);
        if (column->held.has_reference && *column->held.declared && !slotdb_is_nil(&entry->val)) {
            AUTO_TEXT char *shown = cell_new(&entry->val, NULL);
            witness(import, &column->first_value, shown);
        }
        if (import->pass == PASS_STORE && !column->reference && !slotdb_is_nil(&entry->val))
            column_note_type(import, column, column_type_of(&entry->val));
        entry++->key = column->keyword;
        if (import->row == 1 && !reader->wrapped_key && json_is_object(json_array_get(member, 0)))
            reader->wrapped_key = format_new("%s", key);
    }
    return !import->batch ||
           batch_add(import->batch, slotdb_map(entries, (uint32_t)(entry - entries)), reader->record_bytes);
}

static bool read_record(Reader *reader, int first) {
    Import *import = reader->import;
    if (!import_next_row(import, reader->line)) return false;
    if (first != '{')
        return import_fail(import, import->row, reader->line, "%s",
                           first == EOF ? "the file ends before its array does"
                                        : "expected a JSON object, {...}");
    ungetc(first, reader->file);
    reader->record_bytes = 0;
    byte_buffer_clear(&reader->source);
    json_error_t error;
    json_t *record = json_load_callback(supply, reader, JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL, &error);
    if (!record && reader->record_bytes > MAX_ROW_BYTES)
        return import_fail(import, import->row, import->line, "the object is longer than 32 MiB");
    if (!record)
        return import_fail(import, import->row, import->line + error.line - 1, "%s%s", error.text,
                           json_error_code(&error) == json_error_numeric_overflow
                               ? "; put it in quotes to keep it as text"
                               : "");
    bool taken = (import->batch && import->row <= import->skipped) || take_record(reader, record);
    json_decref(record);
    json_decref(reader->spellings);
    reader->spellings = NULL;
    return taken;
}

static bool read_array(Reader *reader) {
    int token = next_token(reader);
    while (token != ']') {
        if (reader->import->row == reader->import->last_row) return true;
        if (!read_record(reader, token)) return false;
        token = next_token(reader);
        if (token == ',')
            token = next_token(reader);
        else if (token != ']')
            return import_fail(reader->import, reader->import->row, reader->line, "%s",
                               token == EOF ? "the file ends before its array does"
                                            : "expected , or ] after the object");
    }
    return next_token(reader) == EOF ||
           import_fail(reader->import, 0, reader->line, "there is more after the array's end");
}

static bool read_sequence(Reader *reader, int token) {
    Import *import = reader->import;
    for (; token != EOF && import->row < import->last_row; token = next_token(reader))
        if (!read_record(reader, token)) return false;
    const char *format = cli_option(import->cli, "format"), *extension = strrchr(import->source.name, '.');
    bool is_lines =
        (format && strcmp(format, "jsonl") == 0) || (extension && strcasecmp(extension, ".jsonl") == 0);
    if (import->row != 1 || !reader->wrapped_key || is_lines) return true;
    return import_fail(
        import, 0, 1,
        "the file is one object, with a list of objects under \"%s\". To import that list, pipe in "
        "jq '.\"%s\"'; to import the one object, give --format jsonl",
        reader->wrapped_key, reader->wrapped_key);
}

bool json_file_read(Import *import) {
    Reader reader = {.import = import,
                     .file = import->source.file,
                     .line = 1,
                     .column_numbers = allocated(json_object()),
                     .last_rows = allocated(calloc(MAX_COLUMNS, sizeof *reader.last_rows))};
    fseeko(reader.file, import->source.start, SEEK_SET);
    int token = next_token(&reader);
    bool was_read = token == '[' ? read_array(&reader) : read_sequence(&reader, token);
    if (ferror(reader.file)) was_read = cli_fail("cannot read %s to its end", import->source.name);
    byte_buffer_deinit(&reader.source);
    free(reader.wrapped_key);
    free(reader.last_rows);
    json_decref(reader.column_numbers);
    return was_read;
}
