/* Where users are declared: in `user` lines of the configuration, or in an ACL file. */
#pragma once

#include "access/access.h"

struct acl_sources {
    struct module module;
    char *path;          /* aclfile; empty for none */
    struct buffer lines; /* of struct request *, until the server starts */
    bool has_started;
};

struct acl_sources *acl_sources_install(struct instance *instance);
/* Replaces all users by those of the file, or changes nothing. */
bool acl_sources_load_file(struct acl_sources *sources, struct text *error);
bool acl_sources_save_file(const struct acl_sources *sources, struct text *error);
