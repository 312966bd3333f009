/* The read path: from an id to an object in memory, and from an object to its id. */
#include "core/heap/undo.h"

/* Whether it can be, or hold, a part of a row that code may change in place, or quote one. */
static inline bool may_lead_to_part(const Entity *entity) {
    const uint64_t tags = 1 << TAG_OBJECT | 1 << TAG_LOCALS | 1 << TAG_LIST | 1 << TAG_MAP | 1 << TAG_BUFFER |
                          1 << TAG_DATE | UINT64_C(1) << TAG_LIST_PART | UINT64_C(1) << TAG_MAP_PART;
    return (tags >> entity->cell.tag & 1) && !(entity->cell.flags & (CELL_FROZEN | CELL_BUILTIN));
}

static Entity *find_or_load(Vm *vm, Oid oid, Error *error) {
    Entity *entity = resident_peek(vm->tables, oid);
    if (UNLIKELY(!entity || cell_is_white(vm->heap, &entity->cell))) entity = resident_find(vm, oid);
    if (LIKELY(entity != NULL))
        entity->cell.flags |= CELL_USED;
    else
        entity = record_load(vm, oid, error);
    /* A plain object is nothing but slots and protos, whose reading is reported by name to a precise
     * observer. Any other hears of each object that is reached. */
    if (UNLIKELY(vm->reads != NULL) && entity && (entity->cell.tag > TAG_LOCALS || !vm->reads->is_precise))
        vm_observe(vm, entity, NULL);
    if (UNLIKELY(vm->restriction.has_caller) && entity && may_lead_to_part(entity))
        restricted_saw(vm, entity);
    return entity;
}

static Value builtin_value(const Vm *vm, Entity *entity) {
    if (entity == (Entity *)vm->builtins[BUILTIN_NIL]) return VALUE_NIL;
    if (entity == (Entity *)vm->builtins[BUILTIN_TRUE]) return VALUE_TRUE;
    return entity == (Entity *)vm->builtins[BUILTIN_FALSE] ? VALUE_FALSE : cell_value(entity);
}

static bool is_part(const Entity *entity) {
    return entity->cell.tag > TAG_BOX;
}

static __attribute__((noinline)) Value resolve_anything(Vm *vm, Value value) {
    do {
        if (value_is_id(value)) {
            if (value == VALUE_ABSENT) return value;
            Error error;
            Entity *entity = find_or_load(vm, value_id(value), &error);
            if (UNLIKELY(!entity)) {
                vm_fault(vm, error.status, "%s", error.message);
                return VALUE_NIL;
            }
            if (UNLIKELY(is_part(entity))) {
                vm_fault(vm, ERR_STORAGE,
                         "a damaged record takes part %llu of a collection for a value; run slotdb check",
                         (unsigned long long)entity->oid);
                return VALUE_NIL;
            }
            if (UNLIKELY(entity->cell.tag == TAG_BOX)) return cell_value(((Box *)entity)->text);
            value = UNLIKELY(entity->oid < FIRST_USER_OID) ? builtin_value(vm, entity) : cell_value(entity);
        }
        const Object *forwarder = value_as(value, TAG_FORWARDER);
        if (LIKELY(!forwarder)) return value;
        value = forwarder->shape->protos->items[0];
    } while (vm_spend(vm, 1));
    return VALUE_NIL;
}

/* A user's entity that is in memory and need not be reported to the collector, a watch or the rules; else
 * NULL. This fast path saves 7% of the instructions of a loop over stored objects. */
static inline Entity *find_at_hand(Vm *vm, Oid oid) {
    Entity *entity = LIKELY(oid >= FIRST_USER_OID && !vm->reads) ? resident_peek(vm->tables, oid) : NULL;
    if (UNLIKELY(!entity || cell_is_white(vm->heap, &entity->cell))) return NULL;
    if (UNLIKELY(vm->restriction.has_caller) && may_lead_to_part(entity)) return NULL;
    entity->cell.flags |= CELL_USED;
    return entity;
}

Value vm_resolve_slowly(Vm *vm, Value value) {
    Entity *entity = value_is_id(value) ? find_at_hand(vm, value_id(value)) : NULL;
    if (LIKELY(entity && entity->cell.tag <= TAG_LAST_OBJECT && entity->cell.tag != TAG_FORWARDER))
        return cell_value(entity);
    return resolve_anything(vm, value);
}

static __attribute__((noinline)) Value find_anything(Vm *vm, Oid oid) {
    if (oid == 0 || value_id(value_from_id(oid)) != oid) return VALUE_ABSENT;
    if (UNLIKELY(vm->freed != NULL) && vm->freed->has(vm->freed, oid)) return VALUE_ABSENT;
    Error error;
    Entity *entity = find_or_load(vm, oid, &error);
    if (entity) return is_part(entity) ? cell_value(entity) : vm_resolve_slowly(vm, value_from_id(oid));
    if (error.status == ERR_NOT_FOUND) return VALUE_ABSENT;
    vm_fault(vm, error.status, "%s", error.message);
    return VALUE_NIL;
}

Value vm_find(Vm *vm, Oid oid) {
    Entity *entity = find_at_hand(vm, oid);
    return LIKELY(entity && is_part(entity)) ? cell_value(entity) : find_anything(vm, oid);
}

Oid entity_id(Vm *vm, void *entity) {
    Entity *named = entity;
    if (!named->oid) named->oid = vm->next_oid++;
    return named->oid;
}

Oid vm_publish(Vm *vm, Value object) {
    Entity *entity = value_cell(object);
    if (entity->cell.flags & CELL_STORED) return entity->oid;
    if ((entity->cell.flags & CELL_BUILTIN) && entity->cell.tag != TAG_MESSAGE) return entity->oid;
    if (vm->transaction->read_only && !cell_is_sealed(vm, &entity->cell))
        vm_fault(
            vm, ERR_BAD_REQUEST,
            "a read-only request cannot return an object that it has just made; return its data instead");
    if (entity->cell.flags & CELL_BUILTIN) entity = library_message_copy(vm, entity);
    value_stack_push(&vm->transaction->published, cell_value(entity));
    return entity_id(vm, entity);
}
