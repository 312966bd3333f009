/* The past. The other features' audits are sent with `asOf`, and held against their models as of that commit.
 * Whole states are dumped as they come, and must dump alike from history at any later time. History also
 * meets small limits, `forget`, a pin and flipped bits. */
#include "store/history/history.h"
#include "server/engine/tools/tools.h"
#include "tests/sim/feature.h"
#include "tests/sim/past.h"

#include <inttypes.h>
#include <xxhash.h>

enum { DIGESTS_MAX = 64 };

typedef struct {
    uint64_t commit, hash;
    Error error;
    Bytes dump;
    uint64_t objects;
} Digest;

/* All this belongs to one copy of the database. */
static struct {
    const Disk *disk;
    Digest digests[DIGESTS_MAX];
    size_t digest_count;
    uint64_t may_begin_at; /* the later of its first commit, and the last that was to be forgotten */
    uint64_t pin;
} copy;

static Store *store(void) {
    return node.rig.engine->store;
}

static bool has_limits(void) {
    const StoreOptions *options = &node.options.store;
    return options->history_bytes != HISTORY_BYTES_DEFAULT || options->history_seconds < UINT32_MAX;
}

static void on_start(void) {
    if (copy.disk == node.disk) return;
    copy.disk = node.disk;
    copy.digest_count = copy.pin = 0;
    copy.may_begin_at = store_run_commit(store());
}

/* Without this check, a history that is always lost would pass all the others. */
static void on_turn(void) {
    uint64_t oldest = history_stats(store()).oldest;
    if (world.was_ever_damaged || has_feature("failures") || store_is_broken(store())) return;
    /* A file that could not be opened at the start is out of reach until the next. */
    if (history_stats(store()).is_damaged && world.faults > 0) return;
    EXPECT(!copy.pin || oldest <= copy.pin, "the pinned commit %" PRIu64 " is not kept", copy.pin);
    EXPECT(has_limits() || has_feature("full disk") || oldest <= copy.may_begin_at,
           "history begins at commit %" PRIu64 ", and nothing explains that", oldest);
}

static uint64_t some_commit(void) {
    uint64_t oldest = history_stats(store()).oldest, last = node.promised;
    if (oldest < node.set_up_at || oldest > last || one_in(16)) oldest = node.set_up_at;
    return oldest + below(last - oldest + 1);
}

/* ---- Against the models ---- */

/* The audits of the others depend on more than their models. */
static void audit_the_past(void) {
    static const char *const names[] = {"objects", "collections", "classes", "keys", "feed", "full disk"};
    const Feature *own = calling_feature;
    calling_as_of = some_commit();
    FOR_EACH_FEATURE(feature, audit) {
        for (size_t i = 0; i < COUNT_OF(names); i++)
            if (strcmp((*feature)->name, names[i]) == 0 && one_in(2)) (calling_feature = *feature)->audit();
    }
    calling_as_of = 0;
    calling_feature = own;
}

/* ---- Against earlier dumps ---- */

static void hash_state(Snapshot *snapshot, Digest *digest) {
    static const char *const no_prefixes[] = {NULL};
    char *data = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&data, &size);
    FullScanStatus status = {0};
    FullScan scan;
    Error *error = &digest->error;
    error->status = full_scan_open(&scan, snapshot, &status, out, false, error);
    if (!error->status)
        error->status = dump_write(&scan, &(DumpOptions){.system_prefixes = no_prefixes}, error);
    (void)fclose(out);
    digest->commit = scan.info.commit;
    digest->hash = XXH3_64bits_withSeed(data, size, scan.info.entities);
    digest->dump = (Bytes){world_copy(data, size), size};
    digest->objects = scan.info.entities;
    full_scan_close(&scan);
    snapshot_free(snapshot);
}

static void hash_present(void *context) {
    Digest *digest = context;
    Snapshot *snapshot;
    if (!snapshot_new(store(), &snapshot, &digest->error)) hash_state(snapshot, digest);
}

static void hash_past(void *context) {
    Digest *digest = context;
    Snapshot *snapshot;
    if (!snapshot_new_at(store(), digest->commit, &snapshot, &digest->error)) hash_state(snapshot, digest);
}

static void remember_state(void) {
    Digest digest = {0};
    uint64_t faults = world.faults;
    if (copy.digest_count < DIGESTS_MAX && node_call(hash_present, &digest) && !digest.error.status &&
        world.faults == faults && !world.is_damaged)
        copy.digests[copy.digest_count++] = digest;
}

static json_t *take_line(Bytes *dump) {
    json_error_t end;
    json_t *line = json_loadb(dump->data, dump->size, JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL, &end);
    *dump = bytes_after(*dump, line ? (size_t)end.position : 0);
    return line;
}

/* Slots have no order, and one that a commit removes and sets again keeps its place only in a replay. */
static bool differ_only_in_order_of_slots(const Digest *one, const Digest *other) {
    Bytes left = one->dump, right = other->dump;
    if (one->objects != other->objects || left.size != right.size) return false;
    while (left.size > 1)
        if (!json_equal(take_line(&left), take_line(&right))) return false;
    return true;
}

static const char *first_other_line(Bytes dump, Bytes other) {
    size_t line = 0;
    for (size_t i = 0; i < dump.size && i < other.size && dump.data[i] == other.data[i]; i++)
        if (dump.data[i] == '\n') line = i + 1;
    json_t *json = take_line(&(Bytes){dump.data + line, dump.size - line});
    return json ? json_dumps(json, JSON_COMPACT) : "nothing";
}

static void compare_state(const Digest *then) {
    Digest now = {.commit = then->commit};
    uint64_t faults = world.faults;
    if (!node_call(hash_past, &now) || world.faults > faults) return;
    if (now.error.status == ERR_GAP && past_may_lack(store(), then->commit)) return;
    /* A dump goes on without a built-in that it cannot read, so only the audits are exact about damage. */
    if (world.was_ever_damaged && (now.error.status || now.hash != then->hash)) return;
    EXPECT(!now.error.status, "commit %" PRIu64 " cannot be read: %s", then->commit, now.error.message);
    EXPECT(now.hash == then->hash || differ_only_in_order_of_slots(&now, then),
           "commit %" PRIu64 " is not as it was\n  then: %.300s\n  now:  %.300s", then->commit,
           first_other_line(then->dump, now.dump), first_other_line(now.dump, then->dump));
}

/* ---- What operators and the machine do ---- */

static void forgot(Call *call) {
    call->shows = 0;
    if (call_failed_with(call, "conflict") || (call_failed_with(call, "gap") && node_has_met_faults()))
        return;
    expect_success(call);
    EXPECT_OF(call, integer_field(call->result, "oldest") >= call->args.a, "an earlier commit is still kept");
}

static void forget(void) {
    uint64_t before = some_commit();
    if (before > copy.may_begin_at) copy.may_begin_at = before;
    ask(forgot, ARGS((int64_t)before), "forget", "[%" PRIu64 "]", before);
}

static void set_pin(void *pin) {
    Engine *engine = node.rig.engine;
    Error error;
    if (history_pin(engine->store, *(uint64_t *)pin, &error) ||
        engine_commit_as(engine, &(Author){.verb = bytes_of("pin")}, &error) ||
        store_sync_wait(engine->store, &error))
        *(uint64_t *)pin = 0;
}

/* A pin keeps a full database from making room. */
static void change_pin(void) {
    if (!node_is_quiet() || node.is_leader || has_feature("full disk")) return;
    uint64_t pin = copy.pin ? 0 : store_run_commit(store());
    copy.pin = 0;
    if (node_call(set_pin, &pin)) copy.pin = pin;
}

static void flip_bit(void) {
    if (!has_feature("damage")) return;
    world_note_fault("a bit of history flips");
    damage_toggle(model_disk_pick_in_history(node.disk));
    world.is_damaged = world.was_ever_damaged = true;
}

static void step(void) {
    /* Only a limit puts a pin to the test. */
    if (!copy.pin && has_limits() && one_in(4)) change_pin();
    switch (below(40)) {
    case 0: forget(); break;
    case 1: change_pin(); break;
    case 2: flip_bit(); break;
    case 3:
    case 4: remember_state(); break;
    case 5:
    case 6:
        if (copy.digest_count) compare_state(&copy.digests[below(copy.digest_count)]);
        break;
    default: audit_the_past();
    }
}

static void verify_files(void *context) {
    Error *error = context;
    HistoryReader *reader = NULL;
    error->status =
        history_reader_new(store(), &reader, error) ? error->status : history_check(reader, error);
    history_reader_free(reader);
}

static void finish(void) {
    /* A file that a start could not read counts as damaged until the next. */
    if (history_stats(store()).is_damaged && !world.was_ever_damaged) {
        node_await_all();
        (void)node_stop();
        node_start();
    }
    for (size_t i = 0; i < copy.digest_count; i += 1 + below(3)) compare_state(&copy.digests[i]);
    Error error;
    /* A log that could not be read leaves a hole. */
    EXPECT(!node_call(verify_files, &error) || !error.status || world.was_ever_damaged ||
               (has_feature("failures") && strstr(error.message, "history lacks")),
           "history does not verify: %s", error.message);
}

const Feature history_feature = {.name = "history",
                                 .weight = 30,
                                 .step = step,
                                 .finish = finish,
                                 .on_start = on_start,
                                 .on_turn = on_turn};
