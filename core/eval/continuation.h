/* The stack as data. A frame is kept as a frozen copy of its code, a message in that code, the name of a
 * state and its pending operands, so any later compiler can resume it. docs/internals/records.md has the
 * layout. */
#ifndef CORE_EVAL_CONTINUATION_H
#define CORE_EVAL_CONTINUATION_H

#include "core/eval/block.h"

/* `frames` holds, for each frame from the outermost, these fields and then its parameters' names and its
 * operands. They are not resolved, and not to be trusted. */
typedef enum {
    FRAME_KIND,  /* "method", "expression", "targeted" or "control", plus ":plain" if compiled without
                    inlining; or a native frame's name */
    FRAME_CODE,  /* the frozen Message that is being run; nil for a native frame */
    FRAME_NODE,  /* the Message in it that is waiting for a result; nil for a native frame */
    FRAME_STATE, /* such as "send:activate" */
    FRAME_RECEIVER,
    FRAME_ACTIVATED,
    FRAME_CONTEXT,
    FRAME_MESSAGE, /* that started the frame, or its name, or nil */
    FRAME_SENDER,  /* nil if it is the context of the frame before */
    FRAME_HOLDER,
    FRAME_PARAMETER_COUNT,
    FRAME_OPERAND_COUNT,
    FRAME_FIELDS
} FrameField;

typedef struct {
    Object object;
    Values *frames; /* NULL for none; never shared; replaced, never changed in place */
    uint32_t scope; /* the `atomic` that it was captured in, or 0 */
} Continuation;

/* Into a new Continuation. */
void continuation_copy_frames(Vm *vm, void *copy, const void *original);

/* Puts the frames that wait for the running primitive's result into `continuation`. They go on running.
 * False if it raised. */
MUST_USE bool continuation_capture(Vm *vm, Continuation *continuation);
/* Replaces the stack with a copy of these frames, which it validates, and hands them `outcome`: a value, or
 * VALUE_RAISED after vm_throw. Returns as a primitive does, also to vm_run. */
Value continuation_resume(Vm *vm, const Continuation *continuation, Value outcome);
/* Where the frame after the one at `offset` starts; 0 if the one at `offset` is not whole. */
size_t continuation_next_frame(const Continuation *continuation, size_t offset);
/* Whether the whole frame at `offset` has this text for its FRAME_KIND or FRAME_STATE. */
bool continuation_field_is(const Continuation *continuation, size_t offset, FrameField field,
                           const char *name);

/* Whether a frame of this kind can be in this state. */
bool continuation_state_is_known(const Vm *vm, Value kind, Value state);
/* Captures a paused run, and gives what to resume it with; VALUE_ABSENT if it is not waiting for a result. */
Value continuation_capture_paused(Vm *vm, Continuation *continuation);

/* Drops the stack and ends the run with RUN_SUSPENDED and this result. Raises inside `atomic`. */
Value vm_suspend(Vm *vm, Value result);

#endif
