/* What a node of a cluster keeps beside its log: who it is, its vote, and what it may have lost. The file
 * outlasts the database, which a copy may replace. It holds everything twice, so that neither a torn write
 * nor one piece of damage loses a vote. */
#ifndef STORE_NODE_FILE_H
#define STORE_NODE_FILE_H

#include "store/round.h"
#include "store/store.h"

#define NODE_FILE_NAME "node"

enum { NODE_MEMBERS_MAX_BYTES = 4096, NODE_INCARNATIONS_MAX = 32 };

/* These numbers are stored, and sent between nodes. Each is worse than the one before. */
typedef enum {
    DOUBT_NONE,
    DOUBT_TORN,   /* the log's last write is torn, which is harmless, or damaged */
    DOUBT_COPIED, /* the directory is a copy, so its rounds, its term and its vote may be old ones */
    DOUBT_LOST,   /* rounds are gone that had been synced */
    DOUBT_FORGOT, /* and so are the term and the vote */
} DoubtLevel;

static inline bool doubt_covers_vote(uint64_t level) {
    return level == DOUBT_COPIED || level == DOUBT_FORGOT;
}

typedef struct {
    uint64_t level;
    uint64_t term;  /* no lost round has a later one */
    RoundPoint end; /* the last round before the loss; zeros if that is unknown */
} Doubt;

/* The latest known of each node that has had more than one directory. The free places are last, and zeros. */
typedef struct {
    struct {
        uint64_t id, number;
    } of[NODE_INCARNATIONS_MAX];
} Incarnations;

typedef struct {
    uint64_t id;      /* 0 if there is no file, or it is beyond reading */
    uint64_t lineage; /* random; it is new for each cluster, and after each recovery */
    uint64_t term, vote;
    uint64_t led_term; /* its last as the leader; 0 once it has followed another */
    uint64_t is_alone; /* it is the only member, so no peer could mend it */
    Doubt doubt;

    uint64_t incarnation; /* of this directory */
    Incarnations incarnations;
    uint64_t may_have_forked; /* the database may have commits that the cluster lacks, so a copy keeps it */
    uint64_t successor, successor_lineage; /* a node of the cluster that was recovered from this one, or 0 */

    /* Where the rounds are to begin, while a database with this identity is being made the node's. */
    RoundPoint base;
    uint8_t identity[STORE_IDENTITY_SIZE];

    uint64_t members_index, members_size; /* of the last agreed change of members; zeros if none is known */
    char members[NODE_MEMBERS_MAX_BYTES];
} NodeFile;

/* As it was last read or saved. */
const NodeFile *store_node_file(const Store *store);

/* Durably. Only the first time needs room on the disk. After a failure the file holds the old or the new. */
MUST_USE Status store_save_node_file(Store *store, const NodeFile *file, Error *error);

/* Adds a loss to the file's doubt. `end` is as in a Doubt. */
void node_file_add_doubt(NodeFile *file, DoubtLevel level, RoundPoint end);

/* If the owner, the mode or the links of a running node's files have been set, this records anew that they
 * are the originals. After a failure the next start takes them for a copy. */
void store_keep_origin(Store *store);

#endif
