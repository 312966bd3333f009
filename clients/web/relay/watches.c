/* A relay's watches. Each server counts out ids of its own, and the client keeps the first that it was given.
 */
#include "clients/web/relay/internal.h"

#include "core/base/msgpack_walk.h"

#include <xxhash.h>

static int compare_client_ids(const void *id, const void *watch) {
    uint64_t wanted = *(const uint64_t *)id, found = ((const RelayedWatch *)watch)->client_id;
    return (wanted > found) - (wanted < found);
}

static int compare_server_ids(const void *id, const void *watch) {
    uint64_t wanted = *(const uint64_t *)id, found = ((const RelayedWatch *)watch)->server_id;
    return (wanted > found) - (wanted < found);
}

static RelayedWatch *find(const Relay *relay, uint64_t id, int (*compare)(const void *, const void *)) {
    if (relay->watches.count == 0) return NULL;
    return bsearch(&id, relay->watches.items, relay->watches.count, sizeof(RelayedWatch), compare);
}

/* Leaves the value of `[id, value]`. */
static uint64_t take_watch_id(Bytes *result) {
    PackedToken pair;
    uint64_t id;
    return packed_take_token(result, &pair) && take_unsigned(result, &id) ? id : NOT_RESTORED;
}

static uint64_t hash_of(Bytes value) {
    return XXH3_64bits(value.data, value.size);
}

void watches_add(Relay *relay, Call *request, Bytes result) {
    uint64_t server_id = take_watch_id(&result), client_id = ++relay->last_watch_id;
    must_append(&relay->watches, (RelayedWatch){client_id, server_id, hash_of(result), request});
    relay->watch_bytes += sizeof *request + request->size;
    msgpack_packer packer = relay_begin_message(relay);
    wire_pack_response(&packer, request->client_id);
    msgpack_pack_nil(&packer);
    msgpack_pack_array(&packer, 2);
    msgpack_pack_uint64(&packer, client_id);
    relay_deliver(relay, result);
}

static void send_update(Relay *relay, RelayedWatch *watch, uint64_t commit, Bytes value) {
    watch->value_hash = hash_of(value);
    msgpack_packer packer = relay_begin_message(relay);
    wire_pack_notification(&packer, "update", 3);
    msgpack_pack_uint64(&packer, watch->client_id);
    msgpack_pack_uint64(&packer, commit);
    relay_deliver(relay, value);
}

void watches_restored(Relay *relay, uint64_t client_id, Bytes result) {
    RelayedWatch *watch = find(relay, client_id, compare_client_ids);
    assert(watch); /* an `unwatch` waits for the restores */
    watch->server_id = take_watch_id(&result);
    /* A first value names no commit. It shows at least the newest one that the client has heard of. */
    if (hash_of(result) != watch->value_hash) send_update(relay, watch, relay->last_commit, result);
}

static void forget(Relay *relay, RelayedWatch *watch) {
    relay->watch_bytes -= sizeof *watch->request + watch->request->size;
    free(watch->request);
    RelayedWatch *end = relay->watches.items + --relay->watches.count;
    memmove(watch, watch + 1, (size_t)(end - watch) * sizeof *watch);
}

bool watches_remove(Relay *relay, uint64_t client_id, uint64_t *server_id) {
    RelayedWatch *watch = find(relay, client_id, compare_client_ids);
    if (!watch) return false;
    *server_id = watch->server_id;
    forget(relay, watch);
    return true;
}

void watches_queue_restores(Relay *relay, Link *calls) {
    for (size_t i = 0; i < relay->watches.count; i++) {
        RelayedWatch *watch = &relay->watches.items[i];
        Call *call = call_copy(watch->request, FOR_RESTORE);
        call->subject = watch->client_id;
        watch->server_id = NOT_RESTORED;
        link_append(calls, &call->link);
    }
}

void watches_notify(Relay *relay, bool is_update, Bytes params) {
    uint64_t id, commit;
    RelayedWatch *watch = take_unsigned(&params, &id) ? find(relay, id, compare_server_ids) : NULL;
    if (!watch) return;
    if (is_update && take_unsigned(&params, &commit)) {
        if (commit > relay->last_commit) relay->last_commit = commit;
        send_update(relay, watch, commit, params);
    } else if (!is_update && !relay_heeds_redirect(relay, params)) {
        SlotdbValue error = relay_unpack_error(relay, params);
        watch->value_hash = 0;
        msgpack_packer packer = relay_begin_message(relay);
        wire_pack_notification(&packer, "watch_error", 2);
        msgpack_pack_uint64(&packer, watch->client_id);
        if (slotdb_field(&error, "ended")) forget(relay, watch);
        relay_deliver(relay, params);
    }
}

void watches_free(Relay *relay) {
    for (size_t i = 0; i < relay->watches.count; i++) free(relay->watches.items[i].request);
    array_deinit(&relay->watches);
}
