/* Warms the processor's cache for the requests that wait in the run queue (core/types/tree/prefetch.h).
 *
 * It does not decode them. A reference will be needed for certain. And when a name or a reference in a
 * request has led to a lookup in a large Map, as a step of a path or a method's name can, the texts that
 * follow it in later requests are taken for keys of that Map. */
#ifndef SERVER_ENGINE_LOOKAHEAD_H
#define SERVER_ENGINE_LOOKAHEAD_H

#include "core/heap/vm.h"
#include "core/types/tree/prefetch.h"
#include "store/store.h"

#include <msgpack.h>

enum {
    LOOKAHEAD_WORDS = 256,
    LOOKAHEAD_LOOKUPS = 16, /* more would push the first out of the nearest caches before they are used */
    LOOKAHEAD_LONGEST_KEY = 64,
};

/* What earlier requests have shown; all zeros to begin with. A word is a str or an ext in a request, and a
 * cue is a word that has led to a lookup in a large Map. Both tables are indexed by a word's hash, where a
 * collision costs only a useless fetch. */
typedef struct {
    struct {
        uint64_t hash;
        Oid map;
    } cues[LOOKAHEAD_WORDS];
    uint64_t seen[LOOKAHEAD_WORDS]; /* recent words, whose targets are in the cache already */
    uint64_t commit;                /* the newest commit when the previous batch began */
    uint64_t loads;                 /* the store's count of them, at that time */
} Lookahead;

/* Notes that the str or ext `cue` has led to a lookup in this Map. */
void lookahead_learn(Lookahead *lookahead, const msgpack_object *cue, Oid map);

/* The lookups of the next few requests, whose cache misses are to overlap. */
typedef struct {
    Lookahead *lookahead;
    const Vm *vm;
    size_t tokens, count;
    Prefetch wanted[LOOKAHEAD_LOOKUPS];
    char encoded[LOOKAHEAD_LOOKUPS][1 + LOOKAHEAD_LONGEST_KEY];
} LookaheadBatch;

void lookahead_begin(LookaheadBatch *batch, Lookahead *lookahead, const Vm *vm);
bool lookahead_has_room(const LookaheadBatch *batch);

/* Adds the lookups in a client's queued bytes, and gives how many bytes it passed. `*map` carries the Map
 * that was last cued from one call to the next. */
size_t lookahead_add(LookaheadBatch *batch, Bytes queued, Oid *map);

void lookahead_fetch(LookaheadBatch *batch, Store *store);

#endif
