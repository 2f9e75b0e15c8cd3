#include "commands/families.h"

void strings_install(struct instance *instance) {
    (void)instance;
}
