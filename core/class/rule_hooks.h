/* What the checks of rules.h need from core/query, whose conditions rules are, and from core/each. */
#ifndef CORE_CLASS_RULE_HOOKS_H
#define CORE_CLASS_RULE_HOOKS_H

#include "core/class/rules.h"

/* Whether the instance meets one of its class's rules of this kind. A rule that raises is not met. */
bool rules_hold_for(Vm *vm, Object *instance, RuleKind kind);

/* Whether the frame (or NULL) is that of C code which tests rows, seen or not, against a condition. */
bool frame_tests_rows(const Frame *frame);

/* Code has come upon a row that the caller may not see. True, having raised, if a query is running the code
 * for one of its rows: that test or term then ends, as it does at a reference that is nil. */
MUST_USE bool query_stops_at_unseen_row(Vm *vm);

/* The frame in which `spawnEach` chooses its rows. */
extern const Native choose_native;
/* The outermost frame of a `spawnEach` that was called in `System unrestricted`. */
extern const Native unrestricted_each_native;

#endif
