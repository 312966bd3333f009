#include "server/net/listener.h"

#include "server/log.h"
#include "server/net/tls.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

enum { ACCEPT_BACKLOG = 4096, ADDRESS_BYTES = 320 };

#define UNIX_PREFIX "unix:"
#define TLS_PREFIX "tls:"

typedef struct {
    Socket socket;
    Link link;
    Network *network;
    bool uses_tls, is_public;
    char address[ADDRESS_BYTES];
} Listener;

static void on_connection(uv_stream_t *stream, int status) {
    Listener *listener = stream->data;
    if (status == 0) network_accept(listener->network, stream, listener->uses_tls);
}

static Status start(Listener *listener, int bind_result, Error *error) {
    int result =
        bind_result ? bind_result : uv_listen(&listener->socket.stream, ACCEPT_BACKLOG, on_connection);
    if (result == 0) return STATUS_OK;
    return error_set(error, ERR_BAD_REQUEST, "cannot listen on %s: %s%s", listener->address,
                     uv_strerror(result),
                     result == UV_EADDRINUSE ? "; stop what uses it, or choose another with --listen" : "");
}

/* A server that was killed leaves its socket's file behind. Any other file is not ours to remove. */
static void remove_dead_socket(const struct sockaddr_un *address) {
    struct stat file;
    if (lstat(address->sun_path, &file) != 0 || !S_ISSOCK(file.st_mode)) return;
    int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (probe < 0) return;
    if (connect(probe, (const struct sockaddr *)address, sizeof *address) != 0 && errno == ECONNREFUSED)
        unlink(address->sun_path);
    close(probe);
}

static Status listen_unix(Listener *listener, const char *path, Error *error) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (path[0] == '\0' || strlen(path) >= sizeof address.sun_path)
        return error_set(error, ERR_BAD_REQUEST, "the path of a Unix socket must have 1 to %zu bytes: %s",
                         sizeof address.sun_path - 1, listener->address);
    memcpy(address.sun_path, path, strlen(path));
    remove_dead_socket(&address);
    int result = uv_pipe_bind(&listener->socket.pipe, path);
    if (result == 0 && chmod(path, (mode_t)listener->network->options->socket_mode) != 0)
        result = uv_translate_sys_error(errno);
    /* libuv reports a missing directory as a lack of permission. */
    return start(listener, result == UV_EACCES && errno == ENOENT ? UV_ENOENT : result, error);
}

bool address_is_loopback(const struct sockaddr *address) {
    if (address->sa_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address)->sin6_addr);
    return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> IN_CLASSA_NSHIFT ==
           IN_LOOPBACKNET;
}

static Status resolve(const Listener *listener, const char *host_and_port, struct addrinfo **found,
                      Error *error) {
    const char *colon = strrchr(host_and_port, ':');
    const char *port = colon ? colon + 1 : "";
    if (colon == host_and_port || port[0] == '\0' || port[strspn(port, "0123456789")] != '\0' ||
        strtoull(port, NULL, 10) > UINT16_MAX)
        return error_set(error, ERR_BAD_REQUEST,
                         "'%s' is not an address; write HOST:PORT with a port up to 65535, tls:HOST:PORT or "
                         "unix:PATH",
                         listener->address);
    int brackets = host_and_port[0] == '[' && colon[-1] == ']';
    char host[ADDRESS_BYTES];
    (void)snprintf(host, sizeof host, "%.*s", (int)(colon - host_and_port) - 2 * brackets,
                   host_and_port + brackets);
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    int result = getaddrinfo(host, port, &hints, found);
    if (result == 0) return STATUS_OK;
    return error_set(error, ERR_BAD_REQUEST, "cannot listen on %s: %s", listener->address,
                     gai_strerror(result));
}

static Status check_exposure(const Listener *listener, bool has_users, Error *error) {
    const Options *options = listener->network->options;
    if (listener->uses_tls && !options->tls_cert)
        return error_set(error, ERR_BAD_REQUEST, "%s needs --tls-cert and --tls-key", listener->address);
    if (listener->is_public && !has_users)
        return error_set(
            error, ERR_DENIED,
            "%s is beyond loopback, and with no users anyone could run code here; first run: slotdb "
            "--data %s user add NAME --role admin",
            listener->address, options->data);
    if (listener->is_public && !listener->uses_tls && !options->allow_plain_passwords)
        return error_set(error, ERR_DENIED,
                         "%s is beyond loopback, where passwords need TLS; give --tls-cert and --tls-key, or "
                         "--allow-plain-passwords on a network that you trust",
                         listener->address);
    return STATUS_OK;
}

/* Puts the port that was picked in place of the one asked for. A host keeps its name, for TLS to verify. */
static void name_port(Listener *listener, const char *host_and_port) {
    struct sockaddr_storage bound;
    int size = sizeof bound;
    if (uv_tcp_getsockname(&listener->socket.tcp, (struct sockaddr *)&bound, &size) != 0) return;
    in_port_t port = bound.ss_family == AF_INET6 ? ((struct sockaddr_in6 *)&bound)->sin6_port
                                                 : ((struct sockaddr_in *)&bound)->sin_port;
    (void)snprintf(listener->address, sizeof listener->address, "%s%.*s:%u",
                   listener->uses_tls ? TLS_PREFIX : "", (int)(strrchr(host_and_port, ':') - host_and_port),
                   host_and_port, ntohs(port));
}

static Status listen_tcp(Listener *listener, const char *host_and_port, bool has_users, Error *error) {
    struct addrinfo *found = NULL;
    if (resolve(listener, host_and_port, &found, error)) return error->status;
    listener->is_public = !address_is_loopback(found->ai_addr);
    Status status = check_exposure(listener, has_users, error);
    if (!status) status = start(listener, uv_tcp_bind(&listener->socket.tcp, found->ai_addr, 0), error);
    if (!status) name_port(listener, host_and_port);
    freeaddrinfo(found);
    return status;
}

static bool has_prefix(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static Status open_listener(Network *network, const char *address, bool tls_by_default, bool has_users,
                            Error *error) {
    Listener *listener = calloc(1, sizeof *listener);
    if (!listener) return error_set(error, ERR_LIMIT, "out of memory");
    listener->network = network;
    (void)snprintf(listener->address, sizeof listener->address, "%s", address);
    link_init(&listener->link);
    link_append(&network->listeners, &listener->link);
    listener->socket.handle.data = listener;
    if (has_prefix(address, UNIX_PREFIX)) {
        uv_pipe_init(network->loop, &listener->socket.pipe, 0);
        return listen_unix(listener, address + strlen(UNIX_PREFIX), error);
    }
    uv_tcp_init(network->loop, &listener->socket.tcp);
    bool names_tls = has_prefix(address, TLS_PREFIX);
    listener->uses_tls = names_tls || tls_by_default;
    return listen_tcp(listener, address + (names_tls ? strlen(TLS_PREFIX) : 0), has_users, error);
}

Status listeners_open(Network *network, bool has_users, Error *error) {
    const Options *options = network->options;
    if (options->tls_cert && tls_context_new(options->tls_cert, options->tls_key, &network->tls, error))
        return error->status;
    bool names_tls = has_prefix(options->listen, TLS_PREFIX) || strstr(options->listen, "," TLS_PREFIX);
    char *addresses = strdup(options->listen), *rest = addresses;
    if (!addresses) return error_set(error, ERR_LIMIT, "out of memory");
    Status status = STATUS_OK;
    while (!status && rest)
        status =
            open_listener(network, strsep(&rest, ","), options->tls_cert && !names_tls, has_users, error);
    free(addresses);
    return status;
}

void listeners_reload_certificate(Network *network) {
    const Options *options = network->options;
    SSL_CTX *renewed;
    Error error;
    if (!network->tls) return;
    if (tls_context_new(options->tls_cert, options->tls_key, &renewed, &error)) {
        log_line("%s; the old certificate stays in use", error.message);
        return;
    }
    SSL_CTX_free(network->tls);
    network->tls = renewed;
    log_line("read the certificate %s again", options->tls_cert);
}

void listeners_print(const Network *network, FILE *stream) {
    FOR_EACH_LINK(link, &network->listeners) {
        (void)fprintf(stream, "%s%s", link == network->listeners.next ? "" : ",",
                      OWNER_OF(link, Listener, link)->address);
    }
}

const char *listeners_first_address(const Network *network) {
    FOR_EACH_LINK(link, &network->listeners) {
        const char *address = OWNER_OF(link, Listener, link)->address;
        if (!has_prefix(address, UNIX_PREFIX)) return address;
    }
    return OWNER_OF(network->listeners.next, Listener, link)->address;
}

bool listeners_reach_beyond_loopback(const Network *network) {
    FOR_EACH_LINK(link, &network->listeners) {
        if (OWNER_OF(link, Listener, link)->is_public) return true;
    }
    return false;
}

static void on_closed(uv_handle_t *handle) {
    free(handle->data);
}

void listeners_close(Network *network) {
    FOR_EACH_LINK(link, &network->listeners) {
        link_remove(link);
        uv_close(&OWNER_OF(link, Listener, link)->socket.handle, on_closed);
    }
    /* Each open connection holds a reference of its own. */
    SSL_CTX_free(network->tls);
    network->tls = NULL;
}
