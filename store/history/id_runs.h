/* Sorts very many id pairs in little memory. They are sorted and encoded in runs, at about three bytes a
 * pair, and the runs are merged as they are read. All zeros is empty. */
#ifndef STORE_HISTORY_ID_RUNS_H
#define STORE_HISTORY_ID_RUNS_H

#include "store/history/id_index.h"

enum { ID_RUN_PAIRS = 16 << 10 };

typedef struct {
    IdPair head;
    size_t at, end; /* of the pairs after the head, in `encoded` */
} IdRun;

typedef struct {
    IdPairs open;
    ByteBuffer encoded;
    ARRAY_OF(IdRun) runs; /* a heap, with the least head first */
} IdRuns;

/* These give false if memory ran out. Places may not fall from one pair to the next. */
MUST_USE bool id_runs_add(IdRuns *runs, IdPair pair);
MUST_USE bool id_runs_close(IdRuns *runs);

/* After id_runs_close, takes up to `most` of the least pairs, without repeats. Gives how many. */
size_t id_runs_take(IdRuns *runs, IdPair *pairs, size_t most);

void id_runs_deinit(IdRuns *runs);

#endif
