/* The change feed gives each write of a slot once, with its commit, and only when it is durable. */
#include "tests/sim/feature.h"
#include "tests/sim/past.h"

#include <inttypes.h>

enum { TICKS_MAX = 128 };

/* The slot `tick` counts its writes. */
static struct {
    int64_t count;
    int64_t commits[TICKS_MAX];
} model;

static void ticked(Call *call) {
    expect_success(call);
    if (model.count < TICKS_MAX)
        model.commits[model.count++] = (int64_t)store_run_commit(node.rig.engine->store);
}

static void fed(Call *call) {
    call->shows = 0;
    const Store *store = node.rig.engine->store;
    uint64_t oldest =
        past_may_be_given_up(store) ? store_stats(store).feed_floor : store_oldest_commit(store);
    if (call_failed_with(call, "gap") && (uint64_t)call->args.a < oldest) return;
    expect_success(call);
    int64_t last = integer_field(call->result, "commit"), next = 0;
    while (next < model.count && model.commits[next] <= call->args.a) next++;
    size_t index;
    json_t *change;
    json_array_foreach(json_object_get(call->result, "changes"), index, change) {
        const char *slot = json_string_value(json_object_get(change, "slot"));
        if (!slot || strcmp(slot, "tick") != 0 || integer_field(change, "value") == 0) continue;
        EXPECT_OF(call,
                  next < model.count && integer_field(change, "value") == next + 1 &&
                      integer_field(change, "commit") == model.commits[next],
                  "change %zu is not the next write", index);
        next++;
    }
    EXPECT_OF(call, next == model.count || model.commits[next] > last,
              "it lacks the write of commit %" PRId64, model.commits[next]);
    call->shows = (uint64_t)last;
}

static void step(void) {
    uint64_t back = below(one_in(3) ? 100 : 8), after = node.promised > back ? node.promised - back : 0;
    int limit = between(1, 60), wait_ms = one_in(3) ? between(1, 50) : 0;
    if (one_in(3))
        ask(fed, ARGS((int64_t)after), "changes", "[%" PRIu64 ", {'limit': %d, 'wait_ms': %d}]", after, limit,
            wait_ms);
    else
        ask_io(ticked, ARGS(0), "eval", "if(ticker tick < %d, ticker tick = ticker tick + 1); nil",
               TICKS_MAX);
}

static void audited(Call *call) {
    expect_text(call, "%" PRId64, model.count);
}

static void audit(void) {
    ask_io(audited, ARGS(0), "eval", "ticker tick");
}

const Feature feed_feature = {.name = "feed",
                              .weight = 40,
                              MODEL(model),
                              .setup = "ticker := Object clone do(tick := 0)",
                              .step = step,
                              .audit = audit};
