/* The stack, and the loop that drives the frames on it. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "core/base/reserve.h"
#include "core/eval/class_hooks.h"
#include "core/eval/evaluator.h"
#include "core/eval/registry.h"
#include "core/heap/budget.h"

enum {
    STACK_STEP = 16 * 1024, /* values, between two looks at the memory budget */
    FUEL = 20000,           /* about a tenth of a millisecond */
};

/* Addresses only: memory is taken as the stack grows, and nothing ever moves. */
static void *reserve_addresses(size_t size) {
    do {
        void *memory =
            mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (memory != MAP_FAILED) return memory;
    } while (reserve_release());
    (void)fprintf(stderr, "slotdb: the system refused %zu bytes of address space; lower --budget-memory\n",
                  size);
    quick_exit(EXIT_FAILURE);
}

static size_t most_stack_bytes(const Vm *vm) {
    return vm->options.stack_bytes ? vm->options.stack_bytes : vm->options.memory_bytes;
}

void evaluator_reset_invocation(Evaluator *evaluator) {
    evaluator->invocation = (Invocation){.place = evaluator->stack, .message = VALUE_NIL};
    evaluator->stack[0] = evaluator->stack[1] = VALUE_NIL;
    evaluator->top = evaluator->stack;
    evaluator->carried = VALUE_NIL;
}

void evaluator_new(Vm *vm) {
    Evaluator *evaluator = vm->evaluator = vm_reallocate(NULL, sizeof *evaluator);
    *evaluator = (Evaluator){.epoch = 1, .lookup_epoch = 1, .checked_receivers = CELL_FROZEN};
    /* A frame takes at least two values, and the budget is looked at once in STACK_STEP of them. */
    evaluator->stack_bytes = most_stack_bytes(vm) + (size_t)4 * STACK_STEP * sizeof(Value);
    evaluator->frames_bytes = most_stack_bytes(vm) + (size_t)2 * STACK_STEP * sizeof(Frame);
    evaluator->stack = reserve_addresses(evaluator->stack_bytes);
    evaluator->frames = reserve_addresses(evaluator->frames_bytes);
    evaluator->frames->base = evaluator->stack;
    evaluator->limit = evaluator->stack + STACK_STEP;
    evaluator_reset(vm);
}

void evaluator_free(Vm *vm) {
    Evaluator *evaluator = vm->evaluator;
    hash_table_deinit(&evaluator->echoes);
    (void)munmap(evaluator->stack, evaluator->stack_bytes);
    (void)munmap(evaluator->frames, evaluator->frames_bytes);
    free(evaluator->filled_sites.items);
    free(evaluator);
}

void evaluator_reset(Vm *vm) {
    Evaluator *evaluator = vm->evaluator;
    if (UNLIKELY(evaluator->limit > evaluator->stack + STACK_STEP)) {
        (void)madvise(evaluator->stack, evaluator->stack_bytes, MADV_DONTNEED);
        (void)madvise(evaluator->frames, evaluator->frames_bytes, MADV_DONTNEED);
        evaluator->frames->base = evaluator->stack;
        evaluator->limit = evaluator->stack + STACK_STEP;
    }
    vm->frame = evaluator->frames;
    vm->stop = STOP_NONE;
    vm->result = vm->stop_value = VALUE_NIL;
    evaluator->syntax_place.line = 0;
    evaluator->guards = 0;
    if (UNLIKELY(evaluator->echoes.capacity > 0)) hash_table_deinit(&evaluator->echoes);
    evaluator_reset_invocation(evaluator);
}

size_t evaluator_stack_bytes(const Vm *vm) {
    const Evaluator *evaluator = vm->evaluator;
    return evaluator->outer_bytes + (size_t)(vm->frame - evaluator->frames) * sizeof(Frame) +
           (size_t)(vm->frame->base - evaluator->stack) * sizeof(Value);
}

bool stack_grow(Vm *vm, const Value *end) {
    Evaluator *evaluator = vm->evaluator;
    size_t values = (size_t)(end - evaluator->stack);
    size_t frames = (size_t)(vm->frame - evaluator->frames);
    if (evaluator->outer_bytes + values * sizeof(Value) + frames * sizeof(Frame) > most_stack_bytes(vm)) {
        vm_fault(vm, ERR_BUDGET,
                 "calls are nested %zu deep, which needs more than the transaction's %zu MiB of memory",
                 frames, most_stack_bytes(vm) >> 20);
        return false;
    }
    evaluator->limit = evaluator->stack + values + STACK_STEP;
    return true;
}

void evaluator_trace(Vm *vm, Tracer *tracer) {
    Evaluator *evaluator = vm->evaluator;
    assert(evaluator->top >= evaluator->stack);
    assert((const char *)evaluator->top <= (const char *)evaluator->stack + evaluator->stack_bytes);
    for (Value *at = evaluator->stack; at < evaluator->top; at++) tracer->value(tracer, at);
    for (Frame *frame = vm->frame; frame > evaluator->frames; frame--) {
        assert(frame[-1].base <= frame->base);
        tracer->cache(tracer, frame->code);
        tracer->cache(tracer, frame->context);
        tracer->cache(tracer, frame->sender);
        tracer->cache(tracer, frame->holder);
        tracer->value(tracer, &frame->message);
    }
    tracer->value(tracer, &evaluator->carried);
    tracer->value(tracer, &vm->stop_value);
    tracer->value(tracer, &vm->result);
    for (size_t i = 0; i < INLINE_COUNT; i++) tracer->cache(tracer, evaluator->inlined_names[i]);
    for (size_t i = 0; i < ARITHMETIC_COUNT; i++) tracer->cache(tracer, evaluator->arithmetic_names[i]);
    for (size_t i = 0; i < vm->registry->compiled.count; i++) {
        Value owner = vm->registry->compiled.items[i];
        const Block *block = value_as(owner, TAG_BLOCK);
        tracer->cache(tracer, block ? block->code : ((Message *)value_cell(owner))->code);
    }
}

Frame *frame_parent(Vm *vm, Frame *frame) {
    return frame > vm->evaluator->frames + 1 ? frame - 1 : NULL;
}

Value *frame_result_place(const Frame *frame) {
    if (frame->code) return frame->base + frame->pc[-1].site->result;
    if (!frame->native) return frame->base;
    return frame->base + (frame->native == &arguments_native ? frame->state : frame->native->operands);
}

/* Between two steps, when every live value is in a frame. False if the slice is used up. */
static bool look_around(Vm *vm, int64_t slice_ns, int64_t *pause_at_ns) {
    Evaluator *evaluator = vm->evaluator;
    assert(vm->frame >= evaluator->frames);
    assert(vm->frame->base <= evaluator->top);
    if (UNLIKELY(evaluator->outer_bytes > 0)) {
        evaluator->has_put_off = true;
        budget_check_overshoot(vm);
        /* A nested run cannot pause, and a pause is where a reader's budget and a `cancel` are looked at. */
        if (vm->poll) vm->poll->run(vm->poll, vm_monotonic_ns(vm));
    } else {
        if (evaluator->guards_are_unsure) guards_settle(vm);
        if (evaluator->has_stale_frames) code_refresh_frames(vm);
        if (collector_is_due(vm)) collector_step(vm);
    }
    vm->fuel = vm->options.stress ? 1 : FUEL;
    int64_t now_ns = vm_monotonic_ns(vm);
    if (!vm_check_deadline(vm, now_ns) || slice_ns == 0) return true;
    if (*pause_at_ns == 0) *pause_at_ns = now_ns + slice_ns;
    return now_ns < *pause_at_ns;
}

static Value step_native(Vm *vm, Frame *frame, Value result) {
    Value *place = frame_result_place(frame);
    place[0] = frame->base[-2];
    place[1] = VALUE_NIL;
    vm->evaluator->invocation = (Invocation){.place = place, .message = frame->message};
    Value outcome = frame->native->step(vm, frame, result);
    if (outcome != VALUE_PENDING && vm->frame == frame) vm->frame--;
    return outcome;
}

static Value carry_out(Vm *vm) {
    Evaluator *evaluator = vm->evaluator;
    if (evaluator->pending == PENDING_DELIVER) return evaluator->carried;
    if (!vm_spend(vm, 1)) return VALUE_RAISED;
    return evaluator->pending == PENDING_SEND ? dispatch_send(vm, evaluator->pending_name)
                                              : dispatch_invoke(vm);
}

static RunState finish(Vm *vm, RunState state, Value result) {
    vm->result = result;
    if (state != RUN_FAILED) vm->stop = STOP_NONE;
    vm->frame = vm->evaluator->frames;
    evaluator_reset_invocation(vm->evaluator);
    return state;
}

/* Each turn of the loop acts on `outcome`, and gets the next one:
 *
 *   VALUE_PENDING  carry out `pending`: a send, a call or a delivery. A suspension ends the run as
 * RUN_SUSPENDED. VALUE_RAISED   unwind to the frame that takes vm->stop. With no such frame, the run ends as
 * RUN_FAILED. a value        hand it to the top frame and run that frame. With no frame left, the run ends as
 * RUN_DONE. VALUE_ABSENT   run the top frame, which awaits no value.
 *
 * A fault ends the run as RUN_FAILED, unless an instance's update takes it. When the fuel and the slice are
 * both spent the run is RUN_PAUSED, and vm_continue goes on with the outcome that was due. */
RunState vm_run(Vm *vm, Value outcome, int64_t slice_ns) {
    Evaluator *evaluator = vm->evaluator;
    int64_t pause_at_ns = 0;
    if (UNLIKELY(evaluator->guards_are_unsure || vm->options.stress)) vm->fuel = 0;
    for (;;) {
        if (UNLIKELY(vm_faulted(vm))) {
            if (!instance_update_takes_fault(vm)) return RUN_FAILED;
            outcome = VALUE_RAISED;
        }
        if (outcome == VALUE_PENDING) {
            if (evaluator->pending == PENDING_SUSPEND) return finish(vm, RUN_SUSPENDED, evaluator->carried);
            outcome = carry_out(vm);
            continue;
        }
        if (outcome == VALUE_RAISED) {
            outcome = unwind(vm);
            if (outcome != VALUE_RAISED) continue;
            if (vm->frame == evaluator->frames) return finish(vm, RUN_FAILED, VALUE_NIL);
            outcome = step_native(vm, vm->frame, outcome);
            continue;
        }
        Frame *frame = vm->frame;
        if (frame == evaluator->frames && (!vm->heap->wants_whole_collection || evaluator->outer_bytes > 0))
            return finish(vm, RUN_DONE, outcome);
        if (!frame->code) {
            evaluator->top = frame_result_place(frame);
        } else if (outcome != VALUE_ABSENT) {
            evaluator->top = frame_result_place(frame) + 1;
            evaluator->top[-1] = outcome;
            outcome = VALUE_ABSENT;
        }
        if (UNLIKELY(--vm->fuel <= 0)) {
            evaluator->carried = outcome;
            if (!look_around(vm, slice_ns, &pause_at_ns)) return RUN_PAUSED;
            if (vm_faulted(vm) || frame == evaluator->frames) continue;
        }
        if (frame > evaluator->frames)
            outcome = frame->code ? interpret(vm) : step_native(vm, frame, outcome);
    }
}

RunState vm_continue(Vm *vm, int64_t slice_ns) {
    return vm_run(vm, vm->evaluator->carried, slice_ns);
}
