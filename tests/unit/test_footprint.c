/* Footprints and the search for their dependents, against a list of every read. */
#include "server/live/dependents.h"
#include "tests/unit/unit.h"

enum { READERS = 40, READS = 3, KEY_MAX_BYTES = 140, GROUP = 77, MANY = 200000 };

static uint64_t random_state = 1;

static size_t below(size_t bound) {
    random_state = random_state * 6364136223846793005U + 1442695040888963407U;
    return (random_state >> 33) % bound;
}

typedef struct {
    char from[KEY_MAX_BYTES], to[KEY_MAX_BYTES];
    KeySpan span;
    Access access;
} Keys;

/* Few different bytes after a long common start, so that keys often tie, and are one another's prefixes. */
static Bytes random_key(char *bytes, size_t common) {
    size_t size = common + below(4);
    memset(bytes, 'k', common);
    for (size_t i = common; i < size; i++) bytes[i] = "\0a\xff"[below(3)];
    return (Bytes){bytes, size};
}

static bool is_empty(const KeySpan *span) {
    return (span->to.size > 0 || span->includes_to) &&
           bytes_compare(span->from, span->to) >= span->includes_to;
}

static void draw(Keys *keys, size_t common) {
    do {
        Bytes from = random_key(keys->from, common);
        keys->span = below(2) ? (KeySpan){from, from, true}
                              : (KeySpan){from, random_key(keys->to, below(8) ? common : 0), below(2)};
    } while (is_empty(&keys->span));
    keys->access = (Access){ASPECT_KEYS, 1000 + below(2), GROUP, NULL, &keys->span};
}

static bool overlap(const Keys *one, const Keys *other) {
    return one->access.oid == other->access.oid &&
           !is_empty(&(KeySpan){one->span.from, other->span.to, other->span.includes_to}) &&
           !is_empty(&(KeySpan){other->span.from, one->span.to, one->span.includes_to});
}

typedef struct {
    Dependent dependent;
    Footprint footprint;
    Keys reads[READS];
    bool was_touched;
} Reader;

static void touch(Dependents *dependents, Dependent *dependent) {
    OWNER_OF(dependent, Reader, dependent)->was_touched = true;
}

static void read_anew(Dependents *dependents, Reader *reader, size_t common) {
    footprint_deinit(&reader->footprint);
    for (Keys *read = reader->reads; read < reader->reads + READS; read++) {
        draw(read, common);
        footprint_add_read(&reader->footprint, &read->access);
    }
    footprint_settle(&reader->footprint);
    assert_true(dependents_set(dependents, &reader->dependent, &reader->footprint));
}

/* Both ways to find that the write touches a reader must agree with `expected`, or if not `is_exact`, err
 * only to the safe side. */
static void check(Dependents *dependents, Reader *reader, const Access *write, bool expected, bool is_exact) {
    Footprint writes = {0};
    footprint_add_write(&writes, write);
    reader->was_touched = false;
    dependents_touch(dependents, write);
    if (expected || is_exact) {
        assert_int_equal(reader->was_touched, expected);
        assert_int_equal(footprints_meet(&reader->footprint, &writes), expected);
    }
    footprint_deinit(&writes);
}

static void forget(Dependents *dependents, Reader *reader) {
    dependents_remove(dependents, &reader->dependent);
    footprint_deinit(&reader->footprint);
}

static void a_write_touches_just_the_ranges_that_it_overlaps(void **state) {
    static const size_t commons[] = {0, 14, 20, BOUND_MAX_BYTES - 2, BOUND_MAX_BYTES + 5};
    static Reader readers[READERS];
    Dependents dependents = {.touch = touch};
    for (const size_t *common = commons; common < commons + COUNT_OF(commons); common++) {
        for (size_t i = 0; i < READERS; i++) read_anew(&dependents, &readers[i], *common);
        for (size_t round = 0; round < 4000; round++) {
            read_anew(&dependents, &readers[below(READERS)], *common);
            Keys write;
            draw(&write, *common);
            Reader *reader = &readers[below(READERS)];
            bool expected = false;
            for (size_t i = 0; i < READS; i++) expected |= overlap(&reader->reads[i], &write);
            check(&dependents, reader, &write.access, expected, *common + 4 < BOUND_MAX_BYTES);
        }
    }
    for (size_t i = 0; i < READERS; i++) forget(&dependents, &readers[i]);
    assert_null(dependents.intervals.roots.slots);
}

static void check_many(Dependents *dependents, Aspect aspect, bool has_one_holder, bool has_one_group) {
    Reader reader = {0};
    uint32_t key;
    KeySpan span = {{(char *)&key, sizeof key}, {(char *)&key, sizeof key}, true};
    for (int pass = 0; pass < 2; pass++) {
        for (key = 0; key < MANY; key += pass ? 997 : 1) {
            Access access = {aspect, has_one_holder ? 1000 : 1000 + key, has_one_group ? GROUP : GROUP + key,
                             NULL, &span};
            if (pass == 0)
                footprint_add_read(&reader.footprint, &access);
            else
                check(dependents, &reader, &access, true, true);
        }
        footprint_settle(&reader.footprint);
        assert_true(dependents_set(dependents, &reader.dependent, &reader.footprint));
    }
    assert_in_range(reader.dependent.subscription_count + reader.dependent.interval_count, 1,
                    has_one_holder ? 5000 : 5);
    check(dependents, &reader, &(Access){ASPECT_WHOLE, 1000, .group = GROUP_UNKNOWN}, true, true);
    check(dependents, &reader, &(Access){ASPECT_WHOLE, 5, .group = GROUP - 1}, false, has_one_group);
    forget(dependents, &reader);
}

static void a_footprint_stays_small_and_misses_nothing_however_much_is_read(void **state) {
    Dependents dependents = {.touch = touch};
    check_many(&dependents, ASPECT_KEYS, true, true);
    check_many(&dependents, ASPECT_KEYS, false, true);
    check_many(&dependents, ASPECT_WHOLE, false, true);
    check_many(&dependents, ASPECT_SIZE, false, false);
    assert_int_equal(dependents.broad_count, 0);
}

static void many_writes_meet_one_read_of_their_group_and_no_other(void **state) {
    Footprint writes = {0}, reads = {0};
    for (Oid oid = 1000; oid < MANY; oid++)
        footprint_add_write(&writes, &(Access){ASPECT_WHOLE, oid, .group = GROUP});
    footprint_add_read(&reads, &(Access){ASPECT_SIZE, 5, .group = GROUP - 1});
    assert_false(footprints_meet(&reads, &writes));
    footprint_add_read(&reads, &(Access){ASPECT_SIZE, MANY - 1, .group = GROUP});
    assert_true(footprints_meet(&reads, &writes));
    footprint_deinit(&reads);
    footprint_deinit(&writes);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_write_touches_just_the_ranges_that_it_overlaps),
        cmocka_unit_test(a_footprint_stays_small_and_misses_nothing_however_much_is_read),
        cmocka_unit_test(many_writes_meet_one_read_of_their_group_and_no_other),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
