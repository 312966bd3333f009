/* Random numbers and UUIDs. They come from the system's secure source. A seeded generator instead keeps its
 * state in its slot `state`, so that it is stored and rolled back like any other data. */
#include <math.h>
#include <sodium.h>

#include "core/lib/rows.h"
#include "core/types/sequence_items.h"

enum { UUID_BYTES = 16, UUID_TIME_BYTES = 6 };

static uint64_t random_bits(Vm *vm, Value self) {
    Symbol *name = symbol_intern(vm, bytes_of("state"));
    Value state = object_get(vm, object_of(vm, self), name);
    uint64_t bits;
    if (!value_is_integer(state)) {
        vm_spend(vm, 32);
        vm_random(vm, &bits, sizeof bits);
        return bits;
    }
    vm->volatile_reads++;
    /* SplitMix64. Stored generators depend on it. */
    bits = (uint64_t)integer_of(state) + 0x9e3779b97f4a7c15;
    object_set(vm, object_of(vm, self), name, value_integer(vm, (int64_t)bits));
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

/* A number from 0 up to but not including 1. */
static double random_fraction(Vm *vm, Value self) {
    return (double)(random_bits(vm, self) >> 11) * 0x1p-53;
}

static Value random_set_seed(Vm *vm, Value self, const Value *args, size_t count) {
    int64_t bits = 0;
    /* Seeds that differ only in their fractions must not be one seed. */
    if (args[0] != VALUE_NIL && !number_as_integer(args[0], &bits))
        memcpy(&bits, &(double){double_of(args[0])}, sizeof bits);
    Value seed = args[0] == VALUE_NIL ? VALUE_NIL : value_integer(vm, bits);
    object_set(vm, object_of(vm, self), symbol_intern(vm, bytes_of("state")), seed);
    return self;
}

static double optional_double(Value number, double fallback) {
    return number == VALUE_NIL ? fallback : double_of(number);
}

static Value random_value(Vm *vm, Value self, const Value *args, size_t count) {
    double low = args[1] == VALUE_NIL ? 0 : optional_double(args[0], 0);
    double high = optional_double(args[1], optional_double(args[0], 1));
    double value = low + (high - low) * random_fraction(vm, self);
    return value_float(vm, value == high ? low : value);
}

static Value random_integer(Vm *vm, Value self, const Value *args, size_t count) {
    Item from = args[1] == VALUE_NIL ? 0 : ceill(item_of(args[0])),
         to = ceill(item_of(args[args[1] != VALUE_NIL]));
    if (!item_fits(from, FORM_INT64) || !item_fits(to, FORM_INT64))
        return vm_raise(vm, "the bounds of a random integer must lie within 64 bits");
    int64_t low = (int64_t)from, high = (int64_t)to;
    if (high <= low)
        return vm_raise(vm, "there is no integer from %lld up to %lld", (long long)low, (long long)high);
    uint64_t range = (uint64_t)high - (uint64_t)low, bits;
    /* Rejects the lowest draws, to avoid modulo bias. */
    do bits = random_bits(vm, self);
    while (bits < -range % range && vm_spend(vm, 1));
    return value_integer(vm, (int64_t)((uint64_t)low + bits % range));
}

static Value random_gaussian(Vm *vm, Value self, const Value *args, size_t count) {
    double radius = sqrt(-2 * log(1 - random_fraction(vm, self)));
    double normal = radius * cos(2 * M_PI * random_fraction(vm, self));
    return value_float(vm, optional_double(args[0], 0) + optional_double(args[1], 1) * normal);
}

SHORT_PRIMITIVE(random_flip, value_bool(random_bits(vm, self) >> 63))

static Value random_bytes(Vm *vm, Value self, const Value *args, size_t count) {
    int64_t size = number_as_index(args[0]);
    if (size < 0) return vm_raise(vm, "the size must not be negative");
    if (!heap_can_allocate(vm, size, 1)) return VALUE_RAISED;
    TextBuilder bytes = {.vm = vm};
    for (; size > 0 && vm_spend(vm, 4); size -= sizeof(uint64_t)) {
        uint64_t bits = random_bits(vm, self);
        builder_add(&bytes,
                    (Bytes){(const char *)&bits, (size_t)size < sizeof bits ? (size_t)size : sizeof bits});
    }
    return immutable_from(vm, builder_items(&bytes, FORM_UINT8));
}

static Value uuid_new(Vm *vm, int version) {
    unsigned char bytes[UUID_BYTES];
    vm_spend(vm, 32);
    vm_random(vm, bytes, sizeof bytes);
    uint64_t milliseconds = version == 7 ? vm_wall_ns(vm) / NS_PER_MS : 0;
    for (int i = 0; version == 7 && i < UUID_TIME_BYTES; i++)
        bytes[i] = milliseconds >> 8 * (UUID_TIME_BYTES - 1 - i);
    bytes[6] = version << 4 | (bytes[6] & 0x0f);
    bytes[8] = 0x80 | (bytes[8] & 0x3f);
    char hex[2 * UUID_BYTES + 1];
    sodium_bin2hex(hex, sizeof hex, bytes, sizeof bytes);
    return text_format(vm, "%.8s-%.4s-%.4s-%.4s-%.12s", hex, hex + 8, hex + 12, hex + 16, hex + 20);
}

SHORT_PRIMITIVE(uuid_random, uuid_new(vm, 4))
SHORT_PRIMITIVE(uuid_time, uuid_new(vm, 7))

// clang-format off
static const Primitive randoms[] = {
    ROW("value", random_value, "low?: number, high?: number",
        "A double from `low` up to `high`. With one argument it is from 0, and with none from 0 up to 1.",
        "Random value(2, 3) floor", "2"),
    ROW("integer", random_integer, "low: number, high?: number",
        "An integer from `low` up to, but without, `high`. With one argument it is from 0.", "Random integer(6) < 6", "true"),
    ROW("gaussian", random_gaussian, "mean?: number, deviation?: number", "A normally distributed double.",
        "Random gaussian(5, 0.001) round", "5"),
    ROW("flip", random_flip, "", "true or false.", "list(true, false) contains(Random flip)", "true"),
    ROW("bytes", random_bytes, "size: int", "So many random bytes.", "Random bytes(5) size", "5"),
    MUTATING_ROW("setSeed", random_set_seed, "seed?: number",
                 "Makes this generator repeatable, and no longer secure; nil undoes that.", "Random clone setSeed(1) value",
                 "Random clone setSeed(1) value"),
};

static const Primitive uuids[] = {
    ROW("uuid", uuid_random, "", "A random UUID (version 4), as text.", "UUID uuid size", "36"),
    ROW("uuidRandom", uuid_random, "", "The same as `uuid`.", "UUID uuidRandom exSlice(14, 15)", "\"4\""),
    ROW("uuidTime", uuid_time, "", "A UUID that sorts by the millisecond in which it was made (version 7).",
        "UUID uuidTime exSlice(14, 15)", "\"7\""),
};
// clang-format on

const Library random_library = {
    .tables = (const PrimitiveTable[]){PRIMITIVE_TABLE(RANDOM, "object", randoms),
                                       PRIMITIVE_TABLE(UUID, NULL, uuids),
                                       {0}},
};
