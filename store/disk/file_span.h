#ifndef STORE_DISK_FILE_SPAN_H
#define STORE_DISK_FILE_SPAN_H

#include <stdint.h>

/* Some bytes of a file. */
typedef struct FileSpan {
    uint64_t offset, size;
} FileSpan;

#endif
