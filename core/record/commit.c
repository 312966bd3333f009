#include "core/record/commit.h"

#include <assert.h>

#include "core/heap/budget.h"
#include "core/record/hooks.h"
#include "core/record/references.h"
#include "core/record/slot_changes.h"
#include "core/types/tree/codec.h"

enum { KEPT_ENTRY_BYTES = 1 << 20 };

/* A commit has no deadline. It spends this for each entity only so that the host can poll. */
enum { WORK_PER_ENTITY = 16 };

/* Follows what the changed entities hold, to find all that must be stored with them. */
typedef struct {
    Tracer tracer;
    Vm *vm;
} Adopter;

static void adopt_entity(Vm *vm, Entity *entity) {
    if (entity->cell.flags & (CELL_STORED | CELL_VISITED | CELL_BUILTIN)) return;
    entity->cell.flags |= CELL_VISITED;
    entity_id(vm, entity);
    value_stack_push(&vm->transaction->adopted, cell_value(entity));
}

/* Leaves an id in place of the pointer, so that a stored object keeps no other in memory. */
static void adopt_value(Tracer *tracer, Value *location) {
    Vm *vm = ((Adopter *)tracer)->vm;
    if (!value_is_cell(*location) || !*location) return;
    Cell *cell = value_cell(*location);
    if (cell->tag == TAG_VALUES || cell->tag == TAG_BLOB) {
        tracer->owned(tracer, cell);
        return;
    }
    if (cell->tag > TAG_LAST_ENTITY &&
        (cell->tag != TAG_TEXT || text_size((Text *)cell) <= RECORD_INLINE_BYTES))
        return;
    /* The pointer is about to become an id, and may be the marker's only way to the cell. */
    if (vm->heap->phase == PHASE_MARK) collector_shade(vm->heap, cell);
    Entity *entity = (Entity *)cell;
    if (cell->tag == TAG_TEXT) {
        Box *box = heap_allocate(vm, TAG_BOX, sizeof *box);
        box->text = (Text *)cell;
        entity = &box->entity;
    } else if (cell->flags & CELL_BUILTIN) {
        if (cell->tag != TAG_MESSAGE || (cell->flags & CELL_STORED)) return;
        entity = library_message_copy(vm, entity);
    }
    adopt_entity(vm, entity);
    *location = value_from_id(entity->oid);
}

static void adopt_owned(Tracer *tracer, void *owned) {
    Cell *cell = owned;
    if (!cell || (cell->flags & CELL_BUILTIN)) return;
    if (cell->tag <= TAG_LAST_ENTITY)
        adopt_entity(((Adopter *)tracer)->vm, owned);
    else if (cell->tag != TAG_TEXT)
        cell_trace(((Adopter *)tracer)->vm, cell, tracer);
}

static void skip_cache(Tracer *tracer, void *cell) {
}

/* For a value whose place must keep its pointer, or its text. */
static void adopt_in_place(Adopter *adopter, Value value) {
    if (value_is_entity(value)) adopt_entity(adopter->vm, value_cell(value));
}

static void adopt_contents(Adopter *adopter, Entity *entity) {
    Vm *vm = adopter->vm;
    const CellType *type = vm->types[entity->cell.tag];
    if (type->before_commit) type->before_commit(vm, entity);
    cell_trace(vm, entity, &adopter->tracer);
    if (entity->cell.tag > TAG_LAST_OBJECT) return;
    const Values *protos = entity->shape->protos;
    for (size_t i = 0; i < protos->count; i++) {
        const Cell *proto = value_as(protos->items[i], TAG_MESSAGE);
        if (proto && (proto->flags & (CELL_BUILTIN | CELL_STORED)) == CELL_BUILTIN)
            vm_fault(vm, ERR_EXCEPTION, "a clone of a message of the built-in library cannot be stored");
        adopt_in_place(adopter, protos->items[i]);
        if (!(entity->cell.flags & CELL_STORED)) access_note_clone(vm, vm_resolve(vm, protos->items[i]));
    }
}

/* What a stored object held before was adopted then, and to look at each such cell again is a cache miss. */
static void adopt_changes(Adopter *adopter, Entity *entity, const Entity *before) {
    Vm *vm = adopter->vm;
    if (entity->cell.tag == TAG_MAP_PART) {
        node_trim(vm, entity);
        node_trace_change(entity, before, &adopter->tracer);
        return;
    }
    if (entity->cell.tag > TAG_LAST_OBJECT || entity->cell.tag != before->cell.tag ||
        entity->shape->protos != before->shape->protos) {
        adopt_contents(adopter, entity);
        return;
    }
    const CellType *type = vm->types[entity->cell.tag];
    if (type->before_commit) type->before_commit(vm, entity);
    Object *now = (Object *)entity;
    size_t count = now->shape->count;
    for (SlotGroup group = slot_group_first(vm, now, (const Object *)before); group.count;
         slot_group_next(&group))
        for (size_t i = 0; i < group.count && group.first + i < count; i++)
            if (object_slots(now)[group.first + i] != group.held[i] &&
                value_is_cell(object_slots(now)[group.first + i]))
                adopt_value(&adopter->tracer, &object_slots(now)[group.first + i]);
    for (size_t i = before->shape->count; i < count; i++)
        adopt_value(&adopter->tracer, &object_slots(now)[i]);
    if (type->trace) type->trace(entity, &adopter->tracer);
}

static void adopt_all(Vm *vm) {
    Transaction *transaction = vm->transaction;
    Adopter adopter = {{adopt_value, adopt_owned, skip_cache}, vm};
    for (size_t i = 0; i < transaction->published.count; i++)
        adopt_in_place(&adopter, transaction->published.items[i]);
    for (size_t at = 0; at < transaction->notes.count; at += NOTE_FIELDS) {
        for (size_t field = NOTE_KEY; field <= NOTE_OLD; field++)
            if (value_is_entity(transaction->notes.items[at + field]))
                adopt_value(&adopter.tracer, &transaction->notes.items[at + field]);
    }
    /* An entity's before_commit can lengthen either list. */
    size_t saved = 0;
    size_t adopted = 0;
    while (saved < transaction->saved.count || adopted < transaction->adopted.count) {
        vm_spend(vm, WORK_PER_ENTITY);
        if (saved < transaction->saved.count) {
            Entity *entity = value_cell(transaction->saved.items[saved]);
            const Entity *before = value_cell(transaction->saved.items[saved + 1]);
            saved += 2;
            if (entity->cell.flags & CELL_STORED) adopt_changes(&adopter, entity, before);
        } else {
            adopt_contents(&adopter, value_cell(transaction->adopted.items[adopted++]));
        }
    }
    for (size_t i = 0; i < transaction->revived.count; i++) {
        ((Cell *)value_cell(transaction->revived.items[i]))->flags |= CELL_VISITED;
        value_stack_push(&transaction->adopted, transaction->revived.items[i]);
    }
}

/* A weak link does not store its object, so a link whose object is not stored is cleared. */
static void store_weak_link(Entity *entity) {
    WeakLink *weak = value_as(cell_value(entity), TAG_WEAK_LINK);
    if (!weak || !weak->link || !value_is_entity(weak->link)) return;
    const Entity *target = value_cell(weak->link);
    bool lasts = target->oid && (target->cell.flags & (CELL_STORED | CELL_VISITED | CELL_BUILTIN));
    weak->link = lasts ? value_from_id(target->oid) : VALUE_NIL;
}

/* Many objects can share one text in memory, so the record may be far larger than what the transaction made.
 */
static void hand_over(Vm *vm, CommitSink *sink, EntryKind kind, Oid oid) {
    Transaction *transaction = vm->transaction;
    assert(oid != 0);
    assert(transaction->entry.size > 0 || transaction->entry.failed);
    transaction->record_bytes += transaction->entry.size;
    if (UNLIKELY(transaction->record_bytes > vm->options.memory_bytes || transaction->entry.failed))
        budget_fault_for_record(vm);
    size_t work = WORK_PER_ENTITY + transaction->entry.size / 16;
    if (LIKELY(!vm_faulted(vm) && vm_spend(vm, work)))
        sink->entry(sink, kind, oid, byte_buffer_bytes(&transaction->entry));
    byte_buffer_clear(&transaction->entry);
}

static void report_unlinked_value(CommitSink *sink, Value held) {
    held = value_id_if_stored(held);
    if (value_is_id(held) && held != VALUE_ABSENT) sink->unlinked(sink, value_id(held));
}

static void report_unlinked_slots(Vm *vm, CommitSink *sink, const Object *now, const Object *before) {
    const SlotChanges *slots = &vm->transaction->slot_changes;
    for (size_t i = 0; i < slots->count; i++)
        if (slots->items[i].now != slots->items[i].before)
            report_unlinked_value(sink, slots->items[i].before);
    const Values *protos = before->shape->protos;
    for (size_t i = 0; protos != now->shape->protos && i < protos->count; i++)
        report_unlinked_value(sink, protos->items[i]);
}

/* What a payload has lost is in the change that would undo this one. Gives that change's size. */
static size_t report_unlinked(Vm *vm, CommitSink *sink, const Entity *now, const Entity *before) {
    if (before->cell.tag <= TAG_LAST_OBJECT)
        report_unlinked_slots(vm, sink, (const Object *)now, (const Object *)before);
    const CellType *type = vm->types[before->cell.tag];
    if (!type->encode || type->tag == TAG_BUFFER) return 0;
    ByteBuffer *entry = &vm->transaction->entry;
    msgpack_packer packer = byte_buffer_packer(entry);
    if (type->encode_change && now->cell.tag == before->cell.tag)
        type->encode_change(vm, before, now, &packer);
    else
        type->encode(vm, before, &packer);
    if (UNLIKELY(entry->failed)) budget_fault_for_record(vm);
    Bytes lost = entry->failed ? (Bytes){0} : byte_buffer_bytes(entry);
    size_t size = lost.size;
    for (Oid oid; record_next_reference(&lost, &oid);) sink->unlinked(sink, oid);
    byte_buffer_clear(entry);
    return size;
}

static void hand_over_change(Vm *vm, CommitSink *sink, const Entity *now, const Entity *before) {
    const ByteBuffer *entry = &vm->transaction->entry;
    RecordResize resize =
        entry->failed ? (RecordResize){0} : record_resize(vm, now, before, byte_buffer_bytes(entry));
    hand_over(vm, sink, ENTRY_CHANGE, now->oid);
    if (!sink->unlinked || vm_faulted(vm)) return;
    size_t undo_bytes = report_unlinked(vm, sink, now, before);
    if (resize.payload_bytes) resize.growth += (int64_t)resize.payload_bytes - (int64_t)undo_bytes;
    if (resize.growth || resize.copied_bytes || resize.clears_slot) sink->resized(sink, now->oid, &resize);
}

/* False for what this commit creates, whose record includes its changes. */
static bool was_stored_before(const Entity *entity) {
    return (entity->cell.flags & (CELL_STORED | CELL_VISITED)) == CELL_STORED;
}

static void hand_over_all(Vm *vm, CommitSink *sink) {
    Transaction *transaction = vm->transaction;
    msgpack_packer packer = byte_buffer_packer(&transaction->entry);
    transaction->record_bytes = 0;
    transaction->entry.limit = vm->options.memory_bytes;
    for (size_t i = 0; i < transaction->adopted.count && !vm_faulted(vm); i++) {
        Entity *entity = value_cell(transaction->adopted.items[i]);
        store_weak_link(entity);
        record_encode(vm, entity, &packer);
        hand_over(vm, sink, ENTRY_CREATE, entity->oid);
    }
    for (size_t at = 0; at < transaction->saved.count && !vm_faulted(vm); at += 2) {
        Entity *entity = value_cell(transaction->saved.items[at]);
        if (!was_stored_before(entity)) continue;
        store_weak_link(entity);
        const Entity *before = value_cell(transaction->saved.items[at + 1]);
        SlotChanges *slots = &transaction->slot_changes;
        slots->count = 0;
        if (entity->cell.tag <= TAG_LAST_OBJECT)
            slot_changes_list(vm, (const Object *)entity, (const Object *)before, true, slots);
        if (!record_encode_change(vm, entity, before, slots, &packer)) continue;
        hand_over_change(vm, sink, entity, before);
        value_stack_push(&transaction->changed, cell_value(entity));
    }
    for (size_t i = 0; i < transaction->stand_ins.count && !vm_faulted(vm); i++) {
        Entity *entity = value_cell(transaction->stand_ins.items[i]);
        record_encode(vm, entity, &packer);
        hand_over(vm, sink, ENTRY_WHOLE, entity->oid);
    }
    for (size_t at = 0; at < transaction->notes.count && !vm_faulted(vm); at += NOTE_FIELDS) {
        const Value *note = &transaction->notes.items[at];
        const char *operation = value_cell(note[NOTE_OPERATION]);
        if (!was_stored_before(value_cell(note[NOTE_COLLECTION]))) continue;
        msgpack_pack_array(&packer, note[NOTE_OLD] == VALUE_ABSENT ? 3 : 4);
        msgpack_pack_str_with_body(&packer, operation, strlen(operation));
        record_pack_value(vm, note[NOTE_KEY], &packer);
        record_pack_value(vm, note[NOTE_VALUE], &packer);
        if (note[NOTE_OLD] != VALUE_ABSENT) record_pack_value(vm, note[NOTE_OLD], &packer);
        hand_over(vm, sink, ENTRY_NOTE, ((Entity *)value_cell(note[NOTE_COLLECTION]))->oid);
    }
    if (transaction->entry.capacity > KEPT_ENTRY_BYTES) byte_buffer_deinit(&transaction->entry);
    if (transaction->slot_changes.capacity > KEPT_ENTRY_BYTES / sizeof(SlotChange))
        array_deinit(&transaction->slot_changes);
}

bool vm_has_changes(const Vm *vm) {
    return vm->transaction->saved.count > 0 || vm->transaction->published.count > 0;
}

bool vm_has_only_read(const Vm *vm) {
    return !vm->transaction->has_own_writes && vm->transaction->published.count == 0;
}

bool vm_has_volatile_updates(const Vm *vm) {
    return vm->transaction->has_volatile_updates;
}

size_t vm_dropping_bytes(const Vm *vm) {
    return vm->transaction->dropping_bytes;
}

Status vm_prepare_commit(Vm *vm, CommitSink *sink, Error *error) {
    Transaction *transaction = vm->transaction;
    assert(transaction->scopes.count > 0);
    while (transaction->scopes.count > 1) scope_keep(vm);
    bool may_commit = instances_may_commit(vm);
    /* The work is done and within its budgets. Writing it down has no deadline, and only the record a limit.
     */
    transaction->deadline_ns = INT64_MAX;
    transaction->scopes.items->floor = 0;
    transaction->scopes.items->is_in_exempt = true;
    vm->images.are_off = true;
    budget_lift(vm->heap);
    if (may_commit) adopt_all(vm);
    hand_over_all(vm, sink);
    budget_check_refusal(vm);
    if (vm_faulted(vm)) *error = vm->fault;
    return vm->fault.status;
}

void record_mark_dirty(Entity *entity, CommitSink *sink) {
    assert(entity->cell.flags & CELL_STORED);
    if (entity->cell.flags & CELL_DIRTY) return;
    entity->cell.flags |= CELL_DIRTY;
    sink->dirtied(sink, entity);
}

static void discard_replaced_slots(Vm *vm, const Object *now, const Object *before) {
    if (before->has_slot_array && object_slots(before) != object_slots(now))
        heap_discard(vm, object_slot_array(before));
}

void vm_commit(Vm *vm, CommitSink *sink) {
    Transaction *transaction = vm->transaction;
    assert(transaction->scopes.count > 0);
    for (size_t i = 0; i < transaction->adopted.count; i++) {
        Entity *entity = value_cell(transaction->adopted.items[i]);
        assert(entity->cell.flags & CELL_VISITED);
        if (vm->heap->phase == PHASE_MARK) collector_shade(vm->heap, &entity->cell);
        /* Stored objects are many, so the next ones get the room that this one needed and no more. */
        if (entity->cell.tag <= TAG_INSTANCE && entity->shape->count <= MOST_INLINE_SLOTS)
            entity->shape->root->expected_count = entity->shape->count;
        if (!(entity->cell.flags & CELL_STORED)) resident_add(vm, entity);
        vm_spend(vm, WORK_PER_ENTITY);
        record_mark_dirty(entity, sink);
    }
    for (size_t i = 0; i < transaction->changed.count; i++)
        record_mark_dirty(value_cell(transaction->changed.items[i]), sink);
    for (size_t at = 0; at < transaction->saved.count; at += 2) {
        Cell *cell = value_cell(transaction->saved.items[at]);
        const CellType *type = vm->types[cell->tag];
        const Cell *before = value_cell(transaction->saved.items[at + 1]);
        /* The cell passed the barrier but did not change, so no sweep will come to mark it clean. */
        if ((cell->flags & (CELL_STORED | CELL_DIRTY | CELL_FLUSHING)) == CELL_STORED)
            entity_mark_clean(cell);
        vm_spend(vm, WORK_PER_ENTITY);
        if (type && type->committed) type->committed(vm, cell, before);
        if (before->tag <= TAG_LAST_OBJECT)
            discard_replaced_slots(vm, (const Object *)cell, (const Object *)before);
    }
    transaction_end(vm);
}

void record_flush(Vm *vm, Entity *entity, msgpack_packer *packer) {
    assert(entity->cell.flags & CELL_DIRTY);
    record_encode(vm, entity, packer);
    entity->cell.flags = (entity->cell.flags & ~CELL_DIRTY) | CELL_FLUSHING;
}

void record_flushed(Vm *vm, Entity *entity) {
    collector_note_cleaning(vm);
    entity->cell.flags &= entity->cell.flags & CELL_STORED ? ~CELL_FLUSHING : ~(CELL_FLUSHING | CELL_DIRTY);
    if (!(entity->cell.flags & CELL_DIRTY)) entity_mark_clean(entity);
}

void record_forget(Vm *vm, Oid oid) {
    Entity *entity = resident_peek(vm->tables, oid);
    if (!entity || (entity->cell.flags & CELL_BUILTIN)) return;
    observer_tell(vm->writes, ASPECT_FREED, entity, NULL);
    if (entity->cell.flags & CELL_CACHED) caches_clear(vm);
    resident_remove(vm, entity);
    entity->cell.flags |= CELL_FROZEN;
}
