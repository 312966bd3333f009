/* What the queries of one request have read, for the slow log. */
#ifndef CORE_CLASS_QUERY_TALLY_H
#define CORE_CLASS_QUERY_TALLY_H

#include <stdint.h>

typedef struct {
    uint64_t rows;
    uint64_t scanned_rows; /* by the longest scan that no index served */
    char scanned_class[64];
} QueryTally;

#endif
