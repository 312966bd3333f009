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

/* An inner run raises for any row, since the outer one can do without its targets. */
static inline OnFailedUpdate run_on_failed_update(const Tuple *run) {
    return tuple_has(run, RUN_IS_RESTRICTED) && !tuple_has(run, RUN_IS_INNER) ? FAILED_UPDATE_RAISES_IF_SHOWN
                                                                              : FAILED_UPDATE_RAISES;
}

/* Whether the run works out a rule's own tests, and not a query that the rule makes. */
static inline bool run_is_of_rule(const Vm *vm, const Tuple *run) {
    return UNLIKELY(vm->restriction.is_in_rule) && tuple_int(run, RUN_GOAL) == GOAL_SIFT;
}

/* Raises and gives false unless a test of a rule has given true, false, nil or an instance. Io takes 0, "no"
 * and an empty List for true, and that would show every row. */
MUST_USE bool rule_takes_answer(Vm *vm, Value answer);
/* The same for a test that ran for this row. It also raises if `slot == code` holds only because both are
 * nil. */
MUST_USE bool rule_takes_row_answer(Vm *vm, const Tuple *test, Object *row, Value answer);

/* For a row that has come to the test at `at`, which is a rule's and which stored slots do not decide. Runs
 * the whole rule, and gives the test to go on with, or a verdict. */
int64_t run_judge_row(Vm *vm, Tuple *run, Object *row, int64_t at);

/* Spares the rows that the run has chosen another check when Io code reads them. */
void run_note_rows_shown(Vm *vm, const Tuple *run);

#endif
