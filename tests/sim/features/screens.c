/* Sales and their items, asked for as a screen does: alternatives, a path, mixed directions, an offset, a
 * total, nested rows, and a search that tolerates errors. Definitions change the indexes, and add steps that
 * rewrite `day`. */
#include "tests/sim/feature.h"

#include <stdlib.h>

enum { SALES = 16, ITEMS = 24, ORGS = 3, DAYS = 6, STEPS_MAX = 8, PAGE = 4, NO_SALE = -1 };

typedef struct {
    bool exists;
    int8_t org, day, label;
} Sale;

typedef struct {
    int64_t steps;
    Sale sales[SALES];
    int8_t owners[ITEMS]; /* for each item, its sale */
} Model;

static Model model;

/* `share` raises on day 0. */
#define SALE_SLOTS                                                                                           \
    "slot('id'); slot('org'); slot('day'); slot('label'); uniqueIndex('id');"                                \
    "slot('items') inverse('SaleItem', 'sale');"                                                             \
    "slot('share') virtual(method(if(day == 0, Exception raise('no day')); 60 / day))"

static const char *const labels[] = {"nil", "'Müller'", "'MULLED wine'", "'Straße 7'", "7"};

/* What is searched for, and a bit for each label that mentions it. */
static const struct {
    const char *text;
    unsigned labels;
} searches[] = {{"", 0xe}, {"mull", 0x6}, {"ÜLLER", 0x2}, {"strasse", 0x8}, {"7", 0x8}};

#define BY_PATH "SaleItem where(sale org == %d or sale day == %d) map(id)"

static json_t *items_by_path(int64_t org, int64_t day) {
    json_t *ids = json_array();
    for (int item = 0; item < ITEMS; item++) {
        const Sale *sale = model.owners[item] == NO_SALE ? NULL : &model.sales[model.owners[item]];
        if (sale && (sale->org == org || sale->day == day)) json_array_append_new(ids, json_integer(item));
    }
    return ids;
}

/* ---- Writes ---- */

static void upserted(Call *call) {
    expect_success(call);
    model.sales[call->args.a] =
        (Sale){true, (int8_t)call->args.b, (int8_t)call->args.c, (int8_t)call->args.d};
}

static void moved(Call *call) {
    expect_success(call);
    model.owners[call->args.a] = (int8_t)(model.sales[call->args.b].exists ? call->args.b : NO_SALE);
}

static void deleted(Call *call) {
    expect_success(call);
    model.sales[call->args.a].exists = false;
    for (int item = 0; item < ITEMS; item++)
        if (model.owners[item] == call->args.a) model.owners[item] = NO_SALE;
}

static void defined(Call *call) {
    if (call->args.a < model.steps) {
        EXPECT_OF(call, !call->result, "a definition with an older step has counted");
        return;
    }
    for (; model.steps < call->args.a; model.steps++)
        for (Sale *sale = model.sales; sale < model.sales + SALES; sale++)
            sale->day = (int8_t)((sale->day + 1) % DAYS);
    expect_result(call, items_by_path(call->args.b, call->args.c));
}

/* The background pass is quick, so only the definition's own transaction is sure to meet old rows. */
static void define(int org, int day) {
    static const char *const indexes[] = {"", "; index('org', 'day', 'id')", "; index('org'); index('day')",
                                          "; index('org', 'day'); index('day')"};
    int steps = (int)model.steps + (model.steps < STEPS_MAX && one_in(2));
    char text[STEPS_MAX * 100] = "", *end = text;
    for (int i = 1; i <= steps; i++)
        end += sprintf(end, "; migrate(%d, method(old, day = (old day + 1) %% %d))", i, DAYS);
    ask_io(defined, ARGS(steps, org, day), "exec", "Class define('Sale', " SALE_SLOTS " %s %s);" BY_PATH,
           indexes[between(0, 3)], text, org, day);
}

/* ---- Reads ---- */

/* By organization, then the latest day first, then by id. */
static int compare_sales(const void *left, const void *right) {
    int a = *(const int *)left, b = *(const int *)right;
    const Sale *first = &model.sales[a], *second = &model.sales[b];
    if (first->org != second->org) return first->org - second->org;
    return first->day != second->day ? second->day - first->day : a - b;
}

static json_t *ids_of(const json_t *rows) {
    json_t *ids = json_array();
    for (size_t i = 0; i < json_array_size(rows); i++)
        json_array_append(ids, json_object_get(json_array_get(rows, i), "id"));
    return ids;
}

static void expect_items(const Call *call, const json_t *rows, int sale) {
    json_t *found = ids_of(rows), *expected = json_array();
    for (int item = 0; item < ITEMS; item++)
        if (model.owners[item] == sale) json_array_append_new(expected, json_integer(item));
    EXPECT_OF(call, json_equal(found, expected), "sale %d has other items than the model's", sale);
    json_decref(found);
    json_decref(expected);
}

/* The args are an organization, a day and the offset. A sale matches by that organization or an earlier day.
 */
static void shown(Call *call) {
    expect_success(call);
    int matches[SALES], count = 0, offset = (int)call->args.c;
    for (int id = 0; id < SALES; id++) {
        const Sale *sale = &model.sales[id];
        if (sale->exists && (sale->org == call->args.a || sale->day < call->args.b)) matches[count++] = id;
    }
    qsort(matches, (size_t)count, sizeof *matches, compare_sales);
    EXPECT_OF(call, integer_field(call->result, "total") == count, "the total should be %d", count);
    const json_t *rows = json_object_get(call->result, "rows");
    size_t at = 0;
    for (int place = offset; place < count && place < offset + PAGE; place++, at++) {
        const json_t *row = json_array_get(rows, at);
        EXPECT_OF(call, row && integer_field(row, "id") == matches[place], "row %zu should be sale %d", at,
                  matches[place]);
        expect_items(call, json_object_get(row, "items"), matches[place]);
    }
    EXPECT_OF(call, json_array_size(rows) == at, "the page should have %zu rows", at);
}

static void show(int org, int day, int offset) {
    ask(shown, ARGS(org, day, offset), "query",
        "['Sale', {'where': [{'any': [['org', '==', %d], ['day', '<', %d]]}], 'order': ['org', '-day', 'id'],"
        " 'offset': %d, 'limit': %d, 'total': true, 'select': ['id', {'items': ['id']}]}]",
        org, day, offset, PAGE);
}

static const char *error_at(const json_t *row, const char *slot) {
    return json_string_value(json_object_get(json_object_get(row, "@errors"), slot));
}

/* Whether the row names the slot as one that could not be read, which only a fault explains. */
static bool is_unread(const Call *call, const json_t *row, const char *slot) {
    const char *error = error_at(row, slot);
    EXPECT_OF(call, !error || node_has_met_faults() || world.is_damaged, "no fault explains '%s'", error);
    return error != NULL;
}

static void expect_slot(const Call *call, const json_t *row, const char *slot, int value) {
    const json_t *given = json_object_get(row, slot);
    EXPECT_OF(call, is_unread(call, row, slot) ? !given : given && json_number_value(given) == value,
              "'%s' should be %d", slot, value);
}

static void expect_tolerant_row(const Call *call, const json_t *row, int id) {
    const Sale *sale = &model.sales[id];
    expect_slot(call, row, "id", id);
    expect_slot(call, row, "org", sale->org);
    if (sale->day > 0)
        expect_slot(call, row, "share", 60 / sale->day);
    else
        EXPECT_OF(call, error_at(row, "share") && !json_object_get(row, "share"), "'share' should raise");
    if (is_unread(call, row, "items")) return;
    const json_t *items = json_object_get(row, "items");
    size_t at = 0;
    for (int item = 0; item < ITEMS; item++)
        if (model.owners[item] == id) expect_slot(call, json_array_get(items, at++), "id", item);
    EXPECT_OF(call, json_array_size(items) == at, "sale %d should have %zu items", id, at);
}

static void searched(Call *call) {
    expect_success(call);
    const json_t *rows = json_object_get(call->result, "rows");
    size_t at = 0;
    for (int id = 0; id < SALES; id++)
        if (model.sales[id].exists && searches[call->args.a].labels >> model.sales[id].label & 1)
            expect_tolerant_row(call, json_array_get(rows, at++), id);
    EXPECT_OF(call, json_array_size(rows) == at, "the page should have %zu rows", at);
}

static void search(int which) {
    ask(searched, ARGS(which), "query",
        "['Sale', {'where': [['label', 'mentions', '%s']], 'order': 'id', 'tolerant': true,"
        " 'select': ['id', 'share', {'items': ['id']}, 'org']}]",
        searches[which].text);
}

static void followed(Call *call) {
    expect_result(call, items_by_path(call->args.a, call->args.b));
}

static void audit(void) {
    for (int offset = 0; offset < SALES; offset += PAGE) show(0, DAYS, offset);
    search(0);
}

static void step(void) {
    int sale = between(0, SALES - 1), item = between(0, ITEMS - 1), org = between(0, ORGS - 1),
        day = between(0, DAYS - 1), label = item % (int)COUNT_OF(labels);
    switch (below(14)) {
    case 0: define(org, day); break;
    case 1:
        ask_io(deleted, ARGS(sale), "eval", "b := Sale find(id := %d); if(b, b delete); nil", sale);
        break;
    case 2:
    case 3:
        ask_io(moved, ARGS(item, sale), "eval", "SaleItem find(id := %d) sale = Sale find(id := %d); nil",
               item, sale);
        break;
    case 4:
    case 5:
    case 6:
        ask_io(upserted, ARGS(sale, org, day, label), "eval",
               "Sale upsert(id := %d, org := %d, day := %d, label := %s); %s nil", sale, org, day,
               labels[label], perhaps_slow());
        break;
    case 7:
    case 8: ask_io(followed, ARGS(org, day), "eval", "%s" BY_PATH, perhaps_slow(), org, day); break;
    case 9:
    case 10: search(item % (int)COUNT_OF(searches)); break;
    default: show(org, day, between(0, 2 * PAGE));
    }
}

static void begin(void) {
    for (int id = 0; id < SALES; id++)
        model.sales[id] = (Sale){true, (int8_t)(id % ORGS), (int8_t)(id % 5), 1};
    for (int item = 0; item < ITEMS; item++) model.owners[item] = (int8_t)(item % SALES);
}

const Feature screens_feature = {
    .name = "screens",
    .weight = 25,
    MODEL(model),
    .setup = "Class define('Sale', " SALE_SLOTS "; index('org', 'day', 'id'));"
             "Class define('SaleItem', slot('id'); slot('sale') references('Sale') onDelete('nil');"
             "  uniqueIndex('id'));"
             "16 repeat(i, Sale make(id := i, org := i % 3, day := i % 5, label := 'Müller'));"
             "24 repeat(i, SaleItem make(id := i, sale := Sale find(id := i % 16)))",
    .begin = begin,
    .step = step,
    .audit = audit};
