/* WeakLink: a reference that keeps nothing alive, in memory or in the store. */
#include "core/heap/undo.h"
#include "core/lib/rows.h"
#include "core/record/record.h"

/* A link to a number or a text is strong, since such a value has no identity that could be collected. */
static void weak_link_trace(void *cell, Tracer *tracer) {
    WeakLink *weak = cell;
    if (weak->link && value_is_cell(weak->link) && value_tag(weak->link) > TAG_LAST_ENTITY)
        tracer->owned(tracer, value_cell(weak->link));
}

static void weak_link_encode(Vm *vm, const void *cell, msgpack_packer *packer) {
    Value link = ((const WeakLink *)cell)->link;
    if (link && value_is_id(link))
        record_pack_id(value_id(link), RECORD_EXT_WEAK, packer);
    else
        record_pack_value(vm, link ? link : VALUE_NIL, packer);
}

static bool weak_link_decode(Vm *vm, void *cell, const msgpack_object *payload) {
    WeakLink *weak = cell;
    Oid oid;
    if (!record_unpack_id(payload, RECORD_EXT_WEAK, &oid))
        return record_unpack_value(vm, payload, &weak->link) && !value_is_id(weak->link);
    weak->link = value_from_id(oid);
    return true;
}

static Value linked(Vm *vm, const WeakLink *weak) {
    if (!weak->link) return VALUE_NIL;
    if (value_is_cell(weak->link)) collector_revive(vm->heap, value_cell(weak->link));
    Value link = value_is_id(weak->link) ? vm_find(vm, value_id(weak->link)) : vm_resolve(vm, weak->link);
    bool is_part = value_is_entity(link) && !value_is_object(link); /* only in a damaged record */
    return link == VALUE_ABSENT || is_part ? VALUE_NIL : link;
}

static void weak_link_clone(Vm *vm, void *copy, const void *original) {
    ((WeakLink *)copy)->link = linked(vm, original);
}

static const CellType weak_link_type = {.tag = TAG_WEAK_LINK,
                                        .name = "WeakLink",
                                        .size = sizeof(WeakLink),
                                        .trace = weak_link_trace,
                                        .clone = weak_link_clone,
                                        .encode = weak_link_encode,
                                        .decode = weak_link_decode};

static Value weak_link_link(Vm *vm, Value self, const Value *args, size_t count) {
    return linked(vm, value_cell(self));
}

static Value weak_link_set(Vm *vm, Value self, const Value *args, size_t count) {
    WeakLink *weak = value_cell(self);
    vm_write(vm, weak);
    weak->link = args[0];
    return self;
}

static const Primitive rows[] = {
    ROW("link", weak_link_link, "", "The object, or nil once it has been freed. Eviction does not clear it.",
        "WeakLink clone setLink(Lobby) link", "Lobby"),
    MUTATING_ROW("setLink", weak_link_set, "object",
                 "Refers to the object without keeping it alive. Gives the receiver.",
                 "WeakLink clone setLink(List) link", "List"),
};

const Library weak_link_library = {
    .tables = (const PrimitiveTable[]){PRIMITIVE_TABLE(WEAK_LINK, "weaklink", rows), {0}},
    .types = (const CellType *const[]){&weak_link_type, NULL},
};
