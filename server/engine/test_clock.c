/* The test clock's environment, and the request `advance`. The service's state is its list of waiting
 * requests, of which the first moves the clock. */
#include "server/engine/test_clock.h"

#include "server/engine/engine.h"
#include "server/engine/jobs/tasks.h"
#include "server/engine/params.h"

#include <math.h>

/* The start of 2100. Stored timers reach a little further. */
#define LAST_MS INT64_C(4102444800000)

static int64_t wall_ns(Environment *environment) {
    return ((TestClock *)environment)->now_ns;
}

static int64_t monotonic_ns(Environment *environment) {
    return environment_monotonic_ns(((TestClock *)environment)->machine);
}

static void random_bytes(Environment *environment, void *into, size_t size) {
    environment_random(((TestClock *)environment)->machine, into, size);
}

static int64_t processor_ns(Environment *environment) {
    return environment_processor_ns(((TestClock *)environment)->machine);
}

void test_clock_init(TestClock *clock, Environment *machine) {
    clock->environment = (Environment){wall_ns, monotonic_ns, random_bytes, processor_ns};
    clock->machine = machine;
    clock->now_ns = environment_wall_ns(machine) / NS_PER_SECOND * NS_PER_SECOND;
}

/* ---- Advancing ---- */

typedef struct {
    int64_t target_ms;
    bool is_while_waiting; /* it moves the clock only for the connection's suspended requests */
} Advance;

static int64_t now_ms(const Engine *engine) {
    return engine->test_clock.now_ns / NS_PER_MS;
}

/* Requests that overlap add up, so each begins where the last one ends. */
static int64_t start_ms(const Request *request) {
    int64_t start = now_ms(request->engine);
    FOR_EACH_LINK(link, (Link *)request->service) {
        const Advance *earlier = REQUEST_DATA(WAITING_REQUEST(link), Advance);
        if (!earlier->is_while_waiting && earlier->target_ms > start) start = earlier->target_ms;
    }
    return start;
}

/* NaN unless `amount` is a number of seconds or a timestamp. */
static double target_ms_of(const msgpack_object *amount, int64_t start) {
    msgpack_timestamp time;
    if (wire_read_timestamp(amount, &time)) return (double)time.tv_sec * 1000 + round(time.tv_nsec / 1e6);
    double seconds = amount->type == MSGPACK_OBJECT_POSITIVE_INTEGER   ? (double)amount->via.u64
                     : amount->type == MSGPACK_OBJECT_NEGATIVE_INTEGER ? (double)amount->via.i64
                     : amount->type == MSGPACK_OBJECT_FLOAT32 || amount->type == MSGPACK_OBJECT_FLOAT64
                         ? amount->via.f64
                         : NAN;
    return (double)start + round(seconds * 1000);
}

static Progress handle_advance(Request *request) {
    static const WaitType for_tasks = {0};
    if (!request->engine->options.has_test_clock)
        return request_fail(request, ERR_BAD_REQUEST,
                            "advance needs a server that was started with --test-clock, on a new directory");
    const msgpack_object *amount = param_at(request->params, 0), *while_waiting;
    const Option options[] = {{"whileWaiting", PARAM_BOOL, &while_waiting}};
    if (!request_read_options(request, param_at(request->params, 1), options, COUNT_OF(options)))
        return PROGRESS_FAILED;
    bool is_while_waiting = option_is_true(while_waiting);
    int64_t start = start_ms(request);
    double target = amount ? target_ms_of(amount, start) : is_while_waiting ? (double)LAST_MS : NAN;
    if (isnan(target))
        return request_fail(request, ERR_BAD_REQUEST, "advance takes a number of seconds, or a timestamp");
    if (target < (double)start)
        return request_fail(request, ERR_BAD_REQUEST, "the test clock cannot go back, here by %.3f s",
                            ((double)start - target) / 1000);
    if (target > (double)LAST_MS)
        return request_fail(request, ERR_LIMIT, "the test clock ends with the year 2099");
    *REQUEST_DATA(request, Advance) = (Advance){(int64_t)target, is_while_waiting};
    return request_wait(request, &for_tasks, request->service);
}

static Progress answer_with_time(Request *request) {
    Engine *engine = request->engine;
    if (clock_commit_test_time(engine, &request->error)) return PROGRESS_FAILED;
    int64_t now = now_ms(engine);
    msgpack_pack_timestamp(&request->packer,
                           &(msgpack_timestamp){now / 1000, (uint32_t)(now % 1000 * NS_PER_MS)});
    return PROGRESS_DONE;
}

typedef enum { MOVE_NONE, MOVE_CLOCK, MOVE_ANSWER } Move;

/* What the first request needs next. For MOVE_CLOCK, `*to_ms` is where the clock goes. */
static Move next_move(Engine *engine, Link *waiters, int64_t *to_ms) {
    if (link_is_alone(waiters)) return MOVE_NONE;
    Request *request = WAITING_REQUEST(waiters->next);
    const Advance *advance = REQUEST_DATA(request, Advance);
    size_t others = request->session->waiting_count - 1;
    if (advance->is_while_waiting && others == 0) return MOVE_ANSWER;
    int64_t due_ns;
    if (!tasks_are_idle(engine, &due_ns)) return MOVE_NONE;
    if (now_ms(engine) >= advance->target_ms) return MOVE_ANSWER;
    *to_ms = due_ns / NS_PER_MS < advance->target_ms ? due_ns / NS_PER_MS : advance->target_ms;
    if (*to_ms <= now_ms(engine)) *to_ms = now_ms(engine) + 1;
    /* No time passes for a request that is away on a reader, or that no timer can wake. */
    if (advance->is_while_waiting &&
        (due_ns / NS_PER_MS > LAST_MS || tasks_count_waiters(request->session) < others))
        return MOVE_NONE;
    return MOVE_CLOCK;
}

static bool is_due(Engine *engine, void *waiters) {
    return next_move(engine, waiters, &(int64_t){0}) != MOVE_NONE;
}

/* Runs the steps from here, so that many moments share one turn and one sync. */
static bool work(Engine *engine, void *waiters) {
    int64_t to_ms;
    for (Move move; !engine_is_busy(engine) && (move = next_move(engine, waiters, &to_ms)) != MOVE_NONE;) {
        if (move == MOVE_ANSWER) {
            request_resume(WAITING_REQUEST(((Link *)waiters)->next), answer_with_time);
            continue;
        }
        clock_set_test_time(engine, to_ms * NS_PER_MS);
        tasks_run_due(engine);
    }
    return false;
}

static Status start(Engine *engine, void *waiters, void *context, Error *error) {
    link_init(waiters);
    return STATUS_OK;
}

const Service test_clock_service = {.routes = ROUTES({.kind = REQUEST_ADVANCE, .run = handle_advance}),
                                    .state_size = sizeof(Link),
                                    .start = start,
                                    .work = work,
                                    .is_due = is_due};
