/* The keys that make a `txn` take effect once. Each is an entry of the store's system space, written in the
 * request's own commit:
 *
 *     key:    "key/" user "/" key
 *     value:  [expiry in seconds on the age clock (clock.h), fingerprint of the ops, result], the first two
 * as uint 64
 *
 * If the request suspended, a reference to its task stands for the result, until the task has one.
 * Nil stands for a result that was too large to send (ops/effects.h).
 * The references in a kept result are roots of the stored objects. */
#ifndef SERVER_ENGINE_KEYS_H
#define SERVER_ENGINE_KEYS_H

#include "server/engine/request.h"

#define KEYS_PREFIX "key/"

typedef enum {
    KEY_UNUSED,
    KEY_ANSWERED,  /* the first outcome is now the request's result */
    KEY_SUSPENDED, /* the first request became `*task`, which has its outcome */
    KEY_REFUSED,   /* see `request->error` */
} KeyState;

/* The clock of expiries, in seconds, and the expiry in an entry's value. */
uint64_t keys_now(const Engine *engine);
uint64_t keys_expiry(Bytes value);

/* Looks up `request->txn.key` of a `txn`. */
KeyState keys_recall(Request *request, Oid *task);

/* Adds the key and the request's result to the coming commit. Fails into `request->error`. */
MUST_USE Status keys_record(Request *request);

/* The same for a request that has suspended. Gives the entry's name, borrowed until the next such call. */
Bytes keys_record_task(Request *request, Oid task);

/* The key's task has ended: starts the key's retention period and, if the task `succeeded`, stores the
 * request's result in place of the reference. */
MUST_USE Status keys_conclude_task(Request *request, Bytes name, bool succeeded);

#endif
