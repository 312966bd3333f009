/* Scans of records give what the general path gives, errors included, and load no rows.
 * SLOTDB_SCAN_SEEDS=FIRST-LAST picks the seeds of the generated test. */
#include "core/heap/heap.h"
#include "tests/unit/engine_rig.h"
#include "tests/unit/query_maker.h"
#include "tests/unit/unit.h"

#include <ctype.h>
#include <inttypes.h>

enum { DEFAULT_SEEDS = 6, STATES = 14, QUERIES_IN_STATE = 24 };

typedef struct {
    Rig *rig;
    QueryMaker maker;
    uint64_t seed;
    size_t queries, errors, scans;
} Trial;

/* The response's error, or else its result. Takes over `params`. */
static json_t *call(Rig *rig, const char *method, json_t *params, bool *failed) {
    json_t *response = rig_await(rig, rig->clients, client_send_json(rig->clients, method, params));
    *failed = !json_is_null(json_array_get(response, 2));
    return json_array_get(response, *failed ? 2 : 3);
}

static json_t *run(Rig *rig, const char *source) {
    bool failed;
    json_t *result = call(rig, "exec", json_pack("[s]", source), &failed);
    if (failed) fail_msg("%s\nin: %s", json_dumps(result, 0), source);
    return result;
}

static void evict(Rig *rig) {
    while (rig->engine->current) rig_turn(rig);
    collector_collect(rig->engine->vm, true);
}

/* A transaction that is undone gives its objects other ids each time. */
static void drop_ids(char *text) {
    char *kept = text;
    for (const char *at = text; *at;) {
        bool starts_id = *at == '@';
        *kept++ = *at++;
        while (starts_id && isdigit((unsigned char)*at)) at++;
    }
    *kept = '\0';
}

static json_t *outcome_by_path(Trial *trial, bool loads_rows, const char *method, json_t *params) {
    Vm *vm = trial->rig->engine->vm;
    uint64_t scanned = vm->stats.scanned;
    vm->options.loads_rows = loads_rows;
    bool failed;
    json_t *outcome = json_incref(call(trial->rig, method, json_incref(params), &failed));
    vm->options.loads_rows = false;
    json_array_clear(trial->rig->clients->received);
    assert_true(!loads_rows || vm->stats.scanned == scanned);
    trial->scans += vm->stats.scanned > scanned;
    trial->errors += failed && loads_rows;
    return outcome;
}

/* Takes over `params`, and gives the outcome. */
static json_t *compare_paths(Trial *trial, const char *method, json_t *params) {
    json_t *outcomes[2];
    char *texts[2];
    for (size_t i = 0; i < 2; i++) {
        outcomes[i] = outcome_by_path(trial, i == 1, method, params);
        drop_ids(texts[i] = json_dumps(outcomes[i], JSON_ENCODE_ANY));
    }
    if (strcmp(texts[0], texts[1]) != 0)
        fail_msg("seed %" PRIu64 ": %.3000s\nscan:    %.1500s\ngeneral: %.1500s", trial->seed,
                 json_dumps(params, 0), texts[0], texts[1]);
    trial->queries++;
    free(texts[0]);
    free(texts[1]);
    json_decref(params);
    json_decref(outcomes[1]);
    return outcomes[0];
}

static void compare_pages(Trial *trial) {
    json_t *options = maker_request_options(&trial->maker);
    for (int page = 0; page < 2; page++) {
        json_t *outcome = compare_paths(trial, "query", json_pack("[sO]", "T", options)),
               *next = json_object_get(outcome, "next");
        if (json_is_string(next)) json_object_set(options, "after", next);
        json_decref(outcome);
    }
    json_decref(options);
}

/* A dry run undoes the query's updates, and whatever the transaction did before the query. */
static void compare_query(Trial *trial) {
    QueryMaker *maker = &trial->maker;
    QueryMaker before = *maker;
    unsigned kind = maker_below(maker, 16);
    if (kind < 3) maker_add_writes(maker);
    if (kind == 2 || kind == 3) maker_add_definition(maker);
    if (kind == 4) maker_add_override(maker);
    maker_add(maker, "show(");
    maker_add_query(maker);
    maker_add(maker, ")");
    json_decref(
        compare_paths(trial, "txn", json_pack("[[[ss]]{sb}]", "exec", maker_take(maker), "dryRun", true)));
    maker->version = before.version;
    maker->steps = before.steps;
}

static void change_state(Trial *trial) {
    QueryMaker *maker = &trial->maker;
    unsigned kind = maker_below(maker, 8);
    if (kind < 2)
        maker_add_definition(maker);
    else if (kind == 2)
        maker_add_rows(maker, 30);
    else
        maker_add_writes(maker);
    maker_add(maker, "nil");
    bool failed;
    const char *source = maker_take(maker);
    json_t *outcome = call(trial->rig, "exec", json_pack("[sn{sb}]", source, "force", true), &failed);
    if (failed) fail_msg("seed %" PRIu64 ": %s\nfailed: %s", trial->seed, source, json_dumps(outcome, 0));
    switch (maker_below(maker, 5)) {
    case 0: rig_crash(trial->rig); break;                               /* the changes are only in the log */
    case 1: client_send(&trial->rig->clients[1], "sweep", "[]"); break; /* they are being swept */
    case 2: rig_call(trial->rig, "sweep", "[]"); break;
    default: break; /* they are only in memory */
    }
}

static void run_trial(Trial *trial) {
    QueryMaker *maker = &trial->maker;
    maker_init(maker, trial->seed);
    trial->rig = rig_new(trial->seed);
    maker_add_globals(maker);
    maker_add_definition(maker);
    maker_add_rows(maker, (unsigned[]){40, 330, 420}[maker_below(maker, 3)]);
    maker_add(maker, "nil");
    run(trial->rig, maker_take(maker));
    rig_call(trial->rig, "sweep", "[]");
    for (int state = 0; state < STATES; state++) {
        for (int i = 0; i < QUERIES_IN_STATE; i++) {
            if (maker_below(maker, 4) == 0) evict(trial->rig);
            maker_below(maker, 12) == 0 ? compare_pages(trial) : compare_query(trial);
        }
        change_state(trial);
    }
    rig_free(trial->rig);
    maker_deinit(maker);
}

static void both_paths_give_the_same(void **state) {
    Trial trial = {.seed = 1};
    uint64_t last = DEFAULT_SEEDS;
    char *seeds = getenv("SLOTDB_SCAN_SEEDS");
    if (seeds) {
        trial.seed = strtoull(seeds, &seeds, 10);
        last = *seeds ? strtoull(seeds + 1, NULL, 10) : trial.seed;
    }
    for (; trial.seed <= last; trial.seed++) run_trial(&trial);
    print_message("%zu queries: %zu scanned records, and %zu failed\n", trial.queries, trial.scans,
                  trial.errors);
    assert_true(trial.scans > trial.queries / 2);
    assert_true(trial.errors < trial.queries / 2);
}

/* ---- What a scan costs ---- */

enum { SALES = 6000, FEW_LOADS = 120 };

#define SALE(more)                                                                                           \
    "Class define(\"Sale\", slot(\"total\"); slot(\"org\"); slot(\"at\"); slot(\"note\")" more ")\n"

static int make_sales(void **state) {
    Rig *rig = *state = rig_new(1);
    run(rig, SALE("") "note := \"long\" repeated(100) asSymbol; cutoff := Date fromNumber(5000)\n"
                      "for(i, 1, 6000, Sale make(total := i, org := \"org\" .. i % 3, at := Date "
                      "fromNumber(i), note := note)); nil");
    rig_call(rig, "sweep", "[]");
    return 0;
}

static int free_rig(void **state) {
    rig_free(*state);
    return 0;
}

static void assert_scans(Rig *rig, const char *source, json_int_t answer) {
    evict(rig);
    HeapStats before = rig->engine->vm->stats;
    assert_int_equal(json_integer_value(run(rig, source)), answer);
    assert_in_range(rig->engine->vm->stats.scanned - before.scanned, SALES - 1, SALES);
    assert_in_range(rig->engine->vm->stats.loads - before.loads, 0, FEW_LOADS);
}

static void scans_load_no_rows(void **state) {
    assert_scans(*state, "Sale instances sum(total * 2)", SALES * (SALES + 1));
    assert_scans(*state, "Sale where(total > 10 and (org == \"org1\" or total < 13)) count", 1998);
    assert_scans(*state, "Sale where(at > cutoff) count", 1000);
    assert_scans(*state, "Sale instances max(at) asNumber", SALES);
    assert_scans(*state, "Sale where(note beginsWithSeq(\"lo\")) min(total)", 1);
    assert_scans(*state, "Sale orderBy(total) descending limit(3) sum(total)", 3 * SALES - 3);
    assert_scans(*state, "Sale instances summarize(by(org), n := count) last at(\"n\")", SALES / 3);
    assert_scans(*state, "Sale where(total > 5998 and thisRow org size > 0) count", 2);
}

static void a_row_that_needs_its_object_costs_only_itself(void **state) {
    assert_scans(*state, "Sale instances first total = 11; Sale instances sum(total)",
                 SALES * (SALES + 1) / 2 + 10);
    rig_crash(*state);
    assert_scans(*state, "Sale instances sum(total)", SALES * (SALES + 1) / 2 + 10);
}

static void rows_that_await_a_plain_update_are_scanned(void **state) {
    assert_scans(*state, SALE("; slot(\"paid\") initValue(false)") "Sale instances max(total)", SALES);
}

static void a_scan_pauses_and_can_be_cancelled(void **state) {
    Rig *rig = *state;
    uint32_t id = client_send(rig->clients, "eval", "['loop(Sale instances sum(total))']");
    while (!rig->engine->current) rig_turn(rig);
    assert_int_equal(rig->engine->current->state, REQUEST_STATE_PAUSED);
    client_send_json(rig->clients, "cancel", json_pack("[i]", id));
    json_t *error = json_array_get(rig_await(rig, rig->clients, id), 2);
    assert_string_equal(json_string_value(json_object_get(error, "message")), "the request was cancelled");
    assert_scans(rig, "Sale where(total > 1) count", SALES - 1);
}

/* ---- Long loops ---- */

static int make_many(void **state) {
    Rig *rig = *state = rig_new(1);
    run(rig, "Class define(\"Many\", slot(\"n\")); nil");
    for (int i = 0; i < 5; i++)
        run(rig, "start := Many instances count; 5000 repeat(i, Many make(n := start + i)); nil");
    return 0;
}

static void assert_gives(Rig *rig, const char *source, const char *answer) {
    assert_string_equal(json_string_value(run(rig, source)), answer);
}

static void a_long_loop_visits_the_rows_that_there_were(void **state) {
    assert_gives(*state, "Many instances rowsToVisit isKindOf(List) asString", "false");
    assert_gives(
        *state, "(Many where(n % 7 > 0) map(n + n) == Many where(n % 7 > 0) asList map(m, m n * 2)) asString",
        "true");
    assert_gives(
        *state,
        "list(Many instances detect(n > 24000) n, Many instances select(i, m, i != m n) size) join(\" \")",
        "24001 0");
    assert_gives(*state,
                 "method(Many instances foreach(m, if(m n == 21000, return \"left\")); \"ended\") call",
                 "left");
    assert_gives(*state,
                 "Many make(n := 25000); seen := 0\n"
                 "Many instances foreach(i, m, if(i == 0, Many make(n := -1); Many find(n := 9) delete); "
                 "seen = seen + 1; last := m)\n"
                 "list(seen, last n) join(\" \")",
                 "25001 25000");
}

static void a_task_that_waits_in_a_long_loop_goes_on_after_a_crash(void **state) {
    Rig *rig = *state;
    run(rig, "gate := Promise clone; total := 0\n"
             "addUp := method(Many instances foreach(m, if(m n == 100, gate await); total = total + m n); "
             "total asString)\n"
             "job := spawn(addUp); nil");
    assert_gives(rig, "while(total == 0, yield); Many find(n := 200) delete; total asString", "4950");
    rig_call(rig, "gc", "[{'grace': 0}]");
    rig_crash(rig);
    assert_gives(rig, "gate resolve(nil); job await", "312487300");
}

#define SALES_TEST(test) cmocka_unit_test_setup_teardown(test, make_sales, free_rig)

int main(void) {
    const struct CMUnitTest tests[] = {
        SALES_TEST(scans_load_no_rows),
        SALES_TEST(a_row_that_needs_its_object_costs_only_itself),
        SALES_TEST(rows_that_await_a_plain_update_are_scanned),
        SALES_TEST(a_scan_pauses_and_can_be_cancelled),
        cmocka_unit_test_setup_teardown(a_long_loop_visits_the_rows_that_there_were, make_many, free_rig),
        cmocka_unit_test_setup_teardown(a_task_that_waits_in_a_long_loop_goes_on_after_a_crash, make_many,
                                        free_rig),
        cmocka_unit_test(both_paths_give_the_same),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
