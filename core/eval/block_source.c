#include "core/eval/block_source.h"

#include "core/eval/block.h"

SourceText block_source(Vm *vm, Value block) {
    bool was_faulted = vm_faulted(vm);
    const Block *found = block ? value_as(vm_resolve(vm, block), TAG_BLOCK) : NULL;
    Message *body = found ? value_as(vm_resolve(vm, found->body), TAG_MESSAGE) : NULL;
    SourceText source =
        body ? source_text_of(vm, body, found->parameters, found->scope == VALUE_NIL) : (SourceText){0};
    if (was_faulted || vm->fault.status != ERR_STORAGE) return source;
    /* A damaged method must not hide the failure or the task that is being shown. */
    vm->fault.status = STATUS_OK;
    return (SourceText){0};
}

void failure_find_sources(Vm *vm, Failure *failure) {
    SourceText source = {0};
    for (size_t i = 0; i < failure->depth; i++) {
        StackEntry *entry = &failure->stack[i];
        if (i == 0 || entry->code != entry[-1].code) source = block_source(vm, entry->code);
        entry->source = source_text_line(source, entry->label, entry->line);
    }
}
