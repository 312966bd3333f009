/* Lets other services run a full scan (server/engine/tools/full_scan.h) as `census` does. */
#ifndef SERVER_STREAMS_H
#define SERVER_STREAMS_H

#include "server/engine/engine.h"
#include "server/engine/tools/full_scan.h"

extern const Service streams_service;

/* It must outlast its scans, of which several may run at once. */
typedef struct ScanJob ScanJob;
struct ScanJob {
    /* In the forked process, which has the job as it was when the scan began. Writes one msgpack value. */
    Status (*write)(ScanJob *job, FullScan *scan, Error *error);
    void (*began)(ScanJob *job);
    /* Once for each `began`, perhaps while a request has the VM. `outcome` is NULL if the scan was given up.
     */
    void (*ended)(ScanJob *job, const Error *outcome, Bytes output);
};

/* For a handler to return, outside any transaction. The request is answered with what the job writes. */
Progress streams_answer(Request *request, ScanJob *job);

/* Starts a scan that no client waits for. No request may have the VM. */
MUST_USE Status streams_run(Engine *engine, ScanJob *job, Error *error);

/* The system entries that a dump has, as DumpOptions wants them. */
const char *const *streams_dumped_prefixes(bool with_users);

#endif
