/* store/history and store/transfer on the real disk, beside a model that keeps every state. tests/sim covers
 * crashes and faults, and tests/server/test_history.py the requests. */
#include "tests/unit/unit.h"

#include "core/base/byte_order.h"
#include "store/history/forget.h"
#include "store/internal.h"
#include "store/transfer/transfer.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

#define OK(call)                                                                                             \
    do {                                                                                                     \
        if (call) fail_msg("%s", world.error.message);                                                       \
    } while (0)
#define DAY_NS (86400 * NS_PER_SECOND)

enum { FIRST_ID = 2000, IDS = 40, COMMITS_MAX = 1500, TIME_STEP_US = 10, FILLER_BYTES = 300 };

/* A record is a number, and a change adds one to it. 0 is no entity. */
typedef struct {
    uint32_t values[IDS];
    bool touched[IDS];
    uint32_t tombstone; /* the value of a system key that has a past */
} State;

static struct {
    char root[64], directory[80];
    StoreOptions options;
    Store *store;
    Error error;
    State states[COMMITS_MAX + 1];
    unsigned seed;
    uint64_t pin; /* for the next commit to set, if it is not UINT64_MAX */
} world;

static unsigned below(unsigned limit) {
    return (unsigned)rand_r(&world.seed) % limit;
}

static void reopen(void) {
    store_close(world.store);
    OK(store_open(&world.options, &world.store, &world.error));
}

static int set_up(void **state) {
    memset(&world, 0, sizeof world);
    world.pin = UINT64_MAX;
    strcpy(world.root, "/tmp/slotdb-history-XXXXXX");
    assert_non_null(mkdtemp(world.root));
    (void)snprintf(world.directory, sizeof world.directory, "%s/data", world.root);
    world.options = store_default_options(world.directory);
    world.options.sweep_bytes = 8 << 10;
    world.options.history_volume_bytes = 20 << 10;
    reopen();
    return 0;
}

static int remove_file(const char *path, const struct stat *status, int type, struct FTW *place) {
    return remove(path);
}

static int tear_down(void **state) {
    store_close(world.store);
    return nftw(world.root, remove_file, 2, FTW_DEPTH);
}

/* ---- Writing ---- */

typedef struct {
    char bytes[5 + FILLER_BYTES];
} Record;

static Bytes record_of(Record *record, uint32_t value) {
    *record = (Record){{'\xce'}};
    save_be32(record->bytes + 1, value);
    return (Bytes){record->bytes, 5 + value % FILLER_BYTES};
}

static void add_entry(ByteBuffer *record, CommitEntryKind kind, uint64_t id, Bytes key, Bytes payload) {
    char header[ENTRY_HEADER_SIZE];
    save_le64(header, (uint64_t)kind << ENTRY_KIND_SHIFT | id);
    save_le32(header + 8, (uint32_t)(key.size + payload.size));
    byte_buffer_append(record, header, sizeof header);
    byte_buffer_append(record, key.data, key.size);
    byte_buffer_append(record, payload.data, payload.size);
}

static void add_system(ByteBuffer *record, const char *key, Bytes value) {
    add_entry(record, COMMIT_SYSTEM, strlen(key), bytes_of(key), value);
}

static void touch(ByteBuffer *record, State *state, size_t index) {
    uint32_t *value = &state->values[index];
    CommitEntryKind kind = !*value ? COMMIT_CREATE : below(4) ? COMMIT_CHANGE : COMMIT_WHOLE + below(4);
    if (kind == COMMIT_CREATE || kind == COMMIT_WHOLE) *value = 1 + below(1000000);
    *value = kind == COMMIT_FREE ? 0 : *value + (kind == COMMIT_CHANGE);
    state->touched[index] = true;
    Record payload;
    add_entry(record, kind, FIRST_ID + index, (Bytes){0},
              record_of(&payload, kind == COMMIT_CHANGE ? 0 : *value));
}

/* With no heap, records reach the store as a follower's do. */
static void commit_at_random(void) {
    uint64_t number = store_run_commit(world.store) + 1;
    State *state = &world.states[number];
    *state = state[-1];
    memset(state->touched, 0, sizeof state->touched);
    ByteBuffer record = {0};
    byte_buffer_append(&record, (char[COMMIT_HEADER_SIZE]){0}, COMMIT_HEADER_SIZE);
    for (size_t i = below(IDS); i < IDS; i += 1 + below(IDS)) touch(&record, state, i);
    Record value;
    if (below(20) == 0) {
        state->tombstone = below(2) ? (uint32_t)number : 0;
        add_system(&record, "condemned/1",
                   state->tombstone ? record_of(&value, state->tombstone) : (Bytes){0});
    }
    add_system(&record, below(2) ? "user/ada" : "key/ada/1", record_of(&value, (uint32_t)number));
    char pin[9] = {'\xcf'};
    save_be64(pin + 1, world.pin);
    if (world.pin != UINT64_MAX) add_system(&record, "history/pin", (Bytes){pin, world.pin ? sizeof pin : 0});
    world.pin = UINT64_MAX;
    add_entry(&record, COMMIT_STAMP, number * TIME_STEP_US, (Bytes){0}, bytes_of("\xa0\xa0"));
    save_le32(record.data, (uint32_t)record.size);
    save_le64(record.data + 4, number);
    save_le64(record.data + 12, FIRST_ID + IDS);
    OK(store_apply(world.store, byte_buffer_bytes(&record), &world.error));
    byte_buffer_deinit(&record);
}

static void commit_many(size_t count) {
    for (size_t i = 1; i <= count; i++) {
        commit_at_random();
        if (i % 5 && i < count) continue;
        OK(store_sync_wait(world.store, &world.error));
        (void)store_work(world.store);
    }
}

static void sweep(void) {
    OK(store_sweep_wait(world.store, &world.error));
    (void)store_work(world.store);
}

/* ---- Checking ---- */

static uint32_t value_of(StoredEntity entity) {
    uint32_t value = load_be32(entity.record.data + 1);
    for (Bytes change; stored_entity_next_change(&entity, &change);) value++;
    return value;
}

static uint32_t value_or_zero(Status status, const StoredEntity *entity) {
    if (status != ERR_NOT_FOUND) OK(status);
    return status ? 0 : value_of(*entity);
}

static bool note_system_entry(void *tombstone, Bytes key, Bytes value) {
    assert_false(bytes_have_prefix(key, bytes_of("key/")));
    Bytes present;
    if (bytes_have_prefix(key, bytes_of("condemned/"))) {
        *(uint32_t *)tombstone = load_be32(value.data + 1);
    } else if (bytes_have_prefix(key, bytes_of("user/"))) {
        OK(store_system_get(world.store, key, &present, &world.error));
        assert_int_equal(bytes_compare(value, present), 0);
    }
    return true;
}

static void expect_state(HistoryReader *reader, uint64_t commit) {
    const State *state = &world.states[commit];
    Snapshot *snapshot;
    SnapshotInfo info;
    OK(history_snapshot(reader, commit, &snapshot, &world.error));
    OK(snapshot_load(snapshot, &info, &world.error));
    uint64_t count = 0;
    Oid listed = 0;
    for (size_t i = 0; i < IDS; i++) {
        StoredEntity entity;
        Status status = snapshot_get(snapshot, FIRST_ID + i, &entity, &world.error);
        assert_int_equal(value_or_zero(status, &entity), state->values[i]);
        if (!state->values[i]) continue;
        OK(snapshot_next(snapshot, &listed, &world.error));
        assert_int_equal(listed, FIRST_ID + i);
        count++;
    }
    OK(snapshot_next(snapshot, &listed, &world.error));
    assert_int_equal(listed, 0);
    assert_int_equal(info.entities, count);
    uint32_t tombstone = 0;
    OK(snapshot_system_scan(snapshot, bytes_of(""), bytes_of(""), note_system_entry, &tombstone,
                            &world.error));
    assert_int_equal(tombstone, state->tombstone);
    snapshot_free(snapshot);
}

static HistoryReader *new_reader(void) {
    HistoryReader *reader;
    OK(history_reader_new(world.store, &reader, &world.error));
    return reader;
}

/* Gives the oldest commit. */
static uint64_t expect_kept_states(void) {
    HistoryReader *reader = new_reader();
    uint64_t oldest = history_oldest(reader);
    for (uint64_t commit = oldest; commit <= history_newest(reader); commit++) expect_state(reader, commit);
    Snapshot *snapshot;
    if (oldest) assert_int_equal(history_snapshot(reader, oldest - 1, &snapshot, &world.error), ERR_GAP);
    OK(history_check(reader, &world.error));
    history_reader_free(reader);
    return oldest;
}

/* ---- The tests ---- */

static void every_state_is_kept_across_sweeps_restarts_and_compaction(void **state) {
    for (int round = 0; round < 6; round++) {
        commit_many(100 + below(50));
        assert_int_equal(expect_kept_states(), 0);
        if (round % 3 == 2) {
            store_close(world.store);
            world.store = NULL;
            OK(store_compact(&world.options, &world.error));
        }
        if (round % 3) reopen();
    }
    assert_int_equal(expect_kept_states(), 0);
    assert_true(history_stats(world.store).files > 3);
}

/* Most ids are given out by the first commit, and stored only by later ones. */
static void a_state_lacks_the_rows_that_an_unfinished_sweep_has_added(void **state) {
    commit_many(1);
    sweep();
    for (int i = 0; i < 20; i++) commit_at_random();
    OK(store_sync_wait(world.store, &world.error));
    uint64_t ticket = store_sweep_request(world.store);
    while (!store_sweep_is_over(world.store, ticket, &world.error)) {
        (void)store_work_a_step(world.store);
        HistoryReader *reader = new_reader();
        expect_state(reader, 1);
        history_reader_free(reader);
    }
}

static void no_log_is_counted_from_before_its_first_segment(void **state) {
    commit_many(10);
    const Log *log = &world.store->log;
    LogPosition gone = {.segment = log->segments.items[0].header.number - 1, .offset = 2 * DISK_BLOCK};
    assert_int_equal(log_space_since(log, gone), log->tail.offset);
}

typedef struct {
    const CommitRange *range;
    uint64_t at;
} Expected;

static bool is_wanted(const CommitRange *range, uint64_t commit) {
    bool is_touched = range->id_count == 0;
    for (size_t i = 0; i < range->id_count; i++)
        is_touched |= world.states[commit].touched[range->ids[i] - FIRST_ID];
    return is_touched;
}

static uint64_t next_wanted(Expected *expected) {
    const CommitRange *range = expected->range;
    do {
        expected->at += range->is_newest_first ? -1 : 1;
        if (expected->at <= range->after || expected->at > range->last) return 0;
    } while (!is_wanted(range, expected->at));
    return expected->at;
}

static bool expect_commit(void *expected, const Commit *commit) {
    CommitStamp stamp;
    assert_int_equal(commit->number, next_wanted(expected));
    assert_int_equal(commit->next_oid, FIRST_ID + IDS);
    assert_true(commit_stamp(commit, &stamp));
    assert_int_equal(stamp.time_us, commit->number * TIME_STEP_US);
    return true;
}

static void commits_come_by_range_and_by_id_in_both_directions(void **state) {
    commit_many(600);
    HistoryReader *reader = new_reader();
    for (int i = 0; i < 300; i++) {
        Oid ids[] = {FIRST_ID + below(IDS), FIRST_ID + below(IDS), FIRST_ID + below(IDS)};
        CommitRange range = {below(600), below(601), below(2), ids, below(4)};
        Expected expected = {&range, range.is_newest_first ? range.last + 1 : range.after};
        OK(history_commits(reader, &range, expect_commit, &expected, &world.error));
        assert_int_equal(next_wanted(&expected), 0);
    }
    history_reader_free(reader);
}

static void an_entity_is_known_before_each_commit_and_as_it_last_was(void **state) {
    commit_many(400);
    HistoryReader *reader = new_reader();
    ByteBuffer memory = {0};
    StoredEntity entity;
    for (size_t i = 0; i < IDS; i++) {
        uint32_t last = 0;
        for (uint64_t commit = 0; commit <= 400; commit++) {
            Status status = history_entity(reader, FIRST_ID + i, commit, &memory, &entity, &world.error);
            assert_int_equal(value_or_zero(status, &entity), world.states[commit].values[i]);
            if (!status) last = value_of(entity);
            status = history_last_entity(reader, FIRST_ID + i, commit, &memory, &entity, &world.error);
            assert_int_equal(value_or_zero(status, &entity), last);
        }
    }
    byte_buffer_deinit(&memory);
    history_reader_free(reader);
}

static Status is_after(void *sought_us, uint64_t commit, uint64_t time_us, bool *is_later, Error *error) {
    *is_later = time_us > *(uint64_t *)sought_us;
    return STATUS_OK;
}

static void a_time_gives_the_last_commit_up_to_it(void **state) {
    world.options.history_bytes = 128 << 10;
    reopen();
    commit_many(1000);
    HistoryReader *reader = new_reader();
    assert_true(history_oldest(reader) > 0);
    for (uint64_t time_us = 1; time_us < 1010 * TIME_STEP_US; time_us += 3) {
        uint64_t expected = time_us / TIME_STEP_US < 1000 ? time_us / TIME_STEP_US : 1000, found;
        Status status = history_search(reader, is_after, &time_us, &found, &world.error);
        assert_int_equal(status, expected < history_oldest(reader) ? ERR_GAP : STATUS_OK);
        if (!status) assert_int_equal(found, expected);
    }
    history_reader_free(reader);
}

static void history_stays_within_its_size(void **state) {
    world.options.history_bytes = 128 << 10;
    reopen();
    for (int round = 0; round < 10; round++) {
        commit_many(100);
        sweep();
        assert_true(history_stats(world.store).bytes <= world.options.history_bytes);
    }
    assert_in_range(expect_kept_states(), 1, 900);
}

static void history_goes_by_the_age_clock_and_never_early(void **state) {
    for (uint64_t day = 1; day <= 20; day++) {
        history_tick(world.store, day * DAY_NS);
        commit_many(10);
        history_tick(world.store, day * DAY_NS + 1);
        history_tick(world.store, (day + 1) * DAY_NS - 1); /* which asks for a sweep */
        while (store_stats(world.store).checkpoint < 10 * day) (void)store_work(world.store);
        (void)store_work(world.store);
        uint64_t oldest = expect_kept_states();
        assert_in_range(oldest, day > 8 ? 10 * (day - 8) : 0, day > 6 ? 10 * (day - 6) : 0);
        if (day % 6 == 0) reopen();
    }
    history_tick(world.store, 28 * DAY_NS);
    (void)store_work(world.store);
    assert_int_equal(history_stats(world.store).files, 0);
    assert_int_equal(expect_kept_states(), 200);
}

static void a_pinned_commit_outlasts_the_limits_and_restarts(void **state) {
    world.options.history_bytes = 0;
    reopen();
    commit_many(200);
    assert_int_equal(expect_kept_states(), 200);
    world.pin = 200;
    commit_many(300);
    reopen();
    commit_many(300);
    sweep();
    assert_in_range(expect_kept_states(), 100, 200);
    assert_int_equal(forget_begin(world.store, 201, &(RecordMerger){0}, &world.error), ERR_CONFLICT);
    world.pin = 0;
    commit_many(1);
    assert_int_equal(history_stats(world.store).files, 0);
    assert_int_equal(expect_kept_states(), 801);
}

static void the_pin_is_read_back(void **state) {
    uint64_t pinned;
    commit_many(3);
    OK(history_pin(world.store, 3, &world.error));
    OK(store_commit(world.store, FIRST_ID + IDS, &world.error));
    sweep();
    reopen();
    OK(history_pinned(world.store, &pinned, &world.error));
    assert_int_equal(pinned, 3);
}

static void a_time_without_history_leaves_no_earlier_state(void **state) {
    commit_many(100);
    sweep();
    world.options.history_seconds = 0;
    reopen();
    commit_many(100);
    sweep();
    world.options.history_seconds = 1000;
    reopen();
    commit_many(100);
    assert_int_equal(expect_kept_states(), 200);
}

static Status open_merger(void *snapshot_out, Snapshot *snapshot, Error *error) {
    *(Snapshot **)snapshot_out = snapshot;
    return STATUS_OK;
}

static Status merge(void *snapshot, Oid oid, Bytes *out, Error *error) {
    static Record record;
    StoredEntity entity;
    Status status = snapshot_get(*(Snapshot **)snapshot, oid, &entity, error);
    if (!status) *out = record_of(&record, value_of(entity));
    return status;
}

static void close_merger(void *snapshot) {
}

static void forgetting_keeps_exactly_the_later_states(void **state) {
    Snapshot *snapshot;
    RecordMerger merger = {(void *)&snapshot, open_merger, merge, close_merger};
    for (uint64_t before = 0; before < 700;) {
        commit_many(90);
        before += 1 + below((unsigned)(store_run_commit(world.store) - before));
        OK(forget_begin(world.store, before, &merger, &world.error));
        for (int turn = 0; !forget_step(world.store, &world.error); turn++) {
            if (turn < 8) commit_many(1);
            (void)store_work(world.store);
        }
        OK(world.error.status);
        assert_int_equal(expect_kept_states(), before);
        if (below(2)) continue;
        reopen();
        assert_int_equal(expect_kept_states(), before);
    }
}

/* A heap gives a sweep rows that are newer than the sweep. So a volume that begins in its middle may have an
 * oldest commit that lies in the next volume. There is no heap here, so the test sets that commit. */
static void forgetting_replaces_no_volume_that_still_grows(void **state) {
    Snapshot *snapshot;
    RecordMerger merger = {(void *)&snapshot, open_merger, merge, close_merger};
    History *history = &world.store->history;
    commit_many(5);
    OK(forget_begin(world.store, 3, &merger, &world.error));
    while (history->closed_number == 0) {
        (void)store_work(world.store);
        assert_false(forget_step(world.store, &world.error));
    }
    commit_many(5);
    sweep();
    assert_int_equal(history->volumes.count, 2);
    history->volumes.items[0].header.oldest = 7;
    while (!forget_step(world.store, &world.error)) (void)store_work(world.store);
    OK(world.error.status);
    commit_many(5);
    sweep();
    reopen();
    assert_int_equal(expect_kept_states(), 7);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

/* ---- Copies ---- */

typedef struct {
    char directory[96];
    StoreOptions options;
    Store *store;
    TransferSink *sink;
    uint64_t lineage;
} Receiver;

static void restart_receiver(Receiver *receiver) {
    transfer_sink_free(receiver->sink);
    store_close(receiver->store);
    (void)snprintf(receiver->directory, sizeof receiver->directory, "%s/receiver", world.root);
    receiver->options = world.options;
    receiver->options.directory = receiver->directory;
    OK(store_open(&receiver->options, &receiver->store, &world.error));
    OK(transfer_sink_new(receiver->store, &receiver->sink, &world.error));
}

/* Sends a new stream until it is whole, or has brought or named this many rows. The sender commits meanwhile.
 */
static TransferProgress stream_to(Receiver *receiver, uint64_t most_rows, size_t commits_per_read) {
    ByteBuffer bytes = {0};
    Snapshot *snapshot;
    TransferSource *source;
    TransferProgress progress = {0};
    OK(transfer_sink_wish(receiver->sink, &bytes, &world.error));
    OK(snapshot_new(world.store, &snapshot, &world.error));
    OK(transfer_source_new(world.store, snapshot, receiver->lineage, byte_buffer_bytes(&bytes), &source,
                           &world.error));
    while (!progress.is_whole && progress.rows + progress.kept_rows < most_rows) {
        byte_buffer_clear(&bytes);
        OK(transfer_source_read(source, 1 + below(commits_per_read ? 8000 : 3000), &bytes, &world.error));
        transfer_source_let_go(source);
        OK(transfer_sink_write(receiver->sink, byte_buffer_bytes(&bytes), &world.error));
        progress = transfer_sink_progress(receiver->sink);
        commit_many(commits_per_read);
    }
    transfer_source_free(source);
    byte_buffer_deinit(&bytes);
    return progress;
}

static bool list_system_entry(void *listing, Bytes key, Bytes value) {
    return byte_buffer_append(listing, key.data, key.size) &&
           byte_buffer_append(listing, value.data, value.size);
}

static ByteBuffer list_system(void) {
    ByteBuffer listing = {0};
    OK(store_system_scan(world.store, bytes_of(""), bytes_of(""), list_system_entry, &listing, &world.error));
    return listing;
}

/* Makes the receiver the store under test. */
static void go_on_with_copy(Receiver *receiver) {
    OK(transfer_sink_finish(receiver->sink, &world.error));
    transfer_sink_free(receiver->sink);
    OK(store_replace(receiver->store, TRANSFER_DIRECTORY, &world.error));
    store_close(receiver->store);
    store_close(world.store);
    world.store = NULL;
    assert_int_equal(nftw(world.directory, remove_file, 2, FTW_DEPTH), 0);
    assert_int_equal(rename(receiver->directory, world.directory), 0);
    reopen();
    transfer_discard(world.store);
}

static void a_copy_has_every_state_however_often_it_breaks_off(void **state) {
    uint64_t kept_rows = 0;
    for (int round = 0; round < 8; round++) {
        Receiver receiver = {0};
        commit_many(20 + below(20));
        restart_receiver(&receiver);
        for (int breaks = 0; breaks < 4; breaks++) {
            kept_rows += stream_to(&receiver, below(2) ? UINT64_MAX : 1 + below(IDS), 0).kept_rows;
            commit_many(below(16));
            if (below(3) == 0) sweep();
            if (below(3) == 0) reopen();
            if (below(3) == 0) restart_receiver(&receiver);
        }
        assert_true(stream_to(&receiver, UINT64_MAX, 0).is_whole);
        ByteBuffer sent = list_system();
        uint64_t commit = store_run_commit(world.store);
        go_on_with_copy(&receiver);
        ByteBuffer received = list_system();
        assert_int_equal(bytes_compare(byte_buffer_bytes(&sent), byte_buffer_bytes(&received)), 0);
        assert_int_equal(store_run_commit(world.store), commit);
        assert_int_equal(expect_kept_states(), 0);
        byte_buffer_deinit(&sent);
        byte_buffer_deinit(&received);
    }
    assert_true(kept_rows > IDS);
}

static void a_copy_drops_a_system_entry_that_was_removed_since_the_break(void **state) {
    Receiver receiver = {0};
    Bytes value;
    while (!world.states[store_run_commit(world.store)].tombstone) commit_many(1);
    restart_receiver(&receiver);
    assert_true(stream_to(&receiver, UINT64_MAX, 0).is_whole);
    while (world.states[store_run_commit(world.store)].tombstone) commit_many(1);
    assert_true(stream_to(&receiver, UINT64_MAX, 0).is_whole);
    go_on_with_copy(&receiver);
    assert_int_equal(store_system_get(world.store, bytes_of("condemned/1"), &value, &world.error),
                     ERR_NOT_FOUND);
}

static void a_copy_builds_on_no_other_lineage_and_takes_the_history_that_is_left(void **state) {
    Receiver receiver = {0};
    world.options.history_bytes = 64 << 10;
    reopen();
    commit_many(400);
    restart_receiver(&receiver);
    (void)stream_to(&receiver, IDS / 2, 0);
    receiver.lineage++;
    uint64_t oldest = history_stats(world.store).oldest;
    TransferProgress progress = stream_to(&receiver, UINT64_MAX, 10);
    assert_int_equal(progress.kept_rows, 0);
    assert_true(history_stats(world.store).oldest > oldest);
    go_on_with_copy(&receiver);
    assert_int_equal(store_run_commit(world.store), progress.commit);
    assert_in_range(expect_kept_states(), oldest, progress.commit);
}

static void a_copy_of_a_store_without_history_has_the_present(void **state) {
    Receiver receiver = {0};
    world.options.history_bytes = 0;
    reopen();
    commit_many(60);
    world.options.history_bytes = HISTORY_BYTES_DEFAULT;
    restart_receiver(&receiver);
    assert_int_equal(stream_to(&receiver, UINT64_MAX, 0).history_files, 0);
    go_on_with_copy(&receiver);
    commit_many(60);
    assert_int_equal(expect_kept_states(), 60);
}

static void runs_of_ids_merge_as_one_sort_would(void **state) {
    IdRuns runs = {0};
    IdPairs all = {0};
    uint64_t random = 1;
    /* Few ids and long blocks, so that a pair repeats within a run and across two. */
    for (uint32_t i = 0; i < 5 * ID_RUN_PAIRS + 7; i++) {
        random = random * 6364136223846793005U + 1;
        IdPair pair = {.oid = (random >> 54) << (i % 3 ? 0 : 40), .place = i / 3000};
        assert_true(id_runs_add(&runs, pair) && id_pairs_add(&all, pair));
    }
    assert_true(id_runs_close(&runs) && id_pairs_sort(&all));
    IdPair taken[100];
    size_t seen = 0;
    for (size_t count; (count = id_runs_take(&runs, taken, COUNT_OF(taken))) > 0; seen += count) {
        assert_true(seen + count <= all.count);
        assert_memory_equal(taken, all.items + seen, count * sizeof *taken);
    }
    assert_int_equal(seen, all.count);
    id_runs_deinit(&runs);
    array_deinit(&all);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(every_state_is_kept_across_sweeps_restarts_and_compaction),
        TEST(a_state_lacks_the_rows_that_an_unfinished_sweep_has_added),
        TEST(no_log_is_counted_from_before_its_first_segment),
        TEST(commits_come_by_range_and_by_id_in_both_directions),
        TEST(an_entity_is_known_before_each_commit_and_as_it_last_was),
        TEST(runs_of_ids_merge_as_one_sort_would),
        TEST(a_time_gives_the_last_commit_up_to_it),
        TEST(history_stays_within_its_size),
        TEST(history_goes_by_the_age_clock_and_never_early),
        TEST(a_pinned_commit_outlasts_the_limits_and_restarts),
        TEST(the_pin_is_read_back),
        TEST(forgetting_replaces_no_volume_that_still_grows),
        TEST(a_time_without_history_leaves_no_earlier_state),
        TEST(forgetting_keeps_exactly_the_later_states),
        TEST(a_copy_has_every_state_however_often_it_breaks_off),
        TEST(a_copy_drops_a_system_entry_that_was_removed_since_the_break),
        TEST(a_copy_builds_on_no_other_lineage_and_takes_the_history_that_is_left),
        TEST(a_copy_of_a_store_without_history_has_the_present),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
