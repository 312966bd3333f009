#include "tests/unit/engine_rig.h"
#include "tests/unit/unit.h"

#include <pthread.h>
#include <sodium.h>

enum { DAY_SECONDS = 86400 };

static int set_up(void **state) {
    *state = rig_new(1);
    return 0;
}

static int tear_down(void **state) {
    rig_free(*state);
    return 0;
}

static void assert_json(const json_t *actual, const char *expected) {
    assert_non_null(actual);
    char *text = json_dumps(actual, JSON_ENCODE_ANY | JSON_COMPACT);
    for (char *quote = text; (quote = strchr(quote, '"')) != NULL;) *quote = '\'';
    assert_string_equal(text, expected);
    free(text);
}

static json_t *error_of(const json_t *response) {
    return json_array_get(response, 2);
}

static json_int_t last_commit(Rig *rig) {
    return json_integer_value(json_object_get(rig_call(rig, "stats", "[]"), "commit"));
}

static void turn_until_paused(Rig *rig) {
    while (!rig->engine->current) rig_turn(rig);
    assert_int_equal(rig->engine->current->state, REQUEST_STATE_PAUSED);
}

static void a_reply_leaves_only_after_the_sync(void **state) {
    Rig *rig = *state;
    Client *client = rig->clients;
    Error error;
    uint32_t id = client_send(client, "set", "[null, 'n', 7]");
    engine_run(rig->engine);
    sessions_flush(rig->engine, engine_releasable(rig->engine));
    assert_int_equal(store_run_commit(rig->engine->store), 1);
    assert_null(client_response(client, id));
    assert_int_equal(engine_sync(rig->engine, &error), STATUS_OK);
    assert_json(client_response(client, id), "[1,1,null,null]");
    rig_crash(rig);
    assert_json(rig_call(rig, "get", "[null, 'n']"), "7");
}

static void a_failed_request_changes_nothing(void **state) {
    Rig *rig = *state;
    json_t *error = rig_call(rig, "txn", "[[['set', null, 'n', 1], ['get', null, 'missing']]]");
    assert_json(json_object_get(error, "code"), "'not_found'");
    assert_json(json_object_get(error, "op"), "1");
    assert_int_equal(last_commit(rig), 0);
}

static void a_paused_request_holds_up_all_but_out_of_band_ones(void **state) {
    Rig *rig = *state;
    Client *first = &rig->clients[0], *second = &rig->clients[1];
    uint32_t endless = client_send(first, "eval", "['Lobby n := 1; loop(nil)']");
    turn_until_paused(rig);
    uint32_t ping = client_send(second, "ping", "[]"), get = client_send(second, "get", "[null, 'n']");
    assert_json(rig_await(rig, second, ping), "[1,1,null,'pong']");
    assert_null(client_response(second, get));
    assert_json(rig_call(rig, "cancel", "[1]"), "true");
    assert_json(json_object_get(error_of(rig_await(rig, first, endless)), "message"),
                "'the request was cancelled'");
    assert_json(json_object_get(error_of(rig_await(rig, second, get)), "code"), "'not_found'");
}

static void a_paused_request_outlives_its_session(void **state) {
    Rig *rig = *state;
    client_send(&rig->clients[1], "eval", "['for(i, 1, 2000000, nil); Lobby n := System caller role']");
    turn_until_paused(rig);
    client_close(&rig->clients[1]);
    assert_json(rig_call(rig, "get", "[null, 'n']"), "'admin'");
}

static void a_key_lasts_as_long_as_its_task_if_the_session_closed_before_that_began(void **state) {
    Rig *rig = *state;
    const char *params =
        "[[['eval', 'for(i, 1, 2000000, nil); Lobby runs = runs + 1; wait(400000); runs']], {'key': 'k'}]";
    rig_call(rig, "exec", "['runs := 0']");
    client_send(&rig->clients[1], "txn", params);
    turn_until_paused(rig);
    client_close(&rig->clients[1]);
    uint32_t resent = client_send(rig->clients, "txn", params);
    assert_json(rig_call(rig, "get", "[null, 'runs']"), "1");
    assert_null(client_response(rig->clients, resent));
    rig_pass_time(rig, 2 * (int64_t)rig->engine->options.key_retention_seconds);
    for (int turn = 0; turn < 3; turn++) rig_turn(rig);
    client_send(rig->clients, "txn", params);
    assert_json(rig_call(rig, "get", "[null, 'runs']"), "1");
}

static void assert_cancelled_after_commit(const json_t *response) {
    assert_json(json_object_get(error_of(response), "code"), "'budget'");
    assert_json(json_object_get(error_of(response), "committed"), "true");
    assert_true(json_integer_value(json_object_get(error_of(response), "task")) >= FIRST_USER_OID);
}

static void cancelling_a_resumed_request_undoes_its_step(void **state) {
    Rig *rig = *state;
    uint32_t id =
        client_send(rig->clients, "eval", "['Lobby x := 0; wait(60); for(i, 1, 2000000, nil); Lobby x = 1']");
    rig_turn(rig);
    rig_pass_time(rig, 60);
    turn_until_paused(rig);
    assert_json(rig_call(rig, "cancel", "[1]"), "true");
    assert_cancelled_after_commit(rig_await(rig, rig->clients, id));
    rig_pass_time(rig, 60);
    assert_json(rig_call(rig, "tasks", "[]"), "{'rows':[],'next':null}");
    assert_json(rig_call(rig, "get", "[null, 'x']"), "0");
}

static void a_cancellation_is_durable_before_it_is_answered(void **state) {
    Rig *rig = *state;
    uint32_t id = client_send(rig->clients, "eval", "['Lobby x := 0; wait(60); Lobby x = 1']");
    client_send(rig->clients, "cancel", "[1]");
    assert_cancelled_after_commit(rig_await(rig, rig->clients, id));
    rig_crash(rig);
    rig_pass_time(rig, 120);
    assert_json(rig_call(rig, "eval", "['wait(0); x']"), "0");
}

static void a_cancelled_request_is_answered_though_its_cleanup_waits(void **state) {
    Rig *rig = *state;
    uint32_t id = client_send(rig->clients, "eval", "['try(wait(60)); Lobby cleaning := true; wait(3600)']");
    client_send(rig->clients, "cancel", "[1]");
    json_t *response = rig_await(rig, rig->clients, id);
    assert_cancelled_after_commit(response);
    assert_json(json_object_get(error_of(response), "message"),
                "'the request was cancelled, but its task caught that and has not ended'");
    assert_json(rig_call(rig, "get", "[null, 'cleaning']"), "true");
}

static void a_stop_names_a_task_only_once_it_is_durable(void **state) {
    Rig *rig = *state;
    Error error;
    uint32_t id = client_send(rig->clients, "eval", "['Lobby x := 0; wait(60); Lobby x = 1']");
    while (rig->clients->session.waiting_count == 0) engine_run(rig->engine);
    engine_abort_requests(rig->engine, &(Error){.status = ERR_BUDGET, .message = "the server is stopping"});
    sessions_flush(rig->engine, engine_releasable(rig->engine));
    assert_null(client_response(rig->clients, id));
    assert_int_equal(engine_sync(rig->engine, &error), STATUS_OK);
    assert_json(json_object_get(error_of(client_response(rig->clients, id)), "committed"), "true");
}

static void a_read_never_stores_what_it_makes(void **state) {
    static const char *const reads[][2] = {
        {"txn", "[[['eval', 'o := Object clone; o uniqueId; o']], {'readonly': true}]"},
        {"txn", "[[['eval', 'l := list(Object clone); l first uniqueId; l']], {'readonly': true}]"},
        {"txn", "[[['eval', 'l := list; l uniqueId; l']], {'readonly': true, 'refs': true}]"},
        {"watch", "[['eval', 'o := Object clone; o uniqueId; o']]"},
    };
    Rig *rig = *state;
    for (size_t i = 0; i < COUNT_OF(reads); i++)
        assert_json(json_object_get(rig_call(rig, reads[i][0], reads[i][1]), "code"), "'denied'");
    assert_json(rig_call(rig, "txn", "[[['eval', '6 * 7']], {'readonly': true, 'key': 'k'}]"), "[42]");
    assert_int_equal(last_commit(rig), 0);
}

static void a_wait_of_days_follows_the_clock_through_a_crash(void **state) {
    Rig *rig = *state;
    rig_call(rig, "exec",
             "['due := false; ripen := method(wait(3 * 86400); Lobby due = true); spawn(ripen); yield']");
    rig_crash(rig);
    rig_pass_time(rig, 3 * DAY_SECONDS - 60);
    assert_json(rig_call(rig, "eval", "['yield; due']"), "false");
    rig_pass_time(rig, 60);
    assert_json(rig_call(rig, "eval", "['yield; due']"), "true");
}

static void a_key_expires_by_the_engines_clock(void **state) {
    static const char bump[] = "[[['eval', 'Lobby n = n + 1']], {'key': 'k'}]";
    Rig *rig = *state;
    rig_call(rig, "set", "[null, 'n', 0]");
    assert_json(rig_call(rig, "txn", bump), "[1]");
    rig_pass_time(rig, DAY_SECONDS - 60);
    assert_json(rig_call(rig, "txn", bump), "[1]");
    rig_pass_time(rig, 120);
    assert_json(rig_call(rig, "txn", bump), "[2]");
}

static bool count_entry(void *count, Bytes key, Bytes value) {
    ++*(size_t *)count;
    return true;
}

/* Far more keys come in a second than one batch of the purge scans, and each sorts after all the earlier
 * ones. */
static void assert_purge_keeps_up(Rig *rig, bool are_dated, bool are_swept) {
    enum { RETENTION = 4, SECONDS = 20, PER_SECOND = 400, CLIENT_LAG = 2 };
    rig->engine->options.key_retention_seconds = RETENTION;
    for (int second = 0; second < SECONDS; second++) {
        for (int i = 0; i < PER_SECOND; i++) {
            char params[64];
            (void)snprintf(params, sizeof params, "[[], {'key': '%08x%03d'}]",
                           (unsigned)((are_dated ? RIG_START_SECONDS - CLIENT_LAG : 0) + second), i);
            client_send(rig->clients, "txn", params);
        }
        rig_call(rig, are_swept ? "sweep" : "ping", "[]");
        rig_pass_time(rig, 1);
        for (int turn = 0; turn < 20; turn++) rig_turn(rig);
    }
    size_t kept = 0;
    Error error;
    assert_int_equal(
        store_system_scan(rig->engine->store, bytes_of("key/"), bytes_of(""), count_entry, &kept, &error),
        STATUS_OK);
    assert_in_range(kept, 0, 2 * RETENTION * PER_SECOND);
}

static void the_purge_keeps_up_with_dated_keys(void **state) {
    assert_purge_keeps_up(*state, true, true);
}

static void the_purge_keeps_up_with_keys_that_count(void **state) {
    assert_purge_keeps_up(*state, false, true);
}

static void the_purge_keeps_up_without_a_sweep(void **state) {
    assert_purge_keeps_up(*state, true, false);
}

static void the_slow_log_has_the_engines_time(void **state) {
    Rig *rig = *state;
    rig_pass_time(rig, DAY_SECONDS);
    rig_call(rig, "eval", "['for(i, 1, 5000000, nil)']");
    json_t *slowest = json_array_get(rig_call(rig, "slowlog", "[]"), 0);
    assert_in_range(json_integer_value(json_object_get(slowest, "at")) - RIG_START_SECONDS, DAY_SECONDS,
                    DAY_SECONDS + 2);
}

static void randomness_comes_from_the_environment(void **state) {
    static const char draw[] = "['list(Random value, UUID uuid)']";
    Rig *rig = *state;
    rig->random_state = 5;
    json_t *first = rig_call(rig, "eval", draw), *next = rig_call(rig, "eval", draw);
    rig->random_state = 5;
    assert_true(json_is_array(first));
    assert_true(json_equal(first, rig_call(rig, "eval", draw)));
    assert_false(json_equal(first, next));
}

static void a_watch_hears_of_another_sessions_write(void **state) {
    Rig *rig = *state;
    Client *watcher = &rig->clients[1];
    rig_call(rig, "set", "[null, 'n', 1]");
    assert_json(rig_await(rig, watcher, client_send(watcher, "watch", "[['get', null, 'n']]")),
                "[1,1,null,[1,1]]");
    rig_call(rig, "set", "[null, 'n', 2]");
    assert_json(json_array_get(watcher->received, 1), "[2,'update',[1,2,2]]");
}

static void recovery_fails_what_is_unanswered(void **state) {
    Rig *rig = *state;
    Client *client = rig->clients;
    Error error;
    rig_call(rig, "set", "[null, 'n', 1]");
    uint32_t waiting = client_send(client, "eval", "['wait(60)']"),
             unsynced = client_send(client, "set", "[null, 'n', 2]");
    while (json_array_size(client->queued) > 0) engine_run(rig->engine);
    assert_int_equal(
        engine_recover(rig->engine, &(Error){.status = ERR_STORAGE, .message = "a test"}, &error), STATUS_OK);
    assert_json(json_object_get(error_of(client_response(client, waiting)), "code"), "'unknown_outcome'");
    assert_json(json_object_get(error_of(client_response(client, unsynced)), "code"), "'unknown_outcome'");
    assert_json(rig_call(rig, "get", "[null, 'n']"), "1");
}

static void a_query_waits_for_a_migration_and_keeps_its_place(void **state) {
    Rig *rig = *state;
    Client *client = rig->clients;
    rig_call(
        rig, "exec",
        "['Class define(\\'P\\', slot(\\'k\\'); index(\\'k\\')); for(i, 1, 5000, P make(k := i)); nil']");
    client_send(client, "exec",
                "['Class define(\\'P\\', slot(\\'k\\'); index(\\'k\\'); migrate(1, method(old, k = 0 - old "
                "k))); nil']");
    uint32_t query = client_send(client, "eval", "['P where(k < 0) count']");
    uint32_t ping = client_send(client, "ping", "[]"), later = client_send(client, "eval", "['1']");
    rig_await(rig, client, ping);
    assert_int_equal(client->session.blocked, BLOCKS_IN_BAND);
    rig_await(rig, client, later);
    assert_json(json_array_get(client_response(client, query), 3), "5000");
}

enum { THREAD_ROUNDS = 200 };

static void *count_on_own_engine(void *total) {
    Rig *rig = rig_new(*(json_int_t *)total);
    rig_call(rig, "exec",
             "['Class define(\\'Row\\', slot(\\'n\\'); slot(\\'name\\'); index(\\'n\\')); nil']");
    for (int round = 1; round <= THREAD_ROUNDS; round++) {
        char params[160];
        (void)snprintf(params, sizeof params,
                       "['Row make(n := n, name := UUID uuid replaceRegex(\\'-\\', Date now asString)); "
                       "yield', {'n': %lld}]",
                       *(json_int_t *)total);
        rig_call(rig, "eval", params);
        if (round % 50 == 0) rig_call(rig, "sweep", "[]");
    }
    rig_crash(rig);
    *(json_int_t *)total = json_integer_value(rig_call(rig, "eval", "['Row where(n > 0) sum(n)']"));
    rig_free(rig);
    return NULL;
}

static void two_engines_run_on_two_threads(void **state) {
    json_int_t totals[] = {3, 5};
    pthread_t threads[COUNT_OF(totals)];
    for (size_t i = 0; i < COUNT_OF(totals); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, count_on_own_engine, &totals[i]), 0);
    for (size_t i = 0; i < COUNT_OF(totals); i++) pthread_join(threads[i], NULL);
    assert_int_equal(totals[0], 3 * THREAD_ROUNDS);
    assert_int_equal(totals[1], 5 * THREAD_ROUNDS);
}

#define ON_RIG(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

/* The other user stands for a crowd, in which somebody always has work and time left. */
static void a_user_who_is_ahead_rests_but_not_for_ever(void **state) {
    Engine *engine = ((Rig *)*state)->engine;
    Share *ahead = share_of(engine, "ahead"), *crowd = share_of(engine, "crowd");
    Link own, others;
    link_init(&own);
    link_init(&others);
    share_enqueue(&engine->shares, crowd, LINE_WATCHES, &others);
    assert_ptr_equal(shares_next(engine, LINE_WATCHES), &others);
    share_enqueue(&engine->shares, ahead, LINE_WATCHES, &own);
    share_charge(&engine->shares, ahead, 14 * NS_PER_MS, engine->turn.now_ns);
    int rested_ms = 0;
    for (; rested_ms < 1000 && shares_next(engine, LINE_WATCHES) != &own; rested_ms++)
        share_charge(&engine->shares, crowd, 0, engine->turn.now_ns += NS_PER_MS);
    link_remove(&own);
    link_remove(&others);
    assert_in_range(rested_ms, 300, 500);
}

int main(void) {
    if (sodium_init() < 0) return 1;
    const struct CMUnitTest tests[] = {
        ON_RIG(a_reply_leaves_only_after_the_sync),
        ON_RIG(a_failed_request_changes_nothing),
        ON_RIG(a_paused_request_holds_up_all_but_out_of_band_ones),
        ON_RIG(a_paused_request_outlives_its_session),
        ON_RIG(a_key_lasts_as_long_as_its_task_if_the_session_closed_before_that_began),
        ON_RIG(cancelling_a_resumed_request_undoes_its_step),
        ON_RIG(a_cancellation_is_durable_before_it_is_answered),
        ON_RIG(a_cancelled_request_is_answered_though_its_cleanup_waits),
        ON_RIG(a_stop_names_a_task_only_once_it_is_durable),
        ON_RIG(a_read_never_stores_what_it_makes),
        ON_RIG(a_wait_of_days_follows_the_clock_through_a_crash),
        ON_RIG(a_key_expires_by_the_engines_clock),
        ON_RIG(the_purge_keeps_up_with_dated_keys),
        ON_RIG(the_purge_keeps_up_with_keys_that_count),
        ON_RIG(the_purge_keeps_up_without_a_sweep),
        ON_RIG(the_slow_log_has_the_engines_time),
        ON_RIG(randomness_comes_from_the_environment),
        ON_RIG(a_watch_hears_of_another_sessions_write),
        ON_RIG(recovery_fails_what_is_unanswered),
        ON_RIG(a_query_waits_for_a_migration_and_keeps_its_place),
        ON_RIG(a_user_who_is_ahead_rests_but_not_for_ever),
        cmocka_unit_test(two_engines_run_on_two_threads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
