/* Tenants read and write rows under rules, directly, through methods and in tasks, while an admin moves rows
 * between them and swaps the rule for one that means the same, but takes another path through the code. */
#include "tests/sim/feature.h"

#include <inttypes.h>

enum { ROWS = 12, ORGS = 3, NO_ORG = ORGS + 1 };

typedef struct {
    int64_t org, n; /* an org of 0 is nil */
    int64_t tags;   /* the size of its List */
    bool is_kept;   /* a tenant's method has put that List aside */
} Desk;

static struct { Desk desks[ROWS]; } model;

#define CLAIM "System caller claims at('org')"
#define DESK(rule)                                                                                           \
    "Class define('Desk', slot('key'); slot('org'); slot('n'); slot('pin') hidden; index('org'); "           \
    "slot('tags') initValue(list); "                                                                         \
    "allow('read', " rule "); allow('write', " rule "))"

static const char *const definitions[] = {
    DESK("org == " CLAIM),
    DESK("key < 0 or org in(list(" CLAIM "))"),
    DESK("list(org) == list(" CLAIM ")"),
};

/* A tenant of NO_ORG has a token without that claim. */
static Call *as_tenant(Call *call, int64_t org) {
    char claims[] = "\x82\xa3sub\xa1u\xa3org?";
    claims[sizeof claims - 2] = (char)org;
    if (org == NO_ORG) claims[sizeof claims - 3] = 'x';
    call->role = ROLE_CALL;
    call->claims = world_copy(claims, sizeof claims);
    return call;
}

/* In each call, `a` is the caller's org, and `b` the row. */
static bool is_callers(Call *call, const char *refusal) {
    if (model.desks[call->args.b].org == call->args.a) return true;
    expect_error(call, refusal);
    return false;
}

static void was_summed(Call *call) {
    int64_t count = 0, sum = 0;
    for (const Desk *desk = model.desks; desk < model.desks + ROWS; desk++) {
        count += desk->org == call->args.a;
        sum += desk->org == call->args.a ? desk->n : 0;
    }
    expect_text(call, "[%" PRId64 ", %" PRId64 "]", count, sum);
}

static void was_listed(Call *call) {
    expect_success(call);
    const json_t *rows = json_object_get(call->result, "rows");
    size_t at = 0;
    for (int64_t key = 0; key < ROWS; key++)
        if (model.desks[key].org == call->args.a)
            EXPECT_OF(call,
                      at < json_array_size(rows) && integer_field(json_array_get(rows, at++), "key") == key,
                      "the row %" PRId64 " is not in its place", key);
    EXPECT_OF(call, at == json_array_size(rows), "it shows a row of another tenant");
}

static void was_read(Call *call) {
    if (is_callers(call, call->args.c ? "not_found" : "denied"))
        expect_text(call, "%" PRId64, model.desks[call->args.b].n);
}

static void was_set(Call *call) {
    if (!is_callers(call, call->args.d ? "not_found" : "denied")) return;
    expect_success(call);
    model.desks[call->args.b].n = call->args.c;
}

static void was_given_away(Call *call) {
    if (!is_callers(call, "not_found")) return;
    if (call->args.c == call->args.a)
        expect_success(call);
    else
        expect_error(call, "denied");
}

static void was_kept(Call *call) {
    if (!is_callers(call, "not_found")) return;
    expect_success(call);
    model.desks[call->args.b].is_kept = true;
}

/* `c` is whether the call adds to the List. */
static void used_kept(Call *call) {
    Desk *desk = &model.desks[call->args.b];
    if (!desk->is_kept)
        expect_text(call, "-1");
    else if (is_callers(call, "denied"))
        expect_text(call, "%" PRId64, desk->tags += call->args.c);
}

static void was_denied(Call *call) {
    expect_error(call, "denied");
    call->shows = 0;
}

static void was_moved(Call *call) {
    expect_success(call);
    model.desks[call->args.b].org = call->args.a;
}

/* A task reads at a moment of the engine's choosing, so it compares for itself. */
static void saw_only_its_own(Call *call) {
    call->shows = 0;
    if (!call_failed_with(call, "unknown_outcome") && !call->was_cancelled) expect_text(call, "true");
}

static void audited(Call *call) {
    json_t *desks = json_array();
    for (const Desk *desk = model.desks; desk < model.desks + ROWS; desk++)
        json_array_append_new(desks, json_pack("[II]", (json_int_t)desk->org, (json_int_t)desk->n));
    expect_result(call, desks);
}

/* It also fills the lookup caches, as an admin. */
static void audit(void) {
    ask_io(audited, ARGS(0), "eval", "desks map(desk, list(desk org ifNilEval(0), helpdesk peek(desk key)))");
}

/* The first row from this one on whose List `is_kept`, or else that the tenant has. Chance alone seldom finds
 * one. */
static int row_for(int row, int64_t org, bool is_kept) {
    for (int i = 0; i < ROWS; i++) {
        const Desk *desk = &model.desks[(row + i) % ROWS];
        if (is_kept ? desk->is_kept : desk->org == org) return (row + i) % ROWS;
    }
    return row;
}

static Call *tenants_call(int64_t org, int row) {
    int n = between(0, 99), other = between(1, ORGS);
    switch (below(13)) {
    case 0: return ask(was_summed, ARGS(org), "send", "['helpdesk', 'totals', []]");
    case 1: return ask(was_listed, ARGS(org), "query", "['Desk', {'order': 'key', 'select': ['key']}]");
    case 2: return ask(was_read, ARGS(org, row), "get", "[['desks', %d], 'n']", row);
    case 3: return ask(was_read, ARGS(org, row, true), "send", "['helpdesk', 'peek', [%d]]", row);
    case 4: return ask(was_set, ARGS(org, row, n), "set", "[['desks', %d], 'n', %d]", row, n);
    case 5: return ask(was_set, ARGS(org, row, n, true), "send", "['helpdesk', 'poke', [%d, %d]]", row, n);
    case 6:
        return ask(was_given_away, ARGS(org, row, other), "send", "['helpdesk', 'give', [%d, %d]]", row,
                   other);
    case 7: return ask(was_denied, ARGS(0), "query", "['Desk', {'where': [['pin', '>', %d]]}]", n);
    case 8: return ask(was_denied, ARGS(0), "new", "['Desk', {'key': 99, 'org': %d}]", NO_ORG);
    case 9:
        row = row_for(row, org, false);
        return ask(was_kept, ARGS(org, row), "send", "['helpdesk', 'keep', [%d]]", row);
    case 10:
    case 11:
        row = row_for(row, org, true);
        return ask(used_kept, ARGS(org, row, n % 2), "send", "['helpdesk', 'use', [%d, %d]]", row, n % 2);
    default: return ask(saw_only_its_own, ARGS(org), "send", "['helpdesk', 'later', [%" PRId64 "]]", org);
    }
}

static void step(void) {
    int row = between(0, ROWS - 1), org = between(0, ORGS), caller = between(1, NO_ORG);
    if (one_in(5))
        ask_io(was_moved, ARGS(org, row), "eval", "desks at(%d) org = if(%d > 0, %d, nil); nil", row, org,
               org);
    else if (one_in(20))
        ask_io(expect_success, ARGS(0), "eval", "%s; nil", definitions[below(COUNT_OF(definitions))]);
    else if (one_in(10))
        audit();
    else
        as_tenant(tenants_call(caller, row), caller);
}

const Feature tenants_feature = {
    .name = "tenants",
    .weight = 30,
    MODEL(model),
    .setup = DESK(
        "org == " CLAIM) "\n"
                         "desks := list; 12 repeat(i, desks append(Desk make(key := i, org := nil, "
                         "n := 0, pin := i)))\n"
                         "helpdesk := Object clone do(\n"
                         "  totals := method(list(Desk instances count, Desk instances sum(n)))\n"
                         "  peek := method(i, desks at(i) n)\n"
                         "  poke := method(i, value, desks at(i) n = value)\n"
                         "  give := method(i, to, desks at(i) org = to)\n"
                         "  kept := list setSize(12)\n"
                         "  keep := method(i, kept atPut(i, desks at(i) tags); nil)\n"
                         "  use := method(i, adds, if(kept at(i) == nil, return -1)\n"
                         "    if(adds == 1, kept at(i) append(1)); kept at(i) size)\n"
                         "  later := method(own, yield\n"
                         "    Desk instances map(key) == System unrestricted(Desk where(org == "
                         "own) map(key)))\n"
                         "  list('totals', 'peek', 'poke', 'give', 'keep', 'use', 'later') foreach(name, "
                         "expose(name, 'call'))\n"
                         "); nil",
    .step = step,
    .audit = audit};
