/* Restoring a backup: it is refused and leaves nothing, or it gives a database that opens.
 *
 *     input:  the offset of a wrong byte, u8 | what to XOR it with, u8 | item...
 *     item:   id u16 | first size u8 | second size u8 | first | second
 *
 * The items become a backup file with right checksums, which a fuzzer could never find by itself. */
#include "core/base/byte_buffer.h"
#include "server/engine/tools/tools.h"
#include "store/log/segment.h"
#include "store/snapshot.h"
#include "tests/fuzz/fuzz.h"

#include <limits.h>
#include <msgpack.h>
#include <unistd.h>
#include <xxhash.h>

static void append_number(ByteBuffer *file, uint64_t number, size_t width) {
    char bytes[sizeof number];
    save_le64(bytes, number);
    byte_buffer_append(file, bytes, width);
}

static ByteBuffer backup_of(Bytes input) {
    size_t wrong_at = take_number(&input, 1), mask = take_number(&input, 1);
    ByteBuffer file = {0};
    byte_buffer_append(&file, "SlotDBbk", strlen("SlotDBbk"));
    append_number(&file, FORMAT_VERSION, 8);
    uint64_t checksum = XXH3_64bits(file.data, file.size);
    while (input.size > 0) {
        size_t start = file.size, oid = take_number(&input, 2);
        size_t first = take_number(&input, 1), second = take_number(&input, 1);
        append_number(&file, oid, 8);
        append_number(&file, first, 4);
        append_number(&file, second, 4);
        for (size_t i = 0; i < first + second; i++) append_number(&file, take_number(&input, 1), 1);
        checksum = XXH3_64bits_withSeed(file.data + start, file.size - start, checksum);
        append_number(&file, checksum, 8);
    }
    file.data[wrong_at % file.size] ^= (char)mask;
    return file;
}

static void read_all(Store *store) {
    Snapshot *snapshot;
    SnapshotInfo info;
    Error error;
    REQUIRE(!snapshot_new(store, &snapshot, &error) && !snapshot_load(snapshot, &info, &error), "%s",
            error.message);
    for (Oid oid = 0; !snapshot_next(snapshot, &oid, &error) && oid != 0;) {
        StoredEntity entity;
        REQUIRE(!snapshot_get(snapshot, oid, &entity, &error), "a restored record is damaged: %s",
                error.message);
        for (Bytes change; stored_entity_next_change(&entity, &change);)
            (void)XXH3_64bits(change.data, change.size);
    }
    snapshot_free(snapshot);
}

static bool restores(Bytes input) {
    char directory[PATH_MAX];
    snprintf(directory, sizeof directory, "%s/data", scratch_directory());
    StoreOptions options = store_default_options(directory);
    options.map_bytes = 64 << 20;
    ByteBuffer file = backup_of(input);
    FILE *in = fmemopen(file.data, file.size, "rb");
    Error error;
    bool is_restored = backup_restore(in, &options, &error) == STATUS_OK;
    fclose(in);
    byte_buffer_deinit(&file);
    if (!is_restored) {
        REQUIRE(access(directory, F_OK) != 0, "a failed restore left files: %s", error.message);
        return false;
    }
    Store *store;
    options.must_exist = true;
    REQUIRE(!store_open(&options, &store, &error), "a restored database does not open: %s", error.message);
    read_all(store);
    store_close(store);
    return true;
}

static void run(Bytes input) {
    restores(input);
}

static void seeds(Emit *emit) {
    static const char seed[] = "\0\0"
                               "\0\0\x10\x18"
                               "0123456789abcdef"
                               "\3\0\0\0\0\0\0\0"
                               "\2\4\0\0\0\0\0\0"
                               "\2\0\0\0\0\0\0\0"
                               "\1\0\0\6"
                               "\0\0\0\2\x91\x80"
                               "\0\4\4\0"
                               "\x93\1\x80\x90"
                               "\1\4\4\6"
                               "\x93\1\x80\x90"
                               "\0\0\0\2\x91\x80"
                               "\0\0\3\1"
                               "key"
                               "\xc3"
                               "\0\0\0\0";
    REQUIRE(restores((Bytes){seed, sizeof seed - 1}), "the seed is no backup");
    emit((Bytes){seed, sizeof seed - 1});
}

const Target target_backup = {"backup", run, seeds, NULL};
