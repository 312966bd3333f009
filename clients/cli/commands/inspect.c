/* `slotdb inspect`: prints an object's slots and items, a page at a time. */
#include "clients/cli/json_value.h"
#include "clients/cli/print/print.h"
#include "clients/cli/print/show.h"

#include <string.h>

enum { DEFAULT_LIMIT = 100, ALL_PAGES_LIMIT = 1000 };

static bool is_dirty(const SlotdbValue *page, const SlotdbValue *name) {
    const SlotdbValue *dirty = slotdb_field(page, "dirty");
    for (uint32_t i = 0; i < slotdb_count(dirty); i++)
        if (msgpack_object_equal(*slotdb_item(dirty, i), *name)) return true;
    return false;
}

static void print_source(const SlotdbValue *page, int indent) {
    const char *source;
    size_t size;
    if (!slotdb_read_text(slotdb_field(page, "source"), &source, &size)) return;
    for (const char *end = source + size; source < end;) {
        const char *line_end = memchr(source, '\n', (size_t)(end - source));
        if (!line_end) line_end = end;
        printf("%*s", indent, "");
        print_text(stdout, source, (size_t)(line_end - source), TEXT_LINES);
        putchar('\n');
        source = line_end + 1;
    }
}

static void print_member(Cli *cli, const SlotdbValue *page, const SlotdbValue *key, const SlotdbValue *value,
                         bool is_slot) {
    const SlotdbValue *types = slotdb_field(page, "types");
    fputs("  ", stdout);
    print_style(stdout, STYLE_NAME);
    AUTO_TEXT char *name = is_slot ? cell_new(key, NULL) : NULL;
    if (name)
        fputs(name, stdout);
    else
        write_literal(stdout, key, types);
    print_style(stdout, STYLE_PLAIN);
    fputs(": ", stdout);
    write_literal(stdout, value, types);
    print_style(stdout, STYLE_DIM);
    if (is_slot && is_dirty(page, key)) fputs("  (dirty)", stdout);
    print_style(stdout, STYLE_PLAIN);
    putchar('\n');

    uint64_t id;
    AUTO_TEXT char *shown = slotdb_read_ref(value, &id) ? cell_new(value, types) : NULL;
    AUTO_RESULT SlotdbValue *method = NULL;
    if (shown && strncmp(shown, "Block @", strlen("Block @")) == 0 &&
        !cli_try(cli, "inspect", SLOTDB_LIST(*value), &method))
        print_source(method, 6);
}

static void print_heading(const SlotdbValue *page) {
    AUTO_TEXT char *title = page_title_new(page);
    print_style(stdout, STYLE_BOLD);
    fputs(title, stdout);
    print_style(stdout, STYLE_PLAIN);
    const SlotdbValue *protos = slotdb_field(page, "protos");
    for (uint32_t i = 0; i < slotdb_count(protos); i++) {
        fputs(i ? ", " : "\nprotos: ", stdout);
        write_literal(stdout, slotdb_item(protos, i), slotdb_field(page, "types"));
    }
    if (slotdb_field(page, "value")) {
        fputs("\nvalue: ", stdout);
        write_literal(stdout, slotdb_field(page, "value"), NULL);
    }
    putchar('\n');
    AUTO_TEXT char *label = cell_new(slotdb_field(page, "label"), NULL);
    if (*label) printf("file: %s:%.0f\n", label, number_field(page, "line"));
    if (slotdb_field(page, "source")) puts("source:");
    print_source(page, 2);
}

/* `*section` is the heading that was printed last, and `*index` that of a list's next item. */
static void print_members(Cli *cli, const SlotdbValue *page, const char **section, int64_t *index) {
    const SlotdbValue *slots = slotdb_field(page, "slots"), *items = slotdb_field(page, "items");
    if (slotdb_count(slots) && strcmp(*section, "slots:") != 0) puts(*section = "slots:");
    for (uint32_t i = 0; i < slotdb_count(slots); i++)
        print_member(cli, page, &slots->via.map.ptr[i].key, &slots->via.map.ptr[i].val, true);
    if (slotdb_count(items) && strcmp(*section, "items:") != 0) puts(*section = "items:");
    bool has_pairs = page_has_pairs(page);
    for (uint32_t i = 0; i < slotdb_count(items); i++) {
        const SlotdbValue *item = slotdb_item(items, i), position = slotdb_int((*index)++);
        print_member(cli, page, has_pairs ? slotdb_item(item, 0) : &position,
                     has_pairs ? slotdb_item(item, 1) : item, false);
    }
}

/* --after takes JSON: either the server's cursor, or {"next": cursor, "shown": items so far}. */
static bool read_cursor(const char *text, msgpack_zone *zone, int64_t *index, SlotdbValue *after) {
    json_t *json = json_loads(text, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
    bool valid = json && !value_from_json(json, JSON_OF_REQUEST, zone, after);
    json_decref(json);
    if (valid && slotdb_read_int(slotdb_field(after, "shown"), index) && slotdb_field(after, "next"))
        *after = *slotdb_field(after, "next");
    return valid || cli_fail("--after takes what the page before gave, not %s", text);
}

static void print_continuation(const SlotdbValue *next, int64_t index) {
    SlotdbValue place = SLOTDB_MAP(FIELD("shown", slotdb_int(index)), FIELD("next", *next));
    AUTO_TEXT char *cursor = json_new(&place);
    fputs("… there is more: add --all, or --after '", stdout);
    for (const char *at = cursor; *at; at++) printf(*at == '\'' ? "\\u0027" : "%c", *at);
    puts("'");
}

static bool print_pages(Cli *cli, const char *path, int64_t limit, const char *after, bool all_pages) {
    AUTO_ZONE msgpack_zone *zone = zone_new();
    SlotdbValue target, cursor = slotdb_nil();
    int64_t index = 0;
    if ((after && !read_cursor(after, zone, &index, &cursor)) || !cli_target(cli, path, zone, &target))
        return false;
    if (!limit) limit = all_pages ? ALL_PAGES_LIMIT : DEFAULT_LIMIT;
    const char *section = "";
    AUTO_RESULT SlotdbValue *page = NULL;
    do {
        SlotdbValue *next_page,
            options = SLOTDB_MAP(FIELD("limit", slotdb_int(limit)), FIELD("after", cursor));
        if (slotdb_is_nil(&cursor)) options.via.map.size = 1;
        if (!cli_call(cli, "inspect", SLOTDB_LIST(target, options), &next_page)) return false;
        if (!cli->json && !page) print_heading(next_page);
        slotdb_value_free(page);
        page = next_page;
        if (cli->json)
            print_json(page);
        else
            print_members(cli, page, &section, &index);
        cursor = slotdb_field(page, "next") ? *slotdb_field(page, "next") : slotdb_nil();
    } while (all_pages && !slotdb_is_nil(&cursor) && !ferror(stdout));
    if (!cli->json && !slotdb_is_nil(&cursor)) print_continuation(&cursor, index);
    return true;
}

bool inspect_path(Cli *cli, const char *path, int64_t limit, const char *after, bool all_pages) {
    bool printed = (!all_pages || cli_hold_moment(cli)) && print_pages(cli, path, limit, after, all_pages);
    cli_release_moment(cli);
    return printed;
}

static bool run_inspect(Cli *cli) {
    int64_t limit = 0;
    return cli_number_option(cli, "limit", 1, INT32_MAX, &limit) &&
           inspect_path(cli, cli->operand_count ? cli->operands[0] : "", limit, cli_option(cli, "after"),
                        cli_option(cli, "all"));
}

const Command command_inspect = {
    .name = "inspect",
    .usage = "[PATH]",
    .summary = "Show an object's protos, slots and methods",
    .description =
        "PATH is a list of steps from Lobby, or begins with an object's id. No stored code runs. A slot "
        "is dirty from a write until the sweep that flushes it.",
    .example = "slotdb inspect accounts/a:17\nslotdb inspect @42 --limit 10",
    .options = (const CliOption[]){{"limit", "N", "slots or items on a page (100)"},
                                   {"after", "CURSOR", "go on where a page ended; with --json, its `next`"},
                                   {"all", NULL, "every page, all of one moment"},
                                   {0}},
    .max_operands = 1,
    .run = run_inspect,
};
