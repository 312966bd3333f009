#include "core/query/sieve.h"

#include "core/query/parts.h"

/* A sieve's node has these fields of a run's, in this order, and then the names of its slots. */
static const size_t kept_fields[] = {NODE_OPERATOR, NODE_MESSAGE, NODE_CONTEXT, NODE_OPERAND,
                                     NODE_FLAGS,    NODE_YES,     NODE_NO,      NODE_OTHER_KIND};

/* Stored numbers. */
enum { KEPT_FLAGS = 4, KEPT_OTHER_KIND = 7, KEPT_SLOTS = COUNT_OF(kept_fields) };
enum {
    SIEVE_CLASS,
    SIEVE_FAMILY,
    SIEVE_TESTS,
    SIEVE_ORDER,
    SIEVE_DESCENDING,
    SIEVE_LIMIT,
    SIEVE_OFFSET,
    SIEVE_FIELDS
};
enum { STRETCH_MAP, STRETCH_FROM, STRETCH_TO, STRETCH_IS_BACKWARD, STRETCH_IS_IN_ORDER, STRETCH_FIELDS };

Stretch *stretch_new(Vm *vm, Map *map, MapRange range, bool is_in_order) {
    Stretch *stretch = tuple_new(vm, STRETCH_FIELDS);
    tuple_set_part(vm, stretch, STRETCH_MAP, map);
    if (range.from.size) tuple_set(vm, stretch, STRETCH_FROM, text_new_binary(vm, range.from));
    if (range.to.size) tuple_set(vm, stretch, STRETCH_TO, text_new_binary(vm, range.to));
    tuple_set(vm, stretch, STRETCH_IS_BACKWARD, value_bool(range.backward));
    tuple_set(vm, stretch, STRETCH_IS_IN_ORDER, value_bool(is_in_order));
    return stretch;
}

Map *stretch_map(Vm *vm, const Stretch *stretch) {
    return tuple_map(vm, stretch, STRETCH_MAP);
}

MapRange stretch_range(Vm *vm, const Stretch *stretch) {
    return (MapRange){tuple_bytes(vm, stretch, STRETCH_FROM), tuple_bytes(vm, stretch, STRETCH_TO),
                      tuple_has(stretch, STRETCH_IS_BACKWARD)};
}

bool stretch_is_in_order(const Stretch *stretch) {
    return tuple_has(stretch, STRETCH_IS_IN_ORDER);
}

static void add_extents(Vm *vm, Tuple *stretches, const Class *class, bool is_in_order) {
    KeyBuilder end;
    key_init(&end, vm);
    key_add_id(&end, vm->next_oid);
    FOR_EACH_PART(vm, layout, class_layouts(vm, class)) {
        Map *extent = tuple_map(vm, layout, LAYOUT_EXTENT);
        tuple_append(vm, stretches,
                     cell_value(stretch_new(vm, extent, (MapRange){.to = key_bytes(&end)}, is_in_order)));
    }
}

static void add_ranges(Vm *vm, Tuple *stretches, const Tuple *plan, const Class *member, const Tuple *columns,
                       const Tuple *ranges) {
    Map *entries = tuple_map(vm, class_index_on(vm, member, columns), INDEX_ENTRIES);
    Reading reading = (Reading)tuple_int(plan, RUN_READING);
    /* A stretch has one direction, and one place for nil. */
    bool is_backward = reading == READ_GROUPED && tuple_int(plan, RUN_ORDERED_COLUMNS) == 1 &&
                       !tuple_int(plan, RUN_NEGATED),
         is_in_order = !tuple_has(plan, RUN_SORTS) && (reading == READ_FORWARD || is_backward);
    for (size_t at = 0; at + 1 < tuple_count(ranges) && vm_spend(vm, 16); at += 2) {
        MapRange range = {tuple_bytes(vm, ranges, at), tuple_bytes(vm, ranges, at + 1), is_backward};
        if (range.to.size > 0 && bytes_compare(range.from, range.to) >= 0) continue;
        /* Nil has the greatest key, but comes last in a descending order too. So it gets a stretch of its
         * own. */
        KeyBuilder nils;
        key_init(&nils, vm);
        key_add_raw(&nils, tuple_bytes(vm, tuple_part(vm, plan, RUN_PREFIXES), 0));
        column_add(&nils, VALUE_NIL);
        if (range.backward && bytes_compare(range.from, key_bytes(&nils)) < 0 &&
            (range.to.size == 0 || bytes_compare(key_bytes(&nils), range.to) < 0)) {
            MapRange rest = {key_bytes(&nils), range.to, false};
            tuple_append(vm, stretches, cell_value(stretch_new(vm, entries, rest, is_in_order)));
            range.to = key_bytes(&nils);
        }
        tuple_append(vm, stretches, cell_value(stretch_new(vm, entries, range, is_in_order)));
    }
}

Tuple *sieve_stretches(Vm *vm, const Tuple *plan) {
    Tuple *stretches = tuple_new(vm, 0);
    if (tuple_has(plan, RUN_EXHAUSTED) || tuple_held(plan, RUN_LIMIT) == value_fixnum(0)) return stretches;
    const Tuple *columns = tuple_part(vm, plan, RUN_COLUMNS), *branches = tuple_part(vm, plan, RUN_BRANCHES);
    FOR_EACH_PART(vm, member, tuple_part(vm, class_field(vm, plan, RUN_CLASS), CLASS_FAMILY)) {
        if (columns)
            add_ranges(vm, stretches, plan, member, columns, tuple_part(vm, plan, RUN_RANGES));
        else
            add_extents(vm, stretches, member, tuple_count(tuple_part(vm, plan, RUN_ORDER)) == 0);
        for (size_t at = 0; at < tuple_count(branches); at += BRANCH_FIELDS)
            add_ranges(vm, stretches, plan, member, tuple_part(vm, branches, at),
                       tuple_part(vm, branches, at + BRANCH_RANGES));
    }
    return stretches;
}

static Value keep_nodes(Vm *vm, Tuple *nodes) {
    Tuple *all = tuple_new(vm, 0);
    FOR_EACH_PART(vm, node, nodes) {
        Tuple *kept = tuple_new(vm, KEPT_SLOTS);
        for (size_t i = 0; i < KEPT_SLOTS; i++) tuple_set(vm, kept, i, tuple_held(node, kept_fields[i]));
        for (size_t i = NODE_SLOTS; i < node->count; i++) tuple_append(vm, kept, tuple_held(node, i));
        tuple_append(vm, all, cell_value(kept));
    }
    return cell_value(all);
}

/* New nodes for a run, which writes in them and takes their fields for resolved. */
static Value revive_nodes(Vm *vm, Tuple *all) {
    Tuple *nodes = tuple_new(vm, 0);
    FOR_EACH_PART(vm, kept, all) {
        Tuple *node = tuple_new(vm, NODE_SLOTS);
        for (size_t i = 0; i < KEPT_SLOTS; i++) tuple_set(vm, node, kept_fields[i], tuple_at(vm, kept, i));
        for (size_t i = KEPT_SLOTS; i < kept->count; i++)
            tuple_append(vm, node, cell_value(tuple_name(vm, kept, i)));
        tuple_append(vm, nodes, cell_value(node));
    }
    return cell_value(nodes);
}

void sieve_plan(Vm *vm, Tuple *run, bool can_accept) {
    if (!can_accept) tuple_set(vm, run, RUN_EXHAUSTED, VALUE_TRUE);
    /* An index that a migration may change would need all its instances updated first. Then no plan is
     * adopted, and the stretches are the extents. */
    if (can_accept) (void)plan_choose(vm, run);
    /* What the indexes cannot tell about kinds, the batches will. */
    (void)kinds_need_scan(vm, run, false);
}

const Tuple *plan_chosen_rows(Vm *vm, const Tuple *plan) {
    return tuple_has(plan, RUN_SEARCH) ? tuple_part(vm, plan, RUN_ROWS) : NULL;
}

Sieve *sieve_from_plan(Vm *vm, const Tuple *plan) {
    Sieve *sieve = tuple_new(vm, SIEVE_FIELDS);
    Class *class = class_field(vm, plan, RUN_CLASS);
    tuple_set_part(vm, sieve, SIEVE_CLASS, class);
    tuple_set_part(vm, sieve, SIEVE_FAMILY, tuple_copy(vm, tuple_part(vm, class, CLASS_FAMILY)));
    tuple_set(vm, sieve, SIEVE_TESTS, keep_nodes(vm, tuple_part(vm, plan, RUN_TESTS)));
    if (tuple_has(plan, RUN_ORDER))
        tuple_set(vm, sieve, SIEVE_ORDER, keep_nodes(vm, tuple_part(vm, plan, RUN_ORDER)));
    tuple_set(vm, sieve, SIEVE_DESCENDING, tuple_held(plan, RUN_DESCENDING));
    tuple_set(vm, sieve, SIEVE_LIMIT, tuple_held(plan, RUN_LIMIT));
    tuple_set(vm, sieve, SIEVE_OFFSET, tuple_held(plan, RUN_OFFSET));
    return sieve;
}

Value sieve_sift(Vm *vm, const Sieve *sieve, const Tuple *candidates) {
    Tuple *run = run_new(vm, class_field(vm, sieve, SIEVE_CLASS), GOAL_SIFT);
    tuple_set(vm, run, RUN_TESTS, revive_nodes(vm, tuple_part(vm, sieve, SIEVE_TESTS)));
    tuple_set(vm, run, RUN_ORDER, revive_nodes(vm, tuple_part(vm, sieve, SIEVE_ORDER)));
    tuple_set(vm, run, RUN_DESCENDING, tuple_held(sieve, SIEVE_DESCENDING));
    tuple_set_part(vm, run, RUN_BATCH, tuple_copy(vm, candidates));
    tuple_set(vm, run, RUN_EXHAUSTED, VALUE_TRUE);
    tuple_set(vm, run, RUN_SCANS, VALUE_FALSE);
    tuple_set(vm, run, RUN_SORTS, value_bool(tuple_has(sieve, SIEVE_ORDER)));
    tuple_set_part(vm, run, RUN_SORTED, sorted_map_new(vm));
    return run_start(vm, run, true);
}

Map *sifted_rows(Vm *vm, const Tuple *sifted) {
    Map *sorted = tuple_map(vm, sifted, RUN_SORTED);
    const Tuple *unsorted = tuple_part(vm, sifted, RUN_ROWS);
    for (size_t i = 0; i < tuple_count(unsorted); i++) {
        KeyBuilder key;
        key_init(&key, vm);
        key_add_id(&key, held_id(tuple_held(unsorted, i)));
        map_put_encoded(vm, sorted, key_bytes(&key), tuple_held(unsorted, i));
    }
    return sorted;
}

void sieve_learn(Vm *vm, Sieve *sieve, const Tuple *sifted) {
    const Tuple *tests = tuple_part(vm, sieve, SIEVE_TESTS), *used = tuple_part(vm, sifted, RUN_TESTS);
    for (size_t i = 0; i < tuple_count(tests); i++) {
        Tuple *test = tuple_part(vm, tests, i);
        const Tuple *copy = tuple_part(vm, used, i);
        if (tuple_int(test, KEPT_FLAGS) != tuple_int(copy, NODE_FLAGS))
            tuple_set(vm, test, KEPT_FLAGS, tuple_held(copy, NODE_FLAGS));
        if (tuple_held(test, KEPT_OTHER_KIND) == VALUE_NIL && tuple_held(copy, NODE_OTHER_KIND) != VALUE_NIL)
            tuple_set(vm, test, KEPT_OTHER_KIND, tuple_held(copy, NODE_OTHER_KIND));
    }
}

/* Only the fields that the functions below ask for. */
static Tuple *as_run(Vm *vm, const Sieve *sieve) {
    Tuple *run = tuple_new(vm, RUN_FIELDS);
    tuple_set(vm, run, RUN_CLASS, tuple_held(sieve, SIEVE_CLASS));
    tuple_set(vm, run, RUN_TESTS, revive_nodes(vm, tuple_part(vm, sieve, SIEVE_TESTS)));
    return run;
}

bool sieve_kinds_agree(Vm *vm, const Sieve *sieve) {
    return kinds_agree(vm, as_run(vm, sieve));
}

size_t sieve_most_rows(Vm *vm, const Sieve *sieve) {
    /* The count would include the rows that rules hide. */
    FOR_EACH_PART(vm, test, tuple_part(vm, sieve, SIEVE_TESTS))
        if (tuple_int(test, KEPT_FLAGS) & NODE_IS_RULE) return 0;
    size_t count = source_family_count(vm, as_run(vm, sieve));
    return count < sieve_limit(sieve) ? count : sieve_limit(sieve);
}

bool sieve_covers(Vm *vm, const Sieve *sieve, const Layout *layout) {
    return layout && tuple_int(layout, LAYOUT_INSTANCE_STATE) == INSTANCE_LIVE &&
           tuple_contains(vm, tuple_part(vm, sieve, SIEVE_FAMILY), tuple_value(layout_class(vm, layout)));
}

bool sieve_ranks(const Sieve *sieve) {
    return tuple_has(sieve, SIEVE_LIMIT) || tuple_has(sieve, SIEVE_OFFSET) || tuple_has(sieve, SIEVE_ORDER);
}

size_t sieve_limit(const Sieve *sieve) {
    return tuple_has(sieve, SIEVE_LIMIT)
               ? (size_t)tuple_int(sieve, SIEVE_OFFSET) + (size_t)tuple_int(sieve, SIEVE_LIMIT)
               : SIZE_MAX;
}

bool sieve_take_offset(Vm *vm, Sieve *sieve) {
    int64_t offset = tuple_int(sieve, SIEVE_OFFSET);
    if (offset > 0) tuple_set_int(vm, sieve, SIEVE_OFFSET, offset - 1);
    return offset > 0;
}
