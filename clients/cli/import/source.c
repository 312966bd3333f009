/* Opens the input as checked UTF-8. A pipe, or a file in another encoding, is first copied to a temporary
 * file. */
#include "clients/cli/import/import.h"

#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { CHUNK_BYTES = 64 << 10 };

FILE *spool_open(void) {
    const char *directory = getenv("TMPDIR");
    if (!directory || !*directory) directory = "/tmp";
    AUTO_TEXT char *path = format_new("%s/slotdb-import-XXXXXX", directory);
    int descriptor = mkstemp(path);
    if (descriptor < 0) {
        cli_fail("cannot make a temporary file in %s: %s", directory, strerror(errno));
        return NULL;
    }
    unlink(path);
    return allocated(fdopen(descriptor, "w+"));
}

void *spool_map(size_t size) {
    FILE *file = spool_open();
    if (!file) return NULL;
    errno = posix_fallocate(fileno(file), 0, (off_t)size);
    void *bytes = errno ? MAP_FAILED : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fileno(file), 0);
    if (bytes == MAP_FAILED)
        cli_fail("cannot make a temporary file of %s: %s; set TMPDIR", format_bytes((double)size).text,
                 strerror(errno));
    fclose(file);
    return bytes == MAP_FAILED ? NULL : bytes;
}

/* Runs the whole file through `converter`, which checks it, into `spool` if there is one. */
static bool convert(Source *source, const char *encoding, iconv_t converter, FILE *spool) {
    static char input[CHUNK_BYTES], output[4 * CHUNK_BYTES];
    long long line = 1;
    for (size_t left = 0;;) {
        size_t fresh = fread(input + left, 1, sizeof input - left, source->file), room = sizeof output;
        if (ferror(source->file)) return cli_fail("cannot read %s: %s", source->name, strerror(errno));
        if (!fresh && !left) return true;
        char *from = input, *to = output;
        left += fresh;
        bool is_bad = iconv(converter, &from, &left, &to, &room) == (size_t)-1 && errno != E2BIG &&
                      (errno != EINVAL || !fresh);
        const char *end = memchr(output, '\0', (size_t)(to - output));
        for (const char *at = output; at < (end ? end : to); at++) line += *at == '\n';
        if (is_bad || end)
            return cli_fail(
                "%s, line %lld: %s not %s text. Name the file's encoding, as in --encoding "
                "windows-1252 or --encoding utf-16; save a workbook as CSV, and unpack an archive, first",
                source->name, line, end ? "there is a NUL byte, so this is" : "this is", encoding);
        if (spool && (fwrite(output, 1, (size_t)(to - output), spool), fflush(spool) != 0 || ferror(spool)))
            return cli_fail("cannot write a temporary copy of %s: %s; set TMPDIR", source->name,
                            strerror(errno));
        memmove(input, from, left);
    }
}

bool source_open(Source *source, const char *path, const char *encoding) {
    bool is_piped = strcmp(path, "-") == 0;
    *source =
        (Source){.name = is_piped ? "standard input" : path, .file = is_piped ? stdin : fopen(path, "rbe")};
    struct stat status;
    if (!source->file || fstat(fileno(source->file), &status) != 0)
        return cli_fail("cannot read %s: %s", path, strerror(errno));
    iconv_t converter = iconv_open("UTF-8", encoding ? encoding : "UTF-8");
    if ((intptr_t)converter == -1)
        return cli_fail("there is no encoding '%s'; iconv -l lists them", encoding);

    bool needs_spool = encoding || is_piped || !S_ISREG(status.st_mode);
    FILE *spool = needs_spool ? spool_open() : NULL;
    bool converted =
        (spool || !needs_spool) && convert(source, encoding ? encoding : "UTF-8", converter, spool);
    iconv_close(converter);
    if (spool) {
        fclose(source->file);
        source->file = spool;
    }
    if (!converted) return false;
    source->size = ftello(source->file);
    rewind(source->file);
    char mark[3];
    if (fread(mark, 1, sizeof mark, source->file) == sizeof mark &&
        memcmp(mark, "\xef\xbb\xbf", sizeof mark) == 0)
        source->start = sizeof mark;
    return true;
}
