#include "server/engine/engine.h"
#include "server/engine/tools/loader.h"

/* Below the weight at which a node splits, with room for the entry that passes it. */
enum { FULL_WEIGHT = NODE_MAX_WEIGHT - 2 * (NODE_LONG_KEY + 32), ENTRY_WEIGHT = 10 };

/* A failure stays in `buffer->failed`, which passes to each buffer that is made of it, up to loader_store. */
static void append(ByteBuffer *buffer, Bytes bytes) {
    byte_buffer_append(buffer, bytes.data, bytes.size);
}

bool loader_box(Loader *loader, Bytes packed_text, ByteBuffer *into) {
    ByteBuffer record = {0};
    msgpack_pack_array(PACKER(&record), 2);
    msgpack_pack_int(PACKER(&record), TAG_BOX);
    append(&record, packed_text);
    Oid oid = loader->info.next_oid++;
    bool is_stored = loader_store(loader, oid, &record);
    byte_buffer_deinit(&record);
    record_pack_id(oid, RECORD_EXT_REFERENCE, PACKER(into));
    return is_stored;
}

/* Empties the level too. */
static void pack_node(TreeBuilder *tree, size_t height, size_t more_fields, ByteBuffer *record) {
    TreeLevel *level = &tree->levels[height];
    msgpack_pack_array(PACKER(record), 3 + more_fields);
    msgpack_pack_uint64(PACKER(record), height);
    msgpack_pack_array(PACKER(record), level->count);
    append(record, byte_buffer_bytes(&level->values));
    msgpack_pack_array(PACKER(record), tree->is_map || height > 0 ? level->count : 0);
    append(record, byte_buffer_bytes(&level->index));
    record->failed |= level->values.failed || level->index.failed || level->first_key.failed;
    level->values.size = level->index.size = level->count = level->weight = level->items = 0;
}

static void add_entry(TreeBuilder *tree, size_t height, Bytes packed_key, Bytes value, uint64_t items) {
    TreeLevel *level = &tree->levels[height];
    if (level->count == 0) {
        level->first_key.size = 0;
        append(&level->first_key, packed_key);
    }
    append(&level->values, value);
    if (tree->is_map && height > 0 && level->count == 0)
        msgpack_pack_bin(PACKER(&level->index), 0);
    else if (tree->is_map)
        append(&level->index, packed_key);
    else if (height > 0)
        msgpack_pack_uint64(PACKER(&level->index), items);
    level->count++;
    level->items += items;
    level->weight +=
        (value.size > ENTRY_WEIGHT ? value.size : ENTRY_WEIGHT) + packed_key.size + ENTRY_WEIGHT / 2;
    if (height > tree->height) tree->height = height;
}

/* Stores the open node as a part, and enters it one level up. */
static bool close_level(Loader *loader, size_t height) {
    TreeBuilder *tree = &loader->tree;
    if (height + 1 == TREE_MAX_LEVELS) return loader_fail(loader, "the collection is too large");
    if (tree->levels[height + 1].weight >= FULL_WEIGHT && !close_level(loader, height + 1)) return false;
    TreeLevel *level = &tree->levels[height];
    uint64_t items = level->items;
    Oid oid = loader->info.next_oid++;
    ByteBuffer packed = {0};
    msgpack_pack_array(PACKER(&packed), 2);
    msgpack_pack_int(PACKER(&packed), tree->is_map ? TAG_MAP_PART : TAG_LIST_PART);
    pack_node(tree, height, 0, &packed);
    bool is_stored = loader_store(loader, oid, &packed);
    byte_buffer_clear(&packed);
    record_pack_id(oid, RECORD_EXT_REFERENCE, PACKER(&packed));
    add_entry(tree, height + 1, byte_buffer_bytes(&level->first_key), byte_buffer_bytes(&packed), items);
    byte_buffer_deinit(&packed);
    return is_stored;
}

static bool pack_key(Loader *loader, Bytes key, ByteBuffer *packed) {
    TreeBuilder *tree = &loader->tree;
    if (tree->size > 0 && bytes_compare(key, byte_buffer_bytes(&tree->last_key)) <= 0)
        return loader_fail(loader, "the keys of a map must be in rising order, and each be there once");
    tree->last_key.size = 0;
    if (!byte_buffer_append(&tree->last_key, key.data, key.size)) return loader_out_of_memory(loader);
    if (key.size < NODE_LONG_KEY) {
        msgpack_pack_bin_with_body(PACKER(packed), key.data, key.size);
        return true;
    }
    ByteBuffer whole = {0};
    msgpack_pack_bin_with_body(PACKER(&whole), key.data, key.size);
    msgpack_pack_array(PACKER(packed), 2);
    msgpack_pack_bin_with_body(PACKER(packed), key.data, NODE_LONG_KEY);
    bool is_stored =
        whole.failed ? loader_out_of_memory(loader) : loader_box(loader, byte_buffer_bytes(&whole), packed);
    byte_buffer_deinit(&whole);
    return is_stored;
}

void tree_builder_start(TreeBuilder *tree, bool is_map, bool is_sorted) {
    tree->is_map = is_map;
    tree->is_sorted = is_sorted;
    tree->size = tree->height = 0;
}

bool tree_builder_add(Loader *loader, Bytes key, Bytes packed_value) {
    TreeBuilder *tree = &loader->tree;
    byte_buffer_clear(&loader->key);
    if (tree->is_map && !pack_key(loader, key, &loader->key)) return false;
    if (loader->key.failed) return loader_out_of_memory(loader);
    if (tree->levels[0].weight >= FULL_WEIGHT && !close_level(loader, 0)) return false;
    add_entry(tree, 0, byte_buffer_bytes(&loader->key), packed_value, 1);
    tree->size++;
    return true;
}

bool tree_builder_finish(Loader *loader, ByteBuffer *record) {
    TreeBuilder *tree = &loader->tree;
    for (size_t height = 0; height < tree->height; height++)
        if (!close_level(loader, height)) return false;
    pack_node(tree, tree->height, tree->is_map ? 2 : 0, record);
    if (!tree->is_map) return true;
    msgpack_pack_uint64(PACKER(record), tree->size);
    (tree->is_sorted ? msgpack_pack_true : msgpack_pack_false)(PACKER(record));
    return true;
}

void tree_builder_deinit(TreeBuilder *tree) {
    for (size_t i = 0; i < TREE_MAX_LEVELS; i++) {
        byte_buffer_deinit(&tree->levels[i].values);
        byte_buffer_deinit(&tree->levels[i].index);
        byte_buffer_deinit(&tree->levels[i].first_key);
    }
    byte_buffer_deinit(&tree->last_key);
}
