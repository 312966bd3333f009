#include "core/heap/bulk.h"

#include "core/heap/undo.h"

void bulk_give_way(Vm *vm) {
    /* A record that is being loaded is borrowed from the store, which the host may use meanwhile. */
    if (vm->poll && vm->stamp != LOADING_STAMP) vm->poll->run(vm->poll, vm_monotonic_ns(vm));
}

/* The size of the next piece, when `left` bytes are. */
static size_t next_piece(Vm *vm, size_t left) {
    if (left <= BULK_PIECE_BYTES) return left;
    bulk_give_way(vm);
    return BULK_PIECE_BYTES;
}

void bulk_copy_slowly(Vm *vm, char *to, const char *from, size_t size) {
    bool goes_backward = (uintptr_t)to - (uintptr_t)from < size;
    for (size_t done = 0, piece; done < size; done += piece) {
        piece = next_piece(vm, size - done);
        size_t at = goes_backward ? size - done - piece : done;
        memmove(to + at, from + at, piece);
    }
}

size_t bulk_utf8_length_slowly(Vm *vm, Bytes text) {
    size_t length = 0;
    for (size_t done = 0, piece; done < text.size; done += piece) {
        piece = next_piece(vm, text.size - done);
        length += utf8_length((Bytes){text.data + done, piece});
    }
    return length;
}

bool bulk_is_utf8_slowly(Vm *vm, Bytes bytes) {
    enum { MOST_CONTINUATION_BYTES = 3 };
    for (size_t done = 0, piece; done < bytes.size; done += piece) {
        piece = next_piece(vm, bytes.size - done);
        for (int i = 0; i < MOST_CONTINUATION_BYTES && done + piece < bytes.size; i++)
            piece += (bytes.data[done + piece] & 0xc0) == 0x80;
        if (!bytes_are_utf8((Bytes){bytes.data + done, piece})) return false;
    }
    return true;
}

void bulk_zero(Vm *vm, char *to, size_t size) {
    for (size_t done = 0, piece; done < size; done += piece) {
        piece = next_piece(vm, size - done);
        memset(to + done, 0, piece);
    }
}
