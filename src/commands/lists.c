#include "commands/families.h"

void lists_install(struct instance *instance) {
    (void)instance;
}
