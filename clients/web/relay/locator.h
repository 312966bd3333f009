/* Finds the server that new connections should go to, and notices when it falls silent.
 *
 * The gateway has no login, so it cannot ask who leads. It takes the first address that answers, and moves
 * when a client's request is refused with `not_leader`. Looking up names and probing block, so they run on a
 * thread. All the functions here are for the loop. */
#ifndef CLIENTS_WEB_RELAY_LOCATOR_H
#define CLIENTS_WEB_RELAY_LOCATOR_H

#include "clients/web/config.h"
#include "clients/web/net/loop.h"

#include <openssl/ssl.h>

/* A server that has answered. */
typedef struct {
    uint64_t number; /* each Target has a new one */
    uint64_t key;    /* the same for the same socket address, and never 0 */
    struct sockaddr_storage address;
    socklen_t address_size;
    SSL_CTX *tls;   /* or NULL */
    char *tls_host; /* what its certificate must name */
} Target;

typedef struct Locator Locator;

/* The target has changed. With `evacuates`, another server leads or the last one is silent, so connections
 * to any server but the target should move. */
typedef void LocatorListener(void *context, bool evacuates);

/* Tries each address once. NULL, and reported, if none will do. */
Locator *locator_open(Loop *loop, const GatewayConfig *config, LocatorListener *listener, void *context);
void locator_close(Locator *locator);

/* NULL while there is none. It lasts until the loop goes on. */
const Target *locator_target(const Locator *locator);

/* Says that the target of this number has failed or does not lead. `leader` is the address that it named, or
 * is empty. Does nothing if that is no longer the target. */
void locator_complain(Locator *locator, uint64_t number, Bytes leader);

#endif
