#include "server/engine/service.h"

#include "server/server.h"

const RequestHandler request_handlers[REQUEST_COUNT] = {
    [REQUEST_GET] = {.run = handle_get, .op = &get_op},
    [REQUEST_SET] = {.run = handle_op, .op = &set_op},
    [REQUEST_REMOVE] = {.run = handle_op, .op = &remove_op},
    [REQUEST_NEW] = {.run = handle_op, .op = &new_op},
    [REQUEST_SEND] = {.run = handle_op, .op = &send_op},
    [REQUEST_EVAL] = {.run = handle_op, .op = &eval_op},
    [REQUEST_EXEC] = {.run = handle_op, .op = &exec_op},
    [REQUEST_INSPECT] = {.run = handle_op, .op = &inspect_op},
    [REQUEST_COMPLETE] = {.run = handle_op, .op = &complete_op},
    [REQUEST_QUERY] = {.run = handle_op, .op = &query_op},
    [REQUEST_CLASSES] = {.run = handle_op, .op = &classes_op},
    [REQUEST_HELP] = {.run = handle_help},
    [REQUEST_TXN] = {.run = handle_txn},
    [REQUEST_PING] = {.run = handle_ping, .runs_aside = true},
    [REQUEST_STATS] = {.run = handle_stats, .runs_aside = true},
    [REQUEST_CANCEL] = {.run = handle_cancel, .runs_aside = true},
    [REQUEST_SWEEP] = {.run = handle_sweep},
    [REQUEST_GC] = {.run = handle_gc},
    [REQUEST_CENSUS] = {.run = handle_survey},
    [REQUEST_BACKUP] = {.run = handle_survey},
    [REQUEST_DUMP] = {.run = handle_survey},
    [REQUEST_VERIFY] = {.run = handle_survey},
    [REQUEST_WHY] = {.run = handle_why, .op = &why_op},
    [REQUEST_CHUNK] = {.run = handle_chunk},
    [REQUEST_SLOWLOG] = {.run = handle_slowlog},
    [REQUEST_WATCH] = {.run = handle_watch},
    [REQUEST_UNWATCH] = {.run = handle_unwatch},
    [REQUEST_CHANGES] = {.run = handle_changes},
    [REQUEST_TASKS] = {.run = handle_tasks},
    [REQUEST_TASK] = {.run = handle_task},
    [REQUEST_STALE] = {.run = handle_stale},
    [REQUEST_CLUSTER] = {.run = handle_cluster},
    [REQUEST_AUTH] = {.run = handle_auth},
    [REQUEST_USER] = {.run = handle_user},
};

/* In the order in which they work in a turn: what writes comes before what reports writes. */
// clang-format off
#define SERVICES(X) \
    X(cluster) \
    X(users) \
    X(login) \
    X(sweep) \
    X(slowlog) \
    X(keys) \
    X(tasks) \
    X(classes) \
    X(postponed) \
    X(surveys) \
    X(gc) \
    X(watch) \
    X(changes)
// clang-format on

#define DECLARE(name) extern const Service name##_service;
#define ADDRESS(name) &name##_service,

SERVICES(DECLARE)

const Service *const services[] = {SERVICES(ADDRESS) NULL};
