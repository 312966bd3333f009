/* `history` and `log`: who changed what, and when. The loop finds the target, and a reader does the rest. It
 * first chooses the commits of a page, newest first. For `history` it then goes through those in order,
 * keeping the object's slots as it goes, to give each change its old value. */
#include "core/class/model.h"
#include "core/lib/objects/access.h"
#include "core/record/record.h"
#include "core/types/list.h"
#include "core/types/map.h"
#include "core/types/sequence.h"
#include "server/engine/engine.h"
#include "server/engine/history/past_job.h"
#include "server/engine/history/times.h"
#include "server/engine/ops/op.h"
#include "server/engine/ops/values.h"
#include "server/engine/reply.h"
#include "server/live/feed.h"

#include <inttypes.h>

enum { DEFAULT_LIMIT = 100, MOST_ROWS = 10000, MOST_SEARCHED_BYTES = 4 << 20 };

typedef struct {
    uint64_t commit;
    uint64_t index;      /* of the item that the lens follows, after this commit */
    size_t offset, size; /* of the packed row in `packed` */
} PageRow;

typedef enum { STAGE_NEW, STAGE_CHOOSE, STAGE_DESCRIBE } Stage;

typedef struct {
    PastJob past;
    Lens lens;        /* for `log` it roams, or is not used */
    ByteBuffer place; /* what the lens's `place` points to */
    uint64_t index;   /* where the item that the lens follows is now */
    Error missing;    /* why the target was not found, in case it has no history either */

    Request *request; /* the reader's, as is all below */
    const msgpack_object *user, *label;
    Stage stage;
    uint64_t limit;
    CommitRange range; /* what is left to go through */
    uint64_t until;    /* the last commit that may be a row */
    Oid ids[2];        /* of `range` */
    ARRAY_OF(PageRow) rows;
    size_t undescribed; /* of `rows` */
    ByteBuffer packed;
    size_t searched_bytes; /* of commits, for the instances of a class */
    bool is_log, lists_changes, has_more, is_cut_short, is_paused;
} Audit;

/* ---- Options ---- */

typedef struct {
    const msgpack_object *slot, *user, *label, *since, *until, *limit, *after, *changes, *class;
    When first, last; /* what `since` and `until` say */
} Options;

static bool read_when(Request *request, const msgpack_object *given, const char *name, When *when) {
    return !given || !when_read(given, name, when, &request->error);
}

static bool read_options(Request *request, Options *out) {
    bool has_target = request->kind == REQUEST_HISTORY;
    *out = (Options){0};
    /* The first is only for `history`, and the last two are only for `log`. */
    const Option options[] = {{"slot", PARAM_ANY, &out->slot},     {"user", PARAM_TEXT, &out->user},
                              {"label", PARAM_TEXT, &out->label},  {"since", PARAM_ANY, &out->since},
                              {"until", PARAM_ANY, &out->until},   {"limit", PARAM_COUNT, &out->limit},
                              {"after", PARAM_COUNT, &out->after}, {"changes", PARAM_BOOL, &out->changes},
                              {"class", PARAM_TEXT, &out->class}};
    if (!request_read_options(request, param_at(request->params, has_target), options + !has_target,
                              COUNT_OF(options) - (has_target ? 2 : 1)))
        return false;
    if (out->limit && out->limit->via.u64 == 0)
        request_fail(request, ERR_BAD_REQUEST, "the limit must be at least 1");
    return !request->error.status && read_when(request, out->since, "since", &out->first) &&
           read_when(request, out->until, "until", &out->last);
}

/* The last commit at or before a moment, or with `is_before` the last before it. */
static Status commit_of(Audit *audit, When when, bool is_before, uint64_t *commit, Error *error) {
    if (!when.is_time) {
        *commit = when.commit - (is_before && when.commit > 0);
        return STATUS_OK;
    }
    Status status = history_commit_at(audit->past.reader, when.time_ns - is_before, commit, error);
    if (status != ERR_GAP || history_oldest(audit->past.reader) > 0) return status;
    *commit = 0; /* the database is younger than that */
    return STATUS_OK;
}

static bool set_range(Audit *audit, const Options *options) {
    CommitRange *range = &audit->range;
    Error *error = &audit->request->error;
    uint64_t oldest = history_oldest(audit->past.reader), until = UINT64_MAX;
    const Lens *lens = &audit->lens;
    audit->ids[0] = lens->oid;
    audit->ids[1] = lens->held;
    *range =
        (CommitRange){oldest, audit->past.commit, true, audit->ids, (lens->oid != 0) + (lens->held != 0)};
    if ((options->since && commit_of(audit, options->first, true, &range->after, error)) ||
        (options->until && commit_of(audit, options->last, false, &until, error)))
        return false;
    error->status = STATUS_OK; /* a search may have passed a gap */
    if (options->after && options->after->via.u64 <= until)
        until = options->after->via.u64 - (options->after->via.u64 > 0);
    audit->until = until;
    /* An item is followed back from the present, through the later commits too. */
    if (until < range->last && !lens->follows_item) range->last = until;
    if (range->after >= oldest && until >= oldest) return true;
    error_set(error, ERR_GAP, "history has only the commits after %" PRIu64, oldest);
    return false;
}

/* ---- Rows ---- */

static bool passes_filters(const Audit *audit, const Stamp *stamp) {
    return (!audit->user || wire_is_text(audit->user, stamp->user)) &&
           (!audit->label || bytes_have_prefix(bytes_of(stamp->label), param_text(audit->label)));
}

/* A commit of format 1 has no stamp, and is given the time 0. */
static bool read_stamp(Audit *audit, const Commit *commit, Stamp *stamp) {
    Error error;
    Status status = history_stamp(audit->past.reader, commit, stamp, &error);
    if (status == ERR_NOT_FOUND)
        *stamp = (Stamp){0};
    else if (status)
        audit->request->error = error;
    return !audit->request->error.status;
}

static void pack_name(msgpack_packer *packer, const char *name) {
    if (name[0])
        pack_mended_text(packer, bytes_of(name));
    else
        msgpack_pack_nil(packer);
}

/* The result serves as scratch space until the page is whole. */
static void describe(Audit *audit, const Commit *commit, const Stamp *stamp, PageRow *row) {
    Request *request = audit->request;
    ByteBuffer *result = &request->result;
    OpenContainer map = byte_buffer_open_map(result);
    msgpack_pack_uint64(result_field(request, &map, "commit"), commit->number);
    msgpack_packer *packer = result_field(request, &map, "at");
    if (stamp->time_ns)
        msgpack_pack_timestamp(
            packer, &(msgpack_timestamp){stamp->time_ns / NS_PER_SECOND, stamp->time_ns % NS_PER_SECOND});
    else
        msgpack_pack_nil(packer);
    pack_name(result_field(request, &map, "user"), stamp->user);
    pack_name(result_field(request, &map, "label"), stamp->label);
    if (audit->lists_changes) {
        result_field(request, &map, "changes");
        OpenContainer changes = byte_buffer_open_array(result);
        uint64_t left_out = feed_pack_through(request, commit, &audit->lens, &changes);
        byte_buffer_close(result, changes);
        if (left_out && audit->is_log) msgpack_pack_true(result_field(request, &map, "cut"));
        if (left_out && !audit->is_log) msgpack_pack_uint64(result_field(request, &map, "more"), left_out);
    }
    if (audit->is_log) msgpack_pack_uint64(result_field(request, &map, "writes"), feed_count_writes(commit));
    byte_buffer_close(result, map);
    row->offset = audit->packed.size;
    row->size = result->size;
    if (result->failed || !byte_buffer_append(&audit->packed, result->data, result->size))
        request_fail(request, ERR_LIMIT,
                     "the page is over %zu bytes (--max-reply); lower its limit, or name a slot",
                     result->limit);
    result->size = 0;
}

static bool goes_on(Audit *audit) {
    return !audit->request->error.status && !(audit->is_paused = past_job_should_pause(audit->request));
}

static void add_row_if_it_matches(Audit *audit, const Commit *commit) {
    Stamp stamp;
    if (!audit->is_log && !lens_sees(&audit->lens, audit->request, commit)) return;
    if (!read_stamp(audit, commit, &stamp) || !passes_filters(audit, &stamp)) return;
    if (audit->lens.classes.count > 0) {
        audit->searched_bytes += commit->record.size;
        if (!lens_sees(&audit->lens, audit->request, commit)) return;
    }
    audit->has_more = audit->rows.count == audit->limit;
    if (audit->has_more) return;
    PageRow row = {.commit = commit->number, .index = audit->lens.index};
    if (audit->is_log) describe(audit, commit, &stamp, &row);
    if (!array_append(&audit->rows, row)) request_out_of_memory(audit->request);
}

static bool choose(void *context, const Commit *commit) {
    Audit *audit = context;
    Lens *lens = &audit->lens;
    audit->range.last = commit->number - 1;
    if (commit->number <= audit->until) add_row_if_it_matches(audit, commit);
    audit->is_cut_short = !audit->has_more && audit->searched_bytes > MOST_SEARCHED_BYTES;
    if (audit->has_more || audit->is_cut_short) return false;
    if (!lens->follows_item) return goes_on(audit);
    ItemOrigin origin = lens_trace_item(lens, audit->request, commit);
    lens->index = origin.index;
    return !origin.note && goes_on(audit);
}

static bool describe_next(void *context, const Commit *commit) {
    Audit *audit = context;
    PageRow *row = &audit->rows.items[audit->undescribed - 1];
    Stamp stamp;
    audit->range.after = commit->number;
    if (commit->number == row->commit && read_stamp(audit, commit, &stamp)) {
        audit->lens.index = row->index;
        describe(audit, commit, &stamp, row);
        audit->undescribed--;
    }
    lens_advance(&audit->lens, audit->request, commit);
    return audit->undescribed > 0 && goes_on(audit);
}

static Progress visit(Audit *audit, CommitVisitor *visitor) {
    Error error;
    audit->is_paused = false;
    if (audit->range.after < audit->range.last &&
        history_commits(audit->past.reader, &audit->range, visitor, audit, &error))
        audit->request->error = error;
    if (audit->request->error.status || vm_faulted(audit->request->vm)) return PROGRESS_FAILED;
    return audit->is_paused ? PROGRESS_PAUSED : PROGRESS_DONE;
}

static void pack_page(const Audit *audit, Request *request) {
    OpenContainer map = byte_buffer_open_map(&request->result);
    msgpack_pack_array(result_field(request, &map, "rows"), audit->rows.count);
    for (size_t i = 0; i < audit->rows.count; i++)
        byte_buffer_append(&request->result, audit->packed.data + audit->rows.items[i].offset,
                           audit->rows.items[i].size);
    msgpack_packer *packer = result_field(request, &map, "next");
    if (audit->has_more)
        msgpack_pack_uint64(packer, audit->rows.items[audit->rows.count - 1].commit);
    else if (audit->is_cut_short)
        msgpack_pack_uint64(packer, audit->range.last + 1);
    else
        msgpack_pack_nil(packer);
    msgpack_pack_uint64(result_field(request, &map, "oldest"), history_oldest(audit->past.reader));
    byte_buffer_close(&request->result, map);
}

static bool choose_class(Audit *audit, Bytes name) {
    Vm *vm = audit->request->vm;
    Map *classes = class_registry(vm, REGISTRY_CLASSES, false);
    const Class *class = classes ? value_as(map_at_text(vm, classes, name), TAG_CLASS) : NULL;
    if (!class && !vm_faulted(vm))
        request_fail(audit->request, ERR_NOT_FOUND, "log: the option `class` must be the name of a class");
    if (!class) return false;
    FOR_EACH_PART(vm, member, tuple_part(vm, class, CLASS_FAMILY))
        if (!array_append(&audit->lens.classes, member->object.oid)) request_out_of_memory(audit->request);
    return !audit->request->error.status && !vm_faulted(vm);
}

static bool begin(Audit *audit, Request *request) {
    Options options;
    request_begin(request);
    audit->request = request;
    audit->lens.reader = audit->past.reader;
    audit->lens.index = audit->index;
    audit->rows.count = audit->packed.size = 0;
    audit->packed.limit = request->result.limit;
    audit->searched_bytes = audit->lens.classes.count = 0;
    audit->has_more = audit->is_cut_short = false;
    audit->is_log = audit->lens.roams = request->kind == REQUEST_LOG;
    if (audit->is_log) audit->lens.oid = 0;
    audit->stage = STAGE_CHOOSE;
    if (!read_options(request, &options)) return false;
    if (options.class && !choose_class(audit, param_text(options.class))) return false;
    audit->lists_changes = !audit->is_log || option_is_true(options.changes);
    audit->user = options.user;
    audit->label = options.label;
    audit->limit = !options.limit                       ? DEFAULT_LIMIT
                   : options.limit->via.u64 < MOST_ROWS ? options.limit->via.u64
                                                        : MOST_ROWS;
    return set_range(audit, &options);
}

static Progress read_page(Request *request) {
    Audit *audit = request->service;
    if (!request_has_begun(request) && !begin(audit, request)) return PROGRESS_FAILED;
    Progress progress = audit->stage == STAGE_CHOOSE ? visit(audit, choose) : PROGRESS_DONE;
    if (progress != PROGRESS_DONE) return progress;
    if (audit->missing.status && audit->rows.count == 0)
        return request->error = audit->missing, PROGRESS_FAILED;
    if (audit->stage == STAGE_CHOOSE && !audit->is_log && audit->rows.count > 0) {
        audit->stage = STAGE_DESCRIBE;
        audit->undescribed = audit->rows.count;
        audit->range.after = audit->rows.items[audit->rows.count - 1].commit - 1;
        audit->range.last = audit->rows.items[0].commit;
        audit->range.is_newest_first = false;
        lens_rewind(&audit->lens, request, audit->range.after);
    }
    if (audit->stage == STAGE_DESCRIBE) progress = visit(audit, describe_next);
    if (progress == PROGRESS_DONE) pack_page(audit, request);
    return progress;
}

/* ---- On the loop ---- */

static void deinit_audit(PastJob *past) {
    Audit *audit = (Audit *)past;
    lens_deinit(&audit->lens);
    byte_buffer_deinit(&audit->place);
    array_deinit(&audit->rows);
    byte_buffer_deinit(&audit->packed);
}

static Audit *audit_new(void) {
    Audit *audit = calloc(1, sizeof *audit);
    if (audit) audit->past = (PastJob){.job.handler = read_page, .deinit = deinit_audit};
    return audit;
}

static Progress handle_log(Request *request) {
    Options options;
    return read_options(request, &options) ? past_job_start(request, (PastJob *)audit_new(), BLOCKS_NONE)
                                           : PROGRESS_FAILED;
}

/* A shared slot's value is kept in a cell of its class. */
static void follow_shared_slot(Vm *vm, Lens *lens, Value object, Value name) {
    const Object *instance = value_as(object, TAG_INSTANCE);
    const Class *class =
        instance ? layout_class(vm, instance_place(vm, instance).layout) : value_as(object, TAG_CLASS);
    Row row = class && value_tag(name) == TAG_TEXT ? layout_find(class_layout(vm, class), symbol_of(vm, name))
                                                   : (Row){0};
    const Tuple *cell = row.flags & IS_SHARED ? tuple_part(vm, row.layout, row.at + ROW_CELL) : NULL;
    if (!cell) return;
    lens->shown_as = lens->oid;
    lens->oid = cell->object.oid;
}

/* An index names the item that is there now. One past the end names only the place. */
static void follow_item(Audit *audit, Value object, Value step) {
    const List *list = value_as(object, TAG_LIST);
    if (!list || !value_is_fixnum(step)) return;
    int64_t size = (int64_t)list_size(list), index = fixnum_of(step);
    audit->lens.follows_item = index >= -size && index < size;
    audit->index = (uint64_t)(index < 0 ? index + size : index);
}

/* A Date or a Sequence can be edited in place, which does not write the slot that holds it. */
static Oid id_if_editable(Value value) {
    const Entity *held = value_as(value, value_tag(value) == TAG_DATE ? TAG_DATE : TAG_BUFFER);
    return held && (held->cell.flags & (CELL_STORED | CELL_FROZEN)) == CELL_STORED ? held->oid : 0;
}

/* What is in the place now, without running any code. VALUE_ABSENT if that cannot be told. */
static Value held_in_place(Vm *vm, const Audit *audit, Value object, Value step) {
    if (audit->lens.follows_item) return list_at(vm, value_cell(object), audit->index);
    Map *map = value_as(object, TAG_MAP);
    if (map && (value_tag(step) == TAG_TEXT || (map_is_sorted(map) && value_is_fixnum(step))))
        return map_at(vm, map, step);
    if (!value_is_object(object) || value_tag(step) != TAG_TEXT) return VALUE_ABSENT;
    return vm_resolve(vm, object_get(vm, value_cell(object), symbol_of(vm, step)));
}

static Progress start_history(Request *request, Oid oid, const msgpack_object *place, const Error *missing) {
    Vm *vm = request->vm;
    Value object = vm_find(vm, oid), step = place ? step_from_wire(request, object, place) : VALUE_NIL;
    if (step == VALUE_RAISED) return PROGRESS_FAILED;
    Audit *audit = audit_new();
    if (!audit) return request_out_of_memory(request);
    audit->lens.oid = oid;
    if (missing) audit->missing = *missing;
    if (place) {
        follow_shared_slot(vm, &audit->lens, object, step);
        follow_item(audit, object, step);
        audit->lens.held = id_if_editable(held_in_place(vm, audit, object, step));
        msgpack_packer packer = byte_buffer_packer(&audit->place);
        if (value_is_number(step))
            record_pack_value(vm, step, &packer);
        else
            msgpack_pack_object(&packer, *place);
        audit->lens.place = byte_buffer_bytes(&audit->place);
    }
    if (audit->place.failed) {
        past_job_free(&audit->past);
        return request_out_of_memory(request);
    }
    return past_job_start(request, &audit->past, BLOCKS_NONE);
}

/* The op is a `get` of the path's last step, which remembers the object that has that step. */
static Value start_last_step(Request *request, Value holder, msgpack_object_array params) {
    request->op.receiver = value_is_object(holder) ? ((Object *)value_cell(holder))->oid : 0;
    if (params.size == 1) return holder;
    Value step = step_from_wire(request, holder, &params.ptr[1]);
    return step == VALUE_RAISED ? step : vm_step_get(request->vm, holder, step);
}

static bool split_target(Request *request) {
    const msgpack_object *target = &request->params.ptr[0];
    msgpack_object_array path = target->type == MSGPACK_OBJECT_ARRAY
                                    ? target->via.array
                                    : (msgpack_object_array){1, request->params.ptr};
    bool has_step = path.size > 1 || (path.size == 1 && path.ptr->type == MSGPACK_OBJECT_STR);
    msgpack_object *params = msgpack_zone_malloc(&request->memory.zone, 2 * sizeof *params);
    if (!params) return false;
    params[0] =
        has_step ? (msgpack_object){MSGPACK_OBJECT_ARRAY, .via.array = {path.size - 1, path.ptr}} : *target;
    if (has_step) params[1] = path.ptr[path.size - 1];
    request->op = (Op){.kind = REQUEST_HISTORY,
                       .params = {1 + has_step, params},
                       .reads_only = true,
                       .target = VALUE_ABSENT};
    return true;
}

static Progress handle_history(Request *request) {
    Options options;
    Oid oid;
    if (!read_options(request, &options)) return PROGRESS_FAILED;
    if (!request_has_begun(request)) {
        request_begin(request);
        /* A reference needs no lookup, so it serves for an object that has been freed too. */
        if (wire_read_reference(&request->params.ptr[0], &oid) && oid > 0 && oid < request->vm->next_oid)
            return start_history(request, oid, options.slot, NULL);
        if (!split_target(request)) return request_out_of_memory(request);
    }
    Op *op = &request->op;
    Progress progress = op_advance(request);
    const msgpack_object *last = op->params.size > 1 ? &op->params.ptr[1] : NULL;
    if (progress == PROGRESS_FAILED && last && op->receiver && !options.slot && !request->error.status) {
        Failure failure;
        Error missing;
        vm_failure(request->vm, &failure);
        error_set(&missing, failure.status, "%.*s", (int)failure.message.size, failure.message.data);
        return op_found_nothing(request) ? start_history(request, op->receiver, last, &missing)
                                         : PROGRESS_FAILED;
    }
    if (progress != PROGRESS_DONE) return progress;
    const Object *object = value_is_given_by_reference(op->target) ? value_cell(op->target) : NULL;
    if (object && (object->cell.flags & (CELL_STORED | CELL_BUILTIN)) && object->oid &&
        !(last && !options.slot && access_is_code(op->target)))
        return start_history(request, object->oid, options.slot, NULL);
    if (last && op->receiver && !options.slot) return start_history(request, op->receiver, last, NULL);
    return request_fail(request, ERR_BAD_REQUEST,
                        "history: the target is a %s, which has no slots of its own",
                        value_type_name(request->vm, op->target));
}

static const OpHandler last_step_op = {.has_target = true, .start = start_last_step};

const Service audit_service = {
    .routes = ROUTES({.kind = REQUEST_HISTORY, .run = handle_history, .op = &last_step_op},
                     {.kind = REQUEST_LOG, .run = handle_log})};
