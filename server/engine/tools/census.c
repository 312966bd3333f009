/* How many objects of each type there are, and how large: in the heap, and in the store. */
#include "core/core.h"
#include "core/heap/pages.h"
#include "core/heap/transaction.h"
#include "server/engine/tools/tools.h"

#include <xxhash.h>

enum { RESIDENT, RESIDENT_BYTES, STORED, STORED_BYTES, FIGURES };

typedef struct {
    uint64_t figures[FIGURES];
    char type[];
} TypeRow;

typedef struct {
    Tracer tracer; /* adds to `bytes` what an entity owns */
    size_t bytes;
    Vm *vm;
    HashTable rows;
    bool is_out_of_memory;
} Census;

/* Parts add to the bytes of their type, but not to its count. */
static void count_entity(Census *census, const char *type, Tag tag, size_t figure, size_t bytes) {
    uint64_t hash = XXH3_64bits(type, strlen(type));
    TypeRow *row = hash_table_get(&census->rows, hash);
    if (!row) {
        row = calloc(1, sizeof *row + strlen(type) + 1);
        if (!row || !hash_table_put(&census->rows, hash, row)) {
            free(row);
            census->is_out_of_memory = true;
            return;
        }
        memcpy(row->type, type, strlen(type) + 1);
    }
    row->figures[figure] +=
        tag != TAG_LIST_PART && tag != TAG_MAP_PART && tag != TAG_LAYOUT && tag != TAG_TUPLE;
    row->figures[figure + 1] += bytes;
}

static void add_owned(Tracer *tracer, void *owned) {
    Census *census = (Census *)tracer;
    const Cell *cell = owned;
    if (!cell || cell->tag <= TAG_LAST_ENTITY || (cell->flags & (CELL_SYMBOL | CELL_BUILTIN))) return;
    census->bytes += cell_size(cell);
    cell_trace(census->vm, owned, tracer);
}

static void add_value(Tracer *tracer, Value *location) {
    if (value_is_cell(*location)) add_owned(tracer, value_cell(*location));
}

static void add_nothing(Tracer *tracer, void *cell) {
}

static bool count_page(char *start, char *end, size_t stride, void *context) {
    Census *census = context;
    for (char *at = start; at < end; at += stride) {
        Entity *entity = (Entity *)at;
        if (entity->cell.tag > TAG_LAST_ENTITY || !heap_claim(census->vm, at) ||
            (entity->cell.flags & (CELL_STORED | CELL_BUILTIN)) != CELL_STORED)
            continue;
        census->bytes = stride;
        cell_trace(census->vm, entity, &census->tracer);
        count_entity(census, full_scan_type_name(census->vm, entity), entity->cell.tag, RESIDENT,
                     census->bytes);
    }
    return true;
}

static int by_falling_size(const void *left, const void *right) {
    const TypeRow *one = ((const HashSlot *)left)->value, *other = ((const HashSlot *)right)->value;
    if (!one || !other) return !one - !other;
    if (one->figures[STORED_BYTES] == other->figures[STORED_BYTES]) return strcmp(one->type, other->type);
    return one->figures[STORED_BYTES] < other->figures[STORED_BYTES] ? 1 : -1;
}

static void pack_rows(FullScan *scan, HashTable *rows) {
    static const char *const names[FIGURES] = {"resident", "resident_bytes", "stored", "stored_bytes"};
    if (rows->count) qsort(rows->slots, rows->capacity, sizeof(HashSlot), by_falling_size);
    msgpack_pack_array(&scan->packer, rows->count);
    for (size_t i = 0; i < rows->count; i++) {
        const TypeRow *row = rows->slots[i].value;
        msgpack_pack_map(&scan->packer, 1 + FIGURES);
        full_scan_pack_text(scan, "type");
        full_scan_pack_text(scan, row->type);
        for (size_t figure = 0; figure < FIGURES; figure++) {
            full_scan_pack_text(scan, names[figure]);
            msgpack_pack_uint64(&scan->packer, row->figures[figure]);
        }
    }
}

Status census_write(FullScan *scan, Vm *served, Error *error) {
    Census census = {.tracer = {add_value, add_owned, add_nothing}, .vm = served};
    /* The name of a type may have to be loaded, and only the snapshot is this process's to read. */
    served->host = scan->vm->host;
    vm_begin(served, true);
    heap_walk(served, count_page, &census);
    vm_rollback(served);
    vm_free(served);

    for (Oid oid = FIRST_USER_OID - 1;;) {
        if (full_scan_next(scan, &oid, error)) return error->status;
        if (oid == 0) break;
        Bytes record = {0};
        Entity *entity =
            full_scan_record(scan, oid, &record, error) ? NULL : full_scan_load(scan, oid, error);
        count_entity(&census, entity ? full_scan_type_name(scan->vm, entity) : "(damaged)",
                     entity ? entity->cell.tag : TAG_OBJECT, STORED, record.size);
    }
    if (census.is_out_of_memory) return store_out_of_memory(error);
    pack_rows(scan, &census.rows);
    return STATUS_OK;
}
