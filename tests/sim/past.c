/* This looks inside the store, whose internal header cannot stand beside the engine's. */
#include "tests/sim/past.h"

#include "store/internal.h"

bool past_may_be_given_up(const Store *store) {
    return store->history.append.gave_up;
}

bool past_may_lack(const Store *store, uint64_t commit) {
    HistoryStats history = history_stats(store);
    /* A slice that is written without history takes the past with it before the statistics say so. */
    return commit < history.oldest || history.files == 0 || history.limit_bytes == 0 ||
           past_may_be_given_up(store);
}
