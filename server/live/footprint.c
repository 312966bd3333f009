#include "server/live/footprint.h"

#include "core/heap/tables.h"
#include "core/record/commit.h"
#include "core/types/tree/spans.h"

#include <stddef.h>

/* Each read hashes a few words, which costs less than a call into the shared library. */
#define XXH_INLINE_ALL
#include <xxhash.h>

enum {
    MOST_TOPICS_OF_A_GROUP = 1 << 14, /* a page of 1,000 rows with 15 slots each stays precise */
    MOST_TOPICS = 1 << 16,            /* of entities, and again of groups */
    MOST_RANGES = 4096,
    RECENT_RANGES = 4, /* a family's indexes are read by turns */
    RECENT_TOPICS = 512,
    MOST_FIRST_TOPICS = 1024,
};

typedef struct {
    size_t topic_count; /* of its entities */
    bool is_wide;
} Group;

typedef struct {
    Oid oid, group;
    uint64_t facet, topic;
} Noted;

typedef struct FirstTopics {
    uint64_t recent[RECENT_TOPICS]; /* spares the list, and later the tables, most repeats */
    size_t count;
    Noted items[MOST_FIRST_TOPICS];
} FirstTopics;

#define FOR_EACH_ENTRY(entry, table)                                                                         \
    for (const HashSlot *(entry) = (table)->slots; (entry) && (entry) < (table)->slots + (table)->capacity;  \
         (entry)++)                                                                                          \
        if ((entry)->value)

/* ---- Topics ---- */

uint64_t topic_of(uint64_t seed, uint64_t subject, uint64_t facet) {
    if (facet == FACET_SOMETHING) return subject;
    /* Each read comes here, so this is one multiplication, with the halves of its product folded. */
    __uint128_t product = (__uint128_t)(subject ^ seed ^ GOLDEN_RATIO) * (facet ^ seed ^ ~GOLDEN_RATIO);
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* By the name's bytes, since its Symbol may be collected and made again elsewhere. */
static uint64_t slot_facet(uint64_t seed, const Symbol *name) {
    return XXH3_64bits_withSeed(name->bytes, text_size(name), seed);
}

size_t facets_of_write(uint64_t seed, const Access *write, uint64_t facets[2]) {
    switch (write->aspect) {
    case ASPECT_SLOT:
        facets[0] = slot_facet(seed, write->name);
        facets[1] = FACET_WHOLE;
        return 2;
    case ASPECT_WHOLE:
    case ASPECT_FREED: facets[0] = FACET_SOMETHING; return 1;
    case ASPECT_SIZE: facets[0] = FACET_SIZE; return 1;
    default: return 0;
    }
}

/* NULL without memory. */
static Group *group_of(Footprint *footprint, Oid id) {
    Group *group = hash_table_get(&footprint->groups, id);
    if (group) return group;
    group = calloc(1, sizeof *group);
    if (group && hash_table_put(&footprint->groups, id, group)) return group;
    free(group);
    return NULL;
}

static void put_topic(Footprint *footprint, Oid oid, Oid group_id, uint64_t facet) {
    uint64_t group_topic = topic_of(footprint->seed, GROUP_SUBJECT(group_id), facet);
    Group *group = group_of(footprint, group_id);
    if (!group || footprint->group_topics.count >= MOST_TOPICS ||
        !hash_table_put(&footprint->group_topics, group_topic, group)) {
        footprint->has_everything = true;
        return;
    }
    size_t count = footprint->entity_topics.count;
    group->is_wide = group->is_wide || oid == EVERY_ROW || group->topic_count >= MOST_TOPICS_OF_A_GROUP ||
                     count >= MOST_TOPICS ||
                     !hash_table_put(&footprint->entity_topics, topic_of(footprint->seed, oid, facet), group);
    group->topic_count += footprint->entity_topics.count - count;
}

static void make_tables(Footprint *footprint) {
    if (footprint->has_tables) return;
    footprint->has_tables = true;
    FirstTopics *first = footprint->first;
    if (!first) return;
    for (const Noted *noted = first->items; noted < first->items + first->count; noted++)
        put_topic(footprint, noted->oid, noted->group, noted->facet);
    first->count = 0;
}

static bool start_topics(Footprint *footprint) {
    footprint->first = malloc(sizeof *footprint->first);
    if (footprint->first) memset(footprint->first, 0, offsetof(FirstTopics, items));
    footprint->has_everything |= !footprint->first;
    return footprint->first != NULL;
}

static void add_to_tables(Footprint *footprint, Oid oid, Oid group_id, uint64_t facet) {
    make_tables(footprint);
    if (!footprint->has_everything) put_topic(footprint, oid, group_id, facet);
}

/* False if the footprint is known to have had the topic before. */
static inline bool add_topic(Footprint *footprint, Oid oid, Oid group_id, uint64_t facet) {
    if (UNLIKELY(!footprint->first) && !start_topics(footprint)) return false;
    FirstTopics *first = footprint->first;
    uint64_t topic = topic_of(footprint->seed, oid, facet),
             mark = (topic + group_id * GOLDEN_RATIO) * GOLDEN_RATIO,
             *recent = &first->recent[mark / (UINT64_MAX / RECENT_TOPICS + 1)];
    /* Zero is also an empty place. */
    if (*recent == mark && mark != 0) return false;
    *recent = mark;
    if (LIKELY(!footprint->has_tables && oid != EVERY_ROW && first->count < MOST_FIRST_TOPICS))
        first->items[first->count++] = (Noted){oid, group_id, facet, topic};
    else
        add_to_tables(footprint, oid, group_id, facet);
    return true;
}

static bool is_wide(const void *group) {
    return ((const Group *)group)->is_wide;
}

static bool has_wide_group(const Footprint *footprint) {
    FOR_EACH_ENTRY(entry, &footprint->groups) {
        if (is_wide(entry->value)) return true;
    }
    return false;
}

bool footprint_list_topics(const Footprint *reads, TopicList *topics, bool *has_groups) {
    *has_groups = has_wide_group(reads);
    size_t first_count = reads->first ? reads->first->count : 0;
    if (!array_reserve(topics, first_count + reads->entity_topics.count + reads->group_topics.count + 2))
        return false;
    if (reads->has_everything || reads->has_all_keys)
        topics->items[topics->count++] = reads->has_everything ? TOPIC_EVERYTHING : TOPIC_ALL_KEYS;
    if (reads->has_everything) return true;
    for (size_t i = 0; i < first_count; i++) topics->items[topics->count++] = reads->first->items[i].topic;
    FOR_EACH_ENTRY(entry, &reads->entity_topics) {
        if (!is_wide(entry->value)) topics->items[topics->count++] = entry->key;
    }
    if (!*has_groups) return true;
    topics->items[topics->count++] = GROUP_SUBJECT(GROUP_UNKNOWN);
    FOR_EACH_ENTRY(entry, &reads->group_topics) {
        if (is_wide(entry->value)) topics->items[topics->count++] = entry->key;
    }
    return true;
}

/* ---- Ranges ---- */

static void set_bound(Bound *bound, Bytes key) {
    bound->size = key.size < BOUND_MAX_BYTES ? (uint8_t)key.size : BOUND_MAX_BYTES;
    if (key.size > 0) memcpy(bound->bytes, key.data, bound->size);
}

/* The range has all of the span, and more if a key of the span is too long for a Bound. */
static void set_range(KeyRange *range, Oid holder, const KeySpan *span) {
    Bound *to = &range->to;
    range->holder = holder;
    set_bound(&range->from, span->from);
    set_bound(to, span->to);
    if (span->to.size + span->includes_to <= BOUND_MAX_BYTES) {
        if (span->includes_to) to->bytes[to->size++] = 0;
        return;
    }
    while (to->size > 0 && (uint8_t)to->bytes[to->size - 1] == UINT8_MAX) to->size--;
    if (to->size > 0) to->bytes[to->size - 1] = (char)((uint8_t)to->bytes[to->size - 1] + 1);
}

/* Orders a range's end against a start. */
static int compare_end(const KeyRange *range, const Bound *start) {
    return range->to.size == 0 ? 1 : bytes_compare(bound_bytes(&range->to), bound_bytes(start));
}

static bool ranges_touch(const KeyRange *left, const KeyRange *right) {
    return left->holder == right->holder && compare_end(left, &right->from) >= 0 &&
           compare_end(right, &left->from) >= 0;
}

static void join(KeyRange *range, const KeyRange *other) {
    if (bytes_compare(bound_bytes(&other->from), bound_bytes(&range->from)) < 0) range->from = other->from;
    if (range->to.size > 0 && compare_end(other, &range->to) > 0) range->to = other->to;
}

static int compare_ranges(const void *left, const void *right) {
    const KeyRange *one = left, *other = right;
    if (one->holder != other->holder) return one->holder < other->holder ? -1 : 1;
    return bytes_compare(bound_bytes(&one->from), bound_bytes(&other->from));
}

/* Of sorted ranges. With `in_pairs`, every other range also joins the one before it across their gap. */
static void join_ranges(Footprint *footprint, bool in_pairs) {
    KeyRange *ranges = footprint->ranges.items;
    size_t kept = 1;
    for (size_t i = 1; i < footprint->ranges.count; i++) {
        KeyRange *last = &ranges[kept - 1];
        if (ranges_touch(last, &ranges[i]) || (in_pairs && i % 2 && last->holder == ranges[i].holder))
            join(last, &ranges[i]);
        else
            ranges[kept++] = ranges[i];
    }
    footprint->ranges.count = kept;
}

void footprint_settle(Footprint *footprint) {
    if (footprint->ranges.count < 2) return;
    qsort(footprint->ranges.items, footprint->ranges.count, sizeof(KeyRange), compare_ranges);
    join_ranges(footprint, false);
}

static void take_all_keys(Footprint *footprint) {
    footprint->has_all_keys = true;
    array_deinit(&footprint->ranges);
}

static void add_range(Footprint *footprint, Oid holder, const KeySpan *span) {
    KeyRange range;
    set_range(&range, holder, span);
    if (footprint->has_all_keys || compare_end(&range, &range.from) <= 0) return;
    size_t count = footprint->ranges.count;
    for (size_t back = 1; back <= RECENT_RANGES && back <= count; back++) {
        if (!ranges_touch(&footprint->ranges.items[count - back], &range)) continue;
        join(&footprint->ranges.items[count - back], &range);
        return;
    }
    if (count == MOST_RANGES) {
        footprint_settle(footprint);
        if (footprint->ranges.count > MOST_RANGES / 2) join_ranges(footprint, true);
    }
    bool stays_full = count == MOST_RANGES && footprint->ranges.count > MOST_RANGES * 7 / 8;
    if (stays_full || !array_append(&footprint->ranges, range)) take_all_keys(footprint);
}

typedef struct {
    Footprint *reads;
    Oid map;
    KeySpan span;
    size_t holder_count;
} Descent;

static bool add_holder(void *context, Oid holder) {
    Descent *descent = context;
    add_range(descent->reads, holder, &descent->span);
    if (holder != descent->map) add_topic(descent->reads, holder, TAG_MAP_PART, FACET_SOMETHING);
    return ++descent->holder_count < MOST_RANGES;
}

void footprint_descend(Footprint *reads, Vm *vm) {
    footprint_settle(reads);
    KeyRange *ranges = reads->ranges.items;
    size_t count = reads->ranges.count;
    memset(&reads->ranges, 0, sizeof reads->ranges);
    Descent descent = {.reads = reads};
    /* The nodes that a transaction has changed are not those that the leader's commits will name. */
    bool is_complete = !vm_has_changes(vm);
    for (size_t i = 0; is_complete && i < count; i++) {
        descent.map = ranges[i].holder;
        descent.span = (KeySpan){bound_bytes(&ranges[i].from), bound_bytes(&ranges[i].to), false};
        const Entity *map = value_as(vm_find(vm, ranges[i].holder), TAG_MAP);
        is_complete = map && tree_visit_holders(vm, map, descent.span, add_holder, &descent);
    }
    if (!is_complete) take_all_keys(reads);
    free(ranges);
}

/* ---- Both ---- */

void footprint_add_read(Footprint *footprint, const Access *read) {
    if (read->aspect == ASPECT_INTERNAL) return;
    if (read->aspect == ASPECT_KEYS) {
        add_range(footprint, read->oid, read->span);
    } else {
        uint64_t facet = read->name                    ? slot_facet(footprint->seed, read->name)
                         : read->aspect == ASPECT_SIZE ? FACET_SIZE
                                                       : FACET_WHOLE;
        /* Most reads repeat an earlier one, which has added SOMETHING too. */
        if (!add_topic(footprint, read->oid, read->group, facet)) return;
    }
    add_topic(footprint, read->oid, read->group, FACET_SOMETHING);
}

void footprint_add_write(Footprint *footprint, const Access *write) {
    uint64_t facets[2];
    for (size_t i = facets_of_write(footprint->seed, write, facets); i > 0; i--)
        add_topic(footprint, write->oid, write->group, facets[i - 1]);
    if (write->aspect == ASPECT_KEYS) add_range(footprint, write->oid, write->span);
}

static bool has_keys(const Footprint *footprint) {
    return footprint->has_all_keys || footprint->ranges.count > 0;
}

static bool ranges_meet(const Footprint *reads, const Footprint *writes) {
    if (reads->has_all_keys || writes->has_all_keys) return has_keys(reads) && has_keys(writes);
    for (size_t i = 0, j = 0; i < reads->ranges.count && j < writes->ranges.count;) {
        const KeyRange *read = &reads->ranges.items[i], *written = &writes->ranges.items[j];
        bool read_is_first = compare_ranges(read, written) < 0;
        if (read->holder == written->holder &&
            (read_is_first ? compare_end(read, &written->from) : compare_end(written, &read->from)) > 0)
            return true;
        *(read_is_first ? &i : &j) += 1;
    }
    return false;
}

static bool topics_meet(const Footprint *reads, const Footprint *writes) {
    const Group *unknown = hash_table_get(&writes->groups, GROUP_UNKNOWN);
    if (unknown && (unknown->is_wide || has_wide_group(reads))) return true;
    FOR_EACH_ENTRY(entry, &reads->entity_topics) {
        if (hash_table_get(&writes->entity_topics, entry->key)) return true;
    }
    FOR_EACH_ENTRY(entry, &reads->group_topics) {
        const Group *written = hash_table_get(&writes->group_topics, entry->key);
        if (written && (written->is_wide || is_wide(entry->value))) return true;
    }
    return false;
}

bool footprints_meet(Footprint *reads, Footprint *writes) {
    make_tables(reads);
    make_tables(writes);
    if (writes->has_everything) return true;
    if (reads->has_everything) return writes->groups.count > 0 || has_keys(writes);
    /* A node that is not in memory reports no keys. */
    if (reads->has_all_keys && hash_table_get(&writes->groups, GROUP_UNKNOWN)) return true;
    return ranges_meet(reads, writes) || topics_meet(reads, writes);
}

void footprint_deinit(Footprint *footprint) {
    FOR_EACH_ENTRY(entry, &footprint->groups) free(entry->value);
    hash_table_deinit(&footprint->groups);
    hash_table_deinit(&footprint->entity_topics);
    hash_table_deinit(&footprint->group_topics);
    free(footprint->first);
    array_deinit(&footprint->ranges);
    *footprint = (Footprint){.seed = footprint->seed};
}
