/* Gives libraft its connections. libraft wants plain streams, and uses each in one direction. Without TLS it
 * gets the connection's own socket. With TLS it gets one end of a socket pair, and the connection's thread
 * relays the bytes. */
#include "server/cluster/node.h"

#include <unistd.h>

/* A stream that delivers nothing for this many election timeouts is dropped, with its queue. */
enum { UNDELIVERED_ELECTIONS = 4 };

typedef struct {
    Cluster *cluster;
    Member peer;
    bool is_outgoing;
    struct raft_uv_connect *request; /* of an outgoing stream, until it is answered */
    int fd;                          /* for libraft; -1 if the connection failed */
} Stream;

static void free_handle(uv_handle_t *handle) {
    raft_free(handle);
}

/* Takes `fd`. */
static uv_stream_t *wrap(Cluster *cluster, int fd) {
    uv_pipe_t *pipe = raft_malloc(sizeof *pipe);
    if (pipe) {
        uv_pipe_init(&cluster->server->loop, pipe, 0);
        if (uv_pipe_open(pipe, fd) == 0) return (uv_stream_t *)pipe;
        uv_close((uv_handle_t *)pipe, free_handle);
    }
    close(fd);
    return NULL;
}

static void hand_over(void *context) {
    Stream *stream = context;
    Cluster *cluster = stream->cluster;
    if (!stream->is_outgoing && !cluster->accept_stream) {
        if (stream->fd >= 0) close(stream->fd);
        return;
    }
    uv_stream_t *handle = stream->fd >= 0 ? wrap(cluster, stream->fd) : NULL;
    if (stream->is_outgoing)
        stream->request->cb(stream->request, handle, handle ? 0 : RAFT_NOCONNECTION);
    else if (handle)
        cluster->accept_stream(&cluster->transport, stream->peer.id, stream->peer.address, handle);
}

static void serve(Stream *stream, PeerConnection *connection) {
    PeerThreads *threads = &stream->cluster->threads;
    peer_connection_set_patience(
        connection, 0, UNDELIVERED_ELECTIONS * (unsigned)stream->cluster->server->options.election_ms);
    int pair[2] = {-1, -1};
    if (!connection->tls)
        pair[0] = peer_threads_release_socket(threads, &connection->socket);
    else
        (void)socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair);
    stream->fd = pair[0];
    PeerSocket ours;
    bool relays = peer_threads_take_socket(threads, &ours, pair[1]);
    peer_threads_call(threads, hand_over, stream);
    if (relays) peer_connection_relay(connection, ours.fd, stream->is_outgoing);
    peer_threads_close_socket(threads, &ours);
}

void transport_accept(Cluster *cluster, PeerConnection *connection, const Member *peer) {
    serve(&(Stream){.cluster = cluster, .peer = *peer}, connection);
}

static void dial(void *context) {
    Stream *stream = context;
    Cluster *cluster = stream->cluster;
    PeerConnection connection;
    Greeting answer;
    Error error;
    Status status = peers_dial(cluster, &stream->peer, PURPOSE_RAFT, &connection, &answer, &error);
    if (status) peers_complain(cluster, &error);
    if (status || answer.role == NODE_JOINING)
        peer_threads_call(&cluster->threads, hand_over, stream);
    else
        serve(stream, &connection);
    peer_connection_close(&connection);
    free(stream);
}

static int init(struct raft_uv_transport *transport, raft_id id, const char *address) {
    return 0;
}

static int start_accepting(struct raft_uv_transport *transport, raft_uv_accept_cb accept_stream) {
    ((Cluster *)transport->impl)->accept_stream = accept_stream;
    return 0;
}

static int start_dialling(struct raft_uv_transport *transport, struct raft_uv_connect *request, raft_id id,
                          const char *address, raft_uv_connect_cb on_connected) {
    Cluster *cluster = transport->impl;
    Stream *stream = malloc(sizeof *stream);
    if (!stream) return RAFT_NOMEM;
    *stream = (Stream){.cluster = cluster, .peer.id = id, .is_outgoing = true, .request = request, .fd = -1};
    (void)snprintf(stream->peer.address, ADDRESS_SIZE, "%s", address);
    request->cb = on_connected;
    if (peer_threads_spawn(&cluster->threads, dial, stream)) return 0;
    free(stream);
    return RAFT_NOCONNECTION;
}

/* The thread pool has stopped, so no dial is left to cancel. consensus_stop reports the end. */
static void close_transport(struct raft_uv_transport *transport, raft_uv_transport_close_cb on_closed) {
    Cluster *cluster = transport->impl;
    cluster->accept_stream = NULL;
    cluster->transport_closed = on_closed;
}

void peer_transport_init(Cluster *cluster) {
    cluster->transport = (struct raft_uv_transport){.version = 1,
                                                    .impl = cluster,
                                                    .init = init,
                                                    .listen = start_accepting,
                                                    .connect = start_dialling,
                                                    .close = close_transport};
}
