/* docs/reference/library.md, from the library's tables. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/lang/runner/checks.h"

static const char introduction[] =
    "# Library reference\n"
    "\n"
    "Every built-in slot, by the object that has it. [The primer](../guides/io.md) explains the language. "
    "This page "
    "is\n"
    "generated from the tables in `core/` by `build/release/tests/lang/lang reference`, and tests run each "
    "example.\n"
    "\n"
    "| In a signature | Means |\n"
    "|---|---|\n"
    "| `size: int` | Required, and of that type. `text` and `name` are a Sequence; `object` is anything "
    "that "
    "can have slots. |\n"
    "| `int`, `position` | An `int` is a whole number. A `position` may have a fraction, which is dropped, "
    "as in `at(size / 2)`. |\n"
    "| `end?` | May be left off. |\n"
    "| `items...` | Any number more. Without it, an argument too many raises. |\n"
    "| `~body` | This argument and those after it are code, which runs only if and when the method says. |\n"
    "| † | Changes the receiver. |\n"
    "\n";

/* Help may hold `code`, in which nothing needs escaping but the table's bar. */
static void print_cell(const char *text, bool is_code) {
    for (; *text; text++) {
        if (*text == '`') is_code = !is_code;
        if (*text == '|' || (!is_code && strchr("<*_\\", *text))) putchar('\\');
        putchar(*text == '\n' ? ' ' : *text);
    }
}

static void print_row(const Primitive *row) {
    fputs("| `", stdout);
    print_cell(row->name, true);
    if ((row->params && *row->params) || !*row->name) {
        putchar('(');
        print_cell(row->params ? row->params : "", true);
        putchar(')');
    }
    fputs(row->mutates ? "` † | " : "` | ", stdout);
    print_cell(row->help ? row->help : "", false);
    fputs(" | `", stdout);
    print_cell(row->example ? row->example : "", true);
    fputs("` gives `", stdout);
    print_cell(row->answer ? row->answer : "", true);
    puts("` |");
}

static int by_owner_and_name(const void *left_entry, const void *right_entry) {
    const LibraryEntry *left = left_entry, *right = right_entry;
    int order = strcasecmp(builtin_name(left->owner), builtin_name(right->owner));
    return order ? order : strcmp(left->row->name, right->row->name);
}

void print_reference(void) {
    Sandbox *sandbox = sandbox_new(MODE_PLAIN);
    size_t count = library_count(sandbox->vm);
    LibraryEntry *entries = vm_reallocate(NULL, count * sizeof *entries);
    for (size_t i = 0; i < count; i++) entries[i] = library_at(sandbox->vm, i);
    qsort(entries, count, sizeof *entries, by_owner_and_name);

    fputs(introduction, stdout);
    for (size_t i = 0; i < count; i++) {
        if (i && entries[i].owner == entries[i - 1].owner) continue;
        const char *name = builtin_name(entries[i].owner);
        printf("%s[%s](#", i ? " · " : "", name);
        for (; *name; name++) putchar(*name | 0x20);
        putchar(')');
    }
    putchar('\n');
    for (size_t i = 0; i < count; i++) {
        if (!i || entries[i].owner != entries[i - 1].owner)
            printf("\n## %s\n\n| Slot | What it does | Example |\n|---|---|---|\n",
                   builtin_name(entries[i].owner));
        print_row(entries[i].row);
    }
    free(entries);
    sandbox_free(sandbox);
}
