/* Updates an instance to its class's newest version, or moves it to another class.
 *
 * An update passes through each version in turn, so the result does not depend on when it runs. Each such
 * transition has these stages:
 *
 *     carry            copies in the values that the old layout kept outside the instance
 *     give_defaults    fills the new slots
 *     hand_over        writes the values that the new layout keeps outside the instance
 *     migrate          runs the steps that the version brings
 *     drop_leftovers   removes the slots that the new layout does not store
 *
 * If the version overrides `changeClass`, the override is sent, and its `resend` starts a second frame that
 * does the first three stages. Constraints are checked once, after the last transition.
 *
 * The whole update is one scope, which may write even inside a read-only request or a query. A change of
 * class is a single transition, with no steps and no such permission. */
#include "core/class/update.h"

#include "core/class/background.h"
#include "core/class/defaults.h"
#include "core/class/delete.h"
#include "core/class/index.h"
#include "core/class/references.h"
#include "core/class/revalidate.h"
#include "core/class/rules.h"
#include "core/class/slots.h"
#include "core/class/transition.h"
#include "core/class/unfinished.h"
#include "core/eval/evaluator.h"

enum { MESSAGE_BYTES = 400 };

enum {
    INSTANCE,
    TARGET,             /* the class to change to; nil for an update; or TARGET_RESEND */
    BEFORE,             /* a view of the instance as it was */
    ALLOCATED = BEFORE, /* until a change of class begins: nil, or what `allocateInstance` gave */
    WAS_DELETED,
    FROM,
    TO,
    POSITION, /* among the rows of TO, or its classes with steps */
    STEP,     /* the number of the last step that was started, or one of the marks below */
    OLD,      /* the view that the step gets; in a change of class, ALLOCATED */
    UPDATE_OPERANDS
};

#define TARGET_RESEND VALUE_TRUE
#define STEP_OVERRIDE VALUE_TRUE /* the version's `changeClass` is running */
#define STEP_NEWEST_OVERRIDE                                                                                 \
    VALUE_FALSE /* the version's override failed, and the class's present one is running */

/* The frame's states, each named for the result that the frame awaits. */
enum { START, CARRY, DEFAULT, SET, MIGRATE, VALIDATE };

typedef struct {
    Vm *vm;
    Frame *frame;
    Value *operands;
    Object *instance;
    Layout *from, *to;
    bool is_update, is_resend;
} Transition;

/* What a stage returns when it has finished. */
#define STAGE_DONE VALUE_ABSENT

static size_t position(const Transition *transition) {
    return (size_t)fixnum_of(transition->operands[POSITION]);
}

static void set_position(const Transition *transition, size_t at) {
    transition->operands[POSITION] = value_fixnum((int64_t)at);
}

Object *instance_view(Vm *vm, Object *instance, Layout *layout) {
    Object *view = object_new_tagged(vm, TAG_INSTANCE, place_proto(vm, (Place){layout, INSTANCE_VIEW}));
    Symbol *name;
    Value held;
    for (size_t cursor = 0; object_next_slot(vm, instance, &cursor, &name, &held);)
        object_set(vm, view, name, held);
    return view;
}

static bool same_custom_slot(Vm *vm, Row before, Row after) {
    return (before.flags & after.flags & IS_CUSTOM) &&
           value_identical(row_field(vm, before, SLOT_ALLOCATION), row_field(vm, after, SLOT_ALLOCATION));
}

static bool takes_value(const Transition *transition, Row before, Row after) {
    Vm *vm = transition->vm;
    if (!(after.flags & (IS_SHARED | IS_VIRTUAL))) return !same_custom_slot(vm, before, after);
    if (transition->is_update) return transition_calls_setter(vm, before, after);
    /* A value that the old class shares is not the instance's own, so it must not overwrite what the new
     * class shares. */
    if (after.flags & IS_SHARED) return before.name && !(before.flags & IS_SHARED);
    return before.name && row_field(vm, after, SLOT_SETTER) != VALUE_NIL &&
           tuple_at(vm, before.layout, before.at + ROW_DEFINITION) !=
               tuple_at(vm, after.layout, after.at + ROW_DEFINITION);
}

static void keep(const Transition *transition, Row row, Value value) {
    if (value != VALUE_ABSENT)
        object_set(transition->vm, transition->instance, row.name, slot_value_to_keep(transition->vm, value));
}

/* A slot for which the instance has no value takes the value that `allocateInstance` wrote. */
static void adopt_allocated(const Transition *transition, Object *allocated) {
    Symbol *name;
    Value held;
    for (size_t cursor = 0; object_next_slot(transition->vm, allocated, &cursor, &name, &held);)
        if (object_get(transition->vm, transition->instance, name) == VALUE_ABSENT)
            object_set(transition->vm, transition->instance, name, held);
}

/* Puts into the instance the values that the old layout kept elsewhere. */
static Value carry(const Transition *transition) {
    Vm *vm = transition->vm;
    for (size_t at = position(transition); at < layout_row_count(transition->to); at++) {
        Row after = layout_row(transition->to, at), before = layout_find(transition->from, after.name);
        if (!(before.flags & IS_ELSEWHERE) || (before.flags & IS_INVERSE) ||
            !takes_value(transition, before, after))
            continue;
        if (before.flags & IS_SHARED) {
            keep(transition, after, default_copy(vm, shared_get(vm, before)));
            continue;
        }
        if (transition->is_update)
            instance_move(vm, transition->instance, (Place){transition->from, INSTANCE_LEAVING});
        set_position(transition, at);
        transition->frame->state = CARRY;
        return slot_call_getter(vm, transition->instance, before);
    }
    instance_move(vm, transition->instance, (Place){transition->to, INSTANCE_DRAFT});
    Object *allocated = transition->is_update ? NULL : value_as(transition->operands[OLD], TAG_INSTANCE);
    if (allocated) adopt_allocated(transition, allocated);
    set_position(transition, 0);
    return STAGE_DONE;
}

/* The default for a slot in an update. If a default of format 1 cannot be recovered, this raises, and running
 * the definition again mends it. That cannot help if a later version has changed the slot, so then the slot
 * stays unbound for that version to fill. */
static Value default_for(const Transition *transition, Row row) {
    Vm *vm = transition->vm;
    Value value = slot_default(vm, row);
    if (value != VALUE_RAISED || !raising(vm, BUILTIN_EXCEPTION)) return value;
    Row newest = layout_find(class_layout(vm, layout_class(vm, transition->to)), row.name);
    if (tuple_at(vm, newest.layout, newest.at + ROW_DEFINITION) ==
        tuple_at(vm, row.layout, row.at + ROW_DEFINITION))
        return value;
    catch_message(vm);
    return VALUE_ABSENT;
}

static Value give_defaults(const Transition *transition) {
    Vm *vm = transition->vm;
    for (size_t at = position(transition); at < layout_row_count(transition->to); at++) {
        Row after = layout_row(transition->to, at);
        if (!(after.flags & HAS_DEFAULT) || (after.flags & IS_SHARED)) continue;
        Row before = layout_find(transition->from, after.name);
        if (same_custom_slot(vm, before, after) ||
            object_get(vm, transition->instance, after.name) != VALUE_ABSENT ||
            !row_brings_default(vm, transition->is_update ? before : (Row){0}, after))
            continue;
        set_position(transition, at);
        transition->frame->state = DEFAULT;
        if (!(after.flags & HAS_VALUE))
            return vm_call(vm, row_field(vm, after, SLOT_THUNK), cell_value(transition->instance), NULL, 0);
        Value value = default_for(transition, after);
        if (value == VALUE_RAISED) return value;
        keep(transition, after, value);
    }
    set_position(transition, 0);
    return STAGE_DONE;
}

/* Writes the values that the new layout keeps outside the instance. This comes after the defaults, which a
 * setter may need. */
static Value hand_over(const Transition *transition) {
    Vm *vm = transition->vm;
    for (size_t at = position(transition); at < layout_row_count(transition->to); at++) {
        Row after = layout_row(transition->to, at);
        Value value =
            after.flags & IS_ELSEWHERE ? object_get(vm, transition->instance, after.name) : VALUE_ABSENT;
        if (value == VALUE_ABSENT ||
            !takes_value(transition, layout_find(transition->from, after.name), after))
            continue;
        object_remove(vm, transition->instance, after.name);
        set_position(transition, at);
        transition->frame->state = SET;
        Value outcome = value_is_true(transition->operands[WAS_DELETED])
                            ? slot_call_setter(vm, transition->instance, after, value)
                            : slot_write(vm, transition->instance, after.name, value);
        if (must_return(outcome)) return outcome;
    }
    set_position(transition, 0);
    transition->operands[STEP] = VALUE_NIL;
    return STAGE_DONE;
}

static void limit_to_instance(const Transition *transition) {
    scope_forbid_writes(transition->vm, transition->instance, ERR_EXCEPTION,
                        "it may change only its instance and objects that it makes");
    transition->frame->state = MIGRATE;
}

static bool awaits_override(const Frame *frame) {
    return frame->state == MIGRATE &&
           (frame->base[STEP] == STEP_OVERRIDE || frame->base[STEP] == STEP_NEWEST_OVERRIDE);
}

/* The override takes the place of the three stages above, which its `resend` runs. The override runs in a
 * scope of its own, so that it can be undone and another override tried. */
static Value send_override(const Transition *transition, Value which) {
    Vm *vm = transition->vm;
    Object *holder;
    Value class = tuple_value(layout_class(vm, transition->to));
    Value method = which == STEP_OVERRIDE ? transition_override(vm, transition->to, &holder)
                                          : class_override(vm, as_tuple(class), &holder);
    if (method == VALUE_NIL) return STAGE_DONE;
    instance_move(vm, transition->instance, (Place){transition->from, INSTANCE_DRAFT});
    transition->operands[STEP] = which;
    scope_begin(vm);
    limit_to_instance(transition);
    return vm_activate(vm, method, holder,
                       message_with_values(vm, cell_value(SYMBOL(vm, changeClass)), &class, 1),
                       cell_value(transition->instance), vm->builtins[BUILTIN_LOBBY]);
}

static Class *stepping_class(const Transition *transition) {
    return class_field(transition->vm, tuple_part(transition->vm, transition->to, LAYOUT_STEPS),
                       position(transition));
}

static Value start_step(const Transition *transition, Value method, bool is_first) {
    Vm *vm = transition->vm;
    if (!is_first)
        transition->operands[OLD] = cell_value(instance_view(vm, transition->instance, transition->to));
    limit_to_instance(transition);
    return vm_call(vm, method, cell_value(transition->instance), &transition->operands[OLD], 1);
}

static Value migrate(const Transition *transition, bool is_first) {
    Vm *vm = transition->vm;
    Tuple *steps = transition->is_update ? tuple_part(vm, transition->to, LAYOUT_STEPS) : NULL;
    for (; position(transition) < tuple_count(steps); set_position(transition, position(transition) + 2)) {
        Class *class = stepping_class(transition);
        Value number = transition->operands[STEP], method;
        if (!value_is_fixnum(number)) number = value_fixnum(layout_step(vm, transition->from, class));
        transition->operands[STEP] = VALUE_NIL;
        if (!map_next(vm, tuple_map(vm, class, CLASS_STEPS), &number, &method)) continue;
        if (fixnum_of(number) > tuple_int(steps, position(transition) + 1)) continue;
        transition->operands[STEP] = number;
        return start_step(transition, method, is_first);
    }
    return STAGE_DONE;
}

static bool slot_is_known(const Transition *transition, Symbol *name) {
    Vm *vm = transition->vm;
    if (layout_find(transition->from, name).name) return true;
    for (Layout *layout = transition->to; layout && vm_spend(vm, 1); layout = layout_successor(vm, layout))
        if (layout_find(layout, name).name) return true;
    FOR_EACH_PART(vm, class, tuple_part(vm, layout_class(vm, transition->to), CLASS_PRECEDENCE))
        if (tuple_contains(vm, tuple_part(vm, class, CLASS_DROPPED), cell_value(name))) return true;
    return false;
}

/* Refuses a step that wrote an undeclared slot, whose value would be lost. That is allowed if the class has a
 * later step, which may read the slot. */
static bool step_lost_nothing(const Transition *transition) {
    Vm *vm = transition->vm;
    Value later = transition->operands[STEP], method;
    Object *old = value_as(transition->operands[OLD], TAG_INSTANCE);
    Symbol *name;
    Value held;
    for (size_t cursor = 0; old && object_next_slot(vm, transition->instance, &cursor, &name, &held);) {
        if (layout_find(transition->to, name).name || object_get(vm, old, name) != VALUE_ABSENT ||
            slot_is_known(transition, name))
            continue;
        if (value_is_fixnum(later) &&
            map_next(vm, tuple_map(vm, stepping_class(transition), CLASS_STEPS), &later, &method))
            return true;
        vm_raise(vm, "it writes '%s', which is not a slot; declare it, or name it in dropSlot", name->bytes);
        return false;
    }
    return true;
}

/* Removes the slots that the new layout does not store. A slot that only the newest layout declares is kept:
 * a step that was corrected later may have written it. */
static void drop_leftovers(const Transition *transition) {
    Vm *vm = transition->vm;
    Layout *newest = class_layout(vm, layout_class(vm, transition->to));
    Tuple *leftovers = NULL;
    Symbol *name;
    Value held;
    for (size_t cursor = 0; object_next_slot(vm, transition->instance, &cursor, &name, &held);) {
        Row row = layout_find(transition->to, name);
        if (row_is_stored(row)) continue;
        if (!row.name && !layout_find(transition->from, name).name &&
            row_is_stored(layout_find(newest, name)))
            continue;
        if (!leftovers) leftovers = tuple_new(vm, 0);
        tuple_append(vm, leftovers, cell_value(name));
    }
    for (size_t i = 0; i < tuple_count(leftovers); i++)
        object_remove(vm, transition->instance, tuple_name(vm, leftovers, i));
}

/* Whether the instance already referred to `value`, which may then stay although it has been deleted since.
 * In a change of class this holds only if the slot already had a type. */
static bool held_before(const Transition *transition, Row row, Value value) {
    if (!transition->is_update && !(layout_find(transition->from, row.name).flags & HAS_TYPE)) return false;
    Object *before = value_as(transition->operands[BEFORE], TAG_INSTANCE);
    Symbol *name;
    Value held;
    for (size_t cursor = 0; before && object_next_slot(transition->vm, before, &cursor, &name, &held);)
        if (value_id_if_stored(held) == value_id_if_stored(value)) return true;
    return false;
}

/* The last part of `check`, which runs no Io code. */
static bool settle_in(const Transition *transition, Object *before, bool was_deleted) {
    Vm *vm = transition->vm;
    Object *instance = transition->instance;
    Layout *from = instance_place(vm, before).layout;
    if (was_deleted) return delete_follow_update(vm, instance);
    /* A validator may have deleted the target of a slot that had passed. */
    return references_are_sound(vm, instance, transition->to) &&
           instance_reenter(vm, instance, before, from, transition->to) &&
           (transition->is_update || references_allow_departure(vm, instance, layout_class(vm, from)));
}

/* Checks the constraints, and enters the instance in its new extent. POSITION passes the last row once the
 * instances that the checks of unique keys and referrers depend on have been updated. */
static Value check(const Transition *transition) {
    Vm *vm = transition->vm;
    size_t rows = layout_row_count(transition->to);
    bool was_deleted = value_is_true(transition->operands[WAS_DELETED]);
    transition->frame->state = VALIDATE;
    for (size_t at = position(transition); at < rows && !was_deleted; at++) {
        Row row = layout_row(transition->to, at);
        if (!row_is_stored(row) || !(row.flags & (IS_REQUIRED | HAS_TYPE | HAS_VALIDATOR))) continue;
        Value given = object_get(vm, transition->instance, row.name),
              value = slot_number_to_keep(vm, row, given);
        if (value != given) keep(transition, row, value);
        bool is_kept = value_tag(value) == TAG_INSTANCE && held_before(transition, row, value);
        if (!(is_kept ? slot_may_hold(vm, row, value) : slot_accepts(vm, row, value))) {
            class_state(vm)->slot_at_fault = row.name;
            return VALUE_RAISED;
        }
        if (!(row.flags & HAS_VALIDATOR) || value == VALUE_ABSENT || value == VALUE_NIL) continue;
        set_position(transition, at);
        return vm_call(vm, row_field(vm, row, SLOT_VALIDATOR), cell_value(transition->instance), &value, 1);
    }
    if (!transition->is_update && position(transition) <= rows) {
        set_position(transition, rows);
        Tuple *outdated = uniqueness_find_outdated(vm, layout_class(vm, transition->to), NULL);
        references_find_outdated(vm, layout_class(vm, transition->from), &outdated);
        if (outdated) return layouts_update_all(vm, outdated, FAILED_UPDATE_IS_SKIPPED);
    }
    /* Check required slots now. At the commit, one bad thunk or override would fail the background pass's
     * whole transaction on every try. */
    if (transition->is_update && !unfinished_check_scope(vm)) return VALUE_RAISED;
    instance_move(vm, transition->instance,
                  (Place){transition->to, was_deleted ? INSTANCE_DELETED : INSTANCE_LIVE});
    Object *before = value_as(transition->operands[BEFORE], TAG_INSTANCE);
    if (!before) return frame_damaged(vm, transition->frame);
    return settle_in(transition, before, was_deleted) ? cell_value(transition->instance) : VALUE_RAISED;
}

static void begin_transition(Transition *transition, Layout *from, Layout *to, Value old) {
    transition->operands[FROM] = tuple_value(transition->from = from);
    transition->operands[TO] = tuple_value(transition->to = to);
    transition->operands[OLD] = old;
    set_position(transition, 0);
}

static void begin(Transition *transition) {
    Vm *vm = transition->vm;
    Place place = instance_place(vm, transition->instance);
    Object *before = instance_view(vm, transition->instance, place.layout);
    Value old = transition->is_update ? cell_value(before) : transition->operands[ALLOCATED];
    transition->operands[BEFORE] = cell_value(before);
    transition->operands[WAS_DELETED] = value_bool(place.state == INSTANCE_DELETED);
    Layout *to = transition->is_update ? layout_successor(vm, place.layout)
                                       : class_layout(vm, value_as(transition->operands[TARGET], TAG_CLASS));
    begin_transition(transition, place.layout, to, old);
}

/* Handles the result that the frame awaited. False if the result ends the update. */
static bool receive(Transition *transition, Value result) {
    Vm *vm = transition->vm;
    Row row = position(transition) < layout_row_count(transition->to)
                  ? layout_row(transition->to, position(transition))
                  : (Row){0};
    unsigned state = transition->frame->state;
    if (result == VALUE_RAISED) {
        /* The getters and thunks of a past version can no longer be corrected, so their exceptions count as
         * no value. */
        bool is_past = transition->is_update &&
                       (state == CARRY || (state == DEFAULT && tuple_has(transition->to, LAYOUT_NEXT)));
        if (!(is_past && raising(vm, BUILTIN_EXCEPTION)) &&
            !(state == CARRY && raising(vm, BUILTIN_UNBOUND_SLOT)))
            return false;
        catch_message(vm);
        result = VALUE_ABSENT;
    }
    if (state == MIGRATE) return step_lost_nothing(transition) && unfinished_check_scope(vm);
    if (row.name && (state == CARRY || state == DEFAULT)) keep(transition, row, result);
    if (row.name && state == VALIDATE) {
        Value value = object_get(vm, transition->instance, row.name);
        if (!slot_validated(vm, row, value, result)) {
            class_state(vm)->slot_at_fault = row.name;
            return false;
        }
        validated_note(vm, transition->instance, row, value);
    }
    set_position(transition, position(transition) + 1);
    return true;
}

static Value advance(Transition *transition, unsigned stage) {
    Vm *vm = transition->vm;
    for (; stage != VALIDATE && vm_spend(vm, 20); stage = START) {
        Value outcome = stage == START && transition->is_update && !transition->is_resend
                            ? send_override(transition, STEP_OVERRIDE)
                            : STAGE_DONE;
        if (outcome == STAGE_DONE && stage <= CARRY) outcome = carry(transition);
        if (outcome == STAGE_DONE && stage <= DEFAULT) outcome = give_defaults(transition);
        if (outcome == STAGE_DONE && stage <= SET) outcome = hand_over(transition);
        if (outcome == STAGE_DONE && transition->is_resend) return cell_value(transition->instance);
        if (outcome == STAGE_DONE)
            outcome = migrate(transition, !value_is_fixnum(transition->operands[STEP]));
        if (outcome != STAGE_DONE) return outcome;
        drop_leftovers(transition);
        set_position(transition, 0);
        Layout *next = layout_successor(vm, transition->to);
        if (!next) break;
        begin_transition(transition, transition->to, next,
                         cell_value(instance_view(vm, transition->instance, transition->to)));
    }
    return vm_faulted(vm) ? VALUE_RAISED : check(transition);
}

/* Handles the result of `changeClass`. The override of a past version can no longer be corrected, so if it
 * fails, the class's current override is tried. */
static Value after_override(Transition *transition, Value result) {
    Vm *vm = transition->vm;
    if (result != VALUE_RAISED && instance_place(vm, transition->instance).layout != transition->to)
        result = vm_raise(vm, "it must resend, or send changeObjectClass, to update the instance");
    if (result != VALUE_RAISED && !step_lost_nothing(transition)) result = VALUE_RAISED;
    if (scope_finish(vm, result) != VALUE_RAISED) return advance(transition, MIGRATE);
    Object *holder;
    if (transition->operands[STEP] != STEP_OVERRIDE || !tuple_has(transition->to, LAYOUT_NEXT) ||
        !raising(vm, BUILTIN_EXCEPTION) ||
        class_override(vm, layout_class(vm, transition->to), &holder) == VALUE_NIL)
        return VALUE_RAISED;
    catch_message(vm);
    return send_override(transition, STEP_NEWEST_OVERRIDE);
}

/* Raises again what an update raised, saying which instance and which step. */
static Value explain_failure(const Transition *transition, unsigned state) {
    Vm *vm = transition->vm;
    if (!raising(vm, BUILTIN_EXCEPTION)) return scope_finish(vm, VALUE_RAISED);
    Builtin kind = raising(vm, BUILTIN_CONSTRAINT) ? BUILTIN_CONSTRAINT : BUILTIN_EXCEPTION;
    Value stack = object_lookup(vm, vm->stop_value, SYMBOL(vm, stack), LOOKUP_NO_GLOBALS, NULL);
    const Text *cause = value_cell(catch_message(vm));
    int shown = text_size(cause) < MESSAGE_BYTES ? (int)text_size(cause) : MESSAGE_BYTES;
    while ((cause->bytes[shown] & 0xc0) == 0x80) shown--;

    TextBuilder message = {.vm = vm};
    builder_format(&message, "%s cannot be updated: ", instance_label(vm, transition->instance));
    if (awaits_override(transition->frame))
        builder_format(&message, "its changeClass failed: ");
    else if (state == MIGRATE)
        builder_format(&message, "step %lld of %s failed: ", (long long)fixnum_of(transition->operands[STEP]),
                       class_name(vm, stepping_class(transition)));
    /* An update sees every row and every hidden slot, and its error may quote them. */
    if (vm->restriction.has_caller &&
        class_is_ruled(vm, layout_class(vm, instance_place(vm, transition->instance).layout)))
        builder_format(&message, RULES_ASK_ADMIN);
    else
        builder_format(&message, "%.*s%s", shown, cause->bytes,
                       state == MIGRATE ? ""
                                        : "; mend it with a default or a migrate step, or write the slot");
    class_state(vm)->failed_updates++;
    scope_undo(vm);
    Object *exception = object_new(vm, cell_value(vm->builtins[kind]));
    object_set(vm, exception, SYMBOL(vm, error), text_new(vm, builder_bytes(&message)));
    if (stack != VALUE_ABSENT) object_set(vm, exception, SYMBOL(vm, stack), stack);
    return vm_throw(vm, exception);
}

static void remember_to_redo(Vm *vm, const Object *instance) {
    ClassState *state = class_state(vm);
    if ((instance->cell.flags & CELL_STORED) && !state->attempting && state->redo_count < REDO_CAPACITY)
        state->redo[state->redo_count++] = instance->oid;
}

static Value update_step(Vm *vm, Frame *frame, Value result) {
    Value *operands = frame->base;
    Transition transition = {vm,
                             frame,
                             operands,
                             value_as(operands[INSTANCE], TAG_INSTANCE),
                             value_as(operands[FROM], TAG_LAYOUT),
                             value_as(operands[TO], TAG_LAYOUT),
                             operands[TARGET] == VALUE_NIL || operands[TARGET] == TARGET_RESEND,
                             operands[TARGET] == TARGET_RESEND};
    unsigned state = frame->state;
    if (!transition.instance ||
        ((state != START || transition.is_resend) && (!transition.from || !transition.to)))
        return frame_damaged(vm, frame);
    if (state == START) scope_begin(vm);
    if (transition.is_resend)
        scope_suspend_rule(vm);
    else if (transition.is_update)
        scope_permit_writes(vm);
    if (state == START && !transition.is_resend) begin(&transition);

    Value outcome = VALUE_RAISED;
    if (awaits_override(frame))
        outcome = after_override(&transition, result);
    else if (state == START || receive(&transition, result))
        outcome = advance(&transition, state);
    if (!transition.is_update || transition.is_resend || outcome == VALUE_PENDING)
        return scope_finish(vm, outcome);
    if (outcome == VALUE_RAISED) return explain_failure(&transition, frame->state);
    remember_to_redo(vm, transition.instance);
    ClassState *classes = class_state(vm);
    if (classes->may_wait && !classes->has_caught_up && !classes->review.is_due)
        classes->has_caught_up = class_is_behind(vm, layout_class(vm, transition.to)->object.oid);
    return scope_finish(vm, outcome);
}

const Native update_native = {.name = "updateInstance",
                              .states = {"start", "carry", "default", "set", "migrate", "validate"},
                              .operands = UPDATE_OPERANDS,
                              .catches = STOP_RAISE | STOP_RETURN | STOP_BREAK | STOP_CONTINUE,
                              .step = update_step};

bool frame_is_update(const Frame *frame) {
    return frame->native == &update_native && frame->base[TARGET] == VALUE_NIL;
}

bool instance_update_is_running(Vm *vm) {
    Frame *frame = vm->transaction->scopes.count > 1 ? vm->frame : NULL;
    while (frame && !frame_is_update(frame)) frame = frame_parent(vm, frame);
    return frame != NULL;
}

/* The nearest update, from this frame down, that is waiting for a step or an override. May be NULL. */
static Frame *stepping_frame(Vm *vm, Frame *frame) {
    while (frame && (frame->code || frame->native != &update_native || frame->state != MIGRATE))
        frame = frame_parent(vm, frame);
    return frame;
}

bool instance_update_takes_fault(Vm *vm) {
    Frame *frame = vm->fault.status == ERR_EXCEPTION ? stepping_frame(vm, vm->frame) : NULL;
    if (!frame) return false;
    Error fault = vm->fault;
    vm->fault.status = STATUS_OK;
    scopes_undo_above(vm, frame);
    vm_raise(vm, "%s", fault.message);
    vm->frame = frame;
    return !vm_faulted(vm);
}

static Value refuse_late_update(Vm *vm, Object *instance, const Layout *layout) {
    class_state(vm)->failed_updates++;
    return vm_raise(
        vm,
        "%s cannot be updated: the background pass had to leave it, and what its steps read has changed "
        "since. To update it from today's values, deploy %s again with --force",
        instance_label(vm, instance), class_name(vm, layout_class(vm, layout)));
}

Value instance_update(Vm *vm, Object *instance) {
    Place place = instance_place(vm, instance);
    if (place_is_current(place)) return cell_value(instance);
    if (place.state == INSTANCE_LEAVING)
        return vm_raise_as(vm, BUILTIN_UNBOUND_SLOT, "%s is being updated", instance_label(vm, instance));
    if (layout_has_lost_moment(place.layout)) return refuse_late_update(vm, instance, place.layout);
    return vm_start(vm, &update_native, (Value[]){cell_value(instance)}, 1);
}

Value instance_convert(Vm *vm, Object *instance, Class *to, Object *allocated) {
    Value operands[] = {[INSTANCE] = cell_value(instance),
                        [TARGET] = cell_value(to),
                        [ALLOCATED] = allocated ? cell_value(allocated) : VALUE_NIL};
    return vm_start(vm, &update_native, operands, COUNT_OF(operands));
}

bool instance_in_override(Vm *vm, Object *instance, Override *override) {
    Place place = instance_place(vm, instance);
    Frame *frame = place.state == INSTANCE_DRAFT ? stepping_frame(vm, vm->frame) : NULL;
    while (frame && frame->base[INSTANCE] != cell_value(instance))
        frame = stepping_frame(vm, frame_parent(vm, frame));
    if (!frame || !awaits_override(frame)) return false;
    *override = (Override){.from = value_as(frame->base[FROM], TAG_LAYOUT),
                           .to = value_as(frame->base[TO], TAG_LAYOUT),
                           .old = value_as(frame->base[OLD], TAG_INSTANCE),
                           .has_resent = cell_value(place.layout) == frame->base[TO]};
    return override->from && override->to && override->old;
}

Value instance_resend_update(Vm *vm, Object *instance, const Override *override) {
    Value operands[] = {[INSTANCE] = cell_value(instance),
                        [TARGET] = TARGET_RESEND,
                        [BEFORE] = VALUE_NIL,
                        [WAS_DELETED] = VALUE_NIL,
                        [FROM] = cell_value(override->from),
                        [TO] = cell_value(override->to),
                        [POSITION] = value_fixnum(0)};
    return vm_start(vm, &update_native, operands, COUNT_OF(operands));
}
