/* Cancels, connections that close, evictions, and the requests that are about the server itself. */
#include "core/heap/check.h"
#include "core/heap/heap.h"
#include "tests/sim/feature.h"

static void evict_all(void *context) {
    Engine *engine = node.rig.engine;
    if (engine->current) return;
    Error error;
    disarm_faults(); /* the checker needs memory of its own */
    EXPECT(!heap_check(engine->vm, &error), "%s", error.message);
    collector_collect(engine->vm, true);
}

static void step(void) {
    static const char *const requests[][2] = {{"ping", "[]"},
                                              {"stats", "[]"},
                                              {"slowlog", "[]"},
                                              {"help", "['get']"},
                                              {"complete", "[null, 'acc']"},
                                              {"sweep", "[]"},
                                              {"sweep", "[]"},
                                              {"sweep", "[]"}};
    const char *const *request = requests[below(COUNT_OF(requests))];
    switch (below(8)) {
    case 0:
    case 1: calls_cancel_one(); break;
    case 2: node_reconnect(&node.rig.clients[below(RIG_CLIENTS)]); break;
    case 3:
    case 4: node_call(evict_all, NULL); break;
    default: ask(expect_success, ARGS(0), request[0], "%s", request[1]);
    }
}

const Feature sessions_feature = {.name = "sessions", .weight = 40, .step = step};
