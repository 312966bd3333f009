/* Preloaded into a server, so that a test steers its syncs with files in the directory FAULTY_DISK:
 *
 *     slow   each takes 5 ms
 *     hold   each waits until the file is gone, and makes the file `held` meanwhile
 *     fail   the next one fails, and removes the file
 *     quota  no more blocks can be allocated, though the disk shows them as free
 *
 * With FAULTY_DISK_KILL_AT set to N, the process is killed in place of its Nth sync. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { SLOW_US = 5000, POLL_US = 1000 };

int fdatasync(int fildes) {
    static atomic_long syncs;
    const char *kill_at = getenv("FAULTY_DISK_KILL_AT");
    if (kill_at && ++syncs == strtol(kill_at, NULL, 10)) (void)raise(SIGKILL);
    int control = open(getenv("FAULTY_DISK"), O_DIRECTORY | O_CLOEXEC);
    if (faccessat(control, "slow", F_OK, 0) == 0) usleep(SLOW_US);
    while (faccessat(control, "hold", F_OK, 0) == 0) {
        close(openat(control, "held", O_CREAT | O_WRONLY | O_CLOEXEC, 0600));
        usleep(POLL_US);
    }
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
