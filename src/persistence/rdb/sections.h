/* The records of modules' sections. */
#pragma once

#include "persistence/rdb/input.h"
#include "persistence/rdb/output.h"
#include "runtime/section.h"

/* `sections` may be NULL, and so may the result. */
struct section *rdb_find_section(const struct chain *sections, unsigned opcode);
void rdb_encode_section(struct rdb_encoder *encoder, struct buffer *to, const struct section *section);
void rdb_encode_sections(struct rdb_encoder *encoder, struct buffer *to, const struct chain *sections);
/* Reads what follows a record's opcode, and hands it to the section, or skips it if that is NULL. */
void rdb_read_record(struct rdb_input *input, struct section *section, bool replaces);
