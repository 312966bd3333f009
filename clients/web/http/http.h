/* libmicrohttpd on the gateway's loop, and the life of one HTTP request. routes.c decides what to answer. */
#ifndef CLIENTS_WEB_HTTP_HTTP_H
#define CLIENTS_WEB_HTTP_HTTP_H

#include "clients/web/http/visitor.h"

#include <microhttpd.h>

typedef struct Http Http;

typedef struct HttpRequest {
    Visitor *visitor; /* NULL once it has gone */
    struct MHD_Connection *connection;
    const char *method, *path; /* the path is decoded */
    ByteBuffer body;
    bool is_too_large;
    const char *shared_origin; /* an allowed origin, which may read the response; or NULL */
    Exchange *exchange;        /* while the connection is suspended */

    struct MHD_Response *response; /* once there is one, and until it is queued */
    unsigned status;
    size_t response_bytes;
} HttpRequest;

/* NULL, and reported, on failure. */
Http *http_open(Loop *loop);
/* For when every visitor is forgotten. */
void http_close(Http *http);

/* Gives libmicrohttpd its end of the visitor's pipe, which it closes even on failure. */
bool http_adopt(Visitor *visitor);
/* For a visitor that is about to close its pipe. Cancels its request. */
void http_forget(Visitor *visitor);

size_t http_buffered(const HttpRequest *request);

/* ---- For routes.c ---- */

/* The last header of this name, or NULL. */
const char *http_header(const HttpRequest *request, const char *name);

/* Sets the request's response, which it takes. More headers may be added to `request->response` after. */
void http_respond(HttpRequest *request, unsigned status, struct MHD_Response *response);
/* Sets the response that makes the connection a WebSocket. */
void http_respond_upgrade(HttpRequest *request);

/* Asks the database. `on_answer` gets the request as its context, and calls http_respond. */
void http_ask(HttpRequest *request, const char *token, const char *method, SlotdbValue params,
              OnAnswer *on_answer);

/* ---- In routes.c ---- */

/* Looks at the headers. If it sets a response, the body is not read. */
void route_head(HttpRequest *request);
/* For a whole request: sets a response, or asks the database. */
void route_request(HttpRequest *request);

#endif
