/* Figures and names as a person reads them. All of it is printable ASCII. */
#pragma once

#include "audit/report.h"
#include "base/text.h"

/* Returned by value, so that `wording_count(n).text` can be an argument of printf. */
struct wording {
    char text[TEXT_ESCAPE_SIZE * AUDIT_KEY_BYTES + 8];
};

/* "1,234,567" */
struct wording wording_count(uint64_t count);
/* "1 key", "2 keys" */
struct wording wording_counted(uint64_t count, const char *noun);
/* "1.5 MiB" */
struct wording wording_bytes(uint64_t bytes);
/* "12%"; never 0% for some, nor 100% for less than all. */
struct wording wording_share(uint64_t part, uint64_t whole);
/* "5 min 3 s"; "none" for a negative one. */
struct wording wording_duration(int64_t duration_ms);
/* "2027-01-15 08:00:00 UTC" */
struct wording wording_time(int64_t unix_s);
/* With any other byte escaped, as redis-cli shows it. A long one is cut short, and ends in "...". */
struct wording wording_name(struct slice name);
/* The same; the empty prefix is "(other)". */
struct wording wording_prefix(const struct audit_prefix *prefix);
struct wording wording_key(const struct large_key *key);

const char *wording_severity(enum severity severity);
const char *wording_band(enum ttl_band band);
