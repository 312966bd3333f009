/* How a gateway is set up. `slotdb gateway` and `slotdb web` each fill this in, and run the same code. */
#ifndef CLIENTS_WEB_CONFIG_H
#define CLIENTS_WEB_CONFIG_H

#include "clients/cli/cli.h"

/* What makes a gateway the inspector: whoever shows the token acts with the command's login. */
typedef struct {
    const char *token;
    /* The command's connection, whose login and --as-of apply. Nothing is sent on it. */
    Slotdb *db;
} InspectorConfig;

typedef struct {
    const char *listen;             /* HOST:PORT */
    const char *tls_cert, *tls_key; /* or NULL */
    const char *servers;            /* addresses between commas */
    const char *servers_ca;         /* or NULL */
    const char *static_folder;      /* or NULL */
    ARRAY_OF(char *) origins;       /* as browsers write them */
    bool is_behind_proxy, refuses_passwords;
    const InspectorConfig *inspector; /* NULL for a gateway, which has no login of its own */

    int64_t max_connections, max_per_address;
    int64_t max_rate; /* a second: HTTP requests of one address, and messages of one WebSocket */
    int64_t max_message_bytes, max_buffered_bytes;
    int64_t idle_ms;
    int64_t failover_ms; /* how long requests wait for a server; -1 to go by the number of addresses */
} GatewayConfig;

#endif
