#include "server/engine/garbage/garbage.h"

#include "core/heap/builtins.h"
#include "core/record/record.h"
#include "core/record/references.h"
#include "protocol/wire.h"
#include "server/engine/garbage/grace.h"
#include "server/engine/garbage/tombstones.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    STEP_ENTITIES = 64,
    STEP_SYSTEM_ENTRIES = 4096,
    STACK_IDS = 16384,
    PERIODS_PER_GRACE = 16,
    PERIOD_MS_MIN = 100,
    /* The background waits this much longer than the grace, so that even with none a client can make an
     * object in one request and attach it in the next. */
    BACKGROUND_MARGIN_MS = 3000,
    PAUSE_MS_MIN = 1000,
    /* The pause between collections grows with the cost of marking alone. If deleting counted too, heavy
     * churn would outrun the collector.
     */
    READS_PER_PAUSE_MS = 250,
    PAUSE_FOR_ROOM_MS = 1000,
    PAUSE_AFTER_FAILURE_MS = 60000,
};

/* A collection goes through these in order. A failure, or a renewal before STAGE_DELETE, returns it to
 * STAGE_IDLE. In any stage it may have to wait for a sweep, or for the room that a snapshot keeps. */
typedef enum {
    STAGE_IDLE,   /* deletes what an earlier collection left, and then begins if there is reason to */
    STAGE_SYSTEM, /* marks the roots in the system space */
    STAGE_LIST,   /* reads what is marked, lists what is not, and ends by writing the tombstones */
    STAGE_DELETE,
} Stage;

/* What is marked and has yet to be read is in `stack` or, when that was full, in `spilled`; `draining` is an
 * earlier `spilled`. So a few bits for each id bound the memory, whatever the graph's shape. */
typedef struct {
    IdSet marked, spilled, draining, unmarked;
    IdSet expected; /* first marked through a stored record, so stored too */
    Oid drained_to, listed_to;
    size_t depth;
    char system_key[STORE_SYSTEM_KEY_MAX];
    size_t system_key_size, system_seen;
    bool is_listed;
    Error failure; /* of a step that cannot return one, such as the barrier */
} Marking;

struct Garbage {
    Store *store;
    GarbageHeap heap;
    bool is_enabled, is_held, is_committing;
    uint64_t grace_ms, requested_grace_ms;
    Grace grace;
    IdSet tombstones;
    size_t slots_to_forget; /* of `tombstones.runs`, whose entities may still be in the heap */
    size_t deleted_to;      /* the slot of `tombstones.runs` that deletion has reached */

    Stage stage;
    bool awaits_sweep;
    bool lacks_room; /* for a sweep or a commit, so it pauses and then awaits a sweep, until one succeeds */
    uint64_t sweep_ticket;
    bool is_requested, serves_request;
    bool may_find_garbage; /* some grace has run out since the last collection began */
    uint64_t reads, paused_until_ms;
    GarbageStats stats;
    Marking marking;
    Oid stack[STACK_IDS];
};

static bool is_marking(const Garbage *garbage) {
    return garbage->stage != STAGE_IDLE && garbage->stage != STAGE_DELETE;
}

static void end_marking(Garbage *garbage, Stage next) {
    Marking *marking = &garbage->marking;
    id_set_deinit(&marking->marked);
    id_set_deinit(&marking->spilled);
    id_set_deinit(&marking->draining);
    id_set_deinit(&marking->unmarked);
    id_set_deinit(&marking->expected);
    *marking = (Marking){0};
    garbage->stage = next;
}

/* Marks an entity without queueing its record to be read. False if it was marked before. */
static bool blacken(Marking *marking, Oid oid) {
    uint64_t count = marking->marked.count;
    if (id_set_add(&marking->marked, oid, &marking->failure) || marking->marked.count == count) return false;
    (void)id_set_remove(&marking->unmarked, oid);
    return true;
}

static void mark(Garbage *garbage, Oid oid) {
    Marking *marking = &garbage->marking;
    if (oid == 0 || !blacken(marking, oid)) return;
    if (marking->depth < STACK_IDS)
        garbage->stack[marking->depth++] = oid;
    else if (id_set_add(&marking->spilled, oid, &marking->failure))
        return;
}

static void mark_references(Garbage *garbage, Bytes stored) {
    Marking *marking = &garbage->marking;
    for (Oid oid; record_next_reference(&stored, &oid);) {
        uint64_t count = marking->marked.count;
        mark(garbage, oid);
        if (marking->marked.count > count && id_set_add(&marking->expected, oid, &marking->failure)) return;
    }
}

/* ---- The barrier ---- */

void garbage_touch(Garbage *garbage, Oid oid) {
    if (oid < FIRST_USER_OID || !garbage->is_enabled) return;
    grace_touch(&garbage->grace, oid);
    if (UNLIKELY(is_marking(garbage))) mark(garbage, oid);
}

bool garbage_has_tombstone(const Garbage *garbage, Oid oid) {
    return UNLIKELY(garbage->tombstones.count > 0) && id_set_has(&garbage->tombstones, oid);
}

static Status refuse(Oid oid, Error *error) {
    return error_set(error, ERR_NOT_FOUND, "there is no object %" PRIu64 "; it was freed", oid);
}

Status garbage_see_entry(Garbage *garbage, CommitEntryKind kind, Oid oid, Bytes body, Error *error) {
    if (kind == COMMIT_NOTE) return STATUS_OK;
    if (garbage_has_tombstone(garbage, oid)) return refuse(oid, error);
    /* All that a new entity refers to is marked below, so its record need not be read. */
    if (UNLIKELY(is_marking(garbage)) && kind == COMMIT_CREATE) (void)blacken(&garbage->marking, oid);
    if (UNLIKELY(is_marking(garbage))) mark(garbage, oid);
    if (kind == COMMIT_CREATE) garbage_touch(garbage, oid);
    for (Oid linked; record_next_reference(&body, &linked);) {
        if (garbage_has_tombstone(garbage, linked)) return refuse(linked, error);
        garbage_touch(garbage, linked);
    }
    return STATUS_OK;
}

void garbage_renew(Garbage *garbage) {
    grace_renew(&garbage->grace);
    if (!is_marking(garbage)) return;
    garbage->is_requested |= garbage->serves_request;
    end_marking(garbage, STAGE_IDLE);
}

static void forget_run(Garbage *garbage, uint64_t run, const uint64_t *words) {
    for (Oid oid = id_run_next(run, words, run * ID_RUN_SIZE); oid; oid = id_run_next(run, words, oid + 1))
        garbage->heap.forget(garbage->heap.context, oid);
}

Status garbage_apply_entry(Garbage *garbage, const CommitEntry *entry, Error *error) {
    garbage_renew(garbage);
    if (entry->kind == COMMIT_FREE && id_set_remove(&garbage->tombstones, entry->oid) &&
        garbage->tombstones.count == 0)
        id_set_deinit(&garbage->tombstones);
    uint64_t run, words[ID_RUN_WORDS];
    if (entry->kind != COMMIT_SYSTEM || entry->payload.size == 0 ||
        !tombstones_parse(entry->key, entry->payload, &run, words))
        return STATUS_OK;
    forget_run(garbage, run, words);
    return id_set_add_run(&garbage->tombstones, run, words, error);
}

/* ---- Marking ---- */

static void await_sweep(Garbage *garbage) {
    garbage->sweep_ticket = store_sweep_request(garbage->store);
    garbage->awaits_sweep = true;
}

static Status begin(Garbage *garbage, Error *error) {
    Marking *marking = &garbage->marking;
    garbage->stage = STAGE_SYSTEM;
    if (grace_collect(&garbage->grace, &marking->spilled, error) ||
        id_set_add_all(&marking->marked, &marking->spilled, error))
        return error->status;
    for (Oid oid = 1; oid < FIRST_USER_OID; oid++) mark(garbage, oid);
    await_sweep(garbage);
    return STATUS_OK;
}

static bool mark_system_entry(void *context, Bytes key, Bytes value) {
    Garbage *garbage = context;
    Marking *marking = &garbage->marking;
    for (Oid oid; wire_next_reference(&value, &oid);) mark(garbage, oid);
    memcpy(marking->system_key, key.data, key.size);
    marking->system_key_size = key.size;
    return ++marking->system_seen < STEP_SYSTEM_ENTRIES;
}

static Status mark_system(Garbage *garbage, Error *error) {
    Marking *marking = &garbage->marking;
    char after[STORE_SYSTEM_KEY_MAX];
    memcpy(after, marking->system_key, marking->system_key_size);
    marking->system_seen = 0;
    if (store_system_scan(garbage->store, (Bytes){"", 0}, (Bytes){after, marking->system_key_size},
                          mark_system_entry, garbage, error))
        return error->status;
    if (marking->system_seen < STEP_SYSTEM_ENTRIES) garbage->stage = STAGE_LIST;
    return STATUS_OK;
}

/* 0 if nothing is left to read. */
static Oid take_marked(Garbage *garbage) {
    Marking *marking = &garbage->marking;
    if (marking->depth > 0) return garbage->stack[--marking->depth];
    if (marking->draining.count == 0) {
        if (marking->spilled.count == 0 || id_set_freeze(&marking->spilled, &marking->failure)) return 0;
        id_set_deinit(&marking->draining);
        marking->draining = marking->spilled;
        marking->spilled = (IdSet){0};
        marking->drained_to = 0;
    }
    marking->drained_to = id_set_next(&marking->draining, marking->drained_to);
    (void)id_set_remove(&marking->draining, marking->drained_to);
    return marking->drained_to;
}

/* What a damaged or missing record refers to is unknown, so then nothing may be freed. */
static Status read_marked(Garbage *garbage, Oid oid, Error *error) {
    StoredEntity entity;
    garbage->reads++;
    Status status = store_peek(garbage->store, oid, &entity, error);
    if (status == ERR_NOT_FOUND && id_set_has(&garbage->marking.expected, oid))
        return error_set(error, ERR_STORAGE,
                         "the record of object %" PRIu64 " is missing; run `slotdb check`", oid);
    if (status) return status == ERR_NOT_FOUND ? STATUS_OK : status;
    /* A restored record can have changes beside it for good, and what they replaced must not be kept. */
    StoredEntity probe = entity, whole = entity;
    Bytes merged;
    if (UNLIKELY(stored_entity_next_change(&probe, &merged)) &&
        !garbage->heap.merge(garbage->heap.context, oid, &whole, &merged, error))
        entity = (StoredEntity){.record = merged};
    mark_references(garbage, entity.record);
    for (Bytes change; stored_entity_next_change(&entity, &change);) mark_references(garbage, change);
    return STATUS_OK;
}

/* Whatever is not in LMDB was made after the sweep, and is marked. */
static Status list_unmarked(Garbage *garbage, Error *error) {
    Marking *marking = &garbage->marking;
    for (int i = 0; i < ID_RUN_SIZE && id_set_has(&marking->marked, marking->listed_to + 1); i++)
        marking->listed_to++;
    if (store_next_swept(garbage->store, marking->listed_to, &marking->listed_to, error))
        return error->status;
    Oid oid = marking->listed_to;
    marking->is_listed = oid == 0;
    if (oid == 0 || id_set_has(&marking->marked, oid)) return STATUS_OK;
    return id_set_add(&marking->unmarked, oid, error);
}

bool garbage_is_deleting(const Garbage *garbage) {
    return garbage->is_committing;
}

/* Commits the entries, if adding them went well. */
static Status commit(Garbage *garbage, Status status, Error *error) {
    garbage->is_committing = true;
    if (!status) {
        status = garbage->heap.commit(garbage->heap.context, error);
        garbage->lacks_room = status == ERR_STORAGE && store_must_sweep(garbage->store);
    }
    garbage->is_committing = false;
    store_abort(garbage->store);
    return status;
}

static Status write_tombstones(Garbage *garbage, Error *error) {
    IdSet *unmarked = &garbage->marking.unmarked;
    if (commit(garbage, tombstones_put(garbage->store, unmarked, error), error)) return error->status;
    id_set_deinit(&garbage->tombstones);
    garbage->tombstones = *unmarked;
    *unmarked = (IdSet){0};
    end_marking(garbage, STAGE_DELETE);
    garbage->slots_to_forget = garbage->tombstones.runs.capacity;
    garbage->heap.hide(garbage->heap.context, garbage->slots_to_forget > 0);
    return STATUS_OK;
}

static void forget_next_run(Garbage *garbage) {
    const HashSlot *run = &garbage->tombstones.runs.slots[--garbage->slots_to_forget];
    if (run->value) forget_run(garbage, run->key, run->value);
    if (garbage->slots_to_forget == 0) garbage->heap.hide(garbage->heap.context, false);
}

/* Reading comes first, so that nothing is left to read when the tombstones are written. */
static Status mark_and_list(Garbage *garbage, Error *error) {
    Marking *marking = &garbage->marking;
    for (int i = 0; i < STEP_ENTITIES; i++) {
        Oid oid = take_marked(garbage);
        if (marking->failure.status) {
            *error = marking->failure;
            return error->status;
        }
        if (!oid && marking->is_listed) return write_tombstones(garbage, error);
        if (oid ? read_marked(garbage, oid, error) : list_unmarked(garbage, error)) return error->status;
    }
    return STATUS_OK;
}

/* ---- Deleting ---- */

static Status add_frees(Garbage *garbage, const HashSlot *run, uint64_t *objects, Error *error) {
    for (Oid oid = id_run_next(run->key, run->value, run->key * ID_RUN_SIZE); oid;
         oid = id_run_next(run->key, run->value, oid + 1)) {
        StoredEntity entity = {0};
        Status status = store_peek(garbage->store, oid, &entity, error);
        if (status == ERR_NOT_FOUND) continue;
        /* The count of objects leaves out pieces, so a failed read must be repeated. Only a damaged record's
         * kind is lost. It counts as an object, since `check` allows for a count that is too low. */
        if (status && !store_is_damaged(garbage->store, oid)) return status;
        if (status) entity = (StoredEntity){0};
        Bytes head = {entity.record.data, record_kind(entity.record) ? RECORD_HEAD_SIZE : 0};
        *objects += !kind_is_piece(record_kind(head));
        if (store_add(garbage->store, COMMIT_FREE, oid, head, error)) return error->status;
    }
    return tombstones_remove(garbage->store, run->key, error);
}

static bool is_empty_slot(const HashSlot *slot) {
    return !slot->value || !id_run_next(slot->key, slot->value, slot->key * ID_RUN_SIZE);
}

static Status delete_run(Garbage *garbage, Error *error) {
    IdSet *tombstones = &garbage->tombstones;
    size_t at = garbage->deleted_to % tombstones->runs.capacity;
    while (is_empty_slot(&tombstones->runs.slots[at])) at = (at + 1) % tombstones->runs.capacity;
    garbage->deleted_to = at;
    const HashSlot *run = &tombstones->runs.slots[at];
    uint64_t objects = 0;
    if (commit(garbage, add_frees(garbage, run, &objects, error), error)) return error->status;
    garbage->stats.freed += objects;
    for (Oid i = 0; i < ID_RUN_SIZE; i++) (void)id_set_remove(tombstones, run->key * ID_RUN_SIZE + i);
    if (store_has_many_frees(garbage->store)) await_sweep(garbage);
    return STATUS_OK;
}

/* ---- Driving ---- */

static void end_collection(Garbage *garbage, uint64_t now_ms, const Error *outcome) {
    if (outcome->status && !garbage->serves_request && !garbage->stats.outcome.status)
        store_notice(garbage->store, "garbage cannot be collected: %s", outcome->message);
    end_marking(garbage, STAGE_IDLE);
    if (garbage->tombstones.count == 0) id_set_deinit(&garbage->tombstones);
    garbage->stats.outcome = *outcome;
    garbage->stats.collections++;
    garbage->may_find_garbage |= outcome->status != STATUS_OK;
    uint64_t pause_ms = outcome->status ? PAUSE_AFTER_FAILURE_MS : PAUSE_MS_MIN;
    if (pause_ms < garbage->reads / READS_PER_PAUSE_MS) pause_ms = garbage->reads / READS_PER_PAUSE_MS;
    garbage->reads = 0;
    garbage->paused_until_ms = now_ms + pause_ms;
}

/* A step that lacked room has changed nothing, and the room comes back with a sweep or the end of a snapshot.
 */
static void fail(Garbage *garbage, uint64_t now_ms, const Error *error) {
    garbage->lacks_room |= store_lacked_room_for_snapshot(error);
    if (garbage->lacks_room) {
        garbage->paused_until_ms = now_ms + PAUSE_FOR_ROOM_MS;
        return;
    }
    /* An idle collector fails while it deletes what was left, and that is the outcome of a request too. */
    if (garbage->stage == STAGE_IDLE) garbage->is_requested = false;
    end_collection(garbage, now_ms, error);
}

static bool should_begin(const Garbage *garbage, uint64_t now_ms) {
    bool has_work =
        garbage->tombstones.count > 0 || (garbage->may_find_garbage && !garbage->grace.is_renewed);
    return garbage->is_requested || (garbage->is_held && garbage->tombstones.count > 0) ||
           (has_work && now_ms >= garbage->paused_until_ms);
}

/* What an earlier collection left is deleted first. */
static Status step_idle(Garbage *garbage, uint64_t now_ms, Error *error) {
    garbage->serves_request = garbage->is_requested;
    if (garbage->tombstones.count > 0) return delete_run(garbage, error);
    garbage->is_requested = false;
    if (garbage->serves_request) (void)grace_expire(&garbage->grace, now_ms, garbage->requested_grace_ms);
    if (garbage->grace.is_renewed) {
        garbage->stage = STAGE_DELETE;
        return STATUS_OK;
    }
    garbage->may_find_garbage = false;
    return begin(garbage, error);
}

/* Marking waits until its sweep has ended. Deleting waits only until the sweep has begun. */
static bool wait_is_over(const Garbage *garbage, Error *outcome) {
    return store_sweep_is_over(garbage->store, garbage->sweep_ticket, outcome) ||
           (!is_marking(garbage) && !garbage->lacks_room && !store_has_many_frees(garbage->store));
}

void garbage_hold(Garbage *garbage, bool is_held) {
    garbage->is_held = is_held;
}

bool garbage_is_held(const Garbage *garbage) {
    return garbage->is_held;
}

bool garbage_is_due(const Garbage *garbage) {
    Error outcome;
    if (garbage->is_held && garbage->tombstones.count == 0) return false;
    return garbage->awaits_sweep && wait_is_over(garbage, &outcome);
}

uint64_t garbage_work(Garbage *garbage, uint64_t now_ms) {
    if (!garbage->is_enabled) return UINT64_MAX;
    if (garbage->slots_to_forget > 0) {
        forget_next_run(garbage);
        return 0;
    }
    uint64_t wait_ms = grace_advance(&garbage->grace, now_ms);
    garbage->may_find_garbage |=
        grace_expire(&garbage->grace, now_ms, garbage->grace_ms + BACKGROUND_MARGIN_MS);
    if (garbage->is_held && garbage->tombstones.count == 0) return wait_ms;
    if (garbage->lacks_room && !garbage->awaits_sweep) {
        if (now_ms < garbage->paused_until_ms) return garbage->paused_until_ms - now_ms;
        await_sweep(garbage);
    }
    Error error;
    if (garbage->awaits_sweep) {
        if (!wait_is_over(garbage, &error)) return wait_ms;
        garbage->awaits_sweep = garbage->lacks_room = false;
        if (error.status) fail(garbage, now_ms, &error);
        return 0;
    }
    Status status = STATUS_OK;
    switch (garbage->stage) {
    case STAGE_IDLE:
        if (!should_begin(garbage, now_ms)) return wait_ms;
        status = step_idle(garbage, now_ms, &error);
        break;
    case STAGE_SYSTEM: status = mark_system(garbage, &error); break;
    case STAGE_LIST: status = mark_and_list(garbage, &error); break;
    case STAGE_DELETE:
        if (garbage->tombstones.count > 0)
            status = delete_run(garbage, &error);
        else
            end_collection(garbage, now_ms, &(Error){0});
        break;
    }
    if (status) fail(garbage, now_ms, &error);
    return 0;
}

uint64_t garbage_request(Garbage *garbage, uint64_t grace_seconds) {
    if (!garbage->is_requested || grace_seconds * 1000 < garbage->requested_grace_ms)
        garbage->requested_grace_ms = grace_seconds * 1000;
    if (is_marking(garbage) && !garbage->serves_request) end_marking(garbage, STAGE_IDLE);
    garbage->is_requested = true;
    return garbage->stats.collections + 1 + (garbage->stage != STAGE_IDLE);
}

const GarbageStats *garbage_stats(Garbage *garbage) {
    garbage->stats.tombstones = garbage->tombstones.count;
    return &garbage->stats;
}

Garbage *garbage_new(Store *store, const GarbageHeap *heap) {
    Garbage *garbage = calloc(1, sizeof *garbage);
    if (!garbage) return NULL;
    garbage->store = store;
    garbage->heap = *heap;
    return garbage;
}

void garbage_set_grace(Garbage *garbage, uint64_t seconds) {
    garbage->is_enabled = true;
    garbage->grace_ms = seconds * 1000;
    uint64_t period_ms = garbage->grace_ms / PERIODS_PER_GRACE;
    garbage->grace.period_ms = period_ms > PERIOD_MS_MIN ? period_ms : PERIOD_MS_MIN;
}

static void clear(Garbage *garbage) {
    end_marking(garbage, STAGE_IDLE);
    grace_deinit(&garbage->grace);
    id_set_deinit(&garbage->tombstones);
    garbage->is_requested = garbage->awaits_sweep = garbage->lacks_room = false;
    garbage->slots_to_forget = 0;
}

Status garbage_reset(Garbage *garbage, Error *error) {
    clear(garbage);
    grace_renew(&garbage->grace);
    TombstoneReader reader = {.ids = &garbage->tombstones};
    if (store_system_scan(garbage->store, bytes_of(TOMBSTONE_PREFIX), (Bytes){"", 0}, tombstones_read,
                          &reader, error))
        return error->status;
    if (reader.error.status) *error = reader.error;
    return reader.error.status;
}

void garbage_free(Garbage *garbage) {
    if (garbage) clear(garbage);
    free(garbage);
}
