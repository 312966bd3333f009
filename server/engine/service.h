/* Every request's handler, by family.
 *
 * To add a request: give it a row in protocol/request_rows.c, which has its params and role checked; write a
 * Handler (request.h) or, if it works on objects and can stand in a `txn`, an OpHandler (op.h); and add that
 * to handlers.c. What a family does between requests is a Service (server.h). */
#ifndef SERVER_ENGINE_SERVICE_H
#define SERVER_ENGINE_SERVICE_H

#include "server/engine/ops/op.h"

typedef struct {
    Handler *run;
    const OpHandler *op; /* if it can be an op */
    bool runs_aside;     /* it uses no VM, never pauses, and is answered while another request is paused */
} RequestHandler;

extern const RequestHandler request_handlers[REQUEST_COUNT];

/* object_ops.c */
extern const OpHandler get_op, set_op, remove_op, new_op, send_op, eval_op, exec_op;
/* inspect.c */
extern const OpHandler inspect_op, complete_op;
Handler handle_help;
/* classes.c */
extern const OpHandler query_op, classes_op;
/* txn.c */
Handler handle_txn;
/* control.c */
Handler handle_ping, handle_stats, handle_cancel, handle_sweep;
/* gc.c */
Handler handle_gc;
/* surveys.c */
Handler handle_survey, handle_why, handle_chunk;
extern const OpHandler why_op;
/* slowlog.c */
Handler handle_slowlog;
/* watch.c */
Handler handle_watch, handle_unwatch;
/* task_requests.c */
Handler handle_tasks, handle_task;
/* changes.c */
Handler handle_changes;
/* cluster/requests.c */
Handler handle_stale, handle_cluster;
/* users.c, login.c */
Handler handle_auth, handle_user;

#endif
