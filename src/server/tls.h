/* The tls-* options, and the contexts that they make. It provides the network's TLS layer. */
#pragma once

#include "runtime/instance.h"

struct tls;

struct tls *tls_install(struct instance *instance);
/* Reads the certificates, unless they are in use already. For whoever turns on a use of TLS. */
bool tls_prepare(struct tls *tls, struct text *error);
/* For the dashboard, which may have a rule of its own on client certificates. */
struct transport_provider *tls_http_provider(struct tls *tls);
/* Counts and logs a handshake that failed. */
void tls_report_failure(struct tls *tls, const char *peer, const char *cause);
/* Logs a new client in as the user that its certificate names, if tls-auth-clients-user says so. */
void tls_log_in(const struct tls *tls, struct client *client);
