/* A survey reads a whole database as of one commit and writes what it finds to a stream: a backup, a dump, a
 * check. Each runs in a process of its own, so that it holds up no request, needs no pausing, and takes
 * nothing with it if a damaged page of LMDB kills it. */
#ifndef SERVER_ENGINE_TOOLS_FULL_SCAN_H
#define SERVER_ENGINE_TOOLS_FULL_SCAN_H

#include "core/heap/object.h"
#include "store/buffer.h"
#include "store/id_map.h"
#include "store/snapshot.h"

#include <stdatomic.h>
#include <stdio.h>
#include <sys/types.h>

/* What the process shares with its parent. */
typedef struct {
    _Atomic Oid at, next_oid; /* how far it is */
    Error outcome;
} SurveyStatus;

typedef struct {
    StorePin *pin;
    PinInfo info;
    IdSet condemned;  /* these count as gone */
    StoreBuffer lost; /* of LostIds, in order; so do these */
    Vm *vm;           /* on the pin, in a transaction that only reads */
    FILE *out;
    msgpack_packer packer; /* onto `out` */
    SurveyStatus *status;

    StoredEntity loading;
    msgpack_sbuffer merged;
} Survey;

typedef struct {
    pid_t pid;
    SurveyStatus *status;
} SurveyProcess;

typedef Status SurveyMain(void *context, SurveyStatus *status, FILE *out, Error *error);

/* Forks a process that runs `run` with the descriptor `out`, and no other of the caller's. */
MUST_USE Status survey_spawn(SurveyProcess *process, SurveyMain *run, void *context, int out, Error *error);

/* Waits for the process, after killing it if it is to `stop`, and gives its outcome. */
Status survey_reap(SurveyProcess *process, bool stop, Error *error);

/* In that process. Nothing is freed again: the process ends instead. One that `passes_damage` first reads
 * every page, to know which to avoid. */
MUST_USE Status survey_open(Survey *survey, StorePin *pin, SurveyStatus *status, FILE *out,
                            bool passes_damage, Error *error);

/* A VM with no budget, for one long job. */
Vm *survey_vm_new(Host host);

/* Lets the VM collect and evict, and clears its fault. No pointer into its heap outlasts this. */
void survey_rest(Survey *survey);

/* As store_pin_next, without what is condemned. It rests, and tells the parent how far it is. */
MUST_USE Status survey_next(Survey *survey, Oid *oid, Error *error);

/* After a pass that met so many objects: fails if that was not all. A damaged page can hide some in silence.
 */
MUST_USE Status survey_confirm_count(const Survey *survey, uint64_t objects, Error *error);

/* The entity in the VM, as it is stored: `become` is not followed. NULL on failure. */
Entity *survey_load(Survey *survey, Oid oid, Error *error);

/* An entity's record with its changes applied. It lasts until the next call. */
MUST_USE Status survey_record(Survey *survey, Oid oid, Bytes *record, Error *error);

/* The same, unpacked into `zone`: an array of at least two, whose first item is a kind. */
MUST_USE Status survey_unpack(Survey *survey, Oid oid, msgpack_zone *zone, msgpack_object_array *record,
                              Error *error);

/* What users call the entity's type. It lasts until the next rest. */
const char *survey_type_name(Vm *vm, Entity *entity);
const char *survey_type_of(Survey *survey, Oid oid);

void survey_pack_text(Survey *survey, const char *text);

/* The places in an object's unpacked record. */
enum { RECORD_KIND, RECORD_SLOTS, RECORD_PROTOS, RECORD_FLAGS, RECORD_PAYLOAD };

/* ---- Damaged pages (lost.c) ---- */

typedef struct {
    Oid first, last;
} LostIds;

/* Fills `survey->lost`. */
MUST_USE Status survey_find_lost(Survey *survey, Error *error);
/* Each gives NULL if there is none. */
const LostIds *survey_lost_at(const Survey *survey, size_t index);
const LostIds *survey_lost_with(const Survey *survey, Oid oid);

/* ---- Collections (entries.c) ---- */

typedef struct {
    uint64_t index;
    Bytes key; /* of a Map: all of it, encoded */
    const msgpack_object *value;
} CollectionEntry;

typedef struct {
    /* Gives false to stop. It may rest. */
    bool (*visit)(void *context, const CollectionEntry *entry);
    void *context;
    bool skips_damage; /* a part that cannot be read counts as empty */
    Oid unreadable;    /* set to such a part, if that is why the walk failed */
} CollectionWalk;

/* Visits the entries of a List or a Map in order. Fails with ERR_STORAGE if its parts do not fit together. */
MUST_USE Status survey_walk(Survey *survey, Oid collection, CollectionWalk *walk, Error *error);

/* Packs a Map's key as the wire has it. False, perhaps with something packed, if it is an index's. */
bool survey_pack_key(Survey *survey, Bytes key, bool is_sorted, msgpack_packer *packer);

/* Of an unpacked record. */
bool record_is_sorted_map(msgpack_object_array record);

#endif
