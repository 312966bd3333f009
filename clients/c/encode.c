/* Packs requests, and decides which of them can be sent twice. */
#include "clients/c/handle.h"

#include "protocol/requests.h"

#include <string.h>
#include <sys/random.h>

enum { KEY_RANDOM_BYTES = 16 };

static bool is_set(const SlotdbValue *options, const char *name) {
    bool truth = false;
    slotdb_read_bool(slotdb_field(options, name), &truth);
    return truth;
}

static Repeat repeat_of(RequestKind kind, const SlotdbValue *params) {
    switch (kind) {
    case REQUEST_TXN:
        if (is_set(slotdb_item(params, 1), "readonly") ||
            !slotdb_is_nil(slotdb_field(slotdb_item(params, 1), "asOf")))
            return REPEAT_HARMLESS;
        return slotdb_is_nil(slotdb_field(slotdb_item(params, 1), "key")) ? REPEAT_UNSAFE : REPEAT_KEYED;
    case REQUEST_EXEC: return is_set(slotdb_item(params, 2), "dryRun") ? REPEAT_HARMLESS : REPEAT_UNSAFE;
    case REQUEST_USER:
    case REQUEST_TASK: {
        const SlotdbValue *action = slotdb_item(params, kind == REQUEST_USER ? 0 : 1);
        bool reads = action && (wire_is_text(action, "list") || wire_is_text(action, "show"));
        return reads ? REPEAT_HARMLESS : REPEAT_UNSAFE;
    }
    case REQUEST_SEND:
    case REQUEST_EVAL:
    case REQUEST_UNWATCH: /* on another connection, the id would name a different watch */
    case REQUEST_COUNT: return REPEAT_UNSAFE;
    default: return request_rows[kind].writes ? REPEAT_UNSAFE : REPEAT_HARMLESS;
    }
}

static int pack_items(msgpack_packer *packer, const SlotdbValue *list) {
    int failed = 0;
    for (uint32_t i = 0; i < slotdb_count(list); i++)
        failed |= msgpack_pack_object(packer, *slotdb_item(list, i));
    return failed;
}

/* Packs the map `options`, which may be nil, with a new key in it. */
static int pack_keyed_options(msgpack_packer *packer, const SlotdbValue *options) {
    uint64_t random[KEY_RANDOM_BYTES / sizeof(uint64_t)];
    char key[2 * KEY_RANDOM_BYTES + 1];
    if (getentropy(random, sizeof random) != 0) return -1;
    snprintf(key, sizeof key, "%016llx%016llx", (unsigned long long)random[0], (unsigned long long)random[1]);

    int failed = msgpack_pack_map(packer, slotdb_count(options) + !slotdb_field(options, "key"));
    for (uint32_t i = 0; i < slotdb_count(options); i++) {
        const SlotdbEntry *entry = &options->via.map.ptr[i];
        if (wire_is_text(&entry->key, "key")) continue;
        failed |= msgpack_pack_object(packer, entry->key);
        failed |= msgpack_pack_object(packer, entry->val);
    }
    failed |= wire_pack_text(packer, "key");
    return failed | wire_pack_text(packer, key);
}

static bool takes_a_key(const SlotdbValue *txn_params) {
    const SlotdbValue *options = slotdb_item(txn_params, 1);
    uint32_t count = slotdb_count(txn_params);
    return (count == 1 || count == 2) && (slotdb_is_nil(options) || options->type == MSGPACK_OBJECT_MAP);
}

PendingRequest *request_new(Slotdb *db, const char *method, SlotdbValue params) {
    RequestKind kind = request_named(method, strlen(method));
    PendingRequest head = {.id = handle_next_id(db), .repeat = repeat_of(kind, &params)};
    bool needs_key = db->retry_ms && head.repeat == REPEAT_UNSAFE && kind != REQUEST_COUNT;
    msgpack_packer packer = byte_buffer_packer(&db->scratch);
    byte_buffer_clear(&db->scratch);
    int failed;
    if (needs_key && request_rows[kind].is_op) {
        head.wrapped = true;
        head.repeat = REPEAT_KEYED;
        failed = wire_pack_request(&packer, head.id, "txn", 2);
        failed |= msgpack_pack_array(&packer, 1);
        failed |= msgpack_pack_array(&packer, 1 + (size_t)slotdb_count(&params));
        failed |= wire_pack_text(&packer, method);
        failed |= pack_items(&packer, &params);
        failed |= pack_keyed_options(&packer, NULL);
    } else if (needs_key && kind == REQUEST_TXN && takes_a_key(&params)) {
        head.repeat = REPEAT_KEYED;
        failed = wire_pack_request(&packer, head.id, "txn", 2);
        failed |= msgpack_pack_object(&packer, *slotdb_item(&params, 0));
        failed |= pack_keyed_options(&packer, slotdb_item(&params, 1));
    } else {
        failed = wire_pack_request(&packer, head.id, method, slotdb_count(&params));
        failed |= pack_items(&packer, &params);
    }
    PendingRequest *request = failed ? NULL : malloc(sizeof *request + db->scratch.size);
    if (!request) return NULL;
    *request = head;
    request->size = db->scratch.size;
    memcpy(request->bytes, db->scratch.data, request->size);
    return request;
}
