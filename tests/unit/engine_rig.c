#include "tests/unit/engine_rig.h"

#include "server/live/watch.h"

#include <assert.h>
#include <ftw.h>
#include <sched.h>

enum { LOOK_NS = 50000 };

/* ---- The environment ---- */

static int64_t monotonic_ns(Environment *environment) {
    return atomic_fetch_add(&OWNER_OF(environment, Rig, environment)->elapsed_ns, LOOK_NS) + LOOK_NS;
}

static int64_t wall_ns(Environment *environment) {
    return RIG_START_SECONDS * NS_PER_SECOND + OWNER_OF(environment, Rig, environment)->elapsed_ns;
}

static void random_bytes(Environment *environment, void *into, size_t size) {
    Rig *rig = OWNER_OF(environment, Rig, environment);
    for (size_t i = 0; i < size; i++) {
        uint64_t state = atomic_fetch_add(&rig->random_state, UINT64_C(0x9e3779b97f4a7c15));
        ((char *)into)[i] = (char)((state ^ state >> 31) * UINT64_C(0xbf58476d1ce4e5b9) >> 56);
    }
}

/* ---- JSON to msgpack and back ---- */

static void pack_reference(msgpack_packer *packer, json_t *name) {
    char body[WIRE_SIGNED_BYTES];
    if (json_is_string(name) && wire_signed_from_text(json_string_value(name), body))
        msgpack_pack_ext_with_body(packer, body, sizeof body, WIRE_EXT_SIGNED);
    else
        wire_pack_reference(packer, (uint64_t)json_integer_value(name));
}

/* {"@ref": id} becomes a reference, and {"@ref": text} a signed one. */
static void pack_json(msgpack_packer *packer, json_t *json) {
    const char *key;
    size_t index;
    json_t *item;
    switch (json_typeof(json)) {
    case JSON_OBJECT:
        if ((item = json_object_get(json, "@ref")) != NULL) {
            pack_reference(packer, item);
            break;
        }
        msgpack_pack_map(packer, json_object_size(json));
        json_object_foreach(json, key, item) {
            wire_pack_text(packer, key);
            pack_json(packer, item);
        }
        break;
    case JSON_ARRAY:
        msgpack_pack_array(packer, json_array_size(json));
        json_array_foreach(json, index, item) pack_json(packer, item);
        break;
    case JSON_STRING: wire_pack_text(packer, json_string_value(json)); break;
    case JSON_INTEGER: msgpack_pack_int64(packer, json_integer_value(json)); break;
    case JSON_REAL: msgpack_pack_double(packer, json_real_value(json)); break;
    case JSON_TRUE: msgpack_pack_true(packer); break;
    case JSON_FALSE: msgpack_pack_false(packer); break;
    case JSON_NULL: msgpack_pack_nil(packer); break;
    }
}

/* A timestamp becomes its seconds, a reference its id, and a signed one its text. */
static json_t *as_json(const msgpack_object *value) {
    int64_t integer;
    uint64_t id;
    msgpack_timestamp time;
    char text[WIRE_SIGNED_TEXT_SIZE];
    if (wire_read_integer(value, &integer)) return json_integer(integer);
    if (wire_read_reference(value, &id)) return json_integer((json_int_t)id);
    if (wire_signed_to_text(value, text)) return json_string(text);
    if (wire_read_timestamp(value, &time)) return json_integer(time.tv_sec);
    if (value->type == MSGPACK_OBJECT_BOOLEAN) return json_boolean(value->via.boolean);
    if (value->type == MSGPACK_OBJECT_FLOAT64) return json_real(value->via.f64);
    if (value->type == MSGPACK_OBJECT_STR)
        return json_stringn_nocheck(value->via.str.ptr, value->via.str.size);
    if (value->type == MSGPACK_OBJECT_ARRAY) {
        json_t *array = json_array();
        for (uint32_t i = 0; i < value->via.array.size; i++)
            json_array_append_new(array, as_json(&value->via.array.ptr[i]));
        return array;
    }
    if (value->type != MSGPACK_OBJECT_MAP) return json_null();
    json_t *object = json_object();
    for (uint32_t i = 0; i < value->via.map.size; i++) {
        const msgpack_object_kv *entry = &value->via.map.ptr[i];
        json_t *key = as_json(&entry->key);
        char *spelled = json_is_string(key) ? NULL : json_dumps(key, JSON_ENCODE_ANY);
        json_object_set_new(object, spelled ? spelled : json_string_value(key), as_json(&entry->val));
        free(spelled);
        json_decref(key);
    }
    return object;
}

json_t *json_of_packed(Bytes packed, size_t *offset) {
    msgpack_unpacked message;
    msgpack_unpacked_init(&message);
    msgpack_unpack_return outcome = msgpack_unpack_next(&message, packed.data, packed.size, offset);
    assert(outcome == MSGPACK_UNPACK_SUCCESS);
    json_t *json = as_json(&message.data);
    msgpack_unpacked_destroy(&message);
    return json;
}

void requote(char *text) {
    while ((text = strchr(text, '\'')) != NULL) *text = '"';
}

/* ---- The transport ---- */

static void receive(Session *session) {
    Outbox *outbox = &session->outbox;
    Bytes released = {outbox->bytes.data, outbox->released};
    for (size_t at = 0; at < released.size;)
        json_array_append_new(OWNER_OF(session, Client, session)->received, json_of_packed(released, &at));
    outbox_consume(outbox, outbox->released);
}

static ByteBuffer detach_input(Session *session) {
    Client *client = OWNER_OF(session, Client, session);
    ByteBuffer input = client->submitted;
    client->submitted = (ByteBuffer){0};
    return input;
}

static bool withdraw(Session *session, uint32_t id) {
    json_t *queued = OWNER_OF(session, Client, session)->queued;
    for (size_t i = 0; i < json_array_size(queued); i++)
        if (json_integer_value(json_array_get(json_array_get(queued, i), 1)) == id)
            return json_array_remove(queued, i) == 0;
    return false;
}

static void unblock(Session *session) {
}

static void cut_off(Session *session) {
    session->state = SESSION_CUT_OFF;
}

static const Transport transport = {receive, detach_input, withdraw, unblock, cut_off};

/* ---- The driver ---- */

static bool submit_next(Client *client, bool is_out_of_band_only) {
    Session *session = &client->session;
    if (!client->is_open || session->state != SESSION_OPEN || json_array_size(client->queued) == 0 ||
        session->blocked == BLOCKS_ALL)
        return false;
    byte_buffer_clear(&client->submitted);
    msgpack_packer packer = byte_buffer_packer(&client->submitted);
    pack_json(&packer, json_array_get(client->queued, 0));
    if (client->submitted.failed) {
        cut_off(session);
        return false;
    }
    Bytes message = byte_buffer_bytes(&client->submitted);
    if ((is_out_of_band_only || session->blocked) &&
        request_peek_out_of_band(session, message) == REQUEST_COUNT)
        return false;
    json_array_remove(client->queued, 0);
    Error error;
    Status status = request_submit(session, message, &error);
    assert(!status);
    return true;
}

static void submit(Driver *driver) {
    Rig *rig = OWNER_OF(driver, Rig, driver);
    for (size_t i = 0; i < RIG_CLIENTS; i++) {
        Client *client = &rig->clients[(rig->first_client + i) % RIG_CLIENTS];
        while (!engine_is_busy(rig->engine) && submit_next(client, false)) continue;
    }
}

static void submit_out_of_band(Driver *driver) {
    for (size_t i = 0; i < RIG_CLIENTS; i++)
        while (submit_next(&OWNER_OF(driver, Rig, driver)->clients[i], true)) continue;
}

static void require(Status status, const Error *error) {
    if (!status) return;
    (void)fprintf(stderr, "%s\n", error->message);
    abort();
}

void client_open(Client *client, Engine *engine) {
    *client = (Client){.is_open = true, .queued = json_array(), .received = json_array()};
    session_open(&client->session, engine, &transport);
    client->session.login.role = ROLE_ADMIN;
}

void client_close(Client *client) {
    if (!client->is_open) return;
    client->is_open = false;
    session_close(&client->session);
    json_decref(client->queued);
    json_decref(client->received);
    byte_buffer_deinit(&client->submitted);
}

Status rig_open(Rig *rig, const EngineOptions *options, Error *error) {
    extern const Service changes_service, audit_service;
    Engine *engine;
    rig->driver = (Driver){.submit = submit, .submit_out_of_band = submit_out_of_band};
    if (engine_open(options, &rig->driver, &engine, error)) return error->status;
    if (engine_add_service(engine, &watch_service, &(WatchOptions){.max_watches = 100}, error) ||
        engine_add_service(engine, &changes_service, NULL, error) ||
        engine_add_service(engine, &audit_service, NULL, error)) {
        engine_close(engine);
        return error->status;
    }
    rig->engine = engine;
    for (size_t i = 0; i < RIG_CLIENTS; i++) client_open(&rig->clients[i], engine);
    return STATUS_OK;
}

void rig_close(Rig *rig) {
    engine_abort_requests(rig->engine, &(Error){.status = ERR_BUDGET, .message = "the test is over"});
    for (size_t i = 0; i < RIG_CLIENTS; i++) client_close(&rig->clients[i]);
    engine_close(rig->engine);
    rig->engine = NULL;
}

static void open_directory(Rig *rig) {
    Error error;
    EngineOptions options = engine_default_options(rig->directory);
    options.store.environment = &rig->environment;
    options.store.sync_mode = SYNC_ON_LOOP;
    options.store.map_bytes = 1 << 30;
    options.readers.leave_after_ms = 0; /* real threads would move the clock at their own pace */
    require(rig_open(rig, &options, &error), &error);
}

Rig *rig_new(uint64_t seed) {
    Rig *rig = malloc(sizeof *rig);
    *rig = (Rig){.environment = {wall_ns, monotonic_ns, random_bytes, NULL},
                 .random_state = seed,
                 .directory = "/tmp/slotdb-engine-XXXXXX"};
    if (!mkdtemp(rig->directory)) abort();
    open_directory(rig);
    return rig;
}

static int remove_file(const char *path, const struct stat *status, int kind, struct FTW *place) {
    return remove(path);
}

void rig_free(Rig *rig) {
    rig_close(rig);
    nftw(rig->directory, remove_file, 4, FTW_DEPTH | FTW_PHYS);
    free(rig);
}

void rig_crash(Rig *rig) {
    rig_close(rig);
    open_directory(rig);
}

void rig_pass_time(Rig *rig, int64_t seconds) {
    rig->elapsed_ns += seconds * NS_PER_SECOND;
    engine_tick(rig->engine);
}

void rig_turn(Rig *rig) {
    Error error;
    uint64_t wake_in_ms;
    engine_run(rig->engine);
    require(engine_sync(rig->engine, &error), &error);
    /* The store's threads are real ones, so give them the processor. */
    if (!engine_tidy(rig->engine, &wake_in_ms)) sched_yield();
}

uint32_t client_send_json(Client *client, const char *method, json_t *params) {
    json_t *request = json_pack("[iiso]", WIRE_REQUEST, ++client->last_id, method, params);
    assert(request);
    json_array_append_new(client->queued, request);
    return client->last_id;
}

uint32_t client_send(Client *client, const char *method, const char *params) {
    char *text = strdup(params);
    requote(text);
    uint32_t id = client_send_json(client, method, json_loads(text, 0, NULL));
    free(text);
    return id;
}

json_t *client_response(const Client *client, uint32_t id) {
    for (size_t i = json_array_size(client->received); i > 0; i--) {
        json_t *message = json_array_get(client->received, i - 1);
        if (json_integer_value(json_array_get(message, 0)) == WIRE_RESPONSE &&
            json_integer_value(json_array_get(message, 1)) == id)
            return message;
    }
    return NULL;
}

json_t *rig_await(Rig *rig, Client *client, uint32_t id) {
    while (!client_response(client, id)) rig_turn(rig);
    return client_response(client, id);
}

json_t *rig_call(Rig *rig, const char *method, const char *params) {
    json_t *response = rig_await(rig, rig->clients, client_send(rig->clients, method, params));
    return json_array_get(response, json_is_null(json_array_get(response, 2)) ? 3 : 2);
}
