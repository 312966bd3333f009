/* Results for people: trees of objects, and tables of lists. */
#include "clients/cli/print/print.h"

#include "clients/cli/print/show.h"
#include "protocol/wire.h"

#include <string.h>

enum {
    TOP_ITEMS = 40,    /* items of the result that are shown on a terminal */
    NESTED_ITEMS = 6,  /* items of each collection inside the result */
    OPEN_DEPTH = 2,    /* levels of a tree that are shown on a terminal */
    SHOWN_LINES = 200, /* of a long text */
    PAGE_ITEMS = 1000,
    TABLE_SLOTS = 64,
    INSPECTS_IN_FLIGHT = 256,
};

typedef struct {
    Cli *cli;
    bool is_terminal;
    size_t columns;
    uint64_t ancestors[OPEN_DEPTH + 1]; /* ids on the way down, 0 for a copied collection */
    bool is_last[OPEN_DEPTH + 1];
} ShownTree;

static SlotdbValue *inspect_new(Cli *cli, const SlotdbValue *reference, const SlotdbValue *after,
                                int64_t limit) {
    SlotdbValue *page = NULL;
    SlotdbValue options =
        SLOTDB_MAP(FIELD("limit", slotdb_int(limit)), FIELD("after", after ? *after : slotdb_nil()));
    if (!after) options.via.map.size = 1;
    if (!cli_interrupted) cli_try(cli, "inspect", SLOTDB_LIST(*reference, options), &page);
    return page;
}

bool page_has_pairs(const SlotdbValue *page) {
    const SlotdbValue *type = slotdb_field(page, "type"), *items = slotdb_field(page, "items");
    if (type && wire_is_text(type, "List")) return false;
    for (uint32_t i = 0; i < slotdb_count(items); i++)
        if (slotdb_item(items, i)->type != MSGPACK_OBJECT_ARRAY || slotdb_count(slotdb_item(items, i)) != 2)
            return false;
    return true;
}

char *page_title_new(const SlotdbValue *page) {
    AUTO_TEXT char *type = cell_new(slotdb_field(page, "type"), NULL);
    int64_t id;
    AUTO_TEXT char *name = slotdb_read_int(slotdb_field(page, "id"), &id)
                               ? format_new("%s @%lld", type, (long long)id)
                               : format_new("%s", type);
    if (slotdb_is_nil(slotdb_field(page, "size"))) return format_new("%s", name);
    double size = number_field(page, "size");
    return format_new("%s, %s item%s", name, format_count(size).text, size == 1 ? "" : "s");
}

static char *literal_new(const SlotdbValue *value, const SlotdbValue *types) {
    char *text;
    size_t size;
    FILE *out = allocated(open_memstream(&text, &size));
    write_literal(out, value, types);
    return allocated(fclose(out) == 0 ? text : NULL);
}

/* A method's source on one line. */
static char *squeezed_new(const char *source, size_t size) {
    AUTO_TEXT char *copy = allocated(malloc(2 * size + 1));
    size_t kept = 0;
    for (size_t i = 0; i < size; i++) {
        if (source[i] != '\n') {
            copy[kept++] = source[i];
            continue;
        }
        while (i + 1 < size && (source[i + 1] == ' ' || source[i + 1] == '\n')) i++;
        if (!kept || copy[kept - 1] == '(' || i + 1 == size || source[i + 1] == ')') continue;
        if (copy[kept - 1] != ',') copy[kept++] = ';';
        copy[kept++] = ' ';
    }
    SlotdbValue text = slotdb_text_sized(copy, (uint32_t)kept);
    return cell_new(&text, NULL);
}

/* Draws the lines of a tree up to a node at `depth`, from 1. Gives the columns used. */
static size_t print_branch(ShownTree *tree, int depth, bool is_last) {
    tree->is_last[depth] = is_last;
    if (!tree->is_terminal) return (size_t)printf("%*s", 2 * depth, "");
    print_style(stdout, STYLE_DIM);
    for (int level = 1; level < depth; level++) fputs(tree->is_last[level] ? "   " : "│  ", stdout);
    fputs(is_last ? "└─ " : "├─ ", stdout);
    print_style(stdout, STYLE_PLAIN);
    return 3 * (size_t)depth;
}

static void end_line(const ShownTree *tree, const char *text, size_t used) {
    print_cut(stdout, text, tree->columns > used ? tree->columns - used : 1);
    putchar('\n');
}

static void print_more(ShownTree *tree, int depth, double count) {
    print_branch(tree, depth, true);
    printf("… %s%smore\n", count > 0 ? format_count(count).text : "", count > 0 ? " " : "");
}

static void print_node(ShownTree *tree, const SlotdbValue *value, const SlotdbValue *types, int depth,
                       size_t used);

static void print_child(ShownTree *tree, const SlotdbValue *key, const SlotdbValue *value,
                        const SlotdbValue *types, int depth, bool is_last) {
    size_t used = print_branch(tree, depth, is_last);
    AUTO_TEXT char *name = cell_new(key, types);
    print_style(stdout, STYLE_NAME);
    used += print_cut(stdout, name, tree->columns / 2);
    print_style(stdout, STYLE_PLAIN);
    used += (size_t)printf(": ");
    print_node(tree, value, types, depth, used);
}

/* `first` is the index of the page's first item. */
static void print_page_children(ShownTree *tree, const SlotdbValue *page, int64_t first, int depth) {
    const SlotdbValue *slots = slotdb_field(page, "slots"), *items = slotdb_field(page, "items");
    const SlotdbValue *types = slotdb_field(page, "types");
    bool ends = slotdb_is_nil(slotdb_field(page, "next")), has_pairs = page_has_pairs(page);
    uint32_t left = slotdb_count(slots) + slotdb_count(items);
    for (uint32_t i = 0; slots && slots->type == MSGPACK_OBJECT_MAP && i < slotdb_count(slots); i++)
        print_child(tree, &slots->via.map.ptr[i].key, &slots->via.map.ptr[i].val, types, depth,
                    --left == 0 && ends);
    for (uint32_t i = 0; i < slotdb_count(items); i++) {
        const SlotdbValue *item = slotdb_item(items, i), index = slotdb_int(first + i);
        print_child(tree, has_pairs ? slotdb_item(item, 0) : &index, has_pairs ? slotdb_item(item, 1) : item,
                    types, depth, --left == 0 && ends);
    }
}

/* The page as a literal, which is how a complete collection of plain values reads best. NULL if the page is
 * not such a collection, or does not fit in `columns`. */
static char *short_collection_new(const SlotdbValue *page, size_t columns) {
    const SlotdbValue *items = slotdb_field(page, "items"), *type = slotdb_field(page, "type");
    if (!items || !type || !slotdb_is_nil(slotdb_field(page, "next")) ||
        slotdb_count(slotdb_field(page, "slots")))
        return NULL;
    AUTO_ZONE msgpack_zone *zone = zone_new();
    SlotdbValue whole = *items;
    if (page_has_pairs(page)) {
        SlotdbEntry *entries = zone_array(zone, slotdb_count(items), sizeof *entries);
        for (uint32_t i = 0; i < slotdb_count(items); i++)
            entries[i] =
                (SlotdbEntry){*slotdb_item(slotdb_item(items, i), 0), *slotdb_item(slotdb_item(items, i), 1)};
        whole = slotdb_map(entries, slotdb_count(items));
    }
    char *text = literal_new(&whole, slotdb_field(page, "types"));
    if (text_width(text, strlen(text)) <= columns) return text;
    free(text);
    return NULL;
}

static void print_object(ShownTree *tree, const SlotdbValue *reference, const SlotdbValue *page, int depth,
                         size_t used) {
    const char *source;
    size_t size;
    if (slotdb_read_text(slotdb_field(page, "source"), &source, &size)) {
        /* Comments would not survive on one line. */
        if (depth) slotdb_read_text(slotdb_field(page, "code"), &source, &size);
        AUTO_TEXT char *line = depth ? squeezed_new(source, size) : NULL;
        if (!line) print_text(stdout, source, size, TEXT_LINES);
        end_line(tree, line ? line : "", used);
        return;
    }
    bool opens = depth < (tree->is_terminal ? OPEN_DEPTH : 1);
    AUTO_TEXT char *whole = short_collection_new(page, tree->columns > used ? tree->columns - used : 0);
    AUTO_TEXT char *title = page_title_new(page);
    if (!whole) print_style(stdout, STYLE_BOLD);
    print_cut(stdout, whole ? whole : title, tree->columns > used ? tree->columns - used : 1);
    print_style(stdout, STYLE_PLAIN);
    putchar('\n');
    if (whole || !opens) return;

    AUTO_RESULT SlotdbValue *later = NULL;
    for (int64_t shown = 0; page; page = later) {
        print_page_children(tree, page, shown, depth + 1);
        shown += slotdb_count(slotdb_field(page, "items"));
        const SlotdbValue *next = slotdb_field(page, "next");
        if (slotdb_is_nil(next)) return;
        if (tree->is_terminal) {
            print_more(tree, depth + 1, number_field(page, "size") - (double)shown);
            return;
        }
        SlotdbValue *following = inspect_new(tree->cli, reference, next, PAGE_ITEMS);
        slotdb_value_free(later);
        later = following;
        if (later) continue;
        print_more(tree, depth + 1, 0);
        tree->cli->has_cut_results = true;
        cli_fail("the rest cannot be read: %s",
                 cli_interrupted ? "interrupted" : slotdb_message(tree->cli->db));
    }
}

static void print_collection(ShownTree *tree, const SlotdbValue *value, int depth) {
    bool is_map = value->type == MSGPACK_OBJECT_MAP;
    uint32_t count = slotdb_count(value), limit = depth ? NESTED_ITEMS : TOP_ITEMS;
    printf("%s, %s item%s\n", is_map ? "Map" : "List", format_count(count).text, count == 1 ? "" : "s");
    for (uint32_t i = 0; i < count && i < limit; i++) {
        SlotdbValue index = slotdb_int(i);
        print_child(tree, is_map ? &value->via.map.ptr[i].key : &index,
                    is_map ? &value->via.map.ptr[i].val : slotdb_item(value, i), NULL, depth + 1,
                    i + 1 == count);
    }
    if (count > limit) print_more(tree, depth + 1, count - limit);
}

static bool holds_references(const SlotdbValue *collection) {
    uint64_t id;
    for (uint32_t i = 0; i < slotdb_count(collection); i++)
        if (slotdb_read_ref(member_at(collection, i), &id)) return true;
    return false;
}

static void print_node(ShownTree *tree, const SlotdbValue *value, const SlotdbValue *types, int depth,
                       size_t used) {
    uint64_t id = 0;
    bool looks_inside = slotdb_read_ref(value, &id);
    for (int level = 0; level < depth; level++) looks_inside &= tree->ancestors[level] != id;
    tree->ancestors[depth] = id;
    int64_t limit = depth ? NESTED_ITEMS : tree->is_terminal ? TOP_ITEMS : PAGE_ITEMS;
    AUTO_RESULT SlotdbValue *page = looks_inside ? inspect_new(tree->cli, value, NULL, limit) : NULL;
    /* The pages of a long collection must all show one moment, so the first is read again. */
    if (!depth && !tree->is_terminal && !slotdb_is_nil(slotdb_field(page, "next"))) {
        slotdb_value_free(page);
        page = cli_hold_moment(tree->cli) ? inspect_new(tree->cli, value, NULL, limit) : NULL;
        tree->cli->has_cut_results |= !page;
    }
    if (page) {
        print_object(tree, value, page, depth, used);
        return;
    }
    AUTO_TEXT char *text = literal_new(value, types);
    bool fits = used + text_width(text, strlen(text)) <= tree->columns;
    if (tree->is_terminal && slotdb_count(value) && depth < OPEN_DEPTH && (!fits || holds_references(value)))
        print_collection(tree, value, depth);
    else if (depth == 0 && tree->is_terminal)
        end_line(&(ShownTree){.columns = tree->columns * SHOWN_LINES}, text, 0);
    else
        end_line(tree, text, used);
}

static const SlotdbValue *value_under(const SlotdbValue *map, const SlotdbValue *key) {
    for (uint32_t i = 0; i < slotdb_count(map); i++)
        if (msgpack_object_equal(map->via.map.ptr[i].key, *key)) return &map->via.map.ptr[i].val;
    return NULL;
}

/* Each row is a map, or with `are_pages` a result of `inspect`. False if they do not make a good table. */
static bool print_table(const SlotdbValue *const *rows, uint32_t count, bool are_pages) {
    SlotdbValue names[TABLE_SLOTS];
    size_t name_count = 0, filled = 0;
    for (uint32_t row = 0; row < count; row++) {
        const SlotdbValue *slots = are_pages ? slotdb_field(rows[row], "slots") : rows[row];
        if (!slots || slots->type != MSGPACK_OBJECT_MAP) return false;
        if (are_pages && (slotdb_field(rows[row], "items") || slotdb_field(rows[row], "source") ||
                          !slotdb_is_nil(slotdb_field(rows[row], "next"))))
            return false;
        for (uint32_t i = 0; i < slotdb_count(slots); i++, filled++) {
            size_t known = 0;
            while (known < name_count && !msgpack_object_equal(names[known], slots->via.map.ptr[i].key))
                known++;
            if (known == TABLE_SLOTS) return false;
            if (known == name_count) names[name_count++] = slots->via.map.ptr[i].key;
        }
    }
    if (!filled || 3 * filled < name_count * count) return false;

    Table *table = table_new(name_count + are_pages);
    if (are_pages) table_add_text(table, "object");
    for (size_t i = 0; i < name_count; i++) table_add(table, &names[i], NULL);
    for (uint32_t row = 0; row < count; row++) {
        const SlotdbValue *slots = are_pages ? slotdb_field(rows[row], "slots") : rows[row];
        AUTO_TEXT char *title = are_pages ? page_title_new(rows[row]) : NULL;
        if (title) table_add_text(table, title);
        for (size_t i = 0; i < name_count; i++)
            table_add(table, value_under(slots, &names[i]),
                      are_pages ? slotdb_field(rows[row], "types") : NULL);
    }
    table_print_and_free(table);
    return true;
}

static void inspect_each(Cli *cli, const SlotdbValue *references, uint32_t count, SlotdbValue **pages) {
    SlotdbValue options = SLOTDB_MAP(FIELD("limit", slotdb_int(TABLE_SLOTS)));
    uint32_t ids[INSPECTS_IN_FLIGHT];
    for (uint32_t done = 0; done < count && !cli_interrupted;) {
        uint32_t started = 0;
        while (started < INSPECTS_IN_FLIGHT && done + started < count &&
               !slotdb_start(cli->db, "inspect", SLOTDB_LIST(references[done + started], options),
                             &ids[started]))
            started++;
        if (!started) return;
        for (uint32_t i = 0; i < started; i++, done++) {
            slotdb_finish(cli->db, ids[i], &pages[done]);
            slotdb_abandon(cli->db, ids[i]);
        }
    }
}

/* A `list` that is `partial` is the start of a longer one, of unknown size. */
static bool print_list_as_table(const ShownTree *tree, const SlotdbValue *list, bool partial) {
    uint32_t count = list->type == MSGPACK_OBJECT_ARRAY ? slotdb_count(list) : 0, references = 0;
    if (tree->is_terminal && count > TOP_ITEMS) count = TOP_ITEMS;
    uint64_t id;
    for (uint32_t i = 0; i < count; i++) references += slotdb_read_ref(slotdb_item(list, i), &id);
    bool are_pages = references == count;
    if (!count || (!are_pages && !tree->is_terminal)) return false;

    SlotdbValue **rows = allocated(calloc(count, sizeof *rows));
    if (are_pages) inspect_each(tree->cli, list->via.array.ptr, count, rows);
    for (uint32_t i = 0; !are_pages && i < count; i++) rows[i] = &list->via.array.ptr[i];
    bool printed = print_table((const SlotdbValue *const *)rows, count, are_pages);
    for (uint32_t i = 0; are_pages && i < count; i++) slotdb_value_free(rows[i]);
    free(rows);
    if (!printed || !tree->is_terminal) return printed;
    print_style(stdout, STYLE_DIM);
    if (partial)
        printf("(the first %u rows)\n", count);
    else if (count < slotdb_count(list))
        printf("(%u of %s rows)\n", count, format_count(slotdb_count(list)).text);
    else
        printf("(%u row%s)\n", count, count == 1 ? "" : "s");
    print_style(stdout, STYLE_PLAIN);
    return true;
}

/* A query is shown by its rows: up to `most` of them. NULL for any other value. */
static SlotdbValue *query_rows_new(Cli *cli, const SlotdbValue *value, int64_t most) {
    AUTO_RESULT SlotdbValue *page =
        slotdb_read_ref(value, &(uint64_t){0}) ? inspect_new(cli, value, NULL, 1) : NULL;
    const SlotdbValue *type = slotdb_field(page, "type");
    if (!type || !wire_is_text(type, "Query") || slotdb_count(slotdb_field(page, "slots"))) return NULL;
    SlotdbValue *rows, variables = SLOTDB_MAP(FIELD("query", *value), FIELD("most", slotdb_int(most)));
    if (cli_try(cli, "eval", SLOTDB_LIST(slotdb_text("query limit(most) asList"), variables), &rows)) {
        cli_report(cli);
        cli->has_cut_results = true;
    }
    return rows;
}

void show_value(Cli *cli, const SlotdbValue *value) {
    size_t columns = terminal_columns(stdout);
    ShownTree tree = {.cli = cli, .is_terminal = columns != SIZE_MAX, .columns = columns};
    AUTO_RESULT SlotdbValue *rows = query_rows_new(cli, value, tree.is_terminal ? TOP_ITEMS + 1 : INT32_MAX);
    if (rows) value = rows;
    if (!print_list_as_table(&tree, value, slotdb_count(rows) > TOP_ITEMS))
        print_node(&tree, value, NULL, 0, 0);
    cli_release_moment(cli);
}
