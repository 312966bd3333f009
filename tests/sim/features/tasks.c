/* Tasks, and requests that suspend. Each step of a job appends its number to the job's trail, so a step that
 * was lost or repeated shows there. Steps run when the engine chooses, so the model holds how far each job is
 * known to be. */
#include "tests/sim/feature.h"

#include <inttypes.h>

enum { JOBS = 40, STEPS = 5, NAP_SECONDS = 6 };

/* How a job waits between its steps; see `pause` in the setup. */
typedef enum { WAIT_YIELD, WAIT_TIMER, WAIT_PROMISE, WAIT_TASK, WAIT_SLOWLY, WAIT_KINDS } WaitKind;

static struct {
    int64_t steps_seen[JOBS];
    bool is_started[JOBS];
    int64_t resolved_with[JOBS];
} model;

/* What the clients remember. */
static struct {
    Call *call;
    WaitKind wait;
    bool has_key, may_stop;
} jobs[JOBS];
static int job_count;

static void see_trail(Call *call, int64_t job, const json_t *trail) {
    int64_t steps = (int64_t)json_array_size(trail);
    for (int64_t i = 0; i < steps; i++)
        EXPECT_OF(call, integer_at(trail, (size_t)i) == i + 1 && i < STEPS,
                  "job %" PRId64 " lost or repeated a step", job);
    EXPECT_OF(call, steps >= model.steps_seen[job], "job %" PRId64 " had made %" PRId64 " steps", job,
              model.steps_seen[job]);
    model.steps_seen[job] = steps;
    call->shows_progress = true;
    model.is_started[job] |= steps > 0;
}

static void spawned(Call *call) {
    expect_success(call);
    model.is_started[call->args.a] = true;
}

static void spawn_undone(Call *call) {
    expect_error(call, "exception");
}

static void ended(Call *call) {
    /* A resent key gives the first outcome, which may be a cancellation. */
    if (jobs[call->args.a].may_stop && call->error) return;
    expect_success(call);
    const json_t *trail = jobs[call->args.a].has_key ? json_array_get(call->result, 0) : call->result;
    EXPECT_OF(call, json_array_size(trail) == STEPS, "it was answered before its last step");
    see_trail(call, call->args.a, trail);
}

static void note_cancels(void) {
    for (int job = 0; job < job_count; job++) jobs[job].may_stop |= jobs[job].call->was_cancelled;
}

static Call *ask_with_key(int job) {
    return ask(ended, ARGS(job), "txn", "[[['send', null, 'work', [%d, %d]]], {'key': 'job-%d'}]", job,
               jobs[job].wait, job);
}

static bool is_paused(const Call *call) {
    const Request *current = node.rig.engine->current;
    return current && !current->is_background && current->session == &call->client->session &&
           current->id == call->id;
}

/* As a client that times out while its request is still in its first step. */
static void hang_up_on(const Call *call) {
    enum { MOST_TURNS = 20 };
    for (int turns = 0; turns < MOST_TURNS && !call->is_over && !is_paused(call); turns++) node_turn();
    if (call->is_over || !is_paused(call)) return;
    world_trace("a client hangs up on its paused request");
    node_reconnect(call->client);
}

static void start_job(void) {
    int job = job_count++;
    WaitKind wait = jobs[job].wait = (WaitKind)below(WAIT_KINDS);
    switch (below(8)) {
    case 0:
        jobs[job].call = ask_io(spawn_undone, ARGS(job), "eval",
                                "Lobby spawn(work(%d, %d)); Exception raise('undo')", job, wait);
        break;
    case 1: jobs[job].call = ask(ended, ARGS(job), "send", "[null, 'work', [%d, %d]]", job, wait); break;
    case 2:
    case 3:
        jobs[job].has_key = true;
        jobs[job].call = ask_with_key(job);
        if (wait == WAIT_SLOWLY) hang_up_on(jobs[job].call);
        break;
    case 4:
        jobs[job].call = ask_io(spawned, ARGS(job), "eval", "Lobby clone @@work(%d, %d); nil", job, wait);
        break;
    default:
        jobs[job].call = ask_io(spawned, ARGS(job), "eval", "Lobby spawn(work(%d, %d)); %s nil", job, wait,
                                perhaps_slow());
    }
}

static void resend(int job) {
    enum { MARGIN_SECONDS = 900 };
    static int64_t first_ns[JOBS];
    if (!first_ns[job]) first_ns[job] = jobs[job].call->sent_ns;
    int64_t kept_ns = (int64_t)(node.options.key_retention_seconds - MARGIN_SECONDS) * NS_PER_SECOND;
    if (jobs[job].call->is_over && world.now_ns - first_ns[job] < kept_ns) jobs[job].call = ask_with_key(job);
}

static void resolved(Call *call) {
    int64_t *value = &model.resolved_with[call->args.a];
    expect_text(call, "%s", *value ? "false" : "true");
    if (!*value) *value = call->args.b;
}

static void awaited(Call *call) {
    if (!model.resolved_with[call->args.a])
        expect_text(call, "0");
    else
        expect_text(call, "%" PRId64, model.resolved_with[call->args.a]);
}

static void saw_trail(Call *call) {
    expect_success(call);
    see_trail(call, call->args.a, call->result);
}

static void step(void) {
    note_cancels();
    int job = between(0, job_count ? job_count - 1 : 0), value = between(1, 1000);
    switch (below(8)) {
    case 0:
    case 1:
        if (job_count < JOBS) start_job();
        break;
    case 2:
    case 3:
        if (jobs[job].has_key) resend(job);
        break;
    case 4: ask_io(resolved, ARGS(job, value), "eval", "promises at(%d) resolve(%d)", job, value); break;
    case 5:
        ask_io(awaited, ARGS(job), "eval", "p := promises at(%d); if(p state == 'resolved', p await, 0)",
               job);
        break;
    case 6: ask(expect_success, ARGS(0), "tasks", "[]"); break;
    default: ask_io(saw_trail, ARGS(job), "eval", "trails at(%d)", job);
    }
}

/* `args.a` says that every job has had the time to end. */
static void audited(Call *call) {
    expect_success(call);
    note_cancels();
    int64_t total = 0;
    for (int job = 0; job < JOBS; job++) {
        see_trail(call, job, json_array_get(json_array_get(call->result, 1), (size_t)job));
        total += model.steps_seen[job];
        const Call *start = jobs[job].call;
        bool was_refused =
            !start || start->check == spawn_undone ||
            (start->check == spawned && start->error && !call_failed_with(start, "unknown_outcome"));
        EXPECT_OF(call, !was_refused || model.steps_seen[job] == 0,
                  "job %d ran, though its start was refused", job);
        bool must_end = call->args.a && model.is_started[job] && !jobs[job].may_stop && !world.is_damaged;
        EXPECT_OF(call, !must_end || model.steps_seen[job] == STEPS, "job %d never ends", job);
    }
    EXPECT_OF(call, integer_at(call->result, 0) == total, "a step took effect in part");
}

static void audit(void) {
    ask_io(audited, ARGS(false), "eval", "list(stepsMade, trails)");
}

/* A step that met a fault may have failed its task, which must then go on from where it was. */
static void retry_failures(void) {
    const Call *call = ask(expect_success, ARGS(0), "tasks", "[{'state': 'failed'}]");
    node_await(call);
    size_t index;
    json_t *row;
    json_array_foreach(json_object_get(call->result, "rows"), index, row) {
        if (json_is_object(json_object_get(row, "progress"))) continue;               /* see spawn_each.c */
        if (json_equal(json_object_get(row, "method"), json_string("hog"))) continue; /* see budgets.c */
        if (json_equal(json_object_get(row, "method"), json_string("guarded"))) continue; /* see cleanups.c */
        EXPECT_OF(call, world.faults > 0 || node_may_blame_innocent_work(),
                  "a task failed, and no fault explains that");
        node.runs_retried += json_equal(json_object_get(row, "method"), json_string("ringBell"));
        ask(expect_success, ARGS(0), "task", "[{'@ref': %" PRId64 "}, 'retry']", integer_field(row, "ref"));
    }
}

static void finish(void) {
    retry_failures();
    node_idle(STEPS * NAP_SECONDS);
    node_await(ask(expect_success, ARGS(0), "tasks", "[]")); /* for the trace of a failure */
    node_await(ask_io(audited, ARGS(true), "eval", "list(stepsMade, trails)"));
}

const Feature tasks_feature = {
    .name = "tasks",
    .weight = 50,
    MODEL(model),
    .setup = "stepsMade := 0; trails := list; promises := list;"
             "40 repeat(trails append(list); promises append(Promise clone));"
             "rest := method(job, kind,"
             "  if(kind == 0, yield);"
             "  if(kind == 1, wait(job / 20));"
             "  if(kind == 2, try(promises at(job) await(4)); yield);"
             "  if(kind == 3, Lobby spawn(wait(0.01)) await);"
             "  if(kind == 4, for(i, 1, if(trails at(job) size == 1, 1000, 50), System spin); wait(0.001)));"
             "work := method(job, kind,"
             "  held := list(Object clone do(next := 1));"
             "  5 repeat("
             "    trails at(job) append(held first next); held first next = held first next + 1;"
             "    Lobby stepsMade = Lobby stepsMade + 1;"
             "    rest(job, kind));"
             "  trails at(job))",
    .step = step,
    .audit = audit,
    .finish = finish};
