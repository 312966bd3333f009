/* What the request*.c files share. Handlers and services need only request.h. */
#ifndef SERVER_ENGINE_REQUEST_INTERNAL_H
#define SERVER_ENGINE_REQUEST_INTERNAL_H

#include "protocol/unpacker.h"
#include "server/engine/request.h"

/* ---- request.c ---- */

/* NULL without memory. */
Request *request_new(Engine *engine, Session *session, Handler *handler);

/* Forgets what an earlier run of the request has left, and sets the handler of the next. */
void request_start_run(Request *request, Handler *handler);

/* As request_run, without taking the VM: for a request that is out of band. */
void request_call_handler(Request *request);

/* The one place where a request ends. */
void request_end(Request *request);

/* Fails a request whose handler has succeeded, if its result is too large or its VM has faulted. */
Progress request_check_outcome(Request *request, Progress progress);

/* The handler of a request whose `error` is set already. */
Progress request_give_up(Request *request);

/* The commit that must be durable before the request's answer leaves. */
uint64_t request_shown_commit(const Request *request);

/* ---- request_submit.c ---- */

/* Admits the unpacked message, and gives the request its handler, or else its error. False if the message
 * asks for no answer. */
bool request_take_message(Request *request, UnpackResult result, const msgpack_object *message);

/* ---- request_unpack.c ---- */

/* Gives the request a handler that finishes the unpacking in later turns. False if the request cannot wait.
 */
bool request_unpack_later(Request *request, const Unpacker *unpacker);

/* ---- request_wait.c ---- */

/* Takes the request out of its service's and its session's lists, and unblocks the session. */
void request_leave_wait(Request *request);

/* ---- request_memory.c ---- */

/* In REQUEST_STATE_ENDED, like the spare ones. NULL without memory. */
Request *request_allocate(Engine *engine);

/* Keeps an ended request among the engine's spare ones, or frees it. */
void request_recycle(Request *request);

/* Takes over the transport's buffer, if `params` still point into that. */
void request_own_input(Request *request);

void request_free_params(Request *request);
void request_free_results(Request *request);

#endif
