/* One request with its login, as HTTP brings them.
 *
 * An answered request's relay is kept for a while, and is used again only for the very same token. Even then
 * it logs in first, so the server decides anew each time. */
#ifndef CLIENTS_WEB_RELAY_EXCHANGE_H
#define CLIENTS_WEB_RELAY_EXCHANGE_H

#include "clients/web/relay/relay.h"

typedef struct Exchange Exchange;

typedef struct {
    Loop *loop;
    Relays *relays;
    Link idle, abandoned; /* oldest first */
    size_t idle_count;
} Exchanges;

/* All of it is borrowed. */
typedef struct {
    const SlotdbValue *error; /* NULL on success */
    const SlotdbValue *result;
    Bytes output;     /* what the request printed */
    bool lacks_login; /* the request had no token, or its token was refused */
} Answer;

/* Called from the loop. The exchange is then over. */
typedef void OnAnswer(void *context, const Answer *answer);

void exchanges_init(Exchanges *exchanges, Loop *loop, Relays *relays);
/* For when every exchange is answered or abandoned. */
void exchanges_deinit(Exchanges *exchanges);
/* Closes the relays that have not been used for a while. */
void exchanges_tick(Exchanges *exchanges);

/* `token` is "" for no login. `params` is a list. */
Exchange *exchange_start(Exchanges *exchanges, const char *token, const char *method, SlotdbValue params,
                         OnAnswer *on_answer, void *context);

/* Cancels the request, whose answer nobody waits for any more. */
void exchange_abandon(Exchange *exchange);

/* The bytes that it holds. */
size_t exchange_buffered(const Exchange *exchange);

#endif
