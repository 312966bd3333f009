/* Starting and steering tasks: `spawn`, actors, `wait`, and what Task adds to Coroutine. */
#include "core/lib/objects/access.h"
#include "core/lib/reflection.h"
#include "core/lib/rows.h"
#include "core/task/ending.h"
#include "core/task/hooks.h"
#include "core/task/owners.h"
#include "core/task/scheduler.h"
#include "core/task/schedules.h"

/* What is to become of a call once its receiver and arguments are known. Suspended frames store these. */
typedef enum {
    USE_SPAWN,
    USE_ASYNC,
    USE_FUTURE,
    USE_RESTART,
    USE_ON_FAILURE,
    USE_SCHEDULE,
    USE_COUNT
} CallUse;

enum { CALL_USE, CALL_TARGET, CALL_SETTINGS, CALL_OPERANDS };

static Value send_to_actor(Vm *vm, Object *task, Value actor, CallUse use) {
    Object *last = NULL;
    if (value_is_object(actor)) {
        Map *actors = task_table(vm, vm->builtins[BUILTIN_SCHEDULER], SLOT_actors, true);
        int64_t id = (int64_t)entity_id(vm, value_cell(actor));
        last = value_as(table_at(vm, actors, id), TAG_OBJECT);
        table_put(vm, actors, id, cell_value(task));
        task_set(vm, task, SLOT_actor, value_fixnum(id));
    }
    if (last)
        task_make_waiting(vm, task, last, TASK_NEVER);
    else
        task_make_ready(vm, task, !scheduler_is_behind(vm)); /* as in Io, an idle actor runs next */
    return use == USE_FUTURE ? future_for(vm, task) : VALUE_NIL;
}

static Value restart(Vm *vm, Object *task, Value target, Value name, Value arguments) {
    if (task == task_current(vm, false)) return vm_raise(vm, "a task cannot restart itself");
    if (task_owes_cleanup(vm, task))
        return vm_raise(vm, "the task is inside `ensure`; cancel it first, so that its cleanup runs");
    Object *rights = task_rights_for_call(vm, task);
    bool owes_reply = task_state(vm, task) <= TASK_WAITING && task_get(vm, task, SLOT_replyForm) != VALUE_NIL;
    if (owes_reply && strcmp(access_caller(vm).role, "admin") != 0 && !task_is_callers(vm, task))
        return vm_fault(vm, ERR_DENIED,
                        "the task is another user's request, which only an admin may restart");
    task_take_rights(vm, task, rights);
    ending_forget(vm, task);
    static const TaskSlot outdated[] = {SLOT_exception, SLOT_result,    SLOT_wasCancelled,
                                        SLOT_rowsDone,  SLOT_rowsTotal, SLOT_isEcho};
    job_end(vm, task);
    for (size_t i = 0; i < COUNT_OF(outdated); i++) task_set(vm, task, outdated[i], VALUE_NIL);
    /* The task leaves the queue's takers first, so that another taker is the one woken. */
    task_make_ready(vm, task, false);
    queue_replace_taker(vm, task);
    task_set_call(vm, task, target, name, arguments);
    task_register(vm, task);
    return cell_value(task);
}

static List *sealed_call(Vm *vm, Value target, Value name, Value arguments) {
    List *call = list_from(vm, (Value[]){target, name, arguments}, 3);
    access_seal(vm, call);
    if (value_tag(arguments) == TAG_LIST) access_seal(vm, value_cell(arguments));
    return call;
}

static Value use_call(Vm *vm, CallUse use, Value self, Value target, Value name, Value arguments) {
    if (use == USE_SCHEDULE)
        return schedule_install(vm, value_as(vm->frame->base[CALL_SETTINGS], TAG_LIST),
                                sealed_call(vm, target, name, arguments));
    if (use >= USE_RESTART && !value_is_task(vm, self)) return frame_damaged(vm, vm->frame);
    if (use == USE_RESTART) return restart(vm, value_cell(self), target, name, arguments);
    if (use == USE_ON_FAILURE) {
        List *call = sealed_call(vm, target, name, arguments);
        list_append(vm, call, cell_value(task_rights_for_call(vm, value_cell(self))));
        task_set(vm, value_cell(self), SLOT_failureCall, cell_value(call));
        return self;
    }
    Object *task = task_new(vm, BUILTIN_TASK);
    task_set_call(vm, task, target, name, arguments);
    task_register(vm, task);
    if (use != USE_SPAWN) return send_to_actor(vm, task, target, use);
    task_make_ready(vm, task, false);
    return cell_value(task);
}

/* A bare call goes to the task's own receiver if that has such a method, and otherwise to the caller's. */
static Value receiver_for_task(Vm *vm, Object *task, Symbol *name) {
    Value target = task_get(vm, task, SLOT_runTarget);
    Object *holder = NULL;
    if (target != VALUE_NIL && name) object_lookup(vm, target, name, LOOKUP_NO_GLOBALS, &holder);
    return holder && holder != vm->builtins[BUILTIN_OBJECT] ? target
                                                            : context_self(vm, cell_value(vm_sender(vm)));
}

enum { STATE_START, STATE_RECEIVER, STATE_ARGUMENTS };

/* In `order fulfil(3)` all but the last message are evaluated now, and then the last one's arguments. */
static Value call_step(Vm *vm, Frame *frame, Value result) {
    Value use = frame->base[CALL_USE];
    bool is_schedule = use == value_fixnum(USE_SCHEDULE);
    Message *first = vm_argument(vm, is_schedule ? SCHEDULE_CALL_ARGUMENT : 0);
    if (!first || !value_is_fixnum(use) || (uint64_t)fixnum_of(use) >= USE_COUNT)
        return frame_damaged(vm, frame);
    Message *last = first;
    Message *prefix = NULL;
    Message *prefix_end = NULL;
    for (Message *next; (next = message_next(vm, last)) != NULL && vm_spend(vm, 4); last = next) {
        if (message_is_end_of_line(next))
            return vm_raise(vm, "a task starts with one call; put several in a method");
        Message *copy = message_copy_alone(vm, last);
        if (prefix_end) message_link(prefix_end, copy);
        prefix_end = copy;
        if (!prefix) prefix = copy;
    }
    if (!last->name || message_cached(vm, last) != VALUE_ABSENT)
        return vm_raise(vm, "a task starts with a call, such as fulfil(3), not with a literal");

    Value self = is_schedule ? context_self(vm, cell_value(vm_sender(vm))) : frame_self(frame);
    bool is_for_task = !is_schedule && fixnum_of(use) >= USE_RESTART && value_is_object(self);
    if (frame->state == STATE_START && prefix) {
        frame->state = STATE_RECEIVER;
        bool is_senders = is_for_task || self == context_self(vm, cell_value(vm_sender(vm)));
        return is_senders ? vm_eval(vm, prefix, vm_sender(vm)) : vm_eval_on(vm, prefix, self, vm_sender(vm));
    }
    if (frame->state == STATE_ARGUMENTS)
        return use_call(vm, (CallUse)fixnum_of(use), self, frame->base[CALL_TARGET], cell_value(last->name),
                        result);
    frame->base[CALL_TARGET] = prefix        ? result
                               : is_for_task ? receiver_for_task(vm, value_cell(self), last->name)
                                             : self;
    frame->state = STATE_ARGUMENTS;
    return eval_arguments(vm, last, vm_sender(vm));
}

static const Native call_native = {.name = "spawn",
                                   .states = {"start", "receiver", "arguments"},
                                   .operands = CALL_OPERANDS,
                                   .later_operands = 1,
                                   .step = call_step};

static Value start_call(Vm *vm, Value self, CallUse use) {
    if (!vm_argument(vm, 0))
        return vm_raise(vm, "'%s' is missing the call to make", message_name(vm_message(vm)).data);
    if (use >= USE_RESTART && !task_receiver(vm, self)) return VALUE_RAISED;
    return vm_start(vm, &call_native, (Value[]){value_fixnum(use)}, 1);
}

Value spawn_start_schedule(Vm *vm, List *settings) {
    return vm_start(vm, &call_native, (Value[]){value_fixnum(USE_SCHEDULE), VALUE_NIL, cell_value(settings)},
                    CALL_OPERANDS);
}

SHORT_PRIMITIVE(object_spawn, start_call(vm, self, USE_SPAWN))
SHORT_PRIMITIVE(object_async_send, start_call(vm, self, USE_ASYNC))
SHORT_PRIMITIVE(object_future_send, start_call(vm, self, USE_FUTURE))
SHORT_PRIMITIVE(task_restart, start_call(vm, self, USE_RESTART))
SHORT_PRIMITIVE(task_on_failure, start_call(vm, self, USE_ON_FAILURE))

Object *task_receiver(Vm *vm, Value self) {
    if (value_is_task(vm, self)) return value_cell(self);
    vm_raise(vm, "'%s' needs a task or a clone of Coroutine as its receiver",
             message_name(vm_message(vm)).data);
    return NULL;
}

static Value object_wait(Vm *vm, Value self, const Value *args, size_t count) {
    int64_t deadline_ns;
    return scheduler_deadline(vm, args[0], &deadline_ns) ? task_park(vm, NULL, deadline_ns) : VALUE_RAISED;
}

static Value state_of(Vm *vm, Value self, const Value *args, size_t count) {
    Object *task = task_receiver(vm, self);
    return task ? cell_value(symbol_named(vm, task_state_names[task_state(vm, task)])) : VALUE_RAISED;
}

static Value progress(Vm *vm, Value self, const Value *args, size_t count) {
    Object *task = task_receiver(vm, self);
    return task ? task_progress(vm, task) : VALUE_RAISED;
}

static Value error_of(Vm *vm, Value self, const Value *args, size_t count) {
    Value exception = exception_for_caller(vm, task_exception(vm, object_of(vm, self)));
    Value error = object_lookup(vm, exception, SYMBOL(vm, error), LOOKUP_NO_GLOBALS, NULL);
    return error == VALUE_ABSENT ? VALUE_NIL : error;
}

static Value cancel(Vm *vm, Value self, const Value *args, size_t count) {
    Object *task = task_receiver(vm, self);
    if (!task) return VALUE_RAISED;
    return task == task_current(vm, false) ? ending_cancel_current(vm, task)
                                           : value_bool(task_cancel(vm, task));
}

static Value retry(Vm *vm, Value self, const Value *args, size_t count) {
    Object *task = task_receiver(vm, self);
    if (!task) return VALUE_RAISED;
    if (task_retry(vm, task)) return self;
    return vm_raise(vm, "%s", task_retry_refusal(vm, task));
}

#define ACTOR "Object clone do(twice := method(x, x * 2))"
#define FUTURE_HELP                                                                                          \
    "Sends the message in a task, after those sent to the receiver before. Gives a future of its result."
#define ASYNC_HELP "As `@`, but gives nil."
#define FAILING "t := spawn(Exception raise(\"no\")); yield; "

static const Primitive object_rows[] = {
    ROW("spawn", object_spawn, "~call",
        "Evaluates the call's arguments now, and runs it in a new task once this transaction commits. Gives "
        "the Task.",
        ACTOR " spawn(twice(4)) await", "8"),
    ROW("wait", object_wait, "seconds: number", "Commits, and goes on after that time, across restarts.",
        "wait(0.001); 7", "7"),
    ROW("@", object_future_send, "~call", FUTURE_HELP, "(" ACTOR " @twice(4)) + 1", "9"),
    ROW("futureSend", object_future_send, "~call", FUTURE_HELP, ACTOR " futureSend(twice(4)) + 1", "9"),
    ROW("@@", object_async_send, "~call", ASYNC_HELP, "r := list; r @@append(1); yield; r", "list(1)"),
    ROW("asyncSend", object_async_send, "~call", ASYNC_HELP, "r := list; r asyncSend(append(1)); yield; r",
        "list(1)"),
    SOURCE_ROW(
        "handleActorException", "method(exception, nil)", "exception",
        "Does nothing. Override it to hear, in a new task, that a message sent with `@` or `@@` has failed.",
        "3 handleActorException(Exception)", "nil"),
};

static const Primitive task_rows[] = {
    ROW("state", state_of, "", "\"ready\", \"waiting\", \"done\", \"failed\" or \"cancelled\".",
        "spawn(list) state", "\"ready\""),
    ROW("progress", progress, "",
        "For a task of `spawnEach`, a Map of how many rows are `done`, and their `total`. Otherwise nil.",
        "list(4, 5) spawnEach(x, x) progress at(\"total\")", "2"),
    ROW("await", promise_await, "timeoutSeconds?: number, fallback?",
        "Suspends until the task ends, and gives its result or raises its exception. When the time is up, "
        "gives the fallback, or without one raises Timeout.",
        "3 spawn(negate) await", "-3"),
    ROW("error", error_of, "", "The `error` of the exception that it failed with, or nil.", FAILING "t error",
        "\"no\""),
    MUTATING_ROW("cancel", cancel, "",
                 "Raises Cancelled where the task waits; a second `cancel` ends it at once. Gives false if "
                 "it has ended already.",
                 "spawn(list) cancel", "true"),
    ROW("retry", retry, "", "Repeats the step of a failed task, from its last suspension.",
        FAILING "t retry state", "\"ready\""),
    MUTATING_ROW("restart", task_restart, "~call",
                 "Replaces the task's frames with this call, on today's code.",
                 "3 spawn(negate) restart(squared) state", "\"ready\""),
    MUTATING_ROW(
        "onFailure", task_on_failure, "~call",
        "Evaluates the call's arguments now, and runs it in a new task each time that this one fails.",
        "spawn(list) onFailure(list) state", "\"ready\""),
};

const Library spawn_library = {
    .tables = (const PrimitiveTable[]){PRIMITIVE_TABLE(OBJECT, NULL, object_rows),
                                       PRIMITIVE_TABLE(COROUTINE, "object", task_rows),
                                       {0}},
    .natives = (const Native *const[]){&call_native, NULL},
};
