#include "store/tree/tree.h"

#include "core/base/byte_order.h"
#include "core/base/list.h"

#include <errno.h>
#include <stdlib.h>

/* Leaves have slots of their own, so that they push out no directory, and so has the leaf that a scan reads.
 */
enum {
    CACHED_DIRECTORIES = 4096,
    WAYS = 4, /* the slots that one node may have */
    CACHED_LEAVES = 64,
    SCAN_SLOT = CACHED_LEAVES + CACHED_DIRECTORIES,
    SLOT_COUNT
};

enum { EXPECTED_BITS = 7, MOST_PLACES = 1 << 18, IDS_PER_PLACE = 32, CACHE_LINE = 64 };

struct CachedNode {
    uint64_t checksum, turn, last_use;
    int code;
    Node node;
    char verified[NODE_BYTES];
};

typedef struct {
    uint64_t number;    /* 0 if it holds no node */
    CachedNode *cached; /* allocated at the slot's first use */
} Slot;

/* The leaf to which tree_prefetch was led by an id. */
typedef struct {
    Oid oid;
    uint64_t turn;
    NodeLink leaf;
} Expected;

/* Where LMDB has a leaf, for as long as one transaction lasts. */
typedef struct {
    const char *data;
    uint64_t size : 12, lap : 12, turn : 40; /* the lap is the leaf's number over the count of places */
} Place;

struct NodeCache {
    Slot slots[SLOT_COUNT];
    Expected expected[1 << EXPECTED_BITS];
    Place *places; /* by the low bits of a leaf's number; only tree_prefetch makes and uses them */
    unsigned place_bits;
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
    for (size_t i = 0; reader->cache && i < SLOT_COUNT; i++) free(reader->cache->slots[i].cached);
    if (reader->cache) free(reader->cache->places);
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

/* Finds a node's bytes, and reads none of them. */
static int locate(TreeReader *reader, Space space, NodeLink link, Bytes *value) {
    char number[sizeof link.number];
    save_be64(number, link.number);
    Bytes key = {number, sizeof number};
    if (reader->sharing) pthread_mutex_lock(reader->sharing);
    int code = reader->disk->find(reader->disk, reader->table_read, space, false, &key, value);
    if (reader->sharing) pthread_mutex_unlock(reader->sharing);
    return code == ENOENT ? EBADMSG : code;
}

static int check_readable(const TreeReader *reader, NodeLink link, Bytes value) {
    Disk *disk = reader->disk;
    if (value.size < link.covered || link.covered > NODE_BYTES) return EBADMSG;
    bool would_wait = reader->uncached && disk->is_cached && !disk->is_cached(disk, value, reader->uncached);
    return would_wait ? EWOULDBLOCK : 0;
}

/* `copy` takes the bytes that the checksum covers. */
static int verify(TreeReader *reader, Bytes value, NodeLink link, bool is_leaf, char *copy, Node *out) {
    Bytes covered = {memcpy(copy, value.data, link.covered), link.covered};
    int code = 0;
    if (!is_leaf) value = covered;
    if (tree_node_checksum(link.number, covered) != link.checksum)
        code = is_leaf ? correct_head(reader, link, &covered) : EBADMSG;
    return code || tree_node_decode(covered, value, out) ? code : EBADMSG;
}

static int read_from(TreeReader *reader, Space space, NodeLink link, bool is_leaf, char *copy, Node *out) {
    Bytes value;
    int code = locate(reader, space, link, &value);
    if (!code) code = check_readable(reader, link, value);
    return code ? code : verify(reader, value, link, is_leaf, copy, out);
}

int tree_read_node(TreeReader *reader, NodeLink link, uint64_t height, char *copy, Node *out) {
    int code = read_from(reader, SPACE_NODES, link, height == 0, copy, out);
    if (code != EBADMSG || height == 0) return code;
    code = read_from(reader, SPACE_COPIES, link, false, copy, out);
    reader->corrections += code == 0;
    return code;
}

/* ---- The cache of nodes ---- */

/* Some neighbouring slots, of which a node may have one. */
typedef struct {
    size_t first, count;
} Ways;

/* Fibonacci hashing, as directories are numbered at even steps. */
static inline uint64_t hash_of(uint64_t number) {
    return number * 0x9e3779b97f4a7c15U;
}

static inline Ways ways_for(NodeLink link, uint64_t height) {
    size_t first = (hash_of(link.number) >> 32) * WAYS;
    return (Ways){height == 0 ? first % CACHED_LEAVES : CACHED_LEAVES + first % CACHED_DIRECTORIES, WAYS};
}

/* The slot with some version of the node, or NULL. */
static inline Slot *slot_of(const TreeReader *reader, Ways ways, NodeLink link) {
    for (size_t i = 0; reader->cache && link.number != 0 && i < ways.count; i++)
        if (reader->cache->slots[ways.first + i].number == link.number)
            return &reader->cache->slots[ways.first + i];
    return NULL;
}

/* A leaf's rows lie in LMDB's map. A directory is wholly a copy, which its checksum proves in any
 * transaction. */
static inline bool is_current(const TreeReader *reader, const Slot *slot, NodeLink link, uint64_t height) {
    return slot && slot->cached->checksum == link.checksum &&
           (slot->cached->turn == reader->turn || (height > 0 && slot->cached->code == 0));
}

/* An unused slot, or else the least recently used. NULL if memory ran out. */
static Slot *slot_to_fill(TreeReader *reader, Ways ways) {
    if (!reader->cache) reader->cache = calloc(1, sizeof *reader->cache);
    if (!reader->cache) return NULL;
    Slot *oldest = &reader->cache->slots[ways.first];
    for (Slot *slot = oldest, *end = slot + ways.count; slot < end; slot++) {
        if (!slot->cached) return (slot->cached = malloc(sizeof *slot->cached)) ? slot : NULL;
        if (slot->cached->last_use < oldest->cached->last_use) oldest = slot;
    }
    return oldest;
}

/* `located` is a leaf's bytes, if they have been found already; else NULL. */
static int read_into_slot(TreeReader *reader, Ways ways, NodeLink link, uint64_t height, const Bytes *located,
                          const Node **out) {
    Slot *slot = slot_of(reader, ways, link);
    if (!is_current(reader, slot, link, height)) {
        if (!slot) slot = slot_to_fill(reader, ways);
        if (!slot) return ENOMEM;
        CachedNode *cached = slot->cached;
        if (cached == reader->last_leaf) reader->last_leaf = NULL;
        cached->code = located ? verify(reader, *located, link, true, cached->verified, &cached->node)
                               : tree_read_node(reader, link, height, cached->verified, &cached->node);
        slot->number = cached->code == 0 || cached->code == EBADMSG ? link.number : 0;
        cached->checksum = link.checksum;
        cached->turn = reader->turn;
    }
    slot->cached->last_use = ++reader->uses;
    *out = &slot->cached->node;
    return slot->cached->code;
}

/* `*out` lasts until the next call for the same kind of node. */
static int cached_node(TreeReader *reader, NodeLink link, uint64_t height, const Node **out) {
    return read_into_slot(reader, ways_for(link, height), link, height, NULL, out);
}

static inline Expected *expected_for(const TreeReader *reader, Oid oid) {
    return &reader->cache->expected[hash_of(oid) >> (64 - EXPECTED_BITS)];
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
    uint64_t height = is_near ? 0 : tree->height;
    const Expected *expected =
        tree->id_limit && reader->cache ? expected_for(reader, load_be64(key.data)) : NULL;
    if (expected && expected->oid == load_be64(key.data) && expected->turn == reader->turn &&
        expected->leaf.number) {
        link = expected->leaf;
        height = 0;
    }
    for (;; height--) {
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
    int code = read_into_slot(reader, (Ways){SCAN_SLOT, 1}, link, 0, NULL, out);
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

/* ---- Prefetching ----
 *
 * A lookup is a chain of cache misses. Each loop below takes all the lookups one link further, and asks for
 * what the next will read. */

typedef struct {
    char key[sizeof(Oid)];
    NodeLink link; /* its number is 0 once the lookup has ended */
    size_t rank;
    Bytes located;
} Lookup;

/* GCC drops a call of a function that only prefetches, unless it is inlined. */
__attribute__((always_inline)) static inline void prefetch_bytes(const void *start, size_t size) {
    const char *bytes = start;
    for (size_t at = 0; at < size; at += CACHE_LINE) __builtin_prefetch(bytes + at);
    if (size > 0) __builtin_prefetch(bytes + size - 1);
}

static size_t rank_in(const Node *node, const Lookup *lookup, bool *is_equal) {
    return tree_node_rank(node, (Bytes){lookup->key, sizeof lookup->key}, is_equal);
}

static void pass_directories(TreeReader *reader, uint64_t height, Lookup *lookups, const Lookup *end) {
    enum { KEY_COLUMN_BYTES = 512 }; /* about what a directory of ids starts with */
    const Node *node;
    bool is_equal;
    /* The higher directories are few, and so are in the processor's cache. */
    for (Lookup *lookup = lookups; height == 1 && lookup < end; lookup++) {
        const Slot *slot = slot_of(reader, ways_for(lookup->link, height), lookup->link);
        if (slot) prefetch_bytes(slot->cached, offsetof(CachedNode, verified) + KEY_COLUMN_BYTES);
    }
    for (Lookup *lookup = lookups; lookup < end; lookup++) {
        bool is_read = lookup->link.number && !cached_node(reader, lookup->link, height, &node);
        lookup->rank = is_read ? rank_in(node, lookup, &is_equal) : 0;
        if (lookup->rank && height == 1) tree_node_prefetch_link(node, lookup->rank - 1);
    }
    for (Lookup *lookup = lookups; lookup < end; lookup++) {
        bool is_read = lookup->rank && !cached_node(reader, lookup->link, height, &node);
        Row row = is_read ? tree_node_row(node, lookup->rank - 1) : (Row){0};
        lookup->link = node_link_decode(&row);
    }
}

/* False if memory ran out. */
static bool have_places(NodeCache *cache, const Tree *tree) {
    unsigned bits = cache->place_bits;
    while ((1U << bits) < MOST_PLACES && (1U << bits) < tree->id_limit / IDS_PER_PLACE) bits++;
    if (cache->places && bits == cache->place_bits) return true;
    free(cache->places);
    cache->place_bits = bits;
    return (cache->places = calloc((size_t)1 << bits, sizeof(Place))) != NULL;
}

static Place *place_of(const NodeCache *cache, NodeLink link) {
    return &cache->places[link.number & ((1U << cache->place_bits) - 1)];
}

/* LMDB's own search is a chain of cache misses that cannot be taken in steps, so its answers are kept. */
static int locate_leaf(TreeReader *reader, NodeLink link, Bytes *value) {
    Place *place = place_of(reader->cache, link);
    uint64_t lap = link.number >> reader->cache->place_bits;
    *value = (Bytes){place->data, place->size};
    if (place->data && place->lap == lap && place->turn == reader->turn) return 0;
    int code = locate(reader, SPACE_NODES, link, value);
    Place found = {value->data, value->size, lap, reader->turn};
    if (!code && found.size == value->size && found.lap == lap && found.turn == reader->turn) *place = found;
    return code;
}

static void locate_leaves(TreeReader *reader, Lookup *lookups, const Lookup *end) {
    for (Lookup *lookup = lookups; lookup < end; lookup++)
        __builtin_prefetch(place_of(reader->cache, lookup->link));
    for (Lookup *lookup = lookups; lookup < end; lookup++) {
        NodeLink link = lookup->link;
        if (!link.number || is_current(reader, slot_of(reader, ways_for(link, 0), link), link, 0)) continue;
        if (locate_leaf(reader, link, &lookup->located) || check_readable(reader, link, lookup->located))
            lookup->link.number = 0;
        else
            prefetch_bytes(lookup->located.data, link.covered);
    }
}

static Bytes reach_row(TreeReader *reader, const Lookup *lookup) {
    const Node *leaf;
    bool is_equal;
    if (!lookup->link.number || read_into_slot(reader, ways_for(lookup->link, 0), lookup->link, 0,
                                               lookup->located.data ? &lookup->located : NULL, &leaf))
        return (Bytes){0};
    Oid oid = load_be64(lookup->key);
    *expected_for(reader, oid) = (Expected){oid, reader->turn, lookup->link};
    size_t rank = rank_in(leaf, lookup, &is_equal);
    Row row = is_equal ? tree_node_row(leaf, rank - 1) : (Row){0};
    if (row.body.size > NODE_BYTES) return (Bytes){0};
    prefetch_bytes(row.body.data, row.body.size);
    return row.form == ROW_WHOLE ? row.body : (Bytes){0};
}

void tree_prefetch(TreeReader *reader, const Tree *tree, const Oid *ids, size_t count, Bytes *records) {
    assert(count <= TREE_PREFETCH_MAX);
    Lookup lookups[TREE_PREFETCH_MAX], *end = lookups + count;
    for (size_t i = 0; i < count; i++) {
        lookups[i] = (Lookup){.link = ids[i] < tree->id_limit ? tree->root : (NodeLink){0}};
        save_be64(lookups[i].key, ids[i]);
    }
    for (uint64_t height = tree->height; height > 0; height--) pass_directories(reader, height, lookups, end);
    if (reader->cache && have_places(reader->cache, tree)) locate_leaves(reader, lookups, end);
    for (size_t i = 0; i < count; i++) records[i] = reach_row(reader, &lookups[i]);
}
