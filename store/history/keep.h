/* The store's own side of history: which volumes there are, what each slice of a sweep adds to them, and when
 * they go (docs/internals/history.md). All is for the store's thread, but for history_write_slice. */
#ifndef STORE_HISTORY_KEEP_H
#define STORE_HISTORY_KEEP_H

#include "core/base/list.h"
#include "store/history/history.h"
#include "store/history/tail.h"
#include "store/history/volume.h"
#include "store/id_set.h"

/* A volume is closed once it has this part of the limit on size, or on age. */
enum { HISTORY_VOLUME_SHARE = 8 };

typedef struct {
    VolumeHeader header;
    VolumeEnd end;
} VolumeInfo;

/* What the slice that is being written adds. The sweep's thread has it while that thread has the slice.
 *
 *     NONE     -> PLANNED  history_plan_slice has chosen a volume; if it keeps nothing -> WRITTEN
 *     PLANNED  -> SYNCED   the part is on disk; after a failure, or once history is given up -> NONE
 *     SYNCED   -> WRITTEN  the store has listed the part
 *     WRITTEN  -> NONE     LMDB has the slice. Until then a retry must not take images again, as a write that
 *                          failed may still have happened. */
typedef struct {
    enum { APPEND_NONE, APPEND_PLANNED, APPEND_SYNCED, APPEND_WRITTEN } state;
    bool is_new_volume, has_hole;
    bool is_impatient; /* the sweep has waited long enough: it goes on even at the cost of history */
    bool may_give_up, goes_without;
    bool gave_up;     /* in this attempt or an earlier one at the same slice */
    HistoryMark mark; /* for the table's state */
    VolumeHeader header;
    PartHead head;
    IdSet imaged; /* the ids that have an image in the volume, as far as this process knows */
    int code;     /* the disk's, or one of append.c's with `failure` */
    Error failure;
    unsigned failures, shortages; /* in a row; the second are of memory */
} HistoryAppend;

typedef struct Forgetting Forgetting;

typedef struct {
    /* Consecutive volumes that end with `last_number`, or none. Files from `first` up to the first of these
     * are cut off by damage, and those from `undeleted` up to `first` wait to be deleted. */
    ARRAY_OF(VolumeInfo) volumes;
    uint64_t undeleted, last_number;
    VolumeEnd last_end;
    _Atomic uint64_t first;
    uint64_t bytes, cut_off_bytes;
    uint64_t limit_bytes, limit_seconds;
    uint64_t unkept;        /* the newest commit of the last slice that was to be written without a part */
    uint64_t forgotten;     /* as forget_last_commit gives it */
    uint64_t closed_number; /* nothing is added to the volumes up to this one */
    uint64_t began_ns;      /* on the age clock: the last volume, and the commits that await a sweep */
    uint64_t unswept_since_ns;
    uint64_t age_ns; /* 0 until the engine tells it */

    _Atomic uint64_t damaged; /* the number of a volume in which damage was met, or 0 */
    _Atomic uint64_t rewrites;
    int cut_off_code; /* why the volume below the listed ones could not be read at the start */
    bool has_told_damage;

    uint64_t pin, pin_commit; /* and the commit that set it */
    uint64_t older_pin;       /* the lowest that a crash could bring back, until `pin_commit` is durable */

    Tail tail;
    uint64_t first_time_us, time_us; /* of the first commit with a stamp since the start, and of the last */
    HistoryAppend append;
    Forgetting *forgetting;

    Job *job; /* the last that WORKER_HISTORY was given */
    Job deletion;
    uint64_t deleting_to, deleted_to;
    Link readers;
} History;

/* ---- keep.c ---- */

/* Finds the volumes, before the log is replayed. Damage does not fail it. */
MUST_USE Status history_open(Store *store, Error *error);

/* Drops what is in memory, but for the readers. */
void history_close(Store *store);

/* For store_absorb. */
void history_note_system(Store *store, uint64_t commit, const CommitEntry *entry);

/* Between transactions: deletes what is beyond the limits. */
void history_maintain(Store *store);

/* Deletes the oldest volume, to make room on the disk. False if there is none that may go. */
bool history_give_way(Store *store);

/* Gives way until the log has the room that it usually wants. Gives whether there is that room. */
bool history_leave_room(Store *store);

/* Whether new volumes are written, and the commit that the oldest reaches back to. */
bool history_is_on(const Store *store);
uint64_t history_floor(const Store *store);

/* The pinned commit if history has it, else 0. */
uint64_t history_held_commit(const Store *store);

/* Takes the volumes below `number` out of history, and history_delete_now removes their files. */
void history_drop_below(History *history, uint64_t number);
int history_delete_now(Store *store);

/* Enters a volume that is new or has grown, in room that is reserved. */
void history_list(History *history, const VolumeInfo *volume);

/* ---- append.c ---- */

/* Before each attempt to write a slice. */
void history_plan_slice(Store *store);

/* On the sweep's thread, before LMDB gets the edits and the state, whose `history` it fills in. False if the
 * slice must not be written. */
bool history_write_slice(Store *store, Bytes edits, TableState *state, uint64_t newest_time_us);

/* After the attempt. Fails if history_write_slice did: with ERR_LIMIT, and no message, if another attempt may
 * follow at once. */
MUST_USE Status history_collect_slice(Store *store, bool is_written, Error *error);

/* ---- reader.c ---- */

/* As snapshots_oldest_table and snapshots_lowest_segment. */
const TableReader *history_oldest_table(const Store *store);
uint64_t history_lowest_segment(const Store *store, uint64_t segment);

/* Whether a snapshot of the past needs this volume. */
bool history_is_read(const Store *store, uint64_t number);

#endif
