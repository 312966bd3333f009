/* An update goes down to the leaves that its edits touch, and writes them and their directories anew.
 * A leaf whose edits only replace rows, and still fit, is copied and patched. Any other is cut afresh, and a
 * sparse rest joins the next leaf if that is touched too, which keeps nodes full as rows grow and go. */
#include "store/tree/tree.h"

#include "core/base/array.h"
#include "core/base/byte_order.h"

#include <errno.h>
#include <sys/param.h>

/* A node is cut at this size, which leaves its rows some room to grow. */
enum { FILL_BYTES = NODE_BYTES * 15 / 16, SPARSE_BYTES = NODE_BYTES * 3 / 4 };

typedef ARRAY_OF(Row) Rows;

/* The rows of neighbouring nodes of one height that are being written anew, and those nodes' numbers. */
typedef struct {
    uint64_t height;
    Rows rows;
    ARRAY_OF(uint64_t) numbers;
    Rows *parent; /* takes the links to the new nodes */
} Run;

typedef struct {
    const TreeEdit *items;
    size_t count;
} Edits;

typedef struct {
    TreeWriter *writer;
    const Tree *tree;
    Rows leaf; /* the old rows of the leaf that is being merged */
    ARRAY_OF(RowPatch) patches;
    int code; /* the first failure */
} Update;

static void fail(Update *update, int code) {
    if (!update->code) update->code = code;
}

static void add_rows(Update *update, Rows *rows, const Row *added, size_t count) {
    if (count == 0) return;
    if (!array_reserve(rows, count)) {
        fail(update, ENOMEM);
        return;
    }
    memcpy(rows->items + rows->count, added, count * sizeof *added);
    rows->count += count;
}

static char *allocate(Update *update, size_t size) {
    char *memory = msgpack_zone_malloc_no_align(update->writer->zone, size);
    if (!memory) fail(update, ENOMEM);
    return memory;
}

static int read_node(Update *update, NodeLink link, uint64_t height, Node *out) {
    char *copy = allocate(update, link.covered + 1);
    return copy ? tree_read_node(update->writer->reader, link, height, copy, out) : ENOMEM;
}

static Bytes key_after(Update *update, Bytes key) {
    TreeKey next = tree_key_after(update->tree, key);
    char *kept = allocate(update, next.size);
    return kept ? (Bytes){memcpy(kept, next.bytes, next.size), next.size} : key;
}

static void unpack_rows(Update *update, const Node *node, Rows *rows) {
    char *keys = allocate(update, node->count * node->prefix.size + node->suffixes.size);
    if (!array_reserve(rows, node->count)) fail(update, ENOMEM);
    for (size_t i = 0; i < node->count && !update->code; i++) {
        Row *row = &rows->items[rows->count++];
        Bytes suffix = tree_node_suffix(node, i);
        *row = tree_node_row(node, i);
        row->key = (Bytes){keys, node->prefix.size + suffix.size};
        memcpy(keys, node->prefix.data, node->prefix.size);
        memcpy(keys + node->prefix.size, suffix.data, suffix.size);
        keys += row->key.size;
    }
}

/* ---- Writing nodes ---- */

/* Adds an item to the batch, whose value of this size is to follow. */
static void begin_item(Update *update, Space space, uint64_t number, size_t value_size) {
    char key[sizeof number];
    save_be64(key, number);
    if (!batch_begin_item(update->writer->batch, space, (Bytes){key, sizeof key}, value_size))
        fail(update, ENOMEM);
}

static void add_link(Update *update, const Run *run, Bytes key, NodeLink link) {
    char *body = allocate(update, LINK_BODY_SIZE);
    if (!body) return;
    node_link_encode(link, body);
    add_rows(update, run->parent, &(Row){.key = key, .body = {body, LINK_BODY_SIZE}, .stamp = link.number},
             1);
}

/* A node that is being added to the batch. */
typedef struct {
    uint64_t number;
    size_t item_at, node_at;
} OpenNode;

static OpenNode begin_node(Update *update, uint64_t number) {
    size_t item_at = update->writer->batch->size;
    begin_item(update, SPACE_NODES, number, 0);
    return (OpenNode){number, item_at, update->writer->batch->size};
}

/* A directory is written twice, as its loss would lose all below it. */
static void end_node(Update *update, const Run *run, OpenNode open, Bytes first_key, size_t head_size) {
    ByteBuffer *batch = update->writer->batch;
    uint64_t number = open.number;
    size_t node_at = open.node_at;
    if (head_size == 0) fail(update, ENOMEM);
    if (update->code) return;
    uint32_t size = (uint32_t)(batch->size - node_at);
    memcpy(batch->data + open.item_at + offsetof(BatchItem, value_size), &size, sizeof size);
    Bytes covered = {batch->data + node_at, run->height ? size : head_size};
    add_link(update, run, first_key, (NodeLink){number, covered.size, tree_node_checksum(number, covered)});
    if (run->height == 0) return;
    begin_item(update, SPACE_COPIES, number, size);
    if (!update->code) byte_buffer_put(batch, (Bytes){batch->data + node_at, size});
}

static void put_node(Update *update, const Run *run, uint64_t number, const Row *rows, size_t count) {
    OpenNode open = begin_node(update, number);
    end_node(update, run, open, rows->key,
             update->code ? 0 : tree_node_encode(rows, count, update->writer->batch));
}

/* Cuts a run into nodes, which take over its numbers. Last rows that would fill less than `least_bytes` stay
 * in it. */
static void write_nodes(Update *update, Run *run, size_t least_bytes) {
    size_t reused = 0, done = 0;
    for (size_t count, size; done < run->rows.count && !update->code; done += count) {
        size_t left = run->rows.count - done;
        count = tree_node_fit(run->rows.items + done, left, FILL_BYTES, &size);
        if (count == left && size < least_bytes) break;
        /* Ids come only at the end. Other keys come anywhere, so the last two nodes share the room. */
        if (!update->tree->id_limit && count < left && left < 2 * count) count = (left + 1) / 2;
        uint64_t number =
            reused < run->numbers.count ? run->numbers.items[reused++] : ++update->writer->last_number;
        put_node(update, run, number, run->rows.items + done, count);
    }
    run->rows.count = update->code ? 0 : run->rows.count - done;
    for (; run->rows.count == 0 && reused < run->numbers.count; reused++) {
        begin_item(update, SPACE_NODES, run->numbers.items[reused], 0);
        if (run->height > 0) begin_item(update, SPACE_COPIES, run->numbers.items[reused], 0);
    }
    run->numbers.count -= reused;
    if (done > 0) memmove(run->rows.items, run->rows.items + done, run->rows.count * sizeof(Row));
    if (reused > 0)
        memmove(run->numbers.items, run->numbers.items + reused, run->numbers.count * sizeof(uint64_t));
}

/* Leaves the run empty. */
static void write_run(Update *update, Run *run) {
    write_nodes(update, run, 0);
}

static void run_deinit(Run *run) {
    array_deinit(&run->rows);
    array_deinit(&run->numbers);
}

/* ---- Merging ---- */

static Row lost_range(Bytes first, Bytes end) {
    return (Row){.key = first, .shared = end, .checksum = row_checksum((Bytes){"", 0}), .form = ROW_LOST};
}

static size_t rows_below(const Row *rows, size_t count, Bytes key) {
    size_t low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = (low + high) / 2;
        if (bytes_compare(rows[middle].key, key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Adds `update->leaf` to the run, with the edits made. An edit takes its key out of a lost range. */
static void merge_leaf(Update *update, Edits edits, Run *run) {
    Row *old = update->leaf.items;
    size_t done = 0, count = update->leaf.count;
    for (size_t i = 0; i < edits.count && !update->code; i++) {
        Row row = edits.items[i].row;
        bool replaces = done < count && bytes_compare(old[done].key, row.key) == 0;
        size_t kept = replaces || done == count ? 0 : rows_below(old + done, count - done, row.key);
        if (kept > 0) add_rows(update, &run->rows, old + done, kept);
        if (update->code) return;
        done += kept;
        if (kept > 0) replaces = done < count && bytes_compare(old[done].key, row.key) == 0;
        bool divides = !replaces && kept > 0 && old[done - 1].form == ROW_LOST &&
                       key_is_below(row.key, old[done - 1].shared);
        if (divides) run->rows.items[run->rows.count - 1].shared = row.key;
        done += replaces;
        if (divides || (replaces && old[done - 1].form == ROW_LOST)) {
            Row rest = lost_range(key_after(update, row.key), old[done - 1].shared);
            if (key_is_below(rest.key, rest.shared)) old[--done] = rest;
        }
        if (row.form == ROW_LOST) row.shared = key_after(update, row.key);
        if (!edits.items[i].removes) add_rows(update, &run->rows, &row, 1);
    }
    if (done < count) add_rows(update, &run->rows, old + done, count - done);
}

/* Makes edits around a leaf of one large row without copying the row. False if one of them is of that row. */
static bool pass_large_leaf(Update *update, NodeLink link, Edits edits, Run *run) {
    Row large = update->leaf.items[0];
    size_t before = 0;
    while (before < edits.count && bytes_compare(edits.items[before].row.key, large.key) < 0) before++;
    if (before < edits.count && bytes_compare(edits.items[before].row.key, large.key) == 0) return false;
    update->leaf.count = 0;
    run->numbers.count--;
    merge_leaf(update, (Edits){edits.items, before}, run);
    write_run(update, run);
    add_link(update, run, large.key, link);
    merge_leaf(update, (Edits){edits.items + before, edits.count - before}, run);
    return true;
}

/* Writes the leaf with its edits patched in. False if it must be cut afresh: it is to be joined to the leaf
 * before it, its rows come or go, or it would be too large or grow sparse. */
static bool patch_leaf(Update *update, Node leaf, NodeLink link, Edits edits, Run *run) {
    const Node *node = &leaf;
    uint64_t newest = 0;
    update->patches.count = 0;
    if (run->rows.count > 0 || run->numbers.count > 1 || !array_reserve(&update->patches, edits.count))
        return false;
    for (const TreeEdit *edit = edits.items; edit < edits.items + edits.count; edit++) {
        bool is_there;
        size_t rank = tree_node_rank(node, edit->row.key, &is_there);
        if (!is_there || edit->removes) return false;
        update->patches.items[update->patches.count++] = (RowPatch){rank - 1, &edit->row};
        newest = MAX(newest, edit->row.stamp);
    }
    char head[NODE_BYTES];
    tree_node_widen_stamps(&leaf, newest, head);
    size_t size = tree_node_patched_size(node, update->patches.items, edits.count);
    if (size < MIN(link.covered + node->bodies.size, SPARSE_BYTES)) return false;
    Bytes suffix = tree_node_suffix(node, 0);
    char *key = allocate(update, node->prefix.size + suffix.size);
    OpenNode open = begin_node(update, link.number);
    if (update->code) return true;
    memcpy(mempcpy(key, node->prefix.data, node->prefix.size), suffix.data, suffix.size);
    end_node(update, run, open, (Bytes){key, node->prefix.size + suffix.size},
             tree_node_patch(node, update->patches.items, edits.count, update->writer->batch));
    run->numbers.count = 0;
    return true;
}

static bool removes_any(Edits edits) {
    for (size_t i = 0; i < edits.count; i++)
        if (edits.items[i].removes) return true;
    return false;
}

/* Starts a run with the leaf before it, whose link is the parent's last, if that leaf has room. So removing
 * rows gives back pages also when each update reaches only one leaf. */
static void join_if_sparse(Update *update, const Row *link, Run *run) {
    Node node;
    if (update->code || run->height > 0 || read_node(update, node_link_decode(link), 0, &node) ||
        node_link_decode(link).covered + node.bodies.size > SPARSE_BYTES ||
        !array_append(&run->numbers, link->stamp))
        return;
    run->parent->count--;
    unpack_rows(update, &node, &run->rows);
}

static void merge_node(Update *update, NodeLink link, Bytes first, Bytes end, Edits edits, Run *run);

/* Adds a directory's links to the run, with the edits made below them. Its keys lie below `end`. */
// NOLINTNEXTLINE(misc-no-recursion): as deep as the tree is high
static void merge_directory(Update *update, const Node *node, Bytes end, Edits edits, Run *run) {
    Rows links = {0};
    Run children = {.height = run->height - 1, .parent = &run->rows};
    unpack_rows(update, node, &links);
    bool follows_untouched = false;
    for (size_t i = 0; i < links.count && !update->code; i++) {
        const Row *link = &links.items[i];
        bool is_last = i + 1 == links.count;
        Edits own = {edits.items, is_last ? edits.count : 0};
        while (own.count < edits.count && bytes_compare(edits.items[own.count].row.key, link[1].key) < 0)
            own.count++;
        edits = (Edits){edits.items + own.count, edits.count - own.count};
        if (own.count > 0) {
            if (follows_untouched && removes_any(own)) join_if_sparse(update, link - 1, &children);
            merge_node(update, node_link_decode(link), link->key, is_last ? end : link[1].key, own,
                       &children);
            if (children.height == 0 && update->tree->id_limit) write_nodes(update, &children, SPARSE_BYTES);
        } else {
            write_run(update, &children);
            add_rows(update, &run->rows, link, 1);
        }
        follows_untouched = own.count == 0;
    }
    write_run(update, &children);
    run_deinit(&children);
    array_deinit(&links);
}

/* Adds to the run the rows of the node that holds the keys from `first` up to `end`, with the edits made. */
// NOLINTNEXTLINE(misc-no-recursion)
static void merge_node(Update *update, NodeLink link, Bytes first, Bytes end, Edits edits, Run *run) {
    Node node;
    int code = read_node(update, link, run->height, &node);
    update->leaf.count = 0;
    if (code == EBADMSG && run->height == 0) {
        /* The damaged bytes stay in LMDB under their number, as LMDB may not be able to free their page. */
        Row lost = lost_range(first, end);
        add_rows(update, &update->leaf, &lost, 1);
        merge_leaf(update, edits, run);
    } else if (code || !array_append(&run->numbers, link.number)) {
        fail(update, code ? code : ENOMEM);
    } else if (run->height > 0) {
        merge_directory(update, &node, end, edits, run);
    } else if (!patch_leaf(update, node, link, edits, run)) {
        unpack_rows(update, &node, &update->leaf);
        bool is_large = !update->code && node.bodies.size > NODE_BYTES;
        if (!is_large || !pass_large_leaf(update, link, edits, run)) merge_leaf(update, edits, run);
    }
}

/* Writes the root's run, and directories above it until one node is left. */
static void write_root(Update *update, Run *run, Tree *tree) {
    Rows *links = run->parent;
    for (write_run(update, run); links->count > 1 && !update->code; write_run(update, run)) {
        Rows emptied = run->rows;
        run->rows = *links;
        run->height++;
        *links = emptied;
    }
    tree->root = links->count ? node_link_decode(links->items) : (NodeLink){0};
    tree->height = links->count ? run->height : 0;
}

int tree_update(TreeWriter *writer, Tree *tree, const TreeEdit *edits, size_t count) {
    if (count == 0) return 0;
    char least_id[sizeof(Oid)], id_limit[sizeof(Oid)];
    save_be64(least_id, 1);
    save_be64(id_limit, tree->id_limit);
    size_t id_size = tree->id_limit ? sizeof(Oid) : 0;
    Update update = {.writer = writer, .tree = tree};
    Rows links = {0};
    Run run = {.height = tree->height, .parent = &links};
    if (tree->root.number)
        merge_node(&update, tree->root, (Bytes){least_id, id_size}, (Bytes){id_limit, id_size},
                   (Edits){edits, count}, &run);
    else
        merge_leaf(&update, (Edits){edits, count}, &run);
    write_root(&update, &run, tree);
    Oid last = id_size ? load_be64(edits[count - 1].row.key.data) : 0;
    if (id_size && last >= tree->id_limit) tree->id_limit = last + 1;
    run_deinit(&run);
    array_deinit(&links);
    array_deinit(&update.leaf);
    array_deinit(&update.patches);
    return update.code;
}
