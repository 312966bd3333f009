/* Names by which users know their code, such as `Account.withdraw`. */
#ifndef SERVER_ENGINE_TOOLS_LINT_NAMES_H
#define SERVER_ENGINE_TOOLS_LINT_NAMES_H

#include "core/lint/lint.h"
#include "server/engine/tools/reach.h"

/* Adds a name for the code of the visit at `index`, and gives the id of the object that has that name: for a
 * continuation, its task. It runs no safepoint. */
Oid lint_name_visit(TextBuilder *name, const Reach *reach, size_t index, const LintFinding *finding);

#endif
