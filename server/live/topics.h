/* Who is interested in what: a table from 64-bit keys to lists of subscriptions. Finding a key costs the same
 * however many subscribe to others. Keys must not be of a client's choosing. */
#ifndef SERVER_LIVE_TOPICS_H
#define SERVER_LIVE_TOPICS_H

#include "core/base/hash_table.h"
#include "core/base/list.h"

typedef struct Topic {
    uint64_t key;
    Link subscriptions;
} Topic;

typedef struct {
    Link link;
    Topic *topic;
    void *subscriber;
} Subscription;

/* All zeros is an empty table. */
typedef struct {
    HashTable by_key;
} Topics;

/* NULL if nobody subscribes. */
Topic *topics_find(const Topics *topics, uint64_t key);

/* `subscription` stays where it is until it is cancelled. False without memory. */
MUST_USE bool topics_subscribe(Topics *topics, uint64_t key, Subscription *subscription, void *subscriber);

/* Cancelling the last subscription frees all of the table's memory. */
void topics_cancel(Topics *topics, Subscription *subscription);

#endif
