/* Restore and load build only into an empty directory, and leave nothing behind if they fail. */
#include "server/engine/tools/tools.h"

#include <dirent.h>
#include <errno.h>
#include <unistd.h>

/* A file system's root is as empty as it can be, and a build that was killed leaves only its unfinished
 * files.
 */
static bool counts_as_content(const char *name) {
    static const char *const harmless[] = {".", "..", "lost+found", TABLE_NEW_NAME, REPLAY_SCRATCH_NAME};
    for (size_t i = 0; i < COUNT_OF(harmless); i++)
        if (strcmp(name, harmless[i]) == 0) return false;
    return true;
}

Status build_in_empty_directory(Status (*build)(FILE *in, const StoreOptions *options, Error *error),
                                FILE *in, const StoreOptions *options, Error *error) {
    if (options->disk) return build(in, options, error); /* it has no directory but what the Disk shows */
    DIR *directory = opendir(options->directory);
    bool was_missing = !directory, is_empty = true;
    if (was_missing && errno != ENOENT)
        return error_set(error, ERR_STORAGE, "cannot open %s: %s", options->directory, strerror(errno));
    for (const struct dirent *entry; directory && is_empty && (entry = readdir(directory)) != NULL;)
        is_empty = !counts_as_content(entry->d_name);
    if (directory) closedir(directory);
    if (!is_empty)
        return error_set(error, ERR_CONFLICT, "%s is not empty; name a new or empty directory",
                         options->directory);
    Status status = build(in, options, error);
    if (status && was_missing) (void)rmdir(options->directory);
    return status;
}
