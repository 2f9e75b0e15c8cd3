/* What an image can hold and Ebb cannot: named, and stepped over. */
#pragma once

#include "persistence/rdb/input.h"

/* Such as "an array". NULL for Ebb's own types, and for those that cannot even be skipped. */
const char *rdb_foreign_name(unsigned type, bool is_valkey);
/* For a type that has such a name. */
void rdb_skip_foreign(struct rdb_input *input, unsigned type);
/* The record after RDB_OPCODE_MODULE_DATA. */
void rdb_skip_module_data(struct rdb_input *input);
