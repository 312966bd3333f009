/* The plan of a revert: what one commit did, in users' terms, as steps that undo it
 * (docs/internals/revert.md). A reader makes the plan from the past. The loop then compares each step with
 * the present, and applies it (apply.h).
 *
 * Values in a plan are packed as records hold them. Empty bytes stand for no value. */
#ifndef SERVER_ENGINE_HISTORY_PLAN_H
#define SERVER_ENGINE_HISTORY_PLAN_H

#include "core/base/hash_table.h"
#include "server/engine/history/list_trail.h"
#include "server/engine/history/moment.h"

#define MIGRATION_IS_FINAL                                                                                   \
    "a migration cannot be undone; get the data as it was with `slotdb --as-of` or `slotdb restore --until`"

typedef enum {
    UNDO_SLOT,       /* of the object, named by `key` */
    UNDO_SHARED,     /* a shared slot of the class */
    UNDO_ENTRY,      /* of the Map; `key` is encoded */
    UNDO_ITEMS,      /* of the List, by its `trail` */
    UNDO_STATE,      /* `before` and `after` are from pack_state */
    UNDO_CONTENTS,   /* a large collection was emptied; `before` is a state with its old root */
    UNDO_CREATION,   /* `after` has the new object's slots; an instance is deleted again */
    UNDO_DELETION,   /* `before` has the instance's slots and `key` its layout; `after` those that were left
                      */
    UNDO_NEW_CLASS,  /* `after` is its definition_mark */
    UNDO_DEFINITION, /* the same; `before` is from definition_pack */
    UNDO_DROP,       /* of the class */
    UNDO_IMPOSSIBLE, /* always a conflict, for the reason in `before` */
    UNDO_NEVER,      /* is kept by design, for the reason in `before` */
} UndoKind;

typedef struct {
    UndoKind kind;
    bool is_done;      /* the step was applied, so its later stages follow */
    bool is_detached;  /* it has taken its instance out of the indexes; see instance_detach */
    bool is_overtaken; /* UNDO_CONTENTS: the collection has been changed since */
    bool is_lossy;     /* UNDO_DEFINITION: its migration cannot be undone, but it had no instances */
    Oid oid;
    Oid layout; /* of an instance, after the commit */
    Bytes key, before, after;
    union {
        ListTrail *trail;
        struct {
            uint64_t size, digest;
        } contents; /* UNDO_CREATION; for UNDO_NEW_CLASS the numbers of instances and of classes in its family
                     */
    };
} Undo;

/* An object that the commit made. New objects that refer to each other form a group. If one has been changed
 * since, later work would go with the group, so the steps that drop any of it are conflicts. */
typedef struct {
    Oid oid;
    Bytes record;
    size_t leader;    /* the index of another of its group, or in the group's leader its own */
    bool is_dropped;  /* of a leader: some step drops the group */
    bool is_migrated; /* of a leader: an update made the group, and updates stay */
    bool is_changed;  /* of a leader: the loop has found a later change */
} Creation;

typedef struct {
    Oid oid;
    Bytes record;
} Revival;

typedef struct {
    uint64_t commit;
    uint64_t present;  /* the last commit that the plan has seen */
    bool was_stopped;  /* by `must_stop` */
    bool is_migration; /* the commit updated instances to a newer version */
    ARRAY_OF(Undo) steps;
    ARRAY_OF(Creation) creations; /* by id */
    ARRAY_OF(Revival) revivals;   /* the freed entities that the steps need */
    HashTable followed;           /* from a collection's id to its UNDO_ITEMS or UNDO_CONTENTS */
    msgpack_zone *zone;           /* holds all bytes and trails */
} Plan;

typedef struct {
    HistoryReader *reader;
    uint64_t commit, present; /* no entity may have a tombstone at `present` */
    const Engine *engine;     /* whose options the VMs get */
    size_t most_bytes;        /* of one transaction; the plan may take twice that */
    bool (*must_stop)(void *context);
    void *context;
} PlanOrder;

/* Fails as a HistoryReader does, with ERR_LIMIT, or if it was stopped. Deinit the plan also
 * after a failure. */
MUST_USE Status plan_make(Plan *plan, const PlanOrder *order, Error *error);
void plan_deinit(Plan *plan);

/* Takes in a note of a commit after `present`. False if memory ran out. */
MUST_USE bool plan_follow_note(Plan *plan, Oid collection, Bytes note);

/* The leader of the group of a new object, or of a packed reference to one. NULL for any other. */
Creation *plan_group(Plan *plan, Oid oid);
Creation *plan_group_of_value(Plan *plan, Bytes value);

#endif
