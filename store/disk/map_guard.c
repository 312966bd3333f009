#include "store/disk/map_guard.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

enum { GUARDS_MAX = 16 };

struct MapGuard {
    _Atomic(const char *) start; /* NULL while the guard is free */
    atomic_size_t size;
    atomic_bool has_faulted;
};

/* A signal's handler can reach only globals. */
static MapGuard guards[GUARDS_MAX];
static struct sigaction earlier_action;
static size_t page_size;

static void on_bus_error(int signal_number, siginfo_t *cause, void *context) {
    for (MapGuard *guard = guards; guard < guards + GUARDS_MAX && cause->si_code > 0; guard++) {
        const char *start = guard->start;
        size_t offset = (uintptr_t)cause->si_addr - (uintptr_t)start;
        if (!start || offset >= guard->size) continue;
        guard->has_faulted = true;
        void *page = (char *)start + (offset - offset % page_size);
        if (mmap(page, page_size, PROT_READ, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == page) return;
    }
    (void)sigaction(SIGBUS, &earlier_action, NULL);
    (void)raise(SIGBUS);
}

static void install_handler(void) {
    page_size = (size_t)sysconf(_SC_PAGESIZE);
    (void)sigaction(SIGBUS, &(struct sigaction){.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO},
                    &earlier_action);
}

MapGuard *map_guard_new(Bytes map) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    (void)pthread_once(&once, install_handler);
    for (MapGuard *guard = guards; guard < guards + GUARDS_MAX; guard++) {
        const char *none = NULL;
        if (!atomic_compare_exchange_strong(&guard->start, &none, map.data)) continue;
        guard->has_faulted = false;
        guard->size = map.size;
        return guard;
    }
    return NULL;
}

void map_guard_free(MapGuard *guard) {
    if (!guard) return;
    guard->size = 0;
    guard->start = NULL;
}

bool map_guard_has_faulted(const MapGuard *guard) {
    return guard && guard->has_faulted;
}
