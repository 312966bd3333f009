/* A request or a task that takes memory without end fails with `budget`, and its step changes nothing. */
#include "tests/sim/feature.h"

static void ran_out(Call *call) {
    expect_error(call, "budget");
}

static void step(void) {
    switch (below(3)) {
    case 0: ask_io(ran_out, ARGS(0), "eval", "try(hog)"); break;
    case 1: ask(ran_out, ARGS(0), "send", "[null, 'hog', [true]]"); break;
    default: ask_io(expect_success, ARGS(0), "eval", "Lobby spawn(hog); nil");
    }
}

static void audited(Call *call) {
    expect_text(call, "false");
}

static void audit(void) {
    ask_io(audited, ARGS(0), "eval", "hasHogged");
}

static void listed(Call *call) {
    expect_success(call);
    size_t index;
    json_t *row;
    json_array_foreach(json_object_get(call->result, "rows"), index, row)
        EXPECT_OF(call, world.is_damaged || !json_equal(json_object_get(row, "method"), json_string("hog")),
                  "a runaway task has not failed");
}

static void finish(void) {
    node_await(ask(listed, ARGS(0), "tasks", "[{'state': 'ready'}]"));
}

const Feature budgets_feature = {
    .name = "budgets",
    .weight = 2,
    .setup = "hasHogged := false;"
             "hog := method(suspends, if(suspends, yield); Lobby hasHogged = true;"
             "  held := list; piece := 'x' repeated(100000); loop(held append(piece .. 'y')))",
    .step = step,
    .audit = audit,
    .finish = finish};
