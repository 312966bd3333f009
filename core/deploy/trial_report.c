/* Turns what a trial has found into refusals and a report. */
#include "core/class/background.h"
#include "core/class/index.h"
#include "core/class/report.h"
#include "core/class/transition.h"
#include "core/deploy/lobby.h"
#include "core/deploy/plan.h"
#include "core/deploy/trial.h"
#include "core/eval/block_source.h"
#include "core/heap/undo.h"
#include "core/lib/objects/access.h"
#include "core/syntax/printer.h"
#include "core/task/task.h"

static Tuple *plan_part(Vm *vm, const Trial *trial, size_t field) {
    return tuple_part(vm, value_cell(vm->held.items[trial->plan]), field);
}

static Value word(Vm *vm, const char *text) {
    return cell_value(symbol_named(vm, text));
}

/* ---- Refusals ---- */

static void refuse_for(Vm *vm, List *refusals, const Findings *findings, const char *remedy) {
    if (findings->count == 0) return;
    TextBuilder text = {.vm = vm};
    builder_format(&text, "%s", findings->first.items[0].why.message);
    if (findings->count > 1) builder_format(&text, " (and %zu more)", findings->count - 1);
    builder_format(&text, "; %s", remedy);
    list_append(vm, refusals, text_new(vm, builder_bytes(&text)));
}

static const char *holder_name(Vm *vm, const Tuple *change) {
    Value holder = tuple_held(change, CHANGE_HOLDER);
    const char *name = lobby_name_of(vm, holder);
    return name ? name : value_type_name(vm, holder);
}

static void refuse_for_losses(Vm *vm, const Trial *trial, List *refusals) {
    size_t count = 0;
    FOR_EACH_PART(vm, change, plan_part(vm, trial, PLAN_CHANGES)) {
        const char *loss = lobby_loss(vm, change), *name = tuple_name(vm, change, CHANGE_NAME)->bytes;
        if (!loss) continue;
        const char *holder = holder_name(vm, change);
        list_append(vm, refusals,
                    text_format(vm,
                                "it replaces '%s' in %s, which holds %s; to set it only the first time, "
                                "write if(%shasLocalSlot(\"%s\") not, ...), or use once in a new database",
                                name, holder, loss, change_is_in_lobby(vm, change) ? "Lobby " : "", name));
        if (++count == MOST_ROWS_SHOWN) break;
    }
}

static void refuse_for_deploy(Vm *vm, const Trial *trial, List *refusals) {
    refuse_for_losses(vm, trial, refusals);
    for (size_t i = 0; i < trial->clones.first.count; i++)
        list_append(vm, refusals,
                    text_format(vm, "%s; make the proto only once, and change it with do(...)",
                                trial->clones.first.items[i].why.message));
    refuse_for(
        vm, refusals, &trial->stranded_tasks,
        "keep it, as a virtual slot if need be, until those tasks have ended, or restart or cancel them");
    size_t onces = class_state(vm)->review.once_refusals;
    List *of_onces = onces ? value_cell(vm->held.items[onces - 1]) : list_new(vm);
    for (size_t i = 0; i < list_size(of_onces); i++) list_append(vm, refusals, list_at(vm, of_onces, i));
}

List *trial_refusals(Vm *vm, const Trial *trial) {
    List *refusals = list_new(vm);
    const Review *review = &class_state(vm)->review;
    if (review->is_forced) return refusals;
    for (size_t i = 0; i < trial->classes.count; i++) {
        const ClassFindings *findings = &trial->classes.items[i];
        if (subject_has_new_version(vm, tuple_part(vm, plan_part(vm, trial, PLAN_SUBJECTS), i)))
            refuse_for(vm, refusals, &findings->failures, "correct the definition or those instances first");
        refuse_for(vm, refusals, &findings->duplicates,
                   "change or delete those instances first, or add a migrate step that tells them apart");
    }
    if (review->is_deploy) refuse_for_deploy(vm, trial, refusals);
    return refusals;
}

/* ---- Classes ---- */

static Value describe_findings(Vm *vm, const Findings *findings) {
    List *rows = list_new(vm);
    for (size_t i = 0; i < findings->first.count; i++) {
        Map *row = map_new(vm);
        report_put_count(vm, row, "id", findings->first.items[i].id);
        report_put(vm, row, "error", text_format(vm, "%s", findings->first.items[i].why.message));
        list_append(vm, rows, cell_value(row));
    }
    return cell_value(rows);
}

static void describe_slots(Vm *vm, Map *report, const Layout *old, const Layout *new) {
    List *added = list_new(vm), *changed = list_new(vm), *dropped = list_new(vm), *revealed = list_new(vm);
    for (size_t i = 0; i < layout_row_count(new); i++) {
        Row after = layout_row(new, i), before = layout_find(old, after.name);
        if (before.flags & ~after.flags & IS_HIDDEN) list_append(vm, revealed, cell_value(after.name));
        if (!before.name)
            list_append(vm, added, cell_value(after.name));
        else if (tuple_at(vm, old, before.at + ROW_DEFINITION) !=
                 tuple_at(vm, new, after.at + ROW_DEFINITION))
            list_append(vm, changed, cell_value(after.name));
    }
    for (size_t i = 0; i < layout_row_count(old); i++) {
        Row before = layout_row(old, i), after = layout_find(new, before.name);
        if (!after.name || transition_loses(vm, before, after))
            list_append(vm, dropped, cell_value(before.name));
    }
    report_put(vm, report, "added", cell_value(added));
    report_put(vm, report, "changed", cell_value(changed));
    report_put(vm, report, "dropped", cell_value(dropped));
    if (list_size(revealed) > 0) report_put(vm, report, "revealed", cell_value(revealed));
}

static Value describe_layout(Vm *vm, const Layout *layout) {
    List *slots = list_new(vm);
    for (size_t i = 0; i < layout_row_count(layout); i++)
        list_append(vm, slots, class_describe_slot(vm, layout_row(layout, i)));
    return cell_value(slots);
}

static Value indexes_not_in(Vm *vm, Tuple *indexes, const Tuple *others, bool were_before) {
    List *names = list_new(vm);
    FOR_EACH_PART(vm, index, indexes) {
        const Tuple *before = entity_before(vm, index);
        bool is_unique = index_is_unique(vm, were_before && before ? before : index);
        if (tuple_contains(vm, others, cell_value(index)) &&
            index_is_unique(vm, before) == index_is_unique(vm, index))
            continue;
        const Text *name = value_cell(index_name(vm, index));
        list_append(vm, names, text_format(vm, "%s%s", is_unique ? "unique " : "", name->bytes));
    }
    return cell_value(names);
}

static Value new_steps(Vm *vm, const Layout *old, const Class *class) {
    List *numbers = list_new(vm);
    Value number = value_fixnum(layout_step(vm, old, class)), step;
    while (old && map_next(vm, tuple_map(vm, class, CLASS_STEPS), &number, &step))
        list_append(vm, numbers, number);
    return cell_value(numbers);
}

/* The outdated instances, and those that the transaction itself has updated. */
static size_t count_affected(Vm *vm, const Class *class) {
    size_t count = class_progress(vm, class).outdated;
    const ValueStack *saved = &vm->transaction->saved;
    for (size_t at = 0; at < saved->count && vm_spend(vm, 1); at += 2) {
        const Object *now = value_as(saved->items[at], TAG_INSTANCE),
                     *before = value_cell(saved->items[at + 1]);
        count += now && (now->cell.flags & CELL_STORED) &&
                 instance_place(vm, now).layout == class_layout(vm, class) &&
                 instance_place(vm, before).layout != class_layout(vm, class);
    }
    return count;
}

static Value describe_class(Vm *vm, const Trial *trial, const Tuple *subject, const ClassFindings *findings) {
    const Class *class = subject_class(vm, subject);
    const Layout *old = layout_field(vm, subject, SUBJECT_OLD_LAYOUT), *new = class_layout(vm, class);
    Tuple *old_indexes = tuple_part(vm, subject, SUBJECT_OLD_INDEXES),
          *indexes = tuple_part(vm, class, CLASS_INDEXES);
    size_t affected = count_affected(vm, class);
    Map *report = map_new(vm);
    report_put(vm, report, "name", tuple_at(vm, class, CLASS_NAME));
    report_put(vm, report, "change",
               word(vm, !old         ? "created"
                        : old != new ? "new version"
                                     : "same version"));
    report_put_count(vm, report, "affected", affected);
    report_put_count(vm, report, "checked",
                     trial->is_cut_short && findings->checked < affected ? findings->checked : affected);
    describe_slots(vm, report, old, new);
    report_put(vm, report, "slotsBefore", describe_layout(vm, old));
    report_put(vm, report, "slots", describe_layout(vm, new));
    if (!old) report_put(vm, report, "members", class_describe_members(vm, class));
    report_put(vm, report, "steps", new_steps(vm, old, class));
    report_put(vm, report, "indexesAdded", indexes_not_in(vm, indexes, old_indexes, false));
    report_put(vm, report, "indexesRemoved", indexes_not_in(vm, old_indexes, indexes, true));
    report_put_count(vm, report, "failed", findings->failures.count);
    report_put(vm, report, "failures", describe_findings(vm, &findings->failures));
    report_put_count(vm, report, "duplicates", findings->duplicates.count);
    report_put(vm, report, "duplicateRows", describe_findings(vm, &findings->duplicates));
    return cell_value(report);
}

/* ---- Methods, Lobby and tasks ---- */

static Map *add_method(Vm *vm, List *methods, const Tuple *change, Bytes name, Value what) {
    Map *method = map_new(vm);
    report_put(vm, method, "of", word(vm, holder_name(vm, change)));
    report_put(vm, method, "name", text_new(vm, name));
    report_put(vm, method, "change", what);
    list_append(vm, methods, cell_value(method));
    return method;
}

/* As it was written if that is kept, or else printed from its messages. */
static void put_source(Vm *vm, Map *method, const char *key, Value block) {
    if (value_tag(block) != TAG_BLOCK) return;
    Bytes written = block_source(vm, block).text;
    TextBuilder printed = {.vm = vm};
    if (written.size > 0 || print_block(&printed, value_cell(block), PRINT_READABLE))
        report_put(vm, method, key, text_new(vm, written.size > 0 ? written : builder_bytes(&printed)));
}

/* Empty if the exposures have none for the name. */
static Bytes role_among(Value exposures, Bytes wanted) {
    Bytes lines = access_exposure_lines(exposures), role, name;
    while (access_next_exposure(&lines, &role, &name))
        if (bytes_compare(name, wanted) == 0) return role;
    return (Bytes){0};
}

static void describe_exposures(Vm *vm, List *methods, const Tuple *change) {
    Value before = tuple_held(change, CHANGE_BEFORE), now = tuple_held(change, CHANGE_NOW);
    Bytes role, name;
    for (Bytes lines = access_exposure_lines(now); access_next_exposure(&lines, &role, &name);)
        if (bytes_compare(role, role_among(before, name)) != 0)
            add_method(vm, methods, change, name,
                       text_format(vm, "exposed to %.*s", (int)role.size, role.data));
    for (Bytes lines = access_exposure_lines(before); access_next_exposure(&lines, &role, &name);)
        if (role_among(now, name).size == 0)
            add_method(vm, methods, change, name, word(vm, "no longer exposed"));
}

static void describe_changes(Vm *vm, Map *report, Tuple *changes) {
    List *methods = list_new(vm), *replaced = list_new(vm);
    FOR_EACH_PART(vm, change, changes) {
        Value before = tuple_held(change, CHANGE_BEFORE), now = tuple_held(change, CHANGE_NOW);
        const Symbol *name = tuple_name(vm, change, CHANGE_NAME);
        bool was_method = value_tag(before) == TAG_BLOCK, is_method = value_tag(now) == TAG_BLOCK;
        if (access_holds_exposures(vm, name))
            describe_exposures(vm, methods, change);
        else if (change_is_in_lobby(vm, change) && before != VALUE_ABSENT)
            list_append(vm, replaced, cell_value(name));
        else if (!was_method && before != VALUE_ABSENT && list_size(replaced) < MOST_TASKS_SHOWN)
            list_append(vm, replaced, text_format(vm, "%s %s", holder_name(vm, change), name->bytes));
        if (!was_method && !is_method) continue;
        Map *method = add_method(vm, methods, change, text_bytes(name),
                                 word(vm, !was_method  ? "added"
                                          : !is_method ? "removed"
                                                       : "changed"));
        put_source(vm, method, "sourceBefore", before);
        put_source(vm, method, "source", now);
    }
    report_put(vm, report, "methods", cell_value(methods));
    report_put(vm, report, "replaced", cell_value(replaced));
}

static void describe_tasks(Vm *vm, Map *report, const Trial *trial) {
    const Findings *old = &trial->old_tasks;
    List *rows = list_new(vm);
    for (size_t i = 0; i < old->first.count; i++) {
        Value task = vm_find(vm, old->first.items[i].id);
        if (!value_is_task(vm, task)) continue;
        Map *row = task_describe(vm, value_cell(task), false);
        report_put(vm, row, "method", text_format(vm, "%s", old->first.items[i].why.message));
        list_append(vm, rows, cell_value(row));
    }
    report_put(vm, report, "tasks", cell_value(rows));
    report_put_count(vm, report, "tasksNotListed", old->count - old->first.count);
    report_put(vm, report, "strandedTasks", describe_findings(vm, &trial->stranded_tasks));
}

Value trial_report(Vm *vm, const Trial *trial, List *refusals) {
    const Tuple *subjects = plan_part(vm, trial, PLAN_SUBJECTS);
    List *classes = list_new(vm);
    for (size_t i = 0; i < trial->classes.count; i++)
        list_append(vm, classes,
                    describe_class(vm, trial, tuple_part(vm, subjects, i), &trial->classes.items[i]));
    Map *report = map_new(vm);
    report_put(vm, report, "classes", cell_value(classes));
    describe_changes(vm, report, plan_part(vm, trial, PLAN_CHANGES));
    describe_tasks(vm, report, trial);
    report_put(vm, report, "refusals", cell_value(refusals));
    return cell_value(report);
}

/* ---- Going ahead ---- */

void trial_conclude(Vm *vm, Trial *trial) {
    const Review *review = &class_state(vm)->review;
    for (size_t i = 0; i < trial->classes.count; i++) {
        const Tuple *subject = tuple_part(vm, plan_part(vm, trial, PLAN_SUBJECTS), i);
        const Class *class = subject_class(vm, subject);
        if (!subject_has_new_version(vm, subject) || class_progress(vm, class).outdated == 0) continue;
        Guard **guard = &trial->classes.items[i].guard;
        if (review->is_forced) {
            *guard = memset(vm_reallocate(*guard, sizeof(Guard)), 0, sizeof(Guard));
            guard_note_names(vm, *guard, class);
        }
        if (*guard) guard_store(vm, *guard, class);
    }
    if (review->is_deploy) lobby_remember(vm, plan_part(vm, trial, PLAN_CHANGES));
}
