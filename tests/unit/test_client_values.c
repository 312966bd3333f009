/* libslotdb against the wire vectors that every client shares. */
#include "clients/cli/cli.h"
#include "core/base/byte_buffer.h"
#include "tests/unit/unit.h"

#include <jansson.h>
#include <sodium.h>
#include <string.h>

static SlotdbValue unhexed(const char *hex, msgpack_zone *zone) {
    size_t size = strlen(hex) / 2;
    uint8_t *bytes = zone_array(zone, size, 1);
    assert_int_equal(sodium_hex2bin(bytes, size, hex, 2 * size, NULL, NULL, NULL), 0);
    return slotdb_bytes(bytes, (uint32_t)size);
}

static int64_t integer_of(const json_t *json) {
    return json_is_string(json) ? strtoll(json_string_value(json), NULL, 10) : json_integer_value(json);
}

static SlotdbValue built(json_t *description, msgpack_zone *zone) {
    const char *kind = json_object_iter_key(json_object_iter(description));
    json_t *content = json_object_get(description, kind);
    const char *text = json_string_value(content);
    SlotdbRoom *room = zone_array(zone, 1, sizeof *room);
    uint32_t count = (uint32_t)json_array_size(content);
    if (strcmp(kind, "nil") == 0) return slotdb_nil();
    if (strcmp(kind, "bool") == 0) return slotdb_bool(json_is_true(content));
    if (strcmp(kind, "int") == 0) return slotdb_int(integer_of(content));
    if (strcmp(kind, "decimal") == 0) return slotdb_decimal(text);
    if (strcmp(kind, "float") == 0) return slotdb_float(strtod(text, NULL));
    if (strcmp(kind, "text") == 0) return slotdb_text_sized(text, (uint32_t)json_string_length(content));
    if (strcmp(kind, "bytes") == 0) return unhexed(text, zone);
    if (strcmp(kind, "ref") == 0) return slotdb_ref(room, (uint64_t)integer_of(content));
    if (strcmp(kind, "result") == 0) return slotdb_result_of(room, (uint32_t)integer_of(content));
    if (strcmp(kind, "date") == 0)
        return slotdb_date(room, integer_of(json_array_get(content, 0)),
                           (uint32_t)integer_of(json_array_get(content, 1)));
    if (strcmp(kind, "list") == 0) {
        SlotdbValue *items = zone_array(zone, count, sizeof *items);
        for (uint32_t i = 0; i < count; i++) items[i] = built(json_array_get(content, i), zone);
        return slotdb_list(items, count);
    }
    assert_string_equal(kind, "map");
    SlotdbEntry *entries = zone_array(zone, count, sizeof *entries);
    for (uint32_t i = 0; i < count; i++)
        entries[i] = (SlotdbEntry){built(json_array_get(json_array_get(content, i), 0), zone),
                                   built(json_array_get(json_array_get(content, i), 1), zone)};
    return slotdb_map(entries, count);
}

/* Takes a value apart with the readers and builds it again. False if no reader takes it. */
static bool reread(const SlotdbValue *value, SlotdbRoom *room, SlotdbValue *copy) {
    static SlotdbDecimal decimal; /* the copy points into it */
    bool truth;
    int64_t integer;
    double number;
    const char *text;
    const void *data;
    size_t size;
    uint64_t id;
    uint32_t nanoseconds;
    if (slotdb_read_bool(value, &truth))
        *copy = slotdb_bool(truth);
    else if (slotdb_read_int(value, &integer))
        *copy = slotdb_int(integer);
    else if (slotdb_read_number(value, &number))
        *copy = slotdb_float(number);
    else if (slotdb_read_decimal(value, &decimal))
        *copy = slotdb_decimal(decimal.digits);
    else if (slotdb_read_text(value, &text, &size))
        *copy = slotdb_text_sized(text, (uint32_t)size);
    else if (slotdb_read_bytes(value, &data, &size))
        *copy = slotdb_bytes(data, (uint32_t)size);
    else if (slotdb_read_ref(value, &id))
        *copy = slotdb_ref(room, id);
    else if (slotdb_read_date(value, &integer, &nanoseconds))
        *copy = slotdb_date(room, integer, nanoseconds);
    else
        return false;
    return true;
}

static void assert_packs_to(SlotdbValue value, msgpack_object_bin expected) {
    ByteBuffer buffer = {0};
    msgpack_packer writer = byte_buffer_packer(&buffer);
    assert_int_equal(msgpack_pack_object(&writer, value), 0);
    assert_int_equal(buffer.size, expected.size);
    assert_memory_equal(buffer.data, expected.ptr, expected.size);
    byte_buffer_deinit(&buffer);
}

static msgpack_object_bin bytes_of_vector(json_t *vector, msgpack_zone *zone) {
    return unhexed(json_string_value(json_object_get(vector, "hex")), zone).via.bin;
}

static void values_are_written_and_read_as_the_vectors_say(void **state) {
    AUTO_ZONE msgpack_zone *zone = zone_new();
    json_t *vectors = json_object_get(*state, "values");
    size_t read_count = 0;
    for (size_t i = 0; i < json_array_size(vectors); i++) {
        msgpack_object_bin bytes = bytes_of_vector(json_array_get(vectors, i), zone);
        assert_packs_to(built(json_object_get(json_array_get(vectors, i), "value"), zone), bytes);
        SlotdbValue decoded, copy;
        SlotdbRoom room;
        assert_int_equal(msgpack_unpack(bytes.ptr, bytes.size, NULL, zone, &decoded), MSGPACK_UNPACK_SUCCESS);
        if (!reread(&decoded, &room, &copy)) continue;
        assert_packs_to(copy, bytes);
        read_count++;
    }
    assert_true(read_count > json_array_size(vectors) / 2);
}

static void no_reader_takes_a_malformed_value(void **state) {
    AUTO_ZONE msgpack_zone *zone = zone_new();
    json_t *vectors = json_object_get(*state, "malformed");
    assert_true(json_array_size(vectors) > 0);
    for (size_t i = 0; i < json_array_size(vectors); i++) {
        msgpack_object_bin bytes = bytes_of_vector(json_array_get(vectors, i), zone);
        SlotdbValue decoded, copy;
        assert_false(msgpack_unpack(bytes.ptr, bytes.size, NULL, zone, &decoded) == MSGPACK_UNPACK_SUCCESS &&
                     reread(&decoded, &(SlotdbRoom){{0}}, &copy));
    }
}

static void a_signed_reference_goes_to_text_and_back(void **state) {
    const char *given = "258-000102030405060708090a0b0c0d0eff";
    SlotdbSignedRoom room;
    SlotdbValue value;
    char text[SLOTDB_REF_TEXT_SIZE];
    uint64_t id;
    assert_true(slotdb_ref_from_text(&room, given, &value) && slotdb_ref_to_text(&value, text));
    assert_string_equal(text, given);
    assert_true(slotdb_read_ref(&value, &id) && id == 258);
    assert_false(slotdb_ref_from_text(&room, "258", &value));
    assert_false(slotdb_ref_from_text(&room, "258-0001", &value));
    value = SLOTDB_REF(258);
    assert_false(slotdb_ref_to_text(&value, text));
}

static int load_vectors(void **state) {
    *state = json_load_file(WIRE_VECTORS, JSON_ALLOW_NUL, NULL);
    return *state ? 0 : -1;
}

static void decimals_convert_to_units_exactly_or_not_at_all(void **state) {
    SlotdbDecimal room, read;
    SlotdbValue price = slotdb_decimal_units(&room, -1990, 2), huge = slotdb_decimal("92233720368547758.08");
    assert_true(slotdb_read_decimal(&price, &read));
    assert_string_equal(read.digits, "-19.90");
    int64_t units = 0;
    assert_true(slotdb_read_decimal_units(&price, 1, &units) && units == -199);
    assert_true(slotdb_read_decimal_units(&price, 4, &units) && units == -199000);
    assert_false(slotdb_read_decimal_units(&price, 0, &units));
    assert_false(slotdb_read_decimal_units(&huge, 2, &units));
    assert_false(slotdb_read_number(&price, &(double){0}));
}

static int free_vectors(void **state) {
    json_decref(*state);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_are_written_and_read_as_the_vectors_say),
        cmocka_unit_test(decimals_convert_to_units_exactly_or_not_at_all),
        cmocka_unit_test(a_signed_reference_goes_to_text_and_back),
        cmocka_unit_test(no_reader_takes_a_malformed_value),
    };
    return cmocka_run_group_tests(tests, load_vectors, free_vectors);
}
