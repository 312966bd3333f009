/* A session is one client as the engine knows it: who it is, which of its requests wait, and its output. How
 * bytes reach the client is up to its Transport. */
#ifndef SERVER_ENGINE_SESSION_H
#define SERVER_ENGINE_SESSION_H

#include "server/engine/login.h"
#include "server/engine/outbox.h"

typedef struct Engine Engine;
typedef struct Session Session;

typedef struct {
    /* Sends the outbox's released bytes, as far as it can. It may not close the session before it returns. */
    void (*send)(Session *session);
    /* Hands over the memory in which the message last submitted lies, for a request that outlasts the call.
     */
    ByteBuffer (*detach_input)(Session *session);
    /* Makes sure that the request with this id, not yet submitted, never is. False if there is none. */
    bool (*withdraw)(Session *session, uint32_t id);
    /* The session is no longer blocked. */
    void (*unblock)(Session *session);
    /* The session cannot go on, for want of memory: sets SESSION_CUT_OFF, and closes it between turns. */
    void (*cut_off)(Session *session);
} Transport;

/* The transport sets the state, which only moves down this list. */
typedef enum {
    SESSION_OPEN,
    SESSION_ENDING,  /* it gets the answers that it is owed, and no more updates */
    SESSION_CUT_OFF, /* its output is dropped */
} SessionState;

/* Which of a session's later requests a waiting one holds up. */
typedef enum { BLOCKS_NONE, BLOCKS_IN_BAND, BLOCKS_ALL } Blocks;

struct Session {
    Engine *engine;
    const Transport *transport;
    Link link;
    SessionState state;
    Login login;
    struct Share *share;  /* of its user */
    int64_t token_due_ns; /* when its token next needs attention (server/auth/tokens.c), or 0 */
    bool accepts_stale;

    Link waiting; /* its requests in REQUEST_STATE_WAITING */
    size_t waiting_count, brief_count;
    Blocks blocked;

    Outbox outbox;
    bool wants_drain;        /* asks for one call of the services' `on_drain` */
    struct Watcher *watcher; /* private to the service of watches */
};

/* Starts with ROLE_NONE. The session must stay where it is until session_close. */
void session_open(Session *session, Engine *engine, const Transport *transport);

/* Drops its waiting requests. One that has the VM goes on, unanswered. Call it between turns, or from `poll`.
 */
void session_close(Session *session);

/* Makes it act for a copy of `login`. If a token is involved and the user is another, what the former user
 * began ends: the waiting requests and the watches. */
void session_log_in(Session *session, const Login *login);

/* Fails with ERR_LIMIT if that login would be one connection too many for its user. */
MUST_USE Status session_admit(Session *session, const Login *login, Error *error);

extern const Error token_expired;

void session_check_expiry_slowly(Session *session);

/* Takes the role away if the session's token has expired. Call it before acting on the session's login. */
static inline void session_check_expiry(Session *session) {
    if (UNLIKELY(session->login.claims != NULL)) session_check_expiry_slowly(session);
}

/* Fails its waiting requests, but for those whose wait `is_steadfast`. */
void session_abort_waiting(Session *session, const Error *error);

/* Whether a request of it is running, or in a wait that `is_brief`. An ending session stays for those. */
bool session_is_owed_answers(const Session *session);

/* Whether its client has left so much output unread that no more of its requests should start. */
bool session_is_backed_up(const Session *session);

/* Lets all that was packed into the outbox leave once `commit` is durable. */
void session_post(Session *session, uint64_t commit);

/* Has the next flush visit the session, though it may have no new output. */
void session_schedule_flush(Session *session);

/* `packed` is one msgpack value: the result, or the error. */
void session_respond(Session *session, uint32_t id, bool succeeded, Bytes packed, uint64_t commit);

/* A response that shows no data, and so waits for no commit. */
void session_send_error(Session *session, uint32_t id, const Error *error);

/* Sends all output that shows nothing after the commit `durable`. */
void sessions_flush(Engine *engine, uint64_t durable);

/* Replaces each reply that waits for a commit by `error`, and drops the notifications among them. */
void sessions_fail_held(Engine *engine, const Error *error);

#endif
