/* The object VM: one heap, one open transaction, one stack of frames. Not thread-safe.
 *
 * Io code fails in two ways. An exception can be caught. A fault (a spent budget, a damaged record, a
 * forbidden write) cannot: it sticks to the VM, C code carries on with harmless values, and the
 * evaluator ends the transaction at its next step. So most functions here have no failure to check. */
#ifndef CORE_HEAP_VM_H
#define CORE_HEAP_VM_H

#include "core/base/array.h"
#include "core/base/environment.h"
#include "core/base/raw_record.h"
#include "core/heap/builtins.h"
#include "core/heap/heap.h"
#include "core/heap/text.h"

/* All that core needs of the world. Each function gets `context`. */
typedef struct {
    void *context;
    /* Finds a record. `*record` is borrowed until the next call. Fails with ERR_NOT_FOUND or ERR_STORAGE.
     * NULL if there is no store. */
    Status (*load)(void *context, Oid oid, Bytes *record, Error *error);
    /* For a store that replays lazily: the ENTRY_CHANGE bodies that the record lacks, by `index` from 0, and
     * then an empty one. Also asked for a built-in that has no record. May be NULL. */
    Status (*load_change)(void *context, Oid oid, size_t index, Bytes *change, Error *error);
    /* Gives the records of the first few ids, at least one, and says how many. Rising ids are the quickest.
     * A record that `load` would not give just so, as when it is damaged or has changes, is left out. The
     * templates last until the next call, and the bodies until the evaluator's next step. May be NULL. */
    size_t (*read_in_place)(void *context, const Oid *ids, size_t count, RawRecord *records);
    Environment *environment;
} Host;

/* Where what a script prints goes. */
typedef struct Output Output;
struct Output {
    void (*write)(Output *output, Bytes text);
};

/* Tells which stored entities in memory the store has freed, until record_forget has reached them all. */
typedef struct FreedHook FreedHook;
struct FreedHook {
    bool (*has)(FreedHook *hook, Oid oid);
};

/* Runs whenever a long primitive, which cannot be paused, checks its budget. The hook may
 * call vm_fault, and nothing else that touches the heap. */
typedef struct PollHook PollHook;
struct PollHook {
    void (*run)(PollHook *hook, int64_t now_ns);
};

/* Hears of the rows that queries scan, which are not loaded. Either function may be NULL. They may call
 * vm_fault, and nothing else that touches the heap. */
typedef struct ScanHook ScanHook;
struct ScanHook {
    /* A query is about to go through so many instances, and no limit will stop it early. */
    void (*expect)(ScanHook *hook, size_t rows);
    /* It has come to these stored rows. */
    void (*reach)(ScanHook *hook, const Oid *ids, size_t count);
};

/* Hears of reads or writes: see observe.h. */
typedef struct Observer Observer;
struct Access;
struct Observer {
    void (*saw)(Observer *observer, const struct Access *access);
    bool is_precise; /* it also wants groups, and the keys and sizes of Maps */
};

typedef struct {
    size_t cache_bytes;  /* the heap's size beyond which clean stored objects are evicted */
    size_t memory_bytes; /* of one transaction, and again of its commit record */
    size_t stack_bytes;  /* the most of `memory_bytes` that frames may take; 0 for all */
    int64_t budget_ms;   /* of one transaction */
    size_t source_depth; /* of brackets in source; 0 for no limit */
    size_t rows_at_once; /* for tests: unless 0, the most that one transaction of `spawnEach` takes on */
    bool unoptimized;    /* for tests: no inlining, fused instructions or caches */
    bool stress;         /* for tests: collect and evict at every step */
    bool loads_rows;     /* for tests: queries load each row, and scan no records */
    bool checks_heap;    /* for tests: run heap_check once in each phase of the collector, or with `stress`
                            always */
} VmOptions;

#if defined(__SANITIZE_ADDRESS__)
#define HAS_ADDRESS_SANITIZER 1
#elif defined(__has_feature)
#define HAS_ADDRESS_SANITIZER __has_feature(address_sanitizer)
#else
#define HAS_ADDRESS_SANITIZER 0
#endif

#define VM_DEFAULT_OPTIONS                                                                                   \
    ((VmOptions){                                                                                            \
        .cache_bytes = 1U << 30, .memory_bytes = 256U << 20, .budget_ms = 2000, .source_depth = 100000})

typedef struct {
    size_t bytes; /* in cells that have not been freed */
    size_t peak_bytes;
    size_t resident;        /* stored entities in memory */
    size_t resident_pieces; /* those of them that users do not count (kind_is_piece) */
    uint64_t loads;
    uint64_t scanned; /* rows that queries read in their records, with no object made */
    uint64_t evictions;
    uint64_t collections;
    int64_t collector_ns;
    /* Tuning, which Io's Collector shows. */
    size_t growth_percent; /* how much the heap grows between collections */
    size_t least_growth_bytes;
    size_t work_per_byte; /* bytes marked or swept for each one allocated */
} HeapStats;

/* What travels up the stack when a primitive returns VALUE_RAISED. */
typedef enum { STOP_NONE = 0, STOP_RAISE = 1, STOP_RETURN = 2, STOP_BREAK = 4, STOP_CONTINUE = 8 } Stop;

typedef ARRAY_OF(Value) ValueStack;

/* State that a library keeps outside the heap; see Library. */
typedef enum {
    STATE_RANDOM,
    STATE_REGEX,
    STATE_CLASSES,
    STATE_TASKS,
    STATE_EACH,
    STATE_CALLER,
    STATE_RULES,
    STATE_COUNT
} LibraryState;

/* An insertion or removal that moved the later items of a List. See list_follow_shifts. */
typedef struct {
    const void *list; /* only compared, so it need not be alive */
    size_t index;
    bool is_removal;
} ListShift;

enum { RECENT_SHIFTS = 16 };

/* The clock of timers and leases, which the host keeps steady when the wall clock is set. All zeros makes it
 * the wall clock. */
typedef struct {
    bool is_steady;
    int64_t epoch_ns;     /* added to the monotonic clock */
    int64_t wall_lead_ns; /* added to a timer's time, to show it by the wall clock */
} TimerClock;

/* For the images that `spawnEach` keeps (core/each/images.c). A transaction begins with all zeros. */
typedef struct {
    uint32_t wanted_before; /* cells with an earlier stamp leave images even if they are not stored */
    bool are_off;
    int64_t wall_ns; /* unless 0, what the wall clock shows */
} ImageState;

/* For row rules (core/class/rules.h). A transaction begins with all zeros. */
typedef struct {
    bool has_caller; /* one with the role `call` */
    bool is_in_rule;
    bool has_verdicts;
} Restriction;

struct Vm {
    uint32_t stamp;
    int32_t fuel; /* steps until the evaluator next looks at the clock, the collector and `fault` */
    struct Frame *frame;
    Observer *reads;
    Observer *writes; /* hears, during each commit or replay, of what it changed; may be NULL */
    Output *output;   /* NULL drops it */
    PollHook *poll;   /* may be NULL */
    ScanHook *scans;  /* may be NULL */
    FreedHook *freed; /* may be NULL */

    Stop stop;
    Value stop_value; /* the exception, or the value of `return` or `break` */
    Error fault;      /* `status` is STATUS_OK while there is none */
    Value result;     /* of the last vm_run */
    ValueStack held;
    Oid searched_map; /* the first large Map searched since the field was last cleared: a hint for prefetching
                       */

    uint16_t shift_count; /* it may wrap */
    ListShift recent_shifts[RECENT_SHIFTS];

    Host host;
    VmOptions options;
    HeapStats stats;
    TimerClock timer_clock;
    ImageState images;
    Restriction restriction;
    bool has_cached_ruled_lookups; /* the caches could lead a restricted caller past a rule */
    Oid next_oid;
    uint32_t volatile_reads; /* counts readings of the time and of randomness; it may wrap */

    Object *builtins[BUILTIN_COUNT];
    Symbol *symbols[SYMBOL_COUNT];
    const CellType *types[TAG_COUNT];
    void *states[STATE_COUNT];

    /* Private to their modules. */
    struct Heap *heap;
    struct Tables *tables;
    struct Transaction *transaction;
    struct Evaluator *evaluator;
    struct Registry *registry;
};

#define SYMBOL(vm, name) ((vm)->symbols[SYMBOL_##name])
#define BUILTIN(vm, constant) cell_value((vm)->builtins[BUILTIN_##constant])

/* Ends the transaction with an error that no script can catch; a later fault does not replace the first.
 * Gives VALUE_RAISED. */
PRINTF_LIKE(3) Value vm_fault(Vm *vm, Status status, const char *format, ...);

static inline bool vm_faulted(const Vm *vm) {
    return vm->fault.status != STATUS_OK;
}

static inline int64_t vm_wall_ns(Vm *vm) {
    vm->volatile_reads++;
    return UNLIKELY(vm->images.wall_ns) ? vm->images.wall_ns : environment_wall_ns(vm->host.environment);
}

static inline int64_t vm_monotonic_ns(const Vm *vm) {
    return environment_monotonic_ns(vm->host.environment);
}

static inline int64_t vm_timer_ns(Vm *vm) {
    if (!vm->timer_clock.is_steady) return vm_wall_ns(vm);
    vm->volatile_reads++;
    return vm_monotonic_ns(vm) + vm->timer_clock.epoch_ns;
}

static inline void vm_random(Vm *vm, void *into, size_t size) {
    vm->volatile_reads++;
    environment_random(vm->host.environment, into, size);
}

bool vm_check_budget(Vm *vm);

/* Counts work against the time budget, about one unit for a simple step or 16 bytes. A loop whose length
 * users control calls it, and stops when it gives false: the transaction has faulted. */
static inline bool vm_spend(Vm *vm, size_t units) {
    vm->fuel -= units < 65536 ? (int32_t)units : 65536;
    return LIKELY(vm->fuel > 0) || vm_check_budget(vm);
}

/* Call it when the system has refused memory that core cannot do without, and then ask again. It releases the
 * reserve (core/base/reserve.h), which fails the running transaction at its next look at its budget. With no
 * reserve left it ends the process; every commit is in the log, so nothing is lost. */
void vm_out_of_memory(size_t size);

/* realloc and array_append for core's own tables. Neither returns a failure: see vm_out_of_memory. */
void *vm_reallocate(void *memory, size_t size);
#define vm_array_append(array, ...)                                                                          \
    ({                                                                                                       \
        while (UNLIKELY(!array_reserve(array, 1)))                                                           \
            vm_out_of_memory(2 * (array)->count * sizeof *(array)->items);                                   \
        (array)->items[(array)->count] = (__VA_ARGS__);                                                      \
        (void)(array)->count++;                                                                              \
    })

void value_stack_push(ValueStack *stack, Value value);

#endif
