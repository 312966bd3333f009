/* A Value is one machine word. Its low bits say what it is:
 *
 *   ...xx1  an integer of 63 bits
 *   ...x10  a double between about 1e-77 and 1e77 in size
 *   ...000  a pointer to a Cell (larger integers, other doubles and Decimals are cells too)
 *   ..0100  nil, false, true, or a signal from a primitive
 *   ..1100  the id of a stored object that may not be in memory; id 0 is VALUE_ABSENT
 *
 * Only slots and payloads hold ids. Whatever reads one passes it through vm_resolve, so arguments,
 * receivers and results never are ids. */
#ifndef CORE_HEAP_VALUE_H
#define CORE_HEAP_VALUE_H

#include <assert.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#include "core/base/tag.h"

typedef uint64_t Value;
typedef struct Vm Vm;
typedef struct Shape Shape;

#define VALUE_NIL ((Value)0x04)
#define VALUE_FALSE ((Value)0x14)
#define VALUE_TRUE ((Value)0x24)
#define VALUE_RAISED ((Value)0x34)  /* an exception, a stop or a fault is on its way up */
#define VALUE_PENDING ((Value)0x44) /* the evaluator has been given something to run */
#define VALUE_ABSENT ((Value)0x0c)  /* no value: a removed or unbound slot, a missing key */

#define FIXNUM_MAX (INT64_MAX / 2)
#define FIXNUM_MIN (INT64_MIN / 2)

enum {
    CELL_ACTIVE = 1 << 0, /* a method or a forwarder: reading its slot calls or follows it */
    CELL_FROZEN = 1 << 1, /* may not be changed */
    CELL_OWN_1 = 1 << 2,  /* these two mean what the cell's type says, and roll back with it */
    CELL_OWN_2 = 1 << 3,
    CELL_LARGE = 1 << 4,     /* too big for a page */
    CELL_STORED = 1 << 5,    /* committed under its id */
    CELL_DIRTY = 1 << 6,     /* committed since it was last encoded for a sweep */
    CELL_FLUSHING = 1 << 7,  /* encoded for a sweep that has not ended */
    CELL_USED = 1 << 8,      /* resolved since the collector last looked */
    CELL_BUILTIN = 1 << 9,   /* made at start-up */
    CELL_CACHED = 1 << 10,   /* a lookup cache depends on this proto or name; compiled code on this message */
    CELL_SHADOW = 1 << 11,   /* the copy that undo keeps */
    CELL_VISITED = 1 << 12,  /* scratch for one walk, which clears it again */
    CELL_GUARDED = 1 << 13,  /* a name that the compiler inlines */
    CELL_SYMBOL = 1 << 14,   /* the one Text with these bytes that names slots */
    CELL_DECLARED = 1 << 15, /* a name that some class declares as a slot */
    CELL_UNDONE_FLAGS = CELL_ACTIVE | CELL_FROZEN | CELL_OWN_1 | CELL_OWN_2,
};

typedef struct {
    uint8_t tag;
    uint8_t colour : 2;
    uint8_t size_class : 6; /* as its page's, whose header would be one more cache miss */
    uint16_t flags;
    uint32_t stamp; /* when it was made or last saved for undo; see transaction.h */
} Cell;

/* What can have an id and a record of its own. */
typedef struct {
    Cell cell;
    Shape *shape; /* NULL unless it is an Object */
    Oid oid;      /* 0 until somebody needs one */
} Entity;

typedef struct {
    Cell cell;
    Shape *shape; /* the protos, and the names of the slots */
    Oid oid;
    uint32_t marks;         /* the dirty bits of the first 32 slots */
    uint32_t capacity : 29; /* for slots */
    uint32_t is_clean : 1;  /* it has not passed the barrier since it was loaded, swept or marked clean */
    uint32_t has_slot_array : 1;
    uint32_t is_compact : 1; /* it has no payload, and its slots start in the place of `slots_pointer` */
    Value *slots_pointer; /* to the end of this cell, or the items of a Values; NULL before the first write */
} Object;

/* In the order of the shape's names. Both layouts are common, and even odds make the compiler choose without
 * a jump. */
static inline Value *object_slots(const Object *object) {
    Value *inside = (Value *)((char *)object + offsetof(Object, slots_pointer)),
          *outside = object->slots_pointer;
    return __builtin_expect_with_probability(object->is_compact, 1, 0.5) ? inside : outside;
}

/* A part of a List or Map has no `is_clean`. It has this flag wherever an object would not be clean. */
enum { PART_CHANGED = CELL_OWN_2 };

/* An immutable Sequence: UTF-8, or bytes with TEXT_BINARY. A NUL follows its last byte.
 *
 * Texts are many and short, so a Text has no shape. The byte where an object's shape starts is odd, so an
 * inline cache never takes a Text for an object, whatever its bytes are. */
typedef struct {
    Cell cell;
    uint8_t size_code; /* twice the size, plus 1; TEXT_IS_LONG if the cell ends in a TextSizes */
    char bytes[];
} Text;
enum { TEXT_BINARY = CELL_OWN_1, TEXT_MULTIBYTE = CELL_OWN_2 };
enum { TEXT_IS_LONG = UINT8_MAX, LONGEST_SHORT_TEXT = TEXT_IS_LONG / 2 - 1 };
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "`size_code` lies on the lowest byte of a pointer");

typedef struct {
    uint32_t size, length;
} TextSizes;

/* An interned Text: two are equal only if they are the same pointer. */
typedef Text Symbol;

typedef struct {
    Cell cell;
    Shape *shape;
    union {
        int64_t integer;
        double real;
    };
} BoxedNumber;

/* An array of values that one other cell owns. Every item is traced, so unused ones hold nil. */
typedef struct {
    Cell cell;
    size_t count;
    Value items[];
} Values;

/* Raw bytes that one other cell owns. */
typedef struct {
    Cell cell;
    size_t size;
    char bytes[];
} Blob;

static inline bool value_is_cell(Value value) {
    return (value & 7) == 0;
}

static inline void *value_cell(Value value) {
    return (void *)(uintptr_t)value; // NOLINT(performance-no-int-to-ptr): a Value is a tagged pointer
}

static inline Value cell_value(const void *cell) {
    return (Value)(uintptr_t)cell;
}

/* TAG_FREE for what is not a cell. */
static inline Tag value_tag(Value value) {
    return value_is_cell(value) ? (Tag)((Cell *)value_cell(value))->tag : TAG_FREE;
}

/* The cell if it has that tag, else NULL. */
static inline void *value_as(Value value, Tag tag) {
    return value_tag(value) == tag ? value_cell(value) : NULL;
}

static inline bool value_is_object(Value value) {
    return (unsigned)value_tag(value) - 1 < TAG_LAST_OBJECT;
}

static inline bool value_is_entity(Value value) {
    return (unsigned)value_tag(value) - 1 < TAG_LAST_ENTITY;
}

static inline Value value_bool(bool truth) {
    return truth ? VALUE_TRUE : VALUE_FALSE;
}

/* Everything but nil and false. */
static inline bool value_is_true(Value value) {
    return (value | 0x10) != VALUE_FALSE;
}

/* True for VALUE_ABSENT too. */
static inline bool value_is_id(Value value) {
    return (value & 15) == 12;
}

static inline Value value_from_id(Oid oid) {
    return oid << 4 | 12;
}

static inline Oid value_id(Value value) {
    return value >> 4;
}

/* A stored object's id, or any other value as it is. Holding an id lets the object be evicted. */
static inline Value value_id_if_stored(Value value) {
    if (!value_is_cell(value)) return value;
    const Entity *entity = value_cell(value);
    return (entity->cell.flags & (CELL_STORED | CELL_BUILTIN)) == CELL_STORED ? value_from_id(entity->oid)
                                                                              : value;
}

static inline bool value_is_fixnum(Value value) {
    return value & 1;
}

/* `integer` must lie within FIXNUM_MIN and FIXNUM_MAX, as every size and index does. */
static inline Value value_fixnum(int64_t integer) {
    return (uint64_t)integer << 1 | 1;
}

static inline int64_t fixnum_of(Value value) {
    return (int64_t)value >> 1;
}

/* With this bias subtracted, a double of ordinary size has two zero bits atop its exponent, which become the
 * tag. */
#define FLONUM_BIAS ((uint64_t)0x300 << 52)

static inline bool value_is_flonum(Value value) {
    return (value & 3) == 2;
}

static inline double flonum_of(Value value) {
    uint64_t bits = ((value - 2) >> 3 | (value - 2) << 61) + FLONUM_BIAS;
    double real;
    memcpy(&real, &bits, sizeof real);
    return real;
}

static inline bool value_is_integer(Value value) {
    return value_is_fixnum(value) || value_tag(value) == TAG_INTEGER;
}

static inline bool value_is_float(Value value) {
    return value_is_flonum(value) || value_tag(value) == TAG_FLOAT;
}

static inline bool value_is_number(Value value) {
    return (value & 3) || value_tag(value) == TAG_INTEGER || value_tag(value) == TAG_FLOAT;
}

/* A Decimal is no Number: see decimal_value.h. */
static inline bool value_is_decimal(Value value) {
    return value_tag(value) == TAG_DECIMAL;
}

static inline bool value_is_numeric(Value value) {
    return value_is_number(value) || value_is_decimal(value);
}

/* Of a value that value_is_integer. */
static inline int64_t integer_of(Value value) {
    return value_is_fixnum(value) ? fixnum_of(value) : ((BoxedNumber *)value_cell(value))->integer;
}

/* Of any number. */
static inline double double_of(Value value) {
    if (value_is_flonum(value)) return flonum_of(value);
    if (value_is_integer(value)) return (double)integer_of(value);
    return ((BoxedNumber *)value_cell(value))->real;
}

Value value_boxed_integer(Vm *vm, int64_t integer);
Value value_boxed_float(Vm *vm, double real);

static inline Value value_integer(Vm *vm, int64_t integer) {
    return LIKELY(integer >= FIXNUM_MIN && integer <= FIXNUM_MAX) ? value_fixnum(integer)
                                                                  : value_boxed_integer(vm, integer);
}

static inline Value value_float(Vm *vm, double real) {
    uint64_t bits;
    memcpy(&bits, &real, sizeof bits);
    bits -= FLONUM_BIAS;
    bits = bits << 3 | bits >> 61;
    return LIKELY((bits & 3) == 0) ? bits + 2 : value_boxed_float(vm, real);
}

/* Whether the number is a whole one that an int64 holds, as 4 and 4.0 are; if so, gives it. */
bool number_as_integer(Value number, int64_t *integer);

/* Exact, also between an integer and a double. NaN equals itself and comes last. */
int number_compare(Value left, Value right);
int integer_compare_with_double(int64_t integer, double real);

#endif
