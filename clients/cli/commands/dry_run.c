/* Prints the report of a dry run, or of a refused deploy. */
#include "clients/cli/commands/dry_run.h"

#include "clients/cli/print/print.h"

#include <inttypes.h>

static int64_t count_in(const SlotdbValue *map, const char *key) {
    int64_t count;
    return slotdb_read_int(slotdb_field(map, key), &count) ? count : 0;
}

/* Prints a stored text or a number after `before`. */
static void print_after(FILE *out, const char *before, const SlotdbValue *value) {
    const char *text;
    size_t size;
    int64_t number;
    fputs(before, out);
    if (slotdb_read_text(value, &text, &size)) print_text(out, text, size, TEXT_ONE_LINE);
    if (slotdb_read_int(value, &number)) fprintf(out, "%" PRId64, number);
}

static void print_names(FILE *out, const char *heading, const SlotdbValue *names) {
    for (uint32_t i = 0; i < slotdb_count(names); i++)
        print_after(out, i ? ", " : heading, slotdb_item(names, i));
    if (slotdb_count(names)) fputc('\n', out);
}

static void print_instances(FILE *out, const char *before, int64_t count, const char *after) {
    fprintf(out, "%s%s instance%s%s\n", before, format_count((double)count).text, count == 1 ? "" : "s",
            after);
}

static void print_rest(FILE *out, const char *indent, int64_t count) {
    if (count > 0) fprintf(out, "%sand %s more\n", indent, format_count((double)count).text);
}

static void print_findings(FILE *out, const char *indent, const SlotdbValue *findings, int64_t count) {
    for (uint32_t i = 0; i < slotdb_count(findings); i++) {
        print_after(out, indent, slotdb_field(slotdb_item(findings, i), "error"));
        fputc('\n', out);
    }
    print_rest(out, indent, count - slotdb_count(findings));
}

static void print_class(FILE *out, const SlotdbValue *class) {
    int64_t affected = count_in(class, "affected"), checked = count_in(class, "checked");
    int64_t failed = count_in(class, "failed"), duplicates = count_in(class, "duplicates");
    print_after(out, "", slotdb_field(class, "name"));
    print_after(out, ": ", slotdb_field(class, "change"));
    print_instances(out, ", ", affected, " affected");
    print_names(out, "  slots added: ", slotdb_field(class, "added"));
    print_names(out, "  slots changed: ", slotdb_field(class, "changed"));
    print_names(out, "  slots no longer hidden: ", slotdb_field(class, "revealed"));
    print_names(out, "  slots dropped: ", slotdb_field(class, "dropped"));
    print_names(out, "  new steps: ", slotdb_field(class, "steps"));
    print_names(out, "  indexes added: ", slotdb_field(class, "indexesAdded"));
    print_names(out, "  indexes removed: ", slotdb_field(class, "indexesRemoved"));
    if (checked < affected)
        print_instances(out, "  only ", checked, " could be tried; the others may fail too");
    if (duplicates) print_instances(out, "  a unique index finds the key of ", duplicates, " already taken:");
    print_findings(out, "    ", slotdb_field(class, "duplicateRows"), duplicates);
    if (failed) print_instances(out, "  the migration fails for ", failed, ":");
    print_findings(out, "    ", slotdb_field(class, "failures"), failed);
}

static void print_methods(FILE *out, const SlotdbValue *methods) {
    if (slotdb_count(methods)) fputs("Methods:\n", out);
    for (uint32_t i = 0; i < slotdb_count(methods); i++) {
        const SlotdbValue *method = slotdb_item(methods, i);
        print_after(out, "  ", slotdb_field(method, "of"));
        print_after(out, " ", slotdb_field(method, "name"));
        print_after(out, ": ", slotdb_field(method, "change"));
        fputc('\n', out);
    }
}

static void print_tasks(FILE *out, const SlotdbValue *tasks, int64_t unlisted) {
    if (slotdb_count(tasks)) fputs("Tasks that will finish on the old code of a method that changes:\n", out);
    for (uint32_t i = 0; i < slotdb_count(tasks); i++) {
        const SlotdbValue *task = slotdb_item(tasks, i);
        uint64_t id = 0;
        slotdb_read_ref(slotdb_field(task, "ref"), &id);
        fprintf(out, "  @%" PRIu64, id);
        print_after(out, " ", slotdb_field(task, "state"));
        print_after(out, " in ", slotdb_field(task, "method"));
        fputc('\n', out);
    }
    print_rest(out, "  ", unlisted);
}

void print_dry_run(FILE *out, const SlotdbValue *report) {
    const SlotdbValue *classes = slotdb_field(report, "classes");
    for (uint32_t i = 0; i < slotdb_count(classes); i++) print_class(out, slotdb_item(classes, i));
    if (slotdb_count(classes) == 0) fputs("No class changes.\n", out);
    print_methods(out, slotdb_field(report, "methods"));
    print_names(out, "Stored values that would be replaced: ", slotdb_field(report, "replaced"));
    print_tasks(out, slotdb_field(report, "tasks"), count_in(report, "tasksNotListed"));
}

void print_refusals(FILE *out, const SlotdbValue *refusals) {
    if (slotdb_count(refusals)) fputs("The file would be refused:\n", out);
    for (uint32_t i = 0; i < slotdb_count(refusals); i++) {
        print_after(out, "  ", slotdb_item(refusals, i));
        fputc('\n', out);
    }
}
