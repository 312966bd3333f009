/* A lens narrows the feed's rows to one object, or to one slot or key of it, and remembers what the object's
 * slots held so that rows can show their old values. It runs on a reader. Failures go into `request->error`.
 */
#ifndef SERVER_LIVE_LENS_H
#define SERVER_LIVE_LENS_H

#include "core/base/hash_table.h"
#include "server/engine/request.h"
#include "store/history/history.h"

typedef struct {
    Oid oid;
    Oid shown_as; /* if `oid` is the cell of a shared slot: the object that was asked for */
    Bytes place;  /* the packed slot or key; empty for all */
    Oid held;     /* a Date or Sequence that is in that place now, whose edits are seen too; or 0 */
    /* In a List it follows one item as edits move it. `index` is where that is after the commit in hand. */
    bool follows_item;
    uint64_t index;
    /* A lens that roams sees each object of a commit in turn, or only the instances of these classes. */
    bool roams;
    ARRAY_OF(Oid) classes;
    HistoryReader *reader;

    Tag kind;        /* of the object that was last rewound to, if it existed */
    HashTable slots; /* from a name's hash to what the slot holds */
    ByteBuffer protos, memory;
} Lens;

void lens_deinit(Lens *lens);

/* Remembers the object as it was after this commit. */
void lens_rewind(Lens *lens, Request *request, uint64_t commit);
/* Remembers what the next commit did to it. */
void lens_advance(Lens *lens, Request *request, const Commit *commit);

typedef struct {
    const char
        *note; /* the payload of the commit's note that put the item into the List; NULL if it is older */
    uint64_t index; /* where that note put it, or else where it was before the commit */
} ItemOrigin;

/* Follows the lens's item back through a commit. A rewrite of the whole List counts as putting it there. */
ItemOrigin lens_trace_item(const Lens *lens, Request *request, const Commit *commit);

/* What is remembered of a slot, packed as a record holds it. Empty if there is no such slot. */
Bytes lens_slot(const Lens *lens, Bytes name);

/* Another entity as of a commit, borrowed until the next call. False if there was none, or on failure. */
bool lens_look_up(Lens *lens, Request *request, Oid oid, uint64_t commit, StoredEntity *entity);

#endif
