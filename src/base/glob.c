#include "base/glob.h"

#include "base/check.h"

static unsigned fold(char byte, bool ignore_case) {
    return (unsigned char)byte + (ignore_case && byte >= 'A' && byte <= 'Z' ? 'a' - 'A' : 0);
}

/* `*cursor` is just past the '[', and moves past the ']'. A class that is never closed ends with the pattern. */
static bool class_matches(const char **cursor, const char *end, unsigned wanted, bool ignore_case) {
    const char *at = *cursor;
    bool negated = at < end && *at == '^', found = false;
    for (at += negated; at < end && *at != ']'; at++) {
        bool escaped = *at == '\\' && end - at >= 2;
        at += escaped;
        unsigned first = fold(*at, ignore_case), last = first;
        if (!escaped && end - at >= 3 && at[1] == '-') {
            at += 2;
            last = fold(*at, ignore_case);
        }
        found |= wanted >= MIN(first, last) && wanted <= MAX(first, last);
    }
    *cursor = at + (at < end);
    return found != negated;
}

/* Matches one byte against the element at `*cursor`, which is no star, and moves past that element. */
static bool element_matches(const char **cursor, const char *end, char byte, bool ignore_case) {
    char element = *(*cursor)++;
    if (element == '?')
        return true;
    if (element == '[')
        return class_matches(cursor, end, fold(byte, ignore_case), ignore_case);
    if (element == '\\' && *cursor < end)
        element = *(*cursor)++;
    return fold(element, ignore_case) == fold(byte, ignore_case);
}

/* Only the latest star ever takes more: whatever an earlier one could gain by that, the latest can gain too. */
bool glob_match(struct slice pattern, struct slice subject, bool ignore_case) {
    const char *at = pattern.data, *end = at + pattern.length, *after_star = NULL;
    size_t place = 0, place_after_star = 0, stars = 0;
    for (;;) {
        if (at < end && *at == '*') {
            while (at < end && *at == '*')
                at++;
            if (++stars > GLOB_STARS_MAX)
                return false;
            if (at == end)
                return true;
            after_star = at;
            place_after_star = place;
        }
        if (place == subject.length)
            return at == end;
        if (at < end && element_matches(&at, end, subject.data[place], ignore_case)) {
            place++;
            continue;
        }
        if (!after_star)
            return false;
        at = after_star;
        place = ++place_after_star;
    }
}

struct slice glob_literal_prefix(struct slice pattern) {
    size_t length = 0;
    while (length < pattern.length && !strchr("*?[\\", pattern.data[length]))
        length++;
    return (struct slice){pattern.data, length};
}

bool glob_ends_with_star(struct slice pattern) {
    bool is_star = false;
    for (const char *at = pattern.data, *end = at + pattern.length; at < end;) {
        is_star = *at == '*';
        element_matches(&at, end, 0, false);
    }
    return is_star;
}

bool glob_is_within_limits(struct slice pattern) {
    if (pattern.length <= GLOB_STRETCH_MAX_BYTES)
        return true;
    const char *at = pattern.data, *end = at + MIN(pattern.length, GLOB_MAX_BYTES + 1), *after_star = NULL;
    for (size_t stars = 0; at < end && stars <= GLOB_STARS_MAX;) {
        if (*at == '*') {
            stars += at != after_star;
            after_star = ++at;
            continue;
        }
        element_matches(&at, end, 0, false);
        if (after_star && at - after_star > GLOB_STRETCH_MAX_BYTES)
            return false;
    }
    return at - pattern.data <= GLOB_MAX_BYTES;
}
