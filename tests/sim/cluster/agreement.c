#include "tests/sim/cluster/agreement.h"

#include "server/engine/keys.h"
#include "server/engine/tools/tools.h"
#include "store/rounds.h"
#include "tests/sim/cluster/clients.h"
#include "tests/sim/cluster/nemesis.h"
#include "tests/sim/cluster/raft_rules.h"

#include <inttypes.h>
#include <sys/param.h>
#include <xxhash.h>

enum { COMMITS_MAX = 1 << 14 };

static uint64_t agreed;
static uint64_t hashes[COMMITS_MAX]; /* by number; 0 until a node has been seen to have that commit */
static int last_leader;
static struct {
    uint64_t agreed_index, term;
    bool has_lost_vote; /* with its file, and has no new file yet */
} kept[MACHINES + 1];   /* by each machine, as of its last turn or start */

uint64_t agreement_commit(void) {
    return agreed;
}

void agreement_forgive(const Machine *machine) {
    raft_rules_forgive(machine->id, kept[machine->id].term + 1); /* it may have died in raising its term */
}

void agreement_restart(uint64_t commit) {
    memset(hashes + commit + 1, 0, (COMMITS_MAX - commit - 1) * sizeof *hashes);
    agreed = commit;
    memset(kept, 0, sizeof kept);
    raft_rules_restart();
}

/* History may lack a commit's system entries, so they are left out. */
static uint64_t hash_of(const Commit *commit) {
    CommitStamp stamp = {0};
    uint64_t hash = commit_stamp(commit, &stamp) + stamp.time_us;
    CommitEntry entry;
    for (Bytes rest = commit->entries; commit_next_entry(&rest, &entry);)
        if (entry.kind != COMMIT_SYSTEM)
            hash = XXH3_64bits_withSeed(entry.payload.data, entry.payload.size, hash + entry.oid);
    return hash | 1;
}

static bool compare_commit(void *machine, const Commit *commit) {
    EXPECT(commit->number < COMMITS_MAX, "the cluster commits without end");
    uint64_t *known = &hashes[commit->number], hash = hash_of(commit);
    EXPECT(!*known || *known == hash, "node %d has another commit %" PRIu64 " than a node had before",
           ((Machine *)machine)->id, commit->number);
    *known = hash;
    return true;
}

/* A node that took a copy lacks what its donor lacked. */
bool agreement_may_lack_history(void) {
    bool may = settings.engine.store.history_seconds == 0 || clients_may_forget();
    FOR_EACH_MACHINE(machine) may |= machine->has_met_faults;
    for (Path path = PATH_LOG_DAMAGE; path <= PATH_HISTORY_DAMAGE; path++)
        may |= world.totals.reached[path] > 0;
    return may;
}

static void read_history(void *context) {
    Machine *machine = context;
    HistoryReader *reader = NULL;
    Status status = history_reader_new(machine->rig.engine->store, &reader, &machine->error);
    if (!status) {
        EXPECT(history_oldest(reader) == 0 || agreement_may_lack_history(),
               "the history of node %d begins at commit %" PRIu64, machine->id, history_oldest(reader));
        CommitRange all = {.after = history_oldest(reader), .last = history_newest(reader)};
        status = history_commits(reader, &all, compare_commit, machine, &machine->error);
    }
    history_reader_free(reader);
    EXPECT(!status || machine->has_met_faults || nemesis_has_harmed(machine),
           "node %d cannot read its history: %s", machine->id, machine->error.message);
}

static void verify_history(void *context) {
    Machine *machine = context;
    HistoryReader *reader = NULL;
    Error *error = &machine->error;
    error->status = history_reader_new(machine->rig.engine->store, &reader, error);
    if (!error->status) error->status = history_check(reader, error);
    history_reader_free(reader);
}

bool agreement_finds_damaged_history(Machine *machine) {
    machine_call(machine, verify_history);
    if (!machine->error.status) return false;
    EXPECT(nemesis_has_harmed(machine), "node %d was given damaged history: %s", machine->id,
           machine->error.message);
    machine_wake(machine);
    return true;
}

void agreement_check_history(Machine *machine) {
    machine_call(machine, read_history);
}

static void note_what_is_kept(const Machine *machine) {
    Store *store = machine->rig.engine->store;
    const NodeFile *file = store_node_file(store);
    bool *has_lost_vote = &kept[machine->id].has_lost_vote;
    EXPECT(!*has_lost_vote || !file->id || file->doubt.level != DOUBT_NONE,
           "node %d has lost its vote, and joins again with no doubt", machine->id);
    /* Term 1 is the founding's, and has no votes. */
    *has_lost_vote = !file->id && (*has_lost_vote || kept[machine->id].term > 1);
    kept[machine->id].agreed_index = store_rounds(store).agreed.index;
    kept[machine->id].term = file->term;
}

/* A loss that goes unnoticed costs a write only if more faults follow, so it is looked for at once. */
void agreement_see_start(Machine *machine) {
    Store *store = machine->rig.engine->store;
    const NodeFile *file = store_node_file(store);
    world_trace("%d has recovered to commit %" PRIu64, machine->id, store_run_commit(store));
    bool has_all = store_rounds(store).last.index >= kept[machine->id].agreed_index &&
                   file->term >= kept[machine->id].term;
    EXPECT(has_all || nemesis_has_outdated(machine) || !file->id || file->doubt.level != DOUBT_NONE,
           "node %d has lost its term or rounds that were agreed, and has no doubt", machine->id);
    note_what_is_kept(machine);
}

void agreement_see_turn(Machine *machine) {
    note_what_is_kept(machine);
    if (machine->status.commit > agreed) {
        world.totals.commits += machine->status.commit - agreed;
        agreed = machine->status.commit;
    }
    if (!machine_leads(machine)) return;
    if (machines_leader() != machine) {
        reach(PATH_TWO_LEADERS);
        return;
    }
    if (last_leader && last_leader != machine->id) reach(PATH_FAILOVER);
    last_leader = machine->id;
}

static bool hash_system_entry(void *context, Bytes key, Bytes value) {
    uint64_t *hash = context;
    *hash = XXH3_64bits_withSeed(value.data, value.size, XXH3_64bits_withSeed(key.data, key.size, *hash));
    return true;
}

/* No client would see a freed record or a removed key that a node has kept. */
static void compare_keys(void *context) {
    static uint64_t first_ids, first_system;
    Machine *machine = context;
    Error *error = &machine->error;
    Snapshot *snapshot = NULL;
    SnapshotInfo info;
    uint64_t ids = 1, system = 1;
    Oid oid = 0;
    bool fails =
        snapshot_new(machine->rig.engine->store, &snapshot, error) || snapshot_load(snapshot, &info, error) ||
        snapshot_system_scan(snapshot, bytes_of(""), bytes_of(""), hash_system_entry, &system, error);
    while (!fails && !(fails = snapshot_next(snapshot, &oid, error)) && oid)
        ids = XXH3_64bits_withSeed(&oid, sizeof oid, ids);
    snapshot_free(snapshot);
    EXPECT(!fails || nemesis_has_harmed(machine), "node %d cannot list its records: %s", machine->id,
           error->message);
    if (fails) return;
    EXPECT(!first_ids || ids == first_ids, "node %d ends with other records than the others", machine->id);
    EXPECT(!first_system || system == first_system, "node %d ends with other system keys than the others",
           machine->id);
    first_ids = ids;
    first_system = system;
}

void agreement_check_keys(Machine *machine) {
    machine_call(machine, compare_keys);
}

/* The order of an object's slots means nothing, and may differ, so lines that differ are compared as JSON. */
static void compare_dump(const Machine *machine, const char *dump) {
    static const char *first;
    if (!first) first = dump;
    for (const char *other = first; *dump || *other;) {
        size_t size = strcspn(dump, "\n"), other_size = strcspn(other, "\n");
        EXPECT((size == other_size && memcmp(dump, other, size) == 0) ||
                   json_equal(json_loadb(dump, size, 0, NULL), json_loadb(other, other_size, 0, NULL)),
               "node %d ends with another database:\n  %.*s\n  %.*s", machine->id, (int)size, dump,
               (int)other_size, other);
        dump += size + 1;
        other += other_size + 1;
    }
}

static void write_dump(void *context) {
    static const char *const prefixes[] = {KEYS_PREFIX, SECRET_PREFIX, NULL};
    Machine *machine = context;
    Error *error = &machine->error;
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    Snapshot *snapshot = NULL;
    FullScanStatus progress = {0};
    FullScan scan = {0};
    bool fails = snapshot_new(machine->rig.engine->store, &snapshot, error) ||
                 full_scan_open(&scan, snapshot, &progress, out, false, error) ||
                 dump_write(&scan, &(DumpOptions){.system_prefixes = prefixes}, error);
    full_scan_close(&scan);
    snapshot_free(snapshot);
    (void)fclose(out);
    EXPECT(!fails || nemesis_has_harmed(machine), "node %d cannot be dumped: %s", machine->id,
           error->message);
    if (!fails) compare_dump(machine, text);
}

void agreement_check_dump(Machine *machine) {
    machine_call(machine, write_dump);
}
