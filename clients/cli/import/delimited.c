/* Splits a file into rows and cells with libcsv, keeping each cell's quoting and spaces. */
#include "clients/cli/import/import.h"
#include "core/base/array.h"
#include "core/base/byte_buffer.h"

#include <csv.h>
#include <errno.h>
#include <string.h>

enum { CHUNK_BYTES = 64 << 10 };

typedef struct {
    struct csv_parser parser;
    RowVisitor *visit;
    void *context;
    RowVisit outcome;
    ByteBuffer text; /* the cells of the row at hand, each with a NUL after it */
    size_t cell_count;
    ARRAY_OF(InputCell) cells; /* a buffer for the row's cells; its count is not used */
    ByteBuffer source;         /* the lines of the row at hand */
    msgpack_zone *zone;        /* for the tidied copies of cells */
    Dialect dialect;
    /* The line ends of the last line that was parsed, and of the last row. */
    const char *line_end, *last_row_end;
    int64_t line, row_line;
} Reader;

static void on_cell(void *text, size_t size, void *context) {
    Reader *reader = context;
    if (!byte_buffer_append(&reader->text, text, size) || !byte_buffer_append(&reader->text, "", 1))
        allocated(NULL);
    reader->cell_count++;
}

/* Converts the file's line end to LF inside a cell, so that a file with CRLF or CR gives the same text as one
 * with LF. */
static const char *with_plain_line_ends(const Reader *reader, const char *text) {
    const char *end = reader->line_end;
    if (*end != '\r' || !strstr(text, end)) return text;
    char *plain = zone_array(reader->zone, strlen(text) + 1, 1), *out = plain;
    for (size_t end_size = strlen(end); *text;) {
        bool is_end = strncmp(text, end, end_size) == 0 && (end[1] || text[1] != '\n');
        *out++ = is_end ? '\n' : *text;
        text += is_end ? end_size : 1;
    }
    *out = '\0';
    return plain;
}

static bool is_padding(const Reader *reader, char c) {
    return (c == ' ' || c == '\t') && c != reader->dialect.delimiter;
}

/* Finds the cell whose parsed form is `text` at `*source`, and advances `*source` to the next cell. This is
 * needed since libcsv tells neither whether a cell was quoted nor which spaces it dropped. */
static InputCell locate_cell(const Reader *reader, const char *text, const char **source) {
    const char *start = *source, *end = start;
    char quote = reader->dialect.quote;
    while (is_padding(reader, *end)) end++;
    InputCell cell = {text, text, quote && *end == quote};
    size_t size = strlen(text);
    end += size;
    if (cell.is_quoted) {
        end += 2;
        for (const char *at = text; (at = strchr(at, quote)); at++) end++;
        cell.text = with_plain_line_ends(reader, text);
    }
    const char *source_end = reader->source.data + reader->source.size;
    if (end > source_end) end = source_end;
    while (is_padding(reader, *end)) end++;
    if (!cell.is_quoted && (size_t)(end - start) != size)
        cell.exact = zone_text(reader->zone, start, (size_t)(end - start)).via.str.ptr;
    const char *inner = cell.is_quoted ? text : cell_trim(text, &size);
    if (!cell.is_quoted && (inner != text || inner[size]))
        cell.text = zone_text(reader->zone, inner, size).via.str.ptr;
    *source = end + (*end != '\0');
    return cell;
}

static void on_row(int terminator, void *context) {
    Reader *reader = context;
    if (!array_reserve(&reader->cells, reader->cell_count)) allocated(NULL);
    InputRow row = {.line = reader->row_line,
                    .cells = reader->cells.items,
                    .count = reader->cell_count,
                    .source = reader->source.data};
    const char *text = reader->text.data, *source = row.source;
    for (size_t i = 0; i < row.count; i++, text += strlen(text) + 1) {
        row.cells[i] = locate_cell(reader, text, &source);
        if (cell_is_blank(row.cells[i].text)) continue;
        row.filled++;
        row.extent = i + 1;
    }
    if (reader->outcome == VISIT_GO_ON) reader->outcome = reader->visit(reader->context, &row);
    byte_buffer_clear(&reader->text);
    byte_buffer_clear(&reader->source);
    msgpack_zone_clear(reader->zone);
    reader->cell_count = 0;
    reader->last_row_end = reader->line_end;
    reader->row_line = reader->line + 1;
}

static const unsigned char lenient = CSV_REPALL_NL, strict = CSV_REPALL_NL | CSV_STRICT | CSV_STRICT_FINI;

/* Parses up to one line. Gives NULL, or what is wrong. */
static const char *feed(Reader *reader, const char *text, size_t size) {
    /* A NUL follows the source, and is not counted. */
    if (!byte_buffer_append(&reader->source, text, size + 1)) allocated(NULL);
    reader->source.data[--reader->source.size] = '\0';
    if (reader->source.size > MAX_ROW_BYTES) return "the row is longer than 32 MiB, or a quote is not closed";
    for (;;) {
        size_t used = csv_parse(&reader->parser, text, size, on_cell, on_row, reader);
        if (used == size) return NULL;
        if (csv_error(&reader->parser) != CSV_EPARSE) return csv_strerror(csv_error(&reader->parser));
        if (reader->parser.quoted)
            return "a quoted cell has a lone quote in it, or is not closed; inside quotes, write \"\" for a "
                   "quote";
        /* A quote inside an unquoted cell, as in 5" nail, is an ordinary character. */
        csv_set_opts(&reader->parser, lenient);
        used += csv_parse(&reader->parser, text + used, 1, on_cell, on_row, reader);
        csv_set_opts(&reader->parser, strict);
        text += used;
        size -= used;
    }
}

static int peek(FILE *file) {
    return ungetc(getc(file), file);
}

static const char *read_rows(Reader *reader, FILE *file) {
    static char chunk[CHUNK_BYTES + 1];
    bool follows_return = false;
    for (size_t size; (size = fread(chunk, 1, CHUNK_BYTES, file));) {
        chunk[size] = '\0';
        for (const char *at = chunk, *end; at < chunk + size; at = end) {
            end = at + strcspn(at, "\r\n");
            if (end < chunk + size) end++;
            bool completes_crlf = follows_return && *at == '\n';
            follows_return = end[-1] == '\r';
            if (completes_crlf && !reader->source.size) continue;
            if (follows_return)
                reader->line_end = (*end ? *end : peek(file)) == '\n' ? "\r\n" : "\r";
            else if (end[-1] == '\n' && !completes_crlf)
                reader->line_end = "\n";
            const char *fault = feed(reader, at, (size_t)(end - at));
            if (fault || reader->outcome != VISIT_GO_ON) return fault;
            reader->line += !completes_crlf && (end[-1] == '\n' || end[-1] == '\r');
        }
    }
    if (ferror(file)) return strerror(errno);
    /* A last row without a line end counts as having that of the row before. */
    reader->line_end = reader->last_row_end;
    return csv_fini(&reader->parser, on_cell, on_row, reader) == 0 ? NULL : "a quote is not closed";
}

bool delimited_read(const Source *source, Dialect dialect, bool quiet, RowVisitor *visit, void *context) {
    Reader reader = {.visit = visit,
                     .context = context,
                     .zone = zone_new(),
                     .dialect = dialect,
                     .line_end = "\n",
                     .last_row_end = "\n",
                     .line = 1,
                     .row_line = 1};
    csv_init(&reader.parser, strict);
    csv_set_delim(&reader.parser, (unsigned char)dialect.delimiter);
    csv_set_quote(&reader.parser, (unsigned char)dialect.quote);
    csv_set_blk_size(&reader.parser, 1 << 20);
    fseeko(source->file, source->start, SEEK_SET);
    const char *fault = read_rows(&reader, source->file);
    if (fault && !quiet)
        cli_fail("%s, line %lld: %s. If quotes mean nothing in this file, give --quote none", source->name,
                 (long long)reader.row_line, fault);
    csv_free(&reader.parser);
    byte_buffer_deinit(&reader.text);
    byte_buffer_deinit(&reader.source);
    msgpack_zone_free(reader.zone);
    array_deinit(&reader.cells);
    return !fault && reader.outcome != VISIT_FAILED;
}
