#include <assert.h>
#include <stdarg.h>
#include <stdlib.h>

#include "core/heap/budget.h"
#include "core/heap/check.h"
#include "core/heap/image_hooks.h"

enum { UNITS_BETWEEN_CLOCK_READS = 20000, KEPT_STACK_ITEMS = 1 << 16, ZONE_BYTES = 64 * 1024 };

Transaction *transaction_new(void) {
    Transaction *transaction = vm_reallocate(NULL, sizeof *transaction);
    *transaction = (Transaction){.last_stamp = LOADING_STAMP};
    while (!msgpack_zone_init(&transaction->zone, ZONE_BYTES)) vm_out_of_memory(ZONE_BYTES);
    return transaction;
}

void transaction_free(Transaction *transaction) {
    free(transaction->scopes.items);
    free(transaction->saved.items);
    free(transaction->slot_log.groups.items);
    free(transaction->notes.items);
    free(transaction->sealed.items);
    free(transaction->published.items);
    free(transaction->revived.items);
    free(transaction->stand_ins.items);
    free(transaction->adopted.items);
    free(transaction->changed.items);
    free(transaction->slot_changes.items);
    byte_buffer_deinit(&transaction->entry);
    msgpack_zone_destroy(&transaction->zone);
    free(transaction);
}

Value vm_fault(Vm *vm, Status status, const char *format, ...) {
    if (vm->fuel > 0) vm->fuel = 0;
    if (vm_faulted(vm)) return VALUE_RAISED;
    va_list arguments;
    va_start(arguments, format);
    error_set_list(&vm->fault, status, format, arguments);
    va_end(arguments);
    return VALUE_RAISED;
}

bool vm_check_deadline(Vm *vm, int64_t now_ns) {
    Transaction *transaction = vm->transaction;
    /* Most transactions end before the first look at the clock, and so never pay for one. */
    if (!transaction->deadline_ns) transaction->deadline_ns = now_ns + vm->options.budget_ms * NS_PER_MS;
    if (now_ns > transaction->deadline_ns && transaction->scopes.count > 0)
        vm_fault(vm, ERR_BUDGET,
                 "the transaction ran for more than its %lld ms; change many rows with spawnEach, split the "
                 "work or raise --budget-ms",
                 (long long)vm->options.budget_ms);
    budget_check_refusal(vm);
    return !vm_faulted(vm);
}

void vm_renew_deadline(Vm *vm) {
    vm->transaction->deadline_ns = 0;
}

bool vm_check_budget(Vm *vm) {
    /* The fuel stays spent, so that the evaluator makes its own checks when the primitive returns. */
    if (vm->fuel > -UNITS_BETWEEN_CLOCK_READS) return !vm_faulted(vm);
    vm->fuel = 0;
    int64_t now_ns = vm_monotonic_ns(vm);
    (void)vm_check_deadline(vm, now_ns);
    /* Also after a fault, since some work cannot be left half done: qsort, for one. */
    if (vm->poll) vm->poll->run(vm->poll, now_ns);
    return !vm_faulted(vm);
}

void transaction_renew_stamp(Vm *vm) {
    if (vm->transaction->scopes.count > 0) vm->stamp = ++vm->transaction->last_stamp;
}

static bool reset_stamps(char *start, char *end, size_t stride, void *data) {
    for (char *at = start; at < end; at += stride)
        if (((Cell *)at)->stamp > LOADING_STAMP) ((Cell *)at)->stamp = LOADING_STAMP;
    return true;
}

static Scope *innermost(const Transaction *transaction) {
    return &transaction->scopes.items[transaction->scopes.count - 1];
}

void scope_begin(Vm *vm) {
    Transaction *transaction = vm->transaction;
    Scope scope = transaction->scopes.count ? *innermost(transaction) : (Scope){0};
    scope.start = vm->stamp = ++transaction->last_stamp;
    scope.saved_count = transaction->saved.count;
    scope.note_count = transaction->notes.count;
    scope.group_count = transaction->slot_log.groups.count;
    scope.frame = vm->frame;
    scope.is_exempt = false;
    scope.volatile_reads = vm->volatile_reads;
    vm_array_append(&transaction->scopes, scope);
}

void scope_forbid_writes(Vm *vm, const void *allowed, Status status, const char *message) {
    Scope *scope = innermost(vm->transaction);
    scope->floor = scope->start;
    scope->allowed = allowed;
    scope->refusal = status;
    scope->refusal_message = message;
}

void scope_suspend_rule(Vm *vm) {
    Scope *scope = innermost(vm->transaction);
    if (scope == vm->transaction->scopes.items) return;
    scope->floor = 0;
    scope->allowed = NULL;
}

void scope_permit_writes(Vm *vm) {
    scope_suspend_rule(vm);
    Scope *scope = innermost(vm->transaction);
    scope->is_in_exempt = scope->is_exempt = vm->transaction->scopes.count > 1;
}

uint32_t scope_first_stamp(const Vm *vm) {
    return innermost(vm->transaction)->start;
}

const void *scope_allowed_cell(const Vm *vm) {
    return innermost(vm->transaction)->allowed;
}

/* The ended scope's stamps are above the ban's floor, so the floor does not protect its cells. `sealed` lists
 * such ranges of stamps, in order, for the barrier to refuse. */
static void seal(Vm *vm, const Scope *ended) {
    ValueStack *sealed = &vm->transaction->sealed;
    while (sealed->count > 0 && sealed->items[sealed->count - 2] >= ended->start) sealed->count -= 2;
    value_stack_push(sealed, ended->start);
    value_stack_push(sealed, vm->transaction->last_stamp);
}

bool cell_is_sealed(const Vm *vm, const Cell *cell) {
    const ValueStack *sealed = &vm->transaction->sealed;
    size_t low = 0, high = sealed->count / 2;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (sealed->items[2 * middle + 1] < cell->stamp)
            low = middle + 1;
        else
            high = middle;
    }
    return 2 * low < sealed->count && sealed->items[2 * low] <= cell->stamp;
}

void vm_begin(Vm *vm, bool read_only) {
    Transaction *transaction = vm->transaction;
    assert(transaction->saved.count == 0);
    assert(transaction->adopted.count == 0);
    assert(transaction->scopes.count == 0);
    if (vm->heap->young_count > 0) young_release(vm);
    budget_recover_if_refused(vm);
    if (UNLIKELY(collector_is_due(vm))) {
        if (vm->options.checks_heap) heap_check_if_due(vm);
        collector_step(vm);
    }
    vm->heap->young_count = 0;
    vm->searched_map = 0;
    if (UNLIKELY(transaction->last_stamp > UINT32_MAX / 2)) {
        heap_walk(vm, reset_stamps, NULL);
        transaction->last_stamp = LOADING_STAMP;
    }
    vm->fault.status = STATUS_OK;
    vm->fuel = UNITS_BETWEEN_CLOCK_READS / 16;
    budget_start(vm);
    transaction->read_only = read_only;
    transaction->has_own_writes = transaction->has_volatile_updates = false;
    transaction->dropping_bytes = 0;
    transaction->deadline_ns = 0;
    scope_begin(vm);
    if (read_only) scope_forbid_writes(vm, NULL, ERR_BAD_REQUEST, "a read-only request tried to write");
}

uint32_t transaction_stamp_at(const Vm *vm, const struct Frame *frame) {
    const Scope *scope = innermost(vm->transaction);
    if (scope == vm->transaction->scopes.items || (const char *)scope->frame < (const char *)frame)
        return vm->stamp;
    while (scope > vm->transaction->scopes.items && (const char *)scope->frame >= (const char *)frame)
        scope--;
    return scope->start;
}

size_t vm_hold(Vm *vm, Value value) {
    value_stack_push(&vm->held, value);
    return vm->held.count - 1;
}

/* After the bytes of an object were copied from `from` to `to`. */
static void rebase_inline_slots(Cell *to, const Cell *from) {
    Object *object = (Object *)to;
    if (to->tag > TAG_LAST_OBJECT || object->is_compact || !object->slots_pointer || object->has_slot_array)
        return;
    object->slots_pointer =
        (Value *)((char *)to + ((const char *)object->slots_pointer - (const char *)from));
}

static void check_writable(Vm *vm, const Scope *scope, const Cell *cell) {
    if (cell->flags & CELL_FROZEN)
        vm_fault(vm, ERR_EXCEPTION, "this %s is immutable; change a clone of it", vm->types[cell->tag]->name);
    else if (cell->stamp < scope->floor && cell != scope->allowed)
        vm_fault(vm, scope->refusal, "%s", scope->refusal_message);
}

static void check_unsealed(Vm *vm, const Cell *cell) {
    const Scope *scope = innermost(vm->transaction);
    if (scope->floor && cell != scope->allowed && cell_is_sealed(vm, cell))
        vm_fault(vm, scope->refusal, "%s", scope->refusal_message);
}

static void prepare_slot_array(Vm *vm, Object *object) {
    Values *array = object_slot_array(object);
    if (!object_is_wide(object) || (array->cell.flags & CELL_BUILTIN)) {
        object->slots_pointer = ((Values *)vm_unshare(vm, array))->items;
        return;
    }
    collector_scan(vm, &array->cell);
    slot_log_save(vm, object, 0);
}

void vm_write_slowly(Vm *vm, Cell *cell) {
    Transaction *transaction = vm->transaction;
    if (cell->tag <= TAG_LAST_OBJECT && images_are_wanted(vm, cell)) images_keep(vm, (Object *)cell);
    collector_scan(vm, cell);
    if (UNLIKELY(transaction->sealed.count > 0) && vm->stamp != LOADING_STAMP) check_unsealed(vm, cell);
    if (vm->stamp != LOADING_STAMP && cell->stamp < innermost(transaction)->start) {
        assert(value_is_entity(cell_value(cell)));
        assert(!(cell->flags & CELL_SHADOW));
        check_writable(vm, innermost(transaction), cell);
        Cell *shadow = heap_copy(vm, cell);
        shadow->flags |= CELL_SHADOW | (cell->flags & CELL_UNDONE_FLAGS);
        shadow->stamp = cell->stamp;
        rebase_inline_slots(shadow, cell);
        value_stack_push(&transaction->saved, cell_value(cell));
        value_stack_push(&transaction->saved, cell_value(shadow));
    }
    if ((cell->flags & CELL_STORED) && vm->stamp != LOADING_STAMP && !innermost(transaction)->is_in_exempt)
        transaction->has_own_writes = true;
    cell->stamp = vm->stamp;
    if (cell->tag > TAG_LAST_OBJECT) {
        cell->flags |= PART_CHANGED;
        return;
    }
    if (UNLIKELY(vm->restriction.has_caller) && cell->tag == TAG_OBJECT && (cell->flags & CELL_STORED) &&
        vm->stamp != LOADING_STAMP)
        restricted_changes(vm, (Entity *)cell);
    Object *object = (Object *)cell;
    object->is_clean = false;
    if (object->has_slot_array) prepare_slot_array(vm, object);
}

void *vm_unshare_slowly(Vm *vm, Cell *owned) {
    assert(owned->tag == TAG_VALUES || owned->tag == TAG_BLOB);
    bool shared = vm->stamp == LOADING_STAMP ? (owned->flags & CELL_BUILTIN) != 0
                                             : owned->stamp < innermost(vm->transaction)->start;
    collector_scan(vm, owned);
    if (shared) return heap_copy(vm, owned);
    owned->stamp = vm->stamp;
    return owned;
}

/* Only the undo log refers to a copy, so the copy can be freed at once, unless the marker has listed it. */
static void drop_shadow(Vm *vm, Cell *shadow) {
    assert(shadow->flags & CELL_SHADOW);
    if (shadow->colour == COLOUR_GREY || (shadow->flags & CELL_LARGE) || shadow->tag == TAG_WEAK_LINK) return;
    heap_release(vm, page_of(shadow), shadow);
}

void cell_replaced(Vm *vm, Cell *cell) {
    if (cell->tag <= TAG_LAST_OBJECT && (cell->flags & CELL_CACHED)) caches_clear(vm);
    if (cell->tag <= TAG_LAST_OBJECT && (cell->flags & CELL_BUILTIN)) guards_review(vm, (Object *)cell, NULL);
    if (vm->types[cell->tag]->restored) vm->types[cell->tag]->restored(vm, cell);
}

static void restore(Vm *vm, Cell *cell, Cell *shadow) {
    assert(shadow->flags & CELL_SHADOW);
    assert(cell_size(shadow) == cell_size(cell));
    collector_scan(vm, cell);
    collector_scan(vm, shadow);
    if (cell->tag <= TAG_LAST_OBJECT && object_is_wide((Object *)cell))
        shape_retract(vm, ((Object *)cell)->shape, ((Object *)shadow)->shape->count);
    Oid oid = ((Entity *)cell)->oid;
    memcpy(cell + 1, shadow + 1, cell_size(cell) - sizeof(Cell));
    ((Entity *)cell)->oid = oid;
    cell->tag = shadow->tag;
    cell->stamp = shadow->stamp;
    cell->flags = (cell->flags & ~CELL_UNDONE_FLAGS) | (shadow->flags & CELL_UNDONE_FLAGS);
    rebase_inline_slots(cell, shadow);
}

static void undo_to(Vm *vm, const Scope *scope) {
    ValueStack *saved = &vm->transaction->saved;
    assert(scope->saved_count <= saved->count);
    assert(scope->note_count <= vm->transaction->notes.count);
    for (size_t at = saved->count; at > scope->saved_count; at -= 2)
        restore(vm, value_cell(saved->items[at - 2]), value_cell(saved->items[at - 1]));
    slot_log_undo(vm, scope->group_count);
    /* The caches read other cells, so they are told only once every cell is restored. */
    for (size_t at = scope->saved_count; at < saved->count; at += 2) {
        cell_replaced(vm, value_cell(saved->items[at]));
        drop_shadow(vm, value_cell(saved->items[at + 1]));
    }
    saved->count = scope->saved_count;
    vm->transaction->notes.count = scope->note_count;
}

/* Stored frames can be altered so as to end a scope that they never began. */
static bool has_inner_scope(Vm *vm) {
    if (vm->transaction->scopes.count > 1) return true;
    vm_fault(vm, ERR_EXCEPTION, "a resumed frame tried to leave an atomic that is not open");
    return false;
}

void scope_undo(Vm *vm) {
    if (!has_inner_scope(vm)) return;
    undo_to(vm, innermost(vm->transaction));
    vm->transaction->scopes.count--;
    transaction_renew_stamp(vm);
}

void scopes_undo_above(Vm *vm, const struct Frame *frame) {
    while (vm->transaction->scopes.count > 1 &&
           (const char *)innermost(vm->transaction)->frame > (const char *)frame)
        scope_undo(vm);
}

void scope_keep(Vm *vm) {
    if (!has_inner_scope(vm)) return;
    Transaction *transaction = vm->transaction;
    size_t kept = innermost(transaction)->saved_count;
    transaction->scopes.count--;
    const Scope *ended = innermost(transaction) + 1;
    transaction->has_volatile_updates |= ended->is_exempt && ended->volatile_reads != vm->volatile_reads;
    if (ended->is_exempt && innermost(transaction)->floor) seal(vm, ended);
    /* What the exempt scope wrote must pass the barrier again, to be refused or counted as the outer scope's.
     */
    if (ended->is_exempt) transaction_renew_stamp(vm);
    uint32_t outer_start = innermost(transaction)->start;
    if (UNLIKELY(transaction->slot_log.groups.count > ended->group_count))
        slot_log_keep(vm, ended->group_count, innermost(transaction)->group_count, outer_start);
    Value *saved = transaction->saved.items;
    for (size_t at = kept; at < transaction->saved.count; at += 2) {
        Cell *shadow = value_cell(saved[at + 1]);
        if (shadow->stamp >= outer_start) {
            drop_shadow(vm, shadow);
            continue;
        }
        saved[kept++] = saved[at];
        saved[kept++] = saved[at + 1];
    }
    transaction->saved.count = kept;
}

static void empty_stack(ValueStack *stack) {
    stack->count = 0;
    if (UNLIKELY(stack->capacity > KEPT_STACK_ITEMS)) array_deinit(stack);
}

void transaction_end(Vm *vm) {
    Transaction *transaction = vm->transaction;
    young_note_changes(vm);
    for (size_t at = 1; at < transaction->saved.count; at += 2)
        drop_shadow(vm, value_cell(transaction->saved.items[at]));
    for (size_t i = 0; i < transaction->adopted.count; i++)
        ((Cell *)value_cell(transaction->adopted.items[i]))->flags &= ~CELL_VISITED;
    empty_stack(&transaction->saved);
    if (UNLIKELY(transaction->slot_log.groups.capacity > 0)) slot_log_clear(&transaction->slot_log);
    empty_stack(&transaction->notes);
    empty_stack(&transaction->sealed);
    empty_stack(&transaction->published);
    empty_stack(&transaction->revived);
    empty_stack(&transaction->stand_ins);
    empty_stack(&transaction->adopted);
    empty_stack(&transaction->changed);
    empty_stack(&vm->held);
    transaction->scopes.count = 0;
    vm->stamp = LOADING_STAMP;
    budget_lift(vm->heap);
    vm->fault.status = STATUS_OK;
    vm->reads = NULL;
    vm->images = (ImageState){0};
    vm->restriction = (Restriction){0};
    evaluator_reset(vm);
}

static void remove_residents(Vm *vm, ValueStack *entities) {
    if (LIKELY(entities->count == 0)) return;
    while (entities->count > 0) resident_remove(vm, value_cell(entities->items[--entities->count]));
    caches_clear(vm);
}

void vm_rollback(Vm *vm) {
    Transaction *transaction = vm->transaction;
    if (transaction->scopes.count == 0) return;
    for (size_t i = 0; i < transaction->adopted.count; i++)
        ((Cell *)value_cell(transaction->adopted.items[i]))->flags &= ~CELL_VISITED;
    vm->reads = NULL;
    undo_to(vm, transaction->scopes.items);
    remove_residents(vm, &transaction->revived);
    remove_residents(vm, &transaction->stand_ins);
    transaction_end(vm);
}

void transaction_start_over(Vm *vm) {
    Transaction *transaction = vm->transaction;
    assert(transaction->scopes.count > 0);
    undo_to(vm, transaction->scopes.items);
    remove_residents(vm, &transaction->stand_ins);
    transaction->scopes.count = 1;
    transaction->published.count = 0;
    vm->reads = NULL;
    vm->images = (ImageState){0};
    transaction->deadline_ns = 0;
    transaction_renew_stamp(vm);
    budget_check_refusal(vm);
    budget_start(vm);
    vm->fault.status = STATUS_OK;
}

static void trace_stack(Tracer *tracer, const ValueStack *stack) {
    for (size_t i = 0; i < stack->count; i++) tracer->value(tracer, &stack->items[i]);
}

void transaction_trace(Vm *vm, Tracer *tracer) {
    Transaction *transaction = vm->transaction;
    trace_stack(tracer, &transaction->saved);
    slot_log_trace(&transaction->slot_log, tracer);
    trace_stack(tracer, &transaction->published);
    trace_stack(tracer, &transaction->revived);
    trace_stack(tracer, &transaction->stand_ins);
    trace_stack(tracer, &vm->held);
    for (size_t i = 0; i < transaction->notes.count; i++)
        if (i % NOTE_FIELDS != NOTE_OPERATION) tracer->value(tracer, &transaction->notes.items[i]);
}

void vm_note_dropping(Vm *vm, size_t bytes) {
    vm->transaction->dropping_bytes += bytes;
}

void vm_note(Vm *vm, Object *collection, const char *operation, Value key, Value value, Value old) {
    if (!(collection->cell.flags & CELL_STORED) || vm->stamp == LOADING_STAMP) return;
    ValueStack *notes = &vm->transaction->notes;
    value_stack_push(notes, cell_value(collection));
    value_stack_push(notes, cell_value(operation));
    value_stack_push(notes, key);
    value_stack_push(notes, value);
    value_stack_push(notes, old);
    if (notes->capacity - notes->count < NOTE_FIELDS) heap_can_allocate(vm, notes->count, sizeof(Value));
}
