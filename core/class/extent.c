#include "core/class/extent.h"

#include "core/record/peek.h"
#include "core/types/tree/node_keys.h"
#include "core/types/tree/tree.h"

typedef struct {
    Vm *vm;
    Oid after, last;
    Value *held;
    size_t count, most;
} Reading;

/* False if the record of the part is not a sound leaf that can be read where it is. */
static bool read_record(Reading *reading, Oid part) {
    Vm *vm = reading->vm;
    Bytes rest, scalar;
    size_t fields, entries, count = reading->count;
    if (!record_peek(vm, part, &rest) || record_kind(rest) != TAG_MAP_PART) return false;
    rest = bytes_after(rest, RECORD_HEAD_SIZE);
    if (!peek_container(&rest, PACKED_ARRAY, &fields) || !peek_scalar(&rest, &scalar) ||
        scalar.data[0] != 0 || !peek_container(&rest, PACKED_ARRAY, &entries) || entries == 0 ||
        entries > rest.size / REFERENCE_BYTES)
        return false;
    Oid last = 0;
    for (size_t i = 0; i < entries && count < reading->most; i++) {
        Oid oid = scalar_reference((Bytes){rest.data + i * REFERENCE_BYTES, REFERENCE_BYTES});
        if (oid <= last) return false;
        last = oid;
        if (oid > reading->after) reading->held[count++] = value_from_id(oid);
    }
    reading->count = count;
    vm_observe(vm, &(Entity){.cell = {.tag = TAG_MAP_PART, .flags = CELL_STORED}, .oid = part}, NULL);
    return true;
}

static bool wants_more(const Reading *reading) {
    return reading->count < reading->most && !vm_faulted(reading->vm) &&
           (reading->count == 0 || held_id(reading->held[reading->count - 1]) < reading->last);
}

static void read_node(Reading *reading, const Entity *holder, Bytes after) {
    Vm *vm = reading->vm;
    const Node *node = node_of(holder);
    bool found;
    size_t at = node_search(vm, node, after, &found);
    if (node->height == 0) {
        for (at += found; at < node->count && reading->count < reading->most; at++)
            reading->held[reading->count++] = node_values(node)[at];
        return;
    }
    for (at -= !found; at < node->count && wants_more(reading); at++) {
        Value child = node_values(node)[at];
        if (node->height == 1 && value_is_id(child) && read_record(reading, value_id(child))) continue;
        const Part *part = tree_child(vm, holder, at);
        if (part) read_node(reading, &part->entity, after);
    }
}

size_t extent_read(Vm *vm, Map *extent, Oid after, Oid last, Value *held, size_t most) {
    KeyBuilder key;
    key_init(&key, vm);
    key_add_id(&key, after);
    Reading reading = {vm, after, last, held, 0, most};
    read_node(&reading, (const Entity *)extent, key_bytes(&key));
    /* Each part is checked as it is read, but not the order between parts, and a scan must not go in circles.
     */
    for (size_t i = 0; i < reading.count; after = held_id(held[i++])) {
        if (LIKELY(held_id(held[i]) > after)) continue;
        vm_fault(vm, ERR_STORAGE,
                 "the list of a class's instances, object %llu, is damaged; run slotdb check",
                 (unsigned long long)((const Entity *)extent)->oid);
        return 0;
    }
    return vm_spend(vm, reading.count) ? reading.count : 0;
}
