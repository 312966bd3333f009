/* Drives an engine as the server's loop does, with no sockets and with a clock that the test moves. Requests
 * and replies are written as JSON. It uses no cmocka, so that any thread can have one, and the simulation
 * too. */
#ifndef TESTS_UNIT_ENGINE_RIG_H
#define TESTS_UNIT_ENGINE_RIG_H

#include "server/engine/engine.h"

#include <jansson.h>
#include <stdatomic.h>

enum { RIG_CLIENTS = 3 };

typedef struct {
    Session session;
    bool is_open;
    json_t *queued;   /* requests that have yet to be submitted */
    json_t *received; /* messages, in order */
    ByteBuffer submitted;
    uint32_t last_id;
} Client;

typedef struct {
    Environment environment;
    _Atomic int64_t elapsed_ns; /* moves a little at each look, so that a long script uses up its slices */
    _Atomic uint64_t random_state;
    Driver driver;
    char directory[64];
    Engine *engine;
    Client clients[RIG_CLIENTS];
    size_t first_client; /* whose requests a turn submits first */
} Rig;

#define RIG_START_SECONDS INT64_C(1767225600) /* the start of 2026 */

/* Opens an engine with watches and the change feed, and connects the clients, as admins. */
MUST_USE Status rig_open(Rig *rig, const EngineOptions *options, Error *error);
/* Without a sync or a sweep. */
void rig_close(Rig *rig);

/* A rig that is open on a new database in a directory of its own, with the rig's clock. */
Rig *rig_new(uint64_t seed);
void rig_free(Rig *rig);

/* Closes the engine without a sync or a sweep, and opens it again. */
void rig_crash(Rig *rig);

void rig_pass_time(Rig *rig, int64_t seconds);
void rig_turn(Rig *rig);

/* Queues a request, and gives its id. `params` is a JSON array, with ' in place of ". */
uint32_t client_send(Client *client, const char *method, const char *params);
/* The same, taking over `params`. In them {"@ref": id} is a reference. */
uint32_t client_send_json(Client *client, const char *method, json_t *params);

void client_open(Client *client, Engine *engine);
void client_close(Client *client);

/* Turns each ' into ". */
void requote(char *text);

/* The msgpack value at `*offset`, which moves past it. A timestamp becomes its seconds, and a reference its
 * id. */
json_t *json_of_packed(Bytes packed, size_t *offset);

/* The response `[1, id, error, result]`, or NULL if it has not come. */
json_t *client_response(const Client *client, uint32_t id);

/* Takes turns until the response comes. */
json_t *rig_await(Rig *rig, Client *client, uint32_t id);

/* The first client sends a request, and waits. Gives its result, or else its error. */
json_t *rig_call(Rig *rig, const char *method, const char *params);

#endif
