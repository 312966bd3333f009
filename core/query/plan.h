/* What the files of the planner share. docs/internals/planner.md explains how it chooses. */
#ifndef CORE_QUERY_PLAN_H
#define CORE_QUERY_PLAN_H

#include "core/query/parts.h"

/* How much of the query's order an index gives. The masks have a bit for each of `columns`. */
typedef struct {
    size_t columns;   /* how many of those after the equalities are the first keys of the order */
    unsigned falling; /* read from the greatest value down */
    unsigned negated; /* falling for a key such as `-age`, which keeps NaN after the other numbers */
    bool is_whole;    /* the rows come in the query's very order, ties included */
    bool skips_keys;  /* an equality fixes some key of the order, which holds only within one range */
} Ordering;

/* A way to read, from one index, all the rows that pass a conjunction: some tests that hold together. An
 * index serves equalities on its first columns, one of which may have a list of values. On the next column it
 * serves ranges. */
typedef struct {
    const Tuple *conjunction;
    Tuple *columns;    /* NULL for the extents */
    size_t equalities; /* the columns that have one value in each range, that of `list` included */
    size_t list_column;
    Tuple *list;  /* NULL, or a test with `in` or `contains`, or through a reference */
    Tuple *range; /* NULL, or one of those with a range */
    bool is_one_row;

    /* Set by access_find_ranges. */
    Tuple *prefixes, *ranges; /* as RUN_PREFIXES and RUN_RANGES */
    bool has_strays;          /* the ranges may also hold rows that fail the tests which they serve */

    /* Set by access_estimate. */
    double rows;
    double setup; /* the cost of finding the targets of a path */
} IndexAccess;

static inline bool access_narrows(const IndexAccess *access) {
    return access->equalities > 0 || access->range;
}

static inline bool access_lists(const IndexAccess *access, size_t column) {
    return access->list && column == access->list_column;
}

/* Costs are counted in rows that are loaded and tested. */
#define COST_OF_ENTRY 0.125  /* passing an entry of an index */
#define COST_OF_SEEK 0.5     /* finding the start of a range */
#define COST_OF_RECORD 0.25  /* testing a row in a scan of records */
#define COST_OF_SORTING 0.25 /* for each row */

static inline bool run_takes_any_order(const Tuple *run) {
    Goal goal = (Goal)tuple_int(run, RUN_GOAL);
    return goal == GOAL_COUNT || tuple_has(run, RUN_IS_INNER) ||
           ((goal == GOAL_MIN || goal == GOAL_MAX) && !tuple_has(run, RUN_LIMIT) &&
            !tuple_has(run, RUN_OFFSET));
}

static inline bool ordering_helps(Ordering ordering) {
    return ordering.is_whole || ordering.columns > 0;
}

/* access.c */

/* The servable tests that hold for every row which passes the run of `and`s that starts at the test `head`:
 * those of that run, and then the required ones. With a negative `head`, just the required ones. */
Tuple *conjunction_at(Vm *vm, const Tuple *run, int64_t head);
/* Where a jump to this test leads, past any constant tests. */
int64_t jump_target(const Tuple *tests, int64_t jump);
/* The test after `at` in its run of `and`s, or a negative number. */
int64_t next_conjunct(const Tuple *tests, int64_t at);
/* The one value that the test lets its first slot have: that of `==`, the only member of an `in`, or the only
 * target of a path. Otherwise VALUE_ABSENT. */
Value test_sole_value(Vm *vm, const Tuple *test);
/* Which tests of the conjunction the index can serve. */
IndexAccess access_through(Vm *vm, const Tuple *conjunction, const Tuple *index);
/* The test that the access serves on one of its first `equalities` columns. */
Tuple *access_equality(Vm *vm, const IndexAccess *access, size_t column);
bool access_serves_range(Vm *vm, const IndexAccess *access, const Tuple *test);
/* Whether the ranges cannot be found until an inner run has found the targets of a path. */
bool access_awaits_targets(const IndexAccess *access);
void access_estimate(Vm *vm, const Tuple *run, IndexAccess *access);
/* The access that reads the fewest rows; one with no `columns` if no index narrows them. With `is_in_order`,
 * only those count that a union can merge. */
IndexAccess access_narrowest(Vm *vm, const Tuple *run, const Tuple *conjunction, bool is_in_order);
/* Marks the tests that the ranges guarantee. */
void access_cover_tests(Vm *vm, const IndexAccess *access);

/* ranges.c */

void access_find_ranges(Vm *vm, const Tuple *run, IndexAccess *access);

/* union.c */

typedef struct {
    IndexAccess *branches;
    size_t count; /* 0 if the indexes cannot serve every alternative */
    double rows, setup;
} Union;

/* Finds accesses that together hold every row that an `or` accepts. They last until the evaluator's next
 * step. `is_in_order` is as for access_narrowest. */
Union union_find(Vm *vm, const Tuple *run, bool is_in_order);

/* order.c */

/* What the index's columns could give, whatever they hold. */
Ordering ordering_of(Vm *vm, const Tuple *run, const IndexAccess *access);
/* Cuts the ordering down to what the access's ranges do give. */
void ordering_confirm(Vm *vm, const Tuple *run, IndexAccess *access, Ordering *ordering);
/* The ordering of a union's branch. It is whole, or nothing. */
Ordering ordering_of_branch(Vm *vm, const Tuple *run, IndexAccess *access);
/* Whether the run could stop early if so many ranges were merged in its order. */
bool ordering_may_merge(Vm *vm, const Tuple *run, size_t range_count);
/* Has the source start where the page before ended. False if the cursor is no place in this index. */
bool ordering_resume(Vm *vm, Tuple *run, const IndexAccess *access, Ordering ordering);

/* path.c */

/* The inner run that finds the targets of a path test: the instances that its first slot must refer
 * to. It is not started. */
Tuple *path_inner_run(Vm *vm, const Tuple *run, const Tuple *test);

#endif
