/* The listening sockets of --listen. */
#ifndef SERVER_NET_LISTENER_H
#define SERVER_NET_LISTENER_H

#include "server/net/connection.h"

/* Listens on every address of the options. `has_users` permits those beyond loopback. Whether or not it
 * fails, listeners_close follows. */
MUST_USE Status listeners_open(Network *network, bool has_users, Error *error);

/* For new connections. Logs how it went; after a failure the old certificate stays. */
void listeners_reload_certificate(Network *network);

/* Prints the addresses as a client would name them, with the ports that were picked. */
void listeners_print(const Network *network, FILE *stream);

/* The first of those that is not a Unix socket or, failing that, the very first. */
const char *listeners_first_address(const Network *network);

bool address_is_loopback(const struct sockaddr *address);
bool listeners_reach_beyond_loopback(const Network *network);

/* Also removes the files of Unix sockets. */
void listeners_close(Network *network);

#endif
