/* Finds what is whole. Data that refers to something lost is still whole. But code and classes are made of
 * many entities, and with one of those missing they would do something else, so they are lost as a whole. */
#include "server/engine/tools/salvage.h"

#include "core/record/record.h"
#include "core/record/references.h"

typedef struct {
    Oid piece, holder;
} Dependency;

typedef struct {
    Salvage *salvage;
    msgpack_zone *zone;
    ARRAY_OF(Dependency) dependencies;
    IdSet referenced, spared;
} Survey;

void salvage_add(Salvage *salvage, IdSet *set, Oid oid) {
    if (id_set_add(set, oid, &salvage->failure)) return;
}

void salvage_add_slot(Salvage *salvage, AddedSlot slot) {
    if (!slot.name || !array_append(&salvage->slots, slot)) store_out_of_memory(&salvage->failure);
}

MendedCollection *salvage_mend(Salvage *salvage, Oid oid, MendedKind kind) {
    MendedCollection *collection = calloc(1, sizeof *collection);
    if (collection && hash_table_put(&salvage->mended, oid, collection)) {
        collection->kind = kind;
        return collection;
    }
    free(collection);
    store_out_of_memory(&salvage->failure);
    return NULL;
}

void salvage_append(Salvage *salvage, MendedCollection *collection, Bytes key, Oid value) {
    char *copy = key.size ? malloc(key.size) : NULL;
    if (copy) memcpy(copy, key.data, key.size);
    if (collection && (copy || !key.size) &&
        array_append(&collection->entries, ((MendedEntry){{copy, key.size}, value})))
        return;
    free(copy);
    store_out_of_memory(&salvage->failure);
}

bool salvage_is_lost(const Salvage *salvage, Oid oid) {
    return oid >= FIRST_USER_OID && !id_set_has(&salvage->whole, oid) &&
           !hash_table_get(&salvage->mended, oid);
}

bool slots_are_sealed(msgpack_object_map slots) {
    for (size_t i = 0; i < slots.size; i++)
        if (bytes_compare((Bytes){slots.ptr[i].key.via.str.ptr, slots.ptr[i].key.via.str.size},
                          bytes_of("isSealed")) == 0)
            return true;
    return false;
}

/* ---- The first pass ---- */

static bool is_made_of_pieces(Tag kind) {
    return kind == TAG_MESSAGE || kind == TAG_BLOCK || kind == TAG_CALL || kind == TAG_LOCALS ||
           kind == TAG_CONTINUATION || kind == TAG_CLASS || kind == TAG_LAYOUT || kind == TAG_TUPLE;
}

// NOLINTNEXTLINE(misc-no-recursion): unpacked msgpack is at most 32 deep
static void depend_on(Survey *survey, Oid holder, const msgpack_object *value) {
    Oid piece;
    if (record_unpack_id(value, RECORD_EXT_REFERENCE, &piece) && piece >= FIRST_USER_OID &&
        !array_append(&survey->dependencies, ((Dependency){piece, holder})))
        store_out_of_memory(&survey->salvage->failure);
    for (size_t i = 0; value->type == MSGPACK_OBJECT_ARRAY && i < value->via.array.size; i++)
        depend_on(survey, holder, &value->via.array.ptr[i]);
}

static void depend_on_payload(Survey *survey, Oid oid) {
    msgpack_object_array record;
    Error ignored;
    msgpack_zone_clear(survey->zone);
    if (!full_scan_unpack(survey->salvage->scan, oid, survey->zone, &record, &ignored) &&
        record.size > RECORD_PAYLOAD)
        depend_on(survey, oid, &record.ptr[RECORD_PAYLOAD]);
}

static void note_references(Survey *survey, Bytes packed) {
    Salvage *salvage = survey->salvage;
    int8_t ext;
    for (Oid oid; record_next_id(&packed, &ext, &oid);) {
        if (ext != RECORD_EXT_REFERENCE && ext != RECORD_EXT_WEAK) continue;
        if (oid >= salvage->next_oid) salvage->next_oid = oid + 1;
        if (ext == RECORD_EXT_REFERENCE) salvage_add(salvage, &survey->referenced, oid);
    }
}

static void note_instance(Survey *survey, Oid oid) {
    Salvage *salvage = survey->salvage;
    msgpack_object_array record;
    Oid layout;
    Error ignored;
    msgpack_zone_clear(survey->zone);
    if (full_scan_unpack(salvage->scan, oid, survey->zone, &record, &ignored) ||
        record.size <= RECORD_PROTOS || record.ptr[RECORD_PROTOS].type != MSGPACK_OBJECT_ARRAY ||
        record.ptr[RECORD_PROTOS].via.array.size == 0 ||
        !record_unpack_id(record.ptr[RECORD_PROTOS].via.array.ptr, RECORD_EXT_REFERENCE, &layout))
        return;
    IdSet *instances = hash_table_get(&salvage->instances, layout);
    if (!instances) instances = calloc(1, sizeof *instances);
    if (instances && hash_table_put(&salvage->instances, layout, instances)) {
        salvage_add(salvage, instances, oid);
    } else {
        free(instances);
        store_out_of_memory(&salvage->failure);
    }
}

static void survey_entity(Survey *survey, Oid oid) {
    Salvage *salvage = survey->salvage;
    Bytes record;
    Error error;
    if (oid >= salvage->next_oid) salvage->next_oid = oid + 1;
    if (!full_scan_load(salvage->scan, oid, &error) ||
        full_scan_record(salvage->scan, oid, &record, &error)) {
        if (error.status == ERR_LIMIT || error.status == ERR_BUDGET) salvage->failure = error;
        salvage_add(salvage, &survey->referenced, oid);
        salvage->has_damage = true;
        return;
    }
    Tag kind = record_kind(record);
    salvage_add(salvage, &salvage->whole, oid);
    note_references(survey, record);
    if (oid < FIRST_USER_OID) return;
    if (is_made_of_pieces(kind)) depend_on_payload(survey, oid);
    if (kind == TAG_INSTANCE) note_instance(survey, oid);
    if (kind != TAG_CLASS) return;
    salvage_add(salvage, &salvage->classes, oid);
    depend_on_payload(survey, salvage_survey_class(salvage, oid, &survey->spared));
}

/* ---- What a loss takes with it ---- */

static int by_piece(const void *left, const void *right) {
    const Dependency *one = left, *other = right;
    return (one->piece > other->piece) - (one->piece < other->piece);
}

static size_t first_dependency_on(const Survey *survey, Oid piece) {
    size_t low = 0;
    for (size_t high = survey->dependencies.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (survey->dependencies.items[middle].piece < piece)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void spread_loss(Survey *survey, Oid first) {
    const Dependency *all = survey->dependencies.items;
    ARRAY_OF(Oid) lost = {0};
    bool has_room = array_append(&lost, first);
    while (has_room && lost.count > 0) {
        Oid piece = lost.items[--lost.count];
        if (id_set_has(&survey->spared, piece)) continue;
        for (size_t at = first_dependency_on(survey, piece);
             at < survey->dependencies.count && all[at].piece == piece; at++)
            if (id_set_remove(&survey->salvage->whole, all[at].holder))
                has_room &= array_append(&lost, all[at].holder);
    }
    if (!has_room) store_out_of_memory(&survey->salvage->failure);
    array_deinit(&lost);
}

static void spread_losses(Survey *survey) {
    Salvage *salvage = survey->salvage;
    if (survey->dependencies.count)
        qsort(survey->dependencies.items, survey->dependencies.count, sizeof(Dependency), by_piece);
    if (id_set_freeze(&survey->referenced, &salvage->failure)) return;
    for (Oid oid = 0; (oid = id_set_next(&survey->referenced, oid)) != 0;)
        salvage->missing += salvage_is_lost(salvage, oid);
    salvage->has_damage |= salvage->missing > 0;
    for (Oid oid = 0; (oid = id_set_next(&survey->referenced, oid)) != 0;)
        if (salvage_is_lost(salvage, oid)) spread_loss(survey, oid);
    for (size_t i = 0; i < salvage->instances.capacity; i++) {
        const HashSlot *slot = &salvage->instances.slots[i];
        if (slot->value && (id_set_freeze(slot->value, &salvage->failure) ||
                            (salvage_is_lost(salvage, slot->key) &&
                             id_set_add_all(&salvage->classless, slot->value, &salvage->failure))))
            return;
    }
}

Status salvage_plan(Salvage *salvage, Error *error) {
    FullScan *scan = salvage->scan;
    Survey survey = {.salvage = salvage, .zone = msgpack_zone_new(MSGPACK_ZONE_CHUNK_SIZE)};
    if (!survey.zone) return store_out_of_memory(error);
    scan->has_stand_ins = true;
    salvage->next_oid = scan->vm->next_oid;
    salvage->has_damage |= scan->lost.count > 0;
    Oid oid = 0;
    do {
        if (full_scan_next(scan, &oid, error)) return error->status;
        if (oid) survey_entity(&survey, oid);
    } while (oid && !salvage->failure.status);
    if (!salvage->failure.status) spread_losses(&survey);
    array_deinit(&survey.dependencies);
    if (salvage->has_damage && !salvage->failure.status) salvage_mend_classes(salvage);
    if (salvage->has_damage && !salvage->failure.status) salvage_gather_orphans(salvage);
    *error = salvage->failure;
    return error->status;
}
