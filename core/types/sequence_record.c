/* A Buffer as the heap and the store see it. docs/internals/records.md has its record and its changes. */
#include "core/heap/packing.h"
#include "core/types/sequence_items.h"

static void buffer_trace(void *cell, Tracer *tracer) {
    tracer->owned(tracer, ((Buffer *)cell)->blob);
}

static void buffer_clone(Vm *vm, void *copy, const void *original) {
    Items items = buffer_items(original);
    if (heap_can_allocate(vm, items.size, 1) && vm_spend(vm, items.size / 16)) buffer_fill(vm, copy, items);
}

static int buffer_compare(Vm *vm, const void *left, const void *right) {
    return items_compare(vm, buffer_items(left), buffer_items(right));
}

static void buffer_encode(Vm *vm, const void *cell, msgpack_packer *packer) {
    Items items = buffer_items(cell);
    msgpack_pack_array(packer, 2);
    msgpack_pack_unsigned_int(packer, items.form);
    msgpack_pack_bin_with_body(packer, items.data, items.size);
}

/* From the first two of an array of `count`. */
static bool unpack_items(const msgpack_object *payload, size_t count, Items *items) {
    if (!packed_is_array_of(payload, count)) return false;
    const msgpack_object *form = &payload->via.array.ptr[0], *bytes = &payload->via.array.ptr[1];
    if (form->type != MSGPACK_OBJECT_POSITIVE_INTEGER || form->via.u64 >= FORM_COUNT) return false;
    if (bytes->type != MSGPACK_OBJECT_BIN) return false;
    *items = (Items){bytes->via.bin.ptr, bytes->via.bin.size, (Form)form->via.u64};
    return form_is_text(items->form) ? bytes_are_utf8(items_bytes(*items))
                                     : items->size % form_width(items->form) == 0;
}

static bool buffer_decode(Vm *vm, void *cell, const msgpack_object *payload) {
    Items items;
    if (!unpack_items(payload, 2, &items)) return false;
    buffer_fill(vm, cell, items);
    return true;
}

/* How many bytes the two share at their start or, `at_end`, their end, up to `most`. */
static size_t shared_bytes(Items one, Items other, size_t most, bool at_end) {
    size_t shared = 0;
    for (size_t step = 4096; step > 0; step /= 64)
        while (shared + step <= most &&
               memcmp(one.data + (at_end ? one.size - shared - step : shared),
                      other.data + (at_end ? other.size - shared - step : shared), step) == 0)
            shared += step;
    return shared;
}

static bool starts_item(Items items, size_t offset) {
    if (!form_is_text(items.form)) return offset % form_width(items.form) == 0;
    return offset == items.size || (items.data[offset] & 0xc0) != 0x80;
}

/* Only the run that differs, or each append to a long sequence would log all of it. */
static void buffer_encode_change(Vm *vm, const void *cell, const void *before, msgpack_packer *packer) {
    Items now = buffer_items(cell), then = buffer_items(before);
    size_t most = now.form != then.form ? 0 : now.size < then.size ? now.size : then.size;
    size_t head = shared_bytes(now, then, most, false);
    while (head > 0 && !starts_item(now, head)) head--;
    size_t tail = shared_bytes(now, then, most - head, true);
    while (tail > 0 && !starts_item(now, now.size - tail)) tail--;
    msgpack_pack_array(packer, 4);
    msgpack_pack_unsigned_int(packer, now.form);
    msgpack_pack_bin_with_body(packer, now.data + head, now.size - head - tail);
    msgpack_pack_uint64(packer, head);
    msgpack_pack_uint64(packer, tail);
}

static bool buffer_apply_change(Vm *vm, void *cell, const msgpack_object *change) {
    Buffer *buffer = cell;
    Items added, old = buffer_items(buffer);
    if (!unpack_items(change, 4, &added)) return false;
    const msgpack_object *kept = change->via.array.ptr + 2;
    if (kept[0].type != MSGPACK_OBJECT_POSITIVE_INTEGER || kept[1].type != MSGPACK_OBJECT_POSITIVE_INTEGER)
        return false;
    size_t head = kept[0].via.u64, tail = kept[1].via.u64;
    if (head == 0 && tail == 0) {
        buffer_fill(vm, buffer, added);
        return true;
    }
    if (added.form != old.form || head > old.size || tail > old.size - head || !starts_item(old, head) ||
        !starts_item(old, old.size - tail))
        return false;
    size_t size = head + added.size + tail;
    buffer->length +=
        items_count(vm, added) - items_count(vm, (Items){old.data + head, old.size - head - tail, old.form});
    /* With room to grow, since a recovery may have many appends to replay. */
    buffer->blob = size <= buffer->blob->size ? vm_unshare(vm, buffer->blob) : blob_new(vm, size + size / 2);
    char *bytes = buffer->blob->bytes;
    if (bytes != old.data) memcpy(bytes, old.data, head);
    memmove(bytes + head + added.size, old.data + old.size - tail, tail);
    if (added.size > 0) memcpy(bytes + head, added.data, added.size);
    buffer->size = size;
    buffer->bookmark = (Bookmark){0};
    return true;
}

const CellType buffer_type = {
    .tag = TAG_BUFFER,
    .name = "Sequence",
    .size = sizeof(Buffer),
    .trace = buffer_trace,
    .clone = buffer_clone,
    .compare = buffer_compare,
    .encode = buffer_encode,
    .decode = buffer_decode,
    .encode_change = buffer_encode_change,
    .apply_change = buffer_apply_change,
};
