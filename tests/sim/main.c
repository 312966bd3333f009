/* The simulation: runs the real engine on a model of the machine, with requests and faults drawn from a seed.
 * docs/internals/simulation.md describes it. This file gives each seed a process. */
#include "tests/sim/feature.h"

#include <getopt.h>
#include <inttypes.h>
#include <sodium.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { JOBS_MAX = 256, SEED_CPU_SECONDS = 60 };

typedef struct {
    uint64_t first, seeds, jobs;
    bool is_verbose, keeps_going;
} Flags;

/* A seed that is running. This is in memory that its process shares. */
typedef struct {
    pid_t pid;
    uint64_t seed;
    Totals totals;
} Place;

static Place *own_place;

void end_seed(void) {
    world.totals.faults = world.faults;
    own_place->totals = world.totals;
    (void)fflush(stdout);
    _exit(EXIT_SUCCESS);
}

static void launch(Place *place, uint64_t seed, const Flags *flags) {
    *place = (Place){.seed = seed};
    (void)fflush(stdout);
    pid_t pid = fork();
    if (pid < 0) {
        perror("slotdb-sim: fork");
        exit(EXIT_FAILURE);
    }
    if (pid > 0) {
        place->pid = pid;
        return;
    }
    own_place = place;
    setrlimit(RLIMIT_CPU, &(struct rlimit){SEED_CPU_SECONDS, SEED_CPU_SECONDS + 1});
    /* The server says so when it is refused memory, which here is routine. */
    if (!flags->is_verbose && !freopen("/dev/null", "w", stderr)) _exit(EXIT_FAILURE);
    memory_begin();
    world_begin(seed, flags->is_verbose);
    simulate();
    end_seed();
}

/* Waits for a seed to end, and frees its place. Gives whether it passed. */
static bool reap(Place *places, Totals *sum, const char *program) {
    int ending;
    pid_t pid = wait(&ending);
    Place *place = places;
    while (place->pid != pid) place++;
    place->pid = 0;
    sum->requests += place->totals.requests;
    sum->commits += place->totals.commits;
    sum->faults += place->totals.faults;
    sum->crashes += place->totals.crashes;
    sum->recoveries += place->totals.recoveries;
    if (ending == 0) return true;
    if (WIFSIGNALED(ending))
        printf("seed %" PRIu64 " failed: %s\n", place->seed, strsignal(WTERMSIG(ending)));
    printf("replay: %s --first %" PRIu64 " --seeds 1 --verbose\n", program, place->seed);
    return false;
}

static bool read_flags(int count, char **arguments, Flags *flags) {
    static const struct option known[] = {
        {"first", required_argument, NULL, 'f'}, {"seeds", required_argument, NULL, 's'},
        {"jobs", required_argument, NULL, 'j'},  {"keep-going", no_argument, NULL, 'k'},
        {"verbose", no_argument, NULL, 'v'},     {0}};
    for (int flag; (flag = getopt_long(count, arguments, "", known, NULL)) != -1;) {
        uint64_t *number = flag == 'f'   ? &flags->first
                           : flag == 's' ? &flags->seeds
                           : flag == 'j' ? &flags->jobs
                                         : NULL;
        char *end = "";
        if (number) *number = strtoull(optarg, &end, 10);
        if (flag == '?' || *end) return false;
        flags->is_verbose |= flag == 'v';
        flags->keeps_going |= flag == 'k';
    }
    return optind == count && flags->jobs >= 1 && flags->jobs <= JOBS_MAX;
}

static double children_cpu_seconds(void) {
    struct rusage usage;
    getrusage(RUSAGE_CHILDREN, &usage);
    return (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
           (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
}

int main(int count, char **arguments) {
    Flags flags = {.first = 1, .seeds = 100, .jobs = 1};
    if (!read_flags(count, arguments, &flags)) {
        (void)fputs(
            "usage: slotdb-sim [--first SEED] [--seeds COUNT] [--jobs COUNT] [--keep-going] [--verbose]\n",
            stderr);
        return 2;
    }
    Place *places =
        mmap(NULL, JOBS_MAX * sizeof *places, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (places == MAP_FAILED || sodium_init() < 0) return EXIT_FAILURE;
    world_begin(0, false);
    memory_prepare();
    Totals sum = {0};
    uint64_t launched = 0, passed = 0, failed = 0;
    for (;;) {
        for (Place *place = places; place < places + flags.jobs; place++)
            if (!place->pid && launched < flags.seeds && (failed == 0 || flags.keeps_going))
                launch(place, flags.first + launched++, &flags);
        if (passed + failed == launched) break;
        ++*(reap(places, &sum, arguments[0]) ? &passed : &failed);
    }
    printf("%" PRIu64 " seeds passed and %" PRIu64 " failed, in %.1f s of CPU: %" PRIu64 " requests, %" PRIu64
           " commits, %" PRIu64 " faults, %" PRIu64 " crashes, %" PRIu64 " recoveries\n",
           passed, failed, children_cpu_seconds(), sum.requests, sum.commits, sum.faults, sum.crashes,
           sum.recoveries);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
