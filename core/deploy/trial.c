#include "core/deploy/trial.h"

#include <sodium.h>
#include <stdarg.h>

#include "core/base/byte_order.h"
#include "core/class/defaults.h"
#include "core/class/index.h"
#include "core/class/restore.h"
#include "core/deploy/plan.h"
#include "core/deploy/referrers.h"
#include "core/deploy/remaining_code.h"
#include "core/heap/tables.h"
#include "core/heap/undo.h"
#include "core/record/peek.h"
#include "core/task/scheduler.h"
#include "core/types/sequence.h"

/* Updates are undone in batches, so that each sees what its neighbours' steps and thunks have done. */
enum { BATCH_ROWS = 256, BATCH_SHARE_OF_MEMORY = 8 };
enum { IDS_AT_A_TIME = 16 };

static Tuple *plan_of(Vm *vm, const Trial *trial) {
    return value_cell(vm->held.items[trial->plan]);
}

static Tuple *subject_at(Vm *vm, const Trial *trial, size_t index) {
    return tuple_part(vm, tuple_part(vm, plan_of(vm, trial), PLAN_SUBJECTS), index);
}

static Object *running_row(const Trial *trial) {
    return value_as(tuple_held(plan_of(trial->vm, trial), PLAN_ROW), TAG_INSTANCE);
}

static Map *unfinished_tasks(Vm *vm, const Trial *trial) {
    if (!tuple_has(plan_of(vm, trial), PLAN_SEES_TASKS)) return NULL;
    return task_table(vm, vm->builtins[BUILTIN_SCHEDULER], SLOT_unfinished, false);
}

uint64_t trial_digest(const Trial *trial, Bytes bytes) {
    unsigned char digest[crypto_shorthash_BYTES];
    crypto_shorthash(digest, (const unsigned char *)bytes.data, bytes.size, trial->seed);
    return load_be64((const char *)digest);
}

/* ---- Findings ---- */

PRINTF_LIKE(4) static void note(Findings *findings, size_t most_kept, Oid id, const char *format, ...) {
    if (findings->count++ >= most_kept) return;
    Finding finding = {.id = id};
    va_list arguments;
    va_start(arguments, format);
    error_set_list(&finding.why, ERR_CONSTRAINT, format, arguments);
    va_end(arguments);
    vm_array_append(&findings->first, finding);
}

static void forget(Findings *findings) {
    array_deinit(&findings->first);
    findings->count = 0;
}

static void forget_findings(Trial *trial) {
    for (size_t i = 0; i < trial->classes.count; i++) {
        trial->classes.items[i].checked = 0;
        forget(&trial->classes.items[i].failures);
        forget(&trial->classes.items[i].duplicates);
    }
    forget(&trial->old_tasks);
    forget(&trial->stranded_tasks);
    forget(&trial->clones);
    trial->is_cut_short = false;
}

static void forget_rounds(Trial *trial) {
    forget_findings(trial);
    for (size_t i = 0; i < trial->classes.count; i++) free(trial->classes.items[i].guard);
    array_deinit(&trial->classes);
    array_deinit(&trial->written);
    trial->has_tried_all = false;
    trial->newest = 0;
}

void trial_deinit(Trial *trial) {
    forget_rounds(trial);
}

/* ---- Planning ---- */

void trial_plan(Vm *vm, Trial *trial) {
    trial->plan = vm_hold(vm, cell_value(plan_new(vm, trial->is_dry)));
}

/* Any definition gives a class a new tuple of indexes, so the old one's id tells whether another came
 * between.
 */
static uint64_t fingerprint(Vm *vm, const Trial *trial) {
    const Tuple *plan = plan_of(vm, trial);
    TextBuilder text = {.vm = vm};
    FOR_EACH_PART(vm, subject, tuple_part(vm, plan, PLAN_SUBJECTS)) {
        const Tuple *old_indexes = tuple_part(vm, subject, SUBJECT_OLD_INDEXES);
        builder_format(&text, "%s %llu %zu %d;", class_name(vm, subject_class(vm, subject)),
                       old_indexes ? (unsigned long long)old_indexes->object.oid : 0,
                       tuple_count(tuple_part(vm, subject, SUBJECT_KEYS)),
                       tuple_has(subject, SUBJECT_IS_UPDATED));
    }
    FOR_EACH_PART(vm, change, tuple_part(vm, plan, PLAN_PROTOS))
        builder_format(&text, "%llu;", (unsigned long long)held_id(tuple_held(change, CHANGE_BEFORE)));
    builder_format(&text, "%zu", map_size(vm, tuple_map(vm, plan, PLAN_REMOVED)));
    return trial_digest(trial, builder_bytes(&text));
}

void trial_check_plan(Vm *vm, Trial *trial) {
    uint64_t now = fingerprint(vm, trial);
    if (now != trial->fingerprint) forget_rounds(trial);
    trial->fingerprint = now;
    while (trial->classes.count < tuple_count(tuple_part(vm, plan_of(vm, trial), PLAN_SUBJECTS)))
        vm_array_append(&trial->classes, (ClassFindings){0});
}

static size_t first_round_size(Vm *vm, const Trial *trial) {
    const Map *tasks = unfinished_tasks(vm, trial);
    size_t size = tasks ? map_size(vm, tasks) : 0;
    for (size_t i = 0; i < trial->classes.count; i++)
        FOR_EACH_PART(vm, layout, subject_layouts(vm, subject_at(vm, trial, i)))
            size += map_size(vm, tuple_map(vm, layout, LAYOUT_EXTENT));
    bool seeks_clones = tuple_count(tuple_part(vm, plan_of(vm, trial), PLAN_PROTOS)) > 0;
    return size + (seeks_clones ? trial->id_limit / IDS_AT_A_TIME : 0);
}

static void enter_stage(Trial *trial, TrialStage stage) {
    trial->stage = stage;
    trial->at = 0;
    trial->last = trial->newest;
}

void trial_begin_round(Vm *vm, Trial *trial) {
    forget_findings(trial);
    trial->vm = vm;
    trial->is_updating = false;
    trial->batch.rows = 0;
    trial->done = 0;
    trial->total = trial->has_tried_all ? trial->written.count : first_round_size(vm, trial);
    enter_stage(trial, TRYING_WRITTEN);
    class_state(vm)->judged_layout = 0;
}

/* ---- Instances ---- */

Oid *ledger_place(Vm *vm, const Trial *trial, uint64_t digest) {
    Error error;
    Oid *place = trial->ledger->place(trial->ledger, digest, &error);
    if (!place) vm_fault(vm, error.status, "%s", error.message);
    return place;
}

/* The last instance whose update has read the entity. Its digest is even, and those of keys are odd. */
static Oid *last_reader_of(Vm *vm, const Trial *trial, Oid oid) {
    return ledger_place(vm, trial, trial_digest(trial, (Bytes){(const char *)&oid, sizeof oid}) << 2 | 2);
}

static void note_read(Observer *observer, const Access *access) {
    Trial *trial = OWNER_OF(observer, Trial, observer);
    Vm *vm = trial->vm;
    const Object *row = running_row(trial);
    const Entity *entity = access->oid == EVERY_ROW ? NULL : resident_peek(vm->tables, access->oid);
    Tag tag = entity ? entity->cell.tag : TAG_FREE;
    if (access->oid == row->oid || tag == TAG_MESSAGE || tag == TAG_BLOCK || tag == TAG_LAYOUT) return;
    /* Only a step or an override runs under a ban on writes. */
    bool is_in_step = scope_forbids_writes(vm);
    if (entity && (is_in_step || tag == TAG_LIST || tag == TAG_MAP || tag == TAG_OBJECT) && !vm_faulted(vm)) {
        Oid *reader = last_reader_of(vm, trial, access->oid);
        if (reader) *reader = row->oid;
    }
    if (!is_in_step) return;
    Guard **guard = &trial->classes.items[trial->subject].guard;
    if (!*guard) *guard = memset(vm_reallocate(NULL, sizeof(Guard)), 0, sizeof(Guard));
    guard_note_read(vm, *guard, row, access);
}

static bool runs_steps_or_validators(Vm *vm, const Class *class) {
    const Layout *newest = class_layout(vm, class);
    for (size_t i = 0; i < layout_row_count(newest); i++)
        if (layout_row(newest, i).flags & HAS_VALIDATOR) return true;
    FOR_EACH_PART(vm, layout, tuple_part(vm, class, CLASS_PENDING))
        if (versions_lose(vm, layout, newest) != LOSES_NOTHING) return true;
    return false;
}

static void begin_batch(Vm *vm, Trial *trial, const Tuple *subject) {
    trial->batch.held_count = vm->held.count;
    trial->batch.heap_bytes = vm->stats.bytes;
    scope_begin(vm);
    trial->observer = (Observer){.saw = note_read, .is_precise = true};
    if (!trial->is_dry && runs_steps_or_validators(vm, subject_class(vm, subject)))
        vm_observe_reads(vm, &trial->observer);
}

static void end_batch(Vm *vm, Trial *trial) {
    if (trial->batch.rows == 0) return;
    trial->batch.rows = 0;
    vm->reads = NULL;
    scope_undo(vm);
    vm->held.count = trial->batch.held_count;
}

/* The instance with the least id above `after` in these layouts, not resolved; or VALUE_ABSENT. */
static Value next_row(Vm *vm, Tuple *layouts, Oid after) {
    Value least = VALUE_ABSENT;
    FOR_EACH_PART(vm, layout, layouts) {
        Value next = extent_next_held(vm, layout, after);
        if (next != VALUE_ABSENT && (least == VALUE_ABSENT || held_id(next) < held_id(least))) least = next;
    }
    return least;
}

static Object *find_row(Vm *vm, const Trial *trial, Oid oid, size_t *subject) {
    for (*subject = 0; *subject < trial->classes.count; ++*subject) {
        Value held = next_row(vm, subject_layouts(vm, subject_at(vm, trial, *subject)), oid - 1);
        if (held != VALUE_ABSENT && held_id(held) == oid) return value_as(vm_resolve(vm, held), TAG_INSTANCE);
    }
    return NULL;
}

/* 0 if the instance has no key in the index. */
static uint64_t key_digest(Vm *vm, const Trial *trial, const Tuple *index, const Class *owner, Object *row) {
    KeyBuilder key;
    if (!index || !index_unique_key(vm, index, row, &key)) return 0;
    key_add_raw(&key, tuple_bytes(vm, owner, CLASS_NAME));
    const Tuple *columns = tuple_part(vm, index, INDEX_COLUMNS);
    for (size_t i = 0; i < tuple_count(columns); i++) {
        key_add_raw(&key, bytes_of(","));
        key_add_raw(&key, tuple_bytes(vm, columns, i));
    }
    return trial_digest(trial, key_bytes(&key)) | 1;
}

static bool have_same_key(Vm *vm, const Tuple *index, Object *left, Object *right) {
    KeyBuilder keys[2];
    return index_unique_key(vm, index, left, &keys[0]) && index_unique_key(vm, index, right, &keys[1]) &&
           bytes_compare(key_bytes(&keys[0]), key_bytes(&keys[1])) == 0;
}

/* The ledger only names a suspect. That may have been written since, or have taken its key from a counter
 * that was undone with its batch. So it is updated beside the running row, which fails if they collide. */
static Object *confirm_rival(Vm *vm, const Trial *trial, const Tuple *index, Oid suspect) {
    size_t subject;
    Object *rival = find_row(vm, trial, suspect, &subject);
    if (!rival) return NULL;
    vm_hold(vm, cell_value(rival));
    if (instance_is_current(vm, rival))
        return have_same_key(vm, index, running_row(trial), rival) ? rival : NULL;
    if (!instance_try_update(vm, rival)) return vm_faulted(vm) ? NULL : rival;
    return have_same_key(vm, index, running_row(trial), rival) ? rival : NULL;
}

static void compare_keys(Vm *vm, Trial *trial) {
    const Tuple *keys = tuple_part(vm, subject_at(vm, trial, trial->subject), SUBJECT_KEYS);
    Object *row = running_row(trial);
    for (size_t at = 0; at < tuple_count(keys); at += 2) {
        const Tuple *index = tuple_part(vm, keys, at);
        uint64_t digest = key_digest(vm, trial, index, class_field(vm, keys, at + 1), row);
        if (!digest) continue;
        Oid *holder = ledger_place(vm, trial, digest);
        Object *rival =
            holder && *holder && *holder != row->oid ? confirm_rival(vm, trial, index, *holder) : NULL;
        if (vm_faulted(vm)) return;
        if (!rival) {
            holder = ledger_place(vm, trial, digest); /* the rival's update may have moved the place */
            if (holder) *holder = row->oid;
            continue;
        }
        Bytes values = index_key_label(vm, index, row);
        note(&trial->classes.items[trial->subject].duplicates, MOST_ROWS_SHOWN, row->oid,
             "%s and %s both have %.*s, which must be unique", instance_label(vm, rival),
             instance_label(vm, row), (int)values.size, values.data);
        return;
    }
}

/* Deals with how the update of the running row has ended, if it has. */
static void follow_update(Vm *vm, Trial *trial, RunState state) {
    trial->is_updating = state == RUN_PAUSED;
    if (trial->is_updating) return;
    ClassFindings *findings = &trial->classes.items[trial->subject];
    Object *row = running_row(trial);
    findings->checked++;
    if (state == RUN_DONE) {
        trial_note_referrer(vm, trial, subject_at(vm, trial, trial->subject), row);
        compare_keys(vm, trial);
    } else if (!vm_faulted(vm)) {
        const Text *message = value_cell(catch_message(vm));
        if (tuple_has(subject_at(vm, trial, trial->subject), SUBJECT_IS_UPDATED))
            note(&findings->failures, MOST_ROWS_SHOWN, row->oid, "%s", message->bytes);
    } else if (vm->fault.status == ERR_BUDGET) {
        trial->is_cut_short = true;
        note(&findings->failures, MOST_ROWS_SHOWN, row->oid, "%s cannot be updated: %s",
             instance_label(vm, row), vm->fault.message);
    }
    class_state(vm)->attempting = 0;
    if (vm_faulted(vm)) return;
    if (trial->batch.rows == BATCH_ROWS ||
        vm->stats.bytes > trial->batch.heap_bytes + vm->options.memory_bytes / BATCH_SHARE_OF_MEMORY)
        end_batch(vm, trial);
}

static void try_row(Vm *vm, Trial *trial, size_t subject, Object *row, int64_t slice_ns) {
    if (subject != trial->subject) end_batch(vm, trial);
    trial->subject = subject;
    tuple_set_part(vm, plan_of(vm, trial), PLAN_ROW, row);
    if (trial->batch.rows++ == 0) begin_batch(vm, trial, subject_at(vm, trial, subject));
    class_state(vm)->attempting = row->oid;
    follow_update(vm, trial, vm_run(vm, instance_update(vm, row), slice_ns));
}

/* ---- Tasks and clones ---- */

static bool changes_slot(Vm *vm, const Trial *trial, const Symbol *name) {
    FOR_EACH_PART(vm, change, tuple_part(vm, plan_of(vm, trial), PLAN_CHANGES))
        if (tuple_name(vm, change, CHANGE_NAME) == name) return true;
    return false;
}

static void examine_task(Vm *vm, Trial *trial, Value held) {
    Object *task = value_as(vm_resolve(vm, held), TAG_OBJECT);
    if (!task || !(task->cell.flags & CELL_STORED)) return;
    const Symbol *method = task_replaced_method(vm, task);
    if (method && changes_slot(vm, trial, method))
        note(&trial->old_tasks, MOST_TASKS_SHOWN, task->oid, "%s", method->bytes);
    Map *removed = tuple_map(vm, plan_of(vm, trial), PLAN_REMOVED);
    if (map_size(vm, removed) == 0 || task_state(vm, task) > TASK_WAITING) return;
    const Symbol *name = remaining_code_names(vm, task, removed);
    if (!name) return;
    Value holder = map_at_text(vm, removed, text_bytes(name));
    const Symbol *waits_in = method ? method : symbol_of(vm, task_get(vm, task, SLOT_methodName));
    note(&trial->stranded_tasks, MOST_ROWS_SHOWN, task->oid,
         "it removes '%s' from %s, which the task @%llu, waiting in %s, has yet to use", name->bytes,
         holder == BUILTIN(vm, LOBBY) ? "Lobby" : value_type_name(vm, holder), (unsigned long long)task->oid,
         waits_in ? waits_in->bytes : "a script");
}

static bool is_replaced_too(Vm *vm, const Trial *trial, Value object) {
    FOR_EACH_PART(vm, change, tuple_part(vm, plan_of(vm, trial), PLAN_CHANGES))
        if (change_is_in_lobby(vm, change) && tuple_held(change, CHANGE_BEFORE) == object) return true;
    return false;
}

static bool has_clone(const Trial *trial, Oid proto) {
    for (size_t i = 0; i < trial->clones.first.count; i++)
        if (trial->clones.first.items[i].id == proto) return true;
    return false;
}

static bool seeks_clones(Vm *vm, const Trial *trial) {
    return trial->clones.count < tuple_count(tuple_part(vm, plan_of(vm, trial), PLAN_PROTOS));
}

/* Nothing lists a proto's clones, so each object is looked at. */
static void examine_object(Vm *vm, Trial *trial, Oid oid) {
    Bytes record;
    Tag kind = record_peek(vm, oid, &record) ? record_kind(record) : TAG_OBJECT;
    if (kind != TAG_OBJECT && kind != TAG_LIST && kind != TAG_MAP) return;
    Value object = vm_find(vm, oid);
    if (value_tag(object) != TAG_OBJECT && !value_is_collection(object)) return;
    FOR_EACH_PART(vm, change, tuple_part(vm, plan_of(vm, trial), PLAN_PROTOS)) {
        Value proto = tuple_held(change, CHANGE_BEFORE);
        for (size_t i = 0; i < value_proto_count(vm, object); i++)
            if (value_proto_at(vm, object, i) == proto && !has_clone(trial, held_id(proto)) &&
                !is_replaced_too(vm, trial, object))
                note(&trial->clones, SIZE_MAX, held_id(proto),
                     "it replaces the proto %s, whose clones, such as @%llu, would keep the old one",
                     tuple_name(vm, change, CHANGE_NAME)->bytes, (unsigned long long)oid);
    }
}

/* ---- Stages: each takes one item, and gives false when there is none ---- */

static bool try_written(Vm *vm, Trial *trial, int64_t slice_ns) {
    if (trial->at == trial->written.count) return false;
    Oid oid = trial->written.items[trial->at++];
    trial_recall_referrers(vm, trial, tuple_part(vm, plan_of(vm, trial), PLAN_SUBJECTS), oid);
    size_t subject;
    Object *row = find_row(vm, trial, oid, &subject);
    Map *tasks = row ? NULL : unfinished_tasks(vm, trial);
    if (tasks) examine_task(vm, trial, table_at(vm, tasks, (int64_t)oid));
    if (!row && seeks_clones(vm, trial)) examine_object(vm, trial, oid);
    /* A List that an instance holds, or an object that its step reads, stands for the instance. */
    const Oid *reader = row ? NULL : last_reader_of(vm, trial, oid);
    if (reader && *reader) row = find_row(vm, trial, *reader, &subject);
    if (row) try_row(vm, trial, subject, row, slice_ns);
    return true;
}

static bool try_instance(Vm *vm, Trial *trial, int64_t slice_ns) {
    for (; trial->at < trial->classes.count; trial->at++, trial->last = trial->newest) {
        Value held = next_row(vm, subject_layouts(vm, subject_at(vm, trial, trial->at)), trial->last);
        if (held == VALUE_ABSENT) {
            end_batch(vm, trial);
            continue;
        }
        trial->last = held_id(held);
        Object *row = value_as(vm_resolve(vm, held), TAG_INSTANCE);
        if (row) try_row(vm, trial, trial->at, row, slice_ns);
        return true;
    }
    return false;
}

static bool try_task(Vm *vm, Trial *trial) {
    int64_t after = (int64_t)trial->last, id;
    Value held;
    if (!table_first_after(vm, unfinished_tasks(vm, trial), &after, &id, &held)) return false;
    trial->last = (Oid)id;
    examine_task(vm, trial, held);
    return true;
}

static bool seek_clones(Vm *vm, Trial *trial) {
    if (!seeks_clones(vm, trial) || trial->last >= trial->id_limit) return false;
    for (size_t i = 0; i < IDS_AT_A_TIME; i++) examine_object(vm, trial, ++trial->last);
    return true;
}

static bool take_item(Vm *vm, Trial *trial, int64_t slice_ns) {
    switch (trial->stage) {
    case TRYING_WRITTEN: return try_written(vm, trial, slice_ns);
    case TRYING_INSTANCES: return try_instance(vm, trial, slice_ns);
    case TRYING_TASKS: return try_task(vm, trial);
    default: return seek_clones(vm, trial);
    }
}

RunState trial_run(Vm *vm, Trial *trial, int64_t slice_ns) {
    int64_t ends_ns = vm_monotonic_ns(vm) + slice_ns;
    if (trial->is_updating) follow_update(vm, trial, vm_continue(vm, slice_ns));
    while (trial->stage != TRIAL_IS_OVER && !trial->is_updating && vm_spend(vm, 20)) {
        vm_renew_deadline(vm);
        /* Most items run no Io code, and only the evaluator collects. */
        if (collector_is_due(vm)) collector_step(vm);
        if (!take_item(vm, trial, slice_ns)) {
            end_batch(vm, trial);
            enter_stage(trial, trial->stage + 1);
            continue;
        }
        trial->done++;
        if (slice_ns && vm_monotonic_ns(vm) >= ends_ns) break;
    }
    if (trial->is_updating) return RUN_PAUSED;
    return vm_faulted(vm) ? RUN_FAILED : trial->stage == TRIAL_IS_OVER ? RUN_DONE : RUN_PAUSED;
}
