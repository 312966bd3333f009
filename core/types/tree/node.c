#include "core/types/tree/node.h"

#include "core/heap/bulk.h"
#include "core/types/tree/node_keys.h"

enum {
    WORD_WEIGHT = 10,    /* a number or a reference */
    LIBRARY_WEIGHT = 48, /* a built-in method, which is stored by name */
    KEY_WEIGHT = 2,
    LARGE_LIST = 1 << 16,
};

static size_t least(size_t left, size_t right) {
    return left < right ? left : right;
}

/* The same before and after a commit has put an id in the value's place. */
size_t value_weight(Value held) {
    if (!value_is_cell(held)) return WORD_WEIGHT;
    const Text *text = value_cell(held);
    if (text->cell.tag == TAG_TEXT && text_size(text) <= RECORD_INLINE_BYTES)
        return text_size(text) + 3 > WORD_WEIGHT ? text_size(text) + 3 : WORD_WEIGHT;
    bool is_method = text->cell.tag == TAG_BLOCK || text->cell.tag == TAG_CFUNCTION;
    return is_method && (text->cell.flags & CELL_BUILTIN) ? LIBRARY_WEIGHT : WORD_WEIGHT;
}

static size_t key_weight(size_t size) {
    return KEY_WEIGHT + size + (size == NODE_LONG_KEY ? WORD_WEIGHT : 0);
}

size_t node_weigh(const void *holder, size_t from, size_t to) {
    const Node *node = node_of(holder);
    bool keyed = holder_is_keyed(holder);
    size_t weight = 0;
    for (size_t i = from; i < to; i++) {
        weight += node->height ? WORD_WEIGHT : value_weight(node_values(node)[i]);
        weight += keyed ? key_weight(node_key_size(node, i)) : node->height ? WORD_WEIGHT : 0;
    }
    return weight;
}

Entry node_entry(const void *holder, size_t index, KeyRoom *room) {
    const Node *node = node_of(holder);
    Entry entry = {.value = node_values(node)[index]};
    if (holder_is_keyed(holder)) {
        entry.key = node_key(node, index, room);
        if (entry.key.size == NODE_LONG_KEY) entry.long_key = node->long_keys->items[index];
    } else if (node->height) {
        entry.size = node_totals(node)[index] - (index ? node_totals(node)[index - 1] : 0);
    }
    return entry;
}

/* What node_open does to one array: `kept` items stay in front, and `tail` items move from `from` to `to`. */
typedef struct {
    size_t kept, from, to, tail;
} Shift;

/* `target` may be `source`. */
static void shift_items(void *target, const void *source, Shift shift, size_t item_size) {
    if (target != source) memcpy(target, source, shift.kept * item_size);
    memmove((char *)target + shift.to * item_size, (const char *)source + shift.from * item_size,
            shift.tail * item_size);
}

static void shift_values(Value *target, const Value *source, Shift shift) {
    shift_items(target, source, shift, sizeof(Value));
    for (size_t i = shift.kept; i < shift.to; i++) target[i] = VALUE_NIL;
    if (target != source) return;
    for (size_t i = shift.to + shift.tail; i < shift.from + shift.tail; i++) target[i] = VALUE_NIL;
}

static bool is_unshared(const Vm *vm, const void *owned) {
    return ((const Cell *)owned)->stamp == vm->stamp;
}

static void open_keyed(Vm *vm, Node *node, Shift shift, size_t key_bytes) {
    const Node old = *node;
    size_t count = shift.to + shift.tail;
    Shift bytes = {.kept = node_key_offset(&old, shift.kept), .from = node_key_offset(&old, shift.from)};
    bytes.to = bytes.kept + key_bytes;
    bytes.tail = node_key_offset(&old, old.count) - bytes.from;

    size_t room = bytes.to + bytes.tail,
           entry_bytes = HEAD_BYTES + (node_has_ends(node) ? sizeof(uint16_t) : 0);
    bool unshared = old.values && is_unshared(vm, old.values) && is_unshared(vm, old.index);
    if (!unshared || count > old.slots || old.slots > 2 * count + 4 ||
        old.slots * entry_bytes + room > old.index->size) {
        /* A large map is mostly these arrays, so only a node that grows again and again gets room to grow. */
        size_t slack = unshared && count > old.count ? 3 + count / 2 : old.count == 0 && count == 1 ? 3 : 0;
        slack = least(slack,
                      1 + count * (NODE_MAX_WEIGHT - least(old.weight, NODE_MAX_WEIGHT)) / (old.weight + 1U));
        node->slots = count + slack;
        node->values = values_new(vm, node->slots);
        node->index = blob_new(vm, node->slots * entry_bytes + room + slack * (room / count + 1));
        if (old.long_keys) node->long_keys = values_new(vm, node->slots);
    } else if (old.long_keys && !is_unshared(vm, old.long_keys)) {
        node->long_keys = values_new(vm, node->slots);
    }
    if (old.count == 0) return;

    shift_values(node->values->items, old.values->items, shift);
    if (old.long_keys) shift_values(node->long_keys->items, old.long_keys->items, shift);
    shift_items(node_heads(node), node_heads(&old), shift, sizeof(uint32_t));
    shift_items(node_key_bytes(node), node_key_bytes(&old), bytes, 1);
    if (!node_has_ends(node)) return;
    uint16_t *ends = node_ends(node), change = (bytes.to - bytes.from)
                                               << (node->form == FORM_PACKED ? HEAD_SIZE_BITS : 0);
    shift_items(ends, node_ends(&old), shift, sizeof(uint16_t));
    for (size_t i = shift.to; i < count; i++) ends[i] += change;
}

/* Leaves each child's own size in the totals, until node_close. */
static void open_counted(Vm *vm, Node *node, Shift shift) {
    const Node old = *node;
    size_t count = shift.to + shift.tail;
    node->values = values_new(vm, count);
    node->index = blob_new(vm, count * sizeof(uint64_t));
    if (old.count == 0) return;
    shift_values(node->values->items, old.values->items, shift);
    const uint64_t *totals = node_totals(&old);
    for (size_t i = 0; i < old.count; i++) {
        if (i >= shift.kept && i < shift.from) continue;
        node_totals(node)[i < shift.kept ? i : i - shift.from + shift.to] =
            totals[i] - (i ? totals[i - 1] : 0);
    }
}

static bool move_items(Vm *vm, Node *node, Shift shift, size_t capacity, size_t start) {
    if (capacity > UINT32_MAX) {
        vm_fault(vm, ERR_BUDGET, "a List of %zu items cannot be made in one transaction", capacity);
        return false;
    }
    if (capacity > NODE_MAX_WEIGHT && !heap_can_allocate(vm, capacity, sizeof(Value))) return false;
    Values *values = values_new(vm, capacity);
    if (node->count) {
        bulk_copy(vm, values->items + start, node_values(node), shift.kept * sizeof(Value));
        bulk_copy(vm, values->items + start + shift.to, node_values(node) + shift.from,
                  shift.tail * sizeof(Value));
    }
    node->values = values;
    node->start = start;
    return true;
}

bool node_reserve(Vm *vm, Node *node, size_t capacity) {
    return move_items(vm, node, (Shift){.tail = node->count}, capacity, 0);
}

/* Both ends change in constant time, so a List serves as a queue. */
static bool open_items(Vm *vm, Node *node, Shift shift, bool is_root) {
    size_t count = shift.to + shift.tail, capacity = node->values ? node->values->count : 0;
    bool at_front = shift.kept == 0 && shift.tail > 0;
    bool fits = at_front ? node->start + shift.from >= shift.to : node->start + count <= capacity;
    if (!fits || (count < node->count && capacity > 4 * count + 16)) {
        size_t slack = node->count == 0 && count > 1 ? 0 : 3 + (count < LARGE_LIST ? count : count / 2);
        size_t full = NODE_MAX_WEIGHT / WORD_WEIGHT + 1;
        if (!is_root) slack = least(slack, count < full ? full - count : 0);
        return move_items(vm, node, shift, count + slack, at_front && shift.to ? slack - slack / 4 : 0);
    }
    node->values = vm_unshare(vm, node->values);
    if (at_front) {
        for (size_t i = 0; i < shift.from; i++) node_values(node)[i] = VALUE_NIL;
        node->start += shift.from - shift.to;
    } else {
        shift_values(node_values(node), node_values(node), shift);
        vm_spend(vm, shift.tail / 16);
    }
    return true;
}

/* As node_open, for keys that fit the node's form and take `key_bytes` in it. */
static bool open_entries(Vm *vm, void *holder, size_t at, size_t removed, size_t added, size_t key_bytes) {
    Node *node = node_of(holder);
    assert(at + removed <= node->count);
    Shift shift = {.kept = at, .from = at + removed, .to = at + added, .tail = node->count - at - removed};
    size_t count = shift.to + shift.tail;
    if (count == 0) {
        *node = (Node){.height = node->height};
        return true;
    }
    node->weight -= node_weigh(holder, at, at + removed);
    if (holder_is_keyed(holder))
        open_keyed(vm, node, shift, key_bytes);
    else if (node->height)
        open_counted(vm, node, shift);
    else if (!open_items(vm, node, shift, ((Cell *)holder)->tag == TAG_LIST))
        return false;
    node->count = count;
    return true;
}

bool node_open(Vm *vm, void *holder, size_t at, size_t removed, size_t added, size_t key_bytes) {
    Node *node = node_of(holder);
    if (node->form != FORM_PLAIN && added > 0) node_loosen_keys(vm, node);
    return open_entries(vm, holder, at, removed, added, key_bytes);
}

void node_fill(Vm *vm, void *holder, size_t index, Entry entry) {
    Node *node = node_of(holder);
    assert(index < node->count);
    node_values(node)[index] = value_id_if_stored(entry.value);
    if (holder_is_keyed(holder)) {
        assert(entry.key.size <= NODE_LONG_KEY);
        node_set_key(node, index, entry.key);
        if (entry.key.size == NODE_LONG_KEY) {
            if (!node->long_keys) node->long_keys = values_new(vm, node->slots);
            node->long_keys->items[index] = entry.long_key;
        }
    } else if (node->height) {
        node_totals(node)[index] = entry.size;
    }
    node->weight += node_weigh(holder, index, index + 1);
}

void node_close(void *holder, size_t at, size_t added) {
    Node *node = node_of(holder);
    if (holder_is_keyed(holder) && node->form == FORM_PLAIN)
        node_refresh_heads(node, at, at + added);
    else if (node->height)
        for (size_t i = 1; i < node->count; i++) node_totals(node)[i] += node_totals(node)[i - 1];
}

void node_put(Vm *vm, void *holder, size_t at, size_t removed, Entry entry) {
    const Node *node = node_of(holder);
    bool stays_packed = node->form != FORM_PLAIN && node_form_fits(node, entry.key);
    if (stays_packed ? !open_entries(vm, holder, at, removed, 1, tail_size(node, entry.key.size))
                     : !node_open(vm, holder, at, removed, 1, entry.key.size))
        return;
    node_fill(vm, holder, at, entry);
    node_close(holder, at, 1);
}

void node_remove(Vm *vm, void *holder, size_t at, size_t count) {
    if (node_open(vm, holder, at, count, 0, 0)) node_close(holder, at, 0);
}

void node_trim(Vm *vm, void *holder) {
    Node *node = node_of(holder);
    bool keyed = holder_is_keyed(holder);
    if (node->values &&
        node->values->count > node->count + (keyed ? node->count / 16 + 1U : node->count + 8U)) {
        vm_write(vm, holder);
        const Part loose = {.entity.cell.tag = keyed ? TAG_MAP_PART : TAG_LIST_PART, .node = *node};
        *node = (Node){.height = node->height, .cursor = node->cursor};
        node_copy(vm, holder, 0, &loose, 0, loose.node.count);
    }
    if (!node_wants_packing(holder)) return;
    vm_write(vm, holder);
    node_pack_keys(vm, node);
}

void node_set_value(Vm *vm, Node *node, size_t index, Value value) {
    assert(index < node->count);
    node->values = vm_unshare(vm, node->values);
    Value *held = node_values(node) + index;
    node->weight += value_weight(value) - value_weight(*held);
    *held = value_id_if_stored(value);
}

void node_copy(Vm *vm, void *holder, size_t at, const void *source, size_t from, size_t to) {
    const Node *node = node_of(source);
    size_t key_bytes = 0;
    for (size_t i = from; holder_is_keyed(source) && i < to; i++) key_bytes += node_key_size(node, i);
    if (!node_open(vm, holder, at, 0, to - from, key_bytes)) return;
    KeyRoom room;
    for (size_t i = from; i < to; i++) node_fill(vm, holder, at + i - from, node_entry(source, i, &room));
    node_close(holder, at, to - from);
}
