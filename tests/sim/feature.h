/* A feature is one file of features/: what it sends or does, a model of what the database must then hold, and
 * the checks between the two. To add one, write its Feature and name it in run.c and meson.build.
 *
 * Requests are made before it is known when they run, or whether. So a request's params must suit any state,
 * and only its Check (calls.h) may change the model. Checks are called in the order in which the requests
 * ran. The model is a plain struct, which goes back by itself when a recovery or a restore takes commits away
 * (timeline.h). */
#ifndef TESTS_SIM_FEATURE_H
#define TESTS_SIM_FEATURE_H

#include "tests/sim/calls.h"
#include "tests/sim/node.h"
#include "tests/sim/timeline.h"
#include "tests/sim/world.h"

/* Any member but `name` may be left out. */
struct Feature {
    const char *name;
    unsigned weight; /* how often `step` is chosen, beside the others; each seed varies it, or leaves the
                        feature out */
    void *model;
    size_t model_size;
    const char *setup; /* Io, with ' in place of ", that is run as a file before any fault */

    void (*begin)(void);
    void (*step)(void);
    /* Sends reads that compare all that the feature has stored with its model. */
    void (*audit)(void);
    /* The faults have stopped: checks that what was left to do gets done. */
    void (*finish)(void);

    /* Called from inside the server's process: there is a new VM, after a start or a recovery. */
    void (*on_start)(void);
    /* The same, between a turn's requests and its sync. */
    void (*on_turn)(void);
    /* The engine is about to close or, with `is_dead`, is gone with all its memory. */
    void (*on_stop)(bool is_dead);
    void (*on_notification)(const Client *client, const char *method, json_t *params);
};

#define MODEL(variable) .model = &(variable), .model_size = sizeof(variable)

enum { FEATURES_MAX = 40 };

/* Those of this seed. */
extern const Feature *features[FEATURES_MAX];
extern size_t feature_count;

bool has_feature(const char *name);

/* Goes through the features that have this member. */
#define FOR_EACH_FEATURE(feature, member)                                                                    \
    for (const Feature **(feature) = features; (feature) < features + feature_count; (feature)++)            \
        if ((*(feature))->member)

/* Has every feature send its audit. */
void audit_all(void);

/* Runs one seed. */
void simulate(void);

#endif
