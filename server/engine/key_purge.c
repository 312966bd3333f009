/* Removes expired keys (keys.h), a batch at a time, so that no write has to keep an index by expiry.
 *
 * The keys that have not been swept lie in the order of their expiry, so a batch ends at the first live one.
 * The swept keys are scanned in rounds, in the order of their names. A round must gain on the keys that are
 * being added, or it would never come back to the old ones. So from a live key that starts with a date it
 * leaps over those of later dates, and the keys with no date each pay for a little more scanning. */
#include "server/engine/key_purge.h"

#include "server/engine/engine.h"
#include "server/engine/keys.h"

#include <inttypes.h>

enum {
    BATCH = 256,
    HURRY_FRACTION = 8, /* when more of a batch than this has expired, the next follows at once */
    SCANS_PER_UNDATED_KEY = 3,
    DATE_DIGITS = 8,
    CLOCK_SLACK_SECONDS = 60, /* by which a client's clock may be off */
};

typedef struct {
    char data[STORE_SYSTEM_KEY_MAX];
    size_t size;
} Name;

typedef struct {
    char digits[DATE_DIGITS + 1];
} KeyDate;

typedef struct {
    Store *store;
    uint64_t unswept_from; /* the commit */
    Name swept_to;         /* the last key that was scanned */
    uint64_t scans_owed;
    /* The dates that a key may start with. A new key has one from `recent` to `newest`. A live key may have
     * one as old as `oldest`, which allows for as much downtime as the retention. */
    KeyDate oldest, recent, newest;
    bool is_due;
    /* Of the batch at hand. */
    uint64_t now, longest_expiry;
    size_t seen, expired;
    bool ends_in_live_key;
} Purge;

extern const Service key_purge_service;

static KeyDate date_of(int64_t seconds) {
    KeyDate date;
    (void)snprintf(date.digits, sizeof date.digits, "%08" PRIx32, (uint32_t)(seconds > 0 ? seconds : 0));
    return date;
}

static void set_dates(const Engine *engine, Purge *purge) {
    int64_t now = environment_wall_ns(engine_environment(engine)) / NS_PER_SECOND;
    purge->oldest = date_of(now - 2 * (int64_t)engine->options.key_retention_seconds - CLOCK_SLACK_SECONDS);
    purge->recent = date_of(now - CLOCK_SLACK_SECONDS);
    purge->newest = date_of(now + CLOCK_SLACK_SECONDS);
}

static bool is_dated_between(Bytes key, const KeyDate *first, const KeyDate *last) {
    return bytes_compare(key, (Bytes){first->digits, DATE_DIGITS}) > 0 &&
           bytes_compare(key, (Bytes){last->digits, DATE_DIGITS}) < 0;
}

void key_purge_note(Engine *engine, Bytes key) {
    Purge *purge = engine_service(engine, &key_purge_service);
    if (!is_dated_between(key, &purge->recent, &purge->newest)) purge->scans_owed += SCANS_PER_UNDATED_KEY;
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
    purge->ends_in_live_key = value.size > 0 && keys_expiry(value) >= purge->now;
    return judge(purge, name, value);
}

static void leap_over_young(Purge *purge) {
    Name *name = &purge->swept_to;
    const char *user = name->data + strlen(KEYS_PREFIX), *end = name->data + name->size;
    const char *slash = memchr(user, '/', (size_t)(end - user));
    if (!slash ||
        !is_dated_between((Bytes){slash + 1, (size_t)(end - slash - 1)}, &purge->oldest, &purge->newest))
        return;
    size_t key_at = (size_t)(slash + 1 - name->data);
    if (key_at + DATE_DIGITS > sizeof name->data) return;
    memcpy(name->data + key_at, purge->newest.digits, DATE_DIGITS);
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
        if (purge->ends_in_live_key) leap_over_young(purge);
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
