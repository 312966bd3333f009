/* The real disk's background threads. */
#include "store/disk/real_disk.h"

#include <assert.h>
#include <signal.h>
#include <sys/resource.h>

enum { LOWEST_PRIORITY = 19, STACK_BYTES = 1 << 20 };

static void *worker_run(void *argument) {
    WorkerThread *worker = argument;
    RealDisk *real = worker->disk;
    /* On Linux this is a setting of the thread, and lowering it needs no privilege. */
    if (worker >= real->workers + WORKER_FIRST_PATIENT) (void)setpriority(PRIO_PROCESS, 0, LOWEST_PRIORITY);
    for (;;) {
        pthread_mutex_lock(&real->mutex);
        while (!worker->job && !real->stopping) pthread_cond_wait(&worker->has_job, &real->mutex);
        Job *job = worker->job;
        pthread_mutex_unlock(&real->mutex);
        if (!job) return NULL;

        job->run(job->context);

        pthread_mutex_lock(&real->mutex);
        worker->job = NULL;
        atomic_store_explicit(&job->done, true, memory_order_release);
        pthread_mutex_unlock(&real->mutex);
        pthread_cond_broadcast(&real->job_done);
        if (real->options.wake) real->options.wake(real->options.context);
    }
}

static void job_start(Disk *disk, Worker worker, Job *job) {
    RealDisk *real = (RealDisk *)disk;
    atomic_store(&job->done, false);
    pthread_mutex_lock(&real->mutex);
    assert(!real->workers[worker].job);
    real->workers[worker].job = job;
    pthread_mutex_unlock(&real->mutex);
    pthread_cond_signal(&real->workers[worker].has_job);
}

static void job_wait(Disk *disk, Job *job) {
    RealDisk *real = (RealDisk *)disk;
    pthread_mutex_lock(&real->mutex);
    while (!job_is_done(job)) pthread_cond_wait(&real->job_done, &real->mutex);
    pthread_mutex_unlock(&real->mutex);
}

static int hire(Disk *disk, Worker which) {
    static const char *const names[WORKER_FIRST_FETCH] = {"slotdb-log", "slotdb-segments", "slotdb-sweep",
                                                          "slotdb-history"};
    RealDisk *real = (RealDisk *)disk;
    WorkerThread *worker = &real->workers[which];
    if (worker->disk) return 0;
    *worker = (WorkerThread){.disk = real, .has_job = PTHREAD_COND_INITIALIZER};

    /* Signals belong to the program's own thread; a new thread inherits the mask. */
    sigset_t all, before;
    sigfillset(&all);
    sigdelset(&all, SIGBUS); /* a blocked one would end the process, past map_guard.c */
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_attr_t attributes;
    int code = pthread_attr_init(&attributes);
    if (!code) {
        /* A stack counts against a limit on memory, used or not. */
        (void)pthread_attr_setstacksize(&attributes, STACK_BYTES);
        code = pthread_create(&worker->thread, &attributes, worker_run, worker);
        (void)pthread_attr_destroy(&attributes);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (code)
        worker->disk = NULL;
    else
        pthread_setname_np(worker->thread, which < WORKER_FIRST_FETCH   ? names[which]
                                           : which < WORKER_FIRST_QUICK ? "slotdb-fetch"
                                                                        : "slotdb-reader");
    return code;
}

int disk_workers_init(RealDisk *real) {
    real->disk.hire = hire;
    real->disk.start = job_start;
    real->disk.wait = job_wait;
    int code = 0;
    for (Worker worker = 0; !code && worker < WORKER_FIRST_FETCH; worker++) code = hire(&real->disk, worker);
    return code;
}

void disk_workers_deinit(RealDisk *real) {
    pthread_mutex_lock(&real->mutex);
    real->stopping = true;
    pthread_mutex_unlock(&real->mutex);
    for (int i = 0; i < WORKER_COUNT; i++) {
        if (!real->workers[i].disk) continue;
        pthread_cond_signal(&real->workers[i].has_job);
        pthread_join(real->workers[i].thread, NULL);
    }
}
