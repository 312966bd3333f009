/* Maps and SortedMaps, of any size, both in the order of their keys. A zeroed payload is an empty Map.
 * Every change passes the barrier, and every value given out is resolved. */
#ifndef CORE_TYPES_MAP_H
#define CORE_TYPES_MAP_H

#include "core/types/tree/key.h"

typedef struct Map Map;

extern const CellType map_type;

Map *map_new(Vm *vm);
Map *sorted_map_new(Vm *vm);
/* An empty Map of the same kind that inherits what a clone of `model` would. */
Map *map_new_like(Vm *vm, Map *model);
/* For start-up, which makes the SortedMap proto of an empty Map. */
void map_make_sorted(Map *map);
bool map_is_sorted(const Map *map);
size_t map_size(Vm *vm, const Map *map);

/* A key that this kind of map cannot have raises: these give VALUE_RAISED or false. A missing key
 * gives VALUE_ABSENT. */
Value map_at(Vm *vm, Map *map, Value key);
MUST_USE bool map_put(Vm *vm, Map *map, Value key, Value value);
MUST_USE bool map_remove(Vm *vm, Map *map, Value key);

/* For a key that is UTF-8 text, with no Text made for it. */
Value map_at_text(Vm *vm, Map *map, Bytes key);
void map_put_text(Vm *vm, Map *map, Bytes key, Value value);

/* Moves `*key` to the next key, or from VALUE_ABSENT to the first. False at the end. The map may change
 * between calls. */
bool map_next(Vm *vm, Map *map, Value *key, Value *value);

void map_clear(Vm *vm, Map *map);

/* Encoded keys: a Map's are the UTF-8 itself, and a SortedMap's are made with a KeyBuilder. These calls
 * leave no note in the change feed, so indexes and timers stay out of it. The last three give the value that
 * was there, not resolved, or VALUE_ABSENT. */
Value map_at_encoded(Vm *vm, Map *map, Bytes key);
Value map_held_at(Vm *vm, Map *map, Bytes key);
Value map_put_encoded(Vm *vm, Map *map, Bytes key, Value value);
Value map_remove_encoded(Vm *vm, Map *map, Bytes key);

/* Adds `key` as this map encodes it. False, with an exception, if the map cannot have such a key. */
MUST_USE bool map_encode_key(const Map *map, Value key, KeyBuilder *encoded);
/* A SortedMap's key of several values in a row comes back as a List of them. */
Value map_decode_key(Vm *vm, const Map *map, Bytes encoded);

/* The keys from `from` up to but not including `to`. A zeroed range is the whole map. For a prefix, `to` is
 * the prefix after key_pass_prefix. */
typedef struct {
    Bytes from;
    Bytes to; /* empty for no end */
    bool backward;
} MapRange;

/* Visits a range:
 *
 *     MapCursor cursor;
 *     for (bool more = map_seek(vm, map, range, NULL, &cursor); more; more = map_advance(&cursor)) ...
 *
 * It is valid until the map changes or the primitive returns. Its `key` may lie in the cursor itself, and so
 * lasts only until the cursor moves. To go on later, keep the key (text_new_binary) and pass it as `after`.
 * Both calls spend budget, and give false after a fault. */
typedef struct {
    Bytes key;  /* encoded */
    Value held; /* the value, not resolved: pass it through vm_resolve */
    /* Private. */
    Vm *vm;
    Map *map;
    MapRange range;
    const struct Node *leaf;
    size_t index;
    bool is_observed;
    KeyRoom room;
} MapCursor;

/* Goes to the first entry of the range in its direction or, if `after` is not NULL, the first beyond that
 * key. False if there is none. */
bool map_seek(Vm *vm, Map *map, MapRange range, const Bytes *after, MapCursor *cursor);
bool map_advance(MapCursor *cursor);
/* The cursor's key, valid until the map changes or the primitive returns. */
Bytes map_keep_key(const MapCursor *cursor);
/* The same without allocating, for as long as `room` lasts. */
Bytes map_copy_key(const MapCursor *cursor, KeyRoom *room);

/* A cursor tells vm->reads of the keys that it passes, and of the gaps between them. This one does not: it is
 * for a caller that reads ahead, and then reports with map_observe_keys what its answer depends on. */
bool map_seek_unobserved(Vm *vm, Map *map, MapRange range, const Bytes *after, MapCursor *cursor);

static inline void map_observe_keys(Vm *vm, const Map *map, KeySpan span) {
    observer_tell_keys(vm->reads, map, span);
}

#endif
