/* Keeps a run's rows in RUN_SORTED, by their sort keys. It keeps only as many as are needed, so the top few
 * of many rows take little memory. */
#ifndef CORE_QUERY_RANKING_H
#define CORE_QUERY_RANKING_H

#include "core/query/parts.h"

/* `keys` has the row's value for each term of RUN_ORDER. */
void ranking_add(Vm *vm, Tuple *run, const Value *keys, Value row);

enum { CANDIDATE_KEY_BYTES = 55, MOST_CANDIDATES = 256 };

typedef struct {
    Value row;
    uint8_t size;
    char key[CANDIDATE_KEY_BYTES];
} Candidate;

/* Does the same for many rows, within one step of the evaluator. */
typedef struct {
    Vm *vm;
    Tuple *run;
    bool is_descending;
    Bytes worst;        /* once there are enough rows, the key of the last; else empty */
    Value worst_number; /* its first value, if that is a number; else nil */
    size_t count;
    Candidate candidates[MOST_CANDIDATES];
} Ranking;

void ranking_open(Ranking *ranking, Vm *vm, Tuple *run);
void ranking_offer(Ranking *ranking, const Value *keys, Value row);
void ranking_close(Ranking *ranking);

#endif
