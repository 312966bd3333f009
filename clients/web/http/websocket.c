#include "clients/web/http/websocket.h"

#include "clients/web/http/frames.h"
#include "clients/web/net/inbox.h"

#include <inttypes.h>

enum { BYTES_BEFORE_LOGIN = 16 << 10 };

struct WebSocket {
    Visitor *visitor;
    Relay *relay; /* NULL once it has ended */
    FrameReader frames;
    Inbox inbox;
    /* Frames and requests have one each, since either may come without the other. */
    Allowance frame_allowance, request_allowance;
    int64_t heard_at_ms;
    bool is_pinged;
};

static void close_with(WebSocket *websocket, uint16_t code, const char *reason) {
    if (!websocket->relay) return;
    frame_write_close(stream_output(websocket->visitor->stream), code, reason);
    visitor_finish(websocket->visitor);
}

static void submit(WebSocket *websocket, Bytes packed) {
    msgpack_zone *zone = websocket->visitor->visitors->zone;
    msgpack_object unpacked;
    WireMessage message;
    uint32_t id;
    const char *flaw =
        msgpack_unpack(packed.data, packed.size, NULL, zone, &unpacked) == MSGPACK_UNPACK_SUCCESS
            ? wire_read_message(&unpacked, &message)
            : "it cannot be unpacked";
    if (flaw) {
        AUTO_TEXT char *reason = format_new("malformed message: %s", flaw);
        bool has_id = wire_peek_request_id(packed.data, packed.size, &id);
        relay_refuse(websocket->relay, has_id ? id : 0, CODE_BAD_REQUEST, reason);
        if (!has_id) close_with(websocket, WSLAY_CODE_INVALID_FRAME_PAYLOAD_DATA, reason);
    } else if (message.kind == WIRE_REQUEST) {
        relay_submit(websocket->relay, &message, packed);
    }
    msgpack_zone_clear(zone);
}

/* `start` is what has come of a message that is not MessagePack, or is past a limit. */
static void refuse(WebSocket *websocket, ScanResult result, const ScanLimits *limits, Bytes start) {
    bool is_logged_in = relay_is_logged_in(websocket->relay), is_malformed = result == SCAN_MALFORMED;
    AUTO_TEXT char *reason =
        is_malformed ? format_new("not MessagePack: it holds the unused format 0xc1")
        : result == SCAN_TOO_DEEP
            ? format_new("the request is nested over %d levels deep", SCAN_MAX_DEPTH)
            : format_new("the gateway takes requests of up to %" PRIu64 " bytes %s", limits->bytes,
                         is_logged_in ? "(--max-message-kib)" : "before login");
    uint32_t id;
    bool has_id = !is_malformed && wire_peek_request_id(start.data, start.size, &id);
    relay_refuse(websocket->relay, has_id ? id : 0, is_malformed ? CODE_BAD_REQUEST : CODE_LIMIT, reason);
    if (!has_id || !is_logged_in)
        close_with(websocket,
                   is_malformed ? WSLAY_CODE_INVALID_FRAME_PAYLOAD_DATA : WSLAY_CODE_MESSAGE_TOO_BIG, reason);
}

static bool takes_requests(const WebSocket *websocket, int64_t now_ms) {
    return websocket->relay && relay_has_room(websocket->relay) &&
           !stream_is_backed_up(websocket->visitor->stream) &&
           !allowance_is_spent(&websocket->request_allowance, now_ms);
}

void websocket_advance(WebSocket *websocket) {
    Visitor *visitor = websocket->visitor;
    const GatewayConfig *config = visitor->visitors->config;
    int64_t now_ms = loop_now_ms(visitor->visitors->loop);
    while (takes_requests(websocket, now_ms)) {
        uint64_t most = (uint64_t)config->max_message_bytes;
        if (!relay_is_logged_in(websocket->relay) && most > BYTES_BEFORE_LOGIN) most = BYTES_BEFORE_LOGIN;
        ScanLimits limits = {.bytes = most, .values = most};
        Bytes message;
        ScanResult result = inbox_next(&websocket->inbox, &limits, &message);
        if (result == SCAN_MORE) break;
        allowance_use(&websocket->request_allowance, now_ms, config->max_rate, 1);
        if (result == SCAN_DONE)
            submit(websocket, message);
        else
            refuse(websocket, result, &limits, message);
    }
    if (!websocket->relay) return;
    inbox_trim(&websocket->inbox);
    if (relay_is_logged_in(websocket->relay)) link_remove(&visitor->stranger_link);
    stream_pause(visitor->stream, !takes_requests(websocket, now_ms) ||
                                      allowance_is_spent(&websocket->frame_allowance, now_ms));
    relay_pause(websocket->relay, stream_is_backed_up(visitor->stream));
}

void websocket_take(WebSocket *websocket, Bytes bytes) {
    Visitor *visitor = websocket->visitor;
    websocket->heard_at_ms = loop_now_ms(visitor->visitors->loop);
    websocket->is_pinged = false;
    FramesRead read =
        frames_read(&websocket->frames, bytes, &websocket->inbox.bytes, stream_output(visitor->stream));
    allowance_use(&websocket->frame_allowance, websocket->heard_at_ms, visitor->visitors->config->max_rate,
                  read.frame_count);
    websocket_advance(websocket);
    if (read.close_code) close_with(websocket, read.close_code, read.reason);
}

void websocket_tick(WebSocket *websocket) {
    Visitor *visitor = websocket->visitor;
    int64_t now_ms = loop_now_ms(visitor->visitors->loop), idle_ms = visitor->visitors->config->idle_ms;
    if (!relay_is_logged_in(websocket->relay) && now_ms - visitor->phase_since_ms > idle_ms) {
        close_with(websocket, WSLAY_CODE_POLICY_VIOLATION, "no login came in time");
    } else if (visitor->stream->is_paused) {
        websocket->heard_at_ms = now_ms; /* the silence is the gateway's doing */
        websocket_advance(websocket);
    } else if (now_ms - websocket->heard_at_ms > idle_ms) {
        close_with(websocket, WSLAY_CODE_GOING_AWAY, "a ping was not answered in time");
    } else if (now_ms - websocket->heard_at_ms > idle_ms / 2 && !websocket->is_pinged) {
        websocket->is_pinged = true;
        frame_write(stream_output(visitor->stream), WSLAY_PING, (Bytes){0}, (Bytes){0});
    }
}

void websocket_dismiss(WebSocket *websocket) {
    if (!relay_has_requests(websocket->relay))
        close_with(websocket, WSLAY_CODE_GOING_AWAY, "the gateway is stopping");
}

static void on_message(void *owner, Bytes head, Bytes tail) {
    WebSocket *websocket = owner;
    Stream *stream = websocket->visitor->stream;
    frame_write(stream_output(stream), WSLAY_BINARY_FRAME, head, tail);
    if (stream_is_backed_up(stream)) relay_pause(websocket->relay, true);
}

static void on_room(void *owner) {
    websocket_advance(owner);
}

static void on_end(void *owner, const char *reason) {
    close_with(owner, CLOSE_TRY_AGAIN, reason);
}

WebSocket *websocket_new(Visitor *visitor) {
    static const RelayEvents events = {.on_message = on_message, .on_room = on_room, .on_end = on_end};
    WebSocket *websocket = allocated(calloc(1, sizeof *websocket));
    websocket->visitor = visitor;
    websocket->relay = relay_new(visitor->visitors->relays, &events, websocket);
    return websocket;
}

void websocket_end(WebSocket *websocket) {
    if (!websocket) return;
    relay_close(websocket->relay);
    websocket->relay = NULL;
}

void websocket_free(WebSocket *websocket) {
    if (!websocket) return;
    frame_reader_deinit(&websocket->frames);
    inbox_clear(&websocket->inbox);
    free(websocket);
}

size_t websocket_buffered(const WebSocket *websocket) {
    return websocket->inbox.bytes.size + relay_buffered(websocket->relay);
}
