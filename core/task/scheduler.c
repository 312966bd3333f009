#include "core/task/scheduler.h"

#include <math.h>
#include <stdlib.h>

#include "core/eval/orphans.h"
#include "core/eval/primitive.h"
#include "core/eval/task_hooks.h"
#include "core/eval/untrusted.h"
#include "core/heap/undo.h"
#include "core/lib/objects/access.h"
#include "core/lib/objects/proto_guard.h"
#include "core/lib/reflection.h"
#include "core/task/combination.h"
#include "core/task/ending.h"
#include "core/task/hooks.h"
#include "core/task/owners.h"
#include "core/task/still_clock.h"
#include "core/types/hooks.h"
#include "core/types/sequence.h"

const char *const task_state_names[TASK_STATES] = {"ready", "waiting", "done", "failed", "cancelled"};

typedef struct {
    Symbol *slots[TASK_SLOT_COUNT], *states[TASK_STATES];
    int64_t last_now_ns;
    bool has_still_clock;
    bool agenda_changed;
    bool passes_over; /* the agenda's entries up to `passed_ns` */
    int64_t passed_ns;
    int64_t most_per_owner;

    /* The fields below are valid only in the transaction with this stamp. */
    uint32_t transaction;
    Object *current;
    bool may_suspend, has_met_limit;
    bool has_choice; /* the step is that of the agenda's entry `chosen_ns`, and not of its first */
    int64_t chosen_ns;
} Scheduler;

static Scheduler *scheduler_of(Vm *vm) {
    Scheduler *scheduler = vm->states[STATE_TASKS];
    uint32_t transaction = vm->transaction->scopes.count ? vm->transaction->scopes.items->start : 0;
    if (scheduler->transaction != transaction) {
        scheduler->transaction = transaction;
        scheduler->current = NULL;
        scheduler->may_suspend = scheduler->has_met_limit = scheduler->has_choice = false;
    }
    return scheduler;
}

bool task_is_slot_name(Vm *vm, const Symbol *name) {
    const Scheduler *scheduler = vm->states[STATE_TASKS];
    for (TaskSlot slot = 0; slot < TASK_SLOT_COUNT; slot++)
        if (scheduler->slots[slot] == name) return true;
    return false;
}

Value task_get(Vm *vm, Object *object, TaskSlot slot) {
    Value value = object_get(vm, object, ((Scheduler *)vm->states[STATE_TASKS])->slots[slot]);
    return value == VALUE_ABSENT ? VALUE_NIL : value;
}

void task_set(Vm *vm, Object *object, TaskSlot slot, Value value) {
    Symbol *name = ((Scheduler *)vm->states[STATE_TASKS])->slots[slot];
    if (value == VALUE_NIL)
        object_remove(vm, object, name);
    else
        object_set(vm, object, name, value);
}

Map *task_table(Vm *vm, Object *object, TaskSlot slot, bool create) {
    Map *table = value_as(task_get(vm, object, slot), TAG_MAP);
    if (table && map_is_sorted(table)) return table;
    if (!create) return NULL;
    table = sorted_map_new(vm);
    access_seal(vm, table);
    task_set(vm, object, slot, cell_value(table));
    return table;
}

static Map *scheduler_table(Vm *vm, TaskSlot slot, bool create) {
    return task_table(vm, vm->builtins[BUILTIN_SCHEDULER], slot, create);
}

static bool first_on_agenda(Vm *vm, int64_t *due_ns, Value *held) {
    const Scheduler *scheduler = vm->states[STATE_TASKS];
    return table_first_after(vm, scheduler_table(vm, SLOT_agenda, false),
                             scheduler->passes_over ? &scheduler->passed_ns : NULL, due_ns, held);
}

static bool next_on_agenda(Vm *vm, int64_t *due_ns, Value *held) {
    const Scheduler *scheduler = scheduler_of(vm);
    if (LIKELY(!scheduler->has_choice)) return first_on_agenda(vm, due_ns, held);
    return table_first_after(vm, scheduler_table(vm, SLOT_agenda, false),
                             &(int64_t){scheduler->chosen_ns - 1}, due_ns, held);
}

bool task_choose(Vm *vm, int64_t due_ns) {
    Scheduler *scheduler = scheduler_of(vm);
    scheduler->chosen_ns = due_ns;
    scheduler->has_choice = !(scheduler->passes_over && due_ns <= scheduler->passed_ns) &&
                            table_at(vm, scheduler_table(vm, SLOT_agenda, false), due_ns) != VALUE_ABSENT;
    return scheduler->has_choice;
}

bool task_due_after(Vm *vm, int64_t *due_ns, Oid *task) {
    int64_t after = *due_ns, found;
    Value held;
    if (!table_first_after(vm, scheduler_table(vm, SLOT_agenda, false), &after, &found, &held) ||
        found > scheduler_now_ns(vm))
        return false;
    held = value_id_if_stored(held);
    *task = value_is_id(held) ? value_id(held) : 0;
    *due_ns = found;
    return true;
}

#define STILL_LEAD_NS (NS_PER_MS / 2)

void scheduler_use_still_clock(Vm *vm) {
    ((Scheduler *)vm->states[STATE_TASKS])->has_still_clock = true;
}

int64_t scheduler_now_ns(Vm *vm) {
    Scheduler *scheduler = vm->states[STATE_TASKS];
    int64_t now_ns = vm_timer_ns(vm) + (scheduler->has_still_clock ? STILL_LEAD_NS : 0);
    /* A clock that was set back is believed, or every timer would be late by as much. */
    bool has_stalled = now_ns <= scheduler->last_now_ns && scheduler->last_now_ns - now_ns < NS_PER_SECOND;
    return scheduler->last_now_ns = has_stalled ? scheduler->last_now_ns + 1 : now_ns;
}

/* Keys must stay fixnums, which reach to the year 2116. Any later time gets this key, and is never due. */
#define LAST_NS (FIXNUM_MAX - INT32_MAX)

bool scheduler_deadline(Vm *vm, Value seconds, int64_t *deadline_ns) {
    double delay_ns = double_of(seconds) * 1e9;
    int64_t now_ns = scheduler_now_ns(vm);
    if (isnan(delay_ns)) {
        vm_raise(vm, "a number of seconds cannot be NaN");
        return false;
    }
    if (UNLIKELY(((Scheduler *)vm->states[STATE_TASKS])->has_still_clock) && delay_ns > 0) {
        now_ns = vm_timer_ns(vm) + now_ns % (STILL_LEAD_NS / 2);
        delay_ns = fmax(round(delay_ns / NS_PER_MS), 1) * NS_PER_MS;
    }
    *deadline_ns = delay_ns <= 0                            ? now_ns
                   : delay_ns >= (double)(LAST_NS - now_ns) ? LAST_NS
                                                            : now_ns + (int64_t)delay_ns;
    return true;
}

bool scheduler_is_behind(Vm *vm) {
    enum { PATIENCE_NS = 250000000 };
    int64_t due_ns;
    Value held;
    return first_on_agenda(vm, &due_ns, &held) && due_ns < scheduler_now_ns(vm) - PATIENCE_NS;
}

TaskState settled_state(Vm *vm, Object *awaitable) {
    const Scheduler *scheduler = vm->states[STATE_TASKS];
    Value status = task_get(vm, awaitable, SLOT_status);
    for (TaskState state = 0; state < TASK_STATES; state++)
        if (value_identical(status, cell_value(scheduler->states[state]))) return state;
    return TASK_WAITING;
}

TaskState task_state(Vm *vm, Object *task) {
    return task == scheduler_of(vm)->current ? TASK_READY : settled_state(vm, task);
}

static void set_state(Vm *vm, Object *task, TaskState state) {
    TaskState before = settled_state(vm, task);
    if (before == state && task_get(vm, task, SLOT_status) != VALUE_NIL) return;
    if (before == TASK_FAILED) table_remove(vm, scheduler_table(vm, SLOT_failed, false), (int64_t)task->oid);
    task_set(vm, task, SLOT_status, cell_value(((Scheduler *)vm->states[STATE_TASKS])->states[state]));
}

bool value_is_task(Vm *vm, Value value) {
    return value_tag(value) == TAG_OBJECT && !(((Cell *)value_cell(value))->flags & CELL_BUILTIN) &&
           value_is_kind_of(vm, value, BUILTIN(vm, COROUTINE));
}

static void remember_caller(Vm *vm, Object *task) {
    Caller caller = access_caller(vm);
    if (caller.name[0]) task_set(vm, task, SLOT_callerName, text_new(vm, bytes_of(caller.name)));
    task_set(vm, task, SLOT_callerRole, text_new(vm, bytes_of(caller.role)));
    Value guarded = proto_guards_save(vm);
    if (guarded != VALUE_NIL) task_set(vm, task, SLOT_guardedProtos, guarded);
    if (caller.claims.size > 0) task_set(vm, task, SLOT_callerClaims, text_new_binary(vm, caller.claims));
}

static const TaskSlot caller_slots[] = {SLOT_callerName, SLOT_callerRole, SLOT_callerClaims,
                                        SLOT_guardedProtos};

static void copy_caller(Vm *vm, Object *to, Object *from) {
    for (size_t i = 0; i < COUNT_OF(caller_slots); i++)
        task_set(vm, to, caller_slots[i], task_get(vm, from, caller_slots[i]));
}

Object *task_rights_for_call(Vm *vm, Object *task) {
    Object *rights = object_new(vm, BUILTIN(vm, OBJECT));
    if (strcmp(access_caller(vm).role, "admin") == 0)
        copy_caller(vm, rights, task);
    else
        remember_caller(vm, rights);
    access_seal(vm, rights);
    return rights;
}

void task_take_rights(Vm *vm, Object *task, Object *rights) {
    owners_remove(vm, task);
    copy_caller(vm, task, rights);
}

Object *task_new(Vm *vm, Builtin proto) {
    Object *task = object_new(vm, cell_value(vm->builtins[proto]));
    remember_caller(vm, task);
    /* What a schedule's run starts is for the same due time. */
    Object *parent = scheduler_of(vm)->current;
    if (parent && task_get(vm, parent, SLOT_scheduledAt) != VALUE_NIL) {
        task_set(vm, task, SLOT_scheduledAt, task_get(vm, parent, SLOT_scheduledAt));
        task_set(vm, task, SLOT_scheduleSettings, task_get(vm, parent, SLOT_scheduleSettings));
    }
    return task;
}

void task_set_call(Vm *vm, Object *task, Value target, Value name, Value arguments) {
    List *list = value_as(arguments, TAG_LIST);
    if (list && list_size(list) > 0 && !access_is_sealed(vm, (Object *)list)) access_seal(vm, list);
    task_set(vm, task, SLOT_frames, VALUE_NIL);
    task_set(vm, task, SLOT_runMessage, VALUE_NIL);
    task_set(vm, task, SLOT_runTarget, target);
    task_set(vm, task, SLOT_methodName, name);
    task_set(vm, task, SLOT_arguments, list && list_size(list) > 0 ? arguments : VALUE_NIL);
}

/* The scheduler's own tasks are counted too, but are never refused. Gives how many the owner now has, or 0.
 */
static int64_t list_as_unfinished(Vm *vm, Object *task) {
    if (task_get(vm, task, SLOT_callerRole) == VALUE_NIL) remember_caller(vm, task);
    /* A database's first task leaves no earlier ones to survey (survey.h). */
    if (!scheduler_table(vm, SLOT_unfinished, false))
        task_set(vm, vm->builtins[BUILTIN_SCHEDULER], SLOT_surveyed, VALUE_TRUE);
    table_put(vm, scheduler_table(vm, SLOT_unfinished, true), (int64_t)entity_id(vm, task), cell_value(task));
    return owners_add(vm, task);
}

/* ---- Echoes (untrusted.h), which a task takes from one step to the next ---- */

static void keep_echoes(Vm *vm, Object *task) {
    Oid id;
    for (size_t cursor = 0; (id = untrusted_next_echo(vm, &cursor)) != 0;)
        table_put(vm, task_table(vm, task, SLOT_echoes, true), (int64_t)id, VALUE_TRUE);
}

static void recall_echoes(Vm *vm, Object *task) {
    Map *echoes = task_table(vm, task, SLOT_echoes, false);
    Value held;
    for (int64_t id = 0;
         echoes && table_first_after(vm, echoes, &(int64_t){id}, &id, &held) && vm_spend(vm, 8);)
        untrusted_add_echo(vm, (Oid)id);
}

bool task_is_echo(Vm *vm, Value value) {
    if (LIKELY(!vm_is_untrusted(vm)) || !value_is_object(value)) return false;
    Object *task = task_current(vm, false);
    Map *echoes = task ? task_table(vm, task, SLOT_echoes, false) : NULL;
    return untrusted_is_echo(vm, value) ||
           table_at(vm, echoes, (int64_t)((const Entity *)value_cell(value))->oid) != VALUE_ABSENT;
}

/* ---- The life of a task ---- */

void task_register(Vm *vm, Object *task) {
    keep_echoes(vm, task);
    int64_t count = list_as_unfinished(vm, task);
    Scheduler *scheduler = vm->states[STATE_TASKS];
    if (LIKELY(count <= scheduler->most_per_owner) || strcmp(access_caller(vm).role, "admin") == 0) return;
    scheduler_of(vm)->has_met_limit = true;
    task_refuse_for_limit(vm);
}

void task_register_unlimited(Vm *vm, Object *task) {
    list_as_unfinished(vm, task);
}

void task_limit_owners(Vm *vm, int64_t most) {
    ((Scheduler *)vm->states[STATE_TASKS])->most_per_owner = most;
}

void task_refuse_for_limit(Vm *vm) {
    vm_fault(vm, ERR_LIMIT,
             "this user has its limit of %lld unfinished tasks, failed ones included (--max-user-tasks)",
             (long long)((Scheduler *)vm->states[STATE_TASKS])->most_per_owner);
}

bool task_has_met_limit(Vm *vm) {
    return scheduler_of(vm)->has_met_limit;
}

bool task_has_begun(Vm *vm, Object *task) {
    return task_get(vm, task, SLOT_frames) != VALUE_NIL;
}

static void stop_waiting(Vm *vm, Object *task) {
    Value due = task_get(vm, task, SLOT_dueAt);
    if (value_is_fixnum(due)) table_remove(vm, scheduler_table(vm, SLOT_agenda, false), fixnum_of(due));
    task_set(vm, task, SLOT_dueAt, VALUE_NIL);
    Value awaited = task_get(vm, task, SLOT_waitsFor);
    if (awaited == VALUE_NIL) return;
    Value since = task_get(vm, task, SLOT_waitsSince);
    if (value_is_object(awaited) && value_is_fixnum(since))
        table_remove(vm, task_table(vm, value_cell(awaited), SLOT_waiters, false), fixnum_of(since));
    task_set(vm, task, SLOT_waitsFor, VALUE_NIL);
    task_set(vm, task, SLOT_waitsSince, VALUE_NIL);
    if (value_is_object(awaited)) combination_release(vm, value_cell(awaited));
}

static void put_on_agenda(Vm *vm, Object *task, int64_t due_ns) {
    due_ns = table_insert(vm, scheduler_table(vm, SLOT_agenda, true), due_ns, cell_value(task));
    task_set(vm, task, SLOT_dueAt, value_fixnum(due_ns));
    Scheduler *scheduler = vm->states[STATE_TASKS];
    scheduler->agenda_changed = true;
    scheduler->passes_over &= due_ns > scheduler->passed_ns;
}

void task_make_ready(Vm *vm, Object *task, bool first) {
    stop_waiting(vm, task);
    set_state(vm, task, TASK_READY);
    put_on_agenda(vm, task,
                  first ? table_front(vm, scheduler_table(vm, SLOT_agenda, false)) : scheduler_now_ns(vm));
}

void task_make_waiting(Vm *vm, Object *task, Object *awaited, int64_t deadline_ns) {
    stop_waiting(vm, task);
    set_state(vm, task, TASK_WAITING);
    if (deadline_ns != TASK_NEVER) put_on_agenda(vm, task, deadline_ns);
    if (!awaited) return;
    int64_t since =
        table_insert(vm, task_table(vm, awaited, SLOT_waiters, true), scheduler_now_ns(vm), cell_value(task));
    task_set(vm, task, SLOT_waitsFor, cell_value(awaited));
    task_set(vm, task, SLOT_waitsSince, value_fixnum(since));
    combination_attach(vm, awaited);
}

void wake_waiters(Vm *vm, Object *awaited, size_t most) {
    Map *waiters = task_table(vm, awaited, SLOT_waiters, false);
    int64_t since;
    Value held;
    for (; most > 0 && table_first(vm, waiters, &since, &held); most--) {
        Value task = vm_resolve(vm, held);
        table_remove(vm, waiters, since);
        if (!value_is_object(task)) continue;
        if (is_combination(vm, value_cell(task)))
            combination_hear(vm, value_cell(task), awaited);
        else
            task_make_ready(vm, value_cell(task), false);
    }
}

void task_allow_suspending(Vm *vm, bool allowed) {
    scheduler_of(vm)->may_suspend = allowed;
}

Object *task_current(Vm *vm, bool create) {
    Scheduler *scheduler = scheduler_of(vm);
    if (scheduler->current || !create) return scheduler->current;
    Object *task = scheduler->current = task_new(vm, BUILTIN_COROUTINE);
    vm_hold(vm, cell_value(task));
    /* The task ends in this step unless it suspends, which sets another state. */
    set_state(vm, task, TASK_DONE);
    return task;
}

/* The name of the outermost method that is not the library's, for lists of tasks. */
static Value outermost_method(Vm *vm) {
    Value name = VALUE_NIL;
    for (Frame *frame = vm->frame; frame; frame = frame_parent(vm, frame)) {
        const Block *block = frame->code ? value_as(frame->base[-1], TAG_BLOCK) : NULL;
        const Message *message = value_as(frame->message, TAG_MESSAGE);
        if (block && !(block->object.cell.flags & CELL_BUILTIN))
            name = message ? value_or_nil(message->name) : frame->message;
    }
    return name;
}

static Object *store_frames(Vm *vm) {
    if (!scheduler_of(vm)->may_suspend) {
        vm_raise(
            vm,
            "a txn of several ops, a read-only txn, a dry run, a check or a watch cannot suspend; use spawn");
        return NULL;
    }
    if (vm->transaction->scopes.count > 1) {
        vm_raise(vm, "a task cannot suspend inside atomic, a query or a migration; use spawn");
        return NULL;
    }
    Object *task = task_current(vm, true);
    Continuation *frames = value_as(task_get(vm, task, SLOT_frames), TAG_CONTINUATION);
    if (frames) return continuation_capture(vm, frames) ? task : NULL;
    frames = object_new_tagged(vm, TAG_CONTINUATION, BUILTIN(vm, CONTINUATION));
    if (!continuation_capture(vm, frames)) return NULL;
    if (settled_state(vm, task) == TASK_DONE) {
        task_set(vm, task, SLOT_methodName, outermost_method(vm));
        task_register(vm, task);
    }
    task_set(vm, task, SLOT_frames, cell_value(frames));
    return task;
}

Object *task_capture(Vm *vm) {
    Object *task = store_frames(vm);
    if (task) keep_echoes(vm, task);
    return task && ending_allows_wait(vm, task, value_cell(task_get(vm, task, SLOT_frames))) ? task : NULL;
}

Value task_park(Vm *vm, Object *awaited, int64_t deadline_ns) {
    Object *task = task_capture(vm);
    if (!task) return VALUE_RAISED;
    task_make_waiting(vm, task, awaited, deadline_ns);
    return vm_suspend(vm, cell_value(task));
}

Object *exception_new(Vm *vm, Builtin kind, Value error) {
    Object *exception = object_new(vm, cell_value(vm->builtins[kind]));
    object_set(vm, exception, SYMBOL(vm, error), error);
    return exception;
}

/* No transaction could wake any number of tasks, so a task of the scheduler's own goes on with the rest. */
void wake_all(Vm *vm, Object *awaited) {
    enum { MOST_WOKEN_AT_ONCE = 1000 };
    wake_waiters(vm, awaited, MOST_WOKEN_AT_ONCE);
    const Map *rest = task_table(vm, awaited, SLOT_waiters, false);
    if (!rest || map_size(vm, rest) == 0) {
        task_set(vm, awaited, SLOT_waiters, VALUE_NIL);
        return;
    }
    Object *waker = task_new(vm, BUILTIN_TASK);
    task_set(vm, waker, SLOT_wakes, cell_value(awaited));
    list_as_unfinished(vm, waker);
    task_make_ready(vm, waker, false);
}

/* The library's errors quote values, unless they are raised for the role `call`. */
static void note_quoting(Vm *vm, Value outcome) {
    Object *exception = value_as(outcome, TAG_OBJECT);
    if (exception && !vm_is_untrusted(vm) && !(exception->cell.flags & CELL_FROZEN) &&
        object_get(vm, exception, SYMBOL(vm, caughtMessage)) != VALUE_ABSENT)
        task_set(vm, exception, SLOT_mayQuote, VALUE_TRUE);
}

bool exception_may_quote(Vm *vm, const Object *object) {
    int32_t slot = shape_find(object->shape, scheduler_of(vm)->slots[SLOT_mayQuote]);
    return slot != NO_SLOT && object_slots(object)[slot] == VALUE_TRUE;
}

Value exception_for_caller(Vm *vm, Value outcome) {
    Object *exception = value_as(outcome, TAG_OBJECT);
    if (!exception || !caller_is_restricted(vm) || !exception_may_quote(vm, exception)) return outcome;
    Object *stand_in = object_new(vm, value_proto_at(vm, outcome, 0));
    object_set(vm, stand_in, SYMBOL(vm, error),
               text_new(vm, bytes_of("another user's work has failed, and the cause is not for this user")));
    return cell_value(stand_in);
}

void settle(Vm *vm, Object *awaitable, TaskState state, Value outcome) {
    combination_note_settling(vm, awaitable);
    set_state(vm, awaitable, state);
    task_set(vm, awaitable, state == TASK_DONE ? SLOT_result : SLOT_exception, outcome);
    if (state == TASK_FAILED) note_quoting(vm, outcome);
    if (task_is_echo(vm, outcome)) task_set(vm, awaitable, SLOT_isEcho, VALUE_TRUE);
    wake_all(vm, awaitable);
    Value proxy = task_get(vm, awaitable, SLOT_proxy);
    /* A future that became an echo would pass for the collection itself, so it goes on forwarding. */
    if (state != TASK_DONE || task_get(vm, awaitable, SLOT_isEcho) != VALUE_NIL ||
        value_tag(proxy) != TAG_OBJECT)
        return;
    task_set(vm, awaitable, SLOT_proxy, VALUE_NIL);
    object_become(vm, value_cell(proxy), vm_resolve(vm, outcome));
}

/* Without `rights`, the call has those of the running code. */
static Object *start_call(Vm *vm, Value target, Value name, Value arguments, Object *rights) {
    Object *task = task_new(vm, BUILTIN_TASK);
    if (rights) copy_caller(vm, task, rights);
    task_set_call(vm, task, target, name, arguments);
    list_as_unfinished(vm, task);
    task_make_ready(vm, task, false);
    return task;
}

static void report_failure(Vm *vm, Object *task, Value exception) {
    List *call = value_as(task_get(vm, task, SLOT_failureCall), TAG_LIST);
    if (call && list_size(call) >= 3) {
        /* In format 1, the call has no rights of its own. */
        Object *rights = list_size(call) > 3 ? value_as(list_at(vm, call, 3), TAG_OBJECT) : NULL;
        start_call(vm, list_at(vm, call, 0), list_at(vm, call, 1), list_at(vm, call, 2), rights);
    }
    if (task_get(vm, task, SLOT_actor) == VALUE_NIL) return;
    Symbol *name = symbol_named(vm, "handleActorException");
    Value actor = task_get(vm, task, SLOT_runTarget);
    LibraryEntry built_in;
    Value handler = object_lookup(vm, actor, name, LOOKUP_ALL, NULL);
    if (handler != VALUE_ABSENT && !library_entry_of(vm, handler, &built_in))
        start_call(vm, actor, cell_value(name), cell_value(list_from(vm, &exception, 1)), NULL);
}

void task_finish(Vm *vm, Object *task, TaskState state, Value outcome) {
    stop_waiting(vm, task);
    settle(vm, task, state, outcome);
    Value actor = task_get(vm, task, SLOT_actor);
    Map *actors = scheduler_table(vm, SLOT_actors, false);
    if (value_is_fixnum(actor) && table_at(vm, actors, fixnum_of(actor)) == cell_value(task))
        table_remove(vm, actors, fixnum_of(actor));
    if (state == TASK_FAILED) {
        table_put(vm, scheduler_table(vm, SLOT_failed, true), (int64_t)entity_id(vm, task), cell_value(task));
        queue_replace_taker(vm, task);
        report_failure(vm, task, outcome);
        return;
    }
    table_remove(vm, scheduler_table(vm, SLOT_unfinished, false), (int64_t)entity_id(vm, task));
    owners_remove(vm, task);
    job_end(vm, task);
    ending_forget(vm, task);
    static const TaskSlot spent[] = {SLOT_frames,      SLOT_arguments,     SLOT_runLocals,
                                     SLOT_failureCall, SLOT_guardedProtos, SLOT_echoes};
    for (size_t i = 0; i < COUNT_OF(spent); i++) task_set(vm, task, spent[i], VALUE_NIL);
}

void task_retire(Vm *vm, Object *object) {
    if (task_get(vm, object, SLOT_status) == VALUE_NIL || settled_state(vm, object) > TASK_WAITING ||
        !value_is_task(vm, cell_value(object)))
        return;
    /* The task's keys in the scheduler's tables may belong to another task by now. */
    static const TaskSlot keys[] = {SLOT_dueAt, SLOT_waitsFor, SLOT_waitsSince, SLOT_actor, SLOT_waiters};
    for (size_t i = 0; i < COUNT_OF(keys); i++) task_set(vm, object, keys[i], VALUE_NIL);
    Value error = text_new(vm, bytes_of("the task never ran, as what started it was undone"));
    settle(vm, object, TASK_CANCELLED, cell_value(exception_new(vm, BUILTIN_CANCELLED, error)));
}

bool task_depends_on(Vm *vm, Object *object) {
    const Map *waiters = task_table(vm, object, SLOT_waiters, false);
    return (waiters && map_size(vm, waiters) > 0) || object == task_current(vm, false) ||
           collection_is_followed(vm, object) ||
           (object->oid && table_at(vm, scheduler_table(vm, SLOT_unfinished, false), (int64_t)object->oid) ==
                               cell_value(object));
}

static bool has_cleaned_up(Vm *vm, Object *task) {
    return task_get(vm, task, SLOT_ending) != VALUE_NIL && !task_has_begun(vm, task);
}

const char *task_retry_refusal(Vm *vm, Object *task) {
    TaskState state = task_state(vm, task);
    if (state == TASK_FAILED)
        return "the task has run the cleanups of its `ensure`, so its step cannot be repeated; restart or "
               "cancel it";
    Value text =
        text_format(vm, "only a failed task can be retried, and this one is %s", task_state_names[state]);
    return ((Text *)value_cell(text))->bytes;
}

bool task_retry(Vm *vm, Object *task) {
    if (task_state(vm, task) != TASK_FAILED || has_cleaned_up(vm, task)) return false;
    task_set(vm, task, SLOT_exception, VALUE_NIL);
    task_make_ready(vm, task, false);
    return true;
}

int64_t task_next_due_ns(Vm *vm) {
    int64_t due_ns;
    Value held;
    if (!first_on_agenda(vm, &due_ns, &held) || due_ns >= LAST_NS) return TASK_NEVER;
    if (due_ns <= scheduler_now_ns(vm)) return 0;
    /* A ready task does not wait for a clock that was set back. */
    Value task = vm_resolve(vm, held);
    return value_is_object(task) && settled_state(vm, value_cell(task)) == TASK_WAITING ? due_ns : 0;
}

Oid task_next_id(Vm *vm, int64_t *due_ns) {
    Value held;
    if (!next_on_agenda(vm, due_ns, &held)) return 0;
    held = value_id_if_stored(held);
    return value_is_id(held) ? value_id(held) : 0;
}

void task_pass_over(Vm *vm, int64_t due_ns) {
    Scheduler *scheduler = vm->states[STATE_TASKS];
    scheduler->passes_over = true;
    scheduler->passed_ns = due_ns;
}

void task_stop_passing_over(Vm *vm) {
    ((Scheduler *)vm->states[STATE_TASKS])->passes_over = false;
}

bool task_agenda_changed(Vm *vm) {
    Scheduler *scheduler = vm->states[STATE_TASKS];
    bool changed = scheduler->agenda_changed;
    scheduler->agenda_changed = false;
    return changed;
}

static const char *text_or(Vm *vm, Value text, const char *otherwise) {
    vm_hold(vm, text);
    return value_tag(text) == TAG_TEXT ? ((Text *)value_cell(text))->bytes : otherwise;
}

/* Takes the first task off the agenda, and makes it the running one. NULL if there is none. */
static Object *take_first(Vm *vm) {
    int64_t due_ns;
    Value held;
    if (!next_on_agenda(vm, &due_ns, &held)) return NULL;
    table_remove(vm, scheduler_table(vm, SLOT_agenda, false), due_ns);
    Object *task = value_as(vm_resolve(vm, held), TAG_OBJECT);
    if (!task) return NULL;
    vm_hold(vm, cell_value(task));
    task_set(vm, task, SLOT_dueAt, VALUE_NIL);
    stop_waiting(vm, task);
    const Text *claims = value_as(task_get(vm, task, SLOT_callerClaims), TAG_TEXT);
    access_set_caller(vm, (Caller){text_or(vm, task_get(vm, task, SLOT_callerName), ""),
                                   text_or(vm, task_get(vm, task, SLOT_callerRole), "call"),
                                   claims ? text_bytes(claims) : (Bytes){0}});
    return scheduler_of(vm)->current = task;
}

static Value begin_call(Vm *vm, Object *task) {
    if (task_get(vm, task, SLOT_job) != VALUE_NIL) return job_begin_step(vm, task);
    Object *settled = value_as(task_get(vm, task, SLOT_wakes), TAG_OBJECT);
    if (settled && settled_state(vm, settled) > TASK_WAITING) wake_all(vm, settled);
    if (settled && is_combination(vm, settled)) combination_review(vm, settled);
    Value target = task_get(vm, task, SLOT_runTarget);
    Message *message = value_as(task_get(vm, task, SLOT_runMessage), TAG_MESSAGE);
    if (message) {
        Value locals = task_get(vm, task, SLOT_runLocals);
        if (target == VALUE_NIL) target = locals == VALUE_NIL ? BUILTIN(vm, LOBBY) : locals;
        return vm_eval_on(vm, message, target, context_for(vm, locals == VALUE_NIL ? target : locals));
    }
    Symbol *name = symbol_of(vm, task_get(vm, task, SLOT_methodName));
    if (!name) return VALUE_NIL;
    List *list = value_as(task_get(vm, task, SLOT_arguments), TAG_LIST);
    const Values *arguments = list ? list_as_values(vm, list) : NULL;
    return vm_send(vm, target, name, arguments ? arguments->items : NULL, arguments ? arguments->count : 0);
}

Value task_step_begin(Vm *vm) {
    Object *task = take_first(vm);
    if (!task) return vm_faulted(vm) ? VALUE_RAISED : VALUE_NIL;
    task_allow_suspending(vm, true);
    proto_guards_restore(vm, task_get(vm, task, SLOT_guardedProtos));
    Continuation *frames = value_as(task_get(vm, task, SLOT_frames), TAG_CONTINUATION);
    bool raises = UNLIKELY(task_is_ending(vm, task)) && !task_waits_in_cleanup(vm, task) &&
                  ending_raise_due(vm, task, frames);
    Value outcome = raises ? VALUE_RAISED : VALUE_NIL;
    if (frames)
        outcome = continuation_resume(vm, frames, outcome);
    else if (!raises)
        outcome = begin_call(vm, task);
    /* The frames that an exception is about to leave make no use of what they hold. */
    if (UNLIKELY(raises)) held_parts_forget_reads(vm);
    return outcome;
}

static Value exception_for_fault(Vm *vm, Status status, const char *message, Value stack) {
    Object *exception = exception_new(vm, BUILTIN_EXCEPTION, text_format(vm, "%s", message));
    task_set(vm, exception, SLOT_faultStatus, value_fixnum(status));
    if (stack != VALUE_NIL) object_set(vm, exception, SYMBOL(vm, stack), stack);
    return cell_value(exception);
}

/* The step is undone, and with it any cleanup that it ran. So if the task `may_clean_up`, its cleanups get a
 * step of their own, and the task fails after them. */
static Object *fail_first(Vm *vm, Value exception, bool may_clean_up) {
    Object *task = take_first(vm);
    scheduler_of(vm)->current = NULL;
    if (!task) return NULL;
    exception = job_fail_step(vm, task, exception);
    bool cleans_up = may_clean_up && exception != VALUE_ABSENT &&
                     task_get(vm, task, SLOT_ending) == VALUE_NIL && task_owes_cleanup(vm, task);
    if (cleans_up) task_set(vm, task, SLOT_ending, exception);
    if (exception == VALUE_ABSENT || cleans_up)
        task_make_ready(vm, task, false);
    else
        task_finish(vm, task, TASK_FAILED, exception);
    return task;
}

Object *task_step_refuse(Vm *vm, const Error *cause) {
    return fail_first(vm, exception_for_fault(vm, cause->status, cause->message, VALUE_NIL), true);
}

Object *task_step_set_aside(Vm *vm, const Error *cause) {
    return fail_first(vm, exception_for_fault(vm, cause->status, cause->message, VALUE_NIL), false);
}

Object *task_step_end(Vm *vm, RunState state) {
    Object *task = task_current(vm, false);
    if (state != RUN_FAILED && !proto_guards_end(vm)) state = RUN_FAILED;
    if (state == RUN_SUSPENDED || (state == RUN_DONE && !task)) return task;
    bool was_cancelled = task && task_get(vm, task, SLOT_wasCancelled) != VALUE_NIL;
    Value exception = vm->stop_value;
    bool has_ended = state == RUN_DONE || (was_cancelled && !vm_faulted(vm) &&
                                           value_is_kind_of(vm, exception, BUILTIN(vm, CANCELLED)));
    if (has_ended && proto_guards_end(vm)) {
        vm->stop = STOP_NONE;
        scheduler_of(vm)->current = NULL;
        task_set(vm, task, SLOT_result, vm->result);
        if (UNLIKELY(vm->restriction.has_caller)) recall_echoes(vm, task);
        task_finish(vm, task, was_cancelled ? TASK_CANCELLED : TASK_DONE,
                    was_cancelled ? cancellation_new(vm) : vm->result);
        if (!vm_faulted(vm)) return task;
    }
    bool has_raised = task && !has_ended && !vm_faulted(vm) && value_is_object(exception);
    bool cleanup_failed = has_raised && exception == task_get(vm, task, SLOT_cleanupError);
    if (has_raised && !cleanup_failed && exception == task_get(vm, task, SLOT_ending) &&
        proto_guards_end(vm)) {
        vm->stop = STOP_NONE;
        scheduler_of(vm)->current = NULL;
        task_set(vm, task, SLOT_frames, VALUE_NIL);
        task_finish(vm, task, TASK_FAILED, exception);
        if (!vm_faulted(vm)) return task;
    }
    Error fault = vm->fault;
    transaction_start_over(vm);
    if (fault.status != STATUS_OK)
        exception = exception_for_fault(vm, fault.status, fault.message, vm_stack_trace(vm));
    else
        orphans_retire(vm, exception);
    evaluator_reset(vm);
    return fail_first(vm, exception, !cleanup_failed && fault.status < ERR_STORAGE);
}

void task_failure(Vm *vm, Object *task, Failure *failure) {
    Value exception = task_exception(vm, task);
    vm_describe_exception(vm, exception, failure);
    Value status =
        value_is_object(exception) ? task_get(vm, value_cell(exception), SLOT_faultStatus) : VALUE_NIL;
    if (!value_is_fixnum(status) || fixnum_of(status) <= STATUS_OK || fixnum_of(status) > ERR_STORAGE) return;
    failure->status = (Status)fixnum_of(status);
    failure->type = bytes_of("");
}

static Symbol *held_symbol(Vm *vm, const char *name) {
    Symbol *symbol = symbol_named(vm, name);
    vm_hold(vm, cell_value(symbol));
    return symbol;
}

static void start(Vm *vm) {
    Scheduler *scheduler = vm->states[STATE_TASKS] = vm_reallocate(NULL, sizeof *scheduler);
    *scheduler = (Scheduler){.agenda_changed = true, .most_per_owner = INT64_MAX};
#define X(name) scheduler->slots[SLOT_##name] = held_symbol(vm, #name);
    TASK_SLOTS(X)
#undef X
    for (TaskState state = 0; state < TASK_STATES; state++)
        scheduler->states[state] = held_symbol(vm, task_state_names[state]);
}

static void stop(Vm *vm) {
    free(vm->states[STATE_TASKS]);
}

const Library scheduler_library = {.start = start, .stop = stop};
