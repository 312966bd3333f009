/* The engine on a disk that is full, or cannot be read for a while. */
#include "server/engine/garbage/garbage.h"
#include "store/disk/disk.h"
#include "store/log/log.h"
#include "tests/unit/engine_rig.h"
#include "tests/unit/unit.h"

#include <errno.h>
#include <sodium.h>

static int set_up(void **state) {
    *state = rig_new(1);
    return 0;
}

static int tear_down(void **state) {
    rig_free(*state);
    return 0;
}

static json_t *exec(Rig *rig, const char *source) {
    char params[512];
    (void)snprintf(params, sizeof params, "['%s']", source);
    return rig_call(rig, "exec", params);
}

static json_int_t stat_of(Rig *rig, const char *name) {
    return json_integer_value(json_object_get(rig_call(rig, "stats", "[]"), name));
}

static uint64_t no_room(Disk *disk) {
    return 0;
}

/* As a busy server would run it, with no time to sweep. */
static bool pops_without_tidying(Rig *rig) {
    Error error;
    uint32_t id = client_send(rig->clients, "send", "['rows', 'pop', []]");
    while (!client_response(rig->clients, id)) {
        engine_run(rig->engine);
        assert_int_equal(engine_sync(rig->engine, &error), STATUS_OK);
    }
    return json_is_null(json_array_get(client_response(rig->clients, id), 2));
}

static void the_first_request_after_a_crash_on_a_full_disk_can_delete(void **state) {
    Rig *rig = *state;
    Error error;
    exec(rig, "rows := list; 1000 repeat(rows append(1)); nil");
    EngineOptions options = rig->engine->options;
    rig_close(rig);
    DiskOptions disk_options = {.directory = rig->directory, .map_bytes = options.store.map_bytes};
    assert_int_equal(disk_open(&disk_options, &options.store.disk, &error), STATUS_OK);
    options.store.disk->room = no_room;
    assert_int_equal(rig_open(rig, &options, &error), STATUS_OK);
    int commits = 0;
    while (pops_without_tidying(rig)) assert_true(++commits < 1000);
    assert_true(commits > 0);
    rig_close(rig);
    assert_int_equal(rig_open(rig, &options, &error), STATUS_OK);
    assert_true(pops_without_tidying(rig));
    rig_close(rig);
    disk_close(options.store.disk);
    options.store.disk = NULL;
    assert_int_equal(rig_open(rig, &options, &error), STATUS_OK);
}

static int fail_to_sync_names(Disk *disk) {
    return EIO;
}

static void no_log_file_goes_until_earlier_removals_are_durable(void **state) {
    Rig *rig = *state;
    Error error;
    SegmentRange before, after;
    Disk *disk = store_disk(rig->engine->store), sound = *disk;
    assert_int_equal(log_list(disk, &before, &error), STATUS_OK);
    disk->sync_names = fail_to_sync_names;
    assert_int_equal(log_remove_all(disk, &error), ERR_STORAGE);
    disk->sync_names = sound.sync_names;
    assert_int_equal(log_list(disk, &after, &error), STATUS_OK);
    assert_true(before.highest > 0 && after.highest >= before.highest);
}

static Oid unreadable;
static Host sound_host;

static Status load_unless_unreadable(void *context, Oid oid, Bytes *record, Error *error) {
    if (oid == unreadable) return error_set(error, ERR_STORAGE, "a bad sector");
    return sound_host.load(context, oid, record, error);
}

static void pass_seconds(Rig *rig, int seconds) {
    while (seconds-- > 0) {
        rig_pass_time(rig, 1);
        rig_turn(rig);
    }
}

static void a_task_that_cannot_be_read_for_long_holds_up_no_other_and_goes_on_later(void **state) {
    Rig *rig = *state;
    exec(rig, "ran := list; nap := method(n, wait(n); ran append(n)); nil");
    unreadable = (Oid)json_integer_value(exec(rig, "Lobby spawn(nap(5))"));
    exec(rig, "Lobby spawn(nap(6)); nil");
    pass_seconds(rig, 1);
    rig_crash(rig);
    sound_host = rig->engine->vm->host;
    rig->engine->vm->host.load = load_unless_unreadable;
    pass_seconds(rig, 60);
    assert_true(json_is_true(exec(rig, "ran == list(6)")));
    unreadable = 0;
    pass_seconds(rig, 2);
    assert_true(json_is_true(exec(rig, "ran == list(6, 5)")));
}

static int fail_to_write_table(Disk *disk, Bytes batch) {
    return EIO;
}

static void a_write_does_not_wait_for_ever_for_a_migration_that_the_disk_holds_up(void **state) {
    Rig *rig = *state;
    Error error;
    exec(rig, "tariff := 1; Class define(\\'Bill\\', slot(\\'price\\')); 3000 repeat(Bill make); nil");
    exec(rig, "Class define(\\'Bill\\', slot(\\'price\\'); migrate(1, method(old, price = tariff))); nil");
    EngineOptions options = rig->engine->options;
    rig_close(rig);
    DiskOptions disk_options = {.directory = rig->directory, .map_bytes = options.store.map_bytes};
    assert_int_equal(disk_open(&disk_options, &options.store.disk, &error), STATUS_OK);
    options.store.disk->table_write = fail_to_write_table;
    assert_int_equal(rig_open(rig, &options, &error), STATUS_OK);
    uint32_t id = client_send(rig->clients, "exec", "['tariff = 2']");
    pass_seconds(rig, 6);
    json_t *refusal = json_array_get(client_response(rig->clients, id), 2);
    assert_true(json_is_object(refusal));
    assert_non_null(strstr(json_string_value(json_object_get(refusal, "message")), "held up"));
    rig_close(rig);
    disk_close(options.store.disk);
    options.store.disk = NULL;
    assert_int_equal(rig_open(rig, &options, &error), STATUS_OK);
}

static int fail_to_read(Disk *disk, TableRead *table_read, Space space, bool or_next, Bytes *key,
                        Bytes *value) {
    return EIO;
}

static void collect_until_tombstones(Engine *engine) {
    uint64_t collections = garbage_stats(engine->garbage)->collections;
    (void)garbage_request(engine->garbage, 0);
    while (garbage_stats(engine->garbage)->tombstones == 0) {
        Error error;
        assert_int_equal(garbage_stats(engine->garbage)->collections, collections);
        (void)garbage_work(engine->garbage, engine_now_ms(engine) + 1);
        assert_int_equal(store_sync_wait(engine->store, &error), STATUS_OK);
        (void)store_work(engine->store);
    }
}

static void a_method_can_suspend_while_the_code_of_its_last_task_is_being_freed(void **state) {
    Rig *rig = *state;
    exec(rig, "nap := method(yield; 7); nil");
    assert_int_equal(json_integer_value(rig_call(rig, "send", "[null, 'nap', []]")), 7);
    pass_seconds(rig, 1);
    collect_until_tombstones(rig->engine);
    assert_int_equal(json_integer_value(rig_call(rig, "send", "[null, 'nap', []]")), 7);
}

static void a_failed_read_does_not_make_the_collector_count_pieces_as_objects(void **state) {
    Rig *rig = *state;
    Engine *engine = rig->engine;
    exec(rig, "kept := list; 50 repeat(kept append(Object clone)); big := nil");
    json_int_t objects = stat_of(rig, "objects");
    exec(rig, "big = list; 20000 repeat(big append(1)); nil");
    exec(rig, "big = nil");
    pass_seconds(rig, 1);
    uint64_t collections = garbage_stats(engine->garbage)->collections;
    collect_until_tombstones(engine);
    Disk *disk = store_disk(engine->store), sound = *disk;
    Error error;
    assert_int_equal(store_sweep_wait(engine->store, &error), STATUS_OK);
    disk->find = fail_to_read;
    while (garbage_stats(engine->garbage)->collections == collections)
        (void)garbage_work(engine->garbage, engine_now_ms(engine) + 1);
    disk->find = sound.find;
    assert_int_equal(garbage_stats(engine->garbage)->outcome.status, ERR_STORAGE);
    rig_call(rig, "gc", "[{'grace': 0}]");
    assert_int_equal(stat_of(rig, "objects"), objects);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(the_first_request_after_a_crash_on_a_full_disk_can_delete),
        TEST(no_log_file_goes_until_earlier_removals_are_durable),
        TEST(a_task_that_cannot_be_read_for_long_holds_up_no_other_and_goes_on_later),
        TEST(a_write_does_not_wait_for_ever_for_a_migration_that_the_disk_holds_up),
        TEST(a_method_can_suspend_while_the_code_of_its_last_task_is_being_freed),
        TEST(a_failed_read_does_not_make_the_collector_count_pieces_as_objects),
    };
    return sodium_init() < 0 ? EXIT_FAILURE : cmocka_run_group_tests(tests, NULL, NULL);
}
