/* The engine on a disk that is full or cannot be read for a while, and short of memory. */
#include "core/base/reserve.h"
#include "server/engine/garbage/garbage.h"
#include "server/engine/tools/tools.h"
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

static void pass_seconds(Rig *rig, int seconds) {
    while (seconds-- > 0) {
        rig_pass_time(rig, 1);
        rig_turn(rig);
    }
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

static int (*sound_sync_names)(Disk *disk);
static atomic_int name_syncs_left; /* the Nth from now fails */

static int fail_to_sync_names_once(Disk *disk) {
    return --name_syncs_left == 0 ? EIO : sound_sync_names(disk);
}

/* After the first start a thread syncs the receipt's name, and would meet a fault that is meant for the log.
 */
static Disk *disk_after_restart(Rig *rig) {
    rig_crash(rig);
    return store_disk(rig->engine->store);
}

static void on_a_full_disk_the_log_keeps_its_blocks_when_a_segment_cannot_be_made(void **state) {
    Rig *rig = *state;
    exec(rig, "rows := list; 5000 repeat(rows append(1)); nil");
    Disk *disk = disk_after_restart(rig), sound = *disk;
    sound_sync_names = disk->sync_names;
    disk->sync_names = fail_to_sync_names_once;
    disk->room = no_room;
    for (int nth = 1; nth <= 2; nth++) {
        name_syncs_left = nth;
        for (int pops = 0; name_syncs_left > 0; pops++) {
            assert_true(pops < 2000);
            rig_call(rig, "send", "['rows', 'pop', []]");
        }
        pass_seconds(rig, 2);
        assert_true(json_is_integer(rig_call(rig, "send", "['rows', 'pop', []]")));
    }
    disk->sync_names = sound.sync_names;
    disk->room = sound.room;
}

static void no_log_file_goes_until_earlier_removals_are_durable(void **state) {
    Rig *rig = *state;
    Error error;
    SegmentRange before, after;
    Disk *disk = disk_after_restart(rig), sound = *disk;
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

static _Thread_local int snapshot_gets_left; /* the Nth from now fails */

/* The linker's --wrap sends the reads of snapshots through this. */
Status __real_snapshot_get(Snapshot *snapshot, Oid oid, StoredEntity *out, Error *error);
Status __wrap_snapshot_get(Snapshot *snapshot, Oid oid, StoredEntity *out, Error *error);

Status __wrap_snapshot_get(Snapshot *snapshot, Oid oid, StoredEntity *out, Error *error) {
    if (oid >= FIRST_USER_OID && --snapshot_gets_left == 0)
        return error_set(error, ERR_STORAGE, "a bad sector");
    return __real_snapshot_get(snapshot, oid, out, error);
}

/* The caller frees it. NULL if the dump has failed. */
static char *dump_of(Store *store) {
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    Snapshot *snapshot = NULL;
    FullScan scan = {0};
    FullScanStatus status = {0};
    Error error;
    bool has_failed = snapshot_new(store, &snapshot, &error) ||
                      full_scan_open(&scan, snapshot, &status, out, false, &error) ||
                      dump_write(&scan, &(DumpOptions){.system_prefixes = (const char *[]){NULL}}, &error);
    full_scan_close(&scan);
    snapshot_free(snapshot);
    assert_int_equal(fclose(out), 0);
    if (!has_failed) return text;
    free(text);
    return NULL;
}

static void a_dump_that_cannot_read_a_long_text_once_fails(void **state) {
    Rig *rig = *state;
    Error error;
    exec(rig, "letter := Object clone do(text := \\'kept\\' repeated(200) asSymbol); nil");
    assert_int_equal(store_sweep_wait(rig->engine->store, &error), STATUS_OK);
    for (int nth = 1; snapshot_gets_left <= 0; nth++) {
        snapshot_gets_left = nth;
        char *text = dump_of(rig->engine->store);
        assert_true(text ? strstr(text, "keptkept") != NULL : snapshot_gets_left <= 0);
        free(text);
    }
    snapshot_gets_left = -1;
}

/* ---- Loads that fail ---- */

static struct {
    Status (*find)(RecordSource *source, Oid oid, StoredEntity *entity, Error *error);
    int countdown; /* the Nth load from now fails */
    Oid oid;       /* and so does each load of this entity */
} flaky;

static Status find_unless_flaky(RecordSource *source, Oid oid, StoredEntity *entity, Error *error) {
    if (--flaky.countdown == 0 || oid == flaky.oid) return error_set(error, ERR_STORAGE, "a bad sector");
    return flaky.find(source, oid, entity, error);
}

static void restart_flaky(Rig *rig, int countdown, Oid oid) {
    rig_crash(rig);
    flaky.find = rig->engine->host.source->find;
    flaky.countdown = countdown;
    flaky.oid = oid;
    rig->engine->host.source->find = find_unless_flaky;
}

/* Whether the load that was to fail has come. */
static bool end_countdown(void) {
    bool has_struck = flaky.countdown <= 0;
    flaky.countdown = -1;
    return has_struck;
}

/* Runs what the clients have sent, and no background work. */
static void submit_only(Rig *rig) {
    rig->engine->turn.ends_ns = INT64_MAX;
    rig->driver.submit(&rig->driver);
}

static bool failed_with(const json_t *reply, const char *code) {
    const char *given = json_string_value(json_object_get(reply, "code"));
    return given && strcmp(given, code) == 0;
}

static void a_failed_load_never_fails_a_task_that_is_not_due(void **state) {
    Rig *rig = *state;
    exec(rig, "nap := method(wait(3600)); sleeper := spawn(nap); nil");
    pass_seconds(rig, 1);
    bool has_struck = true;
    for (int nth = 1; has_struck; nth++) {
        restart_flaky(rig, nth, 0);
        pass_seconds(rig, 2);
        has_struck = end_countdown();
        assert_string_equal(json_string_value(exec(rig, "sleeper status")), "waiting");
    }
}

static void a_nested_query_outlasts_a_failure_of_any_of_its_loads(void **state) {
    Rig *rig = *state;
    exec(rig,
         "Class define(\\'Sale\\', slot(\\'items\\') inverse(\\'Item\\', \\'sale\\'));"
         "Class define(\\'Item\\', slot(\\'n\\') virtual(method(300 repeat(\\'x\\' repeated(30000)); 1));"
         "  slot(\\'sale\\') references(\\'Sale\\'));"
         "3 repeat(i, Item make(sale := Sale make)); nil");
    rig_call(rig, "sweep", "[]");
    bool has_struck = true;
    for (int nth = 1; has_struck; nth++) {
        restart_flaky(rig, nth, 0);
        rig->engine->vm->options.cache_bytes = 1; /* so rows are evicted before they are packed */
        json_t *reply = rig_call(rig, "query", "['Sale', {'select': [{'items': ['n']}]}]");
        has_struck = end_countdown();
        if (!has_struck || !failed_with(reply, "storage"))
            assert_int_equal(json_array_size(json_object_get(reply, "rows")), 3);
    }
}

static void make_bills(Rig *rig) {
    exec(rig,
         "rounds := tariff := 0; Class define(\\'Bill\\', slot(\\'price\\')); 299 repeat(Bill make); nil");
}

/* The background pass has yet to come to the last bill when this returns. */
static void reprice_bills(Rig *rig, int step) {
    char source[200];
    (void)snprintf(
        source, sizeof source,
        "Class define(\\'Bill\\', slot(\\'price\\'); migrate(%d, method(old, price = tariff))); nil", step);
    assert_true(json_is_null(exec(rig, source)));
}

static void finish_migration(Rig *rig) {
    pass_seconds(rig, 1);
    while (stat_of(rig, "migration_pending") > 0) rig_turn(rig);
}

static void the_background_pass_gives_up_no_instance_that_cannot_be_read_for_a_while(void **state) {
    Rig *rig = *state;
    make_bills(rig);
    Oid last = (Oid)json_integer_value(exec(rig, "Bill make"));
    reprice_bills(rig, 1);
    restart_flaky(rig, -1, last);
    pass_seconds(rig, 60);
    flaky.oid = 0;
    finish_migration(rig);
    assert_int_equal(stat_of(rig, "migration_failed"), 0);
}

static void the_background_pass_outlasts_a_failure_of_any_of_its_first_loads(void **state) {
    Rig *rig = *state;
    make_bills(rig);
    for (int nth = 1; nth <= 20; nth++) {
        reprice_bills(rig, nth);
        restart_flaky(rig, nth, 0);
        pass_seconds(rig, 2);
        assert_true(end_countdown());
        finish_migration(rig);
        assert_int_equal(stat_of(rig, "migration_failed"), 0);
    }
}

static void guards_that_cannot_be_read_once_still_hold(void **state) {
    Rig *rig = *state;
    make_bills(rig);
    bool has_struck = true;
    for (int nth = 1; has_struck; nth++) {
        exec(rig, "Lobby tariff = Lobby rounds = rounds + 1");
        reprice_bills(rig, nth);
        restart_flaky(rig, nth, 0);
        /* Both writes come before the pass's first step. */
        client_send(rig->clients, "set", "[null, 'tariff', -1]");
        submit_only(rig);
        has_struck = end_countdown();
        rig_call(rig, "set", "[null, 'tariff', -2]");
        finish_migration(rig);
        assert_int_equal(json_integer_value(exec(rig, "Bill where(price == rounds) count")), 299);
    }
}

static void a_rule_whose_code_cannot_be_read_fails_the_query(void **state) {
    static const char claims[] = "\x82\xa3sub\xa1u\xa3org\x01";
    Rig *rig = *state;
    exec(rig, "Class define(\\'Desk\\', slot(\\'org\\'); allow(\\'read\\', org == System caller claims "
              "at(\\'org\\')));"
              "Desk make(org := 1); Desk make(org := 2); nil");
    bool has_struck = true;
    for (int nth = 1; has_struck; nth++) {
        restart_flaky(rig, nth, 0);
        Login *login = &rig->clients->session.login;
        *login = login_of_token(bytes_of("u"), bytes_of(claims), INT64_MAX);
        login->role = ROLE_CALL;
        json_t *reply = rig_call(rig, "query", "['Desk', {'select': ['org']}]");
        has_struck = end_countdown();
        if (!has_struck || !failed_with(reply, "storage"))
            assert_int_equal(json_array_size(json_object_get(reply, "rows")), 1);
    }
}

/* ---- Memory that is refused ---- */

static _Thread_local int reallocations_left, callocs_left; /* the Nth from now fails */

/* The linker's --wrap sends the engine's calls through these. */
void *__real_calloc(size_t count, size_t size);
void *__wrap_calloc(size_t count, size_t size);
void *__real_realloc(void *memory, size_t size);
void *__wrap_realloc(void *memory, size_t size);

void *__wrap_realloc(void *memory, size_t size) {
    return --reallocations_left == 0 ? NULL : __real_realloc(memory, size);
}

void *__wrap_calloc(size_t count, size_t size) {
    return --callocs_left == 0 ? NULL : __real_calloc(count, size);
}

static void a_writer_who_drops_code_that_lobby_holds_is_never_denied_for_want_of_memory(void **state) {
    Rig *rig = *state;
    exec(rig, "tool := Object clone do(run := method(1)); box := Object clone; nil");
    bool has_struck = true;
    for (int nth = 1; has_struck; nth++) {
        reserve_set_size(1 << 20);
        rig->clients->session.login.role = ROLE_ADMIN;
        exec(rig, "box held := tool; nil");
        rig->clients->session.login.role = ROLE_WRITE;
        uint32_t id = client_send(rig->clients, "remove", "['box', 'held']");
        callocs_left = nth;
        submit_only(rig);
        has_struck = callocs_left <= 0;
        callocs_left = -1;
        json_t *error = json_array_get(rig_await(rig, rig->clients, id), 2);
        if (json_is_null(error)) continue;
        assert_true(has_struck);
        assert_non_null(strstr(json_string_value(json_object_get(error, "message")),
                               failed_with(error, "budget") ? "the system has no" : "out of memory"));
    }
    reserve_set_size(0);
}

static void a_slots_history_never_has_another_slots_changes_for_want_of_memory(void **state) {
    Rig *rig = *state;
    exec(rig, "pair := Object clone do(a := 0; b := 0); nil");
    exec(rig, "pair b = 1");
    const char *params = "['pair', {'slot': 'a'}]";
    json_t *sound = json_incref(rig_call(rig, "history", params));
    assert_false(json_equal(sound, rig_call(rig, "history", "['pair']")));
    bool has_struck = true;
    for (int nth = 1; has_struck; nth++) {
        reserve_set_size(1 << 20);
        uint32_t id = client_send(rig->clients, "history", params);
        reallocations_left = nth;
        submit_only(rig);
        has_struck = reallocations_left <= 0;
        reallocations_left = -1;
        if (rig->clients->session.state == SESSION_CUT_OFF) {
            client_close(rig->clients);
            client_open(rig->clients, rig->engine);
            continue;
        }
        json_t *response = rig_await(rig, rig->clients, id);
        assert_true(json_equal(json_array_get(response, 3), sound) ||
                    (has_struck && json_is_object(json_array_get(response, 2))));
    }
    json_decref(sound);
    reserve_set_size(0);
}

static int64_t no_processor_time(Environment *environment) {
    return 0;
}

static void a_read_that_no_reader_has_memory_for_keeps_to_its_own_budget(void **state) {
    Rig *rig = *state;
    EngineOptions *options = &rig->engine->options;
    options->readers.leave_after_ms = 1;
    options->readers.memory_bytes = 1 << 20;
    rig->environment.processor_ns = no_processor_time;
    json_t *reply = rig_call(
        rig, "txn",
        "[[['eval', 'for(i, 1, 2000000, nil); \\'x\\' repeated(4000000); loop(nil)']], {'budgetMs': 30}]");
    assert_int_equal(stat_of(rig, "reader_runs"), 1);
    assert_true(failed_with(reply, "budget"));
    assert_non_null(strstr(json_string_value(json_object_get(reply, "message")), "its 30 ms"));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(the_first_request_after_a_crash_on_a_full_disk_can_delete),
        TEST(on_a_full_disk_the_log_keeps_its_blocks_when_a_segment_cannot_be_made),
        TEST(no_log_file_goes_until_earlier_removals_are_durable),
        TEST(a_task_that_cannot_be_read_for_long_holds_up_no_other_and_goes_on_later),
        TEST(a_write_does_not_wait_for_ever_for_a_migration_that_the_disk_holds_up),
        TEST(a_method_can_suspend_while_the_code_of_its_last_task_is_being_freed),
        TEST(a_failed_read_does_not_make_the_collector_count_pieces_as_objects),
        TEST(a_dump_that_cannot_read_a_long_text_once_fails),
        TEST(a_nested_query_outlasts_a_failure_of_any_of_its_loads),
        TEST(a_failed_load_never_fails_a_task_that_is_not_due),
        TEST(the_background_pass_gives_up_no_instance_that_cannot_be_read_for_a_while),
        TEST(the_background_pass_outlasts_a_failure_of_any_of_its_first_loads),
        TEST(guards_that_cannot_be_read_once_still_hold),
        TEST(a_rule_whose_code_cannot_be_read_fails_the_query),
        TEST(a_writer_who_drops_code_that_lobby_holds_is_never_denied_for_want_of_memory),
        TEST(a_slots_history_never_has_another_slots_changes_for_want_of_memory),
        TEST(a_read_that_no_reader_has_memory_for_keeps_to_its_own_budget),
    };
    return sodium_init() < 0 ? EXIT_FAILURE : cmocka_run_group_tests(tests, NULL, NULL);
}
