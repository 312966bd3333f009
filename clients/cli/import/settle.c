/* Once the analysis is over, gives each column a reading, or asks the user where its cells allow two. */
#include "clients/cli/import/import.h"

#include <string.h>

enum { TELLING_GROUPED_VALUES = 20 };

static bool fail_at(const Import *import, const Column *column, const Witness *place, const char *trouble) {
    const Held *held = &column->held;
    bool refuses_text = held->declared && *held->declared && strcmp(held->declared, "Sequence") != 0;
    bool is_matched = (column->is_key || column->reference) && held->type > TYPE_TEXT;
    AUTO_TEXT char *other_way = refuses_text || (is_matched && column->reference) ? format_new("%s", "")
                                : is_matched
                                    ? format_new("%s", ", or first convert the stored keys to text")
                                    : format_new(", or keep the text with --type '%s=text'", column->name);
    return import_fail(import, place->row, place->line, "'%s' in column '%s' %s%s", place->text, column->name,
                       trouble, other_way);
}

/* Whether the marks group thousands. If they were decimal marks, 585 would have been written 585,000, or some
 * cell would have fewer than three decimals. */
static bool shows_thousands(const NumberEvidence *evidence) {
    return evidence->grouped_count >= TELLING_GROUPED_VALUES && evidence->has_short_group &&
           evidence->has_small && !evidence->has_ungrouped_large && !evidence->has_fraction;
}

static bool is_quoted_as_text(const Import *import, const Column *column) {
    return column->first_quoted.row && !import->quotes_by_habit;
}

static bool has_decimal_commas(const Import *import) {
    for (const Column *column = import->columns.items; column < import->columns.items + import->columns.count;
         column++)
        if (!column->refutation[AS_COMMA_NUMBER].row && column->refutation[AS_POINT_NUMBER].row &&
            !is_quoted_as_text(import, column))
            return true;
    return false;
}

/* Only the column's own cells decide its decimal mark. Another column may hold lists, or come from another
 * program, so its decimal commas are only a reason to ask the user. */
static bool settle_decimal_mark(const Import *import, Column *column) {
    const NumberEvidence *point = &column->numbers[AS_POINT_NUMBER],
                         *comma = &column->numbers[AS_COMMA_NUMBER];
    if (column->reading == AS_COMMA_NUMBER) {
        /* In a comma-separated file "1,2" may be a list, and in any file 192.168.100.200 may be an
         * address. */
        bool is_sure =
            comma->has_fraction && (import->dialect.delimiter == ';' || import->dialect.delimiter == '\t');
        return is_sure || fail_at(import, column, &column->refutation[AS_POINT_NUMBER],
                                  "is a number only with decimal commas. Give --decimal ','");
    }
    if (is_candidate(import, column, AS_COMMA_NUMBER) && column->doubt.row) {
        bool has_comma = strchr(column->doubt.text, ',');
        bool is_usual = import->dialect.delimiter != ';' && !has_decimal_commas(import);
        /* A writer that pads 1.2 to 1.200 would not leave 350 as it is, and among integers 12.000 may well be
         * twelve thousand. */
        bool is_uneven = (comma->has_small && point->first_padded.row) || column_expects_integers(column);
        if (!has_comma && is_usual && !is_uneven && !shows_thousands(comma)) return true;
        column->reading = has_comma ? AS_POINT_NUMBER : AS_COMMA_NUMBER;
        if (!shows_thousands(&column->numbers[column->reading]) || (!has_comma && is_usual))
            return fail_at(import, column, &column->doubt,
                           "may have decimals or thousands. Give --decimal '.' or --decimal ','");
    } else if (point->grouped_count && !point->has_fraction && !point->has_short_group && !column->type) {
        return fail_at(import, column, &point->first_grouped,
                       "may be one number or a list of them. Give --decimal '.'");
    }
    const NumberEvidence *settled = &column->numbers[column->reading];
    if (settled->grouped_count && !settled->has_fraction)
        cli_note("Taking the %s of '%s' in column '%s' for grouping thousands.",
                 column->reading == AS_POINT_NUMBER ? "commas" : "points", settled->first_grouped.text,
                 column->name);
    return true;
}

static bool settle_number(const Import *import, Column *column) {
    if (!import->decimal_mark && !settle_decimal_mark(import, column)) return false;
    if (column->first_code.row && !column->is_chosen && !*column->held.declared) {
        AUTO_TEXT char *trouble = format_new("looks like a code, but the stored keys are numbers. To match "
                                             "it as a number, give --type '%s=number'",
                                             column->name);
        return fail_at(import, column, &column->first_code, trouble);
    }
    if (column->other_currency.row) {
        AUTO_TEXT char *trouble =
            format_new("is in another currency than the cells with %s. Mend it", column->currency);
        return fail_at(import, column, &column->other_currency, trouble);
    }
    if (column->currency && !column->is_chosen)
        return import_fail(import, 0, column->first_value.line,
                           "column '%s' has amounts in %s. To leave the sign out, give --type '%s=%s'",
                           column->name, column->currency, column->name, column_type_names[column->type]);
    if (column->currency)
        cli_note("Leaving out the %s of the numbers in column '%s'.", column->currency, column->name);
    const Witness *rounded = &column->numbers[column->reading].first_rounded;
    if (rounded->row && !column->is_chosen)
        return import_fail(import, rounded->row, rounded->line,
                           "'%s' has more digits than a number holds. To round it, give --type '%s=number'",
                           rounded->text, column->name);
    if (rounded->row)
        cli_note("Rounding '%s' in column '%s', which has more digits than a number holds.", rounded->text,
                 column->name);
    return true;
}

static bool settle_date(const Import *import, const Column *column) {
    return column->reading != AS_DAY_FIRST || !is_candidate(import, column, AS_MONTH_FIRST) ||
           !column->doubt.row ||
           fail_at(import, column, &column->doubt,
                   "may have the day or the month first. Give --dates dmy or --dates mdy");
}

/* Suggests an option that would make the column numbers or dates, judging by its first cell. False if there
 * is none. */
static bool suggest_option(const Import *import, const Column *column) {
    const Witness *first = &column->first_value;
    char plain[RESPELLED_BYTES];
    RichDate date;
    if (cell_without_currency(first->text, plain) && cell_looks_typed(plain))
        cli_note("Column '%s' is text, because line %lld has '%s'. --type '%s=number' leaves the currency "
                 "out, and --type '%s=decimal' also keeps each amount exact.",
                 column->name, (long long)first->line, first->text, column->name, column->name);
    else if (!import->first_year && !cell_looks_typed(first->text) &&
             cell_respell_date(first->text, 2000, plain) &&
             (cell_as_date(plain, ORDER_DAY_FIRST, &date) || cell_as_date(plain, ORDER_MONTH_FIRST, &date)))
        cli_note("Column '%s' is text, because line %lld has '%s'. For dates with two-digit years, give "
                 "--dates and, say, --first-year 1950.",
                 column->name, (long long)first->line, first->text);
    else
        return false;
    return true;
}

/* For a column that no reading fits. Fails if the column must have another type than text, and otherwise
 * notes the cell that made it text. */
static bool settle_text(const Import *import, const Column *column) {
    const Witness *last = &column->first_value;
    for (CellReading reading = 0; reading < AS_TEXT; reading++)
        if (column->refutation[reading].row > last->row) last = &column->refutation[reading];
    if (column->is_whole && column->type == TYPE_NUMBER)
        return fail_at(import, column, last, "is not an integer of 64 bits, which its slot takes. Mend it");
    if (column->type == TYPE_DECIMAL)
        return fail_at(import, column, last, "is not a decimal of up to 34 digits. Mend it");
    if (column->type > TYPE_TEXT) {
        AUTO_TEXT char *trouble =
            format_new("is not of type %s%s%s%s. Mend it%s", column_type_names[column->type],
                       column->reference && column->held.type ? ", as the keys that --ref looks for are"
                       : column->is_chosen                    ? ""
                                                              : ", as the values that the class holds are",
                       column->json_fault ? ": " : "", column->json_fault ? column->json_fault : "",
                       column->type == TYPE_DATE && !import->first_year
                           ? ", give --first-year if its year has two digits"
                           : "");
        return fail_at(import, column, last, trouble);
    }
    if (column->json_count && column->json_count == column->value_count) {
        AUTO_TEXT char *trouble =
            format_new("is JSON, as every cell there is. Read it with --type '%s=json'", column->name);
        return fail_at(import, column, &column->first_value, trouble);
    }
    if (column->json_count)
        cli_note("Column '%s' is text, and so is the JSON on line %lld.", column->name,
                 (long long)column->first_json.line);
    if (!column->type && suggest_option(import, column)) return true;
    int64_t sampled = column->value_count < SAMPLED_VALUES ? column->value_count : SAMPLED_VALUES;
    bool is_mostly_typed = !column->type && sampled > 0 && 2 * column->typed_count >= sampled;
    if (last != &column->first_value || is_mostly_typed)
        cli_note("Column '%s' is text, because line %lld has '%s'.", column->name, (long long)last->line,
                 last->text);
    return true;
}

static bool settle_name(const Import *import, Column *column) {
    const Witness *first = column->first_value.row ? &column->first_value : &column->first_mark;
    ptrdiff_t number = column - import->columns.items + 1;
    if (!column->is_name_made_up) return true;
    if (!first->row)
        column->name = "";
    else if (*column->name)
        cli_note("Column %td has no name, so it is called '%s'.", number, column->name);
    else
        return import_fail(
            import, first->row, first->line,
            "'%s' is in column %td, which has no name. Name the columns with --columns, where an "
            "empty name drops one",
            first->text, number);
    return true;
}

/* No cell can spell a reference, so such a column needs --ref. */
static bool settle_reference(const Import *import, const Column *column) {
    const Held *held = &column->held;
    const Witness *first = &column->first_value;
    if (!held->has_reference || held->other_type || column->reference || !first->row ||
        (column->is_chosen && !*held->declared))
        return true;
    return import_fail(import, first->row, first->line,
                       "the slot '%s' holds references. Say where to look '%s' up, with --ref '%s=%s.SLOT'",
                       column->slot, first->text, column->name, *held->declared ? held->declared : "CLASS");
}

static bool settle_reading(const Import *import, Column *column) {
    column->reading = column->value_count || column->type ? 0 : AS_TEXT;
    while (column->reading < AS_TEXT && !is_candidate(import, column, column->reading)) column->reading++;
    if (column->reading <= AS_COMMA_NUMBER && !column->type && !column->numbers[column->reading].has_finite)
        column->reading = AS_TEXT;
    if (column->reading != AS_TEXT && !column->type && is_quoted_as_text(import, column)) {
        cli_note("Column '%s' is text, because line %lld has '%s' in quotes.", column->name,
                 (long long)column->first_quoted.line, column->first_quoted.text);
        column->reading = AS_TEXT;
        return true;
    }
    switch (type_of_reading[column->reading]) {
    case TYPE_TEXT: return settle_text(import, column);
    case TYPE_NUMBER: return settle_number(import, column);
    case TYPE_DATE: return settle_date(import, column);
    default: return true;
    }
}

/* Decides whether an unquoted NA in a text column is a missing value. R and SQL tools quote every text, so
 * there NA differs from "NA". In other files NA may be Namibia. */
static void settle_mark_in_text(const Import *import, Column *column) {
    const char *mark = column->first_bare_mark.text;
    if (!*mark || column->is_chosen || column->is_exact) return;
    column->is_bare_mark_nil =
        import->header.count && import->has_quoted_header && column->value_count && !column->has_bare_value;
    if (column->is_bare_mark_nil)
        cli_note("Taking '%s' without quotes in column '%s' for a missing value.", mark, column->name);
    else if (strcmp(mark, "NA") == 0 || strcmp(mark, "NULL") == 0 || strcmp(mark, "\\N") == 0)
        cli_note("Column '%s' is text, and so is its '%s'. --null '%s' makes that a missing value.",
                 column->name, mark, mark);
}

/* Warns of an inferred type that would be wrong if the column was text in the program that wrote the file. */
static void note_guess(const Import *import, const Column *column) {
    const Witness *shown = NULL;
    if (column->is_compared && column->numbers[column->reading].first_padded.row)
        shown = &column->numbers[column->reading].first_padded;
    else if (!column->has_bare_value && !import->quotes_by_habit)
        shown = &column->first_value;
    if (shown)
        cli_note("Taking '%s' in column '%s' for a %s. --type '%s=text' keeps it as it is written.",
                 shown->text, column->name, column_type_names[type_of_reading[column->reading]],
                 column->name);
}

static bool settle_marks(const Import *import, Column *column) {
    if (column->reading == AS_TEXT) settle_mark_in_text(import, column);
    if (column->reading == AS_TEXT || !column->first_mark.row) return true;
    if (column->other_mark.row && !column->is_chosen) {
        AUTO_TEXT char *trouble =
            format_new("and '%s' on line %lld would both be nil. Allow that with --null '%s'",
                       column->first_mark.text, (long long)column->first_mark.line, column->other_mark.text);
        return fail_at(import, column, &column->other_mark, trouble);
    }
    cli_note("Taking '%s'%s in column '%s' for a missing value.", column->first_mark.text,
             column->other_mark.row ? " and its like" : "", column->name);
    return true;
}

bool columns_settle(Import *import) {
    bool has_empty = false;
    for (Column *column = import->columns.items; column < import->columns.items + import->columns.count;
         column++) {
        if (!settle_name(import, column)) return false;
        if (!*column->name || column_follows_target(import, column)) continue;
        if (!settle_reference(import, column) || !settle_reading(import, column) ||
            !settle_marks(import, column))
            return false;
        if (import->is_json) continue;
        column->is_compared = spellings_may_merge(column);
        if (column->reading != AS_TEXT && !column->type) note_guess(import, column);
        if (column->type != TYPE_DECIMAL) column->type = type_of_reading[column->reading];
        has_empty |= column->has_bare_empty;
    }
    if (has_empty && import->class_info.exists)
        cli_note("An empty cell leaves its slot to the class, which may give it an initial value.");
    return true;
}
