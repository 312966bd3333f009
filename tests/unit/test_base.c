#include "core/base/array.h"
#include "core/base/byte_buffer.h"
#include "core/base/hash_table.h"
#include "core/base/msgpack_walk.h"
#include "tests/unit/unit.h"

static void an_array_keeps_its_items_as_it_grows(void **state) {
    ARRAY_OF(size_t) squares = {0};
    for (size_t i = 0; i < 1000; i++) assert_true(array_append(&squares, i * i));
    assert_false(array_reserve(&squares, SIZE_MAX / sizeof(size_t) + 2));
    assert_int_equal(squares.count, 1000);
    for (size_t i = 0; i < squares.count; i++) assert_int_equal(squares.items[i], i * i);
    array_deinit(&squares);
    assert_true(array_reserve(&squares, 100));
    assert_true(squares.capacity >= 100);
    array_deinit(&squares);
}

static void a_hash_table_matches_a_model_through_puts_and_removals(void **state) {
    enum { KEYS = 380 }; /* half of them nearly fill 256 slots, so runs are long and wrap around */
    char values[KEYS];
    void *model[KEYS] = {0};
    HashTable table = {0};
    uint64_t chance = 1;
    for (int step = 0; step < 20000; step++) {
        chance = chance * 6364136223846793005U + 1442695040888963407U;
        uint64_t index = (chance >> 33) % KEYS, key = index * index * index;
        model[index] = chance >> 63 ? &values[index] : NULL;
        if (model[index])
            assert_true(hash_table_put(&table, key, model[index]));
        else
            hash_table_remove(&table, key);
        size_t count = 0;
        for (uint64_t i = 0; i < KEYS; i++) {
            if (hash_table_get(&table, i * i * i) != model[i]) fail_msg("step %d lost a key", step);
            count += model[i] != NULL;
        }
        assert_int_equal(table.count, count);
    }
    hash_table_deinit(&table);
}

static void a_direct_buffer_stays_aligned_and_whole_as_it_grows(void **state) {
    ByteBuffer buffer = {.is_direct = true};
    for (uint32_t i = 0; i < 100000; i++) {
        assert_true(byte_buffer_append(&buffer, &i, sizeof i));
        assert_int_equal((uintptr_t)buffer.data % 4096, 0);
    }
    for (uint32_t i = 0; i < 100000; i++) assert_memory_equal(buffer.data + i * sizeof i, &i, sizeof i);
    byte_buffer_deinit(&buffer);
    assert_true(buffer.is_direct);
}

static void the_walker_agrees_with_msgpack_c_on_every_format(void **state) {
    for (unsigned first = 0; first < 256; first++) {
        for (size_t width = 1; width <= 4; width *= 2) {
            char packed[64] = {(char)first};
            /* A length of 3, if the format has one of this width. Otherwise a value, or a length of 0. */
            bool is_narrower =
                (width == 1 &&
                 (first == 0xc5 || first == 0xc8 || first == 0xda || first == 0xdc || first == 0xde)) ||
                (width < 4 &&
                 (first == 0xc6 || first == 0xc9 || first == 0xdb || first == 0xdd || first == 0xdf));
            if (!is_narrower) packed[width] = 3;
            for (size_t size = 0; size <= sizeof packed; size++) {
                msgpack_zone *zone = msgpack_zone_new(MSGPACK_ZONE_CHUNK_SIZE);
                msgpack_object value;
                bool is_whole = msgpack_unpack(packed, size, NULL, zone, &value) == MSGPACK_UNPACK_SUCCESS;
                msgpack_zone_free(zone);
                assert_int_equal(packed_is_one_value((Bytes){packed, size}), is_whole);
            }
        }
    }
}

static void a_cut_token_is_larger_than_what_is_there(void **state) {
    const uint8_t text[] = {0xda, 0, 2, 'h', 'i'};
    for (size_t size = 1; size < sizeof text; size++) assert_true(packed_token_size(text, size) > size);
    assert_int_equal(packed_token_size(text, sizeof text), sizeof text);
    assert_false(packed_is_one_value(bytes_of("\xdd\xff\xff\xff\xff\xc0")));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_array_keeps_its_items_as_it_grows),
        cmocka_unit_test(a_hash_table_matches_a_model_through_puts_and_removals),
        cmocka_unit_test(a_direct_buffer_stays_aligned_and_whole_as_it_grows),
        cmocka_unit_test(the_walker_agrees_with_msgpack_c_on_every_format),
        cmocka_unit_test(a_cut_token_is_larger_than_what_is_there),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
