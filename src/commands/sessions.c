#include "commands/families.h"

void sessions_install(struct instance *instance) {
    (void)instance;
}
