/* Three kinds of entry in the system space, each an array of integers:
 *
 *     "clock"                         the fields of Readings
 *     "test-clock"                    the test clock's reading
 *     "retraction/" commit, in hex    the fields of a Leap: the commits from its first up to this one, which
 *                                     is not among them, were stamped `size_ns` too late */
#include "server/engine/clock.h"

#include "core/task/still_clock.h"
#include "server/engine/engine.h"
#include "store/history/history.h"

#include <inttypes.h>
#include <xxhash.h>

#define RETRACTION_PREFIX "retraction/"

#define HOUR_NS (3600 * NS_PER_SECOND)
#define DAY_NS (24 * HOUR_NS)
#define SAVE_EVERY_NS (60 * NS_PER_SECOND)
#define LEAST_STEP_NS (20 * NS_PER_MS) /* less may be only the time between reading two clocks */
#define FAR_NS DAY_NS                  /* a wall clock that is further off than this is doubted... */
#define DOUBT_NS HOUR_NS               /* ...for this long */
#define LEAP_FINAL_NS (30 * DAY_NS)
#define EARLIEST_NS (INT64_C(1577836800) * NS_PER_SECOND) /* 2020; a wall clock before it was never set */

typedef struct {
    int64_t wall_ns, timer_ns, age_ns, commit_ns, doubted_since_ns;
    Leap leap;
} Readings;

enum { MOST_FIELDS = sizeof(Readings) / sizeof(int64_t) };

/* ---- Entries ---- */

/* `fields` is a struct of int64_t alone. Gives the value's hash in `*hash`. */
static Status put_fields(Store *store, const char *key, const void *fields, size_t size, uint64_t *hash,
                         Error *error) {
    int64_t numbers[MOST_FIELDS];
    memcpy(numbers, fields, size);
    ByteBuffer value = {0};
    msgpack_packer packer = byte_buffer_packer(&value);
    msgpack_pack_array(&packer, size / sizeof *numbers);
    for (size_t i = 0; i < size / sizeof *numbers; i++) msgpack_pack_int64(&packer, numbers[i]);
    *hash = XXH3_64bits(value.data, value.size);
    Status status = value.failed ? store_out_of_memory(error)
                                 : store_system_put(store, bytes_of(key), byte_buffer_bytes(&value), error);
    byte_buffer_deinit(&value);
    return status;
}

/* A dump may bring any value, so the range is one in which no sum here overflows. */
static bool parse_fields(Bytes value, void *fields, size_t size) {
    int64_t numbers[MOST_FIELDS];
    size_t count = size / sizeof *numbers;
    msgpack_unpacked unpacked;
    msgpack_unpacked_init(&unpacked);
    bool is_sound = msgpack_unpack_next(&unpacked, value.data, value.size, NULL) == MSGPACK_UNPACK_SUCCESS &&
                    unpacked.data.type == MSGPACK_OBJECT_ARRAY && unpacked.data.via.array.size == count;
    for (size_t i = 0; is_sound && i < count; i++)
        is_sound = wire_read_integer(&unpacked.data.via.array.ptr[i], &numbers[i]) && numbers[i] >= 0 &&
                   numbers[i] < INT64_MAX / 2;
    msgpack_unpacked_destroy(&unpacked);
    if (is_sound) memcpy(fields, numbers, size);
    return is_sound;
}

Status clock_join_commit(Engine *engine, Error *error) {
    Clock *clock = &engine->clock;
    int64_t now_ns = engine->turn.now_ns;
    uint64_t unused;
    if (clock->retraction.size_ns > 0) {
        char key[sizeof RETRACTION_PREFIX + 16];
        (void)snprintf(key, sizeof key, RETRACTION_PREFIX "%016" PRIx64, store_run_commit(engine->store) + 1);
        if (put_fields(engine->store, key, &clock->retraction, sizeof(Leap), &unused, error))
            return error->status;
    }
    Readings readings = {.wall_ns = now_ns + clock->wall_epoch_ns,
                         .timer_ns = now_ns + clock->timer_epoch_ns,
                         .age_ns = now_ns + clock->age_epoch_ns,
                         .commit_ns = clock_commit_ns(clock, now_ns),
                         .doubted_since_ns = clock->doubted_since_ns,
                         .leap = clock->leap};
    if (clock->test_ns) {
        readings.wall_ns = readings.timer_ns = clock->test_ns;
        if (put_fields(engine->store, TEST_CLOCK_KEY, &clock->test_ns, sizeof clock->test_ns, &unused, error))
            return error->status;
    }
    return put_fields(engine->store, CLOCK_KEY, &readings, sizeof readings, &clock->joined_hash, error);
}

void clock_saved(Engine *engine) {
    Clock *clock = &engine->clock;
    clock->save_at_ns = engine->turn.now_ns + SAVE_EVERY_NS;
    clock->retraction = (Leap){0};
    clock->wants_commit = false;
    clock->entry_hash = clock->joined_hash;
    clock->wrote_entry = true;
}

typedef struct {
    uint64_t commit;
    int64_t time_ns;
    bool is_damaged;
} Correction;

static bool apply_retraction(void *context, Bytes key, Bytes value) {
    Correction *correction = context;
    Leap leap;
    correction->is_damaged = !parse_fields(value, &leap, sizeof leap);
    if (correction->is_damaged) return false;
    if (correction->commit < (uint64_t)leap.first_commit) return true;
    correction->time_ns -= leap.size_ns;
    if (correction->time_ns < leap.from_ns) correction->time_ns = leap.from_ns;
    return true;
}

static Status get_stored(void *store, Bytes key, Bytes *value, Error *error) {
    return store_system_get(store, key, value, error);
}

static Status scan_stored(void *store, Bytes prefix, Bytes after, SystemVisitor *visit, void *context,
                          Error *error) {
    return store_system_scan(store, prefix, after, visit, context, error);
}

SystemSpace system_space_of(Store *store) {
    return (SystemSpace){store, get_stored, scan_stored};
}

Status clock_correct_time(SystemSpace system, uint64_t commit, int64_t *time_ns, Error *error) {
    char after[sizeof RETRACTION_PREFIX + 16];
    (void)snprintf(after, sizeof after, RETRACTION_PREFIX "%016" PRIx64, commit);
    Correction correction = {commit, *time_ns, false};
    if (system.scan(system.context, bytes_of(RETRACTION_PREFIX), bytes_of(after), apply_retraction,
                    &correction, error))
        return error->status;
    if (correction.is_damaged)
        return error_set(error, ERR_STORAGE, "a correction of the commits' times is damaged");
    *time_ns = correction.time_ns;
    return STATUS_OK;
}

/* ---- Following the wall clock ---- */

int64_t clock_age_ns(const Engine *engine) {
    return engine->turn.now_ns + engine->clock.age_epoch_ns;
}

/* What to add to the monotonic clock for the wall clock. False if the thread was held up while reading. */
static bool read_wall_epoch(Engine *engine, int64_t *epoch_ns) {
    int64_t before_ns = engine_read_clock(engine);
    int64_t wall_ns = environment_wall_ns(engine_environment(engine));
    *epoch_ns = (wall_ns > 0 ? wall_ns : 0) - before_ns;
    return engine_read_clock(engine) - before_ns < LEAST_STEP_NS / 2;
}

static void tell_vm(Engine *engine) {
    const Clock *clock = &engine->clock;
    engine->vm->timer_clock = (TimerClock){.is_steady = true,
                                           .epoch_ns = clock->timer_epoch_ns,
                                           .wall_lead_ns = clock->wall_epoch_ns - clock->timer_epoch_ns};
}

/* One leap is remembered. A long weekend must not displace the leap of a wrong year. */
static void note_leap(Engine *engine, int64_t from_ns, int64_t size_ns) {
    Leap *leap = &engine->clock.leap;
    bool is_first_start = leap->from_ns == 0;
    if (!is_first_start && size_ns < leap->size_ns && clock_age_ns(engine) < leap->final_at_ns) return;
    *leap = (Leap){.first_commit = (int64_t)store_run_commit(engine->store) + 1,
                   .from_ns = from_ns,
                   .size_ns = size_ns,
                   .final_at_ns = clock_age_ns(engine) + LEAP_FINAL_NS};
}

/* Takes back the last leap, if that explains why the commit clock is `lead_ns` ahead. */
static bool retract_leap(Engine *engine, int64_t lead_ns) {
    Clock *clock = &engine->clock;
    if (clock_age_ns(engine) >= clock->leap.final_at_ns || lead_ns > clock->leap.size_ns + FAR_NS ||
        clock->retraction.size_ns > 0)
        return false;
    clock->retraction = clock->leap;
    if (lead_ns < clock->leap.size_ns) clock->retraction.size_ns = lead_ns;
    clock->commit_epoch_ns -= clock->retraction.size_ns;
    clock->last_commit_ns -= clock->retraction.size_ns;
    clock->leap = (Leap){0};
    clock->wants_commit = true;
    engine_log(engine,
               "the clock was %" PRId64 " s ahead from commit %" PRId64
               " on, so those commits' times are corrected",
               clock->retraction.size_ns / NS_PER_SECOND, clock->retraction.first_commit);
    return true;
}

/* Moves the commit clock towards the wall clock: forwards at once, and backwards by running at half speed. */
static void steer_commit_clock(Engine *engine, int64_t elapsed_ns) {
    Clock *clock = &engine->clock;
    int64_t now_ns = engine->turn.now_ns, timer_ns = now_ns + clock->timer_epoch_ns;
    int64_t lead_ns = clock->commit_epoch_ns - clock->wall_epoch_ns;
    bool is_far = imaxabs(lead_ns) > FAR_NS;
    if (!is_far)
        clock->doubted_since_ns = 0;
    else if (!clock->doubted_since_ns)
        clock->doubted_since_ns = timer_ns;
    if (lead_ns == 0 || (is_far && timer_ns < clock->doubted_since_ns + DOUBT_NS) ||
        (is_far && now_ns + clock->wall_epoch_ns < EARLIEST_NS))
        return;
    clock->save_at_ns = 0;
    if (is_far && lead_ns < 0) note_leap(engine, clock_commit_ns(clock, now_ns), -lead_ns);
    if (is_far && lead_ns > 0 && retract_leap(engine, lead_ns)) return;
    clock->commit_epoch_ns -= lead_ns < elapsed_ns / 2 ? lead_ns : elapsed_ns / 2;
}

static void check_wall_clock(Engine *engine) {
    Clock *clock = &engine->clock;
    int64_t epoch_ns;
    if (!read_wall_epoch(engine, &epoch_ns)) return;
    int64_t step_ns = epoch_ns - clock->wall_epoch_ns, elapsed_ns = engine->turn.now_ns - clock->checked_ns;
    clock->checked_ns = engine->turn.now_ns;
    if (imaxabs(step_ns) >= LEAST_STEP_NS) {
        clock->wall_epoch_ns = epoch_ns;
        clock->save_at_ns = clock->doubted_since_ns = elapsed_ns = 0;
        tell_vm(engine);
    }
    if (imaxabs(step_ns) >= NS_PER_SECOND) {
        clock->wants_commit = true;
        engine_log(engine, "the system's clock was set %s by %.0f s; keys, timers and leases keep their pace",
                   step_ns > 0 ? "forwards" : "back", (double)imaxabs(step_ns) / NS_PER_SECOND);
    }
    steer_commit_clock(engine, elapsed_ns);
}

/* ---- Starting ---- */

/* How long after the readings the last commit was made; -1 if that is unknown, as after a restore. */
static int64_t run_since(Store *store, const Readings *then) {
    uint64_t last_us = history_stats(store).last_time_us;
    if (last_us == 0) return -1;
    int64_t last_ns = (int64_t)last_us * 1000 + 999;
    return last_ns > then->commit_ns ? last_ns - then->commit_ns : 0;
}

/* If the wall clock was wrong at the stop, it may still be, or it may have been put right. The shorter of the
 * two possible downtimes fires no timer early. */
static int64_t downtime(int64_t if_unchanged_ns, int64_t if_put_right_ns) {
    if (if_unchanged_ns < 0 && if_put_right_ns < 0) return LEAST_STEP_NS;
    return if_unchanged_ns < 0 || (if_put_right_ns >= 0 && if_put_right_ns < if_unchanged_ns)
               ? if_put_right_ns
               : if_unchanged_ns;
}

typedef struct {
    Status status; /* ERR_NOT_FOUND if there is no entry */
    uint64_t hash;
    Readings readings;
} ClockEntry;

/* A damaged entry must not keep the database from opening, and a passing fault must not pass for damage. */
static ClockEntry stored_entry(Engine *engine) {
    enum { TRIES = 3 };
    ClockEntry entry = {.status = ERR_STORAGE};
    for (int i = 0; i < TRIES && entry.status && entry.status != ERR_NOT_FOUND; i++) {
        Bytes value;
        Error error;
        entry.status = store_system_get(engine->store, bytes_of(CLOCK_KEY), &value, &error);
        if (entry.status) continue;
        entry.hash = XXH3_64bits(value.data, value.size);
        if (!parse_fields(value, &entry.readings, sizeof(Readings))) entry.status = ERR_STORAGE;
    }
    return entry;
}

/* Sets the clocks going from the stored readings, or else from the wall clock. */
static void resume(Engine *engine, ClockEntry entry) {
    Clock *clock = &engine->clock;
    int64_t epoch_ns;
    (void)read_wall_epoch(engine, &epoch_ns);
    int64_t now_ns = engine->turn.now_ns, wall_ns = now_ns + epoch_ns;
    Readings then = {wall_ns, wall_ns, wall_ns, wall_ns,
                     .leap = {.size_ns = wall_ns, .final_at_ns = wall_ns + LEAP_FINAL_NS}};
    int64_t aged_ns = 0, run_ns = 0, down_ns = 0;
    if (entry.status && entry.status != ERR_NOT_FOUND) {
        /* The age may have been anything, and only this one lets no key expire early. */
        then.age_ns = 0;
        engine_log(engine,
                   "the stored readings of the clocks are damaged, so the keys so far will not expire");
    } else if (!entry.status) {
        then = entry.readings;
        run_ns = run_since(engine->store, &then);
        aged_ns = run_ns > 0 ? run_ns : 0;
        /* If the wall clock is behind, only the longest run keeps the clocks from going backwards. */
        if (run_ns < 0) run_ns = wall_ns < then.commit_ns ? SAVE_EVERY_NS : 0;
        down_ns = downtime(wall_ns - then.wall_ns - run_ns, wall_ns - then.commit_ns - run_ns);
    }
    *clock = (Clock){.wall_epoch_ns = epoch_ns,
                     .timer_epoch_ns = then.timer_ns + run_ns + down_ns - now_ns,
                     .age_epoch_ns = then.age_ns + aged_ns - now_ns,
                     .commit_epoch_ns = then.commit_ns + run_ns + down_ns - now_ns,
                     .last_commit_ns = then.commit_ns + run_ns,
                     .doubted_since_ns = then.doubted_since_ns,
                     .leap = then.leap,
                     .checked_ns = now_ns,
                     .entry_hash = entry.hash};
    if (down_ns > FAR_NS) note_leap(engine, clock->last_commit_ns, down_ns);
    if (!engine->replica.is_follower) steer_commit_clock(engine, 0);
    tell_vm(engine);
}

/* ---- The test clock ---- */

void clock_set_test_time(Engine *engine, int64_t time_ns) {
    engine->test_clock.now_ns = engine->clock.test_ns = time_ns;
    engine->clock.save_at_ns = 0;
}

Status clock_commit_test_time(Engine *engine, Error *error) {
    if (engine->clock.save_at_ns > 0 || !stamps_commit(engine, &(Author){.verb = bytes_of("advance")}, error))
        return STATUS_OK;
    engine_rollback(engine);
    return error->status;
}

static Status resume_test_clock(Engine *engine, Error *error) {
    int64_t time_ns = engine->test_clock.now_ns;
    Bytes value;
    Status status = store_system_get(engine->store, bytes_of(TEST_CLOCK_KEY), &value, error);
    if (status && status != ERR_NOT_FOUND) return status;
    if (status && store_run_commit(engine->store) > 0)
        return error_set(
            error, ERR_BAD_REQUEST,
            "this database runs on the real clock; --test-clock needs a new directory, or one that "
            "was made with --test-clock");
    if (!status && !parse_fields(value, &time_ns, sizeof time_ns))
        return error_set(error, ERR_STORAGE, "the reading of the test clock is damaged");
    ClockEntry entry = stored_entry(engine);
    int64_t now_ns = engine->turn.now_ns;
    engine->clock = (Clock){.age_epoch_ns = (entry.status ? time_ns : entry.readings.age_ns) - now_ns,
                            .last_commit_ns = (int64_t)history_stats(engine->store).last_time_us * 1000};
    clock_set_test_time(engine, time_ns);
    scheduler_use_still_clock(engine->vm);
    return STATUS_OK;
}

/* ---- The service ---- */

static Status start(Engine *engine, void *state, void *context, Error *error) {
    if (engine->options.has_test_clock) return resume_test_clock(engine, error);
    /* An entry that cannot be read must not keep a real database from opening. */
    if (!store_system_get(engine->store, bytes_of(TEST_CLOCK_KEY), &(Bytes){0}, &(Error){0}))
        return error_set(error, ERR_BAD_REQUEST,
                         "this database was made with --test-clock, so its times are false; open it with "
                         "--test-clock");
    resume(engine, stored_entry(engine));
    return STATUS_OK;
}

/* If no other node has committed since this one did, the running clocks know more than the entry. */
static Status recovered(Engine *engine, void *state, Error *error) {
    if (engine->options.has_test_clock) return resume_test_clock(engine, error);
    ClockEntry entry = stored_entry(engine);
    if (!engine->clock.wrote_entry || entry.hash != engine->clock.entry_hash) resume(engine, entry);
    tell_vm(engine);
    return STATUS_OK;
}

/* If the commit fails, the next tick tries again. */
static void commit_if_wanted(Engine *engine) {
    if (!engine->clock.wants_commit || store_run_commit(engine->store) == 0) return;
    Error error;
    engine->clock.save_at_ns = 0;
    if (stamps_commit(engine, &(Author){.verb = bytes_of("clock")}, &error)) engine_rollback(engine);
}

static void tick(Engine *engine, void *state) {
    if (engine->options.has_test_clock) return;
    if (engine->replica.is_follower) {
        ClockEntry entry = stored_entry(engine);
        if (entry.hash != engine->clock.entry_hash) resume(engine, entry);
        return;
    }
    check_wall_clock(engine);
    commit_if_wanted(engine);
}

void clock_finish(Engine *engine) {
    bool is_in_cluster = engine->replica.admits != NULL;
    if (!is_in_cluster) tick(engine, NULL);
}

const Service clock_service = {.start = start, .tick = tick, .recovered = recovered};
