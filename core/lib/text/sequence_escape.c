/* Sequences written for other places: base64, URLs, Io's escapes and paths. */
#include <ctype.h>
#include <sodium.h>

#include "core/lib/rows.h"
#include "core/syntax/literal.h"
#include "core/syntax/printer.h"
#include "core/types/sequence_items.h"

/* libsodium takes constant time, which is long, so it gets a piece at a time. */
enum { BASE64_PIECE_BYTES = 3 << 10, BASE64_PIECE_DIGITS = 4 << 10 };

static Value sequence_as_base64(Vm *vm, Value self, const Value *args, size_t count) {
    Bytes raw = sequence_raw(vm, self);
    size_t size = sodium_base64_encoded_len(raw.size, sodium_base64_VARIANT_ORIGINAL) - 1;
    if (!heap_can_allocate(vm, size, 1)) return VALUE_RAISED;
    char *digits = blob_new(vm, size + 1)->bytes;
    for (size_t done = 0, piece; done < raw.size; done += piece) {
        piece = raw.size - done < BASE64_PIECE_BYTES ? raw.size - done : BASE64_PIECE_BYTES;
        if (!vm_spend(vm, piece)) return VALUE_RAISED;
        sodium_bin2base64(digits + done / 3 * 4,
                          sodium_base64_encoded_len(piece, sodium_base64_VARIANT_ORIGINAL),
                          (const unsigned char *)raw.data + done, piece, sodium_base64_VARIANT_ORIGINAL);
    }
    size_t line = optional_index(args[0], 0) > 0 ? (size_t)number_as_index(args[0]) : size, start = 0;
    TextBuilder lines = {.vm = vm};
    do {
        builder_add(&lines, (Bytes){digits + start, line < size - start ? line : size - start});
        builder_add(&lines, bytes_of("\n"));
        start += line;
    } while (start < size && vm_spend(vm, 1));
    return text_new(vm, builder_bytes(&lines));
}

static Value sequence_from_base64(Vm *vm, Value self, const Value *args, size_t count) {
    static const char ignored[] = WHITE_SPACE "=";
    Bytes digits = sequence_bytes(self);
    if (!heap_can_allocate(vm, digits.size, 1)) return VALUE_RAISED;
    Blob *decoded = blob_new(vm, digits.size);
    /* libsodium would pass over a NUL, and over padding with more digits after it. */
    const char *padding = memchr(digits.data, '=', digits.size);
    bool is_valid = !memchr(digits.data, '\0', digits.size);
    for (; padding && padding < digits.data + digits.size && is_valid && vm_spend(vm, 1); padding++)
        is_valid = strchr(ignored, *padding) != NULL;
    if (!is_valid) return vm_raise(vm, "the text is not base64");
    size_t size = 0;
    for (size_t done = 0, piece, added; done < digits.size; done += piece, size += added) {
        size_t counted = 0;
        for (piece = 0; done + piece < digits.size && counted < BASE64_PIECE_DIGITS; piece++) {
            if (!vm_spend(vm, 1)) return VALUE_RAISED;
            counted += !strchr(ignored, digits.data[done + piece]);
        }
        if (sodium_base642bin((unsigned char *)decoded->bytes + size, piece, digits.data + done, piece,
                              ignored, &added, NULL, sodium_base64_VARIANT_ORIGINAL_NO_PADDING) != 0)
            return vm_raise(vm, "the text is not base64");
    }
    return immutable_from(vm, items_guessed(vm, (Bytes){decoded->bytes, size}));
}

static Value percent_encoded(Vm *vm, Value self, bool space_as_plus) {
    Bytes bytes = sequence_bytes(self);
    TextBuilder encoded = {.vm = vm};
    for (size_t i = 0; i < bytes.size && vm_spend(vm, 1); i++) {
        unsigned char byte = bytes.data[i];
        if (byte < 0x80 && (isalnum(byte) || (byte && strchr("-._~", byte))))
            builder_add(&encoded, (Bytes){bytes.data + i, 1});
        else if (byte == ' ' && space_as_plus)
            builder_add(&encoded, bytes_of("+"));
        else
            builder_format(&encoded, "%%%02X", byte);
    }
    return buffer_from(vm, builder_items(&encoded, FORM_UTF8));
}

static Value percent_decoded(Vm *vm, Value self, bool plus_as_space) {
    Bytes bytes = sequence_bytes(self);
    TextBuilder decoded = {.vm = vm};
    for (size_t i = 0; i < bytes.size && vm_spend(vm, 1); i++) {
        const char *here = bytes.data + i;
        char byte = *here == '+' && plus_as_space ? ' ' : *here;
        if (byte == '%' && i + 2 < bytes.size && digit_value(here[1]) < 16 && digit_value(here[2]) < 16) {
            byte = (char)(digit_value(here[1]) << 4 | digit_value(here[2]));
            i += 2;
        }
        builder_add(&decoded, (Bytes){&byte, 1});
    }
    return buffer_from(vm, items_guessed(vm, items_bytes(builder_items(&decoded, FORM_UINT8))));
}

SHORT_PRIMITIVE(sequence_percent_encoded, percent_encoded(vm, self, false))
SHORT_PRIMITIVE(sequence_url_encoded, percent_encoded(vm, self, true))
SHORT_PRIMITIVE(sequence_percent_decoded, percent_decoded(vm, self, false))
SHORT_PRIMITIVE(sequence_url_decoded, percent_decoded(vm, self, true))

static Value needs_text(Vm *vm) {
    return vm_raise(vm, "this works on text or bytes, not on a vector");
}

static Value sequence_escape(Vm *vm, Value self, const Value *args, size_t count) {
    Items items = sequence_read(vm, self);
    if (form_is_vector(items.form)) return needs_text(vm);
    TextBuilder quoted = {.vm = vm};
    print_quoted(&quoted, items_bytes(items));
    if (vm_faulted(vm)) return VALUE_RAISED;
    return buffer_assign(vm, self, items_between(builder_items(&quoted, items.form), 1, quoted.size - 1));
}

static Value sequence_unescape(Vm *vm, Value self, const Value *args, size_t count) {
    Items items = sequence_read(vm, self);
    if (form_is_vector(items.form)) return needs_text(vm);
    Bytes text = items_bytes(items);
    SyntaxError error;
    if (!text_unescape(vm, &text, sequence_is_text(self), &error)) return vm_raise(vm, "%s", error.message);
    return buffer_assign(vm, self, items_from(text, items.form));
}

static Value append_path(Vm *vm, Value buffer, Value component) {
    if (!value_is_sequence(component))
        return vm_raise(vm, "a path is made of text, not of %s", value_type_name(vm, component));
    const Items slash = {"/", 1, FORM_UTF8};
    Items path = sequence_items(buffer), part = sequence_read(vm, component);
    if (form_is_vector(path.form) || form_is_vector(part.form)) return needs_text(vm);
    int slashes = items_end_with(path, slash) + items_start_with(part, slash);
    if (slashes == 2) part = items_between(part, 1, part.size);
    if (buffer_splice(vm, buffer, path.size, path.size, part) == VALUE_RAISED) return VALUE_RAISED;
    return slashes == 0 && path.size > 0 ? buffer_splice(vm, buffer, path.size, path.size, slash) : buffer;
}

static Value joined_path(Vm *vm, Items first, const Value *components, size_t count) {
    Value path = buffer_from(vm, first);
    for (size_t i = 0; i < count; i++)
        if (append_path(vm, path, components[i]) == VALUE_RAISED) return VALUE_RAISED;
    return sequence_immutable(vm, path);
}

SHORT_PRIMITIVE(sequence_append_path, append_path(vm, self, args[0]))
SHORT_PRIMITIVE(sequence_clone_append_path, joined_path(vm, sequence_items(self), args, 1))
SHORT_PRIMITIVE(path_with, joined_path(vm, (Items){"", 0, FORM_UTF8}, args, count))

typedef enum { PATH_FOLDER, PATH_LAST, PATH_STEM, PATH_EXTENSION } PathPart;

static Value path_part(Vm *vm, Value self, PathPart wanted) {
    Items path = sequence_read(vm, self);
    if (form_is_vector(path.form)) return needs_text(vm);
    size_t end = path.size;
    while (end > 0 && path.data[end - 1] == '/' && vm_spend(vm, 1)) end--;
    const char *slash = memrchr(path.data, '/', end);
    size_t start = slash ? slash - path.data + 1 : 0;
    const char *period = memrchr(path.data + start, '.', end - start);
    size_t stem_end = period ? (size_t)(period - path.data) : end;
    switch (wanted) {
    case PATH_FOLDER: return immutable_from(vm, items_between(path, 0, slash ? start - 1 : 0));
    case PATH_LAST: return immutable_from(vm, items_between(path, start, path.size));
    case PATH_STEM: return immutable_from(vm, items_between(path, start, stem_end));
    default: return immutable_from(vm, items_between(path, period ? stem_end + 1 : end, end));
    }
}

SHORT_PRIMITIVE(sequence_path_component, path_part(vm, self, PATH_FOLDER))
SHORT_PRIMITIVE(sequence_last_path_component, path_part(vm, self, PATH_LAST))
SHORT_PRIMITIVE(sequence_file_name, path_part(vm, self, PATH_STEM))
SHORT_PRIMITIVE(sequence_path_extension, path_part(vm, self, PATH_EXTENSION))

// clang-format off
static const Primitive escaping[] = {
    ROW("asBase64", sequence_as_base64, "width?: int",
        "The bytes in base64, in lines of that width or in one. Each line ends in a newline.", "\"hi\" asBase64",
        "\"aGk=\\n\""),
    ROW("fromBase64", sequence_from_base64, "", "What the base64 stands for: text if it is UTF-8, else bytes.",
        "\"aGk=\" fromBase64", "\"hi\""),
    ROW("percentEncoded", sequence_percent_encoded, "", "A copy with `%XX` for all but letters, digits and `-._~`.",
        "\"a b/\" percentEncoded", "\"a%20b%2F\""),
    ROW("percentDecoded", sequence_percent_decoded, "", "A copy with each `%XX` decoded; any other `%` stays.",
        "\"%C3%A9+\" percentDecoded", "\"é+\""),
    ROW("urlEncoded", sequence_url_encoded, "", "As `percentEncoded`, with `+` for a space.", "\"a b\" urlEncoded",
        "\"a+b\""),
    ROW("urlDecoded", sequence_url_decoded, "", "As `percentDecoded`, with a space for `+`.", "\"a+b\" urlDecoded",
        "\"a b\""),
    MUTATING_ROW("escape", sequence_escape, "", "Writes quotes, backslashes and control characters as in a literal.",
                 "\"a\\n\" asMutable escape", "\"a\\\\n\""),
    MUTATING_ROW("unescape", sequence_unescape, "", "Undoes `escape`.", "\"a\\\\n\" asMutable unescape", "\"a\\n\""),
    MUTATING_ROW("appendPathSeq", sequence_append_path, "part: text", "Adds a part, with one slash between.",
                 "\"a/\" asMutable appendPathSeq(\"/b\")", "\"a/b\""),
    ROW("cloneAppendPath", sequence_clone_append_path, "part: text", "As `appendPathSeq`, in an immutable copy.",
        "\"a\" cloneAppendPath(\"b\")", "\"a/b\""),
    ROW("pathComponent", sequence_path_component, "", "The path without its last part.", "\"a/b/c.io\" pathComponent",
        "\"a/b\""),
    ROW("lastPathComponent", sequence_last_path_component, "", "The last part of the path.",
        "\"a/b/c.io\" lastPathComponent", "\"c.io\""),
    ROW("fileName", sequence_file_name, "", "The last part without its extension.", "\"a/b/c.io\" fileName", "\"c\""),
    ROW("pathExtension", sequence_path_extension, "", "What follows the last part's last period.",
        "\"a/b/c.io\" pathExtension", "\"io\""),
};

static const Primitive paths[] = {
    ROW("with", path_with, "parts...", "The parts as one path.", "Path with(\"a\", \"b/\", \"c\")", "\"a/b/c\""),
};
// clang-format on

const Library sequence_escape_library = {
    .tables = (const PrimitiveTable[]){PRIMITIVE_TABLE(SEQUENCE, "text", escaping),
                                       PRIMITIVE_TABLE(PATH, NULL, paths),
                                       {0}},
};
