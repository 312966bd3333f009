/* Chooses an index, and the ranges of it to read.
 *
 * An index can serve equalities on its first columns. On the next column it can serve either a list of
 * values, or ranges and prefixes. It also gives the order, if the query is ordered by exactly the columns
 * after the equalities. */
#include "core/class/report.h"
#include "core/query/parts.h"
#include "core/types/date.h"
#include "core/types/number.h"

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
    Tuple *list;  /* the test with `in` */
    Tuple *range; /* or one of those with a range */
    bool gives_order;
    int score;
} Choice;

static bool is_range(const Tuple *test) {
    Operator op = node_operator(test);
    Value operand = tuple_held(test, NODE_OPERAND);
    if (op == OP_PREFIX) return value_is_keyed(operand);
    KeyKind kind = key_kind(operand);
    return operator_orders(op) && kind >= KEY_NUMBER && kind <= KEY_BYTES && value_is_keyed(operand);
}

static bool is_equality(const Tuple *test) {
    return node_operator(test) == OP_EQUAL && value_is_keyed(tuple_held(test, NODE_OPERAND));
}

static bool is_any(const Tuple *test) {
    return true;
}

static bool is_list(const Tuple *test) {
    return node_operator(test) == OP_IN && value_tag(tuple_held(test, NODE_OPERAND)) == TAG_MAP;
}

static bool constrains(Vm *vm, const Tuple *test, const Tuple *columns, size_t column) {
    return node_is(test, NODE_EARLY) && column < tuple_count(columns) &&
           tuple_name(vm, test, NODE_SLOTS) == tuple_name(vm, columns, column);
}

static Tuple *find_test(Vm *vm, const Tuple *run, const Tuple *columns, size_t column,
                        bool (*suits)(const Tuple *)) {
    if (column >= tuple_count(columns)) return NULL;
    const Tuple *tests = as_tuple(tuple_held(run, RUN_TESTS));
    const Symbol *slot = tuple_name(vm, columns, column);
    for (size_t i = 0; i < tuple_count(tests); i++) {
        Tuple *test = value_cell(tuple_held(tests, i));
        if (tuple_held(test, NODE_SLOTS) == cell_value(slot) && node_is(test, NODE_EARLY) && suits(test))
            return test;
    }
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
    if (!find_test(vm, run, choice.columns, 0, is_any) && !gives_order(vm, run, &choice)) return choice;
    bool has_nil = false;
    for (Tuple *test; (test = find_test(vm, run, choice.columns, choice.equalities, is_equality));
         choice.equalities++)
        has_nil |= tuple_held(test, NODE_OPERAND) == VALUE_NIL;
    choice.list = find_test(vm, run, choice.columns, choice.equalities, is_list);
    choice.range = choice.list ? NULL : find_test(vm, run, choice.columns, choice.equalities, is_range);
    choice.gives_order = gives_order(vm, run, &choice);
    choice.score = (int)choice.equalities * SCORE_EQUALITY + (choice.list ? SCORE_LIST : 0) +
                   (choice.range ? SCORE_RANGE : 0);
    if (choice.equalities < tuple_count(choice.columns)) {
        if (choice.gives_order) choice.score += tuple_has(run, RUN_LIMIT) ? SCORE_EARLY_STOP : SCORE_ORDER;
    } else if (!has_nil && index_is_unique(vm, index)) {
        choice.score += SCORE_ONE_ROW;
    } else {
        choice.score += choice.gives_order;
    }
    return choice;
}

bool index_is_built_throughout(Vm *vm, const Class *class, const Tuple *columns) {
    FOR_EACH_PART(vm, member, tuple_part(vm, class, CLASS_FAMILY)) {
        Tuple *index = class_index_on(vm, member, columns);
        if (!index || !index_is_built(vm, index)) return false;
    }
    return true;
}

static void key_from(KeyBuilder *key, Vm *vm, Bytes start) {
    key_init(key, vm);
    key_add_raw(key, start);
}

static Value key_value(KeyBuilder *key) {
    return text_new_binary(key->vm, key_bytes(key));
}

/* Works out the ranges of an index that hold the rows. Text and bytes are equal but have different keys, so
 * wherever the index has the counterpart (index.h) of an operand, there is a further range. */
typedef struct {
    Vm *vm;
    const Tuple *run;
    const Choice *choice;
    Tuple *prefixes, *ranges;
    bool column_has_vectors; /* in the column that may_have_counterparts last looked at */
    bool may_read_vectors;   /* a vector has the key of its raw bytes, but does not equal them */
} Ranging;

/* Whether the column may have the counterparts of keys of this kind. */
static bool may_have_counterparts(Ranging *ranging, size_t column, KeyKind kind) {
    if (kind != KEY_TEXT && kind != KEY_BYTES) return false;
    unsigned contents = source_contents(ranging->vm, ranging->run, ranging->choice->columns, column);
    ranging->column_has_vectors = contents & HOLDS_VECTOR;
    ranging->may_read_vectors |= kind == KEY_BYTES && ranging->column_has_vectors;
    return contents & (kind == KEY_TEXT ? HOLDS_BYTES : HOLDS_TEXT);
}

/* Turns the key's last value, which is at `start`, into its counterpart. False if no entry starts with the
 * result. */
static bool find_counterpart(Ranging *ranging, KeyBuilder *key, size_t start, size_t column) {
    if (vm_faulted(ranging->vm) || !may_have_counterparts(ranging, column, (unsigned char)key->data[start]))
        return false;
    column_swap_with_counterpart(key, start);
    KeyBuilder end;
    key_from(&end, ranging->vm, key_bytes(key));
    key_pass_prefix(&end);
    MapRange range = {key_bytes(key), key_bytes(&end), false};
    bool exists = source_any_row(ranging->vm, ranging->run, ranging->choice->columns, range) != VALUE_ABSENT;
    ranging->may_read_vectors |= exists && ranging->column_has_vectors;
    return exists;
}

static void add_prefix_range(const Ranging *ranging, Value prefix) {
    KeyBuilder end;
    key_from(&end, ranging->vm, text_bytes(value_cell(prefix)));
    key_pass_prefix(&end);
    tuple_append(ranging->vm, ranging->ranges, prefix);
    tuple_append(ranging->vm, ranging->ranges, key_value(&end));
}

static void add_bound(KeyBuilder *bound, Value operand, bool is_whole, bool as_counterpart) {
    size_t start = bound->size;
    if ((is_whole ? key_add(bound, operand) : key_add_prefix(bound, operand)) && as_counterpart)
        column_swap_with_counterpart(bound, start);
}

/* Narrows the last range by the test. `spelling` says whether a sequence is encoded as text or as bytes. */
static void narrow(const Ranging *ranging, Bytes prefix, const Tuple *test, KeyKind spelling) {
    Vm *vm = ranging->vm;
    Operator op = node_operator(test);
    Value operand = tuple_held(test, NODE_OPERAND);
    KeyKind kind = key_kind(operand);
    bool as_counterpart = kind >= KEY_TEXT && spelling >= KEY_TEXT && kind != spelling;
    KeyBuilder from, to;
    key_from(&from, vm, prefix);
    key_from(&to, vm, prefix);
    char first_byte = (char)(as_counterpart ? spelling : kind);
    if (op >= OP_GREATER)
        add_bound(&from, operand, op != OP_PREFIX, as_counterpart);
    else
        key_add_raw(&from, (Bytes){&first_byte, 1});
    if (op == OP_GREATER) key_pass_prefix(&from);
    if (value_is_nan(operand)) {
        key_add_raw(&to, (Bytes){&first_byte, 1});
    } else if (op == OP_GREATER || op == OP_AT_LEAST) {
        /* NaN is in no range. Its key is the greatest number key, and the only one with this prefix. */
        static const char below_nan[] = {KEY_NUMBER, (char)0xff, (char)0xff};
        key_add_raw(&to, kind == KEY_NUMBER ? (Bytes){below_nan, sizeof below_nan} : (Bytes){&first_byte, 1});
        if (kind != KEY_NUMBER) key_pass_prefix(&to);
    } else {
        add_bound(&to, operand, op != OP_PREFIX, as_counterpart);
        if (op != OP_LESS) key_pass_prefix(&to);
    }
    Tuple *ranges = ranging->ranges;
    size_t at = ranges->count - 2;
    Bytes end = tuple_bytes(vm, ranges, at + 1);
    if (bytes_compare(key_bytes(&from), tuple_bytes(vm, ranges, at)) > 0)
        tuple_set(vm, ranges, at, key_value(&from));
    if (end.size == 0 || bytes_compare(key_bytes(&to), end) < 0)
        tuple_set(vm, ranges, at + 1, key_value(&to));
}

static void add_narrowed_range(const Ranging *ranging, Value prefix, KeyKind spelling) {
    Vm *vm = ranging->vm;
    const Choice *choice = ranging->choice;
    add_prefix_range(ranging, prefix);
    FOR_EACH_PART(vm, test, vm_faulted(vm) ? NULL : tuple_part(vm, ranging->run, RUN_TESTS))
        if (constrains(vm, test, choice->columns, choice->equalities) && is_range(test))
            narrow(ranging, text_bytes(value_cell(prefix)), test, spelling);
}

static void add_list_ranges(Ranging *ranging, Bytes prefix) {
    Vm *vm = ranging->vm;
    MapCursor cursor;
    bool more =
        map_seek(vm, tuple_map(vm, ranging->choice->list, NODE_OPERAND), (MapRange){0}, NULL, &cursor);
    for (; more; more = map_advance(&cursor)) {
        KeyBuilder key;
        key_from(&key, vm, prefix);
        key_add_raw(&key, cursor.key);
        add_prefix_range(ranging, key_value(&key));
        if (find_counterpart(ranging, &key, prefix.size, ranging->choice->equalities))
            add_prefix_range(ranging, key_value(&key));
    }
}

/* Adds the ranges whose keys start with `key`, which holds the values of the columns before `column`. */
static void add_ranges(Ranging *ranging, KeyBuilder *key, size_t column) {
    Vm *vm = ranging->vm;
    const Choice *choice = ranging->choice;
    size_t start = key->size;
    if (column < choice->equalities) {
        column_add(
            key, tuple_held(find_test(vm, ranging->run, choice->columns, column, is_equality), NODE_OPERAND));
        add_ranges(ranging, key, column + 1);
        if (find_counterpart(ranging, key, start, column)) add_ranges(ranging, key, column + 1);
        key->size = start;
        return;
    }
    Value prefix = key_value(key);
    tuple_append(vm, ranging->prefixes, prefix);
    if (choice->list) {
        add_list_ranges(ranging, key_bytes(key));
    } else if (choice->range) {
        KeyKind kind = key_kind(tuple_held(choice->range, NODE_OPERAND)),
                counterpart = kind == KEY_TEXT ? KEY_BYTES : KEY_TEXT;
        add_narrowed_range(ranging, prefix, kind);
        if (!may_have_counterparts(ranging, column, kind) ||
            source_any_of_kinds(vm, ranging->run, choice->columns, key_bytes(key), counterpart,
                                counterpart) == VALUE_ABSENT)
            return;
        add_narrowed_range(ranging, prefix, counterpart);
        ranging->may_read_vectors |= ranging->column_has_vectors;
    } else {
        add_prefix_range(ranging, prefix);
    }
}

static void cover_tests(Vm *vm, const Tuple *run, const Choice *choice) {
    for (size_t i = 0; i < choice->equalities; i++)
        node_mark(vm, find_test(vm, run, choice->columns, i, is_equality), NODE_COVERED, true);
    if (choice->list) node_mark(vm, choice->list, NODE_COVERED, true);
    FOR_EACH_PART(vm, test, choice->range ? tuple_part(vm, run, RUN_TESTS) : NULL)
        if (constrains(vm, test, choice->columns, choice->equalities) && is_range(test))
            node_mark(vm, test, NODE_COVERED, true);
}

static void set_ranges(Vm *vm, Tuple *run, const Choice *choice) {
    Ranging ranging = {vm, run, choice, tuple_new_with_room(vm, 1), tuple_new_with_room(vm, 2), false, false};
    KeyBuilder key;
    key_init(&key, vm);
    add_ranges(&ranging, &key, 0);
    tuple_set_part(vm, run, RUN_PREFIXES, ranging.prefixes);
    tuple_set_part(vm, run, RUN_RANGES, ranging.ranges);
    tuple_set_int(vm, run, RUN_EQUALITIES, (int64_t)choice->equalities);
    if (!ranging.may_read_vectors) cover_tests(vm, run, choice);
}

/* Whether the index fails to give the order. Lists and Durations sort by value, but an index holds them by
 * id, since they can change without a write to the slot. */
static bool order_is_by_id(Vm *vm, const Tuple *run, const Choice *choice) {
    /* Only the first ordering column can be searched. For the later ones the recorded kinds decide. */
    for (size_t column = choice->equalities + 1; column < tuple_count(choice->columns); column++)
        if (source_contents(vm, run, choice->columns, column) & HOLDS_CHANGING) return true;
    return (source_contents(vm, run, choice->columns, choice->equalities) & HOLDS_CHANGING) &&
           source_any_of_kinds(vm, run, choice->columns,
                               tuple_bytes(vm, tuple_part(vm, run, RUN_PREFIXES), 0), KEY_REFERENCE,
                               KEY_REFERENCE) != VALUE_ABSENT;
}

static void invert(char *bytes, size_t size) {
    if (size == 0 || (unsigned char)bytes[0] == KEY_LAST) return;
    for (size_t i = 0; i < size; i++) bytes[i] = (char)~bytes[i];
}

static void add_mark(KeyBuilder *key, unsigned char mark, bool descending) {
    char byte = (char)(descending ? ~mark : mark);
    key_add_raw(key, (Bytes){&byte, 1});
}

static void add_sort_value(KeyBuilder *key, Value value, bool descending, size_t depth) {
    enum { SORT_DURATION = KEY_DATE + 8 };
    Vm *vm = key->vm;
    List *list = value_as(value, TAG_LIST);
    if (list && depth == KEY_MAX_DEPTH) {
        vm_fault(vm, ERR_LIMIT, "a key to order by cannot nest Lists more than %d deep", KEY_MAX_DEPTH);
    } else if (list) {
        /* The shorter first, as `compare` has them. */
        add_mark(key, KEY_LIST, descending);
        add_sort_value(key, value_fixnum((int64_t)list_size(list)), descending, depth);
        for (size_t i = 0; i < list_size(list) && !vm_faulted(vm) && vm_spend(vm, 1); i++)
            add_sort_value(key, list_at(vm, list, i), descending, depth + 1);
    } else {
        const Duration *duration = value_as(value, TAG_DURATION);
        if (duration) add_mark(key, SORT_DURATION, descending);
        size_t start = key->size;
        column_add(key, duration ? value_float(vm, duration->seconds) : value);
        if (descending) invert(key->data + start, key->size - start);
    }
}

void sort_key_add(KeyBuilder *key, Value value, bool descending) {
    add_sort_value(key, value, descending, 0);
}

/* Turns the sort key at which the previous page ended into a position in the index. */
static void resume(Vm *vm, Tuple *run, bool is_backward) {
    Bytes after = tuple_bytes(vm, run, RUN_AFTER),
          prefix = tuple_bytes(vm, tuple_part(vm, run, RUN_PREFIXES), 0);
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
        if (choice.score > best.score && index_is_built_throughout(vm, class, choice.columns)) best = choice;
    }
    return best;
}

static void order_by_extreme(Vm *vm, Tuple *run, bool does) {
    tuple_set(vm, run, RUN_ORDER, does ? tuple_held(run, RUN_TERMS) : VALUE_NIL);
    tuple_set(vm, run, RUN_DESCENDING, value_bool(does && tuple_int(run, RUN_GOAL) == GOAL_MAX));
    tuple_set(vm, run, RUN_LIMIT, does ? value_fixnum(1) : VALUE_NIL);
}

/* `min` and `max` can take the first row in an index's order, unless another index would narrow the rows. */
static Choice choice_for_extreme(Vm *vm, Tuple *run, Choice unordered) {
    order_by_extreme(vm, run, true);
    Choice ordered = best_choice(vm, run);
    if (ordered.gives_order && (!unordered.columns || unordered.columns == ordered.columns)) return ordered;
    order_by_extreme(vm, run, false);
    return unordered;
}

static Choice choose_index(Vm *vm, Tuple *run) {
    bool takes_any_order = any_order_will_do(run);
    if (takes_any_order) tuple_set(vm, run, RUN_ORDER, VALUE_NIL);
    Choice best = best_choice(vm, run);
    return takes_any_order && tuple_int(run, RUN_GOAL) != GOAL_COUNT ? choice_for_extreme(vm, run, best)
                                                                     : best;
}

static void choose_reading(Vm *vm, Tuple *run, const Choice *best) {
    bool is_ordered = tuple_count(tuple_part(vm, run, RUN_ORDER)) > 0,
         is_one_range = tuple_count(tuple_part(vm, run, RUN_RANGES)) == 2 && !best->list,
         gives_order = best->gives_order && is_one_range && !(is_ordered && order_is_by_id(vm, run, best));
    tuple_set(vm, run, RUN_SORTS, value_bool(is_ordered && !gives_order));
    Reading reading = READ_FORWARD;
    if (gives_order && is_ordered && tuple_has(run, RUN_DESCENDING))
        reading = READ_BACKWARD;
    else if (!is_one_range || (!gives_order && !is_ordered && !any_order_will_do(run)))
        reading = READ_GATHERED;
    tuple_set_int(vm, run, RUN_READING, reading);
    if (!tuple_has(run, RUN_AFTER) || tuple_has(run, RUN_SORTS)) return;
    if (reading == READ_GATHERED)
        tuple_set(vm, run, RUN_LAST, tuple_held(run, RUN_AFTER));
    else
        resume(vm, run, reading == READ_BACKWARD);
}

Tuple *plan_choose(Vm *vm, Tuple *run) {
    const Class *class = class_field(vm, run, RUN_CLASS);
    Tuple *settled = tuple_part(vm, run, RUN_COLUMNS), *outdated = NULL;
    Choice best = settled ? weigh(vm, run, class_index_on(vm, class, settled)) : choose_index(vm, run);
    tuple_set_part(vm, run, RUN_COLUMNS, best.columns);
    if (best.columns && !settled && tuple_int(run, RUN_GOAL) != GOAL_EXPLAIN)
        index_find_outdated(vm, class, best.columns, &outdated);
    if (outdated) return outdated;
    set_ranges(vm, run, &best);
    choose_reading(vm, run, &best);
    return NULL;
}

Value plan_describe(Vm *vm, Tuple *run) {
    Tuple *index = class_index_on(vm, class_field(vm, run, RUN_CLASS), tuple_part(vm, run, RUN_COLUMNS));
    size_t filters = 0;
    FOR_EACH_PART(vm, test, tuple_part(vm, run, RUN_TESTS)) filters += !node_is(test, NODE_COVERED);
    Map *plan = map_new(vm);
    report_put(vm, plan, "index", index ? index_name(vm, index) : VALUE_NIL);
    report_put_count(vm, plan, "filters", filters);
    report_put(vm, plan, "sorts", tuple_held(run, RUN_SORTS));
    report_put(vm, plan, "scan",
               index ? VALUE_NIL : text_new(vm, bytes_of(scan_is_possible(vm, run) ? "records" : "objects")));
    return cell_value(plan);
}
