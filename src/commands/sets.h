/* The parts of the family of sets. */
#pragma once

#include "commands/instance.h"

void sets_install_algebra(struct instance *instance);
