/* Once the survey is over, gives each column a reading, or asks the user where its cells allow two. */
#include "clients/cli/import/import.h"

#include <string.h>

enum { TELLING_GROUPED_VALUES = 20 };

static bool fail_at(const Import *import, const Column *column, const Witness *place, const char *trouble) {
    return import_fail(import, place->row, place->line,
                       "'%s' in column '%s' %s, or keep the text with --type '%s=text'", place->text,
                       column->name, trouble, column->name);
}

/* With three decimals, 585 would have been written 585,000, and with fewer, some cell would show that. */
static bool shows_thousands(const NumberEvidence *evidence) {
    return evidence->grouped_count >= TELLING_GROUPED_VALUES && evidence->has_short_group &&
           evidence->has_small && !evidence->has_ungrouped_large && !evidence->has_fraction;
}

static bool has_decimal_commas(const Import *import) {
    for (const Column *column = import->columns; column < import->columns + import->column_count; column++)
        if (!column->refutation[AS_COMMA_NUMBER].row && column->refutation[AS_POINT_NUMBER].row) return true;
    return false;
}

/* Only the column's own cells settle it: the one beside it may be a list, or come from another program, and
 * can be no more than a reason to ask. */
static bool settle_decimal_mark(const Import *import, Column *column) {
    const NumberEvidence *point = &column->numbers[AS_POINT_NUMBER],
                         *comma = &column->numbers[AS_COMMA_NUMBER];
    if (column->reading == AS_COMMA_NUMBER) {
        /* Between commas "1,2" may be a list, and anywhere 192.168.100.200 may be an address. */
        bool is_sure =
            comma->has_fraction && (import->dialect.delimiter == ';' || import->dialect.delimiter == '\t');
        return is_sure || fail_at(import, column, &column->refutation[AS_POINT_NUMBER],
                                  "is a number only with decimal commas. Give --decimal ','");
    }
    if (is_candidate(import, column, AS_COMMA_NUMBER) && column->doubt.row) {
        bool has_comma = strchr(column->doubt.text, ',');
        bool is_usual = import->dialect.delimiter != ';' && !has_decimal_commas(import);
        if (!has_comma && is_usual && !shows_thousands(comma)) return true;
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

/* No reading takes every cell. */
static bool settle_text(const Import *import, const Column *column) {
    const Witness *last = &column->first_value;
    for (Reading reading = 0; reading < AS_TEXT; reading++)
        if (column->refutation[reading].row > last->row) last = &column->refutation[reading];
    if (column->type > TYPE_TEXT) {
        AUTO_TEXT char *trouble =
            format_new("is not of type %s%s%s%s. Mend it", column_type_names[column->type],
                       column->is_chosen ? "" : ", as the values that the class holds are",
                       column->json_fault ? ": " : "", column->json_fault ? column->json_fault : "");
        return fail_at(import, column, last, trouble);
    }
    if (column->json_count && column->json_count == column->value_count) {
        AUTO_TEXT char *trouble =
            format_new("is JSON, as every cell there is. Read it with --type '%s=json'", column->name);
        return fail_at(import, column, &column->first_value, trouble);
    }
    int64_t sampled = column->value_count < SAMPLED_VALUES ? column->value_count : SAMPLED_VALUES;
    bool is_mostly_typed = !column->type && sampled > 0 && 2 * column->typed_count >= sampled;
    if (last != &column->first_value || is_mostly_typed)
        cli_note("Column '%s' is text, because line %lld has '%s'.", column->name, (long long)last->line,
                 last->text);
    return true;
}

static bool settle_name(const Import *import, Column *column) {
    const Witness *first = column->first_value.row ? &column->first_value : &column->first_mark;
    ptrdiff_t number = column - import->columns + 1;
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

static bool settle_reading(const Import *import, Column *column) {
    column->reading = column->value_count || column->type ? 0 : AS_TEXT;
    while (column->reading < AS_TEXT && !is_candidate(import, column, column->reading)) column->reading++;
    if (column->reading != AS_TEXT && !column->type && column->first_quoted.row && !import->quotes_by_habit) {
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

static bool settle_marks(const Import *import, const Column *column) {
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
    for (Column *column = import->columns; column < import->columns + import->column_count; column++) {
        if (!settle_name(import, column)) return false;
        if (!*column->name) continue;
        if (!settle_reading(import, column) || !settle_marks(import, column)) return false;
        if (import->is_json) continue;
        column->is_compared = column->reading == AS_TEXT ? column->has_tidied_text && !column->is_exact
                                                         : !column->type && !column->notations;
        column->type = type_of_reading[column->reading];
        has_empty |= column->has_bare_empty;
    }
    if (has_empty && import->class_info.exists)
        cli_note("An empty cell leaves its slot to the class, which may give it an initial value.");
    return true;
}
