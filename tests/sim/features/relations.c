/* Folders that refer to each other, in trees and circles. Definitions make `parent` a reference of each kind,
 * or a plain slot again, and add steps that swap it with the plain slot `spare`. */
#include "tests/sim/feature.h"

#include <inttypes.h>

enum { FOLDERS = 24, STEPS_MAX = 8, NO_FOLDER = -1, DELETED_FOLDER = -2 };
typedef enum { PLAIN, RESTRICT, CASCADE, CLEAR, RULE_COUNT } Rule;

typedef struct {
    bool exists;
    int8_t parent, spare;
} Folder;

typedef struct {
    int64_t rule, steps, writes;
    int64_t just_made; /* the folder that the last change made, or NO_FOLDER */
    Folder folders[FOLDERS];
} Model;

static Model model;

extern const Feature relations_feature;

/* The commit that made a folder, and that folder. All zeros for none. */
static Args making;

static void note_write(void) {
    model.writes++;
    model.just_made = NO_FOLDER;
}

static int8_t found(int64_t id) {
    return (int8_t)(id != NO_FOLDER && model.folders[id].exists ? id : NO_FOLDER);
}

/* Giving a slot the value that it has is no write, and so a reader may answer it. */
static void write_folder(int64_t id, Folder folder) {
    if (memcmp(&model.folders[id], &folder, sizeof folder) != 0) note_write();
    model.folders[id] = folder;
}

static void upserted(Call *call) {
    Args args = call->args;
    bool is_new = !model.folders[args.a].exists;
    expect_success(call);
    write_folder(args.a, (Folder){true, found(args.b), found(args.c)});
    if (is_new) model.just_made = args.a;
}

/* Gives how many folders go, or -1 if a reference forbids it. */
static int delete_folder(int64_t id, Rule rule) {
    bool goes[FOLDERS] = {0};
    int count = goes[id] = model.folders[id].exists;
    for (int round = 0; round < FOLDERS; round++)
        for (int i = 0; i < FOLDERS; i++) {
            const Folder *folder = &model.folders[i];
            if (!folder->exists || goes[i] || folder->parent < 0 || !goes[folder->parent]) continue;
            if (rule == RESTRICT) return -1;
            count += goes[i] = rule == CASCADE;
        }
    for (Folder *folder = model.folders; folder < model.folders + FOLDERS; folder++) {
        if (folder->parent >= 0 && goes[folder->parent])
            folder->parent = rule == CLEAR ? NO_FOLDER : DELETED_FOLDER;
        if (folder->spare >= 0 && goes[folder->spare]) folder->spare = DELETED_FOLDER;
        folder->exists &= !goes[folder - model.folders];
    }
    if (count > 0) note_write();
    return count;
}

static void deleted(Call *call) {
    Model before = model;
    int count = delete_folder(call->args.a, (Rule)model.rule);
    if (count < 0 || call->args.b) {
        model = before;
        expect_error(call, count < 0 ? "constraint" : "exception");
    } else {
        expect_text(call, "%d", count);
    }
}

static void copied(Call *call) {
    Folder *folder = &model.folders[call->args.a];
    if (folder->exists && folder->spare == DELETED_FOLDER && model.rule != PLAIN) {
        expect_error(call, "constraint");
        return;
    }
    expect_success(call);
    write_folder(call->args.a, (Folder){folder->exists, folder->spare, folder->spare});
}

/* False if a reference would dangle. */
static bool adopt_definition(Rule rule, int64_t steps) {
    bool is_sound = true;
    for (Folder *folder = model.folders; folder < model.folders + FOLDERS; folder++) {
        if (steps > model.steps) *folder = (Folder){folder->exists, folder->spare, folder->parent};
        is_sound &= !folder->exists || folder->parent != DELETED_FOLDER || rule == PLAIN;
    }
    /* The same definition again writes nothing, and so a reader may answer it. */
    if (rule != model.rule || steps != model.steps) note_write();
    model.rule = rule;
    model.steps = steps;
    return is_sound;
}

static void defined(Call *call) {
    Args args = call->args;
    Model before = model;
    /* A refusal may be for a state that a reader has tried, and that has passed since. */
    if (args.b < model.steps || args.b > model.steps + 1 || (!call->result && args.c != model.writes)) {
        EXPECT_OF(call, !call->result || args.b > model.steps, "a definition with an older step has counted");
        return;
    }
    if (adopt_definition((Rule)args.a, args.b) &&
        (args.d == NO_FOLDER || delete_folder(args.d, (Rule)args.a) >= 0)) {
        expect_success(call);
    } else {
        model = before;
        expect_error(call, "constraint");
    }
}

static Call *define(int rule, int steps, int doomed) {
    static const char *const options[] = {"", "references('Folder')",
                                          "references('Folder') onDelete('cascade')",
                                          "references('Folder') onDelete('nil')"};
    /* About 3 ms for each row, so that the trial is too long for the loop. */
    int spins = world.look_ns < 64000 ? 10 : (int)(60 * NS_PER_MS / world.look_ns);
    char text[(STEPS_MAX + 1) * 110] = "", *end = text;
    for (int i = 1; i <= steps; i++)
        end += sprintf(
            end, "; migrate(%d, method(old, %d repeat(System spin); parent = old spare; spare = old parent))",
            i, i % 2 ? spins : 0);
    /* The background pass is quick, so only the definition's own transaction is sure to meet old rows. It
     * must not delete the very row for which the definition would be refused. */
    return ask_io(defined, ARGS(rule, steps, model.writes, doomed), "exec",
                  "if(%d >= 0, requireSoundFolders(%d));"
                  "Class define('Folder', slot('id'); slot('parent') %s; slot('spare'); uniqueIndex('id');"
                  "  slot('children') inverse('Folder', 'parent') %s); if(%d >= 0, deleteFolder(%d)); nil",
                  doomed, steps, options[rule], text, doomed, doomed);
}

static void define_at_random(void) {
    int rule = between(0, RULE_COUNT - 1), steps = (int)model.steps + (model.steps < STEPS_MAX && one_in(2));
    define(rule, steps, rule != PLAIN && one_in(2) ? between(0, FOLDERS - 1) : NO_FOLDER);
}

static void reverted(Call *call) {
    if (call_failed_with(call, "gap") || call_failed_with(call, "conflict")) {
        call->shows = 0;
        return;
    }
    expect_success(call);
    EXPECT_OF(call, delete_folder(call->args.b, model.rule == PLAIN ? PLAIN : RESTRICT) == 1,
              "the revert has deleted a folder that another refers to");
}

static void audited(Call *call) {
    json_t *rows = json_array();
    for (int id = 0; id < FOLDERS; id++) {
        const Folder *folder = &model.folders[id];
        int children = 0;
        for (int i = 0; i < FOLDERS && model.rule != PLAIN; i++)
            children += model.folders[i].exists && model.folders[i].parent == id;
        if (folder->exists)
            json_array_append_new(rows, json_pack("[iiii]", id, folder->parent, folder->spare, children));
    }
    expect_result(call, rows);
}

static void audit(void) {
    ask_io(audited, ARGS(0), "eval",
           "isReference := Folder classInfo at('slots') at(1) hasKey('references');"
           "Folder orderBy(id) map(f, list(f id, folderCode(f parent), folderCode(f spare), "
           "if(isReference, f children count, 0)))");
}

static void step(void) {
    int id = between(0, FOLDERS - 1), parent = between(NO_FOLDER, FOLDERS - 1),
        spare = between(-FOLDERS, FOLDERS - 1);
    bool fails = one_in(6);
    if (spare < 0) spare = NO_FOLDER;
    if (!making.a && model.just_made != NO_FOLDER)
        making = ARGS((int64_t)timeline_changed_at(&relations_feature, UINT64_MAX), model.just_made);
    switch (below(12)) {
    case 0:
    case 1: define_at_random(); break;
    case 2: audit(); break;
    case 3:
        ask_io(deleted, ARGS(id, fails), "eval", "gone := deleteFolder(%d); %s %s gone", id, perhaps_slow(),
               fails ? "Exception raise('undo');" : "");
        break;
    case 4:
        ask_io(copied, ARGS(id), "eval", "f := folderWith(%d); if(f, f parent = f spare); nil", id);
        break;
    case 5:
        if (making.a) ask(reverted, making, "revert", "[%" PRId64 "]", making.a);
        making = (Args){0};
        break;
    default:
        if (making.a && one_in(3)) parent = (int)making.b;
        ask_io(upserted, ARGS(id, parent, spare), "eval",
               "Folder upsert(id := %d, parent := folderWith(%d), spare := folderWith(%d)); nil", id, parent,
               spare);
    }
}

static void started_over(Call *call) {
    expect_success(call);
    for (int id = 0; id < FOLDERS; id++)
        model.folders[id] = id < FOLDERS / 2 ? (Folder){true, NO_FOLDER, id ? 0 : NO_FOLDER} : (Folder){0};
    note_write();
}

static void lost_first_and_last(Call *call) {
    expect_success(call);
    delete_folder(FOLDERS / 2 - 1, (Rule)model.rule);
    delete_folder(0, (Rule)model.rule);
}

/* A step makes the first folder the parent of all others. While a reader tries that, the first folder goes,
 * and so does the last row that was seen to read it. */
static void finish(void) {
    if (model.steps % 2 || world.is_damaged || !one_in(4)) return;
    node_await(
        ask_io(started_over, ARGS(0), "eval",
               "Folder instances asList foreach(f, f parent = nil); Folder instances asList foreach(delete);"
               "%d repeat(i, Folder make(id := i, parent := nil, spare := folderWith(0))); nil",
               FOLDERS / 2));
    const Call *call = define(CASCADE, (int)model.steps + 1, NO_FOLDER);
    node_turn();
    ask_as(&node.rig.clients[call->client == node.rig.clients], lost_first_and_last, ARGS(0), "eval",
           "['deleteFolder(%d); deleteFolder(0)']", FOLDERS / 2 - 1);
    node_await_all();
}

static void begin(void) {
    model.just_made = NO_FOLDER;
    model.rule = CASCADE;
    for (int id = 0; id < FOLDERS / 2; id++)
        model.folders[id] = (Folder){true, (int8_t)(id ? id / 2 : NO_FOLDER), NO_FOLDER};
}

/* After a recovery or a restore, a number may name another commit. */
static void forget_making(void) {
    making = (Args){0};
}

const Feature relations_feature = {
    .name = "relations",
    .weight = 30,
    MODEL(model),
    .setup = "Class define('Folder', slot('id'); slot('parent') references('Folder') onDelete('cascade');"
             "  slot('spare'); uniqueIndex('id'); slot('children') inverse('Folder', 'parent'));"
             "folderWith := method(wanted, Folder find(id := wanted));"
             "folderCode := method(f, if(f, if(f isDeleted, -2, f id), -1));"
             "deleteFolder := method(wanted, before := Folder instances count; f := folderWith(wanted);"
             "  if(f, f delete); before - Folder instances count);"
             "requireSoundFolders := method(steps, swaps := steps > Folder classInfo at('step');"
             "  if(Folder instances asList detect(f, folderCode(if(swaps, f spare, f parent)) == -2),"
             "    Constraint raise('it would dangle')));"
             "12 repeat(i, Folder make(id := i, parent := folderWith((i / 2) floor), spare := nil))",
    .begin = begin,
    .step = step,
    .audit = audit,
    .finish = finish,
    .on_start = forget_making};
