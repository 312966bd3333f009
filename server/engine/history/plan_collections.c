/* The steps for Lists and Maps. They come from the commit's notes, which have the old values. Where a note
 * says only that all was replaced, the two states are compared. */
#include "core/class/model.h"
#include "core/lib/objects/access.h"
#include "core/record/record.h"
#include "server/engine/history/note.h"
#include "server/engine/history/planner.h"

/* With more Lists than this to follow, reading every later commit is cheaper than the index. */
enum { MOST_INDEXED_IDS = 64 };

typedef struct {
    Oid oid;
    size_t order;
    Note note;
    Bytes key; /* of a Map, encoded */
} Edit;

static int compare_edits(const void *first, const void *second) {
    const Edit *left = first, *right = second;
    if (left->oid != right->oid) return left->oid < right->oid ? -1 : 1;
    int order = bytes_compare(left->key, right->key);
    return order ? order : (left->order > right->order) - (left->order < right->order);
}

/* ---- Maps ---- */

static void plan_entry(Planner *planner, Object *map, Bytes key, Bytes before, Bytes after) {
    Vm *vm = planner->after.vm;
    if ((Map *)map == class_registry(vm, REGISTRY_CLASSES, false))
        plan_registry_entry(planner, before, after);
    else if ((Map *)map != class_registry(vm, REGISTRY_MIGRATING, false) &&
             (Map *)map != class_registry(vm, REGISTRY_REFERRERS, false) &&
             (Map *)map != class_registry(vm, REGISTRY_VALIDATED, false))
        planner_add_difference(
            planner, (Undo){UNDO_ENTRY, .oid = map->oid, .key = key, .before = before, .after = after});
}

static Bytes encoded_key(Planner *planner, Map *map, Bytes packed) {
    Vm *vm = planner->after.vm;
    KeyBuilder key;
    key_init(&key, vm);
    if (!map_encode_key(map, vm_resolve(vm, record_value(vm, packed)), &key))
        vm_fault(vm, ERR_STORAGE, "a key in the commit cannot be read; run slotdb check");
    return planner_keep(planner, key_bytes(&key));
}

/* Each key goes from what its first note found to what its last note left. */
static void plan_entries(Planner *planner, Edit *edits, size_t count) {
    Vm *vm = planner->after.vm;
    for (size_t i = 0; i < count && planner_goes_on(planner); i++)
        edits[i].key = encoded_key(planner, (Map *)stored_object(vm, edits->oid), edits[i].note.key);
    qsort(edits, count, sizeof *edits, compare_edits);
    for (size_t first = 0, last = 0; first < count && planner_goes_on(planner); first = ++last) {
        while (last + 1 < count && bytes_compare(edits[last + 1].key, edits[first].key) == 0) last++;
        plan_entry(planner, stored_object(vm, edits->oid), edits[first].key,
                   planner_keep(planner, edits[first].note.old),
                   planner_keep(planner, edits[last].note.value));
    }
}

/* `before` is NULL for a new Map. */
static void compare_entries(Planner *planner, Object *before, Object *after) {
    Vm *then = planner->before.vm, *vm = planner->after.vm;
    MapCursor old, new;
    bool has_old = before && map_seek(then, (Map *)before, (MapRange){0}, NULL, &old);
    bool has_new = map_seek(vm, (Map *)after, (MapRange){0}, NULL, &new);
    while ((has_old || has_new) && !planner->error.status) {
        int order = !has_new ? -1 : !has_old ? 1 : bytes_compare(old.key, new.key);
        plan_entry(planner, after, planner_keep(planner, order > 0 ? new.key : old.key),
                   planner_value(planner, then, order > 0 ? VALUE_ABSENT : old.held),
                   planner_value(planner, vm, order < 0 ? VALUE_ABSENT : new.held));
        if (order <= 0) has_old = map_advance(&old);
        if (order >= 0) has_new = map_advance(&new);
    }
}

void plan_new_entries(Planner *planner, Object *map) {
    compare_entries(planner, NULL, map);
}

/* ---- Lists ---- */

static ListTrail *start_trail(Planner *planner, Oid list) {
    ListTrail *trail = msgpack_zone_malloc(planner->plan->zone, sizeof *trail);
    if (trail && list_trail_init(trail, planner->plan->zone))
        planner_add(planner, (Undo){UNDO_ITEMS, .oid = list, .trail = trail});
    else
        planner_note_no_memory(planner);
    return trail;
}

static void add_edit(Planner *planner, ListTrail *trail, TrailEdit edit, uint64_t index, Bytes value,
                     Bytes old) {
    if (planner->error.status) return;
    planner_drop(planner, value);
    planner_count(planner, TRAIL_BYTES_PER_EDIT);
    if (!list_trail_own(trail, edit, index, value, old)) planner_note_no_memory(planner);
}

static void plan_items(Planner *planner, const Edit *edits, size_t count) {
    ListTrail *trail = start_trail(planner, edits->oid);
    for (const Edit *edit = edits; edit < edits + count; edit++)
        add_edit(planner, trail, edit->note.edit, note_index(&edit->note),
                 planner_keep(planner, edit->note.value), planner_keep(planner, edit->note.old));
}

static Value held_at(Vm *vm, List *list, size_t index) {
    size_t count;
    return *list_run(vm, list, index, &count);
}

static Bytes packed_at(Planner *planner, Vm *vm, List *list, size_t index) {
    return planner_value(planner, vm, held_at(vm, list, index));
}

static bool items_match(Planner *planner, List *before, size_t old_index, List *after, size_t index) {
    ByteBuffer *both = &planner->scratch;
    record_pack_value(planner->before.vm, held_at(planner->before.vm, before, old_index), &planner->packer);
    size_t size = both->size;
    record_pack_value(planner->after.vm, held_at(planner->after.vm, after, index), &planner->packer);
    bool match = !both->failed && both->size == 2 * size && memcmp(both->data, both->data + size, size) == 0;
    byte_buffer_clear(both);
    return match;
}

/* A List that got shorter was mostly filtered, so items are taken to be removed until the sizes agree. */
static void compare_items(Planner *planner, List *before, List *after) {
    Vm *then = planner->before.vm, *vm = planner->after.vm;
    ListTrail *trail = start_trail(planner, after->object.oid);
    size_t old_end = list_size(before), end = list_size(after);
    while (old_end > 0 && end > 0 && items_match(planner, before, old_end - 1, after, end - 1))
        old_end--, end--;
    for (size_t old = 0, at = 0; (old < old_end || at < end) && !planner->error.status;) {
        if (old < old_end && at < end && items_match(planner, before, old, after, at))
            old++, at++;
        else if (old_end - old > end - at)
            add_edit(planner, trail, EDIT_REMOVE, at, (Bytes){0}, packed_at(planner, then, before, old++));
        else if (old_end - old < end - at)
            add_edit(planner, trail, EDIT_INSERT, at, packed_at(planner, vm, after, at), (Bytes){0}), at++;
        else
            add_edit(planner, trail, EDIT_PUT, at, packed_at(planner, vm, after, at),
                     packed_at(planner, then, before, old++)),
                at++;
    }
}

/* ---- Both ---- */

static bool stop_at_once(void *was_visited, const Commit *commit) {
    *(bool *)was_visited = true;
    return false;
}

/* Emptying a collection leaves its parts as they are, so its old root brings back any number of items. That
 * holds only if nothing else has touched the collection, in the commit or since. */
static bool plan_old_root(Planner *planner, Object *before, Object *after, size_t edit_count) {
    const PlanOrder *order = planner->order;
    if (edit_count > 1 || contents_size(planner->after.vm, after) > 0) return false;
    bool is_touched = false;
    CommitRange since = {.after = order->commit, .last = order->present, .ids = &after->oid, .id_count = 1};
    Error error;
    if (history_commits(order->reader, &since, stop_at_once, &is_touched, &error)) planner->error = error;
    if (is_touched || planner->error.status) return false;
    record_encode_state(planner->before.vm, before, true, &planner->packer);
    planner_add(planner, (Undo){UNDO_CONTENTS, .oid = after->oid, .before = planner_take(planner)});
    return true;
}

static void plan_collection(Planner *planner, Edit *edits, size_t count) {
    Object *before = stored_object(planner->before.vm, edits->oid),
           *after = stored_object(planner->after.vm, edits->oid);
    /* A sealed List is a task's own, such as the copy that spawnEach keeps. */
    if (!before || !after || (after->cell.tag == TAG_LIST && access_is_sealed(planner->after.vm, after)))
        return;
    bool is_replaced = false, is_list = after->cell.tag == TAG_LIST;
    for (size_t i = 0; i < count; i++) is_replaced |= edits[i].note.edit == EDIT_ALL;
    if (!is_replaced && is_list)
        plan_items(planner, edits, count);
    else if (!is_replaced)
        plan_entries(planner, edits, count);
    else if (plan_old_root(planner, before, after, count))
        return;
    else if (is_list)
        compare_items(planner, (List *)before, (List *)after);
    else
        compare_entries(planner, before, after);
}

void plan_notes(Planner *planner, Bytes entries) {
    ARRAY_OF(Edit) edits = {0};
    for (CommitEntry entry; commit_next_entry(&entries, &entry);)
        if (entry.kind == COMMIT_NOTE &&
            !array_append(&edits,
                          (Edit){.oid = entry.oid, .order = edits.count, .note = note_parse(entry.payload)}))
            planner_note_no_memory(planner);
    if (edits.count > 0) qsort(edits.items, edits.count, sizeof(Edit), compare_edits);
    for (size_t first = 0, end = 0; first < edits.count && planner_goes_on(planner); first = end) {
        while (end < edits.count && edits.items[end].oid == edits.items[first].oid) end++;
        plan_collection(planner, edits.items + first, end - first);
    }
    array_deinit(&edits);
}

/* ---- Later commits ---- */

bool plan_follow_note(Plan *plan, Oid collection, Bytes packed) {
    Undo *step = hash_table_get(&plan->followed, collection);
    if (!step) return true;
    Note note = note_parse(packed);
    step->is_overtaken = true;
    return step->kind != UNDO_ITEMS || list_trail_later(step->trail, note.edit, note_index(&note));
}

/* Later edits that cancel out, as an edit and its revert do, would only blur the trail. */
static bool is_as_the_commit_left_it(Planner *planner, Oid oid) {
    Vm *vm = planner->after.vm, *present = planner->now.vm;
    Object *after = stored_object(vm, oid), *now = stored_object(present, oid);
    return !now || (contents_size(vm, after) == contents_size(present, now) &&
                    contents_digest(vm, after) == contents_digest(present, now));
}

typedef struct {
    Planner *planner;
    IdSet unchanged;
} Follower;

static bool follow_commit(void *context, const Commit *commit) {
    Follower *follower = context;
    Planner *planner = follower->planner;
    CommitEntry entry;
    for (Bytes rest = commit->entries; commit_next_entry(&rest, &entry) && planner_goes_on(planner);) {
        const Undo *step =
            entry.kind == COMMIT_NOTE ? hash_table_get(&planner->plan->followed, entry.oid) : NULL;
        if (!step || id_set_has(&follower->unchanged, entry.oid)) continue;
        if (!step->is_overtaken && is_as_the_commit_left_it(planner, entry.oid)) {
            if (id_set_add(&follower->unchanged, entry.oid, &planner->error)) break;
        } else if (!plan_follow_note(planner->plan, entry.oid, entry.payload)) {
            planner_note_no_memory(planner);
        }
    }
    return !planner->error.status;
}

/* No step may be added after this, since `followed` points to them. */
void plan_later_notes(Planner *planner) {
    Plan *plan = planner->plan;
    const PlanOrder *order = planner->order;
    ARRAY_OF(Oid) lists = {0};
    for (Undo *step = plan->steps.items; step && step < plan->steps.items + plan->steps.count; step++) {
        if (step->kind != UNDO_ITEMS && step->kind != UNDO_CONTENTS) continue;
        if (!hash_table_put(&plan->followed, step->oid, step) ||
            (step->kind == UNDO_ITEMS && !array_append(&lists, step->oid)))
            planner_note_no_memory(planner);
    }
    Follower follower = {.planner = planner};
    CommitRange since = {.after = order->commit,
                         .last = order->present,
                         .ids = lists.items,
                         .id_count = lists.count <= MOST_INDEXED_IDS ? lists.count : 0};
    Error error;
    if (lists.count > 0 && !planner->error.status &&
        history_commits(order->reader, &since, follow_commit, &follower, &error))
        planner->error = error;
    id_set_deinit(&follower.unchanged);
    array_deinit(&lists);
}
