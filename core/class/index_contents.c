/* The kinds of value that the columns of an index have held, and the survey that finds them for an index of
 * format 1. */
#include "core/class/index.h"
#include "core/types/sequence_items.h"

bool value_is_vector(Value value) {
    return value_tag(value) == TAG_BUFFER && form_is_vector(sequence_items(value).form);
}

unsigned contents_of(Value value) {
    if (value == VALUE_ABSENT) return 0;
    switch (key_kind(value)) {
    case KEY_NIL: return 0;
    case KEY_FALSE:
    case KEY_TRUE: return HOLDS_BOOLEAN;
    case KEY_NUMBER:
        return HOLDS_NUMBER | (value_is_float(value)     ? HOLDS_FLOAT
                               : value_is_decimal(value) ? HOLDS_DECIMAL
                                                         : 0);
    case KEY_DATE: return HOLDS_DATE;
    case KEY_TEXT: return HOLDS_TEXT;
    case KEY_BYTES: return value_is_vector(value) ? HOLDS_VECTOR : HOLDS_BYTES;
    case KEY_LIST: return HOLDS_CHANGING;
    default: return value_tag(value) == TAG_DURATION ? HOLDS_CHANGING : HOLDS_OBJECT;
    }
}

bool column_may_hold_counterpart(const Tuple *index, size_t column, Value value) {
    unsigned held = column_contents(index, column), own = value_is_sequence(value) ? contents_of(value) : 0;
    return (own == HOLDS_TEXT && (held & HOLDS_BYTES)) || (own == HOLDS_BYTES && (held & HOLDS_TEXT));
}

void column_note_value(Vm *vm, Tuple *index, size_t column, Value value) {
    unsigned known = (unsigned)tuple_int(index, INDEX_CONTENTS + column), added = contents_of(value);
    if ((added & ~known) && tuple_count(index) > INDEX_CONTENTS)
        tuple_set_int(vm, index, INDEX_CONTENTS + column, known | added);
}

/* Most keys tell their kinds. The instance is loaded only for those that bytes and vectors, or objects and
 * Lists, have in common. */
static void survey_entry(Vm *vm, Tuple *index, const Tuple *columns, Bytes key, Value held) {
    size_t column = 0;
    for (; column < tuple_count(columns) && key.size > 0; column++) {
        unsigned char kind = (unsigned char)key.data[0];
        if (kind == KEY_BYTES || kind == KEY_REFERENCE) break;
        if (kind == KEY_LAST) {
            key = bytes_after(key, 1);
            continue;
        }
        Value value = key_take(vm, &key);
        if (value == VALUE_ABSENT) break;
        column_note_value(vm, index, column, value);
    }
    Object *instance = column < tuple_count(columns) ? value_as(vm_resolve(vm, held), TAG_INSTANCE) : NULL;
    for (; instance && column < tuple_count(columns); column++)
        column_note_value(vm, index, column, object_get(vm, instance, tuple_name(vm, columns, column)));
}

/* From the survey's start, writes record their own kinds, so no entry is missed that moves behind its place.
 */
void index_survey(Vm *vm, Tuple *index, size_t most) {
    const Tuple *columns = tuple_part(vm, index, INDEX_COLUMNS);
    if (tuple_count(index) <= INDEX_CONTENTS) {
        if (!tuple_extend(vm, index, INDEX_CONTENTS + tuple_count(columns) - index->count)) return;
        tuple_set_int(vm, index, INDEX_CONTENTS, HOLDS_UNSURVEYED);
        tuple_set(vm, index, INDEX_SURVEYED_TO, VALUE_NIL);
    }
    Bytes last = tuple_bytes(vm, index, INDEX_SURVEYED_TO);
    MapCursor cursor;
    bool more =
        map_seek(vm, tuple_map(vm, index, INDEX_ENTRIES), (MapRange){0}, last.size ? &last : NULL, &cursor);
    for (; more; more = map_advance(&cursor)) {
        survey_entry(vm, index, columns, cursor.key, cursor.held);
        if (--most == 0) break;
    }
    tuple_set(vm, index, INDEX_SURVEYED_TO, more ? text_new_binary(vm, cursor.key) : VALUE_NIL);
    if (!more) tuple_set_int(vm, index, INDEX_CONTENTS, tuple_int(index, INDEX_CONTENTS) & ~HOLDS_UNSURVEYED);
}
