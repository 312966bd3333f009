/* What the server asks of a cluster (docs/guides/cluster.md). node.h describes the inside.
 *
 * `server->cluster` is NULL on a single node, which then calls only cluster_check_data. */
#ifndef SERVER_CLUSTER_CLUSTER_H
#define SERVER_CLUSTER_CLUSTER_H

#include "server/server.h"

/* In the data directory. Its presence makes the database a node's. */
#define CLUSTER_DIRECTORY "cluster"

/* Refuses to serve a node's database alone, which would part it from the others'. */
MUST_USE Status cluster_check_data(const Options *options, Error *error);

/* Sets `server->cluster`, as a follower, once the server listens. Whether or not it fails, cluster_close
 * follows. */
MUST_USE Status cluster_open(Server *server, Error *error);

/* Follows a change of leader and applies what was agreed. False if no request may run in this turn. */
bool cluster_begin_turn(Server *server);

/* Proposes the turn's commits and sends the replies that a majority has confirmed. */
void cluster_end_turn(Server *server);

/* Forgets what was not agreed, so that the store can finish. */
MUST_USE Status cluster_leave(Server *server, Error *error);

/* Comes before the database is closed. */
void cluster_close(Server *server);

/* The `cluster` request, and what the cluster adds to `stats`. */
Progress cluster_handle(struct Cluster *cluster, Request *request);
void cluster_add_stats(struct Cluster *cluster, Request *request, OpenContainer *map);

#endif
