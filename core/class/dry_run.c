/* A dry run: the file runs for real, and so do the updates and index builds that it calls for, in a
 * transaction that is never committed. */
#include "core/class/background.h"
#include "core/class/definition.h"
#include "core/class/index.h"
#include "core/class/library.h"
#include "core/class/report.h"
#include "core/class/transition.h"
#include "core/record/hooks.h"
#include "core/task/task.h"

/* MOST_TRIED bounds memory: the instances that a dry run updates stay in memory until it ends. */
enum { MOST_TRIED = 100000, MOST_FAILURES_SHOWN = 20 };

enum {
    SOURCE,
    LABEL,
    DEADLINE,
    LOBBY_BEFORE,   /* name, value, name, value... */
    CLASSES_BEFORE, /* by name */
    IMPACTS,
    IMPACT_AT,
    LAST_ID,
    TRIED,
    DRY_RUN_OPERANDS
};
enum { START, RUN, UPDATE };

enum { BEFORE_LAYOUT, BEFORE_SIGNATURE, BEFORE_COUNT, BEFORE_FIELDS };
enum {
    IMPACT_CLASS,
    IMPACT_BEFORE,
    IMPACT_OUTDATED,
    IMPACT_CHECKED,
    IMPACT_FAILED,
    IMPACT_FAILURES,
    IMPACT_FIELDS
};

static Tuple *all_classes(Vm *vm) {
    Tuple *all = tuple_new(vm, 0);
    Map *classes = class_registry(vm, REGISTRY_CLASSES, false);
    Value name = VALUE_ABSENT, class;
    while (classes && map_next(vm, classes, &name, &class))
        if (value_tag(class) == TAG_CLASS) tuple_append(vm, all, class);
    return all;
}

static void remember_state(Vm *vm, Value *operands) {
    Tuple *lobby = tuple_new(vm, 0);
    Symbol *name;
    Value held;
    for (size_t cursor = 0; object_next_slot(vm, vm->builtins[BUILTIN_LOBBY], &cursor, &name, &held);) {
        tuple_append(vm, lobby, cell_value(name));
        tuple_append(vm, lobby, held);
    }
    Map *classes = map_new(vm);
    FOR_EACH_PART(vm, class, all_classes(vm)) {
        Tuple *before = tuple_new(vm, BEFORE_FIELDS);
        tuple_set(vm, before, BEFORE_LAYOUT, tuple_held(class, CLASS_LAYOUT));
        tuple_set(vm, before, BEFORE_SIGNATURE, tuple_held(class, CLASS_SIGNATURE));
        tuple_set_int(vm, before, BEFORE_COUNT, (int64_t)class_own_count(vm, class));
        map_put_text(vm, classes, tuple_bytes(vm, class, CLASS_NAME), cell_value(before));
    }
    operands[LOBBY_BEFORE] = cell_value(lobby);
    operands[CLASSES_BEFORE] = cell_value(classes);
}

static Tuple *find_changes(Vm *vm, Map *classes_before) {
    Tuple *changes = tuple_new(vm, 0);
    FOR_EACH_PART(vm, class, all_classes(vm)) {
        Tuple *before = as_tuple(map_at_text(vm, classes_before, tuple_bytes(vm, class, CLASS_NAME)));
        size_t outdated = class_progress(vm, class).outdated;
        bool has_new_version = layout_field(vm, before, BEFORE_LAYOUT) != class_layout(vm, class);
        if (!has_new_version && !outdated &&
            value_identical(tuple_held(before, BEFORE_SIGNATURE), tuple_held(class, CLASS_SIGNATURE)))
            continue;
        Tuple *change = tuple_new(vm, IMPACT_FIELDS);
        size_t affected = has_new_version && (size_t)tuple_int(before, BEFORE_COUNT) > outdated
                              ? (size_t)tuple_int(before, BEFORE_COUNT)
                              : outdated;
        tuple_set_part(vm, change, IMPACT_CLASS, class);
        tuple_set_part(vm, change, IMPACT_BEFORE, before);
        tuple_set_int(vm, change, IMPACT_OUTDATED, (int64_t)affected);
        tuple_set_int(vm, change, IMPACT_CHECKED, (int64_t)(affected - outdated));
        tuple_set_part(vm, change, IMPACT_FAILURES, list_new(vm));
        tuple_append(vm, changes, cell_value(change));
    }
    return changes;
}

static void count_up(Vm *vm, Tuple *change, size_t field) {
    tuple_set_int(vm, change, field, tuple_int(change, field) + 1);
}

static void note_failure(Vm *vm, Tuple *change, Value id) {
    Map *failure = map_new(vm);
    report_put(vm, failure, "id", id);
    report_put(vm, failure, "error", catch_message(vm));
    count_up(vm, change, IMPACT_FAILED);
    List *failures = value_as(tuple_at(vm, change, IMPACT_FAILURES), TAG_LIST);
    if (failures && list_size(failures) < MOST_FAILURES_SHOWN) list_append(vm, failures, cell_value(failure));
}

static bool may_go_on(Vm *vm, Value *operands) {
    operands[TRIED] = value_fixnum(fixnum_of(operands[TRIED]) + 1);
    return fixnum_of(operands[TRIED]) <= MOST_TRIED && vm_monotonic_ns(vm) < integer_of(operands[DEADLINE]);
}

static Object *next_outdated(Vm *vm, const Class *class, Oid after) {
    Object *least = NULL;
    FOR_EACH_PART(vm, layout, tuple_part(vm, class, CLASS_PENDING)) {
        Object *next = extent_next(vm, layout, after);
        if (next && (!least || next->oid < least->oid)) least = next;
    }
    return least;
}

static Value dropped_slots(Vm *vm, const Layout *old, const Layout *new) {
    List *dropped = list_new(vm);
    for (size_t i = 0; i < layout_row_count(old); i++) {
        Row before = layout_row(old, i), after = layout_find(new, before.name);
        if (transition_loses(vm, before, after)) list_append(vm, dropped, cell_value(before.name));
    }
    return cell_value(dropped);
}

static void report_duplicates(Vm *vm, Value *operands, const Class *class, Map *report) {
    size_t duplicates = 0, count = class_own_count(vm, class), least_entered = count;
    FOR_EACH_PART(vm, index, tuple_part(vm, class, CLASS_INDEXES)) {
        if (index_is_built(index) || !index_is_unique(vm, index)) continue;
        while (!index_is_built(index) && may_go_on(vm, operands))
            if (!index_build(vm, class, index, 1, false)) break;
        duplicates += (size_t)tuple_int(index, INDEX_DUPLICATES);
        size_t entered = map_size(vm, tuple_map(vm, index, INDEX_ENTRIES));
        if (entered < least_entered) least_entered = entered;
    }
    report_put_count(vm, report, "duplicates", duplicates);
    if (least_entered < count) report_put_count(vm, report, "keysNotChecked", count - least_entered);
}

static Value report_change(Vm *vm, Value *operands, const Tuple *change) {
    Class *class = class_field(vm, change, IMPACT_CLASS);
    Layout *old = layout_field(vm, tuple_part(vm, change, IMPACT_BEFORE), BEFORE_LAYOUT),
           *new = class_layout(vm, class);
    Map *report = map_new(vm);
    report_put(vm, report, "name", tuple_at(vm, class, CLASS_NAME));
    report_put(vm, report, "change",
               cell_value(symbol_named(vm, !old         ? "created"
                                           : old != new ? "new version"
                                                        : "same version")));
    report_put(vm, report, "affected", tuple_held(change, IMPACT_OUTDATED));
    report_put(vm, report, "checked", tuple_held(change, IMPACT_CHECKED));
    report_put(vm, report, "dropped", dropped_slots(vm, old, new));
    report_put_count(vm, report, "failed", (size_t)tuple_int(change, IMPACT_FAILED));
    report_put(vm, report, "failures", tuple_at(vm, change, IMPACT_FAILURES));
    report_duplicates(vm, operands, class, report);
    return cell_value(report);
}

static bool is_same_method(Vm *vm, Value left, Value right) {
    return value_tag(left) == TAG_BLOCK && value_tag(right) == TAG_BLOCK &&
           value_identical(signature_of(vm, left, SIGN_CODE), signature_of(vm, right, SIGN_CODE));
}

static Value replaced_slots(Vm *vm, const Tuple *lobby) {
    List *replaced = list_new(vm);
    for (size_t at = 0; at < tuple_count(lobby); at += 2) {
        Symbol *name = tuple_name(vm, lobby, at);
        Value before = tuple_at(vm, lobby, at + 1), after = object_get(vm, vm->builtins[BUILTIN_LOBBY], name);
        if (after == VALUE_ABSENT || (!value_identical(before, after) && !is_same_method(vm, before, after)))
            list_append(vm, replaced, cell_value(name));
    }
    return cell_value(replaced);
}

static Value report_all(Vm *vm, Value *operands) {
    List *classes = list_new(vm);
    FOR_EACH_PART(vm, change, as_tuple(operands[IMPACTS]))
        list_append(vm, classes, report_change(vm, operands, change));
    Map *report = map_new(vm);
    report_put(vm, report, "classes", cell_value(classes));
    report_put(vm, report, "replaced", operands[LOBBY_BEFORE]);
    size_t unexamined;
    report_put(vm, report, "tasks", cell_value(tasks_in_replaced_methods(vm, &unexamined)));
    if (unexamined > 0) report_put(vm, report, "tasksNotExamined", value_fixnum((int64_t)unexamined));
    return cell_value(report);
}

static Value try_updates(Vm *vm, Frame *frame) {
    Value *operands = frame->base;
    Tuple *changes = as_tuple(operands[IMPACTS]);
    frame->state = UPDATE;
    for (size_t at = (size_t)fixnum_of(operands[IMPACT_AT]); at < tuple_count(changes); at++) {
        Tuple *change = tuple_part(vm, changes, at);
        Object *next =
            next_outdated(vm, class_field(vm, change, IMPACT_CLASS), (Oid)fixnum_of(operands[LAST_ID]));
        operands[IMPACT_AT] = value_fixnum((int64_t)at);
        operands[LAST_ID] = value_fixnum(next ? (int64_t)next->oid : 0);
        if (!next) continue;
        if (!may_go_on(vm, operands)) break;
        count_up(vm, change, IMPACT_CHECKED);
        return instance_update(vm, next);
    }
    return report_all(vm, operands);
}

static Value dry_run_step(Vm *vm, Frame *frame, Value result) {
    Value *operands = frame->base;
    if (!value_is_integer(operands[DEADLINE]) || value_tag(operands[SOURCE]) != TAG_TEXT ||
        value_tag(operands[LABEL]) != TAG_TEXT ||
        (frame->state != START && value_tag(operands[CLASSES_BEFORE]) != TAG_MAP))
        return frame_damaged(vm, frame);
    if (frame->state == START) {
        remember_state(vm, operands);
        /* The scope keeps the file from suspending, which would commit. */
        scope_begin(vm);
        frame->state = RUN;
        return vm_exec(vm, text_bytes(value_cell(operands[SOURCE])), text_bytes(value_cell(operands[LABEL])));
    }
    if (result == VALUE_RAISED) {
        if (frame->state == RUN || !raising(vm, BUILTIN_EXCEPTION)) return scope_finish(vm, result);
        note_failure(vm, tuple_part(vm, as_tuple(operands[IMPACTS]), (size_t)fixnum_of(operands[IMPACT_AT])),
                     operands[LAST_ID]);
    }
    if (frame->state == RUN) {
        if (!instances_may_commit(vm)) return VALUE_RAISED;
        operands[LOBBY_BEFORE] = replaced_slots(vm, as_tuple(operands[LOBBY_BEFORE]));
        operands[IMPACTS] = cell_value(find_changes(vm, value_cell(operands[CLASSES_BEFORE])));
        operands[IMPACT_AT] = operands[LAST_ID] = operands[TRIED] = value_fixnum(0);
    }
    return scope_finish(vm, try_updates(vm, frame));
}

/* Native frames' names are stored, so this one keeps its old name. */
const Native dry_run_native = {.name = "rehearse",
                               .states = {"start", "run", "update"},
                               .operands = DRY_RUN_OPERANDS,
                               .catches = STOP_RAISE,
                               .step = dry_run_step};

Value dry_run_start(Vm *vm, Bytes source, Bytes label) {
    int64_t deadline = vm_monotonic_ns(vm) + vm->options.budget_ms * NS_PER_MS / 2;
    Value operands[] = {text_new_binary(vm, source), text_new(vm, label), value_integer(vm, deadline)};
    return vm_start(vm, &dry_run_native, operands, COUNT_OF(operands));
}
