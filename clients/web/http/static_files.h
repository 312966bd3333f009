/* The files that a gateway serves: those of an application's folder, and those built into the program. */
#ifndef CLIENTS_WEB_HTTP_STATIC_FILES_H
#define CLIENTS_WEB_HTTP_STATIC_FILES_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/stat.h>

typedef struct {
    const char *path; /* "/app.js"; NULL after the last */
    const unsigned char *bytes;
    size_t size;
} BuiltInFile;

/* Made by embed.py: the TypeScript package as /slotdb.js, and the inspector's pages. */
extern const BuiltInFile built_in_files[];

/* NULL if there is none. "/" is "/index.html". */
const BuiltInFile *built_in_file(const char *path);

/* By the ending of the name. A path that ends in a slash is of an index.html. */
const char *content_type_of(const char *path);

/* Opens the regular file or the folder that a URL's decoded path names inside `folder`; or, if the path ends
 * in a slash, its index.html. Gives -1 with errno set, which is ENOENT for all that is not to be served: a
 * name that begins with a dot, and a symbolic link, which might lead out of the folder or to such a name. */
int static_file_open(const char *folder, const char *path, struct stat *status);

#endif
