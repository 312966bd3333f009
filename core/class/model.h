/* What a class is made of. Private to core/class and the layers above it; docs/internals/records.md draws it.
 *
 *     instance --proto--> layout --proto--> class --protos--> its precedence list, then Class
 *
 * A layout is one version of a class: its slots, and the extent of the instances that are at that version.
 * An old layout leads to the next, so an instance finds its own way to the newest. A class's family is the
 * class and all its subclasses. Format 1 is what the first release stored, and such classes still load.
 *
 * The numbers of all the fields below are stored: add to them at the end, and never renumber them. */
#ifndef CORE_CLASS_MODEL_H
#define CORE_CLASS_MODEL_H

#include "core/class/query_tally.h"
#include "core/class/tuple.h"
#include "core/eval/class_hooks.h"
#include "core/lib/reflection.h"
#include "core/types/list.h"

typedef Tuple Class;
typedef Tuple Layout;

enum {
    MAX_NAME_BYTES = 255,
    MAX_CLASS_SLOTS = 10000,
    MAX_PRECEDENCE = 1000,
    MAX_INDEX_COLUMNS = 16,
};

enum {
    CLASS_NAME,
    CLASS_LAYOUT,     /* the newest */
    CLASS_PENDING,    /* the older layouts that still have instances */
    CLASS_INDEXES,    /* the indexes of its own instances, declared or inherited */
    CLASS_FAMILY,     /* itself and all its subclasses */
    CLASS_PRECEDENCE, /* the precedence list, starting with the class itself */
    CLASS_SUPERS,
    CLASS_SLOTS,          /* the slot definitions in its own body */
    CLASS_INDEX_REQUESTS, /* the indexes that its own body asks for */
    CLASS_STEPS,          /* a SortedMap from number to method */
    CLASS_DROPPED,        /* every name that it has given to dropSlot */
    CLASS_MEMBERS, /* a Map from the names that its body set to signatures of their values; see members.c */
    CLASS_SIGNATURE,
    CLASS_EXPOSURES, /* name, role, name, role... as its body gave them */
    CLASS_FIELDS
};

/* An instance in any state but INSTANCE_LIVE has a variant of its layout as its proto. It therefore has
 * another shape, and misses the inline caches of live instances. */
typedef enum {
    INSTANCE_LIVE,
    INSTANCE_DELETED,
    INSTANCE_LEAVING, /* an update is reading the instance's computed slots */
    INSTANCE_DRAFT,   /* an update is filling it in */
    INSTANCE_VIEW,    /* a copy that shows a step what the instance was */
} InstanceState;

enum {
    LAYOUT_INSTANCE_STATE,
    LAYOUT_BASE,                     /* in a variant: the layout that it is a variant of */
    LAYOUT_TRANSITION = LAYOUT_BASE, /* in any other layout: the transition into it; nil in format 1 */
    LAYOUT_CLASS,
    LAYOUT_NEXT,
    LAYOUT_VERSION,
    LAYOUT_EXTENT, /* a SortedMap of instances by id */
    LAYOUT_STEPS,  /* class, highest step, class, highest step..., the most general class first */
    LAYOUT_ORIGIN,
    LAYOUT_TRIED_TO, /* the background pass has tried, and failed, to update the instances up to this id */
    LAYOUT_FAILED,
    LAYOUT_ERROR,
    LAYOUT_VARIANTS,
    LAYOUT_ROWS = LAYOUT_VARIANTS + INSTANCE_VIEW
};

enum {
    ORIGIN_ORDINARY,
    /* A change of a superclass dropped a stored slot, or makes updates send `changeClass`. */
    ORIGIN_INHERITED,
    ORIGIN_SKIPPED, /* as above, but the same transaction made a further version, so updates skip this one */
};

enum {
    TRANSITION_DROPPED,  /* the virtual slots whose setter is not given the instance's old value */
    TRANSITION_OVERRIDE, /* once there is a newer version: the `changeClass` that this one had, or nil */
    TRANSITION_HOLDER,   /* and the class in which that method was found */
    TRANSITION_FIELDS
};

/* A layout ends with a row for each slot. */
enum { ROW_NAME, ROW_KEYWORD, ROW_FLAGS, ROW_DEFINITION, ROW_CELL, ROW_FIELDS };

enum {
    SLOT_NAME,
    SLOT_KEYWORD,
    SLOT_FLAGS,
    SLOT_VALUE,
    SLOT_TYPE, /* in a reference or an inverse, the name of the other class */
    SLOT_ALLOCATION,
    SLOT_THUNK,
    SLOT_INVERSE_OF = SLOT_THUNK, /* in an inverse: the name of the other class's reference */
    SLOT_VALIDATOR,
    SLOT_SIGNATURE, /* a digest of the fields before this one */
    SLOT_GETTER,
    SLOT_SETTER,
    SLOT_FORMAT_1_FIELDS,
    SLOT_VALUE_SOURCE = SLOT_FORMAT_1_FIELDS,
    SLOT_ONCE_SHARED, /* nil, or the List or Map that instances of format 1 were all given as their default */
    SLOT_FIELDS
};

/* Where SLOT_VALUE came from. */
typedef enum {
    SOURCE_FORMAT_1,  /* instances hold the same object, and may have changed it */
    SOURCE_RECOVERED, /* restored to what the definition of format 1 said */
    SOURCE_DEFINITION,
} ValueSource;

enum {
    IS_CLASS_SLOT = 1 << 0,
    IS_EACH_SUBCLASS = 1 << 1,
    IS_VIRTUAL = 1 << 2,
    IS_CUSTOM = 1 << 3,
    IS_REQUIRED = 1 << 4,
    IS_READ_ONLY = 1 << 5,
    HAS_VALUE = 1 << 6,
    HAS_THUNK = 1 << 7,
    HAS_TYPE = 1 << 8,
    HAS_VALIDATOR = 1 << 9,
    IS_REFERENCE = 1 << 10, /* with HAS_TYPE; see references.h */
    DELETE_CASCADES = 1 << 11,
    DELETE_CLEARS = 1 << 12,
    IS_INVERSE = 1 << 13, /* with IS_VIRTUAL */
    IS_HIDDEN = 1 << 20,
    IS_SHARED = IS_CLASS_SLOT | IS_EACH_SUBCLASS,
    IS_COMPUTED = IS_VIRTUAL | IS_CUSTOM,
    IS_ELSEWHERE = IS_SHARED | IS_COMPUTED, /* not kept in the instance */
    HAS_DEFAULT = HAS_VALUE | HAS_THUNK,
};

/* The fields of the cell (ROW_CELL) that holds a shared slot's value. */
enum { SHARED_VALUE, SHARED_BOUND, SHARED_OWNER, SHARED_FIELDS };

enum { INDEX_SPEC_COLUMNS, INDEX_SPEC_UNIQUE, INDEX_SPEC_FIELDS };

enum {
    INDEX_COLUMNS,
    INDEX_OWNERS,                       /* the classes within whose families its keys are unique */
    INDEX_ENTRIES,                      /* a SortedMap from the columns' values and the id to the instance */
    INDEX_UNBUILT,                      /* nil, or the highest version whose instances may lack entries */
    INDEX_BUILT_TO,                     /* the id of the last instance that the build has reached */
    INDEX_SURVEYED_TO = INDEX_BUILT_TO, /* once it is built: the last key that index_survey has reached */
    INDEX_DUPLICATES,
    INDEX_REACHED = INDEX_DUPLICATES, /* for items or words: how many instances the build has reached */
    INDEX_CONTENTS                    /* a field for each column follows: see index.h */
};

/* One slot of one layout. `name` is NULL if there is no such slot. */
typedef struct {
    Symbol *name;
    unsigned flags;
    const Layout *layout;
    size_t at;
} Row;

static inline size_t layout_row_count(const Layout *layout) {
    return tuple_count(layout) > LAYOUT_ROWS ? (layout->count - LAYOUT_ROWS) / ROW_FIELDS : 0;
}

static inline Row layout_row(const Layout *layout, size_t index) {
    size_t at = LAYOUT_ROWS + index * ROW_FIELDS;
    return (Row){value_cell(tuple_held(layout, at + ROW_NAME)), (unsigned)tuple_int(layout, at + ROW_FLAGS),
                 layout, at};
}

/* By ROW_NAME or ROW_KEYWORD. */
Row layout_search(const Layout *layout, size_t field, const Symbol *name);

static inline Row layout_find(const Layout *layout, const Symbol *name) {
    return layout_search(layout, ROW_NAME, name);
}

static inline bool row_is_stored(Row row) {
    return row.name && !(row.flags & IS_ELSEWHERE);
}

/* A field of the slot's definition. */
Value row_field(Vm *vm, Row row, size_t field);

static inline Symbol *row_name_in(Vm *vm, Row row, size_t field) {
    return tuple_name(vm, tuple_part(vm, row.layout, row.at + ROW_DEFINITION), field);
}

/* VALUE_ABSENT if it is unbound. */
Value shared_get(Vm *vm, Row row);
void shared_set(Vm *vm, Row row, Value value);
/* Whether an update from `before` (which may be no slot) to `after` gives an unbound slot its default. */
bool row_brings_default(Vm *vm, Row before, Row after);

Layout *layout_field(Vm *vm, const Tuple *holder, size_t field);
Class *class_field(Vm *vm, const Tuple *holder, size_t field);

static inline Layout *class_layout(Vm *vm, const Class *class) {
    return layout_field(vm, class, CLASS_LAYOUT);
}

static inline Class *layout_class(Vm *vm, const Layout *layout) {
    return class_field(vm, layout, LAYOUT_CLASS);
}

static inline const char *class_name(Vm *vm, const Class *class) {
    return tuple_name(vm, class, CLASS_NAME)->bytes;
}

/* The next version that instances pass through, or NULL. */
Layout *layout_successor(Vm *vm, const Layout *layout);
/* The highest step of `class` that the layout's instances have passed. */
int64_t layout_step(Vm *vm, const Layout *layout, const Class *class);

/* An instance's version and state. */
typedef struct {
    Layout *layout;
    InstanceState state;
} Place;

Place instance_place(Vm *vm, const Object *instance);
Value place_proto(Vm *vm, Place place);
void instance_move(Vm *vm, Object *instance, Place place);

static inline bool place_is_current(Place place) {
    return place.state > INSTANCE_LEAVING ||
           (place.state != INSTANCE_LEAVING && !tuple_has(place.layout, LAYOUT_NEXT));
}

/* Names an instance in a message, as in "Person @1043". Valid until the evaluator's next step. */
const char *instance_label(Vm *vm, Object *instance);
/* A short form of any value for a message. Valid until the evaluator's next step. */
const char *value_label(Vm *vm, Value value);
/* As "a List" or "an Invoice". Valid as long as those labels. */
const char *with_article(Vm *vm, const char *name);
const char *type_label(Vm *vm, Value value);

/* The receiver if it is a class, or the class of an instance or a version. Otherwise NULL, having raised. */
Class *receiver_class(Vm *vm, Value receiver);
Object *receiver_instance(Vm *vm, Value receiver);

/* The Maps in Class's own slots, made on first use. Without `create` they may be NULL. */
typedef enum {
    REGISTRY_CLASSES,
    REGISTRY_MIGRATING,
    REGISTRY_ALLOCATIONS,
    REGISTRY_VALIDATED,
    REGISTRY_LIST_INDEXES,
    REGISTRY_REFERRERS
} RegistryKind;
Map *class_registry(Vm *vm, RegistryKind kind, bool create);
Class *class_named(Vm *vm, Symbol *name);
/* False, having raised, if the class was dropped. */
MUST_USE bool class_is_defined(Vm *vm, const Class *class);

/* A sealed SortedMap: no role below admin can change it, even by its id. */
Map *hidden_map_new(Vm *vm);

/* Makes methods look for this name in an instance before their Locals. */
void declare_name(Vm *vm, Symbol *name);

/* Whether the caller must return `outcome` to the evaluator at once: Io code has to run, or something
 * raised. */
static inline bool must_return(Value outcome) {
    return outcome == VALUE_PENDING || outcome == VALUE_RAISED;
}

/* For a native frame that runs in a scope of its own: ends the scope unless `outcome` is pending. */
Value scope_finish(Vm *vm, Value outcome);
/* Whether an exception of this kind is being raised. */
bool raising(Vm *vm, Builtin kind);
/* Catches the exception that is being raised, and gives its message. */
Value catch_message(Vm *vm);

enum { REDO_CAPACITY = 1024, NIL_RUN_CAPACITY = 64 };

/* See nil_runs.h. */
typedef struct {
    Oid class, versions, end;
    size_t slot_size;
    char slot[MAX_NAME_BYTES];
} NilRun;

/* What the server must know to review the open transaction before it commits (core/deploy/trial.h). */
typedef struct {
    bool is_expected; /* so a definition leaves duplicates for the review to report */
    bool is_due;
    bool is_deploy, is_forced;
    bool is_resumed; /* the transaction is a step of a task */
    /* Each is 0, or one more than an index in vm->held. */
    size_t defined_names; /* a Map; see deploy_defines */
    size_t once_refusals; /* a List of texts */
} Review;

/* Tells which deleted instances a revert is about to bring back. References may hold those. */
typedef struct Returning Returning;
struct Returning {
    bool (*has)(Returning *returning, Oid instance);
};

/* State outside the heap, which a rollback therefore does not undo. */
typedef struct {
    /* Instances that requests updated; the background pass repeats an update that was rolled back. */
    Oid redo[REDO_CAPACITY];
    size_t redo_count;
    Oid attempting; /* the instance that the background pass is updating */
    Oid doomed;     /* the instance whose update failed the pass's last transaction; `doom` says why */
    Error doom;
    Oid suspect;           /* the instance in whose update the pass last ran out of its budget */
    volatile Oid *witness; /* see classes_set_witness */
    /* The last answer of index_is_unaffected, which holds for one step of the background pass. */
    Oid judged_layout, judged_columns;
    bool is_unaffected;
    bool has_allocated;       /* vm->held may have instances that lack a required slot */
    bool has_validated;       /* vm->held may have slots whose validators accepted a collection */
    bool has_met_stale_index; /* see index_is_stale */
    bool may_wait;
    bool leaves_outdated;        /* see classes_leave_outdated */
    Oid must_wait;               /* the class whose migration the open transaction must wait for */
    Oid urgent;                  /* of the classes that requests wait for, the one with the least work */
    bool has_caught_up;          /* the open transaction has made an update that the pass could have made */
    bool has_no_guards;          /* see guards.h */
    const Symbol *slot_at_fault; /* whose constraint the last update broke, or NULL; only compared */
    size_t failed_updates;       /* only ever compared with an earlier count */
    Returning *returning;        /* NULL outside a revert */
    struct Language *languages;  /* see stems.h */
    Review review;
    QueryTally tally;
    bool ignores_indexes; /* for tests: every query is a scan */
    NilRun nil_runs[NIL_RUN_CAPACITY];
    size_t nil_run_count, nil_runs_replaced;
} ClassState;

static inline ClassState *class_state(Vm *vm) {
    return vm->states[STATE_CLASSES];
}

static inline bool instance_is_returning(Vm *vm, const Object *instance) {
    Returning *returning = class_state(vm)->returning;
    return returning && returning->has(returning, instance->oid);
}

#endif
