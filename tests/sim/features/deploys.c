/* Definitions that are tried on the instances first. One that makes a slot required, or an index unique,
 * counts only if the model's rows allow it. A step copies a global, and must get the value of the deploy's
 * moment. */
#include "tests/sim/feature.h"

enum { BILLS = 40, CODES = 300, NO_CODE = -1, STEPS_MAX = 8 };
enum { IS_REQUIRED = 1, IS_UNIQUE = 2, RULES_MAX = 3 };

static struct {
    int64_t rules, steps, tariff, price, writes;
    int16_t codes[BILLS];
} model;

static bool rows_allow(int64_t rules) {
    for (int bill = 0; bill < BILLS; bill++) {
        if (model.codes[bill] == NO_CODE && (rules & IS_REQUIRED)) return false;
        for (int other = 0; other < bill && model.codes[bill] != NO_CODE && (rules & IS_UNIQUE); other++)
            if (model.codes[other] == model.codes[bill]) return false;
    }
    return true;
}

static void coded(Call *call) {
    int16_t *code = &model.codes[call->args.a], before = *code;
    *code = (int16_t)call->args.b;
    if (!rows_allow(model.rules)) {
        *code = before;
        expect_error(call, "constraint");
        return;
    }
    expect_success(call);
    model.writes++;
}

static void defined(Call *call) {
    Args args = call->args;
    if (args.b < model.steps) {
        /* A reader may have found a fault before the class moved on. */
        EXPECT_OF(call, !call->result, "a definition with an older step has counted");
        return;
    }
    /* The refusal may be for a row that has been mended since the reader's snapshot. */
    if (!rows_allow(args.a) || (!call->result && args.c != model.writes)) {
        expect_error(call, "constraint");
        return;
    }
    expect_success(call);
    if (args.b > model.steps) model.price = model.tariff;
    model.rules = args.a;
    model.steps = args.b;
}

static void define(void) {
    int rules = between(0, RULES_MAX), steps = (int)model.steps + (model.steps < STEPS_MAX && one_in(2));
    char text[STEPS_MAX * 90] = "", *end = text;
    for (int i = 1; i <= steps; i++)
        end +=
            sprintf(end, "; migrate(%d, method(old, %d repeat(System spin); price = tariff))", i, i % 2 * 7);
    ask_io(defined, ARGS(rules, steps, model.writes), "exec",
           "Class define('Bill', slot('price'); slot('code') %s %s %s); nil",
           rules & IS_REQUIRED ? "required" : "", rules & IS_UNIQUE ? "; uniqueIndex('code')" : "", text);
}

static void repriced(Call *call) {
    expect_success(call);
    model.tariff = call->args.a;
}

static void audited(Call *call) {
    json_t *rows = json_array();
    for (int bill = 0; bill < BILLS; bill++)
        json_array_append_new(rows, json_pack("[iI]", model.codes[bill], (json_int_t)model.price));
    expect_result(call, rows);
}

static void audit(void) {
    ask_io(audited, ARGS(0), "eval", "bills map(b, list(b code ifNilEval(%d), b price))", NO_CODE);
}

static void step(void) {
    int bill = between(0, 3), value = between(0, CODES);
    switch (below(8)) {
    case 0: ask_io(coded, ARGS(bill, NO_CODE), "eval", "bills at(%d) code = nil", bill); break;
    case 1:
    case 2:
    case 3: ask_io(coded, ARGS(bill, value), "eval", "bills at(%d) code = %d", bill, value); break;
    case 4: audit(); break;
    case 5: ask_io(repriced, ARGS(value), "exec", "tariff = %d", value); break;
    default:
        define();
        if (one_in(2)) ask_io(repriced, ARGS(value), "exec", "tariff = %d", value);
    }
}

static void begin(void) {
    for (int bill = 0; bill < BILLS; bill++) model.codes[bill] = (int16_t)bill;
}

const Feature deploys_feature = {
    .name = "deploys",
    .weight = 25,
    MODEL(model),
    .setup = "Class define('Bill', slot('price'); slot('code')); tariff := 0;"
             "bills := list; 40 repeat(i, bills append(Bill make(code := i, price := 0)))",
    .begin = begin,
    .step = step,
    .audit = audit};
