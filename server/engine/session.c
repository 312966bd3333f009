#include "server/engine/session.h"

#include "protocol/scanner.h"
#include "server/engine/engine.h"
#include "server/engine/reply.h"

#include <assert.h>

enum { UNREAD_BYTES_BEFORE_LOGIN = 16 << 10 };

static void join_share(Session *session, Share *share) {
    session->share = share;
    share->holders++;
    share->connections++;
}

static void leave_share(Session *session) {
    session->share->holders--;
    session->share->connections--;
}

void session_open(Session *session, Engine *engine, const Transport *transport) {
    *session = (Session){.engine = engine, .transport = transport};
    join_share(session, &engine->shares.nameless);
    link_init(&session->link);
    link_init(&session->waiting);
    outbox_init(&session->outbox);
    link_append(&engine->sessions, &session->link);
}

void session_abort_waiting(Session *session, const Error *error) {
    FOR_EACH_LINK(link, &session->waiting) {
        Request *request = OWNER_OF(link, Request, wait.session_link);
        if (!request->wait.type->is_steadfast || session->state == SESSION_CUT_OFF)
            request_abandon(request, error);
    }
}

void session_close(Session *session) {
    Engine *engine = session->engine;
    session->state = SESSION_CUT_OFF;
    if (engine->current && engine->current->session == session) engine->current->session = NULL;
    session_abort_waiting(session, &(Error){.status = ERR_BUDGET, .message = "the connection has closed"});
    assert(session->waiting_count == 0);
    FOR_EACH_SERVICE(service, engine, on_close) service->hooks->on_close(engine, service->state, session);
    outbox_deinit(&session->outbox);
    login_clear(&session->login);
    leave_share(session);
    link_remove(&session->link);
}

void session_log_in(Session *session, const Login *login) {
    static const Error replaced = {.status = ERR_DENIED,
                                   .message = "the connection has logged in as another user"};
    Engine *engine = session->engine;
    bool is_another =
        (login->claims || session->login.claims) && strcmp(login->user, session->login.user) != 0;
    login_assign(&session->login, login);
    session->token_due_ns = 0;
    leave_share(session);
    join_share(session, share_of(engine, login->user));
    if (is_another) session_abort_waiting(session, &replaced);
    FOR_EACH_SERVICE(service, engine, on_login)
    service->hooks->on_login(engine, service->state, session, is_another ? &replaced : NULL);
}

Status session_admit(Session *session, const Login *login, Error *error) {
    Engine *engine = session->engine;
    const Share *share = share_of(engine, login->user);
    uint64_t most = engine->options.user_limits.connections;
    if (login->role == ROLE_ADMIN || share == session->share || share->connections < most) return STATUS_OK;
    return shares_refuse(&engine->shares, "connections", most, error);
}

const Error token_expired = {.status = ERR_DENIED,
                             .message = "the token has expired; send login with a fresh one"};

void session_check_expiry_slowly(Session *session) {
    if (environment_wall_ns(engine_environment(session->engine)) >= session->login.claims->expires_ns)
        session->login.role = ROLE_NONE;
}

bool session_is_owed_answers(const Session *session) {
    const Request *current = session->engine->current;
    return session->brief_count > 0 || (current && current->session == session);
}

bool session_is_backed_up(const Session *session) {
    uint64_t most = session->login.role == ROLE_NONE ? UNREAD_BYTES_BEFORE_LOGIN
                                                     : session->engine->options.max_unread_bytes;
    return outbox_unread_bytes(&session->outbox) > most;
}

void session_post(Session *session, uint64_t commit) {
    if (UNLIKELY(session->outbox.bytes.failed)) session->transport->cut_off(session);
    if (UNLIKELY(session->state == SESSION_CUT_OFF))
        session->outbox.bytes.size = session->outbox.released = session->outbox.hold_count = 0;
    else
        outbox_hold(&session->outbox, &session->engine->outboxes, commit);
}

void session_schedule_flush(Session *session) {
    link_append(&session->engine->outboxes.unsent, &session->outbox.link);
}

void session_respond(Session *session, uint32_t id, bool succeeded, Bytes packed, uint64_t commit) {
    Outbox *outbox = &session->outbox;
    wire_pack_response(&outbox->packer, id);
    if (succeeded) byte_buffer_append(&outbox->bytes, PACKED_NIL.data, 1);
    byte_buffer_append(&outbox->bytes, packed.data, packed.size);
    if (!succeeded) byte_buffer_append(&outbox->bytes, PACKED_NIL.data, 1);
    session_post(session, commit);
}

void session_send_error(Session *session, uint32_t id, const Error *error) {
    msgpack_packer *packer = &session->outbox.packer;
    wire_pack_response(packer, id);
    pack_error(packer, session->engine, error->status, bytes_of(error->message), 0);
    msgpack_pack_nil(packer);
    session_post(session, 0);
}

void sessions_flush(Engine *engine, uint64_t durable) {
    engine->outboxes.durable = durable;
    FOR_EACH_LINK(link, &engine->outboxes.unsent) {
        Session *session = OWNER_OF(link, Session, outbox.link);
        outbox_release(&session->outbox, durable);
        if (session->outbox.hold_count == 0) link_remove(link);
        session->transport->send(session);
        if (LIKELY(!session->wants_drain) || session->outbox.sending.size > 0) continue;
        session->wants_drain = false;
        FOR_EACH_SERVICE(service, engine, on_drain) service->hooks->on_drain(engine, service->state, session);
    }
}

static void fail_held(Session *session, const Error *error) {
    ByteBuffer held = outbox_take_held(&session->outbox);
    if (held.failed) session->transport->cut_off(session);
    Scanner scanner = {0};
    const ScanLimits no_limits = {.bytes = UINT64_MAX, .values = UINT64_MAX};
    for (size_t at = 0, size; at < held.size; at += size) {
        /* Byte 1 of a message is its kind. Lowering the kind makes a response look like a request, whose id
         * wire_peek_request_id can read. A notification then looks like a response, and is skipped. */
        held.data[at + 1] -= WIRE_RESPONSE;
        uint32_t id;
        if (wire_peek_request_id(held.data + at, held.size - at, &id)) session_send_error(session, id, error);
        while (scanner_scan(&scanner, &no_limits, held.data + at, held.size - at, &size) == SCAN_TOO_DEEP)
            at += size;
    }
    byte_buffer_deinit(&held);
}

void sessions_fail_held(Engine *engine, const Error *error) {
    FOR_EACH_LINK(link, &engine->outboxes.unsent) {
        Session *session = OWNER_OF(link, Session, outbox.link);
        outbox_release(&session->outbox, engine->outboxes.durable);
        if (session->outbox.hold_count > 0) fail_held(session, error);
    }
}
