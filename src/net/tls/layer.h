/* TLS as a transport's layer. Each keeps a reference to its context, so the context can be replaced at any time. */
#pragma once

#include <openssl/types.h>

#include "net/transport.h"

enum tls_verification {
    TLS_VERIFY_NONE,
    TLS_VERIFY_REQUIRED,
    TLS_VERIFY_OPTIONAL, /* a certificate that is sent must be valid */
};

struct tls_peer {
    enum tls_verification verification;
    /* NULL for a client that was accepted. Otherwise the server's name or address; a name is sent to it as SNI. */
    const char *host;
    bool checks_host; /* the certificate must be for `host` */
};

/* It holds next to no memory until the first step of its handshake. */
struct transport_layer *tls_layer_create(SSL_CTX *context, int fd, struct tls_peer peer);
/* Appends the common name in the certificate of an established peer. False if it has none, or several. */
bool tls_layer_peer_name(const struct transport_layer *layer, struct text *to);
