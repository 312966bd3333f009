/* A Queue with delays, a backoff and a limit of attempts. No item comes early or too often, and until it is
 * acknowledged each is in the queue or among its dead letters, once. */
#include "tests/sim/feature.h"

#include <inttypes.h>

enum { ITEMS = 12, ATTEMPTS = 2, RECEIPT_SIZE = 24 };

typedef struct {
    int64_t attempts;
    int64_t placed_ns;              /* when it last got a time */
    int64_t earliest_ns, latest_ns; /* it is due between these two: to be taken or, at the last, to die */
    bool is_kept, is_leased;
    const char *error; /* of its last failed attempt, or NULL */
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

/* A start takes the downtime from the wall clock, so a wrong one can shift an item's time. */
static bool may_be_shifted(const Item *item) {
    return world.was_wall_set && item->placed_ns <= last_stop_ns;
}

static bool may_be_due(const Item *item) {
    return may_be_shifted(item) || item->earliest_ns <= world.now_ns;
}

static void make_due_in(Item *item, const Call *call, int64_t seconds) {
    item->placed_ns = call->sent_ns;
    item->earliest_ns = call->sent_ns + seconds * NS_PER_SECOND;
    item->latest_ns = world.now_ns + seconds * NS_PER_SECOND;
}

static int64_t backoff_seconds(const Item *item) {
    return item->attempts < ATTEMPTS ? (int64_t)1 << item->attempts >> 1 : 0;
}

static Item *item_in(Call *call) {
    int64_t index = integer_field(call->result, "value");
    EXPECT_OF(call, index < model.count && model.items[index].is_kept, "that item is in neither queue");
    Item *item = &model.items[index];
    EXPECT_OF(call, may_be_due(item), "that item has come too early");
    const char *error = json_string_value(json_object_get(call->result, "error"));
    if (item->is_leased) item->error = "its lease ran out";
    const char *expected = item->error ? item->error : "";
    EXPECT_OF(call, strcmp(error ? error : "", expected) == 0, "its error should be '%s'", expected);
    return item;
}

static void put(Call *call) {
    expect_success(call);
    if (model.count == ITEMS) return;
    Item *item = &model.items[model.count++];
    *item = (Item){.is_kept = true};
    make_due_in(item, call, call->args.a);
}

static void took(Call *call) {
    expect_success(call);
    if (json_is_null(call->result)) {
        for (const Item *item = model.items; item < model.items + model.count; item++)
            EXPECT_OF(call,
                      !item->is_kept || item->attempts == ATTEMPTS || may_be_shifted(item) ||
                          item->latest_ns >= call->sent_ns,
                      "item %td is free", item - model.items);
        return;
    }
    Item *item = item_in(call);
    EXPECT_OF(call, item->attempts < ATTEMPTS, "that item has had its attempts");
    EXPECT_OF(call, integer_field(call->result, "attempts") == ++item->attempts,
              "the model counts %" PRId64 " attempts", item->attempts);
    item->is_leased = true;
    make_due_in(item, call, call->args.a + backoff_seconds(item));
    (void)snprintf(item->receipt, sizeof item->receipt, "%s",
                   json_string_value(json_object_get(call->result, "receipt")));
}

/* `args.a` says that it is an `ack`, and not a `fail`. */
static void ended_lease(Call *call) {
    const char *receipt = json_string_value(json_array_get(json_array_get(call->params, 2), 0));
    for (Item *item = model.items; item < model.items + model.count; item++) {
        if (!item->is_leased || strcmp(item->receipt, receipt) != 0) continue;
        if (call->error && item->attempts == ATTEMPTS && may_be_due(item)) break; /* the timer came first */
        expect_success(call);
        item->is_leased = false;
        item->is_kept = !call->args.a;
        item->error = "down";
        make_due_in(item, call, backoff_seconds(item));
        return;
    }
    expect_error(call, "conflict");
}

static void put_back(Call *call) {
    expect_success(call);
    if (json_is_null(call->result)) return;
    Item *item = item_in(call);
    EXPECT_OF(call, item->attempts == ATTEMPTS, "that item had attempts left");
    *item = (Item){.is_kept = true, .error = item->error};
    make_due_in(item, call, 0);
}

static void step(void) {
    const Item *item = &model.items[below((uint64_t)model.count + 1) % ITEMS];
    int seconds = between(1, 2);
    switch (below(8)) {
    case 0:
        ask_io(put, ARGS(seconds - 1), "eval",
               "if(retried < %d, flaky put(retried, %d); Lobby retried = retried + 1); nil", ITEMS,
               seconds - 1);
        break;
    case 1:
        ask_io(put_back, ARGS(0), "eval",
               "letter := flaky deadLetters take(9); if(letter, flaky deadLetters putBack(letter "
               "at('receipt'))); letter");
        break;
    case 2:
    case 3:
    case 4: ask(took, ARGS(seconds), "send", "['flaky', 'take', [%d]]", seconds); break;
    default:
        if (!item->attempts) break;
        if (one_in(6))
            ask(ended_lease, ARGS(true), "send", "['flaky', 'ack', ['%s']]", item->receipt);
        else
            ask(ended_lease, ARGS(false), "send", "['flaky', 'fail', ['%s', 'down']]", item->receipt);
    }
}

static void audited(Call *call) {
    json_t *kept = json_array();
    for (int i = 0; i < ITEMS; i++)
        if (model.items[i].is_kept) json_array_append_new(kept, json_integer(i));
    expect_result(call, kept);
}

static void audit(void) {
    ask_io(audited, ARGS(0), "eval",
           "flaky peek(99) appendSeq(flaky deadLetters peek(99)) map(at('value')) sort");
}

const Feature retries_feature = {.name = "retries",
                                 .weight = 40,
                                 MODEL(model),
                                 .setup =
                                     "flaky := Queue clone setMaxAttempts(2) setBackoff(1); retried := 0",
                                 .step = step,
                                 .on_stop = on_stop,
                                 .audit = audit};
