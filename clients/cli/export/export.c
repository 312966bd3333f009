/* `slotdb export`: writes a class's instances as CSV, TSV, JSON or JSON Lines. */
#include "clients/cli/export/export.h"

#include "clients/cli/import/cells.h"
#include "clients/cli/whole.h"

#include <csv.h>
#include <errno.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PAGE_ROWS = 5000 };

static const char *const format_names[FORMAT_COUNT] = {"csv", "tsv", "json", "jsonl"};

static void write_cell(const Export *export, const char *text, size_t size, bool is_quoted) {
    if (is_quoted || cell_needs_quotes(text, size))
        csv_fwrite(export->out, size ? text : "", size);
    else
        fwrite_unlocked(text, 1, size, export->out);
}

/* Whether to quote a text only so that import reads it as text. That is needed if it looks like a number, a
 * boolean or a date, and no earlier cell has shown that the column is text. */
static bool needs_marking(ExportColumn *column, const char *text, size_t size) {
    if (column->has_plain_text) return false;
    AUTO_TEXT char *copy = allocated(strndup(text, size));
    char *start = copy + strspn(copy, " \t"), *end = strchr(start, '\0');
    while (end > start && end[-1] == ' ') *--end = '\0';
    if (!*start || cell_is_missing_mark(copy) || cell_is_infinity(start)) return false;
    bool is_typed = cell_looks_typed(start), has_quotes = cell_needs_quotes(text, size);
    *(!is_typed    ? &column->has_plain_text
      : has_quotes ? &column->has_typed_text
                   : &column->has_marked_text) = true;
    return is_typed;
}

/* Without quotes around its first cell, import could take a row for a total or for the header again. */
static bool may_pass_for_layout(const Export *export, msgpack_object_str text) {
    AUTO_TEXT char *copy = allocated(strndup(text.ptr, text.size));
    return export->info.slot_count > 1 &&
           (cell_is_total_label(copy) || strcmp(copy, export->info.names[0].via.str.ptr) == 0);
}

/* `column` is NULL for a name in the header. */
static void write_text(const Export *export, ExportColumn *column, msgpack_object_str text) {
    bool is_formula = export->guards_formulas && cell_is_formula(text.ptr, text.size);
    AUTO_TEXT char *guarded = NULL;
    size_t size = text.size;
    if (is_formula || export->is_terminal) {
        FILE *out = allocated(open_memstream(&guarded, &size));
        if (is_formula) fputc('\'', out);
        if (export->is_terminal)
            print_text(out, text.ptr, text.size, TEXT_LINES);
        else
            fwrite(text.ptr, 1, text.size, out);
        allocated(fclose(out) == 0 ? guarded : NULL);
    }
    const char *cell = guarded ? guarded : text.ptr;
    bool is_marked = !size || (column && needs_marking(column, cell, size));
    write_cell(export, cell, size,
               is_marked || (column == export->columns && may_pass_for_layout(export, text)));
}

static void write_value(const Export *export, ExportColumn *column, const SlotdbValue *value) {
    RichDate date;
    SlotdbDecimal decimal;
    if (value->type == MSGPACK_OBJECT_STR) {
        write_text(export, column, value->via.str);
    } else if (slotdb_read_decimal(value, &decimal)) {
        fputs(decimal.digits, export->out);
    } else if (rich_read_date(value, &date)) {
        ShortText shown = format_date(date);
        bool has_time = date.unix_seconds % 86400 || date.nanoseconds || date.offset_seconds;
        write_cell(export, shown.text, has_time ? strlen(shown.text) : strcspn(shown.text, "T"), false);
    } else if (value->type == MSGPACK_OBJECT_BOOLEAN || slotdb_read_int(value, &(int64_t){0}) ||
               (is_number(value) && isfinite(value->via.f64))) {
        write_json(export->out, value);
    } else {
        AUTO_TEXT char *json = json_new(value);
        write_cell(export, json, strlen(json), false);
    }
}

/* With no `row`, the header. */
static void write_delimited(Export *export, const SlotdbValue *row) {
    bool is_empty = true;
    for (uint32_t i = 0; i < export->info.slot_count; i++) {
        if (i) putc_unlocked(export->format == FORMAT_TSV ? '\t' : ',', export->out);
        const SlotdbValue *name = &export->info.names[i],
                          *value = row ? slotdb_field(row, name->via.str.ptr) : name;
        if (row) losses_observe(export, &export->columns[i], value);
        if (slotdb_is_nil(value)) continue;
        write_value(export, row ? &export->columns[i] : NULL, value);
        is_empty = false;
    }
    export->empty_row_count += row && is_empty;
    putc_unlocked('\n', export->out);
}

static void write_object(Export *export, const SlotdbValue *row) {
    uint32_t count = 0;
    for (uint32_t i = 0; i < export->info.slot_count; i++) {
        const SlotdbValue *value = slotdb_field(row, export->info.names[i].via.str.ptr);
        losses_observe(export, &export->columns[i], value);
        if (value) export->entries[count++] = (SlotdbEntry){export->info.names[i], *value};
    }
    SlotdbValue object = slotdb_map(export->entries, count);
    if (export->format == FORMAT_JSON) fputs(export->row_count ? ",\n" : "\n", export->out);
    write_json_object(export->out, &object);
    if (export->format == FORMAT_JSONL) fputc('\n', export->out);
}

static bool write_rows(Export *export) {
    ProgressLine progress = progress_start("exporting", "rows");
    AUTO_RESULT SlotdbValue *page = NULL;
    for (int64_t limit = PAGE_ROWS; !page || !slotdb_is_nil(slotdb_field(page, "next"));) {
        if (cli_interrupted) return cli_fail("interrupted");
        SlotdbValue *next_page,
            options = SLOTDB_MAP(FIELD("select", slotdb_list(export->info.names, export->info.slot_count)),
                                 FIELD("limit", slotdb_int(limit)),
                                 FIELD("after", page ? *slotdb_field(page, "next") : slotdb_nil()));
        if (!page) options.via.map.size--;
        SlotdbStatus status =
            cli_try(export->cli, "query", SLOTDB_LIST(slotdb_text(export->class_name), options), &next_page);
        AUTO_ZONE msgpack_zone *zone = zone_new();
        if (!status) status = details_add(export, slotdb_field(next_page, "rows"), zone);
        if (status) slotdb_value_free(next_page);
        if ((status == SLOTDB_LIMIT || status == SLOTDB_BUDGET) && limit > 1) {
            limit = (limit + 7) / 8;
            continue;
        }
        if (status) return cli_report(export->cli);
        slotdb_value_free(page);
        page = next_page;
        const SlotdbValue *rows = slotdb_field(page, "rows");
        for (uint32_t i = 0; i < slotdb_count(rows); i++, export->row_count++)
            (export->format < FORMAT_JSON ? write_delimited : write_object)(export, slotdb_item(rows, i));
        if (ferror(export->out)) return true; /* the error is reported when the stream is flushed */
        if (!export->is_terminal)
            progress_update(&progress, (double)export->row_count,
                            (double)export->row_count / (double)export->info.instance_count);
    }
    return true;
}

static bool write_all(Export *export) {
    export->is_terminal = isatty(fileno(export->out));
    if (export->format < FORMAT_JSON) write_delimited(export, NULL);
    if (export->format == FORMAT_JSON) fputc('[', export->out);
    if (!write_rows(export)) return false;
    if (export->format == FORMAT_JSON) fputs("\n]\n", export->out);
    losses_report(export);
    return true;
}

/* A failed export leaves an existing file unchanged. */
static bool write_file(Export *export, const char *path) {
    struct stat status;
    bool exists = lstat(path, &status) == 0, in_place = exists && !S_ISREG(status.st_mode);
    AUTO_TEXT char *partial =
        in_place ? format_new("%s", path) : format_new("%s.%d.partial", path, (int)getpid());
    export->out = fopen(partial, in_place ? "we" : "wxe");
    if (!export->out) return cli_fail("cannot write %s: %s", path, strerror(errno));
    if (exists && !in_place) fchmod(fileno(export->out), status.st_mode & ACCESSPERMS);
    bool exported = write_all(export);
    bool written =
        fflush(export->out) == 0 && !ferror(export->out) && (in_place || fsync(fileno(export->out)) == 0);
    written &= fclose(export->out) == 0;
    if (exported && written && (in_place || rename(partial, path) == 0)) return true;
    if (exported) cli_fail("cannot write %s: %s", path, strerror(errno));
    if (!in_place) unlink(partial);
    return false;
}

static Format format_named(const char *name) {
    Format format = 0;
    while (format < FORMAT_COUNT && strcasecmp(format_names[format], name) != 0) format++;
    return format;
}

static bool run_export(Cli *cli) {
    Export export = {
        .cli = cli, .class_name = cli_option(cli, "class"), .guards_formulas = !cli_option(cli, "raw")};
    const char *format = cli_option(cli, "format"), *path = cli_option(cli, "output");
    if (!export.class_name) return cli_misuse(cli, "name the class to export: --class NAME");
    const char *extension = path ? strrchr(basename(path), '.') : NULL;
    export.format = format_named(format ? format : extension ? extension + 1 : "");
    if (format && export.format == FORMAT_COUNT)
        return cli_misuse(cli, "--format takes csv, tsv, json or jsonl, not '%s'", format);
    if (extension && export.format == FORMAT_COUNT)
        return cli_misuse(
            cli,
            "export cannot write %s files; end the name in .csv, .tsv, .json or .jsonl, or give --format",
            extension);
    if (export.format == FORMAT_COUNT) export.format = cli->json ? FORMAT_JSON : FORMAT_CSV;
    bool is_piped = !path || strcmp(path, "-") == 0;
    if (cli->json && is_piped && export.format < FORMAT_JSON)
        return cli_misuse(cli, "give --json or --format %s, not both", format);
    if (!export.guards_formulas && export.format >= FORMAT_JSON)
        return cli_misuse(cli, "--raw is for CSV and TSV; JSON has no apostrophes to leave out");

    AUTO_ZONE msgpack_zone *zone = zone_new();
    if (!cli_hold_moment(cli) || !class_info_read(cli, export.class_name, zone, &export.info)) return false;
    if (!export.info.exists) return cli_fail("there is no class %s", export.class_name);
    export.entries = zone_array(zone, export.info.slot_count, sizeof *export.entries);
    export.columns = zone_array(zone, export.info.slot_count, sizeof *export.columns);
    memset(export.columns, 0, export.info.slot_count * sizeof *export.columns);
    export.out = stdout;
    if (is_piped) return write_all(&export);
    if (!may_write_to(path) || !write_file(&export, path)) return false;
    SlotdbValue outcome = SLOTDB_MAP(FIELD("rows", slotdb_int(export.row_count)));
    if (cli->json)
        print_json(&outcome);
    else
        cli_note("Exported %lld row%s to %s.", (long long)export.row_count, export.row_count == 1 ? "" : "s",
                 path);
    return true;
}

const Command command_export = {
    .name = "export",
    .usage = "--class NAME",
    .summary = "Write the instances of a class as CSV, TSV, JSON or JSON Lines",
    .description =
        "Instances of subclasses are included, with the slots of this class. In CSV and TSV, text that a "
        "spreadsheet would run as a formula gets an apostrophe before it, which import takes off. Whatever "
        "import would not give back as it was is named on standard error, with the format that keeps it.\n\n"
        "All the rows are of one moment, whatever is written meanwhile.",
    .example = "slotdb export --class Person > people.csv\nslotdb export --class Order --output orders.jsonl",
    .options = (const CliOption[]){{"class", "NAME", "the class to export"},
                                   {"format", "FORMAT", "csv (the default), tsv, json or jsonl"},
                                   {"output", "FILE", "write here, in the format that its extension names"},
                                   {"raw", NULL, "put no apostrophe before formulas"},
                                   {0}},
    .run = run_export,
};
