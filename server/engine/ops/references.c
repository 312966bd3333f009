#include "server/engine/ops/references.h"

#include "server/engine/engine.h"

#include <sodium.h>

bool reference_can_be_packed(const Request *request) {
    return request->login.role != ROLE_CALL || request->engine->secret.count > 0;
}

static bool sign(Request *request, Oid oid, uint8_t mac[WIRE_MAC_BYTES]) {
    const Secret *secret = &request->engine->secret;
    if (secret->count > 0)
        secret_sign(secret, oid, request->login.user, mac);
    else if (secret->failure == ERR_NOT_LEADER)
        vm_fault(request->vm, ERR_NOT_LEADER, "only the leader can make the secret that signs references");
    else
        vm_fault(
            request->vm, ERR_STORAGE,
            "the secret that signs references cannot be read or stored; the database is damaged or full");
    return secret->count > 0;
}

void reference_pack(Request *request, int8_t type, Oid oid) {
    uint8_t mac[WIRE_MAC_BYTES];
    if (LIKELY(request->login.role != ROLE_CALL))
        wire_pack_id(&request->packer, type, oid);
    else if (sign(request, oid, mac))
        wire_pack_signed(&request->packer, oid, mac);
}

bool reference_read(Request *request, const msgpack_object *wire, Oid *oid) {
    bool needs_mac = request->login.role == ROLE_CALL;
    if (wire_read_reference(wire, oid)) {
        if (UNLIKELY(needs_mac))
            vm_fault(
                request->vm, ERR_DENIED,
                "the role call cannot name an object by its id (ext 1); pass a reference that this user was "
                "given");
        return true;
    }
    const uint8_t *given;
    uint8_t mac[WIRE_MAC_BYTES];
    if (!wire_read_signed(wire, oid, &given)) return false;
    if (needs_mac && sign(request, *oid, mac) && sodium_memcmp(mac, given, sizeof mac) != 0)
        vm_fault(request->vm, ERR_DENIED, "this reference was not given to this user by this database");
    return true;
}
