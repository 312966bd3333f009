/* A gateway: HTTP and WebSocket for browsers on one side, and MessagePack-RPC to the leader on the other.
 * docs/internals/gateway.md follows a request through it. */
#ifndef CLIENTS_WEB_GATEWAY_H
#define CLIENTS_WEB_GATEWAY_H

#include "clients/web/config.h"

typedef struct Gateway Gateway;

/* The default limits, for the servers that the command was given. */
GatewayConfig gateway_default_config(const Cli *cli);

/* Finds a server, and listens. NULL, and reported, on failure. `config` must outlive the gateway. */
Gateway *gateway_open(GatewayConfig *config);
/* HOST:PORT, with the port that was chosen. */
const char *gateway_address(const Gateway *gateway);
/* Serves until SIGINT or SIGTERM, and frees the gateway. */
void gateway_run(Gateway *gateway);

#endif
