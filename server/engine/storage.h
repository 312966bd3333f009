/* A store joined to a VM: the VM loads from it, commits to it and is swept into it. */
#ifndef SERVER_ENGINE_STORAGE_H
#define SERVER_ENGINE_STORAGE_H

#include "core/vm.h"
#include "server/engine/garbage/garbage.h"

typedef struct Database Database;

/* Fails as store_open does. A small cache lowers `sweep_bytes`, since what is unswept cannot be evicted. */
MUST_USE Status database_open(const StoreOptions *store_options, const VmOptions *vm_options, Database **out,
                              Error *error);

/* Writes nothing: call store_finish first for a clean stop. */
void database_close(Database *database);

Store *database_store(const Database *database);
Garbage *database_garbage(const Database *database);

/* Valid until database_recover. */
Vm *database_vm(const Database *database);

/* Commits the VM's open transaction, with any entries that the caller added to the store. On failure the
 * entries are dropped, and the caller rolls the transaction back. */
MUST_USE Status database_commit(Database *database, Error *error);

/* Drops the VM, recovers the store and makes a new VM. After a failure only this call and database_close
 * work. */
MUST_USE Status database_recover(Database *database, Error *error);

#endif
