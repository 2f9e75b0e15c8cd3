/* The subcommands. */
#pragma once

#include "tool/subcommand.h"

extern const struct subcommand simulate_subcommand;
extern const struct subcommand audit_subcommand, sweep_subcommand, spread_subcommand;
