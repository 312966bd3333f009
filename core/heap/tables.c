#include "core/heap/tables.h"

#include <sodium.h>
#include <stdlib.h>

#include "core/base/huge_pages.h"
#include "core/heap/bulk.h"
#include "core/heap/shape.h"

enum { FIRST_TABLE_BITS = 12, PLACES_BETWEEN_POLLS = 1 << 16 };

static void *zeroed(size_t count, size_t size) {
    void *memory = vm_reallocate(NULL, count * size);
    prefer_huge_pages(memory, count * size);
    return memset(memory, 0, count * size);
}

static void place_resident(Tables *tables, Entity *entity) {
    size_t at = resident_home(tables, entity->oid);
    while (tables->residents[at]) at = (at + 1) & tables->resident_mask;
    tables->residents[at] = entity;
}

/* `vm` is NULL at start-up. */
static void resize_residents(Vm *vm, Tables *tables, unsigned bits) {
    Entity **old = tables->residents;
    size_t old_size = old ? tables->resident_mask + 1 : 0;
    tables->residents = zeroed((size_t)1 << bits, sizeof(Entity *));
    tables->resident_mask = ((size_t)1 << bits) - 1;
    tables->resident_shift = 64 - bits;
    for (size_t i = 0; i < old_size; i++) {
        if ((i + 1) % PLACES_BETWEEN_POLLS == 0) bulk_give_way(vm);
        if (i + 16 < old_size) __builtin_prefetch(old[i + 16]);
        if (old[i]) place_resident(tables, old[i]);
    }
    free(old);
}

static void resize_weak_table(WeakTable *table, size_t size) {
    WeakTable old = *table;
    *table = (WeakTable){.entries = zeroed(size, sizeof(WeakEntry)), .mask = size - 1};
    for (size_t i = 0; old.entries && i <= old.mask; i++)
        if (old.entries[i].cell) weak_table_add(table, old.entries[i].hash, old.entries[i].cell);
    free(old.entries);
}

Tables *tables_new(Environment *environment) {
    Tables *tables = zeroed(1, sizeof *tables);
    environment_random(environment, tables->hash_key, sizeof tables->hash_key);
    resize_residents(NULL, tables, FIRST_TABLE_BITS);
    resize_weak_table(&tables->symbols, 1 << FIRST_TABLE_BITS);
    resize_weak_table(&tables->shapes, 1 << FIRST_TABLE_BITS);
    return tables;
}

void tables_free(Tables *tables) {
    free(tables->residents);
    free(tables->symbols.entries);
    free(tables->shapes.entries);
    free(tables->to_visit.items);
    free(tables->visited.items);
    free(tables);
}

uint64_t symbol_hash(const Tables *tables, Bytes name) {
    uint64_t hash;
    crypto_shorthash((unsigned char *)&hash, (const unsigned char *)name.data, name.size, tables->hash_key);
    return hash;
}

void weak_table_add(WeakTable *table, uint64_t hash, Cell *cell) {
    if (2 * table->count > table->mask) resize_weak_table(table, 2 * (table->mask + 1));
    size_t at = hash & table->mask;
    while (table->entries[at].cell) at = (at + 1) & table->mask;
    table->entries[at] = (WeakEntry){hash, cell};
    table->count++;
}

/* Whether an entry at `at`, whose first choice was `home`, can still be found if it moves back to `hole`. */
static bool may_fill_hole(size_t hole, size_t at, size_t home, size_t mask) {
    return ((at - home) & mask) >= ((at - hole) & mask);
}

void weak_table_remove(WeakTable *table, uint64_t hash, const Cell *cell) {
    size_t mask = table->mask;
    size_t hole = hash & mask;
    for (; table->entries[hole].cell != cell; hole = (hole + 1) & mask)
        if (!table->entries[hole].cell) return;
    for (size_t at = (hole + 1) & mask; table->entries[at].cell; at = (at + 1) & mask) {
        if (!may_fill_hole(hole, at, table->entries[at].hash, mask)) continue;
        table->entries[hole] = table->entries[at];
        hole = at;
    }
    table->entries[hole].cell = NULL;
    table->count--;
}

Entity *resident_find(Vm *vm, Oid oid) {
    Entity *entity = resident_peek(vm->tables, oid);
    if (!entity || collector_revive(vm->heap, &entity->cell)) return entity;
    resident_remove(vm, entity);
    vm->stats.evictions++;
    return NULL;
}

void residents_prefetch(const Vm *vm, const Oid *ids, size_t count, bool deep) {
    const Tables *tables = vm->tables;
    for (size_t i = 0; i < count; i++) __builtin_prefetch(&tables->residents[resident_home(tables, ids[i])]);
    for (size_t i = 0; i < count; i++) resident_prefetch(tables, ids[i]);
    for (size_t i = 0; deep && i < count; i++) {
        const Object *object = (const Object *)resident_peek(tables, ids[i]);
        if (!object || object->cell.tag > TAG_INSTANCE || object->has_slot_array ||
            cell_is_white(vm->heap, &object->cell))
            continue;
        for (size_t at = 0; at < object->shape->count; at++) {
            if (!value_is_cell(object->slots[at])) continue;
            const Text *text = value_cell(object->slots[at]);
            __builtin_prefetch(text);
            __builtin_prefetch(text->bytes + sizeof(Value));
        }
    }
}

void resident_add_builtin(Vm *vm, Entity *entity) {
    Tables *tables = vm->tables;
    if (++tables->resident_count > tables->resident_mask / 8 * 5)
        resize_residents(vm, tables, 65 - tables->resident_shift);
    place_resident(tables, entity);
}

void resident_add(Vm *vm, Entity *entity) {
    assert(entity->oid != 0);
    assert(!(entity->cell.flags & (CELL_STORED | CELL_SHADOW)));
    resident_add_builtin(vm, entity);
    entity->cell.flags |= CELL_STORED;
    vm->stats.resident++;
    vm->stats.resident_pieces += kind_is_piece(entity->cell.tag);
}

void resident_remove(Vm *vm, Entity *entity) {
    Tables *tables = vm->tables;
    assert(entity->cell.flags & CELL_STORED);
    size_t mask = tables->resident_mask;
    size_t hole = resident_home(tables, entity->oid);
    for (; tables->residents[hole] != entity; hole = (hole + 1) & mask) assert(tables->residents[hole]);
    for (size_t at = (hole + 1) & mask; tables->residents[at]; at = (at + 1) & mask) {
        if (!may_fill_hole(hole, at, resident_home(tables, tables->residents[at]->oid), mask)) continue;
        tables->residents[hole] = tables->residents[at];
        hole = at;
    }
    tables->residents[hole] = NULL;
    tables->resident_count--;
    entity->cell.flags &= ~CELL_STORED;
    vm->stats.resident--;
    vm->stats.resident_pieces -= vm->stats.resident_pieces > 0 && kind_is_piece(entity->cell.tag);
}
