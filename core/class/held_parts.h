/* Keeps a row's List or Map under that row's rules when restricted code holds it somewhere else: in a task, a
 * queue, a promise, a plain object or another row (docs/internals/rules.md).
 *
 * Such a collection gets the slot ROW_OF_PART_SLOT, with the id of its row. Restricted code that comes upon
 * it later has that row judged. */
#ifndef CORE_CLASS_HELD_PARTS_H
#define CORE_CLASS_HELD_PARTS_H

#include "core/base/hash_table.h"
#include "core/class/model.h"

typedef ARRAY_OF(Oid) Ids;

/* What a restricted transaction has come upon. */
typedef struct {
    uint32_t transaction;     /* the stamp of the one that the rest is about */
    Ids shown;                /* the rows, in order */
    ARRAY_OF(size_t) written; /* the indexes in vm->held of the rows that were written or made */
    Ids changed;              /* plain objects, whose rows have yet to be judged */
    Ids variables;            /* the Locals that were read */
    HashTable reached;        /* the ids of those, and of the collections and their nodes that were read */
    Ids unjudged;             /* collections that name a row, which has yet to be judged */
    Ids lost;                 /* those whose row is out of view */
    size_t excused;           /* so many of `lost` were found in a visible row too */
    bool has_read_quote;      /* an exception whose text may quote any row */
    bool is_ignoring;
} Trail;

/* Empties a trail of an earlier transaction. */
void trail_renew(Vm *vm, Trail *trail);
void trail_deinit(Trail *trail);

/* The id of the row that the collection names, or 0. */
Oid part_row(const Object *part);

/* Judges the rows of the collections that were read. Each row is then shown, or its collection is `lost`. */
void held_parts_judge(Vm *vm);

/* Call this before anything that restricted code has computed is sent or committed. False, with a fault, if
 * the code has read a collection of a row that is out of view. */
MUST_USE bool held_parts_check(Vm *vm);

/* That fault. Gives false. */
bool held_parts_refuse(Vm *vm);

/* Before a commit: gives its row's id to each collection that is now also held outside that row. */
void held_parts_mark(Vm *vm);

#endif
