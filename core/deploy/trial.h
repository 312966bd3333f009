/* A trial tells whether the open transaction's definitions would hurt, before they are committed
 * (docs/internals/deploys.md). It updates the instances and undoes that, compares unique keys, and for a
 * deploy examines the waiting tasks and looks for clones.
 *
 * A Trial outlives the transaction. So it can be made in rounds, each after a new run of the request, in any
 * VM:
 *
 *     ...run the request
 *     trial_plan(vm, trial);
 *     trial_begin_round(vm, trial);
 *     while (trial_run(vm, trial, slice_ns) == RUN_PAUSED) ...
 *
 * The first round looks at everything. A later one looks at `written`, and at what is newer than `newest`. */
#ifndef CORE_DEPLOY_TRIAL_H
#define CORE_DEPLOY_TRIAL_H

#include "core/class/guards.h"
#include "core/eval/run.h"

#include <stdatomic.h>

enum { MOST_ROWS_SHOWN = 20, MOST_TASKS_SHOWN = 1000 };

typedef struct {
    Oid id;
    Error why;
} Finding;

/* All are counted, and the first are kept. */
typedef struct {
    size_t count;
    ARRAY_OF(Finding) first;
} Findings;

typedef struct {
    size_t checked;
    Findings failures, duplicates;
    Guard *guard; /* NULL until a step reads something */
} ClassFindings;

/* Remembers an instance for a digest: the one that has a unique key, or that has last read an entity. */
typedef struct KeyLedger KeyLedger;
struct KeyLedger {
    /* The place of the id for this digest, which is not 0; it holds 0 at first. Valid until the next call.
     * NULL, with an error, if there is no room. */
    Oid *(*place)(KeyLedger *ledger, uint64_t digest, Error *error);
};

typedef enum { TRYING_WRITTEN, TRYING_INSTANCES, TRYING_TASKS, SEEKING_CLONES, TRIAL_IS_OVER } TrialStage;

/* Its owner zeroes it and fills in the first part. */
typedef struct {
    bool is_dry;
    KeyLedger *ledger;
    unsigned char seed[16]; /* random, for the digests of keys */
    Oid id_limit;           /* above the id of every stored object */
    bool has_tried_all;     /* a first round is complete, and the two below say what has changed since */
    ARRAY_OF(Oid) written;
    Oid newest;

    /* What the last round found. */
    ARRAY_OF(ClassFindings) classes; /* for each subject of the plan */
    Findings old_tasks;              /* `why` is the name of the replaced method */
    Findings stranded_tasks, clones;
    bool is_cut_short;         /* an update spent a whole budget */
    atomic_size_t done, total; /* any thread may read these */

    /* Private. */
    uint64_t fingerprint;
    size_t plan; /* its index in vm->held */
    Vm *vm;
    Observer observer;
    TrialStage stage;
    size_t at, subject;
    Oid last;
    bool is_updating;
    struct {
        size_t rows, held_count, heap_bytes;
    } batch;
} Trial;

void trial_deinit(Trial *trial);

/* Finds what the open transaction has changed. */
void trial_plan(Vm *vm, Trial *trial);

/* Forgets the earlier rounds if the plan is not the one that they were made for. */
void trial_check_plan(Vm *vm, Trial *trial);

/* Sets `total` to about the number of instances and tasks that the round will look at. */
void trial_begin_round(Vm *vm, Trial *trial);

/* RUN_DONE leaves the transaction as it was. After RUN_FAILED the VM has faulted. A `slice_ns` of 0 never
 * pauses. */
RunState trial_run(Vm *vm, Trial *trial, int64_t slice_ns);

/* ---- The verdict (trial_report.c) ---- */

/* A List with a text for each reason to refuse the transaction. */
List *trial_refusals(Vm *vm, const Trial *trial);

/* The Map that a dry run gives. It refers to no new object. */
Value trial_report(Vm *vm, const Trial *trial, List *refusals);

/* For a transaction that goes ahead, tried or forced: stores its guards, and what the next deploy compares
 * Lobby with. */
void trial_conclude(Vm *vm, Trial *trial);

#endif
