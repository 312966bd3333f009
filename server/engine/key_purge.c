/* Removes expired keys (keys.h), a batch at a time, so that no write has to keep an index by expiry.
 *
 * The keys that have not been swept lie in the order of their expiry, so a batch ends at the first live one.
 * The swept keys are scanned in rounds, in the order of their names. A round must gain on the keys that are
 * being added, or it would never come back to the old ones. So it leaps over those whose names show that they
 * are young, and the others each pay for a little more scanning. */
#include "server/engine/key_purge.h"

#include "server/engine/engine.h"
#include "server/engine/keys.h"

#include <inttypes.h>

enum {
    BATCH = 256,
    HURRY_FRACTION = 8, /* when more of a batch than this has expired, the next follows at once */
    SCANS_PER_UNDATED_KEY = 3,
    DATE_DIGITS = 8,
    CLOCK_SLACK_SECONDS = 60, /* by which a client's clock may be ahead */
};

typedef struct {
    char data[STORE_SYSTEM_KEY_MAX];
    size_t size;
} Name;

typedef struct {
    Store *store;
    uint64_t unswept_from; /* the commit */
    Name swept_to;         /* the last key that was scanned */
    uint64_t scans_owed;
    /* A key that sorts between these starts with a time at which a live key was made. */
    char oldest_date[DATE_DIGITS + 1], newest_date[DATE_DIGITS + 1];
    bool is_due;
    /* Of the batch at hand. */
    uint64_t now, longest_expiry;
    size_t seen, expired;
} Purge;

extern const Service key_purge_service;

static void set_dates(const Engine *engine, Purge *purge) {
    uint64_t now = (uint64_t)(environment_wall_ns(engine_environment(engine)) / NS_PER_SECOND);
    uint64_t retention = engine->options.key_retention_seconds;
    (void)snprintf(purge->oldest_date, sizeof purge->oldest_date, "%08" PRIx32,
                   (uint32_t)(now > retention ? now - retention + 1 : 0));
    (void)snprintf(purge->newest_date, sizeof purge->newest_date, "%08" PRIx32,
                   (uint32_t)(now + CLOCK_SLACK_SECONDS));
}

static bool is_dated_young(const Purge *purge, Bytes key) {
    return bytes_compare(key, (Bytes){purge->oldest_date, DATE_DIGITS}) > 0 &&
           bytes_compare(key, (Bytes){purge->newest_date, DATE_DIGITS}) < 0;
}

void key_purge_note(Engine *engine, Bytes key) {
    Purge *purge = engine_service(engine, &key_purge_service);
    if (!is_dated_young(purge, key)) purge->scans_owed += SCANS_PER_UNDATED_KEY;
}

static bool judge(Purge *purge, Bytes name, Bytes value) {
    Error ignored; /* the commit fails, too */
    if (keys_expiry(value) < purge->now && !store_system_put(purge->store, name, (Bytes){"", 0}, &ignored))
        purge->expired++;
    return ++purge->seen < BATCH;
}

/* An expiry beyond the longest is of a suspended request, whose key is written again when it ends. */
static bool visit_unswept(void *context, Bytes name, Bytes value) {
    Purge *purge = context;
    uint64_t expiry = keys_expiry(value);
    return expiry > purge->longest_expiry || (expiry < purge->now && judge(purge, name, value));
}

static bool visit_swept(void *context, Bytes name, Bytes value) {
    Purge *purge = context;
    memcpy(purge->swept_to.data, name.data, name.size);
    purge->swept_to.size = name.size;
    return judge(purge, name, value);
}

static void leap_over_young(Purge *purge) {
    Name *name = &purge->swept_to;
    const char *user = name->data + strlen(KEYS_PREFIX), *end = name->data + name->size;
    const char *slash = memchr(user, '/', (size_t)(end - user));
    if (!slash || !is_dated_young(purge, (Bytes){slash + 1, (size_t)(end - slash - 1)})) return;
    size_t key_at = (size_t)(slash + 1 - name->data);
    if (key_at + DATE_DIGITS > sizeof name->data) return;
    memcpy(name->data + key_at, purge->newest_date, DATE_DIGITS);
    name->size = key_at + DATE_DIGITS;
}

static Status scan_swept(Purge *purge, Error *error) {
    Name after = purge->swept_to;
    purge->seen = 0;
    Status status = store_system_scan_swept(purge->store, bytes_of(KEYS_PREFIX),
                                            (Bytes){after.data, after.size}, visit_swept, purge, error);
    if (purge->seen < BATCH) {
        purge->swept_to.size = purge->scans_owed = 0;
    } else {
        purge->scans_owed -= purge->scans_owed < BATCH ? purge->scans_owed : BATCH;
        leap_over_young(purge);
    }
    return status;
}

static bool work(Engine *engine, void *state) {
    Purge *purge = state;
    if (!purge->is_due) return false;
    purge->seen = purge->expired = 0;
    purge->now = keys_now(engine);
    purge->longest_expiry = purge->now + engine->options.key_retention_seconds;
    uint64_t unswept_from = purge->unswept_from;
    store_system_scan_unswept(purge->store, bytes_of(KEYS_PREFIX), &unswept_from, visit_unswept, purge);
    Error error;
    Status status = scan_swept(purge, &error);
    /* What cannot be removed now is met again in the next round. */
    if (status)
        engine_rollback(engine);
    else if (purge->expired > 0)
        status = engine_commit_as(engine, &(Author){.verb = bytes_of("keys")}, &error);
    if (!status) purge->unswept_from = unswept_from;
    purge->is_due = !status && (purge->expired > BATCH / HURRY_FRACTION || purge->scans_owed >= BATCH);
    return purge->is_due;
}

static void tick(Engine *engine, void *state) {
    Purge *purge = state;
    purge->is_due = true;
    set_dates(engine, purge);
}

static Status start(Engine *engine, void *state, void *context, Error *error) {
    *(Purge *)state = (Purge){.store = engine->store};
    set_dates(engine, state);
    return STATUS_OK;
}

static Status recovered(Engine *engine, void *state, Error *error) {
    return start(engine, state, NULL, error);
}

const Service key_purge_service = {.state_size = sizeof(Purge),
                                   .start = start,
                                   .work = work,
                                   .tick = tick,
                                   .recovered = recovered,
                                   .needs_leader = true};
