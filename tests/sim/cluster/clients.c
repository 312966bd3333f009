#include "tests/sim/cluster/clients.h"

#include "server/engine/jobs/crashes.h"
#include "tests/sim/cluster/agreement.h"
#include "tests/sim/cluster/history.h"
#include "tests/sim/cluster/nemesis.h"
#include "tests/sim/cluster/operator.h"

#include <inttypes.h>
#include <sys/param.h>

enum {
    CALLS_MAX = 24,
    RESENT_MAX = 16,
    COMMITS_MAX = 1 << 14,
    OPERATIONS_BEFORE_CALM = OPERATIONS_MAX * 3 / 4
};

enum { LARGE_NOTE_BYTES = NODE_FRAME_MAX + 1000 };

/* The database's side of history.h. The numbers are filled in. A reply lists the journal after
 * `known`, the place up to which the clients had seen it. */
static const char setup[] =
    "if(Lobby hasSlot(\"journal\") not,"
    "  journal := list; digest := 0; accounts := list;"
    "  %d repeat(accounts append(Object clone do(balance := %d; writer := 0; note := \"\")));"
    "  markers := list; for(i, 0, %d, marker := Object clone do(stride := 1; uses := 0);"
    "    marker name := \"" MARKER_TEXT "\" .. i; markers append(marker)); removeSlot(\"marker\");"
    "  record := method(entry, journal append(entry); Lobby digest = (digest * %d + entry) %% %d);"
    "  peek := method(at, list(journal size, digest, accounts at(at) balance));"
    "  look := method(at, known, peek(at) append(journal slice(known min(journal size))));"
    "  begin := method(entry, at, record(entry * %d); accounts at(at) writer = entry; accounts at(at));"
    "  put := method(entry, at, known, amount, size,"
    "    account := begin(entry, at); account balance = amount;"
    "    marker := markers at(1 + entry %% (markers size - 1)); marker uses = marker uses + 1;"
    "    account note = entry asString repeated(size); look(at, known));"
    "  transfer := method(entry, at, known, amount, other,"
    "    account := begin(entry, at);"
    "    if(account balance >= amount,"
    "      account balance = account balance - amount;"
    "      accounts at(other) balance = accounts at(other) balance + amount);"
    "    look(at, known));"
    "  takeSteps := method(entry, at, nap, for(step, 1, %d,"
    "    wait(nap / 1000); record(entry * %d + step);"
    "    accounts at(at) balance = accounts at(at) balance + markers first stride));"
    "  launch := method(entry, at, known, nap, unused,"
    "    begin(entry, at); Lobby spawn(takeSteps(entry, at, nap)); look(at, known));"
    "  work := method(entry, at, known, nap, unused, begin(entry, at); takeSteps(entry, at, nap); look(at, "
    "known));"
    "  all := method(list(journal, accounts map(a, list(a balance, a writer, a note size)),"
    "    markers rest map(uses)));"
    "  ring := method(record(%d + (scheduledTime asNumber / 60) floor));"
    "  schedule(\"bell\", \"* * * * *\", \"UTC\", ring));"
    "Lobby probes := (if(Lobby hasSlot(\"probes\"), probes, 0)) + 1";

/* An operation, and what its client needs to send it again. */
typedef struct {
    Operation *operation;
    int64_t known, extra;
    uint64_t as_of;
    bool has_key;
    int attempts, refusals;
} Intent;

typedef struct Call {
    struct Call *next;
    Machine *machine;
    Client *connection;
    uint32_t id;
    Intent *intent; /* NULL for a probe or a watch */
    Probe probe;
    ProbeState state;
    int64_t known;   /* the journal's length when a probe was sent */
    uint64_t commit; /* the machine's last when the call was sent */
    uint64_t before; /* of a `forget` */
    bool is_watch, is_abandoned;
} Call;

static History history;
static uint64_t forgotten; /* the oldest commit after an answered `forget` */
static Call *calls;        /* that await their replies */
static Intent *keyed[RESENT_MAX];
static int64_t places[COMMITS_MAX]; /* by commit, plus 1, as reads of the past have shown them */
static int64_t shown_places[MACHINES + 1];
static bool is_watching[MACHINES + 1];

static struct {
    bool is_busy, is_set_up;
    bool forgets, expects_sound_tasks;
    bool has_large_write; /* yet to come */
    int64_t due_ns;
    int pace_percent; /* the longest pause, in percent of the election timeout */
    int burst, reads_percent, note_size;
} load;

static void expect_sound(Status status, const Error *error) {
    EXPECT(!status, "%s", error->message);
}

static const char *shown(const json_t *json) {
    return json_dumps(json, JSON_ENCODE_ANY | JSON_COMPACT);
}

static int64_t number_at(const json_t *array, size_t index) {
    return (int64_t)json_number_value(json_array_get(array, index));
}

/* ---- Sending ---- */

static Call *send_call(Machine *machine, bool is_stale, const char *method, json_t *params) {
    Client *connection = &machine->rig.clients[is_stale ? STALE_CONNECTION : below(STALE_CONNECTION)];
    if (world.is_verbose)
        world_trace("to %d/%td/%" PRIu32 ": %s %.200s", machine->id, connection - machine->rig.clients,
                    connection->last_id + 1, method, shown(params));
    Call *call = world_allocate(sizeof *call);
    *call = (Call){.next = calls,
                   .machine = machine,
                   .connection = connection,
                   .commit = machine->status.commit,
                   .id = client_send_json(connection, method, params)};
    world.totals.requests++;
    machine_wake(machine);
    return calls = call;
}

static json_t *op_of(const Intent *intent) {
    static const char *const methods[] = {[OPERATION_WRITE] = "put",
                                          [OPERATION_TRANSFER] = "transfer",
                                          [OPERATION_SPAWN] = "launch",
                                          [OPERATION_WORK] = "work"};
    const Operation *operation = intent->operation;
    if (operation->kind == OPERATION_GET)
        return json_pack("[s[si]s]", "get", "accounts", operation->account, "writer");
    if (!operation_writes(operation))
        return json_pack("[sns[iI]]", "send", "look", operation->account, (json_int_t)intent->known);
    return json_pack("[sns[iiIII]]", "send", methods[operation->kind], operation->id, operation->account,
                     (json_int_t)intent->known, (json_int_t)operation->amount, (json_int_t)intent->extra);
}

static void attempt(Intent *intent, Machine *machine) {
    Operation *operation = intent->operation;
    bool is_stale = operation->kind == OPERATION_STALE_READ;
    json_t *op = op_of(intent);
    intent->attempts++;
    if (operation->outcome == OUTCOME_REFUSED) operation->outcome = OUTCOME_UNKNOWN;
    if (intent->has_key || intent->as_of) {
        json_t *options = intent->as_of ? json_pack("{sI}", "asOf", (json_int_t)intent->as_of)
                                        : json_pack("{so}", "key", json_sprintf("%d", operation->id));
        send_call(machine, is_stale, "txn", json_pack("[[o]o]", op, options))->intent = intent;
        return;
    }
    json_t *method = json_incref(json_array_get(op, 0));
    json_array_remove(op, 0);
    send_call(machine, is_stale, json_string_value(method), op)->intent = intent;
    json_decref(method);
}

static Call *send_probe(Machine *machine, Probe probe) {
    if (probe == PROBE_RETRY)
        return send_call(machine, false, "task", json_pack("[{ss}s]", "state", "failed", "retry"));
    if (probe == PROBE_COLLECT) return send_call(machine, false, "gc", json_pack("[{si}]", "grace", 0));
    if (probe == PROBE_FORGET) {
        uint64_t before = 1 + below(MAX(machine->status.commit, 1));
        Call *call = send_call(machine, false, "forget", json_pack("[I]", (json_int_t)before));
        call->before = before;
        return call;
    }
    if (probe == PROBE_COMPARE) return send_call(machine, true, "send", json_pack("[ns]", "all"));
    if (probe != PROBE_WRITE)
        return send_call(machine, false, "eval",
                         json_pack("[s]", "if(Lobby hasSlot(\"journal\"), journal, list)"));
    json_t *source = json_sprintf(setup, ACCOUNTS, FIRST_BALANCE, MACHINES, DIGEST_FACTOR, DIGEST_MODULUS,
                                  ENTRIES_PER_OPERATION, TASK_STEPS, ENTRIES_PER_OPERATION, FIRST_RUN_ENTRY);
    return send_call(machine, false, "exec", json_pack("[o]", source));
}

const ProbeState *clients_probe(Machine *machine, Probe probe) {
    Call *call = send_probe(machine, probe);
    call->probe = probe;
    call->known = history.length;
    return &call->state;
}

/* NULL if the choice falls on a machine that is down. A deposed leader is as good as the true one. */
static Machine *choose_machine(bool wants_leader) {
    int first = between(0, MACHINES - 1);
    for (int i = 0; i < MACHINES; i++) {
        Machine *machine = &machines[1 + (first + i) % MACHINES];
        if (wants_leader ? machine_leads(machine) : machine->node != NULL) return machine;
    }
    return wants_leader && one_in(4) ? choose_machine(false) : NULL;
}

static OperationKind draw_kind(void) {
    if ((int)below(100) < load.reads_percent)
        return (OperationKind)between(OPERATION_READ, OPERATION_STALE_READ);
    return (OperationKind)(one_in(8) ? between(OPERATION_SPAWN, OPERATION_WORK)
                                     : between(OPERATION_WRITE, OPERATION_TRANSFER));
}

static void begin_operation(void) {
    Operation drawn = {.kind = draw_kind(), .account = (int)below(ACCOUNTS), .other = (int)below(ACCOUNTS)};
    Machine *machine = choose_machine(drawn.kind != OPERATION_STALE_READ && !one_in(10));
    if (!machine) return;
    bool naps = drawn.kind == OPERATION_SPAWN || drawn.kind == OPERATION_WORK;
    drawn.amount = 1 + (naps ? any_time_ns(100) / NS_PER_MS : (int64_t)below(FIRST_BALANCE));
    Intent *intent = world_allocate(sizeof *intent);
    *intent = (Intent){.operation = history_begin(&history, drawn),
                       .known = history.length,
                       .extra = drawn.kind == OPERATION_TRANSFER ? drawn.other
                                : one_in(4)                      ? between(0, load.note_size)
                                                                 : 0,
                       .has_key = operation_writes(&drawn) && one_in(2)};
    if (drawn.kind == OPERATION_WRITE && load.has_large_write && one_in(16)) {
        load.has_large_write = false;
        intent->extra = LARGE_NOTE_BYTES / snprintf(NULL, 0, "%d", intent->operation->id);
    }
    if (drawn.kind == OPERATION_STALE_READ && one_in(8))
        intent->as_of = one_in(2) ? 1 + below(machine->status.commit + 1) : machine->status.commit + 1;
    /* The last commits before a copy reach their node's history by a way of their own. */
    if (drawn.kind == OPERATION_STALE_READ && machine->copied_commit > 8 && one_in(3))
        intent->as_of = machine->copied_commit - below(8);
    if (intent->has_key) keyed[below(RESENT_MAX)] = intent;
    attempt(intent, machine);
}

static void send_operation(Machine *machine, Operation operation, uint64_t as_of) {
    Intent *intent = world_allocate(sizeof *intent);
    operation.account = (int)below(ACCOUNTS);
    *intent =
        (Intent){.operation = history_begin(&history, operation), .known = history.length, .as_of = as_of};
    attempt(intent, machine);
}

void clients_start_task(Machine *machine) {
    send_operation(machine, (Operation){.kind = OPERATION_SPAWN, .amount = settings.election_ns / NS_PER_MS},
                   0);
}

void clients_read(Machine *machine) {
    send_operation(machine, (Operation){.kind = OPERATION_READ}, 0);
}

void clients_read_past(Machine *machine, uint64_t commit) {
    send_operation(machine, (Operation){.kind = OPERATION_STALE_READ}, commit);
}

static void send_one_again(void) {
    Intent *intent = keyed[below(RESENT_MAX)];
    Machine *machine = choose_machine(true);
    if (!intent || !machine || (intent->operation->outcome == OUTCOME_ANSWERED && !one_in(8))) return;
    attempt(intent, machine);
}

static void watch_one(void) {
    Machine *machine = choose_machine(false);
    if (!machine || is_watching[machine->id]) return;
    is_watching[machine->id] = true;
    send_call(machine, true, "watch", json_pack("[[sns[i]]]", "send", "peek", 0))->is_watch = true;
}

static bool has_room(void) {
    int count = 0;
    for (const Call *call = calls; call; call = call->next)
        count += call->machine->stalled_until_ns <= world.now_ns;
    return count < CALLS_MAX && history.count < OPERATIONS_BEFORE_CALM;
}

void clients_step(void) {
    load.due_ns = world.now_ns + any_time_ns(one_in(2) ? 2 : load.pace_percent);
    if (!load.is_set_up) {
        Machine *leader = choose_machine(true);
        if (leader && (!calls || (one_in(8) && has_room()))) clients_probe(leader, PROBE_WRITE);
        return;
    }
    for (int left = between(1, load.burst); left > 0 && has_room(); left--) {
        begin_operation();
        if (one_in(2)) send_one_again();
    }
    if (one_in(60)) watch_one();
    if (one_in(30)) operator_toggle_key();
    Machine *leader = one_in(60) ? choose_machine(true) : NULL;
    if (leader) clients_probe(leader, load.forgets && one_in(2) ? PROBE_FORGET : PROBE_COLLECT);
}

int64_t clients_due_ns(void) {
    return load.is_busy ? load.due_ns : NEVER;
}

void clients_set_busy(bool is_busy) {
    load.is_busy = is_busy;
}

void clients_begin(void) {
    load.pace_percent = 30 << below(3);
    load.has_large_write = settings.chunk_bytes > 10000 && one_in(4);
    load.forgets = one_in(3);
    load.burst = between(1, 3);
    load.reads_percent = between(20, 70);
    load.note_size = 100 << 2 * below(4);
}

/* ---- Receiving ---- */

static void show_journal(int64_t after, const json_t *entries) {
    Error error;
    for (size_t i = 0; i < json_array_size(entries); i++) {
        int64_t entry = number_at(entries, i);
        expect_sound(history_show(&history, after + (int64_t)i + 1, entry, &error), &error);
        if (entry >= FIRST_RUN_ENTRY)
            reach(PATH_SCHEDULE_RUN);
        else if (entry % ENTRIES_PER_OPERATION)
            reach(PATH_TASK_STEP);
    }
}

static void answer(const Machine *machine, Operation *operation, const json_t *look) {
    Answer given = {number_at(look, 0), number_at(look, 1), number_at(look, 2)};
    if (operation->kind == OPERATION_GET) given = (Answer){.value = json_integer_value(look)};
    Error error;
    expect_sound(history_answer(&history, operation, given, &error), &error);
    shown_places[machine->id] = MAX(shown_places[machine->id], given.place);
}

static void check_past(uint64_t commit, int64_t place) {
    reach(PATH_READ_OF_PAST);
    EXPECT(commit < COMMITS_MAX, "the cluster commits without end");
    places[commit] = places[commit] ? places[commit] : place + 1;
    for (uint64_t other = 1; other <= MAX(commit, agreement_commit()); other++) {
        int64_t its = places[other] - 1;
        EXPECT(its < 0 || ((other < commit || its >= place) && (other > commit || its <= place)),
               "as of commit %" PRIu64 " the journal had %" PRId64 " entries, and as of %" PRIu64 " %" PRId64,
               other, its, commit, place);
    }
}

static void take_result(const Call *call, const json_t *result) {
    const Intent *intent = call->intent;
    Operation *operation = intent->operation;
    if (intent->has_key || intent->as_of) result = json_array_get(result, 0);
    if (intent->attempts > 1 && operation->outcome != OUTCOME_ANSWERED &&
        number_at(result, 0) <= history.length)
        reach(PATH_RESENT_AND_FOUND);
    if (operation->kind == OPERATION_STALE_READ && !machine_leads(call->machine)) reach(PATH_STALE_READ);
    if (intent->extra > LARGE_NOTE_BYTES / 8) reach(PATH_LARGE_WRITE);
    if (intent->as_of) check_past(intent->as_of, number_at(result, 0));
    answer(call->machine, operation, result);
    show_journal(intent->known, json_array_get(result, 3));
}

static void take_update(const Machine *machine, const json_t *peek) {
    if (history.count >= OPERATIONS_BEFORE_CALM) return;
    answer(machine, history_begin(&history, (Operation){.kind = OPERATION_STALE_READ}), peek);
}

static void take_recovered_journal(const json_t *entries) {
    int64_t *journal = world_allocate(json_array_size(entries) * sizeof *journal);
    for (size_t i = 0; i < json_array_size(entries); i++) journal[i] = number_at(entries, i);
    Error error;
    expect_sound(history_replace(&history, journal, (int64_t)json_array_size(entries), &error), &error);
    memset(places, 0, sizeof places);
    memset(shown_places, 0, sizeof shown_places);
}

static void compare(const Machine *machine, const json_t *all) {
    static json_t *longest;
    const json_t *journal = json_array_get(all, 0);
    show_journal(0, journal);
    size_t known = json_array_size(json_array_get(longest, 0));
    if (!longest || json_array_size(journal) > known) longest = json_deep_copy(all);
    EXPECT(json_array_size(journal) != known || json_equal(all, longest),
           "node %d ends with other accounts than the others", machine->id);
}

/* Damage to one node must fail none. */
static bool may_fail_tasks(void) {
    bool may = world.totals.reached[PATH_TABLE_DAMAGE] > 1 ||
               world.totals.reached[PATH_CRASH_IN_CALL] >= CRASHES_MAX;
    FOR_EACH_MACHINE(machine) may |= machine->has_met_faults;
    return may && !load.expects_sound_tasks;
}

void clients_expect_sound_tasks(void) {
    load.expects_sound_tasks = true;
}

static void take_probe(const Call *call, const json_t *result) {
    load.is_set_up |= call->probe == PROBE_WRITE;
    if (call->probe == PROBE_AFTER_RECOVERY) take_recovered_journal(result);
    if (call->probe == PROBE_RETRY && json_integer_value(json_object_get(result, "count")) > 0)
        EXPECT(may_fail_tasks(), "a task has failed, and no fault explains that");
    if (call->probe == PROBE_COLLECT && json_integer_value(json_object_get(result, "freed")) > 0)
        reach(PATH_COLLECTION);
    if (call->probe == PROBE_FORGET) {
        reach(PATH_FORGETTING);
        forgotten = MAX(forgotten,
                        MIN(call->before, (uint64_t)json_integer_value(json_object_get(result, "oldest"))));
    }
    if (call->probe == PROBE_COMPARE) compare(call->machine, result);
    if (call->probe != PROBE_AUDIT) return;
    show_journal(0, result);
    EXPECT((int64_t)json_array_size(result) >= call->known,
           "the journal has %zu entries, and %" PRId64 " were shown", json_array_size(result), call->known);
}

static bool has_code(const json_t *error, const char *code) {
    return strcmp(json_string_value(json_object_get(error, "code")), code) == 0;
}

static bool says(const json_t *error, const char *words) {
    return strstr(json_string_value(json_object_get(error, "message")), words) != NULL;
}

static bool is_excused(const Call *call, const json_t *error) {
    if (has_code(error, "not_leader") || has_code(error, "unknown_outcome")) return true;
    if (has_code(error, "budget") && says(error, "the server is stopping")) return true;
    /* A task keeps the error that it failed with, also on a node that has met no fault itself. */
    bool is_hurt =
        call->machine->has_met_faults || nemesis_has_harmed(call->machine) || json_object_get(error, "task");
    if (has_code(error, "storage")) return is_hurt || (says(error, "most nodes") && world.faults > 0);
    if (has_code(error, "budget") || has_code(error, "limit"))
        return says(error, "set aside") || (is_hurt && says(error, "memory"));
    if (has_code(error, "gap"))
        return call->before || (call->intent && call->intent->as_of &&
                                (call->intent->as_of > call->commit || agreement_may_lack_history()));
    if (has_code(error, "conflict")) return load.forgets && says(error, "forget");
    /* A follower may not have the setup yet. */
    bool is_stale = call->is_watch || (call->intent && call->intent->operation->kind == OPERATION_STALE_READ);
    return is_stale && (says(error, "'look'") || says(error, "'peek'")) &&
           (shown_places[call->machine->id] == 0 || world.faults > 0 ||
            (call->intent && call->intent->as_of));
}

static void take_error(const Call *call, const json_t *error) {
    EXPECT(is_excused(call, error), "node %d gives an error that no fault explains: %s", call->machine->id,
           shown(error));
    if (has_code(error, "unknown_outcome")) reach(PATH_UNKNOWN_OUTCOME);
    Intent *intent = call->intent;
    if (!intent || has_code(error, "unknown_outcome") || json_object_get(error, "committed")) return;
    if (++intent->refusals == intent->attempts) intent->operation->outcome = OUTCOME_REFUSED;
}

static void take_response(Client *connection, const json_t *response) {
    Call **link = &calls;
    while (*link && ((*link)->connection != connection || (*link)->id != number_at(response, 1)))
        link = &(*link)->next;
    EXPECT(*link, "a reply answers no request: %s", shown(response));
    Call *call = *link;
    *link = call->next;
    const json_t *error = json_array_get(response, 2), *result = json_array_get(response, 3);
    call->state = json_is_null(error) ? PROBE_ANSWERED : PROBE_REFUSED;
    if (call->is_abandoned) return;
    if (call->state == PROBE_REFUSED)
        take_error(call, error);
    else if (call->intent)
        take_result(call, result);
    else if (call->is_watch)
        take_update(call->machine, json_array_get(result, 1));
    else
        take_probe(call, result);
}

void clients_receive(Machine *machine) {
    for (Client *connection = machine->rig.clients; connection < machine->rig.clients + RIG_CLIENTS;
         connection++) {
        if (!connection->is_open || json_array_size(connection->received) == 0) continue;
        size_t index;
        const json_t *message;
        json_array_foreach(connection->received, index, message) {
            if (world.is_verbose)
                world_trace("from %d/%td: %.300s", machine->id, connection - machine->rig.clients,
                            shown(message));
            if (number_at(message, 0) == WIRE_RESPONSE) {
                take_response(connection, message);
            } else if (is_watching[machine->id] &&
                       strcmp(json_string_value(json_array_get(message, 1)), "update") == 0) {
                reach(PATH_WATCH_UPDATE);
                take_update(machine, json_array_get(json_array_get(message, 2), 2));
            }
        }
        json_array_clear(connection->received);
    }
}

static void drop_calls(const Client *connection) {
    for (Call **link = &calls; *link;) {
        if ((*link)->connection != connection) {
            link = &(*link)->next;
            continue;
        }
        (*link)->state = PROBE_LOST;
        *link = (*link)->next;
    }
}

void clients_lose(Machine *machine) {
    clients_receive(machine);
    for (size_t i = 0; i < RIG_CLIENTS; i++) {
        drop_calls(&machine->rig.clients[i]);
        machine->rig.clients[i].is_open = false;
    }
    is_watching[machine->id] = false;
}

bool clients_tend(Machine *machine) {
    bool has_more = false;
    for (size_t i = 0; i < RIG_CLIENTS; i++) {
        Client *connection = &machine->rig.clients[i];
        if (connection->session.state == SESSION_CUT_OFF) {
            EXPECT(machine->has_met_faults, "node %d cuts a client off, and no fault explains that",
                   machine->id);
            clients_receive(machine);
            drop_calls(connection);
            client_close(connection);
            client_open(connection, machine->rig.engine);
            connection->session.accepts_stale = i == STALE_CONNECTION;
        }
        has_more |= json_array_size(connection->queued) > 0 && connection->session.blocked == BLOCKS_NONE;
    }
    return has_more;
}

/* ---- The verdict ---- */

bool clients_are_done(Error *why) {
    int task = history_unfinished_task(&history);
    if (task) error_set(why, ERR_CONFLICT, "the task of operation %d never ends", task);
    if (calls)
        error_set(why, ERR_CONFLICT, "node %d never answers the request %td/%" PRIu32, calls->machine->id,
                  calls->connection - calls->machine->rig.clients, calls->id);
    bool is_listed = true;
    for (int id = 1; id <= MACHINES; id++) is_listed &= shown_places[id] <= history.length;
    if (!is_listed) error_set(why, ERR_CONFLICT, "the journal stays shorter than a reply has shown it");
    return !task && !calls && is_listed;
}

int64_t clients_shown_place(const Machine *machine) {
    return machine ? shown_places[machine->id] : history.length;
}

bool clients_may_forget(void) {
    return load.forgets;
}

uint64_t clients_forgotten_commit(void) {
    return forgotten;
}

int64_t clients_kept_place(void) {
    return history.kept_length;
}

void clients_abandon(void) {
    for (Call *call = calls; call; call = call->next) call->is_abandoned = true;
    memset(keyed, 0, sizeof keyed);
    memset(is_watching, 0, sizeof is_watching);
    load.is_set_up = false;
    forgotten = 0;
}

void clients_check_history(void) {
    Error error;
    expect_sound(history_verify(&history, &error), &error);
}
