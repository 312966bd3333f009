/* `dropDamaged` deletes instances whose records cannot be loaded.
 *
 * Each gets a blank stand-in under its id, which is then marked as deleted. The commit logs that change, for
 * a follower whose own copy is sound, and then the stand-in's whole record. The values are unknown, so the
 * indexes are searched for the id. */
#include "core/base/hash_table.h"
#include "core/class/background.h"
#include "core/class/index.h"
#include "core/class/library.h"
#include "core/class/references.h"
#include "core/class/rules.h"
#include "core/heap/undo.h"
#include "core/record/commit.h"

static Layout *layout_listing(Vm *vm, const Class *class, Oid oid) {
    FOR_EACH_PART(vm, member, tuple_part(vm, class, CLASS_FAMILY))
        FOR_EACH_PART(vm, layout, class_layouts(vm, member))
            if (held_id(extent_next_held(vm, layout, oid - 1)) == oid) return layout;
    return NULL;
}

/* The stand-in, already deleted and out of its extent; or NULL, having raised. */
static Object *delete_unread(Vm *vm, const Class *class, Value id) {
    Oid oid = value_is_fixnum(id) && fixnum_of(id) > 0 ? (Oid)fixnum_of(id) : 0;
    Layout *layout = oid ? layout_listing(vm, class, oid) : NULL;
    Error error;
    if (!layout) {
        vm_raise(vm, "%s is not the id of an instance of %s", value_label(vm, id), class_name(vm, class));
        return NULL;
    }
    if (resident_find(vm, oid) || record_load(vm, oid, &error)) {
        vm_raise(vm, "%s @%llu is not damaged; use delete", class_name(vm, class), (unsigned long long)oid);
        return NULL;
    }
    Object *instance = record_stand_in(vm, oid, TAG_INSTANCE, cell_value(layout));
    instance_move(vm, instance, (Place){layout, INSTANCE_DELETED});
    extent_remove(vm, layout, instance);
    return instance;
}

static void remove_entries(Vm *vm, Map *entries, const HashTable *dropped) {
    MapCursor cursor;
    bool more = map_seek(vm, entries, (MapRange){0}, NULL, &cursor);
    while (more && vm_spend(vm, 1)) {
        if (!hash_table_get(dropped, held_id(cursor.held))) {
            more = map_advance(&cursor);
            continue;
        }
        Bytes key = text_bytes(value_cell(text_new_binary(vm, cursor.key)));
        map_remove_encoded(vm, entries, key);
        more = map_seek(vm, entries, (MapRange){0}, &key, &cursor);
    }
}

static void leave_indexes(Vm *vm, const Class *class, const HashTable *dropped) {
    FOR_EACH_PART(vm, index, tuple_part(vm, class, CLASS_INDEXES)) {
        /* These also keep totals, which cannot be corrected without the values. */
        if (index_has_many_keys(vm, index)) {
            index_start_over(vm, class, index);
            class_add_to_backlog(vm, class);
        } else {
            remove_entries(vm, tuple_map(vm, index, INDEX_ENTRIES), dropped);
        }
    }
}

/* A cascade would delete sound instances because of damage, so referrers always stay. */
static bool move_referrers(Vm *vm, Object *instance, Value substitute) {
    const Tuple *references = references_to(vm, layout_class(vm, instance_place(vm, instance).layout));
    for (size_t i = 0; i < references_count(references); i++) {
        Row reference = references_at(vm, references, i);
        const Class *class = layout_class(vm, reference.layout);
        const Tuple *index = reference_built_index(vm, reference);
        for (Referrers found; index && referrers_seek(vm, index, instance->oid, &found);) {
            Object *referrer = value_as(vm_resolve(vm, found.cursor.held), TAG_INSTANCE);
            if (referrer && substitute == VALUE_NIL && (reference.flags & IS_REQUIRED)) {
                vm_raise(vm, "the required slot '%s' of %s refers to @%llu; give dropDamaged a substitute",
                         reference.name->bytes, instance_label(vm, referrer),
                         (unsigned long long)instance->oid);
                return false;
            }
            if (!referrer || !reference_accepts(vm, reference, substitute) ||
                !instance_store(vm, referrer, class, reference.name, substitute) || !vm_spend(vm, 32))
                return false;
        }
    }
    return !vm_faulted(vm);
}

static bool drop_all(Vm *vm, const Class *class, List *ids, Value substitute, HashTable *dropped) {
    Tuple *instances = tuple_new(vm, 0), *classes = tuple_new(vm, 0);
    for (size_t i = 0; i < list_size(ids); i++) {
        Object *instance = delete_unread(vm, class, list_at(vm, ids, i));
        if (!instance) return false;
        while (!hash_table_put(dropped, instance->oid, instance)) vm_out_of_memory(sizeof instance);
        tuple_append(vm, instances, cell_value(instance));
        Value own_class = cell_value(layout_class(vm, instance_place(vm, instance).layout));
        if (!tuple_contains(vm, classes, own_class)) tuple_append(vm, classes, own_class);
    }
    FOR_EACH_PART(vm, member, classes) leave_indexes(vm, member, dropped);
    for (size_t i = 0; i < instances->count; i++)
        if (!move_referrers(vm, value_cell(tuple_at(vm, instances, i)), substitute)) return false;
    return !vm_faulted(vm);
}

Value drop_damaged(Vm *vm, Value self, const Value *args, size_t count) {
    Class *class = receiver_class(vm, self);
    if (!class) return VALUE_RAISED;
    if (rules_bind(vm)) return vm_fault(vm, ERR_DENIED, "dropDamaged cannot run under row rules");
    /* Only the end of the transaction takes a stand-in away, so nothing less may undo this work. */
    if (vm->transaction->scopes.count > 1)
        return vm_raise(vm, "dropDamaged cannot run inside atomic, a definition or a step");
    HashTable dropped = {0};
    bool is_done = drop_all(vm, class, value_cell(args[0]), args[1], &dropped);
    hash_table_deinit(&dropped);
    if (is_done || vm_faulted(vm)) return unless_faulted(vm, self);
    return vm_fault(vm, ERR_EXCEPTION, "%s", ((const Text *)value_cell(catch_message(vm)))->bytes);
}
