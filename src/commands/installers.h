/* Each file of handlers adds its rows to the command table. families.c calls them all. */
#pragma once

#include "runtime/instance.h"

void sessions_install(struct instance *instance);
void caching_install(struct instance *instance);
void strings_install(struct instance *instance);
void strings_install_setters(struct instance *instance);
void strings_install_increx(struct instance *instance);
void strings_install_lcs(struct instance *instance);
void strings_install_bits(struct instance *instance);
void strings_install_bit_fields(struct instance *instance);
void keys_install(struct instance *instance);
void keys_install_expire(struct instance *instance);
void keys_install_databases(struct instance *instance);
void sort_install(struct instance *instance);
void hashes_install(struct instance *instance);
void hashes_install_deadlines(struct instance *instance);
void sets_install(struct instance *instance);
void sets_install_algebra(struct instance *instance);
void lists_install(struct instance *instance);
void lists_install_pops(struct instance *instance);
void zsets_install(struct instance *instance);
void zsets_install_ranges(struct instance *instance);
void zsets_install_pops(struct instance *instance);
void zsets_install_algebra(struct instance *instance);
void hyperloglog_install(struct instance *instance);
void geo_install(struct instance *instance);
void geo_install_search(struct instance *instance);
void streams_install(struct instance *instance);
void drop_install(struct instance *instance);
void rules_install(struct instance *instance);
void capacity_install(struct instance *instance);
void members_install_deadlines(struct instance *instance);
