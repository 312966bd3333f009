/* What the files that make a plan share. A failure sticks in `error`, or as a fault of one of the VMs. */
#ifndef SERVER_ENGINE_HISTORY_PLANNER_H
#define SERVER_ENGINE_HISTORY_PLANNER_H

#include "server/engine/history/compare.h"
#include "server/engine/history/moment.h"
#include "server/engine/history/plan.h"
#include "store/id_set.h"

typedef struct {
    Plan *plan;
    const PlanOrder *order;
    Moment before, after, now;
    ByteBuffer scratch;
    msgpack_packer packer; /* into `scratch` */
    bool moves_a_task;     /* the commit captures or resumes frames */
    bool starts_a_task;
    size_t rounds, bytes;
    Error error;
} Planner;

/* Call it between two pieces of work, while holding no pointer into a VM. False after any failure. */
MUST_USE bool planner_goes_on(Planner *planner);
void planner_note_no_memory(Planner *planner);
/* Counts memory that the plan takes, against its limit. */
void planner_count(Planner *planner, size_t bytes);

/* Each gives bytes that live as long as the plan: a copy, what `packer` has packed, or a value of that VM. */
Bytes planner_keep(Planner *planner, Bytes bytes);
Bytes planner_take(Planner *planner);
Bytes planner_value(Planner *planner, Vm *vm, Value value);

void planner_add(Planner *planner, Undo step);
/* As planner_add, unless `before` and `after` are the same. */
void planner_add_difference(Planner *planner, Undo step);
void planner_add_reason(Planner *planner, UndoKind kind, Oid oid, Bytes key, const char *reason);
/* Notes that a step takes this value, or this map of slots, out of its place. */
void planner_drop(Planner *planner, Bytes value);

/* Whether the object belongs to the machinery of tasks, which a revert never rewinds. */
bool is_task_machinery(Vm *vm, Object *object);

/* plan_objects.c: the steps for a change entry, and for an object that the commit made. */
void plan_change(Planner *planner, Oid oid, Bytes change);
void plan_creation(Planner *planner, Oid oid);
/* Turns the steps that would forget a `once` into conflicts. */
void plan_keeping_onces(Planner *planner);

/* plan_classes.c */
void plan_instance_change(Planner *planner, Object *before, Object *after, Bytes change);
void plan_class_change(Planner *planner, Object *before, Object *after);
void plan_class_part_change(Planner *planner, Object *before, Object *after);
void plan_registry_entry(Planner *planner, Bytes before, Bytes after);

/* plan_collections.c: the steps for all the commit's notes, and for the entries of a Map that it made. */
void plan_notes(Planner *planner, Bytes entries);
void plan_new_entries(Planner *planner, Object *map);
void plan_later_notes(Planner *planner);

/* Takes the next name off the slots of an object's change. Start with `*left` at UINT64_MAX. */
bool change_next_name(Bytes *change, uint64_t *left, Bytes *name);

#endif
