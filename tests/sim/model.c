#include "tests/sim/model.h"

#include "core/base/byte_order.h"
#include "core/base/bytes.h"
#include "tests/sim/world.h"

#include <inttypes.h>
#include <xxhash.h>

enum { BIN32_HEADER = 5 };

uint64_t changed(uint64_t value, uint64_t change) {
    return value * 0x100000001b3U + change;
}

Bytes payload_of(uint64_t value) {
    static char payload[BIN32_HEADER + PAYLOAD_MAX] = {'\xc6'};
    size_t size = sizeof value + below(one_in(400) ? PAYLOAD_MAX - sizeof value : one_in(10) ? 3000 : 30);
    save_be32(payload + 1, (uint32_t)size);
    save_le64(payload + BIN32_HEADER, value);
    return (Bytes){payload, BIN32_HEADER + size};
}

static uint64_t number_in(Bytes payload) {
    EXPECT(payload.size > BIN32_HEADER && load_be32(payload.data + 1) == payload.size - BIN32_HEADER,
           "a payload came back altered");
    return load_le64(payload.data + BIN32_HEADER);
}

static uint64_t value_of(StoredEntity *entity) {
    uint64_t value = entity->record.size ? number_in(entity->record) : 0;
    for (Bytes change; stored_entity_next_change(entity, &change);) value = changed(value, number_in(change));
    return value;
}

Bytes system_key(size_t index) {
    static const char *const keys[SYSTEM_KEYS] = {"a",     "key/", "key/a",  "key/ab",
                                                  "key/b", "key0", "user/a", "\xff"};
    return (Bytes){keys[index], strlen(keys[index])};
}

uint64_t entries_hash(Bytes entries) {
    return XXH3_64bits(entries.data, entries.size);
}

/* ---- The heap ---- */

static Resident *resident_of(ModelHeap *heap, Oid oid) {
    for (size_t i = 0; i < PLACES; i++)
        if (heap->residents[i].oid == oid) return &heap->residents[i];
    return NULL;
}

static Status heap_encode(void *context, Oid oid, Bytes *record, Error *error) {
    Resident *resident = resident_of(context, oid);
    EXPECT(!resident || !resident->is_flushing, "entity %" PRIu64 " is in two slices at once", oid);
    if (!resident || !resident->is_dirty) return ERR_NOT_FOUND;
    resident->is_dirty = false;
    resident->is_flushing = true;
    *record = payload_of(resident->value);
    return STATUS_OK;
}

static Status heap_merge(void *context, Oid oid, StoredEntity *entity, Bytes *record, Error *error) {
    if (one_in(4)) return error_set(error, ERR_STORAGE, "not this time");
    *record = payload_of(value_of(entity));
    return STATUS_OK;
}

static void heap_mark_clean(void *context, Oid oid) {
    Resident *resident = resident_of(context, oid);
    if (resident) resident->is_flushing = false;
}

static Status heap_apply(void *context, const CommitEntry *entry, Error *error) {
    Resident *resident = entry->oid && entry->kind != COMMIT_NOTE ? resident_of(context, entry->oid) : NULL;
    if (!resident) return STATUS_OK;
    uint64_t number = entry->kind == COMMIT_FREE ? 0 : number_in(entry->payload);
    resident->value = entry->kind == COMMIT_CHANGE ? changed(resident->value, number) : number;
    resident->is_dirty = true;
    if (entry->kind == COMMIT_FREE) *resident = (Resident){0};
    return STATUS_OK;
}

StoreHeap model_heap_interface(ModelHeap *heap) {
    return (StoreHeap){.context = heap,
                       .encode = heap_encode,
                       .merge = heap_merge,
                       .mark_clean = heap_mark_clean,
                       .apply = heap_apply};
}

/* ---- Checks ---- */

/* Whether a call failed. It may only if it met a fault, and `faults` is their count before it. */
static bool is_excused(Status status, const Error *error, uint64_t faults) {
    EXPECT(!status || world.faults > faults, "a read failed without a fault: %s", error->message);
    return status != STATUS_OK;
}

static void expect_entity(Status status, StoredEntity *entity, const State *state, size_t place) {
    uint64_t value = status == ERR_NOT_FOUND ? 0 : value_of(entity);
    EXPECT(value == state->values[place], "entity %" PRIu64 " %s", state->oids[place],
           status ? "is gone" : "has the wrong value");
}

static bool check_stored(Store *store, const State *state, size_t place) {
    uint64_t faults = world.faults;
    StoredEntity entity;
    Error error;
    Status status = store_load(store, state->oids[place], &entity, &error);
    if (status != ERR_NOT_FOUND && is_excused(status, &error, faults)) return false;
    expect_entity(status, &entity, state, place);
    return true;
}

bool touch(Store *store, ModelHeap *heap, const State *state, size_t place) {
    Resident *resident = &heap->residents[place];
    if (!resident->oid && !check_stored(store, state, place)) return false;
    if (!resident->oid) *resident = (Resident){.oid = state->oids[place], .value = state->values[place]};
    EXPECT(resident->oid == state->oids[place] && resident->value == state->values[place],
           "resident entity %" PRIu64 " missed a change", resident->oid);
    return true;
}

typedef struct {
    const State *state;
    Bytes prefix, after;
    size_t index;
} SystemScan;

static void skip_to_expected(SystemScan *scan) {
    while (scan->index < SYSTEM_KEYS &&
           (!scan->state->system[scan->index] || !bytes_have_prefix(system_key(scan->index), scan->prefix) ||
            bytes_compare(system_key(scan->index), scan->after) <= 0))
        scan->index++;
}

static SystemScan any_scan(const State *state) {
    SystemScan scan = {.state = state};
    if (one_in(2)) scan.prefix = system_key(below(SYSTEM_KEYS));
    if (one_in(3)) scan.after = system_key(below(SYSTEM_KEYS));
    skip_to_expected(&scan);
    return scan;
}

static bool visit_system(void *context, Bytes key, Bytes value) {
    SystemScan *scan = context;
    EXPECT(scan->index < SYSTEM_KEYS && bytes_compare(key, system_key(scan->index)) == 0 &&
               number_in(value) == scan->state->system[scan->index],
           "a scan gave the wrong system record");
    scan->index++;
    skip_to_expected(scan);
    return true;
}

static uint64_t entities_in(const State *state) {
    uint64_t count = 0;
    for (size_t place = BUILTIN_PLACE + 1; place < PLACES; place++) count += state->oids[place] != 0;
    return count;
}

static void check_system(Store *store, const State *state) {
    uint64_t faults = world.faults;
    Error error;
    for (size_t i = 0; i < SYSTEM_KEYS; i++) {
        Bytes value;
        Status status = store_system_get(store, system_key(i), &value, &error);
        if (status != ERR_NOT_FOUND && is_excused(status, &error, faults)) return;
        EXPECT((status ? 0 : number_in(value)) == state->system[i], "system key %zu is wrong", i);
    }
    SystemScan scan = any_scan(state);
    if (is_excused(store_system_scan(store, scan.prefix, scan.after, visit_system, &scan, &error), &error,
                   faults))
        return;
    EXPECT(scan.index == SYSTEM_KEYS, "a scan missed a system record");
}

void check_store(Store *store, const ModelHeap *heap, const State *state) {
    for (size_t place = 0; place < PLACES; place++) {
        const Resident *resident = &heap->residents[place];
        if (state->oids[place] && !resident->is_dirty && !resident->is_flushing)
            (void)check_stored(store, state, place);
    }
    StoredEntity entity;
    Error error;
    EXPECT(!state->last_freed || store_load(store, state->last_freed, &entity, &error),
           "a freed entity is back");
    EXPECT(store_stats(store).entities == entities_in(state), "the count of entities is wrong");
    EXPECT(store_run_commit(store) == 0 || store_next_oid(store) == state->next_oid,
           "an id could be used again");
    check_system(store, state);
}

void check_snapshot(Snapshot *snapshot, const State *history) {
    uint64_t faults = world.faults;
    SnapshotInfo info;
    Error error;
    if (is_excused(snapshot_load(snapshot, &info, &error), &error, faults)) return;
    const State *state = &history[info.commit];
    uint64_t seen = 0;
    for (Oid oid = 0; !is_excused(snapshot_next(snapshot, &oid, &error), &error, faults) && oid;) {
        size_t place = 0;
        while (place < PLACES && state->oids[place] != oid) place++;
        EXPECT(place < PLACES, "a snapshot holds entity %" PRIu64 ", which its commit does not", oid);
        StoredEntity entity;
        EXPECT(!snapshot_get(snapshot, oid, &entity, &error), "a snapshot cannot read: %s", error.message);
        expect_entity(STATUS_OK, &entity, state, place);
        seen += place != BUILTIN_PLACE;
    }
    EXPECT(seen == entities_in(state) && seen == info.entities, "a snapshot lacks an entity");
    SystemScan scan = any_scan(state);
    if (is_excused(snapshot_system_scan(snapshot, scan.prefix, scan.after, visit_system, &scan, &error),
                   &error, faults))
        return;
    EXPECT(scan.index == SYSTEM_KEYS, "a snapshot lacks a system record");
}

typedef struct {
    const State *history;
    uint64_t reached, last;
} Feed;

static bool visit_commit(void *context, const Commit *commit) {
    Feed *feed = context;
    EXPECT(commit->number == ++feed->reached && commit->number <= feed->last, "the feed is out of order");
    EXPECT(entries_hash(commit->entries) == feed->history[commit->number].record_hash,
           "the feed altered a commit");
    return feed->reached < feed->last;
}

void check_feed(Store *store, const State *history) {
    uint64_t faults = world.faults;
    StoreStats stats = store_stats(store);
    EXPECT(stats.feed_floor <= stats.checkpoint, "the log lacks commits above the checkpoint");
    uint64_t after = stats.feed_floor + below(stats.durable - stats.feed_floor + 1);
    Feed feed = {history, after, one_in(2) ? stats.durable : after + below(stats.durable - after + 1)};
    Error error;
    if (feed.last > after &&
        is_excused(store_read_commits(store, after, visit_commit, &feed, &error), &error, faults))
        return;
    EXPECT(feed.reached == feed.last, "the feed ends early");
    EXPECT(stats.feed_floor == 0 ||
               store_read_commits(store, stats.feed_floor - 1, visit_commit, &feed, &error) == ERR_GAP,
           "the feed hides a gap");
}
