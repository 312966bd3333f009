/* A blocking connection between two nodes, for a thread of the crew: TCP, and TLS in which each end shows a
 * certificate. Without TLS it stays on loopback. */
#ifndef SERVER_CLUSTER_PEER_CONNECTION_H
#define SERVER_CLUSTER_PEER_CONNECTION_H

#include "server/cluster/peer_threads.h"
#include "server/options.h"

#include <openssl/types.h>

enum { ADDRESS_SIZE = 256 };

typedef struct {
    Crew *crew;
    CrewSocket socket;
    SSL *tls;
    char peer[ADDRESS_SIZE]; /* for messages */
} Line;

/* Checks that `address` is HOST:PORT, and gives the host without brackets. */
MUST_USE Status line_split_address(const char *address, char host[ADDRESS_SIZE], Error *error);

/* Fails unless `address` is on loopback or there is TLS. */
MUST_USE Status line_check_exposure(const char *address, const SSL_CTX *tls, Error *error);

/* From --peer-cert, --peer-key and --peer-ca; `*out` is NULL without them. */
MUST_USE Status line_tls_new(const Options *options, SSL_CTX **out, Error *error);

MUST_USE Status line_listen(const char *address, int *fd, Error *error);

/* Whether or not these fail, line_close follows. The line then waits about a second for each read or write.
 * line_answer takes a socket that was accepted. */
MUST_USE Status line_dial(Line *line, Crew *crew, SSL_CTX *tls, const char *address, Error *error);
MUST_USE Status line_answer(Line *line, Crew *crew, SSL_CTX *tls, int fd, Error *error);
void line_close(Line *line);

/* How long a read may wait, with 0 for ever, and how long written bytes may stay undelivered. */
void line_set_patience(const Line *line, unsigned read_ms, unsigned write_ms);

/* All of the bytes, or a failure. */
MUST_USE Status line_read(Line *line, void *data, size_t size, Error *error);
MUST_USE Status line_write(Line *line, const void *data, size_t size, Error *error);

/* Carries bytes one way between a line with TLS and a plain socket, until either ends. */
void line_relay(Line *line, int plain, bool is_outgoing);

#endif
