/* Tables that are fitted to the terminal's width. */
#include "clients/cli/print/print.h"

#include <string.h>

enum { GAP_COLUMNS = 2, NARROWEST_COLUMN = 8 };

typedef struct {
    char *text;
    size_t width;
} TableCell;

typedef struct {
    size_t width;
    bool has_number, has_other;
} TableColumn;

struct Table {
    ARRAY_OF(TableCell) cells;
    size_t column_count;
    TableColumn columns[];
};

Table *table_new(size_t column_count) {
    Table *table = allocated(calloc(1, sizeof *table + column_count * sizeof(TableColumn)));
    table->column_count = column_count;
    return table;
}

static void take_cell(Table *table, char *text, bool is_number, bool is_blank) {
    TableColumn *column = &table->columns[table->cells.count % table->column_count];
    size_t width = text_width(text, strlen(text));
    if (width > column->width) column->width = width;
    if (table->cells.count >= table->column_count && !is_blank)
        *(is_number ? &column->has_number : &column->has_other) = true;
    must_append(&table->cells, (TableCell){text, width});
}

void table_add(Table *table, const SlotdbValue *value, const SlotdbValue *types) {
    take_cell(table, cell_new(value, types), is_number(value) || is_decimal(value), slotdb_is_nil(value));
}

void table_add_text(Table *table, const char *text) {
    SlotdbValue value = slotdb_text(text);
    take_cell(table, cell_new(&value, NULL), false, !*text);
}

void table_add_number(Table *table, const char *text) {
    SlotdbValue value = slotdb_text(text);
    take_cell(table, cell_new(&value, NULL), true, false);
}

static size_t capped_width(const Table *table, size_t column_count, size_t cap) {
    size_t total = 0;
    for (size_t i = 0; i < column_count; i++)
        total += (table->columns[i].width < cap ? table->columns[i].width : cap) + (i ? GAP_COLUMNS : 0);
    return total;
}

/* Narrows the widest columns, and then leaves the last ones out. Gives the number that are shown. */
static size_t fit(Table *table, size_t available) {
    size_t shown = table->column_count;
    if (available == SIZE_MAX) return shown;
    while (shown > 1 && capped_width(table, shown, NARROWEST_COLUMN) > available) shown--;
    size_t cap = available;
    while (cap > NARROWEST_COLUMN && capped_width(table, shown, cap) > available) cap--;
    for (size_t i = 0; i < shown; i++)
        if (table->columns[i].width > cap) table->columns[i].width = cap;
    return shown;
}

static void print_row(const Table *table, const TableCell *cells, size_t shown) {
    size_t pending = 0; /* spaces, held back so that no line ends in them */
    for (size_t i = 0; i < shown; i++) {
        const TableColumn *column = &table->columns[i];
        size_t start = column->has_number && !column->has_other && cells[i].width < column->width
                           ? column->width - cells[i].width
                           : 0;
        size_t used = 0;
        if (*cells[i].text) {
            printf("%*s", (int)(pending + start), "");
            used = start + print_cut(stdout, cells[i].text, column->width);
            pending = 0;
        }
        pending += column->width - used + GAP_COLUMNS;
    }
}

void table_print_and_free(Table *table) {
    size_t shown = fit(table, terminal_columns(stdout));
    for (size_t at = 0; shown && at + table->column_count <= table->cells.count; at += table->column_count) {
        if (!at) print_style(stdout, STYLE_BOLD);
        print_row(table, table->cells.items + at, shown);
        if (!at) print_style(stdout, STYLE_PLAIN);
        putchar('\n');
    }
    if (shown < table->column_count) printf("… and %zu more columns\n", table->column_count - shown);
    for (size_t i = 0; i < table->cells.count; i++) free(table->cells.items[i].text);
    array_deinit(&table->cells);
    free(table);
}

void print_rows(const SlotdbValue *rows, const char *const *fields) {
    size_t count = 0;
    while (fields[count]) count++;
    Table *table = table_new(count);
    for (size_t i = 0; i < count; i++) table_add_text(table, fields[i]);
    for (uint32_t row = 0; row < slotdb_count(rows); row++)
        for (size_t i = 0; i < count; i++) {
            const SlotdbValue *value = slotdb_field(slotdb_item(rows, row), fields[i]);
            table_add(table, slotdb_is_nil(value) ? NULL : value, NULL);
        }
    table_print_and_free(table);
}
