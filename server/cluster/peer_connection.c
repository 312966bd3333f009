/* Listens, dials and makes the TLS handshake between nodes, and reads and writes the blocking socket. */
#include "server/cluster/peer_connection.h"

#include "server/net/listener.h"
#include "server/net/tls.h"

#include <netinet/tcp.h>
#include <openssl/err.h>
#include <unistd.h>

enum { HANDSHAKE_MS = 1000, KEEPALIVE_SECONDS = 1, BACKLOG = 64, RELAY_BYTES = 64 << 10 };

Status peer_connection_split_address(const char *address, char host[ADDRESS_SIZE], Error *error) {
    const char *colon = strrchr(address, ':');
    char *end = NULL;
    unsigned long port = colon && colon[1] >= '1' && colon[1] <= '9' ? strtoul(colon + 1, &end, 10) : 0;
    if (port == 0 || port > UINT16_MAX || *end || colon == address || strlen(address) >= ADDRESS_SIZE)
        return error_set(error, ERR_BAD_REQUEST,
                         "'%.80s' is not a node's address; write HOST:PORT, with a port from 1 to 65535",
                         address);
    int brackets = address[0] == '[' && colon[-1] == ']';
    (void)snprintf(host, ADDRESS_SIZE, "%.*s", (int)(colon - address) - 2 * brackets, address + brackets);
    return STATUS_OK;
}

/* The caller frees `*found`. */
static Status resolve(const char *address, bool may_leave_loopback, char host[ADDRESS_SIZE],
                      struct addrinfo **found, Error *error) {
    if (peer_connection_split_address(address, host, error)) return error->status;
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    int code = getaddrinfo(host, strrchr(address, ':') + 1, &hints, found);
    if (code) return error_set(error, ERR_NOT_FOUND, "cannot resolve %s: %s", address, gai_strerror(code));
    if (may_leave_loopback || address_is_loopback((*found)->ai_addr)) return STATUS_OK;
    freeaddrinfo(*found);
    return error_set(error, ERR_DENIED,
                     "%s is beyond loopback, where nodes must prove who they are; give --peer-cert, "
                     "--peer-key and --peer-ca",
                     address);
}

Status peer_connection_check_exposure(const char *address, const SSL_CTX *tls, Error *error) {
    char host[ADDRESS_SIZE];
    struct addrinfo *found = NULL;
    if (tls) return STATUS_OK;
    if (resolve(address, tls != NULL, host, &found, error)) return error->status;
    freeaddrinfo(found);
    return STATUS_OK;
}

Status peer_connection_tls_new(const Options *options, SSL_CTX **out, Error *error) {
    *out = NULL;
    if (!options->peer_cert) return STATUS_OK;
    if (tls_context_new(options->peer_cert, options->peer_key, out, error)) return error->status;
    SSL_CTX_set_min_proto_version(*out, TLS1_3_VERSION);
    SSL_CTX_set_num_tickets(*out, 0);
    SSL_CTX_set_verify(*out, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
    if (SSL_CTX_load_verify_file(*out, options->peer_ca) == 1) return STATUS_OK;
    return error_set(error, ERR_BAD_REQUEST, "cannot read PEM certificates from %s (--peer-ca)",
                     options->peer_ca);
}

static void set_option(int fd, int level, int name, int value) {
    setsockopt(fd, level, name, &value, sizeof value);
}

Status peer_connection_listen(const char *address, int *fd, Error *error) {
    char host[ADDRESS_SIZE];
    struct addrinfo *found = NULL;
    if (resolve(address, true, host, &found, error)) return error->status;
    *fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    set_option(*fd, SOL_SOCKET, SO_REUSEADDR, 1);
    bool listens = bind(*fd, found->ai_addr, found->ai_addrlen) == 0 && listen(*fd, BACKLOG) == 0;
    if (!listens)
        error_set(error, ERR_BAD_REQUEST, "cannot listen for peers on %s: %s", address, strerror(errno));
    freeaddrinfo(found);
    if (!listens && *fd >= 0) close(*fd);
    return listens ? STATUS_OK : error->status;
}

static void set_timeout(int fd, int name, unsigned ms) {
    struct timeval time = {ms / 1000, (suseconds_t)(ms % 1000) * 1000};
    setsockopt(fd, SOL_SOCKET, name, &time, sizeof time);
}

void peer_connection_set_patience(const PeerConnection *connection, unsigned read_ms, unsigned write_ms) {
    set_timeout(connection->socket.fd, SO_RCVTIMEO, read_ms);
    set_timeout(connection->socket.fd, SO_SNDTIMEO, write_ms);
    /* Without this, TCP would retry across a partition at ever longer intervals, and be slow to notice that
     * it has healed. */
    set_option(connection->socket.fd, IPPROTO_TCP, TCP_USER_TIMEOUT, (int)write_ms);
}

static Status fail(const PeerConnection *connection, Error *error) {
    const char *cause = errno == 0                                ? "it closed the connection"
                        : errno == EAGAIN || errno == EINPROGRESS ? "it does not answer"
                                                                  : strerror(errno);
    const char *reason = ERR_reason_error_string(ERR_get_error());
    long verdict = connection->tls ? SSL_get_verify_result(connection->tls) : X509_V_OK;
    if (verdict != X509_V_OK) reason = X509_verify_cert_error_string(verdict);
    ERR_clear_error();
    return error_set(error, reason ? ERR_DENIED : ERR_NOT_FOUND, "%s: %s%s", connection->peer,
                     reason ? "TLS: " : "", reason ? reason : cause);
}

static Status take_socket(PeerConnection *connection, int fd, Error *error) {
    if (!peer_threads_take_socket(connection->threads, &connection->socket, fd))
        return fail(connection, error);
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_SECONDS);
    set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, KEEPALIVE_SECONDS);
    peer_connection_set_patience(connection, HANDSHAKE_MS, HANDSHAKE_MS);
    return STATUS_OK;
}

/* `host` is what the other's certificate must name, or NULL on the side that answers. */
static Status shake_hands(PeerConnection *connection, SSL_CTX *context, const char *host, Error *error) {
    if (!context) return STATUS_OK;
    SSL *tls = connection->tls = SSL_new(context);
    errno = 0;
    bool is_done = tls && SSL_set_fd(tls, connection->socket.fd) == 1 &&
                   (host ? SSL_set1_host(tls, host) == 1 && SSL_connect(tls) == 1 : SSL_accept(tls) == 1);
    return is_done ? STATUS_OK : fail(connection, error);
}

Status peer_connection_dial(PeerConnection *connection, PeerThreads *threads, SSL_CTX *tls,
                            const char *address, Error *error) {
    *connection = (PeerConnection){.threads = threads, .socket.fd = -1};
    (void)snprintf(connection->peer, sizeof connection->peer, "%s", address);
    char host[ADDRESS_SIZE];
    struct addrinfo *found = NULL;
    if (resolve(address, tls != NULL, host, &found, error)) return error->status;
    Status status = take_socket(connection, socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0), error);
    if (!status && connect(connection->socket.fd, found->ai_addr, found->ai_addrlen) != 0)
        status = fail(connection, error);
    freeaddrinfo(found);
    return status ? status : shake_hands(connection, tls, host, error);
}

Status peer_connection_answer(PeerConnection *connection, PeerThreads *threads, SSL_CTX *tls, int fd,
                              Error *error) {
    *connection = (PeerConnection){.threads = threads, .peer = "a peer"};
    struct sockaddr_storage from;
    socklen_t size = sizeof from;
    if (getpeername(fd, (struct sockaddr *)&from, &size) == 0)
        uv_ip_name((struct sockaddr *)&from, connection->peer, sizeof connection->peer);
    return take_socket(connection, fd, error) ? error->status : shake_hands(connection, tls, NULL, error);
}

void peer_connection_close(PeerConnection *connection) {
    SSL_free(connection->tls);
    connection->tls = NULL;
    peer_threads_close_socket(connection->threads, &connection->socket);
}

/* Each moves some bytes and gives how many, or 0 on failure. */
static size_t read_some(SSL *tls, int fd, void *data, size_t size) {
    errno = 0;
    if (tls) return SSL_read_ex(tls, data, size, &size) == 1 ? size : 0;
    ssize_t count = read(fd, data, size);
    return count > 0 ? (size_t)count : 0;
}

static size_t write_some(SSL *tls, int fd, const void *data, size_t size) {
    errno = 0;
    if (tls) return SSL_write_ex(tls, data, size, &size) == 1 ? size : 0;
    ssize_t count = write(fd, data, size);
    return count > 0 ? (size_t)count : 0;
}

static bool write_all(SSL *tls, int fd, const char *data, size_t size) {
    for (size_t at = 0, count; at < size; at += count)
        if ((count = write_some(tls, fd, data + at, size - at)) == 0) return false;
    return true;
}

Status peer_connection_read(PeerConnection *connection, void *data, size_t size, Error *error) {
    for (size_t at = 0, count; at < size; at += count)
        if ((count = read_some(connection->tls, connection->socket.fd, (char *)data + at, size - at)) == 0)
            return fail(connection, error);
    return STATUS_OK;
}

Status peer_connection_write(PeerConnection *connection, const void *data, size_t size, Error *error) {
    return write_all(connection->tls, connection->socket.fd, data, size) ? STATUS_OK
                                                                         : fail(connection, error);
}

void peer_connection_relay(PeerConnection *connection, int plain, bool is_outgoing) {
    SSL *from = is_outgoing ? NULL : connection->tls, *to = is_outgoing ? connection->tls : NULL;
    char bytes[RELAY_BYTES];
    for (;;) {
        size_t size = read_some(from, plain, bytes, sizeof bytes);
        if (size == 0 || !write_all(to, plain, bytes, size)) return;
    }
}
