#include "clients/web/net/inbox.h"

ScanResult inbox_next(Inbox *inbox, const ScanLimits *limits, Bytes *message) {
    while (inbox->scanned < inbox->bytes.size) {
        size_t used = 0;
        ScanResult result = scanner_scan(&inbox->scanner, limits, inbox->bytes.data + inbox->scanned,
                                         inbox->bytes.size - inbox->scanned, &used);
        inbox->scanned += used;
        size_t end = result == SCAN_DONE ? inbox->scanned : inbox->bytes.size;
        *message = (Bytes){inbox->bytes.data + inbox->start, end - inbox->start};
        bool was_skipping = inbox->is_skipping;
        inbox->is_skipping = result > SCAN_MALFORMED || (was_skipping && result != SCAN_DONE);
        if (result == SCAN_DONE || inbox->is_skipping) inbox->start = inbox->scanned;
        if (result != SCAN_DONE || !was_skipping) return result;
    }
    return SCAN_MORE;
}

void inbox_trim(Inbox *inbox) {
    if (inbox->start == 0) return;
    ByteBuffer rest = {0};
    if (!byte_buffer_append(&rest, inbox->bytes.data + inbox->start, inbox->bytes.size - inbox->start))
        return;
    byte_buffer_deinit(&inbox->bytes);
    inbox->bytes = rest;
    inbox->scanned -= inbox->start;
    inbox->start = 0;
}

void inbox_clear(Inbox *inbox) {
    byte_buffer_deinit(&inbox->bytes);
    *inbox = (Inbox){0};
}
