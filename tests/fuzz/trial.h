/* What the targets that run a VM share. */
#ifndef TESTS_FUZZ_TRIAL_H
#define TESTS_FUZZ_TRIAL_H

#include "tests/fuzz/fuzz.h"
#include "tests/lang/runner/sandbox.h"

/* With budgets that keep a run short. They count steps, not time, so a run repeats exactly. */
Sandbox *trial_new(Mode mode);

/* Runs source as one transaction, and commits or undoes it. Gives whether it committed. */
bool trial_exec(Sandbox *sandbox, Bytes source);

/* Runs a few steps of the tasks, skipping time, and of the work that classes have left. */
void trial_work(Sandbox *sandbox);

/* Loads an entity and appends its record to `out`. False if it is missing or damaged. */
bool trial_encode(Sandbox *sandbox, Oid oid, ByteBuffer *out);

/* A database with every kind of record in it, all swept. */
Sandbox *trial_fixture(void);

#endif
