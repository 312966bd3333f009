/* Between core and a store: what a transaction changed, replaying that, and sweeping. */
#ifndef CORE_RECORD_COMMIT_H
#define CORE_RECORD_COMMIT_H

#include "core/record/resize.h"

typedef enum {
    ENTRY_CREATE, /* the whole record of a new entity */
    ENTRY_CHANGE, /* turns its state before this commit into that after; apply it exactly once */
    ENTRY_NOTE,   /* `[operation, key, value, old?]` on a List or Map; replay ignores it */
    ENTRY_WHOLE,  /* follows the ENTRY_CHANGE of a stand-in: its whole record, in place of the damaged one */
} EntryKind;

typedef struct CommitSink CommitSink;
struct CommitSink {
    /* `body` is one msgpack value, borrowed for the call. */
    void (*entry)(CommitSink *sink, EntryKind kind, Oid oid, Bytes body);
    /* The entity has become dirty. It stays in memory, at this address, until record_flushed. */
    void (*dirtied)(CommitSink *sink, Entity *entity);
    /* A stored entity may have lost a reference to this one. May be NULL. */
    void (*unlinked)(CommitSink *sink, Oid oid);
    /* Follows an ENTRY_CHANGE that matters to the room. Needed if there is `unlinked`. */
    void (*resized)(CommitSink *sink, Oid oid, const RecordResize *resize);
};

/* Whether the open transaction may have something to log. If not, vm_commit alone ends it. */
bool vm_has_changes(const Vm *vm);

/* Whether all that the open transaction changed is what a read may change too, such as instances that it
 * brought up to date. Then its result holds also after a rollback. */
bool vm_has_only_read(const Vm *vm);

/* Whether such an update drew on the clock or on randomness, so that it would come out otherwise next time.
 */
bool vm_has_volatile_updates(const Vm *vm);

/* The total of the open transaction's vm_note_dropping. */
size_t vm_dropping_bytes(const Vm *vm);

/* A commit has two halves, so that a store can refuse between them with vm_rollback. The first gives
 * ids to all that became reachable and hands over the entries, possibly none; vm->next_oid belongs in the
 * same commit record. It fails if the transaction has faulted. The second ends the transaction. */
MUST_USE Status vm_prepare_commit(Vm *vm, CommitSink *sink, Error *error);
void vm_commit(Vm *vm, CommitSink *sink);

/* Applies a logged entry, between transactions, loading the entity if need be. The caller skips entries
 * that the entity's stored record already includes. Fails with ERR_STORAGE. It may collect. */
MUST_USE Status record_apply(Vm *vm, EntryKind kind, Oid oid, Bytes body, CommitSink *sink, Error *error);

/* Brings a freed entity back under its id, for the open transaction to use and its commit to store. Revive
 * all that the record refers to before using any of it. Faults if the record is damaged. */
void record_revive(Vm *vm, Oid oid, Bytes record);

/* An object with no slots, in place of a stored one whose record is damaged. The open transaction must change
 * it, outside any scope that may be undone alone. A rollback takes it away again. */
Object *record_stand_in(Vm *vm, Oid oid, Tag tag, Value proto);

/* Tells `sink`, unless the entity is dirty already. */
void record_mark_dirty(Entity *entity, CommitSink *sink);

/* A sweep, between transactions: record_flush encodes a dirty entity, and a commit after it reports the
 * entity as dirtied again. Once that record is safe in the store, record_flushed lets it be evicted and
 * clears its marks, unless it is dirty again. An entity is in one unfinished flush at a time. */
void record_flush(Vm *vm, Entity *entity, msgpack_packer *packer);
void record_flushed(Vm *vm, Entity *entity);

/* The store has freed this entity: drops it from memory if it is there. Between transactions. If it was
 * dirty its address stays valid until record_flushed, and it no longer has CELL_STORED: skip its record. */
void record_forget(Vm *vm, Oid oid);

#endif
