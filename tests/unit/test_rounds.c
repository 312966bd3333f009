/* A replicated store on the real disk. tests/sim/cluster covers whole clusters. */
#include "tests/unit/unit.h"

#include "core/base/byte_order.h"
#include "store/disk/disk.h"
#include "store/rounds.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define FIRST_SEGMENT "log-000000000001"
#define OK(call)                                                                                             \
    do {                                                                                                     \
        if (call) fail_msg("%s", error.message);                                                             \
    } while (0)

static char directory[32];
static StoreOptions options;
static Store *store;
static Error error;

static void restart(void) {
    store_close(store);
    OK(store_open(&options, &store, &error));
}

static int set_up(void **state) {
    strcpy(directory, "/tmp/slotdb-rounds-XXXXXX");
    assert_non_null(mkdtemp(directory));
    options = store_default_options(directory);
    options.is_node = true;
    store = NULL;
    restart();
    OK(store_save_node_file(store, &(NodeFile){.id = 1, .term = 2, .vote = 3}, &error));
    OK(store_begin_rounds(store, (RoundPoint){1, 1, 0, 0}, &error));
    return 0;
}

static int remove_entry(const char *path, const struct stat *about, int kind, struct FTW *walk) {
    return remove(path);
}

static int tear_down(void **state) {
    store_close(store);
    return nftw(directory, remove_entry, 2, FTW_DEPTH | FTW_PHYS);
}

/* Logs and syncs a round with one commit, which sets the system key "k" to a small number. */
static void log_round(uint64_t index, uint64_t term, char value) {
    char record[COMMIT_HEADER_SIZE + ENTRY_HEADER_SIZE + 2] = {sizeof record};
    save_le64(record + 4, index - 1);
    save_le64(record + COMMIT_HEADER_SIZE, (uint64_t)COMMIT_SYSTEM << ENTRY_KIND_SHIFT | 1);
    save_le32(record + COMMIT_HEADER_SIZE + 8, 2);
    record[sizeof record - 2] = 'k';
    record[sizeof record - 1] = value;
    OK(store_log_round(store, &(Round){ROUND_COMMITS, {index, term, 0, 0}, {record, sizeof record}}, &error));
    OK(store_sync_wait(store, &error));
}

static bool add_value(void *text, const Commit *commit) {
    strncat(text, commit->record.data + commit->record.size - 1, 1);
    return true;
}

static void agree(uint64_t index) {
    char applied[16] = "";
    OK(store_agree(store, index, add_value, applied, &error));
}

static void note(void) {
    store_note_agreement(store);
    OK(store_sync_wait(store, &error));
}

/* Checks the feed from each commit on, and the value that the store serves. */
static void expect_values(const char *values) {
    size_t count = strlen(values);
    Bytes value;
    assert_int_equal(store_durable_commit(store), count);
    for (size_t after = 0; after < count; after++) {
        char fed[16] = "";
        OK(store_read_commits(store, after, add_value, fed, &error));
        assert_string_equal(fed, values + after);
    }
    OK(store_system_get(store, bytes_of("k"), &value, &error));
    assert_int_equal(value.data[0], values[count - 1]);
}

static void flip(const char *name, off_t offset) {
    char path[PATH_MAX], byte;
    (void)snprintf(path, sizeof path, "%s/%s", directory, name);
    int file = open(path, O_RDWR | O_CLOEXEC);
    assert_int_equal(pread(file, &byte, 1, offset), 1);
    byte = (char)~byte;
    assert_int_equal(pwrite(file, &byte, 1, offset), 1);
    close(file);
}

static bool has_file(const char *name) {
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/%s", directory, name);
    return access(path, F_OK) == 0;
}

static void expect_doubt(DoubtLevel level, uint64_t end_index) {
    assert_int_equal(store_node_file(store)->doubt.level, level);
    assert_int_equal(store_node_file(store)->doubt.end.index, end_index);
}

static void a_round_that_is_not_agreed_is_kept_but_not_applied(void **state) {
    log_round(2, 2, 'a');
    agree(2);
    log_round(3, 2, 'b');
    OK(store_sweep_wait(store, &error));
    restart();
    expect_values("a");
    OK(store_finish(store, &error));
    restart();
    expect_values("a");
    expect_doubt(DOUBT_NONE, 0);
    agree(3);
    expect_values("ab");
}

static void a_cut_round_is_never_read(void **state) {
    log_round(2, 2, 'a');
    log_round(3, 2, 'x');
    log_round(4, 2, 'y');
    log_round(3, 3, 'z');
    log_round(3, 4, 'b');
    log_round(4, 4, 'c');
    agree(4);
    expect_values("abc");
    note();
    restart();
    expect_values("abc");
    OK(store_finish(store, &error));
    restart();
    expect_values("abc");
}

static void any_damaged_byte_of_the_last_frame_is_a_doubt(void **state) {
    enum { FRAME_BYTES = 130, STEP = 4 };
    for (off_t at = 0; at < FRAME_BYTES; at += STEP) {
        log_round(2, 2, 'a');
        flip(FIRST_SEGMENT, DISK_BLOCK + at);
        flip("synced", 0);
        restart();
        expect_doubt(DOUBT_TORN, 0);
        assert_int_equal(store_rounds(store).last.index, 1);
        OK(store_save_node_file(store, &(NodeFile){.id = 1, .term = 2}, &error));
    }
    restart();
    expect_doubt(DOUBT_NONE, 0);
}

static void a_last_frame_with_a_receipt_is_lost_and_not_torn(void **state) {
    log_round(2, 2, 'a');
    flip(FIRST_SEGMENT, DISK_BLOCK + 100);
    restart();
    expect_doubt(DOUBT_LOST, 0);
    OK(store_save_node_file(store, &(NodeFile){.id = 1, .term = 2}, &error));
    restart();
    expect_doubt(DOUBT_NONE, 0);
}

static void damage_inside_the_log_tells_how_much_is_lost(void **state) {
    log_round(2, 2, 'a');
    log_round(3, 2, 'x');
    log_round(4, 2, 'y');
    flip(FIRST_SEGMENT, 2 * DISK_BLOCK + 100);
    for (int i = 0; i < 2; i++) {
        restart();
        expect_doubt(DOUBT_LOST, 4);
        assert_int_equal(store_rounds(store).last.index, 2);
    }
    log_round(3, 3, 'b');
    agree(3);
    note();
    restart();
    expect_values("ab");
}

/* A sweep begins before a cut, and ends with `agreed` in the state. Then the frame of the cut is damaged. */
static void lose_a_cut(uint64_t agreed) {
    log_round(2, 2, 'a');
    agree(2);
    log_round(3, 2, 'x');
    uint64_t ticket = store_sweep_request(store);
    (void)store_work(store);
    for (uint64_t index = 3; index <= agreed; index++)
        OK(store_log_round(store, &(Round){ROUND_COMMITS, {index, 3, 0, 0}, {0}}, &error));
    OK(store_sync_wait(store, &error));
    agree(agreed);
    while (!store_sweep_is_over(store, ticket, &error)) (void)store_work(store);
    flip(FIRST_SEGMENT, 3 * DISK_BLOCK + 60);
    restart();
    assert_true(has_file("damaged-" FIRST_SEGMENT));
    assert_int_equal(store_durable_commit(store), 0);
    expect_doubt(DOUBT_LOST, 0);
}

static void a_void_round_does_not_pass_for_the_agreed_one(void **state) {
    lose_a_cut(3);
}

static void a_void_round_is_not_left_below_the_agreed_one(void **state) {
    lose_a_cut(4);
}

static void a_log_that_is_gone_after_a_clean_stop_is_missed(void **state) {
    log_round(2, 2, 'a');
    agree(2);
    log_round(3, 2, 'b');
    OK(store_finish(store, &error));
    store_close(store);
    store = NULL;
    OK(store_compact(&options, &error));
    restart();
    expect_doubt(DOUBT_LOST, 3);
    assert_int_equal(store_rounds(store).last.index, 2);
}

static void compacting_does_not_drop_what_a_crash_left(void **state) {
    log_round(2, 2, 'a');
    store_close(store);
    store = NULL;
    assert_int_equal(store_compact(&options, &error), ERR_CONFLICT);
    restart();
    agree(2);
    expect_values("a");
}

static void a_database_beyond_mending_is_set_aside_unless_it_is_the_only_one(void **state) {
    log_round(2, 2, 'a');
    OK(store_save_node_file(store, &(NodeFile){.id = 1, .term = 2, .is_alone = true}, &error));
    store_close(store);
    store = NULL;
    flip(FIRST_SEGMENT, 0);
    assert_int_equal(store_open(&options, &store, &error), ERR_STORAGE);
    flip(FIRST_SEGMENT, 0);
    restart();
    OK(store_save_node_file(store, &(NodeFile){.id = 1, .term = 2}, &error));
    flip(FIRST_SEGMENT, 0);
    restart();
    expect_doubt(DOUBT_LOST, 0);
    assert_false(store_is_replicated(store));
    assert_true(has_file("damaged-" FIRST_SEGMENT) && has_file("damaged-" TABLE_NAME));
    store_drop_set_aside(store);
    assert_false(has_file("damaged-" FIRST_SEGMENT) || has_file("damaged-" TABLE_NAME));
}

static void a_vote_outlasts_damage_to_either_half_of_its_file(void **state) {
    enum { VOTE_AT = 64, HALF = 2 * DISK_BLOCK };
    flip(NODE_FILE_NAME, VOTE_AT);
    restart();
    assert_int_equal(store_node_file(store)->vote, 3);
    flip(NODE_FILE_NAME, HALF + VOTE_AT);
    restart();
    expect_doubt(DOUBT_FORGOT, 0);
    flip(NODE_FILE_NAME, VOTE_AT);
    restart();
    assert_int_equal(store_node_file(store)->vote, 3);
}

static void a_commit_outside_a_round_is_refused(void **state) {
    OK(store_system_put(store, bytes_of("k"), bytes_of("a"), &error));
    assert_int_equal(store_commit(store, 1, &error), ERR_CONFLICT);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_round_that_is_not_agreed_is_kept_but_not_applied),
        TEST(a_cut_round_is_never_read),
        TEST(any_damaged_byte_of_the_last_frame_is_a_doubt),
        TEST(a_last_frame_with_a_receipt_is_lost_and_not_torn),
        TEST(damage_inside_the_log_tells_how_much_is_lost),
        TEST(a_void_round_does_not_pass_for_the_agreed_one),
        TEST(a_void_round_is_not_left_below_the_agreed_one),
        TEST(a_log_that_is_gone_after_a_clean_stop_is_missed),
        TEST(compacting_does_not_drop_what_a_crash_left),
        TEST(a_database_beyond_mending_is_set_aside_unless_it_is_the_only_one),
        TEST(a_vote_outlasts_damage_to_either_half_of_its_file),
        TEST(a_commit_outside_a_round_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
