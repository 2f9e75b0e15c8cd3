/* INFO replication, and ROLE. */
#pragma once

#include "replication/state.h"

void report_install(struct replication *replication);
