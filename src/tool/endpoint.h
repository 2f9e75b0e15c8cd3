/* Which server to talk to, given as to redis-cli. */
#pragma once

#include <getopt.h>
#include <stdint.h>

#include "base/text.h"

enum endpoint_option {
    ENDPOINT_USER = 256,
    ENDPOINT_ASK_PASSWORD,
    ENDPOINT_TLS,
    ENDPOINT_IGNORED,
    ENDPOINT_OPTION_END /* a subcommand's own start here */
};

/* clang-format off */
#define ENDPOINT_SHORT_OPTIONS "h:p:s:a:u:n:t:23"
#define ENDPOINT_LONG_OPTIONS                                \
    {"user", required_argument, NULL, ENDPOINT_USER},        \
    {"pass", required_argument, NULL, 'a'},                  \
    {"askpass", no_argument, NULL, ENDPOINT_ASK_PASSWORD},   \
    {"tls", no_argument, NULL, ENDPOINT_TLS},                \
    {"no-auth-warning", no_argument, NULL, ENDPOINT_IGNORED}
/* clang-format on */

#define ENDPOINT_HELP                                                                    \
    "Connection, as for redis-cli:\n"                                                    \
    "  -h HOST, -p PORT    127.0.0.1 and 6379 unless given\n"                            \
    "  -s SOCKET           a Unix socket instead\n"                                      \
    "  -u URL              redis://[[USER:]PASSWORD@]HOST[:PORT][/DB], or unix://PATH\n" \
    "  -a PASSWORD         or --pass, --askpass, or the variable REDISCLI_AUTH\n"        \
    "  --user USER\n"                                                                    \
    "  -n DB               the database\n"                                               \
    "  -t SECONDS          how long to wait for the server; 30 unless given, 0 for ever\n"

struct server_address {
    struct text host, socket_path, user, password; /* `data` is NULL when not given */
    int64_t port, timeout_ms;
    int64_t db; /* negative when not given */
};

struct server_address endpoint_default(void);
void endpoint_free(struct server_address *endpoint);
/* Takes what getopt_long returned. False, with `error` left empty, for an option that is not one of the above. */
bool endpoint_take_option(struct server_address *endpoint, int option, const char *argument, struct text *error);
