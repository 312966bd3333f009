/* A visitor's WebSocket: frames on one side, a relay on the other, and back-pressure between them.
 *
 * The payloads of the client's messages are one stream of MessagePack-RPC, however they are cut. Each message
 * to the client holds exactly one response or notification. */
#ifndef CLIENTS_WEB_HTTP_WEBSOCKET_H
#define CLIENTS_WEB_HTTP_WEBSOCKET_H

#include "clients/web/http/visitor.h"

typedef struct WebSocket WebSocket;

WebSocket *websocket_new(Visitor *visitor);
/* These two take NULL. The first closes the relay, and may be called again. */
void websocket_end(WebSocket *websocket);
void websocket_free(WebSocket *websocket);

/* Takes bytes from the client. */
void websocket_take(WebSocket *websocket, Bytes bytes);
/* Goes on with what had to wait. */
void websocket_advance(WebSocket *websocket);
/* Pings a quiet client, and closes a silent one. */
void websocket_tick(WebSocket *websocket);
/* Tells the client that the gateway stops, and closes. */
void websocket_dismiss(WebSocket *websocket);

size_t websocket_buffered(const WebSocket *websocket);

#endif
