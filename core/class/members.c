/* The members of a class: the methods and other values that its body sets with `:=`.
 *
 * CLASS_MEMBERS keeps two signatures for each member, one after the other: of the value as the body wrote it,
 * and of the data that the value then held. Format 1 has only the first. */
#include "core/class/defaults.h"
#include "core/class/definition.h"
#include "core/eval/block_source.h"
#include "core/lib/objects/access.h"
#include "core/types/sequence.h"

static bool is_code(Value value) {
    return value_tag(value) == TAG_BLOCK || value_tag(value) == TAG_CFUNCTION;
}

static bool can_gather_data(Value value) {
    return (value_is_collection(value) || value_tag(value) == TAG_OBJECT) &&
           !(((const Cell *)value_cell(value))->flags & CELL_BUILTIN);
}

/* For a plain object, such as a Queue, the signature covers the slots. */
static Bytes data_signature(Vm *vm, Value value) {
    if (value_tag(value) == TAG_OBJECT) {
        List *slots = list_new(vm);
        Symbol *name;
        Value held;
        for (size_t cursor = 0; object_next_slot(vm, value_cell(value), &cursor, &name, &held);)
            list_append(vm, slots, held);
        value = cell_value(slots);
    }
    return text_bytes(value_cell(signature_of(vm, value, SIGN_DEFAULT)));
}

static Bytes source_signature(Vm *vm, Value value) {
    return text_bytes(value_cell(signature_of(vm, value, SIGN_CODE)));
}

static bool has_signature_at(Value signatures, size_t index, Bytes signature) {
    const Text *text = value_as(signatures, TAG_TEXT);
    return text && text_size(text) >= (index + 1) * signature.size &&
           memcmp(text->bytes + index * signature.size, signature.data, signature.size) == 0;
}

static bool is_stored(Value value) {
    return ((const Cell *)value_cell(value))->flags & CELL_STORED;
}

/* An object that is already stored gets no data signature. The body only refers to it, so replacing the
 * member loses no data. */
static Value member_signatures(Vm *vm, Value value) {
    TextBuilder both = {.vm = vm};
    builder_add(&both, source_signature(vm, value));
    if (can_gather_data(value) && !is_stored(value)) builder_add(&both, data_signature(vm, value));
    return text_new_binary(vm, builder_bytes(&both));
}

/* Whether the body gives the member the same value as last time. A collection's source signature changes once
 * an object in it is stored, so the data signature is tried too. */
static bool says_the_same(Vm *vm, Value signatures, Value value, Value present) {
    return has_signature_at(signatures, 0, source_signature(vm, value)) ||
           (value_is_collection(value) && value_is_collection(present) && !is_stored(value) &&
            has_signature_at(signatures, 1, data_signature(vm, value)));
}

static bool has_gathered_data(Vm *vm, Value signatures, Value present) {
    if (value_tag(signatures) != TAG_TEXT || !can_gather_data(present) ||
        has_signature_at(signatures, 0, source_signature(vm, present)))
        return false;
    Bytes data = data_signature(vm, present);
    if (text_size(value_cell(signatures)) > data.size) return !has_signature_at(signatures, 1, data);
    /* Format 1 has no data signature. But a fresh copy of an unchanged collection has the source signature
     * that the collection had when it was new. */
    return value_is_collection(present) &&
           !has_signature_at(signatures, 0, source_signature(vm, default_copy(vm, present)));
}

/* Methods are replaced and removed. Other values may have been changed since the body set them, so they are
 * replaced only if the body now says something else, and their data is lost only by dropSlot. */
bool install_members(Vm *vm, Class *class, const Tuple *definition) {
    Object *body = definition_body(vm, definition);
    Tuple *drops = tuple_part(vm, definition, DEFINITION_DROPS);
    Map *before = tuple_map(vm, class, CLASS_MEMBERS), *members = map_new(vm);
    Symbol *name;
    Value held, key = VALUE_ABSENT;
    for (size_t cursor = 0; object_next_slot(vm, body, &cursor, &name, &held);) {
        Value value = vm_resolve(vm, held), present = object_get(vm, &class->object, name),
              signatures = map_at_encoded(vm, before, text_bytes(name));
        if (is_code(value) || present == VALUE_ABSENT || !says_the_same(vm, signatures, value, present)) {
            if (present != value && !tuple_contains(vm, drops, cell_value(name)) &&
                has_gathered_data(vm, signatures, present)) {
                vm_raise(vm,
                         "the body of %s now gives '%s' another value, but the %s there has changed since it "
                         "was set; "
                         "add dropSlot(\"%s\") to lose its contents",
                         class_name(vm, class), name->bytes, value_type_name(vm, present), name->bytes);
                return false;
            }
            object_set(vm, &class->object, name, value);
            signatures = member_signatures(vm, value);
        }
        map_put_encoded(vm, members, text_bytes(name), signatures);
    }
    while (map_next(vm, before, &key, &held)) {
        name = symbol_of(vm, key);
        if (!name || object_get(vm, body, name) != VALUE_ABSENT) continue;
        if (is_code(object_get(vm, &class->object, name)) || tuple_contains(vm, drops, cell_value(name)))
            object_remove(vm, &class->object, name);
        else
            map_put_encoded(vm, members, text_bytes(name), held);
    }
    access_seal(vm, members);
    tuple_set_part(vm, class, CLASS_MEMBERS, members);
    return true;
}

/* Whether the class still has the definition's members. A user may have replaced or removed one since. */
bool methods_are_in_place(Vm *vm, Class *class, const Tuple *definition) {
    Symbol *name;
    Value held;
    for (size_t cursor = 0; object_next_slot(vm, definition_body(vm, definition), &cursor, &name, &held);) {
        Value value = vm_resolve(vm, held), present = object_get(vm, &class->object, name);
        if (present == VALUE_ABSENT) return false;
        if (is_code(value) &&
            !value_identical(signature_of(vm, value, SIGN_CODE), signature_of(vm, present, SIGN_CODE)))
            return false;
        /* No signature covers comments and layout. */
        SourceText written = block_source(vm, value);
        if (written.text.size && bytes_compare(written.text, block_source(vm, present).text) != 0)
            return false;
    }
    return true;
}

bool members_are_not_slots(Vm *vm, const Class *class, const Tuple *definition) {
    Symbol *name;
    Value held;
    for (size_t cursor = 0; object_next_slot(vm, definition_body(vm, definition), &cursor, &name, &held);) {
        if (!layout_find(class_layout(vm, class), name).name) continue;
        vm_raise(vm,
                 "the body of %s sets '%s', which its slot of that name would hide; use initValue or virtual",
                 class_name(vm, class), name->bytes);
        return false;
    }
    return true;
}
