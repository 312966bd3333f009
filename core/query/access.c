/* Matches tests to the columns of an index, and estimates how many rows the index would give. */
#include "core/class/index_each.h"
#include "core/query/plan.h"
#include "core/types/map_count.h"

/* ---- Conjunctions ---- */

static Tuple *test_at(const Tuple *tests, int64_t at) {
    return value_cell(tuple_held(tests, (size_t)at));
}

int64_t jump_target(const Tuple *tests, int64_t jump) {
    while (jump >= 0 && node_operator(test_at(tests, jump)) == OP_CONSTANT) {
        const Tuple *test = test_at(tests, jump);
        jump = tuple_int(test, test_passes(test, tuple_held(test, NODE_OPERAND)) ? NODE_YES : NODE_NO);
    }
    return jump;
}

int64_t next_conjunct(const Tuple *tests, int64_t at) {
    const Tuple *test = test_at(tests, at);
    int64_t next = jump_target(tests, tuple_int(test, NODE_YES));
    bool fails_alike = next >= 0 && jump_target(tests, tuple_int(test_at(tests, next), NODE_NO)) ==
                                        jump_target(tests, tuple_int(test, NODE_NO));
    return fails_alike ? next : -1;
}

static bool is_servable(const Tuple *test) {
    return node_is(test, NODE_IS_STORED) && !node_is(test, NODE_NEGATED);
}

Tuple *conjunction_at(Vm *vm, const Tuple *run, int64_t head) {
    const Tuple *tests = value_cell(tuple_held(run, RUN_TESTS));
    Tuple *conjunction = tuple_new_with_room(vm, head < 0 ? tests->count : 4);
    for (int64_t at = head; at >= 0 && vm_spend(vm, 1); at = next_conjunct(tests, at))
        if (is_servable(test_at(tests, at))) tuple_append(vm, conjunction, tuple_held(tests, (size_t)at));
    const Tuple *required = head < 0 ? tests : tuple_part(vm, run, RUN_CONJUNCTION);
    for (size_t at = 0; at < tuple_count(required); at++) {
        const Tuple *test = test_at(required, (int64_t)at);
        if (is_servable(test) && node_is(test, NODE_REQUIRED))
            tuple_append(vm, conjunction, cell_value(test));
    }
    vm_spend(vm, conjunction->count);
    return conjunction;
}

/* ---- Tests and columns ---- */

static bool is_range(Vm *vm, const Tuple *test, ColumnForm form) {
    Operator op = node_operator(test);
    Value operand = tuple_held(test, NODE_OPERAND);
    if (form != COLUMN_PLAIN || node_is(test, NODE_IS_PATH) || !value_is_keyed(operand)) return false;
    KeyKind kind = key_kind(operand);
    return op == OP_PREFIX || (operator_orders(op) && kind >= KEY_NUMBER && kind <= KEY_BYTES);
}

Value test_sole_value(Vm *vm, const Tuple *test) {
    bool is_path = node_is(test, NODE_IS_PATH);
    Value operand = tuple_held(test, is_path ? NODE_TARGETS : NODE_OPERAND);
    Operator op = is_path ? OP_IN : node_operator(test);
    if (op == OP_EQUAL || op == OP_ANY_CASE) return value_is_keyed(operand) ? operand : VALUE_ABSENT;
    Map *members = op == OP_IN ? value_as(operand, TAG_MAP) : NULL;
    MapCursor cursor;
    return members && map_size(vm, members) == 1 && map_seek(vm, members, (MapRange){0}, NULL, &cursor)
               ? vm_resolve(vm, cursor.held)
               : VALUE_ABSENT;
}

static bool is_equality(Vm *vm, const Tuple *test, ColumnForm form) {
    bool ignores_case = node_operator(test) == OP_ANY_CASE && !node_is(test, NODE_IS_PATH);
    return (form == COLUMN_CASELESS || (form == COLUMN_PLAIN && !ignores_case)) &&
           test_sole_value(vm, test) != VALUE_ABSENT;
}

static bool is_list(Vm *vm, const Tuple *test, ColumnForm form) {
    if (node_is(test, NODE_IS_PATH) || form == COLUMN_WORDS) return false;
    Value operand = tuple_held(test, NODE_OPERAND);
    Operator op = node_operator(test);
    if (form == COLUMN_EACH) return op == OP_CONTAINS && item_is_keyed(operand);
    return (op == OP_IN || (op == OP_ANY_CASE && form == COLUMN_CASELESS)) && value_tag(operand) == TAG_MAP;
}

static bool is_path(Vm *vm, const Tuple *test, ColumnForm form) {
    return form == COLUMN_PLAIN && node_is(test, NODE_IS_PATH) &&
           tuple_held(test, NODE_TARGETS) != VALUE_FALSE;
}

static Tuple *find_test(Vm *vm, const IndexAccess *access, size_t column,
                        bool (*suits)(Vm *, const Tuple *, ColumnForm)) {
    if (column >= tuple_count(access->columns)) return NULL;
    Value slot = cell_value(column_slot(vm, access->columns, column));
    for (size_t i = 0; i < access->conjunction->count; i++) {
        Tuple *test = test_at(access->conjunction, (int64_t)i);
        if (tuple_held(test, NODE_SLOTS) == slot && suits(vm, test, column_form(vm, access->columns, column)))
            return test;
    }
    return NULL;
}

Tuple *access_equality(Vm *vm, const IndexAccess *access, size_t column) {
    return access_lists(access, column) ? access->list : find_test(vm, access, column, is_equality);
}

bool access_serves_range(Vm *vm, const IndexAccess *access, const Tuple *test) {
    return access->range && tuple_held(test, NODE_SLOTS) == tuple_held(access->range, NODE_SLOTS) &&
           is_range(vm, test, COLUMN_PLAIN);
}

static bool is_any(Vm *vm, const Tuple *test, ColumnForm form) {
    return true;
}

IndexAccess access_through(Vm *vm, const Tuple *conjunction, const Tuple *index) {
    IndexAccess access = {.conjunction = conjunction, .columns = tuple_part(vm, index, INDEX_COLUMNS)};
    if (!find_test(vm, &access, 0, is_any)) return access;
    bool has_nil = false;
    for (Tuple *test; (test = access_equality(vm, &access, access.equalities)); access.equalities++)
        has_nil |= test_sole_value(vm, test) == VALUE_NIL;
    access.is_one_row =
        access.equalities == tuple_count(access.columns) && !has_nil && index_is_unique(vm, index);
    access.list = find_test(vm, &access, access.equalities, is_list);
    if (!access.list && access.equalities == 0 && !find_test(vm, &access, 0, is_range))
        access.list = find_test(vm, &access, 0, is_path);
    access.list_column = access.equalities;
    while (access.list && access_equality(vm, &access, access.equalities)) access.equalities++;
    access.range = find_test(vm, &access, access.equalities, is_range);
    return access;
}

bool access_awaits_targets(const IndexAccess *access) {
    return access->list && node_is(access->list, NODE_IS_PATH) &&
           value_tag(tuple_held(access->list, NODE_TARGETS)) != TAG_MAP;
}

void access_cover_tests(Vm *vm, const IndexAccess *access) {
    if (access->has_strays) return;
    for (size_t i = 0; i < access->equalities; i++) {
        Tuple *test = access_equality(vm, access, i);
        if (column_form(vm, access->columns, i) != COLUMN_CASELESS && !node_is(test, NODE_IS_PATH))
            node_mark(vm, test, NODE_COVERED, true);
    }
    for (size_t i = 0; access->range && i < access->conjunction->count; i++) {
        Tuple *test = test_at(access->conjunction, (int64_t)i);
        if (access_serves_range(vm, access, test)) node_mark(vm, test, NODE_COVERED, true);
    }
}

bool index_is_built_throughout(Vm *vm, const Class *class, const Tuple *columns) {
    FOR_EACH_PART(vm, member, tuple_part(vm, class, CLASS_FAMILY)) {
        Tuple *index = class_index_on(vm, member, columns);
        if (!index || !index_is_built(vm, index)) return false;
    }
    return true;
}

/* ---- Estimates ---- */

double family_size(Vm *vm, const Tuple *run) {
    Observer *reads = vm->reads;
    vm->reads = NULL;
    size_t count = source_family_count(vm, run);
    vm->reads = reads;
    return (double)count;
}

/* The targets are taken to have an even share of the rows that refer to their class. */
static void estimate_through_path(Vm *vm, const Tuple *run, IndexAccess *access) {
    enum { ROWS_FOR_A_MATCH = 10 }; /* a guess, where no index tells */
    const Tuple *inner = path_inner_run(vm, run, access->list);
    IndexAccess first = access_narrowest(vm, inner, conjunction_at(vm, inner, -1), false);
    double all = family_size(vm, inner), targets = first.columns ? first.rows : all / ROWS_FOR_A_MATCH;
    access->rows = all > 0 ? family_size(vm, run) * targets / all : 0;
    access->setup = targets + (first.columns ? first.setup + targets * COST_OF_ENTRY : all * COST_OF_RECORD);
}

void access_estimate(Vm *vm, const Tuple *run, IndexAccess *access) {
    enum { MOST_SAMPLES = 32 };
    if (access_awaits_targets(access)) {
        estimate_through_path(vm, run, access);
        return;
    }
    access_find_ranges(vm, run, access);
    size_t count = tuple_count(access->ranges) / 2, samples = count < MOST_SAMPLES ? count : MOST_SAMPLES,
           rows = 0;
    FOR_EACH_PART(vm, member, tuple_part(vm, class_field(vm, run, RUN_CLASS), CLASS_FAMILY)) {
        Map *entries = tuple_map(vm, class_index_on(vm, member, access->columns), INDEX_ENTRIES);
        for (size_t i = 0; i < samples && vm_spend(vm, 16); i++)
            rows += map_estimate(vm, entries, range_in(vm, access->ranges, i * count / samples));
    }
    access->rows = samples > 0 ? (double)rows * (double)count / (double)samples : 0;
}

IndexAccess access_narrowest(Vm *vm, const Tuple *run, const Tuple *conjunction, bool is_in_order) {
    const Class *class = class_field(vm, run, RUN_CLASS);
    IndexAccess best = {.conjunction = conjunction};
    FOR_EACH_PART(vm, index, tuple_part(vm, class, CLASS_INDEXES)) {
        IndexAccess access = access_through(vm, conjunction, index);
        if (!access_narrows(&access) || !index_is_built_throughout(vm, class, access.columns)) continue;
        if (is_in_order && !ordering_of_branch(vm, run, &access).is_whole) continue;
        access_estimate(vm, run, &access);
        if (!best.columns || access.rows + access.setup < best.rows + best.setup) best = access;
    }
    return best;
}
