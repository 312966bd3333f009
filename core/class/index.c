/* Keeps extents and indexes current as instances are made, written, updated and deleted. Also checks
 * uniqueness, and builds new indexes.
 *
 * A rival is another instance that has the same values in a unique index. */
#include "core/class/index.h"

#include "core/class/background.h"
#include "core/class/index_each.h"
#include "core/class/index_words.h"
#include "core/class/rules.h"
#include "core/eval/untrusted.h"
#include "core/heap/shape.h"
#include "core/heap/tables.h"

/* A build stops after so many items or words, however few instances had them. */
enum { MOST_ENTRIES_AT_ONCE = 20000 };

Value index_first_with_prefix(Vm *vm, const Tuple *index, Bytes prefix) {
    MapCursor cursor;
    bool found =
        map_seek(vm, tuple_map(vm, index, INDEX_ENTRIES), (MapRange){.from = prefix}, NULL, &cursor) &&
        cursor.key.size > prefix.size && key_starts_with(cursor.key, prefix);
    return found ? cursor.held : VALUE_ABSENT;
}

Tuple *class_layouts(Vm *vm, const Class *class) {
    Tuple *layouts = tuple_copy(vm, tuple_part(vm, class, CLASS_PENDING));
    tuple_append(vm, layouts, tuple_value(class_layout(vm, class)));
    return layouts;
}

size_t class_own_count(Vm *vm, const Class *class) {
    size_t count = map_size(vm, tuple_map(vm, class_layout(vm, class), LAYOUT_EXTENT));
    FOR_EACH_PART(vm, layout, tuple_part(vm, class, CLASS_PENDING))
        count += map_size(vm, tuple_map(vm, layout, LAYOUT_EXTENT));
    return count;
}

static Bytes id_key(KeyBuilder *key, Vm *vm, Oid oid) {
    key_init(key, vm);
    key_add_id(key, oid);
    return key_bytes(key);
}

Value extent_next_held(Vm *vm, const Layout *layout, Oid after) {
    KeyBuilder key;
    Bytes last = id_key(&key, vm, after);
    MapCursor cursor;
    return map_seek(vm, tuple_map(vm, layout, LAYOUT_EXTENT), (MapRange){0}, &last, &cursor) ? cursor.held
                                                                                             : VALUE_ABSENT;
}

Object *extent_next(Vm *vm, const Layout *layout, Oid after) {
    return value_as(vm_resolve(vm, extent_next_held(vm, layout, after)), TAG_INSTANCE);
}

Tuple *index_new(Vm *vm, const Class *class, Tuple *columns) {
    Tuple *index = tuple_new(vm, INDEX_CONTENTS + tuple_count(columns));
    tuple_set_part(vm, index, INDEX_COLUMNS, columns);
    index_start_over(vm, class, index);
    return index;
}

Tuple *class_index_on(Vm *vm, const Class *class, const Tuple *columns) {
    if (!columns) return NULL;
    /* `columns` usually belongs to one of this class's own indexes. Comparing ids first avoids loading the
     * columns of the others. */
    Value held = value_id_if_stored(cell_value(columns));
    FOR_EACH_PART(vm, index, tuple_part(vm, class, CLASS_INDEXES))
        if (value_id_if_stored(tuple_held(index, INDEX_COLUMNS)) == held) return index;
    FOR_EACH_PART(vm, index, tuple_part(vm, class, CLASS_INDEXES))
        if (tuples_match(vm, tuple_part(vm, index, INDEX_COLUMNS), columns)) return index;
    return NULL;
}

static bool index_has_column(Vm *vm, const Tuple *index, const Symbol *name) {
    return columns_have_slot(vm, tuple_part(vm, index, INDEX_COLUMNS), name);
}

bool class_indexes_slot(Vm *vm, const Class *class, const Symbol *name) {
    FOR_EACH_PART(vm, index, tuple_part(vm, class, CLASS_INDEXES))
        if (index_has_column(vm, index, name)) return true;
    return false;
}

Value index_name(Vm *vm, const Tuple *index) {
    return columns_name(vm, tuple_part(vm, index, INDEX_COLUMNS));
}

void index_find_outdated(Vm *vm, const Class *class, const Tuple *columns, Tuple **layouts) {
    FOR_EACH_PART(vm, member, tuple_part(vm, class, CLASS_FAMILY))
        FOR_EACH_PART(vm, layout, tuple_part(vm, member, CLASS_PENDING)) {
            if (tuple_contains(vm, *layouts, cell_value(layout)) || index_is_unaffected(vm, layout, columns))
                continue;
            if (!*layouts) *layouts = tuple_new(vm, 0);
            tuple_append(vm, *layouts, cell_value(layout));
        }
}

Tuple *uniqueness_find_outdated(Vm *vm, const Class *class, const Symbol *name) {
    Tuple *layouts = NULL;
    FOR_EACH_PART(vm, index, tuple_part(vm, class, CLASS_INDEXES)) {
        if (name && !index_has_column(vm, index, name)) continue;
        FOR_EACH_PART(vm, owner, tuple_part(vm, index, INDEX_OWNERS))
            index_find_outdated(vm, owner, tuple_part(vm, index, INDEX_COLUMNS), &layouts);
    }
    return layouts;
}

Value instance_held(const Object *instance, const Symbol *name) {
    int32_t at = shape_find(instance->shape, name);
    return at == NO_SLOT ? VALUE_ABSENT : object_slots(instance)[at];
}

Value value_unless_become(Vm *vm, Value held) {
    Value value = vm_resolve(vm, held);
    const Entity *stored =
        value_is_id(held) && held != VALUE_ABSENT ? resident_peek(vm->tables, value_id(held)) : NULL;
    return value_tag(stored ? cell_value(stored) : held) == TAG_FORWARDER ? BUILTIN(vm, OBJECT) : value;
}

/* An instance's entry in one index, as it is or as it would be. For items or words it stands for all the
 * instance's entries, and has no key. */
typedef struct {
    Object *instance;
    Object *source;  /* the object that the values are read from */
    Symbol *changed; /* NULL, or the one slot whose value is `value` instead */
    Value value;
    const Value *values; /* with no source: one for each column */
    Tuple *columns;
    ColumnForm form; /* of the first column */
    KeyBuilder key;
    bool has_gap; /* a column is nil or unbound */
    bool has_vector;
} IndexEntry;

static bool entry_has_many_keys(const IndexEntry *entry) {
    return entry->form == COLUMN_EACH || entry->form == COLUMN_WORDS;
}

static Value entry_value(Vm *vm, const IndexEntry *entry, size_t column) {
    if (!entry->source) return entry->values[column];
    Symbol *name = column_slot(vm, entry->columns, column);
    return name == entry->changed ? entry->value : object_get(vm, entry->source, name);
}

/* As entry_value, but not resolved. */
static Value entry_held(Vm *vm, const IndexEntry *entry, size_t column) {
    Symbol *name = column_slot(vm, entry->columns, column);
    return name == entry->changed ? entry->value : instance_held(entry->source, name);
}

static void entry_encode(Vm *vm, IndexEntry *entry, const Tuple *index) {
    entry->columns = tuple_part(vm, index, INDEX_COLUMNS);
    entry->form = column_form(vm, entry->columns, 0);
    entry->has_gap = entry->has_vector = false;
    if (entry_has_many_keys(entry)) return;
    key_init(&entry->key, vm);
    for (size_t i = 0; i < tuple_count(entry->columns); i++) {
        Value value = entry_value(vm, entry, i);
        entry->has_gap |= value == VALUE_ABSENT || value == VALUE_NIL;
        entry->has_vector |= value_is_vector(value);
        column_add_in_form(&entry->key, column_form(vm, entry->columns, i), value);
    }
    key_add_id(&entry->key, entity_id(vm, entry->instance));
}

static void entry_init(Vm *vm, IndexEntry *entry, const Tuple *index, Object *instance, Object *source) {
    entry->instance = instance;
    entry->source = source;
    entry->changed = NULL;
    entry_encode(vm, entry, index);
}

static WordIndex word_index(Vm *vm, const Tuple *index) {
    return (WordIndex){vm, tuple_map(vm, index, INDEX_ENTRIES),
                       language_named(vm, columns_language(vm, tuple_part(vm, index, INDEX_COLUMNS)))};
}

/* An entry of a text index. */
typedef struct {
    WordIndex index;
    Document document;
    Value held[MAX_INDEX_COLUMNS];
} WordsEntry;

static void words_entry_init(Vm *vm, WordsEntry *words, const Tuple *index, const IndexEntry *entry) {
    size_t count = 0;
    for (; count < tuple_count(entry->columns) && count < MAX_INDEX_COLUMNS; count++)
        words->held[count] = entry_held(vm, entry, count);
    words->index = word_index(vm, index);
    words->document = (Document){entity_id(vm, entry->instance), words->held, count};
}

bool index_has_entry(Vm *vm, const Tuple *index, Object *instance, uint64_t *weight) {
    IndexEntry entry;
    entry_init(vm, &entry, index, instance, instance);
    Map *entries = tuple_map(vm, index, INDEX_ENTRIES);
    if (entry.form == COLUMN_EACH)
        return each_index_has(vm, entries, instance, entry_held(vm, &entry, 0), weight);
    if (entry.form == COLUMN_WORDS) {
        WordsEntry words;
        words_entry_init(vm, &words, index, &entry);
        return word_index_has(&words.index, words.document, weight);
    }
    ++*weight;
    return held_id(map_at_encoded(vm, entries, key_bytes(&entry.key))) == instance->oid;
}

uint64_t index_entry_weight(Vm *vm, const Tuple *index, Bytes key, Value held) {
    ColumnForm form = index_form(vm, index);
    if (form != COLUMN_PLAIN && key.size <= 1) return 0;
    if (form != COLUMN_WORDS) return form == COLUMN_EACH ? each_entry_weight(key, held) : 1;
    WordIndex words = word_index(vm, index);
    return word_entry_weight(&words, key, held);
}

static Bytes without_id(Bytes key) {
    return (Bytes){key.data, key.size < ID_KEY_BYTES ? 0 : key.size - ID_KEY_BYTES};
}

static bool entries_match(Vm *vm, const IndexEntry *left, const IndexEntry *right) {
    if (!entry_has_many_keys(left))
        return left->has_vector == right->has_vector &&
               bytes_compare(key_bytes(&left->key), key_bytes(&right->key)) == 0;
    for (size_t i = 0; i < tuple_count(left->columns); i++)
        if (!value_identical(value_unless_become(vm, entry_held(vm, left, i)),
                             value_unless_become(vm, entry_held(vm, right, i))))
            return false;
    return true;
}

/* Gives the number of entries that it has made. */
static size_t entry_put(Vm *vm, Tuple *index, const IndexEntry *entry) {
    Map *entries = tuple_map(vm, index, INDEX_ENTRIES);
    if (entry->form == COLUMN_EACH)
        return each_index_enter(vm, entries, entry->instance, entry_held(vm, entry, 0));
    if (entry->form == COLUMN_WORDS) {
        WordsEntry words;
        words_entry_init(vm, &words, index, entry);
        return word_index_enter(&words.index, words.document, NULL);
    }
    for (size_t i = 0; i < tuple_count(entry->columns); i++)
        column_note_value(vm, index, i, entry_value(vm, entry, i));
    map_put_encoded(vm, entries, key_bytes(&entry->key), cell_value(entry->instance));
    return 1;
}

static void entry_remove(Vm *vm, const Tuple *index, const IndexEntry *entry) {
    Map *entries = tuple_map(vm, index, INDEX_ENTRIES);
    if (entry->form == COLUMN_EACH) {
        each_index_leave(vm, entries, entry->instance, entry_held(vm, entry, 0));
    } else if (entry->form == COLUMN_WORDS) {
        WordsEntry words;
        words_entry_init(vm, &words, index, entry);
        word_index_leave(&words.index, words.document);
    } else {
        map_remove_encoded(vm, entries, key_bytes(&entry->key));
    }
}

typedef enum {
    RIVALS_ALL,
    RIVALS_WITH_FINAL_KEYS, /* leaves out instances whose update may change their key */
    RIVALS_ENTERED,         /* also leaves out instances that the build has not reached */
} Rivals;

static Object *rival_with_key(Vm *vm, const Tuple *index, const IndexEntry *entry, Bytes values,
                              Rivals rivals) {
    MapCursor cursor;
    bool more = map_seek(vm, tuple_map(vm, index, INDEX_ENTRIES), (MapRange){.from = values}, NULL, &cursor);
    for (; more && bytes_compare(without_id(cursor.key), values) == 0; more = map_advance(&cursor)) {
        if (entry->instance && held_id(cursor.held) == entry->instance->oid) continue;
        Object *rival = value_as(vm_resolve(vm, cursor.held), TAG_INSTANCE);
        if (!rival || rivals == RIVALS_ALL) return rival;
        if (index_is_unaffected(vm, instance_place(vm, rival).layout, entry->columns)) return rival;
    }
    return NULL;
}

/* Searches for a rival whose values equal the entry's. `key` holds the columns before `column`. Text and
 * bytes can be equal under different keys, so both forms of each column are tried. */
static Object *rival_from_column(Vm *vm, const Tuple *index, const IndexEntry *entry, KeyBuilder *key,
                                 size_t column, Rivals rivals) {
    if (column == tuple_count(entry->columns))
        return rival_with_key(vm, index, entry, key_bytes(key), rivals);
    size_t start = key->size;
    Value value = entry_value(vm, entry, column);
    ColumnForm form = column_form(vm, entry->columns, column);
    column_add_in_form(key, form, value);
    Object *rival = rival_from_column(vm, index, entry, key, column + 1, rivals);
    if (!rival && form == COLUMN_PLAIN && column_may_hold_counterpart(index, column, value)) {
        column_swap_with_counterpart(key, start);
        if (index_first_with_prefix(vm, index, key_bytes(key)) != VALUE_ABSENT)
            rival = rival_from_column(vm, index, entry, key, column + 1, rivals);
    }
    key->size = start;
    return rival;
}

static Object *rival_entered(Vm *vm, const Tuple *index, const IndexEntry *entry, Rivals rivals) {
    KeyBuilder key;
    key_init(&key, vm);
    return rival_from_column(vm, index, entry, &key, 0, rivals);
}

/* The key of the entry's values, with bytes encoded as text, so that equal values give equal keys. */
static Bytes plain_values(Vm *vm, const IndexEntry *entry, KeyBuilder *key) {
    key_init(key, vm);
    for (size_t i = 0; i < tuple_count(entry->columns); i++)
        if (column_form(vm, entry->columns, i) == COLUMN_CASELESS)
            column_add_in_form(key, COLUMN_CASELESS, entry_value(vm, entry, i));
        else
            column_add_as_text(key, entry_value(vm, entry, i));
    return key_bytes(key);
}

static bool build_covers(const Tuple *index, const Layout *layout) {
    return tuple_int(layout, LAYOUT_VERSION) <= tuple_int(index, INDEX_UNBUILT);
}

bool index_is_worth_waiting_for(Vm *vm, const Class *class, const Tuple *index) {
    return class_state(vm)->may_wait && (index->object.cell.flags & CELL_STORED) &&
           class_own_count(vm, class) >
               map_size(vm, tuple_map(vm, index, INDEX_ENTRIES)) + MOST_SCANNED_IN_PLACE;
}

static Object *rival_unentered(Vm *vm, const Class *class, const Tuple *index, const IndexEntry *entry,
                               Rivals rivals) {
    if (rivals == RIVALS_ALL && index_is_worth_waiting_for(vm, class, index)) {
        classes_make_wait(vm, class);
        return NULL;
    }
    KeyBuilder ours, key;
    Bytes values = plain_values(vm, entry, &ours);
    Bytes built_to = id_key(&key, vm, (Oid)tuple_int(index, INDEX_BUILT_TO));
    FOR_EACH_PART(vm, layout, class_layouts(vm, class)) {
        if (!build_covers(index, layout)) continue;
        if (rivals != RIVALS_ALL && !index_is_unaffected(vm, layout, entry->columns)) continue;
        MapCursor cursor;
        bool more = map_seek(vm, tuple_map(vm, layout, LAYOUT_EXTENT), (MapRange){0}, &built_to, &cursor);
        for (; more; more = map_advance(&cursor)) {
            Object *rival = value_as(vm_resolve(vm, cursor.held), TAG_INSTANCE);
            if (!rival || rival == entry->instance) continue;
            IndexEntry theirs = {.source = rival, .columns = entry->columns};
            if (bytes_compare(plain_values(vm, &theirs, &theirs.key), values) == 0) return rival;
        }
    }
    return NULL;
}

static Object *find_rival(Vm *vm, const Tuple *index, const IndexEntry *entry, Rivals rivals) {
    if (entry->has_gap) return NULL;
    FOR_EACH_PART(vm, owner, tuple_part(vm, index, INDEX_OWNERS))
        FOR_EACH_PART(vm, member, tuple_part(vm, owner, CLASS_FAMILY)) {
            Tuple *theirs = class_index_on(vm, member, entry->columns);
            index_renew_if_stale(vm, member, theirs);
            Object *rival = rival_entered(vm, theirs, entry, rivals);
            if (!rival && rivals != RIVALS_ENTERED && !index_is_built(vm, theirs))
                rival = rival_unentered(vm, member, theirs, entry, rivals);
            if (rival) return rival;
        }
    return NULL;
}

Object *index_find_equal(Vm *vm, const Tuple *index, const Value *values, Object *except) {
    IndexEntry entry = {
        .instance = except, .values = values, .columns = tuple_part(vm, index, INDEX_COLUMNS)};
    for (size_t i = 0; i < tuple_count(entry.columns); i++) entry.has_gap |= !contents_of(values[i]);
    return find_rival(vm, index, &entry, RIVALS_ALL);
}

bool index_unique_key(Vm *vm, const Tuple *index, Object *instance, KeyBuilder *key) {
    IndexEntry entry = {.source = instance, .columns = tuple_part(vm, index, INDEX_COLUMNS)};
    for (size_t i = 0; i < tuple_count(entry.columns); i++)
        if (!contents_of(entry_value(vm, &entry, i))) return false;
    plain_values(vm, &entry, key);
    return true;
}

static Bytes entry_label(Vm *vm, const IndexEntry *entry) {
    TextBuilder values = {.vm = vm};
    for (size_t i = 0; i < tuple_count(entry->columns); i++)
        builder_format(&values, "%s%s %s%s", i ? " and " : "", column_slot(vm, entry->columns, i)->bytes,
                       value_label(vm, entry_value(vm, entry, i)),
                       column_form(vm, entry->columns, i) == COLUMN_CASELESS ? " in any case" : "");
    return text_bytes(value_cell(text_new(vm, builder_bytes(&values))));
}

Bytes index_key_label(Vm *vm, const Tuple *index, Object *instance) {
    return entry_label(vm,
                       &(IndexEntry){.source = instance, .columns = tuple_part(vm, index, INDEX_COLUMNS)});
}

static void count_if_duplicate(Vm *vm, Tuple *index, const IndexEntry *entry) {
    bool is_entered =
        map_at_encoded(vm, tuple_map(vm, index, INDEX_ENTRIES), key_bytes(&entry->key)) != VALUE_ABSENT;
    if (!is_entered && find_rival(vm, index, entry, RIVALS_ENTERED))
        tuple_set_int(vm, index, INDEX_DUPLICATES, tuple_int(index, INDEX_DUPLICATES) + 1);
}

static bool entry_is_free(Vm *vm, const Tuple *index, const IndexEntry *entry, Rivals rivals) {
    Object *rival = find_rival(vm, index, entry, rivals);
    if (!rival || rules_defer_rival(vm, entry->instance, entry->changed, entry->value, rival))
        return !vm_faulted(vm);
    Bytes shown = entry_label(vm, entry);
    if (vm_is_untrusted(vm))
        vm_raise_as(vm, BUILTIN_CONSTRAINT, "%s already has the same %s, which must be unique",
                    rules_show(vm, cell_value(rival)) ? instance_label(vm, rival) : "another instance",
                    ((const Text *)value_cell(index_name(vm, index)))->bytes);
    else
        vm_raise_as(vm, BUILTIN_CONSTRAINT, "%s already has %.*s, which must be unique",
                    instance_label(vm, rival), (int)shown.size, shown.data);
    return false;
}

bool bookkeeping_open(Vm *vm) {
    if (!scope_allowed_cell(vm)) return false;
    scope_begin(vm);
    scope_permit_writes(vm);
    return true;
}

void bookkeeping_close(Vm *vm, bool opened) {
    if (opened) scope_keep(vm);
}

static bool keys_are_free(Vm *vm, Object *instance, Tuple *indexes) {
    FOR_EACH_PART(vm, index, indexes) {
        if (!index_is_unique(vm, index)) continue;
        IndexEntry entry;
        entry_init(vm, &entry, index, instance, instance);
        if (!entry_is_free(vm, index, &entry, RIVALS_ALL)) return false;
    }
    return true;
}

bool instance_has_rival(Vm *vm, Object *instance) {
    const Class *class = layout_class(vm, instance_place(vm, instance).layout);
    FOR_EACH_PART(vm, index, tuple_part(vm, class, CLASS_INDEXES)) {
        if (!index_is_unique(vm, index)) continue;
        IndexEntry entry;
        entry_init(vm, &entry, index, instance, instance);
        if (find_rival(vm, index, &entry, RIVALS_ALL)) return true;
    }
    return false;
}

static void extent_put(Vm *vm, const Layout *layout, Object *instance) {
    KeyBuilder key;
    map_put_encoded(vm, tuple_map(vm, layout, LAYOUT_EXTENT), id_key(&key, vm, entity_id(vm, instance)),
                    cell_value(instance));
}

void extent_remove(Vm *vm, const Layout *layout, const Object *instance) {
    KeyBuilder key;
    Map *extent = tuple_map(vm, layout, LAYOUT_EXTENT);
    map_remove_encoded(vm, extent, id_key(&key, vm, instance->oid));
    if (map_size(vm, extent) == 0 && tuple_has(layout, LAYOUT_NEXT))
        tuple_remove(vm, tuple_part(vm, layout_class(vm, layout), CLASS_PENDING), cell_value(layout));
}

bool instance_enter(Vm *vm, Object *instance, Layout *layout) {
    const Class *class = layout_class(vm, layout);
    /* Refuses a dropped class. Only a class with no instances can be dropped, so the lookup is skipped for
     * the others. */
    if (map_size(vm, tuple_map(vm, layout, LAYOUT_EXTENT)) == 0 && !class_is_defined(vm, class)) return false;
    Tuple *indexes = tuple_part(vm, class, CLASS_INDEXES);
    rules_note_new(vm, instance);
    if (!keys_are_free(vm, instance, indexes)) return false;
    bool opened = bookkeeping_open(vm);
    extent_put(vm, layout, instance);
    FOR_EACH_PART(vm, index, indexes) {
        index_renew_if_stale(vm, class, index);
        IndexEntry entry;
        entry_init(vm, &entry, index, instance, instance);
        entry_put(vm, index, &entry);
    }
    bookkeeping_close(vm, opened);
    return true;
}

static void leave_books(Vm *vm, Object *instance, Object *source, Layout *layout) {
    bool opened = bookkeeping_open(vm);
    extent_remove(vm, layout, instance);
    FOR_EACH_PART(vm, index, tuple_part(vm, layout_class(vm, layout), CLASS_INDEXES)) {
        index_renew_if_stale(vm, layout_class(vm, layout), index);
        IndexEntry entry;
        entry_init(vm, &entry, index, instance, source);
        entry_remove(vm, index, &entry);
    }
    bookkeeping_close(vm, opened);
}

void instance_leave(Vm *vm, Object *instance, Layout *layout) {
    leave_books(vm, instance, instance, layout);
}

bool instance_store(Vm *vm, Object *instance, const Class *class, Symbol *name, Value value) {
    Tuple *indexes = tuple_part(vm, class, CLASS_INDEXES);
    IndexEntry before, after = {.instance = instance, .source = instance, .changed = name, .value = value};
    vm_write(vm, instance);
    FOR_EACH_PART(vm, index, indexes) {
        if (!index_is_unique(vm, index) || !index_has_column(vm, index, name)) continue;
        entry_init(vm, &before, index, instance, instance);
        entry_encode(vm, &after, index);
        if (!entries_match(vm, &before, &after) && !entry_is_free(vm, index, &after, RIVALS_ALL))
            return false;
    }
    FOR_EACH_PART(vm, index, indexes) {
        if (!index_has_column(vm, index, name)) continue;
        entry_init(vm, &before, index, instance, instance);
        entry_encode(vm, &after, index);
        if (entries_match(vm, &before, &after)) continue;
        index_renew_if_stale(vm, class, index);
        bool opened = bookkeeping_open(vm);
        entry_remove(vm, index, &before);
        entry_put(vm, index, &after);
        bookkeeping_close(vm, opened);
    }
    if (value == VALUE_ABSENT)
        object_remove(vm, instance, name);
    else
        object_set(vm, instance, name, value);
    return true;
}

static bool reindex_updated(Vm *vm, Tuple *index, Object *instance, Object *before, const Layout *from) {
    index_renew_if_stale(vm, layout_class(vm, from), index);
    IndexEntry old, new;
    entry_init(vm, &old, index, instance, before);
    entry_init(vm, &new, index, instance, instance);
    bool moved = !entries_match(vm, &old, &new), unique = index_is_unique(vm, index);
    bool is_unaffected = (moved || unique) && index_is_unaffected(vm, from, new.columns);
    if (moved && is_unaffected) {
        vm_raise(vm,
                 "a step changed the index on %s by way of another object; write the slot in the step itself",
                 value_label(vm, index_name(vm, index)));
        return false;
    }
    if (unique && !is_unaffected && !entry_is_free(vm, index, &new, RIVALS_WITH_FINAL_KEYS)) return false;
    /* The build will not come to the instance in its new extent. */
    if (unique && is_unaffected && !index_is_built(vm, index)) count_if_duplicate(vm, index, &new);
    if (moved) entry_remove(vm, index, &old);
    if (moved || !index_is_built(vm, index)) entry_put(vm, index, &new);
    return true;
}

bool instance_reenter(Vm *vm, Object *instance, Object *before, Layout *from, Layout *to) {
    Class *class = layout_class(vm, to);
    if (layout_class(vm, from) != class) {
        leave_books(vm, instance, before, from);
        return instance_enter(vm, instance, to);
    }
    FOR_EACH_PART(vm, index, tuple_part(vm, class, CLASS_INDEXES))
        if (!reindex_updated(vm, index, instance, before, from)) return false;
    extent_remove(vm, from, instance);
    extent_put(vm, to, instance);
    return true;
}

static Object *next_unbuilt(Vm *vm, const Tuple *index, Tuple *layouts, Oid after) {
    Object *least = NULL;
    FOR_EACH_PART(vm, layout, layouts) {
        Object *next = build_covers(index, layout) ? extent_next(vm, layout, after) : NULL;
        if (next && (!least || next->oid < least->oid)) least = next;
    }
    return least;
}

bool index_build(Vm *vm, const Class *class, Tuple *index, size_t most, bool strict) {
    index_renew_if_stale(vm, class, index);
    Tuple *layouts = class_layouts(vm, class);
    bool unique = index_is_unique(vm, index);
    Oid built_to = (Oid)tuple_int(index, INDEX_BUILT_TO);
    size_t reached = 0;
    for (size_t entries = 0; reached < most && entries < MOST_ENTRIES_AT_ONCE && !vm_faulted(vm); reached++) {
        Object *instance = next_unbuilt(vm, index, layouts, built_to);
        if (!instance) {
            tuple_set(vm, index, INDEX_UNBUILT, VALUE_NIL);
            break;
        }
        IndexEntry entry;
        entry_init(vm, &entry, index, instance, instance);
        if (unique && index_is_unaffected(vm, instance_place(vm, instance).layout, entry.columns)) {
            if (strict && !entry_is_free(vm, index, &entry, RIVALS_ENTERED)) return false;
            if (!strict) count_if_duplicate(vm, index, &entry);
        }
        size_t made = entry_put(vm, index, &entry);
        if (entry_has_many_keys(&entry)) entries += made;
        built_to = instance->oid;
    }
    tuple_set_int(vm, index, INDEX_BUILT_TO, (int64_t)built_to);
    if (index_has_many_keys(vm, index))
        tuple_set_int(vm, index, INDEX_REACHED, tuple_int(index, INDEX_REACHED) + (int64_t)reached);
    return !vm_faulted(vm);
}

size_t index_unbuilt_count(Vm *vm, const Class *class, const Tuple *index) {
    if (index_is_built(vm, index)) return 0;
    size_t count = class_own_count(vm, class);
    if (index_is_stale(vm, index)) return count;
    size_t entered = index_has_many_keys(vm, index) ? (size_t)tuple_int(index, INDEX_REACHED)
                                                    : map_size(vm, tuple_map(vm, index, INDEX_ENTRIES)) -
                                                          (index_form(vm, index) != COLUMN_PLAIN);
    return entered < count ? count - entered : index_has_many_keys(vm, index);
}
