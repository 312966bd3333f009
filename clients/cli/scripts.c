#include "clients/cli/scripts.h"

#include "protocol/wire.h"

#include <errno.h>
#include <string.h>
#include <utf8proc.h>

static const char byte_order_mark[] = "\xef\xbb\xbf";

char *script_text_new(const char *path, size_t *size) {
    FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "rbe");
    /* Allocating the maximum is cheap: pages that a short file does not touch take no memory. */
    char *text = allocated(malloc(WIRE_MAX_MESSAGE_BYTES + 1));
    *size = file ? fread(text, 1, WIRE_MAX_MESSAGE_BYTES + 1, file) : 0;
    bool was_read = file && !ferror(file);
    if (!was_read) cli_fail("cannot read %s: %s", path, strerror(errno));
    if (*size > WIRE_MAX_MESSAGE_BYTES)
        was_read = cli_fail("%s is larger than 64 MiB, the limit of a request", path);
    if (file && file != stdin) fclose(file);
    if (was_read) return text;
    free(text);
    return NULL;
}

bool tidy_script(Script *script, const char *name) {
    size_t mark_size = strlen(byte_order_mark), line = 1;
    if (script->size >= mark_size && memcmp(script->text, byte_order_mark, mark_size) == 0) {
        script->text += mark_size;
        script->size -= mark_size;
    }
    for (size_t at = 0; at < script->size;) {
        int32_t character;
        utf8proc_ssize_t used = utf8proc_iterate((const uint8_t *)script->text + at,
                                                 (utf8proc_ssize_t)(script->size - at), &character);
        if (used < 0 || character == 0)
            return cli_fail("%s, line %zu: this is not UTF-8; save it as that", name, line);
        line += character == '\n';
        at += (size_t)used;
    }
    return true;
}

bool scripts_read(const Cli *cli, msgpack_zone *zone, Scripts *scripts) {
    *scripts =
        (Scripts){zone_array(zone, (size_t)cli->operand_count, sizeof(Script)), (size_t)cli->operand_count};
    for (size_t i = 0; i < scripts->count; i++) {
        const char *path = cli->operands[i];
        Script *script = &scripts->items[i];
        *script = (Script){.label = strcmp(path, "-") == 0 ? "stdin" : path};
        AUTO_TEXT char *text = script_text_new(path, &script->size);
        if (!text) return false;
        script->text = zone_text(zone, text, script->size).via.str.ptr;
        if (!tidy_script(script, script->label)) return false;
    }
    return true;
}
