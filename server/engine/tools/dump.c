/* A database as JSON Lines. Recursion here follows unpacked msgpack, which is at most 32 deep. */
#include "core/eval/block.h"
#include "core/eval/registry.h"
#include "core/record/record.h"
#include "core/record/references.h"
#include "core/syntax/printer.h"
#include "server/engine/tools/dump_format.h"
#include "server/engine/tools/tools.h"

#include <inttypes.h>
#include <math.h>
#include <sodium.h>

enum { ENTRIES_PER_LINE = 500, LINE_TEXT_BYTES = 1 << 20 };

const DumpKind dump_kinds[TAG_LAST_OBJECT + 1] = {
    [TAG_OBJECT] = {"object", {0}},
    [TAG_INSTANCE] = {"instance", {0}},
    [TAG_LOCALS] = {"locals", {"outer", "call"}},
    [TAG_BLOCK] = {"block", {"body", "parameters", "scope", "passesStops"}},
    [TAG_CFUNCTION] = {"primitive", {0}},
    [TAG_MESSAGE] = {"message",
                     {"name", "arguments", "next", "previous", "label", "line", "column", "literal"}},
    [TAG_CALL] = {"call", {"sender", "target", "message", "activated", "slotContext", "stopStatus"}},
    [TAG_LIST] = {"list", {0}},
    [TAG_MAP] = {"map", {0}},
    [TAG_BUFFER] = {"sequence", {"form", "contents"}},
    [TAG_DATE] = {"date", {"seconds", "nanoseconds", "utcOffset", "summerTime"}},
    [TAG_DURATION] = {"duration", {0}},
    [TAG_WEAK_LINK] = {"weakLink", {0}},
    [TAG_CONTINUATION] = {"continuation", {"frames", "insideAtomic"}},
    [TAG_FORWARDER] = {"forwarder", {0}},
    [TAG_REGEX] = {"regex", {0}},
    [TAG_LAYOUT] = {"layout", {0}},
    [TAG_CLASS] = {"class", {0}},
    [TAG_TUPLE] = {"tuple", {0}},
};

typedef struct {
    FullScan *scan;
    const DumpOptions *options;
    FILE *out;
    msgpack_zone *zone, *value_zone;
    ByteBuffer key;

    /* Of the collection that is being written. */
    Oid collection;
    bool is_map, is_sorted;
    size_t line_entries, line_text_bytes;
    uint64_t objects;
} Dump;

static void put(Dump *dump, const char *text) {
    (void)fputs_unlocked(text, dump->out);
}

static PRINTF_LIKE(2) void put_format(Dump *dump, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    (void)vfprintf(dump->out, format, arguments);
    va_end(arguments);
}

static void end_line(Dump *dump) {
    put(dump, "}\n");
}

static void put_text(Dump *dump, Bytes text) {
    put(dump, "\"");
    for (size_t i = 0; i < text.size; i++) {
        unsigned char byte = (unsigned char)text.data[i];
        if (byte == '"' || byte == '\\') put(dump, "\\");
        if (byte == '\n')
            put(dump, "\\n");
        else if (byte < ' ' || byte == 0x7f)
            put_format(dump, "\\u%04x", byte);
        else if (byte == 0xc2 && i + 1 < text.size && (unsigned char)text.data[i + 1] < 0xa0)
            put_format(dump, "\\u%04x", (unsigned char)text.data[++i]); /* a terminal's control too */
        else
            (void)fputc_unlocked(byte, dump->out);
    }
    put(dump, "\"");
    dump->line_text_bytes += text.size;
}

static void put_base64(Dump *dump, const char *tag, Bytes bytes) {
    enum { STEP = 3 * 256 };
    put_format(dump, "{\"%s\":\"", tag);
    for (size_t at = 0; at < bytes.size; at += STEP) {
        char text[sodium_base64_ENCODED_LEN(STEP, sodium_base64_VARIANT_ORIGINAL)];
        put(dump, sodium_bin2base64(text, sizeof text, (const unsigned char *)bytes.data + at,
                                    bytes.size - at < STEP ? bytes.size - at : STEP,
                                    sodium_base64_VARIANT_ORIGINAL));
    }
    put(dump, "\"}");
    dump->line_text_bytes += bytes.size;
}

static void put_float(Dump *dump, double real) {
    if (!isfinite(real)) {
        put_format(dump, "{\"@float\":\"%s\"}", isnan(real) ? "nan" : real > 0 ? "inf" : "-inf");
        return;
    }
    char text[32];
    for (int digits = 15; digits <= 17; digits++) {
        (void)snprintf(text, sizeof text, "%.*g", digits, real);
        if (strtod(text, NULL) == real) break;
    }
    put(dump, text);
    if (!strpbrk(text, ".e")) put(dump, ".0");
}

static void put_value(Dump *dump, const msgpack_object *value);

/* Long text has a record of its own, but no identity. */
static void put_reference(Dump *dump, Oid oid) {
    Bytes record;
    Error error = {0};
    msgpack_object text;
    if (oid >= FIRST_USER_OID && !full_scan_record(dump->scan, oid, &record, &error) &&
        record_kind(record) == TAG_BOX &&
        msgpack_unpack(record.data + RECORD_HEAD_SIZE, record.size - RECORD_HEAD_SIZE, NULL, dump->value_zone,
                       &text) == MSGPACK_UNPACK_SUCCESS)
        put_value(dump, &text);
    else if (oid >= FIRST_USER_OID && error.status == ERR_NOT_FOUND && dump->options->salvages)
        put(dump, "null");
    else
        put_format(dump, "{\"@ref\":%" PRIu64 "}", oid);
}

static void put_ext(Dump *dump, const msgpack_object *value) {
    Oid oid;
    msgpack_timestamp time;
    if (record_unpack_id(value, RECORD_EXT_REFERENCE, &oid)) {
        put_reference(dump, oid);
    } else if (record_unpack_id(value, RECORD_EXT_WEAK, &oid)) {
        put_format(dump, "{\"@weak\":%" PRIu64 "}", oid);
    } else if (value->via.ext.type == RECORD_EXT_LIBRARY) {
        put(dump, "{\"@builtin\":");
        put_text(dump, (Bytes){value->via.ext.ptr, value->via.ext.size});
        put(dump, "}");
    } else if (msgpack_object_to_timestamp(value, &time)) {
        put_format(dump, "{\"@time\":[%" PRId64 ",%" PRIu32 "]}", time.tv_sec, time.tv_nsec);
    } else {
        put(dump, "{\"@absent\":true}");
    }
}

static void put_value(Dump *dump, const msgpack_object *value) {
    switch (value->type) {
    case MSGPACK_OBJECT_BOOLEAN: put(dump, value->via.boolean ? "true" : "false"); break;
    case MSGPACK_OBJECT_POSITIVE_INTEGER:
    case MSGPACK_OBJECT_NEGATIVE_INTEGER: put_format(dump, "%" PRId64, value->via.i64); break;
    case MSGPACK_OBJECT_FLOAT32:
    case MSGPACK_OBJECT_FLOAT64: put_float(dump, value->via.f64); break;
    case MSGPACK_OBJECT_STR: put_text(dump, (Bytes){value->via.str.ptr, value->via.str.size}); break;
    case MSGPACK_OBJECT_BIN:
        put_base64(dump, "@bytes", (Bytes){value->via.bin.ptr, value->via.bin.size});
        break;
    case MSGPACK_OBJECT_EXT: put_ext(dump, value); break;
    case MSGPACK_OBJECT_ARRAY:
        put(dump, "[");
        for (size_t i = 0; i < value->via.array.size; i++) {
            if (i > 0) put(dump, ",");
            put_value(dump, &value->via.array.ptr[i]);
        }
        put(dump, "]");
        break;
    default: put(dump, "null");
    }
}

static void put_field(Dump *dump, const char *name, const msgpack_object *value) {
    put_format(dump, ",\"%s\":", name);
    put_value(dump, value);
}

/* Many readers refuse a NUL in a key, so slots with such a name are pairs. */
static void put_slots(Dump *dump, msgpack_object_map slots) {
    bool as_pairs = false;
    for (size_t i = 0; i < slots.size; i++)
        as_pairs |= memchr(slots.ptr[i].key.via.str.ptr, 0, slots.ptr[i].key.via.str.size) != NULL;
    put(dump, as_pairs ? ",\"slots\":[" : ",\"slots\":{");
    for (size_t i = 0; i < slots.size; i++) {
        if (i > 0) put(dump, ",");
        if (as_pairs) put(dump, "[");
        put_value(dump, &slots.ptr[i].key);
        put(dump, as_pairs ? "," : ":");
        put_value(dump, &slots.ptr[i].val);
        if (as_pairs) put(dump, "]");
    }
    put(dump, as_pairs ? "]" : "}");
}

static void open_entries(Dump *dump) {
    put(dump, dump->is_map ? ",\"entries\":[" : ",\"items\":[");
    dump->line_entries = dump->line_text_bytes = 0;
}

static void put_key(Dump *dump, Bytes key) {
    byte_buffer_clear(&dump->key);
    msgpack_packer packer = byte_buffer_packer(&dump->key);
    msgpack_object decoded;
    if (full_scan_pack_key(dump->scan, key, dump->is_sorted, &packer) && !dump->key.failed &&
        msgpack_unpack(dump->key.data, dump->key.size, NULL, dump->value_zone, &decoded) ==
            MSGPACK_UNPACK_SUCCESS)
        put_value(dump, &decoded);
    else
        put_base64(dump, "@key", key);
    msgpack_zone_clear(dump->value_zone);
}

static bool put_entry(void *context, const CollectionEntry *entry) {
    Dump *dump = context;
    if (dump->line_entries == ENTRIES_PER_LINE || dump->line_text_bytes > LINE_TEXT_BYTES) {
        put(dump, "],\"more\":true");
        end_line(dump);
        put_format(dump, "{\"continues\":%" PRIu64, dump->collection);
        open_entries(dump);
    }
    if (dump->line_entries++ > 0) put(dump, ",");
    if (dump->is_map) {
        put(dump, "[");
        put_key(dump, entry->key);
        put(dump, ",");
    }
    full_scan_safepoint(dump->scan);
    put_value(dump, entry->value);
    if (dump->is_map) put(dump, "]");
    return true;
}

static Status put_collection(Dump *dump, Oid oid, msgpack_object_array record, Error *error) {
    dump->collection = oid;
    dump->is_map = record.ptr[RECORD_KIND].via.u64 == TAG_MAP;
    dump->is_sorted = record_is_sorted_map(record);
    if (dump->is_sorted) put(dump, ",\"sorted\":true");
    open_entries(dump);
    CollectionWalk walk = {.visit = put_entry, .context = dump, .skips_damage = dump->options->salvages};
    Status status = full_scan_walk(dump->scan, oid, &walk, error);
    put(dump, "]");
    return dump->options->salvages ? STATUS_OK : status;
}

static void put_payload(Dump *dump, Tag kind, const msgpack_object *payload) {
    const char *const *names = dump_kinds[kind].fields;
    if (!names[0] || payload->type != MSGPACK_OBJECT_ARRAY) {
        put_field(dump, "value", payload);
        return;
    }
    const msgpack_object *items = payload->via.array.ptr;
    for (size_t i = 0; i < payload->via.array.size && i < DUMP_FIELDS_MAX && names[i]; i++) {
        msgpack_object item = items[i];
        if (kind == TAG_BUFFER && i == 1 && items[0].via.u64 < FIRST_BINARY_FORM)
            item.type = MSGPACK_OBJECT_STR;
        put_field(dump, names[i], &item);
    }
}

/* These fields are for readers; a load ignores them. */
static void put_description(Dump *dump, Entity *entity) {
    Vm *vm = dump->scan->vm;
    if (entity->oid <= BUILTIN_COUNT)
        put_format(dump, ",\"builtin\":\"%s\"", builtin_name((Builtin)(entity->oid - 1)));
    if (entity->cell.tag == TAG_MESSAGE) return;
    put(dump, ",\"type\":");
    put_text(dump, bytes_of(entity->cell.tag == TAG_CLASS || entity->cell.tag == TAG_LAYOUT
                                ? value_type_name(vm, cell_value(entity))
                                : full_scan_type_name(vm, entity)));
    TextBuilder source = {.vm = vm};
    if (entity->cell.tag != TAG_BLOCK) return;
    if (print_block(&source, (const Block *)entity, PRINT_READABLE) &&
        bytes_are_utf8(builder_bytes(&source))) {
        put(dump, ",\"source\":");
        put_text(dump, builder_bytes(&source));
    }
}

static Status put_entity(Dump *dump, Oid oid, Error *error) {
    msgpack_zone_clear(dump->zone);
    msgpack_object_array record;
    Entity *entity = full_scan_unpack(dump->scan, oid, dump->zone, &record, error)
                         ? NULL
                         : full_scan_load(dump->scan, oid, error);
    if (!entity && !dump->options->salvages) return error->status;
    if (!entity && oid >= FIRST_USER_OID) {
        put_format(dump, "{\"id\":%" PRIu64 ",\"kind\":\"object\",\"slots\":{\"type\":\"Damaged\"},", oid);
        put_format(dump, "\"protos\":[{\"@ref\":%d}]", BUILTIN_OBJECT + 1);
        end_line(dump);
    }
    dump->objects += entity && oid >= FIRST_USER_OID && !kind_is_piece(entity->cell.tag);
    if (!entity || entity->cell.tag > TAG_LAST_OBJECT) return STATUS_OK;
    Tag kind = entity->cell.tag;
    put_format(dump, "{\"id\":%" PRIu64 ",\"kind\":\"%s\"", oid, dump_kinds[kind].name);
    put_description(dump, entity);
    put_slots(dump, record.ptr[RECORD_SLOTS].via.map);
    if (record.size > RECORD_PROTOS && record.ptr[RECORD_PROTOS].type != MSGPACK_OBJECT_NIL)
        put_field(dump, "protos", &record.ptr[RECORD_PROTOS]);
    if (record.size > RECORD_FLAGS && (record.ptr[RECORD_FLAGS].via.u64 != 0 || oid < FIRST_USER_OID))
        put_field(dump, "flags", &record.ptr[RECORD_FLAGS]);
    if (record.size > RECORD_PAYLOAD && kind != TAG_LIST && kind != TAG_MAP)
        put_payload(dump, kind, &record.ptr[RECORD_PAYLOAD]);
    else if (record.size > RECORD_PAYLOAD && put_collection(dump, oid, record, error))
        return error->status;
    end_line(dump);
    return STATUS_OK;
}

static bool put_system_entry(void *context, Bytes key, Bytes value) {
    Dump *dump = context;
    put(dump, "{\"system\":");
    if (bytes_are_utf8(key))
        put_text(dump, key);
    else
        put_base64(dump, "@bytes", key);
    put(dump, ",\"msgpack\":");
    put_base64(dump, "@bytes", value);
    end_line(dump);
    return true;
}

static Status offer_salvage(Error *error) {
    size_t size = strlen(error->message);
    (void)snprintf(error->message + size, sizeof error->message - size, "; or dump with --salvage");
    return error->status;
}

Status dump_write(FullScan *scan, const DumpOptions *options, Error *error) {
    Dump dump = {.scan = scan,
                 .options = options,
                 .out = scan->out,
                 .zone = msgpack_zone_new(MSGPACK_ZONE_CHUNK_SIZE),
                 .value_zone = msgpack_zone_new(MSGPACK_ZONE_CHUNK_SIZE)};
    if (!dump.zone || !dump.value_zone) return store_out_of_memory(error);
    put_format(&dump, "{\"slotdb\":\"dump\",\"format\":%d,\"commit\":%" PRIu64 ",\"nextId\":%" PRIu64,
               DUMP_FORMAT, scan->info.commit, scan->vm->next_oid);
    end_line(&dump);
    Oid oid = 0;
    do {
        if (full_scan_next(scan, &oid, error) || (oid && put_entity(&dump, oid, error)))
            return error->status == ERR_STORAGE && !options->salvages ? offer_salvage(error) : error->status;
    } while (oid);
    if (!options->salvages && full_scan_confirm_count(scan, dump.objects, error)) return error->status;
    for (const char *const *prefix = options->system_prefixes; *prefix; prefix++)
        if (snapshot_system_scan(scan->snapshot, bytes_of(*prefix), bytes_of(""), put_system_entry, &dump,
                                 error) &&
            !options->salvages)
            return error->status;
    put(&dump, "{\"end\":true");
    end_line(&dump);
    return STATUS_OK;
}
