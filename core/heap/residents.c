#include "core/heap/residents.h"

#include <stdlib.h>

#include "core/heap/bulk.h"
#include "core/heap/tables.h"

enum {
    FIRST_HASHED_BITS = 12,
    FIRST_RUNS = 32,
    ENTITIES_PER_RUN_ENTRY = RUN_IDS / 2,
    /* The gap between these keeps one entity that comes and goes from moving its whole run. */
    DENSE_FROM = RUN_IDS / 2,
    SPARSE_BELOW = RUN_IDS / 4,
    PLACES_BETWEEN_POLLS = 1 << 16,
};

/* ---- The hash table ---- */

static void place_hashed(Residents *residents, Entity *entity) {
    size_t at = residents_home(residents, entity->oid);
    while (residents->hashed[at]) at = (at + 1) & residents->hashed_mask;
    residents->hashed[at] = entity;
}

/* `vm` is NULL at start-up. */
static void resize_hashed(Vm *vm, Residents *residents, unsigned bits) {
    Entity **old = residents->hashed;
    size_t old_size = old ? residents->hashed_mask + 1 : 0;
    residents->hashed = table_memory_new((size_t)1 << bits, sizeof(Entity *));
    residents->hashed_mask = ((size_t)1 << bits) - 1;
    residents->hashed_shift = 64 - bits;
    for (size_t i = 0; i < old_size; i++) {
        if ((i + 1) % PLACES_BETWEEN_POLLS == 0) bulk_give_way(vm);
        if (i + 16 < old_size) __builtin_prefetch(old[i + 16]);
        if (old[i]) place_hashed(residents, old[i]);
    }
    free((void *)old);
}

static void add_hashed(Vm *vm, Residents *residents, Entity *entity) {
    if (++residents->hashed_count > residents->hashed_mask / 8 * 5)
        resize_hashed(vm, residents, 65 - residents->hashed_shift);
    place_hashed(residents, entity);
}

/* NULL if there is none. */
static Entity *take_hashed(Residents *residents, Oid oid) {
    Entity **hashed = residents->hashed;
    size_t mask = residents->hashed_mask, hole = residents_home(residents, oid);
    while (hashed[hole] && hashed[hole]->oid != oid) hole = (hole + 1) & mask;
    Entity *taken = hashed[hole];
    if (!taken) return NULL;
    for (size_t at = (hole + 1) & mask; hashed[at]; at = (at + 1) & mask) {
        if (!table_may_fill_hole(hole, at, residents_home(residents, hashed[at]->oid), mask)) continue;
        hashed[hole] = hashed[at];
        hole = at;
    }
    hashed[hole] = NULL;
    residents->hashed_count--;
    return taken;
}

/* ---- Runs ---- */

static void resize_runs(Residents *residents, size_t size) {
    ResidentRun *old = residents->runs;
    size_t old_size = old ? residents->run_mask + 1 : 0;
    residents->runs = table_memory_new(size, sizeof *old);
    residents->run_mask = size - 1;
    for (size_t i = 0; i < size; i++) residents->runs[i].number = NO_RUN;
    for (size_t i = 0; i < old_size; i++)
        if (old[i].count > 0) residents->runs[old[i].candidate & residents->run_mask] = old[i];
    free(old);
}

static void make_dense(Vm *vm, Residents *residents, ResidentRun *run) {
    run->places = table_memory_new(RUN_IDS, sizeof(Entity *));
    run->number = run->candidate;
    run->count = 0;
    for (size_t i = 0; i < RUN_IDS; i++) {
        run->places[i] = take_hashed(residents, run->number * RUN_IDS + i);
        run->count += run->places[i] != NULL;
    }
    unsigned bits = 64 - residents->hashed_shift;
    if (bits > FIRST_HASHED_BITS && residents->hashed_count < residents->hashed_mask / 8)
        resize_hashed(vm, residents, bits - 1);
}

static void make_sparse(Vm *vm, Residents *residents, ResidentRun *run) {
    for (size_t i = 0; i < RUN_IDS; i++)
        if (run->places[i]) add_hashed(vm, residents, run->places[i]);
    free((void *)run->places);
    run->places = NULL;
    run->number = NO_RUN;
}

/* ---- The table ---- */

void residents_init(Residents *residents) {
    *residents = (Residents){0};
    resize_hashed(NULL, residents, FIRST_HASHED_BITS);
    resize_runs(residents, FIRST_RUNS);
}

void residents_deinit(Residents *residents) {
    for (size_t i = 0; i <= residents->run_mask; i++) free((void *)residents->runs[i].places);
    free(residents->runs);
    free((void *)residents->hashed);
}

void residents_add(Vm *vm, Residents *residents, Entity *entity) {
    if (++residents->count / ENTITIES_PER_RUN_ENTRY > residents->run_mask)
        resize_runs(residents, 2 * (residents->run_mask + 1));
    uint64_t number = entity->oid / RUN_IDS;
    ResidentRun *run = residents_run(residents, entity->oid);
    if (run->number == number) {
        run->places[entity->oid % RUN_IDS] = entity;
        run->count++;
        return;
    }
    add_hashed(vm, residents, entity);
    if (run->places) return;
    /* Runs that share an entry vote, so that a few stragglers do not keep a full run from it. */
    if (run->count == 0) run->candidate = number;
    if (run->candidate != number)
        run->count--;
    else if (++run->count >= DENSE_FROM)
        make_dense(vm, residents, run);
}

void residents_remove(Vm *vm, Residents *residents, const Entity *entity) {
    uint64_t number = entity->oid / RUN_IDS;
    ResidentRun *run = residents_run(residents, entity->oid);
    residents->count--;
    if (run->number == number) {
        assert(run->places[entity->oid % RUN_IDS] == entity);
        run->places[entity->oid % RUN_IDS] = NULL;
        if (--run->count < SPARSE_BELOW) make_sparse(vm, residents, run);
        return;
    }
    const Entity *taken = take_hashed(residents, entity->oid);
    assert(taken == entity);
    run->count -= run->candidate == number && run->count > 0;
}

Entity **residents_next(const Residents *residents, size_t *cursor) {
    while (*cursor <= residents->hashed_mask)
        if (residents->hashed[(*cursor)++]) return &residents->hashed[*cursor - 1];
    for (size_t at; (at = *cursor - residents->hashed_mask - 1) / RUN_IDS <= residents->run_mask;) {
        Entity **places = residents->runs[at / RUN_IDS].places;
        *cursor += places ? 1 : RUN_IDS;
        if (places && places[at % RUN_IDS]) return &places[at % RUN_IDS];
    }
    return NULL;
}
