/* Reading the headers that decide who is let in. A header that is missing is NULL. */
#ifndef CLIENTS_WEB_HTTP_HEADERS_H
#define CLIENTS_WEB_HTTP_HEADERS_H

#include "clients/web/config.h"

#include <netinet/in.h>

/* An origin as a browser would send it, for the caller to free. NULL if `typed` is no origin. */
char *origin_new(const char *typed);

/* Whether a page of this origin may use the gateway: one that is listed, or one that the gateway served. */
bool origin_is_allowed(const GatewayConfig *config, const char *origin, const char *host);

/* Any other name may be an attacker's that resolves to 127.0.0.1 (DNS rebinding). Any port is allowed, for
 * tunnels. */
bool host_is_local(const char *host);

/* The token of an Authorization header. NULL unless that is "Bearer TOKEN". */
const char *bearer_token(const char *authorization);

/* Whether a header's list, such as "keep-alive, Upgrade", has this word in any case. */
bool header_lists(const char *header, const char *word);

/* The last address of an X-Forwarded-For, which is the one that the proxy itself added. IPv4 is mapped. */
bool forwarded_address(const char *header, struct in6_addr *address);

#endif
