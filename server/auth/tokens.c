#include "server/auth/tokens.h"

#include "server/auth/token.h"
#include "server/auth/users.h"
#include "server/engine/params.h"
#include "server/engine/reply.h"
#include "server/live/watch.h"
#include "server/log.h"
#include "server/options.h"

#include <sys/stat.h>

#define REMIND_AHEAD_NS (30 * NS_PER_SECOND)
/* A client that answers a reminder with the same token is not reminded without end. */
#define LEAST_REMINDER_NS (200 * NS_PER_MS)
/* Each look goes through all the sessions. A request checks its own session, so none comes in between. */
#define BETWEEN_LOOKS_NS (100 * NS_PER_MS)

typedef struct {
    const char *path; /* NULL if the flag was not given */
    Status (*read)(const char *path, TokenKeys *keys, Error *error);
    TokenKeys *keys;
    struct stat seen;
} KeyFile;

typedef struct {
    TokenPolicy policy;
    KeyFile files[2];
    int64_t due_ns; /* by the wall clock: when a session may next need attention, or INT64_MAX */
    uint64_t logins, refusals;
} Tokens;

/* ---- Keys ---- */

static bool is_same_time(struct timespec left, struct timespec right) {
    return left.tv_sec == right.tv_sec && left.tv_nsec == right.tv_nsec;
}

/* Whether the file has changed since the last call. */
static bool notice_change(KeyFile *file) {
    struct stat now = {0}, before = file->seen;
    (void)stat(file->path, &now);
    file->seen = now;
    return now.st_ino != before.st_ino || now.st_size != before.st_size ||
           !is_same_time(now.st_ctim, before.st_ctim);
}

static void reload(Tokens *tokens, bool only_if_changed) {
    for (KeyFile *file = tokens->files; file < tokens->files + COUNT_OF(tokens->files); file++) {
        if (!file->path || (!notice_change(file) && only_if_changed)) continue;
        Error error;
        if (file->read(file->path, file->keys, &error))
            log_line("%s; the keys from before stay in use", error.message);
        else
            log_line("read the keys for tokens from %s", file->path);
    }
}

void tokens_reload(Engine *engine) {
    reload(engine_service(engine, &tokens_service), false);
}

/* ---- Logging in ---- */

static int64_t wall_ns(const Engine *engine) {
    return environment_wall_ns(engine_environment(engine));
}

static void expect(Tokens *tokens, const Session *session) {
    int64_t due_ns = session->token_due_ns;
    if (due_ns && due_ns < tokens->due_ns) tokens->due_ns = due_ns;
}

static int64_t reminder_time(int64_t now_ns, int64_t expires_ns) {
    int64_t ahead_ns = (expires_ns - now_ns) / 2;
    if (ahead_ns < LEAST_REMINDER_NS) return expires_ns;
    return expires_ns - (ahead_ns < REMIND_AHEAD_NS ? ahead_ns : REMIND_AHEAD_NS);
}

static Progress handle_login(Request *request) {
    Tokens *tokens = request->service;
    Session *session = request->session;
    const msgpack_object *remind;
    const Option options[] = {{"remind", PARAM_BOOL, &remind}};
    if (!request_read_options(request, param_at(request->params, 1), options, COUNT_OF(options)))
        return PROGRESS_FAILED;
    if (!tokens->files[0].path && !tokens->files[1].path)
        return request_fail(request, ERR_DENIED,
                            "this server takes no tokens; start it with --token-secret or --token-keys");
    reload(tokens, true);
    Login login;
    int64_t now_ns = wall_ns(request->engine);
    if (token_check(&tokens->policy, param_text(request->params.ptr), now_ns, &login, &request->error)) {
        tokens->refusals++;
        return PROGRESS_FAILED;
    }
    bool is_admitted = users_admit_token(request->engine, &login, &request->error);
    tokens->refusals += !is_admitted;
    if (!is_admitted || session_admit(session, &login, &request->error)) {
        login_clear(&login);
        return PROGRESS_FAILED;
    }
    session_log_in(session, &login);
    int64_t expires_ns = login.claims->expires_ns;
    session->token_due_ns = option_is_true(remind) ? reminder_time(now_ns, expires_ns) : expires_ns;
    login_clear(&login);
    expect(tokens, session);
    tokens->logins++;
    wire_pack_text(&request->packer, role_name(session->login.role));
    return PROGRESS_DONE;
}

/* ---- Expiry ---- */

static void remind(Session *session, int64_t now_ns) {
    session->token_due_ns = session->login.claims->expires_ns;
    if (session->state != SESSION_OPEN) return;
    wire_pack_notification(&session->outbox.packer, "expiring", 1);
    msgpack_pack_double(&session->outbox.packer, (double)(session->token_due_ns - now_ns) / NS_PER_SECOND);
    session_post(session, 0);
}

static void attend_to(Session *session, int64_t now_ns) {
    session_check_expiry(session);
    if (!login_has_expired(&session->login)) {
        if (now_ns >= session->token_due_ns) remind(session, now_ns);
        return;
    }
    session->token_due_ns = 0;
    session_abort_waiting(session, &token_expired);
    session_renew_watches(session);
}

static bool work(Engine *engine, void *state) {
    Tokens *tokens = state;
    if (tokens->due_ns == INT64_MAX) return false;
    int64_t now_ns = wall_ns(engine);
    if (now_ns >= tokens->due_ns) {
        tokens->due_ns = INT64_MAX;
        FOR_EACH_LINK(link, &engine->sessions) {
            Session *session = OWNER_OF(link, Session, link);
            if (session->token_due_ns) attend_to(session, now_ns);
            expect(tokens, session);
        }
        if (tokens->due_ns < now_ns + BETWEEN_LOOKS_NS) tokens->due_ns = now_ns + BETWEEN_LOOKS_NS;
    }
    /* The tick brings a turn each second. */
    if (tokens->due_ns - now_ns < NS_PER_SECOND)
        engine_wake_in(engine, (uint64_t)((tokens->due_ns - now_ns) / NS_PER_MS) + 1);
    return false;
}

static void stats(Request *request, void *state, OpenContainer *map) {
    const Tokens *tokens = state;
    msgpack_pack_uint64(result_field(request, map, "token_logins"), tokens->logins);
    msgpack_pack_uint64(result_field(request, map, "refused_tokens"), tokens->refusals);
}

static Status start(Engine *engine, void *state, void *context, Error *error) {
    Tokens *tokens = state;
    const Options *options = context;
    *tokens = (Tokens){
        .policy = {.issuer = options->token_issuer, .audience = options->token_audience},
        .files = {{.path = options->token_secret, token_keys_read_secret, &tokens->policy.secret},
                  {.path = options->token_keys, token_keys_read_public, &tokens->policy.public_keys}},
        .due_ns = INT64_MAX};
    for (KeyFile *file = tokens->files; file < tokens->files + COUNT_OF(tokens->files); file++) {
        if (!file->path) continue;
        (void)notice_change(file);
        if (file->read(file->path, file->keys, error)) return error->status;
    }
    return STATUS_OK;
}

static void stop(Engine *engine, void *state) {
    Tokens *tokens = state;
    token_keys_deinit(&tokens->policy.secret);
    token_keys_deinit(&tokens->policy.public_keys);
}

const Service tokens_service = {.routes = ROUTES({.kind = REQUEST_LOGIN, .run = handle_login}),
                                .state_size = sizeof(Tokens),
                                .start = start,
                                .stop = stop,
                                .work = work,
                                .stats = stats};
