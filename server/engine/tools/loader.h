/* A dump on its way into a new database: load.c reads the lines, and load_tree.c cuts collections into parts.
 */
#ifndef SERVER_ENGINE_TOOLS_LOADER_H
#define SERVER_ENGINE_TOOLS_LOADER_H

#include "core/types/tree/node.h"
#include "server/engine/tools/tools.h"

typedef struct {
    msgpack_sbuffer values, index;
    msgpack_sbuffer first_key; /* packed */
    size_t count, weight;
    uint64_t items;
} TreeLevel;

/* A collection is built from its leaves up, with one open node at each height. */
typedef struct {
    bool is_map, is_sorted;
    uint64_t size;
    size_t height;
    StoreBuffer last_key;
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
    bool has_ended;
    Error *error;

    Oid open_oid; /* of a collection that the next line continues */
    msgpack_sbuffer record, value, key;
    TreeBuilder tree;
} Loader;

#define PACKER(buffer) (&(msgpack_packer){(buffer), msgpack_sbuffer_write})

static inline Bytes packed_bytes(const msgpack_sbuffer *buffer) {
    return (Bytes){buffer->data, buffer->size};
}

/* These give false with `loader->error` set. */
PRINTF_LIKE(2) bool loader_fail(Loader *loader, const char *format, ...);
MUST_USE bool loader_store(Loader *loader, Oid oid, Bytes record);
/* Stores packed text as an entity, and packs a reference to it. */
MUST_USE bool loader_box(Loader *loader, Bytes packed_text, msgpack_sbuffer *into);

void tree_builder_start(TreeBuilder *tree, bool is_map, bool is_sorted);
MUST_USE bool tree_builder_add(Loader *loader, Bytes key, Bytes packed_value);
/* Packs the payload of the collection itself. */
MUST_USE bool tree_builder_finish(Loader *loader, msgpack_sbuffer *record);
void tree_builder_deinit(TreeBuilder *tree);

#endif
