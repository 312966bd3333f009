/* Recovery: a real database's log gets one more frame, with a right checksum, and then perhaps a wrong byte.
 * The store refuses to open, or else what it serves survives a sweep.
 *
 *     input:  the offset of the wrong byte, u16 | what to XOR it with, u8 | the frame's commit records */
#include "store/log/segment.h"
#include "tests/fuzz/fuzz.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>
#include <xxhash.h>

enum {
    FIRST_OID = 1024,
    OIDS = 8,
    SEGMENT_BYTES = 64 << 10,
    MAX_RECORDS_BYTES = 16 << 10,
    SETTINGS_BYTES = 3
};

static void commit(Store *store) {
    Error error;
    REQUIRE(!store_commit(store, FIRST_OID + OIDS, &error) && !store_sync_wait(store, &error), "%s",
            error.message);
}

static void add(Store *store, CommitEntryKind kind, Oid oid, const char *payload) {
    Error error;
    REQUIRE(!store_add(store, kind, oid, bytes_of(payload), &error), "%s", error.message);
}

static Store *open_with_one_commit(StoreOptions *options) {
    *options = store_default_options(scratch_directory());
    options->segment_bytes = SEGMENT_BYTES;
    options->map_bytes = 64 << 20;
    Store *store;
    Error error;
    REQUIRE(!store_open(options, &store, &error), "%s", error.message);
    add(store, COMMIT_CREATE, FIRST_OID, "\xa1x");
    add(store, COMMIT_CREATE, FIRST_OID + 1, "\xa1y");
    commit(store);
    return store;
}

static void write_frame(const char *directory, Bytes input) {
    enum { SALT_AT = 48, SECOND_FRAME_AT = 2 * DISK_BLOCK };
    static char log[SECOND_FRAME_AT + MAX_RECORDS_BYTES + DISK_BLOCK];
    size_t wrong_at = take_number(&input, 2), mask = take_number(&input, 1);
    if (input.size > MAX_RECORDS_BYTES) input.size = MAX_RECORDS_BYTES;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", directory, segment_name(1).text);
    int file = open(path, O_RDWR);
    REQUIRE(pread(file, log, sizeof log, 0) == sizeof log, "cannot read %s", path);
    memcpy(log + SECOND_FRAME_AT + FRAME_HEADER_SIZE, input.data, input.size);
    LogFrame frame = {.previous = load_le64(log + DISK_BLOCK), .first_commit = 2, .records = input};
    frame_finish(log + SECOND_FRAME_AT, &frame, &(SegmentHeader){.salt = load_le64(log + SALT_AT)},
                 SECOND_FRAME_AT);
    log[wrong_at % sizeof log] ^= (char)mask;
    REQUIRE(pwrite(file, log, sizeof log, 0) == sizeof log && close(file) == 0, "cannot write %s", path);
}

static bool add_to_digest(void *digest, Bytes key, Bytes value) {
    uint64_t *sum = digest;
    *sum = XXH3_64bits_withSeed(value.data, value.size, XXH3_64bits_withSeed(key.data, key.size, *sum));
    return true;
}

static uint64_t digest_of(Store *store) {
    uint64_t digest = 0;
    Error error;
    for (Oid oid = FIRST_OID; oid < FIRST_OID + OIDS; oid++) {
        StoredEntity entity;
        if (store_load(store, oid, &entity, &error)) continue;
        Bytes key = {(const char *)&oid, sizeof oid};
        add_to_digest(&digest, key, entity.record);
        for (Bytes change; stored_entity_next_change(&entity, &change);) add_to_digest(&digest, key, change);
    }
    REQUIRE(!store_system_scan(store, bytes_of(""), bytes_of(""), add_to_digest, &digest, &error), "%s",
            error.message);
    return digest;
}

static bool read_entries(void *digest, const Commit *commit) {
    Bytes entries = commit->entries;
    for (CommitEntry entry; commit_next_entry(&entries, &entry);)
        add_to_digest(digest, entry.key, entry.payload);
    return true;
}

static void run(Bytes input) {
    StoreOptions options;
    store_close(open_with_one_commit(&options));
    write_frame(options.directory, input);
    Store *store;
    Error error;
    if (store_open(&options, &store, &error)) {
        REQUIRE(error.status == ERR_STORAGE, "damage was reported as: %s", error.message);
        return;
    }
    uint64_t before = digest_of(store), feed = 0;
    REQUIRE(!store_read_commits(store, 0, read_entries, &feed, &error) && !store_finish(store, &error), "%s",
            error.message);
    store_close(store);
    REQUIRE(!store_open(&options, &store, &error), "%s", error.message);
    REQUIRE(digest_of(store) == before, "a sweep changed what was recovered");
    store_close(store);
}

static bool append_record(void *seed, const Commit *commit) {
    return byte_buffer_append(seed, commit->record.data, commit->record.size);
}

static void seeds(Emit *emit) {
    StoreOptions options;
    Store *store = open_with_one_commit(&options);
    Error error;
    for (CommitEntryKind kind = COMMIT_CREATE; kind <= COMMIT_FREE; kind++) {
        add(store, kind, kind == COMMIT_CREATE ? FIRST_OID + 2 : FIRST_OID,
            kind == COMMIT_FREE ? "" : "\xa1z");
        REQUIRE(!store_system_put(store, bytes_of("key"), bytes_of(kind % 2 ? "\xc3" : ""), &error), "%s",
                error.message);
        commit(store);
        ByteBuffer seed = {0};
        REQUIRE(byte_buffer_append(&seed, "\0\0\0", SETTINGS_BYTES) &&
                    !store_read_commits(store, 1, append_record, &seed, &error),
                "%s", error.message);
        emit(byte_buffer_bytes(&seed));
        byte_buffer_deinit(&seed);
    }
    store_close(store);
}

const Target target_log = {"log", run, seeds, NULL};
