/* What the store is held against: the whole state after every commit, and a small heap for it to serve.
 * An entity is a number. A change mixes another into it, so one that is lost, repeated or reordered shows. */
#ifndef TESTS_SIM_MODEL_H
#define TESTS_SIM_MODEL_H

#include "store/snapshot.h"

enum { PLACES = 40, SYSTEM_KEYS = 8, BUILTIN_PLACE = 0, BUILTIN_OID = 1, PAYLOAD_MAX = 70000 };

typedef struct {
    Oid oids[PLACES]; /* 0 where there is no entity */
    uint64_t values[PLACES];
    uint64_t system[SYSTEM_KEYS]; /* 0 where there is no key */
    Oid next_oid, last_freed;
    uint64_t record_hash; /* of the commit that led here */
} State;

typedef struct {
    Oid oid; /* 0 if none is resident */
    uint64_t value;
    bool is_dirty, is_flushing;
} Resident;

typedef struct {
    Resident residents[PLACES];
} ModelHeap;

uint64_t changed(uint64_t value, uint64_t change);

/* A record, change or system value that holds `value`, of a size by chance. Borrowed until the next call. */
Bytes payload_of(uint64_t value);
Bytes system_key(size_t index);

StoreHeap model_heap_interface(ModelHeap *heap);

/* Each check ends the run if the store differs from `state`, or fails where no fault explains it. The first
 * leaves the entity resident unless it returns false. */
bool touch(Store *store, ModelHeap *heap, const State *state, size_t place);
void check_store(Store *store, const ModelHeap *heap, const State *state);
void check_snapshot(Snapshot *snapshot, const State *history);
void check_feed(Store *store, const State *history);

uint64_t entries_hash(Bytes entries);

#endif
