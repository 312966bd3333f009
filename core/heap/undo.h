/* The open transaction's insides, shared by the barrier and the commit. */
#ifndef CORE_HEAP_UNDO_H
#define CORE_HEAP_UNDO_H

#include "core/base/byte_buffer.h"
#include "core/heap/hooks.h"
#include "core/heap/slot_log.h"
#include "core/heap/transaction.h"

typedef struct {
    uint32_t start; /* cells with an earlier stamp must be saved before they change */
    uint32_t floor; /* cells with an earlier stamp than this may not change at all */
    const void *allowed;
    Status refusal;
    const char *refusal_message;
    bool is_exempt;          /* from the outer scope's ban on writes */
    bool is_in_exempt;       /* it is exempt, or inside a scope that is */
    uint32_t volatile_reads; /* the VM's count when the scope began */
    size_t saved_count, note_count, group_count;
    const struct Frame *frame; /* that was running when the scope began */
} Scope;

enum { NOTE_COLLECTION, NOTE_OPERATION, NOTE_KEY, NOTE_VALUE, NOTE_OLD, NOTE_FIELDS };

typedef struct {
    const Symbol *name;
    Value now, before; /* either may be VALUE_ABSENT */
} SlotChange;
typedef ARRAY_OF(SlotChange) SlotChanges;

/* A transaction's states:
 *
 *   closed    no scopes. vm_begin opens it.
 *   open      one scope, and one more for each `atomic` that is running. vm_prepare_commit prepares it,
 *             vm_rollback closes it, and so does vm_commit if vm_has_changes is false.
 *   prepared  one scope; `adopted` and `changed` list what was handed to the log. vm_commit or vm_rollback
 *             closes it. */
typedef struct Transaction {
    ARRAY_OF(Scope) scopes; /* the first is the transaction's own */
    uint32_t last_stamp;
    bool read_only;
    bool has_own_writes;       /* it has written a stored cell outside every exempt scope */
    bool has_volatile_updates; /* an exempt scope has read the clock or randomness */
    size_t dropping_bytes;
    int64_t deadline_ns; /* 0 until the clock is first looked at */
    ValueStack saved;    /* pairs of a cell and its copy; each cell at most once in a scope */
    SlotLog slot_log;
    ValueStack notes; /* NOTE_FIELDS each; the operation is a C string */
    ValueStack
        sealed; /* pairs of the first and last stamp of exempt scopes that ended under a ban on writes */
    ValueStack published;
    ValueStack
        revived; /* freed entities that are resident again, for the commit to store; see record_revive */
    ValueStack stand_ins; /* see record_stand_in */
    ValueStack adopted;   /* what the commit in progress stores for the first time; each has CELL_VISITED */
    ValueStack changed;   /* the stored entities whose changes that commit logs */
    SlotChanges slot_changes; /* of the entity that the commit is packing */
    ByteBuffer entry;         /* the log entry that the commit is packing */
    size_t record_bytes;      /* of the entries that the commit has handed over */
    msgpack_zone zone;
} Transaction;

/* Whether a ban of scope_forbid_writes is in force. */
static inline bool scope_forbids_writes(const Vm *vm) {
    return vm->transaction->scopes.items[vm->transaction->scopes.count - 1].floor != 0;
}

Transaction *transaction_new(void);
void transaction_free(Transaction *transaction);
/* Ends the transaction and keeps its changes. */
void transaction_end(Vm *vm);
/* Undoes all that the transaction has done and forgets its fault, but leaves it open, with new budgets. */
void transaction_start_over(Vm *vm);
/* Makes every cell pass the barrier's slow path once more. */
void transaction_renew_stamp(Vm *vm);
/* The stamp of a cell that had been made when `frame` began. */
uint32_t transaction_stamp_at(const Vm *vm, const struct Frame *frame);
/* Tells the caches that the cell's contents were replaced behind the barrier's back. */
void cell_replaced(Vm *vm, Cell *cell);

/* Faults, and gives false, if the transaction's time is up. */
bool vm_check_deadline(Vm *vm, int64_t now_ns);

/* Long text with a record of its own, so that its holder's record stays small. */
typedef struct {
    Entity entity;
    Text *text;
} Box;

#endif
