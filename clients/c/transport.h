/* One non-blocking stream to a server: TCP, TLS or a Unix socket. */
#ifndef CLIENTS_C_TRANSPORT_H
#define CLIENTS_C_TRANSPORT_H

#include "clients/c/slotdb.h"

#include <openssl/ssl.h>
#include <sys/types.h>

enum { MESSAGE_SIZE = 640 };

/* A time on the clock of `monotonic_ms`. */
typedef int64_t Deadline;
#define NEVER INT64_MAX

int64_t monotonic_ms(void);

typedef struct {
    int socket;    /* -1 while closed */
    int interrupt; /* an eventfd; writing to it interrupts a wait */
    char *ca_path; /* NULL for the system's certificates */
    SSL_CTX *tls_context;
    BIO_METHOD *tls_socket_method;
    SSL *tls;
    char *tls_host; /* what the certificate of the last TLS connection had to name */
    bool tls_wants_write;
    char message[MESSAGE_SIZE]; /* why the last call failed */
} ClientTransport;

bool transport_init(ClientTransport *transport);
void transport_deinit(ClientTransport *transport);
bool transport_set_ca(ClientTransport *transport, const char *path);

/* Fails with BAD_REQUEST for a malformed address, or with CONNECTION, TLS, TIMEOUT or INTERRUPTED. */
SlotdbStatus transport_open(ClientTransport *transport, const char *address, Deadline deadline);
void transport_close(ClientTransport *transport);

/* Makes a TLS client ask for this host name or IP address, and verify it. False without memory. */
bool transport_expect_host(SSL *tls, const char *host);

/* Each gives the number of bytes, 0 if the stream is not ready, or -1 if it has ended. */
ssize_t transport_read(ClientTransport *transport, char *data, size_t capacity);
ssize_t transport_write(ClientTransport *transport, const char *data, size_t size);

/* Waits for poll's `events`. A closed transport only waits for the deadline. Fails with TIMEOUT or
 * INTERRUPTED. */
SlotdbStatus transport_wait(ClientTransport *transport, short events, Deadline deadline);

#endif
