/* Collections, read from the records of their parts (docs/internals/records.md). The recursion follows the
 * tree's height, which falls at each step. */
#include "core/record/record.h"
#include "core/types/date.h"
#include "core/types/list.h"
#include "core/types/tree/codec.h"
#include "server/engine/tools/full_scan.h"

#include <inttypes.h>

enum {
    AT_HEIGHT,
    AT_VALUES,
    AT_INDEX,
    AT_SIZE,
    AT_SORTED,
    NODE_FIELDS = AT_SIZE,
    MAP_FIELDS = AT_SORTED + 1
};

typedef struct {
    FullScan *scan;
    CollectionWalk *walk;
    bool is_map, is_stopped, has_skipped;
    uint64_t count;
    ByteBuffer least; /* every later key is at least this, or with `is_strict` above it */
    bool is_strict;
    Error *error;
} Walker;

static Status misfit(Walker *walker, Oid part, const char *how) {
    return error_set(walker->error, ERR_STORAGE, "its part %" PRIu64 " %s", part, how);
}

static const msgpack_object *node_in(const msgpack_object *payload, size_t fields) {
    if (payload->type != MSGPACK_OBJECT_ARRAY || payload->via.array.size != fields) return NULL;
    const msgpack_object *node = payload->via.array.ptr;
    bool is_node = node[AT_HEIGHT].type == MSGPACK_OBJECT_POSITIVE_INTEGER &&
                   node[AT_HEIGHT].via.u64 < TREE_MAX_LEVELS &&
                   node[AT_VALUES].type == MSGPACK_OBJECT_ARRAY &&
                   (node[AT_INDEX].type == MSGPACK_OBJECT_ARRAY || node[AT_INDEX].type == MSGPACK_OBJECT_NIL);
    return is_node ? node : NULL;
}

bool record_is_sorted_map(msgpack_object_array record) {
    const msgpack_object *node =
        record.size > RECORD_PAYLOAD ? node_in(&record.ptr[RECORD_PAYLOAD], MAP_FIELDS) : NULL;
    if (!node || record.ptr[RECORD_KIND].via.u64 != TAG_MAP) return false;
    return node[AT_SORTED].type == MSGPACK_OBJECT_BOOLEAN ? node[AT_SORTED].via.boolean
                                                          : node[AT_SORTED].via.u64 != 0;
}

static Status unreadable(Walker *walker, Oid part) {
    walker->walk->unreadable = part;
    walker->has_skipped = true;
    return walker->error->status;
}

static Status read_key(Walker *walker, Oid part, const msgpack_object *key, msgpack_zone *zone,
                       Bytes *bytes) {
    Oid box;
    if (key->type == MSGPACK_OBJECT_ARRAY && key->via.array.size == 2 &&
        record_unpack_id(&key->via.array.ptr[1], RECORD_EXT_REFERENCE, &box)) {
        msgpack_object_array record;
        if (full_scan_unpack(walker->scan, box, zone, &record, walker->error)) return unreadable(walker, box);
        key = &record.ptr[1];
    }
    if (key->type != MSGPACK_OBJECT_BIN && key->type != MSGPACK_OBJECT_STR)
        return misfit(walker, part, "has a malformed key");
    *bytes = (Bytes){key->via.bin.ptr, key->via.bin.size};
    return STATUS_OK;
}

static Status pass_key(Walker *walker, Oid part, Bytes key, bool is_entry) {
    int order = bytes_compare(key, byte_buffer_bytes(&walker->least));
    if (order < 0 || (order == 0 && walker->is_strict)) return misfit(walker, part, "has a key out of order");
    walker->is_strict = is_entry;
    walker->least.size = 0;
    return byte_buffer_append(&walker->least, key.data, key.size) ? STATUS_OK
                                                                  : store_out_of_memory(walker->error);
}

static Status walk_node(Walker *walker, Oid oid, const msgpack_object *node, msgpack_zone *zone);

static Status walk_part(Walker *walker, Oid parent, const msgpack_object *reference, uint64_t height) {
    Oid oid;
    if (!record_unpack_id(reference, RECORD_EXT_REFERENCE, &oid))
        return misfit(walker, parent, "holds a value in place of a part");
    msgpack_zone zone;
    if (!msgpack_zone_init(&zone, MSGPACK_ZONE_CHUNK_SIZE)) return store_out_of_memory(walker->error);
    full_scan_safepoint(walker->scan);
    msgpack_object_array record;
    Status status = full_scan_unpack(walker->scan, oid, &zone, &record, walker->error);
    const msgpack_object *node = status ? NULL : node_in(&record.ptr[1], NODE_FIELDS);
    if (status)
        status = unreadable(walker, oid);
    else if (!node || node[AT_HEIGHT].via.u64 != height ||
             record.ptr[RECORD_KIND].via.u64 != (walker->is_map ? TAG_MAP_PART : TAG_LIST_PART))
        status = misfit(walker, oid, "is of the wrong kind or height");
    else
        status = walk_node(walker, oid, node, &zone);
    msgpack_zone_destroy(&zone);
    return status;
}

static Status walk_entry(Walker *walker, Oid oid, const msgpack_object *node, size_t at, msgpack_zone *zone) {
    uint64_t height = node[AT_HEIGHT].via.u64;
    const msgpack_object *index = node[AT_INDEX].via.array.ptr;
    CollectionEntry entry = {.index = walker->count, .value = &node[AT_VALUES].via.array.ptr[at]};
    char id_key[ID_KEY_BYTES];
    bool has_id_keys = node[AT_INDEX].type == MSGPACK_OBJECT_NIL;
    if (has_id_keys && !node_unpack_id_key(entry.value, id_key, &entry.key))
        return misfit(walker, oid, "has a malformed key");
    if (walker->is_map && (height == 0 || at > 0) &&
        ((!has_id_keys && read_key(walker, oid, &index[at], zone, &entry.key)) ||
         pass_key(walker, oid, entry.key, height == 0)))
        return walker->error->status;
    if (height == 0) {
        walker->count++;
        walker->is_stopped = walker->walk->visit && !walker->walk->visit(walker->walk->context, &entry);
        return STATUS_OK;
    }
    if (walk_part(walker, oid, entry.value, height - 1)) return walker->error->status;
    if (walker->is_map || walker->is_stopped || walker->has_skipped ||
        walker->count - entry.index == index[at].via.u64)
        return STATUS_OK;
    return misfit(walker, oid, "miscounts the items below it");
}

static Status walk_node(Walker *walker, Oid oid, const msgpack_object *node, msgpack_zone *zone) {
    size_t count = node[AT_VALUES].via.array.size;
    bool is_branch = node[AT_HEIGHT].via.u64 > 0;
    if (node[AT_INDEX].type == MSGPACK_OBJECT_NIL
            ? !walker->is_map || is_branch
            : (walker->is_map || is_branch) && node[AT_INDEX].via.array.size != count)
        return misfit(walker, oid, "has an index of the wrong size");
    for (size_t at = 0; at < count && !walker->is_stopped; at++)
        if (walk_entry(walker, oid, node, at, zone) &&
            (!walker->walk->skips_damage || store_lacked_memory(walker->error)))
            return walker->error->status;
    return STATUS_OK;
}

static Status walk_root(Walker *walker, Oid oid, msgpack_zone *zone) {
    msgpack_object_array record;
    if (full_scan_unpack(walker->scan, oid, zone, &record, walker->error)) return unreadable(walker, oid);
    walker->is_map = record.ptr[RECORD_KIND].via.u64 == TAG_MAP_PART;
    if (walker->is_map || record.ptr[RECORD_KIND].via.u64 == TAG_LIST_PART) {
        const msgpack_object *part = node_in(&record.ptr[1], NODE_FIELDS);
        return part ? walk_node(walker, oid, part, zone) : misfit(walker, oid, "is malformed");
    }
    if (record.size <= RECORD_PAYLOAD) return STATUS_OK; /* a built-in whose contents are unchanged */
    walker->is_map = record.ptr[RECORD_KIND].via.u64 == TAG_MAP;
    const msgpack_object *node =
        node_in(&record.ptr[RECORD_PAYLOAD], walker->is_map ? MAP_FIELDS : NODE_FIELDS);
    if (!node) return misfit(walker, oid, "is malformed");
    if (walk_node(walker, oid, node, zone)) return walker->error->status;
    if (!walker->is_map || walker->is_stopped || walker->has_skipped ||
        walker->count == node[AT_SIZE].via.u64)
        return STATUS_OK;
    return error_set(walker->error, ERR_STORAGE, "it has %" PRIu64 " entries, but its size is %" PRIu64,
                     walker->count, node[AT_SIZE].via.u64);
}

Status full_scan_walk(FullScan *scan, Oid collection, CollectionWalk *walk, Error *error) {
    Walker walker = {.scan = scan, .walk = walk, .error = error};
    msgpack_zone zone;
    if (!msgpack_zone_init(&zone, MSGPACK_ZONE_CHUNK_SIZE)) return store_out_of_memory(error);
    Status status = walk_root(&walker, collection, &zone);
    msgpack_zone_destroy(&zone);
    byte_buffer_deinit(&walker.least);
    return status;
}

/* key_take bounds the depth. */
static bool pack_key_value(Vm *vm, Value key, msgpack_packer *packer) {
    const Date *date = value_as(key, TAG_DATE);
    List *list = value_as(key, TAG_LIST);
    if (key == VALUE_ABSENT || (value_is_entity(key) && !date && !list)) return false;
    if (date) msgpack_pack_timestamp(packer, &(msgpack_timestamp){date->seconds, date->nanoseconds});
    if (list) msgpack_pack_array(packer, list_size(list));
    for (size_t i = 0; list && i < list_size(list); i++)
        if (!pack_key_value(vm, list_at(vm, list, i), packer)) return false;
    if (!date && !list) record_pack_value(vm, key, packer);
    return true;
}

bool full_scan_pack_key(FullScan *scan, Bytes key, bool is_sorted, msgpack_packer *packer) {
    if (!is_sorted) return bytes_are_utf8(key) && msgpack_pack_str_with_body(packer, key.data, key.size) == 0;
    if (key.size == 0 || key.data[0] == KEY_REFERENCE) return false;
    full_scan_safepoint(scan);
    Bytes rest = key;
    Value value = key_take(scan->vm, &rest);
    if (rest.size > 0 || !pack_key_value(scan->vm, value, packer)) return false;
    KeyBuilder again;
    key_init(&again, scan->vm);
    return key_add(&again, value) && bytes_compare(key_bytes(&again), key) == 0;
}
