/* How a change alters the size of an entity's record. The figures need only be close. */
#include "core/record/resize.h"

#include "core/base/msgpack_walk.h"
#include "core/heap/decimal_value.h"
#include "core/heap/undo.h"
#include "core/types/sequence_items.h"

static int64_t integer_size(int64_t number) {
    if (number >= -32 && number <= INT8_MAX) return 1;
    if (number >= INT8_MIN && number <= UINT8_MAX) return 2;
    if (number >= INT16_MIN && number <= UINT16_MAX) return 3;
    return number >= INT32_MIN && number <= UINT32_MAX ? 5 : 9;
}

static int64_t packed_size(Value value) {
    enum { REFERENCE_SIZE = 10 };
    if (value_is_fixnum(value)) return integer_size(fixnum_of(value));
    if (value == VALUE_ABSENT || value == 0) return 0;
    if (value == VALUE_NIL || value == VALUE_TRUE || value == VALUE_FALSE) return 1;
    char digits[DECIMAL_TEXT_SIZE];
    if (value_is_decimal(value)) return 3 + (int64_t)decimal_format(decimal_of(value), digits).size;
    const Text *text = value_is_cell(value) ? value_as(value, TAG_TEXT) : NULL;
    return text && text_size(text) <= RECORD_INLINE_BYTES ? 2 + (int64_t)text_size(text) : REFERENCE_SIZE;
}

static void compare_slots(const Vm *vm, const Object *now, const Object *before, RecordResize *resize) {
    const SlotChanges *slots = &vm->transaction->slot_changes;
    for (size_t i = 0; i < slots->count; i++) {
        SlotChange slot = slots->items[i];
        if (slot.now == slot.before) continue;
        resize->growth += packed_size(slot.now) - packed_size(slot.before);
        if (UNLIKELY(slot.before == VALUE_ABSENT)) resize->growth += 1 + (int64_t)text_size(slot.name);
        if (UNLIKELY(slot.now == VALUE_ABSENT)) resize->growth -= 1 + (int64_t)text_size(slot.name);
        resize->clears_slot |= slot.now == VALUE_NIL;
    }
    if (now->shape == before->shape) return;
    resize->growth += packed_size(value_from_id(1)) *
                      ((int64_t)now->shape->protos->count - (int64_t)before->shape->protos->count);
}

/* An object's payload is the last field of its change, and is left out if it stayed the same. */
static Bytes payload_of(Bytes change) {
    PackedToken fields;
    if (!packed_token_read((const uint8_t *)change.data, change.size, &fields) ||
        fields.length < CHANGE_FIELDS)
        return (Bytes){0};
    change = bytes_after(change, fields.header_bytes);
    for (uint64_t left = fields.length - 1; left > 0; left--) {
        PackedToken token;
        if (!packed_token_read((const uint8_t *)change.data, change.size, &token)) return (Bytes){0};
        change = bytes_after(change, packed_token_bytes(token));
        left += packed_token_items(token);
    }
    return change;
}

RecordResize record_resize(const Vm *vm, const Entity *now, const Entity *before, Bytes change) {
    RecordResize resize = {0};
    if (now->cell.tag > TAG_LAST_OBJECT || now->cell.tag != before->cell.tag) {
        resize.payload_bytes = change.size;
        return resize;
    }
    compare_slots(vm, (const Object *)now, (const Object *)before, &resize);
    if (now->cell.tag == TAG_BUFFER) {
        size_t size = ((const Buffer *)now)->size;
        resize.growth += (int64_t)size - (int64_t)((const Buffer *)before)->size;
        resize.copied_bytes = now->cell.flags & CELL_DIRTY ? 0 : size;
    } else if (vm->types[now->cell.tag]->encode) {
        resize.payload_bytes = payload_of(change).size;
    }
    return resize;
}
