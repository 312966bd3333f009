/* The life of a connection. input.c and output.c move its bytes. */
#include "server/net/connection.h"

#include "server/log.h"
#include "server/net/tls.h"

#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    LINGER_MS = 2000,
    KEEPALIVE_SECONDS = 60,
    MAX_REFUSALS = 32,        /* connections over the limit that stay open long enough to hear why */
    RESERVED_DESCRIPTORS = 96 /* for those, the database's files and the loop */
};

/* With no descriptor left, libuv would drop new connections unanswered, and the log could not open a file. */
static size_t connections_allowed(uint64_t wanted) {
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) != 0) return wanted;
    struct rlimit raised = {files.rlim_max, files.rlim_max};
    if (setrlimit(RLIMIT_NOFILE, &raised) == 0) files = raised;
    if (files.rlim_cur >= wanted + RESERVED_DESCRIPTORS) return wanted;
    size_t allowed = files.rlim_cur > RESERVED_DESCRIPTORS ? files.rlim_cur - RESERVED_DESCRIPTORS : 1;
    log_line("the limit on open files allows only %zu connections; raise it with ulimit -n", allowed);
    return allowed;
}

void network_init(Network *network, uv_loop_t *loop, const Options *options) {
    network->loop = loop;
    network->options = options;
    network->max_connections = connections_allowed(options->max_connections);
    link_init(&network->listeners);
    link_init(&network->connections);
    link_init(&network->runnable);
    link_init(&network->unflushed);
}

static void on_closed(uv_handle_t *handle) {
    Connection *connection = handle->data;
    connection->network->on_close(connection->network, connection);
    SSL_free(connection->tls);
    byte_buffer_deinit(&connection->input);
    byte_buffer_deinit(&connection->output);
    byte_buffer_deinit(&connection->writing);
    free(connection);
}

void connection_close(Connection *connection) {
    if (connection->state == CONNECTION_CLOSED) return;
    connection->state = CONNECTION_CLOSED;
    connection->network->connection_count--;
    link_remove(&connection->link);
    link_remove(&connection->run_link);
    link_remove(&connection->flush_link);
    uv_close(&connection->socket.handle, on_closed);
}

void connection_dismiss(Connection *connection, const Error *error) {
    if (connection->state > CONNECTION_ENDING) return;
    connection->state = CONNECTION_DISMISSED;
    connection->close_at_ms = uv_now(connection->network->loop) + LINGER_MS;
    link_remove(&connection->run_link);
    if (error) connection_send_error(connection, 0, error, 0);
    link_append(&connection->network->unflushed, &connection->flush_link);
    connection_read_if_room(connection);
}

static void on_shutdown(uv_shutdown_t *shutdown, int status) {
    if (status < 0) connection_close(shutdown->handle->data);
}

void connection_close_if_done(Connection *connection) {
    if (connection->state == CONNECTION_OPEN || connection->busy > 0 ||
        connection_unread_bytes(connection) > 0)
        return;
    if (connection->state == CONNECTION_ENDING) {
        if (link_is_alone(&connection->run_link) && !connection->stalled) connection_close(connection);
    } else if (connection->state == CONNECTION_DISMISSED) {
        connection->state = CONNECTION_LINGERING;
        if (!connection->reading ||
            uv_shutdown(&connection->shutdown, &connection->socket.stream, on_shutdown))
            connection_close(connection);
    }
}

static bool peer_is_owner(Connection *connection) {
    uv_os_fd_t descriptor;
    struct ucred peer;
    socklen_t size = sizeof peer;
    return uv_fileno(&connection->socket.handle, &descriptor) == 0 &&
           getsockopt(descriptor, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid();
}

/* Those who never log in must not keep out those who would. */
static bool evict_stranger(Network *network, const Connection *newcomer) {
    FOR_EACH_LINK(link, &network->connections) {
        Connection *connection = OWNER_OF(link, Connection, link);
        bool is_stranger = connection->role == ROLE_NONE && !connection->held;
        if (connection != newcomer && (is_stranger || connection->state == CONNECTION_LINGERING)) {
            connection_close(connection);
            return true;
        }
    }
    return false;
}

static void admit(Network *network, Connection *connection) {
    if (network->connection_count <= network->max_connections || evict_stranger(network, connection)) {
        network->on_open(network, connection);
        connection_read_if_room(connection);
    } else if (network->connection_count > network->max_connections + MAX_REFUSALS) {
        connection_close(connection);
    } else {
        Error error;
        error_set(&error, ERR_LIMIT, "the server has its limit of %zu connections (--max-connections)",
                  network->max_connections);
        connection_dismiss(connection, &error);
    }
}

void network_accept(Network *network, uv_stream_t *listener, bool uses_tls) {
    Connection *connection = calloc(1, sizeof *connection);
    if (!connection) {
        /* A connection that is not accepted stops the listener for good, and accepting takes this memory. */
        log_line("out of memory");
        abort();
    }
    connection->network = network;
    connection->packer = byte_buffer_packer(&connection->output);
    Link *links[] = {&connection->link,     &connection->run_link, &connection->flush_link,
                     &connection->deferred, &connection->watches,  &connection->postponed_watches};
    for (size_t i = 0; i < COUNT_OF(links); i++) link_init(links[i]);
    link_append(&network->connections, &connection->link);
    network->connection_count++;

    Socket *socket = &connection->socket;
    if (listener->type == UV_TCP)
        uv_tcp_init(network->loop, &socket->tcp);
    else
        uv_pipe_init(network->loop, &socket->pipe, 0);
    socket->handle.data = connection;
    if (uses_tls) connection->tls = tls_new(network->tls);
    if (uv_accept(listener, &socket->stream) != 0 || (uses_tls && !connection->tls)) {
        connection_close(connection);
        return;
    }
    if (listener->type == UV_TCP) {
        uv_tcp_nodelay(&socket->tcp, 1);
        uv_tcp_keepalive(&socket->tcp, 1, KEEPALIVE_SECONDS);
    } else {
        connection->is_owner = peer_is_owner(connection);
    }
    admit(network, connection);
}

void network_tick(Network *network) {
    FOR_EACH_LINK(link, &network->connections) {
        Connection *connection = OWNER_OF(link, Connection, link);
        if (connection->start == connection->input.size) {
            byte_buffer_deinit(&connection->input);
            connection->start = 0;
        }
        if (connection->output.size == 0) byte_buffer_deinit(&connection->output);
        if (connection->state >= CONNECTION_DISMISSED && connection->busy == 0 &&
            connection->hold_count == 0 && uv_now(network->loop) >= connection->close_at_ms)
            connection_close(connection);
    }
}

void connection_describe(const Connection *connection, char *text, size_t capacity) {
    struct sockaddr_storage peer;
    int size = sizeof peer;
    if (connection->socket.handle.type != UV_TCP)
        (void)snprintf(text, capacity, "a Unix socket");
    else if (uv_tcp_getpeername(&connection->socket.tcp, (struct sockaddr *)&peer, &size) != 0 ||
             uv_ip_name((struct sockaddr *)&peer, text, capacity) != 0)
        (void)snprintf(text, capacity, "a closed connection");
}
