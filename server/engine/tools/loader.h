/* A dump on its way into a new database: load.c reads the lines, and load_tree.c cuts collections into parts.
 */
#ifndef SERVER_ENGINE_TOOLS_LOADER_H
#define SERVER_ENGINE_TOOLS_LOADER_H

#include "core/types/tree/node.h"
#include "server/engine/tools/tools.h"

typedef struct {
    ByteBuffer values, index;
    ByteBuffer first_key; /* packed */
    size_t count, weight;
    uint64_t items;
} TreeLevel;

/* A collection is built from its leaves up, with one open node at each height. */
typedef struct {
    bool is_map, is_sorted;
    uint64_t size;
    size_t height;
    ByteBuffer last_key;
    TreeLevel levels[TREE_MAX_LEVELS];
} TreeBuilder;

typedef struct {
    StoreBuilder *builder;
    SnapshotInfo info;
    Oid first_new_oid; /* parts and long texts get ids from here on */
    IdSet defined, referenced;
    RecordSource source; /* has just the record that is being stored */
    Engine *engine;      /* decodes each record once, so that none is stored that cannot be loaded */
    Oid stored_oid;
    Bytes stored_record;
    uint64_t line;
    bool has_ended, has_secret;
    Error *error;

    Oid open_oid; /* of a collection that the next line continues */
    ByteBuffer record, value, key;
    TreeBuilder tree;
} Loader;

/* A packer onto `buffer`, for one call. */
#define PACKER(buffer) ((msgpack_packer[]){byte_buffer_packer(buffer)})

/* These give false with `loader->error` set. */
PRINTF_LIKE(2) bool loader_fail(Loader *loader, const char *format, ...);
bool loader_out_of_memory(Loader *loader);
/* Fails if packing into `packed` ran out of memory. */
MUST_USE bool loader_store(Loader *loader, Oid oid, const ByteBuffer *packed);
/* Stores packed text as an entity, and packs a reference to it. */
MUST_USE bool loader_box(Loader *loader, Bytes packed_text, ByteBuffer *into);

void tree_builder_start(TreeBuilder *tree, bool is_map, bool is_sorted);
MUST_USE bool tree_builder_add(Loader *loader, Bytes key, Bytes packed_value);
/* Packs the payload of the collection itself. */
MUST_USE bool tree_builder_finish(Loader *loader, ByteBuffer *record);
void tree_builder_deinit(TreeBuilder *tree);

#endif
