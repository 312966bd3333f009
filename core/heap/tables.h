/* The weak tables: symbols by their bytes, shapes by their protos or by their parent and last name, stored
 * entities by id. None keeps its cells alive; the sweep takes them out. */
#ifndef CORE_HEAP_TABLES_H
#define CORE_HEAP_TABLES_H

#include "core/heap/pages.h"
#include "core/heap/residents.h"

typedef struct {
    uint64_t hash;
    Cell *cell;
} WeakEntry;

typedef struct {
    WeakEntry *entries;
    size_t count, mask;
} WeakTable;

typedef struct Tables {
    Residents residents;
    uint32_t turned_away[1024]; /* the low bits of ids; see admission.h */
    WeakTable symbols, shapes;
    Symbol *recent_symbols[256]; /* spares the names in use their keyed hash; a collision is only a miss */
    unsigned char hash_key[16];  /* random, so that nobody can choose names that collide */

    Shape *clone_shapes[BUILTIN_COUNT]; /* of an empty clone of each built-in */
    Shape *text_shape, *number_shape, *decimal_shape;
    BoxedNumber *zero;
    ValueStack to_visit, visited; /* object_walk's */
} Tables;

static inline uint64_t hash_word(uint64_t word) {
    word *= GOLDEN_RATIO;
    return word ^ word >> 32;
}

Tables *tables_new(Environment *environment);
void tables_free(Tables *tables);

/* Zeroed, for a table's entries. It never fails: see vm_out_of_memory. */
void *table_memory_new(size_t count, size_t size);

/* Whether an entry at `at`, whose first choice was `home`, can still be found if it moves back to `hole`. */
static inline bool table_may_fill_hole(size_t hole, size_t at, size_t home, size_t mask) {
    return ((at - home) & mask) >= ((at - hole) & mask);
}

/* The next cell with this hash, or NULL; start `*probe` at 0. */
static inline Cell *weak_table_next(const WeakTable *table, uint64_t hash, size_t *probe) {
    for (;;) {
        const WeakEntry *entry = &table->entries[(hash + (*probe)++) & table->mask];
        if (!entry->cell || entry->hash == hash) return entry->cell;
    }
}

void weak_table_add(WeakTable *table, uint64_t hash, Cell *cell);
void weak_table_remove(WeakTable *table, uint64_t hash, const Cell *cell);

static inline Symbol **recent_symbol(Tables *tables, Bytes name) {
    const unsigned char *bytes = (const unsigned char *)name.data;
    size_t mix =
        name.size ? name.size * 61 + bytes[0] * 17U + bytes[name.size / 2] * 5U + bytes[name.size - 1] : 0;
    return &tables->recent_symbols[mix % COUNT_OF(tables->recent_symbols)];
}

/* The entity with this id, or NULL. The entity may be garbage: see collector_revive. */
static inline Entity *resident_peek(const Tables *tables, Oid oid) {
    return residents_find(&tables->residents, oid);
}

/* Prefetches the entity in the id's first place in the table, which is most likely the right one. GCC drops a
 * call of a function that only prefetches, unless it is inlined. */
__attribute__((always_inline)) static inline void resident_prefetch(const Tables *tables, Oid oid) {
    const char *entity = residents_guess(&tables->residents, oid);
    if (!entity) return;
    __builtin_prefetch(entity);
    __builtin_prefetch(entity + 64);
}

/* Has the cache misses of these entities overlap, and with `deep` those of the text in their slots too. */
void residents_prefetch(const Vm *vm, const Oid *ids, size_t count, bool deep);

/* The entity with this id, if it is in memory. */
Entity *resident_find(Vm *vm, Oid oid);
/* These set and clear CELL_STORED. */
void resident_add(Vm *vm, Entity *entity);
void resident_remove(Vm *vm, Entity *entity);
/* Files a built-in under its id, for good. */
void resident_add_builtin(Vm *vm, Entity *entity);

uint64_t symbol_hash(const Tables *tables, Bytes name);

#endif
