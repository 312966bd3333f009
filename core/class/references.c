/* Checks references, and finds the instances that refer to one. delete.c acts on them.
 *
 * Class's `classReferrers` leads from a class to those that refer to it. Its keys are "TARGET/REFERRER" with
 * a zero byte for the slash, and are only names, so either class may be defined first. */
#include "core/class/references.h"

#include "core/class/background.h"
#include "core/class/index.h"

static Symbol *target_name(Vm *vm, Row row) {
    return row_name_in(vm, row, SLOT_TYPE);
}

static const char *owner_name(Vm *vm, Row row) {
    return class_name(vm, layout_class(vm, row.layout));
}

Class *reference_target(Vm *vm, Row row) {
    return row.flags & IS_REFERENCE ? class_named(vm, target_name(vm, row)) : NULL;
}

Tuple *reference_index(Vm *vm, const Class *class, Symbol *slot) {
    Tuple *columns = tuple_new(vm, 1);
    tuple_set_part(vm, columns, 0, slot);
    return class_index_on(vm, class, columns);
}

const char *reference_on_delete(Row row) {
    return row.flags & DELETE_CASCADES ? "cascade" : row.flags & DELETE_CLEARS ? "nil" : "restrict";
}

static bool has_ancestor_named(Vm *vm, const Class *class, const Symbol *name) {
    if (tuple_name(vm, class, CLASS_NAME) == name) return true;
    FOR_EACH_PART(vm, ancestor, tuple_part(vm, class, CLASS_PRECEDENCE))
        if (tuple_name(vm, ancestor, CLASS_NAME) == name) return true;
    return false;
}

/* An inverse in a superclass of the target is allowed too: it is empty for the other instances. */
static bool can_refer_to(Vm *vm, Row reference, const Class *class) {
    return has_ancestor_named(vm, class, target_name(vm, reference)) ||
           tuple_contains(vm, tuple_part(vm, class, CLASS_FAMILY),
                          tuple_value(reference_target(vm, reference)));
}

bool inverse_resolve(Vm *vm, Row row, Inverse *inverse) {
    const Symbol *name = target_name(vm, row);
    inverse->class = class_named(vm, target_name(vm, row));
    inverse->slot = row_name_in(vm, row, SLOT_INVERSE_OF);
    Row reference = layout_find(class_layout(vm, inverse->class), inverse->slot);
    const char *fault = !inverse->class                     ? "there is no such class"
                        : !reference.name                   ? "that class has no such slot"
                        : !(reference.flags & IS_REFERENCE) ? "that slot lacks the option `references`"
                        : !can_refer_to(vm, reference, layout_class(vm, row.layout))
                            ? "that slot references another class"
                            : NULL;
    if (fault)
        vm_raise(vm, "the slot '%s' of %s is the inverse of '%s' of %s, but %s", row.name->bytes,
                 owner_name(vm, row), inverse->slot->bytes, name->bytes, fault);
    return !fault;
}

/* ---- Checks ---- */

static bool is_of_target_class(Vm *vm, Row row, Place place) {
    return place.layout && place.state != INSTANCE_VIEW &&
           has_ancestor_named(vm, layout_class(vm, place.layout), target_name(vm, row));
}

static Place place_of(Vm *vm, Value value) {
    return value_tag(value) == TAG_INSTANCE ? instance_place(vm, value_cell(value)) : (Place){0};
}

bool reference_can_hold(Vm *vm, Row row, Value value) {
    if (value == VALUE_ABSENT || value == VALUE_NIL) return true;
    Place place = place_of(vm, value);
    if (!is_of_target_class(vm, row, place)) return false;
    /* A migrate step that stores a reference depends on the target's staying, so its guard must say so. */
    if (UNLIKELY(vm->reads != NULL)) vm_observe(vm, value_cell(value), symbol_named(vm, "isDeleted"));
    return place.state != INSTANCE_DELETED || instance_is_returning(vm, value_cell(value));
}

bool reference_accepts(Vm *vm, Row row, Value value) {
    if (reference_can_hold(vm, row, value)) return true;
    Symbol *name = target_name(vm, row);
    if (is_of_target_class(vm, row, place_of(vm, value)))
        vm_raise_as(vm, BUILTIN_CONSTRAINT, "the slot '%s' of %s cannot take %s, which was deleted",
                    row.name->bytes, owner_name(vm, row), value_label(vm, value));
    else
        vm_raise_as(vm, BUILTIN_CONSTRAINT, "the slot '%s' of %s references %s%s, and cannot take %s",
                    row.name->bytes, owner_name(vm, row), name->bytes,
                    class_named(vm, name) ? "" : ", which is not a class", value_label(vm, value));
    return false;
}

bool references_are_sound(Vm *vm, Object *instance, const Layout *layout) {
    for (size_t i = 0; i < layout_row_count(layout); i++) {
        Row row = layout_row(layout, i);
        if ((row.flags & IS_REFERENCE) && !reference_accepts(vm, row, object_get(vm, instance, row.name)))
            return false;
    }
    return true;
}

/* ---- The registry ---- */

static Bytes registry_key(KeyBuilder *key, Vm *vm, const Symbol *target, Bytes referrer) {
    key_init(key, vm);
    key_add_raw(key, (Bytes){target->bytes, text_size(target) + 1});
    key_add_raw(key, referrer);
    return key_bytes(key);
}

Bytes reference_registry_key(Vm *vm, Row reference, KeyBuilder *key) {
    return registry_key(key, vm, target_name(vm, reference), bytes_of(owner_name(vm, reference)));
}

static bool layout_refers_to(Vm *vm, const Layout *layout, const Symbol *target) {
    for (size_t i = 0; i < layout_row_count(layout); i++) {
        Row row = layout_row(layout, i);
        if ((row.flags & IS_REFERENCE) && target_name(vm, row) == target) return true;
    }
    return false;
}

static void register_targets(Vm *vm, const Layout *layout, const Layout *newest) {
    for (size_t i = 0; i < layout_row_count(layout); i++) {
        Row row = layout_row(layout, i);
        if (!(row.flags & IS_REFERENCE)) continue;
        Map *registry = class_registry(vm, REGISTRY_REFERRERS, true);
        KeyBuilder builder;
        Bytes key = reference_registry_key(vm, row, &builder);
        if (layout != newest && !layout_refers_to(vm, newest, target_name(vm, row)))
            map_remove_encoded(vm, registry, key);
        else if (map_at_encoded(vm, registry, key) == VALUE_ABSENT)
            map_put_encoded(vm, registry, key, VALUE_TRUE);
    }
}

void references_register(Vm *vm, const Layout *from, const Layout *to) {
    if (from != to) register_targets(vm, from, to);
    register_targets(vm, to, to);
}

static void add_references_to(Vm *vm, Map *registry, const Symbol *target, Tuple **references) {
    KeyBuilder from, to;
    registry_key(&to, vm, target, bytes_of(""));
    key_pass_prefix(&to);
    MapRange range = {.from = registry_key(&from, vm, target, bytes_of("")), .to = key_bytes(&to)};
    MapCursor entry;
    for (bool more = map_seek(vm, registry, range, NULL, &entry); more; more = map_advance(&entry)) {
        Layout *layout =
            class_layout(vm, class_named(vm, symbol_intern(vm, bytes_after(entry.key, range.from.size))));
        for (size_t i = 0; i < layout_row_count(layout); i++) {
            Row row = layout_row(layout, i);
            if (!(row.flags & IS_REFERENCE) || target_name(vm, row) != target) continue;
            if (!*references) *references = tuple_new(vm, 0);
            tuple_append(vm, *references, cell_value(layout));
            tuple_append(vm, *references, value_fixnum((int64_t)i));
        }
    }
}

static Tuple *references_to_any(Vm *vm, const Tuple *classes) {
    Map *registry = class_registry(vm, REGISTRY_REFERRERS, false);
    Tuple *references = NULL;
    for (size_t i = 0; registry && i < tuple_count(classes); i++)
        add_references_to(vm, registry, tuple_name(vm, tuple_part(vm, classes, i), CLASS_NAME), &references);
    return references;
}

Tuple *references_to(Vm *vm, const Class *class) {
    if (!class_registry(vm, REGISTRY_REFERRERS, false)) return NULL;
    return references_to_any(vm, tuple_part(vm, class, CLASS_PRECEDENCE));
}

Row references_at(Vm *vm, const Tuple *references, size_t index) {
    return layout_row(layout_field(vm, references, 2 * index), (size_t)tuple_int(references, 2 * index + 1));
}

/* ---- Referrers ---- */

void reference_find_outdated(Vm *vm, Row reference, Tuple **layouts) {
    const Class *class = layout_class(vm, reference.layout);
    FOR_EACH_PART(vm, layout, tuple_part(vm, class, CLASS_PENDING)) {
        const Tuple *columns = tuple_part(vm, reference_index(vm, class, reference.name), INDEX_COLUMNS);
        if (tuple_contains(vm, *layouts, cell_value(layout)) || index_is_unaffected(vm, layout, columns))
            continue;
        if (!*layouts) *layouts = tuple_new(vm, 0);
        tuple_append(vm, *layouts, cell_value(layout));
    }
}

void references_find_outdated(Vm *vm, const Class *class, Tuple **layouts) {
    const Tuple *references = references_to(vm, class);
    for (size_t i = 0; i < references_count(references); i++)
        reference_find_outdated(vm, references_at(vm, references, i), layouts);
}

/* Building costs what one scan of the missing instances would, and a cascade would need many such scans. */
Tuple *reference_built_index(Vm *vm, Row reference) {
    const Class *class = layout_class(vm, reference.layout);
    Tuple *index = reference_index(vm, class, reference.name);
    if (!index) {
        vm_fault(vm, ERR_STORAGE, "the index of %s on '%s' is missing; run slotdb check",
                 class_name(vm, class), reference.name->bytes);
    } else if (!index_is_built(vm, index) && index_is_worth_waiting_for(vm, class, index)) {
        classes_make_wait(vm, class);
    } else if (!index_is_built(vm, index)) {
        scope_begin(vm);
        scope_permit_writes(vm);
        if (index_build(vm, class, index, SIZE_MAX, false)) scope_keep(vm);
    }
    return vm_faulted(vm) ? NULL : index;
}

bool referrers_seek(Vm *vm, const Tuple *index, Oid target, Referrers *referrers) {
    key_init(&referrers->from, vm);
    key_add_id(&referrers->from, target);
    key_init(&referrers->to, vm);
    key_add_id(&referrers->to, target + 1);
    MapRange range = {.from = key_bytes(&referrers->from), .to = key_bytes(&referrers->to)};
    return map_seek(vm, tuple_map(vm, index, INDEX_ENTRIES), range, NULL, &referrers->cursor);
}

static Object *first_referrer(Vm *vm, const Tuple *index, Oid target) {
    Referrers found;
    return referrers_seek(vm, index, target, &found)
               ? value_as(vm_resolve(vm, found.cursor.held), TAG_INSTANCE)
               : NULL;
}

bool references_allow_departure(Vm *vm, Object *instance, const Class *class) {
    Place place = instance_place(vm, instance);
    bool is_deleted = place.state == INSTANCE_DELETED;
    const Tuple *references = references_to(vm, class);
    for (size_t i = 0; i < references_count(references); i++) {
        Row reference = references_at(vm, references, i);
        const Symbol *name = target_name(vm, reference);
        if (!is_deleted && has_ancestor_named(vm, layout_class(vm, place.layout), name)) continue;
        Object *referrer = first_referrer(vm, reference_built_index(vm, reference), instance->oid);
        if (!referrer) continue;
        vm_raise_as(vm, BUILTIN_CONSTRAINT,
                    "%s @%llu must stay an instance of %s, since the slot '%s' of %s "
                    "refers to it",
                    class_name(vm, class), (unsigned long long)instance->oid, name->bytes,
                    reference.name->bytes, instance_label(vm, referrer));
        return false;
    }
    return !vm_faulted(vm);
}

/* Some referrer of an instance of the layout, or NULL. */
static Object *referrer_into(Vm *vm, const Tuple *index, const Layout *layout) {
    for (Oid after = 0; map_size(vm, tuple_map(vm, index, INDEX_ENTRIES)) > 0 && vm_spend(vm, 16);) {
        Value target = extent_next_held(vm, layout, after);
        if (target == VALUE_ABSENT) break;
        Object *referrer = first_referrer(vm, index, held_id(target));
        if (referrer) return referrer;
        after = held_id(target);
    }
    return NULL;
}

bool references_allow_ancestors(Vm *vm, const Class *class, const Tuple *old_ancestors) {
    Tuple *lost = tuple_copy(vm, old_ancestors);
    FOR_EACH_PART(vm, ancestor, tuple_part(vm, class, CLASS_PRECEDENCE))
        tuple_remove(vm, lost, cell_value(ancestor));
    const Tuple *references = class_own_count(vm, class) > 0 ? references_to_any(vm, lost) : NULL;
    for (size_t i = 0; i < references_count(references); i++) {
        Row reference = references_at(vm, references, i);
        const Tuple *index = reference_built_index(vm, reference);
        FOR_EACH_PART(vm, layout, class_layouts(vm, class)) {
            Object *referrer = referrer_into(vm, index, layout);
            if (!referrer) continue;
            vm_raise_as(vm, BUILTIN_CONSTRAINT,
                        "%s must go on inheriting from %s, since the slot '%s' of %s refers to %s",
                        class_name(vm, class), target_name(vm, reference)->bytes, reference.name->bytes,
                        instance_label(vm, referrer),
                        value_label(vm, object_get(vm, referrer, reference.name)));
            return false;
        }
    }
    return !vm_faulted(vm);
}

bool references_redirect(Vm *vm, Object *from, Object *to) {
    const Tuple *references = references_to(vm, layout_class(vm, instance_place(vm, from).layout));
    for (size_t i = 0; i < references_count(references); i++) {
        Row reference = references_at(vm, references, i);
        const Class *class = layout_class(vm, reference.layout);
        const Tuple *index = reference_index(vm, class, reference.name);
        for (Object *referrer; (referrer = first_referrer(vm, index, from->oid)) != NULL;)
            if (!instance_store(vm, referrer, class, reference.name, cell_value(to))) return false;
    }
    return true;
}
