/* Detects a range test whose operand is of the wrong kind, on a slot with no declared type. `cents > "150"`
 * raises if the class has values in `cents`, but no text: it is a mistake, and should not just give no rows.
 *
 * Such a test starts "in doubt" (NODE_IN_DOUBT). The first value of the operand's kind ends the doubt, which
 * nearly always happens while the rows are chosen. If a test is still in doubt after that, an index is
 * consulted, and as a last resort the instances are scanned (run.c). A range between two slots is in doubt
 * until some row has values of one kind in both. */
#include "core/class/nil_runs.h"
#include "core/heap/undo.h"
#include "core/query/parts.h"

/* Lets the test note the kind of one row's value. The row comes from an index, so the value is stored and up
 * to date. */
static void show_row(Vm *vm, Tuple *test, Value held) {
    Object *row = value_as(vm_resolve(vm, held), TAG_INSTANCE);
    if (!row) return;
    int64_t seen = tuple_int(test, NODE_ROWS_SEEN);
    comparison_holds(vm, test, object_get(vm, row, tuple_name(vm, test, NODE_SLOTS)),
                     tuple_held(test, NODE_OPERAND));
    tuple_set_int(vm, test, NODE_ROWS_SEEN, seen);
}

/* Searches the column after `prefix` for a value of the operand's kind. False if the keys cannot settle that:
 * a vector's key looks like that of bytes, and a List's or Duration's like that of any object. */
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

/* Whether the index has all the instances, under the values that they will have once they are up to date. */
static bool index_is_reliable(Vm *vm, const Tuple *run, const Tuple *columns) {
    if (columns == tuple_part(vm, run, RUN_COLUMNS)) return true;
    const Class *class = class_field(vm, run, RUN_CLASS);
    Tuple *outdated = NULL;
    if (!index_is_built_throughout(vm, class, columns)) return false;
    index_find_outdated(vm, class, columns, &outdated);
    return !outdated;
}

/* Consults one index about the test's slot. True if that settles whether the slot has the operand's kind. */
static bool index_tells_all(Vm *vm, const Tuple *run, Tuple *test, const Tuple *columns) {
    size_t column = 0;
    while (column < tuple_count(columns) &&
           tuple_name(vm, columns, column) != tuple_name(vm, test, NODE_SLOTS))
        column++;
    if (column == tuple_count(columns) || !index_is_reliable(vm, run, columns)) return false;
    unsigned own = contents_of(tuple_held(test, NODE_OPERAND)) & ~HOLDS_CHANGING;
    if (own & HOLDS_NUMBER) own |= HOLDS_FLOAT | HOLDS_DECIMAL;
    if (!(source_contents(vm, run, columns, column) & ~own)) return true;
    if (column == 0) return ask_index(vm, run, test, columns, bytes_of(""));
    /* The query's own index can also be searched in the column after its equalities. */
    bool is_next =
        columns == tuple_part(vm, run, RUN_COLUMNS) && column == (size_t)tuple_int(run, RUN_EQUALITIES);
    const Tuple *prefixes = is_next ? tuple_part(vm, run, RUN_PREFIXES) : NULL;
    for (size_t i = 0; i < tuple_count(prefixes); i++)
        ask_index(vm, run, test, columns, tuple_bytes(vm, prefixes, i));
    return false;
}

/* Only a yes depends on the number of rows: after a no, the scan reports to a watch what it reads. */
static bool has_seen_all_rows(Vm *vm, const Tuple *run, const Tuple *test) {
    size_t seen = (size_t)tuple_int(test, NODE_ROWS_SEEN);
    Observer *reads = vm->reads;
    vm->reads = NULL;
    bool has_seen_all = seen == source_family_count(vm, run);
    vm->reads = reads;
    return has_seen_all && (!reads || seen == source_family_count(vm, run));
}

/* A watch depends on the rows that a run of nils lets the scan skip. */
static void observe_skipped_rows(Vm *vm, const Class *class, const Symbol *slot) {
    FOR_EACH_PART(vm, member, tuple_part(vm, class, CLASS_FAMILY))
        FOR_EACH_PART(vm, layout, class_layouts(vm, member)) {
            vm_observe_row(vm, EVERY_ROW, layout->object.oid, slot);
            map_observe_keys(vm, tuple_map(vm, layout, LAYOUT_EXTENT), (KeySpan){0});
        }
}

static bool knows_all_kinds(Vm *vm, const Tuple *run, Tuple *test) {
    const Class *class = class_field(vm, run, RUN_CLASS);
    FOR_EACH_PART(vm, index, node_slot_count(test) == 1 ? tuple_part(vm, class, CLASS_INDEXES) : NULL)
        if (index_tells_all(vm, run, test, tuple_part(vm, index, INDEX_COLUMNS)) ||
            !node_is(test, NODE_IN_DOUBT))
            return true;
    return has_seen_all_rows(vm, run, test);
}

bool kinds_need_scan(Vm *vm, Tuple *run, bool chose_rows) {
    bool needs_scan = false;
    FOR_EACH_PART(vm, test, tuple_part(vm, run, RUN_TESTS)) {
        if (!node_is(test, NODE_IN_DOUBT)) continue;
        if (chose_rows && node_is(test, NODE_REQUIRED) && !node_is(test, NODE_NEGATED)) {
            node_mark(vm, test, NODE_IN_DOUBT, false);
            continue;
        }
        bool knows_all = knows_all_kinds(vm, run, test);
        if (knows_all && tuple_held(test, NODE_OTHER_KIND) == VALUE_NIL)
            node_mark(vm, test, NODE_IN_DOUBT, false);
        needs_scan |= !knows_all;
    }
    return needs_scan;
}

Oid kinds_start_scan(Vm *vm, const Tuple *run) {
    const Class *class = class_field(vm, run, RUN_CLASS);
    Oid after = UINT64_MAX;
    FOR_EACH_PART(vm, test, tuple_part(vm, run, RUN_TESTS)) {
        if (!node_is(test, NODE_IN_DOUBT)) continue;
        const Symbol *slot = tuple_name(vm, test, NODE_SLOTS);
        bool notes_nils = node_slot_count(test) == 1 && nil_run_is_usable(vm, class, slot);
        node_mark(vm, test, NODE_NOTES_NILS, notes_nils);
        Oid end = notes_nils ? nil_run_end(vm, class, slot) : 0;
        if (end > 0 && vm->reads) observe_skipped_rows(vm, class, slot);
        if (end < after) after = end;
    }
    return after;
}

void kinds_note_progress(Vm *vm, const Tuple *run, Oid last) {
    FOR_EACH_PART(vm, test, tuple_part(vm, run, RUN_TESTS))
        if (node_is(test, NODE_NOTES_NILS) && node_is(test, NODE_IN_DOUBT) &&
            tuple_held(test, NODE_OTHER_KIND) == VALUE_NIL)
            nil_run_extend(vm, class_field(vm, run, RUN_CLASS), tuple_name(vm, test, NODE_SLOTS), last);
}

/* A slot that is nil nearly everywhere must not turn every indexed query into a scan, force a whole migration
 * or use up the time budget. Giving up loses only the error message. The rows that the query read have nil
 * there too, so the result is the same for an operand of any kind. The next query resumes the scan where this
 * one stopped. */
bool kinds_scan_is_affordable(Vm *vm, const Tuple *run) {
    const Class *class = class_field(vm, run, RUN_CLASS);
    FOR_EACH_PART(vm, member, tuple_part(vm, class, CLASS_FAMILY)) {
        if (tuple_count(tuple_part(vm, member, CLASS_PENDING)) > 0) return false;
        FOR_EACH_PART(vm, test, tuple_part(vm, run, RUN_TESTS)) {
            if (!node_is(test, NODE_IN_DOUBT)) continue;
            Row slot = layout_find(class_layout(vm, member), tuple_name(vm, test, NODE_SLOTS));
            if (node_slot_count(test) > 1 || !row_is_stored(slot)) return false;
        }
    }
    int64_t now_ns = vm_monotonic_ns(vm), reserve_ns = vm->options.budget_ms * 1000000 / 4 * 3;
    return vm_check_deadline(vm, now_ns) && vm->transaction->deadline_ns - now_ns > reserve_ns;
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

static bool refuse_mixed_numbers(Vm *vm, const Tuple *run, const Tuple *test) {
    vm_raise(vm, "the test of the slot '%s' of %s compares a Decimal with a float, which is not exact; %s",
             path_label(vm, test), class_name(vm, class_field(vm, run, RUN_CLASS)),
             node_is(test, NODE_HAS_FLOAT) ? "give a Decimal, such as \"19.99\" asDecimal"
                                           : "convert the stored floats with asDecimal");
    if (tuple_has(run, RUN_IS_REQUEST)) page_blame_request(vm);
    return false;
}

bool kinds_agree(Vm *vm, const Tuple *run) {
    FOR_EACH_PART(vm, test, tuple_part(vm, run, RUN_TESTS)) {
        if (UNLIKELY(node_is(test, NODE_HAS_MIXED))) return refuse_mixed_numbers(vm, run, test);
        if (!node_is(test, NODE_IN_DOUBT) || tuple_held(test, NODE_OTHER_KIND) == VALUE_NIL) continue;
        const char *slot = path_label(vm, test), *class = class_name(vm, class_field(vm, run, RUN_CLASS)),
                   *kind = type_label(vm, tuple_at(vm, test, NODE_OPERAND)),
                   *other = type_label(vm, tuple_at(vm, test, NODE_OTHER_KIND));
        if (node_has_two_slots(test))
            vm_raise(vm,
                     "the slots '%s' and '%s' of %s are compared, but no instance has values of one kind "
                     "there: one has %s and %s",
                     slot, tuple_name(vm, test, NODE_SLOTS + 1)->bytes, class, other, kind);
        else
            vm_raise(vm, "the slot '%s' of %s is compared with %s, but no instance has one there: one has %s",
                     slot, class, kind, other);
        if (tuple_has(run, RUN_IS_REQUEST)) page_blame_request(vm);
        return false;
    }
    return true;
}
