/* Checks for writes that go to another place than they seem to. */
#include "core/lint/source/program.h"

#include <ctype.h>

static bool value_reads(const LintSite *assignment, const Symbol *name, bool through_self) {
    for (const LintSite *site = assignment + 1; site < assignment->end; site++)
        if (site->message->name == name &&
            (through_self ? site_is_bare(site->receiver, "self") : !site->receiver))
            return true;
    return false;
}

/* `x := self x` is a copy that is made on purpose. Names of globals are common, so a local that has one
 * counts only if it is made from the global, as in `n := n + 1`. */
void check_hiding(Program *program, const Unit *unit, const LintSite *site) {
    const Scope *scope = site->around.scope;
    if (!site_is_bare(site, "setSlot") || site_is_keyword(site)) return;
    Symbol *name = site_text(program, site, 0);
    const Name *variable = names_find(&scope->variables, name);
    if (!variable || (scope->kind != SCOPE_METHOD && scope->kind != SCOPE_BLOCK)) return;
    const Name *outer = scope->is_closure ? scope_variable(scope->enclosing, name) : NULL;
    bool is_own = scope_method(scope) && scope->self != program->lobby &&
                  (program_slot(program, scope->self, name, WITH_ANCESTORS) & (NAME_DATA | NAME_DECLARED));
    if (outer && scope_method(scope) && (!outer->assignment || site_assigns(outer->assignment, false)))
        report_at(program, unit, site, "hidden-local",
                  "This makes a local of the block, which hides the '%s' outside. To change that, write =.",
                  name->bytes);
    else if (is_own && !value_reads(site, name, true))
        report_at(program, unit, site, "hidden-slot",
                  "This makes a local, which hides the slot '%s'. To change the slot, write =.", name->bytes);
    else if (!is_own && variable->assignments == 1 && value_reads(site, name, false) &&
             (names_flags(&program->lobby->slots, name) & (NAME_DATA | NAME_STORED)))
        report_at(
            program, unit, site, "hidden-slot",
            "This makes a local, which hides the global '%s'. To change the global, write `Lobby %s = ...`.",
            name->bytes, name->bytes);
}

/* A method of Lobby writes the global, unless another object inherits the method and sends it to itself. */
static bool runs_on_lobby(Program *program, const Scope *method) {
    return method->self == program->lobby &&
           !(names_flags(&program->lobby->slots, site_text(program, method->site->parent, 0)) &
             NAME_BORROWED);
}

void check_global_update(Program *program, const Unit *unit, const LintSite *site) {
    const Scope *method = scope_method(site->around.scope);
    Symbol *name = site_is_bare(site, "updateSlot") ? site_text(program, site, 0) : NULL;
    if (!name || !method || !method->self || scope_variable(site->around.scope, name) ||
        !(names_flags(&program->lobby->slots, name) & NAME_IS_SLOT) || runs_on_lobby(program, method))
        return;
    if (method->self != program->lobby) {
        unsigned flags = program_slot(program, method->self, name, WITH_FAMILY);
        bool is_closed = method->self->is_class && !(flags & NAME_MAYBE);
        if ((flags & NAME_IS_SLOT) || (!is_closed && names_find(&program->members, name))) return;
    }
    report_at(program, unit, site, "global-update",
              "'%s' is a global, but = in a method writes to the receiver. Write `Lobby %s = ...`.",
              name->bytes, name->bytes);
}

/* Whether the holder has clones, or has a name that says that it is meant to. */
static bool is_proto(const Holder *holder) {
    /* The holder of a `do` has the global that it is assigned to as its child. */
    for (size_t i = 0; i <= holder->children.count; i++) {
        const Holder *named = i < holder->children.count ? holder->children.items[i] : holder;
        if (named->is_cloned || (named->name && isupper((unsigned char)named->name->bytes[0]))) return true;
    }
    return false;
}

static bool changes(Vm *vm, Value collection, const LintSite *site) {
    LibraryEntry entry;
    return site && site->message->name &&
           library_entry_of(vm, object_lookup(vm, collection, site->message->name, LOOKUP_ALL, NULL),
                            &entry) &&
           entry.row->mutates;
}

/* The first place at which a method of the holder's family changes the collection in its slot. */
static const LintSite *find_change(Program *program, Holder *holder, const Symbol *name, Value collection) {
    program_gather(program, holder, WITH_FAMILY);
    for (size_t i = 0; i < program->units.count; i++) {
        const Outline *outline = &program->units.items[i]->outline;
        if (!vm_spend(program->vm, outline->count / 8)) break;
        for (const LintSite *site = outline->sites; site < outline->sites + outline->count; site++) {
            if (site->message->name != name || !site_goes_to_self(site)) continue;
            const Scope *method = scope_method(site->around.scope);
            if (method && method->self && method->self->visit == program->visits &&
                (site->receiver || !scope_variable(site->around.scope, name)) &&
                changes(program->vm, collection, site->next))
                return site->next;
        }
    }
    return NULL;
}

void check_shared_collection(Program *program, const Unit *unit, const LintSite *site) {
    Vm *vm = program->vm;
    if (!site_assigns(site, false) || site_is_keyword(site) || scope_method(site->around.scope)) return;
    Symbol *name = site_text(program, site, 0);
    Holder *holder = name ? assignment_holder(program, site) : NULL;
    if (!holder || holder == program->lobby || holder->is_class || names_find(&program->assigned, name))
        return;
    const LintSite *first = site_argument(site, 1), *last = site_last(first);
    while (site_is(last, "append atPut with clone")) last = last->receiver;
    if (last != first || !site_is(first, "list List Map SortedMap")) return;
    bool is_list = site_is(first, "list List");
    const LintSite *change =
        is_proto(holder) ? find_change(program, holder, name, is_list ? BUILTIN(vm, LIST) : BUILTIN(vm, MAP))
                         : NULL;
    if (change)
        report_at(program, unit, site, "shared-collection",
                  "Every clone shares the %s in '%s', which '%s' changes at line %u. Make it in `init`.",
                  is_list ? "List" : "Map", name->bytes, change->message->name->bytes, change->message->line);
}
