/* A watch subscribes to what its last run read. A commit only marks the subscribers of what it wrote as
 * stale; they run again between requests, and not while their client is behind, so a slow one gets the latest
 * value.
 *
 * Reading a slot subscribes to (object, slot) and reading any other part to (object, WHOLE). Both also
 * subscribe to (object, SOMETHING), which is the only lookup that a write to an unwatched object costs. Keys
 * are hashes: a collision causes one needless run. */
#include "server/live/watch.h"

#include "core/heap/tables.h"
#include "server/engine/service.h"
#include "server/live/topics.h"
#include "server/server.h"

#include <inttypes.h>
#include <sodium.h>
#include <xxhash.h>

enum { TOPIC_SOMETHING, TOPIC_WHOLE };

enum {
    MAX_READS = 1 << 18,      /* a watch that read more is stale after any commit */
    RECENT_READS = 256,       /* a filter that spares the list most repeats */
    BEHIND_BYTES = 256 << 10, /* of unread output */
};

typedef struct {
    Connection *connection;
    uint64_t id;
    Link link;       /* among its connection's */
    Link stale_link; /* among the stale, or its connection's postponed ones */
    Subscription by_id;
    Subscription *subscriptions; /* in the order of their keys */
    size_t subscription_count;
    XXH128_hash_t last_sent;
    size_t op_size;
    char op[];
} Watch;

typedef struct Watches {
    Topics topics, ids;
    Link stale;
    bool all_are_stale;
    bool were_cut_off; /* from updates that were on their way, so even the same value is sent */
    size_t count;
    uint64_t seed, runs;
    Observer on_read;
    /* Of the run in progress. */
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

static void saw_read(Observer *observer, Oid oid, const Symbol *name) {
    Watches *watches = OWNER_OF(observer, Watches, on_read);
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

void watches_note_write(Server *server, Oid oid, const Symbol *name) {
    Watches *watches = server->watches;
    if (!watches || watches->count == 0) return;
    watches->all_are_stale |= changes_compiled_code(server->vm, oid, name);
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

/* To what the run that has just ended read. False without memory. */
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

static void free_watch(Server *server, Watch *watch) {
    Watches *watches = server->watches;
    if (server->request.context == watch) server->request.context = NULL;
    unsubscribe(watches, watch);
    topics_cancel(&watches->ids, &watch->by_id);
    link_remove(&watch->link);
    link_remove(&watch->stale_link);
    watch->connection->watch_count--;
    free(watch);
    watches->count--;
}

static Watch *new_watch(Server *server, Connection *connection, Bytes op) {
    Watches *watches = server->watches;
    Watch *watch = calloc(1, sizeof *watch + op.size);
    uint64_t id = connection->last_watch_id;
    if (!watch ||
        !topics_subscribe(&watches->ids, key_of(watches, (uintptr_t)connection, id), &watch->by_id, watch)) {
        free(watch);
        return NULL;
    }
    watch->connection = connection;
    watch->id = id;
    watch->op_size = op.size;
    memcpy(watch->op, op.data, op.size);
    link_init(&watch->link);
    link_init(&watch->stale_link);
    link_append(&connection->watches, &watch->link);
    connection->watch_count++;
    watches->count++;
    return watch;
}

/* Runs the op in `request->params`, noting what it reads. */
static Progress run_op(Request *request) {
    Watches *watches = request->server->watches;
    if (!request->in_transaction) {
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
    const Watches *watches = request->server->watches;
    size_t offset = succeeded ? watches->value_offset : 0;
    return XXH3_128bits_withSeed(request->result.data + offset, request->result.size - offset,
                                 watches->seed + succeeded);
}

static void deliver_first(Request *request, bool succeeded) {
    Connection *connection = request->connection;
    if (succeeded && connection) {
        ByteBuffer op = {0};
        msgpack_packer packer = byte_buffer_packer(&op);
        msgpack_pack_object(&packer, request->params.ptr[0]);
        Watch *watch = op.failed ? NULL : new_watch(request->server, connection, byte_buffer_bytes(&op));
        byte_buffer_deinit(&op);
        if (watch && subscribe(request->server->watches, watch))
            watch->last_sent = hash_outcome(request, true);
        else
            connection_close(connection);
    }
    request_respond(request, succeeded);
}

Progress handle_watch(Request *request) {
    if (!request->in_transaction) {
        Connection *connection = request->connection;
        uint64_t most = request->server->options.max_watches;
        if (connection->watch_count >= most)
            return request_fail(request, ERR_LIMIT,
                                "this connection has its limit of %" PRIu64 " watches (--max-watches)", most);
        request->deliver = deliver_first;
        msgpack_pack_array(&request->packer, 2);
        msgpack_pack_uint64(&request->packer, ++connection->last_watch_id);
    }
    return run_op(request);
}

Progress handle_unwatch(Request *request) {
    Watches *watches = request->server->watches;
    uint64_t id = request->params.ptr[0].via.u64;
    const Topic *topic = topics_find(&watches->ids, key_of(watches, (uintptr_t)request->connection, id));
    Watch *watch = topic ? OWNER_OF(topic->subscriptions.next, Subscription, link)->subscriber : NULL;
    if (!watch || watch->connection != request->connection)
        return request_fail(request, ERR_NOT_FOUND, "this connection has no watch %" PRIu64, id);
    free_watch(request->server, watch);
    msgpack_pack_nil(&request->packer);
    return PROGRESS_DONE;
}

static void deliver_update(Request *request, bool succeeded) {
    Watch *watch = request->context;
    if (!watch) return;
    Server *server = request->server;
    Connection *connection = watch->connection;
    if (!subscribe(server->watches, watch)) connection_close(connection);
    XXH128_hash_t outcome = hash_outcome(request, succeeded);
    if (XXH128_isEqual(outcome, watch->last_sent)) return;
    watch->last_sent = outcome;
    uint64_t commit = store_run_commit(server->store);
    wire_pack_notification(&connection->packer, succeeded ? "update" : "watch_error", succeeded ? 3 : 2);
    msgpack_pack_uint64(&connection->packer, watch->id);
    if (succeeded) msgpack_pack_uint64(&connection->packer, commit);
    byte_buffer_append(&connection->output, request->result.data, request->result.size);
    connection_post(connection, commit);
}

static void run_again(Server *server, Watch *watch) {
    Request *request = &server->request;
    request_prepare(request, watch->connection, run_op);
    request->kind = REQUEST_WATCH;
    request->is_background = true;
    request->deliver = deliver_update;
    request->context = watch;
    /* A copy, since the watch goes with its connection, which may close while the run is paused. */
    msgpack_object *op = msgpack_zone_malloc(&request->zone, sizeof *op + watch->op_size);
    size_t offset = 0;
    if (!op || msgpack_unpack(memcpy(op + 1, watch->op, watch->op_size), watch->op_size, &offset,
                              &request->zone, op) <= 0) {
        connection_close(watch->connection);
        return;
    }
    request->params = (msgpack_object_array){1, op};
    server_run(server);
}

static void mark_all_stale(Server *server) {
    Watches *watches = server->watches;
    FOR_EACH_LINK(connection_link, &server->network.connections) {
        FOR_EACH_LINK(link, &OWNER_OF(connection_link, Connection, link)->watches) {
            Watch *watch = OWNER_OF(link, Watch, link);
            if (watches->were_cut_off) watch->last_sent = (XXH128_hash_t){0};
            link_append(&watches->stale, &watch->stale_link);
        }
    }
    watches->all_are_stale = watches->were_cut_off = false;
}

static bool run_stale(Server *server) {
    if (server->watches->all_are_stale) mark_all_stale(server);
    Link *stale = &server->watches->stale;
    while (!link_is_alone(stale) && !server_is_busy(server)) {
        Watch *watch = OWNER_OF(stale->next, Watch, stale_link);
        Connection *connection = watch->connection;
        link_remove(&watch->stale_link);
        if (connection->state != CONNECTION_OPEN) continue;
        if (connection->writing.size > 0 || connection->output.size > BEHIND_BYTES) {
            link_append(&connection->postponed_watches, &watch->stale_link);
            connection->wants_drain = true;
        } else {
            run_again(server, watch);
        }
    }
    return false;
}

static bool has_stale(Server *server) {
    return !link_is_alone(&server->watches->stale) || server->watches->all_are_stale;
}

void watches_resume(Server *server, Connection *connection) {
    FOR_EACH_LINK(link, &connection->postponed_watches) {
        link_remove(link);
        link_append(&server->watches->stale, link);
    }
}

static void on_close(Server *server, Connection *connection) {
    FOR_EACH_LINK(link, &connection->watches) {
        free_watch(server, OWNER_OF(link, Watch, link));
    }
}

static Status recovered(Server *server, Error *error) {
    server->watches->all_are_stale = server->watches->were_cut_off = true;
    return STATUS_OK;
}

static void stats(Request *request, OpenContainer *map) {
    const Watches *watches = request->server->watches;
    msgpack_pack_uint64(result_field(request, map, "watches"), watches->count);
    msgpack_pack_uint64(result_field(request, map, "watch_runs"), watches->runs);
}

static Status start(Server *server, Error *error) {
    Watches *watches = server->watches = calloc(1, sizeof *watches);
    if (!watches) return error_set(error, ERR_LIMIT, "out of memory");
    link_init(&watches->stale);
    randombytes_buf(&watches->seed, sizeof watches->seed);
    watches->on_read.saw = saw_read;
    watches->reads.limit = MAX_READS * sizeof(uint64_t);
    return STATUS_OK;
}

static void stop(Server *server) {
    if (server->watches) byte_buffer_deinit(&server->watches->reads);
    free(server->watches);
}

const Service watch_service = {.start = start,
                               .stop = stop,
                               .work = run_stale,
                               .is_due = has_stale,
                               .recovered = recovered,
                               .on_close = on_close,
                               .stats = stats};
