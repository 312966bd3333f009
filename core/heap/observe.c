#include "core/heap/observe.h"

#include "core/heap/undo.h"

Oid entity_group(const void *entity) {
    const Entity *member = entity;
    if (member->cell.tag > TAG_LAST_OBJECT || member->shape->protos->count == 0) return member->cell.tag;
    Value proto = member->shape->protos->items[0];
    Oid oid = value_is_id(proto)       ? value_id(proto)
              : value_is_entity(proto) ? ((Entity *)value_cell(proto))->oid
                                       : 0;
    return oid ? oid : member->cell.tag;
}

void vm_observe_slowly(Vm *vm, const void *entity, const Symbol *name) {
    bool is_node = ((const Cell *)entity)->tag == TAG_MAP_PART;
    observer_tell(vm->reads, name ? ASPECT_SLOT : is_node ? ASPECT_INTERNAL : ASPECT_WHOLE, entity, name);
}

void vm_observe_reads(Vm *vm, Observer *observer) {
    /* A cache hit would hide the objects that the lookup passed through. */
    caches_clear(vm);
    vm->reads = observer;
}
