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
    residents->hashed[at] = (uintptr_t)entity | hashed_tag(entity->oid);
}

/* `vm` is NULL at start-up. */
static void resize_hashed(Vm *vm, Residents *residents, unsigned bits) {
    uintptr_t *old = residents->hashed;
    size_t old_size = old ? residents->hashed_mask + 1 : 0;
    residents->hashed = table_memory_new((size_t)1 << bits, sizeof *old);
    residents->hashed_mask = ((size_t)1 << bits) - 1;
    residents->hashed_shift = 64 - bits;
    for (size_t i = 0; i < old_size; i++) {
        if ((i + 1) % PLACES_BETWEEN_POLLS == 0) bulk_give_way(vm);
        if (i + 16 < old_size) __builtin_prefetch(hashed_entity(old[i + 16]));
        if (old[i]) place_hashed(residents, hashed_entity(old[i]));
    }
    free(old);
}

static void add_hashed(Vm *vm, Residents *residents, Entity *entity) {
    if (++residents->hashed_count > residents->hashed_mask / 8 * 5)
        resize_hashed(vm, residents, 65 - residents->hashed_shift);
    place_hashed(residents, entity);
}

/* NULL if there is none. */
static Entity *take_hashed(Residents *residents, Oid oid) {
    uintptr_t *hashed = residents->hashed;
    size_t mask = residents->hashed_mask,
           hole = hashed_next_like(residents, residents_home(residents, oid), oid);
    while (hashed[hole] && hashed_entity(hashed[hole])->oid != oid)
        hole = hashed_next_like(residents, hole + 1, oid);
    Entity *taken = hashed_entity(hashed[hole]);
    if (!taken) return NULL;
    for (size_t at = (hole + 1) & mask; hashed[at]; at = (at + 1) & mask) {
        if (!table_may_fill_hole(hole, at, residents_home(residents, hashed_entity(hashed[at])->oid), mask))
            continue;
        hashed[hole] = hashed[at];
        hole = at;
    }
    hashed[hole] = 0;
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
        if (old[i].count > 0)
            residents->runs[(old[i].places ? old[i].number : old[i].candidate) & residents->run_mask] =
                old[i];
    free(old);
}

static void add_to_run(Vm *vm, Residents *residents, ResidentRun *run, Entity *entity) {
    intptr_t words = (intptr_t)((uintptr_t)entity - run->base) / (intptr_t)sizeof(Value);
    bool is_near = words != PLACE_EMPTY && words > PLACE_HASHED && words <= INT32_MAX;
    run->places[entity->oid % RUN_IDS] = is_near ? (ResidentPlace)words : PLACE_HASHED;
    run->count++;
    if (!is_near) add_hashed(vm, residents, entity);
}

/* `member` is one of the run's entities. */
static void make_dense(Vm *vm, Residents *residents, ResidentRun *run, const Entity *member) {
    run->places = table_memory_new(RUN_IDS, sizeof *run->places);
    run->number = run->candidate;
    run->base = (uintptr_t)member + sizeof(Value);
    run->count = 0;
    for (size_t i = 0; i < RUN_IDS; i++) {
        Entity *entity = take_hashed(residents, run->number * RUN_IDS + i);
        if (entity) add_to_run(vm, residents, run, entity);
    }
    unsigned bits = 64 - residents->hashed_shift;
    if (bits > FIRST_HASHED_BITS && residents->hashed_count < residents->hashed_mask / 8)
        resize_hashed(vm, residents, bits - 1);
}

static bool is_in_place(ResidentPlace place) {
    return place != PLACE_EMPTY && place != PLACE_HASHED;
}

static void make_sparse(Vm *vm, Residents *residents, ResidentRun *run) {
    for (size_t i = 0; i < RUN_IDS; i++)
        if (is_in_place(run->places[i])) add_hashed(vm, residents, run_entity(run, run->places[i]));
    free(run->places);
    run->places = NULL;
    run->candidate = run->number;
    run->number = NO_RUN;
}

/* ---- The table ---- */

void residents_init(Residents *residents) {
    *residents = (Residents){0};
    resize_hashed(NULL, residents, FIRST_HASHED_BITS);
    resize_runs(residents, FIRST_RUNS);
}

void residents_deinit(Residents *residents) {
    for (size_t i = 0; i <= residents->run_mask; i++) free(residents->runs[i].places);
    free(residents->runs);
    free(residents->hashed);
}

void residents_add(Vm *vm, Residents *residents, Entity *entity) {
    if (++residents->count / ENTITIES_PER_RUN_ENTRY > residents->run_mask)
        resize_runs(residents, 2 * (residents->run_mask + 1));
    uint64_t number = entity->oid / RUN_IDS;
    ResidentRun *run = residents_run(residents, entity->oid);
    if (run->number == number) {
        add_to_run(vm, residents, run, entity);
        return;
    }
    add_hashed(vm, residents, entity);
    if (run->places) return;
    /* Runs that share an entry vote, so that a few stragglers do not keep a full run from it. */
    if (run->count == 0) run->candidate = number;
    if (run->candidate != number)
        run->count--;
    else if (++run->count >= DENSE_FROM)
        make_dense(vm, residents, run, entity);
}

void residents_remove(Vm *vm, Residents *residents, const Entity *entity) {
    uint64_t number = entity->oid / RUN_IDS;
    ResidentRun *run = residents_run(residents, entity->oid);
    residents->count--;
    if (run->number == number) {
        ResidentPlace *place = &run->places[entity->oid % RUN_IDS];
        const Entity *taken =
            *place == PLACE_HASHED ? take_hashed(residents, entity->oid) : run_entity(run, *place);
        assert(taken == entity);
        *place = PLACE_EMPTY;
        if (--run->count < SPARSE_BELOW) make_sparse(vm, residents, run);
        return;
    }
    const Entity *taken = take_hashed(residents, entity->oid);
    assert(taken == entity);
    run->count -= !run->places && run->candidate == number && run->count > 0;
}

Entity *residents_next(const Residents *residents, size_t *cursor) {
    while (*cursor <= residents->hashed_mask)
        if (residents->hashed[(*cursor)++]) return hashed_entity(residents->hashed[*cursor - 1]);
    for (size_t at; (at = *cursor - residents->hashed_mask - 1) / RUN_IDS <= residents->run_mask;) {
        const ResidentRun *run = &residents->runs[at / RUN_IDS];
        *cursor += run->places ? 1 : RUN_IDS;
        if (run->places && is_in_place(run->places[at % RUN_IDS]))
            return run_entity(run, run->places[at % RUN_IDS]);
    }
    return NULL;
}
