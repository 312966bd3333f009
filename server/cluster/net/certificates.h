/* How nodes prove who they are: TLS 1.3, in which each end shows a certificate that --peer-ca has signed and
 * that names the host of its peer address. */
#ifndef SERVER_CLUSTER_NET_CERTIFICATES_H
#define SERVER_CLUSTER_NET_CERTIFICATES_H

#include "server/options.h"

#include <openssl/types.h>

/* From --peer-cert, --peer-key and --peer-ca; `*out` is NULL without them. */
MUST_USE Status certificates_load(const Options *options, SSL_CTX **out, Error *error);

/* Fails if peers with the same authorities would refuse this context's certificate for that peer address. */
MUST_USE Status certificates_check_own(SSL_CTX *context, const char *address, Error *error);

/* Whether the certificate that the other end showed names this host. */
bool certificate_names(const SSL *tls, const char *host);

/* Whether the authorities of this context, which may be newer than the connection, accept that certificate.
 */
bool certificate_is_trusted(const SSL *tls, SSL_CTX *context);

/* Why the last call on a connection failed, or NULL if TLS saw no fault. */
const char *tls_failure(const SSL *tls);

#endif
