/* Finds background work that crashes the server. Such work is durable, so it would run, and crash, again
 * after every start.
 *
 * The running step is noted in the file `running`, through a shared mapping. That takes no system call, and
 * outlasts the process however it ends. A start that finds a step there gives it a strike. A step that
 * finishes is acquitted, and a clean stop removes the file. So a kill or a power cut blames an innocent step
 * only if it strikes that very step CRASHES_MAX times, before the step has once run to its end. */
#ifndef SERVER_ENGINE_JOBS_CRASHES_H
#define SERVER_ENGINE_JOBS_CRASHES_H

#include "server/engine/service.h"

enum { CRASHES_MAX = 3 };

/* These numbers are in the file. */
typedef enum { WORK_TASK, WORK_MIGRATION, WORK_KINDS } WorkKind;

typedef struct {
    Oid subject;  /* the task, the instance that is being updated or the index being built; 0 for none */
    int64_t step; /* tells a task's steps apart */
} Work;

typedef struct Crashes Crashes;
extern const Service crashes_service;

/* Where the running work of this kind is to be noted, until crashes_end. */
volatile Work *crashes_begin(Crashes *crashes, WorkKind kind);

/* The work has stopped running. Unless it was cut short from outside, it `has_finished`. */
void crashes_end(Crashes *crashes, WorkKind kind, bool has_finished);

/* The work of this kind that was running at CRASHES_MAX crashes in a row, or else NULL. The verdict stands
 * until work with the same name has finished, so the step that sets the work aside begins and ends too. */
const Work *crashes_culprit(const Crashes *crashes, WorkKind kind);

/* Why the culprit is failed. */
extern const Error crashes_verdict;

#endif
