/* The bytes of a wish and of a stream. Both pass between nodes, so a change needs a new version of the
 * protocol between them (server/cluster/net/greeting.h). A struct is sent as its uint64_t, little-endian.
 *
 *     wish:    identity, 16 bytes | Holding | the checksum u64 of each history file that the receiver has
 *     item:    kind | number | detail | size of `first` | size of `second`, all varints | first | second
 *     stream:  BEGIN | tail | entities | system | volumes | END
 *     tail:    nothing, or TAIL | IMAGE... | COMMIT... | TAIL_END
 *     entities: (ENTITY, KEPT or LOST)..., by rising id | ENTITIES_END
 *     system:  SYSTEM..., by rising key
 *     volumes: (VOLUME_KEPT, or VOLUME_BYTES... | VOLUME_END)..., newest first
 *
 * The rows are those of one commit, but the sender's history ends at its last sweep. The tail bridges the
 * two: it is the history file that a sweep up to that commit would have written. */
#ifndef STORE_TRANSFER_STREAM_H
#define STORE_TRANSFER_STREAM_H

#include "store/history/volume_format.h"
#include "store/transfer/transfer.h"

/* The entities that the receiver has: those up to `last_id`, each as of some commit from `oldest` to
 * `newest`. */
typedef struct {
    uint64_t lineage, oldest, newest;
    Oid last_id;
} Holding;

typedef struct {
    CommitTotals totals;
    uint64_t time_us; /* in the stamp of that commit, or 0 */
    uint64_t age_ns;  /* on the age clock */
    uint64_t first_volume, last_volume;
    VolumeEnd last_end; /* of the last volume, unless that is the tail */
} StreamEnd;

typedef enum {
    ITEM_BEGIN = 1, /* number: the commit; detail: the lineage; first: the identity; second: one byte, 1 if
                       the stream builds on the receiver's entities */
    ITEM_TAIL,      /* first: a VolumeHeader */
    ITEM_IMAGE,     /* number: the id; detail: stamp << IMAGE_FORM_BITS | form; first, second: as an Image */
    ITEM_COMMIT,    /* first: the record */
    ITEM_TAIL_END,
    ITEM_ENTITY, /* number: the id; first: the record; second: its changes, as LMDB keeps them */
    ITEM_KEPT,   /* the receiver's entities from `number` to `detail` are current, and none is missing */
    ITEM_ENTITIES_END,
    ITEM_SYSTEM,       /* first: the key; second: the value */
    ITEM_VOLUME_BYTES, /* number: the offset; first: whole blocks */
    ITEM_VOLUME_END,   /* number: the volume's; detail: its checksum */
    ITEM_VOLUME_KEPT,  /* the same, of a volume that the receiver has */
    ITEM_END,          /* first: a StreamEnd */
    ITEM_LOST, /* the sender cannot read the entities from `number` to `detail`, or tell which exist */
} ItemKind;

enum { IMAGE_FORM_BITS = 2, ITEM_VARINTS = 5 };

typedef struct {
    uint64_t kind, number, detail;
    Bytes first, second;
} Item;

/* A lack of memory sets `stream->failed`. */
static inline void item_put(ByteBuffer *stream, Item item) {
    if (!byte_buffer_reserve(stream,
                             (size_t)ITEM_VARINTS * VARINT_BYTES_MAX + item.first.size + item.second.size))
        return;
    varint_put(stream, item.kind);
    varint_put(stream, item.number);
    varint_put(stream, item.detail);
    varint_put(stream, item.first.size);
    varint_put(stream, item.second.size);
    byte_buffer_put(stream, item.first);
    byte_buffer_put(stream, item.second);
}

/* Takes one item off the front. False, with `*stream` untouched, unless all of the item is there. */
static inline bool item_take(Bytes *stream, Item *out) {
    Bytes rest = *stream;
    uint64_t first, second;
    if (!varint_take(&rest, &out->kind) || !varint_take(&rest, &out->number) ||
        !varint_take(&rest, &out->detail) || !varint_take(&rest, &first) || !varint_take(&rest, &second) ||
        first > rest.size || second > rest.size - first)
        return false;
    out->first = (Bytes){rest.data, first};
    out->second = (Bytes){rest.data + first, second};
    *stream = bytes_after(rest, first + second);
    return true;
}

#endif
