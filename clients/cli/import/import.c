/* `slotdb import`: reads the options, and runs the passes that import.h describes. */
#include "clients/cli/import/matching.h"

#include <ctype.h>
#include <stdarg.h>
#include <string.h>
#include <utf8proc.h>

enum { PROGRESS_ROWS = 1024 };

const char *const outcome_names[OUTCOME_COUNT] = {"created", "updated", "unchanged"};

bool import_fail(const Import *import, int64_t row, int64_t line, const char *format, ...) {
    char trouble[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(trouble, sizeof trouble, format, arguments);
    va_end(arguments);
    if (!row) return cli_fail("%s, line %lld: %s", import->source.name, (long long)line, trouble);
    return cli_fail("%s, line %lld (row %lld): %s", import->source.name, (long long)line, (long long)row,
                    trouble);
}

bool import_next_row(Import *import, int64_t line) {
    import->line = line;
    msgpack_zone_clear(import->scratch);
    if (++import->row % PROGRESS_ROWS == 0)
        progress_update(&import->progress, (double)import->row,
                        (double)ftello(import->source.file) / (double)import->source.size);
    return !cli_interrupted || cli_fail("interrupted");
}

const char *tidy_name(msgpack_zone *zone, const char *name) {
    char *tidy = zone_array(zone, strlen(name) + 1, 1), *out = tidy;
    bool follows_space = false;
    for (utf8proc_ssize_t used; *name; name += used) {
        int32_t character;
        used = utf8proc_iterate((const uint8_t *)name, -1, &character);
        if (used < 0) used = 1;
        utf8proc_category_t category = utf8proc_category(character);
        if (category == UTF8PROC_CATEGORY_ZS || category == UTF8PROC_CATEGORY_CC) {
            follows_space = out > tidy;
        } else if (character != 0xfeff && character != 0x200b) { /* zero-width characters are dropped */
            if (follows_space) *out++ = ' ';
            follows_space = false;
            out = mempcpy(out, name, (size_t)used);
        }
    }
    *out = '\0';
    return tidy;
}

static bool is_class_name(const char *name) {
    for (const char *at = name; *at; at++)
        if (!isalnum((unsigned char)*at) && *at != '_' && !(*at & 0x80)) return false;
    return *name && !isdigit((unsigned char)*name);
}

/* Reads an option whose value is one of `choices`, such as "dmy|mdy". `*number` is its position from 1, or 0
 * if the option was not given. */
static bool choice_option(Cli *cli, const char *name, const char *choices, int *number) {
    const char *value = cli_option(cli, name), *at = choices;
    for (*number = 0; value && *at;) {
        size_t size = strcspn(at, "|");
        ++*number;
        if (size == strlen(value) && strncmp(at, value, size) == 0) return true;
        at += size + (at[size] != '\0');
    }
    return !value || cli_misuse(cli, "--%s takes %s, not '%s'", name, choices, value);
}

static bool read_dialect(Cli *cli, Dialect *dialect) {
    const char *delimiter = cli_option(cli, "delimiter"), *quote = cli_option(cli, "quote");
    if (delimiter && (strcmp(delimiter, "tab") == 0 || strcmp(delimiter, "\\t") == 0)) delimiter = "\t";
    static const char none[] = {NO_DELIMITER, '\0'};
    if (delimiter && strcmp(delimiter, "none") == 0) delimiter = none;
    if (delimiter && (strlen(delimiter) != 1 || strchr("\r\n", *delimiter)))
        return cli_misuse(cli, "--delimiter takes one ASCII character, tab or none");
    if (delimiter && dialect->delimiter && dialect->delimiter != *delimiter)
        return cli_misuse(cli, "--format tsv is divided by tabs; leave it or --delimiter out");
    if (quote && strcmp(quote, "none") != 0 && strlen(quote) != 1)
        return cli_misuse(cli, "--quote takes one character, or none");
    if (delimiter) dialect->delimiter = *delimiter;
    dialect->quote = !quote ? '"' : quote[1] ? '\0' : *quote;
    return !delimiter || *delimiter != dialect->quote ||
           cli_misuse(cli, "the delimiter cannot be the quote too");
}

static bool read_options(Import *import) {
    Cli *cli = import->cli;
    if (!import->class_name) return cli_misuse(cli, "name the class to import into: --class NAME");
    if (!is_class_name(import->class_name))
        return cli_misuse(cli, "'%s' cannot name a class; use letters, digits and _, as in Person",
                          import->class_name);
    if (cli_option(cli, "no-header") && (!cli_option(cli, "columns") || cli_option(cli, "header-line")))
        return cli_misuse(cli, "--no-header needs --columns, and excludes --header-line");
    int format, decimal, order;
    if (!choice_option(cli, "format", "csv|tsv|json|jsonl", &format) ||
        !choice_option(cli, "decimal", ".|,", &decimal) || !choice_option(cli, "dates", "dmy|mdy", &order))
        return false;
    if (cli_option(cli, "first-year") && !order)
        return cli_misuse(cli, "--first-year needs --dates, since 01/02/03 shows no order");
    if (format == 2) import->dialect.delimiter = '\t';
    import->decimal_mark = "\0.,"[decimal];
    import->date_order = (DateOrder)order;
    import->last_row = INT64_MAX;
    import->has_null_texts = cli_option(cli, "null");
    import->pads_rows = cli_option(cli, "short-rows");
    return read_dialect(cli, &import->dialect) &&
           cli_number_option(cli, "first-year", 1000, 9900, &import->first_year) &&
           cli_number_option(cli, "skip", 0, INT64_MAX, &import->skipped) &&
           cli_number_option(cli, "rows", 0, INT64_MAX, &import->last_row) &&
           cli_number_option(cli, "header-line", 1, INT32_MAX, &import->header_line);
}

static bool looks_like_json(const Import *import) {
    const char *format = cli_option(import->cli, "format"), *extension = strrchr(import->source.name, '.');
    if (format) return strncmp(format, "json", strlen("json")) == 0;
    if (extension && strcasestr(extension, "json")) return true;
    char first = 0, second = 0;
    fseeko(import->source.file, import->source.start, SEEK_SET);
    if (fscanf(import->source.file, " %c %c", &first, &second) != 2) return false;
    return (first == '{' && (second == '"' || second == '}')) ||
           (first == '[' && (second == '{' || second == ']'));
}

/* Whether a new class may hide the built-in object of this name. Scripts have no need to name these objects,
 * and their names are natural ones for a class. */
static bool may_be_hidden(const char *name) {
    static const char *const names[] = {"Block", "Break", "Call", "Message", "Query", "Return", "Task"};
    for (size_t i = 0; i < LENGTH_OF(names); i++)
        if (strcmp(name, names[i]) == 0) return true;
    return false;
}

static bool study_class(Import *import) {
    Cli *cli = import->cli;
    ClassInfo *info = &import->class_info;
    SlotdbValue name = slotdb_text(import->class_name);
    if (!class_info_read(cli, import->class_name, import->zone, info)) return false;
    if (info->exists)
        return sample_instances(cli, import->class_name, slotdb_list(info->names, info->slot_count),
                                &import->samples);
    if (import->skipped)
        return cli_fail("--skip resumes an import, but there is no class %s", import->class_name);
    AUTO_RESULT SlotdbValue *names = NULL;
    bool is_listed = may_be_hidden(import->class_name)
                         ? cli_call(cli, "send", SLOTDB_LIST(slotdb_nil(), slotdb_text("slotNames")), &names)
                         : cli_call(cli, "complete", SLOTDB_LIST(slotdb_nil(), name), &names);
    if (!is_listed) return false;
    for (uint32_t i = 0; i < slotdb_count(names); i++)
        if (msgpack_object_equal(*slotdb_item(names, i), name))
            return cli_fail("%s is already the name of something that is not a class; choose another",
                            import->class_name);
    return true;
}

/* Refuses a --type with an unknown type or column, which would otherwise be ignored. */
static bool chosen_types_are_known(Import *import) {
    Cli *cli = import->cli;
    for (const GivenOption *given = cli->given; given < cli->given + cli->given_count; given++) {
        if (strcmp(given->option->name, "type") != 0) continue;
        const char *equals = strrchr(given->value, '=');
        bool has_type = false, has_column = !equals;
        for (ColumnType type = TYPE_TEXT; type < TYPE_COUNT; type++)
            has_type |= strcmp(equals ? equals + 1 : given->value, column_type_names[type]) == 0;
        if (!has_type)
            return cli_misuse(cli, "--type %s: the types are text, number, decimal, bool, date and json",
                              given->value);
        AUTO_TEXT char *name = format_new("%.*s", equals ? (int)(equals - given->value) : 0, given->value);
        for (size_t i = 0; i < import->columns.count; i++)
            has_column |= *name && column_has_name(&import->columns.items[i], name);
        for (const GivenOption *earlier = cli->given; earlier < given; earlier++) {
            const char *earlier_equals = strrchr(earlier->value, '=');
            if (earlier->option == given->option &&
                (equals ? earlier_equals && earlier_equals - earlier->value == equals - given->value &&
                              strncmp(earlier->value, name, strlen(name)) == 0
                        : !earlier_equals))
                return cli_misuse(cli, "--type %s and --type %s are for the same column", earlier->value,
                                  given->value);
        }
        if (!has_column) return cli_misuse(cli, "--type %s: there is no column '%s'", given->value, name);
    }
    return true;
}

static bool read_file(Import *import, Pass pass) {
    import->pass = pass;
    import->row = 0;
    import->progress =
        progress_start(pass == PASS_STORE && !import->is_dry ? "importing" : "checking", "rows");
    bool was_read = import->is_json ? json_file_read(import) : csv_file_read(import);
    progress_clear();
    return was_read;
}

static bool compare_spellings(Import *import) {
    bool is_needed = false;
    for (size_t i = 0; i < import->columns.count; i++) is_needed |= import->columns.items[i].is_compared;
    if (!is_needed) return true;
    import->spellings = spellings_new(import);
    bool are_distinct = import->spellings && read_file(import, PASS_COMPARE);
    spellings_free(import->spellings);
    return are_distinct;
}

static bool analyze(Import *import) {
    import->is_json = looks_like_json(import);
    if (!import->is_json && !layout_find(import)) return false;
    if (import->is_json &&
        !cli_refuse_options(import->cli, "is for CSV and TSV, and this file is JSON",
                            (const char *const[]){"delimiter", "quote", "header-line", "no-header", "columns",
                                                  "short-rows", "exact", NULL}))
        return false;
    if (!read_file(import, PASS_ANALYZE) || !chosen_types_are_known(import) || !matching_find_columns(import))
        return false;
    if (import->is_json && import->row && !import->has_read_strings &&
        !cli_refuse_options(import->cli, "changes nothing in JSON but strings that --type gives another type",
                            (const char *const[]){"decimal", "dates", "null", NULL}))
        return false;
    if (!columns_settle(import) || !compare_spellings(import)) return false;
    import->row_count = import->row;
    if (import->skipped > import->row_count)
        return cli_fail("--skip %lld is more than the %lld rows of %s", (long long)import->skipped,
                        (long long)import->row_count, import->source.name);
    return import->columns.count || import->class_info.exists ||
           cli_fail("%s has no keys to define %s from", import->source.name, import->class_name);
}

static bool pass_rows(Import *import, Pass pass) {
    return read_file(import, pass) && batch_finish(import->batch);
}

static bool match_rows(Import *import) {
    const Matching *matching = import->matching;
    import->batch = matching_prepare(import) ? batch_new(import) : NULL;
    bool indexes = matching->key_count > 0 || matching->has_own_references || matching->uniques.count > 0;
    if (!import->batch || (indexes && !pass_rows(import, PASS_INDEX))) return false;
    return (matching->references.count == 0 && !matching_seeks_keys(import)) ||
           pass_rows(import, PASS_RESOLVE);
}

static bool store(Import *import) {
    if (import->is_dry && !import->class_info.exists) {
        /* The class that the import defines has no rule that the earlier passes have not checked. */
        import->outcomes[OUTCOME_CREATED] = import->row_count;
        return true;
    }
    if (pass_rows(import, PASS_STORE)) return true;
    if (!import->is_dry) batch_explain(import->batch);
    return false;
}

static void print_outcome(const Import *import) {
    bool is_dry = import->is_dry;
    SlotdbEntry *types = zone_array(import->zone, import->columns.count, sizeof *types);
    uint32_t count = 0;
    for (const Column *column = import->columns.items; column < import->columns.items + import->columns.count;
         column++)
        if (*column->name)
            types[count++] = FIELD(
                column->name,
                slotdb_text(column->reference ? "reference"
                                              : column_type_names[column->type ? column->type : TYPE_JSON]));
    int64_t rows = is_dry ? import->row_count - import->skipped : import->stored;
    bool shows_outcomes = cli_option(import->cli, "key") && !import->is_untried;
    const int64_t *outcomes = import->outcomes;
    if (import->cli->json) {
        SlotdbValue outcome =
            SLOTDB_MAP(FIELD("class", slotdb_text(import->class_name)), FIELD("rows", slotdb_int(rows)),
                       FIELD("defined", slotdb_bool(!import->class_info.exists)),
                       FIELD("columns", slotdb_map(types, count)), FIELD("dry_run", slotdb_bool(is_dry)),
                       FIELD("created", slotdb_int(outcomes[OUTCOME_CREATED])),
                       FIELD("updated", slotdb_int(outcomes[OUTCOME_UPDATED])),
                       FIELD("unchanged", slotdb_int(outcomes[OUTCOME_UNCHANGED])));
        if (!shows_outcomes) outcome.via.map.size -= OUTCOME_COUNT;
        print_json(&outcome);
        return;
    }
    printf("%s %lld row%s into %s%s", is_dry ? "Would import" : "Imported", (long long)rows,
           rows == 1 ? "" : "s", import->class_info.exists ? "" : "the new class ", import->class_name);
    for (Outcome outcome = 0; shows_outcomes && outcome < OUTCOME_COUNT; outcome++)
        printf("%s %lld %s", outcome ? "," : ":", (long long)outcomes[outcome], outcome_names[outcome]);
    puts(".");
    if (import->is_json || (import->class_info.exists && !is_dry)) return;
    Table *table = table_new(2);
    table_add_text(table, "column");
    table_add_text(table, "type");
    for (uint32_t i = 0; i < count; i++) {
        table_add(table, &types[i].key, NULL);
        table_add(table, &types[i].val, NULL);
    }
    table_print_and_free(table);
}

static bool run_import(Cli *cli) {
    Matching matching = {0};
    Import import = {.cli = cli,
                     .matching = &matching,
                     .class_name = cli_option(cli, "class"),
                     .is_dry = cli_option(cli, "dry-run"),
                     .zone = zone_new(),
                     .scratch = zone_new()};
    bool succeeded = read_options(&import) &&
                     source_open(&import.source, cli->operands[0], cli_option(cli, "encoding")) &&
                     study_class(&import) && matching_read_references(&import) && analyze(&import) &&
                     match_rows(&import) && store(&import);
    if (succeeded) print_outcome(&import);
    if (import.source.file) fclose(import.source.file);
    batch_free(import.batch);
    matching_deinit(&matching);
    slotdb_value_free(import.samples);
    array_deinit(&import.columns);
    msgpack_zone_free(import.scratch);
    msgpack_zone_free(import.zone);
    return succeeded;
}

const Command command_import = {
    .name = "import",
    .usage = "FILE --class NAME",
    .summary = "Make an instance of a class from each row of a CSV, TSV or JSON file",
    .description =
        "If there is no such class, it is defined from the columns. The delimiter, the header and each "
        "column's type are found from the file; what is ambiguous is refused, with the option that "
        "settles it. A FILE of - is standard input.\n\nThe whole file is checked before anything is "
        "stored. Up to 20,000 rows go in as one transaction. If the database refuses a row of a larger "
        "file, the message gives the --skip that resumes the import.",
    .example = "slotdb import people.csv --class Person\n"
               "slotdb import old.csv --class Order --encoding windows-1252 --dates dmy\n"
               "slotdb import orders.csv --class Order --key id --ref customer=Customer.id\n"
               "zcat events.jsonl.gz | slotdb import - --class Event",
    .options =
        (const CliOption[]){
            {"class", "NAME", "the class of the new objects"},
            {"key", "COLUMNS",
             "between commas; update the instance that has a row's values in these, if any"},
            {"ref", "COLUMN=Class.slot...",
             "a cell names the instance that has it in that slot; may be repeated"},
            {"format", "FORMAT", "csv, tsv, json or jsonl"},
            {"encoding", "NAME", "as iconv names it (UTF-8)"},
            {"delimiter", "CHARACTER", "what divides the cells; may be tab, or none for one column"},
            {"quote", "CHARACTER", "what encloses a cell; may be none"},
            {"header-line", "N", "the header is on this line"},
            {"no-header", NULL, "the first line is a row; needs --columns"},
            {"columns", "NAMES", "between commas, in place of the header's; an empty one drops its column"},
            {"short-rows", NULL, "take cells that a row lacks at its end as empty"},
            {"exact", NULL, "keep the outer spaces, apostrophes and line ends of text cells"},
            {"type", "COLUMN=TYPE...",
             "text, number, decimal, bool, date or json; may be repeated. A TYPE alone is for every column"},
            {"decimal", "MARK", "the decimal mark, a point or a comma"},
            {"dates", "ORDER", "dmy or mdy, for 01/02/2024"},
            {"first-year", "YEAR", "the earliest year that 31.01.24 may mean; needs --dates"},
            {"null", "TEXT...", "a cell with this text is empty; may be repeated"},
            {"skip", "N", "leave out the first N rows, to resume"},
            {"rows", "N", "stop after the file's first N rows"},
            {"dry-run", NULL, "check the file, try its rows and show its columns; store nothing"},
            {0}},
    .min_operands = 1,
    .max_operands = 1,
    .makes_database = true,
    .run = run_import,
};
