/* Objects: their protos and slots. Everything here passes the barrier and keeps the caches right;
 * nothing here runs Io code. */
#ifndef CORE_HEAP_OBJECT_H
#define CORE_HEAP_OBJECT_H

#include "core/heap/transaction.h"

enum { OBJECT_MAX_SLOTS = 1000000 };

/* A plain object, or one of `tag` with a zeroed payload, with one proto. No `init` runs. */
Object *object_new(Vm *vm, Value proto);
void *object_new_tagged(Vm *vm, Tag tag, Value proto);
/* As `cloneWithoutInit`: of the same tag, with a copy of the payload. Immutable values give themselves. */
Value object_clone(Vm *vm, Value original);

/* What holds the slots of `value`: itself, or for nil, true and false their built-in objects.
 * NULL for numbers and immutable text, which have none of their own. */
Object *object_of(Vm *vm, Value value);

/* The object's own slot, resolved; VALUE_ABSENT if it has none. */
Value object_get(Vm *vm, Object *object, Symbol *name);
void object_set(Vm *vm, Object *object, Symbol *name, Value value);
void object_remove(Vm *vm, Object *object, Symbol *name);
void object_remove_all(Vm *vm, Object *object);
/* Gives the own slots in turn; start `*cursor` at 0. `*held` is not resolved. */
bool object_next_slot(Vm *vm, const Object *object, size_t *cursor, Symbol **name, Value *held);

bool object_slot_is_dirty(const Object *object, const Symbol *name);
/* Clears the visible marks of an object or a part: what is to be logged or swept does not depend on them. */
void entity_mark_clean(void *entity);

size_t value_proto_count(Vm *vm, Value value);
Value value_proto_at(Vm *vm, Value value, size_t index);
void object_set_protos(Vm *vm, Object *object, const Value *protos, size_t count);
/* From now on, whoever refers to `object` gets `replacement`. */
void object_become(Vm *vm, Object *object, Value replacement);

typedef enum {
    LOOKUP_ALL = 0,
    LOOKUP_SKIP_OWN = 1,   /* start at the protos */
    LOOKUP_NO_GLOBALS = 2, /* do not go through Lobby, unless that is where it starts */
} LookupOptions;

/* Finds a slot, depth-first through the protos. Gives its value, or VALUE_ABSENT; and the object that
 * has it if `holder` is not NULL. Locals are not forwarded to their `self`: see vm_lookup for that. */
Value object_lookup(Vm *vm, Value receiver, Symbol *name, LookupOptions options, Object **holder);
/* Calls `visit` for the receiver's object and each ancestor once, in the order of lookup, until it
 * returns false. `visit` may not start another walk or lookup. */
void object_walk(Vm *vm, Value receiver, LookupOptions options, bool (*visit)(Object *object, void *data),
                 void *data);
bool value_is_kind_of(Vm *vm, Value value, Value proto);

/* The `type` slot if it holds text, else the name of the tag. Valid until the next step. */
const char *value_type_name(Vm *vm, Value value);

/* `isIdenticalTo`: the same object, or equal immutable values. */
bool value_identical(Value left, Value right);

#endif
