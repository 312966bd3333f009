/* The operator starts the nodes, changes the members, and recovers from a lost majority, as the guide says.
 */
#ifndef TESTS_SIM_CLUSTER_OPERATOR_H
#define TESTS_SIM_CLUSTER_OPERATOR_H

#include "tests/sim/cluster/machine.h"

/* Starts three nodes or five. */
void operator_begin(void);

/* Each asks the leader for a change, if there is a leader, and does not wait for the outcome. */
void operator_change_members(void);
void operator_hand_over(int successor);
void operator_add(Machine *machine);
void operator_remove(const Machine *machine);

/* Has the leader add a system key or remove one, as it does for a user. */
void operator_toggle_key(void);

/* Notes the outcome of the machine's change. */
void operator_see_turn(Machine *machine);

/* The machine's process has ended, and its change with it. */
void operator_lose(const Machine *machine);

/* Whether a change is under way. */
bool operator_is_waiting(void);

/* The least number of voters that any running node believes in, or will after a change under way. */
int operator_fewest_voters(void);

/* As the leader has them. There must be one. */
void operator_list_voters(Membership *voters);

/* Whether the leader has the machine among the members, with a vote or without. */
bool operator_is_member(const Machine *machine);

/* Asks each running node to recover, and gives the first that does, or NULL. The others get empty disks. */
Machine *operator_recover(Recovery *recovery);

#endif
