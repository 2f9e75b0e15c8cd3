#include "commands/families.h"

void sort_install(struct instance *instance) {
    (void)instance;
}
