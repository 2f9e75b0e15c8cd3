/* The most read and most written keys and prefixes of the last minute, from a sample of the commands: EBB HOTKEYS. */
#pragma once

#include "audit/report.h"
#include "runtime/instance.h"

struct hot_keys *hot_keys_install(struct instance *instance);
void hot_keys_list(const struct hot_keys *hot_keys, struct hot_names *names);
