/* Where each site of a file looks up its names, and what a chain of messages gives. */
#include "core/lint/source/program.h"

/* How many variables and messages are followed back to find what a chain gives. */
enum { INFERENCE_STEPS = 32 };

/* ---- Sites ---- */

Symbol *site_text(Program *program, const LintSite *site, size_t index) {
    const LintSite *argument = site_argument(site, index);
    return argument && !argument->next
               ? symbol_of(program->vm, message_cached(program->vm, argument->message))
               : NULL;
}

bool site_assigns(const LintSite *site, bool or_update) {
    return site_is(site, "setSlot setSlotWithType newSlot") || (or_update && site_is(site, "updateSlot"));
}

bool site_is_keyword(const LintSite *site) {
    return site_is_bare(site, "setSlot setSlotWithType") &&
           site_is(site->parent, "make find upsert summarize by schedule");
}

bool site_is_bare(const LintSite *site, const char *names) {
    return site_is(site, names) && !site->receiver;
}

bool site_goes_to_self(const LintSite *site) {
    return !site->receiver || site_is_bare(site->receiver, "self");
}

static bool is_group(const LintSite *site) {
    return site && message_name(site->message).size == 0;
}

/* ---- Variables ---- */

Name *scope_variable(const Scope *scope, const Symbol *name) {
    for (; scope; scope = scope->is_closure ? scope->enclosing : NULL) {
        Name *variable = names_find(&scope->variables, name);
        if (variable) return variable;
    }
    return NULL;
}

const Scope *scope_method(const Scope *scope) {
    while (scope && scope->kind == SCOPE_BLOCK) scope = scope->enclosing;
    return scope && scope->kind == SCOPE_METHOD ? scope : NULL;
}

static size_t variable_count(const LintSite *site) {
    size_t count = site_argument_count(site);
    return count > 0 && site_is(site, "spawnEach foreachSlot sort") ? count - 1 : site_variable_count(site);
}

static void add_variable(Program *program, Scope *scope, Symbol *name, const LintSite *assignment) {
    if (!name) return;
    Name *variable = names_add(program, &scope->variables, name, NAME_DATA);
    variable->assignments++;
    variable->assignment = assignment;
    /* The variables of `foreach` are its caller's, which outside a method is an object. */
    if (scope->kind != SCOPE_METHOD && scope->kind != SCOPE_BLOCK)
        program_add_slot(program, scope->self, name, NAME_STORED);
}

static void add_assignment(Program *program, const LintSite *site) {
    Scope *scope = site->around.scope;
    Symbol *name = site_text(program, site, 0);
    if (site_is(site, "updateSlot")) {
        Name *variable = scope_variable(scope, name);
        if (variable) variable->assignments++;
    } else if (scope->kind == SCOPE_METHOD || scope->kind == SCOPE_BLOCK) {
        add_variable(program, scope, name, site);
    }
}

/* ---- What a chain gives ---- */

static Holder *builtin_holder(Program *program, Builtin builtin) {
    Holder *holder = holder_named(program, symbol_named(program->vm, builtin_name(builtin)));
    return holder->stored == cell_value(program->vm->builtins[builtin]) && !holder->is_defined ? holder
                                                                                               : NULL;
}

/* The global that the site names, unless a variable or a slot may answer first. */
static Holder *global_holder(Program *program, const LintSite *site) {
    Symbol *name = site->message->name;
    if (site_is_bare(site->receiver, "Lobby")) return holder_named(program, name);
    if (site->receiver || scope_variable(site->around.scope, name) || names_find(&program->members, name))
        return NULL;
    return holder_named(program, name);
}

/* The object itself that the chain names, where site_holder may give its proto. */
static Holder *named_holder(Program *program, const LintSite *site) {
    if (site_is_bare(site, "self")) return site->around.scope->self;
    if (site_is(site, "do lexicalDo define")) return site->around.opened ? site->around.opened->self : NULL;
    if (site_is(site, "Lobby") || site_is_bare(site, "Core Protos")) return program->lobby;
    if (site_argument_count(site) > 0 || message_cached(program->vm, site->message) != VALUE_ABSENT)
        return NULL;
    return global_holder(program, site);
}

Holder *assignment_holder(Program *program, const LintSite *site) {
    return site->receiver ? named_holder(program, site->receiver) : site->around.scope->self;
}

Holder *site_class(Program *program, const LintSite *site) {
    while (site_is(site, "instances where orderBy descending limit offset search")) site = site->receiver;
    Holder *holder = site ? named_holder(program, site) : NULL;
    return holder && holder->is_class ? holder : NULL;
}

bool site_reverses_key(const LintSite *site) {
    return site_is(site, "descending") && !site->receiver && site_argument_count(site) == 1 &&
           site_is(site->parent, "orderBy");
}

static Holder *literal_holder(Program *program, Value literal) {
    if (value_is_number(literal)) return builtin_holder(program, BUILTIN_NUMBER);
    return value_is_sequence(literal) ? builtin_holder(program, BUILTIN_SEQUENCE) : NULL;
}

static Holder *variable_of_loop(Program *program, const LintSite *declared) {
    const LintSite *loop = declared->parent;
    bool is_row = site_is(loop, "foreach map select detect spawnEach") &&
                  declared->argument + 2 == site_argument_count(loop);
    return is_row ? site_class(program, loop->receiver) : NULL;
}

Holder *site_holder(Program *program, const LintSite *site) {
    for (size_t step = 0; site && step < INFERENCE_STEPS; step++) {
        Value literal = message_cached(program->vm, site->message);
        if (literal != VALUE_ABSENT) return literal_holder(program, literal);
        if (site_is(site, "make find upsert first") && site->receiver) {
            Holder *class = site_class(program, site->receiver);
            bool is_overridden = program_slot(program, class, site->message->name, WITH_FAMILY) &
                                 (NAME_METHOD | NAME_DECLARED);
            return is_overridden ? NULL : class;
        }
        const Name *variable =
            site->receiver ? NULL : scope_variable(site->around.scope, site->message->name);
        if (variable) {
            if (variable->assignments != 1 || !variable->assignment) return NULL;
            if (!site_assigns(variable->assignment, false))
                return variable_of_loop(program, variable->assignment);
            site = site_last(site_argument(variable->assignment, 1));
        } else if (site_is(site, "clone")) {
            site = site->receiver;
        } else if (is_group(site)) {
            site = site_last(site_argument(site, 0));
        } else {
            return site_is_bare(site, "list") && !names_find(&program->members, site->message->name)
                       ? builtin_holder(program, BUILTIN_LIST)
                       : named_holder(program, site);
        }
    }
    return NULL;
}

/* ---- Scopes ---- */

static Scope *open_scope(Program *program, Scope scope) {
    Scope *opened = vm_reallocate(NULL, sizeof *opened);
    *opened = scope;
    vm_array_append(&program->scopes, opened);
    return opened;
}

static Holder *method_owner(Program *program, const LintSite *method) {
    const Scope *scope = method->around.scope;
    const LintSite *parent = method->parent;
    if (!parent) return scope->owner;
    if (site_assigns(parent, true) && !site_is_keyword(parent)) {
        bool is_variable = !parent->receiver && (scope->kind == SCOPE_METHOD || scope->kind == SCOPE_BLOCK);
        return is_variable ? NULL : assignment_holder(program, parent);
    }
    return scope->kind == SCOPE_CLASS && site_is(parent, "virtual migrate initThunk validate") ? scope->self
                                                                                               : NULL;
}

static Holder *receiver_of_do(Program *program, const LintSite *site) {
    Holder *holder = assignment_holder(program, site);
    if (holder) return holder;
    holder = holder_new(program);
    holder_inherit(holder, site_holder(program, site->receiver));
    return holder;
}

static Holder *defined_class(Program *program, const LintSite *site) {
    Symbol *name = site_text(program, site, 0);
    Holder *class = name ? holder_named(program, name) : holder_new(program);
    class->is_class = class->is_defined = true;
    class->stored = BUILTIN(program->vm, CLASS);
    return class;
}

static Scope *scope_opened_by(Program *program, const LintSite *site) {
    Scope scope = {.site = site, .enclosing = site->around.scope, .self = site->around.scope->self};
    if (site_is_bare(site, "method inlineMethod")) {
        scope.kind = SCOPE_METHOD;
        scope.self = method_owner(program, site);
    } else if (site_is_bare(site, "block") ||
               (site_is_bare(site, "test") && site_argument_count(site) == 2)) {
        scope.kind = SCOPE_BLOCK;
        scope.is_closure = true;
    } else if (site_is(site, "do lexicalDo")) {
        scope.kind = SCOPE_DO;
        scope.is_closure = site_is(site, "lexicalDo");
        scope.self = receiver_of_do(program, site);
    } else if (site_is(site, "define") && site_is(site->receiver, "Class")) {
        scope.kind = SCOPE_CLASS;
        scope.is_closure = true;
        scope.self = defined_class(program, site);
    } else {
        return NULL;
    }
    return open_scope(program, scope);
}

static Scope *scope_of_argument(const LintSite *site) {
    const LintSite *parent = site->parent;
    bool is_body = site->argument + 1 == site_argument_count(parent) || site_is(parent, "method block");
    return parent->around.opened && is_body ? parent->around.opened : parent->around.scope;
}

void find_scopes(Program *program, Unit *unit) {
    if (!unit->around.scope)
        unit->around.scope =
            open_scope(program, (Scope){.kind = SCOPE_FILE, .self = program->lobby, .owner = unit->owner});
    LintSite *sites = unit->outline.sites;
    for (LintSite *site = sites; site < sites + unit->outline.count && vm_spend(program->vm, 8); site++) {
        const LintSite *parent = site->parent;
        site->around.scope = parent ? scope_of_argument(site) : unit->around.scope;
        if (parent && site->argument < variable_count(parent) && !site->receiver) {
            site->around.is_quoted = true;
            add_variable(program, site->around.scope, site->message->name,
                         site_is(parent, "method block") ? NULL : site);
            continue;
        }
        site->around.opened = scope_opened_by(program, site);
        if (!site->receiver && site_assigns(site, true) && !site_is_keyword(site))
            add_assignment(program, site);
    }
}

/* ---- Arguments that are code ---- */

/* The built-ins that take code, and run it just as if it stood in their place. */
static bool runs_in_place(const LintSite *site) {
    return is_group(site) || variable_count(site) > 0 ||
           site_is(site,
                   "if while loop try atomic ensure and or && || not ifNil ifNonNil ifNilEval ifNonNilEval "
                   "ifTrue ifFalse then else elseif switch catch once return at atIfAbsentPut call make find "
                   "upsert schedule unrestricted withHandler method block do test assert assertRaises "
                   "assertEventually");
}

static bool gives_rows_an_expression(const LintSite *site) {
    return site_is(site, "where orderBy") ||
           (site_is(site, "sum min max average groupBy map select detect foreach") &&
            site_argument_count(site) == 1);
}

static Surroundings surroundings_of_argument(Program *program, const LintSite *site) {
    const LintSite *parent = site->parent;
    Symbol *callee = parent->message->name;
    Surroundings around = parent->around;
    ScopeKind kind = site->around.scope->kind;
    bool is_in_new_scope = site->around.scope != parent->around.scope;
    /* `?` asks before it sends its message, whose own arguments are ordinary code. */
    if (site_is(parent->parent, "?") && !parent->receiver) around = parent->parent->around;
    if (is_in_new_scope && (kind == SCOPE_METHOD || kind == SCOPE_DO)) {
        around.row = NULL;
        around.is_loose = false;
    }
    unsigned users = names_flags(&program->members, callee) | names_flags(&program->lobby->slots, callee);
    around.is_quoted |=
        (users & NAME_QUOTES) || site_is_bare(parent, "message") || (site_is(parent, "?") && !site->receiver);
    /* On a List or a Map, the names in a summary may be the keys of Maps. */
    around.is_quoted |= site_is(parent, "summarize") && !site_class(program, parent->receiver);
    Holder *class = gives_rows_an_expression(parent) ? site_class(program, parent->receiver) : NULL;
    if (site_is_bare(parent, "allow") && kind == SCOPE_CLASS) class = site->around.scope->self;
    if (class)
        around.row = class;
    else if ((names_flags(&program->builtins, callee) & NAME_QUOTES) && !runs_in_place(parent))
        around.is_loose = true;
    return around;
}

void find_arguments_that_are_code(Program *program, Unit *unit) {
    LintSite *sites = unit->outline.sites;
    for (LintSite *site = sites; site < sites + unit->outline.count && vm_spend(program->vm, 8); site++) {
        Surroundings around = site->parent ? surroundings_of_argument(program, site) : unit->around;
        site->around.row = around.row;
        site->around.is_loose = around.is_loose;
        site->around.is_quoted |= around.is_quoted;
    }
}
