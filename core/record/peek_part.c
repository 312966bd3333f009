/* Looking a key up in the record of a Map's leaf. */
#include "core/record/peek.h"
#include "core/types/hooks.h"
#include "core/types/tree/codec.h"

enum { BIN_8 = 0xc4, BIN_8_HEADER_BYTES = 2, LOOKUP_WORK = 50 };

/* False if there are not so many. */
static bool skip_scalars(Bytes *rest, size_t count) {
    /* Most large Maps hold objects, and steps of a known size need not wait for each other. */
    for (; count > 0 && rest->size >= REFERENCE_BYTES && rest->data[0] == '\xd7'; count--)
        *rest = bytes_after(*rest, REFERENCE_BYTES);
    Bytes scalar;
    for (; count > 0; count--)
        if (!peek_scalar(rest, &scalar)) return false;
    return true;
}

/* `count` if the key is not there, or a long one comes before it. */
static size_t index_of_key(Bytes keys, size_t count, Bytes key) {
    const uint8_t *at = (const uint8_t *)keys.data, *end = at + keys.size;
    /* Neighbours start alike, so the last byte tells them apart soonest. */
    uint8_t last = (uint8_t)key.data[key.size - 1];
    for (size_t index = 0; index < count && end - at >= BIN_8_HEADER_BYTES && at[0] == BIN_8; index++) {
        size_t size = at[1];
        at += BIN_8_HEADER_BYTES;
        if (size > (size_t)(end - at)) break;
        if (size == key.size && at[size - 1] == last && memcmp(at, key.data, size) == 0) return index;
        at += size;
    }
    return count;
}

Bytes leaf_record_at(Bytes record, Bytes key) {
    Bytes scalar, none = {0};
    size_t fields, count, key_count;
    if (key.size == 0 || record_kind(record) != TAG_MAP_PART) return none;
    Bytes rest = bytes_after(record, RECORD_HEAD_SIZE);
    if (!peek_container(&rest, PACKED_ARRAY, &fields) || fields != NODE_ITEMS ||
        !peek_scalar(&rest, &scalar) || scalar.data[0] != 0 || !peek_container(&rest, PACKED_ARRAY, &count))
        return none;
    Bytes values = rest;
    if (!skip_scalars(&rest, count) || !peek_container(&rest, PACKED_ARRAY, &key_count) || key_count != count)
        return none;
    size_t index = index_of_key(rest, count, key);
    if (index == count || !skip_scalars(&values, index) || !peek_scalar(&values, &scalar)) return none;
    return scalar;
}

Value part_peek_key(Vm *vm, Oid part, Bytes key) {
    Bytes record;
    /* Rules must hear of each node that their caller reaches (restricted_saw). */
    if (vm->restriction.has_caller || !record_peek(vm, part, &record)) return VALUE_ABSENT;
    Bytes scalar = leaf_record_at(record, key);
    if (scalar.size == 0) return VALUE_ABSENT;
    Value held = scalar_as_held(vm, scalar);
    vm_observe(vm, &(Entity){.cell = {.tag = TAG_MAP_PART, .flags = CELL_STORED}, .oid = part}, NULL);
    vm_spend(vm, LOOKUP_WORK);
    return held;
}
