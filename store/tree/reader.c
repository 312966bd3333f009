#include "store/tree/tree.h"

#include "core/base/byte_order.h"
#include "core/base/list.h"

#include <errno.h>
#include <stdlib.h>

/* Leaves have slots of their own, so that they push out no directory, and so has the leaf that a scan reads.
 */
enum {
    CACHED_DIRECTORIES = 2048,
    DIRECTORY_WAYS = 4, /* the slots that one directory may have */
    CACHED_LEAVES = 64,
    SCAN_SLOT = CACHED_LEAVES + CACHED_DIRECTORIES,
    SLOT_COUNT
};

struct CachedNode {
    uint64_t number, checksum, turn, last_use;
    int code;
    Node node;
    char verified[NODE_BYTES];
};

struct CorrectedHead {
    CorrectedHead *next;
    uint64_t number;
    char bytes[];
};

void tree_reader_end(TreeReader *reader) {
    if (reader->table_read) reader->disk->read_end(reader->disk, reader->table_read);
    reader->table_read = NULL;
    reader->turn++;
    reader->last_leaf = NULL;
    while (reader->corrected) {
        CorrectedHead *head = reader->corrected;
        reader->corrected = head->next;
        free(head);
    }
}

void tree_reader_deinit(TreeReader *reader) {
    tree_reader_end(reader);
    for (size_t i = 0; reader->cache && i < SLOT_COUNT; i++) free(reader->cache[i]);
    free(reader->cache);
    reader->cache = NULL;
}

/* ---- Nodes ---- */

static bool flip_back(NodeLink link, char *head) {
    for (size_t bit = 0; bit < link.covered * 8; bit++) {
        unsigned char *byte = (unsigned char *)head + bit / 8;
        *byte ^= 1U << bit % 8;
        if (tree_node_checksum(link.number, (Bytes){head, link.covered}) == link.checksum) return true;
        *byte ^= 1U << bit % 8;
    }
    return false;
}

/* One flipped bit in a leaf's head would lose a hundred rows. So each bit is tried, until the parent's
 * checksum proves the head right. */
static int correct_head(TreeReader *reader, NodeLink link, Bytes *covered) {
    CorrectedHead *head = reader->corrected;
    while (head && head->number != link.number) head = head->next;
    if (!head) {
        head = malloc(sizeof *head + covered->size);
        if (!head) return ENOMEM;
        memcpy(head->bytes, covered->data, covered->size);
        if (!flip_back(link, head->bytes)) {
            free(head);
            return EBADMSG;
        }
        head->next = reader->corrected;
        head->number = link.number;
        reader->corrected = head;
        reader->corrections++;
    }
    covered->data = head->bytes;
    return 0;
}

/* `copy` takes the bytes that the checksum covers. */
static int read_from(TreeReader *reader, Space space, NodeLink link, bool is_leaf, char *copy, Node *out) {
    char number[sizeof link.number];
    save_be64(number, link.number);
    Bytes key = {number, sizeof number}, value;
    if (reader->sharing) pthread_mutex_lock(reader->sharing);
    int code = reader->disk->find(reader->disk, reader->table_read, space, false, &key, &value);
    if (reader->sharing) pthread_mutex_unlock(reader->sharing);
    if (code) return code == ENOENT ? EBADMSG : code;
    if (value.size < link.covered || link.covered > NODE_BYTES) return EBADMSG;
    Disk *disk = reader->disk;
    if (reader->uncached && disk->is_cached && !disk->is_cached(disk, value, reader->uncached))
        return EWOULDBLOCK;
    Bytes covered = {memcpy(copy, value.data, link.covered), link.covered};
    if (!is_leaf) value = covered;
    if (tree_node_checksum(link.number, covered) != link.checksum)
        code = is_leaf ? correct_head(reader, link, &covered) : EBADMSG;
    return code || tree_node_decode(covered, value, out) ? code : EBADMSG;
}

int tree_read_node(TreeReader *reader, NodeLink link, uint64_t height, char *copy, Node *out) {
    int code = read_from(reader, SPACE_NODES, link, height == 0, copy, out);
    if (code != EBADMSG || height == 0) return code;
    code = read_from(reader, SPACE_COPIES, link, false, copy, out);
    reader->corrections += code == 0;
    return code;
}

/* A leaf's rows lie in LMDB's map. A directory is wholly a copy, which its checksum proves in any
 * transaction. */
static bool slot_holds(const TreeReader *reader, const CachedNode *slot, NodeLink link, uint64_t height) {
    return slot->number == link.number && slot->checksum == link.checksum && link.number != 0 &&
           (slot->turn == reader->turn || (height > 0 && slot->code == 0));
}

/* Uses one of the `ways` slots from `first` on: that which has the node, or else the least recently used. */
static int read_into_slot(TreeReader *reader, size_t first, size_t ways, NodeLink link, uint64_t height,
                          const Node **out) {
    if (!reader->cache) reader->cache = calloc(SLOT_COUNT, sizeof(CachedNode *));
    if (!reader->cache) return ENOMEM;
    CachedNode **place = &reader->cache[first], **end = place + ways, **oldest = place;
    for (; place < end && *place && !slot_holds(reader, *place, link, height); place++)
        if ((*place)->last_use < (*oldest)->last_use) oldest = place;
    CachedNode *slot = *(place < end ? place : oldest);
    if (place == end || !slot) {
        if (!slot) slot = *place = malloc(sizeof *slot);
        if (!slot) return ENOMEM;
        if (slot == reader->last_leaf) reader->last_leaf = NULL;
        slot->code = tree_read_node(reader, link, height, slot->verified, &slot->node);
        slot->number = slot->code == 0 || slot->code == EBADMSG ? link.number : 0;
        slot->checksum = link.checksum;
        slot->turn = reader->turn;
    }
    slot->last_use = ++reader->uses;
    *out = &slot->node;
    return slot->code;
}

/* `*out` lasts until the next call for the same kind of node. */
static int cached_node(TreeReader *reader, NodeLink link, uint64_t height, const Node **out) {
    /* Fibonacci hashing, as directories are numbered at even steps. */
    size_t hash = link.number * 0x9e3779b97f4a7c15U >> 32;
    if (height == 0) return read_into_slot(reader, hash % CACHED_LEAVES, 1, link, 0, out);
    return read_into_slot(reader, CACHED_LEAVES + hash * DIRECTORY_WAYS % CACHED_DIRECTORIES, DIRECTORY_WAYS,
                          link, height, out);
}

/* ---- Lookups ---- */

static void key_set(TreeKey *key, Bytes prefix, Bytes suffix) {
    assert(prefix.size + suffix.size <= sizeof key->bytes);
    if (prefix.size) memmove(key->bytes, prefix.data, prefix.size);
    if (suffix.size) memcpy(key->bytes + prefix.size, suffix.data, suffix.size);
    key->size = prefix.size + suffix.size;
}

static void key_at(TreeKey *key, const Node *node, size_t index) {
    key_set(key, node->prefix, tree_node_suffix(node, index));
}

static bool is_past_the_end(const Tree *tree, Bytes key) {
    return !tree->root.number || (tree->id_limit && load_be64(key.data) >= tree->id_limit);
}

/* A row whose body fails its checksum is lost alone. */
static Row verified(Row row) {
    if (row_checksum(row.body) == row.checksum) return row;
    return (Row){.form = ROW_LOST, .shared = row.form == ROW_LOST ? row.shared : (Bytes){0}};
}

int tree_get(TreeReader *reader, const Tree *tree, Bytes key, Row *out) {
    if (is_past_the_end(tree, key)) return ENOENT;
    /* A loop over cold objects asks for neighbours, and so need not pass the directories again. */
    const Node *node = tree->id_limit && reader->last_leaf ? &reader->last_leaf->node : NULL;
    bool is_near = node && tree_node_spans(node, load_be64(key.data));
    NodeLink link = tree->root;
    for (uint64_t height = is_near ? 0 : tree->height;; height--) {
        int code = is_near ? 0 : cached_node(reader, link, height, &node);
        *out = (Row){.form = ROW_LOST};
        if (code) return code == EBADMSG ? 0 : code;
        if (height == 0 && tree->id_limit) reader->last_leaf = OWNER_OF((Node *)node, CachedNode, node);
        bool is_equal;
        size_t rank = tree_node_rank(node, key, &is_equal);
        if (rank == 0) return ENOENT; /* a directory has the very first key of each child */
        Row row = tree_node_row(node, rank - 1);
        if (height > 0) {
            link = node_link_decode(&row);
            continue;
        }
        if (is_equal) *out = verified(row);
        return is_equal || (row.form == ROW_LOST && key_is_below(key, row.shared)) ? 0 : ENOENT;
    }
}

int tree_scan_leaf(TreeReader *reader, const Tree *tree, Oid oid, const Node **out) {
    char key[sizeof oid];
    save_be64(key, oid);
    if (is_past_the_end(tree, (Bytes){key, sizeof key})) return ENOENT;
    NodeLink link = tree->root;
    for (uint64_t height = tree->height; height > 0; height--) {
        int code = cached_node(reader, link, height, out);
        if (code) return code == EBADMSG ? ENOENT : code;
        bool is_equal;
        size_t rank = tree_node_rank(*out, (Bytes){key, sizeof key}, &is_equal);
        if (rank == 0) return ENOENT;
        Row row = tree_node_row(*out, rank - 1);
        link = node_link_decode(&row);
    }
    int code = read_into_slot(reader, SCAN_SLOT, 1, link, 0, out);
    return code == EBADMSG ? ENOENT : code;
}

static int lost_entry(TreeEntry *entry) {
    entry->row =
        (Row){.key = tree_key_bytes(&entry->key), .shared = tree_key_bytes(&entry->end), .form = ROW_LOST};
    return 0;
}

static int seek_in_leaf(const Tree *tree, const Node *leaf, TreeEntry *entry) {
    bool is_equal;
    size_t rank = tree_node_rank(leaf, tree_key_bytes(&entry->key), &is_equal);
    Row row = rank ? tree_node_row(leaf, rank - 1) : (Row){0};
    if (!is_equal && !(row.form == ROW_LOST && key_is_below(tree_key_bytes(&entry->key), row.shared))) {
        if (rank == leaf->count) return ENOENT;
        row = tree_node_row(leaf, rank);
        key_at(&entry->key, leaf, rank);
    }
    if (row.form == ROW_LOST) {
        key_set(&entry->end, row.shared, (Bytes){0});
        return lost_entry(entry);
    }
    entry->row = verified(row);
    entry->row.key = tree_key_bytes(&entry->key);
    if (entry->row.form != ROW_LOST) return 0;
    entry->end = tree_key_after(tree, entry->row.key);
    return lost_entry(entry);
}

/* Looks in the one leaf that would hold `entry->key`. After ENOENT, `entry->end` is where the next begins. */
static int seek_down(TreeReader *reader, const Tree *tree, TreeEntry *entry) {
    entry->end.size = tree->id_limit ? sizeof tree->id_limit : 0;
    save_be64(entry->end.bytes, tree->id_limit);
    NodeLink link = tree->root;
    for (uint64_t height = tree->height;; height--) {
        const Node *node;
        int code = cached_node(reader, link, height, &node);
        if (code) return code == EBADMSG ? lost_entry(entry) : code;
        if (height == 0) return seek_in_leaf(tree, node, entry);
        bool is_equal;
        size_t rank = tree_node_rank(node, tree_key_bytes(&entry->key), &is_equal);
        if (rank == 0) key_at(&entry->key, node, rank++);
        if (rank < node->count) key_at(&entry->end, node, rank);
        Row row = tree_node_row(node, rank - 1);
        link = node_link_decode(&row);
    }
}

int tree_seek(TreeReader *reader, const Tree *tree, Bytes from, TreeEntry *out) {
    for (key_set(&out->key, from, (Bytes){0}); !is_past_the_end(tree, tree_key_bytes(&out->key));) {
        int code = seek_down(reader, tree, out);
        if (code != ENOENT || out->end.size == 0) return code;
        key_set(&out->key, tree_key_bytes(&out->end), (Bytes){0});
    }
    return ENOENT;
}

TreeKey tree_key_after(const Tree *tree, Bytes key) {
    TreeKey next;
    key_set(&next, key, (Bytes){"", tree->id_limit ? 0 : 1});
    if (tree->id_limit) save_be64(next.bytes, load_be64(key.data) + 1);
    return next;
}
