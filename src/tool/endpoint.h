/* Which server to talk to, given as to redis-cli. */
#pragma once

#include <getopt.h>
#include <stdint.h>

#include "base/text.h"
#include "net/tls/context.h"

enum endpoint_option {
    ENDPOINT_USER = 256,
    ENDPOINT_ASK_PASSWORD,
    ENDPOINT_TLS,
    ENDPOINT_INSECURE,
    ENDPOINT_SNI,
    ENDPOINT_CACERT,
    ENDPOINT_CACERTDIR,
    ENDPOINT_CERT,
    ENDPOINT_KEY,
    ENDPOINT_CIPHERS,
    ENDPOINT_CIPHERSUITES,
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
    {"insecure", no_argument, NULL, ENDPOINT_INSECURE},      \
    {"sni", required_argument, NULL, ENDPOINT_SNI},          \
    {"cacert", required_argument, NULL, ENDPOINT_CACERT},    \
    {"cacertdir", required_argument, NULL, ENDPOINT_CACERTDIR}, \
    {"cert", required_argument, NULL, ENDPOINT_CERT},        \
    {"key", required_argument, NULL, ENDPOINT_KEY},          \
    {"tls-ciphers", required_argument, NULL, ENDPOINT_CIPHERS}, \
    {"tls-ciphersuites", required_argument, NULL, ENDPOINT_CIPHERSUITES}, \
    {"this-node", no_argument, NULL, ENDPOINT_ONE_NODE},     \
    {"quoted-input", no_argument, NULL, ENDPOINT_QUOTED_INPUT}, \
    {"no-auth-warning", no_argument, NULL, ENDPOINT_IGNORED}
/* clang-format on */

#define ENDPOINT_HELP                                                                       \
    "Connection, as for redis-cli:\n"                                                       \
    "  -h HOST, -p PORT    127.0.0.1 and 6379 unless given\n"                               \
    "  -s SOCKET           a Unix socket instead\n"                                         \
    "  -u URL              redis[s]://[[USER:]PASSWORD@]HOST[:PORT][/DB], or unix://PATH\n" \
    "  -a PASSWORD         or --pass, --askpass, or the variable REDISCLI_AUTH\n"           \
    "  --user USER\n"                                                                       \
    "  --tls               use TLS, as rediss:// and each of the next options also do\n"    \
    "  --cacert FILE, --cacertdir DIR   trust these, instead of the system's CAs\n"         \
    "  --cert FILE, --key FILE          the client's certificate\n"                         \
    "  --sni NAME          the name that the server's certificate must have, if not HOST\n" \
    "  --insecure          do not verify the server's certificate\n"                        \
    "  --tls-ciphers LIST, --tls-ciphersuites LIST\n"                                       \
    "  -n DB               the database\n"                                                  \
    "  --this-node         leave out the other nodes of a cluster\n"                        \
    "  --quoted-input      arguments may be in double quotes, with escapes such as \\xff\n" \
    "  -t SECONDS          how long to wait for the server; 30 unless given, 0 for ever\n"

struct server_address {
    struct text host, socket_path, user, password; /* `data` is NULL when not given */
    int64_t port, timeout_ms;
    int64_t db; /* negative when not given */
    bool is_one_node, reads_escapes;
    bool uses_tls, is_insecure;
    /* These point into the program's arguments. */
    char *server_name;
    struct tls_settings tls;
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
