#include "core/class/cold_slot.h"

#include "core/class/model.h"
#include "core/record/peek.h"

enum { READ_WORK = 20 };

/* Finds the slot's field and the first proto. False unless the record has both. */
static bool find_field(Bytes record, Bytes name, Bytes *field, Oid *proto) {
    Bytes rest = bytes_after(record, RECORD_HEAD_SIZE), key, value;
    size_t slots, protos;
    *field = (Bytes){0};
    if (!peek_container(&rest, PACKED_MAP, &slots)) return false;
    for (; slots > 0; slots--) {
        if (!peek_scalar(&rest, &key) || !peek_scalar(&rest, &value)) return false;
        if (key.size > name.size && bytes_compare(scalar_contents(key), name) == 0) *field = value;
    }
    if (!peek_container(&rest, PACKED_ARRAY, &protos) || protos == 0 || !peek_scalar(&rest, &value))
        return false;
    *proto = scalar_reference(value);
    return field->size > 0 && *proto != 0;
}

/* False also if an instance with this proto is deleted, or must be updated first. */
static bool layout_stores(Vm *vm, Oid proto, const Symbol *name) {
    const Layout *layout = value_as(vm_resolve(vm, value_from_id(proto)), TAG_LAYOUT);
    if (!layout || tuple_int(layout, LAYOUT_INSTANCE_STATE) != INSTANCE_LIVE ||
        tuple_has(layout, LAYOUT_NEXT))
        return false;
    vm_observe(vm, layout, NULL);
    return row_is_stored(layout_find(layout, name));
}

Value cold_slot_get(Vm *vm, Oid oid, Bytes name) {
    Bytes record, field;
    Oid proto;
    /* A rule is code that runs in the object. */
    if (vm->restriction.has_caller || !record_peek(vm, oid, &record)) return VALUE_ABSENT;
    Tag kind = record_kind(record);
    if ((kind != TAG_OBJECT && kind != TAG_INSTANCE) || !find_field(record, name, &field, &proto) ||
        !bytes_are_utf8(name))
        return VALUE_ABSENT;
    Value held = scalar_as_held(vm, field);
    const Symbol *symbol = symbol_intern(vm, name);
    if (held == VALUE_ABSENT || (kind == TAG_INSTANCE && !layout_stores(vm, proto, symbol)))
        return VALUE_ABSENT;
    vm_observe_row(vm, oid, proto, symbol);
    vm_spend(vm, READ_WORK + record.size / 16);
    return held;
}
