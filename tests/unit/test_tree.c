/* Lists and Maps against plain arrays, through commit, rollback, replay, sweeps and eviction.
 * SLOTDB_TREE_SEEDS runs more seeds, from SLOTDB_TREE_FIRST_SEED on. */
#include "tests/unit/unit.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/heap/check.h"
#include "core/types/date.h"
#include "core/types/list.h"
#include "core/types/map.h"
#include "core/types/order.h"
#include "core/types/tree/codec.h"
#include "core/types/tree/tree.h"
#include "tests/lang/runner/sandbox.h"

enum { MOST_ENTRIES = 2000, LOG_BOUND = 8000, ENTRY_FRAMING = 24, LONGEST_KEY = 700 };

/* An item is known by a number; in a Map, `numbers` has one for each possible key, 0 if it is absent. */
typedef struct {
    size_t size;
    uint32_t numbers[MOST_ENTRIES];
} Model;

typedef struct {
    Sandbox *sandbox;
    uint64_t random;
    bool keyed, has_long_keys;
    size_t key_padding, item_padding;
    Model model;
} Trial;

static size_t below(Trial *trial, size_t bound) {
    trial->random = trial->random * 6364136223846793005U + 1442695040888963407U;
    return (trial->random >> 33) % bound;
}

static Symbol *name(Vm *vm, const char *text) {
    return symbol_intern(vm, bytes_of(text));
}

static void *collection(Sandbox *sandbox) {
    return value_cell(
        object_get(sandbox->vm, sandbox->vm->builtins[BUILTIN_LOBBY], name(sandbox->vm, "kept")));
}

static Sandbox *sandbox_keeping(const char *source) {
    Sandbox *sandbox = sandbox_new(MODE_PLAIN);
    sandbox_begin(sandbox);
    Value kept = sandbox_exec(sandbox, source);
    assert_int_not_equal(kept, VALUE_RAISED);
    object_set(sandbox->vm, sandbox->vm->builtins[BUILTIN_LOBBY], name(sandbox->vm, "kept"), kept);
    sandbox_commit(sandbox);
    return sandbox;
}

/* Keys rise with `index`. They share their padding, and some run on past the length of a long key. */
static Bytes key_for(const Trial *trial, size_t index, char buffer[LONGEST_KEY]) {
    memset(buffer, 'k', LONGEST_KEY);
    size_t size = trial->key_padding + sprintf(buffer + trial->key_padding, "%05zu", index);
    buffer[size] = trial->has_long_keys ? '-' : '\0';
    return (Bytes){buffer, size + (trial->key_padding ? index % 7 : 0) +
                               (trial->has_long_keys && index % 97 == 0 ? 300 : 0)};
}

static Value item_for(const Trial *trial, uint32_t number) {
    Vm *vm = trial->sandbox->vm;
    if (number % 4 == 1) return text_format(vm, "%0*u", (int)(number % (trial->item_padding + 1)), number);
    if (number % 16 == 2) return cell_value(list_from(vm, (Value[]){value_fixnum(number)}, 1));
    return value_fixnum(number);
}

static void assert_item(const Trial *trial, Value item, uint32_t number) {
    assert_true(value_equal(trial->sandbox->vm, item, item_for(trial, number)));
}

/* Checks the subtree's bookkeeping, and gives the number of its parts. */
static size_t check_node(Vm *vm, void *holder, size_t *leaves) {
    const Node *node = node_of(holder);
    if (node->height || ((Cell *)holder)->tag != TAG_LIST) {
        assert_int_equal(node->weight, node_weigh(holder, 0, node->count));
        assert_true(node->weight <= NODE_MAX_WEIGHT + (node->height ? 1200 : 0));
    }
    size_t parts = 0;
    *leaves += node->height == 0;
    for (size_t i = 0; node->height && i < node->count; i++) {
        Value held = node->values->items[i];
        parts +=
            1 + check_node(vm, value_cell(value_is_id(held) ? vm_find(vm, value_id(held)) : held), leaves);
    }
    return parts;
}

static void check_range(Trial *trial, Map *map, size_t from, size_t to, bool backward) {
    Vm *vm = trial->sandbox->vm;
    char low[LONGEST_KEY], high[LONGEST_KEY], expected[LONGEST_KEY];
    MapRange range = {key_for(trial, from, low), key_for(trial, to, high), backward};
    if (from == 0) range.from = (Bytes){0};
    if (to == MOST_ENTRIES) range.to = (Bytes){0};
    MapCursor cursor;
    bool more = map_seek(vm, map, range, NULL, &cursor);
    for (size_t step = 0; from + step < to; step++) {
        size_t index = backward ? to - 1 - step : from + step;
        if (!trial->model.numbers[index]) continue;
        assert_true(more);
        assert_int_equal(bytes_compare(cursor.key, key_for(trial, index, expected)), 0);
        assert_item(trial, vm_resolve(vm, cursor.held), trial->model.numbers[index]);
        more = map_advance(&cursor);
    }
    assert_false(more);
}

static void check(Trial *trial) {
    Vm *vm = trial->sandbox->vm;
    sandbox_begin(trial->sandbox);
    void *kept = collection(trial->sandbox);
    size_t leaves = 0;
    check_node(vm, kept, &leaves);
    assert_int_equal(trial->keyed ? map_size(vm, kept) : list_size(kept), trial->model.size);
    if (trial->keyed) {
        check_range(trial, kept, 0, MOST_ENTRIES, below(trial, 2));
        check_range(trial, kept, below(trial, MOST_ENTRIES), below(trial, MOST_ENTRIES), below(trial, 2));
    }
    for (size_t i = 0; !trial->keyed && i < trial->model.size; i++)
        assert_item(trial, list_at(vm, kept, i), trial->model.numbers[i]);
    assert_false(vm_faulted(vm));
    vm_rollback(vm);
}

static void change_map(Trial *trial, size_t index, uint32_t number) {
    Vm *vm = trial->sandbox->vm;
    Map *map = collection(trial->sandbox);
    char buffer[LONGEST_KEY];
    Value key = text_new(vm, key_for(trial, index, buffer));
    uint32_t *modelled = &trial->model.numbers[index];
    if (*modelled)
        assert_item(trial, map_at(vm, map, key), *modelled);
    else
        assert_int_equal(map_at(vm, map, key), VALUE_ABSENT);
    assert_true(number ? map_put(vm, map, key, item_for(trial, number)) : map_remove(vm, map, key));
    trial->model.size += (number != 0) - (*modelled != 0);
    *modelled = number;
}

static void change_list(Trial *trial, size_t index, uint32_t number) {
    Vm *vm = trial->sandbox->vm;
    List *list = collection(trial->sandbox);
    Model *model = &trial->model;
    if (number && index < model->size && (model->size == MOST_ENTRIES || below(trial, 5) == 0)) {
        list_put(vm, list, index, item_for(trial, number));
        model->numbers[index] = number;
    } else if (number && model->size < MOST_ENTRIES) {
        list_insert(vm, list, index, item_for(trial, number));
        memmove(&model->numbers[index + 1], &model->numbers[index], (model->size++ - index) * sizeof number);
        model->numbers[index] = number;
    } else if (!number && model->size) {
        index -= index == model->size;
        list_remove_at(vm, list, index);
        memmove(&model->numbers[index], &model->numbers[index + 1], (--model->size - index) * sizeof number);
    }
}

/* `pattern` says where the changes fall: anywhere, rising or at the end, falling or at the front. */
static void change(Trial *trial, size_t count, size_t pattern, size_t percent_added) {
    size_t start = below(trial, MOST_ENTRIES);
    for (size_t i = 0; i < count; i++) {
        uint32_t number = below(trial, 100) < percent_added ? 1 + below(trial, 1000000) : 0;
        size_t size = trial->model.size;
        if (trial->keyed)
            change_map(trial,
                       pattern == 0 ? below(trial, MOST_ENTRIES)
                                    : (pattern == 1 ? start + i : start + MOST_ENTRIES - i) % MOST_ENTRIES,
                       number);
        else
            change_list(trial, pattern == 0 ? below(trial, size + 1) : pattern == 1 ? size : 0, number);
    }
}

/* Commits, and gives the bytes that it logged. */
static size_t commit(Sandbox *sandbox) {
    size_t bytes = 0, from = sandbox->log.count;
    sandbox_commit(sandbox);
    for (; from < sandbox->log.count; from++) bytes += ENTRY_FRAMING + sandbox->log.items[from].body.size;
    return bytes;
}

static void run_round(Trial *trial, size_t percent_added) {
    Sandbox *sandbox = trial->sandbox;
    size_t pattern = below(trial, 3);
    for (size_t singles = below(trial, 100); singles > 0; singles--) {
        sandbox_begin(sandbox);
        change(trial, 1, pattern, percent_added);
        assert_in_range(commit(sandbox), 0, LOG_BOUND);
    }
    Model before = trial->model;
    sandbox_begin(sandbox);
    change(trial, below(trial, 900), pattern, percent_added);
    Model outer = trial->model;
    scope_begin(sandbox->vm);
    change(trial, below(trial, 300), below(trial, 3), below(trial, 100));
    collector_step(sandbox->vm);
    if (below(trial, 2)) {
        scope_undo(sandbox->vm);
        trial->model = outer;
    } else {
        scope_keep(sandbox->vm);
    }
    change(trial, below(trial, 20), 0, 50);
    if (below(trial, 5) == 0) {
        vm_rollback(sandbox->vm);
        trial->model = before;
    } else {
        commit(sandbox);
    }
    if (below(trial, 3) == 0) sandbox_sweep(sandbox);
    if (below(trial, 2) == 0) collector_collect(sandbox->vm, true);
    if (below(trial, 8) == 0) sandbox_restart(sandbox);
    if (below(trial, 2) == 0) check(trial);
}

static uint64_t setting(const char *variable, uint64_t fallback) {
    const char *text = getenv(variable);
    return text ? strtoull(text, NULL, 10) : fallback;
}

static void run_trials(bool keyed) {
    /* The last three have no long keys, and so have packed leaves: uniform, not uniform, and at the limit. */
    static const size_t key_paddings[] = {0, 248, 40, 300, 0, 2, LONGEST_PACKED_KEY - 10},
                        item_paddings[] = {0, 300, 256, 0};
    uint64_t first = setting("SLOTDB_TREE_FIRST_SEED", 0);
    for (uint64_t seed = first; seed < first + setting("SLOTDB_TREE_SEEDS", keyed ? 7 : 4); seed++) {
        print_message("seed %llu\n", (unsigned long long)seed);
        Trial trial = {.sandbox = sandbox_keeping(keyed ? "Map clone" : "list"),
                       .random = seed,
                       .keyed = keyed,
                       .has_long_keys = seed % COUNT_OF(key_paddings) < 4,
                       .key_padding = key_paddings[seed % COUNT_OF(key_paddings)],
                       .item_padding = item_paddings[seed % COUNT_OF(item_paddings)]};
        for (size_t round = 0; round < 24; round++) run_round(&trial, round % 20 < 6 ? 95 : 1);
        sandbox_restart(trial.sandbox);
        check(&trial);
        Error error;
        if (heap_check(trial.sandbox->vm, &error) != STATUS_OK) fail_msg("%s", error.message);
        sandbox_free(trial.sandbox);
    }
}

static void a_map_follows_its_model(void **state) {
    run_trials(true);
}

static void a_list_follows_its_model(void **state) {
    run_trials(false);
}

#define BIG_MAP "m := Map clone; for(i, 100000, 199999, m atPut(\"a:\" .. i, i)); m"
#define BIG_LIST "l := list; for(i, 1, 100000, l append(i)); l"

static size_t run_and_commit(Sandbox *sandbox, const char *source) {
    sandbox_begin(sandbox);
    assert_int_not_equal(sandbox_exec(sandbox, source), VALUE_RAISED);
    return commit(sandbox);
}

static size_t count_leaves(Sandbox *sandbox) {
    size_t leaves = 0;
    sandbox_begin(sandbox);
    check_node(sandbox->vm, collection(sandbox), &leaves);
    vm_rollback(sandbox->vm);
    return leaves;
}

static void one_entry_of_many_costs_a_few_parts_and_bytes(void **state) {
    static const char *const cases[][3] = {
        {BIG_MAP, "kept at(\"a:154321\")", "kept atPut(\"a:154321\", 0)"},
        {BIG_LIST, "kept at(54321)", "kept removeFirst"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Sandbox *sandbox = sandbox_keeping(cases[i][0]);
        sandbox_sweep(sandbox);
        sandbox_restart(sandbox);
        uint64_t loads = sandbox->vm->stats.loads;
        assert_int_equal(run_and_commit(sandbox, cases[i][1]), 0);
        assert_in_range(sandbox->vm->stats.loads - loads, 2, 3);
        assert_in_range(run_and_commit(sandbox, cases[i][2]), 1, 250);
        sandbox_free(sandbox);
    }
}

static void parts_fill_in_order_and_merge_as_they_empty(void **state) {
    Sandbox *sandbox = sandbox_keeping(BIG_MAP);
    assert_in_range(count_leaves(sandbox), 780, 790); /* of 128 entries */
    run_and_commit(sandbox, "kept keys foreach(i, key, if(i % 100 != 0, kept removeAt(key)))");
    assert_in_range(count_leaves(sandbox), 8, 32);
    run_and_commit(sandbox, "kept keys rest foreach(key, kept removeAt(key))");
    sandbox_begin(sandbox);
    assert_int_equal(node_of(collection(sandbox))->height, 0);
    vm_rollback(sandbox->vm);
    sandbox_free(sandbox);

    sandbox = sandbox_keeping(BIG_LIST);
    run_and_commit(sandbox, "for(i, 1, 50000, kept append(i); kept prepend(i))");
    assert_in_range(count_leaves(sandbox), 782, 785); /* of 256 items */
    sandbox_free(sandbox);
}

static const Node *first_leaf(Sandbox *sandbox) {
    Path path;
    sandbox_begin(sandbox);
    const Node *leaf = tree_find_edge(sandbox->vm, collection(sandbox), false, &path);
    vm_rollback(sandbox->vm);
    return leaf;
}

static void a_stored_leaf_takes_the_smallest_form_that_its_keys_fit(void **state) {
    static const struct {
        const char *change;
        unsigned form, shared;
    } steps[] = {
        {"nil", 8, 6},
        {"kept removeAt(\"a:100005\"); kept atPut(\"a:10000x\", 0)", 8, 6},
        {"kept atPut(\"a:1000\", 0)", FORM_PACKED, 6},
        {"kept atPut(\"a:1000070123456\", 0)", FORM_PACKED, 6},
        {"kept atPut(\"\", 0)", FORM_PACKED, 0},
        {"kept removeAt(\"\") removeAt(\"a:1000\") removeAt(\"a:1000070123456\")", 8, 6},
        {"kept atPut(\"a:100001\" alignLeft(200, \"x\"), 0)", FORM_PLAIN, 6},
    };
    Sandbox *sandbox = sandbox_keeping("m := Map clone; for(i, 100000, 100499, m atPut(\"a:\" .. i, i)); m");
    run_and_commit(sandbox, "for(i, 100070, 100127, kept removeAt(\"a:\" .. i))");
    for (size_t i = 0; i < 2 * COUNT_OF(steps); i++) {
        if (i % 2 == 0)
            assert_in_range(run_and_commit(sandbox, steps[i / 2].change), 0, 1200);
        else
            sandbox_restart(sandbox);
        assert_int_equal(first_leaf(sandbox)->form, steps[i / 2].form);
        assert_int_equal(first_leaf(sandbox)->shared, steps[i / 2].shared);
        Error error;
        if (heap_check(sandbox->vm, &error) != STATUS_OK) fail_msg("%s", error.message);
    }
    sandbox_free(sandbox);
}

static void keys_sort_as_their_values_do(void **state) {
    Sandbox *sandbox = sandbox_new(MODE_PLAIN);
    sandbox_begin(sandbox);
    Vm *vm = sandbox->vm;
    const int64_t exact = (int64_t)1 << 53;
    Value one = value_fixnum(1), text = text_new(vm, bytes_of("a"));
    const Value rising[] = {
        VALUE_NIL,
        VALUE_FALSE,
        VALUE_TRUE,
        value_float(vm, -INFINITY),
        value_float(vm, -DBL_MAX),
        value_integer(vm, INT64_MIN),
        value_integer(vm, INT64_MIN + 1),
        value_fixnum(-exact - 1),
        value_fixnum(-exact),
        value_float(vm, -0.5),
        value_fixnum(0),
        value_float(vm, DBL_TRUE_MIN),
        one,
        value_float(vm, 1.5),
        value_float(vm, 0x1p53),
        value_fixnum(exact + 1),
        value_float(vm, 0x1p53 + 2),
        value_integer(vm, INT64_MAX - 1),
        value_integer(vm, INT64_MAX),
        value_float(vm, 0x1p63),
        value_float(vm, INFINITY),
        value_float(vm, NAN),
        cell_value(date_new(vm, -1, 999999999)),
        cell_value(date_new(vm, 0, 0)),
        cell_value(date_new(vm, 0, 1)),
        text_new(vm, bytes_of("")),
        text,
        text_new(vm, (Bytes){"a\0", 2}),
        text_new(vm, (Bytes){"a\0\0", 3}),
        text_new(vm, bytes_of("a\x01")),
        text_new(vm, bytes_of("é")),
        text_new_binary(vm, (Bytes){"\0\xff", 2}),
        text_new_binary(vm, bytes_of("\xff")),
        cell_value(list_new(vm)),
        cell_value(list_from(vm, (Value[]){VALUE_NIL}, 1)),
        cell_value(list_from(vm, &one, 1)),
        cell_value(list_from(vm, (Value[]){one, text}, 2)),
        cell_value(list_from(vm, &text, 1)),
        BUILTIN(vm, LOBBY),
        BUILTIN(vm, OBJECT),
    };
    KeyBuilder keys[2];
    for (size_t i = 0; i < COUNT_OF(rising); i++) {
        KeyBuilder *key = &keys[i % 2];
        key_init(key, vm);
        assert_true(key_add(key, rising[i]));
        assert_true(i == 0 || bytes_compare(key_bytes(&keys[1 - i % 2]), key_bytes(key)) < 0);
        Bytes rest = key_bytes(key);
        assert_true(value_equal(vm, key_take(vm, &rest), rising[i]));
        assert_int_equal(rest.size, 0);
        for (size_t size = 0; size < key->size; size++)
            assert_int_equal(key_take(vm, &(Bytes){key->data, size}), VALUE_ABSENT);
    }
    vm_rollback(vm);
    sandbox_free(sandbox);
}

/* Bytes of each record are changed in turn. Whatever the outcome, using the collection must be safe. */
static void damaged_records_fault_and_never_crash(void **state) {
    static const char *const sources[] = {
        "m := SortedMap clone; for(i, 1, 14, m atPut(list(i, \"k\" repeated(i * 20)), i)); m",
        "l := list; for(i, 1, 24, l append(\"v\" repeated(200) asSymbol)); l",
    };
    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        Sandbox *sandbox = sandbox_keeping(sources[i]);
        sandbox_sweep(sandbox);
        sandbox->vm->options.budget_ms = 20;
        size_t faults = 0;
        for (Oid oid = FIRST_USER_OID; oid < sandbox->records.count; oid++) {
            ByteBuffer *record = sandbox->records.items + oid;
            for (size_t at = 1; at < record->size; at++) {
                char byte = record->data[at];
                if (byte == 'k' || byte == 'v' || (at > 12 && at % 5)) continue;
                record->data[at] = (char)(byte + (at % 2 ? 1 : -1));
                collector_collect(sandbox->vm, true);
                sandbox_begin(sandbox);
                sandbox_exec(sandbox, i ? "kept clone append(1); kept atInsert(3, 1); while(kept pop, nil)"
                                        : "kept atPut(0, 0) keys foreach(key, kept removeAt(key))");
                assert_int_not_equal(sandbox->vm->fault.status, ERR_BUDGET);
                faults += sandbox->vm->fault.status == ERR_STORAGE;
                vm_rollback(sandbox->vm);
                record->data[at] = byte;
            }
        }
        assert_true(faults > 10);
        sandbox_free(sandbox);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_map_follows_its_model),
        cmocka_unit_test(a_list_follows_its_model),
        cmocka_unit_test(one_entry_of_many_costs_a_few_parts_and_bytes),
        cmocka_unit_test(parts_fill_in_order_and_merge_as_they_empty),
        cmocka_unit_test(a_stored_leaf_takes_the_smallest_form_that_its_keys_fit),
        cmocka_unit_test(keys_sort_as_their_values_do),
        cmocka_unit_test(damaged_records_fault_and_never_crash),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
