/* Which task makes the next step. The agenda has one order for all users. While the owner of its first entry
 * may run (shares.h), that is the order. Otherwise the entries that are due are sorted into their owners'
 * lines, each once, and the owners take turns. */
#ifndef SERVER_ENGINE_JOBS_STEP_LINE_H
#define SERVER_ENGINE_JOBS_STEP_LINE_H

#include "server/engine/request.h"

typedef struct {
    Link entries;
    int64_t sorted_to_ns; /* the agenda's entries up to here are in lines, while there are any */
} StepLine;

typedef enum {
    CHOICE_MADE, /* task_next_id and task_step_begin now give the step, and the request has its owner's share
                  */
    CHOICE_SORTING, /* ask again in another transaction */
    CHOICE_RESTING, /* all who have steps due must rest; ask again in a later turn */
} Choice;

void step_line_init(StepLine *line);

/* In the step's transaction, when the agenda's first entry is due. */
Choice step_line_choose(StepLine *line, Request *request);

/* Empties the lines, when no step is due or none can be made. */
void step_line_clear(StepLine *line);

#endif
