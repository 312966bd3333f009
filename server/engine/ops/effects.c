#include "server/engine/ops/effects.h"

#include "core/class/background.h"
#include "core/class/model.h"
#include "core/task/owners.h"
#include "server/engine/engine.h"
#include "server/engine/params.h"
#include "server/engine/reply.h"

#include <xxhash.h>

enum { CAUSE_MIGRATION, CAUSE_FULL, CAUSE_TASKS };

static bool is_op_named(const msgpack_object *op, const char *name) {
    return op->type == MSGPACK_OBJECT_ARRAY && op->via.array.size > 0 &&
           wire_is_text(op->via.array.ptr, name);
}

static bool sends(const msgpack_object *op) {
    bool is_check = is_op_named(op, "check") && op->via.array.size > 1;
    if (is_check) op = &op->via.array.ptr[1];
    if (!is_op_named(op, "send")) return false;
    /* The built-in methods that rules open give away no result of a method. effects_allow_exposed refuses an
     * exposed method of such a name. */
    static const char *const opened[] = {"delete", "count", "size", "isEmpty", "first", "asList"};
    for (size_t i = 0; op->via.array.size > 2 && i < COUNT_OF(opened); i++)
        if (wire_is_text(&op->via.array.ptr[2], opened[i])) return false;
    return true;
}

static void refuse_company(Request *request) {
    request_fail(request, ERR_DENIED,
                 "for the role call, a txn with a send has no other op and no dryRun; expose one method that "
                 "does all of the work");
}

bool effects_allow_txn(Request *request, bool is_dry) {
    msgpack_object_array ops = request->params.ptr[0].via.array;
    for (uint32_t i = 0; (is_dry || ops.size > 1) && i < ops.size && !request->error.status; i++)
        if (sends(&ops.ptr[i])) refuse_company(request);
    return !request->error.status;
}

bool effects_allow_exposed(Request *request) {
    if (request->kind == REQUEST_TXN && (request->run.is_dry || request->params.ptr[0].via.array.size > 1))
        refuse_company(request);
    return !request->error.status;
}

/* ---- Setbacks ---- */

static uint64_t method_of(const Request *request) {
    Bytes name = param_text(&request->op.params.ptr[1]);
    return XXH3_64bits(name.data, name.size);
}

static bool lasts(Engine *engine, const Share *share, const Setback *setback) {
    bool is_full = store_is_full(engine->store);
    if (setback->cause == CAUSE_MIGRATION)
        return !is_full && class_is_behind(engine->vm, setback->awaited_class);
    if (setback->cause == CAUSE_FULL) return is_full;
    return (uint64_t)task_count_of(engine->vm, share->user) >= engine->options.user_limits.tasks;
}

void effects_review_setbacks(Engine *engine, Share *share) {
    for (size_t i = share->setbacks.count; i-- > 0;)
        if (!lasts(engine, share, &share->setbacks.items[i]))
            share->setbacks.items[i] = share->setbacks.items[--share->setbacks.count];
}

void effects_note_failure(Request *request) {
    Engine *engine = request->engine;
    if (!request_has_begun(request)) return;
    bool has_met_limit = task_has_met_limit(request->vm);
    engine->shares.refusals += has_met_limit;
    if (!request->op.must_take_effect || !request->share) return;
    Setback setback = {method_of(request), CAUSE_MIGRATION, request->run.awaited_class};
    if (has_met_limit)
        setback.cause = CAUSE_TASKS;
    else if (request->error.status == ERR_STORAGE && store_is_full(engine->store))
        setback.cause = CAUSE_FULL;
    else if (!setback.awaited_class)
        return;
    if (!array_append(&request->share->setbacks, setback)) heap_note_shortage(request->vm);
}

static void meet_again(Request *request, const Setback *setback) {
    Vm *vm = request->vm;
    if (setback->cause == CAUSE_TASKS) {
        request->engine->shares.refusals++;
        task_refuse_for_limit(vm);
    } else if (setback->cause == CAUSE_FULL) {
        vm_fault(vm, ERR_STORAGE,
                 "the database is full, and this method has needed room; try again once there is some");
    } else {
        class_state(vm)->must_wait = setback->awaited_class;
        vm_fault(vm, ERR_BUDGET, "this method must wait for a migration");
    }
}

bool effects_promise(Request *request) {
    Engine *engine = request->engine;
    if (engine->replica.is_follower)
        request_fail(request, ERR_NOT_LEADER,
                     "only the leader runs a method that is not exposed as a reader");
    else if (engine->reading)
        request_fail(request, ERR_BUDGET, "the path to the method took too long to follow");
    if (request->error.status) return false;
    if (request->session && !request_may_wait(request)) return false;
    const Share *share = request->share;
    for (size_t i = 0; share && i < share->setbacks.count; i++) {
        const Setback *setback = &share->setbacks.items[i];
        if (setback->method != method_of(request) || !lasts(engine, share, setback)) continue;
        meet_again(request, setback);
        return false;
    }
    request->op.must_take_effect = request->stays_on_loop = true;
    return true;
}

/* ---- Results that cannot be sent ---- */

static void deliver_loss(Request *request, bool succeeded) {
    Failure failure = {.status = ERR_LIMIT,
                       .message = bytes_of("the call took effect, but its result is over --max-reply, or the "
                                           "server has no memory for it")};
    request->run.has_lost_result = succeeded;
    if (succeeded) reply_pack_failure(request, &failure, 0);
    request_respond(request, false);
}

void effects_lose_result(Request *request) {
    byte_buffer_deinit(&request->result);
    msgpack_pack_nil(&request->packer);
    request->deliver = deliver_loss;
}

void effects_survive_result(Request *request) {
    if (request->result.failed || request_lacks_memory_for_reply(request)) effects_lose_result(request);
}
