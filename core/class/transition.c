/* What a layout records about the update from the version before it. */
#include "core/class/transition.h"

#include "core/class/index.h"
#include "core/class/library.h"

static Tuple *transition_of(Vm *vm, const Layout *layout) {
    return tuple_part(vm, layout, LAYOUT_TRANSITION);
}

void transition_new(Vm *vm, Layout *layout) {
    Tuple *transition = tuple_new(vm, TRANSITION_FIELDS), *dropped = tuple_new(vm, 0);
    for (size_t i = 0; i < layout_row_count(layout); i++) {
        Row row = layout_row(layout, i);
        if ((row.flags & IS_VIRTUAL) && row_field(vm, row, SLOT_SETTER) == VALUE_NIL)
            tuple_append(vm, dropped, cell_value(row.name));
    }
    tuple_set_part(vm, transition, TRANSITION_DROPPED, dropped);
    tuple_set_part(vm, layout, LAYOUT_TRANSITION, transition);
}

void transition_drop(Vm *vm, Layout *layout, const Tuple *names) {
    Tuple *dropped = tuple_part(vm, transition_of(vm, layout), TRANSITION_DROPPED);
    for (size_t i = 0; dropped && i < tuple_count(names); i++) {
        Row row = layout_find(layout, tuple_name(vm, names, i));
        if ((row.flags & IS_VIRTUAL) && !tuple_contains(vm, dropped, cell_value(row.name)))
            tuple_append(vm, dropped, cell_value(row.name));
    }
}

bool transition_calls_setter(Vm *vm, Row before, Row after) {
    if (!before.name || (before.flags & IS_VIRTUAL) || !(after.flags & IS_VIRTUAL)) return false;
    Tuple *transition = transition_of(vm, after.layout);
    return transition &&
           !tuple_contains(vm, tuple_part(vm, transition, TRANSITION_DROPPED), cell_value(after.name));
}

bool transition_loses(Vm *vm, Row before, Row after) {
    if (!before.name || (before.flags & IS_COMPUTED)) return false;
    if (after.flags & IS_VIRTUAL) return !transition_calls_setter(vm, before, after);
    return !after.name || (row_is_stored(before) && (after.flags & IS_SHARED));
}

Value class_override(Vm *vm, const Class *class, Object **holder) {
    Value method = object_lookup(vm, tuple_value(class), SYMBOL(vm, changeClass), LOOKUP_ALL, holder);
    if (value_tag(method) != TAG_BLOCK) return VALUE_NIL;
    bool is_built_in =
        ((const Block *)value_cell(method))->entry != 0 &&
        runs_primitive(vm, tuple_value(class), SYMBOL(vm, changeObjectClass), change_object_class);
    return is_built_in ? VALUE_NIL : method;
}

Value transition_override(Vm *vm, const Layout *layout, Object **holder) {
    Tuple *transition = transition_of(vm, layout);
    if (!transition) return VALUE_NIL;
    Class *class = layout_class(vm, layout);
    if (!tuple_has(layout, LAYOUT_NEXT)) return class_override(vm, class, holder);
    Value method = tuple_at(vm, transition, TRANSITION_OVERRIDE);
    if (value_tag(method) != TAG_BLOCK) return VALUE_NIL;
    *holder = object_of(vm, tuple_at(vm, transition, TRANSITION_HOLDER));
    /* A `resend` searches the class's current ancestors after the holder. If the holder is no longer an
     * ancestor, the last ancestor stands in for it, so that `resend` reaches the built-in method. */
    if (!*holder || !value_is_kind_of(vm, tuple_value(class), cell_value(*holder))) {
        Tuple *precedence = tuple_part(vm, class, CLASS_PRECEDENCE);
        *holder = object_of(vm, tuple_at(vm, precedence, tuple_count(precedence) - 1));
    }
    return method;
}

void transition_remember_override(Vm *vm, const Class *class) {
    Tuple *transition = transition_of(vm, class_layout(vm, class));
    if (!transition) return;
    Object *holder;
    Value method = class_override(vm, class, &holder);
    tuple_set(vm, transition, TRANSITION_OVERRIDE, method);
    tuple_set(vm, transition, TRANSITION_HOLDER, method == VALUE_NIL ? VALUE_NIL : cell_value(holder));
}

/* Whether a value that the slot accepted once is sure to be accepted again. An instance can change its class,
 * unless a reference holds it. */
static bool constraint_is_settled(Vm *vm, Row before, Row after) {
    if (!before.name ||
        !value_identical(row_field(vm, before, SLOT_SIGNATURE), row_field(vm, after, SLOT_SIGNATURE)))
        return false;
    Value type = row_field(vm, after, SLOT_TYPE);
    return !(after.flags & HAS_TYPE) || (after.flags & IS_REFERENCE) ||
           (value_is_object(type) && (((const Cell *)value_cell(type))->flags & CELL_BUILTIN));
}

static bool slot_passes_plainly(Vm *vm, Row before, Row after) {
    if ((after.flags & (IS_CUSTOM | HAS_VALIDATOR)) ||
        (before.name && ((before.flags ^ after.flags) & IS_ELSEWHERE)))
        return false;
    if (after.flags & IS_SHARED) return true;
    if ((after.flags & (IS_REQUIRED | HAS_TYPE)) && !constraint_is_settled(vm, before, after)) return false;
    if (!row_brings_default(vm, before, after)) return true;
    return row_is_stored(after) && (after.flags & HAS_VALUE) &&
           row_field(vm, after, SLOT_VALUE_SOURCE) == value_fixnum(SOURCE_DEFINITION) &&
           !class_indexes_slot(vm, layout_class(vm, after.layout), after.name);
}

static bool transition_is_plain(Vm *vm, const Layout *from, const Layout *to) {
    const Tuple *steps = tuple_part(vm, to, LAYOUT_STEPS);
    for (size_t at = 0; at < tuple_count(steps); at += 2)
        if (layout_step(vm, from, class_field(vm, steps, at)) < tuple_int(steps, at + 1)) return false;
    Object *holder;
    if (transition_override(vm, to, &holder) != VALUE_NIL) return false;
    for (size_t i = 0; i < layout_row_count(to); i++) {
        Row after = layout_row(to, i);
        if (!vm_spend(vm, 4 + layout_row_count(from) / 8) ||
            !slot_passes_plainly(vm, layout_find(from, after.name), after))
            return false;
    }
    return true;
}

bool update_keeps_slots(Vm *vm, const Layout *layout, const Tuple *names) {
    for (const Layout *next; (next = layout_successor(vm, layout)) != NULL; layout = next) {
        if (!vm_spend(vm, 10) || !transition_is_plain(vm, layout, next)) return false;
        for (size_t i = 0; i < tuple_count(names); i++) {
            Row before = layout_find(layout, tuple_name(vm, names, i)),
                after = layout_find(next, tuple_name(vm, names, i));
            if (!row_is_stored(before) || !row_is_stored(after) || row_brings_default(vm, before, after))
                return false;
        }
    }
    return true;
}
