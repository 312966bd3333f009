#include "server/live/dependents.h"

static void cancel_topics(Dependents *dependents, Dependent *dependent) {
    while (dependent->subscription_count > 0)
        topics_cancel(&dependents->topics, &dependent->subscriptions[--dependent->subscription_count]);
    free(dependent->subscriptions);
    dependent->subscriptions = NULL;
}

static void cancel_ranges(Dependents *dependents, Dependent *dependent) {
    while (dependent->interval_count > 0)
        intervals_remove(&dependents->intervals, dependent->intervals[--dependent->interval_count]);
    free((void *)dependent->intervals);
    dependent->intervals = NULL;
}

static void set_broad(Dependents *dependents, Dependent *dependent, bool is_broad) {
    dependents->broad_count += (size_t)is_broad - (size_t)dependent->is_broad;
    dependent->is_broad = is_broad;
}

void dependents_remove(Dependents *dependents, Dependent *dependent) {
    cancel_topics(dependents, dependent);
    cancel_ranges(dependents, dependent);
    set_broad(dependents, dependent, false);
}

/* The same reads list their topics in the same order, so a run that has read nothing new changes nothing. */
static bool set_topics(Dependents *dependents, Dependent *dependent, const TopicList *topics) {
    bool is_same = topics->count == dependent->subscription_count;
    for (size_t i = 0; is_same && i < topics->count; i++)
        is_same = dependent->subscriptions[i].topic->key == topics->items[i];
    if (is_same) return true;
    cancel_topics(dependents, dependent);
    dependent->subscriptions = calloc(topics->count + 1, sizeof *dependent->subscriptions);
    for (size_t i = 0; i < topics->count; i++, dependent->subscription_count++)
        if (!dependent->subscriptions ||
            !topics_subscribe(&dependents->topics, topics->items[i], &dependent->subscriptions[i], dependent))
            return false;
    return true;
}

static bool set_ranges(Dependents *dependents, Dependent *dependent, const KeyRange *ranges, size_t count) {
    bool is_same = count == dependent->interval_count;
    for (size_t i = 0; is_same && i < count; i++)
        is_same = interval_equals(dependent->intervals[i], &ranges[i]);
    if (is_same) return true;
    cancel_ranges(dependents, dependent);
    dependents->intervals.seed = dependents->seed;
    dependent->intervals = (Interval **)calloc(count + 1, sizeof *dependent->intervals);
    for (size_t i = 0; i < count; i++, dependent->interval_count++) {
        if (!dependent->intervals) return false;
        dependent->intervals[i] = intervals_add(&dependents->intervals, &ranges[i], dependent);
        if (!dependent->intervals[i]) return false;
    }
    return true;
}

bool dependents_set(Dependents *dependents, Dependent *dependent, const Footprint *reads) {
    TopicList topics = {0};
    bool has_groups;
    bool is_set = footprint_list_topics(reads, &topics, &has_groups) &&
                  set_topics(dependents, dependent, &topics) &&
                  set_ranges(dependents, dependent, reads->ranges.items, reads->ranges.count);
    array_deinit(&topics);
    if (is_set)
        set_broad(dependents, dependent, has_groups || reads->has_all_keys || reads->has_everything);
    else
        dependents_remove(dependents, dependent);
    return is_set;
}

static void touch_one(void *context, void *dependent) {
    Dependents *dependents = context;
    dependents->touch(dependents, dependent);
}

static void touch_topic(Dependents *dependents, uint64_t key) {
    const Topic *topic = topics_find(&dependents->topics, key);
    if (!topic) return;
    FOR_EACH_LINK(link, &topic->subscriptions)
    touch_one(dependents, OWNER_OF(link, Subscription, link)->subscriber);
}

static inline void touch_subject(Dependents *dependents, uint64_t subject, const Access *write) {
    if (LIKELY(!topics_find(&dependents->topics, topic_of(dependents->seed, subject, FACET_SOMETHING))))
        return;
    uint64_t facets[2];
    for (size_t i = facets_of_write(dependents->seed, write, facets); i > 0; i--)
        touch_topic(dependents, topic_of(dependents->seed, subject, facets[i - 1]));
}

void dependents_touch(Dependents *dependents, const Access *write) {
    if (write->aspect == ASPECT_KEYS)
        intervals_find(&dependents->intervals, write->oid, write->span, touch_one, dependents);
    else
        touch_subject(dependents, write->oid, write);
    if (LIKELY(dependents->broad_count == 0)) return;
    touch_subject(dependents, GROUP_SUBJECT(write->group), write);
    touch_topic(dependents, TOPIC_EVERYTHING);
    /* A node that is not in memory reports no keys. */
    if (write->aspect == ASPECT_KEYS || write->group == GROUP_UNKNOWN)
        touch_topic(dependents, TOPIC_ALL_KEYS);
}
