/* Figures and names as a person reads them. All of it is UTF-8 without control characters. */
#pragma once

#include "audit/report.h"
#include "base/markup.h"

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
/* As readable_append shows it. A long one is cut short, and ends in "...". */
struct wording wording_name(struct slice name);
/* As "user:" or "user:*:token"; empty for the keys that are in no other group. */
struct wording wording_group(const struct audit_prefix *prefix);
/* The same, but that one is "(other)". */
struct wording wording_prefix(const struct audit_prefix *prefix);
struct wording wording_key(const struct large_key *key);
struct wording wording_example(const struct example_key *key);
/* Writes `words`, which are from here, as `field` with every byte beyond ASCII escaped, and as "field_text". NULL is
   null in both. */
void wording_to_json(struct json *json, const char *field, const char *words);

const char *wording_severity(enum severity severity);
/* SEVERITY_COUNT for a word that is none. */
enum severity wording_severity_named(struct slice word);
const char *wording_hot_list(enum hot_list list);
const char *wording_band(enum ttl_band band);
