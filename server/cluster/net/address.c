#include "server/cluster/net/address.h"

#include "server/net/listener.h"

Status peer_address_split(const char *address, PeerAddress *out, Error *error) {
    const char *colon = strrchr(address, ':');
    char *end = NULL;
    unsigned long port = colon && colon[1] >= '1' && colon[1] <= '9' ? strtoul(colon + 1, &end, 10) : 0;
    if (port == 0 || port > UINT16_MAX || *end || colon == address || strlen(address) >= NODE_ADDRESS_SIZE)
        return error_set(error, ERR_BAD_REQUEST,
                         "'%.80s' is not a node's address; write HOST:PORT, with a port from 1 to 65535",
                         address);
    int brackets = address[0] == '[' && colon[-1] == ']';
    (void)snprintf(out->host, sizeof out->host, "%.*s", (int)(colon - address) - 2 * brackets,
                   address + brackets);
    out->port = colon + 1;
    return STATUS_OK;
}

Status peer_address_check_loopback(const char *address, const struct addrinfo *found, Error *error) {
    if (address_is_loopback(found->ai_addr)) return STATUS_OK;
    return error_set(error, ERR_DENIED,
                     "%s is beyond loopback, where nodes must prove who they are; give --peer-cert, "
                     "--peer-key and --peer-ca",
                     address);
}

Status peer_address_resolve(const char *address, struct addrinfo **found, Error *error) {
    PeerAddress parts;
    if (peer_address_split(address, &parts, error)) return error->status;
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    int code = getaddrinfo(parts.host, parts.port, &hints, found);
    if (code) return error_set(error, ERR_NOT_FOUND, "cannot resolve %s: %s", address, gai_strerror(code));
    return STATUS_OK;
}
