#include "clients/web/http/peers.h"

#include "clients/cli/cli.h"

#include <sodium.h>
#include <string.h>
#include <xxhash.h>

enum { MAPPED_IPV4_AT = 12, IPV6_NETWORK_BYTES = 8 };

bool allowance_is_spent(const Allowance *allowance, int64_t now_ms) {
    return allowance->full_at_us >= (now_ms + BURST_SECONDS * 1000) * 1000;
}

void allowance_use(Allowance *allowance, int64_t now_ms, int64_t per_second, size_t count) {
    if (allowance->full_at_us < now_ms * 1000) allowance->full_at_us = now_ms * 1000;
    allowance->full_at_us += (int64_t)count * 1000000 / per_second;
}

struct in6_addr address_of_socket(const struct sockaddr *address) {
    if (address->sa_family == AF_INET6) return ((const struct sockaddr_in6 *)address)->sin6_addr;
    struct in6_addr mapped = {.s6_addr = {[MAPPED_IPV4_AT - 2] = 0xff, 0xff}};
    memcpy(mapped.s6_addr + MAPPED_IPV4_AT, &((const struct sockaddr_in *)address)->sin_addr,
           sizeof(in_addr_t));
    return mapped;
}

bool address_is_loopback(const struct in6_addr *address) {
    return IN6_IS_ADDR_V4MAPPED(address) ? address->s6_addr[MAPPED_IPV4_AT] == IN_LOOPBACKNET
                                         : IN6_IS_ADDR_LOOPBACK(address);
}

Peer *peers_join(Peers *peers, const struct in6_addr *address) {
    bool is_whole = IN6_IS_ADDR_V4MAPPED(address) || IN6_IS_ADDR_LOOPBACK(address);
    uint64_t key =
        XXH3_64bits_withSeed(address, is_whole ? sizeof *address : IPV6_NETWORK_BYTES, peers->seed);
    HashSlot *slot = allocated(hash_table_claim(&peers->by_key, key));
    Peer *peer = slot->value;
    if (!peer) {
        slot->value = peer = allocated(malloc(sizeof *peer));
        *peer = (Peer){.key = key, .is_loopback = address_is_loopback(address)};
        link_init(&peer->unused_link);
    }
    link_remove(&peer->unused_link);
    peer->connection_count++;
    return peer;
}

void peers_leave(Peers *peers, Peer *peer) {
    if (--peer->connection_count == 0) link_append(&peers->unused, &peer->unused_link);
}

void peers_tick(Peers *peers, int64_t now_ms) {
    FOR_EACH_LINK(link, &peers->unused) {
        Peer *peer = OWNER_OF(link, Peer, unused_link);
        if (peer->requests.full_at_us / 1000 > now_ms) return;
        hash_table_remove(&peers->by_key, peer->key);
        link_remove(link);
        free(peer);
    }
}

void peers_init(Peers *peers) {
    *peers = (Peers){0};
    link_init(&peers->unused);
    randombytes_buf(&peers->seed, sizeof peers->seed);
}

void peers_deinit(Peers *peers) {
    peers_tick(peers, INT64_MAX);
    hash_table_deinit(&peers->by_key);
}
