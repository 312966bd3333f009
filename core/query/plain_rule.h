/* The commonest rules, which need no Io code: `true`, or comparisons with the caller's claims joined by
 * `and`, as in `org == System caller claims at("org")` and `project org in(System caller claims at("orgs"))`.
 */
#ifndef CORE_QUERY_PLAIN_RULE_H
#define CORE_QUERY_PLAIN_RULE_H

#include "core/class/rules.h"
#include "core/query/parts.h"

enum { MOST_PLAIN_TESTS = 4, MOST_PLAIN_SLOTS = 4 };

typedef struct {
    Operator op; /* OP_EQUAL or OP_IN */
    size_t slot_count;
    Symbol *slots[MOST_PLAIN_SLOTS]; /* stored ones, each but the last a reference */
    Value claim;
} PlainTest;

/* Valid until the evaluator's next step. */
typedef struct {
    size_t count;
    PlainTest tests[MOST_PLAIN_TESTS];
    const Text *missing_claim; /* the name of one that the token lacks, so that the rule denies; or NULL */
} PlainRule;

/* False unless the holder has one rule of this kind, and that is plain. */
bool plain_rule_read(Vm *vm, Class *holder, RuleKind kind, PlainRule *rule);
/* True or false, or VALUE_ABSENT if it takes the general comparison or an update to tell. */
Value plain_rule_holds(Vm *vm, const PlainRule *rule, Object *instance);
/* The test as a query's node, with its operand. */
Tuple *plain_test_node(Vm *vm, const PlainTest *test);

#endif
