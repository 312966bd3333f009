/* The addresses at which nodes reach each other: HOST:PORT. */
#ifndef SERVER_CLUSTER_NET_ADDRESS_H
#define SERVER_CLUSTER_NET_ADDRESS_H

#include "server/cluster/node/node.h"

#include <netdb.h>

typedef struct {
    char host[NODE_ADDRESS_SIZE]; /* without brackets */
    const char *port;             /* in the address */
} PeerAddress;

MUST_USE Status peer_address_split(const char *address, PeerAddress *out, Error *error);

/* Fails unless what the address resolved to is on loopback. Without TLS, nodes stay there. */
MUST_USE Status peer_address_check_loopback(const char *address, const struct addrinfo *found, Error *error);

/* Waits for the name service, so it is for the start only. The caller frees `*found`. */
MUST_USE Status peer_address_resolve(const char *address, struct addrinfo **found, Error *error);

#endif
