#include "commands/families.h"

void sets_install(struct instance *instance) {
    (void)instance;
}
