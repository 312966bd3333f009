/* Sort keys, and how far an index gives a query's order. */
#include <limits.h>

#include "core/query/formula.h"
#include "core/query/plan.h"
#include "core/types/date.h"

/* ---- Sort keys ---- */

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

size_t column_size(Vm *vm, Bytes key) {
    unsigned kind = key.size > 0 ? (unsigned char)key.data[0] : KEY_LIST_END;
    if (kind == KEY_LAST) return 1;
    if (kind == KEY_REFERENCE) return key.size < ID_KEY_BYTES ? 0 : ID_KEY_BYTES;
    Bytes rest = key;
    return kind >= KEY_FALSE && kind <= KEY_BYTES && key_take(vm, &rest) != VALUE_ABSENT
               ? key.size - rest.size
               : 0;
}

void sort_key_add_columns(KeyBuilder *key, Bytes columns, unsigned falling, unsigned negated) {
    for (; falling; falling >>= 1, negated >>= 1) {
        Bytes value = {columns.data, column_size(key->vm, columns)};
        bool is_last = bytes_compare(value, group_tail_mark(negated & 1)) >= 0;
        if (is_last) add_mark(key, UCHAR_MAX, false);
        size_t start = key->size;
        key_add_raw(key, value);
        if ((falling & 1) && !is_last) invert(key->data + start, key->size - start);
        columns = bytes_after(columns, value.size);
    }
    key_add_raw(key, columns);
}

/* ---- Keys and columns ---- */

static Value plain_slot(const Tuple *term) {
    bool is_plain = node_operator(term) == OP_SLOT && !node_is(term, NODE_IS_PATH);
    return is_plain ? tuple_held(term, NODE_SLOTS) : VALUE_ABSENT;
}

/* The slot, if the term is like `-age`. */
static Value negated_slot(Vm *vm, const Tuple *term) {
    if (node_operator(term) != OP_EXPRESSION || node_slot_count(term) != 1) return VALUE_ABSENT;
    Span span = {value_as(tuple_at(vm, term, NODE_MESSAGE), TAG_MESSAGE), NULL};
    const Message *minus = span_unwrap(vm, &span);
    if (minus != span.first || !message_is(minus, "-", 1)) return VALUE_ABSENT;
    span = (Span){message_argument(vm, minus, 0), NULL};
    const Message *name = span_unwrap(vm, &span);
    Value context = tuple_at(vm, term, NODE_CONTEXT);
    bool is_plain = name && name == span.first && !name->arguments &&
                    name->name == tuple_name(vm, term, NODE_SLOTS) &&
                    method_is_built_in(vm_lookup(vm, &context, minus->name, NULL), minus->name);
    return is_plain ? tuple_held(term, NODE_SLOTS) : VALUE_ABSENT;
}

/* The test that gives the term one value in all of the access's rows, or NULL. */
static const Tuple *fixing_test(Vm *vm, const IndexAccess *access, const Tuple *term) {
    for (size_t i = 0; i < access->equalities; i++)
        if (!access_lists(access, i) && cell_value(tuple_name(vm, access->columns, i)) == plain_slot(term))
            return access_equality(vm, access, i);
    return NULL;
}

Ordering ordering_of(Vm *vm, const Tuple *run, const IndexAccess *access) {
    Ordering ordering = {0};
    const Tuple *order = tuple_part(vm, run, RUN_ORDER);
    size_t left = tuple_count(access->columns) - access->equalities, at = 0;
    for (; at < tuple_count(order); at++) {
        const Tuple *term = tuple_part(vm, order, at);
        if (fixing_test(vm, access, term)) {
            ordering.skips_keys = true;
            continue;
        }
        if (ordering.columns == left) break;
        Value column = cell_value(tuple_name(vm, access->columns, access->equalities + ordering.columns));
        bool descends = term_descends(run, term), is_negated = plain_slot(term) != column;
        if (is_negated && (descends || negated_slot(vm, term) != column)) break;
        ordering.falling |= (unsigned)(descends || is_negated) << ordering.columns;
        ordering.negated |= (unsigned)is_negated << ordering.columns++;
    }
    ordering.is_whole = at == tuple_count(order) && ordering.columns == left;
    return ordering;
}

/* Lists and Durations sort by value, but an index holds them by id, since they can change without a write to
 * the slot. Only the first ordering column can be searched for them. For the later ones the recorded kinds
 * decide. */
static bool column_is_in_order(Vm *vm, const Tuple *run, const IndexAccess *access, size_t column,
                               bool is_negated) {
    unsigned contents = source_contents(vm, run, access->columns, access->equalities + column);
    if (is_negated) return !(contents & ~(HOLDS_NUMBER | HOLDS_FLOAT | HOLDS_DECIMAL));
    if (!(contents & HOLDS_CHANGING)) return true;
    for (size_t i = 0; column == 0 && i < tuple_count(access->prefixes); i++)
        if (source_any_of_kinds(vm, run, access->columns, tuple_bytes(vm, access->prefixes, i), KEY_REFERENCE,
                                KEY_REFERENCE) != VALUE_ABSENT)
            return false;
    return column == 0;
}

bool ordering_may_merge(Vm *vm, const Tuple *run, size_t range_count) {
    size_t classes = tuple_count(tuple_part(vm, class_field(vm, run, RUN_CLASS), CLASS_FAMILY));
    return tuple_has(run, RUN_LIMIT) && tuple_int(run, RUN_GOAL) != GOAL_PLAN && !run_takes_any_order(run) &&
           range_count * classes <= MOST_MERGED;
}

void ordering_confirm(Vm *vm, const Tuple *run, IndexAccess *access, Ordering *ordering) {
    /* The run plans again once it has the targets. */
    bool awaits = access_awaits_targets(access);
    if (!awaits) access_find_ranges(vm, run, access);
    size_t count = tuple_count(access->ranges) / 2;
    if (count != 1 && (ordering->skips_keys || !ordering_may_merge(vm, run, count)))
        *ordering = (Ordering){0};
    for (size_t column = 0; column < ordering->columns; column++) {
        if (column_is_in_order(vm, run, access, column, ordering->negated >> column & 1)) continue;
        unsigned kept = (1U << column) - 1;
        *ordering = (Ordering){column, ordering->falling & kept, ordering->negated & kept, false,
                               ordering->skips_keys};
    }
}

Ordering ordering_of_branch(Vm *vm, const Tuple *run, IndexAccess *access) {
    Ordering ordering = ordering_of(vm, run, access);
    if (ordering.is_whole) ordering_confirm(vm, run, access, &ordering);
    return ordering.is_whole && !ordering.skips_keys ? ordering : (Ordering){0};
}

/* ---- Cursors ---- */

/* Moves the first value of the sort key to the end of the index's key. */
static bool take_column(KeyBuilder *key, Bytes *sort_key, bool is_falling) {
    size_t start = key->size;
    key_add_raw(key, *sort_key);
    if (is_falling) invert(key->data + start, key->size - start);
    size_t size = column_size(key->vm, bytes_after(key_bytes(key), start));
    key->size = start + size;
    *sort_key = bytes_after(*sort_key, size);
    return size > 0;
}

/* Steps over a value that the index's prefix has too. */
static bool pass_fixed(Vm *vm, Bytes *sort_key, const Tuple *test, bool descends) {
    KeyBuilder fixed;
    key_init(&fixed, vm);
    sort_key_add(&fixed, test_sole_value(vm, test), descends);
    if (!bytes_have_prefix(*sort_key, key_bytes(&fixed))) return false;
    *sort_key = bytes_after(*sort_key, fixed.size);
    return true;
}

bool ordering_resume(Vm *vm, Tuple *run, const IndexAccess *access, Ordering ordering) {
    Bytes after = tuple_bytes(vm, run, RUN_AFTER);
    const Tuple *order = tuple_part(vm, run, RUN_ORDER);
    KeyBuilder key;
    key_from(&key, vm, source_key_prefix(vm, run));
    size_t group_end = 0;
    for (size_t at = 0, column = 0;
         at < tuple_count(order) && (ordering.is_whole || column < ordering.columns); at++) {
        const Tuple *term = tuple_part(vm, order, at), *fixing = fixing_test(vm, access, term);
        bool is_falling = !fixing && (ordering.falling >> column++ & 1);
        if (fixing ? !pass_fixed(vm, &after, fixing, term_descends(run, term))
                   : !take_column(&key, &after, is_falling))
            return false;
        if (is_falling) group_end = key.size;
    }
    if (vm_faulted(vm) || (ordering.is_whole && after.size != ID_KEY_BYTES)) return false;
    /* Rows that must yet be sorted are read from the first that ties with the cursor. */
    if (ordering.is_whole) key_add_raw(&key, after);
    if (group_end > 0) tuple_set(vm, run, RUN_GROUP, text_new_binary(vm, (Bytes){key.data, group_end}));
    tuple_set(vm, run, RUN_LAST, key_value(&key));
    return true;
}
