/* The cluster simulation's checker accepts the histories that are strictly serializable, and no others. */
#include "tests/sim/cluster/history.h"
#include "tests/unit/unit.h"

#include <string.h>

static History history;
static Error error;
static int64_t digests[JOURNAL_MAX]; /* by place */

static int begin_empty(void **state) {
    memset(&history, 0, sizeof history);
    return 0;
}

static Operation *begin(OperationKind kind, int64_t amount) {
    return history_begin(&history, (Operation){.kind = kind, .other = 1, .amount = amount});
}

static void append_entry(int64_t entry) {
    int64_t place = history.length + 1;
    digests[place] = (digests[place - 1] * DIGEST_FACTOR + entry) % DIGEST_MODULUS;
    assert_int_equal(history_show(&history, place, entry, &error), STATUS_OK);
}

static void append(const Operation *operation, int step) {
    append_entry(operation->id * ENTRIES_PER_OPERATION + step);
}

static void answer(Operation *operation, int64_t place, int64_t value) {
    Answer shown = {place, digests[place], value};
    assert_int_equal(history_answer(&history, operation, shown, &error), STATUS_OK);
}

static Operation *write_wholly(int64_t amount) {
    Operation *write = begin(OPERATION_WRITE, amount);
    append(write, 0);
    answer(write, history.length, amount);
    return write;
}

static void assert_accepted(void) {
    if (history_verify(&history, &error)) fail_msg("%s", error.message);
}

static void assert_rejected(const char *why) {
    assert_int_equal(history_verify(&history, &error), ERR_CONFLICT);
    if (!strstr(error.message, why)) fail_msg("%s", error.message);
}

static void overlapping_operations_take_any_order(void **state) {
    Operation *read = begin(OPERATION_READ, 0), *get = begin(OPERATION_GET, 0);
    Operation *transfer = begin(OPERATION_TRANSFER, 3), *unanswered = begin(OPERATION_WRITE, 7);
    begin(OPERATION_WRITE, 9);
    append(unanswered, 0);
    append(transfer, 0);
    answer(transfer, 2, 4);
    answer(read, 0, FIRST_BALANCE);
    answer(get, 0, unanswered->id);
    answer(begin(OPERATION_STALE_READ, 0), 1, 7);
    assert_accepted();
}

static void a_lost_write_is_rejected(void **state) {
    answer(begin(OPERATION_WRITE, 5), 1, 5);
    assert_rejected("is lost");
}

static void a_write_that_happens_twice_is_rejected(void **state) {
    append(write_wholly(5), 0);
    assert_rejected("twice");
}

static void a_refused_write_that_happens_is_rejected(void **state) {
    Operation *write = begin(OPERATION_WRITE, 5);
    write->outcome = OUTCOME_REFUSED;
    append(write, 0);
    assert_rejected("was refused");
}

static void a_write_before_an_earlier_one_is_rejected(void **state) {
    append_entry(2 * (int64_t)ENTRIES_PER_OPERATION);
    write_wholly(5);
    begin(OPERATION_WRITE, 6);
    assert_rejected("was shown before it began");
}

static void a_stale_read_is_rejected(void **state) {
    write_wholly(5);
    answer(begin(OPERATION_READ, 0), 0, FIRST_BALANCE);
    assert_rejected("is stale");
}

static void gets_that_go_back_are_rejected(void **state) {
    Operation *unanswered = begin(OPERATION_WRITE, 5);
    append(unanswered, 0);
    answer(begin(OPERATION_GET, 0), 0, unanswered->id);
    answer(begin(OPERATION_GET, 0), 0, 0);
    assert_rejected("is stale");
}

static void a_read_of_what_was_never_agreed_is_rejected(void **state) {
    write_wholly(5);
    digests[1]++;
    answer(begin(OPERATION_STALE_READ, 0), 1, 5);
    assert_rejected("never agreed");
}

static void a_read_beyond_the_end_is_rejected(void **state) {
    answer(begin(OPERATION_STALE_READ, 0), 1, 5);
    assert_rejected("is lost");
}

static void a_wrong_balance_is_rejected(void **state) {
    write_wholly(5);
    answer(begin(OPERATION_READ, 0), 1, 6);
    assert_rejected("the model has 5");
}

static void replies_that_disagree_are_rejected(void **state) {
    Operation *write = write_wholly(5);
    assert_int_equal(history_show(&history, 1, 77, &error), ERR_CONFLICT);
    assert_int_equal(history_answer(&history, write, write->answer, &error), STATUS_OK);
    assert_int_equal(history_answer(&history, write, (Answer){.place = 2}, &error), ERR_CONFLICT);
}

static void each_step_of_a_task_happens_once(void **state) {
    Operation *spawn = begin(OPERATION_SPAWN, 0);
    for (int step = 0; step <= TASK_STEPS; step++) {
        assert_int_equal(history_unfinished_task(&history), step > 0 ? spawn->id : 0);
        append(spawn, step);
    }
    assert_int_equal(history_unfinished_task(&history), 0);
    assert_accepted();
    append(spawn, TASK_STEPS);
    assert_rejected("twice");
}

static void each_due_time_has_one_run(void **state) {
    append_entry(FIRST_RUN_ENTRY + 2);
    append_entry(FIRST_RUN_ENTRY + 1);
    assert_accepted();
    append_entry(FIRST_RUN_ENTRY + 2);
    assert_rejected("ran twice");
}

static void what_a_recovery_lost_stays_away(void **state) {
    write_wholly(5);
    Operation *lost = write_wholly(6);
    assert_int_equal(history_replace(&history, (int64_t[]){history.journal[0]}, 1, &error), STATUS_OK);
    assert_int_equal(history.kept_length, 1);
    answer(begin(OPERATION_READ, 0), 1, 5);
    assert_accepted();
    append(lost, 0);
    assert_rejected("came back");
}

#define TEST(name) cmocka_unit_test_setup(name, begin_empty)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(overlapping_operations_take_any_order),
        TEST(a_lost_write_is_rejected),
        TEST(a_write_that_happens_twice_is_rejected),
        TEST(a_refused_write_that_happens_is_rejected),
        TEST(a_write_before_an_earlier_one_is_rejected),
        TEST(a_stale_read_is_rejected),
        TEST(gets_that_go_back_are_rejected),
        TEST(a_read_of_what_was_never_agreed_is_rejected),
        TEST(a_read_beyond_the_end_is_rejected),
        TEST(a_wrong_balance_is_rejected),
        TEST(replies_that_disagree_are_rejected),
        TEST(each_step_of_a_task_happens_once),
        TEST(each_due_time_has_one_run),
        TEST(what_a_recovery_lost_stays_away),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
