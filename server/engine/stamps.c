#include "server/engine/stamps.h"

#include "core/base/short_copy.h"
#include "server/engine/engine.h"

#include <inttypes.h>
#include <utf8proc.h>
#include <xxhash.h>

#define NAME_PREFIX "name/"

enum { PACKED_NAME_MAX_BYTES = 2 + STAMP_NAME_MAX_BYTES };

/* A name, or a number, as msgpack. */
typedef struct {
    size_t size;
    char data[2 * PACKED_NAME_MAX_BYTES];
} Packed;

struct StoredName {
    char number[4]; /* packed */
    uint8_t number_size, size;
    char text[];
};

typedef struct {
    char text[sizeof NAME_PREFIX + 20];
} NameKey;

static NameKey name_key(uint64_t number) {
    NameKey key;
    (void)snprintf(key.text, sizeof key.text, NAME_PREFIX "%" PRIu64, number);
    return key;
}

static int append_packed(void *context, const char *data, size_t size) {
    Packed *packed = context;
    assert(size <= sizeof packed->data - packed->size);
    if (size > 0) memcpy(packed->data + packed->size, data, size);
    packed->size += size;
    return 0;
}

/* ---- Reading ---- */

static Status damaged(Error *error) {
    return error_set(error, ERR_STORAGE, "the stamp of a commit, or a name in it, is damaged");
}

/* Takes one value off the front of `*packed`: a text, or if `number` is not NULL also a number. */
static bool unpack_name(Bytes *packed, char *text, int64_t *number) {
    msgpack_unpacked unpacked;
    msgpack_unpacked_init(&unpacked);
    size_t used = 0;
    const msgpack_object *value = &unpacked.data;
    bool is_whole =
        msgpack_unpack_next(&unpacked, packed->data, packed->size, &used) == MSGPACK_UNPACK_SUCCESS;
    bool is_text =
        is_whole && value->type == MSGPACK_OBJECT_STR && value->via.str.size <= STAMP_NAME_MAX_BYTES;
    if (is_text)
        (void)snprintf(text, STAMP_NAME_MAX_BYTES + 1, "%.*s", (int)value->via.str.size, value->via.str.ptr);
    bool is_number = is_whole && number && wire_read_integer(value, number) && *number >= 0;
    msgpack_unpacked_destroy(&unpacked);
    if (is_whole) *packed = bytes_after(*packed, used);
    return is_text || is_number;
}

static Status read_stored_name(SystemSpace system, uint64_t number, char *text, Error *error) {
    Bytes value;
    Status status = system.get(system.context, bytes_of(name_key(number).text), &value, error);
    if (status) return status;
    return unpack_name(&value, text, NULL) ? STATUS_OK : damaged(error);
}

static Status read_name(SystemSpace system, Bytes *packed, char *text, Error *error) {
    int64_t number = -1;
    if (!unpack_name(packed, text, &number)) return damaged(error);
    Status status = number < 0 ? STATUS_OK : read_stored_name(system, (uint64_t)number, text, error);
    return status == ERR_NOT_FOUND ? damaged(error) : status;
}

Status stamp_read(SystemSpace system, const Commit *commit, Stamp *out, Error *error) {
    CommitStamp stamp;
    if (!commit_stamp(commit, &stamp))
        return error_set(error, ERR_NOT_FOUND, "commit %" PRIu64 " is from before commits had times",
                         commit->number);
    out->time_ns = (int64_t)stamp.time_us * 1000;
    if (read_name(system, &stamp.names, out->user, error) ||
        read_name(system, &stamp.names, out->label, error))
        return error->status;
    return clock_correct_time(system, commit->number, &out->time_ns, error);
}

/* ---- The names in memory ---- */

static bool is_named(const StoredName *name, Bytes text) {
    return name && name->size == text.size && memcmp(name->text, text.data, text.size) == 0;
}

/* Takes the next number. Without memory, or if another name has the hash, the name is not found again. */
static void remember(StampNames *names, Bytes text) {
    Packed number = {0};
    msgpack_pack_uint64(&(msgpack_packer){&number, append_packed}, names->count++);
    uint64_t hash = XXH3_64bits(text.data, text.size);
    StoredName *name = hash_table_get(&names->by_hash, hash) ? NULL : malloc(sizeof *name + text.size);
    if (!name) return;
    *name = (StoredName){.number_size = (uint8_t)number.size, .size = (uint8_t)text.size};
    memcpy(name->number, number.data, number.size);
    memcpy(name->text, text.data, text.size);
    if (!hash_table_put(&names->by_hash, hash, name)) free(name);
}

/* A name that cannot be read may have any number, so then no more are given out. */
static void load_names(StampNames *names, Store *store) {
    char text[STAMP_NAME_MAX_BYTES + 1];
    Error error;
    Status status = STATUS_OK;
    while (names->count < STAMP_NAMES_MAX &&
           !(status = read_stored_name(system_space_of(store), names->count, text, &error)))
        remember(names, bytes_of(text));
    if (status != ERR_NOT_FOUND) names->count = STAMP_NAMES_MAX;
    names->is_loaded = true;
}

void stamp_names_deinit(StampNames *names) {
    for (size_t i = 0; i < names->by_hash.capacity; i++) free(names->by_hash.slots[i].value);
    hash_table_deinit(&names->by_hash);
    *names = (StampNames){0};
}

/* ---- Writing ---- */

typedef struct {
    size_t size;
    char data[STAMP_NAME_MAX_BYTES];
} Name;

/* A stamp that is being written. */
typedef struct {
    Packed packed;
    Name added[2]; /* the names that this commit is the first to store */
    size_t added_count;
} Draft;

static inline void append_part(Name *name, char separator, Bytes part) {
    if (part.size == 0 || name->size == sizeof name->data) return;
    if (name->size > 0) name->data[name->size++] = separator;
    size_t size = part.size < sizeof name->data - name->size ? part.size : sizeof name->data - name->size;
    if (size > 0) short_copy(name->data + name->size, part.data, size);
    name->size += size;
}

/* Clients choose names, and a cut may split a character. Each byte that is not printable UTF-8 becomes '?'.
 */
static Name printable(Bytes text) {
    Name name = {.size = text.size};
    memcpy(name.data, text.data, text.size);
    for (size_t at = 0; at < name.size;) {
        utf8proc_int32_t code;
        utf8proc_ssize_t width = utf8proc_iterate((const utf8proc_uint8_t *)name.data + at,
                                                  (utf8proc_ssize_t)(name.size - at), &code);
        if (width > 0 && utf8proc_category(code) != UTF8PROC_CATEGORY_CC)
            at += (size_t)width;
        else
            name.data[at++] = '?';
    }
    return name;
}

static const StoredName *find_name(const StampNames *names, Bytes text) {
    const StoredName *name = hash_table_get(&names->by_hash, XXH3_64bits(text.data, text.size));
    return is_named(name, text) ? name : NULL;
}

static __attribute__((noinline)) Status pack_unknown_name(Engine *engine, Draft *draft, Bytes given,
                                                          Error *error) {
    StampNames *names = &engine->stamp_names;
    Name name = printable(given);
    Bytes text = {name.data, name.size};
    msgpack_packer packer = {&draft->packed, append_packed};
    const StoredName *known = find_name(names, text);
    size_t number = names->count + draft->added_count;
    if (known) {
        append_packed(&draft->packed, known->number, known->number_size);
        return STATUS_OK;
    }
    if (number >= STAMP_NAMES_MAX || store_is_full(engine->store)) {
        msgpack_pack_str_with_body(&packer, text.data, text.size);
        return STATUS_OK;
    }
    msgpack_pack_uint64(&packer, number);
    draft->added[draft->added_count++] = name;
    Packed value = {0};
    msgpack_pack_str_with_body(&(msgpack_packer){&value, append_packed}, text.data, text.size);
    return store_system_put(engine->store, bytes_of(name_key(number).text), (Bytes){value.data, value.size},
                            error);
}

static inline Status pack_name(Engine *engine, Draft *draft, const StoredName **last, Bytes text,
                               Error *error) {
    enum { EMPTY_STRING = 0xa0 };
    Packed *packed = &draft->packed;
    if (text.size == 0) {
        packed->data[packed->size++] = (char)EMPTY_STRING;
        return STATUS_OK;
    }
    if (!is_named(*last, text)) *last = find_name(&engine->stamp_names, text);
    if (UNLIKELY(!*last)) return pack_unknown_name(engine, draft, text, error);
    memcpy(packed->data + packed->size, (*last)->number, sizeof(*last)->number);
    packed->size += (*last)->number_size;
    return STATUS_OK;
}

/* A label with a commit's number is used once, so it is not stored as a name. */
static Status pack_numbered_label(Draft *draft, const Author *author) {
    char label[STAMP_NAME_MAX_BYTES];
    int size = snprintf(label, sizeof label, "%.*s %" PRIu64, (int)author->verb.size, author->verb.data,
                        author->reverted);
    msgpack_pack_str_with_body(&(msgpack_packer){&draft->packed, append_packed}, label, (size_t)size);
    return STATUS_OK;
}

Status stamps_commit(Engine *engine, const Author *author, Error *error) {
    StampNames *names = &engine->stamp_names;
    Store *store = engine->store;
    assert(author->user.size <= STAMP_NAME_MAX_BYTES);
    if (UNLIKELY(!names->is_loaded)) load_names(names, store);
    Name label;
    label.size = 0;
    append_part(&label, ' ', author->verb);
    append_part(&label, ' ', author->owner);
    append_part(&label, author->owner.size > 0 ? '.' : ' ', author->subject);
    Draft draft;
    draft.packed.size = draft.added_count = 0;
    bool saves_clock = engine->turn.now_ns >= engine->clock.save_at_ns;
    uint64_t time_us = (uint64_t)clock_commit_ns(&engine->clock, engine->turn.now_ns) / 1000;
    if (pack_name(engine, &draft, &names->last_user, author->user, error) ||
        (UNLIKELY(author->reverted)
             ? pack_numbered_label(&draft, author)
             : pack_name(engine, &draft, &names->last_label, (Bytes){label.data, label.size}, error)) ||
        (UNLIKELY(saves_clock) && clock_join_commit(engine, error)) ||
        store_add(store, COMMIT_STAMP, time_us, (Bytes){draft.packed.data, draft.packed.size}, error) ||
        store_commit(store, engine->vm->next_oid, error))
        return error->status;
    if (UNLIKELY(saves_clock)) clock_saved(engine);
    for (size_t i = 0; i < draft.added_count; i++)
        remember(names, (Bytes){draft.added[i].data, draft.added[i].size});
    return STATUS_OK;
}
