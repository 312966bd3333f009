/* Each update of a watch has the value of the commit that it names, and the last one has the value of the
 * last commit. */
#include "tests/sim/feature.h"

#include <inttypes.h>

enum { DIALS = 4, WATCHES = 24 };

/* A watch reads one dial, the sum of all, or how many are odd, by an index. */
enum { READS_SUM = DIALS, READS_ODD, READINGS };

typedef struct {
    int64_t values[DIALS];
} Model;

static Model model;

typedef struct {
    const Call *call;
    uint64_t connection;
    int64_t value;
    bool has_failed, is_ended;
} Watch;

static Watch watches[WATCHES];
static int watch_count;

extern const Feature watches_feature;

static int64_t reading(const Model *dials, int64_t what) {
    int64_t total = 0;
    for (int i = 0; i < DIALS; i++)
        total += what == READS_ODD                ? dials->values[i] % 2
                 : what == READS_SUM || what == i ? dials->values[i]
                                                  : 0;
    return total;
}

static bool is_live(const Watch *watch) {
    return watch->call->was_answered && watch->connection == node_connection(watch->call->client);
}

static void turned(Call *call) {
    expect_success(call);
    model.values[call->args.a] = call->args.b;
}

static void began(Call *call) {
    expect_success(call);
    watches[call->args.b].value = reading(&model, call->args.a);
    EXPECT_OF(call, integer_at(call->result, 1) == watches[call->args.b].value,
              "the model has another value");
}

static void begin_watch(void) {
    int what = between(0, READINGS - 1);
    Args args = ARGS(what, watch_count);
    const Call *call = what == READS_SUM ? ask(began, args, "watch", "[['send', null, 'dialSum']]")
                       : what == READS_ODD
                           ? ask(began, args, "watch", "[['eval', 'Dial where(odd == 1) count']]")
                           : ask(began, args, "watch", "[['get', ['dials', %d], 'value']]", what);
    watches[watch_count++] = (Watch){.call = call, .connection = node_connection(call->client)};
}

static void unwatched(Call *call) {
    expect_success(call);
    call->shows = 0;
}

static void step(void) {
    int dial = between(0, DIALS - 1), value = between(0, 9);
    Watch *watch = &watches[below(WATCHES)];
    if (one_in(6) && watch_count < WATCHES) {
        begin_watch();
    } else if (one_in(6) && watch->call && is_live(watch) && !watch->is_ended) {
        watch->is_ended = true;
        ask_as(watch->call->client, unwatched, ARGS(0), "unwatch", "[%" PRId64 "]",
               integer_at(watch->call->result, 0));
    } else {
        ask_io(turned, ARGS(dial, value), "eval", "d := dials at(%d); d value = %d; %s d odd = %d", dial,
               value, perhaps_slow(), value % 2);
    }
}

static void on_notification(const Client *client, const char *method, json_t *params) {
    for (Watch *watch = watches; watch < watches + watch_count; watch++) {
        const Call *call = watch->call;
        if (call->client != client || !is_live(watch) || integer_at(call->result, 0) != integer_at(params, 0))
            continue;
        watch->has_failed = strcmp(method, "watch_error") == 0;
        if (watch->has_failed) {
            EXPECT_OF(call, error_is_excused(json_array_get(params, 1)) || node.is_stopping,
                      "the watch failed, and no fault explains that");
            continue;
        }
        uint64_t commit = (uint64_t)integer_at(params, 1);
        watch->value = integer_at(params, 2);
        EXPECT_OF(call, node_promise(commit), "an update left before commit %" PRIu64 " was durable", commit);
        EXPECT_OF(call, watch->value == reading(timeline_model_at(&watches_feature, commit), call->args.a),
                  "an update gave %" PRId64 " for commit %" PRIu64, watch->value, commit);
    }
}

static void audited(Call *call) {
    expect_text(call, "[%" PRId64 ", %" PRId64 "]", reading(&model, READS_SUM), reading(&model, READS_ODD));
}

static void audit(void) {
    ask_io(audited, ARGS(0), "eval", "list(dialSum, Dial where(odd == 1) count)");
}

static void finish(void) {
    for (const Watch *watch = watches; watch < watches + watch_count; watch++) {
        if (!is_live(watch) || watch->is_ended || (watch->has_failed && world.is_damaged)) continue;
        EXPECT_OF(watch->call, !watch->has_failed && watch->value == reading(&model, watch->call->args.a),
                  "the watch ends at %s", watch->has_failed ? "an error" : "an old value");
    }
}

const Feature watches_feature = {.name = "watches",
                                 .weight = 50,
                                 MODEL(model),
                                 .setup =
                                     "Class define('Dial', slot('value'); slot('odd'); index('odd'));"
                                     "dials := list; 4 repeat(dials append(Dial make(value := 0, odd := 0)));"
                                     "dialSum := method(dials map(d, d value) sum)",
                                 .step = step,
                                 .audit = audit,
                                 .finish = finish,
                                 .on_notification = on_notification};
