/* From JSON Lines to a database. Nothing in the input is trusted. */
#include "core/heap/decimal_value.h"
#include "core/heap/undo.h"
#include "core/record/record.h"
#include "core/record/references.h"
#include "core/types/date.h"
#include "core/types/list.h"
#include "core/types/tree/key.h"
#include "server/engine/engine.h"
#include "server/engine/tools/dump_format.h"
#include "server/engine/tools/loader.h"

#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <math.h>
#include <sodium.h>

enum { DEPTH_MAX = KEY_MAX_DEPTH };
#define ID_LIMIT ((json_int_t)1 << 52)

bool loader_fail(Loader *loader, const char *format, ...) {
    Error cause;
    va_list arguments;
    va_start(arguments, format);
    error_set_list(&cause, ERR_BAD_REQUEST, format, arguments);
    va_end(arguments);
    error_set(loader->error, ERR_BAD_REQUEST, "line %" PRIu64 " of the dump: %s", loader->line,
              cause.message);
    return false;
}

bool loader_out_of_memory(Loader *loader) {
    store_out_of_memory(loader->error);
    return false;
}

static Status find_record(RecordSource *source, Oid oid, StoredEntity *entity, Error *error) {
    const Loader *loader = OWNER_OF(source, Loader, source);
    *entity = (StoredEntity){.record = loader->stored_record};
    return oid == loader->stored_oid ? STATUS_OK : ERR_NOT_FOUND;
}

bool loader_store(Loader *loader, Oid oid, const ByteBuffer *packed) {
    if (packed->failed) return loader_out_of_memory(loader);
    Bytes record = byte_buffer_bytes(packed);
    if (id_set_has(&loader->defined, oid)) return loader_fail(loader, "id %" PRIu64 " is there twice", oid);
    loader->stored_oid = oid;
    loader->stored_record = record;
    Error error;
    bool decodes;
    if (oid < FIRST_USER_OID) {
        engine_rollback(loader->engine);
        decodes = oid <= BUILTIN_COUNT && !record_load_builtins(loader->engine->vm, &error);
        engine_begin(loader->engine);
    } else {
        decodes = record_load(loader->engine->vm, oid, &error) != NULL;
    }
    loader->stored_oid = 0;
    if (!decodes) return loader_fail(loader, "the fields of object %" PRIu64 " do not fit its kind", oid);
    loader->info.entities += oid >= FIRST_USER_OID && !kind_is_piece(record_kind(record));
    return !id_set_add(&loader->defined, oid, loader->error) &&
           !store_builder_put(loader->builder, oid, &(StoredEntity){.record = record}, loader->error);
}

/* ---- Values ---- */

static Bytes text_of(const json_t *string) {
    return (Bytes){json_string_value(string), json_string_length(string)};
}

/* The value in an object of that one key, such as {"@ref": 7}; else NULL. */
static json_t *tagged(const json_t *json, const char *tag) {
    return json_object_size(json) == 1 ? json_object_get(json, tag) : NULL;
}

/* The bytes are in the VM's heap, until the next line. */
static bool read_base64(Loader *loader, const json_t *string, Bytes *bytes) {
    Bytes text = text_of(string);
    Blob *blob = blob_new(loader->engine->vm, text.size / 4 * 3 + 1);
    *bytes = (Bytes){blob->bytes, 0};
    if (text.data && sodium_base642bin((unsigned char *)blob->bytes, blob->size, text.data, text.size, NULL,
                                       &bytes->size, NULL, sodium_base64_VARIANT_ORIGINAL) == 0)
        return true;
    return loader_fail(loader, "bytes must be in base64");
}

static bool read_id(Loader *loader, const json_t *json, Oid *oid) {
    *oid = (Oid)json_integer_value(json);
    if (*oid > 0 && *oid < loader->first_new_oid) return true;
    return loader_fail(loader, "an id must be a whole number from 1 to below the first line's nextId");
}

static bool read_special_float(const json_t *json, double *real) {
    const char *name = json_string_value(tagged(json, "@float"));
    *real = !name ? 0 : strcmp(name, "inf") == 0 ? INFINITY : strcmp(name, "-inf") == 0 ? -INFINITY : NAN;
    return name && (!isnan(*real) || strcmp(name, "nan") == 0);
}

static bool read_decimal(const json_t *json, Decimal *decimal) {
    return json_is_string(tagged(json, "@decimal")) &&
           !decimal_parse(text_of(tagged(json, "@decimal")), decimal);
}

static bool pack_tagged(Loader *loader, const json_t *json, msgpack_packer *packer) {
    Oid oid;
    double real;
    Decimal decimal;
    Bytes bytes;
    if (tagged(json, "@ref")) {
        if (!read_id(loader, tagged(json, "@ref"), &oid)) return false;
        record_pack_id(oid, RECORD_EXT_REFERENCE, packer);
        return oid <= BUILTIN_COUNT || !id_set_add(&loader->referenced, oid, loader->error);
    }
    if (tagged(json, "@weak")) {
        if (!read_id(loader, tagged(json, "@weak"), &oid)) return false;
        record_pack_id(oid, RECORD_EXT_WEAK, packer);
    } else if (tagged(json, "@bytes")) {
        if (!read_base64(loader, tagged(json, "@bytes"), &bytes)) return false;
        msgpack_pack_bin_with_body(packer, bytes.data, bytes.size);
    } else if (read_special_float(json, &real)) {
        msgpack_pack_double(packer, real);
    } else if (tagged(json, "@decimal")) {
        if (!read_decimal(json, &decimal))
            return loader_fail(loader, "a decimal must be a string such as \"19.99\", of at most 34 digits");
        record_pack_value(loader->engine->vm, value_decimal(loader->engine->vm, decimal), packer);
    } else if (json_is_string(tagged(json, "@builtin"))) {
        bytes = text_of(tagged(json, "@builtin"));
        msgpack_pack_ext_with_body(packer, bytes.data, bytes.size, RECORD_EXT_LIBRARY);
    } else if (tagged(json, "@absent")) {
        msgpack_pack_ext(packer, 0, RECORD_EXT_ABSENT);
    } else {
        return loader_fail(loader, "a JSON object that is a value must be one such as {\"@ref\": 1024}");
    }
    return true;
}

static bool pack_json(Loader *loader, const json_t *json, msgpack_packer *packer, int depth) {
    if (!json || json_is_null(json)) return msgpack_pack_nil(packer) == 0;
    if (json_is_object(json)) return pack_tagged(loader, json, packer);
    if (json_is_boolean(json)) (json_is_true(json) ? msgpack_pack_true : msgpack_pack_false)(packer);
    if (json_is_integer(json)) msgpack_pack_int64(packer, json_integer_value(json));
    if (json_is_real(json)) msgpack_pack_double(packer, json_real_value(json));
    if (json_is_string(json)) msgpack_pack_str_with_body(packer, text_of(json).data, text_of(json).size);
    if (!json_is_array(json)) return true;
    if (depth == DEPTH_MAX) return loader_fail(loader, "arrays are nested too deeply");
    msgpack_pack_array(packer, json_array_size(json));
    for (size_t i = 0; i < json_array_size(json); i++)
        if (!pack_json(loader, json_array_get(json, i), packer, depth + 1)) return false;
    return true;
}

/* Packs what a slot or a collection holds, where long text gets a record of its own. */
static bool pack_held(Loader *loader, const json_t *json, ByteBuffer *into) {
    size_t start = into->size;
    if (json_is_array(json))
        return loader_fail(loader, "a list needs a line of its own, and a {\"@ref\": id}");
    if (!pack_json(loader, json, PACKER(into), 0)) return false;
    if (into->failed) return loader_out_of_memory(loader);
    Bytes packed = {into->data + start, into->size - start};
    if (packed.size <= RECORD_INLINE_BYTES + 3 /* with its header */) return true;
    into->size = start;
    return loader_box(loader, packed, into);
}

/* VALUE_ABSENT if it cannot be a key. */
static Value key_value(Loader *loader, const json_t *json, int depth) {
    Vm *vm = loader->engine->vm;
    const json_t *time = tagged(json, "@time");
    double real;
    Decimal decimal;
    Bytes bytes;
    if (json_is_null(json)) return VALUE_NIL;
    if (json_is_boolean(json)) return value_bool(json_is_true(json));
    if (json_is_integer(json)) return value_integer(vm, json_integer_value(json));
    if (json_is_real(json)) return value_float(vm, json_real_value(json));
    if (json_is_string(json)) return text_new(vm, text_of(json));
    if (read_special_float(json, &real)) return value_float(vm, real);
    if (read_decimal(json, &decimal)) return value_decimal(vm, decimal);
    if (tagged(json, "@bytes") && read_base64(loader, tagged(json, "@bytes"), &bytes))
        return text_new_binary(vm, bytes);
    uint64_t nanoseconds = (uint64_t)json_integer_value(json_array_get(time, 1));
    if (json_array_size(time) == 2 && nanoseconds < NS_PER_SECOND)
        return cell_value(date_new(vm, json_integer_value(json_array_get(time, 0)), (uint32_t)nanoseconds));
    if (!json_is_array(json) || depth == DEPTH_MAX) return VALUE_ABSENT;
    List *list = list_new(vm);
    for (size_t i = 0; i < json_array_size(json); i++) {
        Value item = key_value(loader, json_array_get(json, i), depth + 1);
        if (item == VALUE_ABSENT) return item;
        list_append(vm, list, item);
    }
    return cell_value(list);
}

static bool read_key(Loader *loader, const json_t *json, KeyBuilder *encoded, Bytes *key) {
    if (tagged(json, "@key")) return read_base64(loader, tagged(json, "@key"), key);
    *key = text_of(json);
    if (!loader->tree.is_sorted)
        return key->data || loader_fail(loader, "the keys of this map must be strings");
    key_init(encoded, loader->engine->vm);
    Value value = key_value(loader, json, 0);
    if (value == VALUE_ABSENT || !key_add(encoded, value)) return loader_fail(loader, "a key is not valid");
    *key = key_bytes(encoded);
    return true;
}

/* ---- Lines ---- */

static bool load_entries(Loader *loader, Oid oid, const json_t *line) {
    bool is_map = loader->tree.is_map;
    const json_t *entries = json_object_get(line, is_map ? "entries" : "items");
    if (!json_is_array(entries)) return loader_fail(loader, "a list needs items, and a map entries");
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        KeyBuilder encoded;
        Bytes key = {0};
        if (is_map && json_array_size(entry) != 2)
            return loader_fail(loader, "an entry must be [key, value]");
        byte_buffer_clear(&loader->value);
        if ((is_map && !read_key(loader, json_array_get(entry, 0), &encoded, &key)) ||
            !pack_held(loader, is_map ? json_array_get(entry, 1) : entry, &loader->value) ||
            !tree_builder_add(loader, key, byte_buffer_bytes(&loader->value)))
            return false;
    }
    loader->open_oid = json_is_true(json_object_get(line, "more")) ? oid : 0;
    return loader->open_oid ||
           (tree_builder_finish(loader, &loader->record) && loader_store(loader, oid, &loader->record));
}

static bool pack_slots(Loader *loader, json_t *slots) {
    ByteBuffer *record = &loader->record;
    if (slots && !json_is_object(slots) && !json_is_array(slots))
        return loader_fail(loader, "slots must be a JSON object");
    msgpack_pack_map(PACKER(record), json_object_size(slots) + json_array_size(slots));
    const char *name;
    json_t *value;
    json_object_foreach(slots, name, value) {
        msgpack_pack_str_with_body(PACKER(record), name, strlen(name));
        if (!pack_held(loader, value, record)) return false;
    }
    for (size_t i = 0; i < json_array_size(slots); i++) {
        const json_t *pair = json_array_get(slots, i);
        if (!pack_json(loader, json_array_get(pair, 0), PACKER(record), 0) ||
            !pack_held(loader, json_array_get(pair, 1), record))
            return false;
    }
    return true;
}

static size_t count_named_fields(const json_t *line, Tag kind) {
    const char *const *names = dump_kinds[kind].fields;
    size_t count = 0;
    while (count < DUMP_FIELDS_MAX && names[count] && json_object_get(line, names[count])) count++;
    return count;
}

static bool pack_payload(Loader *loader, const json_t *line, Tag kind) {
    msgpack_packer packer = byte_buffer_packer(&loader->record);
    size_t count = count_named_fields(line, kind);
    if (count == 0) return pack_json(loader, json_object_get(line, "value"), &packer, 0);
    msgpack_pack_array(&packer, count);
    for (size_t i = 0; i < count; i++) {
        const json_t *field = json_object_get(line, dump_kinds[kind].fields[i]);
        if (kind == TAG_BUFFER && json_is_string(field))
            msgpack_pack_bin_with_body(&packer, text_of(field).data, text_of(field).size);
        else if (!pack_json(loader, field, &packer, 0))
            return false;
    }
    return true;
}

static Tag kind_named(const char *name) {
    for (int kind = 1; name && kind <= TAG_LAST_OBJECT; kind++)
        if (dump_kinds[kind].name && strcmp(dump_kinds[kind].name, name) == 0) return (Tag)kind;
    return TAG_FREE;
}

static bool load_object(Loader *loader, const json_t *line) {
    Oid oid;
    if (!read_id(loader, json_object_get(line, "id"), &oid)) return false;
    Tag kind = kind_named(json_string_value(json_object_get(line, "kind")));
    if (kind == TAG_FREE) return loader_fail(loader, "the kind is missing or unknown");
    const json_t *flags = json_object_get(line, "flags");
    bool has_entries =
        (kind == TAG_LIST || kind == TAG_MAP) &&
        (oid >= FIRST_USER_OID || json_object_get(line, "items") || json_object_get(line, "entries"));
    bool has_payload = has_entries || json_object_get(line, "value") || count_named_fields(line, kind) > 0;
    msgpack_packer packer = byte_buffer_packer(&loader->record);
    byte_buffer_clear(&loader->record);
    msgpack_pack_array(&packer, 1 + (has_payload ? RECORD_PAYLOAD : flags ? RECORD_FLAGS : RECORD_PROTOS));
    msgpack_pack_int(&packer, (int)kind);
    if (!pack_slots(loader, json_object_get(line, "slots")) ||
        !pack_json(loader, json_object_get(line, "protos"), &packer, 0))
        return false;
    if (has_payload || flags) msgpack_pack_int64(&packer, json_integer_value(flags));
    if (has_entries) {
        tree_builder_start(&loader->tree, kind == TAG_MAP, json_is_true(json_object_get(line, "sorted")));
        return load_entries(loader, oid, line);
    }
    return (!has_payload || pack_payload(loader, line, kind)) && loader_store(loader, oid, &loader->record);
}

static bool load_system_entry(Loader *loader, const json_t *line) {
    const json_t *name = json_object_get(line, "system");
    Bytes key = text_of(name), value;
    loader->has_secret |= secret_read_key(key, &(Oid){0});
    return (key.data || read_base64(loader, tagged(name, "@bytes"), &key)) &&
           read_base64(loader, tagged(json_object_get(line, "msgpack"), "@bytes"), &value) &&
           !store_builder_put_system(loader->builder, key, value, loader->error);
}

static bool load_header(Loader *loader, const json_t *line, const StoreOptions *options) {
    json_int_t format = json_integer_value(json_object_get(line, "format"));
    json_int_t commit = json_integer_value(json_object_get(line, "commit"));
    json_int_t next_oid = json_integer_value(json_object_get(line, "nextId"));
    if (format > DUMP_FORMAT)
        return loader_fail(loader, "it has format %lld, and SlotDB " SLOTDB_VERSION " reads up to format %d",
                           format, DUMP_FORMAT);
    if (!json_object_get(line, "slotdb") || format < 1 || commit < 0 || commit >= ID_LIMIT ||
        next_oid < FIRST_USER_OID || next_oid >= ID_LIMIT)
        return loader_fail(loader,
                           "this is not the start of a SlotDB dump; other JSON is read by `slotdb import`");
    loader->info = (SnapshotInfo){.commit = (uint64_t)commit, .next_oid = (Oid)next_oid};
    loader->first_new_oid = (Oid)next_oid;
    environment_random(options->environment, loader->info.identity, sizeof loader->info.identity);
    return !store_builder_new(options, &loader->info, false, &loader->builder, loader->error);
}

static bool load_line(Loader *loader, const json_t *line, const StoreOptions *options) {
    if (!loader->builder) return load_header(loader, line, options);
    if (loader->has_ended) return loader_fail(loader, "it comes after the last line, {\"end\": true}");
    if ((Oid)json_integer_value(json_object_get(line, "continues")) != loader->open_oid)
        return loader_fail(loader,
                           "a line with \"more\" must be followed by one that continues it, and no other");
    if (loader->open_oid) return load_entries(loader, loader->open_oid, line);
    if (json_object_get(line, "system")) return load_system_entry(loader, line);
    loader->has_ended = json_object_get(line, "end") != NULL;
    return loader->has_ended || load_object(loader, line);
}

static bool load_text(Loader *loader, const char *text, size_t size, const StoreOptions *options) {
    size_t start = loader->line == 1 && strncmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    if (start + strspn(text + start, " \t\r\n") == size) return true;
    if (loader->line == 1 && strncmp(text, "SlotDBbk", 8) == 0)
        return loader_fail(loader, "this is a backup; `slotdb restore` reads it");
    json_error_t fault;
    json_t *line = json_loadb(text + start, size - start, JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, &fault);
    if (!line)
        return loader_fail(loader, "it is %s: %s", text[size - 1] == '\n' ? "not JSON" : "cut short",
                           fault.text);
    engine_begin(loader->engine);
    bool is_loaded = load_line(loader, line, options);
    engine_rollback(loader->engine);
    json_decref(line);
    return is_loaded;
}

static Status finish(Loader *loader, Error *error) {
    if (!loader->has_ended)
        return error_set(error, ERR_BAD_REQUEST,
                         "the dump is cut short: it lacks its last line, {\"end\": true}");
    if (id_set_freeze(&loader->referenced, error)) return error->status;
    for (Oid oid = 0; (oid = id_set_next(&loader->referenced, oid)) != 0;)
        if (!id_set_has(&loader->defined, oid))
            return error_set(error, ERR_BAD_REQUEST, "the dump refers to object %" PRIu64 ", which it lacks",
                             oid);
    store_builder_set_info(loader->builder, &loader->info);
    if (loader->has_secret &&
        secret_begin_era(loader->builder, engine_environment(loader->engine), loader->info.next_oid, error))
        return error->status;
    return store_builder_finish(loader->builder, error);
}

static Status load(FILE *in, const StoreOptions *options, Error *error) {
    Loader loader = {.source = {.find = find_record}, .error = error};
    if (tool_engine_open(&loader.source, FIRST_USER_OID, &loader.engine, error)) return error->status;
    char *text = NULL;
    size_t capacity = 0;
    bool is_sound = true;
    for (ssize_t size; is_sound && (size = getline(&text, &capacity, in)) > 0;) {
        loader.line++;
        is_sound = load_text(&loader, text, (size_t)size, options);
    }
    Status status = is_sound ? finish(&loader, error) : error->status;
    free(text);
    store_builder_free(loader.builder);
    tree_builder_deinit(&loader.tree);
    byte_buffer_deinit(&loader.record);
    byte_buffer_deinit(&loader.value);
    byte_buffer_deinit(&loader.key);
    id_set_deinit(&loader.defined);
    id_set_deinit(&loader.referenced);
    engine_close(loader.engine);
    return status;
}

Status dump_load(FILE *in, const StoreOptions *options, Error *error) {
    return build_in_empty_directory(load, in, options, error);
}
