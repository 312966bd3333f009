#include "core/deploy/remaining_code.h"

#include "core/class/code_walk.h"
#include "core/each/job.h"
#include "core/types/sequence.h"

#include <ctype.h>

typedef struct {
    Vm *vm;
    Map *names;
    Object *locals; /* of the frame; may be NULL */
    Symbol *found;
} Search;

static bool is_named(const Message *message, const char *name) {
    return message->name && strcmp(message->name->bytes, name) == 0;
}

static void search_name(Search *search, Symbol *name, bool may_be_local) {
    Vm *vm = search->vm;
    if (!name || search->found || map_at_encoded(vm, search->names, text_bytes(name)) == VALUE_ABSENT) return;
    if (!may_be_local || !search->locals || object_get(vm, search->locals, name) == VALUE_ABSENT)
        search->found = name;
}

/* Searches the words of each #{...} in a text that may be interpolated. */
static void search_template(Search *search, const Text *text) {
    for (const char *at = strstr(text->bytes, "#{"); at; at = strstr(at, "#{")) {
        while (*at && *at != '}') {
            size_t size = 0;
            while (isalnum((unsigned char)at[size]) || at[size] == '_' || (at[size] & 0x80)) size++;
            if (size > 0) search_name(search, symbol_intern(search->vm, (Bytes){at, size}), at[-1] == '{');
            at += size > 0 ? size : 1;
        }
    }
}

/* The keywords of `make` and the like look like new locals, but name slots. */
static void search_keywords(Search *search, const Message *message) {
    Vm *vm = search->vm;
    for (size_t i = 0; i < message_argument_count(message); i++) {
        const Message *keyword = message_argument(vm, message, i);
        if (keyword && is_named(keyword, "setSlot") && message_argument_count(keyword) > 0)
            search_name(search, message_literal_name(vm, message_argument(vm, keyword, 0)), false);
    }
}

static void search_message(Search *search, const Message *message, bool is_first) {
    static const char *const by_name[] = {"updateSlot", "setSlot", "slotRef", "slotSet",
                                          "slotPush",   "slotPop", NULL};
    Vm *vm = search->vm;
    static const char *const with_keywords[] = {"make", "find", "upsert", NULL};
    Value literal = message_cached(vm, message);
    if (value_tag(literal) == TAG_TEXT) search_template(search, value_cell(literal));
    if (literal != VALUE_ABSENT) return;
    if (message_is_one_of(message, with_keywords)) search_keywords(search, message);
    search_name(search, message->name, is_first);
    bool makes_local = is_first && is_named(message, "setSlot");
    if (!makes_local && message_argument_count(message) > 0 && message_is_one_of(message, by_name))
        search_name(search, message_literal_name(vm, message_argument(vm, message, 0)), is_first);
}

/* `starts_expression` tells whether `first` is sent to the context. */
static void search_chain(Search *search, Message *first, bool starts_expression) {
    CodeWalk walk = code_walk_start(search->vm, first, NULL);
    while (code_walk_next(&walk))
        search_message(search, walk.message, walk.message == first ? starts_expression : walk.is_first);
}

static bool contains(Vm *vm, Message *first, Message *end, const Message *node) {
    CodeWalk walk = code_walk_start(vm, first, end);
    while (code_walk_next(&walk))
        if (walk.message == node) return true;
    return false;
}

/* Searches the arguments that may still run while the one at `running` waits. That is the count of the
 * arguments if the message itself waits. */
static void search_arguments(Search *search, Message *message, size_t running) {
    static const char *const loops[] = {"loop",   "while",  "for",    "repeat",      "foreach",        "map",
                                        "select", "detect", "reduce", "foreachSlot", "reverseForeach", NULL};
    if (is_named(message, "if") && running > 0) return;
    size_t count = message_argument_count(message);
    /* Only the last argument of a loop is repeated, and the condition of `while`. */
    size_t from = is_named(message, "while") ? 0 : running + 1;
    if (from >= count && count > 0 && message_is_one_of(message, loops)) from = count - 1;
    if (from > 1 && is_named(message, "ensure")) from = 1; /* the cleanup */
    for (size_t i = from; i < count; i++)
        search_chain(search, message_argument(search->vm, message, i), true);
}

/* Goes down from `code` to the waiting `node`, and searches what follows on each level. */
static void search_frame(Search *search, Message *code, const Message *node) {
    Vm *vm = search->vm;
    bool is_first = true;
    while (code && vm_spend(vm, 1)) {
        Message *next = message_next(vm, code);
        size_t count = message_argument_count(code), running = 0;
        while (running < count && !contains(vm, message_argument(vm, code, running), NULL, node)) running++;
        if (running == count && code != node) {
            is_first = message_is_end_of_line(code);
            code = next;
            continue;
        }
        if (code != node) search_message(search, code, is_first);
        search_arguments(search, code, running);
        search_chain(search, next, false);
        code = running < count ? message_argument(vm, code, running) : NULL;
        is_first = true;
    }
}

static void search_block(Search *search, Value value) {
    const Block *block = value_as(vm_resolve(search->vm, value), TAG_BLOCK);
    if (block) search_chain(search, block_body(search->vm, block), true);
}

/* A block that a frame holds in a local has no frame of its own until it is called. */
static void search_blocks_in_locals(Search *search) {
    Symbol *name;
    Value held;
    for (size_t cursor = 0;
         search->locals && object_next_slot(search->vm, search->locals, &cursor, &name, &held);)
        search_block(search, held);
}

/* What the task will run later, apart from its frames. */
static void search_plans(Search *search, Object *task) {
    Vm *vm = search->vm;
    static const TaskSlot calls[] = {SLOT_failureCall, SLOT_scheduleCall};
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        List *call = value_as(task_get(vm, task, calls[i]), TAG_LIST);
        if (call && list_size(call) > 1) search_name(search, symbol_of(vm, list_at(vm, call, 1)), false);
    }
    List *arguments = value_as(task_get(vm, task, SLOT_arguments), TAG_LIST);
    for (size_t i = 0; arguments && i < list_size(arguments); i++)
        search_block(search, list_at(vm, arguments, i));
    const Job *job = job_of(vm, task);
    if (job) search_chain(search, value_as(tuple_at(vm, job, JOB_BODY), TAG_MESSAGE), true);
}

Symbol *remaining_code_names(Vm *vm, Object *task, Map *names) {
    Search search = {.vm = vm, .names = names};
    search_plans(&search, task);
    const Continuation *frames = value_as(task_get(vm, task, SLOT_frames), TAG_CONTINUATION);
    if (!frames) {
        search_name(&search, symbol_of(vm, task_get(vm, task, SLOT_methodName)), false);
        search_chain(&search, value_as(task_get(vm, task, SLOT_runMessage), TAG_MESSAGE), true);
    }
    for (size_t at = 0, next; frames && (next = continuation_next_frame(frames, at)) != 0; at = next) {
        const Value *fields = &frames->frames->items[at];
        const Message *node = value_as(vm_resolve(vm, fields[FRAME_NODE]), TAG_MESSAGE);
        search.locals = value_as(vm_resolve(vm, fields[FRAME_CONTEXT]), TAG_LOCALS);
        search_blocks_in_locals(&search);
        if (node) search_frame(&search, value_as(vm_resolve(vm, fields[FRAME_CODE]), TAG_MESSAGE), node);
    }
    return search.found;
}
