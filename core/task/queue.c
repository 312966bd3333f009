/* The items of queues: putting, leasing, and the ways in which a lease ends. */
#include "core/task/queue.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "core/eval/untrusted.h"
#include "core/lib/reflection.h"
#include "core/lib/rows.h"
#include "core/task/hooks.h"
#include "core/task/scheduler.h"
#include "core/task/survey.h"
#include "core/types/sequence.h"

/* What a full database must admit, since an item can only be acknowledged under a lease. */
enum { LEASE_BYTES = 224, TIMER_BYTES = 1024, LISTING_BYTES = 256 };

static int64_t number_in(Vm *vm, Object *object, TaskSlot slot) {
    Value number = task_get(vm, object, slot);
    return value_is_fixnum(number) ? fixnum_of(number) : 0;
}

static int64_t count_up(Vm *vm, Object *object, TaskSlot slot) {
    int64_t next = number_in(vm, object, slot) % FIXNUM_MAX + 1;
    task_set(vm, object, slot, value_fixnum(next));
    return next;
}

static int64_t table_size(Vm *vm, Object *queue, TaskSlot slot) {
    const Map *table = task_table(vm, queue, slot, false);
    return table ? (int64_t)map_size(vm, table) : 0;
}

int64_t queue_depth(Vm *vm, Object *queue) {
    return table_size(vm, queue, SLOT_items) + table_size(vm, queue, SLOT_lastLeases);
}

int64_t queue_first_due_ns(Vm *vm, Object *queue) {
    int64_t due_ns;
    Value held;
    return table_first(vm, task_table(vm, queue, SLOT_items, false), &due_ns, &held) ? due_ns : TASK_NEVER;
}

/* ---- Placing items ---- */

static TaskSlot table_of(Vm *vm, Object *item) {
    return task_get(vm, item, SLOT_isLastLease) == VALUE_NIL ? SLOT_items : SLOT_lastLeases;
}

static void unplace(Vm *vm, Object *queue, Object *item) {
    if (task_get(vm, item, SLOT_dueAt) != VALUE_NIL)
        table_remove(vm, task_table(vm, queue, table_of(vm, item), false), number_in(vm, item, SLOT_dueAt));
}

static void place(Vm *vm, Object *queue, Object *item, TaskSlot table, int64_t due_ns) {
    unplace(vm, queue, item);
    task_set(vm, item, SLOT_isLastLease, table == SLOT_lastLeases ? VALUE_TRUE : VALUE_NIL);
    due_ns = table_insert(vm, task_table(vm, queue, table, true), due_ns, cell_value(item));
    task_set(vm, item, SLOT_dueAt, value_fixnum(due_ns));
    wake_waiters(vm, queue, 1);
}

static int64_t time_in(Vm *vm, double seconds) {
    int64_t time_ns = 0;
    return scheduler_deadline(vm, value_float(vm, seconds), &time_ns) ? time_ns : 0;
}

static Object *add_item(Vm *vm, Object *queue, Value value, int64_t from_ns) {
    Object *item = object_new(vm, BUILTIN(vm, QUEUE));
    task_set(vm, item, SLOT_id, value_fixnum(count_up(vm, queue, SLOT_lastId)));
    task_set(vm, item, SLOT_value, value);
    place(vm, queue, item, SLOT_items, from_ns);
    queue_list(vm, queue);
    return item;
}

static void forget_lease(Vm *vm, Object *queue, Object *item) {
    table_remove(vm, task_table(vm, queue, SLOT_leases, false), number_in(vm, item, SLOT_id));
}

static void remove_item(Vm *vm, Object *queue, Object *item) {
    forget_lease(vm, queue, item);
    unplace(vm, queue, item);
}

static Value queue_put(Vm *vm, Value self, const Value *args, size_t count) {
    double delay = args[1] == VALUE_NIL ? 0 : double_of(args[1]);
    if (isnan(delay)) return vm_raise(vm, "a number of seconds cannot be NaN");
    Object *item =
        add_item(vm, object_of(vm, self), args[0], delay > 0 ? time_in(vm, delay) : scheduler_now_ns(vm));
    if (delay > 0) task_set(vm, item, SLOT_isDelayed, VALUE_TRUE);
    if (task_is_echo(vm, args[0])) task_set(vm, item, SLOT_isEcho, VALUE_TRUE);
    return task_get(vm, item, SLOT_id);
}

/* ---- Attempts that fail ---- */

/* Ends the item's lease. The item waits for its backoff, or becomes a dead letter. */
static void fail_attempt(Vm *vm, Object *queue, Object *item) {
    int64_t attempts = number_in(vm, item, SLOT_attempts);
    if (!queue_is_last_attempt(vm, queue, attempts)) {
        forget_lease(vm, queue, item);
        place(vm, queue, item, SLOT_items, time_in(vm, queue_backoff_seconds(vm, queue, attempts)));
        return;
    }
    remove_item(vm, queue, item);
    Object *letter =
        add_item(vm, queue_dead_letters(vm, queue), task_get(vm, item, SLOT_value), scheduler_now_ns(vm));
    if (task_get(vm, item, SLOT_lastError) == VALUE_NIL)
        task_set(vm, item, SLOT_lastError, text_new(vm, bytes_of("it was released")));
    task_set(vm, letter, SLOT_lastError, task_get(vm, item, SLOT_lastError));
    task_set(vm, letter, SLOT_isEcho, task_get(vm, item, SLOT_isEcho));
    task_set(vm, letter, SLOT_sourceItem, cell_value(item));
    task_set(vm, letter, SLOT_sourceQueue, cell_value(queue));
}

static void note_expiry(Vm *vm, Object *item) {
    task_set(vm, item, SLOT_lastError, text_new(vm, bytes_of("its lease ran out")));
}

/* Has a task wait for the first of the last leases to end. The task is an admin's, so no user's limit of
 * tasks refuses a `take`. An operator may cancel the task, and then the next `take` starts another. */
static void set_timer(Vm *vm, Object *queue) {
    Value held = task_get(vm, queue, SLOT_leaseTimer);
    Object *timer = value_is_task(vm, held) ? value_cell(held) : NULL;
    if (timer && (timer == task_current(vm, false) || task_state(vm, timer) > TASK_WAITING)) timer = NULL;
    int64_t due_ns;
    if (!table_first(vm, task_table(vm, queue, SLOT_lastLeases, false), &due_ns, &held)) {
        if (timer) task_cancel(vm, timer);
        task_set(vm, queue, SLOT_leaseTimer, VALUE_NIL);
        return;
    }
    if (!timer) {
        vm_note_dropping(vm, TIMER_BYTES);
        timer = object_new(vm, BUILTIN(vm, TASK));
        task_set(vm, timer, SLOT_callerRole, text_new(vm, bytes_of("admin")));
        task_set_call(vm, timer, cell_value(queue), cell_value(symbol_named(vm, "expireLeases")), VALUE_NIL);
        task_register(vm, timer);
        task_set(vm, queue, SLOT_leaseTimer, cell_value(timer));
    }
    Value set_for = task_get(vm, timer, SLOT_dueAt);
    if (!value_is_fixnum(set_for) || fixnum_of(set_for) > due_ns) task_make_waiting(vm, timer, NULL, due_ns);
}

static Value queue_expire_leases(Vm *vm, Value self, const Value *args, size_t count) {
    enum { MOST_AT_ONCE = 200 };
    Object *queue = object_of(vm, self);
    Map *last = task_table(vm, queue, SLOT_lastLeases, false);
    int64_t due_ns, now_ns = scheduler_now_ns(vm);
    Value held;
    for (int i = 0; i < MOST_AT_ONCE && table_first(vm, last, &due_ns, &held) && due_ns <= now_ns; i++) {
        Object *item = value_as(vm_resolve(vm, held), TAG_OBJECT);
        if (!item) break;
        note_expiry(vm, item);
        fail_attempt(vm, queue, item);
    }
    set_timer(vm, queue);
    return self;
}

/* ---- Taking ---- */

static void set_lease(Vm *vm, Object *queue, Object *item, double seconds) {
    int64_t attempts = number_in(vm, item, SLOT_attempts);
    if (queue_is_last_attempt(vm, queue, attempts))
        place(vm, queue, item, SLOT_lastLeases, time_in(vm, seconds));
    else
        place(vm, queue, item, SLOT_items,
              time_in(vm, seconds + fmax(0, queue_backoff_seconds(vm, queue, attempts))));
    set_timer(vm, queue);
}

/* A dead letter that is put back starts its attempts again, but its old receipts must stay bad. */
static int64_t times_leased(Vm *vm, Object *item) {
    return number_in(vm, item, SLOT_earlierAttempts) + number_in(vm, item, SLOT_attempts);
}

/* A receipt names its queue, so that it is good in no other. One that format 1 gave out does not. */
static Value receipt_of(Vm *vm, Object *item) {
    int64_t id = number_in(vm, item, SLOT_id), queue = number_in(vm, item, SLOT_leasedFrom);
    return queue ? text_format(vm, "%" PRId64 ":%" PRId64 ":%" PRId64, id, times_leased(vm, item), queue)
                 : text_format(vm, "%" PRId64 ":%" PRId64, id, times_leased(vm, item));
}

static Map *describe_item(Vm *vm, Object *item) {
    Map *map = map_new(vm);
    map_put_text(vm, map, bytes_of("id"), task_get(vm, item, SLOT_id));
    Value value = task_get(vm, item, SLOT_value);
    map_put_text(vm, map, bytes_of("value"), value);
    if (vm_is_untrusted(vm) && value_is_object(value) && task_get(vm, item, SLOT_isEcho) != VALUE_NIL)
        untrusted_note_mutator(vm, value);
    map_put_text(vm, map, bytes_of("attempts"), value_fixnum(number_in(vm, item, SLOT_attempts)));
    Value error = task_get(vm, item, SLOT_lastError);
    if (error != VALUE_NIL) map_put_text(vm, map, bytes_of("error"), error);
    return map;
}

static Value lease(Vm *vm, Object *queue, Object *item, double seconds) {
    int64_t id = number_in(vm, item, SLOT_id);
    Map *leases = task_table(vm, queue, SLOT_leases, true);
    vm_note_dropping(vm, LEASE_BYTES);
    if (table_at(vm, leases, id) != VALUE_ABSENT) note_expiry(vm, item);
    count_up(vm, item, SLOT_attempts);
    task_set(vm, item, SLOT_leasedFrom, value_fixnum((int64_t)entity_id(vm, queue)));
    table_put(vm, leases, id, cell_value(item));
    set_lease(vm, queue, item, seconds);
    if (queue_list(vm, queue)) vm_note_dropping(vm, LISTING_BYTES);
    Map *taken = describe_item(vm, item);
    map_put_text(vm, taken, bytes_of("receipt"), receipt_of(vm, item));
    return cell_value(taken);
}

/* An item that was never to wait does not wait for a clock that was set back. */
static bool is_due(Vm *vm, Object *item, int64_t from_ns, int64_t now_ns) {
    return from_ns <= now_ns ||
           (number_in(vm, item, SLOT_attempts) == 0 && task_get(vm, item, SLOT_isDelayed) == VALUE_NIL);
}

/* Whether some waiting taker will look at the queue by that time. */
static bool is_clock_watched(Vm *vm, Object *queue, int64_t by_ns) {
    if (number_in(vm, queue, SLOT_watchedUntil) > by_ns) return false;
    Object *taker = value_as(vm_find(vm, (Oid)number_in(vm, queue, SLOT_clockWatcher)), TAG_OBJECT);
    return taker && task_get(vm, taker, SLOT_waitsFor) == cell_value(queue);
}

/* If each taker waited for the first item's time, each delayed item would wake them all. */
static Value wait_for_item(Vm *vm, Object *queue, int64_t from_ns, int64_t deadline_ns) {
    Object *task = task_current(vm, false);
    if (task && task->oid && (Oid)number_in(vm, queue, SLOT_clockWatcher) == task->oid)
        task_set(vm, queue, SLOT_clockWatcher, VALUE_NIL);
    if (from_ns >= deadline_ns || is_clock_watched(vm, queue, from_ns))
        return task_park(vm, queue, deadline_ns);
    Value outcome = task_park(vm, queue, from_ns);
    if (outcome == VALUE_RAISED) return outcome;
    task_set(vm, queue, SLOT_clockWatcher, value_fixnum((int64_t)entity_id(vm, task_current(vm, false))));
    task_set(vm, queue, SLOT_watchedUntil, value_fixnum(from_ns));
    return outcome;
}

/* The item has woken only one taker, who may not read it. So the others are woken, once for each time that
 * the item comes due. */
static void offer_to_others(Vm *vm, Object *queue, Object *item, int64_t due_ns) {
    enum { MOST_WOKEN = 1000 };
    if (table_size(vm, queue, SLOT_waiters) == 0) return;
    Symbol *offered_for = symbol_named(vm, "offeredFor");
    if (object_get(vm, item, offered_for) == value_fixnum(due_ns)) return;
    object_set(vm, item, offered_for, value_fixnum(due_ns));
    wake_waiters(vm, queue, MOST_WOKEN);
}

/* The first item that is due and that the caller may read. With any other, a taker would get nil and then
 * acknowledge work that it has not done. If there is none, `*from_ns` is when the next comes due. */
static Object *next_item(Vm *vm, Object *queue, int64_t now_ns, int64_t *from_ns) {
    Map *items = task_table(vm, queue, SLOT_items, false);
    Value held;
    for (bool more = table_first(vm, items, from_ns, &held); more && vm_spend(vm, 8);
         more = table_first_after(vm, items, &(int64_t){*from_ns}, from_ns, &held)) {
        Object *item = value_as(vm_resolve(vm, held), TAG_OBJECT);
        if (!item || !is_due(vm, item, *from_ns, now_ns)) return NULL;
        if (!rules_hide_item(vm, item)) return item;
        offer_to_others(vm, queue, item, *from_ns);
    }
    *from_ns = TASK_NEVER;
    return NULL;
}

enum { TAKE_LEASE, TAKE_DEADLINE, TAKE_OPERANDS };

static Value take_step(Vm *vm, Frame *frame, Value result) {
    Object *queue = object_of(vm, frame_self(frame));
    if (!queue || !value_is_number(frame->base[TAKE_LEASE]) || !value_is_fixnum(frame->base[TAKE_DEADLINE]))
        return frame_damaged(vm, frame);
    Object *task = task_current(vm, false);
    bool gives_up = result == VALUE_RAISED || (task && task_get(vm, task, SLOT_isAbandoned) != VALUE_NIL);
    if (task && gives_up) task_set(vm, task, SLOT_isAbandoned, VALUE_NIL);
    int64_t now_ns = scheduler_now_ns(vm);
    int64_t deadline_ns = fixnum_of(frame->base[TAKE_DEADLINE]);
    int64_t from_ns = TASK_NEVER;
    Object *item = gives_up ? NULL : next_item(vm, queue, now_ns, &from_ns);
    if (item) return lease(vm, queue, item, double_of(frame->base[TAKE_LEASE]));
    if (!gives_up) set_timer(vm, queue);
    if (!gives_up && now_ns < deadline_ns) return wait_for_item(vm, queue, from_ns, deadline_ns);
    /* This taker may have been the one that watches the clock for the others. */
    if (result != VALUE_ABSENT && table_size(vm, queue, SLOT_items) > 0) wake_waiters(vm, queue, 1);
    return result == VALUE_RAISED ? result : VALUE_NIL;
}

static const Native take_native = {.name = "take",
                                   .states = {"waiting"},
                                   .operands = TAKE_OPERANDS,
                                   .catches = STOP_RAISE,
                                   .step = take_step};

/* The stored frame of the `take` in which the task waits, or NULL. */
static const Value *waiting_take(Vm *vm, const Continuation *frames) {
    const Value *innermost = NULL;
    for (size_t at = 0, next; frames && (next = continuation_next_frame(frames, at)) != 0; at = next)
        innermost = frames->frames->items + at;
    const Text *kind = innermost ? value_as(innermost[FRAME_KIND], TAG_TEXT) : NULL;
    return kind && strcmp(kind->bytes, take_native.name) == 0 ? innermost : NULL;
}

void queue_replace_taker(Vm *vm, Object *task) {
    const Value *take = waiting_take(vm, value_as(task_get(vm, task, SLOT_frames), TAG_CONTINUATION));
    Object *queue = take ? object_of(vm, vm_resolve(vm, take[FRAME_RECEIVER])) : NULL;
    if (queue) wake_waiters(vm, queue, 1);
}

/* Whether the stored frame waits in the last message of its code, and so only passes the result on. */
static bool passes_result_on(Vm *vm, const Value *frame) {
    const Message *last = NULL;
    for (const Message *message = value_as(vm_resolve(vm, frame[FRAME_CODE]), TAG_MESSAGE);
         message && vm_spend(vm, 1); message = message_next(vm, message))
        if (!message_is_end_of_line(message)) last = message;
    return last && last == value_as(vm_resolve(vm, frame[FRAME_NODE]), TAG_MESSAGE);
}

void queue_abandon_take(Vm *vm, Object *task) {
    if (task_get(vm, task, SLOT_replyForm) == VALUE_NIL) return;
    const Continuation *frames = value_as(task_get(vm, task, SLOT_frames), TAG_CONTINUATION);
    const Value *take = waiting_take(vm, frames);
    if (!take) return;
    for (size_t at = 0; frames->frames->items + at != take; at = continuation_next_frame(frames, at))
        if (!passes_result_on(vm, frames->frames->items + at)) return;
    task_set(vm, task, SLOT_isAbandoned, VALUE_TRUE);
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

/* ---- Ending a lease ---- */

/* The item that the receipt is still good for. NULL, having raised, if there is none. */
static Object *leased_item(Vm *vm, Object *queue, Value receipt) {
    const Text *text = value_cell(receipt);
    int64_t id = strtoll(text->bytes, NULL, 10);
    Object *item = id > 0 && id < FIXNUM_MAX
                       ? value_as(table_at(vm, task_table(vm, queue, SLOT_leases, false), id), TAG_OBJECT)
                       : NULL;
    if (item && value_identical(receipt, receipt_of(vm, item))) return item;
    const char *first = strchr(text->bytes, ':'), *second = first ? strchr(first + 1, ':') : NULL;
    if (id <= 0 || !first)
        vm_raise_as(vm, BUILTIN_CONFLICT, "'%.40s' is no receipt; give the `receipt` of what take gave",
                    text->bytes);
    else if (second && strtoull(second + 1, NULL, 10) != queue->oid)
        vm_raise_as(vm, BUILTIN_CONFLICT, "the receipt '%.40s' is of another queue", text->bytes);
    else
        vm_raise_as(
            vm, BUILTIN_CONFLICT,
            "the receipt '%.40s' is no longer good: its item was leased again, released or acknowledged, "
            "or is a dead letter",
            text->bytes);
    return NULL;
}

static Value queue_ack(Vm *vm, Value self, const Value *args, size_t count) {
    Object *queue = object_of(vm, self);
    Object *item = leased_item(vm, queue, args[0]);
    if (!item) return VALUE_RAISED;
    remove_item(vm, queue, item);
    set_timer(vm, queue);
    return VALUE_TRUE;
}

static Value queue_release(Vm *vm, Value self, const Value *args, size_t count) {
    Object *queue = object_of(vm, self);
    Object *item = leased_item(vm, queue, args[0]);
    if (!item) return VALUE_RAISED;
    fail_attempt(vm, queue, item);
    set_timer(vm, queue);
    return VALUE_TRUE;
}

static Value queue_fail(Vm *vm, Value self, const Value *args, size_t count) {
    Object *queue = object_of(vm, self);
    Object *item = leased_item(vm, queue, args[0]);
    if (!item) return VALUE_RAISED;
    task_set(vm, item, SLOT_lastError, text_new(vm, sequence_bytes(args[1])));
    int64_t attempts = number_in(vm, item, SLOT_attempts);
    bool has_no_backoff = queue_backoff_seconds(vm, queue, attempts) < 0;
    /* The item then keeps its time, or a worker that always fails would take it again without a pause. */
    if (has_no_backoff && table_of(vm, item) == SLOT_items && !queue_is_last_attempt(vm, queue, attempts))
        forget_lease(vm, queue, item);
    else
        fail_attempt(vm, queue, item);
    set_timer(vm, queue);
    return VALUE_TRUE;
}

static Value queue_extend(Vm *vm, Value self, const Value *args, size_t count) {
    Object *queue = object_of(vm, self);
    Object *item = is_lease(vm, args[1]) ? leased_item(vm, queue, args[0]) : NULL;
    if (!item) return VALUE_RAISED;
    set_lease(vm, queue, item, double_of(args[1]));
    return VALUE_TRUE;
}

/* The item with that id, unless a worker has it. NULL, having raised, if there is none. Items are not kept by
 * id, so the search goes from the front. */
static Object *unleased_item(Vm *vm, Object *queue, Value id) {
    Value lease = table_at(vm, task_table(vm, queue, SLOT_leases, false), fixnum_of(id));
    Object *item = value_as(lease, TAG_OBJECT);
    if (item && number_in(vm, item, SLOT_dueAt) <= scheduler_now_ns(vm)) return item;
    Map *items = item ? NULL : task_table(vm, queue, SLOT_items, false);
    for (Value key = VALUE_ABSENT, each; items && vm_spend(vm, 8) && map_next(vm, items, &key, &each);)
        if (value_tag(each) == TAG_OBJECT && task_get(vm, value_cell(each), SLOT_id) == id)
            return value_cell(each);
    vm_raise_as(vm, BUILTIN_CONFLICT,
                item ? "item %" PRId64 " is leased to a worker" : "the queue has no item %" PRId64,
                fixnum_of(id));
    return NULL;
}

static Value queue_discard(Vm *vm, Value self, const Value *args, size_t count) {
    Object *queue = object_of(vm, self);
    Object *item = unleased_item(vm, queue, args[0]);
    if (!item) return VALUE_RAISED;
    remove_item(vm, queue, item);
    set_timer(vm, queue);
    return VALUE_TRUE;
}

static Value put_back(Vm *vm, Object *queue, Object *letter) {
    if (!letter) return VALUE_RAISED;
    Object *source = value_as(task_get(vm, letter, SLOT_sourceQueue), TAG_OBJECT);
    Object *item = value_as(task_get(vm, letter, SLOT_sourceItem), TAG_OBJECT);
    if (!source || !item)
        return vm_raise(vm, "item %" PRId64 " is no dead letter, so it has no queue to go back to",
                        number_in(vm, letter, SLOT_id));
    remove_item(vm, queue, letter);
    set_timer(vm, queue);
    task_set(vm, item, SLOT_earlierAttempts, value_fixnum(times_leased(vm, item)));
    static const TaskSlot spent[] = {SLOT_attempts, SLOT_dueAt, SLOT_isDelayed};
    for (size_t i = 0; i < COUNT_OF(spent); i++) task_set(vm, item, spent[i], VALUE_NIL);
    place(vm, source, item, SLOT_items, scheduler_now_ns(vm));
    return task_get(vm, item, SLOT_id);
}

static Value queue_put_back(Vm *vm, Value self, const Value *args, size_t count) {
    return put_back(vm, object_of(vm, self), leased_item(vm, object_of(vm, self), args[0]));
}

static Value queue_put_back_item(Vm *vm, Value self, const Value *args, size_t count) {
    return put_back(vm, object_of(vm, self), unleased_item(vm, object_of(vm, self), args[0]));
}

/* ---- Looking ---- */

static Value queue_size(Vm *vm, Value self, const Value *args, size_t count) {
    return value_fixnum(queue_depth(vm, object_of(vm, self)));
}

static Value queue_get_dead_letters(Vm *vm, Value self, const Value *args, size_t count) {
    Object *dead = queue_dead_letters(vm, object_of(vm, self));
    return dead ? cell_value(dead) : VALUE_NIL;
}

/* Reads no clock, so that it can be watched. */
static Map *describe_waiting_item(Vm *vm, Object *queue, Object *item) {
    Map *map = describe_item(vm, item);
    if (number_in(vm, item, SLOT_attempts) > 0 || task_get(vm, item, SLOT_isDelayed) != VALUE_NIL)
        map_put_text(vm, map, bytes_of("due"), task_timer_date(vm, number_in(vm, item, SLOT_dueAt)));
    if (table_at(vm, task_table(vm, queue, SLOT_leases, false), number_in(vm, item, SLOT_id)) != VALUE_ABSENT)
        map_put_text(vm, map, bytes_of("taken"), VALUE_TRUE);
    return map;
}

static Value queue_peek(Vm *vm, Value self, const Value *args, size_t count) {
    enum { WORK_PER_ITEM = 32 };
    if (fixnum_of(args[0]) < 0) return vm_raise(vm, "the count cannot be negative");
    List *found = list_new(vm);
    static const TaskSlot tables[] = {SLOT_items, SLOT_lastLeases};
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        Map *table = task_table(vm, object_of(vm, self), tables[i], false);
        Value key = VALUE_ABSENT, item;
        while (table && list_size(found) < (size_t)fixnum_of(args[0]) && vm_spend(vm, WORK_PER_ITEM) &&
               map_next(vm, table, &key, &item))
            if (value_tag(item) == TAG_OBJECT && !rules_hide_item(vm, value_cell(item)))
                list_append(vm, found,
                            cell_value(describe_waiting_item(vm, object_of(vm, self), value_cell(item))));
    }
    return cell_value(found);
}

#define TAKE "Lobby receipt := take(30) at(\"receipt\")"
#define FILLED "Queue clone do(put(\"mail\"))"
#define LEASED "Queue clone do(put(\"mail\"); " TAKE ")"
#define DEAD "Queue clone do(setMaxAttempts(1); put(\"mail\"); release(take(30) at(\"receipt\"))) deadLetters"

static const Primitive rows[] = {
    MUTATING_ROW("put", queue_put, "value, delaySeconds?: number",
                 "Adds an item that can be taken after that delay, and gives its id.",
                 "Queue clone put(\"mail\")", "1"),
    MUTATING_ROW("take", queue_take, "leaseSeconds: number, waitSeconds?: number",
                 "Leases the next item, waiting that long for one. Gives a Map of `id`, `receipt`, `value`, "
                 "`attempts` and, after a failure, `error`; or nil.",
                 FILLED " take(30) at(\"value\")", "\"mail\""),
    MUTATING_ROW("ack", queue_ack, "receipt: name",
                 "Removes the leased item. Raises Conflict if the receipt is no longer good.",
                 LEASED " ack(receipt)", "true"),
    MUTATING_ROW("extend", queue_extend, "receipt: name, leaseSeconds: number",
                 "Makes the lease end that long from now.", LEASED " extend(receipt, 60)", "true"),
    MUTATING_ROW(
        "release", queue_release, "receipt: name",
        "Ends the lease, so that the item can be taken again after the backoff, if it has attempts left.",
        LEASED " release(receipt)", "true"),
    MUTATING_ROW("fail", queue_fail, "receipt: name, error: text",
                 "As `release`, and the item keeps the error. With no backoff, it waits until the lease "
                 "would have ended.",
                 LEASED " fail(receipt, \"no such address\")", "true"),
    MUTATING_ROW("setMaxAttempts", queue_set_max_attempts, "count?: int",
                 "An item that fails so often becomes a dead letter; nil for no limit. Gives the queue.",
                 "Queue clone setMaxAttempts(5) deadLetters size", "0"),
    MUTATING_ROW(
        "setBackoff", queue_set_backoff, "seconds?: number, mostSeconds?: number",
        "An item waits that long after its first failure, and twice as long after each further one, up to "
        "`mostSeconds`; nil for no backoff. Gives the queue.",
        "Queue clone setBackoff(10, 3600) size", "0"),
    MUTATING_ROW("setDeadLetters", queue_set_dead_letters, "queue",
                 "Has dead letters go to that queue. Gives the receiver.",
                 "Queue clone setDeadLetters(Queue clone) deadLetters size", "0"),
    ROW("deadLetters", queue_get_dead_letters, "",
        "The queue of its dead letters: the one that was set, or else one that `setMaxAttempts` made, or "
        "nil.",
        DEAD " size", "1"),
    MUTATING_ROW(
        "putBack", queue_put_back, "receipt: name",
        "Moves a leased dead letter to the queue that it came from, with new attempts. Gives its id there.",
        DEAD " do(" TAKE ") putBack(receipt)", "1"),
    MUTATING_ROW("putBackItem", queue_put_back_item, "id: int",
                 "As `putBack`, for the dead letter with that id. Raises Conflict if it is leased or gone.",
                 DEAD " putBackItem(1)", "1"),
    MUTATING_ROW("discard", queue_discard, "id: int",
                 "Removes the item with that id. Raises Conflict if it is leased or gone.",
                 FILLED " discard(1)", "true"),
    MUTATING_SOURCE_ROW(
        "putBackAll",
        "method(\n"
        "    most := self size; count := 0\n"
        "    while(count < most and (letter := self take(30)) != nil,\n"
        "        self putBack(letter at(\"receipt\")); count = count + 1\n"
        "        if(count % 1000 == 0 and count < most, yield)\n"
        "    )\n"
        "    count\n"
        ")",
        "", "Puts back the dead letters that are not leased, with a commit after each 1,000. Gives how many.",
        DEAD " putBackAll", "1"),
    MUTATING_ROW(
        "expireLeases", queue_expire_leases, "",
        "Makes dead letters of the items whose last lease has ended. The queue's own timer sends it.",
        "Queue clone do(setMaxAttempts(1); put(1); take(1e-9)) expireLeases deadLetters size", "1"),
    ROW("peek", queue_peek, "count: int",
        "The first items, leased and delayed ones too, as `take` gives them but with no lease or receipt. "
        "One that was delayed or tried has the Date `due`, and one whose worker has not answered has "
        "`taken`.",
        FILLED " peek(10) map(at(\"value\"))", "list(\"mail\")"),
    ROW("size", queue_size, "", "How many items have not been acknowledged, leased and delayed ones too.",
        FILLED " size", "1"),
};

const Library queue_library = {
    .tables = (const PrimitiveTable[]){PRIMITIVE_TABLE(QUEUE, "object", rows), {0}},
    .natives = (const Native *const[]){&take_native, NULL},
};
