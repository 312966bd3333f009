/* Cancelling, `ensure`, and Promise any and all. A guard's task appends 1 to its trail as it enters an
 * `ensure`, and the cleanup appends 2, waits, and appends 3. So a cleanup that was lost, repeated or cut
 * short shows there. */
#include "tests/sim/feature.h"

#include <inttypes.h>

enum { GUARDS = 24, WHOLE_TRAIL = 3, BODY_KINDS = 5, FINISHING_ROUNDS = 3 };

static struct { int64_t steps_seen[GUARDS]; } model;

/* `args.a` says that every task has been cancelled, and has had the time to end. */
static void audited(Call *call) {
    expect_success(call);
    int64_t combined = 0;
    for (int guard = 0; guard < GUARDS; guard++) {
        const json_t *report = json_array_get(json_array_get(call->result, 1), (size_t)guard);
        const json_t *trail = json_array_get(report, 0);
        int64_t steps = (int64_t)json_array_size(trail);
        for (int64_t i = 0; i < steps; i++)
            EXPECT_OF(call, integer_at(trail, (size_t)i) == i + 1, "guard %d has a wrong trail", guard);
        EXPECT_OF(call, steps >= model.steps_seen[guard], "guard %d has lost a step", guard);
        model.steps_seen[guard] = steps;
        bool has_ended = json_is_true(json_array_get(report, 1));
        EXPECT_OF(call, !has_ended || steps == 0 || steps == WHOLE_TRAIL,
                  "guard %d ended without its cleanup", guard);
        EXPECT_OF(call, has_ended || !call->args.a || world.is_damaged, "guard %d never ends", guard);
        combined += json_is_true(json_array_get(report, 2));
    }
    call->shows_progress = true;
    EXPECT_OF(call, integer_at(call->result, 0) == combined, "%" PRId64 " tasks wait for the shared promise",
              combined);
}

static void audit(void) {
    ask_io(audited, ARGS(false), "eval", "guardReport");
}

static void step(void) {
    int guard = between(0, GUARDS - 1);
    switch (below(7)) {
    case 0:
    case 1:
        ask_io(expect_success, ARGS(0), "eval", "guardStart(%d, %d); %s nil", guard,
               between(0, BODY_KINDS - 1), perhaps_slow());
        break;
    case 2: ask_io(expect_success, ARGS(0), "eval", "guardCancel(%d); nil", guard); break;
    case 3:
        ask(expect_success, ARGS(0), "task",
            "[{'method': 'guarded', 'state': 'waiting', 'argument': %d}, 'cancel']", guard);
        break;
    case 4: ask_io(expect_success, ARGS(0), "eval", "guards at(%d) gate resolve; nil", guard); break;
    default: audit();
    }
}

/* A step that met a fault may have failed its task, which is retried, and may only then begin to wait. */
static void finish(void) {
    for (int round = 0; round < FINISHING_ROUNDS; round++) {
        node_await(ask(expect_success, ARGS(0), "task", "[{'method': 'guarded'}, 'retry']"));
        node_await(ask_io(expect_success, ARGS(0), "eval", "guards size repeat(i, guardCancel(i)); nil"));
        node_idle(2);
    }
    node_await(ask_io(audited, ARGS(true), "eval", "guardReport"));
}

const Feature cleanups_feature = {
    .name = "cleanups",
    .weight = 20,
    MODEL(model),
    .setup =
        "guardShared := Promise clone; guards := list;"
        "24 repeat(guards append(Object clone do(trail := list; task := nil; gate := Promise clone)));"
        "guardBody := method(guard, kind,"
        "  if(kind == 1, loop(try(wait(300))));"
        "  if(kind == 2, Promise any(list(guardShared, guard gate)) await);"
        "  if(kind == 3, 3 repeat(Promise all(list(guardShared, guard gate)) await(0.5, nil)));"
        "  if(kind == 4, wait(0.2); Exception raise('broken')));"
        "guarded := method(number, kind,"
        "  guard := guards at(number); guard trail append(1);"
        "  ensure(guardBody(guard, kind asNumber), guard trail append(2); wait(0.3); guard trail append(3)));"
        "guardStart := method(number, kind,"
        "  guard := guards at(number);"
        "  if(guard task isNil, guard task = Lobby spawn(guarded(number, kind asString))));"
        "guardCancel := method(number,"
        "  task := guards at(number) task;"
        "  if(task and task state != 'failed' and task hasLocalSlot('wasCancelled') not, task cancel));"
        "guardReport := method(list("
        "  if(guardShared hasLocalSlot('waiters'), guardShared waiters size, 0),"
        "  guards map(guard, task := guard task; list(guard trail,"
        "    task isNil or (task isFinished and task hasLocalSlot('frames') not),"
        "    task != nil and task hasLocalSlot('waitsFor')))))",
    .step = step,
    .audit = audit,
    .finish = finish};
