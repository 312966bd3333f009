/* What the gateway parses itself.
 *
 *     websocket  input:  the size of a cut, u8 | the limit on a message's bytes, u8 (0 for none) | frames
 *     http       input:  a text, which is tried as a body, as each header and as a path */
#include "clients/cli/print/print.h"
#include "clients/web/http/frames.h"
#include "clients/web/http/headers.h"
#include "clients/web/http/rpc_json.h"
#include "clients/web/http/static_files.h"
#include "clients/web/net/inbox.h"
#include "core/base/msgpack_walk.h"
#include "tests/fuzz/fuzz.h"

#include <fcntl.h>
#include <jansson.h>
#include <unistd.h>

/* ---- WebSocket ---- */

typedef struct {
    ByteBuffer messages; /* each whole one, and the ScanResult of each refusal */
    ByteBuffer pongs;
    uint16_t close_code;
    bool is_malformed;
} Heard;

static void take_messages(Inbox *inbox, const ScanLimits *limits, Heard *heard) {
    Bytes message;
    for (ScanResult result;
         !heard->is_malformed && (result = inbox_next(inbox, limits, &message)) != SCAN_MORE;) {
        heard->is_malformed = result == SCAN_MALFORMED;
        byte_buffer_append(&heard->messages, &(char){(char)result}, 1);
        if (result != SCAN_DONE) continue;
        REQUIRE(message.size <= limits->bytes && packed_is_one_value(message),
                "a message is too long, or not whole");
        byte_buffer_append(&heard->messages, message.data, message.size);
    }
    inbox_trim(inbox);
    REQUIRE(heard->is_malformed || inbox->bytes.size <= limits->bytes + 8,
            "the inbox holds more than one message");
}

static Heard hear(Bytes stream, const ScanLimits *limits, size_t cut) {
    FrameReader reader = {0};
    Inbox inbox = {0};
    Heard heard = {0};
    while (stream.size > 0 && !heard.close_code) {
        Bytes piece = {stream.data, stream.size < cut ? stream.size : cut};
        stream = bytes_after(stream, piece.size);
        heard.close_code = frames_read(&reader, piece, &inbox.bytes, &heard.pongs).close_code;
        take_messages(&inbox, limits, &heard);
    }
    frame_reader_deinit(&reader);
    inbox_clear(&inbox);
    return heard;
}

static void run_websocket(Bytes input) {
    size_t cut = take_number(&input, 1) + 1, most = take_number(&input, 1);
    ScanLimits limits = {.bytes = most ? most : UINT32_MAX, .values = most ? most : UINT32_MAX};
    Heard both[] = {hear(input, &limits, SIZE_MAX), hear(input, &limits, cut)};
    REQUIRE(both[0].close_code == both[1].close_code &&
                same_bytes(byte_buffer_bytes(&both[0].pongs), byte_buffer_bytes(&both[1].pongs)) &&
                same_bytes(byte_buffer_bytes(&both[0].messages), byte_buffer_bytes(&both[1].messages)),
            "cutting changed what was heard");
    for (size_t i = 0; i < COUNT_OF(both); i++) {
        byte_buffer_deinit(&both[i].messages);
        byte_buffer_deinit(&both[i].pongs);
    }
}

/* With a mask of zeros, so that a mutation changes the payload as it does the input. */
static void append_frame(ByteBuffer *stream, uint8_t first, Bytes payload) {
    bool is_long = payload.size > MOST_CONTROL_BYTES;
    const uint8_t head[8] = {first, 0x80 | (is_long ? 126 : payload.size), is_long ? payload.size >> 8 : 0,
                             is_long ? payload.size & 0xff : 0};
    byte_buffer_append(stream, head, is_long ? 8 : 6);
    byte_buffer_append(stream, payload.data, payload.size);
}

static Emit *emit_seed;

static void emit_in_frames(Bytes request) {
    enum { FINAL = 0x80 };
    ByteBuffer seed = {0};
    byte_buffer_append(&seed, "\2\x60", 2);
    append_frame(&seed, FINAL | WSLAY_BINARY_FRAME, request);
    append_frame(&seed, WSLAY_BINARY_FRAME, (Bytes){request.data, request.size / 2});
    append_frame(&seed, FINAL | WSLAY_PING, bytes_of("ping"));
    append_frame(&seed, FINAL | WSLAY_CONTINUATION_FRAME, bytes_after(request, request.size / 2));
    append_frame(&seed, FINAL | WSLAY_CONNECTION_CLOSE, (Bytes){0});
    emit_seed(byte_buffer_bytes(&seed));
    byte_buffer_deinit(&seed);
}

static void websocket_seeds(Emit *emit) {
    emit_seed = emit;
    target_requests.seeds(emit_in_frames);
}

const Target target_websocket = {"websocket", run_websocket, websocket_seeds, NULL};

/* ---- HTTP ---- */

static char *written_new(const Answer *answer) {
    char *text;
    size_t size;
    FILE *out = allocated(open_memstream(&text, &size));
    rpc_write_answer(out, answer);
    fclose(out);
    json_t *parsed = json_loadb(text, size, JSON_ALLOW_NUL, NULL);
    REQUIRE(parsed, "an answer is not JSON: %s", text);
    json_decref(parsed);
    return text;
}

static void try_as_body(Bytes body) {
    AUTO_ZONE msgpack_zone *zone = zone_new();
    const char *method;
    SlotdbValue params, again;
    const char *fault = rpc_read_request(body, zone, &method, &params);
    SlotdbValue message = slotdb_text(fault);
    free(written_new(fault ? &(Answer){.error = &message} : &(Answer){.result = &params}));
    if (fault) return;
    AUTO_TEXT char *first = json_new(&params);
    AUTO_TEXT char *request = format_new("{\"method\": \"ping\", \"params\": %s}", first);
    /* Written as pairs, a map is deeper in JSON but not as a value, so it must be taken again. */
    fault = rpc_read_request(bytes_of(request), zone, &method, &again);
    REQUIRE(!fault, "what was written is refused: %s: %s", fault, request);
    AUTO_TEXT char *second = json_new(&again);
    REQUIRE(strcmp(first, second) == 0, "%s came back as %s", first, second);
}

static void try_as_headers(const char *text) {
    static char listed[] = "https://app.example";
    GatewayConfig config = {.origins = {(char *[]){listed}, 1, 1}};
    bool is_known = strcasecmp(text, listed) == 0 || strcasecmp(text, "http://localhost:80") == 0;
    REQUIRE(origin_is_allowed(&config, text, "localhost:80") == is_known, "the origin %s is judged wrongly",
            text);
    AUTO_TEXT char *origin = origin_new(text);
    AUTO_TEXT char *again = origin ? origin_new(origin) : NULL;
    REQUIRE(!origin || (again && strcmp(origin, again) == 0), "the origin %s has no one form", text);
    REQUIRE(!host_is_local(text) || !strpbrk(text, "@/ xyz"), "%s passes for a local host", text);
    const char *token = bearer_token(text);
    REQUIRE(!token || *token, "an empty token is taken");
    REQUIRE(!header_lists(text, "upgrade") || strcasestr(text, "upgrade"),
            "a word is found that is not there");
    (void)forwarded_address(text, &(struct in6_addr){0});
    (void)frames_accept_key(text, (char[ACCEPT_KEY_SIZE]){0});
    REQUIRE(content_type_of(text), "a file has no type");
}

/* Files that may be served are empty, and the others are not. */
static char *site_new(void) {
    static const char *const files[] = {"site/index.html", "site/a/b.js", "site/.env", "site/a/.git/c",
                                        "out"};
    const char *root = scratch_directory();
    int top = open(root, O_RDONLY | O_DIRECTORY);
    REQUIRE(!mkdirat(top, "site", 0700) && !mkdirat(top, "site/a", 0700) &&
                !mkdirat(top, "site/a/.git", 0700) && !symlinkat("..", top, "site/up") &&
                !symlinkat("../out", top, "site/link"),
            "cannot make the site");
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        int file = openat(top, files[i], O_WRONLY | O_CREAT, 0600);
        REQUIRE(file >= 0 && ftruncate(file, i >= 2) == 0 && close(file) == 0, "cannot make %s", files[i]);
    }
    close(top);
    return format_new("%s/site", root);
}

static void try_as_path(const char *path) {
    static char *site;
    if (!site) site = site_new();
    struct stat status;
    int opened = static_file_open(site, path, &status);
    if (opened < 0) return;
    close(opened);
    REQUIRE(S_ISDIR(status.st_mode) ? strcmp(path, "/a") == 0 : status.st_size == 0, "%s is served", path);
}

static void run_http(Bytes input) {
    try_as_body(input);
    AUTO_TEXT char *text = format_new("%.*s", (int)input.size, input.size ? input.data : "");
    try_as_headers(text);
    try_as_path(text);
}

static void http_seeds(Emit *emit) {
    static const char *const seeds[] = {
        "{\"method\": \"send\", \"params\": [\"a\", [1, -2.5e3, \"\\u0000\\u00e9\", null, {\"a\": true}]]}",
        "{\"method\": \"set\", \"params\": [{\"@ref\": 7}, {\"@bytes\": \"AP8=\"}, {\"@float\": \"-inf\"}]}",
        "{\"method\": \"get\", \"params\": [{\"@ref\": \"7-00112233445566778899aabbccddeeff\"}]}",
        "{\"method\": \"new\", \"params\": [{\"@map\": [[1, {\"@decimal\": \"1.50\"}]]}]}",
        "{\"method\": \"new\", \"params\": [{\"@date\": \"2024-01-31T12:00:00.5+01:00\"}]}",
        "https://App.example:443/",
        "http://[::1]:80",
        "localhost:80",
        "Bearer a.b.c",
        "keep-alive, Upgrade",
        "192.0.2.1, 2001:db8::1",
        "AAAAAAAAAAAAAAAAAAAAAA==",
        "/",
        "/a/b.js",
        "/a/../.env",
        "/up/out",
        "/a/.git/c",
        "/link"};
    for (size_t i = 0; i < COUNT_OF(seeds); i++) emit(bytes_of(seeds[i]));
}

const Target target_http = {"http", run_http, http_seeds, NULL};
