/* The invariants of memory: the accounting matches the pages, and the limit holds. */
#pragma once

#include "simulation.h"

/* In constant time, for after every step. */
void accounts_check(struct simulation *simulation);
/* For after a write that grows the data and was not refused: it must have been able to fit. */
void accounts_check_admission(const struct simulation *simulation);
/* Recounts the index's totals from the keys, the allocator's from its spans, and asks the kernel what is resident. */
void accounts_audit(struct simulation *simulation);
/* For when upkeep has nothing left to do: no block is without an owner, and the limit is met if keys can go. */
void accounts_audit_at_rest(struct simulation *simulation);
/* Call when the limit is set. */
void accounts_reset_ceiling(struct simulation *simulation);
/* Call after a transaction, which may pass the limit by what it writes. */
void accounts_raise_ceiling(struct simulation *simulation);
/* Whether the command in hand might not fit, were `freeable_bytes` freed. */
bool accounts_are_short(const struct simulation *simulation, size_t freeable_bytes);
