/* The subcommands. */
#pragma once

#include "tool/subcommand.h"

extern const struct subcommand check_subcommand, simulate_subcommand;
extern const struct subcommand audit_subcommand, capacity_subcommand;
extern const struct subcommand expire_subcommand, sweep_subcommand, spread_subcommand;
extern const struct subcommand ping_subcommand, call_subcommand;
