#include "core/task/survey.h"

#include "core/task/combination.h"
#include "core/types/sequence.h"

/* So many can be read without holding anyone up. */
enum { FEW_TASKS = 256 };

static Object *scheduler_object(Vm *vm) {
    return vm->builtins[BUILTIN_SCHEDULER];
}

static int64_t size_of(Vm *vm, TaskSlot slot) {
    const Map *table = task_table(vm, scheduler_object(vm), slot, false);
    return table ? (int64_t)map_size(vm, table) : 0;
}

static bool lists_failed_tasks(Vm *vm) {
    return task_get(vm, scheduler_object(vm), SLOT_surveyed) != VALUE_NIL;
}

static bool has_failed(Vm *vm, Value held) {
    Object *task = value_as(vm_resolve(vm, held), TAG_OBJECT);
    return task && settled_state(vm, task) == TASK_FAILED;
}

TaskCounts task_counts(Vm *vm) {
    TaskCounts counts = {size_of(vm, SLOT_unfinished), size_of(vm, SLOT_failed), TASK_NEVER};
    Value held;
    (void)table_first(vm, task_table(vm, scheduler_object(vm), SLOT_agenda, false), &counts.first_due_ns,
                      &held);
    if (lists_failed_tasks(vm) || counts.unfinished > FEW_TASKS) return counts;
    counts.failed = 0;
    for (int64_t id = 0; table_first_after(vm, task_list(vm, false), &(int64_t){id}, &id, &held);)
        counts.failed += has_failed(vm, held);
    return counts;
}

bool task_survey_is_due(Vm *vm) {
    return !lists_failed_tasks(vm) && size_of(vm, SLOT_unfinished) > FEW_TASKS;
}

Map *task_list(Vm *vm, bool only_failed) {
    bool has_own_list = only_failed && lists_failed_tasks(vm);
    return task_table(vm, scheduler_object(vm), has_own_list ? SLOT_failed : SLOT_unfinished, false);
}

void task_survey(Vm *vm, int64_t *after) {
    Map *unfinished = task_list(vm, false);
    for (int i = 0; i < FEW_TASKS && !vm_faulted(vm); i++) {
        Value held;
        if (!table_first_after(vm, unfinished, &(int64_t){*after}, after, &held)) {
            if (!vm_faulted(vm)) task_set(vm, scheduler_object(vm), SLOT_surveyed, VALUE_TRUE);
            return;
        }
        if (has_failed(vm, held))
            table_put(vm, task_table(vm, scheduler_object(vm), SLOT_failed, true), *after,
                      vm_resolve(vm, held));
    }
}

static TaskCall call_of_frame(Vm *vm, const Value *fields) {
    TaskCall call = {vm_resolve(vm, fields[FRAME_RECEIVER]), list_new(vm)};
    Object *locals = value_as(vm_resolve(vm, fields[FRAME_CONTEXT]), TAG_LOCALS);
    for (int64_t i = 0; locals && i < fixnum_of(fields[FRAME_PARAMETER_COUNT]); i++) {
        Symbol *name = symbol_of(vm, vm_resolve(vm, fields[FRAME_FIELDS + i]));
        Value value = name ? object_get(vm, locals, name) : VALUE_ABSENT;
        list_append(vm, call.arguments, value == VALUE_ABSENT ? VALUE_NIL : value);
    }
    return call;
}

TaskCall task_call(Vm *vm, Object *task) {
    TaskCall call = {task_get(vm, task, SLOT_runTarget),
                     value_as(task_get(vm, task, SLOT_arguments), TAG_LIST)};
    if (call.receiver != VALUE_NIL || call.arguments) return call;
    const Continuation *frames = value_as(task_get(vm, task, SLOT_frames), TAG_CONTINUATION);
    for (size_t at = 0, next; frames && (next = continuation_next_frame(frames, at)) != 0; at = next) {
        const Value *fields = frames->frames->items + at;
        const Cell *method = value_as(vm_resolve(vm, fields[FRAME_ACTIVATED]), TAG_BLOCK);
        if (method && !(method->flags & CELL_BUILTIN) && fields[FRAME_CODE] != VALUE_NIL)
            return call_of_frame(vm, fields);
    }
    return call;
}

bool task_waits_for(Vm *vm, Object *task, Value object) {
    return combination_includes(vm, task_get(vm, task, SLOT_waitsFor), object);
}
