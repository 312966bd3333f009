/* The engine: a database that runs requests. It has no sockets and no event loop, and shares nothing with
 * other engines, so each can run on a thread of its own.
 *
 * A driver (the server's loop, or a test) opens a Session for each client and takes the engine through turns:
 *
 *     engine_run     requests, then the services' own work, each for a slice of time
 *     engine_sync    one synced write for the turn's commits; then the replies leave
 *     engine_tidy    a slice of sweeping
 *
 * One request at a time has the VM: the current one. When it outlasts its slice it is paused with its
 * transaction open, and until it ends only out-of-band requests (`ping`, `stats`, `cancel`) start. */
#ifndef SERVER_ENGINE_ENGINE_H
#define SERVER_ENGINE_ENGINE_H

#include "server/engine/clock.h"
#include "server/engine/host.h"
#include "server/engine/lookahead.h"
#include "server/engine/secret.h"
#include "server/engine/service.h"
#include "server/engine/settled.h"
#include "server/engine/shares.h"
#include "server/engine/stamps.h"
#include "server/engine/test_clock.h"
#include "server/engine/watermark.h"

#define SLICE_NS (2 * NS_PER_MS)
#define WAKE_NEVER UINT64_MAX

/* What the engine asks of whoever drives it. */
typedef struct Driver Driver;
struct Driver {
    /* Passes what clients have sent to request_submit, until engine_is_busy. */
    void (*submit)(Driver *driver);
    /* The same for just the out-of-band requests, while another request has the VM. */
    void (*submit_out_of_band)(Driver *driver);
    /* Takes in what has arrived, without sleeping. It is called from inside a long primitive. May be NULL. */
    void (*poll)(Driver *driver);
    /* Whether a client other than `except`, which may be NULL, has a request to submit. If this is NULL, one
     * is taken to have. */
    bool (*has_waiting)(Driver *driver, const Session *except);
};

/* See readers/readers.h. */
typedef struct {
    uint64_t count;          /* of the long reads that run at once */
    uint64_t leave_after_ms; /* on the loop, for a read that holds others up; with 0 none leaves */
    uint64_t memory_bytes;   /* of a transaction on a reader; 0 for as much as on the loop */
    uint64_t growth_bytes;   /* of the files, for a snapshot; 0 for the default (readers/growth.c) */
    uint64_t max_snapshots;  /* that one connection holds */
} ReaderOptions;

enum { READER_LEAVE_AFTER_MS = 10 };

typedef struct {
    StoreOptions store; /* its `environment` and `notice` serve the whole engine */
    VmOptions vm;
    ReaderOptions readers;
    UserLimits user_limits;
    uint64_t gc_grace_seconds, key_retention_seconds, slow_ms;
    uint64_t max_reply_bytes, max_source_bytes, max_unread_bytes, max_waiting;
    bool has_test_clock;
    Environment *vm_environment; /* the engine sets it, if scripts do not have the store's */
} EngineOptions;

/* The engine's place in a cluster. All zeros is a single node. */
typedef struct {
    bool is_follower;   /* it may not commit */
    const char *leader; /* the address that `not_leader` names, if one is known */
    /* Asked by a follower. False, with `request->error` set, if the request is the leader's to answer. */
    bool (*admits)(void *context, Request *request, RequestKind kind);
    void *context;
} Replica;

typedef struct {
    int64_t now_ns;      /* monotonic; read when a turn starts and when a request stops running */
    int64_t ends_ns;     /* of the part of the turn that is running */
    uint64_t wake_in_ms; /* the soonest that a service has asked for */
    size_t first_service;
    bool tick_is_due;
    bool has_polled; /* a poll may have swallowed a wake-up, so another turn must follow */
} Turn;

typedef struct {
    int64_t started_ns;
    uint64_t requests;
    int64_t request_ns, request_ns_at_tick; /* spent running them */
    uint64_t sweeps_at_trim;
} EngineStats;

/* Hears of each write, as a precise Observer does, and of each transaction's end. A write outside a
 * transaction is final at once. */
typedef struct WriteListener WriteListener;
struct WriteListener {
    void (*saw)(WriteListener *listener, const Access *access);
    void (*ended)(WriteListener *listener, bool has_committed);
};

/* The head of a note in the engine's `note_tap`, whose `size` bytes follow it. */
typedef struct {
    Oid oid;
    size_t size;
} TappedNote;

struct Engine {
    EngineOptions options;
    Driver *driver;

    Vm *vm;       /* replaced by engine_recover */
    Store *store; /* these three are NULL in an engine that only reads */
    struct Garbage *garbage;
    struct Storage *storage;
    HostAdapter host;
    struct ReadJob *reading; /* the job, in a reader's engine; else NULL */
    bool is_open;            /* all its own services have started */
    bool in_transaction;
    bool has_finished; /* the stop is a clean one */

    Request *current; /* the request that has the VM, or NULL */
    Link spare_requests;
    Link sessions;
    Outboxes outboxes;
    Services services;
    Replica replica;
    Turn turn;
    Shares shares;
    EngineStats stats;

    PollHook poll;
    ScanHook scans;
    Observer on_write;
    WriteListener *listener; /* may be NULL */
    ByteBuffer *note_tap;    /* gets the notes of each commit; may be NULL */
    Link deploys;            /* those that need to hear of writes (deploy/review.h) */
    Settled settled;
    Lookahead lookahead;
    Watermark watermark;
    Secret secret;
    Clock clock;
    TestClock test_clock;
    StampNames stamp_names;
};

/* ---- Opening and closing (engine.c) ---- */

/* The same as the defaults of the server's flags. */
EngineOptions engine_default_options(const char *directory);

/* Opens or creates the database, with the engine's own services. Fails as store_open does. */
MUST_USE Status engine_open(const EngineOptions *options, Driver *driver, Engine **out, Error *error);

/* An engine that only reads, for a tool: its records come from `source`, which must outlive it. It has no
 * store and no services. `next_oid` is above every id in the source. */
MUST_USE Status engine_open_reader(RecordSource *source, Oid next_oid, const VmOptions *options, Engine **out,
                                   Error *error);

/* The same for a reader, which also runs the ops of `loop`. Its thread may make this call. Fails with
 * ERR_LIMIT if memory is short. */
MUST_USE Status engine_open_beside(const Engine *loop, RecordSource *source, Engine **out, Error *error);

/* The cache of each reader's VM. */
uint64_t engine_reader_cache_bytes(uint64_t cache_bytes);

/* Writes nothing: for a clean stop, engine_finish comes first. Every session must be closed. Takes NULL. */
void engine_close(Engine *engine);

/* Answers the commits so far and sweeps them, so that LMDB alone holds the database. */
MUST_USE Status engine_finish(Engine *engine, Error *error);

/* Fails the paused request and the waiting ones with this error, and stops the readers. */
void engine_abort_requests(Engine *engine, const Error *error);

/* Fails all that is unanswered with `unknown_outcome`, for this cause, and reads the database again into a
 * new VM. Commits that were not durable are gone. After a failure only closing works. A follower has run no
 * write, so it gives a cause with ERR_NOT_LEADER, which the requests get as it is. */
MUST_USE Status engine_recover(Engine *engine, const Error *cause, Error *error);

/* A line for the operator. */
PRINTF_LIKE(2) void engine_log(const Engine *engine, const char *format, ...);

/* Takes NULL. */
void engine_set_listener(Engine *engine, WriteListener *listener);

/* ---- Transactions (storage.c) ---- */

void engine_begin(Engine *engine);

/* The one way to commit: logs the open transaction's changes, if one is open, with any entries that the
 * caller has added to the store. On failure the entries are dropped, and the transaction is left for
 * engine_rollback. */
MUST_USE Status engine_commit(Engine *engine, Error *error);

/* The same for work that is no request. engine_commit names the current request in the stamp. */
MUST_USE Status engine_commit_as(Engine *engine, const Author *author, Error *error);

/* Undoes the open transaction, if there is one, and drops the added entries. */
void engine_rollback(Engine *engine);

/* ---- Turns (turn.c) ---- */

/* Gives whether more is due at once. */
bool engine_run(Engine *engine);

/* If the log fails, this recovers; it fails only if that does. A cluster syncs and flushes in its own way. */
MUST_USE Status engine_sync(Engine *engine, Error *error);

/* Gives whether more is due at once. Otherwise `*wake_in_ms` is how long the driver may sleep, or WAKE_NEVER.
 * A turn is also due after the store's `wake`. */
bool engine_tidy(Engine *engine, uint64_t *wake_in_ms);

/* The driver calls this once a second, for the services' periodic work in the next turn. */
void engine_tick(Engine *engine);

/* For a service: makes sure of a turn within this time. It asks again each turn, as only the soonest is kept.
 */
void engine_wake_in(Engine *engine, uint64_t delay_ms);

/* Installs the hook through which a long primitive lets the driver poll. */
void engine_install_poll(Engine *engine);

/* Whether no request may start: one has the VM, or this part of the turn has had its time. */
static inline bool engine_is_busy(const Engine *engine) {
    return engine->current || engine->turn.now_ns >= engine->turn.ends_ns;
}

static inline Environment *engine_environment(const Engine *engine) {
    return engine->options.store.environment;
}

/* Brings `turn.now_ns` up to date, and gives it. */
static inline int64_t engine_read_clock(Engine *engine) {
    return engine->turn.now_ns = environment_monotonic_ns(engine_environment(engine));
}

static inline uint64_t engine_now_ms(const Engine *engine) {
    return (uint64_t)(engine->turn.now_ns / NS_PER_MS);
}

/* Replies that wait for this may leave. A cluster counts its own rounds in place of commits. */
static inline uint64_t engine_releasable(const Engine *engine) {
    return engine->outboxes.round ? engine->outboxes.durable : store_durable_commit(engine->store);
}

#endif
