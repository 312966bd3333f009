/* An object's protos and identity. */
#include <inttypes.h>
#include <sodium.h>
#include <stdlib.h>

#include "core/eval/class_hooks.h"
#include "core/eval/task_hooks.h"
#include "core/heap/decimal_value.h"
#include "core/lib/objects/access.h"
#include "core/lib/reflection.h"
#include "core/lib/rows.h"
#include "core/types/tree/key.h"

Value list_take(Vm *vm, ValueStack *values) {
    List *list = list_from(vm, values->items, values->count);
    free(values->items);
    return cell_value(list);
}

Values *list_as_values(Vm *vm, List *list) {
    if (!heap_can_allocate(vm, list_size(list), sizeof(Value))) return NULL;
    Values *values = values_new(vm, list_size(list));
    for (size_t i = 0; i < values->count && vm_spend(vm, 1); i++) values->items[i] = list_at(vm, list, i);
    return vm_faulted(vm) ? NULL : values;
}

/* The inverse of object_of. */
static Value value_of(Vm *vm, const Object *object) {
    if (!object || object == vm->builtins[BUILTIN_NIL]) return VALUE_NIL;
    if (object == vm->builtins[BUILTIN_TRUE]) return VALUE_TRUE;
    return object == vm->builtins[BUILTIN_FALSE] ? VALUE_FALSE : cell_value(object);
}

static Value proto_at(Vm *vm, Value self, size_t index) {
    return value_of(vm, object_of(vm, shown_proto_at(vm, self, index)));
}

static ValueStack protos_of(Vm *vm, Value self) {
    ValueStack protos = {0};
    for (size_t i = 0; i < value_proto_count(vm, self) && vm_spend(vm, 1); i++)
        value_stack_push(&protos, proto_at(vm, self, i));
    return protos;
}

static Value get_proto(Vm *vm, Value self, const Value *args, size_t count) {
    return value_proto_count(vm, self) ? proto_at(vm, self, 0) : VALUE_NIL;
}

static Value get_protos(Vm *vm, Value self, const Value *args, size_t count) {
    ValueStack protos = protos_of(vm, self);
    return list_take(vm, &protos);
}

static Value replace_protos(Vm *vm, Value self, Value *protos, size_t count) {
    if (value_is_classed(self)) return classed_refuse(vm, self, "changing protos");
    for (size_t i = 0; i < count; i++) {
        if (value_tag(protos[i]) == TAG_INSTANCE) return classed_refuse(vm, protos[i], "being a proto");
        Object *proto = object_of(vm, protos[i]);
        if (!proto)
            return vm_raise(vm, "a proto must be an object with slots, not a %s",
                            value_type_name(vm, protos[i]));
        protos[i] = cell_value(proto);
    }
    for (size_t i = 0; i < count; i++) access_make_proto(vm, protos[i]);
    object_set_protos(vm, object_of(vm, self), protos, count);
    return self;
}

static Value take_protos(Vm *vm, Value self, ValueStack *protos) {
    Value result = replace_protos(vm, self, protos->items, protos->count);
    free(protos->items);
    return result;
}

static Value set_proto(Vm *vm, Value self, const Value *args, size_t count) {
    return replace_protos(vm, self, (Value[]){args[0]}, 1);
}

static Value set_protos(Vm *vm, Value self, const Value *args, size_t count) {
    Values *protos = list_as_values(vm, value_cell(args[0]));
    return protos ? replace_protos(vm, self, protos->items, protos->count) : VALUE_RAISED;
}

static Value append_proto(Vm *vm, Value self, const Value *args, size_t count) {
    ValueStack protos = protos_of(vm, self);
    value_stack_push(&protos, args[0]);
    return take_protos(vm, self, &protos);
}

static Value prepend_proto(Vm *vm, Value self, const Value *args, size_t count) {
    ValueStack protos = protos_of(vm, self);
    value_stack_push(&protos, args[0]);
    memmove(protos.items + 1, protos.items, (protos.count - 1) * sizeof(Value));
    protos.items[0] = args[0];
    return take_protos(vm, self, &protos);
}

static Value remove_proto(Vm *vm, Value self, const Value *args, size_t count) {
    ValueStack protos = protos_of(vm, self);
    size_t kept = 0;
    for (size_t i = 0; i < protos.count; i++)
        if (protos.items[i] != args[0]) protos.items[kept++] = protos.items[i];
    protos.count = kept;
    return take_protos(vm, self, &protos);
}

static Value remove_all_protos(Vm *vm, Value self, const Value *args, size_t count) {
    return replace_protos(vm, self, &self, 0);
}

static Value is_kind_of(Vm *vm, Value self, const Value *args, size_t count) {
    return value_bool(value_is_kind_of(vm, self, args[0]));
}

static bool note_ancestor(Object *object, void *ancestors) {
    value_stack_push(ancestors, cell_value(object));
    return true;
}

static Value get_ancestors(Vm *vm, Value self, const Value *args, size_t count) {
    ValueStack ancestors = {0};
    object_walk(vm, self, LOOKUP_ALL, note_ancestor, &ancestors);
    for (size_t i = 0; i < ancestors.count; i++) {
        vm_observe(vm, value_cell(ancestors.items[i]), NULL);
        ancestors.items[i] = value_of(vm, value_cell(ancestors.items[i]));
    }
    Value list = list_take(vm, &ancestors);
    if (!object_of(vm, self)) list_insert(vm, value_cell(list), 0, self);
    return list;
}

static Value holder_of(Vm *vm, Value self, Value name, LookupOptions options) {
    Object *holder = NULL;
    bool found = object_lookup(vm, self, value_cell(name), options, &holder) != VALUE_ABSENT;
    return found ? value_of(vm, holder) : VALUE_NIL;
}

static Value ancestor_with_slot(Vm *vm, Value self, const Value *args, size_t count) {
    return holder_of(vm, self, args[0], object_of(vm, self) ? LOOKUP_SKIP_OWN : LOOKUP_ALL);
}

static Value context_with_slot(Vm *vm, Value self, const Value *args, size_t count) {
    return holder_of(vm, self, args[0], LOOKUP_ALL);
}

static Value become(Vm *vm, Value self, const Value *args, size_t count) {
    Object *object = value_as(self, TAG_OBJECT);
    if (self == args[0]) return self;
    if (!object || (object->cell.flags & CELL_BUILTIN))
        return vm_raise(vm, "only a plain object can become another, not a built-in %s",
                        value_type_name(vm, self));
    if (task_depends_on(vm, object))
        return vm_raise(vm, "an unfinished task, or what tasks wait for, cannot become another object");
    object_become(vm, object, args[0]);
    return args[0];
}

/* A number or an immutable text has no id, so its identity is a hash of its value, above every real id. */
static int64_t identity_of(Vm *vm, Value self) {
    Object *object = object_of(vm, self);
    if (object) return (int64_t)entity_id(vm, object);
    int64_t whole;
    double real;
    Bytes content;
    KeyBuilder digits;
    key_init(&digits, vm);
    if (!value_is_numeric(self)) {
        content = text_bytes(value_cell(self));
    } else if (value_is_decimal(self) ? decimal_as_integer(decimal_of(self), &whole)
                                      : number_as_integer(self, &whole)) {
        content = (Bytes){(const char *)&whole, sizeof whole};
    } else if (value_is_decimal(self)) {
        content = key_add(&digits, self) ? key_bytes(&digits) : bytes_of("");
    } else {
        real = double_of(self);
        content = (Bytes){(const char *)&real, sizeof real};
    }
    const unsigned char key[crypto_shorthash_KEYBYTES] = {value_is_numeric(self)};
    uint64_t hash;
    crypto_shorthash((unsigned char *)&hash, (const unsigned char *)content.data, content.size, key);
    return (int64_t)(hash >> 3 | (uint64_t)1 << 61);
}

static Value unique_id(Vm *vm, Value self, const Value *args, size_t count) {
    return value_fixnum(identity_of(vm, self));
}

static Value unique_hex_id(Vm *vm, Value self, const Value *args, size_t count) {
    return text_format(vm, "0x%" PRIx64, (uint64_t)identity_of(vm, self));
}

static const Primitive object_rows[] = {
    ROW("proto", get_proto, "", "The first proto, or nil.", "list(1) proto", "List"),
    ROW("protos", get_protos, "", "A new List of the protos, in the order of lookup.", "Object clone protos",
        "list(Object)"),
    ROW("isKindOf", is_kind_of, "proto", "Whether the receiver is that object or inherits from it.",
        "3 isKindOf(Number)", "true"),
    ROW("hasProto", is_kind_of, "proto", "The same as `isKindOf`.", "list hasProto(Map)", "false"),
    ROW("ancestors", get_ancestors, "", "The receiver and all that it inherits from, in the order of lookup.",
        "Error ancestors slice(0, 2)", "list(Error, Object)"),
    ROW("ancestorWithSlot", ancestor_with_slot, "name: name",
        "The first object among the protos and theirs that has the slot, or nil.",
        "Error ancestorWithSlot(\"isError\")", "Object"),
    ROW("contextWithSlot", context_with_slot, "name: name",
        "As `ancestorWithSlot`, but starting with the receiver.", "Error contextWithSlot(\"isError\")",
        "Error"),
    MUTATING_ROW(
        "become", become, "replacement",
        "From now on, whoever refers to the receiver, a plain object, gets the replacement. Gives that.",
        "Object clone become(list(1))", "list(1)"),
    ROW("uniqueId", unique_id, "", "The object's id, which stays the same for as long as it is stored.",
        "Object clone uniqueId == Object clone uniqueId", "false"),
    ROW("uniqueHexId", unique_hex_id, "", "`uniqueId` as hexadecimal text.", "Lobby uniqueHexId", "\"0x1\""),
};

static const Primitive checked_object_rows[] = {
    MUTATING_ROW("setProto", set_proto, "proto: object", "Makes this the only proto. Gives the receiver.",
                 "Object clone setProto(Error) isError", "true"),
    MUTATING_ROW("setProtos", set_protos, "protos: list", "Replaces all the protos. Gives the receiver.",
                 "Object clone setProtos(list(Error, Object)) protos", "list(Error, Object)"),
    MUTATING_ROW("appendProto", append_proto, "proto: object",
                 "Adds a proto that is searched after the others. Gives the receiver.",
                 "Object clone appendProto(Error) protos", "list(Object, Error)"),
    MUTATING_ROW("prependProto", prepend_proto, "proto: object",
                 "Adds a proto that is searched before the others. Gives the receiver.",
                 "Object clone prependProto(Error) protos", "list(Error, Object)"),
    MUTATING_ROW("removeProto", remove_proto, "proto",
                 "Takes it out of the protos, if it is there. Gives the receiver.",
                 "Error clone appendProto(Object) removeProto(Error) protos", "list(Object)"),
    MUTATING_ROW("removeAllProtos", remove_all_protos, "",
                 "Leaves the receiver with its own slots alone, and gives it.",
                 "Object clone do(x := 1) removeAllProtos x", "1"),
};

const Library protos_library = {
    .tables = (const PrimitiveTable[]){PRIMITIVE_TABLE(OBJECT, NULL, object_rows),
                                       PRIMITIVE_TABLE(OBJECT, "object", checked_object_rows),
                                       {0}},
};
