#include "server/engine/key_counts.h"

#include "server/engine/engine.h"
#include "server/engine/keys.h"

enum { KEYS_AT_ONCE = 2048, KEYS_PER_SECOND_OF_REST = 100000 };

typedef struct KeySurvey {
    Link link;
    Share *share;
    uint64_t now, first_expiry, live, count_before;
    size_t seen, reached_size;
    char reached[STORE_SYSTEM_KEY_MAX];
} KeySurvey;

/* Its state is the list of the surveys. */
extern const Service key_counts_service;

static bool count_key(void *context, Bytes name, Bytes value) {
    KeySurvey *survey = context;
    uint64_t expiry = keys_expiry(value);
    if (expiry >= survey->now) {
        survey->live++;
        if (expiry < survey->first_expiry) survey->first_expiry = expiry;
    }
    memcpy(survey->reached, name.data, name.size);
    survey->reached_size = name.size;
    return ++survey->seen < KEYS_AT_ONCE;
}

static void end_survey(KeySurvey *survey) {
    survey->share->keys.survey = NULL;
    survey->share->holders--;
    link_remove(&survey->link);
    free(survey);
}

/* Keys that cannot be read are not counted. Those that came during the survey may be counted twice. */
static void advance(Engine *engine, KeySurvey *survey) {
    KeyCount *keys = &survey->share->keys;
    char prefix[sizeof KEYS_PREFIX + sizeof survey->share->user], after[STORE_SYSTEM_KEY_MAX];
    (void)snprintf(prefix, sizeof prefix, KEYS_PREFIX "%s/", survey->share->user);
    memcpy(after, survey->reached, survey->reached_size);
    survey->seen = 0;
    Error error;
    if (!store_system_scan(engine->store, bytes_of(prefix), (Bytes){after, survey->reached_size}, count_key,
                           survey, &error) &&
        survey->seen == KEYS_AT_ONCE)
        return;
    uint64_t rested = keys_now(engine) + survey->live / KEYS_PER_SECOND_OF_REST;
    keys->count = survey->live + keys->count - survey->count_before;
    keys->is_surveyed = true;
    keys->was_full = survey->live >= engine->options.user_limits.keys;
    keys->survey_after = survey->first_expiry > rested ? survey->first_expiry : rested;
    end_survey(survey);
}

static void begin_survey(Engine *engine, Share *share) {
    KeySurvey *survey = malloc(sizeof *survey);
    if (!survey) return;
    uint64_t now = keys_now(engine);
    /* The key of a suspended request has no expiry until its task ends, which may be at any moment. */
    *survey = (KeySurvey){.share = share,
                          .now = now,
                          .first_expiry = now + engine->options.key_retention_seconds,
                          .count_before = share->keys.count};
    link_init(&survey->link);
    link_append(engine_service(engine, &key_counts_service), &survey->link);
    share->holders++;
    share->keys.survey = survey;
    advance(engine, survey);
}

bool key_counts_admit(Request *request) {
    if (request->login.role == ROLE_ADMIN || !request->share) return true;
    Engine *engine = request->engine;
    KeyCount *keys = &request->share->keys;
    uint64_t most = engine->options.user_limits.keys;
    bool is_in_doubt = keys->was_full ? keys_now(engine) > keys->survey_after : keys->count >= most;
    if (UNLIKELY(!keys->is_surveyed || is_in_doubt) && !keys->survey) begin_survey(engine, request->share);
    if (UNLIKELY(keys->was_full)) return !shares_refuse(&engine->shares, "keys", most, &request->error);
    keys->count++;
    return true;
}

static bool work(Engine *engine, void *state) {
    Link *surveys = state;
    if (link_is_alone(surveys)) return false;
    Link *first = surveys->next;
    link_remove(first);
    link_append(surveys, first);
    advance(engine, OWNER_OF(first, KeySurvey, link));
    return !link_is_alone(surveys);
}

static Status start(Engine *engine, void *surveys, void *context, Error *error) {
    link_init(surveys);
    return STATUS_OK;
}

static void stop(Engine *engine, void *surveys) {
    FOR_EACH_LINK(link, (Link *)surveys) end_survey(OWNER_OF(link, KeySurvey, link));
}

/* Another leader may have added keys. */
static Status recovered(Engine *engine, void *surveys, Error *error) {
    stop(engine, surveys);
    FOR_EACH_LINK(link, &engine->shares.all) OWNER_OF(link, Share, link)->keys = (KeyCount){0};
    return STATUS_OK;
}

const Service key_counts_service = {
    .state_size = sizeof(Link), .start = start, .stop = stop, .work = work, .recovered = recovered};
