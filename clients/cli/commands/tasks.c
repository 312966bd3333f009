/* `slotdb tasks`: lists, shows and steers durable tasks. */
#include "clients/cli/json_value.h"
#include "clients/cli/paged.h"
#include "clients/cli/print/print.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *const columns[] = {"ref",      "state", "receiver", "method", "arguments",
                                      "waitsFor", "due",   "progress", "error",  NULL};

enum { FOLLOW_POLL_US = 100000 };

/* Replaces a task's `progress` by text such as "1,200 of 5,000". */
static void spell_progress(SlotdbValue *task, msgpack_zone *zone) {
    SlotdbValue *progress = (SlotdbValue *)slotdb_field(task, "progress");
    if (!progress || progress->type != MSGPACK_OBJECT_MAP) return;
    AUTO_TEXT char *text = format_new("%s of %s", format_count(number_field(progress, "done")).text,
                                      format_count(number_field(progress, "total")).text);
    *progress = zone_text(zone, text, strlen(text));
}

/* ---- Many tasks ---- */

/* The options of `tasks`, and of `task` with a filter. A page adds its own to a copy. */
typedef struct {
    SlotdbEntry entries[12];
    uint32_t count;
} Filter;

static void filter_add(Filter *filter, const char *name, SlotdbValue value) {
    filter->entries[filter->count++] = FIELD(name, value);
}

static SlotdbValue filter_as_map(Filter *filter) {
    return slotdb_map(filter->entries, filter->count);
}

/* Adds a reference to the object at a path. */
static bool add_object(Cli *cli, Filter *filter, const char *name, const char *path, msgpack_zone *zone) {
    SlotdbValue target;
    AUTO_RESULT SlotdbValue *page = NULL;
    if (!path) return true;
    if (!*path) return cli_misuse(cli, "a filter's path is empty; write Lobby for that object");
    if (!cli_target(cli, path, zone, &target) ||
        !cli_call(cli, "inspect", SLOTDB_LIST(target, SLOTDB_MAP(FIELD("limit", slotdb_int(1)))), &page))
        return false;
    double id = number_field(page, "id");
    if (id == 0) return cli_fail("%s is not an object", path);
    SlotdbValue reference = SLOTDB_REF((uint64_t)id);
    reference.via.ext.ptr = zone_text(zone, reference.via.ext.ptr, reference.via.ext.size).via.str.ptr;
    filter_add(filter, name, reference);
    return true;
}

static bool add_argument(Cli *cli, Filter *filter, const char *word, msgpack_zone *zone) {
    int64_t id;
    SlotdbValue value;
    if (!word) return true;
    if (*word == '@' && read_integer(word + 1, &id)) return add_object(cli, filter, "argument", word, zone);
    if (value_from_json_text(word, zone, &value)) value = slotdb_text(word);
    if (value.type == MSGPACK_OBJECT_NIL) return cli_misuse(cli, "--argument cannot be null");
    filter_add(filter, "argument", value);
    return true;
}

static bool read_filter(Cli *cli, Filter *filter, msgpack_zone *zone) {
    *filter = (Filter){0};
    if (cli_option(cli, "state")) filter_add(filter, "state", cli_text_option(cli, "state"));
    if (cli_option(cli, "method")) filter_add(filter, "method", cli_text_option(cli, "method"));
    if (cli_option(cli, "text")) filter_add(filter, "text", cli_text_option(cli, "text"));
    return add_object(cli, filter, "receiver", cli_option(cli, "receiver"), zone) &&
           add_object(cli, filter, "waitsFor", cli_option(cli, "waits-for"), zone) &&
           add_argument(cli, filter, cli_option(cli, "argument"), zone);
}

static void note_no_tasks(Cli *cli, Filter *filter) {
    SlotdbValue options = filter_as_map(filter);
    if (slotdb_field(&options, "argument") && is_number(slotdb_field(&options, "argument")))
        cli_note("no tasks; --argument was read as a number, and a text is written '\"%s\"'",
                 cli_option(cli, "argument"));
    else
        cli_note("no tasks");
}

/* Each page is a transaction, so what was done before a failure stays done, and is reported. */
static bool steer_tasks(Cli *cli, const char *action) {
    AUTO_ZONE msgpack_zone *zone = zone_new();
    bool retries = strcmp(action, "retry") == 0;
    Filter filter;
    if (!cli_refuse_options(cli, "is for the list of tasks", (const char *const[]){"limit", NULL}) ||
        (retries && !cli_refuse_options(cli, "is for cancel", (const char *const[]){"force", NULL})) ||
        !read_filter(cli, &filter, zone))
        return false;
    if (filter.count == 0 && !cli_option(cli, "all"))
        return cli_misuse(cli, "name the task to %s by its id, or give a filter or --all", action);
    filter_add(&filter, "all", slotdb_bool(true));
    filter_add(&filter, "force", slotdb_bool(cli_option(cli, "force") != NULL));
    SlotdbValue after = slotdb_nil(), until = slotdb_nil();
    double count = 0, skipped = 0;
    bool ok;
    do {
        Filter options = filter;
        filter_add(&options, "after", after);
        filter_add(&options, "until", until);
        AUTO_RESULT SlotdbValue *page = NULL;
        ok = cli_call(cli, "task", SLOTDB_LIST(filter_as_map(&options), slotdb_text(action)), &page);
        if (!ok) break;
        count += number_field(page, "count");
        skipped += number_field(page, "skipped");
        after = *slotdb_field(page, "next");
        until = *slotdb_field(page, "until");
    } while (after.type != MSGPACK_OBJECT_NIL);
    SlotdbValue totals = SLOTDB_MAP(FIELD("count", slotdb_int((int64_t)count)),
                                    FIELD("skipped", slotdb_int((int64_t)skipped)));
    if (cli->json)
        print_json(&totals);
    else
        printf("%s %s task%s\n", retries ? "retried" : "cancelled", format_count(count).text,
               count == 1 ? "" : "s");
    if (skipped > 0)
        cli_note("skipped %s, which %s", format_count(skipped).text,
                 retries ? "ran their cleanups after failing; restart or cancel those"
                         : "are cleaning up after an earlier cancel; --force ends those at once");
    if (ok && count + skipped == 0) note_no_tasks(cli, &filter);
    return ok;
}

/* Fetches pages until there are `limit` rows. A short page need not be the last. */
static bool list_tasks(Cli *cli) {
    int64_t limit = 1000;
    AUTO_ZONE msgpack_zone *zone = zone_new();
    Filter filter;
    if (!cli_number_option(cli, "limit", 1, 1000000, &limit) ||
        !cli_refuse_options(cli, "is for retry or cancel", (const char *const[]){"all", "force", NULL}) ||
        !read_filter(cli, &filter, zone))
        return false;
    PagedRows paged = {0};
    SlotdbValue after = slotdb_nil();
    bool ok;
    do {
        Filter options = filter;
        filter_add(&options, "after", after);
        filter_add(&options, "limit", slotdb_int(limit - (int64_t)paged.rows.count));
        SlotdbValue *reply;
        ok = cli_call(cli, "tasks", SLOTDB_LIST(filter_as_map(&options)), &reply);
        if (ok) after = paged_rows_take(&paged, reply);
    } while (ok && after.type != MSGPACK_OBJECT_NIL && (int64_t)paged.rows.count < limit);

    SlotdbValue all = slotdb_list(paged.rows.items, (uint32_t)paged.rows.count);
    for (size_t i = 0; !cli->json && i < paged.rows.count; i++) spell_progress(&paged.rows.items[i], zone);
    if (ok && cli->json) print_json(&all);
    if (ok && !cli->json && paged.rows.count > 0) print_rows(&all, columns);
    if (ok && !cli->json && paged.rows.count == 0) note_no_tasks(cli, &filter);
    if (ok && after.type != MSGPACK_OBJECT_NIL) cli_note("there may be more; raise --limit");
    paged_rows_deinit(&paged);
    return ok;
}

/* ---- One task ---- */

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
    static const char *const fields[] = {"ref",      "state",    "receiver", "method", "arguments",
                                         "progress", "waitsFor", "due",      "error",  "result"};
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
    if (cli->operand_count == 1 &&
        (strcmp(cli->operands[0], "retry") == 0 || strcmp(cli->operands[0], "cancel") == 0))
        return steer_tasks(cli, cli->operands[0]);
    const char *action = cli->operand_count == 1 ? "show" : cli->operands[0];
    const char *id = cli->operands[cli->operand_count - 1];
    bool follows = strcmp(action, "follow") == 0;
    if (!follows && strcmp(action, "show") != 0 && strcmp(action, "retry") != 0 &&
        strcmp(action, "cancel") != 0)
        return cli_misuse(cli, "the action must be show, follow, retry or cancel, not '%s'", action);
    if (!cli_refuse_options(cli, "is for the list of tasks, not for one",
                            (const char *const[]){"state", "receiver", "method", "argument", "text",
                                                  "waits-for", "limit", "all", "force", NULL}))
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
    .usage = "[show | follow | retry | cancel] [ID]",
    .summary = "Find unfinished tasks, and show, follow, retry or cancel them",
    .description = "`show` gives a task's stack, its variables and what it waits for. `follow` shows its "
                   "progress until it ends, and fails unless it is then done. `retry` repeats the step of a "
                   "failed task. `cancel` raises Cancelled where the task waits, and a second `cancel` ends "
                   "it at once. Without an ID, `retry` and `cancel` act on all tasks that match the filters.",
    .example = "slotdb tasks --state failed\nslotdb tasks show @1031\nslotdb tasks follow @1031\nslotdb "
               "tasks retry @1031\nslotdb tasks --receiver orders/o:17\nslotdb tasks cancel --method remind "
               "--argument ada",
    .options =
        (const CliOption[]){
            {"state", "STATE", "only those that are ready, waiting or failed"},
            {"receiver", "PATH", "only those that were sent to this object"},
            {"method", "NAME", "only those that were started with this method"},
            {"argument", "VALUE", "only those with this argument: JSON, an @ID, or else a text"},
            {"text", "TEXT", "only those with this text in their method, error, receiver or arguments"},
            {"waits-for", "PATH", "only those that wait for this promise, task or queue"},
            {"limit", "N", "list at most this many (1000)"},
            {"all", NULL, "retry or cancel with no filter"},
            {"force", NULL, "also cancel those that are cleaning up, which ends them at once"},
            {0}},
    .max_operands = 2,
    .run = run_tasks,
};
