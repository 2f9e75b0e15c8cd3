#include "commands/families.h"

void blocking_install(struct instance *instance) {
    (void)instance;
}
