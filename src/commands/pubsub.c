#include "commands/families.h"

void pubsub_install(struct instance *instance) {
    (void)instance;
}
