#include "core/lint/outline.h"

#include "core/heap/tables.h"
#include "core/syntax/walk.h"

#include <stdlib.h>

/* Subtrees can be shared, so a few messages can make a tree of any size. */
enum { SITES_MAX = 1 << 22 };

/* The values of Outline.variables. */
static char only_literals, any_value;

/* ---- Sites ---- */

bool site_is(const LintSite *site, const char *names) {
    const Symbol *name = site ? site->message->name : NULL;
    for (size_t size; name && *names; names += size + (names[size] == ' ')) {
        size = strcspn(names, " ");
        if (size == text_size(name) && memcmp(names, name->bytes, size) == 0) return true;
    }
    return false;
}

bool site_ends_statement(const LintSite *site) {
    return site && (!site->next || message_is_end_of_line(site->next->message));
}

const LintSite *site_argument(const LintSite *site, size_t index) {
    if (!site) return NULL;
    for (const LintSite *inner = site + 1; inner < site->end; inner = inner->end)
        if (inner->argument == index) return inner;
    return NULL;
}

const LintSite *site_last(const LintSite *site) {
    while (site && site->next) site = site->next;
    return site;
}

Value site_literal(const Outline *outline, const LintSite *site) {
    return site ? message_cached(outline->vm, site->message) : VALUE_ABSENT;
}

Value site_lone_literal(const Outline *outline, const LintSite *site) {
    return site && !site->next ? site_literal(outline, site) : VALUE_ABSENT;
}

size_t site_variable_count(const LintSite *site) {
    size_t count = site_argument_count(site);
    if (count == 0) return 0;
    if (site_is(site, "reduce reverseReduce")) return count > 2 ? 2 : 1;
    if (site_is(site, "for ifError")) return count > 1;
    return site_is(site,
                   "method block foreach reverseForeach map mapInPlace select selectInPlace detect groupBy "
                   "sortByKey sortKey sortInPlace repeat")
               ? count - 1
               : 0;
}

/* ---- What a chain gives ---- */

Value site_global(const Outline *outline, const LintSite *site) {
    Symbol *name = site->message->name;
    if (site->receiver || !name || name->bytes[0] < 'A' || name->bytes[0] > 'Z' ||
        outline_has_variable(outline, name))
        return VALUE_ABSENT;
    return object_lookup(outline->vm, BUILTIN(outline->vm, LOBBY), name, LOOKUP_ALL, NULL);
}

static bool builds_query(const LintSite *site) {
    return site_is(site, "instances where orderBy descending limit offset search");
}

const Class *site_query_class(const Outline *outline, const LintSite *site) {
    while (builds_query(site)) site = site->receiver;
    return site ? value_as(site_global(outline, site), TAG_CLASS) : NULL;
}

Value site_sample(const Outline *outline, const LintSite *site) {
    Vm *vm = outline->vm;
    if (builds_query(site))
        return outline_user_defines(outline, site->message->name) ? VALUE_ABSENT : BUILTIN(vm, QUERY);
    while (site_is(site, "clone now")) site = site->receiver;
    if (!site) return VALUE_ABSENT;
    if (!site->receiver && site_is(site, "list")) return BUILTIN(vm, LIST);
    Value literal = site_literal(outline, site);
    if (literal != VALUE_ABSENT) return literal;
    Value global = site_global(outline, site);
    bool is_builtin = value_is_object(global) && (((const Cell *)value_cell(global))->flags & CELL_BUILTIN);
    return is_builtin ? global : VALUE_ABSENT;
}

const Class *next_class(Vm *vm, Value *cursor) {
    Map *classes = class_registry(vm, REGISTRY_CLASSES, false);
    for (Value class; classes && map_next(vm, classes, cursor, &class);)
        if (value_tag(class) == TAG_CLASS) return value_cell(class);
    return NULL;
}

/* ---- Names ---- */

bool outline_has_variable(const Outline *outline, const Symbol *name) {
    return hash_table_get(&outline->variables, (uintptr_t)name) != NULL;
}

bool outline_variable_is_literal(const Outline *outline, const Symbol *name) {
    return hash_table_get(&outline->variables, (uintptr_t)name) == &only_literals;
}

bool outline_user_defines(const Outline *outline, const Symbol *name) {
    return name &&
           hash_table_get(&outline->linter->method_names, symbol_hash(outline->vm->tables, text_bytes(name)));
}

static void add_variable(Outline *outline, const Symbol *name, bool is_literal) {
    bool stays_literal =
        is_literal && (!outline_has_variable(outline, name) || outline_variable_is_literal(outline, name));
    if (name &&
        !hash_table_put(&outline->variables, (uintptr_t)name, stays_literal ? &only_literals : &any_value))
        outline->linter->is_out_of_memory = true;
}

static void add_assignment(Outline *outline, const LintSite *site) {
    Symbol *name = symbol_of(outline->vm, site_lone_literal(outline, site_argument(site, 0)));
    if (site_is(site, "updateSlot") && !outline_has_variable(outline, name)) return;
    const LintSite *value = site_argument(site, 1);
    bool is_plain = value && (!value->next || (site_is(value->next, "asMutable") && !value->next->next));
    add_variable(outline, name, is_plain && site_literal(outline, value) != VALUE_ABSENT);
}

static void find_variables(Outline *outline) {
    const Block *block = outline->block;
    for (size_t i = 0; block && i < block_parameter_count(block); i++)
        add_variable(outline, value_cell(block->parameters->items[i]), false);
    for (const LintSite *site = outline->sites; site < outline->sites + outline->count; site++) {
        if (!site->receiver && site_is(site, "setSlot setSlotWithType updateSlot"))
            add_assignment(outline, site);
        if (!site->receiver && site->parent && site->argument < site_variable_count(site->parent))
            add_variable(outline, site->message->name, false);
    }
}

/* ---- Building ---- */

static bool count_sites(Outline *outline) {
    MessageWalk walk = {.vm = outline->vm, .upcoming = outline->root};
    while (outline->count < SITES_MAX && walk_next(&walk)) outline->count += walk.event == WALK_MESSAGE;
    return walk_end(&walk) && outline->count < SITES_MAX;
}

static bool fill_sites(Outline *outline) {
    MessageWalk walk = {.vm = outline->vm, .upcoming = outline->root};
    LintSite *added = outline->sites, *open = NULL, *finished = NULL;
    size_t argument = 0;
    while (walk_next(&walk)) {
        if (walk.event == WALK_MESSAGE) {
            *added = (LintSite){.message = (Message *)walk.message, .parent = open, .argument = argument};
            if (finished) finished->next = added;
            if (finished && !message_is_end_of_line(finished->message)) added->receiver = finished;
            open = added++;
        } else if (walk.event == WALK_ARGUMENT) {
            argument = walk.argument;
            finished = NULL;
        } else if (open) {
            finished = open;
            finished->end = added;
            argument = finished->argument;
            open = (LintSite *)finished->parent;
        }
    }
    return walk_end(&walk);
}

bool outline_open(Outline *outline) {
    operators_init(&outline->operators, outline->vm);
    if (!count_sites(outline)) return false;
    outline->sites = vm_reallocate(NULL, (outline->count + 1) * sizeof(LintSite));
    if (!fill_sites(outline)) return false;
    find_variables(outline);
    return true;
}

void outline_close(Outline *outline) {
    operators_deinit(&outline->operators);
    hash_table_deinit(&outline->variables);
    free(outline->sites);
}
