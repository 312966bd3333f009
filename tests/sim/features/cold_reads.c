/* Instances in a Map that has parts, read by path after everything was evicted. With a small cache, the
 * answers come from records. */
#include "tests/sim/feature.h"

enum { KEYS = 40, KEY_PADDING = 100, MOST_STEPS = 4, STEP_ADDS = 1000 };

static struct { int64_t steps, values[KEYS]; } model;

static void got(Call *call) {
    expect_text(call, "%d", (int)(call->args.a + model.values[call->args.a]));
    call->shows = 0;
}

static void was_set(Call *call) {
    expect_success(call);
    model.values[call->args.a] = call->args.b - call->args.a;
}

static void defined(Call *call) {
    if (call->args.a < model.steps) {
        expect_error(call, "exception");
        return;
    }
    expect_success(call);
    for (; model.steps < call->args.a; model.steps++)
        for (int i = 0; i < KEYS; i++) model.values[i] += STEP_ADDS;
    EXPECT_OF(call, integer_at(call->result, 1) == model.values[0], "the model has another value");
}

/* The background pass is quick, so only the definition's own transaction is sure to meet an old instance. */
static void define(void) {
    int last = model.steps < MOST_STEPS ? (int)model.steps + 1 : MOST_STEPS;
    char steps[64 * MOST_STEPS];
    for (int number = 1, at = 0; number <= last; number++)
        at += snprintf(steps + at, sizeof steps - (size_t)at, "; migrate(%d, method(old, n = n + %d))",
                       number, STEP_ADDS);
    ask(defined, ARGS(last), "txn",
        "[[['exec', 'Class define(\\'Cold\\', slot(\\'n\\')%s); nil'], ['get', ['colds', '%0*d'], 'n']]]",
        steps, KEY_PADDING, 0);
}

static void evict(void *context) {
    if (!node.rig.engine->current) collector_collect(node.rig.engine->vm, true);
}

static void step(void) {
    if (one_in(3)) {
        node_await(ask(expect_success, ARGS(0), "sweep", "[]"));
        node_call(evict, NULL);
    }
    if (one_in(6)) define();
    for (int count = between(1, 4); count > 0; count--) {
        int key = between(0, KEYS - 1), value = between(0, 999);
        if (one_in(4))
            ask(was_set, ARGS(key, value), "set", "[['colds', '%0*d'], 'n', %d]", KEY_PADDING, key, value);
        else
            ask(got, ARGS(key), "get", "[['colds', '%0*d'], 'n']", KEY_PADDING, key);
    }
}

static void audited(Call *call) {
    json_t *values = json_array();
    for (int i = 0; i < KEYS; i++) json_array_append_new(values, json_integer(i + model.values[i]));
    expect_result(call, values);
}

static void audit(void) {
    ask_io(audited, ARGS(0), "eval", "colds values map(n)");
}

const Feature cold_reads_feature = {
    .name = "cold_reads",
    .weight = 20,
    MODEL(model),
    .setup = "Class define('Cold', slot('n')); colds := Map clone;"
             "for(i, 0, 39, colds atPut(i asString alignRight(100, '0'), Cold make(n := i)))",
    .step = step,
    .audit = audit};
