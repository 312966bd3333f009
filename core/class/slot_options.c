/* The options that follow `slot(name)` in a class body. */
#include "core/class/defaults.h"
#include "core/class/definition.h"
#include "core/class/library.h"
#include "core/class/slots.h"
#include "core/heap/undo.h"
#include "core/types/sequence.h"

Tuple *slot_open(Vm *vm, Symbol *name) {
    Tuple *slot = tuple_new_tagged(vm, TAG_TUPLE, BUILTIN(vm, SLOT_DEFINITION), DECLARED_FIELDS);
    tuple_set_part(vm, slot, SLOT_NAME, name);
    tuple_set_part(vm, slot, SLOT_KEYWORD, name);
    tuple_set_part(vm, slot, DECLARED_OPTIONS, tuple_new(vm, 0));
    return slot;
}

static const char *slot_name(Vm *vm, const Tuple *slot) {
    return tuple_name(vm, slot, SLOT_NAME)->bytes;
}

static bool was_given(Vm *vm, const Tuple *slot, const char *option) {
    return tuple_contains(vm, tuple_part(vm, slot, DECLARED_OPTIONS), cell_value(symbol_named(vm, option)));
}

/* Records an option and sets its flag. NULL, having raised, if the slot cannot take the option. */
static Tuple *take_option(Vm *vm, Value self, const char *option, unsigned flag) {
    Tuple *slot = value_as(self, TAG_TUPLE);
    if (tuple_count(slot) != DECLARED_FIELDS || value_proto_at(vm, self, 0) != BUILTIN(vm, SLOT_DEFINITION)) {
        vm_raise(vm, "a slot's options follow slot(name), in a class body");
        return NULL;
    }
    if (was_given(vm, slot, option)) {
        vm_raise(vm, "the slot '%s' is given %s twice", slot_name(vm, slot), option);
        return NULL;
    }
    tuple_append(vm, tuple_part(vm, slot, DECLARED_OPTIONS), cell_value(symbol_named(vm, option)));
    tuple_set_int(vm, slot, SLOT_FLAGS, tuple_int(slot, SLOT_FLAGS) | flag);
    return slot;
}

static Value set_option(Vm *vm, Value self, const char *option, unsigned flag, size_t field, Value value) {
    Tuple *slot = take_option(vm, self, option, flag);
    if (!slot) return VALUE_RAISED;
    tuple_set(vm, slot, field, value);
    return self;
}

static Value option_required(Vm *vm, Value self, const Value *args, size_t count) {
    return take_option(vm, self, "required", IS_REQUIRED) ? self : VALUE_RAISED;
}

static Value option_read_only(Vm *vm, Value self, const Value *args, size_t count) {
    return take_option(vm, self, "readOnly", IS_READ_ONLY) ? self : VALUE_RAISED;
}

static Value option_hidden(Vm *vm, Value self, const Value *args, size_t count) {
    return take_option(vm, self, "hidden", IS_HIDDEN) ? self : VALUE_RAISED;
}

static Value option_keyword(Vm *vm, Value self, const Value *args, size_t count) {
    Symbol *keyword = checked_name(vm, args[0]);
    return keyword ? set_option(vm, self, "initKeyword", 0, SLOT_KEYWORD, cell_value(keyword)) : VALUE_RAISED;
}

enum { INIT_FIRST_STAMP, INIT_VOLATILE_READS, INIT_OPERANDS };
enum { INIT_START, INIT_EVALUATE };

/* Evaluates the argument of `initValue`, and notes whether it read the clock or made a mutable object. Both
 * are errors unless a later option makes the slot shared, so slot_close decides. */
static Value init_value_step(Vm *vm, Frame *frame, Value result) {
    Value *operands = frame->base;
    if (frame->state == INIT_START) {
        transaction_renew_stamp(vm);
        operands[INIT_FIRST_STAMP] = value_fixnum(vm->stamp);
        operands[INIT_VOLATILE_READS] = value_fixnum(vm->volatile_reads);
        frame->state = INIT_EVALUATE;
        return vm_eval(vm, vm_argument(vm, 0), vm_sender(vm));
    }
    Tuple *slot = take_option(vm, frame_self(frame), "initValue", HAS_VALUE);
    if (!slot) return VALUE_RAISED;
    Value value = slot_value_to_keep(vm, result);
    tuple_set(vm, slot, SLOT_VALUE, value);
    if (operands[INIT_VOLATILE_READS] != value_fixnum(vm->volatile_reads))
        tuple_set(vm, slot, DECLARED_IS_VOLATILE, VALUE_TRUE);
    tuple_set(vm, slot, DECLARED_NEW_OBJECT,
              default_new_object(vm, value, (uint32_t)fixnum_of(operands[INIT_FIRST_STAMP]), vm_sender(vm)));
    return cell_value(slot);
}

const Native init_value_native = {
    .name = "initValue", .states = {"start", "evaluate"}, .operands = INIT_OPERANDS, .step = init_value_step};

static Value option_value(Vm *vm, Value self, const Value *args, size_t count) {
    if (vm_argument_count(vm) != 1) return vm_raise(vm, "initValue takes one argument, the default");
    return vm_start(vm, &init_value_native, NULL, 0);
}

static Value option_thunk(Vm *vm, Value self, const Value *args, size_t count) {
    return set_option(vm, self, "initThunk", HAS_THUNK, SLOT_THUNK, args[0]);
}

/* The name of a class, or else the value itself. */
static Value name_if_class(Vm *vm, Value value) {
    return value_tag(value) == TAG_CLASS ? tuple_at(vm, value_cell(value), CLASS_NAME) : value;
}

static Symbol *named_class(Vm *vm, const char *option, Value value) {
    value = name_if_class(vm, value);
    if (symbol_of(vm, value)) return checked_name(vm, value);
    vm_raise(vm, "%s needs the name of a class, not %s", option, value_label(vm, value));
    return NULL;
}

/* `ofType` and `references` both give the type, so they must agree. */
static Value set_type(Vm *vm, Value self, const char *option, unsigned flag, Value type) {
    Tuple *slot = take_option(vm, self, option, flag);
    if (!slot) return VALUE_RAISED;
    if (was_given(vm, slot, "ofType") && was_given(vm, slot, "references")) {
        type = name_if_class(vm, type);
        if (!value_identical(name_if_class(vm, tuple_at(vm, slot, SLOT_TYPE)), type))
            return vm_raise(vm, "the slot '%s' references one class, but its ofType is another",
                            slot_name(vm, slot));
    }
    tuple_set(vm, slot, SLOT_TYPE, type);
    return self;
}

static Value option_type(Vm *vm, Value self, const Value *args, size_t count) {
    if (!value_is_object(args[0]) && !symbol_of(vm, args[0]))
        return vm_raise(vm, "ofType needs a proto, a class or the name of one, not %s",
                        value_label(vm, args[0]));
    return set_type(vm, self, "ofType", HAS_TYPE, args[0]);
}

static Value option_references(Vm *vm, Value self, const Value *args, size_t count) {
    Symbol *name = named_class(vm, "references", args[0]);
    return name ? set_type(vm, self, "references", IS_REFERENCE | HAS_TYPE, cell_value(name)) : VALUE_RAISED;
}

static Value option_on_delete(Vm *vm, Value self, const Value *args, size_t count) {
    const Symbol *action = args[0] == VALUE_NIL ? symbol_named(vm, "nil") : symbol_of(vm, args[0]);
    unsigned flag = action == symbol_named(vm, "cascade") ? DELETE_CASCADES
                    : action == symbol_named(vm, "nil")   ? DELETE_CLEARS
                                                          : 0;
    if (!flag && action != symbol_named(vm, "restrict"))
        return vm_raise(vm, "onDelete takes \"restrict\", \"cascade\" or \"nil\", not %s",
                        value_label(vm, args[0]));
    return take_option(vm, self, "onDelete", flag) ? self : VALUE_RAISED;
}

static Value option_inverse(Vm *vm, Value self, const Value *args, size_t count) {
    Symbol *class = named_class(vm, "inverse", args[0]), *slot = class ? checked_name(vm, args[1]) : NULL;
    if (!slot || set_option(vm, self, "inverse", IS_INVERSE | IS_VIRTUAL, SLOT_TYPE, cell_value(class)) ==
                     VALUE_RAISED)
        return VALUE_RAISED;
    tuple_set_part(vm, value_cell(self), SLOT_INVERSE_OF, slot);
    return self;
}

static Value option_validate(Vm *vm, Value self, const Value *args, size_t count) {
    return set_option(vm, self, "validate", HAS_VALIDATOR, SLOT_VALIDATOR, args[0]);
}

static Value set_accessors(Vm *vm, Value self, Value getter, Value setter) {
    if (self == VALUE_RAISED) return self;
    tuple_set(vm, value_cell(self), SLOT_GETTER, getter);
    tuple_set(vm, value_cell(self), SLOT_SETTER, setter);
    return self;
}

static Value option_virtual(Vm *vm, Value self, const Value *args, size_t count) {
    return take_option(vm, self, "virtual", IS_VIRTUAL) ? set_accessors(vm, self, args[0], args[1])
                                                        : VALUE_RAISED;
}

static Value option_allocation(Vm *vm, Value self, const Value *args, size_t count) {
    const Symbol *kind = value_cell(args[0]);
    if (kind == symbol_named(vm, "instance"))
        return take_option(vm, self, "allocation", 0) ? self : VALUE_RAISED;
    if (kind == symbol_named(vm, "class"))
        return set_option(vm, self, "allocation", IS_CLASS_SLOT, SLOT_ALLOCATION, args[0]);
    if (kind == symbol_named(vm, "eachSubclass"))
        return set_option(vm, self, "allocation", IS_EACH_SUBCLASS, SLOT_ALLOCATION, args[0]);
    Map *kinds = class_registry(vm, REGISTRY_ALLOCATIONS, false);
    Tuple *accessors = kinds ? as_tuple(map_at_text(vm, kinds, text_bytes(kind))) : NULL;
    if (!accessors)
        return vm_raise(vm,
                        "there is no allocation %s; use \"instance\", \"class\", \"eachSubclass\" or Class "
                        "defineAllocation",
                        value_label(vm, args[0]));
    return set_accessors(vm, set_option(vm, self, "allocation", IS_CUSTOM, SLOT_ALLOCATION, args[0]),
                         tuple_at(vm, accessors, 0), tuple_at(vm, accessors, 1));
}

static const char *idle_relation_option(Vm *vm, const Tuple *slot) {
    int64_t flags = tuple_int(slot, SLOT_FLAGS);
    if ((flags & IS_INVERSE) &&
        ((flags & (HAS_DEFAULT | IS_REQUIRED | HAS_TYPE | HAS_VALIDATOR)) || was_given(vm, slot, "virtual")))
        return "is an inverse, which follows from the other class's reference, so it takes no default, "
               "constraint or getter";
    if (!(flags & IS_REFERENCE))
        return was_given(vm, slot, "onDelete") ? "has onDelete, but no references(\"Class\")" : NULL;
    if (flags & IS_ELSEWHERE) return "is not kept in the instance, so it cannot have `references`";
    if ((flags & IS_REQUIRED) && (flags & DELETE_CLEARS))
        return "is required, so onDelete(\"nil\") could never clear it";
    return NULL;
}

/* Why an option of the slot would be ignored, or NULL. */
static const char *idle_option(Vm *vm, const Tuple *slot) {
    int64_t flags = tuple_int(slot, SLOT_FLAGS);
    Symbol *name;
    Value held;
    if (object_next_slot(vm, &slot->object, &(size_t){0}, &name, &held))
        return "is followed by an assignment; put ; or a new line between them";
    const char *idle = idle_relation_option(vm, slot);
    if (idle) return idle;
    if ((flags & (IS_SHARED | IS_VIRTUAL)) && was_given(vm, slot, "initKeyword"))
        return "is shared or virtual, so make takes no keyword for it";
    if (!(flags & IS_VIRTUAL)) return NULL;
    if (was_given(vm, slot, "allocation")) return "is given two allocations";
    if (flags & HAS_DEFAULT) return "is virtual and keeps nothing, so it cannot have a default";
    if ((flags & (IS_REQUIRED | HAS_TYPE | HAS_VALIDATOR)) && !tuple_has(slot, SLOT_SETTER))
        return "is virtual with no setter, so required, ofType and validate have no write to check";
    return NULL;
}

static bool default_suits_instances(Vm *vm, const Tuple *slot) {
    Value value = tuple_at(vm, slot, SLOT_VALUE), made = tuple_at(vm, slot, DECLARED_NEW_OBJECT);
    if (made != VALUE_NIL)
        vm_raise(vm,
                 "the initValue of '%s' makes one %s, which every instance would share; use "
                 "initThunk(block(...)) to give each its own",
                 slot_name(vm, slot), value_type_name(vm, made));
    else if (tuple_has(slot, DECLARED_IS_VOLATILE))
        vm_raise(vm,
                 "the initValue of '%s' reads the clock or randomness just once, for all instances; use "
                 "initThunk(block(...)) to read it for each",
                 slot_name(vm, slot));
    else if (value == BUILTIN(vm, LIST) || value == BUILTIN(vm, MAP) || value == BUILTIN(vm, SORTED_MAP))
        vm_raise(vm, "the initValue of '%s' is the proto %s; add `clone` for an empty one, or use initThunk",
                 slot_name(vm, slot), value_type_name(vm, value));
    else
        return true;
    return false;
}

bool slot_close(Vm *vm, Tuple *slot) {
    int64_t flags = tuple_int(slot, SLOT_FLAGS);
    const char *idle = idle_option(vm, slot);
    if (idle) vm_raise(vm, "the slot '%s' %s", slot_name(vm, slot), idle);
    if (idle || (!(flags & IS_SHARED) && !default_suits_instances(vm, slot))) return false;
    if ((flags & HAS_DEFAULT) == HAS_DEFAULT)
        class_warn(vm, "the initThunk of the slot '%s' never runs, since its initValue comes first",
                   slot_name(vm, slot));
    tuple_set(vm, slot, SLOT_VALUE,
              number_in_type(vm, tuple_at(vm, slot, SLOT_VALUE), tuple_at(vm, slot, SLOT_TYPE)));
    if (!(flags & IS_CLASS_SLOT))
        tuple_set(vm, slot, SLOT_VALUE, default_copy(vm, tuple_at(vm, slot, SLOT_VALUE)));
    tuple_truncate(vm, slot, SLOT_FORMAT_1_FIELDS);
    return !vm_faulted(vm);
}

#define PET(body) "Class define(\"Pet\", " body "); "
#define OWNED(options)                                                                                       \
    "Class define(\"Owner\", slot(\"toys\") inverse(\"Toy\", \"owner\")); "                                  \
    "Class define(\"Toy\", slot(\"owner\") references(\"Owner\") " options "); "                             \
    "ann := Owner make; toy := Toy make(owner := ann); "

const Primitive slot_definition_rows[SLOT_DEFINITION_ROWS] = {
    {.name = "required",
     .run = option_required,
     .params = "",
     .help = "The slot may be neither unbound nor nil.",
     .example = PET("slot(\"name\") required") "try(Pet make) isKindOf(Constraint)",
     .answer = "true"},
    {.name = "readOnly",
     .run = option_read_only,
     .params = "",
     .help = "Only methods and admins write the slot.",
     .example = PET("slot(\"name\") readOnly") "Pet make(name := \"Rex\") name",
     .answer = "\"Rex\""},
    {.name = "hidden",
     .run = option_hidden,
     .params = "",
     .help = "The role `call` reaches the slot only through methods.",
     .example = PET("slot(\"name\") hidden") "Pet make(name := \"Rex\") name",
     .answer = "\"Rex\""},
    {.name = "initKeyword",
     .run = option_keyword,
     .params = "keyword",
     .help = "The name under which make takes the slot's value; by default the slot's own.",
     .example = PET("slot(\"age\") initKeyword(\"years\")") "Pet make(years := 3) age",
     .answer = "3"},
    {.name = "initValue",
     .run = option_value,
     .params = "~value",
     .help = "The slot's default. Each instance gets a deep copy of a List or Map.",
     .example = PET("slot(\"age\") initValue(0)") "Pet make age",
     .answer = "0"},
    {.name = "initThunk",
     .run = option_thunk,
     .params = "thunk: block",
     .help = "A block or method that gives the default anew for each instance.",
     .example = PET("slot(\"toys\") initThunk(block(list))") "Pet make toys",
     .answer = "list()"},
    {.name = "allocation",
     .run = option_allocation,
     .params = "kind: name",
     .help = "Where the value is kept: \"instance\", \"class\", \"eachSubclass\" or a kind from Class "
             "defineAllocation.",
     .example = PET("slot(\"made\") allocation(\"class\")") "Pet make made = 2; Pet make made",
     .answer = "2"},
    {.name = "virtual",
     .run = option_virtual,
     .params = "getter: block, setter?: block",
     .help = "The slot keeps nothing: these methods read and write it.",
     .example = PET("slot(\"legs\") virtual(method(2 + 2))") "Pet make legs",
     .answer = "4"},
    {.name = "ofType",
     .run = option_type,
     .params = "type",
     .help = "Values other than nil must be of this kind: a proto, a class, or the name of one in Lobby. "
             "`Integer` refuses a fraction, and `Decimal` a float.",
     .example = PET("slot(\"age\") ofType(Number)") "try(Pet make(age := \"old\")) isKindOf(Constraint)",
     .answer = "true"},
    {.name = "references",
     .run = option_references,
     .params = "class",
     .help = "Values other than nil must be instances of the class of this name, and not deleted. The slot "
             "gets an index.",
     .example = OWNED("") "try(ann delete) isKindOf(Constraint)",
     .answer = "true"},
    {.name = "onDelete",
     .run = option_on_delete,
     .params = "action",
     .help = "What deleting the instance that a reference holds does: \"restrict\" refuses, \"cascade\" "
             "deletes this instance too, and \"nil\" clears the slot.",
     .example = OWNED("onDelete(\"cascade\")") "ann delete; toy isDeleted",
     .answer = "true"},
    {.name = "inverse",
     .run = option_inverse,
     .params = "class, slot",
     .help =
         "The slot keeps nothing, and gives a Query for the instances of that class whose reference holds "
         "this instance.",
     .example = OWNED("") "ann toys count",
     .answer = "1"},
    {.name = "validate",
     .run = option_validate,
     .params = "test: block",
     .help = "This block or method must answer true for each value other than nil.",
     .example =
         PET("slot(\"age\") validate(block(n, n >= 0))") "try(Pet make(age := -1)) isKindOf(Constraint)",
     .answer = "true"},
};
