libslotdb(3)

# NAME

libslotdb - the C client of SlotDB

# SYNOPSIS

```
#include <slotdb.h>

cc program.c $(pkg-config --cflags --libs slotdb)
```

# DESCRIPTION

A *Slotdb* handle is a connection to a server or a cluster, made at the first
request and again after it has broken. It belongs to one thread at a time. The
header documents each function; this page gives the rules that they share.

## Requests

Each request of the protocol has a function of its name, such as
*slotdb_get*, *slotdb_send* and *slotdb_txn*; *new* is *slotdb_make*.
*slotdb_call* sends any request by name.

A function returns *SLOTDB_OK* or the reason that it failed. *slotdb_message*
then gives a sentence, and *slotdb_error* the server's error map. A result
belongs to the caller, who frees it with *slotdb_value_free*.

## Values

A *SlotdbValue* is msgpack-c's *msgpack_object*. *slotdb_int*, *slotdb_text*,
*SLOTDB_LIST*, *SLOTDB_MAP*, *SLOTDB_REF* and their like build one without
allocating. *slotdb_field*, *slotdb_item* and the *slotdb_read_* functions take
one apart, and all accept NULL.

The role *call* cannot name an object by its id. Its references are signed: pass
one back as the value that it came as, or keep it with *slotdb_ref_to_text* and
*slotdb_ref_from_text*.

An exact decimal is built with *slotdb_decimal*("19.90"), or from cents with
*slotdb_decimal_units*. *slotdb_read_decimal* gives its digits, and
*slotdb_read_decimal_units* its cents, if that is exact.

## Pipelining

*slotdb_start* queues a request and gives its id, and *slotdb_finish* waits for
that reply. Any number of requests may be open. *slotdb_cancel* stops one.

## Queries

*slotdb_query* takes the options of the protocol's *query* as a map, nested
selects included. *SLOTDB_TEST*(slot, operator, value), *SLOTDB_ANY*(tests...)
and *SLOTDB_NOT*(test) make the items of its list "where".

## One moment

Pages of *slotdb_query* or *slotdb_inspect* may each see another state. To read
them all at one moment, pass the result of *slotdb_snapshot* to
*slotdb_set_moment*. Afterwards set the moment to nil, and call
*slotdb_release*. A moment may also be an earlier commit, or a date.
*slotdb_set_read_budget* gives long reads more time.

## Waiting

A call waits for ever unless *slotdb_set_timeout* says otherwise.
*slotdb_interrupt* ends a wait from a signal handler or another thread.
*slotdb_descriptor* and *slotdb_poll* fit a handle into an event loop.

## Notifications

The listener of *slotdb_listen* is given what scripts print and what watches
report. Watches end with their connection, which the notification
*disconnected* announces.

## Addresses and clusters

An address is _HOST_:_PORT_, tls:_HOST_:_PORT_ or unix:_PATH_. TLS always
verifies the certificate and the host name, against the system's authorities or
those of *slotdb_set_tls_ca*.

Given several addresses between commas, the handle finds the leader, leaves a
node that has been silent for 2.5 seconds, and for 10 seconds sends unanswered
requests again. A request that may write then goes under a *key*, so it takes
effect once. *slotdb_set_retry* changes that time, or turns this on for a
single server.

*SLOTDB_UNKNOWN_OUTCOME* means that a write may or may not have happened.

# EXAMPLE

```
#include <slotdb.h>
#include <stdio.h>

int main(void) {
    Slotdb *db = slotdb_new(NULL);
    if (!db) return 1;
    SlotdbValue *answer = NULL;
    uint64_t id;
    int64_t balance = 0;
    SlotdbValue slots = SLOTDB_MAP({slotdb_text("balance"), slotdb_int(100)});

    SlotdbStatus status = slotdb_make(db, slotdb_nil(), slots, &id);
    if (!status)
        status = slotdb_set(db, slotdb_nil(), slotdb_text("ada"), SLOTDB_REF(id));
    if (!status)
        status = slotdb_get(db, slotdb_text("ada"), slotdb_text("balance"), &answer);

    if (slotdb_read_int(answer, &balance))
        printf("%lld\\n", (long long)balance);
    else
        fprintf(stderr, "%s\\n", slotdb_message(db));
    slotdb_value_free(answer);
    slotdb_free(db);
    return status != SLOTDB_OK;
}
```

# ENVIRONMENT

*SLOTDB_ADDRESS*
	The address for *slotdb_new*(NULL). The default is 127.0.0.1:7568.

# SEE ALSO

*slotdb*(1), *slotdb-server*(1)
