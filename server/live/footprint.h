/* A footprint sums up what one run of a watch read, or what some commits wrote, in a size that has a bound.
 *
 * It is a set of topics, and of ranges of keys. A topic is a subject and a facet. The subject is an entity or
 * a group of like entities (entity_group). A read and a write meet if they have a facet of one subject in
 * common:
 *
 *     Aspect     A read has             A write has
 *     a slot     SOMETHING, the slot    the slot, WHOLE
 *     the whole  SOMETHING, WHOLE       SOMETHING
 *     the size   SOMETHING, SIZE        SIZE
 *     keys       SOMETHING, a range     a range
 *
 * So a write to an entity that nobody reads costs one lookup, of SOMETHING.
 *
 * A footprint that grows too large gets coarser, which can only cause a needless run. A group with many
 * entities in it becomes wide, and stands for them all. Neighbouring ranges are joined. As a last resort, and
 * for want of memory, the footprint has all keys, or everything. Topics are hashes, and a collision does the
 * same harm. */
#ifndef SERVER_LIVE_FOOTPRINT_H
#define SERVER_LIVE_FOOTPRINT_H

#include "core/base/hash_table.h"
#include "core/heap/observe.h"

/* Any other facet is the hash of a slot's name. */
enum { FACET_SOMETHING, FACET_WHOLE, FACET_SIZE };

/* No entity has such an id. */
#define GROUP_SUBJECT(group) ((group) | (uint64_t)1 << 63)
#define TOPIC_EVERYTHING UINT64_MAX
#define TOPIC_ALL_KEYS (UINT64_MAX - 1)

enum { BOUND_MAX_BYTES = 127 };

/* The start of a key. */
typedef struct {
    uint8_t size;
    char bytes[BOUND_MAX_BYTES];
} Bound;

/* The keys from `from` up to but not including `to`, which is empty for no end. */
typedef struct {
    Oid holder;
    Bound from, to;
} KeyRange;

/* All zeros but for `seed` is an empty one. It holds nothing of a VM, so it may pass between threads. */
typedef struct {
    uint64_t seed;
    bool has_everything, has_all_keys;
    ARRAY_OF(KeyRange) ranges;
    /* Private. The topics start in a short list, and most watches never need the tables. */
    struct FirstTopics *first;
    bool has_tables;
    HashTable groups, entity_topics, group_topics; /* each table's values are the groups */
} Footprint;

typedef ARRAY_OF(uint64_t) TopicList;

static inline Bytes bound_bytes(const Bound *bound) {
    return (Bytes){bound->bytes, bound->size};
}

uint64_t topic_of(uint64_t seed, uint64_t subject, uint64_t facet);
/* Puts the facets that a write has into `facets`, and gives how many. */
size_t facets_of_write(uint64_t seed, const Access *write, uint64_t facets[2]);

void footprint_add_read(Footprint *footprint, const Access *read);
void footprint_add_write(Footprint *footprint, const Access *write);

/* For a follower (core/types/tree/spans.h): gives each range to the nodes below its Map too. Call it in the
 * transaction that read the ranges. */
void footprint_descend(Footprint *reads, Vm *vm);

/* Sorts the ranges, and joins those that touch. */
void footprint_settle(Footprint *footprint);

/* Appends the topics that a write must have to meet these reads, unless it meets a range. One may come twice.
 * False without memory.
 */
MUST_USE bool footprint_list_topics(const Footprint *reads, TopicList *topics, bool *has_groups);

/* Both must be settled. */
bool footprints_meet(Footprint *reads, Footprint *writes);

/* Frees the memory, and leaves an empty footprint with the same seed. */
void footprint_deinit(Footprint *footprint);

#endif
