/* Reads --cluster. */
#include "server/cluster/host.h"
#include "server/cluster/net/address.h"

#include <inttypes.h>

static int compare_ids(const void *left, const void *right) {
    uint64_t left_id = ((const Member *)left)->id, right_id = ((const Member *)right)->id;
    return (left_id > right_id) - (left_id < right_id);
}

static Status add_member(Membership *membership, const char *text, size_t size, Error *error) {
    char *rest = NULL;
    PeerAddress parts;
    uint64_t id = text[0] >= '1' && text[0] <= '9' ? strtoull(text, &rest, 10) : 0;
    if (id == 0 || id > UINT32_MAX || *rest != '=' || size >= NODE_ADDRESS_SIZE)
        return error_set(error, ERR_BAD_REQUEST,
                         "--cluster takes ID=HOST:PORT for each node, with ids from 1, not '%.*s'", (int)size,
                         text);
    if (membership->count == MAX_NODES)
        return error_set(error, ERR_LIMIT, "a cluster has at most %d nodes", MAX_NODES);
    Member *member = &membership->members[membership->count];
    *member = (Member){.id = id, .votes = true};
    (void)snprintf(member->address, NODE_ADDRESS_SIZE, "%.*s", (int)(text + size - rest - 1), rest + 1);
    if (peer_address_split(member->address, &parts, error)) return error->status;
    for (const Member *other = membership->members; other < member; other++)
        if (other->id == id || strcmp(other->address, member->address) == 0)
            return error_set(error, ERR_BAD_REQUEST, "--cluster repeats the id or the address of '%.*s'",
                             (int)size, text);
    membership->count++;
    return STATUS_OK;
}

Status membership_read(const Options *options, Membership *listed, Member *self, Error *error) {
    *listed = (Membership){0};
    for (const char *text = options->cluster; *text;) {
        size_t size = strcspn(text, ", ");
        if (size > 0 && add_member(listed, text, size, error)) return error->status;
        text += size > 0 ? size : 1;
    }
    qsort(listed->members, listed->count, sizeof(Member), compare_ids);
    for (size_t i = 0; i < listed->count; i++) {
        *self = listed->members[i];
        if (self->id == options->node) return STATUS_OK;
    }
    return error_set(error, ERR_BAD_REQUEST, "--cluster must list this node, %" PRIu64, options->node);
}
