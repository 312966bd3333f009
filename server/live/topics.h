/* Who is interested in what: a table from 64-bit keys to lists of subscriptions. Finding a key costs the same
 * however many subscribe to others. Keys must already be well mixed, and not of a client's choosing. */
#ifndef SERVER_LIVE_TOPICS_H
#define SERVER_LIVE_TOPICS_H

#include "core/base/list.h"
#include "core/base/status.h"

typedef struct Topic {
    uint64_t key;
    struct Topic *next;
    Link subscriptions;
} Topic;

typedef struct {
    Link link;
    Topic *topic;
    void *subscriber;
} Subscription;

/* All zeros is an empty table. */
typedef struct {
    Topic **buckets;
    uint8_t *hints; /* a bit for each key in a bucket: most lookups are for keys that nobody wants */
    size_t bucket_count, topic_count;
} Topics;

/* NULL if nobody subscribes. */
Topic *topics_find(const Topics *topics, uint64_t key);

/* `subscription` stays where it is until it is cancelled. False without memory. */
MUST_USE bool topics_subscribe(Topics *topics, uint64_t key, Subscription *subscription, void *subscriber);

/* Cancelling the last subscription frees all of the table's memory. */
void topics_cancel(Topics *topics, Subscription *subscription);

#endif
