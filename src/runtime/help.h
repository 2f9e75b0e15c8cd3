/* The HELP subcommand, which is made from the rows of the others. */
#pragma once

#include "runtime/call.h"

void help_run(struct call *call);
