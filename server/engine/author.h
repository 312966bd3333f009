/* What a request's commit is called in its stamp (stamps.h). */
#ifndef SERVER_ENGINE_AUTHOR_H
#define SERVER_ENGINE_AUTHOR_H

#include "server/engine/request.h"
#include "server/engine/stamps.h"

/* Call it just before the commit: the result borrows from the request and from the heap. */
Author request_author(Request *request);

#endif
