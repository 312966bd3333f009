/* A packed definition is an array of the class's DECLARED fields, then its slot definitions' fields, and then
 * its steps. The definitions are packed by value because a redefinition replaces their code in place. */
#include "core/base/msgpack_walk.h"
#include "core/class/definition.h"
#include "core/class/index.h"
#include "core/class/restore.h"
#include "core/class/transition.h"
#include "core/class/update.h"
#include "core/eval/run.h"
#include "core/heap/undo.h"
#include "core/record/record.h"

static const size_t declared[] = {CLASS_SUPERS,  CLASS_SLOTS,     CLASS_INDEX_REQUESTS,
                                  CLASS_MEMBERS, CLASS_SIGNATURE, CLASS_EXPOSURES};
enum { PACKED_SLOTS = COUNT_OF(declared), PACKED_STEPS, PACKED_FIELDS };

size_t family_count(Vm *vm, const Class *class) {
    size_t count = 0;
    FOR_EACH_PART(vm, member, tuple_part(vm, class, CLASS_FAMILY)) count += class_own_count(vm, member);
    return count;
}

static bool brings_steps(Vm *vm, const Layout *from, const Layout *to) {
    Tuple *steps = tuple_part(vm, to, LAYOUT_STEPS);
    for (size_t at = 0; at < tuple_count(steps); at += 2)
        if (tuple_int(steps, at + 1) > layout_step(vm, from, class_field(vm, steps, at))) return true;
    return false;
}

VersionLoss versions_lose(Vm *vm, const Layout *from, const Layout *to) {
    VersionLoss loss = LOSES_NOTHING;
    Object *holder;
    for (Layout *next; from != to && (next = layout_successor(vm, from)) != NULL; from = next) {
        if (brings_steps(vm, from, next) || transition_override(vm, next, &holder) != VALUE_NIL)
            loss = LOSES_INSTANCE_DATA;
        for (size_t i = 0; i < layout_row_count(from); i++) {
            Row before = layout_row(from, i), after = layout_find(next, before.name);
            if (after.name && (before.flags & IS_ELSEWHERE) == (after.flags & IS_ELSEWHERE)) continue;
            if (before.flags & IS_SHARED) return LOSES_SHARED_DATA;
            if (!(before.flags & IS_VIRTUAL) || row_is_stored(after)) loss = LOSES_INSTANCE_DATA;
        }
    }
    return loss;
}

void definition_pack(Vm *vm, const Class *class, msgpack_packer *packer) {
    msgpack_pack_array(packer, PACKED_FIELDS);
    for (size_t i = 0; i < COUNT_OF(declared); i++)
        record_pack_value(vm, tuple_held(class, declared[i]), packer);
    Tuple *slots = tuple_part(vm, class, CLASS_SLOTS);
    msgpack_pack_array(packer, tuple_count(slots));
    FOR_EACH_PART(vm, slot, slots) record_pack_values(vm, slot->fields->items, slot->count, packer);
    Map *steps = tuple_map(vm, class, CLASS_STEPS);
    msgpack_pack_array(packer, 2 * map_size(vm, steps));
    for (Value number = VALUE_ABSENT, method; map_next(vm, steps, &number, &method);) {
        record_pack_value(vm, number, packer);
        record_pack_value(vm, method, packer);
    }
}

/* Arrays become tuples. */
static Value unpack(Vm *vm, Bytes *packed) {
    Bytes start = *packed;
    PackedToken token;
    if (!packed_take_token(packed, &token)) return VALUE_NIL;
    if (token.kind != PACKED_ARRAY) return record_value(vm, (Bytes){start.data, start.size - packed->size});
    Tuple *tuple = tuple_new_with_room(vm, token.length);
    for (size_t i = 0; i < token.length; i++) tuple_append(vm, tuple, unpack(vm, packed));
    return cell_value(tuple);
}

static void restore_slots(Vm *vm, const Class *class, const Tuple *contents) {
    Tuple *slots = tuple_part(vm, class, CLASS_SLOTS);
    for (size_t i = 0; i < tuple_count(slots); i++) {
        Tuple *slot = tuple_part(vm, slots, i), *fields = tuple_part(vm, contents, i);
        for (size_t at = 0; at < tuple_count(fields) && at < tuple_count(slot); at++)
            if (!held_same(tuple_held(slot, at), tuple_held(fields, at)))
                tuple_set(vm, slot, at, tuple_held(fields, at));
    }
}

static bool restore_steps(Vm *vm, Class *class, const Tuple *pairs) {
    Map *steps = hidden_map_new(vm);
    for (size_t at = 0; at < tuple_count(pairs); at += 2)
        if (!map_put(vm, steps, tuple_at(vm, pairs, at), tuple_at(vm, pairs, at + 1))) return false;
    tuple_set_part(vm, class, CLASS_STEPS, steps);
    return true;
}

static bool is_declared(Vm *vm, const Class *class, const Symbol *name) {
    FOR_EACH_PART(vm, slot, tuple_part(vm, class, CLASS_SLOTS))
        if (tuple_name(vm, slot, SLOT_NAME) == name) return true;
    FOR_EACH_PART(vm, super, tuple_part(vm, class, CLASS_SUPERS))
        if (layout_find(class_layout(vm, super), name).name) return true;
    return false;
}

/* The restored methods know nothing of a kept slot, so it must not be one that `make` insists on. */
static Tuple *optional_copy(Vm *vm, Tuple *slot) {
    int64_t flags = tuple_int(slot, SLOT_FLAGS);
    if (!(flags & IS_REQUIRED) || (flags & HAS_DEFAULT)) return slot;
    Tuple *copy = tuple_copy(vm, slot);
    tuple_set_int(vm, copy, SLOT_FLAGS, flags & ~IS_REQUIRED);
    tuple_set(vm, copy, SLOT_SIGNATURE, options_signature(vm, copy, tuple_at(vm, copy, SLOT_VALUE)));
    return copy;
}

/* Sorts the present version's slots that the restored definition lacks into `kept` and `drops`. */
static void keep_gained_slots(Vm *vm, Class *class, Tuple *kept, Tuple *drops) {
    const Layout *layout = class_layout(vm, class);
    Tuple *slots = tuple_copy(vm, tuple_part(vm, class, CLASS_SLOTS));
    bool has_instances = family_count(vm, class) > 0;
    for (size_t i = 0; i < layout_row_count(layout); i++) {
        Row row = layout_row(layout, i);
        bool holds_data = row.flags & IS_SHARED ? shared_get(vm, row) != VALUE_ABSENT
                                                : has_instances && !(row.flags & IS_VIRTUAL);
        if (!holds_data) tuple_append(vm, drops, cell_value(row.name));
        if (!holds_data || is_declared(vm, class, row.name)) continue;
        Tuple *slot = optional_copy(vm, tuple_part(vm, layout, row.at + ROW_DEFINITION));
        tuple_append(vm, slots, tuple_value(slot));
        tuple_append(vm, kept, cell_value(row.name));
    }
    if (tuple_count(kept) > 0) tuple_set_part(vm, class, CLASS_SLOTS, slots);
}

static bool is_stricter(Vm *vm, const Layout *old, const Layout *new) {
    for (size_t i = 0; i < layout_row_count(new); i++) {
        Row row = layout_row(new, i), before = layout_find(old, row.name);
        if ((row.flags & (IS_REQUIRED | HAS_TYPE | HAS_VALIDATOR)) &&
            tuple_at(vm, old, before.at + ROW_DEFINITION) != tuple_at(vm, new, row.at + ROW_DEFINITION))
            return true;
    }
    return false;
}

/* Indexes come first: a build checks only the instances that no update has entered yet. */
static bool holds_for_instances(Vm *vm, Class *class) {
    FOR_EACH_PART(vm, index, tuple_part(vm, class, CLASS_INDEXES))
        if (!index_is_built(vm, index) && index_is_unique(vm, index) &&
            !index_build(vm, class, index, SIZE_MAX, true))
            return false;
    Tuple *outdated = tuple_new(vm, 0);
    FOR_EACH_PART(vm, layout, tuple_part(vm, class, CLASS_PENDING))
        if (is_stricter(vm, layout, class_layout(vm, class))) tuple_append(vm, outdated, cell_value(layout));
    return vm_run_to_end(vm, layouts_update_all(vm, outdated, FAILED_UPDATE_RAISES));
}

bool definition_restore(Vm *vm, Class *class, Bytes packed, Tuple *kept) {
    Tuple *fields = as_tuple(unpack(vm, &packed)), *drops = tuple_new(vm, 0);
    FOR_EACH_PART(vm, member, tuple_part(vm, class, CLASS_FAMILY)) transition_remember_override(vm, member);
    for (size_t i = 0; i < COUNT_OF(declared); i++) tuple_set(vm, class, declared[i], tuple_held(fields, i));
    if (!supers_are_sound(vm, class, tuple_part(vm, class, CLASS_SUPERS))) return false;
    restore_slots(vm, class, tuple_part(vm, fields, PACKED_SLOTS));
    if (!restore_steps(vm, class, tuple_part(vm, fields, PACKED_STEPS))) return false;
    keep_gained_slots(vm, class, kept, drops);
    caches_clear(vm);
    if (!family_refresh(vm, class, drops)) return false;
    Tuple *family = tuple_copy(vm, tuple_part(vm, class, CLASS_FAMILY));
    for (size_t i = 0; i < tuple_count(family); i++) vm_hold(vm, tuple_at(vm, family, i));
    vm_hold(vm, cell_value(family));
    FOR_EACH_PART(vm, member, family)
        if (!holds_for_instances(vm, member)) return false;
    return true;
}

bool supers_are_defined(Vm *vm, const Class *class) {
    FOR_EACH_PART(vm, super, tuple_part(vm, class, CLASS_SUPERS)) {
        if (class_named(vm, tuple_name(vm, super, CLASS_NAME)) == super) continue;
        vm_raise_as(vm, BUILTIN_CONSTRAINT,
                    "%s needs its superclass %s, which was dropped; revert that first", class_name(vm, class),
                    class_name(vm, super));
        return false;
    }
    return true;
}

bool class_undrop(Vm *vm, Class *class) {
    map_put_text(vm, class_registry(vm, REGISTRY_CLASSES, true), tuple_bytes(vm, class, CLASS_NAME),
                 cell_value(class));
    /* With no precedence list, the refresh makes one, and so enters the class in its ancestors' families. */
    tuple_set_part(vm, class, CLASS_PRECEDENCE, tuple_new(vm, 0));
    caches_clear(vm);
    return family_refresh(vm, class, tuple_new(vm, 0));
}
