/* A Queue: each item is delivered until it is acknowledged, and never while it is leased. */
#include "tests/sim/feature.h"

#include <inttypes.h>

enum { ITEMS = 64, RECEIPT_SIZE = 24 };

typedef struct {
    int64_t attempts, leased_from_ns, leased_to_ns; /* the lease ends between these two */
    int64_t placed_ns;                              /* when it was last put, leased or released */
    bool is_queued, is_leased;
    char receipt[RECEIPT_SIZE];
} Item;

static struct {
    int64_t count;
    Item items[ITEMS];
} model;

static int64_t last_stop_ns;

static void on_stop(bool was_killed) {
    last_stop_ns = world.now_ns;
}

/* A start takes the downtime from the wall clock, so a wrong one can shift a lease. Nothing else may. */
static bool may_be_shifted(const Item *item) {
    return world.was_wall_set && item->placed_ns <= last_stop_ns;
}

static void put(Call *call) {
    expect_success(call);
    if (model.count < ITEMS)
        model.items[model.count++] =
            (Item){.is_queued = true, .placed_ns = call->sent_ns, .leased_to_ns = world.now_ns};
}

static void took(Call *call) {
    expect_success(call);
    if (json_is_null(call->result)) {
        for (const Item *item = model.items; item < model.items + model.count; item++)
            EXPECT_OF(call, !item->is_queued || may_be_shifted(item) || item->leased_to_ns >= call->sent_ns,
                      "item %td is free", item - model.items);
        return;
    }
    int64_t index = integer_field(call->result, "value");
    EXPECT_OF(call, index < model.count && model.items[index].is_queued, "that item is not in the queue");
    Item *item = &model.items[index];
    EXPECT_OF(call, !item->is_leased || may_be_shifted(item) || item->leased_from_ns <= world.now_ns,
              "that item is leased");
    EXPECT_OF(call, integer_field(call->result, "attempts") == ++item->attempts,
              "the model counts %" PRId64 " attempts", item->attempts);
    item->is_leased = true;
    item->placed_ns = call->sent_ns;
    item->leased_from_ns = call->sent_ns + call->args.a * NS_PER_SECOND;
    item->leased_to_ns = world.now_ns + call->args.a * NS_PER_SECOND;
    (void)snprintf(item->receipt, sizeof item->receipt, "%s",
                   json_string_value(json_object_get(call->result, "receipt")));
}

/* `args.a` says that it is an `ack`, and not a `release`. */
static void ended_lease(Call *call) {
    const char *receipt = json_string_value(json_array_get(json_array_get(call->params, 2), 0));
    for (Item *item = model.items; item < model.items + model.count; item++) {
        if (!item->is_leased || strcmp(item->receipt, receipt) != 0) continue;
        expect_success(call);
        item->is_leased = false;
        item->placed_ns = call->sent_ns;
        item->is_queued = !call->args.a;
        item->leased_to_ns = world.now_ns;
        return;
    }
    expect_error(call, "conflict");
}

static void step(void) {
    const Item *item = &model.items[below((uint64_t)model.count + 1) % ITEMS];
    int lease = between(1, 3);
    bool acknowledges = !one_in(3);
    switch (below(4)) {
    case 0:
        ask_io(put, ARGS(0), "eval", "if(mailed < %d, mail put(mailed); Lobby mailed = mailed + 1); nil",
               ITEMS);
        break;
    case 1: ask(took, ARGS(lease), "send", "['mail', 'take', [%d, 0]]", lease); break;
    default:
        if (item->attempts)
            ask(ended_lease, ARGS(acknowledges), "send", "['mail', '%s', ['%s']]",
                acknowledges ? "ack" : "release", item->receipt);
    }
}

static void audited(Call *call) {
    int size = 0;
    for (int i = 0; i < ITEMS; i++) size += model.items[i].is_queued;
    expect_text(call, "[%d, %" PRId64 "]", size, model.count);
}

static void audit(void) {
    ask_io(audited, ARGS(0), "eval", "list(mail size, mailed)");
}

const Feature queues_feature = {.name = "queues",
                                .weight = 50,
                                MODEL(model),
                                .setup = "mail := Queue clone; mailed := 0",
                                .step = step,
                                .on_stop = on_stop,
                                .audit = audit};
