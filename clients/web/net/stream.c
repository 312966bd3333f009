#include "clients/web/net/stream.h"

#include "clients/cli/cli.h"

#include <errno.h>
#include <openssl/err.h>
#include <unistd.h>

/* More than a TLS record, so that OpenSSL never keeps bytes of which the socket shows no sign. */
enum { READ_BYTES = 64 << 10 };

static void on_poll(uv_poll_t *poll, int status, int events);

static void update_poll(Stream *stream) {
    bool has_unsent = stream_unsent(stream) > 0 && link_is_alone(&stream->flush.link);
    int wanted = stream->is_paused          ? (stream->events->ends_while_paused ? UV_DISCONNECT : 0)
                 : stream->read_wants_write ? UV_WRITABLE
                                            : UV_READABLE;
    if (has_unsent) wanted |= stream->write_wants_read ? UV_READABLE : UV_WRITABLE;
    if (wanted == stream->polled) return;
    stream->polled = wanted;
    uv_poll_start(&stream->poll, wanted, on_poll);
}

/* Each of these gives the number of bytes, 0 if the socket is not ready, or -1 at the stream's end. */

static ssize_t plain_outcome(ssize_t size) {
    return size > 0 ? size : size < 0 && (errno == EAGAIN || errno == EINTR) ? 0 : -1;
}

static ssize_t tls_outcome(const Stream *stream, int returned, size_t size) {
    if (returned == 1) return (ssize_t)size;
    int outcome = SSL_get_error(stream->tls, returned);
    ERR_clear_error();
    return outcome == SSL_ERROR_WANT_READ || outcome == SSL_ERROR_WANT_WRITE ? 0 : -1;
}

static ssize_t read_some(Stream *stream, char *data, size_t capacity) {
    if (!stream->tls) return plain_outcome(recv(stream->socket, data, capacity, 0));
    size_t size = 0;
    int returned = SSL_read_ex(stream->tls, data, capacity, &size);
    stream->read_wants_write = returned != 1 && SSL_want_write(stream->tls);
    return tls_outcome(stream, returned, size);
}

static ssize_t write_some(Stream *stream, const char *data, size_t size) {
    if (!stream->tls) return plain_outcome(send(stream->socket, data, size, MSG_NOSIGNAL));
    size_t written = 0;
    int returned = SSL_write_ex(stream->tls, data, size, &written);
    stream->write_wants_read = returned != 1 && SSL_want_read(stream->tls);
    return tls_outcome(stream, returned, written);
}

static void flush(Deferred *deferred) {
    Stream *stream = OWNER_OF(deferred, Stream, flush);
    while (stream_unsent(stream) > 0) {
        ssize_t written = write_some(stream, stream->output.data + stream->sent, stream_unsent(stream));
        if (written == 0) break;
        if (written < 0) shutdown(stream->socket, SHUT_RDWR);
        stream->sent += written < 0 ? stream_unsent(stream) : (size_t)written;
        stream->progress_at_ms = loop_now_ms(stream->loop);
    }
    bool has_drained = stream_unsent(stream) == 0;
    if (has_drained) {
        byte_buffer_deinit(&stream->output);
        stream->sent = 0;
    }
    update_poll(stream);
    if (has_drained && stream->events->on_drain) stream->events->on_drain(stream->owner);
}

static void on_poll(uv_poll_t *poll, int status, int events) {
    static char received[READ_BYTES];
    Stream *stream = OWNER_OF(poll, Stream, poll);
    if (status < 0) stream->polled = 0; /* libuv has stopped polling; reading or writing meets the error */
    if (stream_unsent(stream) > 0) loop_defer(stream->loop, &stream->flush);
    ssize_t size = 0;
    if (!stream->is_paused)
        size = read_some(stream, received, sizeof received);
    else if (stream->events->ends_while_paused && (status < 0 || events & UV_DISCONNECT))
        size = -1;
    if (size > 0) stream->events->on_data(stream->owner, (Bytes){received, (size_t)size});
    if (size < 0) stream->events->on_end(stream->owner);
    if (stream->owner && link_is_alone(&stream->flush.link)) update_poll(stream);
}

Stream *stream_new(Loop *loop, int socket, SSL *tls, const StreamEvents *events, void *owner) {
    Stream *stream = allocated(malloc(sizeof *stream));
    *stream = (Stream){.loop = loop, .socket = socket, .tls = tls, .events = events, .owner = owner};
    deferred_init(&stream->flush, flush);
    if (uv_poll_init(&loop->uv, &stream->poll, socket) != 0 || (tls && !SSL_set_fd(tls, socket)))
        allocated(NULL);
    if (tls)
        SSL_set_mode(tls, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                              SSL_MODE_RELEASE_BUFFERS);
    update_poll(stream);
    return stream;
}

static void free_stream(uv_handle_t *handle) {
    free(OWNER_OF(handle, Stream, poll));
}

void stream_close(Stream *stream) {
    if (!stream) return;
    stream->owner = NULL;
    link_remove(&stream->flush.link);
    uv_close((uv_handle_t *)&stream->poll, free_stream);
    SSL_free(stream->tls);
    close(stream->socket);
    byte_buffer_deinit(&stream->output);
}

ByteBuffer *stream_output(Stream *stream) {
    if (stream_unsent(stream) == 0) stream->progress_at_ms = loop_now_ms(stream->loop);
    loop_defer(stream->loop, &stream->flush);
    return &stream->output;
}

void stream_write(Stream *stream, Bytes bytes) {
    if (!byte_buffer_append(stream_output(stream), bytes.data, bytes.size)) allocated(NULL);
}

void stream_shut_down(Stream *stream) {
    if (stream->tls) SSL_shutdown(stream->tls);
    ERR_clear_error();
    shutdown(stream->socket, SHUT_WR);
}

void stream_pause(Stream *stream, bool is_paused) {
    if (stream->is_paused == is_paused) return;
    stream->is_paused = is_paused;
    update_poll(stream);
}
