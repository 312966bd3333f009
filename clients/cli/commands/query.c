/* `slotdb query`: one page of the `query` request. */
#include "clients/cli/commands/watch.h"
#include "clients/cli/json_value.h"
#include "clients/cli/print/print.h"

#include <ctype.h>
#include <string.h>

enum { DEFAULT_LIMIT = 50 };

static bool read_json(Cli *cli, const char *option, const char *text, msgpack_zone *zone,
                      SlotdbValue *value) {
    json_error_t error;
    json_t *json = json_loads(text, JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, &error);
    const char *fault = json ? value_from_json(json, JSON_OF_REQUEST, zone, value) : error.text;
    json_decref(json);
    return !fault || cli_misuse(cli, "--%s takes JSON: %s", option, fault);
}

/* A JSON list, or names between commas. */
static bool read_names(Cli *cli, const char *option, msgpack_zone *zone, SlotdbValue *names) {
    const char *text = cli_option(cli, option);
    *names = slotdb_nil();
    if (!text) return true;
    if (text[strspn(text, " \t\n")] == '[') return read_json(cli, option, text, zone, names);
    SlotdbValue *items = zone_array(zone, strlen(text) + 1, sizeof *items);
    uint32_t count = 0;
    for (const char *at = text, *end; at; at = *end ? end + 1 : NULL) {
        end = at + strcspn(at, ",");
        const char *last = end;
        while (at < end && isspace((unsigned char)*at)) at++;
        while (last > at && isspace((unsigned char)last[-1])) last--;
        items[count++] = zone_text(zone, at, (size_t)(last - at));
    }
    *names = slotdb_list(items, count);
    return true;
}

static bool read_tests(Cli *cli, msgpack_zone *zone, SlotdbValue *where) {
    SlotdbValue *tests = zone_array(zone, (size_t)cli->given_count + 1, sizeof *tests);
    uint32_t count = 0;
    for (const GivenOption *given = cli->given; given < cli->given + cli->given_count; given++)
        if (strcmp(given->option->name, "where") == 0 &&
            !read_json(cli, "where", given->value, zone, &tests[count++]))
            return false;
    *where = slotdb_list(tests, count);
    return true;
}

static bool is_named(const SlotdbValue *name) {
    return name->type == MSGPACK_OBJECT_STR;
}

/* A column for each selected slot, also where the first row has it unbound. */
static void print_table(const SlotdbValue *rows, const SlotdbValue *select) {
    ARRAY_OF(const char *) fields = {0};
    must_append(&fields, "@ref");
    for (uint32_t i = 0; i < slotdb_count(select); i++) {
        const SlotdbValue *field = slotdb_item(select, i);
        if (is_named(field)) must_append(&fields, field->via.str.ptr);
        for (uint32_t at = 0; field->type == MSGPACK_OBJECT_MAP && at < slotdb_count(field); at++)
            must_append(&fields, field->via.map.ptr[at].key.via.str.ptr);
    }
    must_append(&fields, NULL);
    print_rows(rows, fields.items);
    free((void *)fields.items);
}

static void print_page(Cli *cli, const SlotdbValue *page, const SlotdbValue *select) {
    const SlotdbValue *rows = slotdb_field(page, "rows"), *plan = slotdb_field(page, "explain");
    if (slotdb_count(rows) == 0)
        cli_note("this page has no rows");
    else if (slotdb_is_nil(select))
        show_value(cli, rows);
    else
        print_table(rows, select);
    if (slotdb_field(page, "total")) printf("total: %s\n", format_count(number_field(page, "total")).text);
    if (plan) {
        fputs("plan: ", stdout);
        write_literal(stdout, plan, NULL);
        putchar('\n');
    }
    AUTO_TEXT char *next = cell_new(slotdb_field(page, "next"), NULL);
    if (!slotdb_is_nil(slotdb_field(page, "next"))) cli_note("there are more; go on with --after %s", next);
}

static bool run_query(Cli *cli) {
    AUTO_ZONE msgpack_zone *zone = zone_new();
    int64_t limit = DEFAULT_LIMIT, offset = 0;
    SlotdbValue where, order, select;
    if (!cli_number_option(cli, "limit", 0, INT64_MAX, &limit) ||
        !cli_number_option(cli, "offset", 0, INT64_MAX, &offset) || !read_tests(cli, zone, &where) ||
        !read_names(cli, "order", zone, &order) || !read_names(cli, "select", zone, &select))
        return false;
    SlotdbValue options = SLOTDB_MAP(
        FIELD("where", where), FIELD("search", cli_text_option(cli, "search")), FIELD("order", order),
        FIELD("select", select), FIELD("limit", slotdb_int(limit)), FIELD("offset", slotdb_int(offset)),
        FIELD("after", cli_text_option(cli, "after")), FIELD("total", slotdb_bool(cli_option(cli, "total"))),
        FIELD("explain", slotdb_bool(cli_option(cli, "explain"))));
    SlotdbValue class = slotdb_text(cli->operands[0]);
    if (cli_option(cli, "watch")) {
        if (!cli_refuse_options(cli, "does not go with --watch", (const char *const[]){"as-of", NULL}))
            return false;
        return watch_op(cli, SLOTDB_LIST(slotdb_text("query"), class, options));
    }
    AUTO_RESULT SlotdbValue *page = NULL;
    if (!cli_call(cli, "query", SLOTDB_LIST(class, options), &page)) return false;
    if (cli->json)
        print_json(page);
    else
        print_page(cli, page, &select);
    return true;
}

const Command command_query = {
    .name = "query",
    .usage = "CLASS",
    .summary = "Show a page of the instances of a class",
    .description =
        "It sends no Io, so the role read is enough. A test is JSON, as in the protocol: [slot, operator, "
        "value], "
        "{\"any\": [tests]} or {\"not\": test}. Keys and slots are names between commas, or a JSON list, "
        "which may have paths and nested selects.",
    .example = "slotdb query Invoice --where '[\"total\", \">\", 100]' --order org,-total --select "
               "title,total --total\n"
               "slotdb query Invoice --search refund --select '[\"title\", {\"lines\": [\"qty\"]}]' --json",
    .options =
        (const CliOption[]){{"where", "TEST...", "only the rows that pass this test"},
                            {"search", "TEXT", "only the rows that the text index finds, the best first"},
                            {"order", "KEYS", "sort by these slots; a - before one reverses it"},
                            {"select", "SLOTS", "show these slots"},
                            {"limit", "N", "at most this many rows (50)"},
                            {"offset", "N", "leave out the first so many"},
                            {"after", "CURSOR", "go on where a page ended; with --json, its `next`"},
                            {"total", NULL, "also count all the rows that match"},
                            {"explain", NULL, "also show the plan, and how many rows it examined"},
                            {"watch", NULL, "print the page again whenever it changes"},
                            {0}},
    .min_operands = 1,
    .max_operands = 1,
    .run = run_query,
};
