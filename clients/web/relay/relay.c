/* A relay's connection: making it, losing it and moving it to the leader. */
#include "clients/web/relay/internal.h"

#include "clients/c/handle.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <unistd.h>

enum {
    MOST_GREETINGS = 128, /* at once, so that a failover does not overflow the server's backlog */
    FREE_RETRIES = 2,     /* later ones wait for a tick */
    LEAVING_MS = 2000,
    FAILOVER_MS = 3000,
    CLUSTER_FAILOVER_MS = 10000,
};

static const ScanLimits reply_limits = {.bytes = UINT32_MAX, .values = UINT32_MAX};

static void set_state(Relay *relay, RelayState state) {
    Relays *relays = relay->relays;
    relays->greeting_count += (size_t)(state == RELAY_GREETING) - (relay->state == RELAY_GREETING);
    if (state == RELAY_WAITING || relay->state == RELAY_GREETING)
        loop_defer(relays->loop, &relays->connect_waiting);
    relay->state = state;
    relay->state_since_ms = loop_now_ms(relays->loop);
    link_remove(&relay->state_link);
    link_append(&relays->by_state[state], &relay->state_link);
}

static void disconnect(Relay *relay) {
    stream_close(relay->stream);
    relay->stream = NULL;
}

static void wait_for_server(Relay *relay) {
    if (relay->setbacks <= 1)
        relay->give_up_at_ms = loop_now_ms(relay->relays->loop) + relay->relays->failover_ms;
    set_state(relay, RELAY_WAITING);
}

void relay_note_success(Relay *relay) {
    relay->setbacks = 0;
}

static void lose_connection(Relay *relay) {
    int64_t lasted_ms = loop_now_ms(relay->relays->loop) - relay->state_since_ms;
    if (relay->state == RELAY_CONNECTED && lasted_ms > relay->relays->failover_ms) relay_note_success(relay);
    relay->setbacks++;
    disconnect(relay);
    inbox_clear(&relay->inbox);
    set_state(relay, RELAY_IDLE);
    calls_requeue(relay);
    if (relay->state != RELAY_IDLE) return;
    if (relay->call_count > 0 || relay->watches.count > 0)
        wait_for_server(relay);
    else
        relay_note_success(relay);
}

void relay_leave(Relay *relay) {
    if (relay->state == RELAY_CONNECTED || relay->state == RELAY_GREETING) set_state(relay, RELAY_LEAVING);
    loop_defer(relay->relays->loop, &relay->advance);
}

void relay_end(Relay *relay, const char *reason) {
    if (relay->state == RELAY_ENDED) return;
    disconnect(relay);
    set_state(relay, RELAY_ENDED);
    calls_fail_all(relay, reason);
    if (relay->owner) relay->events->on_end(relay->owner, reason);
}

static void on_data(void *owner, Bytes bytes) {
    Relay *relay = owner;
    if (relay->state == RELAY_GREETING) set_state(relay, RELAY_CONNECTED);
    if (!byte_buffer_append(&relay->inbox.bytes, bytes.data, bytes.size)) allocated(NULL);
    Bytes message;
    for (ScanResult result;
         relay->stream && (result = inbox_next(&relay->inbox, &reply_limits, &message)) != SCAN_MORE;) {
        if (result == SCAN_DONE)
            calls_take_message(relay, message);
        else
            relay_end(relay, "the server does not speak SlotDB's protocol");
    }
    inbox_trim(&relay->inbox);
    if (relay->stream) stream_pause(relay->stream, relay->is_paused);
}

static void on_end(void *owner) {
    Relay *relay = owner;
    if (relay->state == RELAY_GREETING)
        locator_complain(relay->relays->locator, relay->target_number, (Bytes){0});
    lose_connection(relay);
}

/* A socket that is connecting, or -1 with errno set. */
static int open_socket(const Target *target) {
    int opened = socket(target->address.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (opened < 0) return -1;
    setsockopt(opened, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(opened, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    if (connect(opened, (const struct sockaddr *)&target->address, target->address_size) == 0 ||
        errno == EINPROGRESS)
        return opened;
    int failure = errno;
    close(opened);
    errno = failure;
    return -1;
}

static SSL *tls_for(const Target *target) {
    SSL *tls = allocated(SSL_new(target->tls));
    if (!transport_expect_host(tls, target->tls_host)) allocated(NULL);
    SSL_set_connect_state(tls);
    return tls;
}

static void connect_to(Relay *relay, const Target *target) {
    static const StreamEvents events = {.on_data = on_data, .on_end = on_end};
    int socket = open_socket(target);
    if (socket < 0) {
        bool is_own_fault = errno == EMFILE || errno == ENFILE || errno == EADDRNOTAVAIL || errno == EAGAIN;
        if (!is_own_fault) locator_complain(relay->relays->locator, target->number, (Bytes){0});
        relay->setbacks += FREE_RETRIES + 1;
        return;
    }
    relay->target_number = target->number;
    relay->target_key = target->key;
    relay->stream =
        stream_new(relay->relays->loop, socket, target->tls ? tls_for(target) : NULL, &events, relay);
    set_state(relay, RELAY_GREETING);
    calls_queue_greeting(relay);
    loop_defer(relay->relays->loop, &relay->advance);
}

static void connect_some(Relays *relays, bool is_tick) {
    FOR_EACH_LINK(link, &relays->by_state[RELAY_WAITING]) {
        Relay *relay = OWNER_OF(link, Relay, state_link);
        const Target *target = locator_target(relays->locator);
        if (!target || relays->greeting_count >= MOST_GREETINGS) return;
        if (is_tick || relay->setbacks <= FREE_RETRIES) connect_to(relay, target);
    }
}

static void connect_waiting(Deferred *deferred) {
    connect_some(OWNER_OF(deferred, Relays, connect_waiting), false);
}

static void free_relay(Relay *relay) {
    calls_fail_all(relay, "");
    watches_free(relay);
    inbox_clear(&relay->inbox);
    link_remove(&relay->state_link);
    link_remove(&relay->advance.link);
    free(relay->login);
    free(relay->stale);
    free(relay);
}

static void advance(Deferred *deferred) {
    Relay *relay = OWNER_OF(deferred, Relay, advance);
    if (!relay->owner) {
        free_relay(relay);
        return;
    }
    if (relay->state == RELAY_IDLE && relay->call_count > 0) wait_for_server(relay);
    if (relay->state == RELAY_GREETING || relay->state == RELAY_CONNECTED) calls_send_queued(relay);
    if (relay->state == RELAY_LEAVING && relay->unanswered == 0) lose_connection(relay);
    if (relay->owner && relay->events->on_room) relay->events->on_room(relay->owner);
}

Relay *relay_new(Relays *relays, const RelayEvents *events, void *owner) {
    Relay *relay = allocated(malloc(sizeof *relay));
    *relay = (Relay){.relays = relays, .events = events, .owner = owner};
    link_init(&relay->state_link);
    link_init(&relay->queued);
    link_init(&relay->sent);
    deferred_init(&relay->advance, advance);
    const Slotdb *lender = relays->config->inspector ? relays->config->inspector->db : NULL;
    if (lender && lender->user)
        relay->login = call_new(FOR_RESTORE, "auth",
                                SLOTDB_LIST(slotdb_text(lender->user), slotdb_text(lender->password)));
    if (lender && lender->stale)
        relay->stale = call_new(FOR_RESTORE, "stale", SLOTDB_LIST(slotdb_bool(true)));
    return relay;
}

void relay_close(Relay *relay) {
    if (!relay) return;
    relay->owner = NULL;
    disconnect(relay);
    set_state(relay, RELAY_ENDED);
    loop_defer(relay->relays->loop, &relay->advance);
}

void relay_pause(Relay *relay, bool is_paused) {
    relay->is_paused = is_paused;
    /* A greeting goes on, as it holds one of the few places for greetings. */
    if (relay->stream && relay->state != RELAY_GREETING) stream_pause(relay->stream, is_paused);
}

bool relay_is_logged_in(const Relay *relay) {
    return relay->login || relay->relays->config->inspector;
}

size_t relay_buffered(const Relay *relay) {
    return relay->call_bytes + relay->watch_bytes + relay->inbox.bytes.size +
           (relay->stream ? relay->stream->output.size : 0);
}

/* ---- All relays ---- */

static void on_new_target(void *context, bool evacuates) {
    Relays *relays = context;
    const Target *target = locator_target(relays->locator);
    for (RelayState state = RELAY_GREETING; evacuates && state <= RELAY_CONNECTED; state++) {
        FOR_EACH_LINK(link, &relays->by_state[state]) {
            Relay *relay = OWNER_OF(link, Relay, state_link);
            if (!target || relay->target_key != target->key) relay_leave(relay);
        }
    }
    loop_defer(relays->loop, &relays->connect_waiting);
}

void relays_tick(Relays *relays) {
    int64_t now_ms = loop_now_ms(relays->loop);
    for (Link *leaving = &relays->by_state[RELAY_LEAVING]; !link_is_alone(leaving);) {
        Relay *oldest = OWNER_OF(leaving->next, Relay, state_link);
        if (now_ms - oldest->state_since_ms <= LEAVING_MS) break;
        lose_connection(oldest);
    }
    bool has_target = locator_target(relays->locator);
    FOR_EACH_LINK(link, &relays->by_state[RELAY_WAITING]) {
        Relay *relay = OWNER_OF(link, Relay, state_link);
        if (now_ms >= relay->give_up_at_ms && (!has_target || relay->setbacks > FREE_RETRIES))
            relay_end(relay, "the gateway has no server that can answer; try again");
    }
    connect_some(relays, true);
}

Relays *relays_open(Loop *loop, const GatewayConfig *config) {
    Relays *relays = allocated(malloc(sizeof *relays));
    *relays = (Relays){.loop = loop, .config = config, .failover_ms = config->failover_ms};
    if (relays->failover_ms < 0)
        relays->failover_ms = strchr(config->servers, ',') ? CLUSTER_FAILOVER_MS : FAILOVER_MS;
    for (size_t i = 0; i < LENGTH_OF(relays->by_state); i++) link_init(&relays->by_state[i]);
    deferred_init(&relays->connect_waiting, connect_waiting);
    relays->locator = locator_open(loop, config, on_new_target, relays);
    if (!relays->locator) {
        free(relays);
        return NULL;
    }
    relays->zone = zone_new();
    return relays;
}

void relays_close(Relays *relays) {
    FOR_EACH_LINK(link, &relays->by_state[RELAY_ENDED]) free_relay(OWNER_OF(link, Relay, state_link));
    link_remove(&relays->connect_waiting.link);
    locator_close(relays->locator);
    msgpack_zone_free(relays->zone);
    byte_buffer_deinit(&relays->head);
    free(relays);
}
