/* A schedule that deploys keep replacing: no due time has two runs, no run is lost, and none overlap. */
#include "tests/sim/feature.h"

#include <inttypes.h>

enum { MINUTE = 60, LONGEST_RUN_SECONDS = 70 };

#define LOOK "list(rings, Scheduler schedules map(at('runs')) sum, overlaps, Date now asNumber floor)"

/* `args.a` says that the schedule has had the time for a run. */
static void looked(Call *call) {
    expect_success(call);
    const json_t *rings = json_array_get(call->result, 0);
    int64_t count = (int64_t)json_array_size(rings), runs = integer_at(call->result, 1), latest = 0;
    for (size_t i = 0; i < (size_t)count; i++) {
        int64_t due = integer_at(rings, i);
        EXPECT_OF(call, due % MINUTE == 0, "%" PRId64 " is no due time", due);
        for (size_t j = 0; j < i; j++)
            EXPECT_OF(call, integer_at(rings, j) != due, "the due time %" PRId64 " had two runs", due);
        if (due > latest) latest = due;
    }
    EXPECT_OF(call, count <= runs, "there were more runs than the schedule counts");
    /* A run that is retried by hand is not held back, so it may meet the run before it. */
    EXPECT_OF(call, integer_at(call->result, 2) <= node.runs_retried, "runs overlapped");
    /* A fault may fail a run, or the timer. */
    if (world.faults > 0 || world.is_damaged || node_may_blame_innocent_work()) return;
    EXPECT_OF(call, count >= runs - 1, "a run was lost");
    bool is_recent = latest >= integer_at(call->result, 3) - MINUTE - LONGEST_RUN_SECONDS;
    EXPECT_OF(call, !call->args.a || runs == 0 || world.was_wall_set || is_recent,
              "the schedule has stopped");
}

static void audit(void) {
    ask_io(looked, ARGS(false), "eval", LOOK);
}

static void step(void) {
    switch (below(6)) {
    case 0: audit(); break;
    case 1: ask(expect_success, ARGS(0), "schedules", "[]"); break;
    case 2:
    case 3:
        if (node_is_quiet()) world.now_ns += between(1, 2 * MINUTE) * NS_PER_SECOND;
        break;
    default:
        ask_io(expect_success, ARGS(0), "exec", "schedule('bell', '* * * * *', '%s', ringBell(%d))",
               one_in(4) ? "Asia/Kathmandu" : "UTC", one_in(2) ? 0 : LONGEST_RUN_SECONDS);
    }
}

static void finish(void) {
    node_await_all();
    world.now_ns += LONGEST_RUN_SECONDS * NS_PER_SECOND;
    node_idle(2);
    node_await(ask_io(looked, ARGS(true), "eval", LOOK));
}

const Feature schedules_feature = {
    .name = "schedules",
    .weight = 25,
    .setup = "rings := list; ringer := nil; overlaps := 0;"
             "ringBell := method(seconds,"
             "  due := scheduledTime asNumber;"
             "  if(rings isEmpty or due > rings max," /* otherwise it is an old run that has been retried */
             "    if(ringer and ringer state == 'waiting', Lobby overlaps = overlaps + 1);"
             "    Lobby ringer = currentCoro);"
             "  rings append(due);"
             "  wait(seconds))",
    .step = step,
    .audit = audit,
    .finish = finish};
