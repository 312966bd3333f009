/* Backup, dump and check read a snapshot while the server goes on. The operator then restores or loads the
 * result on a new disk, and the seed goes on there, from the snapshot's commit. A backup may be rolled
 * forward by the commits that `follow` would give. */
#include "core/base/byte_order.h"
#include "server/engine/keys.h"
#include "server/engine/secret.h"
#include "server/engine/tools/tools.h"
#include "server/live/batch.h"
#include "tests/sim/feature.h"

#include <inttypes.h>

typedef enum { TOOL_CHECK, TOOL_BACKUP, TOOL_DUMP, TOOLS } Tool;

typedef struct {
    Tool tool;
    char *data;
    size_t size;
    uint64_t commit;
    bool has_commits; /* after the backup, in `data` */
    Disk *scratch;
    Disk *disk; /* that it is restored or loaded on */
    Error error;
} ToolRun;

static Snapshot *snapshot;

static void take_snapshot(void *context) {
    Error error;
    if (snapshot_new(node.rig.engine->store, &snapshot, &error))
        EXPECT(node_has_met_faults() || world.is_damaged, "no snapshot can be taken: %s", error.message);
    node.has_snapshot = snapshot != NULL;
}

static void on_stop(bool is_dead) {
    if (!is_dead) snapshot_free(snapshot);
    snapshot = NULL;
    node.has_snapshot = false;
}

static Status run_tool(FullScan *scan, Tool tool, Error *error) {
    static const char *const prefixes[] = {CLOCK_KEY, KEYS_PREFIX, SECRET_PREFIX, NULL};
    switch (tool) {
    case TOOL_BACKUP: return backup_write(scan, error);
    case TOOL_DUMP: return dump_write(scan, &(DumpOptions){.system_prefixes = prefixes}, error);
    default: return check_write(scan, NULL, NULL, error);
    }
}

static void read_snapshot(void *context) {
    ToolRun *run = context;
    FILE *out = open_memstream(&run->data, &run->size);
    FullScanStatus status = {0};
    FullScan scan;
    run->error.status = full_scan_open(&scan, snapshot, &status, out, false, &run->error);
    if (!run->error.status) run->error.status = run_tool(&scan, run->tool, &run->error);
    run->commit = scan.info.commit;
    (void)fclose(out);
    on_stop(false);
}

static void expect_no_problems(const ToolRun *run) {
    json_t *first = json_of_packed((Bytes){run->data, run->size}, &(size_t){0});
    const char *problem = json_string_value(json_object_get(first, "problem"));
    EXPECT(!problem, "check finds a problem at commit %" PRIu64 ": object %" PRId64 ": %s", run->commit,
           integer_field(first, "object"), problem);
}

/* A batch that fails gives no commits. */
static void read_batch(void *context) {
    Batch *batch = context;
    Store *store = node.rig.engine->store;
    if (batch->after >= store_durable_commit(store) || batch_prepare(batch, store, &batch->failure)) return;
    batch_read(batch);
    bool is_final = batch_finish(batch, store);
    EXPECT(!batch->failure.status || !is_final || batch->failure.status == ERR_GAP || node_has_met_faults() ||
               world.was_ever_damaged,
           "the commits after %" PRIu64 " cannot be read: %s", batch->after, batch->failure.message);
}

/* Commits from history lack the keys that the models expect, so those are only read. */
static void roll_forward(ToolRun *run) {
    Batch batch = {.after = run->commit};
    if (!node_call(read_batch, &batch) || batch.data.size == 0 || batch.is_partial) return;
    char *input = world_allocate(run->size + batch.data.size + 2 * sizeof(uint32_t));
    memcpy(input, run->data, run->size);
    uint64_t last = run->commit + 1 + below(batch.last - run->commit);
    for (Bytes rest = byte_buffer_bytes(&batch.data); run->commit < last; run->commit++) {
        Commit commit;
        rest = bytes_after(rest, sizeof(uint64_t));
        EXPECT(!commit_parse(&rest, &commit, &run->error), "a batch is malformed: %s", run->error.message);
        memcpy(input + run->size, commit.record.data, commit.record.size);
        run->size += commit.record.size;
    }
    save_le32(input + run->size + sizeof(uint32_t), true);
    run->size += 2 * sizeof(uint32_t);
    run->data = input;
    run->has_commits = true;
    world_trace("the backup is rolled forward");
}

static void build(void *context) {
    ToolRun *run = context;
    StoreOptions options = node.options.store;
    options.disk = run->disk;
    FILE *in = fmemopen(run->data, run->size, "r");
    StoreOptions scratch = options;
    scratch.disk = run->scratch;
    scratch.wake = NULL;
    if (run->has_commits)
        run->error.status = backup_replay(in, &scratch, &options, &run->error);
    else
        run->error.status =
            (run->tool == TOOL_BACKUP ? backup_restore : dump_load)(in, &options, &run->error);
    (void)fclose(in);
}

/* The power may go at any time, even just after the command has said that it is done. */
static void move_to_copy(ToolRun *run) {
    if (run->tool == TOOL_BACKUP && !one_in(3)) roll_forward(run);
    world_trace("the operator goes back to commit %" PRIu64, run->commit);
    node_kill(false);
    for (bool is_built = false; !is_built;) {
        uint64_t faults = world.faults;
        run->disk = model_disk_new();
        run->scratch = run->has_commits ? model_disk_new() : NULL;
        is_built = world_run_process(build, run) && !run->error.status;
        EXPECT(is_built || world.faults > faults, "the copy cannot be read back: %s", run->error.message);
        if (run->scratch) model_disk_end_process(run->scratch);
        model_disk_end_process(run->disk);
        model_disk_lose_power(run->disk);
    }
    node.was_restored |= run->tool == TOOL_BACKUP;
    node.was_loaded |= run->tool == TOOL_DUMP;
    node_move_to(run->disk, run->commit);
    audit_all();
}

/* False if a fault or damage was in the way. */
static bool use_snapshot(ToolRun *run) {
    uint64_t faults = world.faults;
    if (!snapshot || !node_call(read_snapshot, run)) return false;
    bool is_excused = world.faults > faults || world.is_damaged;
    EXPECT(!run->error.status || is_excused, "a snapshot cannot be read: %s", run->error.message);
    if (run->tool == TOOL_CHECK && !is_excused) expect_no_problems(run);
    return !run->error.status;
}

static void step(void) {
    ToolRun run = {.tool = (Tool)below(TOOLS)};
    if (!snapshot) {
        node_call(take_snapshot, NULL);
        if (!one_in(4)) return;
        /* Few snapshots last until the next step with the log that could roll them forward. */
        node_await(ask_io(expect_success, ARGS(0), "eval", "Lobby afterBackup := Object clone; nil"));
        run.tool = TOOL_BACKUP;
    }
    if (use_snapshot(&run) && run.tool != TOOL_CHECK) move_to_copy(&run);
}

static void finish(void) {
    if (!snapshot) node_call(take_snapshot, NULL);
    (void)use_snapshot(&(ToolRun){.tool = TOOL_CHECK});
}

const Feature backups_feature = {
    .name = "backups", .weight = 3, .step = step, .finish = finish, .on_stop = on_stop};
