/* Keeps count of the due keys that a replica hides until its primary deletes them. */
#pragma once

#include "runtime/instance.h"

void due_keys_install(struct instance *instance);
