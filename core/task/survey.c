#include "core/task/survey.h"

#include <inttypes.h>
#include <strings.h>

#include "core/eval/run.h"
#include "core/task/combination.h"
#include "core/task/scheduler.h"
#include "core/types/number.h"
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

/* ---- Finding by text ---- */

enum { MOST_SEARCHED_PARTS = 64, MOST_SEARCHED_BYTES = 4096 };

static bool bytes_mention(Vm *vm, Bytes bytes, Bytes text) {
    size_t size = bytes.size < MOST_SEARCHED_BYTES ? bytes.size : MOST_SEARCHED_BYTES;
    if (!vm_spend(vm, size / 16)) return false;
    for (size_t at = 0; at + text.size <= size; at++)
        if (strncasecmp(bytes.data + at, text.data, text.size) == 0) return true;
    return false;
}

static bool plain_value_mentions(Vm *vm, Value value, Bytes text) {
    if (!value_is_integer(value))
        return value_is_sequence(value) && bytes_mention(vm, sequence_bytes(value), text);
    char digits[24];
    return bytes_mention(
        vm, (Bytes){digits, (size_t)snprintf(digits, sizeof digits, "%" PRId64, integer_of(value))}, text);
}

static bool value_mentions(Vm *vm, Value value, Bytes text) {
    bool is_found = plain_value_mentions(vm, value, text);
    Tag tag = value_tag(value);
    /* Lobby's slots would match for every task that a script has started. */
    if (is_found || value == BUILTIN(vm, LOBBY) ||
        (tag != TAG_LIST && tag != TAG_MAP && tag != TAG_OBJECT && tag != TAG_INSTANCE))
        return is_found;
    vm_observe(vm, value_cell(value), NULL);
    Value key = VALUE_ABSENT, part = VALUE_NIL;
    Symbol *name;
    for (size_t i = 0, cursor = 0; !is_found && i < MOST_SEARCHED_PARTS; i++) {
        if (tag == TAG_LIST  ? i == list_size(value_cell(value))
            : tag == TAG_MAP ? !map_next(vm, value_cell(value), &key, &part)
                             : !object_next_slot(vm, value_cell(value), &cursor, &name, &part))
            break;
        part = tag == TAG_LIST ? list_at(vm, value_cell(value), i) : vm_resolve(vm, part);
        is_found = plain_value_mentions(vm, part, text);
    }
    return is_found;
}

bool task_mentions(Vm *vm, Object *task, Bytes text) {
    if (plain_value_mentions(vm, task_get(vm, task, SLOT_methodName), text)) return true;
    Failure failure = {.message = bytes_of("")};
    if (task_state(vm, task) == TASK_FAILED) task_failure(vm, task, &failure);
    if (bytes_mention(vm, failure.message, text)) return true;
    TaskCall call = task_call(vm, task);
    for (size_t i = 0; call.arguments && i < list_size(call.arguments); i++)
        if (value_mentions(vm, list_at(vm, call.arguments, i), text)) return true;
    return value_mentions(vm, call.receiver, text);
}
