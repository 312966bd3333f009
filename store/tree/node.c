/* A node is a msgpack array of twelve:
 *
 *     9c | cd count | cf least stamp | nine bins of the head, each c5 | c6 bodies
 *
 * The bins are in the order of the fields of `Bins`. */
#include "store/tree/node.h"

#include "core/base/byte_order.h"

#include <sys/param.h>
#include <xxhash.h>

typedef enum {
    BIN_PREFIX,
    BIN_SUFFIXES,
    BIN_SUFFIX_ENDS,
    BIN_STAMPS,
    BIN_FORMS,
    BIN_CHECKSUMS,
    BIN_BODY_ENDS,
    BIN_SHARED_ENDS,
    BIN_SHARED,
    BIN_COUNT
} Bins;

enum { COUNT_AT = 2, LEAST_STAMP_AT = 5, BINS_AT = 13, BIN16_SIZE = 3, BIN32_SIZE = 5 };
enum { HEAD_FIXED_SIZE = BINS_AT + BIN_COUNT * BIN16_SIZE + BIN32_SIZE, SHARED_END_WIDTH = 2 };

/* So that a row's form, and its place among the shared bytes, fit one byte together. */
enum { SHARED_COUNT_MAX = 256 / ROW_FORMS };

enum { LIKELY_STAMP_WIDTH = 3, MOST_ROOM_FOR_STAMPS = NODE_BYTES / 32 };

uint32_t row_checksum(Bytes body) {
    return (uint32_t)XXH3_64bits(body.data, body.size);
}

/* The number is covered too, so that a node that turns up under another key is damage. */
uint64_t tree_node_checksum(uint64_t number, Bytes covered) {
    return XXH3_64bits(covered.data, covered.size) ^ number;
}

static inline uint64_t column_at(Column column, size_t index) {
    const unsigned char *at = column.data + index * column.width;
    switch (column.width) {
    case 0: return 0;
    case 1: return at[0];
    case 2: return (uint64_t)at[0] << 8 | at[1];
    case 3: return (uint64_t)at[0] << 16 | (uint64_t)at[1] << 8 | at[2];
    case 4: return load_be32((const char *)at);
    default: break;
    }
    uint64_t number = 0;
    for (size_t i = 0; i < column.width; i++) number = number << 8 | at[i];
    return number;
}

static inline char *put_number(char *at, uint64_t number, size_t width) {
    if (width == sizeof(uint32_t))
        save_be32(at, (uint32_t)number);
    else
        for (size_t i = width; i-- > 0; number >>= 8) at[i] = (char)number;
    return at + width;
}

static size_t load_be16(const char *at) {
    return column_at((Column){(const unsigned char *)at, 2}, 0);
}

/* A link is the array [covered, checksum]: 92 | cd covered | cf checksum. */
enum { LINK_COVERED_AT = 2, LINK_CHECKSUM_AT = 5 };

void node_link_encode(NodeLink link, char body[LINK_BODY_SIZE]) {
    assert(link.covered <= UINT16_MAX);
    body[0] = '\x92';
    body[1] = '\xcd';
    *put_number(body + LINK_COVERED_AT, link.covered, 2) = '\xcf';
    save_be64(body + LINK_CHECKSUM_AT, link.checksum);
}

NodeLink node_link_decode(const Row *row) {
    if (row->body.size != LINK_BODY_SIZE) return (NodeLink){0};
    const char *body = row->body.data;
    return (NodeLink){row->stamp, load_be16(body + LINK_COVERED_AT), load_be64(body + LINK_CHECKSUM_AT)};
}

/* ---- Reading ---- */

static Column column_of(Bytes bin, size_t count) {
    return (Column){(const unsigned char *)bin.data, (uint32_t)bin.size / (uint32_t)count};
}

/* Takes the bodies to follow the head. */
static bool decode_head(Bytes covered, Node *out) {
    if (covered.size < HEAD_FIXED_SIZE) return false;
    Bytes bins[BIN_COUNT];
    size_t at = BINS_AT, count = load_be16(covered.data + COUNT_AT);
    for (size_t i = 0; i < BIN_COUNT; i++) {
        bins[i] = (Bytes){covered.data + at + BIN16_SIZE, load_be16(covered.data + at + 1)};
        at += BIN16_SIZE + bins[i].size;
        if (at + BIN32_SIZE > covered.size) return false;
    }
    Bytes bodies = {covered.data + at + BIN32_SIZE, load_be32(covered.data + at + 1)};
    if (count == 0) return false;
    *out = (Node){.count = count,
                  .least_stamp = load_be64(covered.data + LEAST_STAMP_AT),
                  .prefix = bins[BIN_PREFIX],
                  .suffixes = bins[BIN_SUFFIXES],
                  .shared = bins[BIN_SHARED],
                  .bodies = bodies,
                  .suffix_size = column_of(bins[BIN_SUFFIXES], count).width,
                  .suffix_ends = column_of(bins[BIN_SUFFIX_ENDS], count),
                  .stamps = column_of(bins[BIN_STAMPS], count),
                  .forms = column_of(bins[BIN_FORMS], count),
                  .checksums = column_of(bins[BIN_CHECKSUMS], count),
                  .body_ends = column_of(bins[BIN_BODY_ENDS], count),
                  .shared_ends = {(const unsigned char *)bins[BIN_SHARED_ENDS].data, SHARED_END_WIDTH}};
    return true;
}

bool tree_node_decode(Bytes covered, Bytes value, Node *out) {
    if (!decode_head(covered, out)) return false;
    size_t head_size = (size_t)(out->bodies.data - covered.data);
    out->bodies.data = value.data + head_size;
    return head_size + out->bodies.size <= value.size;
}

static inline Bytes piece_of(Bytes all, Column ends, size_t index) {
    size_t start = index ? column_at(ends, index - 1) : 0;
    return (Bytes){all.data + start, column_at(ends, index) - start};
}

Bytes tree_node_suffix(const Node *node, size_t index) {
    if (node->suffix_ends.width) return piece_of(node->suffixes, node->suffix_ends, index);
    return (Bytes){node->suffixes.data + index * node->suffix_size, node->suffix_size};
}

static inline size_t common_prefix(Bytes left, Bytes right, size_t most) {
    if (left.size < most) most = left.size;
    if (right.size < most) most = right.size;
    size_t size = 0;
    while (size < most && left.data[size] == right.data[size]) size++;
    return size;
}

/* As bytes_compare, and quicker for keys that differ within a few bytes. */
static inline int compare_short(Bytes left, Bytes right) {
    size_t same = common_prefix(left, right, SIZE_MAX);
    if (same == left.size || same == right.size) return (left.size > same) - (right.size > same);
    return (unsigned char)left.data[same] - (unsigned char)right.data[same];
}

/* For suffixes of one size that fits a number, as those of ids have. */
static size_t rank_among_numbers(const Node *node, Bytes suffix, bool *is_equal) {
    Column suffixes = {(const unsigned char *)node->suffixes.data, suffix.size};
    uint64_t wanted = column_at((Column){(const unsigned char *)suffix.data, suffix.size}, 0);
    size_t low = 0;
    for (size_t span = node->count; span > 1; span -= span / 2)
        low += column_at(suffixes, low + span / 2) <= wanted ? span / 2 : 0;
    *is_equal = column_at(suffixes, low) == wanted;
    return low + (column_at(suffixes, low) <= wanted);
}

size_t tree_node_rank(const Node *node, Bytes key, bool *is_equal) {
    *is_equal = false;
    if (common_prefix(key, node->prefix, SIZE_MAX) < node->prefix.size)
        return compare_short(key, node->prefix) < 0 ? 0 : node->count;
    Bytes suffix = bytes_after(key, node->prefix.size);
    if (!node->suffix_ends.width && suffix.size == node->suffix_size && suffix.size <= sizeof(uint64_t))
        return rank_among_numbers(node, suffix, is_equal);
    size_t low = 0;
    for (size_t high = node->count; low < high;) {
        size_t middle = (low + high) / 2;
        int order = compare_short(tree_node_suffix(node, middle), suffix);
        if (order == 0) {
            *is_equal = true;
            return middle + 1;
        }
        if (order < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool has_shared(RowForm form) {
    return form == ROW_TEMPLATED || form == ROW_LOST;
}

Row tree_node_row(const Node *node, size_t index) {
    uint64_t form = column_at(node->forms, index);
    Row row = {.body = piece_of(node->bodies, node->body_ends, index),
               .stamp = node->least_stamp + column_at(node->stamps, index),
               .checksum = (uint32_t)column_at(node->checksums, index),
               .form = (RowForm)(form % ROW_FORMS)};
    if (has_shared(row.form)) row.shared = piece_of(node->shared, node->shared_ends, form / ROW_FORMS);
    return row;
}

void tree_node_prefetch_link(const Node *directory, size_t index) {
    __builtin_prefetch(directory->stamps.data + index * directory->stamps.width);
    __builtin_prefetch(directory->body_ends.data + index * directory->body_ends.width);
    __builtin_prefetch(directory->bodies.data + index * LINK_BODY_SIZE);
    __builtin_prefetch(directory->bodies.data + (index + 1) * LINK_BODY_SIZE - 1);
}

/* The ids of a leaf are one base and a column. */
typedef struct {
    Oid base;
    Column rests;
} LeafIds;

static LeafIds leaf_ids(const Node *leaf) {
    Oid base = 0;
    for (size_t i = 0; i < sizeof base; i++)
        base = base << 8 | (i < leaf->prefix.size ? (unsigned char)leaf->prefix.data[i] : 0);
    return (LeafIds){base, {(const unsigned char *)leaf->suffixes.data, leaf->suffix_size}};
}

static inline Oid leaf_id(LeafIds ids, size_t index) {
    return ids.base | column_at(ids.rests, index);
}

bool tree_node_spans(const Node *leaf, Oid oid) {
    LeafIds ids = leaf_ids(leaf);
    return oid >= leaf_id(ids, 0) && oid <= leaf_id(ids, leaf->count - 1);
}

/* The first index from `low` on whose id is not below `oid`, which the last id is not. */
static inline size_t leaf_search(LeafIds ids, size_t low, size_t count, Oid oid) {
    if (LIKELY(leaf_id(ids, low) >= oid)) return low;
    for (size_t high = count - 1; low < high;) {
        size_t middle = (low + high) / 2;
        if (leaf_id(ids, middle) < oid)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

size_t tree_node_pick(const Node *leaf, const Oid *ids, size_t count, RawRecord *records) {
    const Node node = *leaf; /* a copy, which the writes to `records` cannot alias */
    LeafIds held = leaf_ids(&node);
    Oid least = leaf_id(held, 0), greatest = leaf_id(held, node.count - 1);
    uint64_t last_form = ROW_WHOLE;
    Bytes template = {0};
    size_t taken = 0;
    /* The processor does not fetch ahead across pages, so a leaf that is read whole would start with misses.
     */
    for (size_t at = 0; count > node.count / 2 && at < node.bodies.size && at < NODE_BYTES; at += 64)
        __builtin_prefetch(node.bodies.data + at);
    for (size_t index = 0; taken < count && ids[taken] >= least && ids[taken] <= greatest; taken++) {
        least = ids[taken] + 1;
        records[taken] = (RawRecord){0};
        index = leaf_search(held, index, node.count, ids[taken]);
        if (UNLIKELY(leaf_id(held, index) != ids[taken])) continue;
        size_t at = index++;
        uint64_t form = column_at(node.forms, at);
        if (UNLIKELY(form != last_form)) {
            if (form % ROW_FORMS > ROW_TEMPLATED) continue;
            template =
                form == ROW_WHOLE ? (Bytes){0} : piece_of(node.shared, node.shared_ends, form / ROW_FORMS);
            last_form = form;
        }
        Bytes body = piece_of(node.bodies, node.body_ends, at);
        if (LIKELY(row_checksum(body) == column_at(node.checksums, at)))
            records[taken] = (RawRecord){template, body};
    }
    return taken;
}

static bool has_piece(Bytes all, Column ends, size_t index, size_t most) {
    uint64_t start = index ? column_at(ends, index - 1) : 0, end = column_at(ends, index);
    return start <= end && end <= all.size && end - start <= most;
}

bool tree_node_is_well_formed(const Node *node) {
    size_t shared_count =
        (size_t)(node->shared.data - BIN16_SIZE - (const char *)node->shared_ends.data) / SHARED_END_WIDTH;
    for (size_t i = 0; i < node->count; i++) {
        uint64_t form = column_at(node->forms, i), place = form / ROW_FORMS;
        if (!has_piece(node->bodies, node->body_ends, i, SIZE_MAX) ||
            (node->suffix_ends.width && !has_piece(node->suffixes, node->suffix_ends, i, TREE_KEY_MAX)) ||
            (has_shared((RowForm)(form % ROW_FORMS)) &&
             (place >= shared_count || !has_piece(node->shared, node->shared_ends, place, ROW_SHARED_MAX))))
            return false;
    }
    return true;
}

/* ---- Writing ---- */

/* What decides the size of a node. */
typedef struct {
    size_t count, prefix_size, key_bytes, body_bytes, shared_bytes, shared_count, last_shared;
    uint64_t least_stamp, greatest_stamp;
    bool keys_differ_in_size, has_forms, has_checksums;
    Bytes shared[SHARED_COUNT_MAX];
} Layout;

static void layout_init(Layout *layout, const Row *first) {
    memset(layout, 0, offsetof(Layout, shared));
    layout->prefix_size = first->key.size;
    layout->least_stamp = layout->greatest_stamp = first->stamp;
}

static inline bool is_same(Bytes left, Bytes right) {
    return left.size == right.size &&
           (left.data == right.data || left.size == 0 || memcmp(left.data, right.data, left.size) == 0);
}

/* The place of these bytes among the shared ones, where they are added if new. SHARED_COUNT_MAX if full. */
static inline size_t shared_place(Layout *layout, Bytes shared) {
    if (layout->shared_count == 0 || !is_same(layout->shared[layout->last_shared], shared)) {
        size_t place = 0;
        while (place < layout->shared_count && !is_same(layout->shared[place], shared)) place++;
        if (place == SHARED_COUNT_MAX) return place;
        if (place == layout->shared_count) layout->shared_bytes += shared.size;
        if (place == layout->shared_count) layout->shared_count++;
        layout->last_shared = place;
    }
    layout->shared[layout->last_shared] = shared; /* the next row likely has the very same pointer */
    return layout->last_shared;
}

static inline bool layout_add(Layout *layout, const Row *first, const Row *row) {
    if (has_shared(row->form) && shared_place(layout, row->shared) == SHARED_COUNT_MAX) return false;
    layout->count++;
    layout->key_bytes += row->key.size;
    layout->body_bytes += row->body.size;
    layout->keys_differ_in_size |= row->key.size != first->key.size;
    layout->has_forms |= row->form != ROW_WHOLE;
    layout->has_checksums |= row->checksum != 0;
    if (row->stamp < layout->least_stamp) layout->least_stamp = row->stamp;
    if (row->stamp > layout->greatest_stamp) layout->greatest_stamp = row->stamp;
    return true;
}

static inline size_t width_of(uint64_t greatest) {
    return greatest ? (size_t)(71 - __builtin_clzll(greatest)) / 8 : 0;
}

/* Fills in the size of each bin, and gives that of the head. */
static inline size_t layout_measure(const Layout *layout, size_t sizes[BIN_COUNT]) {
    size_t count = layout->count, head_size = HEAD_FIXED_SIZE;
    sizes[BIN_PREFIX] = layout->prefix_size;
    sizes[BIN_SUFFIXES] = layout->key_bytes - count * layout->prefix_size;
    sizes[BIN_SUFFIX_ENDS] = layout->keys_differ_in_size ? count * width_of(sizes[BIN_SUFFIXES]) : 0;
    sizes[BIN_STAMPS] = count * width_of(layout->greatest_stamp - layout->least_stamp);
    sizes[BIN_FORMS] = layout->has_forms ? count : 0;
    sizes[BIN_CHECKSUMS] = layout->has_checksums ? count * sizeof(uint32_t) : 0;
    sizes[BIN_BODY_ENDS] = count * width_of(layout->body_bytes);
    sizes[BIN_SHARED_ENDS] = layout->shared_count * SHARED_END_WIDTH;
    sizes[BIN_SHARED] = layout->shared_bytes;
    for (size_t i = 0; i < BIN_COUNT; i++) head_size += sizes[i];
    return head_size;
}

/* Rows that were written together have no stamps to speak of. Their first update adds a column, and a leaf
 * with no room left for that would have to be cut afresh. */
static size_t room_for_stamps(const Layout *layout, size_t stamp_bytes) {
    size_t likely = layout->has_checksums ? layout->count * LIKELY_STAMP_WIDTH : 0;
    return likely > stamp_bytes ? MIN(likely - stamp_bytes, MOST_ROOM_FOR_STAMPS) : 0;
}

size_t tree_node_fit(const Row *rows, size_t count, size_t fill_bytes, size_t *size) {
    enum { ROW_HEAD_MAX = 2 + 8 + 1 + 4 + 2 + SHARED_END_WIDTH }; /* without its key and its shared bytes */
    Layout layout;
    layout_init(&layout, rows);
    size_t filled = 0, sizes[BIN_COUNT];
    for (size_t i = 0; i < count; i++) {
        if (!layout_add(&layout, rows, &rows[i])) return filled ? filled : i;
        size_t most = HEAD_FIXED_SIZE + layout.count * ROW_HEAD_MAX + layout.key_bytes + layout.shared_bytes;
        if (most + layout.body_bytes < fill_bytes && i + 1 < count) continue; /* spares the exact measure */
        layout.prefix_size = common_prefix(rows[0].key, rows[i].key, layout.prefix_size);
        *size = layout_measure(&layout, sizes) + layout.body_bytes;
        if (*size > NODE_BYTES && i > 0) return filled ? filled : i;
        if (*size + room_for_stamps(&layout, sizes[BIN_STAMPS]) >= fill_bytes && !filled) filled = i + 1;
    }
    return count;
}

static inline char *put_bytes(char *at, Bytes bytes) {
    if (bytes.size > 0) memcpy(at, bytes.data, bytes.size);
    return at + bytes.size;
}

/* Bodies that lie side by side, as those of an old node do, are copied at once. */
static void put_bodies(char *at, const Row *rows, size_t count) {
    Bytes run = {0};
    for (size_t i = 0; i < count; i++) {
        if (run.size > 0 && run.data + run.size == rows[i].body.data) {
            run.size += rows[i].body.size;
        } else {
            at = put_bytes(at, run);
            run = rows[i].body;
        }
    }
    put_bytes(at, run);
}

static void put_columns(Layout *layout, const Row *rows, char *bins[BIN_COUNT],
                        const size_t sizes[BIN_COUNT]) {
    size_t widths[BIN_COUNT], suffix_end = 0, body_end = 0, shared_end = 0;
    for (size_t i = 0; i < BIN_COUNT; i++) widths[i] = (uint32_t)sizes[i] / (uint32_t)layout->count;
    put_bytes(bins[BIN_PREFIX], (Bytes){rows->key.data, layout->prefix_size});
    for (const Row *row = rows; row < rows + layout->count; row++) {
        for (size_t i = layout->prefix_size; i < row->key.size; i++)
            bins[BIN_SUFFIXES][suffix_end++] = row->key.data[i];
        body_end += row->body.size;
        size_t place = has_shared(row->form) ? shared_place(layout, row->shared) : 0;
        bins[BIN_SUFFIX_ENDS] = put_number(bins[BIN_SUFFIX_ENDS], suffix_end, widths[BIN_SUFFIX_ENDS]);
        bins[BIN_STAMPS] = put_number(bins[BIN_STAMPS], row->stamp - layout->least_stamp, widths[BIN_STAMPS]);
        bins[BIN_FORMS] = put_number(bins[BIN_FORMS], place * ROW_FORMS + row->form, widths[BIN_FORMS]);
        bins[BIN_CHECKSUMS] = put_number(bins[BIN_CHECKSUMS], row->checksum, widths[BIN_CHECKSUMS]);
        bins[BIN_BODY_ENDS] = put_number(bins[BIN_BODY_ENDS], body_end, widths[BIN_BODY_ENDS]);
    }
    for (size_t i = 0; i < layout->shared_count; i++) {
        bins[BIN_SHARED] = put_bytes(bins[BIN_SHARED], layout->shared[i]);
        shared_end += layout->shared[i].size;
        bins[BIN_SHARED_ENDS] = put_number(bins[BIN_SHARED_ENDS], shared_end, SHARED_END_WIDTH);
    }
}

size_t tree_node_encode(const Row *rows, size_t count, ByteBuffer *out) {
    Layout layout;
    layout_init(&layout, rows);
    for (size_t i = 0; i < count; i++) (void)layout_add(&layout, rows, &rows[i]);
    assert(layout.count == count);
    layout.prefix_size = common_prefix(rows[0].key, rows[count - 1].key, SIZE_MAX);
    size_t sizes[BIN_COUNT], head_size = layout_measure(&layout, sizes);
    assert(head_size <= NODE_BYTES);
    if (!byte_buffer_reserve(out, head_size + layout.body_bytes)) return 0;

    char *at = out->data + out->size, *bins[BIN_COUNT];
    *at++ = '\x9c';
    *at++ = '\xcd';
    at = put_number(at, count, 2);
    *at++ = '\xcf';
    at = put_number(at, layout.least_stamp, sizeof(uint64_t));
    for (size_t i = 0; i < BIN_COUNT; i++) {
        *at++ = '\xc5';
        bins[i] = put_number(at, sizes[i], 2);
        at = bins[i] + sizes[i];
    }
    *at++ = '\xc6';
    put_bodies(put_number(at, layout.body_bytes, sizeof(uint32_t)), rows, count);
    put_columns(&layout, rows, bins, sizes);
    out->size += head_size + layout.body_bytes;
    return head_size;
}

/* ---- Patching ---- */

static Bytes head_of(const Node *node) {
    const char *start = node->prefix.data - BIN16_SIZE - BINS_AT;
    return (Bytes){start, (size_t)(node->shared.data + node->shared.size + BIN32_SIZE - start)};
}

void tree_node_widen_stamps(Node *node, uint64_t stamp, char head[NODE_BYTES]) {
    size_t width = stamp > node->least_stamp ? width_of(stamp - node->least_stamp) : 0;
    Bytes old = head_of(node), bodies = node->bodies;
    Column stamps = node->stamps;
    if (width <= stamps.width || old.size + (width - stamps.width) * node->count > NODE_BYTES) return;
    size_t before = (size_t)((const char *)stamps.data - old.data);
    char *at = put_number(put_bytes(head, (Bytes){old.data, before - 2}), width * node->count, 2);
    for (size_t i = 0; i < node->count; i++) at = put_number(at, column_at(stamps, i), width);
    at = put_bytes(at, bytes_after(old, before + stamps.width * node->count));
    Bytes wider = {head, (size_t)(at - head)};
    bool is_decoded = decode_head(wider, node);
    assert(is_decoded);
    node->bodies = bodies;
}

size_t tree_node_patched_size(const Node *node, const RowPatch *patches, size_t count) {
    size_t body_bytes = node->bodies.size;
    for (const RowPatch *patch = patches; patch < patches + count; patch++) {
        Row old = tree_node_row(node, patch->index);
        const Row *row = patch->row;
        if (row->form != old.form || row->form == ROW_LOST || !is_same(row->shared, old.shared) ||
            row->stamp < node->least_stamp || width_of(row->stamp - node->least_stamp) > node->stamps.width)
            return 0;
        body_bytes += row->body.size - old.body.size;
    }
    size_t size = head_of(node).size + body_bytes;
    bool fits = node->checksums.width == sizeof(uint32_t) && width_of(body_bytes) <= node->body_ends.width;
    return fits && size <= NODE_BYTES ? size : 0;
}

/* Sets one number of a column, in a copy of the head. */
static inline void put_in_copy(char *copy, Bytes head, Column column, size_t index, uint64_t number) {
    put_number(copy + ((const char *)column.data - head.data) + index * column.width, number, column.width);
}

size_t tree_node_patch(const Node *node, const RowPatch *patches, size_t count, ByteBuffer *out) {
    if (!byte_buffer_reserve(out, NODE_BYTES)) return 0;
    Bytes head = head_of(node);
    char *copy = out->data + out->size, *bodies = put_bytes(copy, head), *at = bodies;
    size_t copied = 0; /* of the old bodies */
    for (size_t i = 0; i < count; i++) {
        size_t index = patches[i].index, next = i + 1 < count ? patches[i + 1].index : node->count;
        const Row *row = patches[i].row;
        size_t start = index ? column_at(node->body_ends, index - 1) : 0;
        at = put_bytes(put_bytes(at, (Bytes){node->bodies.data + copied, start - copied}), row->body);
        copied = column_at(node->body_ends, index);
        put_in_copy(copy, head, node->stamps, index, row->stamp - node->least_stamp);
        put_in_copy(copy, head, node->checksums, index, row->checksum);
        for (size_t end = (size_t)(at - bodies); end != copied && index < next; index++)
            put_in_copy(copy, head, node->body_ends, index, column_at(node->body_ends, index) + end - copied);
    }
    at = put_bytes(at, bytes_after(node->bodies, copied));
    save_be32(bodies - sizeof(uint32_t), (uint32_t)(at - bodies));
    out->size += (size_t)(at - copy);
    return head.size;
}
