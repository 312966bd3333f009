/* The table of ids: where each entity that is in memory lies. It keeps none of them alive.
 *
 * Ids are given out in order, so most come in runs that are mostly in memory. Such a *dense* run has an array
 * with a place for each of its ids, which costs 4 bytes an entity. All other entities are in a hash table. */
#ifndef CORE_HEAP_RESIDENTS_H
#define CORE_HEAP_RESIDENTS_H

#include "core/heap/value.h"

#define GOLDEN_RATIO 0x9e3779b97f4a7c15ULL

enum { RUN_IDS = 512 };

/* An entity's distance in words from its run's `base`, or one of these. One that lies too far off is hashed.
 */
typedef int32_t ResidentPlace;
enum { PLACE_EMPTY = 0, PLACE_HASHED = INT32_MIN };

typedef struct {
    uint64_t number; /* of a dense run, which is its ids divided by RUN_IDS; else NO_RUN */
    ResidentPlace *places;
    union {
        uintptr_t base;
        /* Until it has a dense run, the entry counts the hashed entities of the run that seems to have most.
         */
        uint64_t candidate;
    };
    size_t count;
} ResidentRun;

#define NO_RUN UINT64_MAX

typedef struct {
    ResidentRun *runs; /* by the low bits of their numbers; a run whose entry is taken stays hashed */
    size_t run_mask;
    uintptr_t *hashed; /* each is 0, or an entity's address plus its hashed_tag */
    size_t hashed_count, hashed_mask;
    unsigned hashed_shift;
    size_t count;
} Residents;

void residents_init(Residents *residents);
void residents_deinit(Residents *residents);

/* The entity has an id that no other in the table has. The host may poll while the table grows. */
void residents_add(Vm *vm, Residents *residents, Entity *entity);
void residents_remove(Vm *vm, Residents *residents, const Entity *entity);

/* Gives the entities in turn, and then NULL; start `*cursor` at 0. */
Entity *residents_next(const Residents *residents, size_t *cursor);

static inline ResidentRun *residents_run(const Residents *residents, Oid oid) {
    return &residents->runs[oid / RUN_IDS & residents->run_mask];
}

static inline size_t residents_home(const Residents *residents, Oid oid) {
    return (oid * GOLDEN_RATIO) >> residents->hashed_shift;
}

/* A few bits of the id's hash, which spare a search most cache misses on other entities. */
enum { HASHED_TAG_MASK = sizeof(Value) - 1 };

static inline uintptr_t hashed_tag(Oid oid) {
    return (oid * GOLDEN_RATIO) >> 24 & HASHED_TAG_MASK;
}

static inline Entity *hashed_entity(uintptr_t entry) {
    return value_cell(entry & ~(uintptr_t)HASHED_TAG_MASK);
}

/* The first place from `at` on that is empty or has the id's tag. */
static inline size_t hashed_next_like(const Residents *residents, size_t at, Oid oid) {
    for (;; at++) {
        uintptr_t entry = residents->hashed[at &= residents->hashed_mask];
        if (!entry || (entry & HASHED_TAG_MASK) == hashed_tag(oid)) return at;
    }
}

static inline Entity *run_entity(const ResidentRun *run, ResidentPlace place) {
    return place == PLACE_EMPTY ? NULL : value_cell(run->base + (uintptr_t)place * sizeof(Value));
}

/* For prefetching: where a search for the id starts, and the entity that is most likely found there. */
static inline const void *residents_first_place(const Residents *residents, Oid oid) {
    const ResidentRun *run = residents_run(residents, oid);
    if (run->number == oid / RUN_IDS) return &run->places[oid % RUN_IDS];
    return &residents->hashed[residents_home(residents, oid)];
}

static inline const void *residents_guess(const Residents *residents, Oid oid) {
    const ResidentRun *run = residents_run(residents, oid);
    if (run->number == oid / RUN_IDS) return run_entity(run, run->places[oid % RUN_IDS]);
    return hashed_entity(residents->hashed[hashed_next_like(residents, residents_home(residents, oid), oid)]);
}

/* An entity is seldom in the processor's cache, so its slots are fetched together with its head. */
#define PREFETCH_SLOTS(entity) __builtin_prefetch((const void *)((uintptr_t)(entity) + 64))

/* NULL if there is none. */
static inline Entity *residents_find(const Residents *residents, Oid oid) {
    const ResidentRun *run = residents_run(residents, oid);
    if (LIKELY(run->number == oid / RUN_IDS && run->places[oid % RUN_IDS] != PLACE_HASHED)) {
        Entity *entity = run_entity(run, run->places[oid % RUN_IDS]);
        PREFETCH_SLOTS(entity);
        return entity;
    }
    for (size_t at = residents_home(residents, oid);; at++) {
        at = hashed_next_like(residents, at, oid);
        Entity *entity = hashed_entity(residents->hashed[at]);
        PREFETCH_SLOTS(entity);
        if (!entity || entity->oid == oid) return entity;
    }
}

#endif
