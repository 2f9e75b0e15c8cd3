#include "net/tls/context.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <sys/stat.h>

#include "base/duration.h"

bool tls_explain_error(struct text *error) {
    unsigned long code = ERR_peek_error();
    const char *reason = ERR_SYSTEM_ERROR(code) ? strerror(ERR_GET_REASON(code)) : ERR_reason_error_string(code);
    ERR_clear_error();
    return text_fail(error, "%s", reason ? reason : "unknown error");
}

static bool refuse(struct text *error, const char *what, const char *name) {
    text_printf(error, "cannot use the %s %s: ", what, name);
    return tls_explain_error(error);
}

/* OpenSSL would wait for ever on a pipe, and never looks at a directory until it is needed. */
static bool check_path(const char *what, const char *path, mode_t type, struct text *error) {
    struct stat status;
    if (stat(path, &status) != 0)
        return text_fail(error, "cannot use the %s %s: %s", what, path, strerror(errno));
    return (status.st_mode & S_IFMT) == type ||
           text_fail(error, "cannot use the %s %s: it is not a %s", what, path, type == S_IFDIR ? "directory" : "file");
}

/* Without this OpenSSL would ask at the terminal. */
static int give_password(char *to, int size, int is_writing, void *password) {
    (void)is_writing;
    size_t length = tls_is_given(password) ? strlen(password) : SIZE_MAX;
    if (length >= (size_t)size)
        return -1;
    memcpy(to, password, length + 1);
    return (int)length;
}

static bool use_identity(SSL_CTX *context, const struct tls_identity *identity, struct text *error) {
    const char *certificate = identity->certificate_file, *key = identity->key_file;
    if (!tls_is_given(certificate) || !tls_is_given(key))
        return text_fail(error, "a certificate needs both its file and its key's file");
    if (!check_path("certificate", certificate, S_IFREG, error) || !check_path("key", key, S_IFREG, error))
        return false;
    if (SSL_CTX_use_certificate_chain_file(context, certificate) != 1)
        return refuse(error, "certificate", certificate);
    SSL_CTX_set_default_passwd_cb(context, give_password);
    SSL_CTX_set_default_passwd_cb_userdata(context, identity->key_password);
    bool is_read = SSL_CTX_use_PrivateKey_file(context, key, SSL_FILETYPE_PEM) == 1;
    SSL_CTX_set_default_passwd_cb_userdata(context, NULL);
    if (is_read && SSL_CTX_check_private_key(context) == 1)
        return true;
    bool is_mismatch = is_read || ERR_GET_LIB(ERR_peek_error()) == ERR_LIB_X509;
    if (!is_mismatch && ERR_SYSTEM_ERROR(ERR_peek_error()))
        return refuse(error, "key", key);
    ERR_clear_error();
    return text_fail(error, "cannot use the key %s: %s", key,
                     is_mismatch ? "it does not belong to the certificate"
                                 : "it is no private key in PEM, or its password is missing or wrong");
}

static bool use_authorities(SSL_CTX *context, const struct tls_settings *settings, struct text *error) {
    const char *file = settings->authority_file, *directory = settings->authority_directory;
    if (tls_is_given(file) &&
        (!check_path("CA certificate", file, S_IFREG, error) ||
         (SSL_CTX_load_verify_file(context, file) != 1 && !refuse(error, "CA certificate", file))))
        return false;
    return !tls_is_given(directory) ||
           (check_path("CA directory", directory, S_IFDIR, error) &&
            (SSL_CTX_load_verify_dir(context, directory) == 1 || refuse(error, "CA directory", directory)));
}

/* The versions that are allowed are those from the lowest to the highest that are named, less those that are not. */
static bool use_protocols(SSL_CTX *context, const char *list, struct text *error) {
    static const struct {
        const char *name;
        int version;
        uint64_t ban;
    } known[] = {{"tlsv1", TLS1_VERSION, SSL_OP_NO_TLSv1},
                 {"tlsv1.1", TLS1_1_VERSION, SSL_OP_NO_TLSv1_1},
                 {"tlsv1.2", TLS1_2_VERSION, SSL_OP_NO_TLSv1_2},
                 {"tlsv1.3", TLS1_3_VERSION, SSL_OP_NO_TLSv1_3}};
    uint64_t bans = SSL_OP_NO_TLSv1 | SSL_OP_NO_TLSv1_1 | SSL_OP_NO_TLSv1_2 | SSL_OP_NO_TLSv1_3;
    int lowest = TLS1_3_VERSION;
    for (struct slice rest = slice_of(tls_is_given(list) ? list : "TLSv1.2 TLSv1.3"); rest.length;) {
        struct slice word = slice_cut(&rest, ' ');
        size_t i = 0;
        while (i < COUNT_OF(known) && !slice_is(word, known[i].name))
            i++;
        if (i == COUNT_OF(known))
            return text_fail(error, "the protocols must be among TLSv1, TLSv1.1, TLSv1.2 and TLSv1.3");
        bans &= ~known[i].ban;
        lowest = MIN(lowest, known[i].version);
    }
    SSL_CTX_set_options(context, bans);
    return SSL_CTX_set_min_proto_version(context, lowest) == 1 || tls_explain_error(error);
}

static bool configure(SSL_CTX *context, const struct tls_settings *settings, struct text *error) {
    /* RESP tells where a message ends, so a close without close_notify can cut none short unnoticed. */
    SSL_CTX_set_options(context, SSL_OP_NO_COMPRESSION | SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_read_ahead(context, 1);
    if (tls_is_given(settings->ciphers) && SSL_CTX_set_cipher_list(context, settings->ciphers) != 1)
        return refuse(error, "ciphers", settings->ciphers);
    if (tls_is_given(settings->ciphersuites) && SSL_CTX_set_ciphersuites(context, settings->ciphersuites) != 1)
        return refuse(error, "cipher suites", settings->ciphersuites);
    return use_protocols(context, settings->protocols, error) && use_authorities(context, settings, error);
}

static bool use_dh_parameters(SSL_CTX *context, const char *path, struct text *error) {
    if (!tls_is_given(path))
        return SSL_CTX_set_dh_auto(context, 1);
    if (!check_path("DH parameters", path, S_IFREG, error))
        return false;
    BIO *file = BIO_new_file(path, "r");
    EVP_PKEY *parameters = file ? PEM_read_bio_Parameters(file, NULL) : NULL;
    BIO_free(file);
    if (parameters && SSL_CTX_set0_tmp_dh_pkey(context, parameters) == 1)
        return true;
    EVP_PKEY_free(parameters);
    return refuse(error, "DH parameters", path);
}

static void use_sessions(SSL_CTX *context, const struct tls_settings *settings) {
    SSL_CTX_set_session_cache_mode(context, settings->caches_sessions ? SSL_SESS_CACHE_SERVER : SSL_SESS_CACHE_OFF);
    SSL_CTX_sess_set_cache_size(context, settings->session_cache_size);
    SSL_CTX_set_timeout(context, settings->session_timeout_s);
    SSL_CTX_set_num_tickets(context, settings->caches_sessions);
    if (!settings->caches_sessions)
        SSL_CTX_set_options(context, SSL_OP_NO_TICKET);
}

static SSL_CTX *finish(SSL_CTX *context, bool is_whole, struct text *error) {
    if (!context)
        tls_explain_error(error);
    ERR_clear_error();
    if (is_whole)
        return context;
    SSL_CTX_free(context);
    return NULL;
}

SSL_CTX *tls_context_for_server(const struct tls_settings *settings, struct text *error) {
    SSL_CTX *context = SSL_CTX_new(TLS_server_method());
    bool is_whole = context && configure(context, settings, error) && use_identity(context, &settings->server, error) &&
                    use_dh_parameters(context, settings->dh_parameters_file, error);
    if (is_whole) {
        use_sessions(context, settings);
        if (settings->prefers_server_ciphers)
            SSL_CTX_set_options(context, SSL_OP_CIPHER_SERVER_PREFERENCE);
    }
    return finish(context, is_whole, error);
}

static bool has_files(const struct tls_identity *identity) {
    return tls_is_given(identity->certificate_file) || tls_is_given(identity->key_file);
}

SSL_CTX *tls_context_for_client(const struct tls_settings *settings, struct text *error) {
    const struct tls_identity *identity = has_files(&settings->client) ? &settings->client : &settings->server;
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    bool is_whole = context && configure(context, settings, error) &&
                    (!has_files(identity) || use_identity(context, identity, error)) &&
                    (tls_is_given(settings->authority_file) || tls_is_given(settings->authority_directory) ||
                     SSL_CTX_set_default_verify_paths(context) == 1 || tls_explain_error(error));
    return finish(context, is_whole, error);
}

int64_t tls_context_seconds_left(const SSL_CTX *context) {
    int days = 0, seconds = 0;
    ASN1_TIME_diff(&days, &seconds, NULL, X509_get0_notAfter(SSL_CTX_get0_certificate(context)));
    return (int64_t)days * (DAY_MS / SECOND_MS) + seconds;
}

bool tls_context_check_dates(const SSL_CTX *context, struct text *error) {
    const X509 *certificate = SSL_CTX_get0_certificate(context);
    if (X509_cmp_current_time(X509_get0_notBefore(certificate)) > 0)
        return text_fail(error, "the certificate is not valid yet");
    return tls_context_seconds_left(context) > 0 || text_fail(error, "the certificate has expired");
}
