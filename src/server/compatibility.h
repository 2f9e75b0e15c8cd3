/* Redis's options that Ebb has no use for: the harmless ones are accepted, the rest refused. */
#pragma once

#include "runtime/instance.h"

/* Declares the harmless ones, but for those that another module has given a meaning. */
void compatibility_install(struct instance *instance);
/* Why the server must not start with this directive, or NULL. */
const char *compatibility_objection(const struct slice *words, size_t count);
