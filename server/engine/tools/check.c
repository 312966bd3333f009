/* Verifies every record, reference, collection and index. */
#include "core/class/index.h"
#include "core/class/references.h"
#include "core/class/restore.h"
#include "core/heap/tables.h"
#include "core/record/record.h"
#include "core/record/references.h"
#include "server/engine/tools/tools.h"

#include <inttypes.h>

enum { PROBLEMS_LISTED_MAX = 10000, REFERRERS_MAX = 8, PART_LEVELS_MAX = 16 };

typedef struct {
    Oid oid;
    bool is_part;
} Referrer;

typedef struct {
    Oid oid; /* 0 for one of the database as a whole */
    Referrer referrers[REFERRERS_MAX];
    size_t referrer_count;
    char text[];
} Problem;

typedef struct {
    FullScan *scan;
    IdSet present, faulty;
    ARRAY_OF(Problem *) problems;
    HashTable by_id;
    uint64_t problem_count, objects;
    Error failure; /* of the check itself */
} Check;

static PRINTF_LIKE(3) void report(Check *check, Oid oid, const char *format, ...) {
    if (oid && (id_set_has(&check->faulty, oid) || id_set_add(&check->faulty, oid, &check->failure))) return;
    if (++check->problem_count > PROBLEMS_LISTED_MAX) return;
    Error said;
    va_list arguments;
    va_start(arguments, format);
    error_set_list(&said, ERR_STORAGE, format, arguments);
    va_end(arguments);
    Problem *problem = calloc(1, sizeof *problem + strlen(said.message) + 1);
    if (!problem || !array_reserve(&check->problems, 1) || !hash_table_put(&check->by_id, oid, problem)) {
        free(problem);
        store_out_of_memory(&check->failure);
        return;
    }
    problem->oid = oid;
    memcpy(problem->text, said.message, strlen(said.message) + 1);
    check->problems.items[check->problems.count++] = problem;
}

static void check_references(Check *check, Bytes packed) {
    for (Oid oid; record_next_reference(&packed, &oid);)
        if (!id_set_has(&check->present, oid) && !resident_peek(check->scan->vm->tables, oid))
            report(check, oid, "%s",
                   full_scan_lost_with(check->scan, oid) ? "it is in a damaged page" : "it is missing");
}

static void check_entity(Check *check, Oid oid) {
    FullScan *scan = check->scan;
    Error error;
    StoredEntity stored;
    Bytes record;
    if (snapshot_get(scan->snapshot, oid, &stored, &error)) {
        report(check, oid, "its record is damaged: the checksum is wrong");
        return;
    }
    if (!full_scan_load(scan, oid, &error) || full_scan_record(scan, oid, &record, &error)) {
        report(check, oid, "its record is damaged: it cannot be decoded");
        return;
    }
    Tag kind = record_kind(record);
    check->objects += oid >= FIRST_USER_OID && !kind_is_piece(kind);
    if (oid >= FIRST_USER_OID && oid >= scan->info.next_oid) report(check, oid, "its id was never given out");
    check_references(check, record);
    CollectionWalk walk = {0};
    if ((kind == TAG_LIST || kind == TAG_MAP) && full_scan_walk(scan, oid, &walk, &error) && !walk.unreadable)
        report(check, oid, "%s", error.message);
}

static bool check_system_entry(void *check, Bytes key, Bytes value) {
    check_references(check, value);
    return true;
}

/* ---- Classes ---- */

typedef struct {
    Check *check;
    Oid class, layout;
    uint64_t *weights;  /* of the instances so far, in each of the class's indexes */
    bool is_incomplete; /* some instance could not be weighed */
} Extent;

static Tuple *load_tuple(FullScan *scan, Oid oid) {
    Error ignored;
    Entity *entity = full_scan_load(scan, oid, &ignored);
    return entity ? as_tuple(cell_value(entity)) : NULL;
}

/* By the newest version's rules, unless an update has yet to give the slot its value. */
static void check_targets(Check *check, const Class *class, Object *instance, const Layout *layout) {
    Vm *vm = check->scan->vm;
    const Layout *newest = class_layout(vm, class);
    for (size_t i = 0; i < layout_row_count(newest); i++) {
        Row row = layout_row(newest, i);
        Value value = row.flags & IS_REFERENCE ? object_get(vm, instance, row.name) : VALUE_ABSENT;
        if (reference_can_hold(vm, row, value) || update_may_change(vm, layout, row.name) || vm_faulted(vm))
            continue;
        report(check, instance->oid,
               "its reference '%s' dangles: it holds %s, which is not among the instances of %s",
               row.name->bytes, value_label(vm, value), row_name_in(vm, row, SLOT_TYPE)->bytes);
    }
}

/* What cannot be loaded has been reported already, so a fault silences these checks. */
static bool check_instance(void *context, const CollectionEntry *entry) {
    Extent *extent = context;
    FullScan *scan = extent->check->scan;
    Vm *vm = scan->vm;
    full_scan_safepoint(scan);
    Oid oid = 0;
    Error ignored;
    Entity *entity = record_unpack_id(entry->value, RECORD_EXT_REFERENCE, &oid)
                         ? full_scan_load(scan, oid, &ignored)
                         : NULL;
    extent->is_incomplete |= !entity;
    if (!entity) return true;
    Class *class = load_tuple(scan, extent->class);
    Object *instance = value_as(cell_value(entity), TAG_INSTANCE);
    const Layout *layout = instance ? instance_place(vm, instance).layout : NULL;
    if ((!layout || layout->object.oid != extent->layout) && !vm_faulted(vm))
        report(extent->check, oid, "it is among the instances of %s, but is not one", class_name(vm, class));
    if (layout) check_targets(extent->check, class, instance, layout);
    if (!layout) extent->is_incomplete = true;
    FOR_EACH_PART(vm, index, layout ? tuple_part(vm, class, CLASS_INDEXES) : NULL) {
        if (!index_is_built(vm, index) || index_has_entry(vm, index, instance, &extent->weights[index_at]) ||
            vm_faulted(vm))
            continue;
        report(extent->check, oid, "the index of %s on %s lacks it", class_name(vm, class),
               ((const Text *)value_cell(index_name(vm, index)))->bytes);
    }
    extent->is_incomplete |= vm_faulted(vm);
    return true;
}

static Tuple *load_index(FullScan *scan, Oid class, size_t at) {
    return tuple_part(scan->vm, tuple_part(scan->vm, load_tuple(scan, class), CLASS_INDEXES), at);
}

/* The total weight of the entries of a class's index. False if it is not built, or cannot be read. */
static bool weigh_index(FullScan *scan, Oid class, size_t at, uint64_t *weight) {
    enum { ENTRIES_AT_A_TIME = 4096 };
    Vm *vm = scan->vm;
    ByteBuffer last = {0};
    bool is_whole = true;
    for (bool more = true; more && is_whole;) {
        full_scan_safepoint(scan);
        const Tuple *index = load_index(scan, class, at);
        Bytes after = byte_buffer_bytes(&last);
        MapCursor entry;
        more = map_seek(vm, tuple_map(vm, index, INDEX_ENTRIES), (MapRange){0}, after.size ? &after : NULL,
                        &entry);
        for (size_t left = ENTRIES_AT_A_TIME; more; more = map_advance(&entry)) {
            *weight += index_entry_weight(vm, index, entry.key, entry.held);
            if (--left == 0) break;
        }
        byte_buffer_clear(&last);
        if (more) byte_buffer_append(&last, entry.key.data, entry.key.size);
        is_whole = index_is_built(vm, index) && !vm_faulted(vm) && !last.failed;
    }
    byte_buffer_deinit(&last);
    return is_whole;
}

/* Each instance has been found in the index, so whatever else it weighs does not belong there. */
static void check_index_totals(const Extent *extent, size_t at) {
    FullScan *scan = extent->check->scan;
    Vm *vm = scan->vm;
    uint64_t weight = 0;
    if (!weigh_index(scan, extent->class, at, &weight)) return;
    const Class *class = load_tuple(scan, extent->class);
    const Tuple *index = load_index(scan, extent->class, at);
    const char *name = ((const Text *)value_cell(index_name(vm, index)))->bytes;
    size_t instances = class_own_count(vm, class);
    if (vm_faulted(vm)) return;
    if (!index_has_many_keys(vm, index) && weight != instances)
        report(extent->check, index->object.oid,
               "the index of %s on %s has %" PRIu64 " entries for %zu instances", class_name(vm, class), name,
               weight, instances);
    else if (!extent->is_incomplete && weight != extent->weights[at])
        report(extent->check, index->object.oid,
               "the index of %s on %s has entries that no instance calls for", class_name(vm, class), name);
}

static void check_class(Check *check, Oid oid) {
    FullScan *scan = check->scan;
    Vm *vm = scan->vm;
    size_t index_count = tuple_count(tuple_part(vm, load_tuple(scan, oid), CLASS_INDEXES));
    Extent extent = {.check = check, .class = oid, .weights = calloc(index_count + 1, sizeof(uint64_t))};
    if (!extent.weights) {
        store_out_of_memory(&check->failure);
        return;
    }
    uint64_t earlier_problems = check->problem_count;
    for (size_t i = 0;; i++) {
        full_scan_safepoint(scan);
        const Layout *layout = tuple_part(vm, class_layouts(vm, load_tuple(scan, oid)), i);
        if (!layout) break;
        extent.layout = layout->object.oid;
        CollectionWalk walk = {.visit = check_instance, .context = &extent, .skips_damage = true};
        Error ignored;
        if (full_scan_walk(scan, held_id(tuple_held(layout, LAYOUT_EXTENT)), &walk, &ignored) ||
            walk.unreadable)
            extent.is_incomplete = true;
    }
    extent.is_incomplete |= check->problem_count > earlier_problems;
    for (size_t i = 0; i < index_count; i++) check_index_totals(&extent, i);
    free(extent.weights);
}

/* ---- Who refers to what is damaged ---- */

static bool is_part(Bytes record) {
    return record_kind(record) == TAG_LIST_PART || record_kind(record) == TAG_MAP_PART;
}

static void note_referrer(Check *check, Oid held, Oid holder, Bytes record) {
    Problem *problem = hash_table_get(&check->by_id, held);
    size_t count = problem ? problem->referrer_count : REFERRERS_MAX;
    if (count < REFERRERS_MAX && (count == 0 || problem->referrers[count - 1].oid != holder))
        problem->referrers[problem->referrer_count++] = (Referrer){holder, is_part(record)};
}

static void lift_referrers(Check *check, Oid part, Oid holder, Bytes record) {
    for (size_t i = 0; i < check->problems.count; i++) {
        Problem *problem = check->problems.items[i];
        for (size_t at = 0; at < problem->referrer_count; at++)
            if (problem->referrers[at].oid == part)
                problem->referrers[at] = (Referrer){holder, is_part(record)};
    }
}

/* With no `parts`, finds what refers to each damaged entity. Users know collections and not their parts, so
 * each later pass replaces the referrers that are in `parts` by what holds those. */
static Status find_referrers(Check *check, const IdSet *parts, Error *error) {
    for (Oid holder = 0;;) {
        Bytes record;
        if (full_scan_next(check->scan, &holder, error)) return error->status;
        if (holder == 0) return STATUS_OK;
        if (full_scan_record(check->scan, holder, &record, error)) continue;
        Bytes rest = record;
        for (Oid held; record_next_reference(&rest, &held);) {
            if (!parts) note_referrer(check, held, holder, record);
            if (parts && id_set_has(parts, held)) lift_referrers(check, held, holder, record);
        }
    }
}

static Status find_all_referrers(Check *check, Error *error) {
    Status status = find_referrers(check, NULL, error);
    for (int level = 0; !status && level < PART_LEVELS_MAX; level++) {
        IdSet parts = {0};
        for (size_t i = 0; i < check->problems.count; i++)
            for (size_t at = 0; !status && at < check->problems.items[i]->referrer_count; at++)
                if (check->problems.items[i]->referrers[at].is_part)
                    status = id_set_add(&parts, check->problems.items[i]->referrers[at].oid, error);
        if (parts.count == 0) break;
        if (!status) status = find_referrers(check, &parts, error);
        id_set_deinit(&parts);
    }
    return status;
}

/* Finding a step can mean walking a whole collection, so only the first problems get theirs. */
static void pack_problem(FullScan *scan, const Problem *problem, bool with_steps) {
    msgpack_packer *packer = &scan->packer;
    msgpack_pack_map(packer, 3);
    full_scan_pack_text(scan, "object");
    if (problem->oid)
        msgpack_pack_uint64(packer, problem->oid);
    else
        msgpack_pack_nil(packer);
    full_scan_pack_text(scan, "problem");
    full_scan_pack_text(scan, problem->text);
    full_scan_pack_text(scan, "referrers");
    msgpack_pack_array(packer, problem->referrer_count);
    for (size_t i = 0; i < problem->referrer_count; i++) {
        Oid holder = problem->referrers[i].oid;
        full_scan_safepoint(scan);
        msgpack_pack_map(packer, 3);
        full_scan_pack_text(scan, "id");
        msgpack_pack_uint64(packer, holder);
        full_scan_pack_text(scan, "type");
        full_scan_pack_text(scan, full_scan_type_of(scan, holder));
        full_scan_pack_text(scan, "step");
        full_scan_pack_step(scan, with_steps ? holder : 0, problem->oid);
    }
}

/* ---- The passes ---- */

static Status check_all(Check *check, Error *error) {
    FullScan *scan = check->scan;
    Oid oid = 0;
    do {
        if (full_scan_next(scan, &oid, error) || (oid && id_set_add(&check->present, oid, error)))
            return error->status;
    } while (oid);
    do {
        if (full_scan_next(scan, &oid, error)) return error->status;
        if (oid) check_entity(check, oid);
        const Entity *entity = oid >= FIRST_USER_OID ? resident_find(scan->vm, oid) : NULL;
        if (entity && entity->cell.tag == TAG_CLASS) check_class(check, oid);
    } while (oid);
    return STATUS_OK;
}

Status check_write(FullScan *scan, HistoryReader *history, const char *log_problem, Error *error) {
    enum { PROBLEMS_WITH_STEPS = 100 };
    Check check = {.scan = scan};
    /* Damage to history is reported last, since some problems are looked for only if there is no other. */
    Error history_damage = {0};
    if (history && history_check(history, error)) history_damage = *error;
    if (log_problem) report(&check, 0, "%s", log_problem);
    for (size_t i = 0; i < scan->lost.count; i++)
        report(&check, 0,
               "data.mdb has a damaged page: no object from @%" PRIu64 " to @%" PRIu64 " can be read",
               scan->lost.items[i].first, scan->lost.items[i].last);
    bool is_whole = !check_all(&check, error);
    if (!is_whole) report(&check, 0, "%s", error->message);
    if (snapshot_system_scan(scan->snapshot, bytes_of(""), bytes_of(""), check_system_entry, &check, error))
        report(&check, 0, "the record of a user or of a txn's key is damaged");
    SnapshotHealth health = snapshot_health(scan->snapshot);
    if (health.has_broken_page)
        report(&check, 0, "data.mdb has a damaged page of LMDB's own, so nothing can be written to it");
    else if (health.has_bad_header && check.problem_count == 0)
        report(&check, 0,
               "a page of data.mdb has a damaged header, which will stop the sweeps; "
               "`slotdb compact` writes it anew");
    else if (health.has_corrections)
        report(&check, 0, "data.mdb has damage that reads can correct; `slotdb compact` writes it anew");
    /* The stored count can be too low, as freeing a damaged record counts as freeing an object. */
    if (check.problem_count == 0 && scan->tombstones.count == 0 && check.objects < scan->info.entities)
        report(&check, 0, "%" PRIu64 " objects were found, but %" PRIu64 " were stored", check.objects,
               scan->info.entities);
    if (history_damage.status) report(&check, 0, "%s", history_damage.message);
    if (check.failure.status) return store_out_of_memory(error);
    if (is_whole && check.faulty.count > 0 && find_all_referrers(&check, error)) return error->status;
    for (size_t i = 0; i < check.problems.count; i++)
        pack_problem(scan, check.problems.items[i], i < PROBLEMS_WITH_STEPS);

    const uint64_t totals[] = {scan->info.commit, check.objects, check.problem_count, 1};
    static const char *const names[] = {"commit", "objects", "problems", "history_damaged"};
    size_t count = COUNT_OF(totals) - !history_damage.status;
    msgpack_pack_map(&scan->packer, count);
    for (size_t i = 0; i < count; i++) {
        full_scan_pack_text(scan, names[i]);
        msgpack_pack_uint64(&scan->packer, totals[i]);
    }
    return STATUS_OK;
}
