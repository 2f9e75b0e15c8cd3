/* The commands that the auditor installs beside its own. Private to commands/ebb/. */
#pragma once

#include "runtime/instance.h"

void inspect_install(struct instance *instance);
void stampedes_install(struct instance *instance);
void troubles_install(struct instance *instance);
/* As in struct large_key. */
int64_t inspect_count_elements(const struct object *object);
/* A string or a packed collection that is stored plain, so that string_value gives its bytes. */
bool inspect_could_compress(const struct object *object);
