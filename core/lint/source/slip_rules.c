/* Checks for slips of the pen that are still valid code. */
#include "core/lint/source/spelling.h"

void check_assigned_condition(Program *program, const Unit *unit, const LintSite *site) {
    const LintSite *call = site->parent;
    if (!site_is(site, "updateSlot") || site->argument != 0 || !site_ends_statement(site)) return;
    /* `while(line = next, ...)` is an idiom, but a literal makes the outcome the same each time. */
    bool is_fixed = site_lone_literal(&unit->outline, site_argument(site, 1)) != VALUE_ABSENT;
    if (site_is(call, "where") || (site_is(call, "if while assert") && is_fixed))
        report_at(program, unit, site, "assigned-condition", "This assigns. To compare, write ==.");
}

static bool defines_method(const LintSite *site) {
    return site_assigns(site, false) && !site->receiver && site_is_bare(site_argument(site, 1), "method");
}

void check_defined_twice(Program *program, const Unit *unit, const LintSite *site) {
    ScopeKind kind = site->around.scope->kind;
    if (!defines_method(site) || kind == SCOPE_METHOD || kind == SCOPE_BLOCK) return;
    Symbol *name = site_text(program, site, 0);
    /* Code between the two may use the first. */
    for (const LintSite *later = site->next; name && later && vm_spend(program->vm, 1); later = later->next) {
        bool is_definition = site_assigns(later, false) && !later->receiver;
        if (kind != SCOPE_CLASS && !defines_method(later) && !message_is_end_of_line(later->message)) return;
        if (!is_definition || site_text(program, later, 0) != name) continue;
        report_at(program, unit, later, "defined-twice", "This replaces the method '%s' of line %u.",
                  name->bytes, (unsigned)site->message->line);
        return;
    }
}

void check_wait_in_atomic(Program *program, const Unit *unit, const LintSite *site) {
    if (!site_is_bare(site, "wait waitUntil yield") && !site_is(site, "await")) return;
    if (names_find(&program->members, site->message->name)) return;
    for (const LintSite *call = site->parent; call && vm_spend(program->vm, 1); call = call->parent) {
        if (call->around.opened ||
            !site_is(call, "atomic if while for loop repeat foreach setSlot updateSlot"))
            return;
        if (!site_is(call, "atomic")) continue;
        report_at(program, unit, site, "wait-in-atomic", "'%s' raises if it has to wait inside `atomic`.",
                  site->message->name->bytes);
        return;
    }
}

/* ---- Slots' options ---- */

static void check_type_name(Program *program, const Unit *unit, const LintSite *type) {
    Symbol *name = site_text(program, type, 0);
    if (!name || program_has_global(program, name) || program->is_dynamic) return;
    Guess guess = guess_start(program->vm, name);
    guess_among(&guess, &program->lobby->slots, NAME_IS_SLOT);
    report_at(program, unit, site_argument(type, 0), "undefined-name", "Nothing defines '%s'.%s", name->bytes,
              guess_hint(&guess));
}

void check_slot_type(Program *program, const Unit *unit, const LintSite *site) {
    if (!site_is_bare(site, "slot") || site->around.scope->kind != SCOPE_CLASS) return;
    const LintSite *type = NULL, *value = NULL;
    for (const LintSite *option = site; !site_ends_statement(option);) {
        option = option->next;
        if (site_is(option, "ofType")) type = option;
        if (site_is(option, "initValue")) value = site_argument(option, 0);
    }
    if (!type) return;
    check_type_name(program, unit, type);
    const LintSite *proto = site_argument(type, 0);
    Value literal = site_lone_literal(&unit->outline, value);
    if ((value_is_number(literal) && site_is(proto, "Sequence Date List Map")) ||
        (value_is_sequence(literal) && site_is(proto, "Number Integer Decimal Date List Map")))
        report_at(program, unit, value, "default-type",
                  "This default is no %s, so `make` raises when it is used.", proto->message->name->bytes);
}

/* ---- make ---- */

static bool gives_keyword(Program *program, const LintSite *call, const Symbol *keyword) {
    for (size_t i = 0; i < site_argument_count(call); i++) {
        const LintSite *argument = site_argument(call, i);
        if (!argument || !site_is_keyword(argument) || site_text(program, argument, 0) == keyword)
            return true;
    }
    return false;
}

void check_required_keywords(Program *program, const Unit *unit, const LintSite *site) {
    Vm *vm = program->vm;
    /* A subclass that is `self` may have a default. */
    Holder *class = site_is(site, "make") && !site_is_bare(site->receiver, "self")
                        ? site_class(program, site->receiver)
                        : NULL;
    const char *const overrides[] = {"make", "initialize", "allocateInstance"};
    for (size_t i = 0; class && i < COUNT_OF(overrides); i++)
        if (program_slot(program, class, symbol_named(vm, overrides[i]), WITH_ANCESTORS) &
            (NAME_METHOD | NAME_MAYBE))
            return;
    for (const LintSite *call = site->parent; class && call; call = call->parent)
        if (site_is(call, "try assertRaises")) return;
    for (size_t i = 0; class && class->name && i < class->slots.capacity && vm_spend(vm, 1); i++) {
        const Name *keyword = class->slots.slots[i].value;
        if (!keyword || !(keyword->flags & NAME_REQUIRED) || gives_keyword(program, site, keyword->symbol) ||
            (program_slot(program, class, keyword->symbol, WITH_ANCESTORS) & NAME_OPTIONAL))
            continue;
        report_at(program, unit, site, "required-slot", "%s needs '%s', which this does not give.",
                  class->name->bytes, keyword->symbol->bytes);
    }
}
