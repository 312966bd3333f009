/* The TLS settings of whatever accepts connections: the server, and the gateway. */
#ifndef PROTOCOL_TLS_CONTEXT_H
#define PROTOCOL_TLS_CONTEXT_H

#include "core/base/status.h"

#include <openssl/ssl.h>

/* Loads a certificate chain and its key, for TLS 1.2 and later. Free it with SSL_CTX_free. */
MUST_USE Status tls_context_new(const char *cert_path, const char *key_path, SSL_CTX **out, Error *error);

#endif
