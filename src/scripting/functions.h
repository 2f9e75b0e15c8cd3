/* FUNCTION and FCALL. Functions have a Lua state of their own, so SCRIPT FLUSH does not touch them. */
#pragma once

#include "runtime/section.h"
#include "scripting/runner.h"

/* Returns the section that holds the libraries. */
struct section *functions_install(struct instance *instance, const struct script_limits *limits);
