/* When the snapshot is saved: SAVE, BGSAVE, save points, and what follows from a failure. */
#pragma once

#include "persistence/persistence.h"
#include "persistence/storage.h"

struct saving *saving_create(struct storage *storage);
void saving_destroy(struct saving *saving);
void saving_set_position_source(struct saving *saving, struct position_source *source);

/* Fails when save points are set and another server has the file. */
bool saving_lock(struct saving *saving, struct text *error);
/* The data is now what the files hold. */
void saving_note_loaded(struct saving *saving);
/* All the data was replaced: saves it in the background if there are save points. */
void saving_note_replaced(struct saving *saving);
void saving_tick(struct saving *saving);
bool saving_has_points(const struct saving *saving);

/* Blocks, in place of any background save. Logs its failure. */
bool saving_save_now(struct saving *saving);
void saving_cancel(struct saving *saving);
