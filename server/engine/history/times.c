#include "server/engine/history/times.h"

#include "server/engine/engine.h"

#include <inttypes.h>

/* No commit waits this long for its sync, so an earlier time is that of a durable one. */
#define SYNC_WAIT_NS (60 * NS_PER_SECOND)

/* A client's "now" may be this far ahead of the commit clock. */
#define CLIENT_LEAD_NS NS_PER_SECOND

#define NS_PER_US 1000

static Status get_present(void *reader, Bytes key, Bytes *value, Error *error) {
    return history_system_get(reader, key, value, error);
}

static Status scan_present(void *reader, Bytes prefix, Bytes after, SystemVisitor *visit, void *context,
                           Error *error) {
    return history_system_scan(reader, prefix, after, visit, context, error);
}

static SystemSpace present_of(HistoryReader *reader) {
    return (SystemSpace){reader, get_present, scan_present};
}

Status history_stamp(HistoryReader *reader, const Commit *commit, Stamp *out, Error *error) {
    return stamp_read(present_of(reader), commit, out, error);
}

typedef struct {
    HistoryReader *reader;
    int64_t time_ns;
} Sought;

static Status is_past_it(void *context, uint64_t commit, uint64_t time_us, bool *is_later, Error *error) {
    const Sought *sought = context;
    int64_t time_ns = (int64_t)time_us * 1000;
    if (clock_correct_time(present_of(sought->reader), commit, &time_ns, error)) return error->status;
    *is_later = time_ns > sought->time_ns;
    return STATUS_OK;
}

Status history_commit_at(HistoryReader *reader, int64_t time_ns, uint64_t *commit, Error *error) {
    return history_search(reader, is_past_it, &(Sought){reader, time_ns}, commit, error);
}

Status history_time_of(HistoryReader *reader, uint64_t commit, int64_t *time_ns, Error *error) {
    uint64_t time_us;
    if (history_time_us(reader, commit, &time_us, error)) return error->status;
    *time_ns = (int64_t)time_us * 1000;
    return time_us ? clock_correct_time(present_of(reader), commit, time_ns, error) : STATUS_OK;
}

Status when_read(const msgpack_object *value, const char *what, When *out, Error *error) {
    static const int64_t seconds_max = INT64_MAX / NS_PER_SECOND - 2;
    msgpack_timestamp time;
    *out = (When){.is_time = value->type != MSGPACK_OBJECT_POSITIVE_INTEGER};
    if (!out->is_time)
        out->commit = value->via.u64;
    else if (!wire_read_timestamp(value, &time))
        return error_set(error, ERR_BAD_REQUEST, "%s must be the number of a commit, or a timestamp", what);
    else if (time.tv_sec >= 0)
        out->time_ns = (time.tv_sec < seconds_max ? time.tv_sec : seconds_max) * NS_PER_SECOND + time.tv_nsec;
    return STATUS_OK;
}

/* A time must name the same commit whenever it is asked for, so no commit may still come at or before it. */
static Status close_time(Engine *engine, int64_t time_ns, Error *error) {
    Clock *clock = &engine->clock;
    int64_t lead_ns = time_ns - clock_reading_ns(clock, engine_read_clock(engine));
    if (time_ns + NS_PER_US <= clock->last_commit_ns) return STATUS_OK;
    if (lead_ns > CLIENT_LEAD_NS)
        return error_set(error, ERR_GAP, "that time is still %.0f s in the future, by the server's clock",
                         (double)lead_ns / NS_PER_SECOND);
    clock->last_commit_ns = time_ns + NS_PER_US;
    return STATUS_OK;
}

static bool is_recent_time(const Engine *engine, int64_t time_ns) {
    return time_ns > engine->clock.last_commit_ns - SYNC_WAIT_NS;
}

bool time_awaits_agreement(Engine *engine, int64_t time_ns) {
    Error ignored; /* the read itself refuses a time in the future */
    return engine->options.store.is_node &&
           store_durable_commit(engine->store) < store_run_commit(engine->store) &&
           is_recent_time(engine, time_ns) && !close_time(engine, time_ns, &ignored);
}

/* History has only the durable commits. */
static Status make_readable(Engine *engine, When when, Error *error) {
    if (!when.is_time && engine->replica.is_follower && when.commit > store_run_commit(engine->store))
        return error_set(error, ERR_NOT_LEADER, "this node does not have commit %" PRIu64 " yet",
                         when.commit);
    if (when.is_time && close_time(engine, when.time_ns, error)) return error->status;
    bool is_recent = when.is_time ? is_recent_time(engine, when.time_ns)
                                  : when.commit > store_durable_commit(engine->store);
    return is_recent ? store_sync_wait(engine->store, error) : STATUS_OK;
}

Status snapshot_of_when(Engine *engine, When when, Snapshot **out, Error *error) {
    if (make_readable(engine, when, error)) return error->status;
    return when.is_time ? snapshot_new_when(engine->store, history_commit_at, when.time_ns, out, error)
                        : snapshot_new_at(engine->store, when.commit, out, error);
}

Status when_resolve(Engine *engine, When *when, Error *error) {
    if (!when->is_time) return STATUS_OK;
    HistoryReader *reader = NULL;
    bool failed = make_readable(engine, *when, error) || history_reader_new(engine->store, &reader, error) ||
                  history_commit_at(reader, when->time_ns, &when->commit, error);
    history_reader_free(reader);
    when->is_time = failed;
    return failed ? error->status : STATUS_OK;
}
