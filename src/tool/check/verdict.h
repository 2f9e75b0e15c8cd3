/* What `ebb check` prints. */
#pragma once

#include "tool/check/review.h"

void verdict_write_text(const struct move_review *review, struct text *to);
void verdict_write_json(const struct move_review *review, struct text *to);
