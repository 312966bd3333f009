/* The review of a request that has run and is about to commit (docs/internals/deploys.md).
 *
 * If the request has changed classes, or is a deploy or a dry run, it gets a trial (core/deploy/trial.h). A
 * short one is made in place. For a longer one the request is undone, and waits while a reader runs it again
 * and makes the trial. Then it runs once more, and only what was written meanwhile is left to try. */
#ifndef SERVER_ENGINE_DEPLOY_REVIEW_H
#define SERVER_ENGINE_DEPLOY_REVIEW_H

#include "core/class/model.h"
#include "server/engine/request.h"

static inline bool review_is_due(Vm *vm) {
    return class_state(vm)->review.is_due || !class_state(vm)->has_no_guards;
}

/* Gives `progress` if the request may go on, and a dry run then has its report as its result. Otherwise the
 * request has failed, or waits with no transaction. */
Progress request_review(Request *request, Progress progress);

/* Fails the run of a request that has broken the class's guard, so that it runs again after the migration. */
Progress request_wait_for_guard(Request *request, const Class *class);

/* For a request that ends, and has a `deploy`. */
void request_drop_deploy(Request *request);

/* A commit changes this entity. */
void deploys_note_write(Engine *engine, Oid oid);

#endif
