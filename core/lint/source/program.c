/* The tables of a Program, and lookups in them. */
#include "core/lint/source/program.h"

#include <stdlib.h>

/* ---- Names ---- */

Name *names_find(const Names *names, const Symbol *symbol) {
    return symbol ? hash_table_get(names, (uintptr_t)symbol) : NULL;
}

unsigned names_flags(const Names *names, const Symbol *symbol) {
    const Name *name = names_find(names, symbol);
    return name ? name->flags : 0;
}

Name *names_add(Program *program, Names *names, Symbol *symbol, unsigned flags) {
    Name *name = names_find(names, symbol);
    if (!name) {
        name = vm_reallocate(NULL, sizeof *name);
        *name = (Name){.symbol = symbol, .least = UINT32_MAX};
        vm_array_append(&program->all_names, name);
        if (!hash_table_put(names, (uintptr_t)symbol, name)) program->linter.is_out_of_memory = true;
    }
    name->flags |= flags;
    return name;
}

/* ---- Holders ---- */

Holder *holder_new(Program *program) {
    Holder *holder = vm_reallocate(NULL, sizeof *holder);
    *holder = (Holder){.stored = VALUE_ABSENT, .is_defined = true};
    vm_array_append(&program->all_holders, holder);
    return holder;
}

Holder *holder_named(Program *program, Symbol *name) {
    Vm *vm = program->vm;
    Name *entry = names_add(program, &program->holders, name, 0);
    if (entry->holder) return entry->holder;
    Holder *holder = entry->holder = holder_new(program);
    Value stored = object_lookup(vm, BUILTIN(vm, LOBBY), name, LOOKUP_ALL, NULL);
    unsigned flags = value_is_object(stored) ? ((const Cell *)value_cell(stored))->flags : 0;
    holder->name = name;
    holder->is_defined = false;
    if ((flags & (CELL_BUILTIN | CELL_ACTIVE)) == CELL_BUILTIN) holder->stored = stored;
    return holder;
}

void holder_inherit(Holder *holder, Holder *parent) {
    holder->is_unknown |= !parent;
    if (!parent) return;
    vm_array_append(&holder->parents, parent);
    vm_array_append(&parent->children, holder);
}

void program_add_slot(Program *program, Holder *holder, Symbol *name, unsigned flags) {
    if (!name) return;
    if (holder) names_add(program, &holder->slots, name, flags);
    if (holder != program->lobby) names_add(program, &program->members, name, flags);
    program->is_dynamic |= name == SYMBOL(program->vm, forward) || name == SYMBOL(program->vm, slotMissing);
}

static void add_relative(Program *program, Holder *holder) {
    if (holder->visit == program->visits || !vm_spend(program->vm, 1)) return;
    holder->visit = program->visits;
    vm_array_append(&program->relatives, holder);
}

void program_gather(Program *program, Holder *holder, Kin kin) {
    program->visits++;
    program->relatives.count = 0;
    add_relative(program, holder);
    for (size_t i = 0; kin == WITH_FAMILY && i < program->relatives.count; i++) {
        const Holder *relative = program->relatives.items[i];
        for (size_t j = 0; j < relative->children.count; j++)
            add_relative(program, relative->children.items[j]);
    }
    for (size_t i = 0; i < program->relatives.count; i++) {
        const Holder *relative = program->relatives.items[i];
        for (size_t j = 0; j < relative->parents.count; j++)
            add_relative(program, relative->parents.items[j]);
    }
}

unsigned program_slot(Program *program, Holder *holder, Symbol *name, Kin kin) {
    Vm *vm = program->vm;
    if (!holder) return NAME_MAYBE;
    unsigned flags = 0;
    program_gather(program, holder, kin);
    for (size_t i = 0; i < program->relatives.count; i++) {
        const Holder *relative = program->relatives.items[i];
        flags |= names_flags(&relative->slots, name);
        if (names_find(&relative->slots, SYMBOL(vm, forward)) ||
            names_find(&relative->slots, SYMBOL(vm, slotMissing)))
            flags |= NAME_FORWARDED;
        if (relative->is_unknown || (!relative->is_defined && relative->stored == VALUE_ABSENT))
            flags |= NAME_MAYBE;
        if (relative->stored != VALUE_ABSENT &&
            object_lookup(vm, relative->stored, name, LOOKUP_NO_GLOBALS, NULL) != VALUE_ABSENT)
            flags |= NAME_STORED;
    }
    return flags;
}

bool program_has_global(Program *program, Symbol *name) {
    Vm *vm = program->vm;
    unsigned flags = names_flags(&program->lobby->slots, name) |
                     names_flags(&holder_named(program, symbol_named(vm, "Object"))->slots, name);
    return (flags & NAME_IS_SLOT) ||
           object_lookup(vm, BUILTIN(vm, LOBBY), name, LOOKUP_ALL, NULL) != VALUE_ABSENT;
}

/* ---- The whole ---- */

void program_init(Program *program, Vm *vm) {
    *program = (Program){.vm = vm, .linter = {.vm = vm}};
    program->lobby = holder_named(program, symbol_named(vm, "Lobby"));
    names_add(program, &program->holders, symbol_named(vm, "Core"), 0)->holder = program->lobby;
    names_add(program, &program->holders, symbol_named(vm, "Protos"), 0)->holder = program->lobby;
}

void program_deinit(Program *program) {
    for (size_t i = 0; i < program->units.count; i++) {
        Unit *unit = program->units.items[i];
        outline_close(&unit->outline);
        array_deinit(&unit->line_starts);
        free(unit);
    }
    for (size_t i = 0; i < program->scopes.count; i++) {
        hash_table_deinit(&program->scopes.items[i]->variables);
        free(program->scopes.items[i]);
    }
    for (size_t i = 0; i < program->all_holders.count; i++) {
        Holder *holder = program->all_holders.items[i];
        hash_table_deinit(&holder->slots);
        array_deinit(&holder->parents);
        array_deinit(&holder->children);
        free(holder);
    }
    for (size_t i = 0; i < program->all_names.count; i++) free(program->all_names.items[i]);
    array_deinit(&program->units);
    array_deinit(&program->scopes);
    array_deinit(&program->all_holders);
    array_deinit(&program->all_names);
    array_deinit(&program->relatives);
    array_deinit(&program->findings);
    hash_table_deinit(&program->holders);
    hash_table_deinit(&program->members);
    hash_table_deinit(&program->builtins);
    hash_table_deinit(&program->assigned);
    hash_table_deinit(&program->optional);
    lint_deinit(&program->linter);
}
