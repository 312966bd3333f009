#include "core/heap/object.h"

#include "core/heap/bulk.h"
#include "core/heap/undo.h"

enum { SLOTS_BETWEEN_POLLS = 4096 };

Object *object_with_shape(Vm *vm, Tag tag, Shape *shape, size_t capacity) {
    size_t size = vm->types[tag]->size;
    if (capacity > INLINE_MARKS) capacity = 0;
    bool is_compact = size == sizeof(Object) && capacity > 0;
    if (is_compact) size = offsetof(Object, slots_pointer);
    Object *object = heap_allocate(vm, tag, size + capacity * sizeof(Value));
    object->shape = shape;
    object->capacity = (uint32_t)capacity;
    object->is_compact = is_compact;
    if (capacity && !is_compact) object->slots_pointer = (Value *)((char *)object + size);
    return object;
}

static Shape *clone_shape(Vm *vm, Value proto) {
    Oid oid = value_is_object(proto) ? ((Object *)value_cell(proto))->oid : 0;
    return oid - 1 < BUILTIN_COUNT ? vm->tables->clone_shapes[oid - 1] : shape_root(vm, &proto, 1);
}

void *object_new_tagged(Vm *vm, Tag tag, Value proto) {
    Shape *shape = clone_shape(vm, proto);
    return object_with_shape(vm, tag, shape, tag <= TAG_INSTANCE ? shape->expected_count : 0);
}

Object *object_new(Vm *vm, Value proto) {
    return object_new_tagged(vm, TAG_OBJECT, proto);
}

Value object_clone(Vm *vm, Value original) {
    if (!value_is_object(original)) return original;
    const Object *from = value_cell(original);
    const CellType *type = vm->types[from->cell.tag];
    Object *copy = object_new_tagged(vm, type->tag, original);
    copy->cell.flags |= from->cell.flags & CELL_ACTIVE;
    if (type->size == sizeof(Object)) return cell_value(copy);
    copy->cell.flags |= from->cell.flags & (CELL_OWN_1 | CELL_OWN_2);
    if (type->clone)
        type->clone(vm, copy, from);
    else
        memcpy(copy + 1, from + 1, type->size - sizeof(Object));
    return cell_value(copy);
}

Object *object_of(Vm *vm, Value value) {
    if (LIKELY(value_is_object(value))) return value_cell(value);
    if (value == VALUE_NIL) return vm->builtins[BUILTIN_NIL];
    if (value == VALUE_TRUE) return vm->builtins[BUILTIN_TRUE];
    return value == VALUE_FALSE ? vm->builtins[BUILTIN_FALSE] : NULL;
}

static bool object_mark_at(const Object *object, size_t index) {
    return object_group_marks(object, index / INLINE_MARKS) >> index % INLINE_MARKS & 1;
}

static void set_mark(Object *object, size_t index) {
    if (index < INLINE_MARKS)
        object->marks |= 1U << index;
    else
        object_slots(object)[object->capacity + index / INLINE_MARKS - 1] |=
            value_fixnum(1LL << index % INLINE_MARKS);
}

void object_store_at(Vm *vm, Object *object, size_t index, Value value) {
    if (UNLIKELY(object_is_wide(object))) slot_log_save(vm, object, index);
    object_slots(object)[index] = value;
    set_mark(object, index);
}

static void clear_marks(Object *object) {
    object->marks = 0;
    for (size_t i = 0; i < slot_mark_words(object->capacity); i++)
        object_slots(object)[object->capacity + i] = value_fixnum(0);
}

void entity_mark_clean(void *entity) {
    Cell *cell = entity;
    if (cell->tag > TAG_LAST_OBJECT) {
        cell->flags &= ~PART_CHANGED;
        return;
    }
    clear_marks(entity);
    ((Object *)entity)->is_clean = true;
}

bool object_slot_is_dirty(const Object *object, const Symbol *name) {
    int32_t index = shape_find(object->shape, name);
    return index != NO_SLOT && object_mark_at(object, (size_t)index);
}

static void give_slot_array(Vm *vm, Object *object, size_t capacity) {
    size_t groups = capacity > WIDE_CAPACITY ? slot_mark_words(capacity) + 1 : 0;
    object->slots_pointer = values_new(vm, capacity + slot_mark_words(capacity) + groups)->items;
    object->capacity = (uint32_t)capacity;
    object->has_slot_array = true;
    object->is_compact = false;
    clear_marks(object);
}

void object_reshape(Vm *vm, Object *object, Shape *shape, const Value *values) {
    size_t spare = shape->count > WIDE_CAPACITY ? shape->count / 16 : 0;
    if (object->has_slot_array || shape->count > object->capacity)
        give_slot_array(vm, object, shape->count + spare);
    object->shape = shape;
    object->marks = 0;
    for (size_t i = 0; i < shape->count; i++) object_slots(object)[i] = values[i];
}

/* An object as it was before give_slot_array, which overwrites the first slot of a compact one. */
typedef struct {
    Object object;
    Value later_slots[INLINE_MARKS - 1];
} FormerObject;

static const Object *remember(const Object *object, FormerObject *former) {
    size_t later = object->is_compact ? object->capacity - 1U : 0;
    return memcpy(former, object, sizeof *object + later * sizeof(Value));
}

/* Moves the slots that are not removed, with their marks, to a new array and a shape under `root`. */
static void rebuild(Vm *vm, Object *object, Shape *root, size_t capacity) {
    FormerObject former;
    const Object *old = remember(object, &former);
    give_slot_array(vm, object, capacity);
    object->shape = root;
    for (size_t i = 0; i < old->shape->count; i++) {
        if ((i + 1) % SLOTS_BETWEEN_POLLS == 0) bulk_give_way(vm);
        if (object_slots(old)[i] == VALUE_ABSENT) continue;
        size_t index = object->shape->count;
        object->shape = shape_with_slot(vm, object->shape, shape_name_at(old->shape, i));
        object_slots(object)[index] = object_slots(old)[i];
        if (object_mark_at(old, i)) set_mark(object, index);
    }
    if (object->cell.flags & CELL_CACHED) caches_clear(vm);
}

static void make_room(Vm *vm, Object *object) {
    size_t count = object->shape->count;
    size_t removed = 0;
    for (size_t i = 0; i < count; i++) removed += object_slots(object)[i] == VALUE_ABSENT;
    size_t capacity = count < 2 ? 4 : count + count / 2 + 1;
    if (removed > count / 2 && count > INLINE_MARKS) {
        rebuild(vm, object, object->shape->root, count);
        return;
    }
    FormerObject former;
    const Object *old = remember(object, &former);
    give_slot_array(vm, object, capacity);
    object->marks = old->marks;
    for (size_t i = 0; i < count; i++) object_slots(object)[i] = object_slots(old)[i];
    for (size_t i = 0; i < slot_mark_words(old->capacity); i++)
        object_slots(object)[capacity + i] = object_slots(old)[old->capacity + i];
}

/* After a slot has come or gone. Overwriting one invalidates nothing: the caches know where, not what. */
static void slot_set_changed(Vm *vm, const Object *object, const Symbol *name) {
    if (object->cell.flags & name->cell.flags & CELL_CACHED) caches_clear(vm);
}

/* C code can hold an object across a `become`. A forwarder with slots or other protos could not be loaded. */
static bool has_become_another(Vm *vm, const Object *object) {
    if (LIKELY(object->cell.tag != TAG_FORWARDER)) return false;
    vm_fault(vm, ERR_EXCEPTION, "an object became another while a built-in method was changing it");
    return true;
}

static int32_t add_slot(Vm *vm, Object *object, Symbol *name) {
    if (object->shape->count == object->capacity) make_room(vm, object);
    Shape *shape = object->shape = shape_grow(vm, object->shape, name);
    if (shape->count > shape->root->expected_count && shape->count <= MOST_INLINE_SLOTS)
        shape->root->expected_count = shape->count;
    if (UNLIKELY(object_is_wide(object))) slot_log_save(vm, object, shape->count - 1);
    object_slots(object)[shape->count - 1] = VALUE_ABSENT;
    return (int32_t)shape->count - 1;
}

void object_set(Vm *vm, Object *object, Symbol *name, Value value) {
    vm_write(vm, object);
    int32_t index = shape_find(object->shape, name);
    if (index == NO_SLOT) {
        if (has_become_another(vm, object)) return;
        if (object->shape->count >= OBJECT_MAX_SLOTS && vm->stamp != LOADING_STAMP) {
            vm_fault(vm, ERR_LIMIT, "an object has at most %d slots; use a Map", OBJECT_MAX_SLOTS);
            return;
        }
        index = add_slot(vm, object, name);
    }
    if (object_slots(object)[index] == VALUE_ABSENT || value == VALUE_ABSENT)
        slot_set_changed(vm, object, name);
    object_store_at(vm, object, (size_t)index, value);
    if (UNLIKELY(name->cell.flags & CELL_GUARDED)) guards_review(vm, object, name);
}

void object_remove(Vm *vm, Object *object, Symbol *name) {
    int32_t index = shape_find(object->shape, name);
    if (index != NO_SLOT && object_slots(object)[index] != VALUE_ABSENT)
        object_set(vm, object, name, VALUE_ABSENT);
}

Value object_get(Vm *vm, Object *object, Symbol *name) {
    vm_observe(vm, object, name);
    int32_t index = shape_find(object->shape, name);
    return index == NO_SLOT ? VALUE_ABSENT : vm_resolve(vm, object_slots(object)[index]);
}

bool object_next_slot(Vm *vm, const Object *object, size_t *cursor, Symbol **name, Value *held) {
    if (*cursor == 0) vm_observe(vm, object, NULL);
    while (*cursor < object->shape->count) {
        size_t index = (*cursor)++;
        if (object_slots(object)[index] == VALUE_ABSENT) continue;
        *name = shape_name_at(object->shape, index);
        *held = object_slots(object)[index];
        return true;
    }
    return false;
}

static void replace_contents(Vm *vm, Object *object, Shape *shape) {
    vm_write(vm, object);
    object->shape = shape;
    object->slots_pointer = NULL;
    object->marks = object->capacity = object->has_slot_array = object->is_compact = 0;
    if (object->cell.flags & CELL_CACHED) caches_clear(vm);
}

void object_remove_all(Vm *vm, Object *object) {
    replace_contents(vm, object, object->shape->root);
    guards_review(vm, object, NULL);
}

void object_become(Vm *vm, Object *object, Value replacement) {
    if (cell_value(object) == replacement || has_become_another(vm, object)) return;
    Tag tag = object->cell.tag;
    bool has_fixed_identity = tag == TAG_LOCALS || tag == TAG_MESSAGE || tag == TAG_INSTANCE ||
                              tag == TAG_LAYOUT || tag == TAG_CLASS || tag == TAG_TUPLE;
    if (has_fixed_identity || vm->types[tag]->finalize || (object->cell.flags & CELL_BUILTIN)) {
        vm_fault(vm, ERR_EXCEPTION, "%s cannot become another object",
                 object->cell.flags & CELL_BUILTIN ? "a built-in" : vm->types[tag]->name);
        return;
    }
    replace_contents(vm, object, shape_private_root(vm, replacement));
    object->cell.tag = TAG_FORWARDER;
    object->cell.flags |= CELL_ACTIVE;
}

void object_set_protos(Vm *vm, Object *object, const Value *protos, size_t count) {
    if (has_become_another(vm, object)) return;
    vm_write(vm, object);
    Shape *root = shape_root(vm, protos, count);
    if (object->shape->count == 0) {
        object->shape = root;
        if (object->cell.flags & CELL_CACHED) caches_clear(vm);
    } else {
        rebuild(vm, object, root, object->shape->count);
    }
    guards_review(vm, object, NULL);
}

size_t value_proto_count(Vm *vm, Value value) {
    if (value_is_object(value)) vm_observe(vm, value_cell(value), NULL);
    return shape_of(vm, value)->protos->count;
}

Value value_proto_at(Vm *vm, Value value, size_t index) {
    return vm_resolve(vm, shape_of(vm, value)->protos->items[index]);
}

static void push_protos(ValueStack *to_visit, const Shape *shape) {
    for (size_t i = shape->protos->count; i > 0; i--) value_stack_push(to_visit, shape->protos->items[i - 1]);
}

void object_walk(Vm *vm, Value receiver, LookupOptions options, bool (*visit)(Object *object, void *data),
                 void *data) {
    ValueStack *to_visit = &vm->tables->to_visit;
    ValueStack *visited = &vm->tables->visited;
    Object *start = object_of(vm, receiver);
    const Object *barred = options & LOOKUP_NO_GLOBALS ? vm->builtins[BUILTIN_LOBBY] : NULL;
    if (barred == start) barred = NULL;
    bool met_class = false;
    value_stack_push(to_visit, receiver);
    while (to_visit->count > 0) {
        Value next = vm_resolve(vm, to_visit->items[--to_visit->count]);
        Object *object = object_of(vm, next);
        if (object) {
            if (object == barred || (object->cell.flags & CELL_VISITED)) continue;
            if ((object != start || !(options & LOOKUP_SKIP_OWN)) && !visit(object, data)) break;
            object->cell.flags |= CELL_VISITED;
            value_stack_push(visited, cell_value(object));
        }
        /* The first class lists all its ancestors, in an order that going depth-first would spoil. */
        if (value_tag(next) == TAG_CLASS && met_class) continue;
        met_class |= value_tag(next) == TAG_CLASS;
        push_protos(to_visit, shape_of(vm, next));
    }
    vm_spend(vm, visited->count);
    while (visited->count > 0) ((Cell *)value_cell(visited->items[--visited->count]))->flags &= ~CELL_VISITED;
    to_visit->count = 0;
}

typedef struct {
    Vm *vm;
    Symbol *name;
    Object *holder;
    Value held;
} Search;

static bool search_object(Object *object, void *data) {
    Search *search = data;
    vm_observe(search->vm, object, search->name);
    int32_t index = shape_find(object->shape, search->name);
    if (index == NO_SLOT || object_slots(object)[index] == VALUE_ABSENT) return true;
    search->holder = object;
    search->held = object_slots(object)[index];
    return false;
}

Value object_lookup(Vm *vm, Value receiver, Symbol *name, LookupOptions options, Object **holder) {
    Search search = {vm, name, NULL, VALUE_ABSENT};
    bool may_be_own = value_is_object(receiver) && !(options & LOOKUP_SKIP_OWN);
    if (!may_be_own || search_object(value_cell(receiver), &search))
        object_walk(vm, receiver, options, search_object, &search);
    if (holder) *holder = search.holder;
    return vm_resolve(vm, search.held);
}

static bool differs_from_holder(Object *object, void *data) {
    Search *search = data;
    vm_observe(search->vm, object, SYMBOL(search->vm, type));
    if (object == search->holder) search->held = VALUE_TRUE;
    return object != search->holder;
}

bool value_is_kind_of(Vm *vm, Value value, Value proto) {
    Search search = {vm, NULL, object_of(vm, proto), VALUE_FALSE};
    if (!search.holder) return value_identical(value, proto);
    /* Integers and floats have one proto, Number. */
    if (value_is_integer(value) && proto == BUILTIN(vm, INTEGER)) return true;
    object_walk(vm, value, LOOKUP_ALL, differs_from_holder, &search);
    return search.held == VALUE_TRUE;
}

const char *value_type_name(Vm *vm, Value value) {
    /* An instance's own `type` is a declared slot, which is data. */
    LookupOptions options = value_tag(value) == TAG_INSTANCE ? LOOKUP_SKIP_OWN : LOOKUP_ALL;
    const Text *name = value_as(object_lookup(vm, value, SYMBOL(vm, type), options, NULL), TAG_TEXT);
    if (name && !(name->cell.flags & TEXT_BINARY)) return name->bytes;
    return value_is_object(value) ? vm->types[value_tag(value)]->name : "Object";
}
