/* The requests that the simulation's clients send, and what comes of them.
 *
 * A call's outcome is seen twice. First when the engine packs the reply, which is in the order of the
 * commits: then its Check runs. And again when the reply reaches the client: from then on no recovery may
 * take away what it showed. */
#ifndef TESTS_SIM_CALLS_H
#define TESTS_SIM_CALLS_H

#include "tests/unit/engine_rig.h"

typedef struct Feature Feature;
typedef struct Call Call;

/* Holds the outcome against the model, and changes the model if the call wrote. It is not called for an error
 * that a fault or a `cancel` explains, since such a call must have changed nothing. It may not send. */
typedef void Check(Call *call);

/* What a Check needs to know of its request. */
typedef struct {
    int64_t a, b, c, d;
} Args;

#define ARGS(...) ((Args){.a = __VA_ARGS__})
#define SHOWS_MODEL UINT64_MAX

struct Call {
    Call *next;
    const Feature *feature;
    Check *check;
    Args args;
    const void *data; /* what its Check needs beyond that */
    Client *client;
    uint32_t id;
    const char *method;
    json_t *params;
    int64_t sent_ns;
    Role role;          /* an admin's, unless the feature changes it before the next turn */
    const char *claims; /* NULL, or those of the token that it is sent under, packed */
    uint64_t as_of;
    bool was_cancelled;

    bool is_at_reader;
    uint64_t left_at;    /* the last commit that had run when it went there */
    bool shows_progress; /* of background work, so its check changes the model although it only reads */
    size_t printed_bytes;

    bool has_run;
    json_t *result, *error; /* one is NULL */
    /* The last commit that the reply depends on. Unless the Check sets it, the last that changed the model.
     */
    uint64_t shows;
    bool is_over;      /* it has been answered, or its connection has closed */
    bool was_answered; /* and the client got `result` */
};

/* The feature whose calls are being made. */
extern const Feature *calling_feature;

/* Unless this is 0, each call is sent as the one op of a `txn` with this `asOf`. Its Check sees the op's
 * result, and the model as of that commit. */
extern uint64_t calling_as_of;

/* Has some client send a request. The params are JSON, with ' in place of ". */
PRINTF_LIKE(4) Call *ask(Check *check, Args args, const char *method, const char *format, ...);
PRINTF_LIKE(5)
Call *ask_as(Client *client, Check *check, Args args, const char *method, const char *format, ...);
/* The same for Io source, under `eval` or `exec`. */
PRINTF_LIKE(4) Call *ask_io(Check *check, Args args, const char *method, const char *format, ...);

/* Io that takes long enough to be paused, or more often none: a statement with its `;`. */
const char *perhaps_slow(void);

/* ---- For checks ---- */

PRINTF_LIKE(2) _Noreturn void call_fail(const Call *call, const char *format, ...);
#define EXPECT_OF(call, condition, ...) ((condition) ? (void)0 : call_fail(call, __VA_ARGS__))

bool call_failed_with(const Call *call, const char *code);
void expect_error(Call *call, const char *code);
void expect_success(Call *call);
/* Takes over `expected`. */
void expect_result(Call *call, json_t *expected);
PRINTF_LIKE(2) void expect_text(Call *call, const char *format, ...);

int64_t integer_at(const json_t *array, size_t index);
int64_t integer_field(const json_t *object, const char *name);

/* Whether a fault explains this error. */
bool error_is_excused(const json_t *error);

/* ---- For the node ---- */

size_t calls_outstanding(void);
const Call *calls_oldest(void);

/* NULL if it is over. */
Call *call_of(const Client *client, uint32_t id);

/* Takes in what the clients have received. */
void calls_receive(void);

/* Has its client cancel some call that is not over. */
void calls_cancel_one(void);

/* The client's connection is about to close. */
void calls_drop(const Client *client);

#endif
