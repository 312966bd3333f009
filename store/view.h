/* The database as one reader sees it: a read transaction of LMDB, overlaid by the newer entries in the
 * memtables. */
#ifndef STORE_VIEW_H
#define STORE_VIEW_H

#include "store/id_set.h"
#include "store/memtable.h"
#include "store/table.h"

/* New entries go into the active memtable. A sweep freezes it, and frees it once LMDB has its entries. */
enum { MEMTABLE_FROZEN, MEMTABLE_ACTIVE };

typedef struct {
    TableReader table; /* whose transaction is taken on first use */
    Oid swept_to; /* up to this id, LMDB may be ahead of the memtables by changes that only the heap had */
    Memtable memtables[MEMTABLE_COUNT];
} View;

/* Lets the read transaction go, so that the next read sees LMDB's latest commit. */
void view_refresh(View *view);
void view_deinit(View *view);

bool view_is_freed(const View *view, Oid oid);

/* Each fails with ERR_NOT_FOUND or ERR_STORAGE. `*is_damaged`, unless NULL, tells a bad record from a failure
 * to read it; `*out` then has the changes that came after the damage. */
MUST_USE Status view_get(View *view, Oid oid, StoredEntity *out, bool *is_damaged, Error *error);
MUST_USE Status view_system_get(View *view, Bytes key, Bytes *value, Error *error);

/* As table_read_in_place. It also leaves out each entity that a memtable has. */
size_t view_read_in_place(View *view, const Oid *ids, size_t count, RawRecord *records);

MUST_USE Status view_system_scan(View *view, Bytes prefix, Bytes after, SystemVisitor *visit, void *context,
                                 Error *error);
MUST_USE Status view_system_scan_swept(View *view, Bytes prefix, Bytes after, SystemVisitor *visit,
                                       void *context, Error *error);
void view_system_scan_unswept(const View *view, Bytes prefix, uint64_t *from_commit, SystemVisitor *visit,
                              void *context);

/* ---- For snapshots, whose items are in a LogIndex ---- */

/* What memory holds of one entity: up to two runs of items, of which the older comes first. */
typedef struct {
    const MemtableItem *whole; /* the newest record or free, at which the runs begin; or NULL */
    const MemtableItem *first[MEMTABLE_COUNT], *last[MEMTABLE_COUNT];
} EntityItems;

/* Lays the items over the entity's row. Fails as view_get does. */
MUST_USE Status entity_assemble(TableReader *table, Oid oid, const EntityItems *items, Oid swept_to,
                                StoredEntity *out, bool *is_damaged, Error *error);

#endif
