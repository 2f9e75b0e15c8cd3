#include "types/collection.h"

const struct collection_type hash_type = {0};
