/* A draft has exactly the ops that it was sent, or is gone, and nothing of it is ever stored. */
#include "tests/sim/feature.h"

#include <inttypes.h>

enum { DRAFTS = 3 };

static Call *last_calls[DRAFTS];

/* Its args are how many ops the draft has, and how many the request said. */
static void went_on(Call *call) {
    call->shows = 0;
    if (call->args.a != call->args.b || (call->args.a > 0 && call_failed_with(call, "gap")))
        expect_error(call, "gap");
    else
        expect_text(call, "[%" PRId64 "]", call->args.a + 1);
}

static void step(void) {
    int name = between(0, DRAFTS - 1);
    const Call *last = last_calls[name];
    if (last && !last->is_over) return;
    bool goes_on = last && last->was_answered && last->result && !one_in(10);
    int64_t held = goes_on ? last->args.a + 1 : 0, said = held + (goes_on && one_in(10));
    last_calls[name] = ask_as(
        goes_on ? last->client : &node.rig.clients[below(RIG_CLIENTS)], went_on, ARGS(held, said), "txn",
        "[[['eval', '%sLobby drafted = drafted + 1']], {'dryRun': true, 'draft': %d, 'after': %" PRId64 "}]",
        perhaps_slow(), name, said);
}

static void audited(Call *call) {
    expect_text(call, "0");
}

static void audit(void) {
    ask_io(audited, ARGS(0), "eval", "drafted");
}

const Feature drafts_feature = {
    .name = "drafts", .weight = 40, .setup = "drafted := 0", .step = step, .audit = audit};
