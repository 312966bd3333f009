/* Adds to a Program the globals, slots and classes that a file defines. */
#include "core/lint/source/program.h"

#include <ctype.h>

static unsigned flags_of_value(const LintSite *value) {
    if (!site_is_bare(value, "method inlineMethod")) return NAME_DATA;
    for (const LintSite *site = value; site < value->end; site++)
        if (site_is_bare(site, "call") && !site_is(site->next, "evalArgAt evalArgs argCount hasArgs"))
            return NAME_METHOD | NAME_QUOTES;
    return NAME_METHOD;
}

static Symbol *setter_of(Vm *vm, const Symbol *name) {
    TextBuilder setter = {.vm = vm};
    if (text_size(name) == 0) return NULL;
    builder_format(&setter, "set%c%s", toupper((unsigned char)name->bytes[0]), name->bytes + 1);
    return symbol_intern(vm, builder_bytes(&setter));
}

static void add_global(Program *program, const LintSite *site, Symbol *name) {
    Holder *global = holder_named(program, name);
    Holder *value = site_holder(program, site_last(site_argument(site, 1)));
    if (global == value) return;
    global->is_defined = true;
    holder_inherit(global, value);
}

static void add_assignment(Program *program, const LintSite *site) {
    Symbol *name = site_text(program, site, 0);
    const Scope *scope = site->around.scope;
    bool is_update = site_is(site, "updateSlot");
    if (!site->receiver && scope_variable(scope, name) && !site_is(site, "newSlot")) return;
    Holder *holder = assignment_holder(program, site);
    if (!name) {
        if (holder && !is_update) holder->is_unknown = true;
        program->is_dynamic |= !is_update;
        return;
    }
    if (is_update) {
        if (!site->receiver || holder == program->lobby) holder_named(program, name)->is_unknown = true;
        names_add(program, &program->assigned, name, 0);
        return;
    }
    unsigned flags = flags_of_value(site_argument(site, 1));
    /* An instance has only the slots that its class declares, whatever its methods try to add. */
    if (holder && holder->is_class && scope_method(scope) && site_goes_to_self(site)) return;
    if (scope_method(scope) || !holder) names_add(program, &program->assigned, name, 0);
    program_add_slot(program, holder, name, flags);
    if (site_is(site, "newSlot"))
        program_add_slot(program, holder, setter_of(program->vm, name), NAME_METHOD);
    if (holder == program->lobby) add_global(program, site, name);
}

static void add_declared_slot(Program *program, const LintSite *site, Holder *class) {
    Symbol *name = site_text(program, site, 0), *keyword = name;
    unsigned flags = NAME_DECLARED, keyword_flags = NAME_KEYWORD;
    bool is_inverse = false;
    for (const LintSite *option = site; !site_ends_statement(option);) {
        option = option->next;
        if (site_is(option, "ofType") && site_is(site_argument(option, 0), "Decimal")) flags |= NAME_DECIMAL;
        if (site_is(option, "required")) keyword_flags |= NAME_REQUIRED;
        if (site_is(option, "initValue initThunk virtual allocation")) keyword_flags |= NAME_OPTIONAL;
        if (site_is(option, "initKeyword")) keyword = site_text(program, option, 0);
        if (site_is(option, "references")) flags |= NAME_REFERENCE;
        is_inverse |= site_is(option, "inverse");
    }
    class->is_unknown |= !keyword || !name;
    program->is_dynamic |= !name;
    program_add_slot(program, class, name, flags);
    if (keyword && !is_inverse) names_add(program, &class->slots, keyword, keyword_flags);
}

static void add_class(Program *program, const LintSite *site) {
    Holder *class = site->around.opened->self;
    program_add_slot(program, program->lobby, class->name, NAME_DATA);
    program->is_dynamic |= !class->name;
    /* A class may have no body, and then its last argument is a superclass. */
    size_t count = site_argument_count(site);
    const LintSite *last = count > 1 ? site_argument(site, count - 1) : NULL;
    bool has_body = last && !message_is_variable(program->vm, last->message);
    for (size_t i = 1; i + has_body < count; i++)
        holder_inherit(class, site_holder(program, site_last(site_argument(site, i))));
}

/* The class in whose body the site stands, perhaps in a loop or a block; else NULL. */
static Holder *class_around(const LintSite *site) {
    const Scope *scope = site->around.scope;
    while (scope->kind == SCOPE_BLOCK) scope = scope->enclosing;
    return scope->kind == SCOPE_CLASS ? scope->self : NULL;
}

/* Code that asks whether a slot exists expects that something else may have made it. */
static void add_slot_named_in_text(Program *program, const LintSite *site) {
    Symbol *name = site_text(program, site, 0);
    if (name) names_add(program, &program->optional, name, 0);
    if (site_is(site, "slotSet") && !name) program->is_dynamic = true;
}

static void add_change_of_protos(Program *program, const LintSite *site) {
    Holder *holder = site->receiver ? site_holder(program, site->receiver) : site->around.scope->self;
    if (holder) holder->is_unknown = true;
}

static void add_site(Program *program, const LintSite *site) {
    const Scope *scope = site->around.scope;
    Holder *class = site->receiver ? NULL : class_around(site);
    program->has_vectors |= site_is(site, "vector Vector setItemType");
    program->has_durations |= site_is(site, "Duration");
    if (site_assigns(site, true) && !site_is_keyword(site)) {
        add_assignment(program, site);
    } else if (site->around.opened && site->around.opened->kind == SCOPE_CLASS) {
        add_class(program, site);
    } else if (class && site_is(site, "slot")) {
        add_declared_slot(program, site, class);
    } else if (class && site_is(site, "dropSlot")) {
        program_add_slot(program, class, site_text(program, site, 0), NAME_DROPPED);
    } else if (site_is(site,
                       "hasSlot hasLocalSlot slotExists slotSet lazySlot addOperator addAssignOperator")) {
        add_slot_named_in_text(program, site);
    } else if (site_is(site, "appendProto prependProto setProto setProtos addTrait become")) {
        add_change_of_protos(program, site);
    } else if (site_is(site, "doString doMessage asObject asStruct")) {
        program->is_dynamic = true;
    } else if (site_is(site, "clone")) {
        Holder *proto = site->receiver ? site_holder(program, site->receiver) : scope->self;
        if (proto) proto->is_cloned = true;
    } else if (site_goes_to_self(site) && scope_method(scope) && scope->self != program->lobby &&
               site->message->name && !scope_variable(scope, site->message->name)) {
        names_add(program, &program->lobby->slots, site->message->name, NAME_BORROWED);
    }
}

void add_definitions(Program *program, const Unit *unit) {
    const LintSite *sites = unit->outline.sites;
    for (const LintSite *site = sites; site < sites + unit->outline.count && vm_spend(program->vm, 8); site++)
        if (!site->around.is_quoted) add_site(program, site);
}
