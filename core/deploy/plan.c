#include "core/deploy/plan.h"

#include "core/class/background.h"
#include "core/class/defaults.h"
#include "core/class/index.h"
#include "core/class/restore.h"
#include "core/class/transition.h"
#include "core/lib/objects/access.h"

Tuple *subject_layouts(Vm *vm, const Tuple *subject) {
    const Class *class = subject_class(vm, subject);
    if (tuple_count(tuple_part(vm, subject, SUBJECT_KEYS)) > 0) return class_layouts(vm, class);
    return tuple_has(subject, SUBJECT_IS_UPDATED) ? tuple_part(vm, class, CLASS_PENDING) : NULL;
}

static bool updates_may_fail(Vm *vm, const Class *class) {
    FOR_EACH_PART(vm, layout, tuple_part(vm, class, CLASS_PENDING))
        if (!update_keeps_slots(vm, layout, tuple_new(vm, 0))) return true;
    return false;
}

static Tuple *unguarded_references(Vm *vm, const Layout *old, const Layout *new) {
    Tuple *names = tuple_new(vm, 0);
    for (size_t i = 0; old && old != new &&i < layout_row_count(new); i++) {
        Row row = layout_row(new, i), before = layout_find(old, row.name);
        if ((row.flags & IS_REFERENCE) &&
            (!(before.flags & IS_REFERENCE) || update_may_change(vm, old, row.name) ||
             row_name_in(vm, before, SLOT_TYPE) != row_name_in(vm, row, SLOT_TYPE)))
            tuple_append(vm, names, cell_value(row.name));
    }
    return names;
}

static Tuple *subject_new(Vm *vm, Class *class, bool is_dry) {
    const Class *before = entity_before(vm, class);
    Tuple *subject = tuple_new(vm, SUBJECT_FIELDS);
    tuple_set_part(vm, subject, SUBJECT_CLASS, class);
    tuple_set_part(vm, subject, SUBJECT_OLD_LAYOUT, class_layout(vm, before));
    tuple_set_part(vm, subject, SUBJECT_OLD_INDEXES, tuple_part(vm, before, CLASS_INDEXES));
    tuple_set_part(vm, subject, SUBJECT_KEYS, tuple_new(vm, 0));
    if (!is_dry)
        tuple_set_part(vm, subject, SUBJECT_REFERENCES,
                       unguarded_references(vm, class_layout(vm, before), class_layout(vm, class)));
    bool is_updated =
        subject_has_new_version(vm, subject) || (is_dry && class_progress(vm, class).outdated > 0);
    bool is_redefined = tuple_part(vm, before, CLASS_INDEXES) != tuple_part(vm, class, CLASS_INDEXES);
    tuple_set(vm, subject, SUBJECT_IS_UPDATED, value_bool(is_updated && updates_may_fail(vm, class)));
    tuple_set(vm, subject, SUBJECT_IS_REPORTED, value_bool(is_updated || is_redefined));
    return subject;
}

/* Whether the index is new and unproven, or updates may change its keys. */
static bool may_have_duplicates(Vm *vm, const Tuple *subject, const Tuple *index) {
    bool is_new = !(index->object.cell.flags & CELL_STORED);
    if (is_new && (!index_is_built(vm, index) || tuple_int(index, INDEX_DUPLICATES) > 0)) return true;
    if (!is_new && !subject_has_new_version(vm, subject)) return false;
    FOR_EACH_PART(vm, layout, tuple_part(vm, subject_class(vm, subject), CLASS_PENDING))
        if (!index_is_unaffected(vm, layout, tuple_part(vm, index, INDEX_COLUMNS))) return true;
    return false;
}

static void compare_in_family(Vm *vm, Tuple *subjects, const Class *owner, const Tuple *columns) {
    FOR_EACH_PART(vm, subject, subjects) {
        const Class *class = subject_class(vm, subject);
        if (!tuple_contains(vm, tuple_part(vm, owner, CLASS_FAMILY), cell_value(class))) continue;
        Tuple *keys = tuple_part(vm, subject, SUBJECT_KEYS), *index = class_index_on(vm, class, columns);
        bool is_known = false;
        for (size_t at = 0; at < tuple_count(keys); at += 2)
            is_known |= tuple_part(vm, keys, at) == index && tuple_part(vm, keys, at + 1) == owner;
        if (is_known) continue;
        tuple_append(vm, keys, tuple_value(index));
        tuple_append(vm, keys, cell_value(owner));
        tuple_set(vm, subject, SUBJECT_IS_REPORTED, VALUE_TRUE);
    }
}

static Tuple *find_subjects(Vm *vm, bool is_dry) {
    Tuple *all = tuple_new(vm, 0), *subjects = tuple_new(vm, 0);
    FOR_EACH_PART(vm, class, all_classes(vm))
        tuple_append(vm, all, cell_value(subject_new(vm, class, is_dry)));
    FOR_EACH_PART(vm, subject, all) {
        if (!tuple_has(subject, SUBJECT_IS_REPORTED)) continue;
        FOR_EACH_PART(vm, index, tuple_part(vm, subject_class(vm, subject), CLASS_INDEXES)) {
            if (!index_is_unique(vm, index) || !may_have_duplicates(vm, subject, index)) continue;
            FOR_EACH_PART(vm, owner, tuple_part(vm, index, INDEX_OWNERS))
                compare_in_family(vm, all, owner, tuple_part(vm, index, INDEX_COLUMNS));
        }
    }
    FOR_EACH_PART(vm, subject, all)
        if (tuple_has(subject, SUBJECT_IS_REPORTED)) tuple_append(vm, subjects, cell_value(subject));
    return subjects;
}

static void note_if_gone(Vm *vm, Map *removed, Value holder, Symbol *name) {
    const Class *class = value_as(holder, TAG_CLASS);
    if (object_lookup(vm, holder, name, LOOKUP_ALL, NULL) == VALUE_ABSENT &&
        !(class && layout_find(class_layout(vm, class), name).name))
        map_put_text(vm, removed, text_bytes(name), holder);
}

static Map *find_removed(Vm *vm, const Tuple *plan) {
    Map *removed = map_new(vm);
    FOR_EACH_PART(vm, change, tuple_part(vm, plan, PLAN_CHANGES))
        if (tuple_held(change, CHANGE_NOW) == VALUE_ABSENT)
            note_if_gone(vm, removed, tuple_held(change, CHANGE_HOLDER), tuple_name(vm, change, CHANGE_NAME));
    FOR_EACH_PART(vm, subject, tuple_part(vm, plan, PLAN_SUBJECTS)) {
        const Layout *old = layout_field(vm, subject, SUBJECT_OLD_LAYOUT);
        for (size_t i = 0; i < layout_row_count(old); i++)
            note_if_gone(vm, removed, tuple_held(subject, SUBJECT_CLASS), layout_row(old, i).name);
    }
    return removed;
}

static bool replaces_proto(Vm *vm, const Tuple *change) {
    Value old = tuple_held(change, CHANGE_BEFORE);
    return change_is_in_lobby(vm, change) && tuple_held(change, CHANGE_NOW) != VALUE_ABSENT &&
           (value_tag(old) == TAG_OBJECT || value_is_collection(old)) &&
           !(((const Cell *)value_cell(old))->flags & CELL_BUILTIN) &&
           (access_is_proto(vm, old) || object_get(vm, value_cell(old), SYMBOL(vm, type)) != VALUE_ABSENT);
}

Tuple *plan_new(Vm *vm, bool is_dry) {
    bool is_deploy = class_state(vm)->review.is_deploy;
    Tuple *plan = tuple_new(vm, PLAN_FIELDS), *protos = tuple_new(vm, 0);
    tuple_set_part(vm, plan, PLAN_SUBJECTS, find_subjects(vm, is_dry));
    tuple_set_part(vm, plan, PLAN_CHANGES, changed_slots(vm));
    tuple_set_part(vm, plan, PLAN_PROTOS, protos);
    Map *removed = is_deploy ? find_removed(vm, plan) : map_new(vm);
    tuple_set_part(vm, plan, PLAN_REMOVED, removed);
    bool sees_tasks = map_size(vm, removed) > 0;
    FOR_EACH_PART(vm, change, tuple_part(vm, plan, PLAN_CHANGES)) {
        sees_tasks |= is_dry;
        if (is_deploy && replaces_proto(vm, change)) tuple_append(vm, protos, cell_value(change));
    }
    tuple_set(vm, plan, PLAN_SEES_TASKS, value_bool(sees_tasks));
    return plan;
}
