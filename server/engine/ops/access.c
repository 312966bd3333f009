#include "server/engine/ops/access.h"

#include "core/class/model.h"
#include "core/eval/class_hooks.h"
#include "core/lib/objects/access.h"
#include "core/lib/objects/proto_guard.h"
#include "core/query/query.h"
#include "core/types/list.h"
#include "core/types/map.h"
#include "core/types/number.h"
#include "core/types/sequence.h"
#include "server/engine/ops/code_search.h"
#include "server/engine/ops/drops.h"
#include "server/engine/ops/effects.h"
#include "server/engine/ops/op.h"
#include "server/engine/ops/row_access.h"
#include "server/engine/ops/txn.h"

#include <ctype.h>
#include <stdlib.h>

/* The built-in methods that need no `expose`. They are listed, not inferred, since many harmless-looking ones
 * evaluate their arguments, send messages that they are told to, or make objects with any slots. Each name
 * stands between spaces. */
static const char object_readers[] =
    " type slotNames hasSlot hasLocalSlot slotRef slotBound slotExists isKindOf "
    "isDeleted explainDelete uniqueId ";
static const char query_readers[] = " count size isEmpty first asList ";
static const char collection_readers[] =
    " size isEmpty isNotEmpty at first second third last rest slice exSlice reverse indexOf contains "
    "containsAll "
    "containsAny containsIdenticalTo min max sum average sort unique join asJson hasKey hasValue keys values "
    "asList ";

/* Which of its receiver's entries a mutator may overwrite or remove. */
typedef enum {
    DROPS_NONE,
    DROPS_AT_KEY,  /* that of its first argument */
    DROPS_AT_KEYS, /* those in its first argument */
    DROPS_FIRST,
    DROPS_LAST,
    DROPS_ARGUMENTS, /* those that equal an argument, or an item of one */
    DROPS_FROM_SIZE,
    DROPS_OUTSIDE_SLICE,
    DROPS_ANY,
    SWAPS_TWO,
    MOVES_ANY,
} Effect;

typedef struct {
    const char *names;
    Effect effect;
} Mutator;

static const Mutator mutators[] = {
    {" append appendIfAbsent push prepend atInsert insertAt insertAfter insertBefore preallocateToSize "
     "atIfAbsentPut appendSeq ",
     DROPS_NONE},
    {" atPut removeAt ", DROPS_AT_KEY},
    {" mergeInPlace addKeysAndValues ", DROPS_AT_KEYS},
    {" removeFirst ", DROPS_FIRST},
    {" pop removeLast ", DROPS_LAST},
    {" remove removeSeq ", DROPS_ARGUMENTS},
    {" setSize ", DROPS_FROM_SIZE},
    {" sliceInPlace ", DROPS_OUTSIDE_SLICE},
    {" empty removeAll copy ", DROPS_ANY},
    {" swapIndices ", SWAPS_TWO},
    {" reverseInPlace sortInPlace ", MOVES_ANY},
};

/* Slots that change how an object answers messages, whatever they hold. */
static const char hook_slots[] = " forward activate exposedMethods isSealed ";

static bool is_listed(const char *list, const Symbol *name) {
    if (text_size(name) == 0 || memchr(name->bytes, ' ', text_size(name))) return false;
    const char *end = list + strlen(list);
    for (const char *at = list; (at = memmem(at, (size_t)(end - at), name->bytes, text_size(name))) != NULL;
         at++)
        if (at[-1] == ' ' && at[text_size(name)] == ' ') return true;
    return false;
}

static bool deny(Request *request, const char *what) {
    vm_fault(request->vm, ERR_DENIED, "only an admin may %s", what);
    return false;
}

static bool has_flag(Value value, unsigned flag) {
    return value_is_object(value) && (((const Cell *)value_cell(value))->flags & flag);
}

static bool is_collection(Value value) {
    return value_tag(value) == TAG_LIST || value_tag(value) == TAG_MAP;
}

static bool is_part_of_the_operators(Vm *vm, Value collection) {
    Symbol *name;
    Value held;
    for (size_t cursor = 0;
         object_next_slot(vm, vm->builtins[BUILTIN_OPERATOR_TABLE], &cursor, &name, &held);)
        if (vm_resolve(vm, held) == collection) return true;
    return false;
}

static bool is_data(Vm *vm, Value target) {
    if (target == BUILTIN(vm, LOBBY) || value_tag(target) == TAG_INSTANCE) return true;
    return value_has_plain_ancestry(vm, target) && !access_is_proto(vm, target) &&
           !(value_is_object(target) && access_is_sealed(vm, value_cell(target))) &&
           !(is_collection(target) && is_part_of_the_operators(vm, target));
}

static bool allows_change_of(Request *request, Value target) {
    return is_data(request->vm, target) ||
           deny(request, "change a method, a proto, a class or a built-in object");
}

bool access_may_change(Request *request, Value target) {
    return request->login.role == ROLE_ADMIN ||
           (request->login.role == ROLE_WRITE && is_data(request->vm, target));
}

/* Also adds a collection to those that are to be read, each of which has CELL_VISITED. */
static bool finds_method(ValueStack *collections, Value value) {
    if (is_collection(value) && !has_flag(value, CELL_BUILTIN | CELL_VISITED)) {
        ((Cell *)value_cell(value))->flags |= CELL_VISITED;
        value_stack_push(collections, value);
    }
    return access_is_code(value);
}

static void gather_items(Vm *vm, List *list, size_t from, size_t to, ValueStack *objects) {
    for (size_t i = from; i < to && vm_spend(vm, 1); i++) {
        Value item = list_at(vm, list, i);
        if (value_is_object(item)) value_stack_push(objects, item);
    }
}

static void gather_entries(Vm *vm, Value collection, ValueStack *objects) {
    if (value_tag(collection) == TAG_LIST) {
        gather_items(vm, value_cell(collection), 0, list_size(value_cell(collection)), objects);
        return;
    }
    MapCursor cursor;
    for (bool more = map_seek(vm, value_cell(collection), (MapRange){0}, NULL, &cursor); more;
         more = map_advance(&cursor)) {
        Value value = vm_resolve(vm, cursor.held);
        if (value_is_object(value)) value_stack_push(objects, value);
    }
}

/* Looks for a method at any depth of lists and maps. An object that has one may be stored. */
static bool allows_storing(Request *request, const Value *values, size_t count) {
    Vm *vm = request->vm;
    ValueStack collections = {0}, entries = {0};
    bool found = false;
    for (size_t i = 0; i < count; i++) found |= finds_method(&collections, values[i]);
    for (size_t i = 0; i < collections.count && !found && !vm_faulted(vm); i++) {
        gather_entries(vm, collections.items[i], &entries);
        for (; entries.count > 0; entries.count--)
            found |= finds_method(&collections, entries.items[entries.count - 1]);
    }
    for (size_t i = 0; i < collections.count; i++)
        ((Cell *)value_cell(collections.items[i]))->flags &= ~CELL_VISITED;
    free(collections.items);
    free(entries.items);
    return found ? deny(request, "store or move a list or a map that holds a method") : !vm_faulted(vm);
}

bool access_allows_value(Request *request, Value value) {
    if (request->login.role == ROLE_ADMIN) return true;
    if (access_is_code(value)) return deny(request, "pass or store a method");
    /* A method may send its argument what the caller could not. */
    if (request->op.kind == REQUEST_SEND && !request->op.reads_only) proto_guard_add(request->vm, value);
    /* The arguments of a `send` are searched once it proves to be a mutator. */
    bool stores = request->op.kind == REQUEST_SET || request->op.kind == REQUEST_NEW ||
                  request->op.kind == REQUEST_UPSERT;
    return !stores || allows_storing(request, &value, 1);
}

static bool allows_dropping(Request *request, Value holder, Value value) {
    if (LIKELY(!value_is_object(value))) return value != VALUE_RAISED;
    return drops_are_allowed(request, holder, &value, 1);
}

/* Why only an admin may write a slot. */
typedef enum { SLOT_IS_OPEN, SLOT_IS_READ_ONLY, SLOT_IS_FOR_A_METHOD, SLOT_NAMES_A_PROTO } SlotProtection;

static SlotProtection protection_of(Vm *vm, Value target, Symbol *name) {
    if (value_tag(target) == TAG_INSTANCE && instance_slot_is_read_only(vm, value_cell(target), name))
        return SLOT_IS_READ_ONLY;
    if (value_tag(target) == TAG_INSTANCE && instance_declares(vm, value_cell(target), name))
        return access_is_code(object_get(vm, value_cell(target), name)) ? SLOT_IS_FOR_A_METHOD : SLOT_IS_OPEN;
    Value visible = object_lookup(vm, target, name, LOOKUP_ALL, NULL);
    if (access_is_code(visible) || is_listed(hook_slots, name)) return SLOT_IS_FOR_A_METHOD;
    /* On Lobby the slot names the proto for all code; on anything else it would hide that name. */
    bool is_global_name = target == BUILTIN(vm, LOBBY) ||
                          object_lookup(vm, target, name, LOOKUP_NO_GLOBALS, NULL) == VALUE_ABSENT;
    bool names_proto =
        access_is_proto(vm, visible) &&
        (target == BUILTIN(vm, LOBBY) || (is_global_name && isupper((unsigned char)name->bytes[0])) ||
         symbol_of(vm, object_get(vm, value_cell(visible), SYMBOL(vm, type))) == name);
    return names_proto ? SLOT_NAMES_A_PROTO : SLOT_IS_OPEN;
}

static bool allows_slot(Request *request, Value target, Symbol *name) {
    Vm *vm = request->vm;
    switch (protection_of(vm, target, name)) {
    case SLOT_IS_OPEN: return true;
    case SLOT_IS_READ_ONLY:
        vm_fault(vm, ERR_DENIED, "the slot '%.80s' is readOnly: only methods and admins write it",
                 name->bytes);
        return false;
    case SLOT_IS_FOR_A_METHOD:
        vm_fault(vm, ERR_DENIED, "only an admin may write the slot '%.80s', which is for a method",
                 name->bytes);
        return false;
    case SLOT_NAMES_A_PROTO: break;
    }
    return deny(request, "replace or hide the name of a proto, a class or a built-in object");
}

bool access_may_write_slot(Request *request, Value target, Symbol *name) {
    return access_may_change(request, target) &&
           (request->login.role == ROLE_ADMIN || protection_of(request->vm, target, name) == SLOT_IS_OPEN);
}

/* An index as `at` and `slice` take it, moved into the List. */
static size_t place_in(const List *list, Value number) {
    int64_t size = (int64_t)list_size(list), index = value_is_number(number) ? number_as_index(number) : size;
    if (index < 0) index += size;
    return (size_t)(index < 0 ? 0 : index < size ? index : size);
}

static Value entry_at(Vm *vm, Value collection, Value key) {
    if (value_tag(collection) == TAG_MAP) return map_at(vm, value_cell(collection), key);
    List *list = value_cell(collection);
    size_t place = place_in(list, key);
    return place < list_size(list) ? list_at(vm, list, place) : VALUE_ABSENT;
}

static bool allows_replacing(Request *request, Value collection, Value key) {
    return allows_dropping(request, collection, entry_at(request->vm, collection, key));
}

static Value held_in(Vm *vm, Value object, Symbol *name) {
    Value own = object_get(vm, value_cell(object), name);
    if (own != VALUE_ABSENT || value_tag(object) != TAG_INSTANCE) return own;
    Row row = layout_find(instance_place(vm, value_cell(object)).layout, name);
    return row.flags & IS_SHARED ? shared_get(vm, row) : VALUE_ABSENT;
}

bool access_allows_write(Request *request, Value target, Value step) {
    if (request->login.role == ROLE_ADMIN) return true;
    if (!allows_change_of(request, target)) return false;
    if (is_collection(target)) return allows_replacing(request, target, step);
    Symbol *name = symbol_of(request->vm, step);
    if (!name) return true;
    return allows_slot(request, target, name) &&
           allows_dropping(request, target, held_in(request->vm, target, name));
}

bool access_allows_new(Request *request, Value proto, Value slots) {
    Vm *vm = request->vm;
    if (request->login.role == ROLE_ADMIN || value_tag(proto) == TAG_CLASS) return true;
    if (!value_has_plain_ancestry(vm, proto))
        return deny(request, "clone a method or a built-in object of this kind");
    if (!allows_storing(request, &proto, 1)) return false;
    Value key = VALUE_ABSENT, value;
    while (slots != VALUE_NIL && map_next(vm, value_cell(slots), &key, &value)) {
        Symbol *name = symbol_of(vm, key);
        if (name && !allows_slot(request, proto, name)) return false;
    }
    return true;
}

/* `source` is a Map, or a List of keys. */
static bool allows_merging(Request *request, Value map, Value source) {
    Vm *vm = request->vm;
    if (value_tag(source) == TAG_LIST) {
        List *keys = value_cell(source);
        for (size_t i = 0; i < list_size(keys); i++)
            if (!vm_spend(vm, 1) || !allows_replacing(request, map, list_at(vm, keys, i))) return false;
    }
    Value key = VALUE_ABSENT, value;
    while (value_tag(source) == TAG_MAP && map_next(vm, value_cell(source), &key, &value))
        if (!allows_replacing(request, map, key)) return false;
    return !vm_faulted(vm);
}

static void gather_outside_slice(Vm *vm, List *list, const Value *args, size_t count, ValueStack *objects) {
    bool has_end = count > 1 && args[1] != VALUE_NIL, has_step = count > 2 && args[2] != VALUE_NIL;
    gather_items(vm, list, 0, count > 0 && !has_step ? place_in(list, args[0]) : list_size(list), objects);
    if (has_end) gather_items(vm, list, place_in(list, args[1]), list_size(list), objects);
}

static bool allows_mutator(Request *request, Value collection, const Mutator *mutator, const Value *args,
                           size_t count) {
    Vm *vm = request->vm;
    if (!allows_change_of(request, collection) || !allows_storing(request, args, count)) return false;
    List *list = value_as(collection, TAG_LIST);
    Value first = count > 0 ? args[0] : VALUE_NIL;
    ValueStack dropped = {0};
    switch (mutator->effect) {
    case DROPS_NONE: break;
    case DROPS_AT_KEY: return count == 0 || allows_replacing(request, collection, first);
    case DROPS_AT_KEYS: return allows_merging(request, collection, first);
    case DROPS_FIRST: return allows_replacing(request, collection, value_fixnum(0));
    case DROPS_LAST: return allows_replacing(request, collection, value_fixnum(-1));
    case DROPS_ARGUMENTS:
        for (size_t i = 0; i < count; i++) value_stack_push(&dropped, args[i]);
        break;
    case DROPS_FROM_SIZE:
        if (list) gather_items(vm, list, place_in(list, first), list_size(list), &dropped);
        break;
    case DROPS_OUTSIDE_SLICE:
        if (list) gather_outside_slice(vm, list, args, count, &dropped);
        break;
    case DROPS_ANY: gather_entries(vm, collection, &dropped); break;
    case SWAPS_TWO:
        for (size_t i = 0; list && i < count; i++)
            if (access_is_code(entry_at(vm, collection, args[i])))
                return deny(request, "move a method in its list");
        break;
    case MOVES_ANY: return allows_storing(request, &collection, 1);
    }
    bool is_allowed = drops_are_allowed(request, collection, dropped.items, dropped.count);
    free(dropped.items);
    return is_allowed;
}

static const Mutator *mutator_named(const Symbol *name) {
    for (size_t i = 0; i < COUNT_OF(mutators); i++)
        if (is_listed(mutators[i].names, name)) return &mutators[i];
    return NULL;
}

/* Whether the slot still holds the built-in method of its name, and not what an admin put there. */
static bool is_original(Vm *vm, Value slot, const Symbol *name) {
    LibraryEntry entry;
    return library_entry_of(vm, slot, &entry) &&
           bytes_compare(bytes_of(entry.row->name), text_bytes(name)) == 0;
}

static bool is_named(const Symbol *name, const char *text) {
    return bytes_compare(text_bytes(name), bytes_of(text)) == 0;
}

static bool is_reading(Vm *vm, Value receiver, Symbol *name, Value slot) {
    if (value_tag(receiver) == TAG_INSTANCE && instance_declares(vm, value_cell(receiver), name))
        return !access_is_code(object_get(vm, value_cell(receiver), name));
    if (slot != VALUE_ABSENT && !has_flag(slot, CELL_ACTIVE)) return true;
    return is_original(vm, slot, name) &&
           (is_listed(object_readers, name) ||
            (is_collection(receiver) && is_listed(collection_readers, name)) ||
            (value_tag(receiver) == TAG_TUPLE && is_listed(query_readers, name)));
}

const char *access_refusal(const Request *request) {
    return request->op.kind == REQUEST_SEND ? ACCESS_NO_SUCH_METHOD : ROW_ACCESS_NO_RULE;
}

bool access_allows_step(Request *request) {
    Op *op = &request->op;
    /* The protos List and Map have slots in place of entries. */
    bool is_entry = is_collection(op->target) && !has_flag(op->target, CELL_BUILTIN);
    bool is_first = op->steps_taken++ == 0;
    if (is_entry || (is_first && op->target == BUILTIN(request->vm, LOBBY))) return true;
    vm_fault(request->vm, ERR_DENIED, "%s", access_refusal(request));
    return false;
}

static bool is_deleted(Vm *vm, Value value) {
    return value_tag(value) == TAG_INSTANCE &&
           instance_place(vm, value_cell(value)).state == INSTANCE_DELETED;
}

static Exposure exposure_of(Vm *vm, Value receiver, const Symbol *name) {
    /* Locals pass messages on to objects that their own protos say nothing of. */
    return access_is_code(receiver) ? (Exposure){bytes_of("admin"), false}
                                    : access_exposure(vm, receiver, name);
}

static bool allows_exposed(Request *request, Symbol *name, bool is_reader) {
    request->op.is_exposed = true;
    if (request->login.role == ROLE_CALL && !effects_allow_exposed(request)) return false;
    if (is_reader) {
        op_forbid_writes(request, "a method that is exposed with exposeReader may not write");
        return true;
    }
    if (request->login.role == ROLE_CALL && request->op.is_in_reader) {
        vm_fault(
            request->vm, ERR_DENIED,
            "'%.80s' may write, so the role call cannot watch it, check it or send it as readonly; an admin "
            "allows that with exposeReader",
            name->bytes);
        return false;
    }
    op_allow_writes(request);
    return request->login.role != ROLE_CALL || effects_promise(request);
}

bool access_allows_call(Request *request, Value receiver, Symbol *name) {
    Vm *vm = request->vm;
    if (request->login.role == ROLE_ADMIN) return true;
    request->run.drops_from_instances |= (value_tag(receiver) == TAG_INSTANCE && is_named(name, "delete")) ||
                                         (value_tag(receiver) == TAG_CLASS && is_named(name, "upsert"));
    Exposure exposure = exposure_of(vm, receiver, name);
    Role lowest = role_named(exposure.role.data, exposure.role.size);
    if (lowest != ROLE_NONE && request->login.role >= lowest && !is_deleted(vm, receiver)) {
        if (!allows_exposed(request, name, exposure.is_reader)) return false;
    } else if (request->login.role == ROLE_CALL && exposure.role.size == 0 &&
               row_access_opens_delete(request, receiver, name)) {
        request->op.is_exposed = true;
        op_allow_writes(request);
    } else if (request->login.role == ROLE_CALL && !row_access_opens_explanation(request, receiver, name) &&
               !(is_listed(query_readers, name) && row_access_opens_query(request, receiver))) {
        /* Of a target that the caller has named by a path, the error must tell nothing. */
        bool was_given_query = request->op.steps_taken == 0 && value_is_query(vm, receiver);
        vm_fault(vm, ERR_DENIED, ACCESS_NO_SUCH_METHOD "%s",
                 was_given_query ? "; it is a Query, so have the method that gave it give its asList or count"
                                 : "");
        return false;
    }
    if (!request->op.reads_only) proto_guard_add(vm, receiver);
    return txn_admit_key_of_send(request, request->op.reads_only);
}

bool access_allows_send(Request *request, Value receiver, Symbol *name, const Value *args, size_t count) {
    Vm *vm = request->vm;
    if (request->login.role == ROLE_ADMIN || request->op.is_exposed) return true;
    Exposure exposure = exposure_of(vm, receiver, name);
    Role lowest = role_named(exposure.role.data, exposure.role.size);
    /* Only a deleted instance comes here with an exposure that the role has. */
    bool is_withheld = exposure.role.size > 0 && (lowest == ROLE_NONE || request->login.role < lowest);
    Value slot = object_lookup(vm, receiver, name, LOOKUP_ALL, NULL);
    if (!is_withheld && is_reading(vm, receiver, name, slot)) return true;
    if (exposure.role.size == 0 && request->login.role == ROLE_WRITE) {
        if (value_tag(receiver) == TAG_INSTANCE && is_named(name, "delete")) return true;
        if (value_tag(receiver) == TAG_CLASS &&
            (is_named(name, "make") || (is_named(name, "upsert") && is_original(vm, slot, name))))
            return allows_storing(request, args, count);
        const Mutator *mutator =
            is_collection(receiver) && is_original(vm, slot, name) ? mutator_named(name) : NULL;
        if (mutator) return allows_mutator(request, receiver, mutator, args, count);
    }
    if (exposure.role.size > 0 && !is_withheld)
        vm_fault(vm, ERR_DENIED, "%s was deleted, and answers no exposed method",
                 instance_label(vm, value_cell(receiver)));
    else
        vm_fault(vm, ERR_DENIED,
                 "'%.80s' of this %.80s is not exposed to the role %s; an admin allows it with expose",
                 name->bytes, value_type_name(vm, receiver), role_name(request->login.role));
    return false;
}
