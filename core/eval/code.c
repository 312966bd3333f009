/* Keeping compiled code: finding it, fusing its instructions, and dropping it when its tree is edited. */
#include "core/eval/evaluator.h"
#include "core/eval/registry.h"
#include "core/syntax/hooks.h"

static void code_trace(void *cell, Tracer *tracer) {
    Code *code = cell;
    void *held[] = {code->key.parameters, code->root,  code->other,       code->locals,
                    code->locals_shape,   code->nodes, code->constants,   code->instructions,
                    code->sites,          code->loops, code->frozen_nodes};
    for (size_t i = 0; i < COUNT_OF(held); i++) tracer->cache(tracer, held[i]);
}

const CellType code_type = {.tag = TAG_CODE, .name = "Code", .size = sizeof(Code), .trace = code_trace};

/* The fused opcode for an OPERATOR, a constant or a local, and its call; 0 if that is not what follows. */
static unsigned fused_operator(const Instruction *at, bool left_is_local) {
    if (at[0].op != OP_OPERATOR) return 0;
    bool right_is_local = at[1].op == OP_LOCAL;
    if (!right_is_local && (at[1].op != OP_CONSTANT || !(at[1].constant & 3))) return 0;
    if (at[2].op < OP_ARITHMETIC || at[2].site != at[0].site) return 0;
    if (left_is_local) return at[2].op + (right_is_local ? FORM_LOCAL_LOCAL : FORM_LOCAL_CONSTANT);
    return at[2].op + (right_is_local ? FORM_LOCAL : FORM_CONSTANT);
}

/* A fused instruction leaves the instructions that it replaces in place. So jumps and resumed frames can land
 * among them, and the fused instruction can fall back on them. */
void code_fuse(Code *code) {
    Instruction *end = (Instruction *)(code->instructions->bytes + code->instructions->size);
    for (Instruction *at = (Instruction *)code->instructions->bytes; at < end; at++) {
        bool feeds_next = at->op == OP_LOCAL && at[1].a == at->a;
        unsigned fused = feeds_next ? fused_operator(at + 1, true) : fused_operator(at, false);
        if (!fused && feeds_next && at[1].op == OP_SEND && at[1].site->argument_count == 0)
            fused = OP_LOCAL_SEND;
        if (!fused && feeds_next && at[1].op == OP_PREPARE) fused = OP_LOCAL_PREPARE;
        if (!fused && feeds_next && at[1].op == OP_OPERATOR) fused = OP_LOCAL_OPERATOR;
        if (fused) at->op = (uint16_t)fused;
    }
}

void code_unfuse(Code *code) {
    static const uint16_t first_of_form[FORM_COUNT] = {OP_CALL, OP_LOCAL, OP_LOCAL, OP_PREPARE, OP_PREPARE};
    Instruction *end = (Instruction *)(code->instructions->bytes + code->instructions->size);
    for (Instruction *at = (Instruction *)code->instructions->bytes; at < end; at++) {
        if (at->op >= OP_ARITHMETIC) at->op = first_of_form[(at->op - OP_ARITHMETIC) % FORM_COUNT];
        if (at->op == OP_OPERATOR) at->op = OP_PREPARE;
        if (at->op == OP_LOCAL_OPERATOR) at->op = OP_LOCAL;
    }
}

void code_message_edited(Vm *vm, Message *message) {
    if (!(message->object.cell.flags & CELL_CACHED)) return;
    message->edited_at = ++vm->evaluator->epoch;
    vm->evaluator->has_stale_frames = true;
    if (vm->fuel > 0) vm->fuel = 0;
}

/* An edit anywhere starts a new epoch; code whose own messages are untouched then catches up. */
static bool is_current(const Vm *vm, Code *code) {
    const Evaluator *evaluator = vm->evaluator;
    if (code->epoch == evaluator->epoch) return true;
    if (code->epoch < evaluator->overridden_at) return false;
    for (size_t i = 0; i < code->nodes->count; i++)
        if (((Message *)value_cell(code->nodes->items[i]))->edited_at > code->epoch) return false;
    code->epoch = evaluator->epoch;
    return true;
}

static bool same_key(const CodeKey *left, const CodeKey *right) {
    if (left->kind != right->kind || left->control != right->control || left->plain != right->plain ||
        left->sends_inlined != right->sends_inlined)
        return false;
    if (left->parameters == right->parameters) return true;
    size_t count = left->parameters ? left->parameters->count : 0;
    if (count != (right->parameters ? right->parameters->count : 0)) return false;
    return count == 0 ||
           memcmp(left->parameters->items, right->parameters->items, count * sizeof(Value)) == 0;
}

/* Call before setting a cell's `code`. Code is never stored, so setting it does not pass the barrier. */
static void prepare_to_cache(Vm *vm, Object *owner, const Code *old) {
    collector_scan(vm, &owner->cell);
    if ((owner->cell.flags & CELL_BUILTIN) && !old)
        value_stack_push(&vm->registry->compiled, cell_value(owner));
}

Code *code_for(Vm *vm, Message *root, CodeKey key) {
    enum { MOST_KEYS = 8 };
    Code *kept = root->code;
    size_t keys = 0;
    for (Code *code = kept; code; code = code->other) {
        if (same_key(&code->key, &key) && is_current(vm, code)) return code;
        if (same_key(&code->key, &key) || ++keys == MOST_KEYS) kept = NULL;
    }
    Code *code = compile(vm, root, key, NULL);
    if (!code) return NULL;
    prepare_to_cache(vm, &root->object, root->code);
    code->other = kept;
    return root->code = code;
}

Code *block_code(Vm *vm, Block *block) {
    if (block->code && is_current(vm, block->code)) return block->code;
    Message *body = block->body ? value_as(vm_resolve(vm, block->body), TAG_MESSAGE) : NULL;
    if (!body) body = message_new_literal(vm, VALUE_NIL);
    CodeKey key = {.kind = CODE_METHOD, .plain = vm->evaluator->plain, .parameters = block->parameters};
    Code *code = code_for(vm, body, key);
    /* Without cached code a call takes the slow path, and only the slow path passes stops on and profiles. */
    if (!code || block->passes_stops || block->profiled) return code;
    prepare_to_cache(vm, &block->object, block->code);
    return block->code = code;
}

Site *code_find_site(const Code *code, const Message *message, SiteState state, size_t result) {
    Site *end = (Site *)(code->sites->bytes + code->sites->size);
    for (Site *site = (Site *)code->sites->bytes; site < end; site++)
        if (site->message == message && site->state == state && site->result == result) return site;
    return NULL;
}

/* A frame whose own message was cut out of the tree finishes on the code that it has. */
void code_refresh_frames(Vm *vm) {
    Evaluator *evaluator = vm->evaluator;
    evaluator->has_stale_frames = false;
    const Code *stale = NULL;
    Code *fresh = NULL;
    for (Frame *frame = vm->frame; frame > evaluator->frames && vm_spend(vm, 1); frame--) {
        if (!frame->code || !frame->pc[-1].has_site || is_current(vm, frame->code)) continue;
        CodeKey key = frame->code->key;
        key.sends_inlined = evaluator->plain && !key.plain;
        if (frame->code != stale) fresh = compile(vm, frame->code->root, key, frame->code->locals);
        stale = frame->code;
        const Site *old = frame->pc[-1].site;
        const Site *site = fresh && old->resume == frame->pc
                               ? code_find_site(fresh, old->message, old->state, old->result)
                               : NULL;
        if (!site || !stack_reserve(vm, frame->base + fresh->register_count)) continue;
        frame->code = fresh;
        frame->pc = site->resume;
    }
}
