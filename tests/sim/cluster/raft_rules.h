/* Raft's own rules, checked on each step of libraft's core. They hold for the core by itself, so what breaks
 * one is a term, a vote or an entry that the node has failed to keep, or has told of too soon. */
#ifndef TESTS_SIM_CLUSTER_RAFT_RULES_H
#define TESTS_SIM_CLUSTER_RAFT_RULES_H

#include <stdint.h>

/* The node is harmed, so it may have forgotten what it promised, up to this term. */
void raft_rules_forgive(int id, uint64_t term);

/* A recovery has begun a new cluster. */
void raft_rules_restart(void);

#endif
