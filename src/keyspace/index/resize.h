/*
 * How a table grows and shrinks. A small segment that fills becomes a large one, and a large one splits into two small
 * ones, which keeps the load between 60 and 90%. Removals never move a key: upkeep merges thin segments afterwards.
 */
#pragma once

#include "keyspace/index/table.h"

/* Gives a new table its directory and first segment. */
void resize_start(struct table *table);
void resize_grow(struct table *table, struct segment *segment);
/* Returns the segment's new address. Its keys keep their buckets and slots. */
struct segment *resize_add_bounds(struct table *table, struct segment *segment);
void resize_note_removal(struct table *table, struct segment *segment);
/* Merges or shrinks one thin segment. False when none is waiting. */
bool resize_shrink_step(struct table *table);
/* Frees it, and leaves the directory as it is. */
void resize_drop_segment(struct table *table, struct segment *segment);
/* The memory_mover of MEMORY_SEGMENT. */
bool resize_move_segment(void *context, void *from, void *to);
