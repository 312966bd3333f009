/* What `Class define` gathers from a body, and the steps that turn it into a class. */
#ifndef CORE_CLASS_DEFINITION_H
#define CORE_CLASS_DEFINITION_H

#include "core/class/model.h"

enum {
    DEFINITION_NAME,
    DEFINITION_SUPERS,
    DEFINITION_SLOTS,
    DEFINITION_INDEXES,
    DEFINITION_STEPS,
    DEFINITION_DROPS,
    DEFINITION_EXPOSURES, /* name, role, name, role... */
    DEFINITION_BODY,      /* the Locals whose slots the body set */
    DEFINITION_FIELDS
};

/* While its body runs, a slot has the fields of format 1 and then these. */
enum {
    DECLARED_IS_VOLATILE = SLOT_SIGNATURE,   /* its `initValue` read the clock or a random number */
    DECLARED_OPTIONS = SLOT_FORMAT_1_FIELDS, /* the names of the options that the slot was given */
    DECLARED_NEW_OBJECT,                     /* nil, or a changeable object that its `initValue` made */
    DECLARED_FIELDS
};

/* The name of a slot or keyword as a Symbol, or NULL having raised. */
Symbol *checked_name(Vm *vm, Value value);

/* A new slot definition, which accepts options until slot_close. */
Tuple *slot_open(Vm *vm, Symbol *name);
/* Call this once the body has run. False, having raised, if an option would be ignored or harmful. */
MUST_USE bool slot_close(Vm *vm, Tuple *slot);

/* These refuse parts of a body that would be ignored: they raise and give false. The first is called before
 * the body runs, the second after it has given `result`, and the third once the class is installed. */
MUST_USE bool statements_have_effect(Vm *vm, Message *body, Value context);
MUST_USE bool declarations_have_effect(Vm *vm, const Tuple *definition, Value result);
MUST_USE bool exposures_have_effect(Vm *vm, const Class *class);

/* Starts a definition, and makes the context in which its body runs. Names that this context lacks are looked
 * up in `sender`. */
Tuple *definition_new(Vm *vm, Symbol *name, Value sender);

/* The definition whose body has `self` as its context. NULL, having raised, outside a body. */
Tuple *open_definition(Vm *vm, Value self);

/* The object whose slots the body set. */
Object *definition_body(Vm *vm, const Tuple *definition);
/* Gives the class the methods and values that the body set. False, having raised, if that would lose data. */
MUST_USE bool install_members(Vm *vm, Class *class, const Tuple *definition);
bool methods_are_in_place(Vm *vm, Class *class, const Tuple *definition);
/* False, having raised, if the body set a name that is a slot. */
MUST_USE bool members_are_not_slots(Vm *vm, const Class *class, const Tuple *definition);

/* Creates or changes the class. NULL, having raised, if the definition is wrong; the caller then undoes the
 * changes. */
Class *definition_install(Vm *vm, Tuple *definition, bool *changed);

/* After a change to a class: gives it and its subclasses new precedence lists, layouts and indexes, as
 * needed. False, having raised, if that cannot be done. */
MUST_USE bool family_refresh(Vm *vm, Class *class, const Tuple *drops);
/* Takes the class out of its superclasses' families. */
void family_leave(Vm *vm, Class *class);

/* Does that, and takes it out of the registry. */
MUST_USE bool class_unregister(Vm *vm, Class *class);
/* False, having raised, if the class would inherit from itself. */
MUST_USE bool supers_are_sound(Vm *vm, const Class *class, Tuple *supers);

int64_t highest_step(Vm *vm, Map *steps);

/* Prints a warning for each local or parameter of the class's code that hides one of its slots. */
void warn_of_hidden_slots(Vm *vm, const Class *class);
/* Prints a warning if the class has a method `init`, which `make` does not run. */
void warn_of_init(Vm *vm, Class *class);
PRINTF_LIKE(2) void class_warn(Vm *vm, const char *format, ...);

typedef enum {
    SIGN_CODE,
    SIGN_CODE_AND_LINES,
    SIGN_DEFAULT, /* Lists and Maps count by contents, and plain objects by identity, stored or not */
    /* The value, and the Lists, Maps and plain objects in it, count by contents, less their methods and
     * protos. The signature is nil if that is very much. */
    SIGN_DATA,
} Signing;

/* The items of a List or Map; 0 for anything else. */
size_t collection_size(Vm *vm, Value value);

/* A digest that stays the same when the same source makes the value again. Objects that are already stored
 * count by identity, classes by name, and all others by their contents. */
Value signature_of(Vm *vm, Value value, Signing signing);
/* What SLOT_SIGNATURE would be if the slot had this SLOT_VALUE. */
Value options_signature(Vm *vm, const Tuple *slot, Value default_value);

#endif
