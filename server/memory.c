#include "server/memory.h"

#include "core/base/reserve.h"
#include "server/log.h"
#include "store/store.h"

#include <inttypes.h>
#include <limits.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <uv.h>

#define MIB (UINT64_C(1) << 20)
#define NO_LIMIT (UINT64_C(1) << 60) /* cgroup v1 writes "none" as a number above this */

/* What the server needs, for `fixed` bytes of its own, a cache C and a budget B:
 *
 *     at least   fixed + 1.25 C + 3 B    the cache's tables and sweeps; a transaction, its garbage, the
 * reserve at ease    fixed + 1.5 C + 6 B     also its commit record in three places, and messages
 *
 * A limit of the process also counts what is mapped but untouched: 2 B for the evaluator's two stacks, and
 * the stacks of libuv's threads. */
enum { LEAST_BUDGETS = 3, EASY_BUDGETS = 6, UNTOUCHED_BUDGETS = 2 };
enum { READER_BUDGETS = 2, READER_BUDGET_SHARE = 4 };
#define READER_FIXED_BYTES (4 * MIB)
#define FIXED_BYTES (40 * MIB)
#define POOL_STACKS_BYTES (32 * MIB)
#define THREAD_STACK_BYTES MIB
#define LEAST_CACHE_BYTES MIB
#define LEAST_BUDGET_BYTES MIB

typedef struct {
    const char *name;
    uint64_t bytes;
    uint64_t fixed_bytes;
    uint64_t untouched_budgets;
} Limit;

static uint64_t least_of(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

/* ---- Finding the limits ---- */

/* A file that is missing, or says "max", sets no limit. */
static uint64_t read_limit(const char *root, const char *mount, const char *group, const char *name) {
    char path[PATH_MAX], text[32] = "", *end;
    if (snprintf(path, sizeof path, "%s%s%s/%s", root, mount, group, name) >= (int)sizeof path)
        return NO_LIMIT;
    FILE *file = fopen(path, "re");
    if (!file) return NO_LIMIT;
    if (!fgets(text, sizeof text, file)) text[0] = '\0';
    (void)fclose(file);
    uint64_t bytes = strtoull(text, &end, 10);
    return end == text ? NO_LIMIT : least_of(bytes, NO_LIMIT);
}

/* The lowest of the group's and its ancestors'. In a container the group may be mounted as the root. */
static uint64_t lowest_limit(const char *root, const char *mount, char *group, const char *name) {
    uint64_t lowest = read_limit(root, mount, group, name);
    for (char *slash; (slash = strrchr(group, '/')) != NULL;) {
        *slash = '\0';
        lowest = least_of(lowest, read_limit(root, mount, group, name));
    }
    return lowest;
}

/* Each line of /proc/self/cgroup is ID:CONTROLLERS:GROUP, and version 2 has no controllers there. */
static uint64_t cgroup_limit(const char *root) {
    char line[PATH_MAX];
    (void)snprintf(line, sizeof line, "%s/proc/self/cgroup", root);
    FILE *file = fopen(line, "re");
    if (!file) return NO_LIMIT;
    uint64_t lowest = NO_LIMIT;
    while (fgets(line, sizeof line, file)) {
        char *rest = line;
        (void)strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":");
        char *group = strsep(&rest, "\n");
        if (group && controllers[0] == '\0')
            lowest = least_of(lowest, lowest_limit(root, "/sys/fs/cgroup", group, "memory.max"));
        else if (group && strstr(controllers, "memory"))
            lowest =
                least_of(lowest, lowest_limit(root, "/sys/fs/cgroup/memory", group, "memory.limit_in_bytes"));
    }
    (void)fclose(file);
    return lowest;
}

static uint64_t process_limit(int resource) {
    struct rlimit limit;
    return getrlimit(resource, &limit) == 0 ? least_of(limit.rlim_cur, NO_LIMIT) : NO_LIMIT;
}

/* ---- Choosing sizes ---- */

static uint64_t least_need(const Limit *limit, uint64_t cache, uint64_t budget) {
    return limit->fixed_bytes + cache / 4 * 5 + (LEAST_BUDGETS + limit->untouched_budgets) * budget;
}

/* `size`, or as many whole MiB as `room` has if that is less, but at least `least`. */
static uint64_t fitted(uint64_t size, int64_t room, uint64_t least) {
    return room < (int64_t)least ? least : least_of(size, (uint64_t)room / MIB * MIB);
}

/* The cache may take half of the room, and the budget takes what the cache leaves. */
static void lower_defaults(const Limit *limit, Options *options) {
    int64_t room = (int64_t)limit->bytes - (int64_t)limit->fixed_bytes;
    if (!options->gives_cache) {
        uint64_t taken =
            options->gives_budget ? (LEAST_BUDGETS + limit->untouched_budgets) * options->budget_bytes : 0;
        int64_t left = (room - (int64_t)taken) / 3 * 2;
        options->cache_bytes =
            fitted(options->cache_bytes, left < room / 3 ? left : room / 3, LEAST_CACHE_BYTES);
    }
    if (options->gives_budget) return;
    /* A cache that was given may be tight, and then the budget still gets a share of what that leaves. */
    int64_t easy = room - (int64_t)(options->cache_bytes / 2 * 3),
            tight = (room - (int64_t)(options->cache_bytes / 4 * 5)) / 2;
    options->budget_bytes =
        fitted(options->budget_bytes,
               (easy > tight ? easy : tight) / (int64_t)(EASY_BUDGETS + limit->untouched_budgets),
               LEAST_BUDGET_BYTES);
}

/* The map of data.mdb gets half of the addresses, or what the file needs to grow by an eighth. Offline it
 * gets a third, as compacting maps two files. */
static void lower_max_database(uint64_t addresses, Options *options) {
    char path[PATH_MAX];
    struct stat file;
    (void)snprintf(path, sizeof path, "%s/" TABLE_NAME, options->data);
    uint64_t needed = stat(path, &file) == 0 ? (uint64_t)file.st_size / 8 * 9 : 0;
    uint64_t share = addresses / (options->offline ? 3 : 2);
    options->max_database_bytes = (needed > share ? needed : share) / MIB * MIB;
    if (!options->offline)
        log_line("the address space (ulimit -v) is %" PRIu64
                 " MiB, so the server runs with --max-database %" PRIu64 "M",
                 addresses / MIB, options->max_database_bytes / MIB);
}

/* What two readers' VMs take when they are as full as they may be, with their threads. Under a cgroup too
 * their untouched stacks count, against the limit that the server sets itself. */
static uint64_t reader_pair_bytes(uint64_t cache, uint64_t budget) {
    return 2 * (READER_FIXED_BYTES + engine_reader_cache_bytes(cache) / 4 * 5 +
                (READER_BUDGETS + UNTOUCHED_BUDGETS) * budget);
}

/* The readers share what the loop does not need at the least. A smaller budget comes before fewer readers,
 * since a read that lacks memory can still run on the loop. */
static void lower_readers(const Limit *limit, Options *options) {
    uint64_t cache = options->cache_bytes,
             room = limit->bytes - least_need(limit, cache, options->budget_bytes);
    uint64_t budget = options->reader_budget_bytes ? options->reader_budget_bytes : options->budget_bytes;
    uint64_t count = options_reader_count(options),
             least_budget = options->budget_bytes / READER_BUDGET_SHARE;
    while (count * reader_pair_bytes(cache, budget) > room && budget / 2 >= least_budget &&
           budget / 2 >= LEAST_BUDGET_BYTES)
        budget /= 2;
    while (!options->gives_readers && count > 1 && count * reader_pair_bytes(cache, budget) > room) count--;
    options->readers = count;
    options->reader_budget_bytes = budget;
}

static Status check_fit(const Limit *limit, const Options *options, Error *error) {
    uint64_t need = least_need(limit, options->cache_bytes, options->budget_bytes);
    if (need <= limit->bytes) return STATUS_OK;
    bool could_fit = least_need(limit, LEAST_CACHE_BYTES, LEAST_BUDGET_BYTES) <= limit->bytes;
    return error_set(error, ERR_BAD_REQUEST,
                     "--cache %" PRIu64 "M and --budget-memory %" PRIu64 "M need at least %" PRIu64
                     " MiB, but %s is %" PRIu64 " MiB; %sraise the limit",
                     options->cache_bytes / MIB, options->budget_bytes / MIB, (need + MIB - 1) / MIB,
                     limit->name, limit->bytes / MIB,
                     could_fit ? "lower those flags, leave them out for sizes that fit, or " : "");
}

/* ---- Readying the process ---- */

static void do_nothing(uv_work_t *work) {
}

/* libuv ends the process if it cannot start its threads, so they start while there is memory. */
static void start_thread_pool(void) {
    uv_loop_t loop;
    uv_work_t work;
    if (uv_loop_init(&loop)) return;
    if (!uv_queue_work(&loop, &work, do_nothing, NULL)) uv_run(&loop, UV_RUN_DEFAULT);
    uv_loop_close(&loop);
}

/* By default each thread maps 8 MiB of stack. */
static void make_threads_small(void) {
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes)) return;
    if (!pthread_attr_setstacksize(&attributes, THREAD_STACK_BYTES))
        (void)pthread_setattr_default_np(&attributes);
    (void)pthread_attr_destroy(&attributes);
}

/* Past a cgroup's limit the kernel kills, but past the process's own it refuses, which the server survives.
 */
static void be_refused_before_killed(uint64_t cgroup_bytes, const Options *options) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_DATA, &limit) != 0) return;
    limit.rlim_cur = least_of(limit.rlim_cur, cgroup_bytes - FIXED_BYTES / 4 + POOL_STACKS_BYTES +
                                                  UNTOUCHED_BUDGETS * options->budget_bytes);
    (void)setrlimit(RLIMIT_DATA, &limit);
}

/* A sanitizer maps terabytes, so no limit of the process can be set under one. */
static bool is_sanitized(void) {
#ifdef __SANITIZE_THREAD__
    return true;
#else
    return HAS_ADDRESS_SANITIZER;
#endif
}

Status memory_fit(Options *options, Error *error) {
    /* An arena for each thread would map 64 MiB of addresses, and keep memory that malloc_trim cannot return.
     */
    (void)mallopt(M_ARENA_MAX, 1);
    const char *root = secure_getenv("SLOTDB_SYSTEM_ROOT");
    uint64_t addresses = process_limit(RLIMIT_AS);
    if (!options->gives_max_database && addresses / 2 < options->max_database_bytes)
        lower_max_database(addresses, options);
    uint64_t map = options->max_database_bytes;
    if (addresses < NO_LIMIT && addresses <= map)
        return error_set(error, ERR_BAD_REQUEST,
                         "the address space is limited to %" PRIu64
                         " MiB, and data.mdb is mapped at its largest size; "
                         "give slotdb-server a smaller --max-database, or lift the limit (ulimit -v)",
                         addresses / MIB);
    const Limit limits[] = {
        {"the cgroup's memory limit", cgroup_limit(root ? root : ""), FIXED_BYTES, 0},
        {"the limit on data (ulimit -d)", process_limit(RLIMIT_DATA), FIXED_BYTES + POOL_STACKS_BYTES,
         UNTOUCHED_BUDGETS},
        {"the address space (ulimit -v) that --max-database leaves",
         addresses < NO_LIMIT ? addresses - map : NO_LIMIT, 2 * FIXED_BYTES + POOL_STACKS_BYTES,
         UNTOUCHED_BUDGETS},
    };
    /* An offline mode has a small cache of its own, no transactions and no use for a reserve. */
    if (options->offline) {
        if (!is_sanitized()) make_threads_small();
        return STATUS_OK;
    }
    const Limit *binding = NULL;
    bool is_limited = false;
    for (const Limit *limit = limits; limit < limits + COUNT_OF(limits); limit++) {
        if (limit->bytes == NO_LIMIT) continue;
        uint64_t before = options->cache_bytes + options->budget_bytes;
        lower_defaults(limit, options);
        if (check_fit(limit, options, error)) return error->status;
        if (options->cache_bytes + options->budget_bytes < before) binding = limit;
        is_limited = true;
    }
    for (const Limit *limit = limits; limit < limits + COUNT_OF(limits); limit++)
        if (limit->bytes != NO_LIMIT) lower_readers(limit, options);
    if (binding)
        log_line("%s is %" PRIu64 " MiB, so the server runs with --cache %" PRIu64
                 "M and --budget-memory %" PRIu64 "M",
                 binding->name, binding->bytes / MIB, options->cache_bytes / MIB,
                 options->budget_bytes / MIB);
    if (is_sanitized()) return STATUS_OK;
    if (is_limited) {
        make_threads_small();
        start_thread_pool();
    }
    if (limits[0].bytes < NO_LIMIT) be_refused_before_killed(limits[0].bytes, options);
    /* Enough for a transaction's largest allocation, or for the table of resident objects to double. */
    reserve_set_size(options->budget_bytes + options->cache_bytes / 16 + 8 * MIB);
    return STATUS_OK;
}
