/* Builds one request from input that comes in pieces. It takes memory as bytes arrive, never on a declared length. */
#pragma once

#include "protocol/request.h"

enum {
    ASSEMBLER_LINE_MAX = 64 * 1024,
    UNAUTHENTICATED_ARGUMENTS_MAX = 10,
    UNAUTHENTICATED_BULK_MAX = 16384
};

/* A large request that is about to take more memory. */
struct request_growth {
    struct slice name;
    size_t held_bytes, more_bytes;
    size_t declared_bytes; /* that it is known still to need, `more_bytes` included */
};

enum growth_answer {
    GROWTH_REFUSED, /* the rest of the request is read and dropped, and it is `refused` */
    GROWTH_ALLOWED,
    GROWTH_WAITS, /* the assembler stays hungry, takes no more of this input, and asks again when it is next fed */
};

struct assembler_limits {
    size_t bulk_bytes, request_bytes;
    bool unauthenticated; /* not yet authenticated: the two limits above apply */
    enum growth_answer (*admit)(void *context, const struct request_growth *growth); /* optional */
    void *context;
};

enum assembler_state {
    ASSEMBLER_HUNGRY,
    ASSEMBLER_COMPLETE,
    ASSEMBLER_MALFORMED, /* see assembler_error */
    ASSEMBLER_TOO_LARGE, /* past `request_bytes` */
};

struct assembler;

struct assembler *assembler_create(struct memory *memory);
void assembler_destroy(struct assembler *assembler);
/* Takes bytes from the front of `input` until one request is complete. Empty lines and empty arrays are skipped. */
enum assembler_state assembler_feed(struct assembler *assembler, struct slice *input,
                                    const struct assembler_limits *limits);
/* While a large argument is arriving, where its next bytes belong, so that they can be read straight there and then be
   given to assembler_feed at that address. Otherwise returns 0. */
size_t assembler_window(struct assembler *assembler, const struct assembler_limits *limits, char **window);
/* Whether it has taken no part of a request yet. */
bool assembler_is_blank(const struct assembler *assembler);
size_t assembler_size(const struct assembler *assembler);
/* What has yet to come of the argument that is arriving. */
size_t assembler_missing_bytes(const struct assembler *assembler);
/* The complete request, which lasts as long as the assembler; NULL until then. */
const struct request *assembler_request(const struct assembler *assembler);
/* Redis's text, starting with "ERR Protocol error". */
const char *assembler_error(const struct assembler *assembler);
