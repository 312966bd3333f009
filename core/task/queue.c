/* Queue: work for the world outside, handed out under a lease.
 *
 * `items` holds every item under the time from which it can be taken, so an expired lease needs no timer.
 * `leases` finds the leased ones by id. Only the first waiting taker watches the clock for the others. */
#include <inttypes.h>
#include <stdlib.h>

#include "core/lib/reflection.h"
#include "core/lib/rows.h"
#include "core/task/scheduler.h"
#include "core/types/sequence.h"

static int64_t number_in(Vm *vm, Object *object, TaskSlot slot) {
    Value number = task_get(vm, object, slot);
    return value_is_fixnum(number) ? fixnum_of(number) : 0;
}

static int64_t count_up(Vm *vm, Object *object, TaskSlot slot) {
    int64_t next = number_in(vm, object, slot) % FIXNUM_MAX + 1;
    task_set(vm, object, slot, value_fixnum(next));
    return next;
}

static void place_item(Vm *vm, Object *queue, Object *item, int64_t from_ns) {
    Map *items = task_table(vm, queue, SLOT_items, true);
    if (task_get(vm, item, SLOT_dueAt) != VALUE_NIL) table_remove(vm, items, number_in(vm, item, SLOT_dueAt));
    task_set(vm, item, SLOT_dueAt, value_fixnum(table_insert(vm, items, from_ns, cell_value(item))));
    wake_waiters(vm, queue, 1);
}

static Value queue_put(Vm *vm, Value self, const Value *args, size_t count) {
    Object *queue = object_of(vm, self);
    Object *item = object_new(vm, BUILTIN(vm, QUEUE));
    Value id = value_fixnum(count_up(vm, queue, SLOT_lastId));
    task_set(vm, item, SLOT_id, id);
    task_set(vm, item, SLOT_value, args[0]);
    place_item(vm, queue, item, scheduler_now_ns(vm));
    return id;
}

static Value lease(Vm *vm, Object *queue, Object *item, Value seconds) {
    enum { LEASE_BYTES = 128 };
    int64_t until_ns;
    if (!scheduler_deadline(vm, seconds, &until_ns)) return VALUE_RAISED;
    int64_t id = number_in(vm, item, SLOT_id);
    vm_note_dropping(vm, LEASE_BYTES); /* an item can only be acknowledged under a lease */
    int64_t attempts = count_up(vm, item, SLOT_attempts);
    table_put(vm, task_table(vm, queue, SLOT_leases, true), id, cell_value(item));
    place_item(vm, queue, item, until_ns);
    Map *taken = map_new(vm);
    map_put_text(vm, taken, bytes_of("id"), value_fixnum(id));
    map_put_text(vm, taken, bytes_of("receipt"), text_format(vm, "%" PRId64 ":%" PRId64, id, attempts));
    map_put_text(vm, taken, bytes_of("value"), task_get(vm, item, SLOT_value));
    map_put_text(vm, taken, bytes_of("attempts"), value_fixnum(attempts));
    return cell_value(taken);
}

enum { TAKE_LEASE, TAKE_DEADLINE, TAKE_OPERANDS };

static Value take_step(Vm *vm, Frame *frame, Value result) {
    Object *queue = object_of(vm, frame_self(frame));
    if (!queue || !value_is_number(frame->base[TAKE_LEASE]) || !value_is_fixnum(frame->base[TAKE_DEADLINE]))
        return frame_damaged(vm, frame);
    int64_t now_ns = scheduler_now_ns(vm);
    int64_t deadline_ns = fixnum_of(frame->base[TAKE_DEADLINE]);
    int64_t from_ns = TASK_NEVER;
    Value held;
    bool has_item = table_first(vm, task_table(vm, queue, SLOT_items, false), &from_ns, &held);
    Object *item = has_item && result != VALUE_RAISED ? value_as(vm_resolve(vm, held), TAG_OBJECT) : NULL;
    if (item && (from_ns <= now_ns || number_in(vm, item, SLOT_attempts) == 0))
        return lease(vm, queue, item, frame->base[TAKE_LEASE]);
    if (result != VALUE_RAISED && now_ns < deadline_ns)
        return task_park(vm, queue, from_ns < deadline_ns ? from_ns : deadline_ns);
    /* This taker may have been the first, which watches the clock for the others. */
    if (has_item && result != VALUE_ABSENT) wake_waiters(vm, queue, 1);
    return result == VALUE_RAISED ? result : VALUE_NIL;
}

static const Native take_native = {.name = "take",
                                   .states = {"waiting"},
                                   .operands = TAKE_OPERANDS,
                                   .catches = STOP_RAISE,
                                   .step = take_step};

void queue_replace_taker(Vm *vm, Object *task) {
    const Continuation *frames = value_as(task_get(vm, task, SLOT_frames), TAG_CONTINUATION);
    const Value *innermost = NULL;
    for (size_t at = 0, next; frames && (next = continuation_next_frame(frames, at)) != 0; at = next)
        innermost = frames->frames->items + at;
    const Text *kind = innermost ? value_as(innermost[FRAME_KIND], TAG_TEXT) : NULL;
    if (!kind || strcmp(kind->bytes, take_native.name) != 0) return;
    Object *queue = object_of(vm, vm_resolve(vm, innermost[FRAME_RECEIVER]));
    if (queue) wake_waiters(vm, queue, 1);
}

static bool is_lease(Vm *vm, Value seconds) {
    if (double_of(seconds) > 0) return true;
    vm_raise(vm, "a lease must last more than 0 seconds");
    return false;
}

static Value queue_take(Vm *vm, Value self, const Value *args, size_t count) {
    int64_t deadline_ns = 0;
    if (!is_lease(vm, args[0]) || (args[1] != VALUE_NIL && !scheduler_deadline(vm, args[1], &deadline_ns)))
        return VALUE_RAISED;
    return vm_start(vm, &take_native, (Value[]){args[0], value_fixnum(deadline_ns)}, TAKE_OPERANDS);
}

/* The item that the receipt is still good for. NULL, having raised, if there is none. */
static Object *leased_item(Vm *vm, Object *queue, Value receipt) {
    const Text *text = value_cell(receipt);
    int64_t id = strtoll(text->bytes, NULL, 10);
    Object *item = id > 0 && id < FIXNUM_MAX
                       ? value_as(table_at(vm, task_table(vm, queue, SLOT_leases, false), id), TAG_OBJECT)
                       : NULL;
    if (item && value_identical(
                    receipt, text_format(vm, "%" PRId64 ":%" PRId64, id, number_in(vm, item, SLOT_attempts))))
        return item;
    vm_raise_as(vm, BUILTIN_CONFLICT,
                "the receipt '%.40s' is no longer good: its item was leased again, released or acknowledged",
                text->bytes);
    return NULL;
}

static Object *end_lease(Vm *vm, Object *queue, Value receipt) {
    Object *item = leased_item(vm, queue, receipt);
    if (item) table_remove(vm, task_table(vm, queue, SLOT_leases, false), number_in(vm, item, SLOT_id));
    return item;
}

static Value queue_ack(Vm *vm, Value self, const Value *args, size_t count) {
    Object *queue = object_of(vm, self);
    Object *item = end_lease(vm, queue, args[0]);
    if (item) table_remove(vm, task_table(vm, queue, SLOT_items, false), number_in(vm, item, SLOT_dueAt));
    return item ? VALUE_TRUE : VALUE_RAISED;
}

static Value queue_release(Vm *vm, Value self, const Value *args, size_t count) {
    Object *queue = object_of(vm, self);
    Object *item = end_lease(vm, queue, args[0]);
    if (item) place_item(vm, queue, item, scheduler_now_ns(vm));
    return item ? VALUE_TRUE : VALUE_RAISED;
}

static Value queue_extend(Vm *vm, Value self, const Value *args, size_t count) {
    Object *queue = object_of(vm, self);
    Object *item = is_lease(vm, args[1]) ? leased_item(vm, queue, args[0]) : NULL;
    int64_t until_ns;
    if (!item || !scheduler_deadline(vm, args[1], &until_ns)) return VALUE_RAISED;
    place_item(vm, queue, item, until_ns);
    return VALUE_TRUE;
}

static Value queue_size(Vm *vm, Value self, const Value *args, size_t count) {
    const Map *items = task_table(vm, object_of(vm, self), SLOT_items, false);
    return value_fixnum(items ? (int64_t)map_size(vm, items) : 0);
}

#define FILLED "Queue clone do(put(\"mail\"))"
#define LEASED "Queue clone do(put(\"mail\"); take(30))"

static const Primitive rows[] = {
    MUTATING_ROW("put", queue_put, "value", "Adds an item, and gives its id.", "Queue clone put(\"mail\")",
                 "1"),
    MUTATING_ROW("take", queue_take, "leaseSeconds: number, waitSeconds?: number",
                 "Leases the next item, waiting that long for one. Gives a Map of `id`, `receipt`, `value` "
                 "and `attempts`, or nil.",
                 FILLED " take(30) at(\"value\")", "\"mail\""),
    MUTATING_ROW("ack", queue_ack, "receipt: name",
                 "Removes the leased item. Raises Conflict if the receipt is no longer good.",
                 LEASED " ack(\"1:1\")", "true"),
    MUTATING_ROW("extend", queue_extend, "receipt: name, leaseSeconds: number",
                 "Makes the lease end that long from now.", LEASED " extend(\"1:1\", 60)", "true"),
    MUTATING_ROW("release", queue_release, "receipt: name",
                 "Ends the lease, so that the item can be taken again.", LEASED " release(\"1:1\")", "true"),
    ROW("size", queue_size, "", "How many items have not been acknowledged, leased ones too.", FILLED " size",
        "1"),
};

const Library queue_library = {
    .tables = (const PrimitiveTable[]){PRIMITIVE_TABLE(QUEUE, "object", rows), {0}},
    .natives = (const Native *const[]){&take_native, NULL},
};
