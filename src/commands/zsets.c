#include "commands/families.h"

void zsets_install(struct instance *instance) {
    (void)instance;
}
