#include "server/cluster/net/channel.h"

#include "core/base/byte_order.h"
#include "server/cluster/net/address.h"
#include "server/cluster/net/certificates.h"
#include "server/net/tls.h"

#include <inttypes.h>
#include <netinet/tcp.h>
#include <stdarg.h>

enum { SIZE_BYTES = 4, READ_BYTES = 64 << 10, KEEPALIVE_SECONDS = 1 };

/* A node sends little while there is a backlog, but may send one commit of any size whole. */
#define BACKLOG_MAX_BYTES ((size_t)COMMIT_SIZE_MAX + (64 << 20))

/* A lookup cannot always be cancelled, so it may outlast its channel. */
typedef struct Lookup {
    uv_getaddrinfo_t request;
    Channel *channel;
} Lookup;

typedef struct {
    uv_write_t request;
    char bytes[];
} QueuedWrite;

/* ---- Closing ---- */

static void on_closed(uv_handle_t *handle) {
    Channel *channel = handle->data;
    link_remove(&channel->link);
    if (channel->owner) channel->owner->on_end(channel->owner, channel);
    SSL_free(channel->tls);
    byte_buffer_deinit(&channel->input);
    byte_buffer_deinit(&channel->plain);
    byte_buffer_deinit(&channel->cipher);
    free(channel);
}

void peer_channel_close(Channel *channel, Status status, const char *format, ...) {
    if (channel->state == CHANNEL_CLOSING) return;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(channel->failure.message, sizeof channel->failure.message, format, arguments);
    va_end(arguments);
    channel->failure.status = status;
    channel->reached = channel->state;
    channel->state = CHANNEL_CLOSING;
    if (channel->lookup) {
        channel->lookup->channel = NULL;
        (void)uv_cancel((uv_req_t *)&channel->lookup->request);
    }
    uv_close((uv_handle_t *)&channel->tcp, on_closed);
}

void peer_channel_abandon(Channel *channel) {
    channel->owner = NULL;
    link_remove(&channel->link);
    peer_channel_close(channel, ERR_NOT_FOUND, "this node is stopping");
}

static void fail(Channel *channel, const Error *error) {
    peer_channel_close(channel, error->status, "%s", error->message);
}

static void fail_with_code(Channel *channel, int code) {
    if (channel->state == CHANNEL_READY)
        channel->was_hung_up_on = code == UV_EOF || code == UV_ECONNRESET || code == UV_EPIPE;
    if (channel->is_dialled && channel->state == CHANNEL_GREETING)
        peer_channel_close(channel, ERR_NOT_FOUND,
                           "it hung up on this node; unless it has just stopped, its log says why: it may "
                           "run a release of format 1, or "
                           "differ in its use of TLS");
    else
        peer_channel_close(channel, ERR_NOT_FOUND, "%s",
                           code == UV_EOF ? "it closed the connection" : uv_strerror(code));
}

/* ---- Sending ---- */

static void on_written(uv_write_t *request, int code) {
    if (code < 0) fail_with_code(request->handle->data, code);
    free(request);
}

/* Writes what the socket takes at once, and queues a copy of the rest. */
static void write_pieces(Channel *channel, const uv_buf_t *pieces, unsigned count) {
    uv_stream_t *stream = (uv_stream_t *)&channel->tcp;
    size_t size = 0;
    for (unsigned i = 0; i < count; i++) size += pieces[i].len;
    if (size == 0 || channel->state == CHANNEL_CLOSING) return;
    int taken = uv_try_write(stream, pieces, count);
    size_t skip = taken > 0 ? (size_t)taken : 0;
    if (skip == size) return;
    if (peer_channel_backlog(channel) > BACKLOG_MAX_BYTES) {
        peer_channel_close(channel, ERR_LIMIT, "it has fallen too far behind in reading");
        return;
    }
    QueuedWrite *queued = malloc(sizeof *queued + size - skip);
    if (!queued) {
        fail(channel, &out_of_memory);
        return;
    }
    uv_buf_t rest = {queued->bytes, 0};
    for (const uv_buf_t *piece = pieces; piece < pieces + count; piece++) {
        size_t skipped = skip < piece->len ? skip : piece->len;
        if (skipped < piece->len) memcpy(rest.base + rest.len, piece->base + skipped, piece->len - skipped);
        rest.len += piece->len - skipped;
        skip -= skipped;
    }
    int code = uv_write(&queued->request, stream, &rest, 1, on_written);
    if (code) {
        free(queued);
        fail_with_code(channel, code);
    }
}

/* Also sends what TLS itself has to say. */
static void write_encrypted(Channel *channel, Bytes plain) {
    ByteBuffer *cipher = &channel->cipher;
    byte_buffer_clear(cipher);
    if (tls_encrypt(channel->tls, plain, cipher))
        write_pieces(channel, &(uv_buf_t){cipher->data, cipher->size}, 1);
    else
        fail(channel, &out_of_memory);
}

void peer_channel_send(Channel *channel, Bytes head, Bytes body) {
    assert(head.size + body.size <= NODE_FRAME_MAX);
    char size[SIZE_BYTES];
    save_le32(size, (uint32_t)(head.size + body.size));
    const uv_buf_t pieces[] = {
        {size, sizeof size}, {(char *)head.data, head.size}, {(char *)body.data, body.size}};
    if (!channel->tls) {
        write_pieces(channel, pieces, COUNT_OF(pieces));
        return;
    }
    ByteBuffer *plain = &channel->plain;
    byte_buffer_clear(plain);
    for (size_t i = 0; i < COUNT_OF(pieces); i++) byte_buffer_append(plain, pieces[i].base, pieces[i].len);
    if (plain->failed)
        fail(channel, &out_of_memory);
    else
        write_encrypted(channel, byte_buffer_bytes(plain));
}

size_t peer_channel_backlog(const Channel *channel) {
    return uv_stream_get_write_queue_size((const uv_stream_t *)&channel->tcp);
}

/* ---- Greeting ---- */

static void greet(Channel *channel) {
    char frame[GREETING_SIZE];
    greeting_write(&channel->owner->self, channel->other.lane, frame);
    channel->has_greeted = true;
    peer_channel_send(channel, (Bytes){frame, sizeof frame}, (Bytes){0});
}

static Status check_identity(Channel *channel, const Greeting *greeting, Error *error) {
    Member *known = &channel->other.member;
    if (channel->is_dialled && greeting->member.id != known->id)
        return error_set(error, ERR_CONFLICT, "it is node %" PRIu64 ", not node %" PRIu64,
                         greeting->member.id, known->id);
    if (!channel->is_dialled) *known = greeting->member;
    PeerAddress address;
    if (peer_address_split(known->address, &address, error)) return error->status;
    if (channel->tls && !certificate_names(channel->tls, address.host))
        return error_set(error, ERR_DENIED, "TLS: its certificate does not name %s", address.host);
    return STATUS_OK;
}

/* The caller greets first. It gets an answer even if it is refused, so that both ends can say why. */
static Status take_greeting(Channel *channel, Bytes frame, Error *error) {
    Greeting greeting, *other = &channel->other;
    Status status = greeting_read(frame, &greeting, error);
    if (!status && !channel->is_dialled) other->lane = greeting.lane;
    if (!channel->has_greeted) greet(channel);
    if (status || check_identity(channel, &greeting, error)) return error->status;
    if (channel->state == CHANNEL_CLOSING) return STATUS_OK;
    other->protocol = greeting.protocol;
    memcpy(other->release, greeting.release, RELEASE_SIZE);
    if (channel->owner->on_greeting(channel->owner, channel, error)) return error->status;
    channel->state = CHANNEL_READY;
    return STATUS_OK;
}

/* ---- Receiving ---- */

static Status take_frames(Channel *channel, Error *error) {
    ByteBuffer *input = &channel->input;
    Bytes rest = byte_buffer_bytes(input);
    while (rest.size >= SIZE_BYTES && channel->state != CHANNEL_CLOSING) {
        Bytes frame = {rest.data + SIZE_BYTES, load_le32(rest.data)};
        bool is_ready = channel->state == CHANNEL_READY;
        if (!is_ready && frame.size > GREETING_MAX) return greeting_refuse(rest, error);
        if (frame.size > NODE_FRAME_MAX)
            return error_set(error, ERR_BAD_REQUEST, "it sent a frame of over %d bytes", NODE_FRAME_MAX);
        if (frame.size > rest.size - SIZE_BYTES) break;
        rest = bytes_after(rest, SIZE_BYTES + frame.size);
        if (is_ready)
            channel->owner->on_frame(channel->owner, channel, frame);
        else if (take_greeting(channel, frame, error))
            return error->status;
    }
    if (rest.size < input->size) memmove(input->data, rest.data, input->size = rest.size);
    return STATUS_OK;
}

static void decrypt(Channel *channel, Bytes received) {
    bool goes_on = tls_decrypt(channel->tls, received, &channel->input);
    const char *reason = goes_on ? NULL : tls_failure(channel->tls);
    write_encrypted(channel, (Bytes){0});
    if (reason)
        peer_channel_close(channel, ERR_DENIED, "TLS: %s", reason);
    else if (!goes_on)
        fail_with_code(channel, UV_EOF);
    else if (channel->is_dialled && !channel->has_greeted && SSL_is_init_finished(channel->tls))
        greet(channel);
}

static void on_allocate(uv_handle_t *handle, size_t suggested, uv_buf_t *room) {
    Channel *channel = handle->data;
    ByteBuffer *buffer = channel->tls ? &channel->cipher : &channel->input;
    if (channel->tls) byte_buffer_clear(buffer);
    *room = byte_buffer_reserve(buffer, channel->state == CHANNEL_READY ? READ_BYTES : GREETING_MAX)
                ? uv_buf_init(buffer->data + buffer->size, (unsigned)(buffer->capacity - buffer->size))
                : uv_buf_init(NULL, 0);
}

static void on_read(uv_stream_t *stream, ssize_t size, const uv_buf_t *room) {
    Channel *channel = stream->data;
    if (size < 0) fail_with_code(channel, (int)size);
    if (size <= 0) return;
    if (channel->tls)
        decrypt(channel, (Bytes){room->base, (size_t)size});
    else
        channel->input.size += (size_t)size;
    Error error;
    if (take_frames(channel, &error)) fail(channel, &error);
}

/* ---- Opening ---- */

static void set_tcp_option(Channel *channel, int name, int value) {
    uv_os_fd_t descriptor;
    if (uv_fileno((uv_handle_t *)&channel->tcp, &descriptor) == 0)
        (void)setsockopt(descriptor, IPPROTO_TCP, name, &value, sizeof value);
}

static void begin(Channel *channel) {
    const ChannelOwner *owner = channel->owner;
    channel->state = CHANNEL_GREETING;
    uv_tcp_nodelay(&channel->tcp, 1);
    uv_tcp_keepalive(&channel->tcp, 1, KEEPALIVE_SECONDS);
    /* Without this, TCP would retry across a partition at ever longer intervals, and be slow to notice that
     * it has healed. */
    set_tcp_option(channel, TCP_USER_TIMEOUT, (int)owner->undelivered_ms);
    channel->tls = owner->tls ? tls_new(owner->tls) : NULL;
    if ((owner->tls && !channel->tls) || uv_read_start((uv_stream_t *)&channel->tcp, on_allocate, on_read)) {
        fail(channel, &out_of_memory);
    } else if (channel->is_dialled && channel->tls) {
        SSL_set_connect_state(channel->tls);
        (void)SSL_do_handshake(channel->tls);
        write_encrypted(channel, (Bytes){0});
    } else if (channel->is_dialled) {
        greet(channel);
    }
}

static Channel *channel_new(ChannelOwner *owner) {
    Channel *channel = calloc(1, sizeof *channel);
    if (!channel) return NULL;
    channel->owner = owner;
    channel->opened_ms = uv_now(owner->loop);
    link_init(&channel->link);
    link_append(&owner->channels, &channel->link);
    uv_tcp_init(owner->loop, &channel->tcp);
    channel->tcp.data = channel;
    return channel;
}

Channel *peer_channel_accept(ChannelOwner *owner, uv_stream_t *listener) {
    Channel *channel = channel_new(owner);
    if (!channel) return NULL;
    struct sockaddr_storage from;
    int size = sizeof from, code = uv_accept(listener, (uv_stream_t *)&channel->tcp);
    if (!code) code = uv_tcp_getpeername(&channel->tcp, (struct sockaddr *)&from, &size);
    if (!code) code = uv_ip_name((struct sockaddr *)&from, channel->other.member.address, NODE_ADDRESS_SIZE);
    if (code)
        fail_with_code(channel, code);
    else
        begin(channel);
    return channel;
}

static void on_connected(uv_connect_t *request, int code) {
    Channel *channel = request->handle->data;
    if (code)
        fail_with_code(channel, code);
    else if (channel->state == CHANNEL_CONNECTING)
        begin(channel);
}

static void connect_to(Channel *channel, const struct addrinfo *found) {
    Error error;
    if (!channel->owner->tls && peer_address_check_loopback(channel->other.member.address, found, &error)) {
        fail(channel, &error);
        return;
    }
    channel->state = CHANNEL_CONNECTING;
    int code = uv_tcp_connect(&channel->connect, &channel->tcp, found->ai_addr, on_connected);
    if (code) fail_with_code(channel, code);
}

static void on_resolved(uv_getaddrinfo_t *request, int code, struct addrinfo *found) {
    Lookup *lookup = OWNER_OF(request, Lookup, request);
    Channel *channel = lookup->channel;
    free(lookup);
    if (channel) {
        channel->lookup = NULL;
        if (code)
            peer_channel_close(channel, ERR_NOT_FOUND, "cannot resolve it: %s", uv_strerror(code));
        else
            connect_to(channel, found);
    }
    uv_freeaddrinfo(found);
}

/* A number needs no name service, and so does not wait for the thread pool. */
static void resolve(Channel *channel, const PeerAddress *address) {
    struct addrinfo *found, hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV | AI_NUMERICHOST};
    if (getaddrinfo(address->host, address->port, &hints, &found) == 0) {
        connect_to(channel, found);
        freeaddrinfo(found);
        return;
    }
    hints.ai_flags = AI_NUMERICSERV;
    Lookup *lookup = malloc(sizeof *lookup);
    int code = lookup ? uv_getaddrinfo(channel->owner->loop, &lookup->request, on_resolved, address->host,
                                       address->port, &hints)
                      : UV_ENOMEM;
    if (code) {
        free(lookup);
        fail_with_code(channel, code);
        return;
    }
    lookup->channel = channel;
    channel->lookup = lookup;
}

Channel *peer_channel_dial(ChannelOwner *owner, const Member *peer, Lane lane) {
    Channel *channel = channel_new(owner);
    if (!channel) return NULL;
    channel->is_dialled = true;
    channel->other = (Greeting){.lane = lane, .member = *peer};
    PeerAddress address;
    Error error;
    if (peer_address_split(peer->address, &address, &error))
        fail(channel, &error);
    else
        resolve(channel, &address);
    return channel;
}
