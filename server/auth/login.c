#include "server/auth/login.h"

#include "server/auth/users.h"
#include "server/engine/service.h"
#include "server/log.h"
#include "server/server.h"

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

typedef enum { JOB_QUEUED, JOB_HASHING, JOB_HASHED, JOB_REFUSING } JobState;

typedef struct Job Job;

typedef struct {
    Deferred deferred;
    Job *job;
} Asker;

struct Job {
    Link link;
    Server *server;
    Asker *asker; /* NULL once nobody waits for the outcome */
    JobState state;
    uv_work_t work;
    bool is_login, succeeded;
    Role new_role;
    Gate *gate;
    uint64_t started_ms, refuse_at_ms;
    char peer[PEER_BYTES];
    char name[USER_NAME_MAX + 1];
    char hash[crypto_pwhash_STRBYTES]; /* to verify against or, if empty, to be made */
    size_t password_size;
    char password[];
};

typedef struct Logins {
    Link jobs;
    size_t hashing;
    uint64_t due_ms; /* when a job next needs attention */
    uint64_t failures;
    unsigned char key[crypto_generichash_KEYBYTES];
    Gate gates[PEER_BUCKETS];
} Logins;

static void free_job(Job *job) {
    link_remove(&job->link);
    sodium_memzero(job, sizeof *job + job->password_size);
    free(job);
}

/* Takes the waiting request off the job, and lets its connection go on. */
static Deferred *take_asker(Job *job) {
    Deferred *deferred = &job->asker->deferred;
    job->asker = NULL;
    connection_release(deferred->connection);
    return deferred;
}

static void abandon(Server *server, Deferred *deferred) {
    Job *job = ((Asker *)deferred)->job;
    take_asker(job);
    if (job->state == JOB_QUEUED || job->state == JOB_REFUSING) free_job(job);
}

static Job *enqueue(Request *request, Bytes name, Bytes password) {
    Server *server = request->server;
    Job *job = calloc(1, sizeof *job + password.size);
    Asker *asker = job ? request_defer(request, sizeof *asker, true) : NULL;
    if (!asker) {
        if (!job) request_fail(request, ERR_LIMIT, "the server is out of memory");
        free(job);
        return NULL;
    }
    asker->job = job;
    asker->deferred.abandon = abandon;
    job->asker = asker;
    job->server = server;
    job->work.data = job;
    /* A name that cannot exist stays empty, and fails as slowly as any other. */
    if (name.size <= USER_NAME_MAX && !memchr(name.data, '\0', name.size))
        memcpy(job->name, name.data, name.size);
    job->password_size = password.size;
    memcpy(job->password, password.data, password.size);
    sodium_memzero((char *)password.data, password.size);
    link_init(&job->link);
    link_append(&server->logins->jobs, &job->link);
    server->logins->due_ms = 0;
    request->connection->held = true;
    return job;
}

Progress login_set_password(Request *request, Bytes name, Role role, Bytes password) {
    Job *job = enqueue(request, name, password);
    if (job) job->new_role = role;
    return job ? PROGRESS_DEFERRED : PROGRESS_FAILED;
}

static void digest(const Logins *logins, Bytes text, unsigned char out[crypto_generichash_BYTES]) {
    crypto_generichash(out, crypto_generichash_BYTES, (const unsigned char *)text.data, text.size,
                       logins->key, sizeof logins->key);
}

Progress handle_auth(Request *request) {
    Logins *logins = request->server->logins;
    Bytes password = param_text(&request->params.ptr[1]);
    if (!users_exist(request->server))
        return request_fail(request, ERR_DENIED, "this database has no users; connect without a login");
    if (password.size > PASSWORD_MAX_BYTES)
        return request_fail(request, ERR_LIMIT, "a password has at most %d bytes", PASSWORD_MAX_BYTES);
    Job *job = enqueue(request, param_text(&request->params.ptr[0]), password);
    if (!job) return PROGRESS_FAILED;
    job->is_login = true;
    connection_describe(request->connection, job->peer, sizeof job->peer);
    unsigned char peer[crypto_generichash_BYTES];
    digest(logins, bytes_of(job->peer), peer);
    job->gate = &logins->gates[(peer[0] << 8 | peer[1]) % PEER_BUCKETS];
    return PROGRESS_DEFERRED;
}

/* On a worker thread. */
static void hash_password(uv_work_t *work) {
    Job *job = work->data;
    if (job->hash[0]) {
        job->succeeded = crypto_pwhash_str_verify(job->hash, job->password, job->password_size) == 0;
        return;
    }
    bool is_made =
        crypto_pwhash_str(job->hash, job->password, job->password_size, crypto_pwhash_OPSLIMIT_INTERACTIVE,
                          crypto_pwhash_MEMLIMIT_INTERACTIVE) == 0;
    job->succeeded = is_made && !job->is_login;
}

static void on_hashed(uv_work_t *work, int status) {
    Job *job = work->data;
    job->state = JOB_HASHED;
    job->server->logins->hashing--;
    job->server->logins->due_ms = 0;
}

static void finish_password(Server *server, Job *job) {
    if (job->asker) {
        /* A first user ends every request that had no login, and this one is to be answered instead. */
        Deferred *deferred = take_asker(job);
        link_remove(&deferred->connection_link);
        Error error = {ERR_LIMIT, "there is no memory to hash the password"};
        if (!job->succeeded || users_put(server, job->name, job->new_role, job->hash, &error))
            deferred_fail(server, deferred, &error);
        else
            deferred_answer(server, deferred, true, PACKED_NIL);
    }
    free_job(job);
}

static void penalize(Server *server, Job *job, uint64_t now_ms) {
    Gate *gate = job->gate;
    if (gate->penalty_ms == 0 || now_ms > gate->open_at_ms + FORGIVE_MS)
        gate->penalty_ms = FIRST_PENALTY_MS;
    else if (gate->penalty_ms < MAX_PENALTY_MS)
        gate->penalty_ms *= 2;
    gate->open_at_ms = job->refuse_at_ms = job->started_ms + gate->penalty_ms;
    job->state = JOB_REFUSING;
    server->logins->failures++;
    /* What is typed as a name is often a password. */
    log_line("failed login from %s as %s", job->peer,
             users_find(server, bytes_of(job->name)) ? job->name : "an unknown user");
}

static void admit(Server *server, Job *job, User *user) {
    digest(server->logins, (Bytes){job->password, job->password_size}, user->digest);
    user->has_digest = true;
    if (job->asker) {
        Deferred *deferred = take_asker(job);
        deferred->connection->user = user;
        deferred->connection->role = user->role;
        char role[16];
        int size = snprintf(role, sizeof role, "%c%s", 0xa0 | (int)strlen(role_name(user->role)),
                            role_name(user->role));
        deferred_answer(server, deferred, true, (Bytes){role, (size_t)size});
    }
    free_job(job);
}

/* Decides by the digest if there is one, and otherwise starts hashing if there is room. */
static void start_job(Server *server, Job *job, uint64_t now_ms) {
    Logins *logins = server->logins;
    const User *user = job->is_login ? users_find(server, bytes_of(job->name)) : NULL;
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
    } else if (logins->hashing < MAX_HASHING) {
        logins->hashing++;
        job->state = JOB_HASHING;
        uv_queue_work(&server->loop, &job->work, hash_password, on_hashed);
    }
}

/* Takes a job as far as it can go. Gives the time at which it next can, or 0 if it waits for no time. */
static uint64_t advance(Server *server, Job *job, uint64_t now_ms) {
    static const Error refusal = {ERR_DENIED, "wrong user or password"};
    if (job->state == JOB_QUEUED) {
        if (job->is_login && now_ms < job->gate->open_at_ms) return job->gate->open_at_ms;
        start_job(server, job, now_ms);
    }
    if (job->state == JOB_HASHED) {
        User *user = users_find(server, bytes_of(job->name));
        /* The user may have gone, or have a new password, by now. */
        if (job->succeeded && user && strcmp(user->hash, job->hash) == 0) {
            admit(server, job, user);
            return 0;
        }
        penalize(server, job, now_ms);
    }
    if (job->state != JOB_REFUSING) return 0;
    if (job->asker && now_ms < job->refuse_at_ms) return job->refuse_at_ms;
    static const Error referral = {ERR_NOT_LEADER, "wrong user or password, as far as this follower knows"};
    if (job->asker) deferred_fail(server, take_asker(job), server->network.leader ? &referral : &refusal);
    free_job(job);
    return 0;
}

static bool work(Server *server) {
    Logins *logins = server->logins;
    if (link_is_alone(&logins->jobs)) return false;
    uint64_t now_ms = uv_now(&server->loop);
    if (now_ms >= logins->due_ms) {
        logins->due_ms = UINT64_MAX;
        FOR_EACH_LINK(link, &logins->jobs) {
            Job *job = OWNER_OF(link, Job, link);
            if (job->state == JOB_HASHED && !job->is_login) {
                /* That may end other jobs, so the walk starts again. */
                finish_password(server, job);
                logins->due_ms = 0;
                return true;
            }
            uint64_t due_ms = advance(server, job, now_ms);
            if (due_ms > 0 && due_ms < logins->due_ms) logins->due_ms = due_ms;
        }
    }
    if (logins->due_ms != UINT64_MAX) server_wake_in(server, logins->due_ms - now_ms);
    return false;
}

static void stats(Request *request, OpenContainer *map) {
    msgpack_pack_uint64(result_field(request, map, "failed_logins"), request->server->logins->failures);
}

static Status start(Server *server, Error *error) {
    Logins *logins = server->logins = calloc(1, sizeof *logins);
    if (!logins) return error_set(error, ERR_LIMIT, "out of memory");
    link_init(&logins->jobs);
    crypto_generichash_keygen(logins->key);
    return STATUS_OK;
}

static void stop(Server *server) {
    if (!server->logins) return;
    FOR_EACH_LINK(link, &server->logins->jobs) {
        free_job(OWNER_OF(link, Job, link));
    }
    free(server->logins);
}

const Service login_service = {.start = start, .stop = stop, .work = work, .stats = stats};
