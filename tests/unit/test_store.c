/* The store on the real disk and the real LMDB. tests/sim covers crashes and faults. */
#include "tests/unit/unit.h"

#include "store/snapshot.h"
#include "store/table.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <lmdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define FIRST_SEGMENT "log-000000000001"
#define TEXT(literal) ((Bytes){(literal), sizeof(literal) - 1})
#define OK(call) expect_ok((call), fixture)

enum { SEGMENT_BYTES = 16 * DISK_BLOCK, ANY_NEXT_OID = 1 << 20 };

typedef struct {
    char root[64], directory[80];
    StoreOptions options;
    Store *store;
    Error error;
} Fixture;

static void expect_ok(Status status, const Fixture *fixture) {
    if (status) fail_msg("%s", fixture->error.message);
}

static void expect_message(const Fixture *fixture, const char *part) {
    if (!strstr(fixture->error.message, part)) fail_msg("\"%s\" lacks \"%s\"", fixture->error.message, part);
}

static const char *path_of(const Fixture *fixture, const char *name) {
    static char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/%s", fixture->directory, name);
    return path;
}

static void kill_store(Fixture *fixture) {
    store_close(fixture->store);
    fixture->store = NULL;
}

static void stop(Fixture *fixture) {
    OK(store_finish(fixture->store, &fixture->error));
    kill_store(fixture);
}

static void reopen(Fixture *fixture) {
    kill_store(fixture);
    OK(store_open(&fixture->options, &fixture->store, &fixture->error));
}

static void expect_refusal(Fixture *fixture, const char *part) {
    kill_store(fixture);
    assert_int_equal(store_open(&fixture->options, &fixture->store, &fixture->error), ERR_STORAGE);
    expect_message(fixture, part);
}

static int set_up(void **state) {
    Fixture *fixture = *state = calloc(1, sizeof *fixture);
    strcpy(fixture->root, "/tmp/slotdb-store-XXXXXX");
    assert_non_null(mkdtemp(fixture->root));
    (void)snprintf(fixture->directory, sizeof fixture->directory, "%s/data", fixture->root);
    fixture->options = store_default_options(fixture->directory);
    fixture->options.segment_bytes = SEGMENT_BYTES;
    reopen(fixture);
    return 0;
}

static int remove_one(const char *path, const struct stat *status, int type, struct FTW *place) {
    return remove(path);
}

static int tear_down(void **state) {
    Fixture *fixture = *state;
    kill_store(fixture);
    int result = nftw(fixture->root, remove_one, 4, FTW_DEPTH | FTW_PHYS);
    free(fixture);
    return result;
}

/* With no heap, records reach the store as a follower's do. */
static void commit_unsynced(Fixture *fixture, CommitEntryKind kind, Oid oid, Bytes payload) {
    size_t size = COMMIT_HEADER_SIZE + ENTRY_HEADER_SIZE + payload.size;
    char *record = malloc(size), *entry = record + COMMIT_HEADER_SIZE;
    save_le32(record, (uint32_t)size);
    save_le64(record + 4, store_run_commit(fixture->store) + 1);
    save_le64(record + 12, ANY_NEXT_OID);
    save_le64(entry, (uint64_t)kind << ENTRY_KIND_SHIFT | oid);
    save_le32(entry + 8, (uint32_t)payload.size);
    memcpy(entry + ENTRY_HEADER_SIZE, payload.data, payload.size);
    OK(store_apply(fixture->store, (Bytes){record, size}, &fixture->error));
    free(record);
}

static void commit(Fixture *fixture, CommitEntryKind kind, Oid oid, Bytes payload) {
    commit_unsynced(fixture, kind, oid, payload);
    OK(store_sync_wait(fixture->store, &fixture->error));
    (void)store_work(fixture->store);
}

static void create_many(Fixture *fixture, Oid count) {
    for (Oid oid = 1; oid <= count; oid++) commit(fixture, COMMIT_CREATE, oid, TEXT("\xa3one"));
}

static void expect_bytes(Bytes actual, Bytes expected) {
    assert_int_equal(actual.size, expected.size);
    assert_memory_equal(actual.data, expected.data, expected.size);
}

static void expect_record(Fixture *fixture, Oid oid, Bytes record) {
    StoredEntity entity;
    OK(store_load(fixture->store, oid, &entity, &fixture->error));
    expect_bytes(entity.record, record);
}

static off_t size_of(const Fixture *fixture, const char *name) {
    struct stat status;
    assert_int_equal(stat(path_of(fixture, name), &status), 0);
    return status.st_size;
}

static void flip_byte(const Fixture *fixture, const char *name, off_t offset) {
    int file = open(path_of(fixture, name), O_RDWR);
    unsigned char byte;
    assert_int_equal(pread(file, &byte, 1, offset), 1);
    byte ^= 0x10;
    assert_int_equal(pwrite(file, &byte, 1, offset), 1);
    close(file);
}

/* Flips a bit in every copy of `text`, stale pages included. */
static void damage_text(const Fixture *fixture, Bytes text) {
    size_t size = (size_t)size_of(fixture, TABLE_NAME);
    char *contents = malloc(size);
    FILE *file = fopen(path_of(fixture, TABLE_NAME), "rb");
    assert_int_equal(fread(contents, 1, size, file), size);
    (void)fclose(file);
    for (char *at = contents; (at = memmem(at, size - (size_t)(at - contents), text.data, text.size)); at++)
        flip_byte(fixture, TABLE_NAME, at - contents + 1);
    free(contents);
}

static void changes_come_back_once_and_in_order(void **state) {
    Fixture *fixture = *state;
    commit(fixture, COMMIT_CREATE, 7, TEXT("\x01"));
    commit(fixture, COMMIT_CHANGE, 7, TEXT("\x02"));
    OK(store_sweep_wait(fixture->store, &fixture->error));
    commit(fixture, COMMIT_CHANGE, 7, TEXT("\x03"));
    reopen(fixture);
    assert_int_equal(store_stats(fixture->store).replayed, 1);
    StoredEntity entity;
    OK(store_load(fixture->store, 7, &entity, &fixture->error));
    expect_bytes(entity.record, TEXT("\x01"));
    Bytes change;
    for (char expected = 2; expected <= 3; expected++) {
        assert_true(stored_entity_next_change(&entity, &change));
        expect_bytes(change, (Bytes){&expected, 1});
    }
    assert_false(stored_entity_next_change(&entity, &change));
}

static void after_a_clean_stop_lmdb_alone_holds_everything(void **state) {
    Fixture *fixture = *state;
    create_many(fixture, 3);
    stop(fixture);
    assert_int_equal(unlink(path_of(fixture, FIRST_SEGMENT)), 0);
    reopen(fixture);
    expect_record(fixture, 3, TEXT("\xa3one"));
    commit(fixture, COMMIT_CREATE, 4, TEXT("\x04"));
    reopen(fixture);
    expect_record(fixture, 4, TEXT("\x04"));
    assert_int_equal(store_stats(fixture->store).feed_floor, 3);
}

static void a_second_store_is_locked_out(void **state) {
    Fixture *fixture = *state;
    Store *second;
    assert_int_equal(store_open(&fixture->options, &second, &fixture->error), ERR_CONFLICT);
    expect_message(fixture, "is in use");
}

static void files_are_private(void **state) {
    Fixture *fixture = *state;
    const char *const names[] = {".", TABLE_NAME, "lock.mdb", FIRST_SEGMENT};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct stat status;
        assert_int_equal(stat(path_of(fixture, names[i]), &status), 0);
        assert_int_equal(status.st_mode & (S_IRWXG | S_IRWXO), 0);
    }
}

static void a_bad_last_frame_is_dropped_only_if_it_has_no_receipt(void **state) {
    Fixture *fixture = *state;
    create_many(fixture, 3);
    kill_store(fixture);
    flip_byte(fixture, FIRST_SEGMENT, 3 * DISK_BLOCK + FRAME_HEADER_SIZE);
    expect_refusal(fixture, "the commits after 2 cannot be read, though it was synced up to commit 3");
    flip_byte(fixture, "synced", 0);
    reopen(fixture);
    assert_int_equal(store_run_commit(fixture->store), 2);
}

static void damage_to_any_byte_of_an_earlier_frame_stops_the_start(void **state) {
    Fixture *fixture = *state;
    create_many(fixture, 3);
    kill_store(fixture);
    for (off_t at = 0; at < FRAME_HEADER_SIZE + COMMIT_HEADER_SIZE + ENTRY_HEADER_SIZE + 4; at++) {
        flip_byte(fixture, FIRST_SEGMENT, 2 * DISK_BLOCK + at);
        expect_refusal(fixture,
                       FIRST_SEGMENT " is damaged at byte 8192, so the commits after 1 cannot be read");
        flip_byte(fixture, FIRST_SEGMENT, 2 * DISK_BLOCK + at);
    }
    reopen(fixture);
    assert_int_equal(store_run_commit(fixture->store), 3);
}

static void a_damaged_seal_stops_the_start(void **state) {
    Fixture *fixture = *state;
    create_many(fixture, 16);
    kill_store(fixture);
    flip_byte(fixture, FIRST_SEGMENT, SEGMENT_BYTES - DISK_BLOCK);
    expect_refusal(fixture, "is damaged at byte");
}

static void any_missing_segment_stops_the_start(void **state) {
    Fixture *fixture = *state;
    create_many(fixture, 30);
    kill_store(fixture);
    char aside[PATH_MAX];
    (void)snprintf(aside, sizeof aside, "%s/aside", fixture->root);
    for (uint64_t number = 1; number <= 3; number++) {
        assert_int_equal(rename(path_of(fixture, segment_name(number).text), aside), 0);
        expect_refusal(fixture, "is missing; put it back");
        expect_message(fixture, segment_name(number).text);
        assert_int_equal(rename(aside, path_of(fixture, segment_name(number).text)), 0);
    }
    reopen(fixture);
    assert_int_equal(store_run_commit(fixture->store), 30);
}

static void a_cut_or_altered_segment_stops_the_start(void **state) {
    Fixture *fixture = *state;
    create_many(fixture, 3);
    kill_store(fixture);
    assert_int_equal(truncate(path_of(fixture, FIRST_SEGMENT), 2 * DISK_BLOCK), 0);
    expect_refusal(fixture, "cut short");
    flip_byte(fixture, FIRST_SEGMENT, 50);
    expect_refusal(fixture, "damaged header");
}

static void another_databases_log_is_refused(void **state) {
    Fixture *fixture = *state, *other;
    set_up((void **)&other);
    char foreign[PATH_MAX];
    (void)snprintf(foreign, sizeof foreign, "%s", path_of(other, FIRST_SEGMENT));
    assert_int_equal(rename(foreign, path_of(fixture, FIRST_SEGMENT)), 0);
    tear_down((void **)&other);
    expect_refusal(fixture, "belongs to another database");
}

static void a_cut_empty_or_missing_lmdb_file_stops_the_start(void **state) {
    Fixture *fixture = *state;
    for (Oid oid = 1; oid <= 3000; oid++) commit_unsynced(fixture, COMMIT_CREATE, oid, TEXT("\xa3one"));
    stop(fixture);
    off_t size = size_of(fixture, TABLE_NAME);
    const off_t cuts[] = {size / 2, 2 * DISK_BLOCK, 100, 0};
    for (size_t i = 0; i < COUNT_OF(cuts); i++) {
        assert_int_equal(truncate(path_of(fixture, TABLE_NAME), cuts[i]), 0);
        expect_refusal(fixture, "restore a backup");
        assert_int_equal(size_of(fixture, TABLE_NAME), cuts[i]);
    }
    assert_int_equal(unlink(path_of(fixture, TABLE_NAME)), 0);
    expect_refusal(fixture, "data.mdb is missing");
}

typedef struct {
    MDB_env *env;
    MDB_txn *txn;
    MDB_dbi meta;
} RawTable;

static RawTable raw_begin(const Fixture *fixture) {
    RawTable raw;
    assert_int_equal(mdb_env_create(&raw.env) || mdb_env_set_maxdbs(raw.env, SPACE_COUNT) ||
                         mdb_env_open(raw.env, fixture->directory, 0, 0600) ||
                         mdb_txn_begin(raw.env, NULL, 0, &raw.txn) ||
                         mdb_dbi_open(raw.txn, "meta", 0, &raw.meta),
                     0);
    return raw;
}

/* Gives the size that the file would have with all of its pages. */
static off_t raw_commit(RawTable *raw) {
    MDB_envinfo info;
    assert_int_equal(mdb_txn_commit(raw->txn) || mdb_env_info(raw->env, &info), 0);
    mdb_env_close(raw->env);
    return (off_t)(info.me_last_pgno + 1) * sysconf(_SC_PAGESIZE);
}

static void a_whole_lmdb_file_that_ends_early_opens(void **state) {
    Fixture *fixture = *state;
    create_many(fixture, 1);
    for (int i = 0; i < 8; i++) {
        commit(fixture, COMMIT_WHOLE, 1, TEXT("\x01"));
        OK(store_sweep_wait(fixture->store, &fixture->error));
    }
    stop(fixture);
    RawTable raw = raw_begin(fixture);
    MDB_val key = {1, "x"}, large = {100000, NULL};
    assert_int_equal(
        mdb_put(raw.txn, raw.meta, &key, &large, MDB_RESERVE) || mdb_del(raw.txn, raw.meta, &key, NULL), 0);
    off_t whole_size = raw_commit(&raw);
    assert_true(size_of(fixture, TABLE_NAME) < whole_size);
    reopen(fixture);
    expect_record(fixture, 1, TEXT("\x01"));
}

static void a_newer_format_is_refused_by_name(void **state) {
    Fixture *fixture = *state;
    stop(fixture);
    RawTable raw = raw_begin(fixture);
    assert_int_equal(mdb_put(raw.txn, raw.meta, &(MDB_val){6, "format"}, &(MDB_val){3, "\xcd\x01\x00"}, 0),
                     0);
    raw_commit(&raw);
    expect_refusal(fixture, "is damaged"); /* as the state is still this format's */
    raw = raw_begin(fixture);
    assert_int_equal(mdb_put(raw.txn, raw.meta, &(MDB_val){5, "state"}, &(MDB_val){1, "\x90"}, 0), 0);
    raw_commit(&raw);
    expect_refusal(fixture, "has format 256");
}

/* Writes a state with a good checksum, and gives the one that it replaces. */
static TableState swap_state(Fixture *fixture, const TableState *next) {
    Disk *disk;
    TableRead *table_read;
    TableState old;
    TableTrees trees;
    OK(disk_open(&(DiskOptions){.directory = fixture->directory, .map_bytes = 64 << 20}, &disk,
                 &fixture->error));
    assert_int_equal(disk->table_open(disk, TABLE_NAME, FILE_WRITE), 0);
    assert_int_equal(disk->read_begin(disk, &table_read), 0);
    (void)table_read_state(disk, table_read, &old, &trees); /* it may be a forged one */
    disk->read_end(disk, table_read);
    ByteBuffer batch = {0};
    if (next) assert_true(table_put_state(&batch, next, &trees));
    assert_int_equal(disk->table_write(disk, byte_buffer_bytes(&batch)), 0);
    byte_buffer_deinit(&batch);
    disk_close(disk);
    return old;
}

static void a_state_that_breaks_an_invariant_is_an_error(void **state) {
    Fixture *fixture = *state;
    create_many(fixture, 2);
    stop(fixture);
    TableState sound = swap_state(fixture, NULL), forged[] = {sound, sound, sound, sound, sound};
    forged[0].checkpoint.commit++;
    forged[1].position.offset++;
    forged[2].position.offset = SEGMENT_BYTES;
    forged[3].newest++;
    forged[4].newest++;
    forged[4].position.segment++; /* as if the log had been moved away */
    for (size_t i = 0; i < COUNT_OF(forged); i++) {
        swap_state(fixture, &forged[i]);
        expect_refusal(fixture, "damaged");
    }
    swap_state(fixture, &sound);
    reopen(fixture);
    expect_record(fixture, 2, TEXT("\xa3one"));
}

static void a_changed_record_fails_alone(void **state) {
    Fixture *fixture = *state;
    commit(fixture, COMMIT_CREATE, 1, TEXT("\xa6victim"));
    commit(fixture, COMMIT_CREATE, 2, TEXT("\xa5other"));
    OK(store_sweep_wait(fixture->store, &fixture->error));
    commit(fixture, COMMIT_CHANGE, 1, TEXT("\x01"));
    kill_store(fixture);
    damage_text(fixture, TEXT("victim"));
    for (int start = 0; start < 2; start++) { /* with the change in the log, and after the sweep */
        reopen(fixture);
        StoredEntity entity;
        assert_int_equal(store_load(fixture->store, 1, &entity, &fixture->error), ERR_STORAGE);
        expect_message(fixture, "object 1 is damaged");
        expect_record(fixture, 2, TEXT("\xa5other"));
        stop(fixture);
    }
}

static void a_commit_larger_than_a_segment_comes_back(void **state) {
    Fixture *fixture = *state;
    static char large[20 * SEGMENT_BYTES] = "\xc6";
    commit_unsynced(fixture, COMMIT_CREATE, 1, TEXT("\x01"));
    commit(fixture, COMMIT_CREATE, 2, (Bytes){large, sizeof large});
    reopen(fixture);
    expect_record(fixture, 1, TEXT("\x01"));
    expect_record(fixture, 2, (Bytes){large, sizeof large});
}

static bool count_commit(void *context, const Commit *commit) {
    ++*(uint64_t *)context;
    return true;
}

static void churn(Fixture *fixture, int commits) {
    for (int i = 0; i < commits; i++) {
        commit(fixture, COMMIT_WHOLE, 1 + i % 10, TEXT("\xa3two"));
        if (i % 20 == 0) OK(store_sweep_wait(fixture->store, &fixture->error));
    }
}

static void under_churn_files_stop_growing_and_the_feed_keeps_its_retention(void **state) {
    Fixture *fixture = *state;
    fixture->options.retention_bytes = 2 * SEGMENT_BYTES;
    reopen(fixture);
    churn(fixture, 200);
    off_t table_size = size_of(fixture, TABLE_NAME);
    churn(fixture, 400);
    assert_int_equal(size_of(fixture, TABLE_NAME), table_size);
    assert_in_range(store_stats(fixture->store).log_file_bytes, 3 * SEGMENT_BYTES, 7 * SEGMENT_BYTES);
    stop(fixture);
    reopen(fixture);
    uint64_t floor = store_stats(fixture->store).feed_floor, count = 0;
    OK(store_read_commits(fixture->store, floor, count_commit, &count, &fixture->error));
    assert_int_equal(floor + count, 600);
    assert_in_range(count, 2 * 14, 3 * 14); /* a segment holds 14 frames */
    assert_int_equal(store_read_commits(fixture->store, floor - 1, count_commit, &count, &fixture->error),
                     ERR_GAP);
}

static void a_full_map_fails_the_sweep_and_loses_nothing(void **state) {
    Fixture *fixture = *state;
    static char large[400000] = "\xc6";
    fixture->options.map_bytes = 256 << 10;
    fixture->options.sweep_bytes = DISK_BLOCK; /* the map has a margin of several sweeps */
    reopen(fixture);
    commit(fixture, COMMIT_CREATE, 1, (Bytes){large, sizeof large});
    assert_int_equal(store_finish(fixture->store, &fixture->error), ERR_STORAGE);
    expect_message(fixture, "size limit");
    fixture->options.map_bytes = 4 << 20;
    reopen(fixture);
    stop(fixture);
    reopen(fixture);
    expect_record(fixture, 1, (Bytes){large, sizeof large});
}

static bool count_key(void *context, Bytes key, Bytes value) {
    ++*(int *)context;
    return true;
}

static void system_keys_work_up_to_their_limit(void **state) {
    Fixture *fixture = *state;
    char key[STORE_SYSTEM_KEY_MAX + 1];
    memset(key, 0xff, sizeof key);
    assert_int_equal(
        store_system_put(fixture->store, (Bytes){key, sizeof key}, TEXT("\x01"), &fixture->error), ERR_LIMIT);
    for (int first = 0xfe; first <= 0xff; first++) {
        key[0] = (char)first;
        OK(store_system_put(fixture->store, (Bytes){key, STORE_SYSTEM_KEY_MAX}, TEXT("\x01"),
                            &fixture->error));
    }
    OK(store_commit(fixture->store, 1, &fixture->error));
    stop(fixture);
    reopen(fixture);
    int count = 0;
    OK(store_system_scan(fixture->store, TEXT(""), TEXT(""), count_key, &count, &fixture->error));
    assert_int_equal(count, 2);
}

static void a_snapshot_is_copied_as_of_its_commit(void **state) {
    Fixture *fixture = *state;
    create_many(fixture, 2);
    OK(store_sweep_wait(fixture->store, &fixture->error));
    commit(fixture, COMMIT_FREE, 1, TEXT(""));
    commit(fixture, COMMIT_CREATE, 3, TEXT("\x03"));
    Snapshot *snapshot;
    OK(snapshot_new(fixture->store, &snapshot, &fixture->error));
    churn(fixture, 50);

    SnapshotInfo info;
    OK(snapshot_load(snapshot, &info, &fixture->error));
    strcat(fixture->directory, "-copy");
    StoreBuilder *builder;
    OK(store_builder_new(&fixture->options, &info, false, &builder, &fixture->error));
    for (Oid oid = 0; OK(snapshot_next(snapshot, &oid, &fixture->error)), oid;) {
        StoredEntity entity;
        OK(snapshot_get(snapshot, oid, &entity, &fixture->error));
        OK(store_builder_put(builder, oid, &entity, &fixture->error));
    }
    OK(store_builder_finish(builder, &fixture->error));
    store_builder_free(builder);
    snapshot_free(snapshot);
    assert_int_equal(store_builder_new(&fixture->options, &info, false, &builder, &fixture->error),
                     ERR_CONFLICT);

    reopen(fixture);
    assert_int_equal(store_run_commit(fixture->store), 4);
    assert_int_equal(store_stats(fixture->store).entities, 2);
    expect_record(fixture, 2, TEXT("\xa3one"));
    expect_record(fixture, 3, TEXT("\x03"));
}

static void a_read_only_store_reads_the_log_and_refuses_commits(void **state) {
    Fixture *fixture = *state;
    create_many(fixture, 2);
    fixture->options.read_only = true;
    reopen(fixture);
    expect_record(fixture, 2, TEXT("\xa3one"));
    OK(store_add(fixture->store, COMMIT_FREE, 1, TEXT(""), &fixture->error));
    assert_int_equal(store_commit(fixture->store, 3, &fixture->error), ERR_DENIED);
}

static void a_malformed_commit_record_is_refused(void **state) {
    Fixture *fixture = *state;
    char record[COMMIT_HEADER_SIZE + ENTRY_HEADER_SIZE] = {sizeof record, [4] = 1, [COMMIT_HEADER_SIZE] = 1};
    assert_int_equal(store_apply(fixture->store, (Bytes){record, sizeof record - 1}, &fixture->error),
                     ERR_STORAGE);
    assert_int_equal(store_apply(fixture->store, (Bytes){record, sizeof record}, &fixture->error),
                     ERR_STORAGE);
    record[COMMIT_HEADER_SIZE + 7] = COMMIT_FREE << 4;
    record[4] = 2;
    assert_int_equal(store_apply(fixture->store, (Bytes){record, sizeof record}, &fixture->error), ERR_GAP);
    assert_int_equal(store_run_commit(fixture->store), 0);
}

/* The real disk, with a fork before each read and write. */
static struct {
    Disk real;
    atomic_int checked, inherited;
} forking;

static void look_from_a_child(const char *memory) {
    pid_t child = fork();
    if (child == 0) _exit(msync((void *)memory, DISK_BLOCK, MS_ASYNC) != 0 && errno == ENOMEM ? 0 : 1);
    int ending = 1;
    forking.inherited += child < 0 || waitpid(child, &ending, 0) != child || ending != 0;
    forking.checked++;
}

static int fork_and_read(Disk *disk, int file, uint64_t offset, char *into, size_t size) {
    look_from_a_child(into);
    return forking.real.read(disk, file, offset, into, size);
}

static int fork_and_write(Disk *disk, int file, uint64_t offset, Bytes bytes) {
    look_from_a_child(bytes.data);
    return forking.real.write(disk, file, offset, bytes);
}

static bool count_one(void *count, const Commit *commit) {
    ++*(int *)count;
    return true;
}

/* A backup forks at any moment, which open(2) allows during O_DIRECT I/O only on such memory. */
static void a_forked_process_inherits_no_memory_that_the_disk_is_using(void **state) {
    enum { COMMITS = 3 * SEGMENT_BYTES / DISK_BLOCK }; /* with seals, and segments made in the background */
    Fixture *fixture = *state;
    kill_store(fixture);
    Disk *disk;
    OK(disk_open(&(DiskOptions){.directory = fixture->directory, .map_bytes = 64 << 20}, &disk,
                 &fixture->error));
    forking.real = *disk;
    disk->read = fork_and_read;
    disk->write = fork_and_write;
    fixture->options.disk = disk;
    fixture->options.sync_mode = SYNC_OFF_LOOP;
    reopen(fixture);
    for (Oid oid = 1; oid <= COMMITS; oid++) {
        commit_unsynced(fixture, COMMIT_CREATE, oid, TEXT("\xa3one"));
        OK(store_sync(fixture->store, &fixture->error));
        (void)store_work(fixture->store);
        OK(store_sync_wait(fixture->store, &fixture->error));
    }
    reopen(fixture);
    int count = 0;
    OK(store_read_commits(fixture->store, 0, count_one, &count, &fixture->error));
    kill_store(fixture);
    disk_close(disk);
    assert_int_equal(count, COMMITS);
    assert_true(forking.checked > COMMITS);
    assert_int_equal(forking.inherited, 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(changes_come_back_once_and_in_order),
        TEST(after_a_clean_stop_lmdb_alone_holds_everything),
        TEST(a_second_store_is_locked_out),
        TEST(files_are_private),
        TEST(a_bad_last_frame_is_dropped_only_if_it_has_no_receipt),
        TEST(damage_to_any_byte_of_an_earlier_frame_stops_the_start),
        TEST(a_damaged_seal_stops_the_start),
        TEST(any_missing_segment_stops_the_start),
        TEST(a_cut_or_altered_segment_stops_the_start),
        TEST(another_databases_log_is_refused),
        TEST(a_cut_empty_or_missing_lmdb_file_stops_the_start),
        TEST(a_whole_lmdb_file_that_ends_early_opens),
        TEST(a_newer_format_is_refused_by_name),
        TEST(a_state_that_breaks_an_invariant_is_an_error),
        TEST(a_changed_record_fails_alone),
        TEST(a_commit_larger_than_a_segment_comes_back),
        TEST(under_churn_files_stop_growing_and_the_feed_keeps_its_retention),
        TEST(a_full_map_fails_the_sweep_and_loses_nothing),
        TEST(system_keys_work_up_to_their_limit),
        TEST(a_snapshot_is_copied_as_of_its_commit),
        TEST(a_read_only_store_reads_the_log_and_refuses_commits),
        TEST(a_malformed_commit_record_is_refused),
        TEST(a_forked_process_inherits_no_memory_that_the_disk_is_using),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
