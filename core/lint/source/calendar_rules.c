/* Checks of the zones and cron texts that are written out in source. */
#include "core/lint/rules.h"
#include "core/lint/source/program.h"
#include "core/types/cron.h"

static void check_zone(Program *program, const Unit *unit, const LintSite *site, size_t index) {
    const Symbol *name = site_text(program, site, index);
    if (!name || time_zone_find(text_bytes(name))) return;
    const char *guess = time_zone_guess(text_bytes(name));
    report_at(program, unit, site_argument(site, index), "unknown-zone", "There is no time zone '%s'.%s%s%s",
              name->bytes, guess ? " Did you mean '" : "", guess ? guess : "", guess ? "'?" : "");
}

static void check_cron(Program *program, const Unit *unit, const LintSite *site, size_t index) {
    const Symbol *text = site_text(program, site, index);
    Error error;
    if (text && cron_parse(text_bytes(text), &(Cron){0}, &error))
        report_at(program, unit, site_argument(site, index), "cron", "This raises: %s.", error.message);
}

void check_calendar(Program *program, const Unit *unit, const LintSite *site) {
    if (!site_is(site, "inZone nextCron schedule") || names_find(&program->members, site->message->name) ||
        names_find(&program->lobby->slots, site->message->name))
        return;
    if (site_is(site, "inZone")) check_zone(program, unit, site, 0);
    if (site_is(site, "nextCron")) check_cron(program, unit, site, 0);
    if (!site_is(site, "schedule")) return;
    check_cron(program, unit, site, 1);
    check_zone(program, unit, site, 2);
}
