/* Requests under each role, while an admin exposes a method and takes that back; and what the roles below
 * admin must never get away with. */
#include "tests/sim/feature.h"

#include <inttypes.h>

static struct {
    int64_t count;
    uint64_t counted_at; /* the commit that last changed the count */
    int64_t exposed_to;
    int64_t tickets;
    char ticket[WIRE_SIGNED_TEXT_SIZE]; /* the last reference that the role `call` was given, or empty */
} model = {.exposed_to = ROLE_ADMIN};

/* Most denials depend on no commit, and so may leave before a sync. */
static void expect_denial(Call *call) {
    expect_error(call, "denied");
    call->shows = 0;
}

static bool is_allowed(Call *call, int64_t needed) {
    if (call->role >= needed) return true;
    expect_denial(call);
    return false;
}

static void exposed(Call *call) {
    if (!is_allowed(call, ROLE_ADMIN)) return;
    if (call->args.b) {
        expect_error(call, "exception");
        return;
    }
    expect_success(call);
    model.exposed_to = call->args.a;
}

static void set_count(int64_t count) {
    if (count != model.count) model.counted_at = store_run_commit(node.rig.engine->store);
    model.count = count;
}

static void counted(Call *call) {
    if (!is_allowed(call, model.exposed_to)) return;
    set_count(model.count + 1);
    expect_text(call, "[%" PRId64 ", '%s']", model.count, role_name(call->role));
}

static void was_set(Call *call) {
    if (!is_allowed(call, ROLE_WRITE)) return;
    expect_success(call);
    set_count(call->args.a);
}

/* A `get` waits only for the commit that wrote its slot. */
static void was_read(Call *call) {
    if (!is_allowed(call, ROLE_READ)) return;
    expect_text(call, "%" PRId64, model.count);
    call->shows = node.is_follower ? 0 : model.counted_at;
}

/* ---- Signed references ---- */

static void issued(Call *call) {
    expect_success(call);
    const char *text = json_string_value(call->result);
    EXPECT_OF(call, text, "the reference is not signed");
    (void)snprintf(model.ticket, sizeof model.ticket, "%s", text);
    model.tickets++;
}

/* A restore adds to the secret outside any commit. A real node gets a restored database as a copy, but the
 * simulation's follower replays all commits from the first, and so lacks that entry. */
static bool has_lost_secret;

static void on_start(void) {
    has_lost_secret |= node.is_follower && node.was_restored;
}

/* A recovery or a restore may have taken the ticket away since the call was made. */
static void shown_ticket(Call *call) {
    const char *text = json_string_value(json_object_get(json_array_get(call->params, 0), "@ref"));
    if (has_lost_secret && call_failed_with(call, "denied")) return;
    if (strcmp(text, model.ticket) == 0) expect_text(call, "%" PRId64, model.tickets);
}

static void show_ticket(void) {
    if (model.ticket[0])
        ask(shown_ticket, ARGS(0), "send", "[{'@ref': '%s'}, 'number', []]", model.ticket)->role = ROLE_CALL;
}

static void forge_ticket(void) {
    char text[sizeof model.ticket];
    memcpy(text, model.ticket, sizeof text);
    if (!text[0]) return;
    char *digit = strchr(text, '-') + 1 + below(2 * WIRE_MAC_BYTES);
    *digit = *digit == '0' ? '1' : '0';
    Call *call = one_in(2) ? ask(expect_denial, ARGS(0), "send", "[{'@ref': '%s'}, 'number', []]", text)
                           : ask(expect_denial, ARGS(0), "send", "[{'@ref': %lld}, 'number', []]",
                                 strtoll(text, NULL, 10));
    call->role = ROLE_CALL;
}

/* ---- What is always denied ---- */

static void trespass(void) {
    static const struct {
        Role highest;
        const char *method, *params;
    } attempts[] = {
        {ROLE_CALL, "txn", "[[['send', 'booth', 'issue']], {'dryRun': true}]"},
        {ROLE_CALL, "txn", "[[['send', 'booth', 'issue'], ['send', 'booth', 'issue']]]"},
        {ROLE_CALL, "send", "[['booth', 'last'], 'number']"},
        {ROLE_WRITE, "send", "['Stub', 'renumber']"},
    };
    size_t which = below(COUNT_OF(attempts));
    ask(expect_denial, ARGS(0), attempts[which].method, "%s", attempts[which].params)->role =
        (Role)between(ROLE_CALL, attempts[which].highest);
    ask(expect_denial, ARGS(0), "remove", "[null, 'crate']")->role = ROLE_WRITE;
}

static void step(void) {
    Role role = (Role)between(ROLE_CALL, ROLE_ADMIN), other = (Role)between(ROLE_CALL, ROLE_ADMIN);
    int number = between(0, 1000);
    bool fails = one_in(4);
    switch (below(10)) {
    case 0:
        ask_io(exposed, ARGS(other, fails), "eval", "turnstile expose('pass', '%s'); %s nil",
               role_name(other), fails ? "Exception raise('undo');" : "")
            ->role = one_in(2) ? ROLE_ADMIN : role;
        break;
    case 1: ask(was_set, ARGS(number), "set", "['turnstile', 'count', %d]", number)->role = role; break;
    case 2: ask(was_read, ARGS(0), "get", "['turnstile', 'count']")->role = role; break;
    case 3: ask(expect_denial, ARGS(0), "set", "['turnstile', 'pass', 1]")->role = ROLE_WRITE; break;
    case 4: ask(issued, ARGS(0), "send", "['booth', 'issue', []]")->role = ROLE_CALL; break;
    case 5: show_ticket(); break;
    case 6: forge_ticket(); break;
    case 7: trespass(); break;
    default: ask(counted, ARGS(0), "send", "['turnstile', 'pass', []]")->role = role;
    }
}

static void audit(void) {
    ask(was_read, ARGS(0), "get", "['turnstile', 'count']");
    show_ticket();
}

const Feature roles_feature = {
    .name = "roles",
    .weight = 15,
    MODEL(model),
    .setup =
        "turnstile := Object clone do(count := 0;"
        "  pass := method(list(count = count + 1, System caller role)));"
        "Stub := Object clone do(n := 0; number := method(n); renumber := method(n = n + 1);"
        "  exposeReader('number', 'call'); expose('renumber', 'call'));"
        "booth := Object clone do(last := Stub clone;"
        "  issue := method(made := Stub clone; made n = last n + 1; last = made); expose('issue', 'call'));"
        "crate := Object clone do(inner := Object clone do(tool := Object clone do(run := method(1))))",
    .step = step,
    .audit = audit,
    .on_start = on_start};
