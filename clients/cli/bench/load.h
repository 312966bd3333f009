/* A closed-loop load generator: each client keeps `depth` requests open, and sends one for each reply.
 *
 * It knows no protocol. A request is a copy of one template with its holes filled in, and a ReplyReader finds
 * where each reply ends. So a request costs the generator the same, whichever server it drives. */
#ifndef CLIENTS_CLI_BENCH_LOAD_H
#define CLIENTS_CLI_BENCH_LOAD_H

#include "clients/c/transport.h"

/* Keys and values count from here, so that all have eight digits. */
enum { LOAD_FIRST_NUMBER = 10000000, LOAD_NUMBERS = 90000000 };

/* The holes of a template. Those of eight bytes take decimal digits, and those of four a big-endian number.
 */
#define HOLE_KEY "<<key_>>"   /* drawn uniformly */
#define HOLE_OTHER "<<key2>>" /* drawn likewise, but never equal to HOLE_KEY */
#define HOLE_VALUE "<<valu>>" /* one more than in the request before, so a write always changes its field */
#define HOLE_KEY_BINARY "<ky>"
#define HOLE_VALUE_BINARY "<vl>"
#define HOLE_ODD_BINARY "<od>" /* odd and rising, as the streams of HTTP/2 are numbered */
#define HOLE_ID_BINARY "<id>"  /* the request's id, which its reply repeats */

typedef struct {
    size_t size; /* 0 if the reply is not yet whole */
    int64_t id;  /* -1 where replies come in the order of their requests */
    bool is_failure;
} Reply;

typedef Reply ReplyReader(const char *data, size_t size);

/* MessagePack-RPC. */
ReplyReader load_read_slotdb;

typedef struct {
    ClientTransport *const *clients; /* connected, with no request open */
    size_t client_count, depth;
    const char *request; /* the template */
    size_t request_size;
    ReplyReader *read_reply;
    uint32_t key_count;
    uint64_t first_value; /* seeds the keys too; a later run should add the `requests` of this one */
    double seconds;       /* nothing is sent after this time, except the first requests */
} Load;

typedef struct {
    uint64_t requests;
    double seconds, per_second;
    double p50_ms, p99_ms, p999_ms; /* within 1% */
    double worst_ms;
} LoadReport;

/* Ends early at Ctrl-C. Fails, and says why, if a reply is a failure or a server stops answering. */
bool load_run(const Load *load, LoadReport *report);

#endif
