/* Checks for the traps of Io's precedence and scopes, which docs/guides/io.md lists. */
#include "core/lint/rules.h"
#include "core/lint/source/program.h"

static const char comparisons[] = "== != < <= > >=";

static bool is_operator(const Unit *unit, const LintSite *site) {
    return site && operators_is_binary(&unit->outline.operators, message_name(site->message));
}

/* The right side of an operator, if the source has no brackets around it. */
static const LintSite *open_operand(const Unit *unit, const LintSite *operator) {
    const LintSite *operand = site_argument(operator, 0);
    return operand && !site_follows_bracket(unit, operand) ? operand : NULL;
}

static bool is_sign(const Unit *unit, const LintSite *site) {
    return site_is(site, "-") && (!site->receiver || (is_operator(unit, site->receiver) &&
                                                      site_argument_count(site->receiver) == 0));
}

static void check_sign(Program *program, const Unit *unit, const LintSite *sign) {
    const LintSite *operand = open_operand(unit, sign),
                   *before = sign->receiver ? sign->receiver : sign->parent;
    if (!operand || site_ends_statement(operand)) return;
    if (value_is_number(site_literal(&unit->outline, operand)) && !is_operator(unit, operand->next)) {
        const char *number = operand->message->name->bytes, *sent = message_name(operand->next->message).data;
        report_at(program, unit, sign, "precedence", "This is -(%s %s). Write (-%s) %s.", number, sent,
                  number, sent);
    } else if (site_is(before, "/ % **") && !site_follows_bracket(unit, sign) &&
               site_is(site_last(operand), "* / %")) {
        report_at(
            program, unit, sign, "precedence",
            "This minus sign takes all of the product after it. Put brackets around the negative number.");
    }
}

void check_precedence(Program *program, const Unit *unit, const LintSite *site) {
    if (is_sign(unit, site)) check_sign(program, unit, site);
    const LintSite *last = site_is(site, "..") ? site_last(open_operand(unit, site)) : NULL;
    if (site_is(last, comparisons) || site_is(last, "and or && ||"))
        report_at(program, unit, last, "precedence",
                  "'%s' binds tighter than '..', so its result is joined to the text. Add brackets.",
                  last->message->name->bytes);
}

/* Dates, Durations and vectors do have these operators. */
void check_compound_assignment(Program *program, const Unit *unit, const LintSite *site) {
    Symbol *name = site->message->name;
    if (!site_is(site, "+= -= *= /= %=") || !site->receiver || names_find(&program->members, name)) return;
    const Holder *left = site_holder(program, site->receiver);
    bool is_number = left && left->stored == BUILTIN(program->vm, NUMBER);
    bool adds_number = value_is_number(site_lone_literal(&unit->outline, site_argument(site, 0)));
    if (!is_number && (program->has_vectors || (program->has_durations && !adds_number))) return;
    report_at(program, unit, site, "compound-assignment", "Numbers have no '%s'. Write `x = x %c ...`.",
              name->bytes, name->bytes[0]);
}

void check_locals_slot(Program *program, const Unit *unit, const LintSite *site) {
    const Scope *scope = site->around.scope;
    Symbol *name = site->message->name;
    if (!site_is_bare(site, "type message slotNames") || site_argument_count(site) > 0 ||
        !scope_method(scope) || site->around.is_loose || site->around.row || scope_variable(scope, name))
        return;
    /* A slot that a class declares comes before those of the locals. */
    unsigned flags = program_slot(program, scope->self, name, WITH_FAMILY);
    if (flags & NAME_MAYBE) flags |= names_flags(&program->members, name);
    if (!(flags & NAME_DECLARED))
        report_at(program, unit, site, "locals-slot",
                  "In a method, the locals answer '%s', and not the receiver. Write `self %s`.", name->bytes,
                  name->bytes);
}

void check_lost_stop(Program *program, const Unit *unit, const LintSite *site) {
    if (!site_is(site, "return break continue") || (site->receiver && !site_is(site, "return"))) return;
    bool is_return = site_is(site, "return");
    const char *name = site->message->name->bytes;
    for (const LintSite *call = site->parent; call && vm_spend(program->vm, 1); call = call->parent) {
        if (site_is(call, "try")) {
            report_at(program, unit, site, "lost-return", "`try` catches this '%s'. Put it after the `try`.",
                      name);
            return;
        }
        if (is_return && site_is(call, "map select detect block") && scope_method(site->around.scope) &&
            !names_find(&program->members, call->message->name)) {
            report_at(program, unit, site, "lost-return",
                      "This 'return' ends only the `%s`, and not the method.", call->message->name->bytes);
            return;
        }
        if (call->around.opened || (!is_return && (site_variable_count(call) > 0 ||
                                                   site_is(call, "while loop repeat foreach spawnEach"))))
            return;
    }
}

void check_or_default(Program *program, const Unit *unit, const LintSite *site) {
    const LintSite *operand = site_is(site, "or ||") && site->receiver ? site_argument(site, 0) : NULL;
    Value literal = site_lone_literal(&unit->outline, operand);
    bool is_new = (site_is(operand, "list") && !operand->next) ||
                  (site_is(operand, "List Map") && site_is(operand->next, "clone") && !operand->next->next);
    if (is_new || value_is_number(literal) || value_is_sequence(literal))
        report_at(program, unit, site, "or-default",
                  "'%s' gives true or false. For a default, write ifNilEval.", site->message->name->bytes);
}

/* Whether the rest of the code that `site` stands in looks at an exception's kind, or raises it again. */
static bool examines_exception(Program *program, const LintSite *site) {
    for (; site && vm_spend(program->vm, 1); site = site->next) {
        if (site_is(site, "pass isKindOf type")) return true;
        for (size_t i = 0; i < site_argument_count(site); i++)
            if (examines_exception(program, site_argument(site, i))) return true;
    }
    return false;
}

void check_try_await(Program *program, const Unit *unit, const LintSite *site) {
    if (!site_is(site, "await") || site_argument_count(site) != 1 ||
        names_find(&program->members, site->message->name))
        return;
    const LintSite *attempt = site->parent;
    while (site_is(attempt, "setSlot updateSlot if")) attempt = attempt->parent;
    if (!site_is(attempt, "try") || examines_exception(program, attempt->next)) return;
    for (const LintSite *call = attempt->parent; site_is(call, "setSlot updateSlot"); call = call->parent)
        if (examines_exception(program, call->next)) return;
    report_at(program, unit, site, "try-await",
              "This `try` takes any error, and a cancel, for a timeout. Write await(seconds, fallback).");
}

void check_same_operands(Program *program, const Unit *unit, const LintSite *site) {
    if (!site->around.row || site->receiver || !site_is(site->next, comparisons)) return;
    const LintSite *other = site_argument(site->next, 0);
    if (other && !other->next && other->message->name == site->message->name &&
        (program_slot(program, site->around.row, site->message->name, WITH_FAMILY) & NAME_DECLARED))
        report_at(
            program, unit, site, "self-comparison",
            "In a query, '%s' is the row's on both sides, which raises. Give the variable another name.",
            site->message->name->bytes);
}

/* Of the checks that the review after an upgrade makes, those whose findings are mistakes in any source. */
void check_what_raises(Program *program, const Unit *unit, const LintSite *site) {
    static const struct {
        Check *check;
        const char *rule, *message;
    } checks[] = {
        {check_not_as_prefix, "not", "`not x` raises. Write not(x)."},
        {check_literal_arguments, "arguments",
         "A literal takes no arguments. Put an operator before the bracket."},
        {check_late_order, "query-order",
         "orderBy after descending raises. Give all the keys to one orderBy."},
        {check_changed_list, "changed-list",
         "This changes the List that the loop is over. Loop over a clone, or use selectInPlace."},
    };
    /* A Map has removeAt too, and may change inside a loop over it. */
    if (site_is(site, "removeAt") && !(program_slot(program, site_holder(program, site->receiver),
                                                    symbol_named(program->vm, "append"), WITH_ANCESTORS) &
                                       NAME_STORED))
        return;
    for (size_t i = 0; i < COUNT_OF(checks); i++) {
        const LintSite *place = checks[i].check(&unit->outline, site);
        if (place) report_at(program, unit, place, checks[i].rule, "%s", checks[i].message);
    }
}
