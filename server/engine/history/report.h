/* What a revert tells its client: the changes that it makes, its conflicts, and what it leaves as it is. Each
 * list is cut at a length that a person can use, and counts all its rows. */
#ifndef SERVER_ENGINE_HISTORY_REPORT_H
#define SERVER_ENGINE_HISTORY_REPORT_H

#include "server/engine/request.h"

typedef struct {
    ByteBuffer rows;
    uint32_t listed;
    uint64_t count;
} ReportList;

typedef struct {
    ReportList changes, conflicts, kept;
    char first_conflict[300]; /* as a sentence */
} Report;

/* A row's fields, of which those that are NULL, 0 or VALUE_ABSENT are left out. */
typedef struct {
    Oid object;
    const char *op, *reason;
    Value slot, key;
    Value old, value; /* in a conflict: what is there now, and what the commit wrote */
} ReportRow;

/* Uses the end of the request's result as scratch space. */
void report_change(Report *report, Request *request, ReportRow row);
void report_conflict(Report *report, Request *request, ReportRow row);
void report_kept(Report *report, Request *request, ReportRow row);

/* Adds `changes`, `conflicts`, `kept` and `counts` to an open map of the request's result. */
void report_pack(const Report *report, Request *request, OpenContainer *map);

/* Packs just the conflicts, as an array. */
void report_pack_conflicts(const Report *report, ByteBuffer *out);

void report_deinit(Report *report);

#endif
