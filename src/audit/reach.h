/* Which keys advice for a group would reach. A pattern or a rule also covers narrower groups, whose keys may be meant
   to stay. */
#pragma once

#include "audit/report.h"

/* As a part of a pattern that matches only these bytes. */
void reach_append_literally(struct text *to, struct slice bytes);
/* The pattern that SCAN needs to find the group's keys. */
void reach_append_pattern(struct text *to, const struct audit_prefix *group);
/* Whether that pattern also matches keys of another row. */
bool reach_pattern_covers(const struct audit_prefix *group, const struct prefix_row *row);
/* Whether a rule for the group's prefix could apply to keys of the row, which may be the group's own. */
bool reach_rule_covers(const struct audit_prefix *group, const struct prefix_row *row);
/* Under a prefix that ends with a separator: the keys with a digit, and those with more than one further part. */
void reach_append_numbered(struct text *to, struct slice prefix);
void reach_append_deeper(struct text *to, struct slice prefix);
