/* Finds the ids that damaged pages of LMDB hide. Reading such a page can kill the reader, so each attempt is
 * a process of its own. */
#include "server/engine/tools/full_scan.h"

#include <sys/prctl.h>
#include <unistd.h>

static Status read_on(void *context, SurveyStatus *own, FILE *out, Error *error) {
    Survey *survey = context;
    prctl(PR_SET_DUMPABLE, 0);
    close(STDERR_FILENO);
    for (Oid oid = survey->status->at;;) {
        StoredEntity stored;
        if (store_pin_next(survey->pin, &oid, error)) return error->status;
        if (oid == 0) return STATUS_OK;
        /* A bad checksum is the damage of one record, which is met again in its turn. */
        Status ignored = store_pin_get(survey->pin, oid, &stored, error);
        (void)ignored;
        atomic_store_explicit(&survey->status->at, oid, memory_order_relaxed);
    }
}

/* Gives the last id that can be read on from `after`, which is `next_oid` if all can. */
static Status reach(Survey *survey, Oid after, Oid *reached, Error *error) {
    *reached = survey->info.next_oid;
    if (after >= survey->info.next_oid) return STATUS_OK;
    SurveyProcess process;
    survey->status->at = after;
    if (survey_spawn(&process, read_on, survey, STDERR_FILENO, error)) return error->status;
    Status status = survey_reap(&process, false, error);
    if (status == ERR_STORAGE) *reached = survey->status->at;
    return status == ERR_STORAGE ? STATUS_OK : status;
}

/* Nothing can be read after `*last`. Moves that on to where reading works again. The steps grow slowly, so as
 * not to pass over good pages between two bad ones. */
static Status pass_damage(Survey *survey, Oid *last, Oid *reached, Error *error) {
    for (Oid from = *last;;) {
        Oid step = 1 + (*last - from) / 8, after = *last + step;
        if (reach(survey, after, reached, error)) return error->status;
        bool works = *reached > after || after >= survey->info.next_oid;
        if (!works || step == 1) *last = after;
        if (works && step == 1) return STATUS_OK;
        if (works) from = *last;
    }
}

Status survey_find_lost(Survey *survey, Error *error) {
    Oid reached, end = survey->info.next_oid;
    if (reach(survey, 0, &reached, error)) return error->status;
    while (reached < end) {
        LostIds lost = {reached + 1, reached};
        if (pass_damage(survey, &lost.last, &reached, error) ||
            store_buffer_append(&survey->lost, (Bytes){(const char *)&lost, sizeof lost}, error))
            return error->status;
    }
    survey->status->at = 0;
    return STATUS_OK;
}

const LostIds *survey_lost_at(const Survey *survey, size_t index) {
    return index < survey->lost.size / sizeof(LostIds) ? (const LostIds *)survey->lost.data + index : NULL;
}

const LostIds *survey_lost_with(const Survey *survey, Oid oid) {
    size_t low = 0;
    for (size_t high = survey->lost.size / sizeof(LostIds); low < high;) {
        size_t middle = (low + high) / 2;
        if (survey_lost_at(survey, middle)->last < oid)
            low = middle + 1;
        else
            high = middle;
    }
    const LostIds *lost = survey_lost_at(survey, low);
    return lost && lost->first <= oid ? lost : NULL;
}
