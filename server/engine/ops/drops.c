#include "server/engine/ops/drops.h"

#include "core/class/model.h"
#include "core/heap/undo.h"
#include "core/lib/objects/access.h"
#include "core/task/scheduler.h"
#include "server/engine/engine.h"
#include "server/engine/ops/code_search.h"

#include <inttypes.h>

enum {
    FIRST_STEPS = 64,
    MOST_STEPS = 4096,
    STEPS_PER_ENTRY = 32, /* of a dropped collection, on top of those */
    FORESEEN_STEPS = 256,
    MOST_HOLDERS = 4096,
    STEPS_AT_ONCE = 2048, /* in the background */
    REST_PER_WORK = 9,
};

/* ---- In a request ---- */

/* How much of what Lobby holds a search knows. Most need none of it. */
typedef enum { HELD_NOTHING, HELD_BY_LOBBY, HELD_DEEPLY } Held;

typedef enum { VERDICT_CLEAN, VERDICT_CODE, VERDICT_TOO_LARGE } Verdict;

static Verdict search_dropped(Vm *vm, Edge lost, const Value *values, size_t count, Held held) {
    CodeSearch search = {.vm = vm};
    if (held != HELD_NOTHING) code_search_pass_held(&search, lost, held == HELD_DEEPLY ? MOST_HOLDERS : 0);
    size_t entries = count - 1;
    for (size_t i = 0; i < count && search.found.count == 0 && vm_spend(vm, 1); i++)
        entries += code_search_add(&search, values[i], true);
    size_t steps = (held == HELD_NOTHING ? FIRST_STEPS : MOST_STEPS) + entries * STEPS_PER_ENTRY;
    bool has_ended = search.found.count > 0 || code_search_advance(&search, steps);
    Verdict verdict = search.found.count > 0 ? VERDICT_CODE : has_ended ? VERDICT_CLEAN : VERDICT_TOO_LARGE;
    code_search_deinit(&search);
    return verdict;
}

static Map *scheduler_table(Vm *vm, TaskSlot slot, bool create) {
    return task_table(vm, vm->builtins[BUILTIN_SCHEDULER], slot, create);
}

static void put_aside(Vm *vm, const Value *values, size_t count) {
    for (size_t i = 0; i < count && vm_spend(vm, 1); i++) {
        Value value = vm_resolve(vm, values[i]);
        if (value_is_object(value))
            table_put(vm, scheduler_table(vm, SLOT_unsearched, true),
                      (int64_t)entity_id(vm, value_cell(value)), value);
    }
}

bool drops_are_allowed(Request *request, Value holder, const Value *values, size_t count) {
    Vm *vm = request->vm;
    if (count == 0) return !vm_faulted(vm);
    Edge lost = {holder, values[0]};
    Verdict verdict = search_dropped(vm, lost, values, count, HELD_NOTHING);
    if (verdict != VERDICT_CLEAN) verdict = search_dropped(vm, lost, values, count, HELD_BY_LOBBY);
    if (verdict == VERDICT_CODE) verdict = search_dropped(vm, lost, values, count, HELD_DEEPLY);
    if (verdict == VERDICT_CODE)
        vm_fault(vm, ERR_DENIED,
                 "only an admin may replace or remove a method, a proto, or what leads to one");
    else if (verdict == VERDICT_TOO_LARGE)
        put_aside(vm, values, count);
    return !vm_faulted(vm);
}

static bool finds_code_nearby(Vm *vm, Edge lost, Held held) {
    CodeSearch search = {.vm = vm};
    if (held != HELD_NOTHING) code_search_pass_held(&search, lost, held == HELD_DEEPLY ? MOST_HOLDERS : 0);
    code_search_add(&search, lost.value, false);
    if (search.found.count == 0) code_search_advance(&search, FORESEEN_STEPS);
    bool is_found = search.found.count > 0;
    code_search_deinit(&search);
    return is_found;
}

bool drop_would_be_denied(Vm *vm, Value holder, Value value) {
    Edge lost = {holder, value};
    return value_is_object(value) && finds_code_nearby(vm, lost, HELD_NOTHING) &&
           finds_code_nearby(vm, lost, HELD_BY_LOBBY) && finds_code_nearby(vm, lost, HELD_DEEPLY);
}

static void gather_lost_values(Vm *vm, Object *instance, const Object *before, ValueStack *lost) {
    bool is_deleted = instance_place(vm, instance).state == INSTANCE_DELETED;
    /* An update to a newer version drops what an admin's definition says. */
    if (!is_deleted && instance->shape->protos != before->shape->protos) return;
    Symbol *name;
    Value held;
    for (size_t cursor = 0; object_next_slot(vm, before, &cursor, &name, &held);) {
        Value old = value_is_id(held) || value_is_object(held) ? vm_resolve(vm, held) : VALUE_NIL;
        if (value_is_object(old) && (is_deleted || object_get(vm, instance, name) != old))
            value_stack_push(lost, old);
    }
}

bool drops_from_instances_are_allowed(Request *request) {
    Vm *vm = request->vm;
    const ValueStack *saved = &vm->transaction->saved;
    ValueStack lost = {0};
    for (size_t at = 0; at < saved->count && vm_spend(vm, 1); at += 2) {
        Object *instance = value_as(saved->items[at], TAG_INSTANCE);
        if (instance && (instance->cell.flags & CELL_STORED))
            gather_lost_values(vm, instance, value_cell(saved->items[at + 1]), &lost);
    }
    bool is_allowed = drops_are_allowed(request, VALUE_NIL, lost.items, lost.count);
    free(lost.items);
    return is_allowed;
}

/* ---- In the background ---- */

/* A pass takes over all that is `unsearched`, as Scheduler's slot `searching`, so that what requests put
 * aside meanwhile waits for the next pass. */
typedef struct {
    CodeSearch search;
    bool is_due, has_begun;
    bool has_roots;    /* it has added some of the table's values, */
    int64_t last_root; /* up to this key */
    int64_t worked_ns, rests_until_ns;
} Pass;

static void end_pass(Pass *pass, int64_t now_ns) {
    code_search_deinit(&pass->search);
    *pass = (Pass){.rests_until_ns = now_ns + REST_PER_WORK * pass->worked_ns};
}

static void retain(Request *request, CodeSearch *search) {
    Vm *vm = request->vm;
    for (; search->found.count > 0; search->found.count--) {
        Value value = vm_resolve(vm, search->found.items[search->found.count - 1]);
        if (!value_is_object(value)) continue;
        Map *retained = task_table(vm, vm->builtins[BUILTIN_COLLECTOR], SLOT_retained, true);
        int64_t id = (int64_t)entity_id(vm, value_cell(value));
        if (table_at(vm, retained, id) != VALUE_ABSENT) continue;
        table_put(vm, retained, id, value);
        engine_log(request->engine,
                   "a writer dropped what leads to the object @%" PRId64
                   ", which has code; `Collector retained` keeps it",
                   id);
    }
}

static Progress handle_step(Request *request) {
    Pass *pass = request->service;
    Vm *vm = request->vm;
    Object *scheduler = vm->builtins[BUILTIN_SCHEDULER];
    request_begin(request);
    if (!scheduler_table(vm, SLOT_searching, false)) {
        task_set(vm, scheduler, SLOT_searching, task_get(vm, scheduler, SLOT_unsearched));
        task_set(vm, scheduler, SLOT_unsearched, VALUE_NIL);
    }
    CodeSearch *search = &pass->search;
    search->vm = vm;
    if (!pass->has_begun) code_search_pass_held(search, (Edge){0}, MOST_HOLDERS);
    pass->has_begun = true;
    Map *roots = scheduler_table(vm, SLOT_searching, false);
    size_t added = 0;
    bool has_ended = code_search_advance(search, STEPS_AT_ONCE);
    for (Value held;
         has_ended && added < STEPS_AT_ONCE &&
         table_first_after(vm, roots, pass->has_roots ? &pass->last_root : NULL, &pass->last_root, &held);
         added++) {
        pass->has_roots = true;
        code_search_add(search, held, false);
    }
    retain(request, search);
    pass->is_due = !has_ended || added > 0;
    if (!pass->is_due) task_set(vm, scheduler, SLOT_searching, VALUE_NIL);
    return PROGRESS_DONE;
}

/* After a failure, as on a full database, the pass starts again at a later tick. */
static void deliver_step(Request *request, bool committed) {
    Pass *pass = request->service;
    int64_t now_ns = engine_read_clock(request->engine);
    pass->worked_ns += now_ns - request->run.started_ns;
    if (!committed || !pass->is_due) end_pass(pass, now_ns);
}

static bool work(Engine *engine, void *state) {
    Pass *pass = state;
    if (LIKELY(!pass->is_due)) return false;
    Request *request = request_new_background(engine, NULL, REQUEST_GC, handle_step, deliver_step, pass);
    if (request) request_run(request);
    return pass->is_due;
}

static void tick(Engine *engine, void *state) {
    Pass *pass = state;
    Object *scheduler = engine->vm->builtins[BUILTIN_SCHEDULER];
    pass->is_due |= engine->turn.now_ns >= pass->rests_until_ns &&
                    (task_get(engine->vm, scheduler, SLOT_unsearched) != VALUE_NIL ||
                     task_get(engine->vm, scheduler, SLOT_searching) != VALUE_NIL);
}

static void stop(Engine *engine, void *pass) {
    end_pass(pass, 0);
}

static Status recovered(Engine *engine, void *pass, Error *error) {
    end_pass(pass, 0);
    return STATUS_OK;
}

const Service drops_service = {.state_size = sizeof(Pass),
                               .stop = stop,
                               .work = work,
                               .tick = tick,
                               .recovered = recovered,
                               .needs_leader = true};
