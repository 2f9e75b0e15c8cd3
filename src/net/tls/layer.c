/*
 * OpenSSL reads and writes the socket through a BIO of this file's. Its writes never fail for want of room: the records
 * of one operation are collected and sent together, and what the socket does not take is kept. So OpenSSL never has a
 * write to be repeated, and between operations it holds no buffer unless part of a record has come.
 */
#include "net/tls/layer.h"

#include <arpa/inet.h>
#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <pthread.h>

#include "net/tls/context.h"

enum {
    RECORD_BYTES = SSL3_RT_MAX_PLAIN_LENGTH,
    RECORDS_PER_SEND = 4,
    BATCH_BYTES = RECORDS_PER_SEND * (RECORD_BYTES + SSL3_RT_SEND_MAX_ENCRYPTED_OVERHEAD + SSL3_RT_HEADER_LENGTH),
};

/* On the stack of an operation. */
struct record_batch {
    size_t length;
    char bytes[BATCH_BYTES];
};

struct tls_layer {
    struct transport_layer layer;
    SSL *ssl;
    SSL_CTX *context;
    struct record_batch *batch; /* or NULL */
    char *unsent;
    size_t unsent_start, unsent_end;
    int fd;
    int read_failure, write_failure; /* an errno, for good */
    bool is_drained;                 /* the socket has no more, as far as this operation knows */
    bool has_ended;
    struct tls_peer peer;
    char host[];
};

static struct tls_layer *tls_of(const struct transport_layer *layer) {
    return CONTAINER_OF(layer, struct tls_layer, layer);
}

static size_t send_some(struct tls_layer *tls, const char *bytes, size_t length) {
    ssize_t sent = send(tls->fd, bytes, length, MSG_NOSIGNAL);
    if (sent < 0 && errno != EAGAIN && errno != EINTR)
        tls->write_failure = errno;
    return (size_t)MAX(sent, 0);
}

static void send_or_keep(struct tls_layer *tls, const char *bytes, size_t length) {
    size_t sent = tls->unsent || !length ? 0 : send_some(tls, bytes, length);
    if (sent == length || tls->write_failure)
        return;
    char *grown = OPENSSL_realloc(tls->unsent, tls->unsent_end + length - sent);
    if (!grown) {
        tls->write_failure = ENOMEM;
        return;
    }
    tls->unsent = grown;
    memcpy(grown + tls->unsent_end, bytes + sent, length - sent);
    tls->unsent_end += length - sent;
    tls->layer.holds_output = true;
}

static void send_unsent(struct tls_layer *tls) {
    if (!tls->unsent)
        return;
    tls->unsent_start += send_some(tls, tls->unsent + tls->unsent_start, tls->unsent_end - tls->unsent_start);
    if (tls->unsent_start < tls->unsent_end)
        return;
    OPENSSL_free(tls->unsent);
    tls->unsent = NULL;
    tls->unsent_start = tls->unsent_end = 0;
    tls->layer.holds_output = false;
}

static void send_batch(struct tls_layer *tls) {
    send_or_keep(tls, tls->batch->bytes, tls->batch->length);
    tls->batch->length = 0;
}

static void begin_batch(struct tls_layer *tls, struct record_batch *batch) {
    batch->length = 0;
    tls->batch = batch;
}

static void end_batch(struct tls_layer *tls) {
    send_batch(tls);
    tls->batch = NULL;
}

static int bio_write(BIO *bio, const char *bytes, size_t length, size_t *written) {
    struct tls_layer *tls = BIO_get_data(bio);
    struct record_batch *batch = tls->batch;
    if (batch && batch->length + length > BATCH_BYTES)
        send_batch(tls);
    if (batch && length <= BATCH_BYTES) {
        memcpy(batch->bytes + batch->length, bytes, length);
        batch->length += length;
    } else {
        send_or_keep(tls, bytes, length);
    }
    *written = length;
    return 1;
}

static int bio_read(BIO *bio, char *bytes, size_t size, size_t *length) {
    struct tls_layer *tls = BIO_get_data(bio);
    BIO_clear_retry_flags(bio);
    ssize_t got = tls->is_drained ? -1 : recv(tls->fd, bytes, size, 0);
    if (got < 0 && (tls->is_drained || errno == EAGAIN || errno == EINTR))
        BIO_set_retry_read(bio);
    else if (got < 0)
        tls->read_failure = errno;
    tls->has_ended = got == 0;
    tls->is_drained = got < (ssize_t)size;
    *length = (size_t)MAX(got, 0);
    return got > 0;
}

static long bio_control(BIO *bio, int command, long number, void *pointer) {
    (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH || (command == BIO_CTRL_EOF && ((struct tls_layer *)BIO_get_data(bio))->has_ended);
}

/* OpenSSL has no way to declare one as a constant. */
static BIO_METHOD *socket_method;

static void make_socket_method(void) {
    socket_method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "ebb");
    CHECK(socket_method && BIO_meth_set_write_ex(socket_method, bio_write) &&
          BIO_meth_set_read_ex(socket_method, bio_read) && BIO_meth_set_ctrl(socket_method, bio_control));
}

static bool name_server(const struct tls_layer *tls) {
    struct in6_addr address;
    bool is_address = inet_pton(AF_INET, tls->host, &address) == 1 || inet_pton(AF_INET6, tls->host, &address) == 1;
    SSL_set_hostflags(tls->ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    if (is_address)
        return !tls->peer.checks_host || X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls->ssl), tls->host);
    return SSL_set_tlsext_host_name(tls->ssl, tls->host) &&
           (!tls->peer.checks_host || SSL_set1_host(tls->ssl, tls->host));
}

static bool open_session(struct tls_layer *tls) {
    static const int modes[] = {[TLS_VERIFY_NONE] = SSL_VERIFY_NONE,
                                [TLS_VERIFY_REQUIRED] = SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT,
                                [TLS_VERIFY_OPTIONAL] = SSL_VERIFY_PEER};
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_socket_method);
    tls->ssl = SSL_new(tls->context);
    BIO *bio = tls->ssl ? BIO_new(socket_method) : NULL;
    if (!bio)
        return false;
    BIO_set_data(bio, tls);
    BIO_set_init(bio, 1);
    SSL_set_bio(tls->ssl, bio, bio);
    SSL_set_verify(tls->ssl, modes[tls->peer.verification], NULL);
    if (tls->peer.host) {
        SSL_set_connect_state(tls->ssl);
        return name_server(tls);
    }
    SSL_set_accept_state(tls->ssl);
    /* A session that began without a certificate must not be resumed on a port that demands one. */
    return SSL_set_session_id_context(tls->ssl, &(unsigned char){tls->peer.verification}, 1);
}

static void explain_failure(const struct tls_layer *tls, struct text *error) {
    long verdict = SSL_get_verify_result(tls->ssl);
    int failure = tls->read_failure ? tls->read_failure : tls->write_failure;
    if (verdict != X509_V_OK && tls->peer.verification != TLS_VERIFY_NONE)
        text_printf(error, "its certificate was refused: %s", X509_verify_cert_error_string(verdict));
    else if (ERR_GET_REASON(ERR_peek_error()) == SSL_R_WRONG_VERSION_NUMBER)
        text_printf(error, "it does not speak TLS");
    else if (ERR_peek_error())
        tls_explain_error(error);
    else
        text_printf(error, "%s", failure ? strerror(failure) : "it closed the connection during the handshake");
    ERR_clear_error();
}

/* The first byte tells a plain client, which may never send the five that OpenSSL waits for. */
static enum transport_progress greet(const struct tls_layer *tls, struct text *error) {
    char first;
    ssize_t got = recv(tls->fd, &first, 1, MSG_PEEK);
    if (got < 0 && errno == EAGAIN)
        return TRANSPORT_WANTS_READ;
    if (got > 0 && first != SSL3_RT_HANDSHAKE)
        text_printf(error, "it does not speak TLS");
    return got > 0 && first == SSL3_RT_HANDSHAKE ? TRANSPORT_ESTABLISHED : TRANSPORT_FAILED;
}

static enum transport_progress handshake(struct transport_layer *layer, struct text *error) {
    struct tls_layer *tls = tls_of(layer);
    if (!tls->ssl) {
        enum transport_progress progress = tls->peer.host ? TRANSPORT_ESTABLISHED : greet(tls, error);
        if (progress != TRANSPORT_ESTABLISHED)
            return progress;
        if (!open_session(tls)) {
            tls_explain_error(error);
            return TRANSPORT_FAILED;
        }
    }
    struct record_batch batch;
    send_unsent(tls);
    begin_batch(tls, &batch);
    tls->is_drained = false;
    ERR_clear_error();
    int outcome = SSL_get_error(tls->ssl, SSL_do_handshake(tls->ssl));
    end_batch(tls);
    /* A client may be gone before its ticket is sent, and yet have sent requests. */
    if (outcome == SSL_ERROR_NONE) {
        layer->holds_input = SSL_has_pending(tls->ssl);
        return tls->unsent && !tls->write_failure ? TRANSPORT_WANTS_WRITE : TRANSPORT_ESTABLISHED;
    }
    if (outcome == SSL_ERROR_WANT_READ && !tls->write_failure)
        return tls->unsent ? TRANSPORT_WANTS_WRITE : TRANSPORT_WANTS_READ;
    explain_failure(tls, error);
    return TRANSPORT_FAILED;
}

/* Under TLS 1.3 a client learns only from its first read that its certificate was refused. */
static int take_error(void) {
    int alert = ERR_GET_REASON(ERR_peek_error()) - SSL_AD_REASON_OFFSET;
    ERR_clear_error();
    bool is_about_certificate = (alert >= SSL_AD_BAD_CERTIFICATE && alert <= SSL_AD_CERTIFICATE_UNKNOWN) ||
                                alert == SSL_AD_UNKNOWN_CA || alert == SSL_AD_CERTIFICATE_REQUIRED;
    return is_about_certificate ? EKEYREJECTED : EPROTO;
}

/* Returns 0 when there is no more for now. */
static size_t read_some(struct tls_layer *tls, char *to, size_t size) {
    size_t got;
    if (tls->read_failure || (tls->is_drained && !SSL_has_pending(tls->ssl)))
        return 0;
    if (SSL_read_ex(tls->ssl, to, size, &got))
        return got;
    int outcome = SSL_get_error(tls->ssl, 0);
    if (outcome == SSL_ERROR_ZERO_RETURN) {
        tls->has_ended = true;
    } else if (outcome != SSL_ERROR_WANT_READ) {
        int failure = take_error();
        tls->read_failure = tls->read_failure ? tls->read_failure : failure;
    }
    return 0;
}

static ssize_t read_plain(struct transport_layer *layer, const struct iovec *vectors, size_t count) {
    struct tls_layer *tls = tls_of(layer);
    size_t total = 0, got = 1;
    tls->is_drained = false;
    for (size_t i = 0; i < count && got; i++) {
        for (size_t filled = 0; filled < vectors[i].iov_len && got; filled += got, total += got)
            got = read_some(tls, (char *)vectors[i].iov_base + filled, vectors[i].iov_len - filled);
    }
    /* Part of a record is not input yet. An end or a failure that follows bytes is, for the next call to report. */
    layer->holds_input = got ? SSL_has_pending(tls->ssl) : total && (tls->has_ended || tls->read_failure);
    if (total || (tls->has_ended && !tls->read_failure))
        return (ssize_t)total;
    errno = tls->read_failure ? tls->read_failure : EAGAIN;
    return -1;
}

struct vector_cursor {
    const struct iovec *at, *end;
    size_t offset;
};

/* The next record's worth: where it lies if that is in one piece, or else gathered in `room`. */
static struct slice next_record(struct vector_cursor *cursor, char room[RECORD_BYTES]) {
    size_t length = 0;
    while (cursor->at < cursor->end && length < RECORD_BYTES) {
        struct slice piece = {(const char *)cursor->at->iov_base + cursor->offset,
                              MIN(cursor->at->iov_len - cursor->offset, RECORD_BYTES - length)};
        cursor->offset += piece.length;
        if (cursor->offset == cursor->at->iov_len) {
            cursor->at++;
            cursor->offset = 0;
        }
        if (!length && (piece.length == RECORD_BYTES || cursor->at == cursor->end))
            return piece;
        if (piece.length)
            memcpy(room + length, piece.data, piece.length);
        length += piece.length;
    }
    return (struct slice){room, length};
}

static ssize_t write_plain(struct transport_layer *layer, const struct iovec *vectors, size_t count) {
    struct tls_layer *tls = tls_of(layer);
    struct vector_cursor cursor = {vectors, count ? vectors + count : vectors, 0};
    struct record_batch batch;
    char room[RECORD_BYTES];
    size_t total = 0, written;
    send_unsent(tls);
    begin_batch(tls, &batch);
    for (int records = 1; !tls->unsent && !tls->write_failure; records++) {
        struct slice record = next_record(&cursor, room);
        if (!record.length)
            break;
        if (SSL_write_ex(tls->ssl, record.data, record.length, &written))
            total += written;
        else
            tls->write_failure = take_error();
        if (records % RECORDS_PER_SEND == 0)
            send_batch(tls);
    }
    end_batch(tls);
    if (!tls->write_failure && (total || !tls->unsent))
        return (ssize_t)total;
    errno = tls->write_failure ? tls->write_failure : EAGAIN;
    return -1;
}

static void close_layer(struct transport_layer *layer) {
    struct tls_layer *tls = tls_of(layer);
    if (tls->ssl && SSL_is_init_finished(tls->ssl) && !tls->read_failure && !tls->write_failure && !tls->unsent) {
        SSL_shutdown(tls->ssl);
        ERR_clear_error();
    }
    SSL_free(tls->ssl);
    SSL_CTX_free(tls->context);
    OPENSSL_free(tls->unsent);
    OPENSSL_free(tls);
}

struct transport_layer *tls_layer_create(SSL_CTX *context, int fd, struct tls_peer peer) {
    static const struct transport_operations operations = {
        .handshake = handshake, .read = read_plain, .write = write_plain, .close = close_layer};
    size_t host_size = peer.host ? strlen(peer.host) + 1 : 0;
    struct tls_layer *tls = OPENSSL_malloc(sizeof *tls + host_size);
    CHECK(tls && SSL_CTX_up_ref(context));
    *tls = (struct tls_layer){.layer.operations = &operations, .context = context, .fd = fd, .peer = peer};
    if (peer.host)
        tls->peer.host = memcpy(tls->host, peer.host, host_size);
    return &tls->layer;
}

bool tls_layer_peer_name(const struct transport_layer *layer, struct text *to) {
    const X509 *certificate = SSL_get0_peer_certificate(tls_of(layer)->ssl);
    const X509_NAME *subject = certificate ? X509_get_subject_name(certificate) : NULL;
    int index = subject ? X509_NAME_get_index_by_NID(subject, NID_commonName, -1) : -1;
    if (index < 0 || X509_NAME_get_index_by_NID(subject, NID_commonName, index) >= 0)
        return false;
    unsigned char *name;
    int length = ASN1_STRING_to_UTF8(&name, X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, index)));
    if (length < 0) {
        ERR_clear_error();
        return false;
    }
    text_append(to, (struct slice){(const char *)name, (size_t)length});
    OPENSSL_free(name);
    return true;
}
