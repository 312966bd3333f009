/* Linked into a server that is built with one of GCC's sanitizers.
 *
 * glibc locks its allocator across a fork, and the sanitizers' allocators do not. A child that was forked
 * while another thread was allocating would wait for that thread's lock for ever. So a fork waits here until
 * no thread is allocating. This file is not instrumented, so its atomics hide no race from ThreadSanitizer.
 */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

static atomic_int allocating;
static atomic_bool is_forking;
static _Thread_local int depth; /* the thread that forks may allocate meanwhile */

static void enter(void) {
    if (depth++) return;
    for (allocating++; is_forking; allocating++) {
        allocating--;
        while (is_forking) sched_yield();
    }
}

static void leave(void) {
    if (!--depth) allocating--;
}

static void before_fork(void) {
    depth++;
    is_forking = true;
    while (allocating) sched_yield();
}

static void in_parent(void) {
    depth--;
    is_forking = false;
}

static void in_child(void) {
    allocating = 0;
    in_parent();
}

/* The first to be registered is the last to run before a fork, when other handlers hold their own locks. */
__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(before_fork, in_parent, in_child);
}

#define GUARDED(Result, name, parameters, arguments)                                                         \
    Result sanitized_##name parameters __asm__("__interceptor_" #name);                                      \
    Result name parameters {                                                                                 \
        enter();                                                                                             \
        Result result = sanitized_##name arguments;                                                          \
        leave();                                                                                             \
        return result;                                                                                       \
    }

GUARDED(void *, malloc, (size_t size), (size))
GUARDED(void *, calloc, (size_t nmemb, size_t size), (nmemb, size))
GUARDED(void *, realloc, (void *ptr, size_t size), (ptr, size))
GUARDED(void *, reallocarray, (void *ptr, size_t nmemb, size_t size), (ptr, nmemb, size))
GUARDED(void *, aligned_alloc, (size_t alignment, size_t size), (alignment, size))
GUARDED(int, posix_memalign, (void **memptr, size_t alignment, size_t size), (memptr, alignment, size))
GUARDED(char *, strdup, (const char *s), (s))
GUARDED(char *, strndup, (const char *string, size_t n), (string, n))

void sanitized_free(void *ptr) __asm__("__interceptor_free");

void free(void *ptr) {
    enter();
    sanitized_free(ptr);
    leave();
}
