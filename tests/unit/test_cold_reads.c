/* With a full cache, paths go through records. They give what the general path gives, errors included. */
#include "core/heap/tables.h"
#include "tests/unit/engine_rig.h"
#include "tests/unit/unit.h"

#include <inttypes.h>

typedef enum { SAME, LOADS_LESS } Expected;

static json_t *succeed(Rig *rig, const char *method, json_t *params) {
    json_t *response = rig_await(rig, rig->clients, client_send_json(rig->clients, method, params));
    if (!json_is_null(json_array_get(response, 2))) fail_msg("%s", json_dumps(response, 0));
    return json_array_get(response, 3);
}

static json_t *run(Rig *rig, const char *source) {
    return succeed(rig, "exec", json_pack("[s]", source));
}

static void evict(Rig *rig) {
    while (rig->engine->current) rig_turn(rig);
    collector_collect(rig->engine->vm, true);
    memset(rig->engine->vm->tables->turned_away, 0, sizeof rig->engine->vm->tables->turned_away);
}

static void set_cache(Rig *rig, bool is_full) {
    Vm *vm = rig->engine->vm;
    vm->options.cache_bytes = is_full ? vm->stats.bytes / 4 * 5 : VM_DEFAULT_OPTIONS.cache_bytes;
}

/* The error or the result, as text to free. */
static char *outcome(Rig *rig, bool is_full, const char *method, const char *params, uint64_t *loads) {
    evict(rig);
    set_cache(rig, is_full);
    uint64_t before = rig->engine->vm->stats.loads;
    char *text = json_dumps(rig_call(rig, method, params), JSON_ENCODE_ANY);
    *loads = rig->engine->vm->stats.loads - before;
    set_cache(rig, false);
    return text;
}

/* `answer` is some of the outcome, with ' in place of ". */
static void compare(Rig *rig, Expected expected, const char *method, const char *params, const char *answer) {
    uint64_t cold_loads, loads;
    char *cold = outcome(rig, true, method, params, &cold_loads), *wanted = strdup(answer);
    char *general = outcome(rig, false, method, params, &loads);
    requote(wanted);
    if (strcmp(cold, general) != 0 || !strstr(cold, wanted) ||
        (expected == LOADS_LESS && cold_loads >= loads))
        fail_msg("%s %s\nfull cache: %s, with %" PRIu64 " loads\nelse: %s, with %" PRIu64, method, params,
                 cold, cold_loads, general, loads);
    free(cold);
    free(general);
    free(wanted);
}

static int open_rig(void **state) {
    Rig *rig = *state = rig_new(1);
    run(rig, "Base := Object clone do(inherited := 7)\n"
             "things := Map clone; few := Map clone\n"
             "for(i, 0, 999, things atPut(\"k\" .. i, if(i % 2 == 0, \"text \" .. i, i)))\n"
             "things atPut(\"long\" repeated(100), 1)\n"
             "plain := Base clone do(n := -300; real := 2.5; name := \"Zoë\"; none := nil; no := false\n"
             "    long := \"x\" repeated(300); price := \"19.90\" asDecimal; items := list(1, 2)\n"
             "    inner := Object clone do(city := \"Oslo\"); gone := 1; proto2 := List)\n"
             "plain removeSlot(\"gone\")\n"
             "moved := Object clone do(n := 1); few atPut(\"moved\", moved)\n"
             "Class define(\"Person\", slot(\"name\"); slot(\"age\"); slot(\"unset\"))\n"
             "few atPut(\"plain\", plain); few atPut(\"ada\", Person make(name := \"Ada\", age := 36))\n"
             "few atPut(\"bob\", Person make(name := \"Bob\", age := 1)); nil");
    run(rig, "moved become(Object clone do(n := 2)); few at(\"bob\") delete; nil");
    succeed(rig, "sweep", json_array());
    return 0;
}

static int close_rig(void **state) {
    rig_free(*state);
    return 0;
}

static void a_key_is_found_in_the_record_of_its_leaf(void **state) {
    compare(*state, LOADS_LESS, "get", "['things', 'k0']", "'text 0'");
    compare(*state, LOADS_LESS, "get", "['things', 'k501']", "501");
    compare(*state, LOADS_LESS, "get", "['things', 'k999']", "999");
    compare(*state, LOADS_LESS, "eval", "['things at(key)', {'key': 'k77'}]", "77");
    compare(*state, SAME, "get", "['things', 'k5000']", "not_found");
    compare(*state, SAME, "get", "['things', '']", "not_found");
    compare(*state, SAME, "eval", "['things at(key repeated(100))', {'key': 'long'}]", "1");
}

static void a_slot_is_read_in_the_record_of_its_object(void **state) {
    static const char *const cases[][2] = {{"n", "-300"},       {"real", "2.5"}, {"name", "Zoë"},
                                           {"none", "null"},    {"no", "false"}, {"long", "xxx"},
                                           {"items", "[1, 2]"}, {"price", ""},   {"proto2", ""}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char params[64];
        (void)snprintf(params, sizeof params, "[['few', 'plain'], '%s']", cases[i][0]);
        compare(*state, LOADS_LESS, "get", params, cases[i][1]);
    }
    compare(*state, LOADS_LESS, "get", "[['few', 'plain', 'inner'], 'city']", "Oslo");
    compare(*state, LOADS_LESS, "send", "[['few', 'plain', 'items'], 'size']", "2");
    compare(*state, LOADS_LESS, "get", "[['few', 'ada'], 'age']", "36");
    compare(*state, LOADS_LESS, "txn", "[[['check', ['get', ['few', 'ada'], 'age'], 35]]]", "conflict");

    char params[64];
    (void)snprintf(params, sizeof params, "[{'@ref': %lld}, 'n']",
                   json_integer_value(run(*state, "plain uniqueId")));
    compare(*state, LOADS_LESS, "get", params, "-300");
}

static void what_the_record_cannot_tell_takes_the_general_path(void **state) {
    compare(*state, SAME, "get", "[['few', 'plain'], 'inherited']", "7");
    compare(*state, SAME, "get", "[['few', 'plain'], 'gone']", "not_found");
    compare(*state, SAME, "get", "[['few', 'plain', 'n'], 'n']", "not_found");
    compare(*state, SAME, "get", "[['few', 'plain'], 3]", "bad_request");
    compare(*state, SAME, "get", "[['few', 'moved'], 'n']", "2");
    compare(*state, SAME, "get", "[['few', 'ada'], 'unset']", "not_found");
    compare(*state, SAME, "get", "[['few', 'bob'], 'age']", "");
    compare(*state, SAME, "get", "[{'@ref': 99999999}, 'n']", "not_found");
}

static void newer_values_than_the_record_has_are_seen(void **state) {
    Rig *rig = *state;
    compare(rig, SAME, "txn", "[[['set', ['few', 'plain'], 'n', 5], ['get', ['few', 'plain'], 'n']]]", "5]");
    run(rig, "few at(\"ada\") age = 37; things atPut(\"k1\", \"new\"); things removeAt(\"k3\"); nil");
    rig_crash(rig);
    compare(rig, SAME, "get", "[['few', 'ada'], 'age']", "37");
    compare(rig, SAME, "get", "['things', 'k1']", "new");
    compare(rig, SAME, "get", "['things', 'k3']", "not_found");
}

static void an_outdated_instance_is_updated_first(void **state) {
    Rig *rig = *state;
    evict(rig);
    set_cache(rig, true);
    json_t *results =
        succeed(rig, "txn",
                json_pack("[[[ss][s[ss]s]]]", "exec",
                          "Class define(\"Person\", slot(\"name\"); slot(\"age\"); slot(\"unset\"); "
                          "migrate(1, method(old, age = old age + 100))); nil",
                          "get", "few", "ada", "age"));
    assert_int_equal(json_integer_value(json_array_get(results, 1)), 136);
}

static void a_watch_hears_of_a_write_to_what_it_read_in_records(void **state) {
    Rig *rig = *state;
    static const char *const cases[][2] = {
        {"[['get', ['few', 'ada'], 'age']]", "few at(\"ada\") age = 4711; nil"},
        {"[['get', ['few', 'plain'], 'n']]", "plain n = 4711; nil"},
        {"[['get', 'things', 'k501']]", "things atPut(\"k501\", 4711); nil"}};
    Client *watcher = &rig->clients[1];
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        evict(rig);
        set_cache(rig, true);
        rig_await(rig, watcher, client_send(watcher, "watch", cases[i][0]));
        set_cache(rig, false);
        json_array_clear(watcher->received);
        run(rig, cases[i][1]);
        rig_pass_time(rig, 1);
        for (int turn = 0; turn < 10; turn++) rig_turn(rig);
        char *heard = json_dumps(watcher->received, 0);
        assert_non_null(strstr(heard, "4711"));
        free(heard);
    }
}

static void what_is_asked_for_again_is_loaded(void **state) {
    Rig *rig = *state;
    Oid oid = (Oid)json_integer_value(run(rig, "plain uniqueId"));
    evict(rig);
    set_cache(rig, true);
    rig_call(rig, "get", "[['few', 'plain'], 'n']");
    assert_null(resident_peek(rig->engine->vm->tables, oid));
    rig_call(rig, "get", "[['few', 'plain'], 'n']");
    assert_non_null(resident_peek(rig->engine->vm->tables, oid));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, open_rig, close_rig)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_key_is_found_in_the_record_of_its_leaf),
        TEST(a_slot_is_read_in_the_record_of_its_object),
        TEST(what_the_record_cannot_tell_takes_the_general_path),
        TEST(newer_values_than_the_record_has_are_seen),
        TEST(an_outdated_instance_is_updated_first),
        TEST(a_watch_hears_of_a_write_to_what_it_read_in_records),
        TEST(what_is_asked_for_again_is_loaded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
