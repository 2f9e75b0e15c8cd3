/* The owner's side of image.h. */
#pragma once

#include "persistence/image.h"
#include "persistence/storage.h"

struct images *images_create(struct storage *storage);
void images_destroy(struct images *images);
/* As a service's `step`. */
bool images_step(struct images *images);
