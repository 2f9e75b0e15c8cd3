#include "commands/families.h"

void keys_install(struct instance *instance) {
    (void)instance;
}
