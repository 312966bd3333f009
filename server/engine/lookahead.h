/* Warms the processor's cache for the requests that wait in the run queue (core/types/tree/prefetch.h).
 *
 * It does not decode them. A reference will be needed for certain. And when a name or a reference in a
 * request has led to a lookup in a large Map, as a step of a path or a method's name can, the texts that
 * follow it in later requests are taken for keys of that Map. */
#ifndef SERVER_ENGINE_LOOKAHEAD_H
#define SERVER_ENGINE_LOOKAHEAD_H

#include "core/vm.h"
#include "server/net/connection.h"
#include "store/store.h"

enum { LOOKAHEAD_WORDS = 256 };

/* All zeros knows nothing. Both tables are by a word's hash, where a collision costs only a useless fetch. */
typedef struct {
    struct {
        uint64_t hash;
        Oid map;
    } cues[LOOKAHEAD_WORDS];
    uint64_t seen[LOOKAHEAD_WORDS]; /* lately, so what they lead to is in the cache */
    uint64_t commit;                /* the last before the previous batch */
} Lookahead;

/* Notes that the str or ext `cue` has led to a lookup in this Map. */
void lookahead_learn(Lookahead *lookahead, const msgpack_object *cue, Oid map);

/* Covers the next few requests: `first`'s own, and then those at the front of the run queue. */
void lookahead_run(Lookahead *lookahead, const Vm *vm, const Store *store, Connection *first);

#endif
