/* `delete` first makes a plan from the indexes of references alone, which loads no instance and changes none.
 * A plan is a list of effects. The first has the instance itself, and each other has the referrers that one
 * reference contributes. The frame's states:
 *
 *     plan      makes the plan; if an index is not final, updates its instances and starts again
 *     update    updates the plan's outdated instances, whose steps may make referrers; then plans again
 *     apply     deletes and clears, a batch at a time */
#include "core/class/delete.h"

#include "core/class/index.h"
#include "core/class/references.h"
#include "core/class/report.h"
#include "core/class/rules.h"
#include "core/class/slots.h"
#include "core/class/transition.h"
#include "core/class/update.h"

enum {
    BYTES_PER_ROW = 1024, /* of a transaction's memory: the row, undo's copy, and its share of the indexes */
    UPDATE_BYTES = 4096,  /* what a full database admits for each row, which may have to be updated first */
    ROWS_IN_BATCH = 256,
    MOST_ROWS_SHOWN = 20,
};

typedef enum { ACTION_DELETE, ACTION_CLEAR, ACTION_REFUSE } Action;

enum {
    EFFECT_CLASS, /* of which all its rows are direct instances */
    EFFECT_SLOT,  /* nil in the first effect */
    EFFECT_ACTION,
    EFFECT_INDEX,
    EFFECT_ROWS,     /* not resolved */
    EFFECT_FOLLOWED, /* how many of the rows have had their cascades added */
    EFFECT_INCOMING, /* once needed: the effects of the references to its class */
    EFFECT_FIELDS
};

typedef struct {
    Vm *vm;
    Tuple *effects;
    Map *doomed; /* the ids of the rows to delete */
    size_t size, most;
    bool is_dry;
    bool takes_only_new; /* rows that the innermost scope made */
    const Tuple *tried;  /* layouts whose updates have been tried; NULL if no update may run */
    Tuple *outdated;     /* NULL, or layouts to update before the plan can be made */
} Planner;

static Action effect_action(const Tuple *effect) {
    return (Action)tuple_int(effect, EFFECT_ACTION);
}

static Tuple *effect_rows(Vm *vm, const Tuple *effect) {
    return tuple_part(vm, effect, EFFECT_ROWS);
}

/* ---- Planning ---- */

static size_t most_rows(const Vm *vm) {
    return vm->options.memory_bytes / BYTES_PER_ROW;
}

static bool goes_on(const Planner *planner) {
    return planner->size <= planner->most && !planner->outdated && vm_spend(planner->vm, 8);
}

static Tuple *effect_new(Planner *planner, Class *class, Action action) {
    Vm *vm = planner->vm;
    Tuple *effect = tuple_new(vm, EFFECT_FIELDS);
    tuple_set_part(vm, effect, EFFECT_CLASS, class);
    tuple_set_int(vm, effect, EFFECT_ACTION, action);
    tuple_set_part(vm, effect, EFFECT_ROWS, tuple_new(vm, 0));
    tuple_append(vm, planner->effects, cell_value(effect));
    return effect;
}

static Tuple *final_index(Planner *planner, Row reference) {
    Vm *vm = planner->vm;
    /* Where no update may run, all referrers are new, and even an unbuilt index has those. */
    if (!planner->tried) return reference_index(vm, layout_class(vm, reference.layout), reference.name);
    Tuple *outdated = NULL;
    reference_find_outdated(vm, reference, &outdated);
    for (size_t i = 0; i < tuple_count(planner->tried); i++)
        tuple_remove(vm, outdated, tuple_at(vm, planner->tried, i));
    if (tuple_count(outdated) > 0) planner->outdated = outdated;
    return planner->outdated ? NULL : reference_built_index(vm, reference);
}

static Tuple *effect_of(Planner *planner, Row reference) {
    Vm *vm = planner->vm;
    Class *class = layout_class(vm, reference.layout);
    (void)vm_spend(vm, planner->effects->count);
    FOR_EACH_PART(vm, effect, planner->effects)
        if (tuple_held(effect, EFFECT_SLOT) == cell_value(reference.name) &&
            class_field(vm, effect, EFFECT_CLASS) == class)
            return effect;
    Action action = reference.flags & DELETE_CLEARS                                  ? ACTION_CLEAR
                    : (reference.flags & DELETE_CASCADES) || planner->takes_only_new ? ACTION_DELETE
                                                                                     : ACTION_REFUSE;
    Tuple *effect = effect_new(planner, class, action);
    tuple_set_part(vm, effect, EFFECT_SLOT, reference.name);
    tuple_set_part(vm, effect, EFFECT_INDEX, final_index(planner, reference));
    return effect;
}

static Tuple *incoming_effects(Planner *planner, Tuple *effect) {
    Vm *vm = planner->vm;
    if (tuple_has(effect, EFFECT_INCOMING)) return tuple_part(vm, effect, EFFECT_INCOMING);
    Tuple *incoming = tuple_new(vm, 0),
          *references = references_to(vm, class_field(vm, effect, EFFECT_CLASS));
    for (size_t i = 0; i < references_count(references) && goes_on(planner); i++)
        tuple_append(vm, incoming, cell_value(effect_of(planner, references_at(vm, references, i))));
    tuple_set_part(vm, effect, EFFECT_INCOMING, incoming);
    return incoming;
}

static bool is_new(Vm *vm, Value held) {
    const Cell *cell = value_is_cell(held) ? value_cell(held) : NULL;
    return cell && !(cell->flags & CELL_STORED) && cell->stamp >= scope_first_stamp(vm);
}

/* A row that is deleted anyway neither refuses nor needs clearing. */
static void add_row(Planner *planner, Tuple *effect, Value held) {
    Vm *vm = planner->vm;
    KeyBuilder key;
    key_init(&key, vm);
    key_add_id(&key, held_id(held));
    Value known = effect_action(effect) == ACTION_DELETE
                      ? map_put_encoded(vm, planner->doomed, key_bytes(&key), VALUE_TRUE)
                      : map_at_encoded(vm, planner->doomed, key_bytes(&key));
    if (known != VALUE_ABSENT) return;
    tuple_append(vm, effect_rows(vm, effect), held);
    planner->size++;
}

static bool wants_more(const Planner *planner, const Tuple *effect) {
    /* One row is enough to refuse a delete. */
    return goes_on(planner) && (planner->is_dry || effect_action(effect) != ACTION_REFUSE ||
                                tuple_count(effect_rows(planner->vm, effect)) == 0);
}

static void add_referrers(Planner *planner, Tuple *effect, Value target) {
    Vm *vm = planner->vm;
    Referrers found;
    bool more = wants_more(planner, effect) &&
                referrers_seek(vm, tuple_part(vm, effect, EFFECT_INDEX), held_id(target), &found);
    for (; more && wants_more(planner, effect); more = map_advance(&found.cursor))
        if (!planner->takes_only_new || is_new(vm, found.cursor.held))
            add_row(planner, effect, found.cursor.held);
}

/* Adds the cascades of the effect's newest rows. Gives whether it had any such rows. */
static bool follow_cascades(Planner *planner, Tuple *effect) {
    Vm *vm = planner->vm;
    const Tuple *rows = effect_rows(vm, effect);
    size_t first = (size_t)tuple_int(effect, EFFECT_FOLLOWED), at = first;
    for (; effect_action(effect) == ACTION_DELETE && at < rows->count && goes_on(planner); at++)
        FOR_EACH_PART(vm, incoming, incoming_effects(planner, effect))
            if (effect_action(incoming) == ACTION_DELETE)
                add_referrers(planner, incoming, tuple_held(rows, at));
    tuple_set_int(vm, effect, EFFECT_FOLLOWED, (int64_t)at);
    return at > first;
}

static void add_survivors(Planner *planner, const Tuple *effect) {
    Vm *vm = planner->vm;
    const Tuple *rows = effect_rows(vm, effect);
    FOR_EACH_PART(vm, incoming, tuple_part(vm, effect, EFFECT_INCOMING))
        for (size_t at = 0; effect_action(incoming) != ACTION_DELETE && at < rows->count; at++)
            add_referrers(planner, incoming, tuple_held(rows, at));
}

/* It stops early if the plan is too large, or needs updates first. */
static void make_plan(Planner *planner, Object *instance) {
    Vm *vm = planner->vm;
    planner->effects = tuple_new(vm, 0);
    planner->doomed = sorted_map_new(vm);
    planner->most = most_rows(vm);
    Class *class = layout_class(vm, instance_place(vm, instance).layout);
    add_row(planner, effect_new(planner, class, ACTION_DELETE), cell_value(instance));
    for (bool has_grown = true; has_grown && goes_on(planner);) {
        has_grown = false;
        for (size_t i = 0; i < planner->effects->count; i++)
            has_grown |= follow_cascades(planner, tuple_part(vm, planner->effects, i));
    }
    FOR_EACH_PART(vm, effect, planner->effects) add_survivors(planner, effect);
}

/* ---- The verdict ---- */

static Object *row_at(Vm *vm, const Tuple *effect, size_t at) {
    return value_as(tuple_at(vm, effect_rows(vm, effect), at), TAG_INSTANCE);
}

static const Tuple *refusing_effect(Vm *vm, Tuple *effects) {
    FOR_EACH_PART(vm, effect, effects)
        if (effect_action(effect) == ACTION_REFUSE && tuple_count(effect_rows(vm, effect)) > 0) return effect;
    return NULL;
}

static Value refuse_for_referrer(Vm *vm, Object *instance, const Tuple *effect) {
    Object *referrer = row_at(vm, effect, 0);
    if (!referrer) return VALUE_RAISED;
    if (!rules_show(vm, cell_value(referrer)))
        return vm_raise_as(vm, BUILTIN_CONSTRAINT, "%s cannot be deleted, since something still refers to it",
                           instance_label(vm, instance));
    Symbol *slot = tuple_name(vm, effect, EFFECT_SLOT);
    Value target = object_get(vm, referrer, slot);
    bool is_direct = target == cell_value(instance);
    return vm_raise_as(vm, BUILTIN_CONSTRAINT,
                       "%s cannot be deleted, since the slot '%s' of %s refers to %s%s; delete or change "
                       "that first, or give the slot an onDelete",
                       instance_label(vm, instance), slot->bytes, instance_label(vm, referrer),
                       is_direct ? "it" : value_label(vm, target),
                       is_direct ? "" : ", which would go with it");
}

static Value refuse_for_size(Vm *vm, Object *instance, Tuple *effects) {
    const Tuple *largest = tuple_part(vm, effects, 0);
    FOR_EACH_PART(vm, effect, effects)
        if (tuple_count(effect_rows(vm, effect)) > tuple_count(effect_rows(vm, largest))) largest = effect;
    return vm_fault(vm, ERR_BUDGET,
                    "deleting %s would change over %zu instances, most of them of %s, which is too many for "
                    "one transaction; delete or change those first with spawnEach",
                    instance_label(vm, instance), most_rows(vm),
                    class_name(vm, class_field(vm, largest, EFFECT_CLASS)));
}

static bool is_asked_by_method(Vm *vm) {
    Frame *frame = vm->frame;
    while (frame && !frame->code) frame = frame_parent(vm, frame);
    return frame != NULL;
}

/* Only methods write the instances of a class that has no rule for writing. */
static bool request_may_write(Vm *vm, Object *row) {
    const Class *class = layout_class(vm, instance_place(vm, row).layout);
    return rules_holder(vm, class, RULE_WRITE) && rules_let_write(vm, row);
}

static bool rules_pass_rows(Vm *vm, Tuple *effects, bool (*check)(Vm *, Object *)) {
    FOR_EACH_PART(vm, effect, rules_bind(vm) ? effects : NULL)
        for (size_t at = 0; at < effect_rows(vm, effect)->count; at++) {
            Object *row = row_at(vm, effect, at);
            if (!row || !vm_spend(vm, 8) || !check(vm, row)) return false;
        }
    return true;
}

static bool caller_may_apply(Vm *vm, Tuple *effects) {
    return !rules_bind(vm) ||
           rules_pass_rows(vm, effects, is_asked_by_method(vm) ? rules_let_write : request_may_write);
}

/* A request learns nothing of a class that has no rule for reading. */
static bool exists_for_caller(Vm *vm, Value row, bool is_for_method) {
    const Object *instance = value_as(row, TAG_INSTANCE);
    return instance && rules_show(vm, row) &&
           (is_for_method ||
            rules_holder(vm, layout_class(vm, instance_place(vm, instance).layout), RULE_READ));
}

static Tuple *rows_that_exist_for_caller(Vm *vm, const Tuple *rows) {
    Tuple *shown = tuple_new(vm, 0);
    bool is_for_method = is_asked_by_method(vm);
    for (size_t i = 0; i < rows->count && vm_spend(vm, 8); i++)
        if (exists_for_caller(vm, tuple_at(vm, rows, i), is_for_method))
            tuple_append(vm, shown, tuple_held(rows, i));
    return shown;
}

static Value describe_effects(Vm *vm, const Tuple *effects, Action action) {
    List *described = list_new(vm);
    for (size_t i = 1; i < effects->count; i++) {
        const Tuple *effect = tuple_part(vm, effects, i);
        Tuple *shown = effect_rows(vm, effect);
        if (effect_action(effect) != action) continue;
        if (rules_bind(vm)) shown = rows_that_exist_for_caller(vm, shown);
        if (shown->count == 0 ||
            (rules_bind(vm) && !is_asked_by_method(vm) &&
             family_hides(vm, class_field(vm, effect, EFFECT_CLASS), tuple_name(vm, effect, EFFECT_SLOT))))
            continue;
        Map *entry = map_new(vm);
        report_put(vm, entry, "class", tuple_at(vm, class_field(vm, effect, EFFECT_CLASS), CLASS_NAME));
        report_put(vm, entry, "slot", tuple_held(effect, EFFECT_SLOT));
        report_put_count(vm, entry, "count", shown->count);
        tuple_truncate(vm, shown, MOST_ROWS_SHOWN);
        report_put(vm, entry, "rows", tuple_as_list(vm, shown));
        list_append(vm, described, cell_value(entry));
    }
    return cell_value(described);
}

static Value describe_plan(Vm *vm, Tuple *effects, bool is_too_large) {
    Map *report = map_new(vm);
    bool is_allowed = !is_too_large && !refusing_effect(vm, effects) && caller_may_apply(vm, effects);
    report_put(vm, report, "allowed", value_bool(is_allowed));
    report_put(vm, report, "tooLarge", value_bool(is_too_large));
    report_put(vm, report, "deletes", describe_effects(vm, effects, ACTION_DELETE));
    report_put(vm, report, "clears", describe_effects(vm, effects, ACTION_CLEAR));
    report_put(vm, report, "restricts", describe_effects(vm, effects, ACTION_REFUSE));
    return unless_faulted(vm, cell_value(report));
}

/* ---- Applying ---- */

static bool may_change(Vm *vm, Object *instance, Action action) {
    if (instance_place(vm, instance).state == INSTANCE_LIVE) return true;
    if (instance_is_writable(vm, instance))
        vm_raise(vm, "%s cannot %s while it is being updated", instance_label(vm, instance),
                 action == ACTION_DELETE ? "be deleted" : "lose its reference");
    return false;
}

static void delete_alone(Vm *vm, Object *instance) {
    Layout *layout = instance_place(vm, instance).layout;
    instance_move(vm, instance, (Place){layout, INSTANCE_DELETED});
    instance_leave(vm, instance, layout);
    vm_note_dropping(vm, UPDATE_BYTES);
}

static bool apply_to_row(Vm *vm, const Tuple *effect, size_t at) {
    Object *row = row_at(vm, effect, at);
    if (!row || !may_change(vm, row, effect_action(effect))) return false;
    if (effect_action(effect) == ACTION_DELETE) {
        delete_alone(vm, row);
        return vm_spend(vm, 32);
    }
    vm_note_dropping(vm, UPDATE_BYTES);
    return instance_store(vm, row, class_field(vm, effect, EFFECT_CLASS), tuple_name(vm, effect, EFFECT_SLOT),
                          VALUE_NIL) &&
           vm_spend(vm, 32);
}

bool delete_follow_update(Vm *vm, Object *instance) {
    if (instance_is_returning(vm, instance) ||
        !references_to(vm, layout_class(vm, instance_place(vm, instance).layout)))
        return true;
    Planner planner = {vm, .takes_only_new = true};
    make_plan(&planner, instance);
    if (planner.size > planner.most) refuse_for_size(vm, instance, planner.effects);
    for (size_t i = 1; i < planner.effects->count; i++) {
        const Tuple *effect = tuple_part(vm, planner.effects, i);
        for (size_t at = 0; at < tuple_count(effect_rows(vm, effect)); at++)
            if (!apply_to_row(vm, effect, at)) return false;
    }
    return !vm_faulted(vm);
}

/* ---- The frame ---- */

enum { INSTANCE, IS_DRY, TRIED, EFFECTS, EFFECT_AT, ROW_AT, HAS_UPDATED, DELETE_OPERANDS };
enum { START, PLAN, UPDATE, APPLY };

static void rewind_rows(Frame *frame) {
    frame->base[EFFECT_AT] = frame->base[ROW_AT] = value_fixnum(0);
}

/* Steps to the plan's next row, of the effects that `is_wanted`. Gives its effect, or NULL at the end. */
static const Tuple *next_row(Vm *vm, Frame *frame, bool (*is_wanted)(Vm *, const Tuple *), size_t *at) {
    const Tuple *effects = as_tuple(frame->base[EFFECTS]);
    for (size_t i = (size_t)fixnum_of(frame->base[EFFECT_AT]); i < tuple_count(effects); i++) {
        const Tuple *effect = tuple_part(vm, effects, i);
        *at = (size_t)fixnum_of(frame->base[ROW_AT]);
        bool has_row =
            *at < tuple_count(effect_rows(vm, effect)) && (*at > 0 || !is_wanted || is_wanted(vm, effect));
        frame->base[EFFECT_AT] = value_fixnum((int64_t)i + !has_row);
        frame->base[ROW_AT] = value_fixnum(has_row ? (int64_t)*at + 1 : 0);
        if (has_row) return effect;
    }
    return NULL;
}

static Value apply_batch(Vm *vm, Frame *frame) {
    frame->state = APPLY;
    for (size_t done = 0, at; done < ROWS_IN_BATCH; done++) {
        const Tuple *effect = next_row(vm, frame, NULL, &at);
        if (!effect) return frame->base[INSTANCE];
        if (!apply_to_row(vm, effect, at)) return VALUE_RAISED;
    }
    return frame_again(vm);
}

/* A migrate step can delete only what it has made, and must not start other updates for that. */
static bool may_update(Vm *vm) {
    return !scope_allowed_cell(vm);
}

static bool updates_may_matter(Vm *vm, const Tuple *effect) {
    if (effect_action(effect) == ACTION_REFUSE || !may_update(vm)) return false;
    FOR_EACH_PART(vm, layout, tuple_part(vm, class_field(vm, effect, EFFECT_CLASS), CLASS_PENDING))
        if (!update_keeps_slots(vm, layout, NULL)) return true;
    return false;
}

/* All the rows are judged before any changes, since the rule of one may look at another. */
static bool rules_admit_plan(Vm *vm, Tuple *effects) {
    if (!rules_bind(vm)) return !vm_faulted(vm);
    if (!caller_may_apply(vm, effects))
        vm_fault(vm, ERR_DENIED, "this delete would change an instance that this user may not write");
    return !vm_faulted(vm) && rules_pass_rows(vm, effects, rules_admit_write);
}

static Value update_rows(Vm *vm, Frame *frame, Object *instance) {
    size_t at;
    for (const Tuple *effect; (effect = next_row(vm, frame, updates_may_matter, &at)) != NULL;) {
        Object *row = row_at(vm, effect, at);
        if (!row || !vm_spend(vm, 8)) return VALUE_RAISED;
        if (instance_place(vm, row).state != INSTANCE_LIVE || instance_is_current(vm, row)) continue;
        frame->state = UPDATE;
        return instance_update(vm, row);
    }
    frame->state = PLAN;
    if (value_is_true(frame->base[HAS_UPDATED])) return frame_again(vm);
    Tuple *effects = as_tuple(frame->base[EFFECTS]);
    if (value_is_true(frame->base[IS_DRY])) return describe_plan(vm, effects, false);
    const Tuple *refusing = refusing_effect(vm, effects);
    if (refusing) return refuse_for_referrer(vm, instance, refusing);
    if (!rules_admit_plan(vm, effects)) return VALUE_RAISED;
    rewind_rows(frame);
    return apply_batch(vm, frame);
}

static Value plan(Vm *vm, Frame *frame, Object *instance) {
    if (!may_change(vm, instance, ACTION_DELETE)) return VALUE_RAISED;
    Tuple *tried = as_tuple(frame->base[TRIED]);
    Planner planner = {vm, .is_dry = value_is_true(frame->base[IS_DRY]),
                       .tried = may_update(vm) ? tried : NULL};
    make_plan(&planner, instance);
    if (vm_faulted(vm)) return VALUE_RAISED;
    if (planner.outdated) {
        FOR_EACH_PART(vm, layout, planner.outdated) tuple_append(vm, tried, cell_value(layout));
        frame->state = PLAN;
        return layouts_update_all(vm, planner.outdated, FAILED_UPDATE_IS_SKIPPED);
    }
    if (planner.size > planner.most)
        return planner.is_dry ? describe_plan(vm, planner.effects, true)
                              : refuse_for_size(vm, instance, planner.effects);
    frame->base[EFFECTS] = cell_value(planner.effects);
    frame->base[HAS_UPDATED] = VALUE_FALSE;
    rewind_rows(frame);
    return update_rows(vm, frame, instance);
}

static Value advance(Vm *vm, Frame *frame, Object *instance, Value result) {
    /* An instance whose update fails can still be deleted. */
    if (result == VALUE_RAISED && (frame->state != UPDATE || !raising(vm, BUILTIN_EXCEPTION))) return result;
    if (frame->state == APPLY) return apply_batch(vm, frame);
    if (frame->state != UPDATE) return plan(vm, frame, instance);
    if (result == VALUE_RAISED)
        catch_message(vm);
    else
        frame->base[HAS_UPDATED] = VALUE_TRUE;
    return update_rows(vm, frame, instance);
}

static Value delete_step(Vm *vm, Frame *frame, Value result) {
    Object *instance = value_as(frame->base[INSTANCE], TAG_INSTANCE);
    if (!instance || !as_tuple(frame->base[TRIED])) return frame_damaged(vm, frame);
    if (frame->state == START) scope_begin(vm);
    return scope_finish(vm, advance(vm, frame, instance, result));
}

const Native delete_native = {.name = "delete",
                              .states = {"start", "plan", "update", "apply"},
                              .operands = DELETE_OPERANDS,
                              .catches = STOP_RAISE,
                              .step = delete_step};

static Value start(Vm *vm, Object *instance, bool is_dry) {
    Value operands[] = {cell_value(instance), value_bool(is_dry), cell_value(tuple_new(vm, 0))};
    return vm_start(vm, &delete_native, operands, COUNT_OF(operands));
}

/* Whether a cascade may have deleted the instance. A loop that deletes many instances can still come to it.
 */
static bool went_with_its_target(Vm *vm, Object *instance, Place place) {
    if (place.state != INSTANCE_DELETED) return false;
    const Layout *layout = class_layout(vm, layout_class(vm, place.layout));
    for (size_t i = 0; i < layout_row_count(layout); i++) {
        Row row = layout_row(layout, i);
        Object *target =
            row.flags & DELETE_CASCADES ? value_as(object_get(vm, instance, row.name), TAG_INSTANCE) : NULL;
        if (target && instance_place(vm, target).state == INSTANCE_DELETED) return true;
    }
    return false;
}

Value delete_instance(Vm *vm, Value self, const Value *args, size_t count) {
    Object *instance = receiver_instance(vm, self);
    if (!instance || !rules_admit_write(vm, instance)) return VALUE_RAISED;
    Place place = instance_place(vm, instance);
    if (went_with_its_target(vm, instance, place)) return self;
    if (!may_change(vm, instance, ACTION_DELETE)) return VALUE_RAISED;
    if (references_to(vm, layout_class(vm, place.layout))) return start(vm, instance, false);
    delete_alone(vm, instance);
    return self;
}

Value explain_delete(Vm *vm, Value self, const Value *args, size_t count) {
    Object *instance = receiver_instance(vm, self);
    return instance && rules_admit(vm, instance) ? start(vm, instance, true) : VALUE_RAISED;
}
