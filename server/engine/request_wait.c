/* Requests that wait, with no transaction, until a service answers or resumes them. */
#include "server/engine/engine.h"
#include "server/engine/request_internal.h"

#include <assert.h>
#include <inttypes.h>

bool request_may_wait(Request *request) {
    uint64_t most = request->engine->options.max_waiting;
    if (!request->session)
        request_fail(request, ERR_BUDGET, "the connection has closed");
    else if (request->session->waiting_count >= most)
        request_fail(request, ERR_LIMIT,
                     "this connection has its limit of %" PRIu64 " waiting requests (--max-waiting)", most);
    else
        return true;
    return false;
}

Progress request_wait(Request *request, const WaitType *type, Link *list) {
    Session *session = request->session;
    assert(request->state == REQUEST_STATE_RUNNING);
    assert(!request->wait.type);
    if (!request_may_wait(request)) return PROGRESS_FAILED;
    request->wait.type = type;
    if (list) link_append(list, &request->wait.link);
    link_append(&session->waiting, &request->wait.session_link);
    session->waiting_count++;
    session->brief_count += type->is_brief;
    if (type->blocks != BLOCKS_NONE) {
        assert(session->blocked == BLOCKS_NONE);
        session->blocked = type->blocks;
    }
    return PROGRESS_WAITING;
}

void request_leave_wait(Request *request) {
    Session *session = request->session;
    const WaitType *type = request->wait.type;
    request->wait.type = NULL;
    link_remove(&request->wait.link);
    link_remove(&request->wait.session_link);
    session->waiting_count--;
    session->brief_count -= type->is_brief;
    if (type->blocks == BLOCKS_NONE) return;
    session->blocked = BLOCKS_NONE;
    session->transport->unblock(session);
}

void request_answer(Request *request, bool succeeded, Bytes packed) {
    assert(request->state == REQUEST_STATE_WAITING);
    session_respond(request->session, request->id, succeeded, packed, request_shown_commit(request));
    request_end(request);
}

void request_answer_result(Request *request, bool succeeded) {
    if (request->result.failed)
        request_refuse(request,
                       &(Error){.status = ERR_LIMIT,
                                .message = "the reply is over --max-reply, or the server is out of memory"});
    else
        request_answer(request, succeeded, byte_buffer_bytes(&request->result));
}

void request_refuse(Request *request, const Error *error) {
    assert(request->state == REQUEST_STATE_WAITING);
    session_send_error(request->session, request->id, error);
    request_end(request);
}

void request_abandon(Request *request, const Error *error) {
    const WaitType *type = request->wait.type;
    if (type->abandon) type->abandon(request);
    (type->refuse ? type->refuse : request_refuse)(request, error);
}

void request_resume(Request *request, Handler *handler) {
    assert(request->state == REQUEST_STATE_WAITING);
    request_leave_wait(request);
    request->share = request->session->share;
    request_start_run(request, handler);
    request_run(request);
}

/* The request is admitted again, since its node may have stopped leading meanwhile. */
Progress request_start_again(Request *request) {
    if (request_admit(request, bytes_of(request_rows[request->kind].name), request->params) == REQUEST_COUNT)
        return PROGRESS_FAILED;
    request->handler = request->engine->services.by_request[request->kind].route->run;
    return request->handler(request);
}
