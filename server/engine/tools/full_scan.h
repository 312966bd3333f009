/* A full scan reads a whole database as of one commit and writes what it finds to a stream: a backup, a dump,
 * a check. Each runs in a forked process, so that it holds up no request, and so that a damaged page of LMDB
 * can kill only that process. */
#ifndef SERVER_ENGINE_TOOLS_FULL_SCAN_H
#define SERVER_ENGINE_TOOLS_FULL_SCAN_H

#include "core/base/array.h"
#include "core/base/byte_buffer.h"
#include "core/heap/object.h"
#include "server/engine/host.h"
#include "store/id_set.h"
#include "store/snapshot.h"

#include <stdatomic.h>
#include <stdio.h>
#include <sys/types.h>

typedef struct Engine Engine;

/* What the process shares with its parent. */
typedef struct {
    _Atomic Oid at, next_oid; /* the id that the scan has reached, and where the ids end */
    Error outcome;
    atomic_bool has_met_damage; /* in the table, during a check */
    _Atomic uint64_t damaged_history_file;
} FullScanStatus;

typedef struct {
    Snapshot *snapshot;
    SnapshotInfo info;
    IdSet tombstones;      /* these count as gone */
    ARRAY_OF(IdSpan) lost; /* ids that damage hides, in order; these count as gone too */
    bool has_stand_ins;    /* the VM gets an empty object for an entity that cannot be read */
    RecordSource source;
    Engine *engine; /* on the snapshot, with a transaction open */
    Vm *vm;         /* the engine's */
    FILE *out;
    msgpack_packer packer; /* onto `out` */
    FullScanStatus *status;
    Error failure; /* to read a built-in */

    ByteBuffer merged;
} FullScan;

typedef struct {
    pid_t pid;
    FullScanStatus *status;
} FullScanProcess;

typedef Status FullScanMain(void *context, FullScanStatus *status, FILE *out, Error *error);

/* Forks a process that runs `run` with the descriptor `out`, and no other of the caller's. */
MUST_USE Status full_scan_spawn(FullScanProcess *process, FullScanMain *run, void *context, int out,
                                Error *error);

/* Waits for the process, after killing it if it is to `stop`, and gives its outcome. */
Status full_scan_reap(FullScanProcess *process, bool stop, Error *error);

/* A forked process need not close the scan, and otherwise that follows a failure too. With `passes_damage`
 * the scan first finds the ids that damage hides, to pass over them. */
MUST_USE Status full_scan_open(FullScan *scan, Snapshot *snapshot, FullScanStatus *status, FILE *out,
                               bool passes_damage, Error *error);
void full_scan_close(FullScan *scan);

/* An engine that reads from `source` with no budget, for one long job. */
MUST_USE Status tool_engine_open(RecordSource *source, Oid next_oid, Engine **out, Error *error);

/* Lets the VM collect and evict, and clears its fault. No pointer into its heap outlasts this. */
void full_scan_safepoint(FullScan *scan);

/* As snapshot_next, without the entities that have tombstones or are lost. It is a safepoint, and tells the
 * parent the progress. */
MUST_USE Status full_scan_next(FullScan *scan, Oid *oid, Error *error);

/* Fails if a whole pass met fewer `objects` than were stored. */
MUST_USE Status full_scan_confirm_count(const FullScan *scan, uint64_t objects, Error *error);

/* The entity in the VM, as it is stored: `become` is not followed. NULL on failure. */
Entity *full_scan_load(FullScan *scan, Oid oid, Error *error);

/* An entity's record with its changes applied. It lasts until the next call, or the next load. */
MUST_USE Status full_scan_record(FullScan *scan, Oid oid, Bytes *record, Error *error);

/* The same, unpacked into `zone`: an array of at least two, whose first item is a kind. */
MUST_USE Status full_scan_unpack(FullScan *scan, Oid oid, msgpack_zone *zone, msgpack_object_array *record,
                                 Error *error);

/* What users call the entity's type. The name lasts until the next safepoint. */
const char *full_scan_type_name(Vm *vm, Entity *entity);
const char *full_scan_type_of(FullScan *scan, Oid oid);

void full_scan_pack_text(FullScan *scan, const char *text);

/* The places in an object's unpacked record. */
enum { RECORD_KIND, RECORD_SLOTS, RECORD_PROTOS, RECORD_FLAGS, RECORD_PAYLOAD };

/* The span of `scan->lost` that includes `oid`; NULL if there is none. */
const IdSpan *full_scan_lost_with(const FullScan *scan, Oid oid);

/* ---- Collections (entries.c) ---- */

typedef struct {
    uint64_t index;
    Bytes key; /* of a Map: all of it, encoded */
    const msgpack_object *value;
} CollectionEntry;

typedef struct {
    /* Gives false to stop. It may call full_scan_safepoint. */
    bool (*visit)(void *context, const CollectionEntry *entry);
    void *context;
    bool skips_damage; /* a part that cannot be read counts as empty */
    Oid unreadable;    /* set to such a part, if that is why the walk failed */
} CollectionWalk;

/* Visits the entries of a List, a Map or a part in order. Fails with ERR_STORAGE if its parts do not fit
 * together. */
MUST_USE Status full_scan_walk(FullScan *scan, Oid collection, CollectionWalk *walk, Error *error);

/* Packs a Map's key as the wire has it. False, perhaps with something packed, for a key of an index. */
bool full_scan_pack_key(FullScan *scan, Bytes key, bool is_sorted, msgpack_packer *packer);

/* Of an unpacked record. */
bool record_is_sorted_map(msgpack_object_array record);

#endif
