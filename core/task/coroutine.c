/* Io's coroutines and Scheduler. A coroutine is a task, and each switch between two is a commit. */
#include "core/lib/objects/access.h"
#include "core/lib/reflection.h"
#include "core/lib/rows.h"
#include "core/task/hooks.h"
#include "core/task/owners.h"
#include "core/task/scheduler.h"
#include "core/types/sequence.h"

SHORT_PRIMITIVE(current_coroutine, cell_value(task_current(vm, true)))

static Value yield(Vm *vm, Value self, const Value *args, size_t count) {
    Object *task = task_capture(vm);
    if (!task) return VALUE_RAISED;
    task_make_ready(vm, task, false);
    return vm_suspend(vm, cell_value(task));
}

SHORT_PRIMITIVE(pause_current, task_park(vm, NULL, TASK_NEVER))

static bool is_unfinished(Vm *vm, Object *task) {
    return task_state(vm, task) <= TASK_WAITING;
}

static Value pause_coroutine(Vm *vm, Value self, const Value *args, size_t count) {
    Object *task = self == BUILTIN(vm, COROUTINE) ? task_current(vm, true) : task_receiver(vm, self);
    if (!task) return VALUE_RAISED;
    if (task == task_current(vm, false)) return task_park(vm, NULL, TASK_NEVER);
    if (task_state(vm, task) != TASK_READY) return self;
    task_make_waiting(vm, task, NULL, TASK_NEVER);
    queue_replace_taker(vm, task);
    return self;
}

/* A task that switches for ever would keep all others from running. So each switch counts against the caller,
 * whose count the other task takes over, and past a limit neither task goes ahead of the ready ones. */
static bool may_overtake(Vm *vm, Object *task) {
    enum { MOST_SWITCHES = 1000 };
    Object *caller = task_current(vm, true);
    Value before = task_get(vm, caller, SLOT_switches);
    int64_t switches = value_is_fixnum(before) ? fixnum_of(before) : 0;
    bool may = switches < MOST_SWITCHES;
    if (may) task_set(vm, caller, SLOT_switches, value_fixnum(++switches));
    task_set(vm, task, SLOT_switches, value_fixnum(switches));
    return may;
}

static void hand_over(Vm *vm, Object *task, bool first) {
    if (!task_has_begun(vm, task)) {
        task_set(vm, task, SLOT_parentCoroutine, cell_value(task_current(vm, true)));
        task_register(vm, task);
    }
    task_make_ready(vm, task, first);
}

static Value resume_later(Vm *vm, Value self, const Value *args, size_t count) {
    Object *task = task_receiver(vm, self);
    if (task && task != task_current(vm, false) && is_unfinished(vm, task))
        hand_over(vm, task, may_overtake(vm, task));
    return task ? self : VALUE_RAISED;
}

/* The caller goes on as soon as the other suspends or ends. */
static Value resume_step(Vm *vm, Frame *frame, Value result) {
    Object *task = value_as(frame_self(frame), TAG_OBJECT);
    if (frame->state > 0 || !task || task == task_current(vm, false) || !is_unfinished(vm, task))
        return frame_self(frame);
    frame->state = 1;
    Object *caller = task_capture(vm);
    if (!caller) return VALUE_RAISED;
    bool first = may_overtake(vm, task);
    if (first) task_make_ready(vm, caller, true);
    hand_over(vm, task, first);
    if (!first) task_make_ready(vm, caller, false);
    return vm_suspend(vm, cell_value(caller));
}

static const Native resume_native = {.name = "resume", .states = {"start", "switched"}, .step = resume_step};

SHORT_PRIMITIVE(resume, task_receiver(vm, self) ? vm_start(vm, &resume_native, NULL, 0) : VALUE_RAISED)
SHORT_PRIMITIVE(is_current, value_bool(self == cell_value(task_current(vm, false))))
SHORT_PRIMITIVE(is_finished, value_bool(value_is_task(vm, self) && !is_unfinished(vm, value_cell(self))))

static Value is_yielding(Vm *vm, Value self, const Value *args, size_t count) {
    return value_bool(value_is_task(vm, self) && self != cell_value(task_current(vm, false)) &&
                      task_state(vm, value_cell(self)) == TASK_READY);
}

/* The tasks on the agenda that are due, or those that are not. Code that is under row rules gets only its own
 * user's, since a task's arguments and variables hold what that user has read. */
static Value agenda_part(Vm *vm, bool due) {
    Map *agenda = task_table(vm, vm->builtins[BUILTIN_SCHEDULER], SLOT_agenda, false);
    List *tasks = list_new(vm);
    KeyBuilder now;
    key_init(&now, vm);
    if (!agenda || !key_add(&now, value_fixnum(scheduler_now_ns(vm)))) return cell_value(tasks);
    bool lists_all = !caller_is_restricted(vm);
    MapCursor cursor;
    MapRange range = due ? (MapRange){.to = key_bytes(&now)} : (MapRange){.from = key_bytes(&now)};
    for (bool more = map_seek(vm, agenda, range, NULL, &cursor); more; more = map_advance(&cursor)) {
        Value task = vm_resolve(vm, cursor.held);
        if (lists_all || (value_is_task(vm, task) && task_is_callers(vm, value_cell(task))))
            list_append(vm, tasks, task);
    }
    return cell_value(tasks);
}

SHORT_PRIMITIVE(yielding_coroutines, agenda_part(vm, true))
SHORT_PRIMITIVE(timers, agenda_part(vm, false))
SHORT_PRIMITIVE(is_idle, value_bool(task_next_due_ns(vm) != 0))

static Value current_frame(Vm *vm, Value self, const Value *args, size_t count) {
    bool is_running = self == BUILTIN(vm, COROUTINE) || self == cell_value(task_current(vm, false));
    Continuation *frames = is_running
                               ? object_new_tagged(vm, TAG_CONTINUATION, BUILTIN(vm, CONTINUATION))
                               : value_as(task_get(vm, object_of(vm, self), SLOT_frames), TAG_CONTINUATION);
    if (is_running && !continuation_capture(vm, frames)) return VALUE_RAISED;
    return frames ? frames_view(vm, frames) : VALUE_NIL;
}

#define FOR_CALLER                                                                                           \
    "Coroutine clone setRunTarget(call sender) setRunLocals(call sender) setRunMessage(call argAt(0))"
#define CURRENT "The coroutine that is running: each request is one."
#define YIELD "Commits, and lets the other ready tasks and the waiting requests go first."
#define YIELDING "A List of the tasks that are ready."
#define TURNS "r := list; coroDo(r append(1); yield; r append(3)); r append(2); yield; r"
#define SETTER_ROWS(setter, slot, text)                                                                      \
    SOURCE_ROW(slot, "nil", "", text, "Coroutine clone " slot, "nil"),                                       \
        MUTATING_SOURCE_ROW(setter, "method(value, self " slot " := getSlot(\"value\"); self)", "value",     \
                            "Sets `" slot "`. Gives the receiver.", "Coroutine clone " setter "(7) " slot,   \
                            "7")

static const Primitive object_rows[] = {
    ROW("yield", yield, "", YIELD, TURNS, "list(1, 2, 3)"),
    ROW("pause", pause_current, "", "Commits, and waits until another task resumes this one.",
        "r := list; c := coroDo(pause; r append(1)); c resume; r", "list(1)"),
    ROW("currentCoro", current_coroutine, "", CURRENT, "currentCoro isCurrent", "true"),
    SOURCE_ROW("coroFor", "method(" FOR_CALLER ")", "~code",
               "A coroutine that will run the code in the caller's context.", "coroFor(1 + 2) run result",
               "3"),
    SOURCE_ROW("coroWith", "method(" FOR_CALLER " setRunTarget(getSlot(\"self\")))", "~code",
               "As `coroFor`, but the code is sent to the receiver.", "3 coroWith(negate) run result", "-3"),
    SOURCE_ROW("coroDo", "method(" FOR_CALLER " run)", "~code",
               "Commits, and runs the code in a new coroutine until that suspends. Gives the coroutine.",
               TURNS, "list(1, 2, 3)"),
    SOURCE_ROW("coroDoLater", "method(" FOR_CALLER " setRunTarget(getSlot(\"self\")) resumeLater)", "~code",
               "Has the code sent to the receiver in a new coroutine, which runs next. Gives the coroutine.",
               "r := list; r coroDoLater(append(2)); r append(1); yield; r", "list(1, 2)"),
};

static const Primitive coroutine_rows[] = {
    ROW("currentCoroutine", current_coroutine, "", CURRENT, "Coroutine currentCoroutine isCurrent", "true"),
    ROW("currentFrame", current_frame, "", "The innermost of its frames as an EvalFrame, or nil.",
        "Coroutine currentCoroutine currentFrame message name", "\"currentFrame\""),
    ROW("yield", yield, "", YIELD, "Coroutine yield", "nil"),
    ROW("pause", pause_coroutine, "", "Takes it off the agenda until it is resumed.",
        "coroDoLater(1) pause isYielding", "false"),
    ROW("resume", resume, "", "Commits, and runs it until it suspends or ends. Gives the receiver.",
        "coroFor(1) resume isFinished", "true"),
    ROW("run", resume, "", "As `resume`.", "coroFor(1 + 2) run result", "3"),
    MUTATING_ROW("resumeLater", resume_later, "", "Makes it the next to run. Gives the receiver.",
                 "coroFor(1) resumeLater isYielding", "true"),
    ROW("isCurrent", is_current, "", "Whether it is the one that is running.", "Coroutine clone isCurrent",
        "false"),
    ROW("isFinished", is_finished, "", "Whether it is done, failed or cancelled.", "coroDo(1) isFinished",
        "true"),
    ROW("isYielding", is_yielding, "", "Whether it is ready and waits for its turn.",
        "coroDo(yield) isYielding", "true"),
    ROW("yieldingCoros", yielding_coroutines, "", YIELDING,
        "c := coroDoLater(1); Coroutine yieldingCoros first == c", "true"),
    SETTER_ROWS("setRunTarget", "runTarget", "What its first message is sent to."),
    SETTER_ROWS("setRunLocals", "runLocals", "The context in which its code runs."),
    SETTER_ROWS("setRunMessage", "runMessage", "Its code."),
    SOURCE_ROW("result", "nil", "", "Its value, once it is done.", "coroDo(1 + 2) result", "3"),
    SOURCE_ROW("exception", "nil", "", "What it failed with, or nil.",
               "coroDo(Exception raise(\"no\")) exception error", "\"no\""),
    SOURCE_ROW("parentCoroutine", "nil", "", "The coroutine that started it with `run`.",
               "coroDo(1) parentCoroutine isCurrent", "true"),
    SOURCE_ROW("label", "method(self uniqueId)", "", "A name for it; at first its id.",
               "c := Coroutine clone; c label == c uniqueId", "true"),
    MUTATING_SOURCE_ROW("setLabel", "method(name, self label := name .. \"_\" .. self uniqueId; self)",
                        "name", "Sets `label` to the name and its id. Gives the receiver.",
                        "Coroutine clone setLabel(\"mail\") label beginsWithSeq(\"mail\")", "true"),
    SOURCE_ROW("callStack",
               "method(calls := list; frame := self currentFrame; if(self isCurrent, frame = frame parent)\n"
               "while(frame, if(frame blockLocals, calls append(frame getSlot(\"call\"))); frame = frame "
               "parent); calls)",
               "", "The Calls of the methods that it is in, the innermost first.",
               "f := method(currentCoro callStack first message name); f", "\"f\""),
    SOURCE_ROW("backTraceString",
               "method(lines := list; frame := self currentFrame; if(self isCurrent, frame = frame parent)\n"
               "while(frame, lines append(frame description); frame = frame parent); lines join(\"\\n\"))",
               "", "Its frames as text, one to a line.",
               "currentCoro backTraceString containsSeq(\"backTraceString\")", "true"),
};

static const Primitive scheduler_rows[] = {
    ROW("currentCoroutine", current_coroutine, "", CURRENT, "Scheduler currentCoroutine isCurrent", "true"),
    ROW("yieldingCoros", yielding_coroutines, "", YIELDING, "Scheduler yieldingCoros", "list"),
    ROW("timers", timers, "", "A List of the tasks that wait for a time, the soonest first.",
        "coroDo(wait(60)); Scheduler timers size", "1"),
    ROW("isIdle", is_idle, "", "Whether no other task is ready.", "Scheduler isIdle", "true"),
    SOURCE_ROW("waitForCorosToComplete", "method(while(self isIdle not, yield); nil)", "",
               "Yields until no other task is ready.",
               "r := list; coroDo(3 repeat(i, r append(i); yield)); Scheduler waitForCorosToComplete; r",
               "list(0, 1, 2)"),
};

const Library coroutine_library = {
    .tables = (const PrimitiveTable[]){PRIMITIVE_TABLE(OBJECT, NULL, object_rows),
                                       PRIMITIVE_TABLE(COROUTINE, "object", coroutine_rows),
                                       PRIMITIVE_TABLE(SCHEDULER, NULL, scheduler_rows),
                                       {0}},
    .natives = (const Native *const[]){&resume_native, NULL},
};
