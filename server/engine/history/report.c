#include "server/engine/history/report.h"

#include "core/class/model.h"
#include "server/engine/history/compare.h"
#include "server/engine/ops/values.h"
#include "server/engine/reply.h"

#include <inttypes.h>

enum { MOST_LISTED = 1000, MOST_LISTED_BYTES = 1 << 20 };

static bool is_given(Value value) {
    return value != 0 && value != VALUE_ABSENT;
}

static const char *type_of(Vm *vm, Oid oid) {
    Object *object = stored_object(vm, oid);
    if (!object) return NULL;
    return object->cell.tag == TAG_CLASS ? class_name(vm, (Class *)object)
                                         : value_type_name(vm, cell_value(object));
}

static void pack_text_field(Request *request, OpenContainer *map, const char *name, const char *text) {
    if (text) pack_mended_text(result_field(request, map, name), bytes_of(text));
}

static void pack_value_field(Request *request, OpenContainer *map, const char *name, Value value) {
    if (!is_given(value)) return;
    msgpack_packer *packer = result_field(request, map, name);
    if (value_is_id(value))
        wire_pack_reference(packer, value_id(value)); /* it was freed */
    else
        pack_shallow(request, value);
}

static void add_row(ReportList *list, Request *request, ReportRow row, const char *old_name) {
    if (list->count++ >= MOST_LISTED || list->rows.size > MOST_LISTED_BYTES) return;
    ByteBuffer *result = &request->result;
    size_t start = result->size;
    OpenContainer map = byte_buffer_open_map(result);
    wire_pack_reference(result_field(request, &map, "object"), row.object);
    pack_text_field(request, &map, "type", type_of(request->vm, row.object));
    pack_text_field(request, &map, "op", row.op);
    pack_value_field(request, &map, "slot", row.slot);
    if (is_given(row.key)) {
        result_field(request, &map, "key");
        pack_copy(request, row.key);
    }
    pack_value_field(request, &map, old_name, row.old);
    pack_value_field(request, &map, "value", row.value);
    pack_text_field(request, &map, "reason", row.reason);
    byte_buffer_close(result, map);
    if (!result->failed && result->size - start <= MOST_LISTED_BYTES)
        list->listed += byte_buffer_append(&list->rows, result->data + start, result->size - start);
    result->size = start;
    result->failed = false;
}

void report_change(Report *report, Request *request, ReportRow row) {
    add_row(&report->changes, request, row, "old");
}

void report_kept(Report *report, Request *request, ReportRow row) {
    add_row(&report->kept, request, row, "old");
}

void report_conflict(Report *report, Request *request, ReportRow row) {
    Vm *vm = request->vm;
    if (report->conflicts.count == 0) {
        const char *type = type_of(vm, row.object);
        Value place = is_given(row.slot) ? row.slot : row.key;
        (void)snprintf(report->first_conflict, sizeof report->first_conflict, "%s @%" PRIu64 "%s%s: %s",
                       type ? type : "object", row.object, is_given(place) ? ", at " : "",
                       is_given(place) ? value_label(vm, place) : "", row.reason);
    }
    add_row(&report->conflicts, request, row, "now");
}

static void pack_list(const ReportList *list, ByteBuffer *out) {
    msgpack_packer packer = byte_buffer_packer(out);
    msgpack_pack_array(&packer, list->listed);
    byte_buffer_append(out, list->rows.data, list->rows.size);
}

void report_pack(const Report *report, Request *request, OpenContainer *map) {
    const char *const names[] = {"changes", "conflicts", "kept"};
    const ReportList *const lists[] = {&report->changes, &report->conflicts, &report->kept};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        result_field(request, map, names[i]);
        pack_list(lists[i], &request->result);
    }
    msgpack_pack_map(result_field(request, map, "counts"), COUNT_OF(lists));
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        wire_pack_text(&request->packer, names[i]);
        msgpack_pack_uint64(&request->packer, lists[i]->count);
    }
}

void report_pack_conflicts(const Report *report, ByteBuffer *out) {
    pack_list(&report->conflicts, out);
}

void report_deinit(Report *report) {
    byte_buffer_deinit(&report->changes.rows);
    byte_buffer_deinit(&report->conflicts.rows);
    byte_buffer_deinit(&report->kept.rows);
    *report = (Report){0};
}
