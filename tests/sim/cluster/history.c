#include "tests/sim/cluster/history.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define REJECT(...) error_set(error, ERR_CONFLICT, __VA_ARGS__)

typedef struct {
    int64_t digest, balances[ACCOUNTS], writers[ACCOUNTS];
} State;

/* What the journal has of one operation. */
typedef struct {
    int64_t entries, first_place, last_place;
} Trace;

typedef struct {
    const History *history;
    bool may_lack_end; /* a lost majority has taken entries that no reply had listed */
    State *states;     /* by place */
    Trace *traces;     /* by id */
    int64_t last_run;
} Replay;

/* ---- Recording ---- */

Operation *history_begin(History *history, Operation operation) {
    assert(history->count + 1 < OPERATIONS_MAX);
    operation.id = ++history->count;
    operation.began = ++history->clock;
    history->operations[operation.id] = operation;
    return &history->operations[operation.id];
}

Status history_answer(History *history, Operation *operation, Answer answer, Error *error) {
    if (operation->outcome == OUTCOME_ANSWERED)
        return memcmp(&answer, &operation->answer, sizeof answer) == 0
                   ? STATUS_OK
                   : REJECT("operation %d was answered twice, with the places %" PRId64 " and %" PRId64,
                            operation->id, operation->answer.place, answer.place);
    operation->outcome = OUTCOME_ANSWERED;
    operation->answer = answer;
    operation->ended = ++history->clock;
    return STATUS_OK;
}

Status history_show(History *history, int64_t place, int64_t entry, Error *error) {
    assert(place >= 1 && place <= history->length + 1 && place <= JOURNAL_MAX);
    if (place > history->length) history->journal[history->length++] = entry;
    if (history->journal[place - 1] == entry) return STATUS_OK;
    return REJECT("place %" PRId64 " of the journal was shown as %" PRId64 ", and now as %" PRId64, place,
                  history->journal[place - 1], entry);
}

/* ---- The model ---- */

static int64_t entries_of(const Operation *operation) {
    if (!operation_writes(operation)) return 0;
    return operation->kind >= OPERATION_SPAWN ? 1 + TASK_STEPS : 1;
}

static void take_effect(State *state, const Operation *operation, int64_t step) {
    int64_t *balance = &state->balances[operation->account];
    if (step > 0) ++*balance;
    if (operation->kind == OPERATION_WRITE) *balance = operation->amount;
    if (operation->kind == OPERATION_TRANSFER && *balance >= operation->amount) {
        *balance -= operation->amount;
        state->balances[operation->other] += operation->amount;
    }
    if (step == 0) state->writers[operation->account] = operation->id;
}

static Status replay_entry(Replay *replay, int64_t place, Error *error) {
    int64_t entry = replay->history->journal[place - 1];
    State *state = &replay->states[place];
    *state = state[-1];
    state->digest = (state->digest * DIGEST_FACTOR + entry) % DIGEST_MODULUS;
    if (entry >= FIRST_RUN_ENTRY) {
        for (int64_t earlier = 0; entry <= replay->last_run && earlier < place - 1; earlier++)
            if (replay->history->journal[earlier] == entry)
                return REJECT("the schedule ran twice for one due time, at place %" PRId64, place);
        replay->last_run = MAX(replay->last_run, entry);
        return STATUS_OK;
    }
    int64_t id = entry / ENTRIES_PER_OPERATION, step = entry % ENTRIES_PER_OPERATION;
    const Operation *operation =
        id >= 1 && id <= replay->history->count ? &replay->history->operations[id] : NULL;
    if (!operation || step >= entries_of(operation))
        return REJECT("nobody asked for the entry %" PRId64 " at place %" PRId64, entry, place);
    Trace *trace = &replay->traces[id];
    if (step != trace->entries)
        return REJECT("step %" PRId64 " of operation %" PRId64 " happened %s, at place %" PRId64, step, id,
                      step < trace->entries ? "twice" : "too soon", place);
    if (operation->outcome == OUTCOME_REFUSED)
        return REJECT("operation %" PRId64 " was refused, and took effect at place %" PRId64, id, place);
    if (operation->is_closed && operation->kept_entries == 0)
        return REJECT("operation %" PRId64 " came back from before the recovery, at place %" PRId64, id,
                      place);
    if (trace->entries++ == 0) trace->first_place = place;
    trace->last_place = place;
    take_effect(state, operation, step);
    return STATUS_OK;
}

/* ---- The check ---- */

static Status check_answer(const Replay *replay, const Operation *operation, Error *error) {
    const Answer *answer = &operation->answer;
    const Trace *trace = &replay->traces[operation->id];
    if (operation_writes(operation) &&
        answer->place != (operation->kind == OPERATION_WORK ? trace->last_place : trace->first_place))
        return REJECT("the write %d was answered with place %" PRId64 ", and is lost", operation->id,
                      answer->place);
    if (answer->place > replay->history->length)
        return replay->may_lack_end ? STATUS_OK
                                    : REJECT("the read %d showed place %" PRId64 ", which is lost",
                                             operation->id, answer->place);
    const State *state = &replay->states[answer->place];
    if (answer->digest != state->digest)
        return REJECT("operation %d showed a journal of %" PRId64 " entries that was never agreed",
                      operation->id, answer->place);
    if (answer->value != state->balances[operation->account])
        return REJECT("operation %d showed the balance %" PRId64 ", and the model has %" PRId64,
                      operation->id, answer->value, state->balances[operation->account]);
    return STATUS_OK;
}

/* The reply to a `get` fits a range of places. The earliest that is allowed leaves the most room for later
 * operations. */
static Status place_get(const Replay *replay, const Operation *get, int64_t floor, int64_t *place,
                        Error *error) {
    for (*place = floor; *place <= replay->history->length; ++*place)
        if (replay->states[*place].writers[get->account] == get->answer.value) return STATUS_OK;
    int64_t writer = get->answer.value;
    bool is_listed = writer < 1 || writer > replay->history->count || replay->traces[writer].entries > 0;
    *place = floor;
    if (replay->may_lack_end && !is_listed) return STATUS_OK;
    return REJECT("the get %d showed the write %" PRId64 ", which %s", get->id, writer,
                  is_listed ? "is stale" : "is lost");
}

/* `floor` is the latest place of the operations that had ended when this one began. */
static Status place_operation(const Replay *replay, const Operation *operation, int64_t floor, int64_t *place,
                              Error *error) {
    const Trace *trace = &replay->traces[operation->id];
    if (trace->entries > 0 && trace->first_place <= floor)
        return REJECT("the write %d has place %" PRId64 ", though place %" PRId64
                      " was shown before it began",
                      operation->id, trace->first_place, floor);
    if (operation->outcome != OUTCOME_ANSWERED) return STATUS_OK;
    if (operation->kind == OPERATION_GET)
        return place_get(replay, operation, MIN(floor, replay->history->length), place, error);
    *place = operation->answer.place;
    if (operation->kind == OPERATION_READ && *place < floor)
        return REJECT("the read %d is stale: it showed place %" PRId64 ", after %" PRId64 " had been shown",
                      operation->id, *place, floor);
    return check_answer(replay, operation, error);
}

static Status check_operations(const Replay *replay, Error *error) {
    const History *history = replay->history;
    int64_t *shown =
        calloc((size_t)history->clock + 1, sizeof *shown); /* the place, by the time of its reply */
    assert(shown);
    Status status = STATUS_OK;
    int64_t floor = 0, now = 0;
    for (int id = 1; id <= history->count && !status; id++) {
        const Operation *operation = &history->operations[id];
        for (; now < operation->began; now++) floor = MAX(floor, shown[now]);
        int64_t place = 0;
        if (!operation->is_closed) status = place_operation(replay, operation, floor, &place, error);
        if (operation->outcome == OUTCOME_ANSWERED) shown[operation->ended] = place;
    }
    free(shown);
    return status;
}

static Status check(const History *history, bool may_lack_end, Error *error) {
    Replay replay = {.history = history,
                     .may_lack_end = may_lack_end,
                     .states = calloc((size_t)history->length + 1, sizeof(State)),
                     .traces = calloc((size_t)history->count + 1, sizeof(Trace))};
    assert(replay.states && replay.traces);
    for (int account = 0; account < ACCOUNTS; account++) replay.states->balances[account] = FIRST_BALANCE;
    Status status = STATUS_OK;
    for (int64_t place = 1; place <= history->length && !status; place++)
        status = replay_entry(&replay, place, error);
    if (!status) status = check_operations(&replay, error);
    free(replay.traces);
    free(replay.states);
    return status;
}

Status history_verify(const History *history, Error *error) {
    return check(history, false, error);
}

static int64_t entries_in_journal(const History *history, int id) {
    int64_t count = 0;
    for (int64_t i = 0; i < history->length; i++) count += history->journal[i] / ENTRIES_PER_OPERATION == id;
    return count;
}

Status history_replace(History *history, const int64_t *journal, int64_t length, Error *error) {
    if (check(history, true, error)) return error->status;
    int64_t kept = 0;
    while (kept < MIN(history->length, length) && history->journal[kept] == journal[kept]) kept++;
    history->kept_length = kept;
    history->length = length;
    memcpy(history->journal, journal, (size_t)length * sizeof *journal);
    for (int id = 1; id <= history->count; id++) {
        history->operations[id].is_closed = true;
        history->operations[id].kept_entries = entries_in_journal(history, id);
    }
    return STATUS_OK;
}

int history_unfinished_task(const History *history) {
    for (int id = 1; id <= history->count; id++) {
        int64_t all = entries_of(&history->operations[id]);
        int64_t done = all > 1 ? entries_in_journal(history, id) : 0;
        if (done > 0 && done < all) return id;
    }
    return 0;
}
