/* An entity as a record, and the difference of two states of one as a change. */
#include "core/record/hooks.h"
#include "core/record/record.h"
#include "core/record/slot_changes.h"

#include <stdlib.h>

/* What of an object is to be packed. A whole record is its difference from nothing, or from a pristine
 * built-in. */
typedef struct {
    const Object *now, *before;
    const SlotChanges *slots; /* NULL for all */
    bool is_change;           /* for the log */
    bool protos, flags, payload;
} Difference;

static inline void pack_slot(Vm *vm, const Symbol *name, Value value, msgpack_packer *packer) {
    msgpack_pack_str_with_body(packer, name->bytes, text_size(name));
    record_pack_value(vm, value, packer);
}

static void pack_all_slots(Vm *vm, const Object *object, msgpack_packer *packer) {
    size_t count = 0;
    for (size_t i = 0; i < object->shape->count; i++) count += object_slots(object)[i] != VALUE_ABSENT;
    msgpack_pack_map(packer, count);
    for (size_t i = 0; i < object->shape->count; i++)
        if (object_slots(object)[i] != VALUE_ABSENT)
            pack_slot(vm, shape_name_at(object->shape, i), object_slots(object)[i], packer);
}

static void pack_changed_slots(Vm *vm, const Difference *difference, msgpack_packer *packer) {
    const SlotChanges *slots = difference->slots;
    msgpack_pack_map(packer, slots->count);
    for (size_t i = 0; i < slots->count; i++) {
        pack_slot(vm, slots->items[i].name, slots->items[i].now, packer);
        if (difference->is_change)
            observer_tell(vm->writes, ASPECT_SLOT, difference->now, slots->items[i].name);
    }
}

static bool same_protos(const Values *left, const Values *right) {
    if (left == right) return true;
    if (left->count != right->count) return false;
    for (size_t i = 0; i < left->count; i++)
        if (!held_same(left->items[i], right->items[i])) return false;
    return true;
}

static inline Difference compare(Vm *vm, const Object *now, const Object *before, const SlotChanges *slots,
                                 bool is_change) {
    const CellType *type = vm->types[now->cell.tag];
    Difference difference = {.now = now, .before = before, .slots = slots, .is_change = is_change};
    difference.protos = !before || !same_protos(now->shape->protos, before->shape->protos);
    difference.flags = (now->cell.flags ^ (before ? before->cell.flags : 0)) & CELL_UNDONE_FLAGS;
    difference.payload =
        type->encode && (!before || memcmp(now + 1, before + 1, type->size - sizeof *now) != 0);
    return difference;
}

static size_t field_count(const Difference *difference) {
    if (difference->payload) return CHANGE_PAYLOAD + 1;
    if (difference->flags) return CHANGE_FLAGS + 1;
    return (difference->protos ? CHANGE_PROTOS : CHANGE_SLOTS) + 1;
}

static void pack_payload(Vm *vm, const Entity *entity, const Entity *before, msgpack_packer *packer) {
    const CellType *type = vm->types[entity->cell.tag];
    if (before && type->encode_change)
        type->encode_change(vm, entity, before, packer);
    else
        type->encode(vm, entity, packer);
}

static void pack_fields(Vm *vm, const Difference *difference, msgpack_packer *packer) {
    const Object *now = difference->now;
    size_t fields = field_count(difference);
    if (difference->slots)
        pack_changed_slots(vm, difference, packer);
    else
        pack_all_slots(vm, now, packer);
    if (difference->protos)
        record_pack_values(vm, now->shape->protos->items, now->shape->protos->count, packer);
    else if (fields > CHANGE_PROTOS)
        msgpack_pack_nil(packer);
    if (fields > CHANGE_FLAGS) msgpack_pack_unsigned_int(packer, now->cell.flags & CELL_UNDONE_FLAGS);
    if (difference->payload)
        pack_payload(vm, (const Entity *)now,
                     difference->is_change ? (const Entity *)difference->before : NULL, packer);
}

void record_encode(Vm *vm, const Entity *entity, msgpack_packer *packer) {
    if (entity->cell.tag > TAG_LAST_OBJECT) {
        msgpack_pack_array(packer, 2);
        msgpack_pack_unsigned_int(packer, entity->cell.tag);
        pack_payload(vm, entity, NULL, packer);
        return;
    }
    const Object *pristine = builtin_at_start(vm, entity->oid);
    SlotChanges slots = {0};
    if (pristine) slot_changes_list(vm, (const Object *)entity, pristine, false, &slots);
    Difference difference = compare(vm, (const Object *)entity, pristine, pristine ? &slots : NULL, false);
    msgpack_pack_array(packer, 1 + field_count(&difference));
    msgpack_pack_unsigned_int(packer, entity->cell.tag);
    pack_fields(vm, &difference, packer);
    free(slots.items);
}

void record_encode_state(Vm *vm, const Object *object, bool with_payload, msgpack_packer *packer) {
    msgpack_pack_array(packer, with_payload ? CHANGE_FIELDS : CHANGE_PAYLOAD);
    msgpack_pack_map(packer, 0);
    record_pack_values(vm, object->shape->protos->items, object->shape->protos->count, packer);
    msgpack_pack_unsigned_int(packer, object->cell.flags & CELL_UNDONE_FLAGS);
    if (with_payload) pack_payload(vm, (const Entity *)object, NULL, packer);
}

bool record_encode_change(Vm *vm, const Entity *entity, const Entity *before, const SlotChanges *slots,
                          msgpack_packer *packer) {
    bool is_internal = entity->cell.tag == TAG_MAP_PART;
    if (entity->cell.tag != before->cell.tag) {
        record_encode(vm, entity, packer);
    } else if (entity->cell.tag > TAG_LAST_OBJECT) {
        if (memcmp(entity + 1, before + 1, cell_size(entity) - sizeof *entity) == 0) return false;
        pack_payload(vm, entity, before, packer);
    } else {
        Difference difference = compare(vm, (const Object *)entity, (const Object *)before, slots, true);
        if (slots->count == 0 && field_count(&difference) == 1) return false;
        msgpack_pack_array(packer, field_count(&difference));
        pack_fields(vm, &difference, packer);
        if (field_count(&difference) == 1) return true;
        is_internal = !difference.protos && !difference.flags &&
                      (entity->cell.tag == TAG_MAP ||
                       (entity->cell.tag == TAG_LAYOUT && layout_only_gained_variants(entity, before)));
    }
    record_report_change(vm, entity, entity_group(before), is_internal);
    return true;
}

void record_report_change(Vm *vm, const Entity *entity, Oid old_group, bool is_internal) {
    if (!vm->writes) return;
    vm->writes->saw(vm->writes,
                    &(Access){is_internal ? ASPECT_INTERNAL : ASPECT_WHOLE, entity->oid, .group = old_group});
    if (!is_internal && entity_group(entity) != old_group)
        observer_tell(vm->writes, ASPECT_WHOLE, entity, NULL);
}
