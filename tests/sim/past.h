#ifndef TESTS_SIM_PAST_H
#define TESTS_SIM_PAST_H

#include "store/history/history.h"

/* Whether history lacks this commit, or is about to. features/history.c checks that it has what it should. */
bool past_may_lack(const Store *store, uint64_t commit);

/* Whether a slice has gone without history, and its write failed but may have happened. */
bool past_may_be_given_up(const Store *store);

#endif
