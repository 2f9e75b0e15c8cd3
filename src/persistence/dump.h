/* DUMP and RESTORE. */
#pragma once

#include "persistence/storage.h"

void dump_install(struct storage *storage);
