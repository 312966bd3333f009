/* Finds and runs the tests of some files. Each test gets a new database into which the files have just been
 * loaded, so that tasks, timers and leases are as far along for the last test as for the first. */
#ifndef CLIENTS_CLI_TOOLS_TEST_RUN_H
#define CLIENTS_CLI_TOOLS_TEST_RUN_H

#include "clients/cli/scripts.h"

typedef enum { TEST_PASSED, TEST_FAILED, TEST_RAISED } TestOutcome;

/* Its texts are in the suite's zone, and are not yet safe for a terminal. */
typedef struct {
    const char *name, *file;
    int64_t line, index; /* `index` counts all the tests that the files declare */
    TestOutcome outcome;
    const char *type, *message, *stack; /* of what it failed with, else "" */
    const char *output;                 /* what it printed, and the tasks that failed */
    bool has_failed_tasks;
    double seconds;
} Test;

typedef struct {
    const Cli *cli;
    Scripts scripts;
    msgpack_zone *zone;
    unsigned timeout_seconds;
    ARRAY_OF(Test) tests;
} Suite;

/* Fills `suite->tests`. If a file fails to load, that is the one test, and it has raised already.
 * Both calls give false if no server could be run, or at Ctrl-C. */
bool suite_find_tests(Suite *suite);
bool suite_run_test(const Suite *suite, Test *test);

/* junit.c */
bool suite_write_junit(const Suite *suite, const char *path);

#endif
