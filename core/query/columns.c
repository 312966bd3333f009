#include "core/query/columns.h"

#include "core/class/transition.h"
#include "core/heap/undo.h"

enum {
    /* After the general path has had a row, it may soon have another, so few are read ahead at first. */
    FIRST_CHUNK = 4,
    /* Rows whose ids are further apart than this, on average, cost a leaf each: an object is then cheaper. */
    DENSE_GAP = 16,
    FEW_SAVED = 128,
};

/* The host knows nothing of the open transaction's writes. */
static bool may_have_written_instances(const Vm *vm) {
    const ValueStack *saved = &vm->transaction->saved;
    if (saved->count > FEW_SAVED) return true;
    for (size_t at = 0; at < saved->count; at += 2)
        if (value_tag(saved->items[at + 1]) == TAG_INSTANCE) return true;
    return false;
}

void columns_open(Columns *columns, Vm *vm, Tuple *run, size_t position) {
    const Tuple *batch = tuple_part(vm, run, RUN_BATCH);
    Oid span = held_id(tuple_held(batch, batch->count - 1)) - held_id(tuple_held(batch, 0));
    bool is_in_id_order = !tuple_has(run, RUN_COLUMNS) || tuple_int(run, RUN_READING) == READ_GATHERED;
    columns->vm = vm;
    columns->run = run;
    columns->names = tuple_part(vm, run, RUN_SCAN_COLUMNS);
    columns->batch = batch;
    columns->prefers_objects = !vm->host.read_in_place || !is_in_id_order ||
                               span > batch->count * DENSE_GAP || may_have_written_instances(vm);
    columns->observes_each_row = vm->reads && !run_reads_every_row(run);
    columns->records_read = columns->start = columns->end = columns->binding_count = 0;
    columns->next_size = position == 0 ? MOST_IN_CHUNK : FIRST_CHUNK;
    columns->record = (ByteBuffer){0};
    columns->template = NULL;
}

void columns_close(Columns *columns) {
    columns->vm->stats.scanned += columns->records_read;
    byte_buffer_deinit(&columns->record);
}

/* ---- Bindings ---- */

static void binding_start(Binding *binding, const void *key) {
    memset(binding, 0, offsetof(Binding, places));
    binding->key = key;
}

static void bind_name(const Columns *columns, Binding *binding, Bytes name, size_t position) {
    for (size_t column = 0; column < columns->names->count; column++) {
        const Symbol *wanted = value_cell(tuple_held(columns->names, column));
        if (text_size(wanted) != name.size || (binding->present >> column & 1) ||
            memcmp(wanted->bytes, name.data, name.size) != 0)
            continue;
        binding->present |= (ColumnSet)1 << column;
        binding->places[binding->count].position = (uint32_t)position;
        binding->places[binding->count++].column = (uint32_t)column;
    }
}

/* Completes the binding, unless rows with this proto must first be updated, or are not live instances. */
static void bind_layout(const Columns *columns, Binding *binding, Value proto) {
    Vm *vm = columns->vm;
    const Layout *layout = value_as(vm_resolve(vm, proto), TAG_LAYOUT);
    if (!layout || tuple_int(layout, LAYOUT_INSTANCE_STATE) != INSTANCE_LIVE) return;
    vm_observe(vm, layout, NULL);
    if (tuple_has(layout, LAYOUT_NEXT) &&
        !tuple_contains(vm, tuple_part(vm, columns->run, RUN_SCAN_LAYOUTS), cell_value(layout)))
        return;
    binding->layout = layout;
    for (size_t column = 0; column < columns->names->count; column++) {
        const Symbol *name = value_cell(tuple_held(columns->names, column));
        Row slot = layout_find(layout, name);
        if (!columns->observes_each_row) vm_observe_row(vm, EVERY_ROW, layout->object.oid, name);
        if (row_is_stored(slot)) continue;
        bool is_shared = (slot.flags & IS_SHARED) && !(binding->present >> column & 1);
        *(is_shared ? &binding->shared : &binding->computed) |= (ColumnSet)1 << column;
    }
}

/* Binds a template or, if `has_values`, a whole record. Gives the bytes from which positions are counted. */
static Bytes bind_record(const Columns *columns, Binding *binding, Bytes rest, bool has_values) {
    binding_start(binding, rest.data);
    size_t slots, protos;
    if (record_kind(rest) != TAG_INSTANCE) return rest;
    rest = bytes_after(rest, RECORD_HEAD_SIZE);
    if (!peek_container(&rest, PACKED_MAP, &slots)) return rest;
    Bytes start = rest, scalar, value;
    for (size_t i = 0; i < slots; i++) {
        if (!peek_scalar(&rest, &scalar) || (has_values && !peek_scalar(&rest, &value))) return start;
        bind_name(columns, binding, scalar_contents(scalar), has_values ? 2 * i + 1 : i);
    }
    if (peek_container(&rest, PACKED_ARRAY, &protos) && protos == 1 && peek_scalar(&rest, &scalar) &&
        scalar_reference(scalar))
        bind_layout(columns, binding, value_from_id(scalar_reference(scalar)));
    return start;
}

static void bind_shape(const Columns *columns, Binding *binding, const Shape *shape) {
    binding_start(binding, shape);
    for (size_t i = 0; i < shape->count; i++)
        bind_name(columns, binding, text_bytes(shape_name_at(shape, i)), i);
    if (shape->protos->count == 1) bind_layout(columns, binding, shape->protos->items[0]);
}

/* The binding with this key or, if `*is_new`, the room for it. */
static inline Binding *find_binding(Columns *columns, const void *key, bool *is_new) {
    size_t count = columns->binding_count;
    *is_new = false;
    for (size_t i = 0; i < count && i < CACHED_BINDINGS; i++)
        if (columns->bindings[i].key == key) return &columns->bindings[i];
    *is_new = true;
    return &columns->bindings[columns->binding_count++ % CACHED_BINDINGS];
}

/* ---- Rows ---- */

static bool take_object(Columns *columns, const Object *object) {
    if (object->cell.tag != TAG_INSTANCE) return false;
    bool is_new;
    Binding *binding = find_binding(columns, object->shape, &is_new);
    if (is_new) bind_shape(columns, binding, object->shape);
    for (size_t i = 0; i < binding->count; i++)
        columns->held[binding->places[i].column] = object_slots(object)[binding->places[i].position];
    columns->binding = binding;
    columns->is_object = true;
    return binding->layout != NULL;
}

static bool take_whole_record(Columns *columns, Bytes record) {
    Bytes slots = bind_record(columns, &columns->unshared, record, true);
    return columns_take_fields(columns, &columns->unshared, slots);
}

static inline bool take_record(Columns *columns, const RawRecord *record) {
    if (UNLIKELY(!record->template.data)) return take_whole_record(columns, record->body);
    bool is_new;
    Binding *binding = find_binding(columns, record->template.data, &is_new);
    if (UNLIKELY(is_new)) bind_record(columns, binding, record->template, false);
    columns->template = binding->layout && !columns->prefers_objects ? binding->key : NULL;
    return columns_take_fields(columns, binding, record->body);
}

/* For a row that is neither in memory nor in place, such as one that is only in the log. */
static bool take_stray_record(Columns *columns, Oid oid) {
    Bytes record;
    byte_buffer_clear(&columns->record);
    /* The record is copied, since reading a column may load something. */
    return record_peek(columns->vm, oid, &record) &&
           byte_buffer_append(&columns->record, record.data, record.size) &&
           take_whole_record(columns, byte_buffer_bytes(&columns->record));
}

static void read_chunk(Columns *columns, size_t position) {
    const Host *host = &columns->vm->host;
    const Value *held = columns->batch->fields->items + position;
    size_t most = columns->batch->count - position < columns->next_size ? columns->batch->count - position
                                                                        : columns->next_size;
    Oid ids[MOST_IN_CHUNK];
    ids[0] = held_id(held[0]);
    for (size_t i = 1; i < most; i++) ids[i] = held_id(held[i]);
    size_t count = host->read_in_place(host->context, ids, most, columns->records);
    columns->start = position;
    columns->end = position + count;
    columns->next_size = 2 * count + FIRST_CHUNK < MOST_IN_CHUNK ? 2 * count + FIRST_CHUNK : MOST_IN_CHUNK;
    columns->binding_count = 0; /* the templates of the last chunk are gone */
    if (!columns->records[0].body.data) residents_prefetch(columns->vm, ids, count, false);
}

static bool take_row(Columns *columns, size_t position) {
    Vm *vm = columns->vm;
    Value held = columns->batch->fields->items[position];
    if (UNLIKELY(!value_is_id(held))) return value_is_object(held) && take_object(columns, value_cell(held));
    const Entity *entity = columns->prefers_objects ? resident_find(vm, value_id(held)) : NULL;
    if (!entity && vm->host.read_in_place) {
        if (position >= columns->end) read_chunk(columns, position);
        const RawRecord *record = &columns->records[position - columns->start];
        if (record->body.data) return take_record(columns, record);
    }
    if (!columns->prefers_objects) entity = resident_find(vm, value_id(held));
    return entity ? take_object(columns, (const Object *)entity) : take_stray_record(columns, value_id(held));
}

bool columns_go_to_slowly(Columns *columns, size_t position) {
    columns->known = 0;
    columns->template = NULL;
    if (!take_row(columns, position)) return false;
    if (LIKELY(!columns->observes_each_row)) return true;
    columns->template = NULL;
    for (size_t column = 0; column < columns->names->count; column++)
        vm_observe_row(columns->vm, held_id(tuple_held(columns->batch, position)),
                       columns->binding->layout->object.oid, tuple_name(columns->vm, columns->names, column));
    return true;
}

bool columns_read_slowly(Columns *columns, ColumnSet missing) {
    Vm *vm = columns->vm;
    const Binding *binding = columns->binding;
    if (UNLIKELY(missing & binding->computed)) return false;
    for (ColumnSet rest = missing; rest; rest &= rest - 1) {
        size_t column = (size_t)__builtin_ctz(rest);
        Value value = VALUE_ABSENT;
        if (LIKELY(binding->present >> column & 1))
            value = columns->is_object ? peek_held(vm, columns->held[column], &columns->stand_ins[column])
                                       : peek_field(vm, columns->fields[column], &columns->stand_ins[column]);
        else if (binding->shared >> column & 1)
            value = shared_get(vm, layout_find(binding->layout, tuple_name(vm, columns->names, column)));
        if (UNLIKELY(value == VALUE_RAISED)) return false;
        columns->values[column] = value;
    }
    columns->known |= missing;
    return true;
}
