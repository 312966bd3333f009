#include "clients/cli/tools/test_run.h"

#include "clients/cli/print/print.h"
#include "clients/cli/tools/scratch.h"
#include "protocol/wire.h"

#include <string.h>

enum { OUTPUT_MAX_BYTES = 64 << 10, SHOWN_LINE_BYTES = 200, SETTLING_MS = 2000 };

/* One database, from the loading of the files to the end of a test. */
typedef struct {
    const Suite *suite;
    Test *test;
    Scratch scratch;
    FILE *output;
    char *printed;
    size_t printed_size;
} Trial;

static const char *keep(const Suite *suite, const char *text) {
    return zone_text(suite->zone, text, strlen(text)).via.str.ptr;
}

static const char *keep_value(const Suite *suite, const SlotdbValue *value) {
    const char *text = "";
    size_t size = 0;
    slotdb_read_text(value, &text, &size);
    return zone_text(suite->zone, text, size).via.str.ptr;
}

static void gather_output(void *context, const char *method, const SlotdbValue *params) {
    Trial *trial = context;
    const char *text;
    size_t size;
    if (strcmp(method, "output") != 0 || !slotdb_read_text(slotdb_item(params, 1), &text, &size) ||
        ftell(trial->output) >= OUTPUT_MAX_BYTES)
        return;
    fwrite(text, 1, size, trial->output);
    if (ftell(trial->output) >= OUTPUT_MAX_BYTES)
        fputs("\n(any further output is left out)\n", trial->output);
}

/* ---- Failures ---- */

static void write_source_line(FILE *out, const Script *script, int line) {
    const char *start = script->text;
    for (int number = 1; start && number < line; number++)
        if ((start = strchr(start, '\n'))) start++;
    if (!start) return;
    start += strspn(start, " \t");
    size_t size = strcspn(start, "\r\n");
    if (size > SHOWN_LINE_BYTES)
        for (size = SHOWN_LINE_BYTES; size > 0 && (start[size] & 0xc0) == 0x80;) size--;
    fprintf(out, "    %.*s\n", (int)size, start);
}

/* The frames that are in the user's files, each with its line. */
static const char *keep_stack(const Suite *suite, const SlotdbValue *stack) {
    AUTO_TEXT char *text = NULL;
    size_t size;
    FILE *out = allocated(open_memstream(&text, &size));
    for (uint32_t i = 0; i < slotdb_count(stack); i++) {
        const SlotdbValue *frame = slotdb_item(stack, i), *label = slotdb_field(frame, "label");
        for (size_t j = 0; label && j < suite->scripts.count; j++) {
            const Script *script = &suite->scripts.items[j];
            if (!wire_is_text(label, script->label)) continue;
            int line = (int)number_field(frame, "line");
            fprintf(out, "  at %s:%d", script->label, line);
            if (slotdb_field(frame, "column")) fprintf(out, ":%.0f", number_field(frame, "column"));
            fputc('\n', out);
            write_source_line(out, script, line);
            break;
        }
    }
    fclose(out);
    return keep(suite, allocated(text));
}

static void note_failure(Trial *trial) {
    const Suite *suite = trial->suite;
    Slotdb *db = trial->scratch.cli.db;
    const SlotdbValue *error = slotdb_error(db), *type = slotdb_field(error, "type");
    Test *test = trial->test;
    test->type = keep_value(suite, slotdb_is_nil(type) ? slotdb_field(error, "code") : type);
    test->outcome = strcmp(test->type, "AssertionFailed") == 0 ? TEST_FAILED : TEST_RAISED;
    test->message =
        error ? keep_value(suite, slotdb_field(error, "message")) : keep(suite, slotdb_message(db));
    test->stack = keep_stack(suite, slotdb_field(error, "stack"));
}

/* A request that has waited is a task, under the request's name. */
static bool is_request(const SlotdbValue *task) {
    const SlotdbValue *method = slotdb_field(task, "method");
    return slotdb_is_nil(method) || wire_is_text(method, "eval") || wire_is_text(method, "exec");
}

static bool list_tasks(Trial *trial, const char *state, SlotdbValue **page) {
    return !cli_try(&trial->scratch.cli, "tasks", SLOTDB_LIST(SLOTDB_MAP(FIELD("state", slotdb_text(state)))),
                    page);
}

static void note_timeout(Trial *trial) {
    Test *test = trial->test;
    AUTO_TEXT char *message =
        format_new("it did not end within %u s (--timeout)", trial->suite->timeout_seconds);
    test->outcome = TEST_RAISED;
    test->type = "Timeout";
    test->message = keep(trial->suite, message);
    AUTO_RESULT SlotdbValue *page = NULL;
    const SlotdbValue *rows = list_tasks(trial, "waiting", &page) ? slotdb_field(page, "rows") : NULL;
    for (uint32_t i = 0; i < slotdb_count(rows); i++) {
        const SlotdbValue *row = slotdb_item(rows, i);
        AUTO_RESULT SlotdbValue *task = NULL;
        if (is_request(row) && !cli_try(&trial->scratch.cli, "task",
                                        SLOTDB_LIST(*slotdb_field(row, "ref"), slotdb_text("show")), &task))
            test->stack = keep_stack(trial->suite, slotdb_field(task, "stack"));
    }
}

static void fail_if_assertion(Trial *trial, const SlotdbValue *task) {
    static const char source[] = "if(task exception type == \"AssertionFailed\", task exception pass)";
    if (trial->test->outcome == TEST_PASSED &&
        cli_try(&trial->scratch.cli, "eval",
                SLOTDB_LIST(slotdb_text(source), SLOTDB_MAP(FIELD("task", *task))), NULL))
        note_failure(trial);
}

/* A task may fail by design, as in a test of retries. But it is the likely cause of an assertion that fails.
 */
static void note_failed_tasks(Trial *trial) {
    AUTO_RESULT SlotdbValue *page = NULL;
    const SlotdbValue *rows = list_tasks(trial, "failed", &page) ? slotdb_field(page, "rows") : NULL;
    for (uint32_t i = 0; i < slotdb_count(rows); i++) {
        const SlotdbValue *row = slotdb_item(rows, i);
        const char *method = keep_value(trial->suite, slotdb_field(row, "method"));
        const char *error = keep_value(trial->suite, slotdb_field(row, "error"));
        if (is_request(row)) continue;
        fprintf(trial->output, "a task failed in %s: %s\n", method, error);
        trial->test->has_failed_tasks = true;
        fail_if_assertion(trial, slotdb_field(row, "ref"));
    }
}

/* ---- Requests ---- */

/* After SLOTDB_TIMEOUT the request still runs. */
static SlotdbStatus finish_within(Slotdb *db, uint32_t id, unsigned timeout_ms) {
    slotdb_set_timeout(db, timeout_ms);
    SlotdbStatus status = slotdb_finish(db, id, NULL);
    slotdb_set_timeout(db, 0);
    return status;
}

/* Gives whether the request succeeded in time, and otherwise notes why not. */
static bool passes(Trial *trial, const char *method, SlotdbValue params) {
    Slotdb *db = trial->scratch.cli.db;
    uint32_t id = 0, advance = 0;
    SlotdbStatus status = slotdb_start(db, method, params, &id);
    /* Whenever the request waits and no task is ready, the clock leaps to the next timer. */
    if (!status)
        status = slotdb_start(db, "advance",
                              SLOTDB_LIST(slotdb_nil(), SLOTDB_MAP(FIELD("whileWaiting", slotdb_bool(true)))),
                              &advance);
    if (!status) status = finish_within(db, id, trial->suite->timeout_seconds * 1000);
    if (status == SLOTDB_TIMEOUT) {
        slotdb_cancel(db, advance, NULL);
        note_timeout(trial);
        slotdb_cancel(db, id, NULL);
    } else if (status) {
        note_failure(trial);
    } else {
        status = finish_within(db, advance, trial->suite->timeout_seconds * 1000);
        if (status) note_failure(trial);
    }
    return status == SLOTDB_OK;
}

static bool load_files(Trial *trial) {
    if (!passes(trial, "eval", SLOTDB_LIST(slotdb_text("Core testsToRun := list; nil")))) return false;
    for (size_t i = 0; i < trial->suite->scripts.count; i++) {
        const Script *script = &trial->suite->scripts.items[i];
        if (passes(trial, "exec",
                   SLOTDB_LIST(slotdb_text_sized(script->text, script->size), slotdb_text(script->label))))
            continue;
        if (!trial->test->file) trial->test->file = script->label;
        return false;
    }
    return true;
}

/* Lets the tasks that are ready run until they wait. One that never waits must not hold up the tests. */
static void let_tasks_run(Trial *trial) {
    Slotdb *db = trial->scratch.cli.db;
    uint32_t id;
    SlotdbValue params = SLOTDB_LIST(slotdb_text("if(Core Scheduler isIdle not, Core waitForTasks)"));
    if (!slotdb_start(db, "eval", params, &id) && finish_within(db, id, SETTLING_MS) == SLOTDB_TIMEOUT)
        slotdb_cancel(db, id, NULL);
}

/* ---- Trials ---- */

static bool trial_open(Trial *trial, const Suite *suite, Test *test) {
    *trial = (Trial){.suite = suite, .test = test};
    test->type = test->message = test->stack = test->output = "";
    trial->output = allocated(open_memstream(&trial->printed, &trial->printed_size));
    if (!scratch_open(&trial->scratch, suite->cli, true)) return false;
    slotdb_listen(trial->scratch.cli.db, gather_output, trial);
    return true;
}

static bool trial_close(Trial *trial) {
    bool is_closed = scratch_close(&trial->scratch);
    fclose(trial->output);
    trial->test->output = keep(trial->suite, allocated(trial->printed));
    free(trial->printed);
    return is_closed && (!cli_interrupted || cli_fail("interrupted"));
}

static bool list_tests(Suite *suite, Trial *trial) {
    AUTO_RESULT SlotdbValue *rows = NULL;
    if (!cli_call(&trial->scratch.cli, "eval", SLOTDB_LIST(slotdb_text("Core testsToRun map(slice(0, 3))")),
                  &rows))
        return false;
    for (uint32_t i = 0; i < slotdb_count(rows); i++) {
        const SlotdbValue *row = slotdb_item(rows, i);
        Test test = {.name = keep_value(suite, slotdb_item(row, 0)),
                     .file = keep_value(suite, slotdb_item(row, 1)),
                     .index = i};
        slotdb_read_int(slotdb_item(row, 2), &test.line);
        must_append(&suite->tests, test);
    }
    return true;
}

bool suite_find_tests(Suite *suite) {
    Trial trial;
    Test loading = {.name = "loading the file", .line = 1};
    bool has_run = trial_open(&trial, suite, &loading) && (!load_files(&trial) || list_tests(suite, &trial));
    has_run &= trial_close(&trial);
    if (!loading.file) loading.file = suite->scripts.items[0].label;
    if (loading.outcome != TEST_PASSED) must_append(&suite->tests, loading);
    return has_run;
}

bool suite_run_test(const Suite *suite, Test *test) {
    static const char source[] = "found := Core testsToRun at(index)\n"
                                 "if(found isNil or found first != name, Core Exception raise(\"the files "
                                 "declare other tests each time\"))\n"
                                 "Core runningTest := name\n"
                                 "found last call\n"
                                 "nil";
    Trial trial;
    bool has_run = trial_open(&trial, suite, test);
    if (has_run && load_files(&trial)) {
        let_tasks_run(&trial);
        double start = seconds_now();
        SlotdbValue variables =
            SLOTDB_MAP(FIELD("index", slotdb_int(test->index)), FIELD("name", slotdb_text(test->name)));
        passes(&trial, "eval", SLOTDB_LIST(slotdb_text(source), variables));
        test->seconds = seconds_now() - start;
        if (!cli_interrupted) let_tasks_run(&trial);
        note_failed_tasks(&trial);
    }
    return trial_close(&trial) && has_run;
}
