/* A watch subscribes to what its last run read. A commit only marks the subscribers of what it wrote as
 * stale; they run again between requests, and not while their client is behind, so a slow one gets the latest
 * value.
 *
 * Reading a slot subscribes to (object, slot) and reading any other part to (object, WHOLE). Both also
 * subscribe to (object, SOMETHING), which is the only lookup that a write to an unwatched object costs. Keys
 * are hashes: a collision causes one needless run. */
#include "server/live/watch.h"

#include "core/heap/tables.h"
#include "server/engine/engine.h"
#include "server/engine/ops/op.h"
#include "server/engine/reply.h"
#include "server/live/topics.h"

#include <inttypes.h>
#include <xxhash.h>

enum { TOPIC_SOMETHING, TOPIC_WHOLE };

enum {
    MAX_READS = 1 << 18,      /* a watch that read more is stale after any commit */
    RECENT_READS = 256,       /* a filter that spares the list most repeats */
    BEHIND_BYTES = 256 << 10, /* of unread output */
};

/* A session's watches. */
typedef struct Watcher {
    Link watches;
    Link behind; /* the stale ones that wait for the client to read its output */
    size_t count;
    uint64_t last_id;
} Watcher;

typedef struct {
    Session *session;
    uint64_t id;
    Link link;       /* among its watcher's */
    Link stale_link; /* among the stale or the unreadable, or its watcher's `behind` */
    Subscription by_id;
    Subscription *subscriptions; /* in the order of their keys */
    size_t subscription_count;
    XXH128_hash_t last_sent;
    size_t op_size;
    char op[];
} Watch;

typedef struct {
    Engine *engine;
    WatchOptions options;
    Topics topics, ids;
    Link stale;
    Link unreadable; /* their last run failed with `storage`, which may pass without a write */
    bool all_are_stale;
    bool were_cut_off; /* a recovery dropped updates, so even an unchanged value is sent */
    size_t count;
    uint64_t seed, runs;
    Observer on_read;
    WriteListener on_write;
    /* Of the run in progress. */
    Watch *running;   /* NULL for a first run, and once the watch has gone */
    ByteBuffer reads; /* of keys */
    uint64_t recent[RECENT_READS];
    size_t value_offset;
} Watches;

static uint64_t key_of(const Watches *watches, uint64_t subject, uint64_t aspect) {
    const uint64_t parts[] = {subject, aspect};
    return XXH3_64bits_withSeed(parts, sizeof parts, watches->seed);
}

/* By the name's bytes, since its Symbol may be collected and made again elsewhere. */
static uint64_t slot_key(const Watches *watches, Oid oid, const Symbol *name) {
    return key_of(watches, oid,
                  name ? XXH3_64bits_withSeed(name->bytes, name->size, watches->seed) : TOPIC_WHOLE);
}

static uint64_t any_commit_key(const Watches *watches) {
    return watches->seed;
}

static void note_read(Watches *watches, uint64_t key) {
    if (watches->recent[key % RECENT_READS] == key) return;
    watches->recent[key % RECENT_READS] = key;
    byte_buffer_append(&watches->reads, &key, sizeof key);
}

static void saw_read(Observer *observer, const Access *access) {
    Oid oid = access->oid;
    const Symbol *name = access->name;
    Watches *watches = OWNER_OF(observer, Watches, on_read);
    if (oid == EVERY_ROW) note_read(watches, any_commit_key(watches));
    note_read(watches, key_of(watches, oid, TOPIC_SOMETHING));
    note_read(watches, slot_key(watches, oid, name));
}

static void mark_stale(Watches *watches, const Topic *topic) {
    if (!topic) return;
    FOR_EACH_LINK(link, &topic->subscriptions) {
        Watch *watch = OWNER_OF(link, Subscription, link)->subscriber;
        link_append(&watches->stale, &watch->stale_link);
    }
}

/* Compiled code reads neither the messages that it came from nor the slots that it has inlined. */
static bool changes_compiled_code(const Vm *vm, Oid oid, const Symbol *name) {
    if (name) return name->cell.flags & CELL_GUARDED;
    const Entity *entity = resident_peek(vm->tables, oid);
    return entity && entity->cell.tag == TAG_MESSAGE;
}

static void ended(WriteListener *listener, bool has_committed) {
}

static void saw_write(WriteListener *observer, const Access *access) {
    Oid oid = access->oid;
    const Symbol *name = access->name;
    if (access->aspect > ASPECT_NODE) return;
    Watches *watches = OWNER_OF(observer, Watches, on_write);
    if (watches->count == 0) return;
    watches->all_are_stale |= changes_compiled_code(watches->engine->vm, oid, name);
    const Topics *topics = &watches->topics;
    mark_stale(watches, topics_find(topics, any_commit_key(watches)));
    const Topic *something = topics_find(topics, key_of(watches, oid, TOPIC_SOMETHING));
    if (!something || !name) {
        mark_stale(watches, something);
        return;
    }
    mark_stale(watches, topics_find(topics, slot_key(watches, oid, name)));
    mark_stale(watches, topics_find(topics, slot_key(watches, oid, NULL)));
}

static void unsubscribe(Watches *watches, Watch *watch) {
    while (watch->subscription_count > 0)
        topics_cancel(&watches->topics, &watch->subscriptions[--watch->subscription_count]);
    free(watch->subscriptions);
    watch->subscriptions = NULL;
}

static int compare_keys(const void *left, const void *right) {
    uint64_t left_key = *(const uint64_t *)left, right_key = *(const uint64_t *)right;
    return (left_key > right_key) - (left_key < right_key);
}

static size_t sort_unique(uint64_t *keys, size_t count) {
    if (count == 0) return 0;
    qsort(keys, count, sizeof *keys, compare_keys);
    size_t kept = 1;
    for (size_t i = 1; i < count; i++)
        if (keys[i] != keys[kept - 1]) keys[kept++] = keys[i];
    return kept;
}

/* Subscribes the watch to what its latest run read. False without memory. */
static bool subscribe(Watches *watches, Watch *watch) {
    uint64_t any_commit = any_commit_key(watches);
    uint64_t *keys = watches->reads.failed ? &any_commit : (uint64_t *)watches->reads.data;
    size_t count = watches->reads.failed ? 1 : sort_unique(keys, watches->reads.size / sizeof *keys);
    bool is_same = count == watch->subscription_count;
    for (size_t i = 0; is_same && i < count; i++) is_same = watch->subscriptions[i].topic->key == keys[i];
    if (is_same) return true;
    unsubscribe(watches, watch);
    watch->subscriptions = calloc(count + 1, sizeof *watch->subscriptions);
    for (size_t i = 0; i < count; i++, watch->subscription_count++)
        if (!watch->subscriptions ||
            !topics_subscribe(&watches->topics, keys[i], &watch->subscriptions[i], watch))
            return false;
    return true;
}

static void free_watch(Watches *watches, Watch *watch) {
    if (watches->running == watch) watches->running = NULL;
    unsubscribe(watches, watch);
    topics_cancel(&watches->ids, &watch->by_id);
    link_remove(&watch->link);
    link_remove(&watch->stale_link);
    watch->session->watcher->count--;
    free(watch);
    watches->count--;
}

static Watch *new_watch(Watches *watches, Session *session, Bytes op) {
    Watch *watch = calloc(1, sizeof *watch + op.size);
    uint64_t id = session->watcher->last_id;
    if (!watch ||
        !topics_subscribe(&watches->ids, key_of(watches, (uintptr_t)session, id), &watch->by_id, watch)) {
        free(watch);
        return NULL;
    }
    watch->session = session;
    watch->id = id;
    watch->op_size = op.size;
    memcpy(watch->op, op.data, op.size);
    link_init(&watch->link);
    link_init(&watch->stale_link);
    link_append(&session->watcher->watches, &watch->link);
    session->watcher->count++;
    watches->count++;
    return watch;
}

/* Runs the op in `request->params`, noting what it reads. */
static Progress run_op(Request *request) {
    Watches *watches = request->service;
    if (!request_has_begun(request)) {
        byte_buffer_clear(&watches->reads);
        memset(watches->recent, 0, sizeof watches->recent);
        watches->value_offset = request->result.size;
        watches->runs++;
        if (!op_parse(request, request->params.ptr, "a watch")) return PROGRESS_FAILED;
        request_begin(request);
        vm_observe_reads(request->vm, &watches->on_read);
    }
    Progress progress = op_advance(request);
    return progress == PROGRESS_DONE && !op_pack(request) ? PROGRESS_FAILED : progress;
}

static XXH128_hash_t hash_outcome(const Request *request, bool succeeded) {
    const Watches *watches = request->service;
    size_t offset = succeeded ? watches->value_offset : 0;
    return XXH3_128bits_withSeed(request->result.data + offset, request->result.size - offset,
                                 watches->seed + succeeded);
}

static void deliver_first(Request *request, bool succeeded) {
    Session *session = request->session;
    if (succeeded && session) {
        ByteBuffer op = {0};
        msgpack_packer packer = byte_buffer_packer(&op);
        msgpack_pack_object(&packer, request->params.ptr[0]);
        Watch *watch = op.failed ? NULL : new_watch(request->service, session, byte_buffer_bytes(&op));
        byte_buffer_deinit(&op);
        if (watch && subscribe(request->service, watch))
            watch->last_sent = hash_outcome(request, true);
        else
            session->transport->cut_off(session);
    }
    request_respond(request, succeeded);
}

/* NULL without memory. */
static Watcher *watcher_of(Session *session) {
    if (!session->watcher && (session->watcher = calloc(1, sizeof *session->watcher)) != NULL) {
        link_init(&session->watcher->watches);
        link_init(&session->watcher->behind);
    }
    return session->watcher;
}

bool session_has_watches(const Session *session) {
    return session->watcher && session->watcher->count > 0;
}

static Progress handle_watch(Request *request) {
    if (!request_has_begun(request)) {
        Watcher *watcher = watcher_of(request->session);
        uint64_t most = ((Watches *)request->service)->options.max_watches;
        if (!watcher) return request_out_of_memory(request);
        if (watcher->count >= most)
            return request_fail(request, ERR_LIMIT,
                                "this connection has its limit of %" PRIu64 " watches (--max-watches)", most);
        request->deliver = deliver_first;
        msgpack_pack_array(&request->packer, 2);
        msgpack_pack_uint64(&request->packer, ++watcher->last_id);
    }
    return run_op(request);
}

static Progress handle_unwatch(Request *request) {
    Watches *watches = request->service;
    uint64_t id = request->params.ptr[0].via.u64;
    const Topic *topic = topics_find(&watches->ids, key_of(watches, (uintptr_t)request->session, id));
    Watch *watch = topic ? OWNER_OF(topic->subscriptions.next, Subscription, link)->subscriber : NULL;
    if (!watch || watch->session != request->session)
        return request_fail(request, ERR_NOT_FOUND, "this connection has no watch %" PRIu64, id);
    free_watch(watches, watch);
    msgpack_pack_nil(&request->packer);
    return PROGRESS_DONE;
}

static void deliver_update(Request *request, bool succeeded) {
    Watches *watches = request->service;
    Watch *watch = watches->running;
    watches->running = NULL;
    if (!watch) return;
    Session *session = watch->session;
    if (!subscribe(watches, watch)) session->transport->cut_off(session);
    XXH128_hash_t outcome = hash_outcome(request, succeeded);
    if (XXH128_isEqual(outcome, watch->last_sent)) return;
    watch->last_sent = outcome;
    uint64_t commit = store_run_commit(request->engine->store);
    Outbox *outbox = &session->outbox;
    wire_pack_notification(&outbox->packer, succeeded ? "update" : "watch_error", succeeded ? 3 : 2);
    msgpack_pack_uint64(&outbox->packer, watch->id);
    if (succeeded) msgpack_pack_uint64(&outbox->packer, commit);
    byte_buffer_append(&outbox->bytes, request->result.data, request->result.size);
    session_post(session, commit);
}

static Progress run_update(Request *request) {
    Watches *watches = request->service;
    Progress progress = run_op(request);
    bool is_unreadable = request->error.status == ERR_STORAGE || request->vm->fault.status == ERR_STORAGE;
    if (is_unreadable && watches->running) link_append(&watches->unreadable, &watches->running->stale_link);
    return progress;
}

static void retry_unreadable(Engine *engine, void *state) {
    Watches *watches = state;
    FOR_EACH_LINK(link, &watches->unreadable) {
        link_remove(link);
        link_append(&watches->stale, link);
    }
}

static Progress handle_update(Request *request) {
    if (request_has_begun(request)) return run_update(request);
    /* The op is copied, since the watch goes with its session, which may close while the run is paused. */
    const Watch *watch = ((Watches *)request->service)->running;
    msgpack_zone *zone = &request->memory.zone;
    msgpack_object *op = msgpack_zone_malloc(zone, sizeof *op + watch->op_size);
    size_t offset = 0;
    if (!op ||
        msgpack_unpack(memcpy(op + 1, watch->op, watch->op_size), watch->op_size, &offset, zone, op) <= 0) {
        watch->session->transport->cut_off(watch->session);
        return request_out_of_memory(request);
    }
    request->params = (msgpack_object_array){1, op};
    return run_update(request);
}

static void run_again(Watches *watches, Watch *watch) {
    Session *session = watch->session;
    Request *request = request_new_background(watches->engine, session, REQUEST_WATCH, handle_update,
                                              deliver_update, watches);
    if (!request) {
        session->transport->cut_off(session);
        return;
    }
    watches->running = watch;
    request_run(request);
}

static void mark_all_stale(Watches *watches) {
    FOR_EACH_LINK(session_link, &watches->engine->sessions) {
        const Watcher *watcher = OWNER_OF(session_link, Session, link)->watcher;
        if (!watcher) continue;
        FOR_EACH_LINK(link, &watcher->watches) {
            Watch *watch = OWNER_OF(link, Watch, link);
            if (watches->were_cut_off) watch->last_sent = (XXH128_hash_t){0};
            link_append(&watches->stale, &watch->stale_link);
        }
    }
    watches->all_are_stale = watches->were_cut_off = false;
}

static bool run_stale(Engine *engine, void *state) {
    Watches *watches = state;
    if (watches->all_are_stale) mark_all_stale(watches);
    while (!link_is_alone(&watches->stale) && !engine_is_busy(engine)) {
        Watch *watch = OWNER_OF(watches->stale.next, Watch, stale_link);
        Session *session = watch->session;
        link_remove(&watch->stale_link);
        if (session->state != SESSION_OPEN) continue;
        if (session->outbox.sending.size > 0 || session->outbox.bytes.size > BEHIND_BYTES) {
            link_append(&session->watcher->behind, &watch->stale_link);
            session->wants_drain = true;
        } else {
            run_again(watches, watch);
        }
    }
    return false;
}

static bool has_stale(Engine *engine, void *state) {
    const Watches *watches = state;
    return !link_is_alone(&watches->stale) || watches->all_are_stale;
}

static void on_drain(Engine *engine, void *watches, Session *session) {
    if (!session->watcher) return;
    FOR_EACH_LINK(link, &session->watcher->behind) {
        link_remove(link);
        link_append(&((Watches *)watches)->stale, link);
    }
}

static void on_close(Engine *engine, void *watches, Session *session) {
    if (!session->watcher) return;
    FOR_EACH_LINK(link, &session->watcher->watches) free_watch(watches, OWNER_OF(link, Watch, link));
    free(session->watcher);
}

static Status recovered(Engine *engine, void *state, Error *error) {
    Watches *watches = state;
    watches->all_are_stale = watches->were_cut_off = true;
    return STATUS_OK;
}

static void stats(Request *request, void *state, OpenContainer *map) {
    const Watches *watches = state;
    msgpack_pack_uint64(result_field(request, map, "watches"), watches->count);
    msgpack_pack_uint64(result_field(request, map, "watch_runs"), watches->runs);
}

static Status start(Engine *engine, void *state, void *options, Error *error) {
    Watches *watches = state;
    watches->engine = engine;
    watches->options = *(const WatchOptions *)options;
    link_init(&watches->stale);
    link_init(&watches->unreadable);
    environment_random(engine_environment(engine), &watches->seed, sizeof watches->seed);
    watches->on_read.saw = saw_read;
    watches->on_write = (WriteListener){saw_write, ended};
    watches->reads.limit = MAX_READS * sizeof(uint64_t);
    engine_set_listener(engine, &watches->on_write);
    return STATUS_OK;
}

static void stop(Engine *engine, void *watches) {
    engine_set_listener(engine, NULL);
    byte_buffer_deinit(&((Watches *)watches)->reads);
}

const Service watch_service = {.routes = ROUTES({.kind = REQUEST_WATCH, .run = handle_watch},
                                                {.kind = REQUEST_UNWATCH, .run = handle_unwatch}),
                               .state_size = sizeof(Watches),
                               .start = start,
                               .stop = stop,
                               .work = run_stale,
                               .is_due = has_stale,
                               .tick = retry_unreadable,
                               .recovered = recovered,
                               .on_drain = on_drain,
                               .on_close = on_close,
                               .stats = stats};
