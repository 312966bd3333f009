#include "server/engine/ops/txn.h"

#include "core/task/task.h"
#include "server/engine/engine.h"
#include "server/engine/jobs/tasks.h"
#include "server/engine/key_counts.h"
#include "server/engine/keys.h"
#include "server/engine/ops/effects.h"
#include "server/engine/ops/op.h"
#include "server/engine/ops/reply_match.h"
#include "server/engine/ops/values.h"
#include "server/engine/readers/drafts.h"
#include "server/engine/readers/long_reads.h"
#include "server/engine/reply.h"

#include <stdlib.h>

enum { OPS_PER_LOOK_AT_THE_CLOCK = 32, WORK_PER_OP = 32 };

static bool is_check(const msgpack_object *op) {
    return op->type == MSGPACK_OBJECT_ARRAY && op->via.array.size > 0 &&
           wire_is_text(op->via.array.ptr, "check");
}

static bool is_ascending(msgpack_object_array indexes, uint32_t count) {
    for (uint32_t i = 0; i < indexes.size; i++)
        if (!param_type_matches(PARAM_COUNT, &indexes.ptr[i]) || indexes.ptr[i].via.u64 >= count ||
            (i > 0 && indexes.ptr[i].via.u64 <= indexes.ptr[i - 1].via.u64))
            return false;
    return true;
}

static int compare_index(const void *wanted, const void *listed) {
    uint64_t a = *(const uint32_t *)wanted, b = ((const msgpack_object *)listed)->via.u64;
    return (a > b) - (a < b);
}

static bool is_result_wanted(const Request *request) {
    if (!request->txn.wanted_results) return true;
    msgpack_object_array indexes = request->txn.wanted_results->via.array;
    return indexes.size > 0 &&
           bsearch(&request->txn.op_index, indexes.ptr, indexes.size, sizeof *indexes.ptr, compare_index);
}

/* PROGRESS_PAUSED means that the key is unused. */
static Progress recall(Request *request, Bytes key) {
    request->txn.key = key;
    Oid task;
    KeyState state = keys_recall(request, &task);
    if (state == KEY_SUSPENDED) return tasks_answer_again(request, task);
    if (state == KEY_UNUSED) return PROGRESS_PAUSED;
    if (state == KEY_ANSWERED && bytes_compare(byte_buffer_bytes(&request->result), PACKED_NIL) == 0)
        effects_lose_result(request);
    return state == KEY_ANSWERED ? PROGRESS_DONE : PROGRESS_FAILED;
}

Progress txn_conclude_read(Request *request, Bytes key, Bytes result) {
    Progress progress = recall(request, key);
    if (progress != PROGRESS_PAUSED) return progress;
    request_begin(request);
    bool fits = byte_buffer_append(&request->result, result.data, result.size);
    return fits && keys_record(request) ? PROGRESS_FAILED : PROGRESS_DONE;
}

static bool is_lone_send(const Request *request) {
    msgpack_object_array ops = request->params.ptr[0].via.array;
    return ops.size == 1 && ops.ptr->type == MSGPACK_OBJECT_ARRAY && ops.ptr->via.array.size > 0 &&
           wire_is_text(ops.ptr->via.array.ptr, "send");
}

bool txn_admit_key_of_send(Request *request, bool is_reader) {
    if (request->txn.key.size == 0 || request->txn.reads_only || !is_lone_send(request)) return true;
    if (is_reader) request->txn.key = (Bytes){0};
    return is_reader || key_counts_admit(request);
}

static bool read_budget(Request *request, const msgpack_object *budget_ms) {
    if (request->login.role < ROLE_ADMIN)
        request_fail(request, ERR_DENIED, "the option 'budgetMs' needs the role admin, and this user has %s",
                     role_name(request->login.role));
    else if (budget_ms->via.u64 == 0 || budget_ms->via.u64 > UINT32_MAX)
        request_fail(request, ERR_BAD_REQUEST, "the option 'budgetMs' must be from 1 to %u", UINT32_MAX);
    else
        request->txn.budget_ms = (int64_t)budget_ms->via.u64;
    return !request->error.status;
}

static Progress run_as_of(Request *request, const msgpack_object *as_of) {
    if (request->login.role < ROLE_READ)
        return request_fail(request, ERR_DENIED,
                            "the option 'asOf' needs the role read, and this user has %s",
                            role_name(request->login.role));
    /* The slow log names the request by its first op. The reader reports what is wrong with that op. */
    msgpack_object_array ops = request->params.ptr[0].via.array;
    if (ops.size > 0 && !op_parse(request, ops.ptr, NULL)) request->error.status = STATUS_OK;
    return request_run_as_of(request, as_of);
}

static Progress send_to_draft(Request *request, const msgpack_object *as_of) {
    if (request->params.ptr[0].via.array.size > 0)
        return as_of && request->txn.earlier_ops == 0 ? run_as_of(request, as_of)
                                                      : request_run_in_draft(request);
    draft_drop(request, request->txn.draft->via.u64);
    msgpack_pack_array(&request->packer, 0);
    return PROGRESS_DONE;
}

static size_t count_results(const Request *request) {
    return request->memory.op_results.size / sizeof(size_t);
}

bool txn_draft_can_go_on(Request *request, bool has_succeeded) {
    msgpack_object_array ops = request->params.ptr[0].via.array;
    if (request->txn.stage == TXN_NEW || request->txn.op_index + 1 < ops.size) return false;
    RequestKind kind = request->op.kind;
    bool ends_in_read =
        !is_check(&ops.ptr[ops.size - 1]) &&
        (kind == REQUEST_GET || kind == REQUEST_QUERY || kind == REQUEST_INSPECT || kind == REQUEST_COMPLETE);
    if (has_succeeded && ends_in_read) request->memory.op_results.size -= sizeof(size_t);
    return has_succeeded || (ends_in_read && request->txn.op_index < ops.size && op_found_nothing(request));
}

/* PROGRESS_PAUSED means that the ops are to be run. */
static Progress begin(Request *request) {
    const msgpack_object *read_only, *references, *kinds, *queries, *dry_run, *key, *as_of, *budget_ms,
        *after;
    const Option options[] = {{"readonly", PARAM_BOOL, &read_only},
                              {"refs", PARAM_BOOL, &references},
                              {"kinds", PARAM_BOOL, &kinds},
                              {"queries", PARAM_BOOL, &queries},
                              {"dryRun", PARAM_BOOL, &dry_run},
                              {"results", PARAM_ARRAY, &request->txn.wanted_results},
                              {"key", PARAM_TEXT, &key},
                              {"asOf", PARAM_ANY, &as_of},
                              {"budgetMs", PARAM_COUNT, &budget_ms},
                              {"draft", PARAM_COUNT, &request->txn.draft},
                              {"after", PARAM_COUNT, &after}};
    if (!request_read_options(request, param_at(request->params, 1), options, COUNT_OF(options)))
        return PROGRESS_FAILED;
    uint32_t count = request->params.ptr[0].via.array.size;
    if (request->txn.wanted_results && !is_ascending(request->txn.wanted_results->via.array, count))
        return request_fail(request, ERR_BAD_REQUEST,
                            "the option 'results' must list indexes of ops, ascending");
    if (key && option_is_true(dry_run))
        return request_fail(request, ERR_BAD_REQUEST, "a dry run cannot record a key");
    if (request->txn.draft ? !option_is_true(dry_run) : after != NULL)
        return request_fail(request, ERR_BAD_REQUEST,
                            "the option 'after' needs a 'draft', and that a 'dryRun'");
    request->txn.earlier_ops = after ? after->via.u64 : 0;
    if (request->login.role == ROLE_CALL && !effects_allow_txn(request, option_is_true(dry_run)))
        return PROGRESS_FAILED;
    if (budget_ms && !read_budget(request, budget_ms)) return PROGRESS_FAILED;
    /* The loop looks after the key and the moment, also for a request that a reader runs. */
    bool is_on_loop = !request->engine->reading;
    Progress progress = key && is_on_loop ? recall(request, param_text(key)) : PROGRESS_PAUSED;
    if (progress != PROGRESS_PAUSED) return progress;
    request->txn.reads_only = option_is_true(read_only) || as_of;
    if (key && is_on_loop && !request->txn.reads_only && !is_lone_send(request) && !key_counts_admit(request))
        return PROGRESS_FAILED;
    if (request->txn.draft && is_on_loop) return send_to_draft(request, as_of);
    if (request->txn.draft && request->txn.earlier_ops != count_results(request)) {
        request->error = draft_is_gone;
        return PROGRESS_FAILED;
    }
    if (as_of && is_on_loop) return run_as_of(request, as_of);
    /* A reference to a collection would let the role `call` pass it on, and see what it gains later. */
    request->run.gives_references = option_is_true(references) && request->login.role != ROLE_CALL;
    request->run.gives_kinds = option_is_true(kinds) && request->login.role != ROLE_CALL;
    request->run.marks_queries = option_is_true(queries);
    request->run.is_dry = option_is_true(dry_run);
    if (!request_has_begun(request)) request_begin(request);
    if (count == 1 && !request->run.is_dry && !request->txn.reads_only)
        task_allow_suspending(request->vm, true);
    msgpack_pack_array(&request->packer, count);
    return PROGRESS_PAUSED;
}

static Progress conflict(Request *request, const char *what) {
    return request_fail(request, ERR_CONFLICT, "the check at op %u failed: %s; read again and retry",
                        request->txn.op_index, what);
}

/* Compares `value` with what the check expects. For VALUE_ABSENT, compares the reply of the op that has just
 * run. */
static Progress compare(Request *request, Value value, msgpack_object_array check) {
    if (check.size == 2) return conflict(request, "there is a value where none was expected");
    bool matches = value == VALUE_ABSENT ? reply_matches_wire(request, &check.ptr[2])
                                         : value_matches_wire(request, value, &check.ptr[2]);
    if (vm_faulted(request->vm) || request->error.status) return PROGRESS_FAILED;
    return matches ? PROGRESS_DONE : conflict(request, "the value is not the expected one");
}

static Progress advance_check(Request *request, msgpack_object_array check) {
    if (request->txn.stage == TXN_BETWEEN_OPS) {
        if (check.size != 2 && check.size != 3)
            return request_fail(request, ERR_BAD_REQUEST, "a check is [\"check\", op, expected?]");
        uint32_t index;
        if (wire_read_result_index(&check.ptr[1], &index)) {
            Value earlier = object_from_wire(request, &check.ptr[1]);
            return earlier == VALUE_RAISED ? PROGRESS_FAILED : compare(request, earlier, check);
        }
        if (!op_parse(request, &check.ptr[1], "a check")) return PROGRESS_FAILED;
    }
    Progress progress = op_advance(request);
    if (progress == PROGRESS_DONE) {
        bool packs_own_reply = op_handler(request)->pack != NULL;
        return compare(request, packs_own_reply ? VALUE_ABSENT : request->op.target, check);
    }
    if (progress != PROGRESS_FAILED || !op_found_nothing(request)) return progress;
    return check.size == 2 ? PROGRESS_DONE : conflict(request, "there is no value");
}

static Progress advance_op(Request *request, const msgpack_object *op) {
    Progress progress;
    if (is_check(op)) {
        progress = advance_check(request, op->via.array);
        if (progress != PROGRESS_DONE) return progress;
        request->op.target = VALUE_NIL;
        msgpack_pack_nil(&request->packer);
    } else {
        if (request->txn.stage == TXN_BETWEEN_OPS &&
            !op_parse(request, op, request->txn.reads_only ? "a read-only txn" : NULL))
            return PROGRESS_FAILED;
        progress = op_advance(request);
        if (progress != PROGRESS_DONE || request->op.has_suspended) return progress;
        if (!is_result_wanted(request))
            msgpack_pack_nil(&request->packer);
        else if (!op_pack(request))
            return PROGRESS_FAILED;
        const OpHandler *handler = op_handler(request);
        if (handler->as_value && request->txn.op_index + 1 < request->params.ptr[0].via.array.size)
            request->op.target = handler->as_value(request->vm, request->op.target);
    }
    size_t held = vm_hold(request->vm, value_id_if_stored(request->op.target));
    if (!byte_buffer_append(&request->memory.op_results, &held, sizeof held))
        return request_out_of_memory(request);
    return vm_spend(request->vm, WORK_PER_OP) ? PROGRESS_DONE : PROGRESS_FAILED;
}

static Progress handle_txn(Request *request) {
    if (request->txn.stage == TXN_NEW) {
        Progress progress = begin(request);
        if (progress != PROGRESS_PAUSED) return progress;
        request->txn.stage = TXN_BETWEEN_OPS;
    }
    msgpack_object_array ops = request->params.ptr[0].via.array;
    while (request->txn.op_index < ops.size && !request->result.failed) {
        Progress progress = advance_op(request, &ops.ptr[request->txn.op_index]);
        request->txn.stage = progress == PROGRESS_PAUSED ? TXN_IN_OP : TXN_BETWEEN_OPS;
        if (progress != PROGRESS_DONE || UNLIKELY(request->op.has_suspended)) return progress;
        request->txn.op_index++;
        if (request->txn.op_index % OPS_PER_LOOK_AT_THE_CLOCK == 0 && request_slice_is_over(request))
            return PROGRESS_PAUSED;
    }
    request->txn.stage = TXN_PAST_OPS;
    /* A read has no effect that could be repeated, and recording its key would be a commit. */
    bool records_key = request->txn.key.size > 0 && !request->txn.reads_only && !request->result.failed;
    return records_key && keys_record(request) ? PROGRESS_FAILED : PROGRESS_DONE;
}

const Service txn_service = {.routes = ROUTES({.kind = REQUEST_TXN, .run = handle_txn})};
