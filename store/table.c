#include "store/table.h"

#include "store/memtable.h"

#include <errno.h>
#include <inttypes.h>

#include <xxhash.h>

/* A value is the msgpack array [checksum, version, commit, changes, record], with numbers of fixed width:
 *
 *     95 | cf checksum | 01 | cf commit | c0, or c6 size (size change)... | record, or c0 */
enum { VALUE_CHECKSUM = 2, VALUE_VERSION = 10, VALUE_COMMIT = 12, VALUE_CHANGES = 20, SIZE_BYTES = 4 };

static const char VALUE_START[VALUE_CHANGES] = {'\x95', '\xcf', [VALUE_VERSION] = FORMAT_VERSION, '\xcf'};
static const Bytes NIL = {"\xc0", 1}, BIN32 = {"\xc6\0\0\0\0", 5};
static const Bytes FORMAT_KEY = {"format", 6}, STATE_KEY = {"state", 5};

/* The key is covered too, so that a value that turns up under another key is damage. */
static uint64_t value_checksum(Bytes key, Bytes value) {
    return XXH3_64bits_withSeed(value.data + VALUE_VERSION, value.size - VALUE_VERSION,
                                XXH3_64bits(key.data, key.size));
}

static Status begin_item(ByteBuffer *batch, Space space, Bytes key, size_t value_size, Error *error) {
    if (value_size > UINT32_MAX) return error_set(error, ERR_STORAGE, "a record is larger than 4 GiB");
    BatchItem item = {(uint32_t)value_size, (uint16_t)key.size, (uint16_t)space};
    if (!byte_buffer_reserve(batch, sizeof item + key.size + value_size)) return store_out_of_memory(error);
    byte_buffer_put(batch, (Bytes){(const char *)&item, sizeof item});
    byte_buffer_put(batch, key);
    return STATUS_OK;
}

static void put_changes(ByteBuffer *batch, StoredEntity *value, size_t changes_size) {
    byte_buffer_put(batch, BIN32);
    save_be32(batch->data + batch->size - SIZE_BYTES, (uint32_t)changes_size);
    for (Bytes change; stored_entity_next_change(value, &change);) {
        save_be32(batch->data + batch->size, (uint32_t)change.size);
        batch->size += SIZE_BYTES;
        byte_buffer_put(batch, change);
    }
}

Status batch_put(ByteBuffer *batch, Space space, Bytes key, uint64_t commit, StoredEntity *value,
                 Error *error) {
    if (!value) return begin_item(batch, space, key, 0, error);
    size_t changes_size = 0;
    StoredEntity counted = *value;
    for (Bytes change; stored_entity_next_change(&counted, &change);)
        changes_size += SIZE_BYTES + change.size;
    Bytes record = value->record.size ? value->record : NIL;
    size_t size = VALUE_CHANGES + (changes_size ? BIN32.size + changes_size : NIL.size) + record.size;
    if (begin_item(batch, space, key, size, error)) return error->status;
    byte_buffer_put(batch, (Bytes){VALUE_START, sizeof VALUE_START});
    save_be64(batch->data + batch->size - sizeof commit, commit);
    if (changes_size)
        put_changes(batch, value, changes_size);
    else
        byte_buffer_put(batch, NIL);
    byte_buffer_put(batch, record);
    return STATUS_OK;
}

int batch_write(Disk *disk, ByteBuffer *batch) {
    Bytes items = byte_buffer_bytes(batch);
    Space space;
    for (Bytes key, value; batch_next(&items, &space, &key, &value);)
        if (value.size > VALUE_CHANGES)
            save_be64((char *)value.data + VALUE_CHECKSUM, value_checksum(key, value));
    return disk->table_write(disk, byte_buffer_bytes(batch));
}

bool table_changes_are_sound(Bytes changes) {
    while (changes.size >= SIZE_BYTES && load_be32(changes.data) <= changes.size - SIZE_BYTES)
        changes = bytes_after(changes, SIZE_BYTES + (size_t)load_be32(changes.data));
    return changes.size == 0;
}

bool table_value_decode(Bytes key, Bytes value, StoredEntity *out) {
    if (value.size < VALUE_CHANGES + 2 * NIL.size || memcmp(value.data, VALUE_START, VALUE_CHECKSUM) != 0 ||
        load_be64(value.data + VALUE_CHECKSUM) != value_checksum(key, value) ||
        value.data[VALUE_VERSION] != FORMAT_VERSION)
        return false;
    Bytes rest = bytes_after(value, VALUE_CHANGES), changes = {0};
    if (rest.data[0] == NIL.data[0]) {
        rest = bytes_after(rest, NIL.size);
    } else {
        if (rest.size <= BIN32.size || load_be32(rest.data + 1) >= rest.size - BIN32.size) return false;
        changes = (Bytes){rest.data + BIN32.size, load_be32(rest.data + 1)};
        rest = bytes_after(rest, BIN32.size + changes.size);
        if (rest.data[0] == NIL.data[0]) rest.size = 0;
    }
    *out = (StoredEntity){.record = rest, .commit = load_be64(value.data + VALUE_COMMIT), .folded = changes};
    return table_changes_are_sound(changes);
}

bool stored_entity_next_change(StoredEntity *entity, Bytes *change) {
    if (entity->folded.size > 0) {
        *change = (Bytes){entity->folded.data + SIZE_BYTES, load_be32(entity->folded.data)};
        entity->folded = bytes_after(entity->folded, SIZE_BYTES + change->size);
        return true;
    }
    for (int i = 0; i < MEMTABLE_COUNT; i++) {
        while (entity->next[i]) {
            const MemtableItem *item = entity->next[i];
            entity->next[i] = item == entity->last[i] ? NULL : item->next;
            if (item->kind != COMMIT_CHANGE || item->commit <= entity->commit) continue;
            *change = memtable_item_payload(item);
            return true;
        }
    }
    return false;
}

/* ---- The state ---- */

/* The state is a msgpack array of the identity, `stopped` and these numbers, again of fixed width. */
static const size_t STATE_NUMBERS[] = {offsetof(TableState, checkpoint.commit),
                                       offsetof(TableState, checkpoint.next_oid),
                                       offsetof(TableState, checkpoint.entities),
                                       offsetof(TableState, position.segment),
                                       offsetof(TableState, position.offset),
                                       offsetof(TableState, position.chain),
                                       offsetof(TableState, newest)};

enum { STATE_IDENTITY = 3, STATE_STOPPED = 19, STATE_FIRST_NUMBER = 20, NUMBER_SIZE = 9 };
enum { STATE_SIZE = STATE_FIRST_NUMBER + COUNT_OF(STATE_NUMBERS) * NUMBER_SIZE };

Status batch_put_state(ByteBuffer *batch, const TableState *state, Error *error) {
    char record[STATE_SIZE] = {'\x99', '\xc4', STORE_IDENTITY_SIZE};
    memcpy(record + STATE_IDENTITY, state->identity.bytes, STORE_IDENTITY_SIZE);
    record[STATE_STOPPED] = state->stopped ? '\xc3' : '\xc2';
    for (size_t i = 0; i < COUNT_OF(STATE_NUMBERS); i++) {
        char *at = record + STATE_FIRST_NUMBER + i * NUMBER_SIZE;
        *at = '\xcf';
        save_be64(at + 1, *(const uint64_t *)((const char *)state + STATE_NUMBERS[i]));
    }
    return batch_put(batch, SPACE_META, STATE_KEY, state->newest,
                     &(StoredEntity){.record = {record, sizeof record}}, error);
}

static Status find_meta(Disk *disk, TableRead *table_read, Bytes key, Bytes *value, Error *error) {
    int code = disk->find(disk, table_read, SPACE_META, false, &key, value);
    if (code == ENOENT) *value = NIL;
    return code && code != ENOENT ? disk_error(disk, code, "read", TABLE_NAME, error) : STATUS_OK;
}

/* The format is a bare number, which any later format can keep. Gives 0 if it is not one. */
static uint64_t format_of(Bytes value) {
    enum { LONGEST_NUMBER = 9 };
    unsigned char first = value.size ? (unsigned char)value.data[0] : 0;
    if (value.size == 1 && first < 0x80) return first;
    uint64_t format = 0;
    if (first >= 0xcc && first <= 0xcf && value.size <= LONGEST_NUMBER)
        for (size_t i = 1; i < value.size; i++) format = format << 8 | (unsigned char)value.data[i];
    return format;
}

/* False if the value is damaged, or its numbers cannot be true. */
static bool state_decode(Bytes value, TableState *out) {
    StoredEntity state;
    if (!table_value_decode(STATE_KEY, value, &state) || state.record.size != STATE_SIZE) return false;
    const char *record = state.record.data;
    *out = (TableState){.stopped = record[STATE_STOPPED] == '\xc3'};
    memcpy(out->identity.bytes, record + STATE_IDENTITY, STORE_IDENTITY_SIZE);
    for (size_t i = 0; i < COUNT_OF(STATE_NUMBERS); i++)
        *(uint64_t *)((char *)out + STATE_NUMBERS[i]) =
            load_be64(record + STATE_FIRST_NUMBER + i * NUMBER_SIZE + 1);
    return out->checkpoint.commit <= out->newest && out->position.offset % DISK_BLOCK == 0;
}

Status table_read_state(Disk *disk, TableRead *table_read, TableState *out, Error *error) {
    Bytes format, value;
    if (find_meta(disk, table_read, FORMAT_KEY, &format, error)) return error->status;
    if (format_of(format) > FORMAT_VERSION)
        return error_set(error, ERR_STORAGE,
                         "%s has format %" PRIu64 ", and SlotDB " SLOTDB_VERSION
                         " reads up to format %d; open it with a newer server",
                         disk->path, format_of(format), FORMAT_VERSION);
    if (find_meta(disk, table_read, STATE_KEY, &value, error)) return error->status;
    if (format_of(format) == 0 || !state_decode(value, out))
        return error_set(error, ERR_STORAGE,
                         "the state record of %s/" TABLE_NAME
                         " is damaged; restore a backup into an empty directory",
                         disk->path);
    return STATUS_OK;
}

Status table_write_state(Disk *disk, const TableState *state, Error *error) {
    static const char format = FORMAT_VERSION;
    ByteBuffer batch = {0};
    Status status = begin_item(&batch, SPACE_META, FORMAT_KEY, sizeof format, error);
    if (!status) {
        byte_buffer_put(&batch, (Bytes){&format, sizeof format});
        status = batch_put_state(&batch, state, error);
    }
    int code = status ? 0 : batch_write(disk, &batch);
    byte_buffer_deinit(&batch);
    return code ? disk_error(disk, code, "write", TABLE_NAME, error) : status;
}

Status table_create(Disk *disk, Error *error) {
    int code = disk->table_open(disk, TABLE_NEW_NAME, FILE_REPLACE);
    return code ? disk_error(disk, code, "make", TABLE_NAME, error) : STATUS_OK;
}

Status table_publish(Disk *disk, Identity identity, CommitTotals totals, Error *error) {
    TableState state = {.identity = identity, .checkpoint = totals, .newest = totals.commit, .stopped = true};
    Status status = table_write_state(disk, &state, error);
    disk->table_close(disk);
    if (status) return status;
    int code = disk->rename(disk, TABLE_NEW_NAME, TABLE_NAME);
    if (!code) code = disk->sync_names(disk);
    return code ? disk_error(disk, code, "make", TABLE_NAME, error) : STATUS_OK;
}
