/* The run queue: users take turns to submit whole messages to the engine, and so do the connections of each
 * user. */
#include "server/engine/engine.h"
#include "server/net/connection.h"

enum {
    REQUESTS_PER_VISIT = 64, /* then the next connection has its turn */
    LOOKAHEAD_CONNECTIONS = 32,
    LOOK_AT_RESTING_MS = 10,
};

void connection_enqueue(Connection *connection) {
    Network *network = connection->network;
    link_append(&network->runnable, &connection->run_link);
    share_enqueue(&network->engine->shares, connection->session.share, LINE_REQUESTS, &connection->turn_link);
}

void connection_dequeue(Connection *connection) {
    link_remove(&connection->run_link);
    link_remove(&connection->turn_link);
}

static void foresee(LookaheadBatch *batch, Connection *connection) {
    Inbox *inbox = &connection->inbox;
    size_t at = inbox->start + inbox->foreseen;
    if (connection->session.login.role == ROLE_NONE || connection->state > CONNECTION_ENDING ||
        at >= inbox->bytes.size)
        return;
    Bytes queued = {inbox->bytes.data + at, inbox->bytes.size - at};
    inbox->foreseen += lookahead_add(batch, queued, &inbox->foreseen_map);
}

/* Covers the next few requests: `first`'s own, and then those at the front of the run queue. */
static void look_ahead(Network *network, Connection *first) {
    Engine *engine = network->engine;
    LookaheadBatch batch;
    lookahead_begin(&batch, &engine->lookahead, engine->vm);
    foresee(&batch, first);
    Link *link = network->runnable.next;
    for (size_t i = 0; i < LOOKAHEAD_CONNECTIONS && link != &network->runnable && lookahead_has_room(&batch);
         i++) {
        foresee(&batch, OWNER_OF(link, Connection, run_link));
        link = link->next;
    }
    lookahead_fetch(&batch, engine->store);
}

static void submit(Connection *connection, Bytes message) {
    Error error;
    if (UNLIKELY(request_submit(&connection->session, message, &error)))
        connection_dismiss(connection, &error);
}

static void visit_out_of_band(Connection *connection) {
    Session *session = &connection->session;
    Bytes message;
    for (int count = 0; count < REQUESTS_PER_VISIT; count++) {
        if (!connection_peek(connection, &message)) return;
        if (request_peek_out_of_band(session, message) == REQUEST_COUNT) break;
        connection_consume(connection);
        submit(connection, message);
    }
    /* A `cancel` overtakes: behind the requests that wait for the paused one, it would come too late. */
    while (connection_look_ahead(connection, &message)) {
        if (request_peek_out_of_band(session, message) != REQUEST_CANCEL) continue;
        char copy[OUT_OF_BAND_MAX_BYTES];
        memcpy(copy, message.data, message.size);
        if (!connection_strike(message)) continue;
        submit(connection, (Bytes){copy, message.size});
        return;
    }
}

static void visit(Network *network, Connection *connection) {
    connection_dequeue(connection);
    connection_enqueue(connection);
    Bytes message;
    for (int count = 0; count < REQUESTS_PER_VISIT; count++) {
        if (UNLIKELY(connection->session.blocked == BLOCKS_IN_BAND)) {
            visit_out_of_band(connection);
            if (connection->session.blocked == BLOCKS_IN_BAND) connection_dequeue(connection);
            return;
        }
        if (!connection_peek(connection, &message)) return;
        if (connection->inbox.foreseen < message.size) look_ahead(network, connection);
        connection_consume(connection);
        submit(connection, message);
        if (engine_is_busy(network->engine) ||
            !share_may_run(&network->engine->shares, connection->session.share))
            return;
    }
}

void network_submit(Network *network) {
    Engine *engine = network->engine;
    for (Link *next; !engine_is_busy(engine) && (next = shares_next(engine, LINE_REQUESTS)) != NULL;) {
        Connection *connection = OWNER_OF(next, Connection, turn_link);
        Share *share = connection->session.share;
        int64_t total_ns = share->total_ns, started_ns = engine->turn.now_ns;
        visit(network, connection);
        /* Pings, and messages that are no requests, take time too. */
        if (UNLIKELY(share->total_ns == total_ns) && !engine->current) {
            engine_read_clock(engine);
            share_charge(&engine->shares, share, engine->turn.now_ns - started_ns, engine->turn.now_ns);
        }
    }
    /* Those who rest can still ping and cancel. */
    if (engine->current || link_is_alone(&network->runnable) ||
        engine->turn.now_ns < network->look_at_resting_ns)
        return;
    network->look_at_resting_ns = engine->turn.now_ns + LOOK_AT_RESTING_MS * NS_PER_MS;
    if (!engine_is_busy(engine)) network_submit_out_of_band(network);
}

void network_submit_out_of_band(Network *network) {
    FOR_EACH_LINK(link, &network->runnable) visit_out_of_band(OWNER_OF(link, Connection, run_link));
}

bool network_has_waiting(Network *network, const Session *except) {
    FOR_EACH_LINK(link, &network->runnable) {
        const Session *session = &OWNER_OF(link, Connection, run_link)->session;
        if (session != except && session->blocked == BLOCKS_NONE) return true;
    }
    return false;
}
