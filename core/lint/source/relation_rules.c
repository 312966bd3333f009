/* Checks the classes and slots that `references` and `inverse` name. A definition cannot, since the other
 * class may come later. */
#include "core/lint/source/spelling.h"

static bool is_slot_option(const LintSite *site) {
    const LintSite *first = site;
    while (first->receiver) first = first->receiver;
    return first != site && site_is(first, "slot") && site->around.scope->kind == SCOPE_CLASS;
}

/* NULL if there is none, or the code does not show it. */
static Holder *other_class(Program *program, const Unit *unit, const LintSite *site) {
    Symbol *name = site_text(program, site, 0);
    const Name *known = names_find(&program->holders, name);
    if (known && known->holder->is_class) return known->holder;
    Guess guess = guess_start(program->vm, name ? name : site->message->name);
    guess_among(&guess, &program->lobby->slots, NAME_IS_SLOT);
    if (name && (!program->is_dynamic || guess.nearest))
        report_at(program, unit, site_argument(site, 0), "unknown-class", "Nothing defines a class '%s'.%s",
                  name->bytes, guess_hint(&guess));
    return NULL;
}

void check_relation(Program *program, const Unit *unit, const LintSite *site) {
    if (!site_is(site, "references inverse") || !is_slot_option(site)) return;
    Holder *class = other_class(program, unit, site);
    Symbol *slot = class && site_is(site, "inverse") ? site_text(program, site, 1) : NULL;
    unsigned flags = slot ? program_slot(program, class, slot, WITH_ANCESTORS) : NAME_MAYBE;
    if (flags & (NAME_REFERENCE | NAME_MAYBE)) return;
    Guess guess = guess_start(program->vm, slot);
    guess_in_family(&guess, program, class, NAME_REFERENCE);
    report_at(program, unit, site_argument(site, 1), "unknown-slot",
              "%s has no slot '%s' with `references`.%s", class->name->bytes, slot->bytes,
              guess_hint(&guess));
}
