/* Checks that each name is defined where it is sent. */
#include "core/lint/source/spelling.h"

#include <ctype.h>

/* ---- Names ---- */

static bool is_in_step(const LintSite *site) {
    const Scope *method = scope_method(site->around.scope);
    return method && site_is(method->site->parent, "migrate");
}

static bool anything_has(Program *program, Symbol *name) {
    return names_find(&program->members, name) || names_find(&program->builtins, name);
}

/* Only a class shows all the slots of its instances. Any other object may have been given a slot anywhere. */
static bool may_answer(Program *program, Holder *holder, Symbol *name, const LintSite *site) {
    unsigned flags = program_slot(program, holder, name, WITH_FAMILY);
    if (flags & (NAME_IS_SLOT | NAME_FORWARDED)) return true;
    if (flags & NAME_MAYBE) return anything_has(program, name);
    if (holder->is_class) return (flags & NAME_DROPPED) && is_in_step(site);
    return names_find(&program->members, name) != NULL;
}

static bool context_answers(Program *program, const LintSite *site, Symbol *name) {
    const Surroundings *around = &site->around;
    const Scope *scope = around->scope;
    if (scope_variable(scope, name) || name == SYMBOL(program->vm, call)) return true;
    if (around->is_loose) return anything_has(program, name);
    if (around->row) {
        return name == SYMBOL(program->vm, thisRow) || may_answer(program, around->row, name, site) ||
               (program_slot(program, scope->self, name, WITH_FAMILY) & NAME_IS_SLOT) ||
               (scope->self != program->lobby && may_answer(program, scope->self, name, site));
    }
    /* A block has the receiver of the code around it. A file has Lobby, whose slots are the globals. */
    for (; scope && scope->kind != SCOPE_FILE; scope = scope->is_closure ? scope->enclosing : NULL)
        if (scope->kind != SCOPE_BLOCK && may_answer(program, scope->self, name, site)) return true;
    return false;
}

static bool is_variable_outside_do(const LintSite *site, const Symbol *name) {
    const Scope *scope = site->around.scope;
    while (scope->kind == SCOPE_BLOCK) scope = scope->enclosing;
    return !site->receiver && scope->kind == SCOPE_DO && scope_variable(scope->enclosing, name);
}

/* As in `a..b` and `x=-1`. */
static bool lacks_spaces(const Symbol *name) {
    return strstr(name->bytes, "..") || (text_size(name) > 1 && name->bytes[text_size(name) - 1] == '-');
}

static void report_undefined(Program *program, const Unit *unit, const LintSite *site, Symbol *name,
                             Holder *holder) {
    Guess guess = guess_start(program->vm, name);
    for (const Scope *scope = site->receiver ? NULL : site->around.scope; scope;
         scope = scope->is_closure ? scope->enclosing : NULL)
        guess_among(&guess, &scope->variables, NAME_IS_SLOT);
    guess_in_family(&guess, program, holder, NAME_IS_SLOT);
    bool is_class =
        holder && holder->is_class && !(program_slot(program, holder, name, WITH_FAMILY) & NAME_MAYBE);
    if (!site->receiver) guess_among(&guess, &program->lobby->slots, NAME_IS_SLOT);
    if (!is_class) guess_among(&guess, &program->members, NAME_IS_SLOT);
    guess_among(&guess, &program->builtins, NAME_IS_SLOT);

    if (is_variable_outside_do(site, name))
        report_at(program, unit, site, "do-local", "`do` cannot see the local '%s'. Write lexicalDo.",
                  name->bytes);
    else if (lacks_spaces(name))
        report_at(program, unit, site, "undefined-name",
                  "'%s' is read as one name. Put spaces around operators.", name->bytes);
    else if (is_class && holder->name && (site->receiver || site->around.row))
        report_at(program, unit, site, "unknown-slot", "%s has no slot or method '%s'.%s",
                  holder->name->bytes, name->bytes, guess_hint(&guess));
    /* Where code computes names, only a near miss of a known name is likely to be a mistake. */
    else if (!program->is_dynamic || guess.nearest || (is_class && !program->lobby->is_unknown))
        report_at(program, unit, site, "undefined-name", "Nothing defines '%s'%s.%s", name->bytes,
                  anything_has(program, name) ? " here" : "", guess_hint(&guess));
}

/* The name that the site sends or updates, or NULL if there is none to look for. */
static Symbol *name_sought(Program *program, const LintSite *site, const Holder *receiver) {
    if (site_is(site, "updateSlot")) return site_text(program, site, 0);
    if (site_assigns(site, false) && site_is_bare(site->receiver, "self") && receiver && receiver->is_class)
        return site_text(program, site, 0);
    bool is_sent =
        message_cached(program->vm, site->message) == VALUE_ABSENT && !message_is_end_of_line(site->message);
    /* The left side of an assignment operator that an earlier file adds is a name, and is not sent. */
    const Symbol *next = site->next ? site->next->message->name : NULL;
    if (names_find(&program->optional, next) && !isalpha((unsigned char)next->bytes[0])) return NULL;
    return is_sent ? site->message->name : NULL;
}

void check_defined(Program *program, const Unit *unit, const LintSite *site) {
    Holder *holder = site->receiver ? site_holder(program, site->receiver) : NULL;
    Symbol *name = name_sought(program, site, holder);
    if (!name || program_has_global(program, name) || names_find(&program->optional, name) ||
        site_reverses_key(site))
        return;
    /* Other rules have better messages for these. */
    if ((site_is(site, "+= -= *= /= %=") && site->receiver) ||
        (site_is_bare(site->receiver, "not") && site_argument_count(site->receiver) == 0))
        return;
    if (site->receiver ? may_answer(program, holder, name, site) : context_answers(program, site, name))
        return;
    if (!site->receiver && !site->around.is_loose)
        holder = site->around.row ? site->around.row : site->around.scope->self;
    report_undefined(program, unit, site, name, holder);
}

/* ---- Slots that are named in text or as keywords ---- */

static void require_slot(Program *program, const Unit *unit, const LintSite *site, Holder *class,
                         Symbol *name, unsigned wanted) {
    unsigned flags = name ? program_slot(program, class, name, WITH_ANCESTORS) : NAME_MAYBE;
    if ((flags & (wanted | NAME_MAYBE)) || !class->name) return;
    Guess guess = guess_start(program->vm, name);
    guess_in_family(&guess, program, class, wanted);
    const char *noun = wanted == NAME_KEYWORD ? "keyword" : wanted & NAME_DECLARED ? "slot" : "method";
    report_at(program, unit, site, "unknown-slot", "%s has no %s '%s'.%s", class->name->bytes, noun,
              name->bytes, guess_hint(&guess));
}

static bool overrides(Program *program, Holder *class, Symbol *name) {
    return program_slot(program, class, name, WITH_ANCESTORS) & NAME_METHOD;
}

void check_keyword(Program *program, const Unit *unit, const LintSite *site) {
    Vm *vm = program->vm;
    const LintSite *call = site->parent;
    if (!site_is_keyword(site) || !site_is(call, "make find upsert") || site_is_bare(call->receiver, "self"))
        return;
    Holder *class = site_class(program, call->receiver);
    if (!class || overrides(program, class, call->message->name)) return;
    Symbol *name = site_text(program, site, 0);
    if (site_is(call, "find"))
        require_slot(program, unit, site, class, name, NAME_DECLARED);
    else if (!overrides(program, class, SYMBOL(vm, initialize)))
        require_slot(program, unit, site, class, name, NAME_KEYWORD);
}

void check_slot_names(Program *program, const Unit *unit, const LintSite *site) {
    const Scope *scope = site->around.scope;
    Holder *class = scope->kind == SCOPE_CLASS && !site->receiver ? scope->self : NULL;
    unsigned wanted = NAME_DECLARED;
    size_t count = site_argument_count(site);
    if (site_is(site, "orderBy groupBy sum min max average")) {
        class = site_class(program, site->receiver);
        wanted |= NAME_METHOD;
    } else if (site_is(site, "expose exposeReader")) {
        wanted = NAME_METHOD | NAME_DATA | NAME_STORED;
        count = 1;
    } else if (!site_is(site, "index uniqueIndex caseless indexEach textIndex")) {
        return;
    }
    for (size_t i = 0; class && i < count; i++)
        require_slot(program, unit, site_argument(site, i), class, site_text(program, site, i), wanted);
}
