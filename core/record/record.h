/* Entities as msgpack records. docs/internals/records.md has the format. */
#ifndef CORE_RECORD_RECORD_H
#define CORE_RECORD_RECORD_H

#include "core/heap/packing.h"

/* The entity's whole record. Only between transactions. */
void record_encode(Vm *vm, const Entity *entity, msgpack_packer *packer);

/* The places in an object's change; its record is its kind followed by the same. */
enum { CHANGE_SLOTS, CHANGE_PROTOS, CHANGE_FLAGS, CHANGE_PAYLOAD, CHANGE_FIELDS };

/* Unpacks one msgpack value, which lasts until the next call or load. False if it is malformed. */
MUST_USE bool record_parse(Vm *vm, Bytes bytes, msgpack_object *parsed);

/* An object's state apart from its slots, in the form of a change: its protos, its flags and, if asked for,
 * its payload. The second puts such a state in place, behind the barrier, and faults if it is damaged. */
void record_encode_state(Vm *vm, const Object *object, bool with_payload, msgpack_packer *packer);
void record_restore_state(Vm *vm, Object *object, Bytes state);

/* Applies what users changed in the built-in objects, Lobby among them. Call once, after vm_new and
 * before replay. */
MUST_USE Status record_load_builtins(Vm *vm, Error *error);

/* Tells vm->writes of a change to more than slots. With `is_internal`, it is an ASPECT_INTERNAL one. */
void record_report_change(Vm *vm, const Entity *entity, Oid old_group, bool is_internal);

#endif
