/* Each user's share of the loop, and what the user holds of the server.
 *
 * Work waits in three lines: connections with requests, steps of tasks, and runs of watches. In each line the
 * users take turns, and each user's work keeps its own order. All time on the loop is charged to one user,
 * whatever line the work came from. A user may start work while its `used_ns` is below the horizon, and
 * otherwise rests. The horizon moves on once nobody below it has work. So a user who ran for a second rests
 * until the other busy users have had a second too, and a user who is alone never rests.
 *
 * A client that sends one request at a time has no work while its reply travels. If the horizon jumped then,
 * that client would get one request for each long one of a resting user. So shortly after somebody was
 * served, the horizon only moves with the clock, even if the loop is then idle.
 *
 * Among thousands of busy users, somebody below the horizon always has work. So the horizon also creeps on
 * with the clock, which ends every rest within a fixed multiple of the time that the user is ahead. */
#ifndef SERVER_ENGINE_SHARES_H
#define SERVER_ENGINE_SHARES_H

#include "core/base/array.h"
#include "core/base/hash_table.h"
#include "core/base/list.h"
#include "server/engine/login.h"

typedef struct Engine Engine;

typedef enum { LINE_REQUESTS, LINE_STEPS, LINE_WATCHES, LINE_COUNT } Line;

/* What one user below admin may hold. */
typedef struct {
    uint64_t connections, watches, tasks, keys;
} UserLimits;

/* A call that was undone for a cause that lasts (ops/effects.h). */
typedef struct {
    uint64_t method; /* a hash of its name */
    int cause;
    uint64_t awaited_class;
} Setback;

/* How many keys the user has stored (key_counts.h). */
typedef struct {
    uint64_t count;           /* since the last survey, keys are added to it, and none is taken off */
    bool is_surveyed;         /* a survey has ended */
    bool was_full;            /* and it found the limit reached */
    uint64_t survey_after;    /* on the keys' clock: no new survey would find fewer before then */
    struct KeySurvey *survey; /* under way, or NULL */
} KeyCount;

typedef struct Share {
    int64_t used_ns; /* compared with the horizon; idle time is not saved up */
    int64_t total_ns;
    struct Place {
        Link link; /* among those that wait in the line, or rest; it may stay there after its work has gone */
        Link work;
    } places[LINE_COUNT];

    size_t holders; /* of pointers to it. Without any, and without work, it is freed at a later tick. */
    uint64_t connections, watches;
    int64_t tasks; /* as `stats` last saw them */
    KeyCount keys;
    ARRAY_OF(Setback) setbacks;

    Link link;
    uint64_t hash;
    char user[USER_NAME_MAX + 1];
} Share;

typedef struct {
    int64_t horizon_ns;
    int64_t moved_at_ns; /* when the horizon was last set */
    int64_t crept_at_ns;
    int64_t charged_at_ns; /* when work last ended */
    const Share *served;   /* the last user whose work ended below the horizon */
    int64_t served_at_ns;
    Link waiting[LINE_COUNT], resting[LINE_COUNT];

    Share nameless; /* of all who have no login, and of those for whom memory is short */
    Link all;
    HashTable by_hash;
    uint8_t hash_key[16];
    bool has_hash_key;
    uint64_t refusals;
} Shares;

void shares_init(Shares *shares);
void shares_deinit(Shares *shares);

/* Never NULL. Unless it gains a holder or work, the share may be freed at the next tick. */
Share *share_of(Engine *engine, const char *user);

/* Puts `work`, unless it is in a line already, behind the user's other work. link_remove takes it out. */
static inline void share_enqueue(Shares *shares, Share *share, Line line, Link *work) {
    link_append(&share->places[line].work, work);
    link_append(&shares->waiting[line], &share->places[line].link);
}

static inline bool share_may_run(const Shares *shares, const Share *share) {
    return share->used_ns < shares->horizon_ns;
}

/* The first work of the next user whose turn it is in the line. That user then goes to the back. NULL if
 * there is no work, or if those who have some must rest; the driver is then woken in time. */
Link *shares_next(Engine *engine, Line line);

/* Whether shares_next would give work. */
bool shares_are_due(Engine *engine, Line line);

/* For work that has just ended. */
static inline void share_charge(Shares *shares, Share *share, int64_t elapsed_ns, int64_t now_ns) {
    enum { MOST_CREDIT_NS = 2000000 };
    if (share->used_ns < shares->horizon_ns - MOST_CREDIT_NS)
        share->used_ns = shares->horizon_ns - MOST_CREDIT_NS;
    share->used_ns += elapsed_ns;
    share->total_ns += elapsed_ns;
    shares->charged_at_ns = now_ns;
    if (!share_may_run(shares, share)) return;
    shares->served = share;
    shares->served_at_ns = now_ns;
}

/* Sets the error for a user who has reached a limit, such as that of "connections". */
Status shares_refuse(Shares *shares, const char *what, uint64_t most, Error *error);

#endif
