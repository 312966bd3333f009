#include "core/task/schedules.h"

#include "core/lib/objects/access.h"
#include "core/lib/reflection.h"
#include "core/lib/rows.h"
#include "core/task/hooks.h"
#include "core/task/owners.h"
#include "core/task/scheduler.h"
#include "core/types/cron.h"
#include "core/types/date.h"
#include "core/types/sequence_items.h"

enum {
    NAME_MAX_BYTES = 255,
    LATE_SECONDS = 60,     /* a due time that is older than this was missed */
    RECHECK_SECONDS = 3600 /* while the wall clock is behind the timers' */
};

/* A timer's `scheduleSettings` is a List of texts, and its `scheduleCall` a List of these three. */
typedef enum { SETTING_NAME, SETTING_CRON, SETTING_ZONE, SETTING_MISSED, SETTING_OVERLAP, SETTINGS } Setting;
enum { CALL_TARGET, CALL_NAME, CALL_ARGUMENTS, CALL_PARTS };

static const char *const setting_names[SETTINGS] = {"name", "cron", "zone", "missed", "overlap"};
/* The first of each is the default. */
static const char *const choices[SETTINGS][3] = {
    [SETTING_MISSED] = {"once", "all", "skip"}, [SETTING_OVERLAP] = {"wait", "skip", "allow"}};

/* A timer, unpacked. */
typedef struct {
    Object *timer;
    List *settings, *call;
    Cron cron;
    TimeZone zone;
} Schedule;

static bool is_text(Value value, const char *text) {
    return value_tag(value) == TAG_TEXT && bytes_compare(text_bytes(value_cell(value)), bytes_of(text)) == 0;
}

static bool has_policy(Vm *vm, const Schedule *schedule, Setting setting, const char *choice) {
    return is_text(list_at(vm, schedule->settings, setting), choice);
}

static bool are_settings(Vm *vm, List *settings) {
    bool is_whole = settings && list_size(settings) == SETTINGS;
    for (Setting setting = 0; is_whole && setting < SETTINGS; setting++)
        is_whole = value_tag(list_at(vm, settings, setting)) == TAG_TEXT;
    return is_whole;
}

/* False if a script has changed the timer's slots. */
static bool unpack(Vm *vm, Object *timer, Schedule *schedule) {
    *schedule = (Schedule){.timer = timer,
                           .settings = value_as(task_get(vm, timer, SLOT_scheduleSettings), TAG_LIST),
                           .call = value_as(task_get(vm, timer, SLOT_scheduleCall), TAG_LIST)};
    return are_settings(vm, schedule->settings) && schedule->call &&
           list_size(schedule->call) == CALL_PARTS && value_is_fixnum(task_get(vm, timer, SLOT_nextRunAt));
}

/* Reads the cron text and the zone. False if it raised. */
static bool read_calendar(Vm *vm, Schedule *schedule) {
    Error error;
    if (cron_parse(sequence_bytes(list_at(vm, schedule->settings, SETTING_CRON)), &schedule->cron, &error)) {
        vm_raise(vm, "%s", error.message);
        return false;
    }
    schedule->zone = time_zone_named(vm, list_at(vm, schedule->settings, SETTING_ZONE));
    return schedule->zone;
}

static int64_t due_after(const Schedule *schedule, int64_t seconds) {
    return cron_next(&schedule->cron, schedule->zone, 0, seconds);
}

/* Seconds since 1970, or a count. 0 if the slot has none, or one that no clock can reach. */
static int64_t number_in(Vm *vm, Object *task, TaskSlot slot) {
    Value value = task ? task_get(vm, task, slot) : VALUE_NIL;
    return value_is_fixnum(value) && (uint64_t)fixnum_of(value) < INT64_MAX / NS_PER_SECOND ? fixnum_of(value)
                                                                                            : 0;
}

static Object *last_run_of(Vm *vm, Object *timer) {
    return value_as(task_get(vm, timer, SLOT_lastRun), TAG_OBJECT);
}

static Value date_at(Vm *vm, int64_t seconds, TimeZone zone) {
    Date *date = date_new(vm, 0, 0);
    date->zone = zone;
    return date_set_instant(vm, date, (__int128)seconds * NS_PER_SECOND);
}

/* ---- The table ---- */

static Map *table_of(Vm *vm, bool create) {
    return task_table(vm, vm->builtins[BUILTIN_SCHEDULER], SLOT_scheduleTable, create);
}

/* Entries that are written by their encoded key leave no notes, so a revert leaves them alone, as it does
 * tasks. */
static Bytes key_for(Vm *vm, KeyBuilder *builder, Value name) {
    key_init(builder, vm);
    return key_add(builder, name) ? key_bytes(builder) : bytes_of("");
}

static Object *timer_named(Vm *vm, Value name) {
    KeyBuilder builder;
    Map *table = table_of(vm, false);
    Value timer =
        table ? vm_resolve(vm, map_at_encoded(vm, table, key_for(vm, &builder, name))) : VALUE_ABSENT;
    return timer != VALUE_ABSENT && value_is_task(vm, timer) ? value_cell(timer) : NULL;
}

/* Code that is under row rules has only its own user's schedules. */
static bool is_callers(Vm *vm, Object *timer) {
    return !caller_is_restricted(vm) || task_is_callers(vm, timer);
}

static Value refuse_others(Vm *vm) {
    return vm_fault(vm, ERR_DENIED,
                    "another user, or this one under other claims, has a schedule of this name");
}

/* ---- Waiting for a time of the wall clock ---- */

/* Timers keep their pace when the wall clock is set. One that has come too early looks again within an hour,
 * in case the clock is put right. */
static Value park_until(Vm *vm, Object *awaited, __int128 time_ns, bool came_early) {
    double seconds = nanoseconds_as_seconds(time_ns - vm_wall_ns(vm));
    int64_t deadline_ns;
    if (came_early && seconds > RECHECK_SECONDS) seconds = RECHECK_SECONDS;
    return scheduler_deadline(vm, value_float(vm, seconds), &deadline_ns)
               ? task_park(vm, awaited, deadline_ns)
               : VALUE_RAISED;
}

static Value wait_until_step(Vm *vm, Frame *frame, Value result) {
    const Date *date = value_as(frame->base[0], TAG_DATE);
    if (!date) return frame_damaged(vm, frame);
    bool has_waited = result != VALUE_ABSENT;
    if (has_waited && date_nanoseconds(date) <= vm_wall_ns(vm)) return VALUE_NIL;
    return park_until(vm, NULL, date_nanoseconds(date), has_waited);
}

static const Native wait_until_native = {
    .name = "waitUntil", .states = {"waiting"}, .operands = 1, .step = wait_until_step};

static Value core_wait_until(Vm *vm, Value self, const Value *args, size_t count) {
    const Date *date = value_cell(args[0]);
    return vm_start(vm, &wait_until_native,
                    (Value[]){cell_value(date_new(vm, date->seconds, date->nanoseconds))}, 1);
}

/* ---- The timer ---- */

/* The last due time up to `now`, given that `first` is one. A search by halves, since a long downtime may
 * hold millions. */
static int64_t latest_due(const Schedule *schedule, int64_t first, int64_t now) {
    int64_t latest = first;
    for (int64_t limit = now; latest < limit;) {
        int64_t middle = latest == first ? first : latest + (limit - latest) / 2;
        int64_t due = due_after(schedule, middle);
        if (due <= now)
            latest = due;
        else
            limit = middle;
    }
    return latest;
}

static void start_run(Vm *vm, const Schedule *schedule, int64_t due) {
    Object *run = task_new(vm, BUILTIN_TASK);
    task_set_call(vm, run, list_at(vm, schedule->call, CALL_TARGET), list_at(vm, schedule->call, CALL_NAME),
                  list_at(vm, schedule->call, CALL_ARGUMENTS));
    task_set(vm, run, SLOT_scheduleSettings, cell_value(schedule->settings));
    task_set(vm, run, SLOT_scheduledAt, value_fixnum(due));
    task_register_unlimited(vm, run);
    task_make_ready(vm, run, false);
    task_set(vm, schedule->timer, SLOT_lastRun, cell_value(run));
    task_set(vm, schedule->timer, SLOT_runCount,
             value_fixnum(number_in(vm, schedule->timer, SLOT_runCount) + 1));
}

/* Each call looks at the clock once, starts a run at most, and suspends. */
static Value timer_step(Vm *vm, Frame *frame, Value result) {
    Object *timer = task_current(vm, false);
    Schedule schedule;
    if (!timer || !unpack(vm, timer, &schedule) ||
        timer != timer_named(vm, list_at(vm, schedule.settings, SETTING_NAME)))
        return VALUE_NIL;
    if (!read_calendar(vm, &schedule)) return VALUE_RAISED;
    int64_t now = vm_wall_ns(vm) / NS_PER_SECOND, due = number_in(vm, timer, SLOT_nextRunAt);
    if (due > now) return park_until(vm, NULL, (__int128)due * NS_PER_SECOND, result != VALUE_ABSENT);
    Object *last = last_run_of(vm, timer);
    bool overlaps = last && task_state(vm, last) <= TASK_WAITING;
    if (overlaps && has_policy(vm, &schedule, SETTING_OVERLAP, "wait"))
        return task_park(vm, last, TASK_NEVER);
    if (!has_policy(vm, &schedule, SETTING_MISSED, "all")) due = latest_due(&schedule, due, now);
    bool is_skipped = (overlaps && has_policy(vm, &schedule, SETTING_OVERLAP, "skip")) ||
                      (now - due > LATE_SECONDS && has_policy(vm, &schedule, SETTING_MISSED, "skip"));
    if (!is_skipped) start_run(vm, &schedule, due);
    int64_t next = due_after(&schedule, due);
    task_set(vm, timer, SLOT_nextRunAt, value_fixnum(next));
    return park_until(vm, NULL, (__int128)next * NS_PER_SECOND, false);
}

bool task_keeps_schedule(Vm *vm, Object *task) {
    return task_get(vm, task, SLOT_runTarget) == BUILTIN(vm, SCHEDULER) &&
           task_get(vm, task, SLOT_methodName) == cell_value(symbol_named(vm, "keepSchedule"));
}

static const Native timer_native = {.name = "keepSchedule", .states = {"waiting"}, .step = timer_step};

SHORT_PRIMITIVE(scheduler_keep_schedule, vm_start(vm, &timer_native, NULL, 0))

/* ---- Making and ending ---- */

/* The call goes at once, so that the same deploy may remove its method. */
static void end_timer(Vm *vm, Object *timer) {
    task_set(vm, timer, SLOT_scheduleCall, VALUE_NIL);
    task_cancel(vm, timer);
}

static bool are_identical(Vm *vm, Value left, Value right) {
    List *one = value_as(left, TAG_LIST), *other = value_as(right, TAG_LIST);
    if (!one || !other || list_size(one) != list_size(other)) return value_identical(left, right);
    for (size_t i = 0; i < list_size(one); i++)
        if (!value_identical(list_at(vm, one, i), list_at(vm, other, i))) return false;
    return true;
}

static bool is_unchanged(Vm *vm, const Schedule *old, const Schedule *new) {
    static const TaskSlot owner[] = {SLOT_callerName, SLOT_callerRole, SLOT_callerClaims,
                                     SLOT_scheduleSettings};
    for (size_t i = 0; i < COUNT_OF(owner); i++)
        if (!are_identical(vm, task_get(vm, old->timer, owner[i]), task_get(vm, new->timer, owner[i])))
            return false;
    return task_state(vm, old->timer) <= TASK_WAITING &&
           task_get(vm, old->timer, SLOT_wasCancelled) == VALUE_NIL &&
           value_identical(list_at(vm, old->call, CALL_TARGET), list_at(vm, new->call, CALL_TARGET)) &&
           value_identical(list_at(vm, old->call, CALL_NAME), list_at(vm, new->call, CALL_NAME)) &&
           are_identical(vm, list_at(vm, old->call, CALL_ARGUMENTS), list_at(vm, new->call, CALL_ARGUMENTS));
}

/* A due time that has come but has not had its run is still owed. No time up to the last run's comes again,
 * even if the clock has been set back. */
static int64_t first_due(Vm *vm, const Schedule *schedule, Object *old) {
    int64_t now = vm_wall_ns(vm) / NS_PER_SECOND, owed = number_in(vm, old, SLOT_nextRunAt);
    if (!old) return due_after(schedule, now);
    if (owed <= now && task_get(vm, old, SLOT_wasCancelled) == VALUE_NIL) return owed;
    int64_t last = number_in(vm, last_run_of(vm, old), SLOT_scheduledAt);
    return due_after(schedule, last > now ? last : now);
}

/* An instance is passed over, since it may have yet to be updated to the class that has the method. */
static bool may_answer(Vm *vm, List *call) {
    Value target = list_at(vm, call, CALL_TARGET);
    Symbol *name = symbol_of(vm, list_at(vm, call, CALL_NAME));
    if (value_tag(target) == TAG_INSTANCE ||
        object_lookup(vm, target, name, LOOKUP_ALL, NULL) != VALUE_ABSENT ||
        object_lookup(vm, target, SYMBOL(vm, forward), LOOKUP_ALL, NULL) != VALUE_ABSENT)
        return true;
    vm_raise(vm, "%s does not respond to '%s'; put the method in a slot before you schedule it",
             value_type_name(vm, target), name->bytes);
    return false;
}

Value schedule_install(Vm *vm, List *settings, List *call) {
    if (!are_settings(vm, settings)) return frame_damaged(vm, vm->frame);
    Schedule old, new = {.timer = task_new(vm, BUILTIN_TASK), .settings = settings, .call = call};
    if (!read_calendar(vm, &new) || !may_answer(vm, call)) return VALUE_RAISED;
    Value name = list_at(vm, settings, SETTING_NAME);
    task_set(vm, new.timer, SLOT_scheduleSettings, cell_value(settings));
    Object *replaced = timer_named(vm, name);
    if (replaced && !is_callers(vm, replaced)) return refuse_others(vm);
    bool goes_on = replaced && unpack(vm, replaced, &old);
    if (goes_on && is_unchanged(vm, &old, &new)) return VALUE_NIL;
    task_set(vm, new.timer, SLOT_scheduleCall, cell_value(call));
    task_set(vm, new.timer, SLOT_nextRunAt, value_fixnum(first_due(vm, &new, goes_on ? replaced : NULL)));
    if (goes_on) {
        task_set(vm, new.timer, SLOT_lastRun, task_get(vm, replaced, SLOT_lastRun));
        task_set(vm, new.timer, SLOT_runCount, task_get(vm, replaced, SLOT_runCount));
    }
    if (replaced) end_timer(vm, replaced);
    task_set_call(vm, new.timer, BUILTIN(vm, SCHEDULER), cell_value(symbol_named(vm, "keepSchedule")),
                  cell_value(list_from(vm, &name, 1)));
    task_register(vm, new.timer);
    task_make_ready(vm, new.timer, false);
    KeyBuilder builder;
    map_put_encoded(vm, table_of(vm, true), key_for(vm, &builder, name), cell_value(new.timer));
    return VALUE_NIL;
}

/* Reads an argument such as `missed := "all"`. */
static bool read_policy(Vm *vm, const Message *argument, Value settings[SETTINGS]) {
    if (!argument || !message_is(argument, "setSlot", 2) || message_next(vm, argument)) return false;
    const Message *key = message_argument(vm, argument, 0), *value = message_argument(vm, argument, 1);
    if (!key || !value || message_next(vm, value)) return false;
    for (Setting setting = SETTING_MISSED; setting < SETTINGS; setting++) {
        if (!is_text(message_constant(vm, key), setting_names[setting]) || settings[setting] != VALUE_NIL)
            continue;
        for (size_t i = 0; i < COUNT_OF(choices[setting]); i++)
            if (is_text(message_constant(vm, value), choices[setting][i]))
                settings[setting] = message_constant(vm, value);
        return settings[setting] != VALUE_NIL;
    }
    return false;
}

static Value core_schedule(Vm *vm, Value self, const Value *args, size_t count) {
    if (vm_argument_count(vm) <= SCHEDULE_CALL_ARGUMENT || !value_is_sequence(args[SETTING_ZONE]))
        return vm_raise(vm, "'schedule' takes a name, a cron text, a zone's name and then the call to make");
    Value settings[SETTINGS];
    for (Setting setting = 0; setting < SETTINGS; setting++)
        settings[setting] =
            setting <= SETTING_ZONE ? text_new(vm, sequence_as_utf8(vm, args[setting])) : VALUE_NIL;
    size_t name_size = sequence_bytes(settings[SETTING_NAME]).size;
    if (name_size == 0 || name_size > NAME_MAX_BYTES)
        return vm_raise(vm, "a schedule's name has from 1 to %d bytes", NAME_MAX_BYTES);
    for (size_t i = SCHEDULE_CALL_ARGUMENT + 1; i < vm_argument_count(vm); i++)
        if (!read_policy(vm, vm_argument(vm, i), settings))
            return vm_raise(
                vm,
                "after its call, a schedule takes missed := \"once\", \"all\" or \"skip\", and overlap := "
                "\"wait\", \"skip\" or \"allow\", each written out");
    for (Setting setting = SETTING_MISSED; setting < SETTINGS; setting++)
        if (settings[setting] == VALUE_NIL) settings[setting] = text_new(vm, bytes_of(choices[setting][0]));
    List *list = list_from(vm, settings, SETTINGS);
    access_seal(vm, list);
    return spawn_start_schedule(vm, list);
}

static Value core_unschedule(Vm *vm, Value self, const Value *args, size_t count) {
    Bytes text = sequence_as_utf8(vm, args[0]);
    Value name = text_new(vm, text);
    Object *timer = text.size <= NAME_MAX_BYTES ? timer_named(vm, name) : NULL;
    if (!timer) return VALUE_FALSE;
    if (!is_callers(vm, timer)) return refuse_others(vm);
    KeyBuilder builder;
    map_remove_encoded(vm, table_of(vm, false), key_for(vm, &builder, name));
    end_timer(vm, timer);
    return VALUE_TRUE;
}

/* ---- Looking ---- */

/* In UTC if this machine lacks the schedule's zone. */
static Value time_in(Vm *vm, Object *task, TaskSlot slot) {
    List *settings = value_as(task_get(vm, task, SLOT_scheduleSettings), TAG_LIST);
    if (!are_settings(vm, settings) || !number_in(vm, task, slot)) return VALUE_NIL;
    return date_at(vm, number_in(vm, task, slot),
                   time_zone_find(sequence_bytes(list_at(vm, settings, SETTING_ZONE))));
}

static Value core_scheduled_time(Vm *vm, Value self, const Value *args, size_t count) {
    Object *task = task_current(vm, false);
    return task ? time_in(vm, task, SLOT_scheduledAt) : VALUE_NIL;
}

static void put(Vm *vm, Map *map, const char *key, Value value) {
    map_put_text(vm, map, bytes_of(key), value);
}

static Value error_of(Vm *vm, Object *task) {
    if (!task || task_state(vm, task) != TASK_FAILED) return VALUE_NIL;
    Failure failure = {.message = bytes_of("")};
    task_failure(vm, task, &failure);
    return text_new(vm, failure.message);
}

static Value outcome_of(Vm *vm, Object *run) {
    if (!run) return VALUE_NIL;
    TaskState state = task_state(vm, run);
    return text_new(vm, bytes_of(state <= TASK_WAITING ? "running" : task_state_names[state]));
}

static Map *describe(Vm *vm, const Schedule *schedule) {
    Object *timer = schedule->timer, *run = last_run_of(vm, timer);
    bool is_stopped = task_state(vm, timer) > TASK_WAITING;
    Map *row = map_new(vm);
    for (Setting setting = 0; setting < SETTINGS; setting++)
        put(vm, row, setting_names[setting], list_at(vm, schedule->settings, setting));
    put(vm, row, "method", list_at(vm, schedule->call, CALL_NAME));
    put(vm, row, "user", task_get(vm, timer, SLOT_callerName));
    put(vm, row, "next", is_stopped ? VALUE_NIL : time_in(vm, timer, SLOT_nextRunAt));
    put(vm, row, "runs", value_fixnum(number_in(vm, timer, SLOT_runCount)));
    put(vm, row, "last", run ? time_in(vm, run, SLOT_scheduledAt) : VALUE_NIL);
    put(vm, row, "outcome", outcome_of(vm, run));
    put(vm, row, "error", error_of(vm, task_state(vm, timer) == TASK_FAILED ? timer : run));
    put(vm, row, "task", run ? cell_value(run) : VALUE_NIL);
    put(vm, row, "timer", cell_value(timer));
    return row;
}

List *schedules_describe(Vm *vm, Value after, size_t most) {
    enum { WORK_PER_ROW = 200 };
    List *rows = list_new(vm);
    Map *table = table_of(vm, false);
    Value timer;
    Schedule schedule;
    while (table && list_size(rows) < most && vm_spend(vm, WORK_PER_ROW) &&
           map_next(vm, table, &after, &timer))
        if (value_is_task(vm, timer) && is_callers(vm, value_cell(timer)) &&
            unpack(vm, value_cell(timer), &schedule))
            list_append(vm, rows, cell_value(describe(vm, &schedule)));
    return rows;
}

SHORT_PRIMITIVE(scheduler_schedules, cell_value(schedules_describe(vm, VALUE_ABSENT, SIZE_MAX)))

#define DAILY "schedule(\"tidy\", \"0 3 * * *\", \"Europe/Paris\", list)"

// clang-format off
static const Primitive core_rows[] = {
    ROW("waitUntil", core_wait_until, "date: date", "Commits, and goes on once that time has come, across restarts.",
        "waitUntil(Date now); 7", "7"),
    ROW("schedule", core_schedule, "name: text, cron: text, zone, ~call, policies...",
        "Evaluates the call's arguments now, and runs it in a new task at each time that the cron text names. Replaces a "
        "schedule of that name.",
        DAILY "; unschedule(\"tidy\")", "true"),
    ROW("unschedule", core_unschedule, "name: text", "Ends a schedule, but no run that has begun. Gives whether there was one.",
        "unschedule(\"tidy\")", "false"),
    ROW("scheduledTime", core_scheduled_time, "", "In a schedule's run and the tasks that it starts, the Date that the run is for. Otherwise nil.",
        "scheduledTime", "nil"),
};

static const Primitive scheduler_rows[] = {
    ROW("schedules", scheduler_schedules, "", "A Map for each schedule, with its next time and its last outcome.",
        DAILY "; next := Scheduler schedules first at(\"next\"); unschedule(\"tidy\"); next hour", "3"),
    ROW("keepSchedule", scheduler_keep_schedule, "name", "What a schedule's own task runs. In any other it does nothing.",
        "Scheduler keepSchedule(\"tidy\")", "nil"),
};
// clang-format on

const Library schedules_library = {
    .tables = (const PrimitiveTable[]){PRIMITIVE_TABLE(CORE, NULL, core_rows),
                                       PRIMITIVE_TABLE(SCHEDULER, NULL, scheduler_rows),
                                       {0}},
    .natives = (const Native *const[]){&wait_until_native, &timer_native, NULL},
};
