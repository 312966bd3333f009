#include "core/lib/objects/claims.h"

#include "core/base/msgpack_walk.h"
#include "core/eval/primitive.h"
#include "core/lib/objects/access.h"
#include "core/types/list.h"
#include "core/types/map.h"

#include <msgpack.h>

static Symbol *mark_slot(Vm *vm) {
    return symbol_intern(vm, bytes_of("holds claims"));
}

bool claims_are_demanded(Vm *vm, Value map) {
    return vm->restriction.is_in_rule && object_get(vm, value_cell(map), mark_slot(vm)) == VALUE_TRUE;
}

bool claim_is_usable(Vm *vm, Value name, Value claim) {
    const Message *fallback = vm_argument_count(vm) > 1 ? vm_argument(vm, 1) : NULL;
    const char *label = value_tag(name) == TAG_TEXT ? ((const Text *)value_cell(name))->bytes : "";
    bool is_flag =
        (message_is(fallback, "false", 0) || message_is(fallback, "true", 0)) && !message_next(vm, fallback);
    if (claim == VALUE_ABSENT && !fallback)
        vm_raise(vm, "%s lacks the claim '%s'", claim_lacker(vm), label);
    else if (claim != VALUE_ABSENT && is_flag && claim != VALUE_TRUE && claim != VALUE_FALSE)
        vm_raise(vm, "the claim '%s' is a %s, and not true or false", label, value_type_name(vm, claim));
    else
        return true;
    return false;
}

static Map *claims_new(Vm *vm) {
    Map *map = map_new(vm);
    if (vm->restriction.is_in_rule) object_set(vm, (Object *)map, mark_slot(vm), VALUE_TRUE);
    return map;
}

/* In a rule a null must not equal a slot that is nil, at whatever depth of the claims. */
static bool is_missing(const Vm *vm, const msgpack_object *claim) {
    return claim->type == MSGPACK_OBJECT_NIL && vm->restriction.is_in_rule;
}

/* The recursion is bounded, since msgpack_unpack refuses deep nesting. */
static Value value_of(Vm *vm, const msgpack_object *claim) {
    switch (claim->type) {
    case MSGPACK_OBJECT_BOOLEAN: return value_bool(claim->via.boolean);
    case MSGPACK_OBJECT_POSITIVE_INTEGER:
    case MSGPACK_OBJECT_NEGATIVE_INTEGER: return value_integer(vm, claim->via.i64);
    case MSGPACK_OBJECT_FLOAT64: return value_float(vm, claim->via.f64);
    case MSGPACK_OBJECT_STR: return text_new(vm, (Bytes){claim->via.str.ptr, claim->via.str.size});
    case MSGPACK_OBJECT_ARRAY: {
        List *list = list_new(vm);
        for (uint32_t i = 0; i < claim->via.array.size; i++)
            if (!is_missing(vm, &claim->via.array.ptr[i]))
                list_append(vm, list, value_of(vm, &claim->via.array.ptr[i]));
        return cell_value(list);
    }
    case MSGPACK_OBJECT_MAP: {
        Map *map = claims_new(vm);
        for (uint32_t i = 0; i < claim->via.map.size; i++) {
            const msgpack_object_kv *entry = &claim->via.map.ptr[i];
            if (entry->key.type != MSGPACK_OBJECT_STR || is_missing(vm, &entry->val)) continue;
            map_put_text(vm, map, (Bytes){entry->key.via.str.ptr, entry->key.via.str.size},
                         value_of(vm, &entry->val));
        }
        return cell_value(map);
    }
    default: return VALUE_NIL;
    }
}

static bool is_text(Bytes packed) {
    enum { FIXSTR = 0xa0, FIXSTR_END = 0xc0, STR_8 = 0xd9, STR_32 = 0xdb };
    uint8_t first = (uint8_t)packed.data[0];
    return (first >= FIXSTR && first < FIXSTR_END) || (first >= STR_8 && first <= STR_32);
}

/* VALUE_ABSENT unless the bytes are one value. A task's claims are stored, and so may have been altered. */
static Value unpack(Vm *vm, Bytes packed) {
    if (!packed_is_one_value(packed)) return VALUE_ABSENT;
    if (is_text(packed)) return text_new(vm, packed_scalar_body(packed));
    msgpack_unpacked unpacked;
    msgpack_unpacked_init(&unpacked);
    bool is_read = msgpack_unpack_next(&unpacked, packed.data, packed.size, NULL) == MSGPACK_UNPACK_SUCCESS;
    Value value = is_read ? value_of(vm, &unpacked.data) : VALUE_ABSENT;
    msgpack_unpacked_destroy(&unpacked);
    return value;
}

Bytes claims_find(Bytes claims, Bytes name) {
    PackedToken map;
    if (!packed_take_token(&claims, &map) || map.kind != PACKED_MAP) return bytes_of("");
    for (Bytes key, value; packed_take_value(&claims, &key) && packed_take_value(&claims, &value);)
        if (bytes_compare(packed_scalar_body(key), name) == 0) return value;
    return bytes_of("");
}

Value claims_at(Vm *vm, Bytes claims, Bytes name) {
    Bytes packed = claims_find(claims, name);
    return packed.size > 0 ? unpack(vm, packed) : VALUE_ABSENT;
}

bool claim_is_of_one_token(Bytes name) {
    /* Those of JSON Web Tokens and OpenID, and then of Keycloak, Supabase, Cognito and Entra. */
    static const char *const names[] = {
        "exp",    "iat",           "nbf",        "jti",        "sid",      "nonce", "auth_time", "at_hash",
        "c_hash", "session_state", "session_id", "origin_jti", "event_id", "uti",   "rh",        "aio"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (bytes_compare(name, bytes_of(names[i])) == 0) return true;
    return false;
}

static bool are_among(Bytes claims, Bytes others) {
    PackedToken map;
    if (claims.size == 0 || !packed_take_token(&claims, &map)) return true;
    for (Bytes key, value; packed_take_value(&claims, &key) && packed_take_value(&claims, &value);) {
        Bytes name = packed_scalar_body(key);
        if (!claim_is_of_one_token(name) && bytes_compare(claims_find(others, name), value) != 0)
            return false;
    }
    return true;
}

bool claims_are_alike(Bytes left, Bytes right) {
    return are_among(left, right) && are_among(right, left);
}

const char *claim_lacker(const Vm *vm) {
    return access_caller(vm).claims.size > 0 ? "the token" : "a user with no token";
}

Value claims_as_map(Vm *vm, Bytes claims) {
    Value map = unpack(vm, claims);
    return value_tag(map) == TAG_MAP ? map : cell_value(claims_new(vm));
}
