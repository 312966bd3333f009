/* Judges the instances that a restricted caller touches, and remembers the verdicts. */
#include "core/class/rules.h"

#include "core/base/hash_table.h"
#include "core/class/defaults.h"
#include "core/class/index.h"
#include "core/class/nested_data.h"
#include "core/class/rule_hooks.h"
#include "core/class/unfinished.h"
#include "core/class/update.h"
#include "core/eval/block.h"
#include "core/heap/undo.h"
#include "core/lib/code/handlers.h"
#include "core/lib/handler_hooks.h"
#include "core/lib/heap_hooks.h"
#include "core/task/hooks.h"

#include <stdarg.h>
#include <stdlib.h>

/* What is known of an instance. Each includes the ones before it. */
typedef enum { UNSEEN, SHOWN, WRITTEN, HAS_RIVAL } Mark;

typedef struct {
    HashTable marks; /* from an instance's id to its Mark */
    size_t checked;  /* the rows of the trail's `written` from this one on are WRITTEN */
    /* From the id of a collection to that of the row that holds it. It has the slots of the trail's `shown`
     * rows up to `listed`, what is nested in those up to `searched`, and the trail's `lost` up to
     * `listed_lost`. */
    HashTable holders;
    size_t listed, searched, listed_lost;
    /* The class that the request has last been allowed to name, and name_bit of each slot that its family
     * hides. */
    Oid named_class;
    uint64_t hidden_names;

    Trail trail; /* of the whole transaction, where the fields above are of one op */

    /* These outlast the transaction. */
    RuleListener *listener;
    void *listener_context;
    HashTable reported; /* from a class's id to the minute of its last report */
} Verdicts;

static void put_number(HashTable *table, Oid key, uint64_t number) {
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the table's value is only ever read as a number */
    while (!hash_table_put(table, key, (void *)(uintptr_t)number))
        vm_out_of_memory(2 * table->capacity * sizeof *table->slots);
}

static uint64_t number_at(const HashTable *table, Oid key) {
    return (uintptr_t)hash_table_get(table, key);
}

Trail *rules_trail(Vm *vm) {
    Trail *trail = &((Verdicts *)vm->states[STATE_RULES])->trail;
    if (UNLIKELY(trail->transaction != vm->transaction->scopes.items->start)) trail_renew(vm, trail);
    return trail;
}

/* Those of the running op. */
static Verdicts *verdicts_of(Vm *vm) {
    enum { MOST_KEPT = 64 };
    Verdicts *verdicts = vm->states[STATE_RULES];
    if (LIKELY(vm->restriction.has_verdicts)) return verdicts;
    vm->restriction.has_verdicts = true;
    HashTable *marks = &verdicts->marks;
    if (marks->capacity > MOST_KEPT) hash_table_deinit(marks);
    if (verdicts->holders.count > 0) hash_table_deinit(&verdicts->holders);
    const Trail *trail = rules_trail(vm);
    verdicts->listed = verdicts->searched = trail->shown.count;
    verdicts->checked = trail->written.count;
    verdicts->listed_lost = 0;
    verdicts->named_class = 0;
    if (marks->count > 0) memset(marks->slots, 0, marks->capacity * sizeof *marks->slots);
    marks->count = 0;
    return verdicts;
}

static Mark mark_of(Vm *vm, Oid row) {
    return (Mark)number_at(&verdicts_of(vm)->marks, row);
}

static void set_mark(Vm *vm, Oid row, Mark mark) {
    put_number(&verdicts_of(vm)->marks, row, mark);
}

static void mark_written(Vm *vm, Object *instance) {
    if (mark_of(vm, entity_id(vm, instance)) >= WRITTEN) return;
    set_mark(vm, instance->oid, WRITTEN);
    size_t held = vm_hold(vm, cell_value(instance));
    vm_array_append(&verdicts_of(vm)->trail.written, held);
}

/* ---- Where rules are lifted ---- */

static Value unrestricted_step(Vm *vm, Frame *frame, Value result) {
    if (frame->state == 1) {
        /* restricted_changes must hear of the next write to an object that was written here. */
        if (vm->restriction.has_caller) transaction_renew_stamp(vm);
        return result;
    }
    frame->state = 1;
    return vm_eval(vm, vm_argument(vm, 0), vm_sender(vm));
}

static const Native unrestricted_native = {
    .name = "unrestricted", .states = {"start", "evalArg"}, .step = unrestricted_step};

static bool frame_lifts_rules(Frame *frame) {
    return frame->native == &unrestricted_native || frame->native == &unrestricted_each_native ||
           frame_is_update(frame);
}

/* The frames say so, and no flag, since a task may be suspended in `unrestricted` and go on after a restart.
 */
bool rules_are_lifted(Vm *vm) {
    if (vm->restriction.is_in_rule) return true;
    size_t depth = 0;
    Frame *frame = vm->frame;
    for (; frame && !frame_lifts_rules(frame); depth++)
        frame = frame->native ? frame_parent_past_signal(vm, frame) : frame_parent(vm, frame);
    vm->fuel -= (int32_t)(depth / 8);
    return frame != NULL;
}

/* What a step stores must not depend on who touches the row first, and the row may be another tenant's. */
bool frame_hides_handlers(Vm *vm, const Frame *frame) {
    return frame_is_update(frame);
}

bool caller_is_restricted(Vm *vm) {
    return rules_bind(vm);
}

/* A collection does not know its row, so no rule could be asked about one that is found in the heap. */
bool rules_allow_heap_access(Vm *vm, const char *action) {
    if (!rules_bind(vm)) return true;
    vm_fault(vm, ERR_DENIED, "for the role call, Collector can %s only in System unrestricted", action);
    return false;
}

/* ---- Reading ---- */

static Class *class_of(Vm *vm, const Object *instance) {
    return layout_class(vm, instance_place(vm, instance).layout);
}

bool instance_lookups_may_be_cached(Vm *vm, Object *instance) {
    if (!class_is_ruled(vm, class_of(vm, instance))) return true;
    vm->has_cached_ruled_lookups |= !vm->restriction.has_caller;
    return !vm->restriction.has_caller;
}

/* An instance in any other state is a part of an update or a change of class, which has been admitted. */
static bool is_subject_to_rules(Vm *vm, Object *instance) {
    Place place = instance_place(vm, instance);
    return place.state <= INSTANCE_DELETED && class_is_ruled(vm, layout_class(vm, place.layout)) &&
           rules_bind(vm);
}

bool rules_have_shown(Vm *vm, Object *instance) {
    return LIKELY(!vm->restriction.has_caller) || mark_of(vm, instance->oid) >= SHOWN ||
           !is_subject_to_rules(vm, instance);
}

void rules_note_shown(Vm *vm, Oid row) {
    if (mark_of(vm, row) != UNSEEN) return;
    set_mark(vm, row, SHOWN);
    vm_array_append(&verdicts_of(vm)->trail.shown, row);
}

bool rules_show_slowly(Vm *vm, Object *instance) {
    if (rules_have_shown(vm, instance)) return true;
    if (!rules_hold_for(vm, instance, RULE_READ)) return false;
    rules_note_shown(vm, instance->oid);
    return true;
}

bool rules_refuse_instance(Vm *vm) {
    if (query_stops_at_unseen_row(vm)) return false;
    vm_raise_as(vm, BUILTIN_NOT_FOUND, "this instance does not exist for this user");
    return false;
}

bool rules_hide_failed_update(Vm *vm, Object *instance) {
    Value exception = vm->stop_value;
    vm->stop = STOP_NONE;
    vm->stop_value = VALUE_NIL;
    if (!rules_show(vm, cell_value(instance)) && !vm_faulted(vm)) return true;
    vm_stop(vm, STOP_RAISE, exception);
    return false;
}

bool instance_is_shown(Vm *vm, Object *instance) {
    return rules_show(vm, cell_value(instance));
}

bool instance_admit(Vm *vm, Object *instance) {
    return rules_admit(vm, instance);
}

/* ---- Naming ---- */

static uint64_t name_bit(const Symbol *name) {
    return (uint64_t)1 << (text_size(name) * 7 + (unsigned char)name->bytes[0]) % 64;
}

static uint64_t hidden_names_of(Vm *vm, const Class *class) {
    uint64_t bits = 0;
    FOR_EACH_PART(vm, member, tuple_part(vm, class, CLASS_FAMILY))
        FOR_EACH_PART(vm, ancestor, tuple_part(vm, member, CLASS_PRECEDENCE)) {
            const Layout *layout = class_layout(vm, ancestor);
            for (size_t i = 0; i < layout_row_count(layout); i++)
                if (layout_row(layout, i).flags & IS_HIDDEN) bits |= name_bit(layout_row(layout, i).name);
        }
    return bits;
}

/* A query names its class again for each slot, and cannot change the class meanwhile. */
bool rules_allow_naming(Vm *vm, const Class *class, const Symbol *slot) {
    if (LIKELY(!vm->restriction.has_caller)) return true;
    Verdicts *verdicts = verdicts_of(vm);
    bool is_known = class && class->object.oid && verdicts->named_class == class->object.oid;
    if ((is_known && !(slot && (verdicts->hidden_names & name_bit(slot)))) || rules_are_lifted(vm))
        return true;
    if (!is_known && !rules_holder(vm, class, RULE_READ)) {
        vm_fault(vm, ERR_DENIED,
                 "no rule lets this user read the instances of %s; a class gives that right with allow",
                 class_name(vm, class));
        return false;
    }
    if (!is_known) verdicts->hidden_names = hidden_names_of(vm, class);
    verdicts->named_class = class->object.oid;
    if (slot && (verdicts->hidden_names & name_bit(slot)) && family_hides(vm, class, slot))
        rules_refuse_slot(vm, class, text_bytes(slot));
    return !vm_faulted(vm);
}

/* ---- Writing ---- */

/* With no rule for writing, only methods write, and only rows that their caller may read. */
static RuleKind kind_for_writing(Vm *vm, const Object *instance) {
    return rules_holder(vm, class_of(vm, instance), RULE_WRITE) ? RULE_WRITE : RULE_READ;
}

static bool may_be_written(Vm *vm, Object *instance) {
    return rules_hold_for(vm, instance, kind_for_writing(vm, instance));
}

/* For a row that has been shown. */
static bool may_be_changed(Vm *vm, Object *instance) {
    return kind_for_writing(vm, instance) == RULE_READ || may_be_written(vm, instance);
}

bool rules_admit_write_slowly(Vm *vm, Object *instance) {
    if (mark_of(vm, instance->oid) >= WRITTEN || !is_subject_to_rules(vm, instance)) return true;
    if (!rules_admit(vm, instance)) return false;
    if (!may_be_changed(vm, instance)) {
        vm_fault(vm, ERR_DENIED, "the rules of %s do not let this user write this instance",
                 class_name(vm, class_of(vm, instance)));
        return false;
    }
    mark_written(vm, instance);
    return true;
}

bool rules_let_write(Vm *vm, Object *instance) {
    return mark_of(vm, instance->oid) >= WRITTEN || !is_subject_to_rules(vm, instance) ||
           (rules_show(vm, cell_value(instance)) && may_be_changed(vm, instance));
}

void rules_note_new(Vm *vm, Object *instance) {
    if (UNLIKELY(vm->restriction.has_caller) && is_subject_to_rules(vm, instance)) mark_written(vm, instance);
}

static void put_unchecked(Vm *vm, Object *instance, Symbol *name, Value value) {
    if (value == VALUE_ABSENT)
        object_remove(vm, instance, name);
    else
        object_set(vm, instance, name, value);
}

bool rules_defer_rival(Vm *vm, Object *instance, Symbol *changed, Value value, Object *rival) {
    if (!rules_bind(vm) || !is_subject_to_rules(vm, instance)) return false;
    /* A rival that a deferred write let in has been shown, but stands for one that has not. */
    if (mark_of(vm, rival->oid) != HAS_RIVAL && rules_show(vm, cell_value(rival))) return false;
    Value before = changed ? object_get(vm, instance, changed) : VALUE_ABSENT;
    if (changed) put_unchecked(vm, instance, changed, value);
    bool is_callers = may_be_written(vm, instance);
    if (changed) put_unchecked(vm, instance, changed, before);
    if (is_callers) return false;
    mark_written(vm, instance);
    set_mark(vm, instance->oid, HAS_RIVAL);
    return true;
}

static void check_written(Vm *vm, Object *instance) {
    if (!may_be_written(vm, instance))
        vm_fault(vm, ERR_DENIED, "the rules of %s do not let this user give an instance these values%s",
                 class_name(vm, class_of(vm, instance)),
                 kind_for_writing(vm, instance) == RULE_WRITE
                     ? ""
                     : "; a method writes a row that its caller may not read in System unrestricted");
    else if (mark_of(vm, instance->oid) == HAS_RIVAL && instance_has_rival(vm, instance))
        vm_fault(vm, ERR_CONSTRAINT, "another %s already has these values, which must be unique",
                 class_name(vm, class_of(vm, instance)));
}

/* No rule can run in the middle of a write to a slot, so the object's row is judged later. */
void restricted_changes(Vm *vm, Entity *object) {
    if (!vm->restriction.has_verdicts) return;
    Trail *trail = &verdicts_of(vm)->trail;
    if (trail->shown.count > 0 && rules_bind(vm)) vm_array_append(&trail->changed, object->oid);
}

/* A rule may read the objects, so they are put back as they were while their rows are judged. */
static void admit_changed_objects(Vm *vm, Trail *trail) {
    HashTable objects = {0};
    for (size_t i = 0; i < trail->changed.count; i++)
        if (!number_at(&objects, trail->changed.items[i]) &&
            value_is_plain_data(vm, vm_find(vm, trail->changed.items[i])))
            put_number(&objects, trail->changed.items[i], true);
    if (objects.count > 0) {
        size_t count = trail->changed.count;
        objects_rewind(vm, &objects);
        for (size_t i = 0; i < count; i++)
            if (number_at(&objects, trail->changed.items[i]) &&
                !instance_admit_change_of(vm, value_cell(vm_find(vm, trail->changed.items[i]))))
                break;
        scope_undo(vm);
    }
    trail->changed.count = 0;
    hash_table_deinit(&objects);
}

bool rules_check_writes(Vm *vm) {
    if (LIKELY(!vm->restriction.has_verdicts)) return !vm_faulted(vm);
    Verdicts *verdicts = verdicts_of(vm);
    if (verdicts->trail.changed.count > 0) admit_changed_objects(vm, &verdicts->trail);
    while (verdicts->checked < verdicts->trail.written.count && !vm_faulted(vm)) {
        Value held = vm->held.items[verdicts->trail.written.items[verdicts->checked++]];
        Object *instance = value_as(vm_resolve(vm, held), TAG_INSTANCE);
        if (!instance) continue;
        if (instance_is_in_extent(vm, instance)) check_written(vm, instance);
        set_mark(vm, instance->oid, SHOWN);
    }
    return !vm_faulted(vm);
}

/* ---- Collections that are changed in place ----
 *
 * Code can only have taken a collection from a row that was shown, or from one that names its row. */

/* NULL if no rule is left to ask about the row. */
static Object *guarded_row(Vm *vm, Oid id) {
    return mark_of(vm, id) == SHOWN && vm_spend(vm, 8) ? value_as(vm_find(vm, id), TAG_INSTANCE) : NULL;
}

/* Of two rows that share a collection, one that may not be written counts. */
static void note_holder(Vm *vm, Value part, Object *row) {
    HashTable *holders = &verdicts_of(vm)->holders;
    Value id = value_id_if_stored(part);
    if (value_is_id(id) && (!number_at(holders, value_id(id)) ||
                            (value_is_nested_data(vm, vm_resolve(vm, id)) && !rules_let_write(vm, row))))
        put_number(holders, value_id(id), row->oid);
}

static void list_slots(Vm *vm, Object *row) {
    Symbol *name;
    Value held;
    for (size_t cursor = 0; row && object_next_slot(vm, row, &cursor, &name, &held);)
        note_holder(vm, held, row);
}

/* This reads whole collections, so it is spared for the rows that the caller may write anyway. */
static void search_slots(Vm *vm, Object *row) {
    Symbol *name;
    Value held;
    for (size_t cursor = 0; row && object_next_slot(vm, row, &cursor, &name, &held);) {
        Value data = vm_resolve(vm, held);
        if (!value_is_collection(data) && !value_is_plain_data(vm, data)) continue;
        if (rules_let_write(vm, row)) return;
        const Tuple *parts = nested_data_of(vm, data);
        for (size_t at = 1; at < tuple_count(parts); at++) note_holder(vm, tuple_held(parts, at), row);
    }
}

/* A visible row may share a collection with one that is out of view. */
static void list_lost(Vm *vm, Value lost) {
    const Tuple *parts = collection_parts(vm, lost);
    for (size_t at = 0; at < tuple_count(parts); at++) {
        Value id = value_id_if_stored(tuple_held(parts, at));
        if (value_is_id(id)) put_number(&verdicts_of(vm)->holders, value_id(id), part_row(value_cell(lost)));
    }
}

static bool admit_change_in(Vm *vm, Oid id) {
    Object *row = value_as(vm_find(vm, id), TAG_INSTANCE);
    if (!row || instance_place(vm, row).state == INSTANCE_DELETED) return !vm_faulted(vm);
    if (rules_show(vm, cell_value(row))) return rules_admit_write(vm, row);
    return held_parts_refuse(vm);
}

bool instance_admit_change_of(Vm *vm, const Entity *part) {
    if (!rules_bind(vm)) return true;
    held_parts_judge(vm);
    if (!admit_change_in(vm, part_row((const Object *)part))) return false;
    Verdicts *verdicts = verdicts_of(vm);
    const Trail *trail = &verdicts->trail;
    while (verdicts->listed < trail->shown.count)
        list_slots(vm, guarded_row(vm, trail->shown.items[verdicts->listed++]));
    while (verdicts->listed_lost < trail->lost.count)
        list_lost(vm, vm_find(vm, trail->lost.items[verdicts->listed_lost++]));
    while (!number_at(&verdicts->holders, part->oid) && verdicts->searched < verdicts->listed)
        search_slots(vm, guarded_row(vm, trail->shown.items[verdicts->searched++]));
    return admit_change_in(vm, number_at(&verdicts->holders, part->oid));
}

/* ---- Telling the operator ---- */

void rules_set_listener(Vm *vm, RuleListener *listener, void *context) {
    Verdicts *verdicts = vm->states[STATE_RULES];
    verdicts->listener = listener;
    verdicts->listener_context = context;
}

/* Once a minute for each key. */
static bool is_report_due(Vm *vm, Verdicts *verdicts, uint64_t key) {
    uint64_t minute = 1 + (uint64_t)(vm_monotonic_ns(vm) / (60 * NS_PER_SECOND));
    if (!verdicts->listener || number_at(&verdicts->reported, key) == minute) return false;
    put_number(&verdicts->reported, key, minute);
    return true;
}

void rules_report(Vm *vm, const Class *holder, const char *format, ...) {
    Verdicts *verdicts = vm->states[STATE_RULES];
    if (!is_report_due(vm, verdicts, holder->object.oid)) return;
    Error cause;
    va_list arguments;
    va_start(arguments, format);
    error_set_list(&cause, STATUS_OK, format, arguments);
    va_end(arguments);
    verdicts->listener(verdicts->listener_context, class_name(vm, holder),
                       "denies any row that needs this part of it, which failed", cause.message);
}

void rules_report_item(Vm *vm, const Class *class) {
    Verdicts *verdicts = vm->states[STATE_RULES];
    if (is_report_due(vm, verdicts, ~class->object.oid))
        verdicts->listener(verdicts->listener_context, class_name(vm, class),
                           "keeps an item of a queue from a worker",
                           "it waits for one who may read the row that it is, or whose List or Map it has");
}

/* ---- The library ---- */

static Value system_unrestricted(Vm *vm, Value self, const Value *args, size_t count) {
    if (vm_argument_count(vm) != 1) return vm_raise(vm, "unrestricted takes one argument, the expression");
    return vm_start(vm, &unrestricted_native, NULL, 0);
}

static const Primitive system_rows[] = {
    {.name = "unrestricted",
     .run = system_unrestricted,
     .params = "~expression",
     .help = "The value of the expression, for which no rule of `allow` holds.",
     .example = "System unrestricted(Class define(\"Pet\", allow(\"read\", false)) instances count)",
     .answer = "0"},
};

static void start(Vm *vm) {
    vm->states[STATE_RULES] = memset(vm_reallocate(NULL, sizeof(Verdicts)), 0, sizeof(Verdicts));
}

static void stop(Vm *vm) {
    Verdicts *verdicts = vm->states[STATE_RULES];
    hash_table_deinit(&verdicts->marks);
    hash_table_deinit(&verdicts->holders);
    hash_table_deinit(&verdicts->reported);
    trail_deinit(&verdicts->trail);
    free(verdicts);
}

static const PrimitiveTable tables[] = {
    PRIMITIVE_TABLE(CLASS_BODY, NULL, rule_body_rows),
    PRIMITIVE_TABLE(SYSTEM, NULL, system_rows),
    {0},
};

const Library rules_library = {.tables = tables,
                               .natives = (const Native *const[]){&unrestricted_native, NULL},
                               .start = start,
                               .stop = stop};
