#include "server/engine/ops/op.h"

#include "core/class/cold_slot.h"
#include "core/class/rules.h"
#include "core/heap/admission.h"
#include "core/lib/objects/proto_guard.h"
#include "core/record/commit.h"
#include "core/record/record.h"
#include "core/task/task.h"
#include "core/types/map.h"
#include "server/engine/engine.h"
#include "server/engine/jobs/disk_waits.h"
#include "server/engine/jobs/tasks.h"
#include "server/engine/ops/access.h"
#include "server/engine/ops/effects.h"
#include "server/engine/ops/references.h"
#include "server/engine/ops/row_access.h"
#include "server/engine/ops/values.h"
#include "server/engine/reply.h"

const OpHandler *op_handler(const Request *request) {
    return request->engine->services.by_request[request->op.kind].route->op;
}

static void start_op(Request *request, RequestKind kind, msgpack_object_array params, bool reads_only) {
    rules_forget(request->vm);
    request->op = (Op){.kind = kind,
                       .params = params,
                       .reads_only = reads_only || request->login.role < ROLE_WRITE,
                       .is_in_reader = reads_only,
                       .target = VALUE_ABSENT};
    if (UNLIKELY(kind == REQUEST_UPSERT))
        request->run.drops_from_instances |= request->login.role < ROLE_ADMIN;
}

bool op_parse(Request *request, const msgpack_object *op, const char *reader) {
    if (op->type != MSGPACK_OBJECT_ARRAY || op->via.array.size == 0 ||
        op->via.array.ptr[0].type != MSGPACK_OBJECT_STR) {
        request_fail(request, ERR_BAD_REQUEST, "an op is an array: [method, param, ...]");
        return false;
    }
    msgpack_object_array params = {op->via.array.size - 1, op->via.array.ptr + 1};
    RequestKind kind = request_admit(request, param_text(op->via.array.ptr), params);
    if (kind == REQUEST_COUNT) return false;
    const RequestRow *row = &request_rows[kind];
    if (!row->is_op)
        request_fail(request, ERR_BAD_REQUEST, "%s cannot be an op; send it alone", row->name);
    else if (reader && row->writes)
        request_fail(request, ERR_DENIED, "%s may only read, and %s writes", reader, row->name);
    else
        start_op(request, kind, params, reader != NULL);
    return !request->error.status;
}

/* Takes the op's next step from the object whose id is `held`, or the step of a `get` itself, in the object's
 * record. Gives what the slot holds, not resolved. After VALUE_ABSENT no step was taken. */
static Value step_in_record(Request *request, Value held) {
    Op *op = &request->op;
    bool is_last = op->path.size == 0;
    if (op->stage == OP_RUNNING || (is_last && op->kind != REQUEST_GET) || request->login.role == ROLE_CALL)
        return VALUE_ABSENT;
    const msgpack_object *step = is_last ? &op->params.ptr[1] : op->path.ptr;
    if (step->type != MSGPACK_OBJECT_STR || !cache_turns_away(request->vm, held)) return VALUE_ABSENT;
    Value found = cold_slot_get(request->vm, value_id(held), param_text(step));
    if (found == VALUE_ABSENT) return found;
    if (is_last)
        op->stage = OP_RUNNING;
    else
        op->path = (msgpack_object_array){op->path.size - 1, op->path.ptr + 1};
    return found;
}

/* Resolves what the path has led to, or goes on through records while the cache would not admit them. */
static inline Value arrive(Request *request, Value held) {
    if (cache_is_full(request->vm))
        for (Value next; held != VALUE_ABSENT && (next = step_in_record(request, held)) != VALUE_ABSENT;)
            held = next;
    return vm_resolve(request->vm, held);
}

/* For a path that starts with a reference. After VALUE_ABSENT the caller must still follow that. */
static Value start_in_record(Request *request) {
    Op *op = &request->op;
    const msgpack_object_array path = op->path;
    uint64_t id;
    if (request->login.role == ROLE_CALL || path.ptr->type != MSGPACK_OBJECT_EXT ||
        !reference_read(request, path.ptr, &id) || value_id(value_from_id(id)) != id)
        return VALUE_ABSENT;
    op->path = (msgpack_object_array){path.size - 1, path.ptr + 1};
    Value held = step_in_record(request, value_from_id(id));
    if (held != VALUE_ABSENT) return arrive(request, held);
    op->path = path;
    return VALUE_ABSENT;
}

/* Splits the target into where its path starts and the steps. */
static Value find_origin(Request *request) {
    Op *op = &request->op;
    Vm *vm = request->vm;
    const msgpack_object *target = op_handler(request)->has_target ? param_at(op->params, 0) : NULL;
    if (!target) return op->kind == REQUEST_NEW ? BUILTIN(vm, OBJECT) : BUILTIN(vm, LOBBY);
    op->path =
        target->type == MSGPACK_OBJECT_ARRAY ? target->via.array : (msgpack_object_array){1, op->params.ptr};
    Value origin = cache_is_full(vm) && op->path.size > 0 ? start_in_record(request) : VALUE_ABSENT;
    if (origin != VALUE_ABSENT) return origin;
    if (op->path.size > 0) origin = object_from_wire(request, op->path.ptr);
    if (origin != VALUE_ABSENT) {
        op->cue = op->path.ptr;
        op->path = (msgpack_object_array){op->path.size - 1, op->path.ptr + 1};
        return origin;
    }
    if (target->type == MSGPACK_OBJECT_STR || target->type == MSGPACK_OBJECT_ARRAY) return BUILTIN(vm, LOBBY);
    return vm_fault(
        vm, ERR_BAD_REQUEST,
        "%s: a target is nil for Lobby, a reference, the name of a slot of Lobby, or an array of steps",
        request_rows[op->kind].name);
}

/* A shortcut: finds a key of a Map by the request's own bytes, without making a text. After VALUE_ABSENT the
 * caller must still take the general path. The shortcut saves 9% of the instructions of a whole `get`. */
static Value try_key(Request *request, Value target, const msgpack_object *step) {
    Vm *vm = request->vm;
    Map *map = value_as(target, TAG_MAP);
    if (!map || map_is_sorted(map) || step->type != MSGPACK_OBJECT_STR ||
        step->via.str.size > RECORD_INLINE_BYTES)
        return VALUE_ABSENT;
    return vm_spend(vm, 1) ? arrive(request, map_held_at(vm, map, param_text(step))) : VALUE_RAISED;
}

/* Starts the op's next move: finding where its path begins, one step of the path, or the op itself. Returns
 * as a primitive does. */
static Value next_move(Request *request) {
    Op *op = &request->op;
    if (op->target == VALUE_ABSENT) return find_origin(request);
    if (op->path.size == 0) {
        op->stage = OP_RUNNING;
        if (!row_access_allows(request, op->target)) return VALUE_RAISED;
        if (op->kind == REQUEST_SEND) op->cue = &op->params.ptr[1];
        return op_handler(request)->start(request, op->target, op->params);
    }
    const msgpack_object *wire = op->path.ptr;
    op->path = (msgpack_object_array){op->path.size - 1, op->path.ptr + 1};
    if (UNLIKELY(request->login.role == ROLE_CALL) && !row_access_opens_step(request, op->target, wire) &&
        !access_allows_step(request))
        return VALUE_RAISED;
    Value found = try_key(request, op->target, wire);
    if (found != VALUE_ABSENT) return found;
    Value step = step_from_wire(request, op->target, wire);
    return step == VALUE_RAISED || !vm_spend(request->vm, 1) ? VALUE_RAISED
                                                             : vm_step_get(request->vm, op->target, step);
}

static void learn_from_move(Request *request, const msgpack_object *step) {
    Vm *vm = request->vm;
    if (vm->searched_map && request->op.cue)
        lookahead_learn(&request->engine->lookahead, request->op.cue, vm->searched_map);
    vm->searched_map = 0;
    if (step) request->op.cue = step;
}

static void close_scope(Request *request) {
    if (request->op.in_scope) scope_keep(request->vm);
    request->op.in_scope = false;
}

void op_allow_writes(Request *request) {
    if (request->op.is_in_reader) return;
    close_scope(request);
    request->op.reads_only = false;
}

void op_forbid_writes(Request *request, const char *message) {
    if (!request->op.in_scope) scope_begin(request->vm);
    scope_forbid_writes(request->vm, NULL, ERR_DENIED, message);
    request->op.in_scope = request->op.reads_only = true;
}

static bool spares_protos(Request *request) {
    return request->login.role == ROLE_ADMIN || proto_guards_end(request->vm);
}

static Progress answer_later(Request *request) {
    request->run.may_wait_for_disk = false;
    request->op.has_suspended = true;
    if (request_needs_disk(request)) return PROGRESS_FAILED;
    return request->engine->reading ? PROGRESS_WAITING
                                    : tasks_answer_later(request, value_cell(request->vm->result));
}

static Progress advance(Request *request) {
    Op *op = &request->op;
    Vm *vm = request->vm;
    request->run.may_poll = true;
    if (op->reads_only && !op->in_scope)
        op_forbid_writes(request,
                         op->is_in_reader
                             ? "a check, a watch, a read-only txn or a read of the past may not write"
                             : "this user may only read");
    do {
        const msgpack_object *step = !request->run.is_in_vm && op->path.size > 0 ? op->path.ptr : NULL;
        Value outcome = request->run.is_in_vm ? VALUE_PENDING : next_move(request);
        if (UNLIKELY(request->error.status)) return PROGRESS_FAILED;
        if (outcome == VALUE_PENDING || outcome == VALUE_RAISED || vm_faulted(vm)) {
            op->ran_code = true;
            RunState state = request_run_io(request, outcome);
            if (state == RUN_PAUSED) return PROGRESS_PAUSED;
            if (state == RUN_FAILED || !spares_protos(request)) return PROGRESS_FAILED;
            if (state == RUN_SUSPENDED) return answer_later(request);
            outcome = vm->result;
        }
        op->target = UNLIKELY(!rules_show(vm, outcome)) ? VALUE_NIL : outcome;
        learn_from_move(request, step);
    } while (op->stage != OP_RUNNING);
    close_scope(request);
    return UNLIKELY(vm->restriction.has_verdicts) && !rules_check_writes(vm) ? PROGRESS_FAILED
                                                                             : PROGRESS_DONE;
}

Progress op_advance(Request *request) {
    request->run.may_wait_for_disk = true;
    Progress progress = advance(request);
    request->run.may_wait_for_disk = false;
    return progress;
}

bool op_found_nothing(Request *request) {
    if (request->error.status || vm_faulted(request->vm) || reply_hides_failure(request)) return false;
    Failure failure;
    vm_failure(request->vm, &failure);
    if (failure.status != ERR_NOT_FOUND) return false;
    request->vm->stop = STOP_NONE;
    request->vm->stop_value = VALUE_NIL;
    close_scope(request);
    return true;
}

bool op_pack(Request *request) {
    Op *op = &request->op;
    /* The reply's limit bounds the packing, and running out of time there would undo the call. */
    if (UNLIKELY(op->must_take_effect)) vm_renew_deadline(request->vm);
    request->run.may_wait_for_disk = !op->must_take_effect;
    if (op_handler(request)->pack)
        op_handler(request)->pack(request, op->target, op->params);
    else
        pack_value(request, op->target);
    request->run.may_wait_for_disk = false;
    if (UNLIKELY(request->vm->restriction.has_caller) && !held_parts_check(request->vm)) return false;
    if (UNLIKELY(op->must_take_effect)) effects_survive_result(request);
    return !request->error.status && !vm_faulted(request->vm) && request->vm->stop == STOP_NONE;
}

void op_pack_copy(Request *request, Value result, msgpack_object_array params) {
    pack_copy(request, result);
}

static bool may_suspend(RequestKind kind) {
    return kind == REQUEST_EXEC || kind == REQUEST_EVAL || kind == REQUEST_SEND || kind == REQUEST_NEW;
}

static void begin_op(Request *request) {
    start_op(request, request->kind, request->params, false);
    request_begin(request);
    if (may_suspend(request->kind)) task_allow_suspending(request->vm, true);
}

Progress handle_op(Request *request) {
    if (!request_has_begun(request)) begin_op(request);
    Progress progress = op_advance(request);
    if (UNLIKELY(request->run.is_dry)) return progress; /* its review packs a report */
    return progress == PROGRESS_DONE && !request->op.has_suspended && !op_pack(request) ? PROGRESS_FAILED
                                                                                        : progress;
}

Progress handle_get(Request *request) {
    Engine *engine = request->engine;
    bool is_replicated = engine->outboxes.round != 0;
    if (request_has_begun(request) || is_replicated || engine->reading ||
        store_run_commit(engine->store) == engine->outboxes.durable || request->login.role == ROLE_CALL)
        return handle_op(request);
    begin_op(request);
    settled_observe(&engine->settled, request->vm);
    Progress progress = handle_op(request);
    if (progress == PROGRESS_DONE && !request->op.ran_code && !vm_has_changes(request->vm))
        request->run.shows_commit = engine->settled.needed;
    return progress;
}
