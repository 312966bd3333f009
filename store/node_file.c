#include "store/internal.h"

#include <errno.h>
#include <xxhash.h>

#define NEW_NAME "node.new"

static const char MAGIC[8] = {'S', 'l', 'o', 't', 'D', 'B', 'n', 'd'};

static const size_t NUMBERS[] = {
    offsetof(NodeFile, id),
    offsetof(NodeFile, lineage),
    offsetof(NodeFile, term),
    offsetof(NodeFile, vote),
    offsetof(NodeFile, led_term),
    offsetof(NodeFile, is_alone),
    offsetof(NodeFile, doubt.level),
    offsetof(NodeFile, doubt.term),
    offsetof(NodeFile, doubt.end.index),
    offsetof(NodeFile, doubt.end.term),
    offsetof(NodeFile, doubt.end.commit),
    offsetof(NodeFile, base.index),
    offsetof(NodeFile, base.term),
    offsetof(NodeFile, base.commit),
    offsetof(NodeFile, members_index),
    offsetof(NodeFile, members_size),
    offsetof(NodeFile, base.tag),
    offsetof(NodeFile, incarnation),
    offsetof(NodeFile, may_have_forked),
    offsetof(NodeFile, successor),
    offsetof(NodeFile, successor_lineage),
};

enum { COPIES = 2, COPY_SIZE = 2 * DISK_BLOCK };
enum {
    CHECKSUM_AT = 8,
    SERIAL_AT = 16,
    IDENTITY_AT = 24,
    NUMBERS_AT = 40,
    ORIGIN_AT = NUMBERS_AT + 8 * COUNT_OF(NUMBERS),
    INCARNATIONS_AT = ORIGIN_AT + 8,
    MEMBERS_AT = INCARNATIONS_AT + 16 * NODE_INCARNATIONS_MAX
};

static uint64_t copy_checksum(const char *copy) {
    return XXH3_64bits(copy + SERIAL_AT, COPY_SIZE - SERIAL_AT);
}

static void encode(char *copy, const NodeFile *file, uint64_t serial, uint64_t origin) {
    memset(copy, 0, COPY_SIZE);
    memcpy(copy, MAGIC, sizeof MAGIC);
    save_le64(copy + SERIAL_AT, serial);
    memcpy(copy + IDENTITY_AT, file->identity, sizeof file->identity);
    for (size_t i = 0; i < COUNT_OF(NUMBERS); i++)
        save_le64(copy + NUMBERS_AT + 8 * i, *(const uint64_t *)((const char *)file + NUMBERS[i]));
    save_le64(copy + ORIGIN_AT, origin);
    for (size_t i = 0; i < NODE_INCARNATIONS_MAX; i++) {
        save_le64(copy + INCARNATIONS_AT + 16 * i, file->incarnations.of[i].id);
        save_le64(copy + INCARNATIONS_AT + 16 * i + 8, file->incarnations.of[i].number);
    }
    memcpy(copy + MEMBERS_AT, file->members, file->members_size);
    save_le64(copy + CHECKSUM_AT, copy_checksum(copy));
}

/* Gives the copy's serial number, or 0 if it is damaged. */
static uint64_t decode(const char *copy, NodeFile *file) {
    if (memcmp(copy, MAGIC, sizeof MAGIC) != 0 || load_le64(copy + CHECKSUM_AT) != copy_checksum(copy))
        return 0;
    memcpy(file->identity, copy + IDENTITY_AT, sizeof file->identity);
    for (size_t i = 0; i < COUNT_OF(NUMBERS); i++)
        *(uint64_t *)((char *)file + NUMBERS[i]) = load_le64(copy + NUMBERS_AT + 8 * i);
    for (size_t i = 0; i < NODE_INCARNATIONS_MAX; i++) {
        file->incarnations.of[i].id = load_le64(copy + INCARNATIONS_AT + 16 * i);
        file->incarnations.of[i].number = load_le64(copy + INCARNATIONS_AT + 16 * i + 8);
    }
    memcpy(file->members, copy + MEMBERS_AT, sizeof file->members);
    return file->members_size <= sizeof file->members ? load_le64(copy + SERIAL_AT) : 0;
}

static int read_copies(Disk *disk, int handle, char *copy, NodeFileState *state) {
    for (unsigned i = 0; i < COPIES; i++) {
        NodeFile file = {0};
        int code = disk->read(disk, handle, (uint64_t)i * COPY_SIZE, copy, COPY_SIZE);
        if (code && code != ENODATA) return code;
        uint64_t serial = code ? 0 : decode(copy, &file);
        if (serial <= state->serial) continue;
        *state = (NodeFileState){.file = file,
                                 .exists = true,
                                 .serial = serial,
                                 .best_copy = i,
                                 .origin = load_le64(copy + ORIGIN_AT)};
    }
    return 0;
}

/* The doubt is saved at once, as the start goes on to erase the signs of a copy. */
static Status doubt_a_copy(Store *store, Error *error) {
    NodeFile file = store->node.file;
    bool is_copy;
    if (origin_check(store->disk, store->node.origin, &is_copy, error)) return error->status;
    if (!is_copy) return STATUS_OK;
    store_notice(
        store,
        "%s is a copy of this node's directory, or its files have had their owner or mode set; it may "
        "be out of date, so the node takes no part until it has heard from all the others",
        store->disk->path);
    node_file_add_doubt(&file, DOUBT_COPIED, (RoundPoint){0});
    file.led_term = 0;
    return store_save_node_file(store, &file, error);
}

Status store_read_node_file(Store *store, Error *error) {
    Disk *disk = store->disk;
    int handle;
    uint64_t size;
    int code = disk->open(disk, NODE_FILE_NAME, FILE_READ, &handle, &size);
    if (code) return code == ENOENT ? STATUS_OK : disk_error(disk, code, "open", NODE_FILE_NAME, error);
    ByteBuffer copy = {.is_direct = true};
    store->node = (NodeFileState){.file.doubt.level = DOUBT_FORGOT, .exists = true};
    code =
        byte_buffer_reserve(&copy, COPY_SIZE) ? read_copies(disk, handle, copy.data, &store->node) : ENOMEM;
    byte_buffer_deinit(&copy);
    disk->close(disk, handle);
    if (code) return disk_error(disk, code, "read", NODE_FILE_NAME, error);
    if (!store->node.serial)
        store_notice(store, "%s/" NODE_FILE_NAME " is damaged, so this node has lost its vote", disk->path);
    disk->has_peers = store_has_peers(store);
    return store->node.serial && store->options.is_node ? doubt_a_copy(store, error) : STATUS_OK;
}

const NodeFile *store_node_file(const Store *store) {
    return &store->node.file;
}

/* The best copy is overwritten last, so that a torn write leaves a whole one. */
static int write_copies(Disk *disk, NodeFileState *state, Bytes copy) {
    int handle;
    uint64_t size;
    int code = state->exists ? disk->open(disk, NODE_FILE_NAME, FILE_WRITE, &handle, &size) : ENOENT;
    bool is_new = code == ENOENT; /* also if the file was deleted while the node ran */
    if (is_new) code = disk->open(disk, NEW_NAME, FILE_REPLACE, &handle, &size);
    if (code) return code;
    for (unsigned i = 0; !code && i < COPIES; i++) {
        unsigned other = 1 - state->best_copy;
        code = disk->write(disk, handle, (uint64_t)other * COPY_SIZE, copy);
        if (!code) code = disk->sync(disk, handle);
        if (!code) state->best_copy = other;
    }
    disk->close(disk, handle);
    if (code || !is_new) return code;
    code = disk->rename(disk, NEW_NAME, NODE_FILE_NAME);
    return code ? code : disk->sync_names(disk);
}

/* A failure leaves the old origin, which at worst makes the next start doubt. So a full disk stops no vote.
 */
static void renew_origin(Disk *disk, NodeFileState *state) {
    uint64_t origin;
    if (state->has_new_origin || origin_make_next(disk, state->origin, &origin)) return;
    state->origin = origin;
    state->has_new_origin = true;
}

Status store_save_node_file(Store *store, const NodeFile *file, Error *error) {
    NodeFileState *state = &store->node;
    ByteBuffer copy = {.is_direct = true};
    if (!byte_buffer_reserve(&copy, COPY_SIZE)) return store_out_of_memory(error);
    bool had_new_origin = state->has_new_origin;
    if (store->options.is_node) renew_origin(store->disk, state);
    encode(copy.data, file, ++state->serial, state->origin);
    int code = write_copies(store->disk, state, (Bytes){copy.data, COPY_SIZE});
    byte_buffer_deinit(&copy);
    if (code) return disk_error(store->disk, code, "write", NODE_FILE_NAME, error);
    state->file = *file;
    state->exists = true;
    store->disk->has_peers = store_has_peers(store);
    if (state->has_new_origin && !had_new_origin) origin_remove_previous(store->disk, state->origin);
    return STATUS_OK;
}

void node_file_add_doubt(NodeFile *file, DoubtLevel level, RoundPoint end) {
    Doubt *doubt = &file->doubt;
    if (doubt->level == DOUBT_NONE || end.index == 0 ||
        (doubt->end.index && round_is_behind(doubt->end, end)))
        doubt->end = end;
    bool covers_vote = doubt_covers_vote(level) || doubt_covers_vote(doubt->level);
    if (level > doubt->level) doubt->level = level;
    if (covers_vote && doubt->level == DOUBT_LOST) doubt->level = DOUBT_FORGOT;
    doubt->term = file->term;
}
