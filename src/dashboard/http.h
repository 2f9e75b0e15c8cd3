/*
 * A read-only HTTP server inside the event loop. It never waits for a socket, and makes one reply a turn, so its
 * clients take turns with the others. Their number, their memory and their time are bounded.
 */
#pragma once

#include "base/text.h"
#include "net/loop.h"

enum http_status {
    HTTP_OK = 200,
    HTTP_UNAUTHORIZED = 401,
    HTTP_FORBIDDEN = 403,
    HTTP_NOT_FOUND = 404,
    HTTP_METHOD_NOT_ALLOWED = 405,
    HTTP_UNAVAILABLE = 503,
};

/* A GET or a HEAD. */
struct http_request {
    const char *path;
    const char *host, *user, *password; /* NULL where there is none */
    const char *after;                  /* the query's argument of this name, or NULL */
    bool is_untrusted;                  /* as given to http_adopt */
};

/* Starts as an empty plain text with HTTP_OK. */
struct http_reply {
    enum http_status status;
    const char *type;
    struct text body;
    bool is_deferred; /* the request is handled again at each tick, and gets this reply only after some seconds */
};

typedef void http_handler(void *context, const struct http_request *request, struct http_reply *reply);

struct http;

/* NULL, with errno, on failure. */
struct http *http_open(struct memory *memory, struct loop *loop, http_handler *handle, void *context);
/* `http` may be NULL. */
void http_close(struct http *http);
/* Takes over a socket. When there are too many, the one that was answered longest ago makes room. */
void http_adopt(struct http *http, int fd, bool is_untrusted);
/* Call several times a second: closes the connections that have run out of time. */
void http_tick(struct http *http);
