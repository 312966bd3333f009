/* References: slots that hold a live instance of a named class (docs/internals/references.md).
 *
 * A reference names its class, which need not be defined yet. Each has an index on just that slot, in every
 * class that has the slot. The instances that an index lists under a target are its referrers. */
#ifndef CORE_CLASS_REFERENCES_H
#define CORE_CLASS_REFERENCES_H

#include "core/class/model.h"

/* The class that a slot refers to. NULL if the slot is no reference, or that class is not defined. */
Class *reference_target(Vm *vm, Row row);
/* The index on just this slot of the class's own instances. It may be unbuilt, as any index may. */
Tuple *reference_index(Vm *vm, const Class *class, Symbol *slot);

/* "restrict", "cascade" or "nil". */
const char *reference_on_delete(Row row);

/* What an inverse slot is the other end of: the reference `slot` of `class`. */
typedef struct {
    Class *class;
    Symbol *slot;
} Inverse;

/* False, having raised, unless the classes as they are now have such a reference. */
MUST_USE bool inverse_resolve(Vm *vm, Row row, Inverse *inverse);

/* Whether the value is VALUE_ABSENT, nil, or an instance of the reference's class that is not deleted. */
bool reference_can_hold(Vm *vm, Row row, Value value);

/* ---- Checks. Each raises Constraint and gives false. ---- */

/* As reference_can_hold. */
MUST_USE bool reference_accepts(Vm *vm, Row row, Value value);
/* The same for what each of the instance's references holds. */
MUST_USE bool references_are_sound(Vm *vm, Object *instance, const Layout *layout);
/* For an instance that was of `class`, and now is deleted or of another class: whether no reference is left
 * that it does not suit. First update the layouts that references_find_outdated gives. */
MUST_USE bool references_allow_departure(Vm *vm, Object *instance, const Class *class);
/* The same for all instances of a class whose precedence list was `old_ancestors`. */
MUST_USE bool references_allow_ancestors(Vm *vm, const Class *class, const Tuple *old_ancestors);

/* ---- Finding referrers ---- */

/* Call this when a class gets the newest layout `to` in place of `from`. Either may be NULL. */
void references_register(Vm *vm, const Layout *from, const Layout *to);

/* The key under which Class's `classReferrers` lists the reference's class. */
Bytes reference_registry_key(Vm *vm, Row reference, KeyBuilder *key);

/* The references that can hold an instance of the class, for references_at. NULL if there are none. */
Tuple *references_to(Vm *vm, const Class *class);

static inline size_t references_count(const Tuple *references) {
    return tuple_count(references) / 2;
}

/* A slot of the newest layout of a class. It stands for that class's own instances, not its subclasses'. */
Row references_at(Vm *vm, const Tuple *references, size_t index);

/* Appends to `*layouts`, which it makes if need be, those whose pending updates might change the reference.
 */
void reference_find_outdated(Vm *vm, Row reference, Tuple **layouts);
/* The same for each of references_to. */
void references_find_outdated(Vm *vm, const Class *class, Tuple **layouts);

/* The reference's index, which this finishes building. NULL if the transaction must wait for that, or has
 * otherwise faulted. */
Tuple *reference_built_index(Vm *vm, Row reference);

/* Visits the referrers of `target` in an index, by id. `cursor.held` is the referrer.
 *
 *     for (bool more = referrers_seek(vm, index, id, &found); more; more = map_advance(&found.cursor)) */
typedef struct {
    MapCursor cursor;
    KeyBuilder from, to;
} Referrers;

bool referrers_seek(Vm *vm, const Tuple *index, Oid target, Referrers *referrers);

/* Makes the referrers of `from`, a new instance that is about to become `to`, refer to that. */
MUST_USE bool references_redirect(Vm *vm, Object *from, Object *to);

#endif
