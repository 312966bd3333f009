#include "server/live/lens.h"

#include "core/base/msgpack_walk.h"
#include "core/class/model.h"
#include "core/record/record.h"
#include "server/engine/history/note.h"

#include <xxhash.h>

typedef struct {
    ByteBuffer value;
    size_t name_size;
    char name[];
} Slot;

static void forget_slots(Lens *lens) {
    for (size_t i = 0; i < lens->slots.capacity; i++) {
        Slot *slot = lens->slots.slots[i].value;
        if (slot) byte_buffer_deinit(&slot->value);
        free(slot);
    }
    hash_table_deinit(&lens->slots);
    byte_buffer_deinit(&lens->protos);
}

void lens_deinit(Lens *lens) {
    forget_slots(lens);
    byte_buffer_deinit(&lens->memory);
    array_deinit(&lens->classes);
}

/* Gives the slot, or NULL and in `*key` where it belongs. Names with the same hash take the keys after it. */
static Slot *find_slot(const Lens *lens, Bytes name, uint64_t *key) {
    for (*key = XXH3_64bits_withSeed(name.data, name.size, (uintptr_t)lens);; ++*key) {
        Slot *slot = hash_table_get(&lens->slots, *key);
        if (!slot || bytes_compare((Bytes){slot->name, slot->name_size}, name) == 0) return slot;
    }
}

Bytes lens_slot(const Lens *lens, Bytes name) {
    const Slot *slot = find_slot(lens, name, &(uint64_t){0});
    return slot ? byte_buffer_bytes(&slot->value) : (Bytes){0};
}

static bool overwrite(ByteBuffer *buffer, Bytes value) {
    byte_buffer_clear(buffer);
    return byte_buffer_append(buffer, value.data, value.size);
}

static bool remember_slot(Lens *lens, Bytes name, Bytes value) {
    if (lens->place.size > 0 && bytes_compare(name, packed_scalar_body(lens->place)) != 0) return true;
    uint64_t key;
    Slot *slot = find_slot(lens, name, &key);
    if (!slot) {
        slot = calloc(1, sizeof *slot + name.size);
        if (!slot || !hash_table_put(&lens->slots, key, slot)) {
            free(slot);
            return false;
        }
        slot->name_size = name.size;
        memcpy(slot->name, name.data, name.size);
    }
    return overwrite(&slot->value, record_value_is_absent(value) ? (Bytes){0} : value);
}

/* The value in the payload of a shared slot's cell. Empty if it is unbound. */
static Bytes shared_value(Bytes payload) {
    enum { PACKED_TRUE = 0xc3 };
    PackedToken array;
    Bytes fields[SHARED_BOUND + 1];
    bool is_whole = packed_take_token(&payload, &array) &&
                    packed_take_value(&payload, &fields[SHARED_VALUE]) &&
                    packed_take_value(&payload, &fields[SHARED_BOUND]);
    return is_whole && (uint8_t)fields[SHARED_BOUND].data[0] == PACKED_TRUE ? fields[SHARED_VALUE]
                                                                            : (Bytes){0};
}

/* Takes in a record, or a change. False if memory ran out. */
static bool remember(Lens *lens, Bytes packed) {
    PackedToken fields, slots;
    Bytes name, value;
    if (!packed_take_token(&packed, &fields) || !packed_take_token(&packed, &slots)) return true;
    if (slots.kind == PACKED_SCALAR && !packed_take_token(&packed, &slots)) return true; /* a record's kind */
    for (uint64_t i = 0; slots.kind == PACKED_MAP && i < slots.length; i++)
        if (packed_take_value(&packed, &name) && packed_take_value(&packed, &value) &&
            !remember_slot(lens, packed_scalar_body(name), value))
            return false;
    if (!packed_take_value(&packed, &value)) return true;
    if (value.size > 1 && !overwrite(&lens->protos, value)) return false;
    if (!lens->shown_as || !packed_take_value(&packed, &value) || packed.size == 0) return true;
    return remember_slot(lens, packed_scalar_body(lens->place), shared_value(packed));
}

bool lens_look_up(Lens *lens, Request *request, Oid oid, uint64_t commit, StoredEntity *entity) {
    Error error;
    Status status = history_entity(lens->reader, oid, commit, &lens->memory, entity, &error);
    if (status && status != ERR_NOT_FOUND) request->error = error;
    return !status;
}

void lens_rewind(Lens *lens, Request *request, uint64_t commit) {
    forget_slots(lens);
    StoredEntity entity;
    if (!lens_look_up(lens, request, lens->oid, commit, &entity)) return;
    lens->kind = record_kind(entity.record);
    bool has_memory = remember(lens, entity.record);
    for (Bytes change; has_memory && stored_entity_next_change(&entity, &change);)
        has_memory = remember(lens, change);
    if (!has_memory) request_out_of_memory(request);
}

ItemOrigin lens_trace_item(const Lens *lens, Request *request, const Commit *commit) {
    ARRAY_OF(Bytes) notes = {0};
    CommitEntry entry;
    for (Bytes entries = commit->entries; commit_next_entry(&entries, &entry);)
        if (entry.oid == lens->oid && entry.kind == COMMIT_NOTE && !array_append(&notes, entry.payload))
            request_out_of_memory(request);
    ItemOrigin origin = {.index = lens->index};
    for (size_t at = notes.count; at > 0 && !origin.note; at--) {
        Note note = note_parse(notes.items[at - 1]);
        uint64_t edited = note_index(&note);
        if (note.edit == EDIT_ALL || (note.edit == EDIT_INSERT && edited == origin.index))
            origin.note = notes.items[at - 1].data;
        else if (note.edit == EDIT_INSERT && edited < origin.index)
            origin.index--;
        else if (note.edit == EDIT_REMOVE && edited <= origin.index)
            origin.index++;
    }
    array_deinit(&notes);
    return origin;
}

void lens_advance(Lens *lens, Request *request, const Commit *commit) {
    CommitEntry entry;
    for (Bytes entries = commit->entries; commit_next_entry(&entries, &entry);) {
        if (entry.oid != lens->oid || entry.kind == COMMIT_NOTE) continue;
        if (entry.kind != COMMIT_CHANGE) forget_slots(lens);
        if (entry.kind != COMMIT_FREE && !remember(lens, entry.payload)) request_out_of_memory(request);
    }
}
