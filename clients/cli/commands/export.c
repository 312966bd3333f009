#include "clients/cli/class_info.h"
#include "clients/cli/import/cells.h"
#include "clients/cli/print/print.h"
#include "clients/cli/whole.h"

#include <csv.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PAGE_ROWS = 5000 };

typedef enum { FORMAT_CSV, FORMAT_TSV, FORMAT_JSON, FORMAT_JSONL, FORMAT_COUNT } Format;
static const char *const format_names[FORMAT_COUNT] = {"csv", "tsv", "json", "jsonl"};

typedef struct {
    Cli *cli;
    const char *class_name;
    ClassInfo info;
    Format format;
    FILE *out;
    bool is_terminal, guards_formulas;
    SlotdbEntry *entries; /* room for one row */
    int64_t row_count;
} Export;

static void write_cell(const Export *export, const char *text, size_t size) {
    /* Any delimiter is quoted, since a spreadsheet may divide at another than ours and find a formula there.
     */
    bool needs_quotes = size ? text[0] == ' ' || text[size - 1] == ' ' : export->info.slot_count == 1;
    for (size_t i = 0; i < size; i++) needs_quotes |= text[i] && strchr(",;\t|\"\r\n", text[i]);
    if (needs_quotes)
        csv_fwrite(export->out, size ? text : "", size);
    else
        fwrite_unlocked(text, 1, size, export->out);
}

static void write_text(const Export *export, const SlotdbValue *value) {
    msgpack_object_str text = value->via.str;
    bool is_formula = export->guards_formulas && cell_is_formula(text.ptr, text.size);
    if (!is_formula && !export->is_terminal) {
        write_cell(export, text.ptr, text.size);
        return;
    }
    AUTO_TEXT char *guarded = NULL;
    size_t size;
    FILE *out = allocated(open_memstream(&guarded, &size));
    if (is_formula) fputc('\'', out);
    if (export->is_terminal)
        print_text(out, text.ptr, text.size, TEXT_LINES);
    else
        fwrite(text.ptr, 1, text.size, out);
    allocated(fclose(out) == 0 ? guarded : NULL);
    write_cell(export, guarded, size);
}

static void write_value(const Export *export, const SlotdbValue *value) {
    int64_t seconds;
    uint32_t nanoseconds;
    double number;
    if (slotdb_is_nil(value)) {
        write_cell(export, "", 0);
    } else if (value->type == MSGPACK_OBJECT_STR) {
        write_text(export, value);
    } else if (slotdb_read_date(value, &seconds, &nanoseconds)) {
        ShortText date = format_date(seconds, nanoseconds);
        write_cell(export, date.text,
                   seconds % 86400 || nanoseconds ? strlen(date.text) : strcspn(date.text, "T"));
    } else if (value->type == MSGPACK_OBJECT_BOOLEAN ||
               (slotdb_read_number(value, &number) && number - number == 0)) {
        write_json(export->out, value, false);
    } else {
        AUTO_TEXT char *json = NULL;
        size_t size;
        FILE *out = allocated(open_memstream(&json, &size));
        write_json(out, value, false);
        allocated(fclose(out) == 0 ? json : NULL);
        write_cell(export, json, size);
    }
}

/* With no `row`, the header. */
static void write_delimited(const Export *export, const SlotdbValue *row) {
    for (uint32_t i = 0; i < export->info.slot_count; i++) {
        if (i) putc_unlocked(export->format == FORMAT_TSV ? '\t' : ',', export->out);
        write_value(export,
                    row ? slotdb_field(row, export->info.names[i].via.str.ptr) : &export->info.names[i]);
    }
    putc_unlocked('\n', export->out);
}

static void write_object(const Export *export, const SlotdbValue *row) {
    uint32_t count = 0;
    for (uint32_t i = 0; i < export->info.slot_count; i++) {
        const SlotdbValue *value = slotdb_field(row, export->info.names[i].via.str.ptr);
        if (value) export->entries[count++] = (SlotdbEntry){export->info.names[i], *value};
    }
    SlotdbValue object = slotdb_map(export->entries, count);
    if (export->format == FORMAT_JSON) fputs(export->row_count ? ",\n" : "\n", export->out);
    write_json(export->out, &object, true);
    if (export->format == FORMAT_JSONL) fputc('\n', export->out);
}

static bool write_rows(Export *export) {
    Progress progress = progress_start("exporting", "rows");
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
        if (ferror(export->out)) return true; /* reported once the stream is flushed */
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
    return true;
}

/* A failed export leaves the file that was there as it was. */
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

    AUTO_ZONE msgpack_zone *zone = zone_new();
    if (!class_info_read(cli, export.class_name, zone, &export.info)) return false;
    if (!export.info.exists) return cli_fail("there is no class %s", export.class_name);
    export.entries = zone_array(zone, export.info.slot_count, sizeof *export.entries);
    export.out = stdout;
    if (!path || strcmp(path, "-") == 0) return write_all(&export);
    if (!may_write_to(path) || !write_file(&export, path)) return false;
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
        "spreadsheet would run as a formula gets an apostrophe before it, which import takes off.\n\n"
        "The rows are read a page at a time, so they may show writes made meanwhile. For one moment of "
        "the whole database, use backup or dump.",
    .example = "slotdb export --class Person > people.csv\nslotdb export --class Order --output orders.jsonl",
    .options = (const Option[]){{"class", "NAME", "the class to export"},
                                {"format", "FORMAT", "csv (the default), tsv, json or jsonl"},
                                {"output", "FILE", "write here, in the format that its extension names"},
                                {"raw", NULL, "put no apostrophe before formulas"},
                                {0}},
    .needs_database = true,
    .run = run_export,
};
