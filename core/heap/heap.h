/* The heap: pages of equal cells, and an incremental tri-colour collector.
 *
 * The collector runs only between steps of the evaluator, so C code keeps cells in its variables
 * freely until it returns to the evaluator. It marks what was reachable when its cycle began: new
 * cells are black, and the write barrier (transaction.h) scans a cell before it changes.
 * Eviction is collection: a clean stored object is a root only while the cache has room for it. */
#ifndef CORE_HEAP_HEAP_H
#define CORE_HEAP_HEAP_H

#include <msgpack.h>

#include "core/heap/value.h"

typedef struct Tracer Tracer;
struct Tracer {
    /* A value that the cell holds. A commit stores the value's target, and may leave an id at `location`. */
    void (*value)(Tracer *tracer, Value *location);
    /* A cell, or NULL, that is held by pointer and stored as part of its holder: Values, Blob, Symbol. */
    void (*owned)(Tracer *tracer, void *cell);
    /* A cell, or NULL, that is only a cache and is never stored. */
    void (*cache)(Tracer *tracer, void *cell);
};

/* What the heap, the barrier and the record codec need to know of one tag. Each function deals with
 * the payload alone: what follows the Object or Entity. Any of them may be NULL. */
typedef struct {
    Tag tag;
    const char *name;
    size_t size; /* of the struct, for types that are loaded or cloned into a zeroed cell */
    void (*trace)(void *cell, Tracer *tracer);
    /* Frees memory outside the heap. It may touch no other cell, and undo's copies never get it. */
    void (*finalize)(Vm *vm, void *cell);
    /* Fills the zeroed payload of `copy` for `clone`. Without it the payload's bytes are copied. */
    void (*clone)(Vm *vm, void *copy, const void *original);
    /* Orders two cells of this tag. Without it they are ordered by identity. */
    int (*compare)(Vm *vm, const void *left, const void *right);
    /* Called by a commit before it traces a new or changed entity, which may now take its stored shape. */
    void (*before_commit)(Vm *vm, void *cell);
    /* Called as a commit ends, to heap_discard the arrays that only undo's copy, `before`, still holds. */
    void (*committed)(Vm *vm, const void *cell, const void *before);
    /* Packs exactly one msgpack value. Each traced value is by then ready for record_pack_value. */
    void (*encode)(Vm *vm, const void *cell, msgpack_packer *packer);
    /* Replaces the payload. The input is untrusted: false means damaged. It must load nothing. */
    bool (*decode)(Vm *vm, void *cell, const msgpack_object *payload);
    /* For payloads too big to log whole: one msgpack value that turns `before` into `cell`. */
    void (*encode_change)(Vm *vm, const void *cell, const void *before, msgpack_packer *packer);
    bool (*apply_change)(Vm *vm, void *cell, const msgpack_object *change);
    /* Called after a rollback or a replayed change has replaced the cell's contents. */
    void (*restored)(Vm *vm, void *cell);
    /* For heap_check: a rule that the payload breaks, or NULL. It must load and change nothing. */
    const char *(*check)(Vm *vm, const void *cell);
} CellType;

/* A zeroed cell of `size` bytes. It never fails: past the budget the transaction faults and the cell is
 * still given. So before asking for a size that a user controls, ask heap_can_allocate. */
void *heap_allocate(Vm *vm, Tag tag, size_t size);
/* False, with a `budget` fault, if the transaction may not have `count` more items of `size` bytes. */
bool heap_can_allocate(Vm *vm, size_t count, size_t size);
/* The system has refused memory outside the heap. Before the next transaction the heap gives back all it can.
 */
void heap_note_shortage(Vm *vm);
/* A new cell with the same bytes, but for the header. */
void *heap_copy(Vm *vm, const void *cell);
size_t cell_size(const void *cell);
/* Spares the collector a Values or a Blob that nothing will read again. */
void heap_discard(Vm *vm, void *owned);

Values *values_new(Vm *vm, size_t count); /* all nil */
Blob *blob_new(Vm *vm, size_t size);

/* Called for each page with its cells, free ones (TAG_FREE) and undo's (CELL_SHADOW) among them.
 * Returns false to stop. It may allocate and collect. */
typedef bool (*PageVisitor)(char *start, char *end, size_t stride, void *data);
void heap_walk(Vm *vm, PageVisitor visit, void *data);

/* For a cell found by a walk: false if it is free, undo's, or garbage awaiting the sweep; otherwise
 * it is safe to keep. */
bool heap_claim(Vm *vm, void *cell);
/* "white", "grey" or "black". */
const char *heap_colour_name(const Vm *vm, const void *cell);

/* Calls `tracer` for all that the cell holds: shape, slots and payload. */
void cell_trace(Vm *vm, void *cell, Tracer *tracer);

/* Does the collector's share of work for what was allocated. Call it only where every live value
 * is in a frame or held (vm_hold); the evaluator and vm_begin do. */
void collector_step(Vm *vm);
/* Between transactions: a step of giving memory back while the heap may not be growing. Gives whether there
 * is more to do. */
bool collector_trim(Vm *vm);
/* Stored objects have become clean, so trimming can evict them if the heap is above the cache's size. */
void collector_note_cleaning(Vm *vm);
/* Between transactions: there is little work, so trimming can free the garbage of a burst. */
void collector_note_idleness(Vm *vm);
/* The same, about once a second while there is work: the heap may have stopped growing all the same. */
void collector_note_tick(Vm *vm);
/* A whole collection, under collector_step's condition. With `evict_all`, no clean stored object is a root.
 */
void collector_collect(Vm *vm, bool evict_all);
/* Has the evaluator run a whole collection as soon as the running primitive returns. */
void collector_request(Vm *vm);

#endif
