/* Transactions, the write barrier and the read path.
 *
 * The barrier copies a cell the first time that a scope (a transaction, or an `atomic` in it) changes
 * it. Rollback copies it back, and a commit compares the two to log what changed. A cell's stamp says whether
 * the copy was made: cells made or saved in the innermost scope carry the VM's current stamp. */
#ifndef CORE_HEAP_TRANSACTION_H
#define CORE_HEAP_TRANSACTION_H

#include "core/heap/observe.h"

/* Opens a transaction; one is open at a time. In a read-only one, changing anything that was there
 * before is a fault. May collect. */
void vm_begin(Vm *vm, bool read_only);
/* Undoes the transaction, drops its frames and clears its failure. To commit, see core/record/commit.h. */
void vm_rollback(Vm *vm);
/* Keeps a value from the collector until the transaction ends. Gives its index in vm->held. */
size_t vm_hold(Vm *vm, Value value);

/* Gives the open transaction its whole time budget again, for work whose size something else bounds. */
void vm_renew_deadline(Vm *vm);

/* A nested scope, as `atomic` opens. Scopes end in the reverse of the order in which they began. */
void scope_begin(Vm *vm);
void scope_keep(Vm *vm);
void scope_undo(Vm *vm);
/* Undoes every scope that a frame above this one began. */
void scopes_undo_above(Vm *vm, const struct Frame *frame);
/* Until the innermost scope ends, changing a cell older than it, other than `allowed` (or NULL), is
 * a fault with this status and message. `message` must outlive the scope. */
void scope_forbid_writes(Vm *vm, const void *allowed, Status status, const char *message);

/* Lifts the ban of scope_forbid_writes, or of a read-only transaction, for the innermost scope. Once the
 * scope ends, the ban covers what the scope wrote or made. */
void scope_permit_writes(Vm *vm);
/* As scope_permit_writes, but what the scope made stays free to change afterwards. */
void scope_suspend_rule(Vm *vm);
/* Cells with this stamp or a later one were made or changed in the innermost scope. */
uint32_t scope_first_stamp(const Vm *vm);
/* The `allowed` of the ban in force, or NULL. */
const void *scope_allowed_cell(const Vm *vm);
/* Whether the cell was made or written in a scope that was exempt from a ban on writes. */
bool cell_is_sealed(const Vm *vm, const Cell *cell);

void vm_write_slowly(Vm *vm, Cell *cell);

/* The write barrier: call it before changing an Entity in any way. On a new cell it is one comparison.
 * Memory that the entity owns is shared with undo's copy, so pass it through vm_unshare too. */
static inline void vm_write(Vm *vm, void *entity) {
    if (UNLIKELY(((Cell *)entity)->stamp != vm->stamp)) vm_write_slowly(vm, entity);
}

void *vm_unshare_slowly(Vm *vm, Cell *owned);

/* A Values or Blob that may be changed in place: `owned` itself or a copy of it.
 *     vm_write(vm, list);
 *     list->items = vm_unshare(vm, list->items); */
static inline void *vm_unshare(Vm *vm, void *owned) {
    return LIKELY(((Cell *)owned)->stamp == vm->stamp) ? owned : vm_unshare_slowly(vm, owned);
}

/* Records an operation on a collection for the change feed, if the collection is stored. `operation` is
 * a string constant, and `old` is what the operation replaced or removed, or VALUE_ABSENT. The note is undone
 * with its scope. */
void vm_note(Vm *vm, Object *collection, const char *operation, Value key, Value value, Value old);

/* Notes a step towards dropping data that first adds up to `bytes`, such as marking a task as cancelled. A
 * full database admits that much growth for it. */
void vm_note_dropping(Vm *vm, size_t bytes);

Value vm_resolve_slowly(Vm *vm, Value value);

/* The read path: turns what a slot or payload holds into a usable value, loading it if need be and
 * following `become`. VALUE_ABSENT stays. If the record is damaged or gone it faults and gives nil. */
static inline Value vm_resolve(Vm *vm, Value held) {
    if (held & 3) return held;
    return value_is_id(held) || value_tag(held) == TAG_FORWARDER ? vm_resolve_slowly(vm, held) : held;
}

/* As vm_resolve, for an id from outside: VALUE_ABSENT, and no fault, if no such thing is stored.
 * The result may be a part of a collection; check value_is_object before giving it to Io. */
Value vm_find(Vm *vm, Oid oid);

/* The entity's id, which it gets now if it has none. That alone does not store it. */
Oid entity_id(Vm *vm, void *entity);
/* The id under which a client may hold the object: the commit will store it. If it is not yet stored
 * and the transaction is read-only, this faults. */
Oid vm_publish(Vm *vm, Value object);

#endif
