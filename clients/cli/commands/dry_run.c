/* Prints what `slotdb exec --dry-run` found. */
#include "clients/cli/commands/dry_run.h"

#include "clients/cli/print/print.h"

#include <inttypes.h>

static int64_t count_in(const SlotdbValue *map, const char *key) {
    int64_t count;
    return slotdb_read_int(slotdb_field(map, key), &count) ? count : 0;
}

static void print_stored_text(const SlotdbValue *value) {
    const char *text;
    size_t size;
    if (slotdb_read_text(value, &text, &size)) print_text(stdout, text, size, TEXT_ONE_LINE);
}

static void print_names(const char *heading, const SlotdbValue *names) {
    for (uint32_t i = 0; i < slotdb_count(names); i++) {
        printf("%s", i ? ", " : heading);
        print_stored_text(slotdb_item(names, i));
    }
    if (slotdb_count(names)) putchar('\n');
}

static void print_instances(const char *before, int64_t count, const char *after) {
    printf("%s%s instance%s%s\n", before, format_count((double)count).text, count == 1 ? "" : "s", after);
}

static void print_class(const SlotdbValue *class) {
    int64_t affected = count_in(class, "affected"), checked = count_in(class, "checked");
    int64_t failed = count_in(class, "failed"), duplicates = count_in(class, "duplicates");
    int64_t unsearched = count_in(class, "keysNotChecked");
    const SlotdbValue *failures = slotdb_field(class, "failures");
    print_stored_text(slotdb_field(class, "name"));
    printf(": ");
    print_stored_text(slotdb_field(class, "change"));
    print_instances(", ", affected, " affected");
    print_names("  slots dropped: ", slotdb_field(class, "dropped"));
    if (checked < affected) print_instances("  only ", checked, " could be tried; the others may fail too");
    if (unsearched)
        print_instances("  a new unique index was not tried on ", unsearched, ", which may hold duplicates");
    if (duplicates) print_instances("  a new unique index finds the key of ", duplicates, " already taken");
    if (failed) print_instances("  the migration fails for ", failed, ":");
    for (uint32_t i = 0; i < slotdb_count(failures); i++) {
        printf("    ");
        print_stored_text(slotdb_field(slotdb_item(failures, i), "error"));
        putchar('\n');
    }
    if (failed > slotdb_count(failures))
        printf("    and %s more\n", format_count((double)(failed - slotdb_count(failures))).text);
}

static void print_tasks(const SlotdbValue *tasks, int64_t unexamined) {
    if (slotdb_count(tasks)) puts("Tasks that will finish on the old code of a method that changes:");
    for (uint32_t i = 0; i < slotdb_count(tasks); i++) {
        const SlotdbValue *task = slotdb_item(tasks, i);
        uint64_t id = 0;
        slotdb_read_ref(slotdb_field(task, "ref"), &id);
        printf("  @%" PRIu64 " ", id);
        print_stored_text(slotdb_field(task, "state"));
        printf(" in ");
        print_stored_text(slotdb_field(task, "method"));
        putchar('\n');
    }
    if (unexamined)
        printf("Tasks that were not examined, and may be suspended in a method that changes: %s\n",
               format_count((double)unexamined).text);
}

void print_dry_run(const SlotdbValue *report) {
    const SlotdbValue *classes = slotdb_field(report, "classes");
    for (uint32_t i = 0; i < slotdb_count(classes); i++) print_class(slotdb_item(classes, i));
    if (slotdb_count(classes) == 0) puts("No class changes.");
    print_names("Stored values of Lobby that would be replaced: ", slotdb_field(report, "replaced"));
    print_tasks(slotdb_field(report, "tasks"), count_in(report, "tasksNotExamined"));
}
