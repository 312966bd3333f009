#include "server/engine/garbage/grace.h"

#include <string.h>

static void file_recent(Grace *grace) {
    Error error;
    id_set_prefetch(&grace->open.ids, grace->recent, grace->recent_count);
    while (grace->recent_count > 0)
        if (UNLIKELY(id_set_add(&grace->open.ids, grace->recent[--grace->recent_count], &error)))
            grace_renew(grace);
}

void grace_touch(Grace *grace, Oid oid) {
    grace->was_touched = true;
    grace->recent[grace->recent_count++] = oid;
    if (grace->recent_count == GRACE_RECENT_MAX) file_recent(grace);
}

void grace_renew(Grace *grace) {
    grace->was_renewed = grace->is_renewed = true;
}

uint64_t grace_advance(Grace *grace, uint64_t now_ms) {
    GracePeriod *open = &grace->open;
    file_recent(grace);
    if (grace->was_renewed) grace->renewed_ms = now_ms;
    if (grace->was_touched && !open->first_ms) open->first_ms = now_ms;
    if (grace->was_touched) open->last_ms = now_ms;
    grace->was_touched = grace->was_renewed = false;
    if (!open->first_ms || grace->closed_count == GRACE_PERIODS_MAX) return UINT64_MAX;
    if (now_ms < open->first_ms + grace->period_ms) return open->first_ms + grace->period_ms - now_ms;
    grace->closed[grace->closed_count++] = *open;
    *open = (GracePeriod){0};
    return UINT64_MAX;
}

bool grace_expire(Grace *grace, uint64_t now_ms, uint64_t age_ms) {
    size_t expired = 0;
    while (expired < grace->closed_count && grace->closed[expired].last_ms + age_ms <= now_ms)
        id_set_deinit(&grace->closed[expired++].ids);
    grace->closed_count -= expired;
    if (expired) memmove(grace->closed, grace->closed + expired, grace->closed_count * sizeof(GracePeriod));
    if (grace->open.first_ms && !grace->was_touched && grace->open.last_ms + age_ms <= now_ms) {
        id_set_deinit(&grace->open.ids);
        grace->open = (GracePeriod){0};
        expired++;
    }
    if (grace->is_renewed && !grace->was_renewed && grace->renewed_ms + age_ms <= now_ms) {
        grace->is_renewed = false;
        expired++;
    }
    return expired > 0;
}

Status grace_collect(const Grace *grace, IdSet *ids, Error *error) {
    for (size_t i = 0; i < grace->closed_count; i++)
        if (id_set_add_all(ids, &grace->closed[i].ids, error)) return error->status;
    for (size_t i = 0; i < grace->recent_count; i++)
        if (id_set_add(ids, grace->recent[i], error)) return error->status;
    return id_set_add_all(ids, &grace->open.ids, error);
}

void grace_deinit(Grace *grace) {
    for (size_t i = 0; i < grace->closed_count; i++) id_set_deinit(&grace->closed[i].ids);
    id_set_deinit(&grace->open.ids);
    *grace = (Grace){.period_ms = grace->period_ms};
}
