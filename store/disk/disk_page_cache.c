/* What the kernel has cached of LMDB's file, and bringing more of it in. */
#include "store/disk/real_disk.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <unistd.h>

enum { PAGES_PER_PROBE = 256, READ_BYTES = 64 << 10 };

/* Asking costs as much as the lookup itself. So once this many values in a row were cached, the next are
 * trusted to be, until the thread is seen to have waited for a page. */
enum { TRUSTED_AFTER = 16384, VALUES_PER_COUNT_OF_FAULTS = 16 };

static bool probe(const RealDisk *real, Bytes value, FileSpan *span) {
    size_t page = (size_t)getpagesize(), offset = (size_t)(value.data - real->map_start);
    size_t start = offset - offset % page, end = offset + value.size;
    unsigned char states[PAGES_PER_PROBE];
    for (size_t at = start; at < end; at += PAGES_PER_PROBE * page) {
        size_t size = MIN(end - at, PAGES_PER_PROBE * page);
        if (mincore((char *)real->map_start + at, size, states) != 0) return true;
        for (size_t i = 0; i * page < size; i++) {
            if (states[i] & 1) continue;
            *span = (FileSpan){start, end - start};
            return false;
        }
    }
    return true;
}

static bool has_waited(RealDisk *real) {
    struct rusage usage;
    long before = real->major_faults;
    if (getrusage(RUSAGE_THREAD, &usage) != 0) return true;
    real->major_faults = usage.ru_majflt;
    return usage.ru_majflt != before;
}

static bool is_cached(Disk *disk, Bytes value, FileSpan *span) {
    RealDisk *real = (RealDisk *)disk;
    if (!real->map_start) return true;
    if (++real->found_cached % VALUES_PER_COUNT_OF_FAULTS == 0 && has_waited(real)) real->found_cached = 0;
    if (real->found_cached > TRUSTED_AFTER || probe(real, value, span)) return true;
    real->found_cached = 0;
    return false;
}

static void read_through(int file, FileSpan span) {
    char dropped[READ_BYTES];
    for (uint64_t at = 0; at < span.size; at += sizeof dropped) {
        struct iovec into = {dropped, MIN(span.size - at, sizeof dropped)};
        if (preadv(file, &into, 1, (off_t)(span.offset + at)) <= 0) return;
    }
}

/* With a descriptor of its own, so that LMDB may be closed meanwhile. */
static void fetch(Disk *disk, const FileSpan *spans, size_t count) {
    int file = openat(((RealDisk *)disk)->directory, TABLE_NAME, O_RDONLY | O_CLOEXEC);
    if (file < 0) return;
    /* The advice starts all the reads at once, and they take no more than was asked for. */
    for (size_t i = 0; i < count; i++)
        (void)posix_fadvise(file, (off_t)spans[i].offset, (off_t)spans[i].size, POSIX_FADV_WILLNEED);
    for (size_t i = 0; i < count; i++) read_through(file, spans[i]);
    close(file);
}

void disk_page_cache_init(RealDisk *real) {
    real->disk.is_cached = is_cached;
    real->disk.fetch = fetch;
}
