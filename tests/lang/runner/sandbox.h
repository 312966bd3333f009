/* A VM with a store in memory: a log of entries and a table of records, as the real store has. */
#ifndef TESTS_LANG_SANDBOX_H
#define TESTS_LANG_SANDBOX_H

#include "core/base/byte_buffer.h"
#include "core/eval/run.h"
#include "core/record/commit.h"

typedef enum {
    MODE_PLAIN,
    MODE_UNOPTIMIZED,
    MODE_STRESS,   /* collects and evicts at every step, and sweeps and checks the heap after every commit */
    MODE_RESTARTS, /* restarts after every commit, from the log and from the records in turn */
    MODE_RELOADS,  /* as MODE_STRESS, and stores and reloads the frames wherever they wait for a result */
    MODE_COUNT
} Mode;
extern const char *const mode_names[MODE_COUNT];

typedef struct {
    EntryKind kind;
    Oid oid;
    ByteBuffer body;
} LogEntry;

typedef struct {
    CommitSink sink; /* first, so that its callbacks find the rest */
    Output output;
    Vm *vm;
    Mode mode;
    VmOptions options;
    Environment environment;
    int64_t clock_ns; /* moves a millisecond at each look, so budgets do not depend on the machine */
    size_t commits, reloads;
    bool must_not_commit; /* by reloading: the statement is to fail and be undone */
    Oid next_oid;
    ARRAY_OF(LogEntry) log;       /* since the last sweep */
    ARRAY_OF(ByteBuffer) records; /* by id */
    ValueStack dirty;
    ByteBuffer printed; /* by the open transaction */
} Sandbox;

Sandbox *sandbox_new(Mode mode);
void sandbox_free(Sandbox *sandbox);

void sandbox_begin(Sandbox *sandbox);
/* Runs what a primitive gave, or source as a file in Lobby, in the open transaction. The result is held.
 * VALUE_RAISED means failure. */
Value sandbox_finish(Sandbox *sandbox, Value outcome);
/* If the source suspends, this commits and runs tasks, skipping time, until it has ended. */
Value sandbox_exec(Sandbox *sandbox, const char *source);
/* Why the last run failed. Borrowed until the transaction ends. */
const char *sandbox_failure(Sandbox *sandbox);
/* Commits, then does what the mode says. The Vm may be a new one afterwards. */
void sandbox_commit(Sandbox *sandbox);
void sandbox_sweep(Sandbox *sandbox);
/* As a crash and recovery: a new Vm from the records and the log. */
void sandbox_restart(Sandbox *sandbox);

/* The value as source, with lists and maps in full and other objects as their type and id. Borrowed until
 * the next run. */
const char *show(Vm *vm, Value value);
/* Equal as Io has it, or shown alike. */
bool values_match(Vm *vm, Value left, Value right);

/* Counts a check, and prints the complaint if it does not hold. */
PRINTF_LIKE(2) bool expect(bool holds, const char *format, ...);
/* Prints the counts, and gives the exit status. Checking nothing is a failure. */
int report(void);

#endif
