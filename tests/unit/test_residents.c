/* The table of ids, against an array. */
#include "core/heap/residents.h"
#include "core/heap/vm.h"
#include "tests/unit/unit.h"

#include <stdlib.h>
#include <sys/mman.h>

enum { ENTITIES = 40 * RUN_IDS, STEPS_IN_ROUND = 4 * ENTITIES };

static Vm vm;
static Entity entities[ENTITIES];
static bool is_in[ENTITIES];

static size_t dense_runs(const Residents *residents) {
    size_t count = 0;
    for (size_t i = 0; i <= residents->run_mask; i++) count += residents->runs[i].places != NULL;
    return count;
}

static void compare(const Residents *residents) {
    size_t count = 0, cursor = 0;
    for (size_t i = 0; i < ENTITIES; i++) {
        assert_ptr_equal(residents_find(residents, entities[i].oid), is_in[i] ? &entities[i] : NULL);
        count += is_in[i];
    }
    assert_int_equal(residents->count, count);
    for (const Entity *entity; (entity = residents_next(residents, &cursor)); count--)
        assert_true(is_in[entity - entities]);
    assert_int_equal(count, 0);
}

/* Adds and removes at random, until about this many in a hundred are in. */
static void churn(Residents *residents, unsigned percent) {
    static unsigned seed;
    for (size_t step = 0; step < STEPS_IN_ROUND; step++) {
        size_t i = (size_t)rand_r(&seed) % ENTITIES;
        bool wanted = (unsigned)rand_r(&seed) % 100 < percent;
        if (wanted && !is_in[i]) residents_add(&vm, residents, &entities[i]);
        if (!wanted && is_in[i]) residents_remove(&vm, residents, &entities[i]);
        is_in[i] = wanted;
    }
    compare(residents);
}

static void runs_turn_dense_and_sparse_again(void **state) {
    Residents residents;
    residents_init(&residents);
    /* The last ten runs lie far off, and want the entries of the first ten. */
    for (size_t i = 0; i < ENTITIES; i++)
        entities[i].oid = i < 30 * (size_t)RUN_IDS ? i : ((Oid)1 << 52) + i - 30 * (size_t)RUN_IDS;
    churn(&residents, 10);
    assert_int_equal(dense_runs(&residents), 0);
    churn(&residents, 100);
    assert_in_range(dense_runs(&residents), 20, 30);
    churn(&residents, 40);
    churn(&residents, 5);
    assert_int_equal(dense_runs(&residents), 0);
    churn(&residents, 70);
    residents_deinit(&residents);
}

static void ids_in_order_leave_little_in_the_hash_table(void **state) {
    Residents residents;
    residents_init(&residents);
    for (size_t i = 0; i < ENTITIES; i++) {
        entities[i].oid = FIRST_USER_OID + i;
        is_in[i] = true;
        residents_add(&vm, &residents, &entities[i]);
        assert_in_range(residents.hashed_count, 0, RUN_IDS);
    }
    compare(&residents);
    residents_deinit(&residents);
}

static void a_dense_run_takes_entities_from_far_apart(void **state) {
    enum { NEAR = RUN_IDS - 2 };
    /* The table reaches 16 GiB, and only the two ends of this are touched. */
    const size_t span = (size_t)17 << 30, page = 4096;
    char *far = mmap(NULL, span, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    assert_ptr_not_equal(far, MAP_FAILED);
    assert_int_equal(mprotect(far, RUN_IDS * sizeof(Entity), PROT_READ | PROT_WRITE), 0);
    assert_int_equal(mprotect(far + span - 16 * page, page, PROT_READ | PROT_WRITE), 0);
    Entity *near = (Entity *)far, *others = (Entity *)(far + span - 16 * page), *all[RUN_IDS];
    for (size_t i = 0; i < RUN_IDS; i++) {
        all[i] = i == 0 ? &others[0] : i > NEAR ? &others[1] : &near[i];
        all[i]->oid = 4 * (size_t)RUN_IDS + i;
    }
    Residents residents;
    residents_init(&residents);
    for (size_t i = 0; i < RUN_IDS; i++) residents_add(&vm, &residents, all[i]);
    assert_int_equal(residents.hashed_count, 2);
    size_t cursor = 0, listed = 0;
    while (residents_next(&residents, &cursor)) listed++;
    assert_int_equal(listed, RUN_IDS);
    for (size_t gone = 0; gone < RUN_IDS; residents_remove(&vm, &residents, all[gone++]))
        for (size_t i = 0; i < RUN_IDS; i++)
            assert_ptr_equal(residents_find(&residents, all[i]->oid), i < gone ? NULL : all[i]);
    assert_int_equal(residents.hashed_count, 0);
    residents_deinit(&residents);
    munmap(far, span);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(runs_turn_dense_and_sparse_again),
                                       cmocka_unit_test(a_dense_run_takes_entities_from_far_apart),
                                       cmocka_unit_test(ids_in_order_leave_little_in_the_hash_table)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
