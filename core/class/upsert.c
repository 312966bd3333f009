/* The frame's states, each named for the result that it awaits:
 *
 *     argument   a keyword's value
 *     settle     the updates that may change unique keys
 *     make       the new instance, if there was none
 *     update     the instance that was found, at the newest version
 *     write      one of the slots that differ */
#include "core/class/upsert.h"

#include "core/class/defaults.h"
#include "core/class/definition.h"
#include "core/class/index.h"
#include "core/class/keywords.h"
#include "core/class/restore.h"
#include "core/class/rules.h"
#include "core/class/slots.h"
#include "core/class/unseen.h"
#include "core/class/update.h"
#include "core/eval/untrusted.h"
#include "core/lib/objects/access.h"
#include "core/types/sequence.h"

enum { CLASS, PAIRS, ROW, KEY, RESET, IS_BY_WRITER, GIVES_OUTCOME, WRITES, WRITTEN, UPSERT_OPERANDS };
enum { START, ARGUMENT, SETTLE, MAKE, UPDATE, WRITE };

/* ---- Finding the instance ---- */

/* A plain object with the given values, each under its slot's name. */
static Object *values_by_slot(Vm *vm, const Layout *layout, const Tuple *pairs) {
    Object *values = object_new(vm, BUILTIN(vm, OBJECT));
    for (size_t at = 0; at < pairs->count; at += 2) {
        Row row = layout_search(layout, ROW_KEYWORD, tuple_name(vm, pairs, at));
        if (row.name) object_set(vm, values, row.name, slot_value_to_keep(vm, tuple_at(vm, pairs, at + 1)));
    }
    return values;
}

static const char *quoted_name(Vm *vm, const Tuple *index) {
    return value_label(vm, index_name(vm, index));
}

static bool is_chosen(Vm *vm, const Tuple *index, List *key) {
    if (!index_is_unique(vm, index)) return false;
    if (!key) return true;
    const Tuple *columns = tuple_part(vm, index, INDEX_COLUMNS);
    for (size_t i = 0; i < tuple_count(columns); i++) {
        bool is_named = false;
        for (size_t at = 0; at < list_size(key) && at < MAX_INDEX_COLUMNS; at++)
            is_named |= symbol_of(vm, list_at(vm, key, at)) == column_slot(vm, columns, i);
        if (!is_named) return false;
    }
    return list_size(key) == tuple_count(columns);
}

/* The slots that the first of the keys lacks, for a caller whose errors cannot quote an index. */
static const char *missing_slots(Vm *vm, const Class *class, Object *values, List *key) {
    TextBuilder names = {.vm = vm};
    FOR_EACH_PART(vm, index, tuple_part(vm, class, CLASS_INDEXES)) {
        if (builder_bytes(&names).size > 0 || !is_chosen(vm, index, key)) continue;
        const Tuple *columns = tuple_part(vm, index, INDEX_COLUMNS);
        for (size_t i = 0; i < tuple_count(columns); i++) {
            Symbol *slot = column_slot(vm, columns, i);
            if (!contents_of(object_get(vm, values, slot)) && !family_hides(vm, class, slot))
                builder_format(&names, "%s%s", builder_bytes(&names).size ? " and " : "; give ", slot->bytes);
        }
    }
    return ((const Text *)value_cell(text_new(vm, builder_bytes(&names))))->bytes;
}

static void refuse_for_no_key(Vm *vm, const Class *class, Object *values, List *key) {
    TextBuilder names = {.vm = vm};
    FOR_EACH_PART(vm, index, tuple_part(vm, class, CLASS_INDEXES))
        if (is_chosen(vm, index, key))
            builder_format(&names, "%s%s", builder_bytes(&names).size ? " or " : "", quoted_name(vm, index));
    Bytes listed = builder_bytes(&names);
    if (listed.size && vm_is_untrusted(vm))
        vm_raise(vm,
                 "upsert needs a value other than nil for each slot of a unique index of %s, and uses no "
                 "default for one%s",
                 class_name(vm, class), missing_slots(vm, class, values, key));
    else if (listed.size)
        vm_raise(vm, "upsert needs a value other than nil for each slot of a unique index of %s: %.*s",
                 class_name(vm, class), (int)listed.size, listed.data);
    else
        vm_raise(vm, "upsert finds its instance by a unique index, and %s has none%s; declare a uniqueIndex",
                 class_name(vm, class), key ? " on the slots of that key" : "");
}

static bool refuse_for_two(Vm *vm, Object *values, const Tuple *const indexes[2], Object *const holders[2]) {
    Bytes first = index_key_label(vm, indexes[0], values), second = index_key_label(vm, indexes[1], values);
    vm_raise_as(vm, BUILTIN_CONSTRAINT, "upsert cannot choose: %s has %.*s, and %s has %.*s",
                instance_label(vm, holders[0]), (int)first.size, first.data, instance_label(vm, holders[1]),
                (int)second.size, second.data);
    return false;
}

/* Gives the value for each of the index's columns. False if one is missing or nil. */
static bool covers(Vm *vm, Object *values, const Tuple *index, Value parts[MAX_INDEX_COLUMNS]) {
    const Tuple *columns = tuple_part(vm, index, INDEX_COLUMNS);
    for (size_t i = 0; i < tuple_count(columns); i++)
        if (i == MAX_INDEX_COLUMNS ||
            !contents_of(parts[i] = object_get(vm, values, column_slot(vm, columns, i))))
            return false;
    return true;
}

/* An instance that rules hide is not found. Its key then refuses the write, as it would a `make`. */
static Object *find_shown(Vm *vm, const Tuple *index, const Value *parts, Object *except) {
    Object *row = index_find_equal(vm, index, parts, except);
    return row && rules_show(vm, cell_value(row)) ? row : NULL;
}

/* Sets `*found`, to NULL if there is no such instance. False if it raised. */
static bool find_row(Vm *vm, const Class *class, Object *values, List *key, Object **found) {
    const Tuple *finder = NULL;
    bool has_key = false;
    *found = NULL;
    FOR_EACH_PART(vm, index, tuple_part(vm, class, CLASS_INDEXES)) {
        Value parts[MAX_INDEX_COLUMNS];
        if (!is_chosen(vm, index, key) || !covers(vm, values, index, parts)) continue;
        has_key = true;
        if (!*found) {
            finder = index;
            *found = find_shown(vm, index, parts, NULL);
        }
        /* Even one index can have two, after a forced deploy. */
        Object *other = *found ? find_shown(vm, index, parts, *found) : NULL;
        if (other)
            return refuse_for_two(vm, values, (const Tuple *[]){finder, index}, (Object *[]){*found, other});
    }
    if (!has_key) refuse_for_no_key(vm, class, values, key);
    if (!*found || value_is_kind_of(vm, cell_value(*found), cell_value(class)))
        return has_key && !vm_faulted(vm);
    Bytes label = index_key_label(vm, finder, values);
    vm_raise_as(vm, BUILTIN_CONSTRAINT, "%s, which is no %s, already has %.*s, which must be unique",
                instance_label(vm, *found), class_name(vm, class), (int)label.size, label.data);
    return false;
}

/* ---- Writing it ---- */

/* A List, Map or Date counts by its contents. */
static bool is_same(Vm *vm, Value now, Value given) {
    if (now == given) return true;
    if (now == VALUE_ABSENT || value_tag(now) != value_tag(given)) return false;
    if (value_tag(given) == TAG_TEXT) return value_identical(now, given);
    if (collection_size(vm, now) != collection_size(vm, given)) return false;
    bool may_be_equal = !value_is_object(given) ? value_is_cell(given)
                                                : value_is_collection(given) || value_tag(given) == TAG_DATE;
    return may_be_equal &&
           value_identical(signature_of(vm, now, SIGN_DEFAULT), signature_of(vm, given, SIGN_DEFAULT));
}

/* What a slot of `reset` gets, or VALUE_ABSENT if it stays. A thunk would give another value every time. */
static Value reset_value(Vm *vm, Object *instance, Row row) {
    if (row.flags & HAS_VALUE) return slot_default(vm, row);
    return (row.flags & HAS_THUNK) || object_get(vm, instance, row.name) == VALUE_ABSENT ? VALUE_ABSENT
                                                                                         : VALUE_NIL;
}

static bool add_resets(Vm *vm, const Layout *layout, Object *instance, List *keywords, Object *values) {
    for (size_t i = 0; keywords && i < list_size(keywords) && vm_spend(vm, layout_row_count(layout)); i++) {
        Symbol *keyword = checked_name(vm, list_at(vm, keywords, i));
        if (!keyword || !keyword_is_known(vm, layout, keyword)) return false;
        Symbol *name = layout_search(layout, ROW_KEYWORD, keyword).name;
        Row row = layout_find(instance_place(vm, instance).layout, name);
        if (!row_is_stored(row) || object_get(vm, values, name) != VALUE_ABSENT) continue;
        Value value = reset_value(vm, instance, row);
        if (value == VALUE_RAISED) return false;
        if (value != VALUE_ABSENT) object_set(vm, values, name, value);
    }
    return !vm_faulted(vm);
}

static bool writer_may_change(Vm *vm, Row row, Value now) {
    if (row.flags & IS_READ_ONLY)
        vm_fault(vm, ERR_DENIED, "the slot '%.80s' is readOnly: only methods and admins write it",
                 row.name->bytes);
    else if (access_is_code(now))
        vm_fault(vm, ERR_DENIED, "only an admin may replace a method");
    return !vm_faulted(vm);
}

/* Name, value, name, value... for the slots that differ, in the order in which `make` writes them. NULL if it
 * raised. */
static Tuple *find_writes(Vm *vm, const Value *operands, Object *instance) {
    const Layout *layout = class_layout(vm, value_cell(operands[CLASS]));
    const Tuple *pairs = value_cell(operands[PAIRS]);
    if (!keywords_are_known(vm, layout, pairs)) return NULL;
    Object *values = values_by_slot(vm, layout, pairs);
    if (!add_resets(vm, layout, instance, value_as(operands[RESET], TAG_LIST), values)) return NULL;
    const Layout *own = instance_place(vm, instance).layout;
    Tuple *writes = tuple_new(vm, 0);
    for (size_t i = 0; i < layout_row_count(own); i++) {
        Row row = layout_row(own, i);
        Value value = object_get(vm, values, row.name), now = object_get(vm, instance, row.name);
        value = unseen_put_back(vm, row, now, value);
        if (value == VALUE_RAISED) return NULL;
        if (value == VALUE_ABSENT || is_same(vm, now, value)) continue;
        if (value_is_true(operands[IS_BY_WRITER]) && !writer_may_change(vm, row, now)) return NULL;
        tuple_append(vm, writes, cell_value(row.name));
        tuple_append(vm, writes, value);
    }
    return writes;
}

/* Slots are written one at a time, and a key that is half old and half new may be another instance's. An
 * instance with an unbound slot in a key has no rival, so such slots are unbound first. */
static bool open_keys(Vm *vm, Object *instance, const Tuple *writes) {
    const Class *class = layout_class(vm, instance_place(vm, instance).layout);
    size_t keyed = 0;
    for (size_t at = 0; at < writes->count; at += 2)
        keyed += slot_is_in_unique_index(vm, class, tuple_name(vm, writes, at));
    for (size_t at = 0; keyed > 1 && at < writes->count; at += 2) {
        Symbol *name = tuple_name(vm, writes, at);
        if (slot_is_in_unique_index(vm, class, name) &&
            !instance_store(vm, instance, class, name, VALUE_ABSENT))
            return false;
    }
    return true;
}

static Value outcome_of(Vm *vm, const Frame *frame, Value row, const char *outcome) {
    if (!value_is_true(frame->base[GIVES_OUTCOME])) return row;
    Tuple *upserted = tuple_new(vm, UPSERTED_FIELDS);
    tuple_set(vm, upserted, UPSERTED_ROW, row);
    tuple_set_part(vm, upserted, UPSERTED_OUTCOME, symbol_named(vm, outcome));
    return cell_value(upserted);
}

static Value write_slots(Vm *vm, Frame *frame, Object *instance) {
    const Tuple *writes = as_tuple(frame->base[WRITES]);
    frame->state = WRITE;
    for (size_t at; (at = (size_t)fixnum_of(frame->base[WRITTEN])) < tuple_count(writes);) {
        frame->base[WRITTEN] = value_fixnum((int64_t)at + 2);
        Value written =
            instance_write(vm, instance, tuple_name(vm, writes, at), tuple_at(vm, writes, at + 1));
        if (must_return(written)) return written;
    }
    return outcome_of(vm, frame, cell_value(instance), tuple_count(writes) > 0 ? "updated" : "unchanged");
}

static Value change_row(Vm *vm, Frame *frame, Object *instance) {
    frame->base[ROW] = cell_value(instance);
    frame->state = UPDATE;
    if (!instance_is_writable(vm, instance)) return VALUE_RAISED;
    if (!instance_is_current(vm, instance)) return instance_update(vm, instance);
    if (instance_place(vm, instance).state != INSTANCE_LIVE)
        return vm_raise(vm, "upsert cannot write %s while it is being updated", instance_label(vm, instance));
    Tuple *writes = find_writes(vm, frame->base, instance);
    if (!writes || !open_keys(vm, instance, writes)) return VALUE_RAISED;
    frame->base[WRITES] = cell_value(writes);
    frame->base[WRITTEN] = value_fixnum(0);
    return write_slots(vm, frame, instance);
}

/* ---- The frame ---- */

static Value make_row(Vm *vm, Frame *frame, const Tuple *pairs) {
    Map *keywords = map_new(vm);
    for (size_t at = 0; at < pairs->count; at += 2)
        map_put_text(vm, keywords, tuple_bytes(vm, pairs, at), tuple_at(vm, pairs, at + 1));
    frame->state = MAKE;
    Value made = class_instantiate(vm, frame->base[CLASS], cell_value(keywords));
    return must_return(made) ? made : outcome_of(vm, frame, made, "created");
}

static Value advance(Vm *vm, Frame *frame, Class *class, const Tuple *pairs, Value result) {
    if (frame->state == MAKE) return outcome_of(vm, frame, result, "created");
    Object *row = value_as(frame->base[ROW], TAG_INSTANCE);
    if (row) return frame->state == WRITE ? write_slots(vm, frame, row) : change_row(vm, frame, row);
    Tuple *outdated = frame->state == SETTLE ? NULL : uniqueness_find_outdated(vm, class, NULL);
    frame->state = SETTLE;
    if (outdated) return layouts_update_all(vm, outdated, FAILED_UPDATE_IS_SKIPPED);
    Object *values = values_by_slot(vm, class_layout(vm, class), pairs);
    if (!class_is_defined(vm, class) ||
        !find_row(vm, class, values, value_as(frame->base[KEY], TAG_LIST), &row))
        return VALUE_RAISED;
    return row ? change_row(vm, frame, row) : make_row(vm, frame, pairs);
}

static Value upsert_step(Vm *vm, Frame *frame, Value result) {
    Class *class = value_as(frame->base[CLASS], TAG_CLASS);
    if (!class) return frame_damaged(vm, frame);
    if (result == VALUE_RAISED) return frame->state <= ARGUMENT ? result : scope_finish(vm, result);
    if (frame->state == START && frame->base[PAIRS] == VALUE_NIL) {
        frame->base[PAIRS] = cell_value(tuple_new(vm, 0));
        frame->state = ARGUMENT;
    }
    Tuple *pairs = value_as(frame->base[PAIRS], TAG_TUPLE);
    if (!pairs) return frame_damaged(vm, frame);
    Value evaluated = frame->state == ARGUMENT ? keywords_evaluate(vm, pairs, result) : VALUE_NIL;
    if (must_return(evaluated)) return evaluated;
    if (frame->state <= ARGUMENT) scope_begin(vm);
    return scope_finish(vm, advance(vm, frame, class, pairs, result));
}

const Native upsert_native = {.name = "upsert",
                              .states = {"start", "argument", "settle", "make", "update", "write"},
                              .operands = UPSERT_OPERANDS,
                              .catches = STOP_RAISE | STOP_RETURN | STOP_BREAK | STOP_CONTINUE,
                              .step = upsert_step};

Value upsert(Vm *vm, Value self, const Value *args, size_t count) {
    if (value_tag(self) != TAG_CLASS) return vm_raise(vm, "upsert needs a class that Class define made");
    return vm_start(vm, &upsert_native, &self, 1);
}

Value class_upsert(Vm *vm, Value target, Value keywords, UpsertOptions options) {
    Class *class = receiver_class(vm, target);
    Tuple *pairs = tuple_new(vm, 0);
    if (!class || !keywords_from_map(vm, pairs, value_cell(keywords))) return VALUE_RAISED;
    Value operands[] = {[CLASS] = cell_value(class),
                        [PAIRS] = cell_value(pairs),
                        [ROW] = value_tag(target) == TAG_INSTANCE ? target : VALUE_NIL,
                        [KEY] = options.key,
                        [RESET] = options.reset,
                        [IS_BY_WRITER] = value_bool(options.is_by_writer),
                        [GIVES_OUTCOME] = value_bool(options.gives_outcome)};
    return vm_start(vm, &upsert_native, operands, COUNT_OF(operands));
}
