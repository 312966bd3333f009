/* An entity as a record, and the difference of two states of one as a change. */
#include "core/heap/object.h"
#include "core/heap/undo.h"
#include "core/record/hooks.h"
#include "core/record/record.h"

/* What of an object is to be packed. A whole record is its difference from nothing, or from a pristine
 * built-in. */
typedef struct {
    const Object *now, *before;
    bool is_change; /* for the log: a slot that was written counts even if its value is the same */
    bool extends;   /* `now` has each slot of `before` in the same place */
    bool protos, flags, payload;
    size_t slots;
} Difference;

static bool shape_extends(const Shape *shape, const Shape *base) {
    while (shape->count > base->count) shape = shape->parent;
    return shape == base;
}

static void pack_slot(Vm *vm, const Difference *difference, Symbol *name, Value value,
                      msgpack_packer *packer) {
    if (!packer) return;
    msgpack_pack_str_with_body(packer, name->bytes, name->size);
    record_pack_value(vm, value, packer);
    if (difference->is_change) observer_tell(vm->writes, ASPECT_SLOT, difference->now, name);
}

/* These three give how many slots differ. With no packer, they only count them. */
static size_t pack_kept_slots(Vm *vm, const Difference *difference, msgpack_packer *packer) {
    const Object *now = difference->now;
    size_t count = 0;
    for (SlotGroup group = slot_group_first(vm, now, difference->before); group.count;
         slot_group_next(&group)) {
        const Value *held = now->slots + group.first;
        uint32_t written =
            difference->is_change ? object_group_marks(now, group.first / INLINE_MARKS) & ~group.marks : 0;
        for (size_t i = 0; i < group.count; i++) {
            if (!(written >> i & 1) && held_same(held[i], group.held[i])) continue;
            pack_slot(vm, difference, shape_name_at(now->shape, group.first + i), held[i], packer);
            count++;
        }
    }
    return count;
}

/* For an object whose slots have other places than before. */
static size_t pack_moved_slots(Vm *vm, const Difference *difference, msgpack_packer *packer) {
    const Object *now = difference->now;
    size_t count = 0;
    for (SlotGroup group = slot_group_first(vm, now, difference->before); group.count;
         slot_group_next(&group)) {
        for (size_t i = 0; i < group.count; i++) {
            Symbol *name = shape_name_at(difference->before->shape, group.first + i);
            int32_t index = shape_find(now->shape, name);
            Value held = index == NO_SLOT ? VALUE_ABSENT : now->slots[index];
            bool is_written = difference->is_change && index != NO_SLOT && !(group.marks >> i & 1) &&
                              object_slot_is_dirty(now, name);
            if (!is_written && held_same(held, group.held[i])) continue;
            pack_slot(vm, difference, name, held, packer);
            count++;
        }
    }
    return count;
}

static size_t pack_slots(Vm *vm, const Difference *difference, msgpack_packer *packer) {
    const Object *now = difference->now;
    const Object *before = difference->before;
    bool has_moved = before && !difference->extends;
    size_t count = !before ? 0 : (has_moved ? pack_moved_slots : pack_kept_slots)(vm, difference, packer);
    for (size_t i = difference->extends ? before->shape->count : 0; i < now->shape->count; i++) {
        Symbol *name = shape_name_at(now->shape, i);
        if (now->slots[i] == VALUE_ABSENT || (has_moved && shape_find(before->shape, name) != NO_SLOT))
            continue;
        pack_slot(vm, difference, name, now->slots[i], packer);
        count++;
    }
    return count;
}

static bool same_protos(const Values *left, const Values *right) {
    if (left == right) return true;
    if (left->count != right->count) return false;
    for (size_t i = 0; i < left->count; i++)
        if (!held_same(left->items[i], right->items[i])) return false;
    return true;
}

static Difference compare(Vm *vm, const Object *now, const Object *before, bool is_change) {
    const CellType *type = vm->types[now->cell.tag];
    Difference difference = {.now = now, .before = before, .is_change = is_change};
    difference.extends = before && shape_extends(now->shape, before->shape);
    difference.protos = !before || !same_protos(now->shape->protos, before->shape->protos);
    difference.flags = (now->cell.flags ^ (before ? before->cell.flags : 0)) & CELL_UNDONE_FLAGS;
    difference.payload =
        type->encode && (!before || memcmp(now + 1, before + 1, type->size - sizeof *now) != 0);
    difference.slots = pack_slots(vm, &difference, NULL);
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
    msgpack_pack_map(packer, difference->slots);
    pack_slots(vm, difference, packer);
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
    Difference difference = compare(vm, (const Object *)entity, pristine, false);
    msgpack_pack_array(packer, 1 + field_count(&difference));
    msgpack_pack_unsigned_int(packer, entity->cell.tag);
    pack_fields(vm, &difference, packer);
}

void record_encode_state(Vm *vm, const Object *object, bool with_payload, msgpack_packer *packer) {
    msgpack_pack_array(packer, with_payload ? CHANGE_FIELDS : CHANGE_PAYLOAD);
    msgpack_pack_map(packer, 0);
    record_pack_values(vm, object->shape->protos->items, object->shape->protos->count, packer);
    msgpack_pack_unsigned_int(packer, object->cell.flags & CELL_UNDONE_FLAGS);
    if (with_payload) pack_payload(vm, (const Entity *)object, NULL, packer);
}

bool record_encode_change(Vm *vm, const Entity *entity, const Entity *before, msgpack_packer *packer) {
    bool is_internal = entity->cell.tag == TAG_MAP_PART;
    if (entity->cell.tag != before->cell.tag) {
        record_encode(vm, entity, packer);
    } else if (entity->cell.tag > TAG_LAST_OBJECT) {
        if (memcmp(entity + 1, before + 1, cell_size(entity) - sizeof *entity) == 0) return false;
        pack_payload(vm, entity, before, packer);
    } else {
        Difference difference = compare(vm, (const Object *)entity, (const Object *)before, true);
        if (difference.slots == 0 && field_count(&difference) == 1) return false;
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
