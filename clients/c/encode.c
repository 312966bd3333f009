/* Packs requests, and decides which of them can be sent twice. */
#include "clients/c/handle.h"

#include <string.h>
#include <sys/random.h>
#include <time.h>

static bool is_set(const SlotdbValue *options, const char *name) {
    bool truth = false;
    slotdb_read_bool(slotdb_field(options, name), &truth);
    return truth;
}

Repeat request_repeat(RequestKind kind, const SlotdbValue *params) {
    switch (kind) {
    case REQUEST_TXN:
        if (is_set(slotdb_item(params, 1), "readonly") ||
            !slotdb_is_nil(slotdb_field(slotdb_item(params, 1), "asOf")))
            return REPEAT_HARMLESS;
        return slotdb_is_nil(slotdb_field(slotdb_item(params, 1), "key")) ? REPEAT_UNSAFE : REPEAT_KEYED;
    case REQUEST_EXEC: return is_set(slotdb_item(params, 2), "dryRun") ? REPEAT_HARMLESS : REPEAT_UNSAFE;
    case REQUEST_REVERT: return is_set(slotdb_item(params, 1), "dryRun") ? REPEAT_HARMLESS : REPEAT_UNSAFE;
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

/* The time comes first, so that the server adds each key beside the last ones, and not all over its table. */
static int pack_key(msgpack_packer *packer) {
    uint16_t random[5];
    char key[40];
    if (getentropy(random, sizeof random) != 0) return -1;
    snprintf(key, sizeof key, "%llx%04x%04x%04x%04x%04x", (unsigned long long)time(NULL), random[0],
             random[1], random[2], random[3], random[4]);
    int failed = wire_pack_text(packer, "key");
    return failed | wire_pack_text(packer, key);
}

/* Packs the map `options`, which may be nil, with the handle's moment and budget, and perhaps a new key. */
static int pack_options(const Slotdb *db, msgpack_packer *packer, const SlotdbValue *options, bool adds_key) {
    bool adds_moment = !slotdb_is_nil(&db->moment) && !slotdb_field(options, "asOf"),
         adds_budget = db->read_budget_ms && !slotdb_field(options, "budgetMs");
    int failed =
        msgpack_pack_map(packer, slotdb_count(options) + (adds_key && !slotdb_field(options, "key")) +
                                     adds_moment + adds_budget);
    for (uint32_t i = 0; i < slotdb_count(options); i++) {
        const SlotdbEntry *entry = &options->via.map.ptr[i];
        if (adds_key && wire_is_text(&entry->key, "key")) continue;
        failed |= msgpack_pack_object(packer, entry->key);
        failed |= msgpack_pack_object(packer, entry->val);
    }
    if (adds_moment) {
        failed |= wire_pack_text(packer, "asOf");
        failed |= msgpack_pack_object(packer, db->moment);
    }
    if (adds_budget) {
        failed |= wire_pack_text(packer, "budgetMs");
        failed |= msgpack_pack_unsigned_int(packer, db->read_budget_ms);
    }
    return adds_key ? failed | pack_key(packer) : failed;
}

static bool is_about_no_data(RequestKind kind) {
    return kind == REQUEST_PING || kind == REQUEST_AUTH || kind == REQUEST_LOGIN || kind == REQUEST_STALE ||
           kind == REQUEST_CANCEL || kind == REQUEST_HELP || kind == REQUEST_STATS ||
           kind == REQUEST_UNWATCH || kind == REQUEST_RELEASE || kind == REQUEST_WHOAMI;
}

bool request_misses_moment(const Slotdb *db, const char *method) {
    if (slotdb_is_nil(&db->moment)) return false;
    RequestKind kind = request_named(method, strlen(method));
    return kind == REQUEST_COUNT ||
           !(request_rows[kind].is_op || kind == REQUEST_TXN || is_about_no_data(kind));
}

static bool takes_options(const SlotdbValue *txn_params) {
    const SlotdbValue *options = slotdb_item(txn_params, 1);
    uint32_t count = slotdb_count(txn_params);
    return (count == 1 || count == 2) && (slotdb_is_nil(options) || options->type == MSGPACK_OBJECT_MAP);
}

PendingRequest *request_new(Slotdb *db, const char *method, SlotdbValue params) {
    RequestKind kind = request_named(method, strlen(method));
    PendingRequest head = {.id = handle_next_id(db), .repeat = request_repeat(kind, &params)};
    bool is_past = !slotdb_is_nil(&db->moment), is_op = kind != REQUEST_COUNT && request_rows[kind].is_op;
    if (is_past && (is_op || kind == REQUEST_TXN)) head.repeat = REPEAT_HARMLESS;
    bool needs_key = db->retry_ms && head.repeat == REPEAT_UNSAFE;
    /* A dry run of `exec` cannot be an op. */
    bool is_dry_exec = kind == REQUEST_EXEC && head.repeat == REPEAT_HARMLESS;
    bool needs_options = needs_key || is_past || (db->read_budget_ms && !is_dry_exec);
    msgpack_packer packer = byte_buffer_packer(&db->scratch);
    byte_buffer_clear(&db->scratch);
    int failed;
    if (needs_options && is_op) {
        head.wrapped = true;
        if (needs_key) head.repeat = REPEAT_KEYED;
        failed = wire_pack_request(&packer, head.id, "txn", 2);
        failed |= msgpack_pack_array(&packer, 1);
        failed |= msgpack_pack_array(&packer, 1 + (size_t)slotdb_count(&params));
        failed |= wire_pack_text(&packer, method);
        failed |= pack_items(&packer, &params);
        failed |= pack_options(db, &packer, NULL, needs_key);
    } else if (needs_options && kind == REQUEST_TXN && takes_options(&params)) {
        if (needs_key) head.repeat = REPEAT_KEYED;
        failed = wire_pack_request(&packer, head.id, "txn", 2);
        failed |= msgpack_pack_object(&packer, *slotdb_item(&params, 0));
        failed |= pack_options(db, &packer, slotdb_item(&params, 1), needs_key);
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
