/* What `ebb check` can look at. */
#pragma once

#include "tool/check/review.h"
#include "tool/nodes.h"

/* A snapshot or a configuration, by its contents. False when it cannot be read. */
bool check_file(struct move_review *review, const char *path, struct text *error);
/* Failures are the remotes'. */
void check_servers(struct move_review *review, struct nodes *nodes);
/* The keys of one of them. */
void check_server_data(struct move_review *review, struct node *node);
