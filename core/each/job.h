/* `spawnEach`: a task that runs a body once for each row that was there at the start, in steps.
 * docs/internals/spawn-each.md explains how it stays exact while the rows change.
 *
 * All its state is in a job, a tuple that the task holds. So a step's work and its place among the rows are
 * committed, undone and replicated together.
 *
 *     spawn_each.c   the call that makes the job
 *     scope.c        the variables that the body sees
 *     choose.c       a Query's rows: chosen in steps, before any body runs
 *     images.c       what objects held at the start, for as long as the rows are being chosen
 *     items.c        the items of a List or Map, read in place while the collection may change
 *     run.c          the steps that run the body */
#ifndef CORE_EACH_JOB_H
#define CORE_EACH_JOB_H

#include "core/class/model.h"
#include "core/task/scheduler.h"

typedef Tuple Job;

/* The numbers of the kinds and fields are stored. */
typedef enum { OVER_QUERY, OVER_LIST, OVER_MAP } JobKind;
/* Added to the kind if the call stood in `System unrestricted`. */
enum { JOB_IS_UNRESTRICTED = 16 };

enum {
    JOB_KIND,
    JOB_SOURCE, /* the Query, List or Map */
    JOB_BODY,
    JOB_KEY_NAME, /* nil if there is none */
    JOB_ROW_NAME, /* nil if the body is sent to the row */
    JOB_CONTEXT,
    JOB_ALONE_UNTIL, /* until so many rows are done, each has a step of its own */
    JOB_KEY,         /* of the row whose body is running or waiting */
    JOB_ROW,
    JOB_OWN_FIELDS, /* from here on, the fields of each kind: see choose.c and items.c */
    JOB_FIELDS = JOB_OWN_FIELDS + 10
};

/* A step ends at the first row boundary after this time, well within the engine's slice. */
#define STEP_NS NS_PER_MS

static inline size_t rows_at_once(const Vm *vm, size_t usual) {
    return vm->options.rows_at_once ? vm->options.rows_at_once : usual;
}

typedef enum {
    TAKE_ROW,
    TAKE_GONE, /* the next row no longer exists */
    TAKE_BUSY, /* it has done some work towards the next row; ask again */
} Take;

typedef struct {
    Value key, value; /* for a List or a Query, `key` is left as it is */
} JobRow;

static inline Job *job_of(Vm *vm, Object *task) {
    Job *job = value_as(task_get(vm, task, SLOT_job), TAG_TUPLE);
    return tuple_count(job) == JOB_FIELDS ? job : NULL;
}

static inline JobKind job_kind(const Job *job) {
    return (JobKind)(tuple_int(job, JOB_KIND) & ~JOB_IS_UNRESTRICTED);
}

static inline bool job_is_unrestricted(const Job *job) {
    return tuple_int(job, JOB_KIND) & JOB_IS_UNRESTRICTED;
}

/* For a job whose stored state was edited into nonsense. Gives VALUE_RAISED. */
static inline Value job_damaged(Vm *vm) {
    return vm_fault(vm, ERR_EXCEPTION, "the stored state of this spawnEach is damaged");
}

/* State outside the heap. */
typedef struct {
    Vm *vm;
    Observer observer;
    ValueStack seen; /* see images_watch_reads */
} EachState;

static inline EachState *each_state(Vm *vm) {
    return vm->states[STATE_EACH];
}

/* choose.c */

/* Chooses rows for `slice_ns` at most. Returns as a primitive does. */
Value choose_start(Vm *vm, Object *task, int64_t slice_ns);
bool choose_is_done(const Job *job);
/* Drops all that was chosen, so that the next step starts anew. */
void choose_forget(Vm *vm, Job *job);
Take chosen_take(Vm *vm, Job *job, JobRow *row);

/* images.c. A keeper holds the images of one job. */

typedef Tuple Keeper;

/* From now on, each object that changes first leaves its image. Instances from `first_new` on do not. */
Keeper *images_start(Vm *vm, Oid first_new);
void images_stop(Vm *vm, Keeper *keeper);
/* Call it in a later transaction than images_start: objects that are made from now on need no image. */
void images_ignore_new_objects(Vm *vm, Keeper *keeper);
/* The images by id. */
Map *images_map(Vm *vm, const Keeper *keeper);
/* NULL if the object is as it was. */
Tuple *images_find(Vm *vm, const Keeper *keeper, Oid oid);
/* The instance that this is an image of, not resolved; nil for any other object. */
Value image_instance(const Tuple *image);
/* The layout that the instance had. */
Layout *image_layout(Vm *vm, const Tuple *image);
/* Opens a scope in which objects may be put back as they were. images_leave undoes all that it wrote. */
void images_enter(Vm *vm);
void images_leave(Vm *vm);
/* Puts back these images. False, having raised, if one is of an object that was too large to copy. */
MUST_USE bool images_restore(Vm *vm, const Tuple *images);
/* Notes what is read from now on. */
void images_watch_reads(Vm *vm);
void images_stop_watching(Vm *vm);
/* The images of what was read meanwhile. */
Tuple *images_of_reads(Vm *vm, const Keeper *keeper);
/* An object of the same tag with the same contents, but without its slots and protos. */
Value bare_copy(Vm *vm, const Object *object);

/* items.c */

/* Sets the job up for its List or Map, and gives the number of items. */
size_t items_start(Vm *vm, Job *job);
void items_stop(Vm *vm, Job *job);
Take items_take(Vm *vm, Job *job, JobRow *row);

/* scope.c */

/* The context for the body of the running `spawnEach`: its caller's, or a scope inside that. */
Object *body_scope(Vm *vm, Message *body);

/* run.c */

extern const Native run_native;

#endif
