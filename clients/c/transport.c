/* Connects to an address, makes the TLS handshake, and reads and writes without blocking. */
#include "clients/c/transport.h"

#include <arpa/inet.h>
#include <errno.h>
#include <limits.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <poll.h>
#include <stdarg.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

int64_t monotonic_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

__attribute__((format(printf, 3, 4))) static SlotdbStatus fail(ClientTransport *transport,
                                                               SlotdbStatus status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(transport->message, sizeof transport->message, format, arguments);
    va_end(arguments);
    return status;
}

static SlotdbStatus fail_system(ClientTransport *transport, int number) {
    char text[128];
    return fail(transport, SLOTDB_CONNECTION, "%s", strerror_r(number, text, sizeof text));
}

bool transport_init(ClientTransport *transport) {
    *transport = (ClientTransport){.socket = -1, .interrupt = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    return transport->interrupt >= 0;
}

void transport_close(ClientTransport *transport) {
    SSL_free(transport->tls);
    if (transport->socket >= 0) close(transport->socket);
    transport->tls = NULL;
    transport->tls_wants_write = false;
    transport->socket = -1;
}

void transport_deinit(ClientTransport *transport) {
    transport_close(transport);
    SSL_CTX_free(transport->tls_context);
    BIO_meth_free(transport->tls_socket_method);
    free(transport->ca_path);
    free(transport->tls_host);
    if (transport->interrupt >= 0) close(transport->interrupt);
}

bool transport_set_ca(ClientTransport *transport, const char *path) {
    char *copy = path ? strdup(path) : NULL;
    if (path && !copy) return false;
    free(transport->ca_path);
    transport->ca_path = copy;
    SSL_CTX_free(transport->tls_context);
    transport->tls_context = NULL;
    return true;
}

SlotdbStatus transport_wait(ClientTransport *transport, short events, Deadline deadline) {
    if (transport->tls_wants_write) events |= POLLOUT;
    struct pollfd watched[] = {{transport->interrupt, POLLIN, 0}, {transport->socket, events, 0}};
    for (;;) {
        int64_t left_ms = deadline == NEVER ? INT_MAX : deadline - monotonic_ms();
        int ready = poll(watched, 2, left_ms < 0 ? 0 : left_ms > INT_MAX ? INT_MAX : (int)left_ms);
        eventfd_t count;
        if (ready > 0 && watched[0].revents && eventfd_read(transport->interrupt, &count) == 0)
            return fail(transport, SLOTDB_INTERRUPTED, "interrupted");
        if (ready > 0 && watched[1].revents) return SLOTDB_OK;
        if (monotonic_ms() >= deadline) return fail(transport, SLOTDB_TIMEOUT, "no answer in time");
    }
}

static SlotdbStatus open_socket(ClientTransport *transport, const struct sockaddr *address, socklen_t size,
                                Deadline deadline) {
    /* A full Unix listener refuses a non-blocking connect, where a blocking one waits its turn. */
    int type = SOCK_STREAM | SOCK_CLOEXEC | (address->sa_family == AF_UNIX ? 0 : SOCK_NONBLOCK);
    transport->socket = socket(address->sa_family, type, 0);
    if (transport->socket < 0) return fail_system(transport, errno);
    if (address->sa_family == AF_UNIX) {
        int64_t left_ms = deadline - monotonic_ms();
        struct timeval patience = {left_ms > 0 ? left_ms / 1000 : 0, left_ms > 0 ? left_ms % 1000 * 1000 : 1};
        setsockopt(transport->socket, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    }
    int failure = connect(transport->socket, address, size) == 0 ? 0 : errno;
    if (failure == EINPROGRESS) {
        SlotdbStatus status = transport_wait(transport, POLLOUT, deadline);
        if (status) return status;
        getsockopt(transport->socket, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure});
    }
    return failure ? fail_system(transport, failure) : SLOTDB_OK;
}

static SlotdbStatus open_unix(ClientTransport *transport, const char *path, Deadline deadline) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (!*path || strlen(path) >= sizeof address.sun_path)
        return fail(transport, SLOTDB_BAD_REQUEST, "a socket's path has 1 to %zu bytes",
                    sizeof address.sun_path - 1);
    memcpy(address.sun_path, path, strlen(path));
    return open_socket(transport, (struct sockaddr *)&address, sizeof address, deadline);
}

static SlotdbStatus open_tcp(ClientTransport *transport, const char *host, const char *port,
                             Deadline deadline) {
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV}, *found;
    int failure = getaddrinfo(host, port, &hints, &found);
    if (failure) return fail(transport, SLOTDB_CONNECTION, "%s", gai_strerror(failure));
    SlotdbStatus status = SLOTDB_CONNECTION;
    for (struct addrinfo *each = found; each && status == SLOTDB_CONNECTION; each = each->ai_next) {
        transport_close(transport);
        status = open_socket(transport, each->ai_addr, each->ai_addrlen, deadline);
    }
    freeaddrinfo(found);
    if (status) return status;
    setsockopt(transport->socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(transport->socket, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(transport->socket, IPPROTO_TCP, TCP_KEEPIDLE, &(int){60}, sizeof(int));
    return SLOTDB_OK;
}

static bool would_block(void) {
    return errno == EAGAIN || errno == EINTR;
}

/* OpenSSL's own socket BIO uses write(2), which would raise SIGPIPE in the caller's process. */
static int tls_socket_write(BIO *bio, const char *data, int size) {
    const ClientTransport *transport = BIO_get_data(bio);
    int sent = (int)send(transport->socket, data, (size_t)size, MSG_NOSIGNAL);
    BIO_clear_retry_flags(bio);
    if (sent < 0 && would_block()) BIO_set_retry_write(bio);
    return sent;
}

static int tls_socket_read(BIO *bio, char *data, int capacity) {
    const ClientTransport *transport = BIO_get_data(bio);
    int received = (int)recv(transport->socket, data, (size_t)capacity, 0);
    BIO_clear_retry_flags(bio);
    if (received < 0 && would_block()) BIO_set_retry_read(bio);
    return received;
}

static long tls_socket_control(BIO *bio, int command, long number, void *pointer) {
    return command == BIO_CTRL_FLUSH;
}

static const char *tls_reason(const char *otherwise) {
    unsigned long error = ERR_peek_error();
    const char *reason =
        ERR_SYSTEM_ERROR(error) ? strerror(ERR_GET_REASON(error)) : ERR_reason_error_string(error);
    ERR_clear_error();
    return reason ? reason : otherwise;
}

static SlotdbStatus prepare_tls(ClientTransport *transport) {
    if (!transport->tls_socket_method) {
        BIO_METHOD *method = transport->tls_socket_method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "slotdb");
        if (!method) return fail(transport, SLOTDB_NO_MEMORY, "out of memory");
        BIO_meth_set_write(method, tls_socket_write);
        BIO_meth_set_read(method, tls_socket_read);
        BIO_meth_set_ctrl(method, tls_socket_control);
    }
    if (transport->tls_context) return SLOTDB_OK;
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    if (!context) return fail(transport, SLOTDB_NO_MEMORY, "out of memory");
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    const char *path = transport->ca_path;
    if (!(path ? SSL_CTX_load_verify_file(context, path) : SSL_CTX_set_default_verify_paths(context))) {
        SSL_CTX_free(context);
        return fail(transport, SLOTDB_TLS, "cannot read the certificates of %s: %s",
                    path ? path : "the system", tls_reason("not a PEM file"));
    }
    transport->tls_context = context;
    return SLOTDB_OK;
}

bool transport_expect_host(SSL *tls, const char *host) {
    if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls), host)) return true;
    SSL_set_hostflags(tls, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    return SSL_set1_host(tls, host) && SSL_set_tlsext_host_name(tls, host);
}

static SlotdbStatus shake_hands(ClientTransport *transport, const char *host, Deadline deadline) {
    ERR_clear_error();
    SlotdbStatus status = prepare_tls(transport);
    if (status) return status;
    SSL *tls = transport->tls = SSL_new(transport->tls_context);
    free(transport->tls_host);
    transport->tls_host = strdup(host);
    BIO *bio = tls && transport->tls_host && transport_expect_host(tls, host)
                   ? BIO_new(transport->tls_socket_method)
                   : NULL;
    if (!bio) return fail(transport, SLOTDB_TLS, "cannot set TLS up: %s", tls_reason("out of memory"));
    BIO_set_data(bio, transport);
    BIO_set_init(bio, 1);
    SSL_set_bio(tls, bio, bio);
    for (;;) {
        ERR_clear_error();
        int outcome = SSL_get_error(tls, SSL_connect(tls));
        if (outcome == SSL_ERROR_NONE) return SLOTDB_OK;
        if (outcome != SSL_ERROR_WANT_READ && outcome != SSL_ERROR_WANT_WRITE) break;
        status = transport_wait(transport, outcome == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT, deadline);
        if (status) return status;
    }
    const char *reason = tls_reason("the connection was closed");
    long verdict = SSL_get_verify_result(tls);
    if (verdict != X509_V_OK)
        return fail(transport, SLOTDB_TLS, "the server's certificate is not trusted: %s",
                    X509_verify_cert_error_string(verdict));
    return fail(transport, SLOTDB_TLS, "the TLS handshake failed: %s; does the server use TLS?", reason);
}

static SlotdbStatus open_host(ClientTransport *transport, const char *address, Deadline deadline) {
    bool secure = strncmp(address, "tls:", 4) == 0;
    if (secure) address += 4;
    const char *colon = strrchr(address, ':');
    char host[NI_MAXHOST], *end = NULL;
    long port = colon ? strtol(colon + 1, &end, 10) : 0;
    size_t host_size = colon ? (size_t)(colon - address) : 0;
    if (host_size > 2 && address[0] == '[' && colon[-1] == ']') address++, host_size -= 2;
    if (!host_size || host_size >= sizeof host || *end || port < 1 || port > UINT16_MAX)
        return fail(transport, SLOTDB_BAD_REQUEST, "an address is HOST:PORT, tls:HOST:PORT or unix:PATH");
    snprintf(host, sizeof host, "%.*s", (int)host_size, address);
    SlotdbStatus status = open_tcp(transport, host, colon + 1, deadline);
    return status || !secure ? status : shake_hands(transport, host, deadline);
}

SlotdbStatus transport_open(ClientTransport *transport, const char *address, Deadline deadline) {
    SlotdbStatus status = strncmp(address, "unix:", 5) == 0 ? open_unix(transport, address + 5, deadline)
                                                            : open_host(transport, address, deadline);
    if (status) transport_close(transport);
    return status;
}

static const char *const closed = "the server closed the connection";

static ssize_t tls_outcome(ClientTransport *transport, int returned, size_t size) {
    int outcome = SSL_get_error(transport->tls, returned);
    transport->tls_wants_write = outcome == SSL_ERROR_WANT_WRITE;
    if (outcome == SSL_ERROR_NONE) return (ssize_t)size;
    if (outcome == SSL_ERROR_WANT_READ || outcome == SSL_ERROR_WANT_WRITE) return 0;
    fail(transport, SLOTDB_CONNECTION, "%s", tls_reason(closed));
    return -1;
}

static ssize_t socket_outcome(ClientTransport *transport, ssize_t size) {
    if (size > 0) return size;
    if (size < 0 && would_block()) return 0;
    if (size == 0 || errno == EPIPE || errno == ECONNRESET)
        fail(transport, SLOTDB_CONNECTION, "%s", closed);
    else
        fail_system(transport, errno);
    return -1;
}

ssize_t transport_read(ClientTransport *transport, char *data, size_t capacity) {
    if (!transport->tls)
        return socket_outcome(transport, recv(transport->socket, data, capacity, MSG_DONTWAIT));
    size_t size = 0;
    ERR_clear_error();
    int returned = SSL_read_ex(transport->tls, data, capacity, &size);
    return tls_outcome(transport, returned, size);
}

ssize_t transport_write(ClientTransport *transport, const char *data, size_t size) {
    if (!transport->tls)
        return socket_outcome(transport, send(transport->socket, data, size, MSG_DONTWAIT | MSG_NOSIGNAL));
    size_t written = 0;
    ERR_clear_error();
    int returned = SSL_write_ex(transport->tls, data, size, &written);
    return tls_outcome(transport, returned, written);
}
