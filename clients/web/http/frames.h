/* WebSocket frames (RFC 6455), for the server's side. libwslay does the framing. */
#ifndef CLIENTS_WEB_HTTP_FRAMES_H
#define CLIENTS_WEB_HTTP_FRAMES_H

#include "core/base/byte_buffer.h"

#include <wslay/wslay.h>

enum { CLOSE_TRY_AGAIN = 1013, MOST_CONTROL_BYTES = 125, ACCEPT_KEY_SIZE = 29 };

/* All zeros is a reader at the start of a stream. */
typedef struct {
    /* libwslay's state takes 4 KiB, so it exists only while a frame has come in part. */
    wslay_frame_context_ptr context;
    Bytes input;           /* that libwslay has yet to take */
    uint64_t taken;        /* bytes that it has taken since the end of the last whole frame */
    uint64_t payload_seen; /* of the current frame */
    bool is_in_message;    /* a binary frame that was not final has come */
    char control[MOST_CONTROL_BYTES];
} FrameReader;

typedef struct {
    uint16_t close_code; /* not 0 if the stream is over: the code to answer with */
    const char *reason;
    size_t frame_count; /* of those that ended */
} FramesRead;

/* Appends the payload of binary messages to `payload`, and the answers to pings to `output`. Once there is a
 * `close_code`, the reader may only be freed. */
FramesRead frames_read(FrameReader *reader, Bytes input, ByteBuffer *payload, ByteBuffer *output);
void frame_reader_deinit(FrameReader *reader);

/* Appends one frame, whose payload is `head` followed by `tail`. */
void frame_write(ByteBuffer *output, uint8_t opcode, Bytes head, Bytes tail);
/* The reason is cut to fit. */
void frame_write_close(ByteBuffer *output, uint16_t code, const char *reason);

/* The answer to a handshake's Sec-WebSocket-Key. False if that is not 16 bytes in base64. */
bool frames_accept_key(const char *key, char accept[ACCEPT_KEY_SIZE]);

#endif
