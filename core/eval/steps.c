/* What requests run: source, the steps of a path, and `new`. */
#include "core/eval/class_hooks.h"
#include "core/eval/evaluator.h"
#include "core/eval/registry.h"
#include "core/syntax/parser.h"
#include "core/syntax/printer.h"
#include "core/types/list.h"
#include "core/types/map.h"
#include "core/types/sequence.h"

Message *vm_parse_request(Vm *vm, Bytes source, Bytes label) {
    Symbol *name = symbol_intern(vm, label);
    SyntaxError error;
    if (vm->evaluator->guards_are_unsure) guards_settle(vm);
    Message *message = parse_keeping_text(vm, source, name, &error);
    if (message || vm_faulted(vm)) return message;
    vm_fault(vm, error.status, "%s:%u:%u: %s", name->bytes, error.line, error.column, error.message);
    vm->evaluator->syntax_place = (StackEntry){
        .label = text_bytes(name), .method = bytes_of(""), .line = error.line, .column = error.column};
    return NULL;
}

Value vm_exec(Vm *vm, Bytes source, Bytes label) {
    Message *message = vm_parse_request(vm, source, label);
    return message ? vm_eval(vm, message, vm->builtins[BUILTIN_LOBBY]) : VALUE_RAISED;
}

static Value not_a_name(Vm *vm, Value name) {
    return vm_fault(vm, ERR_BAD_REQUEST, "the name of a slot must be text, not %s",
                    value_type_name(vm, name));
}

Value vm_exec_method(Vm *vm, Bytes source, Bytes label, Value variables) {
    Message *body = vm_parse_request(vm, source, label);
    if (!body) return VALUE_RAISED;
    Map *map = value_as(variables, TAG_MAP);
    size_t count = map ? map_size(vm, map) : 0;
    Values *names = values_new(vm, count);
    Values *values = values_new(vm, count);
    Value key = VALUE_ABSENT;
    for (size_t i = 0; i < count && map_next(vm, map, &key, &values->items[i]); i++) {
        Symbol *name = symbol_of(vm, key);
        if (!name) return not_a_name(vm, key);
        names->items[i] = cell_value(name);
    }
    if (vm_faulted(vm)) return VALUE_RAISED;
    Value outcome = vm_call(vm, cell_value(block_new(vm, body, names, VALUE_NIL)), BUILTIN(vm, LOBBY),
                            values->items, count);
    vm->evaluator->invocation.message = cell_value(symbol_intern(vm, bytes_of("eval")));
    return outcome;
}

static Value missing(Vm *vm, Value target, const char *what, Value step) {
    enum { SHOWN_BYTES = 200 };
    TextBuilder text = {.vm = vm};
    if (!print_literal(&text, step)) builder_add(&text, bytes_of(value_type_name(vm, step)));
    Bytes shown = builder_bytes(&text);
    return vm_raise_as(vm, BUILTIN_NOT_FOUND, "%s has no %s %.*s", value_type_name(vm, target), what,
                       shown.size < SHOWN_BYTES ? (int)shown.size : SHOWN_BYTES, shown.data);
}

/* Counts a negative index from the end. False if it raised or faulted. */
static bool list_step(Vm *vm, List *list, Value step, size_t *index) {
    int64_t wanted;
    int64_t size = (int64_t)list_size(list);
    if (!value_is_number(step) || !number_as_integer(step, &wanted)) {
        vm_fault(vm, ERR_BAD_REQUEST, "a step into a List must be a whole number, not %s",
                 value_type_name(vm, step));
        return false;
    }
    *index = (size_t)(wanted < 0 && wanted >= -size ? wanted + size : wanted);
    if (*index >= (size_t)size) missing(vm, cell_value(list), "index", step);
    return *index < (size_t)size;
}

Value vm_step_get(Vm *vm, Value target, Value step) {
    /* The protos List and Map are objects, whose slots a client may want. */
    bool is_proto = value_is_object(target) && (((Cell *)value_cell(target))->flags & CELL_BUILTIN);
    if (value_tag(target) == TAG_MAP) {
        Value value = map_at(vm, value_cell(target), step);
        if (value != VALUE_ABSENT || !is_proto)
            return value == VALUE_ABSENT ? missing(vm, target, "key", step) : value;
    }
    size_t index;
    List *list = value_as(target, TAG_LIST);
    if (list && (!is_proto || value_is_number(step)))
        return list_step(vm, list, step, &index) ? list_at(vm, list, index) : VALUE_RAISED;
    Symbol *name = symbol_of(vm, step);
    if (!name) return not_a_name(vm, step);
    return slot_step_get(vm, target, name);
}

/* NULL, having raised, unless the target may be changed. */
static Object *changeable(Vm *vm, Value target) {
    Object *object = object_of(vm, target);
    if (object && !(object->cell.flags & CELL_FROZEN)) return object;
    vm_raise(vm, "this %s is immutable", value_type_name(vm, target));
    return NULL;
}

Value vm_step_set(Vm *vm, Value target, Value step, Value value) {
    Object *object = changeable(vm, target);
    if (!object) return VALUE_RAISED;
    if (value_tag(target) == TAG_MAP)
        return map_put(vm, (Map *)object, step, value) ? VALUE_NIL : VALUE_RAISED;
    size_t index;
    if (value_tag(target) == TAG_LIST) {
        if (!list_step(vm, (List *)object, step, &index)) return VALUE_RAISED;
        list_put(vm, (List *)object, index, value);
        return VALUE_NIL;
    }
    Symbol *name = symbol_of(vm, step);
    if (!name) return not_a_name(vm, step);
    return slot_step_set(vm, target, name, value);
}

Value vm_step_remove(Vm *vm, Value target, Value step) {
    Object *object = changeable(vm, target);
    if (!object) return VALUE_RAISED;
    if (value_tag(target) == TAG_MAP) {
        Value old = vm_step_get(vm, target, step);
        return old != VALUE_RAISED && map_remove(vm, (Map *)object, step) ? VALUE_NIL : VALUE_RAISED;
    }
    size_t index;
    if (value_tag(target) == TAG_LIST) {
        if (!list_step(vm, (List *)object, step, &index)) return VALUE_RAISED;
        list_remove_at(vm, (List *)object, index);
        return VALUE_NIL;
    }
    Symbol *name = symbol_of(vm, step);
    if (!name) return not_a_name(vm, step);
    if (object->cell.tag == TAG_INSTANCE)
        return instance_declares(vm, object, name) ? instance_unbind(vm, object, name)
                                                   : missing(vm, target, "slot", step);
    int32_t slot = shape_find(object->shape, name);
    if (slot == NO_SLOT || object_slots(object)[slot] == VALUE_ABSENT)
        return missing(vm, target, "slot of its own named", step);
    object_remove_override(vm, object, name);
    return VALUE_NIL;
}

static Value instantiate_step(Vm *vm, Frame *frame, Value result) {
    if (frame->state++ == 0)
        return vm_send(vm, frame_self(frame), symbol_intern(vm, bytes_of("clone")), NULL, 0);
    frame->state = 1;
    Map *slots = value_as(frame->base[0], TAG_MAP);
    Value key = VALUE_ABSENT;
    Value value;
    while (slots && map_next(vm, slots, &key, &value)) {
        Object *object = changeable(vm, result);
        Symbol *name = symbol_of(vm, key);
        if (!object || !name) return object ? not_a_name(vm, key) : VALUE_RAISED;
        object_set(vm, object, name, value);
    }
    return result;
}

const Native instantiate_native = {
    .name = "new", .states = {"start", "clone"}, .operands = 1, .step = instantiate_step};

Value vm_instantiate(Vm *vm, Value proto, Value slots) {
    if (value_tag(proto) == TAG_CLASS) return class_instantiate(vm, proto, slots);
    if (value_is_classed(proto)) return classed_refuse(vm, proto, "clone");
    *vm->evaluator->invocation.place = proto == VALUE_NIL ? BUILTIN(vm, OBJECT) : proto;
    return vm_start(vm, &instantiate_native, &slots, 1);
}
