/* Room for commits, and the reserve that lets a full database delete (docs/internals/space.md).
 *
 * A commit is answered long before a sweep writes it into data.mdb. So it is admitted only if the room for it
 * is already held: blocks of the disk that are allocated to data.mdb, within its size limit. Beyond that room
 * the store holds a reserve, which only commits that drop data may use. */
#ifndef STORE_SPACE_H
#define STORE_SPACE_H

#include "store/disk/disk.h"
#include "store/store.h"

/* About how much commits will add to data.mdb. */
typedef struct {
    uint64_t bytes;
    uint64_t split_bytes;   /* more, if each page in which a record grew has to be split */
    uint64_t large_bytes;   /* the part of `bytes` in records that need consecutive pages */
    uint64_t largest_bytes; /* of those records */
} Demand;

/* What the entries of the next commit do. */
typedef struct {
    Demand demand;
    int64_t growth; /* of the entities' records, in bytes */
    Oid last_grown;
    bool is_keyed, drops_something, is_collection;
} CommitEffect;

typedef struct {
    TableUsage usage;
    uint64_t held_bytes; /* of the disk, allocated to data.mdb */
    uint64_t disk_free_bytes;
    bool is_denied; /* the disk refused blocks that it shows as free, as under a quota */
    bool peers_are_full;
    unsigned leaf_id_bits;               /* an average leaf has at least 2 to this power of rows */
    uint64_t used_at_open;               /* with what recovery found in the log */
    uint64_t run_piece_bytes, run_bytes; /* the last answer about runs of free pages; 0 once out of date */
    bool has_aged; /* LMDB has committed since the last slice, so the pages that it freed can be used */

    Demand unswept, sweeping; /* of the commits since the last sweep began, and of those in that sweep */
    uint64_t allowance_bytes; /* this much more demand is admitted without another look */

    uint64_t mixed_bytes,
        keyed_bytes; /* taken from these two quotas since the reserve was last nearly whole */

    bool is_full;
    int64_t headroom_when_full;
    bool wants_sweep;    /* which will show what the unswept commits really take, and free their log */
    bool must_sweep;     /* and the next commit may be refused without it */
    uint64_t look_at_us; /* when to see again whether there is room; 0 if nothing is lacking */
} StoreSpace;

/* What a commit may claim of the reserve. */
typedef enum {
    CLAIM_GROWING, /* nothing */
    CLAIM_MIXED,   /* it lets go of more than it adds, as `rows = Map clone` does */
    CLAIM_KEYED,   /* it only drops data, but stores the key of its txn */
    CLAIM_FREEING, /* it adds nothing, or is the collector's, and is always admitted */
} Claim;

/* ---- space_demand.c ---- */

Demand demand_sum(Demand left, Demand right);

/* Of the next commit. */
Claim demand_claim(Store *store);

/* Counts an entry for the next commit. */
void space_note_entry(CommitEffect *effect, CommitEntryKind kind, Bytes key, Bytes payload);

/* Counts an entry that needs no admission, as it was logged earlier or agreed elsewhere. */
void space_note_logged(StoreSpace *space, const CommitEntry *entry);

/* ---- space.c ---- */

/* Admits the next commit, or fails with ERR_STORAGE. space_count_commit follows once the commit is made. */
MUST_USE Status space_admit(Store *store, Error *error);
void space_count_commit(Store *store);

/* After the log had no room for a commit: says so in `error`, with the way out. Returns ERR_STORAGE. */
Status space_explain_full_log(Store *store, Error *error);

/* After recovery: measures, and takes the reserve. */
void space_open(Store *store);

/* Between transactions: follows the log, and sees whether what was lacking has come. */
void space_maintain(Store *store);

/* The sweep tells its progress by these three. `code` is the disk's. */
void space_sweep_began(StoreSpace *space);
void space_slice_written(Store *store, int code);
void space_sweep_ended(Store *store);

/* Whether a slice must end, so that the pages which it copies fit into the room that is held. */
bool space_ends_slice(const Store *store, uint64_t slice_bytes, uint64_t entities);

/* Fails with ERR_STORAGE while a snapshot keeps the pages that a slice would need. */
MUST_USE Status space_admit_slice(Store *store, uint64_t slice_bytes, Error *error);

typedef struct {
    char text[16];
} SizeText;

/* Such as "1.5 MiB". */
SizeText size_text(uint64_t bytes);

#endif
