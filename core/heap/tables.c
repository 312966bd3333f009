#include "core/heap/tables.h"

#include <sodium.h>
#include <stdlib.h>

#include "core/base/huge_pages.h"
#include "core/heap/shape.h"

enum { FIRST_TABLE_BITS = 12 };

void *table_memory_new(size_t count, size_t size) {
    void *memory = vm_reallocate(NULL, count * size);
    prefer_huge_pages(memory, count * size);
    return memset(memory, 0, count * size);
}

static void resize_weak_table(WeakTable *table, size_t size) {
    WeakTable old = *table;
    *table = (WeakTable){.entries = table_memory_new(size, sizeof(WeakEntry)), .mask = size - 1};
    for (size_t i = 0; old.entries && i <= old.mask; i++)
        if (old.entries[i].cell) weak_table_add(table, old.entries[i].hash, old.entries[i].cell);
    free(old.entries);
}

Tables *tables_new(Environment *environment) {
    Tables *tables = table_memory_new(1, sizeof *tables);
    environment_random(environment, tables->hash_key, sizeof tables->hash_key);
    residents_init(&tables->residents);
    resize_weak_table(&tables->symbols, 1 << FIRST_TABLE_BITS);
    resize_weak_table(&tables->shapes, 1 << FIRST_TABLE_BITS);
    return tables;
}

void tables_free(Tables *tables) {
    residents_deinit(&tables->residents);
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

void weak_table_remove(WeakTable *table, uint64_t hash, const Cell *cell) {
    size_t mask = table->mask;
    size_t hole = hash & mask;
    for (; table->entries[hole].cell != cell; hole = (hole + 1) & mask)
        if (!table->entries[hole].cell) return;
    for (size_t at = (hole + 1) & mask; table->entries[at].cell; at = (at + 1) & mask) {
        if (!table_may_fill_hole(hole, at, table->entries[at].hash, mask)) continue;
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
    for (size_t i = 0; i < count; i++) __builtin_prefetch(residents_first_place(&tables->residents, ids[i]));
    for (size_t i = 0; i < count; i++) resident_prefetch(tables, ids[i]);
    for (size_t i = 0; deep && i < count; i++) {
        const Object *object = (const Object *)resident_peek(tables, ids[i]);
        if (!object || object->cell.tag > TAG_INSTANCE || object->has_slot_array ||
            cell_is_white(vm->heap, &object->cell))
            continue;
        for (size_t at = 0; at < object->shape->count; at++) {
            if (!value_is_cell(object_slots(object)[at])) continue;
            const Text *text = value_cell(object_slots(object)[at]);
            __builtin_prefetch(text);
            __builtin_prefetch(text->bytes + 2 * sizeof(Value));
        }
    }
}

void resident_add_builtin(Vm *vm, Entity *entity) {
    residents_add(vm, &vm->tables->residents, entity);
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
    assert(entity->cell.flags & CELL_STORED);
    residents_remove(vm, &vm->tables->residents, entity);
    entity->cell.flags &= ~CELL_STORED;
    vm->stats.resident--;
    vm->stats.resident_pieces -= vm->stats.resident_pieces > 0 && kind_is_piece(entity->cell.tag);
}
