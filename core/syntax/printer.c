/* Prints message trees as source that parses to the same tree. */
#include "core/syntax/printer.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>

#include "core/syntax/literal.h"
#include "core/syntax/operators.h"
#include "core/syntax/walk.h"
#include "core/types/number.h"
#include "core/types/sequence.h"

/* Deeper lines are indented no further, so that the output stays proportional to the tree. */
enum { MAX_INDENT = 24 };

static void add(TextBuilder *builder, const char *text) {
    builder_add(builder, bytes_of(text));
}

void print_quoted(TextBuilder *builder, Bytes text) {
    static const char special[] = "\"\\\a\b\f\n\r\t\v", letters[] = "\"\\abfnrtv0";
    add(builder, "\"");
    size_t plain = 0;
    for (size_t i = 0; i < text.size && vm_spend(builder->vm, 1); i++) {
        const char *found = memchr(special, text.data[i], sizeof special);
        if (!found) continue;
        builder_add(builder, (Bytes){text.data + plain, i - plain});
        if (!*found && i + 1 < text.size && isdigit((unsigned char)text.data[i + 1]))
            add(builder, "\\x00");
        else
            builder_add(builder, (Bytes){(char[]){'\\', letters[found - special]}, 2});
        plain = i + 1;
    }
    if (plain < text.size) builder_add(builder, (Bytes){text.data + plain, text.size - plain});
    add(builder, "\"");
}

bool print_literal(TextBuilder *builder, Value value) {
    char digits[DECIMAL_TEXT_SIZE];
    if (value_is_float(value) && !isfinite(double_of(value)))
        add(builder, isnan(double_of(value)) ? "(0 / 0)" : double_of(value) > 0 ? "(1 / 0)" : "(-1 / 0)");
    else if (value_is_number(value))
        builder_add(builder, number_format(value, digits));
    else if (value_is_decimal(value))
        builder_format(builder, "(\"%s\" asDecimal)", numeric_format(value, digits).data);
    else if (value_is_sequence(value) && sequence_is_text(value))
        print_quoted(builder, sequence_bytes(value));
    else if (value == VALUE_NIL || value == VALUE_TRUE || value == VALUE_FALSE)
        add(builder, value == VALUE_NIL ? "nil" : value == VALUE_TRUE ? "true" : "false");
    else
        return false;
    return true;
}

/* A literal keeps its spelling, unless that would now be read as another value or refused: stored code can be
 * older than the rules for escapes and numbers. */
static void print_name(TextBuilder *builder, const Message *message) {
    Vm *vm = builder->vm;
    Value cached = message_spells_literal(message) ? message_cached(vm, message) : VALUE_ABSENT, read;
    SyntaxError error;
    Lexer lexer;
    Token token;
    bool is_misread = cached != VALUE_ABSENT && lexer_init(&lexer, vm, message_name(message), &error) &&
                      lexer_next(&lexer, &token) &&
                      !(token_value(vm, &token, &read, &error) && value_identical(read, cached));
    if (!is_misread || !print_literal(builder, cached)) builder_add(builder, message_name(message));
}

/* Bare parentheses after a name would be read as its arguments, and a backslash as a continued line. Two
 * literals side by side would be refused. */
static void close_ambiguous_name(TextBuilder *builder, const Message *message) {
    if (message_argument_count(message) || message_is_end_of_line(message)) return;
    Bytes name = message_name(message);
    const Message *next = message_next(builder->vm, message);
    if (!name.size || name.data[name.size - 1] == '\\' || (next && !message_name(next).size) ||
        (next && message_spells_literal(message) && message_spells_literal(next)))
        add(builder, "()");
}

static bool print_code(TextBuilder *builder, const Message *root) {
    MessageWalk walk = {.vm = builder->vm, .upcoming = root};
    while (walk_next(&walk)) {
        if (walk.event == WALK_MESSAGE) {
            print_name(builder, walk.message);
            close_ambiguous_name(builder, walk.message);
        } else if (walk.event == WALK_ARGUMENT) {
            add(builder, walk.argument ? ", " : "(");
        } else {
            if (message_argument_count(walk.message)) add(builder, ")");
            if (message_is_end_of_line(walk.message))
                add(builder, "\n");
            else if (walk.upcoming)
                add(builder, " ");
        }
    }
    return walk_end(&walk);
}

typedef enum { FORM_SEND, FORM_OPERATOR, FORM_GROUPED_OPERATOR, FORM_ASSIGNMENT } Form;

/* A message whose arguments are being printed. */
typedef struct {
    Form form;
    bool broke; /* an argument started a new line */
} Unprinted;

typedef struct {
    TextBuilder *builder;
    Operators operators;
    ARRAY_OF(Unprinted) pending;
    size_t indent;
    uint32_t line;       /* in the source, of the last message printed */
    const char *gap;     /* goes before the next message */
    bool skipping;       /* the quoted name of an assignment */
    const Message *last; /* the last message printed */
} Layout;

static void new_line(Layout *layout) {
    size_t indent = layout->indent < MAX_INDENT ? layout->indent : MAX_INDENT;
    builder_format(layout->builder, "\n%*s", (int)indent * 4, "");
}

/* Whether the operand would stay in one piece without parentheses. */
static bool binds_tighter(Layout *layout, const Message *operand, int level) {
    enum { MOST_LOOKED_AT = 64 };
    /* An operand that is only a pair of parentheses, or starts with an empty pair, would be read as the
     * operator's argument list. */
    if (operand && !message_name(operand).size &&
        (message_argument_count(operand) == 0 || !message_next(layout->builder->vm, operand)))
        return false;
    const Message *message = operand;
    for (size_t i = 0; message && i < MOST_LOOKED_AT; i++) {
        if (message_is_end_of_line(message) ||
            operators_level(&layout->operators, message_name(message)) >= level)
            return false;
        message = message_next(layout->builder->vm, message);
    }
    return !message;
}

/* The slot that the message assigns, if it can be written with an operator here. */
static const Text *assigned_name(Layout *layout, const Message *message) {
    Vm *vm = layout->builder->vm;
    const Message *next = message_next(vm, message), *quoted = message_argument(vm, message, 0);
    if (message_argument_count(message) != 2 || !quoted || (next && !message_is_end_of_line(next)) ||
        !standard_assignment_for(message_name(message)) || message_next(vm, quoted) ||
        message_argument_count(quoted))
        return NULL;
    if (layout->pending.count && layout->pending.items[layout->pending.count - 1].form == FORM_OPERATOR)
        return NULL;
    const Text *name = value_as(message_cached(vm, quoted), TAG_TEXT);
    if (!name || (name->cell.flags & TEXT_BINARY) || !lexer_reads_as_name(vm, text_bytes(name))) return NULL;
    bool capital = name->bytes[0] >= 'A' && name->bytes[0] <= 'Z';
    if (message->name == (capital ? SYMBOL(vm, setSlot) : SYMBOL(vm, setSlotWithType))) return NULL;
    return binds_tighter(layout, message_argument(vm, message, 1), OPERATOR_LEVELS) ? name : NULL;
}

/* Whether the operand can follow its prefix operator with no space between them. */
static bool can_abut(const Message *operand, bool is_bare) {
    return !is_bare || !operand || isalnum((unsigned char)message_name(operand).data[0]);
}

/* Whether a line break before this statement would join it to the previous one, because of a binary operator
 * on either side. */
static bool would_join_lines(Layout *layout, const Message *first) {
    const Operators *operators = &layout->operators;
    if (layout->last && !message_argument_count(layout->last) &&
        operators_is_binary(operators, message_name(layout->last)))
        return true;
    if (!operators_is_binary(operators, message_name(first))) return false;
    if (strcmp(message_name(first).data, "-") != 0 || message_argument_count(first) != 1) return true;
    const Message *operand = message_argument(layout->builder->vm, first, 0);
    return !can_abut(operand,
                     binds_tighter(layout, operand, operators_level(operators, message_name(first))));
}

static Unprinted begin_message(Layout *layout, const Message *message) {
    TextBuilder *builder = layout->builder;
    const Text *assigned = assigned_name(layout, message);
    if (assigned) {
        builder_format(builder, "%s %s ", assigned->bytes, standard_assignment_for(message_name(message)));
        return (Unprinted){.form = FORM_ASSIGNMENT};
    }
    print_name(builder, message);
    int level = operators_level(&layout->operators, message_name(message));
    if (level == NOT_AN_OPERATOR || message_argument_count(message) != 1) {
        close_ambiguous_name(builder, message);
        return (Unprinted){.form = FORM_SEND};
    }
    const Message *operand = message_argument(builder->vm, message, 0);
    bool bare = binds_tighter(layout, operand, level);
    bool is_prefix = level == 0 || (*layout->gap != ' ' && strcmp(message_name(message).data, "-") == 0);
    if (!is_prefix || !can_abut(operand, bare)) add(builder, " ");
    return (Unprinted){.form = bare ? FORM_OPERATOR : FORM_GROUPED_OPERATOR};
}

static void lay_out_message(Layout *layout, const Message *message) {
    Unprinted pending = {.form = FORM_SEND};
    if (layout->skipping) {
        layout->skipping = false;
    } else if (message_is_end_of_line(message)) {
        layout->gap = "; ";
    } else {
        /* A line may break only where that does not end an expression. */
        bool starts_argument = *layout->gap == '(' || *layout->gap == ',';
        if (message->line > layout->line && (starts_argument || *layout->gap == ';')) {
            if (starts_argument || would_join_lines(layout, message))
                builder_add(layout->builder, (Bytes){layout->gap, 1});
            Unprinted *owner =
                layout->pending.count ? &layout->pending.items[layout->pending.count - 1] : NULL;
            if (owner && !owner->broke) {
                owner->broke = true;
                layout->indent++;
            }
            new_line(layout);
        } else {
            add(layout->builder, layout->gap);
        }
        if (message->line > layout->line) layout->line = message->line;
        pending = begin_message(layout, message);
        layout->last = message;
    }
    vm_array_append(&layout->pending, pending);
}

static void lay_out_argument(Layout *layout, size_t index) {
    Form form = layout->pending.items[layout->pending.count - 1].form;
    layout->skipping = form == FORM_ASSIGNMENT && index == 0;
    layout->gap = form == FORM_ASSIGNMENT || form == FORM_OPERATOR ? "" : index ? ", " : "(";
}

static void lay_out_end(Layout *layout, const Message *message) {
    Unprinted pending = layout->pending.items[--layout->pending.count];
    if (pending.broke) {
        layout->indent--;
        new_line(layout);
    }
    if (message_argument_count(message) &&
        (pending.form == FORM_SEND || pending.form == FORM_GROUPED_OPERATOR)) {
        add(layout->builder, ")");
        layout->last = message;
    }
    if (!message_is_end_of_line(message)) layout->gap = " ";
}

static bool print_readable(TextBuilder *builder, const Message *root, size_t indent) {
    Layout layout = {.builder = builder, .indent = indent, .line = root->line, .gap = ""};
    operators_init(&layout.operators, builder->vm);
    MessageWalk walk = {.vm = builder->vm, .upcoming = root};
    while (walk_next(&walk)) {
        if (walk.event == WALK_MESSAGE)
            lay_out_message(&layout, walk.message);
        else if (walk.event == WALK_ARGUMENT)
            lay_out_argument(&layout, walk.argument);
        else
            lay_out_end(&layout, walk.message);
    }
    array_deinit(&layout.pending);
    operators_deinit(&layout.operators);
    return walk_end(&walk);
}

bool print_tree(TextBuilder *builder, const Message *message, PrintStyle style) {
    return style == PRINT_CODE ? print_code(builder, message) : print_readable(builder, message, 0);
}

bool print_definition(TextBuilder *builder, const char *keyword, const Values *parameters,
                      const Message *body, PrintStyle style) {
    add(builder, keyword);
    add(builder, "(");
    for (size_t i = 0; parameters && i < parameters->count; i++) {
        builder_add(builder, text_bytes(value_cell(parameters->items[i])));
        add(builder, style == PRINT_CODE || i + 1 < parameters->count ? ", " : ",");
    }
    if (style == PRINT_READABLE) add(builder, "\n    ");
    if (!body)
        add(builder, "nil");
    else if (!(style == PRINT_CODE ? print_code(builder, body) : print_readable(builder, body, 1)))
        return false;
    add(builder, style == PRINT_CODE ? ")" : "\n)");
    return !vm_faulted(builder->vm);
}
