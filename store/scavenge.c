/* A directory has the checksum of each child, so a child can be found, and proven, wherever it lies in the
 * file. Below a directory that is lost with its copy, nothing is proven, and the newest leaves are taken. The
 * leaves of the entities then get new directories, in memory. */
#include "store/scavenge.h"

#include "core/base/array.h"
#include "core/base/hash_table.h"
#include "store/disk/lmdb_pages.h"
#include "store/table.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

#define FIRST_NEW_NUMBER (UINT64_C(1) << 56)
#define ID_END (UINT64_C(1) << 60)

/* A leaf of the entities. */
typedef struct {
    Oid first, last;
    uint64_t newest; /* of its rows' stamps */
    NodeLink link;
    Bytes bytes;
} Leaf;

typedef ARRAY_OF(Leaf) Leaves;

typedef struct {
    Disk disk;
    Disk *files;
    const StoreOptions *options;
    LmdbPages pages;
    msgpack_zone *zone;
    bool is_out_of_memory;

    HashTable by_checksum; /* the Bytes of all that looks like a node */
    Leaves seen;
    bool has_state;
    TableState state;
    TableTrees trees;

    Leaves chosen;       /* in order of id */
    HashTable by_number; /* the Bytes of the nodes that the disk shows */
    ByteBuffer meta;     /* a batch with the format and the state that it shows */
    uint64_t last_number;
} Scavenger;

static void *copy_of(Scavenger *scavenger, const void *bytes, size_t size) {
    void *copy = msgpack_zone_malloc(scavenger->zone, size);
    scavenger->is_out_of_memory |= !copy;
    return copy ? memcpy(copy, bytes, size) : NULL;
}

static void remember(Scavenger *scavenger, HashTable *table, uint64_t key, Bytes node) {
    Bytes *kept = copy_of(scavenger, &node, sizeof node);
    if (kept && !hash_table_put(table, key, kept)) scavenger->is_out_of_memory = true;
}

static PRINTF_LIKE(2) void tell(const Scavenger *scavenger, const char *format, ...) {
    Error said;
    va_list arguments;
    va_start(arguments, format);
    error_set_list(&said, ERR_STORAGE, format, arguments);
    va_end(arguments);
    scavenger->options->notice(scavenger->options->context, said.message);
}

/* ---- Searching the file ---- */

/* 0 if the key is no id. */
static Oid id_at(const Node *node, size_t index) {
    char key[sizeof(Oid)];
    Bytes suffix = tree_node_suffix(node, index);
    if (node->prefix.size + suffix.size != sizeof key) return 0;
    memcpy(key, node->prefix.data, node->prefix.size);
    memcpy(key + node->prefix.size, suffix.data, suffix.size);
    return key[0] == 0 ? load_be64(key) : 0;
}

static void see_leaf(Scavenger *scavenger, const Node *node, Bytes head, Bytes whole) {
    if (node->suffix_ends.width || !tree_node_is_well_formed(node)) return;
    Leaf leaf = {id_at(node, 0), id_at(node, node->count - 1),
                 .link = {.covered = head.size, .checksum = tree_node_checksum(0, head)}, .bytes = whole};
    for (size_t i = 0; i < node->count; i++) {
        uint64_t stamp = tree_node_row(node, i).stamp;
        if (stamp > leaf.newest) leaf.newest = stamp;
        if (i > 0 && id_at(node, i) <= id_at(node, i - 1)) return;
    }
    if (leaf.first && !array_append(&scavenger->seen, leaf)) scavenger->is_out_of_memory = true;
}

static void see_value(void *context, Bytes key, Bytes value) {
    Scavenger *scavenger = context;
    TableState state;
    TableTrees trees;
    if (key.size > 0 && table_decode_state(value, &state, &trees) && state.phase != TABLE_UPGRADING &&
        (!scavenger->has_state || state.generation > scavenger->state.generation)) {
        scavenger->has_state = true;
        scavenger->state = state;
        scavenger->trees = trees;
    }
    Node node;
    Bytes start = {value.data, value.size < NODE_BYTES ? value.size : NODE_BYTES};
    if (!bytes_have_prefix(value, bytes_of(NODE_START)) || !tree_node_decode(start, value, &node)) return;
    Bytes head = {value.data, (size_t)(node.bodies.data - value.data)};
    Bytes whole = {value.data, head.size + node.bodies.size};
    bool is_directory = node.checksums.width == 0;
    remember(scavenger, &scavenger->by_checksum, tree_node_checksum(0, is_directory ? whole : head), whole);
    if (!is_directory) see_leaf(scavenger, &node, head, whole);
}

/* ---- Following the trees ---- */

/* Shows the node under its number, and gives whether it is proven. One that is not may yet be corrected. */
static bool find_node(Scavenger *scavenger, NodeLink link, Bytes *node) {
    char key[sizeof link.number];
    save_be64(key, link.number);
    bool is_listed = lmdb_pages_find(&scavenger->pages, "nodes", (Bytes){key, sizeof key}, node);
    bool is_proven = is_listed && node->size >= link.covered &&
                     tree_node_checksum(link.number, (Bytes){node->data, link.covered}) == link.checksum;
    const Bytes *found = hash_table_get(&scavenger->by_checksum, link.checksum ^ link.number);
    if (!is_proven && found) *node = *found;
    if (is_listed || found) remember(scavenger, &scavenger->by_number, link.number, *node);
    return is_proven || found;
}

static void choose(Scavenger *scavenger, Leaf leaf) {
    if (!array_append(&scavenger->chosen, leaf)) scavenger->is_out_of_memory = true;
}

static int by_first_id(const void *left, const void *right) {
    const Leaf *one = left, *other = right;
    if (one->first != other->first) return one->first < other->first ? -1 : 1;
    if (one->newest != other->newest) return one->newest > other->newest ? -1 : 1;
    return (one->last < other->last) - (one->last > other->last);
}

/* Chooses leaves for the ids from `first` up to `end`. Of two that overlap, the newer wins. */
static void guess_leaves(Scavenger *scavenger, Oid first, Oid end) {
    Leaves *chosen = &scavenger->chosen;
    size_t start = chosen->count;
    for (size_t i = 0; i < scavenger->seen.count; i++) {
        Leaf leaf = scavenger->seen.items[i];
        if (leaf.first < first || leaf.last >= end) continue;
        if (chosen->count > start && chosen->items[chosen->count - 1].last >= leaf.first) {
            if (chosen->items[chosen->count - 1].newest >= leaf.newest) continue;
            chosen->count--;
        }
        leaf.link.number = ++scavenger->last_number;
        leaf.link.checksum ^= leaf.link.number;
        remember(scavenger, &scavenger->by_number, leaf.link.number, leaf.bytes);
        choose(scavenger, leaf);
    }
    if (chosen->count == start) return;
    Oid last = chosen->items[chosen->count - 1].last;
    if (last >= scavenger->trees.entities.id_limit) scavenger->trees.entities.id_limit = last + 1;
    tell(scavenger,
         "the objects from @%" PRIu64 " to @%" PRIu64
         " come from pages that cannot be proven current, so some may be out of date",
         chosen->items[start].first, last);
}

/* The node has the ids from `first` up to `end`; both are 0 in the system space. */
// NOLINTNEXTLINE(misc-no-recursion): as deep as the tree is high
static void follow(Scavenger *scavenger, NodeLink link, uint64_t height, Oid first, Oid end) {
    Bytes bytes;
    Node node;
    bool is_proven = find_node(scavenger, link, &bytes);
    if (height == 0) {
        if (end) choose(scavenger, (Leaf){.first = first, .link = link});
    } else if (!is_proven || !tree_node_decode(bytes, bytes, &node)) {
        guess_leaves(scavenger, first, end);
    } else {
        for (size_t i = 0; i < node.count; i++) {
            Row row = tree_node_row(&node, i);
            follow(scavenger, node_link_decode(&row), height - 1, end ? id_at(&node, i) : 0,
                   end && i + 1 < node.count ? id_at(&node, i + 1) : end);
        }
    }
}

/* ---- New directories ---- */

static Row link_row(Scavenger *scavenger, Bytes key, NodeLink link) {
    char body[LINK_BODY_SIZE];
    node_link_encode(link, body);
    return (Row){.key = {copy_of(scavenger, key.data, key.size), key.size},
                 .body = {copy_of(scavenger, body, sizeof body), sizeof body},
                 .stamp = link.number};
}

/* Puts the links in directories, and replaces them by the links to those. Gives their number. */
static size_t add_level(Scavenger *scavenger, Row *links, size_t count) {
    size_t made = 0;
    for (size_t done = 0, taken; done < count && !scavenger->is_out_of_memory; done += taken) {
        ByteBuffer encoded = {0};
        taken = tree_node_fit(links + done, count - done, NODE_BYTES, &(size_t){0});
        scavenger->is_out_of_memory |= tree_node_encode(links + done, taken, &encoded) == 0;
        Bytes node = byte_buffer_bytes(&encoded);
        uint64_t number = ++scavenger->last_number;
        remember(scavenger, &scavenger->by_number, number, node);
        links[made++] = link_row(scavenger, links[done].key,
                                 (NodeLink){number, node.size, tree_node_checksum(number, node)});
    }
    return made;
}

static void join_leaves(Scavenger *scavenger) {
    Tree *tree = &scavenger->trees.entities;
    size_t count = scavenger->chosen.count;
    Row *links = calloc(count + 1, sizeof *links);
    scavenger->is_out_of_memory |= !links;
    for (size_t i = 0; links && i < count; i++) {
        char key[sizeof(Oid)];
        save_be64(key, scavenger->chosen.items[i].first);
        links[i] = link_row(scavenger, (Bytes){key, sizeof key}, scavenger->chosen.items[i].link);
    }
    for (tree->height = 0; count > 1; tree->height++) count = add_level(scavenger, links, count);
    if (!scavenger->is_out_of_memory) tree->root = node_link_decode(links);
    free(links);
}

/* A state from while the file was being built names no log, and may lack the system space. */
static void make_up_state(Scavenger *scavenger) {
    uint64_t commit = 0;
    for (size_t i = 0; i < scavenger->seen.count; i++)
        if (scavenger->seen.items[i].newest > commit) commit = scavenger->seen.items[i].newest;
    scavenger->state = (TableState){
        .checkpoint.commit = commit, .newest = commit, .stopped = true, .position.segment = UINT64_MAX};
    scavenger->trees = (TableTrees){.entities.id_limit = 1, .system.root.number = FIRST_NEW_NUMBER};
    tell(scavenger, "the state record is lost, so any commits that only the log holds are lost too");
}

static void gather(Scavenger *scavenger) {
    if (scavenger->seen.count) qsort(scavenger->seen.items, scavenger->seen.count, sizeof(Leaf), by_first_id);
    if (scavenger->has_state && scavenger->state.phase == TABLE_READY)
        tell(scavenger, "the structure of " TABLE_NAME " is damaged, so its newest state record was found by "
                        "a search; compare the dump's commit with the last that you know of");
    else
        make_up_state(scavenger);
    Tree entities = scavenger->trees.entities, system = scavenger->trees.system;
    if (system.root.number) follow(scavenger, system.root, system.height, 0, 0);
    if (entities.root.number) follow(scavenger, entities.root, entities.height, 1, entities.id_limit);
    guess_leaves(scavenger, entities.id_limit, ID_END);
    join_leaves(scavenger);
    scavenger->is_out_of_memory |= !table_put_state(&scavenger->meta, &scavenger->state, &scavenger->trees);
}

/* ---- The disk: what a store needs that only reads ---- */

static int file_open(Disk *disk, const char *name, FileMode mode, int *file, uint64_t *size) {
    Disk *files = ((Scavenger *)disk)->files;
    return files->open(files, name, mode, file, size);
}

static void file_close(Disk *disk, int file) {
    Disk *files = ((Scavenger *)disk)->files;
    files->close(files, file);
}

static int file_read(Disk *disk, int file, uint64_t offset, char *into, size_t size) {
    Disk *files = ((Scavenger *)disk)->files;
    return files->read(files, file, offset, into, size);
}

static int names_list(Disk *disk, NameVisitor *visit, void *context) {
    Disk *files = ((Scavenger *)disk)->files;
    return files->list(files, visit, context);
}

static int table_open(Disk *disk, const char *name, FileMode mode) {
    return mode == FILE_READ ? 0 : EROFS;
}

static void table_close(Disk *disk) {
}

static int read_begin(Disk *disk, TableRead **out) {
    *out = (TableRead *)disk;
    return 0;
}

static void read_end(Disk *disk, TableRead *table_read) {
}

static int find(Disk *disk, TableRead *table_read, Space space, bool or_next, Bytes *key, Bytes *value) {
    const Scavenger *scavenger = (Scavenger *)disk;
    const Bytes *node =
        space == SPACE_NODES ? hash_table_get(&scavenger->by_number, load_be64(key->data)) : NULL;
    if (node) *value = *node;
    if (space != SPACE_META) return node ? 0 : EBADMSG;
    for (Bytes rest = byte_buffer_bytes(&scavenger->meta), name; batch_next(&rest, &space, &name, value);)
        if (bytes_compare(name, *key) == 0) return 0;
    return ENOENT;
}

static Status search(Scavenger *scavenger, Error *error) {
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/" TABLE_NAME, scavenger->disk.path);
    int code = lmdb_pages_open(path, &scavenger->pages);
    if (code) return disk_error(scavenger->files, code, "open", TABLE_NAME, error);
    lmdb_pages_search(&scavenger->pages, see_value, scavenger);
    if (!scavenger->has_state && scavenger->seen.count == 0)
        return error_set(error, ERR_NOT_FOUND, "nothing in %s can be read", path);
    gather(scavenger);
    return scavenger->is_out_of_memory ? store_out_of_memory(error) : STATUS_OK;
}

Status scavenge(const StoreOptions *options, Disk **out, Error *error) {
    Disk *files;
    if (disk_open(&(DiskOptions){.directory = options->directory}, &files, error)) return error->status;
    msgpack_zone *zone = msgpack_zone_new(MSGPACK_ZONE_CHUNK_SIZE);
    Scavenger *scavenger = zone ? msgpack_zone_malloc(zone, sizeof *scavenger) : NULL;
    if (!scavenger) return store_out_of_memory(error);
    *scavenger = (Scavenger){.disk = {.path = files->path,
                                      .open = file_open,
                                      .close = file_close,
                                      .read = file_read,
                                      .list = names_list,
                                      .table_open = table_open,
                                      .table_close = table_close,
                                      .read_begin = read_begin,
                                      .read_end = read_end,
                                      .find = find},
                             .files = files,
                             .options = options,
                             .zone = zone,
                             .last_number = FIRST_NEW_NUMBER};
    *out = &scavenger->disk;
    return search(scavenger, error);
}
