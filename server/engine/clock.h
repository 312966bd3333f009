/* The database's clocks. The machine's wall clock may be set to any time at any moment, so only `Date now`
 * reads it directly. Everything else that outlasts a restart uses one of these, all in ns since about 1970:
 *
 *     age      for keys. It counts the time that the server has run, so nothing expires early.
 *     timers   for tasks and leases. It also counts downtime, as the wall clock tells it at a start.
 *     commits  for stamps (stamps.h). It follows the wall clock, but never runs backwards.
 *
 * While the server runs, each is the monotonic clock plus an epoch. The readings are an entry of the system
 * space, which joins the first commit after a start or a change of an epoch, and then one a minute.
 * docs/internals/clocks.md has the rules and their reasons. */
#ifndef SERVER_ENGINE_CLOCK_H
#define SERVER_ENGINE_CLOCK_H

#include "store/store.h"

#define CLOCK_KEY "clock"

typedef struct Engine Engine;

/* The commit clock leapt forwards on the word of the wall clock, which may yet prove wrong. */
typedef struct {
    int64_t first_commit; /* after the leap */
    int64_t from_ns, size_ns;
    int64_t final_at_ns; /* on the age clock; from then on the leap is not taken back */
} Leap;

typedef struct {
    int64_t wall_epoch_ns, timer_epoch_ns, age_epoch_ns, commit_epoch_ns;
    int64_t last_commit_ns;
    int64_t test_ns;          /* unless 0, the test clock's reading, which the commit clock then shows */
    int64_t doubted_since_ns; /* on the timer clock; 0 unless the wall clock is far from the commit clock */
    Leap leap;
    Leap retraction; /* of a leap, until it is committed; its `size_ns` is 0 for none */

    int64_t checked_ns, save_at_ns; /* monotonic */
    bool wants_commit;              /* the wall clock was set, which a restart must know */
    uint64_t entry_hash;            /* of the entry that was last read or written */
    uint64_t joined_hash;           /* of the entry in the commit that is being made */
    bool wrote_entry;
} Clock;

int64_t clock_age_ns(const Engine *engine);

/* Commits a step of the wall clock that has yet to be noticed, if it can. For a clean stop. */
void clock_finish(Engine *engine);

/* ---- For the test clock (test_clock.h) ---- */

/* The next commit stores the new time. */
void clock_set_test_time(Engine *engine, int64_t time_ns);
/* Makes that commit, if none has been made since. No transaction may be open. */
MUST_USE Status clock_commit_test_time(Engine *engine, Error *error);

/* ---- For stamps_commit ---- */

/* What the commit clock shows at the monotonic time `now_ns`. */
static inline int64_t clock_reading_ns(const Clock *clock, int64_t now_ns) {
    return UNLIKELY(clock->test_ns) ? clock->test_ns : now_ns + clock->commit_epoch_ns;
}

/* The time of a commit that is made at the monotonic time `now_ns`. */
static inline int64_t clock_commit_ns(Clock *clock, int64_t now_ns) {
    int64_t time_ns = clock_reading_ns(clock, now_ns);
    if (time_ns > clock->last_commit_ns) clock->last_commit_ns = time_ns;
    return clock->last_commit_ns;
}

/* Once `save_at_ns` has come: adds the clock's entry to the next commit. clock_saved follows if that commit
 * succeeds. */
MUST_USE Status clock_join_commit(Engine *engine, Error *error);
void clock_saved(Engine *engine);

/* ---- For readers of commits ---- */

/* The system space of a Store, or of a HistoryReader. The calls are as store_system_get and _scan. */
typedef struct {
    void *context;
    Status (*get)(void *context, Bytes key, Bytes *value, Error *error);
    Status (*scan)(void *context, Bytes prefix, Bytes after, SystemVisitor *visit, void *visit_context,
                   Error *error);
} SystemSpace;

SystemSpace system_space_of(Store *store);

/* Corrects the time in a commit's stamp, if the leap that led to it was taken back. Fails with ERR_STORAGE.
 */
MUST_USE Status clock_correct_time(SystemSpace system, uint64_t commit, int64_t *time_ns, Error *error);

#endif
