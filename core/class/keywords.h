/* The arguments of `make`, `upsert` and `find`: `name := value, ...`, or one Map. */
#ifndef CORE_CLASS_KEYWORDS_H
#define CORE_CLASS_KEYWORDS_H

#include "core/class/model.h"

/* Evaluates the arguments of the running primitive or frame into `pairs`: name, value, name, value...
 * Call it with `answer` VALUE_ABSENT at first and, while it gives VALUE_PENDING, again with the result.
 * Gives nil when all are there. */
Value keywords_evaluate(Vm *vm, Tuple *pairs, Value answer);
/* False, having raised, if a key is not text. */
MUST_USE bool keywords_from_map(Vm *vm, Tuple *pairs, Map *map);

/* False, having raised, unless `make` takes the keyword, or all those of `pairs`. */
MUST_USE bool keyword_is_known(Vm *vm, const Layout *layout, const Symbol *keyword);
MUST_USE bool keywords_are_known(Vm *vm, const Layout *layout, const Tuple *pairs);

/* Whether the class's `make` is the built-in one. If so, the second does what that does with these pairs. */
bool class_has_usual_make(Vm *vm, Value class);
Value class_make_from_pairs(Vm *vm, Value class, Tuple *pairs);

#endif
