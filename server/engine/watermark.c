#include "server/engine/watermark.h"

#include "server/engine/engine.h"

/* Gives whether there is an entry. A damaged one counts as missing, which lists too much and never too
 * little. */
static bool read_stored(Store *store, Oid *watermark) {
    Oid next_oid = store_next_oid(store);
    *watermark = next_oid > FIRST_USER_OID ? next_oid : 0;
    Bytes entry;
    Error ignored;
    if (store_system_get(store, bytes_of(WATERMARK_KEY), &entry, &ignored)) return false;
    msgpack_unpacked unpacked;
    msgpack_unpacked_init(&unpacked);
    bool is_number = msgpack_unpack_next(&unpacked, entry.data, entry.size, NULL) == MSGPACK_UNPACK_SUCCESS &&
                     unpacked.data.type == MSGPACK_OBJECT_POSITIVE_INTEGER;
    if (is_number) *watermark = unpacked.data.via.u64;
    msgpack_unpacked_destroy(&unpacked);
    return is_number;
}

static Status put(Store *store, Oid watermark, Error *error) {
    ByteBuffer entry = {0};
    msgpack_packer packer = byte_buffer_packer(&entry);
    Status status = msgpack_pack_uint64(&packer, watermark) || entry.failed
                        ? store_out_of_memory(error)
                        : store_system_put(store, bytes_of(WATERMARK_KEY), byte_buffer_bytes(&entry), error);
    byte_buffer_deinit(&entry);
    return status;
}

Oid watermark_get(Engine *engine) {
    Oid watermark = 0;
    if (!engine->watermark.is_cleared) read_stored(engine->store, &watermark);
    return watermark;
}

void watermark_clear(Engine *engine) {
    engine->watermark = (Watermark){.is_cleared = true};
}

Status watermark_commit_cleared(Engine *engine, Error *error) {
    Oid stored;
    read_stored(engine->store, &stored);
    if (stored == 0) return STATUS_OK;
    Watermark before = engine->watermark;
    engine->watermark = (Watermark){.is_stored = true, .is_cleared = true};
    Status status = put(engine->store, 0, error);
    if (!status) status = engine_commit(engine, error);
    if (status) engine->watermark = before;
    return status;
}

/* The commit may yet fail, so only a later one, which finds the entry, sets `is_stored`. */
Status watermark_join_commit(Engine *engine, Error *error) {
    if (!store_has_entries(engine->store)) return STATUS_OK;
    Watermark *state = &engine->watermark;
    Oid stored;
    state->is_stored = read_stored(engine->store, &stored) && (stored == 0 || !state->is_cleared);
    return state->is_stored ? STATUS_OK : put(engine->store, state->is_cleared ? 0 : stored, error);
}
