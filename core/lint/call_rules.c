/* Checks of what is sent to built-in methods and to slots. */
#include "core/eval/registry.h"
#include "core/lint/rules.h"
#include "core/types/number.h"

#include <math.h>

/* ---- Which built-in a message reaches ---- */

/* Whether a method or a variable of the user's may answer the message, in place of a built-in. */
static bool may_be_users(const Outline *outline, const LintSite *site) {
    const Symbol *name = site->message->name;
    return outline_user_defines(outline, name) || (!site->receiver && outline_has_variable(outline, name));
}

typedef bool EntryTest(const Outline *outline, const LintSite *site, const LibraryEntry *entry);

/* Whether the message reaches a built-in for which the test holds. Where the code does not show the receiver,
 * the test must hold for every built-in of that name. */
static bool reaches_builtin(const Outline *outline, const LintSite *site, EntryTest *holds) {
    Vm *vm = outline->vm;
    Symbol *name = site->message->name;
    if (!name) return false;
    LibraryEntry entry;
    Value receiver = site_sample(outline, site->receiver);
    if (receiver != VALUE_ABSENT &&
        library_entry_of(vm, object_lookup(vm, receiver, name, LOOKUP_ALL, NULL), &entry))
        return holds(outline, site, &entry);
    if (may_be_users(outline, site)) return false;
    bool is_known = false;
    for (size_t i = 0; i < library_count(vm); i++) {
        entry = library_at(vm, i);
        if (strcmp(entry.row->name, name->bytes) != 0) continue;
        if (!holds(outline, site, &entry)) return false;
        is_known = true;
    }
    return is_known;
}

/* Whether it is one of these messages, and may go to this built-in object or a clone of it. */
static bool is_sent_to(const Outline *outline, const LintSite *site, Builtin builtin, const char *names) {
    if (!site_is(site, names)) return false;
    Value receiver = site_sample(outline, site->receiver);
    if (receiver != VALUE_ABSENT)
        return value_is_kind_of(outline->vm, receiver, cell_value(outline->vm->builtins[builtin]));
    return site->receiver || !may_be_users(outline, site);
}

/* ---- Arguments ---- */

static bool takes_fewer(const Outline *outline, const LintSite *site, const LibraryEntry *entry) {
    return site_argument_count(site) > entry->most_arguments;
}

static bool always(const Outline *outline, const LintSite *site, const LibraryEntry *entry) {
    return true;
}

const LintSite *check_extra_arguments(const Outline *outline, const LintSite *site) {
    if (site_argument_count(site) == 0 || site_literal(outline, site) != VALUE_ABSENT) return NULL;
    Value global = site_global(outline, site);
    bool names_builtin_object = value_is_object(global) && (((const Cell *)value_cell(global))->flags &
                                                            (CELL_BUILTIN | CELL_ACTIVE)) == CELL_BUILTIN;
    return names_builtin_object || reaches_builtin(outline, site, takes_fewer) ? site : NULL;
}

const LintSite *check_literal_arguments(const Outline *outline, const LintSite *site) {
    bool is_sent =
        site_argument_count(site) > 0 && message_constant(outline->vm, site->message) == VALUE_ABSENT;
    return is_sent && site_literal(outline, site) != VALUE_ABSENT ? site : NULL;
}

/* Sends to `self` or the context are skipped here, since core/class/upgrade.c reports those with their
 * class. */
const LintSite *check_slot_arguments(const Outline *outline, const LintSite *site) {
    if (site_argument_count(site) == 0 || !site->receiver || site_is(site->receiver, "self") ||
        !site->message->name || may_be_users(outline, site))
        return NULL;
    Value cursor = VALUE_ABSENT;
    for (const Class *class; (class = next_class(outline->vm, &cursor));)
        if (layout_find(class_layout(outline->vm, class), site->message->name).name)
            return reaches_builtin(outline, site, always) ? NULL : site;
    return NULL;
}

static bool may_be_fraction(const Outline *outline, const LintSite *argument) {
    Value literal = site_lone_literal(outline, argument);
    if (literal != VALUE_ABSENT)
        return value_is_number(literal) && double_of(literal) != trunc(double_of(literal));
    return site_is(site_last(argument), "/");
}

static bool is_given_fraction(const Outline *outline, const LintSite *site, const LibraryEntry *entry) {
    const char *parameter = entry->row->params ? entry->row->params : "";
    for (size_t i = 0; *parameter; i++) {
        size_t size = strcspn(parameter, ",");
        if (memmem(parameter, size, ": int", strlen(": int")) &&
            may_be_fraction(outline, site_argument(site, i)))
            return true;
        parameter += size + (parameter[size] == ',');
    }
    return false;
}

const LintSite *check_fraction(const Outline *outline, const LintSite *site) {
    if (site_is(site, "limit") && site_query_class(outline, site) &&
        may_be_fraction(outline, site_argument(site, 0)))
        return site;
    for (const LintSite *inner = site + 1; inner < site->end; inner = site_last(inner)->end)
        if (may_be_fraction(outline, inner))
            return reaches_builtin(outline, site, is_given_fraction) ? site : NULL;
    return NULL;
}

/* ---- Text that is run ---- */

/* Whether the chain that ends here can only give one of the code's literals. */
static bool gives_literal(const Outline *outline, const LintSite *last) {
    for (;;) {
        if (site_is(last, "asMutable asSymbol clone"))
            last = last->receiver;
        else if (last && message_name(last->message).size == 0)
            last = site_last(site_argument(last, 0));
        else
            break;
    }
    if (!last || site_literal(outline, last) != VALUE_ABSENT) return last != NULL;
    return !last->receiver && outline_variable_is_literal(outline, last->message->name);
}

const LintSite *check_interpolate(const Outline *outline, const LintSite *site) {
    bool is_sent = is_sent_to(outline, site, BUILTIN_SEQUENCE, "interpolate interpolateInPlace");
    return is_sent && !gives_literal(outline, site->receiver) ? site : NULL;
}

const LintSite *check_map_from_key(const Outline *outline, const LintSite *site) {
    bool is_sent = is_sent_to(outline, site, BUILTIN_LIST, "mapFromKey");
    return is_sent && !gives_literal(outline, site_last(site_argument(site, 0))) ? site : NULL;
}

/* ---- Values ---- */

const LintSite *check_date_parsing(const Outline *outline, const LintSite *site) {
    return is_sent_to(outline, site, BUILTIN_DATE, "fromString") ? site : NULL;
}

static bool sets_day_of_every_month(const Outline *outline, const LintSite *site) {
    enum { SHORTEST_MONTH_DAYS = 28 };
    Value day = site_is(site, "setDay") ? site_lone_literal(outline, site_argument(site, 0)) : VALUE_ABSENT;
    return value_is_fixnum(day) && fixnum_of(day) >= 1 && fixnum_of(day) <= SHORTEST_MONTH_DAYS;
}

const LintSite *check_date_setter(const Outline *outline, const LintSite *site) {
    if (!is_sent_to(outline, site, BUILTIN_DATE, "setMonth setYear")) return NULL;
    const LintSite *before = site->receiver;
    while (site_is(before, "setMonth setYear setHour setMinute setSecond")) before = before->receiver;
    return sets_day_of_every_month(outline, before) ? NULL : site;
}

const LintSite *check_date_text(const Outline *outline, const LintSite *site) {
    if (site_is(site, "asJson"))
        return site_sample(outline, site->receiver) == BUILTIN(outline->vm, DATE) ? site : NULL;
    return is_sent_to(outline, site, BUILTIN_DATE, "asNumberString timeStampString") ? site : NULL;
}

const LintSite *check_rounding(const Outline *outline, const LintSite *site) {
    if (!site_is(site, "asString") || site_is(site->receiver, "floor ceil round size count")) return NULL;
    Value decimals = site_lone_literal(outline, site_argument(site, 1));
    return value_is_fixnum(decimals) && fixnum_of(decimals) == 0 ? site : NULL;
}

/* Whether two chains, given by their last messages, are the same words. A leading `self` does not count. */
static bool are_same_path(const LintSite *one, const LintSite *other) {
    for (; one && other; one = one->receiver, other = other->receiver)
        if (one->message->name != other->message->name || site_argument_count(one) ||
            site_argument_count(other))
            return false;
    const LintSite *rest = one ? one : other;
    return !rest || (site_is(rest, "self") && !rest->receiver);
}

const LintSite *check_changed_list(const Outline *outline, const LintSite *site) {
    if (!site->receiver ||
        !site_is(site, "remove removeAt removeFirst removeLast removeAll removeSeq pop prepend "
                       "atInsert insertAt insertBefore insertAfter"))
        return NULL;
    if (site_ends_statement(site) && site->next && site_is(site->next->next, "break return")) return NULL;
    for (const LintSite *loop = site->parent; loop; loop = loop->parent)
        if (site_is(loop, "foreach map select detect") && loop->receiver &&
            are_same_path(loop->receiver, site->receiver))
            return site;
    return NULL;
}

const LintSite *check_item_range(const Outline *outline, const LintSite *site) {
    if (site_is(site, "setItemType")) {
        const Text *type = value_as(site_lone_literal(outline, site_argument(site, 0)), TAG_TEXT);
        return type && strstr(type->bytes, "float") ? NULL : site;
    }
    return site_is(site, "pack withStruct asUint32Buffer") && reaches_builtin(outline, site, always) ? site
                                                                                                     : NULL;
}

const LintSite *check_removed_override(const Outline *outline, const LintSite *site) {
    if (!site_is(site, "removeSlot") || !site->receiver || site->receiver->receiver) return NULL;
    Value holder = site_sample(outline, site->receiver);
    const Symbol *name = symbol_of(outline->vm, site_lone_literal(outline, site_argument(site, 0)));
    bool is_builtin = name && value_is_object(holder) &&
                      builtin_original_slot(outline->vm, value_cell(holder), name) != VALUE_ABSENT;
    return is_builtin ? site : NULL;
}
