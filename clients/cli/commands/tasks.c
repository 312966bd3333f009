/* `slotdb tasks`: lists, shows and steers durable tasks. */
#include "clients/cli/paged.h"
#include "clients/cli/print/print.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *const columns[] = {"ref", "state", "method", "waitsFor", "due", "progress", "error", NULL};

enum { FOLLOW_POLL_US = 100000 };

/* Replaces a task's `progress` by text such as "1,200 of 5,000". */
static void spell_progress(SlotdbValue *task, msgpack_zone *zone) {
    SlotdbValue *progress = (SlotdbValue *)slotdb_field(task, "progress");
    if (!progress || progress->type != MSGPACK_OBJECT_MAP) return;
    AUTO_TEXT char *text = format_new("%s of %s", format_count(number_field(progress, "done")).text,
                                      format_count(number_field(progress, "total")).text);
    *progress = zone_text(zone, text, strlen(text));
}

/* Fetches pages until there are `limit` rows. A short page need not be the last. */
static bool list_tasks(Cli *cli) {
    int64_t limit = 1000;
    if (!cli_number_option(cli, "limit", 1, 1000000, &limit)) return false;
    const char *state = cli_option(cli, "state");
    PagedRows paged = {0};
    SlotdbValue after = slotdb_nil();
    bool ok;
    do {
        SlotdbValue options =
            SLOTDB_MAP(FIELD("state", state ? slotdb_text(state) : slotdb_nil()), FIELD("after", after),
                       FIELD("limit", slotdb_int(limit - (int64_t)paged.rows.count)));
        SlotdbValue *reply;
        ok = cli_call(cli, "tasks", SLOTDB_LIST(options), &reply);
        if (ok) after = paged_rows_take(&paged, reply);
    } while (ok && after.type != MSGPACK_OBJECT_NIL && (int64_t)paged.rows.count < limit);

    SlotdbValue all = slotdb_list(paged.rows.items, (uint32_t)paged.rows.count);
    AUTO_ZONE msgpack_zone *zone = zone_new();
    for (size_t i = 0; !cli->json && i < paged.rows.count; i++) spell_progress(&paged.rows.items[i], zone);
    if (ok && cli->json) print_json(&all);
    if (ok && !cli->json && paged.rows.count > 0) print_rows(&all, columns);
    if (ok && !cli->json && paged.rows.count == 0) cli_note("no tasks");
    if (ok && after.type != MSGPACK_OBJECT_NIL) cli_note("there are more; raise --limit");
    paged_rows_deinit(&paged);
    return ok;
}

static void print_stack(const char *heading, const SlotdbValue *stack) {
    if (slotdb_count(stack) > 0) printf("\n%s\n", heading);
    for (uint32_t i = 0; i < slotdb_count(stack); i++) {
        const SlotdbValue *frame = &stack->via.array.ptr[i];
        AUTO_TEXT char *label = cell_new(slotdb_field(frame, "label"), NULL);
        AUTO_TEXT char *method = cell_new(slotdb_field(frame, "method"), NULL);
        AUTO_TEXT char *message = cell_new(slotdb_field(frame, "message"), NULL);
        printf("  %s:%.0f%s%s%s%s\n", label, number_field(frame, "line"), *method ? " in " : "", method,
               *message ? ", at " : "", message);
        AUTO_TEXT char *source = cell_new(slotdb_field(frame, "source"), NULL);
        if (*source) printf("    | %s\n", source);
        const SlotdbValue *locals = slotdb_field(frame, "locals");
        for (uint32_t local = 0; local < slotdb_count(locals); local++) {
            AUTO_TEXT char *name = cell_new(&locals->via.map.ptr[local].key, NULL);
            printf("      %s = ", name);
            write_literal(stdout, &locals->via.map.ptr[local].val, NULL);
            putchar('\n');
        }
    }
}

static void print_task(const SlotdbValue *task) {
    static const char *const fields[] = {"ref",      "state", "method", "receiver", "progress",
                                         "waitsFor", "due",   "error",  "result"};
    for (size_t i = 0; i < LENGTH_OF(fields); i++) {
        const SlotdbValue *value = slotdb_field(task, fields[i]);
        AUTO_TEXT char *text = cell_new(value, NULL);
        if (value && value->type != MSGPACK_OBJECT_NIL) printf("%-9s %s\n", fields[i], text);
    }
    print_stack("It failed at:", slotdb_field(task, "errorStack"));
    print_stack("It is suspended at:", slotdb_field(task, "stack"));
}

static bool is_in_state(const SlotdbValue *task, const char *state) {
    AUTO_TEXT char *text = cell_new(slotdb_field(task, "state"), NULL);
    return strcmp(text, state) == 0;
}

/* Asks again, with a progress bar, until the task has ended or failed. Ctrl-C leaves the task running. */
static bool follow_task(Cli *cli, SlotdbValue id, SlotdbValue **task) {
    ProgressLine line = progress_start("running", "rows");
    while (is_in_state(*task, "ready") || is_in_state(*task, "waiting")) {
        const SlotdbValue *progress = slotdb_field(*task, "progress");
        double done = number_field(progress, "done"), total = number_field(progress, "total");
        if (total > 0) progress_update(&line, done, done / total);
        usleep(FOLLOW_POLL_US);
        if (cli_interrupted) return cli_fail("stopped following; the task goes on");
        slotdb_value_free(*task);
        *task = NULL;
        if (!cli_call(cli, "task", SLOTDB_LIST(id, slotdb_text("show")), task)) return false;
    }
    progress_clear();
    return true;
}

static bool run_tasks(Cli *cli) {
    if (cli->operand_count == 0) return list_tasks(cli);
    const char *action = cli->operand_count == 1 ? "show" : cli->operands[0];
    const char *id = cli->operands[cli->operand_count - 1];
    bool follows = strcmp(action, "follow") == 0;
    if (!follows && strcmp(action, "show") != 0 && strcmp(action, "retry") != 0 &&
        strcmp(action, "cancel") != 0)
        return cli_misuse(cli, "the action must be show, follow, retry or cancel, not '%s'", action);
    if (!cli_refuse_options(cli, "is for the list of tasks, not for one",
                            (const char *const[]){"state", "limit", NULL}))
        return false;
    int64_t number;
    if (!read_integer(id + (*id == '@'), &number) || number <= 0)
        return cli_misuse(cli, "name a task by its id, such as @1031, not '%s'", id);
    AUTO_RESULT SlotdbValue *task = NULL;
    SlotdbValue reference = SLOTDB_REF((uint64_t)number);
    if (!cli_call(cli, "task", SLOTDB_LIST(reference, slotdb_text(follows ? "show" : action)), &task) ||
        (follows && !follow_task(cli, reference, &task)))
        return false;
    AUTO_ZONE msgpack_zone *zone = zone_new();
    if (!cli->json) spell_progress(task, zone);
    (cli->json ? print_json : print_task)(task);
    return !follows || is_in_state(task, "done") || cli_fail("the task did not finish its work");
}

const Command command_tasks = {
    .name = "tasks",
    .usage = "[[show | follow | retry | cancel] ID]",
    .summary = "List the unfinished tasks, or show, follow, retry or cancel one",
    .description = "`show` gives a task's stack, its variables and what it waits for. `follow` shows its "
                   "progress until it ends, and fails unless it is then done. `retry` repeats the step of a "
                   "failed task. `cancel` raises Cancelled where the task waits.",
    .example = "slotdb tasks --state failed\nslotdb tasks show @1031\nslotdb tasks follow @1031\nslotdb "
               "tasks retry @1031",
    .options = (const CliOption[]){{"state", "STATE", "only those that are ready, waiting or failed"},
                                   {"limit", "N", "at most this many (1000)"},
                                   {0}},
    .max_operands = 2,
    .run = run_tasks,
};
