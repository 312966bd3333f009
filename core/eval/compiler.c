/* Message trees to bytecode. Arguments nested deeper than MAX_DEPTH are left to be compiled when they are
 * evaluated, which bounds the recursion here and the registers of a frame. */
#include <stdlib.h>

#include "core/eval/evaluator.h"
#include "core/types/sequence.h"

enum { MAX_DEPTH = 24, MAX_INLINE_ARGUMENTS = 32, MAX_LOCALS = 250, NO_LOCAL = -1 };

typedef struct {
    Vm *vm;
    CodeKey key;
    ValueStack locals, nodes, constants;
    bool declares; /* whether `:=` may add to `locals` */
    ARRAY_OF(Instruction) instructions;
    ARRAY_OF(Site) sites;
    ARRAY_OF(Loop) loops;
    ValueStack loop_jumps; /* instructions whose `jump` is for now twice a loop's index, plus 1 to continue */
    uint32_t loop;
    size_t depth, registers;
} Compiler;

/* A message in its place. */
typedef struct {
    Message *message;
    uint32_t index;
    size_t count;      /* of its arguments */
    size_t a;          /* the register of its result */
    bool has_receiver; /* in that register */
} PlacedMessage;

static Instruction *instruction_at(const Compiler *compiler, size_t at) {
    return compiler->instructions.items + at;
}

static Site *site_at(const Compiler *compiler, size_t index) {
    return compiler->sites.items + index;
}

static size_t emit(Compiler *compiler, unsigned op, size_t a, size_t b) {
    if (a + 6 > compiler->registers) compiler->registers = a + 6;
    vm_array_append(&compiler->instructions,
                    (Instruction){.op = (uint16_t)op, .a = (uint16_t)a, .b = (uint16_t)b});
    return compiler->instructions.count - 1;
}

static void keep(Compiler *compiler, Value value) {
    if (value_is_cell(value)) value_stack_push(&compiler->constants, value);
}

static void emit_constant(Compiler *compiler, size_t a, Value value) {
    keep(compiler, value);
    instruction_at(compiler, emit(compiler, OP_CONSTANT, a, 0))->constant = value;
}

static void jump_to(Compiler *compiler, size_t from, size_t to) {
    instruction_at(compiler, from)->jump = (int64_t)to - (int64_t)from;
}

static void land(Compiler *compiler, size_t from) {
    jump_to(compiler, from, compiler->instructions.count);
}

static size_t add_site(Compiler *compiler, const PlacedMessage *node, Symbol *name, SiteState state) {
    keep(compiler, cell_value(name));
    vm_array_append(&compiler->sites, (Site){.message = node->message,
                                             .name = name,
                                             .state = (uint8_t)state,
                                             .argument_count = (uint32_t)node->count,
                                             .node = node->index,
                                             .loop = compiler->loop});
    return compiler->sites.count - 1;
}

/* Until the code is finished an instruction holds its site's index. */
static void emit_at(Compiler *compiler, unsigned op, size_t a, size_t b, size_t site) {
    Instruction *instruction = instruction_at(compiler, emit(compiler, op, a, b));
    instruction->has_site = true;
    instruction->jump = (int64_t)site;
    site_at(compiler, site)->result = (uint16_t)a;
}

static Symbol *name_of(Compiler *compiler, const Message *message) {
    return message->name ? message->name : symbol_intern(compiler->vm, message_name(message));
}

static void emit_send(Compiler *compiler, unsigned op, const PlacedMessage *node, size_t b) {
    emit_at(compiler, op, node->a, b, add_site(compiler, node, name_of(compiler, node->message), STATE_SEND));
}

static int find_local(const Compiler *compiler, const Symbol *name) {
    for (size_t i = compiler->locals.count; i > 0; i--)
        if (compiler->locals.items[i - 1] == cell_value(name)) return (int)i - 1;
    return NO_LOCAL;
}

static uint32_t add_node(Compiler *compiler, Message *message) {
    message->object.cell.flags |= CELL_CACHED;
    value_stack_push(&compiler->nodes, cell_value(message));
    vm_spend(compiler->vm, 4);
    /* A tree that contains itself, or shares much, would otherwise grow here without end. */
    if (compiler->nodes.count % 4096 == 0)
        heap_can_allocate(compiler->vm, compiler->nodes.count, sizeof(Site) + 2 * sizeof(Instruction));
    return (uint32_t)compiler->nodes.count - 1;
}

static void compile_chain(Compiler *compiler, Message *first, size_t a, bool has_receiver);

// NOLINTBEGIN(misc-no-recursion): bounded by MAX_DEPTH

static void compile_argument(Compiler *compiler, const PlacedMessage *node, size_t index, size_t a) {
    compiler->depth++;
    compile_chain(compiler, message_argument(compiler->vm, node->message, index), a, false);
    compiler->depth--;
}

/* The name in an argument that is one bare word or, with `quoted`, one text literal. NULL for any other
 * argument. */
static Symbol *argument_name(Compiler *compiler, const PlacedMessage *node, size_t index, bool quoted) {
    Message *argument = message_argument(compiler->vm, node->message, index);
    if (!argument) return NULL;
    add_node(compiler, argument);
    if (!quoted) return name_of(compiler, argument);
    Value literal = message_cached(compiler->vm, argument);
    bool is_name = value_tag(literal) == TAG_TEXT && !message_next(compiler->vm, argument);
    return is_name ? symbol_of(compiler->vm, literal) : NULL;
}

/* Gives the jump that is taken if the condition is false. */
static size_t compile_condition(Compiler *compiler, const PlacedMessage *node, size_t a, SiteState state) {
    compile_argument(compiler, node, 0, a);
    emit_at(compiler, OP_TEST, a, 0, add_site(compiler, node, SYMBOL(compiler->vm, asBoolean), state));
    return emit(compiler, OP_JUMP_UNLESS, a, 0);
}

static void compile_branch(Compiler *compiler, const PlacedMessage *node, size_t index, Value otherwise) {
    if (index < node->count)
        compile_argument(compiler, node, index, node->a);
    else
        emit_constant(compiler, node->a, otherwise);
}

static void compile_if(Compiler *compiler, const PlacedMessage *node) {
    size_t to_else = compile_condition(compiler, node, node->a, STATE_IF);
    compile_branch(compiler, node, 1, VALUE_TRUE);
    size_t to_end = emit(compiler, OP_JUMP, 0, 0);
    land(compiler, to_else);
    compile_branch(compiler, node, 2, VALUE_FALSE);
    land(compiler, to_end);
}

static Loop *current_loop(const Compiler *compiler) {
    return compiler->loops.items + compiler->loop - 1;
}

static void open_loop(Compiler *compiler, size_t result, size_t body) {
    vm_array_append(&compiler->loops, (Loop){.result = (uint16_t)result, .body = (uint16_t)body});
    compiler->loop = (uint32_t)compiler->loops.count;
}

static void close_loop(Compiler *compiler, size_t repeat, size_t top, uint32_t outer) {
    jump_to(compiler, repeat, top);
    current_loop(compiler)->continue_at = (uint32_t)repeat;
    current_loop(compiler)->break_at = (uint32_t)repeat + 1;
    compiler->loop = outer;
}

static void compile_while(Compiler *compiler, const PlacedMessage *node, bool has_condition) {
    uint32_t outer = compiler->loop;
    emit_constant(compiler, node->a, VALUE_NIL);
    open_loop(compiler, node->a, node->a + 1);
    size_t top = compiler->instructions.count;
    size_t to_end = has_condition ? compile_condition(compiler, node, node->a + 1, STATE_WHILE) : 0;
    compile_argument(compiler, node, has_condition, node->a + 1);
    close_loop(compiler, emit(compiler, OP_LOOP, node->a, 0), top, outer);
    if (has_condition) land(compiler, to_end);
}

/* Assigns the value in `a` to a name of the context. Gives its local, if it has one. */
static int emit_assignment(Compiler *compiler, const PlacedMessage *node, size_t a, Symbol *slot,
                           bool defines, SiteState state) {
    Vm *vm = compiler->vm;
    int local = find_local(compiler, slot);
    if (local == NO_LOCAL && defines && compiler->declares && compiler->locals.count < MAX_LOCALS) {
        value_stack_push(&compiler->locals, cell_value(slot));
        local = (int)compiler->locals.count - 1;
    }
    size_t site = add_site(compiler, node, defines ? SYMBOL(vm, setSlot) : SYMBOL(vm, updateSlot), state);
    site_at(compiler, site)->slot = slot;
    keep(compiler, cell_value(slot));
    if (local != NO_LOCAL) {
        emit_at(compiler, defines ? OP_DEFINE_LOCAL : OP_UPDATE_LOCAL, a, (size_t)local, site);
        return local;
    }
    if (defines && compiler->key.kind == CODE_METHOD) emit(compiler, OP_CONTEXT, a + 1, 0);
    emit_at(compiler, OP_ASSIGN_SELF, a, 0, site);
    return NO_LOCAL;
}

static void compile_for(Compiler *compiler, const PlacedMessage *node) {
    uint32_t outer = compiler->loop;
    size_t a = node->a;
    Symbol *variable = argument_name(compiler, node, 0, false);
    if (!variable) return;
    emit_constant(compiler, a, VALUE_NIL);
    compile_argument(compiler, node, 1, a + 1);
    compile_argument(compiler, node, 2, a + 2);
    if (node->count > 4)
        compile_argument(compiler, node, 3, a + 3);
    else
        emit_constant(compiler, a + 3, value_fixnum(1));
    emit_at(compiler, OP_FOR_BEGIN, a, 0, add_site(compiler, node, variable, STATE_NONE));
    size_t to_end = emit(compiler, OP_JUMP, 0, 0);
    open_loop(compiler, a, a + 4);
    size_t top = compiler->instructions.count;
    int local = emit_assignment(compiler, node, a + 4, variable, true, STATE_FOR);
    compile_argument(compiler, node, node->count > 4 ? 4 : 3, a + 4);
    close_loop(compiler, emit(compiler, OP_FOR_NEXT, a, (size_t)local + 1), top, outer);
    land(compiler, to_end);
}

static void compile_loop_exit(Compiler *compiler, const PlacedMessage *node, bool continues) {
    if (continues)
        emit_constant(compiler, node->a, VALUE_NIL);
    else
        compile_branch(compiler, node, 0, VALUE_NIL);
    const Loop *loop = current_loop(compiler);
    emit(compiler, OP_MOVE, continues ? loop->body : loop->result, node->a);
    size_t jump = emit(compiler, OP_JUMP, 0, 0);
    instruction_at(compiler, jump)->jump = 2 * (int64_t)(compiler->loop - 1) + continues;
    value_stack_push(&compiler->loop_jumps, jump);
}

static void compile_assignment(Compiler *compiler, const PlacedMessage *node, Symbol *slot, bool defines) {
    compile_argument(compiler, node, 1, node->a + node->has_receiver);
    if (!node->has_receiver) {
        emit_assignment(compiler, node, node->a, slot, defines, STATE_ASSIGN);
        return;
    }
    size_t site = add_site(compiler, node, node->message->name, STATE_ASSIGN);
    site_at(compiler, site)->slot = slot;
    keep(compiler, cell_value(slot));
    emit_at(compiler, OP_ASSIGN, node->a, 0, site);
}

static void compile_logic(Compiler *compiler, const PlacedMessage *node, unsigned settling_jump) {
    size_t settled = emit(compiler, settling_jump, node->a, 0);
    compile_argument(compiler, node, 0, node->a);
    land(compiler, settled);
    emit(compiler, OP_BOOLEAN, node->a, 0);
}

static void compile_construct(Compiler *compiler, const PlacedMessage *node, Inlined construct,
                              Symbol *slot) {
    switch (construct) {
    case INLINE_IF: compile_if(compiler, node); break;
    case INLINE_WHILE:
    case INLINE_LOOP: compile_while(compiler, node, construct == INLINE_WHILE); break;
    case INLINE_FOR: compile_for(compiler, node); break;
    case INLINE_BREAK:
    case INLINE_CONTINUE: compile_loop_exit(compiler, node, construct == INLINE_CONTINUE); break;
    case INLINE_SET_SLOT:
    case INLINE_UPDATE_SLOT: compile_assignment(compiler, node, slot, construct == INLINE_SET_SLOT); break;
    case INLINE_AND:
    case INLINE_OR:
        compile_logic(compiler, node, construct == INLINE_AND ? OP_JUMP_UNLESS : OP_JUMP_IF);
        break;
    case INLINE_RETURN:
        compile_branch(compiler, node, 0, VALUE_NIL);
        emit(compiler, OP_RETURN, node->a, 1);
        break;
    case INLINE_NEGATE:
        compile_argument(compiler, node, 0, node->a);
        emit_send(compiler, OP_NEGATE, node, 0);
        break;
    case INLINE_SELF: emit(compiler, OP_SELF, node->a, 0); break;
    default: compile_argument(compiler, node, 0, node->a); break;
    }
}

static bool can_inline(const Compiler *compiler, const PlacedMessage *node, Inlined construct) {
    bool in_method = compiler->key.kind == CODE_METHOD;
    if (construct == INLINE_AND || construct == INLINE_OR) return node->has_receiver && node->count == 1;
    if (construct == INLINE_SET_SLOT || construct == INLINE_UPDATE_SLOT) return node->count == 2;
    if (node->has_receiver) return false;
    switch (construct) {
    case INLINE_BREAK:
    case INLINE_CONTINUE: return compiler->loop > 0;
    case INLINE_RETURN: return in_method;
    case INLINE_SELF: return in_method && node->count == 0;
    case INLINE_NEGATE: return in_method && node->count == 1;
    case INLINE_PARENTHESES: return node->count == 1;
    default: return control_takes(construct, node->count);
    }
}

static bool is_misused(Vm *vm, const PlacedMessage *node, Inlined construct) {
    switch (construct) {
    case INLINE_FOR: return !message_is_variable(vm, message_argument(vm, node->message, 0));
    case INLINE_IF: return node->count > 3;
    case INLINE_WHILE: return node->count > 2;
    case INLINE_LOOP:
    case INLINE_RETURN:
    case INLINE_BREAK: return node->count > 1;
    case INLINE_CONTINUE: return node->count > 0;
    default: return false;
    }
}

/* In a method the names of Locals come first, and overriding those makes all code plain. Elsewhere the
 * receiver may be anything, so a guard checks that it has not overridden the name. */
static bool compile_inline(Compiler *compiler, const PlacedMessage *node, const Symbol *name) {
    Inlined construct = inlined_named(compiler->vm, name);
    if (compiler->key.plain || !can_inline(compiler, node, construct)) return false;
    Symbol *slot = NULL;
    if (construct == INLINE_SET_SLOT || construct == INLINE_UPDATE_SLOT) {
        slot = argument_name(compiler, node, 0, true);
        if (!slot) return false;
    }
    bool is_logic = construct == INLINE_AND || construct == INLINE_OR;
    /* With wrong arguments the message is sent, and so raises. A stored frame may still wait in its code. */
    bool always_sends = compiler->key.sends_inlined || is_misused(compiler->vm, node, construct);
    if (!is_logic && !always_sends &&
        (compiler->key.kind == CODE_METHOD || construct == INLINE_PARENTHESES)) {
        compile_construct(compiler, node, construct, slot);
        return true;
    }
    if (!always_sends)
        emit_at(compiler, node->has_receiver ? OP_GUARD : OP_GUARD_SELF, node->a, construct,
                add_site(compiler, node, node->message->name, STATE_NONE));
    emit_send(compiler, node->has_receiver ? OP_SEND : OP_SEND_SELF, node, 0);
    size_t to_end = emit(compiler, OP_JUMP, 0, 0);
    compile_construct(compiler, node, construct, slot);
    land(compiler, to_end);
    return true;
}

/* These methods hardly ever evaluate their arguments, so compiling the arguments would be wasted. */
static bool takes_code(const Symbol *name) {
    static const char *const names[] = {"method", "block", "do", "lexicalDo", "message", "define"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (name->bytes[0] == names[i][0] && strcmp(name->bytes, names[i]) == 0) return true;
    return false;
}

static void compile_message(Compiler *compiler, PlacedMessage *node) {
    Symbol *name = name_of(compiler, node->message);
    int local = node->has_receiver ? NO_LOCAL : find_local(compiler, name);
    if (local != NO_LOCAL && node->count == 0) {
        emit_send(compiler, OP_LOCAL, node, (size_t)local);
        return;
    }
    bool may_nest = compiler->depth < MAX_DEPTH;
    if (local != NO_LOCAL) {
        emit(compiler, OP_CONTEXT, node->a, 0);
        node->has_receiver = true;
    } else if (may_nest && (name->cell.flags & CELL_GUARDED) && compile_inline(compiler, node, name)) {
        return;
    }
    if (node->count == 0 || node->count > MAX_INLINE_ARGUMENTS || !may_nest || takes_code(name)) {
        emit_send(compiler, node->has_receiver ? OP_SEND : OP_SEND_SELF, node, 0);
        return;
    }
    Arithmetic arithmetic =
        node->has_receiver && node->count == 1 ? arithmetic_named(compiler->vm, name) : ARITHMETIC_COUNT;
    size_t site = add_site(compiler, node, name, STATE_SEND);
    unsigned prepare = node->has_receiver ? OP_PREPARE : OP_PREPARE_SELF;
    emit_at(compiler, arithmetic == ARITHMETIC_COUNT ? prepare : OP_OPERATOR, node->a, node->count, site);
    for (size_t i = 0; i < node->count; i++) {
        size_t start = compiler->instructions.count;
        compile_argument(compiler, node, i, node->a + 2 + i);
        if (compiler->instructions.count != start + 1 || instruction_at(compiler, start)->op != OP_CONSTANT)
            site_at(compiler, site)->computed = (uint8_t)(i + 1);
    }
    unsigned call = arithmetic == ARITHMETIC_COUNT ? OP_CALL : OP_ARITHMETIC + arithmetic * FORM_COUNT;
    emit_at(compiler, call, node->a, node->count, site);
}

static void compile_chain(Compiler *compiler, Message *first, size_t a, bool has_receiver) {
    Vm *vm = compiler->vm;
    bool has_value = has_receiver;
    const Message *milestone = NULL; /* moved on at each power of two, so a cycle comes round to it */
    size_t length = 0;
    for (Message *message = first; message && !vm_faulted(vm); message = message_next(vm, message)) {
        if (message == milestone) vm_fault(vm, ERR_EXCEPTION, "a message that is its own next cannot be run");
        if ((length & (length + 1)) == 0) milestone = message;
        length++;
        PlacedMessage node = {message, add_node(compiler, message), message_argument_count(message), a,
                              has_receiver};
        has_receiver = !message_is_end_of_line(message);
        if (!has_receiver) continue;
        has_value = true;
        Value literal = message_constant(vm, message);
        if (literal != VALUE_ABSENT)
            emit_constant(compiler, a, literal);
        else
            compile_message(compiler, &node);
    }
    if (!has_value) emit_constant(compiler, a, VALUE_NIL);
}

// NOLINTEND(misc-no-recursion)

static void compile_root(Compiler *compiler, Message *root) {
    CodeKind kind = compiler->key.kind;
    size_t a = compiler->locals.count;
    compiler->nodes.count = compiler->constants.count = compiler->loop_jumps.count = 0;
    compiler->instructions.count = compiler->sites.count = compiler->loops.count = 0;
    PlacedMessage node = {root, add_node(compiler, root), message_argument_count(root), a, false};
    /* This instruction never runs. It is there so that a frame that has not begun waits at a site, like any
     * other frame. */
    emit_at(compiler, OP_END, a, 0, add_site(compiler, &node, name_of(compiler, root), STATE_START));
    if (kind == CODE_TARGETED) emit(compiler, OP_TARGET, a, 0);
    if (kind != CODE_CONTROL)
        compile_chain(compiler, root, a, kind == CODE_TARGETED);
    else if (control_takes(compiler->key.control, node.count))
        compile_construct(compiler, &node, compiler->key.control, NULL);
    else
        emit_constant(compiler, a, VALUE_NIL);
    emit(compiler, kind == CODE_METHOD ? OP_RETURN : OP_END, a, 0);
}

static Values *values_from(Vm *vm, const ValueStack *stack) {
    Values *values = values_new(vm, stack->count);
    if (stack->count) memcpy(values->items, stack->items, stack->count * sizeof(Value));
    return values;
}

static Blob *blob_from(Vm *vm, const void *items, size_t size) {
    Blob *blob = blob_new(vm, size);
    if (size) memcpy(blob->bytes, items, size);
    return blob;
}

static void link_jumps(Compiler *compiler) {
    for (size_t i = 0; i < compiler->loop_jumps.count; i++) {
        size_t at = compiler->loop_jumps.items[i];
        int64_t target = instruction_at(compiler, at)->jump;
        const Loop *loop = compiler->loops.items + target / 2;
        jump_to(compiler, at, target % 2 ? loop->continue_at : loop->break_at);
    }
    /* A branch that ends the code need not jump to the end first. */
    for (size_t at = compiler->instructions.count; at-- > 0;) {
        Instruction *jump = instruction_at(compiler, at);
        if (jump->op != OP_JUMP) continue;
        const Instruction *target = jump + jump->jump;
        if (target->op == OP_RETURN || target->op == OP_END) *jump = *target;
    }
}

static Code *finish(Compiler *compiler, Message *root) {
    Vm *vm = compiler->vm;
    link_jumps(compiler);
    Code *code = heap_allocate(vm, TAG_CODE, sizeof *code);
    code->epoch = vm->evaluator->epoch;
    code->key = compiler->key;
    code->root = root;
    code->parameter_count = compiler->key.parameters ? (uint32_t)compiler->key.parameters->count : 0;
    code->local_count = (uint32_t)compiler->locals.count;
    code->register_count = (uint32_t)compiler->registers;
    code->locals = values_from(vm, &compiler->locals);
    code->nodes = values_from(vm, &compiler->nodes);
    code->constants = values_from(vm, &compiler->constants);
    code->instructions =
        blob_from(vm, compiler->instructions.items, compiler->instructions.count * sizeof(Instruction));
    code->sites = blob_from(vm, compiler->sites.items, compiler->sites.count * sizeof(Site));
    code->loops = blob_from(vm, compiler->loops.items, compiler->loops.count * sizeof(Loop));
    Instruction *instructions = (Instruction *)code->instructions->bytes;
    for (size_t at = 0; at < compiler->instructions.count; at++) {
        if (!instructions[at].has_site) continue;
        instructions[at].site = (Site *)code->sites->bytes + instructions[at].jump;
        instructions[at].site->resume = &instructions[at + 1];
    }
    code->entry = instructions + 1;
    if (vm->evaluator->arithmetic_overridden || vm->options.unoptimized)
        code_unfuse(code);
    else
        code_fuse(code);
    return code;
}

Code *compile(Vm *vm, Message *root, CodeKey key, Values *locals) {
    Compiler compiler = {.vm = vm, .key = key, .declares = key.kind == CODE_METHOD && !locals};
    const Values *given = locals ? locals : key.parameters;
    for (size_t i = 0; given && i < given->count; i++) value_stack_push(&compiler.locals, given->items[i]);
    size_t known = compiler.locals.count;
    if (known > MOST_PARAMETERS)
        vm_fault(vm, ERR_LIMIT, "a method has at most %d parameters", MOST_PARAMETERS);
    compile_root(&compiler, root);
    /* The first pass found the locals, which a loop can read before the line that makes them. */
    compiler.declares = false;
    if (compiler.locals.count > known) compile_root(&compiler, root);
    Code *code = vm_faulted(vm) ? NULL : finish(&compiler, root);
    free(compiler.locals.items);
    free(compiler.nodes.items);
    free(compiler.constants.items);
    free(compiler.loop_jumps.items);
    free(compiler.instructions.items);
    free(compiler.sites.items);
    free(compiler.loops.items);
    return code;
}
