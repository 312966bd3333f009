/* Long work lets other requests through. The rig's clock moves at each look, so no test depends on speed. */
#include "tests/unit/engine_rig.h"
#include "tests/unit/unit.h"

#include "core/heap/tables.h"
#include "server/engine/garbage/garbage.h"
#include "store/disk/disk.h"

#include <sodium.h>

enum { MANY_VALUES = 1200000 };

static int set_up(void **state) {
    Rig *rig = *state = rig_new(1);
    rig->engine->vm->options.budget_ms = 1000000;
    return 0;
}

static int tear_down(void **state) {
    rig_free(*state);
    return 0;
}

static json_t *result_of(const json_t *response) {
    assert_true(json_is_null(json_array_get(response, 2)));
    return json_array_get(response, 3);
}

static const char *code_of(const json_t *error) {
    return json_string_value(json_object_get(error, "code"));
}

static void run(Rig *rig, const char *source) {
    Client *client = rig->clients;
    result_of(rig_await(rig, client, client_send_json(client, "exec", json_pack("[s]", source))));
}

static void reopen(Rig *rig, EngineOptions options) {
    Error error;
    rig_close(rig);
    assert_int_equal(rig_open(rig, &options, &error), STATUS_OK);
}

/* ---- A large request ---- */

static uint32_t start_unpacking(Rig *rig, Client *client) {
    json_t *values = json_array();
    for (size_t i = 0; i < MANY_VALUES; i++) json_array_append_new(values, json_true());
    uint32_t id = client_send_json(client, "eval", json_pack("[s{so}]", "Lobby n = v size", "v", values));
    rig_turn(rig);
    assert_int_equal(client->session.waiting_count, 1);
    return id;
}

static void others_are_served_while_a_request_is_unpacked(void **state) {
    Rig *rig = *state;
    Client *large = &rig->clients[1], *other = &rig->clients[2];
    run(rig, "n := 0");
    uint32_t id = start_unpacking(rig, large);
    uint32_t behind = client_send(large, "get", "[null, 'n']"),
             beside = client_send(other, "get", "[null, 'n']");
    assert_int_equal(json_integer_value(result_of(rig_await(rig, other, beside))), 0);
    assert_int_equal(json_integer_value(result_of(rig_await(rig, large, behind))), MANY_VALUES);
    assert_int_equal(json_integer_value(result_of(client_response(large, id))), MANY_VALUES);
}

static void a_request_that_is_being_unpacked_can_be_cancelled_or_left(void **state) {
    Rig *rig = *state;
    Client *client = &rig->clients[1];
    run(rig, "n := 0");
    uint32_t id = start_unpacking(rig, client);
    client_send_json(client, "cancel", json_pack("[i]", (int)id));
    assert_string_equal(code_of(json_array_get(rig_await(rig, client, id), 2)), "budget");
    start_unpacking(rig, client);
    client_close(client);
    assert_int_equal(json_integer_value(rig_call(rig, "get", "[null, 'n']")), 0);
}

/* ---- Polling ---- */

/* What the driver's next poll does, if it comes from inside the work that a test is about. */
static struct {
    bool (*is_inside)(const Request *request);
    void (*act)(Rig *rig);
} next_poll;

static void act_if_inside(Driver *driver) {
    Rig *rig = OWNER_OF(driver, Rig, driver);
    if (!next_poll.act || !next_poll.is_inside(rig->engine->current)) return;
    next_poll.act(rig);
    next_poll.act = NULL;
}

static void poll_inside(Rig *rig, bool (*is_inside)(const Request *request), void (*act)(Rig *rig)) {
    next_poll.is_inside = is_inside;
    next_poll.act = act;
    rig->driver.poll = act_if_inside;
}

static int64_t fast_clock_ns(Environment *environment) {
    return atomic_fetch_add(&OWNER_OF(environment, Rig, environment)->elapsed_ns, NS_PER_MS) + NS_PER_MS;
}

static bool is_committing(const Request *request) {
    return request->run.is_committing;
}

static void cancel_first_request(Rig *rig) {
    client_send(&rig->clients[1], "cancel", "[1]");
}

static void close_client(Rig *rig) {
    client_close(&rig->clients[1]);
}

static void commit_many(Rig *rig, void (*act)(Rig *rig)) {
    rig->environment.monotonic_ns = fast_clock_ns;
    poll_inside(rig, is_committing, act);
    client_send(&rig->clients[1], "exec", "['x := list; 30000 repeat(x append(Object clone)); nil']");
    while (store_durable_commit(rig->engine->store) == 0) rig_turn(rig);
    assert_null(next_poll.act);
}

static void a_commit_polls_and_is_past_cancelling(void **state) {
    Rig *rig = *state;
    commit_many(rig, cancel_first_request);
    assert_true(json_is_false(result_of(rig_await(rig, &rig->clients[1], 2))));
    assert_true(json_is_null(result_of(rig_await(rig, &rig->clients[1], 1))));
    rig_crash(rig);
    assert_int_equal(json_integer_value(rig_call(rig, "eval", "['x size']")), 30000);
}

static void a_commit_outlives_its_session(void **state) {
    Rig *rig = *state;
    commit_many(rig, close_client);
    assert_int_equal(json_integer_value(rig_call(rig, "eval", "['x size']")), 30000);
}

static bool is_migrating(const Request *request) {
    return request->is_background && request->kind == REQUEST_CLASSES;
}

static void ask_for_stats(Rig *rig) {
    client_send(&rig->clients[1], "stats", "[]");
}

static void a_long_method_in_a_migration_polls(void **state) {
    Rig *rig = *state;
    run(rig, "Class define(\"Row\", slot(\"n\")); Row make(n := 1); nil");
    rig->environment.monotonic_ns = fast_clock_ns;
    poll_inside(rig, is_migrating, ask_for_stats);
    run(rig, "Class define(\"Row\", slot(\"n\");"
             "slot(\"size\") initThunk(block(Vector clone setSize(500000) rangeFill asList size))); nil");
    for (size_t turns = 0; next_poll.act && turns < 1000; turns++) rig_turn(rig);
    assert_null(next_poll.act);
    result_of(rig_await(rig, &rig->clients[1], 1));
    assert_int_equal(json_integer_value(rig_call(rig, "eval", "['Row instances first size']")), 500000);
}

/* ---- Background work ---- */

static void freed_objects_are_not_found_while_they_are_still_in_memory(void **state) {
    Rig *rig = *state;
    Engine *engine = rig->engine;
    Oid oid = (Oid)json_integer_value(rig_call(rig, "exec", "['x := Object clone; x uniqueId']"));
    run(rig, "x = nil");
    rig_pass_time(rig, 10);
    garbage_request(engine->garbage, 0);
    Error error;
    for (uint64_t now_ms = (uint64_t)rig->elapsed_ns / NS_PER_MS;
         !garbage_has_tombstone(engine->garbage, oid); now_ms += 1000) {
        garbage_work(engine->garbage, now_ms);
        assert_int_equal(store_sweep_wait(engine->store, &error), STATUS_OK);
    }
    engine_begin(engine);
    Entity *entity = resident_peek(engine->vm->tables, oid);
    assert_non_null(entity);
    assert_int_equal(vm_find(engine->vm, oid), VALUE_ABSENT);
    assert_false(heap_claim(engine->vm, entity));
    engine_rollback(engine);
    rig_call(rig, "gc", "[]");
    assert_null(resident_peek(engine->vm->tables, oid));
    assert_null(engine->vm->freed);
}

static void ping_is_answered_while_writers_wait_for_the_sweep(void **state) {
    Rig *rig = *state;
    EngineOptions options = rig->engine->options;
    options.store.sweep_bytes = 1 << 20;
    reopen(rig, options);
    Store *store = rig->engine->store;
    Client *other = &rig->clients[1];
    run(rig, "x := list; for(i, 1, 8000, x append(i asString alignLeft(1000))); nil");
    assert_true(store_is_behind(store));
    uint32_t ping = client_send(other, "ping", "[]"), set = client_send(other, "set", "[null, 'n', 1]");
    rig_await(rig, other, ping);
    assert_true(store_is_behind(store));
    for (uint64_t commit = store_run_commit(store); store_is_behind(store); rig_turn(rig))
        assert_int_equal(store_run_commit(store), commit);
    result_of(rig_await(rig, other, set));
}

static void a_wide_object_that_fills_the_cache_is_not_swept_for_each_write(void **state) {
    Rig *rig = *state;
    rig->engine->vm->options.cache_bytes = 1 << 20;
    run(rig, "w := Lobby; other := Object clone; for(i, 1, 50000, w setSlot(\"s\" .. i, i)); nil");
    rig_call(rig, "sweep", "[]");
    uint64_t sweeps = store_stats(rig->engine->store).sweeps;
    for (size_t i = 0; i < 50; i++) run(rig, "w s7 = w s7 + 1; other n := 1");
    assert_int_equal(store_stats(rig->engine->store).sweeps, sweeps);
    assert_false(store_stats(rig->engine->store).sweeping);
}

/* ---- A slow disk ---- */

static struct {
    Rig *rig;
    Disk real;
} slow_disk;

static int sync_slowly(Disk *disk, int file) {
    slow_disk.rig->elapsed_ns += 8 * NS_PER_MS;
    return slow_disk.real.sync(disk, file);
}

/* The loop learns of the job's end in its next turn, however fast the thread is. */
static void start_and_wait(Disk *disk, Worker worker, Job *job) {
    int64_t before_ns = slow_disk.rig->elapsed_ns;
    slow_disk.real.start(disk, worker, job);
    disk->wait(disk, job);
    if (worker != WORKER_LOG) slow_disk.rig->elapsed_ns = before_ns; /* no commit waits for those */
}

static void a_slow_sync_waits_briefly_for_the_writers_that_the_last_one_answered(void **state) {
    Rig *rig = *state;
    EngineOptions options = rig->engine->options;
    options.store.sync_mode = SYNC_ADAPTIVE;
    reopen(rig, options);
    Store *store = rig->engine->store;
    Client *first = &rig->clients[1], *second = &rig->clients[2];
    slow_disk.rig = rig;
    Disk *disk = store_disk(store);
    slow_disk.real.sync = disk->sync;
    slow_disk.real.start = disk->start;
    disk->sync = sync_slowly;
    disk->start = start_and_wait;
    run(rig, "n := 0");
    while (!store_stats(store).syncs_off_loop) run(rig, "n = n + 1");
    for (int returns = 1; returns >= 0; returns--) {
        rig_pass_time(rig, 1);
        uint64_t syncs = store_stats(store).syncs;
        uint32_t early = client_send(first, "set", "[null, 'a', 1]");
        rig_turn(rig);
        uint32_t late = client_send(second, "set", "[null, 'b', 2]");
        rig_turn(rig);
        assert_non_null(client_response(first, early));
        assert_true(store_is_gathering(store));
        uint32_t again = returns ? client_send(first, "set", "[null, 'a', 3]") : early;
        rig_await(rig, second, late);
        assert_non_null(client_response(first, again));
        assert_int_equal(store_stats(store).syncs, syncs + 2);
        run(rig, "a = 0; b = 0");
    }
}

#define ON_RIG(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
    if (sodium_init() < 0) return 1;
    const struct CMUnitTest tests[] = {
        ON_RIG(others_are_served_while_a_request_is_unpacked),
        ON_RIG(a_request_that_is_being_unpacked_can_be_cancelled_or_left),
        ON_RIG(a_commit_polls_and_is_past_cancelling),
        ON_RIG(a_commit_outlives_its_session),
        ON_RIG(a_long_method_in_a_migration_polls),
        ON_RIG(freed_objects_are_not_found_while_they_are_still_in_memory),
        ON_RIG(ping_is_answered_while_writers_wait_for_the_sweep),
        ON_RIG(a_wide_object_that_fills_the_cache_is_not_swept_for_each_write),
        ON_RIG(a_slow_sync_waits_briefly_for_the_writers_that_the_last_one_answered),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
