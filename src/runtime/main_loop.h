/* The main loop, which shares the thread between clients and background work. */
#pragma once

#include "runtime/instance.h"

/* One turn of the server: upkeep, waiting, requests, replies. */
void instance_turn(struct instance *instance);
/* From inside a script or a load that takes long: answers other clients, as far as the gates let them through. */
void instance_serve_while_busy(struct instance *instance);
/* For work that never sleeps. A client that shares the core would otherwise wait for the kernel's tick, of 4 ms. */
void instance_give_way(struct instance *instance);
