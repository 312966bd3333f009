/* The power-loss simulation: runs the real store on a model disk, with work and faults drawn from a seed, and
 * holds it against a model after every recovery and read. docs/internals/storage.md says what it covers. */
#include "core/base/byte_buffer.h"
#include "core/base/byte_order.h"
#include "tests/sim/model.h"
#include "tests/sim/model_disk.h"
#include "tests/sim/world.h"

#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { STEPS = 800, COMMITS_MAX = STEPS + 2, SNAPSHOTS = 2, ENTRIES_MAX = 6 };
enum { RECORD_MAX = COMMIT_HEADER_SIZE + ENTRIES_MAX * (PAYLOAD_MAX + 100) };

/* A follower gets its commits from elsewhere, and a leader's come back to it later. */
typedef enum { ROLE_ALONE, ROLE_FOLLOWER, ROLE_LEADER, ROLES } Role;

typedef struct {
    uint64_t commits, recoveries, power_losses, faults, sweeps;
} Totals;

typedef struct {
    Role role;
    StoreOptions options;
    Disk *disk;
    Store *store;
    ModelHeap heap;
    Snapshot *snapshots[SNAPSHOTS];
    State history[COMMITS_MAX];
    Bytes proposed[COMMITS_MAX];
    uint64_t run;      /* the last commit made */
    uint64_t possible; /* the last that a recovery may find */
    uint64_t promised; /* the last that a client may have been shown */
    uint64_t agreed;   /* the last that came back to a leader */
    uint64_t faults_at_start;
    Totals *totals;
} Run;

/* ---- Starting and stopping ---- */

static Status propose(void *context, const Commit *commit, Error *error) {
    char *copy = world_allocate(commit->record.size);
    memcpy(copy, commit->record.data, commit->record.size);
    ((Run *)context)->proposed[commit->number] = (Bytes){copy, commit->record.size};
    return STATUS_OK;
}

static void arm_fault(Fault fault) {
    world.countdown[fault] = 1 + below(one_in(2) ? 4 : 30);
}

static void check_recovery(Run *run) {
    uint64_t found = store_run_commit(run->store);
    EXPECT(found >= run->promised, "commit %" PRIu64 " was answered, and recovery ends at %" PRIu64,
           run->promised, found);
    EXPECT(found <= run->possible, "recovery found commit %" PRIu64 ", which was refused or never made",
           found);
    run->run = run->possible = run->promised = run->agreed = found;
    run->heap = (ModelHeap){0};
    run->totals->recoveries++;
    check_store(run->store, &run->heap, &run->history[found]);
}

static void stop(Run *run, bool lose_power) {
    for (size_t i = 0; i < SNAPSHOTS; i++) {
        snapshot_free(run->snapshots[i]);
        run->snapshots[i] = NULL;
    }
    if (run->store) run->totals->sweeps += store_stats(run->store).sweeps;
    store_close(run->store);
    run->store = NULL;
    EXPECT(model_disk_handles(run->disk) == 0, "a file or a read transaction was left open");
    if (lose_power) model_disk_lose_power(run->disk);
    run->totals->power_losses += lose_power;
    world.is_dead = false;
}

static void start(Run *run) {
    for (;;) {
        run->faults_at_start = world.faults;
        Error error;
        if (!store_open(&run->options, &run->store, &error)) break;
        EXPECT(world.faults > run->faults_at_start, "it does not start: %s", error.message);
        stop(run, world.is_dead && one_in(2));
        if (one_in(2)) world.is_full = false;
    }
    StoreHeap heap = model_heap_interface(&run->heap);
    store_set_heap(run->store, &heap);
    if (run->role == ROLE_LEADER) store_set_proposer(run->store, propose, run);
    check_recovery(run);
}

/* A kill leaves unsynced writes for a later power loss to take. */
static void crash(Run *run) {
    world.is_dead = true;
    stop(run, !one_in(3));
    if (one_in(3)) arm_fault((Fault)below(FAULT_KINDS));
    start(run);
}

static void recover_in_place(Run *run) {
    uint64_t faults = world.faults;
    Error error;
    if (!store_recover(run->store, &error)) {
        check_recovery(run);
        return;
    }
    EXPECT(world.faults > faults, "it does not recover: %s", error.message);
    crash(run);
}

static void expect_fault(const Run *run, const Error *error) {
    EXPECT(world.faults > run->faults_at_start, "it failed without a fault: %s", error->message);
}

/* ---- Transactions ---- */

typedef struct {
    State after;
    char record[RECORD_MAX];
    size_t size;
} Draft;

static void draft_add(Draft *draft, CommitEntryKind kind, uint64_t id, Bytes key, Bytes payload) {
    ByteBuffer record = {
        .data = draft->record, .size = draft->size + ENTRY_HEADER_SIZE, .capacity = sizeof draft->record};
    save_le64(draft->record + draft->size, (uint64_t)kind << ENTRY_KIND_SHIFT | id);
    save_le32(draft->record + draft->size + sizeof id, (uint32_t)(key.size + payload.size));
    byte_buffer_put(&record, key);
    byte_buffer_put(&record, payload);
    draft->size = record.size;
}

static void draft_entity(Draft *draft, size_t place) {
    State *state = &draft->after;
    uint64_t number = any_number();
    Oid oid = state->oids[place];
    CommitEntryKind kind = !oid        ? COMMIT_CREATE
                           : one_in(6) ? COMMIT_WHOLE
                           : one_in(8) ? COMMIT_NOTE
                                       : COMMIT_CHANGE;
    if (oid && place != BUILTIN_PLACE && one_in(10)) kind = COMMIT_FREE;
    if (kind == COMMIT_CREATE) {
        state->oids[place] = oid = state->next_oid + (one_in(4) ? below(3000) : 0);
        state->next_oid = oid + 1;
    } else if (kind == COMMIT_FREE) {
        state->oids[place] = 0;
        state->last_freed = oid;
    }
    if (kind != COMMIT_NOTE)
        state->values[place] = kind == COMMIT_CHANGE ? changed(state->values[place], number) : number;
    draft_add(draft, kind, oid, (Bytes){0}, kind == COMMIT_FREE ? (Bytes){0} : payload_of(number));
}

static void draft_system(Draft *draft, size_t index) {
    uint64_t number = one_in(3) ? 0 : any_number();
    draft->after.system[index] = number;
    draft_add(draft, COMMIT_SYSTEM, system_key(index).size, system_key(index),
              number ? payload_of(number) : (Bytes){0});
}

static Status commit_locally(Run *run, Bytes entries, Oid next_oid, Error *error) {
    Status status = STATUS_OK;
    for (CommitEntry entry; !status && commit_next_entry(&entries, &entry);)
        status = entry.kind == COMMIT_SYSTEM
                     ? store_system_put(run->store, entry.key, entry.payload, error)
                     : store_add(run->store, entry.kind, entry.oid, entry.payload, error);
    if (!status) return store_commit(run->store, next_oid, error);
    store_abort(run->store);
    return status;
}

static void update_heap(ModelHeap *heap, const State *before, const State *after) {
    for (size_t place = 0; place < PLACES; place++) {
        Resident *resident = &heap->residents[place];
        if (!after->oids[place] ||
            (after->oids[place] == before->oids[place] && after->values[place] == before->values[place]))
            continue;
        resident->oid = after->oids[place];
        resident->value = after->values[place];
        resident->is_dirty = true;
    }
}

static bool transact(Run *run) {
    static Draft draft;
    const State *before = &run->history[run->run];
    draft.after = *before;
    draft.size = COMMIT_HEADER_SIZE;
    for (uint64_t left = 1 + below(ENTRIES_MAX); left > 0; left--) {
        size_t place = below(one_in(2) ? 4 : PLACES);
        if (run->role != ROLE_FOLLOWER && before->oids[place] &&
            !touch(run->store, &run->heap, before, place))
            return false;
        if (one_in(6))
            draft_system(&draft, below(SYSTEM_KEYS));
        else
            draft_entity(&draft, place);
    }
    save_le32(draft.record, (uint32_t)draft.size);
    save_le64(draft.record + 4, run->run + 1);
    save_le64(draft.record + 12, draft.after.next_oid);
    Bytes record = {draft.record, draft.size}, entries = bytes_after(record, COMMIT_HEADER_SIZE);
    draft.after.record_hash = entries_hash(entries);

    Error error;
    if (run->role == ROLE_FOLLOWER ? store_apply(run->store, record, &error)
                                   : commit_locally(run, entries, draft.after.next_oid, &error)) {
        expect_fault(run, &error);
        return false;
    }
    if (run->role != ROLE_FOLLOWER) update_heap(&run->heap, before, &draft.after);
    run->history[++run->run] = draft.after;
    if (run->role != ROLE_LEADER) run->possible = run->run;
    run->totals->commits++;
    return true;
}

static void agree(Run *run, uint64_t last) {
    Error error;
    while (run->role == ROLE_LEADER && run->agreed < last) {
        if (store_apply(run->store, run->proposed[run->agreed + 1], &error)) {
            expect_fault(run, &error);
            return;
        }
        run->possible = ++run->agreed;
    }
}

/* ---- Steps ---- */

static void sync_log(Run *run) {
    agree(run, run->agreed + below(run->run - run->agreed + 1));
    Error error;
    if (store_sync(run->store, &error)) expect_fault(run, &error);
}

static bool finish(Run *run) {
    agree(run, run->run);
    Error error;
    Status status = store_finish(run->store, &error);
    if (status) expect_fault(run, &error);
    run->promised = store_durable_commit(run->store);
    for (size_t place = 0; place < PLACES && !status; place++)
        EXPECT(!run->heap.residents[place].is_dirty && !run->heap.residents[place].is_flushing,
               "a sweep left an entity dirty");
    return !status;
}

static void restart_cleanly(Run *run) {
    bool is_stopped = finish(run);
    stop(run, one_in(2));
    if (is_stopped && one_in(2)) model_disk_delete_log(run->disk);
    start(run);
}

static void use_snapshot(Run *run) {
    Snapshot **snapshot = &run->snapshots[below(SNAPSHOTS)];
    Error error;
    if (!*snapshot) {
        if (snapshot_new(run->store, snapshot, &error)) expect_fault(run, &error);
        return;
    }
    check_snapshot(*snapshot, run->history);
    snapshot_free(*snapshot);
    *snapshot = NULL;
}

static void read_or_evict(Run *run) {
    size_t place = below(PLACES);
    Resident *resident = &run->heap.residents[place];
    if (resident->oid && !resident->is_dirty && !resident->is_flushing)
        *resident = (Resident){0};
    else if (run->history[run->run].oids[place])
        (void)touch(run->store, &run->heap, &run->history[run->run], place);
}

static void take_rare_step(Run *run) {
    switch (below(16)) {
    case 0: crash(run); break;
    case 1: restart_cleanly(run); break;
    case 2: recover_in_place(run); break;
    case 3: world.is_full = !world.is_full && one_in(2); break;
    case 4: world.now_us += 2000 * (uint64_t)STORE_RETRY_MS; break;
    case 5: (void)store_sweep_request(run->store); break;
    case 6: check_store(run->store, &run->heap, &run->history[run->run]); break;
    case 7: check_feed(run->store, run->history); break;
    case 8:
    case 9: use_snapshot(run); break;
    case 10:
    case 11: arm_fault(FAULT_CRASH); break;
    case 12: world.is_full = false; break;
    default: arm_fault((Fault)below(FAULT_KINDS));
    }
}

static void take_step(Run *run, uint64_t rarity) {
    switch (one_in(rarity) ? 0 : 1 + below(8)) {
    case 0: take_rare_step(run); break;
    case 1:
    case 2: (void)transact(run); break;
    case 3:
    case 4: sync_log(run); break;
    case 5: model_disk_run_job(run->disk); break;
    case 6: read_or_evict(run); break;
    default: (void)store_work(run->store);
    }
    run->promised = store_durable_commit(run->store);
    if (world.is_dead)
        crash(run);
    else if (store_is_broken(run->store))
        recover_in_place(run);
}

/* Once the faults end, everything must work again, and the log must shrink to its retention. */
static void end_calmly(Run *run) {
    calm_down();
    world.is_dead = true;
    stop(run, true);
    start(run);
    EXPECT(transact(run) && finish(run), "it does not work again");
    check_feed(run->store, run->history);
    uint64_t kept = model_disk_log_bytes(run->disk);
    EXPECT(kept <= run->options.retention_bytes + run->options.segment_bytes + 4 * (uint64_t)RECORD_MAX,
           "the log keeps %" PRIu64 " bytes", kept);
    stop(run, true);
    model_disk_delete_log(run->disk);
    start(run);
    stop(run, false);
}

static void simulate(uint64_t seed, Totals *totals) {
    world_begin(seed);
    Run *run = world_allocate(sizeof *run);
    run->totals = totals;
    run->role = one_in(2) ? ROLE_ALONE : (Role)below(ROLES);
    run->history[0] = (State){.oids = {[BUILTIN_PLACE] = BUILTIN_OID}, .next_oid = BUILTIN_OID + 1};
    run->disk = model_disk_new();
    run->options = store_default_options("sim");
    run->options.environment = &world.environment;
    run->options.disk = run->disk;
    run->options.segment_bytes = (4 + below(24)) * DISK_BLOCK;
    run->options.sweep_bytes = (uint64_t)500 << below(8);
    run->options.retention_bytes = below(3) * run->options.segment_bytes;
    run->options.sync_mode = (SyncMode)below(SYNC_OFF_LOOP + 1);
    if (one_in(2)) arm_fault((Fault)below(FAULT_KINDS));
    start(run);
    uint64_t rarity = 4 + below(20);
    for (int step = 0; step < STEPS; step++) take_step(run, rarity);
    end_calmly(run);
    totals->faults += world.faults;
    world_end();
}

int main(int count, char **arguments) {
    static const struct option flags[] = {{"first", required_argument, NULL, 'f'},
                                          {"seeds", required_argument, NULL, 's'},
                                          {"without-log-sync", no_argument, NULL, 'w'},
                                          {0}};
    uint64_t first = 1, seeds = 100;
    for (int flag; (flag = getopt_long(count, arguments, "", flags, NULL)) != -1;) {
        if (flag == 'f') first = strtoull(optarg, NULL, 10);
        if (flag == 's') seeds = strtoull(optarg, NULL, 10);
        if (flag == 'w') without_log_sync = true;
        if (flag == '?') {
            (void)fputs("usage: slotdb-sim [--first SEED] [--seeds COUNT] [--without-log-sync]\n", stderr);
            return 2;
        }
    }
    Totals totals = {0};
    for (uint64_t seed = first; seed < first + seeds; seed++) simulate(seed, &totals);
    printf("%" PRIu64 " seeds passed: %" PRIu64 " commits, %" PRIu64 " sweeps, %" PRIu64
           " failed calls, %" PRIu64 " power losses, %" PRIu64 " recoveries\n",
           seeds, totals.commits, totals.sweeps, totals.faults, totals.power_losses, totals.recoveries);
    return 0;
}
