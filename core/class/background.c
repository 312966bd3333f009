/* The background pass: updates outdated instances, and builds and surveys indexes, a slice of time in each
 * transaction. */
#include "core/class/background.h"

#include "core/class/guards.h"
#include "core/class/index.h"
#include "core/class/library.h"
#include "core/class/rules.h"

enum { INDEXED_AT_A_TIME = 64, MOST_IN_ONE_STEP = 10000, MOST_LISTED = 10000 };

/* The greatest id there can be. */
#define ALL_TRIED (((int64_t)1 << 60) - 1)
/* As ALL_TRIED, and nothing else may try those instances either. */
#define MOMENT_LOST (ALL_TRIED - 1)

/* Finds an outdated instance that the pass has not tried: puts it in `*held`, and gives its layout. */
static Layout *next_outdated(Vm *vm, const Class *class, Value *held) {
    FOR_EACH_PART(vm, layout, tuple_part(vm, class, CLASS_PENDING)) {
        *held = extent_next_held(vm, layout, (Oid)tuple_int(layout, LAYOUT_TRIED_TO));
        if (*held != VALUE_ABSENT) return layout;
    }
    return NULL;
}

/* An index to build or, failing that, one to survey. */
static Tuple *next_unfinished(Vm *vm, const Class *class) {
    Tuple *unsurveyed = NULL;
    FOR_EACH_PART(vm, index, tuple_part(vm, class, CLASS_INDEXES)) {
        if (!index_is_built(vm, index)) return index;
        if (!unsurveyed && !index_is_surveyed(index)) unsurveyed = index;
    }
    return unsurveyed;
}

void class_add_to_backlog(Vm *vm, const Class *class) {
    map_put_encoded(vm, class_registry(vm, REGISTRY_MIGRATING, true), tuple_bytes(vm, class, CLASS_NAME),
                    cell_value(class));
}

void classes_enlist_old_indexes(Vm *vm) {
    Map *classes = class_registry(vm, REGISTRY_CLASSES, false);
    MapCursor cursor;
    for (bool more = classes && map_seek(vm, classes, (MapRange){0}, NULL, &cursor); more;
         more = map_advance(&cursor)) {
        Class *class = value_as(vm_resolve(vm, cursor.held), TAG_CLASS);
        FOR_EACH_PART(vm, index, tuple_part(vm, class, CLASS_INDEXES)) index_renew_if_stale(vm, class, index);
        if (next_unfinished(vm, class)) class_add_to_backlog(vm, class);
    }
    class_state(vm)->has_met_stale_index = false;
}

bool layout_has_lost_moment(const Layout *layout) {
    return tuple_int(layout, LAYOUT_TRIED_TO) == MOMENT_LOST;
}

void class_lose_moment(Vm *vm, const Class *class) {
    FOR_EACH_PART(vm, layout, tuple_part(vm, class, CLASS_PENDING))
        if (tuple_has(layout, LAYOUT_FAILED)) tuple_set_int(vm, layout, LAYOUT_TRIED_TO, MOMENT_LOST);
}

void class_enlist(Vm *vm, Class *class) {
    Tuple *pending = tuple_part(vm, class, CLASS_PENDING);
    FOR_EACH_PART(vm, layout, pending) {
        if (layout_has_lost_moment(layout) && !class_state(vm)->review.is_forced) continue;
        for (size_t field = LAYOUT_TRIED_TO; field <= LAYOUT_ERROR; field++)
            tuple_set(vm, layout, field, VALUE_NIL);
    }
    class_state(vm)->doomed = 0;
    if (tuple_count(pending) > 0 || next_unfinished(vm, class)) class_add_to_backlog(vm, class);
}

bool classes_are_migrating(Vm *vm) {
    Map *migrating = class_registry(vm, REGISTRY_MIGRATING, false);
    return migrating && map_size(vm, migrating) > 0;
}

bool classes_have_work(Vm *vm) {
    return class_state(vm)->redo_count > 0 || class_state(vm)->has_met_stale_index ||
           classes_are_migrating(vm);
}

void classes_allow_waiting(Vm *vm, bool allowed) {
    class_state(vm)->may_wait = allowed;
    class_state(vm)->must_wait = 0;
    class_state(vm)->has_caught_up = false;
}

void classes_leave_outdated(Vm *vm, bool leaves) {
    class_state(vm)->leaves_outdated = leaves;
}

/* The class with this id, or NULL if it has no work left. */
static Class *enlisted(Vm *vm, Oid oid) {
    Class *class = oid ? value_as(vm_find(vm, oid), TAG_CLASS) : NULL;
    Map *migrating = class_registry(vm, REGISTRY_MIGRATING, false);
    return class && migrating &&
                   map_at_encoded(vm, migrating, tuple_bytes(vm, class, CLASS_NAME)) != VALUE_ABSENT
               ? class
               : NULL;
}

bool class_is_behind(Vm *vm, Oid class) {
    return class == EVERY_CLASS ? classes_are_migrating(vm) : enlisted(vm, class) != NULL;
}

static size_t work_left(Vm *vm, const Class *class) {
    ClassProgress progress = class_progress(vm, class);
    return progress.outdated - progress.failed + progress.unindexed;
}

Value classes_make_wait(Vm *vm, const Class *class) {
    ClassState *state = class_state(vm);
    const Class *urgent = enlisted(vm, state->urgent);
    state->must_wait = class->object.oid;
    if (!urgent || work_left(vm, class) < work_left(vm, urgent)) state->urgent = state->must_wait;
    return vm_fault(vm, ERR_BUDGET,
                    "an index of %s is waiting for the background pass; try again when stats shows it done",
                    class_name(vm, class));
}

bool classes_are_waited_for(Vm *vm) {
    ClassState *state = class_state(vm);
    if (state->may_wait && !state->must_wait && state->has_caught_up && vm->fault.status == ERR_BUDGET)
        state->must_wait = EVERY_CLASS;
    return state->must_wait != 0;
}

Oid classes_take_must_wait(Vm *vm) {
    Oid must_wait = class_state(vm)->must_wait;
    class_state(vm)->must_wait = 0;
    return must_wait;
}

bool classes_work_failed(Vm *vm, const Failure *failure) {
    ClassState *state = class_state(vm);
    Oid culprit = state->attempting;
    state->attempting = 0;
    /* The time also runs out when the whole process is held up, and a disk may misread once. So an instance
     * gets a second try, which for the disk comes after a rest, unless the last failure was damage too. */
    if (culprit && culprit != state->suspect &&
        (failure->status == ERR_BUDGET || failure->status == ERR_STORAGE)) {
        state->suspect = culprit;
        return failure->status == ERR_BUDGET || state->doom.status == ERR_STORAGE;
    }
    state->doomed = culprit;
    state->suspect = 0;
    error_set(&state->doom, failure->status, "%.*s", (int)failure->message.size, failure->message.data);
    return state->doomed != 0;
}

void classes_doom(Vm *vm, Oid instance, const Error *cause) {
    class_state(vm)->doomed = instance;
    class_state(vm)->doom = *cause;
}

void classes_set_witness(Vm *vm, volatile Oid *witness) {
    class_state(vm)->witness = witness;
}

static void skip_failed(Vm *vm, Layout *layout, int64_t tried_to, Value error) {
    tuple_set_int(vm, layout, LAYOUT_TRIED_TO, tried_to);
    tuple_set_int(vm, layout, LAYOUT_FAILED,
                  tried_to == ALL_TRIED ? ALL_TRIED : tuple_int(layout, LAYOUT_FAILED) + 1);
    if (!tuple_has(layout, LAYOUT_ERROR)) tuple_set(vm, layout, LAYOUT_ERROR, error);
}

/* Marks the instance that failed the last transaction as tried. If it spent the whole budget twice, all
 * instances of the layout are marked: each would do the same, and stall the server. */
static void skip_doomed(Vm *vm, Layout *layout) {
    ClassState *state = class_state(vm);
    Value error = text_format(vm, "%s @%llu: %s", class_name(vm, layout_class(vm, layout)),
                              (unsigned long long)state->doomed, state->doom.message);
    skip_failed(vm, layout, state->doom.status == ERR_BUDGET ? ALL_TRIED : (int64_t)state->doomed, error);
    guard_outlast_pass(vm, layout_class(vm, layout));
    state->doomed = 0;
}

enum { WORK_LEFT, WORK_DEADLINE, WORK_LAYOUT, WORK_ID, WORK_OPERANDS };

static Value attempt(Vm *vm, Frame *frame, Layout *layout, Oid oid, Value held) {
    frame->base[WORK_LAYOUT] = tuple_value(layout);
    frame->base[WORK_ID] = value_fixnum((int64_t)oid);
    if (frame->base[WORK_DEADLINE] != VALUE_NIL) class_state(vm)->attempting = oid;
    if (class_state(vm)->witness) *class_state(vm)->witness = oid;
    Object *instance = value_as(vm_resolve(vm, held), TAG_INSTANCE);
    if (instance && !instance_is_current(vm, instance)) return instance_update(vm, instance);
    if (layout)
        skip_failed(vm, layout, (int64_t)oid,
                    text_format(vm, "the object %llu is no longer an instance", (unsigned long long)oid));
    return vm_faulted(vm) ? VALUE_RAISED : VALUE_NIL;
}

/* Gives nil to go on, or false to end the step. */
static Value work_once(Vm *vm, Frame *frame) {
    ClassState *state = class_state(vm);
    if (state->has_met_stale_index) classes_enlist_old_indexes(vm);
    if (state->redo_count > 0 && frame->base[WORK_DEADLINE] != VALUE_NIL) {
        Oid oid = state->redo[--state->redo_count];
        return attempt(vm, frame, NULL, oid, vm_find(vm, oid));
    }
    Map *migrating = class_registry(vm, REGISTRY_MIGRATING, false);
    MapCursor first;
    if (!migrating || !map_seek(vm, migrating, (MapRange){0}, NULL, &first)) return VALUE_FALSE;
    Class *urgent = enlisted(vm, state->urgent);
    Class *class = urgent ? urgent : value_as(vm_resolve(vm, first.held), TAG_CLASS);
    if (vm_faulted(vm)) return VALUE_RAISED;
    if (!urgent) state->urgent = 0;
    Value held;
    Layout *layout = next_outdated(vm, class, &held);
    if (layout && held_id(held) != state->doomed) return attempt(vm, frame, layout, held_id(held), held);
    if (layout) {
        /* End the step, so that the skip is committed. Otherwise the next instance's fault would roll it
         * back. */
        skip_doomed(vm, layout);
        return VALUE_FALSE;
    }
    Tuple *index = next_unfinished(vm, class);
    size_t most = frame->base[WORK_DEADLINE] == VALUE_NIL ? 1 : INDEXED_AT_A_TIME;
    /* A class whose index is doomed leaves the backlog, and queries go on scanning what the index lacks. */
    if (index && (!state->doomed || index->object.oid != state->doomed)) {
        if (state->witness) *state->witness = index->object.oid;
        if (!index_is_built(vm, index))
            return index_build(vm, class, index, most, false) ? VALUE_NIL : VALUE_RAISED;
        /* A survey that meets damage is given up in the same way, so that it holds up no other work. */
        if (frame->base[WORK_DEADLINE] != VALUE_NIL) state->attempting = index->object.oid;
        index_survey(vm, index, most);
        return vm_faulted(vm) ? VALUE_RAISED : VALUE_NIL;
    }
    guard_end_pass(vm, class);
    Bytes name = urgent ? tuple_bytes(vm, urgent, CLASS_NAME) : first.key;
    map_remove_encoded(vm, migrating, text_bytes(value_cell(text_new_binary(vm, name))));
    return VALUE_NIL;
}

static bool has_time(Vm *vm, Frame *frame) {
    int64_t left = fixnum_of(frame->base[WORK_LEFT]);
    Value deadline = frame->base[WORK_DEADLINE];
    frame->base[WORK_LEFT] = value_fixnum(left - 1);
    if (deadline == VALUE_NIL || frame->state == 0) return left > 0 && vm_spend(vm, 10);
    return left > 0 && vm_monotonic_ns(vm) < integer_of(deadline);
}

static Value work_step(Vm *vm, Frame *frame, Value result) {
    if (!value_is_fixnum(frame->base[WORK_LEFT]) ||
        (frame->base[WORK_DEADLINE] != VALUE_NIL && !value_is_integer(frame->base[WORK_DEADLINE])))
        return frame_damaged(vm, frame);
    if (result == VALUE_RAISED) {
        if (!raising(vm, BUILTIN_EXCEPTION)) return result;
        Value error = catch_message(vm);
        Layout *layout = value_as(frame->base[WORK_LAYOUT], TAG_LAYOUT);
        if (layout) skip_failed(vm, layout, fixnum_of(frame->base[WORK_ID]), error);
    }
    for (Value outcome = VALUE_NIL; outcome == VALUE_NIL;) {
        class_state(vm)->attempting = 0;
        if (!has_time(vm, frame)) break;
        frame->state = 1;
        outcome = work_once(vm, frame);
        if (must_return(outcome)) return outcome;
    }
    return value_bool(!classes_are_migrating(vm));
}

const Native catch_up_native = {.name = "catchUp",
                                .states = {"start", "update"},
                                .operands = WORK_OPERANDS,
                                .catches = STOP_RAISE,
                                .step = work_step};

Value classes_work(Vm *vm, int64_t slice_ns) {
    class_state(vm)->judged_layout = class_state(vm)->attempting = 0;
    Value deadline = value_integer(vm, vm_monotonic_ns(vm) + slice_ns);
    return vm_start(vm, &catch_up_native, (Value[]){value_fixnum(MOST_IN_ONE_STEP), deadline}, 2);
}

Value catch_up(Vm *vm, Value self, const Value *args, size_t count) {
    if (args[0] != VALUE_NIL && fixnum_of(args[0]) < 0)
        return vm_raise(vm, "catchUp needs a number of instances that is not negative");
    /* Catching up removes the guards, before the commit could find that this transaction has broken one. */
    const Review *review = &class_state(vm)->review;
    const Class *guarded = review->is_expected && !review->is_forced ? guards_find_breach(vm) : NULL;
    if (guarded) return classes_make_wait(vm, guarded);
    Value most = args[0] == VALUE_NIL ? value_fixnum(FIXNUM_MAX) : args[0];
    return vm_start(vm, &catch_up_native, &most, 1);
}

Value failed_instances(Vm *vm, Value self, const Value *args, size_t count) {
    Class *class = receiver_class(vm, self);
    if (!class) return VALUE_RAISED;
    List *failed = list_new(vm);
    /* No rule can be asked about an instance that cannot be updated. */
    FOR_EACH_PART(vm, member, rules_hide_rows_of(vm, class) ? NULL : tuple_part(vm, class, CLASS_FAMILY))
        FOR_EACH_PART(vm, layout, tuple_part(vm, member, CLASS_PENDING))
            for (Object *next = extent_next(vm, layout, 0);
                 next && next->oid <= (Oid)tuple_int(layout, LAYOUT_TRIED_TO) &&
                 list_size(failed) < MOST_LISTED;
                 next = extent_next(vm, layout, next->oid))
                list_append(vm, failed, cell_value(next));
    return unless_faulted(vm, cell_value(failed));
}

ClassProgress class_progress(Vm *vm, const Class *class) {
    ClassProgress progress = {0};
    FOR_EACH_PART(vm, layout, tuple_part(vm, class, CLASS_PENDING)) {
        size_t size = map_size(vm, tuple_map(vm, layout, LAYOUT_EXTENT)),
               failed = (size_t)tuple_int(layout, LAYOUT_FAILED);
        progress.outdated += size;
        progress.failed += failed < size ? failed : size;
    }
    FOR_EACH_PART(vm, index, tuple_part(vm, class, CLASS_INDEXES)) {
        progress.unindexed += index_unbuilt_count(vm, class, index);
        if (!index_is_surveyed(index))
            progress.unindexed += map_size(vm, tuple_map(vm, index, INDEX_ENTRIES));
    }
    return progress;
}

ClassProgress classes_progress(Vm *vm) {
    ClassProgress total = {0};
    /* Until some class has had work there is no registry of migrating classes, and no class needs loading. */
    Map *classes =
        class_registry(vm, REGISTRY_MIGRATING, false) ? class_registry(vm, REGISTRY_CLASSES, false) : NULL;
    MapCursor cursor;
    for (bool more = classes && map_seek(vm, classes, (MapRange){0}, NULL, &cursor); more;
         more = map_advance(&cursor)) {
        ClassProgress progress = class_progress(vm, value_as(vm_resolve(vm, cursor.held), TAG_CLASS));
        total.outdated += progress.outdated;
        total.failed += progress.failed;
        total.unindexed += progress.unindexed;
    }
    return total;
}
