/* One request on its way: started, perhaps paused and resumed, committed or undone, and answered.
 *
 * A handler packs its result with `request->packer` and gives PROGRESS_DONE; the engine then commits the
 * transaction, if the handler began one, and sends the result once that is durable. Nothing else runs Io or
 * commits between a request's start and its end. Work that no client asked for, such as running a watch
 * again, is a request too, with a `deliver` of its own. handlers.h says how to add one. */
#ifndef SERVER_ENGINE_REQUEST_H
#define SERVER_ENGINE_REQUEST_H

#include "core/eval/run.h"
#include "protocol/wire.h"
#include "server/net/connection.h"

typedef struct Server Server;
typedef struct Request Request;

typedef enum {
    PROGRESS_DONE,
    PROGRESS_FAILED,   /* `request->error` says why or, if that is STATUS_OK, the VM's failure does */
    PROGRESS_PAUSED,   /* call the handler again after a turn of the loop */
    PROGRESS_DEFERRED, /* commit now; whoever holds the Deferred answers later */
} Progress;

typedef Progress Handler(Request *request);

enum { USER_NAME_MAX = 64 };

typedef enum { OP_FINDING_TARGET, OP_RUNNING } OpStage;

/* Where an op (op.h) stands. */
typedef struct {
    RequestKind kind;
    msgpack_object_array params;
    OpStage stage;
    bool ran_code;
    bool is_paused;            /* in the VM */
    bool reads_only;           /* it may neither write nor store an object by giving it out */
    bool is_in_reader;         /* that is because of a `check` or a `watch`, not of the role */
    bool in_scope;             /* the scope that enforces that is open */
    Value target;              /* as far as its path has been followed; then its result */
    msgpack_object_array path; /* the steps that are left */
    const msgpack_object *cue; /* the name or reference that led to `target`; see lookahead.h */
} Op;

struct Request {
    Server *server;
    Vm *vm;
    ByteBuffer result; /* limited to --max-reply */
    msgpack_packer packer;
    msgpack_zone zone; /* holds `params` */
    ByteBuffer input;  /* what `params` point into, once the request has outlasted a turn */
    Output output;
    ByteBuffer printed;
    ByteBuffer op_results; /* for each finished op of a `txn`, a size_t: its result's index in vm->held */
    Error error;

    /* The rest is zeroed for each request. */
    Connection *connection; /* NULL if there is none, or once it has closed */
    uint32_t id;
    RequestKind kind;
    msgpack_object_array params; /* checked against the table of requests */
    Role role;
    const char *user_name; /* empty without a login */
    Handler *handler;
    /* Called last, with the transaction over and `result` holding the packed result or error. */
    void (*deliver)(Request *request, bool succeeded);
    void *context;  /* for `handler` and `deliver` */
    unsigned stage; /* for `handler` */
    bool in_transaction;
    bool borrows_input;     /* `params` point into its connection's buffer */
    bool allows_interludes; /* until the handler returns, the server may do inside it what it does at a pause
                             */
    bool is_background;     /* no client asked for it, though it may act for a connection */
    bool is_rehearsal;      /* it is undone even if it succeeds */
    bool reads_only;        /* a `txn` with that option */
    bool gives_references;  /* for lists and maps too */
    bool gives_kinds;       /* a reference's ext type tells lists, maps and methods apart */
    bool was_interrupted;
    bool dropped_output;
    bool names_op; /* an error says which op of the `txn` failed */
    uint32_t op_index;
    const msgpack_object *wanted_results; /* the indexes of the ops whose results are given; NULL for all */
    uint64_t shows_commit;                /* the last that its reply can depend on; at first above any */
    Bytes key;                            /* of a `txn`; empty for none */
    Op op;
    uint64_t started_ns, slice_ends_ns;
};

MUST_USE bool request_init(Request *request, Server *server);
void request_deinit(Request *request);

/* Readies the struct for a new request that acts as `connection`'s user or, with NULL, as an admin. */
void request_prepare(Request *request, Connection *connection, Handler *handler);

/* Runs the handler. False if it has paused: the request then stays the server's running one. */
bool request_advance(Request *request);

/* Opens the transaction that the request's end commits or undoes. */
void request_begin(Request *request);

PRINTF_LIKE(3) Progress request_fail(Request *request, Status status, const char *format, ...);

/* Replaces the result by the error. `task` is 0, or the id of the task as which the request has committed. */
void request_pack_failure(Request *request, const Failure *failure, Oid task);

/* Whether the op failed on its way to a target, of which the role `call` may learn nothing. */
bool request_hides_failure(const Request *request);

/* Makes a paused request fail, and be undone, when it next advances. */
void request_interrupt(Request *request, Status status, const char *why);

/* What is left of the turn's slice, for vm_run and vm_continue. Never 0. */
int64_t request_slice_ns(const Request *request);
bool request_slice_is_over(const Request *request);

/* The default `deliver`: a response on the request's connection. */
void request_respond(Request *request, bool succeeded);

#define PACKED_NIL ((Bytes){"\xc0", 1})

/* Adds a key to a map that is open in the result, and gives the packer for its value. */
msgpack_packer *result_field(Request *request, OpenContainer *map, const char *name);

/* A param, or NULL if it is nil or left off. */
static inline const msgpack_object *param_at(msgpack_object_array params, uint32_t index) {
    return index < params.size && params.ptr[index].type != MSGPACK_OBJECT_NIL ? &params.ptr[index] : NULL;
}

static inline Bytes param_text(const msgpack_object *param) {
    return (Bytes){param->via.str.ptr, param->via.str.size};
}

/* For "%.*s" in a message: a client's text, cut to a length that leaves room for the cause. */
#define SHOWN(bytes) (int)((bytes).size < 80 ? (bytes).size : 80), (bytes).data

typedef struct {
    const char *name;
    ParamType type;
    const msgpack_object **value; /* set to NULL if the option is nil or not given */
} Option;

/* Reads a map of options (or NULL). An unknown or mistyped one gives false, with `request->error` set. */
MUST_USE bool request_read_options(Request *request, const msgpack_object *map, const Option *options,
                                   size_t count);

/* ---- Answering later ---- */

/* A request that waits. Its params are gone; a handler keeps what it needs in a struct that starts with this.
 * It is freed when it is answered, cancelled, or its connection closes. */
typedef struct Deferred Deferred;
struct Deferred {
    Link link; /* the handler's, for a list of its own; left when the Deferred is freed */
    Link connection_link;
    Connection *connection;
    uint32_t id;
    bool is_brief; /* a connection whose peer has stopped sending stays open for it */
    /* Called, if set, when it ends unanswered, so that the handler can let go of it. */
    void (*abandon)(Server *server, Deferred *deferred);
    /* Called before that, if set, when its client cancels it. */
    void (*cancel)(Server *server, Deferred *deferred);
};

/* A zeroed struct of `size` bytes. NULL, with `request->error` set, past --max-waiting. */
void *request_defer(Request *request, size_t size, bool is_brief);

/* Each frees it. `packed` is one msgpack value. The answer leaves once every commit so far is durable. */
void deferred_answer(Server *server, Deferred *deferred, bool succeeded, Bytes packed);
void deferred_fail(Server *server, Deferred *deferred, const Error *error);
/* Frees it unanswered. */
void deferred_forget(Deferred *deferred);
/* As deferred_fail, from outside its handler, which hears of it. */
void deferred_abandon(Server *server, Deferred *deferred, const Error *error);

#endif
