/* Which server to talk to, given as to redis-cli. */
#pragma once

#include <getopt.h>
#include <stdint.h>

#include "base/text.h"

enum endpoint_option {
    ENDPOINT_USER = 256,
    ENDPOINT_ASK_PASSWORD,
    ENDPOINT_TLS,
    ENDPOINT_ONE_NODE,
    ENDPOINT_QUOTED_INPUT,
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
    {"this-node", no_argument, NULL, ENDPOINT_ONE_NODE},     \
    {"quoted-input", no_argument, NULL, ENDPOINT_QUOTED_INPUT}, \
    {"no-auth-warning", no_argument, NULL, ENDPOINT_IGNORED}
/* clang-format on */

#define ENDPOINT_HELP                                                                       \
    "Connection, as for redis-cli:\n"                                                       \
    "  -h HOST, -p PORT    127.0.0.1 and 6379 unless given\n"                               \
    "  -s SOCKET           a Unix socket instead\n"                                         \
    "  -u URL              redis://[[USER:]PASSWORD@]HOST[:PORT][/DB], or unix://PATH\n"    \
    "  -a PASSWORD         or --pass, --askpass, or the variable REDISCLI_AUTH\n"           \
    "  --user USER\n"                                                                       \
    "  -n DB               the database\n"                                                  \
    "  --this-node         leave out the other nodes of a cluster\n"                        \
    "  --quoted-input      arguments may be in double quotes, with escapes such as \\xff\n" \
    "  -t SECONDS          how long to wait for the server; 30 unless given, 0 for ever\n"

struct server_address {
    struct text host, socket_path, user, password; /* `data` is NULL when not given */
    int64_t port, timeout_ms;
    int64_t db; /* negative when not given */
    bool is_one_node, reads_escapes;
};

struct server_address endpoint_default(void);
void endpoint_free(struct server_address *endpoint);
/* Takes what getopt_long returned. False, with `error` left empty, for an option that is not one of the above. */
bool endpoint_take_option(struct server_address *endpoint, int option, const char *argument, struct text *error);
/* From the terminal. */
bool endpoint_ask_password(struct server_address *endpoint);
/* Appends a key, a pattern or the like, as --quoted-input says to read it. */
bool endpoint_read_argument(const struct server_address *endpoint, const char *argument, struct text *to,
                            struct text *error);
/* Appends the options that reach this server again, for a shell, without the password and the database. */
void endpoint_format(const struct server_address *endpoint, struct text *to);
