/* What each client address has used of its limits. An IPv6 client usually has a whole /64, so that counts as
 * one address. */
#ifndef CLIENTS_WEB_HTTP_PEERS_H
#define CLIENTS_WEB_HTTP_PEERS_H

#include "core/base/hash_table.h"
#include "core/base/list.h"

#include <netinet/in.h>

/* A token bucket, which holds BURST_SECONDS of its rate. All zeros is a full one. */
typedef struct {
    int64_t full_at_us;
} Allowance;

enum { BURST_SECONDS = 10 };

bool allowance_is_spent(const Allowance *allowance, int64_t now_ms);
/* May overdraw it. */
void allowance_use(Allowance *allowance, int64_t now_ms, int64_t per_second, size_t count);

typedef struct {
    Link unused_link;
    uint64_t key;
    size_t connection_count;
    Allowance requests;
    bool is_loopback;
} Peer;

typedef struct {
    HashTable by_key;
    Link unused; /* those without connections, which are kept until their allowance is full */
    uint64_t seed;
} Peers;

void peers_init(Peers *peers);
void peers_deinit(Peers *peers);
void peers_tick(Peers *peers, int64_t now_ms);

/* An IPv4 address comes mapped into IPv6. */
struct in6_addr address_of_socket(const struct sockaddr *address);
bool address_is_loopback(const struct in6_addr *address);

/* These count one connection. */
Peer *peers_join(Peers *peers, const struct in6_addr *address);
void peers_leave(Peers *peers, Peer *peer);

#endif
