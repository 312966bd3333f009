#include "clients/web/http/static_files.h"

#include "clients/cli/cli.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define UTF8 "; charset=utf-8"

static const char *const content_types[][2] = {
    {"html", "text/html" UTF8},
    {"htm", "text/html" UTF8},
    {"css", "text/css" UTF8},
    {"js", "text/javascript" UTF8},
    {"mjs", "text/javascript" UTF8},
    {"txt", "text/plain" UTF8},
    {"md", "text/markdown" UTF8},
    {"csv", "text/csv" UTF8},
    {"json", "application/json"},
    {"map", "application/json"},
    {"webmanifest", "application/manifest+json"},
    {"xml", "application/xml"},
    {"wasm", "application/wasm"},
    {"pdf", "application/pdf"},
    {"svg", "image/svg+xml"},
    {"png", "image/png"},
    {"jpg", "image/jpeg"},
    {"jpeg", "image/jpeg"},
    {"gif", "image/gif"},
    {"webp", "image/webp"},
    {"avif", "image/avif"},
    {"ico", "image/vnd.microsoft.icon"},
    {"woff", "font/woff"},
    {"woff2", "font/woff2"},
    {"ttf", "font/ttf"},
    {"otf", "font/otf"},
    {"mp3", "audio/mpeg"},
    {"ogg", "audio/ogg"},
    {"mp4", "video/mp4"},
    {"webm", "video/webm"},
};

const BuiltInFile *built_in_file(const char *path) {
    for (const BuiltInFile *file = built_in_files; file->path; file++)
        if (strcmp(file->path, strcmp(path, "/") == 0 ? "/index.html" : path) == 0) return file;
    return NULL;
}

static bool ends_in_slash(const char *path) {
    return *path && path[strlen(path) - 1] == '/';
}

const char *content_type_of(const char *path) {
    const char *dot = ends_in_slash(path) ? ".html" : strrchr(path, '.');
    for (size_t i = 0; dot && i < LENGTH_OF(content_types); i++)
        if (strcasecmp(dot + 1, content_types[i][0]) == 0) return content_types[i][1];
    return "application/octet-stream";
}

static bool is_servable_name(const char *name) {
    for (const char *at = name; *at; at++)
        if ((unsigned char)*at < ' ' || *at == '\\') return false;
    return *name && *name != '.';
}

/* Closes `folder`. */
static int open_inside(int folder, const char *name) {
    errno = ENOENT;
    /* Without O_NONBLOCK, a named pipe would stop the loop. */
    int opened =
        is_servable_name(name) ? openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC) : -1;
    int failure = errno;
    close(folder);
    errno = failure == EMFILE || failure == ENFILE || failure == ENOMEM || failure == EIO ? failure : ENOENT;
    return opened;
}

int static_file_open(const char *folder, const char *path, struct stat *status) {
    errno = ENOENT;
    if (*path != '/') return -1;
    AUTO_TEXT char *names = format_new("%s%s", path + 1, ends_in_slash(path) ? "index.html" : "");
    /* The folder is opened anew each time, so a deploy may replace it or a link to it. */
    int opened = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    for (char *rest = names; rest && opened >= 0;) opened = open_inside(opened, strsep(&rest, "/"));
    if (opened < 0) return -1;
    if (fstat(opened, status) == 0 &&
        (S_ISREG(status->st_mode) || (S_ISDIR(status->st_mode) && !ends_in_slash(path))))
        return opened;
    close(opened);
    errno = ENOENT;
    return -1;
}
