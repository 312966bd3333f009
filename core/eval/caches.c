/* Lookup caches, and the guards on what is inlined.
 *
 * A cache says where a slot is for a shape, never what it holds. Each site has one entry, and a shared table
 * stands behind them. A lookup flags the protos that it passed and its name with CELL_CACHED; when such a
 * proto gains or loses such a name, or changes its own protos, every cache is emptied. */
#include "core/eval/class_hooks.h"
#include "core/eval/evaluator.h"
#include "core/eval/registry.h"

void caches_clear(Vm *vm) {
    Evaluator *evaluator = vm->evaluator;
    if (++evaluator->lookup_epoch == 0) {
        memset(evaluator->lookups, 0, sizeof evaluator->lookups);
        memset(evaluator->fragments, 0, sizeof evaluator->fragments);
    }
    while (evaluator->filled_sites.count > 0) {
        Site *site = value_cell(evaluator->filled_sites.items[--evaluator->filled_sites.count]);
        site->shape = NULL;
        site->callee = 0;
        site->not_in_locals = site->listed = false;
    }
}

static bool list_site(Vm *vm, Site *site) {
    if (!caches_are_on(vm)) return false;
    if (!site->listed) value_stack_push(&vm->evaluator->filled_sites, cell_value(site));
    return site->listed = true;
}

/* A site keeps the first shape that it meets; the shared table serves the others. */
static void fill_site(Vm *vm, Site *site, const Lookup *found) {
    if (site->shape || !found->shape || !list_site(vm, site)) return;
    site->shape = (Shape *)found->shape;
    site->holder = found->holder;
    site->index = (uint32_t)found->index;
}

void site_keep_callee(Vm *vm, Site *site, const CFunction *function) {
    if (!(function->object.cell.flags & CELL_BUILTIN) || function->profiled || !list_site(vm, site)) return;
    site->callee = cell_value(function);
    bool is_common = site->argument_count == (function->inlined == INLINE_LIST_AT_PUT ? 2 : 1);
    site->inlined = is_common ? function->inlined : INLINE_NONE;
}

typedef struct {
    Vm *vm;
    Lookup *found;
} Search;

static bool search_proto(Object *object, void *data) {
    Search *search = data;
    Lookup *found = search->found;
    vm_observe(search->vm, object, found->name);
    object->cell.flags |= CELL_CACHED;
    int32_t index = shape_find(object->shape, found->name);
    if (index == NO_SLOT || object_slots(object)[index] == VALUE_ABSENT) return true;
    found->holder = object;
    found->index = index;
    return false;
}

static inline Value *slot_found(const Lookup *found, Value receiver) {
    return &object_slots(found->holder ? found->holder : (Object *)value_cell(receiver))[found->index];
}

static inline Lookup *entry_for(Vm *vm, const Shape *shape, const Symbol *name) {
    size_t at = ((cell_value(shape) + 5 * cell_value(name)) * GOLDEN_RATIO) >> 53;
    return &vm->evaluator->lookups[at % LOOKUP_CACHE_SIZE];
}

static inline bool entry_answers(const Vm *vm, const Lookup *entry, const Shape *shape, Value receiver,
                                 const Symbol *name) {
    return LIKELY(entry->shape == shape && entry->name == name &&
                  entry->epoch == vm->evaluator->lookup_epoch) &&
           (entry->index == NO_SLOT || *slot_found(entry, receiver) != VALUE_ABSENT);
}

/* Takes the cached answer of an only proto, so that each clone in a long chain does not walk the whole chain
 * again. */
static bool ask_proto(Vm *vm, Value receiver, Lookup *found) {
    if (value_tag(receiver) != TAG_OBJECT || !caches_are_on(vm) || value_proto_count(vm, receiver) != 1)
        return false;
    Object *proto = value_as(value_proto_at(vm, receiver, 0), TAG_OBJECT);
    const Lookup *entry = proto ? entry_for(vm, proto->shape, found->name) : NULL;
    if (!entry || !entry_answers(vm, entry, proto->shape, cell_value(proto), found->name)) return false;
    proto->cell.flags |= CELL_CACHED;
    found->index = entry->index;
    found->holder = entry->holder || entry->index == NO_SLOT ? entry->holder : proto;
    return true;
}

/* The answer's `shape` is NULL if it holds for this receiver alone. */
static __attribute__((noinline)) const Lookup *look_up_slowly(Vm *vm, Value receiver, Symbol *name,
                                                              Lookup *entry) {
    Object *instance = value_as(receiver, TAG_INSTANCE);
    if (instance && instance_access(vm, instance, name) != INSTANCE_LOOK_UP) {
        *entry = (Lookup){.name = name, .index = NO_SLOT};
        return entry;
    }
    bool is_shareable = !instance || !caches_are_on(vm) || instance_lookups_may_be_cached(vm, instance);
    Lookup found = {shape_of(vm, receiver), name, NULL, NO_SLOT, vm->evaluator->lookup_epoch};
    name->cell.flags |= CELL_CACHED;
    if (value_is_object(receiver)) {
        const Object *object = value_cell(receiver);
        vm_observe(vm, object, name);
        found.index = shape_find(object->shape, name);
        if (found.index != NO_SLOT && object_slots(object)[found.index] == VALUE_ABSENT) {
            found.index = NO_SLOT;
            found.shape = NULL;
        }
    }
    Search search = {vm, &found};
    if (found.index == NO_SLOT && !ask_proto(vm, receiver, &found))
        object_walk(vm, receiver, value_is_object(receiver) ? LOOKUP_SKIP_OWN : LOOKUP_ALL, search_proto,
                    &search);
    if (!is_shareable || !caches_are_on(vm)) found.shape = NULL;
    *entry = found;
    return entry;
}

/* Valid until the next lookup. */
static inline const Lookup *look_up(Vm *vm, Value receiver, Symbol *name) {
    const Shape *shape = shape_of(vm, receiver);
    Lookup *entry = entry_for(vm, shape, name);
    if (entry_answers(vm, entry, shape, receiver, name)) return entry;
    return look_up_slowly(vm, receiver, name, entry);
}

Value lookup_held(Vm *vm, Value receiver, Symbol *name, Object **holder) {
    const Lookup *found = look_up(vm, receiver, name);
    if (found->index == NO_SLOT) return VALUE_ABSENT;
    if (holder) *holder = found->holder ? found->holder : value_cell(receiver);
    return *slot_found(found, receiver);
}

/* In the methods of a class, its slots come before the names that every Locals has. */
static inline bool self_declares(Vm *vm, Value context, Symbol *name) {
    if (LIKELY(!(name->cell.flags & CELL_DECLARED)) || name == SYMBOL(vm, self) || name == SYMBOL(vm, call))
        return false;
    Object *self = value_as(context_self(vm, context), TAG_INSTANCE);
    return self && instance_declares(vm, self, name);
}

/* A variable around a block or a loop's body also comes before them, as `type` must in
 * method(type, rows select(row, row kind == type)). */
static bool is_outer_variable(Vm *vm, const Locals *locals, Symbol *name) {
    if ((name->cell.flags & CELL_GUARDED) || name == SYMBOL(vm, forward)) return false;
    bool is_same_activation = true;
    for (;;) {
        is_same_activation &= (locals->object.cell.flags & LOCALS_SCOPE_ONLY) != 0;
        Value outer = vm_resolve(vm, locals->outer);
        if (!value_is_object(outer) || !vm_spend(vm, 1)) return false;
        if (!is_same_activation && (name == SYMBOL(vm, call) || value_tag(outer) != TAG_LOCALS)) return false;
        Value held = object_get(vm, value_cell(outer), name);
        locals = value_as(outer, TAG_LOCALS);
        /* Outside any method the variables are the data of the context itself. */
        if (!locals)
            return held != VALUE_ABSENT && value_tag(held) != TAG_CFUNCTION && value_tag(held) != TAG_BLOCK;
        if (held != VALUE_ABSENT) return true;
    }
}

static __attribute__((noinline)) const Lookup *look_up_outwards(Vm *vm, Value *receiver, Symbol *name) {
    for (;;) {
        *receiver = vm_resolve(vm, *receiver);
        const Locals *locals = value_as(*receiver, TAG_LOCALS);
        bool is_declared = locals && self_declares(vm, *receiver, name);
        const Lookup *found = look_up(vm, *receiver, name);
        if (!locals) return found;
        bool is_hidden = found->index == NO_SLOT ||
                         (found->holder && (is_declared || is_outer_variable(vm, locals, name)));
        if (!is_hidden || !vm_spend(vm, 1)) return found;
        *receiver = locals->outer;
    }
}

/* As look_up, but it goes on from a Locals to what is around it. */
ALWAYS_INLINE const Lookup *look_up_through_locals(Vm *vm, Value *receiver, Symbol *name) {
    Tag tag = value_tag(*receiver);
    bool answers_itself = tag != TAG_LOCALS && tag != TAG_FORWARDER && !value_is_id(*receiver);
    return answers_itself ? look_up(vm, *receiver, name) : look_up_outwards(vm, receiver, name);
}

Value vm_lookup(Vm *vm, Value *receiver, Symbol *name, Object **holder) {
    const Lookup *found = look_up_through_locals(vm, receiver, name);
    if (found->index == NO_SLOT) return VALUE_ABSENT;
    if (holder) *holder = found->holder ? found->holder : value_cell(*receiver);
    return vm_resolve(vm, *slot_found(found, *receiver));
}

Value site_find(Vm *vm, Site *site, Value *receiver) {
    const Lookup *found = look_up_through_locals(vm, receiver, site->name);
    if (found->index == NO_SLOT) return VALUE_ABSENT;
    /* Left uncached, a declared slot that is sent arguments always reaches dispatch_send, which refuses. */
    if (site->argument_count > 0 && !found->holder && slot_owner(vm, *receiver, site->name))
        return VALUE_ABSENT;
    Value *slot = slot_found(found, *receiver);
    /* The cache must not let a block's scope answer what its own Locals should. */
    if (!site->shape && !(found->holder && value_tag(*receiver) == TAG_LOCALS)) fill_site(vm, site, found);
    if (!value_is_id(*slot)) return *slot;
    /* A method stays in memory, and compiled, for as long as its holder does. */
    Value held = *slot;
    Value value = vm_resolve(vm, held);
    if (value_tag(value) == TAG_BLOCK && value_id_if_stored(value) == held) *slot = value;
    return value;
}

Value site_find_in_self(Vm *vm, Site *site, Value *receiver) {
    if (!site->not_in_locals &&
        !(value_tag(*receiver) == TAG_INSTANCE && self_declares(vm, *receiver, site->name))) {
        Object *locals = vm->builtins[BUILTIN_LOCALS];
        locals->cell.flags |= CELL_CACHED;
        if (look_up(vm, cell_value(locals), site->name)->index != NO_SLOT)
            *receiver = cell_value(frame_context(vm, vm->frame));
        else
            site->not_in_locals = list_site(vm, site);
    }
    return site_find(vm, site, receiver);
}

/* The inlined names are guarded, so a change to any slot of that name empties the caches. */
static bool inherits_inlined(Vm *vm, Site *site, Value receiver, Symbol *name, Inlined construct) {
    const Lookup *found = look_up(vm, receiver, name);
    const CFunction *function =
        found->index == NO_SLOT ? NULL : value_as(*slot_found(found, receiver), TAG_CFUNCTION);
    if (!function || function->inlined != construct || function->profiled || !found->holder) return false;
    if (site) fill_site(vm, site, found);
    return true;
}

bool site_guard_holds(Vm *vm, Site *site, Value receiver, Inlined construct) {
    return value_tag(receiver) != TAG_FORWARDER &&
           inherits_inlined(vm, site, receiver, site->name, construct);
}

bool site_is_plainly_true(Vm *vm, Site *site, Value value) {
    if (site_guard_holds(vm, site, value, INLINE_AS_BOOLEAN)) return true;
    return lookup_held(vm, value, site->name, NULL) == VALUE_ABSENT &&
           lookup_held(vm, value, SYMBOL(vm, forward), NULL) == VALUE_ABSENT;
}

static bool has_own_slot(Vm *vm, Value object, Symbol *name) {
    const Lookup *found = look_up(vm, object, name);
    return found->index != NO_SLOT && !found->holder;
}

bool site_assign(Vm *vm, Site *site, Value *target, Value value) {
    bool updates = site->name == SYMBOL(vm, updateSlot);
    Object *object;
    for (;;) {
        *target = vm_resolve(vm, *target);
        if (!value_is_object(*target)) return false;
        object = value_cell(*target);
        if (object->cell.flags & CELL_FROZEN) return false;
        if (object->shape == site->shape && !site->grown && kinds_have(site->kinds, value) &&
            object_slots(object)[site->index] != VALUE_ABSENT) {
            vm_write(vm, object);
            object_store_at(vm, object, site->index, value);
            return true;
        }
        if (!inherits_inlined(vm, NULL, *target, site->name, updates ? INLINE_UPDATE_SLOT : INLINE_SET_SLOT))
            return false;
        if (!updates || object->cell.tag != TAG_LOCALS || has_own_slot(vm, *target, site->slot)) break;
        if (!vm_spend(vm, 1)) return true;
        *target = ((Locals *)object)->outer;
    }
    bool is_instance = object->cell.tag == TAG_INSTANCE;
    Kinds kinds = is_instance ? instance_plain_kinds(vm, object, site->slot) : ~(Kinds)0;
    if (is_instance ? !kinds_have(kinds, value)
                    : updates && look_up(vm, *target, site->slot)->index == NO_SLOT)
        return false;

    Shape *before = object->shape;
    object_set(vm, object, site->slot, value);
    bool is_cacheable = object->shape == before || object->shape->parent == before;
    if (site->shape || !is_cacheable || (site->slot->cell.flags & CELL_GUARDED) || !list_site(vm, site))
        return true;
    site->shape = before;
    site->kinds = kinds;
    site->grown = object->shape == before ? NULL : object->shape;
    site->index = (uint32_t)shape_find(object->shape, site->slot);
    return true;
}

Inlined inlined_named(const Vm *vm, const Symbol *name) {
    Inlined construct = INLINE_COUNT - 1;
    while (construct != INLINE_NONE && vm->evaluator->inlined_names[construct] != name) construct--;
    return construct;
}

Arithmetic arithmetic_named(const Vm *vm, const Symbol *name) {
    Arithmetic arithmetic = name->cell.flags & CELL_GUARDED ? 0 : ARITHMETIC_COUNT;
    while (arithmetic < ARITHMETIC_COUNT && vm->evaluator->arithmetic_names[arithmetic] != name) arithmetic++;
    return arithmetic;
}

static Symbol *guarded_name(Vm *vm, const char *name) {
    Symbol *symbol = symbol_intern(vm, bytes_of(name));
    symbol->cell.flags |= CELL_GUARDED;
    return symbol;
}

static void mark_inlined(Vm *vm, Builtin owner, Symbol *name, Inlined construct) {
    CFunction *function = value_as(object_get(vm, vm->builtins[owner], name), TAG_CFUNCTION);
    if (function) function->inlined = (uint8_t)construct;
}

void guards_install(Vm *vm) {
    Evaluator *evaluator = vm->evaluator;
#define X(constant, name) evaluator->inlined_names[INLINE_##constant] = guarded_name(vm, name);
    INLINED(X)
#undef X
#define X(constant, name) evaluator->arithmetic_names[ARITHMETIC_##constant] = guarded_name(vm, name);
    ARITHMETIC(X)
#undef X
    for (Inlined construct = INLINE_NONE + 1; construct < INLINE_COUNT; construct++)
        mark_inlined(vm, BUILTIN_OBJECT, evaluator->inlined_names[construct], construct);
    mark_inlined(vm, BUILTIN_BLOCK, SYMBOL(vm, call), INLINE_BLOCK_CALL);
    mark_inlined(vm, BUILTIN_LIST, symbol_intern(vm, bytes_of("at")), INLINE_LIST_AT);
    mark_inlined(vm, BUILTIN_LIST, symbol_intern(vm, bytes_of("atPut")), INLINE_LIST_AT_PUT);
    mark_inlined(vm, BUILTIN_LIST, symbol_intern(vm, bytes_of("append")), INLINE_LIST_APPEND);
}

/* What a method's bare use of the name finds; for `and` and `or`, what a boolean's does. */
static bool inlined_is_intact(Vm *vm, Inlined construct) {
    static const Value booleans[] = {VALUE_NIL, VALUE_FALSE, VALUE_TRUE};
    const Evaluator *evaluator = vm->evaluator;
    Symbol *name = evaluator->inlined_names[construct];
    if (construct != INLINE_AND && construct != INLINE_OR)
        return object_lookup(vm, BUILTIN(vm, LOCALS), name, LOOKUP_ALL, NULL) ==
               evaluator->inlined[construct];
    for (size_t i = 0; i < COUNT_OF(booleans); i++)
        if (object_lookup(vm, booleans[i], name, LOOKUP_ALL, NULL) != evaluator->inlined[construct])
            return false;
    return true;
}

void guards_capture(Vm *vm) {
    Evaluator *evaluator = vm->evaluator;
    for (Inlined construct = INLINE_NONE + 1; construct < INLINE_COUNT; construct++)
        evaluator->inlined[construct] =
            object_get(vm, vm->builtins[BUILTIN_OBJECT], evaluator->inlined_names[construct]);
    for (Arithmetic i = 0; i < ARITHMETIC_COUNT; i++)
        evaluator->arithmetic[i] =
            object_lookup(vm, value_fixnum(0), evaluator->arithmetic_names[i], LOOKUP_ALL, NULL);
}

static bool unfuse_page(char *start, char *end, size_t stride, void *data) {
    for (char *at = start; at < end; at += stride)
        if (((Cell *)at)->tag == TAG_CODE && heap_claim(data, at)) code_unfuse((Code *)at);
    return true;
}

void guards_settle(Vm *vm) {
    Evaluator *evaluator = vm->evaluator;
    evaluator->guards_are_unsure = false;
    bool plain = vm->options.unoptimized;
    bool arithmetic_overridden = false;
    for (Inlined construct = INLINE_NONE + 1; construct < INLINE_COUNT; construct++)
        plain |= !inlined_is_intact(vm, construct);
    for (Arithmetic i = 0; i < ARITHMETIC_COUNT; i++)
        arithmetic_overridden |= object_lookup(vm, value_fixnum(0), evaluator->arithmetic_names[i],
                                               LOOKUP_ALL, NULL) != evaluator->arithmetic[i];

    if (plain != evaluator->plain || (evaluator->arithmetic_overridden && !arithmetic_overridden))
        evaluator->overridden_at = ++evaluator->epoch;
    if (arithmetic_overridden && !evaluator->arithmetic_overridden) heap_walk(vm, unfuse_page, vm);
    evaluator->has_stale_frames |= plain && !evaluator->plain;
    evaluator->plain = plain;
    evaluator->arithmetic_overridden = arithmetic_overridden;
    /* These lookups flag the objects that they pass with CELL_CACHED, so that a change to one is noticed. */
    for (Arithmetic i = 0; i < ARITHMETIC_COUNT; i++)
        lookup_held(vm, value_fixnum(0), evaluator->arithmetic_names[i], NULL);
}

/* Looking must wait for the evaluator's next step: this can be called in the middle of a load. */
void guards_review(Vm *vm, Object *object, const Symbol *name) {
    if (!(object->cell.flags & (CELL_CACHED | CELL_BUILTIN))) return;
    caches_clear(vm);
    vm->evaluator->guards_are_unsure = !vm->registry->starting;
    if (vm->fuel > 0) vm->fuel = 0;
}
