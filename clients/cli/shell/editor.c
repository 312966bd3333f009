/* Line editing, history and Tab completion, on libedit. */
#include "clients/cli/shell/editor.h"

#include "clients/cli/print/print.h"
#include "protocol/wire.h"

#include <ctype.h>
#include <histedit.h>
#include <langinfo.h>
#include <locale.h>
#include <string.h>

enum { HISTORY_ENTRIES = 2000, COMPLETION_TIMEOUT_MS = 2000, LISTED_NAMES = 120, PATH_STEPS = 16 };

struct Editor {
    Cli *cli;
    const char *const *shell_commands;
    EditLine *line;
    History *history;
    char *history_path; /* NULL if none is kept */
    const char *prompt;
};

static Editor *editor_of(EditLine *line) {
    Editor *editor;
    el_get(line, EL_CLIENTDATA, &editor);
    return editor;
}

static const char *current_prompt(EditLine *line) {
    return editor_of(line)->prompt;
}

static bool is_name_character(char c) {
    return isalnum((unsigned char)c) || c == '_' || (c & 0x80);
}

static const char *name_start(const char *line, const char *end) {
    while (end > line && is_name_character(end[-1])) end--;
    return end;
}

/* Parses one step of a path backwards from `*end`: `name`, `at("key")` or `at(3)`. Following such steps runs
 * no stored method. */
static bool step_before(const char *line, const char **end, SlotdbValue *step) {
    const char *start = name_start(line, *end);
    if (start < *end) {
        *step = slotdb_text_sized(start, (uint32_t)(*end - start));
        *end = start;
        return true;
    }
    const char *open = *end > line && (*end)[-1] == ')' ? memrchr(line, '(', (size_t)(*end - line)) : NULL;
    if (!open || open - name_start(line, open) != 2 || memcmp(open - 2, "at", 2) != 0) return false;
    size_t size = (size_t)(*end - open) - 2;
    bool is_text = size >= 2 && open[1] == '"' && open[size] == '"';
    *step =
        is_text ? slotdb_text_sized(open + 2, (uint32_t)size - 2) : slotdb_int(strtoll(open + 1, NULL, 10));
    *end = open - 2;
    return true;
}

typedef ARRAY_OF(char *) Names;

static void add_name(Names *names, char *name) {
    must_append(names, name);
}

static int compare_names(const void *left, const void *right) {
    return strcmp(*(char *const *)left, *(char *const *)right);
}

static void sort_and_merge(Names *names) {
    if (!names->count) return;
    qsort(names->items, names->count, sizeof *names->items, compare_names);
    size_t kept = 1;
    for (size_t i = 1; i < names->count; i++)
        if (strcmp(names->items[i], names->items[kept - 1]) == 0)
            free(names->items[i]);
        else
            names->items[kept++] = names->items[i];
    names->count = kept;
}

static bool ask_for_slots(Cli *cli, SlotdbValue target, SlotdbValue prefix, Names *names) {
    AUTO_RESULT SlotdbValue *slots = NULL;
    slotdb_set_timeout(cli->db, COMPLETION_TIMEOUT_MS);
    SlotdbStatus status = cli_try(cli, "complete", SLOTDB_LIST(target, prefix), &slots);
    slotdb_set_timeout(cli->db, 0);
    for (uint32_t i = 0; i < slotdb_count(slots); i++) add_name(names, cell_new(slotdb_item(slots, i), NULL));
    return !status;
}

static bool is_operator_word(SlotdbValue step) {
    return wire_is_text(&step, "and") || wire_is_text(&step, "or") || wire_is_text(&step, "return");
}

/* Adds the slots of the receiver that the line names before `word`. */
static void add_slot_names(Cli *cli, const char *line, const char *word, size_t size, Names *names) {
    SlotdbValue steps[2 + PATH_STEPS], *const last = steps + LENGTH_OF(steps), *first = last, step;
    for (const char *end = word; first > steps + 2;) {
        while (end > line && end[-1] == ' ') end--;
        bool follows_text = end > line && end[-1] == '"';
        if (!follows_text && (!step_before(line, &end, &step) || is_operator_word(step))) break;
        if (end == line + 1 && *line == '.') break; /* the shell's own command */
        bool follows_number = !follows_text && isdigit((unsigned char)*end);
        *--first = follows_text ? slotdb_text("Sequence") : follows_number ? slotdb_text("Number") : step;
        if (follows_text || follows_number) break;
    }
    uint32_t count = (uint32_t)(last - first);
    SlotdbValue prefix = slotdb_text_sized(word, (uint32_t)size);
    if (ask_for_slots(cli, count ? slotdb_list(first, count) : slotdb_nil(), prefix, names) && count) return;
    /* A path does not find globals by inheritance, so built-in objects are looked up under Protos Core. */
    first[-2] = slotdb_text("Protos");
    first[-1] = slotdb_text("Core");
    ask_for_slots(cli, slotdb_list(first - 2, count + 2), prefix, names);
}

static void list_names(char *const *names, size_t count) {
    size_t width = 1, shown = count < LISTED_NAMES ? count : LISTED_NAMES;
    for (size_t i = 0; i < shown; i++)
        if (text_width(names[i], strlen(names[i])) > width) width = text_width(names[i], strlen(names[i]));
    size_t across = terminal_columns(stdout) / (width + 2);
    for (size_t i = 0; i < shown; i++) {
        if (!across || i % across == 0) putchar('\n');
        printf("%s%*s", names[i], (int)(width + 2 - text_width(names[i], strlen(names[i]))), "");
    }
    if (shown < count) printf("\n… and %zu more", count - shown);
    putchar('\n');
}

/* Inserts the prefix that all the names share, beyond the `typed` bytes. If there is none, lists the
 * names. */
static unsigned char offer(EditLine *line, char *const *names, size_t count, size_t typed) {
    if (!count) return CC_REFRESH_BEEP;
    size_t shared = strlen(names[0]);
    for (size_t i = 1; i < count; i++)
        while (strncmp(names[0], names[i], shared) != 0) shared--;
    while (shared > typed && (names[0][shared] & 0xc0) == 0x80) shared--;
    if (shared > typed) {
        AUTO_TEXT char *rest = format_new("%.*s", (int)(shared - typed), names[0] + typed);
        el_insertstr(line, rest);
        return CC_REFRESH;
    }
    if (count > 1) list_names(names, count);
    return count > 1 ? CC_REDISPLAY : CC_REFRESH;
}

static unsigned char complete(EditLine *line, int key) {
    Editor *editor = editor_of(line);
    const LineInfo *info = el_line(line);
    const char *word = name_start(info->buffer, info->cursor);
    size_t typed = (size_t)(info->cursor - word);
    /* At the start of a line, as in pasted code, a tab indents. */
    if (info->buffer + strspn(info->buffer, " ") >= info->cursor) {
        el_insertstr(line, "    ");
        return CC_REFRESH;
    }
    Names names = {0};
    bool is_command = word == info->buffer + 1 && *info->buffer == '.';
    for (const char *const *command = editor->shell_commands; is_command && *command; command++)
        if (strncmp(*command, word, typed) == 0) add_name(&names, format_new("%s", *command));
    if (!is_command) add_slot_names(editor->cli, info->buffer, word, typed, &names);
    sort_and_merge(&names);
    unsigned char outcome = offer(line, names.items, names.count, typed);
    while (names.count) free(names.items[--names.count]);
    array_deinit(&names);
    return outcome;
}

static char *history_path_new(void) {
    const char *chosen = getenv("SLOTDB_HISTORY"), *home = getenv("HOME");
    if (chosen) return *chosen ? format_new("%s", chosen) : NULL;
    return home ? format_new("%s/.slotdb_history", home) : NULL;
}

static History *history_new(const char *path) {
    HistEvent event;
    History *entries = allocated(history_init());
    history(entries, &event, H_SETSIZE, HISTORY_ENTRIES);
    history(entries, &event, H_SETUNIQUE, 1);
    if (path) history(entries, &event, H_LOAD, path);
    return entries;
}

Editor *editor_new(Cli *cli, const char *const *shell_commands) {
    /* In the C locale libedit drops every character beyond ASCII. */
    if (!setlocale(LC_CTYPE, "") || strcmp(nl_langinfo(CODESET), "UTF-8") != 0)
        setlocale(LC_CTYPE, "C.UTF-8");
    Editor *editor = allocated(malloc(sizeof *editor));
    *editor = (Editor){.cli = cli,
                       .shell_commands = shell_commands,
                       .line = allocated(el_init("slotdb", stdin, stdout, stderr)),
                       .history_path = history_path_new()};
    editor->history = history_new(editor->history_path);
    el_set(editor->line, EL_CLIENTDATA, editor);
    el_set(editor->line, EL_PROMPT, current_prompt);
    el_set(editor->line, EL_EDITOR, "emacs");
    el_set(editor->line, EL_SIGNAL, 1);
    el_set(editor->line, EL_HIST, history, editor->history);
    el_set(editor->line, EL_ADDFN, "slotdb-complete", "Complete a slot's name", complete);
    el_set(editor->line, EL_BIND, "^I", "slotdb-complete", NULL);
    el_set(editor->line, EL_BIND, "^R", "em-inc-search-prev", NULL);
    el_set(editor->line, EL_BIND, "^W", "ed-delete-prev-word", NULL);
    el_set(editor->line, EL_BIND, "\\e[3~", "ed-delete-next-char", NULL);
    el_source(editor->line, NULL);
    return editor;
}

void editor_free(Editor *editor) {
    el_end(editor->line);
    history_end(editor->history);
    free(editor->history_path);
    free(editor);
}

const char *editor_read(Editor *editor, const char *prompt) {
    editor->prompt = prompt;
    int size;
    const char *line = el_gets(editor->line, &size);
    return size > 0 ? line : NULL;
}

void editor_remember(Editor *editor, const char *input) {
    HistEvent event;
    history(editor->history, &event, H_ENTER, input);
    if (!editor->history_path) return;
    /* The entry is added to the file's current contents, so that shells running side by side keep each
     * other's entries. */
    History *saved = history_new(editor->history_path);
    history(saved, &event, H_ENTER, input);
    history(saved, &event, H_SAVE, editor->history_path);
    history_end(saved);
}
