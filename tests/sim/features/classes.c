/* A class with indexes, its queries, and definitions that add steps and indexes. The model runs each step on
 * every row at once, and answers each query by a scan. */
#include "core/heap/heap.h"
#include "tests/sim/feature.h"

#include <inttypes.h>

enum { ROWS = 160, VALUES = 23, STEPS_MAX = 12 };

typedef struct {
    bool exists;
    int16_t k, v;
} Row;

static struct {
    int64_t steps;
    Row rows[ROWS];
} model;

static void made(Call *call) {
    Args args = call->args;
    for (int64_t id = args.a; id < args.a + args.b; id++) {
        if (!model.rows[id].exists) continue;
        expect_error(call, "constraint");
        return;
    }
    expect_success(call);
    for (int64_t id = args.a; id < args.a + args.b; id++)
        model.rows[id] = (Row){true, (int16_t)((args.c + id) % VALUES), (int16_t)(id % 5)};
}

static void updated(Call *call) {
    Row *row = &model.rows[call->args.a];
    if (call->args.d) {
        expect_error(call, "exception");
        return;
    }
    expect_text(call, "%d", row->exists);
    if (row->exists) *row = (Row){true, (int16_t)call->args.c, (int16_t)((row->v + 1) % VALUES)};
}

static void deleted(Call *call) {
    int count = 0;
    for (Row *row = model.rows; row < model.rows + ROWS; row++) {
        if (!row->exists || row->k != call->args.a) continue;
        *row = (Row){0};
        count++;
    }
    expect_text(call, "%d", count);
}

static void renumbered(Call *call) {
    Row *from = &model.rows[call->args.a], *to = &model.rows[call->args.b];
    if (from->exists && to->exists && from != to) {
        expect_error(call, "constraint");
        return;
    }
    expect_text(call, "%d", from->exists);
    if (!from->exists || from == to) return;
    *to = *from;
    *from = (Row){0};
}

/* No index serves this scan. */
#define SUMMARY                                                                                              \
    "Row where(k + 0 >= %d) summarize(by(v), n := count, ids := sum(id), top := max(k)) map(g, list(g "      \
    "at('v'), g at('n'), g at('ids'), g at('top')))"

enum { RAISED_EVERY = 7 };

/* What SUMMARY gives for a k of at least `a`. With `d`, the transaction has raised k by 100 in the rows whose
 * id leaves the remainder `b`. */
static json_t *summary(Args args) {
    json_t *groups = json_array();
    for (int v = 0; v < VALUES; v++) {
        int count = 0, ids = 0, greatest = 0;
        for (int id = 0; id < ROWS; id++) {
            const Row *row = &model.rows[id];
            int k = row->k + (args.d && id % RAISED_EVERY == args.b ? 100 : 0);
            if (!row->exists || row->v != v || k < args.a) continue;
            count++;
            ids += id;
            if (k > greatest) greatest = k;
        }
        if (count > 0) json_array_append_new(groups, json_pack("[iiii]", v, count, ids, greatest));
    }
    return groups;
}

static void summarized(Call *call) {
    expect_result(call, summary(call->args));
}

static void summarize(int least, int raised, bool writes) {
    ask_io(summarized, ARGS(least, raised, 0, writes), "eval",
           "rows := Row where(id %% %d == %d) asList; rows foreach(r, r k = r k + 100);"
           "groups := " SUMMARY "; rows foreach(r, r k = r k - 100); groups",
           RAISED_EVERY, writes ? raised : -1, least);
}

/* The ids of the three rows with the greatest k, and among equals the greatest id. */
static void ranked(Call *call) {
    json_t *ids = json_array();
    for (int place = VALUES * ROWS - 1; place >= 0 && json_array_size(ids) < 3; place--)
        if (model.rows[place % ROWS].exists && model.rows[place % ROWS].k == place / ROWS)
            json_array_append_new(ids, json_integer(place % ROWS));
    expect_result(call, ids);
}

static void defined(Call *call) {
    if (call->args.a < model.steps) {
        expect_error(call, "exception");
        return;
    }
    expect_success(call);
    while (model.steps < call->args.a) {
        model.steps++;
        for (Row *row = model.rows; row < model.rows + ROWS; row++)
            if (row->exists) row->k = (int16_t)((row->k * 3 + model.steps) % VALUES);
    }
    if (call->args.b) expect_result(call, summary(ARGS(0)));
}

static void define(void) {
    static const char *const indexes[] = {"", "index('k');", "index('k'); index('v');", "index('k', 'v');",
                                          "index('v');"};
    int64_t steps = model.steps + (model.steps < STEPS_MAX && !one_in(3));
    char text[STEPS_MAX * 80] = "", *end = text;
    for (int i = 1; i <= steps; i++)
        end += sprintf(end, "; migrate(%d, method(old, k = (old k * 3 + %d) %% %d))", i, i, VALUES);
    /* The background pass is quick, so only the definition's own transaction is sure to meet old rows. */
    bool scans = one_in(3);
    char result[sizeof SUMMARY] = "nil";
    if (scans) (void)sprintf(result, SUMMARY, 0);
    ask_io(defined, ARGS(steps, scans), "exec",
           "Class define('Row', %s slot('id'); slot('k'); slot('v'); uniqueIndex('id') %s); %s",
           indexes[below(COUNT_OF(indexes))], text, result);
}

/* The ids of the rows whose k is from `a` to `b`, and whose v is at least `c`. */
static json_t *scan(Args args) {
    json_t *ids = json_array();
    for (int id = 0; id < ROWS; id++) {
        const Row *row = &model.rows[id];
        if (row->exists && row->k >= args.a && row->k <= args.b && row->v >= args.c)
            json_array_append_new(ids, json_integer(id));
    }
    return ids;
}

static void found(Call *call) {
    expect_result(call, scan(call->args));
}

static void counted(Call *call) {
    expect_text(call, "%zu", json_array_size(scan(call->args)));
}

static void queried(Call *call) {
    expect_success(call);
    json_t *ids = json_array(), *rows = json_object_get(call->result, "rows");
    for (size_t i = 0; i < json_array_size(rows); i++)
        json_array_append(ids, json_object_get(json_array_get(rows, i), "id"));
    EXPECT_OF(call, json_equal(ids, scan(call->args)), "the model has other rows");
}

static void dropped(Call *call) {
    if (call_failed_with(call, "exception") &&
        strstr(json_string_value(json_object_get(call->error, "message")), "is not damaged"))
        return; /* it was still in memory */
    expect_success(call);
    model.rows[call->args.a] = (Row){0};
}

static void evict(void *context) {
    if (!node.rig.engine->current) collector_collect(node.rig.engine->vm, true);
}

/* A row's record cannot be read until the operator has dropped the row. Then it can, as on a follower. */
static void lose_and_drop(int id) {
    node_await_all();
    const Call *call = ask_io(expect_success, ARGS(0), "eval", "rowsWith(%d) map(uniqueId)", id);
    node_await(call);
    if (!call->was_answered || json_array_size(call->result) == 0) return;
    node_await(ask(expect_success, ARGS(0), "sweep", "[]"));
    node_call(evict, NULL);
    world.lost_record = (uint64_t)integer_at(call->result, 0);
    node_await(
        ask_io(dropped, ARGS(id), "eval", "Row dropDamaged(list(%" PRIu64 ")); nil", world.lost_record));
    world.lost_record = 0;
}

static void step(void) {
    int count = between(1, one_in(3) ? 40 : 2), id = between(0, ROWS - count), other = between(0, ROWS - 1);
    int k = between(0, VALUES - 1), high = k + between(0, 8), v = between(0, 4);
    bool fails = one_in(6);
    switch (below(17)) {
    case 0:
    case 1:
    case 2:
        ask_io(made, ARGS(id, count, k), "eval",
               "for(i, %d, %d, Row make(id := i, k := (%d + i) %% %d, v := i %% 5)); nil", id, id + count - 1,
               k, VALUES);
        break;
    case 3:
    case 4:
    case 5:
        ask_io(updated, ARGS(id, 0, k, fails), "eval",
               "rows := rowsWith(%d); rows foreach(r, r k = %d; r v = (r v + 1) %% %d); %s %s rows size", id,
               k, VALUES, perhaps_slow(), fails ? "Exception raise('undo');" : "");
        break;
    case 6: ask_io(deleted, ARGS(k), "eval", "Row where(k == %d) asList map(r, r delete) size", k); break;
    case 7:
        ask_io(renumbered, ARGS(id, other), "eval", "rowsWith(%d) map(r, r id = %d) size", id, other);
        break;
    case 8: define(); break;
    case 9: ask_io(found, ARGS(k, k, 0), "eval", "Row where(k == %d) map(r, r id) sort", k); break;
    case 10:
        ask_io(found, ARGS(k, high, v), "eval",
               "Row where(k >= %d and k <= %d and v >= %d) map(r, r id) sort", k, high, v);
        break;
    case 11: ask_io(counted, ARGS(0, VALUES, v), "eval", "Row where(v >= %d) count", v); break;
    case 12:
        if (has_feature("failures") && one_in(2))
            lose_and_drop(id);
        else
            ask(expect_success, ARGS(0), "classes", "[]");
        break;
    case 13: summarize(k, 0, false); break;
    case 14: summarize(k, id % RAISED_EVERY, true); break;
    case 15:
        ask_io(ranked, ARGS(0), "eval", "Row orderBy(k * 1000 + id) descending limit(3) map(r, r id)");
        break;
    default:
        ask(queried, ARGS(k, high, 0), "query",
            "['Row', {'where': [['k', '>=', %d], ['k', '<=', %d]], 'order': 'id', 'select': ['id']}]", k,
            high);
    }
}

static void audited(Call *call) {
    json_t *rows = json_array();
    for (int id = 0; id < ROWS; id++)
        if (model.rows[id].exists)
            json_array_append_new(rows, json_pack("[iii]", id, model.rows[id].k, model.rows[id].v));
    expect_result(call, rows);
}

static void audit(void) {
    summarize(0, 0, false);
    ask_io(found, ARGS(0, VALUES, 0), "eval", "Row where(k >= 0) map(r, r id) sort");
    ask_io(audited, ARGS(0), "eval", "Row where(id >= 0) orderBy(id) map(r, list(r id, r k, r v))");
    ask_io(counted, ARGS(0, VALUES, 1), "eval", "Row where(v >= 1) count");
}

static void has_caught_up(Call *call) {
    call->shows = 0;
    EXPECT_OF(call,
              world.is_damaged || (integer_field(call->result, "migration_pending") == 0 &&
                                   integer_field(call->result, "migration_failed") == 0 &&
                                   integer_field(call->result, "index_pending") == 0),
              "the background pass has not finished");
}

static void finish(void) {
    node_idle(2);
    node_await(ask(has_caught_up, ARGS(0), "stats", "[]"));
}

const Feature classes_feature = {
    .name = "classes",
    .weight = 70,
    MODEL(model),
    .setup = "Class define('Row', slot('id'); slot('k'); slot('v'); uniqueIndex('id'); index('k'));"
             "rowsWith := method(wanted, Row where(id == wanted) asList)",
    .step = step,
    .audit = audit,
    .finish = finish};
