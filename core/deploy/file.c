#include "core/deploy/file.h"

#include "core/class/code_walk.h"
#include "core/task/task.h"

static Map *defined_names(Vm *vm) {
    size_t place = class_state(vm)->review.defined_names;
    return place ? value_cell(vm->held.items[place - 1]) : NULL;
}

static void begin_with(Vm *vm, Map *names) {
    Review *review = &class_state(vm)->review;
    review->is_deploy = review->is_due = true;
    review->defined_names = vm_hold(vm, cell_value(names)) + 1;
}

void deploy_begin(Vm *vm, Message *code) {
    static const char *const run_elsewhen[] = {"method", "block", "once", NULL};
    static const char *const setters[] = {"setSlot", "setSlotWithType", "newSlot", NULL};
    if (!defined_names(vm)) begin_with(vm, map_new(vm));
    CodeWalk walk = code_walk_start(vm, code, NULL);
    while (code_walk_next(&walk)) {
        if (message_is_one_of(walk.message, run_elsewhen)) code_walk_skip_arguments(&walk);
        if (!message_is_one_of(walk.message, setters) || message_argument_count(walk.message) == 0) continue;
        const Symbol *name = message_literal_name(vm, message_argument(vm, walk.message, 0));
        if (name) map_put_text(vm, defined_names(vm), text_bytes(name), VALUE_TRUE);
    }
}

bool deploy_defines(Vm *vm, const Symbol *name) {
    Map *names = defined_names(vm);
    return names && map_at_encoded(vm, names, text_bytes(name)) != VALUE_ABSENT;
}

void deploy_suspend(Vm *vm, Object *task) {
    if (class_state(vm)->review.is_forced) task_set(vm, task, SLOT_isForced, VALUE_TRUE);
    if (defined_names(vm)) task_set(vm, task, SLOT_deployNames, cell_value(defined_names(vm)));
}

void deploy_resume(Vm *vm, Object *task) {
    Review *review = &class_state(vm)->review;
    review->is_forced = task_get(vm, task, SLOT_isForced) == VALUE_TRUE;
    Map *names = value_as(task_get(vm, task, SLOT_deployNames), TAG_MAP);
    if (names) begin_with(vm, names);
    review->is_resumed = true;
}
