/* Who has which watch, and sending them its outcomes. */
#include "server/engine/garbage/garbage.h"
#include "server/engine/reply.h"
#include "server/live/watch_internal.h"

enum {
    BEHIND_BYTES = 256 << 10, /* of unread output */
    /* Of all outcomes. Past it, an outcome goes once it is sent, and a new subscriber costs a run. */
    MOST_KEPT_BYTES = 64 << 20,
    SENDS_BETWEEN_CLOCK_READS = 64,
};

/* ---- Watches ---- */

/* It borrows the session's claims. */
static Identity identity_of(const Session *session) {
    return (Identity){session->login, session->accepts_stale};
}

static void identity_assign(Identity *owner, const Identity *identity) {
    login_assign(&owner->login, &identity->login);
    owner->accepts_stale = identity->accepts_stale;
}

static bool identity_equal(const Identity *left, const Identity *right) {
    return left->accepts_stale == right->accepts_stale && login_equal(&left->login, &right->login);
}

static uint64_t identity_hash(const Identity *identity, uint64_t seed) {
    Bytes claims = login_claims(&identity->login), user = bytes_of(identity->login.user);
    return XXH3_64bits_withSeed(claims.data, claims.size, XXH3_64bits_withSeed(user.data, user.size, seed));
}

static Bytes op_of(const Watch *watch) {
    return (Bytes){watch->op, watch->op_size};
}

static Watch *add_watch(Watches *watches, uint64_t key, const Identity *identity, Bytes op) {
    Watch *watch = calloc(1, sizeof *watch + op.size);
    if (!watch || !topics_subscribe(&watches->by_key, key, &watch->by_key, watch)) {
        free(watch);
        return NULL;
    }
    Link *const links[] = {&watch->link,   &watch->queue_link, &watch->touched_link, &watch->sending_link,
                           &watch->served, &watch->unserved,   &watch->behind,       &watch->newcomers};
    for (size_t i = 0; i < COUNT_OF(links); i++) link_init(links[i]);
    watch->state = WATCH_PARKED;
    identity_assign(&watch->identity, identity);
    watch->share = share_of(watches->engine, identity->login.user);
    watch->share->holders++;
    watch->op_size = op.size;
    memcpy(watch->op, op.data, op.size);
    link_append(&watches->all, &watch->link);
    if (watches->watch_count++ == 0) engine_set_listener(watches->engine, &watches->listener);
    return watch;
}

Watch *watch_find_or_add(Watches *watches, const Identity *identity, Bytes op) {
    uint64_t key = XXH3_64bits_withSeed(op.data, op.size, identity_hash(identity, watches->seed));
    const Topic *topic = topics_find(&watches->by_key, key);
    if (!topic) return add_watch(watches, key, identity, op);
    FOR_EACH_LINK(link, &topic->subscriptions) {
        Watch *watch = OWNER_OF(link, Watch, by_key.link);
        if (identity_equal(&watch->identity, identity) && bytes_compare(op_of(watch), op) == 0) return watch;
    }
    return add_watch(watches, key, identity, op);
}

static void drop_packed(Watches *watches, Outcome *outcome) {
    watches->kept_bytes -= outcome->size;
    free(outcome->packed);
    outcome->packed = NULL;
    outcome->size = 0;
}

void watch_release(Watches *watches, Watch *watch) {
    if (watch->subscriber_count > 0 || !link_is_alone(&watch->newcomers) || watch->state == WATCH_RUNNING)
        return;
    watch_stop(watches, watch);
    drop_packed(watches, &watch->outcome);
    topics_cancel(&watches->by_key, &watch->by_key);
    link_remove(&watch->link);
    link_remove(&watch->sending_link);
    watch->share->holders--;
    login_clear(&watch->identity.login);
    free(watch);
    if (--watches->watch_count == 0) engine_set_listener(watches->engine, NULL);
}

/* ---- Subscribers ---- */

static uint64_t id_key(const Watches *watches, const Session *session, uint64_t id) {
    const uint64_t parts[] = {(uintptr_t)session, id};
    return XXH3_64bits_withSeed(parts, sizeof parts, watches->seed);
}

static void move_to(Link *list, Subscriber *subscriber) {
    link_remove(&subscriber->link);
    link_remove(&subscriber->behind_link);
    link_append(list, &subscriber->link);
}

static void join(Watch *watch, Subscriber *subscriber) {
    subscriber->watch = watch;
    watch->subscriber_count++;
    watch->share->watches += watch_weight(watch);
    move_to(&watch->served, subscriber);
}

static void note_leaving(Watch *watch) {
    watch->subscriber_count--;
    watch->share->watches -= watch_weight(watch);
}

void subscriber_add(Watches *watches, Watch *watch, Session *session) {
    Watcher *watcher = session->watcher;
    Subscriber *subscriber = malloc(sizeof *subscriber);
    uint64_t id = ++watcher->last_id;
    if (subscriber)
        *subscriber = (Subscriber){.session = session, .id = id, .last_sent = watch->outcome.hash};
    if (!subscriber ||
        !topics_subscribe(&watches->by_id, id_key(watches, session, id), &subscriber->by_id, subscriber)) {
        free(subscriber);
        session->transport->cut_off(session);
        return;
    }
    link_init(&subscriber->link);
    link_init(&subscriber->watcher_link);
    link_init(&subscriber->behind_link);
    link_append(&watcher->subscribers, &subscriber->watcher_link);
    join(watch, subscriber);
    watcher->count++;
    watches->subscriber_count++;
}

Subscriber *subscriber_find(const Watches *watches, const Session *session, uint64_t id) {
    const Topic *topic = topics_find(&watches->by_id, id_key(watches, session, id));
    Subscriber *subscriber = topic ? OWNER_OF(topic->subscriptions.next, Subscriber, by_id.link) : NULL;
    return subscriber && subscriber->session == session ? subscriber : NULL;
}

void subscriber_free(Watches *watches, Subscriber *subscriber) {
    Watch *watch = subscriber->watch;
    topics_cancel(&watches->by_id, &subscriber->by_id);
    link_remove(&subscriber->link);
    link_remove(&subscriber->watcher_link);
    link_remove(&subscriber->behind_link);
    subscriber->session->watcher->count--;
    watches->subscriber_count--;
    free(subscriber);
    note_leaving(watch);
    watch_release(watches, watch);
}

/* For a subscriber that may lack the watch's outcome. */
static void bring_up_to_date(Watches *watches, Subscriber *subscriber) {
    Watch *watch = subscriber->watch;
    bool is_at_hand = watch->state == WATCH_CURRENT && watch->outcome.packed;
    move_to(is_at_hand ? &watch->unserved : &watch->served, subscriber);
    if (!is_at_hand) {
        watch_mark_stale(watches, watch);
        return;
    }
    watch_renew_references(watches, watch);
    link_append(&watches->sending, &watch->sending_link);
}

/* ---- Sessions ---- */

bool watcher_prepare(Watches *watches, Session *session) {
    watcher_follow_identity(watches, session);
    if (session->watcher) return true;
    Watcher *watcher = calloc(1, sizeof *watcher);
    if (!watcher) return false;
    watcher->identity = (Identity){login_copy(&session->login), session->accepts_stale};
    link_init(&watcher->subscribers);
    link_init(&watcher->behind);
    session->watcher = watcher;
    return true;
}

bool watcher_follow_identity(Watches *watches, Session *session) {
    Watcher *watcher = session->watcher;
    if (!watcher) return false;
    session_check_expiry(session);
    Identity identity = identity_of(session);
    if (identity_equal(&identity, &watcher->identity)) return false;
    identity_assign(&watcher->identity, &identity);
    FOR_EACH_LINK(link, &watcher->subscribers) {
        Subscriber *subscriber = OWNER_OF(link, Subscriber, watcher_link);
        Watch *old = subscriber->watch, *watch = watch_find_or_add(watches, &identity, op_of(old));
        if (!watch) {
            session->transport->cut_off(session);
            subscriber_free(watches, subscriber);
            continue;
        }
        note_leaving(old);
        join(watch, subscriber);
        bring_up_to_date(watches, subscriber);
        watch_release(watches, old);
    }
    return true;
}

void watcher_drained(Watches *watches, Watcher *watcher) {
    FOR_EACH_LINK(link, &watcher->behind) bring_up_to_date(watches, OWNER_OF(link, Subscriber, behind_link));
}

void watcher_end_watches(Watches *watches, Watcher *watcher, const Error *cause) {
    FOR_EACH_LINK(link, &watcher->subscribers) {
        Subscriber *subscriber = OWNER_OF(link, Subscriber, watcher_link);
        msgpack_packer *packer = &subscriber->session->outbox.packer;
        wire_pack_notification(packer, "watch_error", 2);
        msgpack_pack_uint64(packer, subscriber->id);
        pack_error(packer, watches->engine, cause->status, bytes_of(cause->message), 1);
        wire_pack_text(packer, "ended");
        msgpack_pack_true(packer);
        session_post(subscriber->session, 0);
        subscriber_free(watches, subscriber);
    }
}

void watcher_free(Watches *watches, Watcher *watcher) {
    FOR_EACH_LINK(link, &watcher->subscribers)
    subscriber_free(watches, OWNER_OF(link, Subscriber, watcher_link));
    login_clear(&watcher->identity.login);
    free(watcher);
}

/* ---- Newcomers ---- */

typedef struct {
    Watch *watch;
    uint64_t runs_begun; /* of the watch, before the request */
} Newcomer;

static void abandon_newcomer(Request *request) {
    link_remove(&request->wait.link);
    watch_release(request->service, REQUEST_DATA(request, Newcomer)->watch);
}

Progress watch_add_newcomer(Watch *watch, Request *request) {
    static const WaitType for_value = {
        .blocks = BLOCKS_IN_BAND, .is_brief = true, .abandon = abandon_newcomer};
    *REQUEST_DATA(request, Newcomer) = (Newcomer){watch, watch->runs_begun};
    request->deliver = request_respond;
    Progress progress = request_wait(request, &for_value, &watch->newcomers);
    watch_release(request->service, watch);
    return progress;
}

/* A run that began before the request will do only if no commit has touched it since. */
static size_t answer_newcomers(Watches *watches, Watch *watch, Bytes packed) {
    bool succeeded = watch->outcome.succeeded;
    bool suits_all = watch->state == WATCH_CURRENT && !watch->outcome.is_volatile;
    size_t answered = 0;
    FOR_EACH_LINK(link, &watch->newcomers) {
        Request *request = WAITING_REQUEST(link);
        if (!suits_all && REQUEST_DATA(request, Newcomer)->runs_begun == watch->runs_begun) break;
        byte_buffer_clear(&request->result);
        if (succeeded) {
            msgpack_pack_array(&request->packer, 2);
            msgpack_pack_uint64(&request->packer, request->session->watcher->last_id + 1);
        }
        byte_buffer_append(&request->result, packed.data, packed.size);
        if (succeeded && !request->result.failed) subscriber_add(watches, watch, request->session);
        request_answer_result(request, succeeded);
        answered++;
    }
    if (!link_is_alone(&watch->newcomers)) watch_mark_stale(watches, watch);
    return answered;
}

/* ---- Outcomes ---- */

#define FOR_EACH_LIST(list, watch)                                                                           \
    for (Link * all_lists[] = {&(watch)->served, &(watch)->unserved, &(watch)->behind, NULL},                \
                **(list) = all_lists;                                                                        \
         *(list); (list)++)

void watch_cut_off(Watch *watch) {
    FOR_EACH_LIST(list, watch) {
        FOR_EACH_LINK(link, *list) {
            Session *session = OWNER_OF(link, Subscriber, link)->session;
            session->transport->cut_off(session);
        }
    }
    FOR_EACH_LINK(link, &watch->newcomers) request_refuse(WAITING_REQUEST(link), &out_of_memory);
}

void watch_forget_outcome(Watches *watches, Watch *watch) {
    drop_packed(watches, &watch->outcome);
    link_remove(&watch->sending_link);
    FOR_EACH_LIST(list, watch) {
        FOR_EACH_LINK(link, *list) OWNER_OF(link, Subscriber, link)->last_sent = (XXH128_hash_t){0};
    }
}

void watch_renew_references(Watches *watches, const Watch *watch) {
    Bytes rest = {watch->outcome.packed, watch->outcome.size};
    for (Oid oid; wire_next_reference(&rest, &oid);) garbage_touch(watches->engine->garbage, oid);
}

void watch_publish(Watches *watches, Watch *watch, Outcome outcome, Bytes packed) {
    size_t served = watch->subscriber_count;
    drop_packed(watches, &watch->outcome);
    outcome.hash = XXH3_128bits_withSeed(packed.data, packed.size, watches->seed + outcome.succeeded);
    outcome.packed = malloc(packed.size + 1);
    watch->outcome = outcome;
    if (!outcome.packed) {
        link_remove(&watch->sending_link);
        watch_cut_off(watch);
        return;
    }
    if (packed.size > 0) memcpy(outcome.packed, packed.data, packed.size);
    watch->outcome.size = packed.size;
    watches->kept_bytes += packed.size;
    link_append_all(&watch->unserved, &watch->served);
    link_append(&watches->sending, &watch->sending_link);
    served += answer_newcomers(watches, watch, packed);
    watches->shared_runs += served - (served > 0);
}

static void send_outcome(Subscriber *subscriber) {
    Watch *watch = subscriber->watch;
    const Outcome *outcome = &watch->outcome;
    Session *session = subscriber->session;
    Outbox *outbox = &session->outbox;
    move_to(&watch->served, subscriber);
    if (session->state != SESSION_OPEN || XXH128_isEqual(outcome->hash, subscriber->last_sent)) return;
    if (outbox->sending.size > 0 || outbox->bytes.size > BEHIND_BYTES) {
        move_to(&watch->behind, subscriber);
        link_append(&session->watcher->behind, &subscriber->behind_link);
        session->wants_drain = true;
        return;
    }
    subscriber->last_sent = outcome->hash;
    wire_pack_notification(&outbox->packer, outcome->succeeded ? "update" : "watch_error",
                           outcome->succeeded ? 3 : 2);
    msgpack_pack_uint64(&outbox->packer, subscriber->id);
    if (outcome->succeeded) msgpack_pack_uint64(&outbox->packer, outcome->commit);
    byte_buffer_append(&outbox->bytes, outcome->packed, outcome->size);
    session_post(session, outcome->commit);
}

void watches_send(Watches *watches) {
    for (size_t sent = 1; !link_is_alone(&watches->sending) && !engine_is_busy(watches->engine); sent++) {
        Watch *watch = OWNER_OF(watches->sending.next, Watch, sending_link);
        if (link_is_alone(&watch->unserved)) {
            link_remove(&watch->sending_link);
            if (watches->kept_bytes > MOST_KEPT_BYTES) drop_packed(watches, &watch->outcome);
            continue;
        }
        Subscriber *subscriber = OWNER_OF(watch->unserved.next, Subscriber, link);
        bool is_large = watch->outcome.size > BEHIND_BYTES / SENDS_BETWEEN_CLOCK_READS;
        if (!watcher_follow_identity(watches, subscriber->session)) send_outcome(subscriber);
        if (is_large || sent % SENDS_BETWEEN_CLOCK_READS == 0) engine_read_clock(watches->engine);
    }
}
