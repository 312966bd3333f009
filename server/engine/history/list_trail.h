/* Follows what one commit did to a List through all later edits, which move its items about. Feed it the
 * commit's own edits, then the later ones in order, and it tells where each of the commit's changes is now.
 * An edit costs the logarithm of their number, whatever the List's size. */
#ifndef SERVER_ENGINE_HISTORY_LIST_TRAIL_H
#define SERVER_ENGINE_HISTORY_LIST_TRAIL_H

#include "core/base/array.h"

#include <msgpack.h>

typedef enum { EDIT_PUT, EDIT_INSERT, EDIT_REMOVE, EDIT_ALL /* emptied or rewritten */ } TrailEdit;

enum { TRAIL_BYTES_PER_EDIT = 96 }; /* roughly */

typedef struct TrailNode TrailNode;

typedef struct {
    msgpack_zone *zone; /* holds the nodes */
    TrailNode *root;
    uint64_t random;
    bool is_lost; /* a later edit replaced all items */
} ListTrail;

/* These give false if memory ran out. `value` and `old` are packed, and must live as long as the trail. */
MUST_USE bool list_trail_init(ListTrail *trail, msgpack_zone *zone);
MUST_USE bool list_trail_own(ListTrail *trail, TrailEdit edit, uint64_t index, Bytes value, Bytes old);
MUST_USE bool list_trail_later(ListTrail *trail, TrailEdit edit, uint64_t index);

typedef struct {
    uint64_t index; /* now, of the item that the commit wrote, or of the gap that its removal left */
    Bytes value;    /* empty for a removal */
    Bytes old;      /* empty for an insertion */
    bool is_gone;   /* a later edit removed the written item */
    bool is_filled; /* a later edit inserted into the gap */
} TrailChange;

typedef ARRAY_OF(TrailChange) TrailChanges;

/* Appends the commit's changes in the List's order. */
MUST_USE bool list_trail_changes(const ListTrail *trail, TrailChanges *changes);

#endif
