#include "server/old_copy.h"

#include "store/disk/disk.h"

#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <uv.h>

typedef struct {
    const char *from, *to;
    int code;
} Copying;

static void copy_file(void *context, const char *name) {
    Copying *copying = context;
    if (copying->code ||
        (strcmp(name, TABLE_NAME) != 0 && !bytes_have_prefix(bytes_of(name), bytes_of("log-"))))
        return;
    char from[PATH_MAX + NAME_MAX], to[PATH_MAX + NAME_MAX];
    (void)snprintf(from, sizeof from, "%s/%s", copying->from, name);
    (void)snprintf(to, sizeof to, "%s/%s", copying->to, name);
    uv_fs_t request;
    copying->code = -uv_fs_copyfile(NULL, &request, from, to, UV_FS_COPYFILE_FICLONE, NULL);
    uv_fs_req_cleanup(&request);
}

Status old_copy_make(const char *directory, char copy[PATH_MAX], Error *error) {
    Disk *disk; /* for its lock */
    if (disk_open(&(DiskOptions){.directory = directory}, &disk, error)) return error->status;
    const char *temporary = getenv("TMPDIR") ? getenv("TMPDIR") : P_tmpdir;
    (void)snprintf(copy, PATH_MAX, "%s/slotdb-check-XXXXXX", temporary);
    Copying copying = {directory, copy, mkdtemp(copy) ? 0 : errno};
    if (copying.code) copy[0] = 0;
    int code = disk->list(disk, copy_file, &copying);
    disk_close(disk);
    if (!code && !copying.code) return STATUS_OK;
    return error_set(
        error, ERR_STORAGE,
        "%s has an older format, so it is checked on a copy, which cannot be made in %s: %s; set "
        "TMPDIR, or start slotdb-server on it once, which upgrades it",
        directory, temporary, strerror(code ? code : copying.code));
}

static int remove_one(const char *path, const struct stat *status, int type, struct FTW *place) {
    return remove(path);
}

void old_copy_remove(const char *copy) {
    if (copy[0]) (void)nftw(copy, remove_one, 1, FTW_DEPTH | FTW_PHYS);
}
