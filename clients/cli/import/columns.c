/* Infers each column's type, and converts its cells.
 *
 * A reading is one way to interpret a cell, such as a number with a decimal comma. Each reading stays a
 * candidate for a column until some cell does not fit it. */
#include "clients/cli/import/matching.h"

#include "clients/cli/json_value.h"
#include "core/base/decimal.h"

#include <math.h>
#include <string.h>

const char *const column_type_names[TYPE_COUNT] = {"unknown", "text", "number", "decimal",
                                                   "bool",    "date", "json"};

const ColumnType type_of_reading[] = {TYPE_NUMBER, TYPE_NUMBER, TYPE_BOOL, TYPE_DATE,
                                      TYPE_DATE,   TYPE_JSON,   TYPE_TEXT};

int64_t find_slot(const ClassInfo *info, const char *name) {
    for (uint32_t i = 0; i < 2 * info->slot_count; i++) {
        uint32_t slot = i % info->slot_count;
        if (strcmp((i == slot ? info->names : info->keywords)[slot].via.str.ptr, name) == 0) return slot;
    }
    int64_t found = -1;
    for (uint32_t slot = 0; slot < info->slot_count; slot++) {
        if (strcasecmp(info->names[slot].via.str.ptr, name) != 0) continue;
        if (found >= 0) return -1;
        found = slot;
    }
    return found;
}

/* For a column such as customer_id: the class's one slot that holds what the column refers to, or -1. */
static int64_t find_referring_slot(const ClassInfo *info, const Column *column) {
    int64_t found = -1;
    for (uint32_t slot = 0; column->reference && slot < info->slot_count; slot++) {
        if (strcmp(info->types[slot], column->reference->class_name) != 0) continue;
        if (found >= 0) return -1;
        found = slot;
    }
    if (found >= 0)
        cli_note("Taking the column '%s' for the slot '%s'.", column->name, info->names[found].via.str.ptr);
    return found;
}

void column_note_type(const Import *import, Column *column, ColumnType type) {
    const Held *held = &column->held;
    /* A slot with an `ofType` converts the value, or refuses it. */
    if (column->was_type_noted || !held->type || held->other_type || *held->declared || type == held->type)
        return;
    column->was_type_noted = true;
    cli_note("Column '%s' brings the type %s into a slot of %s that holds the type %s.", column->name,
             column->reference ? "reference" : column_type_names[type], import->class_name,
             column_type_names[held->type]);
}

static bool study_slot(Import *import, Column *column, uint32_t slot) {
    const ClassInfo *info = &import->class_info;
    Held *held = &column->held;
    column->is_key = matching_is_key(import, column);
    if (!held_read(import->cli, info, slot, import->samples, column->is_key, held)) return false;
    if (column->is_key && held->other_type) return refuse_mixed_keys(import->class_name, column->slot, held);
    if (column->reference && column->is_key && held->type && !held->has_reference)
        return cli_fail(
            "--ref makes the key '%s' a reference, but %s has keys of type %s there, so no row would "
            "match. Leave --ref out, or first convert the stored keys",
            column->name, import->class_name, column_type_names[held->type]);
    if (column->reference) {
        column_note_type(import, column, TYPE_JSON);
        return true;
    }
    column->type = held->other_type ? TYPE_UNKNOWN : held->type;
    column->is_declared = !held->is_sampled;
    column->is_whole = strcmp(held->declared, "Integer") == 0;
    if (held->other_type && !import->is_json)
        cli_note("The slot '%s' holds values of several types, so its column is judged by its own cells.",
                 column->slot);
    return true;
}

static bool match_slot(Import *import, Column *column, int64_t line) {
    const ClassInfo *info = &import->class_info;
    int64_t slot = find_slot(info, column->name);
    if (slot < 0) slot = find_referring_slot(info, column);
    if (slot >= 0) {
        const char *name = column->slot = info->names[slot].via.str.ptr;
        if (!column->reference) column->reference = matching_reference_for(import, name);
        column->keyword = info->keywords[slot];
        for (const Column *other = import->columns.items; other < column; other++)
            if (msgpack_object_equal(other->keyword, column->keyword))
                return import_fail(import, import->row, line, "'%s' and '%s' are both for the slot '%s'",
                                   other->name, column->name, name);
        return study_slot(import, column, (uint32_t)slot);
    }
    SlotdbValue names = slotdb_list(info->names, info->slot_count);
    AUTO_TEXT char *listed = cell_new(&names, NULL);
    return import_fail(
        import, import->row, line, "%s has no slot '%s'; its slots are %s. Add the slot to the class%s",
        import->class_name, column->name, listed + strlen("list"),
        import->is_json ? "" : ", or name the columns with --columns, where an empty name drops one");
}

bool column_has_name(const Column *column, const char *name) {
    return strcmp(column->name, name) == 0 || strcmp(column->slot, name) == 0;
}

static void apply_chosen_type(const Cli *cli, Column *column) {
    for (const GivenOption *given = cli->given; given < cli->given + cli->given_count; given++) {
        const char *equals = strrchr(given->value, '=');
        if (strcmp(given->option->name, "type") != 0) continue;
        AUTO_TEXT char *name = format_new("%.*s", equals ? (int)(equals - given->value) : 0, given->value);
        if (equals && !column_has_name(column, name)) continue;
        for (ColumnType type = TYPE_TEXT; type < TYPE_COUNT; type++)
            if (strcmp(equals ? equals + 1 : given->value, column_type_names[type]) == 0 &&
                (equals || !column->is_chosen))
                column->type = type;
        column->is_chosen = true;
        column->is_declared = false;
    }
}

/* A key of another type than the stored keys would find no instance, and so make a second one. */
static bool check_chosen_type(const Import *import, Column *column) {
    const Held *held = &column->held;
    if (!column->is_chosen || !held->type || column->type == held->type) return true;
    if (!column->is_key && !column->reference) {
        if (column->type != TYPE_JSON) column_note_type(import, column, column->type);
        return true;
    }
    /* JSON can spell a key of any type, and matching.c checks each. */
    if (column->type == TYPE_JSON) return true;
    return cli_fail(
        "--type makes '%s' %s, but %s has keys of type %s, so no cell would match. Give --type '%s=%s'%s",
        column->name, column_type_names[column->type],
        column->reference ? column->reference->class_name : import->class_name, column_type_names[held->type],
        column->name, column_type_names[held->type],
        *held->declared ? "" : ", or first convert the stored keys");
}

Column *column_add(Import *import, const char *name) {
    int64_t line = import->row ? import->line : import->header_line;
    name = tidy_name(import->zone, name);
    for (size_t i = 0; *name && i < import->columns.count; i++)
        if (strcmp(import->columns.items[i].name, name) == 0) {
            import_fail(import, 0, line,
                        "columns %zu and %zu are both called '%s'; name them all with --columns", i + 1,
                        import->columns.count + 1, name);
            return NULL;
        }
    if (import->columns.count == MAX_COLUMNS) {
        import_fail(import, import->row, line, "there are more than %d columns", MAX_COLUMNS);
        return NULL;
    }
    must_append(&import->columns, (Column){0});
    Column *column = &import->columns.items[import->columns.count - 1];
    *column = (Column){.name = name,
                       .slot = name,
                       .reference = matching_reference_for(import, name),
                       .keyword = slotdb_text(name),
                       .reading = AS_TEXT,
                       .is_exact = cli_option(import->cli, "exact"),
                       .notations = UINT32_MAX};
    column->is_key = *name && matching_is_key(import, column);
    if (*name && import->class_info.exists && !match_slot(import, column, line)) return NULL;
    /* The cells of a reference are read as what the target's slot holds. */
    if (column->reference) {
        column->held = column->reference->held;
        column->type = column->held.type;
    }
    column->is_chosen = column->reference && column->type;
    apply_chosen_type(import->cli, column);
    return check_chosen_type(import, column) ? column : NULL;
}

bool column_follows_target(const Import *import, const Column *column) {
    return !import->is_json && column->reference && column->reference->target;
}

static bool is_null_text(const Import *import, const char *text) {
    const Cli *cli = import->cli;
    for (const GivenOption *given = cli->given;
         import->has_null_texts && given < cli->given + cli->given_count; given++)
        if (strcmp(given->value, text) == 0 && strcmp(given->option->name, "null") == 0) return true;
    return false;
}

bool is_candidate(const Import *import, const Column *column, CellReading reading) {
    if (column->refutation[reading].row) return false;
    ColumnType type = column->type == TYPE_DECIMAL ? TYPE_NUMBER : column->type;
    if (type ? type != type_of_reading[reading] : reading == AS_JSON) return false;
    if (reading == AS_POINT_NUMBER || reading == AS_COMMA_NUMBER)
        return import->decimal_mark != (reading == AS_POINT_NUMBER ? ',' : '.');
    if (reading == AS_DAY_FIRST) return import->date_order != ORDER_MONTH_FIRST;
    return reading != AS_MONTH_FIRST || import->date_order != ORDER_DAY_FIRST;
}

/* Gives NULL, or what is wrong with the text. */
static const char *read_json(const char *text, msgpack_zone *zone, SlotdbValue *value) {
    json_t *json = json_loads(text, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
    const char *fault = json ? value_from_json(json, JSON_OF_FILE, zone, value) : "it is not JSON";
    json_decref(json);
    return fault;
}

static bool read_number(const char *text, char decimal_mark, bool insisted, NumberCell *read) {
    if (cell_as_number(text, decimal_mark, insisted, read)) return true;
    if (cell_is_infinity(text)) {
        *read = (NumberCell){.value = slotdb_float(*text == '-' ? -INFINITY : INFINITY)};
        return true;
    }
    char rest[RESPELLED_BYTES];
    const char *currency = insisted ? cell_without_currency(text, rest) : NULL;
    if (!currency || !cell_as_number(rest, decimal_mark, true, read)) return false;
    read->currency = currency;
    return true;
}

static bool read_date(const Import *import, const char *text, DateOrder order, bool insisted,
                      RichDate *date) {
    char full[RESPELLED_BYTES];
    return cell_as_date(text, order, date) ||
           ((insisted || import->first_year) && cell_respell_date(text, (int)import->first_year, full) &&
            cell_as_date(full, order, date));
}

/* Reads a cell in any way but AS_TEXT. The result is in `read->value`, even if it is no number. */
static bool read_as(const Import *import, CellReading reading, const char *text, bool insisted,
                    msgpack_zone *zone, NumberCell *read) {
    if (reading == AS_JSON) return !read_json(text, zone, &read->value);
    while (*text == ' ') text++;
    size_t size = strlen(text);
    if (size && text[size - 1] == ' ') {
        while (text[size - 1] == ' ') size--;
        text = zone_text(zone, text, size).via.str.ptr;
    }
    if (reading == AS_BOOL) return cell_as_bool(text, insisted, &read->value);
    if (type_of_reading[reading] == TYPE_NUMBER)
        return read_number(text, reading == AS_POINT_NUMBER ? '.' : ',', insisted, read);
    RichDate date;
    if (!read_date(import, text, reading == AS_DAY_FIRST ? ORDER_DAY_FIRST : ORDER_MONTH_FIRST, insisted,
                   &date))
        return false;
    read->value = rich_date(zone, date);
    return true;
}

const char *unguarded(const char *text, size_t *size) {
    *size = strlen(text);
    if (*text == '\'' && cell_is_formula(text, *size)) {
        --*size;
        return text + 1;
    }
    /* ="007" is how files made for Excel keep their zeros. */
    if (*size <= 3 || text[0] != '=' || text[1] != '"' || strspn(text + 2, "0123456789") != *size - 3 ||
        text[*size - 1] != '"')
        return text;
    *size -= 3;
    return text + 2;
}

void witness(const Import *import, Witness *place, const char *text) {
    if (place->row) return;
    size_t size = strnlen(text, SHOWN_CELL_BYTES);
    while (size && (text[size] & 0xc0) == 0x80) size--;
    *place = (Witness){.row = import->row, .line = import->line};
    snprintf(place->text, sizeof place->text, "%.*s%s", (int)size, text, text[size] ? "…" : "");
}

/* Reads 12.0 from its digits, since a float might have rounded them. */
static bool exact_integer(const NumberCell *number, int64_t *integer) {
    Decimal decimal;
    return !decimal_parse(bytes_of(number->digits), &decimal) && decimal_as_integer(decimal, integer);
}

bool column_expects_integers(const Column *column) {
    const Held *held = &column->held;
    return (held->type == TYPE_NUMBER && !held->other_type && held->has_integer && !held->has_float) ||
           (held->declared && strcmp(held->declared, "Integer") == 0);
}

static void observe_number(const Import *import, Column *column, NumberEvidence *evidence,
                           const NumberCell *number, const char *text) {
    int64_t whole;
    bool is_whole = slotdb_read_int(&number->value, &whole);
    if (!column->currency) column->currency = number->currency;
    if (number->currency && number->currency != column->currency)
        witness(import, &column->other_currency, text);
    if (number->is_padded) witness(import, &evidence->first_padded, text);
    evidence->has_finite |= is_whole || isfinite(number->value.via.f64);
    /* A negative integer does not show a quantity: in a column of codes, -1 may mean "unknown". */
    evidence->is_quantity |= !is_whole && (number->value.via.f64 < 0 || number->group_mark);
    if (number->is_rounded && column->type != TYPE_DECIMAL && !column->is_whole)
        witness(import, &evidence->first_rounded, text);
    if (!is_whole) {
        evidence->has_fraction = true;
        if (!evidence->has_non_integer) evidence->has_non_integer = !exact_integer(number, &whole);
    } else if (number->group_mark == ',' || number->group_mark == '.') {
        evidence->grouped_count++;
        evidence->has_short_group |= number->first_group < 3;
        witness(import, &evidence->first_grouped, text);
    } else {
        *(whole > -1000 && whole < 1000 ? &evidence->has_small : &evidence->has_ungrouped_large) = true;
    }
}

/* False if a column of decimals or of integers would have to round the number. */
static bool holds_exactly(const Column *column, const NumberCell *number) {
    if (column->is_whole) return exact_integer(number, &(int64_t){0});
    return column->type != TYPE_DECIMAL || !decimal_parse(bytes_of(number->digits), &(Decimal){0});
}

static void observe_readings(const Import *import, Column *column, const char *text) {
    NumberCell values[AS_TEXT];
    bool reads[AS_TEXT] = {0};
    for (CellReading reading = 0; reading < AS_TEXT; reading++) {
        if (!is_candidate(import, column, reading)) continue;
        reads[reading] = read_as(import, reading, text, column->type, import->scratch, &values[reading]);
        if (reads[reading] && type_of_reading[reading] == TYPE_NUMBER)
            reads[reading] = holds_exactly(column, &values[reading]);
        if (!reads[reading])
            witness(import, &column->refutation[reading], text);
        else if (type_of_reading[reading] == TYPE_NUMBER)
            observe_number(import, column, &column->numbers[reading], &values[reading], text);
        if (!reads[reading] && reading == AS_JSON)
            column->json_fault = read_json(text, import->scratch, &values[reading].value);
    }
    CellReading first = reads[AS_POINT_NUMBER] ? AS_POINT_NUMBER : AS_DAY_FIRST;
    if (reads[first] && reads[first + 1] &&
        !msgpack_object_equal(values[first].value, values[first + 1].value))
        witness(import, &column->doubt, text);
}

static bool is_exported_json(const Import *import, const char *text) {
    if (*text != '[' && *text != '{') return false;
    SlotdbValue value;
    if (read_json(text, import->scratch, &value)) return strstr(text, "{\"@ref\": ");
    AUTO_TEXT char *again = json_new(&value);
    return strcmp(again, text) == 0;
}

bool is_marked_as_row(const Import *import, InputCell first) {
    if (!first.is_quoted || import->quotes_by_habit || cell_needs_quotes(first.text, strlen(first.text)))
        return false;
    return cell_is_total_label(first.text) ||
           (import->header.count && strcmp(first.text, import->header.cells[0].text) == 0);
}

static void observe_quotes(Import *import, Column *column, InputCell cell) {
    const char *text = cell.text;
    if (import->quotes_by_habit || cell_needs_quotes(text, strlen(text))) return;
    if (cell_looks_typed(text))
        witness(import, &column->first_quoted, text);
    else if (column != import->columns.items || !is_marked_as_row(import, cell))
        import->quotes_by_habit = true;
}

void column_observe(Import *import, Column *column, InputCell cell) {
    const char *text = cell.text;
    if (is_null_text(import, text)) return;
    if (cell_is_blank(text)) {
        column->has_bare_empty |= !cell.is_quoted;
        return;
    }
    column->has_tidied_text |= cell.exact != text || unguarded(text, &(size_t){0}) != text;
    if (cell.is_quoted) observe_quotes(import, column, cell);
    if (cell_is_missing_mark(text)) {
        witness(import, &column->first_mark, text);
        if (strcasecmp(column->first_mark.text, text) != 0) witness(import, &column->other_mark, text);
        if (cell.is_quoted) return;
        witness(import, &column->first_bare_mark, text);
        column->has_bare_value |= strcmp(column->first_bare_mark.text, text) != 0;
        return;
    }
    column->has_bare_value |= !cell.is_quoted;
    bool seeks_json = (!column->type || column->is_declared) &&
                      (column->json_count == column->value_count || !column->json_count);
    if (seeks_json && is_exported_json(import, text)) {
        column->json_count++;
        witness(import, &column->first_json, text);
    }
    column->value_count++;
    witness(import, &column->first_value, text);
    if (column->value_count <= SAMPLED_VALUES) column->typed_count += cell_looks_typed(text);
    if (column->notations) column->notations &= cell_notations(text);
    if (column->is_key && column->type == TYPE_NUMBER && !cell_looks_typed(text))
        witness(import, &column->first_code, text);
    observe_readings(import, column, text);
}

static SlotdbValue text_of_cell(const Import *import, const Column *column, InputCell cell,
                                msgpack_zone *zone) {
    if (column->is_bare_mark_nil && !cell.is_quoted) return slotdb_nil();
    bool is_exact = column->is_exact;
    const char *text = is_exact ? cell.exact : cell.text;
    size_t size = strlen(text);
    /* "" is an empty text, unless the file has no other way to write an empty cell. */
    if (!size && !(cell.is_quoted && (!import->quotes_by_habit || column->has_bare_empty)))
        return slotdb_nil();
    if (!is_exact) text = unguarded(text, &size);
    return zone_text(zone, text, size);
}

bool column_convert(const Import *import, const Column *column, InputCell cell, msgpack_zone *zone,
                    SlotdbValue *value) {
    *value = slotdb_nil();
    if (is_null_text(import, cell.text)) return true;
    if (column->reading == AS_TEXT) {
        *value = text_of_cell(import, column, cell, zone);
        return true;
    }
    if (cell_is_blank(cell.text) || cell_is_missing_mark(cell.text)) return true;
    NumberCell read;
    if (!read_as(import, column->reading, cell.text, true, zone, &read)) return false;
    if (column->type == TYPE_DECIMAL) return !zone_decimal(zone, read.digits, value);
    *value = read.value;
    if (column->type == TYPE_NUMBER && column_expects_integers(column) &&
        (column->is_key || !column->numbers[column->reading].has_non_integer)) {
        int64_t integer;
        if (value->type == MSGPACK_OBJECT_FLOAT64 && exact_integer(&read, &integer))
            *value = slotdb_int(integer);
        return true;
    }
    /* In a column that has fractions, or for a slot of floats, whole numbers become floats too, unless that
     * would round them. */
    const int64_t exact_limit = (int64_t)1 << 53;
    int64_t whole;
    bool holds_floats = column->held.has_float && !column->held.has_integer;
    if (column->type == TYPE_NUMBER && (holds_floats || column->numbers[column->reading].has_fraction) &&
        slotdb_read_int(value, &whole) && whole >= -exact_limit && whole <= exact_limit)
        *value = slotdb_float((double)whole);
    return true;
}
