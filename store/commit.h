/* Commit records, which feed recovery, the change feed and replication alike. Numbers are little-endian.
 *
 *     record:  size u32 (of the whole record) | commit u64 | next id u64 | entry... | stamp entry, if any
 *     entry:   kind << 60 | id, u64 | payload size u32 | payload
 *
 * In a system entry the id is the size of the key, and the payload is the key and then the value.
 * In a stamp the id is the time, and the payload is the user and the label (server/engine/stamps.h). */
#ifndef STORE_COMMIT_H
#define STORE_COMMIT_H

#include "core/base/status.h"

#include <stdbool.h>

enum { COMMIT_HEADER_SIZE = 20, ENTRY_HEADER_SIZE = 12, ENTRY_KIND_SHIFT = 60, COMMIT_SIZE_MAX = 1 << 30 };

/* These numbers are stored. */
typedef enum {
    COMMIT_CREATE = 1, /* the record of a new entity */
    COMMIT_WHOLE = 2,  /* a record that replaces the entity's */
    COMMIT_CHANGE = 3, /* a delta, to be applied exactly once */
    COMMIT_NOTE = 4,   /* for the change feed alone */
    COMMIT_FREE = 5,   /* the entity is gone; the payload is the head of its record, or empty */
    COMMIT_SYSTEM = 6, /* a write of the system space, which the feed never shows */
    COMMIT_STAMP = 7,  /* when, by whom and why; a commit of format 1 has none */
} CommitEntryKind;

typedef struct {
    CommitEntryKind kind;
    Oid oid;       /* 0 in a system entry */
    Bytes key;     /* of a system entry */
    Bytes payload; /* in a system entry the value, empty for a removal */
} CommitEntry;

typedef struct {
    uint64_t number;
    Oid next_oid;
    Bytes record;  /* all of it, as store_apply takes it */
    Bytes entries; /* for commit_next_entry */
} Commit;

/* Takes one record off the front of `*records` and checks its structure. `*out` borrows from it.
 * Fails with ERR_STORAGE. */
MUST_USE Status commit_parse(Bytes *records, Commit *out, Error *error);

/* Takes one entry off the front of a copy of a parsed commit's `entries`; false at the end. It never gives
 * the stamp, which changes no data. */
bool commit_next_entry(Bytes *entries, CommitEntry *out);

typedef struct {
    uint64_t time_us; /* since 1970 */
    Bytes names;
} CommitStamp;

/* False if the commit has none. */
bool commit_stamp(const Commit *commit, CommitStamp *out);

#endif
