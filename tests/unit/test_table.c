/* The checksum trees on the real LMDB, against a model, with enough rows for several levels of directories.
 */
#include "tests/unit/unit.h"

#include "store/table.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>

#define OK(call) assert_int_equal((call), STATUS_OK)

enum { IDS = 30000, KEYS = 3000, RECORD_MAX = 9000, DAMAGED = -1 };

typedef struct {
    char directory[64];
    Disk *disk;
    TableReader reader;
    ByteBuffer edits;
    Error error;
    uint64_t random;
    int entities[IDS], system[KEYS]; /* the version of each, which is also its stamp; 0 for none */
} Fixture;

static uint64_t below(Fixture *fixture, uint64_t limit) {
    fixture->random = fixture->random * 6364136223846793005U + 1442695040888963407U;
    return (fixture->random >> 33) % limit;
}

static int set_up(void **state) {
    Fixture *fixture = *state = calloc(1, sizeof *fixture);
    strcpy(fixture->directory, "/tmp/slotdb-table-XXXXXX");
    assert_non_null(mkdtemp(fixture->directory));
    OK(disk_open(&(DiskOptions){.directory = fixture->directory, .map_bytes = 1 << 30}, &fixture->disk,
                 &fixture->error));
    OK(table_create(fixture->disk, &fixture->error));
    OK(table_publish(fixture->disk, (Identity){0}, (CommitTotals){0}, (HistoryMark){0}, (RoundsMark){0},
                     &fixture->error));
    assert_int_equal(fixture->disk->table_open(fixture->disk, TABLE_NAME, FILE_WRITE), 0);
    fixture->reader.nodes.disk = fixture->disk;
    return 0;
}

static int remove_one(const char *path, const struct stat *status, int type, struct FTW *place) {
    return remove(path);
}

static int tear_down(void **state) {
    Fixture *fixture = *state;
    table_reader_deinit(&fixture->reader);
    byte_buffer_deinit(&fixture->edits);
    disk_close(fixture->disk);
    int result = nftw(fixture->directory, remove_one, 4, FTW_DEPTH | FTW_PHYS);
    free(fixture);
    return result;
}

/* Objects of a few shapes or of very many, and other records, some of them larger than a node. */
static Bytes record_of(size_t id, int version) {
    static char record[RECORD_MAX];
    size_t mixed = id * 7919 + (size_t)version * 104729, shape = id / 1000 % 5 == 0 ? id : mixed % 3;
    if (mixed % 4)
        return (Bytes){record, (size_t)snprintf(record, sizeof record,
                                                "\x94\x01\x82\xa1n\xa8%08zx\xa4%04zx\xc3\x91\x01\x07",
                                                mixed % 0xffffffffU, shape)};
    size_t size = mixed % 1000 == 0 ? RECORD_MAX : mixed % 20 == 0 ? 2500 : 1 + mixed % 60;
    return (Bytes){memset(record, (int)(mixed % 251), size), size};
}

/* Keys of every size up to the limit, which rise with the index. */
static Bytes key_of(size_t index) {
    static char key[STORE_SYSTEM_KEY_MAX + 1];
    memset(key, 0, sizeof key);
    size_t size = (size_t)snprintf(key, sizeof key, "key/%04zu", index);
    return (Bytes){key, index % 3 ? size + index % 7 : STORE_SYSTEM_KEY_MAX};
}

static void put_entity(Fixture *fixture, Oid oid, int version) {
    fixture->entities[oid] = version;
    StoredEntity entity = {.record = record_of(oid, version)};
    OK(edits_put_entity(&fixture->edits, oid, (uint64_t)version, version ? &entity : NULL, &fixture->error));
}

static void put_system(Fixture *fixture, size_t index, int version) {
    fixture->system[index] = version;
    OK(edits_put_system(&fixture->edits, key_of(index), 1, version ? record_of(index, version) : (Bytes){0},
                        &fixture->error));
}

/* The audit at each opening must pass whatever LMDB has written. */
static void write_edits(Fixture *fixture) {
    Disk *disk = fixture->disk;
    table_end_read(&fixture->reader);
    assert_int_equal(table_write(disk, byte_buffer_bytes(&fixture->edits), &(TableState){0}, (Bytes){0}), 0);
    fixture->edits.size = 0;
    disk->table_close(disk);
    assert_int_equal(disk->table_open(disk, TABLE_NAME, FILE_WRITE), 0);
    assert_false(disk->has_broken_page);
}

static Status status_for(int version) {
    return version == DAMAGED ? ERR_STORAGE : version ? STATUS_OK : ERR_NOT_FOUND;
}

/* Of the ids from `first` on, and of some far off. No lookup may give anything else for it. */
static void prefetch_from(Fixture *fixture, Oid first) {
    Oid ids[TREE_PREFETCH_MAX];
    Bytes records[TREE_PREFETCH_MAX];
    for (size_t i = 0; i < COUNT_OF(ids); i++)
        ids[i] = i % 2 ? first + i / 2 : (first * 7919 + i * 4001) % (IDS + 99);
    table_prefetch(&fixture->reader, ids, COUNT_OF(ids), records);
    for (size_t i = 0; i < COUNT_OF(ids); i++) {
        int version = ids[i] < IDS ? fixture->entities[ids[i]] : 0;
        if (version == 0) assert_int_equal(records[i].size, 0);
        if (version <= 0) continue;
        Bytes record = record_of(ids[i], version);
        if (record.size == 2500 || records[i].size > 0)
            assert_int_equal(bytes_compare(records[i], record), 0);
    }
}

static void expect_entities(Fixture *fixture) {
    IdSpan span = {0};
    for (Oid oid = 1; oid < IDS; oid++) {
        if (oid % 97 == 0) prefetch_from(fixture, oid);
        int version = fixture->entities[oid];
        StoredEntity entity;
        bool is_damaged = false;
        assert_int_equal(table_get(&fixture->reader, oid, &entity, &is_damaged, &fixture->error),
                         status_for(version));
        if (version > 0) assert_int_equal(bytes_compare(entity.record, record_of(oid, version)), 0);
        if (version > 0) assert_int_equal(entity.commit, version);
        if (version == 0 || oid <= span.last) continue;
        OK(table_next(&fixture->reader, span.last, &span, &fixture->error));
        assert_int_equal(span.first, oid);
        for (Oid hidden = oid + 1; hidden <= span.last; hidden++)
            assert_int_equal(fixture->entities[hidden], DAMAGED);
    }
    OK(table_next(&fixture->reader, span.last, &span, &fixture->error));
    assert_int_equal(span.first, 0);
}

static void expect_system(Fixture *fixture) {
    for (size_t index = 0; index < KEYS; index++) {
        int version = fixture->system[index];
        Bytes value;
        assert_int_equal(table_system_get(&fixture->reader, key_of(index), &value, &fixture->error),
                         status_for(version));
        if (version <= 0) continue;
        assert_int_equal(bytes_compare(value, record_of(index, version)), 0);
        TreeEntry entry;
        OK(table_system_seek(&fixture->reader, key_of(index), &entry, &fixture->error));
        assert_int_equal(bytes_compare(entry.row.key, key_of(index)), 0);
    }
}

static void fill(Fixture *fixture) {
    for (Oid oid = 1; oid < IDS; oid++) put_entity(fixture, oid, 1);
    for (size_t index = 0; index < KEYS; index++) put_system(fixture, index, 1);
    write_edits(fixture);
}

/* Scattered edits in any order, and whole stretches that come or go. */
static void edit_by_chance(Fixture *fixture, int version) {
    for (uint64_t left = below(fixture, 600); left > 0; left--) {
        put_entity(fixture, 1 + below(fixture, IDS - 1), below(fixture, 3) ? version : 0);
        put_system(fixture, below(fixture, KEYS), below(fixture, 3) ? version : 0);
    }
    size_t from = 1 + below(fixture, IDS - 1), to = from + below(fixture, IDS / 4);
    if (below(fixture, 2)) version = 0;
    for (size_t at = from; at < to && at < IDS; at++) put_entity(fixture, at, version);
    for (size_t at = from * KEYS / IDS; at < to * KEYS / IDS && at < KEYS; at++)
        put_system(fixture, at, version);
    write_edits(fixture);
}

static size_t count_nodes(Fixture *fixture, Space space) {
    char from[sizeof(uint64_t)] = {0};
    OK(table_begin_read(&fixture->reader, &fixture->error));
    for (size_t count = 0;; count++) {
        Bytes key = {from, sizeof from}, value;
        if (fixture->disk->find(fixture->disk, fixture->reader.nodes.table_read, space, true, &key, &value))
            return count;
        save_be64(from, load_be64(key.data) + 1);
    }
}

static void the_trees_match_a_model_and_leak_no_node(void **state) {
    Fixture *fixture = *state;
    fill(fixture);
    for (int round = 2; round < 30; round++) {
        expect_entities(fixture);
        expect_system(fixture);
        assert_true(fixture->reader.trees.entities.height >= 2 && fixture->reader.trees.system.height >= 2);
        edit_by_chance(fixture, round * round * round * round);
    }
    for (Oid oid = 1; oid < IDS; oid++) put_entity(fixture, oid, 0);
    for (size_t index = 0; index < KEYS; index++) put_system(fixture, index, 0);
    write_edits(fixture);
    expect_entities(fixture);
    assert_int_equal(count_nodes(fixture, SPACE_NODES) + count_nodes(fixture, SPACE_COPIES), 0);
}

static void put_text(Fixture *fixture, Oid oid, uint64_t stamp, size_t size) {
    char text[64];
    StoredEntity entity = {.record = {memset(text, 'a' + (int)(stamp % 26), size), size}};
    fixture->entities[oid] = (int)(stamp * sizeof text + size);
    OK(edits_put_entity(&fixture->edits, oid, stamp, &entity, &fixture->error));
}

/* Such edits are patched into their leaves, until a stamp outgrows its column or the rows their leaf. */
static void replaced_rows_of_other_sizes_leave_their_neighbours_whole(void **state) {
    enum { ROWS = 5000 };
    Fixture *fixture = *state;
    for (Oid oid = 1; oid <= ROWS; oid++) put_text(fixture, oid, 1 + oid % 2, 20);
    for (uint64_t stamp = 3; stamp < 400; stamp += 20) {
        for (Oid oid = 1; oid <= ROWS; oid += 1 + below(fixture, stamp % 3 ? 300 : 6))
            put_text(fixture, oid, stamp, 1 + below(fixture, stamp < 200 ? 63 : 10));
        write_edits(fixture);
        for (Oid oid = 1; oid <= ROWS; oid++) {
            StoredEntity entity;
            char text[64];
            size_t written_at = (size_t)fixture->entities[oid] / sizeof text;
            OK(table_get(&fixture->reader, oid, &entity, NULL, &fixture->error));
            assert_int_equal(entity.commit, written_at);
            assert_int_equal(entity.record.size, (size_t)fixture->entities[oid] % sizeof text);
            assert_memory_equal(entity.record.data, memset(text, 'a' + (int)(written_at % 26), sizeof text),
                                entity.record.size);
        }
    }
}

/* Flips bits in one byte of a node, or with no bits removes the node. False if there is no such node. */
static bool damage_node(Fixture *fixture, Space space, uint64_t number, size_t at, unsigned char bits) {
    char name[sizeof number];
    save_be64(name, number);
    Bytes key = {name, sizeof name}, value;
    Disk *disk = fixture->disk;
    OK(table_begin_read(&fixture->reader, &fixture->error));
    if (disk->find(disk, fixture->reader.nodes.table_read, space, false, &key, &value)) return false;
    ByteBuffer batch = {0};
    if (!bits) value.size = 0;
    assert_true(batch_begin_item(&batch, space, key, value.size));
    byte_buffer_put(&batch, value);
    if (bits) ((unsigned char *)batch.data)[batch.size - value.size + at % value.size] ^= bits;
    table_reader_deinit(&fixture->reader); /* which would go on using its verified copy of a directory */
    assert_int_equal(disk->table_write(disk, byte_buffer_bytes(&batch)), 0);
    byte_buffer_deinit(&batch);
    return true;
}

/* Takes into the model the damage that reads find, of keys whose version is at most `newest`. */
static size_t note_damage(Fixture *fixture, int newest) {
    size_t count = 0;
    for (Oid oid = 1; oid < IDS; oid++) {
        bool is_damaged = false;
        if (table_get(&fixture->reader, oid, &(StoredEntity){0}, &is_damaged, &fixture->error) &&
            is_damaged && fixture->entities[oid] <= newest)
            fixture->entities[oid] = DAMAGED;
        count += is_damaged;
    }
    for (size_t index = 0; index < KEYS; index++)
        if (table_system_get(&fixture->reader, key_of(index), &(Bytes){0}, &fixture->error) == ERR_STORAGE &&
            fixture->system[index] <= newest)
            fixture->system[index] = DAMAGED;
    return count;
}

/* The model keeps each damaged key as damaged until that very key is written or removed. */
static void writes_around_damage_neither_hide_it_nor_spread_it(void **state) {
    Fixture *fixture = *state;
    fill(fixture);
    OK(table_begin_read(&fixture->reader, &fixture->error));
    for (uint64_t number = fixture->reader.trees.last_number; number > 0; number--)
        if (number % 3 == 0 || number == 1)
            (void)damage_node(fixture, SPACE_NODES, number, below(fixture, NODE_BYTES),
                              number % 2 ? 0 : 0x81);
    assert_in_range(note_damage(fixture, 1), IDS / 10, IDS / 3);
    for (int round = 2; round < 12; round++) {
        expect_entities(fixture);
        edit_by_chance(fixture, round);
        (void)note_damage(fixture, 0); /* a damaged leaf's range grows as the rows after it go */
        expect_system(fixture);
    }
    fill(fixture);
    expect_entities(fixture);
}

static void one_flipped_bit_in_each_node_costs_at_most_its_row(void **state) {
    Fixture *fixture = *state;
    for (Oid oid = 1; oid < IDS / 10; oid++) put_entity(fixture, oid, 1);
    write_edits(fixture);
    size_t nodes = count_nodes(fixture, SPACE_NODES);
    for (uint64_t number = 1; number <= nodes; number++)
        assert_true(damage_node(fixture, SPACE_NODES, number, below(fixture, number % 2 ? 40 : NODE_BYTES),
                                1U << number % 8));
    assert_in_range(note_damage(fixture, 1), 1, nodes / 2);
    expect_entities(fixture);
}

static void a_directory_that_is_lost_with_its_copy_stops_writes_below_it(void **state) {
    Fixture *fixture = *state;
    for (Oid oid = 1; oid < 1000; oid++) put_entity(fixture, oid, 1);
    write_edits(fixture);
    OK(table_begin_read(&fixture->reader, &fixture->error));
    uint64_t root = fixture->reader.trees.entities.root.number;
    assert_true(damage_node(fixture, SPACE_NODES, root, 0, 0));
    expect_entities(fixture);
    assert_true(damage_node(fixture, SPACE_COPIES, root, 0, 0));
    assert_int_equal(note_damage(fixture, 1), 999);
    expect_entities(fixture);
    put_entity(fixture, 5, 2);
    assert_int_not_equal(
        table_write(fixture->disk, byte_buffer_bytes(&fixture->edits), &(TableState){0}, (Bytes){0}), 0);
}

static void a_state_that_went_back_in_time_is_neither_read_nor_built_on(void **state) {
    Fixture *fixture = *state;
    TableState known = {0};
    OK(table_write_state(fixture->disk, &known, &fixture->error));
    fixture->reader.least_generation = ++known.generation; /* as if one more write had been lost */
    assert_int_equal(table_begin_read(&fixture->reader, &fixture->error), ERR_STORAGE);
    assert_int_equal(table_write_state(fixture->disk, &known, &fixture->error), ERR_STORAGE);
}

/* These two stand in for the kernel's. */
static struct {
    bool has_pages;
    long probes, major_faults;
} kernel = {.has_pages = true};

int mincore(void *start, size_t len, unsigned char *vec) {
    kernel.probes++;
    memset(vec, kernel.has_pages, (len + 4095) / 4096);
    return 0;
}

int getrusage(__rusage_who_t who, struct rusage *usage) {
    *usage = (struct rusage){.ru_majflt = kernel.major_faults};
    return 0;
}

static void the_kernel_is_asked_about_its_cache_until_it_has_long_had_all(void **state) {
    Fixture *fixture = *state;
    Disk *disk = fixture->disk;
    OK(table_begin_read(&fixture->reader, &fixture->error));
    Bytes key = bytes_of("state"), value;
    assert_int_equal(disk->find(disk, fixture->reader.nodes.table_read, SPACE_META, false, &key, &value), 0);
    FileSpan span;
    kernel.probes = 0;
    for (int i = 0; i < 100000; i++) assert_true(disk->is_cached(disk, value, &span));
    assert_in_range(kernel.probes, 10000, 20000);

    kernel.has_pages = false;
    int waits = 0;
    for (; waits < 100 && disk->is_cached(disk, value, &span); waits++) kernel.major_faults++;
    assert_in_range(waits, 1, 16);
    for (int i = 0; i < 100000; i++) {
        kernel.has_pages = i % 10000 != 0;
        assert_int_equal(disk->is_cached(disk, value, &span), kernel.has_pages);
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_state_that_went_back_in_time_is_neither_read_nor_built_on),
        TEST(the_kernel_is_asked_about_its_cache_until_it_has_long_had_all),
        TEST(the_trees_match_a_model_and_leak_no_node),
        TEST(replaced_rows_of_other_sizes_leave_their_neighbours_whole),
        TEST(writes_around_damage_neither_hide_it_nor_spread_it),
        TEST(one_flipped_bit_in_each_node_costs_at_most_its_row),
        TEST(a_directory_that_is_lost_with_its_copy_stops_writes_below_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
