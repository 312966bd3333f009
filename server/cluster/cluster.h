/* What the server asks of a cluster (docs/guides/cluster.md). host.h describes the inside.
 *
 * `server->cluster` is NULL on a single node, which then calls only cluster_check_data. */
#ifndef SERVER_CLUSTER_CLUSTER_H
#define SERVER_CLUSTER_CLUSTER_H

#include "server/server.h"

/* Refuses to serve a node's database without --cluster, since it would diverge from the other nodes'. */
MUST_USE Status cluster_check_data(const Options *options, Error *error);

/* Call this once the server listens. It sets `server->cluster`, as a follower. Call cluster_close even if it
 * fails. */
MUST_USE Status cluster_open(Server *server, Error *error);

/* Follows a change of leader and applies what was agreed. False if no request may run in this turn. */
bool cluster_begin_turn(Server *server);

/* Proposes the turn's commits and sends the replies that a majority has confirmed. */
void cluster_end_turn(Server *server);

/* Reads --peer-cert, --peer-key and --peer-ca again. If they cannot be used, the old ones stay. */
void cluster_reload_certificates(Server *server);

/* Drops the commits that were not agreed, so that the store can be closed. */
MUST_USE Status cluster_leave(Server *server, Error *error);

/* Call this before the database is closed. */
void cluster_close(Server *server);

/* The `cluster` request, and what the cluster adds to `stats`. */
Progress cluster_handle(struct Cluster *cluster, Request *request);
void cluster_add_stats(struct Cluster *cluster, Request *request, OpenContainer *map);

#endif
