#include "server/engine/params.h"

static void list_options(const Option *options, size_t count, char *text, size_t capacity) {
    size_t size = 0;
    for (size_t i = 0; i < count && size < capacity; i++)
        size += (size_t)snprintf(text + size, capacity - size, "%s%s", i > 0 ? ", " : "", options[i].name);
}

bool request_read_options(Request *request, const msgpack_object *map, const Option *options, size_t count) {
    for (size_t i = 0; i < count; i++) *options[i].value = NULL;
    for (uint32_t entry = 0; map && entry < map->via.map.size; entry++) {
        const msgpack_object_kv *pair = &map->via.map.ptr[entry];
        const Option *option = options;
        while (option < options + count && !wire_is_text(&pair->key, option->name)) option++;
        if (option == options + count) {
            char known[256] = "none";
            list_options(options, count, known, sizeof known);
            Bytes name = pair->key.type == MSGPACK_OBJECT_STR ? param_text(&pair->key) : bytes_of("?");
            request_fail(request, ERR_BAD_REQUEST, "unknown option '%.*s'; the options are: %s", SHOWN(name),
                         known);
            return false;
        }
        if (pair->val.type == MSGPACK_OBJECT_NIL) continue;
        if (*option->value) {
            request_fail(request, ERR_BAD_REQUEST, "the option '%s' is given twice", option->name);
            return false;
        }
        if (!param_type_matches(option->type, &pair->val)) {
            request_fail(request, ERR_BAD_REQUEST, "the option '%s' must be %s", option->name,
                         param_type_name(option->type));
            return false;
        }
        *option->value = &pair->val;
    }
    return true;
}

bool request_uses_params(Request *request, uint32_t count) {
    const RequestRow *row = &request_rows[request->kind];
    for (uint32_t i = count; i < request->params.size; i++) {
        const msgpack_object *param = param_at(request->params, i);
        if (!param || (param->type == MSGPACK_OBJECT_MAP && param->via.map.size == 0)) continue;
        request_fail(request, ERR_BAD_REQUEST, "%s: this action takes no %s", row->name, row->params[i].name);
        return false;
    }
    return true;
}
