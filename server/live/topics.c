#include "server/live/topics.h"

#include <stdlib.h>

Topic *topics_find(const Topics *topics, uint64_t key) {
    return hash_table_get(&topics->by_key, key);
}

bool topics_subscribe(Topics *topics, uint64_t key, Subscription *subscription, void *subscriber) {
    Topic *topic = topics_find(topics, key);
    if (!topic) {
        topic = malloc(sizeof *topic);
        if (!topic || !hash_table_put(&topics->by_key, key, topic)) {
            free(topic);
            return false;
        }
        topic->key = key;
        link_init(&topic->subscriptions);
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
    hash_table_remove(&topics->by_key, topic->key);
    free(topic);
    if (topics->by_key.count == 0) hash_table_deinit(&topics->by_key);
}
