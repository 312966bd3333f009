/* `slotdb history` and `slotdb log`. */
#include "clients/cli/paged.h"
#include "clients/cli/print/changes.h"
#include "clients/cli/when.h"

enum { DEFAULT_LIMIT = 50 };

static bool moment_option(Cli *cli, const char *name, SlotdbRoom *room, SlotdbValue *moment) {
    *moment = slotdb_nil();
    return !cli_option(cli, name) || cli_when(cli, name, cli_option(cli, name), room, moment);
}

static void add_commit(Table *table, const SlotdbValue *row) {
    static const char *const fields[] = {"commit", "at", "user", "label"};
    for (size_t i = 0; i < LENGTH_OF(fields); i++) {
        const SlotdbValue *value = slotdb_field(row, fields[i]);
        table_add(table, value && value->type != MSGPACK_OBJECT_NIL ? value : NULL, NULL);
    }
}

static void print_history(const SlotdbValue *rows) {
    static const char *const heading[] = {"commit", "at", "user", "label", "change"};
    Table *table = table_new(LENGTH_OF(heading));
    for (size_t i = 0; i < LENGTH_OF(heading); i++) table_add_text(table, heading[i]);
    for (uint32_t i = 0; i < slotdb_count(rows); i++) {
        const SlotdbValue *row = member_at(rows, i), *changes = slotdb_field(row, "changes");
        double more = number_field(row, "more");
        for (uint32_t at = 0; at < slotdb_count(changes) + (more > 0); at++) {
            AUTO_TEXT char *text = at < slotdb_count(changes)
                                       ? change_text_new(member_at(changes, at))
                                       : format_new("and %s more", format_count(more).text);
            add_commit(table, at == 0 ? row : NULL);
            table_add_text(table, text);
        }
    }
    table_print_and_free(table);
}

static void print_log(const SlotdbValue *rows) {
    static const char *const heading[] = {"commit", "at", "user", "label", "writes"};
    Table *table = table_new(LENGTH_OF(heading));
    for (size_t i = 0; i < LENGTH_OF(heading); i++) table_add_text(table, heading[i]);
    for (uint32_t i = 0; i < slotdb_count(rows); i++) {
        add_commit(table, member_at(rows, i));
        table_add(table, slotdb_field(member_at(rows, i), "writes"), NULL);
    }
    table_print_and_free(table);
}

static bool list_commits(Cli *cli) {
    bool has_target = cli->operand_count > 0;
    AUTO_ZONE msgpack_zone *zone = zone_new();
    SlotdbRoom rooms[2];
    int64_t limit = DEFAULT_LIMIT;
    SlotdbValue params[2], since, until, after = slotdb_nil();
    if (!cli_number_option(cli, "limit", 1, INT32_MAX, &limit) ||
        !moment_option(cli, "since", &rooms[0], &since) || !moment_option(cli, "until", &rooms[1], &until) ||
        (has_target && !cli_target(cli, cli->operands[0], zone, params)))
        return false;
    SlotdbValue slot = has_target ? cli_text_option(cli, "slot") : slotdb_nil();
    if (slot.type == MSGPACK_OBJECT_STR) slot = cli_step(cli, params[0], slot);
    PagedRows paged = {0};
    SlotdbValue *reply;
    bool ok;
    do {
        SlotdbEntry options[] = {FIELD("user", cli_text_option(cli, "by")),
                                 FIELD("label", cli_text_option(cli, "label")),
                                 FIELD("since", since),
                                 FIELD("until", until),
                                 FIELD("after", after),
                                 FIELD("limit", slotdb_int(limit - (int64_t)paged.rows.count)),
                                 FIELD("slot", slot)};
        params[has_target] = slotdb_map(options, LENGTH_OF(options) - !has_target);
        ok = cli_call(cli, cli->command->name, slotdb_list(params, 1 + has_target), &reply);
        if (ok) after = paged_rows_take(&paged, reply);
    } while (ok && after.type != MSGPACK_OBJECT_NIL && (int64_t)paged.rows.count < limit);

    SlotdbValue all = slotdb_list(paged.rows.items, (uint32_t)paged.rows.count);
    if (ok && cli->json) print_json(&all);
    if (ok && !cli->json && paged.rows.count > 0) (has_target ? print_history : print_log)(&all);
    if (ok && !cli->json && paged.rows.count == 0) cli_note("no commits match");
    bool has_more = after.type != MSGPACK_OBJECT_NIL;
    if (ok && has_more && !cli_option(cli, "limit")) cli_note("there are more; raise --limit");
    if (ok && !has_more && since.type == MSGPACK_OBJECT_NIL && number_field(reply, "oldest") > 0)
        cli_note("history has only the commits after %.0f", number_field(reply, "oldest"));
    paged_rows_deinit(&paged);
    return ok;
}

#define FILTERS                                                                                              \
    {"by", "USER", "only this user's commits"}, {"label", "TEXT", "only those whose label starts so"},       \
        {"since", "WHEN", "from this commit or time on"}, {"until", "WHEN", "up to this commit or time"}, {  \
        "limit", "N", "at most this many commits (50)"                                                       \
    }

const Command command_history = {
    .name = "history",
    .usage = "PATH",
    .summary = "Show who changed an object or a slot, when, and from which value to which",
    .description =
        "The newest commit comes first. A path that ends in a plain value or a method, or in a slot that "
        "has been removed, gives the history of that slot or key. An id works also for an object that "
        "has been deleted and freed.",
    .example =
        "slotdb history accounts/a:17\nslotdb history accounts/a:17/balance --since 2h\nslotdb history @1043",
    .options = (const CliOption[]){{"slot", "NAME", "only this slot or key"}, FILTERS, {0}},
    .min_operands = 1,
    .max_operands = 1,
    .run = list_commits,
};

const Command command_log = {
    .name = "log",
    .summary = "List the database's commits, newest first",
    .description = "`writes` counts a commit's new objects, written slots and edited entries. "
                   "`slotdb revert --dry-run` shows them.",
    .example = "slotdb log --since 2h --by ada\nslotdb log --label exec",
    .options = (const CliOption[]){FILTERS, {0}},
    .run = list_commits,
};
