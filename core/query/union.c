/* Serves `or` by a union of indexes.
 *
 * The tests form a graph of jumps, and a row is chosen if it has a path to VERDICT_ACCEPT. A union is a cut
 * of that graph: some runs of `and`s, each with an index, such that every such path passes one of them. Jumps
 * lead only to earlier tests, so one pass from the first test up finds the cheapest cut from each. */
#include <math.h>

#include "core/query/plan.h"
#include "core/query/scratch.h"

/* What is known of a test at which a run of `and`s starts. */
typedef struct {
    bool is_head;
    bool is_served; /* the cut takes `access`, and does not go on to `yes` */
    bool is_in_cut;
    int64_t yes, no; /* where the whole run leads */
    double cost;     /* of the cut from here */
    IndexAccess access;
} Head;

static double cost_from(const Head *heads, int64_t at) {
    return at == VERDICT_REJECT ? 0 : at == VERDICT_ACCEPT ? INFINITY : heads[at].cost;
}

static void find_heads(Vm *vm, const Tuple *tests, Head *heads, int64_t start) {
    heads[start].is_head = true;
    for (int64_t at = start; at >= 0; at--) {
        if (!heads[at].is_head) continue;
        int64_t last = at;
        for (int64_t next; vm_spend(vm, 1) && (next = next_conjunct(tests, last)) >= 0;) last = next;
        const Tuple *test = tuple_part(vm, tests, (size_t)last);
        heads[at].yes = jump_target(tests, tuple_int(test, NODE_YES));
        heads[at].no = jump_target(tests, tuple_int(test, NODE_NO));
        if (heads[at].yes >= 0) heads[heads[at].yes].is_head = true;
        if (heads[at].no >= 0) heads[heads[at].no].is_head = true;
    }
}

static bool is_optional(const Tuple *test) {
    return test && !node_is(test, NODE_REQUIRED);
}

/* An access that serves only required tests is no branch, but a plan of its own. */
static bool is_branch(Vm *vm, const IndexAccess *access) {
    for (size_t column = 0; column < access->equalities; column++)
        if (is_optional(access_equality(vm, access, column))) return true;
    return is_optional(access->range);
}

static void weigh_head(Vm *vm, const Tuple *run, Head *heads, int64_t at, bool is_in_order) {
    Head *head = &heads[at];
    double onward = cost_from(heads, head->yes), failing = cost_from(heads, head->no);
    if (isfinite(failing)) head->access = access_narrowest(vm, run, conjunction_at(vm, run, at), is_in_order);
    double served = is_branch(vm, &head->access) ? head->access.rows + head->access.setup : INFINITY;
    head->is_served = served < onward;
    /* The cut from `no` often lies within that from `yes`. Counting it twice only favours the shorter cut. */
    head->cost = failing + (head->is_served ? served : onward);
}

Union union_find(Vm *vm, const Tuple *run, bool is_in_order) {
    const Tuple *tests = tuple_part(vm, run, RUN_TESTS);
    int64_t start = jump_target(tests, (int64_t)tests->count - 1);
    Union found = {0};
    if (start < 0 || !heap_can_allocate(vm, tests->count, sizeof(Head) + sizeof(IndexAccess))) return found;
    Head *heads = scratch_memory(scratch_new(vm, tests->count * sizeof *heads));
    find_heads(vm, tests, heads, start);
    for (int64_t at = 0; at <= start && vm_spend(vm, 4); at++)
        if (heads[at].is_head) weigh_head(vm, run, heads, at, is_in_order);
    if (vm_faulted(vm) || !isfinite(heads[start].cost)) return found;

    found.branches = scratch_memory(scratch_new(vm, tests->count * sizeof(IndexAccess)));
    heads[start].is_in_cut = true;
    for (const Head *head = heads + start; head >= heads; head--) {
        if (!head->is_in_cut) continue;
        if (head->no >= 0) heads[head->no].is_in_cut = true;
        if (!head->is_served && head->yes >= 0) heads[head->yes].is_in_cut = true;
        if (!head->is_served) continue;
        found.branches[found.count++] = head->access;
        found.rows += head->access.rows;
        found.setup += head->access.setup;
    }
    return found;
}
