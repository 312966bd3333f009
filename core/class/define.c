/* `Class define`: runs the body, then creates or changes the class to match it. */
#include "core/class/background.h"
#include "core/class/code_walk.h"
#include "core/class/defaults.h"
#include "core/class/definition.h"
#include "core/class/index.h"
#include "core/class/library.h"
#include "core/class/references.h"
#include "core/class/rules.h"
#include "core/class/slots.h"
#include "core/class/transition.h"
#include "core/heap/undo.h"
#include "core/lib/objects/access.h"
#include "core/types/sequence.h"

Object *definition_body(Vm *vm, const Tuple *definition) {
    Object *body = value_as(tuple_at(vm, definition, DEFINITION_BODY), TAG_LOCALS);
    return body ? body : object_new(vm, BUILTIN(vm, OBJECT));
}

static Class *class_new(Vm *vm, Symbol *name) {
    Class *class = tuple_new_tagged(vm, TAG_CLASS, BUILTIN(vm, CLASS), CLASS_FIELDS);
    static const size_t lists[] = {CLASS_PENDING, CLASS_INDEXES, CLASS_FAMILY, CLASS_PRECEDENCE,
                                   CLASS_DROPPED};
    for (size_t i = 0; i < COUNT_OF(lists); i++) tuple_set_part(vm, class, lists[i], tuple_new(vm, 0));
    tuple_set_part(vm, class, CLASS_NAME, name);
    tuple_set_part(vm, class, CLASS_STEPS, hidden_map_new(vm));
    tuple_append(vm, tuple_part(vm, class, CLASS_FAMILY), cell_value(class));
    object_set(vm, &class->object, SYMBOL(vm, type), cell_value(name));
    map_put_text(vm, class_registry(vm, REGISTRY_CLASSES, true), text_bytes(name), cell_value(class));
    return class;
}

static Tuple *installed_slot(Vm *vm, const Class *class, const Tuple *declared) {
    Symbol *name = tuple_name(vm, declared, SLOT_NAME);
    Tuple *slots = tuple_part(vm, class, CLASS_SLOTS);
    (void)vm_spend(vm, tuple_count(slots) / 8);
    FOR_EACH_PART(vm, slot, slots)
        if (tuple_name(vm, slot, SLOT_NAME) == name) return slot;
    return NULL;
}

/* Whether a redeclared slot is the same as before. Its signature can differ without a real change: an object
 * in the options has been stored since, or a shared slot's default reads the clock. */
static bool slot_is_unchanged(Vm *vm, const Tuple *old, const Tuple *declared, Value signature) {
    if (value_identical(tuple_held(old, SLOT_SIGNATURE), signature)) return true;
    Value value = tuple_at(vm, declared, SLOT_VALUE);
    return value_identical(options_signature(vm, old, value), signature) &&
           (tuple_has(declared, DECLARED_IS_VOLATILE) || default_matches(vm, old, value));
}

/* An unchanged slot keeps its definition, so that it makes no new version; only the code and the default in
 * it are replaced. */
static void install_slots(Vm *vm, Class *class, const Tuple *definition) {
    Tuple *slots = tuple_new(vm, 0);
    FOR_EACH_PART(vm, declared, tuple_part(vm, definition, DEFINITION_SLOTS)) {
        Value value = tuple_at(vm, declared, SLOT_VALUE), signature = options_signature(vm, declared, value);
        Tuple *old = installed_slot(vm, class, declared), *slot = old;
        if (!old || !slot_is_unchanged(vm, old, declared, signature)) {
            slot = tuple_copy(vm, declared);
            tuple_set(vm, slot, SLOT_SIGNATURE, signature);
        }
        default_replace(vm, slot, old, value);
        static const size_t code[] = {SLOT_THUNK, SLOT_VALIDATOR, SLOT_GETTER, SLOT_SETTER};
        for (size_t i = 0; i < COUNT_OF(code); i++)
            tuple_set(vm, slot, code[i], tuple_held(declared, code[i]));
        tuple_append(vm, slots, cell_value(slot));
    }
    tuple_set_part(vm, class, CLASS_SLOTS, slots);
}

/* Whether the class's defaults still match the definition's. The definition's signature shows neither changes
 * to a default nor which objects it names. A slot with the allocation "class" is skipped: its default is also
 * its value, which is meant to change. */
static bool defaults_are_in_place(Vm *vm, const Class *class, const Tuple *definition) {
    FOR_EACH_PART(vm, declared, tuple_part(vm, definition, DEFINITION_SLOTS)) {
        Value value = tuple_at(vm, declared, SLOT_VALUE);
        int64_t flags = tuple_int(declared, SLOT_FLAGS);
        if (!value_is_object(value) || (flags & IS_CLASS_SLOT)) continue;
        Tuple *old = installed_slot(vm, class, declared);
        if (tuple_int(old, SLOT_VALUE_SOURCE) != SOURCE_DEFINITION) return false;
        if ((!(flags & IS_SHARED) || value_tag(value) != TAG_OBJECT) && !default_matches(vm, old, value))
            return false;
    }
    return true;
}

int64_t highest_step(Vm *vm, Map *steps) {
    MapCursor cursor;
    if (!map_seek(vm, steps, (MapRange){.backward = true}, NULL, &cursor)) return 0;
    Value number = map_decode_key(vm, steps, cursor.key);
    return value_is_fixnum(number) ? fixnum_of(number) : 0;
}

static bool family_has_instances(Vm *vm, const Class *class) {
    FOR_EACH_PART(vm, member, tuple_part(vm, class, CLASS_FAMILY))
        if (class_own_count(vm, member) > 0) return true;
    return false;
}

static bool step_names(Vm *vm, Value step, const Symbol *name) {
    CodeWalk walk =
        code_walk_start(vm, value_tag(step) == TAG_BLOCK ? block_body(vm, value_cell(step)) : NULL, NULL);
    while (code_walk_next(&walk))
        if (walk.message->name == name || symbol_of(vm, message_cached(vm, walk.message)) == name)
            return true;
    return false;
}

static bool step_has_been_passed(Vm *vm, const Class *class, int64_t number) {
    FOR_EACH_PART(vm, member, tuple_part(vm, class, CLASS_FAMILY))
        FOR_EACH_PART(vm, layout, class_layouts(vm, member))
            if (layout_step(vm, layout, class) >= number &&
                map_size(vm, tuple_map(vm, layout, LAYOUT_EXTENT)) > 0)
                return true;
    return false;
}

/* A slot that the definition adds or drops, and that only the step's new code names. Then the step was
 * written for this definition, and not corrected. May be NULL. */
static const Symbol *slot_new_to_step(Vm *vm, const Class *class, const Tuple *definition, Value old,
                                      Value new) {
    const Tuple *drops = tuple_part(vm, definition, DEFINITION_DROPS);
    Tuple *changed = tuple_new(vm, 0);
    for (size_t i = 0; i < tuple_count(drops); i++)
        if (layout_find(class_layout(vm, class), tuple_name(vm, drops, i)).name)
            tuple_append(vm, changed, tuple_held(drops, i));
    /* A correction may add a slot for the instances on which the step has failed. */
    FOR_EACH_PART(vm, slot,
                  class_progress(vm, class).failed > 0 ? NULL : tuple_part(vm, definition, DEFINITION_SLOTS))
        if (!layout_find(class_layout(vm, class), tuple_name(vm, slot, SLOT_NAME)).name)
            tuple_append(vm, changed, tuple_held(slot, SLOT_NAME));
    for (size_t i = 0; i < tuple_count(changed); i++)
        if (step_names(vm, new, tuple_name(vm, changed, i)) &&
            !step_names(vm, old, tuple_name(vm, changed, i)))
            return tuple_name(vm, changed, i);
    return NULL;
}

/* A step that the body no longer has is kept, for the instances that have not passed it. */
static bool install_steps(Vm *vm, Class *class, const Tuple *definition) {
    Map *steps = tuple_map(vm, class, CLASS_STEPS), *given = tuple_map(vm, definition, DEFINITION_STEPS);
    long long reached = highest_step(vm, steps), highest = highest_step(vm, given);
    if (highest < reached) {
        vm_raise(vm,
                 "%s has reached migrate step %lld, but this definition's highest step is %lld; is it from "
                 "an older file?",
                 class_name(vm, class), reached, highest);
        return false;
    }
    Value number = VALUE_ABSENT, method;
    while (map_next(vm, given, &number, &method)) {
        if (fixnum_of(number) < reached && map_at(vm, steps, number) == VALUE_ABSENT &&
            family_has_instances(vm, class)) {
            vm_raise(vm,
                     "the instances of %s have reached migrate step %lld, so they would never run the new "
                     "step %lld; give it a higher number",
                     class_name(vm, class), reached, (long long)fixnum_of(number));
            return false;
        }
        Value old = map_at(vm, steps, number);
        const Symbol *slot = old != VALUE_ABSENT && step_has_been_passed(vm, class, fixnum_of(number))
                                 ? slot_new_to_step(vm, class, definition, old, method)
                                 : NULL;
        if (slot) {
            vm_raise(
                vm,
                "instances of %s have passed migrate step %lld, so they would never run its new code for "
                "the slot '%s'; put that code in a step with a higher number",
                class_name(vm, class), (long long)fixnum_of(number), slot->bytes);
            return false;
        }
        KeyBuilder key;
        key_init(&key, vm);
        if (!key_add(&key, number)) return false;
        map_put_encoded(vm, steps, key_bytes(&key), method);
    }
    return true;
}

static Value definition_signature(Vm *vm, const Tuple *definition) {
    Tuple *all = tuple_copy(vm, definition);
    tuple_truncate(vm, all, DEFINITION_BODY);
    Symbol *name;
    Value held;
    for (size_t cursor = 0; object_next_slot(vm, definition_body(vm, definition), &cursor, &name, &held);) {
        tuple_append(vm, all, cell_value(name));
        tuple_append(vm, all, held);
    }
    /* So that no definition of format 1 counts as unchanged: running it again takes its code off `lint`'s
     * list. */
    tuple_append(vm, all, VALUE_TRUE);
    return signature_of(vm, cell_value(all), SIGN_CODE_AND_LINES);
}

bool supers_are_sound(Vm *vm, const Class *class, Tuple *supers) {
    FOR_EACH_PART(vm, super, supers) {
        if (!tuple_contains(vm, tuple_part(vm, class, CLASS_FAMILY), cell_value(super))) continue;
        vm_raise(vm, "%s cannot inherit from %s, which is itself or one of its subclasses",
                 class_name(vm, class), class_name(vm, super));
        return false;
    }
    return true;
}

Class *definition_install(Vm *vm, Tuple *definition, bool *changed) {
    Symbol *name = tuple_name(vm, definition, DEFINITION_NAME);
    Class *class = class_named(vm, name);
    if (!class) class = class_new(vm, name);
    Object *lobby = vm->builtins[BUILTIN_LOBBY];
    if (object_get(vm, lobby, name) != cell_value(class)) object_set(vm, lobby, name, cell_value(class));

    Value signature = definition_signature(vm, definition);
    *changed = !value_identical(tuple_held(class, CLASS_SIGNATURE), signature) ||
               !methods_are_in_place(vm, class, definition) || !defaults_are_in_place(vm, class, definition);
    if (!*changed && class_state(vm)->review.is_forced) class_enlist(vm, class);
    if (!*changed) return class;

    Tuple *supers = tuple_part(vm, definition, DEFINITION_SUPERS),
          *drops = tuple_part(vm, definition, DEFINITION_DROPS);
    if (!supers_are_sound(vm, class, supers) || !install_steps(vm, class, definition)) return NULL;
    FOR_EACH_PART(vm, member, tuple_part(vm, class, CLASS_FAMILY)) transition_remember_override(vm, member);
    install_slots(vm, class, definition);
    tuple_set(vm, class, CLASS_SIGNATURE, signature);
    tuple_set_part(vm, class, CLASS_SUPERS, supers);
    tuple_set(vm, class, CLASS_INDEX_REQUESTS, tuple_held(definition, DEFINITION_INDEXES));
    Tuple *dropped = tuple_part(vm, class, CLASS_DROPPED);
    for (size_t i = 0; i < tuple_count(drops); i++)
        if (!tuple_contains(vm, dropped, tuple_held(drops, i)))
            tuple_append(vm, dropped, tuple_held(drops, i));
    Tuple *exposed = tuple_part(vm, class, CLASS_EXPOSURES);
    for (size_t at = 0; at < tuple_count(exposed); at += 2)
        access_withdraw(vm, &class->object, tuple_name(vm, exposed, at));
    tuple_set(vm, class, CLASS_EXPOSURES, tuple_held(definition, DEFINITION_EXPOSURES));
    bool was_ruled = class_is_ruled(vm, class);
    if (!install_members(vm, class, definition)) return NULL;
    caches_clear(vm);
    if (!family_refresh(vm, class, drops) || !members_are_not_slots(vm, class, definition) ||
        !exposures_have_effect(vm, class))
        return NULL;
    warn_of_hidden_slots(vm, class);
    warn_of_init(vm, class);
    if (was_ruled && !class_is_ruled(vm, class))
        class_warn(vm, "%s has lost its last rule, so exposed methods now see every user's instances",
                   class_name(vm, class));
    return class;
}

enum { DEFINE_DEFINITION, DEFINE_CLASS, DEFINE_POSITION, DEFINE_ROW, DEFINE_OPERANDS };
enum { DEFINE_START, DEFINE_SUPERCLASS, DEFINE_BODY, DEFINE_EXPOSE, DEFINE_THUNK, DEFINE_SET };

static size_t operand_index(const Frame *frame, size_t operand) {
    return value_is_fixnum(frame->base[operand]) ? (size_t)fixnum_of(frame->base[operand]) : 0;
}

/* Gives the family's unbound shared slots their defaults. `value` is what a thunk gave, or VALUE_ABSENT. */
static Value initialize_shared_slots(Vm *vm, Frame *frame, Class *class, Value value) {
    Tuple *family = tuple_part(vm, class, CLASS_FAMILY);
    for (size_t at = operand_index(frame, DEFINE_POSITION); at < tuple_count(family); at++) {
        Class *member = class_field(vm, family, at);
        Layout *layout = class_layout(vm, member);
        frame->base[DEFINE_POSITION] = value_fixnum((int64_t)at);
        for (size_t i = operand_index(frame, DEFINE_ROW); i < layout_row_count(layout);
             i++, value = VALUE_ABSENT) {
            Row row = layout_row(layout, i);
            if (!(row.flags & IS_SHARED) || !(row.flags & HAS_DEFAULT) || shared_get(vm, row) != VALUE_ABSENT)
                continue;
            frame->base[DEFINE_ROW] = value_fixnum((int64_t)i);
            frame->state = DEFINE_THUNK;
            if (row.flags & HAS_VALUE) value = slot_default(vm, row);
            if (value == VALUE_RAISED) return value;
            if (value == VALUE_ABSENT)
                return vm_call(vm, row_field(vm, row, SLOT_THUNK), cell_value(member), NULL, 0);
            frame->state = DEFINE_SET;
            Value outcome = class_slot_write(vm, member, row, value);
            if (must_return(outcome)) return outcome;
        }
        frame->base[DEFINE_ROW] = VALUE_NIL;
    }
    return cell_value(class);
}

static Value expose_methods(Vm *vm, Frame *frame, Class *class, const Tuple *definition) {
    Tuple *exposures = tuple_part(vm, definition, DEFINITION_EXPOSURES);
    size_t at = operand_index(frame, DEFINE_POSITION);
    frame->state = DEFINE_EXPOSE;
    frame->base[DEFINE_POSITION] = at < tuple_count(exposures) ? value_fixnum((int64_t)at + 2) : VALUE_NIL;
    if (at >= tuple_count(exposures)) return initialize_shared_slots(vm, frame, class, VALUE_ABSENT);
    Exposure exposure = access_read_exposure(text_bytes(tuple_name(vm, exposures, at + 1)));
    Value args[] = {tuple_at(vm, exposures, at), text_new(vm, exposure.role)};
    return vm_send(vm, cell_value(class), symbol_named(vm, exposure.is_reader ? "exposeReader" : "expose"),
                   args, 2);
}

static bool add_superclass(Vm *vm, Tuple *definition, Value super) {
    Tuple *supers = tuple_part(vm, definition, DEFINITION_SUPERS);
    size_t known = tuple_count(supers);
    if (super == BUILTIN(vm, OBJECT)) return true;
    if (value_tag(super) != TAG_CLASS ||
        class_named(vm, tuple_name(vm, value_cell(super), CLASS_NAME)) != value_cell(super))
        vm_raise(vm, "a superclass must be a class that Class define made, not %s", value_label(vm, super));
    else if (tuple_contains(vm, supers, super))
        vm_raise(vm, "%s is given twice as a superclass", class_name(vm, value_cell(super)));
    else
        tuple_append(vm, supers, super);
    return tuple_count(supers) > known;
}

static Value finish_body(Vm *vm, Frame *frame, Tuple *definition, Value result) {
    /* Blocks in the body keep the body's context alive. Remove `slot`, `index` and the like from it, which
     * are no longer needed. */
    Locals *body = value_as(tuple_at(vm, definition, DEFINITION_BODY), TAG_LOCALS);
    Locals *words = body ? value_as(vm_resolve(vm, body->outer), TAG_LOCALS) : NULL;
    if (words) object_remove_all(vm, &words->object);

    FOR_EACH_PART(vm, slot, tuple_part(vm, definition, DEFINITION_SLOTS))
        if (!slot_close(vm, slot)) return VALUE_RAISED;
    if (!declarations_have_effect(vm, definition, result)) return VALUE_RAISED;
    bool changed;
    Class *class = definition_install(vm, definition, &changed);
    if (!class || !changed) return class ? cell_value(class) : VALUE_RAISED;
    frame->base[DEFINE_CLASS] = cell_value(class);
    frame->base[DEFINE_POSITION] = VALUE_NIL;
    return expose_methods(vm, frame, class, definition);
}

static bool starts_a_body(Vm *vm, const Message *argument) {
    return argument->name == SYMBOL(vm, setSlot) ||
           (argument->name && message_argument_count(argument) > 0 &&
            object_get(vm, vm->builtins[BUILTIN_CLASS_BODY], argument->name) != VALUE_ABSENT);
}

/* A last argument that is a single word is a superclass, of a class with no body. */
static Value evaluate_arguments(Vm *vm, Frame *frame, Tuple *definition) {
    size_t at = operand_index(frame, DEFINE_POSITION) + 1;
    Message *argument = vm_argument(vm, at);
    if (!argument) return finish_body(vm, frame, definition, VALUE_NIL);
    frame->base[DEFINE_POSITION] = value_fixnum((int64_t)at);
    Symbol *word = message_bare_name(vm, argument);
    bool is_body =
        at + 1 == vm_argument_count(vm) && (!word || word == symbol_named(vm, "nil") ||
                                            text_size(word) == 0 || message_is_end_of_line(argument));
    if (!is_body && starts_a_body(vm, argument))
        return vm_raise(
            vm,
            "the body of a class is its last argument; separate its parts with ; or new lines, not commas");
    if (is_body && !statements_have_effect(vm, argument, cell_value(definition_body(vm, definition))))
        return VALUE_RAISED;
    frame->state = is_body ? DEFINE_BODY : DEFINE_SUPERCLASS;
    return vm_eval(vm, argument, is_body ? definition_body(vm, definition) : vm_sender(vm));
}

static Value advance_definition(Vm *vm, Frame *frame, Value result) {
    Tuple *definition = value_as(frame->base[DEFINE_DEFINITION], TAG_TUPLE);
    Class *class = value_as(frame->base[DEFINE_CLASS], TAG_CLASS);
    if (!definition || (frame->state > DEFINE_BODY && !class)) return frame_damaged(vm, frame);
    switch (frame->state) {
    case DEFINE_START: return evaluate_arguments(vm, frame, definition);
    case DEFINE_SUPERCLASS:
        return add_superclass(vm, definition, result) ? evaluate_arguments(vm, frame, definition)
                                                      : VALUE_RAISED;
    case DEFINE_BODY: return finish_body(vm, frame, definition, result);
    case DEFINE_EXPOSE: return expose_methods(vm, frame, class, definition);
    default:
        return initialize_shared_slots(vm, frame, class,
                                       frame->state == DEFINE_THUNK ? result : VALUE_ABSENT);
    }
}

static Value define_step(Vm *vm, Frame *frame, Value result) {
    if (frame->state == DEFINE_START) scope_begin(vm);
    return scope_finish(vm, result == VALUE_RAISED ? result : advance_definition(vm, frame, result));
}

const Native define_native = {.name = "defineClass",
                              .states = {"start", "superclass", "body", "expose", "thunk", "set"},
                              .operands = DEFINE_OPERANDS,
                              .catches = STOP_RAISE | STOP_RETURN | STOP_BREAK | STOP_CONTINUE,
                              .step = define_step};

static Value define(Vm *vm, Value self, const Value *args, size_t count) {
    Symbol *name = value_cell(args[0]);
    if (text_size(name) == 0 || text_size(name) > MAX_NAME_BYTES || memchr(name->bytes, 0, text_size(name)))
        return vm_raise(vm, "a class's name must be text of 1 to %d bytes", MAX_NAME_BYTES);
    if (value_is_classed(self))
        return vm_raise(vm, "send define to Class; a subclass is Class define(\"%s\", %s, body)", name->bytes,
                        value_type_name(vm, self));
    static const Builtin needed[] = {BUILTIN_LOBBY, BUILTIN_OBJECT, BUILTIN_PROTOS, BUILTIN_CORE,
                                     BUILTIN_CLASS};
    for (size_t i = 0; i < COUNT_OF(needed); i++)
        if (name == symbol_named(vm, builtin_name(needed[i])))
            return vm_raise(vm, "a class cannot be called %s", name->bytes);
    Value definition = cell_value(definition_new(vm, name, cell_value(vm_sender(vm))));
    return vm_start(vm, &define_native, &definition, 1);
}

static Value define_allocation(Vm *vm, Value self, const Value *args, size_t count) {
    static const char *const built_in[] = {"instance", "class", "eachSubclass"};
    for (size_t i = 0; i < COUNT_OF(built_in); i++)
        if (args[0] == cell_value(symbol_named(vm, built_in[i])))
            return vm_raise(vm, "the allocation \"%s\" is built in; choose another name", built_in[i]);
    Bytes kind = text_bytes(value_cell(args[0]));
    Tuple *accessors = tuple_new(vm, 0);
    tuple_append(vm, accessors, args[1]);
    tuple_append(vm, accessors, args[2]);
    Map *kinds = class_registry(vm, REGISTRY_ALLOCATIONS, true);
    Tuple *known = tuple_copy(vm, as_tuple(map_at_text(vm, kinds, kind)));
    if (!value_identical(signature_of(vm, cell_value(known), SIGN_CODE),
                         signature_of(vm, cell_value(accessors), SIGN_CODE)))
        map_put_text(vm, kinds, kind, cell_value(accessors));
    return args[0];
}

bool class_unregister(Vm *vm, Class *class) {
    Map *with_lists = class_registry(vm, REGISTRY_LIST_INDEXES, false);
    if (with_lists) map_remove_encoded(vm, with_lists, tuple_bytes(vm, class, CLASS_NAME));
    family_leave(vm, class);
    references_register(vm, class_layout(vm, class), NULL);
    return map_remove(vm, class_registry(vm, REGISTRY_CLASSES, true), tuple_at(vm, class, CLASS_NAME));
}

static Value drop_class(Vm *vm, Value self, const Value *args, size_t count) {
    Class *class = value_as(self, TAG_CLASS);
    if (!class) return vm_raise(vm, "dropClass needs a class that Class define made");
    Symbol *name = tuple_name(vm, class, CLASS_NAME);
    if (class_named(vm, name) != class) return VALUE_NIL;
    if (tuple_count(tuple_part(vm, class, CLASS_FAMILY)) > 1 || class_own_count(vm, class) > 0)
        return vm_raise(vm, "%s still has instances or subclasses; delete or drop those first", name->bytes);
    if (!class_unregister(vm, class)) return VALUE_RAISED;
    if (object_get(vm, vm->builtins[BUILTIN_LOBBY], name) == self)
        object_remove(vm, vm->builtins[BUILTIN_LOBBY], name);
    return VALUE_NIL;
}

const Primitive definition_rows[DEFINITION_ROWS] = {
    {.name = "define",
     .run = define,
     .params = "name: name, ~superclassesAndBody...",
     .help = "Makes a class and binds it in Lobby, or changes the class of that name.",
     .example = "Class define(\"Pet\", slot(\"name\"); greet := method(\"I am \" .. name)) make(name := "
                "\"Rex\") greet",
     .answer = "\"I am Rex\""},
    {.name = "defineAllocation",
     .run = define_allocation,
     .params = "kind: name, getter: block, setter: block",
     .help =
         "A further kind of allocation. The methods run on the instance, with the slot's name and the value.",
     .example = "Class defineAllocation(\"global\", method(name, Lobby slotRef(name)), method(name, value, "
                "Lobby slotSet(name, value))); "
                "Class define(\"Pet\", slot(\"vet\") allocation(\"global\")) make(vet := \"Kim\"); vet",
     .answer = "\"Kim\""},
    {.name = "dropClass",
     .run = drop_class,
     .params = "",
     .help = "Removes a class that has no instances and no subclasses.",
     .example = "Class define(\"Dodo\") dropClass; Lobby hasLocalSlot(\"Dodo\")",
     .answer = "false"},
};
