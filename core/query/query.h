/* Queries over the instances of a class and its subclasses. docs/guides/queries.md has the rules.
 *
 * A Query only notes what was asked. Each time it is run, its expressions become a program of tests
 * (program.c, names.c, compare.c), the tests that every row must pass choose an index (plan.c), rows are read
 * from it in batches (source.c), and one frame takes them through the program (run.c).
 *
 * This header is for the `query` request, which asks for one page:
 *
 *     Page *page = page_new(vm, class, limit);
 *     page_where(vm, page, slot, operator, value); ...
 *     return page_run(vm, page);   // as a primitive does; what that comes to is the page, for page_rows
 *
 * Whatever is wrong with the question is a `bad_request` fault. */
#ifndef CORE_QUERY_QUERY_H
#define CORE_QUERY_QUERY_H

#include "core/class/model.h"

typedef Tuple Page;

enum { PAGE_DEFAULT_ROWS = 1000 };

/* Opens a scope, so page_run must follow. */
Page *page_new(Vm *vm, Value class, uint64_t limit);
void page_where(Vm *vm, Page *page, Symbol *slot, Bytes operator, Value value);
/* With NULL the rows come by id, and `descending` is refused. */
void page_order(Vm *vm, Page *page, Symbol *slot, bool descending);
/* With NULL, selects no slot yet. */
void page_select(Vm *vm, Page *page, Symbol *slot);
/* After page_order. */
void page_after(Vm *vm, Page *page, Bytes cursor);
/* Makes the answer a summary of all the rows: a List of Maps in place of the page. Its parts follow. */
void page_summarize(Vm *vm, Page *page);
void page_group_by(Vm *vm, Page *page, Symbol *slot);
/* `slot` is NULL for "count". */
void page_aggregate(Vm *vm, Page *page, Symbol *name, Bytes function, Symbol *slot);
Value page_run(Vm *vm, Page *page);

typedef struct {
    /* For each row: the instance, not resolved, then the value of each selected slot or VALUE_ABSENT. */
    const Tuple *cells;
    size_t width;
    bool has_selection;
    Value next; /* a cursor, or nil */
} PageRows;

PageRows page_rows(Vm *vm, const Page *page);
Symbol *page_selected_name(Vm *vm, const Page *page, size_t index);

#endif
