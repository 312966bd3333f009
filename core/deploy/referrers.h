/* A reference that a deploy adds does not guard its targets until the deploy commits, so a target may be
 * deleted between two rounds of the trial. The ledger therefore keeps a chain of the referrers of each. */
#ifndef CORE_DEPLOY_REFERRERS_H
#define CORE_DEPLOY_REFERRERS_H

#include "core/deploy/trial.h"

/* Call it for a row whose update has passed. */
void trial_note_referrer(Vm *vm, const Trial *trial, const Tuple *subject, Object *row);

/* For an entity that was written since the last round: if references can no longer hold it, adds its
 * referrers to `written`. */
void trial_recall_referrers(Vm *vm, Trial *trial, Tuple *subjects, Oid target);

/* In trial.c. NULL after a fault. */
Oid *ledger_place(Vm *vm, const Trial *trial, uint64_t digest);
uint64_t trial_digest(const Trial *trial, Bytes bytes);

#endif
