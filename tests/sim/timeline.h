/* Each feature's model, as of every commit. */
#ifndef TESTS_SIM_TIMELINE_H
#define TESTS_SIM_TIMELINE_H

#include <stdint.h>

typedef struct Feature Feature;

/* Keeps the feature's model as of this commit, if it has changed. Gives the last commit that changed it. */
uint64_t timeline_record(const Feature *feature, uint64_t commit);

const void *timeline_model_at(const Feature *feature, uint64_t commit);

/* The last commit up to this one that changed the model. */
uint64_t timeline_changed_at(const Feature *feature, uint64_t commit);

/* Sets every model to what it was at this commit. */
void timeline_show(uint64_t commit);

/* The same, and forgets what came later, as the database has. */
void timeline_cut(uint64_t commit);

#endif
