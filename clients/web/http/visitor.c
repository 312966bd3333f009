#include "clients/web/http/visitor.h"

#include "clients/web/http/http.h"
#include "clients/web/http/websocket.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <unistd.h>

enum {
    /* Closing a socket that has unread bytes resets it, and the peer may then lose the last response. */
    LINGER_MS = 2000,
    /* What the kernel may hold unsent. With more, a slow client would be sent values that are long stale. */
    KERNEL_UNSENT_BYTES = 64 << 10,
};

void visitor_set_phase(Visitor *visitor, Phase phase) {
    if (visitor->phase >= PHASE_CLOSING && phase <= visitor->phase) return;
    visitor->phase = phase;
    visitor->phase_since_ms = loop_now_ms(visitor->visitors->loop);
    link_remove(&visitor->stranger_link);
    if (phase != PHASE_ASKING && phase != PHASE_CLOSED)
        link_append(&visitor->visitors->strangers, &visitor->stranger_link);
}

static void leave_http(Visitor *visitor) {
    if (!visitor->pipe) return;
    http_forget(visitor);
    stream_close(visitor->pipe);
    visitor->pipe = NULL;
}

static void free_visitor(Deferred *deferred) {
    Visitor *visitor = OWNER_OF(deferred, Visitor, free_later);
    link_remove(&visitor->link);
    websocket_free(visitor->websocket);
    free(visitor);
}

void visitor_close(Visitor *visitor) {
    if (visitor->phase == PHASE_CLOSED) return;
    Visitors *visitors = visitor->visitors;
    visitor_set_phase(visitor, PHASE_CLOSED);
    leave_http(visitor);
    websocket_end(visitor->websocket);
    stream_close(visitor->stream);
    peers_leave(&visitors->peers, visitor->peer);
    visitors->count--;
    loop_defer(visitors->loop, &visitor->free_later);
}

void visitor_finish(Visitor *visitor) {
    if (visitor->phase >= PHASE_CLOSING) return;
    visitor_set_phase(visitor, PHASE_CLOSING);
    leave_http(visitor);
    websocket_end(visitor->websocket);
    stream_pause(visitor->stream, false);
    stream_output(visitor->stream); /* for `on_drain` to follow, even if nothing is queued */
}

/* ---- The pipe to libmicrohttpd ---- */

static void on_pipe_data(void *owner, Bytes bytes) {
    Visitor *visitor = owner;
    stream_write(visitor->stream, bytes);
    stream_pause(visitor->pipe, stream_is_backed_up(visitor->stream));
}

static void on_pipe_drain(void *owner) {
    stream_pause(((Visitor *)owner)->stream, false);
}

static void on_pipe_end(void *owner) {
    visitor_finish(owner);
}

static bool open_pipe(Visitor *visitor) {
    static const StreamEvents events = {
        .on_data = on_pipe_data, .on_drain = on_pipe_drain, .on_end = on_pipe_end};
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) != 0) return false;
    visitor->pipe = stream_new(visitor->visitors->loop, ends[0], NULL, &events, visitor);
    visitor->pipe_key = ends[1];
    return http_adopt(visitor);
}

static void read_all(int socket, ByteBuffer *buffer) {
    enum { STEP_BYTES = 4096 };
    for (ssize_t size = 0; size >= 0;) {
        buffer->size += (size_t)size;
        if (!byte_buffer_reserve(buffer, STEP_BYTES)) allocated(NULL);
        size = recv(socket, buffer->data + buffer->size, STEP_BYTES, MSG_DONTWAIT);
        if (size == 0) return;
    }
}

void visitor_upgrade(Visitor *visitor, int library_socket, Bytes early) {
    Stream *pipe = visitor->pipe;
    read_all(pipe->socket, stream_output(visitor->stream));
    ByteBuffer input = {0};
    byte_buffer_append(&input, early.data, early.size);
    read_all(library_socket, &input);
    if (stream_unsent(pipe) > 0)
        byte_buffer_append(&input, pipe->output.data + pipe->sent, stream_unsent(pipe));
    if (input.failed) allocated(NULL);
    leave_http(visitor);
    visitor_set_phase(visitor, PHASE_WEBSOCKET);
    visitor->websocket = websocket_new(visitor);
    websocket_take(visitor->websocket, byte_buffer_bytes(&input));
    byte_buffer_deinit(&input);
}

/* ---- The client's socket ---- */

static void on_data(void *owner, Bytes bytes) {
    Visitor *visitor = owner;
    if (visitor->phase == PHASE_CLOSING) return;
    if (visitor->phase == PHASE_WEBSOCKET) {
        websocket_take(visitor->websocket, bytes);
    } else if (visitor->pipe || open_pipe(visitor)) {
        stream_write(visitor->pipe, bytes);
        stream_pause(visitor->stream, stream_is_backed_up(visitor->pipe));
    } else {
        visitor_close(visitor);
    }
}

static void on_drain(void *owner) {
    Visitor *visitor = owner;
    if (visitor->phase == PHASE_CLOSING)
        stream_shut_down(visitor->stream);
    else if (visitor->phase == PHASE_WEBSOCKET)
        websocket_advance(visitor->websocket);
    else if (visitor->pipe)
        stream_pause(visitor->pipe, false);
}

static void on_end(void *owner) {
    visitor_close(owner);
}

void visitor_set_address(Visitor *visitor, const struct in6_addr *address) {
    peers_leave(&visitor->visitors->peers, visitor->peer);
    visitor->peer = peers_join(&visitor->visitors->peers, address);
}

bool visitor_is_one_too_many(const Visitor *visitor) {
    return !visitor->peer->is_loopback &&
           visitor->peer->connection_count > (size_t)visitor->visitors->config->max_per_address;
}

bool visitors_evict_stranger(Visitors *visitors) {
    if (link_is_alone(&visitors->strangers)) return false;
    visitor_close(OWNER_OF(visitors->strangers.next, Visitor, stranger_link));
    return true;
}

void visitors_admit(Visitors *visitors, int socket, SSL *tls, const struct sockaddr *address) {
    static const StreamEvents events = {
        .on_data = on_data, .on_drain = on_drain, .on_end = on_end, .ends_while_paused = true};
    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(socket, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){KERNEL_UNSENT_BYTES}, sizeof(int));
    setsockopt(socket, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    struct in6_addr mapped = address_of_socket(address);
    Visitor *visitor = allocated(malloc(sizeof *visitor));
    *visitor = (Visitor){.visitors = visitors,
                         .peer = peers_join(&visitors->peers, &mapped),
                         .stream = stream_new(visitors->loop, socket, tls, &events, visitor)};
    link_init(&visitor->link);
    link_init(&visitor->stranger_link);
    deferred_init(&visitor->free_later, free_visitor);
    link_append(&visitors->all, &visitor->link);
    visitors->count++;
    if (!visitors->config->is_behind_proxy && visitor_is_one_too_many(visitor)) {
        visitor_close(visitor);
        return;
    }
    /* If there is no stranger, the newcomer stays one until it has been told that the gateway is full. */
    if (visitors->count > (size_t)visitors->config->max_connections) visitors_evict_stranger(visitors);
    visitor_set_phase(visitor, PHASE_AWAITED);
}

/* ---- Limits ---- */

static bool is_overdue(const Visitor *visitor, int64_t now_ms) {
    int64_t idle_ms = visitor->visitors->config->idle_ms;
    if (stream_unsent(visitor->stream) > 0) return now_ms - visitor->stream->progress_at_ms > idle_ms;
    /* A response may still be leaving the pipe when the phase begins. */
    int64_t since_ms = visitor->phase_since_ms > visitor->stream->progress_at_ms
                           ? visitor->phase_since_ms
                           : visitor->stream->progress_at_ms;
    if (visitor->phase == PHASE_CLOSING) return now_ms - since_ms > LINGER_MS;
    return visitor->phase == PHASE_AWAITED && now_ms - since_ms > idle_ms;
}

static size_t buffered(const Visitor *visitor) {
    if (visitor->phase == PHASE_CLOSED) return 0;
    return visitor->stream->output.size + (visitor->pipe ? visitor->pipe->output.size : 0) +
           (visitor->request ? http_buffered(visitor->request) : 0) +
           (visitor->phase == PHASE_WEBSOCKET ? websocket_buffered(visitor->websocket) : 0);
}

/* Closes visitors that hold more than the mean, until the rest fit. */
static void shed(Visitors *visitors, size_t total, size_t holders) {
    size_t mean = total / holders, closed = 0;
    FOR_EACH_LINK(link, &visitors->all) {
        Visitor *visitor = OWNER_OF(link, Visitor, link);
        size_t size = buffered(visitor);
        if (size < mean || total <= (size_t)visitors->config->max_buffered_bytes) continue;
        total -= size;
        closed++;
        visitor_close(visitor);
    }
    cli_note("Closed %zu of the connections that held the most, to stay within --max-buffers-mib.", closed);
}

void visitors_tick(Visitors *visitors) {
    int64_t now_ms = loop_now_ms(visitors->loop);
    size_t total = 0, holders = 0;
    FOR_EACH_LINK(link, &visitors->all) {
        Visitor *visitor = OWNER_OF(link, Visitor, link);
        if (visitor->phase != PHASE_CLOSED && is_overdue(visitor, now_ms)) visitor_close(visitor);
        if (visitor->phase == PHASE_WEBSOCKET) websocket_tick(visitor->websocket);
        size_t size = buffered(visitor);
        total += size;
        holders += size > 0;
    }
    if (total > (size_t)visitors->config->max_buffered_bytes) shed(visitors, total, holders);
    peers_tick(&visitors->peers, now_ms);
    exchanges_tick(&visitors->exchanges);
}

void visitors_dismiss(Visitors *visitors) {
    FOR_EACH_LINK(link, &visitors->all) {
        Visitor *visitor = OWNER_OF(link, Visitor, link);
        bool is_quiet = visitor->phase != PHASE_CLOSED && stream_unsent(visitor->stream) == 0;
        if (visitor->phase == PHASE_WEBSOCKET)
            websocket_dismiss(visitor->websocket);
        else if (is_quiet && (visitor->phase == PHASE_AWAITED || visitor->phase == PHASE_CLOSING))
            visitor_close(visitor);
    }
}

bool visitors_init(Visitors *visitors, Loop *loop, const GatewayConfig *config, Relays *relays) {
    *visitors = (Visitors){.loop = loop, .config = config, .relays = relays, .http = http_open(loop)};
    if (!visitors->http) return false;
    visitors->zone = zone_new();
    link_init(&visitors->all);
    link_init(&visitors->strangers);
    peers_init(&visitors->peers);
    exchanges_init(&visitors->exchanges, loop, relays);
    return true;
}

void visitors_deinit(Visitors *visitors) {
    FOR_EACH_LINK(link, &visitors->all) {
        Visitor *visitor = OWNER_OF(link, Visitor, link);
        visitor_close(visitor);
        link_remove(&visitor->free_later.link);
        free_visitor(&visitor->free_later);
    }
    http_close(visitors->http);
    exchanges_deinit(&visitors->exchanges);
    peers_deinit(&visitors->peers);
    msgpack_zone_free(visitors->zone);
}
