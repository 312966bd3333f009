#include "server/engine/shares.h"

#include "core/task/owners.h"
#include "server/engine/engine.h"
#include "server/engine/ops/effects.h"
#include "server/engine/reply.h"

#include <inttypes.h>
#include <sodium.h>

/* How far the horizon lies beyond the user who has used least. */
#define QUANTUM_NS SLICE_NS
/* How long the loop waits for the next request of a user whom it has served. */
#define ANTICIPATION_NS (10 * NS_PER_MS)
/* Work that waits for so long with nothing running is held up by something else, and is not waited for. */
#define STALL_NS (100 * NS_PER_MS)

/* How often the horizon creeps on, and how many times slower than the clock. */
#define CREEP_EVERY_NS (8 * NS_PER_MS)
enum { CREEP_SLOWNESS = 32 };

enum { LISTED_USERS = 10 };

static void share_init(Share *share) {
    link_init(&share->link);
    for (Line line = 0; line < LINE_COUNT; line++) {
        link_init(&share->places[line].link);
        link_init(&share->places[line].work);
    }
}

void shares_init(Shares *shares) {
    *shares = (Shares){.horizon_ns = QUANTUM_NS};
    share_init(&shares->nameless);
    link_init(&shares->all);
    for (Line line = 0; line < LINE_COUNT; line++) {
        link_init(&shares->waiting[line]);
        link_init(&shares->resting[line]);
    }
}

static void share_free(Shares *shares, Share *share) {
    for (Line line = 0; line < LINE_COUNT; line++) link_remove(&share->places[line].link);
    if (shares->served == share) shares->served = NULL;
    hash_table_remove(&shares->by_hash, share->hash);
    link_remove(&share->link);
    array_deinit(&share->setbacks);
    free(share);
}

void shares_deinit(Shares *shares) {
    FOR_EACH_LINK(link, &shares->all) share_free(shares, OWNER_OF(link, Share, link));
    array_deinit(&shares->nameless.setbacks);
    hash_table_deinit(&shares->by_hash);
}

Share *share_of(Engine *engine, const char *user) {
    Shares *shares = &engine->shares;
    if (!user[0]) return &shares->nameless;
    if (!shares->has_hash_key)
        environment_random(engine_environment(engine), shares->hash_key, sizeof shares->hash_key);
    shares->has_hash_key = true;
    uint64_t hash;
    crypto_shorthash((uint8_t *)&hash, (const uint8_t *)user, strlen(user), shares->hash_key);
    Share *share = hash_table_get(&shares->by_hash, hash);
    if (share) return share;
    share = calloc(1, sizeof *share);
    if (!share || !hash_table_put(&shares->by_hash, hash, share)) {
        free(share);
        return &shares->nameless;
    }
    share_init(share);
    share->hash = hash;
    (void)snprintf(share->user, sizeof share->user, "%s", user);
    link_append(&shares->all, &share->link);
    return share;
}

Status shares_refuse(Shares *shares, const char *what, uint64_t most, Error *error) {
    shares->refusals++;
    return error_set(error, ERR_LIMIT, "this user has its limit of %" PRIu64 " %s (--max-user-%s)", most,
                     what, what);
}

/* ---- Turns ---- */

static Share *share_at(Link *link, Line line) {
    return OWNER_OF(OWNER_OF(link, struct Place, link) - line, Share, places);
}

/* Passes over those who have no work, and sends those beyond the horizon to rest. */
static Share *first_ready(Shares *shares, Line line) {
    FOR_EACH_LINK(link, &shares->waiting[line]) {
        Share *share = share_at(link, line);
        bool has_work = !link_is_alone(&share->places[line].work);
        if (has_work && share_may_run(shares, share)) return share;
        link_remove(link);
        if (has_work) link_append(&shares->resting[line], link);
    }
    return NULL;
}

/* INT64_MAX if nobody who rests has work. */
static int64_t least_of_resting(Shares *shares) {
    int64_t least_ns = INT64_MAX;
    for (Line line = 0; line < LINE_COUNT; line++) FOR_EACH_LINK(link, &shares->resting[line]) {
            const Share *share = share_at(link, line);
            if (link_is_alone(&share->places[line].work))
                link_remove(link);
            else if (share->used_ns < least_ns)
                least_ns = share->used_ns;
        }
    return least_ns;
}

static void wake_resting(Shares *shares) {
    for (Line line = 0; line < LINE_COUNT; line++)
        link_append_all(&shares->waiting[line], &shares->resting[line]);
}

static void move_horizon(Shares *shares, int64_t now_ns) {
    bool is_stalled = now_ns - shares->charged_at_ns > STALL_NS;
    for (Line line = 0; line < LINE_COUNT; line++)
        if (first_ready(shares, line) && !is_stalled) return;
    int64_t least_ns = least_of_resting(shares);
    if (least_ns == INT64_MAX) return;
    bool expects_more = shares->served && share_may_run(shares, shares->served) &&
                        now_ns - shares->served_at_ns < ANTICIPATION_NS;
    int64_t passed_ns = now_ns - shares->moved_at_ns;
    if (expects_more && least_ns >= shares->horizon_ns + QUANTUM_NS)
        shares->horizon_ns += passed_ns < QUANTUM_NS ? passed_ns : QUANTUM_NS;
    else if (least_ns + QUANTUM_NS > shares->horizon_ns)
        shares->horizon_ns = least_ns + QUANTUM_NS;
    shares->moved_at_ns = now_ns;
    wake_resting(shares);
}

static void creep(Shares *shares, int64_t now_ns) {
    shares->horizon_ns += (now_ns - shares->crept_at_ns) / CREEP_SLOWNESS;
    shares->crept_at_ns = now_ns;
    wake_resting(shares);
}

static Share *next_share(Engine *engine, Line line) {
    Shares *shares = &engine->shares;
    if (UNLIKELY(engine->turn.now_ns - shares->crept_at_ns >= CREEP_EVERY_NS))
        creep(shares, engine->turn.now_ns);
    Share *share = first_ready(shares, line);
    if (LIKELY(share || link_is_alone(&shares->resting[line]))) return share;
    if (!engine->current || engine->current->state == REQUEST_STATE_RUNNING)
        move_horizon(shares, engine_read_clock(engine));
    share = first_ready(shares, line);
    if (!share && !link_is_alone(&shares->resting[line])) engine_wake_in(engine, 1);
    return share;
}

Link *shares_next(Engine *engine, Line line) {
    Share *share = next_share(engine, line);
    if (!share) return NULL;
    link_remove(&share->places[line].link);
    link_append(&engine->shares.waiting[line], &share->places[line].link);
    return share->places[line].work.next;
}

bool shares_are_due(Engine *engine, Line line) {
    return next_share(engine, line) != NULL;
}

/* ---- The service ---- */

static bool is_needed(const Shares *shares, const Share *share) {
    for (Line line = 0; line < LINE_COUNT; line++)
        if (!link_is_alone(&share->places[line].work)) return true;
    /* A user must not shed what it owes by connecting again. Once nobody else works, it owes nobody. */
    bool owes_time = !share_may_run(shares, share) && shares->served && shares->served != share;
    return share->holders > 0 || share->setbacks.count > 0 || owes_time;
}

static void tick(Engine *engine, void *state) {
    Shares *shares = &engine->shares;
    if (engine->turn.now_ns - shares->charged_at_ns > NS_PER_SECOND) shares->served = NULL;
    effects_review_setbacks(engine, &shares->nameless);
    FOR_EACH_LINK(link, &shares->all) {
        Share *share = OWNER_OF(link, Share, link);
        effects_review_setbacks(engine, share);
        if (!is_needed(shares, share)) share_free(shares, share);
    }
}

static void pack_user(Request *request, Share *share) {
    if (!request->engine->current) share->tasks = task_count_of(request->vm, share->user);
    OpenContainer map = byte_buffer_open_map(&request->result);
    pack_mended_text(result_field(request, &map, "name"), bytes_of(share->user));
    msgpack_pack_double(result_field(request, &map, "seconds"), (double)share->total_ns / NS_PER_SECOND);
    msgpack_pack_uint64(result_field(request, &map, "connections"), share->connections);
    msgpack_pack_uint64(result_field(request, &map, "watches"), share->watches);
    msgpack_pack_int64(result_field(request, &map, "tasks"), share->tasks);
    msgpack_pack_uint64(result_field(request, &map, "keys"), share->keys.count);
    byte_buffer_close(&request->result, map);
}

static void add_stats(Request *request, void *state, OpenContainer *map) {
    Shares *shares = &request->engine->shares;
    Share *busiest[LISTED_USERS + 1];
    size_t listed = 0, active = 0, resting = 0;
    FOR_EACH_LINK(link, &shares->all) {
        Share *share = OWNER_OF(link, Share, link);
        active += share->connections > 0;
        for (Line line = 0; line < LINE_COUNT; line++)
            if (!share_may_run(shares, share) && !link_is_alone(&share->places[line].work)) {
                resting++;
                break;
            }
        size_t at = listed;
        for (; at > 0 && busiest[at - 1]->total_ns < share->total_ns; at--) busiest[at] = busiest[at - 1];
        busiest[at] = share;
        listed += listed < LISTED_USERS;
    }
    msgpack_pack_uint64(result_field(request, map, "users_connected"), active);
    msgpack_pack_uint64(result_field(request, map, "users_resting"), resting);
    msgpack_pack_uint64(result_field(request, map, "user_refusals"), shares->refusals);
    if (listed == 0) return;
    msgpack_pack_array(result_field(request, map, "busiest_users"), listed);
    for (size_t i = 0; i < listed; i++) pack_user(request, busiest[i]);
}

const Service shares_service = {.tick = tick, .stats = add_stats};
