#include "commands/families.h"

void hashes_install(struct instance *instance) {
    (void)instance;
}
