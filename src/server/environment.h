/* Options from the environment: EBB_MAXMEMORY_POLICY for maxmemory-policy, and EBB_..._FILE for a value in a file. */
#pragma once

#include "base/option.h"

/* `variables` ends with NULL. Appends a line to `remarks` for each that is passed over. No message shows a value. */
bool environment_load(char *const *variables, struct options *options, struct text *remarks, struct text *error);
