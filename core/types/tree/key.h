/* Values as bytes that sort, by bytes_compare, as the values do. docs/internals/records.md has the format.
 *
 * Several encodings in a row make a compound key. Equal numbers, such as 4, 4.0 and the Decimal 4.00, are one
 * key. A large integer's encoding is a prefix of some Decimals', so ask key_starts_with or key_pass_prefix
 * which keys start with some values, and do not just compare their bytes.
 *
 *     KeyBuilder key;
 *     key_init(&key, vm);
 *     if (!key_add(&key, age)) return VALUE_RAISED;
 *     key_add_id(&key, entity_id(vm, person));
 *     map_put_encoded(vm, index, key_bytes(&key), cell_value(person)); */
#ifndef CORE_TYPES_TREE_KEY_H
#define CORE_TYPES_TREE_KEY_H

#include "core/heap/object.h"

/* The first byte of an encoding, so also the order of the kinds. Stored: never renumber them. */
typedef enum {
    KEY_LIST_END = 0x00,
    KEY_NIL = 0x08,
    KEY_FALSE = 0x10,
    KEY_TRUE = 0x11,
    KEY_NUMBER = 0x20,
    KEY_DATE = 0x30,
    KEY_TEXT = 0x40,
    KEY_BYTES = 0x48,
    KEY_LIST = 0x50,
    KEY_REFERENCE = 0x60,
    KEY_LAST = 0xf0, /* in no value's encoding: free for keys that must sort after all values */
} KeyKind;

enum { ID_KEY_BYTES = 9 /* the size of an encoded id */ };
enum { KEY_MAX_DEPTH = 32 /* of lists in lists */ };

/* Where a key is put together, if its node holds it in pieces (node.h). */
typedef struct {
    char bytes[128];
} KeyRoom;

/* Needs no freeing, and is valid until the primitive returns. Past the memory budget it faults. */
typedef struct {
    Vm *vm;
    char *data;
    size_t size, capacity;
    bool has_reference;
    char small[128];
} KeyBuilder;

static inline void key_init(KeyBuilder *key, Vm *vm) {
    key->vm = vm;
    key->data = key->small;
    key->size = 0;
    key->capacity = sizeof key->small;
    key->has_reference = false;
}

static inline Bytes key_bytes(const KeyBuilder *key) {
    return (Bytes){key->data, key->size};
}

/* Any object but a Sequence, Date or List is encoded as its id, which neither stores it nor keeps it alive.
 * False, with an exception or a fault, if lists nest too deeply or the budget is spent. */
MUST_USE bool key_add(KeyBuilder *key, Value value);
void key_add_id(KeyBuilder *key, Oid oid);
void key_add_raw(KeyBuilder *key, Bytes bytes);
/* Adds what the encodings of all Sequences or Lists that begin with `start` begin with; for any other value,
 * its encoding. Fails as key_add does. */
MUST_USE bool key_add_prefix(KeyBuilder *key, Value start);
/* Whether the key starts with these encoded values, or with what key_add_prefix gave. */
bool key_starts_with(Bytes key, Bytes values);
/* Makes it the least key after all that start so; empty if there is no such key. */
void key_pass_prefix(KeyBuilder *key);
KeyKind key_kind(Value value);

/* Decodes the value at the front of `*encoded` and steps over it. Whole numbers come back as integers, other
 * Decimals trimmed, Dates
 * in UTC, Sequences immutable. VALUE_ABSENT if the bytes are no encoding, or name an object that is gone. */
Value key_take(Vm *vm, Bytes *encoded);

#endif
