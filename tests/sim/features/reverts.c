/* `history` and `revert`. Each write gives one cell a new version, which stands in a slot, in a new object in
 * a Map and mostly in an instance. What it replaces becomes garbage. `history` finds the commits to revert.
 */
#include "tests/sim/feature.h"

#include <inttypes.h>

enum { CELLS = 4 };

static struct { int64_t versions[CELLS]; } model;

extern const Feature reverts_feature;

/* A commit that `history` has shown: its number, cell, old version and new version. All zeros for none. */
static Args shown;
static int64_t last_version;

static void written(Call *call) {
    expect_success(call);
    model.versions[call->args.a] = call->args.b;
}

static int64_t version_at(int64_t commit, int64_t cell) {
    return ((const int64_t *)timeline_model_at(&reverts_feature, (uint64_t)commit))[cell];
}

static void listed(Call *call) {
    expect_success(call);
    size_t index;
    json_t *row;
    json_array_foreach(json_object_get(call->result, "rows"), index, row) {
        json_t *change = json_array_get(json_object_get(row, "changes"), 0);
        if (json_object_get(change, "added")) continue;
        Args found = {integer_field(row, "commit"), call->args.a, integer_field(change, "old"),
                      integer_field(change, "value")};
        EXPECT_OF(call,
                  found.c == version_at(found.a - 1, found.b) && found.d == version_at(found.a, found.b),
                  "commit %" PRId64 " did not make that change", found.a);
        if (index == 0 || one_in(4)) shown = found;
    }
    call->shows = 0;
}

static void reverted(Call *call) {
    Args args = call->args;
    if (call_failed_with(call, "gap")) {
        call->shows = 0;
        return;
    }
    if (model.versions[args.b] != args.d) {
        expect_error(call, "conflict");
        return;
    }
    expect_success(call);
    if (json_is_integer(json_object_get(call->result, "commit"))) model.versions[args.b] = args.c;
}

static void audited(Call *call) {
    json_t *cells = json_array();
    for (int i = 0; i < CELLS; i++) {
        json_int_t version = model.versions[i];
        json_array_append_new(cells, json_pack("[IIo]", version, version,
                                               version % 3 ? json_pack("[I]", version) : json_array()));
    }
    expect_result(call, cells);
}

static void audit(void) {
    ask_io(audited, ARGS(0), "eval",
           "list(0, 1, 2, 3) map(i, list(undoSlots getSlot('c' .. i), undoMap at(i) inner first, "
           "UndoRow where(cell == i) map(version)))");
}

static void step(void) {
    int cell = between(0, CELLS - 1);
    if (shown.a && !one_in(3)) {
        ask(reverted, shown, "revert", "[%" PRId64 ", {'dryRun': %s}]", shown.a,
            one_in(5) ? "true" : "false");
        shown = (Args){0};
    } else if (one_in(3)) {
        ask(listed, ARGS(cell), "history", "[['undoSlots', 'c%d'], {'limit': 3, 'slot': null}]", cell);
    } else if (one_in(5)) {
        audit();
    } else {
        last_version += between(1, 3);
        ask_io(written, ARGS(cell, last_version), "eval", "undoWrite(%d, %" PRId64 ")", cell, last_version);
    }
}

static void begin(void) {
    last_version = 0;
}

/* After a recovery or a restore, a number may name another commit. */
static void forget_shown(void) {
    shown = (Args){0};
}

const Feature reverts_feature = {
    .name = "reverts",
    .weight = 25,
    MODEL(model),
    .setup =
        "Class define('UndoRow', slot('cell'); slot('version'); uniqueIndex('cell'));"
        "undoSlots := Object clone; undoMap := SortedMap clone;"
        "undoWrite := method(cell, version, undoSlots setSlot('c' .. cell, version);"
        "  entry := Object clone; entry inner := list(version); undoMap atPut(cell, entry);"
        "  row := UndoRow find(cell := cell);"
        "  if(row and version % 3 == 1, row version = version; return nil);"
        "  if(row, row delete); if(version % 3 > 0, UndoRow make(cell := cell, version := version)); nil);"
        "for(i, 0, 3, undoWrite(i, 0))",
    .begin = begin,
    .step = step,
    .audit = audit,
    .on_start = forget_shown};
