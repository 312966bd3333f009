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
};

enum { COPIES = 2, COPY_SIZE = 2 * DISK_BLOCK };
enum {
    CHECKSUM_AT = 8,
    SERIAL_AT = 16,
    IDENTITY_AT = 24,
    NUMBERS_AT = 40,
    MEMBERS_AT = NUMBERS_AT + 8 * COUNT_OF(NUMBERS)
};

static uint64_t copy_checksum(const char *copy) {
    return XXH3_64bits(copy + SERIAL_AT, COPY_SIZE - SERIAL_AT);
}

static void encode(char *copy, const NodeFile *file, uint64_t serial) {
    memset(copy, 0, COPY_SIZE);
    memcpy(copy, MAGIC, sizeof MAGIC);
    save_le64(copy + SERIAL_AT, serial);
    memcpy(copy + IDENTITY_AT, file->identity, sizeof file->identity);
    for (size_t i = 0; i < COUNT_OF(NUMBERS); i++)
        save_le64(copy + NUMBERS_AT + 8 * i, *(const uint64_t *)((const char *)file + NUMBERS[i]));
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
    memcpy(file->members, copy + MEMBERS_AT, sizeof file->members);
    return file->members_size <= sizeof file->members ? load_le64(copy + SERIAL_AT) : 0;
}

static int read_copies(Disk *disk, int handle, char *copy, NodeFileState *state) {
    for (unsigned i = 0; i < COPIES; i++) {
        NodeFile file;
        int code = disk->read(disk, handle, (uint64_t)i * COPY_SIZE, copy, COPY_SIZE);
        if (code && code != ENODATA) return code;
        uint64_t serial = code ? 0 : decode(copy, &file);
        if (serial <= state->serial) continue;
        *state = (NodeFileState){.file = file, .exists = true, .serial = serial, .best_copy = i};
    }
    return 0;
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
    return STATUS_OK;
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

Status store_save_node_file(Store *store, const NodeFile *file, Error *error) {
    NodeFileState *state = &store->node;
    ByteBuffer copy = {.is_direct = true};
    if (!byte_buffer_reserve(&copy, COPY_SIZE)) return store_out_of_memory(error);
    encode(copy.data, file, ++state->serial);
    int code = write_copies(store->disk, state, (Bytes){copy.data, COPY_SIZE});
    byte_buffer_deinit(&copy);
    if (code) return disk_error(store->disk, code, "write", NODE_FILE_NAME, error);
    state->file = *file;
    state->exists = true;
    return STATUS_OK;
}

void node_file_add_doubt(NodeFile *file, DoubtLevel level, RoundPoint end) {
    Doubt *doubt = &file->doubt;
    if (doubt->level == DOUBT_NONE || end.index == 0 ||
        (doubt->end.index && round_is_behind(doubt->end, end)))
        doubt->end = end;
    if (level > doubt->level) doubt->level = level;
    doubt->term = file->term;
}
