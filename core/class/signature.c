/* Digests of values and code, by which a redefinition tells what has changed. They are stored, so their input
 * must stay the same. */
#include <sodium.h>

#include "core/class/code_walk.h"
#include "core/class/definition.h"
#include "core/heap/decimal_value.h"
#include "core/lib/once_hooks.h"
#include "core/types/date.h"
#include "core/types/sequence.h"

enum { SIGNATURE_BYTES = 16, MOST_DATA_VALUES = 100000 };

typedef struct {
    Vm *vm;
    crypto_generichash_state hash;
    Signing signing;
    Tuple *queue; /* of every value met, in order */
    bool is_too_large;
    Map *opened; /* the objects whose contents are queued, by address */
} Signer;

static void sign_integer(Signer *signer, uint64_t integer) {
    unsigned char bytes[8];
    for (size_t i = 0; i < sizeof bytes; i++) bytes[i] = (unsigned char)(integer >> 8 * i);
    crypto_generichash_update(&signer->hash, bytes, sizeof bytes);
}

static void sign_bytes(Signer *signer, Bytes bytes) {
    sign_integer(signer, bytes.size);
    crypto_generichash_update(&signer->hash, (const unsigned char *)bytes.data, bytes.size);
}

static void enqueue(Signer *signer, Value value) {
    tuple_append(signer->vm, signer->queue, value);
}

static void sign_code(Signer *signer, Message *code) {
    Vm *vm = signer->vm;
    CodeWalk walk = code_walk_start(vm, code, NULL);
    while (code_walk_next(&walk)) {
        if (message_is_end_of_line(walk.message)) continue;
        sign_bytes(signer, walk.message->name ? text_bytes(walk.message->name) : bytes_of(""));
        sign_integer(signer, message_argument_count(walk.message) << 2 | walk.is_first << 1 |
                                 !message_following(vm, walk.message));
        if (signer->signing == SIGN_CODE_AND_LINES) sign_integer(signer, walk.message->line);
    }
}

static void sign_block(Signer *signer, const Block *block) {
    size_t parameters = block->parameters ? block->parameters->count : 0;
    sign_integer(signer, parameters << 2 | (block->scope == VALUE_NIL) << 1 |
                             !(block->object.cell.flags & CELL_ACTIVE));
    for (size_t i = 0; i < parameters; i++) enqueue(signer, block->parameters->items[i]);
    sign_code(signer, block_body(signer->vm, block));
}

size_t collection_size(Vm *vm, Value value) {
    if (value_tag(value) == TAG_LIST) return list_size(value_cell(value));
    return value_tag(value) == TAG_MAP ? map_size(vm, value_cell(value)) : 0;
}

static void sign_contents(Signer *signer, Object *object) {
    Vm *vm = signer->vm;
    Value value = cell_value(object), key = VALUE_ABSENT, held;
    size_t queued = tuple_count(signer->queue);
    bool is_data = signer->signing == SIGN_DATA;
    signer->is_too_large = is_data && queued + collection_size(vm, value) > MOST_DATA_VALUES;
    if (signer->is_too_large) return;
    if (object->cell.tag == TAG_LIST)
        for (size_t i = 0; i < list_size(value_cell(value)) && vm_spend(vm, 1); i++)
            enqueue(signer, list_at(vm, value_cell(value), i));
    while (object->cell.tag == TAG_MAP && map_next(vm, value_cell(value), &key, &held)) {
        enqueue(signer, key);
        enqueue(signer, held);
    }
    for (size_t i = 0; i < tuple_count(as_tuple(value)); i++) enqueue(signer, tuple_held(as_tuple(value), i));
    for (size_t i = 0; !is_data && i < value_proto_count(vm, value); i++)
        enqueue(signer, value_proto_at(vm, value, i));
    Symbol *name;
    for (size_t cursor = 0; object_next_slot(vm, object, &cursor, &name, &held);) {
        if (is_data && value_tag(vm_resolve(vm, held)) == TAG_BLOCK) continue;
        enqueue(signer, cell_value(name));
        enqueue(signer, held);
    }
    sign_integer(signer, tuple_count(signer->queue) - queued);
}

static bool counts_by_contents(const Signer *signer, const Cell *cell) {
    if (cell->flags & CELL_BUILTIN) return false;
    bool is_collection = cell->tag == TAG_LIST || cell->tag == TAG_MAP;
    if (signer->signing == SIGN_DEFAULT) return is_collection;
    if (signer->signing == SIGN_DATA)
        return is_collection || cell->tag == TAG_OBJECT || tuple_held(signer->queue, 0) == cell_value(cell);
    return !(cell->flags & CELL_STORED) &&
           (is_collection || cell->tag == TAG_OBJECT || cell->tag == TAG_TUPLE);
}

static void sign_value(Signer *signer, Value value) {
    Vm *vm = signer->vm;
    Tag tag = value_tag(value);
    LibraryEntry entry;
    sign_integer(signer, value_is_float(value) ? TAG_FLOAT : value_is_number(value) ? TAG_INTEGER : tag);
    if (!value_is_object(value) || tag == TAG_DATE || tag == TAG_BUFFER) {
        KeyBuilder key;
        key_init(&key, vm);
        if (key_add(&key, value)) sign_bytes(signer, key_bytes(&key));
        if (tag == TAG_DECIMAL) sign_integer(signer, (uint64_t)decimal_places(decimal_of(value)));
        const Date *date = signer->signing == SIGN_DEFAULT ? value_as(value, TAG_DATE) : NULL;
        if (date) sign_integer(signer, (uint64_t)date->offset_seconds);
        if (date && date->zone) sign_bytes(signer, bytes_of(time_zone_name(date->zone)));
        return;
    }
    Object *object = value_cell(value);
    if (library_entry_of(vm, value, &entry)) {
        sign_bytes(signer, bytes_of(entry.row->name));
    } else if (tag == TAG_CLASS) {
        sign_bytes(signer, tuple_bytes(vm, value_cell(value), CLASS_NAME));
    } else if (tag == TAG_BLOCK) {
        sign_block(signer, value_cell(value));
    } else if (!counts_by_contents(signer, &object->cell)) {
        sign_integer(signer, entity_id(vm, object));
    } else if (map_put_encoded(vm, signer->opened, (Bytes){(const char *)&value, sizeof value}, VALUE_TRUE) ==
               VALUE_ABSENT) {
        sign_contents(signer, object);
    }
}

static void signer_init(Signer *signer, Vm *vm, Signing signing) {
    *signer = (Signer){.vm = vm, .signing = signing, .queue = tuple_new(vm, 0), .opened = sorted_map_new(vm)};
    crypto_generichash_init(&signer->hash, NULL, 0, SIGNATURE_BYTES);
}

static Value signer_finish(Signer *signer) {
    Vm *vm = signer->vm;
    for (size_t i = 0; i < tuple_count(signer->queue) && !signer->is_too_large && vm_spend(vm, 10); i++)
        sign_value(signer, tuple_at(vm, signer->queue, i));
    unsigned char digest[SIGNATURE_BYTES];
    crypto_generichash_final(&signer->hash, digest, sizeof digest);
    return signer->is_too_large ? VALUE_NIL
                                : text_new_binary(vm, (Bytes){(const char *)digest, sizeof digest});
}

Value signature_of(Vm *vm, Value value, Signing signing) {
    Signer signer;
    signer_init(&signer, vm, signing);
    enqueue(&signer, value);
    return signer_finish(&signer);
}

static void refuse_once(Vm *vm, Value refusal) {
    Review *review = &class_state(vm)->review;
    if (!review->once_refusals) review->once_refusals = vm_hold(vm, cell_value(list_new(vm))) + 1;
    list_append(vm, value_cell(vm->held.items[review->once_refusals - 1]), refusal);
}

Value once_review(Vm *vm, Text *name, Value known, Message *code) {
    const Review *review = &class_state(vm)->review;
    bool is_signed = value_tag(known) == TAG_TEXT, is_unfinished = known == VALUE_FALSE;
    if ((is_signed || is_unfinished) && !review->is_deploy && !review->is_forced) return known;
    Signer signer;
    signer_init(&signer, vm, SIGN_CODE);
    sign_code(&signer, code);
    Value signature = signer_finish(&signer);
    if (is_signed && value_identical(known, signature)) return known;
    if (!(is_signed || is_unfinished) || review->is_forced) return signature;
    refuse_once(
        vm,
        is_unfinished
            ? text_format(vm,
                          "once(\"%s\") has begun, and its task is still waiting or has failed; let it "
                          "finish, retry it, or cancel it so that the once runs again from its start "
                          "(see slotdb tasks)",
                          name->bytes)
            : text_format(vm,
                          "it changes the code of once(\"%s\"), which has run and will not run again; put "
                          "the new code in a once with another name",
                          name->bytes));
    return known;
}

Value options_signature(Vm *vm, const Tuple *slot, Value default_value) {
    Tuple *options = tuple_copy(vm, slot);
    tuple_truncate(vm, options, SLOT_SIGNATURE);
    tuple_set(vm, options, SLOT_VALUE, default_value);
    return signature_of(vm, cell_value(options), SIGN_CODE);
}
