/* A database as JSON Lines. Recursion here follows unpacked msgpack, which is at most 32 deep. */
#include "core/eval/block.h"
#include "core/eval/registry.h"
#include "core/record/record.h"
#include "core/record/references.h"
#include "core/syntax/printer.h"
#include "server/engine/secret.h"
#include "server/engine/tools/dump_format.h"
#include "server/engine/tools/salvage.h"
#include "server/engine/tools/tools.h"

#include <inttypes.h>
#include <math.h>
#include <sodium.h>

enum { ENTRIES_PER_LINE = 500, LINE_TEXT_BYTES = 1 << 20, SHORTENED_NAMED_MAX = 20 };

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
    [TAG_DATE] = {"date", {"seconds", "nanoseconds", "utcOffset", "summerTime", "zone"}},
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
    Salvage *salvage;                   /* NULL unless there is damage to go past */
    IdSet stand_ins;                    /* the lost ids that the lines so far refer to */
    Oid shortened[SHORTENED_NAMED_MAX]; /* the first collections that lack a part */
    size_t shortened_count;
    Error failure;

    /* Of the collection that is being written. */
    Oid collection;
    bool is_map, is_sorted, drops_lost;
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

static bool is_lost(const Dump *dump, Oid oid) {
    return dump->salvage && salvage_is_lost(dump->salvage, oid);
}

static bool is_lost_value(const Dump *dump, const msgpack_object *value) {
    Oid oid;
    return record_unpack_id(value, RECORD_EXT_REFERENCE, &oid) && is_lost(dump, oid);
}

static void note_reference(Dump *dump, Oid oid) {
    if (is_lost(dump, oid) && id_set_add(&dump->stand_ins, oid, &dump->failure)) return;
}

/* Whether the id is a long text's. A text gets no line, so if the record cannot be read, the dump fails. */
static bool read_long_text(Dump *dump, Oid oid, msgpack_object *text) {
    if (oid < FIRST_USER_OID || (dump->salvage && !id_set_has(&dump->salvage->whole, oid))) return false;
    Bytes record;
    Error error;
    Status status = full_scan_record(dump->scan, oid, &record, &error);
    if (status && status != ERR_NOT_FOUND) dump->failure = error;
    if (status || record_kind(record) != TAG_BOX) return false;
    Bytes packed = bytes_after(record, RECORD_HEAD_SIZE);
    if (msgpack_unpack(packed.data, packed.size, NULL, dump->value_zone, text) == MSGPACK_UNPACK_SUCCESS)
        return true;
    error_set(&dump->failure, ERR_STORAGE, "the text @%" PRIu64 " cannot be read", oid);
    return false;
}

/* Long text has a record of its own, but no identity. */
static void put_reference(Dump *dump, Oid oid) {
    msgpack_object text;
    note_reference(dump, oid);
    if (read_long_text(dump, oid, &text))
        put_value(dump, &text);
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
    } else if (value->via.ext.type == RECORD_EXT_DECIMAL) {
        put(dump, "{\"@decimal\":");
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

static bool is_added(const Dump *dump, Oid holder, Bytes name) {
    for (size_t i = 0; i < dump->salvage->slots.count; i++) {
        const AddedSlot *slot = &dump->salvage->slots.items[i];
        if (slot->holder == holder && bytes_compare(bytes_of(slot->name), name) == 0) return true;
    }
    return false;
}

/* Class and Scheduler make a table anew if they have no slot for it. */
static bool keeps_slot(const Dump *dump, Oid holder, const msgpack_object_kv *slot) {
    if (!dump->salvage || holder >= FIRST_USER_OID) return true;
    bool has_tables = holder == BUILTIN_CLASS + 1 || holder == BUILTIN_SCHEDULER + 1;
    return !(has_tables && is_lost_value(dump, &slot->val)) &&
           !is_added(dump, holder, (Bytes){slot->key.via.str.ptr, slot->key.via.str.size});
}

typedef struct {
    bool as_pairs; /* many readers refuse a NUL in a key, so slots with such a name are pairs */
    size_t count;
} SlotList;

static void put_slot_name(Dump *dump, SlotList *list, Bytes name) {
    if (list->count++ > 0) put(dump, list->as_pairs ? "]," : ",");
    if (list->as_pairs) put(dump, "[");
    put_text(dump, name);
    put(dump, list->as_pairs ? "," : ":");
}

/* `former_class` is NULL, but for an instance whose class is lost. */
static void put_slots(Dump *dump, Oid oid, msgpack_object_map slots, const char *former_class) {
    SlotList list = {0};
    for (size_t i = 0; i < slots.size; i++)
        list.as_pairs |= memchr(slots.ptr[i].key.via.str.ptr, 0, slots.ptr[i].key.via.str.size) != NULL;
    put(dump, list.as_pairs ? ",\"slots\":[" : ",\"slots\":{");
    for (size_t i = 0; i < slots.size; i++) {
        Bytes name = {slots.ptr[i].key.via.str.ptr, slots.ptr[i].key.via.str.size};
        if (!keeps_slot(dump, oid, &slots.ptr[i])) continue;
        if (former_class && bytes_compare(name, bytes_of("formerClass")) == 0) former_class = NULL;
        put_slot_name(dump, &list, name);
        put_value(dump, &slots.ptr[i].val);
    }
    if (former_class) {
        put_slot_name(dump, &list, bytes_of("formerClass"));
        put_text(dump, bytes_of(former_class));
    }
    for (size_t i = 0; oid < FIRST_USER_OID && dump->salvage && i < dump->salvage->slots.count; i++) {
        const AddedSlot *slot = &dump->salvage->slots.items[i];
        if (slot->holder != oid) continue;
        put_slot_name(dump, &list, bytes_of(slot->name));
        put_reference(dump, slot->value);
    }
    put(dump, !list.as_pairs ? "}" : list.count ? "]]" : "]");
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

static void begin_entry(Dump *dump, Bytes key) {
    if (dump->line_entries == ENTRIES_PER_LINE || dump->line_text_bytes > LINE_TEXT_BYTES) {
        put(dump, "],\"more\":true");
        end_line(dump);
        put_format(dump, "{\"continues\":%" PRIu64, dump->collection);
        open_entries(dump);
    }
    if (dump->line_entries++ > 0) put(dump, ",");
    if (dump->is_map) {
        put(dump, "[");
        put_key(dump, key);
        put(dump, ",");
    }
    full_scan_safepoint(dump->scan);
}

static bool put_entry(void *context, const CollectionEntry *entry) {
    Dump *dump = context;
    if (dump->drops_lost && is_lost_value(dump, entry->value)) return true;
    begin_entry(dump, entry->key);
    put_value(dump, entry->value);
    if (dump->is_map) put(dump, "]");
    return true;
}

static void open_collection(Dump *dump, Oid oid, bool is_map, bool is_sorted) {
    dump->collection = oid;
    dump->is_map = is_map;
    dump->is_sorted = is_sorted;
    dump->drops_lost = false;
    if (is_sorted) put(dump, ",\"sorted\":true");
    open_entries(dump);
}

static Status put_stored_entries(Dump *dump, Error *error) {
    CollectionWalk walk = {.visit = put_entry, .context = dump, .skips_damage = dump->options->salvages};
    Status status = full_scan_walk(dump->scan, dump->collection, &walk, error);
    if (walk.unreadable && dump->shortened_count++ < SHORTENED_NAMED_MAX)
        dump->shortened[dump->shortened_count - 1] = dump->collection;
    return dump->options->salvages && status == ERR_STORAGE ? STATUS_OK : status;
}

/* The server's own Maps, such as an extent or the agenda, must not list a stand-in. */
static Status put_collection(Dump *dump, Oid oid, msgpack_object_array record, Error *error) {
    open_collection(dump, oid, record.ptr[RECORD_KIND].via.u64 == TAG_MAP, record_is_sorted_map(record));
    dump->drops_lost = dump->salvage && dump->is_map && slots_are_sealed(record.ptr[RECORD_SLOTS].via.map);
    Status status = put_stored_entries(dump, error);
    put(dump, "]");
    return status;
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

static void put_proto(Dump *dump, Builtin proto) {
    put_format(dump, ",\"protos\":[{\"@ref\":%d}]", (int)proto + 1);
}

static void put_classless(Dump *dump, Entity *instance, msgpack_object_array record) {
    Vm *vm = dump->scan->vm;
    Oid oid = instance->oid, layout = 0;
    Error ignored;
    Entity *former = record_unpack_id(record.ptr[RECORD_PROTOS].via.array.ptr, RECORD_EXT_REFERENCE, &layout)
                         ? full_scan_load(dump->scan, layout, &ignored)
                         : NULL;
    const char *name =
        former && former->cell.tag == TAG_LAYOUT ? value_type_name(vm, cell_value(former)) : "";
    put_format(dump, "{\"id\":%" PRIu64 ",\"kind\":\"object\"", oid);
    put_slots(dump, oid, record.ptr[RECORD_SLOTS].via.map, strcmp(name, "Object") == 0 ? "" : name);
    put_proto(dump, BUILTIN_OBJECT);
    end_line(dump);
}

static Status put_entity(Dump *dump, Oid oid, Error *error) {
    const Salvage *salvage = dump->salvage;
    if (salvage && (!id_set_has(&salvage->whole, oid) || hash_table_get(&salvage->mended, oid)))
        return STATUS_OK;
    msgpack_zone_clear(dump->zone);
    msgpack_object_array record;
    Entity *entity = full_scan_unpack(dump->scan, oid, dump->zone, &record, error)
                         ? NULL
                         : full_scan_load(dump->scan, oid, error);
    if (!entity) return error->status;
    dump->objects += oid >= FIRST_USER_OID && !kind_is_piece(entity->cell.tag);
    if (entity->cell.tag > TAG_LAST_OBJECT) return STATUS_OK;
    if (salvage && id_set_has(&salvage->classless, oid)) {
        put_classless(dump, entity, record);
        return STATUS_OK;
    }
    Tag kind = entity->cell.tag;
    put_format(dump, "{\"id\":%" PRIu64 ",\"kind\":\"%s\"", oid, dump_kinds[kind].name);
    put_description(dump, entity);
    put_slots(dump, oid, record.ptr[RECORD_SLOTS].via.map, NULL);
    if (record.size > RECORD_PROTOS && record.ptr[RECORD_PROTOS].type != MSGPACK_OBJECT_NIL)
        put_field(dump, "protos", &record.ptr[RECORD_PROTOS]);
    if (record.size > RECORD_FLAGS && (record.ptr[RECORD_FLAGS].via.u64 != 0 || oid < FIRST_USER_OID))
        put_field(dump, "flags", &record.ptr[RECORD_FLAGS]);
    if (record.size > RECORD_PAYLOAD && kind != TAG_LIST && kind != TAG_MAP)
        put_payload(dump, kind, &record.ptr[RECORD_PAYLOAD]);
    else if (record.size > RECORD_PAYLOAD && put_collection(dump, oid, record, error))
        return error->status;
    end_line(dump);
    return dump->failure.status ? (*error = dump->failure).status : STATUS_OK;
}

static bool put_system_entry(void *context, Bytes key, Bytes value) {
    Dump *dump = context;
    Oid first;
    /* This entry has signed nothing, and a load makes its own. */
    if (secret_read_key(key, &first) && first >= dump->scan->info.next_oid) return true;
    Bytes rest = value;
    for (Oid oid; dump->salvage && record_next_reference(&rest, &oid);) note_reference(dump, oid);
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

/* ---- What a salvage adds ---- */

static Status put_mended(Dump *dump, Oid oid, const MendedCollection *mended, Error *error) {
    static const Builtin protos[] = {BUILTIN_LIST, BUILTIN_MAP, BUILTIN_SORTED_MAP};
    bool is_map = mended->kind != MENDED_LIST;
    put_format(dump, "{\"id\":%" PRIu64 ",\"kind\":\"%s\",\"slots\":{%s}", oid, is_map ? "map" : "list",
               is_map && !mended->is_part ? "\"isSealed\":true" : "");
    put_proto(dump, protos[mended->kind]);
    open_collection(dump, oid, is_map, mended->kind == MENDED_SORTED_MAP);
    if (mended->is_part && put_stored_entries(dump, error)) return error->status;
    for (size_t i = 0; i < mended->entries.count; i++) {
        begin_entry(dump, mended->entries.items[i].key);
        put_reference(dump, mended->entries.items[i].value);
        if (is_map) put(dump, "]");
    }
    put(dump, "]");
    end_line(dump);
    return STATUS_OK;
}

static Status put_additions(Dump *dump, Error *error) {
    const Salvage *salvage = dump->salvage;
    static const Oid holders[] = {BUILTIN_LOBBY + 1, BUILTIN_CLASS + 1};
    for (size_t i = 0; i < COUNT_OF(holders); i++) {
        if (id_set_has(&salvage->whole, holders[i])) continue;
        put_format(dump, "{\"id\":%" PRIu64 ",\"kind\":\"object\",\"flags\":0", holders[i]);
        put_slots(dump, holders[i], (msgpack_object_map){0}, NULL);
        end_line(dump);
    }
    for (size_t i = 0; i < salvage->mended.capacity; i++) {
        const HashSlot *slot = &salvage->mended.slots[i];
        if (slot->value && put_mended(dump, slot->key, slot->value, error)) return error->status;
    }
    if (dump->failure.status) return (*error = dump->failure).status;
    if (id_set_freeze(&dump->stand_ins, error)) return error->status;
    for (Oid oid = 0; (oid = id_set_next(&dump->stand_ins, oid)) != 0;) {
        put_format(dump, "{\"id\":%" PRIu64 ",\"kind\":\"object\",\"slots\":{\"type\":\"Damaged\"}", oid);
        put_proto(dump, BUILTIN_OBJECT);
        end_line(dump);
    }
    return STATUS_OK;
}

static PRINTF_LIKE(2) void put_loss(Dump *dump, const char *format, ...) {
    Error loss;
    va_list arguments;
    va_start(arguments, format);
    error_set_list(&loss, ERR_STORAGE, format, arguments);
    va_end(arguments);
    if (dump->line_entries++ > 0) put(dump, ",");
    put_text(dump, bytes_of(bytes_are_utf8(bytes_of(loss.message)) ? loss.message : "the log is damaged"));
    if (dump->options->report) (void)fprintf(dump->options->report, "%s\n", loss.message);
}

static void put_losses(Dump *dump, bool lacks_system_entries) {
    const Salvage *salvage = dump->salvage;
    put(dump, ",\"losses\":[");
    dump->line_entries = 0;
    for (Bytes rest = dump->options->known_losses; rest.size > 0;) {
        size_t size = (size_t)((const char *)memchr(rest.data, '\n', rest.size) - rest.data);
        put_loss(dump, "%.*s", (int)size, rest.data);
        rest = bytes_after(rest, size + 1);
    }
    if (lacks_system_entries)
        put_loss(dump, "some users or `txn` keys may be lost; look at `slotdb user list` before you serve");
    if (salvage && salvage->missing > 0)
        put_loss(dump,
                 "lost records: at least %" PRIu64 "; objects of the type Damaged in their place: %" PRIu64,
                 salvage->missing, dump->stand_ins.count);
    if (salvage && !id_set_has(&salvage->whole, BUILTIN_LOBBY + 1)) put_loss(dump, "Lobby's slots are lost");
    for (size_t i = 0; i < dump->shortened_count && i < SHORTENED_NAMED_MAX; i++)
        put_loss(dump, "the collection @%" PRIu64 " has lost entries", dump->shortened[i]);
    if (dump->shortened_count > SHORTENED_NAMED_MAX)
        put_loss(dump, "other collections that have lost entries: %zu",
                 dump->shortened_count - SHORTENED_NAMED_MAX);
    if (salvage && salvage->classless.count > 0)
        put_loss(dump, "instances that lost their class, and are plain objects now: %" PRIu64,
                 salvage->classless.count);
    if (salvage && salvage->found > 0)
        put_loss(dump, "objects in the List `" LOST_AND_FOUND "`: %" PRIu64, salvage->found);
    put(dump, "]");
}

/* ---- The whole ---- */

static Status offer_salvage(Error *error) {
    size_t size = strlen(error->message);
    (void)snprintf(error->message + size, sizeof error->message - size, "; or dump with --salvage");
    return error->status;
}

static Status put_all(Dump *dump, Salvage *salvage, Error *error) {
    FullScan *scan = dump->scan;
    const DumpOptions *options = dump->options;
    if (options->salvages && salvage_plan(salvage, error)) return error->status;
    if (salvage->has_damage) dump->salvage = salvage;
    put_format(dump, "{\"slotdb\":\"dump\",\"format\":%d,\"commit\":%" PRIu64 ",\"nextId\":%" PRIu64,
               DUMP_FORMAT, scan->info.commit, dump->salvage ? salvage->next_oid : scan->vm->next_oid);
    end_line(dump);
    Oid oid = 0;
    do {
        if (full_scan_next(scan, &oid, error) || (oid && put_entity(dump, oid, error)))
            return error->status == ERR_STORAGE && !options->salvages ? offer_salvage(error) : error->status;
    } while (oid);
    if (!options->salvages && full_scan_confirm_count(scan, dump->objects, error)) return error->status;
    bool lacks_system_entries = false;
    for (const char *const *prefix = options->system_prefixes; *prefix; prefix++) {
        Status status = snapshot_system_scan(scan->snapshot, bytes_of(*prefix), bytes_of(""),
                                             put_system_entry, dump, error);
        if (status && (status != ERR_STORAGE || !options->salvages)) return status;
        lacks_system_entries |= status != STATUS_OK;
    }
    if (dump->salvage && put_additions(dump, error)) return error->status;
    put(dump, "{\"end\":true");
    if (options->salvages) put_losses(dump, lacks_system_entries);
    end_line(dump);
    return STATUS_OK;
}

Status dump_write(FullScan *scan, const DumpOptions *options, Error *error) {
    Dump dump = {.scan = scan,
                 .options = options,
                 .out = scan->out,
                 .zone = msgpack_zone_new(MSGPACK_ZONE_CHUNK_SIZE),
                 .value_zone = msgpack_zone_new(MSGPACK_ZONE_CHUNK_SIZE)};
    Salvage salvage = {.scan = scan, .has_damage = options->known_losses.size > 0};
    Status status =
        dump.zone && dump.value_zone ? put_all(&dump, &salvage, error) : store_out_of_memory(error);
    msgpack_zone_free(dump.zone);
    msgpack_zone_free(dump.value_zone);
    byte_buffer_deinit(&dump.key);
    return status;
}
