/* One pass over a CSV file: skips the lines that are not data, and checks or stores each row. */
#include "clients/cli/import/import.h"

#include <string.h>

/* Files that were joined, or printed page by page, have their header again further down. */
static bool repeats_header(const Import *import, const InputRow *row) {
    if (import->header.filled < 2 || row->extent != import->header.extent) return false;
    if (is_marked_as_row(import, row->cells[0]) &&
        row->cells[1].is_quoted == import->header.cells[1].is_quoted)
        return false;
    for (size_t i = 0; i < row->extent; i++) {
        const char *text =
            row->cells[i].text + (i == 0 && strncmp(row->cells[0].text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0);
        if (strcmp(text, import->header.cells[i].text) != 0) return false;
    }
    return true;
}

static bool has_right_width(const Import *import, const InputRow *row) {
    if (row->extent > import->columns.count)
        return import_fail(
            import, import->row, row->line,
            "the row has %zu cells, but there are %zu columns. Put a cell that holds '%c' in quotes, "
            "or see --delimiter, --header-line and --columns",
            row->extent, import->columns.count, import->dialect.delimiter);
    if (row->count < import->columns.count && !import->pads_rows)
        return import_fail(
            import, import->row, row->line,
            "the row has %zu of the %zu cells. Mend or remove it, or give --short-rows to take the "
            "missing ones as empty, or --rows to stop before it",
            row->count, import->columns.count);
    return true;
}

/* The dashes below the header of a table that psql, sqlcmd or Markdown has drawn, and the "(2 rows)" at its
 * end. */
static bool is_decoration(const Import *import, const InputRow *row) {
    if (import->columns.count < 2) return false;
    if (row->line == import->header_line + 1 && import->header.count)
        return !row->source[strspn(row->source, "-+:|,; \t\r\n")] && strstr(row->source, "---");
    if (row->count > 1) return false;
    char count[32];
    int size = snprintf(count, sizeof count, "(%lld row", (long long)import->row);
    return strncmp(row->source, count, (size_t)size) == 0;
}

/* Whether a quoted cell may have swallowed rows. Two stray quotes make one cell of all the lines between
 * them, and the result can still have the right number of cells. */
static bool has_swallowed_rows(const Import *import, const InputRow *row) {
    size_t lines = 0;
    for (const char *at = row->source; *(at += strspn(at, "\r\n")); lines++) {
        size_t cells = 1;
        for (; *at && *at != '\r' && *at != '\n'; at++) cells += *at == import->dialect.delimiter;
        if (cells != row->count) return false;
    }
    return lines > 1 && row->count > 1;
}

static bool analyze_row(Import *import, const InputRow *row, size_t count) {
    bool is_doubtful = has_swallowed_rows(import, row);
    if (is_doubtful) witness(import, &import->swallowing_row, "");
    for (size_t i = 0; i < count && !is_doubtful && !import->has_needed_quotes; i++)
        import->has_needed_quotes =
            row->cells[i].is_quoted &&
            strpbrk(row->cells[i].text, (char[]){import->dialect.delimiter, import->dialect.quote, '\0'});
    import->row_is_total = import->row > 2 && row->filled > 1 && cell_is_total_label(row->cells[0].text) &&
                           !is_marked_as_row(import, row->cells[0]);
    for (size_t i = 0; i < count; i++) column_observe(import, &import->columns.items[i], row->cells[i]);
    return true;
}

static bool settle_quotes(const Import *import) {
    const Witness *place = &import->swallowing_row;
    if (!place->row || cli_option(import->cli, "quote")) return true;
    if (!import->has_needed_quotes)
        return import_fail(
            import, place->row, place->line,
            "a quote makes one cell of several lines, each of which could be a row. If quotes mean "
            "nothing in this file, give --quote none; if they do, give --quote '\"'");
    cli_note("Taking the lines that a quote on line %lld joins for one row, though each could be a row.",
             (long long)place->line);
    return true;
}

static bool compare_row(Import *import, const InputRow *row, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (import->columns.items[i].is_compared &&
            !spellings_compare(import, &import->columns.items[i], row->cells[i]))
            return false;
    return true;
}

static bool convert_row(Import *import, const InputRow *row, size_t count) {
    if (import->row <= import->skipped) return true;
    msgpack_zone *zone = batch_zone(import->batch);
    SlotdbEntry *entries = zone_array(zone, count, sizeof *entries), *entry = entries;
    size_t size = 0;
    for (size_t i = 0; i < count; i++) {
        const Column *column = &import->columns.items[i];
        if (!*column->name) continue;
        if (!column_convert(import, column, row->cells[i], zone, &entry->val)) {
            if (!column_follows_target(import, column))
                return import_fail(import, import->row, row->line, FILE_HAS_CHANGED);
            /* It is of another type than the column that it refers to, and will be reported as missing. */
            entry->val = zone_text(zone, row->cells[i].text, strlen(row->cells[i].text));
        }
        if (slotdb_is_nil(&entry->val)) continue;
        entry++->key = column->keyword;
        size += column->keyword.via.str.size + strlen(row->cells[i].exact);
    }
    return batch_add(import->batch, slotdb_map(entries, (uint32_t)(entry - entries)), size);
}

/* A row of empty texts, `"",""`, is a row, unless the file's writer put quotes around everything. */
static bool is_empty(const Import *import, const InputRow *row) {
    if (row->filled) return false;
    for (size_t i = 0; i < row->count; i++)
        if (row->cells[i].is_quoted && !import->has_quoted_header) return false;
    return true;
}

static RowVisit take_row(void *context, const InputRow *row) {
    Import *import = context;
    if (row->line <= import->header_line) return VISIT_GO_ON;
    if (import->row == import->last_row) return VISIT_STOP;
    bool is_analyzing = import->pass == PASS_ANALYZE;
    if (is_empty(import, row)) {
        if (is_analyzing && (row->count > 1 || import->columns.count == 1) && !import->empty_row_count++)
            import->first_empty_line = row->line;
        return VISIT_GO_ON;
    }
    if (repeats_header(import, row)) {
        if (is_analyzing) cli_note("Leaving out line %lld, which repeats the header.", (long long)row->line);
        return VISIT_GO_ON;
    }
    if (is_decoration(import, row)) {
        if (is_analyzing)
            cli_note("Leaving out line %lld, which only frames the table.", (long long)row->line);
        return VISIT_GO_ON;
    }
    if (!import_next_row(import, row->line) || !has_right_width(import, row)) return VISIT_FAILED;
    size_t count = row->count < import->columns.count ? row->count : import->columns.count;
    bool is_taken = (is_analyzing                   ? analyze_row
                     : import->pass == PASS_COMPARE ? compare_row
                                                    : convert_row)(import, row, count);
    return is_taken ? VISIT_GO_ON : VISIT_FAILED;
}

bool csv_file_read(Import *import) {
    if (!delimited_read(&import->source, import->dialect, false, take_row, import)) return false;
    if (import->pass != PASS_ANALYZE) return true;
    if (!settle_quotes(import)) return false;
    if (import->empty_row_count)
        cli_note("Leaving out %lld row%s of only empty cells, from line %lld on.",
                 (long long)import->empty_row_count, import->empty_row_count == 1 ? "" : "s",
                 (long long)import->first_empty_line);
    return !import->row_is_total || cli_option(import->cli, "rows") ||
           import_fail(
               import, import->row, import->line,
               "the last row looks like a total. Leave it out with --rows %lld, or keep it with --rows %lld",
               (long long)import->row - 1, (long long)import->row);
}
