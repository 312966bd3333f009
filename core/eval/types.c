/* The cell types of the evaluator that have no file of their own, and its part of the library. */
#include "core/eval/evaluator.h"
#include "core/eval/primitive.h"
#include "core/record/record.h"

Block *block_new(Vm *vm, Message *body, Values *parameters, Value scope) {
    Block *block = object_new_tagged(vm, TAG_BLOCK, BUILTIN(vm, BLOCK));
    block->body = cell_value(body);
    block->parameters = parameters;
    block->scope = scope;
    if (scope == VALUE_NIL) block->object.cell.flags |= CELL_ACTIVE;
    return block;
}

static void block_trace(void *cell, Tracer *tracer) {
    Block *block = cell;
    tracer->value(tracer, &block->body);
    tracer->value(tracer, &block->scope);
    tracer->cache(tracer, block->parameters);
    tracer->cache(tracer, block->code);
}

static void block_clone(Vm *vm, void *cell, const void *source) {
    Block *copy = cell;
    const Block *original = source;
    copy->body = original->body;
    copy->parameters = original->parameters;
    copy->scope = original->scope;
    copy->passes_stops = original->passes_stops;
}

enum { BLOCK_BODY, BLOCK_PARAMETERS, BLOCK_SCOPE, BLOCK_PASSES_STOPS, BLOCK_FIELDS };

static void block_encode(Vm *vm, const void *cell, msgpack_packer *packer) {
    const Block *block = cell;
    msgpack_pack_array(packer, BLOCK_FIELDS);
    record_pack_value(vm, block->body, packer);
    record_pack_values(vm, block->parameters ? block->parameters->items : NULL, block_parameter_count(block),
                       packer);
    record_pack_value(vm, block->scope, packer);
    record_pack_value(vm, value_bool(block->passes_stops), packer);
}

static bool block_decode(Vm *vm, void *cell, const msgpack_object *payload) {
    Block *block = cell;
    if (payload->type != MSGPACK_OBJECT_ARRAY || payload->via.array.size != BLOCK_FIELDS) return false;
    const msgpack_object *fields = payload->via.array.ptr;
    if (fields[BLOCK_PARAMETERS].type != MSGPACK_OBJECT_ARRAY ||
        fields[BLOCK_PASSES_STOPS].type != MSGPACK_OBJECT_BOOLEAN)
        return false;
    Values *parameters = values_new(vm, fields[BLOCK_PARAMETERS].via.array.size);
    for (size_t i = 0; i < parameters->count; i++) {
        Symbol *name;
        if (!record_unpack_symbol(vm, &fields[BLOCK_PARAMETERS].via.array.ptr[i], &name)) return false;
        parameters->items[i] = cell_value(name);
    }
    block->parameters = parameters;
    block->passes_stops = fields[BLOCK_PASSES_STOPS].via.boolean;
    block->code = NULL;
    return record_unpack_value(vm, &fields[BLOCK_BODY], &block->body) &&
           record_unpack_value(vm, &fields[BLOCK_SCOPE], &block->scope) && block->scope != VALUE_ABSENT;
}

static const CellType block_type = {.tag = TAG_BLOCK,
                                    .name = "Block",
                                    .size = sizeof(Block),
                                    .trace = block_trace,
                                    .clone = block_clone,
                                    .encode = block_encode,
                                    .decode = block_decode};

static void cfunction_encode(Vm *vm, const void *cell, msgpack_packer *packer) {
    record_pack_value(vm, library_at(vm, ((const CFunction *)cell)->entry - 1).value, packer);
}

static bool cfunction_decode(Vm *vm, void *cell, const msgpack_object *payload) {
    Value original;
    if (!record_unpack_value(vm, payload, &original) || value_tag(original) != TAG_CFUNCTION) return false;
    memcpy((Object *)cell + 1, (Object *)value_cell(original) + 1, sizeof(CFunction) - sizeof(Object));
    return true;
}

static const CellType cfunction_type = {.tag = TAG_CFUNCTION,
                                        .name = "CFunction",
                                        .size = sizeof(CFunction),
                                        .encode = cfunction_encode,
                                        .decode = cfunction_decode};

static void box_trace(void *cell, Tracer *tracer) {
    tracer->owned(tracer, ((Box *)cell)->text);
}

static void box_encode(Vm *vm, const void *cell, msgpack_packer *packer) {
    record_pack_value(vm, cell_value(((const Box *)cell)->text), packer);
}

static bool box_decode(Vm *vm, void *cell, const msgpack_object *payload) {
    Value text;
    if (!record_unpack_value(vm, payload, &text) || value_tag(text) != TAG_TEXT) return false;
    ((Box *)cell)->text = value_cell(text);
    return true;
}

static const CellType box_type = {.tag = TAG_BOX,
                                  .name = "Sequence",
                                  .size = sizeof(Box),
                                  .trace = box_trace,
                                  .encode = box_encode,
                                  .decode = box_decode};

static const CellType object_type = {.tag = TAG_OBJECT, .name = "Object", .size = sizeof(Object)};
static const CellType forwarder_type = {.tag = TAG_FORWARDER, .name = "Object", .size = sizeof(Object)};
static const CellType text_type = {.tag = TAG_TEXT, .name = "Sequence"};
static const CellType integer_type = {.tag = TAG_INTEGER, .name = "Number"};
static const CellType float_type = {.tag = TAG_FLOAT, .name = "Number"};
static const CellType values_type = {.tag = TAG_VALUES, .name = "Values"};
static const CellType blob_type = {.tag = TAG_BLOB, .name = "Bytes"};
static const CellType shape_type = {.tag = TAG_SHAPE, .name = "Shape"};
static const CellType slot_table_type = {.tag = TAG_SLOT_TABLE, .name = "Shape"};

const Library evaluator_library = {
    .types = (const CellType *const[]){&object_type, &forwarder_type, &locals_type, &block_type,
                                       &cfunction_type, &call_type, &continuation_type, &box_type, &text_type,
                                       &integer_type, &float_type, &values_type, &blob_type, &shape_type,
                                       &slot_table_type, &code_type, &message_type, NULL},
    .natives = (const Native *const[]){&arguments_native, &profile_native, &instantiate_native, NULL},
};
