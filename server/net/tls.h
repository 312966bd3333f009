/* TLS over memory: the caller moves the bytes to and from the socket. */
#ifndef SERVER_NET_TLS_H
#define SERVER_NET_TLS_H

#include "core/base/byte_buffer.h"
#include "protocol/tls_context.h"

#include <openssl/ssl.h>
#include <stdbool.h>

/* The server's side of one connection, or NULL without memory. Free it with SSL_free. */
SSL *tls_new(SSL_CTX *context);

/* Takes bytes from the socket and appends what they decrypt to. False once the peer has ended or failed. */
bool tls_decrypt(SSL *tls, Bytes received, ByteBuffer *plain);

/* Appends what is to be sent: the handshake's bytes, then `plain`, which must be empty until the handshake is
 * over. False on failure. */
bool tls_encrypt(SSL *tls, Bytes plain, ByteBuffer *outgoing);

#endif
