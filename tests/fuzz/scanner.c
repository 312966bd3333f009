/* The frame scanner: how a stream is cut changes nothing, and msgpack-c agrees on where a message ends.
 *
 *     input:  the size of a cut, u8 | the limit on bytes, u8 | on values, u8 (0 for none) | stream */
#include "protocol/scanner.h"
#include "core/base/byte_buffer.h"
#include "protocol/wire.h"
#include "tests/fuzz/fuzz.h"

typedef struct {
    ScanResult end; /* SCAN_DONE, SCAN_MORE or SCAN_MALFORMED */
    ScanResult refusal;
    size_t size;
} Outcome;

static Outcome scan_message(Bytes stream, const ScanLimits *limits, size_t cut) {
    Scanner scanner = {0};
    Outcome outcome = {0};
    for (size_t arrived = cut;;) {
        if (arrived > stream.size) arrived = stream.size;
        size_t used;
        outcome.end =
            scanner_scan(&scanner, limits, stream.data + outcome.size, arrived - outcome.size, &used);
        outcome.size += used;
        REQUIRE(outcome.size <= arrived, "the scanner used bytes that it was not given");
        if (outcome.end > SCAN_MALFORMED) {
            REQUIRE(!outcome.refusal, "a message was refused twice");
            outcome.refusal = outcome.end;
        } else if (outcome.end != SCAN_MORE || arrived == stream.size) {
            return outcome;
        } else {
            arrived += cut;
        }
    }
}

static void unpack(Bytes message) {
    msgpack_unpacked unpacked;
    msgpack_unpacked_init(&unpacked);
    size_t end = 0;
    REQUIRE(msgpack_unpack_next(&unpacked, message.data, message.size, &end) == MSGPACK_UNPACK_SUCCESS &&
                end == message.size,
            "the scanner passed what msgpack-c does not take for one message");
    WireMessage parts;
    uint32_t id;
    bool is_request = !wire_read_message(&unpacked.data, &parts) && parts.kind == WIRE_REQUEST;
    if (wire_peek_request_id(message.data, message.size, &id) && is_request)
        REQUIRE(id == parts.id, "a request has two ids");
    msgpack_unpacked_destroy(&unpacked);
}

static void run(Bytes input) {
    size_t cut = take_number(&input, 1) + 1, bytes = take_number(&input, 1), values = take_number(&input, 1);
    ScanLimits limits = {bytes ? bytes : UINT32_MAX, values ? values : UINT32_MAX,
                         (unsigned)cut % SCAN_MAX_DEPTH};
    while (input.size > 0) {
        Outcome whole = scan_message(input, &limits, input.size), parts = scan_message(input, &limits, cut);
        REQUIRE(whole.end == parts.end && whole.refusal == parts.refusal, "cutting changed the outcome");
        if (whole.end != SCAN_DONE) return;
        REQUIRE(whole.size == parts.size, "cutting moved the end of a message");
        if (!whole.refusal) {
            REQUIRE(whole.size <= limits.bytes, "a message passed over its limit");
            unpack((Bytes){input.data, whole.size});
        }
        input = (Bytes){input.data + whole.size, input.size - whole.size};
    }
}

static Emit *emit_seed;

static void emit_with_settings(Bytes stream) {
    ByteBuffer seed = {0};
    byte_buffer_append(&seed, "\2\0\0", 3);
    byte_buffer_append(&seed, stream.data, stream.size);
    emit_seed((Bytes){seed.data, seed.size});
    byte_buffer_deinit(&seed);
}

static void seeds(Emit *emit) {
    emit_seed = emit;
    target_requests.seeds(emit_with_settings);
}

const Target target_scanner = {"scanner", run, seeds, NULL};
