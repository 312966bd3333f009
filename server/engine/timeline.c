#include "server/engine/timeline.h"

#include "core/base/byte_buffer.h"
#include "core/base/byte_order.h"

#include <inttypes.h>

/* The value is a msgpack bin 32. For each timeline after 0, in order, it has the id and the commit before. */
static const Bytes KEY = {"timelines", sizeof "timelines" - 1};
enum { HEAD_SIZE = 5, COMMIT_AT = 8, ENTRY_SIZE = 16 };

static Status read_entries(Store *store, Bytes *entries, Error *error) {
    Bytes value;
    Status status = store_system_get(store, KEY, &value, error);
    *entries = status || value.size < HEAD_SIZE ? bytes_of("") : bytes_after(value, HEAD_SIZE);
    if (status == ERR_NOT_FOUND) status = error->status = STATUS_OK;
    return status;
}

Status timeline_begin(Store *store, uint64_t id, Error *error) {
    Bytes entries;
    if (read_entries(store, &entries, error)) return error->status;
    char head[HEAD_SIZE] = {'\xc6'}, entry[ENTRY_SIZE];
    save_be32(head + 1, (uint32_t)(entries.size + ENTRY_SIZE));
    save_be64(entry, id);
    save_be64(entry + COMMIT_AT, store_run_commit(store));
    ByteBuffer value = {0};
    byte_buffer_append(&value, head, sizeof head);
    byte_buffer_append(&value, entries.data, entries.size);
    byte_buffer_append(&value, entry, sizeof entry);
    Status status = value.failed ? store_out_of_memory(error)
                                 : store_system_put(store, KEY, byte_buffer_bytes(&value), error);
    byte_buffer_deinit(&value);
    return status;
}

Status timeline_current(Store *store, uint64_t *id, Error *error) {
    Bytes entries;
    if (read_entries(store, &entries, error)) return error->status;
    *id = entries.size < ENTRY_SIZE ? 0 : load_be64(entries.data + entries.size - ENTRY_SIZE);
    return STATUS_OK;
}

Status timeline_check(Store *store, uint64_t id, uint64_t commit, Error *error) {
    Bytes rest;
    uint64_t current = 0;
    if (read_entries(store, &rest, error)) return error->status;
    for (; current != id && rest.size >= ENTRY_SIZE; rest = bytes_after(rest, ENTRY_SIZE))
        current = load_be64(rest.data);
    if (current != id)
        return error_set(error, ERR_GAP,
                         "this database was never on the timeline %" PRIu64
                         "; read the data afresh and follow from there",
                         id);
    uint64_t kept = rest.size < ENTRY_SIZE ? UINT64_MAX : load_be64(rest.data + COMMIT_AT);
    if (commit <= kept) return STATUS_OK;
    return error_set(error, ERR_GAP,
                     "the cluster was recovered at commit %" PRIu64 ", so commit %" PRIu64
                     " of that timeline is lost; drop what you read after the first, and follow from there",
                     kept, commit);
}
