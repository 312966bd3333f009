#include "clients/cli/print/changes.h"

#include "protocol/wire.h"

#include <stdlib.h>

static void print_place(FILE *out, const SlotdbValue *row) {
    const SlotdbValue *slot = slotdb_field(row, "slot"), *key = slotdb_field(row, "key");
    if (slot && slot->type == MSGPACK_OBJECT_STR)
        print_text(out, slot->via.str.ptr, slot->via.str.size, TEXT_ONE_LINE);
    if (key) {
        fputc('[', out);
        write_literal(out, key, NULL);
        fputc(']', out);
    }
    if (slot || key) fputs(": ", out);
}

/* Nil is a value, so the lack of one is spelt otherwise. */
static void print_or_none(FILE *out, const SlotdbValue *value) {
    if (value)
        write_literal(out, value, NULL);
    else
        fputs("(none)", out);
}

static const char *phrase_for(const SlotdbValue *change) {
    static const char *const phrases[][2] = {
        {"create", "made"},          {"free", "freed"},
        {"empty", "emptied"},        {"rewrite", "rewritten"},
        {"delete", "deleted"},       {"restore", "restored"},
        {"define", "defined again"}, {"dropClass", "dropped"},
        {"become", "became"},        {"setProtos", "new protos or version"}};
    const SlotdbValue *deleted = slotdb_field(change, "deleted");
    if (deleted) return deleted->via.boolean ? "deleted" : "restored";
    for (size_t i = 0; i < LENGTH_OF(phrases); i++)
        if (wire_is_text(slotdb_field(change, "op"), phrases[i][0])) return phrases[i][1];
    return NULL;
}

static void print_change(FILE *out, const SlotdbValue *change) {
    const SlotdbValue *value = slotdb_field(change, "value"), *reason = slotdb_field(change, "reason");
    const SlotdbValue *old = slotdb_field(change, "added") ? NULL : slotdb_field(change, "old");
    const char *phrase = reason ? NULL : phrase_for(change);
    print_place(out, change);
    if (reason) {
        print_text(out, reason->via.str.ptr, reason->via.str.size, TEXT_ONE_LINE);
        if (!value && !slotdb_field(change, "now")) return;
        fputs("; the commit left ", out);
        print_or_none(out, value);
        fputs(", now ", out);
        print_or_none(out, slotdb_field(change, "now"));
    } else if (phrase && !(old && value)) {
        fprintf(out, "%s%s", phrase, value ? " " : "");
        if (value) write_literal(out, value, NULL);
    } else {
        print_or_none(out, old);
        fputs(" -> ", out);
        print_or_none(out, value);
    }
}

char *change_text_new(const SlotdbValue *change) {
    char *text = NULL;
    size_t size;
    FILE *out = allocated(open_memstream(&text, &size));
    print_change(out, change);
    return allocated(fclose(out) == 0 ? text : NULL);
}

void print_report_rows(const char *heading, const SlotdbValue *rows, double count, uint32_t most) {
    if (count == 0) return;
    uint32_t shown = slotdb_count(rows) < most ? slotdb_count(rows) : most;
    Table *table = table_new(3);
    table_add_text(table, "object");
    table_add_text(table, "type");
    table_add_text(table, heading);
    for (uint32_t i = 0; i < shown; i++) {
        AUTO_TEXT char *text = change_text_new(member_at(rows, i));
        table_add(table, slotdb_field(member_at(rows, i), "object"), NULL);
        table_add(table, slotdb_field(member_at(rows, i), "type"), NULL);
        table_add_text(table, text);
    }
    table_print_and_free(table);
    if (count > shown) printf("and %s more\n", format_count(count - shown).text);
    putchar('\n');
}
