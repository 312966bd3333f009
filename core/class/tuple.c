/* Tuples, and the cell types of classes, layouts and their parts. */
#include "core/class/model.h"
#include "core/heap/undo.h"
#include "core/record/record.h"
#include "core/types/sequence.h"

Tuple *tuple_new_tagged(Vm *vm, Tag tag, Value proto, size_t count) {
    Tuple *tuple = object_new_tagged(vm, tag, proto);
    tuple->fields = count ? values_new(vm, count) : NULL;
    tuple->count = count;
    return tuple;
}

Tuple *tuple_new(Vm *vm, size_t count) {
    return tuple_new_tagged(vm, TAG_TUPLE, BUILTIN(vm, CLASS_PART), count);
}

Tuple *tuple_new_with_room(Vm *vm, size_t room) {
    Tuple *tuple = tuple_new(vm, room);
    tuple->count = 0;
    return tuple;
}

Tuple *tuple_copy(Vm *vm, const Tuple *tuple) {
    Tuple *copy = tuple_new(vm, tuple_count(tuple));
    for (size_t i = 0; i < copy->count; i++) copy->fields->items[i] = tuple_held(tuple, i);
    return copy;
}

Map *tuple_map(Vm *vm, const Tuple *tuple, size_t index) {
    Map *map = value_as(tuple_at(vm, tuple, index), TAG_MAP);
    return map ? map : sorted_map_new(vm);
}

Symbol *tuple_name_slowly(Vm *vm, const Tuple *tuple, size_t index) {
    Symbol *name = symbol_of(vm, tuple_at(vm, tuple, index));
    return name ? name : symbol_intern(vm, bytes_of(""));
}

Bytes tuple_bytes(Vm *vm, const Tuple *tuple, size_t index) {
    const Text *text = value_as(tuple_at(vm, tuple, index), TAG_TEXT);
    return text ? text_bytes(text) : bytes_of("");
}

Value *tuple_writable_fields(Vm *vm, Tuple *tuple) {
    vm_write(vm, tuple);
    tuple->fields = vm_unshare(vm, tuple->fields);
    return tuple->fields->items;
}

void tuple_set_slowly(Vm *vm, Tuple *tuple, size_t index, Value value) {
    if (index >= tuple_count(tuple))
        vm_fault(vm, ERR_STORAGE, "a part of a class is damaged");
    else if (tuple->fields->items[index] != value)
        tuple_writable_fields(vm, tuple)[index] = value;
}

Value *tuple_extend(Vm *vm, Tuple *tuple, size_t added) {
    if (!tuple) return NULL;
    if (!tuple->fields || tuple->count + added > tuple->fields->count) {
        size_t capacity = 2 * tuple->count + (added < 4 ? 4 * added : added);
        if (!heap_can_allocate(vm, capacity, sizeof(Value))) return NULL;
        vm_write(vm, tuple);
        Values *larger = values_new(vm, capacity);
        if (tuple->fields)
            memcpy(larger->items, tuple_writable_fields(vm, tuple), tuple->count * sizeof(Value));
        tuple->fields = larger;
    }
    Value *end = tuple_writable_fields(vm, tuple) + tuple->count;
    tuple->count += added;
    return end;
}

void tuple_remove(Vm *vm, Tuple *tuple, Value value) {
    size_t kept = 0;
    for (size_t i = 0; i < tuple_count(tuple); i++)
        if (tuple_at(vm, tuple, i) != value) tuple_set(vm, tuple, kept++, tuple_held(tuple, i));
    tuple_truncate(vm, tuple, kept);
}

bool tuple_contains(Vm *vm, const Tuple *tuple, Value value) {
    for (size_t i = 0; i < tuple_count(tuple); i++)
        if (value_identical(tuple_at(vm, tuple, i), value)) return true;
    return false;
}

bool tuples_match(Vm *vm, const Tuple *left, const Tuple *right) {
    if (left == right) return true;
    if (tuple_count(left) != tuple_count(right)) return false;
    for (size_t i = 0; i < tuple_count(left); i++)
        if (!value_identical(tuple_at(vm, left, i), tuple_at(vm, right, i))) return false;
    return true;
}

Value tuple_as_list(Vm *vm, const Tuple *tuple) {
    return cell_value(tuple_count(tuple) ? list_from(vm, tuple->fields->items, tuple->count) : list_new(vm));
}

static void trace_tuple(void *cell, Tracer *tracer) {
    tracer->owned(tracer, ((Tuple *)cell)->fields);
}

static void clone_tuple(Vm *vm, void *copy, const void *original) {
    const Tuple *from = original;
    Tuple *to = copy;
    to->fields = from->fields ? heap_copy(vm, from->fields) : NULL;
    to->count = from->count;
}

static void encode_tuple(Vm *vm, const void *cell, msgpack_packer *packer) {
    const Tuple *tuple = cell;
    record_pack_values(vm, tuple->count ? tuple->fields->items : NULL, tuple->count, packer);
}

static bool decode_tuple(Vm *vm, void *cell, const msgpack_object *payload) {
    Tuple *tuple = cell;
    Values *fields;
    if (!record_unpack_values(vm, payload, &fields)) return false;
    tuple->fields = fields;
    tuple->count = fields ? fields->count : 0;
    return true;
}

/* Rows are searched by comparing pointers, so their names must be symbols again. */
static bool decode_layout(Vm *vm, void *cell, const msgpack_object *payload) {
    Layout *layout = cell;
    if (!decode_tuple(vm, layout, payload)) return false;
    if (layout->count < LAYOUT_ROWS || (layout->count - LAYOUT_ROWS) % ROW_FIELDS) return false;
    for (size_t at = LAYOUT_ROWS; at < layout->count; at += ROW_FIELDS) {
        Value *row = &layout->fields->items[at];
        Symbol *name = symbol_of(vm, row[ROW_NAME]), *keyword = symbol_of(vm, row[ROW_KEYWORD]);
        if (!name || !keyword) return false;
        declare_name(vm, name);
        row[ROW_NAME] = cell_value(name);
        row[ROW_KEYWORD] = cell_value(keyword);
    }
    return true;
}

void declare_name(Vm *vm, Symbol *name) {
    if (name->cell.flags & CELL_DECLARED) return;
    name->cell.flags |= CELL_DECLARED;
    caches_clear(vm);
}

/* Inline caches remember which shapes are current and which slots are indexed, so undoing a change to a class
 * must clear them. */
static void forget_shapes(Vm *vm, void *cell) {
    caches_clear(vm);
}

#define TUPLE_TYPE .size = sizeof(Tuple), .trace = trace_tuple, .clone = clone_tuple, .encode = encode_tuple

const CellType tuple_type = {.tag = TAG_TUPLE, .name = "ClassPart", TUPLE_TYPE, .decode = decode_tuple};
const CellType class_type = {
    .tag = TAG_CLASS, .name = "Class", TUPLE_TYPE, .decode = decode_tuple, .restored = forget_shapes};
const CellType layout_type = {
    .tag = TAG_LAYOUT, .name = "Layout", TUPLE_TYPE, .decode = decode_layout, .restored = forget_shapes};
