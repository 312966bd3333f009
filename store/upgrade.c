/* Upgrades a table of format 1 in place. That format kept one value of LMDB for each entity and system key:
 *
 *     95 | cf checksum | 01 | cf commit | c0, or c6 size (size change)... | record, or c0
 *
 * The first transaction writes the new format's number, and a state whose phase is TABLE_UPGRADING. Each
 * later one moves a slice of old values into the trees, and the last one ends the phase. So after a crash the
 * upgrade goes on with the old values that are left. Rows keep their stamps, so the log fits as before. */
#include "store/internal.h"

#include <errno.h>
#include <inttypes.h>
#include <xxhash.h>

enum { CHECKSUM_AT = 2, VERSION_AT = 10, COMMIT_AT = 12, CHANGES_AT = 20, BIN32_SIZE = 5, OLD_FORMAT = 1 };
enum { SLICE_BYTES = 4 << 20, SLICE_SHARE = 8, NOTICE_EVERY_US = 2000000 };

static bool checksum_holds(Bytes key, Bytes value) {
    return value.size >= CHANGES_AT + 2 &&
           load_be64(value.data + CHECKSUM_AT) == XXH3_64bits_withSeed(value.data + VERSION_AT,
                                                                       value.size - VERSION_AT,
                                                                       XXH3_64bits(key.data, key.size));
}

/* The value has passed its checksum. */
static bool decode_value(Bytes value, StoredEntity *out) {
    Bytes rest = bytes_after(value, CHANGES_AT), changes = {0};
    if (rest.data[0] == '\xc0') {
        rest = bytes_after(rest, 1);
    } else {
        if (rest.size <= BIN32_SIZE || load_be32(rest.data + 1) >= rest.size - BIN32_SIZE) return false;
        changes = (Bytes){rest.data + BIN32_SIZE, load_be32(rest.data + 1)};
        rest = bytes_after(rest, BIN32_SIZE + changes.size);
        if (rest.data[0] == '\xc0') rest.size = 0;
    }
    *out = (StoredEntity){.record = rest, .commit = load_be64(value.data + COMMIT_AT), .folded = changes};
    return table_changes_are_sound(changes);
}

/* The old state's record: 99 | c4 identity | stopped | seven numbers, each after cf. */
static Status read_old_state(Disk *disk, TableRead *table_read, TableState *out, Error *error) {
    enum { IDENTITY_AT = 3, STOPPED_AT = 19, NUMBERS_AT = 21, NUMBER_SIZE = 9, NUMBERS = 7 };
    Bytes key = bytes_of("state"), value;
    StoredEntity state;
    int code = disk->find(disk, table_read, SPACE_META, false, &key, &value);
    if (code && code != ENOENT) return table_state_error(disk, code, error);
    if (code || !checksum_holds(key, value) || !decode_value(value, &state) ||
        state.record.size != NUMBERS_AT - 1 + NUMBERS * NUMBER_SIZE)
        return table_state_error(disk, EBADMSG, error);
    uint64_t numbers[NUMBERS];
    for (size_t i = 0; i < NUMBERS; i++)
        numbers[i] = load_be64(state.record.data + NUMBERS_AT + i * NUMBER_SIZE);
    *out = (TableState){.checkpoint = {numbers[0], numbers[1], numbers[2]},
                        .position = {numbers[3], numbers[4], numbers[5]},
                        .newest = numbers[6],
                        .stopped = state.record.data[STOPPED_AT] == '\xc3',
                        .phase = TABLE_UPGRADING};
    memcpy(out->identity.bytes, state.record.data + IDENTITY_AT, STORE_IDENTITY_SIZE);
    return STATUS_OK;
}

/* ---- Moving the values ---- */

typedef struct {
    Store *store;
    TableState state;
    Space space;
    TreeKey from; /* the least old key that this run has not seen */
    bool is_done;
    ByteBuffer edits, removals;
    uint64_t moved, damaged;
} Upgrade;

/* A value fails its checksum also if the damage is to its key, and its true key would then seem absent. So
 * the keys that differ in one byte are tried. Leaves the key as it was if none fits. */
static bool find_true_key(TreeKey *key, Bytes value) {
    for (size_t at = key->size; at-- > 0;) {
        unsigned char *byte = (unsigned char *)key->bytes + at;
        for (int tries = 0; tries <= UINT8_MAX; tries++) {
            if (checksum_holds(tree_key_bytes(key), value)) return true;
            ++*byte;
        }
    }
    return false;
}

static Status move_value(Upgrade *upgrade, Bytes stored_key, Bytes value, Error *error) {
    TreeKey key = {.size = stored_key.size};
    memcpy(key.bytes, stored_key.data, key.size);
    StoredEntity entity = {0};
    bool is_sound = find_true_key(&key, value) && decode_value(value, &entity);
    upgrade->moved++;
    upgrade->damaged += !is_sound;
    /* A damaged value stays in LMDB, where an expert may still make sense of it. */
    if (is_sound && !batch_begin_item(&upgrade->removals, upgrade->space, stored_key, 0))
        return store_out_of_memory(error);
    ByteBuffer *edits = &upgrade->edits;
    if (upgrade->space == SPACE_OLD_SYSTEM)
        return is_sound ? edits_put_system(edits, tree_key_bytes(&key), entity.commit, entity.record, error)
                        : edits_put_damaged_system(edits, stored_key, error);
    Oid oid = key.size == sizeof oid ? load_be64(key.bytes) : 0;
    if (oid == 0 || oid >> ENTRY_KIND_SHIFT != 0)
        return error_set_damage(error, "%s/" TABLE_NAME " has a damaged key; restore a backup",
                                upgrade->store->disk->path);
    return is_sound ? edits_put_entity(edits, oid, entity.commit, &entity, error)
                    : edits_put_damaged(edits, oid, 0, &(StoredEntity){0}, error);
}

/* The least key above `key` that LMDB can hold. False if there is none. */
static bool step_past(TreeKey *from, Bytes key) {
    memcpy(from->bytes, key.data, key.size);
    from->bytes[key.size] = 0;
    from->size = key.size + 1;
    if (key.size < STORE_SYSTEM_KEY_MAX) return true;
    for (from->size = key.size; from->size > 0; from->size--)
        if (++*((unsigned char *)from->bytes + from->size - 1) != 0) return true;
    return false;
}

static Status fill_slice(Upgrade *upgrade, TableRead *table_read, Error *error) {
    Disk *disk = upgrade->store->disk;
    uint64_t limit = upgrade->store->options.sweep_bytes / SLICE_SHARE;
    while (!upgrade->is_done && upgrade->edits.size <= limit && upgrade->edits.size < SLICE_BYTES) {
        Bytes key = tree_key_bytes(&upgrade->from), value;
        int code = disk->find(disk, table_read, upgrade->space, true, &key, &value);
        if (!code && key.size > STORE_SYSTEM_KEY_MAX) code = EBADMSG;
        if (code && code != ENOENT) return disk_error(disk, code, "read", TABLE_NAME, error);
        if (!code && move_value(upgrade, key, value, error)) return error->status;
        if (!code && step_past(&upgrade->from, key)) continue;
        upgrade->is_done = upgrade->space == SPACE_OLD_SYSTEM;
        upgrade->space = SPACE_OLD_SYSTEM;
        upgrade->from.size = 0;
    }
    return STATUS_OK;
}

static Status move_slice(Upgrade *upgrade, Error *error) {
    Disk *disk = upgrade->store->disk;
    TableRead *table_read;
    int code = disk->read_begin(disk, &table_read);
    if (code) return disk_error(disk, code, "read", TABLE_NAME, error);
    upgrade->edits.size = upgrade->removals.size = 0;
    Status status = fill_slice(upgrade, table_read, error);
    disk->read_end(disk, table_read);
    if (status) return status;
    if (upgrade->is_done) upgrade->state.phase = TABLE_READY;
    code = table_write(disk, byte_buffer_bytes(&upgrade->edits), &upgrade->state,
                       byte_buffer_bytes(&upgrade->removals));
    return code ? disk_error(disk, code, "upgrade", TABLE_NAME, error) : STATUS_OK;
}

static void show_progress(const Upgrade *upgrade) {
    if (upgrade->space == SPACE_OLD_ENTITIES)
        store_notice(upgrade->store, "upgrading: at object %" PRIu64 " of %" PRIu64,
                     load_be64(upgrade->from.bytes), upgrade->state.checkpoint.next_oid);
    else
        store_notice(upgrade->store, "upgrading: at the users and keys, after %" PRIu64 " records",
                     upgrade->moved);
}

static Status move_all(Store *store, const TableState *state, Error *error) {
    Upgrade upgrade = {.store = store, .state = *state, .space = SPACE_OLD_ENTITIES};
    Status status = STATUS_OK;
    for (uint64_t shown_us = 0; !status && !upgrade.is_done;) {
        status = move_slice(&upgrade, error);
        uint64_t now_us = environment_monotonic_us(store->options.environment);
        if (status || upgrade.is_done || (shown_us && now_us - shown_us < NOTICE_EVERY_US)) continue;
        show_progress(&upgrade);
        shown_us = now_us;
    }
    byte_buffer_deinit(&upgrade.edits);
    byte_buffer_deinit(&upgrade.removals);
    if (status) return status;
    store_notice(store, "upgraded to format %d; `slotdb compact` gives back the space that this saved",
                 FORMAT_VERSION);
    if (upgrade.damaged > 0)
        store_notice(store,
                     "the upgrade met damaged records (%" PRIu64 "), which stay damaged; run `slotdb check`",
                     upgrade.damaged);
    return STATUS_OK;
}

/* ---- Starting ---- */

static Status read_any_state(Disk *disk, uint64_t *format, TableState *state, Error *error) {
    TableRead *table_read;
    int code = disk->read_begin(disk, &table_read);
    if (code) return disk_error(disk, code, "read", TABLE_NAME, error);
    Status status = table_read_format(disk, table_read, format, error);
    if (!status && *format == OLD_FORMAT)
        status = read_old_state(disk, table_read, state, error);
    else if (!status)
        code = table_read_state(disk, table_read, state, &(TableTrees){0});
    disk->read_end(disk, table_read);
    return code ? table_state_error(disk, code, error) : status;
}

Status store_upgrade(Store *store, Error *error) {
    Disk *disk = store->disk;
    uint64_t format = 0;
    TableState state = {0};
    if (read_any_state(disk, &format, &state, error)) return error->status;
    if (state.phase != TABLE_UPGRADING) return STATUS_OK;
    /* Format 1 cannot prove what a broken page has hidden. */
    if (disk->has_broken_page)
        return error_set(
            error, ERR_STORAGE,
            "%s/" TABLE_NAME " has a damaged page, so it cannot be upgraded from format 1; restore a "
            "backup into an empty directory%s",
            disk->path,
            format == OLD_FORMAT ? ", or run `slotdb dump --salvage` of the release that wrote it" : "");
    if (store->options.read_only)
        return error_set(error, ERR_DENIED,
                         "%s has format 1, and is open for reading only; start slotdb-server on it once, "
                         "which upgrades it",
                         disk->path);
    store_notice(store, "upgrading %s from format 1 to %d; if this is interrupted, the next start goes on",
                 disk->path, FORMAT_VERSION);
    if (format == OLD_FORMAT && table_start(disk, &state, error)) return error->status;
    return move_all(store, &state, error);
}
