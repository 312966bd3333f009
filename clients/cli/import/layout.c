/* Finds a CSV file's delimiter and header from its first rows. */
#include "clients/cli/import/import.h"

#include <string.h>

enum { SAMPLE_ROWS = 100 };

typedef struct {
    int64_t line;
    size_t count, extent, filled;
    bool follows_empty_row, is_comment, is_one_word;
    bool has_typed_cell;
} FileShape;

typedef struct {
    FileShape rows[SAMPLE_ROWS];
    size_t row_count;
    int64_t first_line;
    bool last_was_empty;
    size_t width, votes; /* the commonest number of cells, if above one, and how many rows have it */
} Sample;

static RowVisit add_to_sample(void *context, const InputRow *row) {
    Sample *sample = context;
    if (row->filled && row->line >= sample->first_line) {
        FileShape *shape = &sample->rows[sample->row_count++];
        *shape = (FileShape){.line = row->line,
                             .count = row->count,
                             .extent = row->extent,
                             .filled = row->filled,
                             .follows_empty_row = sample->last_was_empty,
                             .is_comment = row->cells[0].text[0] == '#',
                             .is_one_word = !strchr(row->cells[0].text, ' ')};
        for (size_t i = 0; i < row->extent; i++)
            shape->has_typed_cell |= cell_looks_typed(row->cells[i].text);
    }
    sample->last_was_empty = !row->filled;
    return sample->row_count == SAMPLE_ROWS ? VISIT_STOP : VISIT_GO_ON;
}

static void take_sample(const Import *import, char delimiter, int64_t first_line, Sample *sample) {
    *sample = (Sample){.first_line = first_line};
    delimited_read(&import->source, (Dialect){delimiter, import->dialect.quote}, true, add_to_sample, sample);
    for (size_t i = 0; i < sample->row_count; i++) {
        size_t width = sample->rows[i].count, votes = 0;
        for (size_t j = 0; j < sample->row_count; j++) votes += sample->rows[j].count == width;
        if (width < 2 || votes < sample->votes || (votes == sample->votes && width < sample->width)) continue;
        sample->width = width;
        sample->votes = votes;
    }
}

/* Excel's way to name the delimiter: a first line such as "sep=;". */
static char declared_delimiter(const Source *source) {
    char line[8];
    fseeko(source->file, source->start, SEEK_SET);
    bool declares = fgets(line, sizeof line, source->file) && strlen(line) > 5 &&
                    strncmp(line, "sep=", 4) == 0 && (line[5] == '\r' || line[5] == '\n');
    return declares ? line[4] : '\0';
}

/* Whether the delimiter divides a table, rather than turning up in a few cells of a single column. */
static bool divides_table(const Sample *sample) {
    size_t first = 0, divided = 0;
    while (first < sample->row_count && sample->rows[first].count < 2) first++;
    for (size_t i = first; i < sample->row_count; i++) divided += sample->rows[i].count > 1;
    return divided && (first == 0 || (divided > 1 && 4 * divided >= 3 * (sample->row_count - first)));
}

static bool choose_delimiter(Import *import, int64_t first_line) {
    static const char candidates[] = "\t,;|";
    size_t best_votes = 0, best_width = 0;
    char rival = 0;
    import->dialect.delimiter = ',';
    for (const char *candidate = candidates; *candidate; candidate++) {
        Sample sample;
        take_sample(import, *candidate, first_line, &sample);
        if (!divides_table(&sample) || sample.votes < best_votes) continue;
        /* Tabs are seldom part of a cell, so they win a tie. */
        if (sample.votes == best_votes && (import->dialect.delimiter == '\t' || sample.width < best_width))
            continue;
        rival = sample.votes == best_votes && sample.width == best_width ? import->dialect.delimiter : '\0';
        import->dialect.delimiter = *candidate;
        best_votes = sample.votes;
        best_width = sample.width;
    }
    return !rival || import_fail(import, 0, first_line,
                                 "both '%c' and '%c' divide the rows evenly; choose with --delimiter", rival,
                                 import->dialect.delimiter);
}

/* Whether `header` looks like names: it has no numbers or dates, while most rows below it do. */
static bool stands_out(const Sample *sample, size_t header) {
    size_t typed = 0;
    for (size_t i = header + 1; i < sample->row_count; i++) typed += sample->rows[i].has_typed_cell;
    return !sample->rows[header].has_typed_cell && 2 * typed > sample->row_count - header - 1;
}

/* Whether the file may be a single column. A line of one cell right above wider rows is either a title, or
 * the header of one column whose cells contain the delimiter. */
static bool may_be_one_column(const Sample *sample, size_t header) {
    for (size_t i = 0; i < header; i++)
        if (sample->rows[i].count > 1 || sample->rows[i].is_comment || sample->rows[i + 1].follows_empty_row)
            return false;
    return header > 0 && !stands_out(sample, header);
}

static bool take_as_one_column(Import *import, const Sample *sample, int64_t other_line) {
    char delimiter = import->dialect.delimiter;
    import->header_line = sample->rows[0].line;
    /* A program that writes one column would quote a comma or a tab, but not a semicolon or a bar. */
    if (!sample->rows[0].is_one_word || (delimiter != ';' && delimiter != '|'))
        return import_fail(import, 0, import->header_line,
                           "this is either a title or the header of a single column. For a title, give "
                           "--header-line %lld; for a single column, --delimiter none",
                           (long long)other_line);
    cli_note("Taking the file for one column. If line %lld is a title, give --header-line %lld.",
             (long long)import->header_line, (long long)other_line);
    import->dialect.delimiter = NO_DELIMITER;
    return true;
}

/* The header is the first row that is as wide as most rows. Titles may stand above it: rows of one cell,
 * comments, and anything that an empty row separates from it. */
static bool choose_header(Import *import, const Sample *sample, bool is_delimiter_guessed) {
    size_t narrower = 0, header = 0;
    for (; header < sample->row_count; header++) {
        const FileShape *row = &sample->rows[header];
        narrower = 0;
        for (size_t i = header + 1; i < sample->row_count; i++)
            narrower += sample->rows[i].extent <= row->extent;
        size_t below = sample->row_count - header - 1;
        bool is_comment = row->is_comment && row->filled < sample->width;
        if (!is_comment && (below ? 2 * narrower >= below : header == 0) &&
            (row->filled > 1 || row->extent > 1 || narrower == below))
            break;
    }
    if (header == sample->row_count) header = sample->rows[0].filled == 1 && header == 2 ? 1 : 0;
    import->header_line = sample->rows[header].line;
    if (is_delimiter_guessed && may_be_one_column(sample, header))
        return take_as_one_column(import, sample, import->header_line);
    for (size_t i = header; i-- > 0 && !sample->rows[i + 1].follows_empty_row;)
        if (sample->rows[i].filled > 1 && !sample->rows[i].is_comment)
            return import_fail(
                import, 0, sample->rows[i].line,
                "this has %zu cells and line %lld has %zu, so it is either a title or a header that "
                "lacks names. Name the header's line with --header-line N, and give any that it lacks with "
                "--columns",
                sample->rows[i].extent, (long long)import->header_line, sample->rows[header].extent);
    if (header)
        cli_note("Taking line %lld for the header, and what is above it for a title.",
                 (long long)import->header_line);
    return true;
}

static RowVisit keep_header(void *context, const InputRow *row) {
    Import *import = context;
    if (row->line < import->header_line) return VISIT_GO_ON;
    import->header = *row;
    import->header.cells = zone_array(import->zone, row->count, sizeof *row->cells);
    import->header.source = NULL;
    for (size_t i = 0; i < row->count; i++) {
        size_t size = strlen(row->cells[i].text);
        const char *name = zone_text(import->zone, row->cells[i].text, size).via.str.ptr;
        import->header.cells[i] = (InputCell){name, name, row->cells[i].is_quoted};
        import->has_quoted_header |= row->cells[i].is_quoted && !cell_needs_quotes(name, size);
    }
    import->quotes_by_habit = import->has_quoted_header;
    return VISIT_STOP;
}

/* A number or a date in the header suggests that the file has no header. Several years side by side do count
 * as names. */
static bool header_looks_like_names(const Import *import) {
    const char *value = NULL;
    size_t years = 0, others = 0;
    for (size_t i = 0; i < import->header.count; i++) {
        const char *text = import->header.cells[i].text;
        NumberCell number;
        RichDate date;
        if (!cell_as_number(text, '.', true, &number) && !cell_as_number(text, ',', true, &number) &&
            !cell_as_date(text, ORDER_DAY_FIRST, &date) && !cell_as_date(text, ORDER_MONTH_FIRST, &date))
            continue;
        int64_t year = 0;
        slotdb_read_int(&number.value, &year);
        ++*(year >= 1900 && year <= 2100 ? &years : &others);
        value = text;
    }
    if (!others && years != 1) return true;
    return import_fail(
        import, 0, import->header_line,
        "'%.60s' does not look like a column's name. If this line is the header, give --header-line "
        "%lld; if there is none, give --no-header --columns NAME,NAME,...",
        value, (long long)import->header_line);
}

/* Makes up a name for an unnamed column, such as the index that pandas writes. Gives "" if the class exists
 * and has no slot of that name. */
static const char *made_up_name(const Import *import, size_t column) {
    char *name = zone_array(import->zone, 32 + import->header.extent, 1);
    int size = snprintf(name, 32, "column%zu", column + 1);
    for (size_t i = 0; i < import->header.extent; i++) {
        if (strcmp(tidy_name(import->scratch, import->header.cells[i].text), name) != 0) continue;
        memcpy(name + size++, "_", 2);
        i = SIZE_MAX; /* start again, since the new name may be taken too */
    }
    bool has_slot = !import->class_info.exists;
    for (uint32_t i = 0; i < import->class_info.slot_count; i++)
        has_slot |= strcmp(import->class_info.names[i].via.str.ptr, name) == 0;
    msgpack_zone_clear(import->scratch);
    return has_slot ? name : "";
}

static bool add_columns(Import *import) {
    const char *given = cli_option(import->cli, "columns");
    if (given) {
        AUTO_TEXT char *names = format_new("%s", given);
        for (char *rest = names; rest;)
            if (!column_add(import, strsep(&rest, ","))) return false;
        return true;
    }
    for (size_t i = 0; i < import->header.extent; i++) {
        const char *name = import->header.cells[i].text;
        bool is_unnamed = !*tidy_name(import->zone, name);
        name += *name == '\'' && cell_is_formula(name, strlen(name));
        Column *column = column_add(import, is_unnamed ? made_up_name(import, i) : name);
        if (!column) return false;
        column->is_name_made_up = is_unnamed;
    }
    return true;
}

bool layout_find(Import *import) {
    char declared = declared_delimiter(&import->source);
    int64_t first_line = import->header_line ? import->header_line : declared ? 2 : 1;
    if (!import->dialect.delimiter) import->dialect.delimiter = declared;
    bool is_delimiter_guessed = !import->dialect.delimiter;
    if (is_delimiter_guessed && !choose_delimiter(import, first_line)) return false;
    if (cli_option(import->cli, "no-header")) {
        import->header_line = first_line - 1;
        /* With no header to go by, quotes around the first row's numbers may be mere habit. */
        import->has_quoted_header = import->quotes_by_habit = true;
        return add_columns(import);
    }
    bool is_guessed = !import->header_line;
    Sample sample;
    take_sample(import, import->dialect.delimiter, first_line, &sample);
    if (is_guessed && sample.row_count && !choose_header(import, &sample, is_delimiter_guessed)) return false;
    /* Read the whole file, to report any syntax error. */
    if (!sample.row_count && is_guessed) import->header_line = INT64_MAX;
    if (!delimited_read(&import->source, import->dialect, false, keep_header, import)) return false;
    if (!import->header.filled || import->header.line != import->header_line)
        return is_guessed ? cli_fail("%s is empty", import->source.name)
                          : import_fail(import, 0, import->header_line, "no header starts on this line");
    return (!is_guessed || header_looks_like_names(import)) && add_columns(import);
}
