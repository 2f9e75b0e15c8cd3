#include "types/collection.h"

const struct collection_type zset_type = {0};
