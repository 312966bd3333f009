/* Checks that built-in methods and declared slots get the arguments that they take. */
#include "core/lint/source/program.h"

static void report_count(Program *program, const Unit *unit, const LintSite *site, uint32_t least,
                         uint32_t most) {
    size_t given = site_argument_count(site);
    /* A lone name in code that is passed, as in `reduce(+)`, gets its arguments later. */
    bool is_passed = site->around.is_loose && given == 0 && !site->receiver;
    if (given <= most && (given >= least || is_passed)) return;
    uint32_t bound = given > most ? most : least;
    const char *side = least == most ? "" : given > most ? "at most " : "at least ";
    report_at(program, unit, site, "arguments", "'%s' takes %s%u argument%s, but is given %zu.",
              site->message->name->bytes, side, bound, bound == 1 ? "" : "s", given);
}

void check_arguments(Program *program, const Unit *unit, const LintSite *site) {
    Vm *vm = program->vm;
    Symbol *name = site->message->name;
    if (!name || text_size(name) == 0 || site_is(site, "method block") || site_reverses_key(site) ||
        (!site->receiver && scope_variable(site->around.scope, name)))
        return;
    Holder *holder = site->receiver          ? site_holder(program, site->receiver)
                     : site->around.is_loose ? NULL
                                             : site->around.scope->self;
    unsigned flags = program_slot(program, holder, name, WITH_ANCESTORS);
    if ((flags & (NAME_DECLARED | NAME_METHOD)) == NAME_DECLARED && site_argument_count(site) > 0) {
        report_at(program, unit, site, "arguments", "The slot '%s' takes no arguments. Write it with =.",
                  name->bytes);
        return;
    }
    if ((flags & (NAME_DATA | NAME_METHOD | NAME_DECLARED | NAME_FORWARDED)) ||
        (names_flags(&program->lobby->slots, name) & NAME_IS_SLOT))
        return;
    LibraryEntry entry;
    const Name *builtin = names_find(&program->builtins, name);
    bool is_plain = site->receiver && holder && !holder->is_defined && !(flags & NAME_MAYBE);
    if (is_plain && library_entry_of(vm, object_lookup(vm, holder->stored, name, LOOKUP_ALL, NULL), &entry))
        report_count(program, unit, site, entry_least_arguments(&entry), entry.most_arguments);
    else if (builtin && !names_find(&program->members, name))
        report_count(program, unit, site, builtin->least, builtin->most);
}
