/* Modules' sections in images, and FUNCTION DUMP and FUNCTION RESTORE, whose payload is such a section. */
#pragma once

#include "persistence/storage.h"

void sections_install(struct storage *storage);
/* Before a load that replaces all data. */
void sections_clear(struct storage *storage);
