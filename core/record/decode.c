/* Records and changes into memory. Nothing in them is trusted. */
#include <assert.h>
#include <inttypes.h>

#include "core/base/msgpack_walk.h"
#include "core/base/reserve.h"
#include "core/heap/undo.h"
#include "core/record/commit.h"
#include "core/record/hooks.h"

bool record_parse(Vm *vm, Bytes bytes, msgpack_object *parsed) {
    msgpack_zone *zone = &vm->transaction->zone;
    msgpack_zone_clear(zone);
    if (!packed_is_one_value(bytes)) return false;
    msgpack_unpack_return outcome;
    /* A lack of memory must not pass for damage. */
    while ((outcome = msgpack_unpack(bytes.data, bytes.size, &(size_t){0}, zone, parsed)) ==
               MSGPACK_UNPACK_NOMEM_ERROR &&
           reserve_release())
        msgpack_zone_clear(zone);
    return outcome == MSGPACK_UNPACK_SUCCESS;
}

static bool unpack_protos(Vm *vm, const msgpack_object *packed, Values **protos) {
    if (!record_unpack_values(vm, packed, protos)) return false;
    for (size_t i = 0; i < (*protos)->count; i++) {
        Value *proto = &(*protos)->items[i];
        if (*proto == VALUE_ABSENT) return false;
        /* A proto that is in memory is held by pointer, so that loaded objects and new ones share their
         * shapes. */
        Entity *resident = value_is_id(*proto) ? resident_find(vm, value_id(*proto)) : NULL;
        if (resident && resident->cell.tag <= TAG_LAST_OBJECT) *proto = cell_value(resident);
    }
    return true;
}

static bool apply_payload(Vm *vm, void *entity, const msgpack_object *payload, bool is_change) {
    const CellType *type = vm->types[((Cell *)entity)->tag];
    if (is_change && type->apply_change) return type->apply_change(vm, entity, payload);
    return type->decode && type->decode(vm, entity, payload);
}

static bool apply_flags_and_payload(Vm *vm, Object *object, const msgpack_object *fields, size_t count,
                                    bool is_change) {
    if (count <= CHANGE_FLAGS) return true;
    const msgpack_object *flags = &fields[CHANGE_FLAGS];
    if (flags->type != MSGPACK_OBJECT_POSITIVE_INTEGER || (flags->via.u64 & ~(uint64_t)CELL_UNDONE_FLAGS))
        return false;
    object->cell.flags = (uint16_t)((object->cell.flags & ~CELL_UNDONE_FLAGS) | flags->via.u64);
    return count <= CHANGE_PAYLOAD || apply_payload(vm, object, &fields[CHANGE_PAYLOAD], is_change);
}

static bool has_object_fields(const msgpack_object *fields, size_t count) {
    return count > CHANGE_SLOTS && count <= CHANGE_FIELDS && fields[CHANGE_SLOTS].type == MSGPACK_OBJECT_MAP;
}

static bool apply_fields(Vm *vm, Object *object, const msgpack_object *fields, size_t count, bool is_change) {
    if (!has_object_fields(fields, count) || object->cell.tag == TAG_FORWARDER) return false;
    const msgpack_object_map *slots = &fields[CHANGE_SLOTS].via.map;
    for (size_t i = 0; i < slots->size; i++) {
        Symbol *name;
        Value value;
        if (!record_unpack_symbol(vm, &slots->ptr[i].key, &name) ||
            !record_unpack_value(vm, &slots->ptr[i].val, &value))
            return false;
        object_set(vm, object, name, value);
        observer_tell(vm->writes, ASPECT_SLOT, object, name);
    }
    if (count > CHANGE_PROTOS && fields[CHANGE_PROTOS].type != MSGPACK_OBJECT_NIL) {
        Values *protos;
        if (!unpack_protos(vm, &fields[CHANGE_PROTOS], &protos)) return false;
        object_set_protos(vm, object, protos->items, protos->count);
    }
    return apply_flags_and_payload(vm, object, fields, count, is_change);
}

static Object *decode_object(Vm *vm, Tag tag, const msgpack_object *fields, size_t count) {
    Values *protos;
    if (!has_object_fields(fields, count) || count <= CHANGE_PROTOS ||
        !unpack_protos(vm, &fields[CHANGE_PROTOS], &protos))
        return NULL;
    if (vm->types[tag]->decode && count <= CHANGE_PAYLOAD) return NULL;
    const msgpack_object_map *slots = &fields[CHANGE_SLOTS].via.map;
    if (tag == TAG_FORWARDER && (protos->count != 1 || slots->size > 0)) return NULL;
    Shape *shape = tag == TAG_FORWARDER ? shape_private_root(vm, protos->items[0])
                                        : shape_root(vm, protos->items, protos->count);
    Value few[INLINE_MARKS];
    Value *values = slots->size <= INLINE_MARKS ? few : values_new(vm, slots->size)->items;
    for (size_t i = 0; i < slots->size; i++) {
        Symbol *name;
        if (!record_unpack_symbol(vm, &slots->ptr[i].key, &name) || shape_find(shape, name) != NO_SLOT ||
            !record_unpack_value(vm, &slots->ptr[i].val, &values[i]))
            return NULL;
        shape = shape_with_slot(vm, shape, name);
    }
    Object *object = object_with_shape(vm, tag, shape, shape->count);
    object_reshape(vm, object, shape, values);
    if (!apply_flags_and_payload(vm, object, fields, count, false)) return NULL;
    if (tag == TAG_FORWARDER) object->cell.flags |= CELL_ACTIVE;
    return object;
}

/* TAG_FREE unless this is a record of a kind that is stored. */
static Tag kind_of(const Vm *vm, const msgpack_object *record) {
    if (record->type != MSGPACK_OBJECT_ARRAY || record->via.array.size < 2) return TAG_FREE;
    const msgpack_object *kind = &record->via.array.ptr[0];
    if (kind->type != MSGPACK_OBJECT_POSITIVE_INTEGER || kind->via.u64 > TAG_LAST_ENTITY) return TAG_FREE;
    return vm->types[kind->via.u64] ? (Tag)kind->via.u64 : TAG_FREE;
}

static Entity *decode_entity(Vm *vm, const msgpack_object *record) {
    Tag tag = kind_of(vm, record);
    if (tag == TAG_FREE) return NULL;
    const msgpack_object *fields = record->via.array.ptr + 1;
    if (tag <= TAG_LAST_OBJECT) return (Entity *)decode_object(vm, tag, fields, record->via.array.size - 1);
    Entity *entity = heap_allocate(vm, tag, vm->types[tag]->size);
    return apply_payload(vm, entity, fields, false) ? entity : NULL;
}

static bool apply_change(Vm *vm, Entity *entity, Bytes bytes) {
    msgpack_object change;
    if (!record_parse(vm, bytes, &change)) return false;
    entity->cell.stamp = 0; /* so that the barrier has the collector scan it */
    vm_write(vm, entity);
    Oid group = entity_group(entity);
    unsigned flags = entity->cell.flags;
    bool whole = true, is_internal = entity->cell.tag == TAG_MAP_PART;
    bool applied = false;
    if (entity->cell.tag > TAG_LAST_OBJECT) {
        applied = apply_payload(vm, entity, &change, true);
    } else if (kind_of(vm, &change) == TAG_FORWARDER) {
        const Entity *forwarder = entity->oid >= FIRST_USER_OID ? decode_entity(vm, &change) : NULL;
        if (forwarder) object_become(vm, (Object *)entity, forwarder->shape->protos->items[0]);
        applied = entity->cell.tag == TAG_FORWARDER;
    } else if (change.type == MSGPACK_OBJECT_ARRAY) {
        applied = apply_fields(vm, (Object *)entity, change.via.array.ptr, change.via.array.size, true);
        whole = change.via.array.size > CHANGE_SLOTS + 1;
        is_internal = whole && entity->cell.tag == TAG_MAP &&
                      !((flags ^ entity->cell.flags) & CELL_UNDONE_FLAGS) &&
                      change.via.array.ptr[CHANGE_PROTOS].type == MSGPACK_OBJECT_NIL;
    }
    if (!applied || !whole || !(entity->cell.flags & CELL_STORED)) return applied;
    cell_replaced(vm, &entity->cell);
    record_report_change(vm, entity, group, is_internal);
    return true;
}

static Status damaged(Oid oid, Error *error) {
    return error_set(error, ERR_STORAGE, "the record of object %" PRIu64 " is damaged; run slotdb check",
                     oid);
}

static Status catch_up(Vm *vm, Entity *entity, Error *error) {
    for (size_t index = 0; vm->host.load_change; index++) {
        Bytes change = {0};
        Status status = vm->host.load_change(vm->host.context, entity->oid, index, &change, error);
        if (status != STATUS_OK) return status;
        if (change.size == 0) break;
        if (!apply_change(vm, entity, change)) return damaged(entity->oid, error);
    }
    entity_mark_clean(entity);
    return STATUS_OK;
}

static Status create(Vm *vm, Oid oid, Bytes bytes, Entity **entity, Error *error) {
    msgpack_object record;
    *entity = oid >= FIRST_USER_OID && record_parse(vm, bytes, &record) ? decode_entity(vm, &record) : NULL;
    if (!*entity) return damaged(oid, error);
    (*entity)->oid = oid;
    return STATUS_OK;
}

Entity *record_load(Vm *vm, Oid oid, Error *error) {
    Bytes bytes;
    Status status = vm->host.load ? vm->host.load(vm->host.context, oid, &bytes, error) : ERR_NOT_FOUND;
    if (status == ERR_NOT_FOUND)
        error_set(error, status, "there is no object %" PRIu64 "; it was freed or never stored", oid);
    if (status != STATUS_OK) return NULL;

    /* What is loaded is older than the transaction, and not part of its memory budget. */
    Heap *heap = vm->heap;
    uint32_t stamp = vm->stamp;
    size_t made = heap_made_bytes(heap);
    size_t limit = heap->made_limit;
    vm->stamp = LOADING_STAMP;
    heap->made_limit = SIZE_MAX / 4;
    Entity *entity;
    status = create(vm, oid, bytes, &entity, error);
    if (status == STATUS_OK) status = catch_up(vm, entity, error);
    vm->stamp = stamp;
    heap->made_from = heap->allocated - made;
    heap->made_limit = limit;
    if (status != STATUS_OK) return NULL;

    resident_add(vm, entity);
    vm->stats.loads++;
    vm_spend(vm, 100 + bytes.size / 16);
    return entity;
}

void record_revive(Vm *vm, Oid oid, Bytes record) {
    uint32_t stamp = vm->stamp;
    vm->stamp = LOADING_STAMP;
    Entity *entity;
    Error error;
    Status status = create(vm, oid, record, &entity, &error);
    vm->stamp = stamp;
    if (status != STATUS_OK) {
        vm_fault(vm, status, "%s", error.message);
        return;
    }
    resident_add(vm, entity);
    value_stack_push(&vm->transaction->revived, cell_value(entity));
    young_leave_to_collector(vm->heap);
}

Object *record_stand_in(Vm *vm, Oid oid, Tag tag, Value proto) {
    uint32_t stamp = vm->stamp;
    vm->stamp = LOADING_STAMP;
    Object *object = object_new_tagged(vm, tag, proto);
    vm->stamp = stamp;
    object->oid = oid;
    entity_mark_clean(object);
    resident_add(vm, (Entity *)object);
    value_stack_push(&vm->transaction->stand_ins, cell_value(object));
    young_leave_to_collector(vm->heap);
    return object;
}

void record_restore_state(Vm *vm, Object *object, Bytes state) {
    msgpack_object fields;
    Error error;
    vm_write(vm, object);
    if (!record_parse(vm, state, &fields) || fields.type != MSGPACK_OBJECT_ARRAY ||
        !apply_fields(vm, object, fields.via.array.ptr, fields.via.array.size, false))
        vm_fault(vm, damaged(object->oid, &error), "%s", error.message);
    cell_replaced(vm, &object->cell);
}

static Status load_builtin(Vm *vm, Object *builtin, Error *error) {
    Bytes bytes;
    Status status = vm->host.load(vm->host.context, builtin->oid, &bytes, error);
    if (status == STATUS_OK) {
        msgpack_object record;
        vm_write(vm, builtin);
        if (!record_parse(vm, bytes, &record) || kind_of(vm, &record) != builtin->cell.tag ||
            !apply_fields(vm, builtin, record.via.array.ptr + 1, record.via.array.size - 1, false))
            return damaged(builtin->oid, error);
    } else if (status != ERR_NOT_FOUND) {
        return status;
    }
    return catch_up(vm, (Entity *)builtin, error);
}

Status record_load_builtins(Vm *vm, Error *error) {
    for (size_t i = 0; vm->host.load && i < BUILTIN_COUNT; i++) {
        Status status = load_builtin(vm, vm->builtins[i], error);
        if (status != STATUS_OK) return status;
    }
    return STATUS_OK;
}

Status record_apply(Vm *vm, EntryKind kind, Oid oid, Bytes body, CommitSink *sink, Error *error) {
    assert(vm->transaction->scopes.count == 0);
    if (kind == ENTRY_NOTE || kind == ENTRY_WHOLE) return STATUS_OK;
    if (collector_is_due(vm)) collector_step(vm);
    Entity *entity = resident_find(vm, oid);
    if (kind == ENTRY_CREATE) {
        if (entity) return damaged(oid, error);
        Status status = create(vm, oid, body, &entity, error);
        if (status != STATUS_OK) return status;
        resident_add(vm, entity);
    } else {
        if (!entity) entity = record_load(vm, oid, error);
        if (!entity) return error->status = ERR_STORAGE;
        if (!(entity->cell.flags & CELL_STORED) || !apply_change(vm, entity, body))
            return damaged(oid, error);
        instances_note_replay(vm, entity);
    }
    if (oid >= vm->next_oid) vm->next_oid = oid + 1;
    record_mark_dirty(entity, sink);
    return STATUS_OK;
}
