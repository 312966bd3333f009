/* What stored code and the server tell each other about users: who is calling, and which methods are exposed.
 * The server enforces the roles; docs/guides/security.md has the rules. */
#ifndef CORE_LIB_OBJECTS_ACCESS_H
#define CORE_LIB_OBJECTS_ACCESS_H

#include "core/heap/object.h"

typedef struct {
    const char *name; /* empty without a login; for a token, the server's own name for its subject */
    const char *role;
    Bytes claims; /* of a token (claims.h), or empty */
} Caller;

/* Sets the user that `System caller` gives from now on. The strings are copied. */
void access_set_caller(Vm *vm, Caller caller);
Caller access_caller(const Vm *vm);
/* What `System caller name` gives. */
Value access_caller_name(Vm *vm, Caller caller);

typedef struct {
    Bytes role;     /* the lowest that may send the method; empty if it is not exposed */
    bool is_reader; /* by `exposeReader` */
} Exposure;

/* How a stored exposure marks a reader: this follows its role. */
#define EXPOSURE_READER_MARK ":reader"

/* Takes the mark, if there is one, off a stored role. */
Exposure access_read_exposure(Bytes stored_role);

/* The nearest `expose` or `exposeReader` of `name`, in the receiver and its protos. */
Exposure access_exposure(Vm *vm, Value receiver, const Symbol *name);

/* Takes back the object's own `expose` of a name. */
void access_withdraw(Vm *vm, Object *object, const Symbol *withdrawn);

/* For tools: whether exposures are stored in the slot of this name, and the lines in that slot's value. */
bool access_holds_exposures(Vm *vm, const Symbol *slot);
Bytes access_exposure_lines(Value exposures);
/* Takes one line off the front. False at the end. */
bool access_next_exposure(Bytes *lines, Bytes *role, Bytes *name);

/* Marks an object that the library keeps for itself, so that no role below admin can change it. */
void access_seal(Vm *vm, void *object);
bool access_is_sealed(Vm *vm, Object *object);

/* A proto is taken to have clones, and any other object to have none. OBJECT_IS_UNUSUAL says the opposite. */
enum { OBJECT_IS_PROTO = CELL_OWN_1, OBJECT_IS_UNUSUAL = CELL_OWN_2 };

/* Whether the value is a proto: an object that was given a capitalised name, or that a stored object inherits
 * from. Nothing lists an object's clones, so a plain object records this in its flags. */
bool access_is_proto(Vm *vm, Value value);
/* Marks the object and its ancestors as protos that have clones. */
void access_make_proto(Vm *vm, Value proto);
/* The same for an object that is about to get a capitalised name, which alone gives it no clones. */
void access_name_proto(Vm *vm, Value proto);
/* False if no stored object inherits from the value. True may be out of date, or a guess: format 1 did not
 * tell a proto's name from its clones. */
bool access_may_have_clones(Vm *vm, Value value);
/* Records that the proto has none. */
void access_note_no_clones(Vm *vm, Object *proto);

/* Whether the value is a method, or a part of a method's source or of its running state. */
bool access_is_code(Value value);
/* Whether access_is_code holds for one of the object's own slots. */
bool access_holds_code(Vm *vm, const Object *object);

#endif
