/* Checks from inside that the nodes agree. The clients' history is the verdict, but a fault such as a vote
 * that was forgotten seldom gets that far, and these checks name it at once. */
#ifndef TESTS_SIM_CLUSTER_AGREEMENT_H
#define TESTS_SIM_CLUSTER_AGREEMENT_H

#include "tests/sim/cluster/machine.h"

void agreement_see_start(Machine *machine);
void agreement_see_turn(Machine *machine);

/* The last commit that any node has taken for agreed. */
uint64_t agreement_commit(void);

/* The machine is harmed, so it may have forgotten what it promised. */
void agreement_forgive(const Machine *machine);

/* A recovery has begun a new cluster, with the commits up to this one. */
void agreement_restart(uint64_t commit);

/* Verifies the files of the machine's history, as `check` does. So the node learns of any damage. */
bool agreement_finds_damaged_history(Machine *machine);

/* Compares each commit in the machine's history with what the other nodes have had. */
void agreement_check_history(Machine *machine);

/* Compares the machine's dump with that of the first one, unless damage is in the way. */
void agreement_check_dump(Machine *machine);

/* The same for the ids of its records, and its system keys. */
void agreement_check_keys(Machine *machine);

/* Whether the options, `forget` or a fault may have cost any node some history. */
bool agreement_may_lack_history(void);

#endif
