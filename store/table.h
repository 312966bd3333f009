/* What LMDB holds (docs/internals/format.md): checksummed values, and the state that ties them to the log. */
#ifndef STORE_TABLE_H
#define STORE_TABLE_H

#include "store/log/segment.h"

typedef struct {
    char bytes[sizeof(Oid)];
} EntityKey;

static inline EntityKey entity_key(Oid oid) {
    EntityKey key;
    save_be64(key.bytes, oid);
    return key;
}

static inline Bytes entity_key_bytes(const EntityKey *key) {
    return (Bytes){key->bytes, sizeof key->bytes};
}

/* What the commits up to some commit add up to. */
typedef struct {
    uint64_t commit;
    Oid next_oid;
    uint64_t entities;
} CommitTotals;

typedef struct {
    Identity identity;
    CommitTotals checkpoint; /* LMDB includes every commit up to this one */
    LogPosition position;    /* all later ones are logged at or after this */
    uint64_t newest;         /* no value includes a commit above this */
    bool stopped;            /* nothing was logged after the checkpoint, so the log may be missing */
} TableState;

/* Each adds to a batch, and leaves it as it was on failure. A NULL `value` removes the key; otherwise its
 * changes are used up, and stored beside its record. */
MUST_USE Status batch_put(ByteBuffer *batch, Space space, Bytes key, uint64_t commit, StoredEntity *value,
                          Error *error);
MUST_USE Status batch_put_state(ByteBuffer *batch, const TableState *state, Error *error);

/* Fills in the checksums and commits the batch. Returns a code of the disk's. */
int batch_write(Disk *disk, ByteBuffer *batch);

/* Checks a value that LMDB gave and takes it apart; false if it is damaged. */
bool table_value_decode(Bytes key, Bytes value, StoredEntity *out);
bool table_changes_are_sound(Bytes folded);

/* Fails with ERR_STORAGE if the state is damaged or of a newer format. */
MUST_USE Status table_read_state(Disk *disk, TableRead *table_read, TableState *out, Error *error);
MUST_USE Status table_write_state(Disk *disk, const TableState *state, Error *error);

/* A new database is built under another name, and only table_publish closes it and makes it data.mdb. So an
 * empty data.mdb is always damage. */
MUST_USE Status table_create(Disk *disk, Error *error);
MUST_USE Status table_publish(Disk *disk, Identity identity, CommitTotals totals, Error *error);

#endif
