/* `System caller`, `expose`, and the marks that protect protos and the library's own collections.
 *
 * An object's exposures are stored as the name of a Message in its slot `exposedMethods`, with a line "ROLE
 * NAME" or "ROLE:reader NAME" for each. No role below admin can make, change or store a Message, so none can
 * forge exposures. Plain text could be planted through any method that sets slots by name. */
#include "core/lib/objects/access.h"

#include "core/eval/class_hooks.h"
#include "core/eval/primitive.h"
#include "core/eval/untrusted.h"
#include "core/lib/objects/claims.h"
#include "core/lib/objects/proto_guard.h"
#include "core/record/hooks.h"
#include "core/types/sequence.h"

#include <stdlib.h>

static const Caller the_server = {.name = "", .role = "admin"};

static Symbol *exposures_slot(Vm *vm) {
    return symbol_intern(vm, bytes_of("exposedMethods"));
}

static Symbol *seal_slot(Vm *vm) {
    return symbol_intern(vm, bytes_of("isSealed"));
}

/* A task's caller is text in the heap, which may be collected before the next transaction, so it is
 * copied. Gives whether the text is new. */
static bool keep_copy(const char **kept, const char *text) {
    if (*kept && strcmp(*kept, text) == 0) return false;
    size_t size = strlen(text) + 1;
    *kept = memcpy(vm_reallocate((char *)*kept, size), text, size);
    return true;
}

void access_set_caller(Vm *vm, Caller caller) {
    Caller *kept = vm->states[STATE_CALLER];
    keep_copy(&kept->name, caller.name);
    if (keep_copy(&kept->role, caller.role)) vm_set_untrusted(vm, strcmp(caller.role, "call") == 0);
    if (caller.claims.size > 0)
        kept->claims.data = memcpy(vm_reallocate((char *)kept->claims.data, caller.claims.size),
                                   caller.claims.data, caller.claims.size);
    kept->claims.size = caller.claims.size;
    vm->restriction = (Restriction){.has_caller = strcmp(caller.role, "call") == 0};
    if (!vm->restriction.has_caller || !vm->has_cached_ruled_lookups) return;
    caches_clear(vm);
    vm->has_cached_ruled_lookups = false;
}

Caller access_caller(const Vm *vm) {
    return *(const Caller *)vm->states[STATE_CALLER];
}

Value access_caller_name(Vm *vm, Caller caller) {
    Value subject = claims_at(vm, caller.claims, bytes_of("sub"));
    return subject != VALUE_ABSENT ? subject
           : caller.name[0]        ? text_new(vm, bytes_of(caller.name))
                                   : VALUE_NIL;
}

void access_seal(Vm *vm, void *object) {
    object_set(vm, object, seal_slot(vm), VALUE_TRUE);
}

bool access_is_sealed(Vm *vm, Object *object) {
    return object_get(vm, object, seal_slot(vm)) == VALUE_TRUE;
}

bool access_is_proto(Vm *vm, Value value) {
    if (!value_is_object(value) || value_tag(value) == TAG_INSTANCE) return false;
    Object *object = value_cell(value);
    if (object->cell.tag == TAG_CLASS || (object->cell.flags & CELL_BUILTIN)) return true;
    if (object->cell.tag == TAG_OBJECT) return object->cell.flags & OBJECT_IS_PROTO;
    /* Other kinds of object have no such flag, and count as protos if they have their own `type`. Their
     * clones copy their contents, and only code can give them a slot. */
    return object_get(vm, object, SYMBOL(vm, type)) != VALUE_ABSENT;
}

/* NULL for an object that cannot keep the marks. */
static Object *markable(Value value) {
    Tag tag = value_tag(value);
    Object *object = tag == TAG_OBJECT || tag == TAG_LIST || tag == TAG_MAP ? value_cell(value) : NULL;
    return object && !(object->cell.flags & (CELL_BUILTIN | CELL_FROZEN)) ? object : NULL;
}

/* In a List the bit of OBJECT_IS_PROTO is LIST_IS_INDEXED. */
static unsigned possible_marks(const Object *object) {
    return object->cell.tag == TAG_OBJECT ? OBJECT_IS_PROTO | OBJECT_IS_UNUSUAL : OBJECT_IS_UNUSUAL;
}

/* Gives whether that changed anything. */
static bool set_marks(Vm *vm, Object *object, unsigned marks) {
    unsigned changed = (object->cell.flags ^ marks) & possible_marks(object);
    if (!changed) return false;
    vm_write(vm, object);
    object->cell.flags ^= (uint16_t)changed;
    return true;
}

static Value first_proto(Vm *vm, Value value) {
    return value_proto_count(vm, value) > 0 ? value_proto_at(vm, value, 0) : VALUE_NIL;
}

void access_make_proto(Vm *vm, Value proto) {
    proto_guard_forget_search(vm);
    /* Protos beyond the first were marked when they were added. */
    while (markable(proto) && set_marks(vm, value_cell(proto), OBJECT_IS_PROTO))
        proto = first_proto(vm, proto);
}

void access_name_proto(Vm *vm, Value proto) {
    Object *object = markable(proto);
    if (!object || access_is_proto(vm, proto)) return;
    set_marks(vm, object, OBJECT_IS_PROTO | (access_may_have_clones(vm, proto) ? 0 : OBJECT_IS_UNUSUAL));
    access_make_proto(vm, first_proto(vm, proto));
}

bool access_may_have_clones(Vm *vm, Value value) {
    const Object *object = markable(value);
    bool is_proto = access_is_proto(vm, value);
    if (!object || !(object->cell.flags & OBJECT_IS_UNUSUAL)) return is_proto;
    return !is_proto && object->cell.tag == TAG_OBJECT;
}

void access_note_no_clones(Vm *vm, Object *proto) {
    if (!markable(cell_value(proto))) return;
    set_marks(vm, proto, access_is_proto(vm, cell_value(proto)) ? OBJECT_IS_PROTO | OBJECT_IS_UNUSUAL : 0);
}

void access_note_clone(Vm *vm, Value original) {
    Object *object = markable(original);
    if (!object) return;
    unsigned marks = object->cell.flags & possible_marks(object);
    if (object->cell.tag != TAG_OBJECT ? marks == 0 : marks == OBJECT_IS_PROTO) return;
    bool is_data = object->cell.tag == TAG_OBJECT && !(marks & OBJECT_IS_PROTO) &&
                   strcmp(access_caller(vm).role, "admin") != 0 && !access_holds_code(vm, object);
    if (is_data)
        set_marks(vm, object, OBJECT_IS_UNUSUAL);
    else
        access_make_proto(vm, original);
}

bool access_is_code(Value value) {
    switch (value_tag(value)) {
    case TAG_BLOCK:
    case TAG_CFUNCTION:
    case TAG_MESSAGE:
    case TAG_CALL:
    case TAG_LOCALS:
    case TAG_CONTINUATION:
    case TAG_LAYOUT: return true;
    default: return value_is_object(value) && (((const Cell *)value_cell(value))->flags & CELL_ACTIVE);
    }
}

bool access_holds_code(Vm *vm, const Object *object) {
    Symbol *name;
    Value held;
    for (size_t cursor = 0; object_next_slot(vm, object, &cursor, &name, &held) && vm_spend(vm, 1);)
        if (access_is_code(vm_resolve(vm, held))) return true;
    return false;
}

bool access_holds_exposures(Vm *vm, const Symbol *slot) {
    return slot == exposures_slot(vm);
}

Bytes access_exposure_lines(Value exposures) {
    const Message *message = value_as(exposures, TAG_MESSAGE);
    return message && message->name ? text_bytes(message->name) : bytes_of("");
}

static Bytes own_exposures(Vm *vm, Object *object, Symbol *slot) {
    return access_exposure_lines(object_get(vm, object, slot));
}

bool access_next_exposure(Bytes *lines, Bytes *role, Bytes *name) {
    const char *end = memchr(lines->data, '\n', lines->size);
    const char *space = end ? memchr(lines->data, ' ', (size_t)(end - lines->data)) : NULL;
    if (!space) return false;
    *role = (Bytes){lines->data, (size_t)(space - lines->data)};
    *name = (Bytes){space + 1, (size_t)(end - space - 1)};
    *lines = (Bytes){end + 1, lines->size - role->size - name->size - 2};
    return true;
}

typedef struct {
    Vm *vm;
    Symbol *slot;
    Bytes wanted, role;
} Search;

static bool search_object(Object *object, void *data) {
    Search *search = data;
    Bytes lines = own_exposures(search->vm, object, search->slot), role, name;
    while (access_next_exposure(&lines, &role, &name))
        if (bytes_compare(name, search->wanted) == 0) search->role = role;
    return search->role.size == 0;
}

Exposure access_read_exposure(Bytes stored_role) {
    Bytes mark = bytes_of(EXPOSURE_READER_MARK);
    bool is_reader = stored_role.size >= mark.size &&
                     bytes_compare(bytes_after(stored_role, stored_role.size - mark.size), mark) == 0;
    return (Exposure){{stored_role.data, stored_role.size - (is_reader ? mark.size : 0)}, is_reader};
}

Exposure access_exposure(Vm *vm, Value receiver, const Symbol *name) {
    Search search = {vm, exposures_slot(vm), text_bytes(name), bytes_of("")};
    object_walk(vm, receiver, LOOKUP_NO_GLOBALS, search_object, &search);
    return access_read_exposure(search.role);
}

static bool is_role(Bytes name) {
    static const char *const roles[] = {"call", "read", "write", "admin"};
    for (size_t i = 0; i < COUNT_OF(roles); i++)
        if (bytes_compare(name, bytes_of(roles[i])) == 0) return true;
    return false;
}

static void add_exposure(TextBuilder *lines, Bytes role, Bytes name) {
    builder_add(lines, role);
    builder_add(lines, bytes_of(" "));
    builder_add(lines, name);
    builder_add(lines, bytes_of("\n"));
}

void access_withdraw(Vm *vm, Object *object, const Symbol *withdrawn) {
    Symbol *slot = exposures_slot(vm);
    Bytes lines = own_exposures(vm, object, slot), role, name;
    TextBuilder kept = {.vm = vm};
    while (access_next_exposure(&lines, &role, &name))
        if (bytes_compare(name, text_bytes(withdrawn)) != 0) add_exposure(&kept, role, name);
    object_set(vm, object, slot, cell_value(message_new(vm, symbol_intern(vm, builder_bytes(&kept)))));
}

static Value expose(Vm *vm, Value self, const Value *args, bool is_reader) {
    const char *verb = is_reader ? "exposeReader" : "expose";
    if (value_tag(self) == TAG_INSTANCE) return classed_refuse(vm, self, verb);
    Bytes exposed = text_bytes(value_cell(args[0])), new_role = sequence_bytes(args[1]);
    if (!is_role(new_role))
        return vm_raise(vm, "%s: the role must be \"call\", \"read\", \"write\" or \"admin\"", verb);
    if (memchr(exposed.data, '\n', exposed.size))
        return vm_raise(vm, "%s: a name cannot hold a line break", verb);
    if (is_reader)
        new_role =
            sequence_bytes(text_format(vm, "%.*s" EXPOSURE_READER_MARK, (int)new_role.size, new_role.data));
    Object *object = object_of(vm, self);
    Symbol *slot = exposures_slot(vm);
    Bytes lines = own_exposures(vm, object, slot), role, name;
    TextBuilder kept = {.vm = vm};
    while (access_next_exposure(&lines, &role, &name)) {
        if (bytes_compare(name, exposed) != 0)
            add_exposure(&kept, role, name);
        else if (bytes_compare(role, new_role) == 0)
            return self;
    }
    add_exposure(&kept, new_role, exposed);
    object_set(vm, object, slot, cell_value(message_new(vm, symbol_intern(vm, builder_bytes(&kept)))));
    return self;
}

static Value object_expose(Vm *vm, Value self, const Value *args, size_t count) {
    return expose(vm, self, args, false);
}

static Value object_expose_reader(Vm *vm, Value self, const Value *args, size_t count) {
    return expose(vm, self, args, true);
}

static Value system_caller(Vm *vm, Value self, const Value *args, size_t count) {
    /* An update must come out the same whoever touches the instance first. */
    Caller caller = instance_update_is_running(vm) ? the_server : access_caller(vm);
    Object *user = object_new(vm, BUILTIN(vm, OBJECT));
    object_set(vm, user, symbol_intern(vm, bytes_of("name")), access_caller_name(vm, caller));
    object_set(vm, user, symbol_intern(vm, bytes_of("claims")), claims_as_map(vm, caller.claims));
    object_set(vm, user, symbol_intern(vm, bytes_of("role")), text_new(vm, bytes_of(caller.role)));
    return cell_value(user);
}

static const Primitive object_rows[] = {
    {.name = "expose",
     .run = object_expose,
     .params = "name: name, role: text",
     .receiver = "object",
     .help = "Lets users of a role, and of the higher ones, call a method of this object and of its clones.",
     .example = "Object clone do(hi := method(1); expose(\"hi\", \"call\")) hi",
     .answer = "1"},
    {.name = "exposeReader",
     .run = object_expose_reader,
     .params = "name: name, role: text",
     .receiver = "object",
     .help = "As `expose`, for a method that may not write. The role `call` can also watch it.",
     .example = "Object clone do(hi := method(1); exposeReader(\"hi\", \"call\")) hi",
     .answer = "1"},
};

static const Primitive system_rows[] = {
    {.name = "caller",
     .run = system_caller,
     .params = "",
     .help = "The user whose request this is: an object with `name` (nil without a login), `role`, and "
             "`claims`, a Map that is empty without a token.",
     .example = "System caller role",
     .answer = "\"admin\""},
};

static void start(Vm *vm) {
    vm->states[STATE_CALLER] = memset(vm_reallocate(NULL, sizeof(Caller)), 0, sizeof(Caller));
    access_set_caller(vm, the_server);
}

static void stop(Vm *vm) {
    Caller *kept = vm->states[STATE_CALLER];
    free((char *)kept->name);
    free((char *)kept->role);
    free((char *)kept->claims.data);
    free(kept);
}

static const PrimitiveTable tables[] = {
    PRIMITIVE_TABLE(OBJECT, NULL, object_rows),
    PRIMITIVE_TABLE(SYSTEM, NULL, system_rows),
    {0},
};

const Library access_library = {.tables = tables, .start = start, .stop = stop};
