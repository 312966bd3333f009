/* `Compiler lint`: parses source files, applies the rules to them, and lists what these find. */
#include "core/class/report.h"
#include "core/lib/rows.h"
#include "core/lint/source/program.h"

#include <ctype.h>
#include <stdlib.h>

static SourceCheck *const checks[] = {check_assigned_condition,
                                      check_defined_twice,
                                      check_wait_in_atomic,
                                      check_slot_type,
                                      check_required_keywords,
                                      check_defined,
                                      check_arguments,
                                      check_keyword,
                                      check_slot_names,
                                      check_hiding,
                                      check_global_update,
                                      check_shared_collection,
                                      check_precedence,
                                      check_compound_assignment,
                                      check_locals_slot,
                                      check_lost_stop,
                                      check_or_default,
                                      check_try_await,
                                      check_same_operands,
                                      check_what_raises,
                                      check_decimal_float,
                                      check_relation,
                                      check_calendar};

/* ---- The text of the source ---- */

static void find_lines(Unit *unit) {
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    Bytes source = unit->source;
    size_t mark = strlen(byte_order_mark);
    vm_array_append(&unit->line_starts,
                    source.size >= mark && !memcmp(source.data, byte_order_mark, mark) ? mark : 0);
    for (size_t at = 0; at < source.size; at++)
        if (source.data[at] == '\n') vm_array_append(&unit->line_starts, at + 1);
}

/* Empty if there is no such line. */
static Bytes line_of(const Unit *unit, size_t number) {
    if (number < 1 || number > unit->line_starts.count) return bytes_of("");
    size_t start = unit->line_starts.items[number - 1];
    size_t end = number < unit->line_starts.count ? unit->line_starts.items[number] : unit->source.size;
    return (Bytes){unit->source.data + start, end - start};
}

static bool starts_character(char byte) {
    return (byte & 0xc0) != 0x80;
}

bool site_follows_bracket(const Unit *unit, const LintSite *site) {
    Bytes line = line_of(unit, site->message->line);
    if (line.size == 0) return false;
    const char *at = line.data;
    for (uint32_t column = 1; at < line.data + line.size; at++)
        if (starts_character(*at) && column++ == site->message->column) break;
    while (at > unit->source.data && isspace((unsigned char)at[-1])) at--;
    return at > unit->source.data && at[-1] == '(';
}

/* Whether the line has a comment `lint: ignore`, alone or with this rule among the words after it. */
static bool line_silences(Bytes line, const char *rule, bool must_stand_alone) {
    static const char marker[] = "lint: ignore";
    const char *found = memmem(line.data, line.size, marker, strlen(marker)), *end = line.data + line.size;
    if (!found) return false;
    const char *comment = found;
    while (comment > line.data && comment[-1] == ' ') comment--;
    if (comment == line.data || (comment[-1] != '/' && comment[-1] != '#')) return false;
    for (const char *at = line.data; must_stand_alone && at < comment; at++)
        if (!strchr(" \t/#", *at)) return false;
    const char *at = found + strlen(marker);
    for (bool has_rules = false;; has_rules = true) {
        while (at < end && (*at == ' ' || *at == ',')) at++;
        const char *word = at;
        while (at < end && (isalpha((unsigned char)*at) || *at == '-')) at++;
        if (at == word) return !has_rules;
        if (bytes_compare((Bytes){word, (size_t)(at - word)}, bytes_of(rule)) == 0) return true;
    }
}

/* ---- Findings ---- */

void report_at(Program *program, const Unit *unit, const LintSite *site, const char *rule, const char *format,
               ...) {
    Finding finding = {unit->file, site->message->line, site->message->column, rule, VALUE_NIL};
    if (unit != unit->file) {
        if (finding.line == 1) finding.column += unit->column - 1;
        finding.line += unit->line - 1;
    }
    if (line_silences(line_of(unit->file, finding.line), rule, false) ||
        line_silences(line_of(unit->file, finding.line - 1), rule, true))
        return;
    va_list arguments;
    va_start(arguments, format);
    finding.message = text_format_list(program->vm, format, arguments);
    va_end(arguments);
    vm_array_append(&program->findings, finding);
}

static int by_place(const void *left, const void *right) {
    const Finding *one = left, *other = right;
    if (one->file != other->file) return one->file->index < other->file->index ? -1 : 1;
    if (one->line != other->line) return one->line < other->line ? -1 : 1;
    if (one->column != other->column) return one->column < other->column ? -1 : 1;
    return strcmp(one->rule, other->rule);
}

static Value list_findings(Program *program) {
    Vm *vm = program->vm;
    List *rows = list_new(vm);
    if (program->findings.count)
        qsort(program->findings.items, program->findings.count, sizeof(Finding), by_place);
    for (size_t i = 0; i < program->findings.count && vm_spend(vm, 8); i++) {
        const Finding *finding = &program->findings.items[i];
        Map *row = map_new(vm);
        report_put(vm, row, "file", cell_value(finding->file->label));
        report_put_count(vm, row, "line", finding->line);
        report_put_count(vm, row, "column", finding->column);
        report_put(vm, row, "rule", text_new(vm, bytes_of(finding->rule)));
        report_put(vm, row, "message", finding->message);
        list_append(vm, rows, cell_value(row));
    }
    return unless_faulted(vm, cell_value(rows));
}

/* ---- Units ---- */

/* Source that does not parse gives a finding, and a unit with no sites. */
static void add_unit(Program *program, Unit settings) {
    Vm *vm = program->vm;
    Unit *unit = vm_reallocate(NULL, sizeof *unit);
    *unit = settings;
    unit->index = program->units.count;
    if (!unit->file) unit->file = unit;
    vm_array_append(&program->units, unit);
    find_lines(unit);
    SyntaxError error;
    Message *root = parse_source(vm, unit->source, unit->file->label, &error);
    unit->outline = (Outline){.linter = &program->linter, .vm = vm, .root = root};
    if (!root) {
        Message place = {.line = error.line, .column = error.column};
        report_at(program, unit, &(LintSite){.message = &place}, "syntax", "%s", error.message);
        program->has_syntax_error = true;
    } else if (outline_open(&unit->outline)) {
        find_scopes(program, unit);
    } else {
        unit->outline.count = 0;
        if (!vm_faulted(vm)) vm_fault(vm, ERR_LIMIT, "%s is too large to lint", unit->file->label->bytes);
    }
}

/* Adds the code in each `#{}` of a literal, by its spelling in the source, so that places are right. Code
 * with an escape in it is left out. */
static void add_templates(Program *program, const Unit *file, const LintSite *literal) {
    const char *spelling = message_name(literal->message).data, *counted = spelling;
    Unit unit = {.file = file,
                 .around = literal->around,
                 .line = literal->message->line,
                 .column = literal->message->column};
    unit.around.is_loose |= site_argument_count(literal->next) > 0;
    for (const char *code, *end = spelling; (code = strstr(end, "#{")) && (end = strchr(code, '}'));) {
        code += strlen("#{");
        for (; counted < code; counted++) {
            unit.line += *counted == '\n';
            unit.column = *counted == '\n' ? 1 : unit.column + starts_character(*counted);
        }
        unit.source = (Bytes){code, (size_t)(end - code)};
        if (memchr(code, '\\', unit.source.size) || vm_faulted(program->vm)) continue;
        add_unit(program, unit);
        find_arguments_that_are_code(program, program->units.items[program->units.count - 1]);
    }
}

static void examine(Program *program, const Unit *unit) {
    const Outline *outline = &unit->outline;
    for (const LintSite *site = outline->sites; site < outline->sites + outline->count; site++) {
        if (!vm_spend(program->vm, 32)) return;
        if (site->around.is_quoted) continue;
        for (size_t i = 0; i < COUNT_OF(checks); i++) checks[i](program, unit, site);
        if (unit == unit->file && site_is(site->next, "interpolate") &&
            value_is_sequence(site_literal(outline, site)))
            add_templates(program, unit, site);
    }
}

static void examine_all(Program *program) {
    size_t file_count = program->units.count;
    add_builtins(program);
    for (size_t i = 0; i < file_count; i++) add_definitions(program, program->units.items[i]);
    add_database(program);
    for (size_t i = 0; i < file_count; i++) find_arguments_that_are_code(program, program->units.items[i]);
    for (size_t i = 0; i < program->units.count && !vm_faulted(program->vm); i++)
        examine(program, program->units.items[i]);
}

static Value compiler_lint(Vm *vm, Value self, const Value *args, size_t count) {
    List *files = value_cell(args[0]);
    Program program;
    program_init(&program, vm);
    for (size_t i = 0; i < list_size(files) && !vm_faulted(vm); i++) {
        List *pair = value_as(list_at(vm, files, i), TAG_LIST);
        Value owner = pair && list_size(pair) == 3 ? list_at(vm, pair, 2) : VALUE_NIL;
        Symbol *label = pair && list_size(pair) == 2U + value_is_object(owner)
                            ? symbol_of(vm, list_at(vm, pair, 0))
                            : NULL;
        Value source = label ? list_at(vm, pair, 1) : VALUE_NIL;
        if (!value_is_sequence(source) || !sequence_is_text(source)) {
            program_deinit(&program);
            return vm_raise(vm, "each file must be a List of its name and its source, both as text, and for "
                                "a lone method perhaps its object");
        }
        add_unit(&program,
                 (Unit){.label = label,
                        .source = sequence_bytes(source),
                        .owner = value_is_object(owner) ? holder_of_object(&program, owner) : NULL});
    }
    /* What a file that does not parse defines is unknown, so each use of that would be a false finding. */
    if (!program.has_syntax_error && !vm_faulted(vm)) examine_all(&program);
    if (program.linter.is_out_of_memory)
        vm_fault(vm, ERR_LIMIT, "there is not enough memory to lint these files");
    Value findings = list_findings(&program);
    program_deinit(&program);
    return findings;
}

static const Primitive compiler_rows[] = {
    ROW("lint", compiler_lint, "files: list",
        "The likely mistakes in some source files, each given as a List of its name and its text. For a text "
        "that is just a method, a third item names the object that is to have it. Gives Maps of `file`, "
        "`line`, `column`, `rule` and `message`. It runs none of the code.",
        "Compiler lint(list(list(\"a.io\", \"list(1) sizee\"))) first at(\"column\")", "9"),
};

const Library lint_library = {
    .tables = (const PrimitiveTable[]){PRIMITIVE_TABLE(COMPILER, NULL, compiler_rows), {0}}};
