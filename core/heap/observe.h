/* Observers: who hears of what a transaction reads (vm->reads), and of what changes (vm->writes). */
#ifndef CORE_HEAP_OBSERVE_H
#define CORE_HEAP_OBSERVE_H

#include "core/heap/vm.h"

/* Encoded keys of a Map, from `from` up to `to`. A zeroed span has all keys. */
typedef struct {
    Bytes from;
    Bytes to; /* empty for no end, unless `includes_to` */
    bool includes_to;
} KeySpan;

typedef enum {
    ASPECT_SLOT,  /* the slot `name` */
    ASPECT_WHOLE, /* anything of the entity but a Map's entries */
    ASPECT_FREED, /* a write only: as ASPECT_WHOLE, but nothing reachable has changed */
    /* What no script can see, such as a node of a Map's tree. The two aspects below tell what a script can.
     */
    ASPECT_INTERNAL,
    ASPECT_SIZE, /* of a Map */
    /* The keys of `span`, present or absent, and their values. A transaction reports a key of the Map `oid`
     * as it writes the key, and so also if it is undone. A replayed change does not know its Map: it reports
     * the keys that changed, or moved to another child, in the node whose holder is `oid`. */
    ASPECT_KEYS,
} Aspect;

/* As an Access's `oid`: every entity of its group. */
enum { EVERY_ROW = 0 };
/* As its `group`: the entity is not in memory. */
enum { GROUP_UNKNOWN = 0 };

/* One read or write. What it points to is borrowed for the call. */
typedef struct Access {
    Aspect aspect;
    Oid oid;
    Oid group; /* see entity_group */
    const Symbol *name;
    const KeySpan *span;
} Access;

/* Names the entities that are like this one, so that a read of very many need not list them: the id of the
 * first proto, which for an instance is its layout, or else the tag. */
Oid entity_group(const void *entity);

static inline void observer_tell(Observer *observer, Aspect aspect, const void *entity, const Symbol *name) {
    const Entity *seen = entity;
    if (!observer || !(seen->cell.flags & CELL_STORED)) return;
    Oid group = observer->is_precise ? entity_group(seen) : GROUP_UNKNOWN;
    observer->saw(observer, &(Access){aspect, seen->oid, group, name, NULL});
}

static inline bool observer_wants_keys(const Observer *observer, const void *holder) {
    return UNLIKELY(observer && observer->is_precise) && (((const Cell *)holder)->flags & CELL_STORED);
}

static inline void observer_tell_keys(Observer *observer, const void *holder, KeySpan span) {
    if (!observer_wants_keys(observer, holder)) return;
    observer->saw(observer,
                  &(Access){ASPECT_KEYS, ((const Entity *)holder)->oid, entity_group(holder), NULL, &span});
}

void vm_observe_slowly(Vm *vm, const void *entity, const Symbol *name);

/* Reports that the slot `name` of the entity was read, or with NULL any part of it. Slot lookups and
 * vm_resolve do this themselves; code that lists an object's slots or protos must. */
static inline void vm_observe(Vm *vm, const void *entity, const Symbol *name) {
    if (UNLIKELY(vm->reads != NULL)) vm_observe_slowly(vm, entity, name);
}

/* For a scan that reads a slot in the record of the instance `row`, or of EVERY_ROW of the layout. */
static inline void vm_observe_row(Vm *vm, Oid row, Oid layout, const Symbol *name) {
    if (UNLIKELY(vm->reads != NULL))
        vm->reads->saw(vm->reads, &(Access){ASPECT_SLOT, row, layout, name, NULL});
}

/* Reports that the entity, which need not be in memory, was freed or changed in some unknown way. */
static inline void vm_report_replaced(Vm *vm, Oid oid) {
    if (vm->writes) vm->writes->saw(vm->writes, &(Access){.aspect = ASPECT_WHOLE, .oid = oid});
}

/* Reports the open transaction's reads to `observer`, until it ends. */
void vm_observe_reads(Vm *vm, Observer *observer);

#endif
