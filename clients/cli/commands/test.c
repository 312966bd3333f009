/* `slotdb test`: runs the tests that Io files declare, and shows how each ended. */
#include "clients/cli/tools/test_run.h"
#include "clients/cli/whole.h"

#include <string.h>

enum { DEFAULT_TIMEOUT_SECONDS = 30, LONGEST_TIMEOUT_SECONDS = 86400 };

static const char *const outcome_names[] = {"passed", "failed", "error"};

static void print_indented(const char *text) {
    while (*text) {
        size_t size = strcspn(text, "\n");
        fputs("      ", stdout);
        print_text(stdout, text, size, TEXT_LINES);
        putchar('\n');
        text += size + (text[size] != '\0');
    }
}

static void print_test(const Test *test) {
    bool has_passed = test->outcome == TEST_PASSED;
    AUTO_TEXT char *title = format_new("%s:%lld: %s", test->file, (long long)test->line, test->name);
    print_style(stdout, has_passed ? STYLE_DIM : STYLE_ERROR);
    fputs(has_passed ? "ok    " : "FAIL  ", stdout);
    print_style(stdout, STYLE_PLAIN);
    print_text(stdout, title, strlen(title), TEXT_ONE_LINE);
    putchar('\n');
    AUTO_TEXT char *raised = format_new("%s: %s", test->type, test->message);
    print_indented(test->outcome == TEST_RAISED ? raised : test->message);
    print_indented(test->stack);
    if (!has_passed || test->has_failed_tasks) print_indented(test->output);
    fflush(stdout);
}

static void print_tests_as_json(const Suite *suite, size_t failed) {
    SlotdbValue *rows = zone_array(suite->zone, suite->tests.count, sizeof *rows);
    for (size_t i = 0; i < suite->tests.count; i++) {
        const Test *test = &suite->tests.items[i];
        const SlotdbEntry fields[] = {
            FIELD("name", slotdb_text(test->name)),
            FIELD("file", slotdb_text(test->file)),
            FIELD("line", slotdb_int(test->line)),
            FIELD("outcome", slotdb_text(outcome_names[test->outcome])),
            FIELD("message", slotdb_text(test->message)),
            FIELD("stack", slotdb_text(test->stack)),
            FIELD("output", slotdb_text(test->output)),
            FIELD("seconds", slotdb_float(test->seconds)),
        };
        rows[i] = slotdb_map(memcpy(zone_array(suite->zone, 1, sizeof fields), fields, sizeof fields),
                             LENGTH_OF(fields));
    }
    SlotdbValue whole = SLOTDB_MAP(FIELD("tests", slotdb_list(rows, suite->tests.count)),
                                   FIELD("passed", slotdb_int((int64_t)(suite->tests.count - failed))),
                                   FIELD("failed", slotdb_int((int64_t)failed)));
    print_json(&whole);
}

/* A file that failed to load is reported whatever the filter is. */
static void apply_filter(Suite *suite, const char *filter) {
    size_t kept = 0;
    for (size_t i = 0; i < suite->tests.count; i++) {
        const Test *test = &suite->tests.items[i];
        if (test->outcome != TEST_PASSED || strstr(test->name, filter)) suite->tests.items[kept++] = *test;
    }
    suite->tests.count = kept;
}

static bool run_suite(Cli *cli, Suite *suite) {
    const char *filter = cli_option(cli, "filter"), *report = cli_option(cli, "junit");
    if (!suite_find_tests(suite)) return false;
    size_t found = suite->tests.count, failed = 0;
    if (filter) apply_filter(suite, filter);
    for (size_t i = 0; i < suite->tests.count; i++) {
        Test *test = &suite->tests.items[i];
        if (test->outcome == TEST_PASSED && !suite_run_test(suite, test)) return false;
        failed += test->outcome != TEST_PASSED;
        if (!cli->json) print_test(test);
    }
    if (cli->json) print_tests_as_json(suite, failed);
    if (report && !suite_write_junit(suite, report)) return false;
    if (found == 0) return cli_fail("these files have no tests; declare one as test(\"name\", body)");
    if (suite->tests.count == 0) return cli_fail("no test has '%s' in its name", filter);
    if (!cli->json) printf("%zu passed, %zu failed\n", suite->tests.count - failed, failed);
    return failed == 0;
}

/* `slotdb test --junit a.io b.io` lacks the report's name, and must not write over the source. */
static bool may_write_report(Cli *cli, const char *path) {
    const char *extension = strrchr(path, '.');
    if (extension && strcmp(extension, ".io") == 0)
        return cli_misuse(cli, "--junit would write the report over %s; give it a name such as report.xml",
                          path);
    return may_write_to(path);
}

static bool run_test(Cli *cli) {
    AUTO_ZONE msgpack_zone *zone = zone_new();
    Suite suite = {.cli = cli, .zone = zone};
    int64_t timeout = DEFAULT_TIMEOUT_SECONDS;
    const char *report = cli_option(cli, "junit");
    if (!cli_number_option(cli, "timeout", 1, LONGEST_TIMEOUT_SECONDS, &timeout) ||
        (report && !may_write_report(cli, report)) || !scripts_read(cli, zone, &suite.scripts))
        return false;
    suite.timeout_seconds = (unsigned)timeout;
    bool has_passed = run_suite(cli, &suite);
    array_deinit(&suite.tests);
    return has_passed;
}

const Command command_test = {
    .name = "test",
    .usage = "FILE...",
    .summary = "Run the tests in Io files, each in a temporary database",
    .description =
        "For each `test(name, body)` in the files, it runs all the files in order in a new database, and "
        "then "
        "the body. The database has a test clock, which leaps whenever the test waits, so a wait takes no "
        "time. It exits with 1 if a test fails or there is none. It never uses the database of --connect "
        "or --data.",
    .example = "slotdb test shop.io shop_test.io\nslotdb test shop.io shop_test.io --filter refund --junit "
               "report.xml",
    .options = (const CliOption[]){{"filter", "TEXT", "run only the tests with this in their names"},
                                   {"junit", "FILE", "also write a report in JUnit's XML"},
                                   {"timeout", "SECONDS", "how long one test may take; 30 by default"},
                                   {0}},
    .min_operands = 1,
    .max_operands = ANY_NUMBER,
    .has_own_database = true,
    .run = run_test,
};
