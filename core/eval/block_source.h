/* The text of a method or block as it was written. core/syntax/source_text.h says when there is any. */
#ifndef CORE_EVAL_BLOCK_SOURCE_H
#define CORE_EVAL_BLOCK_SOURCE_H

#include "core/eval/run.h"
#include "core/syntax/source_text.h"

/* `block` need not be resolved. Any other value has no text, and neither has a block that is damaged. */
SourceText block_source(Vm *vm, Value block);

/* Sets the `source` of each frame whose method has text. */
void failure_find_sources(Vm *vm, Failure *failure);

#endif
