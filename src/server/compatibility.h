/* Redis's options that Ebb has no use for: the harmless ones are accepted, the rest refused. */
#pragma once

#include "runtime/instance.h"

/* Declares the harmless ones, but for those that another module has given a meaning. */
void compatibility_install(struct instance *instance);
/* Whether a directive only says what is so anyway, as the `user default` line of Redis's CONFIG REWRITE. */
bool compatibility_ignores(const struct slice *words, size_t count);
/* Why the server must not start with this directive, or NULL. */
const char *compatibility_objection(const struct slice *words, size_t count);
