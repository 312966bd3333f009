#include "core/class/guards.h"

#include <sodium.h>

#include "core/base/byte_order.h"
#include "core/class/background.h"
#include "core/class/defaults.h"
#include "core/class/index.h"
#include "core/heap/tables.h"
#include "core/record/slot_changes.h"

#define GUARDS_SLOT "classGuards"

/* The key of a guard that is full, and covers everything. */
enum { EVERYTHING = 0 };

/* ---- Keys ---- */

static uint64_t key_of_id(Oid oid, const Symbol *name) {
    unsigned char seed[crypto_shorthash_KEYBYTES] = {0}, digest[crypto_shorthash_BYTES];
    save_be64((char *)seed, oid);
    crypto_shorthash(digest, (const unsigned char *)(name ? name->bytes : ""), name ? text_size(name) : 0,
                     seed);
    return load_be64((const char *)digest);
}

static uint64_t key_of_kind(Tag tag, const Symbol *name) {
    return key_of_id(UINT64_MAX - tag, name);
}

static size_t position_of(const Guard *guard, uint64_t key) {
    size_t low = 0, high = guard->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (guard->keys[middle] < key)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool has_key(const Guard *guard, uint64_t key) {
    size_t at = position_of(guard, key);
    return at < guard->count && guard->keys[at] == key;
}

static void add_key(Guard *guard, uint64_t key) {
    if (has_key(guard, key)) return;
    if (guard->count == GUARD_KEYS) {
        guard->keys[0] = EVERYTHING;
        return;
    }
    size_t at = position_of(guard, key);
    memmove(&guard->keys[at + 1], &guard->keys[at], (guard->count++ - at) * sizeof key);
    guard->keys[at] = key;
}

/* With no name, for all of the entity. Gives whether the guard has gained that very entity. */
static bool add(Guard *guard, const Entity *entity, const Symbol *name) {
    uint64_t key = key_of_id(entity->oid, name);
    if (has_key(guard, key)) return false;
    bool is_exact = guard->count < GUARD_EXACT_KEYS;
    add_key(guard, is_exact ? key : key_of_kind(entity->cell.tag, name));
    return is_exact;
}

static bool covers(const Guard *guard, const Entity *entity, const Symbol *name) {
    return has_key(guard, key_of_id(entity->oid, name)) ||
           has_key(guard, key_of_kind(entity->cell.tag, name)) || has_key(guard, EVERYTHING);
}

/* ---- Gathering ---- */

static bool holds_data(const Entity *entity) {
    switch (entity->cell.tag) {
    case TAG_BLOCK:
    case TAG_CFUNCTION:
    case TAG_MESSAGE:
    case TAG_BOX: return false;
    default: return !(entity->cell.flags & CELL_FROZEN);
    }
}

/* Of a class's insides, only the cell of a shared slot has data. */
static bool is_bookkeeping(const Entity *entity) {
    const Tuple *tuple = as_tuple(cell_value(entity));
    return tuple && (entity->cell.tag != TAG_TUPLE || tuple->count != SHARED_FIELDS);
}

static bool is_owned(Guard *guard, const Object *instance, Oid oid) {
    bool is_held = false;
    for (size_t i = 0; i < instance->shape->count; i++)
        is_held |= value_id_if_stored(object_slots(instance)[i]) == value_from_id(oid);
    if (!is_held) return false;
    size_t at = oid % GUARD_OWNERS;
    if (guard->owners[at].collection == oid) return guard->owners[at].instance == instance->oid;
    guard->owners[at].collection = oid;
    guard->owners[at].instance = instance->oid;
    return true;
}

void guard_note_read(Vm *vm, Guard *guard, const Object *instance, const Access *access) {
    if (access->oid == instance->oid) return;
    const Entity *entity = access->oid == EVERY_ROW ? NULL : resident_peek(vm->tables, access->oid);
    if (!entity) {
        /* A scan reads rows, and the leaves of extents, without loading them. */
        add_key(guard, key_of_kind(access->name ? TAG_INSTANCE : TAG_MAP_PART, access->name));
        return;
    }
    bool is_collection = value_is_collection(cell_value(entity));
    if (!holds_data(entity) || (is_collection && is_owned(guard, instance, entity->oid))) return;
    if (access->name || !is_bookkeeping(entity)) add(guard, entity, access->name);
}

void guard_note_slots(Guard *guard, const Symbol *name) {
    add_key(guard, key_of_kind(TAG_OBJECT, name));
    add_key(guard, key_of_kind(TAG_INSTANCE, name));
}

void guard_note_entity(Vm *vm, Guard *guard, Entity *entity) {
    entity_id(vm, entity);
    add(guard, entity, NULL);
}

/* ---- What the open transaction has changed ---- */

/* Hears of a covered slot's new value or, with VALUE_ABSENT, of an entity that is covered as a whole. */
typedef void ChangeVisitor(void *context, Entity *entity, Value value);

static bool was_deleted(Vm *vm, const Object *now, const Object *before) {
    return now->cell.tag == TAG_INSTANCE && now->shape->protos != before->shape->protos &&
           instance_place(vm, now).state == INSTANCE_DELETED;
}

static void visit_covered_changes(Vm *vm, const Guard *guard, ChangeVisitor *visit, void *context) {
    Transaction *transaction = vm->transaction;
    SlotChanges slots = {0};
    for (size_t at = 0, end = transaction->saved.count; at < end && vm_spend(vm, 8); at += 2) {
        Entity *now = value_cell(transaction->saved.items[at]);
        const Object *before = value_cell(transaction->saved.items[at + 1]);
        if (!(now->cell.flags & CELL_STORED)) continue;
        if (covers(guard, now, NULL) ||
            (was_deleted(vm, (Object *)now, before) && covers(guard, now, symbol_named(vm, "isDeleted"))))
            visit(context, now, VALUE_ABSENT);
        if (now->cell.tag > TAG_LAST_OBJECT) continue;
        slot_changes_list(vm, (Object *)now, before, false, &slots);
        for (size_t i = 0; i < slots.count; i++)
            if (covers(guard, now, slots.items[i].name))
                visit(context, now, slots.items[i].now == VALUE_ABSENT ? VALUE_NIL : slots.items[i].now);
    }
    array_deinit(&slots);
    /* A change deep in a large collection need not write its root. */
    for (size_t at = NOTE_COLLECTION; at < transaction->notes.count; at += NOTE_FIELDS)
        if (covers(guard, value_cell(transaction->notes.items[at]), NULL))
            visit(context, value_cell(transaction->notes.items[at]), VALUE_ABSENT);
}

/* ---- Storing ---- */

/* Reads of objects that are not stored yet go unheard, so all that a step could reach counts as read. */
typedef struct {
    Tracer tracer;
    Vm *vm;
    Guard *guard;
    ValueStack found;
} Reach;

static void reach_cell(Tracer *tracer, void *cell) {
    Reach *reach = (Reach *)tracer;
    Entity *entity = cell;
    if (!entity || (entity->cell.flags & CELL_BUILTIN)) return;
    if (entity->cell.tag == TAG_VALUES) cell_trace(reach->vm, cell, tracer);
    if (entity->cell.tag > TAG_LAST_ENTITY || (entity->cell.flags & CELL_STORED) || !holds_data(entity))
        return;
    entity_id(reach->vm, entity);
    if (add(reach->guard, entity, NULL)) value_stack_push(&reach->found, cell_value(entity));
}

static void reach_value(Tracer *tracer, Value *location) {
    if (value_is_cell(*location)) reach_cell(tracer, value_cell(*location));
}

static void skip_cache(Tracer *tracer, void *cell) {
}

static void reach_change(void *context, Entity *entity, Value value) {
    Reach *reach = context;
    if (value == VALUE_ABSENT)
        cell_trace(reach->vm, entity, &reach->tracer);
    else
        reach_value(&reach->tracer, &value);
}

static Map *all_guards(Vm *vm) {
    return value_as(object_get(vm, vm->builtins[BUILTIN_CLASS], symbol_named(vm, GUARDS_SLOT)), TAG_MAP);
}

static Bytes guard_name(Vm *vm, const Class *class, KeyBuilder *key) {
    key_init(key, vm);
    key_add_id(key, entity_id(vm, (Entity *)class)); /* a class that is new has none yet */
    return key_bytes(key);
}

enum { GUARD_CLASS, GUARD_PACKED_KEYS, GUARD_OUTLASTS_PASS, GUARD_FIELDS };

void guard_store(Vm *vm, Guard *guard, const Class *class) {
    if (guard->count == 0) return;
    Reach reach = {{reach_value, reach_cell, skip_cache}, vm, guard, {0}};
    visit_covered_changes(vm, guard, reach_change, &reach);
    for (size_t i = 0; i < reach.found.count; i++)
        cell_trace(vm, value_cell(reach.found.items[i]), &reach.tracer);
    array_deinit(&reach.found);

    TextBuilder packed = {.vm = vm};
    for (size_t i = 0; i < guard->count; i++) {
        char bytes[sizeof(uint64_t)];
        save_be64(bytes, guard->keys[i]);
        builder_add(&packed, (Bytes){bytes, sizeof bytes});
    }
    Tuple *stored = tuple_new(vm, GUARD_FIELDS);
    tuple_set_part(vm, stored, GUARD_CLASS, class);
    tuple_set(vm, stored, GUARD_PACKED_KEYS, text_new_binary(vm, builder_bytes(&packed)));
    if (!all_guards(vm))
        object_set(vm, vm->builtins[BUILTIN_CLASS], symbol_named(vm, GUARDS_SLOT),
                   cell_value(hidden_map_new(vm)));
    KeyBuilder key;
    map_put_encoded(vm, all_guards(vm), guard_name(vm, class, &key), cell_value(stored));
    class_state(vm)->has_no_guards = false;
}

static Tuple *stored_guard(Vm *vm, const Class *class) {
    Map *guards = all_guards(vm);
    KeyBuilder key;
    return guards ? as_tuple(vm_resolve(vm, map_at_encoded(vm, guards, guard_name(vm, class, &key)))) : NULL;
}

static void remove_guard(Vm *vm, const Class *class) {
    KeyBuilder key;
    map_remove_encoded(vm, all_guards(vm), guard_name(vm, class, &key));
}

void guard_outlast_pass(Vm *vm, const Class *class) {
    Tuple *stored = stored_guard(vm, class);
    if (stored) tuple_set(vm, stored, GUARD_OUTLASTS_PASS, VALUE_TRUE);
}

void guard_end_pass(Vm *vm, const Class *class) {
    const Tuple *stored = stored_guard(vm, class);
    if (stored && (!tuple_has(stored, GUARD_OUTLASTS_PASS) || class_progress(vm, class).outdated == 0))
        remove_guard(vm, class);
}

/* ---- Enforcing ---- */

static void note_breach(void *is_breached, Entity *entity, Value value) {
    *(bool *)is_breached = true;
}

static bool is_breached(Vm *vm, Bytes packed) {
    Guard guard;
    for (guard.count = 0; guard.count < GUARD_KEYS && guard.count < packed.size / sizeof(uint64_t);
         guard.count++)
        guard.keys[guard.count] = load_be64(packed.data + guard.count * sizeof(uint64_t));
    bool found = false;
    visit_covered_changes(vm, &guard, note_breach, &found);
    return found;
}

Class *guards_find_breach(Vm *vm) {
    Map *guards = all_guards(vm);
    /* If this transaction has removed the last guard, a rollback may bring it back. */
    bool is_empty = !guards || (map_size(vm, guards) == 0 &&
                                ((Cell *)guards)->stamp < vm->transaction->scopes.items->start);
    /* Guards that could not be read look like none. */
    if (is_empty && !vm_faulted(vm)) class_state(vm)->has_no_guards = true;
    MapCursor cursor;
    for (bool more = guards && map_seek(vm, guards, (MapRange){0}, NULL, &cursor); more;
         more = map_advance(&cursor)) {
        const Tuple *stored = as_tuple(vm_resolve(vm, cursor.held));
        Class *class = class_field(vm, stored, GUARD_CLASS);
        if (!class || !is_breached(vm, tuple_bytes(vm, stored, GUARD_PACKED_KEYS))) continue;
        if (class_is_behind(vm, class->object.oid)) return class;
        if (!tuple_has(stored, GUARD_OUTLASTS_PASS)) continue;
        class_lose_moment(vm, class);
        remove_guard(vm, class);
        if (vm_faulted(vm)) break;
        return guards_find_breach(vm); /* the cursor does not outlive the removal */
    }
    return NULL;
}
