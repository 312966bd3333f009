/* The parts of clustering that every build has, with or without libraft: the check of the data directory, and
 * the service for `stale` and `cluster`. */
#include "server/cluster/cluster.h"

#include <errno.h>
#include <sys/stat.h>

Status cluster_check_data(const Options *options, Error *error) {
    char path[PATH_MAX];
    struct stat found;
    (void)snprintf(path, sizeof path, "%s/" CLUSTER_DIRECTORY "/node", options->data);
    if (stat(path, &found) != 0) return STATUS_OK;
    /* If a node's LMDB file and log are both gone, the store would silently make a new database, which no
     * peer knows. */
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
