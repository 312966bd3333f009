/* A socket on the loop, with or without TLS. An idle stream holds no buffer. */
#ifndef CLIENTS_WEB_NET_STREAM_H
#define CLIENTS_WEB_NET_STREAM_H

#include "clients/web/net/loop.h"
#include "core/base/byte_buffer.h"

#include <openssl/ssl.h>

/* These are called only from the loop, never from a stream_ function. Each may close the stream. */
typedef struct {
    void (*on_data)(void *owner, Bytes bytes);
    void (*on_drain)(void *owner); /* all that was written has left */
    void (*on_end)(void *owner);   /* must close the stream */
    bool ends_while_paused;        /* a peer's hanging up counts at once, and what is unread is lost */
} StreamEvents;

typedef struct {
    uv_poll_t poll;
    Loop *loop;
    int socket;
    int polled; /* the events that `poll` waits for */
    SSL *tls;
    const StreamEvents *events;
    void *owner; /* NULL once closed */
    Deferred flush;
    ByteBuffer output;
    size_t sent;
    int64_t progress_at_ms; /* when `output` last began to fill, or some of it left */
    bool is_paused, read_wants_write, write_wants_read;
} Stream;

/* Takes a non-blocking socket, which may still be connecting, and `tls`, which may be NULL. */
Stream *stream_new(Loop *loop, int socket, SSL *tls, const StreamEvents *events, void *owner);
/* Drops what is unsent. No event follows. Takes NULL. */
void stream_close(Stream *stream);

/* Queues a copy. If the peer takes no more, the bytes are dropped, and reading meets the end. */
void stream_write(Stream *stream, Bytes bytes);
/* For a packer: what is appended to this buffer before the loop goes on is sent. */
ByteBuffer *stream_output(Stream *stream);
/* Tells the peer that nothing more will come. For a stream that has nothing unsent. */
void stream_shut_down(Stream *stream);

/* A paused stream is not read. */
void stream_pause(Stream *stream, bool is_paused);

static inline size_t stream_unsent(const Stream *stream) {
    return stream->output.size - stream->sent;
}

/* Whether whoever writes to the stream should wait for `on_drain`. */
static inline bool stream_is_backed_up(const Stream *stream) {
    enum { BACKED_UP_BYTES = 64 << 10 };
    return stream->output.size >= BACKED_UP_BYTES;
}

#endif
