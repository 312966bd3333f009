/* What a dump must leave out, replace and add, so that a damaged database loads as a sound one that has all
 * that could be read (docs/internals/table.md#salvage). Nothing in it is freed, as the process ends. */
#ifndef SERVER_ENGINE_TOOLS_SALVAGE_H
#define SERVER_ENGINE_TOOLS_SALVAGE_H

#include "server/engine/tools/full_scan.h"

#define LOST_AND_FOUND "lostAndFound"

typedef struct {
    Bytes key; /* encoded; none in a List */
    Oid value;
} MendedEntry;

typedef enum { MENDED_LIST, MENDED_MAP, MENDED_SORTED_MAP } MendedKind;

/* A collection that is written in place of what is stored under its id. */
typedef struct {
    MendedKind kind;
    bool is_part;                  /* it has the entries of the stored part, whose own collection is lost */
    ARRAY_OF(MendedEntry) entries; /* or else these; such a Map is sealed */
} MendedCollection;

typedef struct {
    Oid holder; /* a built-in */
    const char *name;
    Oid value;
} AddedSlot;

typedef struct {
    FullScan *scan;
    IdSet whole;      /* what can be read, and is not made of anything that cannot */
    IdSet classless;  /* the instances among those whose class is not whole */
    HashTable mended; /* a MendedCollection by id */
    ARRAY_OF(AddedSlot) slots;
    uint64_t found;   /* how many objects `lostAndFound` has */
    uint64_t missing; /* how many entities are known to be unreadable */
    Oid next_oid;
    bool has_damage;

    /* Private. */
    IdSet classes, reached;
    HashTable instances; /* an IdSet for each layout's id */
    Error failure;
} Salvage;

/* Reads the whole database, several times if it is damaged. Set `scan` first, and `has_damage` if some is
 * known. */
MUST_USE Status salvage_plan(Salvage *salvage, Error *error);

/* Whether a reference to this id must lead to a stand-in of the type Damaged. */
bool salvage_is_lost(const Salvage *salvage, Oid oid);

/* Whether these are the slots of a Map that the server keeps for itself. */
bool slots_are_sealed(msgpack_object_map slots);

/* ---- Between salvage.c, salvage_classes.c and salvage_orphans.c. A failure stays in `failure`. ---- */

void salvage_add(Salvage *salvage, IdSet *set, Oid oid);
void salvage_add_slot(Salvage *salvage, AddedSlot slot);
/* NULL if memory ran out, which salvage_append takes too. */
MendedCollection *salvage_mend(Salvage *salvage, Oid oid, MendedKind kind);
void salvage_append(Salvage *salvage, MendedCollection *collection, Bytes key, Oid value);

/* Adds to `spared` what the class can lose and still be whole, and gives the id of its Map of steps. */
Oid salvage_survey_class(Salvage *salvage, Oid oid, IdSet *spared);
/* Makes the extents, the indexes and the registry agree with the instances and the classes that are left. */
void salvage_mend_classes(Salvage *salvage);
/* Puts in `lostAndFound` what no root leads to any more, since a collection would free that. */
void salvage_gather_orphans(Salvage *salvage);

#endif
