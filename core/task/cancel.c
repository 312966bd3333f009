/* Cancelling, and seeing to it that a cancelled task ends. */
#include "core/lib/code/once.h"
#include "core/task/ending.h"
#include "core/types/sequence.h"

Value cancellation_new(Vm *vm) {
    return cell_value(exception_new(vm, BUILTIN_CANCELLED, text_new(vm, bytes_of("the task was cancelled"))));
}

bool task_is_ending(Vm *vm, Object *task) {
    return task_get(vm, task, SLOT_wasCancelled) != VALUE_NIL || task_get(vm, task, SLOT_ending) != VALUE_NIL;
}

void ending_forget(Vm *vm, Object *task) {
    static const TaskSlot slots[] = {SLOT_cancelling, SLOT_cancelledAt, SLOT_ending, SLOT_cleanupError};
    for (size_t i = 0; i < COUNT_OF(slots); i++) task_set(vm, task, slots[i], VALUE_NIL);
}

/* ---- The same wait ---- */

/* Goes through the messages in which stored frames wait, from the outermost. */
typedef struct {
    const Continuation *frames;
    size_t next;
    const Message *node;
    Value method;              /* the innermost so far */
    const Symbol *method_name; /* or NULL */
} Walk;

static bool walk_on(Vm *vm, Walk *walk) {
    for (size_t end; (end = continuation_next_frame(walk->frames, walk->next)) != 0 && vm_spend(vm, 4);) {
        const Value *fields = walk->frames->frames->items + walk->next;
        walk->next = end;
        walk->node = value_as(vm_resolve(vm, fields[FRAME_NODE]), TAG_MESSAGE);
        if (!walk->node) continue;
        Value activated = vm_resolve(vm, fields[FRAME_ACTIVATED]);
        if (value_tag(activated) != TAG_BLOCK) return true;
        Value caller = vm_resolve(vm, fields[FRAME_MESSAGE]);
        const Message *message = value_as(caller, TAG_MESSAGE);
        walk->method = activated;
        walk->method_name = message ? message->name : symbol_of(vm, caller);
        return true;
    }
    return false;
}

/* Whether `now` has all the calls of `before`, in order. It may have more, as a method that loops by calling
 * itself does. Places are compared until a method turns out to have been replaced, and only names after. */
static bool is_same_wait(Vm *vm, const Continuation *before, const Continuation *now) {
    Walk old = {.frames = before, .method = VALUE_NIL}, new = {.frames = now, .method = VALUE_NIL};
    bool is_replaced = false;
    while (walk_on(vm, &old)) {
        for (bool matches = false; !matches;) {
            if (!walk_on(vm, &new)) return false;
            matches = new.node->name == old.node->name &&new.method_name == old.method_name &&
                      (is_replaced || new.method != old.method ||
                       (new.node->line == old.node->line &&new.node->column == old.node->column));
        }
        is_replaced |= new.method != old.method;
    }
    return true;
}

bool ending_allows_wait(Vm *vm, Object *task, const Continuation *frames) {
    if (LIKELY(task_get(vm, task, SLOT_wasCancelled) == VALUE_NIL)) return true;
    const Continuation *before = value_as(task_get(vm, task, SLOT_cancelledAt), TAG_CONTINUATION);
    if (task_get(vm, task, SLOT_ending) == VALUE_NIL && before && is_same_wait(vm, before, frames))
        task_set(vm, task, SLOT_ending, cancellation_new(vm));
    return cleanup_is_running(vm) || !ending_raise_due(vm, task, NULL);
}

/* ---- Raising ---- */

static void raise_cancelled(Vm *vm, Object *task, Continuation *frames) {
    if (frames) {
        /* The frames are moved and not copied, so that a full database admits this step. */
        task_set(vm, task, SLOT_frames, VALUE_NIL);
    } else {
        frames = object_new_tagged(vm, TAG_CONTINUATION, BUILTIN(vm, CONTINUATION));
        if (!continuation_capture(vm, frames)) return;
    }
    task_set(vm, task, SLOT_cancelledAt, cell_value(frames));
    vm_stop(vm, STOP_RAISE, cancellation_new(vm));
}

bool ending_raise_due(Vm *vm, Object *task, Continuation *frames) {
    Value ending = task_get(vm, task, SLOT_ending);
    if (!value_is_object(ending) && task_get(vm, task, SLOT_cancelling) == VALUE_NIL) return false;
    vm_note_dropping(vm, CANCELLATION_BYTES);
    task_set(vm, task, SLOT_cancelling, VALUE_NIL);
    if (value_is_object(ending))
        vm_stop(vm, STOP_RAISE, ending);
    else
        raise_cancelled(vm, task, frames);
    return true;
}

Value ending_cancel_current(Vm *vm, Object *task) {
    bool is_repeated = task_is_ending(vm, task);
    (void)task_cancel(vm, task);
    vm_raise_as(vm, BUILTIN_CANCELLED, "the task was cancelled");
    if (is_repeated && task_get(vm, task, SLOT_ending) == VALUE_NIL)
        task_set(vm, task, SLOT_ending, vm->stop_value);
    return VALUE_RAISED;
}

/* ---- Cancelling ---- */

/* No exception will pass through these frames, so this does what the library's own would do with one. */
static void drop_frames(Vm *vm, Object *task) {
    task_make_waiting(vm, task, NULL, TASK_NEVER);
    queue_replace_taker(vm, task);
    const Continuation *frames = value_as(task_get(vm, task, SLOT_frames), TAG_CONTINUATION);
    if (frames) once_abandon(vm, frames);
    task_set(vm, task, SLOT_frames, VALUE_NIL);
}

bool task_cancel(Vm *vm, Object *task) {
    TaskState state = task_state(vm, task);
    if (state == TASK_DONE || state == TASK_CANCELLED) return false;
    /* A task that cleans up after a failure has yet to get its first `cancel`. */
    bool is_repeated =
        state == TASK_FAILED ? task_is_ending(vm, task) : task_get(vm, task, SLOT_wasCancelled) != VALUE_NIL;
    vm_note_dropping(vm, CANCELLATION_BYTES);
    task_set(vm, task, SLOT_wasCancelled, VALUE_TRUE);
    if (task == task_current(vm, false)) return true;
    if (is_repeated && task_has_begun(vm, task)) drop_frames(vm, task);
    if (task_get(vm, task, SLOT_ending) != VALUE_NIL) task_set(vm, task, SLOT_ending, cancellation_new(vm));
    bool has_begun = task_has_begun(vm, task);
    /* A message to an actor keeps its place in the actor's queue, or the next message would run beside the
     * previous one. */
    bool is_in_line = !has_begun && task_get(vm, task, SLOT_waitsFor) != VALUE_NIL;
    /* A request is answered by the step that ends its task, also after a `restart`. */
    bool owes_reply = state != TASK_FAILED && task_get(vm, task, SLOT_replyForm) != VALUE_NIL;
    if (!has_begun && !is_in_line && !owes_reply) {
        task_finish(vm, task, TASK_CANCELLED, cancellation_new(vm));
        return true;
    }
    if (!has_begun) ending_forget(vm, task);
    task_set(vm, task, SLOT_cancelling, VALUE_TRUE);
    bool keeps_waiting = is_in_line || (state != TASK_FAILED && task_waits_in_cleanup(vm, task));
    if (!keeps_waiting) task_make_ready(vm, task, false);
    return true;
}
