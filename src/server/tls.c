#include "server/tls.h"

#include <inttypes.h>
#include <malloc.h>
#include <openssl/ssl.h>
#include <sys/stat.h>

#include "access/access.h"
#include "base/log.h"
#include "base/metric.h"
#include "base/option.h"
#include "net/tls/context.h"
#include "net/tls/heap_use.h"
#include "net/tls/layer.h"

enum {
    FAILURES_LOGGED_PER_TICK = 5,
    TRIM_THRESHOLD_BYTES = MIB,
    VERIFY_AS_FOR_CLIENTS = TLS_VERIFY_OPTIONAL + 1,
};

struct tls {
    struct module module;
    struct transport_provider provider, http_provider;
    struct tls_settings settings;
    int verification, http_verification; /* enum tls_verification */
    int logs_in_by_name;
    bool checks_host;
    int64_t reload_interval_s;

    SSL_CTX *for_server, *for_client; /* NULL until TLS is first used */
    struct text file_stamps;          /* as of the last attempt to read the files */
    int64_t next_reload_us;
    uint64_t failures;
    unsigned failures_in_tick;
    size_t peak_heap_bytes; /* since the heap was last trimmed */
};

static struct transport_layer *wrap_as(const struct tls *tls, int fd, struct tls_peer peer, struct text *error) {
    if (tls->for_server)
        return tls_layer_create(peer.host ? tls->for_client : tls->for_server, fd, peer);
    text_printf(error, "TLS is not configured");
    return NULL;
}

static struct transport_layer *wrap(struct transport_provider *provider, int fd, const char *host, struct text *error) {
    const struct tls *tls = CONTAINER_OF(provider, struct tls, provider);
    enum tls_verification verification = host ? TLS_VERIFY_REQUIRED : (enum tls_verification)tls->verification;
    return wrap_as(tls, fd, (struct tls_peer){verification, host, tls->checks_host}, error);
}

static enum tls_verification verification_for_http(const struct tls *tls) {
    return tls->http_verification == VERIFY_AS_FOR_CLIENTS ? tls->verification : tls->http_verification;
}

static struct transport_layer *wrap_http(struct transport_provider *provider, int fd, const char *host,
                                         struct text *error) {
    (void)host;
    const struct tls *tls = CONTAINER_OF(provider, struct tls, http_provider);
    return wrap_as(tls, fd, (struct tls_peer){.verification = verification_for_http(tls)}, error);
}

struct transport_provider *tls_http_provider(struct tls *tls) {
    tls->http_provider.handshake_timeout_ms = tls->provider.handshake_timeout_ms;
    return &tls->http_provider;
}

static bool is_used(const struct tls *tls) {
    const struct tls_use *use = &tls->module.instance->tls;
    return use->port || use->for_replication || use->for_cluster || use->for_http;
}

static bool check_settings(const struct tls *tls, struct text *error) {
    const struct tls_settings *settings = &tls->settings;
    const struct tls_use *use = &tls->module.instance->tls;
    if (!*settings->server.certificate_file || !*settings->server.key_file)
        return text_fail(error, "TLS needs tls-cert-file and tls-key-file");
    bool verifies = use->for_replication || use->for_cluster || (use->port && tls->verification != TLS_VERIFY_NONE) ||
                    (use->for_http && verification_for_http(tls) != TLS_VERIFY_NONE);
    return !verifies || *settings->authority_file || *settings->authority_directory ||
           text_fail(error, "tls-ca-cert-file or tls-ca-cert-dir is needed to verify clients (see tls-auth-clients), "
                            "a primary or a cluster's nodes");
}

/* Kubernetes replaces a secret by turning a link, which stat follows. */
static void stamp_files(const struct tls_settings *settings, struct text *to) {
    const char *paths[] = {settings->server.certificate_file, settings->server.key_file,
                           settings->client.certificate_file, settings->client.key_file,
                           settings->authority_file,          settings->authority_directory};
    text_free(to);
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        struct stat status = {0};
        (void)stat(paths[i], &status);
        text_printf(to, "%ju %jd %jd.%ld ", (uintmax_t)status.st_ino, (intmax_t)status.st_size,
                    (intmax_t)status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
    }
}

/* A server with no other certificate still starts with one that is out of date, as its other ports may be needed. */
static bool accept_dates(const struct tls *tls, const SSL_CTX *for_server, const SSL_CTX *for_client,
                         struct text *error) {
    if (tls_context_check_dates(for_server, error) && tls_context_check_dates(for_client, error))
        return true;
    if (tls->for_server)
        return false;
    log_write(tls->module.instance->log, LOG_LEVEL_WARNING, "TLS: %s, so peers will refuse it", error->data);
    text_free(error);
    return true;
}

static bool load(struct tls *tls, struct text *error) {
    if (!check_settings(tls, error))
        return false;
    stamp_files(&tls->settings, &tls->file_stamps);
    SSL_CTX *for_server = tls_context_for_server(&tls->settings, error);
    SSL_CTX *for_client = for_server ? tls_context_for_client(&tls->settings, error) : NULL;
    bool is_good = for_client && accept_dates(tls, for_server, for_client, error);
    SSL_CTX_free(is_good ? tls->for_server : for_server);
    SSL_CTX_free(is_good ? tls->for_client : for_client);
    if (is_good) {
        tls->for_server = for_server;
        tls->for_client = for_client;
    }
    return is_good;
}

bool tls_prepare(struct tls *tls, struct text *error) {
    return !is_used(tls) || (tls->for_server ? check_settings(tls, error) : load(tls, error));
}

static bool apply_use(void *owner, struct text *error) {
    return tls_prepare(owner, error);
}

static bool apply(void *owner, struct text *error) {
    struct tls *tls = owner;
    if (is_used(tls)) {
        if (load(tls, error))
            return true;
        log_write(tls->module.instance->log, LOG_LEVEL_WARNING, "TLS is left as it was: %s", error->data);
        return false;
    }
    /* The next use reads the files. */
    SSL_CTX_free(tls->for_server);
    SSL_CTX_free(tls->for_client);
    tls->for_server = tls->for_client = NULL;
    return true;
}

static void reload_if_changed(struct tls *tls) {
    struct instance *instance = tls->module.instance;
    if (!tls->reload_interval_s || instance->monotonic_us < tls->next_reload_us)
        return;
    tls->next_reload_us = instance->monotonic_us + tls->reload_interval_s * 1000000;
    struct text stamps = {0}, error = {0};
    stamp_files(&tls->settings, &stamps);
    if (!slice_equal(text_slice(&stamps), text_slice(&tls->file_stamps)) && apply(tls, &error))
        log_write(instance->log, LOG_LEVEL_NOTICE, "The TLS certificates have changed, and were read again");
    text_free(&stamps);
    text_free(&error);
}

static bool apply_interval(void *owner, struct text *error) {
    (void)error;
    ((struct tls *)owner)->next_reload_us = 0;
    return true;
}

/* The C heap keeps what closed connections have freed, and maxmemory would go on counting it. */
static void trim_heap(struct tls *tls) {
    size_t bytes = tls_heap_bytes();
    tls->peak_heap_bytes = MAX(tls->peak_heap_bytes, bytes);
    if (tls->peak_heap_bytes - bytes < MAX(TRIM_THRESHOLD_BYTES, bytes / 2))
        return;
    malloc_trim(0);
    tls->peak_heap_bytes = bytes;
}

static void tick(struct service *service) {
    struct tls *tls = module_of(service);
    if (tls->failures_in_tick > FAILURES_LOGGED_PER_TICK)
        log_write(tls->module.instance->log, LOG_LEVEL_WARNING, "%u more TLS handshakes failed",
                  tls->failures_in_tick - FAILURES_LOGGED_PER_TICK);
    tls->failures_in_tick = 0;
    if (tls->for_server)
        reload_if_changed(tls);
    trim_heap(tls);
}

void tls_report_failure(struct tls *tls, const char *peer, const char *cause) {
    if (!*cause)
        return;
    tls->failures++;
    if (++tls->failures_in_tick <= FAILURES_LOGGED_PER_TICK)
        log_write(tls->module.instance->log, LOG_LEVEL_WARNING, "TLS handshake with %s failed: %s", peer, cause);
}

void tls_log_in(const struct tls *tls, struct client *client) {
    struct text name = {0};
    if (tls->logs_in_by_name && tls_layer_peer_name(connection_transport(client->connection)->layer, &name))
        access_log_in_by_name(client, text_slice(&name));
    text_free(&name);
}

static bool start(struct service *service, struct text *error) {
    return tls_prepare(module_of(service), error);
}

static void destroy(struct service *service) {
    struct tls *tls = module_of(service);
    SSL_CTX_free(tls->for_server);
    SSL_CTX_free(tls->for_client);
    text_free(&tls->file_stamps);
    module_free(service);
}

#define FIELD(name) .offset = offsetof(struct tls, name)
#define TEXT(name, more) .type = OPTION_TEXT, .flags = (more), FIELD(settings.name), .initial = "", .apply = apply
#define PATH(name) TEXT(name, OPTION_ALWAYS_APPLIES)

static const struct option_row option_rows[] = {
    {"tls-cert-file", PATH(server.certificate_file),
     .help = "The server's certificate, with its chain, in PEM. Setting it reads all TLS files again."},
    {"tls-key-file", PATH(server.key_file), .help = "The key of that certificate."},
    {"tls-key-file-pass", TEXT(server.key_password, OPTION_SECRET), .help = "The key's password, if it has one."},
    {"tls-client-cert-file", PATH(client.certificate_file),
     .help = "Another certificate to show to a primary or another node."},
    {"tls-client-key-file", PATH(client.key_file), .help = "The key of that certificate."},
    {"tls-client-key-file-pass", TEXT(client.key_password, OPTION_SECRET),
     .help = "That key's password, if it has one."},
    {"tls-ca-cert-file", PATH(authority_file), .help = "The CA certificates against which peers are verified."},
    {"tls-ca-cert-dir", PATH(authority_directory), .help = "A directory of them, as `openssl rehash` prepares it."},
    {"tls-dh-params-file", PATH(dh_parameters_file), .help = "Parameters for DHE ciphers; empty for OpenSSL's."},
    {"tls-protocols", TEXT(protocols, OPTION_WORDS), .help = "The versions allowed; empty for `TLSv1.2 TLSv1.3`."},
    {"tls-ciphers", TEXT(ciphers, 0), .help = "The ciphers for TLS 1.2, in OpenSSL's syntax."},
    {"tls-ciphersuites", TEXT(ciphersuites, 0), .help = "The cipher suites for TLS 1.3."},
    {"tls-prefer-server-ciphers", .type = OPTION_BOOL, FIELD(settings.prefers_server_ciphers), .initial = "no",
     .apply = apply, .help = "Whether the server's order of ciphers counts, rather than the client's."},
    {"tls-session-caching", .type = OPTION_BOOL, FIELD(settings.caches_sessions), .initial = "yes", .apply = apply,
     .help = "Whether a client may resume a session, which makes its handshake cheaper."},
    {"tls-session-cache-size", .type = OPTION_INTEGER, FIELD(settings.session_cache_size), .most = INT32_MAX,
     .initial = "20480", .apply = apply, .help = "Sessions kept for clients that take no ticket; 0 for no limit."},
    {"tls-session-cache-timeout", .type = OPTION_INTEGER, FIELD(settings.session_timeout_s), .most = INT32_MAX,
     .initial = "300", .apply = apply, .help = "Seconds for which a session can be resumed."},
    {"tls-auth-clients", .type = OPTION_CHOICE, FIELD(verification),
     .choices = (const char *const[]){"no", "yes", "optional", NULL}, .initial = "yes", .apply = apply_use,
     .help = "Whether a client must show a certificate that the CA has signed."},
    {"tls-http-auth-clients", .type = OPTION_CHOICE, FIELD(http_verification),
     .choices = (const char *const[]){"no", "yes", "optional", "same", NULL}, .initial = "same", .apply = apply_use,
     .help = "The same for the dashboard; `same` follows tls-auth-clients."},
    {"tls-auth-clients-user", .type = OPTION_CHOICE, FIELD(logs_in_by_name),
     .choices = (const char *const[]){"off", "cn", NULL}, .initial = "off",
     .help = "With `cn`, a client starts as the user whose name is its certificate's common name."},
    {"tls-verify-peer-name", .type = OPTION_BOOL, FIELD(checks_host), .initial = "no",
     .help = "Whether the certificate of a primary or another node must be for the name or address that was dialled."},
    {"tls-handshake-timeout", .type = OPTION_INTEGER, FIELD(provider.handshake_timeout_ms), .least = 1,
     .most = INT32_MAX, .initial = "5000", .help = "Milliseconds that a peer gets to begin, and to end, a handshake."},
    {"tls-auto-reload-interval", .type = OPTION_INTEGER, FIELD(reload_interval_s), .most = INT32_MAX, .initial = "0",
     .apply = apply_interval, .help = "Seconds between looks at whether the TLS files have changed; 0 for never."},
};

/* These are owned by the instance's tls_use. */
static bool apply_instance_use(void *use, struct text *error) {
    struct transport_provider *provider = network_settings(CONTAINER_OF(use, struct instance, tls)->network)->tls;
    return tls_prepare(CONTAINER_OF(provider, struct tls, provider), error);
}

#define USE(name) \
    .type = OPTION_BOOL, .offset = offsetof(struct tls_use, name), .initial = "no", .apply = apply_instance_use

static const struct option_row use_rows[] = {
    {"tls-replication", USE(for_replication), .help = "Whether a replica connects to its primary with TLS."},
    {"tls-cluster", USE(for_cluster), .help = "Whether MIGRATE and the cluster's bus use TLS."},
    {"tls-http", USE(for_http), .help = "Whether http-port serves HTTPS instead of HTTP."},
};

static double read_heap(void *owner) {
    (void)owner;
    return (double)tls_heap_bytes();
}

static double read_seconds_left(void *owner) {
    const struct tls *tls = owner;
    return tls->for_server ? (double)tls_context_seconds_left(tls->for_server) : 0;
}

static const struct metric_row metric_rows[] = {
    {"server", "tls_server_cert_expires_in_seconds", METRIC_GAUGE, .read = read_seconds_left,
     .help = "Until the server's certificate expires; 0 without TLS."},
    {"memory", "mem_tls", METRIC_GAUGE, .read = read_heap, .help = "Bytes that OpenSSL holds; part of used_memory."},
    {"stats", "tls_handshake_failures", METRIC_COUNTER, FIELD(failures), .help = "Clients whose handshake failed."},
};

struct tls *tls_install(struct instance *instance) {
    struct tls *tls =
        module_create(instance, sizeof *tls, (struct service){.start = start, .tick = tick, .destroy = destroy});
    tls_heap_start_counting();
    tls->provider.wrap = wrap;
    tls->http_provider.wrap = wrap_http;
    network_settings(instance->network)->tls = &tls->provider;
    options_declare(instance->options, option_rows, COUNT_OF(option_rows), tls);
    options_declare(instance->options, use_rows, COUNT_OF(use_rows), &instance->tls);
    metrics_declare(instance->metrics, metric_rows, COUNT_OF(metric_rows), tls);
    return tls;
}
