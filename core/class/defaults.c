/* Copies slots' defaults for new instances, and recovers the defaults that instances of format 1 shared and
 * may have changed. */
#include "core/class/defaults.h"

#include "core/class/definition.h"
#include "core/eval/block.h"

/* To recover a List's original default, prefixes of up to this many items are tried. */
enum { LONGEST_RECOVERED = 64 };

static bool can_change(Value value) {
    return value_is_object(value) &&
           !(((const Cell *)value_cell(value))->flags & (CELL_FROZEN | CELL_BUILTIN));
}

bool value_is_changeable_part(Value value) {
    return can_change(value) &&
           (value_is_collection(value) || value_tag(value) == TAG_BUFFER || value_tag(value) == TAG_DATE);
}

/* A deep copy in progress. A default without nested parts needs neither `nested` nor `copies`. */
typedef struct {
    Vm *vm;
    Value root, root_copy;
    Tuple *nested;    /* original, copy, original, copy... */
    Map *copies;      /* by the original's address */
    bool only_visits; /* nothing is copied: the walk only finds the parts */
    /* For default_new_object. */
    uint32_t first_stamp;
    const Object *context;
    Value new_object;
} Copier;

/* Unlike a clone, the copy does not inherit from the original. */
static Value shallow_copy(const Copier *copier, Value original) {
    Vm *vm = copier->vm;
    if (copier->only_visits) return original;
    Object *copy = value_cell(object_clone(vm, original));
    Values *protos = values_new(vm, value_proto_count(vm, original));
    for (size_t i = 0; i < protos->count; i++) protos->items[i] = value_proto_at(vm, original, i);
    object_set_protos(vm, copy, protos->items, protos->count);
    return cell_value(copy);
}

static bool is_new(const Copier *copier, Value value) {
    const Cell *cell = can_change(value) ? value_cell(value) : NULL;
    return cell && !(cell->flags & CELL_STORED) && cell->stamp >= copier->first_stamp;
}

/* Notes a new mutable object for default_new_object. A block counts only if it closes over new variables,
 * which it could change. */
static void note_reference(Copier *copier, Value value) {
    if (!copier->context || !is_new(copier, value)) return;
    const Block *block = value_as(value, TAG_BLOCK);
    if (block && (block->scope == cell_value(copier->context) || !is_new(copier, block->scope))) return;
    copier->new_object = value;
}

static Value copy_part(Copier *copier, Value part) {
    Vm *vm = copier->vm;
    if (!value_is_changeable_part(part)) {
        note_reference(copier, part);
        return part;
    }
    if (part == copier->root) return copier->root_copy;
    if (!copier->nested) {
        copier->nested = tuple_new(vm, 0);
        copier->copies = sorted_map_new(vm);
    }
    Bytes address = {(const char *)&part, sizeof part};
    Value copy = map_at_encoded(vm, copier->copies, address);
    if (copy != VALUE_ABSENT) return copy;
    copy = shallow_copy(copier, part);
    map_put_encoded(vm, copier->copies, address, copy);
    tuple_append(vm, copier->nested, part);
    tuple_append(vm, copier->nested, copy);
    return copy;
}

/* Replaces what a shallow copy still shares with its original. */
static void deepen(Copier *copier, Value original, Value copy) {
    Vm *vm = copier->vm;
    List *list = value_as(original, TAG_LIST);
    for (size_t i = 0; list && i < list_size(list) && vm_spend(vm, 1); i++) {
        Value item = list_at(vm, list, i), own = copy_part(copier, item);
        if (own != item) list_put(vm, value_cell(copy), i, own);
    }
    MapCursor entry;
    Map *map = value_as(original, TAG_MAP);
    for (bool more = map && map_seek(vm, map, (MapRange){0}, NULL, &entry); more;
         more = map_advance(&entry)) {
        Value item = vm_resolve(vm, entry.held), own = copy_part(copier, item);
        if (own != item) map_put_encoded(vm, value_cell(copy), entry.key, own);
    }
    Symbol *name;
    Value held;
    for (size_t cursor = 0; object_next_slot(vm, value_cell(original), &cursor, &name, &held);) {
        Value own = copy_part(copier, vm_resolve(vm, held));
        if (copy != original) object_set(vm, value_cell(copy), name, own);
    }
}

static Value copy_deeply(Copier *copier) {
    Vm *vm = copier->vm;
    if (!value_is_changeable_part(copier->root)) return copy_part(copier, copier->root);
    copier->root_copy = shallow_copy(copier, copier->root);
    deepen(copier, copier->root, copier->root_copy);
    for (size_t at = 0; at + 1 < tuple_count(copier->nested) && vm_spend(vm, 10); at += 2)
        deepen(copier, tuple_at(vm, copier->nested, at), tuple_at(vm, copier->nested, at + 1));
    return copier->root_copy;
}

Value default_copy(Vm *vm, Value value) {
    return copy_deeply(&(Copier){.vm = vm, .root = value});
}

Tuple *collection_parts(Vm *vm, Value collection) {
    Copier copier = {.vm = vm, .root = collection, .only_visits = true};
    (void)copy_deeply(&copier);
    Tuple *parts = tuple_new(vm, 0);
    tuple_append(vm, parts, collection);
    for (size_t at = 0; at < tuple_count(copier.nested); at += 2)
        tuple_append(vm, parts, tuple_at(vm, copier.nested, at));
    return parts;
}

Value default_new_object(Vm *vm, Value value, uint32_t first_stamp, const Object *context) {
    Copier copier = {.vm = vm,
                     .root = value,
                     .only_visits = true,
                     .first_stamp = first_stamp,
                     .context = context,
                     .new_object = VALUE_NIL};
    (void)copy_deeply(&copier);
    return copier.new_object;
}

bool default_matches(Vm *vm, const Tuple *slot, Value value) {
    return value_identical(signature_of(vm, tuple_at(vm, slot, SLOT_VALUE), SIGN_DEFAULT),
                           signature_of(vm, value, SIGN_DEFAULT));
}

bool default_was_shared(Vm *vm, const Tuple *slot) {
    if (tuple_int(slot, SLOT_VALUE_SOURCE) != SOURCE_FORMAT_1 ||
        (tuple_int(slot, SLOT_FLAGS) & IS_CLASS_SLOT))
        return false;
    Value value = tuple_at(vm, slot, SLOT_VALUE);
    return can_change(value) && value_tag(value) != TAG_BLOCK && value_tag(value) != TAG_CLASS;
}

static void set_default(Vm *vm, Tuple *slot, const Tuple *old, Value value, ValueSource source) {
    Value shared = tuple_at(vm, old, SLOT_VALUE);
    if (!value_is_collection(shared) || !default_was_shared(vm, old))
        shared = tuple_held(old, SLOT_ONCE_SHARED);
    if (slot->count < SLOT_FIELDS) (void)tuple_extend(vm, slot, SLOT_FIELDS - slot->count);
    tuple_set(vm, slot, SLOT_VALUE, value);
    tuple_set_int(vm, slot, SLOT_VALUE_SOURCE, source);
    tuple_set(vm, slot, SLOT_ONCE_SHARED, shared);
}

void default_replace(Vm *vm, Tuple *slot, const Tuple *old, Value value) {
    set_default(vm, slot, old, value, SOURCE_DEFINITION);
}

/* Whether `guess` is the slot's original default. The slot's signature was taken over the default before any
 * instance could change it, so a guess can be verified. */
static bool was_defined_as(Vm *vm, const Tuple *slot, Value guess) {
    return value_identical(options_signature(vm, slot, guess), tuple_held(slot, SLOT_SIGNATURE));
}

static Value emptied(Vm *vm, Value collection) {
    return value_tag(collection) == TAG_LIST ? cell_value(list_new_like(vm, value_cell(collection)))
                                             : cell_value(map_new_like(vm, value_cell(collection)));
}

/* Tries the collection as it is now and, for a List, each prefix of it. With `hollow`, the collections inside
 * it are emptied first. Gives the guess that matches the signature, or VALUE_ABSENT. */
static Value recover_contents(Vm *vm, const Tuple *slot, Value shared, bool hollow) {
    Copier copier = {.vm = vm, .root = shared};
    Value guess = copy_deeply(&copier);
    for (size_t at = 1; hollow && at < tuple_count(copier.nested); at += 2) {
        Value part = tuple_at(vm, copier.nested, at);
        if (value_tag(part) == TAG_LIST) list_clear(vm, value_cell(part));
        if (value_tag(part) == TAG_MAP) map_clear(vm, value_cell(part));
    }
    if (was_defined_as(vm, slot, guess)) return guess;
    List *list = value_as(guess, TAG_LIST), *prefix = list ? value_cell(emptied(vm, guess)) : NULL;
    for (size_t i = 0; list && i < list_size(list) && i < LONGEST_RECOVERED; i++) {
        list_append(vm, prefix, list_at(vm, list, i));
        if (was_defined_as(vm, slot, cell_value(prefix))) return cell_value(prefix);
    }
    return VALUE_ABSENT;
}

static bool has_slot_holding(Vm *vm, Value holder, Value value) {
    Symbol *name;
    Value held;
    for (size_t cursor = 0; value_is_object(holder) &&
                            object_next_slot(vm, value_cell(holder), &cursor, &name, &held) &&
                            vm_spend(vm, 1);)
        if (value_id_if_stored(held) == value_id_if_stored(value)) return true;
    return false;
}

/* Whether the source could have named the object, as in `Config` or `Status open`. */
static bool has_name(Vm *vm, Value value) {
    Symbol *name;
    Value held;
    for (size_t cursor = 0; object_next_slot(vm, vm->builtins[BUILTIN_LOBBY], &cursor, &name, &held);)
        if (vm_resolve(vm, held) == value || has_slot_holding(vm, vm_resolve(vm, held), value)) return true;
    return false;
}

Value default_recover(Vm *vm, const Tuple *slot) {
    Value shared = tuple_at(vm, slot, SLOT_VALUE);
    if (!value_is_collection(shared)) {
        /* A plain object is safe to share if the definition only referred to it. The signature shows that
         * only if the object was already stored, so an object that has a name counts too. */
        bool is_reference = (tuple_int(slot, SLOT_FLAGS) & IS_SHARED) || was_defined_as(vm, slot, shared) ||
                            has_name(vm, shared);
        return is_reference ? shared : VALUE_ABSENT;
    }
    Value guess = emptied(vm, shared);
    if (!was_defined_as(vm, slot, guess)) guess = recover_contents(vm, slot, shared, false);
    return guess != VALUE_ABSENT ? guess : recover_contents(vm, slot, shared, true);
}

Value slot_default(Vm *vm, Row row) {
    Tuple *slot = tuple_part(vm, row.layout, row.at + ROW_DEFINITION);
    Value value = tuple_at(vm, slot, SLOT_VALUE);
    if (LIKELY(!value_is_object(value)) || (row.flags & IS_CLASS_SLOT)) return value;
    if (UNLIKELY(default_was_shared(vm, slot))) {
        value = default_recover(vm, slot);
        if (value == VALUE_ABSENT)
            return vm_raise(
                vm,
                "the initValue of the slot '%s' of %s is one object that earlier instances share, and may "
                "hold their data; run the definition that declares the slot again",
                row.name->bytes, class_name(vm, layout_class(vm, row.layout)));
        /* A migrate step may be making the instance. A step may not write to a class, so this needs its own
         * scope. */
        scope_begin(vm);
        scope_permit_writes(vm);
        set_default(vm, slot, slot, value, SOURCE_RECOVERED);
        scope_keep(vm);
    }
    return default_copy(vm, value);
}
