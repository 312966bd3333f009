#include "store/commit.h"

#include "core/base/byte_order.h"
#include "core/base/bytes.h"
#include "store/store.h"

#include <inttypes.h>

static const uint64_t ID_MASK = ((uint64_t)1 << ENTRY_KIND_SHIFT) - 1;

enum { MSGPACK_NIL = 0xc0 };

static bool entries_are_sound(Bytes entries) {
    while (entries.size > 0) {
        if (entries.size < ENTRY_HEADER_SIZE) return false;
        uint64_t kind = load_le64(entries.data) >> ENTRY_KIND_SHIFT;
        uint64_t id = load_le64(entries.data) & ID_MASK;
        size_t size = load_le32(entries.data + 8);
        if (kind < COMMIT_CREATE || kind > COMMIT_STAMP || size > entries.size - ENTRY_HEADER_SIZE)
            return false;
        if (kind == COMMIT_SYSTEM && (id > size || id > STORE_SYSTEM_KEY_MAX)) return false;
        if (kind == COMMIT_STAMP) return size == entries.size - ENTRY_HEADER_SIZE && id <= INT64_MAX / 2000;
        if (id == 0 && kind != COMMIT_NOTE) return false;
        /* The table writes nil where there is no record, so neither could be told from that after a sweep. */
        bool is_record = kind == COMMIT_CREATE || kind == COMMIT_WHOLE;
        if (is_record && (size == 0 || (uint8_t)entries.data[ENTRY_HEADER_SIZE] == MSGPACK_NIL)) return false;
        entries = bytes_after(entries, ENTRY_HEADER_SIZE + size);
    }
    return true;
}

Status commit_parse(Bytes *records, Commit *out, Error *error) {
    size_t size = records->size < COMMIT_HEADER_SIZE ? 0 : load_le32(records->data);
    if (size < COMMIT_HEADER_SIZE || size > records->size || size > COMMIT_SIZE_MAX)
        return error_set(error, ERR_STORAGE, "a commit record is cut short");
    out->record = (Bytes){records->data, size};
    out->number = load_le64(records->data + 4);
    out->next_oid = load_le64(records->data + 12);
    out->entries = bytes_after(out->record, COMMIT_HEADER_SIZE);
    if (!entries_are_sound(out->entries))
        return error_set(error, ERR_STORAGE, "commit %" PRIu64 " has a malformed entry", out->number);
    *records = bytes_after(*records, size);
    return STATUS_OK;
}

bool commit_next_entry(Bytes *entries, CommitEntry *out) {
    if (entries->size == 0) return false;
    uint64_t head = load_le64(entries->data);
    if (head >> ENTRY_KIND_SHIFT == COMMIT_STAMP) return false;
    Bytes payload = {entries->data + ENTRY_HEADER_SIZE, load_le32(entries->data + 8)};
    *entries = bytes_after(*entries, ENTRY_HEADER_SIZE + payload.size);
    *out = (CommitEntry){
        .kind = (CommitEntryKind)(head >> ENTRY_KIND_SHIFT), .oid = head & ID_MASK, .payload = payload};
    if (out->kind == COMMIT_SYSTEM) {
        out->key = (Bytes){payload.data, out->oid};
        out->payload = bytes_after(payload, out->key.size);
        out->oid = 0;
    }
    return true;
}

bool commit_stamp(const Commit *commit, CommitStamp *out) {
    Bytes rest = commit->entries;
    for (CommitEntry entry; commit_next_entry(&rest, &entry);) continue;
    if (rest.size == 0) return false;
    *out = (CommitStamp){load_le64(rest.data) & ID_MASK, bytes_after(rest, ENTRY_HEADER_SIZE)};
    return true;
}
