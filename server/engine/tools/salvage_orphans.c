/* What only a lost object referred to is an orphan. Of orphans that lead to each other, one is listed. */
#include "core/class/index.h"
#include "core/record/references.h"
#include "server/engine/tools/salvage.h"

typedef struct {
    Salvage *salvage;
    MendedCollection *found;
    IdSet held; /* by orphans */
    ARRAY_OF(Oid) stack;
    msgpack_zone *zone;
    bool is_map, has_entries, are_text, are_ordered; /* the part that is being judged, and its keys */
} Search;

static bool is_part(Tag kind) {
    return kind == TAG_LIST_PART || kind == TAG_MAP_PART;
}

/* Empty if the entity is lost. */
static Bytes record_of(const Salvage *salvage, Oid oid) {
    Bytes record;
    Error ignored;
    full_scan_safepoint(salvage->scan);
    bool is_read =
        id_set_has(&salvage->whole, oid) && !full_scan_record(salvage->scan, oid, &record, &ignored);
    return is_read ? record : (Bytes){0};
}

static void push(Search *search, Oid oid) {
    if (!id_set_has(&search->salvage->reached, oid) && !array_append(&search->stack, oid))
        store_out_of_memory(&search->salvage->failure);
}

/* Marks all that `root` leads to, or only the parts that it has. */
static void reach(Search *search, Oid root, bool only_parts) {
    Salvage *salvage = search->salvage;
    for (push(search, root); search->stack.count > 0 && !salvage->failure.status;) {
        Oid oid = search->stack.items[--search->stack.count];
        if (id_set_has(&salvage->reached, oid)) continue;
        Bytes record = record_of(salvage, oid);
        if (only_parts && oid != root && !is_part(record_kind(record))) continue;
        salvage_add(salvage, &salvage->reached, oid);
        for (Oid held; record.size > 0 && record_next_reference(&record, &held);) push(search, held);
        const MendedCollection *mended = hash_table_get(&salvage->mended, oid);
        for (size_t i = 0; mended && i < mended->entries.count; i++)
            push(search, mended->entries.items[i].value);
    }
}

static void keep(Search *search, Oid oid) {
    salvage_append(search->salvage, search->found, (Bytes){0}, oid);
    reach(search, oid, false);
}

static int discard(void *context, const char *data, size_t size) {
    return 0;
}

static bool judge_key(void *context, const CollectionEntry *entry) {
    Search *search = context;
    search->has_entries = true;
    if (!search->is_map) return false;
    search->are_text &= bytes_are_utf8(entry->key);
    search->are_ordered &=
        full_scan_pack_key(search->salvage->scan, entry->key, true, &(msgpack_packer){NULL, discard});
    return search->are_text || search->are_ordered;
}

/* A part becomes a collection of its own, unless it is empty or its keys are those of an index. Only its keys
 * tell whether a Map was sorted. */
static bool adopt_part(Search *search, Oid oid, Tag kind) {
    search->is_map = kind == TAG_MAP_PART;
    search->has_entries = false;
    search->are_text = search->are_ordered = true;
    CollectionWalk walk = {.visit = judge_key, .context = search, .skips_damage = true};
    Error ignored;
    if (full_scan_walk(search->salvage->scan, oid, &walk, &ignored) || !search->has_entries ||
        (!search->are_text && !search->are_ordered))
        return false;
    MendedKind mended_kind = !search->is_map       ? MENDED_LIST
                             : search->are_ordered ? MENDED_SORTED_MAP
                                                   : MENDED_MAP;
    MendedCollection *mended = salvage_mend(search->salvage, oid, mended_kind);
    if (mended) mended->is_part = true;
    return mended;
}

static bool is_sealed(Search *search, Oid map) {
    msgpack_object_array record;
    Error ignored;
    msgpack_zone_clear(search->zone);
    return !full_scan_unpack(search->salvage->scan, map, search->zone, &record, &ignored) &&
           slots_are_sealed(record.ptr[RECORD_SLOTS].via.map);
}

static bool holds_data(Tag kind) {
    return kind == TAG_OBJECT || kind == TAG_LIST || kind == TAG_MAP || kind == TAG_BUFFER || is_part(kind);
}

/* The second pass takes the orphans that no other holds, and the third what is left, such as cycles. */
typedef enum { PASS_NOTE_HELD, PASS_UNHELD, PASS_REST, PASS_COUNT } Pass;

static void visit(Search *search, Pass pass, Oid oid) {
    Salvage *salvage = search->salvage;
    if (id_set_has(&salvage->reached, oid) || (pass == PASS_UNHELD && id_set_has(&search->held, oid))) return;
    Bytes record = record_of(salvage, oid);
    Tag kind = record_kind(record);
    if (!holds_data(kind)) return;
    if (pass == PASS_NOTE_HELD)
        for (Oid held; record_next_reference(&record, &held);) salvage_add(salvage, &search->held, held);
    else if (is_part(kind) ? adopt_part(search, oid, kind) : kind != TAG_MAP || !is_sealed(search, oid))
        keep(search, oid);
    else
        reach(search, oid, true);
}

static bool is_deleted(const Salvage *salvage, Oid layout) {
    Error ignored;
    Entity *entity = full_scan_load(salvage->scan, layout, &ignored);
    return entity && tuple_int(as_tuple(cell_value(entity)), LAYOUT_INSTANCE_STATE) == INSTANCE_DELETED;
}

/* These are listed even if they can be reached, as each has to be made again. */
static void keep_classless(Search *search) {
    Salvage *salvage = search->salvage;
    for (size_t i = 0; i < salvage->instances.capacity; i++) {
        const HashSlot *slot = &salvage->instances.slots[i];
        if (!slot->value || !salvage_is_lost(salvage, slot->key) || is_deleted(salvage, slot->key)) continue;
        for (Oid oid = 0; (oid = id_set_next(slot->value, oid)) != 0;) keep(search, oid);
    }
}

void salvage_gather_orphans(Salvage *salvage) {
    Oid list = salvage->next_oid++;
    Search search = {salvage, salvage_mend(salvage, list, MENDED_LIST),
                     .zone = msgpack_zone_new(MSGPACK_ZONE_CHUNK_SIZE)};
    if (!search.zone) store_out_of_memory(&salvage->failure);
    if (salvage->failure.status || id_set_freeze(&salvage->whole, &salvage->failure)) return;
    for (Oid root = 1; root <= BUILTIN_COUNT; root++) reach(&search, root, false);
    for (size_t i = 0; i < salvage->slots.count; i++) reach(&search, salvage->slots.items[i].value, false);
    keep_classless(&search);
    for (Pass pass = 0; pass < PASS_COUNT; pass++)
        for (Oid oid = 0; (oid = id_set_next(&salvage->whole, oid)) != 0;) visit(&search, pass, oid);
    salvage->found = search.found->entries.count;
    if (salvage->found == 0) return;
    /* The list of an earlier salvage, or a user's own slot of that name, must not be dropped. */
    Vm *vm = salvage->scan->vm;
    Oid earlier =
        held_id(object_get(vm, vm->builtins[BUILTIN_LOBBY], symbol_intern(vm, bytes_of(LOST_AND_FOUND))));
    if (earlier) salvage_append(salvage, search.found, (Bytes){0}, earlier);
    salvage_add_slot(salvage, (AddedSlot){BUILTIN_LOBBY + 1, LOST_AND_FOUND, list});
}
