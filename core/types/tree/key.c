#include "core/types/tree/key.h"

#include "core/heap/hooks.h"
#include "core/types/date.h"
#include "core/types/list.h"
#include "core/types/sequence.h"
#include "core/types/tree/number_key.h"

#define SIGN_BIT ((uint64_t)1 << 63)
enum { ESCAPED_ZERO = 0xff };

void key_add_raw(KeyBuilder *key, Bytes bytes) {
    if (bytes.size > key->capacity - key->size) {
        size_t capacity = 2 * key->size + bytes.size + sizeof key->small;
        if (!heap_can_allocate(key->vm, capacity, 1)) return;
        key->data = memcpy(blob_new(key->vm, capacity)->bytes, key->data, key->size);
        key->capacity = capacity;
    }
    if (bytes.size) memcpy(key->data + key->size, bytes.data, bytes.size);
    key->size += bytes.size;
}

static inline void add_big_endian(KeyBuilder *key, uint64_t bits, size_t size) {
    char bytes[sizeof bits];
    for (size_t i = 0; i < size; i++) bytes[i] = (char)(bits >> 8 * (size - 1 - i));
    key_add_raw(key, (Bytes){bytes, size});
}

void key_add_id(KeyBuilder *key, Oid oid) {
    add_big_endian(key, KEY_REFERENCE, 1);
    add_big_endian(key, oid, 8);
    key->has_reference = true;
}

static void add_escaped(KeyBuilder *key, Bytes bytes) {
    while (bytes.size && vm_spend(key->vm, 1)) {
        const char *zero = memchr(bytes.data, 0, bytes.size);
        size_t run = zero ? (size_t)(zero - bytes.data) + 1 : bytes.size;
        key_add_raw(key, (Bytes){bytes.data, run});
        if (zero) add_big_endian(key, ESCAPED_ZERO, 1);
        vm_spend(key->vm, run / 16);
        bytes = (Bytes){bytes.data + run, bytes.size - run};
    }
}

KeyKind key_kind(Value value) {
    if (value_is_numeric(value)) return KEY_NUMBER;
    if (value_is_sequence(value)) return sequence_is_text(value) ? KEY_TEXT : KEY_BYTES;
    if (!value_is_cell(value))
        return value == VALUE_TRUE ? KEY_TRUE : value == VALUE_FALSE ? KEY_FALSE : KEY_NIL;
    return value_tag(value) == TAG_DATE ? KEY_DATE : value_tag(value) == TAG_LIST ? KEY_LIST : KEY_REFERENCE;
}

static bool add_value(KeyBuilder *key, Value value, bool whole, size_t depth) {
    Vm *vm = key->vm;
    KeyKind kind = key_kind(value);
    if (kind == KEY_REFERENCE) {
        key_add_id(key, entity_id(vm, value_cell(value)));
        return vm_spend(vm, 1);
    }
    add_big_endian(key, kind, 1);
    if (kind == KEY_NUMBER) {
        number_key_add(key, value);
    } else if (kind == KEY_DATE) {
        const Date *date = value_cell(value);
        add_big_endian(key, (uint64_t)date->seconds ^ SIGN_BIT, 8);
        add_big_endian(key, date->nanoseconds, 4);
    } else if (kind == KEY_TEXT || kind == KEY_BYTES) {
        add_escaped(key, sequence_bytes(value));
        if (whole) add_big_endian(key, 0, 2);
    } else if (kind == KEY_LIST) {
        if (depth == KEY_MAX_DEPTH) {
            vm_raise(vm, "a key cannot nest Lists more than %d deep", KEY_MAX_DEPTH);
            return false;
        }
        List *list = value_cell(value);
        for (size_t i = 0; i < list_size(list); i++)
            if (!add_value(key, list_at(vm, list, i), true, depth + 1)) return false;
        if (whole) add_big_endian(key, KEY_LIST_END, 1);
    }
    return vm_spend(vm, 1) && !vm_faulted(vm);
}

bool key_add(KeyBuilder *key, Value value) {
    return add_value(key, value, true, 0);
}

bool key_add_prefix(KeyBuilder *key, Value start) {
    return add_value(key, start, false, 0);
}

/* The size of what a kind's first byte is followed by, at the front of `rest`; SIZE_MAX if it is cut short.
 */
static size_t body_size(KeyKind kind, Bytes rest) {
    if (kind == KEY_NUMBER) return number_key_size(rest) ? number_key_size(rest) : SIZE_MAX;
    if (kind == KEY_DATE) return sizeof(uint64_t) + sizeof(uint32_t);
    if (kind == KEY_REFERENCE) return sizeof(Oid);
    if (kind != KEY_TEXT && kind != KEY_BYTES) return 0;
    for (size_t at = 0; at + 1 < rest.size; at++)
        if (rest.data[at] == 0 && rest.data[at + 1] == 0) return at + 2;
    return SIZE_MAX;
}

/* Whether the last value is an integer whose encoding also starts those of Decimals (number_key.c). */
static bool ends_in_wide_integer(Bytes key) {
    const size_t size = 1 + NUMBER_KEY_BYTES;
    if (key.size < size || key.data[key.size - size] != KEY_NUMBER ||
        !number_key_is_wide_integer(key.data + key.size - NUMBER_KEY_BYTES))
        return false;
    /* The end of a text or a date may look the same. */
    while (key.size > size) {
        size_t body = body_size((uint8_t)key.data[0], bytes_after(key, 1));
        if (body >= key.size) return false;
        key = bytes_after(key, 1 + body);
    }
    return key.size == size;
}

bool key_starts_with(Bytes key, Bytes values) {
    return bytes_have_prefix(key, values) &&
           !(key.size > values.size && (uint8_t)key.data[values.size] == FRACTION_MARK &&
             ends_in_wide_integer(values));
}

void key_pass_prefix(KeyBuilder *key) {
    if (UNLIKELY(ends_in_wide_integer(key_bytes(key)))) {
        add_big_endian(key, FRACTION_MARK, 1);
        return;
    }
    while (key->size && (uint8_t)key->data[key->size - 1] == UINT8_MAX) key->size--;
    if (key->size) ((uint8_t *)key->data)[key->size - 1]++;
}

static bool take_big_endian(Bytes *encoded, size_t size, uint64_t *bits) {
    if (encoded->size < size) return false;
    *bits = 0;
    for (size_t i = 0; i < size; i++) *bits = *bits << 8 | (uint8_t)encoded->data[i];
    *encoded = (Bytes){encoded->data + size, encoded->size - size};
    return true;
}

static Value take_sequence(Vm *vm, Bytes *encoded, bool is_text) {
    KeyBuilder plain;
    key_init(&plain, vm);
    for (uint64_t escape = ESCAPED_ZERO; escape == ESCAPED_ZERO;) {
        const char *zero = memchr(encoded->data, 0, encoded->size);
        if (!zero) return VALUE_ABSENT;
        Bytes run = {encoded->data, zero - encoded->data};
        *encoded = (Bytes){zero, encoded->size - run.size};
        if (!take_big_endian(encoded, 2, &escape) || (escape != 0 && escape != ESCAPED_ZERO))
            return VALUE_ABSENT;
        key_add_raw(&plain, (Bytes){run.data, run.size + (escape != 0)});
    }
    if (!is_text) return text_new_binary(vm, key_bytes(&plain));
    return bytes_are_utf8(key_bytes(&plain)) ? text_new(vm, key_bytes(&plain)) : VALUE_ABSENT;
}

static Value take_value(Vm *vm, Bytes *encoded, size_t depth);

static Value take_list(Vm *vm, Bytes *encoded, size_t depth) {
    List *list = list_new(vm);
    while (encoded->size && encoded->data[0] != KEY_LIST_END) {
        Value item = take_value(vm, encoded, depth + 1);
        if (item == VALUE_ABSENT) return item;
        list_append(vm, list, item);
    }
    uint64_t end;
    return take_big_endian(encoded, 1, &end) ? cell_value(list) : VALUE_ABSENT;
}

static Value take_value(Vm *vm, Bytes *encoded, size_t depth) {
    uint64_t kind, bits, nanoseconds;
    if (!take_big_endian(encoded, 1, &kind)) return VALUE_ABSENT;
    switch (kind) {
    case KEY_NIL: return VALUE_NIL;
    case KEY_FALSE: return VALUE_FALSE;
    case KEY_TRUE: return VALUE_TRUE;
    case KEY_NUMBER: return number_key_take(vm, encoded);
    case KEY_TEXT:
    case KEY_BYTES: return take_sequence(vm, encoded, kind == KEY_TEXT);
    case KEY_LIST: return depth < KEY_MAX_DEPTH ? take_list(vm, encoded, depth) : VALUE_ABSENT;
    case KEY_DATE:
        if (!take_big_endian(encoded, 8, &bits) || !take_big_endian(encoded, 4, &nanoseconds) ||
            nanoseconds >= NS_PER_SECOND)
            return VALUE_ABSENT;
        return cell_value(date_new(vm, (int64_t)(bits ^ SIGN_BIT), nanoseconds));
    case KEY_REFERENCE: {
        Value object = take_big_endian(encoded, 8, &bits) ? vm_find(vm, bits) : VALUE_ABSENT;
        return value_is_object(object) ? object : VALUE_ABSENT;
    }
    default: return VALUE_ABSENT;
    }
}

Value key_take(Vm *vm, Bytes *encoded) {
    return take_value(vm, encoded, 0);
}
