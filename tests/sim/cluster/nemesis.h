/* The nemesis brings the faults: at random times, and just as a node votes, wins or starts a copy.
 *
 * Wiping and damage *harm* a node, as they may take what it has acknowledged. No Raft survives the harm of a
 * majority, so the nemesis stays below that, except in nemesis_harm_majority. */
#ifndef TESTS_SIM_CLUSTER_NEMESIS_H
#define TESTS_SIM_CLUSTER_NEMESIS_H

#include "tests/sim/cluster/machine.h"

/* Draws the kinds of fault that this seed has, and starts them. */
void nemesis_begin(void);

/* When it next strikes, and the strike. */
int64_t nemesis_due_ns(void);
void nemesis_step(void);

/* Ends every fault but the damage that is done. */
void nemesis_end(void);

void nemesis_see_turn(Machine *machine, const NodeStatus *before);

/* Without its file, a node cannot know that its damaged database is not the only one. So it does not start,
 * and the operator empties its directory. */
void nemesis_see_failed_start(Machine *machine);

/* From inside a turn: the machine has done something that a fault would test well. */
void nemesis_tempt(Machine *machine);

/* From inside a turn: the machine is about to log a cut. */
void nemesis_see_cut(Machine *machine);

/* Wipes the machine, which then dies just as the last of its copy has arrived, and stays down. */
void nemesis_break_copy(Machine *victim);

/* These harm the machine, however many are harmed already. */
void nemesis_wipe(Machine *victim);
void nemesis_damage_history(Machine *victim);
void nemesis_zero_end_in_power_cut(Machine *victim);

/* Stops the machine, and damages the record that has this marker (clients.h). */
void nemesis_damage_record(Machine *victim, int marker);

/* Wipes or damages most of the members, or takes them out of service. `spared` may be NULL. */
void nemesis_harm_majority(const Machine *spared);

/* Whether the machine's present disk was ever damaged. */
bool nemesis_has_harmed(const Machine *machine);

/* Whether the machine is back on the original of a move, and cannot know yet. */
bool nemesis_has_outdated(const Machine *machine);

/* The machines that are harmed and not yet mended. */
int nemesis_count_harmed(void);
bool nemesis_is_harming(const Machine *machine);

/* Gives the machine an empty disk, for the operator. */
void nemesis_replace_disk(Machine *machine);

#endif
