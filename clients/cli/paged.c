#include "clients/cli/paged.h"

SlotdbValue paged_rows_take(PagedRows *paged, SlotdbValue *page) {
    must_append(&paged->pages, page);
    const SlotdbValue *rows = slotdb_field(page, "rows");
    for (uint32_t i = 0; i < slotdb_count(rows); i++) must_append(&paged->rows, *member_at(rows, i));
    return *slotdb_field(page, "next");
}

void paged_rows_deinit(PagedRows *paged) {
    while (paged->pages.count > 0) slotdb_value_free(paged->pages.items[--paged->pages.count]);
    array_deinit(&paged->pages);
    array_deinit(&paged->rows);
}
