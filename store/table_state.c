/* The two values of LMDB's `meta`. The format is a bare number, which any later format can keep. The state is
 * a msgpack array with numbers of fixed width:
 *
 *     dc count | cf checksum | c4 identity | stopped | phase | cf number... */
#include "store/table.h"

#include <errno.h>
#include <inttypes.h>
#include <xxhash.h>

static const Bytes FORMAT_KEY = {"format", 6}, STATE_KEY = {"state", 5};

typedef struct {
    TableState state;
    TableTrees trees;
} Whole;

static const size_t NUMBERS[] = {
    offsetof(Whole, state.checkpoint.commit),
    offsetof(Whole, state.checkpoint.next_oid),
    offsetof(Whole, state.checkpoint.entities),
    offsetof(Whole, state.position.segment),
    offsetof(Whole, state.position.offset),
    offsetof(Whole, state.position.chain),
    offsetof(Whole, state.newest),
    offsetof(Whole, trees.last_number),
    offsetof(Whole, trees.entities.id_limit),
    offsetof(Whole, trees.entities.height),
    offsetof(Whole, trees.entities.root.number),
    offsetof(Whole, trees.entities.root.covered),
    offsetof(Whole, trees.entities.root.checksum),
    offsetof(Whole, trees.system.height),
    offsetof(Whole, trees.system.root.number),
    offsetof(Whole, trees.system.root.covered),
    offsetof(Whole, trees.system.root.checksum),
    offsetof(Whole, state.generation),
    offsetof(Whole, state.history.first),
    offsetof(Whole, state.history.number),
    offsetof(Whole, state.history.end.offset),
    offsetof(Whole, state.history.end.size),
    offsetof(Whole, state.history.end.checksum),
    offsetof(Whole, state.history.end.age_ns),
    offsetof(Whole, state.history.time_us),
    offsetof(Whole, state.history.limits.are_known),
    offsetof(Whole, state.history.limits.seconds),
    offsetof(Whole, state.history.limits.bytes),
    offsetof(Whole, state.rounds.agreed.index),
    offsetof(Whole, state.rounds.agreed.term),
    offsetof(Whole, state.rounds.agreed.commit),
    offsetof(Whole, state.rounds.last.index),
    offsetof(Whole, state.rounds.last.term),
    offsetof(Whole, state.rounds.last.commit),
    offsetof(Whole, state.forgotten),
};

enum { CHECKSUM_AT = 4, COVERED_AT = 12, IDENTITY_AT = 14, STOPPED_AT = 30, PHASE_AT = 31, NUMBERS_AT = 32 };
enum {
    FIELDS_BEFORE_NUMBERS = 4,
    NUMBER_SIZE = 9,
    STATE_SIZE = NUMBERS_AT + COUNT_OF(NUMBERS) * NUMBER_SIZE
};

static uint64_t state_checksum(const char *value) {
    return XXH3_64bits(value + COVERED_AT, STATE_SIZE - COVERED_AT);
}

static bool put_meta(ByteBuffer *batch, Bytes key, Bytes value) {
    if (!batch_begin_item(batch, SPACE_META, key, value.size)) return false;
    byte_buffer_put(batch, value);
    return true;
}

bool table_put_state(ByteBuffer *batch, const TableState *state, const TableTrees *trees) {
    static const char format = FORMAT_VERSION;
    char value[STATE_SIZE] = {'\xdc',
                              0,
                              FIELDS_BEFORE_NUMBERS + COUNT_OF(NUMBERS),
                              '\xcf',
                              [COVERED_AT] = '\xc4',
                              STORE_IDENTITY_SIZE};
    memcpy(value + IDENTITY_AT, state->identity.bytes, STORE_IDENTITY_SIZE);
    value[STOPPED_AT] = state->stopped ? '\xc3' : '\xc2';
    value[PHASE_AT] = (char)state->phase;
    Whole whole = {*state, *trees};
    whole.state.rounds.agreed.term = round_tagged_term(state->rounds.agreed);
    whole.state.rounds.last.term = round_tagged_term(state->rounds.last);
    for (size_t i = 0; i < COUNT_OF(NUMBERS); i++) {
        char *at = value + NUMBERS_AT + i * NUMBER_SIZE;
        *at = '\xcf';
        save_be64(at + 1, *(const uint64_t *)((const char *)&whole + NUMBERS[i]));
    }
    save_be64(value + CHECKSUM_AT, state_checksum(value));
    return put_meta(batch, FORMAT_KEY, (Bytes){&format, sizeof format}) &&
           put_meta(batch, STATE_KEY, (Bytes){value, sizeof value});
}

bool table_decode_state(Bytes value, TableState *state, TableTrees *trees) {
    if (value.size != STATE_SIZE || load_be64(value.data + CHECKSUM_AT) != state_checksum(value.data))
        return false;
    Whole whole = {
        .state = {.stopped = value.data[STOPPED_AT] == '\xc3', .phase = (TablePhase)value.data[PHASE_AT]}};
    memcpy(whole.state.identity.bytes, value.data + IDENTITY_AT, STORE_IDENTITY_SIZE);
    for (size_t i = 0; i < COUNT_OF(NUMBERS); i++)
        *(uint64_t *)((char *)&whole + NUMBERS[i]) = load_be64(value.data + NUMBERS_AT + i * NUMBER_SIZE + 1);
    RoundPoint agreed = whole.state.rounds.agreed, last = whole.state.rounds.last;
    *state = whole.state;
    state->rounds = (RoundsMark){round_point_of(agreed.index, agreed.term, agreed.commit),
                                 round_point_of(last.index, last.term, last.commit)};
    *trees = whole.trees;
    return state->checkpoint.commit <= state->newest && state->position.offset % DISK_BLOCK == 0;
}

int table_read_state(Disk *disk, TableRead *table_read, TableState *state, TableTrees *trees) {
    Bytes key = STATE_KEY, value;
    int code = disk->find(disk, table_read, SPACE_META, false, &key, &value);
    if (code) return code == ENOENT ? EBADMSG : code;
    return table_decode_state(value, state, trees) ? 0 : EBADMSG;
}

Status table_state_error(const Disk *disk, int code, Error *error) {
    if (code != EBADMSG) return disk_error(disk, code, "read", TABLE_NAME, error);
    return error_set_damage(
        error, "the state record of %s/" TABLE_NAME " is damaged; restore a backup into an empty directory",
        disk->path);
}

/* Gives 0 if the value is no number. */
static uint64_t format_of(Bytes value) {
    unsigned char first = value.size ? (unsigned char)value.data[0] : 0;
    if (value.size == 1 && first < 0x80) return first;
    uint64_t format = 0;
    if (first >= 0xcc && first <= 0xcf && value.size <= NUMBER_SIZE)
        for (size_t i = 1; i < value.size; i++) format = format << 8 | (unsigned char)value.data[i];
    return format;
}

Status table_read_format(Disk *disk, TableRead *table_read, uint64_t *format, Error *error) {
    Bytes key = FORMAT_KEY, value;
    int code = disk->find(disk, table_read, SPACE_META, false, &key, &value);
    *format = code ? 0 : format_of(value);
    if (*format == 0) return table_state_error(disk, code && code != ENOENT ? code : EBADMSG, error);
    if (*format <= FORMAT_VERSION) return STATUS_OK;
    /* The number has no checksum. But a later format has another state, so with ours the number is damaged.
     */
    key = STATE_KEY;
    if (!disk->find(disk, table_read, SPACE_META, false, &key, &value) &&
        table_decode_state(value, &(TableState){0}, &(TableTrees){0}))
        return table_state_error(disk, EBADMSG, error);
    return error_set(error, ERR_STORAGE,
                     "%s has format %" PRIu64 ", and SlotDB " SLOTDB_VERSION
                     " reads up to format %d; open it with a newer server",
                     disk->path, *format, FORMAT_VERSION);
}

Status table_start(Disk *disk, const TableState *state, Error *error) {
    ByteBuffer batch = {0};
    int code = table_put_state(&batch, state, &(TableTrees){.entities.id_limit = 1})
                   ? disk->table_write(disk, byte_buffer_bytes(&batch))
                   : ENOMEM;
    byte_buffer_deinit(&batch);
    return code ? disk_error(disk, code, "write", TABLE_NAME, error) : STATUS_OK;
}
