#include "server/engine/history/compare.h"

#include "core/lib/objects/access.h"
#include "core/record/record.h"
#include "core/types/hooks.h"
#include "core/types/map.h"

#define XXH_STATIC_LINKING_ONLY
#include <xxhash.h>

Object *stored_object(Vm *vm, Oid oid) {
    if (oid - 1 < BUILTIN_COUNT) return vm->builtins[oid - 1];
    Value found = vm_find(vm, oid);
    return value_is_object(found) && ((Object *)value_cell(found))->oid == oid ? value_cell(found) : NULL;
}

void pack_own_slots(Vm *vm, const Object *object, msgpack_packer *packer) {
    Symbol *name;
    Value held;
    size_t count = 0;
    for (size_t cursor = 0; object_next_slot(vm, object, &cursor, &name, &held);) count++;
    msgpack_pack_map(packer, count);
    for (size_t cursor = 0; object_next_slot(vm, object, &cursor, &name, &held);) {
        msgpack_pack_str_with_body(packer, name->bytes, text_size(name));
        record_pack_value(vm, held, packer);
    }
}

/* The flags that the server keeps for itself, and that a revert leaves as they are. */
static uint16_t own_mark(const Object *object) {
    if (object->cell.tag == TAG_LIST) return object->cell.flags & (LIST_IS_INDEXED | OBJECT_IS_UNUSUAL);
    Tag tag = object->cell.tag;
    bool has_marks = tag == TAG_OBJECT || tag == TAG_MAP;
    return has_marks ? object->cell.flags & (OBJECT_IS_PROTO | OBJECT_IS_UNUSUAL) : 0;
}

void pack_state(Vm *vm, Object *object, msgpack_packer *packer) {
    Tag tag = object->cell.tag;
    uint16_t mark = own_mark(object);
    object->cell.flags ^= mark;
    record_encode_state(
        vm, object, vm->types[tag]->encode && tag != TAG_LIST && tag != TAG_MAP && tag != TAG_LOCALS, packer);
    object->cell.flags ^= mark;
}

/* A List gets its old root back as a whole, so its indexes must be told apart. */
static void reindex_items(Vm *vm, Object *object, bool are_added) {
    List *list = value_as(cell_value(object), TAG_LIST);
    for (size_t i = 0; list && list_is_indexed(list) && i < list_size(list) && vm_spend(vm, 1); i++) {
        Value item = list_held(vm, list, i);
        indexes_note_item(vm, list, are_added ? VALUE_ABSENT : item, are_added ? item : VALUE_ABSENT);
    }
}

void restore_state(Vm *vm, Object *object, Bytes state) {
    reindex_items(vm, object, false);
    uint16_t mark = own_mark(object);
    record_restore_state(vm, object, state);
    object->cell.flags |= mark;
    reindex_items(vm, object, true);
}

static int add_to_digest(void *state, const char *data, size_t size) {
    return XXH3_64bits_update(state, data, size);
}

uint64_t contents_digest(Vm *vm, Object *object) {
    XXH3_state_t state;
    XXH3_INITSTATE(&state);
    XXH3_64bits_reset(&state);
    msgpack_packer packer = {&state, add_to_digest};
    MapCursor entry;
    switch (object->cell.tag) {
    case TAG_LIST:
        for (size_t at = 0, count; at < list_size((List *)object) && !vm_faulted(vm); at += count) {
            const Value *run = list_run(vm, (List *)object, at, &count);
            for (size_t i = 0; i < count; i++) record_pack_value(vm, run[i], &packer);
        }
        break;
    case TAG_MAP:
        for (bool more = map_seek(vm, (Map *)object, (MapRange){0}, NULL, &entry); more;
             more = map_advance(&entry)) {
            msgpack_pack_bin_with_body(&packer, entry.key.data, entry.key.size);
            record_pack_value(vm, entry.held, &packer);
        }
        break;
    case TAG_DATE:
    case TAG_BUFFER: pack_state(vm, object, &packer); break;
    default: return 0;
    }
    return XXH3_64bits_digest(&state);
}

size_t contents_size(Vm *vm, Object *object) {
    if (object->cell.tag == TAG_LIST) return list_size((List *)object);
    return object->cell.tag == TAG_MAP ? map_size(vm, (Map *)object) : 0;
}
