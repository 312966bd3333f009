/* A checksum tree: an ordered map whose nodes are values in LMDB. Each directory holds the checksums of its
 * children, each leaf those of its rows, and the state that of the root. LMDB's own pages have no checksums,
 * so nothing that LMDB says is trusted: a lookup proves a row, proves that there is none, or finds damage.
 *
 * Calls that give an int give 0 or a code of the disk's. */
#ifndef STORE_TREE_TREE_H
#define STORE_TREE_TREE_H

#include "store/disk/disk.h"
#include "store/tree/node.h"

#include <pthread.h>

typedef struct {
    NodeLink root;
    uint64_t height;   /* how many directories lie above a leaf */
    uint64_t id_limit; /* where keys are ids, it is above all that were ever written; else 0 */
} Tree;

typedef struct {
    size_t size;
    char bytes[TREE_KEY_MAX];
} TreeKey;

static inline Bytes tree_key_bytes(const TreeKey *key) {
    return (Bytes){key->bytes, key->size};
}

/* The end of a range of keys is not part of it. An empty end lies above every key. */
static inline bool key_is_below(Bytes key, Bytes end) {
    return end.size == 0 || bytes_compare(key, end) < 0;
}

/* The least key above `key`. */
TreeKey tree_key_after(const Tree *tree, Bytes key);

/* ---- Reading (reader.c) ---- */

typedef struct CachedNode CachedNode;
typedef struct NodeCache NodeCache;
typedef struct CorrectedHead CorrectedHead;

/* All zeros but `disk` is a reader with no transaction. A row's body lasts until tree_reader_end, and its
 * shared bytes until the next lookup. */
typedef struct {
    Disk *disk;
    TableRead *table_read;
    pthread_mutex_t
        *sharing; /* held for each use of `table_read`, if other threads use that too; else NULL */
    /* Unless it is NULL, a node that the disk would have to read gives EWOULDBLOCK, and its place goes here.
     */
    FileSpan *uncached;
    NodeCache *cache;      /* of nodes that have been verified */
    CachedNode *last_leaf; /* of those, the leaf that the last lookup of an id came to */
    uint64_t turn;         /* counts transactions, so that ending one drops the cached leaves */
    uint64_t uses;         /* of the cache */
    CorrectedHead *corrected;
    uint64_t corrections; /* how often a node was read in spite of damage */
} TreeReader;

void tree_reader_end(TreeReader *reader);
void tree_reader_deinit(TreeReader *reader);

/* Reads and verifies a node at some height. EBADMSG if it is missing, stale or damaged. The bytes that the
 * link covers are verified in `copy`, as the kernel may drop a mapped page and read it again, with new
 * damage. */
int tree_read_node(TreeReader *reader, NodeLink link, uint64_t height, char *copy, Node *out);

/* Gives the row of a key, without the key; else ENOENT. Damage gives a row of the form ROW_LOST. */
int tree_get(TreeReader *reader, const Tree *tree, Bytes key, Row *out);

enum { TREE_PREFETCH_MAX = 16 };

/* In a tree whose keys are ids, readies the lookups of these, so that their cache misses overlap. Gives each
 * row's body, not verified, if it is a whole record; else no bytes. A failure is left to the lookup itself.
 */
void tree_prefetch(TreeReader *reader, const Tree *tree, const Oid *ids, size_t count, Bytes *records);

/* In a tree whose keys are ids, gives the leaf that would hold this one; ENOENT if there is none, or if
 * damage hides it. The leaf lasts until the next call, whatever is looked up meanwhile. */
int tree_scan_leaf(TreeReader *reader, const Tree *tree, Oid oid, const Node **out);

typedef struct {
    Row row;
    TreeKey key, end; /* which the row's `key`, and the `shared` of a lost one, point to */
} TreeEntry;

/* Gives the first row at or above a key; else ENOENT. Damage gives a row of the form ROW_LOST. */
int tree_seek(TreeReader *reader, const Tree *tree, Bytes from, TreeEntry *out);

/* ---- Writing (writer.c) ---- */

typedef struct {
    Row row; /* one of the form ROW_LOST stands for its key alone */
    bool removes;
} TreeEdit;

typedef struct {
    TreeReader *reader;   /* on LMDB's latest commit */
    msgpack_zone *zone;   /* for memory that lasts as long as the update */
    ByteBuffer *batch;    /* takes the writes for LMDB */
    uint64_t last_number; /* of any node so far; numbers are never used again */
} TreeWriter;

/* Applies edits, whose keys rise, and changes `*tree` to match. Damage stays damage: a damaged row keeps its
 * old checksum, and a damaged leaf becomes a lost range around the edits. EBADMSG if a directory is lost. */
int tree_update(TreeWriter *writer, Tree *tree, const TreeEdit *edits, size_t count);

#endif
