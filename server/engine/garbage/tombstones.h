/* A tombstone marks an entity that a collection found unreachable and has not yet deleted. To everyone else
 * the entity is gone already. One commit writes all of a collection's tombstones, so that no crash leaves a
 * readable entity that refers to a deleted one. They are kept in the system space, a run of ids to an entry:
 *
 *     key:    "condemned/" and the run's number (its first id / 1,024), 8 bytes, big-endian
 *     value:  a bin of 128 bytes; bit i % 8 of byte i / 8 is the run's id i */
#ifndef SERVER_ENGINE_GARBAGE_TOMBSTONES_H
#define SERVER_ENGINE_GARBAGE_TOMBSTONES_H

#include "store/id_set.h"
#include "store/store.h"

#define TOMBSTONE_PREFIX "condemned/"

/* Adds to the next commit the entry of each run of `ids`. */
MUST_USE Status tombstones_put(Store *store, const IdSet *ids, Error *error);

/* Adds to the next commit the removal of a run's entry. */
MUST_USE Status tombstones_remove(Store *store, uint64_t run, Error *error);

/* False if `key` is not that of a run of tombstones. A removal has no bits set. */
bool tombstones_parse(Bytes key, Bytes value, uint64_t *run, uint64_t words[ID_RUN_WORDS]);

/* A SystemVisitor that adds what each entry holds to a TombstoneReader's `ids`. */
typedef struct {
    IdSet *ids;
    Error error;
} TombstoneReader;
bool tombstones_read(void *reader, Bytes key, Bytes value);

#endif
