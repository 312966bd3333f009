#include "server/engine/author.h"

#include "core/class/model.h"
#include "core/task/task.h"
#include "server/engine/params.h"

/* Only a class gives a name. The `type` slot of a plain object may hold a user's data. */
static Bytes class_name_of(Vm *vm, Oid oid) {
    Value value = oid ? vm_find(vm, oid) : VALUE_NIL;
    const Object *instance = value_as(value, TAG_INSTANCE);
    const Layout *layout = instance ? instance_place(vm, instance).layout : NULL;
    const Class *class = layout ? layout_class(vm, layout) : value_as(value, TAG_CLASS);
    return class && !vm_faulted(vm) ? text_bytes(tuple_name(vm, class, CLASS_NAME)) : (Bytes){0};
}

static Bytes task_text(Vm *vm, Object *task, TaskSlot slot, size_t most) {
    const Text *text = value_as(task_get(vm, task, slot), TAG_TEXT);
    return text && text_size(text) <= most ? text_bytes(text) : (Bytes){0};
}

/* A task's step is the work of the user who started the task. */
static Author task_author(Vm *vm, Object *task) {
    const Object *target = value_as(task_get(vm, task, SLOT_runTarget), TAG_INSTANCE);
    return (Author){.user = task_text(vm, task, SLOT_callerName, USER_NAME_MAX),
                    .verb = bytes_of("task"),
                    .owner = class_name_of(vm, target ? target->oid : 0),
                    .subject = task_text(vm, task, SLOT_methodName, SIZE_MAX)};
}

static bool is_op(const msgpack_object *op, const char *method) {
    return wire_is_text(op->via.array.ptr, method);
}

/* Whether two ops have the same method and, for a `send`, the same message. */
static bool are_alike(const msgpack_object *op, const msgpack_object *other) {
    msgpack_object_array one = op->via.array, two = other->via.array;
    return msgpack_object_equal(one.ptr[0], two.ptr[0]) && !is_op(op, "exec") &&
           (!is_op(op, "send") || msgpack_object_equal(one.ptr[2], two.ptr[2]));
}

/* A client wraps a request in a `txn` to give it a key, to check what it has read, to make the value of a
 * `set`, or to do it for many targets. Gives how many such requests these ops are, or 0 if they do different
 * things. Every op has run, and so is well formed. */
static size_t count_wrapped(msgpack_object_array ops) {
    const msgpack_object *last = &ops.ptr[ops.size - 1];
    if (is_op(last, "check")) return 0;
    uint32_t maker = UINT32_MAX;
    if (is_op(last, "set") && last->via.array.size > 3 &&
        !wire_read_result_index(&last->via.array.ptr[3], &maker))
        maker = UINT32_MAX;
    size_t count = 1;
    for (uint32_t i = 0; i + 1 < ops.size; i++) {
        if (i == maker || is_op(&ops.ptr[i], "check")) continue;
        if (!are_alike(&ops.ptr[i], last)) return 0;
        count++;
    }
    return count;
}

Author request_author(Request *request) {
    const Op *op = &request->op;
    RequestKind kind = request->kind;
    if (request->run.task) return task_author(request->vm, request->run.task);
    if (request->is_background && kind == REQUEST_CLASSES) return (Author){.verb = bytes_of("migration")};
    size_t count = 1;
    if (kind == REQUEST_TXN && op->stage == OP_RUNNING) {
        msgpack_object_array ops = request->params.ptr[0].via.array;
        if (ops.size != 1) count = ops.size > 0 && request->txn.op_index == ops.size ? count_wrapped(ops) : 0;
        if (count > 0) kind = op->kind;
    }
    Author author = {.user = {request->login.user, request->login.user[0] ? strlen(request->login.user) : 0}};
    if (kind == REQUEST_COUNT) return author;
    author.verb = bytes_of(request_rows[kind].name);
    if (kind == REQUEST_REVERT) author.reverted = request->params.ptr[0].via.u64;
    if (kind != op->kind || op->stage != OP_RUNNING) return author;
    if (count == 1 && (kind == REQUEST_SEND || kind == REQUEST_NEW || kind == REQUEST_UPSERT))
        author.owner = class_name_of(request->vm, op->receiver);
    if ((kind == REQUEST_SEND || kind == REQUEST_EXEC) && param_at(op->params, 1))
        author.subject = param_text(&op->params.ptr[1]);
    return author;
}
