#include "server/auth/login.h"

#include "server/auth/users.h"
#include "server/engine/engine.h"
#include "server/engine/params.h"
#include "server/engine/reply.h"
#include "server/log.h"

#include <sys/mman.h>
#include <sys/resource.h>

enum {
    MAX_HASHING = 2,
    PEER_BUCKETS = 1024,
    FIRST_PENALTY_MS = 250, /* longer than a hash, so that the time of a refusal does not tell who exists */
    MAX_PENALTY_MS = 2000,
    FORGIVE_MS = 60000,
    PEER_BYTES = 64,
};

/* After a failed login, no password from that address is looked at for a while. Delaying only the answer
 * would slow nobody: a guesser need not wait for it. */
typedef struct {
    uint64_t open_at_ms;
    uint64_t penalty_ms;
} Gate;

/* A job moves down this list, and may end in any state but JOB_HASHING. A login skips JOB_HASHING if its user
 * has a `digest` (users.h). */
typedef enum { JOB_QUEUED, JOB_HASHING, JOB_HASHED, JOB_REFUSING } JobState;

typedef struct Logins Logins;

typedef struct {
    Link link;
    Logins *logins;
    Request *request; /* NULL once nobody waits for the outcome */
    JobState state;
    uv_work_t work;
    bool is_login, succeeded, lacked_memory;
    Role new_role;
    Gate *gate;
    uint64_t started_ms, refuse_at_ms;
    char peer[PEER_BYTES];
    char name[USER_NAME_MAX + 1];
    char hash[crypto_pwhash_STRBYTES]; /* to verify against or, if empty, to be made */
    size_t password_size;
    char password[];
} PasswordJob;

typedef struct {
    PasswordJob *job;
} Waiter;

struct Logins {
    Engine *engine;
    uv_loop_t *loop;
    Link jobs;
    size_t hashing, most_hashing;
    uint64_t due_ms; /* when a job next needs attention */
    uint64_t failures;
    unsigned char key[crypto_generichash_KEYBYTES];
    Gate gates[PEER_BUCKETS];
};

extern const Service login_service;

static const Error no_memory = {.status = ERR_LIMIT,
                                .message = "hashing a password takes 64 MiB, which the system refused; "
                                           "raise the server's memory limit, or lower --cache"};

static void free_job(PasswordJob *job) {
    link_remove(&job->link);
    sodium_memzero(job, sizeof *job + job->password_size);
    free(job);
}

static void abandon(Request *request) {
    PasswordJob *job = REQUEST_DATA(request, Waiter)->job;
    job->request = NULL;
    if (job->state == JOB_QUEUED || job->state == JOB_REFUSING) free_job(job);
}

/* NULL, with `request->error` set, unless the request now waits. */
static PasswordJob *enqueue(Request *request, Bytes name, Bytes password) {
    static const WaitType for_hash = {.blocks = BLOCKS_ALL, .is_brief = true, .abandon = abandon};
    Logins *logins = engine_service(request->engine, &login_service);
    PasswordJob *job = calloc(1, sizeof *job + password.size);
    if (!job) request_out_of_memory(request);
    if (!job || request_wait(request, &for_hash, NULL) != PROGRESS_WAITING) {
        free(job);
        return NULL;
    }
    REQUEST_DATA(request, Waiter)->job = job;
    job->request = request;
    job->logins = logins;
    job->work.data = job;
    /* A name that cannot exist stays empty, and fails as slowly as any other. */
    if (name.size <= USER_NAME_MAX && !memchr(name.data, '\0', name.size))
        memcpy(job->name, name.data, name.size);
    job->password_size = password.size;
    memcpy(job->password, password.data, password.size);
    sodium_memzero((char *)password.data, password.size);
    link_init(&job->link);
    link_append(&logins->jobs, &job->link);
    logins->due_ms = 0;
    return job;
}

Progress login_set_password(Request *request, Bytes name, Role role, Bytes password) {
    PasswordJob *job = enqueue(request, name, password);
    if (job) job->new_role = role;
    return job ? PROGRESS_WAITING : PROGRESS_FAILED;
}

static void digest(const Logins *logins, Bytes text, unsigned char out[crypto_generichash_BYTES]) {
    crypto_generichash(out, crypto_generichash_BYTES, (const unsigned char *)text.data, text.size,
                       logins->key, sizeof logins->key);
}

static Progress handle_auth(Request *request) {
    Logins *logins = request->service;
    Bytes password = param_text(&request->params.ptr[1]);
    if (!users_exist(request->engine))
        return request_fail(request, ERR_DENIED, "this database has no users; connect without a login");
    if (password.size > PASSWORD_MAX_BYTES)
        return request_fail(request, ERR_LIMIT, "a password has at most %d bytes", PASSWORD_MAX_BYTES);
    PasswordJob *job = enqueue(request, param_text(&request->params.ptr[0]), password);
    if (!job) return PROGRESS_FAILED;
    job->is_login = true;
    connection_describe(connection_of(request->session), job->peer, sizeof job->peer);
    unsigned char peer[crypto_generichash_BYTES];
    digest(logins, bytes_of(job->peer), peer);
    job->gate = &logins->gates[(peer[0] << 8 | peer[1]) % PEER_BUCKETS];
    return PROGRESS_WAITING;
}

/* libsodium reports memory that was refused as a wrong password, so this asks for as much again. */
static bool has_memory_to_hash(void) {
    size_t size = crypto_pwhash_MEMLIMIT_INTERACTIVE;
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return memory != MAP_FAILED && munmap(memory, size) == 0;
}

/* On a worker thread. */
static void hash_password(uv_work_t *work) {
    PasswordJob *job = work->data;
    if (job->hash[0]) {
        job->succeeded = crypto_pwhash_str_verify(job->hash, job->password, job->password_size) == 0;
        job->lacked_memory = !job->succeeded && !has_memory_to_hash();
        return;
    }
    bool is_made =
        crypto_pwhash_str(job->hash, job->password, job->password_size, crypto_pwhash_OPSLIMIT_INTERACTIVE,
                          crypto_pwhash_MEMLIMIT_INTERACTIVE) == 0;
    job->succeeded = is_made && !job->is_login;
    job->lacked_memory = !is_made;
}

static void on_hashed(uv_work_t *work, int status) {
    PasswordJob *job = work->data;
    job->state = JOB_HASHED;
    job->logins->hashing--;
    job->logins->due_ms = 0;
}

static Progress store_password(Request *request) {
    const PasswordJob *job = REQUEST_DATA(request, Waiter)->job;
    if (!job->succeeded) return request_fail(request, no_memory.status, "%s", no_memory.message);
    if (users_put(request->engine, job->name, job->new_role, job->hash, &request->error))
        return PROGRESS_FAILED;
    msgpack_pack_nil(&request->packer);
    return PROGRESS_DONE;
}

static void penalize(Logins *logins, PasswordJob *job, uint64_t now_ms) {
    Gate *gate = job->gate;
    if (gate->penalty_ms == 0 || now_ms > gate->open_at_ms + FORGIVE_MS)
        gate->penalty_ms = FIRST_PENALTY_MS;
    else if (gate->penalty_ms < MAX_PENALTY_MS)
        gate->penalty_ms *= 2;
    gate->open_at_ms = job->refuse_at_ms = job->started_ms + gate->penalty_ms;
    job->state = JOB_REFUSING;
    logins->failures++;
    /* What is typed as a name is often a password. */
    log_line("failed login from %s as %s", job->peer,
             users_find(logins->engine, bytes_of(job->name)) ? job->name : "an unknown user");
}

static void admit(Logins *logins, PasswordJob *job, User *user) {
    digest(logins, (Bytes){job->password, job->password_size}, user->digest);
    user->has_digest = true;
    if (job->request) {
        Session *session = job->request->session;
        Login login = {.role = user->role};
        memcpy(login.user, user->name, sizeof login.user);
        Error error;
        if (session_admit(session, &login, &error)) {
            request_refuse(job->request, &error);
        } else {
            wire_pack_text(&job->request->packer, role_name(user->role));
            /* The answer comes first, since the login may end the session's waiting requests. */
            request_answer_result(job->request, true);
            session_log_in(session, &login);
        }
    }
    free_job(job);
}

/* Decides by the digest if there is one, and otherwise starts hashing if there is room. */
static void start_job(Logins *logins, PasswordJob *job, uint64_t now_ms) {
    const User *user = job->is_login ? users_find(logins->engine, bytes_of(job->name)) : NULL;
    job->started_ms = now_ms;
    if (user)
        memcpy(job->hash, user->hash, sizeof job->hash);
    else
        job->hash[0] = '\0';
    if (user && user->has_digest) {
        unsigned char given[crypto_generichash_BYTES];
        digest(logins, (Bytes){job->password, job->password_size}, given);
        job->succeeded = sodium_memcmp(given, user->digest, sizeof given) == 0;
        job->state = JOB_HASHED;
    } else if (logins->hashing < logins->most_hashing) {
        logins->hashing++;
        job->state = JOB_HASHING;
        uv_queue_work(logins->loop, &job->work, hash_password, on_hashed);
    }
}

/* Takes a job as far as it can go. Gives the time at which it next can, or 0 if it waits for no time. */
static uint64_t advance(Logins *logins, PasswordJob *job, uint64_t now_ms) {
    static const Error refusal = {.status = ERR_DENIED, .message = "wrong user or password"};
    if (job->state == JOB_QUEUED) {
        if (job->is_login && now_ms < job->gate->open_at_ms) return job->gate->open_at_ms;
        start_job(logins, job, now_ms);
    }
    if (job->state == JOB_HASHED && job->lacked_memory) {
        log_line("%s", no_memory.message);
        if (job->request) request_refuse(job->request, &no_memory);
        free_job(job);
        return 0;
    }
    if (job->state == JOB_HASHED) {
        User *user = users_find(logins->engine, bytes_of(job->name));
        /* The user may have gone, or have a new password, by now. */
        if (job->succeeded && user && strcmp(user->hash, job->hash) == 0) {
            admit(logins, job, user);
            return 0;
        }
        penalize(logins, job, now_ms);
    }
    if (job->state != JOB_REFUSING) return 0;
    if (job->request && now_ms < job->refuse_at_ms) return job->refuse_at_ms;
    static const Error referral = {.status = ERR_NOT_LEADER,
                                   .message = "wrong user or password, as far as this follower knows"};
    if (job->request) request_refuse(job->request, logins->engine->replica.leader ? &referral : &refusal);
    free_job(job);
    return 0;
}

static bool work(Engine *engine, void *state) {
    Logins *logins = state;
    if (link_is_alone(&logins->jobs)) return false;
    uint64_t now_ms = engine_now_ms(engine);
    if (now_ms >= logins->due_ms) {
        logins->due_ms = UINT64_MAX;
        FOR_EACH_LINK(link, &logins->jobs) {
            PasswordJob *job = OWNER_OF(link, PasswordJob, link);
            if (job->state == JOB_HASHED && !job->is_login) {
                /* Storing a user may close connections and so free other jobs; the walk starts again. */
                if (job->request) request_resume(job->request, store_password);
                free_job(job);
                logins->due_ms = 0;
                return true;
            }
            uint64_t due_ms = advance(logins, job, now_ms);
            if (due_ms > 0 && due_ms < logins->due_ms) logins->due_ms = due_ms;
        }
    }
    if (logins->due_ms != UINT64_MAX) engine_wake_in(engine, logins->due_ms - now_ms);
    return false;
}

static void stats(Request *request, void *logins, OpenContainer *map) {
    msgpack_pack_uint64(result_field(request, map, "failed_logins"), ((Logins *)logins)->failures);
}

static bool is_limited(int resource) {
    struct rlimit limit;
    return getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
}

static Status start(Engine *engine, void *state, void *loop, Error *error) {
    Logins *logins = state;
    logins->engine = engine;
    logins->loop = loop;
    logins->most_hashing = is_limited(RLIMIT_DATA) || is_limited(RLIMIT_AS) ? 1 : MAX_HASHING;
    link_init(&logins->jobs);
    environment_random(engine_environment(engine), logins->key, sizeof logins->key);
    return STATUS_OK;
}

static void stop(Engine *engine, void *state) {
    Logins *logins = state;
    while (logins->hashing > 0) uv_run(logins->loop, UV_RUN_ONCE);
    FOR_EACH_LINK(link, &logins->jobs) free_job(OWNER_OF(link, PasswordJob, link));
}

const Service login_service = {.routes = ROUTES({.kind = REQUEST_AUTH, .run = handle_auth}),
                               .state_size = sizeof(Logins),
                               .start = start,
                               .stop = stop,
                               .work = work,
                               .stats = stats};
