#include "core/base/byte_buffer.h"
#include "core/base/msgpack_walk.h"
#include "core/base/status.h"
#include "protocol/scanner.h"
#include "protocol/unpacker.h"
#include "protocol/wire.h"
#include "tests/unit/unit.h"

#include <string.h>

static const ScanLimits roomy = {.bytes = 1 << 20, .values = 1 << 20};

static ScanResult scan_new(ScanLimits limits, const char *data, size_t size) {
    Scanner scanner = {0};
    size_t used;
    return scanner_scan(&scanner, &limits, data, size, &used);
}

static void pack_every_format(msgpack_packer *packer) {
    static const char filler[70000];
    static const size_t sizes[] = {0, 1, 2, 4, 8, 15, 16, 31, 32, 255, 256, 65535, 65536};
    msgpack_pack_array(packer, 5 + 7 * COUNT_OF(sizes));
    msgpack_pack_nil(packer);
    msgpack_pack_true(packer);
    msgpack_pack_false(packer);
    msgpack_pack_float(packer, 1.5F);
    msgpack_pack_double(packer, 1.5);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        msgpack_pack_int64(packer, (int64_t)(sizes[i] * sizes[i]));
        msgpack_pack_int64(packer, -(int64_t)(sizes[i] * sizes[i] / 3));
        msgpack_pack_str_with_body(packer, filler, sizes[i]);
        msgpack_pack_bin_with_body(packer, filler, sizes[i]);
        msgpack_pack_ext_with_body(packer, filler, sizes[i], 1);
        msgpack_pack_array(packer, sizes[i]);
        for (size_t item = 0; item < sizes[i]; item++) msgpack_pack_nil(packer);
        msgpack_pack_map(packer, sizes[i]);
        for (size_t item = 0; item < 2 * sizes[i]; item++) msgpack_pack_array(packer, 0);
    }
}

static void the_end_is_found_however_the_stream_is_cut(void **state) {
    ByteBuffer stream = {0};
    msgpack_packer packer = byte_buffer_packer(&stream);
    pack_every_format(&packer);
    size_t message_size = stream.size;
    msgpack_pack_nil(&packer);
    Scanner scanner = {0};
    for (size_t piece = 1; piece < 4 * stream.size; piece = 2 * piece + 1) {
        size_t scanned = 0, arrived = 0, used;
        ScanResult result = SCAN_MORE;
        while (result == SCAN_MORE) {
            assert_true(arrived < stream.size);
            arrived = arrived + piece < stream.size ? arrived + piece : stream.size;
            result = scanner_scan(&scanner, &roomy, stream.data + scanned, arrived - scanned, &used);
            scanned += used;
        }
        assert_int_equal(result, SCAN_DONE);
        assert_int_equal(scanned, message_size);
    }
    byte_buffer_deinit(&stream);
}

static void a_header_that_announces_too_much_is_refused_at_once(void **state) {
    assert_int_equal(scan_new(roomy, "\xdd\xff\xff\xff\xff", 5), SCAN_TOO_LARGE);
    assert_int_equal(scan_new(roomy, "\xdf\x80\x00\x00\x00", 5), SCAN_TOO_LARGE);
    assert_int_equal(scan_new(roomy, "\xdb\xff\xff\xff\xff", 5), SCAN_TOO_LARGE);
    assert_int_equal(scan_new(roomy, "\xc9\xff\xff\xff\xff", 5), SCAN_TOO_LARGE);
}

static void each_limit_holds_at_its_edge(void **state) {
    assert_int_equal(scan_new((ScanLimits){4, 9, 0}, "\xa3xyz", 4), SCAN_DONE);
    assert_int_equal(scan_new((ScanLimits){3, 9, 0}, "\xa3xyz", 4), SCAN_TOO_LARGE);
    assert_int_equal(scan_new((ScanLimits){9, 3, 0}, "\x91\x92\x01\x02", 4), SCAN_DONE);
    assert_int_equal(scan_new((ScanLimits){9, 2, 0}, "\x91\x92\x01\x02", 4), SCAN_TOO_MANY);
    assert_int_equal(scan_new((ScanLimits){9, 9, 2}, "\x91\x92\x01\x02", 4), SCAN_DONE);
    assert_int_equal(scan_new((ScanLimits){9, 9, 1}, "\x91\x92\x01\x02", 4), SCAN_TOO_DEEP);
    char nest[SCAN_MAX_DEPTH + 1];
    memset(nest, 0x91, sizeof nest);
    nest[SCAN_MAX_DEPTH] = (char)0x90;
    assert_int_equal(scan_new(roomy, nest + 1, SCAN_MAX_DEPTH), SCAN_DONE);
    assert_int_equal(scan_new(roomy, nest, sizeof nest), SCAN_TOO_DEEP);
}

static void depth_counts_only_the_containers_that_are_open(void **state) {
    char wide[3 + 200];
    memcpy(wide, "\xdc\x00\x64", 3);
    for (size_t at = 3; at < sizeof wide; at += 2) memcpy(wide + at, "\x91\x90", 2);
    assert_int_equal(scan_new(roomy, wide, sizeof wide), SCAN_DONE);
    char second_items[2 * (SCAN_MAX_DEPTH + 1)];
    for (size_t at = 0; at < sizeof second_items; at += 2) memcpy(second_items + at, "\x92\x01", 2);
    assert_int_equal(scan_new(roomy, second_items, sizeof second_items), SCAN_TOO_DEEP);
}

static void the_stream_goes_on_after_a_refused_message(void **state) {
    char stream[102];
    memset(stream, 0x91, 100);
    stream[100] = stream[101] = 7;
    Scanner scanner = {0};
    size_t first, second;
    assert_int_equal(scanner_scan(&scanner, &roomy, stream, sizeof stream, &first), SCAN_TOO_DEEP);
    assert_int_equal(scanner_scan(&scanner, &roomy, stream + first, sizeof stream - first, &second),
                     SCAN_DONE);
    assert_int_equal(first + second, 101);
    assert_int_equal(scanner_scan(&scanner, &roomy, stream, sizeof stream, &first), SCAN_TOO_DEEP);
}

static void the_unused_format_is_malformed(void **state) {
    assert_int_equal(scan_new(roomy, "\x92\x00\xc1", 3), SCAN_MALFORMED);
}

static void the_id_of_a_request_is_read_from_its_start(void **state) {
    static const uint32_t ids[] = {0, 127, 128, 65535, UINT32_MAX};
    for (size_t i = 0; i < COUNT_OF(ids); i++) {
        ByteBuffer start = {0};
        msgpack_packer writer = byte_buffer_packer(&start);
        wire_pack_request(&writer, ids[i], "", 0);
        uint32_t id;
        assert_true(wire_peek_request_id(start.data, start.size - 2, &id));
        assert_int_equal(id, ids[i]);
        assert_false(wire_peek_request_id(start.data, start.size - 3, &id));
        byte_buffer_deinit(&start);
    }
}

/* Gives how many runs it took. The unpacker must agree with msgpack-c, also on what is malformed. */
static size_t assert_unpacks_alike(Bytes message, size_t values_a_run) {
    msgpack_zone *zone = msgpack_zone_new(MSGPACK_ZONE_CHUNK_SIZE);
    Unpacker unpacker;
    unpacker_init(&unpacker, message);
    UnpackResult result;
    size_t runs = 1;
    while ((result = unpacker_run(&unpacker, zone, values_a_run)) == UNPACK_MORE) runs++;
    msgpack_object expected;
    bool is_sound = packed_is_one_value(message) && msgpack_unpack(message.data, message.size, NULL, zone,
                                                                   &expected) == MSGPACK_UNPACK_SUCCESS;
    assert_int_equal(result, is_sound ? UNPACK_DONE : UNPACK_MALFORMED);
    if (is_sound) assert_true(msgpack_object_equal(unpacker.root, expected));
    msgpack_zone_free(zone);
    return runs;
}

static void the_unpacker_agrees_with_the_library_however_it_is_paused(void **state) {
    ByteBuffer stream = {0};
    msgpack_packer packer = byte_buffer_packer(&stream);
    pack_every_format(&packer);
    assert_int_equal(assert_unpacks_alike(byte_buffer_bytes(&stream), SIZE_MAX), 1);
    assert_true(assert_unpacks_alike(byte_buffer_bytes(&stream), 1) > 65536);
    for (size_t size = 0; size < 1000; size++) assert_unpacks_alike((Bytes){stream.data, size}, 7);
    byte_buffer_deinit(&stream);
}

static void the_unpacker_reads_every_scalar_and_nests_to_the_limit(void **state) {
    static const uint8_t fills[] = {0x00, 0x01, 0x7f, 0x80, 0xfe};
    uint8_t bytes[SCAN_MAX_DEPTH + 2];
    for (unsigned first = 0; first <= UINT8_MAX; first++) {
        for (size_t i = 0; i < COUNT_OF(fills); i++) {
            memset(bytes, fills[i], sizeof bytes);
            bytes[0] = (uint8_t)first;
            size_t size = packed_token_size(bytes, sizeof bytes);
            if (size <= sizeof bytes) assert_unpacks_alike((Bytes){(char *)bytes, size}, 1);
        }
    }
    for (size_t size = SCAN_MAX_DEPTH - 1; size <= sizeof bytes; size++) {
        memset(bytes, 0x91, size);
        bytes[size - 1] = 0x90;
        assert_unpacks_alike((Bytes){(char *)bytes, size}, 3);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_end_is_found_however_the_stream_is_cut),
        cmocka_unit_test(a_header_that_announces_too_much_is_refused_at_once),
        cmocka_unit_test(each_limit_holds_at_its_edge),
        cmocka_unit_test(depth_counts_only_the_containers_that_are_open),
        cmocka_unit_test(the_stream_goes_on_after_a_refused_message),
        cmocka_unit_test(the_unused_format_is_malformed),
        cmocka_unit_test(the_unpacker_agrees_with_the_library_however_it_is_paused),
        cmocka_unit_test(the_unpacker_reads_every_scalar_and_nests_to_the_limit),
        cmocka_unit_test(the_id_of_a_request_is_read_from_its_start),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
