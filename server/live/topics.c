#include "server/live/topics.h"

#include <stdlib.h>

enum { FIRST_BUCKETS = 64 };

static Topic **bucket_of(const Topics *topics, uint64_t key) {
    return &topics->buckets[key & (topics->bucket_count - 1)];
}

static uint8_t *hints_of(const Topics *topics, uint64_t key) {
    return &topics->hints[key & (topics->bucket_count - 1)];
}

static uint8_t hint_for(uint64_t key) {
    return (uint8_t)(1U << (key >> 61));
}

static void insert(Topics *topics, Topic *topic) {
    Topic **bucket = bucket_of(topics, topic->key);
    topic->next = *bucket;
    *bucket = topic;
    *hints_of(topics, topic->key) |= hint_for(topic->key);
    topics->topic_count++;
}

static bool grow(Topics *topics) {
    Topics grown = {.bucket_count = topics->bucket_count ? 2 * topics->bucket_count : FIRST_BUCKETS};
    grown.buckets = calloc(grown.bucket_count, sizeof *grown.buckets + sizeof *grown.hints);
    if (!grown.buckets) return false;
    grown.hints = (uint8_t *)(grown.buckets + grown.bucket_count);
    for (size_t i = 0; i < topics->bucket_count; i++) {
        for (Topic *topic = topics->buckets[i], *next; topic; topic = next) {
            next = topic->next;
            insert(&grown, topic);
        }
    }
    free(topics->buckets);
    *topics = grown;
    return true;
}

Topic *topics_find(const Topics *topics, uint64_t key) {
    if (!topics->buckets || !(*hints_of(topics, key) & hint_for(key))) return NULL;
    Topic *topic = *bucket_of(topics, key);
    while (topic && topic->key != key) topic = topic->next;
    return topic;
}

bool topics_subscribe(Topics *topics, uint64_t key, Subscription *subscription, void *subscriber) {
    Topic *topic = topics_find(topics, key);
    if (!topic) {
        if (2 * topics->topic_count >= topics->bucket_count && !grow(topics)) return false;
        topic = malloc(sizeof *topic);
        if (!topic) return false;
        topic->key = key;
        link_init(&topic->subscriptions);
        insert(topics, topic);
    }
    *subscription = (Subscription){.topic = topic, .subscriber = subscriber};
    link_init(&subscription->link);
    link_append(&topic->subscriptions, &subscription->link);
    return true;
}

void topics_cancel(Topics *topics, Subscription *subscription) {
    Topic *topic = subscription->topic;
    link_remove(&subscription->link);
    if (!link_is_alone(&topic->subscriptions)) return;
    Topic **place = bucket_of(topics, topic->key);
    while (*place != topic) place = &(*place)->next;
    *place = topic->next;
    uint8_t *hints = hints_of(topics, topic->key);
    *hints = 0;
    for (const Topic *left = *bucket_of(topics, topic->key); left; left = left->next)
        *hints |= hint_for(left->key);
    free(topic);
    if (--topics->topic_count > 0) return;
    free(topics->buckets);
    *topics = (Topics){0};
}
