/* Each queue's depth and age, for `queues` and `stats`. `stats` is answered even while another has the VM,
 * and then gives the last reading. So for a while after each `stats`, the queues are also read at each tick.
 */
#include "core/class/report.h"
#include "core/lib/reflection.h"
#include "core/task/queue.h"
#include "core/task/survey.h"
#include "core/types/sequence.h"
#include "server/engine/engine.h"
#include "server/engine/ops/op.h"
#include "server/engine/reply.h"

#include <inttypes.h>

enum { MOST_QUEUES = 1000, MOST_EXAMINED = 4 * MOST_QUEUES, NAME_BYTES = 128, TICKS_AFTER_STATS = 300 };

typedef struct {
    Oid id, dead_letters;
    int64_t depth, first_due_ns;
    char name[NAME_BYTES];
} Reading;

typedef struct {
    Reading queues[MOST_QUEUES]; /* by rising id */
    size_t count;
    bool has_more;
    unsigned ticks_left;
} QueueStats;

static int compare_id(const void *id, const void *reading) {
    Oid a = *(const Oid *)id, b = ((const Reading *)reading)->id;
    return (a > b) - (a < b);
}

/* A name that is too long is not cut, since that could split a character. */
static void name_queue(QueueStats *stats, Oid id, Bytes name, const char *suffix) {
    Reading *queue = bsearch(&id, stats->queues, stats->count, sizeof *queue, compare_id);
    if (!queue || queue->name[0] || name.size + strlen(suffix) >= NAME_BYTES || !bytes_are_utf8(name)) return;
    memcpy(queue->name, name.data, name.size);
    memcpy(queue->name + name.size, suffix, strlen(suffix) + 1);
}

/* Lobby's slots are compared by id, so nothing is loaded. */
static void name_the_rest(Vm *vm, QueueStats *stats) {
    Symbol *name;
    Value held;
    vm_observe(vm, vm->builtins[BUILTIN_LOBBY], NULL);
    for (size_t cursor = 0; object_next_slot(vm, vm->builtins[BUILTIN_LOBBY], &cursor, &name, &held);) {
        held = value_id_if_stored(held);
        if (value_is_id(held)) name_queue(stats, value_id(held), text_bytes(name), "");
    }
    for (Reading *queue = stats->queues; queue < stats->queues + stats->count; queue++) {
        if (!queue->name[0]) (void)snprintf(queue->name, NAME_BYTES, "@%" PRIu64, queue->id);
        name_queue(stats, queue->dead_letters, bytes_of(queue->name), " deadLetters");
    }
}

static void take_reading(Vm *vm, QueueStats *stats) {
    stats->count = 0;
    Oid id = 0;
    Object *queue;
    for (size_t examined = 0; (stats->has_more = queue_next_listed(vm, &id, &queue)); examined++) {
        if (stats->count == MOST_QUEUES || examined == MOST_EXAMINED) break;
        if (!queue) continue;
        const Object *dead = queue_dead_letters(vm, queue);
        Reading reading = {id, dead ? dead->oid : 0, queue_depth(vm, queue), queue_first_due_ns(vm, queue),
                           ""};
        Value name = object_get(vm, queue, symbol_named(vm, "name"));
        if (vm_faulted(vm)) break;
        stats->queues[stats->count++] = reading;
        if (value_tag(name) == TAG_TEXT) name_queue(stats, id, sequence_bytes(name), "");
    }
    stats->has_more |= vm_faulted(vm);
    if (stats->count > 0) name_the_rest(vm, stats);
}

static void read_queues(Engine *engine, QueueStats *stats) {
    vm_begin(engine->vm, true);
    take_reading(engine->vm, stats);
    vm_rollback(engine->vm);
}

static void tick(Engine *engine, void *state) {
    QueueStats *stats = state;
    if (stats->ticks_left == 0) return;
    stats->ticks_left--;
    read_queues(engine, stats);
}

static void add_stats(Request *request, void *state, OpenContainer *map) {
    Engine *engine = request->engine;
    QueueStats *stats = state;
    stats->ticks_left = TICKS_AFTER_STATS;
    if (!engine->current && !engine->in_transaction) read_queues(engine, stats);
    if (stats->has_more) msgpack_pack_true(result_field(request, map, "queues_omitted"));
    if (stats->count == 0) return;
    int64_t now_ns = vm_timer_ns(engine->vm);
    msgpack_pack_array(result_field(request, map, "queues"), stats->count);
    for (const Reading *queue = stats->queues; queue < stats->queues + stats->count; queue++) {
        int64_t age_ns = queue->first_due_ns < now_ns ? now_ns - queue->first_due_ns : 0;
        OpenContainer row = byte_buffer_open_map(&request->result);
        wire_pack_text(result_field(request, &row, "name"), queue->name);
        msgpack_pack_uint64(result_field(request, &row, "id"), queue->id);
        msgpack_pack_int64(result_field(request, &row, "depth"), queue->depth);
        msgpack_pack_double(result_field(request, &row, "age_seconds"), (double)age_ns / NS_PER_SECOND);
        byte_buffer_close(&request->result, row);
    }
}

static Value describe_queue(Vm *vm, const Reading *queue) {
    Map *row = map_new(vm);
    report_put(vm, row, "ref", vm_find(vm, queue->id));
    report_put(vm, row, "name", text_new(vm, bytes_of(queue->name)));
    report_put_count(vm, row, "depth", (size_t)queue->depth);
    report_put(vm, row, "due",
               queue->first_due_ns == TASK_NEVER ? VALUE_NIL : task_timer_date(vm, queue->first_due_ns));
    report_put(vm, row, "deadLetters", queue->dead_letters ? vm_find(vm, queue->dead_letters) : VALUE_NIL);
    return cell_value(row);
}

static Value start_queues(Request *request, Value lobby, msgpack_object_array params) {
    Vm *vm = request->vm;
    QueueStats *stats = vm_reallocate(NULL, sizeof *stats);
    take_reading(vm, stats);
    List *rows = list_new(vm);
    for (size_t i = 0; i < stats->count; i++) list_append(vm, rows, describe_queue(vm, &stats->queues[i]));
    Map *page = map_new(vm);
    report_put(vm, page, "rows", cell_value(rows));
    report_put(vm, page, "omitted", value_bool(stats->has_more));
    free(stats);
    return cell_value(page);
}

static const OpHandler queues_op = {.start = start_queues, .pack = op_pack_copy};

const Service queue_stats_service = {.routes =
                                         ROUTES({.kind = REQUEST_QUEUES, .run = handle_op, .op = &queues_op}),
                                     .state_size = sizeof(QueueStats),
                                     .tick = tick,
                                     .stats = add_stats};
