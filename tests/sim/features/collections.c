/* A List and a SortedMap that are large enough to be stored in parts. */
#include "tests/sim/feature.h"

#include <inttypes.h>

enum { ITEMS_MAX = 2400, RUN_MAX = 700, ENTRIES = 400 };

static struct {
    int32_t size, items[ITEMS_MAX];
    int32_t entries[ENTRIES]; /* 0 for a key that is absent */
} model;

/* Each change is Io that gives the collection's size. `args.d` says that the script raises afterwards. */
static bool was_undone(Call *call) {
    if (call->args.d) expect_error(call, "exception");
    return call->args.d;
}

static void splice(int64_t at, int64_t removed, int64_t added) {
    memmove(model.items + at + added, model.items + at + removed,
            (size_t)(model.size - at - removed) * sizeof(int32_t));
    model.size += (int32_t)(added - removed);
}

static void inserted(Call *call) {
    if (was_undone(call)) return;
    Args args = call->args;
    int64_t at = args.a % (model.size + 1), count = model.size + args.b <= ITEMS_MAX ? args.b : 0;
    splice(at, 0, count);
    for (int64_t i = 0; i < count; i++) model.items[at + i] = (int32_t)(args.c + i);
    expect_text(call, "%d", model.size);
}

static void removed(Call *call) {
    if (was_undone(call)) return;
    int64_t at = call->args.a % (model.size + 1);
    splice(at, call->args.b < model.size - at ? call->args.b : model.size - at, 0);
    expect_text(call, "%d", model.size);
}

static void replaced(Call *call) {
    if (was_undone(call)) return;
    if (model.size > 0) model.items[call->args.a % model.size] = (int32_t)call->args.c;
    expect_text(call, "%d", model.size);
}

static int by_value(const void *left, const void *right) {
    return *(const int32_t *)left - *(const int32_t *)right;
}

static void sorted(Call *call) {
    if (was_undone(call)) return;
    qsort(model.items, (size_t)model.size, sizeof(int32_t), by_value);
    expect_text(call, "%d", model.size);
}

static void got_item(Call *call) {
    if (call->args.a < model.size)
        expect_text(call, "%d", model.items[call->args.a]);
    else
        expect_error(call, "not_found");
    call->shows = 0;
}

static void put_entries(Call *call) {
    if (was_undone(call)) return;
    for (int64_t i = 0; i < call->args.b; i++)
        model.entries[(call->args.a + i) % ENTRIES] = (int32_t)call->args.c;
    int size = 0;
    for (int i = 0; i < ENTRIES; i++) size += model.entries[i] != 0;
    expect_text(call, "%d", size);
}

static void got_entry(Call *call) {
    expect_text(call, "%d", model.entries[call->args.a]);
}

static void step(void) {
    int at = between(0, 1 << 20), count = between(1, one_in(3) ? RUN_MAX : 3),
        value = between(100000, 999999);
    bool fails = one_in(8);
    char end[160];
    (void)snprintf(end, sizeof end, "%s %s", perhaps_slow(), fails ? "Exception raise('undo');" : "");
    Args args = {at, count, value, fails};
    switch (below(12)) {
    case 0:
    case 1:
    case 2:
        ask_io(inserted, args, "eval",
               "at := %d %% (long size + 1); if(long size + %d <= %d, for(i, 0, %d, long atInsert(at + i, %d "
               "+ i))); %s long size",
               at, count, ITEMS_MAX, count - 1, value, end);
        break;
    case 3:
    case 4:
        ask_io(removed, args, "eval",
               "at := %d %% (long size + 1); %d repeat(if(at < long size, long removeAt(at))); %s long size",
               at, count, end);
        break;
    case 5:
        ask_io(replaced, args, "eval", "if(long size > 0, long atPut(%d %% long size, %d)); %s long size", at,
               value, end);
        break;
    case 6:
        if (one_in(4)) ask_io(sorted, args, "eval", "long sortInPlace; %s long size", end);
        break;
    case 7: ask(got_item, ARGS(at % ITEMS_MAX), "get", "['long', %d]", at % ITEMS_MAX); break;
    case 8:
    case 9:
        args.b = count / 4 + 1;
        ask_io(put_entries, args, "eval", "for(i, 0, %d, wide atPut(wideKey(%d + i), %d)); %s wide size",
               count / 4, at, value, end);
        break;
    case 10:
        args = (Args){at, count / 4 + 1, 0, fails};
        ask_io(put_entries, args, "eval", "for(i, 0, %d, wide removeAt(wideKey(%d + i))); %s wide size",
               count / 4, at, end);
        break;
    default: ask_io(got_entry, ARGS(at % ENTRIES), "eval", "wide at(wideKey(%d), 0)", at);
    }
}

static void audited(Call *call) {
    json_t *items = json_array(), *values = json_array();
    for (int i = 0; i < model.size; i++) json_array_append_new(items, json_integer(model.items[i]));
    for (int i = 0; i < ENTRIES; i++)
        if (model.entries[i]) json_array_append_new(values, json_integer(model.entries[i]));
    expect_result(call, json_pack("[oo]", items, values));
}

static void audit(void) {
    ask_io(audited, ARGS(0), "eval", "list(long, wide values)");
}

/* Some keys are too long to lie in a node. */
const Feature collections_feature = {
    .name = "collections",
    .weight = 40,
    MODEL(model),
    .setup =
        "long := list; wide := SortedMap clone;"
        "wideKey := method(n, n = n % 400; (1000 + n) asString .. 'k' repeated(if(n % 50 == 0, 700, 30)))",
    .step = step,
    .audit = audit};
