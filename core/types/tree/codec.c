#include "core/types/tree/codec.h"

#include "core/base/byte_order.h"
#include "core/types/tree/check.h"
#include "core/types/tree/node_keys.h"
#include "core/types/tree/spans.h"

/* Far beyond what is written, and within what a Node's fields can count. */
enum { ACCEPTED_WEIGHT = 16384 };
#define ACCEPTED_SIZE ((uint64_t)1 << 48)

void node_trace(void *holder, Tracer *tracer) {
    const Node *node = node_of(holder);
    tracer->owned(tracer, node->values);
    tracer->owned(tracer, node->index);
    tracer->owned(tracer, node->long_keys);
}

void node_trace_change(void *holder, const void *before, Tracer *tracer) {
    const Node *now = node_of(holder), *then = node_of(before);
    size_t at = 0, end = now->count, old_end = then->count;
    while (at < end && at < old_end && node_values(now)[at] == node_values(then)[at]) at++;
    for (; at < end && at < old_end && node_values(now)[end - 1] == node_values(then)[old_end - 1]; end--)
        old_end--;
    for (; at < end; at++) tracer->value(tracer, node_values(now) + at);
    tracer->owned(tracer, now->long_keys);
}

/* Whether the key of each of these entries is the id of its value, as in a class's extent. */
static bool keys_are_ids(const Node *node, size_t from, size_t to) {
    for (size_t i = from; i < to; i++) {
        Value held = node_values(node)[i];
        KeyRoom room;
        Bytes key = node_key(node, i, &room);
        if (key.size != ID_KEY_BYTES || key.data[0] != KEY_REFERENCE) return false;
        bool is_stored_by_id = value_is_id(held) || value_tag(held) == TAG_INSTANCE;
        if (!is_stored_by_id || held_id(held) < FIRST_USER_OID || held_id(held) != load_be64(key.data + 1))
            return false;
    }
    return from < to;
}

static void pack_entries(Vm *vm, const void *holder, size_t from, size_t to, msgpack_packer *packer) {
    const Node *node = node_of(holder);
    bool keyed = holder_is_keyed(holder);
    msgpack_pack_uint8(packer, node->height);
    record_pack_values(vm, from < to ? node_values(node) + from : NULL, to - from, packer);
    if (keyed && node->height == 0 && keys_are_ids(node, from, to)) {
        msgpack_pack_nil(packer);
        return;
    }
    if (!keyed && node->height == 0) from = to;
    msgpack_pack_array(packer, to - from);
    for (size_t i = from; i < to; i++) {
        KeyRoom room;
        Entry entry = node_entry(holder, i, &room);
        if (!keyed) {
            msgpack_pack_uint64(packer, entry.size);
            continue;
        }
        if (entry.key.size == NODE_LONG_KEY) msgpack_pack_array(packer, 2);
        msgpack_pack_bin_with_body(packer, entry.key.data, entry.key.size);
        if (entry.key.size == NODE_LONG_KEY) record_pack_value(vm, entry.long_key, packer);
    }
}

void node_pack(Vm *vm, const void *holder, size_t extra, msgpack_packer *packer) {
    msgpack_pack_array(packer, NODE_ITEMS + extra);
    pack_entries(vm, holder, 0, node_of(holder)->count, packer);
}

/* May miss that two values are the same, which only logs more. */
static inline bool same_entry(const void *left, size_t left_index, const void *right, size_t right_index) {
    Value one = node_values(node_of(left))[left_index], other = node_values(node_of(right))[right_index];
    if (!held_same(one, other)) return false;
    if (node_of(left)->index == node_of(right)->index && !node_of(left)->long_keys &&
        (left_index == right_index || !node_of(left)->index))
        return true;
    KeyRoom rooms[2];
    Entry first = node_entry(left, left_index, &rooms[0]), second = node_entry(right, right_index, &rooms[1]);
    return first.size == second.size && first.long_key == second.long_key &&
           first.key.size == second.key.size &&
           (first.key.size == 0 || memcmp(first.key.data, second.key.data, first.key.size) == 0);
}

/* Whether two nodes have the same `count` keys, from `first` and `old_first` on. It may miss that they do. */
static bool have_same_keys(const Node *now, size_t first, const Node *then, size_t old_first, size_t count) {
    if (now->index == then->index && first == old_first) return true;
    if (now->form != then->form) return false;
    if (now->form != FORM_PLAIN &&
        (now->shared != then->shared || memcmp(node_key_bytes(now), node_key_bytes(then), now->shared) != 0 ||
         memcmp(node_heads(now) + first, node_heads(then) + old_first, count * HEAD_BYTES) != 0))
        return false;
    size_t offset = node_key_offset(now, first), old_offset = node_key_offset(then, old_first);
    if (node_has_ends(now)) {
        const uint16_t *ends = node_ends(now) + first, *old_ends = node_ends(then) + old_first;
        uint16_t shift = (offset - old_offset) << (now->form == FORM_PACKED ? HEAD_SIZE_BITS : 0),
                 mismatch = 0;
        for (size_t i = 0; i < count; i++) mismatch |= (uint16_t)(ends[i] - old_ends[i]) ^ shift;
        if (mismatch) return false;
    }
    size_t size = node_key_offset(now, first + count) - offset;
    return memcmp(node_key_bytes(now) + offset, node_key_bytes(then) + old_offset, size) == 0;
}

/* How many entries at the front, or at the back, two nodes of a Map are sure to share, up to `most`. It
 * compares all their keys at once, and gives 0 if those differ. */
static size_t shared_run(const Node *now, const Node *then, size_t most, bool at_back) {
    enum { STRIDE = 16 };
    if (most == 0) return 0;
    const Value *ours = now->values->items, *theirs = then->values->items;
    size_t run = 0;
    while (run + STRIDE <= most &&
           memcmp(ours + (at_back ? now->count - run - STRIDE : run),
                  theirs + (at_back ? then->count - run - STRIDE : run), STRIDE * sizeof(Value)) == 0)
        run += STRIDE;
    while (run < most &&
           ours[at_back ? now->count - 1 - run : run] == theirs[at_back ? then->count - 1 - run : run])
        run++;
    if (run == 0) return 0;
    size_t first = at_back ? now->count - run : 0, old_first = at_back ? then->count - run : 0;
    return have_same_keys(now, first, then, old_first, run) ? run : 0;
}

void node_pack_change(Vm *vm, const void *holder, const void *before, size_t extra, msgpack_packer *packer) {
    const Node *now = node_of(holder), *then = node_of(before);
    size_t at = 0, end = now->count, old_end = then->count;
    if (now->height == then->height) {
        size_t fewer = end < old_end ? end : old_end;
        bool has_short_keys = holder_is_keyed(holder) && !now->long_keys && !then->long_keys;
        if (memcmp(now, then, sizeof *now) == 0)
            at = end;
        else if (has_short_keys)
            at = shared_run(now, then, fewer, false);
        while (at < end && at < old_end && same_entry(holder, at, before, at)) at++;
        size_t kept = has_short_keys ? shared_run(now, then, fewer - at, true) : 0;
        end -= kept;
        old_end -= kept;
        while (at < end && at < old_end && same_entry(holder, end - 1, before, old_end - 1)) {
            end--;
            old_end--;
        }
    }
    msgpack_pack_array(packer, NODE_CHANGE_ITEMS + extra);
    pack_entries(vm, holder, at, end, packer);
    msgpack_pack_uint64(packer, at);
    msgpack_pack_uint64(packer, old_end - at);
}

static bool unpack_count(const msgpack_object *packed, uint64_t most, uint64_t *count) {
    *count = packed->via.u64;
    return packed->type == MSGPACK_OBJECT_POSITIVE_INTEGER && *count <= most;
}

/* The bytes of a key that the node holds; false if it is neither a short key nor a long one. */
static bool unpack_key(const msgpack_object *packed, Bytes *key) {
    bool is_long = packed_is_array_of(packed, 2);
    if (is_long) packed = packed->via.array.ptr;
    if (packed->type != MSGPACK_OBJECT_BIN) return false;
    *key = (Bytes){packed->via.bin.ptr, packed->via.bin.size};
    return is_long ? key->size == NODE_LONG_KEY : key->size < NODE_LONG_KEY;
}

bool node_unpack_id_key(const msgpack_object *value, char buffer[ID_KEY_BYTES], Bytes *key) {
    Oid oid;
    if (!record_unpack_id(value, RECORD_EXT_REFERENCE, &oid)) return false;
    buffer[0] = KEY_REFERENCE;
    save_be64(buffer + 1, oid);
    *key = (Bytes){buffer, ID_KEY_BYTES};
    return true;
}

static bool unpack_held(Vm *vm, const msgpack_object *packed, Value *held) {
    return record_unpack_value(vm, packed, held) && *held != VALUE_ABSENT;
}

static bool unpack_entry(Vm *vm, const void *holder, const msgpack_object *items, size_t index,
                         char id_key[ID_KEY_BYTES], Entry *entry) {
    if (!unpack_held(vm, items[1].via.array.ptr + index, &entry->value)) return false;
    if (!holder_is_keyed(holder))
        return node_of(holder)->height == 0 ||
               (unpack_count(items[2].via.array.ptr + index, ACCEPTED_SIZE, &entry->size) && entry->size > 0);
    if (items[2].type == MSGPACK_OBJECT_NIL)
        return node_unpack_id_key(items[1].via.array.ptr + index, id_key, &entry->key);
    const msgpack_object *key = items[2].via.array.ptr + index;
    return unpack_key(key, &entry->key) &&
           (entry->key.size < NODE_LONG_KEY || unpack_held(vm, key->via.array.ptr + 1, &entry->long_key));
}

static bool keys_ascend(const Node *node) {
    KeyRoom before, room;
    if (node->height && node->count && node_key_size(node, 0)) return false;
    for (size_t i = 1; i < node->count; i++) {
        int order = bytes_compare(node_key(node, i - 1, &before), node_key(node, i, &room));
        if (order > 0 || (order == 0 && node_key_size(node, i) < NODE_LONG_KEY)) return false;
    }
    return true;
}

static bool splice(Vm *vm, void *holder, const msgpack_object *items, size_t at, size_t removed) {
    Node *node = node_of(holder);
    bool keyed = holder_is_keyed(holder);
    uint64_t height;
    if (!unpack_count(&items[0], TREE_MAX_LEVELS - 1, &height) || items[1].type != MSGPACK_OBJECT_ARRAY)
        return false;
    bool has_id_keys = keyed && items[2].type == MSGPACK_OBJECT_NIL;
    size_t added = items[1].via.array.size, key_bytes = has_id_keys ? added * ID_KEY_BYTES : 0;
    if (!has_id_keys && !packed_is_array_of(&items[2], keyed || height ? added : 0)) return false;
    if (removed == node->count) {
        *node = (Node){.height = height};
        removed = 0;
    }
    for (size_t i = 0; keyed && !has_id_keys && i < added; i++) {
        Bytes key;
        if (!unpack_key(items[2].via.array.ptr + i, &key)) return false;
        key_bytes += key.size;
    }
    if (height != node->height || added + key_bytes > ACCEPTED_WEIGHT) return false;
    if (!node_open(vm, holder, at, removed, added, key_bytes)) return false;
    for (size_t i = 0; i < added; i++) {
        Entry entry = {0};
        char id_key[ID_KEY_BYTES];
        if (!unpack_entry(vm, holder, items, i, id_key, &entry)) return false;
        node_fill(vm, holder, at + i, entry);
    }
    size_t weight = node_weigh(holder, 0, node->count);
    if (weight > ACCEPTED_WEIGHT || (keyed && !keys_ascend(node))) return false;
    node->weight = weight;
    node_close(holder, at, added);
    return true;
}

/* Works on copies of the node's arrays, so that damage leaves the node as it was. */
static bool splice_safely(Vm *vm, void *holder, const msgpack_object *items, size_t at, size_t removed) {
    Node *node = node_of(holder);
    const Node before = *node;
    if (removed < node->count) {
        node->values = heap_copy(vm, node->values);
        if (node->index) node->index = heap_copy(vm, node->index);
        if (node->long_keys) node->long_keys = heap_copy(vm, node->long_keys);
    }
    if (!splice(vm, holder, items, at, removed)) {
        *node = before;
        return false;
    }
    if (!node_wants_packing(holder)) return true;
    Blob *unpacked = node->index;
    node_pack_keys(vm, node);
    heap_discard(vm, unpacked);
    return true;
}

bool node_unpack(Vm *vm, void *holder, const msgpack_object *packed, size_t extra) {
    return packed_is_array_of(packed, NODE_ITEMS + extra) &&
           splice_safely(vm, holder, packed->via.array.ptr, 0, node_of(holder)->count);
}

bool node_unpack_change(Vm *vm, void *holder, const msgpack_object *packed, size_t extra) {
    if (!packed_is_array_of(packed, NODE_CHANGE_ITEMS + extra)) return false;
    const msgpack_object *items = packed->via.array.ptr;
    uint64_t count = node_of(holder)->count, at, removed;
    const Node before = *node_of(holder), *now = node_of(holder);
    if (!unpack_count(&items[3], count, &at) || !unpack_count(&items[4], count - at, &removed) ||
        !splice_safely(vm, holder, items, at, removed))
        return false;
    if (holder_is_keyed(holder) && observer_wants_keys(vm->writes, holder)) {
        node_report_entries(vm, holder, &before, at, at + removed);
        node_report_entries(vm, holder, now, at, at + removed + now->count - count);
    }
    return true;
}

void node_encode(Vm *vm, const void *holder, msgpack_packer *packer) {
    node_pack(vm, holder, 0, packer);
}

bool node_decode(Vm *vm, void *holder, const msgpack_object *payload) {
    return node_unpack(vm, holder, payload, 0);
}

void node_encode_change(Vm *vm, const void *holder, const void *before, msgpack_packer *packer) {
    node_pack_change(vm, holder, before, 0, packer);
}

bool node_apply_change(Vm *vm, void *holder, const msgpack_object *change) {
    return node_unpack_change(vm, holder, change, 0);
}

/* A part owns its arrays alone, unless it has left the tree: then the root may have taken them over. */
static void discard_replaced(Vm *vm, const void *part, const void *before) {
    const Node *now = node_of(part), *then = node_of(before);
    if (now->count == 0) return;
    if (then->values && then->values != now->values) heap_discard(vm, then->values);
    if (then->index && then->index != now->index) heap_discard(vm, then->index);
}

#define PART_TYPE(part_tag, part_name)                                                                       \
    {                                                                                                        \
        .tag = (part_tag), .name = (part_name), .size = sizeof(Part), .trace = node_trace,                   \
        .before_commit = node_trim, .committed = discard_replaced, .encode = node_encode,                    \
        .decode = node_decode, .encode_change = node_encode_change, .apply_change = node_apply_change,       \
        .check = node_check                                                                                  \
    }

const CellType list_part_type = PART_TYPE(TAG_LIST_PART, "ListPart");
const CellType map_part_type = PART_TYPE(TAG_MAP_PART, "MapPart");
