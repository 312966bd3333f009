/* Accessors for the parts of a class that model.h lays out, and small helpers that core/class shares. */
#include "core/class/model.h"

#include "core/eval/orphans.h"
#include "core/eval/untrusted.h"
#include "core/lib/objects/access.h"
#include "core/record/hooks.h"
#include "core/types/number.h"
#include "core/types/sequence.h"

enum { LABEL_BYTES = 60 };

Row layout_search(const Layout *layout, size_t field, const Symbol *name) {
    for (size_t i = 0, count = layout_row_count(layout); i < count; i++)
        if (layout->fields->items[LAYOUT_ROWS + i * ROW_FIELDS + field] == cell_value(name))
            return layout_row(layout, i);
    return (Row){0};
}

Value row_field(Vm *vm, Row row, size_t field) {
    return tuple_at(vm, tuple_part(vm, row.layout, row.at + ROW_DEFINITION), field);
}

Value shared_get(Vm *vm, Row row) {
    Tuple *cell = tuple_part(vm, row.layout, row.at + ROW_CELL);
    return tuple_has(cell, SHARED_BOUND) ? tuple_at(vm, cell, SHARED_VALUE) : VALUE_ABSENT;
}

void shared_set(Vm *vm, Row row, Value value) {
    Tuple *cell = tuple_part(vm, row.layout, row.at + ROW_CELL);
    tuple_set(vm, cell, SHARED_VALUE, value == VALUE_ABSENT ? VALUE_NIL : value);
    tuple_set(vm, cell, SHARED_BOUND, value_bool(value != VALUE_ABSENT));
}

bool row_brings_default(Vm *vm, Row before, Row after) {
    if (!(after.flags & HAS_DEFAULT)) return false;
    return !before.name ||
           !value_identical(row_field(vm, before, SLOT_SIGNATURE), row_field(vm, after, SLOT_SIGNATURE));
}

Layout *layout_field(Vm *vm, const Tuple *holder, size_t field) {
    return value_as(tuple_value(tuple_part(vm, holder, field)), TAG_LAYOUT);
}

Class *class_field(Vm *vm, const Tuple *holder, size_t field) {
    return value_as(tuple_value(tuple_part(vm, holder, field)), TAG_CLASS);
}

Layout *layout_successor(Vm *vm, const Layout *layout) {
    Layout *next = layout_field(vm, layout, LAYOUT_NEXT);
    while (tuple_int(next, LAYOUT_ORIGIN) == ORIGIN_SKIPPED && vm_spend(vm, 1))
        next = layout_field(vm, next, LAYOUT_NEXT);
    return next;
}

int64_t layout_step(Vm *vm, const Layout *layout, const Class *class) {
    Tuple *steps = tuple_part(vm, layout, LAYOUT_STEPS);
    for (size_t at = 0; at < tuple_count(steps); at += 2)
        if (tuple_part(vm, steps, at) == class) return tuple_int(steps, at + 1);
    return 0;
}

Place instance_place(Vm *vm, const Object *instance) {
    Layout *layout = value_as(value_proto_at(vm, cell_value(instance), 0), TAG_LAYOUT);
    InstanceState state = (InstanceState)tuple_int(layout, LAYOUT_INSTANCE_STATE);
    if (state != INSTANCE_LIVE) return (Place){layout_field(vm, layout, LAYOUT_BASE), state};
    if (layout) vm_observe(vm, layout, NULL);
    return (Place){layout, state};
}

Value place_proto(Vm *vm, Place place) {
    if (!place.layout) return BUILTIN(vm, OBJECT);
    if (place.state == INSTANCE_LIVE) return cell_value(place.layout);
    size_t field = LAYOUT_VARIANTS + place.state - 1;
    Layout *variant = layout_field(vm, place.layout, field);
    if (variant) return cell_value(variant);
    variant = tuple_new_tagged(vm, TAG_LAYOUT, value_proto_at(vm, cell_value(place.layout), 0), LAYOUT_ROWS);
    tuple_set_int(vm, variant, LAYOUT_INSTANCE_STATE, place.state);
    tuple_set_part(vm, variant, LAYOUT_BASE, place.layout);
    tuple_set_part(vm, place.layout, field, variant);
    return cell_value(variant);
}

bool layout_only_gained_variants(const Entity *layout, const Entity *before) {
    const Layout *now = (const Layout *)layout, *then = (const Layout *)before;
    for (size_t i = 0; i < now->count; i++) {
        bool is_new_variant = i >= LAYOUT_VARIANTS && i < LAYOUT_ROWS && tuple_held(then, i) == VALUE_NIL;
        if (!is_new_variant && !held_same(tuple_held(now, i), tuple_held(then, i))) return false;
    }
    return now->count == then->count;
}

void instance_move(Vm *vm, Object *instance, Place place) {
    Value proto = place_proto(vm, place);
    object_set_protos(vm, instance, &proto, 1);
}

static const char *text_string(Value text) {
    return ((Text *)value_cell(text))->bytes;
}

const char *with_article(Vm *vm, const char *name) {
    /* A U mostly sounds as in User. */
    return text_string(text_format(vm, "%s %s", *name && strchr("AEIOaeio", *name) ? "an" : "a", name));
}

const char *type_label(Vm *vm, Value value) {
    return with_article(vm, value_type_name(vm, value));
}

const char *instance_label(Vm *vm, Object *instance) {
    Place place = instance_place(vm, instance);
    const char *name = class_name(vm, layout_class(vm, place.layout));
    if (place.state == INSTANCE_VIEW) return text_string(text_format(vm, "the old %s", name));
    if (vm_is_untrusted(vm)) return with_article(vm, name);
    return text_string(text_format(vm, "%s @%llu", name, (unsigned long long)instance->oid));
}

const char *value_label(Vm *vm, Value value) {
    if (value == VALUE_ABSENT) return "unbound";
    if (value == VALUE_NIL) return "nil";
    if (vm_is_untrusted(vm))
        return value == VALUE_TRUE || value == VALUE_FALSE ? "a boolean" : type_label(vm, value);
    if (value == VALUE_TRUE) return "true";
    if (value == VALUE_FALSE) return "false";
    if (value_tag(value) == TAG_INSTANCE) return instance_label(vm, value_cell(value));
    if (value_is_numeric(value)) {
        char digits[DECIMAL_TEXT_SIZE];
        return text_string(text_new(vm, numeric_format(value, digits)));
    }
    const Text *text = value_as(value, TAG_TEXT);
    if (!text || (text->cell.flags & TEXT_BINARY)) return type_label(vm, value);
    int shown = text_size(text) < LABEL_BYTES ? (int)text_size(text) : LABEL_BYTES;
    while ((text->bytes[shown] & 0xc0) == 0x80) shown--;
    return text_string(
        text_format(vm, "\"%.*s%s\"", shown, text->bytes, (size_t)shown < text_size(text) ? "..." : ""));
}

static const char *running_name(Vm *vm) {
    const Message *message = vm_message(vm);
    return message && message->name ? message->name->bytes : "this method";
}

Class *receiver_class(Vm *vm, Value receiver) {
    Class *class = value_as(receiver, TAG_CLASS);
    if (value_tag(receiver) == TAG_INSTANCE)
        class = layout_class(vm, instance_place(vm, value_cell(receiver)).layout);
    if (value_tag(receiver) == TAG_LAYOUT) class = layout_class(vm, value_cell(receiver));
    if (class)
        vm_observe(vm, class, NULL);
    else
        vm_raise(vm, "%s needs a class that Class define made", running_name(vm));
    return class;
}

Object *receiver_instance(Vm *vm, Value receiver) {
    Object *instance = value_as(receiver, TAG_INSTANCE);
    if (!instance) vm_raise(vm, "%s needs an instance of a class", running_name(vm));
    return instance;
}

Value classed_refuse(Vm *vm, Value value, const char *operation) {
    if (value_tag(value) == TAG_INSTANCE)
        return vm_raise(vm,
                        "%s is not possible on %s, an instance of a class; use make, changeClass or delete",
                        operation, instance_label(vm, value_cell(value)));
    return vm_raise(vm, "%s is not possible on a class or its parts; use make or Class define", operation);
}

bool class_is_defined(Vm *vm, const Class *class) {
    if (class_named(vm, tuple_name(vm, class, CLASS_NAME)) == class) return true;
    vm_raise(vm, "the class %s was dropped", class_name(vm, class));
    return false;
}

Map *hidden_map_new(Vm *vm) {
    Map *map = sorted_map_new(vm);
    access_seal(vm, map);
    return map;
}

Map *class_registry(Vm *vm, RegistryKind kind, bool create) {
    Symbol *const names[] = {SYMBOL(vm, classRegistry),    SYMBOL(vm, classBacklog),
                             SYMBOL(vm, classAllocations), SYMBOL(vm, classValidated),
                             SYMBOL(vm, classListIndexes), SYMBOL(vm, classReferrers)};
    Map *map = value_as(object_get(vm, vm->builtins[BUILTIN_CLASS], names[kind]), TAG_MAP);
    if (map || !create) return map;
    map = map_new(vm);
    access_seal(vm, map);
    object_set(vm, vm->builtins[BUILTIN_CLASS], names[kind], cell_value(map));
    return map;
}

Class *class_named(Vm *vm, Symbol *name) {
    Map *classes = class_registry(vm, REGISTRY_CLASSES, false);
    return classes ? value_as(map_at_text(vm, classes, text_bytes(name)), TAG_CLASS) : NULL;
}

Value scope_finish(Vm *vm, Value outcome) {
    if (outcome == VALUE_RAISED)
        scope_abandon(vm);
    else if (outcome != VALUE_PENDING)
        scope_keep(vm);
    return outcome;
}

bool raising(Vm *vm, Builtin kind) {
    return !vm_faulted(vm) && vm->stop == STOP_RAISE &&
           value_is_kind_of(vm, vm->stop_value, cell_value(vm->builtins[kind]));
}

Value catch_message(Vm *vm) {
    Value message = object_lookup(vm, vm->stop_value, SYMBOL(vm, error), LOOKUP_NO_GLOBALS, NULL);
    vm->stop = STOP_NONE;
    vm->stop_value = VALUE_NIL;
    Symbol *text = message == VALUE_ABSENT ? NULL : symbol_of(vm, message);
    return cell_value(text ? text : symbol_named(vm, "an exception"));
}
