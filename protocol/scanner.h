/* Finds where a MessagePack message ends in a stream, without allocating.
 *
 * msgpack-c reserves memory for whatever count a header announces, and forgets its progress on incomplete
 * input. So bytes from a socket pass through this scanner first, and only a whole message that is within
 * its limits is unpacked. Each byte is looked at once at most, however the stream is cut. */
#ifndef PROTOCOL_SCANNER_H
#define PROTOCOL_SCANNER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Containers inside each other, the envelope included: all that msgpack-c can unpack. */
enum { SCAN_MAX_DEPTH = 32 };

typedef struct {
    uint64_t bytes;
    uint64_t values; /* every array item, map key and map value; each unpacks to 24 bytes */
    unsigned depth;  /* at most SCAN_MAX_DEPTH; 0 means that maximum */
} ScanLimits;

typedef enum {
    SCAN_DONE,      /* the message ends here, and the scanner is ready for the next */
    SCAN_MORE,      /* call again when more has arrived */
    SCAN_MALFORMED, /* not MessagePack; the stream cannot be followed further */
    /* A limit is passed, or a header announces that it will be. This is reported once. Further calls look for
     * the end of the message with no limits, so that the caller can drop the message and go on. */
    SCAN_TOO_LARGE,
    SCAN_TOO_MANY,
    SCAN_TOO_DEEP,
} ScanResult;

/* What each token changes, kept apart so that a scan can hold it in registers. */
typedef struct {
    uint64_t bytes;   /* of this message so far, announced payload included */
    uint64_t values;  /* announced so far */
    uint64_t awaited; /* values announced and not yet begun */
    uint64_t payload; /* bytes of the current str, bin, ext or number still to pass */
    unsigned depth;
} ScanCounts;

/* All zeros is a scanner at the start of a message. */
typedef struct {
    ScanCounts counts;
    bool refused;
    uint64_t closes_at[SCAN_MAX_DEPTH]; /* `awaited` when each open container is complete */
} Scanner;

/* Scans on through `data`, which starts at the first byte that no earlier call used. `*used` is how many
 * bytes belong to the message; with SCAN_MORE, the start of a header (under 5 bytes) may be left over. */
ScanResult scanner_scan(Scanner *scanner, const ScanLimits *limits, const char *data, size_t size,
                        size_t *used);

#endif
