/* Looking at objects and at the library without running their code: `inspect`, `complete` and `help`. */
#include "core/eval/block.h"
#include "core/eval/block_source.h"
#include "core/eval/class_hooks.h"
#include "core/syntax/printer.h"
#include "core/types/list.h"
#include "core/types/map.h"
#include "core/types/sequence.h"
#include "server/engine/ops/access.h"
#include "server/engine/ops/drops.h"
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
    const msgpack_object *from, *before, *cut;
    const char *next_kind; /* NULL until the page is full and more is left */
    uint64_t next_position;
    Value next_key;
    Map *types;
    List *dirty;
    Value target;
    List *protected; /* NULL unless the option `rights` asks */
} InspectedPage;

static Value give_target(Request *request, Value target, msgpack_object_array params) {
    return target;
}

/* Whether the request names a place among a collection's items. */
static bool has_place(const InspectedPage *page) {
    return page->from || page->before;
}

static bool read_page_options(InspectedPage *page, const msgpack_object *map) {
    const msgpack_object *limit, *after, *rights;
    const Option options[] = {{"limit", PARAM_COUNT, &limit},   {"after", PARAM_ANY, &after},
                              {"from", PARAM_ANY, &page->from}, {"before", PARAM_COUNT, &page->before},
                              {"cut", PARAM_COUNT, &page->cut}, {"rights", PARAM_BOOL, &rights}};
    if (!request_read_options(page->request, map, options, COUNT_OF(options))) return false;
    page->room = limit ? limit->via.u64 : DEFAULT_LIMIT;
    if (option_is_true(rights)) page->protected = list_new(page->request->vm);
    if (!after) return true;
    if (has_place(page)) {
        request_fail(page->request, ERR_BAD_REQUEST,
                     "the option 'after' goes with neither 'from' nor 'before'");
        return false;
    }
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

static void pack_cut(InspectedPage *page, Value value) {
    Bytes whole = page->cut && value_is_sequence(value) ? sequence_bytes(value) : (Bytes){0};
    if (whole.size == 0 || whole.size <= page->cut->via.u64) {
        pack_shallow(page->request, value);
        return;
    }
    size_t size = page->cut->via.u64;
    if (!sequence_is_text(value)) {
        msgpack_pack_bin_with_body(&page->request->packer, whole.data, size);
        return;
    }
    while (size > 0 && (whole.data[size] & 0xc0) == 0x80) size--; /* to the start of a character */
    msgpack_pack_str_with_body(&page->request->packer, whole.data, size);
}

/* Gives the value, or nil if it is damaged. */
static Value show(InspectedPage *page, Value held) {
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
        value = VALUE_NIL;
        wire_pack_reference(&request->packer, oid);
    } else {
        pack_cut(page, value);
        if (!value_is_given_by_reference(value)) return value;
        oid = ((const Entity *)value_cell(value))->oid;
        type = value_type_name(vm, value);
    }
    char id[24];
    map_put_text(vm, page->types, (Bytes){id, (size_t)snprintf(id, sizeof id, "%" PRIu64, oid)},
                 text_new(vm, bytes_of(type)));
    return value;
}

/* Shows the value of a slot, or of the item at a position of the page. */
static void show_place(InspectedPage *page, Symbol *slot, size_t position, Value held) {
    Request *request = page->request;
    Vm *vm = request->vm;
    Value value = show(page, held);
    if (!page->protected || request->login.role == ROLE_ADMIN || vm_faulted(vm)) return;
    bool is_open =
        slot ? access_may_write_slot(request, page->target, slot) : access_may_change(request, page->target);
    is_open = is_open && !drop_would_be_denied(vm, page->target, value);
    /* The search may have met a damaged record, which must not hide this object either. */
    if (vm->fault.status == ERR_STORAGE) vm->fault.status = STATUS_OK;
    if (!is_open) list_append(vm, page->protected, slot ? cell_value(slot) : value_fixnum((int64_t)position));
}

static void show_slots(InspectedPage *page, Object *object) {
    Request *request = page->request;
    result_field(request, &page->fields, "slots");
    OpenContainer slots = byte_buffer_open_map(&request->result);
    size_t cursor = page->after_slot ? page->after_slot->via.u64 : 0;
    bool has_slots = object && !page->after_item && !page->after_key && !has_place(page);
    Symbol *name;
    Value held;
    for (size_t at = cursor; has_slots && object_next_slot(request->vm, object, &cursor, &name, &held) &&
                             has_room(page, "slot", at);
         at = cursor) {
        slots.count++;
        pack_mended_text(&request->packer, text_bytes(name));
        show_place(page, name, 0, held);
        if (object_slot_is_dirty(object, name)) list_append(request->vm, page->dirty, cell_value(name));
    }
    byte_buffer_close(&request->result, slots);
}

/* Each of these two gives whether there are items before the page. */
static bool show_list(InspectedPage *page, List *list, OpenContainer *items) {
    size_t size = list_size(list), start = page->after_item ? page->after_item->via.u64 : 0;
    if (page->from && !param_type_matches(PARAM_COUNT, page->from)) {
        request_fail(page->request, ERR_BAD_REQUEST, "for a List, the option 'from' is an index from 0");
        return false;
    }
    if (has_place(page)) start = page->from && page->from->via.u64 < size ? page->from->via.u64 : size;
    if (page->before) start -= page->before->via.u64 < start ? page->before->via.u64 : start;
    for (size_t index = start; index < size && has_room(page, "item", index); index++, items->count++)
        show_place(page, NULL, items->count, list_at(page->request->vm, list, index));
    return start > 0;
}

/* Sets `start` to the encoded key that `from` and `before` lead to. False if no entry is at or after it. */
static bool find_start(InspectedPage *page, Map *map, KeyBuilder *from, Bytes *start, bool *has_earlier) {
    Vm *vm = page->request->vm;
    if (page->from) {
        Value key = value_from_wire(page->request, page->from);
        if (key == VALUE_RAISED) return false;
        if (!map_is_sorted(map) && page->from->type != MSGPACK_OBJECT_STR) {
            request_fail(page->request, ERR_BAD_REQUEST,
                         "for a Map, the option 'from' is text, as its keys are");
            return false;
        }
        if (!map_encode_key(map, key, from)) return false;
    }
    *start = key_bytes(from);
    if (page->from && start->size == 0) return true; /* no key is less than "" */
    MapCursor cursor;
    uint64_t wanted = page->before ? page->before->via.u64 : 0, passed = 0;
    bool more = map_seek(vm, map, (MapRange){.to = *start, .backward = true}, NULL, &cursor);
    for (; more && passed < wanted; more = map_advance(&cursor), passed++)
        *start = sequence_bytes(text_new_binary(vm, cursor.key));
    *has_earlier = more;
    return page->from || passed > 0;
}

static bool show_map(InspectedPage *page, Map *map, OpenContainer *items) {
    Request *request = page->request;
    MapRange range = {0};
    if (page->after_key) range.from = (Bytes){page->after_key->via.bin.ptr, page->after_key->via.bin.size};
    KeyBuilder from;
    key_init(&from, request->vm);
    bool has_earlier = false;
    if (page->next_kind || (has_place(page) && !find_start(page, map, &from, &range.from, &has_earlier)))
        return has_earlier;
    MapCursor cursor;
    for (bool more = map_seek(request->vm, map, range, NULL, &cursor); more; more = map_advance(&cursor)) {
        if (!has_room(page, "key", 0)) {
            page->next_key = text_new_binary(request->vm, cursor.key);
            break;
        }
        msgpack_pack_array(&request->packer, 2);
        pack_copy(request, map_decode_key(request->vm, map, cursor.key));
        show_place(page, NULL, items->count++, cursor.held);
    }
    return has_earlier;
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
        bool has_earlier = tag == TAG_LIST ? show_list(page, value_cell(target), &items)
                                           : show_map(page, value_cell(target), &items);
        byte_buffer_close(&request->result, items);
        result_field(request, &page->fields, "keys");
        wire_pack_text(&request->packer, tag == TAG_LIST                     ? "index"
                                         : map_is_sorted(value_cell(target)) ? "any"
                                                                             : "text");
        if (has_place(page)) {
            result_field(request, &page->fields, "earlier");
            pack_shallow(request, value_bool(has_earlier));
        }
    } else if (tag == TAG_BLOCK || tag == TAG_MESSAGE) {
        show_code(page, target);
    } else if (!value_is_given_by_reference(target)) {
        result_field(request, &page->fields, "value");
        pack_cut(page, target);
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

/* The type's name alone tells neither a class from its instances, nor Core from any other Object. */
static void show_origin(InspectedPage *page, const Object *object) {
    Oid oid = ((const Entity *)object)->oid;
    if (oid >= 1 && oid <= BUILTIN_COUNT)
        wire_pack_text(result_field(page->request, &page->fields, "builtin"),
                       builtin_name((Builtin)(oid - 1)));
    else if (object->cell.tag == TAG_CLASS)
        msgpack_pack_true(result_field(page->request, &page->fields, "isClass"));
}

static void pack_inspection(Request *request, Value target, msgpack_object_array params) {
    Vm *vm = request->vm;
    InspectedPage page = {.request = request, .target = target, .types = map_new(vm), .dirty = list_new(vm)};
    if (!read_page_options(&page, param_at(params, 1))) return;
    page.fields = byte_buffer_open_map(&request->result);
    Object *object = value_is_object(target) ? value_cell(target) : NULL;
    result_field(request, &page.fields, "id");
    if (object) {
        vm_observe(vm, object, NULL);
        msgpack_pack_uint64(&request->packer, give_out(request, target));
    } else {
        msgpack_pack_nil(&request->packer);
    }
    pack_mended_text(result_field(request, &page.fields, "type"), bytes_of(value_type_name(vm, target)));
    if (object) show_origin(&page, object);
    size_t proto_count = value_proto_count(vm, target);
    msgpack_pack_array(result_field(request, &page.fields, "protos"), proto_count);
    for (size_t i = 0; i < proto_count; i++) show(&page, shown_proto_at(vm, target, i));
    show_slots(&page, object);
    show_contents(&page, target);
    if (page.protected) {
        result_field(request, &page.fields, "changeable");
        pack_shallow(request, value_bool(object && access_may_change(request, target)));
        result_field(request, &page.fields, "protected");
        pack_copy(request, cell_value(page.protected));
    }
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
