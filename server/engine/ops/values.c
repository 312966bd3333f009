/* Recursion here is bounded: by the scanner on the way in, and by WIRE_MAX_VALUE_DEPTH on the way out. */
#include "server/engine/ops/values.h"

#include "core/base/short_copy.h"
#include "core/class/defaults.h"
#include "core/class/rules.h"
#include "core/eval/untrusted.h"
#include "core/heap/bulk.h"
#include "core/heap/decimal_value.h"
#include "core/query/query.h"
#include "core/types/date.h"
#include "core/types/list.h"
#include "core/types/map.h"
#include "core/types/order.h"
#include "core/types/sequence.h"
#include "server/engine/engine.h"
#include "server/engine/garbage/garbage.h"
#include "server/engine/ops/access.h"
#include "server/engine/ops/references.h"
#include "server/engine/params.h"
#include "server/engine/readers/readers.h"

#include <inttypes.h>

static Value find_reference(Vm *vm, uint64_t id) {
    Value object = id > 0 && id >> 60 == 0 ? vm_find(vm, id) : VALUE_ABSENT;
    if (vm_faulted(vm)) return VALUE_RAISED;
    /* What an object has become may be any value; a collection's parts are none. */
    if (object == VALUE_ABSENT || (value_is_entity(object) && !value_is_object(object)) ||
        !rules_show(vm, object))
        return vm_is_untrusted(vm)
                   ? vm_raise_as(
                         vm, BUILTIN_NOT_FOUND,
                         "there is no object for this reference; it was deleted, or this user may not see it")
                   : vm_raise_as(vm, BUILTIN_NOT_FOUND,
                                 "there is no object %" PRIu64 "; it was freed, or never stored", id);
    /* The future of `vault @put(k, v)` becomes the Map that `put` ends in, which the caller was never given.
     */
    Tag tag = value_tag(object);
    if (UNLIKELY(vm_is_untrusted(vm)) && (tag == TAG_LIST || tag == TAG_MAP || tag == TAG_BUFFER) &&
        ((const Entity *)value_cell(object))->oid != id)
        return vm_fault(vm, ERR_DENIED, "this object has become a collection, which this user was not given");
    return object;
}

Value object_from_wire(Request *request, const msgpack_object *wire) {
    uint64_t id;
    uint32_t index;
    if (wire->type != MSGPACK_OBJECT_EXT) return VALUE_ABSENT;
    if (reference_read(request, wire, &id))
        return vm_faulted(request->vm) ? VALUE_RAISED : find_reference(request->vm, id);
    if (!wire_read_result_index(wire, &index)) return VALUE_ABSENT;
    if (index >= request->memory.op_results.size / sizeof(size_t))
        return vm_fault(request->vm, ERR_BAD_REQUEST,
                        "ext 2 names op %u, which is not an earlier op of a txn", index);
    size_t held;
    memcpy(&held, request->memory.op_results.data + index * sizeof held, sizeof held);
    Value result = vm_resolve(request->vm, request->vm->held.items[held]);
    return rules_show(request->vm, result) ? result : VALUE_NIL;
}

static Value decimal_from_wire(Vm *vm, msgpack_object_ext digits) {
    Decimal decimal;
    DecimalFault fault = decimal_parse((Bytes){digits.ptr, digits.size}, &decimal);
    return fault ? vm_fault(vm, ERR_BAD_REQUEST, "a Decimal (ext 6) %s", decimal_fault_text(fault))
                 : value_decimal(vm, decimal);
}

static Value ext_from_wire(Request *request, const msgpack_object *wire) {
    Vm *vm = request->vm;
    if (wire->via.ext.type == WIRE_EXT_DECIMAL) return decimal_from_wire(vm, wire->via.ext);
    msgpack_timestamp timestamp;
    if (wire_read_timestamp(wire, &timestamp))
        return cell_value(date_new(vm, timestamp.tv_sec, timestamp.tv_nsec));
    Value object = object_from_wire(request, wire);
    if (object == VALUE_ABSENT)
        return vm_fault(
            vm, ERR_BAD_REQUEST,
            "ext %d of %u bytes is not a valid timestamp (-1), reference (1 or 7) or result of an op (2)",
            wire->via.ext.type, wire->via.ext.size);
    /* Two rows would share it, and whoever may change one could then change the other. */
    if (request->login.role == ROLE_CALL && (value_is_collection(object) || value_tag(object) == TAG_BUFFER))
        return vm_fault(vm, ERR_DENIED,
                        "the role call cannot pass on a List or Map by reference; send its contents");
    return object == VALUE_RAISED || access_allows_value(request, object) ? object : VALUE_RAISED;
}

static Value list_from_wire(Request *request, msgpack_object_array items) {
    List *list = list_new(request->vm);
    for (uint32_t i = 0; i < items.size; i++) {
        Value item = value_from_wire(request, &items.ptr[i]);
        if (item == VALUE_RAISED || !vm_spend(request->vm, 1)) return VALUE_RAISED;
        list_append(request->vm, list, item);
    }
    return cell_value(list);
}

static bool is_key(const msgpack_object *wire) {
    if (wire->type == MSGPACK_OBJECT_EXT)
        return wire->via.ext.type == WIRE_EXT_TIMESTAMP || wire->via.ext.type == WIRE_EXT_DECIMAL;
    for (uint32_t i = 0; wire->type == MSGPACK_OBJECT_ARRAY && i < wire->via.array.size; i++)
        if (!is_key(&wire->via.array.ptr[i])) return false;
    return wire->type != MSGPACK_OBJECT_NIL && wire->type != MSGPACK_OBJECT_BOOLEAN &&
           wire->type != MSGPACK_OBJECT_MAP;
}

static Value map_from_wire(Request *request, msgpack_object_map entries) {
    Vm *vm = request->vm;
    bool has_text_keys = true;
    for (uint32_t i = 0; i < entries.size; i++)
        has_text_keys &= entries.ptr[i].key.type == MSGPACK_OBJECT_STR;
    Map *map = has_text_keys ? map_new(vm) : sorted_map_new(vm);
    for (uint32_t i = 0; i < entries.size; i++) {
        if (!is_key(&entries.ptr[i].key))
            return vm_fault(vm, ERR_BAD_REQUEST,
                            "a map's key must be a string, bytes, a number, a timestamp or an array of them");
        Value key = value_from_wire(request, &entries.ptr[i].key);
        Value value = key == VALUE_RAISED ? key : value_from_wire(request, &entries.ptr[i].val);
        if (value == VALUE_RAISED || !vm_spend(vm, 4) || !map_put(vm, map, key, value)) return VALUE_RAISED;
        if (map_size(request->vm, map) <= i)
            return vm_fault(vm, ERR_BAD_REQUEST,
                            "entry %u of a map repeats an earlier key; 4 and 4.0 are one key", i);
    }
    return cell_value(map);
}

Value value_from_wire(Request *request, const msgpack_object *wire) {
    Vm *vm = request->vm;
    switch (wire->type) {
    case MSGPACK_OBJECT_NIL: return VALUE_NIL;
    case MSGPACK_OBJECT_BOOLEAN: return value_bool(wire->via.boolean);
    case MSGPACK_OBJECT_POSITIVE_INTEGER:
        if (wire->via.u64 <= INT64_MAX) return value_integer(vm, (int64_t)wire->via.u64);
        return vm_fault(vm, ERR_BAD_REQUEST,
                        "the integer %" PRIu64 " is above 2^63-1; send a float or a string", wire->via.u64);
    case MSGPACK_OBJECT_NEGATIVE_INTEGER: return value_integer(vm, wire->via.i64);
    case MSGPACK_OBJECT_FLOAT32:
    case MSGPACK_OBJECT_FLOAT64: return value_float(vm, wire->via.f64);
    case MSGPACK_OBJECT_STR:
        if (bulk_is_utf8(vm, param_text(wire))) return text_new(vm, param_text(wire));
        return vm_fault(vm, ERR_BAD_REQUEST, "a string is not UTF-8; send bytes as bin");
    case MSGPACK_OBJECT_BIN: return text_new_binary(vm, (Bytes){wire->via.bin.ptr, wire->via.bin.size});
    case MSGPACK_OBJECT_ARRAY: return list_from_wire(request, wire->via.array);
    case MSGPACK_OBJECT_MAP: return map_from_wire(request, wire->via.map);
    case MSGPACK_OBJECT_EXT: break;
    }
    return ext_from_wire(request, wire);
}

/* Paths that come from a command line, a URL or a JavaScript property have an index as text. */
static bool read_decimal(Bytes text, int64_t *number) {
    enum { MOST_DIGITS = 18 };
    *number = 0;
    for (size_t i = 0; i < text.size; i++) {
        char digit = ((const char *)text.data)[i];
        if (i == MOST_DIGITS || digit < '0' || digit > '9') return false;
        *number = *number * 10 + (digit - '0');
    }
    return text.size > 0;
}

Value step_from_wire(Request *request, Value target, const msgpack_object *wire) {
    Tag tag = value_tag(target);
    int64_t position;
    if (wire->type == MSGPACK_OBJECT_STR && tag == TAG_LIST && read_decimal(param_text(wire), &position))
        return value_integer(request->vm, position);
    if (wire->type == MSGPACK_OBJECT_STR && tag != TAG_MAP && bulk_is_utf8(request->vm, param_text(wire)))
        return cell_value(symbol_intern(request->vm, param_text(wire)));
    uint32_t index;
    if (!is_key(wire) && !wire_read_result_index(wire, &index))
        return vm_fault(request->vm, ERR_BAD_REQUEST,
                        "a step is a slot's name, a map's key or a list's index");
    return value_from_wire(request, wire);
}

/* The protos List, Map, Date and Sequence are objects, not empty values. */
static bool is_builtin(Value value) {
    return ((const Cell *)value_cell(value))->flags & CELL_BUILTIN;
}

bool value_is_given_by_reference(Value value) {
    Tag tag = value_tag(value);
    return value_is_object(value) && ((tag != TAG_BUFFER && tag != TAG_DATE) || is_builtin(value));
}

/* 0 for an object that this transaction made. */
static Oid stored_id(Value object) {
    const Entity *entity = value_cell(object);
    return entity->cell.flags & (CELL_STORED | CELL_BUILTIN) ? entity->oid : 0;
}

Oid give_out(Request *request, Value object) {
    const Entity *entity = value_cell(object);
    Engine *engine = request->engine;
    if (entity->cell.flags & CELL_STORED) {
        if (engine->reading)
            read_job_gives(engine->reading, entity->oid);
        else
            garbage_touch(engine->garbage, entity->oid);
    }
    /* The role `call` can never hold a Query, and its client must learn that from a dry run too. */
    if (request->run.is_dry && !(request->login.role == ROLE_CALL && value_is_query(request->vm, object)))
        return stored_id(object);
    if (request->op.reads_only && !(entity->cell.flags & (CELL_STORED | CELL_BUILTIN)) &&
        !cell_is_sealed(request->vm, &entity->cell))
        vm_fault(request->vm, ERR_DENIED,
                 "giving out a new %s would store it, and this request may only read",
                 value_type_name(request->vm, object));
    return vm_faulted(request->vm) ? 0 : vm_publish(request->vm, object);
}

void pack_reference(Request *request, Value object) {
    const Entity *entity = value_cell(object);
    Tag tag = value_tag(object);
    int8_t type = WIRE_EXT_REFERENCE;
    if (UNLIKELY(request->run.marks_queries) && value_is_query(request->vm, object)) type = WIRE_EXT_QUERY;
    if (request->run.gives_kinds) {
        if (tag == TAG_LIST && !is_builtin(object)) type = WIRE_EXT_LIST;
        if (tag == TAG_MAP && !is_builtin(object)) type = WIRE_EXT_MAP;
        if ((tag == TAG_BLOCK || tag == TAG_CFUNCTION) && (entity->cell.flags & CELL_ACTIVE))
            type = WIRE_EXT_METHOD;
    }
    /* A client that only wants to know whether to call a slot has no use for the method's id. */
    reference_pack(request, type, type == WIRE_EXT_METHOD ? stored_id(object) : give_out(request, object));
}

/* A page is mostly short names and texts, so those go straight into the result. */
void pack_text(Request *request, Bytes text) {
    enum { FIXED_STR = 0xa0, LONGEST_FIXED_STR = 31 };
    ByteBuffer *result = &request->result;
    if (text.size > LONGEST_FIXED_STR || text.size >= result->capacity - result->size) {
        msgpack_pack_str_with_body(&request->packer, text.data, text.size);
        return;
    }
    char *out = result->data + result->size;
    result->size += 1 + text.size;
    *out = (char)(FIXED_STR | text.size);
    short_copy(out + 1, text.data, text.size);
}

void pack_shallow(Request *request, Value value) {
    msgpack_packer *packer = &request->packer;
    const Text *text = value_as(value, TAG_TEXT);
    if (text && !(text->cell.flags & TEXT_BINARY)) {
        pack_text(request, text_bytes(text));
    } else if (value_is_integer(value)) {
        msgpack_pack_int64(packer, integer_of(value));
    } else if (value_is_float(value)) {
        msgpack_pack_double(packer, double_of(value));
    } else if (value_is_decimal(value)) {
        wire_pack_decimal(packer, decimal_of(value));
    } else if (value_is_given_by_reference(value)) {
        if (LIKELY(rules_show(request->vm, value)))
            pack_reference(request, value);
        else
            msgpack_pack_nil(packer);
    } else if (value_is_sequence(value)) {
        Bytes bytes = sequence_bytes(value);
        if (sequence_is_text(value))
            msgpack_pack_str_with_body(packer, bytes.data, bytes.size);
        else
            msgpack_pack_bin_with_body(packer, bytes.data, bytes.size);
    } else if (value_tag(value) == TAG_DATE) {
        const Date *date = value_cell(value);
        msgpack_pack_timestamp(packer, &(msgpack_timestamp){date->seconds, date->nanoseconds});
    } else if (value == VALUE_TRUE || value == VALUE_FALSE) {
        (value == VALUE_TRUE ? msgpack_pack_true : msgpack_pack_false)(packer);
    } else {
        msgpack_pack_nil(packer);
    }
}

/* The collections that enclose the value being packed. */
typedef struct {
    Value around[WIRE_MAX_VALUE_DEPTH];
    size_t depth;
} Nesting;

static bool is_copied(const Nesting *nesting, Value value) {
    Tag tag = value_tag(value);
    if ((tag != TAG_LIST && tag != TAG_MAP) || is_builtin(value) || nesting->depth == WIRE_MAX_VALUE_DEPTH)
        return false;
    for (size_t i = 0; i < nesting->depth; i++)
        if (nesting->around[i] == value) return false;
    return true;
}

static void pack_nested(Request *request, Value value, Nesting *nesting) {
    Vm *vm = request->vm;
    if (UNLIKELY(request->login.role == ROLE_CALL) && untrusted_is_echo(vm, value)) value = VALUE_NIL;
    if (!is_copied(nesting, value)) {
        pack_shallow(request, value);
        return;
    }
    nesting->around[nesting->depth++] = value;
    vm_observe(vm, value_cell(value), NULL);
    if (value_tag(value) == TAG_LIST) {
        List *list = value_cell(value);
        size_t size = list_size(list);
        msgpack_pack_array(&request->packer, size);
        for (size_t i = 0; i < size && !request->result.failed && vm_spend(vm, 1); i++)
            pack_nested(request, list_at(vm, list, i), nesting);
    } else {
        Map *map = value_cell(value);
        msgpack_pack_map(&request->packer, map_size(request->vm, map));
        Value key = VALUE_ABSENT, item;
        while (!request->result.failed && vm_spend(vm, 4) && map_next(vm, map, &key, &item)) {
            pack_nested(request, key, nesting);
            pack_nested(request, item, nesting);
        }
    }
    nesting->depth--;
}

void pack_copy(Request *request, Value value) {
    Nesting nesting;
    nesting.depth = 0;
    pack_nested(request, value, &nesting);
}

void pack_value(Request *request, Value value) {
    bool is_collection = value_tag(value) == TAG_LIST || value_tag(value) == TAG_MAP;
    bool may_be_echo = request->login.role == ROLE_CALL && value_is_object(value);
    ((is_collection && !request->run.gives_references) || may_be_echo ? pack_copy : pack_shallow)(request,
                                                                                                  value);
}

static bool list_matches(Request *request, List *list, msgpack_object_array items) {
    if (list_size(list) != items.size) return false;
    for (uint32_t i = 0; i < items.size; i++)
        if (!vm_spend(request->vm, 1) ||
            !value_matches_wire(request, list_at(request->vm, list, i), &items.ptr[i]))
            return false;
    return true;
}

/* Io code can also make nil, true and false keys, which a reply then shows. */
static bool is_key_of_sorted_map(const msgpack_object *wire) {
    for (uint32_t i = 0; wire->type == MSGPACK_OBJECT_ARRAY && i < wire->via.array.size; i++)
        if (!is_key_of_sorted_map(&wire->via.array.ptr[i])) return false;
    return wire->type == MSGPACK_OBJECT_EXT ? is_key(wire) : wire->type != MSGPACK_OBJECT_MAP;
}

static bool map_matches(Request *request, Map *map, msgpack_object_map entries) {
    if (map_size(request->vm, map) != entries.size) return false;
    for (uint32_t i = 0; i < entries.size; i++) {
        const msgpack_object_kv *entry = &entries.ptr[i];
        if (!map_is_sorted(map) && entry->key.type != MSGPACK_OBJECT_STR) return false;
        if (!is_key_of_sorted_map(&entry->key)) return false;
        Value key = value_from_wire(request, &entry->key);
        Value value = key == VALUE_RAISED ? key : map_at(request->vm, map, key);
        if (value == VALUE_RAISED || value == VALUE_ABSENT || !vm_spend(request->vm, 4) ||
            !value_matches_wire(request, value, &entry->val))
            return false;
    }
    return true;
}

bool value_matches_wire(Request *request, Value value, const msgpack_object *wire) {
    if (!rules_show(request->vm, value)) value = VALUE_NIL;
    if (wire->type == MSGPACK_OBJECT_ARRAY)
        return value_tag(value) == TAG_LIST && list_matches(request, value_cell(value), wire->via.array);
    if (wire->type == MSGPACK_OBJECT_MAP)
        return value_tag(value) == TAG_MAP && map_matches(request, value_cell(value), wire->via.map);
    uint64_t id;
    if (reference_read(request, wire, &id))
        return !vm_faulted(request->vm) && value_is_object(value) &&
               (id == stored_id(value) || (id != 0 && id == ((const Entity *)value_cell(value))->oid));
    Value expected = value_from_wire(request, wire);
    if (expected == VALUE_RAISED) return false;
    if (value_is_sequence(value) && value_is_sequence(expected) &&
        sequence_is_text(value) != sequence_is_text(expected))
        return false;
    return value_equal(request->vm, value, expected);
}
