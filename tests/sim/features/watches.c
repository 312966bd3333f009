/* Each update of a watch has the value of the commit that it names, and the last one has the value of the
 * last commit. A write that no watch depends on runs none. */
#include "tests/sim/feature.h"

#include <inttypes.h>

/* An organization's name is long, so that few tickets fill a node of their index. */
enum { DIALS = 4, ORGS = 2, TICKETS = 60, RANKS = 16, PAGE = 3, WATCHES = 48, WATCHES_AS_LEADER = 32 };

enum { SPANS = 16, SPANS_AT_THE_END = 8 };

typedef enum {
    READS_DIAL,
    READS_SUM,
    READS_ODD,     /* how many dials are, by an index */
    READS_FIRST,   /* a page of an organization's tickets, by `query` */
    READS_LAST,    /* the same from the end, in Io */
    READS_BETWEEN, /* how many of them have a rank in one of SPANS ranges, which overlap and nest */
    READS_KEY,     /* of a SortedMap that has each ticket's rank */
    READS_SIZE,    /* of that */
    READS_SLOWLY,  /* the first page again, and for too long to stay on the loop */
    READINGS
} Reads;

typedef struct {
    bool exists;
    int64_t org, rank; /* no two tickets have one rank */
} Ticket;

typedef struct {
    int64_t values[DIALS];
    Ticket tickets[TICKETS];
} Model;

static Model model;

/* The call's args are what it reads, the watch's index, and a dial, an organization or a ticket. */
typedef struct {
    const Call *call;
    uint64_t connection;
    int64_t value;
    bool has_failed, is_ended;
} Watch;

static Watch watches[WATCHES];
static int watch_count;

extern const Feature watches_feature;

static int64_t fold(int64_t digest, int64_t rank) {
    return digest * (RANKS * TICKETS + 1) + rank + 1;
}

/* A page as one number. `*has_more` may be NULL. */
static int64_t page_of(const Model *state, int64_t org, bool is_backward, bool *has_more) {
    int64_t digest = 0, count = 0;
    for (int64_t i = 0; i < RANKS * TICKETS; i++) {
        int64_t rank = is_backward ? RANKS * TICKETS - 1 - i : i;
        const Ticket *ticket = &state->tickets[rank % TICKETS];
        if (ticket->exists && ticket->org == org && ticket->rank == rank && count++ < PAGE)
            digest = fold(digest, rank);
    }
    if (has_more) *has_more = count > PAGE;
    return digest;
}

/* For READS_BETWEEN, `which` is an organization plus ORGS times a span. */
static int span_start(int64_t which) {
    return (int)(which / ORGS) * 40;
}

static int span_end(int64_t which) {
    return span_start(which) + (which / ORGS % 3 == 0 ? 600 : 100);
}

static int64_t reading(const Model *state, int64_t what, int64_t which) {
    int64_t total = 0;
    bool has_more;
    switch ((Reads)what) {
    case READS_DIAL: return state->values[which];
    case READS_KEY: return state->tickets[which].exists ? state->tickets[which].rank : -1;
    case READS_FIRST: total = page_of(state, which, false, &has_more); return 2 * total + has_more;
    case READS_LAST:
    case READS_SLOWLY: return page_of(state, which, what == READS_LAST, NULL);
    case READS_SUM:
    case READS_ODD:
        for (int i = 0; i < DIALS; i++) total += what == READS_ODD ? state->values[i] % 2 : state->values[i];
        return total;
    default:
        for (const Ticket *ticket = state->tickets; ticket < state->tickets + TICKETS; ticket++)
            total += ticket->exists && (what == READS_SIZE ||
                                        (ticket->org == which % ORGS && ticket->rank >= span_start(which) &&
                                         ticket->rank < span_end(which)));
        return total;
    }
}

static int64_t expected(const Model *state, const Call *call) {
    return reading(state, call->args.a, call->args.c);
}

static int64_t number_of(const json_t *value) {
    const json_t *rows = json_object_get(value, "rows");
    if (!rows) return json_integer_value(value);
    int64_t digest = 0;
    for (size_t i = 0; i < json_array_size(rows); i++)
        digest = fold(digest, integer_field(json_array_get(rows, i), "rank"));
    return 2 * digest + !json_is_null(json_object_get(value, "next"));
}

static bool is_live(const Watch *watch) {
    return watch->call->was_answered && watch->connection == node_connection(watch->call->client);
}

static void turned(Call *call) {
    expect_success(call);
    model.values[call->args.a] = call->args.b;
}

static void filed(Call *call) {
    expect_success(call);
    model.tickets[call->args.a] = (Ticket){call->args.b >= 0, call->args.b, call->args.c};
}

/* A first value from a reader may be that of any commit since the request was sent. */
static void began(Call *call) {
    expect_success(call);
    int64_t value = watches[call->args.b].value = number_of(json_array_get(call->result, 1));
    uint64_t commit = store_run_commit(node.rig.engine->store);
    bool is_right = value == expected(&model, call);
    for (; !is_right && commit > (uint64_t)call->args.d; commit--)
        is_right = value == expected(timeline_model_at(&watches_feature, commit - 1), call);
    EXPECT_OF(call, is_right, "the model has another value");
    if (commit < store_run_commit(node.rig.engine->store)) call->shows = commit;
}

static const Call *ask_watch(Args args) {
    int which = (int)args.c;
    switch ((Reads)args.a) {
    case READS_DIAL: return ask(began, args, "watch", "[['get', ['dials', %d], 'value']]", which);
    case READS_SUM: return ask(began, args, "watch", "[['send', null, 'dialSum']]");
    case READS_ODD: return ask(began, args, "watch", "[['eval', 'Dial where(odd == 1) count']]");
    case READS_FIRST:
        return ask(began, args, "watch",
                   "[['query', 'Ticket', {'where': [['org', '==', '%090d']], 'order': 'rank', 'limit': %d, "
                   "'select': ['rank']}]]",
                   which, PAGE);
    case READS_LAST:
        return ask(began, args, "watch", "[['eval', 'ticketPage(ticketsOf(%d) descending)']]", which);
    case READS_BETWEEN:
        return ask(began, args, "watch", "[['eval', 'ticketsOf(%d) where(rank >= %d and rank < %d) count']]",
                   which % ORGS, span_start(which), span_end(which));
    case READS_KEY: return ask(began, args, "watch", "[['eval', 'ranks at(orgName(%d), -1)']]", which);
    case READS_SIZE: return ask(began, args, "watch", "[['eval', 'ranks size']]");
    default:
        return ask(began, args, "watch",
                   "[['eval', 'page := ticketPage(ticketsOf(%d)); for(i, 1, 600, System spin); page']]",
                   which);
    }
}

static const Call *add_watch(int what, int which) {
    const Call *call = ask_watch(ARGS(what, watch_count, which, (int64_t)node.promised));
    watches[watch_count++] = (Watch){.call = call, .connection = node_connection(call->client)};
    return call;
}

static void begin_watch(void) {
    static const int choices[READINGS] = {
        [READS_DIAL] = DIALS, [READS_KEY] = TICKETS, [READS_BETWEEN] = ORGS * SPANS};
    int what = between(0, READINGS - 1);
    add_watch(what, between(0, (choices[what] ? choices[what] : ORGS) - 1));
}

static void unwatched(Call *call) {
    expect_success(call);
    call->shows = 0;
}

static void step(void) {
    int dial = between(0, DIALS - 1), value = between(0, 9);
    Watch *watch = &watches[below(WATCHES)];
    if (one_in(6) && watch_count < WATCHES_AS_LEADER) {
        begin_watch();
    } else if (one_in(6) && watch->call && is_live(watch) && !watch->is_ended) {
        watch->is_ended = true;
        ask_as(watch->call->client, unwatched, ARGS(0), "unwatch", "[%" PRId64 "]",
               integer_at(watch->call->result, 0));
    } else if (one_in(40)) {
        ask_io(expect_success, ARGS(0), "eval", "defineTickets(%d, %s); nil", between(0, 2),
               one_in(4) ? "false" : "true");
    } else if (!one_in(3)) {
        int ticket = between(0, TICKETS - 1), org = one_in(4) ? -1 : between(0, ORGS - 1),
            rank = between(0, RANKS - 1) * TICKETS + ticket;
        ask_io(filed, ARGS(ticket, org, rank), "eval", "fileTicket(%d, %d, %d, %s); %s nil", ticket, org,
               rank, one_in(3) ? "Urgent" : "Ticket", perhaps_slow());
    } else {
        ask_io(turned, ARGS(dial, value), "eval", "d := dials at(%d); d value = %d; %s d odd = %d", dial,
               value, perhaps_slow(), value % 2);
    }
}

static void on_notification(const Client *client, const char *method, json_t *params) {
    for (Watch *watch = watches; watch < watches + watch_count; watch++) {
        const Call *call = watch->call;
        if (call->client != client || !is_live(watch) || integer_at(call->result, 0) != integer_at(params, 0))
            continue;
        watch->has_failed = strcmp(method, "watch_error") == 0;
        if (watch->has_failed) {
            EXPECT_OF(call, error_is_excused(json_array_get(params, 1)) || node.is_stopping,
                      "the watch failed, and no fault explains that");
            continue;
        }
        uint64_t commit = (uint64_t)integer_at(params, 1);
        watch->value = number_of(json_array_get(params, 2));
        EXPECT_OF(call, node_promise(commit), "an update left before commit %" PRIu64 " was durable", commit);
        EXPECT_OF(call, watch->value == expected(timeline_model_at(&watches_feature, commit), call),
                  "an update gave %" PRId64 " for commit %" PRIu64, watch->value, commit);
    }
}

static void audited(Call *call) {
    expect_text(call, "[%" PRId64 ", %" PRId64 ", %" PRId64 "]", reading(&model, READS_SUM, 0),
                reading(&model, READS_ODD, 0), reading(&model, READS_LAST, 0));
}

static int64_t pending, runs, unindexed;

static int64_t freed; /* by collections so far */

static void counted(Call *call) {
    freed = integer_field(call->result, "gc_freed");
    expect_success(call);
    pending = integer_field(call->result, "pending_watches");
    runs = integer_field(call->result, "watch_runs");
    unindexed =
        integer_field(call->result, "index_pending") + integer_field(call->result, "migration_pending");
    call->shows = 0;
}

static void count_runs(void) {
    pending = -1;
    node_await(ask(counted, ARGS(0), "stats", "[]"));
}

/* Gives whether any watch has failed. */
static bool expect_all_current(bool may_have_failed) {
    bool has_failed = false;
    for (const Watch *watch = watches; watch < watches + watch_count; watch++) {
        if (!is_live(watch) || watch->is_ended) continue;
        has_failed |= watch->has_failed;
        EXPECT_OF(watch->call,
                  watch->has_failed ? may_have_failed : watch->value == expected(&model, watch->call),
                  "the watch ends at %s", watch->has_failed ? "an error" : "an old value");
    }
    return has_failed;
}

static void audit(void) {
    ask_io(audited, ARGS(0), "eval",
           "list(dialSum, Dial where(odd == 1) count, ticketPage(ticketsOf(0) descending))");
    if (!node.is_follower) return;
    /* A follower is sent nothing but audits. */
    uint64_t recoveries = world.totals.recoveries;
    count_runs();
    if (pending == 0 &&
        store_durable_commit(node.rig.engine->store) == store_run_commit(node.rig.engine->store)) {
        node_turn();
        /* A recovery drops the updates that waited for their sync, and every watch runs again. */
        if (world.totals.recoveries == recoveries) expect_all_current(true);
    }
    for (int i = 0; i < 6 && watch_count < WATCHES; i++) begin_watch();
}

static bool has_failed_watch(void) {
    for (const Watch *watch = watches; watch < watches + watch_count; watch++)
        if (is_live(watch) && !watch->is_ended && watch->has_failed) return true;
    return false;
}

/* Under a small --snapshot-growth a reader's run may be given up. The watch then runs again at the next tick.
 */
static void await_retries(void) {
    enum { MOST_SECONDS = 3 };
    bool may_give_up = node.options.readers.growth_bytes > 0;
    for (int seconds = 0; may_give_up && seconds < MOST_SECONDS && has_failed_watch(); seconds++)
        node_idle(1);
}

static void await_watches(void) {
    enum { MOST_SECONDS = 60 };
    for (int seconds = 0; seconds < MOST_SECONDS && (seconds == 0 || pending > 0); seconds++) {
        node_idle(1);
        count_runs();
    }
    await_retries();
}

/* Each write changes the page, and may come while a reader runs the watch for the write before. */
static void overtake_a_reader(void) {
    if (watch_count == WATCHES) return;
    node_await(add_watch(READS_SLOWLY, 0));
    for (int ticket = PAGE - 1; ticket >= 0; ticket--) {
        ask_io(filed, ARGS(ticket, 0, ticket), "eval", "fileTicket(%d, 0, %d, Ticket); nil", ticket, ticket);
        for (int turns = between(1, 4); turns > 0; turns--) node_turn();
    }
    node_await_all();
    node_idle(1);
    await_retries();
    expect_all_current(false);
}

/* A watch that misses a write is mended by the next that it hears of, so each write here is followed by a
 * look. */
static void write_among_ranges(void) {
    for (int i = 0; i < SPANS_AT_THE_END && watch_count < WATCHES; i++)
        node_await(add_watch(READS_BETWEEN, ORGS * between(0, SPANS - 1)));
    for (int ticket = 0; ticket < PAGE; ticket++) {
        int rank = between(0, RANKS - 1) * TICKETS + ticket;
        node_await(
            ask_io(filed, ARGS(ticket, 0, rank), "eval", "fileTicket(%d, 0, %d, Ticket); nil", ticket, rank));
        await_watches();
        expect_all_current(false);
    }
}

static void finish(void) {
    if (!world.is_damaged) await_retries();
    if (expect_all_current(world.is_damaged) || world.is_damaged) return;
    overtake_a_reader();
    node_await(ask_io(expect_success, ARGS(0), "eval", "defineTickets(0, true); addStrangers(1)"));
    /* A watch runs again when its index is complete, and a slow machine takes many seconds to build one. */
    for (int seconds = 0; seconds < 60 && (seconds == 0 || unindexed > 0); seconds++) {
        node_idle(1);
        count_runs();
    }
    node_idle(1);
    count_runs();
    int64_t before = runs, freed_before = freed;
    node_await(ask_io(expect_success, ARGS(0), "eval", "addStrangers(30)"));
    node_idle(1);
    count_runs();
    /* A watch also runs when something that it has read is freed, such as a class's old layout. */
    EXPECT(runs == before || freed != freed_before, "tickets that nobody watches caused %" PRId64 " runs",
           runs - before);
    write_among_ranges();
}

static const char setup[] =
    "Class define('Dial', slot('value'); slot('odd'); index('odd'));"
    "dials := list; 4 repeat(dials append(Dial make(value := 0, odd := 0)));"
    "dialSum := method(dials map(d, d value) sum);"
    "defineTickets := method(version, hasIndex,"
    "  Lobby doString('Class define(\\'Ticket\\', slot(\\'org\\'); slot(\\'rank\\'); slot(\\'note\\') "
    "initValue(' .. version .. ');' .."
    "    if(hasIndex, 'index(\\'org\\', \\'rank\\'))', 'nil)')));"
    "defineTickets(0, true); Class define('Urgent', Ticket);"
    "tickets := list setSize(60); ranks := SortedMap clone;"
    "orgName := method(number, number asString alignRight(90, '0'));"
    "ticketsOf := method(number, name := orgName(number); Ticket where(org == name) orderBy(rank));"
    "ticketPage := method(rows, digest := 0; rows limit(3) foreach(row, digest = digest * 961 + row rank + "
    "1); digest);"
    "fileTicket := method(at, number, newRank, class, ticket := tickets at(at);"
    "  if(number < 0, if(ticket, ticket delete); tickets atPut(at, nil); ranks removeAt(orgName(at)); "
    "return);"
    "  if(ticket, ticket changeClass(class), tickets atPut(at, ticket = class make));"
    "  ticket org = orgName(number); ticket rank = newRank; ranks atPut(orgName(at), newRank));"
    "addStrangers := method(count, count repeat(list(Ticket, Urgent) foreach(make(org := orgName(0) .. '+', "
    "rank := 1))); nil);"
    "addStrangers(24)";

const Feature watches_feature = {.name = "watches",
                                 .weight = 50,
                                 MODEL(model),
                                 .setup = setup,
                                 .step = step,
                                 .audit = audit,
                                 .finish = finish,
                                 .on_notification = on_notification};
