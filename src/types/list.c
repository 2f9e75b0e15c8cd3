#include "types/collection.h"

const struct collection_type list_type = {0};
