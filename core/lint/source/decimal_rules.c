/* Checks for a float where a Decimal is meant. */
#include "core/lint/rules.h"
#include "core/lint/source/program.h"

#include <float.h>

static const char operators[] = "+ - * / % == != < <= > >= min max";

static bool is_float_literal(const Unit *unit, const LintSite *site) {
    return site && value_is_float(site_literal(&unit->outline, site));
}

/* The literal, if the expression that starts at the site is just a float. */
static const LintSite *lone_float(const Unit *unit, const LintSite *site) {
    return is_float_literal(unit, site) && !site->next ? site : NULL;
}

static bool is_decimal_slot(Program *program, Holder *holder, Symbol *name) {
    return holder && name && (program_slot(program, holder, name, WITH_ANCESTORS) & NAME_DECIMAL);
}

static bool gives_decimal(Program *program, const LintSite *site) {
    if (!site || site_argument_count(site) > 0) return false;
    if (site_is(site, "asDecimal")) return true;
    Symbol *name = site->message->name;
    if (site->receiver) return is_decimal_slot(program, site_holder(program, site->receiver), name);
    if (is_decimal_slot(program, site->around.row, name)) return true;
    return name && !scope_variable(site->around.scope, name) &&
           is_decimal_slot(program, site->around.scope->self, name);
}

/* A float that this operator mixes with a Decimal, or that this assignment or option gives to such a slot. */
static const LintSite *misplaced_float(Program *program, const Unit *unit, const LintSite *site) {
    const LintSite *argument = site_argument(site, 0);
    if (site_is(site, operators) && argument) {
        if (gives_decimal(program, site->receiver)) return lone_float(unit, argument);
        return is_float_literal(unit, site->receiver) && gives_decimal(program, site_last(argument))
                   ? site->receiver
                   : NULL;
    }
    if (site_is(site, "initValue")) {
        const LintSite *slot = site;
        while (slot->receiver) slot = slot->receiver;
        bool is_decimal = site_is(slot, "slot") &&
                          is_decimal_slot(program, site->around.scope->self, site_text(program, slot, 0));
        return is_decimal ? lone_float(unit, argument) : NULL;
    }
    const LintSite *value = site_assigns(site, true) ? lone_float(unit, site_argument(site, 1)) : NULL;
    Symbol *name = value ? site_text(program, site, 0) : NULL;
    if (!name) return NULL;
    if (site_is_keyword(site))
        return is_decimal_slot(program, site_class(program, site->parent->receiver), name) ? value : NULL;
    if (site->receiver)
        return is_decimal_slot(program, site_holder(program, site->receiver), name) ? value : NULL;
    return !scope_variable(site->around.scope, name) &&
                   is_decimal_slot(program, site->around.scope->self, name)
               ? value
               : NULL;
}

static bool may_lose_digits(const Symbol *literal) {
    int count = 0;
    for (const char *at = literal->bytes; *at && *at != 'e' && *at != 'E'; at++)
        count += *at != '.' && (count > 0 || *at != '0');
    return count > DBL_DIG;
}

void check_decimal_float(Program *program, const Unit *unit, const LintSite *site) {
    const LintSite *literal = misplaced_float(program, unit, site);
    if (literal)
        report_at(program, unit, literal, "decimal-float",
                  "This is a float where a Decimal is needed, which raises. Write \"%s\" asDecimal.",
                  literal->message->name->bytes);
    else if (site_is(site->next, "asDecimal") && is_float_literal(unit, site) &&
             may_lose_digits(site->message->name))
        report_at(program, unit, site, "decimal-float",
                  "This is read as a float first, which may round it. Write \"%s\" asDecimal.",
                  site->message->name->bytes);
}
