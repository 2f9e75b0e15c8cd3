#include "audit/wording.h"

#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#include "base/duration.h"
#include "base/readable.h"

PRINTF_LIKE(1) static struct wording format(const char *pattern, ...) {
    struct wording wording;
    va_list arguments;
    va_start(arguments, pattern);
    (void)vsnprintf(wording.text, sizeof wording.text, pattern, arguments);
    va_end(arguments);
    return wording;
}

struct wording wording_count(uint64_t count) {
    return count < 1000 ? format("%" PRIu64, count)
                        : format("%s,%03" PRIu64, wording_count(count / 1000).text, count % 1000);
}

struct wording wording_counted(uint64_t count, const char *noun) {
    return format("%s %s%s", wording_count(count).text, noun, count == 1 ? "" : "s");
}

struct wording wording_bytes(uint64_t bytes) {
    if (bytes < KIB)
        return format("%" PRIu64 " B", bytes);
    const char *unit = "KMGTPE";
    double amount = (double)bytes / KIB;
    for (; amount >= KIB; unit++)
        amount /= KIB;
    return format("%.1f %ciB", amount, *unit);
}

struct wording wording_share(uint64_t part, uint64_t whole) {
    double percent = whole ? 100.0 * (double)part / (double)whole : 0;
    if (percent > 0 && percent < 1)
        return format("<1%%");
    return percent > 99 && percent < 100 ? format(">99%%") : format("%.0f%%", percent);
}

struct wording wording_duration(int64_t duration_ms) {
    static const struct {
        const char *name;
        int64_t ms;
    } units[] = {{"d", DAY_MS}, {"h", HOUR_MS}, {"min", MINUTE_MS}, {"s", SECOND_MS}};
    if (duration_ms < SECOND_MS)
        return duration_ms < 0 ? format("none") : format("%" PRId64 " ms", duration_ms);
    size_t i = 0;
    while (duration_ms < units[i].ms)
        i++;
    int64_t rest = i + 1 < COUNT_OF(units) ? duration_ms % units[i].ms / units[i + 1].ms : 0;
    struct wording first = format("%" PRId64 " %s", duration_ms / units[i].ms, units[i].name);
    return rest ? format("%s %" PRId64 " %s", first.text, rest, units[i + 1].name) : first;
}

struct wording wording_time(int64_t unix_s) {
    struct wording wording;
    struct tm fields;
    if (gmtime_r(&(time_t){unix_s}, &fields) && strftime(wording.text, sizeof wording.text, "%F %T UTC", &fields))
        return wording;
    return format("Unix time %" PRId64, unix_s);
}

/* Reads no more than `most_bytes` of the name. */
static struct wording start_of_name(struct slice name, size_t most_bytes) {
    struct text shown = {0};
    readable_append(&shown, readable_cut(name, most_bytes));
    struct wording wording = format("%s%s", shown.data, name.length > most_bytes ? "..." : "");
    text_free(&shown);
    return wording;
}

struct wording wording_name(struct slice name) {
    return start_of_name(name, AUDIT_KEY_BYTES);
}

struct wording wording_group(const struct audit_prefix *prefix) {
    struct slice tag = audit_prefix_tag(prefix);
    return format("%s%s%s", wording_name(audit_prefix_slice(prefix)).text, tag.length ? "*" : "",
                  wording_name(tag).text);
}

struct wording wording_prefix(const struct audit_prefix *prefix) {
    return prefix->length ? wording_group(prefix) : format("(other)");
}

struct wording wording_key(const struct large_key *key) {
    return start_of_name((struct slice){key->name, key->name_length}, AUDIT_KEY_BYTES);
}

struct wording wording_example(const struct example_key *key) {
    return start_of_name((struct slice){key->bytes, key->length}, AUDIT_EXAMPLE_BYTES);
}

void wording_to_json(struct json *json, const char *field, const char *words) {
    struct text ascii = {0};
    if (words)
        readable_append_as_ascii(&ascii, slice_of(words));
    json_string(json, field, ascii.data);
    json_string(json, format("%s_text", field).text, words);
    text_free(&ascii);
}

const char *wording_severity(enum severity severity) {
    static const char *const names[SEVERITY_COUNT] = {"ok", "notice", "warning", "critical"};
    return names[severity];
}

const char *wording_hot_list(enum hot_list list) {
    static const char *const names[HOT_LIST_COUNT] = {"read_keys", "written_keys", "read_prefixes", "written_prefixes"};
    return names[list];
}

const char *wording_band(enum ttl_band band) {
    static const char *const names[TTL_BAND_COUNT] = {"up to 1 min", "up to 10 min", "up to 1 h", "up to 1 d",
                                                      "up to 7 d",   "over 7 d",     "no TTL"};
    return names[band];
}

enum severity wording_severity_named(struct slice word) {
    enum severity severity = SEVERITY_OK;
    while (severity < SEVERITY_COUNT && !slice_is(word, wording_severity(severity)))
        severity++;
    return severity;
}
