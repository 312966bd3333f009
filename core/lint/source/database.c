/* Adds to a Program the built-ins, the stored classes, and the slots of a sample of the stored objects. */
#include "core/class/code_walk.h"
#include "core/lint/source/program.h"

#include <stdlib.h>

/* The sample is small, since every deploy takes one. The objects nearest to Lobby come first. */
enum { SAMPLED_OBJECTS = 4000, SAMPLED_ITEMS = 8, SAMPLED_SLOTS = 10000 };

/* ---- Built-ins ---- */

/* The slots of objects that built-in methods make, which no proto has. */
static const char *const slots_of_results[] = {
    "captures", "character", "claims", "end", "index", "line",  "location", "match", "named",
    "output",   "pairs",     "role",   "row", "stack", "start", "thisRow",  "by",    "caseless"};

uint32_t entry_least_arguments(const LibraryEntry *entry) {
    uint32_t least = 0;
    for (const char *parameter = entry->row->params; parameter && *parameter;) {
        size_t size = strcspn(parameter, ",");
        least += !memchr(parameter, '?', size) && !memchr(parameter, '.', size);
        parameter += size + (parameter[size] == ',');
    }
    return least;
}

static void add_builtin(Program *program, Symbol *symbol, Value value) {
    LibraryEntry entry;
    bool is_method = library_entry_of(program->vm, value, &entry);
    bool quotes = is_method && entry.row->params && strchr(entry.row->params, '~');
    uint32_t least = is_method ? entry_least_arguments(&entry) : 0;
    uint32_t most = is_method ? entry.most_arguments : UINT32_MAX;
    Name *name = names_add(program, &program->builtins, symbol, NAME_STORED | (quotes ? NAME_QUOTES : 0));
    if (least < name->least) name->least = least;
    if (most > name->most) name->most = most;
}

void add_builtins(Program *program) {
    Vm *vm = program->vm;
    Symbol *name;
    Value held;
    for (Builtin builtin = BUILTIN_OBJECT; builtin < BUILTIN_COUNT; builtin++)
        for (size_t cursor = 0; object_next_slot(vm, vm->builtins[builtin], &cursor, &name, &held);)
            add_builtin(program, name, vm_resolve(vm, held));
    for (size_t i = 0; i < COUNT_OF(slots_of_results); i++)
        add_builtin(program, symbol_named(vm, slots_of_results[i]), VALUE_NIL);
}

/* ---- Stored objects ---- */

typedef struct {
    Program *program;
    ValueStack queue; /* not resolved */
    HashTable seen;
} Sample;

static void enqueue(Sample *sample, Value held) {
    if (sample->queue.count == SAMPLED_OBJECTS || (!value_is_id(held) && !value_is_object(held)) ||
        hash_table_get(&sample->seen, held))
        return;
    if (!hash_table_put(&sample->seen, held, sample)) sample->program->linter.is_out_of_memory = true;
    value_stack_push(&sample->queue, held);
}

static void enqueue_items(Sample *sample, Value collection) {
    Vm *vm = sample->program->vm;
    List *list = value_as(collection, TAG_LIST);
    Map *map = value_as(collection, TAG_MAP);
    Value key = VALUE_ABSENT, item;
    for (size_t i = 0; i < SAMPLED_ITEMS; i++) {
        if (list && i < list_size(list))
            enqueue(sample, list_at(vm, list, i));
        else if (map && map_next(vm, map, &key, &item))
            enqueue(sample, item);
        else
            break;
    }
}

/* Adds the slots that a stored method makes when it runs, as `init` does. Gives the method's own flags. */
static unsigned read_method(Program *program, const Block *method) {
    Vm *vm = program->vm;
    unsigned flags = NAME_METHOD;
    Symbol *previous = NULL;
    CodeWalk walk = code_walk_start(vm, block_body(vm, method), NULL);
    for (; code_walk_next(&walk); previous = walk.message->name) {
        if (walk.is_first && walk.message->name == SYMBOL(vm, call)) flags |= NAME_QUOTES;
        if (walk.is_first || walk.message->name != SYMBOL(vm, setSlot)) continue;
        Symbol *name = message_literal_name(vm, message_argument(vm, walk.message, 0));
        if (!name) continue;
        bool is_global = previous == program->lobby->name;
        program_add_slot(program, is_global ? program->lobby : NULL, name, NAME_STORED);
        names_add(program, &program->assigned, name, 0);
    }
    return flags;
}

static void read_slots(Sample *sample, const Object *object, Holder *holder) {
    Program *program = sample->program;
    Vm *vm = program->vm;
    Symbol *name;
    Value held;
    for (size_t cursor = 0, count = 0;
         count < SAMPLED_SLOTS && vm_spend(vm, 4) && object_next_slot(vm, object, &cursor, &name, &held);
         count++) {
        enqueue(sample, held);
        const Block *method =
            sample->queue.count < SAMPLED_OBJECTS ? value_as(vm_resolve(vm, held), TAG_BLOCK) : NULL;
        /* What the files say of a name counts, and not what an earlier deploy said. */
        bool is_replaced = names_flags(holder ? &holder->slots : &program->members, name) & NAME_METHOD;
        program_add_slot(program, holder, name,
                         method && !is_replaced ? read_method(program, method) : NAME_STORED);
    }
}

static void add_stored_class(Sample *sample, const Class *class) {
    Program *program = sample->program;
    Vm *vm = program->vm;
    Holder *holder = holder_named(program, tuple_name(vm, class, CLASS_NAME));
    enqueue_items(sample, tuple_at(vm, class_layout(vm, class), LAYOUT_EXTENT));
    if (holder->is_class) return;
    holder->is_class = holder->is_defined = true;
    holder->stored = BUILTIN(vm, CLASS);
    FOR_EACH_PART(vm, super, tuple_part(vm, class, CLASS_SUPERS))
        holder_inherit(holder, holder_named(program, tuple_name(vm, super, CLASS_NAME)));
    FOR_EACH_PART(vm, slot, tuple_part(vm, class, CLASS_SLOTS)) {
        Symbol *name = tuple_name(vm, slot, SLOT_NAME),
               *keyword = symbol_of(vm, tuple_at(vm, slot, SLOT_KEYWORD));
        int64_t flags = tuple_int(slot, SLOT_FLAGS);
        program_add_slot(program, holder, name,
                         NAME_DECLARED | (flags & IS_REFERENCE ? NAME_REFERENCE : 0) |
                             (tuple_at(vm, slot, SLOT_TYPE) == BUILTIN(vm, DECIMAL) ? NAME_DECIMAL : 0));
        if (!(flags & IS_INVERSE)) names_add(program, &holder->slots, keyword ? keyword : name, NAME_KEYWORD);
    }
    read_slots(sample, &class->object, holder);
}

Holder *holder_of_object(Program *program, Value object) {
    Vm *vm = program->vm;
    if (object == BUILTIN(vm, LOBBY)) return program->lobby;
    if (value_tag(object) == TAG_CLASS && object != BUILTIN(vm, CLASS))
        return holder_named(program, tuple_name(vm, value_cell(object), CLASS_NAME));
    Holder *holder = holder_new(program);
    holder->stored = object;
    return holder;
}

void add_database(Program *program) {
    Vm *vm = program->vm;
    Sample sample = {.program = program};
    read_slots(&sample, vm->builtins[BUILTIN_LOBBY], program->lobby);
    Value cursor = VALUE_ABSENT;
    for (const Class *class; (class = next_class(vm, &cursor));) add_stored_class(&sample, class);
    for (size_t i = 0; i < sample.queue.count && vm_spend(vm, 4); i++) {
        Value value = vm_resolve(vm, sample.queue.items[i]);
        const Object *object = value_is_object(value) ? value_cell(value) : NULL;
        if (!object || (object->cell.flags & CELL_BUILTIN) || object->cell.tag == TAG_CLASS) continue;
        read_slots(&sample, object, NULL);
        enqueue_items(&sample, value);
        for (size_t j = 0; j < value_proto_count(vm, value); j++)
            enqueue(&sample, value_proto_at(vm, value, j));
    }
    free(sample.queue.items);
    hash_table_deinit(&sample.seen);
}
