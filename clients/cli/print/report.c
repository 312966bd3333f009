/* Prints a failure: its message, its stack, and a caret under the source that failed. */
#include "clients/cli/print/report.h"

#include "clients/cli/print/print.h"
#include "protocol/wire.h"

#include <stdarg.h>
#include <string.h>
#include <unistd.h>

enum { SHOWN_FRAMES = 12, CONTEXT_COLUMNS = 70 };

static void begin_message(void) {
    fflush(stdout);
    progress_clear();
}

static void write_message(const char *prefix, const char *format, va_list arguments) {
    char *text;
    int size = vasprintf(&text, format, arguments);
    allocated(size < 0 ? NULL : text);
    begin_message();
    fputs(prefix, stderr);
    print_text(stderr, text, (size_t)size, TEXT_LINES);
    fputc('\n', stderr);
    free(text);
}

bool cli_fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    write_message("slotdb: ", format, arguments);
    va_end(arguments);
    return false;
}

bool cli_misuse(Cli *cli, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    write_message("slotdb: ", format, arguments);
    va_end(arguments);
    fprintf(stderr, "Try: slotdb %s%s--help\n", cli->command ? cli->command->name : "",
            cli->command ? " " : "");
    cli->misused = true;
    return false;
}

void cli_note(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    write_message("", format, arguments);
    va_end(arguments);
}

void end_output_line(Cli *cli) {
    if (cli->output_is_mid_line) fputc('\n', cli->json ? stderr : stdout);
    cli->output_is_mid_line = false;
}

static char *shown_text_new(const char *start, const char *end) {
    AUTO_TEXT char *copy = allocated(strndup(start, (size_t)(end - start)));
    for (char *tab = copy; (tab = strchr(tab, '\t'));) *tab = ' ';
    SlotdbValue text = slotdb_text(copy);
    return cell_new(&text, NULL);
}

/* Lines and columns count from 1, the columns in characters. */
static void print_caret(const Script *script, int line, int column) {
    const char *start = script->text, *end = script->text + script->size;
    for (int number = 1; number < line; number++) {
        start = memchr(start, '\n', (size_t)(end - start));
        if (!start++) return;
    }
    const char *line_end = memchr(start, '\n', (size_t)(end - start));
    if (line_end) end = line_end;
    if (end > start && end[-1] == '\r') end--;
    const char *place = start;
    for (int number = 1; number < column && place < end; number++) do
            place++;
        while (place < end && (*place & 0xc0) == 0x80);

    AUTO_TEXT char *before = shown_text_new(start, place);
    AUTO_TEXT char *after = shown_text_new(place, end);
    size_t width = text_width(before, strlen(before));
    size_t hidden =
        width > CONTEXT_COLUMNS ? text_fitting(before, strlen(before), width - CONTEXT_COLUMNS / 2) : 0;
    int margin = fprintf(stderr, "%5d", line);
    fprintf(stderr, " | %s%s", hidden ? "…" : "", before + hidden);
    print_cut(stderr, after, CONTEXT_COLUMNS);
    width = text_width(before + hidden, strlen(before + hidden)) + (hidden != 0);
    fprintf(stderr, "\n%*s | %*s", margin, "", (int)width, "");
    print_style(stderr, STYLE_ERROR);
    fputc('^', stderr);
    print_style(stderr, STYLE_PLAIN);
    fputc('\n', stderr);
}

static const Script *script_of(const SlotdbValue *stack, uint32_t frame, const Script *scripts,
                               size_t count) {
    const SlotdbValue *label = slotdb_field(slotdb_item(stack, frame), "label");
    for (size_t i = 0; label && i < count; i++) {
        /* Every eval has the label "eval", and so do the methods that earlier evals stored. Only a frame
         * outside those methods is surely in this script. */
        const SlotdbValue *method = slotdb_field(slotdb_item(stack, frame), "method");
        bool is_outermost = !method || wire_is_text(method, "eval") || frame + 1 == slotdb_count(stack);
        if (!scripts[i].label && is_outermost && wire_is_text(label, "eval")) return &scripts[i];
        if (scripts[i].label && wire_is_text(label, scripts[i].label)) return &scripts[i];
    }
    return NULL;
}

static void print_stack(const SlotdbValue *stack, const Script *scripts, size_t script_count) {
    uint32_t count = slotdb_count(stack);
    bool has_caret = false;
    for (uint32_t i = 0; i < count; i++) {
        if (i == SHOWN_FRAMES && count > SHOWN_FRAMES + 2) {
            fprintf(stderr, "  … %u more\n", count - i - 1);
            i = count - 1;
        }
        const SlotdbValue *frame = slotdb_item(stack, i), *method = slotdb_field(frame, "method");
        AUTO_TEXT char *label = cell_new(slotdb_field(frame, "label"), NULL);
        AUTO_TEXT char *name = cell_new(slotdb_is_nil(method) ? NULL : method, NULL);
        if (strcmp(name, label) == 0) *name = '\0';
        int line = (int)number_field(frame, "line"), column = (int)number_field(frame, "column");
        fprintf(stderr, "  at %s:%d:%d%s%s\n", label, line, column, *name ? " in " : "", name);
        const Script *script = has_caret || line < 1 ? NULL : script_of(stack, i, scripts, script_count);
        if (script) print_caret(script, line, column);
        has_caret |= script != NULL;
        AUTO_TEXT char *source = cell_new(slotdb_field(frame, "source"), NULL);
        if (!script && *source) fprintf(stderr, "%5d | %s\n", line, source);
    }
}

bool report_failure(Cli *cli, const Script *scripts, size_t script_count) {
    const SlotdbValue *error = slotdb_error(cli->db), *type = slotdb_field(error, "type");
    /* The terminal has echoed ^C. */
    if (cli_interrupted == SIGINT && !cli->output_is_mid_line && isatty(STDERR_FILENO)) fputc('\n', stderr);
    end_output_line(cli);
    if (!error) return cli_fail("%s", slotdb_message(cli->db));
    begin_message();
    if (cli->json) {
        SlotdbValue wrapped = SLOTDB_MAP(FIELD("error", *error));
        write_json(stderr, &wrapped);
        fputc('\n', stderr);
        return false;
    }
    AUTO_TEXT char *code = cell_new(slotdb_field(error, "code"), NULL);
    AUTO_TEXT char *type_name =
        cell_new(slotdb_is_nil(type) || wire_is_text(type, "Exception") ? NULL : type, NULL);
    print_style(stderr, STYLE_ERROR);
    fprintf(stderr, *type_name ? "%s (%s): " : "%s%s: ", code, type_name);
    print_style(stderr, STYLE_PLAIN);
    const char *message = "";
    size_t size = 0;
    slotdb_read_text(slotdb_field(error, "message"), &message, &size);
    print_text(stderr, message, size, TEXT_LINES);
    fputc('\n', stderr);
    print_stack(slotdb_field(error, "stack"), scripts, script_count);
    if (slotdb_field(error, "committed")) cli_note("What it did before it last suspended stays stored.");
    static const char no_login[] = "not logged in";
    if (strcmp(code, "denied") == 0 && memmem(message, size, no_login, strlen(no_login)))
        cli_note("Log in with --user NAME.");
    return false;
}

bool cli_report(Cli *cli) {
    return report_failure(cli, NULL, 0);
}
