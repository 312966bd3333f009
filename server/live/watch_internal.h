/* What the watch*.c files share.
 *
 * A Watch is an op and an Identity. Every `watch` request that equals it is one of its Subscribers, and they
 * share its runs and its packed result. A watch is always in one of these states:
 *
 *     State       Meaning                                                    Moves to
 *     CURRENT     no commit has touched what its last run read               STALE, RUNNING
 *     UNREADABLE  the same, but the run failed with `storage`                STALE, RUNNING
 *     STALE       it is queued for a run on the loop                         RUNNING, PARKED, FOR_READER
 *     PARKED      it is stale, and all its subscribers are behind            STALE, RUNNING
 *     RUNNING     its request has the loop's VM                              any
 *     FOR_READER  it is stale and expensive, and queued for a reader         ON_READER, PARKED
 *     ON_READER   a reader runs it, and the loop notes what is written       any
 *     MIGRATING   it waits for a migration                                   STALE
 *
 * A run ends in CURRENT, or in STALE if something that it read was written meanwhile. */
#ifndef SERVER_LIVE_WATCH_INTERNAL_H
#define SERVER_LIVE_WATCH_INTERNAL_H

#include "server/engine/engine.h"
#include "server/live/dependents.h"
#include "server/live/reading.h"
#include "server/live/watch.h"

#include <xxhash.h>

/* All of a session that the result of an op may depend on. Watches are shared only within one identity, so
 * whatever else comes to matter belongs here. */
typedef struct {
    Login login;
    bool accepts_stale;
} Identity;

typedef enum {
    WATCH_CURRENT,
    WATCH_UNREADABLE,
    WATCH_STALE,
    WATCH_PARKED,
    WATCH_RUNNING,
    WATCH_FOR_READER,
    WATCH_ON_READER,
    WATCH_MIGRATING,
} WatchState;

/* Where a watch's next run goes, by how long its last one took. */
typedef enum {
    COST_CHEAP, /* the loop */
    COST_QUICK, /* a reader, for no longer than the readers' quick threads allow */
    COST_SLOW,
} Cost;

/* The watches of one cost that wait for a reader. The quick ones have a lane of their own, so that they never
 * wait for a slow one. */
typedef struct {
    Link queue;
    size_t running_count;
} Lane;

/* What a run gave. */
typedef struct {
    char *packed; /* the value or the error; NULL once it is no longer kept */
    size_t size;
    XXH128_hash_t hash;
    uint64_t commit;
    bool succeeded, is_volatile;
} Outcome;

typedef struct {
    WatchState state;
    Cost cost;
    bool needs_loop;   /* a reader has sent it back, for one run */
    bool was_stopped;  /* its last run on a reader was */
    bool has_moved;    /* its next run goes on from one that was given up, and is not counted again */
    Link link;         /* among all */
    Link queue_link;   /* in the list of its state, if that has one */
    Link touched_link; /* among those that the open transaction has touched */
    Link sending_link; /* among those that have `unserved` subscribers */
    Subscription by_key;
    Dependent dependent;

    /* Each subscriber is in one of these: it has had the outcome, is due to, or must first read its output.
     */
    Link served, unserved, behind;
    size_t subscriber_count;
    Link newcomers; /* `watch` requests that wait for their first value */

    uint64_t runs_begun;
    struct ReaderRun *reader_run; /* while ON_READER */
    Outcome outcome;

    Identity identity;
    Share *share; /* of the identity's user. A STALE watch is in its line. */
    size_t op_size;
    char op[];
} Watch;

/* A session's watches. */
typedef struct Watcher {
    Identity identity; /* of all their Watches */
    Link subscribers;
    Link behind; /* those of them that wait for the client to read its output */
    size_t count;
    uint64_t last_id;
} Watcher;

typedef struct {
    Session *session;
    uint64_t id;
    Watch *watch;
    Link link, watcher_link, behind_link;
    Subscription by_id;
    XXH128_hash_t last_sent;
} Subscriber;

typedef struct {
    Engine *engine;
    WatchOptions options;
    uint64_t seed;

    Link all;
    Topics by_key, by_id;
    Dependents dependents;
    WriteListener listener;
    Link touched;
    bool all_are_touched, all_are_stale;

    Link unreadable, sending;
    Lane quick, slow;
    Link migrations;  /* each has the watches that wait for it */
    Link reader_runs; /* that have not ended */

    /* Of the run on the loop. */
    Watch *running;
    Reading reading;
    size_t value_offset;
    int64_t paused_at_ns; /* the processor time of its first pause, or 0 */

    size_t subscriber_count, watch_count, kept_bytes;
    size_t pending_count; /* of watches that have a run coming or going on */
    uint64_t runs, runs_on_readers, shared_runs;
} Watches;

/* ---- watch_subscribers.c: who has which watch, and sending them its outcomes ---- */

/* Gives the session a Watcher, if it has none. False without memory. */
MUST_USE bool watcher_prepare(Watches *watches, Session *session);
/* Moves the session's subscribers to other watches if its identity has changed, and then gives true. That may
 * free their old watches. */
bool watcher_follow_identity(Watches *watches, Session *session);
void watcher_drained(Watches *watches, Watcher *watcher);
/* Ends all its watches, each with a `watch_error`. */
void watcher_end_watches(Watches *watches, Watcher *watcher, const Error *cause);
void watcher_free(Watches *watches, Watcher *watcher);

/* How much a subscriber counts towards its user's limit. A large op counts as several, since the op is kept.
 */
static inline uint64_t watch_weight(const Watch *watch) {
    enum { BYTES_PER_UNIT = 4096 };
    return 1 + watch->op_size / BYTES_PER_UNIT;
}

/* A new one is PARKED. NULL without memory. */
Watch *watch_find_or_add(Watches *watches, const Identity *identity, Bytes op);
/* Frees the watch if nobody has it or waits for it, and it is not RUNNING. */
void watch_release(Watches *watches, Watch *watch);

/* For a session that is being given the watch's outcome as its first value, with its next id. Without memory
 * the session is cut off. */
void subscriber_add(Watches *watches, Watch *watch, Session *session);
Subscriber *subscriber_find(const Watches *watches, const Session *session, uint64_t id);
void subscriber_free(Watches *watches, Subscriber *subscriber);

/* Answers a `watch` request later, with the outcome of a run that shows every commit before the request. */
Progress watch_add_newcomer(Watch *watch, Request *request);

/* Makes a copy of `packed` the watch's outcome, answers the newcomers, and queues the subscribers' updates.
 * The watch has left the state of its run. */
void watch_publish(Watches *watches, Watch *watch, Outcome outcome, Bytes packed);
/* Forgets the outcome, and that any subscriber has had it. */
void watch_forget_outcome(Watches *watches, Watch *watch);
/* Ends the sessions of all who have the watch, for want of memory. */
void watch_cut_off(Watch *watch);
/* Renews the grace of the objects that the outcome refers to, as a run does. */
void watch_renew_references(Watches *watches, const Watch *watch);

/* Sends queued updates until the engine is busy. */
void watches_send(Watches *watches);

/* ---- watch_runs.c: when and where a watch runs ---- */

void watches_init_runs(Watches *watches);
/* Takes the watch out of every queue, and ends its run on a reader. */
void watch_stop(Watches *watches, Watch *watch);
/* Queues a run of a watch that is CURRENT, UNREADABLE or PARKED. Any other has a run coming. */
void watch_mark_stale(Watches *watches, Watch *watch);
/* Acts on `all_are_stale`. */
void watches_spread_staleness(Watches *watches);

/* Whether a `watch` request may run the op itself. If not, it becomes a newcomer. */
bool watch_may_run_on_loop(const Watch *watch);
/* For a Handler to return: the request becomes a run of the watch. The value follows what the result has.
 */
Progress watch_start_run(Watches *watches, Watch *watch, Request *request);
/* The session of someone who can take the watch's next outcome, or NULL. */
Session *watch_ready_session(const Watch *watch);

/* The work of the service, and whether there is any. */
void watches_run(Watches *watches);
bool watches_are_due(Watches *watches);
void watches_end_migrations(Watches *watches);
/* After a recovery: no run in progress counts, and every subscriber gets a new value. */
void watches_start_over(Watches *watches);

/* Gives the watch its state after a run whose reads are settled. `is_overtaken`: a commit has touched those.
 */
void watch_conclude(Watches *watches, Watch *watch, const Reading *reading, bool is_overtaken);
/* Puts a watch whose run gave no outcome back in the queue. */
void watch_retry(Watches *watches, Watch *watch);
/* For a run that was given up as too long: queues the watch in the lane of its cost. */
void watch_move_to_reader(Watches *watches, Watch *watch);
Reading watches_new_reading(const Watches *watches);

/* ---- watch_readers.c: runs on readers ---- */

/* For a watch that has just become ON_READER. */
void watch_start_reader(Watches *watches, Watch *watch, Lane *lane);
/* Each does nothing unless the watch is ON_READER. The first makes it stale once the run ends. */
void watch_overtake_reader(Watch *watch);
void watch_cancel_reader(Watch *watch);
/* Tells the runs on readers of a write that their snapshots lack. */
void watches_note_write(Watches *watches, const Access *write);

#endif
