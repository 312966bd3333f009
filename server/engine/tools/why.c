/* The shortest path from a root to an object. */
#include "core/eval/registry.h"
#include "core/record/record.h"
#include "server/engine/tools/reach.h"
#include "server/engine/tools/tools.h"

static bool refers_to(const msgpack_object *value, Oid oid) {
    Oid held;
    return record_unpack_id(value, RECORD_EXT_REFERENCE, &held) && held == oid;
}

typedef struct {
    FullScan *scan;
    Oid held;
    bool is_map, is_sorted, is_packed;
} StepSearch;

static bool pack_entry_step(void *context, const CollectionEntry *entry) {
    StepSearch *search = context;
    if (!refers_to(entry->value, search->held)) return true;
    ByteBuffer step = {0};
    msgpack_packer packer = byte_buffer_packer(&step);
    search->is_packed = search->is_map
                            ? full_scan_pack_key(search->scan, entry->key, search->is_sorted, &packer)
                            : msgpack_pack_uint64(&packer, entry->index) == 0;
    if (step.failed) search->is_packed = false;
    if (search->is_packed) (void)fwrite(step.data, 1, step.size, search->scan->out);
    byte_buffer_deinit(&step);
    return false;
}

static bool pack_step(FullScan *scan, Oid holder, msgpack_object_array record, Oid held) {
    Tag kind = (Tag)record.ptr[RECORD_KIND].via.u64;
    const msgpack_object *slots = &record.ptr[RECORD_SLOTS], *protos = slots + 1;
    if (kind > TAG_LAST_OBJECT || slots->type != MSGPACK_OBJECT_MAP) return false;
    for (size_t i = 0; i < slots->via.map.size; i++)
        if (refers_to(&slots->via.map.ptr[i].val, held))
            return msgpack_pack_object(&scan->packer, slots->via.map.ptr[i].key) == 0;
    bool has_protos = record.size > RECORD_PROTOS && protos->type == MSGPACK_OBJECT_ARRAY;
    for (size_t i = 0; has_protos && i < protos->via.array.size; i++) {
        if (!refers_to(&protos->via.array.ptr[i], held)) continue;
        full_scan_pack_text(scan, "proto");
        return true;
    }
    StepSearch search = {scan, held, kind == TAG_MAP, record_is_sorted_map(record), false};
    CollectionWalk walk = {.visit = pack_entry_step, .context = &search, .skips_damage = true};
    Error ignored;
    return (kind == TAG_LIST || kind == TAG_MAP) && !full_scan_walk(scan, holder, &walk, &ignored) &&
           search.is_packed;
}

void full_scan_pack_step(FullScan *scan, Oid holder, Oid held) {
    msgpack_zone *zone = msgpack_zone_new(MSGPACK_ZONE_CHUNK_SIZE);
    msgpack_object_array record;
    Error ignored;
    if (!zone || full_scan_unpack(scan, holder, zone, &record, &ignored) ||
        !pack_step(scan, holder, record, held))
        msgpack_pack_nil(&scan->packer);
    msgpack_zone_free(zone);
}

static bool is_part(FullScan *scan, Oid oid) {
    Bytes record;
    Error ignored;
    full_scan_safepoint(scan);
    if (full_scan_record(scan, oid, &record, &ignored)) return false;
    return record_kind(record) == TAG_LIST_PART || record_kind(record) == TAG_MAP_PART;
}

static Status pack_path(const Reach *search, Error *error) {
    FullScan *scan = search->scan;
    ARRAY_OF(Oid) path = {0}; /* from the target back, without parts and without a built-in root */
    Visit visit = search->visits.items[search->visits.count - 1];
    for (; visit.from != FROM_BUILTINS; visit = search->visits.items[visit.from]) {
        if (!is_part(scan, visit.oid) && !array_append(&path, visit.oid)) return store_out_of_memory(error);
        if (visit.from == FROM_KEPT_RESULT) break;
    }
    Oid holder = visit.from == FROM_BUILTINS ? visit.oid : 0;
    full_scan_pack_text(scan, holder ? builtin_name((Builtin)(holder - 1)) : "txn key");
    full_scan_pack_text(scan, "path");
    msgpack_pack_array(&scan->packer, path.count);
    for (size_t i = path.count; i-- > 0;) {
        Oid oid = path.items[i];
        full_scan_safepoint(scan);
        msgpack_pack_map(&scan->packer, 3);
        full_scan_pack_text(scan, "id");
        msgpack_pack_uint64(&scan->packer, oid);
        full_scan_pack_text(scan, "type");
        full_scan_pack_text(scan, full_scan_type_of(scan, oid));
        full_scan_pack_text(scan, "step");
        full_scan_pack_step(scan, holder, oid);
        holder = oid;
    }
    array_deinit(&path);
    return STATUS_OK;
}

Status why_write(FullScan *scan, Oid target, Error *error) {
    Reach search = {.scan = scan, .target = target};
    if (reach_search(&search, error)) return error->status;
    msgpack_pack_map(&scan->packer, 2);
    full_scan_pack_text(scan, "root");
    if (search.is_found) return pack_path(&search, error);
    msgpack_pack_nil(&scan->packer);
    full_scan_pack_text(scan, "path");
    msgpack_pack_array(&scan->packer, 0);
    return STATUS_OK;
}
