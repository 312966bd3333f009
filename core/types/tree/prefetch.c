#include "core/types/tree/prefetch.h"

#include "core/heap/tables.h"
#include "core/types/tree/node_keys.h"

/* What has been asked for, and so is read next. */
enum { NOTHING, TABLE_SLOT, ENTITY, HEADS, ENTRY };

/* Damaged parts may form a ring. */
enum { MOST_ROUNDS = 4 * TREE_MAX_LEVELS };

static bool ask_for_table_slot(const Vm *vm, Prefetch *wanted) {
    __builtin_prefetch(residents_first_place(&vm->tables->residents, wanted->oid));
    wanted->stage = TABLE_SLOT;
    return true;
}

static bool ask_for_entity(const Vm *vm, Prefetch *wanted) {
    resident_prefetch(vm->tables, wanted->oid);
    wanted->stage = ENTITY;
    return wanted->key.size > 0;
}

static bool ask_for_entry(const Vm *vm, Prefetch *wanted) {
    const Node *node = wanted->node;
    wanted->index = node_guess_entry((Vm *)vm, node, wanted->key);
    if (wanted->index >= node->count) return false;
    __builtin_prefetch(&node->values->items[wanted->index]);
    if (node_has_ends(node)) __builtin_prefetch(&node_ends(node)[wanted->index]);
    wanted->stage = ENTRY;
    return true;
}

static bool follow_entry(const Vm *vm, Prefetch *wanted) {
    const Node *node = wanted->node;
    Value held = node->values->items[wanted->index];
    if (node->height == 0) {
        __builtin_prefetch(node_key_piece(node, wanted->index).data);
        wanted->key.size = 0;
    }
    wanted->oid = value_id(held);
    return value_is_id(held) && ask_for_table_slot(vm, wanted);
}

static bool ask_for_heads(const Vm *vm, Prefetch *wanted) {
    const Entity *holder = resident_peek(vm->tables, wanted->oid);
    /* The arrays of one that awaits the sweep may be gone. */
    if (!holder || !holder_is_keyed(holder) ||
        (vm->heap->phase == PHASE_SWEEP && cell_is_white(vm->heap, &holder->cell)))
        return false;
    const Node *node = wanted->node = node_of(holder);
    if (node->count == 0) return false;
    /* All lookups share the root, so it is in the cache. */
    if (holder->cell.tag == TAG_MAP) return ask_for_entry(vm, wanted) && follow_entry(vm, wanted);
    node_prefetch_heads(node);
    wanted->stage = HEADS;
    return true;
}

/* False once there is no more to ask for. */
static bool advance(const Vm *vm, Prefetch *wanted) {
    switch (wanted->stage) {
    case NOTHING: return wanted->key.size ? ask_for_heads(vm, wanted) : ask_for_table_slot(vm, wanted);
    case TABLE_SLOT: return ask_for_entity(vm, wanted);
    case ENTITY: return ask_for_heads(vm, wanted);
    case HEADS: return ask_for_entry(vm, wanted);
    default: return follow_entry(vm, wanted);
    }
}

void prefetch_together(const Vm *vm, Prefetch *wanted, size_t count) {
    for (size_t round = 0; count > 0 && round < MOST_ROUNDS; round++)
        for (size_t i = 0; i < count;) {
            if (advance(vm, &wanted[i])) {
                i++;
                continue;
            }
            Prefetch ended = wanted[i];
            wanted[i] = wanted[--count];
            wanted[count] = ended;
        }
}
