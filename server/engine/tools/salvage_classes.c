/* An instance's own record says which layout it has. So an extent or an index can be made again from the
 * instances, and is, unless it lists exactly those that are left. */
#include "core/class/index.h"
#include "core/class/references.h"
#include "core/record/record.h"
#include "server/engine/tools/salvage.h"

/* An extent, or the entries of an index. */
typedef struct {
    Salvage *salvage;
    Oid index; /* 0 for an extent */
    IdSet members;
    uint64_t listed;
    bool is_wrong;
} Listing;

static Tuple *load_tuple(const Salvage *salvage, Oid oid) {
    Error ignored;
    Entity *entity = full_scan_load(salvage->scan, oid, &ignored);
    return entity ? as_tuple(cell_value(entity)) : NULL;
}

static Oid id_in(const Tuple *tuple, size_t field) {
    return held_id(tuple_held(tuple, field));
}

Oid salvage_survey_class(Salvage *salvage, Oid oid, IdSet *spared) {
    Vm *vm = salvage->scan->vm;
    const Class *class = load_tuple(salvage, oid);
    FOR_EACH_PART(vm, index, tuple_part(vm, class, CLASS_INDEXES))
        salvage_add(salvage, spared, id_in(index, INDEX_ENTRIES));
    FOR_EACH_PART(vm, layout, class_layouts(vm, class)) {
        salvage_add(salvage, spared, id_in(layout, LAYOUT_EXTENT));
        for (size_t i = 0; i < layout_row_count(layout); i++)
            salvage_add(salvage, spared,
                        id_in(tuple_part(vm, layout, layout_row(layout, i).at + ROW_CELL), SHARED_VALUE));
    }
    return id_in(class, CLASS_STEPS);
}

static Bytes key_of(const Listing *listing, Oid member, KeyBuilder *key) {
    FullScan *scan = listing->salvage->scan;
    Error ignored;
    full_scan_safepoint(scan);
    key_init(key, scan->vm);
    Entity *instance = listing->index ? full_scan_load(scan, member, &ignored) : NULL;
    const Tuple *columns =
        instance ? tuple_part(scan->vm, load_tuple(listing->salvage, listing->index), INDEX_COLUMNS) : NULL;
    for (size_t i = 0; i < tuple_count(columns); i++)
        column_add(key, object_get(scan->vm, (Object *)instance, tuple_name(scan->vm, columns, i)));
    key_add_id(key, member);
    return key_bytes(key);
}

/* The dump itself leaves out the entries of lost instances. */
static bool verify_entry(void *context, const CollectionEntry *entry) {
    Listing *listing = context;
    Oid oid = 0;
    KeyBuilder key;
    if (record_unpack_id(entry->value, RECORD_EXT_REFERENCE, &oid) && salvage_is_lost(listing->salvage, oid))
        return true;
    listing->listed++;
    listing->is_wrong |=
        !id_set_has(&listing->members, oid) || bytes_compare(entry->key, key_of(listing, oid, &key)) != 0;
    return !listing->is_wrong;
}

static int by_key(const void *left, const void *right) {
    return bytes_compare(((const MendedEntry *)left)->key, ((const MendedEntry *)right)->key);
}

static void sort_entries(MendedCollection *map) {
    if (map && map->entries.count) qsort(map->entries.items, map->entries.count, sizeof(MendedEntry), by_key);
}

static void add_members(Listing *listing, Oid layout) {
    const IdSet *instances = hash_table_get(&listing->salvage->instances, layout);
    if (instances && id_set_add_all(&listing->members, instances, &listing->salvage->failure)) return;
}

static void mend_listing(Listing *listing, Oid map) {
    Salvage *salvage = listing->salvage;
    CollectionWalk walk = {.visit = verify_entry, .context = listing, .skips_damage = true};
    Error ignored;
    bool is_right = !full_scan_walk(salvage->scan, map, &walk, &ignored) && !listing->is_wrong &&
                    listing->listed == listing->members.count;
    if (!is_right && !id_set_freeze(&listing->members, &salvage->failure)) {
        MendedCollection *mended = salvage_mend(salvage, map, MENDED_SORTED_MAP);
        KeyBuilder key;
        for (Oid oid = 0; (oid = id_set_next(&listing->members, oid)) != 0;)
            salvage_append(salvage, mended, key_of(listing, oid, &key), oid);
        sort_entries(mended);
    }
    id_set_deinit(&listing->members);
}

/* Each listing passes safepoints, so the class is loaded anew for the next. */
static void mend_class(Salvage *salvage, Oid class) {
    Vm *vm = salvage->scan->vm;
    const Tuple *part;
    for (size_t i = 0; (part = tuple_part(vm, class_layouts(vm, load_tuple(salvage, class)), i)) != NULL;
         i++) {
        Listing extent = {.salvage = salvage};
        add_members(&extent, part->object.oid);
        mend_listing(&extent, id_in(part, LAYOUT_EXTENT));
    }
    for (size_t i = 0;
         (part = tuple_part(vm, tuple_part(vm, load_tuple(salvage, class), CLASS_INDEXES), i)) != NULL; i++) {
        /* With no entries a derived index is stale, so the background pass will build it. */
        if (index_form(vm, part) != COLUMN_PLAIN) {
            salvage_mend(salvage, id_in(part, INDEX_ENTRIES), MENDED_SORTED_MAP);
            continue;
        }
        Listing index = {.salvage = salvage, .index = part->object.oid};
        FOR_EACH_PART(vm, layout, class_layouts(vm, load_tuple(salvage, class)))
            add_members(&index, layout->object.oid);
        mend_listing(&index, id_in(part, INDEX_ENTRIES));
    }
}

/* Of two classes with one name, the older was dropped. */
static void put_entry(Salvage *salvage, MendedCollection *registry, Bytes name, Oid class) {
    size_t at = 0;
    while (at < registry->entries.count && bytes_compare(registry->entries.items[at].key, name) != 0) at++;
    if (at < registry->entries.count)
        registry->entries.items[at].value = class;
    else
        salvage_append(salvage, registry, name, class);
}

static void register_class(Salvage *salvage, MendedCollection *registry, Oid class) {
    put_entry(salvage, registry, tuple_bytes(salvage->scan->vm, load_tuple(salvage, class), CLASS_NAME),
              class);
}

/* Without these entries, deletes would no longer heed the class's references. Makes `*referrers` if need be.
 */
static void register_references(Salvage *salvage, MendedCollection **referrers, Oid class) {
    Vm *vm = salvage->scan->vm;
    const Layout *layout = class_layout(vm, load_tuple(salvage, class));
    for (size_t i = 0; i < layout_row_count(layout); i++) {
        if (!(layout_row(layout, i).flags & IS_REFERENCE)) continue;
        if (!*referrers) {
            salvage_add_slot(salvage, (AddedSlot){BUILTIN_CLASS + 1, "classReferrers", salvage->next_oid});
            *referrers = salvage_mend(salvage, salvage->next_oid++, MENDED_MAP);
        }
        KeyBuilder key;
        if (*referrers)
            put_entry(salvage, *referrers, reference_registry_key(vm, layout_row(layout, i), &key), class);
    }
}

static bool has_whole_registry(const Salvage *salvage, RegistryKind kind) {
    Map *registry = class_registry(salvage->scan->vm, kind, false);
    Error ignored;
    return registry &&
           !full_scan_walk(salvage->scan, held_id(cell_value(registry)), &(CollectionWalk){0}, &ignored);
}

static void name_in_lobby(Salvage *salvage, Oid class) {
    Vm *vm = salvage->scan->vm;
    salvage_add_slot(
        salvage, (AddedSlot){BUILTIN_LOBBY + 1, strdup(class_name(vm, load_tuple(salvage, class))), class});
}

void salvage_mend_classes(Salvage *salvage) {
    if (salvage->classes.count == 0 || id_set_freeze(&salvage->classes, &salvage->failure)) return;
    MendedCollection *registry = NULL, *referrers = NULL;
    bool has_referrers = has_whole_registry(salvage, REGISTRY_REFERRERS);
    if (!has_whole_registry(salvage, REGISTRY_CLASSES)) {
        salvage_add_slot(salvage, (AddedSlot){BUILTIN_CLASS + 1, "classRegistry", salvage->next_oid});
        registry = salvage_mend(salvage, salvage->next_oid++, MENDED_MAP);
    }
    for (Oid class = 0; (class = id_set_next(&salvage->classes, class)) != 0;) {
        if (salvage_is_lost(salvage, class)) continue;
        mend_class(salvage, class);
        if (registry) register_class(salvage, registry, class);
        if (!has_referrers) register_references(salvage, &referrers, class);
        if (!id_set_has(&salvage->whole, BUILTIN_LOBBY + 1)) name_in_lobby(salvage, class);
    }
    sort_entries(registry);
    sort_entries(referrers);
}
