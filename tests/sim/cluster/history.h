/* What the clients asked and were told, and the check that it is strictly serializable.
 *
 * Searching for a serial order would take exponential time, so the database states one. Each write appends an
 * entry to a journal, and each reply says how long the journal was, with a digest of it. The checker replays
 * the journal on a model of the accounts. Every reply must be the model at its place, and no operation may
 * have a place before that of one which had ended when it began. Nothing here knows of nodes. */
#ifndef TESTS_SIM_CLUSTER_HISTORY_H
#define TESTS_SIM_CLUSTER_HISTORY_H

#include "core/base/status.h"

#include <stdbool.h>

enum {
    ACCOUNTS = 5,
    FIRST_BALANCE = 100,
    TASK_STEPS = 3,
    OPERATIONS_MAX = 4096,
    JOURNAL_MAX = 4096,
    /* An entry is an operation's id times this, plus the number of the step if a task made it. */
    ENTRIES_PER_OPERATION = 10,
    /* Or it is a run of the schedule: this, plus the minute at which the run was due. */
    FIRST_RUN_ENTRY = OPERATIONS_MAX * ENTRIES_PER_OPERATION,
    DIGEST_FACTOR = 1009,
    DIGEST_MODULUS = 1000000007,
};

typedef enum {
    OPERATION_WRITE,    /* sets the account's balance to `amount` */
    OPERATION_TRANSFER, /* moves `amount` to the account `other`, if the balance allows */
    OPERATION_SPAWN,    /* starts a task, each step of which adds 1 to the balance */
    OPERATION_WORK,     /* takes those steps itself, and is answered after the last */
    OPERATION_READ,
    OPERATION_GET,        /* of the id of the account's last writer, which is all that its reply says */
    OPERATION_STALE_READ, /* may show any state that was agreed */
} OperationKind;

typedef enum { OUTCOME_UNKNOWN, OUTCOME_REFUSED, OUTCOME_ANSWERED } Outcome;

typedef struct {
    int64_t place, digest; /* the journal's length, and its digest */
    int64_t value;         /* the account's balance, or its writer */
} Answer;

typedef struct {
    OperationKind kind;
    int account, other;
    int64_t amount;

    int id; /* from 1 */
    Outcome outcome;
    Answer answer;
    int64_t began, ended; /* on the history's own clock, which ticks at each event */
    bool is_closed;       /* it was checked before the journal was replaced */
    int64_t kept_entries; /* those that it had in the new journal */
} Operation;

/* All zeros is an empty one. */
typedef struct {
    Operation operations[OPERATIONS_MAX]; /* by id */
    int count;
    int64_t journal[JOURNAL_MAX]; /* as far as any reply has shown it */
    int64_t length;
    int64_t kept_length; /* of the start that the journal shares with the one that it replaced */
    int64_t clock;
} History;

static inline bool operation_writes(const Operation *operation) {
    return operation->kind <= OPERATION_WORK;
}

/* Notes that a client sends this for the first time. */
Operation *history_begin(History *history, Operation operation);

/* Each of the rest fails with ERR_CONFLICT, and says what is wrong with the history. */

/* A request with a key may be answered again, but only in the same way. */
MUST_USE Status history_answer(History *history, Operation *operation, Answer answer, Error *error);

/* A reply has shown the entry that made the journal this long. It shows the earlier ones first. */
MUST_USE Status history_show(History *history, int64_t place, int64_t entry, Error *error);

/* Call this once a reply has shown the journal's end. */
MUST_USE Status history_verify(const History *history, Error *error);

/* Checks all so far, and then puts another journal in place, as the recovery from a lost majority may. An
 * earlier operation that the new journal lacks may not take effect later. */
MUST_USE Status history_replace(History *history, const int64_t *journal, int64_t length, Error *error);

/* The id of an operation whose task has steps left, or 0. */
int history_unfinished_task(const History *history);

#endif
