/* A row's List or Map that a restricted task holds from one step to the next.
 *
 * A collection does not know its row, and verdicts last for one step. So a step ends by noting in the task
 * which collections it holds, and of which rows. The next step judges those rows first. If one is out of view
 * by then, any use of its collections faults. */
#include "core/class/defaults.h"
#include "core/class/rules.h"
#include "core/eval/block.h"
#include "core/heap/observe.h"
#include "core/lib/objects/access.h"
#include "core/task/hooks.h"
#include "core/task/task.h"

/* So that a wait does not cost the size of all that the task holds. */
enum { MOST_ITEMS_SEARCHED = 2000 };

/* A search in breadth, so that what is held directly comes first. */
typedef struct {
    Vm *vm;
    ValueStack queue;
    HashTable queued;
    size_t next, items_left;
} Search;

static void put(HashTable *table, uint64_t key, void *value) {
    while (!hash_table_put(table, key, value)) vm_out_of_memory(2 * table->capacity * sizeof *table->slots);
}

static void visit(Search *search, Value held) {
    if (held == VALUE_ABSENT) return;
    Value value = vm_resolve(search->vm, held);
    Tag tag = value_tag(value);
    bool is_wanted = tag == TAG_LOCALS || tag == TAG_BLOCK || tag == TAG_CONTINUATION || tag == TAG_TUPLE ||
                     value_is_changeable_part(value);
    if (!is_wanted || hash_table_get(&search->queued, value)) return;
    put(&search->queued, value, value_cell(value));
    value_stack_push(&search->queue, value);
}

static bool may_visit_item(Search *search) {
    if (search->items_left == 0) return false;
    search->items_left--;
    return true;
}

static void visit_items(Search *search, Value collection) {
    Vm *vm = search->vm;
    List *list = value_as(collection, TAG_LIST);
    for (size_t i = 0; list && i < list_size(list) && may_visit_item(search); i++)
        visit(search, list_at(vm, list, i));
    Map *map = value_as(collection, TAG_MAP);
    MapCursor cursor;
    for (bool more = map && map_seek(vm, map, (MapRange){0}, NULL, &cursor); more && may_visit_item(search);
         more = map_advance(&cursor))
        visit(search, cursor.held);
}

static void visit_slots(Search *search, Object *object) {
    Symbol *name;
    Value held;
    for (size_t cursor = 0; object_next_slot(search->vm, object, &cursor, &name, &held);) visit(search, held);
}

static void visit_contents(Search *search, Value value) {
    const Continuation *frames = value_as(value, TAG_CONTINUATION);
    const Tuple *tuple = value_as(value, TAG_TUPLE);
    const Block *block = value_as(value, TAG_BLOCK);
    Locals *locals = value_as(value, TAG_LOCALS);
    for (size_t i = 0; frames && frames->frames && i < frames->frames->count; i++)
        visit(search, frames->frames->items[i]);
    for (size_t i = 0; i < tuple_count(tuple) && may_visit_item(search); i++)
        visit(search, tuple_held(tuple, i));
    if (block) visit(search, block->scope);
    if (locals) visit_slots(search, &locals->object);
    if (locals) visit(search, locals->outer);
    visit_items(search, value);
}

/* The next collection, or NULL. */
static Entity *next_part(Search *search) {
    while (search->next < search->queue.count && vm_spend(search->vm, 8)) {
        Value value = search->queue.items[search->next++];
        visit_contents(search, value);
        if (value_is_changeable_part(value)) return value_cell(value);
    }
    return NULL;
}

static void search_end(Search *search) {
    array_deinit(&search->queue);
    hash_table_deinit(&search->queued);
}

/* The collections of the task's calls, frames and variables, by id. */
static HashTable find_held(Vm *vm, Object *task) {
    static const TaskSlot roots[] = {SLOT_frames, SLOT_arguments,   SLOT_runTarget,   SLOT_runLocals,
                                     SLOT_job,    SLOT_failureCall, SLOT_scheduleCall};
    Search search = {.vm = vm, .items_left = MOST_ITEMS_SEARCHED};
    for (size_t i = 0; i < COUNT_OF(roots); i++) visit(&search, task_get(vm, task, roots[i]));
    HashTable held = {0};
    for (Entity *part; (part = next_part(&search)) != NULL;) put(&held, entity_id(vm, part), part);
    search_end(&search);
    return held;
}

/* `pairs` has ids as numbers, so that it keeps nothing alive: a collection's, and then its row's. */
static Oid id_at(Vm *vm, List *pairs, size_t index) {
    Value id = list_at(vm, pairs, index);
    return value_is_fixnum(id) ? (Oid)fixnum_of(id) : 0;
}

/* Moves the collection from `held` to `pairs`, if it is there. */
static void pair_up(Vm *vm, HashTable *held, List *pairs, Oid part, Oid row) {
    if (!hash_table_get(held, part)) return;
    hash_table_remove(held, part);
    list_append(vm, pairs, value_fixnum((int64_t)part));
    list_append(vm, pairs, value_fixnum((int64_t)row));
}

static void pair_with_shown_rows(Vm *vm, HashTable *held, List *pairs) {
    Search search = {.vm = vm, .items_left = MOST_ITEMS_SEARCHED};
    Oid id;
    for (size_t cursor = 0;
         held->count > 0 && vm_spend(vm, 8) && (id = rules_next_shown(vm, &cursor)) != 0;) {
        Object *row = value_as(vm_find(vm, id), TAG_INSTANCE);
        if (row) visit_slots(&search, row);
        for (const Entity *part; (part = next_part(&search)) != NULL;)
            pair_up(vm, held, pairs, part->oid, id);
    }
    search_end(&search);
}

static bool are_same_pairs(Vm *vm, List *one, List *other) {
    size_t size = list_size(one), at = 0;
    if (size != (other ? list_size(other) : 0)) return false;
    while (at < size && id_at(vm, one, at) == id_at(vm, other, at)) at++;
    return at == size;
}

void held_parts_note(Vm *vm, Object *task) {
    List *before = value_as(task_get(vm, task, SLOT_heldParts), TAG_LIST);
    if (!before && !rules_next_shown(vm, &(size_t){0})) return;
    Observer *reads = vm->reads;
    vm->reads = NULL;
    HashTable held = find_held(vm, task);
    List *pairs = list_new(vm);
    for (size_t at = 0; before && at + 1 < list_size(before); at += 2)
        pair_up(vm, &held, pairs, id_at(vm, before, at), id_at(vm, before, at + 1));
    pair_with_shown_rows(vm, &held, pairs);
    hash_table_deinit(&held);
    vm->reads = reads;
    if (are_same_pairs(vm, pairs, before)) return;
    access_seal(vm, pairs);
    task_set(vm, task, SLOT_heldParts, list_size(pairs) > 0 ? cell_value(pairs) : VALUE_NIL);
}

static void saw_read(Observer *observer, const Access *access) {
    LostParts *lost = OWNER_OF(observer, LostParts, observer);
    if (hash_table_get(&lost->ids, access->oid) && rules_bind(lost->vm))
        vm_fault(
            lost->vm, ERR_DENIED,
            "the task holds a List or Map of an instance that no longer exists for this user; to use one "
            "after a wait, clone it first");
}

bool held_parts_judge(Vm *vm, Object *task) {
    List *pairs = value_as(task_get(vm, task, SLOT_heldParts), TAG_LIST);
    if (!pairs) return false;
    LostParts *lost = rules_lost_parts(vm);
    hash_table_deinit(&lost->ids);
    for (size_t at = 0; at + 1 < list_size(pairs) && vm_spend(vm, 8); at += 2) {
        Object *row = value_as(vm_find(vm, id_at(vm, pairs, at + 1)), TAG_INSTANCE);
        if (row && instance_place(vm, row).state != INSTANCE_DELETED && !rules_show(vm, cell_value(row)))
            put(&lost->ids, id_at(vm, pairs, at), lost);
    }
    return lost->ids.count > 0;
}

void held_parts_guard(Vm *vm) {
    LostParts *lost = rules_lost_parts(vm);
    lost->vm = vm;
    lost->observer = (Observer){.saw = saw_read};
    vm_observe_reads(vm, &lost->observer);
}

void held_parts_stop_guarding(Vm *vm) {
    if (vm->reads == &rules_lost_parts(vm)->observer) vm->reads = NULL;
}
