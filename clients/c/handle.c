/* A handle's life: its settings, its last error, and connecting and logging in. */
#include "clients/c/handle.h"

#include "protocol/codes.h"

#include <stdarg.h>
#include <string.h>
#include <sys/eventfd.h>

enum { CLUSTER_RETRY_MS = 10000, CONNECT_MS = 30000, CLUSTER_CONNECT_MS = 2500 };

_Static_assert((int)SLOTDB_UNKNOWN_OUTCOME == (int)CODE_UNKNOWN_OUTCOME, "the server's codes come first");

const char *slotdb_status_name(SlotdbStatus status) {
    switch (status) {
    case SLOTDB_OK: return "ok";
    case SLOTDB_CONNECTION: return "connection";
    case SLOTDB_TLS: return "tls";
    case SLOTDB_TIMEOUT: return "timeout";
    case SLOTDB_INTERRUPTED: return "interrupted";
    case SLOTDB_NO_MEMORY: return "no_memory";
    default: return status <= SLOTDB_UNKNOWN_OUTCOME ? error_code_name((ErrorCode)status) : "other";
    }
}

SlotdbStatus status_of_error(const SlotdbValue *error) {
    ErrorCode code = error_code_of(error);
    return code == CODE_NONE || code > CODE_UNKNOWN_OUTCOME ? SLOTDB_OTHER : (SlotdbStatus)code;
}

SlotdbStatus handle_fail(Slotdb *db, SlotdbStatus status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(db->message, sizeof db->message, format, arguments);
    va_end(arguments);
    received_free(db->error);
    db->error = NULL;
    return status;
}

SlotdbStatus handle_fail_with(Slotdb *db, Received *error) {
    const char *text = "the server gave no reason";
    size_t size = strlen(text);
    slotdb_read_text(slotdb_field(&error->value, "message"), &text, &size);
    bool is_cut = size >= sizeof db->message || memchr(text, '\0', size);
    if (size > sizeof db->message - sizeof "…" && is_cut)
        for (size = sizeof db->message - sizeof "…"; size && (text[size] & 0xc0) == 0x80;) size--;
    SlotdbStatus status =
        handle_fail(db, status_of_error(&error->value), "%.*s%s", (int)size, text, is_cut ? "…" : "");
    db->error = error;
    return status;
}

const char *slotdb_message(const Slotdb *db) {
    return db->message;
}

const SlotdbValue *slotdb_error(const Slotdb *db) {
    return db->error ? &db->error->value : NULL;
}

static bool split_addresses(Slotdb *db, const char *text) {
    db->address_text = strdup(text);
    db->addresses = calloc(strlen(text) + 1, sizeof *db->addresses);
    if (!db->address_text || !db->addresses) return false;
    for (char *rest = db->address_text; rest;) {
        char *address = strsep(&rest, ",");
        address += strspn(address, " ");
        for (char *end = strchr(address, '\0'); end > address && end[-1] == ' ';) *--end = '\0';
        db->addresses[db->address_count++] = address;
    }
    return true;
}

Slotdb *slotdb_new(const char *addresses) {
    if (!addresses) addresses = getenv("SLOTDB_ADDRESS");
    if (!addresses || !*addresses) addresses = WIRE_DEFAULT_ADDRESS;
    Slotdb *db = calloc(1, sizeof *db);
    if (!db) return NULL;
    if (!transport_init(&db->channel.transport) || !split_addresses(db, addresses)) {
        slotdb_free(db);
        return NULL;
    }
    db->retry_ms = db->address_count > 1 ? CLUSTER_RETRY_MS : 0;
    return db;
}

static void forget_login(Slotdb *db) {
    if (db->password) explicit_bzero(db->password, strlen(db->password));
    free(db->password);
    free(db->user);
    if (db->token) explicit_bzero(db->token, strlen(db->token));
    free(db->token);
    db->user = db->password = db->token = NULL;
    db->token_source = NULL;
}

void slotdb_free(Slotdb *db) {
    if (!db) return;
    while (db->oldest) slotdb_abandon(db, db->oldest->id);
    channel_close(&db->channel);
    transport_deinit(&db->channel.transport);
    forget_login(db);
    received_free(db->error);
    byte_buffer_deinit(&db->scratch);
    free(db->buckets);
    free(db->connected);
    free(db->leader);
    free(db->addresses);
    free(db->address_text);
    free(db);
}

SlotdbStatus slotdb_set_login(Slotdb *db, const char *user, const char *password) {
    forget_login(db);
    if (!user) return SLOTDB_OK;
    db->user = strdup(user);
    db->password = strdup(password ? password : "");
    if (db->user && db->password) return SLOTDB_OK;
    forget_login(db);
    return handle_fail(db, SLOTDB_NO_MEMORY, "out of memory");
}

SlotdbStatus slotdb_set_token(Slotdb *db, const char *token) {
    forget_login(db);
    db->token = token ? strdup(token) : NULL;
    return db->token || !token ? SLOTDB_OK : handle_fail(db, SLOTDB_NO_MEMORY, "out of memory");
}

void slotdb_set_token_source(Slotdb *db, SlotdbTokenSource *source, void *context) {
    forget_login(db);
    db->token_source = source;
    db->token_context = context;
}

SlotdbStatus slotdb_set_tls_ca(Slotdb *db, const char *path) {
    if (transport_set_ca(&db->channel.transport, path)) return SLOTDB_OK;
    return handle_fail(db, SLOTDB_NO_MEMORY, "out of memory");
}

void slotdb_set_timeout(Slotdb *db, unsigned timeout_ms) {
    db->timeout_ms = timeout_ms;
}

void slotdb_set_retry(Slotdb *db, unsigned retry_ms) {
    db->retry_ms = retry_ms;
}

SlotdbStatus slotdb_set_moment(Slotdb *db, SlotdbValue when) {
    int64_t seconds;
    uint32_t nanoseconds;
    if (slotdb_read_date(&when, &seconds, &nanoseconds))
        db->moment = slotdb_date(&db->moment_room, seconds, nanoseconds);
    else if (slotdb_is_nil(&when) || when.type == MSGPACK_OBJECT_POSITIVE_INTEGER)
        db->moment = when;
    else
        return handle_fail(db, SLOTDB_BAD_REQUEST, "a moment is a commit's number, a date or nil");
    return SLOTDB_OK;
}

void slotdb_set_read_budget(Slotdb *db, unsigned budget_ms) {
    db->read_budget_ms = budget_ms;
}

void slotdb_listen(Slotdb *db, SlotdbListener *listener, void *context) {
    db->listener = listener;
    db->listener_context = context;
}

void slotdb_interrupt(Slotdb *db) {
    eventfd_write(db->channel.transport.interrupt, 1);
}

uint32_t handle_next_id(Slotdb *db) {
    /* The server uses id 0 for errors that belong to no request. */
    if (++db->last_id == 0) db->last_id = 1;
    return db->last_id;
}

Deadline handle_deadline(const Slotdb *db) {
    return db->timeout_ms ? monotonic_ms() + db->timeout_ms : NEVER;
}

void handle_note_leader(Slotdb *db, const SlotdbValue *error) {
    const char *leader;
    size_t size;
    if (!slotdb_read_text(slotdb_field(error, "leader"), &leader, &size) || !size) return;
    /* A redirection from a TLS address stays on TLS, or the password would be sent in the clear. */
    bool add_tls = db->channel.transport.tls && (size < 4 || memcmp(leader, "tls:", 4) != 0);
    free(db->leader);
    if (asprintf(&db->leader, "%s%.*s", add_tls ? "tls:" : "", (int)size, leader) < 0) db->leader = NULL;
}

static SlotdbStatus fail_to_connect(Slotdb *db, SlotdbStatus status, const char *address) {
    return handle_fail(db, status, "cannot connect to %s: %s", address, db->channel.transport.message);
}

/* For a request of the library's own, which is not among the open ones. False without memory. */
static bool put_request(Slotdb *db, const char *method, SlotdbValue params) {
    msgpack_packer packer = byte_buffer_packer(&db->channel.output);
    int failed = wire_pack_request(&packer, handle_next_id(db), method, slotdb_count(&params));
    for (uint32_t i = 0; i < slotdb_count(&params); i++)
        failed |= msgpack_pack_object(&packer, *slotdb_item(&params, i));
    return !failed;
}

/* Sends one request and waits for its reply. The connection is new, so no other request is open. */
static SlotdbStatus greet(Slotdb *db, const char *method, SlotdbValue params, Deadline deadline) {
    Channel *channel = &db->channel;
    if (!put_request(db, method, params)) return handle_fail(db, SLOTDB_NO_MEMORY, "out of memory");
    for (;;) {
        Received *reply;
        channel_flush(channel);
        SlotdbStatus status = channel_receive(channel, &reply);
        if (!status && !reply) status = channel_wait(channel, deadline);
        if (status) return fail_to_connect(db, status, db->connected);
        if (!reply) continue;
        if (reply->parts.error) {
            handle_note_leader(db, &reply->value);
            return handle_fail_with(db, reply);
        }
        bool answered = reply->parts.kind == WIRE_RESPONSE;
        received_free(reply);
        if (answered) return SLOTDB_OK;
    }
}

#define LOGIN_PARAMS(token, reminds)                                                                         \
    SLOTDB_LIST(slotdb_text(token), SLOTDB_MAP({slotdb_text("remind"), slotdb_bool(reminds)}))

void handle_renew_token(Slotdb *db) {
    const char *token = db->token_source(db->token_context);
    if (token && put_request(db, "login", LOGIN_PARAMS(token, true))) channel_flush(&db->channel);
}

static SlotdbStatus greet_with_token(Slotdb *db, Deadline deadline) {
    const char *token = db->token_source ? db->token_source(db->token_context) : db->token;
    if (!token) return handle_fail(db, SLOTDB_DENIED, "the source of tokens gave none");
    return greet(db, "login", LOGIN_PARAMS(token, db->token_source != NULL), deadline);
}

static SlotdbStatus open_address(Slotdb *db, const char *address, Deadline deadline) {
    Deadline own = monotonic_ms() + (db->address_count > 1 ? CLUSTER_CONNECT_MS : CONNECT_MS);
    Deadline sooner = own < deadline ? own : deadline;
    free(db->connected);
    db->connected = strdup(address);
    if (!db->connected) return handle_fail(db, SLOTDB_NO_MEMORY, "out of memory");
    SlotdbStatus status = transport_open(&db->channel.transport, address, sooner);
    if (status) fail_to_connect(db, status, address);
    if (!status && db->user)
        status = greet(db, "auth", SLOTDB_LIST(slotdb_text(db->user), slotdb_text(db->password)), sooner);
    if (!status && (db->token || db->token_source)) status = greet_with_token(db, sooner);
    if (!status && db->stale) status = greet(db, "stale", SLOTDB_LIST(slotdb_bool(true)), sooner);
    if (status) channel_close(&db->channel);
    db->channel.active_at_ms = monotonic_ms();
    return status == SLOTDB_TIMEOUT && own < deadline ? SLOTDB_CONNECTION : status;
}

SlotdbStatus handle_open(Slotdb *db, Deadline deadline) {
    SlotdbStatus status = SLOTDB_CONNECTION;
    char *leader = db->leader;
    db->leader = NULL;
    if (leader) status = open_address(db, leader, deadline);
    free(leader);
    for (size_t i = 0; i < db->address_count && (status == SLOTDB_CONNECTION || status == SLOTDB_NOT_LEADER);
         i++)
        status = open_address(db, db->addresses[db->next_address++ % db->address_count], deadline);
    return status;
}
