/* A node of a checksum tree, as bytes (docs/internals/format.md). A node holds rows in order of key. Its head
 * has a column for each of their fields, and the rows' bodies follow. */
#ifndef STORE_TREE_NODE_H
#define STORE_TREE_NODE_H

#include "core/base/byte_buffer.h"
#include "core/base/raw_record.h"

enum {
    NODE_BYTES = 4080,  /* what one overflow page of LMDB holds; only a node of one row is larger */
    TREE_KEY_MAX = 512, /* a key, or the least key above one */
    ROW_SHARED_MAX = 512,
};

#define NODE_START "\x9c\xcd" /* the first bytes of every node */

typedef enum {
    ROW_WHOLE,     /* the body is a record; in a directory, the link to a child */
    ROW_TEMPLATED, /* the body is what a record has beyond the template in `shared` */
    ROW_CHANGED,   /* the body is changes, and the record that lacks them */
    ROW_LOST,      /* damage took the keys from this one up to `shared`; the body is later changes, if any */
    ROW_FORMS,
} RowForm;

typedef struct {
    Bytes key, shared, body; /* rows with equal `shared` bytes store them once */
    uint64_t stamp;          /* the last commit that the row includes; in a directory, the child's number */
    uint32_t checksum;       /* of the body; 0 in a directory */
    RowForm form;
} Row;

uint32_t row_checksum(Bytes body);

/* How a parent names a child, and proves that it is the current one. */
typedef struct {
    uint64_t number;            /* its key in LMDB; 0 for no node */
    uint64_t covered, checksum; /* of this many first bytes: a leaf's head, or all of a directory */
} NodeLink;

enum { LINK_BODY_SIZE = 13 };

uint64_t tree_node_checksum(uint64_t number, Bytes covered);
void node_link_encode(NodeLink link, char body[LINK_BODY_SIZE]);
NodeLink node_link_decode(const Row *row);

/* Big-endian numbers of one width, which is 0 if all are 0. */
typedef struct {
    const unsigned char *data;
    size_t width;
} Column;

/* A node taken apart. It borrows the node's bytes. */
typedef struct {
    size_t count;
    uint64_t least_stamp;
    Bytes prefix, suffixes, shared, bodies;
    size_t suffix_size; /* of every key, unless `suffix_ends` has a width */
    Column suffix_ends, stamps, forms, checksums, body_ends, shared_ends;
} Node;

/* `covered` has passed its checksum, and is the start of `value` or a corrected copy of that. */
bool tree_node_decode(Bytes covered, Bytes value, Node *out);

/* For a node that no checksum has proven: whether all its rows lie within it. */
bool tree_node_is_well_formed(const Node *node);

/* How many of the node's keys are at or below `key`. `*is_equal` tells whether the last of them is `key`. */
size_t tree_node_rank(const Node *node, Bytes key, bool *is_equal);

/* A key is the node's prefix and then this. */
Bytes tree_node_suffix(const Node *node, size_t index);

/* All of a row but its key. The body is not verified. */
Row tree_node_row(const Node *node, size_t index);

/* Has the processor fetch what tree_node_row reads of a directory, and the link that it gives. */
void tree_node_prefetch_link(const Node *directory, size_t index);

/* For a leaf whose keys are ids: whether the id lies between its first and its last, those included. */
bool tree_node_spans(const Node *leaf, Oid oid);

/* Gives the records of the ids for as long as they rise and the leaf spans them, and says how many. A row
 * that is missing, fails its checksum or is not a plain record is left out. */
size_t tree_node_pick(const Node *leaf, const Oid *ids, size_t count, RawRecord *records);

/* How many of the rows the next node takes: all if they fit, else enough to fill `fill_bytes`. If it takes
 * all, `*size` is its size. */
size_t tree_node_fit(const Row *rows, size_t count, size_t fill_bytes, size_t *size);

/* Appends a node of rows that tree_node_fit allowed, and gives the size of its head; 0 if memory ran out. */
size_t tree_node_encode(const Row *rows, size_t count, ByteBuffer *out);

/* A new body, stamp and checksum for one row of a node. */
typedef struct {
    size_t index;
    const Row *row;
} RowPatch;

/* Widens the column of stamps, if it is too narrow for this one. The node's new head is then in `head`. */
void tree_node_widen_stamps(Node *node, uint64_t stamp, char head[NODE_BYTES]);

/* The size that the node has with these patches, which are in order. 0 if a patch changes a row's form or
 * shared bytes, or does not fit the node or its columns. */
size_t tree_node_patched_size(const Node *node, const RowPatch *patches, size_t count);

/* Appends the node with patches that fit, as tree_node_encode does. It copies the rest without reading it. */
size_t tree_node_patch(const Node *node, const RowPatch *patches, size_t count, ByteBuffer *out);

#endif
