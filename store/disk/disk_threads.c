/* The real disk's background threads. */
#include "store/disk/real_disk.h"

#include <assert.h>
#include <signal.h>

static void *lane_run(void *argument) {
    LaneThread *lane = argument;
    RealDisk *real = lane->disk;
    for (;;) {
        pthread_mutex_lock(&real->mutex);
        while (!lane->job && !real->stopping) pthread_cond_wait(&lane->has_job, &real->mutex);
        Job *job = lane->job;
        pthread_mutex_unlock(&real->mutex);
        if (!job) return NULL;

        job->run(job->context);

        pthread_mutex_lock(&real->mutex);
        lane->job = NULL;
        atomic_store_explicit(&job->done, true, memory_order_release);
        pthread_mutex_unlock(&real->mutex);
        pthread_cond_broadcast(&real->job_done);
        if (real->options.wake) real->options.wake(real->options.context);
    }
}

static void job_start(Disk *disk, Lane lane, Job *job) {
    RealDisk *real = (RealDisk *)disk;
    atomic_store(&job->done, false);
    pthread_mutex_lock(&real->mutex);
    assert(!real->lanes[lane].job);
    real->lanes[lane].job = job;
    pthread_mutex_unlock(&real->mutex);
    pthread_cond_signal(&real->lanes[lane].has_job);
}

static void job_wait(Disk *disk, Job *job) {
    RealDisk *real = (RealDisk *)disk;
    pthread_mutex_lock(&real->mutex);
    while (!job_is_done(job)) pthread_cond_wait(&real->job_done, &real->mutex);
    pthread_mutex_unlock(&real->mutex);
}

int disk_lanes_init(RealDisk *real) {
    static const char *const names[LANE_COUNT] = {"slotdb-log", "slotdb-segments", "slotdb-sweep"};
    real->disk.start = job_start;
    real->disk.wait = job_wait;

    /* Signals belong to the program's own thread; a new thread inherits the mask. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int code = 0;
    while (!code && real->lanes_started < LANE_COUNT) {
        LaneThread *lane = &real->lanes[real->lanes_started];
        *lane = (LaneThread){.disk = real, .has_job = PTHREAD_COND_INITIALIZER};
        code = pthread_create(&lane->thread, NULL, lane_run, lane);
        if (!code) pthread_setname_np(lane->thread, names[real->lanes_started++]);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return code;
}

void disk_lanes_deinit(RealDisk *real) {
    pthread_mutex_lock(&real->mutex);
    real->stopping = true;
    pthread_mutex_unlock(&real->mutex);
    for (int i = 0; i < real->lanes_started; i++) {
        pthread_cond_signal(&real->lanes[i].has_job);
        pthread_join(real->lanes[i].thread, NULL);
    }
}
