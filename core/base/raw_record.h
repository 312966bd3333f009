/* A record as it lies in a leaf of the table, for scans that read it there (docs/internals/scans.md). */
#ifndef CORE_BASE_RAW_RECORD_H
#define CORE_BASE_RAW_RECORD_H

#include "core/base/status.h"

/* With a template, the record is [kind, {name: value, ...}, protos, ...] divided in two: the template runs to
 * the end of the protos but lacks the values, and the body has the values and the rest. Rows of one leaf that
 * have equal templates point to the same bytes. With no template the body is the whole record. */
typedef struct {
    Bytes template;
    Bytes body; /* `data` is NULL if the record cannot be read in place */
} RawRecord;

#endif
