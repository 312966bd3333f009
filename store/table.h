/* What LMDB holds (docs/internals/format.md): a checksum tree of entities, another of the system space, and
 * the state that has their roots and ties them to the log. */
#ifndef STORE_TABLE_H
#define STORE_TABLE_H

#include "store/log/segment.h"
#include "store/round.h"
#include "store/tree/tree.h"

/* What the commits up to some commit add up to. */
typedef struct {
    uint64_t commit;
    Oid next_oid;
    uint64_t entities;
} CommitTotals;

/* Counts an entry of `commit`, or with NULL only the commit. */
void totals_add(CommitTotals *totals, const Commit *commit, const CommitEntry *entry);

/* The link to a part of a history file (store/history/volume.h). Every member is a uint64_t, and their order
 * is stored. */
typedef struct {
    uint64_t offset, size, checksum; /* of the part's index; no size if there is no part */
    uint64_t age_ns;                 /* when it was written, on the age clock; 0 if that was unknown */
} VolumeEnd;

typedef struct {
    uint64_t are_known;      /* 0 in a database that no server has opened */
    uint64_t seconds, bytes; /* as in the StoreOptions */
} HistoryLimits;

/* Which history goes with the table. It changes in the same transaction as the rows. */
typedef struct {
    uint64_t first, number; /* no volumes but these and those between; none if `first` is the higher */
    VolumeEnd end;          /* of the volume `number` */
    uint64_t time_us;       /* in the stamp of the state's newest commit; 0 if that is unknown */
    HistoryLimits limits;
} HistoryMark;

/* Where a cluster's rounds stood. Zeros unless the store is replicated. */
typedef struct {
    RoundPoint agreed; /* it includes `newest`, and the later rounds are logged at or after `position` */
    RoundPoint last;   /* in the log; of use only if the store was `stopped` */
} RoundsMark;

/* The numbers are stored. Only a table that is ready may be served. */
typedef enum { TABLE_READY, TABLE_BUILDING, TABLE_UPGRADING } TablePhase;

typedef struct {
    Identity identity;
    CommitTotals checkpoint; /* LMDB includes every commit up to this one */
    LogPosition position;    /* all later ones are logged at or after this */
    uint64_t newest;         /* no row includes a commit above this */
    bool stopped;            /* nothing was logged after the checkpoint, so the log may be missing */
    TablePhase phase;
    uint64_t generation; /* counts the writes, so that a state that has gone back in time is noticed */
    HistoryMark history;
    RoundsMark rounds;
    uint64_t forgotten; /* as forget_last_commit gives it */
} TableState;

typedef struct {
    Tree entities, system;
    uint64_t last_number; /* of their nodes */
} TableTrees;

/* ---- The state (table_state.c) ---- */

/* Fails with ERR_STORAGE if the format is damaged or newer than FORMAT_VERSION. */
MUST_USE Status table_read_format(Disk *disk, TableRead *table_read, uint64_t *format, Error *error);

/* False unless the value is a state whose checksum is right. */
bool table_decode_state(Bytes value, TableState *state, TableTrees *trees);

/* Returns a code of the disk's: EBADMSG if the state is damaged. */
int table_read_state(Disk *disk, TableRead *table_read, TableState *state, TableTrees *trees);

/* Describes a code of table_read_state's. Returns ERR_STORAGE. */
Status table_state_error(const Disk *disk, int code, Error *error);

/* Adds the format and the state to a batch of the disk's. False if memory ran out. */
bool table_put_state(ByteBuffer *batch, const TableState *state, const TableTrees *trees);

/* Gives the open file a state with empty trees. */
MUST_USE Status table_start(Disk *disk, const TableState *state, Error *error);

/* ---- Reading (table_read.c) ---- */

/* All zeros but `nodes.disk` is a reader with no transaction. */
typedef struct {
    TreeReader nodes;
    TableState state;
    TableTrees trees;
    uint64_t least_generation; /* an older state is damage */
    int failure;               /* the transaction's first, or 0; after some, LMDB fails every later read */
    ByteBuffer record;         /* the last that was joined with its template */
} TableReader;

/* Takes LMDB's latest commit, unless the reader has one. The calls below do so too. */
MUST_USE Status table_begin_read(TableReader *reader, Error *error);
void table_end_read(TableReader *reader);
void table_reader_deinit(TableReader *reader);

/* Fails with ERR_NOT_FOUND, and no message, or with ERR_STORAGE. A damaged record sets `*is_damaged`, and
 * gives in `*out` the changes that came after the damage. The record lasts until the next table_get, and the
 * changes until the read ends. */
MUST_USE Status table_get(TableReader *reader, Oid oid, StoredEntity *out, bool *is_damaged, Error *error);

/* Gives the verified records of the first few ids, at least one, and says how many: those that one leaf would
 * hold. A record that is missing, damaged or has changes is left out, and table_get tells why. The templates
 * last until the next call, and the bodies until the read ends. */
size_t table_read_in_place(TableReader *reader, const Oid *ids, size_t count, RawRecord *records);

/* As tree_prefetch. The records last until the read ends. */
void table_prefetch(TableReader *reader, const Oid *ids, size_t count, Bytes *records);

/* The first entity above `after`, or the first ids above it that damage hides. */
MUST_USE Status table_next(TableReader *reader, Oid after, IdSpan *out, Error *error);

/* Fails as table_get does. */
MUST_USE Status table_system_get(TableReader *reader, Bytes key, Bytes *value, Error *error);

/* As tree_seek. Fails with ERR_NOT_FOUND, and no message, or with ERR_STORAGE. */
MUST_USE Status table_system_seek(TableReader *reader, Bytes from, TreeEntry *out, Error *error);

/* Returns ERR_STORAGE. */
Status table_system_damage(Error *error);

bool table_changes_are_sound(Bytes folded);

/* ---- Writing (table_write.c) ---- */

/* Each adds to a list of edits, and leaves it as it was on failure. Of two edits of a key, the later holds.
 */

/* NULL removes the entity; otherwise its changes are used up, and stored beside its record. */
MUST_USE Status edits_put_entity(ByteBuffer *edits, Oid oid, uint64_t commit, StoredEntity *entity,
                                 Error *error);
/* Marks the entity as damaged, and keeps the changes that it has had since. */
MUST_USE Status edits_put_damaged(ByteBuffer *edits, Oid oid, uint64_t commit, StoredEntity *changes,
                                  Error *error);
/* An empty value removes the key. */
MUST_USE Status edits_put_system(ByteBuffer *edits, Bytes key, uint64_t commit, Bytes value, Error *error);
MUST_USE Status edits_put_damaged_system(ByteBuffer *edits, Bytes key, Error *error);

/* Takes one edit off the front of a list, and gives its key; false at the end. */
bool edits_next_key(Bytes *edits, Bytes *key, bool *is_system);

/* Commits the edits and the state in one transaction of LMDB, with `batch` of the disk's, which is mostly
 * empty. Returns a code of the disk's. After a failure the same edits may be written again. The state's
 * generation is the last that the caller knows of, and then the new one. */
int table_write(Disk *disk, Bytes edits, TableState *state, Bytes batch);
MUST_USE Status table_write_state(Disk *disk, TableState *state, Error *error);

/* Commits the state that LMDB has, which after a failed write may be newer than the caller's, and raises
 * `*generation`. Returns a code of the disk's. */
int table_write_again(Disk *disk, uint64_t *generation);

/* A new database is built under another name, and only table_publish closes it and makes it data.mdb. So an
 * empty data.mdb is always damage. */
MUST_USE Status table_create(Disk *disk, Error *error);
MUST_USE Status table_publish(Disk *disk, Identity identity, CommitTotals totals, HistoryMark history,
                              RoundsMark rounds, Error *error);

#endif
