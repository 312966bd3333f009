#include "tests/fuzz/trial.h"

#include "core/base/byte_buffer.h"
#include "core/class/background.h"
#include "core/heap/tables.h"
#include "core/task/task.h"

enum { BUDGET_TICKS = 25, MEMORY_BYTES = 4 << 20, MAX_STEPS = 12 };

Sandbox *trial_new(Mode mode) {
    Sandbox *sandbox = sandbox_new(mode);
    sandbox->options.budget_ms = sandbox->options.stress ? 8 * BUDGET_TICKS : BUDGET_TICKS;
    sandbox->options.memory_bytes = MEMORY_BYTES;
    sandbox->vm->options = sandbox->options;
    return sandbox;
}

static bool end(Sandbox *sandbox, bool succeeded) {
    Vm *vm = sandbox->vm;
    size_t logged = sandbox->log.count;
    Error error;
    if (succeeded && vm_prepare_commit(vm, &sandbox->sink, &error) == STATUS_OK) {
        vm_commit(vm, &sandbox->sink);
        sandbox->next_oid = vm->next_oid;
        return true;
    }
    while (sandbox->log.count > logged) byte_buffer_deinit(&sandbox->log.items[--sandbox->log.count].body);
    Failure failure;
    if (!succeeded) vm_failure(vm, &failure);
    vm_rollback(vm);
    return false;
}

bool trial_exec(Sandbox *sandbox, Bytes source) {
    Vm *vm = sandbox->vm;
    sandbox_begin(sandbox);
    task_allow_suspending(vm, true);
    return end(sandbox, vm_run(vm, vm_exec(vm, source, bytes_of("fuzz")), 0) != RUN_FAILED);
}

static bool step_task(Sandbox *sandbox) {
    Vm *vm = sandbox->vm;
    sandbox_begin(sandbox);
    int64_t due_ns = task_next_due_ns(vm), now_ns = vm_wall_ns(vm);
    if (due_ns == TASK_NEVER || due_ns > INT64_MAX / 2) {
        vm_rollback(vm);
        return false;
    }
    if (due_ns > now_ns) sandbox->clock_ns += due_ns - now_ns;
    vm_rollback(vm);
    sandbox_begin(sandbox);
    task_step_end(vm, vm_run(vm, task_step_begin(vm), 0));
    return end(sandbox, true);
}

static bool step_classes(Sandbox *sandbox) {
    Vm *vm = sandbox->vm;
    if (!classes_have_work(vm)) return false;
    sandbox_begin(sandbox);
    return end(sandbox, vm_run(vm, classes_work(vm, 1), 0) != RUN_FAILED);
}

void trial_work(Sandbox *sandbox) {
    for (int step = 0; step < MAX_STEPS && step_task(sandbox);) step++;
    for (int step = 0; step < MAX_STEPS && step_classes(sandbox);) step++;
}

bool trial_encode(Sandbox *sandbox, Oid oid, ByteBuffer *out) {
    Vm *vm = sandbox->vm;
    vm_begin(vm, true);
    bool is_found = vm_find(vm, oid) != VALUE_ABSENT && !vm_faulted(vm);
    vm_rollback(vm);
    const Entity *entity = is_found ? resident_find(vm, oid) : NULL;
    msgpack_packer writer = byte_buffer_packer(out);
    if (entity) record_encode(vm, entity, &writer);
    return entity != NULL;
}

static const char *const fixture[] = {
    "amounts := SortedMap with(\"-9007199254740993.5\" asDecimal, \"12345.60\" asDecimal, 0.5 asDecimal, 1)",
    "numbers := list(1, -2.5, 9223372036854775807, nil, true, \"text\"); long := \"ab\" repeated(150)",
    "wide := list; for(i, 1, 600, wide append(i)); table := Map with(\"a\", 1, \"b\", numbers)",
    "sorted := SortedMap clone; for(i, 1, 300, sorted atPut(i, i)); sorted atPut(list(1, \"x\"), 2)",
    "buffer := \"text\" asMutable; day := Date now; span := Duration clone; pattern := \"a(b+)\" asRegex",
    "weak := WeakLink clone setLink(numbers); native := List getSlot(\"append\") clone",
    "gone := Object clone; gone become(table); f := method(n, call; block(k, n + k)); closure := f(1)",
    "Class define(\"Person\", slot(\"id\"); slot(\"age\") initValue(3); index(\"age\"); uniqueIndex(\"id\"))",
    "ada := Person make(id := \"Ada\"); queue := Queue clone; queue put(1); promise := Promise clone",
    "loops := method(a, for(i, 1, 2, while(a < 2, a = a + list(i, wait(1)) size)); a); spawn(loops(0))",
    "sorts := method(list(3, 1, 2) sortBy(block(a, b, wait(1); a < b)) map(x, wait(1); x)); spawn(sorts)",
    "each := method(table foreach(k, v, try(wait(1); Exception raise(k)))); spawn(each)",
    "lazy := method(call evalArgAt(0) .. \"x\"); outer := method(if(lazy(wait(1); 1), 2, 3)); spawn(outer)",
    "joins := method(\"a#{wait(1)}\" interpolate; list(1, 2) reduce(a, b, wait(1); a + b)); spawn(joins)",
    "finds := method(Person instances foreach(p, wait(1); p age = 4)); spawn(finds)",
    "maps := method(numbers map(i, x, numbers select(y, wait(1); y))); spawn(maps)",
};

Sandbox *trial_fixture(void) {
    enum { TASKS = 7 };
    Sandbox *sandbox = trial_new(MODE_PLAIN);
    for (size_t i = 0; i < COUNT_OF(fixture); i++)
        REQUIRE(trial_exec(sandbox, bytes_of(fixture[i])), "the fixture fails at: %s", fixture[i]);
    for (int i = 0; i < TASKS; i++) REQUIRE(step_task(sandbox), "the fixture's tasks do not start");
    sandbox_sweep(sandbox);
    return sandbox;
}
