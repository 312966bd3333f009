/* How sequences are held, indexed and changed. */
#include <utf8proc.h>

#include "core/types/sequence.h"
#include "core/types/sequence_items.h"

/* Shorter text is counted from its start at each access. */
enum { BOOKMARKED_BYTES = 128 };

Bytes sequence_bytes(Value sequence) {
    return items_bytes(sequence_items(sequence));
}

Bytes sequence_raw(Vm *vm, Value sequence) {
    Items items = sequence_items(sequence);
    if (items.form == FORM_UCS2) items = items_converted(vm, items, FORM_UINT16);
    if (items.form == FORM_UCS4) items = items_converted(vm, items, FORM_UINT32);
    return items_bytes(items);
}

bool sequence_is_text(Value sequence) {
    return form_is_text(sequence_items(sequence).form);
}

bool sequence_is_mutable(Value sequence) {
    const Cell *buffer = value_as(sequence, TAG_BUFFER);
    return buffer && !(buffer->flags & CELL_FROZEN);
}

size_t sequence_length(Value sequence) {
    const Text *text = value_as(sequence, TAG_TEXT);
    return text ? text_length(text) : ((const Buffer *)value_cell(sequence))->length;
}

size_t sequence_wrap(Value sequence, int64_t index) {
    int64_t length = (int64_t)sequence_length(sequence);
    if (index < 0) index += length;
    return index < 0 ? 0 : index > length ? length : index;
}

size_t sequence_wrap_past(Value sequence, int64_t last) {
    return last == -1 ? sequence_length(sequence) : sequence_wrap(sequence, last + 1);
}

/* A Text has no room for a bookmark, so the transaction holds one, with the Text that it is for. */
static Bookmark *bookmark_of(Vm *vm, Value sequence, Bookmark *fresh) {
    Buffer *buffer = value_as(sequence, TAG_BUFFER);
    if (buffer) return &buffer->bookmark;
    if (sequence_items(sequence).size < BOOKMARKED_BYTES) return fresh;
    Blob *held = vm->held.count < 2 ? NULL : value_as(vm->held.items[vm->held.count - 1], TAG_BLOB);
    if (!held || held->size != sizeof(Bookmark)) {
        vm_hold(vm, VALUE_NIL);
        vm_hold(vm, cell_value(held = blob_new(vm, sizeof(Bookmark))));
    }
    Bookmark *bookmark = (Bookmark *)held->bytes;
    Value *marked = &vm->held.items[vm->held.count - 2];
    if (*marked != sequence) *bookmark = *fresh;
    *marked = sequence;
    return bookmark;
}

size_t sequence_offset(Vm *vm, Value sequence, size_t index) {
    Items items = sequence_items(sequence);
    size_t length = sequence_length(sequence);
    if (index >= length) return items.size;
    if (length == items.size || index == 0) return index;
    if (!form_is_text(items.form)) return index * form_width(items.form);
    Bookmark fresh = {0}, *mark = bookmark_of(vm, sequence, &fresh);
    if (index < mark->index / 2) *mark = (Bookmark){0};
    if (index > (mark->index + length) / 2) *mark = (Bookmark){length, items.size};
    vm_spend(vm, (index > mark->index ? index - mark->index : mark->index - index) / 8);
    for (; mark->index > index; mark->index--) {
        mark->offset = items_back(items, mark->offset);
        if (mark->index % BULK_PIECE_BYTES == 0) bulk_give_way(vm);
    }
    for (; index - mark->index > BULK_PIECE_BYTES; bulk_give_way(vm))
        *mark = (Bookmark){mark->index + BULK_PIECE_BYTES, items_skip(items, mark->offset, BULK_PIECE_BYTES)};
    *mark = (Bookmark){index, items_skip(items, mark->offset, index - mark->index)};
    return mark->offset;
}

size_t sequence_index(Vm *vm, Value sequence, size_t offset) {
    Items items = sequence_items(sequence);
    if (sequence_length(sequence) == items.size) return offset;
    if (!form_is_text(items.form)) return offset / form_width(items.form);
    Bookmark fresh = {0}, *mark = bookmark_of(vm, sequence, &fresh);
    if (offset < mark->offset / 2) *mark = (Bookmark){0};
    bool ahead = offset >= mark->offset;
    Items gap =
        ahead ? items_between(items, mark->offset, offset) : items_between(items, offset, mark->offset);
    vm_spend(vm, gap.size / 16);
    return ahead ? mark->index + items_count(vm, gap) : mark->index - items_count(vm, gap);
}

int items_compare(Vm *vm, Items left, Items right) {
    if (!form_is_vector(left.form) && !form_is_vector(right.form))
        return bytes_compare(items_bytes(left), items_bytes(right));
    if (form_is_text(left.form)) left.form = FORM_UINT8;
    if (form_is_text(right.form)) right.form = FORM_UINT8;
    while (left.size > 0 && right.size > 0 && vm_spend(vm, 1)) {
        int order = item_compare(item_load(left.data, left.form), item_load(right.data, right.form));
        if (order) return order;
        left = items_between(left, form_width(left.form), left.size);
        right = items_between(right, form_width(right.form), right.size);
    }
    return (left.size > 0) - (right.size > 0);
}

int sequence_compare(Vm *vm, Value left, Value right) {
    return items_compare(vm, sequence_items(left), sequence_items(right));
}

static Bytes vector_as_utf8(Vm *vm, Items items) {
    TextBuilder shown = {.vm = vm};
    builder_add(&shown, bytes_of("vector("));
    Item item;
    for (size_t offset = 0; items_next(vm, items, &offset, &item);) {
        char digits[NUMBER_TEXT_SIZE];
        builder_add(&shown, item_format(vm, item, items.form, digits));
        if (offset < items.size) builder_add(&shown, bytes_of(", "));
    }
    builder_add(&shown, bytes_of(")"));
    return builder_bytes(&shown);
}

Bytes sequence_as_utf8(Vm *vm, Value sequence) {
    Items items = sequence_read(vm, sequence);
    if (form_is_text(items.form)) return items_bytes(items);
    if (form_is_vector(items.form)) return vector_as_utf8(vm, items);
    TextBuilder shown = {.vm = vm};
    for (size_t offset = 0; offset < items.size && vm_spend(vm, 1);) {
        int32_t character;
        utf8proc_ssize_t size =
            utf8proc_iterate((const uint8_t *)items.data + offset, items.size - offset, &character);
        builder_add_item(&shown, FORM_UTF8, size > 0 ? character : -1);
        offset += size > 0 ? size : 1;
    }
    return items_bytes(builder_items(&shown, FORM_UTF8));
}

Value buffer_from(Vm *vm, Items items) {
    Value proto = items.form == FORM_FLOAT32 ? BUILTIN(vm, VECTOR) : BUILTIN(vm, SEQUENCE);
    Value buffer = cell_value(object_new_tagged(vm, TAG_BUFFER, proto));
    buffer_assign(vm, buffer, items);
    return buffer;
}

Value buffer_new(Vm *vm, Bytes text) {
    return buffer_from(vm, items_from(text, FORM_UTF8));
}

Value immutable_from(Vm *vm, Items items) {
    if (form_is_text(items.form)) return text_new(vm, items_bytes(items));
    if (items.form == FORM_UINT8) return text_new_binary(vm, items_bytes(items));
    Value vector = buffer_from(vm, items);
    ((Cell *)value_cell(vector))->flags |= CELL_FROZEN;
    return vector;
}

Value sequence_immutable(Vm *vm, Value sequence) {
    return sequence_is_mutable(sequence) ? immutable_from(vm, sequence_read(vm, sequence)) : sequence;
}

Value sequence_like(Vm *vm, Value model, Items items) {
    vm_spend(vm, items.size / 16);
    return sequence_is_mutable(model) ? buffer_from(vm, items) : immutable_from(vm, items);
}

char *buffer_reserve(Vm *vm, Value self, size_t size) {
    Buffer *buffer = value_cell(self);
    if (size > SEQUENCE_MAX_BYTES) {
        vm_fault(vm, ERR_LIMIT, "a sequence may hold at most %d bytes", SEQUENCE_MAX_BYTES);
        return NULL;
    }
    vm_write(vm, buffer);
    if (buffer->blob && size <= buffer->blob->size) {
        buffer->blob = vm_unshare(vm, buffer->blob);
        return buffer->blob->bytes;
    }
    size_t capacity = size < buffer->size + buffer->size / 2 ? buffer->size + buffer->size / 2 : size;
    if (!heap_can_allocate(vm, capacity, 1) || !vm_spend(vm, capacity / 16)) return NULL;
    Blob *grown = blob_new(vm, capacity);
    if (buffer->blob) bulk_copy(vm, grown->bytes, buffer->blob->bytes, buffer->size);
    buffer->blob = grown;
    return grown->bytes;
}

/* Gives the buffer a blob of its own, of just the right size. */
void buffer_fill(Vm *vm, Buffer *buffer, Items items) {
    buffer->blob = items.size ? blob_new(vm, items.size) : NULL;
    if (buffer->blob) bulk_copy(vm, buffer->blob->bytes, items.data, items.size);
    buffer->size = items.size;
    buffer->length = items_count(vm, items);
    buffer->form = items.form;
    buffer->bookmark = (Bookmark){0};
}

Value buffer_assign(Vm *vm, Value self, Items items) {
    if (!heap_can_allocate(vm, items.size, 1) || !vm_spend(vm, items.size / 16)) return VALUE_RAISED;
    vm_write(vm, value_cell(self));
    buffer_fill(vm, value_cell(self), items);
    return self;
}

Value buffer_splice(Vm *vm, Value self, size_t start, size_t end, Items items) {
    Buffer *buffer = value_cell(self);
    Items old = buffer_items(buffer);
    items = items_unified(vm, &old, items);
    if (items.size > 0 && (uintptr_t)items.data - (uintptr_t)old.data < old.size)
        items = sequence_items(buffer_from(vm, items));
    size_t size = old.size - (end - start) + items.size;
    size_t kept = old.form == buffer->form ? buffer->length - items_count(vm, items_between(old, start, end))
                                           : size - items.size;
    if (!vm_spend(vm, (old.size - start + items.size) / 16)) return VALUE_RAISED;
    char *bytes = buffer_reserve(vm, self, size > old.size ? size : old.size);
    if (!bytes) return VALUE_RAISED;
    bulk_copy(vm, bytes + start + items.size, bytes + end, old.size - end);
    if (items.size > 0) bulk_copy(vm, bytes + start, items.data, items.size);
    buffer->size = size;
    buffer->length = kept + items_count(vm, items);
    buffer->form = old.form;
    if (buffer->bookmark.offset > start) buffer->bookmark = (Bookmark){0};
    return self;
}

Value buffer_resize(Vm *vm, Value self, size_t length) {
    Buffer *buffer = value_cell(self);
    if (length <= buffer->length)
        return buffer_splice(vm, self, sequence_offset(vm, self, length), buffer->size,
                             (Items){"", 0, buffer->form});
    size_t added = (length - buffer->length) * (form_is_text(buffer->form) ? 1 : form_width(buffer->form));
    char *bytes = buffer_reserve(vm, self, buffer->size + added);
    if (!bytes) return VALUE_RAISED;
    bulk_zero(vm, bytes + buffer->size, added);
    buffer->size += added;
    buffer->length = length;
    return self;
}

Value buffer_put(Vm *vm, Value self, size_t index, Item item) {
    Buffer *buffer = value_cell(self);
    if (!item_check(vm, item, buffer->form)) return VALUE_RAISED;
    char encoded[sizeof(uint64_t)];
    Items put = {encoded, form_width(buffer->form), buffer->form};
    if (!form_is_text(put.form))
        item_store(encoded, put.form, item);
    else
        put.size = utf8proc_encode_char((int32_t)item, (uint8_t *)encoded);
    if (index > buffer->length && buffer_resize(vm, self, index) == VALUE_RAISED) return VALUE_RAISED;
    size_t start = sequence_offset(vm, self, index), end = items_skip(buffer_items(buffer), start, 1);
    if (end - start != put.size) return buffer_splice(vm, self, start, end, put);
    char *bytes = buffer_reserve(vm, self, buffer->size);
    if (!bytes) return VALUE_RAISED;
    memcpy(bytes + start, encoded, put.size);
    return self;
}

Symbol *symbol_of(Vm *vm, Value name) {
    Text *text = value_as(name, TAG_TEXT);
    if (text && (text->cell.flags & CELL_SYMBOL)) return text;
    return value_is_sequence(name) && sequence_is_text(name) ? symbol_intern(vm, sequence_bytes(name)) : NULL;
}
