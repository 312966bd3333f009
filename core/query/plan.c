/* Choosing an index. It can serve equalities on its first columns, then on the next one either a list of
 * values or any ranges and prefixes; and it gives the order if that is by just the columns that are left. */
#include "core/class/report.h"
#include "core/query/parts.h"
#include "core/types/sequence.h"

enum {
    SCORE_ORDER = 1,
    SCORE_RANGE = 4,
    SCORE_LIST = 6,
    SCORE_EQUALITY = 8,
    SCORE_EARLY_STOP = 5,
    SCORE_ONE_ROW = 1000
};

typedef struct {
    Tuple *columns;
    size_t equalities;
    Tuple *list; /* the test with `in` */
    bool has_range, gives_order;
    int score;
} Choice;

static bool is_range(const Tuple *test) {
    Operator op = node_operator(test);
    Value operand = tuple_held(test, NODE_OPERAND);
    if (op == OP_PREFIX) return value_is_keyed(operand);
    KeyKind kind = key_kind(operand);
    return op >= OP_LESS && op <= OP_AT_LEAST && kind >= KEY_NUMBER && kind <= KEY_BYTES &&
           value_is_keyed(operand);
}

static bool is_equality(const Tuple *test) {
    return node_operator(test) == OP_EQUAL && value_is_keyed(tuple_held(test, NODE_OPERAND));
}

static bool is_list(const Tuple *test) {
    return node_operator(test) == OP_IN && value_tag(tuple_held(test, NODE_OPERAND)) == TAG_MAP;
}

static bool constrains(Vm *vm, const Tuple *test, const Tuple *columns, size_t column) {
    return (tuple_int(test, NODE_FLAGS) & (NODE_REQUIRED | NODE_NEGATED)) == NODE_REQUIRED &&
           node_slot_count(test) == 1 && column < tuple_count(columns) &&
           tuple_name(vm, test, NODE_SLOTS) == tuple_name(vm, columns, column);
}

static Tuple *find_test(Vm *vm, const Tuple *run, const Tuple *columns, size_t column,
                        bool (*suits)(const Tuple *)) {
    FOR_EACH_PART(vm, test, tuple_part(vm, run, RUN_TESTS))
        if (constrains(vm, test, columns, column) && suits(test)) return test;
    return NULL;
}

static bool gives_order(Vm *vm, const Tuple *run, const Choice *choice) {
    Tuple *order = tuple_part(vm, run, RUN_ORDER);
    size_t left = tuple_count(choice->columns) - choice->equalities;
    if (choice->list || tuple_count(order) != left || (left > 1 && tuple_has(run, RUN_DESCENDING)))
        return false;
    for (size_t i = 0; i < left; i++) {
        Tuple *term = tuple_part(vm, order, i);
        if (node_operator(term) != OP_SLOT ||
            tuple_name(vm, term, NODE_SLOTS) != tuple_name(vm, choice->columns, choice->equalities + i))
            return false;
    }
    return true;
}

static Choice weigh(Vm *vm, const Tuple *run, const Tuple *index) {
    Choice choice = {.columns = tuple_part(vm, index, INDEX_COLUMNS)};
    bool has_nil = false;
    for (Tuple *test; (test = find_test(vm, run, choice.columns, choice.equalities, is_equality));
         choice.equalities++)
        has_nil |= tuple_held(test, NODE_OPERAND) == VALUE_NIL;
    choice.list = find_test(vm, run, choice.columns, choice.equalities, is_list);
    choice.has_range = !choice.list && find_test(vm, run, choice.columns, choice.equalities, is_range);
    choice.gives_order = gives_order(vm, run, &choice);
    choice.score = (int)choice.equalities * SCORE_EQUALITY + (choice.list ? SCORE_LIST : 0) +
                   (choice.has_range ? SCORE_RANGE : 0);
    if (choice.equalities < tuple_count(choice.columns)) {
        if (choice.gives_order) choice.score += tuple_has(run, RUN_LIMIT) ? SCORE_EARLY_STOP : SCORE_ORDER;
    } else if (!has_nil && index_is_unique(vm, index)) {
        choice.score += SCORE_ONE_ROW;
    } else {
        choice.score += choice.gives_order;
    }
    return choice;
}

static bool is_built_throughout(Vm *vm, const Class *class, const Tuple *columns) {
    FOR_EACH_PART(vm, member, tuple_part(vm, class, CLASS_FAMILY)) {
        Tuple *index = class_index_on(vm, member, columns);
        if (!index || !index_is_built(index)) return false;
    }
    return true;
}

/* Nil shares its key with unbound, which matches nothing, so a test for it is never covered. */
static void cover(Vm *vm, Tuple *test, bool involves_nil) {
    if (!involves_nil) tuple_set_int(vm, test, NODE_FLAGS, tuple_int(test, NODE_FLAGS) | NODE_COVERED);
}

static void key_from(KeyBuilder *key, Vm *vm, Bytes start) {
    key_init(key, vm);
    key_add_raw(key, start);
}

static Value key_value(KeyBuilder *key) {
    return text_new_binary(key->vm, key_bytes(key));
}

static void add_prefix_range(Vm *vm, Tuple *ranges, KeyBuilder *prefix) {
    tuple_append(vm, ranges, key_value(prefix));
    key_pass_prefix(prefix);
    tuple_append(vm, ranges, key_value(prefix));
}

static void narrow(Vm *vm, Tuple *range, Bytes prefix, const Tuple *test) {
    Operator op = node_operator(test);
    Value operand = tuple_held(test, NODE_OPERAND);
    char kind = (char)key_kind(operand);
    KeyBuilder from, to;
    key_from(&from, vm, prefix);
    key_from(&to, vm, prefix);
    if (op == OP_PREFIX) {
        if (!key_add_prefix(&from, operand) || !key_add_prefix(&to, operand)) return;
    } else {
        column_add(op >= OP_GREATER ? &from : &to, operand);
        key_add_raw(op >= OP_GREATER ? &to : &from, (Bytes){&kind, 1});
    }
    if (op == OP_GREATER) key_pass_prefix(&from);
    if (op != OP_LESS) key_pass_prefix(&to);
    Bytes end = tuple_bytes(vm, range, 1);
    if (bytes_compare(key_bytes(&from), tuple_bytes(vm, range, 0)) > 0)
        tuple_set(vm, range, 0, key_value(&from));
    if (end.size == 0 || bytes_compare(key_bytes(&to), end) < 0) tuple_set(vm, range, 1, key_value(&to));
}

static void add_list_ranges(Vm *vm, Tuple *ranges, Bytes prefix, Tuple *test) {
    bool has_nil = false;
    MapCursor cursor;
    for (bool more = map_seek(vm, tuple_map(vm, test, NODE_OPERAND), (MapRange){0}, NULL, &cursor); more;
         more = map_advance(&cursor)) {
        KeyBuilder key;
        key_from(&key, vm, prefix);
        key_add_raw(&key, cursor.key);
        add_prefix_range(vm, ranges, &key);
        has_nil |= cursor.held == VALUE_NIL;
    }
    cover(vm, test, has_nil);
}

static void set_ranges(Vm *vm, Tuple *run, const Choice *choice) {
    KeyBuilder key;
    key_init(&key, vm);
    for (size_t i = 0; i < choice->equalities; i++) {
        Tuple *test = find_test(vm, run, choice->columns, i, is_equality);
        column_add(&key, tuple_held(test, NODE_OPERAND));
        cover(vm, test, tuple_held(test, NODE_OPERAND) == VALUE_NIL);
    }
    Tuple *ranges = tuple_new(vm, 0);
    tuple_set_part(vm, run, RUN_RANGES, ranges);
    tuple_set(vm, run, RUN_PREFIX, key_value(&key));
    Bytes prefix = tuple_bytes(vm, run, RUN_PREFIX);
    if (choice->list) {
        add_list_ranges(vm, ranges, prefix, choice->list);
        return;
    }
    add_prefix_range(vm, ranges, &key);
    FOR_EACH_PART(vm, test, choice->has_range ? tuple_part(vm, run, RUN_TESTS) : NULL) {
        if (!constrains(vm, test, choice->columns, choice->equalities) || !is_range(test)) continue;
        narrow(vm, ranges, prefix, test);
        cover(vm, test, false);
    }
}

static void invert(char *bytes, size_t size) {
    if (size == 0 || (unsigned char)bytes[0] == KEY_LAST) return;
    for (size_t i = 0; i < size; i++) bytes[i] = (char)~bytes[i];
}

void sort_key_add(KeyBuilder *key, Value value, bool descending) {
    size_t start = key->size;
    column_add(key, value);
    if (descending) invert(key->data + start, key->size - start);
}

/* Turns the sort key at which the page before ended into a place in the index. */
static void resume(Vm *vm, Tuple *run, bool is_backward) {
    Bytes after = tuple_bytes(vm, run, RUN_AFTER), prefix = tuple_bytes(vm, run, RUN_PREFIX);
    KeyBuilder key;
    key_from(&key, vm, prefix);
    key_add_raw(&key, after);
    if (vm_faulted(vm)) return;
    if (is_backward) {
        invert(key.data + prefix.size, after.size - ID_KEY_BYTES);
        tuple_set(vm, run, RUN_GROUP, text_new_binary(vm, (Bytes){key.data, key.size - ID_KEY_BYTES}));
    }
    tuple_set(vm, run, RUN_LAST, key_value(&key));
}

static bool any_order_will_do(const Tuple *run) {
    Goal goal = (Goal)tuple_int(run, RUN_GOAL);
    return goal == GOAL_COUNT || ((goal == GOAL_MIN || goal == GOAL_MAX) && !tuple_has(run, RUN_LIMIT));
}

static Choice best_choice(Vm *vm, const Tuple *run) {
    Class *class = class_field(vm, run, RUN_CLASS);
    Choice best = {.gives_order = tuple_count(tuple_part(vm, run, RUN_ORDER)) == 0};
    FOR_EACH_PART(vm, index, tuple_part(vm, class, CLASS_INDEXES)) {
        Choice choice = weigh(vm, run, index);
        if (choice.score > best.score && is_built_throughout(vm, class, choice.columns)) best = choice;
    }
    return best;
}

static void order_by_extreme(Vm *vm, Tuple *run, bool does) {
    tuple_set(vm, run, RUN_ORDER, does ? tuple_held(run, RUN_TERMS) : VALUE_NIL);
    tuple_set(vm, run, RUN_DESCENDING, value_bool(does && tuple_int(run, RUN_GOAL) == GOAL_MAX));
    tuple_set(vm, run, RUN_LIMIT, does ? value_fixnum(1) : VALUE_NIL);
}

/* The least or greatest is the first in an index's order, unless another index would narrow the rows. */
static Choice choice_for_extreme(Vm *vm, Tuple *run, Choice unordered) {
    order_by_extreme(vm, run, true);
    Choice ordered = best_choice(vm, run);
    if (ordered.gives_order && (!unordered.columns || unordered.columns == ordered.columns)) return ordered;
    order_by_extreme(vm, run, false);
    return unordered;
}

void plan_choose(Vm *vm, Tuple *run) {
    bool takes_any_order = any_order_will_do(run);
    if (takes_any_order) tuple_set(vm, run, RUN_ORDER, VALUE_NIL);
    Choice best = best_choice(vm, run);
    if (takes_any_order && tuple_int(run, RUN_GOAL) != GOAL_COUNT) best = choice_for_extreme(vm, run, best);
    bool is_ordered = tuple_count(tuple_part(vm, run, RUN_ORDER)) > 0;
    set_ranges(vm, run, &best);
    tuple_set_part(vm, run, RUN_COLUMNS, best.columns);
    tuple_set(vm, run, RUN_SORTS, value_bool(is_ordered && !best.gives_order));

    Reading reading = READ_FORWARD;
    if (best.gives_order && is_ordered && tuple_has(run, RUN_DESCENDING))
        reading = READ_BACKWARD;
    else if (best.list || (!best.gives_order && !is_ordered && !any_order_will_do(run)))
        reading = READ_GATHERED;
    tuple_set_int(vm, run, RUN_READING, reading);
    if (!tuple_has(run, RUN_AFTER) || tuple_has(run, RUN_SORTS)) return;
    if (reading == READ_GATHERED)
        tuple_set(vm, run, RUN_LAST, tuple_held(run, RUN_AFTER));
    else
        resume(vm, run, reading == READ_BACKWARD);
}

Value plan_describe(Vm *vm, const Tuple *run) {
    Tuple *index = class_index_on(vm, class_field(vm, run, RUN_CLASS), tuple_part(vm, run, RUN_COLUMNS));
    size_t filters = 0;
    FOR_EACH_PART(vm, test, tuple_part(vm, run, RUN_TESTS)) filters += !node_is(test, NODE_COVERED);
    Map *plan = map_new(vm);
    report_put(vm, plan, "index", index ? index_name(vm, index) : VALUE_NIL);
    report_put_count(vm, plan, "filters", filters);
    report_put(vm, plan, "sorts", tuple_held(run, RUN_SORTS));
    return cell_value(plan);
}
