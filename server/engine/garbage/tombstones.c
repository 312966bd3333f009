#include "server/engine/garbage/tombstones.h"

#include "core/base/byte_order.h"
#include "core/base/bytes.h"

enum {
    PREFIX_SIZE = sizeof TOMBSTONE_PREFIX - 1,
    KEY_SIZE = PREFIX_SIZE + sizeof(uint64_t),
    BITS_SIZE = ID_RUN_WORDS * sizeof(uint64_t),
    BITS_AT = 2,
};

static Status put_run(Store *store, uint64_t run, Bytes value, Error *error) {
    char key[KEY_SIZE] = TOMBSTONE_PREFIX;
    save_be64(key + PREFIX_SIZE, run);
    return store_system_put(store, (Bytes){key, sizeof key}, value, error);
}

Status tombstones_put(Store *store, const IdSet *ids, Error *error) {
    for (size_t i = 0; i < ids->runs.capacity; i++) {
        const uint64_t *words = ids->runs.slots[i].value;
        char value[BITS_AT + BITS_SIZE] = {'\xc4', (char)BITS_SIZE};
        uint64_t any = 0;
        for (size_t word = 0; words && word < ID_RUN_WORDS; word++) {
            save_le64(value + BITS_AT + word * sizeof *words, words[word]);
            any |= words[word];
        }
        if (any && put_run(store, ids->runs.slots[i].key, (Bytes){value, sizeof value}, error))
            return error->status;
    }
    return STATUS_OK;
}

Status tombstones_remove(Store *store, uint64_t run, Error *error) {
    return put_run(store, run, (Bytes){"", 0}, error);
}

bool tombstones_parse(Bytes key, Bytes value, uint64_t *run, uint64_t words[ID_RUN_WORDS]) {
    if (key.size != KEY_SIZE || !bytes_have_prefix(key, (Bytes){TOMBSTONE_PREFIX, PREFIX_SIZE})) return false;
    *run = load_be64(key.data + PREFIX_SIZE);
    for (size_t word = 0; word < ID_RUN_WORDS; word++)
        words[word] =
            value.size == BITS_AT + BITS_SIZE ? load_le64(value.data + BITS_AT + word * sizeof *words) : 0;
    return true;
}

bool tombstones_read(void *reader, Bytes key, Bytes value) {
    TombstoneReader *reading = reader;
    uint64_t run, words[ID_RUN_WORDS];
    return !tombstones_parse(key, value, &run, words) ||
           id_set_add_run(reading->ids, run, words, &reading->error) == STATUS_OK;
}
