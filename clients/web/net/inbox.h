/* Cuts a stream of bytes into whole MessagePack messages. All zeros is an empty inbox. */
#ifndef CLIENTS_WEB_NET_INBOX_H
#define CLIENTS_WEB_NET_INBOX_H

#include "core/base/byte_buffer.h"
#include "protocol/scanner.h"

typedef struct {
    ByteBuffer bytes;      /* append here what arrives */
    size_t start, scanned; /* offsets: of the next message, and of what the scanner has yet to see */
    Scanner scanner;
    bool is_skipping; /* the message was refused, and its bytes are dropped as they come */
} Inbox;

/* With SCAN_DONE, `*message` is the next message. With a limit that is passed, `*message` is what has come of
 * the message, which is then skipped. Either lasts until the inbox is next used. */
ScanResult inbox_next(Inbox *inbox, const ScanLimits *limits, Bytes *message);

/* Drops the messages that were taken, and frees the memory if nothing is left. */
void inbox_trim(Inbox *inbox);

void inbox_clear(Inbox *inbox);

#endif
