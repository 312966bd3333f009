#include "clients/web/http/frames.h"

#include "clients/cli/cli.h"

#include <openssl/sha.h>
#include <sodium.h>

static ssize_t give_input(uint8_t *data, size_t capacity, int flags, void *context) {
    FrameReader *reader = context;
    size_t size = reader->input.size < capacity ? reader->input.size : capacity;
    if (size == 0) return -1;
    memcpy(data, reader->input.data, size);
    reader->input = bytes_after(reader->input, size);
    reader->taken += size;
    return (ssize_t)size;
}

/* Of a masked frame. libwslay refuses a length that is not in its shortest form. */
static uint64_t frame_size(uint64_t payload) {
    return payload + (payload <= MOST_CONTROL_BYTES ? 6 : payload <= UINT16_MAX ? 8 : 14);
}

static FramesRead closing(uint16_t code, const char *reason) {
    return (FramesRead){.close_code = code, .reason = reason};
}

static FramesRead check_frame(const FrameReader *reader, const struct wslay_frame_iocb *frame) {
    if (!frame->mask || frame->rsv) return closing(WSLAY_CODE_PROTOCOL_ERROR, "a frame has wrong flags");
    switch (frame->opcode) {
    case WSLAY_TEXT_FRAME:
        return closing(WSLAY_CODE_UNSUPPORTED_DATA, "send MessagePack-RPC in binary messages");
    case WSLAY_CONNECTION_CLOSE: return closing(WSLAY_CODE_NORMAL_CLOSURE, "");
    case WSLAY_PING:
    case WSLAY_PONG: return (FramesRead){0};
    case WSLAY_BINARY_FRAME:
    case WSLAY_CONTINUATION_FRAME:
        if (reader->is_in_message == (frame->opcode == WSLAY_CONTINUATION_FRAME)) return (FramesRead){0};
        return closing(WSLAY_CODE_PROTOCOL_ERROR, "a message's fragments are out of order");
    default: return closing(WSLAY_CODE_PROTOCOL_ERROR, "a frame has an unknown opcode");
    }
}

/* Takes a piece of a frame's payload. True if that was its last. */
static bool take_piece(FrameReader *reader, const struct wslay_frame_iocb *frame, ByteBuffer *payload,
                       ByteBuffer *output) {
    bool is_control = wslay_is_ctrl_frame(frame->opcode);
    if (is_control) {
        assert(reader->payload_seen + frame->data_length <= sizeof reader->control);
        memcpy(reader->control + reader->payload_seen, frame->data, frame->data_length);
    } else if (!byte_buffer_append(payload, frame->data, frame->data_length)) {
        allocated(NULL);
    }
    reader->payload_seen += frame->data_length;
    if (reader->payload_seen < frame->payload_length) return false;
    if (frame->opcode == WSLAY_PING)
        frame_write(output, WSLAY_PONG, (Bytes){reader->control, frame->payload_length}, (Bytes){0});
    if (!is_control) reader->is_in_message = !frame->fin;
    reader->taken -= frame_size(frame->payload_length);
    reader->payload_seen = 0;
    return true;
}

FramesRead frames_read(FrameReader *reader, Bytes input, ByteBuffer *payload, ByteBuffer *output) {
    static const struct wslay_frame_callbacks callbacks = {.recv_callback = give_input};
    if (!reader->context && wslay_frame_context_init(&reader->context, &callbacks, reader) != 0)
        allocated(NULL);
    reader->input = input;
    size_t frame_count = 0;
    for (;;) {
        struct wslay_frame_iocb frame;
        ssize_t outcome = wslay_frame_recv(reader->context, &frame);
        if (outcome == WSLAY_ERR_WANT_READ && reader->input.size == 0) break;
        if (outcome == WSLAY_ERR_WANT_READ) continue;
        if (outcome < 0) return closing(WSLAY_CODE_PROTOCOL_ERROR, "a frame is malformed");
        FramesRead verdict = check_frame(reader, &frame);
        if (verdict.close_code) return verdict;
        frame_count += take_piece(reader, &frame, payload, output);
    }
    if (reader->taken == 0) frame_reader_deinit(reader);
    return (FramesRead){.frame_count = frame_count};
}

void frame_reader_deinit(FrameReader *reader) {
    wslay_frame_context_free(reader->context);
    reader->context = NULL;
}

static ssize_t append_output(const uint8_t *data, size_t size, int flags, void *context) {
    if (!byte_buffer_append(*(ByteBuffer **)context, data, size)) allocated(NULL);
    return (ssize_t)size;
}

void frame_write(ByteBuffer *output, uint8_t opcode, Bytes head, Bytes tail) {
    /* A frame is always written whole, so one context serves all connections. */
    static const struct wslay_frame_callbacks callbacks = {.send_callback = append_output};
    static wslay_frame_context_ptr writer;
    static ByteBuffer *destination;
    if (!writer && wslay_frame_context_init(&writer, &callbacks, (void *)&destination) != 0) allocated(NULL);
    destination = output;
    const Bytes pieces[] = {head, tail};
    for (size_t i = 0; i < LENGTH_OF(pieces); i++) {
        if (i > 0 && pieces[i].size == 0) break;
        struct wslay_frame_iocb frame = {.fin = 1,
                                         .opcode = opcode,
                                         .payload_length = head.size + tail.size,
                                         .data = (const uint8_t *)pieces[i].data,
                                         .data_length = pieces[i].size};
        ssize_t written = wslay_frame_send(writer, &frame);
        assert(written == (ssize_t)pieces[i].size);
    }
}

void frame_write_close(ByteBuffer *output, uint16_t code, const char *reason) {
    const char head[] = {(char)(code >> 8), (char)code};
    size_t size = strnlen(reason, MOST_CONTROL_BYTES - sizeof head);
    while (size > 0 && (reason[size] & 0xc0) == 0x80) size--; /* not in the middle of a character */
    frame_write(output, WSLAY_CONNECTION_CLOSE, (Bytes){head, sizeof head}, (Bytes){reason, size});
}

bool frames_accept_key(const char *key, char accept[ACCEPT_KEY_SIZE]) {
    unsigned char nonce[16], digest[SHA_DIGEST_LENGTH];
    size_t size;
    if (sodium_base642bin(nonce, sizeof nonce, key, strlen(key), NULL, &size, NULL,
                          sodium_base64_VARIANT_ORIGINAL) != 0 ||
        size != sizeof nonce)
        return false;
    AUTO_TEXT char *salted = format_new("%s258EAFA5-E914-47DA-95CA-C5AB0DC85B11", key);
    SHA1((const unsigned char *)salted, strlen(salted), digest);
    sodium_bin2base64(accept, ACCEPT_KEY_SIZE, digest, sizeof digest, sodium_base64_VARIANT_ORIGINAL);
    return true;
}
