/* Makes a plan: goes through the commit's entries, groups the objects that it made, and gathers what must be
 * brought back because it was freed. */
#include "core/heap/hooks.h"
#include "core/lib/objects/access.h"
#include "core/record/record.h"
#include "core/record/references.h"
#include "server/engine/history/planner.h"

#include <inttypes.h>

enum { ROUNDS_PER_REFRESH = 64, ZONE_CHUNK_BYTES = 64 << 10 };

/* ---- What the other files use ---- */

void planner_note_no_memory(Planner *planner) {
    if (!planner->error.status) store_out_of_memory(&planner->error);
}

static void refuse_for_size(Planner *planner) {
    error_set(
        &planner->error, ERR_LIMIT,
        "the revert, with the objects that it brings back, needs more than the %zu MiB of one transaction; "
        "raise --budget-memory, or use `slotdb restore --until`",
        planner->order->most_bytes >> 20);
}

void planner_count(Planner *planner, size_t bytes) {
    planner->bytes += bytes;
    if (planner->bytes / 2 > planner->order->most_bytes && !planner->error.status) refuse_for_size(planner);
}

static bool refresh(Planner *planner) {
    Error *error = &planner->error;
    if (!error->status && planner->order->must_stop(planner->order->context)) {
        planner->plan->was_stopped = true;
        error_set(error, ERR_BUDGET, "the request was cancelled");
    }
    return !error->status && !moment_refresh(&planner->before, error) &&
           !moment_refresh(&planner->after, error) && !moment_refresh(&planner->now, error);
}

bool planner_goes_on(Planner *planner) {
    return ++planner->rounds % ROUNDS_PER_REFRESH ? !planner->error.status : refresh(planner);
}

Bytes planner_keep(Planner *planner, Bytes bytes) {
    planner_count(planner, bytes.size);
    char *copy = bytes.size ? msgpack_zone_malloc_no_align(planner->plan->zone, bytes.size) : NULL;
    if (copy) return (Bytes){memcpy(copy, bytes.data, bytes.size), bytes.size};
    if (bytes.size) planner_note_no_memory(planner);
    return (Bytes){0};
}

Bytes planner_take(Planner *planner) {
    if (planner->scratch.failed) planner_note_no_memory(planner);
    Bytes kept = planner_keep(planner, byte_buffer_bytes(&planner->scratch));
    byte_buffer_clear(&planner->scratch);
    return kept;
}

Bytes planner_value(Planner *planner, Vm *vm, Value value) {
    if (value != VALUE_ABSENT) record_pack_value(vm, value, &planner->packer);
    return planner_take(planner);
}

void planner_add(Planner *planner, Undo step) {
    planner_count(planner, sizeof step);
    if (!array_append(&planner->plan->steps, step)) planner_note_no_memory(planner);
}

void planner_drop(Planner *planner, Bytes value) {
    for (Oid oid; record_next_reference(&value, &oid);) {
        Creation *group = plan_group(planner->plan, oid);
        if (group) group->is_dropped = true;
    }
}

void planner_add_difference(Planner *planner, Undo step) {
    if (bytes_compare(step.before, step.after) == 0) return;
    planner_drop(planner, step.after);
    planner_add(planner, step);
}

void planner_add_reason(Planner *planner, UndoKind kind, Oid oid, Bytes key, const char *reason) {
    planner_add(planner, (Undo){kind, .oid = oid, .key = planner_keep(planner, key),
                                .before = planner_keep(planner, bytes_of(reason))});
}

/* ---- Groups ---- */

static int compare_creations(const void *left, const void *right) {
    Oid left_id = ((const Creation *)left)->oid, right_id = ((const Creation *)right)->oid;
    return (left_id > right_id) - (left_id < right_id);
}

static Creation *find_creation(const Plan *plan, Oid oid) {
    if (plan->creations.count == 0) return NULL;
    return bsearch(&(Creation){.oid = oid}, plan->creations.items, plan->creations.count, sizeof(Creation),
                   compare_creations);
}

Creation *plan_group(Plan *plan, Oid oid) {
    Creation *all = plan->creations.items, *member = find_creation(plan, oid);
    while (member && member != &all[member->leader])
        member = &all[member->leader = all[member->leader].leader];
    return member;
}

Creation *plan_group_of_value(Plan *plan, Bytes value) {
    Oid oid;
    return record_next_reference(&value, &oid) ? plan_group(plan, oid) : NULL;
}

static void join(Plan *plan, Oid one, Oid other) {
    Creation *leader = plan_group(plan, one), *joined = plan_group(plan, other);
    if (joined) joined->leader = leader->leader;
}

/* The insides of classes lead to all their instances, and frames to anything. */
static bool joins_groups(Planner *planner, const Creation *creation) {
    Tag kind = record_kind(creation->record);
    if (kind == TAG_OBJECT)
        return !is_task_machinery(planner->after.vm, stored_object(planner->after.vm, creation->oid));
    return kind != TAG_LAYOUT && kind != TAG_TUPLE && kind != TAG_CONTINUATION && kind != TAG_CALL;
}

/* The library's own Maps of instances are extents and indexes. They follow from the instances, and later
 * commits change them without touching those. */
static bool lists_instance(Planner *planner, Oid holder, Tag held) {
    if (held != TAG_INSTANCE || record_kind(find_creation(planner->plan, holder)->record) != TAG_MAP)
        return false;
    Object *map = stored_object(planner->after.vm, holder);
    return map && access_is_sealed(planner->after.vm, map);
}

/* A collection's parts form a tree, which bounds the recursion. */
static void join_references(Planner *planner, Oid holder, Bytes record) {
    for (Oid oid; record_next_reference(&record, &oid);) {
        const Creation *held = find_creation(planner->plan, oid);
        Tag kind = held ? record_kind(held->record) : TAG_FREE;
        Bytes layout = held ? held->record : record;
        if (kind > TAG_BOX)
            join_references(planner, holder, held->record);
        else if (kind == TAG_LAYOUT && record_next_reference(&layout, &oid))
            join(planner->plan, holder, oid); /* the layout's proto is its class */
        else if (held && joins_groups(planner, held) && !lists_instance(planner, holder, kind))
            join(planner->plan, holder, oid);
    }
}

static void group_creations(Planner *planner, Bytes entries) {
    Plan *plan = planner->plan;
    for (CommitEntry entry; commit_next_entry(&entries, &entry);) {
        if (entry.kind != COMMIT_CREATE) continue;
        planner->moves_a_task |= record_kind(entry.payload) == TAG_CONTINUATION;
        if (!array_append(&plan->creations, (Creation){.oid = entry.oid, .record = entry.payload}))
            planner_note_no_memory(planner);
    }
    if (plan->creations.count > 0)
        qsort(plan->creations.items, plan->creations.count, sizeof(Creation), compare_creations);
    for (size_t i = 0; i < plan->creations.count; i++) plan->creations.items[i].leader = i;
    for (size_t i = 0; i < plan->creations.count && planner_goes_on(planner); i++) {
        const Creation *creation = &plan->creations.items[i];
        if (record_kind(creation->record) <= TAG_LAST_OBJECT && joins_groups(planner, creation))
            join_references(planner, creation->oid, creation->record);
    }
}

/* Instances come first, because deleting one drops its group. */
static void plan_creations(Planner *planner, bool of_instances) {
    Plan *plan = planner->plan;
    for (size_t i = 0; i < plan->creations.count && planner_goes_on(planner); i++) {
        const Creation *creation = &plan->creations.items[i];
        Tag kind = record_kind(creation->record);
        if (kind <= TAG_LAST_OBJECT && (kind == TAG_INSTANCE) == of_instances)
            plan_creation(planner, creation->oid);
    }
}

/* ---- Reviving ---- */

typedef struct {
    Planner *planner;
    IdSet seen;
    size_t bytes;
    Moment graves; /* has each freed entity as it last was */
    ByteBuffer memory;
} Reviver;

static Status find_freed(RecordSource *source, Oid oid, StoredEntity *entity, Error *error) {
    Reviver *reviver = OWNER_OF(source, Reviver, graves.source);
    const PlanOrder *order = reviver->planner->order;
    return history_last_entity(order->reader, oid, order->present, &reviver->memory, entity, error);
}

static void revive(Reviver *reviver, Oid oid) {
    Planner *planner = reviver->planner;
    Error *error = &planner->error;
    if (oid < FIRST_USER_OID || error->status || id_set_has(&reviver->seen, oid) ||
        id_set_add(&reviver->seen, oid, error))
        return;
    StoredEntity entity;
    Error failure;
    snapshot_let_go(planner->now.snapshot);
    Status status = snapshot_get(planner->now.snapshot, oid, &entity, &failure);
    if (status == STATUS_OK) return;
    Vm *vm = reviver->graves.vm;
    const Entity *last = status == ERR_NOT_FOUND ? record_load(vm, oid, &failure) : NULL;
    if (!last) {
        *error = failure;
        return;
    }
    record_encode(vm, last, &planner->packer);
    Revival revival = {oid, planner_take(planner)};
    if (!array_append(&planner->plan->revivals, revival)) planner_note_no_memory(planner);
    if ((reviver->bytes += revival.record.size) > planner->order->most_bytes) refuse_for_size(planner);
}

static void revive_references(Reviver *reviver, Bytes packed) {
    for (Oid oid; record_next_reference(&packed, &oid);) revive(reviver, oid);
}

static void revive_for_step(Reviver *reviver, const Undo *step) {
    if (step->kind == UNDO_IMPOSSIBLE || step->kind == UNDO_NEVER) return;
    revive(reviver, step->layout);
    revive_references(reviver, step->before);
    if (step->kind == UNDO_DELETION) revive_references(reviver, step->key);
    if (step->kind == UNDO_DELETION || step->kind == UNDO_DROP) revive(reviver, step->oid);
    if (step->kind != UNDO_ITEMS) return;
    TrailChanges changes = {0};
    if (!list_trail_changes(step->trail, &changes)) planner_note_no_memory(reviver->planner);
    for (size_t i = 0; i < changes.count; i++) revive_references(reviver, changes.items[i].old);
    array_deinit(&changes);
}

static void plan_revivals(Planner *planner) {
    const PlanOrder *order = planner->order;
    Plan *plan = planner->plan;
    Error *error = &planner->error;
    Reviver reviver = {.planner = planner};
    if (!error->status && !moment_open(&reviver.graves, order->reader, order->present, order->engine, error))
        reviver.graves.source.find = find_freed;
    for (size_t step = 0, next = 0; planner_goes_on(planner) && !moment_refresh(&reviver.graves, error);) {
        if (next < plan->revivals.count)
            revive_references(&reviver, plan->revivals.items[next++].record);
        else if (step < plan->steps.count)
            revive_for_step(&reviver, &plan->steps.items[step++]);
        else
            break;
    }
    moment_close(&reviver.graves);
    id_set_deinit(&reviver.seen);
    byte_buffer_deinit(&reviver.memory);
}

/* ---- The whole ---- */

static bool resumes_frames(Planner *planner, Oid oid) {
    const Object *changed = stored_object(planner->before.vm, oid);
    return changed && (changed->cell.tag == TAG_CONTINUATION ||
                       is_task_machinery(planner->before.vm, (Object *)changed));
}

static bool plan_commit(void *context, const Commit *commit) {
    Planner *planner = context;
    CommitEntry entry;
    group_creations(planner, commit->entries);
    for (Bytes rest = commit->entries; !planner->moves_a_task && commit_next_entry(&rest, &entry);)
        if (entry.kind == COMMIT_CHANGE && planner_goes_on(planner))
            planner->moves_a_task = resumes_frames(planner, entry.oid);
    for (Bytes rest = commit->entries; commit_next_entry(&rest, &entry) && planner_goes_on(planner);)
        if (entry.kind == COMMIT_CHANGE) plan_change(planner, entry.oid, entry.payload);
    plan_notes(planner, commit->entries);
    plan_creations(planner, true);
    plan_creations(planner, false);
    if (planner->starts_a_task && planner_goes_on(planner)) plan_keeping_onces(planner);
    return false;
}

Status plan_make(Plan *plan, const PlanOrder *order, Error *error) {
    *plan = (Plan){
        .commit = order->commit, .present = order->present, .zone = msgpack_zone_new(ZONE_CHUNK_BYTES)};
    if (!plan->zone) return store_out_of_memory(error);
    Planner planner = {.plan = plan, .order = order};
    planner.packer = byte_buffer_packer(&planner.scratch);
    CommitRange just_it = {.after = order->commit - 1, .last = order->commit};
    Status status = moment_open(&planner.before, order->reader, order->commit - 1, order->engine, error);
    if (!status) status = moment_open(&planner.after, order->reader, order->commit, order->engine, error);
    if (!status) status = moment_open(&planner.now, order->reader, order->present, order->engine, error);
    if (!status) status = history_commits(order->reader, &just_it, plan_commit, &planner, error);
    if (!status) {
        plan_later_notes(&planner);
        plan_revivals(&planner);
        if (!refresh(&planner)) *error = planner.error;
        status = planner.error.status;
    }
    moment_close(&planner.now);
    moment_close(&planner.after);
    moment_close(&planner.before);
    byte_buffer_deinit(&planner.scratch);
    return status;
}

void plan_deinit(Plan *plan) {
    array_deinit(&plan->steps);
    array_deinit(&plan->creations);
    array_deinit(&plan->revivals);
    hash_table_deinit(&plan->followed);
    if (plan->zone) msgpack_zone_free(plan->zone);
    *plan = (Plan){0};
}
