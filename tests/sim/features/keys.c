/* A `txn` with a key takes effect once, however often it is sent, until the key expires. */
#include "tests/sim/feature.h"

#include <inttypes.h>

enum { KEYS = 48 };

typedef struct {
    int64_t result; /* 0 until it is used */
    int64_t used_ns;
} Key;

static struct {
    int64_t count;
    Key keys[KEYS];
} model;

static int newest;

static bool may_have_expired(const Key *key) {
    return world.now_ns - key->used_ns >= (int64_t)(node.options.key_retention_seconds - 1) * NS_PER_SECOND;
}

static void counted(Call *call) {
    Key *key = &model.keys[call->args.a];
    if (key->result && (!may_have_expired(key) || integer_at(call->result, 0) == key->result)) {
        expect_text(call, "[%" PRId64 "]", key->result);
        return;
    }
    *key = (Key){++model.count, call->sent_ns};
    expect_text(call, "[%" PRId64 "]", model.count);
}

static void step(void) {
    if (one_in(3) && newest < KEYS - 1) newest++;
    int key = between(one_in(2) && newest > 2 ? newest - 2 : 0, newest);
    ask(counted, ARGS(key), "txn", "[[['eval', 'Lobby keyed = keyed + 1']], {'key': 'count-%d'}]", key);
}

static void audited(Call *call) {
    expect_text(call, "%" PRId64, model.count);
}

static void audit(void) {
    ask_io(audited, ARGS(0), "eval", "keyed");
}

const Feature keys_feature = {
    .name = "keys", .weight = 40, MODEL(model), .setup = "keyed := 0", .step = step, .audit = audit};
