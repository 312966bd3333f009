/* The reply to `stats` in the text format of Prometheus. */
#ifndef CLIENTS_WEB_HTTP_METRICS_H
#define CLIENTS_WEB_HTTP_METRICS_H

#include "clients/cli/cli.h"

/* Every number in the map becomes a metric `slotdb_NAME`; those that only grow are counters. */
void metrics_write(FILE *out, const SlotdbValue *stats);

#endif
