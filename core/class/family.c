/* Derives the precedence list, the layout and the indexes of a class and its subclasses from their
 * definitions. The time does not grow with the number of instances, except that a small class's indexes are
 * built at once. */
#include "core/class/background.h"
#include "core/class/definition.h"
#include "core/class/index.h"
#include "core/class/references.h"
#include "core/class/transition.h"

enum { MOST_INDEXED_AT_ONCE = 1000 };

static bool is_in_a_tail(Vm *vm, Tuple *lists, Value class) {
    FOR_EACH_PART(vm, list, lists)
        if (tuple_at(vm, list, 0) != class && vm_spend(vm, list->count) && tuple_contains(vm, list, class))
            return true;
    return false;
}

/* The C3 linearization: repeatedly takes the first head of a list that is in no list's tail. NULL, having
 * raised, if there is no consistent order. */
static Tuple *linearize(Vm *vm, Class *class) {
    Tuple *supers = tuple_part(vm, class, CLASS_SUPERS), *lists = tuple_new(vm, 0), *order = tuple_new(vm, 0);
    FOR_EACH_PART(vm, super, supers)
        tuple_append(vm, lists, cell_value(tuple_copy(vm, tuple_part(vm, super, CLASS_PRECEDENCE))));
    tuple_append(vm, lists, cell_value(tuple_copy(vm, supers)));
    for (Value next = cell_value(class); !vm_faulted(vm);) {
        tuple_append(vm, order, next);
        if (order->count > MAX_PRECEDENCE)
            vm_fault(vm, ERR_LIMIT, "a class has at most %d ancestors", MAX_PRECEDENCE - 1);
        FOR_EACH_PART(vm, list, lists) tuple_remove(vm, list, next);
        Value blocked = next = VALUE_NIL;
        FOR_EACH_PART(vm, list, lists) {
            if (next != VALUE_NIL || list->count == 0) continue;
            blocked = tuple_at(vm, list, 0);
            if (!is_in_a_tail(vm, lists, blocked)) next = blocked;
        }
        if (blocked == VALUE_NIL) return order;
        if (next != VALUE_NIL) continue;
        vm_raise(vm,
                 "the superclasses of %s have no consistent order (C3) around %s; list a class before its "
                 "own superclasses",
                 class_name(vm, class), class_name(vm, as_tuple(blocked)));
        break;
    }
    return NULL;
}

void family_leave(Vm *vm, Class *class) {
    FOR_EACH_PART(vm, ancestor, tuple_part(vm, class, CLASS_PRECEDENCE))
        if (ancestor != class) tuple_remove(vm, tuple_part(vm, ancestor, CLASS_FAMILY), cell_value(class));
}

static bool refresh_precedence(Vm *vm, Class *class) {
    Tuple *order = linearize(vm, class);
    if (!order) return false;
    if (tuples_match(vm, order, tuple_part(vm, class, CLASS_PRECEDENCE))) return true;
    family_leave(vm, class);
    tuple_set_part(vm, class, CLASS_PRECEDENCE, order);
    Values *protos = values_new(vm, order->count);
    for (size_t i = 1; i < order->count; i++) {
        protos->items[i - 1] = tuple_at(vm, order, i);
        tuple_append(vm, tuple_part(vm, tuple_part(vm, order, i), CLASS_FAMILY), cell_value(class));
    }
    protos->items[order->count - 1] = BUILTIN(vm, CLASS);
    object_set_protos(vm, &class->object, protos->items, protos->count);
    return true;
}

static bool is_stored(const Tuple *tuple) {
    return tuple && (tuple->object.cell.flags & CELL_STORED);
}

/* The cell that holds a shared slot's value in the new layout. If the slot moves to another cell its value
 * moves too, unless that cell is already in use. */
static Tuple *shared_cell(Vm *vm, Class *class, Class *declarer, const Tuple *slot) {
    Symbol *name = tuple_name(vm, slot, SLOT_NAME);
    Row before = layout_find(class_layout(vm, class), name);
    Tuple *old = before.flags & IS_SHARED ? tuple_part(vm, before.layout, before.at + ROW_CELL) : NULL, *cell;
    bool owned = class_field(vm, old, SHARED_OWNER) == class;
    if (declarer != class && (tuple_int(slot, SLOT_FLAGS) & IS_CLASS_SLOT)) {
        Row theirs = layout_find(class_layout(vm, declarer), name);
        cell = tuple_part(vm, theirs.layout, theirs.at + ROW_CELL);
        if (!owned || is_stored(cell)) return cell;
    } else {
        if (owned) return old;
        cell = tuple_new(vm, SHARED_FIELDS);
        tuple_set_part(vm, cell, SHARED_OWNER, class);
    }
    if (tuple_has(old, SHARED_BOUND)) {
        tuple_set(vm, cell, SHARED_VALUE, tuple_held(old, SHARED_VALUE));
        tuple_set(vm, cell, SHARED_BOUND, VALUE_TRUE);
    }
    return cell;
}

/* A more specific class's slot replaces an inherited one of that name, in its place. */
static void add_row(Vm *vm, Layout *layout, Class *declarer, Tuple *slot) {
    Symbol *name = tuple_name(vm, slot, SLOT_NAME);
    Row row = layout_find(layout, name);
    size_t at = row.name ? row.at : layout->count;
    while (layout->count < at + ROW_FIELDS && !vm_faulted(vm)) tuple_append(vm, layout, cell_value(name));
    if (!vm_spend(vm, layout->count / 64)) return;
    declare_name(vm, name);
    tuple_set_part(vm, layout, at + ROW_KEYWORD, tuple_name(vm, slot, SLOT_KEYWORD));
    tuple_set_int(vm, layout, at + ROW_FLAGS, tuple_int(slot, SLOT_FLAGS));
    tuple_set_part(vm, layout, at + ROW_DEFINITION, slot);
    tuple_set_part(vm, layout, at + ROW_CELL, declarer);
}

static Layout *layout_new(Vm *vm, Class *class) {
    Layout *layout = tuple_new_tagged(vm, TAG_LAYOUT, cell_value(class), LAYOUT_ROWS);
    Tuple *precedence = tuple_part(vm, class, CLASS_PRECEDENCE), *steps = tuple_new(vm, 0);
    for (size_t i = tuple_count(precedence); i > 0; i--) {
        Class *declarer = class_field(vm, precedence, i - 1);
        FOR_EACH_PART(vm, slot, tuple_part(vm, declarer, CLASS_SLOTS)) add_row(vm, layout, declarer, slot);
        tuple_append(vm, steps, tuple_value(declarer));
        tuple_append(vm, steps, value_fixnum(highest_step(vm, tuple_map(vm, declarer, CLASS_STEPS))));
    }
    /* Until here ROW_CELL held the class that declares the slot. */
    for (size_t i = 0; i < layout_row_count(layout); i++) {
        Row row = layout_row(layout, i);
        Tuple *slot = tuple_part(vm, layout, row.at + ROW_DEFINITION);
        Class *declarer = class_field(vm, layout, row.at + ROW_CELL);
        tuple_set_part(vm, layout, row.at + ROW_CELL,
                       row.flags & IS_SHARED ? shared_cell(vm, class, declarer, slot) : NULL);
    }
    tuple_set_part(vm, layout, LAYOUT_CLASS, class);
    tuple_set_part(vm, layout, LAYOUT_STEPS, steps);
    return layout;
}

static bool layouts_match(Vm *vm, const Layout *old, const Layout *new) {
    if (tuple_count(old) != new->count) return false;
    for (size_t at = LAYOUT_ROWS; at < new->count; at++)
        if (tuple_at(vm, old, at) != tuple_at(vm, new, at)) return false;
    return tuples_match(vm, tuple_part(vm, old, LAYOUT_STEPS), tuple_part(vm, new, LAYOUT_STEPS));
}

static bool keywords_are_distinct(Vm *vm, const Layout *layout) {
    for (size_t i = 0; i < layout_row_count(layout); i++) {
        Row row = layout_row(layout, i);
        Symbol *keyword = tuple_name(vm, layout, row.at + ROW_KEYWORD);
        Row first = layout_search(layout, ROW_KEYWORD, keyword);
        if (!first.name || first.at == row.at) continue;
        vm_raise(vm, "the slots '%s' and '%s' of %s both have the keyword '%s'", first.name->bytes,
                 row.name->bytes, class_name(vm, layout_class(vm, layout)), keyword->bytes);
        return false;
    }
    return true;
}

/* Refuses a new layout that loses a slot's values without dropSlot. A slot that is left out is checked only
 * in the class being defined (`is_defined`), whose dropSlot covers its subclasses. */
static bool loses_nothing_unawares(Vm *vm, const Layout *old, const Layout *new, bool is_defined,
                                   const Tuple *drops) {
    const char *class = class_name(vm, layout_class(vm, new));
    for (size_t i = 0; i < layout_row_count(old); i++) {
        Row before = layout_row(old, i), after = layout_find(new, before.name);
        const char *name = before.name->bytes;
        if (!transition_loses(vm, before, after) || tuple_contains(vm, drops, cell_value(before.name)))
            continue;
        if (after.name)
            vm_raise(
                vm,
                "this definition makes the stored slot '%s' of %s %s add dropSlot(\"%s\") to lose its values",
                name, class, after.flags & IS_SHARED ? "a shared one;" : "virtual; give it a setter, or",
                name);
        else if (is_defined)
            vm_raise(vm,
                     "this definition of %s leaves out the stored slot '%s'; declare it, or add "
                     "dropSlot(\"%s\") to lose its values",
                     class, name, name);
        if (after.name || is_defined) return false;
    }
    return true;
}

static bool loses_stored_slot(const Layout *old, const Layout *new) {
    for (size_t i = 0; i < layout_row_count(old); i++)
        if (row_is_stored(layout_row(old, i)) && !row_is_stored(layout_find(new, layout_row(old, i).name)))
            return true;
    return false;
}

static bool refresh_layout(Vm *vm, Class *class, bool is_defined, const Tuple *drops) {
    Layout *old = class_layout(vm, class), *new = layout_new(vm, class);
    if (vm_faulted(vm)) return false;
    references_register(vm, old, new);
    if (layouts_match(vm, old, new)) {
        transition_drop(vm, old, drops);
        return true;
    }
    transition_new(vm, new);
    transition_drop(vm, new, drops);
    if (!keywords_are_distinct(vm, new) || !loses_nothing_unawares(vm, old, new, is_defined, drops))
        return false;
    tuple_set_int(vm, new, LAYOUT_VERSION, tuple_int(old, LAYOUT_VERSION) + 1);
    tuple_set_part(vm, new, LAYOUT_EXTENT, hidden_map_new(vm));
    tuple_set_part(vm, class, CLASS_LAYOUT, new);
    if (!old) return true;
    tuple_set_part(vm, old, LAYOUT_NEXT, new);
    if (map_size(vm, tuple_map(vm, old, LAYOUT_EXTENT)) > 0)
        tuple_append(vm, tuple_part(vm, class, CLASS_PENDING), cell_value(old));
    /* A transaction that redefines a class and then its subclass counts as one change, so instances skip the
     * version between the two. That version might drop a slot that the subclass then declares, and
     * `changeClass` must be sent only once. */
    bool skips = tuple_int(old, LAYOUT_ORIGIN) == ORIGIN_INHERITED && !is_stored(old) &&
                 map_size(vm, tuple_map(vm, old, LAYOUT_EXTENT)) == 0;
    if (skips) {
        tuple_set_int(vm, old, LAYOUT_ORIGIN, ORIGIN_SKIPPED);
        transition_drop(vm, new, tuple_part(vm, tuple_part(vm, old, LAYOUT_TRANSITION), TRANSITION_DROPPED));
    }
    Object *holder;
    if (!is_defined &&
        (skips || loses_stored_slot(old, new) || class_override(vm, class, &holder) != VALUE_NIL))
        tuple_set_int(vm, new, LAYOUT_ORIGIN, ORIGIN_INHERITED);
    return true;
}

static Tuple *unique_owners(Vm *vm, const Class *class, const Tuple *columns) {
    Tuple *owners = tuple_new(vm, 0);
    FOR_EACH_PART(vm, ancestor, tuple_part(vm, class, CLASS_PRECEDENCE))
        FOR_EACH_PART(vm, spec, tuple_part(vm, ancestor, CLASS_INDEX_REQUESTS))
            if (tuple_has(spec, INDEX_SPEC_UNIQUE) &&
                tuples_match(vm, tuple_part(vm, spec, INDEX_SPEC_COLUMNS), columns))
                tuple_append(vm, owners, cell_value(ancestor));
    return owners;
}

static bool columns_are_stored(Vm *vm, const Class *class, const Tuple *columns) {
    for (size_t i = 0; i < tuple_count(columns); i++) {
        Symbol *name = column_slot(vm, columns, i);
        Row row = layout_find(class_layout(vm, class), name);
        if (row_is_stored(row)) continue;
        vm_raise(vm, "%s cannot have an index on '%s', which is %s", class_name(vm, class), name->bytes,
                 row.name ? "not kept in its instances" : "not one of its slots");
        return false;
    }
    return true;
}

/* Reuses the existing index on these columns, unless it must now be unique among more classes. Then it is
 * rebuilt, which checks for duplicates. */
static Tuple *index_for(Vm *vm, const Class *class, Tuple *old_indexes, Tuple *columns) {
    Tuple *owners = unique_owners(vm, class, columns), *index = NULL;
    FOR_EACH_PART(vm, old, old_indexes)
        if (tuples_match(vm, tuple_part(vm, old, INDEX_COLUMNS), columns)) index = old;
    FOR_EACH_PART(vm, owner, owners)
        if (!tuple_contains(vm, tuple_part(vm, index, INDEX_OWNERS), cell_value(owner))) index = NULL;
    if (!index) index = index_new(vm, class, columns);
    index_enlist_for_lists(vm, class, index);
    if (!tuples_match(vm, tuple_part(vm, index, INDEX_OWNERS), owners))
        tuple_set_part(vm, index, INDEX_OWNERS, owners);
    return index;
}

/* A subclass that declares the slot anew keeps the index, since a query needs it in the whole family. */
static bool add_reference_indexes(Vm *vm, Class *class, Tuple *old_indexes) {
    FOR_EACH_PART(vm, ancestor, tuple_part(vm, class, CLASS_PRECEDENCE))
        FOR_EACH_PART(vm, slot, tuple_part(vm, ancestor, CLASS_SLOTS)) {
            if (!(tuple_int(slot, SLOT_FLAGS) & IS_REFERENCE)) continue;
            Tuple *columns = tuple_new(vm, 1);
            tuple_set_part(vm, columns, 0, tuple_name(vm, slot, SLOT_NAME));
            if (!columns_are_stored(vm, class, columns)) return false;
            if (!class_index_on(vm, class, columns))
                tuple_append(vm, tuple_part(vm, class, CLASS_INDEXES),
                             cell_value(index_for(vm, class, old_indexes, columns)));
        }
    return true;
}

static bool refresh_indexes(Vm *vm, Class *class) {
    Tuple *old = tuple_part(vm, class, CLASS_INDEXES), *indexes = tuple_new(vm, 0);
    tuple_set_part(vm, class, CLASS_INDEXES, indexes);
    FOR_EACH_PART(vm, ancestor, tuple_part(vm, class, CLASS_PRECEDENCE))
        FOR_EACH_PART(vm, spec, tuple_part(vm, ancestor, CLASS_INDEX_REQUESTS)) {
            Tuple *columns = tuple_part(vm, spec, INDEX_SPEC_COLUMNS);
            if (!columns_are_stored(vm, class, columns)) return false;
            if (!class_index_on(vm, class, columns))
                tuple_append(vm, indexes, cell_value(index_for(vm, class, old, columns)));
        }
    return add_reference_indexes(vm, class, old);
}

static bool start_work(Vm *vm, Class *class, size_t *allowance) {
    size_t count = class_own_count(vm, class);
    bool is_small = count <= *allowance, builds = false;
    FOR_EACH_PART(vm, index, tuple_part(vm, class, CLASS_INDEXES)) {
        if (index_is_built(vm, index)) continue;
        builds = true;
        if (is_small && !index_build(vm, class, index, SIZE_MAX, !class_state(vm)->review.is_expected))
            return false;
    }
    if (is_small && builds) *allowance -= count;
    class_enlist(vm, class);
    return true;
}

/* A class has more ancestors than any of its superclasses, so sorting by their number puts superclasses
 * first. */
static Tuple *superclasses_first(Vm *vm, Tuple *family) {
    Tuple *order = tuple_new(vm, 0);
    for (size_t size = 0;
         order->count < tuple_count(family) && size <= MAX_PRECEDENCE && vm_spend(vm, family->count); size++)
        FOR_EACH_PART(vm, member, family)
            if (tuple_count(tuple_part(vm, member, CLASS_PRECEDENCE)) == size)
                tuple_append(vm, order, cell_value(member));
    return order;
}

bool family_refresh(Vm *vm, Class *class, const Tuple *drops) {
    Tuple *family = superclasses_first(vm, tuple_part(vm, class, CLASS_FAMILY));
    Tuple *old_precedences = tuple_new(vm, 0);
    FOR_EACH_PART(vm, member, family) tuple_append(vm, old_precedences, tuple_held(member, CLASS_PRECEDENCE));
    FOR_EACH_PART(vm, member, family)
        if (!refresh_precedence(vm, member) || !refresh_layout(vm, member, member == class, drops) ||
            !refresh_indexes(vm, member))
            return false;
    class_state(vm)->review.is_due = true;
    size_t allowance = MOST_INDEXED_AT_ONCE;
    FOR_EACH_PART(vm, member, family)
        if (!start_work(vm, member, &allowance)) return false;
    for (size_t i = 0; i < family->count; i++)
        if (!references_allow_ancestors(vm, tuple_part(vm, family, i), tuple_part(vm, old_precedences, i)))
            return false;
    return !vm_faulted(vm);
}
