/* What the roots lead to, by a breadth-first search that remembers the shortest path to each entity. Users
 * know their objects by the way from Lobby, so a path from Lobby wins even where it is longer. */
#ifndef SERVER_ENGINE_TOOLS_REACH_H
#define SERVER_ENGINE_TOOLS_REACH_H

#include "server/engine/tools/full_scan.h"

#define FROM_BUILTINS SIZE_MAX
#define FROM_KEPT_RESULT (SIZE_MAX - 1)

typedef struct {
    Oid oid;
    size_t from; /* the index of the visit that found it, or for a root one of the two above */
} Visit;

typedef struct {
    FullScan *scan;
    Oid target; /* the search ends at this entity; 0 for none */

    ARRAY_OF(Visit) visits;  /* the last is the target's, once that is found */
    ARRAY_OF(uint8_t) kinds; /* the Tag of each visit that has been read; TAG_FREE if that failed */
    bool is_found;

    /* Private. */
    IdSet seen;
    Error failure;
} Reach;

/* The arrays last as long as the scan's process. */
MUST_USE Status reach_search(Reach *reach, Error *error);

#endif
