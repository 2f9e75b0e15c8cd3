/* A second server, fed an image and then the effects, over a link that lags, stalls and breaks. */
#pragma once

#include "simulation.h"

struct replica *replica_create(struct simulation *simulation, const char *clock_step);
void replica_destroy(struct replica *replica);
/* Drops the link, whatever it is doing, and asks for a new image. */
void replica_resync(struct replica *replica);
void replica_disconnect(struct replica *replica);
/* While the link is stalled the primary can send no more of an image. */
void replica_stall(struct replica *replica, bool is_stalled);
/* Loads an image that has arrived, and compares it with the model as it was at the cut. Then replays the effects. */
void replica_catch_up(struct replica *replica);
void replica_read_clock(struct replica *replica);
/* Catches up, and compares the replica with the model if it has had its image. */
void replica_audit(struct replica *replica);
