#include "server/auth/users.h"

#include "core/base/msgpack_walk.h"
#include "core/lib/objects/claims.h"
#include "server/auth/login.h"
#include "server/engine/engine.h"
#include "server/engine/jobs/tasks.h"
#include "server/engine/params.h"
#include "server/engine/reply.h"
#include "server/log.h"
#include "server/net/listener.h"

typedef struct {
    Engine *engine;
    const Network *network;
    Link all;
    Link *cursor; /* while reloading: the first that the scan has not reached */
    Error failure;
} Users;

extern const Service users_service;

static Users *users_of(const Engine *engine) {
    return engine_service(engine, &users_service);
}

bool users_exist(const Engine *engine) {
    return !link_is_alone(&users_of(engine)->all);
}

User *users_find(const Engine *engine, Bytes name) {
    const Link *all = &users_of(engine)->all;
    FOR_EACH_LINK(link, all) {
        User *user = OWNER_OF(link, User, link);
        if (bytes_compare(bytes_of(user->name), name) == 0) return user;
    }
    return NULL;
}

bool users_admit_token(const Engine *engine, const Login *login, Error *error) {
    Bytes subject = packed_scalar_body(claims_find(login_claims(login), bytes_of("sub")));
    if (!users_find(engine, subject)) return true;
    error_set(error, ERR_DENIED, "the token's sub is the name of a stored user, who logs in with a password");
    return false;
}

static void check_token(Connection *connection) {
    Session *session = &connection->session;
    Error error;
    if (users_admit_token(session->engine, &session->login, &error)) return;
    session->login.role = ROLE_NONE;
    session_abort_waiting(session, &error);
    connection_dismiss(connection, &error);
}

static Role role_without_login(const Connection *connection) {
    const Network *network = connection->network;
    if (connection->is_owner && network->options->trust_owner) return ROLE_ADMIN;
    return users_exist(network->engine) || listeners_reach_beyond_loopback(network) ? ROLE_NONE : ROLE_ADMIN;
}

void users_greet(Connection *connection) {
    connection->session.login.role = role_without_login(connection);
}

static void drop_user(Users *users, User *user) {
    static const Error removed = {.status = ERR_DENIED, .message = "this connection's user was removed"};
    const Request *current = users->engine->current;
    FOR_EACH_LINK(link, &users->network->connections) {
        Connection *connection = OWNER_OF(link, Connection, link);
        Session *session = &connection->session;
        if (strcmp(session->login.user, user->name) != 0) continue;
        session->login = (Login){.role = ROLE_NONE};
        session_abort_waiting(session, &removed);
        /* Whoever removed their own user is still owed the answer to that. */
        connection_dismiss(connection, current && current->session == session ? NULL : &removed);
    }
    link_remove(&user->link);
    sodium_memzero(user, sizeof *user);
    free(user);
}

static bool decode_user(Bytes value, User *user) {
    msgpack_unpacked record;
    msgpack_unpacked_init(&record);
    bool is_valid = msgpack_unpack_next(&record, value.data, value.size, NULL) == MSGPACK_UNPACK_SUCCESS &&
                    record.data.type == MSGPACK_OBJECT_ARRAY && record.data.via.array.size >= 2;
    const msgpack_object *fields = record.data.via.array.ptr;
    is_valid = is_valid && fields[0].type == MSGPACK_OBJECT_STR && fields[1].type == MSGPACK_OBJECT_STR &&
               fields[1].via.str.size < sizeof user->hash;
    if (is_valid) {
        Bytes hash = param_text(&fields[1]);
        user->role = role_named(fields[0].via.str.ptr, fields[0].via.str.size);
        if (bytes_compare(hash, bytes_of(user->hash)) != 0) user->has_digest = false;
        (void)snprintf(user->hash, sizeof user->hash, "%.*s", (int)hash.size, hash.data);
    }
    msgpack_unpacked_destroy(&record);
    return is_valid;
}

/* Drops the users before `name`, which the scan has passed over. Gives the one of that name, if it is known.
 */
static User *advance_to(Users *users, const Bytes *name) {
    while (users->cursor != &users->all) {
        User *user = OWNER_OF(users->cursor, User, link);
        int order = name ? bytes_compare(bytes_of(user->name), *name) : -1;
        if (order > 0) break;
        users->cursor = users->cursor->next;
        if (order == 0) return user;
        drop_user(users, user);
    }
    return NULL;
}

static bool load_user(void *context, Bytes key, Bytes value) {
    Users *users = context;
    Bytes name = {key.data + strlen(USERS_PREFIX), key.size - strlen(USERS_PREFIX)};
    User *user = advance_to(users, &name);
    if (!user && (user = calloc(1, sizeof *user)) != NULL) {
        (void)snprintf(user->name, sizeof user->name, "%.*s", (int)name.size, name.data);
        link_init(&user->link);
        link_append(users->cursor, &user->link);
    }
    if (user && decode_user(value, user)) return true;
    error_set(&users->failure, ERR_STORAGE, "cannot read the record of the user '%.*s'", SHOWN(name));
    return false;
}

Status users_reload(Engine *engine, Error *error) {
    static const Error needs_login = {.status = ERR_DENIED, .message = "the database now has users; log in"};
    Users *users = users_of(engine);
    users->cursor = users->all.next;
    users->failure.status = STATUS_OK;
    if (store_system_scan(engine->store, bytes_of(USERS_PREFIX), bytes_of(""), load_user, users, error))
        return error->status;
    if (users->failure.status) {
        *error = users->failure;
        return error->status;
    }
    advance_to(users, NULL);
    FOR_EACH_LINK(link, &users->network->connections) {
        Connection *connection = OWNER_OF(link, Connection, link);
        if (connection->state > CONNECTION_ENDING) continue;
        Login *login = &connection->session.login;
        if (login->claims) {
            check_token(connection);
            continue;
        }
        Role before = login->role;
        login->role =
            login->user[0] ? users_find(engine, bytes_of(login->user))->role : role_without_login(connection);
        if (login->role < before) session_abort_waiting(&connection->session, &needs_login);
    }
    return STATUS_OK;
}

/* A removal leaves a mark, since a user who is only absent, as after the load of a dump, must keep its tasks.
 */
#define REMOVED_PREFIX "removed/"

typedef struct {
    char text[sizeof REMOVED_PREFIX + USER_NAME_MAX];
} RemovalKey;

static RemovalKey removal_key(Bytes name) {
    RemovalKey key;
    (void)snprintf(key.text, sizeof key.text, REMOVED_PREFIX "%.*s", (int)name.size, name.data);
    return key;
}

static bool was_removed(const Engine *engine, const char *name) {
    return !users_find(engine, bytes_of(name)) &&
           !store_system_get(engine->store, bytes_of(removal_key(bytes_of(name)).text), &(Bytes){0},
                             &(Error){0});
}

static Status commit_user(Engine *engine, Bytes name, Bytes value, Error *error) {
    char key[sizeof USERS_PREFIX + USER_NAME_MAX];
    (void)snprintf(key, sizeof key, USERS_PREFIX "%.*s", (int)name.size, name.data);
    /* A full database must still be able to shut a user out. */
    if (value.size == 0 && !store_is_full(engine->store) &&
        store_system_put(engine->store, bytes_of(removal_key(name).text), bytes_of("\xc3"), error))
        return error->status;
    if (store_system_put(engine->store, bytes_of(key), value, error) || engine_commit(engine, error))
        return error->status;
    return users_reload(engine, error);
}

static Status check_name_for(const Engine *engine, Bytes name, bool is_new, Error *error) {
    bool exists = users_find(engine, name) != NULL;
    if (is_new && exists)
        return error_set(error, ERR_CONFLICT, "the user '%.*s' exists; remove it first, or use passwd",
                         SHOWN(name));
    if (!is_new && !exists) return error_set(error, ERR_NOT_FOUND, "there is no user '%.*s'", SHOWN(name));
    return STATUS_OK;
}

Status users_put(Engine *engine, const char *name, Role role, const char *hash, Error *error) {
    if (check_name_for(engine, bytes_of(name), role != ROLE_NONE, error)) return error->status;
    ByteBuffer value = {0};
    msgpack_packer packer = byte_buffer_packer(&value);
    msgpack_pack_array(&packer, 2);
    wire_pack_text(&packer, role_name(role != ROLE_NONE ? role : users_find(engine, bytes_of(name))->role));
    wire_pack_text(&packer, hash);
    Status status = value.failed ? store_out_of_memory(error) : STATUS_OK;
    /* Later, a follower or a full database could not store the secret. */
    if (!status && role == ROLE_CALL) status = secret_join_commit(engine, error);
    if (!status) status = commit_user(engine, bytes_of(name), byte_buffer_bytes(&value), error);
    byte_buffer_deinit(&value);
    if (!status && role != ROLE_NONE)
        log_line("added the user %s with the role %s", name, role_name(role));
    else if (!status)
        log_line("changed the password of the user %s", name);
    return status;
}

static Progress list_users(Request *request) {
    OpenContainer rows = byte_buffer_open_array(&request->result);
    FOR_EACH_LINK(link, &((Users *)request->service)->all) {
        const User *user = OWNER_OF(link, User, link);
        rows.count++;
        msgpack_pack_map(&request->packer, 2);
        wire_pack_text(&request->packer, "name");
        wire_pack_text(&request->packer, user->name);
        wire_pack_text(&request->packer, "role");
        wire_pack_text(&request->packer, role_name(user->role));
    }
    byte_buffer_close(&request->result, rows);
    return PROGRESS_DONE;
}

static Progress remove_user(Request *request, Bytes name) {
    Engine *engine = request->engine;
    const Users *users = request->service;
    if (check_name_for(engine, name, false, &request->error)) return PROGRESS_FAILED;
    const User *leaving = users_find(engine, name);
    size_t others = 0, other_admins = 0;
    FOR_EACH_LINK(link, &users->all) {
        const User *user = OWNER_OF(link, User, link);
        others += user != leaving;
        other_admins += user != leaving && user->role == ROLE_ADMIN;
    }
    bool is_needed = others > 0 || listeners_reach_beyond_loopback(users->network);
    if (leaving->role == ROLE_ADMIN && other_admins == 0 && is_needed && request->login.user[0])
        return request_fail(request, ERR_CONSTRAINT, "'%s' is the last admin; add another first",
                            leaving->name);
    if (commit_user(engine, name, bytes_of(""), &request->error)) return PROGRESS_FAILED;
    log_line("removed the user %.*s", (int)name.size, name.data);
    msgpack_pack_nil(&request->packer);
    return PROGRESS_DONE;
}

/* A name goes into keys, logs and terminals. */
static bool is_valid_name(Bytes name) {
    for (size_t i = 0; i < name.size; i++) {
        unsigned char byte = (unsigned char)name.data[i];
        if (byte <= ' ' || byte == '/' || byte == 0x7f || byte == 0xc2) return false;
    }
    return name.size > 0 && name.size <= USER_NAME_MAX;
}

static Progress set_password(Request *request, Bytes name, bool is_new) {
    const msgpack_object *password, *role_option = NULL;
    const Option options[] = {{"password", PARAM_TEXT, &password}, {"role", PARAM_TEXT, &role_option}};
    if (!request_read_options(request, param_at(request->params, 2), options, is_new ? 2 : 1))
        return PROGRESS_FAILED;
    if (!is_valid_name(name))
        return request_fail(request, ERR_BAD_REQUEST,
                            "a user's name has 1 to %d bytes, and no space, slash or control character",
                            USER_NAME_MAX);
    if (!password || password->via.str.size == 0 || password->via.str.size > PASSWORD_MAX_BYTES)
        return request_fail(request, ERR_BAD_REQUEST, "the password must have 1 to %d bytes",
                            PASSWORD_MAX_BYTES);
    Role role = role_option ? role_named(role_option->via.str.ptr, role_option->via.str.size) : ROLE_NONE;
    if (is_new && role == ROLE_NONE)
        return request_fail(request, ERR_BAD_REQUEST, "the role must be call, read, write or admin");
    if (check_name_for(request->engine, name, is_new, &request->error)) return PROGRESS_FAILED;
    return login_set_password(request, name, role, param_text(password));
}

static Progress handle_user(Request *request) {
    const msgpack_object *action = &request->params.ptr[0], *name = param_at(request->params, 1);
    bool adds = wire_is_text(action, "add"), removes = wire_is_text(action, "remove");
    if (wire_is_text(action, "list"))
        return request_uses_params(request, 1) ? list_users(request) : PROGRESS_FAILED;
    if (!adds && !removes && !wire_is_text(action, "passwd"))
        return request_fail(request, ERR_BAD_REQUEST, "user: the action must be list, add, passwd or remove");
    if (!name) return request_fail(request, ERR_BAD_REQUEST, "user: the name is missing");
    if (removes && !request_uses_params(request, 2)) return PROGRESS_FAILED;
    return removes ? remove_user(request, param_text(name)) : set_password(request, param_text(name), adds);
}

static Status reload(Engine *engine, void *users, Error *error) {
    return users_reload(engine, error);
}

static Status start(Engine *engine, void *state, void *network, Error *error) {
    Users *users = state;
    *users = (Users){.engine = engine, .network = network};
    link_init(&users->all);
    tasks_check_users(engine, was_removed);
    return users_reload(engine, error);
}

static void stop(Engine *engine, void *state) {
    Users *users = state;
    users->cursor = users->all.next;
    advance_to(users, NULL);
}

const Service users_service = {.routes = ROUTES({.kind = REQUEST_USER, .run = handle_user}),
                               .state_size = sizeof(Users),
                               .start = start,
                               .stop = stop,
                               .recovered = reload};
