/* What every build knows of clusters, with or without libraft. */
#include "server/cluster/cluster.h"
#include "server/engine/service.h"

#include <errno.h>
#include <sys/stat.h>

Status cluster_check_data(const Options *options, Error *error) {
    char path[PATH_MAX];
    struct stat found;
    (void)snprintf(path, sizeof path, "%s/" CLUSTER_DIRECTORY "/node", options->data);
    if (stat(path, &found) != 0) return STATUS_OK;
    /* With its log gone too, the store would make a new database, which no peer knows. */
    (void)snprintf(path, sizeof path, "%s/" TABLE_NAME, options->data);
    if (options->cluster && stat(path, &found) != 0 && errno == ENOENT)
        return error_set(error, ERR_STORAGE,
                         "%s is missing; put it back, or start this node on an empty directory", path);
    if (options->cluster) return STATUS_OK;
    return error_set(error, ERR_CONFLICT,
                     "%s belongs to a cluster; start it with --node and --cluster, or part it from the "
                     "cluster for good by deleting %s/" CLUSTER_DIRECTORY,
                     options->data, options->data);
}

Progress handle_stale(Request *request) {
    request->connection->accepts_stale = request->params.ptr[0].via.boolean;
    request->shows_commit = 0;
    msgpack_pack_nil(&request->packer);
    return PROGRESS_DONE;
}

Progress handle_cluster(Request *request) {
    request->shows_commit = 0;
    if (request->server->cluster) return cluster_handle(request);
    return request_fail(request, ERR_BAD_REQUEST,
                        "this server is not in a cluster; it was started without --node and --cluster");
}

static void add_stats(Request *request, OpenContainer *map) {
    if (request->server->cluster) cluster_add_stats(request, map);
}

static void on_close(Server *server, Connection *connection) {
    if (server->cluster) cluster_forget_connection(server, connection);
}

const Service cluster_service = {.stats = add_stats, .on_close = on_close};
