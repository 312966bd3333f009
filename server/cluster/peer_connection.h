/* A blocking connection between two nodes, for a thread of the thread pool: TCP, and TLS in which each end
 * shows a certificate. Without TLS it stays on loopback. */
#ifndef SERVER_CLUSTER_PEER_CONNECTION_H
#define SERVER_CLUSTER_PEER_CONNECTION_H

#include "server/cluster/peer_threads.h"
#include "server/options.h"

#include <openssl/types.h>

enum { ADDRESS_SIZE = 256 };

typedef struct {
    PeerThreads *threads;
    PeerSocket socket;
    SSL *tls;
    char peer[ADDRESS_SIZE]; /* for messages */
} PeerConnection;

/* Checks that `address` is HOST:PORT, and gives the host without brackets. */
MUST_USE Status peer_connection_split_address(const char *address, char host[ADDRESS_SIZE], Error *error);

/* Fails unless `address` is on loopback or there is TLS. */
MUST_USE Status peer_connection_check_exposure(const char *address, const SSL_CTX *tls, Error *error);

/* From --peer-cert, --peer-key and --peer-ca; `*out` is NULL without them. */
MUST_USE Status peer_connection_tls_new(const Options *options, SSL_CTX **out, Error *error);

MUST_USE Status peer_connection_listen(const char *address, int *fd, Error *error);

/* Call peer_connection_close even if these fail. Each read or write then times out after about a second.
 * peer_connection_answer takes ownership of an accepted socket. */
MUST_USE Status peer_connection_dial(PeerConnection *connection, PeerThreads *threads, SSL_CTX *tls,
                                     const char *address, Error *error);
MUST_USE Status peer_connection_answer(PeerConnection *connection, PeerThreads *threads, SSL_CTX *tls, int fd,
                                       Error *error);
void peer_connection_close(PeerConnection *connection);

/* How long a read may wait, with 0 for ever, and how long written bytes may stay undelivered. */
void peer_connection_set_patience(const PeerConnection *connection, unsigned read_ms, unsigned write_ms);

/* All of the bytes, or a failure. */
MUST_USE Status peer_connection_read(PeerConnection *connection, void *data, size_t size, Error *error);
MUST_USE Status peer_connection_write(PeerConnection *connection, const void *data, size_t size,
                                      Error *error);

/* Carries bytes one way between a connection with TLS and a plain socket, until either ends. */
void peer_connection_relay(PeerConnection *connection, int plain, bool is_outgoing);

#endif
