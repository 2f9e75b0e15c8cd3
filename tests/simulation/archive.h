/* The primary's files, in the present directory: snapshots and the log, on a disk that fails. */
#pragma once

#include "simulation.h"

/* Starts the primary, with its log on. */
struct archive *archive_create(struct simulation *simulation);
/* May break the disk, and may start or cancel a save or start a rewrite. */
void archive_stir(struct archive *archive);
/* Fills the disk once more and heals it. Then waits for the primary to accept writes again and to make its log durable.
 */
void archive_shut_down(struct archive *archive);
/* Once the primary is closed: a server started from the files must hold what the model does. Removes the files. */
void archive_restart_and_destroy(struct archive *archive);
/* Empties the present directory. */
void archive_remove_files(void);
