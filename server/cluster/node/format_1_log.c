/* libraft's own reader needs libuv, changes the files, and drops damage without a word. Numbers are
 * little-endian, and have 8 bytes unless they say otherwise.
 *
 *     metadata1, metadata2        1 | serial | term | vote
 *     snapshot-TERM-INDEX-TIME    1 | commit
 *     the same with .meta         1 | checksum | index of the members | their size | members
 *     FIRST-LAST, then open-N     1 | batch... | zeros
 *     batch                       checksum of the head u32 | of the bodies u32 | head | bodies
 *     head                        count | for each: term | type u32 | size u32
 *     body of a command           1 u32 | size of the commit records u32 | commit records | padding */
#include "server/cluster/node/format_1_log.h"

#include "core/base/byte_order.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <raft.h>
#include <stdio.h>
#include <sys/stat.h>

enum { METADATA_SIZE = 32, META_HEAD_SIZE = 32, SNAPSHOT_SIZE = 16, ENTRY_SIZE = 16, COMMAND_HEAD_SIZE = 8 };

typedef struct {
    const char *directory;
    OldLog *log;
    uint64_t serial, next_index;
    Error *error;
} Reader;

/* CRC-32 with the highest bit first, and nothing inverted. */
static uint32_t checksum(Bytes bytes) {
    uint32_t sum = 0;
    for (size_t i = 0; i < bytes.size; i++) {
        sum ^= (uint32_t)(uint8_t)bytes.data[i] << 24;
        for (int bit = 0; bit < CHAR_BIT; bit++) sum = sum << 1 ^ (sum >> 31) * UINT32_C(0x04c11db7);
    }
    return sum;
}

static Status read_file(Reader *reader, const char *name, int name_size, Bytes *out) {
    char path[PATH_MAX];
    struct stat about;
    (void)snprintf(path, sizeof path, "%s/%.*s", reader->directory, name_size, name);
    if (!array_append(&reader->log->files, (ByteBuffer){0})) return store_out_of_memory(reader->error);
    ByteBuffer *bytes = &reader->log->files.items[reader->log->files.count - 1];
    FILE *file = fopen(path, "re");
    bool is_read =
        file && fstat(fileno(file), &about) == 0 && byte_buffer_reserve(bytes, (size_t)about.st_size + 1) &&
        (bytes->size = fread(bytes->data, 1, (size_t)about.st_size, file)) == (size_t)about.st_size;
    if (!is_read) error_set(reader->error, ERR_STORAGE, "cannot read %s: %s", path, strerror(errno));
    if (file) (void)fclose(file);
    *out = byte_buffer_bytes(bytes);
    return is_read ? STATUS_OK : ERR_STORAGE;
}

static Status read_metadata(Reader *reader, const char *name) {
    Bytes bytes = {0};
    if (strncmp(name, "metadata", strlen("metadata")) != 0) return STATUS_OK;
    if (read_file(reader, name, INT_MAX, &bytes)) return reader->error->status;
    if (bytes.size != METADATA_SIZE || load_le64(bytes.data + 8) < reader->serial) return STATUS_OK;
    reader->serial = load_le64(bytes.data + 8);
    reader->log->term = load_le64(bytes.data + 16);
    reader->log->vote = load_le64(bytes.data + 24);
    return STATUS_OK;
}

/* One that was left half made is passed over. */
static Status read_snapshot(Reader *reader, const char *name) {
    OldLog *log = reader->log;
    const char *suffix = strstr(name, ".meta");
    char *rest;
    Bytes meta = {0}, data = {0};
    if (strncmp(name, "snapshot-", strlen("snapshot-")) != 0 || !suffix) return STATUS_OK;
    uint64_t term = strtoull(name + strlen("snapshot-"), &rest, 10), index = strtoull(rest + 1, NULL, 10);
    if (read_file(reader, name, INT_MAX, &meta)) return reader->error->status;
    if (read_file(reader, name, (int)(suffix - name), &data) || data.size != SNAPSHOT_SIZE ||
        index < log->snapshot.index || meta.size <= META_HEAD_SIZE ||
        load_le32(meta.data + 8) != checksum(bytes_after(meta, 16)))
        return STATUS_OK;
    log->snapshot = (RoundPoint){index, term, load_le64(data.data + 8), 0};
    log->members_index = load_le64(meta.data + 16);
    log->members = bytes_after(meta, META_HEAD_SIZE);
    return STATUS_OK;
}

static bool take_batch(Bytes *rest, Bytes *entries, Bytes *bodies) {
    uint64_t count = rest->size < 16 ? 0 : load_le64(rest->data + 8), size = 0;
    if (count == 0 || count > (rest->size - 16) / ENTRY_SIZE) return false;
    *entries = (Bytes){rest->data + 16, count * ENTRY_SIZE};
    for (uint64_t i = 0; i < count; i++) size += load_le32(entries->data + i * ENTRY_SIZE + 12);
    *bodies = (Bytes){entries->data + entries->size, size};
    if (size > rest->size - 16 - entries->size ||
        load_le32(rest->data) != checksum((Bytes){rest->data + 8, 8 + entries->size}) ||
        load_le32(rest->data + 4) != checksum(*bodies))
        return false;
    *rest = bytes_after(*rest, 16 + entries->size + size);
    return true;
}

static Round round_of(const char *entry, Bytes body, uint64_t index) {
    Round round = {
        entry[8] == RAFT_CHANGE ? ROUND_MEMBERS : ROUND_COMMITS, {index, load_le64(entry), 0, 0}, body};
    if (round.kind == ROUND_MEMBERS) return round;
    bool has_commits = entry[8] == RAFT_COMMAND && body.size >= COMMAND_HEAD_SIZE &&
                       load_le32(body.data + 4) <= body.size - COMMAND_HEAD_SIZE;
    round.body = has_commits ? (Bytes){body.data + COMMAND_HEAD_SIZE, load_le32(body.data + 4)} : (Bytes){0};
    return round;
}

static bool is_blank(Bytes bytes) {
    return bytes.size == 0 || (bytes.data[0] == 0 && memcmp(bytes.data, bytes.data + 1, bytes.size - 1) == 0);
}

static Status read_segment(Reader *reader, const char *name, bool is_open) {
    OldLog *log = reader->log;
    Bytes rest = {0}, entries, bodies;
    if (read_file(reader, name, INT_MAX, &rest)) return reader->error->status;
    rest = bytes_after(rest, rest.size < 8 ? rest.size : 8);
    while (!log->doubt && take_batch(&rest, &entries, &bodies)) {
        for (; entries.size > 0; entries = bytes_after(entries, ENTRY_SIZE)) {
            Bytes body = {bodies.data, load_le32(entries.data + 12)};
            bodies = bytes_after(bodies, body.size);
            Round round = round_of(entries.data, body, reader->next_index++);
            if (round.point.index > log->snapshot.index && !array_append(&log->rounds, round))
                return store_out_of_memory(reader->error);
        }
    }
    if (!is_blank(rest)) log->doubt = is_open && !log->doubt ? DOUBT_TORN : DOUBT_LOST;
    return STATUS_OK;
}

static Status read_closed_segment(Reader *reader, const char *name) {
    OldLog *log = reader->log;
    char *rest;
    uint64_t first = strtoull(name, &rest, 10);
    if (first == 0 || *rest != '-') return STATUS_OK;
    if (first > log->snapshot.index + log->rounds.count + 1) log->doubt = DOUBT_LOST;
    reader->next_index = first;
    if (strtoull(rest + 1, NULL, 10) > log->snapshot.index) return read_segment(reader, name, false);
    reader->next_index = strtoull(rest + 1, NULL, 10) + 1;
    return STATUS_OK;
}

static Status read_open_segment(Reader *reader, const char *name) {
    if (strncmp(name, "open-", strlen("open-")) != 0) return STATUS_OK;
    if (reader->next_index == 0) reader->next_index = reader->log->snapshot.index + 1;
    return read_segment(reader, name, true);
}

/* Numbers in names have either a fixed width, or no leading zeros. */
static int compare_names(const struct dirent **one, const struct dirent **other) {
    size_t one_size = strlen((*one)->d_name), other_size = strlen((*other)->d_name);
    return one_size != other_size ? (one_size < other_size ? -1 : 1)
                                  : strcmp((*one)->d_name, (*other)->d_name);
}

Status old_log_read(const char *directory, OldLog *log, Error *error) {
    static Status (*const passes[])(Reader *, const char *) = {read_metadata, read_snapshot,
                                                               read_closed_segment, read_open_segment};
    Reader reader = {.directory = directory, .log = log, .error = error};
    struct dirent **names;
    int count = scandir(directory, &names, NULL, compare_names);
    if (count < 0 && errno == ENOENT) return STATUS_OK;
    if (count < 0) return error_set(error, ERR_STORAGE, "cannot list %s: %s", directory, strerror(errno));
    Status status = STATUS_OK;
    for (size_t pass = 0; pass < COUNT_OF(passes); pass++)
        for (int i = 0; !status && i < count; i++) status = passes[pass](&reader, names[i]->d_name);
    for (int i = 0; i < count; i++) free(names[i]);
    free((void *)names);
    return status;
}

void old_log_deinit(OldLog *log) {
    for (size_t i = 0; i < log->files.count; i++) byte_buffer_deinit(&log->files.items[i]);
    array_deinit(&log->files);
    array_deinit(&log->rounds);
}
