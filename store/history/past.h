/* The database as of a past commit, for snapshot.c. Each call does what the Snapshot's of that name does. */
#ifndef STORE_HISTORY_PAST_H
#define STORE_HISTORY_PAST_H

#include "store/history/history.h"
#include "store/table.h"

typedef struct Past Past;

/* snapshot.c: takes `past` over, unless it fails. */
MUST_USE Status snapshot_of_past(Past *past, Snapshot **out, Error *error);

void past_free(Past *past);
uint64_t past_commit(const Past *past);
SnapshotCost past_cost(const Past *past);

/* The table as it is now. */
const TableReader *past_table(const Past *past);

MUST_USE Status past_load(Past *past, SnapshotInfo *out, Error *error);
MUST_USE Status past_get(Past *past, Oid oid, StoredEntity *out, Error *error);
MUST_USE Status past_next_span(Past *past, Oid after, IdSpan *out, Error *error);
MUST_USE Status past_system_scan(Past *past, Bytes prefix, Bytes after, SystemVisitor *visit, void *context,
                                 Error *error);
size_t past_read_in_place(Past *past, const Oid *ids, size_t count, RawRecord *records);
void past_let_go(Past *past);

#endif
