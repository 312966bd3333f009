/* Gives a VM its records, from wherever they are: the live store, a snapshot, or a dump that is being loaded.
 */
#ifndef SERVER_ENGINE_HOST_H
#define SERVER_ENGINE_HOST_H

#include "core/heap/vm.h"
#include "store/entity.h"

typedef struct RecordSource RecordSource;
struct RecordSource {
    /* `*entity` is borrowed until the next call. Fails with ERR_NOT_FOUND, or with ERR_STORAGE for damage. */
    Status (*find)(RecordSource *source, Oid oid, StoredEntity *entity, Error *error);
    /* As a Host's. May be NULL. */
    size_t (*read_in_place)(RecordSource *source, const Oid *ids, size_t count, RawRecord *records);
};

typedef struct {
    RecordSource *source;
    Oid loading_oid;
    StoredEntity loading; /* with the changes that the VM has yet to take */
    Oid unread_oid;       /* the last entity that the source has and failed to give */
} HostAdapter;

/* The Host for vm_new. `adapter` must stay where it is for as long as the VM lives. */
Host host_adapt(HostAdapter *adapter, RecordSource *source, Environment *environment);

#endif
