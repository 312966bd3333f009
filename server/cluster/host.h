/* The server as the host of a cluster's node, for the files of this folder.
 *
 *     node/         the node itself: consensus on the store's log, with no sockets
 *     copy/         fetching the database for a node that lacks it, with no sockets either
 *     net/          the connections between nodes
 *     cluster.c     joins those three to the server's loop
 *     admin.c       the `cluster` request
 *     membership.c  --cluster */
#ifndef SERVER_CLUSTER_HOST_H
#define SERVER_CLUSTER_HOST_H

#include "server/cluster/cluster.h"
#include "server/cluster/copy/copier.h"
#include "server/cluster/net/pulse.h"

typedef enum { ADMIN_IDLE, ADMIN_CHANGING, ADMIN_RECOVERING } AdminState;

typedef struct Cluster {
    Server *server;
    NodeHost host;
    ClusterNode *node;
    Copier *copier;
    PeerNetwork *network;
    Pulse *pulse;
    Member self;
    Membership peers; /* as the node last named them */

    /* admin.c */
    AdminState admin;
    Request *waiting; /* NULL if its client has gone */
    uint64_t subject;
    Error subject_trouble; /* why the network could not reach the subject */
} Cluster;

MUST_USE Status membership_read(const Options *options, Membership *listed, Member *self, Error *error);

/* Each turn: answers a change that is over, or makes a recovery. */
void admin_advance(Cluster *cluster);

const char *node_role_name(NodeRole role);

#endif
