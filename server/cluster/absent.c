/* A build without libraft. As cluster_open fails, the server reaches none of the other calls. */
#include "server/cluster/cluster.h"

Status cluster_open(Server *server, Error *error) {
    return error_set(error, ERR_BAD_REQUEST,
                     "this slotdb-server was built without libraft 0.22 or later, so it cannot be in a "
                     "cluster; `./dev install` builds one that can");
}

bool cluster_begin_turn(Server *server) {
    abort();
}

void cluster_end_turn(Server *server) {
    abort();
}

void cluster_reload_certificates(Server *server) {
    abort();
}

Status cluster_leave(Server *server, Error *error) {
    abort();
}

void cluster_close(Server *server) {
    abort();
}

Progress cluster_handle(struct Cluster *cluster, Request *request) {
    abort();
}

void cluster_add_stats(struct Cluster *cluster, Request *request, OpenContainer *map) {
    abort();
}
