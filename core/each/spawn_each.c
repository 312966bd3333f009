/* The call that makes a job and its task. */
#include <stdlib.h>

#include "core/class/rule_hooks.h"
#include "core/each/job.h"
#include "core/lib/collections/each.h"
#include "core/lib/rows.h"

/* The call chooses a Query's rows itself for this share of its time budget: 20 ms by default. Most queries
 * end within it, and so need no images. */
enum { BUDGET_SHARE = 100 };
#define LONGEST_CALL_NS (20 * NS_PER_MS)

/* At most what a job and its code add. A full database admits that, since the body may delete. */
enum { JOB_BYTES = 16 << 10 };

static Value launch(Vm *vm, Object *task) {
    task_register(vm, task);
    task_make_ready(vm, task, false);
    return cell_value(task);
}

/* The task starts only if the query does not raise. */
static Value launch_step(Vm *vm, Frame *frame, Value result) {
    if (!value_is_task(vm, frame->base[0])) return frame_damaged(vm, frame);
    Object *task = value_cell(frame->base[0]);
    if (frame->state == 1) return launch(vm, task);
    frame->state = 1;
    int64_t share_ns = vm->options.budget_ms * (NS_PER_MS / BUDGET_SHARE);
    return choose_start(vm, task, share_ns < LONGEST_CALL_NS ? share_ns : LONGEST_CALL_NS);
}

static const Native launch_native = {
    .name = "spawnEach", .states = {"start", "choose"}, .operands = 1, .step = launch_step};

/* NULL, having raised, if the arguments are wrong. */
static Job *job_new(Vm *vm, Value source, JobKind kind) {
    size_t count = vm_argument_count(vm);
    Message *body = count > 0 ? vm_argument(vm, count - 1) : NULL;
    if (!body || (count == 1 && each_body_is_inert(vm, body, false))) {
        vm_raise(vm, "'spawnEach' needs the code to run for each row, as in spawnEach(row, row delete)");
        return NULL;
    }
    Job *job = tuple_new(vm, JOB_FIELDS);
    for (size_t i = 0; i + 1 < count; i++) {
        Value name = each_variable(vm, i);
        if (name == VALUE_RAISED) return NULL;
        tuple_set(vm, job, i + 2 == count ? JOB_ROW_NAME : JOB_KEY_NAME, name);
    }
    bool is_unrestricted = vm->restriction.has_caller && rules_are_lifted(vm);
    tuple_set_int(vm, job, JOB_KIND, (int64_t)kind + (is_unrestricted ? JOB_IS_UNRESTRICTED : 0));
    tuple_set(vm, job, JOB_SOURCE, source);
    tuple_set_part(vm, job, JOB_BODY, body);
    tuple_set_part(vm, job, JOB_CONTEXT, body_scope(vm, body));
    return job;
}

static Value spawn_each(Vm *vm, Value source, JobKind kind) {
    Job *job = job_new(vm, source, kind);
    if (!job) return VALUE_RAISED;
    vm_note_dropping(vm, JOB_BYTES);
    Object *task = task_new(vm, BUILTIN_TASK);
    task_set(vm, task, SLOT_methodName, cell_value(symbol_named(vm, "spawnEach")));
    task_set(vm, task, SLOT_job, cell_value(job));
    task_set(vm, task, SLOT_rowsDone, value_fixnum(0));
    if (kind == OVER_QUERY) return vm_start(vm, &launch_native, (Value[]){cell_value(task)}, 1);
    task_set(vm, task, SLOT_rowsTotal, value_fixnum((int64_t)items_start(vm, job)));
    return launch(vm, task);
}

SHORT_PRIMITIVE(query_spawn_each, spawn_each(vm, self, OVER_QUERY))
SHORT_PRIMITIVE(list_spawn_each, spawn_each(vm, self, OVER_LIST))
SHORT_PRIMITIVE(map_spawn_each, spawn_each(vm, self, OVER_MAP))

#define HELP(rows) "Gives a Task that runs the body once for each of " rows ", in steps."

static const Primitive query_rows[] = {
    ROW("spawnEach", query_spawn_each, "~index?, row?, body?", HELP("the rows that match now"),
        "Class define(\"Cow\", slot(\"age\")); Cow instances foreach(delete); Cow make(age := 3); "
        "Cow instances spawnEach(cow, cow age = cow age + 1) await; Cow instances sum(age)",
        "4"),
};

static const Primitive list_rows[] = {
    ROW("spawnEach", list_spawn_each, "~index?, item?, body?", HELP("the items that it has now"),
        "n := 0; list(4, 5) spawnEach(x, n = n + x) await; n", "9"),
};

static const Primitive map_rows[] = {
    ROW("spawnEach", map_spawn_each, EACH_PARAMS, HELP("the entries that it has now"),
        "n := 0; Map with(\"a\", 4, \"b\", 5) spawnEach(x, n = n + x) await; n", "9"),
};

static void start(Vm *vm) {
    EachState *state = vm->states[STATE_EACH] = vm_reallocate(NULL, sizeof *state);
    *state = (EachState){.vm = vm};
}

static void stop(Vm *vm) {
    if (each_state(vm)) array_deinit(&each_state(vm)->seen);
    free(each_state(vm));
}

const Library spawn_each_library = {
    .tables = (const PrimitiveTable[]){PRIMITIVE_TABLE(QUERY, NULL, query_rows),
                                       PRIMITIVE_TABLE(LIST, "list", list_rows),
                                       PRIMITIVE_TABLE(MAP, "map", map_rows),
                                       {0}},
    .natives =
        (const Native *const[]){&launch_native, &choose_native, &run_native, &unrestricted_each_native, NULL},
    .start = start,
    .stop = stop,
};
