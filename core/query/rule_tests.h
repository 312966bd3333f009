/* Row rules as the tests of a query (docs/internals/rules.md). */
#ifndef CORE_QUERY_RULE_TESTS_H
#define CORE_QUERY_RULE_TESTS_H

#include "core/class/rules.h"
#include "core/class/update.h"
#include "core/query/parts.h"

/* For a run of a class that is about to start, while rules_bind. Puts the rules for reading before its tests.
 */
void run_restrict(Vm *vm, Tuple *run);

/* Once the tests have their operands. What kinds of values a slot has is a fact about other tenants' rows
 * too.
 */
void run_forget_doubts(Vm *vm, const Tuple *run);

/* The error of an update may quote a row that the caller cannot see. */
static inline OnFailedUpdate run_on_failed_update(const Tuple *run) {
    return tuple_has(run, RUN_IS_RESTRICTED) ? FAILED_UPDATE_IS_SKIPPED : FAILED_UPDATE_RAISES;
}

/* For a row that has come to the test at `at`, which is a rule's and which stored slots do not decide. Runs
 * the whole rule, and gives the test to go on with, or a verdict. */
int64_t run_judge_row(Vm *vm, Tuple *run, Object *row, int64_t at);

/* Spares the rows that the run has chosen another check when Io code reads them. */
void run_note_rows_shown(Vm *vm, const Tuple *run);

#endif
