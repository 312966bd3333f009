#include "server/engine/history/note.h"

#include "core/base/bytes.h"
#include "core/base/msgpack_walk.h"

Note note_parse(Bytes packed) {
    static const char *const names[] = {
        [EDIT_PUT] = "atPut", [EDIT_INSERT] = "atInsert", [EDIT_REMOVE] = "removeAt"};
    Note note = {.edit = EDIT_ALL};
    PackedToken array;
    Bytes name;
    if (!packed_take_token(&packed, &array) || !packed_take_value(&packed, &name) ||
        !packed_take_value(&packed, &note.key) || !packed_take_value(&packed, &note.value))
        return note;
    for (TrailEdit edit = 0; edit < EDIT_ALL; edit++)
        if (bytes_compare(packed_scalar_body(name), bytes_of(names[edit])) == 0) note.edit = edit;
    if (note.edit == EDIT_REMOVE) note.value = (Bytes){0};
    note.old = packed;
    return note;
}

uint64_t note_index(const Note *note) {
    if (note->edit == EDIT_ALL) return 0;
    Bytes digits = note->key.size > 1 ? packed_scalar_body(note->key) : note->key;
    uint64_t index = 0;
    for (size_t i = 0; i < digits.size; i++) index = index << 8 | (uint8_t)digits.data[i];
    return index;
}
