/* `ensure(body, cleanup)`. Its frame keeps how the body ended while the cleanup runs, so a cleanup may wait,
 * and goes on after a restart like any other code. */
#include "core/eval/task_hooks.h"
#include "core/heap/undo.h"
#include "core/lib/reflection.h"
#include "core/lib/rows.h"
#include "core/task/ending.h"

enum { BODY_STOP, BODY_VALUE, ENSURE_OPERANDS };
enum { START, BODY, CLEANUP };
enum { ANY_STOP = STOP_RAISE | STOP_RETURN | STOP_BREAK | STOP_CONTINUE };

static const Native ensure_native;

/* Whether `frame`, or one below it, is an `ensure` that has come at least to this state. */
static bool is_within(Vm *vm, Frame *frame, uint32_t state) {
    for (; frame && vm_spend(vm, 1); frame = frame_parent(vm, frame))
        if (!frame->code && frame->native == &ensure_native && frame->state >= state) return true;
    return false;
}

bool cleanup_is_running(Vm *vm) {
    return is_within(vm, vm->frame, CLEANUP);
}

static bool has_stored_frame(Vm *vm, Object *task, FrameField field, const char *name) {
    const Continuation *frames = value_as(task_get(vm, task, SLOT_frames), TAG_CONTINUATION);
    for (size_t at = 0, next; frames && (next = continuation_next_frame(frames, at)) != 0; at = next)
        if (continuation_field_is(frames, at, field, name)) return true;
    return false;
}

bool task_owes_cleanup(Vm *vm, Object *task) {
    return has_stored_frame(vm, task, FRAME_KIND, ensure_native.name);
}

bool task_waits_in_cleanup(Vm *vm, Object *task) {
    return has_stored_frame(vm, task, FRAME_STATE, "ensure:cleanup");
}

bool task_forbids_catching(Vm *vm) {
    Object *task = task_current(vm, false);
    return task && task_get(vm, task, SLOT_ending) != VALUE_NIL && !cleanup_is_running(vm);
}

/* The cleanup's exception takes the place of the body's outcome. */
static Value pass_cleanup_error(Vm *vm, Frame *frame, Object *task) {
    Frame *below = frame_parent(vm, frame);
    if (!is_within(vm, below, BODY))
        task_set(vm, task, SLOT_cleanupError, vm->stop_value);
    else if (task_get(vm, task, SLOT_ending) != VALUE_NIL && !is_within(vm, below, CLEANUP))
        task_set(vm, task, SLOT_ending, vm->stop_value);
    return VALUE_RAISED;
}

static Value end_cleanup(Vm *vm, Frame *frame, Value result) {
    Object *task = scope_forbids_writes(vm) ? NULL : task_current(vm, false);
    bool has_raised = result == VALUE_RAISED && vm->stop == STOP_RAISE;
    if (task && has_raised) return pass_cleanup_error(vm, frame, task);
    if (task && !is_within(vm, frame_parent(vm, frame), CLEANUP) && ending_raise_due(vm, task, NULL))
        return VALUE_RAISED;
    if (result == VALUE_RAISED) return result;
    Value stop = frame->base[BODY_STOP], value = frame->base[BODY_VALUE];
    if (stop == value_fixnum(STOP_NONE)) return value;
    for (Stop known = STOP_RAISE; known & ANY_STOP; known *= 2)
        if (stop == value_fixnum(known) && (known != STOP_RAISE || value_is_object(value)))
            return vm_stop(vm, known, value);
    return frame_damaged(vm, frame);
}

static Value ensure_step(Vm *vm, Frame *frame, Value result) {
    if (frame->state == CLEANUP) return end_cleanup(vm, frame, result);
    Message *code = vm_argument(vm, frame->state == START ? 0 : 1);
    if (!code) return frame_damaged(vm, frame);
    if (frame->state++ == BODY) {
        frame->base[BODY_STOP] = value_fixnum(result == VALUE_RAISED ? vm->stop : STOP_NONE);
        frame->base[BODY_VALUE] = result == VALUE_RAISED ? vm->stop_value : result;
        vm->stop = STOP_NONE;
    }
    return vm_eval(vm, code, vm_sender(vm));
}

static const Native ensure_native = {.name = "ensure",
                                     .states = {"start", "body", "cleanup"},
                                     .operands = ENSURE_OPERANDS,
                                     .catches = ANY_STOP,
                                     .step = ensure_step};

static Value ensure(Vm *vm, Value self, const Value *args, size_t count) {
    if (vm_argument_count(vm) < 2) return vm_raise(vm, "'ensure' needs a body and a cleanup");
    return vm_start(vm, &ensure_native, NULL, 0);
}

static const Primitive rows[] = {
    ROW("ensure", ensure, "~body, cleanup",
        "The value of the body. The cleanup runs however the body ends, a cancel included, and may wait.",
        "r := list; try(ensure(Exception raise(\"no\"), r append(1))); r", "list(1)"),
};

const Library ensure_library = {
    .tables = (const PrimitiveTable[]){PRIMITIVE_TABLE(OBJECT, NULL, rows), {0}},
    .natives = (const Native *const[]){&ensure_native, NULL},
};
