/* A primitive's `params`: read once at start-up, and checked at each call. */
#include <assert.h>
#include <math.h>

#include "core/eval/class_hooks.h"
#include "core/eval/evaluator.h"
#include "core/eval/query_hooks.h"
#include "core/eval/untrusted.h"
#include "core/types/sequence.h"

/* X(constant, name, what an error asks for, the values that need no conversion) */
#define TYPES(X)                                                                                             \
    X(ANY, "any", "anything", KINDS_ANY)                                                                     \
    X(NUMBER, "number", "a Number", KINDS_NUMBER)                                                            \
    X(NUMERIC, "numeric", "a Number", KINDS_NUMBER | KIND(TAG_DECIMAL))                                      \
    X(INT, "int", "a Number", KIND(KIND_FIXNUM))                                                             \
    X(POSITION, "position", "a Number", KIND(KIND_FIXNUM))                                                   \
    X(TEXT, "text", "a Sequence", KIND(TAG_TEXT) | KIND(TAG_BUFFER))                                         \
    X(NAME, "name", "a Sequence of text", 0)                                                                 \
    X(OBJECT, "object", "an object that can have slots", KINDS_OBJECT | KIND(KIND_NIL) | KIND(KIND_BOOLEAN)) \
    X(LIST, "list", "a List", KIND(TAG_LIST))                                                                \
    X(MAP, "map", "a Map", KIND(TAG_MAP))                                                                    \
    X(BLOCK, "block", "a Block", KIND(TAG_BLOCK))                                                            \
    X(MESSAGE, "message", "a Message", KIND(TAG_MESSAGE))                                                    \
    X(DATE, "date", "a Date", KIND(TAG_DATE))                                                                \
    X(DECIMAL, "decimal", "a Decimal", KIND(TAG_DECIMAL))                                                    \
    X(DURATION, "duration", "a Duration", KIND(TAG_DURATION))                                                \
    X(CALL, "call", "a Call", KIND(TAG_CALL))                                                                \
    X(CFUNCTION, "cfunction", "a CFunction", KIND(TAG_CFUNCTION))                                            \
    X(WEAK_LINK, "weaklink", "a WeakLink", KIND(TAG_WEAK_LINK))                                              \
    X(CONTINUATION, "continuation", "a Continuation", KIND(TAG_CONTINUATION))                                \
    X(REGEX, "regex", "a Regex", KIND(TAG_REGEX))

#define X(constant, name, wanted, kinds) TYPE_##constant,
typedef enum { TYPES(X) } ParameterType;
#undef X

#define X(constant, name, wanted, kinds) {name, wanted},
static const struct { const char *name, *wanted; } types[] = {TYPES(X)};
#undef X

#define X(constant, name, wanted, kinds) kinds,
const Kinds parameter_kinds[] = {TYPES(X)};
#undef X

static uint8_t type_named(const char *name) {
    size_t size = strspn(name, "abcdefghijklmnopqrstuvwxyz");
    uint8_t type = 0;
    while (type < COUNT_OF(types) && bytes_compare(bytes_of(types[type].name), (Bytes){name, size}) != 0)
        type++;
    assert(type < COUNT_OF(types) && "a primitive's row names a type that does not exist");
    return type;
}

static void declare_parameter(CFunction *function, const char *parameter, size_t size) {
    const char *colon = memchr(parameter, ':', size);
    uint8_t type = colon ? type_named(colon + 1 + strspn(colon + 1, " ")) : TYPE_ANY;
    assert(function->eager < PRIMITIVE_MAX_PARAMETERS);
    function->types[function->eager] = type;
    if (memmem(parameter, size, "...", 3)) {
        function->wanted = UINT32_MAX;
        return;
    }
    function->wanted = ++function->eager;
    if (!memchr(parameter, '?', size)) function->required = function->eager;
}

uint32_t row_most_arguments(const Primitive *row) {
    if (!row->params || !*row->params) return 0;
    if (strstr(row->params, "...")) return UINT32_MAX;
    uint32_t most = 1;
    for (const char *at = row->params; *at; at++) most += *at == ',';
    return most;
}

uint32_t callee_most_arguments(const Vm *vm, Value callee) {
    const CFunction *function = value_as(callee, TAG_CFUNCTION);
    if (function) return function->most;
    LibraryEntry entry;
    return library_entry_of(vm, callee, &entry) ? entry.most_arguments : UINT32_MAX;
}

Value refuse_extra_arguments(Vm *vm, const Primitive *row, size_t most, size_t given) {
    /* One method can have several names, so the one that was written comes first. */
    const Message *message = vm_message(vm);
    const char *name = row && message->name == SYMBOL(vm, call) ? row->name : message_name(message).data;
    if (!*name) return vm_raise(vm, "parentheses take 1 expression, but were given %zu", given);
    if (!row || most == 0) return vm_raise(vm, "'%s' takes no arguments, but was given %zu", name, given);
    return vm_raise(vm, "'%s' takes at most %zu argument%s (%s), but was given %zu", name, most,
                    most == 1 ? "" : "s", row->params, given);
}

void cfunction_declare(CFunction *function, const char *receiver) {
    const Primitive *row = function->row;
    if (row->receiver) receiver = row->receiver;
    function->run = row->run;
    function->mutates = row->mutates;
    function->most = row_most_arguments(row);
    function->receiver_type = receiver ? type_named(receiver) : TYPE_ANY;
    for (const char *at = row->params ? row->params : ""; *at; at += strspn(at, ", ")) {
        function->lazy = *at == '~';
        if (function->lazy) break;
        declare_parameter(function, at, strcspn(at, ","));
        at += strcspn(at, ",");
    }
}

static bool convert_to_fixnum(Value *value, bool drops_fraction) {
    if (value_is_fixnum(*value)) return true;
    if (!value_is_number(*value) || isnan(double_of(*value))) return false;
    double real = double_of(*value);
    if (!drops_fraction && real != trunc(real)) return false;
    *value = value_fixnum(real >= 0x1p62 ? FIXNUM_MAX : real <= -0x1p62 ? FIXNUM_MIN : (int64_t)real);
    return true;
}

static inline bool conforms(Vm *vm, uint8_t type, Value *value) {
    switch (type) {
    case TYPE_ANY: return true;
    case TYPE_INT:
    case TYPE_POSITION: return convert_to_fixnum(value, type == TYPE_POSITION);
    case TYPE_NAME: {
        Symbol *name = symbol_of(vm, *value);
        if (name) *value = cell_value(name);
        return name != NULL;
    }
    default: return kinds_have(parameter_kinds[type], *value);
    }
}

static Bytes parameter_name(const CFunction *function, size_t index) {
    const char *at = function->row->params;
    for (; index > 0 && strchr(at, ','); index--) at = strchr(at, ',') + 1;
    at += strspn(at, " ");
    return (Bytes){at, strcspn(at, ":?,.")};
}

static bool check_receiver(Vm *vm, const CFunction *function, Value *receiver) {
    const char *name = function->row->name;
    if (!conforms(vm, function->receiver_type, receiver)) {
        vm_raise(vm, "'%s' needs %s as its receiver, not %s", name, types[function->receiver_type].wanted,
                 value_type_name(vm, *receiver));
        return false;
    }
    if (!function->mutates) return true;
    const Object *object = object_of(vm, *receiver);
    if (object && !(object->cell.flags & CELL_FROZEN)) {
        Tag tag = object->cell.tag;
        bool is_collection = tag == TAG_LIST || tag == TAG_MAP || tag == TAG_BUFFER;
        if (!(object->cell.flags & vm->evaluator->checked_receivers)) return true;
        if (is_collection) untrusted_note_mutator(vm, *receiver);
        return (!is_collection && tag != TAG_DATE) || instance_admit_change_of(vm, (const Entity *)object);
    }
    vm_raise(vm, "'%s' cannot change an immutable %s; use %s first", name, value_type_name(vm, *receiver),
             value_is_sequence(*receiver) ? "asMutable" : "clone");
    return false;
}

bool cfunction_check(Vm *vm, const CFunction *function, Value *place, size_t count) {
    /* Evaluating an argument can make the receiver, or an earlier argument, become another object. */
    *place = vm_resolve(vm, *place);
    for (size_t i = 0; i < count; i++) place[2 + i] = vm_resolve(vm, place[2 + i]);
    if (!check_receiver(vm, function, place)) return false;
    const char *name = function->row->name;
    if (count < function->required) {
        Bytes missing = parameter_name(function, count);
        vm_raise(vm, "'%s' is missing its argument '%s'; it takes (%s)", name,
                 symbol_intern(vm, missing)->bytes, function->row->params);
        return false;
    }
    Value *args = place + 2;
    for (size_t i = count; i < function->eager; i++) args[i] = VALUE_NIL;
    for (size_t i = 0; i < count && i < function->wanted; i++) {
        uint8_t type = function->types[i < function->eager ? i : function->eager];
        bool left_off = i >= function->required && i < function->eager && args[i] == VALUE_NIL;
        if (left_off || conforms(vm, type, &args[i])) continue;
        if (args[i] == VALUE_NIL && query_stops_at_nil_argument(vm, i)) return false;
        if (*place == VALUE_NIL && query_stops_at_nil_receiver(vm)) return false;
        Bytes parameter = parameter_name(function, i);
        bool is_bad_number = value_is_number(args[i]) && (type == TYPE_INT || type == TYPE_POSITION);
        bool is_nan = is_bad_number && isnan(double_of(args[i]));
        vm_raise(vm, "argument '%s' of '%s' must be %s, not %s", symbol_intern(vm, parameter)->bytes, name,
                 is_bad_number && !is_nan ? "a whole Number" : types[type].wanted,
                 is_nan          ? "NaN"
                 : is_bad_number ? "a fraction"
                                 : value_type_name(vm, args[i]));
        return false;
    }
    return true;
}

Value cfunction_run(Vm *vm, const CFunction *function, Value *place, size_t count) {
    if (!cfunction_accepts(vm->evaluator, function, place, count) &&
        !cfunction_check(vm, function, place, count))
        return VALUE_RAISED;
    return function->run(vm, place[0], place + 2, count);
}
