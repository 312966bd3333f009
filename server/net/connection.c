/* The life of a connection. input.c and output.c move its bytes. */
#include "server/net/connection.h"

#include "core/base/reserve.h"
#include "server/engine/reply.h"
#include "server/log.h"
#include "server/net/tls.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    LINGER_MS = 2000,
    KEEPALIVE_SECONDS = 60,
    MAX_REFUSALS = 32,         /* connections over the limit that stay open long enough to hear why */
    RESERVED_DESCRIPTORS = 96, /* for the refused, the database's files and the loop */
    PEER_DESCRIPTORS = 128,    /* for the connections between nodes, and a copy's files */
};

/* With no descriptor left, libuv would drop new connections unanswered, and the log could not open a file. */
static size_t connections_allowed(uint64_t wanted, uint64_t reserved) {
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) != 0) return wanted;
    struct rlimit raised = {files.rlim_max, files.rlim_max};
    if (setrlimit(RLIMIT_NOFILE, &raised) == 0) files = raised;
    if (files.rlim_cur >= wanted + reserved) return wanted;
    size_t allowed = files.rlim_cur > reserved ? files.rlim_cur - reserved : 1;
    log_line("the limit on open files allows only %zu connections; raise it with ulimit -n", allowed);
    return allowed;
}

void network_init(Network *network, uv_loop_t *loop, const Options *options) {
    network->loop = loop;
    network->options = options;
    network->max_connections = connections_allowed(
        options->max_connections, RESERVED_DESCRIPTORS + (options->cluster ? PEER_DESCRIPTORS : 0));
    link_init(&network->listeners);
    link_init(&network->connections);
    link_init(&network->runnable);
}

void connection_move(Connection *connection, ConnectionState state) {
    assert(state > connection->state);
    connection->state = state;
    connection->session.state = state >= CONNECTION_LINGERING ? SESSION_CUT_OFF : SESSION_ENDING;
}

static void on_closed(uv_handle_t *handle) {
    Connection *connection = handle->data;
    session_close(&connection->session);
    SSL_free(connection->tls);
    byte_buffer_deinit(&connection->inbox.bytes);
    free(connection);
}

void connection_close(Connection *connection) {
    if (connection->state == CONNECTION_CLOSED) return;
    connection_move(connection, CONNECTION_CLOSED);
    connection->network->connection_count--;
    link_remove(&connection->link);
    connection_dequeue(connection);
    link_remove(&connection->session.outbox.link);
    uv_close(&connection->socket.handle, on_closed);
}

void connection_dismiss(Connection *connection, const Error *error) {
    if (connection->state > CONNECTION_ENDING) return;
    connection_move(connection, CONNECTION_DISMISSED);
    connection->close_at_ms = uv_now(connection->network->loop) + LINGER_MS;
    connection_dequeue(connection);
    if (error) session_send_error(&connection->session, 0, error);
    session_schedule_flush(&connection->session);
    connection_read_if_room(connection);
}

static void on_shutdown(uv_shutdown_t *shutdown, int status) {
    if (status < 0) connection_close(shutdown->handle->data);
}

void connection_close_if_done(Connection *connection) {
    if (connection->state == CONNECTION_OPEN || session_is_owed_answers(&connection->session) ||
        outbox_unread_bytes(&connection->session.outbox) > 0)
        return;
    if (connection->state == CONNECTION_ENDING) {
        if (link_is_alone(&connection->run_link) && !connection->is_stalled) connection_close(connection);
    } else if (connection->state == CONNECTION_DISMISSED) {
        connection_move(connection, CONNECTION_LINGERING);
        if (!connection->is_reading ||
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
        bool is_stranger =
            connection->session.login.role == ROLE_NONE && connection->session.blocked != BLOCKS_ALL;
        if (connection != newcomer && (is_stranger || connection->state == CONNECTION_LINGERING)) {
            connection_close(connection);
            return true;
        }
    }
    return false;
}

static void admit(Network *network, Connection *connection) {
    if (network->connection_count <= network->max_connections || evict_stranger(network, connection)) {
        network->on_open(connection);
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

static void cut_off(Session *session) {
    connection_close(connection_of(session));
}

static const Transport transport = {.send = connection_send,
                                    .detach_input = connection_detach_input,
                                    .withdraw = connection_withdraw,
                                    .unblock = connection_unblock,
                                    .cut_off = cut_off};

void network_accept(Network *network, uv_stream_t *listener, bool uses_tls) {
    Connection *connection = calloc(1, sizeof *connection);
    if (!connection && reserve_release()) connection = calloc(1, sizeof *connection);
    if (!connection) {
        /* A connection that is not accepted stops the listener for good, and accepting takes this memory. */
        log_line("out of memory");
        abort();
    }
    connection->network = network;
    session_open(&connection->session, network->engine, &transport);
    link_init(&connection->link);
    link_init(&connection->run_link);
    link_init(&connection->turn_link);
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
        if (connection->inbox.start == connection->inbox.bytes.size) {
            byte_buffer_deinit(&connection->inbox.bytes);
            connection->inbox.start = 0;
        }
        Outbox *outbox = &connection->session.outbox;
        if (outbox->bytes.size == 0) byte_buffer_deinit(&outbox->bytes);
        if (connection->state >= CONNECTION_DISMISSED && !session_is_owed_answers(&connection->session) &&
            outbox->hold_count == 0 && uv_now(network->loop) >= connection->close_at_ms)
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

typedef struct {
    const Network *network;
} NetworkStats;

static Status start_stats(Engine *engine, void *state, void *network, Error *error) {
    ((NetworkStats *)state)->network = network;
    return STATUS_OK;
}

static void add_stats(Request *request, void *state, OpenContainer *map) {
    msgpack_pack_uint64(result_field(request, map, "connections"),
                        ((NetworkStats *)state)->network->connection_count);
}

const Service network_service = {
    .state_size = sizeof(NetworkStats), .start = start_stats, .stats = add_stats};
