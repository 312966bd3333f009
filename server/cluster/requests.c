/* The parts of clustering that every build has, with or without libraft: the check of the data directory, and
 * the service for `stale` and `cluster`. */
#include "server/cluster/cluster.h"

#include <unistd.h>

Status cluster_check_data(const Options *options, Error *error) {
    /* A node of format 1 has the second, until it is upgraded. */
    static const char *const node_files[] = {"node", "cluster/node"};
    for (size_t i = 0; i < COUNT_OF(node_files) && !options->cluster; i++) {
        char path[PATH_MAX];
        (void)snprintf(path, sizeof path, "%s/%s", options->data, node_files[i]);
        if (access(path, F_OK) == 0)
            return error_set(error, ERR_CONFLICT,
                             "%s belongs to a cluster; start it with --node and --cluster. If most nodes are "
                             "lost for good, then run `slotdb cluster recover`",
                             options->data);
    }
    return STATUS_OK;
}

typedef struct {
    const Server *server;
} ClusterRequests;

static struct Cluster *cluster_of(const void *state) {
    return ((const ClusterRequests *)state)->server->cluster;
}

static Progress handle_stale(Request *request) {
    request->session->accepts_stale = request->params.ptr[0].via.boolean;
    request->run.shows_commit = 0;
    msgpack_pack_nil(&request->packer);
    return PROGRESS_DONE;
}

static Progress handle_cluster(Request *request) {
    request->run.shows_commit = 0;
    if (cluster_of(request->service)) return cluster_handle(cluster_of(request->service), request);
    return request_fail(request, ERR_BAD_REQUEST,
                        "this server is not in a cluster; it was started without --node and --cluster");
}

static void add_stats(Request *request, void *state, OpenContainer *map) {
    if (cluster_of(state)) cluster_add_stats(cluster_of(state), request, map);
}

static Status start(Engine *engine, void *state, void *server, Error *error) {
    ((ClusterRequests *)state)->server = server;
    return STATUS_OK;
}

const Service cluster_service = {.routes = ROUTES({.kind = REQUEST_STALE, .run = handle_stale},
                                                  {.kind = REQUEST_CLUSTER, .run = handle_cluster}),
                                 .state_size = sizeof(ClusterRequests),
                                 .start = start,
                                 .stats = add_stats};
