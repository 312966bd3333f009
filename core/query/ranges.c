/* Works out the ranges of an index that hold an access's rows. Text and bytes are equal but have different
 * keys, so wherever the index has the counterpart (index.h) of an operand, there is a further range. */
#include "core/query/plan.h"
#include "core/types/number.h"

typedef struct {
    Vm *vm;
    const Tuple *run;
    const IndexAccess *access;
    Tuple *prefixes, *ranges;
    bool column_has_vectors; /* in the column that may_have_counterparts last looked at */
    bool has_strays; /* such as a vector, which has the key of its raw bytes but does not equal them */
} Ranging;

/* Whether the column may have the counterparts of keys of this kind. */
static bool may_have_counterparts(Ranging *ranging, size_t column, KeyKind kind) {
    if ((kind != KEY_TEXT && kind != KEY_BYTES) ||
        column_form(ranging->vm, ranging->access->columns, column) != COLUMN_PLAIN)
        return false;
    unsigned contents = source_contents(ranging->vm, ranging->run, ranging->access->columns, column);
    ranging->column_has_vectors = contents & HOLDS_VECTOR;
    ranging->has_strays |= kind == KEY_BYTES && ranging->column_has_vectors;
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
    bool exists = source_any_row(ranging->vm, ranging->run, ranging->access->columns, range) != VALUE_ABSENT;
    ranging->has_strays |= exists && ranging->column_has_vectors;
    return exists;
}

static void add_prefix_range(const Ranging *ranging, Value prefix) {
    KeyBuilder end;
    key_from(&end, ranging->vm, text_bytes(value_cell(prefix)));
    key_pass_prefix(&end);
    tuple_append(ranging->vm, ranging->prefixes, prefix);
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
    const IndexAccess *access = ranging->access;
    add_prefix_range(ranging, prefix);
    for (size_t i = 0; i < access->conjunction->count && !vm_faulted(vm); i++) {
        const Tuple *test = tuple_part(vm, access->conjunction, i);
        if (access_serves_range(vm, access, test))
            narrow(ranging, text_bytes(value_cell(prefix)), test, spelling);
    }
}

/* The rows whose List has the item, and those that the index could not enter by their items. */
static void add_item_ranges(Ranging *ranging) {
    Vm *vm = ranging->vm;
    const IndexAccess *access = ranging->access;
    KeyBuilder key;
    key_init(&key, vm);
    column_add_in_form(&key, COLUMN_EACH, tuple_held(access->list, NODE_OPERAND));
    add_prefix_range(ranging, key_value(&key));
    if (source_any_of_kinds(vm, ranging->run, access->columns, bytes_of(""), KEY_LAST, KEY_LAST) ==
        VALUE_ABSENT)
        return;
    add_prefix_range(ranging, text_new_binary(vm, (Bytes){&(char){(char)KEY_LAST}, 1}));
    ranging->has_strays = true;
}

static void add_ranges(Ranging *ranging, KeyBuilder *key, size_t column);

/* Adds the ranges for the key's last value, which is at `start`, and takes that value off again. */
static void add_ranges_of_value(Ranging *ranging, KeyBuilder *key, size_t start, size_t column) {
    add_ranges(ranging, key, column + 1);
    if (find_counterpart(ranging, key, start, column)) add_ranges(ranging, key, column + 1);
    key->size = start;
}

static void add_list_ranges(Ranging *ranging, KeyBuilder *key, size_t column) {
    Vm *vm = ranging->vm;
    const IndexAccess *access = ranging->access;
    ColumnForm form = column_form(vm, access->columns, column);
    if (form == COLUMN_EACH) {
        add_item_ranges(ranging);
        return;
    }
    Map *members =
        tuple_map(vm, access->list, node_is(access->list, NODE_IS_PATH) ? NODE_TARGETS : NODE_OPERAND);
    size_t start = key->size;
    MapCursor cursor;
    for (bool more = map_seek(vm, members, (MapRange){0}, NULL, &cursor); more; more = map_advance(&cursor)) {
        if (form == COLUMN_PLAIN)
            key_add_raw(key, cursor.key);
        else
            column_add_in_form(key, form, vm_resolve(vm, cursor.held));
        add_ranges_of_value(ranging, key, start, column);
    }
}

/* An index with a derived column starts with keys that are no row's (index.h). The range of a whole index
 * must leave them out. */
static void pass_own_keys(const Ranging *ranging) {
    Vm *vm = ranging->vm;
    const Tuple *columns = ranging->access->columns;
    for (size_t column = 0; column < tuple_count(columns); column++)
        if (column_form(vm, columns, column) != COLUMN_PLAIN)
            tuple_set(vm, ranging->ranges, 0, text_new_binary(vm, (Bytes){&(char){KEY_NIL}, 1}));
}

/* Adds the ranges whose keys start with `key`, which holds the values of the columns before `column`. */
static void add_ranges(Ranging *ranging, KeyBuilder *key, size_t column) {
    Vm *vm = ranging->vm;
    const IndexAccess *access = ranging->access;
    size_t start = key->size;
    if (access_lists(access, column)) {
        add_list_ranges(ranging, key, column);
        return;
    }
    if (column < access->equalities) {
        column_add_in_form(key, column_form(vm, access->columns, column),
                           test_sole_value(vm, access_equality(vm, access, column)));
        add_ranges_of_value(ranging, key, start, column);
        return;
    }
    Value prefix = key_value(key);
    if (access->range) {
        KeyKind kind = key_kind(tuple_held(access->range, NODE_OPERAND)),
                counterpart = kind == KEY_TEXT ? KEY_BYTES : KEY_TEXT;
        add_narrowed_range(ranging, prefix, kind);
        if (!may_have_counterparts(ranging, column, kind) ||
            source_any_of_kinds(vm, ranging->run, access->columns, key_bytes(key), counterpart,
                                counterpart) == VALUE_ABSENT)
            return;
        add_narrowed_range(ranging, prefix, counterpart);
        ranging->has_strays |= ranging->column_has_vectors;
    } else {
        add_prefix_range(ranging, prefix);
        if (start == 0) pass_own_keys(ranging);
    }
}

void access_find_ranges(Vm *vm, const Tuple *run, IndexAccess *access) {
    if (access->ranges) return;
    Ranging ranging = {vm, run, access, tuple_new_with_room(vm, 1), tuple_new_with_room(vm, 2), false, false};
    KeyBuilder key;
    key_init(&key, vm);
    add_ranges(&ranging, &key, 0);
    access->prefixes = ranging.prefixes;
    access->ranges = ranging.ranges;
    access->has_strays = ranging.has_strays;
}
