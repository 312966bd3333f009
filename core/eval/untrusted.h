/* What the evaluator does otherwise for an untrusted caller, the role `call`, so that a method shows that
 * caller no data by accident (docs/guides/security.md). */
#ifndef CORE_EVAL_UNTRUSTED_H
#define CORE_EVAL_UNTRUSTED_H

#include "core/heap/vm.h"

#include <stdarg.h>

void vm_set_untrusted(Vm *vm, bool is_untrusted);
bool vm_is_untrusted(const Vm *vm);

/* As text_format_list, for an error of the library's own. It has "?" for each number, each `%.*s`, and each
 * `%s` that holds a number or a quotation: a name or a fixed phrase is all that stays. */
Value untrusted_format(Vm *vm, const char *format, va_list arguments);

/* A mutator gives back its receiver, so a method that ends in `secrets atPut(k, v)` returns the whole Map.
 * Such a result is an echo. The evaluator calls this as a mutator is about to run on a stored collection. */
void untrusted_note_mutator(Vm *vm, Value receiver);

/* Whether the open transaction has an echo of this value that was not plainly thrown away. */
bool untrusted_is_echo(const Vm *vm, Value value);

/* For a task, which takes the ids of its echoes into later transactions. Start `*cursor` at 0; the last id is
 * followed by 0. */
Oid untrusted_next_echo(const Vm *vm, size_t *cursor);
void untrusted_add_echo(Vm *vm, Oid collection);

#endif
