/* Requests under each role, while an admin exposes a method and takes that back. */
#include "tests/sim/feature.h"

#include <inttypes.h>

static struct {
    int64_t count;
    int64_t exposed_to;
} model = {.exposed_to = ROLE_ADMIN};

/* Most denials depend on no commit, and so may leave before a sync. */
static void expect_denial(Call *call) {
    expect_error(call, "denied");
    call->shows = 0;
}

static bool is_allowed(Call *call, int64_t needed) {
    if (call->role >= needed) return true;
    expect_denial(call);
    return false;
}

static void exposed(Call *call) {
    if (!is_allowed(call, ROLE_ADMIN)) return;
    if (call->args.b) {
        expect_error(call, "exception");
        return;
    }
    expect_success(call);
    model.exposed_to = call->args.a;
}

static void counted(Call *call) {
    if (is_allowed(call, model.exposed_to))
        expect_text(call, "[%" PRId64 ", '%s']", ++model.count, role_name(call->role));
}

static void was_set(Call *call) {
    if (!is_allowed(call, ROLE_WRITE)) return;
    expect_success(call);
    model.count = call->args.a;
}

static void was_read(Call *call) {
    if (is_allowed(call, ROLE_READ)) expect_text(call, "%" PRId64, model.count);
}

static void step(void) {
    Role role = (Role)between(ROLE_CALL, ROLE_ADMIN), other = (Role)between(ROLE_CALL, ROLE_ADMIN);
    int number = between(0, 1000);
    bool fails = one_in(4);
    switch (below(6)) {
    case 0:
        ask_io(exposed, ARGS(other, fails), "eval", "turnstile expose('pass', '%s'); %s nil",
               role_name(other), fails ? "Exception raise('undo');" : "")
            ->role = one_in(2) ? ROLE_ADMIN : role;
        break;
    case 1: ask(was_set, ARGS(number), "set", "['turnstile', 'count', %d]", number)->role = role; break;
    case 2: ask(was_read, ARGS(0), "get", "['turnstile', 'count']")->role = role; break;
    case 3: ask(expect_denial, ARGS(0), "set", "['turnstile', 'pass', 1]")->role = ROLE_WRITE; break;
    default: ask(counted, ARGS(0), "send", "['turnstile', 'pass', []]")->role = role;
    }
}

static void audit(void) {
    ask(was_read, ARGS(0), "get", "['turnstile', 'count']");
}

const Feature roles_feature = {.name = "roles",
                               .weight = 15,
                               MODEL(model),
                               .setup = "turnstile := Object clone do(count := 0; pass := method(list(count "
                                        "= count + 1, System caller role)))",
                               .step = step,
                               .audit = audit};
