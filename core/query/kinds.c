/* A range on a slot with no declared type raises if the class has values there, but none of the operand's
 * kind: `cents > "150"` is a mistake, not a question whose answer is no rows.
 *
 * Such a test starts in doubt, and the first value of that kind ends the doubt, nearly always while the rows
 * are chosen. If some is left after that, an index is asked, and at last the instances are scanned (run.c).
 */
#include "core/query/parts.h"

/* Shows the test one row of an index, whose value is so known to be stored and up to date. */
static void show_row(Vm *vm, Tuple *test, Value held) {
    Object *row = value_as(vm_resolve(vm, held), TAG_INSTANCE);
    if (!row) return;
    int64_t seen = tuple_int(test, NODE_ROWS_SEEN);
    comparison_holds(vm, test, object_get(vm, row, tuple_name(vm, test, NODE_SLOTS)),
                     tuple_held(test, NODE_OPERAND));
    tuple_set_int(vm, test, NODE_ROWS_SEEN, seen);
}

/* Looks at the column after `prefix`. False if its keys cannot tell whether it has the operand's kind: those
 * of vectors look like those of bytes, and those of Lists and Durations like those of any object. */
static bool ask_index(Vm *vm, const Tuple *run, Tuple *test, const Tuple *columns, Bytes prefix) {
    Value operand = tuple_held(test, NODE_OPERAND);
    KeyKind kind = key_kind(operand);
    bool is_keyed = value_is_keyed(operand), is_boolean = kind == KEY_FALSE || kind == KEY_TRUE;
    KeyKind least = is_boolean ? KEY_FALSE : kind == KEY_BYTES ? KEY_TEXT : kind;
    if (is_keyed &&
        source_any_of_kinds(vm, run, columns, prefix, least, is_boolean ? KEY_TRUE : least) != VALUE_ABSENT) {
        node_mark(vm, test, NODE_IN_DOUBT, false);
        return true;
    }
    KeyKind unclear = kind == KEY_TEXT || kind == KEY_BYTES ? KEY_BYTES : KEY_REFERENCE;
    Value candidate = is_keyed && unclear != KEY_BYTES
                          ? VALUE_ABSENT
                          : source_any_of_kinds(vm, run, columns, prefix, unclear, unclear);
    show_row(vm, test,
             candidate != VALUE_ABSENT
                 ? candidate
                 : source_any_of_kinds(vm, run, columns, prefix, KEY_FALSE, KEY_REFERENCE));
    return candidate == VALUE_ABSENT;
}

/* The columns of an index that starts with the slot and can be read as it is, or NULL. */
static Tuple *index_led_by(Vm *vm, const Class *class, const Symbol *slot) {
    FOR_EACH_PART(vm, index, tuple_part(vm, class, CLASS_INDEXES)) {
        Tuple *columns = tuple_part(vm, index, INDEX_COLUMNS), *unsettled = NULL;
        if (tuple_name(vm, columns, 0) != slot || !index_is_built_throughout(vm, class, columns)) continue;
        index_find_unsettled(vm, class, columns, &unsettled);
        if (!unsettled) return columns;
    }
    return NULL;
}

/* Whether the test has heard of every kind of value that its slot has. */
static bool ask_indexes(Vm *vm, const Tuple *run, Tuple *test) {
    Symbol *slot = tuple_name(vm, test, NODE_SLOTS);
    Tuple *chosen = tuple_part(vm, run, RUN_COLUMNS), *prefixes = tuple_part(vm, run, RUN_PREFIXES);
    size_t column = (size_t)tuple_int(run, RUN_EQUALITIES);
    bool is_next = column < tuple_count(chosen) && tuple_name(vm, chosen, column) == slot;
    if (is_next && column == 0) return ask_index(vm, run, test, chosen, bytes_of(""));
    for (size_t i = 0; is_next && i < tuple_count(prefixes) && node_is(test, NODE_IN_DOUBT); i++)
        ask_index(vm, run, test, chosen, tuple_bytes(vm, prefixes, i));
    Tuple *led =
        node_is(test, NODE_IN_DOUBT) ? index_led_by(vm, class_field(vm, run, RUN_CLASS), slot) : NULL;
    return led && ask_index(vm, run, test, led, bytes_of(""));
}

bool kinds_need_scan(Vm *vm, Tuple *run, bool chose_rows) {
    bool needs_scan = false;
    FOR_EACH_PART(vm, test, tuple_part(vm, run, RUN_TESTS)) {
        if (!node_is(test, NODE_IN_DOUBT)) continue;
        if (chose_rows && node_is(test, NODE_REQUIRED) && !node_is(test, NODE_NEGATED)) {
            node_mark(vm, test, NODE_IN_DOUBT, false);
            continue;
        }
        bool knows_all = ask_indexes(vm, run, test) ||
                         (node_is(test, NODE_IN_DOUBT) &&
                          (size_t)tuple_int(test, NODE_ROWS_SEEN) == source_family_count(vm, run));
        if (knows_all && tuple_held(test, NODE_OTHER_KIND) == VALUE_NIL)
            node_mark(vm, test, NODE_IN_DOUBT, false);
        needs_scan |= !knows_all && node_is(test, NODE_IN_DOUBT);
    }
    return needs_scan;
}

Doubt kinds_doubt(Vm *vm, const Tuple *run) {
    Doubt doubt = DOUBT_NONE;
    FOR_EACH_PART(vm, test, tuple_part(vm, run, RUN_TESTS)) {
        if (!node_is(test, NODE_IN_DOUBT)) continue;
        if (tuple_held(test, NODE_OTHER_KIND) != VALUE_NIL) return DOUBT_OTHER_KINDS;
        doubt = DOUBT_ONLY_NILS;
    }
    return doubt;
}

bool kinds_agree(Vm *vm, const Tuple *run) {
    FOR_EACH_PART(vm, test, tuple_part(vm, run, RUN_TESTS)) {
        if (!node_is(test, NODE_IN_DOUBT) || tuple_held(test, NODE_OTHER_KIND) == VALUE_NIL) continue;
        const char *kind = value_type_name(vm, tuple_at(vm, test, NODE_OPERAND));
        vm_raise(vm, "the slot '%s' of %s is compared with a %s, but no instance has one there: one has a %s",
                 tuple_name(vm, test, NODE_SLOTS)->bytes, class_name(vm, class_field(vm, run, RUN_CLASS)),
                 kind, value_type_name(vm, tuple_at(vm, test, NODE_OTHER_KIND)));
        if (tuple_int(run, RUN_GOAL) == GOAL_PAGE) page_blame_request(vm);
        return false;
    }
    return true;
}
