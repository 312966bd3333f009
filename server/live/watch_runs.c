/* When and where a watch runs: from the write that touches it to the outcome of its next run. */
#include "core/class/background.h"
#include "core/heap/tables.h"
#include "server/live/watch_internal.h"

/* The watches that wait for one class's migration. */
typedef struct {
    Link link, watches;
    Oid class; /* or EVERY_CLASS */
} Migration;

static Watch *first_in(const Link *queue) {
    return link_is_alone(queue) ? NULL : OWNER_OF(queue->next, Watch, queue_link);
}

static bool is_pending(WatchState state) {
    return state != WATCH_CURRENT && state != WATCH_UNREADABLE && state != WATCH_PARKED;
}

/* `queue` may be NULL. */
static void move(Watches *watches, Watch *watch, WatchState state, Link *queue) {
    watches->pending_count += (size_t)is_pending(state) - (size_t)is_pending(watch->state);
    watch->state = state;
    link_remove(&watch->queue_link);
    if (queue) link_append(queue, &watch->queue_link);
}

/* For a watch that will not run soon. Until it does, no write need find it. */
static void shelve(Watches *watches, Watch *watch, WatchState state, Link *queue) {
    dependents_remove(&watches->dependents, &watch->dependent);
    move(watches, watch, state, queue);
}

void watch_retry(Watches *watches, Watch *watch) {
    move(watches, watch, WATCH_STALE, NULL);
    share_enqueue(&watches->engine->shares, watch->share, LINE_WATCHES, &watch->queue_link);
}

void watch_mark_stale(Watches *watches, Watch *watch) {
    if (!is_pending(watch->state)) watch_retry(watches, watch);
}

static void queue_for_reader(Watches *watches, Watch *watch) {
    Lane *lane = watch->cost == COST_SLOW ? &watches->slow : &watches->quick;
    shelve(watches, watch, WATCH_FOR_READER, &lane->queue);
}

void watch_move_to_reader(Watches *watches, Watch *watch) {
    watch->has_moved = true;
    queue_for_reader(watches, watch);
}

void watch_stop(Watches *watches, Watch *watch) {
    watch_cancel_reader(watch);
    shelve(watches, watch, WATCH_PARKED, NULL);
    link_remove(&watch->touched_link);
}

/* ---- Writes ---- */

static void touch(Dependents *dependents, Dependent *dependent) {
    link_append(&OWNER_OF(dependents, Watches, dependents)->touched,
                &OWNER_OF(dependent, Watch, dependent)->touched_link);
}

static void end_writes(WriteListener *listener, bool has_committed) {
    Watches *watches = OWNER_OF(listener, Watches, listener);
    watches->all_are_stale |= watches->all_are_touched && has_committed;
    watches->all_are_touched = false;
    FOR_EACH_LINK(link, &watches->touched) {
        Watch *watch = OWNER_OF(link, Watch, touched_link);
        link_remove(link);
        if (!has_committed) continue;
        /* Or each of many commits in a turn would pay for the same watches. */
        if (watch->state == WATCH_STALE) dependents_remove(&watches->dependents, &watch->dependent);
        watch_mark_stale(watches, watch);
    }
}

/* Compiled code reads neither the messages that it came from nor the slots that it has inlined. Those slots
 * are looked up through the protos of built-in objects, and never in an instance. */
static bool changes_compiled_code(const Vm *vm, const Access *write) {
    bool is_whole = write->aspect == ASPECT_WHOLE;
    if (LIKELY(!is_whole && !(write->name && (write->name->cell.flags & CELL_GUARDED)))) return false;
    const Entity *entity = resident_peek(vm->tables, write->oid);
    if (!is_whole) return !entity || entity->cell.tag != TAG_INSTANCE;
    return write->oid < FIRST_USER_OID || (entity && entity->cell.tag == TAG_MESSAGE);
}

static void saw_write(WriteListener *listener, const Access *write) {
    Watches *watches = OWNER_OF(listener, Watches, listener);
    if (write->aspect == ASPECT_INTERNAL) return;
    watches->all_are_touched |= changes_compiled_code(watches->engine->vm, write);
    dependents_touch(&watches->dependents, write);
    if (UNLIKELY(!link_is_alone(&watches->reader_runs))) watches_note_write(watches, write);
    if (UNLIKELY(!watches->engine->in_transaction)) end_writes(listener, true);
}

void watches_spread_staleness(Watches *watches) {
    if (!watches->all_are_stale) return;
    watches->all_are_stale = false;
    FOR_EACH_LINK(link, &watches->all) {
        watch_mark_stale(watches, OWNER_OF(link, Watch, link));
        watch_overtake_reader(OWNER_OF(link, Watch, link));
    }
}

/* ---- Migrations ---- */

/* False without memory. */
static bool await_migration(Watches *watches, Watch *watch, Oid class) {
    Migration *migration = NULL;
    FOR_EACH_LINK(link, &watches->migrations) {
        if (OWNER_OF(link, Migration, link)->class == class) migration = OWNER_OF(link, Migration, link);
    }
    if (!migration) {
        migration = malloc(sizeof *migration);
        if (!migration) return false;
        migration->class = class;
        link_init(&migration->watches);
        link_init(&migration->link);
        link_append(&watches->migrations, &migration->link);
    }
    shelve(watches, watch, WATCH_MIGRATING, &migration->watches);
    return true;
}

/* A full database holds the migration of an index up, so the watch does the work itself, as a request does.
 */
static bool is_over(const Engine *engine, const Migration *migration) {
    if (link_is_alone(&migration->watches)) return true;
    return (store_is_full(engine->store) && migration->class != EVERY_CLASS) ||
           !class_is_behind(engine->vm, migration->class);
}

static void end_migration(Watches *watches, Migration *migration) {
    FOR_EACH_LINK(link, &migration->watches) watch_retry(watches, OWNER_OF(link, Watch, queue_link));
    link_remove(&migration->link);
    free(migration);
}

void watches_end_migrations(Watches *watches) {
    FOR_EACH_LINK(link, &watches->migrations) end_migration(watches, OWNER_OF(link, Migration, link));
}

/* ---- Runs ---- */

Reading watches_new_reading(const Watches *watches) {
    return (Reading){.is_follower = watches->engine->replica.is_follower,
                     .is_full = store_is_full(watches->engine->store),
                     .reads = {.seed = watches->seed}};
}

void watch_conclude(Watches *watches, Watch *watch, const Reading *reading, bool is_overtaken) {
    bool has_memory = true;
    if (reading->must_wait) {
        has_memory = await_migration(watches, watch, reading->awaited_class);
    } else if (is_overtaken) {
        watch_retry(watches, watch);
    } else {
        has_memory = dependents_set(&watches->dependents, &watch->dependent, &reading->reads);
        move(watches, watch, reading->is_unreadable ? WATCH_UNREADABLE : WATCH_CURRENT,
             reading->is_unreadable ? &watches->unreadable : NULL);
    }
    if (has_memory) return;
    shelve(watches, watch, WATCH_PARKED, NULL);
    watch_cut_off(watch);
}

bool watch_may_run_on_loop(const Watch *watch) {
    return watch->cost == COST_CHEAP && watch->state != WATCH_MIGRATING;
}

static void end_run(Watches *watches) {
    watches->running = NULL;
    footprint_deinit(&watches->reading.reads);
}

static void deliver_run(Request *request, bool succeeded) {
    Watches *watches = request->service;
    Watch *watch = watches->running;
    Reading *reading = &watches->reading;
    bool is_first = !request->is_background && request->session;
    footprint_settle(&reading->reads);
    reading->is_unreadable |= request->error.status == ERR_STORAGE;
    bool lacks_room = reading->has_updated && store_is_full(watches->engine->store);
    if (!succeeded && (request->run.was_interrupted || lacks_room)) {
        watch_retry(watches, watch);
    } else {
        /* What the updates made was not stored when it was read, so the footprint lacks it. */
        watch_conclude(watches, watch, reading, reading->has_updated && succeeded);
        Outcome outcome = {.commit = store_run_commit(watches->engine->store),
                           .succeeded = succeeded,
                           .is_volatile = reading->is_volatile};
        Bytes packed =
            bytes_after(byte_buffer_bytes(&request->result), succeeded ? watches->value_offset : 0);
        watches->shared_runs += is_first && watch->subscriber_count > 0;
        watch_publish(watches, watch, outcome, packed);
    }
    if (is_first && succeeded) subscriber_add(watches, watch, request->session);
    if (is_first && succeeded && watch->state == WATCH_PARKED) watch_cut_off(watch);
    if (is_first) request_respond(request, succeeded);
    end_run(watches);
    watch_release(watches, watch);
}

static void deliver_nothing(Request *request, bool succeeded) {
}

/* Undoes a run whose watch has been queued elsewhere. A client's request waits there for its value. */
static Progress leave_loop(Watches *watches, Watch *watch, Request *request) {
    engine_rollback(watches->engine);
    end_run(watches);
    request->error.status = STATUS_OK;
    if (!request->is_background) return watch_add_newcomer(watch, request);
    request->deliver = deliver_nothing;
    watch_release(watches, watch);
    return PROGRESS_DONE;
}

/* By processor time, so that a cheap run does not leave just because the process was held up. The wall clock
 * is for a run that waits for the disk. */
static bool is_too_long(Watches *watches, const Request *request, Progress progress) {
    enum { WALL_CLOCK_FACTOR = 10 };
    Engine *engine = watches->engine;
    if (!request->run.leaves_by_itself || progress == PROGRESS_DONE) return false;
    int64_t most_ns = (int64_t)engine->options.readers.leave_after_ms * NS_PER_MS;
    int64_t ran_ns = engine_read_clock(engine) - request->run.started_ns;
    if (progress == PROGRESS_FAILED)
        return request->run.is_leaving || (request->vm->fault.status == ERR_BUDGET &&
                                           ran_ns >= engine->options.vm.budget_ms * NS_PER_MS);
    int64_t now_ns = environment_processor_ns(engine_environment(engine));
    if (!watches->paused_at_ns) watches->paused_at_ns = now_ns;
    return now_ns - watches->paused_at_ns + SLICE_NS >= most_ns || ran_ns >= WALL_CLOCK_FACTOR * most_ns;
}

static Progress continue_run(Request *request) {
    Watches *watches = request->service;
    Watch *watch = watches->running;
    Progress progress = reading_advance(&watches->reading, request);
    if (request->run.was_interrupted) return progress;
    if (is_too_long(watches, request, progress)) {
        watch->cost = COST_QUICK;
        watch_move_to_reader(watches, watch);
        return leave_loop(watches, watch, request);
    }
    if (watches->reading.must_wait) {
        watch_conclude(watches, watch, &watches->reading, false);
        return leave_loop(watches, watch, request);
    }
    return progress;
}

static void prepare_run(Watches *watches, Watch *watch, Request *request) {
    move(watches, watch, WATCH_RUNNING, NULL);
    watch->runs_begun++;
    watches->runs++;
    request->run.leaves_by_itself = !watch->needs_loop && watches->engine->options.readers.leave_after_ms > 0;
    watch->needs_loop = watch->has_moved = false;
    watches->running = watch;
    watches->paused_at_ns = 0;
    watches->reading = watches_new_reading(watches);
    watches->value_offset = request->result.size;
    request->handler = continue_run;
    request->deliver = deliver_run;
}

Progress watch_start_run(Watches *watches, Watch *watch, Request *request) {
    prepare_run(watches, watch, request);
    return continue_run(request);
}

/* A running watch is not freed, so the params may point into it. */
static Progress handle_update(Request *request) {
    Watches *watches = request->service;
    Watch *watch = *REQUEST_DATA(request, Watch *);
    msgpack_zone *zone = &request->memory.zone;
    msgpack_object *op = msgpack_zone_malloc(zone, sizeof *op);
    if (!op || msgpack_unpack(watch->op, watch->op_size, &(size_t){0}, zone, op) <= 0) {
        shelve(watches, watch, WATCH_PARKED, NULL);
        watch_cut_off(watch);
        watch_release(watches, watch);
        return request_out_of_memory(request);
    }
    request->params = (msgpack_object_array){1, op};
    return watch_start_run(watches, watch, request);
}

Session *watch_ready_session(const Watch *watch) {
    if (!link_is_alone(&watch->newcomers)) return WAITING_REQUEST(watch->newcomers.next)->session;
    const Link *const lists[] = {&watch->served, &watch->unserved};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        FOR_EACH_LINK(link, lists[i]) {
            Session *session = OWNER_OF(link, Subscriber, link)->session;
            if (session->state == SESSION_OPEN) return session;
        }
    }
    return NULL;
}

static bool has_room(const Watches *watches, const Lane *lane) {
    uint64_t half = watches->engine->options.readers.count / 2;
    return first_in(&lane->queue) && lane->running_count < (half > 0 ? half : 1);
}

static void fill_lane(Watches *watches, Lane *lane) {
    while (has_room(watches, lane)) {
        Watch *watch = first_in(&lane->queue);
        bool is_wanted = watch_ready_session(watch) != NULL;
        move(watches, watch, is_wanted ? WATCH_ON_READER : WATCH_PARKED, NULL);
        if (!is_wanted) continue;
        watch->runs_begun++;
        watches->runs += !watch->has_moved;
        watches->runs_on_readers += !watch->has_moved || lane == &watches->quick;
        watch->has_moved = false;
        watch_start_reader(watches, watch, lane);
    }
}

static void run_again(Watches *watches, Watch *watch) {
    if (watch->cost != COST_CHEAP && !watch->needs_loop) {
        queue_for_reader(watches, watch);
        return;
    }
    Session *session = watch_ready_session(watch);
    if (!session) {
        shelve(watches, watch, WATCH_PARKED, NULL);
        return;
    }
    if (watcher_follow_identity(watches, session)) return;
    Request *request = request_new_background(watches->engine, session, REQUEST_WATCH, handle_update,
                                              deliver_nothing, watches);
    if (!request) {
        shelve(watches, watch, WATCH_PARKED, NULL);
        watch_cut_off(watch);
        watch_release(watches, watch);
        return;
    }
    login_assign(&request->login, &watch->identity.login);
    *REQUEST_DATA(request, Watch *) = watch;
    request_run(request);
}

void watches_run(Watches *watches) {
    Engine *engine = watches->engine;
    watches_spread_staleness(watches);
    FOR_EACH_LINK(link, &watches->migrations) {
        Migration *migration = OWNER_OF(link, Migration, link);
        if (is_over(engine, migration)) end_migration(watches, migration);
    }
    /* Sending comes before each run, so that updates leave in the order in which their watches were touched.
     */
    watches_send(watches);
    for (Link *next; !engine_is_busy(engine) && (next = shares_next(engine, LINE_WATCHES)) != NULL;
         watches_send(watches))
        run_again(watches, OWNER_OF(next, Watch, queue_link));
    if (engine->current) return;
    fill_lane(watches, &watches->quick);
    fill_lane(watches, &watches->slow);
}

bool watches_are_due(Watches *watches) {
    if (shares_are_due(watches->engine, LINE_WATCHES) || !link_is_alone(&watches->sending) ||
        watches->all_are_stale)
        return true;
    if (has_room(watches, &watches->quick) || has_room(watches, &watches->slow)) return true;
    if (watches->engine->current) return false;
    FOR_EACH_LINK(link, &watches->migrations) {
        if (is_over(watches->engine, OWNER_OF(link, Migration, link))) return true;
    }
    return false;
}

void watches_start_over(Watches *watches) {
    FOR_EACH_LINK(link, &watches->all) {
        Watch *watch = OWNER_OF(link, Watch, link);
        watch_stop(watches, watch);
        watch_forget_outcome(watches, watch);
        watch->was_stopped = false;
        watch_retry(watches, watch);
    }
}

void watches_init_runs(Watches *watches) {
    Link *const lists[] = {&watches->touched,    &watches->unreadable, &watches->quick.queue,
                           &watches->slow.queue, &watches->migrations, &watches->reader_runs};
    for (size_t i = 0; i < COUNT_OF(lists); i++) link_init(lists[i]);
    watches->listener = (WriteListener){saw_write, end_writes};
    watches->dependents = (Dependents){.seed = watches->seed, .touch = touch};
}
