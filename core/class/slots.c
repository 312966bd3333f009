/* Reads and writes an instance's declared slots: checks constraints, calls getters and setters, and updates
 * an outdated instance first. */
#include "core/class/slots.h"

#include "core/class/index.h"
#include "core/class/inverse_hooks.h"
#include "core/class/references.h"
#include "core/class/revalidate.h"
#include "core/class/rules.h"
#include "core/class/unseen.h"
#include "core/class/update.h"
#include "core/types/date.h"
#include "core/types/number.h"
#include "core/types/sequence.h"

Value slot_value_to_keep(Vm *vm, Value value) {
    if (value_tag(value) == TAG_BUFFER) return sequence_immutable(vm, value);
    const Date *date = value_as(value, TAG_DATE);
    if (!date || (date->object.cell.flags & CELL_FROZEN)) return value;
    Date *copy = date_new(vm, date->seconds, date->nanoseconds);
    copy->offset_seconds = date->offset_seconds;
    copy->daylight = date->daylight;
    copy->zone = date->zone;
    copy->object.cell.flags |= CELL_FROZEN;
    return cell_value(copy);
}

static const char *row_class_name(Vm *vm, Row row) {
    return class_name(vm, layout_class(vm, row.layout));
}

/* VALUE_ABSENT if the type is a name that Lobby lacks. */
static Value slot_type(Vm *vm, Row row, Symbol **name) {
    Value type = row_field(vm, row, SLOT_TYPE);
    *name = value_tag(type) == TAG_TEXT ? symbol_of(vm, type) : NULL;
    return *name ? object_lookup(vm, BUILTIN(vm, LOBBY), *name, LOOKUP_ALL, NULL) : type;
}

Value number_in_type(Vm *vm, Value value, Value type) {
    if (value_is_integer(value))
        return type == BUILTIN(vm, DECIMAL) ? value_decimal(vm, decimal_of(value)) : value;
    if (type != BUILTIN(vm, INTEGER) || !value_is_numeric(value)) return value;
    int64_t whole;
    /* From 2^53 on a float is whole only because it was rounded. */
    bool is_whole = value_is_decimal(value)
                        ? decimal_as_integer(decimal_of(value), &whole)
                        : fabs(double_of(value)) < 0x1p53 && number_as_integer(value, &whole);
    return is_whole ? value_integer(vm, whole) : value;
}

Value slot_number_to_keep(Vm *vm, Row row, Value value) {
    Symbol *name;
    return (row.flags & HAS_TYPE) && value_is_numeric(value)
               ? number_in_type(vm, value, slot_type(vm, row, &name))
               : value;
}

/* What to do about a number of the wrong kind; "" for any other mismatch. */
static const char *number_remedy(Vm *vm, Value value, Value type) {
    if (type == BUILTIN(vm, DECIMAL) && value_is_float(value))
        return ", a float, which is not exact; give a Decimal, such as \"19.90\" asDecimal, or in JSON "
               "{\"@decimal\": \"19.90\"}";
    if (type == BUILTIN(vm, NUMBER) && value_is_decimal(value))
        return "; convert the Decimal with asNumber, or declare the slot ofType(Decimal)";
    if (type == BUILTIN(vm, INTEGER) && value_is_float(value) && fabs(double_of(value)) >= 0x1p53)
        return ", a float that may have been rounded";
    return "";
}

bool slot_may_hold(Vm *vm, Row row, Value value) {
    if (value == VALUE_ABSENT || value == VALUE_NIL) {
        if (!(row.flags & IS_REQUIRED)) return true;
        vm_raise_as(vm, BUILTIN_CONSTRAINT, "the slot '%s' of %s is required, and cannot be %s",
                    row.name->bytes, row_class_name(vm, row), value_label(vm, value));
        return false;
    }
    if (!(row.flags & HAS_TYPE)) return true;
    if (row.flags & IS_REFERENCE) return reference_accepts(vm, row, value);
    Symbol *name;
    Value type = slot_type(vm, row, &name);
    if (type == BUILTIN(vm, NUMBER) && value_is_number(value)) return true;
    if (type != VALUE_ABSENT && value_is_kind_of(vm, value, type)) return true;
    vm_raise_as(vm, BUILTIN_CONSTRAINT, "the slot '%s' of %s takes %s, not %s%s", row.name->bytes,
                row_class_name(vm, row), name ? with_article(vm, name->bytes) : type_label(vm, type),
                value_label(vm, value), number_remedy(vm, value, type));
    return false;
}

bool slot_accepts(Vm *vm, Row row, Value value) {
    if ((row.flags & IS_REFERENCE) && !rules_show(vm, value)) return rules_refuse_instance(vm);
    if (!slot_may_hold(vm, row, value)) return false;
    Object *instance =
        (row.flags & (HAS_TYPE | IS_REFERENCE)) == HAS_TYPE ? value_as(value, TAG_INSTANCE) : NULL;
    Symbol *name;
    if (!instance || instance_place(vm, instance).state != INSTANCE_DELETED ||
        value_tag(slot_type(vm, row, &name)) != TAG_CLASS)
        return true;
    vm_raise_as(vm, BUILTIN_CONSTRAINT, "the slot '%s' of %s cannot take %s, which was deleted",
                row.name->bytes, row_class_name(vm, row), instance_label(vm, instance));
    return false;
}

Object *slot_owner(Vm *vm, Value holder, Symbol *name) {
    if (value_tag(holder) != TAG_LOCALS || !(name->cell.flags & CELL_DECLARED))
        return value_as(holder, TAG_INSTANCE);
    Object *row = value_as(object_get(vm, value_cell(holder), SYMBOL(vm, thisRow)), TAG_INSTANCE);
    return row && instance_declares(vm, row, name) ? row : NULL;
}

Value instance_refuse_arguments(Vm *vm, Object *instance, Symbol *name) {
    return vm_raise(
        vm, "'%s' is a slot of %s, and takes no arguments; write it with =, or use `call` on a block in it",
        name->bytes, instance_label(vm, instance));
}

bool slot_validated(Vm *vm, Row row, Value value, Value answer) {
    if (value_is_true(answer)) return true;
    vm_raise_as(vm, BUILTIN_CONSTRAINT, "%s is not valid for the slot '%s' of %s", value_label(vm, value),
                row.name->bytes, row_class_name(vm, row));
    return false;
}

Value slot_peek(Vm *vm, Object *instance, Row row) {
    return row.flags & IS_SHARED ? shared_get(vm, row) : object_get(vm, instance, row.name);
}

Value slot_call_getter(Vm *vm, Object *instance, Row row) {
    if (row.flags & IS_INVERSE) return inverse_read(vm, instance, row);
    Value name = cell_value(row.name);
    return vm_call(vm, row_field(vm, row, SLOT_GETTER), cell_value(instance), &name,
                   row.flags & IS_CUSTOM ? 1 : 0);
}

Value slot_call_setter(Vm *vm, Object *instance, Row row, Value value) {
    Value setter = row_field(vm, row, SLOT_SETTER), args[] = {cell_value(row.name), value};
    if (row.flags & IS_INVERSE)
        return vm_raise(vm, "the slot '%s' of %s is an inverse; write the slot '%s' of %s instead",
                        row.name->bytes, row_class_name(vm, row),
                        row_name_in(vm, row, SLOT_INVERSE_OF)->bytes, row_name_in(vm, row, SLOT_TYPE)->bytes);
    if (setter == VALUE_NIL)
        return vm_raise(vm, "the virtual slot '%s' of %s has no setter", row.name->bytes,
                        row_class_name(vm, row));
    return row.flags & IS_CUSTOM ? vm_call(vm, setter, cell_value(instance), args, 2)
                                 : vm_call(vm, setter, cell_value(instance), args + 1, 1);
}

static Value class_or_proto(Vm *vm, Value object) {
    if (value_tag(object) == TAG_INSTANCE)
        return tuple_value(layout_class(vm, instance_place(vm, value_cell(object)).layout));
    if (value_tag(object) == TAG_CLASS) return object;
    return value_proto_count(vm, object) ? value_proto_at(vm, object, 0) : VALUE_NIL;
}

Value slot_unbound(Vm *vm, Value object, Symbol *name) {
    return vm_send(vm, object, SYMBOL(vm, slotUnbound),
                   (Value[]){class_or_proto(vm, object), cell_value(name)}, 2);
}

Value slot_missing(Vm *vm, Value object, Symbol *name, Value value) {
    Value args[] = {class_or_proto(vm, object), cell_value(name), value};
    return vm_send(vm, object, SYMBOL(vm, slotMissing), args, value == VALUE_ABSENT ? 2 : 3);
}

/* A slot that a draft or a view holds although its layout does not declare or store it. Otherwise
 * VALUE_ABSENT. */
static Value extra_slot(Vm *vm, Object *instance, Place place, Row row, Symbol *name) {
    bool shown = place.state == INSTANCE_VIEW || (place.state == INSTANCE_DRAFT && !row.name);
    return shown ? object_get(vm, instance, name) : VALUE_ABSENT;
}

static Value inherited_slot(Vm *vm, Object *instance, Symbol *name) {
    return object_lookup(vm, cell_value(instance), name, LOOKUP_SKIP_OWN | LOOKUP_NO_GLOBALS, NULL);
}

Value slot_read(Vm *vm, Object *instance, Symbol *name) {
    if (!rules_admit(vm, instance)) return VALUE_RAISED;
    Place place = instance_place(vm, instance);
    Row row = layout_find(place.layout, name);
    Value value = extra_slot(vm, instance, place, row, name);
    if (value != VALUE_ABSENT) return value;
    if (row.flags & IS_COMPUTED) return slot_call_getter(vm, instance, row);
    value = row.name ? slot_peek(vm, instance, row) : inherited_slot(vm, instance, name);
    if (value != VALUE_ABSENT) return value;
    return row.name ? slot_unbound(vm, cell_value(instance), name)
                    : slot_missing(vm, cell_value(instance), name, VALUE_ABSENT);
}

static Value bound_step(Vm *vm, Frame *frame, Value result) {
    if (frame->state == 1) {
        if (result != VALUE_RAISED) return VALUE_TRUE;
        if (!raising(vm, BUILTIN_UNBOUND_SLOT)) return VALUE_RAISED;
        catch_message(vm);
        return VALUE_FALSE;
    }
    Object *instance = value_as(frame->base[0], TAG_INSTANCE);
    if (!instance || result == VALUE_RAISED) return frame_damaged(vm, frame);
    frame->state = 1;
    return slot_call_getter(vm, instance,
                            layout_find(instance_place(vm, instance).layout, symbol_of(vm, frame->base[1])));
}

const Native slot_bound_native = {.name = "slotBound",
                                  .states = {"start", "get"},
                                  .operands = 2,
                                  .catches = STOP_RAISE,
                                  .step = bound_step};

Value slot_bound(Vm *vm, Object *instance, Symbol *name) {
    if (!rules_admit(vm, instance)) return VALUE_RAISED;
    Place place = instance_place(vm, instance);
    Row row = layout_find(place.layout, name);
    if (extra_slot(vm, instance, place, row, name) != VALUE_ABSENT) return VALUE_TRUE;
    if (row.flags & IS_COMPUTED)
        return vm_start(vm, &slot_bound_native, (Value[]){cell_value(instance), cell_value(name)}, 2);
    if (row.name) return value_bool(slot_peek(vm, instance, row) != VALUE_ABSENT);
    if (place.state == INSTANCE_VIEW) return VALUE_FALSE;
    if (inherited_slot(vm, instance, name) != VALUE_ABSENT) return VALUE_TRUE;
    return slot_missing(vm, cell_value(instance), name, VALUE_ABSENT);
}

bool instance_is_writable(Vm *vm, Object *instance) {
    if (!rules_admit_write(vm, instance)) return false;
    InstanceState state = instance_place(vm, instance).state;
    if (state == INSTANCE_DELETED)
        vm_raise_as(vm, BUILTIN_NOT_FOUND, "%s was deleted, and can only be read",
                    instance_label(vm, instance));
    else if (state == INSTANCE_VIEW)
        vm_raise(vm, "the old instance that a step gets is read-only; write the slots of self");
    return state != INSTANCE_DELETED && state != INSTANCE_VIEW;
}

/* The last part of a write, which runs no Io code. */
static Value store(Vm *vm, Value target, Row row, Value value) {
    if (row.flags & IS_SHARED) {
        shared_set(vm, row, value);
        return value;
    }
    Object *instance = value_cell(target);
    if (!instance_is_writable(vm, instance)) return VALUE_RAISED;
    return instance_store(vm, instance, layout_class(vm, row.layout), row.name, value) ? value : VALUE_RAISED;
}

enum { WRITE_TARGET, WRITE_NAME, WRITE_VALUE, WRITE_OPERANDS };
enum { WRITE_START, WRITE_VALIDATE, WRITE_UPDATE_RIVALS, WRITE_SET };

static Value write_step(Vm *vm, Frame *frame, Value result) {
    Value target = frame->base[WRITE_TARGET], value = frame->base[WRITE_VALUE];
    if (frame->state == WRITE_SET) return value;
    Object *instance = value_as(target, TAG_INSTANCE);
    Layout *layout =
        instance ? instance_place(vm, instance).layout : class_layout(vm, value_as(target, TAG_CLASS));
    Row row = layout_find(layout, symbol_of(vm, frame->base[WRITE_NAME]));
    if (!row.name || (!instance && !(row.flags & IS_SHARED))) return frame_damaged(vm, frame);

    if (frame->state == WRITE_START && (row.flags & HAS_VALIDATOR) && value != VALUE_NIL) {
        frame->state = WRITE_VALIDATE;
        return vm_call(vm, row_field(vm, row, SLOT_VALIDATOR), target, &value, 1);
    }
    if (frame->state == WRITE_VALIDATE && !slot_validated(vm, row, value, result)) return VALUE_RAISED;
    if (frame->state == WRITE_VALIDATE) validated_note(vm, instance, row, value);
    if (row.flags & IS_COMPUTED) {
        frame->state = WRITE_SET;
        return slot_call_setter(vm, instance, row, value);
    }
    /* The validator may have deleted the target. */
    if ((row.flags & IS_REFERENCE) && !reference_accepts(vm, row, value)) return VALUE_RAISED;
    Tuple *outdated = frame->state == WRITE_UPDATE_RIVALS
                          ? NULL
                          : uniqueness_find_outdated(vm, layout_class(vm, layout), row.name);
    if (!outdated) return store(vm, target, row, value);
    frame->state = WRITE_UPDATE_RIVALS;
    return layouts_update_all(vm, outdated, FAILED_UPDATE_IS_SKIPPED);
}

const Native slot_write_native = {.name = "slotSet",
                                  .states = {"start", "validate", "settle", "set"},
                                  .operands = WRITE_OPERANDS,
                                  .step = write_step};

static Value write_checked(Vm *vm, Value target, Row row, Value value) {
    value = slot_number_to_keep(vm, row, value);
    if (!slot_accepts(vm, row, value)) return VALUE_RAISED;
    if ((row.flags & (HAS_VALIDATOR | IS_COMPUTED)) ||
        uniqueness_find_outdated(vm, layout_class(vm, row.layout), row.name))
        return vm_start(vm, &slot_write_native, (Value[]){target, cell_value(row.name), value},
                        WRITE_OPERANDS);
    return store(vm, target, row, value);
}

Value class_slot_write(Vm *vm, Class *class, Row row, Value value) {
    return write_checked(vm, cell_value(class), row, slot_value_to_keep(vm, value));
}

Value slot_write(Vm *vm, Object *instance, Symbol *name, Value value) {
    if (!instance_is_writable(vm, instance)) return VALUE_RAISED;
    Place place = instance_place(vm, instance);
    if (place.state == INSTANCE_LEAVING) return instance_update(vm, instance);
    Row row = layout_find(place.layout, name);
    if (!(row.flags & IS_COMPUTED)) value = slot_value_to_keep(vm, value);
    if (place.state == INSTANCE_DRAFT && !(row.flags & IS_ELSEWHERE)) {
        object_set(vm, instance, name, value);
        return value;
    }
    if (!row.name) return slot_missing(vm, cell_value(instance), name, value);
    if (UNLIKELY(vm->restriction.has_caller) && !(row.flags & IS_COMPUTED)) {
        Value stored = slot_peek(vm, instance, row), given = value;
        value = unseen_put_back(vm, row, stored, given);
        if (value == VALUE_RAISED) return value;
        if (value == stored && row_is_unseen(vm, stored)) return given;
    }
    return write_checked(vm, cell_value(instance), row, value);
}

static Value slot_unbind(Vm *vm, Object *instance, Symbol *name) {
    if (!instance_is_writable(vm, instance)) return VALUE_RAISED;
    Place place = instance_place(vm, instance);
    Row row = layout_find(place.layout, name);
    if (row.flags & IS_COMPUTED)
        return vm_raise(vm, "the slot '%s' of %s is computed, and cannot be made unbound", name->bytes,
                        row_class_name(vm, row));
    if (place.state == INSTANCE_DRAFT && !(row.flags & IS_SHARED))
        object_remove(vm, instance, name);
    else if (row.name && (!slot_accepts(vm, row, VALUE_ABSENT) ||
                          store(vm, cell_value(instance), row, VALUE_ABSENT) == VALUE_RAISED))
        return VALUE_RAISED;
    return cell_value(instance);
}

/* Suspended frames store these numbers. */
typedef enum { TOUCH_READ, TOUCH_WRITE, TOUCH_UNBIND, TOUCH_PEEK } Touch;
enum { TOUCH_INSTANCE, TOUCH_KIND, TOUCH_NAME, TOUCH_VALUE, TOUCH_OPERANDS };

static Value touch_now(Vm *vm, Object *instance, Touch kind, Symbol *name, Value value) {
    if (kind == TOUCH_PEEK && !instance_may_answer(vm, instance, name)) return VALUE_NIL;
    if (kind == TOUCH_WRITE) return slot_write(vm, instance, name, value);
    return kind == TOUCH_UNBIND ? slot_unbind(vm, instance, name) : slot_read(vm, instance, name);
}

static Value after_update_step(Vm *vm, Frame *frame, Value result) {
    Object *instance = value_as(frame->base[TOUCH_INSTANCE], TAG_INSTANCE);
    Symbol *name = symbol_of(vm, frame->base[TOUCH_NAME]);
    if (!instance || !name) return frame_damaged(vm, frame);
    if (frame->state == 2) return result;
    if (!instance_is_current(vm, instance)) {
        frame->state = 1;
        return instance_update(vm, instance);
    }
    frame->state = 2;
    return touch_now(vm, instance, (Touch)fixnum_of(frame->base[TOUCH_KIND]), name, frame->base[TOUCH_VALUE]);
}

const Native after_update_native = {.name = "touch",
                                    .states = {"start", "update", "access"},
                                    .operands = TOUCH_OPERANDS,
                                    .step = after_update_step};

static Value touch(Vm *vm, Object *instance, Touch kind, Symbol *name, Value value) {
    if (!rules_admit(vm, instance)) return VALUE_RAISED;
    if (instance_is_current(vm, instance)) return touch_now(vm, instance, kind, name, value);
    Value operands[] = {cell_value(instance), value_fixnum(kind), cell_value(name), value};
    return vm_start(vm, &after_update_native, operands, TOUCH_OPERANDS);
}

Value instance_read(Vm *vm, Object *instance, Symbol *name) {
    return touch(vm, instance, TOUCH_READ, name, VALUE_NIL);
}

Value instance_read_or_nil(Vm *vm, Object *instance, Symbol *name) {
    return touch(vm, instance, TOUCH_PEEK, name, VALUE_NIL);
}

bool instance_may_answer(Vm *vm, Object *instance, Symbol *name) {
    Place place = instance_place(vm, instance);
    if (!place_is_current(place)) return instance_access(vm, instance, name) == INSTANCE_UPDATE;
    Row row = layout_find(place.layout, name);
    return row.name && ((row.flags & IS_COMPUTED) || slot_peek(vm, instance, row) != VALUE_ABSENT);
}

Value instance_write(Vm *vm, Object *instance, Symbol *name, Value value) {
    if (!rules_admit_write(vm, instance)) return VALUE_RAISED;
    if (instance_is_current(vm, instance)) return slot_write(vm, instance, name, value);
    return instance_write_outdated(vm, instance, name, value);
}

Value instance_unbind(Vm *vm, Object *instance, Symbol *name) {
    if (!rules_admit_write(vm, instance)) return VALUE_RAISED;
    if (instance_is_current(vm, instance)) return slot_unbind(vm, instance, name);
    return instance_write_outdated(vm, instance, name, VALUE_ABSENT);
}

bool instance_is_current(Vm *vm, Object *instance) {
    return place_is_current(instance_place(vm, instance));
}

/* Whether a method of this name looks at an instance's slots or class, so that the instance must be updated
 * first. */
static bool name_reflects(const char *name) {
    static const char *const names[] = {
        "class",      "isKindOf",           "hasProto",    "ancestors",         "slotRef",
        "slotBound",  "slotExists",         "slotPush",    "slotPop",           "changeClass",
        "getSlot",    "getLocalSlot",       "hasSlot",     "hasLocalSlot",      "slotNames",
        "slotValues", "foreachSlot",        "slotSummary", "asSimpleString",    "asString",
        "asJson",     "slotDescriptionMap", "serialized",  "changeObjectClass", "?",
    };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcmp(name, names[i]) == 0) return true;
    return false;
}

/* Whether a method of this name tells of an instance, but needs no update of the instance. */
static bool name_describes(const char *name) {
    static const char *const names[] = {"type",     "proto",       "protos",     "classVersion",
                                        "uniqueId", "uniqueHexId", "memorySize", "hasDirtySlot"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcmp(name, names[i]) == 0) return true;
    return false;
}

static bool some_version_declares(Vm *vm, const Layout *layout, const Symbol *name) {
    if (layout_find(layout, name).name) return true;
    return tuple_has(layout, LAYOUT_NEXT) &&
           layout_find(class_layout(vm, layout_class(vm, layout)), name).name;
}

bool instance_declares(Vm *vm, Object *instance, Symbol *name) {
    return some_version_declares(vm, instance_place(vm, instance).layout, name);
}

/* By the method's own name, since code may call it by `performOn` or from a slot of any name. */
static bool method_tells_of_receiver(Vm *vm, Value method) {
    LibraryEntry entry;
    return library_entry_of(vm, method, &entry) &&
           (name_reflects(entry.row->name) || name_describes(entry.row->name));
}

bool instance_admit_call(Vm *vm, Object *instance, Value method) {
    return !method_tells_of_receiver(vm, method) || rules_admit(vm, instance);
}

InstanceAccess instance_access(Vm *vm, Object *instance, Symbol *name) {
    if (UNLIKELY(vm->restriction.has_caller) && !rules_have_shown(vm, instance) &&
        (instance_declares(vm, instance, name) || name_reflects(name->bytes) || name_describes(name->bytes) ||
         method_tells_of_receiver(vm, object_lookup(vm, cell_value(instance), name, LOOKUP_SKIP_OWN, NULL))))
        return INSTANCE_ADMIT;
    Place place = instance_place(vm, instance);
    if (!place_is_current(place))
        return some_version_declares(vm, place.layout, name) || name_reflects(name->bytes) ? INSTANCE_UPDATE
                                                                                           : INSTANCE_LOOK_UP;
    Row row = layout_find(place.layout, name);
    if (!row.name || (row_is_stored(row) && object_get(vm, instance, name) != VALUE_ABSENT))
        return INSTANCE_LOOK_UP;
    return INSTANCE_READ;
}

/* The values that are of the slot's type, and are kept as they are. A type that is given by name can change.
 */
static Kinds kinds_kept_as_they_are(Vm *vm, Row row) {
    if (!(row.flags & HAS_TYPE)) return KINDS_ANY & ~(KIND(KIND_NIL) | KIND(TAG_BUFFER) | KIND(TAG_DATE));
    Value type = row_field(vm, row, SLOT_TYPE);
    if (type == BUILTIN(vm, NUMBER)) return KINDS_NUMBER;
    if (type == BUILTIN(vm, INTEGER)) return KINDS_INTEGER;
    if (type == BUILTIN(vm, DECIMAL)) return KIND(TAG_DECIMAL);
    return type == BUILTIN(vm, SEQUENCE) ? KIND(TAG_TEXT) : 0;
}

Kinds instance_plain_kinds(Vm *vm, Object *instance, Symbol *name) {
    Place place = instance_place(vm, instance);
    Row row = layout_find(place.layout, name);
    bool is_plain = place.state == INSTANCE_LIVE && place_is_current(place) && row_is_stored(row) &&
                    !(row.flags & (IS_REFERENCE | HAS_VALIDATOR)) &&
                    !class_indexes_slot(vm, layout_class(vm, place.layout), name) &&
                    instance_lookups_may_be_cached(vm, instance);
    return is_plain ? kinds_kept_as_they_are(vm, row) : 0;
}

bool instance_slot_is_read_only(Vm *vm, Object *instance, Symbol *name) {
    Class *class = layout_class(vm, instance_place(vm, instance).layout);
    return layout_find(class_layout(vm, class), name).flags & IS_READ_ONLY;
}
