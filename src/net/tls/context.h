/* Certificates and choices of protocol, read once and then shared by any number of connections on any thread. */
#pragma once

#include <openssl/types.h>
#include <stdint.h>

#include "base/text.h"

/* An empty or NULL text is one that was not given. */
struct tls_identity {
    char *certificate_file, *key_file, *key_password;
};

struct tls_settings {
    struct tls_identity server, client; /* a client without its own uses the server's */
    char *authority_file, *authority_directory;
    char *protocols, *ciphers, *ciphersuites, *dh_parameters_file;
    bool prefers_server_ciphers, caches_sessions;
    int64_t session_cache_size, session_timeout_s;
};

/* Both return NULL, with a message that names the file, on failure. Free the result with SSL_CTX_free. */
SSL_CTX *tls_context_for_server(const struct tls_settings *settings, struct text *error);
/* Where no authority is given, it trusts the system's. */
SSL_CTX *tls_context_for_client(const struct tls_settings *settings, struct text *error);
/* False when the context's own certificate has expired, or is not valid yet. */
bool tls_context_check_dates(const SSL_CTX *context, struct text *error);
/* Until its own certificate expires; negative once it has. */
int64_t tls_context_seconds_left(const SSL_CTX *context);

/* Appends the first reason in this thread's queue of OpenSSL's errors, empties the queue, and returns false. */
bool tls_explain_error(struct text *error);

static inline bool tls_is_given(const char *text) {
    return text && *text;
}
