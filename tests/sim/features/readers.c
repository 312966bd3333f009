/* Reads that are long enough to leave the loop, beside writes, and snapshots that connections hold. */
#include "tests/sim/feature.h"

#include <inttypes.h>

enum { ENTRIES = 60, HOLDS = 4, PAGE_ROWS = 25 };

#define PRINTED "one\ntwo\n"

typedef struct {
    int64_t amounts[ENTRIES];
    int64_t factor; /* in the method `weigh` */
} Ledger;

static Ledger ledger;

/* A snapshot that a client has been given, and how far it has paged through it. */
typedef struct {
    Call *taking;
    uint64_t connection;
    Ledger ledger;
    const Call *last_page;
} Held;

static Held holds[HOLDS];

extern const Feature readers_feature;

static int64_t total_of(const Ledger *of) {
    int64_t total = 0;
    for (int i = 0; i < ENTRIES; i++) total += of->amounts[i] * (i + 1) * of->factor;
    return total;
}

static int spins(void) {
    return 20 << below(5);
}

/* ---- Writes ---- */

static void amount_set(Call *call) {
    expect_success(call);
    ledger.amounts[call->args.a] = call->args.b;
}

static void factor_set(Call *call) {
    expect_success(call);
    ledger.factor = call->args.a;
}

/* ---- Long reads ---- */

static void reported(Call *call) {
    expect_text(call, "%" PRId64, total_of(&ledger));
}

static void reported_in_txn(Call *call) {
    expect_text(call, "[%" PRId64 "]", total_of(&ledger));
}

static void reported_and_wrote(Call *call) {
    reported(call);
    ledger.amounts[call->args.a] = total_of(&ledger) % 100;
}

static Call *earlier_call(const Call *call) {
    return call_of(call->client, (uint32_t)call->args.a);
}

static void followed(Call *call) {
    const Call *earlier = earlier_call(call);
    EXPECT_OF(call, !earlier || earlier->has_run, "it overtook a request that may write");
}

static void ran_out(Call *call) {
    expect_error(call, "budget");
}

static void on_notification(const Client *client, const char *method, json_t *params) {
    Call *call = strcmp(method, "output") == 0 ? call_of(client, (uint32_t)integer_at(params, 0)) : NULL;
    if (!call || call->feature != &readers_feature) return;
    const char *text = json_string_value(json_array_get(params, 1));
    /* Output is dropped when memory is short, and when a recovery replaces the replies that were held. */
    if (node_has_met_faults()) return;
    EXPECT_OF(call, strncmp(&PRINTED[call->printed_bytes], text, strlen(text)) == 0,
              "after %zu bytes it printed %s", call->printed_bytes, text);
    call->printed_bytes += strlen(text);
}

static void read_long(void) {
    int entry = between(0, ENTRIES - 1);
    switch (below(8)) {
    case 0:
    case 1: ask(reported, ARGS(0), "send", "[null, 'report', [%d]]", spins()); break;
    case 2:
    case 3:
        ask(reported_in_txn, ARGS(0), "txn", "[[['send', null, 'report', [%d]]], {'readonly': true}]",
            spins());
        break;
    case 4: ask(ran_out, ARGS(0), "txn", "[[['eval', 'loop(report(20, true))']], {'budgetMs': 20}]"); break;
    default: {
        const Call *call = ask_io(reported_and_wrote, ARGS(entry), "eval",
                                  "t := report(%d); entries at(%d) amount = t %% 100; t", spins(), entry);
        ask_as(call->client, followed, ARGS(call->id), "eval", "['nil']");
    }
    }
}

/* ---- Held snapshots ---- */

static void taken(Call *call) {
    uint64_t commit = store_run_commit(node.rig.engine->store);
    expect_text(call, "%" PRIu64, commit);
    call->shows = commit;
    if (holds[call->args.a].taking == call) holds[call->args.a].ledger = ledger;
}

static void released(Call *call) {
    expect_success(call);
    call->shows = 0;
}

static const Ledger *ledger_of(Call *call) {
    call->shows = 0;
    return (const Ledger *)call->data;
}

static void reported_as_of(Call *call) {
    expect_text(call, "[%" PRId64 "]", total_of(ledger_of(call)));
}

static void paged(Call *call) {
    expect_success(call);
    const Ledger *then = ledger_of(call);
    const json_t *rows = json_object_get(json_array_get(call->result, 0), "rows");
    int64_t first = call->args.a, count = ENTRIES - first < PAGE_ROWS ? ENTRIES - first : PAGE_ROWS;
    EXPECT_OF(call, (int64_t)json_array_size(rows) == count, "the page should have %" PRId64 " rows", count);
    for (int64_t i = 0; i < count; i++)
        EXPECT_OF(call, integer_field(json_array_get(rows, i), "amount") == then->amounts[first + i],
                  "row %" PRId64 " is not the snapshot's", first + i);
}

static Call *ask_page(Held *hold, Client *client, int64_t commit) {
    const Call *last = hold->last_page;
    json_t *next =
        last && last->was_answered ? json_object_get(json_array_get(last->result, 0), "next") : NULL;
    bool goes_on = json_is_string(next);
    Call *call = ask_as(client, paged, ARGS(goes_on ? last->args.a + PAGE_ROWS : 0), "txn",
                        "[[['query', 'Entry', {'order': 'place', 'select': ['amount'], 'limit': %d}]], "
                        "{'asOf': %" PRId64 "}]",
                        PAGE_ROWS, commit);
    if (goes_on)
        json_object_set(json_array_get(json_array_get(json_array_get(call->params, 0), 0), 2), "after", next);
    hold->last_page = call;
    return call;
}

static void use_hold(void) {
    Held *hold = &holds[below(HOLDS)];
    if (hold->taking && !hold->taking->is_over) return;
    if (!hold->taking || !hold->taking->was_answered ||
        hold->connection != node_connection(hold->taking->client)) {
        Call *call = ask(taken, ARGS(hold - holds), "snapshot", "[]");
        *hold = (Held){.taking = call, .connection = node_connection(call->client)};
        return;
    }
    Client *client = hold->taking->client;
    int64_t commit = json_integer_value(hold->taking->result);
    if (one_in(8)) {
        ask_as(client, released, ARGS(0), "release", "[%" PRId64 "]", commit);
        hold->taking = NULL;
        return;
    }
    Call *call = one_in(2) ? ask_page(hold, client, commit)
                           : ask_as(client, reported_as_of, ARGS(0), "txn",
                                    "[[['send', null, 'report', [%d]]], {'asOf': %" PRId64 "}]",
                                    one_in(3) ? spins() : 0, commit);
    call->data = memcpy(world_allocate(sizeof ledger), &hold->ledger, sizeof ledger);
}

/* ---- The feature ---- */

static void step(void) {
    int entry = between(0, ENTRIES - 1), amount = between(1, 99);
    switch (below(12)) {
    case 0: ask_io(factor_set, ARGS(amount), "exec", "weigh := method(n, n * %d); nil", amount); break;
    case 1: read_long(); break;
    case 2:
    case 3:
    case 4:
    case 5: use_hold(); break;
    default: ask(amount_set, ARGS(entry, amount), "set", "[['entries', %d], 'amount', %d]", entry, amount);
    }
}

static void begin(void) {
    ledger.factor = 1;
}

static void audit(void) {
    ask(reported, ARGS(0), "send", "[null, 'report', [%d]]", one_in(2) ? spins() : 0);
}

const Feature readers_feature = {
    .name = "readers",
    .weight = 60,
    MODEL(ledger),
    .setup = "Class define('Entry', slot('place'); slot('amount'); index('place'));"
             "entries := list; for(i, 1, 60, entries append(Entry make(place := i, amount := 0)));"
             "weigh := method(n, n);"
             "report := method(spins, isQuiet,"
             "  if(isQuiet not, 'one' println); total := Entry where(place <= 30) sum(amount * place);"
             "  for(i, 1, spins, System spin); if(isQuiet not, 'two' println);"
             "  entries foreach(entry, if(entry place > 30, total = total + entry amount * entry place));"
             "  weigh(total))",
    .begin = begin,
    .step = step,
    .audit = audit,
    .on_notification = on_notification};
