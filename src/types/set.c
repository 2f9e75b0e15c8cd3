#include "types/collection.h"

const struct collection_type set_type = {0};
