/* `slotdb watch`: prints a value whenever it changes, or follows the change feed. */
#include "clients/cli/commands/watch.h"

#include "clients/cli/print/print.h"

#include <string.h>

enum { FEED_WAIT_MS = 30000 };

typedef struct {
    Cli *cli;
    int64_t left; /* lines still to print */
    bool shows_page, is_started, is_lost;
} Watch;

/* What an object holds: a date's value, a collection's items, or else the slots. */
static const SlotdbValue *content_of(const SlotdbValue *page) {
    const SlotdbValue *value = slotdb_field(page, "value"), *items = slotdb_field(page, "items");
    return value ? value : items ? items : slotdb_field(page, "slots");
}

static void print_value(Watch *watch, const SlotdbValue *commit, const SlotdbValue *value) {
    if (watch->left == 0) return;
    watch->left--;
    const SlotdbValue *types = watch->shows_page ? slotdb_field(value, "types") : NULL;
    if (watch->shows_page) value = content_of(value);
    if (watch->cli->json) {
        SlotdbValue line = SLOTDB_MAP(FIELD("commit", commit ? *commit : slotdb_nil()),
                                      FIELD("value", value ? *value : slotdb_nil()));
        print_json(&line);
    } else {
        write_literal(stdout, value, types);
        putchar('\n');
    }
    fflush(stdout);
}

static void on_notification(void *context, const char *method, const SlotdbValue *params) {
    Watch *watch = context;
    if (strcmp(method, "disconnected") == 0) {
        watch->is_lost = true;
    } else if (strcmp(method, "update") == 0) {
        /* An update can arrive together with the watch's first value. That value is then outdated, and is not
         * shown. */
        watch->is_started = true;
        print_value(watch, slotdb_item(params, 1), slotdb_item(params, 2));
    } else if (strcmp(method, "watch_error") == 0) {
        AUTO_TEXT char *message = cell_new(slotdb_field(slotdb_item(params, 1), "message"), NULL);
        cli_fail("%s", message);
    }
}

static bool follow_op(Watch *watch, SlotdbValue op) {
    Cli *cli = watch->cli;
    slotdb_listen(cli->db, on_notification, watch);
    for (watch->is_lost = true; watch->left && !cli_interrupted && !ferror(stdout);) {
        if (watch->is_lost) {
            AUTO_RESULT SlotdbValue *first = NULL;
            watch->is_started = false;
            if (cli_try(cli, "watch", SLOTDB_LIST(op), &first)) return cli_interrupted || cli_report(cli);
            watch->is_lost = false;
            if (!watch->is_started) print_value(watch, NULL, slotdb_item(first, 1));
        } else if (slotdb_poll(cli->db, -1) == SLOTDB_CONNECTION) {
            watch->is_lost = true;
        }
    }
    return true;
}

bool watch_op(Cli *cli, SlotdbValue op) {
    return cli_connect(cli) && follow_op(&(Watch){.cli = cli, .left = INT64_MAX}, op);
}

/* An object is watched through its slots; anything else by its value. */
static bool follow_path(Watch *watch, const char *path) {
    AUTO_ZONE msgpack_zone *zone = zone_new();
    SlotdbValue target;
    AUTO_RESULT SlotdbValue *page = NULL;
    if (!cli_target(watch->cli, path, zone, &target) ||
        !cli_call(watch->cli, "inspect", SLOTDB_LIST(target, SLOTDB_MAP(FIELD("limit", slotdb_int(1)))),
                  &page))
        return false;
    uint32_t count = slotdb_count(&target);
    uint64_t id;
    bool ends_in_step = count && !slotdb_read_ref(slotdb_item(&target, count - 1), &id);
    bool is_value =
        slotdb_is_nil(slotdb_field(page, "id")) || slotdb_field(page, "value") || slotdb_field(page, "items");
    if (ends_in_step && is_value)
        return follow_op(watch,
                         SLOTDB_LIST(slotdb_text("get"),
                                     count > 1 ? slotdb_list(target.via.array.ptr, count - 1) : slotdb_nil(),
                                     *slotdb_item(&target, count - 1)));
    watch->shows_page = true;
    return follow_op(watch, SLOTDB_LIST(slotdb_text("inspect"), target,
                                        SLOTDB_MAP(FIELD("limit", slotdb_int(INT32_MAX)))));
}

static bool follow_feed(Watch *watch, int64_t commit) {
    Cli *cli = watch->cli;
    AUTO_RESULT SlotdbValue *stats = NULL;
    if (commit < 0 && !cli_call(cli, "stats", slotdb_nil(), &stats)) return false;
    slotdb_read_int(slotdb_field(stats, "commit"), &commit);
    int64_t timeline = -1;
    while (watch->left && !cli_interrupted && !ferror(stdout)) {
        SlotdbValue options = timeline < 0 ? SLOTDB_MAP(FIELD("wait_ms", slotdb_int(FEED_WAIT_MS)))
                                           : SLOTDB_MAP(FIELD("wait_ms", slotdb_int(FEED_WAIT_MS)),
                                                        FIELD("timeline", slotdb_int(timeline)));
        AUTO_RESULT SlotdbValue *batch = NULL;
        if (cli_try(cli, "changes", SLOTDB_LIST(slotdb_int(commit), options), &batch))
            return cli_interrupted || cli_report(cli);
        slotdb_read_int(slotdb_field(batch, "commit"), &commit);
        slotdb_read_int(slotdb_field(batch, "timeline"), &timeline);
        const SlotdbValue *changes = slotdb_field(batch, "changes");
        for (uint32_t i = 0; i < slotdb_count(changes) && watch->left; i++, watch->left--) {
            if (cli->json)
                write_json(stdout, slotdb_item(changes, i));
            else
                write_literal(stdout, slotdb_item(changes, i), NULL);
            putchar('\n');
        }
        fflush(stdout);
    }
    return true;
}

static bool run_watch(Cli *cli) {
    Watch watch = {.cli = cli, .left = INT64_MAX};
    int64_t after = -1;
    const char *source = cli_option(cli, "eval");
    if (!cli_number_option(cli, "count", 1, INT64_MAX, &watch.left) ||
        !cli_number_option(cli, "after", 0, INT64_MAX, &after))
        return false;
    if ((source != NULL) + cli->operand_count + (after >= 0) > 1)
        return cli_misuse(cli, "give only one of PATH, --eval and --after");
    if (!cli_connect(cli)) return false;
    if (source) return follow_op(&watch, SLOTDB_LIST(slotdb_text("eval"), slotdb_text(source)));
    return cli->operand_count ? follow_path(&watch, cli->operands[0]) : follow_feed(&watch, after);
}

const Command command_watch = {
    .name = "watch",
    .usage = "[PATH]",
    .summary = "Print a value whenever it changes, or every change",
    .description =
        "With a PATH or --eval, prints the value now and after each commit that changes it; for an "
        "object, its slots. With neither, prints the database's changes as they are committed. Ctrl-C "
        "ends it.",
    .example = "slotdb watch accounts/a:17/balance\nslotdb watch --eval 'Order instances count'\n"
               "slotdb watch --after 1200 --json",
    .options = (const CliOption[]){{"eval", "SOURCE", "watch the value of Io source that only reads"},
                                   {"after", "COMMIT", "start the changes after this commit, not now"},
                                   {"count", "N", "end after this many lines"},
                                   {0}},
    .max_operands = 1,
    .run = run_watch,
};
