/* A VM on the database as of a past commit, for C code that compares moments. Its transaction is always open,
 * and is never committed. */
#ifndef SERVER_ENGINE_HISTORY_MOMENT_H
#define SERVER_ENGINE_HISTORY_MOMENT_H

#include "server/engine/host.h"
#include "store/history/history.h"

typedef struct Engine Engine;

typedef struct {
    Snapshot *snapshot;
    RecordSource source;
    Engine *engine;
    Vm *vm;
} Moment;

/* `*moment` must stay where it is. Close it also after a failure. */
MUST_USE Status moment_open(Moment *moment, HistoryReader *reader, uint64_t commit, const Engine *model,
                            Error *error);
/* Takes one that is all zeros. */
void moment_close(Moment *moment);

/* Gives the VM's fault, if it has one. Otherwise undoes what the VM has done and lets it evict, after which
 * no pointer into it is valid. */
MUST_USE Status moment_refresh(Moment *moment, Error *error);

#endif
