/* Preloaded into a server, so that a test steers its syncs with files in the directory FAULTY_DISK:
 *
 *     slow   each takes 5 ms
 *     hold   each waits until the file is gone, and makes the file `held` meanwhile
 *     fail   the next one fails, and removes the file
 *     quota  no more blocks can be allocated, though the disk shows them as free
 *
 * and its reads of data.mdb:
 *
 *     uncached    mincore reports each page as missing, until some read has been made after that report
 *     hold_reads  each preadv waits until the file is gone, and makes the file `held` meanwhile
 *
 * With FAULTY_DISK_KILL_AT set to N, the process is killed in place of its Nth sync. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum { SLOW_US = 5000, POLL_US = 1000, PAGES = 1 << 16 };

static void wait_while(int control, const char *name) {
    while (faccessat(control, name, F_OK, 0) == 0) {
        close(openat(control, "held", O_CREAT | O_WRONLY | O_CLOEXEC, 0600));
        usleep(POLL_US);
    }
}

/* The log's receipt is synced at any moment, and would take a fault that a test means for another file. */
static int is_receipt(int file) {
    char link[32], path[PATH_MAX] = "";
    (void)snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    const char *name = readlink(link, path, sizeof path - 1) > 0 ? strrchr(path, '/') : NULL;
    return name && strcmp(name, "/synced") == 0;
}

int fdatasync(int fildes) {
    static atomic_long syncs;
    const char *kill_at = getenv("FAULTY_DISK_KILL_AT");
    if (kill_at && ++syncs == strtol(kill_at, NULL, 10)) (void)raise(SIGKILL);
    if (is_receipt(fildes)) return (int)syscall(SYS_fdatasync, fildes);
    int control = open(getenv("FAULTY_DISK"), O_DIRECTORY | O_CLOEXEC);
    if (faccessat(control, "slow", F_OK, 0) == 0) usleep(SLOW_US);
    wait_while(control, "hold");
    int fails = unlinkat(control, "fail", 0) == 0;
    close(control);
    if (!fails) return (int)syscall(SYS_fdatasync, fildes);
    errno = EIO;
    return -1;
}

int fallocate(int fd, int mode, off_t offset, off_t len) {
    int control = open(getenv("FAULTY_DISK"), O_DIRECTORY | O_CLOEXEC);
    int is_over_quota = faccessat(control, "quota", F_OK, 0) == 0;
    close(control);
    if (!is_over_quota) return (int)syscall(SYS_fallocate, fd, mode, offset, len);
    errno = EDQUOT;
    return -1;
}

static atomic_long reads;

int mincore(void *start, size_t len, unsigned char *vec) {
    static long cached_from[PAGES]; /* this count of reads; 0 until the page is asked about */
    int control = open(getenv("FAULTY_DISK"), O_DIRECTORY | O_CLOEXEC);
    int is_steered = faccessat(control, "uncached", F_OK, 0) == 0;
    close(control);
    if (!is_steered) return (int)syscall(SYS_mincore, start, len, vec);
    size_t page = (size_t)getpagesize();
    long *from = &cached_from[(size_t)start / page % PAGES];
    if (*from == 0) *from = reads + 1;
    memset(vec, reads >= *from, (len + page - 1) / page);
    return 0;
}

ssize_t preadv(int fd, const struct iovec *iovec, int count, off_t offset) {
    int control = open(getenv("FAULTY_DISK"), O_DIRECTORY | O_CLOEXEC);
    wait_while(control, "hold_reads");
    close(control);
    reads++;
    return syscall(SYS_preadv, fd, iovec, count, offset, 0);
}
