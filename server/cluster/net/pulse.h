/* Sends a node's pulses from a thread with its own loop and connections. So they wait neither for a long turn
 * of the server, nor behind a large commit or a copy. */
#ifndef SERVER_CLUSTER_NET_PULSE_H
#define SERVER_CLUSTER_NET_PULSE_H

#include "server/cluster/net/peer_network.h"

typedef struct Pulse Pulse;

/* Of the options, it takes `self`, `tls` and `election_ms`. The node must outlast the pulse. */
MUST_USE Status pulse_start(ClusterNode *node, const PeerNetworkOptions *options, const Membership *peers,
                            Pulse **out, Error *error);

/* Waits for the thread. Takes NULL. */
void pulse_stop(Pulse *pulse);

/* As the calls of a PeerNetwork. */
void pulse_set_peers(Pulse *pulse, const Membership *peers);
void pulse_set_tls(Pulse *pulse, SSL_CTX *tls);

#endif
