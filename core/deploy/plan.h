/* What a trial must look at, given the changes of the open transaction. It is made anew for each run of the
 * request, in that run's VM. */
#ifndef CORE_DEPLOY_PLAN_H
#define CORE_DEPLOY_PLAN_H

#include "core/deploy/changes.h"

enum {
    PLAN_SUBJECTS,
    PLAN_CHANGES,    /* see changed_slots */
    PLAN_REMOVED,    /* in a deploy: a Map from each name that is no longer a slot to what had it */
    PLAN_PROTOS,     /* in a deploy: the changes that replace a proto in Lobby */
    PLAN_SEES_TASKS, /* whether the waiting tasks are examined */
    PLAN_ROW,        /* the instance that is being tried */
    PLAN_FIELDS
};

/* A subject is a class that has changed, or whose keys those of a changed class must differ from. */
enum {
    SUBJECT_CLASS,
    SUBJECT_OLD_LAYOUT, /* nil for a new class */
    SUBJECT_OLD_INDEXES,
    SUBJECT_IS_REPORTED,
    SUBJECT_IS_UPDATED, /* whether its outdated instances are tried for their own sake */
    SUBJECT_KEYS,       /* index, owner, index, owner...: the unique keys to compare */
    SUBJECT_REFERENCES, /* the names of the references whose targets the old version does not guard */
    SUBJECT_FIELDS
};

Tuple *plan_new(Vm *vm, bool is_dry);

static inline Class *subject_class(Vm *vm, const Tuple *subject) {
    return class_field(vm, subject, SUBJECT_CLASS);
}

static inline bool subject_has_new_version(Vm *vm, const Tuple *subject) {
    return layout_field(vm, subject, SUBJECT_OLD_LAYOUT) != class_layout(vm, subject_class(vm, subject));
}

/* The layouts whose instances are tried. */
Tuple *subject_layouts(Vm *vm, const Tuple *subject);

#endif
