#include "server/engine/jobs/step_line.h"

#include "core/task/owners.h"
#include "server/engine/engine.h"

enum { SORTED_AT_ONCE = 512 };

/* It stays in its line until it is found to have left the agenda, since a step may be undone. */
typedef struct {
    Link link, turn_link;
    Share *share;
    int64_t due_ns;
} DueStep;

void step_line_init(StepLine *line) {
    link_init(&line->entries);
}

static void entry_free(DueStep *entry) {
    link_remove(&entry->link);
    link_remove(&entry->turn_link);
    free(entry);
}

void step_line_clear(StepLine *line) {
    FOR_EACH_LINK(link, &line->entries) entry_free(OWNER_OF(link, DueStep, link));
}

/* NULL without memory; the step then comes once it is the agenda's first. */
static DueStep *add_entry(StepLine *line, Engine *engine, Share *share, int64_t due_ns) {
    DueStep *entry = malloc(sizeof *entry);
    if (!entry) return NULL;
    *entry = (DueStep){.share = share, .due_ns = due_ns};
    link_init(&entry->link);
    link_init(&entry->turn_link);
    link_append(&line->entries, &entry->link);
    share_enqueue(&engine->shares, share, LINE_STEPS, &entry->turn_link);
    return entry;
}

/* A step that overtakes, such as an idle actor's, enters the agenda where that has been sorted already. */
static bool lead_with(StepLine *line, Engine *engine, Share *share, int64_t due_ns) {
    Link *work = &share->places[LINE_STEPS].work;
    FOR_EACH_LINK(link, work) {
        DueStep *entry = OWNER_OF(link, DueStep, turn_link);
        if (entry->due_ns == due_ns) return true;
        if (entry->due_ns > due_ns) break;
        entry_free(entry);
    }
    DueStep *first = add_entry(line, engine, share, due_ns);
    if (!first) return false;
    link_remove(&first->turn_link);
    link_append(work->next, &first->turn_link);
    return true;
}

/* False if more are left. */
static bool sort_due_entries(StepLine *line, Engine *engine) {
    Oid task;
    for (size_t count = 0; count < SORTED_AT_ONCE; count++) {
        if (vm_faulted(engine->vm) || !task_due_after(engine->vm, &line->sorted_to_ns, &task)) return true;
        add_entry(line, engine, share_of(engine, task_owner(engine->vm, task)), line->sorted_to_ns);
    }
    return false;
}

/* Damage that only the choosing meets must fail no task. A step that needs the record meets the damage again.
 */
static bool forgive_fault(Vm *vm) {
    bool has_faulted = vm_faulted(vm);
    vm->fault.status = STATUS_OK;
    return has_faulted;
}

Choice step_line_choose(StepLine *line, Request *request) {
    Engine *engine = request->engine;
    Vm *vm = request->vm;
    Shares *shares = &engine->shares;
    bool has_lines = !link_is_alone(&line->entries);
    if (vm_faulted(vm)) return CHOICE_MADE;
    bool has_users = has_lines || !link_is_alone(&shares->all) || task_has_counted_owners(vm);
    if (forgive_fault(vm) || LIKELY(!has_users)) return CHOICE_MADE;
    int64_t first_ns;
    Share *first = share_of(engine, task_owner(vm, task_next_id(vm, &first_ns)));
    request->share = first;
    /* A first step that cannot be read is passed over as it fails. */
    if (forgive_fault(vm) || (!has_lines && share_may_run(shares, first))) return CHOICE_MADE;
    if (!has_lines || line->sorted_to_ns < first_ns) line->sorted_to_ns = first_ns;
    if (!lead_with(line, engine, first, first_ns)) return CHOICE_MADE;
    request->share = NULL;
    bool is_sorted = sort_due_entries(line, engine);
    /* The same goes for a later one, once it is the first. Until then the sorting has left it behind. */
    forgive_fault(vm);
    if (!is_sorted) return CHOICE_SORTING;
    for (Link *next; (next = shares_next(engine, LINE_STEPS)) != NULL;) {
        DueStep *entry = OWNER_OF(next, DueStep, turn_link);
        if (task_choose(vm, entry->due_ns) || vm_faulted(vm)) {
            request->share = entry->share;
            return CHOICE_MADE;
        }
        entry_free(entry);
    }
    return CHOICE_RESTING;
}
