/* Chooses the rows of a Query, a batch at a time, as they were when `spawnEach` was called.
 *
 * The candidates come from stretches: the ranges of an index, or the extents, that held the rows at the
 * start. A row that has not changed since is still there. Any other has an image, so the images are the last
 * stretch. A row may thus come up twice, and the set of chosen ids drops the repeat. */
#include "core/class/index.h"
#include "core/class/rule_hooks.h"
#include "core/each/job.h"
#include "core/query/sieve.h"

/* A job's own fields. The numbers are stored. */
enum {
    JOB_SIEVE = JOB_OWN_FIELDS, /* nil before the start, and once the rows are chosen */
    JOB_STRETCHES,              /* those that are left, the next one last */
    JOB_LAST_KEY,               /* in that stretch; nil at its start */
    JOB_KEEPER,
    JOB_STARTED_NS,
    JOB_FIRST_NEW, /* the id of the first instance that is made after the start */
    JOB_BATCH_SIZE,
    JOB_IDS,    /* the chosen ids, as a SortedMap from id / IDS_PER_WORD to a word of bits */
    JOB_RANKED, /* with an order or a limit: a SortedMap from each chosen row's sort key to its id */
    JOB_COUNT,
};

enum { IDS_PER_WORD = 60, FIRST_BATCH = 16, MOST_IN_BATCH = 256, MOST_IN_TRANSACTION = 20000 };

/* At most what an entry of JOB_IDS or JOB_RANKED adds, besides its key. A full database admits that, as the
 * body may delete. But a long ranking would use up its reserve, and so must wait for room. */
enum { ENTRY_BYTES = 32, STEP_BYTES = 1024, MOST_RANKED_WHEN_FULL = 5000 };

/* The frame's operands and states. */
enum { TASK, DEADLINE_NS, ROWS_LEFT, BATCH, RESTORED, BATCH_BEGAN_NS, CHOOSE_OPERANDS };
enum { START, PLAN, SIFT, BETWEEN };

typedef struct {
    Vm *vm;
    Frame *frame;
    Object *task;
    Job *job;
    Keeper *keeper; /* NULL while nothing can have changed */
} Chooser;

bool choose_is_done(const Job *job) {
    return tuple_has(job, JOB_COUNT) && !tuple_has(job, JOB_SIEVE);
}

static void stop_choosing(Vm *vm, Job *job) {
    if (tuple_has(job, JOB_KEEPER)) images_stop(vm, tuple_part(vm, job, JOB_KEEPER));
    for (size_t field = JOB_SIEVE; field < JOB_IDS; field++) tuple_set(vm, job, field, VALUE_NIL);
}

void choose_forget(Vm *vm, Job *job) {
    stop_choosing(vm, job);
    for (size_t field = JOB_IDS; field <= JOB_COUNT; field++) tuple_set(vm, job, field, VALUE_NIL);
}

/* ---- The chosen rows ---- */

static int64_t word_at(Vm *vm, const Job *job, Oid oid) {
    Value word = table_at(vm, tuple_map(vm, job, JOB_IDS), (int64_t)(oid / IDS_PER_WORD));
    return value_is_fixnum(word) ? fixnum_of(word) : 0;
}

static int64_t bit_of(Oid oid) {
    return INT64_C(1) << oid % IDS_PER_WORD;
}

static void add_id(Vm *vm, Job *job, Oid oid, int64_t word) {
    if (word == 0) vm_note_dropping(vm, ENTRY_BYTES);
    table_put(vm, tuple_map(vm, job, JOB_IDS), (int64_t)(oid / IDS_PER_WORD),
              value_fixnum(word | bit_of(oid)));
    tuple_set_int(vm, job, JOB_COUNT, tuple_int(job, JOB_COUNT) + 1);
}

/* The sort key of the last of the rows that a limit lets in; empty while there is room for more. */
static Bytes worst_key(Vm *vm, const Job *job) {
    MapCursor worst;
    if ((size_t)tuple_int(job, JOB_COUNT) < sieve_limit(tuple_part(vm, job, JOB_SIEVE)) ||
        !map_seek(vm, tuple_map(vm, job, JOB_RANKED), (MapRange){.backward = true}, NULL, &worst))
        return (Bytes){0};
    const Text *key = value_as(key_take(vm, &worst.key), TAG_TEXT);
    return key ? text_bytes(key) : (Bytes){0};
}

/* A sort key may hold any bytes, so it is entered as a value, which a dump can show. */
static Bytes ranked_key(Vm *vm, KeyBuilder *builder, Bytes sort_key) {
    key_init(builder, vm);
    return key_add(builder, text_new_binary(vm, sort_key)) ? key_bytes(builder) : bytes_of("");
}

/* Whether no row that follows this one in a stretch in the query's order can come before `worst`. Rows with
 * equal values may come by falling id. */
static bool is_past(Bytes key, Bytes worst) {
    if (key.size <= ID_KEY_BYTES || worst.size <= ID_KEY_BYTES) return true;
    return bytes_compare((Bytes){key.data, key.size - ID_KEY_BYTES},
                         (Bytes){worst.data, worst.size - ID_KEY_BYTES}) > 0;
}

/* Adds a row that has passed the tests. False if the limit shuts out the row, and all that sort after it. */
static bool add_row(Vm *vm, Job *job, Bytes sort_key, Oid oid) {
    int64_t word = word_at(vm, job, oid);
    if (word & bit_of(oid)) return true;
    if (tuple_has(job, JOB_RANKED)) {
        Map *ranked = tuple_map(vm, job, JOB_RANKED);
        KeyBuilder key;
        Bytes worst = worst_key(vm, job);
        if (worst.size > 0 && bytes_compare(sort_key, worst) > 0) return !is_past(sort_key, worst);
        if (worst.size > 0) {
            map_remove_encoded(vm, ranked, ranked_key(vm, &key, worst));
            tuple_set_int(vm, job, JOB_COUNT, tuple_int(job, JOB_COUNT) - 1);
        }
        map_put_encoded(vm, ranked, ranked_key(vm, &key, sort_key), value_fixnum((int64_t)oid));
        if (tuple_int(job, JOB_COUNT) < MOST_RANKED_WHEN_FULL) vm_note_dropping(vm, ENTRY_BYTES + key.size);
    }
    add_id(vm, job, oid, word);
    return true;
}

/* Removes the first chosen id and gives it; 0 if there is none. */
static Oid take_id(Vm *vm, Job *job) {
    if (tuple_has(job, JOB_RANKED)) {
        Map *ranked = tuple_map(vm, job, JOB_RANKED);
        MapCursor first;
        if (!map_seek(vm, ranked, (MapRange){0}, NULL, &first) || !value_is_fixnum(first.held)) return 0;
        KeyBuilder key;
        key_init(&key, vm);
        key_add_raw(&key, first.key);
        return (Oid)fixnum_of(map_remove_encoded(vm, ranked, key_bytes(&key)));
    }
    Map *ids = tuple_map(vm, job, JOB_IDS);
    int64_t place;
    Value held;
    if (!table_first(vm, ids, &place, &held) || !value_is_fixnum(held) || fixnum_of(held) <= 0) return 0;
    int64_t word = fixnum_of(held), rest = word & (word - 1);
    if (rest)
        table_put(vm, ids, place, value_fixnum(rest));
    else
        table_remove(vm, ids, place);
    return (Oid)place * IDS_PER_WORD + (Oid)__builtin_ctzll((uint64_t)word);
}

Take chosen_take(Vm *vm, Job *job, JobRow *row) {
    Oid oid = take_id(vm, job);
    if (!oid) job_damaged(vm);
    row->value = vm_find(vm, oid);
    return value_tag(row->value) == TAG_INSTANCE ? TAKE_ROW : TAKE_GONE;
}

/* ---- Choosing ---- */

static void set_total(const Chooser *chooser, size_t total) {
    task_set(chooser->vm, chooser->task, SLOT_rowsTotal, value_fixnum((int64_t)total));
}

static void begin(const Chooser *chooser, const Tuple *plan) {
    Vm *vm = chooser->vm;
    Job *job = chooser->job;
    Sieve *sieve = sieve_from_plan(vm, plan);
    tuple_set_part(vm, job, JOB_SIEVE, sieve);
    tuple_set_part(vm, job, JOB_STRETCHES, sieve_stretches(vm, plan));
    tuple_set(vm, job, JOB_STARTED_NS, value_integer(vm, vm_wall_ns(vm)));
    tuple_set_int(vm, job, JOB_FIRST_NEW, (int64_t)vm->next_oid);
    tuple_set_int(vm, job, JOB_BATCH_SIZE, FIRST_BATCH);
    tuple_set_part(vm, job, JOB_IDS, hidden_map_new(vm));
    if (sieve_ranks(sieve)) tuple_set_part(vm, job, JOB_RANKED, hidden_map_new(vm));
    tuple_set_int(vm, job, JOB_COUNT, 0);
    set_total(chooser, sieve_most_rows(vm, sieve));
}

static Value finish(const Chooser *chooser) {
    Vm *vm = chooser->vm;
    Job *job = chooser->job;
    if (!sieve_kinds_agree(vm, tuple_part(vm, job, JOB_SIEVE))) return VALUE_RAISED;
    for (int64_t left = fixnum_of(chooser->frame->base[ROWS_LEFT]);
         tuple_int(job, JOB_COUNT) > 0 && sieve_take_offset(vm, tuple_part(vm, job, JOB_SIEVE));) {
        take_id(vm, job);
        tuple_set_int(vm, job, JOB_COUNT, tuple_int(job, JOB_COUNT) - 1);
        if (--left <= 0) return VALUE_NIL;
    }
    stop_choosing(vm, job);
    if (tuple_has(job, JOB_RANKED)) tuple_set(vm, job, JOB_IDS, VALUE_NIL);
    set_total(chooser, (size_t)tuple_int(job, JOB_COUNT));
    return VALUE_NIL;
}

static Value take_chosen(const Chooser *chooser, const Tuple *rows) {
    Vm *vm = chooser->vm;
    Job *job = chooser->job;
    tuple_set_part(vm, job, JOB_IDS, hidden_map_new(vm));
    tuple_set_part(vm, job, JOB_RANKED, hidden_map_new(vm));
    tuple_set_int(vm, job, JOB_COUNT, 0);
    for (size_t place = 0; place < rows->count && vm_spend(vm, 32); place++) {
        KeyBuilder key;
        key_init(&key, vm);
        key_add_id(&key, place);
        add_row(vm, job, key_bytes(&key), held_id(tuple_held(rows, place)));
    }
    return vm_faulted(vm) ? VALUE_RAISED : finish(chooser);
}

/* Other transactions may write from now on, so the rest of the rows needs images. */
static Value break_off(const Chooser *chooser) {
    if (chooser->keeper) return VALUE_NIL;
    Vm *vm = chooser->vm;
    Job *job = chooser->job;
    Keeper *keeper = images_start(vm, (Oid)tuple_int(job, JOB_FIRST_NEW));
    vm->images.are_off = true;
    tuple_set_part(vm, job, JOB_KEEPER, keeper);
    Tuple *stretches = tuple_new(vm, 0);
    tuple_append(vm, stretches, cell_value(stretch_new(vm, images_map(vm, keeper), (MapRange){0}, false)));
    FOR_EACH_PART(vm, stretch, tuple_part(vm, job, JOB_STRETCHES))
        tuple_append(vm, stretches, cell_value(stretch));
    tuple_set_part(vm, job, JOB_STRETCHES, stretches);
    vm->images.are_off = false;
    return VALUE_NIL;
}

static Stretch *current_stretch(const Chooser *chooser) {
    const Tuple *stretches = tuple_part(chooser->vm, chooser->job, JOB_STRETCHES);
    return tuple_count(stretches) ? tuple_part(chooser->vm, stretches, stretches->count - 1) : NULL;
}

static void end_stretch(const Chooser *chooser) {
    Tuple *stretches = tuple_part(chooser->vm, chooser->job, JOB_STRETCHES);
    tuple_truncate(chooser->vm, stretches, tuple_count(stretches) - 1);
    tuple_set(chooser->vm, chooser->job, JOB_LAST_KEY, VALUE_NIL);
}

/* Adds an instance, not resolved, to BATCH if it was one of the class's at the start. */
static void add_candidate(const Chooser *chooser, Value held) {
    Vm *vm = chooser->vm;
    Oid oid = held_id(held);
    if (!oid || oid >= (Oid)tuple_int(chooser->job, JOB_FIRST_NEW)) return;
    const Tuple *image = images_find(vm, chooser->keeper, oid);
    if (image && !sieve_covers(vm, tuple_part(vm, chooser->job, JOB_SIEVE), image_layout(vm, image))) return;
    if (image) tuple_append(vm, as_tuple(chooser->frame->base[RESTORED]), cell_value(image));
    tuple_append(vm, as_tuple(chooser->frame->base[BATCH]), held);
}

/* Whether a test of the row could still change what is chosen. A migration leaves an image of every row, and
 * each test of such an image has to update the row again. */
static bool needs_test(const Chooser *chooser, Oid oid) {
    Vm *vm = chooser->vm;
    if (word_at(vm, chooser->job, oid) & bit_of(oid)) return false;
    Bytes worst = tuple_has(chooser->job, JOB_RANKED) ? worst_key(vm, chooser->job) : (Bytes){0};
    if (worst.size != ID_KEY_BYTES) return true; /* there is room, or an order */
    KeyBuilder key;
    key_init(&key, vm);
    key_add_id(&key, oid);
    return bytes_compare(key_bytes(&key), worst) < 0;
}

/* Fills BATCH with candidates from the cursor on, and RESTORED with their images. */
static void read_batch(const Chooser *chooser, MapCursor *cursor, bool has_images) {
    Vm *vm = chooser->vm;
    Job *job = chooser->job;
    int64_t most = tuple_int(job, JOB_BATCH_SIZE), left = fixnum_of(chooser->frame->base[ROWS_LEFT]);
    if (most > left) most = left;
    chooser->frame->base[BATCH] = cell_value(tuple_new(vm, 0));
    chooser->frame->base[RESTORED] = cell_value(tuple_new(vm, 0));
    KeyBuilder key;
    int64_t taken = 0;
    do {
        Value held = has_images ? image_instance(as_tuple(vm_resolve(vm, cursor->held))) : cursor->held;
        if (!has_images || needs_test(chooser, held_id(held))) add_candidate(chooser, held);
        key_init(&key, vm);
        key_add_raw(&key, cursor->key);
    } while (++taken < most && map_advance(cursor));
    tuple_set(vm, job, JOB_LAST_KEY, text_new_binary(vm, key_bytes(&key)));
    chooser->frame->base[ROWS_LEFT] = value_fixnum(left - taken);
}

/* Runs the tests on the batch, with the images in RESTORED put back and the clock as it was. */
static Value sift(const Chooser *chooser) {
    Vm *vm = chooser->vm;
    Value *operands = chooser->frame->base;
    const Sieve *sieve = tuple_part(vm, chooser->job, JOB_SIEVE);
    Value started_ns = tuple_at(vm, chooser->job, JOB_STARTED_NS);
    images_enter(vm);
    chooser->frame->state = SIFT;
    if (!images_restore(vm, as_tuple(operands[RESTORED]))) {
        images_leave(vm);
        return VALUE_RAISED;
    }
    vm->images.wall_ns = value_is_integer(started_ns) ? integer_of(started_ns) : 0;
    if (chooser->keeper) images_watch_reads(vm);
    return sieve_sift(vm, sieve, as_tuple(operands[BATCH]));
}

static bool has_time_left(const Chooser *chooser, int64_t now_ns) {
    const Value *operands = chooser->frame->base;
    return fixnum_of(operands[ROWS_LEFT]) > 0 && now_ns < integer_of(operands[DEADLINE_NS]);
}

/* Each call of the frame tests at least one batch. */
static Value next_batch(const Chooser *chooser, bool is_first) {
    Vm *vm = chooser->vm;
    Value *operands = chooser->frame->base;
    for (const Stretch *stretch; (stretch = current_stretch(chooser)) && vm_spend(vm, 32);) {
        Map *map = stretch_map(vm, stretch);
        Bytes last = tuple_bytes(vm, chooser->job, JOB_LAST_KEY);
        MapCursor cursor;
        if (!map_seek(vm, map, stretch_range(vm, stretch), last.size ? &last : NULL, &cursor)) {
            end_stretch(chooser);
            continue;
        }
        int64_t now_ns = vm_monotonic_ns(vm);
        if (!is_first && !has_time_left(chooser, now_ns)) return break_off(chooser);
        read_batch(chooser, &cursor, chooser->keeper && map == images_map(vm, chooser->keeper));
        operands[BATCH_BEGAN_NS] = value_integer(vm, now_ns);
        return sift(chooser);
    }
    return vm_faulted(vm) ? VALUE_RAISED : finish(chooser);
}

/* Adds to RESTORED the images of what the tests read. True if there were new ones, so that the tests saw the
 * present and must run again. */
static bool restore_more(const Chooser *chooser, Tuple *read) {
    Vm *vm = chooser->vm;
    Tuple *restored = as_tuple(chooser->frame->base[RESTORED]);
    Map *known = sorted_map_new(vm);
    size_t count = restored->count;
    FOR_EACH_PART(vm, image, restored) table_put(vm, known, (int64_t)entity_id(vm, image), VALUE_TRUE);
    FOR_EACH_PART(vm, image, read)
        if (table_at(vm, known, (int64_t)entity_id(vm, image)) == VALUE_ABSENT)
            tuple_append(vm, restored, cell_value(image));
    return restored->count > count;
}

static void take_in(const Chooser *chooser, const Tuple *sifted) {
    Vm *vm = chooser->vm;
    Job *job = chooser->job;
    sieve_learn(vm, tuple_part(vm, job, JOB_SIEVE), sifted);
    bool is_in_order = stretch_is_in_order(current_stretch(chooser));
    MapCursor cursor;
    for (bool more = map_seek(vm, sifted_rows(vm, sifted), (MapRange){0}, NULL, &cursor); more;
         more = map_advance(&cursor)) {
        Oid oid = held_id(cursor.held);
        /* A row that has changed may lie anywhere in the stretch, so it says nothing of those behind it. */
        if (add_row(vm, job, cursor.key, oid) || !is_in_order || images_find(vm, chooser->keeper, oid))
            continue;
        end_stretch(chooser);
        break;
    }
    int64_t size = tuple_int(job, JOB_BATCH_SIZE),
            took_ns = vm_monotonic_ns(vm) - integer_of(chooser->frame->base[BATCH_BEGAN_NS]);
    if (took_ns < STEP_NS / 2 && size < MOST_IN_BATCH) tuple_set_int(vm, job, JOB_BATCH_SIZE, 2 * size);
    if (took_ns > 2 * STEP_NS && size > 1) tuple_set_int(vm, job, JOB_BATCH_SIZE, size / 2);
}

static Value after_sifting(const Chooser *chooser, Value result) {
    Vm *vm = chooser->vm;
    vm->images.wall_ns = 0;
    Tuple *read = chooser->keeper ? images_of_reads(vm, chooser->keeper) : NULL;
    images_leave(vm);
    if (vm_faulted(vm)) return VALUE_RAISED;
    if (tuple_count(read) > 0 && restore_more(chooser, read)) {
        vm->stop = STOP_NONE;
        return sift(chooser);
    }
    if (result == VALUE_RAISED) return result;
    take_in(chooser, as_tuple(result));
    chooser->frame->state = BETWEEN;
    return frame_again(vm);
}

static Value choose_step(Vm *vm, Frame *frame, Value result) {
    images_stop_watching(vm);
    Object *task = value_as(frame->base[TASK], TAG_OBJECT);
    Job *job = task ? job_of(vm, task) : NULL;
    if (!job || !value_is_integer(frame->base[DEADLINE_NS]) || !value_is_fixnum(frame->base[ROWS_LEFT]))
        return frame_damaged(vm, frame);
    Chooser chooser = {vm, frame, task, job, tuple_part(vm, job, JOB_KEEPER)};
    if (frame->state == SIFT) {
        /* The frame is never stored in this state, unless a condition has captured it in a continuation. */
        bool is_whole = vm->images.are_off && as_tuple(frame->base[RESTORED]) &&
                        as_tuple(frame->base[BATCH]) && value_is_integer(frame->base[BATCH_BEGAN_NS]);
        return is_whole ? after_sifting(&chooser, result) : frame_damaged(vm, frame);
    }
    if (result == VALUE_RAISED) return result;
    if (frame->state == PLAN) {
        if (!as_tuple(result)) return frame_damaged(vm, frame);
        const Tuple *chosen = plan_chosen_rows(vm, as_tuple(result));
        if (chosen) return take_chosen(&chooser, chosen);
        begin(&chooser, as_tuple(result));
    } else if (!tuple_has(job, JOB_SIEVE)) {
        frame->state = PLAN;
        return query_plan(vm, tuple_at(vm, job, JOB_SOURCE));
    }
    if (frame->state != BETWEEN) vm_note_dropping(vm, STEP_BYTES);
    if (frame->state == START && chooser.keeper) images_ignore_new_objects(vm, chooser.keeper);
    return next_batch(&chooser, frame->state != BETWEEN);
}

const Native choose_native = {.name = "chooseRows",
                              .states = {"start", "plan", "sift", "between"},
                              .operands = CHOOSE_OPERANDS,
                              .catches = STOP_RAISE | STOP_RETURN | STOP_BREAK | STOP_CONTINUE,
                              .step = choose_step};

Value choose_start(Vm *vm, Object *task, int64_t slice_ns) {
    Value operands[] = {[TASK] = cell_value(task),
                        [DEADLINE_NS] = value_integer(vm, vm_monotonic_ns(vm) + slice_ns),
                        [ROWS_LEFT] = value_fixnum((int64_t)rows_at_once(vm, MOST_IN_TRANSACTION))};
    return vm_start(vm, &choose_native, operands, COUNT_OF(operands));
}
