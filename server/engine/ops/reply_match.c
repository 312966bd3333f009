/* Recursion here is bounded by the scanner, through which `expected` came. */
#include "server/engine/ops/reply_match.h"

#include "server/engine/ops/op.h"
#include "server/engine/ops/references.h"
#include "server/engine/ops/values.h"

static bool wires_match(Request *request, const msgpack_object *actual, const msgpack_object *expected);

static bool has_entries(Request *request, msgpack_object_map actual, msgpack_object_map expected) {
    uint32_t at = 0;
    for (uint32_t i = 0; i < expected.size; i++) {
        /* The search goes on from the last hit, so maps in the same order cost one step an entry. */
        uint32_t tried = 0;
        for (; tried < actual.size && !wires_match(request, &actual.ptr[at].key, &expected.ptr[i].key);
             tried++)
            at = (at + 1) % actual.size;
        if (tried == actual.size || !wires_match(request, &actual.ptr[at].val, &expected.ptr[i].val))
            return false;
    }
    return true;
}

static bool wires_match(Request *request, const msgpack_object *actual, const msgpack_object *expected) {
    if (!vm_spend(request->vm, 1)) return false;
    if (actual->type == MSGPACK_OBJECT_MAP)
        return expected->type == actual->type && expected->via.map.size == actual->via.map.size &&
               has_entries(request, actual->via.map, expected->via.map);
    if (actual->type == MSGPACK_OBJECT_ARRAY) {
        if (expected->type != actual->type || expected->via.array.size != actual->via.array.size)
            return false;
        for (uint32_t i = 0; i < actual->via.array.size; i++)
            if (!wires_match(request, &actual->via.array.ptr[i], &expected->via.array.ptr[i])) return false;
        return true;
    }
    if (msgpack_object_equal(*actual, *expected)) return true;
    uint64_t id;
    if (reference_read(request, actual, &id) || actual->type == MSGPACK_OBJECT_STR) return false;
    Value value = value_from_wire(request, actual); /* 4 and 4.0, or one date in two encodings */
    return value != VALUE_RAISED && value_matches_wire(request, value, expected);
}

/* Packs the reply behind the results so far, in the plainest form and without storing what it names. */
static bool pack_unseen(Request *request) {
    bool was_dry = request->run.is_dry, gave_references = request->run.gives_references;
    bool gave_kinds = request->run.gives_kinds, marked_queries = request->run.marks_queries;
    request->run.is_dry = true;
    request->run.gives_references = request->run.gives_kinds = request->run.marks_queries = false;
    bool packed = op_pack(request);
    request->run.is_dry = was_dry;
    request->run.gives_references = gave_references;
    request->run.gives_kinds = gave_kinds;
    request->run.marks_queries = marked_queries;
    return packed && !request->result.failed;
}

bool reply_matches_wire(Request *request, const msgpack_object *expected) {
    size_t start = request->result.size, offset = start;
    msgpack_unpacked reply;
    msgpack_unpacked_init(&reply);
    bool matches = pack_unseen(request) &&
                   msgpack_unpack_next(&reply, request->result.data, request->result.size, &offset) ==
                       MSGPACK_UNPACK_SUCCESS;
    if (matches && reply.data.type == MSGPACK_OBJECT_MAP && expected->type == MSGPACK_OBJECT_MAP)
        matches = has_entries(request, reply.data.via.map, expected->via.map);
    else if (matches)
        matches = wires_match(request, &reply.data, expected);
    msgpack_unpacked_destroy(&reply);
    request->result.size = start;
    return matches;
}
