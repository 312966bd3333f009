/* Keys, graces, timers, leases and the stamps of commits, while the wall clock is set to wrong times. */
#include "server/engine/history/times.h"
#include "tests/unit/engine_rig.h"
#include "tests/unit/unit.h"

#include <inttypes.h>

enum { MINUTE = 60, HOUR = 3600, DAY = 24 * HOUR, YEAR = 365 * DAY, SETTLING_TURNS = 20 };

static int64_t (*true_wall_ns)(Environment *environment);
static int64_t wall_error_seconds, downtime_seconds;

static int64_t wall_ns(Environment *environment) {
    return true_wall_ns(environment) + (wall_error_seconds + downtime_seconds) * NS_PER_SECOND;
}

static int set_up(void **state) {
    Rig *rig = *state = rig_new(1);
    true_wall_ns = rig->environment.wall_ns;
    rig->environment.wall_ns = wall_ns;
    wall_error_seconds = downtime_seconds = 0;
    return 0;
}

static int tear_down(void **state) {
    rig_free(*state);
    return 0;
}

static void pass(Rig *rig, int64_t seconds) {
    rig_pass_time(rig, seconds);
    for (int i = 0; i < SETTLING_TURNS; i++) rig_turn(rig);
}

static void set_wall_error(Rig *rig, int64_t seconds) {
    wall_error_seconds = seconds;
    pass(rig, 0);
}

static void restart(Rig *rig, int64_t down_seconds, int64_t error_seconds) {
    downtime_seconds += down_seconds;
    wall_error_seconds = error_seconds;
    rig_crash(rig);
    pass(rig, 0);
}

PRINTF_LIKE(3) static json_t *call(Rig *rig, const char *method, const char *format, ...) {
    char params[1024];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(params, sizeof params, format, arguments);
    va_end(arguments);
    json_t *result = rig_call(rig, method, params);
    if (json_object_get(result, "code")) fail_msg("%s: %s", params, json_dumps(result, 0));
    return result;
}

static json_int_t run(Rig *rig, const char *source) {
    return json_integer_value(call(rig, "exec", "['%s']", source));
}

static json_int_t bump_once(Rig *rig) {
    return json_integer_value(
        json_array_get(call(rig, "txn", "[[['eval', 'Lobby n = n + 1']], {'key': 'k'}]"), 0));
}

static const int64_t errors[] = {YEAR, 0, -HOUR, -YEAR, HOUR};

/* ---- Keys ---- */

static void a_key_lasts_its_retention_whatever_the_clock_does(void **state) {
    Rig *rig = *state;
    run(rig, "n := 0");
    for (size_t made = 0; made < COUNT_OF(errors); made++) {
        set_wall_error(rig, errors[made]);
        assert_int_equal(bump_once(rig), made + 1);
        for (size_t i = 0; i < COUNT_OF(errors); i++) {
            set_wall_error(rig, errors[i]);
            assert_int_equal(bump_once(rig), made + 1);
            restart(rig, 0, errors[(i + made) % COUNT_OF(errors)]);
            assert_int_equal(bump_once(rig), made + 1);
        }
        pass(rig, DAY - MINUTE);
        assert_int_equal(bump_once(rig), made + 1);
        pass(rig, 5 * MINUTE);
    }
}

static void a_key_ages_across_restarts_but_not_during_downtime(void **state) {
    Rig *rig = *state;
    run(rig, "n := 0");
    assert_int_equal(bump_once(rig), 1);
    pass(rig, 20 * HOUR);
    run(rig, "other := 1");
    restart(rig, YEAR, 0);
    assert_int_equal(bump_once(rig), 1);
    pass(rig, 5 * HOUR);
    assert_int_equal(bump_once(rig), 2);
}

/* ---- Timers and leases ---- */

static void start_timer(Rig *rig, int seconds) {
    call(rig, "exec", "['rang := 0; ring := method(wait(%d); Lobby rang = 1); spawn(ring); nil']", seconds);
    pass(rig, 0);
}

static void assert_rings_in(Rig *rig, int64_t seconds) {
    pass(rig, seconds - 5);
    assert_int_equal(run(rig, "rang"), 0);
    pass(rig, 10);
    assert_int_equal(run(rig, "rang"), 1);
}

static void a_timer_keeps_its_length(void **state) {
    Rig *rig = *state;
    for (size_t i = 0; i + 1 < COUNT_OF(errors); i++) {
        set_wall_error(rig, errors[i]);
        start_timer(rig, 600);
        set_wall_error(rig, errors[i + 1]);
        json_t *row = json_array_get(json_object_get(call(rig, "tasks", "[]"), "rows"), 0);
        int64_t due = json_integer_value(json_object_get(row, "due"));
        assert_in_range(due - wall_ns(&rig->environment) / NS_PER_SECOND, 598, 601);
        assert_rings_in(rig, 600);
    }
}

static void a_timer_counts_the_downtime_that_can_be_known(void **state) {
    static const struct {
        int64_t error_before, error_after, counted;
    } cases[] = {{0, 0, 200},     {YEAR, YEAR, 200}, {YEAR, 0, 200}, {-YEAR, -YEAR, 200},
                 {-YEAR, 0, 200}, {-HOUR, 0, 200},   {0, -YEAR, 0}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        tear_down(state);
        set_up(state);
        Rig *rig = *state;
        start_timer(rig, 600);
        set_wall_error(rig, cases[i].error_before);
        restart(rig, 200, cases[i].error_after);
        assert_rings_in(rig, 600 - cases[i].counted);
    }
}

static void a_lease_keeps_its_length_and_a_queue_its_order(void **state) {
    Rig *rig = *state;
    run(rig, "q := Queue clone; next := method(t := q take(600); if(t, t at(\\\"value\\\"), 0)); nil");
    for (size_t i = 0; i < COUNT_OF(errors); i++) {
        set_wall_error(rig, errors[i]);
        call(rig, "exec", "['q put(%zu)']", i + 1);
    }
    for (size_t i = 0; i < COUNT_OF(errors); i++) {
        set_wall_error(rig, errors[i]);
        assert_int_equal(run(rig, "next"), i + 1);
    }
    set_wall_error(rig, YEAR);
    pass(rig, 590);
    assert_int_equal(run(rig, "next"), 0);
    set_wall_error(rig, -HOUR);
    pass(rig, 20);
    for (size_t i = 0; i < COUNT_OF(errors); i++) assert_int_equal(run(rig, "next"), i + 1);
}

static void a_busy_task_starves_no_other_after_a_step_back(void **state) {
    Rig *rig = *state;
    run(rig, "a := b := 0; stop := false; spin := method(name, while(stop not, "
             "Lobby setSlot(name, Lobby getSlot(name) + 1); yield)); "
             "spawn(spin(\\\"a\\\")); spawn(spin(\\\"b\\\")); nil");
    for (size_t i = 0; i < COUNT_OF(errors); i++) {
        json_int_t before = run(rig, "a");
        set_wall_error(rig, errors[i]);
        assert_true(run(rig, "a") > before);
        assert_in_range(run(rig, "(a - b) abs"), 0, 1);
    }
}

/* An idle actor's message runs first, unless another task has been due for 250 ms. */
static void a_step_forwards_does_not_make_ready_tasks_overdue(void **state) {
    Rig *rig = *state;
    run(rig, "order := 0; note := method(n, Lobby order = order * 10 + n); actor := Object clone; nil");
    uint32_t id = client_send(rig->clients, "exec",
                              "['spawn(note(2)); for(i, 1, 1000000, nil); actor @@note(1); nil']");
    while (!rig->engine->current) rig_turn(rig);
    wall_error_seconds = YEAR;
    rig_await(rig, rig->clients, id);
    pass(rig, 0);
    assert_int_equal(run(rig, "order"), 12);
}

/* ---- Graces ---- */

static json_int_t collect(Rig *rig) {
    return json_integer_value(json_object_get(call(rig, "gc", "[]"), "freed"));
}

static void a_grace_keeps_its_length(void **state) {
    Rig *rig = *state;
    pass(rig, 2 * HOUR);
    call(rig, "new", "[]");
    for (size_t i = 0; i < COUNT_OF(errors); i++) {
        set_wall_error(rig, errors[i]);
        pass(rig, 10 * MINUTE);
        assert_int_equal(collect(rig), 0);
    }
    set_wall_error(rig, -YEAR);
    rig->elapsed_ns += 11 * MINUTE * NS_PER_SECOND;
    collect(rig);
    assert_int_equal(json_integer_value(json_object_get(call(rig, "stats", "[]"), "gc_freed")), 1);
}

static json_int_t make_thing(Rig *rig) {
    return json_integer_value(call(rig, "new", "[null, {'n': 1}]"));
}

/* Runs source in which `thing` is the object with this id. */
static json_t *with_thing(Rig *rig, json_int_t id, const char *source) {
    return call(rig, "eval", "['thing := Collector objectWithUniqueId(%lld); %s']", id, source);
}

static bool exists(Rig *rig, json_int_t id) {
    return json_is_false(with_thing(rig, id, "thing isNil"));
}

static void making_linking_unlinking_and_handing_out_restart_the_grace(void **state) {
    static const struct {
        const char *link, *unlink;
    } ways[] = {
        {"slot thing := thing; nil", "slot removeSlot(\\\"thing\\\"); nil"},
        {"overwritten thing := thing; nil", "overwritten thing = 1"},
        {"long all := List clone setSize(2000) append(thing); nil", "long all pop; nil"},
        {"keyed all := Map clone atPut(\\\"k\\\", thing); nil", "keyed all removeAt(\\\"k\\\"); nil"},
        {"heir appendProto(thing); nil", "heir setProto(Object); nil"},
        {"distant far := list(list(thing)); nil", "distant far = nil"},
        {"changed near := Object clone; changed near thing := thing; nil",
         "changed near become(Object clone); nil"},
    };
    enum { LINKED = COUNT_OF(ways), HANDED_OUT, MADE, THINGS };
    Rig *rig = *state;
    run(rig,
        "slot := Object clone; overwritten := Object clone; long := Object clone; keyed := Object clone; "
        "heir := Object clone; distant := Object clone; changed := Object clone; nil");
    json_int_t young[THINGS], old = make_thing(rig), old_holder = make_thing(rig);
    for (size_t i = 0; i < MADE; i++) young[i] = make_thing(rig);
    for (size_t i = 0; i < COUNT_OF(ways); i++) with_thing(rig, young[i], ways[i].link);
    assert_int_equal(collect(rig), 0);
    pass(rig, HOUR - MINUTE);
    rig->elapsed_ns += (MINUTE + 1) * NS_PER_SECOND; /* within the margin that the background leaves */

    for (size_t i = 0; i < COUNT_OF(ways); i++) call(rig, "eval", "['%s']", ways[i].unlink);
    call(rig, "eval",
         "['find := method(id, Collector objectWithUniqueId(id)); find(%lld) thing := find(%lld); nil']",
         old_holder, young[LINKED]);
    with_thing(rig, young[HANDED_OUT], "thing");
    young[MADE] = make_thing(rig);
    assert_int_equal(collect(rig), 2);
    assert_false(exists(rig, old));
    for (size_t i = 0; i < THINGS; i++) assert_true(exists(rig, young[i]));
    pass(rig, HOUR + MINUTE);
    collect(rig);
    for (size_t i = 0; i < THINGS; i++) assert_false(exists(rig, young[i]));
}

/* ---- Stamps ---- */

typedef struct {
    Store *store;
    Stamp last;
    size_t stamp_bytes;
} Reading;

static bool read_stamp(void *context, const Commit *commit) {
    Reading *reading = context;
    int64_t before_ns = reading->last.time_ns;
    Error error;
    CommitStamp raw;
    assert_int_equal(stamp_read(system_space_of(reading->store), commit, &reading->last, &error), STATUS_OK);
    assert_true(reading->last.time_ns >= before_ns);
    assert_true(commit_stamp(commit, &raw));
    reading->stamp_bytes = ENTRY_HEADER_SIZE + raw.names.size;
    return true;
}

/* Reads every commit's stamp, and checks that no time runs backwards. */
static Reading read_stamps(Rig *rig) {
    Reading reading = {.store = rig->engine->store};
    Error error;
    assert_int_equal(store_read_commits(reading.store, 0, read_stamp, &reading, &error), STATUS_OK);
    return reading;
}

/* Makes a commit, and checks how far its time is ahead of the true time. */
static void assert_commit_lead(Rig *rig, int64_t seconds) {
    run(rig, "n := if(hasSlot(\\\"n\\\"), n + 1, 1)");
    int64_t true_ns = wall_ns(&rig->environment) - wall_error_seconds * NS_PER_SECOND;
    int64_t lead = (read_stamps(rig).last.time_ns - true_ns) / NS_PER_SECOND;
    if (imaxabs(lead - seconds) > 1)
        fail_msg("the commit is %" PRId64 " s ahead, not %" PRId64, lead, seconds);
}

static void commits_ignore_a_wrong_year_for_an_hour(void **state) {
    Rig *rig = *state;
    assert_commit_lead(rig, 0);
    for (int64_t error = -YEAR; error <= YEAR; error += 2 * (int64_t)YEAR) {
        set_wall_error(rig, error);
        pass(rig, 20 * MINUTE);
        assert_commit_lead(rig, 0);
        restart(rig, 20 * MINUTE, error);
        assert_commit_lead(rig, 0);
        set_wall_error(rig, 0);
        assert_commit_lead(rig, 0);
    }
}

static void commits_slow_down_to_meet_a_clock_that_was_set_back(void **state) {
    Rig *rig = *state;
    assert_commit_lead(rig, 0);
    set_wall_error(rig, -HOUR);
    assert_commit_lead(rig, 0);
    pass(rig, HOUR);
    assert_commit_lead(rig, -HOUR / 2);
    pass(rig, 2 * HOUR);
    assert_commit_lead(rig, -HOUR);
    set_wall_error(rig, 0);
    assert_commit_lead(rig, 0);
}

static void a_believed_wrong_year_is_taken_back(void **state) {
    Rig *rig = *state;
    for (int by_restart = 0; by_restart < 2; by_restart++) {
        assert_commit_lead(rig, 0);
        if (by_restart) restart(rig, 0, YEAR);
        set_wall_error(rig, YEAR);
        pass(rig, 2 * HOUR);
        assert_commit_lead(rig, YEAR);
        restart(rig, 3 * DAY, YEAR);
        assert_commit_lead(rig, YEAR);
        set_wall_error(rig, 0);
        assert_commit_lead(rig, YEAR);
        pass(rig, 2 * HOUR);
        assert_commit_lead(rig, 0);
        restart(rig, 0, 0);
    }
}

static void history_outlasts_a_wrong_year_and_is_found_by_the_corrected_time(void **state) {
    Rig *rig = *state;
    int64_t true_ns[3];
    uint64_t commits[3];
    for (int i = 0; i < 3; i++) {
        set_wall_error(rig, i == 1 ? YEAR : 0);
        pass(rig, 2 * HOUR);
        pass(rig, 2 * HOUR);
        assert_commit_lead(rig, i == 1 ? YEAR : 0);
        commits[i] = store_run_commit(rig->engine->store);
        true_ns[i] = wall_ns(&rig->environment) - wall_error_seconds * NS_PER_SECOND;
        call(rig, "sweep", "[]");
        pass(rig, MINUTE);
    }
    HistoryReader *reader;
    Error error;
    assert_int_equal(history_reader_new(rig->engine->store, &reader, &error), STATUS_OK);
    assert_int_equal(history_oldest(reader), 0);
    for (int i = 0; i < 3; i++) {
        uint64_t found;
        assert_int_equal(history_commit_at(reader, true_ns[i] + 5 * NS_PER_SECOND, &found, &error),
                         STATUS_OK);
        assert_int_equal(found, commits[i]);
    }
    history_reader_free(reader);
}

static void a_clock_that_was_never_set_is_never_believed(void **state) {
    Rig *rig = *state;
    assert_commit_lead(rig, 0);
    restart(rig, 0, -RIG_START_SECONDS + MINUTE);
    pass(rig, DAY);
    assert_commit_lead(rig, 0);
}

static void assert_last_stamp(Rig *rig, const char *user, const char *label) {
    Reading reading = read_stamps(rig);
    assert_string_equal(reading.last.user, user);
    assert_string_equal(reading.last.label, label);
}

static void a_stamp_names_the_user_and_the_work_but_no_value(void **state) {
    Rig *rig = *state;
    call(rig, "exec",
         "['Class define(\\\"Account\\\", slot(\\\"n\\\"); withdraw := method(x, self n = x); "
         "later := method(wait(9); self n = 0)); ada := Account make; prices := Map clone; nil', 'bank.io']");
    assert_last_stamp(rig, "", "exec bank.io");
    strcpy(rig->clients->session.login.user, "grace");
    call(rig, "send", "['ada', 'withdraw', ['secret']]");
    assert_last_stamp(rig, "grace", "send Account.withdraw");
    call(rig, "txn", "[[['send', 'ada', 'withdraw', [2]]], {'key': 'secret'}]");
    assert_last_stamp(rig, "grace", "send Account.withdraw");
    assert_int_equal(read_stamps(rig).stamp_bytes, 14);
    call(rig, "txn", "[[['set', 'ada', 'n', 3], ['set', 'ada', 'n', 4]]]");
    assert_last_stamp(rig, "grace", "set");
    call(rig, "txn", "[[['set', 'ada', 'n', 5], ['send', 'ada', 'withdraw', [2]]]]");
    assert_last_stamp(rig, "grace", "txn");
    call(rig, "set", "['prices', 'secret', 1]");
    assert_last_stamp(rig, "grace", "set");
    call(rig, "new", "['Account']");
    assert_last_stamp(rig, "grace", "new Account");
    call(rig, "eval", "['ada spawn(later); nil']");
    restart(rig, 10, 0);
    assert_last_stamp(rig, "grace", "task Account.later");
    call(rig, "exec", "['ada n = 5', 'a\\n\\u007f\\u00e9.io']");
    assert_last_stamp(rig, "", "exec a??\xc3\xa9.io");
}

static bool count_key(void *count, Bytes key, Bytes value) {
    ++*(size_t *)count;
    return true;
}

static void the_stored_names_are_bounded_and_no_label_is_lost(void **state) {
    Rig *rig = *state;
    char params[256];
    uint32_t id = 0;
    for (int i = 0; i < STAMP_NAMES_MAX + 50; i++) {
        (void)snprintf(params, sizeof params, "['n := %d', 'file%d']", i, i);
        id = client_send(rig->clients, "exec", params);
    }
    rig_await(rig, rig->clients, id);
    restart(rig, 0, 0);
    strcpy(rig->clients->session.login.user, "grace");
    call(rig, "exec", "['n := -1', '%0200d']", 0);
    (void)snprintf(params, sizeof params, "exec %0*d", STAMP_NAME_MAX_BYTES - 5, 0);
    assert_last_stamp(rig, "grace", params);
    call(rig, "exec", "['n := -2', 'file7']");
    assert_last_stamp(rig, "grace", "exec file7");
    size_t count = 0;
    Error error;
    assert_int_equal(
        store_system_scan(rig->engine->store, bytes_of("name/"), bytes_of(""), count_key, &count, &error),
        STATUS_OK);
    assert_int_equal(count, STAMP_NAMES_MAX);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_key_lasts_its_retention_whatever_the_clock_does),
        TEST(a_key_ages_across_restarts_but_not_during_downtime),
        TEST(a_timer_keeps_its_length),
        TEST(a_timer_counts_the_downtime_that_can_be_known),
        TEST(a_lease_keeps_its_length_and_a_queue_its_order),
        TEST(a_busy_task_starves_no_other_after_a_step_back),
        TEST(a_step_forwards_does_not_make_ready_tasks_overdue),
        TEST(a_grace_keeps_its_length),
        TEST(making_linking_unlinking_and_handing_out_restart_the_grace),
        TEST(commits_ignore_a_wrong_year_for_an_hour),
        TEST(commits_slow_down_to_meet_a_clock_that_was_set_back),
        TEST(a_believed_wrong_year_is_taken_back),
        TEST(history_outlasts_a_wrong_year_and_is_found_by_the_corrected_time),
        TEST(a_clock_that_was_never_set_is_never_believed),
        TEST(a_stamp_names_the_user_and_the_work_but_no_value),
        TEST(the_stored_names_are_bounded_and_no_label_is_lost),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
