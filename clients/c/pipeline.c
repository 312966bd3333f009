/* The open requests of a handle: sending them, matching their replies, and sending them again. */
#include "clients/c/handle.h"

#include <poll.h>
#include <string.h>

enum {
    FLUSH_BYTES = 64 << 10,
    FIRST_BUCKET_COUNT = 16,
    IDLE_CHECK_MS = 1,      /* after this long idle, check that the server is still there before sending */
    PROBE_AFTER_MS = 1000,  /* a cluster's node that is silent for this long is probed */
    PROBE_ANSWER_MS = 1500, /* and counts as gone if it does not answer within this */
    REDIRECT_MS = 5000,     /* how long `not_leader` is followed when retrying is off */
    MAX_PAUSE_MS = 200,
};

static PendingRequest **bucket_of(const Slotdb *db, uint32_t id) {
    return &db->buckets[id & (db->bucket_count - 1)];
}

static PendingRequest *find(const Slotdb *db, uint32_t id) {
    PendingRequest *request = db->bucket_count ? *bucket_of(db, id) : NULL;
    while (request && request->id != id) request = request->next_in_bucket;
    return request;
}

static void file_in_bucket(Slotdb *db, PendingRequest *request) {
    request->next_in_bucket = *bucket_of(db, request->id);
    *bucket_of(db, request->id) = request;
}

static bool add(Slotdb *db, PendingRequest *request) {
    if (db->request_count == db->bucket_count) {
        size_t count = db->bucket_count ? 2 * db->bucket_count : FIRST_BUCKET_COUNT;
        PendingRequest **buckets = calloc(count, sizeof *buckets);
        if (!buckets) return false;
        free(db->buckets);
        db->buckets = buckets;
        db->bucket_count = count;
        for (PendingRequest *each = db->oldest; each; each = each->newer) file_in_bucket(db, each);
    }
    file_in_bucket(db, request);
    request->older = db->newest;
    *(db->newest ? &db->newest->newer : &db->oldest) = request;
    db->newest = request;
    db->request_count++;
    db->unanswered++;
    return true;
}

void slotdb_abandon(Slotdb *db, uint32_t id) {
    PendingRequest *request = find(db, id);
    if (!request) return;
    PendingRequest **link = bucket_of(db, id);
    while (*link != request) link = &(*link)->next_in_bucket;
    *link = request->next_in_bucket;
    *(request->older ? &request->older->newer : &db->oldest) = request->newer;
    *(request->newer ? &request->newer->older : &db->newest) = request->older;
    db->request_count--;
    if (request->stage != STAGE_DONE) db->unanswered--;
    received_free(request->reply);
    free(request->failure);
    free(request);
}

static void settle(Slotdb *db, PendingRequest *request, SlotdbStatus status) {
    request->stage = STAGE_DONE;
    request->status = status;
    db->unanswered--;
    db->events++;
}

/* Fails a request with `db->message`. */
static void give_up(Slotdb *db, PendingRequest *request, SlotdbStatus status) {
    const char *doubt = request->may_have_run ? "; the request may or may not have taken effect" : "";
    if (asprintf(&request->failure, "%s%s", db->message, doubt) < 0) request->failure = NULL;
    settle(db, request, request->may_have_run ? SLOTDB_UNKNOWN_OUTCOME : status);
}

static bool has_patience(PendingRequest *request, unsigned patience_ms) {
    if (!request->give_up_at && patience_ms) request->give_up_at = monotonic_ms() + patience_ms;
    return monotonic_ms() < request->give_up_at;
}

static void notify(Slotdb *db, const char *method, const SlotdbValue *params) {
    db->events++;
    if (db->listener) db->listener(db->listener_context, method, params);
}

static void note_setback(Slotdb *db) {
    unsigned pause_ms = db->setbacks * db->setbacks * 5;
    if (pause_ms < MAX_PAUSE_MS) db->setbacks++;
    db->resume_at = monotonic_ms() + (pause_ms < MAX_PAUSE_MS ? pause_ms : MAX_PAUSE_MS);
}

/* Closes the connection, for the reason in `db->message`. Requests that are safe to resend are queued again,
 * and the others fail. */
static void disconnect(Slotdb *db, SlotdbStatus status) {
    channel_close(&db->channel);
    for (PendingRequest *request = db->oldest; request; request = request->newer) {
        if (request->stage != STAGE_SENT) continue;
        request->stage = STAGE_QUEUED;
        if (request->repeat != REPEAT_HARMLESS && status != SLOTDB_LIMIT) request->may_have_run = true;
        if (request->repeat == REPEAT_UNSAFE ||
            !has_patience(request, db->leaving ? REDIRECT_MS : db->retry_ms))
            give_up(db, request, status);
    }
    db->leaving = false;
    db->probed_at_ms = 0;
    note_setback(db);
    SlotdbValue none = slotdb_list(NULL, 0);
    notify(db, "disconnected", &none);
}

static void lose_connection(Slotdb *db, SlotdbStatus status, const char *why) {
    disconnect(db, handle_fail(db, status, "lost the connection to %s: %s", db->connected, why));
}

static void put_on_wire(Slotdb *db, PendingRequest *request) {
    if (byte_buffer_append(&db->channel.output, request->bytes, request->size))
        request->stage = STAGE_SENT;
    else
        give_up(db, request, handle_fail(db, SLOTDB_NO_MEMORY, "out of memory"));
}

static bool should_try_elsewhere(Slotdb *db, PendingRequest *request, SlotdbStatus status,
                                 const SlotdbValue *error) {
    if (status == SLOTDB_UNKNOWN_OUTCOME) {
        request->may_have_run = true;
        return request->repeat != REPEAT_UNSAFE && has_patience(request, db->retry_ms);
    }
    /* The request did not run, and a new connection gets a fresh token. */
    if (status == SLOTDB_DENIED && db->token_source && slotdb_field(error, "expired"))
        return has_patience(request, REDIRECT_MS);
    if (status != SLOTDB_NOT_LEADER) return false;
    /* A request that suspended has committed part of its work. Without a key, resending would repeat that
     * part. */
    if (slotdb_field(error, "committed") && request->repeat == REPEAT_UNSAFE) return false;
    handle_note_leader(db, error);
    return has_patience(request, db->retry_ms ? db->retry_ms : REDIRECT_MS);
}

static void take_reply(Slotdb *db, PendingRequest *request, Received *reply) {
    SlotdbStatus status = reply->parts.error ? status_of_error(&reply->value) : SLOTDB_OK;
    if (should_try_elsewhere(db, request, status, &reply->value)) {
        request->stage = STAGE_QUEUED;
        db->leaving = true;
        handle_fail_with(db, reply);
    } else if (status == SLOTDB_NOT_LEADER && request->may_have_run) {
        give_up(db, request, handle_fail_with(db, reply));
    } else {
        if (!status && request->wrapped && slotdb_item(&reply->value, 0))
            reply->value = *slotdb_item(&reply->value, 0);
        request->reply = reply;
        db->setbacks = 0;
        settle(db, request, status);
    }
}

static void take_message(Slotdb *db, Received *received) {
    const WireMessage *parts = &received->parts;
    if (parts->kind == WIRE_NOTIFICATION) {
        char method[64];
        snprintf(method, sizeof method, "%.*s", (int)parts->method.size, parts->method.ptr);
        if (db->token_source && strcmp(method, "expiring") == 0)
            handle_renew_token(db);
        else
            notify(db, method, &received->value);
    } else if (parts->id == 0 && parts->error) {
        disconnect(db, handle_fail_with(db, received));
        return;
    } else {
        PendingRequest *request = find(db, parts->id);
        if (request && request->stage == STAGE_SENT) {
            take_reply(db, request, received);
            return;
        }
    }
    received_free(received);
}

static bool awaits_unsafe_request(const Slotdb *db) {
    for (const PendingRequest *request = db->oldest; request; request = request->newer)
        if (request->stage == STAGE_SENT && request->repeat == REPEAT_UNSAFE) return true;
    return false;
}

static void take_messages(Slotdb *db) {
    while (channel_is_open(&db->channel)) {
        Received *received;
        SlotdbStatus status = channel_receive(&db->channel, &received);
        if (status) lose_connection(db, status, db->channel.transport.message);
        if (!received) break;
        take_message(db, received);
    }
    if (db->leaving && !awaits_unsafe_request(db)) disconnect(db, SLOTDB_NOT_LEADER);
}

/* Connects, and sends what is queued. Requests that can wait no longer are ended. */
static SlotdbStatus reconnect(Slotdb *db, Deadline deadline) {
    if (monotonic_ms() < db->resume_at) {
        SlotdbStatus paused =
            transport_wait(&db->channel.transport, 0, db->resume_at < deadline ? db->resume_at : deadline);
        if (paused == SLOTDB_INTERRUPTED) return handle_fail(db, paused, "interrupted");
        if (deadline < db->resume_at)
            return handle_fail(db, paused, "no server took the request in time; the last was %s",
                               db->connected);
    }
    SlotdbStatus status = handle_open(db, deadline);
    if (status == SLOTDB_TIMEOUT || status == SLOTDB_INTERRUPTED) return status;
    bool may_pass = status == SLOTDB_CONNECTION || status == SLOTDB_NOT_LEADER;
    if (may_pass) note_setback(db);
    for (PendingRequest *request = db->oldest; request; request = request->newer) {
        if (request->stage != STAGE_QUEUED) continue;
        if (!status)
            put_on_wire(db, request);
        else if (!may_pass || !has_patience(request, db->retry_ms))
            give_up(db, request, status);
    }
    return status;
}

/* Tells a hung node from a slow request. `cancel` overtakes whatever is running, so a live node answers a
 * `cancel` of no request at once. Gives the time at which to check again. */
static Deadline probe(Slotdb *db) {
    if (db->address_count < 2 || !db->retry_ms) return NEVER;
    int64_t now_ms = monotonic_ms(), active_at_ms = db->channel.active_at_ms;
    if (db->probed_at_ms <= active_at_ms) {
        if (now_ms < active_at_ms + PROBE_AFTER_MS) return active_at_ms + PROBE_AFTER_MS;
        msgpack_packer packer = byte_buffer_packer(&db->channel.output);
        if (wire_pack_request(&packer, handle_next_id(db), "cancel", 1) || msgpack_pack_int(&packer, 0)) {
            lose_connection(db, SLOTDB_NO_MEMORY, "out of memory");
            return now_ms;
        }
        db->probed_at_ms = now_ms;
    }
    return db->probed_at_ms + PROBE_ANSWER_MS;
}

/* Waits once for the connection, and takes what has come. Fails only with TIMEOUT or INTERRUPTED. */
static SlotdbStatus advance(Slotdb *db, Deadline deadline) {
    if (!channel_is_open(&db->channel)) {
        SlotdbStatus status = reconnect(db, deadline);
        return status == SLOTDB_TIMEOUT || status == SLOTDB_INTERRUPTED ? status : SLOTDB_OK;
    }
    Deadline look_at = probe(db);
    if (!channel_is_open(&db->channel)) return SLOTDB_OK;
    channel_flush(&db->channel);
    SlotdbStatus status = channel_wait(&db->channel, look_at < deadline ? look_at : deadline);
    if (status == SLOTDB_OK) {
        take_messages(db);
    } else if (status == SLOTDB_INTERRUPTED) {
        return handle_fail(db, status, "interrupted");
    } else if (look_at > deadline) {
        return handle_fail(db, status, "%s did not answer in time", db->connected);
    } else if (db->probed_at_ms > db->channel.active_at_ms) {
        lose_connection(db, SLOTDB_CONNECTION, "it has stopped answering");
    }
    return SLOTDB_OK;
}

SlotdbStatus slotdb_connect(Slotdb *db) {
    if (channel_is_open(&db->channel)) return SLOTDB_OK;
    Deadline deadline = handle_deadline(db), give_up_at = monotonic_ms() + db->retry_ms;
    for (;;) {
        SlotdbStatus status = reconnect(db, deadline);
        if ((status != SLOTDB_CONNECTION && status != SLOTDB_NOT_LEADER) || monotonic_ms() >= give_up_at)
            return status;
    }
}

SlotdbStatus slotdb_start(Slotdb *db, const char *method, SlotdbValue params, uint32_t *id) {
    if (params.type != MSGPACK_OBJECT_ARRAY && params.type != MSGPACK_OBJECT_NIL)
        return handle_fail(db, SLOTDB_BAD_REQUEST, "the params of %s must be a list", method);
    if (request_misses_moment(db, method))
        return handle_fail(db, SLOTDB_BAD_REQUEST, "%s cannot read a past moment", method);
    /* Notice a closed connection before sending. Otherwise a write would fail with an unknown outcome, though
     * no server ever saw it. */
    if (!db->unanswered && monotonic_ms() - db->channel.active_at_ms > IDLE_CHECK_MS) {
        take_messages(db);
        db->channel.active_at_ms = monotonic_ms();
    }
    PendingRequest *request = request_new(db, method, params);
    if (!request && value_is_oversized(&params))
        return handle_fail(db, SLOTDB_LIMIT, "a value in the params of %s has a size of 2^32 or more",
                           method);
    if (!request || !add(db, request)) {
        free(request);
        return handle_fail(db, SLOTDB_NO_MEMORY, "out of memory");
    }
    *id = request->id;
    if (!channel_is_open(&db->channel) || db->leaving) return SLOTDB_OK;
    size_t unsent = channel_unsent(&db->channel);
    put_on_wire(db, request);
    if (channel_unsent(&db->channel) / FLUSH_BYTES > unsent / FLUSH_BYTES) channel_flush(&db->channel);
    return SLOTDB_OK;
}

bool slotdb_is_ready(const Slotdb *db, uint32_t id) {
    const PendingRequest *request = find(db, id);
    return !request || request->stage == STAGE_DONE;
}

SlotdbStatus slotdb_finish(Slotdb *db, uint32_t id, SlotdbValue **result) {
    if (result) *result = NULL;
    PendingRequest *request = find(db, id);
    if (!request) return handle_fail(db, SLOTDB_BAD_REQUEST, "there is no open request %u", id);
    for (Deadline deadline = handle_deadline(db); request->stage != STAGE_DONE;) {
        SlotdbStatus status = advance(db, deadline);
        if (status) return status;
        /* A stream of other messages must not put the deadline off. */
        if (request->stage != STAGE_DONE && deadline != NEVER && monotonic_ms() > deadline)
            return handle_fail(db, SLOTDB_TIMEOUT, "%s did not answer in time", db->connected);
    }
    SlotdbStatus status = request->status;
    if (!request->reply) {
        handle_fail(db, status, "%s", request->failure ? request->failure : "out of memory");
    } else if (status) {
        handle_fail_with(db, request->reply);
        request->reply = NULL;
    } else if (result) {
        *result = &request->reply->value;
        request->reply = NULL;
    }
    slotdb_abandon(db, id);
    return status;
}

SlotdbStatus slotdb_cancel(Slotdb *db, uint32_t id, bool *stopped) {
    PendingRequest *request = find(db, id);
    bool did = request && request->stage == STAGE_QUEUED;
    SlotdbStatus status = SLOTDB_OK;
    if (did) {
        give_up(db, request, handle_fail(db, SLOTDB_BUDGET, "the request was cancelled"));
        did = !request->may_have_run;
    } else if (request && request->stage == STAGE_SENT) {
        SlotdbValue *answer;
        status = slotdb_call(db, "cancel", SLOTDB_LIST(slotdb_int(id)), &answer);
        slotdb_read_bool(answer, &did);
        slotdb_value_free(answer);
    }
    if (stopped) *stopped = did;
    return status;
}

SlotdbStatus slotdb_poll(Slotdb *db, int timeout_ms) {
    if (!channel_is_open(&db->channel)) {
        if (!db->unanswered) return handle_fail(db, SLOTDB_CONNECTION, "there is no connection");
        /* Connecting ignores `timeout_ms`, or a poll with a timeout of 0 could never connect. */
        SlotdbStatus status = slotdb_connect(db);
        if (status) return status;
    }
    Deadline deadline = timeout_ms < 0 ? NEVER : monotonic_ms() + timeout_ms;
    for (uint64_t events = db->events; events == db->events;) {
        SlotdbStatus status = advance(db, deadline);
        if (status) return status;
    }
    return SLOTDB_OK;
}

int slotdb_descriptor(const Slotdb *db, short *events) {
    *events = channel_unsent(&db->channel) ? POLLIN | POLLOUT : POLLIN;
    return db->channel.transport.socket;
}
