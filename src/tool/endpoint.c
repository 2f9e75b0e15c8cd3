#include "tool/endpoint.h"

#include <ctype.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/duration.h"
#include "base/number.h"
#include "base/readable.h"
#include "base/words.h"

enum {
    DEFAULT_PORT = 6379,
    DEFAULT_TIMEOUT_MS = 30 * SECOND_MS
};

static bool replace(struct text *text, struct slice value) {
    text_free(text);
    text_append(text, value);
    return true;
}

struct server_address endpoint_default(void) {
    struct server_address endpoint = {.port = DEFAULT_PORT, .timeout_ms = DEFAULT_TIMEOUT_MS, .db = -1};
    replace(&endpoint.host, SLICE("127.0.0.1"));
    const char *password = getenv("VALKEYCLI_AUTH");
    password = password && *password ? password : getenv("REDISCLI_AUTH");
    if (password && *password)
        replace(&endpoint.password, slice_of(password));
    return endpoint;
}

void endpoint_free(struct server_address *endpoint) {
    text_free(&endpoint->host);
    text_free(&endpoint->socket_path);
    text_free(&endpoint->user);
    text_free(&endpoint->password);
}

static bool take_port(struct server_address *endpoint, struct slice word, struct text *error) {
    return (number_parse_integer(word, &endpoint->port) && endpoint->port > 0 && endpoint->port <= UINT16_MAX) ||
           text_fail(error, "the port must be a number from 1 to 65535");
}

static bool take_db(struct server_address *endpoint, struct slice word, struct text *error) {
    return (number_parse_integer(word, &endpoint->db) && endpoint->db >= 0 && endpoint->db <= INT32_MAX) ||
           text_fail(error, "the database must be a number from 0");
}

static bool take_timeout(struct server_address *endpoint, struct slice word, struct text *error) {
    double seconds;
    if (!number_parse_double(word, &seconds) || seconds < 0 || seconds > INT32_MAX)
        return text_fail(error, "-t needs a number of seconds");
    endpoint->timeout_ms = seconds > 0 ? MAX((int64_t)(seconds * SECOND_MS), 1) : 0;
    return true;
}

static bool percent_decode(struct text *to, struct slice encoded, struct text *error) {
    replace(to, SLICE(""));
    for (size_t i = 0; i < encoded.length; i++) {
        char byte = encoded.data[i];
        if (byte == '%') {
            if (i + 2 >= encoded.length || !isxdigit((uint8_t)encoded.data[i + 1]) ||
                !isxdigit((uint8_t)encoded.data[i + 2]))
                return text_fail(error, "in a URL, %% must be followed by two hexadecimal digits");
            byte = (char)strtol((char[]){encoded.data[i + 1], encoded.data[i + 2], '\0'}, NULL, 16);
            i += 2;
        }
        text_append(to, (struct slice){&byte, 1});
    }
    return true;
}

/* Takes "[[user:]password@]" off the front. */
static bool take_credentials(struct server_address *endpoint, struct slice *rest, struct text *error) {
    const char *at = memrchr(rest->data, '@', rest->length);
    if (!at)
        return true;
    struct slice password = {rest->data, (size_t)(at - rest->data)};
    *rest = (struct slice){at + 1, rest->length - password.length - 1};
    struct slice user = memchr(password.data, ':', password.length) ? slice_cut(&password, ':') : SLICE("");
    return (!user.length || percent_decode(&endpoint->user, user, error)) &&
           percent_decode(&endpoint->password, password, error);
}

static bool take_address(struct server_address *endpoint, struct slice address, struct text *error) {
    struct slice host;
    if (slice_starts_with(address, SLICE("["))) {
        slice_cut(&address, '[');
        host = slice_cut(&address, ']');
        if (slice_cut(&address, ':').length)
            return text_fail(error, "only a port may follow the ] in a URL");
    } else {
        host = slice_cut(&address, ':');
    }
    if (host.length)
        replace(&endpoint->host, host);
    return !address.length || take_port(endpoint, address, error);
}

/* No message shows the URL, which may hold a password. */
static bool take_url(struct server_address *endpoint, struct slice url, struct text *error) {
    struct slice scheme = slice_cut(&url, ':');
    bool is_secure = slice_is(scheme, "rediss") || slice_is(scheme, "valkeys");
    endpoint->uses_tls |= is_secure;
    bool is_socket = slice_is(scheme, "unix");
    if (!(is_socket || is_secure || slice_is(scheme, "redis") || slice_is(scheme, "valkey")) ||
        !slice_starts_with(url, SLICE("//")))
        return text_fail(error, "a URL must start with redis://, rediss://, valkey://, valkeys:// or unix://");
    url = (struct slice){url.data + 2, url.length - 2};
    if (!(is_socket && slice_starts_with(url, SLICE("/"))) && !take_credentials(endpoint, &url, error))
        return false;
    /* One such as ?db=3 must not be passed over, least of all by a sweep. */
    if (memchr(url.data, '?', url.length))
        return text_fail(error, "a URL cannot have a query; give the database with -n");
    if (is_socket)
        return percent_decode(&endpoint->socket_path, url, error);
    return take_address(endpoint, slice_cut(&url, '/'), error) && (!url.length || take_db(endpoint, url, error));
}

bool endpoint_ask_password(struct server_address *endpoint) {
    const char *password = getpass("Password: ");
    return password && replace(&endpoint->password, slice_of(password));
}

bool endpoint_read_argument(const struct server_address *endpoint, const char *argument, struct text *to,
                            struct text *error) {
    struct words words;
    if (!endpoint->reads_escapes)
        return replace(to, slice_of(argument));
    if (!words_split(&words, slice_of(argument)))
        return text_fail(error, "with --quoted-input, an argument's quotes must balance");
    bool is_one = words.count == 1 && replace(to, words.items[0]);
    words_free(&words);
    return is_one || text_fail(error, "with --quoted-input, each argument must be one word");
}

static void format_option(struct text *to, const char *option, const struct text *value) {
    if (!value->data)
        return;
    text_printf(to, "%s ", option);
    readable_append_for_shell(to, readable_is_whole(text_slice(value)) ? text_slice(value) : SLICE("?"));
}

static const struct {
    enum endpoint_option option;
    const char *flag;
    size_t offset;
} tls_texts[] = {
    {ENDPOINT_SNI, " --sni", offsetof(struct server_address, server_name)},
    {ENDPOINT_CACERT, " --cacert", offsetof(struct server_address, tls.authority_file)},
    {ENDPOINT_CACERTDIR, " --cacertdir", offsetof(struct server_address, tls.authority_directory)},
    {ENDPOINT_CERT, " --cert", offsetof(struct server_address, tls.client.certificate_file)},
    {ENDPOINT_KEY, " --key", offsetof(struct server_address, tls.client.key_file)},
    {ENDPOINT_CIPHERS, " --tls-ciphers", offsetof(struct server_address, tls.ciphers)},
    {ENDPOINT_CIPHERSUITES, " --tls-ciphersuites", offsetof(struct server_address, tls.ciphersuites)},
};

static bool take_tls_text(struct server_address *endpoint, int option, const char *argument) {
    for (size_t i = 0; i < COUNT_OF(tls_texts); i++) {
        if ((int)tls_texts[i].option == option) {
            memcpy((char *)endpoint + tls_texts[i].offset, &argument, sizeof argument);
            return endpoint->uses_tls = true;
        }
    }
    return false;
}

static void format_tls(const struct server_address *endpoint, struct text *to) {
    text_printf(to, " --tls%s", endpoint->is_insecure ? " --insecure" : "");
    for (size_t i = 0; i < COUNT_OF(tls_texts); i++) {
        char *value;
        memcpy(&value, (const char *)endpoint + tls_texts[i].offset, sizeof value);
        format_option(to, tls_texts[i].flag, &(struct text){.data = value, .length = value ? strlen(value) : 0});
    }
}

void endpoint_format(const struct server_address *endpoint, struct text *to) {
    format_option(to, "-s", &endpoint->socket_path);
    if (!endpoint->socket_path.data) {
        format_option(to, "-h", &endpoint->host);
        text_printf(to, " -p %d", (int)endpoint->port);
    }
    if (endpoint->uses_tls)
        format_tls(endpoint, to);
    format_option(to, " --user", &endpoint->user);
    text_printf(to, "%s", endpoint->is_one_node ? " --this-node" : "");
}

bool endpoint_take_option(struct server_address *endpoint, int option, const char *argument, struct text *error) {
    struct slice word = slice_of(argument ? argument : "");
    switch (option) {
    case 'h':
        return replace(&endpoint->host, word);
    case 'p':
        return take_port(endpoint, word, error);
    case 's':
        return replace(&endpoint->socket_path, word);
    case 'a':
        return replace(&endpoint->password, word);
    case 'u':
        return take_url(endpoint, word, error);
    case 'n':
        return take_db(endpoint, word, error);
    case 't':
        return take_timeout(endpoint, word, error);
    case ENDPOINT_USER:
        return replace(&endpoint->user, word);
    case ENDPOINT_ASK_PASSWORD:
        return endpoint_ask_password(endpoint) || text_fail(error, "cannot read a password");
    case ENDPOINT_ONE_NODE:
        return endpoint->is_one_node = true;
    case ENDPOINT_QUOTED_INPUT:
        return endpoint->reads_escapes = true;
    case ENDPOINT_TLS:
        return endpoint->uses_tls = true;
    case ENDPOINT_INSECURE:
        return endpoint->uses_tls = endpoint->is_insecure = true;
    default:
        return take_tls_text(endpoint, option, argument) || option == ENDPOINT_IGNORED || option == '2' ||
               option == '3';
    }
}
