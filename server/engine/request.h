/* A request, from its message to its answer. It is always in one of these states, and request.c asserts each
 * move:
 *
 *     State     Meaning                                                   Moves to
 *     NEW       it is unpacked and admitted                               RUNNING, ENDED
 *     RUNNING   its handler is being called                               PAUSED, POLLING, WAITING, ENDED
 *     PAUSED    its slice ran out; the next turn calls the handler again  RUNNING
 *     POLLING   a long primitive lets the driver read the sockets         RUNNING
 *     WAITING   it has no transaction; a service answers or resumes it    RUNNING, ENDED
 *     ENDED     its answer, if any, is in the session's outbox            NEW, when its memory is used again
 *
 * A long read waits while a reader runs it (readers/long_reads.h).
 *
 * Before NEW, a request is only bytes in its transport's queue. From RUNNING until it waits or ends, it is
 * the engine's current request, unless it is out of band.
 *
 * A handler packs its result with `request->packer` and gives PROGRESS_DONE; the transaction, if the handler
 * began one, is then committed. Work that no client asked for, such as a task's step, is a request too, with
 * a `deliver` of its own. service.h says how to add a request. */
#ifndef SERVER_ENGINE_REQUEST_H
#define SERVER_ENGINE_REQUEST_H

#include "core/eval/run.h"
#include "protocol/wire.h"
#include "server/engine/session.h"
#include "store/disk/file_span.h"

typedef struct Request Request;

typedef enum {
    REQUEST_STATE_NEW,
    REQUEST_STATE_RUNNING,
    REQUEST_STATE_PAUSED,
    REQUEST_STATE_POLLING,
    REQUEST_STATE_WAITING,
    REQUEST_STATE_ENDED,
} RequestState;

typedef enum {
    PROGRESS_DONE,
    PROGRESS_FAILED,  /* `request->error` says why or, if that is STATUS_OK, the VM's failure does */
    PROGRESS_PAUSED,  /* call the handler again in the next turn */
    PROGRESS_WAITING, /* from request_wait: commit now, and answer later */
} Progress;

typedef Progress Handler(Request *request);

/* Called last, with the transaction over and `result` holding the packed result or error. */
typedef void Delivery(Request *request, bool succeeded);

/* One way to wait. */
typedef struct {
    Blocks blocks;
    bool is_brief;     /* a session whose client has stopped sending stays open for it */
    bool keeps_params; /* otherwise they are gone once it waits */
    bool is_steadfast; /* only its service or the session's end ends it: no recovery, and no `cancel` */
    /* Called, if set, when something other than its service is about to end it. */
    void (*abandon)(Request *request);
    /* If set, request_abandon calls this in place of request_refuse: the error alone would not tell all. */
    void (*refuse)(Request *request, const Error *error);
    /* If set, `cancel` calls this in place of ending the request, and the service answers when it can. */
    void (*cancel)(Request *request);
} WaitType;

typedef struct {
    const WaitType *type;
    Link link; /* in its service's list; an ended request's is among the engine's spare ones */
    Link session_link;
} Wait;

typedef enum { OP_FINDING_TARGET, OP_RUNNING } OpStage;

/* Where an op (ops/op.h) stands. */
typedef struct {
    RequestKind kind;
    msgpack_object_array params;
    OpStage stage;
    bool ran_code;
    bool has_suspended;        /* its task will have the result, so there is none to pack or to record */
    bool reads_only;           /* it may neither write nor store an object by giving it out */
    bool is_in_reader;         /* `reads_only` is for a `check`, a `watch` or `readonly`, not the role */
    bool is_in_row;            /* the path of the role `call` has passed a slot that a rule lets it read */
    bool in_scope;             /* the VM's scope that enforces `reads_only` is open */
    bool is_exposed;           /* a `send` of a method that is exposed to the role */
    bool must_take_effect;     /* see ops/effects.h */
    Value target;              /* as far as its path has been followed; then its result */
    msgpack_object_array path; /* the steps that are left */
    uint32_t steps_taken;      /* counted only for the role `call` */
    const msgpack_object *cue; /* the name or reference that led to `target`; see lookahead.h */
    Oid receiver;              /* of a `send` or a `new`, if it is an object with an id */
} Op;

typedef enum { TXN_NEW, TXN_BETWEEN_OPS, TXN_IN_OP, TXN_PAST_OPS } TxnStage;

/* Where a `txn` stands. */
typedef struct {
    TxnStage stage;
    uint32_t op_index;
    bool reads_only;
    int64_t budget_ms;                    /* on a reader; 0 for the default */
    const msgpack_object *wanted_results; /* the indexes of the ops whose results are given; NULL for all */
    const msgpack_object *draft;          /* its name, or NULL */
    uint64_t earlier_ops;                 /* which the draft must have */
    Bytes key;                            /* empty for none */
} Txn;

/* A place in what a request prints. */
typedef struct {
    size_t line, column;
} TextPosition;

/* One run of the handler, from its first call until it waits or ends. */
typedef struct {
    int64_t started_ns, slice_ends_ns;
    uint64_t shows_commit; /* the reply waits for this commit; at first UINT64_MAX, for the newest */
    uint64_t loads_before; /* the VM's count at the start */
    TextPosition printed_to;
    Object *task;           /* if this is a task's step, once that has run */
    bool is_dry;            /* it is undone even if it succeeds */
    bool may_poll;          /* the handler is in code from which REQUEST_STATE_POLLING is safe */
    bool is_in_vm;          /* it was paused inside Io code */
    bool has_lasted;        /* it has paused or polled */
    bool may_wait_for_disk; /* the handler is in code that jobs/disk_waits.h may undo */
    FileSpan uncached;      /* what it needs of the disk, if that has a size */
    bool was_interrupted;
    bool is_committing;        /* or has committed: it may poll, but nothing interrupts it */
    bool leaves_outdated;      /* see classes_leave_outdated */
    bool is_leaving, has_left; /* the loop, for a reader */
    bool leaves_by_itself;     /* its service moves it, and only needs it unwound from a long primitive */
    bool gives_references;     /* for lists and maps too */
    bool gives_kinds;          /* a reference's ext type tells lists, maps and methods apart */
    bool marks_queries;        /* and Queries */
    const char *error_field;   /* NULL, or a further field of its error, with this packed value */
    Bytes error_value;
    bool drops_from_instances; /* a role below admin has sent `delete` or `upsert` (ops/drops.h) */
    bool has_lost_result;      /* it commits, but its result is too large to send (ops/effects.h) */
    bool shows_progress;       /* of its trial */
    Oid awaited_class;         /* it has failed only because this class is behind (class_is_behind) */
} Run;

/* Memory that an ended request passes on to the next. */
typedef struct {
    msgpack_zone zone;         /* holds `params` */
    ByteBuffer input;          /* what `params` point into, once that is no longer the transport's */
    ByteBuffer printed;        /* what the script has printed, until that is sent */
    ByteBuffer op_results;     /* for each finished op of a `txn`, a size_t: its result's index in vm->held */
    size_t printed_utf8_bytes; /* how many of `printed` are known to need no mending */
    Output output;
} RequestMemory;

enum {
    REQUEST_DATA_BYTES = 32,
    OUT_OF_BAND_MAX_BYTES = 64, /* no such request is longer */
};

struct Request {
    Engine *engine;
    Vm *vm;
    RequestState state;

    Session *session;    /* NULL if there is none, or once it has closed */
    Login login;         /* a copy, as of the request's start */
    struct Share *share; /* to which its time on the loop is charged, or NULL; valid while it has the VM */
    uint32_t id;
    RequestKind kind;
    msgpack_object_array params; /* checked against the table of requests */
    bool borrows_input;          /* `params` point into the transport's buffer */
    bool is_background;          /* no client asked for it, though it may act for a session */
    bool stays_on_loop;          /* a reader has sent it back */
    bool commits_updates;        /* the same, but only for the updates of instances that it makes */
    bool has_outgrown_reader;    /* it was sent back only for the loop's larger memory */
    bool has_dropped_output;
    uint8_t disk_waits;   /* so far */
    TextPosition sent_to; /* what it has printed, which a later run does not send again */

    Handler *handler;
    Delivery *deliver;
    void *service;                             /* the state of the handler's service */
    _Alignas(8) char data[REQUEST_DATA_BYTES]; /* the handler's own, zeroed: see REQUEST_DATA */

    Run run;
    Op op;
    Txn txn;
    Wait wait;
    struct Deploy *deploy; /* what its review keeps between runs (deploy/review.h), or NULL */

    ByteBuffer result; /* limited to --max-reply */
    msgpack_packer packer;
    Error error;
    RequestMemory memory;
};

/* What a handler keeps with its request, such as what it waits for, as a small struct of its own. */
#define REQUEST_DATA(request, Type)                                                                          \
    ({                                                                                                       \
        _Static_assert(sizeof(Type) <= REQUEST_DATA_BYTES, "too large for a request's data");                \
        (Type *)(request)->data;                                                                             \
    })

/* ---- Starting ---- */

/* Runs the request in one whole message, until it pauses, waits or ends. The message is borrowed, but see the
 * Transport's `detach_input`. Unless it is out of band, no other request may have the VM. Fails only if the
 * message is no request and has no id to answer to, so that its client could only wait for ever. */
MUST_USE Status request_submit(Session *session, Bytes message, Error *error);

/* The request in `message` if it is out of band and the session may send it; else REQUEST_COUNT. */
RequestKind request_peek_out_of_band(Session *session, Bytes message);

/* Checks a request's name, params and role. REQUEST_COUNT, with `request->error` set, if they are wrong. */
RequestKind request_admit(Request *request, Bytes name, msgpack_object_array params);

/* A request of a service's own, for request_run. It acts as the session's user or, with NULL, as an admin.
 * `kind` names it in the slow log, or is REQUEST_COUNT. NULL without memory. */
Request *request_new_background(Engine *engine, Session *session, RequestKind kind, Handler *handler,
                                Delivery *deliver, void *service);

/* Runs a new or paused request until it pauses, waits or ends. After that it may be gone. */
void request_run(Request *request);

/* ---- For handlers ---- */

/* Opens the transaction that the request's end commits or undoes. */
void request_begin(Request *request);

/* Whether it has called request_begin in this run, so that this call of its handler follows a pause. */
bool request_has_begun(const Request *request);

PRINTF_LIKE(3) Progress request_fail(Request *request, Status status, const char *format, ...);
Progress request_out_of_memory(Request *request);

/* Runs what a primitive gave, or goes on with what was paused, for the rest of the request's slice. */
RunState request_run_io(Request *request, Value outcome);

bool request_slice_is_over(const Request *request);

/* Makes room for the result in the session's outbox, and gives true if it cannot. */
bool request_lacks_memory_for_reply(Request *request);

/* The Delivery of a client's request: a response to its session. */
void request_respond(Request *request, bool succeeded);

/* ---- Waiting ---- */

/* For a handler to return. The request joins `list`, if that is not NULL, by its `wait.link`. Fails past
 * --max-waiting, or without a session. */
Progress request_wait(Request *request, const WaitType *type, Link *list);

/* Whether request_wait would succeed. If not, `request->error` is set. */
MUST_USE bool request_may_wait(Request *request);

#define WAITING_REQUEST(list_link) OWNER_OF(list_link, Request, wait.link)

/* Each of these ends a waiting request. The answer leaves once `run.shows_commit` is durable. */
void request_answer(Request *request, bool succeeded, Bytes packed);
/* With what its service has packed into its own result, or for want of memory an error. */
void request_answer_result(Request *request, bool succeeded);
void request_refuse(Request *request, const Error *error);
/* As request_refuse, from outside its service, which hears of it. */
void request_abandon(Request *request, const Error *error);

/* Gives a waiting request a new run, with this handler. No other request may have the VM. */
void request_resume(Request *request, Handler *handler);

/* The handler with which request_resume runs a request from its start. */
Progress request_start_again(Request *request);

/* ---- From outside ---- */

extern const Error request_cancelled;

/* Makes the current request, which is paused or polling, fail and be undone when it next runs. */
void request_interrupt(Request *request, const Error *error);

/* False, and nothing changes, unless the request is running and may poll. */
MUST_USE bool request_begin_poll(Request *request);
void request_end_poll(Request *request);

void requests_free_spares(Engine *engine);

#endif
