#include "commands/families.h"

void transactions_install(struct instance *instance) {
    (void)instance;
}
