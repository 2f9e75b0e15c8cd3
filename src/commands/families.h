/* The families of commands. Each installs its rows of the command table, and whatever state they need. */
#pragma once

#include "commands/instance.h"

void strings_install(struct instance *instance);
void keys_install(struct instance *instance);
void hashes_install(struct instance *instance);
void sets_install(struct instance *instance);
void lists_install(struct instance *instance);
void sort_install(struct instance *instance);
void zsets_install(struct instance *instance);
void blocking_install(struct instance *instance);
void transactions_install(struct instance *instance);
void pubsub_install(struct instance *instance);
void sessions_install(struct instance *instance);
void rules_install(struct instance *instance);
void capacity_install(struct instance *instance);
