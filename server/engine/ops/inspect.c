/* Looking at objects and at the library without running their code: `inspect`, `complete` and `help`. */
#include "core/eval/block.h"
#include "core/eval/block_source.h"
#include "core/eval/class_hooks.h"
#include "core/syntax/printer.h"
#include "core/types/list.h"
#include "core/types/map.h"
#include "server/engine/ops/op.h"
#include "server/engine/ops/values.h"
#include "server/engine/reply.h"

#include <inttypes.h>

enum { DEFAULT_LIMIT = 1000 };

/* A page holds slots, then items. `next` is ["slot", cursor], ["item", index] or ["key", encoded key]. */
typedef struct {
    Request *request;
    OpenContainer fields;
    uint64_t room;
    const msgpack_object *after_slot, *after_item, *after_key;
    const char *next_kind; /* NULL until the page is full and more is left */
    uint64_t next_position;
    Value next_key;
    Map *types;
    List *dirty;
} InspectedPage;

static Value give_target(Request *request, Value target, msgpack_object_array params) {
    return target;
}

static bool read_page_options(InspectedPage *page, const msgpack_object *map) {
    const msgpack_object *limit, *after;
    const Option options[] = {{"limit", PARAM_COUNT, &limit}, {"after", PARAM_ANY, &after}};
    if (!request_read_options(page->request, map, options, COUNT_OF(options))) return false;
    page->room = limit ? limit->via.u64 : DEFAULT_LIMIT;
    if (!after) return true;
    if (after->type == MSGPACK_OBJECT_ARRAY && after->via.array.size == 2) {
        const msgpack_object *kind = &after->via.array.ptr[0], *place = &after->via.array.ptr[1];
        if (wire_is_text(kind, "slot") && param_type_matches(PARAM_COUNT, place)) page->after_slot = place;
        if (wire_is_text(kind, "item") && param_type_matches(PARAM_COUNT, place)) page->after_item = place;
        if (wire_is_text(kind, "key") && place->type == MSGPACK_OBJECT_BIN) page->after_key = place;
    }
    if (page->after_slot || page->after_item || page->after_key) return true;
    request_fail(page->request, ERR_BAD_REQUEST, "the option 'after' must be the `next` of an earlier page");
    return false;
}

/* Counts one more entry in, or notes where the next page starts. */
static bool has_room(InspectedPage *page, const char *kind, uint64_t position) {
    if (page->next_kind || page->request->result.failed || !vm_spend(page->request->vm, 8)) return false;
    if (page->room > 0) {
        page->room--;
        return true;
    }
    page->next_kind = kind;
    page->next_position = position;
    return false;
}

static void show(InspectedPage *page, Value held) {
    Request *request = page->request;
    Vm *vm = request->vm;
    bool was_faulted = vm_faulted(vm);
    Value value = vm_resolve(vm, held);
    const char *type = NULL;
    Oid oid = 0;
    if (!was_faulted && vm->fault.status == ERR_STORAGE && value_is_id(held)) {
        /* One damaged record must not hide the object that refers to it. */
        vm->fault.status = STATUS_OK;
        oid = value_id(held);
        type = "damaged";
        wire_pack_reference(&request->packer, oid);
    } else {
        pack_shallow(request, value);
        if (!value_is_given_by_reference(value)) return;
        oid = ((const Entity *)value_cell(value))->oid;
        type = value_type_name(vm, value);
    }
    char id[24];
    map_put_text(vm, page->types, (Bytes){id, (size_t)snprintf(id, sizeof id, "%" PRIu64, oid)},
                 text_new(vm, bytes_of(type)));
}

static void show_slots(InspectedPage *page, const Object *object) {
    Request *request = page->request;
    result_field(request, &page->fields, "slots");
    OpenContainer slots = byte_buffer_open_map(&request->result);
    size_t cursor = page->after_slot ? page->after_slot->via.u64 : 0;
    bool has_slots = object && !page->after_item && !page->after_key;
    Symbol *name;
    Value held;
    for (size_t at = cursor; has_slots && object_next_slot(request->vm, object, &cursor, &name, &held) &&
                             has_room(page, "slot", at);
         at = cursor) {
        slots.count++;
        pack_mended_text(&request->packer, text_bytes(name));
        show(page, held);
        if (object_slot_is_dirty(object, name)) list_append(request->vm, page->dirty, cell_value(name));
    }
    byte_buffer_close(&request->result, slots);
}

static void show_list(InspectedPage *page, List *list, OpenContainer *items) {
    size_t index = page->after_item ? page->after_item->via.u64 : 0;
    for (; index < list_size(list) && has_room(page, "item", index); index++, items->count++)
        show(page, list_at(page->request->vm, list, index));
}

static void show_map(InspectedPage *page, Map *map, OpenContainer *items) {
    Request *request = page->request;
    MapRange range = {0};
    if (page->after_key) range.from = (Bytes){page->after_key->via.bin.ptr, page->after_key->via.bin.size};
    MapCursor cursor;
    if (page->next_kind) return;
    for (bool more = map_seek(request->vm, map, range, NULL, &cursor); more; more = map_advance(&cursor)) {
        if (!has_room(page, "key", 0)) {
            page->next_key = text_new_binary(request->vm, cursor.key);
            return;
        }
        items->count++;
        msgpack_pack_array(&request->packer, 2);
        pack_copy(request, map_decode_key(request->vm, map, cursor.key));
        show(page, cursor.held);
    }
}

static void show_code(InspectedPage *page, Value target) {
    Request *request = page->request;
    TextBuilder printed = {.vm = request->vm};
    if (!(value_tag(target) == TAG_BLOCK ? print_block(&printed, value_cell(target), PRINT_READABLE)
                                         : print_tree(&printed, value_cell(target), PRINT_READABLE)))
        return;
    SourceText written = block_source(request->vm, target);
    pack_mended_text(result_field(request, &page->fields, "source"),
                     written.text.size ? written.text : builder_bytes(&printed));
    if (!written.text.size) return;
    pack_mended_text(result_field(request, &page->fields, "code"), builder_bytes(&printed));
    pack_mended_text(result_field(request, &page->fields, "label"), written.label);
    msgpack_pack_int64(result_field(request, &page->fields, "line"), written.line);
}

static void show_contents(InspectedPage *page, Value target) {
    Request *request = page->request;
    Tag tag = value_tag(target);
    if (tag == TAG_LIST || tag == TAG_MAP) {
        msgpack_pack_uint64(result_field(request, &page->fields, "size"),
                            tag == TAG_LIST ? list_size(value_cell(target))
                                            : map_size(request->vm, value_cell(target)));
        result_field(request, &page->fields, "items");
        OpenContainer items = byte_buffer_open_array(&request->result);
        if (tag == TAG_LIST)
            show_list(page, value_cell(target), &items);
        else
            show_map(page, value_cell(target), &items);
        byte_buffer_close(&request->result, items);
    } else if (tag == TAG_BLOCK || tag == TAG_MESSAGE) {
        show_code(page, target);
    } else if (!value_is_given_by_reference(target)) {
        result_field(request, &page->fields, "value");
        pack_shallow(request, target);
    }
}

static void show_next(InspectedPage *page) {
    msgpack_packer *packer = result_field(page->request, &page->fields, "next");
    if (!page->next_kind) {
        msgpack_pack_nil(packer);
        return;
    }
    msgpack_pack_array(packer, 2);
    wire_pack_text(packer, page->next_kind);
    if (page->next_key)
        pack_shallow(page->request, page->next_key);
    else
        msgpack_pack_uint64(packer, page->next_position);
}

static void pack_inspection(Request *request, Value target, msgpack_object_array params) {
    Vm *vm = request->vm;
    InspectedPage page = {.request = request, .types = map_new(vm), .dirty = list_new(vm)};
    if (!read_page_options(&page, param_at(params, 1))) return;
    page.fields = byte_buffer_open_map(&request->result);
    const Object *object = value_is_object(target) ? value_cell(target) : NULL;
    result_field(request, &page.fields, "id");
    if (object) {
        vm_observe(vm, object, NULL);
        msgpack_pack_uint64(&request->packer, give_out(request, target));
    } else {
        msgpack_pack_nil(&request->packer);
    }
    pack_mended_text(result_field(request, &page.fields, "type"), bytes_of(value_type_name(vm, target)));
    size_t proto_count = value_proto_count(vm, target);
    msgpack_pack_array(result_field(request, &page.fields, "protos"), proto_count);
    for (size_t i = 0; i < proto_count; i++) show(&page, shown_proto_at(vm, target, i));
    show_slots(&page, object);
    show_contents(&page, target);
    result_field(request, &page.fields, "dirty");
    pack_copy(request, cell_value(page.dirty));
    result_field(request, &page.fields, "types");
    pack_copy(request, cell_value(page.types));
    show_next(&page);
    byte_buffer_close(&request->result, page.fields);
}

static const OpHandler inspect_op = {.has_target = true, .start = give_target, .pack = pack_inspection};

typedef struct {
    Vm *vm;
    Bytes prefix;
    Map *names;
} Completion;

static bool gather_names(Object *object, void *data) {
    Completion *completion = data;
    Bytes prefix = completion->prefix;
    Symbol *name;
    Value held;
    vm_observe(completion->vm, object, NULL);
    for (size_t cursor = 0;
         object_next_slot(completion->vm, object, &cursor, &name, &held) && vm_spend(completion->vm, 4);)
        if (text_size(name) >= prefix.size && memcmp(name->bytes, prefix.data, prefix.size) == 0)
            map_put_text(completion->vm, completion->names, text_bytes(name), VALUE_NIL);
    return !vm_faulted(completion->vm);
}

static Value start_complete(Request *request, Value target, msgpack_object_array params) {
    Vm *vm = request->vm;
    Completion completion = {vm, param_text(&params.ptr[1]), map_new(vm)};
    object_walk(vm, target, LOOKUP_NO_GLOBALS, gather_names, &completion);
    List *names = list_new(vm);
    for (Value name = VALUE_ABSENT, unused;
         vm_spend(vm, 4) && map_next(vm, completion.names, &name, &unused);)
        list_append(vm, names, name);
    return cell_value(names);
}

static const OpHandler complete_op = {.has_target = true, .start = start_complete};

const Service inspect_service = {
    .routes = ROUTES({.kind = REQUEST_INSPECT, .run = handle_op, .op = &inspect_op},
                     {.kind = REQUEST_COMPLETE, .run = handle_op, .op = &complete_op})};
