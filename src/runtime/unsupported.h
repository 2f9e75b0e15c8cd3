/* Redis's commands that Ebb leaves out on purpose. */
#pragma once

#include "base/slice.h"

/* The feature that a command, or the unknown subcommands of a container, belong to; NULL if it is not one of these. */
const char *unsupported_feature(struct slice command_name);
