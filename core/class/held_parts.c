#include "core/class/held_parts.h"

#include "core/class/defaults.h"
#include "core/class/rule_hooks.h"
#include "core/heap/shape.h"
#include "core/heap/undo.h"
#include "core/record/commit.h"
#include "core/record/slot_changes.h"
#include "core/task/hooks.h"
#include "core/task/task.h"
#include "core/types/tree/codec.h"
#include "core/types/tree/tree.h"

static void put(HashTable *table, uint64_t key, void *value) {
    while (!hash_table_put(table, key, value)) vm_out_of_memory(2 * table->capacity * sizeof *table->slots);
}

/* ---- The trail ---- */

void trail_deinit(Trail *trail) {
    array_deinit(&trail->shown);
    array_deinit(&trail->written);
    array_deinit(&trail->changed);
    array_deinit(&trail->variables);
    hash_table_deinit(&trail->reached);
    array_deinit(&trail->unjudged);
    array_deinit(&trail->lost);
}

void trail_renew(Vm *vm, Trail *trail) {
    enum { MOST_KEPT = 64 };
    HashTable *reached = &trail->reached;
    if (reached->capacity > MOST_KEPT || trail->shown.count + trail->written.count > MOST_KEPT)
        trail_deinit(trail);
    if (reached->count > 0) memset(reached->slots, 0, reached->capacity * sizeof *reached->slots);
    reached->count = trail->shown.count = trail->written.count = trail->variables.count = 0;
    trail->unjudged.count = trail->lost.count = trail->excused = 0;
    trail->changed.count = 0;
    trail->has_read_quote = false;
    trail->transaction = vm->transaction->scopes.items->start;
}

Oid part_row(const Object *part) {
    for (size_t i = 0; i < part->shape->count; i++)
        if (value_is_fixnum(object_slots(part)[i]) &&
            strcmp(shape_name_at(part->shape, i)->bytes, ROW_OF_PART_SLOT) == 0)
            return (Oid)fixnum_of(object_slots(part)[i]);
    return 0;
}

/* No rule can run here, in the middle of any C code, so the row is judged later. A query reads the
 * collections of the rows that it then rejects, and gives out none of them. */
void restricted_saw(Vm *vm, Entity *entity) {
    Trail *trail = rules_trail(vm);
    if (trail->is_ignoring) return;
    if (entity->cell.tag == TAG_OBJECT) {
        if (exception_may_quote(vm, (Object *)entity) && rules_bind(vm)) trail->has_read_quote = true;
        return;
    }
    void *state = hash_table_get(&trail->reached, entity->oid);
    if (!state) put(&trail->reached, entity->oid, trail);
    if (!state && entity->cell.tag == TAG_LOCALS) vm_array_append(&trail->variables, entity->oid);
    if (state == &trail->unjudged || entity->cell.tag > TAG_LAST_OBJECT || entity->cell.tag == TAG_LOCALS ||
        !part_row((Object *)entity) || frame_tests_rows(vm->frame) || !rules_bind(vm))
        return;
    put(&trail->reached, entity->oid, &trail->unjudged);
    vm_array_append(&trail->unjudged, entity->oid);
}

void held_parts_forget_reads(Vm *vm) {
    Trail *trail = rules_trail(vm);
    while (trail->unjudged.count > 0)
        put(&trail->reached, trail->unjudged.items[--trail->unjudged.count], trail);
    trail->lost.count = trail->excused = 0;
    trail->has_read_quote = false;
}

/* As vm_find, but no read of the caller's. */
static Value find_quietly(Vm *vm, Oid id) {
    Trail *trail = rules_trail(vm);
    trail->is_ignoring = true;
    Value found = vm_find(vm, id);
    trail->is_ignoring = false;
    return found;
}

static Object *unless_deleted(Vm *vm, Value value) {
    Object *row = value_as(value, TAG_INSTANCE);
    return row && instance_place(vm, row).state != INSTANCE_DELETED ? row : NULL;
}

static Object *find_row(Vm *vm, Oid id) {
    return unless_deleted(vm, vm_find(vm, id));
}

void held_parts_judge(Vm *vm) {
    Trail *trail = rules_trail(vm);
    while (trail->unjudged.count > 0 && vm_spend(vm, 8)) {
        Oid id = trail->unjudged.items[--trail->unjudged.count];
        Value part = find_quietly(vm, id);
        Object *row = value_is_object(part) ? find_row(vm, part_row(value_cell(part))) : NULL;
        if (row && !rules_show(vm, cell_value(row)))
            vm_array_append(&trail->lost, id);
        else
            put(&trail->reached, id, trail);
    }
}

static bool holds_item_back(Vm *vm, Object *row) {
    if (!row || rules_show(vm, cell_value(row))) return false;
    rules_report_item(vm, layout_class(vm, instance_place(vm, row).layout));
    return true;
}

bool rules_hide_item(Vm *vm, Object *item) {
    if (!rules_bind(vm)) return false;
    Trail *trail = rules_trail(vm);
    trail->is_ignoring = true;
    Value value = task_get(vm, item, SLOT_value);
    const Tuple *parts = value_is_changeable_part(value) ? collection_parts(vm, value) : NULL;
    Ids rows = {0};
    for (size_t at = 0; at < tuple_count(parts); at++) {
        Oid row = part_row(value_cell(tuple_at(vm, parts, at)));
        if (row) vm_array_append(&rows, row);
    }
    trail->is_ignoring = false;
    bool is_hidden = holds_item_back(vm, unless_deleted(vm, value));
    for (size_t i = 0; i < rows.count && !is_hidden; i++)
        is_hidden = holds_item_back(vm, find_row(vm, rows.items[i]));
    array_deinit(&rows);
    return is_hidden;
}

Value task_exception(Vm *vm, Object *awaitable) {
    Trail *trail = vm->restriction.has_caller ? rules_trail(vm) : NULL;
    if (trail) trail->is_ignoring = true;
    Value exception = task_get(vm, awaitable, SLOT_exception);
    if (trail) trail->is_ignoring = false;
    return exception;
}

/* ---- What the rows hold ----
 *
 * Code can only have taken a collection from a row that was shown, by way of collections that it has read. So
 * the walk enters no others, and costs no more than the transaction has. */

/* Something that a row holds, at any depth. */
typedef struct {
    Value value; /* an id, if it is stored */
    Object *row;
    bool is_fresh; /* the way from the row may be new in this transaction */
    bool is_held_elsewhere;
} Holding;

typedef struct {
    Tracer tracer;
    Vm *vm;
    Trail *trail;
    ARRAY_OF(Holding) holdings;
    HashTable places;   /* from a holding's value to one more than its index */
    Holding holder;     /* what is being traced */
    HashTable seen;     /* the rows, and then the new entities outside them */
    ValueStack outside; /* the latter */
} Walk;

static Holding *holding_of(const Walk *walk, Value value) {
    uintptr_t place = (uintptr_t)hash_table_get(&walk->places, value);
    return place ? &walk->holdings.items[place - 1] : NULL;
}

static bool was_reached(const Walk *walk, Value value) {
    return !value_is_id(value) || hash_table_get(&walk->trail->reached, value_id(value));
}

static bool is_part_or_node(Value value) {
    return value_is_changeable_part(value) || value_tag(value) == TAG_LIST_PART ||
           value_tag(value) == TAG_MAP_PART;
}

static void trace_owned(Tracer *tracer, void *owned) {
    Values *values = owned && ((const Cell *)owned)->tag == TAG_VALUES ? owned : NULL;
    for (size_t i = 0; values && i < values->count; i++) tracer->value(tracer, &values->items[i]);
}

/* As cell_trace, which would leave out the ids. */
static void trace_contents(Walk *walk, Cell *cell) {
    Symbol *name;
    Value held;
    for (size_t cursor = 0;
         cell->tag <= TAG_LAST_OBJECT && object_next_slot(walk->vm, (Object *)cell, &cursor, &name, &held);)
        walk->tracer.value(&walk->tracer, &held);
    const CellType *type = walk->vm->types[cell->tag];
    if (type && type->trace) type->trace(cell, &walk->tracer);
}

static void skip_cache(Tracer *tracer, void *cell) {
}

/* An id, or an entity that is not stored. VALUE_ABSENT for anything else. */
static Value take_entity(Tracer *tracer, Value held) {
    if (value_is_id(held)) return held;
    if (!value_is_cell(held) || !held) return VALUE_ABSENT;
    if (value_is_entity(held)) return value_id_if_stored(held);
    trace_owned(tracer, value_cell(held));
    return VALUE_ABSENT;
}

/* Of two rows that share a collection, it belongs to the one that had it first. */
/* NOLINTNEXTLINE(readability-non-const-parameter): it is a Tracer's function */
static void add_holding(Tracer *tracer, Value *location) {
    Walk *walk = (Walk *)tracer;
    Holding found = walk->holder;
    bool is_slot = found.value == VALUE_ABSENT;
    found.value = take_entity(tracer, *location);
    /* A `clone` of a collection copies the ids in it, and reads none of them. */
    if (found.value == VALUE_ABSENT || (is_slot && !was_reached(walk, found.value)) ||
        (!value_is_id(found.value) && !is_part_or_node(found.value)))
        return;
    Holding *known = holding_of(walk, found.value);
    if (!known) {
        vm_array_append(&walk->holdings, found);
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): the table's value is only ever read as a number */
        put(&walk->places, found.value, (void *)(uintptr_t)walk->holdings.count);
    } else if (known->row != found.row && (known->is_fresh || found.is_fresh)) {
        if (!found.is_fresh) *known = found;
        known->is_held_elsewhere = true;
    }
}

static void trace_holder(Walk *walk, Holding holder, Cell *cell) {
    holder.is_fresh |= !(cell->flags & CELL_STORED) || cell->stamp >= walk->trail->transaction;
    holder.is_held_elsewhere = false;
    walk->holder = holder;
    trace_contents(walk, cell);
}

static Value holding_value(Vm *vm, const Holding *holding) {
    return value_is_id(holding->value) ? find_quietly(vm, value_id(holding->value)) : holding->value;
}

/* The rows that were shown, and then those that were written. A new row cannot be found by its id. */
static Object *row_at(Vm *vm, const Trail *trail, size_t at) {
    if (at < trail->shown.count) return find_row(vm, trail->shown.items[at]);
    return unless_deleted(vm, vm_resolve(vm, vm->held.items[trail->written.items[at - trail->shown.count]]));
}

static void walk_rows(Vm *vm, Walk *walk) {
    Trail *trail = rules_trail(vm);
    *walk = (Walk){.tracer = {add_holding, trace_owned, skip_cache}, .vm = vm, .trail = trail};
    for (size_t i = 0, next = 0; i < trail->shown.count + trail->written.count && vm_spend(vm, 8); i++) {
        Object *row = row_at(vm, trail, i);
        if (!row || hash_table_get(&walk->seen, value_id_if_stored(cell_value(row)))) continue;
        put(&walk->seen, value_id_if_stored(cell_value(row)), walk);
        trace_holder(walk, (Holding){.value = VALUE_ABSENT, .row = row}, &row->cell);
        for (; next < walk->holdings.count && vm_spend(vm, 1); next++) {
            Holding holding = walk->holdings.items[next];
            Value value = was_reached(walk, holding.value) ? holding_value(vm, &holding) : VALUE_NIL;
            if (is_part_or_node(value)) trace_holder(walk, holding, value_cell(value));
        }
    }
}

static void walk_end(Walk *walk) {
    array_deinit(&walk->holdings);
    array_deinit(&walk->outside);
    hash_table_deinit(&walk->places);
    hash_table_deinit(&walk->seen);
}

bool held_parts_refuse(Vm *vm) {
    vm_fault(vm, ERR_DENIED,
             "a List or Map belongs to an instance that no longer exists for this user, or never did; to "
             "keep one apart from its instance, clone it first");
    return false;
}

bool held_parts_check(Vm *vm) {
    held_parts_judge(vm);
    Trail *trail = rules_trail(vm);
    if (UNLIKELY(trail->has_read_quote))
        vm_fault(vm, ERR_DENIED,
                 "the exception of another user's work may quote any row; ask for its error or status, or "
                 "use System unrestricted");
    if (LIKELY(trail->excused == trail->lost.count) || vm_faulted(vm)) return !vm_faulted(vm);
    Walk walk;
    walk_rows(vm, &walk);
    while (trail->excused < trail->lost.count &&
           holding_of(&walk, value_from_id(trail->lost.items[trail->excused])))
        trail->excused++;
    walk_end(&walk);
    return trail->excused == trail->lost.count ? !vm_faulted(vm) : held_parts_refuse(vm);
}

/* ---- What holds the same from outside ---- */

/* NOLINTNEXTLINE(readability-non-const-parameter): it is a Tracer's function */
static void see_from_outside(Tracer *tracer, Value *location) {
    Walk *walk = (Walk *)tracer;
    Value value = take_entity(tracer, *location);
    Holding *holding = holding_of(walk, value);
    if (holding) holding->is_held_elsewhere = true;
    if (holding || value_is_id(value) || (((const Cell *)value_cell(value))->flags & CELL_BUILTIN) ||
        hash_table_get(&walk->seen, value))
        return;
    put(&walk->seen, value, walk);
    value_stack_push(&walk->outside, value);
}

/* What a holder had before is no part of one row, but something that the application shares on purpose. */
static void trace_change(Walk *walk, Entity *now, const Entity *before) {
    Tag tag = now->cell.tag;
    if (tag != before->cell.tag) {
        trace_contents(walk, &now->cell);
        return;
    }
    SlotChanges slots = {0};
    if (tag <= TAG_LAST_OBJECT)
        slot_changes_list(walk->vm, (Object *)now, (const Object *)before, false, &slots);
    for (size_t i = 0; i < slots.count; i++) see_from_outside(&walk->tracer, &slots.items[i].now);
    array_deinit(&slots);
    const CellType *type = walk->vm->types[tag];
    if (tag == TAG_LIST || tag == TAG_MAP || tag == TAG_LIST_PART || tag == TAG_MAP_PART)
        node_trace_change(now, before, &walk->tracer);
    else if (type->trace)
        type->trace(now, &walk->tracer);
}

/* Only what the transaction has changed or made can have come to hold anything. The variables of a task count
 * too, since a row may have taken one's collection. */
static void walk_outside(Walk *walk) {
    Vm *vm = walk->vm;
    const Transaction *transaction = vm->transaction;
    walk->tracer.value = see_from_outside;
    for (size_t at = 0; at < transaction->saved.count && vm_spend(vm, 8); at += 2) {
        Entity *changed = value_cell(transaction->saved.items[at]);
        if (!(changed->cell.flags & CELL_STORED)) continue;
        Value id = value_id_if_stored(cell_value(changed));
        if (holding_of(walk, id) || hash_table_get(&walk->seen, id)) continue;
        trace_change(walk, changed, value_cell(transaction->saved.items[at + 1]));
    }
    for (size_t i = 0; i < walk->trail->variables.count && vm_spend(vm, 8); i++) {
        Object *locals = value_as(find_quietly(vm, walk->trail->variables.items[i]), TAG_LOCALS);
        if (locals) trace_contents(walk, &locals->cell);
    }
    for (size_t i = 0; i < transaction->published.count; i++)
        see_from_outside(&walk->tracer, &transaction->published.items[i]);
    for (size_t i = 0; i < walk->outside.count && vm_spend(vm, 8); i++)
        trace_contents(walk, value_cell(walk->outside.items[i]));
}

/* A collection keeps the row that it names, unless the caller has seen that row and found it elsewhere. */
static void mark(Vm *vm, const Walk *walk, const Holding *holding) {
    if (!holding->is_held_elsewhere && !(value_is_id(holding->value) && was_reached(walk, holding->value)))
        return;
    Value part = holding_value(vm, holding);
    if (!value_is_changeable_part(part)) return;
    Oid named = part_row(value_cell(part));
    Object *former = named ? find_row(vm, named) : NULL;
    bool has_moved = named && (!former || (!holding->is_held_elsewhere && rules_have_shown(vm, former)));
    if (named != holding->row->oid && (named ? has_moved : holding->is_held_elsewhere))
        object_set(vm, value_cell(part), symbol_named(vm, ROW_OF_PART_SLOT),
                   value_fixnum((int64_t)holding->row->oid));
}

void held_parts_mark(Vm *vm) {
    const Trail *trail = rules_trail(vm);
    if (trail->shown.count + trail->written.count == 0 || vm_has_only_read(vm) || vm_faulted(vm)) return;
    Walk walk;
    walk_rows(vm, &walk);
    if (walk.holdings.count > 0) walk_outside(&walk);
    for (size_t i = 0; i < walk.holdings.count && vm_spend(vm, 1); i++)
        mark(vm, &walk, &walk.holdings.items[i]);
    walk_end(&walk);
}
