/* A small cache of nil runs, and the checks that shorten a run when its slot is written. */
#include "core/class/nil_runs.h"

#include "core/class/index.h"
#include "core/heap/undo.h"
#include "core/record/hooks.h"

/* A number that changes whenever a class of the family gets a new version. An update may fill the slot, so
 * that invalidates a run. */
static Oid family_versions(Vm *vm, const Class *class) {
    Oid sum = 0;
    FOR_EACH_PART(vm, member, tuple_part(vm, class, CLASS_FAMILY))
        sum += held_id(tuple_held(member, CLASS_LAYOUT));
    return sum;
}

static Bytes run_slot(const NilRun *run) {
    return (Bytes){run->slot, run->slot_size};
}

static NilRun *find_run(Vm *vm, const Class *class, const Symbol *slot) {
    ClassState *state = class_state(vm);
    for (NilRun *run = state->nil_runs; run < state->nil_runs + state->nil_run_count; run++)
        if (run->class == class->object.oid && bytes_compare(run_slot(run), text_bytes(slot)) == 0)
            return run;
    return NULL;
}

static bool has_value(const Vm *vm, const Cell *cell, const Symbol *slot) {
    if (cell->tag != TAG_INSTANCE) return false;
    const Object *instance = (const Object *)cell;
    int32_t at = shape_find(instance->shape, slot);
    if (at == NO_SLOT) return false;
    Value held =
        cell->flags & CELL_SHADOW ? slot_held_before(vm, instance, (size_t)at) : object_slots(instance)[at];
    return held != VALUE_ABSENT && held != VALUE_NIL;
}

static bool has_value_in_family(Vm *vm, Value saved, Oid class, const Symbol *slot) {
    if (!has_value(vm, value_cell(saved), slot)) return false;
    const Class *own = layout_class(vm, instance_place(vm, value_cell(saved)).layout);
    const Tuple *ancestors = tuple_part(vm, own, CLASS_PRECEDENCE);
    for (size_t i = 0; i < tuple_count(ancestors); i++)
        if (held_id(tuple_held(ancestors, i)) == class) return true;
    return false;
}

bool nil_run_is_usable(Vm *vm, const Class *class, const Symbol *slot) {
    FOR_EACH_PART(vm, member, tuple_part(vm, class, CLASS_FAMILY)) {
        const Layout *layout = class_layout(vm, member);
        if (!layout || !(layout->object.cell.flags & CELL_STORED) ||
            !row_is_stored(layout_find(layout, slot)))
            return false;
    }
    const ValueStack *saved = &vm->transaction->saved;
    for (size_t at = 0; at < saved->count; at++)
        if (has_value_in_family(vm, saved->items[at], class->object.oid, slot)) return false;
    return vm_spend(vm, saved->count / 8);
}

Oid nil_run_end(Vm *vm, const Class *class, const Symbol *slot) {
    const NilRun *run = find_run(vm, class, slot);
    return run && run->versions == family_versions(vm, class) ? run->end : 0;
}

void nil_run_extend(Vm *vm, const Class *class, const Symbol *slot, Oid end) {
    if (text_size(slot) > MAX_NAME_BYTES || end <= nil_run_end(vm, class, slot)) return;
    ClassState *state = class_state(vm);
    NilRun *run = find_run(vm, class, slot);
    if (!run && state->nil_run_count < NIL_RUN_CAPACITY) run = &state->nil_runs[state->nil_run_count++];
    if (!run) run = &state->nil_runs[state->nil_runs_replaced++ % NIL_RUN_CAPACITY];
    *run = (NilRun){class->object.oid, family_versions(vm, class), end, text_size(slot), {0}};
    memcpy(run->slot, slot->bytes, text_size(slot));
}

/* Whether the cell is an instance with an id inside the run. Instances that are made later have higher ids.
 */
static bool run_spans(const NilRun *run, const Cell *cell) {
    return cell->tag == TAG_INSTANCE && (cell->flags & CELL_STORED) &&
           ((const Entity *)cell)->oid <= run->end;
}

void nil_runs_check_writes(Vm *vm) {
    ClassState *state = class_state(vm);
    const ValueStack *saved = &vm->transaction->saved;
    for (NilRun *run = state->nil_runs; run < state->nil_runs + state->nil_run_count; run++) {
        const Symbol *slot = NULL;
        for (size_t at = 0; at < saved->count; at += 2) {
            if (!run_spans(run, value_cell(saved->items[at]))) continue;
            if (!slot) slot = symbol_intern(vm, run_slot(run));
            if (has_value_in_family(vm, saved->items[at], run->class, slot))
                run->end = held_id(saved->items[at]) - 1;
        }
    }
}

/* Shortens the runs that a replayed change writes into. The instance's class cannot be loaded here, so an
 * instance of any class counts. */
void instances_note_replay(Vm *vm, const Entity *entity) {
    ClassState *state = class_state(vm);
    for (size_t i = 0; state && i < state->nil_run_count; i++) {
        NilRun *run = &state->nil_runs[i];
        if (run_spans(run, &entity->cell) && has_value(vm, &entity->cell, symbol_intern(vm, run_slot(run))))
            run->end = entity->oid - 1;
    }
}
