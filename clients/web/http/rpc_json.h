/* The bodies of `POST /rpc`. */
#ifndef CLIENTS_WEB_HTTP_RPC_JSON_H
#define CLIENTS_WEB_HTTP_RPC_JSON_H

#include "clients/web/relay/exchange.h"

/* Reads `{"method": ..., "params": [...]}` into `zone`. Gives NULL, or what is wrong with it. */
const char *rpc_read_request(Bytes json, msgpack_zone *zone, const char **method, SlotdbValue *params);

/* Writes `{"result": ...}` or `{"error": ...}`, with `output` if there is some. */
void rpc_write_answer(FILE *out, const Answer *answer);

/* The HTTP status that fits. */
unsigned rpc_status(const Answer *answer);

#endif
